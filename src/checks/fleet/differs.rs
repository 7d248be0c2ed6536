//! What only a comparison of nodes can show. `cluster` makes these findings from many reports.

use std::collections::BTreeMap;

use super::{Node, OddNodes};
use crate::checks::{AsCause, Check, CheckId, Detector, Notes, Source, stress};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Fleet,
    cause: "The node is unlike the others with its GPU model.",
    found_when: "Warning: a node's driver, number of GPUs, PCIe link, topology, RDMA ports, or NCCL's version or interface is unlike that of most nodes with the same GPU model, or under `--stress` its GPUs are over 10% slower",
    advice: "Compare its report with a sound node's, using `gpucheck diff`.",
    examines: &[Source::Others],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Fleet(odd_nodes),
};

fn driver(node: &Node) -> Option<String> {
    Some(format!("driver {}", node.profile.driver.as_ref()?))
}

fn gpu_count(node: &Node) -> Option<String> {
    Some(english::count(node.profile.gpus, "GPU"))
}

/// A degraded link has a finding of its own.
fn link_width(node: &Node) -> Option<String> {
    if node.has_finding(CheckId::PcieLinkDegraded) { None } else { Some(format!("PCIe x{}", node.profile.lanes?)) }
}

fn links(node: &Node) -> Option<String> {
    if node.has_finding(CheckId::NvlinkDown) {
        return None;
    }
    Some(format!("pairs joined by {}", node.network.links.as_ref()?))
}

fn active_ports(node: &Node) -> Option<String> {
    if node.has_finding(CheckId::RdmaPortDown) {
        return None;
    }
    Some(format!("RDMA ports {}", node.network.active_ports.as_ref()?))
}

fn nccl_interface(node: &Node) -> Option<String> {
    Some(format!("NCCL on {}", node.network.nccl_interface.as_ref()?))
}

fn nccl_version(node: &Node) -> Option<String> {
    Some(format!("NCCL {}", node.network.nccl_version.as_ref()?))
}

/// Among nodes with one GPU model, those in a third or less that differ from the majority.
fn odd_nodes<'a>(nodes: &[&'a Node]) -> Vec<OddNodes<'a>> {
    let mut found = stress::fleet::slow_nodes(nodes);
    let of_any_size = [driver, gpu_count, link_width, active_ports, nccl_interface, nccl_version].map(|it| (it, false));
    // A node that lacks a GPU lacks its links too, which need not be said again.
    for (describe, depends_on_count) in of_any_size.into_iter().chain([(links as fn(&Node) -> _, true)]) {
        let mut by_model: BTreeMap<_, BTreeMap<String, Vec<&str>>> = BTreeMap::new();
        for node in nodes {
            let Some((model, value)) = node.profile.model.as_deref().zip(describe(node)) else { continue };
            let count = if depends_on_count { Some(node.profile.gpus) } else { None };
            by_model.entry((model, count)).or_default().entry(value).or_default().push(&node.name);
        }
        for ((model, _), values) in by_model {
            let total: usize = values.values().map(Vec::len).sum();
            let Some((usual, most)) = values.iter().find(|(_, names)| names.len() * 2 > total) else { continue };
            for (value, names) in values.iter().filter(|(_, names)| names.len() * 3 <= total) {
                let summary = format!("{value}, where {} other {model} nodes have {usual}", most.len());
                found.push(OddNodes { summary, names: names.clone(), are_faulty: false });
            }
        }
    }
    found
}
