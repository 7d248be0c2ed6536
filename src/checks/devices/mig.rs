//! Multi-Instance GPU, in which a GPU computes only through its instances.

use crate::checks::view::naming;
use crate::checks::{
    Absence, AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, InPaste, Notes, Outcome, PASSED,
    Severity, Skip, Source, not_applicable, not_checked,
};
use crate::cuda::mask::VARIABLE;
use crate::facts::Pasted;
use crate::question::Topic;
use crate::text::english::agree;
use crate::text::shell::assignment;

pub const NO_INSTANCES: Check = Check {
    topic: Topic::Devices,
    cause: "The GPU is in MIG mode and has no instance.",
    found_when: "Error: MIG mode is on and the GPU has no instance",
    advice: "Create MIG instances, or turn MIG off with `sudo nvidia-smi -mig 0`.",
    examines: &[Source::Nvml],
    restated_by: &[CheckId::VisibleDevicesInvalid],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause {
        accounts_for: Some(Absence::NoInstances),
        in_paste: Some(no_instances_in_paste),
        ..AsCause::USUAL
    },
    detector: Detector::Facts(no_instances),
};

pub const CLOSED: Check = Check {
    topic: Topic::Devices,
    cause: "The GPU's MIG instances are closed to this user.",
    found_when: "Error: a GPU has MIG instances, and this process may open none of them. Note if CUDA sees another device",
    advice: "Ask the scheduler or the container runtime for an instance, or have an admin open /dev/nvidia-caps.",
    examines: &[Source::Nvml],
    restated_by: &[CheckId::VisibleDevicesInvalid],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { accounts_for: Some(Absence::InstancesClosed), ..AsCause::USUAL },
    detector: Detector::Facts(closed),
};

pub const LIMITS_VISIBILITY: Check = Check {
    topic: Topic::Devices,
    cause: "With MIG, one process sees fewer devices than it was given.",
    found_when: "Note: with MIG, one process sees fewer devices than it was given",
    advice: "Run one process for each MIG instance, naming it by UUID in CUDA_VISIBLE_DEVICES.",
    examines: &[Source::Nvml, Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause { note_confirms: true, accounts_for: Some(Absence::MigLimit), ..AsCause::USUAL },
    detector: Detector::Facts(limits_visibility),
};

fn require_mig(case: &Case) -> Result<(), Skip> {
    if case.machine()?.nvml.count.known().is_none() {
        not_checked("NVML did not start")
    } else if case.devices.iter().any(|device| device.is_mig_parent()) {
        Ok(())
    } else if let Some(gap) =
        case.devices.iter().filter_map(|gpu| gpu.in_nvml?.mig_enabled.gap()).find(|gap| gap.is_failure())
    {
        not_checked(format!("a GPU does not give its MIG mode: {gap}"))
    } else {
        not_applicable("no GPU is in MIG mode")
    }
}

fn no_instances(case: &Case) -> Outcome {
    require_mig(case)?;
    let empty = case.absent(Absence::NoInstances);
    if empty.is_empty() {
        let unlisted =
            case.devices.iter().filter(|gpu| gpu.is_mig_parent()).find_map(|gpu| gpu.in_nvml?.instances.gap());
        return unlisted.map_or(PASSED, |gap| not_checked(format!("a GPU does not list its instances: {gap}")));
    }
    let summary = format!(
        "{} {} in MIG mode with no instance, so CUDA cannot use {}",
        naming::gpus(&empty),
        agree(&empty, "is", "are"),
        agree(&empty, "it", "them")
    );
    let fix = Fix::by_admin("Create instances, or turn MIG off while the GPU is idle:")
        .run(format!("sudo nvidia-smi -i {} -mig 0", naming::for_nvidia_smi(&empty)));
    let symptom = if case.devices.visible().count() == 0 { "No CUDA GPUs are available" } else { "Invalid device id" };
    Ok(vec![Finding::new(case.severity_for(&empty, Severity::Error), summary).on(&empty).you_may_see(symptom).fix(fix)])
}

fn closed(case: &Case) -> Outcome {
    require_mig(case)?;
    let closed = case.absent(Absence::InstancesClosed);
    if closed.is_empty() {
        return PASSED;
    }
    let host = case.machine()?.host;
    let has_none = case.facts.cuda.is_some() && case.devices.visible().count() == 0;
    // Each instance is opened through two nodes in this folder (NVIDIA's MIG user guide, "Device Nodes").
    let fix = if host.job.is_some() || host.container.is_some() {
        Fix::by_user("Ask for a MIG instance when you start the job or container.")
    } else {
        Fix::by_admin("Let the user read the instance's nodes, which this lists:").run("ls -l /dev/nvidia-caps")
    };
    let summary = format!("the MIG instances of {} are closed to this user", naming::gpus(&closed));
    Ok(vec![Finding::new(if has_none { Severity::Error } else { Severity::Note }, summary).on(&closed).fix(fix)])
}

fn limits_visibility(case: &Case) -> Outcome {
    require_mig(case)?;
    let unseen = case.absent(Absence::MigLimit);
    if unseen.is_empty() {
        return PASSED;
    }
    let visible = case.devices.visible().count();
    let rule = if case.facts.driver_version().is_some_and(|driver| driver.branch() < 570) {
        "before driver 570, a process gets one MIG instance and nothing beside it"
    } else {
        "a process gets at most one compute instance of each GPU instance"
    };
    let example = unseen.iter().filter(|it| it.is_own() || case.facts.mask().is_some()).find_map(|it| it.uuid_name());
    let fix = example.map(|name| {
        Fix::by_user("Run one process for each device, naming it by UUID. For example:")
            .run(assignment(VARIABLE, Some(&name)))
    });
    let finding = Finding::new(
        Severity::Note,
        format!("with MIG, one process sees {visible} of these {} devices", visible + unseen.len()),
    )
    .on(&unseen)
    .evidence("Why", rule, "");
    Ok(vec![finding.fix(fix)])
}

fn no_instances_in_paste(pasted: &Pasted) -> Option<InPaste> {
    pasted.has_smi_table().then(|| InPaste::fault_if(pasted.has_no_mig_instance, "MIG mode is on with no instance"))
}
