//! Whether a build holds code for each GPU's architecture.

use super::{advice, cuda_builds, flawed, without_code};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Skip, Source, beside,
    not_checked,
};
use crate::collections::grouped;
use crate::cuda::Code;
use crate::cuda::fit::Fit;
use crate::facts::{BuildKind, Framework};
use crate::packaging::flaws;
use crate::question::{ExpectedFit, Topic};
use crate::text::english::{self, agree};
use crate::text::shell::assignment;

pub const UNSUPPORTED: Check = Check {
    topic: Topic::Builds,
    cause: "The build has no code for this GPU.",
    found_when: "Error: no code in the build runs on a GPU, or none in its cuDNN does",
    advice: "Install or compile a build that has the GPU's compute capability. `gpucheck compat` names the package and gives the command.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed, CheckId::BundledCompilerTooOld],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(unsupported),
};

pub const PARTIAL: Check = Check {
    topic: Topic::Builds,
    cause: "Only some of the build's kernels run on this GPU.",
    found_when: "Warning: only some of the build's kernels run on a GPU. Error for a framework built with CUDA 10 or older on a GPU from Ampere on, which its cuBLAS and cuDNN do not serve",
    advice: "Install or compile a build that has all of its kernels for this GPU.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(partial),
};

pub const JIT_ONLY: Check = Check {
    topic: Topic::Builds,
    cause: "The build runs on this GPU only by compiling PTX as it starts.",
    found_when: "Note: the build or a part of it runs only through PTX, so its first start is slow. Error if PTX compilation is turned off",
    advice: "Wait for the first start, leave PTX compilation enabled, or install a build with machine code for this GPU.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(jit_only),
};

pub(super) const NO_KERNEL_IMAGE: &str = "no kernel image is available for execution on the device";

/// A build, and the GPUs on which it has a given fit.
pub(super) struct Misfit<'a> {
    pub judged: &'a Judged<'a>,
    pub gpus: Vec<&'a Gpu>,
    /// Packages that have the same trouble, and that the same fix replaces.
    companions: Vec<String>,
}

impl Misfit<'_> {
    pub fn gpu_names(&self) -> String {
        english::list(self.gpus.iter().map(|gpu| gpu.label()))
    }

    pub fn finding(&self, case: &Case, usual: Severity, summary: String) -> Finding {
        let severity = match self.judged.build.kind {
            _ if !self.gpus.iter().any(|gpu| gpu.is_wanted) || self.judged.has_optional_kernels() => Severity::Note,
            BuildKind::VendorLibrary => usual.max(Severity::Warning),
            _ if case.hardware.is_choice && self.gpus.len() < case.hardware.gpus.len() => usual.max(Severity::Warning),
            _ => usual,
        };
        let needs = english::list(self.gpus.iter().map(|gpu| format!("sm_{}", gpu.capability.sm())));
        let is_demanded = match case.question.expect_fit {
            Some(ExpectedFit::Jit) => usual != Severity::Note,
            expected => expected.is_some(),
        };
        let finding = Finding::new(severity, summary)
            .about(self.judged)
            .unmet_if(is_demanded && !self.judged.has_optional_kernels() && self.gpus.iter().any(|gpu| gpu.is_wanted))
            .evidence("Build has", self.judged.code_summary(), "")
            .evidence_of(
                "Except",
                self.gpus.iter().find_map(|gpu| flaws::part_left_to_ptx(&self.judged.build.name, gpu.capability)),
                "",
            )
            .evidence(agree(&self.gpus, "GPU needs", "GPUs need"), needs, "")
            .evidence_list("Likewise", &self.companions, "");
        Finding { devices: self.gpus.iter().flat_map(|gpu| gpu.device_ids.clone()).collect(), ..finding }
    }
}

/// GPUs outside the mask are reported apart, since their findings are only notes.
pub(super) fn misfits<'a>(
    case: &'a Case,
    builds: &'a [Judged],
    is_affected: impl Fn(&Judged, &Gpu) -> bool,
) -> Result<Vec<Misfit<'a>>, Skip> {
    let gpus = case.hardware.require_gpus()?;
    let mut found: Vec<Misfit> = Vec::new();
    let with_kernels = || builds.iter().filter(|judged| !judged.build.holds_no_kernels);
    for judged in with_kernels() {
        for (_, gpus) in grouped(gpus.iter().filter(|gpu| is_affected(judged, gpu)), |gpu| gpu.is_wanted) {
            // A companion's trouble on a GPU that torch itself cannot use is no news.
            let torch = builds
                .iter()
                .find(|it| it.is(Framework::Torch) && it.shares_target_with(judged) && judged.follows_torch());
            let torch_fails =
                |gpu: &&Gpu| torch.is_some_and(|torch| torch.fit(gpu.capability, &case.hardware) == Fit::None);
            if !gpus.iter().all(torch_fails) {
                found.push(Misfit { judged, gpus, companions: Vec::new() });
            } else if let Some(earlier) =
                found.iter_mut().find(|it| it.judged.is(Framework::Torch) && it.judged.shares_target_with(judged))
            {
                earlier.companions.push(judged.name());
            }
        }
    }
    let unknown = with_kernels()
        .filter(|judged| !judged.has_optional_kernels())
        .find(|judged| gpus.iter().any(|gpu| judged.fit(gpu.capability, &case.hardware) == Fit::Unknown));
    match unknown {
        Some(judged) if found.is_empty() => not_checked(format!("no kernels could be found in {}", judged.name())),
        _ => Ok(found),
    }
}

