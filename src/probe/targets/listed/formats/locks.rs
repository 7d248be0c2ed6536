//! Lock files, each with the manifest that it was made from.

mod flat;
mod pixi;
mod uv;

use std::collections::HashMap;

use super::files::not_read;
use super::kind::Lock;
use super::toml_tree::Node;
use super::{File, Files, Filling, addresses, pipenv, pyproject, requirement};
use crate::facts::Project;
use crate::facts::project::{Form, Install, Manager, NotRead, OtherFile, Role, Source, Wanted};

pub fn read(files: &Files, file: &File, lock: Lock) -> Result<Project, NotRead> {
    let names: &[&str] = match lock {
        Lock::Pixi => &["pixi.toml", "pyproject.toml"],
        Lock::Pipenv => &["Pipfile"],
        Lock::Standard => &[],
        _ => &["pyproject.toml"],
    };
    let path = names.iter().map(|name| file.folder().join(name)).find(|path| files.exists(path));
    let manifest_file = path.map(|path| files.open(&path)).transpose()?;
    let manifest = match &manifest_file {
        Some(file) if file.path.ends_with("pixi.toml") => Some(super::pixi::read(files, file)?),
        Some(file) if file.path.ends_with("Pipfile") => Some(pipenv::read(files, file)?),
        Some(file) => Some(pyproject::read(files, file)?),
        None => None,
    };
    let mut project = read_with(file, lock, manifest_file.as_ref(), manifest.as_ref())?;
    if let Some(manifest) = manifest {
        project.unread.extend(out_of_date(&project, &manifest));
        attach(&mut project, manifest);
    }
    Ok(project)
}

/// The manifest's lock, unless it has none or has been changed since.
pub fn in_place_of(files: &Files, file: &File, manifest: Project) -> Result<Project, NotRead> {
    let (name, lock) = match manifest.tool {
        Manager::Uv => ("uv.lock", Lock::Uv),
        Manager::Poetry => ("poetry.lock", Lock::Poetry),
        Manager::Pdm => ("pdm.lock", Lock::Pdm),
        Manager::Pixi => ("pixi.lock", Lock::Pixi),
        Manager::Pipenv => ("Pipfile.lock", Lock::Pipenv),
        _ => return Ok(manifest),
    };
    let root = if lock == Lock::Uv { pyproject::workspace_root(files, file) } else { None };
    let path = root.as_ref().unwrap_or(file).folder().join(name);
    let Some(lock_file) = files.afresh().open_if_there(&path)? else { return Ok(manifest) };
    let mut project = read_with(&lock_file, lock, Some(file), Some(&manifest))?;
    if !out_of_date(&project, &manifest).is_empty() {
        return Ok(Project { others: vec![OtherFile { path: lock_file.place(), form: Form::Lock }], ..manifest });
    }
    files.note(&lock_file);
    attach(&mut project, manifest);
    Ok(project)
}

fn read_with(
    file: &File,
    lock: Lock,
    manifest_file: Option<&File>,
    manifest: Option<&Project>,
) -> Result<Project, NotRead> {
    let mut project = match lock {
        Lock::Uv => uv::read(&without_downloads(file), manifest_file)?,
        Lock::Poetry => flat::of_poetry(&without_downloads(file), manifest)?,
        Lock::Pdm => flat::of_pdm(&without_downloads(file), manifest)?,
        Lock::Standard => flat::standard(file)?,
        Lock::Pixi => pixi::read(file)?,
        Lock::Pipenv => pipenv::read_lock(file)?,
    };
    for install in &mut project.installs {
        install.is_closed = true;
        // Only PDM's lock does not say where each package is from.
        if lock != Lock::Pdm {
            install.indexes.clear();
        }
    }
    Ok(Project { path: file.place(), form: Form::Lock, ..project })
}

