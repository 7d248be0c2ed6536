//! A GPU's link to the host.

use super::{alike, for_each, per_gpu};
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
};
use crate::cuda::{PcieLink, gpu_models};
use crate::facts::{Condition, Container, FEW_ERRORS};
use crate::question::Topic;
use crate::text::english::agree;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "The GPU's PCIe link is narrower, slower or noisier than it should be.",
    found_when: "Warning: a GPU has fewer PCIe lanes than it and its slot allow, a far lower speed under load, or more replays than PCIe allows. Note where the slot or power saving may be the reason",
    advice: "Reseat the card and its riser, and check whether the slot shares its lanes.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

#[derive(PartialEq)]
enum Fault {
    Narrow { width: u32, allowed: u32 },
    Slow { generation: u32, best: u32 },
    Replays,
}

fn narrow(case: &Case, device: &Device, condition: &Condition) -> Option<(Severity, Fault)> {
    let width = condition.link_width.get()?;
    let slot = if device.is_passed_through() { None } else { device.on_bus.and_then(|pci| pci.slot_width) };
    let allowed = condition.widest_link.get()?.min(slot.unwrap_or(u32::MAX));
    if width >= allowed {
        return None;
    }
    let is_idle = condition.performance_state.get().is_none_or(|state| state >= 5);
    let is_desktop_card = has_in_name(device, &["GeForce", "Quadro", "RTX", "TITAN"]);
    let is_wider = |(_, other): (&Device, &Condition)| other.link_width.get().is_some_and(|it| it > width);
    let is_odd_one = !is_desktop_card && alike(case, device).any(is_wider);
    if !is_odd_one && device.name().and_then(gpu_models::lanes_by_design).is_some_and(|fewest| width >= fewest) {
        return None;
    }
    // Half the lanes is how many healthy machines are wired, and a desktop card at rest may drop lanes.
    let is_telling = width <= allowed / 4 || (slot.is_some() && !is_desktop_card);
    let is_sure = is_odd_one || (is_telling && !(is_desktop_card && is_idle));
    Some((if is_sure { Severity::Warning } else { Severity::Note }, Fault::Narrow { width, allowed }))
}

fn has_in_name(device: &Device, words: &[&str]) -> bool {
    device.name().is_some_and(|name| words.iter().any(|word| name.contains(word)))
}

/// Since boot. A container's uptime may be its own.
fn has_too_many_replays(case: &Case, condition: &Condition) -> Option<bool> {
    let host = case.facts.host.as_ref()?;
    if host.container == Some(Container::Lxc) || host.is_gvisor {
        return None;
    }
    let seconds = host.uptime_seconds?;
    let link = PcieLink { generation: condition.best_link_generation.get()?, lanes: condition.link_width.get()? };
    let allowed = link.allowed_replays(seconds as f64)?;
    let replays = condition.pcie_replays.get()?;
    Some(u64::from(replays) > FEW_ERRORS && f64::from(replays) > allowed)
}

fn run(case: &Case) -> Outcome {
    if case.machine()?.host.is_laptop {
        return not_applicable("a laptop narrows the link to save power");
    }
    if case.devices.iter().all(Device::is_integrated) && !case.devices.all.is_empty() {
        return not_applicable("the GPU does not reach the processor over PCIe");
    }
    let judge = |device: &Device, condition: &Condition| {
        if device.is_virtual() || device.is_integrated() || case.is_in_laptop(device) {
            return None;
        }
        let slow = condition.slow_link(device.in_nvml?.utilisation_percent.get());
        let mut faults = Vec::from_iter(narrow(case, device, condition));
        if let Some((generation, best)) = slow {
            faults.push((Severity::Warning, Fault::Slow { generation, best }));
        }
        if has_too_many_replays(case, condition) == Some(true) {
            faults.push((Severity::Warning, Fault::Replays));
        }
        let (severity, fault) = faults.into_iter().min_by_key(|(severity, _)| *severity)?;
        Some((severity, (fault, severity == Severity::Warning)))
    };
    per_gpu(
        case,
        |gpu| [gpu.link_width.gap(), gpu.widest_link.gap(), gpu.link_generation.gap(), gpu.pcie_replays.gap()],
        judge,
        describe,
    )
}

fn describe(severity: Severity, (fault, is_sure): (Fault, bool), devices: &[&Device]) -> Finding {
    let (names, uses) = (naming::gpus(devices), agree(devices, "uses", "use"));
    let summary = match fault {
        Fault::Narrow { width, allowed } => format!("{names} {uses} {width} of {allowed} PCIe lanes"),
        Fault::Slow { generation, best } => {
            format!("{names} {uses} PCIe generation {generation} under load, and not {best}")
        }
        Fault::Replays => format!("the PCIe link of {names} has to repeat many transfers"),
    };
    let finding = Finding::new(severity, summary).locating(devices);
    if !is_sure {
        return finding.certainty(Certainty::Possible).evidence("May be", "how the slot is wired, or power saving", "");
    }
    let replays = match fault {
        Fault::Replays => for_each(devices, |it| Some(it.pcie_replays.get()?.to_string())),
        _ => Vec::new(),
    };
    finding
        .certainty(Certainty::Likely)
        .evidence_of("Replays", replays, "")
        .evidence("Effect", "slower copies to and from the host", "")
        .fix(Fix::by_admin(match fault {
            Fault::Narrow { .. } => CHECK.advice,
            Fault::Slow { .. } => "Check the slot's speed in the firmware, then reseat the card and its riser.",
            Fault::Replays => "Reseat the card, and replace its riser or cable.",
        }))
}
