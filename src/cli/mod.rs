//! The command line. A subcommand is a choice of probes and checks, with no diagnosis of its own.

mod arguments;
mod assume;
mod cluster;
mod commands;
mod diagnose;
mod diff;
mod examples;
mod explain;
mod file;
mod fix;
mod help;
mod job;
mod output;
mod progress;
mod recommend;
mod record;
mod reference;
mod rounds;
mod run;
mod stress;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Instant;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use crate::probe::LOG_VARIABLE;
use crate::text::terminal::printable;
use arguments::Arguments;

/// The exit statuses, which scripts depend on.
#[derive(Clone, Copy)]
enum ExitStatus {
    Clean = 0,
    ProblemFound = 1,
    CouldNotTell = 2,
}

pub fn main(arguments: Vec<OsString>) -> ExitCode {
    start_log();
    let mut definition = help::grouped(Arguments::command());
    let arguments = arguments::with_subcommand(&definition, arguments);
    // Standard output and the usual statuses belong to the command that `run` runs.
    let is_run = arguments.get(1).is_some_and(|it| it == "run");
    let mut manner = arguments::manner(&arguments);
    manner.as_json &= !is_run;
    let parsed = definition
        .try_get_matches_from_mut(arguments)
        .and_then(|mut matches| Arguments::from_arg_matches_mut(&mut matches));
    ExitCode::from(match parsed {
        Ok(arguments) => {
            arguments.command.run().unwrap_or_else(|error| output::failure(&format!("{error:#}"), manner) as u8)
        }
        Err(error) if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) => {
            let _ = error.print();
            ExitStatus::Clean as u8
        }
        Err(error) => {
            let status = output::usage_failure(&error, manner);
            if is_run { run::OWN_FAILURE } else { status as u8 }
        }
    })
}

fn start_log() {
    let start = Instant::now();
    let mut logger = env_logger::Builder::new();
    logger.filter_level(log::LevelFilter::Off).parse_env(LOG_VARIABLE).format(move |line, record| {
        writeln!(line, "[{:7.3}] {}", start.elapsed().as_secs_f64(), printable(&record.args().to_string()))
    });
    let _ = logger.try_init();
    log::debug!("gpucheck {} as user {}", env!("CARGO_PKG_VERSION"), rustix::process::geteuid().as_raw());
}
