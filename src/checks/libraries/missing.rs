//! Libraries and symbols that a target needs and does not find.

use super::shadowed::is_cause_of;
use super::{WHETHER_REACHED, fix_from, in_doubt, loadings, message, supply, what_is_lacking};
use crate::checks::install::{Commands, Install};
use crate::checks::view::Judged;
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source,
};
use crate::collections::grouped;
use crate::cuda::{Release, libraries};
use crate::facts::{Breakage, Build, BuildKind, Impact, Installer, Lack, Target};
use crate::packaging::flaws;
use crate::question::Topic;
use crate::text::{english, file_name};

pub const CHECK: Check = Check {
    topic: Topic::Libraries,
    cause: "A library or symbol that the program needs is nowhere to be found.",
    found_when: "Error: a needed library, symbol or symbol version is nowhere. Warning if the program may supply the library itself, or may never reach the module that needs it. Note for a package's optional part, or an extension named without its environment",
    advice: "Install the package that holds the library, in the version that the program needs. `gpucheck libs` names it.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::RequirementUnmet],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

const ONNXRUNTIME_PRELOADS_FROM: Release = Release(1, 21, 0);

fn run(case: &Case) -> Outcome {
    // An absent driver is the machine's fault. It has checks of its own, and says nothing of assumed hardware.
    let is_driver_down = case.facts.cuda.as_ref().is_some_and(|cuda| cuda.library.known().is_none());
    let leaves_out_driver = case.hardware.is_assumed || (is_driver_down && case.question.covers(Topic::Driver));

    let mut findings = Vec::new();
    for (target, loading) in loadings(case)? {
        let is_ours = |breakage: &&Breakage| {
            let is_shadowed = loading.libraries.iter().any(|library| is_cause_of(library, breakage));
            !(is_shadowed
                || breakage.framework.is_some()
                || (leaves_out_driver && libraries::is_driver(&breakage.soname)))
        };
        // The absent libraries of one build have one cause, unless they are the driver's.
        let mut groups = grouped(loading.breakages.iter().filter(is_ours), |it| {
            (&it.build_path, it.path.as_ref(), libraries::is_driver(&it.soname), it.impact)
        });
        groups.sort_by_key(|(_, group)| (group[0].impact, group[0].is_avoidable));
        let is_shadowed = loading.libraries.iter().any(|it| it.displaced().is_some());
        let mut remedy_is_under =
            Some(CheckId::LibraryShadowed).filter(|id| is_shadowed && !case.question.ignore.contains(id));
        for (_, group) in groups {
            let build = target.builds.iter().find(|build| Some(&build.path) == group[0].build_path.as_ref());
            let is_curable = group.iter().all(|it| !it.outlasts_remedy && it.impact != Impact::Optional);
            let remedy = if is_curable { loading.remedy.as_ref() } else { None };
            let fix = match remedy.map(|remedy| (remedy, remedy_is_under)) {
                None => supply::fix(case, target, build, &group),
                Some((_, Some(id))) => Fix::by_user(format!("The fix under {id} cures this too.")),
                Some((remedy, None)) => {
                    remedy_is_under = Some(CheckId::LibraryMissing);
                    fix_from(case, loading, remedy)
                }
            };
            findings.push(finding(target, build, &group, remedy.is_some()).fix(fix));
        }
        findings
            .extend(target.builds.iter().filter_map(|build| without_bare_cudart(case, &Judged::new(target, build))));
    }
    Ok(findings)
}

/// Its library for CUDA would link, but it may never pick that one. A toolkit and conda both have the name that it wants.
fn without_bare_cudart(case: &Case, package: &Judged) -> Option<Finding> {
    let python = package.target.python.as_ref().filter(|it| matches!(it.installer, Installer::Pip | Installer::Uv))?;
    let has_toolkit = case.facts.toolchain.as_ref().is_none_or(|toolchain| !toolchain.compilers.is_empty());
    let release = Release::leading(package.version()?)?;
    if !flaws::needs_bare_cudart(&package.build.name, release) || has_toolkit || package.breakages().next().is_some() {
        return None;
    }
    let summary = format!("{} probably falls back on the CPU, for want of a file named libcudart.so", package.name());
    let install = Commands(Some(python)).install(&Install::of([flaws::BITSANDBYTES_FOR_WHEELS]));
    let finding = Finding::new(Severity::Warning, summary).you_may_see("No libcudart.so found!").about(package);
    Some(in_doubt(finding, "whether some variable leads to one").fix(Fix::by_user("Upgrade it:").run_all(install)))
}

fn finding(target: &Target, build: Option<&Build>, group: &[&Breakage], is_off_path: bool) -> Finding {
    let (first, soname) = (group[0], &group[0].soname);
    let requesters = grouped(group, |breakage| &breakage.needed_by_path);
    let who = match build {
        Some(build) => &build.name,
        None if requesters.len() == 1 => file_name(&first.needed_by_path),
        None => file_name(&target.path),
    };
    let release = build.and_then(|build| Release::leading(build.version.as_deref()?));
    let listed = english::list(group.iter().map(|breakage| &breakage.soname));
    let names = if group.len() > 2 { format!("{} libraries", group.len()) } else { listed.clone() };
    let is_file = build.is_some_and(|build| build.kind == BuildKind::File);
    let is_overlooked = group.iter().all(|it| it.overlooked_path.is_some());
    let finding = match (&first.lack, first.is_avoidable) {
        (Lack::File, _) if first.impact == Impact::Optional && is_file => {
            Finding::new(Severity::Note, format!("{who}, which may never be loaded, cannot find {names}"))
        }
        (Lack::File, _) if first.impact == Impact::Optional => {
            Finding::new(Severity::Note, format!("an optional part of {who} cannot find {names}"))
        }
        (Lack::File, _) if first.impact == Impact::Module && is_overlooked => {
            Finding::new(Severity::Warning, format!("{who} probably cannot find {names}"))
        }
        (Lack::File, _) if first.impact == Impact::Module && !is_file => {
            Finding::new(Severity::Warning, format!("a part of {who} cannot find {names}"))
        }
        (Lack::File, true) if who == "onnxruntime" && is_off_path && release >= Some(ONNXRUNTIME_PRELOADS_FROM) => {
            Finding::new(
                Severity::Warning,
                format!("{who} falls back on the CPU unless the program calls preload_dlls()"),
            )
            .evidence_if(group.len() <= 2, "Off its path", &listed, "")
        }
        (Lack::File, true) if supply::is_left_to_importer(first) => {
            Finding::new(Severity::Note, format!("{who} leaves {names} to the program that imports it"))
                .certainty(Certainty::Likely)
        }
        (Lack::File, true) => {
            Finding::new(Severity::Warning, format!("{who} probably cannot find {names}")).certainty(Certainty::Likely)
        }
        (Lack::File, false) => Finding::error(format!("{who} cannot find {names}")),
        (Lack::Unloadable { message }, _) => {
            Finding::error(format!("{who} cannot load {soname}")).evidence("Why", message, "")
        }
        _ => Finding::error(format!("no copy of {soname} has what {who} needs")).evidence_of(
            "It lacks",
            what_is_lacking(first),
            "",
        ),
    };
    let needed_by = requesters.iter().map(|(path, needs)| match requesters.len() {
        1 => (*path).clone(),
        _ => format!("{path}, for {}", english::list(needs.iter().map(|breakage| &breakage.soname))).into(),
    });
    let least = match first.impact {
        Impact::Whole => Severity::Error,
        Impact::Module => Severity::Warning,
        Impact::Optional => Severity::Note,
    };
    let finding = Finding { severity: finding.severity.max(least), ..finding }
        .you_may_see(message(first))
        .evidence_if(group.len() > 2, "Missing", listed, "")
        .evidence_of("Loads", &first.path, "")
        .evidence_of("Needed by", needed_by, "")
        .evidence_of("Lies in", &first.overlooked_path, "");
    let finding = match first.impact {
        Impact::Module if is_overlooked => in_doubt(finding, "whether the program loads it from there first"),
        Impact::Module => in_doubt(finding, WHETHER_REACHED),
        Impact::Whole | Impact::Optional => finding,
    };
    Finding { build: first.build_path.clone().map(String::from), ..finding }
}
