//! The command line. A subcommand is a choice of probes and checks, with no diagnosis of its own.

mod arguments;
mod commands;
mod diagnose;
mod output;
mod progress;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;

use arguments::Arguments;

/// The exit statuses, which scripts depend on.
#[derive(Clone, Copy)]
enum Status {
    Clean = 0,
    ProblemFound = 1,
    CouldNotTell = 2,
}

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let wants_json = arguments::asks_for_json(&arguments);
    let status = match Arguments::try_parse_from(arguments::with_subcommand(arguments)) {
        Ok(arguments) => {
            arguments.command.run().unwrap_or_else(|error| output::failure(&format!("{error:#}"), wants_json))
        }
        Err(error) if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            let _ = error.print();
            Status::Clean
        }
        Err(error) => output::usage_failure(&error, wants_json),
    };
    ExitCode::from(status as u8)
}
