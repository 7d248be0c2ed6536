//! What a project asks for and its installer cannot read or find, so that the install stops.

use std::collections::HashSet;

use super::environment::{Environment, is_bounded, is_required, need_of};
use super::{conda, indexes, some_of};
use crate::collections::{distinct_by, unique};
use crate::facts::Project;
use crate::facts::project::{Form, Index, Install, Manager, NotRead, RefusedBy, Serves, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::{Platform, flaws, published, resolve};
use crate::text::{english, within};

pub struct Unavailable<'a> {
    /// `None` for a requirement on the command line.
    pub place: Option<&'a str>,
    pub summary: String,
    pub advice: String,
}

pub(super) fn place_of(line: &Wanted) -> Option<&str> {
    if line.form == Form::CommandLine { None } else { Some(&line.place) }
}

/// `target` is the folder or file that was named.
pub fn all<'a>(environment: &Environment<'a>, project: &'a Project, target: &str) -> Vec<Unavailable<'a>> {
    let mut found = Vec::from_iter(invalid(environment, project, target));
    found.extend(missing(environment, project));
    found.extend(unnamed_source(environment, project, target));
    found.extend(placeholders(environment));
    found.extend(absent(environment, project));
    found
}

/// Whether the command that installs a line is known to name no index beyond those that were read.
pub(super) fn has_all_indexes(line: &Wanted, project: &Project) -> bool {
    match line.form {
        Form::Import => false,
        Form::Readme => true,
        _ => project.has_all_indexes,
    }
}

/// The lines of the packages that only an index provides, and of which every mention `is_it`.
pub(super) fn fetched<'a>(
    environment: &Environment<'a>,
    is_it: impl Fn(&Wanted) -> bool,
) -> impl Iterator<Item = (&'a Wanted, &'a Install)> {
    let lines = environment.asked.iter().map(|(line, _)| *line);
    let others = lines.filter(|line| line.source != Source::Indexes || !is_it(line));
    let others: HashSet<&str> = others.map(|line| line.name.as_str()).collect();
    environment.asked.iter().copied().filter(move |(line, _)| is_required(line) && !others.contains(line.name.as_str()))
}

/// Whether an invalid line is sure to stop the install. An image may change a list first.
pub(super) fn is_refused(fault: &NotRead, environment: &Environment, project: &Project) -> bool {
    let is_sure = match fault.refused_by {
        Some(RefusedBy::All) => true,
        Some(RefusedBy::NewPip) => has_new_pip(environment, project),
        Some(RefusedBy::Perhaps) | None => false,
    };
    is_sure && fault.only_with.is_empty() && project.base.is_none()
}

/// No such pip runs on Python 3.7, and up to 3.12 a new virtual environment may get an older one.
pub(super) fn has_new_pip(environment: &Environment, project: &Project) -> bool {
    let is_held_back = environment.asked.iter().any(|(line, _)| line.name == "pip" && is_bounded(line));
    let minor = environment.system.python.minor;
    minor >= 8 && !is_held_back && (minor > 12 || project.readme.has_new_pip || project.tool != Manager::Pip)
}

fn invalid<'a>(environment: &Environment, project: &'a Project, target: &str) -> Option<Unavailable<'a>> {
    let faults = Vec::from_iter(project.unread.iter().filter(|it| is_refused(it, environment, project)));
    let places = unique(faults.iter().map(|it| within(target, &it.place).to_owned()).collect());
    let first = faults.first()?;
    Some(Unavailable {
        place: Some(&first.place),
        summary: format!("the installer refuses {}", some_of(&places)),
        advice: format!(
            "Correct or remove {}. At {}, {}.",
            english::agree(&places, "it", "them"),
            places[0],
            first.message
        ),
    })
}

pub(super) fn missing_lines<'a>(environment: &Environment<'a>, project: &Project) -> Vec<&'a Wanted> {
    // An image's paths are its own.
    let is_missing = |line: &&Wanted| line.is_missing && is_required(line) && project.base.is_none();
    environment.asked.iter().map(|(line, _)| *line).filter(is_missing).collect()
}

/// In a conda environment, `pip freeze` writes the folder in which each of conda's packages was built.
fn missing<'a>(environment: &Environment<'a>, project: &Project) -> Option<Unavailable<'a>> {
    let lines = missing_lines(environment, project);
    let names = unique(lines.iter().map(|line| line.name.to_string()).collect());
    let (these, it) = (some_of(&names), english::agree(&names, "it", "each"));
    Some(Unavailable {
        place: place_of(lines.first()?),
        summary: format!(
            "{these} {} not on this machine",
            english::agree(&names, "comes from a path that is", "come from paths that are")
        ),
        advice: format!("Ask for {it} by its name alone, or put the file where its line says."),
    })
}

fn placeholders<'a>(environment: &Environment<'a>) -> Vec<Unavailable<'a>> {
    let meant = |line: &Wanted| flaws::meant_by_placeholder(&line.name, &need_of(line).specifiers);
    let of_line = |(line, _): (&'a Wanted, _)| {
        Some(Unavailable {
            place: place_of(line),
            summary: format!("{} on PyPI is a placeholder that refuses to install", line.name),
            advice: format!("In place of {}, ask for {}.", line.name, meant(line)?),
        })
    };
    let lines = fetched(environment, |line| meant(line).is_some());
    distinct_by(lines, |(line, _)| &line.name).into_iter().filter_map(of_line).collect()
}

/// `pip freeze` lists what came from elsewhere as if PyPI had it.
fn absent<'a>(environment: &Environment<'a>, project: &Project) -> Option<Unavailable<'a>> {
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
        project.base.is_some() || project.readme.names.contains(&line.name) || install.indexes.iter().any(may_have_it)
    };
    let lacking = fetched(environment, is_absent).filter(|(line, install)| !has_other_source(line, install));
    let lines = Vec::from_iter(lacking.map(|(line, _)| line));
    let names = Vec::from_iter(lines.iter().map(|line| format!("{}{}", line.name, line.specifier)));
    let (these, it) = (some_of(&names), english::agree(&names, "it", "them"));
    Some(Unavailable {
        place: place_of(lines.first()?),
        summary: format!("PyPI has no {these} for this system"),
        advice: format!("Remove {these}. If the program needs {it}, get {it} from elsewhere."),
    })
}

fn unnamed_source<'a>(environment: &Environment<'a>, project: &Project, target: &str) -> Option<Unavailable<'a>> {
    let torch = environment.get(Known::Torch).filter(|it| it.is_direct)?;
    if !has_all_indexes(torch.wanted, project) {
        return None;
    }
    let mut indexes = project.installs.iter().flat_map(|install| &install.indexes);
    let (source, addition) = if conda::lacks_pytorchs_channel(torch) {
        ("conda's `pytorch` channel", "the channel `pytorch`".to_owned())
    } else if indexes.any(|index| matches!(index.serves, Serves::Torch(_))) {
        return None;
    } else {
        ("PyTorch's own index", format!("`--extra-index-url {}`", indexes::needed_and_unnamed(torch)?))
    };
    Some(Unavailable {
        place: place_of(torch.wanted),
        summary: format!("this build of {} is only on {source}", torch.title()),
        advice: format!("Add {addition} to the install at {}.", within(target, &torch.install.place)),
    })
}
