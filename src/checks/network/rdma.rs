//! InfiniBand and RoCE ports that are down or slow.

use super::reading;
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable,
};
use crate::collections::grouped;
use crate::facts::{PortState, RdmaPort};
use crate::question::Topic;
use crate::text::english::{self, agree};

pub const CHECK: Check = Check {
    topic: Topic::Host,
    cause: "An InfiniBand or RoCE port is down, or cannot reach its peer.",
    found_when: "Warning: an InfiniBand or RoCE port is down or slower than its like. Note if it looks unused",
    advice: "Check `ibstat` on both nodes.",
    examines: &[Source::Network],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Commonplace,
    // The port may be another node's, or have come back.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

#[derive(PartialEq)]
enum Fault {
    Down,
    Unconfigured,
    Slow { own: u32, usual: u32 },
}

/// A fabric's ports are even in number, so the exception that tells is the one that leaves them odd.
/// Any other may be a spare, or for storage or management.
fn judge(ports: &[RdmaPort], port: &RdmaPort) -> Option<(Severity, Fault)> {
    let is_like = |other: &&RdmaPort| {
        (other.model, other.is_infiniband, other.number) == (port.model, port.is_infiniband, port.number)
    };
    let like: Vec<&RdmaPort> = ports.iter().filter(is_like).collect();
    let active = || like.iter().filter(|other| other.state == PortState::Active);
    // Small servers often leave one Ethernet port without a cable.
    let fewest = if port.is_infiniband { 4 } else { 8 };
    let is_alone_among = |sound: usize, all: usize| all >= fewest && all.is_multiple_of(2) && sound + 1 == all;
    let (is_telling, fault) = match port.state {
        PortState::Active => {
            let (own, usual) = (port.gigabits?, active().filter_map(|other| other.gigabits).max()?);
            if own >= usual {
                return None;
            }
            let at_full_speed = active().filter(|other| other.gigabits == Some(usual)).count();
            (is_alone_among(at_full_speed, active().count()), Fault::Slow { own, usual })
        }
        PortState::Unconfigured => (true, Fault::Unconfigured),
        // An Ethernet port with no cable reads as disabled too.
        PortState::Disabled if port.is_infiniband => (false, Fault::Down),
        PortState::Down | PortState::Disabled => {
            (port.has_dropped || is_alone_among(active().count(), like.len()), Fault::Down)
        }
    };
    Some((if is_telling && port.is_selected != Some(false) { Severity::Warning } else { Severity::Note }, fault))
}

fn run(case: &Case) -> Outcome {
    let ports = reading(case, "the RDMA ports", |it| &it.rdma_ports)?;
    if ports.is_empty() {
        return not_applicable("there is no RDMA adapter");
    }
    let finding = |(verdict, same): (Option<(Severity, Fault)>, Vec<&RdmaPort>)| {
        let (severity, fault) = verdict?;
        let (state, advice) = match fault {
            Fault::Down => ("down".to_owned(), "Check the cable and the switch's port."),
            Fault::Unconfigured => {
                ("waiting for a subnet manager".to_owned(), "Start the subnet manager, on the switch or with opensm.")
            }
            Fault::Slow { own, usual } => {
                (format!("at {own} Gb/s, where others have {usual}"), "Reseat or replace the cable.")
            }
        };
        let names = english::list(same.iter().map(|port| port.name()));
        let finding = Finding::new(
            severity,
            format!("RDMA {} {names} {} {state}", agree(&same, "port", "ports"), agree(&same, "is", "are")),
        );
        Some(match severity {
            Severity::Note => {
                finding.certainty(Certainty::Possible).evidence("May be", "unused, or for another network", "")
            }
            _ => finding
                .evidence("Effect", "jobs on several nodes run slower, and NCCL does not say so", "")
                .fix(Fix::by_admin(advice)),
        })
    };
    Ok(grouped(ports, |port| judge(ports, port)).into_iter().filter_map(finding).collect())
}
