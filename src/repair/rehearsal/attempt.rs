//! One attempt: its steps, and whatever follows from them, until the copy is sound or nothing more can be done.

use std::fs;

use super::{Best, Run, Setback, typed};
use crate::checks::install::{Install, Step};
use crate::checks::repair::{self, Cure, FaultKey, Look, Shortfall};
use crate::collections::distinct;
use crate::facts::Facts;
use crate::packaging::version::name_in;
use crate::repair::holdings::Holdings;
use crate::repair::index::Tries;
use crate::repair::record::Trial;
use crate::repair::{Telling, obstacles, tree};
use crate::text::{english, os};

/// How often an attempt may go on to mend what it has itself uncovered or upset.
const MOST_FOLLOW_UPS: usize = 8;
/// A wheel unpacks to about twice its size, and lies beside that for a while.
const ROOM_PER_BYTE: u64 = 3;

/// What the steps ask for of one package.
fn asked_of<'a>(steps: &'a [Step], package: &str) -> impl Iterator<Item = &'a String> {
    let requirements = steps.iter().flat_map(|step| match step {
        Step::Install(install) => install.requirements.as_slice(),
        _ => &[],
    });
    requirements.filter(move |it| name_in(it) == package)
}

impl Run<'_> {
    /// `steps` grows by whatever follows from them.
    pub(super) fn carry_out(
        &self,
        aim: &FaultKey,
        steps: &mut Vec<Step>,
        bytes: &mut Option<u64>,
    ) -> Result<Best, Setback> {
        let (copy, before) = (self.of.workspace.copy(), Look::new(&self.best.facts, self.of.question));
        self.fresh_copy()?;
        if !self.take_all(steps, bytes)? {
            return Err(Setback::NoCure(Trial::FaultRemains, "it would change nothing".to_owned()));
        }
        let (first_steps, mut follow_ups) = (steps.len(), 0);
        loop {
            let holdings = Holdings::of(self.of.environment, &copy)?;
            let (setback, choices) = match self.upset(&holdings, steps) {
                Some((setback, next)) => (setback, vec![Cure::Steps(next)]),
                None => {
                    let facts = self.judged(steps)?;
                    if let Some(leap) = repair::unasked_leap(&self.best.facts, &facts, |name| {
                        asked_of(&steps[..first_steps], name).next().is_some()
                    }) {
                        return Err(Setback::NoCure(Trial::Harmful, leap));
                    }
                    match self.shortfall(&before, &facts, aim) {
                        Some(shortfall) => shortfall,
                        None => return self.kept(facts, steps),
                    }
                }
            };
            if let Setback::NoCure(_, detail) = &setback
                && !choices.is_empty()
            {
                (self.of.telling.say)(&format!("  Now {}", self.as_if_in_place(detail)));
            }
            follow_ups += 1;
            if follow_ups > MOST_FOLLOW_UPS || !self.follow_up(choices, steps, bytes)? {
                return Err(setback);
            }
        }
    }

    /// Takes the first of `cures` that changes anything, and adds it to `steps`. Of a search, only the likeliest release
    /// is taken, and none of a package that the attempt has pinned or held back.
    fn follow_up(&self, cures: Vec<Cure>, steps: &mut Vec<Step>, bytes: &mut Option<u64>) -> Result<bool, Setback> {
        for cure in cures {
            let choice = match cure {
                Cure::Steps(choice) => choice,
                Cure::Search(search) if asked_of(steps, &search.package).any(|it| it.contains(['=', '<'])) => continue,
                Cure::Search(search) => {
                    self.candidates(&search, Tries::One).map_err(Setback::Stopped)?.into_iter().take(1).collect()
                }
            };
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
    fn upset(&self, now: &Holdings, steps: &[Step]) -> Option<(Setback, Vec<Step>)> {
        let earlier = &self.best.holdings;
        let pinned = |name: &str| Some(format!("{name}=={}", now.version(name)?.split('+').next()?));
        let copy = self.of.workspace.copy();
        let robbed = now.robbed_since(earlier, &copy);
        if let Some((name, path)) = robbed.first() {
            let file = path.rsplit_once("site-packages/").map_or(path.as_str(), |(_, file)| file);
            let setback = Setback::NoCure(Trial::Harmful, format!("{name} would lose its {file}"));
            let again = |wheels: &[(&str, String)]| {
                Step::Install(Install::again(wheels.iter().filter_map(|(name, _)| pinned(name))))
            };
            // NVIDIA's wheels for one CUDA have the paths of those for another, and stay when the torch that brought them goes.
            let is_left_over =
                |name: &str| name.starts_with("nvidia-") && earlier.is_wanted(name) && !now.is_wanted(name);
            let robbers = now.robbers_since(earlier, &copy, &robbed.iter().map(|(_, path)| path.as_str()).collect());
            if !robbers.is_empty() && robbed.iter().all(|(name, _)| is_left_over(name)) {
                let removal = Step::Uninstall(robbed.iter().map(|(name, _)| (*name).to_owned()).collect());
                return Some((setback, vec![removal, again(&robbers)]));
            }
            // Installing it again would only rob the other in turn, unless that is gone.
            return Some((setback, vec![again(&robbed)]));
        }
        let broken = now.broken_since(earlier);
        let first = broken.first()?;
        let found = now.version(&first.need.name).unwrap_or("absent");
        let detail = format!("{} requires {}, which would be {found}", first.requirer, first.need.text());
        let mut wanted = Vec::new();
        for broken in &broken {
            if now.has_kept(broken.requirer, earlier) || asked_of(steps, broken.requirer).next().is_none() {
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

    /// With what may cure a fault that the cure of `aim` has brought to light.
    fn shortfall(&self, before: &Look, facts: &Facts, aim: &FaultKey) -> Option<(Setback, Vec<Cure>)> {
        let after = Look::new(facts, self.of.question);
        let (result, detail, uncovered) = match repair::shortfall(before, &after, aim)? {
            Shortfall::FaultRemains(detail) => (Trial::FaultRemains, detail, None),
            Shortfall::FailsLater(detail) => (Trial::FaultRemains, detail, Some(aim.clone())),
            Shortfall::Uncovered(key, detail) => (Trial::FaultRemains, detail, Some(key)),
            Shortfall::Harm(detail) => (Trial::Harmful, detail, None),
            Shortfall::Unseen(detail) => (Trial::CouldNotTell, detail, None),
            Shortfall::NewFault(key, detail) => (Trial::Harmful, detail, Some(key)),
        };
        // The aim has searches of its own, which try more than one release.
        let follows = |(key, cure): &(FaultKey, Cure)| {
            Some(key) == uncovered.as_ref() && (key != aim || matches!(cure, Cure::Steps(_)))
        };
        let cures = repair::cures(&after).into_iter().filter(follows).map(|(_, cure)| cure);
        Some((Setback::NoCure(result, detail), cures.collect()))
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
