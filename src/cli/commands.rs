//! The subcommands, and what each one looks at.

use std::ffi::OsString;

use anyhow::Result;

use super::arguments::{Ability, BuildOptions, Common, MachineOptions, ProcessOptions};
use super::cluster::ClusterArguments;
use super::diagnose::Diagnose;
use super::diff::DiffArguments;
use super::explain::Explain;
use super::reference::Reference;
use super::run::Run;
use super::{ExitStatus, examples};
use crate::question::Command;

#[derive(clap::Subcommand)]
pub enum Subcommand {
    #[command(flatten)]
    OfMachine(OfMachine),
    /// Repair a Python environment, trying the repair in a copy first
    #[command(after_help = super::fix::EXAMPLES)]
    Fix(super::fix::Fix),
    /// Is each GPU sound and fast enough? Loads them all for 30 seconds
    #[command(after_help = super::stress::EXAMPLES)]
    Stress(super::stress::StressArguments),
    /// Save what this machine answers, redacted, to attach to a report
    #[command(after_help = super::record::EXAMPLES)]
    Record(super::record::Record),
    /// What should be installed for these GPUs and this driver?
    #[command(after_help = super::recommend::EXAMPLES)]
    Recommend(super::recommend::Recommend),
    /// What does this error or log mean, and which cause holds here?
    #[command(after_help = examples::EXPLAIN)]
    Explain(Explain),
    /// Why is this job stuck, slow or off the GPU, or why did it end?
    #[command(after_help = super::job::EXAMPLES)]
    Job(super::job::Job),
    /// Run a command, then say what it used and why it failed
    #[command(after_help = examples::RUN)]
    Run(Run),
    /// What differs between a machine that works and one that does not?
    #[command(after_help = examples::DIFF)]
    Diff(DiffArguments),
    /// Which Slurm nodes are broken, or unlike the rest?
    #[command(after_help = examples::CLUSTER)]
    Cluster(ClusterArguments),
    #[command(flatten)]
    Reference(Reference),
    /// What an engine runs inside an image that is a target
    #[command(hide = true)]
    InsideImage,
    /// What `fix` runs to judge a copy
    #[command(hide = true)]
    LookAt(super::fix::LookAt),
}

/// Each of these is only a choice of topics.
#[derive(clap::Subcommand)]
pub enum OfMachine {
    /// Check the driver, GPUs and libraries, then try your own Python
    #[command(after_help = examples::DOCTOR)]
    Doctor {
        #[command(flatten)]
        builds: BuildOptions,
        #[command(flatten)]
        running: ProcessOptions,
        #[command(flatten)]
        machine: MachineOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Which GPU is which, why is any hidden, and who is using it?
    #[command(after_help = examples::DEVICES)]
    Devices {
        #[command(flatten)]
        running: ProcessOptions,
        #[command(flatten)]
        machine: MachineOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Does this build run on these GPUs and this driver?
    #[command(after_help = examples::COMPAT)]
    Compat {
        #[command(flatten)]
        builds: BuildOptions,
        /// Lacking this is an error
        #[arg(long, value_enum, value_name = "ABILITY", value_delimiter = ',')]
        require: Vec<Ability>,
        /// Accepted for symmetry: compat creates no CUDA context
        #[arg(long, hide = true)]
        passive: bool,
        #[command(flatten)]
        common: Common,
    },
    /// Which copy of each CUDA library will load, and why?
    #[command(after_help = examples::LIBS)]
    Libs {
        /// A Python interpreter or environment, program, library or command on PATH [default: as for doctor]
        #[arg(value_name = "TARGET", conflicts_with = "from")]
        targets: Vec<OsString>,
        #[command(flatten)]
        running: ProcessOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Does each visible GPU allocate, compute and copy correctly?
    #[command(after_help = examples::SMOKE)]
    Smoke {
        #[command(flatten)]
        machine: MachineOptions,
        #[command(flatten)]
        common: Common,
    },
    /// Is this node fit for jobs? Asks only NVML and the kernel log
    #[command(after_help = examples::HEALTH)]
    Health {
        /// Fewer GPUs than this is an error
        #[arg(long, value_name = "N")]
        expect_gpus: Option<u32>,
        /// Accepted for symmetry: health creates no CUDA context
        #[arg(long, hide = true)]
        passive: bool,
        #[command(flatten)]
        common: Common,
    },
}

impl Subcommand {
    /// The exit status.
    pub(super) fn run(self) -> Result<u8> {
        let status = match self {
            Self::OfMachine(command) => command.run(),
            Self::Job(job) => job.run(),
            Self::Fix(fix) => fix.run(),
            Self::LookAt(look) => look.run(),
            Self::Stress(stress) => stress.run(),
            Self::Record(record) => record.run(),
            Self::Recommend(recommend) => recommend.run(),
            Self::InsideImage => describe_own_image(),
            Self::Explain(explain) => explain.run(),
            Self::Diff(diff) => diff.run(),
            Self::Cluster(cluster) => cluster.run(),
            Self::Reference(reference) => reference.run(),
            Self::Run(run) => return Ok(run.run()),
        };
        status.map(|status| status as u8)
    }
}

fn describe_own_image() -> Result<ExitStatus> {
    let line = serde_json::to_string(&crate::probe::of_own_image())?;
    super::output::print(std::io::stdout(), &format!("\n{line}\n"))?;
    Ok(ExitStatus::Clean)
}

impl OfMachine {
    fn run(self) -> Result<ExitStatus> {
        let diagnose = match self {
            Self::Doctor { builds, running, machine, common } => {
                Diagnose { builds, machine, pid: running.pid, ..Diagnose::new(Command::Doctor, common) }
            }
            Self::Devices { running, machine, common } => {
                Diagnose { machine, pid: running.pid, ..Diagnose::new(Command::Devices, common) }
            }
            Self::Compat { builds, require, passive, common } => {
                let machine = MachineOptions { passive, require, expect_gpus: None };
                Diagnose { builds, machine, ..Diagnose::new(Command::Compat, common) }
            }
            Self::Libs { targets, running, common } => {
                let builds = BuildOptions { targets, ..BuildOptions::default() };
                Diagnose { builds, pid: running.pid, ..Diagnose::new(Command::Libs, common) }
            }
            Self::Smoke { machine, common } => Diagnose { machine, ..Diagnose::new(Command::Smoke, common) },
            Self::Health { expect_gpus, passive, common } => {
                let machine = MachineOptions { expect_gpus, passive, require: Vec::new() };
                Diagnose { machine, ..Diagnose::new(Command::Health, common) }
            }
        };
        diagnose.run()
    }
}
