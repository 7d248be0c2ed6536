//! Running the checks, and folding each symptom beneath its cause.

use serde::Serialize;

use super::devices::absence::Absence;
use super::{ALL, Case, Check, Finding, OF_ANY_TARGET, Severity, Skip, Topic, by_id};
use crate::facts::devices::Device;

pub struct Diagnosis {
    /// Root causes first.
    pub findings: Vec<Finding>,
    pub checks: Vec<CheckStatus>,
    /// Findings of every topic, asked about or not. They say why a GPU is hidden.
    causes: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CheckStatus {
    pub id: &'static str,
    pub status: Status,
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Found,
    NotApplicable,
    NotChecked,
}

pub fn diagnose(case: &Case) -> Diagnosis {
    let (mut asked, mut all, mut checks) = (Vec::new(), Vec::new(), Vec::new());
    for check in ALL {
        let (status, reason, found) = run(check, case);
        all.extend(found.iter().cloned());
        let has_targets = case.question.covers(Topic::Libraries) || case.question.covers(Topic::Builds);
        if case.question.covers(check.topic) || (has_targets && OF_ANY_TARGET.contains(&check.id)) {
            asked.extend(found);
            checks.push(CheckStatus { id: check.id, status, reason });
        }
    }
    Diagnosis { findings: fold(asked), checks, causes: fold(all) }
}

fn run(check: &Check, case: &Case) -> (Status, Option<String>, Vec<Finding>) {
    match (check.run)(case) {
        Ok(found) if found.is_empty() => (Status::Passed, None, found),
        Ok(found) => {
            let ignored = case.question.ignore.iter().any(|id| id == check.id);
            let stamp = |it: Finding| Finding { check: check.id, ignored: ignored && !it.is_expectation, ..it };
            (Status::Found, None, found.into_iter().map(stamp).collect())
        }
        Err(Skip::NotApplicable(reason)) => (Status::NotApplicable, Some(reason), Vec::new()),
        Err(Skip::NotChecked(reason)) => (Status::NotChecked, Some(reason), Vec::new()),
    }
}

fn explains(cause: &Finding, symptom: &Finding) -> bool {
    let covers_devices = cause.devices.is_empty()
        || (!symptom.devices.is_empty() && symptom.devices.iter().all(|id| cause.devices.contains(id)));
    by_id(cause.check).is_some_and(|check| check.explains.contains(&symptom.check))
        && covers_devices
        && cause.severity <= symptom.severity
        && (cause.build.is_none() || cause.build == symptom.build)
        && (cause.is_expectation || !symptom.is_expectation)
}

fn fold(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort_by_key(|finding| finding.severity);
    let cause_of = |index: &usize| findings.iter().position(|cause| explains(cause, &findings[*index]));
    let root_of = |index| std::iter::successors(Some(index), cause_of).take(ALL.len()).last().unwrap_or(index);
    let roots: Vec<usize> = (0..findings.len()).map(root_of).collect();
    for (index, &root) in roots.iter().enumerate() {
        let symptom = findings[index].check;
        if root != index && !findings[root].explains.contains(&symptom) {
            findings[root].explains.push(symptom);
        }
    }
    findings.into_iter().enumerate().filter(|(index, _)| roots[*index] == *index).map(|(_, finding)| finding).collect()
}

impl Diagnosis {
    /// The check that says why CUDA does not see `device`.
    pub fn hidden_by(&self, case: &Case, device: &Device) -> Option<&'static str> {
        let candidates: &[&str] = match case.absence(device)? {
            Absence::SplitIntoInstances => return None,
            Absence::Masked => &["gpus-hidden", "visible-devices-invalid", "visible-devices-empty"],
            Absence::NoInstances => &["mig-no-instances"],
            Absence::MigLimit => &["mig-limits-visibility"],
            Absence::UnknownToDriver => &["gpu-missing-from-driver"],
            Absence::UnknownToCuda => &["gpu-missing-from-cuda"],
            Absence::CudaDown | Absence::Unanswered => &[],
        };
        let is_direct = |it: &&Finding| {
            let names_it = candidates.iter().any(|id| it.check == *id || it.explains.contains(id));
            names_it && (it.devices.is_empty() || it.devices.contains(&device.id))
        };
        let stops_cuda = |it: &&Finding| {
            let topic = by_id(it.check).map(|check| check.topic);
            matches!(topic, Some(Topic::Driver | Topic::Devices | Topic::Probes)) && it.severity < Severity::Note
        };
        let cause = self.causes.iter().find(is_direct).map(|finding| finding.check);
        cause.or(candidates.first().copied()).or_else(|| Some(self.causes.iter().find(stops_cuda)?.check))
    }
}
