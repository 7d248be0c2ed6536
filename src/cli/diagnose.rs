//! The path that every diagnosing command takes: question, facts, report, exit status.

use anyhow::{Result, bail};

use super::arguments::{Ability, BuildOptions, Common, FailOn, MachineOptions};
use super::{ExitStatus, assume, output, progress, rounds};
use crate::checks::{Conclusion, Severity, Verdict};
use crate::probe::{Import, Plan};
use crate::question::{Command, Question};
use crate::report::saved;

pub struct Diagnose {
    pub command: Command,
    pub builds: BuildOptions,
    pub machine: MachineOptions,
    pub pid: Option<u32>,
    pub common: Common,
}

impl Diagnose {
    pub fn new(command: Command, common: Common) -> Self {
        Self { command, builds: BuildOptions::default(), machine: MachineOptions::default(), pid: None, common }
    }

    pub fn run(&self) -> Result<ExitStatus> {
        if self.pid.is_some() && !self.builds.targets.is_empty() {
            bail!("--pid judges the process's own program, so it takes no TARGET");
        }
        output::protect(&self.common.output, self.common.from.iter().chain(&self.builds.assume.assume_node))?;
        output::protect(&self.common.output, &self.builds.targets)?;
        let saved = self.common.from.as_deref().map(|path| saved::load_for(path, self.command)).transpose()?;
        let question = self.question()?.settled(saved.as_ref().map(|saved| saved.question.clone()))?;
        let plan = self.plan(&question);
        let (facts, diagnosis) = match saved {
            Some(saved) => (saved.facts, None),
            None => progress::while_running(|progress| rounds::gather(&plan, self.pid, progress))?,
        };
        let beside = output::Beside { diagnosis, repair: None };
        let conclusion = output::write_with(&facts, &question, self.command, &self.common.output, beside)?;
        Ok(exit_status(conclusion, self.common.fail_on))
    }

    pub fn question(&self) -> Result<Question> {
        Ok(Question {
            assumed: assume::hardware(&self.builds.assume, &self.common.sysroot)?,
            assumed_python: self.builds.assume.assume_python,
            assumed_platform: self.builds.assume.assume_platform,
            parts: self.builds.parts.chosen(),
            expect_gpus: self.machine.expect_gpus,
            expect_fit: self.builds.expect_fit,
            require_build: self.machine.require.contains(&Ability::Build),
            features: self.machine.require.iter().filter_map(|ability| ability.feature()).collect(),
            ignore: self.common.ignore.clone(),
            ..Question::new(self.command)
        })
    }

    pub fn plan<'a>(&self, question: &'a Question) -> Plan<'a> {
        Plan {
            timeout: self.common.timeout,
            targets: self.builds.targets.clone(),
            passive: self.machine.passive,
            import: self.import(),
            resolves: self.builds.resolve,
            needs_slurm_records: self.builds.assume.assume_partition.is_some(),
            ..Plan::new(question, self.common.sysroot.clone())
        }
    }

    fn import(&self) -> Import {
        if self.builds.import {
            Import::Asked
        } else if self.command == Command::Doctor && !self.builds.no_import && !self.machine.passive {
            Import::OwnPython
        } else {
            Import::Never
        }
    }
}

pub fn exit_status(conclusion: Conclusion, fail_on: FailOn) -> ExitStatus {
    let fails = conclusion.worst.is_some_and(|worst| match fail_on {
        FailOn::Error => worst == Severity::Error,
        FailOn::Warning => worst <= Severity::Warning,
        FailOn::Never => false,
    });
    if conclusion.verdict == Verdict::Incomplete {
        ExitStatus::CouldNotTell
    } else if fails || conclusion.has_unmet_demand {
        ExitStatus::ProblemFound
    } else if conclusion.has_open_demand {
        ExitStatus::CouldNotTell
    } else {
        ExitStatus::Clean
    }
}