fn unsupported(case: &Case) -> Outcome {
    beside(own_code(case), without_code::findings(case))
}

fn own_code(case: &Case) -> Outcome {
    let builds = cuda_builds(case)?;
    let found = misfits(case, &builds, |judged, gpu| judged.fit_within(gpu.capability, None) == Fit::None)?;
    let finding = |misfit: &Misfit| {
        let is_every_gpu = misfit.gpus.len() == case.hardware.gpus.len() && !case.hardware.is_assumed;
        let these = if case.devices.selectable().count() == 1 { "this GPU" } else { "these GPUs" };
        let gpus = if is_every_gpu { these.to_owned() } else { misfit.gpu_names() };
        misfit
            .finding(case, Severity::Error, format!("{} has no code for {}", misfit.judged.label(), misfit.gpu_names()))
            .gist(format!("{} cannot use {gpus}", misfit.judged.name()))
            .you_may_see(NO_KERNEL_IMAGE)
            .fix(advice::for_architecture(case, misfit.judged, &misfit.gpus))
    };
    Ok(found.iter().map(finding).chain(builds.iter().filter_map(|judged| flawed::cudnn(case, judged))).collect())
}

fn partial(case: &Case) -> Outcome {
    let builds = cuda_builds(case)?;
    let found = misfits(case, &builds, |judged, gpu| judged.fit_within(gpu.capability, None) == Fit::Partial)?;
    let finding = |misfit: &Misfit| {
        let (loading, all) = misfit.judged.coverage(misfit.gpus[0].capability);
        let conditions = misfit.judged.conditions(misfit.gpus[0].capability, None);
        let summary = format!("only part of {} runs on {}", misfit.judged.label(), misfit.gpu_names());
        let finding = match flaws::part_left_behind(&misfit.judged.build.name, conditions) {
            // Every model calls that part.
            Some(part) => misfit
                .finding(case, Severity::Error, summary)
                .gist(format!("{} cannot use {}", misfit.judged.name(), misfit.gpu_names()))
                .evidence("Except", part, ""),
            None => misfit.finding(case, Severity::Warning, summary).evidence(
                "Coverage",
                format!("{loading} of its {all} groups of kernels"),
                "",
            ),
        };
        finding.certainty(Certainty::Likely).you_may_see(NO_KERNEL_IMAGE).fix(advice::for_architecture(
            case,
            misfit.judged,
            &misfit.gpus,
        ))
    };
    Ok(found.iter().map(finding).collect())
}

fn jit_only(case: &Case) -> Outcome {
    let builds = cuda_builds(case)?;
    let found = misfits(case, &builds, |judged, gpu| {
        !judged.has_optional_kernels()
            && judged.fit(gpu.capability, &case.hardware) == Fit::Jit
            && flawed::known_error(judged, gpu).is_none()
    })?;
    let is_set = |name: &&str| case.facts.variable(name).is_some_and(|value| value.trim() == "1");
    let disabled_by = ["CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"].into_iter().find(is_set);
    let finding = |misfit: &Misfit| {
        let (judged, gpus) = (misfit.judged, misfit.gpu_names());
        let is_native =
            |code: &Code| !code.is_ptx() && misfit.gpus.iter().any(|gpu| code.suits(gpu.capability, judged.build.cuda));
        let build =
            format!("{}{}", if judged.core_code().iter().any(is_native) { "part of " } else { "" }, judged.label());
        match disabled_by {
            Some(name) => misfit
                .finding(
                    case,
                    Severity::Error,
                    format!("{build} runs on {gpus} only through PTX, which {name} forbids"),
                )
                .you_may_see("PTX JIT compilation was disabled")
                .fix(Fix::by_user("Allow it:").run(assignment(name, None))),
            None => misfit
                .finding(
                    case,
                    Severity::Note,
                    format!("{build} runs on {gpus} only through PTX, so its first start is slow"),
                )
                .gist(format!("{} will be slow to start the first time", misfit.judged.name()))
                .fix(advice::for_architecture(case, misfit.judged, &misfit.gpus)),
        }
    };
    Ok(found.iter().map(finding).collect())
}
