//! Debugging settings that cost much speed when they are left on.

use super::with_setting;
use crate::checks::{AsCause, Case, Check, Detector, Finding, Notes, Outcome, Severity, Source, not_applicable};
use crate::facts::PortState;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Host,
    cause: "A variable or a line of nccl.conf costs much speed.",
    found_when: "Note: a variable or a line of nccl.conf, of a kind that is set to debug and then forgotten, costs much speed on this machine",
    advice: "Unless it works around a fault, unset it.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    if !case.has_sign_of_gpu() {
        return not_applicable("there is no GPU");
    }
    let has_several = case.devices.selectable().count() > 1;
    // Where direct copies fail, turning them off is the cure.
    let has_peers = has_several
        && case.facts.peers.as_ref().is_none_or(|peers| {
            peers.claims.known().is_none_or(|pairs| !pairs.is_empty())
                && peers.copies.iter().all(|copy| copy.finished && copy.failure.is_none())
        });
    let mut ports = case.facts.network.iter().filter_map(|network| network.rdma_ports.known()).flatten();
    let has_rdma = ports.any(|port| port.state == PortState::Active);
    let settings = [
        ("CUDA_LAUNCH_BLOCKING", &["1"][..], true, "makes the program wait for every kernel"),
        ("CUDA_FORCE_PTX_JIT", &["1"], true, "compiles every kernel anew, and fails where there is no PTX"),
        ("PYTORCH_NO_CUDA_MEMORY_CACHING", &["1"], true, "makes torch ask the driver for every tensor"),
        ("NCCL_P2P_DISABLE", &["1"], has_peers, "sends traffic between GPUs through the host's memory"),
        ("NCCL_SHM_DISABLE", &["1"], has_several && !has_peers, "sends traffic between GPUs through the network"),
        ("NCCL_IB_DISABLE", &["1"], has_rdma, "keeps NCCL off the RDMA network"),
        ("NCCL_NET", &["Socket"], has_rdma, "keeps NCCL off the RDMA network"),
        ("NCCL_NET_GDR_LEVEL", &["0", "LOC"], has_rdma, "sends network traffic through the host's memory"),
    ];
    let finding = |(name, slow_values, costs_here, effect): (&str, &[&str], bool, &str)| {
        let (value, _) = case.facts.nccl_setting(name)?;
        if !costs_here || !slow_values.iter().any(|slow| slow.eq_ignore_ascii_case(value.trim())) {
            return None;
        }
        let finding = Finding::new(Severity::Note, format!("{name} {effect}"));
        Some(with_setting(case, finding, name, "Unless it works around a fault,", None))
    };
    Ok(settings.into_iter().filter_map(finding).collect())
}
