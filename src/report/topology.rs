//! The report's account of how the GPUs are joined.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::Case;
use crate::checks::view::{Device, topology};
use crate::facts::{PortState, RdmaPort};
use crate::text::english::tally;

#[derive(Serialize, JsonSchema)]
pub struct Topology<'a> {
    /// The whole GPUs that NVML could open.
    pub gpus: Vec<GpuPlace<'a>>,
    /// How many pairs are joined in each way: `12 × PIX, 16 × SYS`.
    pub summary: Option<String>,
    pub rdma_ports: Option<Vec<PortEntry>>,
    /// The interface on which NCCL's ranks would first meet.
    pub nccl_interface: Option<&'a str>,
    pub nccl_version: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
pub struct GpuPlace<'a> {
    pub device: String,
    /// To each of `gpus`, by nvidia-smi's names: `X` for itself, `NV18`, `PIX`, `PXB`, `PHB`, `NODE` or `SYS`.
    pub links: Vec<Option<String>>,
    pub numa_node: Option<u32>,
    pub nearest_network_card: Option<&'a str>,
    pub link_to_network_card: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct PortEntry {
    pub name: String,
    /// `infiniband` or `ethernet`.
    pub link_layer: &'static str,
    pub state: PortState,
    pub gigabits_per_second: Option<u32>,
}

impl<'a> Topology<'a> {
    pub fn new(case: &Case<'a>) -> Option<Self> {
        let network = case.facts.network.as_ref()?;
        let gpus: Vec<&Device> = case.devices.iter().filter(|device| device.condition().is_some()).collect();
        let place = |gpu: &&Device| {
            let link = |other: &&Device| {
                if other.id == gpu.id {
                    Some("X".to_owned())
                } else {
                    Some(topology::between(case, gpu, other)?.to_string())
                }
            };
            let card = topology::nearest_card(case, gpu);
            GpuPlace {
                device: gpu.id.clone(),
                links: gpus.iter().map(link).collect(),
                numa_node: topology::place_of(case, gpu).and_then(|place| place.numa_node),
                nearest_network_card: card.map(|(name, _)| name),
                link_to_network_card: card.map(|(_, link)| link.to_string()),
            }
        };
        let port = |port: &RdmaPort| PortEntry {
            name: port.name(),
            link_layer: if port.is_infiniband { "infiniband" } else { "ethernet" },
            state: port.state,
            gigabits_per_second: if port.state == PortState::Active { port.gigabits } else { None },
        };
        let gpus: Vec<GpuPlace> = gpus.iter().map(place).collect();
        let pairs = gpus.iter().enumerate().flat_map(|(index, gpu)| gpu.links[..index].iter().cloned());
        Some(Self {
            summary: pairs.collect::<Option<Vec<_>>>().and_then(tally),
            gpus,
            rdma_ports: network.rdma_ports.known().map(|ports| ports.iter().map(port).collect()),
            nccl_interface: topology::nccl_interface(case).map(|interface| interface.name.as_str()),
            nccl_version: topology::nccl_version(case),
        })
    }

    /// `8 × 400 Gb/s`, or `none`.
    pub fn active_ports(&self) -> Option<String> {
        Some(active_ports(self.rdma_ports.as_ref()?.iter().filter_map(|port| port.gigabits_per_second)))
    }
}

pub fn active_ports(rates: impl Iterator<Item = u32>) -> String {
    tally(rates.map(|rate| format!("{rate} Gb/s"))).unwrap_or_else(|| "none".to_owned())
}
