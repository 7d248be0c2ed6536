//! CUDA does not start, and no other check says why.

use super::remedies::KERNEL_LOG;
use crate::checks::view::{Device, naming};
use crate::checks::{
    Absence, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source,
    not_applicable, not_checked,
};
use crate::cuda::mask::VARIABLE;
use crate::facts::{Change, Gap, Host, NodeAccess, Platform};
use crate::question::Topic;
use crate::text::english;
use crate::text::shell::assignment;

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "CUDA does not start on this machine.",
    found_when: "Error: CUDA does not start, and no other check says why. Gives the code and the causes not ruled out, or the GPU that is to blame and a mask without it",
    advice: "Read `sudo dmesg | grep -E 'NVRM|Xid'`, and reboot if it shows a fault.",
    examines: &[Source::Cuda],
    restated_by: &[],
    may_cause: &[CheckId::SmokeFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let Some(failure) = machine.cuda.count.gap() else { return Ok(Vec::from_iter(without_handle(case))) };
    if *failure == Gap::NotReached {
        return not_checked("cuInit was not reached, or did not return");
    }
    // Login nodes often have the driver's libraries, to build against.
    if case.expects_no_gpu() {
        return not_applicable("no GPU is expected here");
    }
    // "No device" is the right answer where every GPU is absent for a reason of its own.
    let is_accounted_for = |device| !matches!(case.absence(device), Some(Absence::CudaDown | Absence::Unanswered));
    if machine.cuda.found_nothing() && !case.devices.all.is_empty() && case.devices.iter().all(is_accounted_for) {
        return PASSED;
    }
    // A mask that selects nothing hides the driver's real answer.
    let failure =
        case.facts.unmasked().and_then(|view| view.count.gap()).filter(|gap| gap.code().is_some()).unwrap_or(failure);
    if let Some(finding) = one_bad_gpu(case) {
        return Ok(vec![finding.evidence("Error", failure, "")]);
    }
    let (suspects, fix) = suspects(case, failure.code(), machine.host);
    let nvml = match machine.nvml.count.get() {
        Some(count) => Some(format!("works, and lists {}", english::count(count as usize, "GPU"))),
        None => machine.nvml.count.gap().filter(|gap| gap.code().is_some()).map(Gap::to_string),
    };
    let finding = Finding::error(format!("CUDA does not start: {failure}"))
        .evidence_of("NVML", nvml, "")
        .evidence("Suspects", suspects, "");
    Ok(vec![finding.fix(fix)])
}

/// Devices that CUDA counts, and then will not hand over.
fn without_handle(case: &Case) -> Option<Finding> {
    let refused: Vec<&Device> = case.devices.iter().filter(|device| device.handle_refusal().is_some()).collect();
    let error = refused.first()?.handle_refusal();
    let summary = format!("CUDA starts, but cannot open {}", naming::gpus(&refused));
    let finding = Finding::new(case.severity_for(&refused, Severity::Error), summary).evidence_of("Error", error, "");
    Some(finding.on(&refused).fix(Fix::by_admin("See what the kernel log says:").run(KERNEL_LOG)))
}

/// Where CUDA starts once some GPUs are left out, those are the cause.
fn one_bad_gpu(case: &Case) -> Option<Finding> {
    let mask = case.devices.mask_of_survivors()?;
    let change = Change::Mask(Some(mask.clone().into()));
    if !case.facts.trial(&change)?.has_devices() {
        return None;
    }
    let failed = case.devices.tried_alone().into_iter().filter(|(_, started)| !started).map(|(device, _)| device);
    // A GPU that NVML cannot open could not be tried, so it is to blame only if all the others start.
    let mut bad: Vec<&Device> = failed.collect();
    if bad.is_empty() {
        bad = case.absent(Absence::UnknownToDriver);
    }
    let names = if bad.is_empty() { "a GPU that cannot be named".to_owned() } else { naming::gpus(&bad) };
    let workaround = Fix::by_user("Until it is repaired, leave it out:")
        .run(assignment(VARIABLE, Some(&mask)))
        .tried(case.tried(&change));
    let finding = Finding::error(format!("CUDA does not start on any GPU, because of {names}"))
        .on(&bad)
        .locating(&bad)
        .fix(Fix::by_admin("See what the kernel log says, then reset the GPU or reboot:").run(KERNEL_LOG));
    Some(Finding { workaround: Some(workaround), ..finding })
}

fn suspects(case: &Case, code: Option<i32>, host: &Host) -> (&'static str, Fix) {
    let read_log = || Fix::by_admin("See what the kernel log says:").run(KERNEL_LOG);
    match (code, host.control_node) {
        // nvidia-container-toolkit issue 520.
        (Some(500), _) if host.platform == Platform::Wsl && host.container.is_some() => (
            "a container toolkit that does not pass libnvdxgdmal.so.1, which drivers from 555 on need",
            Fix::by_user("Upgrade Docker Desktop to 4.31 or newer, or nvidia-container-toolkit to 1.14.4 or newer."),
        ),
        _ if host.platform == Platform::Wsl => (
            "the Windows driver is old, or was updated while WSL ran",
            Fix::by_user("Update NVIDIA's driver in Windows, then run this in Windows:").run("wsl --shutdown"),
        ),
        _ if host.platform == Platform::Jetson => (
            "this user is not in the video and render groups; a build for another JetPack",
            Fix::by_user("See your groups:").run("id -nG"),
        ),
        (Some(100 | 999), Some(NodeAccess::Confined)) => (
            "a device cgroup forbids /dev/nvidiactl",
            Fix::by_user("Start the job or container again, asking for a GPU."),
        ),
        (Some(2), _) => (
            "a low limit on address space; no free host memory",
            Fix::by_user("Lift the limit:").run("ulimit -v unlimited"),
        ),
        // siderolabs/talos issue 14087, and NVIDIA/nvidia-persistenced issue 11.
        (Some(3 | 802), _) if case.devices.iter().any(Device::is_integrated) => (
            "a kernel without CONFIG_ARM_SMMU_V3_SVA; on Grace, GPU memory that was not brought online",
            Fix::by_admin(
                "Use NVIDIA's kernel for this machine, and see what the daemon that brings the memory online says:",
            )
            .run("journalctl -b -u nvidia-persistenced"),
        ),
        (Some(3), _) => (
            "a fault in nvidia-uvm's memory management (HMM); a GPU that failed to start",
            Fix::by_admin("Reload nvidia-uvm without HMM while no program uses a GPU:")
                .run("sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm uvm_disable_hmm=1"),
        ),
        (Some(100), _) => ("missing or closed /dev/nvidia* nodes; a GPU that failed to start", read_log()),
        (Some(101), _) => ("a GPU that failed to start", read_log()),
        (Some(304), _) => (
            "a sandbox that blocks a system call, such as memfd_create",
            Fix::by_user("Try it outside the sandbox, or with a wider seccomp profile."),
        ),
        (Some(999), _) => (
            "nvidia-uvm is in a bad state; a GPU that has failed",
            Fix::by_admin("Reload nvidia-uvm while no program uses a GPU:")
                .run("sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm"),
        ),
        _ => ("any fault of the driver or a GPU", read_log()),
    }
}
