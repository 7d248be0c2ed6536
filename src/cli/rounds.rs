//! Look, judge, and look again. Reading is quick and harmless, so it comes first, and decides whether to import.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::checks::{self, Case, Diagnosis, Verdict};
use crate::facts::Facts;
use crate::probe::live::{self, Selection};
use crate::probe::{self, Import, Plan, Progress};
use crate::question::Command;

const GLANCE: Duration = Duration::from_millis(500);

/// `pid` names a process whose view to take. The facts come with their diagnosis, if it had to be made.
pub fn gather(plan: &Plan, pid: Option<u32>, progress: Progress) -> Result<(Facts, Option<Diagnosis>)> {
    let began = Instant::now();
    let (facts, context) = match pid {
        Some(pid) => {
            let (facts, context) = probe::of_process(plan, pid, progress)?;
            (with_a_glance(plan, facts, pid, progress), Some(context))
        }
        None => (probe::of_machine(plan, progress)?, None),
    };
    let facts = if plan.resolves { resolve(plan, facts, progress) } else { facts };
    match plan.import {
        Import::Never => return Ok((facts, None)),
        Import::Asked => {}
        Import::OwnPython => {
            let diagnosis = diagnosis_if_importable(plan, &facts);
            let is_open = |it: &Diagnosis| matches!(it.conclusion.verdict, Verdict::Ok | Verdict::Warning);
            if !diagnosis.as_ref().is_some_and(is_open) || !probe::is_own_python(plan, &facts) {
                return Ok((facts, diagnosis));
            }
        }
    }
    Ok((probe::with_imports(plan, facts, context, began, progress), None))
}

/// Whether a process works at all, and on a GPU, matters more to its user than whether it could.
fn with_a_glance(plan: &Plan, facts: Facts, pid: u32, progress: Progress) -> Facts {
    if plan.question.command != Command::Doctor || !facts.interruptions.is_empty() {
        return facts;
    }
    match live::of_processes(Selection::Process(pid), GLANCE, progress) {
        Ok(watched) => probe::with_live(facts, &watched),
        Err(_) => facts,
    }
}

/// Where a watched job works on the CPU, its environment may say why.
pub fn why_on_the_cpu(plan: &Plan, watched: &Facts, progress: Progress) -> Option<Facts> {
    let pid = checks::live::usage::on_the_cpu(watched.live.as_ref()?)?.process.pid;
    Some(probe::with_live(probe::of_process(plan, pid, progress).ok()?.0, watched))
}

/// The tables come first, since they choose the Python, the extras and the groups to ask about.
fn resolve(plan: &Plan, facts: Facts, progress: Progress) -> Facts {
    let case = Case::new(&facts, plan.question);
    let answers = case.targets().enumerate().filter_map(|(position, target)| Some((position, case.answer_of(target)?)));
    let asked = answers.map(|(position, answer)| (position, answer.parts.clone(), answer.inquiries())).collect();
    drop(case);
    probe::with_installers(plan, facts, asked, progress)
}

/// `None` unless there is something to import, and a GPU to try it on.
fn diagnosis_if_importable(plan: &Plan, facts: &Facts) -> Option<Diagnosis> {
    if facts.targets.iter().flatten().all(|target| target.builds.is_empty()) {
        return None;
    }
    let case = Case::new(facts, plan.question);
    if case.usable_gpus()? > 0 { Some(checks::diagnose(&case)) } else { None }
}
