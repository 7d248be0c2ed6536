//! Whose JAX an environment has, and where its CUDA comes from.

use super::super::{builds, indexes};
use super::{Clash, ClashKind, Contents, Entry, Environment, name_of, need_of};
use crate::facts::Project;
use crate::facts::project::{Form, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::resolve::{self, Conflict, Need, Obstacle};
use crate::packaging::{Origin, older, version};

impl<'a> Environment<'a> {
    /// It imports JAX, or names it and not merely because its TensorFlow requires that, as 2.12 does.
    pub fn is_for_jax(&self) -> bool {
        let brings_it = |entry: &Entry| match entry.contents {
            Contents::Row(build) => !build.requirements_on(Known::Jax.name()).is_empty(),
            _ => false,
        };
        let is_named = |jax: &Entry| jax.is_direct && !self.get(Known::Tensorflow).is_some_and(brings_it);
        self.get(Known::Jax).is_some_and(|jax| jax.is_imported || is_named(jax))
    }

    /// The part of JAX that holds its GPU code, if it has any.
    pub fn code_of_jax(&self) -> Option<&Entry<'a>> {
        [Known::JaxCuda13Plugin, Known::JaxCuda12Plugin, Known::Jaxlib].into_iter().find_map(|part| self.get(part))
    }

    /// A lock lists a JAX that only came with another package as it does one that the project asked for, and a list
    /// may leave it to another package to bring the JAX that the project is written in.
    pub fn tell_whose_jax(&mut self, project: &Project) {
        let is_imported =
            project.imports.iter().any(|it| it.name == Known::Jax.name()) && self.get(Known::Torch).is_none();
        let has_other = builds::has_cuda_framework(self);
        for entry in self.entries.iter_mut().filter(|it| it.known() == Some(Known::Jax)) {
            if let Some(manifest) = &project.manifest {
                entry.is_direct &= manifest.wanted.iter().any(|it| name_of(it) == entry.name) || !has_other;
            }
            entry.is_imported = is_imported;
        }
    }

    pub(super) fn jax_without_its_index(&self) -> Option<Clash<'a>> {
        let line = self.needing_jax_index()?;
        // Only these are meant to name their own indexes.
        if !matches!(line.form, Form::Requirements | Form::CondaEnvironment | Form::Readme) {
            return None;
        }
        let Need { name, extras, specifiers, role, .. } = need_of(line);
        let demands = vec![resolve::Demand { specifiers, extras, role, by: None, root: 0 }];
        let conflict = Conflict { name, demands, obstacle: Obstacle::Versions };
        Some(Clash { conflict, lines: vec![line], kind: ClashKind::OwnIndexMissing })
    }

    /// The line that leads to a jaxlib that only JAX's index has, if its install does not name that index.
    pub fn needing_jax_index(&self) -> Option<&'a Wanted> {
        let own = |package| self.get(package).filter(|it| !it.is_from_conda());
        let is_withdrawn = |it: &&Entry| {
            it.version.as_ref().is_some_and(|version| version::release_of(version) < older::FIRST_JAXLIB_ON_PYPI)
        };
        let is_only_there = |it: &&Entry| {
            it.wanted.source == Source::Indexes
                && (is_withdrawn(it) || matches!(it.contents, Contents::Row(build) if build.origin == Origin::JaxIndex))
        };
        // Of a jax from before the table, it is not known which jaxlib its extra asks for.
        let brings_one = |it: &&Entry| {
            matches!(it.contents, Contents::Unknown(_))
                && is_withdrawn(it)
                && it.wanted.extras.iter().any(|extra| extra.starts_with("cuda"))
        };
        let entry = own(Known::Jaxlib).filter(is_only_there).or(own(Known::Jax).filter(brings_one))?;
        let lines = self.lines_of(entry.install);
        let is_named = entry.install.is_closed || indexes::doubt(entry.install, Known::Jaxlib.name(), &lines).is_some();
        if is_named { None } else { Some(entry.wanted) }
    }
}
