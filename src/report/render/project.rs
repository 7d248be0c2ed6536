//! The assumptions behind the answer for a project, as labelled lines.

use crate::checks::view::project::some_of;
use crate::packaging::published;
use crate::report::project::{ProjectEntry, PythonSource};
use crate::text::{english, within};

fn parts(extras: &[String], groups: &[String]) -> Option<String> {
    let named = |kind: &str, names: &[String]| match names {
        [] => None,
        [only] => Some(format!("the {kind} {only}")),
        _ => Some(format!("the {kind}s {}", some_of(names))),
    };
    let both = Vec::from_iter(named("extra", extras).into_iter().chain(named("group", groups)));
    if both.is_empty() { None } else { Some(both.join(", and ")) }
}

/// `target` is the path that the user named.
pub fn lines(project: &ProjectEntry, target: &str) -> Vec<(&'static str, String)> {
    let inside = |path: &str| within(target, path).to_owned();
    let mut lines = Vec::new();
    if let Some(file) = project.file.as_deref().filter(|file| *file != target) {
        lines.push(("File", inside(file)));
    }
    lines.extend(parts(&project.extras, &project.groups).map(|parts| ("With", parts)));
    lines.extend(parts(&project.other_extras, &project.other_groups).map(|parts| ("Without", parts)));
    let source = match (&project.python_place, project.python_from) {
        (Some(place), _) => format!("from {}", inside(place)),
        (None, PythonSource::Option) => "assumed".to_owned(),
        (None, _) => "assumed; --assume-python names another".to_owned(),
    };
    lines.push(("Python", format!("{}, {source}", project.python_version)));
    if !project.resolved_by.is_empty() {
        let names = project.resolved_by.iter().map(|it| format!("{it:?}").to_lowercase());
        lines.push(("Resolved by", english::list(names)));
    }
    lines.push(("Judged by", format!("the tables of {}, for {}", published::date(), project.platform.label())));
    lines.extend(project.labelled_remarks.iter().cloned());
    if !project.not_judged.is_empty() {
        lines.push(("Not judged", some_of(&project.not_judged)));
    }
    let others: Vec<String> = project.other_files.iter().map(|path| inside(path)).collect();
    if !others.is_empty() {
        lines.push((english::agree(&others, "Other file", "Other files"), some_of(&others)));
    }
    lines
}
