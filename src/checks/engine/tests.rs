//! The engine's decisions, as tables.

use super::fold::{Scene, fold};
use super::rank::{status_if_found, status_if_not_found};
use super::{Status, Verdict, verdict};
use crate::checks::CheckId::{self, *};
use crate::checks::symptoms::CauseStatus::{Confirmed, Possible, RuledOut};
use crate::checks::{Certainty, Finding, Fix, Reported, Severity};

fn error(check: CheckId, gpus: &[&str]) -> Reported {
    let devices = gpus.iter().map(ToString::to_string).collect();
    Reported::new(check, Finding { devices, ..Finding::error(check.as_str()) }, &[])
}

fn changed(mut reported: Reported, change: fn(&mut Reported)) -> Reported {
    change(&mut reported);
    reported
}

fn roots(findings: Vec<Reported>) -> Vec<Reported> {
    fold(&Scene { gpus: vec!["a", "b"], scripts: vec!["job.sh"] }, findings)
}

#[test]
#[rustfmt::skip]
fn what_folds_beneath_what() {
    let ignored = |reported| changed(reported, |reported| reported.ignored = true);
    let note = |reported| changed(reported, |reported| reported.finding.severity = Severity::Note);
    let demanded = |reported| changed(reported, |reported| reported.finding.is_expectation = true);
    let unplaced = |reported| changed(reported, |reported| reported.finding.is_of_unknown_gpu = true);
    let of = |path: &str, mut reported: Reported| { reported.finding.build = Some(path.to_owned()); reported };
    let table = [
        ("an effect", error(NoGpu, &[]), error(CudaInitFailed, &[]), true),
        ("no effect", error(NoGpu, &[]), error(ShmSmall, &[]), false),
        ("on the same GPU", error(XidLogged, &["a"]), error(SmokeFailed, &["a"]), true),
        ("on another GPU", error(XidLogged, &["a"]), error(SmokeFailed, &["b"]), false),
        ("on more GPUs", error(XidLogged, &["a"]), error(SmokeFailed, &["a", "b"]), false),
        ("one GPU stops all", error(GpuLost, &["a"]), error(CudaInitFailed, &[]), true),
        ("one GPU does not", error(NouveauHoldsGpu, &["a"]), error(CudaInitFailed, &[]), false),
        ("every GPU does", error(NouveauHoldsGpu, &["a", "b"]), error(CudaInitFailed, &[]), true),
        ("a cause on an unknown GPU", unplaced(error(XidLogged, &[])), error(SmokeFailed, &["a"]), false),
        ("an effect on an unknown GPU", error(GpuLost, &["a"]), unplaced(error(XidLogged, &[])), false),
        ("a milder cause", note(error(XidLogged, &["a"])), error(SmokeFailed, &["a"]), false),
        ("an unmet demand", error(NoGpu, &[]), demanded(error(GpuCountShort, &[])), false),
        ("ignored, and restated", ignored(error(NoGpu, &[])), error(CudaInitFailed, &[]), true),
        ("ignored, and failing even so", ignored(error(XidLogged, &["a"])), error(SmokeFailed, &["a"]), false),
        ("the same build", of("torch", error(DriverTooOld, &[])), of("torch", error(ImportFailed, &[])), true),
        ("another build", of("jax", error(DriverTooOld, &[])), of("torch", error(ImportFailed, &[])), false),
        ("a script's mistake", error(JobWithoutGpu, &[]), of("job.sh", error(JobMaskOverridden, &[])), false),
    ];
    for (name, cause, symptom, folds) in table {
        assert_eq!(roots(vec![cause, symptom]).len() == 1, folds, "{name}");
    }
}

#[test]
fn a_chain_folds_to_its_root_which_takes_the_workaround() {
    let symptom = changed(error(CudaInitFailed, &[]), |symptom| symptom.finding.workaround = Some(Fix::by_user("now")));
    let cause =
        changed(error(ModuleMissingForKernel, &[]), |cause| cause.finding.fix = Some(Fix::by_admin("for good")));
    let [root] = &roots(vec![cause, error(DriverNotLoaded, &[]), symptom])[..] else { panic!("not one root") };
    assert_eq!(root.explains, [DriverNotLoaded, CudaInitFailed]);
    assert_eq!(root.fixes().map(|fix| fix.summary.as_str()).collect::<Vec<_>>(), ["now", "for good"]);
}

#[test]
fn what_confirms_a_cause() {
    for (check, severity, certainty, expected) in [
        (LibraryMissing, Severity::Warning, Certainty::Likely, Confirmed),
        (LibraryMissing, Severity::Note, Certainty::Certain, Possible),
        (ShmSmall, Severity::Note, Certainty::Certain, Confirmed),
        (CpuInstabilityRisk, Severity::Warning, Certainty::Possible, Possible),
    ] {
        let finding = Reported::new(check, Finding::new(severity, "").certainty(certainty), &[]);
        assert_eq!(status_if_found(check, &finding), expected, "{check} {severity:?}");
    }
}

#[test]
fn what_rules_a_cause_out() {
    for (check, status, is_assumed, has_gpu, expected) in [
        (ShmSmall, Some(Status::Passed), false, true, RuledOut),
        (ShmSmall, Some(Status::NotChecked), false, true, Possible),
        (ShmSmall, None, false, true, Possible),
        (ContainerWithoutGpu, Some(Status::NotApplicable), false, true, RuledOut),
        (ContainerWithoutGpu, Some(Status::NotApplicable), false, false, Possible),
        (LibraryMissing, Some(Status::NotApplicable), false, true, Possible),
        (HostMemorySuspect, Some(Status::Passed), false, true, Possible),
        (ArchUnsupported, Some(Status::Passed), true, false, Possible),
        (DriverTooOld, Some(Status::Passed), true, false, RuledOut),
    ] {
        assert_eq!(status_if_not_found(check, status, is_assumed, has_gpu), expected, "{check} {status:?}");
    }
}

#[test]
fn only_an_error_outranks_what_went_unseen() {
    for (worst, whole, incomplete) in [
        (None, Verdict::Ok, Verdict::Incomplete),
        (Some(Severity::Note), Verdict::Ok, Verdict::Incomplete),
        (Some(Severity::Warning), Verdict::Warning, Verdict::Incomplete),
        (Some(Severity::Error), Verdict::Error, Verdict::Error),
    ] {
        assert_eq!([verdict(worst, false), verdict(worst, true)], [whole, incomplete]);
    }
}

#[test]
fn a_check_passes_only_on_what_it_saw_whole() {
    use super::coverage::Coverage::{Cut, Missing, Whole};
    let outcomes = || [Ok(Vec::new()), Ok(vec![Finding::error("")]), crate::checks::not_applicable("")];
    for (coverage, expected) in [
        (Whole as fn(String) -> _, [Status::Passed, Status::Found, Status::NotApplicable]),
        (Missing, [Status::NotChecked, Status::Found, Status::NotApplicable]),
        (Cut, [Status::NotChecked, Status::Found, Status::NotChecked]),
    ] {
        let status = |outcome| super::run::status_of(ShmSmall, &outcome, coverage(String::new())).status;
        assert_eq!(outcomes().map(status), expected);
    }
}
