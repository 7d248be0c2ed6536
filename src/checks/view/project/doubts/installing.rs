//! Why an install may fail though its versions agree.
//!
//! None of these is an error, since the user's own pip, settings or cache may get past it.

use super::super::entry::Entry;
use super::super::environment::Environment;
use super::super::unavailable::has_all_indexes;
use crate::facts::Project;
use crate::facts::project::{Source, Wanted};
use crate::packaging::flaws::Lost;
use crate::packaging::{flaws, older, version};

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