/// Nine tenths of a lock are its files' addresses and hashes, one on each line, which no reader asks for and which are
/// slow to parse. The lines stay, empty, so that the others keep their numbers.
fn without_downloads(file: &File) -> File {
    let mut text = String::new();
    for line in file.text.lines() {
        let is_download = line.starts_with("    { url = \"") || line.starts_with("    {file = \"");
        if !(is_download && line.ends_with("},")) {
            text.push_str(line);
        }
        text.push('\n');
    }
    File::new(file.path.clone(), &text)
}

fn attach(project: &mut Project, mut manifest: Project) {
    for missing in manifest.wanted().filter(|it| it.is_missing) {
        let is_it = |it: &&mut Wanted| it.name == missing.name && it.source == missing.source;
        project.install().wanted.iter_mut().filter(is_it).for_each(|it| it.is_missing = true);
    }
    if project.pythons.is_empty() {
        project.pythons = std::mem::take(&mut manifest.pythons);
    }
    let wanted = manifest.installs.iter_mut().flat_map(|install| std::mem::take(&mut install.wanted)).collect();
    project.manifest = manifest.installs.pop().map(|last| Install { wanted, ..last });
}

/// What the manifest asks for on every machine, and the lock has no such release of.
fn out_of_date(lock: &Project, manifest: &Project) -> Vec<NotRead> {
    let mut locked: HashMap<&str, Vec<&Wanted>> = HashMap::new();
    lock.wanted().for_each(|wanted| locked.entry(&wanted.name).or_default().push(wanted));
    let overridden: Vec<&Wanted> = manifest.wanted().filter(|it| it.role == Role::Override).collect();
    let is_unmet = |asked: &&Wanted| {
        let is_plain = asked.role == Role::Requirement
            && asked.marker.is_none()
            && matches!(asked.source, Source::Indexes | Source::Index(_));
        let meets = |it: &&Wanted| requirement::admits(&asked.specifier, it.specifier.trim_start_matches('='));
        let is_met = match locked.get(asked.name.as_str()) {
            Some(releases) => releases.iter().any(meets),
            // A lock may leave out a part, and what is only for other platforms. Conda has its own names.
            None => {
                !asked.only_with.is_empty()
                    || lock.tool == Manager::Pixi
                    || lock.unread.iter().any(|it| it.package.as_ref() == Some(&asked.name))
            }
        };
        is_plain && !is_met && overridden.iter().all(|it| it.name != asked.name)
    };
    let fault = |asked: &Wanted| NotRead {
        only_with: asked.only_with.clone(),
        ..requirement::about(
            &asked.name,
            &asked.place,
            "the lock is out of date, since it has no release that this line allows",
        )
    };
    manifest.wanted().filter(is_unmet).map(fault).collect()
}

/// A later format may lay anything out differently.
fn require_version(version: Node, known: &[&str]) -> Result<(), NotRead> {
    let written = version.written().trim_matches(['"', '\'']);
    if !version.exists() {
        Err(not_read(&version.place(), "it is damaged: it does not give its format's version"))
    } else if written.split('.').next().is_some_and(|major| known.contains(&major)) {
        Ok(())
    } else {
        let known = known.join(" and ");
        Err(not_read(
            &version.place(),
            format!("its format has version {written}, and this gpucheck reads only version {known}"),
        ))
    }
}

/// From an entry that has a `name` and perhaps a `version`.
fn locked(package: Node, source: Source) -> Result<Wanted, NotRead> {
    let name = package.get("name");
    if name.string()?.is_empty() || !name.string()?.chars().all(requirement::is_in_name) {
        return Err(not_read(&name.place(), "it is damaged: this is no name of a package"));
    }
    let version = package.get("version").text().and_then(|version| requirement::specifier(&format!("=={version}")));
    Ok(Wanted {
        name: requirement::normalised(name.string()?).into(),
        specifier: version.unwrap_or_default().into(),
        place: name.place(),
        form: Form::Lock,
        role: Role::Locked,
        source,
        ..Wanted::default()
    })
}

fn source_at(address: &str) -> Source {
    let mut wanted = Wanted::default();
    requirement::take_from(&mut wanted, address);
    wanted.source
}

fn index_at(address: &str) -> Source {
    Source::Index(addresses::index(address))
}
