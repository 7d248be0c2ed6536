//! The interface and adapters that NCCL would use.

use super::{reading, with_setting};
use crate::checks::view::topology;
use crate::checks::{AsCause, Case, Certainty, Check, Detector, Finding, Notes, Outcome, RuledOutBy, Severity, Source};
use crate::cuda::nccl::{ADAPTER_VARIABLE, GID_VARIABLE, INTERFACE_VARIABLE, Preference};
use crate::facts::{Interface, PortState, RdmaPort};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Host,
    cause: "NCCL uses a network interface that the other nodes cannot reach.",
    found_when: "Warning: `NCCL_SOCKET_IFNAME` or `NCCL_IB_HCA` matches nothing that is up, or `NCCL_IB_GID_INDEX` names no address. Note if NCCL would choose a bridge, a tunnel or a dead link by itself",
    advice: "Set NCCL_SOCKET_IFNAME to an interface that is up on every node.",
    examines: &[Source::Network],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    // Only the other nodes can show that they reach it.
    as_cause: AsCause { note_confirms: true, ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

const MOST_LISTED: usize = 8;

fn run(case: &Case) -> Outcome {
    let interfaces = reading(case, "the network interfaces", |it| &it.interfaces);
    let ports = reading(case, "the RDMA ports", |it| &it.rdma_ports);
    let of_sockets = interfaces.as_ref().ok().and_then(|interfaces| sockets(case, interfaces));
    let found: Vec<Finding> =
        of_sockets.into_iter().chain(ports.as_ref().ok().and_then(|ports| adapters(case, ports))).collect();
    if found.is_empty() {
        reading(case, "NCCL's files", |it| &it.nccl_files).and(interfaces).and(ports)?;
    }
    Ok(found)
}

fn sockets(case: &Case, interfaces: &[Interface]) -> Option<Finding> {
    let running = || interfaces.iter().filter(|it| it.is_running);
    let best =
        running().filter(|it| it.preference <= Preference::Ordinary).min_by_key(|it| (!it.has_card, it.preference));
    // The second sign makes NCCL take the name exactly.
    let better = best.map(|it| format!("={}", it.name));
    if interfaces.iter().any(|it| it.is_selected.is_some()) {
        if running().any(|it| it.is_selected == Some(true)) {
            return None;
        }
        let finding = Finding::new(
            Severity::Warning,
            format!("NCCL cannot start: {INTERFACE_VARIABLE} matches no interface that is up"),
        )
        .you_may_see("Bootstrap : no socket interface found")
        .evidence("Up here", english::list(running().take(MOST_LISTED).map(|it| &it.name)), "");
        return Some(with_setting(
            case,
            finding,
            INTERFACE_VARIABLE,
            "To use what this machine has,",
            better.as_deref(),
        ));
    }
    let (chosen, best) = (topology::nccl_interface(case)?, best?);
    let kind = match chosen {
        Interface { is_running: false, .. } => "has no link",
        Interface { has_card: false, .. } if best.has_card => "is a bridge or a tunnel",
        _ => return None,
    };
    let finding = Finding::new(
        Severity::Note,
        format!("NCCL would choose {}, which {kind}, so other nodes may not reach it", chosen.name),
    );
    Some(with_setting(
        case,
        finding.certainty(Certainty::Likely),
        INTERFACE_VARIABLE,
        "For a job on several nodes,",
        better.as_deref(),
    ))
}

fn adapters(case: &Case, ports: &[RdmaPort]) -> Option<Finding> {
    if case.facts.nccl_setting("NCCL_IB_DISABLE").is_some_and(|(value, _)| value == "1") {
        return None;
    }
    let active = || ports.iter().filter(|port| port.state == PortState::Active);
    let used: Vec<&RdmaPort> = active().filter(|port| port.is_selected != Some(false)).collect();
    // Images set it for clusters that they may not be running on, and with no adapter there is nothing to lose.
    if used.is_empty() && active().count() > 0 && ports.iter().any(|port| port.is_selected.is_some()) {
        let summary = format!("{ADAPTER_VARIABLE} matches no active port, so NCCL falls back on slow sockets");
        let names = active().take(MOST_LISTED).map(RdmaPort::name).collect::<Vec<_>>();
        let finding = Finding::new(Severity::Warning, summary).evidence("Active here", english::list(names), "");
        return Some(with_setting(case, finding, ADAPTER_VARIABLE, "To let NCCL choose,", None));
    }
    let without: Vec<String> =
        used.iter().filter(|port| port.lacks_gid && !port.is_infiniband).map(|port| port.name()).collect();
    if without.is_empty() {
        return None;
    }
    let finding =
        Finding::new(Severity::Warning, format!("{GID_VARIABLE} names no address of {}", english::list(&without)))
            .you_may_see("Call to ibv_modify_qp failed");
    Some(with_setting(case, finding, GID_VARIABLE, "NCCL 2.21 and newer find it by themselves, so", None))
}
