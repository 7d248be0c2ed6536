//! `fix`: look, rehearse in a copy, look at the copy, ask, and swap.

use std::ffi::OsString;
use std::io::{self, BufRead, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::arguments::{AssumeOptions, Output, seconds};
use super::{ExitStatus, assume, output, progress, rounds};
use crate::check_id::CheckId;
use crate::checks::repair::{Look, cures};
use crate::checks::{Conclusion, Verdict};
use crate::facts::{Facts, Installed, Keeper};
use crate::probe::{self, Import, Plan, cancel, keeper, trust};
use crate::question::{Command, Question};
use crate::repair::{self, Change, Obstacle, Original, Outcome, Record, Rehearsal, Telling, Workspace};
use crate::report::render;
use crate::text::privacy::without_passwords;
use crate::text::terminal::printable;

pub const EXAMPLES: &str = "\
Examples:
  gpucheck fix                          # repair the active Python, after asking
  gpucheck fix --dry-run                # only find out what would cure it
  gpucheck fix --yes --assume-gpu a100  # on a login node, without asking
  gpucheck fix --undo                   # take the last repair back

Exit status: 0 it is sound afterwards, 1 it is not, 2 gpucheck could not tell or lacked consent.";

#[derive(Args)]
pub struct Fix {
    /// A Python environment, its interpreter, or a project that holds one [default: as for doctor]
    #[arg(value_name = "TARGET")]
    target: Option<OsString>,
    /// Make the repair without asking
    #[arg(short, long)]
    yes: bool,
    /// Stop after the rehearsal, and change nothing
    #[arg(long, conflicts_with = "undo")]
    dry_run: bool,
    /// Put the environment back as it was before the last repair
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    assume: AssumeOptions,
    /// Leave this check's findings alone; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = str::parse::<CheckId>)]
    ignore: Vec<CheckId>,
    /// Limit on the installs and the search together
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "3600")]
    timeout: Duration,
    /// Read /proc, /sys, /dev and /etc under this folder
    #[arg(long, hide = true, default_value = "/")]
    sysroot: PathBuf,
    #[command(flatten)]
    output: Output,
}

/// The look at a copy. It is a process of its own, so that it has the variables that would lead to the copy.
#[derive(Args)]
pub struct LookAt {
    target: OsString,
    question: String,
    tried_before: String,
    sysroot: PathBuf,
}

impl LookAt {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let question: Question = serde_json::from_str(&self.question)?;
        let plan = Plan { targets: vec![self.target], import: Import::Asked, ..Plan::new(&question, self.sysroot) };
        let facts = probe::of_changed_copy(&plan, &serde_json::from_str::<Vec<Installed>>(&self.tried_before)?)?;
        output::print(io::stdout(), &serde_json::to_string(&facts)?)?;
        Ok(ExitStatus::Clean)
    }
}

impl Fix {
    pub(super) fn run(self) -> Result<ExitStatus> {
        output::protect(&self.output, self.target.iter().map(PathBuf::from).chain(self.assume.assume_node.clone()))?;
        let question = Question {
            assumed: assume::hardware(&self.assume, &self.sysroot)?,
            ignore: self.ignore.clone(),
            ..Question::new(Command::Doctor)
        };
        let question = question.settled(None)?;
        if let Some(prefix) = keeper::parked_target(self.target.as_deref().map(Path::new))
            && open(&prefix)?.has_restored
        {
            self.say("A repair had been cut short. The environment is back as it was before that.");
        }
        let facts = self.read(&question)?;
        let python = facts.targets.iter().flatten().find(|it| it.image.is_none()).and_then(|it| it.python.as_ref());
        let Some(python) = python.filter(|python| python.interpreter_path.is_some()) else {
            bail!("there is no Python environment to repair; activate one, or name it");
        };
        let environment = Original::new(python)?;

        // From here on, a signal first lets the copy be removed.
        cancel::catch_signals();
        cancel::die_of_second_interrupt();
        let done =
            if self.undo { self.undo(&environment, &question) } else { self.repair(&environment, facts, &question) };
        // A change that was made is reported, whatever came meanwhile.
        if !done.as_ref().is_ok_and(|(_, record)| matches!(record.outcome, Outcome::Repaired | Outcome::Undone)) {
            cancel::signal().into_iter().for_each(probe::die_of);
        }
        let (facts, record) = done?;

        let has_cure = !cures(&Look::new(&facts, &question)).is_empty();
        let (outcome, is_finished) = (record.outcome, record.left_to_run.is_empty() && !has_cure);
        let beside = output::Beside { repair: Some(record), diagnosis: None };
        let conclusion = output::write_with(&facts, &question, Command::Doctor, &self.output, beside)?;
        Ok(exit_status(outcome, conclusion, is_finished))
    }

