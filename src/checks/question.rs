//! What the user asked. It is saved beside the facts, never mixed into them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::cuda::{Capability, CudaVersion, DriverVersion};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub topics: Vec<Topic>,
    /// Hardware to judge builds against, in place of this machine's.
    pub assumed: Option<Assumed>,
    pub expect_gpus: Option<u32>,
    pub expect_fit: Option<ExpectedFit>,
    pub require_build: bool,
    /// The rest of `--require`.
    pub features: Vec<Feature>,
    pub ignore: Vec<String>,
}

impl Question {
    /// Whether it is only about the causes of a log's errors, as in `explain`.
    pub fn is_of_log(&self) -> bool {
        self.covers(Topic::Symptoms) && !self.covers(Topic::Watched)
    }

    /// Whether it is about the node alone, as in `health`, and so about no user's mask or job.
    pub fn is_of_node(&self) -> bool {
        self.topics == [Topic::Health]
    }

    pub fn covers(&self, topic: Topic) -> bool {
        topic == Topic::Probes || self.topics.contains(&topic)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Devices,
    Driver,
    Containers,
    Jobs,
    Builds,
    Compiling,
    Libraries,
    Smoke,
    Features,
    Health,
    Host,
    /// A command that `run` watched.
    Watched,
    /// The errors in a log, and the causes that are not the machine's.
    Symptoms,
    /// Many nodes at once.
    Fleet,
    /// Probes that did not finish, which every command reports.
    Probes,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assumed {
    pub gpus: Vec<AssumedGpu>,
    pub driver: Option<DriverVersion>,
    /// The driver's CUDA level, where it was observed and need not be looked up.
    pub driver_cuda: Option<CudaVersion>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AssumedGpu {
    pub name: Option<String>,
    pub capability: Capability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ExpectedFit {
    Native,
    Jit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    Profiling,
    GpuMetrics,
    PeerAccess,
    ManagedMemory,
    HostMapping,
}

impl Feature {
    pub fn name(self) -> &'static str {
        match self {
            Self::Profiling => "profiling",
            Self::GpuMetrics => "GPU metrics sampling",
            Self::PeerAccess => "peer access",
            Self::ManagedMemory => "managed memory",
            Self::HostMapping => "host memory mapping",
        }
    }
}
