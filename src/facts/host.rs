//! What the host's files and this process's environment say.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Change, Cluster, Fact, FilePath, Job, KernelLogCut, KernelModule, Logged, ModelName, Name, Public, Resources,
    Services, Setting, VersionText,
};
use crate::cuda::{DriverVersion, PciAddress, Uuid};
use crate::text;
use crate::text::privacy::SystemName;

pub const NVIDIA_VENDOR: u16 = 0x10de;
pub const CUDA_LIBRARY: &str = "libcuda.so.1";
pub const NVML_LIBRARY: &str = "libnvidia-ml.so.1";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Host {
    pub environment: Environment,
    /// The environment modules that are loaded, such as `cuda/12.1`. `None` in a report that did not record them.
    pub modules: Option<Vec<Setting>>,
    pub platform: Platform,
    pub distribution: Option<Distribution>,
    pub kernel: Option<Setting>,
    pub system: Option<SystemName>,
    pub glibc: Option<VersionText>,
    /// The wheels that its processor takes. `None` in a report that did not record it.
    pub wheel_platform: Option<crate::packaging::Platform>,
    pub container: Option<Container>,
    /// The kernel is gVisor's, which shows no bus and no module, and passes on only some of the driver's calls.
    pub is_gvisor: bool,
    pub job: Option<Job>,
    /// How many GPUs Slurm has on record for this node.
    pub slurm_node_gpus: Fact<u32>,
    /// Slurm's name for this node, in a job.
    pub slurm_node: Option<Name>,
    /// `None` where there is no Slurm, or it was not asked.
    pub cluster: Option<Cluster>,
    /// Whether CUDA programs go through an MPS server.
    pub mps: bool,
    /// Display and compute devices of every vendor.
    pub pci: Fact<Vec<PciDevice>>,
    pub module: KernelModule,
    pub kernel_gpus: Vec<KernelGpu>,
    pub control_node: Option<NodeAccess>,
    /// Whether there is a `/dev/nvidiaN`. Looked for only where the bus cannot be read.
    pub has_gpu_node: bool,
    /// Every copy of the driver's libraries on the loader's path, in search order.
    pub driver_files: Vec<DriverFile>,
    /// Looked for only if the loader's path leads to no driver of the running version.
    pub off_path_driver: Option<OffPathDriver>,
    /// Where Windows mounts its driver's libraries in WSL2.
    pub wsl_library_path: Option<FilePath>,
    pub is_laptop: bool,
    pub uptime_seconds: Option<u64>,
    pub services: Services,
    pub resources: Resources,
    pub kernel_log: Fact<Vec<Logged>>,
    pub kernel_log_cut: Option<KernelLogCut>,
}

/// The allow-listed variables.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Environment {
    pub settings: BTreeMap<Public, Setting>,
    pub search_paths: BTreeMap<Public, FilePath>,
}

impl Environment {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let settings = self.settings.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        settings.chain(self.search_paths.iter().map(|(name, value)| (name.as_str(), value.as_str())))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(found, _)| *found == name).map(|(_, value)| value)
    }
}

