//! The subcommands, and what each one looks at.

use std::ffi::OsString;

use anyhow::Result;
use clap::Subcommand;

use super::Status;
use super::arguments::{Builds, Common, Machine};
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
}

impl Command {
    pub(super) fn run(self) -> Result<Status> {
        use Topic::{Compiling, Devices, Driver, Libraries, Smoke};
        let (layout, topics, builds, machine, common) = match self {
            Self::Doctor { builds, machine, common } => (
                Layout::Doctor,
                vec![Devices, Driver, Topic::Builds, Compiling, Libraries, Smoke],
                builds,
                machine,
                common,
            ),
            Self::Devices { machine, common } => {
                (Layout::Devices, vec![Devices, Driver], Builds::default(), machine, common)
            }
            Self::Compat { builds, passive, common } => {
                (Layout::Compat, vec![Topic::Builds, Compiling], builds, Machine { passive, expect_gpus: None }, common)
            }
            Self::Libs { targets, common } => {
                (Layout::Libs, vec![Libraries], Builds { targets, ..Builds::default() }, Machine::default(), common)
            }
            Self::Smoke { machine, common } => {
                (Layout::Smoke, vec![Devices, Driver, Smoke], Builds::default(), machine, common)
            }
        };
        Diagnose { layout, topics, builds, machine, common }.run()
    }
}
