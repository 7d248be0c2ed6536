//! A running process, or a command that was watched until it ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Name, Setting, Symbol};
use crate::cuda::Uuid;

/// One of NVIDIA's libraries that a process really had in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MappedLibrary {
    pub path: FilePath,
    /// Its file has been replaced or removed since it was loaded.
    pub is_deleted: bool,
    pub program: Name,
}

/// The process that `--pid` named.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Inspected {
    pub pid: u32,
    pub program: Name,
    pub libraries: Vec<MappedLibrary>,
    /// It is in another device cgroup than gpucheck, so it may be able to open other GPUs.
    #[serde(default)]
    pub has_other_device_rules: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Watch {
    pub program: Name,
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
    pub milliseconds: u64,
    pub tracing: Tracing,
    pub libraries: Vec<MappedLibrary>,
    /// How often NVML answered while the command ran.
    pub samples: u64,
    pub gpus: Vec<GpuUse>,
    /// Of its largest process.
    pub peak_host_bytes: u64,
    /// Processes that the memory cgroup killed meanwhile.
    pub memory_kills: u64,
    pub crashes: Vec<Crash>,
    pub given_mask: OwnMask,
    /// Those that differ from it.
    pub masks: Vec<OwnMask>,
}

impl Watch {
    pub fn has_failed(&self) -> bool {
        self.exit_status != Some(0)
    }

    /// Whether someone stopped it: SIGHUP, SIGINT, SIGQUIT, SIGPIPE or SIGTERM.
    pub fn was_interrupted(&self) -> bool {
        matches!(self.signal.or(self.exit_status.map(|status| status.saturating_sub(128))), Some(1 | 2 | 3 | 13 | 15))
    }

    /// Whether the machine is worth diagnosing afterwards.
    pub fn needs_cause(&self) -> bool {
        let has_used_gpu = self.gpus.iter().any(|gpu| gpu.was_used() == Some(true));
        !self.was_interrupted() && (self.has_failed() || !has_used_gpu)
    }

    pub fn has_loaded_cuda(&self) -> bool {
        self.libraries.iter().any(|library| library.path.contains("/libcuda.so"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tracing {
    #[default]
    Off,
    On,
    Forbidden,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GpuUse {
    pub uuid: Option<Uuid>,
    /// Whether NVML listed one of the command's processes on it.
    pub is_listed: bool,
    pub peak_own_bytes: Option<u64>,
    /// How far its memory use rose. This stands in where processes cannot be matched, as in a container.
    pub rise_bytes: Option<u64>,
    /// Whether NVML gave no list of processes, or listed one that does not exist here.
    pub has_unknown_users: bool,
    pub has_other_users: bool,
    /// Of the whole GPU, whoever caused it.
    pub peak_utilisation_percent: Option<u32>,
}

impl GpuUse {
    /// `None` if it cannot be told.
    pub fn was_used(&self) -> Option<bool> {
        // Every context takes more than this.
        let has_risen = self.rise_bytes.map(|rise| rise >= 64 << 20);
        // Some drivers list no process at all inside a container, so a rise with no owner proves nothing.
        match (self.is_listed, self.has_unknown_users) {
            (true, _) => Some(true),
            (false, true) => has_risen,
            (false, false) if has_risen == Some(true) && !self.has_other_users => None,
            (false, false) => Some(false),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Crash {
    pub pid: u32,
    pub program: Name,
    pub is_child: bool,
    pub signal: i32,
    /// The address that it tried to use.
    pub address: Option<u64>,
    pub site: Option<CrashSite>,
    /// The first code outside the C library that the stack points to, where `site` is inside it.
    pub caller: Option<CrashSite>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Site")]
pub struct CrashSite {
    pub path: FilePath,
    pub offset: u64,
    pub symbol: Option<Symbol>,
}

/// The `CUDA_VISIBLE_DEVICES` of a process.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct OwnMask {
    pub program: Name,
    /// Its value; `None` if it is not set.
    pub output: Option<Setting>,
}
