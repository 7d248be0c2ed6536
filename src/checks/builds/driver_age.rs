//! Builds that are newer than the driver.

use super::architecture::{Misfit, misfits};
use super::{advice, bundled_compilers, cuda_builds, images};
use crate::checks::view::Judged;
use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source, not_checked,
};
use crate::collections::grouped;
use crate::cuda::fit::Fit;
use crate::cuda::releases;
use crate::question::Topic;

pub const TOO_OLD: Check = Check {
    topic: Topic::Builds,
    cause: "The driver is too old for the build's CUDA.",
    found_when: "Error: the driver is too old for the build's CUDA, allowing for minor-version and forward compatibility; or an assumed driver is older than the GPU. Warning if an image's own compatibility library may make up for it",
    advice: "Install a build for an older CUDA, or upgrade the driver. `gpucheck compat` gives the command.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { ruled_out_by: RuledOutBy::PassOnAnyHardware, ..AsCause::USUAL },
    detector: Detector::Facts(too_old),
};

pub const PTX_TOO_NEW: Check = Check {
    topic: Topic::Builds,
    cause: "The build's PTX is newer than the driver can compile.",
    found_when: "Error: a GPU needs the build's PTX, which is newer than the driver; or a compiler that a package calls as it runs is. Warning for Triton's",
    advice: "Compile machine code for this GPU, build with an older toolkit, or upgrade the driver.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(ptx_too_new),
};

fn too_old(case: &Case) -> Outcome {
    let mut builds = cuda_builds(case)?;
    builds.retain(|judged| !judged.has_optional_kernels());
    let driver = case.hardware.require_driver()?;
    let too_new: Vec<&Judged> = builds.iter().filter(|judged| judged.is_driver_too_old(&case.hardware)).collect();
    if too_new.is_empty() {
        if let Some(finding) = too_old_for_gpu(case, &builds) {
            return Ok(vec![finding]);
        }
        if let Some(judged) =
            builds.iter().find(|judged| judged.build.cuda.and_then(|cuda| driver.runs(cuda)).is_none())
        {
            return not_checked(format!("the driver that {} needs is unknown", judged.name()));
        }
    }
    // Each framework has a fix of its own. Anything else goes with the first build of its target.
    let leader_of = |judged: &&Judged| {
        let leads = |other: &&Judged| {
            if judged.is_framework() { std::ptr::eq(*other, *judged) } else { other.shares_target_with(judged) }
        };
        too_new.iter().position(leads)
    };
    let finding = |(_, group): (_, Vec<&Judged>)| {
        let (lead, others) = (group[0], &group[1..]);
        let needed = match lead.build.cuda.and_then(releases::oldest_driver) {
            Some(version) => format!("driver {version} or newer"),
            None => format!("a driver for CUDA {}", lead.cuda().unwrap_or_default()),
        };
        let may_run = images::may_bring_its_driver(case, lead);
        let severity = if may_run { Severity::Warning } else { Severity::Error };
        Finding::new(severity, format!("{} is too old for {}", case.hardware.driver_label(), lead.label()))
            .about(lead)
            .evidence_if(may_run, "Unless", "the engine turns on the image's compatibility library", "")
            .unmet_if(case.question.expect_fit.is_some())
            .you_may_see("CUDA driver version is insufficient for CUDA runtime version")
            .evidence("Build needs", needed, "")
            .evidence_of("Driver has", driver.cuda.map(|level| format!("CUDA {level}")), "")
            .evidence_list("Likewise", others.iter().map(|it| it.name()), "")
            .fix(unless_given_already(case, lead, advice::for_driver(case, lead)))
    };
    Ok(grouped(too_new.iter().copied(), leader_of).into_iter().map(finding).collect())
}

/// Where a build has no code for a GPU, the fix for that already says to upgrade the driver.
fn too_old_for_gpu(case: &Case, builds: &[Judged]) -> Option<Finding> {
    let hardware = &case.hardware;
    let (gpu, needed) = hardware.gpu_newer_than_driver()?;
    let has_code = |judged: &Judged| hardware.gpus.iter().all(|gpu| judged.fit(gpu.capability, hardware) != Fit::None);
    if !builds.iter().all(has_code) {
        return None;
    }
    let finding = Finding::error(format!("{} is too old for {}", hardware.driver_label(), gpu.label()))
        .unmet_if(case.question.expect_fit.is_some())
        .evidence("GPU needs", format!("driver {needed} or newer"), "");
    Some(finding.fix(advice::other_driver(case)))
}

/// One new build usually cures both the want of code for a GPU and the driver's age.
fn unless_given_already(case: &Case, judged: &Judged, fix: Fix) -> Fix {
    let wanted = case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted);
    let unserved: Vec<_> = wanted.filter(|gpu| judged.fit_within(gpu.capability, None) == Fit::None).collect();
    if unserved.is_empty() || case.question.ignore.contains(&CheckId::ArchUnsupported) {
        return fix;
    }
    let given = advice::for_architecture(case, judged, &unserved);
    if given.summary != fix.summary || given.commands != fix.commands {
        return fix;
    }
    let summary = if fix.commands.is_empty() {
        format!("See {}.", CheckId::ArchUnsupported)
    } else {
        format!("The fix under {} cures this too.", CheckId::ArchUnsupported)
    };
    Fix { summary, commands: Vec::new(), is_shared: false, ..fix }
}

fn ptx_too_new(case: &Case) -> Outcome {
    let builds = cuda_builds(case)?;
    let driver = case.hardware.require_driver()?;
    let found = misfits(case, &builds, |judged, gpu| {
        let (with_limit, without) =
            (judged.fit(gpu.capability, &case.hardware), judged.fit_within(gpu.capability, None));
        without == Fit::Jit && with_limit != without && !judged.is_driver_too_old(&case.hardware)
    })?;
    let finding = |misfit: &Misfit| {
        let needed = misfit.gpus.iter().filter_map(|gpu| misfit.judged.ptx_needed(gpu.capability)).max();
        let summary = format!(
            "{} runs on {} only through PTX that is newer than {}",
            misfit.judged.label(),
            misfit.gpu_names(),
            case.hardware.driver_label()
        );
        let versions = needed
            .zip(driver.newest_ptx())
            .map(|(needed, newest)| format!("{needed}, and the driver knows up to {newest}"));
        misfit
            .finding(case, Severity::Error, summary)
            .gist(format!("{} needs a newer driver for {}", misfit.judged.name(), misfit.gpu_names()))
            .you_may_see("the provided PTX was compiled with an unsupported toolchain")
            .evidence_of("PTX version", versions, "")
            .evidence_of(
                "Known from",
                needed
                    .and_then(releases::first_with_ptx)
                    .and_then(releases::paired_driver)
                    .map(|it| format!("driver {it}")),
                "",
            )
            .fix(advice::for_architecture(case, misfit.judged, &misfit.gpus))
    };
    let fitting = builds.iter().filter(|judged| !judged.is_driver_too_old(&case.hardware));
    Ok(found
        .iter()
        .map(finding)
        .chain(fitting.filter_map(|judged| bundled_compilers::beyond_driver(case, judged)))
        .collect())
}
