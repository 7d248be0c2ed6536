//! The device nodes through which every CUDA program reaches the driver.

use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity,
    Source, not_applicable, not_checked,
};
use crate::cuda::errors::{CUDA_NO_DEVICE, NVML_NO_PERMISSION, UNKNOWN};
use crate::facts::{Container, Fact, Host, NodeAccess, Place};
use crate::question::Topic;
use crate::text::shell::quoted;

pub const DENIED: Check = Check {
    topic: Topic::Driver,
    cause: "This user may not open the driver's device nodes.",
    found_when: "Error: the file mode or group of a `/dev/nvidia*` node shuts this user out",
    advice: "Join the group that `ls -l /dev/nvidia*` shows, and log in again.",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::NoGpu,
        CheckId::UvmUnavailable,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(denied),
};

pub const STALE: Check = Check {
    topic: Topic::Driver,
    cause: "A device node has an old number, and no longer leads to the driver.",
    found_when: "Error: the major number of a `/dev/nvidia*` node is not the one that `/proc/devices` gives its driver",
    advice: "Compare `ls -l /dev/nvidia-uvm` with `grep nvidia /proc/devices`. If they differ in a container, generate the host's CDI file again and recreate the container.",
    examines: &[Source::Host],
    restated_by: &[CheckId::UvmUnavailable, CheckId::CudaInitFailed, CheckId::NvmlInitFailed],
    may_cause: &[CheckId::GpuMissingFromCuda, CheckId::GpuMissingFromDriver],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Container), ..AsCause::USUAL },
    detector: Detector::Facts(stale),
};

pub const UVM: Check = Check {
    topic: Topic::Driver,
    cause: "The nvidia-uvm module is missing, or broke during a suspend.",
    found_when: "Error: nvidia-uvm or its device node is missing, or broke during a suspend",
    advice: "Close every CUDA program, then run `sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm`.",
    examines: &[Source::Host, Source::Cuda],
    restated_by: &[CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::AfterSuspend), ..AsCause::USUAL },
    detector: Detector::Facts(uvm),
};

/// nvidia-modprobe replaces a node whose number is wrong.
const REMAKE_NODES: &str = "sudo nvidia-modprobe -c 0 -c 255 && sudo nvidia-modprobe -u -c 0";

fn denied(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let host = machine.host;
    let is_closed = |it: &&Device| {
        it.instance.is_none()
            && !it.is_visible()
            && it.in_kernel.is_some_and(|gpu| gpu.node == Some(NodeAccess::Denied))
    };
    let closed: Vec<&Device> = case.devices.iter().filter(is_closed).collect();
    let is_uvm_closed = host.services.uvm_node == Some(NodeAccess::Denied) && machine.cuda.count.code().is_some();
    let is_all_closed =
        host.control_node == Some(NodeAccess::Denied) || machine.nvml.count.code() == Some(NVML_NO_PERMISSION);
    let finding = if (is_all_closed || is_uvm_closed) && !machine.cuda.has_devices() {
        Finding::error("CUDA cannot start: this user may not open the driver's device nodes")
    } else if !closed.is_empty() && host.job.is_none() {
        // In a job this is no fault, since some schedulers fence off other jobs' GPUs by file mode.
        let summary = format!("this user may not open the device node of {}", naming::gpus(&closed));
        Finding::new(case.severity_for(&closed, Severity::Error), summary).on(&closed)
    } else if host.control_node == Some(NodeAccess::Absent) {
        return not_applicable("there is no device node");
    } else {
        return PASSED;
    };
    let node = host.services.closed_node.as_ref().map(|node| {
        let group = node.group.clone().unwrap_or_else(|| node.group_id.to_string().into());
        format!("{} has mode {:03o} and group {group}", node.path, node.mode)
    });
    let finding = finding
        .you_may_see(if is_all_closed {
            "Failed to initialize NVML: Insufficient Permissions"
        } else {
            "no CUDA-capable device is detected"
        })
        .evidence_of("Node", node, "")
        .evidence_of("NVML", machine.nvml.count.gap().filter(|gap| gap.code().is_some()), "");
    Ok(vec![finding.fix(gain_access(host, case.facts.user_name.as_deref()))])
}

