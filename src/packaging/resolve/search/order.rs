//! Which package is decided next. That settles which one is held back where two cannot both be the newest.

use super::{Search, is_followed};
use crate::packaging::known::Known;
use crate::packaging::published;
use crate::packaging::resolve::{Precedence, Role, Strategy, pin_in};
use crate::packaging::version::{self, Operator};

/// A package is decided before those that it pins. uv comes to the same order after a few conflicts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Leader,
    /// A plan moves torch as little as it can, and takes the add-ons that go with that one.
    PlannedTorch,
    AddOn,
    /// It has hundreds of releases, and suits any framework that is new enough.
    Library,
    Leaf,
    Companion,
    Framework,
    PinnedByFrameworks,
}

/// When the installer comes to a package. The number is the place of its line in the input.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Series(usize),
    Bounded(usize),
    Line(usize),
    AfterLines,
    Last,
}

impl Rank {
    pub fn of(name: &str, is_for_plan: bool) -> Self {
        match Known::named(name) {
            Some(Known::Vllm | Known::Sglang | Known::Jax) => Self::Leader,
            Some(Known::Torch) if is_for_plan => Self::PlannedTorch,
            Some(Known::Torchvision | Known::Torchaudio) => Self::Companion,
            Some(Known::Torch | Known::Jaxlib) => Self::Framework,
            _ if is_pinned_by_frameworks(name) => Self::PinnedByFrameworks,
            None if is_leaf(name) => Self::Leaf,
            None if ["neutral", "harmless"].iter().any(|key| published::is_stated(key, name)) => Self::Library,
            _ => Self::AddOn,
        }
    }
}

pub fn is_pinned_by_frameworks(name: &str) -> bool {
    Known::named(name).is_some_and(|it| it == Known::Numpy || it.is_cudnn()) || ["triton", "ml-dtypes"].contains(&name)
}

/// It requires nothing that is chosen here, so choosing it before those that bound it only leads to dead ends.
fn is_leaf(name: &str) -> bool {
    let newest = published::package(name).and_then(|package| package.builds.last());
    newest.is_some_and(|build| !build.requirement_lines().any(|line| is_followed(&version::name_in(line))))
}

impl Search<'_> {
    pub(super) fn next_to_decide(&self) -> Option<String> {
        let is_open =
            |(name, _): &&(String, Rank)| self.is_required(name) && !self.decided.iter().any(|it| it.name == *name);
        // jaxlib waits for jax, whose extra may add a label to its pin.
        let is_loose = |name: &str| {
            name == Known::Jaxlib.name()
                || !self.on(name).iter().any(|it| it.by.is_none() && pin_in(&it.specifiers).is_some())
        };
        let open = || self.queue.iter().filter(is_open);
        let first_kept = open().filter_map(|(name, _)| self.turn_to_keep_torch(name)).min();
        let is_later = |name: &str| first_kept.is_some_and(|kept| self.turn_of(name) > kept);
        let order = |(name, rank): &&(String, Rank)| (is_loose(name), is_later(name), self.rank(name, *rank));
        open().min_by_key(order).map(|(name, _)| name.clone())
    }

    fn turn_of(&self, name: &str) -> Turn {
        let Some(line) = self.on(name).iter().find(|it| it.by.is_none() && it.role == Role::Requirement) else {
            let is_met_early = name == Known::Torch.name() && self.problem.precedence == Precedence::TorchWhenMet;
            return if is_met_early { Turn::AfterLines } else { Turn::Last };
        };
        let has_series = line.specifiers.iter().any(|it| *it.operator() == Operator::EqualStar);
        match self.problem.precedence {
            Precedence::Lines | Precedence::BoundsFirst if has_series => Turn::Series(line.root),
            Precedence::BoundsFirst if version::has_upper_bound(&line.specifiers) => Turn::Bounded(line.root),
            _ => Turn::Line(line.root),
        }
    }

    /// Once an installer has kept an installed torchvision, which pins torch, it takes older releases of the rest.
    fn turn_to_keep_torch(&self, name: &str) -> Option<Turn> {
        if !self.problem.present.contains_key(name) {
            return None;
        }
        let keeps = match Known::named(name)? {
            Known::Torch => self.problem.precedence == Precedence::TorchWhenMet,
            known => known.is_torch_companion() && !self.problem.from_conda.contains(&name),
        };
        if keeps { Some(self.turn_of(name)) } else { None }
    }

    /// pip takes the newest of the rest, and replaces an installed jax to please them. uv keeps one that is named.
    fn rank(&self, name: &str, usual: Rank) -> Rank {
        let is_kept = || self.problem.strategy != Strategy::BestMatch && self.on(name).iter().any(|it| it.by.is_none());
        if name == Known::Jax.name() && self.problem.present.contains_key(name) && !is_kept() {
            return Rank::Companion;
        }
        usual
    }
}
