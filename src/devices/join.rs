//! Joining every list of GPUs into one: by UUID, else by PCI address, else by elimination, and never by index.

use super::{Device, Instance};
use crate::facts::{CudaDevice, Facts, NvmlGpu, Platform};

/// Which of CUDA's two lists a record is from.
#[derive(Clone, Copy)]
pub enum Numbering {
    /// Under the user's mask.
    Own,
    Unmasked,
}

impl Numbering {
    fn record<'a>(self, device: &Device<'a>) -> Option<&'a CudaDevice> {
        match self {
            Self::Own => device.in_cuda,
            Self::Unmasked => device.in_unmasked_cuda,
        }
    }

    fn set<'a>(self, device: &mut Device<'a>, record: &'a CudaDevice) {
        match self {
            Self::Own => device.in_cuda = Some(record),
            Self::Unmasked => device.in_unmasked_cuda = Some(record),
        }
    }
}

/// The device at `position`, or a new one.
fn entry<'v, 'a>(all: &'v mut Vec<Device<'a>>, position: Option<usize>) -> &'v mut Device<'a> {
    let position = position.unwrap_or_else(|| {
        all.push(Device::default());
        all.len() - 1
    });
    &mut all[position]
}

fn positions(all: &[Device], is_wanted: impl Fn(&Device) -> bool) -> Vec<usize> {
    (0..all.len()).filter(|&position| is_wanted(&all[position])).collect()
}

/// Pairs records with the devices that are left over, if there are as many of each. Else each is a new device.
fn eliminate<'a, T>(all: &mut Vec<Device<'a>>, records: Vec<T>, left_over: &[usize], set: impl Fn(&mut Device<'a>, T)) {
    let are_as_many = left_over.len() == records.len();
    for (nth, record) in records.into_iter().enumerate() {
        let position = if are_as_many { Some(left_over[nth]) } else { None };
        set(entry(all, position), record);
    }
}

pub fn from_host(facts: &Facts) -> Vec<Device<'_>> {
    let Some(host) = facts.host.as_ref().filter(|host| host.platform == Platform::Linux) else { return Vec::new() };
    let mut all: Vec<Device> = host.nvidia_pci().map(|pci| Device { on_bus: Some(pci), ..Device::default() }).collect();
    for gpu in &host.kernel_gpus {
        let position = all.iter().position(|device| device.pci() == Some(gpu.address));
        entry(&mut all, position).in_kernel = Some(gpu);
    }
    all.sort_by_key(Device::pci);
    all
}

pub fn add_nvml<'a>(all: &mut Vec<Device<'a>>, gpus: &'a [NvmlGpu], is_withheld: impl Fn(&Device) -> bool) {
    let mut anonymous = Vec::new();
    for gpu in gpus {
        let (uuid, pci) = (gpu.uuid.get(), gpu.pci.get());
        if uuid.is_none() && pci.is_none() {
            anonymous.push(gpu);
            continue;
        }
        let by_uuid = all.iter().position(|device| device.in_nvml.is_none() && uuid.is_some() && device.uuid() == uuid);
        let by_address = all.iter().position(|device| device.in_nvml.is_none() && pci.is_some() && device.pci() == pci);
        entry(all, by_uuid.or(by_address)).in_nvml = Some(gpu);
    }
    // NVML counts a lost or closed GPU without saying which it is.
    let left_over = positions(all, |device| {
        let is_drivers = device.on_bus.is_none_or(|pci| pci.driver.as_deref() == Some("nvidia"));
        device.in_nvml.is_none() && is_drivers && device.in_kernel.is_none_or(|gpu| !gpu.excluded)
    });
    // It does not count those that a container or a job keeps out.
    let within_reach: Vec<usize> = left_over.iter().copied().filter(|&at| !is_withheld(&all[at])).collect();
    let left_over = if within_reach.len() == anonymous.len() { within_reach } else { left_over };
    eliminate(all, anonymous, &left_over, |device, gpu| device.in_nvml = Some(gpu));

    for parent in all.clone() {
        for listed in parent.in_nvml.and_then(|gpu| gpu.instances.known()).into_iter().flatten() {
            let instance = Instance { number: listed.index, in_nvml: Some(listed) };
            all.push(Device { instance: Some(instance), ..parent.clone() });
        }
    }
}

