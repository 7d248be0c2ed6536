//! `setup.py` and `setup.cfg`, which setuptools reads together (its "Configuring setuptools using setup.cfg files").

pub mod extension;
mod script;
mod tokens;
mod values;

use std::path::Path;

use super::files::not_read;
use super::{File, Files, Filling, parts, pip, project_of, python, requirement};
use crate::facts::Project;
use crate::facts::project::{Form, Manager, NotRead, Part, PythonOrigin, Role, Wanted};
use values::Value;

pub fn read(files: &Files, folder: &Path) -> Result<Project, NotRead> {
    let script = files.open_if_there(&folder.join("setup.py"))?;
    let form = if script.is_some() { Form::SetupPy } else { Form::SetupCfg };
    let mut project = project_of(
        Manager::Pip,
        form,
        folder.join(if script.is_some() { "setup.py" } else { "setup.cfg" }).as_path().into(),
    );
    if let Some(script) = script {
        add_script(files, &mut project, &script);
        project.install().extensions.extend(extension::of_script(&script));
    }
    // What the script gives comes first.
    if project.wanted().all(|wanted| !wanted.only_with.is_empty())
        && let Some(settings) = files.open_if_there(&folder.join("setup.cfg"))?
    {
        add_settings(files, &mut project, &settings);
    }
    Ok(project)
}

/// Adds the requirements in a file that a package's metadata is made from. Its index options are lost on the way.
pub fn add_listed(files: &Files, project: &mut Project, path: &Path, only_with: &[Part]) {
    let file = match files.open(path) {
        Ok(file) => file,
        Err(fault) => return project.add(parts::within(Err(fault), only_with)),
    };
    let locate = |_: &str| Vec::new();
    let mut run = pip::Run::new(files, Some(Manager::Pip), file.place(), &locate);
    let outcome = run.add_file(&file, Role::Requirement);
    let mut listed = run.finish();
    listed.unread.extend(outcome.err());
    requirement::doubt_refusals(&mut listed.unread);
    for fault in listed.unread.drain(..) {
        project.add(parts::within(Err(fault), only_with));
    }
    for wanted in listed.install().wanted.drain(..).filter(|wanted| wanted.role == Role::Requirement) {
        project.add(parts::within(Ok(wanted), only_with));
    }
}

/// A key of `extras_require` may have a marker: `gpu:sys_platform == 'linux'`.
fn extra_in<'a>(project: &mut Project, key: &'a str) -> (Vec<Part>, Option<&'a str>) {
    let (name, marker) = key.split_once(':').map_or((key, None), |(name, marker)| (name, Some(marker)));
    if name.is_empty() {
        return (Vec::new(), marker);
    }
    parts::offer(project, &Part::extra(name), false);
    (vec![Part::extra(name)], marker)
}

fn add_script(files: &Files, project: &mut Project, file: &File) {
    let arguments = match script::arguments_of_setup(&file.text) {
        Ok(arguments) => arguments,
        Err((line, why)) => return project.unread.push(not_read(&file.line(line), why)),
    };
    for (name, value) in arguments {
        match (name.as_str(), value) {
            ("install_requires", value) => add_value(files, project, file, &value, &[], None),
            ("extras_require", Value::Table(extras)) => {
                for (key, value) in extras {
                    let (only_with, marker) = extra_in(project, &key);
                    add_value(files, project, file, &value, &only_with, marker);
                }
            }
            ("extras_require", value) => {
                // Any extra that is asked for is then seen not to be offered.
                let fault = not_read(&file.line(value.line()), "its extras are worked out when it is run");
                project.unread.push(NotRead { only_with: vec![Part::extra(UNKNOWN_EXTRAS)], ..fault });
            }
            ("python_requires", Value::Text(range, line)) => {
                python::add_range(project, &range, file.line(line), PythonOrigin::Supported)
            }
            _ => {}
        }
    }
}

/// Stands for extras whose names could not be read. No real one can be called so.
pub const UNKNOWN_EXTRAS: &str = "";

