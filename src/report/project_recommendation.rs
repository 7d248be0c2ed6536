//! What `recommend` answers for a project.

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA_VERSION;
use super::project::ProjectEntry;
use super::recommendation::driver_misfit;
use crate::checks::view::project::Answer;
use crate::checks::{self, Case, Fix, Reported, builds, install};
use crate::collections::distinct_by;
use crate::cuda::{Capability, DriverVersion};
use crate::facts::Unread;
use crate::packaging::published;
use crate::text::english;

#[derive(Serialize, JsonSchema)]
pub struct ProjectRecommendation {
    pub schema_version: u32,
    pub tables_date: &'static str,
    pub compute_capabilities: Vec<Capability>,
    pub driver_version: Option<DriverVersion>,
    pub target: String,
    /// As its files stand.
    pub project: ProjectEntry,
    /// What `compat` finds in it as it stands.
    pub findings: Vec<Reported>,
    /// The changes to make first. There are none if it runs as it stands.
    pub edits: Vec<Fix>,
    /// These then make its environment. There are none if there is an obstacle.
    pub commands: Vec<String>,
    /// Why no change helps.
    pub obstacle: Option<String>,
    /// What was not read or is not known, and could change the answer.
    pub unread: Vec<Unread>,
    #[serde(skip)]
    pub hardware: String,
}

/// A fault that may or may not come about, and that the plan does not rule out.
fn stays_in_doubt(finding: &Reported) -> bool {
    finding.leaves_incomplete && !finding.fix.as_ref().is_some_and(|fix| fix.is_shared)
}

/// What was not read is about no build, and is listed already.
fn as_doubt(finding: &Reported) -> Option<Unread> {
    if !stays_in_doubt(finding) {
        return None;
    }
    Some(Unread {
        path: finding.build.clone()?.into(),
        message: format!("{}; `gpucheck compat` gives the fix", finding.summary).into(),
        is_needed: false,
        is_unknown_release: true,
    })
}

impl ProjectRecommendation {
    pub fn new(case: &Case, answer: &Answer) -> Self {
        let mut findings = checks::diagnose(case).findings;
        let unread = answer.target.unread.iter().cloned().chain(findings.iter().filter_map(as_doubt)).collect();
        findings.retain(|it| it.is_problem() && !stays_in_doubt(it));
        let base = answer.project.base.as_ref().map(|base| base.place.as_str());
        let is_of_base = |it: &&Reported| {
            it.build.as_deref() == base
                && answer.target.builds.iter().any(|it| it.holds_no_kernels && Some(it.path.as_str()) == base)
        };
        let mut edits: Vec<Fix> = findings.iter().filter(is_of_base).filter_map(|it| it.fix.clone()).collect();
        let (mut obstacle, mut plan) = (driver_misfit(case), None);
        if obstacle.is_none() && !findings.iter().all(|it| is_of_base(&it)) {
            let fix = builds::project::fix(case, answer);
            match answer.plan() {
                // Then no release is at fault, and each finding has its own fix.
                Ok(made) if made.requirements.is_empty() && made.python.is_none() && made.unpinned.is_empty() => {
                    edits = findings.iter().filter_map(|it| it.fix.clone()).collect();
                }
                Ok(made) => {
                    plan = Some(made);
                    edits.push(fix);
                    edits.extend(answer.unavailable.iter().map(|it| Fix::by_user(&it.advice)));
                    // Advice on a framework holds only if that stays.
                    if !made.moves_a_framework() {
                        let own = findings.iter().filter_map(|it| it.fix.clone()).filter(|it| !it.is_shared);
                        edits = distinct_by(edits.into_iter().chain(own), |it| it.summary.clone());
                    }
                }
                Err(_) => obstacle = Some(fix.summary),
            }
        }
        let wanted = || case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted);
        let driver = case.hardware.driver.as_ref();
        Self {
            schema_version: SCHEMA_VERSION,
            tables_date: published::date(),
            compute_capabilities: wanted().map(|gpu| gpu.capability).collect(),
            driver_version: driver.and_then(|driver| driver.version.clone()),
            target: answer.target.path.to_string(),
            project: ProjectEntry::new(answer),
            findings,
            edits,
            commands: if obstacle.is_some() { Vec::new() } else { install::project::commands(answer, plan) },
            obstacle,
            unread,
            hardware: english::list(
                wanted().map(|gpu| gpu.label()).chain(driver.map(|_| case.hardware.driver_label())),
            ),
        }
    }
}
