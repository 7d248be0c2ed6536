//! What an environment's packages need of the GPU or of each other, and no installer sees to.

use super::super::indexes;
use super::{Entry, Environment, is_required, need_of};
use crate::collections::distinct_by;
use crate::cuda::Capability;
use crate::facts::project::{Install, Manager, Serves, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::Build;
use crate::packaging::unstated::{self, Unstated};
use crate::packaging::{add_ons, flaws};

impl<'a> Environment<'a> {
    /// The add-ons whose kernels need a certain compute capability, with that.
    pub fn floors(&self) -> impl Iterator<Item = (&'a Wanted, Capability)> {
        let lines = self.asked.iter().map(|(wanted, _)| *wanted).filter(|wanted| is_required(wanted));
        let floors =
            lines.filter_map(|it| Some((it, flaws::oldest_gpu(Known::named(&it.name)?, &it.specifier.parse().ok()?)?)));
        distinct_by(floors, |(it, _)| &it.name).into_iter()
    }

    /// The packages that the project names and takes from PyPI or their makers, each with its release there.
    pub fn add_ons(&self) -> impl Iterator<Item = (&Entry<'a>, &'static Build)> {
        let is_published = |it: &&Entry| match it.wanted.source {
            Source::Repository | Source::Folder | Source::Conda { .. } => false,
            // Its makers' own wheels have this in their label. Anyone else may have compiled for other GPUs.
            Source::Wheel { from: Serves::Unknown, .. } => it.is_direct && it.wanted.specifier.contains("cxx11abi"),
            _ => it.is_direct,
        };
        self.entries.iter().filter(is_published).filter_map(|it| Some((it, it.build_on_pypi(self.system)?)))
    }

    /// The packages that pip would compile, and whose build imports torch.
    pub fn compiled_on_torch(&self) -> impl Iterator<Item = (&'a Wanted, &'a Install)> {
        let is_compiled = |(line, install): &(&Wanted, &Install)| {
            let is_from_git = line.source == Source::Repository;
            // A version with a label is a wheel from elsewhere.
            let is_from_pypi = || {
                line.source == Source::Indexes
                    && !line.specifier.contains('+')
                    && indexes::doubt(install, &line.name, &[line]).is_none()
            };
            install.tool == Manager::Pip
                && is_required(line)
                && add_ons::is_built_on_torch(&line.name, &need_of(line).specifiers, is_from_git)
                && (is_from_git || is_from_pypi())
        };
        distinct_by(self.asked.iter().copied().filter(is_compiled), |(line, _)| &line.name).into_iter()
    }

    /// Each package that needs another release of a second one, though it does not say so, with that one and the need.
    pub fn at_odds(&self) -> Vec<(&Entry<'a>, &Entry<'a>, Unstated)> {
        let unmet = |(entry, need): (_, Unstated)| {
            let other = self.named(need.on)?;
            if need.range.admits(other.version.as_ref()?) { None } else { Some((entry, other, need)) }
        };
        let needs =
            self.entries.iter().flat_map(|entry| self.unstated_needs(entry).into_iter().map(move |it| (entry, it)));
        needs.filter_map(unmet).collect()
    }

    pub fn is_at_odds_with_cudnn(&self) -> bool {
        self.at_odds().iter().any(|(_, other, _)| other.known().is_some_and(Known::is_cudnn))
    }

    pub fn unstated_needs(&self, entry: &Entry) -> Vec<Unstated> {
        let is_from_pypi = !entry.is_from_conda() && (!entry.is_direct || entry.wanted.source == Source::Indexes);
        // A JAX without CUDA either has that for its fault, or only came with another package.
        let is_jax_for_cpu = entry.known() == Some(Known::Jax) && self.code_of_jax().and_then(Entry::cuda).is_none();
        if !is_from_pypi || is_jax_for_cpu {
            return Vec::new();
        }
        let Some(build) = entry.build_on_pypi(self.system) else { return Vec::new() };
        unstated::needs(build, &Vec::from_iter(self.extras_of(&entry.name).filter_map(|it| it.parse().ok())))
    }
}
