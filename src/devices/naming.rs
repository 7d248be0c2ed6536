//! How findings name GPUs.

use super::Device;
use crate::cuda::gpu_models::without_brand;
use crate::text::english::{agree, count, list, ranges};

/// Names devices by nvidia-smi's numbers, which are the ones that people know.
pub fn gpus(devices: &[&Device]) -> String {
    let (instances, whole): (Vec<&Device>, Vec<&Device>) = devices.iter().partition(|device| device.instance.is_some());
    let (numbered, others): (Vec<&Device>, Vec<&Device>) =
        whole.iter().partition(|device| device.nvml_index().is_some());
    let mut parts = Vec::new();
    if !numbered.is_empty() {
        let indices = ranges(numbered.iter().filter_map(|device| device.nvml_index()));
        parts.push(format!("{} {indices}", agree(&numbered, "GPU", "GPUs")));
    }
    match instances[..] {
        [] => {}
        [only] => {
            parts.push(match (only.instance.and_then(|instance| instance.in_nvml), only.nvml_index(), only.ordinal()) {
                (Some(listed), Some(gpu), _) => format!("MIG device {} of GPU {gpu}", listed.index),
                (.., Some(ordinal)) => format!("cuda:{ordinal}"),
                _ => "a MIG device".to_owned(),
            })
        }
        _ => parts.push(format!("{} MIG devices", instances.len())),
    }
    match others[..] {
        [] => {}
        [only] => parts.push(match (only.ordinal(), only.pci()) {
            (Some(ordinal), _) => format!("cuda:{ordinal}"),
            (None, Some(address)) => format!("the GPU at {address}"),
            (None, None) => "one GPU".to_owned(),
        }),
        _ => parts.push(count(others.len(), "GPU")),
    }
    list(parts)
}

/// Enough to find the card in the machine: `GPU 3 at 0000:33:00.0, GPU-5f0c…`.
pub fn whereabouts(device: &Device) -> String {
    let number = device.nvml_index().map(|_| gpus(&[device]));
    let name =
        number.or_else(|| device.name().map(|name| without_brand(name).to_owned())).unwrap_or_else(|| "GPU".to_owned());
    let address = device.pci().map(|address| format!(" at {address}")).unwrap_or_default();
    let uuid = device.uuid_name().map(|uuid| format!(", {}", &uuid[..12])).unwrap_or_default();
    format!("{name}{address}{uuid}")
}

/// As `nvidia-smi -i` takes them. An address or a UUID still names the same card after a reboot.
pub fn for_nvidia_smi(devices: &[&Device]) -> String {
    let id = |device: &&Device| {
        let address = device.pci().map(|address| address.to_string());
        address.or_else(|| device.uuid_name()).or_else(|| Some(device.nvml_index()?.to_string()))
    };
    devices.iter().filter_map(id).collect::<Vec<_>>().join(",")
}
