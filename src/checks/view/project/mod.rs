//! What a project's own tool would install, and how much of that is known. It is worked out once, from the facts.

mod builds;
mod conda;
mod doubts;
mod entry;
pub mod environment;
mod indexes;
mod outgrown;
pub mod plan;
mod resolved;
mod setting;
mod unavailable;

use std::cell::OnceCell;

use super::Hardware;
use crate::cuda::fit::Fit;
use crate::cuda::releases::Driver;
use crate::cuda::{Capability, Release};
use crate::facts::project::{Part, Wanted};
use crate::facts::{Facts, Project, Reply, Resolved, Target};
use crate::packaging::offer::Needs;
use crate::packaging::published::{self, Build, Knowledge};
use crate::packaging::resolve::Candidate;
use crate::packaging::{Platform, add_ons};
use crate::question::Question;
use crate::text::within;
pub use builds::frameworks;
pub use doubts::some_of;
pub use entry::{Contents, Entry};
pub use environment::{Clash, ClashKind, Environment, Shortfall};
pub use setting::PythonChoice;
pub use unavailable::Unavailable;

pub struct Answer<'a> {
    /// As the probe recorded it.
    pub recorded: &'a Target,
    pub project: &'a Project,
    /// The same target, with a build for each framework, and what is in doubt among its unread.
    pub target: Target,
    pub environment: Environment<'a>,
    pub parts: Vec<Part>,
    pub python: PythonChoice<'a>,
    /// What the user's installer said, if it was asked about this Python, platform and these parts.
    pub resolved: Option<&'a Resolved>,
    pub unavailable: Vec<Unavailable<'a>>,
    /// Packages that may have GPU code of their own, or of which nothing is known.
    pub not_judged: Vec<String>,
    /// What a reader should know of how it was judged, each as a label and a clause.
    pub remarks: Vec<(&'static str, String)>,
    machine: Machine,
    plan: OnceCell<Result<plan::Plan, plan::Impossible>>,
}

/// What the project is judged for, Python aside.
struct Machine {
    gpus: Vec<Capability>,
    driver: Option<Driver>,
    platform: Platform,
    glibc: Option<Release>,
}

impl Machine {
    fn new(facts: &Facts, question: &Question, hardware: &Hardware, project: &Project) -> Self {
        let glibc = match (&project.base, &facts.host) {
            (None, Some(host)) if !hardware.is_assumed && question.assumed_platform.is_none() => host.glibc.as_ref(),
            _ => None,
        };
        Self {
            gpus: hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.capability).collect(),
            driver: hardware.driver.clone(),
            platform: hardware.platform(question),
            glibc: glibc.and_then(|version| Release::leading(version)),
        }
    }

    fn is_left_out_by(&self, add_on: &Build) -> bool {
        self.gpus.iter().any(|&gpu| add_ons::lacks(add_on, gpu))
    }

    /// Whether its own code is known to run on every GPU, with the driver.
    fn suits(&self, candidate: &Candidate) -> bool {
        let needs = Needs {
            gpus: &self.gpus,
            driver: self.driver.as_ref(),
            platform: self.platform,
            python: None,
            glibc: None,
        };
        candidate.origin == candidate.build.origin && matches!(needs.fit(candidate.build), Some(Fit::Native | Fit::Jit))
    }
}

pub fn answers<'a>(facts: &'a Facts, question: &Question, hardware: &Hardware) -> Vec<Answer<'a>> {
    let mut answers = Vec::new();
    for recorded in facts.targets.iter().flatten() {
        let Some(project) = &recorded.project else { continue };
        let machine = Machine::new(facts, question, hardware, project);
        let (parts, python, mut environment) = setting::choose(project, question, &machine);
        let system = environment.system;
        let is_for_this =
            |it: &&Resolved| (it.python, it.platform, &it.parts) == (system.python, system.platform, &parts);
        let resolved = recorded.resolved.as_ref().filter(is_for_this);
        let mut by_table = None;
        if let Some(resolved) = resolved {
            let installs = resolved.as_installs.get_or_init(|| resolved::installs(project, resolved));
            let by_installer = Environment::of(installs, &parts, &machine, system.python, None);
            by_table = Some(std::mem::replace(&mut environment, by_installer));
        }
        environment.tell_whose_jax(project);
        let mut answer = Answer {
            recorded,
            project,
            target: Target { project: None, ..recorded.clone() },
            unavailable: unavailable::all(&environment, project, &recorded.path),
            environment,
            parts,
            python,
            resolved,
            not_judged: Vec::new(),
            remarks: Vec::new(),
            machine,
            plan: OnceCell::new(),
        };
        answer.remarks = setting::by_hand(&answer);
        answer.remarks.extend(setting::order_of_builds(&answer));
        if resolved.is_none() {
            answer.remarks.extend(setting::alternatives(&answer));
        }
        doubts::weigh(&mut answer, question, by_table.as_ref());
        builds::add(&mut answer);
        answers.push(answer);
    }
    answers
}

/// The names in a project that the tables have, and that the answer therefore depends on. Anyone may ask for them.
pub fn public_names(project: &Project) -> impl Iterator<Item = &str> {
    let wanted = project.installs.iter().chain(&project.manifest).flat_map(|install| &install.wanted);
    let is_public = |it: &&Wanted| {
        conda::is_listed(&it.name) || !matches!(published::lookup(environment::name_of(it)), Knowledge::Unknown)
    };
    let parts = project.parts.iter().map(|it| it.part.name()).filter(|name| ["gpu", "cpu"].contains(name));
    wanted.filter(is_public).map(|it| it.name.as_str()).chain(parts)
}

impl Answer<'_> {
    /// The fewest changes that make all of it run.
    pub fn plan(&self) -> &Result<plan::Plan, plan::Impossible> {
        self.plan.get_or_init(|| plan::make(self))
    }

    /// The installer's own words, if it found no solution.
    pub fn refusal(&self) -> Option<&str> {
        self.resolved?.answers.iter().find_map(|answer| match &answer.reply {
            Reply::Unsatisfiable(words) => Some(words.as_str()),
            Reply::Packages { .. } | Reply::Failed(_) => None,
        })
    }

    pub fn has_suitable_frameworks(&self) -> bool {
        builds::all_suit(&self.environment, &self.machine)
    }

    /// A file or a line of the project, from the folder that was named.
    pub fn short<'p>(&self, place: &'p str) -> &'p str {
        within(&self.recorded.path, place)
    }

    pub fn platform(&self) -> Platform {
        self.machine.platform
    }
}
