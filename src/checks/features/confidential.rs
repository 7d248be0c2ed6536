//! Confidential computing, which slows copies.

use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Notes, Outcome, PASSED, Severity, Source, not_applicable,
    not_checked,
};
use crate::facts::Fact;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Features,
    cause: "Confidential computing is on, which slows copies to and from the GPU.",
    found_when: "Note: confidential computing is on. `stress` then does not judge the speed of copies",
    advice: "Copy less, and in larger pieces. Only the host can turn the mode off.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Stress],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    match &case.machine()?.nvml.is_confidential {
        Fact::Known(true) => {
            let finding = Finding::new(Severity::Note, "confidential computing is on").evidence(
                "Effect",
                "each copy to or from the host is encrypted, and so is slow",
                "",
            );
            Ok(vec![finding])
        }
        Fact::Known(false) => PASSED,
        Fact::Missing { missing } if missing.is_failure() => not_checked(missing.to_string()),
        Fact::Missing { .. } => not_applicable("the driver has no such mode"),
    }
}
