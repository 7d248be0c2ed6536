//! One GPU or MIG instance, and what its sources say of it between them.

use super::Ownership;
use crate::cuda::{Capability, PciAddress, Uuid, gpu_models};
use crate::facts::{
    ComputeMode, Condition, CudaDevice, Fact, Gap, GpuProcess, HostMemory, KernelGpu, Memory, MigInstance, ModelName,
    NvmlGpu, PciDevice, Probe, Virtualisation,
};

/// A GPU or MIG instance, with each source's record of it.
#[derive(Clone, Debug, Default)]
pub struct Device<'a> {
    pub id: String,
    pub on_bus: Option<&'a PciDevice>,
    pub in_kernel: Option<&'a KernelGpu>,
    /// For a MIG instance, this is its parent's.
    pub in_nvml: Option<&'a NvmlGpu>,
    pub instance: Option<Instance<'a>>,
    /// CUDA showed an instance of it, so it is in MIG mode whatever NVML could tell.
    pub has_unlisted_instances: bool,
    pub in_cuda: Option<&'a CudaDevice>,
    pub in_unmasked_cuda: Option<&'a CudaDevice>,
    pub ownership: Ownership,
    /// The job or container around this process keeps it out, so whatever ails it is someone else's trouble.
    pub is_withheld: bool,
    /// Of a GPU that has no memory of its own.
    pub host_memory: Option<HostMemory>,
}

#[derive(Clone, Copy, Debug)]
pub struct Instance<'a> {
    /// Tells it from the others on its GPU. Where NVML lists it, this is nvidia-smi's number.
    pub number: u32,
    /// `None` if only CUDA shows it.
    pub in_nvml: Option<&'a MigInstance>,
}

