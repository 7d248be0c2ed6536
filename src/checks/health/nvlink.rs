//! A GPU's links to other GPUs, and the fabric of switches that they lead to.

use super::{alike, per_gpu};
use crate::checks::driver::remedies;
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::cuda::gpu_models;
use crate::facts::{Condition, Fabric, Gap, Virtualisation};
use crate::question::Topic;
use crate::text::english::{self, agree};

pub const DOWN: Check = Check {
    topic: Topic::Health,
    cause: "Some of the GPU's NVLinks are down.",
    found_when: "Warning: a GPU has fewer NVLinks up than the others of its model, or than that model has on NVSwitches",
    advice: "Reset the GPU or reboot. If the links stay down, have the board tested.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(down),
};

pub const FABRIC: Check = Check {
    topic: Topic::Health,
    cause: "The NVSwitch fabric reports a fault.",
    found_when: "Error: the fabric's health mask reports a bad route or a wrong configuration. Warning for less bandwidth, a recovery under way or no partition",
    advice: "Read /var/log/fabricmanager.log, then reset the GPUs and restart Fabric Manager.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[CheckId::NvlinkDown, CheckId::PeerCopyFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(degraded),
};

/// MIG turns a GPU's links off.
fn links_up(device: &Device, condition: &Condition) -> Option<usize> {
    if device.is_mig_parent() { None } else { condition.nvlinks_up() }
}

#[derive(PartialEq)]
enum Standard {
    Twins(usize),
    Model(usize),
    /// The model is not in the table, so only none is too few.
    Some,
}

fn standard(case: &Case, device: &Device, condition: &Condition, own: usize) -> Option<Standard> {
    let has_switches = case.facts.host.as_ref()?.services.fabric_manager.is_some();
    let is_switched = has_switches || condition.fabric.known().is_some();
    if let Some(most) =
        alike(case, device).filter_map(|(other, it)| links_up(other, it)).max().filter(|&most| most > own)
    {
        // Bridges join PCIe cards in pairs, and a card without one has no link up.
        let is_on_board = device.name().is_some_and(|name| name.contains("SXM") || name.contains("HBM"));
        return if own > 0 || is_on_board || is_switched { Some(Standard::Twins(most)) } else { None };
    }
    // A provider that hands out some of a board's GPUs turns their links off (Fabric Manager's guide, on partitions).
    let is_carved_out = condition.virtualisation.get() != Some(Virtualisation::BareMetal) && !has_switches && own == 0;
    let is_card =
        device.name().is_some_and(|name| name.contains("PCIe") || name.contains("PCIE") || name.ends_with("NVL"));
    if is_carved_out || is_card || !(has_switches || condition.fabric.get() == Some(Fabric::Joined)) {
        return None;
    }
    match device.name().and_then(gpu_models::switched_nvlinks) {
        Some(usual) if own < usual => Some(Standard::Model(usual)),
        None if own == 0 && has_switches && !device.is_integrated() => Some(Standard::Some),
        _ => None,
    }
}

fn down(case: &Case) -> Outcome {
    let judge = |device: &Device, condition: &Condition| {
        let own = links_up(device, condition)?;
        Some((Severity::Warning, (own, standard(case, device, condition, own)?)))
    };
    per_gpu(
        case,
        |gpu| [gpu.nvlinks.gap()],
        judge,
        |severity, (own, standard), devices| {
            let usual = match standard {
                Standard::Twins(usual) => format!("where others have {usual}"),
                Standard::Model(usual) => format!("where that model has {usual}"),
                Standard::Some => "though the machine has NVSwitches".to_owned(),
            };
            let summary =
                format!("{} {} {own} NVLinks up, {usual}", naming::gpus(devices), agree(devices, "has", "have"));
            let is_on_all = devices.len() > 1 && !matches!(standard, Standard::Twins(_));
            let fix = if is_on_all {
                remedies::reset_board(
                    "When every GPU lacks links, suspect a switch. Reset the board while it is idle, and if they stay down, have it tested:",
                )
            } else {
                remedies::reset(devices)
            };
            Finding::new(severity, summary)
                .locating(devices)
                .evidence("Effect", "slower or failing transfers between GPUs", "")
                .fix(fix)
        },
    )
}

/// The fields are the NVML_GPU_FABRIC_HEALTH_MASK constants of nvml.h, in which 1 is true and 2 is false.
fn faults_in(mask: u32) -> Vec<(Severity, &'static str)> {
    const NO_PARTITION: u32 = 4;
    let (is_true, configuration) = (|shift: u32| mask >> shift & 0x3 == 1, mask >> 8 & 0xf);
    let faults = [
        (is_true(4), Severity::Error, "an unhealthy route"),
        (configuration > 1 && configuration != NO_PARTITION, Severity::Error, "a wrong configuration"),
        (configuration == NO_PARTITION, Severity::Warning, "no partition"),
        (is_true(0), Severity::Warning, "reduced bandwidth"),
        (is_true(2), Severity::Warning, "a route that is recovering"),
        (is_true(6), Severity::Warning, "a recovery from a time-out"),
    ];
    faults.into_iter().filter(|(is_there, ..)| *is_there).map(|(_, severity, fault)| (severity, fault)).collect()
}

fn degraded(case: &Case) -> Outcome {
    let judge = |device: &Device, condition: &Condition| {
        if device.is_mig_parent() {
            return None;
        }
        let mask = condition.fabric_health.get()?;
        Some((faults_in(mask).first()?.0, mask))
    };
    per_gpu(
        case,
        |gpu| {
            [if gpu.fabric.get() == Some(Fabric::Joined) {
                gpu.fabric_health.gap()
            } else {
                gpu.fabric.gap().or(Some(&Gap::Unsupported))
            }]
        },
        judge,
        |severity, mask, devices| {
            let faults = english::list(faults_in(mask).into_iter().map(|(_, fault)| fault));
            let fix = Fix::by_admin(
                "See which link or switch Fabric Manager names, then reset the GPUs while they are idle:",
            )
            .run("sudo tail -50 /var/log/fabricmanager.log");
            Finding::new(severity, format!("the NVLink fabric reports {faults} for {}", naming::gpus(devices)))
                .locating(devices)
                .evidence("Health mask", format!("{mask:#x}"), "")
                .fix(fix)
        },
    )
}
