//! Parts of cuBLAS or cuDNN from different releases.

use super::{loadings, with_version};
use crate::checks::{AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::collections::grouped;
use crate::cuda::libraries;
use crate::facts::LoadedLibrary;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Libraries,
    cause: "Parts of cuBLAS or cuDNN come from different releases.",
    found_when: "Warning: parts that must match, cuBLAS and cuBLASLt or those of cuDNN, come from different releases",
    advice: "Take the other CUDA installation off LD_LIBRARY_PATH, so that all parts come from one place.",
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
    for (_, loading) in loadings(case)? {
        // Two frameworks may each load a major release of their own.
        let family = |it: &&LoadedLibrary| {
            (libraries::family(&it.soname), it.soname.split_once(".so").map(|(_, major)| major.to_owned()))
        };
        for ((family, _), parts) in grouped(&loading.libraries, family) {
            findings.extend(family.and_then(|family| mixture(family, &parts)));
        }
    }
    Ok(findings)
}

fn mixture(family: &str, parts: &[&LoadedLibrary]) -> Option<Finding> {
    let first = &parts[0].winner;
    let is_certain = |other: &LoadedLibrary| first.version.is_some() && other.winner.version.is_some();
    let differs = |other: &&&LoadedLibrary| match (&first.version, &other.winner.version) {
        _ if other.soname == parts[0].soname
            || first.real_folder_path == other.winner.real_folder_path && !is_certain(other) =>
        {
            false
        }
        // A file's name may give fewer digits than its wheel's.
        (Some(one), Some(two)) => one.split('.').zip(two.split('.')).any(|(a, b)| a != b),
        _ => {
            !other.passed_over.iter().any(|copy| copy.equals_winner && copy.real_folder_path == first.real_folder_path)
        }
    };
    let odd = parts.iter().find(differs)?;
    let (certainty, verb) =
        if is_certain(odd) { (Certainty::Certain, "come") } else { (Certainty::Likely, "probably come") };
    let finding = Finding::new(Severity::Warning, format!("the parts of {family} {verb} from different releases"))
        .certainty(certainty)
        .you_may_see(if family == "cuBLAS" {
            "CUBLAS_STATUS_INVALID_VALUE"
        } else {
            "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"
        })
        .evidence_of("Loads", [with_version(first), with_version(&odd.winner)], "");
    Some(finding.fix(Fix::by_user(format!(
        "Keep only one folder with {family} on the search path, or install the whole of one release."
    ))))
}
