//! Packages that own the same files or the same import name.

use super::loadings;
use crate::checks::install::{Commands, Install};
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::facts::{Collision, Package, Target};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Libraries,
    cause: "Two packages are installed over each other, or one hides the other.",
    found_when: "Warning: two installed packages own one file, as cu11 and cu12 wheels or onnxruntime and onnxruntime-gpu do; or one is imported in place of another, as an old pynvml is for nvidia-ml-py",
    advice: "Uninstall both packages, then install only the one that is needed.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let mut findings = Vec::new();
    for (target, loading) in loadings(case)? {
        let (hiding, overwriting): (Vec<&Collision>, _) =
            loading.collisions.iter().partition(|it| it.hidden_import.is_some());
        if !overwriting.is_empty() {
            findings.push(finding(target, &overwriting));
        }
        findings.extend(hiding.into_iter().filter_map(|collision| hidden(target, collision)));
    }
    Ok(findings)
}

fn hidden(target: &Target, collision: &Collision) -> Option<Finding> {
    let ([winner, hidden], Some(import)) = (collision.packages.as_slice(), &collision.hidden_import) else {
        return None;
    };
    let summary = format!("{} {} hides {} {}", winner.name, winner.version, hidden.name, hidden.version);
    let fix = Fix::by_user(format!("Remove it, and `import {import}` gives {}'s:", hidden.name))
        .run_all(Commands(target.python.as_ref()).uninstall(&[winner.name.to_string()]));
    let finding = Finding::new(Severity::Warning, summary).evidence("Both provide", import, "").evidence(
        "Imported",
        &collision.path,
        "",
    );
    Some(finding.fix(fix))
}

/// The variant that another package requires, unless that is the plain one; else that for the framework's CUDA; else the one that can use a GPU, and the newest.
fn keeper<'a>(target: &Target, collision: &'a Collision) -> Option<&'a Package> {
    let major = target.builds.iter().find_map(|build| build.cuda).map(|cuda| cuda.major);
    let is_for_framework = |name: &str| major.is_some_and(|major| name.ends_with(&format!("-cu{major}")));
    let is_required = |name: &str| name.contains("-cu") && target.package(name).is_some_and(|it| it.is_required);
    collision
        .packages
        .iter()
        .max_by_key(|it| (is_required(&it.name), is_for_framework(&it.name), !it.name.ends_with("-cpu"), &it.name))
}

fn finding(target: &Target, collisions: &[&Collision]) -> Finding {
    let names = |collision: &Collision| collision.packages.iter().map(|it| it.name.to_string()).collect::<Vec<_>>();
    let commands = Commands(target.python.as_ref());
    let kept = collisions.iter().filter_map(|it| keeper(target, it)).map(|it| format!("{}=={}", it.name, it.version));
    let fix = Fix::by_user("Removing one would delete the other's files, so remove both and put one back:")
        .run_all(commands.uninstall(&collisions.iter().copied().flat_map(names).collect::<Vec<_>>()))
        .run_all(commands.install(&Install { is_alone: true, ..Install::of(kept) }));
    Finding::new(Severity::Warning, format!("{} are installed over each other", english::list(names(collisions[0]))))
        .evidence("Both own", &collisions[0].path, "")
        .evidence_of("Likewise", collisions[1..].iter().map(|it| english::list(names(it))), "")
        .fix(fix)
}
