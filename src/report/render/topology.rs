//! The matrix of how each pair of GPUs is joined, with the network beneath it.

use super::screen::labelled;
use super::table::or_dash;
use crate::report::Report;
use crate::report::topology::{GpuPlace, Topology};
use crate::text::terminal::printable;

const LEGEND: [(&str, &str); 6] = [
    ("NV", "NVn is n NVLinks"),
    ("PIX", "PIX is one PCIe switch"),
    ("PXB", "PXB is several switches"),
    ("PHB", "PHB is a host bridge"),
    ("NODE", "NODE is two host bridges of one processor"),
    ("SYS", "SYS is the link between processors"),
];

pub fn lines(report: &Report) -> Vec<String> {
    let Some(topology) = &report.topology else { return Vec::new() };
    let links = || topology.gpus.iter().flat_map(|gpu| gpu.links.iter().chain([&gpu.link_to_network_card])).flatten();
    let is_informative = links().any(|link| link != "X");
    let legend: Vec<&str> =
        LEGEND.iter().filter(|(name, _)| links().any(|link| link.starts_with(name))).map(|(_, text)| *text).collect();
    let version = topology.nccl_version.map(|version| format!("{version} ")).unwrap_or_default();
    let mut entries = Vec::new();
    if is_informative {
        entries.push(("Joined", legend.join("; ")));
    }
    if topology.rdma_ports.as_ref().is_some_and(|ports| !ports.is_empty()) {
        entries.extend(topology.active_ports().map(|ports| ("RDMA", format!("active ports: {ports}"))));
    }
    if let Some(name) = topology.nccl_interface {
        entries.push(("NCCL", format!("{version}would use {name}")));
    }
    [if is_informative { matrix(topology) } else { Vec::new() }, labelled(&entries, "", 8)].concat()
}

fn matrix(topology: &Topology) -> Vec<String> {
    let number = |gpu: &GpuPlace| gpu.device.trim_start_matches("gpu").to_owned();
    let line = |first: &str, cells: Vec<String>, numa: &str, card: &str| {
        let cells: String = cells.iter().map(|cell| format!("{cell:5}")).collect();
        format!("{first:5}{cells}{numa:6}{}", printable(card)).trim_end().to_owned()
    };
    let row = |gpu: &GpuPlace| {
        let cells = gpu.links.iter().map(|link| or_dash(link.as_ref())).collect();
        let card = gpu
            .nearest_network_card
            .zip(gpu.link_to_network_card.as_ref())
            .map(|(name, link)| format!("{name} by {link}"));
        line(&number(gpu), cells, &or_dash(gpu.numa_node), &or_dash(card))
    };
    let header = line("GPU", topology.gpus.iter().map(number).collect(), "NUMA", "Network card");
    [header].into_iter().chain(topology.gpus.iter().map(row)).collect()
}
