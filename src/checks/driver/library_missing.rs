//! The driver's libraries, where one is absent or cannot load.

use super::remedies;
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Notes, Outcome, Severity, Source, not_applicable,
    not_checked,
};
use crate::cuda::errors::CUDA_JIT_COMPILER_NOT_FOUND;
use crate::facts::{CUDA_LIBRARY, Fact, Gap, Library, NVML_LIBRARY, Platform};
use crate::question::{Topic, Viewpoint};

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "One of the driver's libraries is absent or cannot load.",
    found_when: "Error: libcuda or the driver's PTX compiler is absent or cannot load. Note if only NVML is, and CUDA works",
    advice: "Reinstall the driver's libraries. In a container, start it with its GPUs instead.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[CheckId::NoGpu],
    may_cause: &[CheckId::SmokeFailed],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn failure(library: &Fact<Library>) -> Option<&Gap> {
    library.gap().filter(|gap| **gap != Gap::NotReached)
}

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let (cuda_failure, nvml_failure) = (failure(&machine.cuda.library), failure(&machine.nvml.library));
    let all_passed_through = case.devices.iter().all(|device| device.on_bus.is_some_and(|pci| pci.is_passed_through()));
    let is_needed = case.has_sign_of_gpu() && (case.devices.all.is_empty() || !all_passed_through);
    if !is_needed && cuda_failure.is_none_or(|gap| *gap == Gap::Absent) {
        return not_applicable("there is no GPU to drive");
    }
    let state = |gap: &Gap| if *gap == Gap::Absent { "is missing" } else { "cannot be loaded" };
    let loader_said = |gap: &Gap| if *gap == Gap::Absent { None } else { Some(gap.to_string()) };
    let lacks_compiler = |device: &&_| {
        let failure = case.devices.smoke_run(device).and_then(|run| run.failure.as_ref());
        failure.is_some_and(|failure| failure.code() == Some(CUDA_JIT_COMPILER_NOT_FOUND))
    };
    let cannot_compile: Vec<_> = case.devices.iter().filter(lacks_compiler).collect();
    let finding = match (cuda_failure, nvml_failure) {
        (Some(gap), _) => Finding::error(format!("CUDA cannot start: the driver's {CUDA_LIBRARY} {}", state(gap)))
            .you_may_see("Found no NVIDIA driver on your system")
            .evidence_of("The loader", loader_said(gap), "")
            .evidence_if(!case.has_sign_of_gpu(), "Besides", "there is no sign of an NVIDIA GPU", "")
            .evidence_of("Also", nvml_failure.map(|gap| format!("{NVML_LIBRARY} {}", state(gap))), ""),
        _ if !cannot_compile.is_empty() => {
            Finding::error("PTX cannot be compiled: the driver's libnvidia-ptxjitcompiler.so.1 is missing")
                .you_may_see("PTX JIT compiler library not found")
                .evidence("Still works", "programs with machine code for this GPU", "")
                .on(&cannot_compile)
        }
        // Only recent releases of JetPack have NVML.
        (None, Some(Gap::Absent)) if machine.host.platform == Platform::Jetson => return Ok(Vec::new()),
        (None, Some(gap)) if case.question.viewpoint() == Viewpoint::Node => Finding::error(format!(
            "the driver's {NVML_LIBRARY} {}",
            state(gap)
        ))
        .evidence_of("The loader", loader_said(gap), ""),
        (None, Some(gap)) => Finding::new(
            Severity::Note,
            format!("{NVML_LIBRARY} {}, so memory use and processes are unknown", state(gap)),
        )
        .evidence_of("The loader", loader_said(gap), ""),
        (None, None) if case.leading_library().is_none_or(|it| it.known().is_none()) => {
            return not_checked("loading it did not finish");
        }
        (None, None) => return Ok(Vec::new()),
    };
    let running = case.facts.driver_version();
    Ok(vec![
        finding.evidence_of("Driver", running, "kernel module").fix(remedies::restore_library(machine.host, running)),
    ])
}
