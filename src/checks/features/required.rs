//! `--require`, for what has no check of its own.

use super::profiling::{Counters, counters};
use super::virtual_gpu::has_metrics;
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable,
};
use crate::cuda::Capability;
use crate::facts::{CudaDevice, Fact, Host, SmokeFailure};
use crate::question::{Feature, Topic};
use crate::text::english::{self, agree};

pub const CHECK: Check = Check {
    topic: Topic::Features,
    cause: "The GPU lacks a feature that is required of it.",
    found_when: "Error: `--require` names GPU metrics, peer access, managed memory or host mapping, and a visible GPU lacks it",
    advice: "Run without the feature, or use a GPU that has it. `gpucheck --require` tests each one.",
    examines: &[Source::Cuda],
    restated_by: &[CheckId::HostMappingUnavailable],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

const FIRST_WITH_METRICS: Capability = Capability::new(7, 5);

/// What could not be seen must not pass, nor count as a fault.
pub fn undecided(feature: Feature, why: &str) -> Finding {
    let finding = Finding::new(Severity::Warning, format!("it cannot be told whether there is {}", feature.name()))
        .certainty(Certainty::Possible)
        .evidence("Why", why, "");
    Finding { leaves_incomplete: true, is_expectation: true, ..finding }
}

fn lacking(feature: Feature, devices: &[&Device], why: &str, fix: Fix) -> Finding {
    let summary = format!("{} {} {}", naming::gpus(devices), agree(devices, "lacks", "lack"), feature.name());
    Finding::error(summary).on(devices).evidence("Why", why, "").fix(fix).unmet_if(true)
}

fn other_hardware(devices: &[&Device]) -> Fix {
    if devices.iter().any(|device| device.is_virtual()) {
        Fix::by_provider("Ask for a vGPU profile that has it, or for a whole GPU passed through.")
    } else {
        Fix::by_user("Run without it, or use another GPU.")
    }
}

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let has_own_check = [Feature::Profiling, Feature::Video, Feature::Graphics];
    let features: Vec<Feature> =
        case.question.features.iter().copied().filter(|it| !has_own_check.contains(it)).collect();
    if features.is_empty() {
        return not_applicable("--require names none");
    }
    let judge = |feature: Feature| match feature {
        _ if case.devices.visible().count() == 0 => {
            Some(Finding::error(format!("there is no {}: CUDA sees no GPU", feature.name())).unmet_if(true))
        }
        Feature::Profiling | Feature::Video | Feature::Graphics => None,
        Feature::GpuMetrics => metrics(case, host),
        Feature::PeerAccess => peer_access(case),
        Feature::ManagedMemory => by_attribute(case, feature, |it| &it.has_managed_memory),
        Feature::HostMapping => {
            by_attribute(case, feature, |it| &it.can_map_host_memory).or_else(|| mapping_refused(case))
        }
    };
    Ok(features.into_iter().filter_map(judge).collect())
}

fn mapping_refused(case: &Case) -> Option<Finding> {
    let is_refused = |it: &&Device| {
        let failure = case.devices.smoke_run(it).and_then(|run| run.failure.as_ref());
        failure.is_some_and(SmokeFailure::is_mapping_refused)
    };
    let refused: Vec<&Device> = case.devices.visible().filter(is_refused).collect();
    if refused.is_empty() {
        return None;
    }
    Some(lacking(Feature::HostMapping, &refused, "the smoke test could not map any", other_hardware(&refused)))
}

fn by_attribute(case: &Case, feature: Feature, attribute: fn(&CudaDevice) -> &Fact<bool>) -> Option<Finding> {
    let answer = |device: &Device| attribute(device.in_cuda?).get();
    let without: Vec<&Device> = case.devices.visible().filter(|it| answer(it) == Some(false)).collect();
    if !without.is_empty() {
        Some(lacking(feature, &without, "the driver says so", other_hardware(&without)))
    } else if case.devices.visible().any(|it| answer(it).is_none()) {
        Some(undecided(feature, "the driver did not say"))
    } else {
        None
    }
}

fn metrics(case: &Case, host: &Host) -> Option<Finding> {
    let visible: Vec<&Device> = case.devices.visible().collect();
    let such = |is_it: fn(&Device) -> bool| Vec::from_iter(visible.iter().copied().filter(|it| is_it(it)));
    let guests = such(|it| it.is_virtual() && !has_metrics(it));
    let too_old = such(|it| it.capability().is_some_and(|it| it < FIRST_WITH_METRICS));
    for (devices, why) in [(guests, "this vGPU profile does not offer them"), (too_old, "they need Turing or newer")] {
        if !devices.is_empty() {
            return Some(lacking(Feature::GpuMetrics, &devices, why, other_hardware(&devices)));
        }
    }
    match counters(host) {
        Counters::Open => None,
        Counters::Closed(fix) => {
            Some(lacking(Feature::GpuMetrics, &visible, "only administrators may read the counters", fix))
        }
        Counters::Unknown(why) => Some(undecided(Feature::GpuMetrics, &why)),
    }
}

fn peer_access(case: &Case) -> Option<Finding> {
    let visible: Vec<&Device> = case.devices.visible().collect();
    if visible.len() < 2 {
        return Some(Finding::error("there is no peer access: CUDA sees only one GPU").unmet_if(true));
    }
    let asked = case.facts.peers.as_ref().filter(|peers| peers.ordinals.len() == visible.len());
    let Some(claims) = asked.and_then(|peers| peers.claims.known()) else {
        return Some(undecided(Feature::PeerAccess, "not every GPU could be asked"));
    };

    let partners = |device: &Device| {
        claims.iter().filter(|(low, high)| [Some(*low), Some(*high)].contains(&device.ordinal())).count()
    };
    let apart: Vec<&Device> = visible.iter().copied().filter(|it| partners(it) + 1 < visible.len()).collect();
    if apart.is_empty() {
        return None;
    }
    let all_pairs = visible.len() * (visible.len() - 1) / 2;
    let why = format!("the driver allows it for {} of {}", claims.len(), english::count(all_pairs, "pair"));
    let fix = Fix::by_user(
        "Choose GPUs that `nvidia-smi topo -p2p r` marks OK. GeForce cards, MIG and most virtual machines have none.",
    );
    Some(lacking(Feature::PeerAccess, &apart, &why, fix))
}