pub fn is_anonymous(record: &CudaDevice) -> bool {
    record.uuid.known().is_none() && record.pci.known().is_none()
}

pub fn add_cuda<'a>(all: &mut Vec<Device<'a>>, records: &'a [CudaDevice], numbering: Numbering) {
    let (mut named, mut anonymous) = (Vec::new(), Vec::new());
    for record in records {
        if all.iter().filter_map(|device| numbering.record(device)).any(|placed| placed.ordinal == record.ordinal) {
            continue;
        }
        match identify(all, record, numbering) {
            Some(position) => numbering.set(&mut all[position], record),
            None if is_anonymous(record) => anonymous.push(record),
            None => named.push(record),
        }
    }
    let is_free = |device: &Device| numbering.record(device).is_none();
    let set = |device: &mut Device<'a>, record| numbering.set(device, record);
    // A Jetson's NVML gives no address, and another UUID than CUDA's (NVIDIA/nvbandwidth issue 55).
    let is_nameless = |device: &Device| device.pci().is_none() && (device.uuid().is_none() || device.is_integrated());
    let nameless = positions(all, |device| is_free(device) && is_nameless(device));
    eliminate(all, named, &nameless, set);
    let has_nvml = all.iter().any(|device| device.in_nvml.is_some());
    let could_compute = |device: &Device| !device.is_mig_parent() && (device.in_nvml.is_some() || !has_nvml);
    let left_over = positions(all, |device| is_free(device) && could_compute(device));
    eliminate(all, anonymous, &left_over, set);
}

