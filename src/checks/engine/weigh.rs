//! Letting a log's symptoms add findings, raise them and decide which of them matter.

use super::rank::{Ranking, follows_another_rank, is_of_other_thing, is_of_this_machine, is_secondary};
use super::{CheckStatus, Status};
use crate::checks::symptoms::endings::quotation;
use crate::checks::symptoms::program::FAILED_WITH;
use crate::checks::symptoms::{Cause, CauseStatus, Symptom, proven};
use crate::checks::{Case, Certainty, CheckId, Detector, Finding, Fix, InPaste, Reported, Severity};
use crate::collections::distinct;
use crate::facts::{Chosen, Log, Sighting};
use crate::question::Command;
use crate::symptoms::{self, Interpretation, MessageKind};

/// Returns the symptoms, the one that began it first. Findings that they confirm become errors, and come first.
pub fn weigh(case: &Case, log: &Log, findings: &mut Vec<Reported>, checks: &mut [CheckStatus]) -> Vec<Symptom> {
    let mut interpretations = symptoms::interpret(log);
    // All Xids are one kind of message, and each has the advice of its own cause.
    for it in interpretations.iter_mut().filter(|it| it.sighting.xid.is_some()) {
        it.causes[0].check().advice.clone_into(&mut it.advice);
    }
    interpretations.sort_by_key(|it| (it.weight, it.sighting.is_warning));
    let suspects = distinct(interpretations.iter().flat_map(|interpretation| interpretation.causes.clone()));
    let settled_by_paste = read_paste(case, log, &suspects, findings);
    add_proven(case, log, &interpretations, findings, checks);
    let is_of_here = is_of_this_machine(case, log);
    let ranking =
        Ranking { case, log, interpretations: &interpretations, settled_by_paste, is_of_here, findings, checks };
    let mut weighed: Vec<(&Interpretation, Symptom)> =
        interpretations.iter().map(|it| (it, ranking.symptom(it))).collect();
    // A later message that proves its cause says more than a guess, unless it is another rank's.
    weighed.sort_by_key(|(it, symptom)| {
        (
            it.weight,
            follows_another_rank(it, &interpretations),
            symptom.likeliest().is_none_or(|cause| cause.status != CauseStatus::Confirmed),
            it.sighting.is_warning,
        )
    });
    let symptoms: Vec<Symptom> = weighed.iter().map(|(_, symptom)| symptom.clone()).collect();
    promote(&symptoms, findings);
    keep_what_matters(case, &symptoms, findings);
    if findings.iter().all(|finding| finding.severity != Severity::Error) {
        add_guess(case, weighed.first().map(|(it, symptom)| (*it, symptom)), findings, checks);
    }
    quote_failure(log, findings);
    symptoms
}

/// The failure that began it is shown even where it is unknown and something else leads.
fn quote_failure(log: &Log, findings: &mut [Reported]) {
    if let (Some(failure), Some(first)) = (&log.failure, findings.first_mut())
        && first.is_problem()
        && first.evidence.iter().all(|evidence| evidence.what != FAILED_WITH && !quotes(&evidence.value, failure))
    {
        first.finding = first.finding.clone().evidence(FAILED_WITH, quotation(failure), "");
    }
}

/// A traceback names the exception with its module, and either text may have been cut short.
fn quotes(evidence: &str, failure: &Sighting) -> bool {
    let (name, message) = failure.text.trim_matches('…').split_once(": ").unwrap_or((&failure.text, ""));
    evidence.contains(name.rsplit('.').next().unwrap_or(name)) && evidence.contains(message)
}

/// A check's own finding says more than the message, so one is made only where there is none.
fn add_proven(
    case: &Case,
    log: &Log,
    interpretations: &[Interpretation],
    findings: &mut Vec<Reported>,
    checks: &mut [CheckStatus],
) {
    for interpretation in interpretations {
        let Some(id) = proven::cause(case, interpretation, checks) else { continue };
        let tells_it = |found: &Reported| {
            let is_cause = found.includes(id)
                || (interpretation.is_proof && found.is_problem() && interpretation.causes.contains(&found.check));
            is_cause
                && found.severity != Severity::Note
                && (found.explains.contains(&id) || proven::is_about(found, &interpretation.sighting.nouns))
        };
        let is_note_of_it = |found: &Reported| found.check == id && id.check().as_cause.note_confirms;
        if findings.iter().any(|found| tells_it(found) || is_note_of_it(found)) {
            continue;
        }
        // What a search found outdates what was concluded from the lack of it.
        findings.retain(|found| interpretation.is_proof || !id.check().restated_by.contains(&found.check));
        let mut finding = proven::finding(case, interpretation);
        // Beside a failure, what the program went on after is no more than a warning.
        if is_secondary(log, interpretation, interpretations) {
            finding.severity = Severity::Warning;
        }
        findings.insert(
            findings.iter().take_while(|it| it.finding.is_from_message && it.is_problem()).count(),
            Reported::new(id, Finding { is_from_message: true, ..finding }, &case.question.ignore),
        );
        for check in checks.iter_mut().filter(|check| check.id == id) {
            (check.status, check.reason, check.examined) = (Status::Found, None, None);
        }
    }
}

