//! Fewer GPUs than the user or the scheduler expects.

use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::view::interruptions::is_fault;
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Skip, Source, not_applicable,
    not_checked,
};
use crate::cuda::errors::NVML_GPU_IS_LOST;
use crate::facts::{Gap, Host};
use crate::question::{Topic, Viewpoint};
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Devices,
    cause: "There are fewer usable GPUs than expected.",
    found_when: "Error: fewer usable GPUs than `--expect-gpus` or the job's grant, or fewer in the node than Slurm has on record",
    advice: "Find the missing GPU with `gpucheck devices`, and look for it in the kernel log.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    if case.question.viewpoint() == Viewpoint::Node {
        return of_node(case);
    }
    let Some(usable) = case.usable_gpus() else { return not_checked("CUDA did not answer in time") };
    if let Some(expected) = case.question.expect_gpus.map(|count| count as usize).filter(|&count| usable < count) {
        let finding = Finding::error(format!("{} expected, but {usable} usable", english::count(expected, "GPU")))
            .evidence("Expected", expected, "--expect-gpus")
            .evidence("CUDA sees", case.devices.visible().count(), "");
        return Ok(vec![finding.unmet_if(true)]);
    }
    match short_of_scheduler(case, host) {
        Err(_) if case.question.expect_gpus.is_some() => PASSED,
        other => other.map(Vec::from_iter),
    }
}

/// `health` counts the whole GPUs that answer NVML.
fn of_node(case: &Case) -> Outcome {
    let Some(expected) = case.question.expect_gpus.map(|count| count as usize) else {
        return not_applicable("no number of GPUs is expected");
    };
    if case.facts.interruptions.iter().any(|it| !is_fault(case, it)) {
        return not_checked("NVML did not answer in time");
    }
    let answering =
        case.devices.iter().filter(|it| it.condition().is_some() && !it.nvml_refused_with(NVML_GPU_IS_LOST)).count();
    if answering >= expected {
        return PASSED;
    }
    let summary = format!("{} expected, but the driver offers {answering}", english::count(expected, "GPU"));
    Ok(vec![Finding::error(summary).evidence("Expected", expected, "--expect-gpus").unmet_if(true)])
}

fn short_of_scheduler(case: &Case, host: &Host) -> Result<Option<Finding>, Skip> {
    let drain = "Drain the node, and look for the lost GPU in the kernel log:";
    let fix = Fix::by_admin(drain).run(KERNEL_LOG);
    if let Some(granted) = host.job.as_ref().and_then(|job| job.granted()) {
        // A shorter mask is the user's choice, or Slurm binding each task to its share.
        let is_narrowed = case.facts.mask().is_some_and(|mask| mask.split(',').count() < granted);
        let offered = case.devices.selectable().count();
        if offered == 0 {
            return not_checked("the driver offers no GPU");
        }
        if is_narrowed || offered >= granted {
            return Ok(None);
        }
        let summary =
            format!("this job was granted {}, but the driver offers it {offered}", english::count(granted, "GPU"));
        return Ok(Some(Finding::error(summary).evidence("Granted", granted, "Slurm's variables").fix(fix)));
    }
    if host.job.is_some() {
        return not_applicable("the job was granted no number of GPUs");
    }
    let recorded = match (host.slurm_node_gpus.get(), host.slurm_node_gpus.gap()) {
        (Some(count), _) => count as usize,
        (_, Some(Gap::Failed { message })) => return not_checked(format!("scontrol failed: {message}")),
        _ => return not_applicable("no number of GPUs is expected"),
    };
    // Confinement hides GPUs from the driver's libraries, but not from the bus. Slurm counts MIG instances.
    let has_mig = case.devices.iter().any(|device| device.is_mig_parent());
    let present = case.devices.iter().filter(|device| !device.is_mig_parent()).count();
    if present >= recorded || (has_mig && case.devices.iter().any(|device| !device.is_open_to_nvml())) {
        return Ok(None);
    }
    let summary =
        format!("Slurm has {} on record for this node, but it has {present}", english::count(recorded, "GPU"));
    Ok(Some(Finding::error(summary).evidence("On record", recorded, "scontrol show node").fix(fix)))
}
