//! The kernel module, its GPUs and their device nodes.

use std::io;

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Files;
use crate::binary::elf::Elf;
use crate::binary::source::{DiskFile, Source};
use crate::cuda::DriverVersion;
use crate::facts::{Fact, Gap, InstalledModule, KernelGpu, KernelModule, NodeAccess};

const GPUS: &str = "/proc/driver/nvidia/gpus";

pub fn release(files: &Files) -> Option<String> {
    Some(files.text("/proc/sys/kernel/osrelease").ok()?.trim().to_owned())
}

pub fn module(files: &Files) -> KernelModule {
    // NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 ...
    let version_in = |path: &str| {
        let text = files.text(path)?;
        let mut words = text.lines().next().unwrap_or_default().split_whitespace();
        let version = words.find_map(|word| word.contains('.').then(|| word.parse().ok())?);
        version.ok_or_else(|| Gap::failed(format!("{path} names no version")))
    };
    let running_version: Fact<DriverVersion> =
        version_in("/sys/module/nvidia/version").or_else(|_| version_in("/proc/driver/nvidia/version")).into();
    let is_listed =
        || files.text("/proc/modules").is_ok_and(|list| list.lines().any(|line| line.starts_with("nvidia ")));
    let loaded = running_version.known().is_some() || files.exists("/sys/module/nvidia") || is_listed();
    KernelModule { loaded, running_version, installed: Fact::default() }
}

/// The module that the running kernel would load. `Absent` means that it has none.
pub fn installed_module(files: &Files) -> Result<InstalledModule, Gap> {
    let release = release(files).ok_or(Gap::Unsupported)?;
    let folder = format!("/lib/modules/{release}");
    let index = files.text(&format!("{folder}/modules.dep")).map_err(|_| Gap::Unsupported)?;
    let is_main_module = |path: &&str| {
        let stem = path.rsplit('/').next().and_then(|name| name.split_once(".ko")).map_or("", |(stem, _)| stem);
        // Debian adds the flavour to each module's name.
        let flavour =
            |rest: &str| rest.split('-').all(|part| FLAVOUR_WORDS.contains(&part) || part.parse::<u32>().is_ok());
        stem == "nvidia" || stem.strip_prefix("nvidia-").is_some_and(flavour)
    };
    let relative = index.lines().filter_map(|line| line.split(':').next()).find(is_main_module).ok_or(Gap::Absent)?;
    let path = if relative.starts_with('/') { relative.to_owned() } else { format!("{folder}/{relative}") };
    let version = modinfo_version(files, &path).ok().flatten().or_else(|| dkms_version(files, &release));
    Ok(InstalledModule { path, version })
}

const FLAVOUR_WORDS: &[&str] = &["current", "open", "tesla"];

fn modinfo_version(files: &Files, path: &str) -> io::Result<Option<DriverVersion>> {
    let file = DiskFile::open(&files.locate(path))?;
    let Some(span) = Elf::parse(&file)?.sections()?.named(".modinfo").next() else { return Ok(None) };
    let fields = file.bytes(span.offset, span.size)?;
    let version = fields.split(|&byte| byte == 0).find_map(|field| field.strip_prefix(b"version="));
    Ok(version.and_then(|version| str::from_utf8(version).ok()?.parse().ok()))
}

/// DKMS links `kernel-<release>-<arch>` to `<version>/<release>/<arch>`, which spares
/// decompressing a module of many megabytes.
fn dkms_version(files: &Files, release: &str) -> Option<DriverVersion> {
    files.list("/var/lib/dkms").ok()?.iter().filter(|name| name.starts_with("nvidia")).find_map(|name| {
        let link = format!("/var/lib/dkms/{name}/kernel-{release}-{}", std::env::consts::ARCH);
        files.locate(&link).read_link().ok()?.iter().next()?.to_str()?.parse().ok()
    })
}

pub fn gpus(files: &Files) -> Vec<KernelGpu> {
    let gpu = |name: &String| {
        let information = files.text(&format!("{GPUS}/{name}/information")).unwrap_or_default();
        let field = |key: &str| {
            let mut pairs = information.lines().filter_map(|line| line.split_once(':'));
            pairs.find(|(found, _)| found.trim() == key).map(|(_, value)| value.trim())
        };
        let minor = field("Device Minor").and_then(|minor| minor.parse().ok());
        Some(KernelGpu {
            address: name.parse().ok()?,
            model: field("Model").filter(|model| !["", "Unknown"].contains(model)).map(str::to_owned),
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
