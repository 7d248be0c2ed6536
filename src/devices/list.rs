//! All of the machine's devices, and how the mask numbers them.

use super::join::{self, Numbering};
use super::{Device, Ownership, ownership};
use crate::cuda::gpu_models;
use crate::cuda::mask::{self, Candidate};
use crate::facts::{Change, CudaDevice, CudaView, Facts, Job, JobPlace, SmokeRun};

pub struct Devices<'a> {
    facts: &'a Facts,
    /// In nvidia-smi's order, each GPU followed by its MIG instances.
    pub all: Vec<Device<'a>>,
}

impl<'a> Devices<'a> {
    pub fn join(facts: &'a Facts) -> Self {
        let mut all = join::from_host(facts);
        let is_out_of_reach = |device: &Device| ownership::is_withheld(facts, device);
        join::add_nvml(&mut all, facts.nvml.as_ref().map_or(&[], |nvml| &nvml.gpus), is_out_of_reach);
        if let Some(view) = facts.unmasked() {
            join::add_cuda(&mut all, &view.devices, Numbering::Unmasked);
        }
        let mut devices = Self { facts, all };
        if let Some(view) = &facts.cuda {
            devices.place_by_mask(&view.devices);
            join::add_cuda(&mut devices.all, &view.devices, Numbering::Own);
        }
        devices.number();
        for device in &mut devices.all {
            device.is_withheld = ownership::is_withheld(facts, device);
            if device.instance.is_none() && device.name().is_some_and(gpu_models::shares_host_memory) {
                device.host_memory = facts.host.as_ref().and_then(|host| host.resources.memory.get());
            }
        }
        let owners: Vec<Ownership> = devices.iter().map(|device| ownership::of(facts, &devices, device)).collect();
        for (device, ownership) in devices.all.iter_mut().zip(owners) {
            device.ownership = ownership;
        }
        devices
    }

    /// A device that hung before saying who it is can still be told from the mask.
    fn place_by_mask(&mut self, records: &'a [CudaDevice]) {
        let Some(value) = self.facts.mask() else { return };
        let selected = mask::read(value, &self.candidates()).selected;
        for record in records.iter().filter(|record| join::is_anonymous(record)) {
            if let Some(&position) = selected.get(record.ordinal as usize) {
                self.all[position].in_cuda = Some(record);
            }
        }
    }

    fn number(&mut self) {
        self.all.sort_by_key(|device| {
            let instance = device.instance.map(|instance| instance.number);
            (device.nvml_index().unwrap_or(u32::MAX), device.pci(), instance, device.ordinal())
        });
        let mut spare = self.all.iter().filter_map(Device::nvml_index).max().map_or(0, |last| u64::from(last) + 1);
        for device in &mut self.all {
            device.id = match (device.nvml_index(), device.instance) {
                (Some(index), Some(instance)) => format!("gpu{index}-mig{}", instance.number),
                (Some(index), None) => format!("gpu{index}"),
                // It comes straight after its GPU.
                (None, Some(instance)) => format!("gpu{}-mig{}", spare.saturating_sub(1), instance.number),
                (None, None) => {
                    spare += 1;
                    format!("gpu{}", spare - 1)
                }
            };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Device<'a>> + Clone {
        self.all.iter()
    }

    pub fn visible(&self) -> impl Iterator<Item = &Device<'a>> + Clone {
        self.iter().filter(|device| device.is_visible())
    }

    /// The devices that some mask could select.
    pub fn selectable(&self) -> impl Iterator<Item = &Device<'a>> + Clone {
        self.iter().filter(|device| {
            device.cuda_records().next().is_some() || (device.is_open_to_nvml() && !device.is_mig_parent())
        })
    }

    /// Whether this is a job that shows no grant, and from which some GPUs are kept and others not.
    pub fn is_confined_without_grant(&self) -> bool {
        let shows_none = |job: &Job| {
            job.granted().is_none()
                && job.has_gpus_on_record != Some(false)
                && matches!(job.place, JobPlace::Script | JobPlace::Adopted)
        };
        self.facts.job().is_some_and(shows_none)
            && self.iter().any(|it| it.is_withheld)
            && self.selectable().count() > 0
    }

    /// The number that selects `device` in the mask, where the driver has shown it.
    pub fn mask_index(&self, device: &Device) -> Option<u32> {
        let from_mask = || mask::indices(self.facts.mask()?).get(device.ordinal()? as usize).copied();
        device.in_unmasked_cuda.map(|record| record.ordinal).or_else(from_mask)
    }

    /// One for each of `all`. Where CUDA's own order is unknown, nvidia-smi's stands in.
    pub fn candidates(&self) -> Vec<Candidate> {
        let order_is_known = self.facts.unmasked().is_some_and(CudaView::has_devices);
        let shown: Vec<u32> = self.iter().filter_map(|device| self.mask_index(device)).collect();
        let mut next_guess = (0..).filter(|index| !shown.contains(index));
        let candidate = |device: &Device| {
            let is_counted = device.instance.is_none() && device.is_open_to_nvml();
            let instance_of = device.instance.and_then(|instance| {
                let listed = instance.in_nvml?;
                Some((device.in_nvml?.uuid.get()?, listed.gpu_instance.get()?, listed.compute_instance.get()?))
            });
            let index = if order_is_known {
                device.in_unmasked_cuda.map(|record| record.ordinal)
            } else if is_counted {
                self.mask_index(device).or_else(|| next_guess.next())
            } else {
                self.mask_index(device)
            };
            let name = if device.has_started() { device.uuid_name() } else { None };
            Candidate { index, name, instance_of }
        };
        self.iter().map(candidate).collect()
    }

    /// Whether CUDA puts the GPUs in another order than nvidia-smi does.
    pub fn orders_differ(&self) -> bool {
        let whole_gpus = self.iter().filter(|device| device.instance.is_none() && device.in_nvml.is_some());
        !whole_gpus.filter_map(|device| self.mask_index(device)).is_sorted()
    }

    /// The mask to advise in place of a flawed or empty one; `Some(None)` is to unset it.
    /// In a job that is the scheduler's grant, or `None` if the grant cannot be told.
    pub fn better_mask(&self) -> Option<Option<String>> {
        match self.facts.job() {
            Some(_) if self.iter().any(|device| device.instance.is_some()) => None,
            Some(job) => job.granted_mask(ownership::within_reach(self.facts, self)?).map(Some),
            None => Some(mask::repair(self.facts.mask()?, &self.candidates())),
        }
    }

    /// The GPUs that the user asks for, each with whether CUDA started when it was tried alone.
    pub fn tried_alone(&self) -> Vec<(&Device<'a>, bool)> {
        let outcome = |device: &Device| {
            self.facts.trial(&Change::Mask(Some(device.uuid_name()?.into()))).map(CudaView::has_devices)
        };
        self.selectable().filter_map(|device| Some((device, outcome(device)?))).collect()
    }

    /// The mask of those that started.
    pub fn mask_of_survivors(&self) -> Option<String> {
        let survivors = self.tried_alone().into_iter().filter(|&(_, started)| started);
        let names: Vec<String> = survivors.filter_map(|(device, _)| device.uuid_name()).collect();
        if names.is_empty() { None } else { Some(names.join(",")) }
    }

    pub fn smoke_run(&self, device: &Device) -> Option<&'a SmokeRun> {
        self.facts.smoke.as_ref()?.iter().find(|run| Some(run.ordinal) == device.ordinal())
    }
}
