//! The releases that a project asks for and that have wheels only for other Pythons.

use super::super::indexes;
use super::super::unavailable::fetched;
use super::{Contents, Entry, Environment, need_of};
use crate::collections::distinct_by;
use crate::cuda::PythonVersion;
use crate::facts::project::{Install, Role, Serves, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Run};
use crate::packaging::{Platform, resolve};

pub struct NoWheel<'a> {
    /// The line that led to it.
    pub line: &'a Wanted,
    pub path: String,
    pub title: String,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Compiled,
    /// It has no source either.
    Refused,
    /// A later release or another index may have one, or the installer may fall back to an older source.
    NotKnown,
}

impl<'a> Environment<'a> {
    /// A framework without a wheel is a doubt of its own, and is not among these.
    pub fn without_wheels(&self) -> Vec<NoWheel<'a>> {
        let of_entry = |entry: &Entry<'a>| NoWheel {
            line: entry.wanted,
            path: entry.path(),
            title: entry.title(),
            outcome: Outcome::Compiled,
        };
        let of_line = |(line, run): (&'a Wanted, Run)| {
            let asked = need_of(line).specifiers;
            let pin = resolve::pin_in(&asked);
            let outcome = match pin {
                _ if published::is_hard_to_compile(&line.name) => Outcome::Compiled,
                Some(_) if run.end.is_some() && !self.names_an_index() => Outcome::Refused,
                _ => Outcome::NotKnown,
            };
            let title = match pin {
                Some(pin) => format!("{} {pin}", line.name),
                None => format!("{}{}", line.name, line.specifier),
            };
            NoWheel { line, path: line.place.to_string(), title, outcome }
        };
        let listed = self.entries.iter().filter(|it| self.is_compiled_for_want_of_a_wheel(it)).map(of_entry);
        listed.chain(self.left_behind_by(self.system.python).into_iter().map(of_line)).collect()
    }

    /// One that is taken for a mirror of PyPI may still hold wheels that its owner has built.
    fn names_an_index(&self) -> bool {
        let mut indexes = self.asked.iter().flat_map(|(_, install)| &install.indexes);
        indexes.any(|it| it.place.is_some() && it.serves == Serves::Pypi)
    }

    fn is_compiled_for_want_of_a_wheel(&self, entry: &Entry) -> bool {
        let is_as_published = !entry.is_direct || matches!(entry.wanted.source, Source::Indexes | Source::Index(_));
        matches!(entry.contents, Contents::Unknown(_))
            && published::is_hard_to_compile(&entry.name)
            && is_as_published
            && !entry.is_from_conda()
            && entry.build_on_pypi(self.system).is_some_and(|it| !it.is_source_only)
    }

    /// How many parts of frameworks have wheels, though not for this system.
    pub fn frameworks_without_wheels(&self) -> usize {
        let has_others = |entry: &Entry| {
            published::builds(&entry.name, self.system.platform)
                .any(|it| !it.is_source_only && entry.version.as_ref().is_none_or(|version| it.version == *version))
        };
        let parts = self.entries.iter().filter(|it| it.known().is_some_and(Known::is_of_framework));
        parts.filter(|it| matches!(it.contents, Contents::Unknown(_)) && has_others(it)).count()
    }

    /// The lines for packages beyond the table that lead to a release from before this Python.
    pub fn left_behind_by(&self, python: PythonVersion) -> Vec<(&'a Wanted, Run)> {
        if self.system.platform != Platform::LinuxX86_64 {
            return Vec::new();
        }
        let behind = |(line, install): (&'a Wanted, &Install)| {
            let asked = need_of(line).specifiers;
            let run = published::left_behind_by(python, &line.name, &asked)?;
            // The table has only PyPI's final releases, and an installer has found what is locked.
            let is_beyond_table = line.role == Role::Locked
                || resolve::pin_in(&asked).is_some_and(|pin| pin.any_prerelease() || pin.is_local())
                || indexes::doubt(install, &line.name, &[line]).is_some();
            if is_beyond_table { None } else { Some((line, run)) }
        };
        distinct_by(fetched(self, |_| true).filter_map(behind), |(line, _)| &line.name)
    }
}
