//! What the user asked. It is saved beside the facts, never mixed into them.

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
    pub ignore: Vec<String>,
}

impl Question {
    pub fn covers(&self, topic: Topic) -> bool {
        topic == Topic::Probes || self.topics.contains(&topic)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Devices,
    Driver,
    Builds,
    Compiling,
    Libraries,
    Smoke,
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
