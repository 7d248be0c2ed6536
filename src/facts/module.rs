//! The driver's kernel module: the one that runs, the one that is installed, and why none loads.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, FilePath, Message, Name, Setting};
use crate::cuda::DriverVersion;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct KernelModule {
    pub loaded: bool,
    pub running_version: Fact<DriverVersion>,
    /// Whether a module exists for the running kernel. Looked up only after a failure.
    pub installed: Fact<InstalledModule>,
    /// Whether the running module is of the open flavour.
    pub is_open: Option<bool>,
    /// The other kernels that have a module. This and the rest are looked up only if it is not loaded.
    pub other_kernels: Vec<Setting>,
    pub has_dkms: bool,
    /// The modprobe file that keeps it from loading.
    pub blacklist_path: Option<FilePath>,
    pub secure_boot: bool,
    /// Lockdown or `module.sig_enforce`.
    pub demands_signatures: bool,
    /// This and the next are looked up if it is not loaded, or the libraries are of another version.
    pub failed_build: Option<FailedBuild>,
    /// The driver's packages that dpkg began to install or remove, and did not finish.
    pub unfinished_packages: Vec<Name>,
}

/// A build of the module for the running kernel, by DKMS or akmods.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FailedBuild {
    pub log_path: FilePath,
    pub first_error: Option<Message>,
    pub obstacle: BuildObstacle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BuildObstacle {
    /// With the major version of the gcc that built the kernel, if the log names it.
    Compiler(Option<u32>),
    Headers,
    DiskFull,
    /// The driver's source does not compile against this kernel.
    Source,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InstalledModule {
    pub path: FilePath,
    pub is_open: Option<bool>,
    pub version: Option<DriverVersion>,
    /// It was installed before the machine last started, so that start has had its chance to load it.
    #[serde(default)]
    pub predates_boot: bool,
}