    /// Redaction would leave little of these lines, and the report has the same facts.
    fn say(&self, line: &str) {
        if !self.output.redacts() {
            let _ = writeln!(io::stderr(), "{}", printable(&without_passwords(line)));
        }
    }

    fn read(&self, question: &Question) -> Result<Facts> {
        let plan = Plan { targets: Vec::from_iter(self.target.clone()), ..Plan::new(question, self.sysroot.clone()) };
        Ok(progress::while_running(|progress| rounds::gather(&plan, None, progress))?.0)
    }

    fn judge(
        &self,
        question: &Question,
        before: &Facts,
        prefix: &Path,
        variables: &[(OsString, OsString)],
    ) -> Result<Facts> {
        let installed = before.targets.iter().flatten().flat_map(|target| &target.installed);
        let tried = serde_json::to_string(&Vec::from_iter(installed.filter(|it| it.main_module.is_some())))?;
        let mut command = trust::own_program();
        command.args(["look-at", "--"]).arg(prefix).arg(serde_json::to_string(question)?).arg(tried).arg(&self.sysroot);
        // It ends the import that it has started only if it is not killed outright.
        let printed = repair::run(command.envs(variables.iter().cloned()), &std::env::temp_dir(), None, Signal::TERM)?;
        if !printed.status.success() {
            bail!("the look at it ended with {}: {}", printed.status, printed.errors.trim());
        }
        Ok(serde_json::from_str(&printed.output)?)
    }

    /// The facts are of the environment as it is left.
    fn repair(&self, environment: &Original, read: Facts, question: &Question) -> Result<(Facts, Record)> {
        let (python, deadline) = (&environment.python, Instant::now() + self.timeout);
        let record = Record::new(python.prefix_path.clone(), Outcome::NothingToDo);
        let is_own = python.keeper != Keeper::OtherUser;
        // What an earlier run left is cleared away even if there is nothing to do now.
        let earlier =
            if is_own && Workspace::exists(&environment.prefix) { Some(open(&environment.prefix)?) } else { None };
        let facts = if is_own {
            progress::while_running(|progress| {
                progress("the environment to be imported and judged");
                self.judge(
                    question,
                    &read,
                    python.interpreter_path.as_ref().unwrap_or(&python.prefix_path).as_ref(),
                    &[],
                )
            })?
        } else {
            read
        };
        let look = Look::new(&facts, question);
        let (plan, faults) = (repair::planned(python, &look), look.faults);
        let Some(plan) = plan else { return Ok((facts, record)) };
        let record = Record { plan, ..record };
        if let Some(obstacle) = repair::obstacle(environment).or_else(|| self.in_use(environment)) {
            return Ok((facts, record.refused(obstacle)));
        }
        if !(self.yes || self.dry_run || (io::stdin().is_terminal() && io::stderr().is_terminal())) {
            return Ok((facts, Record { outcome: Outcome::NeedsConsent, ..record }));
        }

        let workspace = earlier.filter(Workspace::is_held).map_or_else(|| open(&environment.prefix), Ok)?;
        for fault in &faults {
            self.say(&format!("{}: {}", fault.severity.name(), fault.summary));
        }
        let rehearsed = progress::while_telling(|waiting, suspended| {
            let telling = Telling { waiting, say: &|line| suspended(&|| self.say(line)) };
            let judge = &|prefix: &Path, variables: &[_]| self.judge(question, &facts, prefix, variables);
            Rehearsal { environment, workspace: &workspace, question, judge, telling, deadline }.run(facts.clone())
        });
        let record = Record { attempts: rehearsed.attempts, is_cut_short: rehearsed.is_cut_short, ..record };
        self.say("");
        let cured = match (rehearsed.obstacle, rehearsed.cured) {
            (Some(obstacle), _) => return Ok((facts, record.refused(obstacle))),
            (None, None) => return Ok((facts, Record { outcome: Outcome::NoCure, ..record })),
            (None, Some(cured)) => cured,
        };
        let record = Record {
            plan: cured.plan.clone(),
            changes: cured.changes.clone(),
            left_to_run: cured.left_to_run.clone(),
            ..record
        };
        if self.dry_run {
            return Ok((facts, Record { outcome: Outcome::Rehearsed, ..record }));
        }
        if cancel::signal().is_some() || !(self.yes || agrees(environment, &record.changes)?) {
            return Ok((facts, Record { outcome: Outcome::Declined, ..record }));
        }
        if let Some(obstacle) = self.in_use(environment).or_else(|| cured.obstacle(environment)) {
            return Ok((facts, record.refused(obstacle)));
        }
        let kept = workspace.apply(cured.original, &record.changes);
        let kept = kept.with_context(|| format!("cannot put the repaired copy in place of {}", python.prefix_path))?;
        Ok((cured.facts, Record { outcome: Outcome::Repaired, kept: Some(kept), ..record }))
    }

