//! What the first line says of the builds in which no problem was found: what each was seen to do, and no more.

use super::good_news::{NO_TARGET, has_no_target};
use crate::checks::{Case, CheckId, Reported, Severity, Status, Verdict};
use crate::cuda::fit::Fit;
use crate::facts::{Backend, Chosen};
use crate::question::{Command, Topic};
use crate::report::Report;
use crate::report::builds::{BuildEntry, Shown, TargetEntry};
use crate::text::{english, file_name};

/// Some builds as the subject of a sentence.
struct Subject {
    words: String,
    is_plural: bool,
}

impl Subject {
    /// The applications, or else the frameworks or files, if they are few. Otherwise their number.
    fn of(builds: &[&BuildEntry]) -> Self {
        let titles = |is_it: fn(&BuildEntry) -> bool| -> Vec<&str> {
            builds.iter().filter(|build| is_it(build)).map(|build| build.title.as_str()).collect()
        };
        let candidates = [titles(|build| build.is_application), titles(|build| build.is_main), titles(|_| true)];
        match candidates.into_iter().find(|names| (1..=2).contains(&names.len())) {
            Some(names) => Self { is_plural: names.len() > 1, words: english::list(names) },
            None => Self { is_plural: true, words: english::count(builds.len(), "build") },
        }
    }

    fn with(&self, singular: &str, plural: &str) -> String {
        format!("{} {}", self.words, if self.is_plural { plural } else { singular })
    }
}

fn cuda_builds<'a>(report: &'a Report) -> Vec<&'a BuildEntry> {
    let has_problem = |build: &BuildEntry| {
        // A warning does not undo what it was seen to compute.
        let counts =
            |it: &Reported| it.is_problem() && (it.severity == Severity::Error || build.shown != Shown::Computed);
        report.standing().any(|finding| counts(finding) && finding.build.as_deref() == Some(&build.path))
    };
    report.builds.iter().flatten().filter(|build| build.backend == Backend::Cuda && !has_problem(build)).collect()
}

fn such<'a>(builds: &[&'a BuildEntry], is_it: impl Fn(&BuildEntry) -> bool) -> Vec<&'a BuildEntry> {
    builds.iter().copied().filter(|build| is_it(build)).collect()
}

/// Whether code was read in it for every GPU that the user wants.
fn has_code(build: &BuildEntry, case: &Case) -> bool {
    let gpus = &case.hardware.gpus;
    !build.holds_no_kernels
        && !gpus.is_empty()
        && build.fits.iter().zip(gpus).all(|(entry, gpu)| entry.fit <= Fit::Jit || !gpu.is_wanted)
}

/// It has no kernels of its own, and what it loads or compiles with was followed.
fn is_linked(build: &BuildEntry) -> bool {
    build.holds_no_kernels && build.not_judged_because.is_none()
}

fn only_compiles(build: &BuildEntry) -> bool {
    is_linked(build) && build.has_compiler
}

/// For `compat`, which says nothing of the machine.
pub fn alone(report: &Report, case: &Case) -> String {
    let all = cuda_builds(report);
    let gpus = english::list(case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.label()));
    if all.is_empty() {
        return if has_no_target(report) { NO_TARGET } else { "no CUDA code was found" }.to_owned();
    }
    let everything = Subject::of(&all).words;
    if case.hardware.gpus.is_empty() {
        return format!("no GPU to judge against; this is what {everything} can run on");
    }
    if all.iter().all(|build| build.listing.is_some() && build.holds_no_kernels) && case.hardware.driver.is_some() {
        return format!("{} can run the base {everything}", case.hardware.driver_label());
    }
    let computed = such(&all, |build| build.shown == Shown::Computed);
    let with_code = such(&all, |build| has_code(build, case));
    let claim = if !computed.is_empty() {
        let count = computed.iter().filter_map(|build| build.computed_on_gpus).min().unwrap_or_default();
        format!("{} computed on {}", Subject::of(&computed).words, english::count(count, "GPU"))
    } else if with_code.is_empty() && !all.iter().any(|build| only_compiles(build)) {
        return format!("it cannot be told whether {everything} can run on {gpus}");
    } else if report.usable_gpus == Some(0) {
        let claim = match with_code[..] {
            [] => Subject::of(&such(&all, only_compiles)).with("has a compiler", "have a compiler"),
            _ => Subject::of(&with_code).with("has code", "have code"),
        };
        return format!("{claim} for {gpus}, but CUDA can use no GPU here; `gpucheck doctor` says why");
    } else {
        // An application without kernels of its own runs through those of its packages.
        let runnable = such(&all, |build| has_code(build, case) || (is_linked(build) && build.listing.is_none()));
        let python = match &case.answers[..] {
            [only] if let Some(python) = only.unusual_python() => format!(" with Python {python}"),
            _ => String::new(),
        };
        format!("{} can run on {gpus}{python}", Subject::of(&runnable).words)
    };
    with_what_was_left(report, case, claim)
}

