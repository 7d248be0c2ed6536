//! pip replaces a framework to please a later package, and at most warns of the part that was built on the old one.

use super::{Clash, ClashKind, Entry, Environment};
use crate::facts::project::{IndexStrategy, Install};
use crate::packaging::known::Known;
use crate::packaging::resolve::{self, Choice, Conflict, Demand, Obstacle, Pick, Precedence, Problem, Role};
use crate::packaging::version::{self, VersionSpecifier, VersionSpecifiers};

/// Whether the installer may come to another end than `picks` on keeping the torch that is there.
pub(super) fn depends_on_order(problem: Problem, picks: &[Pick], install: &Install) -> bool {
    let replaces =
        |picks: &[Pick]| picks.iter().any(|it| it.name == Known::Torch.name() && !matches!(it.choice, Choice::Present));
    let is_pips = install.strategy == IndexStrategy::BestMatch;
    let precedence = if is_pips { Precedence::BoundsFirst } else { Precedence::TorchWhenMet };
    problem.present.contains_key(Known::Torch.name())
        && resolve::resolve(Problem { precedence, ..problem }).is_ok_and(|other| replaces(&other) != replaces(picks))
}

impl<'a> Environment<'a> {
    pub(super) fn stranded(&self, install: &'a Install) -> Option<Clash<'a>> {
        let parts = [
            (Known::Torchvision, Known::Torch),
            (Known::JaxCuda12Plugin, Known::Jax),
            (Known::JaxCuda13Plugin, Known::Jax),
        ];
        parts.into_iter().find_map(|(part, framework)| self.stranded_part(install, part, framework))
    }

    /// The packages that may have had a hand in such a replacement.
    pub fn replacers(&self) -> impl Iterator<Item = &Entry<'a>> {
        let clash = self.clash.as_ref().filter(|it| matches!(it.kind, ClashKind::Replacement(_)));
        let framework = clash.and_then(|it| Known::named(&it.conflict.name));
        let needs_it = move |entry: &&Entry| framework.is_some_and(|it| entry.need_of(it, self.system).is_some());
        self.entries.iter().filter(|it| it.known().is_none()).filter(needs_it)
    }

    fn stranded_part(&self, install: &'a Install, part: Known, framework: Known) -> Option<Clash<'a>> {
        let is_new = |entry: &&Entry| std::ptr::eq(entry.install, install);
        let (new, old) = (self.get(framework).filter(is_new)?, self.get(part).filter(|it| !is_new(it))?);
        let (version, needed) = (new.version.clone()?, self.built_on(old, framework)?);
        if needed.contains(&version) {
            return None;
        }
        let demand = |specifiers, by: Option<&Entry>, root| Demand {
            specifiers,
            extras: Vec::new(),
            role: Role::Requirement,
            by: by.map(|it| (it.name.clone(), it.version.clone())),
            root,
        };
        let rules_it_out = |other: &Entry<'a>| {
            let own = other.need_of(framework, self.system).filter(|own| version::are_disjoint(own, &needed))?;
            Some((other.wanted, demand(own, Some(other), 1)))
        };
        let (line, later) = match self.entries.iter().filter(is_new).find_map(rules_it_out) {
            Some(found) => found,
            None => (new.wanted, demand(VersionSpecifier::equals_version(version).into(), None, 1)),
        };
        let demands = vec![demand(needed, Some(old), 0), later];
        let conflict = Conflict { name: new.name.clone(), demands, obstacle: Obstacle::Versions };
        Some(Clash { conflict, lines: vec![old.wanted, line], kind: ClashKind::Replacement(part) })
    }

    fn built_on(&self, part: &Entry, framework: Known) -> Option<VersionSpecifiers> {
        let version = part.version.as_ref()?;
        if framework == Known::Jax {
            // jaxlib passes over a plug-in of any other release (jaxlib/plugin_support.py), and a new jax may keep the old.
            if self.get(Known::Jaxlib)?.version.as_ref()? == version {
                return None;
            }
            return Some(VersionSpecifier::equals_version(version.clone()).into());
        }
        let build = part.build_on_pypi(self.system)?;
        Some(version::specifiers_of(&build.requirements_on(framework.name()).pop()?))
    }
}
