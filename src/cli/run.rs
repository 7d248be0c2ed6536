//! `run`: a command, then what it used and why it failed.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::arguments::{Format, Output};
use super::output::Manner;
use super::{output, progress};
use crate::checks::{self, Case, CheckId, Severity};
use crate::facts::Facts;
use crate::probe::{self, Plan, Watched};
use crate::question::{Command, Question, Topic};
use crate::text::terminal::printable;

pub const OWN_FAILURE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(Args)]
pub struct Run {
    /// Follow its children with ptrace to the library and function of a crash. Setuid programs then lose their rights
    #[arg(long)]
    trace: bool,
    /// Create no CUDA context when looking for the cause of a failure
    #[arg(long)]
    passive: bool,
    /// Limit on the diagnosis that follows the command, not on the command [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = super::arguments::seconds)]
    timeout: Option<Duration>,
    /// Look at the command this often, and say once if two looks running find it hung. It is never killed for that
    #[arg(long, value_name = "SECONDS", value_parser = super::arguments::seconds, default_value = "60")]
    look_every: Duration,
    /// Do not count this check's findings; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = CheckId::from_str)]
    ignore: Vec<CheckId>,
    #[arg(long, hide = true, default_value = "/")]
    sysroot: PathBuf,
    /// The command and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    output: Output,
}

impl Run {
    /// The exit status, unless the command died of a signal: then so does this process.
    pub(super) fn run(self) -> u8 {
        let manner = self.output.aside();
        let fail = |message: String, status| {
            output::failure(&message, manner);
            status
        };
        if let Err(error) = self.check_output() {
            return fail(format!("{error:#}"), OWN_FAILURE);
        }

        let on_forbidden = || {
            let reason =
                "by a seccomp profile, kernel.yama.ptrace_scope or another tracer. In Docker, add --cap-add SYS_PTRACE";
            let _ = writeln!(
                io::stderr(),
                "gpucheck: the command runs untraced, because ptrace is forbidden here, {reason}."
            );
        };
        let last_look = Arc::default();
        let look_on = |pid| {
            let lookout = Lookout {
                pid,
                pause: self.look_every,
                last: Arc::clone(&last_look),
                ignore: self.ignore.clone(),
                manner,
            };
            let _ = std::thread::Builder::new().spawn(move || lookout.keep_watch());
        };
        let watched = match probe::watch(&self.command, self.trace, &self.sysroot, on_forbidden, look_on) {
            Ok(watched) => watched,
            Err(error) => {
                let status = if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN };
                return fail(format!("cannot run {}: {error}", self.command[0].display()), status);
            }
        };
        let (status, signal) = (watched.watch.exit_status, watched.watch.signal);
        let lost_report = self
            .report(watched, last_look.lock().ok().and_then(|mut look| look.take()))
            .err()
            .map(|error| fail(format!("{error:#}"), OWN_FAILURE));
        signal.into_iter().for_each(probe::die_of);
        let status = status.or(signal.map(|signal| 128 + signal)).and_then(|it| u8::try_from(it).ok());
        status.filter(|&status| status != 0).or(lost_report).unwrap_or(0)
    }

    /// Before the command starts, so that hours are not spent on a report that cannot be written.
    fn check_output(&self) -> Result<()> {
        output::protect(&self.output, &self.command)?;
        if self.output.path().is_none() && self.output.format() != Format::Text {
            bail!("standard output is the command's, so this format needs -o FILE")
        }
        Ok(())
    }

    fn report(self, watched: Watched, last_look: Option<Facts>) -> Result<()> {
        let mut question = Question { ignore: self.ignore, ..Question::new(Command::Run) };
        if !watched.watch.needs_cause() {
            question.topics = vec![Topic::Watched, Topic::Live];
        }
        let plan = Plan {
            timeout: self.timeout,
            targets: vec![self.command[0].clone()],
            passive: self.passive,
            ..Plan::new(&question, self.sysroot)
        };
        let facts = progress::while_running(|progress| probe::of_command(&plan, watched, progress));
        let facts = match last_look {
            Some(look) => probe::with_live(facts, &look),
            None => facts,
        };
        output::write(&facts, &question, Command::Run, &self.output).map(drop)
    }
}

/// Looks at the command from time to time. It is never waited for.
struct Lookout {
    pid: u32,
    pause: Duration,
    last: Arc<Mutex<Option<Facts>>>,
    ignore: Vec<CheckId>,
    manner: Manner,
}

impl Lookout {
    const WINDOW: Duration = Duration::from_secs(5);

    fn keep_watch(self) {
        let question = Question { topics: vec![Topic::Live], ignore: self.ignore, ..Question::new(Command::Job) };
        let (mut hang, mut looks) = (None, 0);
        loop {
            std::thread::sleep(self.pause);
            let Some(facts) = probe::live::of_own_command(self.pid, Self::WINDOW.min(self.pause)) else { return };
            let mut findings = checks::diagnose(&Case::new(&facts, &question)).findings.into_iter();
            let found = findings.find(|it| it.severity == Severity::Error && !it.ignored).map(|it| it.finding.summary);
            looks = if found == hang { looks + 1 } else { 1 };
            hang = found;
            if looks == 2
                && let Some(summary) = &hang
            {
                let summary = if self.manner.redacts { "the job hangs".to_owned() } else { printable(summary) };
                let _ = writeln!(
                    io::stderr(),
                    "gpucheck: {summary}. It is left running; see `gpucheck job --pid {}`.",
                    self.pid
                );
            }
            if let Ok(mut last) = self.last.lock() {
                *last = Some(facts);
            }
        }
    }
}
