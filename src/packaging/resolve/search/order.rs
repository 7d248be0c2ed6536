//! Which package is decided next. That settles which one is held back where two cannot both be the newest.

use super::{Search, is_followed};
use crate::packaging::known::Known;
use crate::packaging::resolve::{Role, Strategy, pin_in};
use crate::packaging::{published, version};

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
        let first_kept =
            open().filter(|(name, _)| self.holds_torch(name)).filter_map(|(name, _)| self.line_of(name)).min();
        let is_later = |name: &str| first_kept.is_some_and(|kept| self.line_of(name).is_none_or(|own| own > kept));
        let order = |(name, rank): &&(String, Rank)| (is_loose(name), is_later(name), self.rank(name, *rank));
        open().min_by_key(order).map(|(name, _)| name.clone())
    }

    /// The place of the first line of the input that requires it.
    fn line_of(&self, name: &str) -> Option<usize> {
        self.on(name).iter().find(|it| it.by.is_none() && it.role == Role::Requirement).map(|it| it.root)
    }

    /// Installers decide the lines in their order. Once they have kept an installed torchvision, which pins torch, they
    /// take older releases of the rest. uv does the same for torch itself, which pip replaces again.
    fn holds_torch(&self, name: &str) -> bool {
        let holds = |it: Known| match it {
            Known::Torch => self.problem.strategy != Strategy::BestMatch,
            _ => it.is_torch_companion() && self.problem.companions_pin_torch,
        };
        self.problem.present.contains_key(name) && Known::named(name).is_some_and(holds)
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
