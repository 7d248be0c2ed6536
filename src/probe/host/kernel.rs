//! The kernel module, its GPUs and their device nodes.

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Files;
use super::root::field;
use crate::cuda::DriverVersion;
use crate::facts::{Fact, Gap, KernelGpu, KernelModule, NodeAccess};

const GPUS: &str = "/proc/driver/nvidia/gpus";

pub fn release(files: &Files) -> Option<String> {
    Some(files.text("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

pub fn uptime(files: &Files) -> Option<u64> {
    files.text("/proc/uptime").ok()?.split(['.', ' ']).next()?.parse().ok()
}

pub fn module(files: &Files) -> KernelModule {
    // NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 ...
    let version_in = |path: &str| {
        let text = files.text(path)?;
        let words = text.lines().next().unwrap_or_default().split_whitespace();
        let version = words.filter(|word| word.contains('.')).find_map(|word| word.parse().ok());
        version.ok_or_else(|| Gap::failed(format!("{path} names no version")))
    };
    let running_version: Fact<DriverVersion> =
        version_in("/sys/module/nvidia/version").or_else(|_| version_in("/proc/driver/nvidia/version")).into();
    let is_listed =
        || files.text("/proc/modules").is_ok_and(|list| list.lines().any(|line| line.starts_with("nvidia ")));
    let loaded = running_version.known().is_some() || files.exists("/sys/module/nvidia") || is_listed();
    let banner = files.text("/proc/driver/nvidia/version").ok().filter(|banner| banner.contains("Kernel Module"));
    KernelModule {
        loaded,
        running_version,
        is_open: banner.map(|it| it.contains("Open Kernel")),
        ..KernelModule::default()
    }
}

pub fn gpus(files: &Files) -> Vec<KernelGpu> {
    let gpu = |name: &String| {
        let information = files.text(&format!("{GPUS}/{name}/information")).unwrap_or_default();
        let field = |key: &str| field(&information, key, ':');
        let minor = field("Device Minor").and_then(|minor| minor.parse().ok());
        Some(KernelGpu {
            address: name.parse().ok()?,
            model: field("Model").filter(|model| !["", "Unknown"].contains(model)).map(Into::into),
            uuid: field("GPU UUID").and_then(|uuid| uuid.parse().ok()),
            minor,
            excluded: field("GPU Excluded").or(field("Blacklisted")) == Some("Yes"),
            node: minor.map(|minor| node_access(files, &format!("/dev/nvidia{minor}"))),
        })
    };
    files.list(GPUS).unwrap_or_default().iter().filter_map(gpu).collect()
}

/// `access` consults the device cgroup as `open` does, but cannot wake the GPU.
pub fn node_access(files: &Files, path: &str) -> NodeAccess {
    match access(files.locate(path), Access::READ_OK | Access::WRITE_OK) {
        Err(Errno::NOENT | Errno::NOTDIR) => NodeAccess::Absent,
        Err(Errno::PERM) => NodeAccess::Confined,
        Err(Errno::ACCESS) => NodeAccess::Denied,
        _ => NodeAccess::Granted,
    }
}

pub fn has_gpu_node(files: &Files) -> bool {
    let is_gpu = |name: &String| name.strip_prefix("nvidia").is_some_and(|minor| minor.parse::<u8>().is_ok());
    files.list("/dev").is_ok_and(|names| names.iter().any(is_gpu))
}
