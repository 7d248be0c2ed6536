//! Whose each device is. Only the user's can fail their run, and only they get a context.

use super::{Device, Devices};
use crate::cuda::mask;
use crate::facts::{Facts, Gap, NodeAccess};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ownership {
    Own,
    Others,
    #[default]
    Unknown,
}

pub fn of(facts: &Facts, devices: &Devices, device: &Device) -> Ownership {
    let own_if = |is_own| if is_own { Ownership::Own } else { Ownership::Others };
    let Some(job) = facts.job() else { return own_if(!device.is_withheld) };
    // The job's mask counts the GPUs that its own cgroup allows, and workers are not in that.
    if facts.inspected.as_ref().is_some_and(|process| process.has_other_device_rules) {
        return Ownership::Unknown;
    }
    let is_selectable = devices.selectable().any(|other| other.id == device.id);
    let is_in_mask = facts.mask().is_some() && device.is_visible();
    if job.is_unmanaged {
        return own_if(is_selectable);
    }
    // Whatever a job's cgroup lets through is the job's, even where no variable says so.
    if facts.mask().is_none() && devices.is_confined_without_grant() {
        return own_if(!device.is_withheld);
    }
    if job.is_unrecorded_login() && !device.is_withheld {
        return Ownership::Unknown;
    }
    if job.grants_by_mask() {
        return own_if(is_in_mask);
    }
    let Some(reach) = within_reach(facts, devices) else {
        // Slurm's own mask is right whether or not the job is confined.
        let is_slurms_list = job.gpu_ids.is_some() && job.gpu_ids == facts.mask().map(mask::indices);
        return if is_slurms_list { own_if(is_in_mask) } else { Ownership::Unknown };
    };
    if job.holds_all(reach) {
        let is_lost = !device.has_started() && device.in_kernel.is_some_and(|gpu| !gpu.excluded) && !device.is_withheld;
        return own_if(is_selectable || is_lost);
    }
    // Slurm writes its own indices into a numeric mask, whatever CUDA's order is.
    let is_by_number = facts.mask().is_some_and(|value| !mask::indices(value).is_empty());
    let index = if is_by_number && devices.orders_differ() {
        devices.mask_index(device)
    } else {
        place_in_node(devices, device)
    };
    let index = if index.is_none() && device.in_nvml.is_none() { devices.mask_index(device) } else { index };
    match (&job.gpu_ids, index) {
        (Some(ids), Some(index)) if device.instance.is_none() => own_if(ids.contains(&index)),
        _ => own_if(is_in_mask && job.holds_all(devices.visible().count())),
    }
}

pub fn is_withheld(facts: &Facts, device: &Device) -> bool {
    let Some(host) = facts.host.as_ref().filter(|host| host.container.is_some() || host.job.is_some()) else {
        return false;
    };
    if device.has_started() {
        return false;
    }
    match (device.in_nvml.and_then(|gpu| gpu.reachable.gap()), device.in_kernel) {
        (Some(refusal), _) => *refusal == Gap::Denied,
        (None, Some(gpu)) => matches!(gpu.node, Some(NodeAccess::Absent | NodeAccess::Confined)),
        // A container sees the host's whole bus, and the module's entries of its own GPUs alone.
        (None, None) => host.container.is_some() && !host.kernel_gpus.is_empty(),
    }
}

/// How many devices no confinement keeps from this process, lost ones included. What CUDA shows
/// under a mask cannot tell, so this asks NVML, CUDA with no mask, and the device nodes in turn.
pub fn within_reach(facts: &Facts, devices: &Devices) -> Option<usize> {
    let is_lost = |device: &&Device| {
        let refusal = device.in_nvml.and_then(|gpu| gpu.reachable.gap());
        refusal.is_some_and(|gap| *gap != Gap::Denied) && device.cuda_records().next().is_none()
    };
    let has_nvml_list = facts.nvml.as_ref().is_some_and(|nvml| nvml.count.known().is_some())
        && devices.visible().all(|device| device.in_nvml.is_some_and(|gpu| gpu.reachable.gap() != Some(&Gap::Denied)));
    if has_nvml_list || facts.unmasked().is_some_and(|view| view.count.known().is_some()) {
        return Some(devices.selectable().count() + devices.iter().filter(is_lost).count());
    }
    let gpus = &facts.host.as_ref()?.kernel_gpus;
    let open_nodes = gpus.iter().filter(|gpu| !gpu.excluded && gpu.node == Some(NodeAccess::Granted)).count();
    if open_nodes == 0 {
        return None;
    }
    Some(open_nodes.max(devices.selectable().count()))
}

/// A GPU's position among all of the driver's, which does not shift when one drops out.
fn place_in_node(devices: &Devices, device: &Device) -> Option<u32> {
    let Some(own) = device.in_kernel else { return device.nvml_index() };
    let is_before = |other: &&Device| {
        other.instance.is_none() && other.in_kernel.is_some_and(|gpu| !gpu.excluded && gpu.address < own.address)
    };
    u32::try_from(devices.iter().filter(is_before).count()).ok()
}
