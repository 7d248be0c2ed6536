//! Why an install may fail though its versions agree.
//!
//! None of these is an error, since the user's own pip, settings or cache may get past it.

use std::collections::HashSet;

use super::super::entry::{Contents, Entry};
use super::super::environment::{Environment, is_required, need_of};
use super::super::{conda, indexes};
use crate::collections::distinct_by;
use crate::facts::Project;
use crate::facts::project::{Form, Index, Install, Manager, Serves, Source, Wanted};
use crate::packaging::flaws::Lost;
use crate::packaging::known::Known;
use crate::packaging::version::{self, Version};
use crate::packaging::{Platform, flaws, older, published, resolve};
use crate::text::english;

/// Each is a place and a reason. What fails only one feature goes among the `remarks` instead.
pub fn doubts(
    environment: &Environment,
    project: &Project,
    remarks: &mut Vec<(&'static str, String)>,
) -> Vec<(String, String)> {
    let mut doubts = Vec::from_iter(of_unnamed_source(environment, project));
    doubts.extend(of_unnamed_jax_index(environment, project));
    match lost_dependency(environment) {
        Some((_, Lost { only_for: Some(_), .. }, why)) => remarks.push(("Lacking", why)),
        Some((entry, _, why)) => doubts.push((entry.path(), why)),
        None => {}
    }
    doubts.extend(of_invalid_metadata(environment));
    doubts.extend(of_placeholders(environment));
    doubts.extend(of_absent(environment, project));
    doubts
}

/// Whether the command that installs a line is known to name no index beyond those that were read.
fn has_all_indexes(line: &Wanted, project: &Project) -> bool {
    match line.form {
        Form::Import => false,
        Form::Readme => true,
        _ => project.has_all_indexes,
    }
}

/// The lines of the packages that only an index provides, and of which every mention `is_it`.
fn fetched<'a>(
    environment: &Environment<'a>,
    is_it: impl Fn(&Wanted) -> bool,
) -> impl Iterator<Item = (&'a Wanted, &'a Install)> {
    let lines = environment.asked.iter().map(|(line, _)| *line);
    let others = lines.filter(|line| line.source != Source::Indexes || !is_it(line));
    let others: HashSet<&str> = others.map(|line| line.name.as_str()).collect();
    environment.asked.iter().copied().filter(move |(line, _)| is_required(line) && !others.contains(line.name.as_str()))
}

fn of_placeholders(environment: &Environment) -> Vec<(String, String)> {
    let meant = |line: &Wanted| flaws::meant_by_placeholder(&line.name, &need_of(line).specifiers);
    let doubt = |(line, _): (&Wanted, _)| {
        let why = format!("{} on PyPI is a placeholder that refuses to install; ask for {}", line.name, meant(line)?);
        Some((line.place.to_string(), why))
    };
    let lines = fetched(environment, |line| meant(line).is_some());
    distinct_by(lines, |(line, _)| &line.name).into_iter().filter_map(doubt).collect()
}

/// `pip freeze` lists what came from elsewhere as if PyPI had it.
fn of_absent(environment: &Environment, project: &Project) -> Option<(String, String)> {
    let is_absent = |line: &Wanted| {
        // PyPI takes no version with a label, but the user's command may name the index that has it.
        let has_label = resolve::pins_a_label(&need_of(line).specifiers);
        (has_label && !Known::named(&line.name).is_some_and(Known::is_of_framework) && has_all_indexes(line, project))
            || (environment.system.platform == Platform::LinuxX86_64 && published::is_stated("absent", &line.name))
    };
    let has_other_source = |line: &Wanted, install: &Install| {
        let may_have_it = |index: &Index| match index.serves {
            Serves::Torch(_) => line.specifier.contains("+cu") || line.specifier.contains("+cpu"),
            Serves::Conda(_) => false,
            _ => index.place.is_some(),
        };
        project.base.is_some()
            || project.named_in_readme.contains(&line.name)
            || install.indexes.iter().any(may_have_it)
    };
    let lacking = fetched(environment, is_absent).filter(|(line, install)| !has_other_source(line, install));
    let lines = Vec::from_iter(lacking.map(|(line, _)| line));
    let names = Vec::from_iter(lines.iter().map(|line| format!("{}{}", line.name, line.specifier)));
    let (these, it) = (super::some_of(&names), english::agree(&names, "it", "them"));
    let why = format!(
        "PyPI has no {these} for this system, so the install fails unless you remove {it} or get {it} elsewhere"
    );
    Some((lines.first()?.place.to_string(), why))
}

fn of_unnamed_source(environment: &Environment, project: &Project) -> Option<(String, String)> {
    let torch = environment.get(Known::Torch).filter(|it| it.is_direct)?;
    if !has_all_indexes(torch.wanted, project) {
        return None;
    }
    let mut indexes = project.installs.iter().flat_map(|install| &install.indexes);
    let (place, option) = if conda::lacks_pytorchs_channel(torch) {
        ("conda's `pytorch` channel".to_owned(), "that channel")
    } else if indexes.any(|index| matches!(index.serves, Serves::Torch(_))) {
        return None;
    } else {
        (indexes::needed_and_unnamed(torch)?, "it with --extra-index-url")
    };
    let why =
        format!("this build of {} is only on {place}, so the install fails unless you add {option}", torch.title());
    Some((torch.path(), why))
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

/// Which pip will run is not known unless the project pins it (https://pip.pypa.io/en/stable/news/#v24-1).
fn of_invalid_metadata(environment: &Environment) -> Option<(String, String)> {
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