/// On WSL2 and Jetson the GPU is no ordinary PCI device, and the desktop driver's module,
/// device nodes and version numbers do not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Platform {
    #[default]
    Linux,
    Wsl,
    Jetson,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Distribution {
    Ubuntu,
    Debian,
    RedHat,
    Suse,
    Arch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Container {
    Docker,
    Podman,
    Kubernetes,
    Apptainer,
    Enroot,
    Lxc,
    Nspawn,
    /// Its runtime leaves no name behind, as containerd does not.
    Other,
}

impl Container {
    pub fn name(self) -> &'static str {
        match self {
            Self::Docker => "Docker",
            Self::Podman => "Podman",
            Self::Kubernetes => "Kubernetes",
            Self::Apptainer => "Apptainer",
            Self::Enroot => "Enroot",
            Self::Lxc => "LXC",
            Self::Nspawn => "systemd-nspawn",
            Self::Other => "unknown runtime",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PciDevice {
    pub address: PciAddress,
    pub vendor: u16,
    pub device: Option<u16>,
    /// The kernel driver bound to it.
    pub driver: Option<Name>,
    /// Its configuration space reads as all ones, as a card's does that has left the bus.
    #[serde(default)]
    pub is_silent: bool,
    /// The most lanes that the port above it has.
    pub slot_width: Option<u32>,
    /// Whether an IOMMU translates its transfers.
    #[serde(default)]
    pub is_translated: bool,
}

impl PciDevice {
    pub fn is_passed_through(&self) -> bool {
        self.driver.as_deref().is_some_and(|name| name.contains("vfio") || matches!(name, "pci-stub" | "pciback"))
    }
}

/// A GPU as the kernel module lists it, whether or not this process may use it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct KernelGpu {
    pub address: PciAddress,
    pub model: Option<ModelName>,
    pub uuid: Option<Uuid>,
    pub minor: Option<u32>,
    pub excluded: bool,
    pub node: Option<NodeAccess>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NodeAccess {
    Granted,
    Absent,
    /// By file mode or a security module.
    Denied,
    /// By a device cgroup.
    Confined,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct DriverFile {
    /// The name that a program asks for.
    pub soname: Name,
    pub path: FilePath,
    /// The `LD_LIBRARY_PATH` entry that leads to it, as written.
    pub entry_path: Option<FilePath>,
    /// From the name of the file behind the link.
    pub version: Option<DriverVersion>,
    pub stub: bool,
    pub truncated: bool,
    /// The kernel modules that a forward-compatibility library says it works over.
    #[serde(default)]
    pub accepted_branches: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OffPathDriver {
    /// Of its libcuda.
    pub path: FilePath,
    /// Its folder cannot go on the path as it is, since it lacks the soname's link or holds another system's libc.
    pub needs_links: bool,
    pub may_be_loaded: bool,
}

impl OffPathDriver {
    pub fn folder(&self) -> &str {
        text::folder(&self.path)
    }
}

impl Host {
    pub fn logged(&self) -> impl Iterator<Item = &Logged> {
        self.kernel_log.known().into_iter().flatten()
    }

    /// `LD_LIBRARY_PATH` led by `folder`.
    pub fn path_led_by(&self, folder: &str) -> String {
        match self.environment.get("LD_LIBRARY_PATH").filter(|path| !path.is_empty()) {
            Some(path) => format!("{folder}:{path}"),
            None => folder.to_owned(),
        }
    }

    /// What makes a process load the driver that is off the path.
    pub fn change_for_off_path_driver(&self) -> Option<Change> {
        let driver = self.off_path_driver.as_ref()?;
        Some(if driver.needs_links {
            Change::Preload(driver.path.clone())
        } else {
            Change::LibraryPath(self.path_led_by(driver.folder()).into())
        })
    }

    pub fn nvidia_pci(&self) -> impl Iterator<Item = &PciDevice> {
        self.pci.known().into_iter().flatten().filter(|device| device.vendor == NVIDIA_VENDOR)
    }

    pub fn copies_of(&self, soname: &str) -> impl Iterator<Item = &DriverFile> {
        self.driver_files.iter().filter(move |file| file.soname == soname)
    }

    /// `LD_LIBRARY_PATH` without the entries that hold a stub. `None` if none does.
    pub fn path_without_stubs(&self) -> Option<String> {
        let stubs = self.driver_files.iter().filter(|file| file.stub);
        let entries: Vec<&str> = stubs.filter_map(|file| file.entry_path.as_deref()).collect();
        if entries.is_empty() {
            return None;
        }
        let kept = self.environment.get("LD_LIBRARY_PATH")?.split(':').filter(|entry| !entries.contains(entry));
        Some(kept.collect::<Vec<_>>().join(":"))
    }

    /// `LD_LIBRARY_PATH` led by the folder of a passed-over library that matches the kernel module.
    pub fn path_to_matching_driver(&self) -> Option<String> {
        let running = self.module.running_version.known()?;
        let matching = [CUDA_LIBRARY, NVML_LIBRARY].into_iter().find_map(|soname| {
            let (place, file) =
                self.copies_of(soname).enumerate().find(|(_, file)| file.version.as_ref() == Some(running))?;
            let is_passed_over = place > 0;
            is_passed_over.then_some(file)
        })?;
        let (folder, _) = matching.path.rsplit_once('/')?;
        Some(self.path_led_by(folder))
    }
}
