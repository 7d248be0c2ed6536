//! The two daemons that CUDA waits for where they are in use: Fabric Manager and MPS.

use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity,
    Source, not_applicable, not_checked,
};
use crate::cuda::DriverVersion;
use crate::cuda::errors::{self, CUDA_FABRIC_NOT_READY, CUDA_MPS_FAILURES};
use crate::facts::{ComputeMode, Distribution, Fabric, Host, Interruption, Virtualisation};
use crate::question::Topic;

pub const FABRIC: Check = Check {
    topic: Topic::Driver,
    cause: "Fabric Manager has not set up the NVSwitches.",
    found_when: "Error: on a machine with NVSwitches, Fabric Manager is absent, stopped, unfinished or of another version than the driver",
    advice: "Install nvidia-fabricmanager at exactly the driver's version, and start it.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[],
    may_cause: &[CheckId::CudaInitFailed, CheckId::SmokeFailed, CheckId::NvlinkDown],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(fabric),
};

pub const MPS: Check = Check {
    topic: Topic::Driver,
    cause: "The MPS server refuses this process, or serves another user.",
    found_when: "Error: the MPS server refuses this process, or serves another user",
    advice: "Restart nvidia-cuda-mps-control, or point CUDA_MPS_PIPE_DIRECTORY at an empty folder to do without MPS.",
    examines: &[Source::Host, Source::Cuda],
    restated_by: &[],
    may_cause: &[CheckId::CudaInitFailed, CheckId::SmokeFailed, CheckId::DriverHangs, CheckId::GpuBusy],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(mps),
};

fn fabric(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let (host, manager) = (machine.host, machine.host.services.fabric_manager.as_ref());
    let state = |device: &Device| device.condition()?.fabric.get();
    let outside: Vec<&Device> = case
        .devices
        .iter()
        .filter(|it| !it.is_mig_parent() && state(it).is_some_and(|state| state != Fabric::Joined))
        .collect();
    let refusal =
        machine.cuda.count.gap().filter(|gap| gap.code().is_some_and(|code| CUDA_FABRIC_NOT_READY.contains(&code)));
    let has_joined = case.devices.iter().any(|device| state(device) == Some(Fabric::Joined));
    let is_stopped = manager.is_some_and(|it| it.running == Some(false));
    // With MIG on, NVLink is off, and nothing waits for the fabric.
    let uses_nvlink = case.devices.iter().any(|it| it.condition().is_some() && !it.is_mig_parent());
    let unanswered = case.devices.iter().filter_map(|gpu| gpu.condition()?.fabric.gap()).find(|gap| gap.is_failure());
    let certainty = if refusal.is_some() {
        Certainty::Certain
    } else if !outside.is_empty() {
        Certainty::Likely
    } else if let Some(gap) = unanswered {
        return not_checked(format!("a GPU does not give its state: {gap}"));
    } else if machine.cuda.has_devices() || has_joined {
        return PASSED;
    } else if is_stopped && uses_nvlink && case.facts.cuda.is_none() {
        Certainty::Likely
    } else {
        return match manager.map(|manager| manager.running) {
            None => not_applicable("there is no NVSwitch"),
            Some(None) => not_checked("Fabric Manager's process cannot be seen from here"),
            Some(Some(_)) => PASSED,
        };
    };
    let driver = case.facts.driver_version();
    let other_version =
        manager.and_then(|it| it.version.as_ref()).filter(|&version| driver.is_some_and(|it| it != version));
    let see_why = || {
        Fix::by_admin("Restart it on the host, and see what it says:")
            .run("sudo systemctl restart nvidia-fabricmanager; systemctl status nvidia-fabricmanager")
    };
    let is_passed_through =
        |it: &Device| it.condition().is_some_and(|it| it.virtualisation.get() == Some(Virtualisation::PassedThrough));
    let (cause, fix) = match (manager, other_version) {
        (_, Some(_)) => ("Fabric Manager is of another version than the driver", install_manager(host, driver)),
        (Some(it), _) if is_stopped && !it.installed => {
            ("Fabric Manager is not installed", install_manager(host, driver))
        }
        _ if is_stopped => ("Fabric Manager is not running", see_why()),
        (None, _) if case.devices.iter().any(is_passed_through) => (
            "the NVSwitch fabric is not ready",
            Fix::by_provider(
                "This virtual machine has no switch of its own, so its host must start the fabric, or turn NVLink off.",
            ),
        ),
        _ => ("the NVSwitch fabric is not ready", see_why()),
    };
    let failure = outside.iter().find_map(|it| if let Fabric::Failed(code) = state(it)? { Some(code) } else { None });
    let finding = if machine.cuda.has_devices() {
        let summary = format!("{} may not reach other GPUs: {cause}", naming::gpus(&outside));
        Finding::new(case.severity_for(&outside, Severity::Warning), summary).on(&outside)
    } else if certainty == Certainty::Certain {
        Finding::error(format!("CUDA cannot start: {cause}"))
    } else {
        Finding::error(format!("CUDA probably cannot start: {cause}"))
    };
    let finding = finding
        .certainty(certainty)
        .you_may_see("system not yet initialized")
        .evidence_of("Error", refusal, "")
        .evidence_of("NVSwitches", manager.map(|it| it.switches), "")
        .evidence_if(!outside.is_empty(), "Not joined", naming::gpus(&outside), "")
        .evidence_of("Joining gave", failure.map(|code| errors::describe("nvml", code)), "")
        .evidence_of(
            "Versions",
            other_version.zip(driver).map(|(it, driver)| format!("Fabric Manager {it}, driver {driver}")),
            "",
        );
    Ok(vec![finding.fix(fix)])
}

