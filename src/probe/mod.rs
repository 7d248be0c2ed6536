//! Every look at the machine. Each one runs in a worker process, under a deadline.

pub mod cancel;
mod command;
mod cuda;
mod each_gpu;
pub mod fleet;
mod gather;
mod host;
mod import;
mod installer;
mod leads;
mod library;
pub mod live;
pub mod log;
mod media;
mod named_library;
mod network;
mod nvml;
mod process;
pub mod smi;
mod smoke;
pub mod stress;
mod sweeper;
mod targets;
mod toolchain;
mod trials;
pub mod trust;
mod worker;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::devices::Devices;
use crate::facts::project::Part;
use crate::facts::{Chosen, Cluster, Facts, FilePath, Inquiry, Inspected, Probe, StepKind};
use crate::question::{Feature, Question, Scope, SmokePolicy, Topic, USUAL_TIMEOUT};
use crate::symptoms::Scanner;
use gather::gather;
use leads::{library_searches, truncated_libraries};
use worker::{Patience, Request, Session, Worker};

pub use command::first_on_path;
pub use host::slurm_job_id;
pub use leads::of_log;
pub use process::{Process, ProcessContext, WITNESS_ARGUMENT, Watched, die_of, family, watch, witness};
pub use sweeper::{SWEEPER_ARGUMENT, sweep};
pub use targets::{Declarations, declared_in, is_interpreter_name, is_requirement, keeper};
pub use worker::{LOG_VARIABLE, WORKER_ARGUMENT, has_read, serve};

/// For the reading and the imports together.
const TIMEOUT_WITH_IMPORT: Duration = Duration::from_secs(300);
/// Whoever has just pressed Ctrl-C does not want to wait.
const TIMEOUT_AFTER_INTERRUPTION: Duration = Duration::from_secs(3);

/// Is told what is being waited for.
pub type Progress<'a> = &'a (dyn Fn(&str) + Sync);

/// Whether a target's Python is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Import {
    Never,
    /// If it is the one that the user's shell would run, and reading it finds no error.
    OwnPython,
    Asked,
}

/// A question, and the options that bear only on how the machine is looked at.
#[derive(Clone)]
pub struct Plan<'a> {
    pub question: &'a Question,
    pub sysroot: PathBuf,
    pub timeout: Option<Duration>,
    /// An empty list means the user's Python environment.
    pub targets: Vec<OsString>,
    pub passive: bool,
    pub import: Import,
    /// The user's installer is asked what a project would install.
    pub resolves: bool,
    /// The assumed hardware is a partition's, so Slurm's records belong in the report.
    pub needs_slurm_records: bool,
    /// What a log's errors point to, beside what the question requires.
    pub suspected: Vec<Feature>,
    pub load: Option<&'a stress::Load<'a>>,
}

impl<'a> Plan<'a> {
    pub fn new(question: &'a Question, sysroot: PathBuf) -> Self {
        Self {
            question,
            sysroot,
            timeout: None,
            targets: Vec::new(),
            passive: false,
            import: Import::Never,
            resolves: false,
            needs_slurm_records: false,
            suspected: Vec::new(),
            load: None,
        }
    }

    pub fn time_limit(&self) -> Duration {
        self.timeout.unwrap_or(self.question.command.profile().timeout)
    }

    /// For the few files that are looked at beside the diagnosis itself.
    fn brief_session<'p>(&self, progress: Progress<'p>) -> Session<'p> {
        Session::new(self.time_limit().min(StepKind::File.allowance()) / 2, progress)
    }

    fn scope(&self) -> Scope {
        if self.needs_slurm_records { Scope::Records } else { self.question.scope() }
    }

    fn asks_about(&self, feature: Feature) -> bool {
        self.question.covers(Topic::Features)
            && (self.question.features.contains(&feature) || self.suspected.contains(&feature))
    }

    fn smoke_policy(&self) -> Option<SmokePolicy> {
        if !self.question.covers(Topic::Smoke) {
            return None;
        }
        Some(if self.passive { SmokePolicy::Passive } else { self.question.command.profile().smoke })
    }
}

/// The error is a named target that cannot be read, which is bad input.
pub fn of_machine(plan: &Plan, progress: Progress) -> Result<Facts> {
    // One for the host and one for the targets. Those may still be busy when NVML and CUDA each need one.
    let workers = if plan.scope() == Scope::Diagnosis { 4 } else { 2 };
    let facts = gather(plan, Session::new(plan.time_limit(), progress).with_idle_workers(workers), None);
    let named = facts.targets.iter().flatten().filter(|target| target.chosen == Chosen::Named);
    let refusals: Vec<String> = named
        .filter_map(|target| target.refusal.as_ref())
        .map(|refusal| format!("cannot read {}: {}", refusal.path, refusal.message))
        .collect();
    if !refusals.is_empty() {
        bail!(refusals.join("; "));
    }
    Ok(facts)
}

/// What gpucheck answers when an engine runs it inside an image.
pub fn of_own_image() -> crate::facts::Target {
    targets::from_inside(&Session::new(USUAL_TIMEOUT, &|_| {}))
}

/// Whether the target is the environment that is activated, or whose Python is first on `PATH`.
pub fn is_own_python(plan: &Plan, facts: &Facts) -> bool {
    let Some([target]) = facts.targets.as_deref() else { return false };
    match target.chosen {
        Chosen::ActiveEnvironment | Chosen::PythonOnPath => true,
        Chosen::Named | Chosen::Process | Chosen::Pasted => false,
        Chosen::LocalVenv => {
            let session = plan.brief_session(&|_| {});
            let first: Option<FilePath> =
                Worker::start(&session, &[]).ask(Probe::Targets, &Request::FirstPython, Patience::Full);
            first.is_some_and(|folder| Path::new(&folder) == Path::new(&target.path).join("bin"))
        }
    }
}