fn gain_access(host: &Host, user: Option<&str>) -> Fix {
    let node = host.services.closed_node.as_ref();
    let by_group = node.filter(|node| node.mode & 0o060 == 0o060 && node.group_id != 0);
    match (host.container, by_group.map(|node| (node, &node.group))) {
        (Some(Container::Docker), Some((node, _))) => {
            Fix::by_user(format!("Start the container with `--group-add {}`.", node.group_id))
        }
        (Some(Container::Kubernetes), Some((node, _))) => {
            Fix::by_user(format!("Add {} to the pod's securityContext.supplementalGroups.", node.group_id))
        }
        (Some(Container::Podman), _) => {
            Fix::by_user("Start the container with `--group-add keep-groups --security-opt label=disable`.")
        }
        (_, Some((node, Some(group)))) if node.is_member => {
            Fix::by_user("You have joined the group since logging in. Log in again, or run:")
                .run(format!("newgrp {}", quoted(group)))
        }
        (_, Some((_, Some(group)))) => Fix::by_admin("Add the user to that group. It takes effect at the next login:")
            .run(format!("sudo usermod -aG {} {}", quoted(group), user.map_or("\"$USER\"".to_owned(), quoted))),
        _ if node.is_none_or(|node| node.mode & 0o006 == 0o006) => {
            Fix::by_admin("See whether the nodes' mode, or else SELinux or AppArmor, forbids it:")
                .run("ls -lZ /dev/nvidia*")
        }
        _ => Fix::by_admin(
            "Open the nodes to all, and remove any NVreg_DeviceFileMode option from /etc/modprobe.d so that it lasts:",
        )
        .run("sudo chmod a+rw /dev/nvidiactl /dev/nvidia-uvm* /dev/nvidia[0-9]*"),
    }
}

fn stale(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let node = match &machine.host.services.stale_node {
        Fact::Known(Some(node)) => node,
        Fact::Known(None) => return PASSED,
        Fact::Missing { missing } if missing.is_failure() => return not_checked(format!("/proc/devices: {missing}")),
        Fact::Missing { .. } => return not_applicable("there is no list of the kernel's devices to compare with"),
    };
    // On a host, the driver's libraries put the node right if they may.
    if machine.cuda.has_devices() {
        return PASSED;
    }
    let fix = match machine.host.container {
        Some(Container::Docker | Container::Podman | Container::Kubernetes | Container::Other) => {
            Fix::by_admin("The host's CDI file has an old number. On the host, generate it again, then remove the container and create it anew:")
                .run("sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml")
        }
        Some(_) => Fix::by_admin("On the host, make the node again, then restart the container with the new number:").run(REMAKE_NODES),
        None => Fix::by_admin("Make the node again:").run(REMAKE_NODES),
    };
    let finding = Finding::error(format!("CUDA cannot start: {} has an old device number", node.path))
        .you_may_see("CUDA unknown error")
        .evidence("Node has", format!("major {}", node.major), node.path.as_str())
        .evidence("Driver has", format!("major {}", node.drivers_major), "/proc/devices");
    Ok(vec![finding.fix(fix)])
}

fn uvm(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let (host, services) = (machine.host, &machine.host.services);
    if machine.cuda.has_devices() {
        return PASSED;
    }
    // The module loads on first use, so its absence means nothing until CUDA has failed.
    let failure = case.facts.unmasked().unwrap_or(machine.cuda).count.gap().filter(|gap| gap.code().is_some());
    let has_gpus = case.devices.iter().any(|it| it.is_open_to_nvml() && !it.is_mig_parent());
    let failure = match failure {
        Some(failure) if has_gpus && case.devices.mask_of_survivors().is_none() => failure,
        _ => return not_applicable("CUDA did not get as far as needing it"),
    };
    let lacks_node = matches!(services.uvm_node, Some(NodeAccess::Absent | NodeAccess::Confined));
    let (finding, fix) = match failure.code() {
        Some(UNKNOWN | CUDA_NO_DEVICE) if lacks_node && services.uvm_loaded && host.container.is_some() => (
            Finding::error("CUDA cannot start: this container was not given /dev/nvidia-uvm"),
            Fix::by_user(
                "Start the container again, with `--device /dev/nvidia-uvm` if you list the devices yourself.",
            ),
        ),
        Some(UNKNOWN | CUDA_NO_DEVICE) if lacks_node => (
            Finding::error(if services.uvm_loaded {
                "CUDA cannot start: /dev/nvidia-uvm does not exist"
            } else {
                "CUDA cannot start: the nvidia-uvm module is not loaded"
            }),
            Fix::by_admin(format!(
                "Load it and create its node{}, and have that done at each boot:",
                if host.container.is_some() { " on the host, start the container again" } else { "" }
            ))
            .run("sudo nvidia-modprobe -u -c 0 || sudo nvidia-smi"),
        ),
        Some(UNKNOWN) if services.has_suspended => (
            Finding::error("CUDA cannot start: nvidia-uvm probably broke when the machine was suspended")
                .certainty(Certainty::Likely),
            Fix::by_admin("Close every CUDA program, then reload the module. If it is still in use, reboot:")
                .run("sudo modprobe -r nvidia_uvm && sudo modprobe nvidia_uvm"),
        ),
        _ => return PASSED,
    };
    let finding = finding.you_may_see("CUDA unknown error").evidence("Error", failure, "").evidence(
        "NVML",
        "works, since it needs no nvidia-uvm",
        "",
    );
    Ok(vec![finding.fix(fix)])
}
