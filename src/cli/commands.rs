//! The subcommands, and what each one looks at.

use std::ffi::OsString;

use anyhow::Result;
use clap::Subcommand;

use super::Status;
use super::arguments::{Ability, Builds, Common, Machine};
use super::diagnose::Diagnose;
use crate::checks::Topic;
use crate::report::render::Layout;

#[derive(Subcommand)]
pub enum Command {
    /// Check everything: driver, GPUs, mask, your build and a smoke test
    Doctor {
        #[command(flatten)]
        builds: Builds,
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        common: Common,
    },
    /// Which GPU is which in every numbering, why any is hidden, and who is using it
    Devices {
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        common: Common,
    },
    /// Does this build run on these GPUs and this driver?
    Compat {
        #[command(flatten)]
        builds: Builds,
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
    Libs {
        /// A Python interpreter or environment, program, library or command on PATH [default: as for doctor]
        #[arg(value_name = "TARGET", conflicts_with = "from")]
        targets: Vec<OsString>,
        #[command(flatten)]
        common: Common,
    },
    /// Does each visible GPU allocate, compute and copy correctly?
    Smoke {
        #[command(flatten)]
        machine: Machine,
        #[command(flatten)]
        common: Common,
    },
    /// Is this node fit for jobs? Asks NVML and the kernel log, and makes no CUDA call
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

impl Command {
    pub(super) fn run(self) -> Result<Status> {
        use Topic::{Compiling, Containers, Devices, Driver, Features, Health, Host, Libraries, Smoke};
        let (layout, topics, builds, machine, common) = match self {
            Self::Doctor { builds, machine, common } => (
                Layout::Doctor,
                vec![Devices, Driver, Containers, Topic::Builds, Compiling, Libraries, Smoke, Features, Health, Host],
                builds,
                machine,
                common,
            ),
            Self::Devices { machine, common } => {
                (Layout::Devices, vec![Devices, Driver, Containers], Builds::default(), machine, common)
            }
            Self::Compat { builds, require, passive, common } => (
                Layout::Compat,
                vec![Topic::Builds, Compiling],
                builds,
                Machine { passive, require, expect_gpus: None },
                common,
            ),
            Self::Libs { targets, common } => {
                (Layout::Libs, vec![Libraries], Builds { targets, ..Builds::default() }, Machine::default(), common)
            }
            Self::Smoke { machine, common } => {
                (Layout::Smoke, vec![Devices, Driver, Containers, Smoke], Builds::default(), machine, common)
            }
            Self::Health { expect_gpus, passive, common } => (
                Layout::Health,
                vec![Health],
                Builds::default(),
                Machine { expect_gpus, passive, require: Vec::new() },
                common,
            ),
        };
        Diagnose { layout, topics, builds, machine, common }.run()
    }
}
