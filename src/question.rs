//! What the user asked. It is saved beside the facts, never mixed into them.

use std::time::Duration;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::check_id::CheckId;
use crate::cuda::{Capability, CudaVersion, DriverVersion, PythonVersion, gpu_models};
use crate::facts::project::Part;
use crate::packaging::Platform;
use crate::text::privacy::ModelName;

pub const USUAL_TIMEOUT: Duration = Duration::from_secs(90);

/// The commands that diagnose one machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    #[default]
    Doctor,
    Devices,
    Compat,
    Libs,
    Smoke,
    Health,
    Explain,
    Run,
    Stress,
    Job,
}

/// All that sets one command's diagnosis apart from another's.
pub struct Profile {
    pub topics: &'static [Topic],
    /// A saved report that lacks this topic cannot answer the command.
    pub essential_topic: Option<Topic>,
    pub viewpoint: Viewpoint,
    pub scope: Scope,
    pub smoke: SmokePolicy,
    pub timeout: Duration,
}

/// For whom the GPUs must work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Viewpoint {
    /// This user, under this mask and in this job.
    User,
    /// Whoever comes next, so every GPU counts and no mask or job does.
    Node,
}

/// How much to ask of the driver.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    NoDriver,
    /// Nothing of the driver, but Slurm's records.
    Records,
    /// Which GPUs there are.
    Enumeration,
    /// That, and whatever could explain the answer: trials, logs, health and Slurm's records.
    Diagnosis,
    /// Only NVML and the host's own files, so nothing that depends on the user.
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SmokePolicy {
    /// Create no context.
    Passive,
    /// As part of a wider diagnosis.
    Incidental,
    /// The user asked for the smoke test by name.
    Requested,
}

impl Command {
    #[rustfmt::skip]
    pub fn profile(self) -> Profile {
        use Topic::*;
        let usual = Profile {
            topics: &[Devices, Driver, Containers, Jobs, Builds, Compiling, Libraries, Smoke, Features, Health, Host],
            essential_topic: None,
            viewpoint: Viewpoint::User,
            scope: Scope::Diagnosis,
            smoke: SmokePolicy::Incidental,
            timeout: USUAL_TIMEOUT,
        };
        match self {
            Self::Doctor => usual,
            Self::Devices => Profile { topics: &[Devices, Driver, Containers, Jobs], ..usual },
            Self::Compat => Profile { topics: &[Builds, Compiling], scope: Scope::Enumeration, ..usual },
            Self::Libs => Profile { topics: &[Libraries], scope: Scope::NoDriver, ..usual },
            Self::Smoke => Profile {
                topics: &[Devices, Driver, Containers, Jobs, Smoke],
                essential_topic: Some(Smoke),
                smoke: SmokePolicy::Requested,
                ..usual
            },
            Self::Stress => Profile {
                topics: &[Devices, Driver, Containers, Jobs, Health, Stress],
                essential_topic: Some(Stress),
                ..usual
            },
            Self::Job => Profile {
                topics: &[Live, Devices, Driver, Containers, Builds, Libraries, Symptoms],
                essential_topic: Some(Live),
                ..usual
            },
            Self::Health => Profile {
                topics: &[Health],
                viewpoint: Viewpoint::Node,
                scope: Scope::Node,
                // NHC gives all of its checks 30 s together (TIMEOUT in mej/nhc's README).
                timeout: Duration::from_secs(24),
                ..usual
            },
            Self::Explain => Profile {
                topics: &[
                    Devices, Driver, Containers, Jobs, Builds, Compiling, Libraries, Smoke, Features, Health, Host,
                    Symptoms,
                ],
                essential_topic: Some(Symptoms),
                ..usual
            },
            Self::Run => Profile {
                topics: &[
                    Devices, Driver, Containers, Jobs, Builds, Compiling, Libraries, Smoke, Features, Health, Host,
                    Watched, Live, Symptoms,
                ],
                timeout: Duration::from_secs(30),
                ..usual
            },
        }
    }