/// Where the record belongs. An instance that NVML did not list is added beneath its GPU.
fn identify<'a>(all: &mut Vec<Device<'a>>, record: &CudaDevice, numbering: Numbering) -> Option<usize> {
    let (uuid, pci) = (record.uuid.get(), record.pci.get());
    let is_open = |device: &Device| numbering.record(device).is_none() && !device.is_mig_parent();
    let is_at_address = |device: &Device| pci.is_some() && device.pci() == pci;
    let gpu = all.iter().position(|device| is_at_address(device) && device.instance.is_none());
    let lists_instances = |gpu: &Device| gpu.in_nvml.and_then(|gpu| gpu.instances.known()).is_some();
    let is_instance = record.name.known().is_some_and(|name| name.contains(" MIG "))
        || gpu.is_some_and(|gpu| all[gpu].is_mig_parent() && !lists_instances(&all[gpu]));
    let could_be_it = |device: &Device| is_open(device) && (device.instance.is_some() || !is_instance);

    if let Some(by_uuid) = all.iter().position(|device| could_be_it(device) && uuid.is_some() && device.uuid() == uuid)
    {
        return Some(by_uuid);
    }
    // Instances share their GPU's address, and before cuDeviceGetUuid_v2 its UUID too (cuda.h).
    let is_known_as_another =
        |device: &Device| uuid.is_some() && device.cuda_records().any(|other| other.uuid.known().is_some());
    let by_address =
        all.iter().position(|device| could_be_it(device) && is_at_address(device) && !is_known_as_another(device));
    if by_address.is_some() {
        return by_address;
    }
    let gpu = gpu?;
    if !is_instance {
        return if numbering.record(&all[gpu]).is_none() { Some(gpu) } else { None };
    }
    let siblings = all.iter().filter(|device| is_at_address(device)).filter_map(|device| device.instance);
    let number = siblings.map(|instance| instance.number.saturating_add(1)).max().unwrap_or(0);
    let instance = Some(Instance { number, in_nvml: None });
    all.push(Device { instance, in_cuda: None, in_unmasked_cuda: None, ..all[gpu].clone() });
    all[gpu].has_unlisted_instances = true;
    Some(all.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::{PciAddress, Uuid};
    use crate::facts::{Fact, Gap, MigInstance};

    /// 0 stands for an answer that is missing.
    fn fact<T>(number: u8, make: fn(u8) -> T) -> Fact<T> {
        if number == 0 { Err(Gap::Denied) } else { Ok(make(number)) }.into()
    }

    fn address(bus: u8) -> PciAddress {
        PciAddress { domain: 0, bus, device: 0, function: 0 }
    }

    fn uuid(number: u8) -> Uuid {
        Uuid(number.into())
    }

    fn nvml(id: u8, bus: u8) -> NvmlGpu {
        NvmlGpu { uuid: fact(id, uuid), pci: fact(bus, address), ..NvmlGpu::default() }
    }

    fn split(instances: Result<&[u8], Gap>) -> NvmlGpu {
        let instance = |&id: &u8| MigInstance { uuid: fact(id, uuid), ..MigInstance::default() };
        let instances = instances.map(|ids| ids.iter().map(instance).collect()).into();
        NvmlGpu { mig_enabled: Ok(true).into(), instances, ..nvml(1, 1) }
    }

    fn cuda(id: u8, bus: u8) -> CudaDevice {
        CudaDevice { uuid: fact(id, uuid), pci: fact(bus, address), ..CudaDevice::default() }
    }

    /// Each device as its NVML index, `m` if it is an instance, and its CUDA ordinal.
    fn joined(mut gpus: Vec<NvmlGpu>, mut records: Vec<CudaDevice>) -> String {
        (0..).zip(&mut gpus).for_each(|(index, gpu)| gpu.index = index);
        (0..).zip(&mut records).for_each(|(ordinal, record)| record.ordinal = ordinal);
        let mut all = Vec::new();
        add_nvml(&mut all, &gpus, |_| false);
        add_cuda(&mut all, &records, Numbering::Own);
        let number = |number: Option<u32>| number.map_or("-".to_owned(), |number| number.to_string());
        let describe = |device: &Device| {
            let mark = if device.instance.is_some() { "m" } else { "" };
            format!("{}{mark}:{}", number(device.nvml_index()), number(device.ordinal()))
        };
        all.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    #[rustfmt::skip]
    fn which_records_are_one_device() {
        let two = || vec![nvml(1, 1), nvml(2, 2)];
        let named_instance = |id| CudaDevice { name: Ok("H100 MIG 1g.10gb".into()).into(), ..cuda(id, 1) };
        for (case, gpus, records, expected) in [
            ("by UUID, in any order", two(), vec![cuda(2, 0), cuda(1, 0)], "0:1 1:0"),
            ("the UUID outranks the address", two(), vec![cuda(2, 1)], "0:- 1:0"),
            ("by address", two(), vec![cuda(0, 2)], "0:- 1:0"),
            ("by elimination", two(), vec![cuda(0, 0), cuda(1, 1)], "0:1 1:0"),
            ("never by index", two(), vec![cuda(0, 0)], "0:- 1:- -:0"),
            ("one that NVML cannot name", vec![nvml(1, 1), nvml(0, 0)], vec![cuda(1, 1), cuda(2, 2)], "0:0 1:1"),
            ("one that NVML lacks", vec![nvml(1, 1)], vec![cuda(1, 1), cuda(2, 2)], "0:0 -:1"),
            ("an instance by UUID", vec![split(Ok(&[7, 8]))], vec![cuda(8, 1)], "0:- 0m:- 0m:0"),
            ("an instance with its GPU's UUID", vec![split(Ok(&[7]))], vec![cuda(1, 1)], "0:- 0m:0"),
            ("closed instances", vec![split(Err(Gap::Denied))], vec![cuda(7, 1), cuda(8, 1)], "0:- 0m:0 0m:1"),
            ("instances by their names", vec![nvml(1, 1)], vec![named_instance(7), named_instance(8)], "0:- 0m:0 0m:1"),
        ] {
            assert_eq!(joined(gpus, records), expected, "{case}");
        }
    }
}
