//! Trying each cure on a fresh copy, and keeping those that help.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::holdings::Holdings;
use super::installer::{Failure, Installer};
use super::record::{Attempt, Change, Obstacle, Trial};
use super::tree::{self, Listing};
use super::{Judge, Original, Telling, Workspace, obstacles};
use crate::checks::install::{Commands, Install, Step};
use crate::checks::repair::{self, Cure, FaultKey, Look, Search, Shortfall};
use crate::collections::distinct;
use crate::facts::{Facts, Python, Setting};
use crate::packaging::Origin;
use crate::probe::cancel;
use crate::question::Question;
use crate::text::{english, os};

/// No further release of one package is tried after either of these.
const MOST_RELEASES: usize = 16;
const LONGEST_SEARCH: Duration = Duration::from_secs(10 * 60);
/// How often an attempt may go on to mend what it has itself uncovered or upset.
const MOST_FOLLOW_UPS: usize = 4;
/// A wheel unpacks to about twice its size, and lies beside that for a while.
const ROOM_PER_BYTE: u64 = 3;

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
        while self.has_time() {
            let cures = repair::cures(&Look::new(&self.best.facts, self.of.question));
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

    fn search(&mut self, aim: &FaultKey, search: &Search) -> Result<(), Obstacle> {
        let (name, end) = (&search.package, Instant::now() + LONGEST_SEARCH);
        self.fresh_copy().map_err(cannot_copy)?;
        (self.of.telling.waiting)(&format!("the list of {name}'s releases"));
        let wheels = match self.installer.wheels(&distinct([name.as_str(), search.near.0.as_str()]), Origin::PyPi) {
            Err(Failure::Stopped(obstacle)) => return Err(obstacle),
            wheels => wheels.unwrap_or_default(),
        };
        let releases = wheels.candidates(search, &self.of.environment.python);
        let mut wanted = Vec::from_iter(releases.iter().take(MOST_RELEASES).map(|it| format!("{name}=={it}")));
        if wanted.is_empty() {
            // The installer may know of releases that we cannot list, and takes the newest that fits the pins.
            wanted = ["<", ">"].map(|sign| format!("{name}{sign}{}", search.installed)).to_vec();
        }
        for requirement in wanted {
            let install = Install::of([vec![requirement], search.held.clone()].concat());
            if !self.has_time() || Instant::now() > end {
                self.is_cut_short = true;
                return Ok(());
            }
            if self.attempt(aim, vec![Step::Install(install)])? {
                return Ok(());
            }
        }
        self.is_cut_short |= releases.len() > MOST_RELEASES;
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

    /// `steps` grows by whatever follows from them.
    fn carry_out(&self, aim: &FaultKey, steps: &mut Vec<Step>, bytes: &mut Option<u64>) -> Result<Best, Setback> {
        let (copy, before) = (self.of.workspace.copy(), Look::new(&self.best.facts, self.of.question));
        self.fresh_copy()?;
        if !self.take_all(steps, bytes)? {
            return Err(Setback::NoCure(Trial::FaultRemains, "it would change nothing".to_owned()));
        }
        let mut follow_ups = 0;
        loop {
            let holdings = Holdings::of(self.of.environment, &copy)?;
            let (setback, choices) = match self.upset(&holdings) {
                Some((setback, next)) => (setback, vec![next]),
                None => {
                    let facts = self.judged(steps)?;
                    match self.shortfall(&before, &facts, aim) {
                        Some(shortfall) => shortfall,
                        None => return self.kept(facts, steps),
                    }
                }
            };
            follow_ups += 1;
            if follow_ups > MOST_FOLLOW_UPS || !self.follow_up(choices, steps, bytes)? {
                return Err(setback);
            }
        }
    }

    /// Takes the first of `choices` that changes anything, and adds it to `steps`.
    fn follow_up(
        &self,
        choices: Vec<Vec<Step>>,
        steps: &mut Vec<Step>,
        bytes: &mut Option<u64>,
    ) -> Result<bool, Setback> {
        for choice in choices {
            if choice.iter().all(|step| steps.contains(step)) {
                continue;
            }
            let taken = self.take_all(&choice, bytes);
            if !matches!(taken, Ok(false)) {
                steps.extend(choice);
                return taken;
            }
        }
        Ok(false)
    }

    fn take_all(&self, steps: &[Step], bytes: &mut Option<u64>) -> Result<bool, Setback> {
        steps.iter().try_fold(false, |has_changed, step| Ok(self.take(step, bytes)? || has_changed))
    }

    /// Whether it may have changed anything.
    fn take(&self, step: &Step, bytes: &mut Option<u64>) -> Result<bool, Setback> {
        let Telling { waiting, say } = self.of.telling;
        for line in typed(&self.of.environment.python, std::slice::from_ref(step)) {
            say(&format!("In a copy: {line}"));
        }
        waiting("the installer to say what it would download");
        if let Some((count, size)) = self.installer.preview(step)? {
            let amount = size.map_or("of a size that the index does not give".to_owned(), |size| {
                format!("at most {} to download", english::fine_size(size))
            });
            if count == 0 {
                say("  All of that is there already.");
                return Ok(false);
            }
            say(&format!("  {}, {amount}.", english::count(count, "package")));
            *bytes = bytes.zip(size).map(|(so_far, size)| so_far.saturating_add(size));
            let room = size.unwrap_or(0).saturating_mul(ROOM_PER_BYTE);
            if let Some(obstacle) = obstacles::lack_of_room(&self.of.workspace.path, room) {
                return Err(Setback::Stopped(obstacle));
            }
        }
        waiting("the installer");
        self.installer.take(step)?;
        Ok(true)
    }

    /// What the installer has done to packages that it was not given, and the steps that may set that right.
    fn upset(&self, now: &Holdings) -> Option<(Setback, Vec<Step>)> {
        let earlier = &self.best.holdings;
        let pinned = |name: &str| Some(format!("{name}=={}", now.version(name)?.split('+').next()?));
        let robbed = now.robbed_since(earlier, &self.of.workspace.copy());
        if let Some((name, file)) = robbed.first() {
            // Installing it again would only rob the other in turn, unless that is gone.
            let again = Install::again(robbed.iter().filter_map(|(name, _)| pinned(name)));
            return Some((
                Setback::NoCure(Trial::Harmful, format!("{name} would lose its {file}")),
                vec![Step::Install(again)],
            ));
        }
        let broken = now.broken_since(earlier);
        let first = broken.first()?;
        let found = now.version(&first.need.name).unwrap_or("absent");
        let detail = format!("{} requires {}, which would be {found}", first.requirer, first.need.text());
        let mut wanted = Vec::new();
        for broken in &broken {
            if now.has_kept(broken.requirer, earlier) {
                // It must move, or the installer would take back the change.
                wanted.extend(pinned(&broken.need.name));
                wanted.push(broken.requirer.to_owned());
            } else {
                wanted.extend(pinned(broken.requirer));
            }
        }
        let frameworks = self.best.facts.targets.iter().flatten().flat_map(repair::pins_of_frameworks);
        wanted.extend(frameworks.filter_map(|pin| pinned(pin.split("==").next()?)));
        Some((Setback::NoCure(Trial::Harmful, detail), vec![Step::Install(Install::of(distinct(wanted)))]))
    }

    /// The copy's facts, under the environment's own path.
    fn judged(&self, steps: &[Step]) -> Result<Facts, Setback> {
        (self.of.telling.waiting)("the copy to be imported and judged");
        let (copy, variables) =
            (self.of.workspace.copy(), self.installer.variables_after(&[&self.best.steps, steps].concat()));
        let judge = || {
            let quoted = |text: &str| serde_json::to_string(text).map(|it| it.trim_matches('"').to_owned());
            let (old, new) = (quoted(&os::to_text(&copy))?, quoted(&self.of.environment.python.prefix_path)?);
            let facts = serde_json::to_string(&(self.of.judge)(&copy, &variables)?)?;
            Ok::<Facts, anyhow::Error>(serde_json::from_str(&facts.replace(&old, &new))?)
        };
        judge().map_err(|error| Setback::NoCure(Trial::CouldNotTell, format!("{error:#}")))
    }

    /// With the plans that may cure a fault that the cure of `aim` has brought to light.
    fn shortfall(&self, before: &Look, facts: &Facts, aim: &FaultKey) -> Option<(Setback, Vec<Vec<Step>>)> {
        let after = Look::new(facts, self.of.question);
        let (result, detail, uncovered) = match repair::shortfall(before, &after, aim)? {
            Shortfall::FaultRemains(detail) => (Trial::FaultRemains, detail, None),
            Shortfall::FailsLater(detail) => (Trial::FaultRemains, detail, Some(aim.clone())),
            Shortfall::Harm(detail) => (Trial::Harmful, detail, None),
            Shortfall::Unseen(detail) => (Trial::CouldNotTell, detail, None),
            Shortfall::NewFault(key, detail) => (Trial::Harmful, detail, Some(key)),
        };
        let plans = repair::cures(&after).into_iter().filter_map(|(key, cure)| match cure {
            Cure::Steps(steps) if Some(&key) == uncovered.as_ref() => Some(steps),
            _ => None,
        });
        Some((Setback::NoCure(result, detail), plans.collect()))
    }

    fn kept(&self, facts: Facts, steps: &[Step]) -> Result<Best, Setback> {
        let (environment, copy, ready) = (self.of.environment, self.of.workspace.copy(), self.of.workspace.ready());
        let is_by_conda = steps.iter().any(|step| matches!(step, Step::CondaInstall { .. } | Step::CondaReinstall(_)));
        tree::relocate(&copy, &self.best.holdings.files, &environment.prefix, is_by_conda)?;
        tree::remove(&ready)?;
        fs::rename(copy, &ready)?;
        let holdings = Holdings::of(environment, &ready)?;
        Ok(Best { top: ready, facts, holdings, steps: [&self.best.steps, steps].concat() })
    }
}