fn install_manager(host: &Host, driver: Option<&DriverVersion>) -> Fix {
    let command = driver.and_then(|version| match host.distribution? {
        Distribution::Ubuntu => {
            Some(format!("sudo apt-get install 'nvidia-fabricmanager-{}={version}-*'", version.branch()))
        }
        _ => None,
    });
    let version = driver.map(|version| format!(", {version},")).unwrap_or_default();
    Fix::by_admin(format!("Install it at exactly the driver's version{version} and start it:"))
        .run_all(command)
        .run("sudo systemctl enable --now nvidia-fabricmanager")
}

fn mps(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let host = machine.host;
    let from_smoke = case.facts.smoke.iter().flatten().filter_map(|run| run.failure.as_ref()?.code());
    let refusal = machine.cuda.count.code().into_iter().chain(from_smoke).find(|code| CUDA_MPS_FAILURES.contains(code));
    let is_stuck = case.facts.interruptions.iter().any(Interruption::is_driver_hang);
    let finding = match refusal {
        _ if host.services.mps_is_anothers && (refusal.is_some() || is_stuck) => {
            Finding::error("CUDA cannot start: the MPS daemon here serves another user")
        }
        Some(808 | 809) => Finding::error("CUDA cannot start: the MPS server has no room for another client"),
        Some(_) => Finding::error("CUDA cannot start: the MPS server does not accept this process"),
        None if host.mps => return PASSED,
        None => return not_applicable("MPS is not in use"),
    };
    let is_shared = case.devices.selectable().all(|device| device.compute_mode() == Some(ComputeMode::Shared));
    let fix = if is_shared && host.job.is_none() {
        Fix::by_user("These GPUs can be shared without MPS, so point CUDA away from it:")
            .run("export CUDA_MPS_PIPE_DIRECTORY=\"$(mktemp -d)\"")
    } else {
        Fix::by_admin("Restart the daemon once its clients have finished:")
            .run("echo quit | sudo nvidia-cuda-mps-control; sudo nvidia-cuda-mps-control -d")
    };
    Ok(vec![finding.evidence_of("Error", refusal.map(|code| errors::describe("cu", code)), "").fix(fix)])
}