    fn in_use(&self, environment: &Original) -> Option<Obstacle> {
        let pids = if self.dry_run { Vec::new() } else { repair::users_of(environment) };
        if pids.is_empty() { None } else { Some(Obstacle::InUse { pids }) }
    }

    fn undo(&self, environment: &Original, question: &Question) -> Result<(Facts, Record)> {
        let path = &environment.python.prefix_path;
        let undone = || {
            if !Workspace::exists(&environment.prefix) {
                bail!("no repair of it is on record");
            }
            let workspace = open(&environment.prefix)?;
            if let Some(pid) = repair::users_of(environment).first() {
                bail!("it is in use by process {pid}, if only as its working folder");
            }
            workspace.undo()
        };
        let changes = undone().with_context(|| format!("cannot undo the repair of {path}"))?;
        let changes = changes.into_iter().map(|it| Change { name: it.name, from: it.to, to: it.from }).collect();
        Ok((self.read(question)?, Record { changes, ..Record::new(path.clone(), Outcome::Undone) }))
    }
}

fn open(prefix: &Path) -> Result<Workspace> {
    Workspace::open(prefix).with_context(|| format!("cannot work on {}", prefix.display()))
}

fn agrees(environment: &Original, changes: &[Change]) -> Result<bool> {
    let mut question = String::from("The repair worked in a copy. It changes:\n");
    question.extend(render::repair::changes(changes).iter().map(|line| format!("    {}\n", printable(line))));
    if repair::is_on_network(environment) {
        question += "Jobs on other machines cannot be seen from here. None may be using the environment.\n";
    }
    question += &format!("Make it in {}? It can be undone. [y/N] ", printable(&environment.python.prefix_path));
    output::print(io::stderr(), &question)?;
    // Ctrl-C is only noted by now, so a plain read would outlast it.
    let (stdin, wait) = (io::stdin(), Timespec { tv_sec: 0, tv_nsec: 100_000_000 });
    while !poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&wait)).is_ok_and(|ready| ready > 0) {
        if cancel::signal().is_some() {
            return Ok(false);
        }
    }
    let mut answer = Vec::new();
    stdin.lock().read_until(b'\n', &mut answer)?;
    Ok(matches!(answer.trim_ascii().to_ascii_lowercase().as_slice(), b"y" | b"yes"))
}

/// `is_finished` means that no fault is left for which an install is known.
fn exit_status(outcome: Outcome, conclusion: Conclusion, is_finished: bool) -> ExitStatus {
    match (outcome, conclusion.verdict) {
        (Outcome::Undone, _) => ExitStatus::Clean,
        (Outcome::NeedsConsent | Outcome::Declined, _) | (_, Verdict::Incomplete) => ExitStatus::CouldNotTell,
        (_, Verdict::Ok | Verdict::Warning) if is_finished => ExitStatus::Clean,
        _ => ExitStatus::ProblemFound,
    }
}
