//! The releases that a project asks for and that have wheels only for other Pythons.

use std::collections::HashMap;

use super::super::indexes;
use super::{Contents, Entry, Environment, is_bounded, is_required, need_of};
use crate::collections::distinct_by;
use crate::cuda::PythonVersion;
use crate::facts::project::{Form, Install, Role, Serves, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Run};
use crate::packaging::version::{self, VersionSpecifiers};
use crate::packaging::{Platform, flaws, resolve};

pub struct NoWheel<'a> {
    /// The line that led to it.
    pub line: &'a Wanted,
    pub path: String,
    pub title: String,
    pub shortfall: Shortfall,
}

pub struct LeftBehind<'a> {
    /// The one that bounds it, if any does.
    pub line: &'a Wanted,
    asked: VersionSpecifiers,
    pub run: Run,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shortfall {
    Compiled,
    /// It has no source either.
    Refused,
    /// A later release or another index may have one, or the installer may fall back to an older source.
    NotKnown,
}

impl LeftBehind<'_> {
    fn title(&self) -> String {
        match resolve::pin_in(&self.asked) {
            Some(pin) => format!("{} {pin}", self.line.name),
            None => format!("{}{}", self.line.name, self.line.specifier),
        }
    }
}

impl<'a> Environment<'a> {
    /// A framework without a wheel is a doubt of its own, and is not among these.
    pub fn without_wheels(&self) -> Vec<NoWheel<'a>> {
        let of_entry = |entry: &Entry<'a>| NoWheel {
            line: entry.wanted,
            path: entry.path(),
            title: entry.title(),
            shortfall: Shortfall::Compiled,
        };
        let of_line = |it: LeftBehind<'a>| {
            let shortfall = match resolve::pin_in(&it.asked) {
                _ if published::is_hard_to_compile(&it.line.name) => Shortfall::Compiled,
                Some(_) if it.run.end.is_some() && !self.names_an_index() => Shortfall::Refused,
                _ => Shortfall::NotKnown,
            };
            NoWheel { line: it.line, path: it.line.place.to_string(), title: it.title(), shortfall }
        };
        let listed = self.entries.iter().filter(|it| self.is_compiled_for_want_of_a_wheel(it)).map(of_entry);
        listed.chain(self.left_behind_by(self.system.python).into_iter().map(of_line)).collect()
    }

    /// The wheels without GPU code that predate NumPy 2, each with its line.
    pub fn built_for_numpy_1(&self) -> Vec<(&'a Wanted, String)> {
        let is_listed = |it: &&Entry| {
            published::is_stated("built-on-numpy", &it.name)
                && !it.is_from_conda()
                && matches!(it.contents, Contents::Row(build) if flaws::needs_numpy_1(build))
        };
        let listed = self.entries.iter().filter(is_listed).map(|it| (it.wanted, it.title()));
        let others = self.left_behind_by(flaws::LAST_PYTHON_BEFORE_NUMPY_2).into_iter();
        let others = others.filter(|it| published::is_stated("built-on-numpy", &it.line.name));
        listed.chain(others.map(|it| (it.line, it.title()))).collect()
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

    /// The packages beyond the table of which an install would take a release from before this Python.
    pub fn left_behind_by(&self, python: PythonVersion) -> Vec<LeftBehind<'a>> {
        if self.system.platform != Platform::LinuxX86_64 {
            return Vec::new();
        }
        let mut mentions: HashMap<&str, Vec<(&Wanted, &Install)>> = HashMap::new();
        let candidates =
            Vec::from_iter(self.asked.iter().filter(|(line, _)| published::has_left_behind(python, &line.name)));
        for &&(line, install) in &candidates {
            mentions.entry(&line.name).or_default().push((line, install));
        }
        let firsts = distinct_by(candidates.into_iter().filter(|(line, _)| is_required(line)), |(line, _)| &line.name);
        firsts.into_iter().filter_map(|(line, _)| left_behind(python, &mentions[&*line.name])).collect()
    }
}

/// `mentions` are all of one package.
fn left_behind<'a>(python: PythonVersion, mentions: &[(&'a Wanted, &Install)]) -> Option<LeftBehind<'a>> {
    let is_from_pypi = |(line, install): &(&Wanted, &Install)| {
        // The user's installer has found what it answers with. A lock file may hold a release without a wheel.
        let is_found = line.role == Role::Locked && line.form != Form::Lock;
        matches!(line.source, Source::Indexes | Source::Index(Serves::Pypi))
            && !is_found
            && indexes::doubt(install, &line.name, &[line]).is_none()
    };
    if !mentions.iter().all(is_from_pypi) {
        return None;
    }
    let of_install = |own: &[(&'a Wanted, &Install)]| {
        let is_overridden = own.iter().any(|(line, _)| line.role == Role::Override);
        let lines = || own.iter().map(|(line, _)| *line).filter(|it| !is_overridden || it.role == Role::Override);
        let asked: VersionSpecifiers = lines().flat_map(|line| need_of(line).specifiers).collect();
        // The table has only final releases. Several in a lock, or a conflict, admit none.
        if resolve::pin_in(&asked).is_some_and(|pin| pin.any_prerelease() || pin.is_local())
            || !version::admits_any(&asked)
        {
            return None;
        }
        let line = lines().min_by_key(|line| !is_bounded(line))?;
        Some(LeftBehind { run: published::left_behind_by(python, &line.name, &asked)?, line, asked })
    };
    let installs = mentions.chunk_by(|one, other| std::ptr::eq(one.1, other.1));
    installs.filter(|own| own.iter().any(|(line, _)| is_required(line))).find_map(of_install)
}
