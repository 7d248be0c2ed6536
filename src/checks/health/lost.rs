//! GPUs that have fallen off the PCI bus.

use crate::checks::driver::remedies;
use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity,
    Source, not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::cuda::PciAddress;
use crate::cuda::errors::NVML_GPU_IS_LOST;
use crate::cuda::xid::OFF_THE_BUS;
use crate::facts::{Event, Host};
use crate::question::Topic;
use crate::text::english::agree;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "A GPU has fallen off the PCI bus.",
    found_when: "Error: a GPU has fallen off the PCI bus, or does not wake from D3cold",
    advice: "Reboot. If it recurs, reseat the card and check its power and cooling.",
    examines: &[Source::Nvml],
    restated_by: &[
        CheckId::XidLogged,
        CheckId::NoGpu,
        CheckId::GpuMissingFromDriver,
        CheckId::GpuMissingFromCuda,
        CheckId::HealthUnreadable,
    ],
    may_cause: &[
        CheckId::ResetRequired,
        CheckId::DriverNotLoaded,
        CheckId::UvmUnavailable,
        CheckId::NvlinkDown,
        CheckId::DriverHangs,
        CheckId::SmokeFailed,
        CheckId::StressFailed,
        CheckId::StressIncomplete,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    also_judges: &[AlsoJudges::Devices],
    notes: Notes::Listed,
    as_cause: AsCause { spreads_from_one_gpu: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

const POWER_CYCLE: &str = "Power the machine off and on, since a reboot may not wake it. If it recurs, boot with pcie_port_pm=off, and on a host that passes it through, vfio-pci.disable_idle_d3=1.";

/// What the log says of the loss, and of which address.
fn losses(host: &Host) -> impl Iterator<Item = (PciAddress, &'static str)> {
    host.logged().filter(|it| !it.before_reload).filter_map(|it| match it.event {
        Event::OffTheBus | Event::Xid(OFF_THE_BUS) => Some((it.address?, "GPU has fallen off the bus")),
        Event::StuckAsleep => Some((it.address?, "unable to change power state from D3cold to D0")),
        _ => None,
    })
}

fn logged_loss(host: &Host, device: &Device) -> Option<&'static str> {
    losses(host).find(|(address, _)| Some(*address) == device.pci()).map(|(_, words)| words)
}

/// A device that is gone from the bus altogether. vfio-pci drives other things too, so it counts only where no GPU is left.
fn vanished(case: &Case, host: &Host) -> Option<Finding> {
    if !case.devices.all.is_empty() {
        return None;
    }
    let is_listed = |address| host.pci.known().is_none_or(|all| all.iter().any(|it| it.address == address));
    let (address, words) = losses(host).find(|(address, _)| !is_listed(*address))?;
    let finding = Finding::error(format!("the device at {address}, probably the GPU, has left the bus"))
        .certainty(Certainty::Likely)
        .evidence("Kernel log", words, "");
    Some(finding.fix(Fix::by_admin(POWER_CYCLE)))
}

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let host = machine.host;
    let is_lost = |it: &&Device| {
        let answers = it.is_open_to_nvml() || it.is_visible();
        it.instance.is_none()
            && (it.nvml_refused_with(NVML_GPU_IS_LOST)
                || (!answers && (is_silent(it) || logged_loss(host, it).is_some())))
    };
    let lost: Vec<&Device> = case.devices.iter().filter(is_lost).collect();
    if let Some(finding) = vanished(case, host) {
        return Ok(vec![finding]);
    }
    if lost.is_empty() {
        return match machine.nvml.count.known() {
            Some(_) => PASSED,
            None if case.has_sign_of_gpu() => not_checked("NVML did not start"),
            None => not_applicable("there is no GPU"),
        };
    }
    let by_severity = grouped(lost, |device| case.severity_for(&[device], Severity::Error));
    Ok(by_severity.into_iter().map(|(severity, lost)| finding(host, severity, &lost)).collect())
}

fn is_silent(device: &Device) -> bool {
    device.on_bus.is_some_and(|pci| pci.is_silent && !pci.is_passed_through())
}

fn finding(host: &Host, severity: Severity, lost: &[&Device]) -> Finding {
    let (names, has) = (naming::gpus(lost), agree(lost, "has", "have"));
    // A hybrid laptop cuts the power to a GPU that no driver holds.
    let finding = if host.is_laptop && lost.iter().all(|it| it.on_bus.is_some_and(|pci| pci.driver.is_none())) {
        Finding::error(format!("{names} {has} been switched off"))
            .fix(Fix::by_admin("Choose hybrid or NVIDIA graphics in the laptop's settings, then reboot."))
    } else {
        Finding::new(severity, format!("{names} {has} fallen off the bus"))
            .you_may_see("Unable to determine the device handle for GPU")
            .fix(if host.logged().any(|it| it.event == Event::StuckAsleep) {
                Fix::by_admin(POWER_CYCLE)
            } else {
                remedies::reboot("Reboot, and if it recurs, reseat the card and check its power and cooling.")
            })
    };
    let finding = finding
        .locating(lost)
        .evidence_of("NVML", lost.iter().find_map(|it| it.in_nvml?.reachable.gap()), "")
        .evidence_if(lost.iter().any(|it| is_silent(it)), "PCI", "its configuration space reads as all ones", "")
        .evidence_of("Kernel log", lost.iter().find_map(|it| logged_loss(host, it)), "");
    finding.on(lost)
}