fn add_value(
    files: &Files,
    project: &mut Project,
    file: &File,
    value: &Value,
    only_with: &[Part],
    marker: Option<&str>,
) {
    let place = file.line(value.line());
    match value {
        Value::List(items) => items.iter().for_each(|item| add_value(files, project, file, item, only_with, marker)),
        Value::Text(text, _) => {
            for (_, line) in pip::logical_lines(text) {
                let with_marker =
                    |it: Wanted| Wanted { marker: super::conditions::both(it.marker.as_deref(), marker), ..it };
                project
                    .add(parts::within(requirement::parse(&line, &place, Form::SetupPy).map(with_marker), only_with));
            }
        }
        Value::Perhaps(text, _) => {
            let name = text.trim().split(|c| !requirement::is_in_name(c)).next().unwrap_or_default();
            let fault = requirement::about(name, &place, "what it asks of this package is worked out when it is run");
            project.add(parts::within(Err(fault), only_with));
        }
        Value::File(names, _) => {
            let paths: Vec<_> = names.iter().map(|name| file.folder().join(name)).collect();
            if let Some(path) = paths.iter().find(|path| files.exists(path)).or(paths.first()) {
                add_listed(files, project, path, only_with);
            }
        }
        Value::Table(_) | Value::Unknown(_) => {
            project
                .add(parts::within(Err(not_read(&place, "its requirements are worked out when it is run")), only_with));
        }
    }
}

/// A setting as its section, its key, and each line of its value with that line's number.
type Setting<'a> = (&'a str, &'a str, Vec<(usize, &'a str)>);

/// As Python's configparser reads it: a line that is indented further goes on with the value.
/// The error is the number of a line that it would refuse.
fn settings(text: &str) -> Result<Vec<Setting<'_>>, usize> {
    let (mut all, mut section, mut key_indent) = (Vec::<Setting>::new(), "", None);
    for (number, line) in (1..).zip(text.lines()) {
        let (content, indent) =
            (line.split(" #").next().unwrap_or_default().trim(), line.len() - line.trim_start().len());
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        if let Some((_, _, lines)) = all.last_mut()
            && key_indent.is_some_and(|it| indent > it)
        {
            lines.push((number, content));
        } else if let Some(name) = content.strip_prefix('[') {
            (section, key_indent) = (name.split(']').next().unwrap_or_default(), None);
        } else if let Some((key, value)) = content.split_once(['=', ':']) {
            all.push((section, key.trim(), vec![(number, value.trim())]));
            key_indent = Some(indent);
        } else {
            return Err(number);
        }
    }
    Ok(all)
}

fn add_settings(files: &Files, project: &mut Project, file: &File) {
    let settings = match settings(&file.text) {
        Ok(settings) => settings,
        Err(line) => return project.unread.push(not_read(&file.line(line), "it is damaged: this line is no setting")),
    };
    for (section, key, lines) in settings {
        let (number, first) = lines[0];
        let only_with = match (section, key.to_lowercase().replace('-', "_").as_str()) {
            ("options", "install_requires") => Vec::new(),
            ("options.extras_require", _) => extra_in(project, key).0,
            ("options", "python_requires") => {
                python::add_range(project, first, file.line(number), PythonOrigin::Supported);
                continue;
            }
            _ => continue,
        };
        for &(number, line) in &lines {
            if let Some(names) = line.strip_prefix("file:") {
                names
                    .split(',')
                    .for_each(|name| add_listed(files, project, &file.folder().join(name.trim()), &only_with));
                continue;
            }
            // A value of one line is a list with semicolons.
            let items =
                if lines.len() == 1 && !line.contains(['"', '\'']) { line.split(';').collect() } else { vec![line] };
            for item in items.into_iter().filter(|item| !item.trim().is_empty()) {
                project.add(parts::within(requirement::parse(item, &file.line(number), Form::SetupCfg), &only_with));
            }
        }
    }
}
