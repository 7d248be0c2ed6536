//! `job`: why a job is stuck, slow or off its GPUs, or why it ended.

use std::ffi::OsString;
use std::io;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::arguments::{Common, seconds};
use super::diagnose::{Diagnose, exit_status};
use super::{ExitStatus, output, progress, rounds};
use crate::facts::{Facts, JobEnding};
use crate::probe::live::slurm::{self, SlurmJob};
use crate::probe::live::{self, Selection};
use crate::probe::{Plan, Progress};
use crate::question::{Command, Question, Topic};

pub const EXAMPLES: &str = "\
Examples:
  gpucheck job                          # this job, or else my GPU programs here
  gpucheck job 4242                     # a Slurm job, running or ended
  gpucheck job --pid 1234 --seconds 20  # a process and all that it started";

#[derive(Args)]
pub struct Job {
    /// A Slurm job's id [default: this job, or else your GPU programs on this machine]
    #[arg(value_name = "JOBID", value_parser = job_id, conflicts_with_all = ["pid", "from"])]
    job: Option<String>,
    /// Watch this process and its descendants
    #[arg(long, value_name = "PID", conflicts_with = "from")]
    pid: Option<u32>,
    /// How long to watch
    #[arg(long, value_name = "N", value_parser = window, default_value = "5")]
    seconds: Duration,
    /// Print only what this node sees of that job, for the gpucheck that asked
    #[arg(long, hide = true)]
    part_of: Option<u64>,
    #[command(flatten)]
    common: Common,
}

fn job_id(text: &str) -> Result<String, String> {
    let is_number = |part: &str| part.parse::<u32>().is_ok() && !part.starts_with('+');
    if text.splitn(2, ['_', '+']).all(is_number) {
        Ok(text.to_owned())
    } else {
        Err("expected a job's id, such as 4242 or 4242_7".to_owned())
    }
}

/// Each look is a step of a worker's, and those must not lie too far apart.
fn window(text: &str) -> Result<Duration, String> {
    let window = seconds(text)?;
    if (1..=240).contains(&window.as_secs()) { Ok(window) } else { Err("expected from 1 to 240 seconds".to_owned()) }
}

impl Job {
    pub(super) fn run(self) -> Result<ExitStatus> {
        if let Some(id) = self.part_of {
            let (node, _) = live::of_node(Selection::SlurmJob(id), self.seconds, &|_| {})?;
            output::print(io::stdout(), &format!("\n{}\n", serde_json::to_string(&node)?))?;
            return Ok(ExitStatus::Clean);
        }
        if self.common.from.is_some() {
            return Diagnose::new(Command::Job, self.common).run();
        }
        output::protect(&self.common.output, [""; 0])?;
        let (facts, question) = progress::while_running(|progress| self.gather(progress))?;
        let conclusion = output::write(&facts, &question, Command::Job, &self.common.output)?;
        let has_failed = facts.ended.as_ref().is_some_and(|job| job.ending != JobEnding::Completed);
        let is_unseen = facts.live.as_ref().is_some_and(|live| !live.silent_nodes.is_empty());
        Ok(match exit_status(conclusion, self.common.fail_on) {
            ExitStatus::Clean if conclusion.worst.is_none() && (has_failed || is_unseen) => ExitStatus::CouldNotTell,
            status => status,
        })
    }

    fn question(&self, topics: &[Topic]) -> Question {
        Question { ignore: self.common.ignore.clone(), topics: topics.to_vec(), ..Question::new(Command::Job) }
    }

    fn plan<'a>(&self, question: &'a Question) -> Plan<'a> {
        Plan { timeout: self.common.timeout, passive: true, ..Plan::new(question, self.common.sysroot.clone()) }
    }

    fn gather(&self, progress: Progress) -> Result<(Facts, Question)> {
        let selection = match (self.pid, self.job.clone().or_else(crate::probe::slurm_job_id)) {
            (Some(pid), _) => Selection::Process(pid),
            (None, None) => Selection::Mine,
            (None, Some(name)) => return self.of_slurm(&name, progress),
        };
        let facts = live::of_processes(selection, self.seconds, progress)?;
        if facts.live.iter().flat_map(|live| &live.nodes).all(|node| node.processes.is_empty()) {
            bail!("no program of yours here has CUDA or a framework loaded; name a process with --pid, or a Slurm job");
        }
        let wider = self.question(&[
            Topic::Live,
            Topic::Devices,
            Topic::Driver,
            Topic::Containers,
            Topic::Builds,
            Topic::Libraries,
        ]);
        Ok(match rounds::why_on_the_cpu(&self.plan(&wider), &facts, progress) {
            Some(facts) => (facts, wider),
            None => (facts, self.question(&[Topic::Live])),
        })
    }

    fn of_slurm(&self, name: &str, progress: Progress) -> Result<(Facts, Question)> {
        match slurm::look_up(name)? {
            SlurmJob::Ended(job) => {
                // The job's nodes are not this machine, so its log is judged by what it holds.
                let question = self.question(&[Topic::Live, Topic::Symptoms]);
                Ok((slurm::of_ended(&self.plan(&question), job, progress)?, question))
            }
            SlurmJob::Running { id, nodes } => {
                let program = std::env::current_exe().context("cannot tell where gpucheck itself is")?;
                let words =
                    ["job".to_owned(), format!("--part-of={id}"), format!("--seconds={}", self.seconds.as_secs_f64())];
                let command = Vec::from_iter([program.into()].into_iter().chain(words.map(OsString::from)));
                let facts = slurm::of_running(id, nodes, &command, self.seconds, progress);
                if let Some(live) = facts.live.as_ref().filter(|live| live.nodes.is_empty())
                    && let Some((node, why)) = live.silent_nodes.first()
                {
                    bail!("no node of job {name} answered; {node}: {why}");
                }
                Ok((facts, self.question(&[Topic::Live])))
            }
        }
    }
}