/// What was imported only for a doubt is imported again, though the change may have lifted that.
pub fn of_changed_copy(plan: &Plan, tried_before: &[crate::facts::Installed]) -> Result<Facts> {
    let began = Instant::now();
    let mut facts = of_machine(plan, &|_| {})?;
    for target in facts.targets.iter_mut().flatten() {
        tried_before.iter().for_each(|earlier| target.keep_importable(earlier));
    }
    Ok(with_imports(plan, facts, None, began, &|_| {}))
}

/// Adds what each Python target does when it is imported and asked to compute. The diagnosis `began` with the reading.
pub fn with_imports(
    plan: &Plan,
    mut facts: Facts,
    context: Option<ProcessContext>,
    began: Instant,
    progress: Progress,
) -> Facts {
    // The trial says for itself what is being waited for.
    let mut session = match plan.timeout {
        Some(timeout) => Session::new(timeout.saturating_sub(began.elapsed()), &|_| {}),
        None => Session::new(USUAL_TIMEOUT, &|_| {})
            .extended_by(TIMEOUT_WITH_IMPORT.saturating_sub(USUAL_TIMEOUT + began.elapsed())),
    };
    session.context = context;
    // So that the trial's folder is removed first.
    cancel::catch_signals();
    cancel::die_of_second_interrupt();
    let subject =
        smoke::Subject { facts: &facts, devices: &Devices::join(&facts), interruptions: &facts.interruptions };
    let tried = import::run_all(&session, &subject, plan.import != Import::Asked, progress);
    if let Some(signal) = cancel::signal() {
        die_of(signal);
    }

    let Some(tried) = tried else { return facts };
    facts.imports = Some(tried.runs);
    facts.interruptions.extend(session.into_interruptions());
    if let (Some(printed), Ok(mut scanner)) = (tried.first_failure, Scanner::new()) {
        scanner.feed(printed.as_bytes());
        let mut log = scanner.finish();
        // The user never sees the text whose lines these count.
        log.forget_line_numbers();
        log.searches = library_searches(plan, &facts, &log, progress);
        facts.log = Some(log);
    }
    facts
}

/// Adds what the user's installer says to the inquiries of each target, by its position.
pub fn with_installers(
    plan: &Plan,
    mut facts: Facts,
    asked: Vec<(usize, Vec<Part>, Vec<Inquiry>)>,
    progress: Progress,
) -> Facts {
    let session = Session::new(plan.timeout.unwrap_or(TIMEOUT_WITH_IMPORT), progress);
    for (position, parts, inquiries) in asked {
        if let Some(target) = facts.targets.iter_mut().flatten().nth(position) {
            target.resolved = installer::ask(&session, inquiries, parts);
        }
    }
    facts
}

/// The machine as a running process sees it, and what it takes to see it so.
pub fn of_process(plan: &Plan, pid: u32, progress: Progress) -> Result<(Facts, ProcessContext)> {
    let mut session = Session::new(plan.time_limit(), progress);
    let answer: Option<Result<(ProcessContext, Inspected), String>> =
        Worker::start(&session, &[]).ask(Probe::Process, &Request::Inspect(pid), Patience::Full);
    let Some(answer) = answer else {
        let path = session.interruptions().pop().and_then(|interruption| interruption.step?.path);
        bail!("there was no answer to reading {}", path.unwrap_or_else(|| format!("process {pid}").into()));
    };
    let (context, inspected) = answer.map_err(anyhow::Error::msg)?;
    session.context = Some(context.clone());
    Ok((chosen_by_process(gather(plan, session, Some(inspected))), context))
}

/// `facts`, with what was seen of a job over a window.
pub fn with_live(facts: Facts, watched: &Facts) -> Facts {
    Facts { live: watched.live.clone(), ..facts }
}

/// The machine as a command that has ended saw it, with what the command did.
pub fn of_command(plan: &Plan, watched: Watched, progress: Progress) -> Facts {
    let Watched { watch, target, output } = watched;
    let timeout = match plan.timeout {
        None if watch.was_interrupted() => Some(TIMEOUT_AFTER_INTERRUPTION),
        given => given,
    };
    let plan = Plan { timeout, passive: plan.passive || !watch.has_failed(), ..plan.clone() };
    let mut session = Session::new(plan.time_limit(), progress);
    if watch.needs_cause() {
        session.context = target;
    }
    let mut facts = chosen_by_process(gather(&plan, session, None));
    if watch.needs_cause() && watch.has_failed() {
        let mut log = log::of_command(&watch, output, facts.host.as_ref());
        log.library_paths.extend(watch.libraries.iter().map(|library| library.path.clone()));
        log.truncated_libraries = truncated_libraries(&plan, &log);
        facts.log = Some(log);
    }
    Facts { watch: Some(watch), ..facts }
}

fn chosen_by_process(mut facts: Facts) -> Facts {
    for target in facts.targets.iter_mut().flatten() {
        target.chosen = Chosen::Process;
    }
    facts
}

/// `None` where there is no Slurm.
pub fn slurm_records(sysroot: PathBuf) -> Option<Cluster> {
    let question = Question::default();
    let plan = Plan { needs_slurm_records: true, ..Plan::new(&question, sysroot) };
    gather(&plan, Session::new(plan.time_limit(), &|_| {}), None).host?.cluster
}
