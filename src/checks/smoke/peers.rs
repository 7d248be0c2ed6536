//! Direct copies between GPUs that are corrupt, fail or hang.

use crate::checks::view::interruptions::is_fault;
use crate::checks::view::{Device, naming, topology};
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Source, not_applicable,
    not_checked,
};
use crate::cuda::PciAddress;
use crate::cuda::errors::{CUDA_OUT_OF_MEMORY, CUDA_TOO_MANY_PEERS};
use crate::facts::{Event, PeerCopy, Peers, Probe, SmokeCause, Virtualisation};
use crate::question::{Feature, Topic};
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Smoke,
    cause: "Direct copies between two GPUs are corrupt, fail or hang.",
    found_when: "Error: a copy between two GPUs that claim peer access is corrupt, fails or hangs. Names the IOMMU where it is on",
    advice: "Try NCCL_P2P_DISABLE=1. If that helps, boot with iommu=pt and turn ACS off.",
    examines: &[Source::Smoke],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Stress],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

/// An error that says only that the test itself could not be set up is no failure.
fn failed<'a>(case: &'a Case, peers: &'a Peers) -> impl Iterator<Item = &'a PeerCopy> {
    let has_stuck = case.facts.interruptions.iter().any(|it| it.probe == Probe::Peers && is_fault(case, it));
    peers.copies.iter().filter(move |copy| match &copy.failure {
        Some(SmokeCause::Error { gap, .. }) => {
            gap.code().is_some_and(|code| ![CUDA_OUT_OF_MEMORY, CUDA_TOO_MANY_PEERS].contains(&code))
        }
        Some(SmokeCause::WrongData { .. }) => true,
        None => !copy.finished && has_stuck,
    })
}

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let whole_gpus = case.devices.visible().filter(|device| device.instance.is_none()).count();
    if whole_gpus < 2 {
        return not_applicable("CUDA sees fewer than two whole GPUs");
    }
    let Some((peers, claims)) = case.facts.peers.as_ref().and_then(|peers| Some((peers, peers.claims.known()?))) else {
        return not_checked("no two GPUs could be tested");
    };
    let failed: Vec<&PeerCopy> = failed(case, peers).collect();
    let Some(first) = failed.first() else {
        let sound = peers.copies.iter().filter(|copy| copy.finished && copy.failure.is_none()).count();
        return match claims.len() {
            pairs if sound < 2 * pairs || peers.ordinals.len() < whole_gpus => {
                not_checked("some pairs could not be tested")
            }
            0 => not_applicable("no two GPUs claim peer access"),
            _ => PASSED,
        };
    };
    let with_ordinal = |ordinal| case.devices.visible().filter(|it| it.ordinal() == Some(ordinal)).collect::<Vec<_>>();
    let is_involved = |it: &&Device| failed.iter().any(|copy| [Some(copy.from), Some(copy.to)].contains(&it.ordinal()));
    let devices: Vec<&Device> = case.devices.visible().filter(is_involved).collect();
    let has_hung = case.facts.interruptions.iter().any(|it| it.probe == Probe::Peers && it.is_driver_hang());
    let outcome = |copy: &PeerCopy| match &copy.failure {
        Some(SmokeCause::WrongData { wrong, total, .. }) => {
            ("arrive corrupt, with no error", format!("{wrong} of {total} values wrong"))
        }
        Some(SmokeCause::Error { gap, .. }) => ("fail", gap.to_string()),
        None if has_hung => ("hang", "no answer, so later pairs were not tried".to_owned()),
        None => ("crash the driver", "the process died, so later pairs were not tried".to_owned()),
    };
    let line = |copy: &&PeerCopy| {
        format!(
            "{} to {}: {}",
            naming::gpus(&with_ordinal(copy.from)),
            naming::gpus(&with_ordinal(copy.to)),
            outcome(copy).1
        )
    };
    let is_translated = devices.iter().any(|device| device.on_bus.is_some_and(|pci| pci.is_translated));
    let redirecting = case.facts.network.as_ref().and_then(|network| network.redirecting_bridges.as_ref());
    let is_above = |bridge: &&PciAddress| {
        devices.iter().filter_map(|it| topology::place_of(case, it)).any(|it| it.bridges.contains(bridge))
    };
    let redirecting: Option<Vec<&PciAddress>> = redirecting.map(|bridges| bridges.iter().filter(is_above).collect());
    let has_blocked = host.logged().any(|it| {
        it.event == Event::IommuFault && devices.iter().any(|gpu| it.address.is_some() && gpu.pci() == it.address)
    });
    let is_guest = devices
        .iter()
        .any(|it| it.condition().is_some_and(|it| it.virtualisation.get() == Some(Virtualisation::PassedThrough)));
    let (suspect, cure) = if is_guest {
        (
            "the hypervisor, which needs ACS and must then allow ATS",
            "Ask whoever runs the virtual machine's host to set up peer-to-peer transfers.",
        )
    } else if is_translated || has_blocked {
        (
            "the IOMMU, which is on for these GPUs, or ACS on the PCIe bridges",
            "Add iommu=pt to the kernel's command line or turn the IOMMU off in the BIOS, and turn ACS off.",
        )
    } else if redirecting.as_ref().is_some_and(Vec::is_empty) {
        (
            "a bad NVLink bridge; a driver that claims peer access which the cards lack",
            "Reseat any NVLink bridge, and upgrade the driver.",
        )
    } else if redirecting.is_some() {
        ("ACS, which is on above these GPUs", "Turn ACS off in the BIOS, or with setpci on those bridges.")
    } else {
        (
            "ACS on the PCIe bridges, which only root can see; a bad NVLink bridge",
            "Turn off ACS wherever `sudo lspci -vvv | grep ACSCtl` shows SrcValid+.",
        )
    };
    let workaround =
        Fix::by_user("For now, make NCCL go through the host. Direct copies such as tensor.to() stay unsafe:")
            .run("export NCCL_P2P_DISABLE=1");
    let finding = Finding::error(format!("copies between {} {}", naming::gpus(&devices), outcome(first).0))
        .on(&devices)
        .evidence_of("Copy", failed.iter().take(3).map(line).chain(english::more(failed.len(), 3)), "")
        .evidence_of(
            "ACS",
            redirecting.map(|bridges| {
                if bridges.is_empty() {
                    "off above these GPUs".to_owned()
                } else {
                    format!("on at {}", english::list(bridges))
                }
            }),
            "",
        )
        .evidence_if(has_blocked, "Kernel log", "the IOMMU blocked a transfer of theirs", "")
        .evidence("Suspect", suspect, "")
        .fix(if is_guest { Fix::by_provider(cure) } else { Fix::by_admin(cure) });
    Ok(vec![Finding {
        workaround: Some(workaround),
        ..finding.unmet_if(case.question.features.contains(&Feature::PeerAccess))
    }])
}