/// For a project of which something is unknown and nothing is wrong: what holds unless the unknown changes it.
pub fn as_far_as_judged(report: &Report, case: &Case) -> Option<String> {
    let is_doubt = |finding: &Reported| finding.check == CheckId::ReleaseUnknown;
    let all = cuda_builds(report);
    let frameworks = such(&all, |build| !build.holds_no_kernels);
    let is_only_doubted = report.question.command == Command::Compat
        && report.verdict == Verdict::Incomplete
        && report.standing().filter(|finding| finding.is_problem()).all(is_doubt);
    let gpus = Vec::from_iter(case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.label()));
    if !is_only_doubted || gpus.is_empty() || frameworks.is_empty() || !frameworks.iter().all(|it| has_code(it, case)) {
        return None;
    }
    Some(format!("{} for {}", Subject::of(&frameworks).with("has code", "have code"), english::list(gpus)))
}

/// `machine` says that `passed` of the `visible` GPUs work.
pub fn after_machine(report: &Report, case: &Case, machine: String, visible: usize, passed: usize) -> String {
    let all = cuda_builds(report);
    let has_run = all.iter().any(|build| build.shown > Shown::Nothing);
    let mut claims = if has_run { by_running(&all, visible, passed) } else { Vec::new() };
    // Beside what has run, the helpers and add-ons that were only read are not worth the room.
    let only_read =
        such(&all, |build| !has_run || (build.shown == Shown::Nothing && (build.is_main || build.is_application)));
    claims.extend(by_reading(report, case, &only_read, visible, passed));
    let sentence = match claims.split_last() {
        None => machine,
        Some((only, [])) => format!("{machine}, and {only}"),
        Some((last, earlier)) => format!("{machine}, {}, and {last}", earlier.join(", ")),
    };
    with_what_was_left(report, case, sentence)
}

fn by_running(builds: &[&BuildEntry], visible: usize, passed: usize) -> Vec<String> {
    let mut claims = Vec::new();
    let computed = such(builds, |build| build.shown == Shown::Computed);
    if let Some(count) = computed.iter().filter_map(|build| build.computed_on_gpus).min() {
        let gpus = match count {
            1 if visible == 1 => "it".to_owned(),
            2.. if count == visible || count == passed => "them".to_owned(),
            _ => format!("{count} of them"),
        };
        claims.push(format!("{} computed on {gpus}", Subject::of(&computed).words));
    }
    let chose_gpu = such(builds, |build| build.shown == Shown::ChoseGpu);
    if !chose_gpu.is_empty() {
        claims.push(format!("{} chose CUDA", Subject::of(&chose_gpu).words));
    }
    let is_notable = |build: &BuildEntry| claims.is_empty() || build.is_application || build.is_main;
    let imported = such(builds, |build| build.shown == Shown::Imported && is_notable(build));
    if !imported.is_empty() {
        let claim = Subject::of(&imported).with("imports", "import");
        claims.push(if claims.is_empty() { format!("{claim} (nothing was computed)") } else { claim });
    }
    claims
}

