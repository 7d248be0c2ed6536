//! Trying each cure on a fresh copy, and keeping those that help.

mod attempt;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::holdings::Holdings;
use super::index::Tries;
use super::installer::{Failure, Installer};
use super::record::{Attempt, Change, Obstacle, Trial};
use super::tree::{self, Listing};
use super::{Judge, Original, Telling, Workspace, obstacles};
use crate::checks::install::{Commands, Install, Step};
use crate::checks::repair::{self, Cure, FaultKey, Look, Search};
use crate::collections::distinct;
use crate::facts::{Facts, Python, Setting};
use crate::packaging::Origin;
use crate::probe::cancel;
use crate::question::Question;
use crate::text::os;

/// No further release of one package is tried after either of these.
const MOST_RELEASES: usize = 16;
const LONGEST_SEARCH: Duration = Duration::from_secs(10 * 60);

pub struct Rehearsal<'a> {
    pub environment: &'a Original,
    pub workspace: &'a Workspace,
    pub question: &'a Question,
    pub judge: Judge<'a>,
    pub telling: Telling<'a>,
    pub deadline: Instant,
}

/// What came of it. Where `cured` is there, so is the workspace's ready copy.
#[derive(Default)]
pub struct Rehearsed {
    pub attempts: Vec<Attempt>,
    /// A limit ended the search while there was more to try.
    pub is_cut_short: bool,
    pub obstacle: Option<Obstacle>,
    pub cured: Option<Cured>,
}

pub struct Cured {
    /// Of the copy, under the environment's own path.
    pub facts: Facts,
    pub plan: Vec<Setting>,
    pub left_to_run: Vec<Setting>,
    pub changes: Vec<Change>,
    /// The environment as it was when it was copied.
    pub original: Listing,
}

/// The best tree so far, which is at first the environment itself.
struct Best {
    top: PathBuf,
    facts: Facts,
    holdings: Holdings,
    steps: Vec<Step>,
}

enum Setback {
    NoCure(Trial, String),
    Stopped(Obstacle),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(complaint) => Self::NoCure(Trial::InstallerFailed, complaint),
            Failure::Stopped(obstacle) => Self::Stopped(obstacle),
        }
    }
}

impl From<std::io::Error> for Setback {
    fn from(error: std::io::Error) -> Self {
        Self::Stopped(cannot_copy(error))
    }
}

fn cannot_copy(error: std::io::Error) -> Obstacle {
    Obstacle::CannotCopy { message: error.to_string().into() }
}

fn typed(python: &Python, steps: &[Step]) -> Vec<Setting> {
    steps.iter().flat_map(|step| Commands(Some(python)).lines(step)).map(|line| line.text.into()).collect()
}

/// The first thing that would be tried for each fault. `None` if there is nothing to try.
pub fn planned(python: &Python, look: &Look) -> Option<Vec<Setting>> {
    let mut cures = repair::cures(look);
    let mut seen = Vec::new();
    cures.retain(|(aim, _)| {
        let is_first = !seen.contains(aim);
        seen.push(aim.clone());
        is_first
    });
    let lines = |(_, cure): &(FaultKey, Cure)| match cure {
        Cure::Steps(steps) => typed(python, steps),
        Cure::Search(search) => vec![format!("# other releases of {}, one after another", search.package).into()],
    };
    if cures.is_empty() { None } else { Some(cures.iter().flat_map(lines).collect()) }
}

/// One run of the rehearsal.
struct Run<'a> {
    of: &'a Rehearsal<'a>,
    installer: Installer<'a>,
    best: Best,
    attempts: Vec<Attempt>,
    is_cut_short: bool,
}

impl Rehearsal<'_> {
    /// `facts` are of the environment as it is.
    pub fn run(&self, facts: Facts) -> Rehearsed {
        let stopped = |obstacle| Rehearsed { obstacle: Some(obstacle), ..Rehearsed::default() };
        let scratch = fs::create_dir(self.workspace.scratch());
        match scratch.and_then(|()| obstacles::immovable(self.environment, self.workspace)) {
            Ok(None) => {}
            Ok(Some(obstacle)) => return stopped(obstacle),
            Err(error) => return stopped(cannot_copy(error)),
        }
        let top = self.environment.prefix.clone();
        let read = || Holdings::of(self.environment, &top);
        let (original, holdings) = match read().and_then(|first| Ok((first, read()?))) {
            Ok(both) => both,
            Err(error) => return stopped(cannot_copy(error)),
        };
        let installer = Installer::new(self.environment, self.workspace, self.deadline);
        let best = Best { top, facts, holdings, steps: Vec::new() };
        let mut run = Run { of: self, installer, best, attempts: Vec::new(), is_cut_short: false };
        let obstacle = run.try_all().err();

        let Run { best, attempts, is_cut_short, .. } = run;
        if obstacle.is_some() || best.steps.is_empty() {
            return Rehearsed { attempts, is_cut_short, obstacle, cured: None };
        }
        let (exports, steps): (Vec<Step>, Vec<Step>) =
            best.steps.into_iter().partition(|it| matches!(it, Step::Export(_)));
        let cured = Cured {
            facts: best.facts,
            plan: typed(&self.environment.python, &steps),
            left_to_run: typed(&self.environment.python, &exports),
            changes: best.holdings.changes_since(&original),
            original: original.files,
        };
        Rehearsed { attempts, is_cut_short, obstacle, cured: Some(cured) }
    }
}

