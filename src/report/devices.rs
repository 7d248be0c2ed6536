//! The report's list of devices.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::view::{Device, Smoke};
use crate::checks::{Absence, Case, CheckId, Diagnosis, cleared};
use crate::cuda::{Capability, PciAddress};
use crate::facts::{Condition, GpuProcess, SmokeStep, TimedStep};
use crate::question::Topic;

#[derive(Serialize, JsonSchema)]
pub struct DeviceEntry<'a> {
    pub id: String,
    pub kind: &'static str,
    pub parent: Option<String>,
    pub uuid: Option<String>,
    pub name: Option<&'a str>,
    pub pci_bus_id: Option<PciAddress>,
    pub minor: Option<u32>,
    pub nvml_index: Option<u32>,
    pub mig_index: Option<u32>,
    pub mask_index: Option<u32>,
    pub cuda_ordinal: Option<u32>,
    pub hidden_by: Option<CheckId>,
    pub hidden_because: Option<&'static str>,
    pub compute_capability: Option<Capability>,
    pub memory_total_bytes: Option<u64>,
    pub memory_used_bytes: Option<u64>,
    pub utilisation_percent: Option<u32>,
    pub processes: Option<&'a [GpuProcess]>,
    pub smoke: Smoke,
    /// The step at which it failed or was interrupted.
    pub smoke_stopped_at: Option<SmokeStep>,
    pub smoke_not_run_because: Option<&'static str>,
    pub smoke_steps: &'a [TimedStep],
    pub is_virtual: bool,
    pub temperature_celsius: Option<u32>,
    pub power_watts: Option<u32>,
    pub pcie_width: Option<u32>,
    pub pcie_max_width: Option<u32>,
    /// It drops while the GPU is idle.
    pub pcie_generation: Option<u32>,
    pub pcie_max_generation: Option<u32>,
    pub memory_temperature_celsius: Option<u32>,
    pub power_limit_watts: Option<u32>,
    pub nvlinks_up: Option<usize>,
    /// Since the GPU's last reset.
    pub uncorrectable_errors: Option<u64>,
    /// The usual suspects that were looked at and found in order.
    pub cleared: Vec<&'static str>,
    #[serde(skip)]
    pub absence: Option<Absence>,
}

impl DeviceEntry<'_> {
    pub fn is_instance(&self) -> bool {
        self.parent.is_some()
    }

    pub fn is_split(&self) -> bool {
        self.absence == Some(Absence::SplitIntoInstances)
    }
}

pub fn entries<'a>(case: &Case<'a>, diagnosis: &Diagnosis) -> Vec<DeviceEntry<'a>> {
    let entry = |device: &Device<'a>| {
        let run = if case.question.covers(Topic::Smoke) { case.devices.smoke_run(device) } else { None };
        let condition = device.condition();
        let link = if device.is_integrated() { None } else { condition };
        let whole_gpu = if device.instance.is_some() { None } else { device.in_nvml };
        let is_parent = |other: &&Device| {
            other.instance.is_none() && other.nvml_index() == device.nvml_index() && other.pci() == device.pci()
        };
        DeviceEntry {
            id: device.id.clone(),
            kind: if device.instance.is_some() { "mig" } else { "gpu" },
            parent: device.instance.and_then(|_| Some(case.devices.iter().find(is_parent)?.id.clone())),
            uuid: device.uuid_name(),
            name: device.name(),
            pci_bus_id: device.pci(),
            minor: device.minor(),
            nvml_index: device.nvml_index(),
            mig_index: device.instance.and_then(|instance| Some(instance.in_nvml?.index)),
            mask_index: case.devices.mask_index(device),
            cuda_ordinal: device.ordinal(),
            hidden_by: diagnosis.hidden_by(case, device),
            hidden_because: case.absence(device).map(|absence| absence.reason(case)),
            compute_capability: device.capability(),
            memory_total_bytes: device.total_memory(),
            memory_used_bytes: device.memory().map(|memory| memory.used),
            utilisation_percent: whole_gpu.and_then(|gpu| gpu.utilisation_percent.get()),
            processes: device.processes(),
            smoke: Smoke::of(case, device, run),
            smoke_stopped_at: run.and_then(|run| run.failure.as_ref().map(|failure| failure.step).or(run.unfinished)),
            smoke_not_run_because: run
                .filter(|run| !run.complete && (run.withheld.is_some() || case.is_usable(device)))
                .map(|run| run.withheld.map_or("it was interrupted", |why| why.reason())),
            smoke_steps: run.map_or(&[], |run| &run.steps),
            is_virtual: device.is_virtual(),
            temperature_celsius: condition.and_then(|it| it.temperature_celsius.get()),
            power_watts: condition.and_then(|it| it.power_milliwatts.get()).map(|milliwatts| milliwatts / 1000),
            pcie_width: link.and_then(|it| it.link_width.get()),
            pcie_max_width: link.and_then(|it| it.widest_link.get()),
            pcie_generation: link.and_then(|it| it.link_generation.get()),
            pcie_max_generation: link.and_then(|it| it.best_link_generation.get()),
            memory_temperature_celsius: condition.and_then(|it| it.memory_celsius.get()),
            power_limit_watts: condition
                .and_then(|it| it.power_limit_milliwatts.get())
                .map(|milliwatts| milliwatts / 1000),
            nvlinks_up: condition.and_then(Condition::nvlinks_up),
            uncorrectable_errors: condition.and_then(|it| it.uncorrected_since_reset.get()),
            cleared: cleared(case, diagnosis, device),
            absence: case.absence(device),
        }
    };
    case.devices.iter().map(entry).collect()
}
