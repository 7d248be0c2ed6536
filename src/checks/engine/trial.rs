//! Naming the cause of a failed import from what it printed, as `explain` does for a log.

use super::{CheckStatus, weigh};
use crate::checks::builds::imported;
use crate::checks::symptoms::{CauseStatus, Symptom};
use crate::checks::{Case, Certainty, CheckId, Reported, Severity};
use crate::question::Topic;

/// `None` if no import failed, reading has named the cause already, or nothing in the output is known.
pub fn explain(case: &Case, findings: &mut Vec<Reported>, checks: &mut [CheckStatus]) -> Option<Vec<Symptom>> {
    let log = case.facts.log.as_ref()?;
    // The log is that of the first failure.
    let run = case.facts.imports.iter().flatten().find(|run| run.has_failed())?;
    let is_the_failure =
        |finding: &Reported| finding.is_from_trial && finding.build.as_deref() == Some(run.build_path.as_str());
    if !findings.iter().any(|finding| is_the_failure(finding) && !finding.ignored) {
        return None;
    }

    let as_read = checks.to_vec();
    let mut symptoms = weigh::weigh(case, log, findings, checks);
    // The checks of symptoms blame the user's program or its job, and neither was run.
    let is_no_cause = |id: CheckId| id.check().topic == Topic::Symptoms || imported::is_refuted(case, run, id);
    findings.retain(|finding| !is_no_cause(finding.check) || finding.build.is_some());
    for (check, before) in checks.iter_mut().zip(as_read).filter(|(check, _)| is_no_cause(check.id)) {
        *check = before;
    }
    for symptom in &mut symptoms {
        symptom.causes.retain(|cause| !is_no_cause(cause.check));
    }
    symptoms.retain(|symptom| !symptom.causes.is_empty());

    // The message says for certain what reading only suspected.
    let proven: Vec<CheckId> = findings.iter().filter(|it| it.is_from_message).map(|it| it.check).collect();
    findings.retain(|finding| {
        let is_of_build = finding.build.as_deref() == Some(run.build_path.as_str()) && !finding.is_from_message;
        !(is_of_build && finding.certainty != Certainty::Certain && proven.contains(&finding.check))
    });

    let cause = symptoms.first()?.likeliest().filter(|cause| cause.status == CauseStatus::Confirmed);
    let is_the_cause = |finding: &Reported| {
        cause.is_some_and(|cause| cause.check == finding.check)
            && finding.severity == Severity::Error
            && !finding.ignored
            && !finding.is_from_trial
    };
    if findings.iter().any(is_the_cause) {
        let failure = findings.remove(findings.iter().position(is_the_failure)?);
        absorb(findings.iter_mut().find(|finding| is_the_cause(finding))?, failure);
    }
    Some(symptoms)
}

fn absorb(cause: &mut Reported, failure: Reported) {
    // A cause that is about no package would leave the first line without one.
    if cause.build.is_none() && !cause.summary.contains(':') {
        cause.finding.gist = Some(format!("{}: {}", failure.summary, cause.summary));
    }
    if cause.build.is_none() {
        cause.finding.evidence.extend(failure.evidence.iter().cloned());
    }
    cause.finding = cause.finding.clone().evidence("Effect", &failure.summary, "");
    cause.explains.push(failure.check);
}
