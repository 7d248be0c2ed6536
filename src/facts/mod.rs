//! What was observed, as plain data. Saved reports hold all of it, so a field may be
//! added (with a default) but never renamed or removed without a migration.
//!
//! Redaction goes by type, so each string is one of those in `text::privacy`.

mod build;
mod cluster;
mod condition;
mod driver;
mod fact;
mod host;
mod import;
mod installed;
mod job;
mod kernel_log;
mod live;
mod loading;
mod log;
mod media;
mod module;
mod network;
pub mod project;
mod resolved;
mod resources;
mod sensors;
mod services;
mod smoke;
mod stress;
mod toolchain;
mod watch;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cuda::DriverVersion;
use crate::cuda::libraries::Rule;
use crate::slurm::script::Script;

pub use build::*;
pub use cluster::*;
pub use condition::*;
pub use driver::*;
pub use fact::*;
pub use host::*;
pub use import::*;
pub use installed::*;
pub use job::*;
pub use kernel_log::*;
pub use live::*;
pub use loading::*;
pub use log::*;
pub use media::*;
pub use module::*;
pub use network::*;
pub use project::Project;
pub use resolved::*;
pub use resources::*;
pub use sensors::*;
pub use services::*;
pub use smoke::*;
pub use stress::*;
pub use toolchain::*;
pub use watch::*;

pub use crate::text::privacy::{FilePath, Message, ModelName, Name, Public, Setting, SlurmName, Symbol, VersionText};

pub const FORMAT_VERSION: u32 = 1;

/// A length of time, as the facts hold it.
pub fn milliseconds(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

/// A section is `None` when the command did not gather it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Facts {
    pub version: u32,
    pub host_name: Name,
    pub user_name: Option<Name>,
    pub time: Public,
    #[serde(default)]
    pub redacted: bool,
    pub host: Option<Host>,
    pub nvml: Option<Nvml>,
    pub cuda: Option<CudaView>,
    #[serde(default)]
    pub trials: Vec<Trial>,
    pub smoke: Option<Vec<SmokeRun>>,
    /// Gathered where there are two GPUs to copy between.
    pub peers: Option<Peers>,
    pub network: Option<Network>,
    pub video: Option<Video>,
    pub graphics: Option<Graphics>,
    pub stress: Option<Stress>,
    pub targets: Option<Vec<Target>>,
    pub toolchain: Option<Toolchain>,
    pub imports: Option<Vec<ImportRun>>,
    /// Beside `imports`, it is the output of the first that failed.
    pub log: Option<Log>,
    pub watch: Option<Watch>,
    pub inspected: Option<Inspected>,
    pub live: Option<Live>,
    pub ended: Option<EndedJob>,
    pub flight: Option<Vec<FlightDump>>,
    /// Every probe that hung, crashed or ran out of time.
    #[serde(default)]
    pub interruptions: Vec<Interruption>,
}

impl Facts {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.host.as_ref()?.environment.get(name)
    }

    /// A variable's value as NCCL finds it, and the file that sets it, if the environment does not.
    pub fn nccl_setting(&self, name: &str) -> Option<(&str, Option<&FilePath>)> {
        let mut files = self.network.iter().filter_map(|network| network.nccl_files.known()).flatten();
        let in_file = || files.find_map(|file| Some((file.settings.get(name)?.as_str(), Some(&file.path))));
        self.variable(name).map(|value| (value, None)).or_else(in_file)
    }

    pub fn mask(&self) -> Option<&str> {
        self.variable(crate::cuda::mask::VARIABLE)
    }

    pub fn job(&self) -> Option<&Job> {
        self.host.as_ref()?.job.as_ref()
    }

    pub fn cluster(&self) -> Option<&Cluster> {
        self.host.as_ref()?.cluster.as_ref()
    }

    pub fn scripts(&self) -> impl Iterator<Item = (&Target, &Script)> {
        self.targets.iter().flatten().filter_map(|target| Some((target, target.script.as_ref()?)))
    }

    pub fn has_only_scripts(&self) -> bool {
        self.scripts().count() > 0 && self.targets.iter().flatten().all(|target| target.script.is_some())
    }

    pub fn trial(&self, change: &Change) -> Option<&CudaView> {
        self.trials.iter().find(|trial| trial.change == *change).map(|trial| &trial.cuda)
    }

    /// What CUDA sees with no mask, if that is known.
    pub fn unmasked(&self) -> Option<&CudaView> {
        if self.mask().is_some() { self.trial(&Change::Mask(None)) } else { self.cuda.as_ref() }
    }

    /// The `libcuda.so.1` that `target` would load, if its own search path leads to one that gpucheck does not.
    pub fn other_driver_of<'a>(&self, target: &'a Target) -> Option<&'a LoadedLibrary> {
        if target.image.is_some() {
            return None;
        }
        let driver = target.loading.as_ref()?.libraries.iter().find(|library| library.soname == CUDA_LIBRARY)?;
        let ours = self.cuda.as_ref().and_then(|view| view.library.known()?.path.as_deref()?.rsplit_once('/'));
        let is_ours = ours.is_some_and(|(folder, _)| folder == driver.winner.real_folder_path);
        let is_by_own_path = matches!(driver.rule, Rule::Rpath | Rule::Runpath);
        if !is_ours && (is_by_own_path || self.cuda.is_none()) { Some(driver) } else { None }
    }

    /// The version of the driver in the kernel.
    pub fn driver_version(&self) -> Option<&DriverVersion> {
        let from_nvml = self.nvml.as_ref().and_then(|nvml| nvml.driver_version.known());
        from_nvml.or_else(|| self.host.as_ref()?.module.running_version.known())
    }
}