fn by_reading(report: &Report, case: &Case, builds: &[&BuildEntry], visible: usize, passed: usize) -> Option<String> {
    let is_of_builds = |id: CheckId| matches!(id.check().topic, Topic::Builds | Topic::Libraries);
    let has_gap = report.checks.iter().any(|check| check.status == Status::NotChecked && is_of_builds(check.id));
    let is_elsewhere = builds.iter().any(|build| build.listing.is_some())
        || case.facts.targets.iter().flatten().any(|target| target.image.is_some());
    let finds_libraries = !has_gap && !is_elsewhere && passed == visible && report.question.covers(Topic::Libraries);

    let them = if visible == 1 { "it" } else { "them" };
    let with_code = such(builds, |build| has_code(build, case));
    if with_code.is_empty() {
        let compiling = such(builds, only_compiles);
        if !compiling.is_empty() {
            return Some(format!(
                "{} a compiler for {them} (read, not run)",
                Subject::of(&compiling).with("has", "have")
            ));
        }
        let linked = such(builds, is_linked);
        // An application's code is in its packages, and a problem with one of those comes next.
        if linked.is_empty() || report.standing().any(|finding| finding.is_problem()) {
            return None;
        }
        return Some(format!("{} read, but no GPU code was found there", Subject::of(&linked).with("was", "were")));
    }
    let subject = Subject::of(&with_code);
    let links = match (finds_libraries, subject.is_plural) {
        (false, _) => "",
        (true, false) => " and finds its libraries",
        (true, true) => " and find their libraries",
    };
    Some(format!("{} code for {them}{links} (read, not run)", subject.with("has", "have")))
}

/// Adds the builds and targets about which `claim` can say nothing.
fn with_what_was_left(report: &Report, case: &Case, mut claim: String) -> String {
    let unjudged = such(&cuda_builds(report), |build| {
        let has_unknown_fit = build.fits.iter().any(|entry| entry.fit == Fit::Unknown);
        let is_unread = build.not_judged_because.is_some() || (!build.holds_no_kernels && has_unknown_fit);
        is_unread && !build.is_helper && build.shown == Shown::Nothing
    });
    if !unjudged.is_empty() {
        claim += &format!("; {} not judged", Subject::of(&unjudged).with("was", "were"));
    }
    let hindered = such(&cuda_builds(report), |build| build.not_tried_because.is_some());
    if !hindered.is_empty() {
        let names =
            english::list(hindered.iter().take(2).map(|it| it.name.to_owned()).chain(english::more(hindered.len(), 2)));
        claim += &format!("; {names} {} not fully tried", english::agree(&hindered, "was", "were"));
    }
    let dependents = case.targets().flat_map(|target| &target.installed).filter(|it| it.main_module.is_some());
    let untried = Vec::from_iter(dependents.filter(|it| case.facts.imports.is_some() && !case.has_tried(it)));
    if let [first, ..] = &untried[..] {
        let names = english::list([first.name.to_string()].into_iter().chain(english::more(untried.len(), 1)));
        claim += &format!("; {names} {} not imported", english::agree(&untried, "was", "were"));
    }

    let (mut without_code, mut unread) = (Vec::new(), Vec::new());
    for (entry, target) in report.targets.iter().flatten().zip(case.targets()) {
        if !target.builds.is_empty() || target.script.is_some() {
            continue;
        }
        if entry.holds_no_cuda_code {
            without_code.push(name_of(entry));
        } else {
            unread.push(name_of(entry));
        }
    }
    if !without_code.is_empty() {
        let has = english::agree(&without_code, "has", "have");
        claim += &format!("; {} {has} no CUDA code to judge", english::list(&without_code));
    }
    if !unread.is_empty() {
        claim += &format!("; {} {} not judged", english::list(&unread), english::agree(&unread, "was", "were"));
    }
    claim
}

fn name_of(target: &TargetEntry) -> &str {
    match target.chosen {
        Chosen::ActiveEnvironment => "the active environment",
        Chosen::PythonOnPath => "the Python on PATH",
        Chosen::Pasted => "what was pasted",
        Chosen::Named | Chosen::LocalVenv | Chosen::Process => file_name(&target.path),
    }
}

pub fn on_login_node(report: &Report, case: &Case, place: String) -> String {
    let fits_all = |build: &BuildEntry| !build.holds_no_kernels && build.fits.iter().all(|entry| entry.fit <= Fit::Jit);
    let fitting = such(&cuda_builds(report), fits_all);
    if fitting.is_empty() || !case.hardware.is_choice || case.hardware.gpus.is_empty() {
        return place;
    }
    let gpus = english::list(case.hardware.gpus.iter().map(|gpu| gpu.label()));
    format!("{place}; {} code for {gpus}", Subject::of(&fitting).with("has", "have"))
}
