//! `Pipfile` and `Pipfile.lock` (Pipenv's docs/pipfile.md and docs/indexes.md).

use serde_json::Value;

use super::files::not_read;
use super::toml_tree::{Document, Node};
use super::{File, Files, Filling, addresses, conditions, local, parts, project_of, python, requirement};
use crate::facts::project::{
    Form, Index, IndexRole, Manager, NotRead, Part, PythonOrigin, Role, Serves, Source, Wanted,
};
use crate::facts::{FilePath, Project};

const MARKER_KEYS: [&str; 5] = ["sys_platform", "platform_system", "platform_machine", "os_name", "python_version"];

/// Each source's name and what it serves. Only the first is searched unless a package names another.
type Sources<'a> = [(&'a str, Serves)];

pub fn read(files: &Files, file: &File) -> Result<Project, NotRead> {
    let document = Document::parse(file)?;
    let root = document.root();
    let mut project = project_of(Manager::Pipenv, Form::Pipfile, file.place());
    let (mut sources, mut indexes) = (Vec::new(), Vec::new());
    for source in root.get("source").items()? {
        let serves = addresses::index(source.get("url").string()?);
        let role = if indexes.is_empty() { IndexRole::Default } else { IndexRole::Explicit };
        indexes.push(Index { serves: serves.clone(), role, place: Some(source.place()) });
        sources.push((source.get("name").text().unwrap_or_default(), serves));
    }
    if !indexes.is_empty() {
        project.install().indexes = indexes;
    }
    project.install().allows_prereleases = root.at("pipenv.allow_prereleases").is_true();
    let version = root.at("requires.python_version").or(root.at("requires.python_full_version"));
    project
        .pythons
        .extend(version.text().and_then(|it| python::release(it, version.place(), PythonOrigin::Environment)));
    for (category, table) in root.entries()? {
        if ["source", "requires", "scripts", "pipenv"].contains(&category) {
            continue;
        }
        let only_with = offered(&mut project, category);
        for (name, entry) in table.entries()? {
            let text = |key: &str| {
                if key == "version" { entry.get(key).or(entry).text() } else { Node::get(entry, key).text() }
            };
            let outcome = wanted(name, &text, &entry.get("extras").strings()?, &sources, entry.place(), Form::Pipfile);
            let mut outcome = parts::within(outcome, &only_with);
            if let (Ok(wanted), Some(path)) = (&mut outcome, text("path").or(text("file"))) {
                let locate = |path: &str| vec![file.folder().join(path)];
                wanted.is_missing = local::is_missing(files, path, locate);
                if wanted.source == Source::Folder {
                    local::follow(files, &mut project, wanted, &locate(requirement::path_in(path)));
                }
            }
            project.add(outcome);
        }
    }
    Ok(project)
}

pub fn read_lock(file: &File) -> Result<Project, NotRead> {
    let root: Value = serde_json::from_str(&file.text)
        .map_err(|error| not_read(&file.line(error.line()), format!("it is damaged: {error}")))?;
    let meta = &root["_meta"];
    let (Some(categories), Some(6)) = (root.as_object(), meta["pipfile-spec"].as_u64()) else {
        return Err(not_read(&file.place(), "its format is not version 6, and this gpucheck reads only that"));
    };
    let mut project = project_of(Manager::Pipenv, Form::Lock, file.place());
    let sources: Vec<(&str, Serves)> = (meta["sources"].as_array().into_iter().flatten())
        .map(|it| {
            (it["name"].as_str().unwrap_or_default(), it["url"].as_str().map_or(Serves::Unknown, addresses::index))
        })
        .collect();
    let first = sources.first().map_or(Serves::Pypi, |(_, serves)| serves.clone());
    // JSON's values have no places, but Pipenv gives each package's name a line of its own.
    let mut lines = std::collections::HashMap::new();
    for (number, line) in (1..).zip(file.text.lines()) {
        if let Some(key) = line.trim().strip_suffix("\": {") {
            lines.entry(key.trim_start_matches('"')).or_insert(number);
        }
    }
    let place = |name: &str| lines.get(name).map_or_else(|| file.place(), |&number| file.line(number));
    project.pythons.extend(
        meta["requires"]["python_version"]
            .as_str()
            .and_then(|it| python::release(it, place("requires"), PythonOrigin::Environment)),
    );
    for (category, packages) in categories.iter().filter(|(name, _)| *name != "_meta") {
        let only_with = offered(&mut project, category);
        let packages =
            packages.as_object().ok_or_else(|| not_read(&file.place(), "it is damaged: a table was expected"))?;
        for (name, entry) in packages {
            let extras: Vec<&str> =
                entry["extras"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            let outcome =
                wanted(name, &|key| entry[key].as_str(), &extras, &sources, place(name), Form::Lock).map(|wanted| {
                    Wanted {
                        role: Role::Locked,
                        has_hashes: entry["hashes"].is_array(),
                        source: if wanted.source == Source::Indexes {
                            Source::Index(first.clone())
                        } else {
                            wanted.source.clone()
                        },
                        ..wanted
                    }
                });
            project.add(parts::within(outcome, &only_with));
        }
    }
    Ok(project)
}

fn offered(project: &mut Project, category: &str) -> Vec<Part> {
    let part = match category {
        "packages" | "default" => return Vec::new(),
        "dev-packages" | "develop" => Part::group("dev"),
        other => Part::group(other),
    };
    parts::offer(project, &part, false);
    vec![part]
}

fn wanted<'a>(
    name: &str,
    text: &dyn Fn(&str) -> Option<&'a str>,
    extras: &[&str],
    sources: &Sources,
    place: FilePath,
    form: Form,
) -> Result<Wanted, NotRead> {
    let mut marker = text("markers").map(Into::into);
    for key in MARKER_KEYS {
        marker = conditions::both(
            Option::<crate::facts::Setting>::as_deref(&marker),
            text(key).map(|test| format!("{key} {test}")).as_deref(),
        );
    }
    let mut wanted = requirement::with_versions(
        requirement::named(name, extras, marker.as_deref(), &place, form)?,
        text("version"),
    )?;
    if text("git").is_some() {
        wanted.source = Source::Repository;
    } else if let Some(address) = text("file").or(text("path")) {
        requirement::take_from(&mut wanted, address);
    } else if let Some(index) = text("index") {
        let declared = sources.iter().find(|(name, _)| *name == index).map(|(_, serves)| serves.clone());
        wanted.source = Source::Index(
            declared.unwrap_or_else(|| if index == "pypi" { Serves::Pypi } else { addresses::index(index) }),
        );
    }
    Ok(wanted)
}
