//! What each framework and GPU package did when it was imported, and which of reading's doubts that settles.

use super::all;
use crate::checks::view::{Device, Judged, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source,
    not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::facts::{Backend, DeviceChoice, ImportRun, Installed, Message, Stop, Suspect, Target, Work};
use crate::question::Topic;
use crate::text::english;
use crate::text::shell::quoted;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "The framework fails when it is imported or asked to compute.",
    found_when: "Error: a framework, a GPU package or a package that is built on a framework fails to import; or one chooses another device than the GPU, counts other GPUs than the driver does, or fails or computes wrongly on one. Warning: another package on NumPy fails to import, or only a part of a package does",
    advice: "Import the framework by hand, and give its error to `gpucheck explain`.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let Some(runs) = &case.facts.imports else { return not_applicable("nothing was imported; --import does that") };
    let builds = all(case);
    let mut findings: Vec<Finding> =
        builds.iter().filter_map(|judged| finding(case, judged, case.import_of(&judged.build.path)?)).collect();
    let dependents = case.imported_dependents();
    findings.extend(dependents.iter().filter_map(|&(target, package, run)| of_dependent(target, package, run)));
    // A bystander often meets the same failure further down.
    let run_of = |finding: &Finding| case.import_of(finding.build.as_deref()?);
    let errors = Vec::from_iter(findings.iter().filter(|it| it.severity == Severity::Error).filter_map(run_of));
    let restates = |run: &ImportRun| errors.iter().any(|error| have_one_cause(error, run));
    findings.retain(|it| it.severity == Severity::Error || !run_of(it).is_some_and(restates));
    if !findings.is_empty() {
        return Ok(said_once(case, findings));
    }
    for judged in &builds {
        let name = judged.name();
        match case.import_of(&judged.build.path) {
            Some(ImportRun { hindrance: Some(hindrance), .. }) => {
                return not_checked(format!("{name} was not fully tried: {}", hindrance.message));
            }
            Some(run) if !run.finished => return not_checked(format!("the import of {name} did not finish")),
            None if judged.is_framework() && judged.build.backend == Backend::Cuda => {
                return not_checked(format!("{name} has no interpreter, or time ran out"));
            }
            _ => {}
        }
    }
    if let Some((_, package, _)) = dependents.iter().find(|(.., run)| !run.imported) {
        return not_checked(format!("the import of {} did not finish", package.name));
    }
    if runs.is_empty() {
        not_applicable("there is no GPU package to import")
    } else if runs.iter().all(|run| run.computed.is_empty() && run.choice.is_none()) {
        not_checked("it imports, but computed on no GPU")
    } else {
        PASSED
    }
}

/// Packages that raise the very same error have one fault, which is told of the first that was tried.
fn said_once(case: &Case, mut findings: Vec<Finding>) -> Vec<Finding> {
    let runs = case.facts.imports.as_deref().unwrap_or_default();
    findings.sort_by_key(|it| runs.iter().position(|run| Some(run.build_path.as_str()) == it.build.as_deref()));
    let run_of = |finding: &Finding| case.import_of(finding.build.as_deref()?);
    let raised = |finding: &Finding| {
        let message = run_of(finding).filter(|run| run.finished && !run.imported)?.stop.as_ref()?.message.as_str();
        // A bare `ImportError` or `AssertionError` tells nothing of its cause.
        message.split_once(": ").filter(|(_, words)| !words.trim().is_empty()).map(|_| (finding.severity, message))
    };
    let merged = |(_, alike): (_, Vec<(usize, Finding)>)| {
        let mut alike = alike.into_iter().map(|(_, finding)| finding);
        let (first, others) = (alike.next()?, Vec::from_iter(alike));
        let first = first.evidence_list("Likewise", others.iter().filter_map(run_of).map(|run| &run.module), "");
        Some(Finding { other_builds: others.into_iter().filter_map(|it| it.build).collect(), ..first })
    };
    grouped(findings.into_iter().enumerate(), |(place, it)| raised(it).ok_or(*place))
        .into_iter()
        .filter_map(merged)
        .collect()
}

