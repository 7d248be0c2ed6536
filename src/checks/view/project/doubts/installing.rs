//! Why an install may fail though its versions agree.
//!
//! None of these is an error, since the user's own pip, settings or cache may get past it.

use super::super::entry::{Contents, Entry};
use super::super::environment::{Environment, need_of};
use super::super::indexes;
use super::super::unavailable::{fetched, has_all_indexes};
use crate::facts::project::{Install, Manager, Source, Wanted};
use crate::facts::{Name, Project};
use crate::packaging::flaws::Lost;
use crate::packaging::version::{self, Version};
use crate::packaging::{flaws, older};

/// Each is a place and a reason. What fails only one feature goes among the `remarks` instead.
pub fn doubts(
    environment: &Environment,
    project: &Project,
    remarks: &mut Vec<(&'static str, String)>,
) -> Vec<(String, String)> {
    let mut doubts = Vec::from_iter(of_unnamed_jax_index(environment, project));
    match lost_dependency(environment) {
        Some((_, Lost { only_for: Some(_), .. }, why)) => remarks.push(("Lacking", why)),
        Some((entry, _, why)) => doubts.push((entry.path(), why)),
        None => {}
    }
    doubts.extend(of_invalid_metadata(environment));
    doubts.extend(of_old_setup_script(environment, project));
    doubts
}

fn of_unnamed_jax_index(environment: &Environment, project: &Project) -> Option<(String, String)> {
    let line = environment.needing_jax_index()?;
    let why = format!("its jaxlib is not on PyPI, so the install fails unless you add `-f {}`", older::JAX_INDEX);
    if has_all_indexes(line, project) { Some((line.place.to_string(), why)) } else { None }
}

/// A package that requires another which has left PyPI, and what to say of that.
fn lost_dependency<'e>(environment: &'e Environment) -> Option<(&'e Entry<'e>, Lost, String)> {
    let (entry, lost) = environment.entries.iter().filter(|it| !it.is_from_conda()).find_map(|entry| {
        Some((entry, flaws::lost_dependency(&entry.name, version::release_of(entry.version.as_ref()?))?))
    })?;
    let is_from_index = |line: &Wanted| matches!(line.source, Source::Indexes | Source::Index(_));
    if environment.asked.iter().any(|(line, _)| line.name == lost.name && !is_from_index(line)) {
        return None;
    }
    let purpose = lost.only_for.map(|it| format!(" for {it}")).unwrap_or_default();
    let (title, name) = (entry.title(), lost.name);
    Some((
        entry,
        lost,
        format!("{title} needs {name}{purpose}, and its releases of that time have left PyPI; get it from its source"),
    ))
}

/// An isolated build gets the newest setuptools. An old pip may build in place unasked.
fn of_old_setup_script(environment: &Environment, project: &Project) -> Option<(String, String)> {
    // An image has a pip of its own.
    if project.base.is_some() {
        return None;
    }
    let tools =
        |line: &Wanted| flaws::old_build_tools(&line.name, &need_of(line).specifiers, environment.system.python);
    let is_got_otherwise = |name: &Name| {
        let mut mentions = environment.asked.iter().filter(|(line, _)| line.name == *name);
        project.named_in_readme.contains(name)
            || mentions
                .any(|(line, install)| install.builds_in_place || indexes::doubt(install, name, &[line]).is_some())
    };
    // Another tool's settings for builds are not read.
    let mut lines =
        fetched(environment, |line| tools(line).is_some()).filter(|(_, install)| install.tool == Manager::Pip);
    let (line, _) = lines.find(|(line, _)| !is_got_otherwise(&line.name))?;
    let why = format!(
        "{} does not build with the newest setuptools; first run `pip install {}`, and add `--no-build-isolation`",
        line.name,
        tools(line)?
    );
    Some((line.place.to_string(), why))
}

/// Which pip will run is not known unless the project pins it (https://pip.pypa.io/en/stable/news/#v24-1).
fn of_invalid_metadata(environment: &Environment) -> Option<(String, String)> {
    // No pip that refuses them runs on an older Python.
    if environment.system.python.minor < 8 {
        return None;
    }
    let first_strict = Version::new([24, 1]);
    let may_be_strict = |install: &Install| {
        // pip cannot change itself for the install that it is running.
        let mut earlier = environment.asked.iter().take_while(|(_, other)| !std::ptr::eq(*other, install));
        install.tool == Manager::Pip
            && !earlier
                .any(|(line, _)| line.name == "pip" && !flaws::reaches(&need_of(line).specifiers, first_strict.clone()))
    };
    let is_refused = |entry: &&Entry| {
        matches!(entry.contents, Contents::Row(_))
            && !entry.is_from_conda()
            && !entry.open.is_empty()
            && entry.open.iter().all(|it| it.build.has_invalid_metadata())
            && may_be_strict(entry.install)
    };
    let (place, subject) = match environment.entries.iter().find(is_refused) {
        Some(entry) => (entry.path(), entry.title()),
        None => {
            let needs_one = |line: &Wanted| flaws::needs_invalid_omegaconf(&line.name, &need_of(line).specifiers);
            let (line, _) = fetched(environment, needs_one).find(|(_, it)| !it.is_closed && may_be_strict(it))?;
            (line.place.to_string(), format!("the omegaconf that {} needs", line.name))
        }
    };
    let why = format!(
        "{subject} has invalid metadata, which pip refuses from {first_strict} on; use uv, or first run `pip install 'pip<{first_strict}'`"
    );
    Some((place, why))
}