impl<'a> Device<'a> {
    pub(super) fn cuda_records(&self) -> impl Iterator<Item = &'a CudaDevice> {
        self.in_cuda.into_iter().chain(self.in_unmasked_cuda)
    }

    pub fn uuid(&self) -> Option<Uuid> {
        let own = match self.instance {
            Some(instance) => instance.in_nvml.and_then(|listed| listed.uuid.get()),
            // On a Jetson the two differ, and a mask takes CUDA's.
            None if self.in_nvml.is_some_and(|gpu| gpu.pci.gap() == Some(&Gap::Unsupported)) && self.is_visible() => {
                None
            }
            None => self.in_nvml.and_then(|gpu| gpu.uuid.get()).or_else(|| self.in_kernel?.uuid),
        };
        own.or_else(|| self.cuda_records().find_map(|device| device.uuid.get()))
    }

    /// The UUID as nvidia-smi prints it and a mask takes it.
    pub fn uuid_name(&self) -> Option<String> {
        Some(format!("{}-{}", if self.instance.is_some() { "MIG" } else { "GPU" }, self.uuid()?))
    }

    pub fn pci(&self) -> Option<PciAddress> {
        (self.on_bus.map(|device| device.address))
            .or(self.in_kernel.map(|gpu| gpu.address))
            .or_else(|| self.in_nvml?.pci.get())
            .or_else(|| self.cuda_records().find_map(|device| device.pci.get()))
    }

    pub fn name(&self) -> Option<&'a str> {
        let listed = self.instance.map_or(self.in_nvml.map(|gpu| &gpu.name), |instance| Some(&instance.in_nvml?.name));
        listed
            .and_then(Fact::known)
            .or_else(|| self.cuda_records().find_map(|device| device.name.known()))
            .or_else(|| self.in_kernel?.model.as_ref())
            .map(ModelName::as_str)
    }

    pub fn minor(&self) -> Option<u32> {
        self.in_nvml.and_then(|gpu| gpu.minor.get()).or_else(|| self.in_kernel?.minor)
    }

    pub fn nvml_index(&self) -> Option<u32> {
        self.in_nvml.map(|gpu| gpu.index)
    }

    pub fn ordinal(&self) -> Option<u32> {
        self.in_cuda.map(|device| device.ordinal)
    }

    /// Whether it is known to be the user's. Outside a job, every device is.
    pub fn is_own(&self) -> bool {
        self.ownership == Ownership::Own
    }

    pub fn is_visible(&self) -> bool {
        self.in_cuda.is_some()
    }

    pub fn capability(&self) -> Option<Capability> {
        self.cuda_records().find_map(|device| device.capability.get()).or_else(|| self.in_nvml?.capability.get())
    }

    pub fn compute_mode(&self) -> Option<ComputeMode> {
        let from_cuda = || self.cuda_records().find_map(|device| device.compute_mode.get());
        self.in_nvml.and_then(|gpu| gpu.compute_mode.get()).or_else(from_cuda)
    }

    /// Whether it shares a chip or a coherent link with the processor. Its PCIe link is then a placeholder.
    pub fn is_integrated(&self) -> bool {
        self.in_nvml.is_some_and(|gpu| gpu.condition.has_c2c.get() == Some(true))
            || self.name().is_some_and(gpu_models::is_integrated)
    }

    pub fn memory(&self) -> Option<Memory> {
        // NVML gives none for these.
        if let Some(HostMemory { total_bytes: total, available_bytes: free, .. }) = self.host_memory {
            return Some(Memory { total, used: total.saturating_sub(free), free });
        }
        let memory =
            self.instance.map_or_else(|| self.in_nvml?.memory.get(), |instance| instance.in_nvml?.memory.get())?;
        if !self.is_integrated() {
            return Some(memory);
        }
        // The kernel keeps its page cache there too, and gives that up on demand (nvmlDeviceGetMemoryInfo in nvml.h).
        let held = self.processes()?.iter().filter_map(|process| process.memory_bytes).fold(0, u64::saturating_add);
        let used = held.min(memory.used);
        Some(Memory { total: memory.total, used, free: memory.total.saturating_sub(used) })
    }

    pub fn total_memory(&self) -> Option<u64> {
        let from_cuda = || self.cuda_records().find_map(|device| device.total_memory.get());
        self.memory().map(|memory| memory.total).or_else(from_cuda)
    }

    pub fn processes(&self) -> Option<&'a [GpuProcess]> {
        let listed = match self.instance {
            Some(instance) => &instance.in_nvml?.processes,
            None => &self.in_nvml?.processes,
        };
        listed.known().map(Vec::as_slice)
    }

    /// The process that has it to itself, in exclusive mode.
    pub fn exclusive_owner(&self) -> Option<&'a GpuProcess> {
        if self.compute_mode() != Some(ComputeMode::Exclusive) {
            return None;
        }
        self.processes()?.iter().find(|process| process.compute)
    }

    /// Of a whole GPU that NVML could open.
    pub fn condition(&self) -> Option<&'a Condition> {
        if self.instance.is_some() || !self.is_open_to_nvml() {
            return None;
        }
        Some(&self.in_nvml?.condition)
    }

    /// A slice of a GPU that a hypervisor shares out. Where NVML does not say, the profile in the name does.
    pub fn is_virtual(&self) -> bool {
        match self.in_nvml.and_then(|gpu| gpu.condition.virtualisation.get()) {
            Some(mode) => mode == Virtualisation::Guest,
            None => self.name().is_some_and(gpu_models::is_vgpu_profile),
        }
    }

    /// A whole GPU that a hypervisor has handed to a guest, whose bridges and slots are made up.
    pub fn is_passed_through(&self) -> bool {
        self.in_nvml.is_some_and(|gpu| gpu.condition.virtualisation.get() == Some(Virtualisation::PassedThrough))
    }

    /// Whether NVML answered some question about it with this error.
    pub fn nvml_refused_with(&self, code: i32) -> bool {
        self.in_nvml.is_some_and(|gpu| gpu.gaps().any(|gap| gap.code() == Some(code)))
    }

    /// The error with which CUDA refused a handle for it. The probe records that in place of its first answer.
    pub fn handle_refusal(&self) -> Option<&'a Gap> {
        self.in_cuda?.uuid.gap().filter(|gap| matches!(gap, Gap::Refused { call, .. } if call == "cuDeviceGet"))
    }

    /// Whether NVML could open it. One that it only counts is lost or closed to this user.
    pub fn is_open_to_nvml(&self) -> bool {
        self.in_nvml.is_some_and(|gpu| gpu.reachable.known().is_some())
    }

    /// The kernel module lists a GPU, UUID and all, before it has started (nv_pci_probe in nv-pci.c).
    pub fn has_started(&self) -> bool {
        self.is_open_to_nvml() || self.cuda_records().next().is_some()
    }

    /// A GPU in MIG mode, which computes only through its instances.
    pub fn is_mig_parent(&self) -> bool {
        let is_enabled = self.in_nvml.is_some_and(|gpu| gpu.mig_enabled.get() == Some(true));
        self.instance.is_none() && (is_enabled || self.has_unlisted_instances)
    }

    /// Whether `probe` was asking about this device.
    pub fn is_subject_of(&self, probe: Probe) -> bool {
        match probe {
            Probe::NvmlGpu { index } => self.nvml_index() == Some(index),
            Probe::CudaDevice { ordinal } | Probe::Smoke { ordinal } | Probe::Stress { ordinal } => {
                self.ordinal() == Some(ordinal)
            }
            _ => false,
        }
    }
}