fn have_one_cause(one: &ImportRun, other: &ImportRun) -> bool {
    let is_same_error = one.stop.as_ref().zip(other.stop.as_ref()).is_some_and(|(a, b)| a.message == b.message);
    let suspects = one.blame.suspects.first().zip(other.blame.suspects.first());
    is_same_error || suspects.is_some_and(|(a, b)| a.name == b.name)
}

/// Makes a note of a finding that was only reading's doubt about something that the build was then seen to do.
pub fn overrule(case: &Case, check: CheckId, finding: Finding) -> Finding {
    let Some(run) = finding.build.as_deref().and_then(|path| case.import_of(path)) else { return finding };
    if !run.finished || run.has_failed() || finding.is_expectation || finding.severity == Severity::Note {
        return finding;
    }
    let is_guess = finding.certainty != Certainty::Certain;
    let has_computed = run.computed_on() > 0 && run.hindrance.is_none();
    let was_on_every_gpu = run.computed_on() == case.devices.visible().count();
    let seen = match check {
        CheckId::LibraryMissing | CheckId::PackageCudaMismatch | CheckId::DriverTooOld if is_guess && has_computed => {
            "it computed all the same"
        }
        // Reading cannot know which of a package's files it loads, so a warning about one of them is a guess too.
        CheckId::LibraryMissing | CheckId::PackageCudaMismatch
            if run.has_loaded_its_code && (is_guess || finding.severity == Severity::Warning) =>
        {
            "it loaded its code all the same"
        }
        CheckId::PtxTooNew | CheckId::BundledCompilerTooOld
            if is_guess && was_on_every_gpu && run.work_done().contains(&Work::Kernel) =>
        {
            "it compiled and ran a kernel all the same"
        }
        _ => return finding,
    };
    Finding { severity: Severity::Note, gist: None, ..finding.evidence("When run", seen, "") }
}

/// Whether a message that points to `check` is known to mislead. bitsandbytes says that it was "compiled without GPU
/// support" whenever it has fallen back on its CPU library.
pub fn is_refuted(case: &Case, run: &ImportRun, check: CheckId) -> bool {
    let is_cuda_build = |judged: &Judged| judged.build.path == run.build_path && judged.build.backend == Backend::Cuda;
    check == CheckId::CpuOnlyBuild && all(case).iter().any(is_cuda_build)
}

fn finding(case: &Case, judged: &Judged, run: &ImportRun) -> Option<Finding> {
    // Whoever did not ask for the import is told only that the build was not run.
    if run.is_closed_to_owner && !run.is_unasked {
        let user = run.ran_as.unwrap_or_default();
        let why = format!("root runs it only as user {user}, who can change its files but cannot reach them");
        let fix = Fix::by_user("Run gpucheck as the environment's owner, or make its files root's alone.");
        let finding = Finding::new(Severity::Warning, format!("{} was not imported", judged.name())).about(judged);
        return Some(Finding { leaves_incomplete: true, ..finding.evidence("Why", why, "").fix(fix) });
    }
    let finding = failure(case, &judged.name(), run)?.about(judged);
    Some(from_trial(finding, run).fix(by_hand(judged.target, run, judged.build.links_torch)))
}

fn of_dependent(target: &Target, package: &Installed, run: &ImportRun) -> Option<Finding> {
    // The program may use only its other parts.
    let (part, stage) = if run.imported { ("part of ", "being loaded") } else { ("", "being imported") };
    let name = format!("{part}{} {}", package.name, package.version);
    let finding = stopped(&name, stage, run.stop.as_ref()?, run);
    let severity =
        if package.main_module.as_ref()?.is_bystander || run.imported { Severity::Warning } else { finding.severity };
    let finding = Finding { build: Some(run.build_path.to_string()), severity, ..finding };
    Some(from_trial(finding, run).fix(by_hand(target, run, false)))
}

fn from_trial(finding: Finding, run: &ImportRun) -> Finding {
    let ran_as = run.ran_as.map(|user| format!("user {user}, since root does not run what others can change"));
    Finding { is_from_trial: true, ..finding }.evidence_of("Ran as", ran_as, "")
}

