//! Files in a target that cannot be judged, or cannot run on this processor.

use super::{all, read, reinstall};
use crate::checks::view::Judged;
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable,
};
use crate::collections::distinct_by;
use crate::facts::{Chosen, Target, Unread};
use crate::question::Topic;
use crate::text::english::agree;
use crate::text::file_name;
use crate::text::shell::quoted;

pub const FILE: Check = Check {
    topic: Topic::Builds,
    cause: "A file of the program is damaged or cannot be read.",
    found_when: "Warning: a file in a named target is damaged or unreadable, and so was not judged; or `libs` was given something that loads nothing. Error if a framework needs the file, note if the target was not named",
    advice: "Reinstall or download the file again, or name what really runs.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::AnyTarget],
    notes: Notes::Shown,
    // A program may load a file that no target leads to.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(file),
};

pub const FOREIGN: Check = Check {
    topic: Topic::Builds,
    cause: "The build is for another kind of CPU.",
    found_when: "Error: a build is for another kind of CPU than this machine's. Note where the hardware is assumed, or a whole folder is read",
    advice: "Use the build for this machine's processor.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(foreign),
};

const SHOWN: usize = 20;

fn file(case: &Case) -> Outcome {
    let Some(targets) = case.facts.targets.as_ref().filter(|targets| !targets.is_empty()) else {
        return not_applicable("there is no target");
    };
    let finding = |target: &Target| {
        let unread = distinct(
            target
                .refusal
                .iter()
                .chain(&target.unread)
                .filter(|unread| !unread.is_needed && !unread.is_unknown_release),
        );
        let finding = match unread[..] {
            [] => return None,
            [only] => not_judged(target, format!("{} was not judged", only.path))
                .gist(if only.path.contains([':', '=']) {
                    format!("{} was not judged", file_name(&only.path))
                } else {
                    "one file was not judged".to_owned()
                })
                .evidence("Why", &only.message, ""),
            _ => {
                let shown = unread.iter().take(SHOWN).map(|it| format!("{}: {}", it.path, it.message));
                let rest = unread.len().saturating_sub(SHOWN);
                not_judged(target, format!("{} files were not judged", unread.len()))
                    .evidence_of("File", shown, "")
                    .evidence_if(rest > 0, "File", format!("{rest} more, which --json lists"), "")
            }
        };
        Some(finding)
    };
    let builds = all(case);
    let damaged = builds.iter().filter_map(|judged| damaged(case, judged));
    let of_targets = targets.iter().flat_map(|target| [unloaded(target), unresolved(case, target), finding(target)]);
    Ok(damaged.chain(of_targets.flatten()).collect())
}

/// For a part of `target` that was left out.
pub(super) fn not_judged(target: &Target, summary: String) -> Finding {
    let is_named = target.chosen == Chosen::Named;
    let severity = if is_named { Severity::Warning } else { Severity::Note };
    // With nothing else to go by, the question has not been answered.
    Finding { leaves_incomplete: is_named && target.builds.is_empty(), ..Finding::new(severity, summary) }
}

fn distinct<'a>(unread: impl Iterator<Item = &'a Unread>) -> Vec<&'a Unread> {
    distinct_by(unread, |unread| &unread.path)
}

/// A build that cannot be imported at all. The search for libraries may have come upon the same file.
fn damaged(case: &Case, judged: &Judged) -> Option<Finding> {
    let damage = judged.build.damage.as_ref()?;
    let name = file_name(&damage.path);
    if case.question.covers(Topic::Libraries)
        && let Some(loading) = &judged.target.loading
        && loading.breakages.iter().any(|breakage| breakage.soname == name)
    {
        return None;
    }
    let finding = Finding::error(format!("{} cannot load its own {name}", judged.name()))
        .about(judged)
        .evidence("File", &damage.path, "")
        .evidence("Why", &damage.message, "");
    Some(finding.fix(reinstall(judged)))
}

/// The libraries that a program needs and does not get, where nothing has looked into why.
fn unloaded(target: &Target) -> Option<Finding> {
    let needed = distinct(target.unread.iter().filter(|unread| unread.is_needed));
    let names = match needed[..] {
        [] => return None,
        [only] => file_name(&only.path).to_owned(),
        _ => format!("{} libraries", needed.len()),
    };
    let was = agree(&needed, "was", "were");
    let summary = format!("{} cannot load {names}, which therefore {was} not judged", file_name(&target.path));
    let finding = Finding::new(Severity::Warning, summary)
        .evidence_of("Library", needed.iter().take(SHOWN).map(|it| format!("{}: {}", it.path, it.message)), "")
        .fix(Fix::by_user("See why, and what cures it:").run(format!("gpucheck libs {}", quoted(&target.path))));
    Some(Finding { leaves_incomplete: target.builds.is_empty(), ..finding })
}

/// A target that `libs` was asked about, but that has no search of its own to follow.
fn unresolved(case: &Case, target: &Target) -> Option<Finding> {
    let is_said_otherwise = !target.complete || (target.builds.is_empty() && !target.unread.is_empty());
    if case.question.covers(Topic::Builds)
        || target.loading.is_some()
        || target.chosen != Chosen::Named
        || is_said_otherwise
    {
        return None;
    }
    let finding = Finding::new(Severity::Warning, format!("no library was resolved for {}", file_name(&target.path)))
        .evidence(
            "Why",
            "it is not a dynamically linked program or library for this machine, nor a Python environment",
            "",
        )
        .fix(Fix::by_user("Name the program, or the Python environment that it is installed in."));
    Some(Finding { leaves_incomplete: true, ..finding })
}

fn foreign(case: &Case) -> Outcome {
    let builds = read(case, |_| true)?;
    let findings = builds.iter().filter_map(|judged| {
        let (file, machine) =
            judged.build.files.iter().find_map(|file| Some((file, file.foreign_machine.as_ref()?)))?;
        // Folders and packages may carry files for several processors.
        let is_one_of_many =
            judged.target.builds.len() > 1 || judged.build.files.iter().any(|it| it.foreign_machine.is_none());
        let severity = if case.hardware.is_assumed || is_one_of_many { Severity::Note } else { Severity::Error };
        let summary = format!("{} is built for {machine}, and does not run on this machine's processor", judged.name());
        Some(Finding::new(severity, summary).you_may_see("Exec format error").evidence("File", &file.path, ""))
    });
    Ok(findings.collect())
}
