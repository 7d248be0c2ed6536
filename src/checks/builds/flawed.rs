//! Builds whose own code suits a GPU, and which fail on it all the same.

use super::{advice, cuda_builds};
use crate::checks::install::{Commands, Install};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source,
};
use crate::cuda::fit::Fit;
use crate::cuda::{Release, libraries, releases};
use crate::facts::{Framework, Requirement};
use crate::packaging::known::Known;
use crate::packaging::version::{self, Version};
use crate::packaging::{Platform, flaws};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "This release is known to fail on this GPU.",
    found_when: "Error: a framework has code for a GPU, but that release is known to fail on it",
    advice: "Install the release that mends it. `gpucheck compat` gives the command.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let builds = cuda_builds(case)?;
    case.hardware.require_gpus()?;
    Ok(builds.iter().filter_map(|judged| bad_release(case, judged)).collect())
}

/// The GPUs that are meant to be used and that it has code for, if it is a framework.
fn served<'a>(case: &'a Case, judged: &Judged) -> Vec<&'a Gpu> {
    let is_served = |gpu: &&Gpu| gpu.is_wanted && judged.fit_within(gpu.capability, None) <= Fit::Jit;
    if judged.is_framework() { case.hardware.gpus.iter().filter(is_served).collect() } else { Vec::new() }
}

fn error(case: &Case, judged: &Judged, gpus: &[&Gpu], summary: String) -> Finding {
    let finding = Finding::new(Severity::Error, summary).about(judged).unmet_if(case.question.expect_fit.is_some());
    Finding { devices: gpus.iter().flat_map(|gpu| gpu.device_ids.clone()).collect(), ..finding }
}

/// The error that this release is known to give on `gpu`.
pub(super) fn known_error(judged: &Judged, gpu: &Gpu) -> Option<&'static str> {
    if judged.build.from_conda {
        return None;
    }
    let release = Release::leading(judged.version()?)?;
    flaws::error_of_bad_release(&judged.build.name, release, judged.build.cuda?, gpu.capability)
}

fn bad_release(case: &Case, judged: &Judged) -> Option<Finding> {
    let gpus = Vec::from_iter(served(case, judged).into_iter().filter(|gpu| known_error(judged, gpu).is_some()));
    let message = known_error(judged, gpus.first()?)?;
    let labels = english::list(gpus.iter().map(|gpu| gpu.label()));
    let finding = error(case, judged, &gpus, format!("{} is known to fail on {labels}", judged.label()));
    Some(finding.certainty(Certainty::Likely).you_may_see(message).fix(advice::for_architecture(case, judged, &gpus)))
}

pub(super) fn cudnn(case: &Case, judged: &Judged) -> Option<Finding> {
    if judged.is(Framework::CuPy) || judged.is(Framework::LlamaCpp) {
        return None;
    }
    let gpus = served(case, judged);
    // cuDNN has dropped only GPUs that the driver has too. This spares every other machine the table.
    if gpus.iter().all(|gpu| releases::last_driver_branch(gpu.capability).is_none()) {
        return None;
    }
    // No other CUDA has both a cuDNN that serves such a GPU and one that does not.
    let name = Known::CudnnCuda12.name();
    let wheel = judged.target.package(name);
    let mut loaded = judged.target.loading.iter().flat_map(|loading| &loading.libraries);
    let loaded = loaded.find(|it| libraries::stem(&it.soname) == Some("cudnn")).map(|it| &it.winner);
    let is_from_wheel = loaded.is_none_or(|copy| copy.path.contains("/nvidia/cudnn/"));
    let text = if is_from_wheel { &wheel?.version } else { loaded?.version.as_ref()? };
    let version: Version = text.parse().ok()?;
    let need = judged.parts().flat_map(|part| &part.requirements).find(|it| it.name == name);
    if judged.build.cuda?.major != 12 || (need.is_none() && loaded.is_none()) {
        return None;
    }
    let dropped_in = |gpu: &Gpu| flaws::cudnn_without(name, Platform::LinuxX86_64, gpu.capability);
    let gpus: Vec<&Gpu> = gpus.iter().copied().filter(|gpu| dropped_in(gpu).is_some_and(|it| it <= version)).collect();
    let first = gpus.iter().filter_map(|gpu| dropped_in(gpu)).min()?;
    let labels = english::list(gpus.iter().map(|gpu| gpu.label()));
    let fix = if need.and_then(Requirement::lowest) >= Some(version::release_of(&first)) {
        advice::for_architecture(case, judged, &gpus)
    } else if is_from_wheel {
        let kept = need.map(|it| it.specifier.as_str()).filter(|it| !it.is_empty());
        let wanted = kept.map_or_else(|| format!("{name}<{first}"), |kept| format!("{name}{kept},<{first}"));
        Fix::by_user("Install the last cuDNN that has:")
            .run_all(Commands(judged.target.python.as_ref()).install(&Install::of([wanted])))
    } else {
        Fix::by_user(format!("Put a cuDNN older than {first} in its place."))
    };
    let finding =
        error(case, judged, &gpus, format!("the cuDNN {version} that {} uses has no code for {labels}", judged.name()))
            .gist(format!("{} cannot run convolutions on {labels}", judged.name()))
            .you_may_see("CUDNN_STATUS_EXECUTION_FAILED")
            .evidence("Dropped in", format!("cuDNN {first}"), "")
            .evidence_of("Library", loaded.map(|copy| copy.path.to_string()), "");
    Some(finding.fix(fix))
}
