//! Releases that the installers of their day took, and that today's pip or setuptools refuses.

use super::entry::{Contents, Entry};
use super::environment::{Environment, need_of};
use super::indexes;
use super::unavailable::{Unavailable, fetched, has_new_pip, place_of};
use crate::collections::{distinct, distinct_by};
use crate::facts::project::{Install, Manager, Wanted};
use crate::facts::{Name, Project};
use crate::packaging::source_builds::Flaw;
use crate::packaging::version::{self, Version};
use crate::packaging::{Platform, flaws, resolve};

pub struct Outgrown<'a> {
    pub line: &'a Wanted,
    summary: String,
    /// As a clause.
    cure: String,
    /// The project's recipe leads to such a pip. Otherwise the user's own may be old enough.
    pub is_sure: bool,
}

impl<'a> Outgrown<'a> {
    pub fn as_doubt(&self) -> String {
        format!("{}; {}", self.summary, self.cure)
    }

    pub fn as_error(&self) -> Unavailable<'a> {
        let advice = format!("To get past that, {}.", self.cure);
        Unavailable { place: place_of(self.line), summary: self.summary.clone(), advice }
    }
}

pub fn all<'a>(environment: &Environment<'a>, project: &Project) -> Vec<Outgrown<'a>> {
    invalid_metadata(environment, project).into_iter().chain(old_scripts(environment, project)).collect()
}

/// An isolated build gets the newest setuptools. An old pip may build in place unasked.
fn old_scripts<'a>(environment: &Environment<'a>, project: &Project) -> Option<Outgrown<'a>> {
    let system = environment.system;
    // An image has a pip of its own, and the table does not tell which releases have a wheel for Windows.
    if project.base.is_some() || system.platform == Platform::WindowsX86_64 {
        return None;
    }
    let flaw = |line: &Wanted| Flaw::of(&line.name, &need_of(line).specifiers, system.python);
    let is_got_otherwise = |name: &Name| {
        let mut mentions = environment.asked.iter().filter(|(line, _)| line.name == *name);
        project.readme.installs.contains(name)
            || mentions
                .any(|(line, install)| install.builds_in_place || indexes::doubt(install, name, &[line]).is_some())
    };
    // Another tool's settings for builds are not read.
    let lines = fetched(environment, |line| flaw(line).is_some())
        .filter(|(line, install)| install.tool == Manager::Pip && !is_got_otherwise(&line.name));
    let lines = distinct_by(lines.map(|(line, _)| line), |line| &line.name);
    let flaws = Vec::from_iter(lines.iter().filter_map(|line| flaw(line)));
    // Python 3.9 may have a pip from before 25.3, which builds in place where it finds setuptools and wheel.
    let is_isolated = system.python.minor >= 10 || flaws.contains(&Flaw::InvalidRequirement);
    let names = Vec::from_iter(lines.iter().map(|line| line.name.to_string()));
    let pip = if project.readme.uses_uv { "uv pip" } else { "pip" };
    let tools = distinct(flaws.iter().flat_map(|it| it.tools()).copied()).join(" ");
    Some(Outgrown {
        line: lines.first()?,
        summary: format!("today's installers cannot build {} from source", super::some_of(&names)),
        cure: format!("first run `{pip} install {tools}`, and add `--no-build-isolation`"),
        is_sure: is_isolated
            && has_new_pip(environment, project)
            && lines.iter().any(|line| !project.readme.names.contains(&line.name)),
    })
}

/// https://pip.pypa.io/en/stable/news/#v24-1
fn invalid_metadata<'a>(environment: &Environment<'a>, project: &Project) -> Option<Outgrown<'a>> {
    // No pip that refuses them runs on an older Python.
    if environment.system.python.minor < 8 {
        return None;
    }
    let first_strict = Version::new([24, 1]);
    let may_be_strict = |install: &Install| {
        // pip cannot change itself for the install that it is running.
        let mut earlier = environment.asked.iter().take_while(|(_, other)| !std::ptr::eq(*other, install));
        install.tool == Manager::Pip
            && !earlier.any(|(line, _)| {
                line.name == "pip" && !version::reaches(&need_of(line).specifiers, first_strict.clone())
            })
    };
    let is_refused = |entry: &&Entry| {
        matches!(entry.contents, Contents::Row(_))
            && !entry.is_from_conda()
            && !entry.open.is_empty()
            && entry.open.iter().all(|it| it.build.has_invalid_metadata())
            && may_be_strict(entry.install)
    };
    let (line, subject, is_pinned) = match environment.entries.iter().find(is_refused) {
        Some(entry) => (entry.wanted, entry.title(), entry.is_pinned),
        None => {
            let needs_one = |line: &Wanted| flaws::needs_invalid_omegaconf(&line.name, &need_of(line).specifiers);
            let (line, _) = fetched(environment, needs_one).find(|(_, it)| !it.is_closed && may_be_strict(it))?;
            let is_pinned = resolve::pin_in(&need_of(line).specifiers).is_some();
            (line, format!("the omegaconf that {} needs", line.name), is_pinned)
        }
    };
    Some(Outgrown {
        line,
        summary: format!("{subject} has invalid metadata, which pip refuses from {first_strict} on"),
        cure: format!("use uv, or first run `pip install 'pip<{first_strict}'`"),
        // pip passes over such a release where another will do.
        is_sure: is_pinned && project.base.is_none() && has_new_pip(environment, project) && !project.readme.uses_uv,
    })
}