    /// For a saved report that has topics and no command.
    pub fn inferred_from(topics: &[Topic]) -> Self {
        let has = |topic| topics.contains(&topic);
        if has(Topic::Watched) {
            Self::Run
        } else if has(Topic::Symptoms) {
            Self::Explain
        } else if has(Topic::Builds) {
            if has(Topic::Libraries) { Self::Doctor } else { Self::Compat }
        } else if has(Topic::Libraries) {
            Self::Libs
        } else if has(Topic::Smoke) {
            Self::Smoke
        } else if has(Topic::Devices) {
            Self::Devices
        } else if has(Topic::Health) {
            Self::Health
        } else {
            Self::Doctor
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Question {
    pub command: Command,
    /// The command's, less those that assumed hardware or a saved report cannot answer.
    pub topics: Vec<Topic>,
    /// Hardware to judge builds against, in place of this machine's.
    pub assumed: Option<Assumed>,
    /// For what is not installed yet. An environment is judged with the Python that it has.
    pub assumed_python: Option<PythonVersion>,
    pub assumed_platform: Option<Platform>,
    /// A project's extras and groups that are installed, beside those that it installs by default.
    pub parts: Vec<Part>,
    pub expect_gpus: Option<u32>,
    pub expect_fit: Option<ExpectedFit>,
    pub require_build: bool,
    /// The rest of `--require`.
    pub features: Vec<Feature>,
    pub ignore: Vec<CheckId>,
}

impl Question {
    pub fn new(command: Command) -> Self {
        Self { command, topics: command.profile().topics.to_vec(), ..Self::default() }
    }

    /// The platform that was named, or that an assumed GPU implies.
    pub fn platform(&self) -> Option<Platform> {
        let mut gpus = self.assumed.iter().flat_map(|assumed| &assumed.gpus);
        if self.assumed_platform.is_none()
            && gpus.any(|gpu| gpu_models::is_arm_only(gpu.name.as_deref(), gpu.capability))
        {
            return Some(Platform::LinuxAarch64);
        }
        self.assumed_platform
    }

    pub fn covers(&self, topic: Topic) -> bool {
        topic == Topic::Probes || self.topics.contains(&topic)
    }

    pub fn viewpoint(&self) -> Viewpoint {
        self.command.profile().viewpoint
    }

    pub fn scope(&self) -> Scope {
        if self.assumed.is_some() {
            Scope::NoDriver
        } else if self.covers(Topic::Features) {
            Scope::Diagnosis
        } else if self.topics.iter().all(|topic| [Topic::Watched, Topic::Live].contains(topic)) {
            Scope::Enumeration
        } else {
            self.command.profile().scope
        }
    }

    /// Fits the topics to the options, or says which option cannot be answered.
    /// A saved report is asked what it was asked before, except where an option says otherwise.
    pub fn settled(mut self, saved: Option<Self>) -> Result<Self> {
        let essential_topic = self.command.profile().essential_topic;
        let demands = [
            (self.expect_fit.is_some(), Topic::Builds),
            (self.require_build, Topic::Compiling),
            (!self.features.is_empty(), Topic::Features),
        ];
        let counts_gpus = self.expect_gpus.is_some();

        let answerable = saved.as_ref().map(|saved| saved.topics.clone());
        if let Some(saved) = saved {
            self.inherit(saved);
        }
        if !self.features.is_empty() && !self.covers(Topic::Features) && self.viewpoint() == Viewpoint::User {
            self.topics.push(Topic::Features);
        }
        let is_assumed = self.assumed.is_some();
        self.topics.retain(|topic| {
            answerable.as_ref().is_none_or(|topics| topics.contains(topic)) && !(is_assumed && topic.needs_machine())
        });
        self.features.sort();
        self.features.dedup();

        if self.topics.is_empty() || essential_topic.is_some_and(|topic| !self.covers(topic)) {
            bail!("the saved report does not hold what this command needs; save one with `gpucheck doctor --json`");
        }
        if counts_gpus && !self.covers(Topic::Devices) && !self.covers(Topic::Health) {
            bail!(
                "--expect-gpus counts a machine's GPUs, which assumed hardware or a report of builds alone leaves out"
            );
        }
        if demands.into_iter().any(|(is_demanded, topic)| is_demanded && !self.covers(topic)) {
            bail!(
                "--expect-fit or --require needs something that this command, saved report or assumed hardware leaves out"
            );
        }
        Ok(self)
    }

    fn inherit(&mut self, saved: Self) {
        if self.covers(Topic::Builds) {
            self.assumed = self.assumed.take().or(saved.assumed);
            self.assumed_python = self.assumed_python.or(saved.assumed_python);
            self.assumed_platform = self.assumed_platform.or(saved.assumed_platform);
        }
        // `doctor` asks for the whole story, which is whatever the saved command told.
        if self.command == Command::Doctor {
            (self.command, self.topics) = (saved.command, saved.topics);
        }
        if self.parts.is_empty() {
            self.parts = saved.parts;
        }
        self.expect_gpus = self.expect_gpus.or(saved.expect_gpus);
        self.expect_fit = self.expect_fit.or(saved.expect_fit);
        self.require_build |= saved.require_build;
        self.features.extend(saved.features);
        self.ignore.splice(..0, saved.ignore);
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
    Stress,
    /// A command that `run` watched.
    Watched,
    /// A job that was watched while it ran, or whose record was read.
    Live,
    /// The errors in a log, and the causes that are not the machine's.
    Symptoms,
    /// Many nodes at once.
    Fleet,
    /// Probes that did not finish, which every command reports.
    Probes,
}

impl Topic {
    /// Whether assumed hardware says nothing about it.
    fn needs_machine(self) -> bool {
        !matches!(self, Self::Builds | Self::Compiling | Self::Libraries | Self::Symptoms)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Assumed {
    pub gpus: Vec<AssumedGpu>,
    pub driver: Option<DriverVersion>,
    /// The driver's CUDA level, where it was observed and need not be looked up.
    pub driver_cuda: Option<CudaVersion>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AssumedGpu {
    pub name: Option<ModelName>,
    pub capability: Capability,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ExpectedFit {
    Native,
    Jit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    Profiling,
    GpuMetrics,
    PeerAccess,
    ManagedMemory,
    HostMapping,
    Video,
    Graphics,
}

impl Feature {
    pub fn name(self) -> &'static str {
        match self {
            Self::Profiling => "profiling",
            Self::GpuMetrics => "GPU metrics sampling",
            Self::PeerAccess => "peer access",
            Self::ManagedMemory => "managed memory",
            Self::HostMapping => "host memory mapping",
            Self::Video => "video encoding and decoding",
            Self::Graphics => "headless graphics",
        }
    }
}