/// Adds the findings that pasted output gives, and returns what it settles.
fn read_paste(
    case: &Case,
    log: &Log,
    suspects: &[CheckId],
    findings: &mut Vec<Reported>,
) -> Vec<(CheckId, CauseStatus)> {
    // Beside an error from nvidia-smi, its table is of another time or place.
    let is_stale = log.sightings.iter().filter_map(|it| MessageKind::by_id(&it.kind)).any(|kind| kind.is_without_nvml);
    if case.facts.nvml.is_some() || is_stale {
        return Vec::new();
    }
    let mut settled = Vec::new();
    for id in distinct(suspects.iter().chain(CheckId::ALL).copied()) {
        let (status, finding) = match id.check().as_cause.in_paste.and_then(|read| read(&log.pasted)) {
            Some(InPaste::Fault(finding)) => (CauseStatus::Confirmed, Some(finding)),
            _ if !suspects.contains(&id) => continue,
            Some(InPaste::Confirmed(finding)) => (CauseStatus::Confirmed, Some(finding)),
            Some(InPaste::Lead(finding)) => (CauseStatus::Possible, Some(finding)),
            Some(InPaste::RuledOut) => (CauseStatus::RuledOut, None),
            None => continue,
        };
        settled.push((id, status));
        if let Some(finding) = finding
            && findings.iter().all(|known| known.check != id)
        {
            let fix = finding.fix.clone().unwrap_or_else(|| Fix::by_user(id.check().advice));
            findings.push(Reported::new(id, finding.fix(fix), &case.question.ignore));
        }
    }
    settled
}

/// A note or warning that is a symptom's confirmed first cause is an error, unless an error of its check explains that already.
fn promote(symptoms: &[Symptom], findings: &mut [Reported]) {
    let is_explained = |symptom: &&Symptom| {
        let mut errors =
            findings.iter().filter(|finding| finding.severity == Severity::Error && !finding.is_from_message);
        errors.any(|error| {
            symptom.likeliest().is_some_and(|cause| cause.check == error.check)
                && error.symptom.as_deref().is_some_and(|seen| symptom.text.contains(seen))
        })
    };
    let open = Vec::from_iter(symptoms.iter().filter(|symptom| !is_explained(symptom)));
    for reported in findings.iter_mut().filter(|finding| finding.severity != Severity::Error) {
        let is_led_by_it = |symptom: &&Symptom| {
            let is_it = |cause: &Cause| cause.check == reported.check && cause.status == CauseStatus::Confirmed;
            !symptom.is_secondary
                && symptom.likeliest().is_some_and(is_it)
                && !is_of_other_thing(reported, &symptom.nouns)
        };
        if let Some(symptom) = open.iter().copied().find(is_led_by_it) {
            let finding = &mut reported.finding;
            *finding = finding.clone().certainty(Certainty::Likely).evidence("Explains", &symptom.text, "");
            (finding.severity, finding.gist, finding.symptom) = (Severity::Error, None, None);
        }
    }
}

/// `explain` leaves faults that have nothing to do with the symptoms to `doctor`.
fn keep_what_matters(case: &Case, symptoms: &[Symptom], findings: &mut Vec<Reported>) {
    let primary = || symptoms.iter().filter(|symptom| !symptom.is_secondary);
    let is_cause = |finding: &Reported| {
        let has_it = |symptom: &Symptom| symptom.causes.iter().any(|cause| cause.check == finding.check);
        // An error about another library may still be the reason, since one library needs the next.
        let may_be_it =
            |symptom: &Symptom| finding.severity == Severity::Error || !is_of_other_thing(finding, &symptom.nouns);
        finding.is_from_message || primary().any(|symptom| has_it(symptom) && may_be_it(symptom))
    };
    // Where CUDA does not work at all, most causes could not be checked, and that must be said.
    let is_down = case.usable_gpus() == Some(0) && case.has_sign_of_gpu();
    // With no cause to go by, or a post's own description, every error is a lead.
    let is_confirmed =
        |symptom: &Symptom| symptom.likeliest().is_some_and(|cause| cause.status == CauseStatus::Confirmed);
    let has_named_target = case.facts.targets.iter().flatten().any(|target| target.chosen == Chosen::Named);
    let is_lead = |finding: &Reported| {
        let is_of_failed_target = has_named_target && finding.build.is_some() && !symptoms.iter().any(is_confirmed);
        let is_pasted = case.facts.nvml.is_none();
        (finding.severity == Severity::Error && (is_down || primary().count() == 0 || is_of_failed_target))
            || (is_pasted && finding.is_problem())
    };
    if case.question.command == Command::Explain {
        findings.retain(|finding| is_cause(finding) || finding.leaves_incomplete || is_lead(finding));
    }
    let place = |finding: &Reported| {
        symptoms.iter().position(|symptom| symptom.likeliest().is_some_and(|cause| cause.check == finding.check))
    };
    findings.sort_by_key(|finding| (finding.severity, place(finding).unwrap_or(usize::MAX), !is_cause(finding)));
}

fn add_guess(
    case: &Case,
    lead: Option<(&Interpretation, &Symptom)>,
    findings: &mut Vec<Reported>,
    checks: &mut [CheckStatus],
) {
    for check in checks {
        let Detector::Guess(detect) = check.id.check().detector else { continue };
        let Some(guess) = detect(case, lead, findings) else { continue };
        (check.status, check.reason) = (Status::Found, None);
        let place = findings.iter().take_while(|it| it.severity <= guess.severity && !it.is_from_message).count();
        return findings.insert(place, Reported::new(check.id, guess, &case.question.ignore));
    }
}