impl Cured {
    /// Something else may have changed the environment meanwhile, and the swap would lose that.
    pub fn obstacle(&self, environment: &Original) -> Option<Obstacle> {
        match Listing::of(&environment.prefix) {
            Ok(now) => {
                self.original.first_difference(&now).map(|path| Obstacle::ChangedMeanwhile { path: path.into() })
            }
            Err(error) => Some(cannot_copy(error)),
        }
    }
}

impl Run<'_> {
    fn has_time(&self) -> bool {
        Instant::now() < self.of.deadline && cancel::signal().is_none()
    }

    /// Each cure changes what is wrong and what would help, so the list is made afresh after every one.
    fn try_all(&mut self) -> Result<(), Obstacle> {
        let (mut done, mut failed): (Vec<Cure>, Vec<Cure>) = Default::default();
        let mut told = Vec::new();
        while self.has_time() {
            let look = Look::new(&self.best.facts, self.of.question);
            for fault in &look.faults {
                // Those of the environment itself have been printed.
                if !told.contains(&fault.summary) && !self.best.steps.is_empty() {
                    (self.of.telling.say)(&format!("That leaves: {}", fault.summary));
                }
                told.push(fault.summary.clone());
            }
            let cures = repair::cures(&look);
            drop(look);
            let is_new = |cure: &Cure| !done.contains(cure) && !failed.contains(cure);
            let Some((aim, cure)) = cures.into_iter().find(|(_, cure)| is_new(cure)) else { break };
            let steps_before = self.best.steps.len();
            let is_done = match &cure {
                Cure::Steps(steps) => self.attempt(&aim, steps.clone())?,
                // It takes too long to be repeated.
                Cure::Search(search) => self.search(&aim, search).map(|()| true)?,
            };
            // The fault that is now gone may be what made an earlier attempt fail.
            if self.best.steps.len() > steps_before {
                failed.clear();
            }
            if is_done { done.push(cure) } else { failed.push(cure) }
        }
        self.is_cut_short |= !self.has_time();
        Ok(())
    }

    fn fresh_copy(&self) -> std::io::Result<()> {
        let (environment, copy) = (self.of.environment, self.of.workspace.copy());
        (self.of.telling.waiting)("a copy of the environment");
        tree::remove(&copy)?;
        tree::copy(&self.best.top, &copy, &[&environment.prefix, environment.python.prefix_path.as_ref()])
    }

    /// The install of each release, likeliest first.
    fn candidates(&self, search: &Search, tries: Tries) -> Result<Vec<Step>, Obstacle> {
        let name = &search.package;
        (self.of.telling.waiting)(&format!("the list of {name}'s releases"));
        let wheels = match self.installer.wheels(&distinct([name.as_str(), search.near.0.as_str()]), Origin::PyPi) {
            Err(Failure::Stopped(obstacle)) => return Err(obstacle),
            wheels => wheels.unwrap_or_default(),
        };
        let install = |wanted| Step::Install(Install::of([vec![wanted], search.held.clone()].concat()));
        Ok(wheels.candidates(search, tries, &self.of.environment.python).into_iter().map(install).collect())
    }

    fn search(&mut self, aim: &FaultKey, search: &Search) -> Result<(), Obstacle> {
        let end = Instant::now() + LONGEST_SEARCH;
        self.fresh_copy().map_err(cannot_copy)?;
        for (tried, install) in self.candidates(search, Tries::Many)?.into_iter().enumerate() {
            if tried == MOST_RELEASES || !self.has_time() || Instant::now() > end {
                self.is_cut_short = true;
                break;
            }
            if self.attempt(aim, vec![install])? {
                break;
            }
        }
        Ok(())
    }

    /// Whether it cured. Then its copy is the best so far.
    fn attempt(&mut self, aim: &FaultKey, mut steps: Vec<Step>) -> Result<bool, Obstacle> {
        let mut download_bytes = Some(0);
        let (result, detail) = match self.carry_out(aim, &mut steps, &mut download_bytes) {
            Ok(best) => {
                self.best = best;
                (Trial::Cured, None)
            }
            Err(Setback::NoCure(result, detail)) => (result, Some(self.as_if_in_place(&detail))),
            Err(Setback::Stopped(obstacle)) => return Err(obstacle),
        };
        (self.of.telling.say)(&detail.as_ref().map_or("  That cures it.".to_owned(), |it| format!("  No cure: {it}")));
        let commands = typed(&self.of.environment.python, &steps);
        let download_bytes = download_bytes.filter(|_| result != Trial::InstallerFailed);
        self.attempts.push(Attempt { commands, download_bytes, result, detail: detail.map(Into::into) });
        match obstacles::lack_of_room(&self.of.workspace.path, obstacles::LEAST_FREE_BYTES) {
            Some(obstacle) if result != Trial::Cured => Err(obstacle),
            _ => Ok(result == Trial::Cured),
        }
    }

    fn as_if_in_place(&self, text: &str) -> String {
        text.replace(&os::to_text(self.of.workspace.copy()), &self.of.environment.python.prefix_path)
    }
}
