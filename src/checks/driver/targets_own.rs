//! A target whose own search path leads to another `libcuda.so.1` than gpucheck loads.

use std::cmp::Ordering;

use crate::checks::{Case, Certainty, Finding, Fix, Severity};
use crate::cuda::DriverVersion;
use crate::cuda::libraries::Rule;
use crate::facts::{CUDA_LIBRARY, Change, LoadedLibrary, Target};
use crate::text::file_name;
use crate::text::shell::{assignment, quoted};

fn with_own_driver<'a>(case: &Case<'a>) -> impl Iterator<Item = (&'a Target, &'a LoadedLibrary)> {
    let facts = case.facts;
    facts.targets.iter().flatten().filter_map(|target| Some((target, facts.other_driver_of(target)?)))
}

fn described(finding: Finding, library: &LoadedLibrary) -> Finding {
    let entry = library.entry_path.as_ref().map(|entry| format!(" entry {entry}")).unwrap_or_default();
    let finding =
        finding.evidence("Loads", &library.winner.path, "").evidence("Why", format!("its {}{entry}", library.rule), "");
    let Some(real) = library.passed_over.iter().rfind(|copy| !copy.is_stub) else {
        return finding.fix(Fix::by_user("Link it again without that folder on its search path."));
    };
    // Only a preload outranks an RPATH.
    let command = match library.rule {
        Rule::Rpath => assignment("LD_PRELOAD", Some(&real.path)),
        _ => format!(
            "{}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
            assignment("LD_LIBRARY_PATH", real.path.rsplit_once('/').map(|(folder, _)| folder))
        ),
    };
    finding.fix(
        Fix::by_user("Link it again without that folder on its search path, or put the real driver first:")
            .run(command),
    )
}

pub fn stubs(case: &Case) -> Vec<Finding> {
    let finding = |(target, library): (&Target, &LoadedLibrary)| {
        let summary = format!("{} loads a stub library in place of the driver", file_name(&target.path));
        described(Finding::error(summary).you_may_see("CUDA driver is a stub library"), library)
    };
    with_own_driver(case).filter(|(_, library)| library.winner.is_stub).map(finding).collect()
}

fn works_otherwise(case: &Case) -> bool {
    case.facts.cuda.as_ref().is_some_and(|view| view.has_devices())
}

/// Those that were tried, and do not start where gpucheck's own does.
pub fn refused(case: &Case) -> Vec<Finding> {
    if !works_otherwise(case) {
        return Vec::new();
    }
    let finding = |(target, library): (&Target, &LoadedLibrary)| {
        let error = case
            .facts
            .trial(&Change::DriverPath(library.winner.path.clone()))?
            .count
            .gap()
            .filter(|it| it.code().is_some())?;
        let summary =
            format!("{} loads a {CUDA_LIBRARY} of its own, which the running driver refuses", file_name(&target.path));
        Some(described(Finding::error(summary).evidence("Error", error, ""), library))
    };
    with_own_driver(case).filter(|(_, library)| !library.winner.is_stub).filter_map(finding).collect()
}

/// Those that were not loaded, and are judged by the version in their file's name alone.
pub fn untried(case: &Case) -> Vec<Finding> {
    if !works_otherwise(case) {
        return Vec::new();
    }
    let running = case.facts.driver_version();
    let finding = |(target, library): (&Target, &LoadedLibrary)| {
        let (name, copy) = (file_name(&target.path), &library.winner);
        let version = copy.version.as_ref().and_then(|version| version.parse::<DriverVersion>().ok());
        let is_the_usual = library.passed_over.iter().any(|other| other.equals_winner && !other.is_stub);
        if copy.is_stub || case.facts.trial(&Change::DriverPath(copy.path.clone())).is_some() {
            return None;
        }
        // Only a newer library can work over another release's module (NVIDIA's CUDA Compatibility guide).
        match version.as_ref().zip(running).map(|(version, running)| version.cmp(running)) {
            Some(Ordering::Equal) => None,
            Some(Ordering::Less) => {
                let summary =
                    format!("{name} loads a {CUDA_LIBRARY} of its own, which is older than the running driver");
                Some(described(Finding::error(summary).certainty(Certainty::Likely), library))
            }
            None if is_the_usual => None,
            Some(Ordering::Greater) | None => {
                let summary = format!("{name} loads a {CUDA_LIBRARY} of its own, which was not tried");
                let fix =
                    Fix::by_user("Unless it belongs to root, gpucheck loads it only when asked. If you trust it:")
                        .run(format!("gpucheck doctor --import {}", quoted(&target.path)));
                let finding = Finding::new(Severity::Warning, summary).certainty(Certainty::Possible);
                Some(Finding { leaves_incomplete: true, ..finding.evidence("Loads", &copy.path, "").fix(fix) })
            }
        }
    };
    with_own_driver(case).filter_map(finding).collect()
}
