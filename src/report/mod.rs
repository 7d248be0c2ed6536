//! The report: one structure from which every output format is made.

mod builds;
mod command;
mod devices;
pub mod diff;
pub mod fleet;
mod headline;
mod job;
mod libraries;
mod partitions;
mod project;
pub mod project_recommendation;
pub mod recommendation;
pub mod recording;
pub mod redact;
pub mod render;
mod repair;
pub mod saved;
pub mod schema;
mod stress;
mod topology;

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::symptoms::Symptom;
use crate::checks::view::gaps::{self, Unseen};
use crate::checks::{self, Case, CheckStatus, Conclusion, Diagnosis, Reported, Verdict};
use crate::cuda::{CudaVersion, DriverVersion};
use crate::facts::Facts;
use crate::question::{Question, Topic};
use builds::{BuildEntry, TargetEntry};
use command::CommandEntry;
use devices::DeviceEntry;
use libraries::LibraryEntry;
use partitions::PartitionEntry;
use topology::Topology;

pub const SCHEMA_VERSION: u32 = 1;

/// Its JSON form is a public interface: fields and values may be added, never changed.
#[derive(Serialize, JsonSchema)]
pub struct Report<'a> {
    pub schema_version: u32,
    pub gpucheck_version: &'static str,
    pub host: &'a str,
    /// Slurm's name for the host, in a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<&'a str>,
    pub time: &'a str,
    pub verdict: Verdict,
    #[serde(skip)]
    pub conclusion: Conclusion,
    /// The text report's first line.
    pub summary: String,
    pub usable_gpus: Option<usize>,
    pub findings: Vec<Reported>,
    pub checks: Vec<CheckStatus>,
    /// What was looked for and not seen. A reading that the hardware simply lacks is not among them.
    pub gaps: Vec<Unseen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver: Option<DriverEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Vec<DeviceEntry<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub targets: Option<Vec<TargetEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub builds: Option<Vec<BuildEntry>>,
    /// The titles of the packages without GPU code that were seen to import. The JSON has them in its facts.
    #[serde(skip)]
    imported_dependents: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub libraries: Option<Vec<LibraryEntry<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symptoms: Option<Vec<Symptom>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<CommandEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stress: Option<stress::StressEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<job::JobEntry<'a>>,
    /// On a login node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partitions: Option<Vec<PartitionEntry<'a>>>,
    /// The command that would try to repair the environment, where one applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair_command: Option<String>,
    /// What `fix` planned, tried and did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<crate::repair::Record>,
    /// Private to gpucheck.
    #[schemars(with = "serde_json::Value")]
    pub question: &'a Question,
    /// Private to gpucheck.
    #[schemars(with = "serde_json::Value")]
    pub facts: &'a Facts,
}

#[derive(Serialize, JsonSchema)]
pub struct DriverEntry {
    pub version: Option<DriverVersion>,
    /// The newest CUDA release that the driver knows, not an installed toolkit.
    pub cuda_version: Option<CudaVersion>,
    pub assumed: bool,
}

impl DriverEntry {
    /// `running` is the version in the kernel, which is known even where CUDA did not start.
    fn new(case: &Case, running: Option<&DriverVersion>) -> Option<Self> {
        match &case.hardware.driver {
            Some(driver) => Some(Self {
                version: driver.version.as_ref().or(running).cloned(),
                cuda_version: driver.cuda,
                assumed: case.hardware.is_assumed,
            }),
            None => Some(Self { version: Some(running?.clone()), cuda_version: None, assumed: false }),
        }
    }
}

impl<'a> Report<'a> {
    pub fn new(facts: &'a Facts, question: &'a Question) -> Self {
        Self::with(facts, question, None)
    }

    /// `diagnosis` is of these very facts, where they have been diagnosed already.
    pub fn with(facts: &'a Facts, question: &'a Question, diagnosis: Option<Diagnosis>) -> Self {
        let case = Case::new(facts, question);
        let diagnosis = diagnosis.unwrap_or_else(|| checks::diagnose(&case));
        let asked_driver = facts.nvml.is_some() && question.assumed.is_none();
        let running_driver = if asked_driver { facts.driver_version() } else { None };
        let has_builds = facts.targets.is_some() && question.covers(Topic::Builds);
        let has_targets = has_builds || (facts.targets.is_some() && question.covers(Topic::Libraries));
        let has_libraries =
            question.covers(Topic::Libraries) || question.covers(Topic::Watched) || facts.inspected.is_some();
        let mut report = Self {
            schema_version: SCHEMA_VERSION,
            gpucheck_version: env!("CARGO_PKG_VERSION"),
            host: &facts.host_name,
            node: facts.host.as_ref().and_then(|host| host.slurm_node.as_deref()),
            time: &facts.time,
            verdict: diagnosis.conclusion.verdict,
            conclusion: diagnosis.conclusion,
            summary: String::new(),
            usable_gpus: if asked_driver { case.usable_gpus() } else { None },
            driver: DriverEntry::new(&case, running_driver),
            devices: asked_driver.then(|| devices::entries(&case, &diagnosis)),
            topology: if asked_driver { Topology::new(&case) } else { None },
            targets: has_targets.then(|| case.targets().map(|target| TargetEntry::new(&case, target)).collect()),
            builds: has_builds.then(|| builds::entries(&case)),
            imported_dependents: builds::imported_dependents(&case),
            libraries: has_libraries.then(|| libraries::entries(facts)),
            stress: stress::entry(&case, &diagnosis.findings),
            job: if question.covers(Topic::Live) { job::entry(facts) } else { None },
            symptoms: diagnosis.symptoms,
            partitions: partitions::entries(&case),
            command: match &facts.watch {
                Some(watch) if question.covers(Topic::Watched) => Some(CommandEntry::new(&case, watch)),
                _ => None,
            },
            repair_command: repair::command(&case, &diagnosis.findings),
            repair: None,
            findings: diagnosis.findings,
            checks: diagnosis.checks,
            gaps: gaps::all(&case),
            question,
            facts,
        };
        report.summary = headline::of(&report, &case);
        report
    }

    /// The findings that count.
    pub fn standing(&self) -> impl Iterator<Item = &Reported> + Clone {
        self.findings.iter().filter(|finding| !finding.ignored)
    }
}
