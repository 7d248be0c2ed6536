//! `--expect-fit`, where no other check has a fit to complain of.

use super::all;
use crate::checks::view::Judged;
use crate::checks::{AsCause, Case, Check, Detector, Finding, Notes, Outcome, Source, not_applicable};
use crate::cuda::fit::Fit;
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "It cannot be shown that the build fits the GPU.",
    found_when: "Error: `--expect-fit` was given, but there is no GPU to judge against, or a target's code is absent or unreadable",
    advice: "Name the files that hold the kernels, or run the program on such a GPU.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    if case.question.expect_fit.is_none() {
        return not_applicable("--expect-fit was not given");
    }
    let builds = all(case);
    let targets = Vec::from_iter(case.targets());
    let is_unknown = |judged: &&Judged| {
        if judged.build.holds_no_kernels || judged.is_helper() {
            return !judged.is_helper() && judged.why_not_judged().is_some();
        }
        case.hardware.gpus.iter().any(|gpu| judged.fit(gpu.capability, &case.hardware) == Fit::Unknown)
    };
    let unknown: Vec<String> = builds.iter().filter(is_unknown).map(Judged::name).collect();
    let reason = if case.hardware.gpus.is_empty() {
        "there is no GPU to judge against; name one with --assume-gpu".to_owned()
    } else if let Some(target) = targets.iter().find(|target| target.unread.iter().any(|it| it.is_unknown_release)) {
        format!("{} may install a build that is not known", target.path)
    } else if let Some(target) = targets.iter().find(|target| !target.complete || !target.unread.is_empty()) {
        format!("{} could not be read in full", target.path)
    } else if case.answers.iter().any(|answer| answer.environment.clash.is_some()) {
        return Ok(Vec::new());
    } else if let Some(target) = targets.iter().find(|target| target.builds.is_empty()) {
        format!("{} holds no CUDA code", target.path)
    } else if targets.is_empty() {
        "there is no target".to_owned()
    } else if !unknown.is_empty() {
        format!("no kernels could be found in {}", english::list(unknown))
    } else {
        return Ok(Vec::new());
    };
    let finding = Finding::error("the fit that --expect-fit asks for cannot be shown").evidence("Why", reason, "");
    Ok(vec![finding.unmet_if(true)])
}