fn failure(case: &Case, name: &str, run: &ImportRun) -> Option<Finding> {
    let device_at = |position: usize| {
        let ordinal = *run.offered.get(position)?;
        case.devices.visible().find(|device| device.ordinal() == Some(ordinal))
    };
    let offered: Vec<&Device> = (0..run.offered.len()).filter_map(device_at).collect();

    if let Some(stop) = &run.stop {
        let (stage, devices) = match (run.imported, run.device_count) {
            (false, _) => ("being imported".to_owned(), Vec::new()),
            (true, None) => ("starting CUDA".to_owned(), offered),
            (true, Some(_)) => {
                let device = Vec::from_iter(device_at(run.computed.len()));
                (format!("computing on {}", naming::gpus(&device)), device)
            }
        };
        return Some(stopped(name, &stage, stop, run).on(&devices));
    }
    if let Some(DeviceChoice::Other(device)) = &run.choice {
        let finding = Finding::error(format!("{name} does not use the GPU")).on(&offered);
        return Some(finding.evidence("It chose", device, "").evidence_of("It printed", printed(run), ""));
    }
    let failed = || run.computed.iter().enumerate().filter(|(_, computation)| computation.message.is_some());
    if let Some((_, first)) = failed().next() {
        let devices: Vec<&Device> = failed().filter_map(|(position, _)| device_at(position)).collect();
        let task = if first.failed == Some(Work::Kernel) { "run a compiled kernel" } else { "compute" };
        let finding = Finding::error(format!("{name} cannot {task} on {}", naming::gpus(&devices))).on(&devices);
        return Some(finding.evidence_of("Error", &first.message, "").evidence_of(
            "During",
            first.failed.map(Work::noun),
            "",
        ));
    }
    let count = run.device_count? as usize;
    if count == run.offered.len() {
        return None;
    }
    let summary =
        format!("{name} counts {}, but the driver offers it {}", english::count(count, "GPU"), run.offered.len());
    Some(Finding::error(summary).on(&offered).evidence_of("It printed", printed(run), ""))
}

fn stopped(name: &str, stage: &str, stop: &Stop, run: &ImportRun) -> Finding {
    let overlapping = run.blame.overlapping.iter().map(|it| format!("{} {}", it.name, it.version));
    let finding = Finding::error(format!("{name} fails while {stage}"))
        .evidence("Error", &stop.message, "")
        .evidence_of("During", stop.during.map(Work::noun), "")
        .evidence_of("Involves", involved(run), "")
        .evidence_list("Share files", overlapping, "");
    if run.finished { finding } else { finding.evidence_of("It printed", printed(run), "") }
}

/// Where it raised nothing, this is all that it said.
fn printed(run: &ImportRun) -> Option<&Message> {
    if run.output.is_empty() { None } else { Some(&run.output) }
}

/// The other packages that the error runs through.
fn involved(run: &ImportRun) -> Option<String> {
    let describe = |it: &Suspect| {
        format!("{} {}{}", it.name, it.version, if it.has_lost_code { ", which has lost files" } else { "" })
    };
    match &run.blame.suspects[..] {
        [] | [Suspect { has_lost_code: false, .. }] => None,
        suspects => Some(english::list(suspects.iter().map(describe))),
    }
}

fn by_hand(target: &Target, run: &ImportRun, links_torch: bool) -> Option<Fix> {
    let python = quoted(target.python.as_ref()?.interpreter_path.as_deref()?);
    if run.imported {
        let command = format!("GPUCHECK_LOG=debug gpucheck compat --import {python}");
        return Some(Fix::by_user("See all that it printed, at the end of the debug log:").run(command));
    }
    let statement = format!("import {}{}", if links_torch { "torch, " } else { "" }, run.module);
    let statement = match &run.entry_point {
        Some(name) => format!("{statement}; {}.{name}", run.module),
        None => statement,
    };
    Some(Fix::by_user("See the whole error:").run(format!("{python} -c {}", quoted(&statement))))
}
