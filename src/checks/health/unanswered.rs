//! GPUs whose health could not be read.

use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::view::{Device, Machine, naming};
use crate::checks::{AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::cuda::errors::{NVML_CORRUPTED_INFOROM, NVML_GPU_IS_LOST, NVML_RESET_REQUIRED};
use crate::facts::{Condition, Gap, Host, Platform};
use crate::question::{Topic, Viewpoint};

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "The GPU's health could not be read.",
    found_when: "Warning, and verdict `incomplete`, in `health`: a GPU denies a health query or answers one with an error, or none is open to this process. Note in `doctor`, and for a GPU that has no health readings",
    advice: "Run `gpucheck health` as root outside any job, and read the kernel log.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

/// The first failed answer that leaves the GPU's health open. Those that name a fault have checks of their own.
fn refusal<'a>(minds_denial: bool, device: &Device<'a>) -> Option<&'a Gap> {
    let (Some(gpu), None) = (device.in_nvml, device.instance) else { return None };
    let is_open_question =
        |gap: &&Gap| !matches!(gap.code(), Some(NVML_GPU_IS_LOST | NVML_RESET_REQUIRED | NVML_CORRUPTED_INFOROM));
    let of_sensors = gpu.condition.gaps().filter(|gap| gap.is_failure());

    let of_access = [gpu.reachable.gap(), gpu.mig_enabled.gap(), gpu.instances.gap()];
    let denials = of_access.into_iter().flatten().filter(|gap| **gap == Gap::Denied && minds_denial);
    // A sound GPU may deny a user its memory use or processes, but gives no other error.
    let errors = gpu.gaps().filter(|gap| gap.code().is_some() && device.is_open_to_nvml());
    // These could show no more than a warning, so their own checks go unchecked and the verdict stands.
    let minor = [gpu.condition.inforom_is_corrupt.gap(), gpu.condition.repair_pending.gap()];
    let matters = |gap: &&Gap| !minor.into_iter().flatten().any(|other| std::ptr::eq(other, *gap));
    of_sensors.chain(denials).chain(errors).filter(matters).find(is_open_question)
}

fn run(case: &Case) -> Outcome {
    let Machine { host, nvml, .. } = case.machine()?;
    let judges_node = case.question.viewpoint() == Viewpoint::Node;
    let severity = if judges_node { Severity::Warning } else { Severity::Note };
    // A job or a container is rightly kept from other GPUs and instances.
    let minds_denial = judges_node && host.job.is_none() && host.container.is_none();
    let is_silent = |device: &&Device| refusal(minds_denial, device).is_some();
    let silent: Vec<&Device> = case.devices.iter().filter(is_silent).collect();
    let has_seen_none =
        judges_node && case.has_sign_of_gpu() && case.devices.iter().all(|gpu| gpu.condition().is_none());
    let finding = match (silent.first().and_then(|first| refusal(minds_denial, first)), nvml.count.gap()) {
        (Some(gap), _) => {
            let fix = if *gap == Gap::Denied {
                Fix::by_admin("Ask as root:").run("sudo gpucheck health")
            } else {
                Fix::by_admin("See what the kernel log says:").run(KERNEL_LOG)
            };
            let summary = format!("the health of {} could not be read", naming::gpus(&silent));
            Finding::new(severity, summary).on(&silent).evidence("Error", gap, "").fix(fix)
        }
        (None, None) if has_seen_none => {
            Finding::new(severity, "no GPU is open to this process, so their health is unknown")
        }
        // An error with a number is the driver's fault, which other checks name.
        (None, Some(gap @ (Gap::Denied | Gap::Unsupported | Gap::Failed { .. }))) if has_seen_none => {
            Finding::new(severity, "NVML does not list the GPUs, so their health is unknown").evidence("Error", gap, "")
        }
        _ if has_seen_none && host.platform == Platform::Jetson && nvml.library.gap() == Some(&Gap::Absent) => {
            Finding::new(severity, "this Jetson has no NVML, so its health is unknown")
                .fix(Fix::by_user("Read it with `tegrastats`."))
        }
        (None, _) if judges_node => return Ok(Vec::from_iter(without_readings(case, host))),
        (None, _) => return Ok(Vec::new()),
    };
    Ok(vec![Finding { leaves_incomplete: judges_node, ..finding.certainty(Certainty::Possible) }])
}

/// Lacking the sensors is no fault, but then finding no fault says little.
fn without_readings(case: &Case, host: &Host) -> Option<Finding> {
    let has_none = |it: &Condition| {
        [it.temperature_celsius.gap(), it.clock_reasons.gap(), it.uncorrected_since_reset.gap()]
            == [Some(&Gap::Unsupported); 3]
    };
    let silent: Vec<&Device> =
        case.devices.iter().filter(|it| it.is_integrated() && it.condition().is_some_and(has_none)).collect();
    if silent.is_empty() {
        return None;
    }
    let summary = format!("NVML gives no temperature, slowdown or error count for {}", naming::gpus(&silent));
    let finding = Finding::new(Severity::Note, summary).gist("NVML gives no health readings for it").on(&silent);
    Some(match host.platform {
        Platform::Jetson => finding.fix(Fix::by_user("Read its state with `tegrastats`.")),
        _ => finding,
    })
}
