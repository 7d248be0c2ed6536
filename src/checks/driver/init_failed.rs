use crate::checks::devices::absence::Absence;
use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::{Case, Check, Finding, Fix, Outcome, PASSED, Topic, not_checked, words};
use crate::facts::{Gap, Host, NodeAccess};

pub const CHECK: Check = Check {
    id: "cuda-init-failed",
    topic: Topic::Driver,
    about: "Error: CUDA does not start, and no other check says why. Gives the code and the causes not ruled out",
    explains: &[],
    always_shown: false,
    run,
};

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let Some(failure) = machine.cuda.count.gap() else { return PASSED };
    if *failure == Gap::NotReached {
        return not_checked("cuInit was not reached, or did not return");
    }
    // "No device" is the right answer where every GPU is absent for a reason of its own.
    let is_accounted_for = |device| !matches!(case.absence(device), Some(Absence::CudaDown | Absence::Unanswered));
    if machine.cuda.found_nothing() && !case.devices.all.is_empty() && case.devices.iter().all(is_accounted_for) {
        return PASSED;
    }
    // A mask that selects nothing hides the driver's real answer.
    let failure =
        case.facts.unmasked().and_then(|view| view.count.gap()).filter(|gap| gap.code().is_some()).unwrap_or(failure);
    let (suspects, fix) = suspects(failure.code(), machine.host);
    let nvml = match machine.nvml.count.get() {
        Some(count) => Some(format!("works, and lists {}", words::count(count as usize, "GPU"))),
        None => machine.nvml.count.gap().filter(|gap| gap.code().is_some()).map(Gap::to_string),
    };
    let finding = Finding::error(format!("CUDA does not start: {failure}"))
        .evidence_of("NVML", nvml, "")
        .evidence("Suspects", suspects, "");
    Ok(vec![finding.fix(fix)])
}

fn suspects(code: Option<i32>, host: &Host) -> (&'static str, Fix) {
    let read_log = || Fix::by_admin("See what the kernel log says:").run(KERNEL_LOG);
    match (code, host.control_node) {
        (Some(100 | 999), Some(NodeAccess::Denied)) => (
            "this user may not open /dev/nvidiactl",
            Fix::by_admin("Add the user to the group that owns the device nodes, which this shows:")
                .run("ls -l /dev/nvidiactl"),
        ),
        (Some(100 | 999), Some(NodeAccess::Confined)) => (
            "a device cgroup forbids /dev/nvidiactl",
            Fix::by_user("Start the job or container again, asking for a GPU."),
        ),
        (Some(2), _) => (
            "a low limit on address space; no free host memory",
            Fix::by_user("Lift the limit:").run("ulimit -v unlimited"),
        ),
        (Some(3), _) => ("a fault in nvidia-uvm's memory management (HMM); a GPU that failed to start", read_log()),
        (Some(100), _) => ("missing or closed /dev/nvidia* nodes; a GPU that failed to start", read_log()),
        (Some(101), _) => ("a GPU that failed to start", read_log()),
        (Some(304), _) => (
            "a sandbox that blocks a system call, such as memfd_create",
            Fix::by_user("Try it outside the sandbox, or with a wider seccomp profile."),
        ),
        (Some(802 | 919), _) => (
            "Fabric Manager is absent, failed, still starting or of another version than the driver",
            Fix::by_admin("See its state:").run("systemctl status nvidia-fabricmanager"),
        ),
        (Some(805..=810), _) => (
            "the MPS server is down, full or serving another user",
            Fix::by_admin("Restart or stop nvidia-cuda-mps-control."),
        ),
        (Some(999), _) => (
            "nvidia-uvm is not loaded, or broke during a suspend; a GPU that has failed",
            Fix::by_admin("Reload nvidia-uvm while no program uses a GPU:")
                .run("sudo modprobe -r nvidia_uvm; sudo modprobe nvidia_uvm"),
        ),
        _ => ("any fault of the driver or a GPU", read_log()),
    }
}
