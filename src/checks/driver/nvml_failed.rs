//! NVML loads, but does not start.

use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
};
use crate::question::{Topic, Viewpoint};

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "NVML, and so nvidia-smi, does not start.",
    found_when: "Note: CUDA works, but NVML, and so nvidia-smi, does not start. Error in `health`",
    advice: "Read `sudo dmesg | grep -E 'NVRM|Xid'`, and reboot if it shows a fault.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    if machine.nvml.library.known().is_some_and(|library| library.stub) {
        return not_applicable("a stub loads in its place");
    }
    if machine.nvml.count.known().is_some() {
        return PASSED;
    }
    let Some(error) = machine.nvml.count.gap().filter(|gap| {
        gap.code().is_some() && (machine.cuda.has_devices() || case.question.viewpoint() == Viewpoint::Node)
    }) else {
        return not_applicable("NVML is missing, or CUDA does not work either");
    };
    let finding = if case.question.viewpoint() == Viewpoint::Node {
        Finding::error("the driver does not answer: NVML does not start")
    } else {
        Finding::new(Severity::Note, "NVML does not start, so memory use and processes are unknown")
            .gist("nvidia-smi does not work")
    };
    let finding = finding
        .you_may_see("Failed to initialize NVML")
        .evidence("Error", error, "")
        .fix(Fix::by_admin("See what the kernel log says:").run(super::remedies::KERNEL_LOG));
    Ok(vec![finding])
}
