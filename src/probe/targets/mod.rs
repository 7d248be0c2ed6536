//! The programs and packages to be judged. They are read, never run.

mod conda;
mod dependents;
mod extension;
mod files;
mod frameworks;
mod image;
mod inventory;
mod listed;
mod loading;
mod metadata;
mod numpy;
mod packages;
mod plugins;
mod provenance;
mod python;
mod reader;
mod resolve;
mod site;
mod triton;
mod variants;

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::host::{Files, Root};
use super::worker::{Channel, Patience, Request, Session, Worker};
use crate::facts::{
    Build, Chosen, FilePath, Installed, Loading, Name, OtherPython, Probe, Project, Target, Unread, VersionText,
};
use loading::Loadable;
use reader::Reader;
use resolve::Resolved;
use site::Site;

pub use image::from_inside;
pub use listed::is_requirement;
pub use metadata::Declarations;
pub use python::{is_interpreter_name, keeper};

/// Sent piece by piece, so that a dead mount costs only what lies behind it.
#[derive(Serialize, Deserialize)]
enum Piece {
    Start(Box<Target>),
    Project(Box<Project>),
    Build(Box<Build>),
    Unread(Unread),
    Refusal(Unread),
    OtherPythons(Vec<OtherPython>),
    Loading(Loading),
    Installed(Vec<Installed>),
    Packages(Vec<(Name, VersionText)>),
    /// The environment that a job script activates, or an image that it starts.
    Activated(PathBuf),
    End,
}

pub fn survey(session: &Session, root: &Root, named: &[OsString], libraries: bool) -> Vec<Target> {
    let names: Vec<Option<OsString>> =
        if named.is_empty() { vec![None] } else { named.iter().cloned().map(Some).collect() };
    let patience = if names.len() > 1 { Patience::Shared } else { Patience::Full };
    let mut worker = Worker::start(session, &[]);
    let mut read_one = |name: Option<OsString>, activated: &mut Vec<PathBuf>| {
        if !worker.is_alive() {
            worker = Worker::start(session, &[]);
        }
        let (path, chosen) = match &name {
            Some(name) => (crate::text::os::to_text(name), Chosen::Named),
            None => (String::new(), Chosen::PythonOnPath),
        };
        let mut target = Target { path: path.into(), chosen, ..Target::default() };
        for piece in worker.ask_all(Probe::Targets, &Request::Target { root: root.clone(), name, libraries }, patience)
        {
            match piece {
                Piece::Start(start) => target = Target { unread: target.unread, ..*start },
                Piece::Project(project) => target.project = Some(*project),
                Piece::Build(build) => target.builds.push(*build),
                Piece::Unread(unread) if target.unread.last() == Some(&unread) => {}
                Piece::Unread(unread) => target.unread.push(unread),
                Piece::Refusal(refusal) => target.refusal = Some(refusal),
                Piece::OtherPythons(others) => target.other_pythons = others,
                Piece::Loading(loading) => target.loading = Some(loading),
                Piece::Installed(installed) => target.installed = installed,
                Piece::Packages(packages) => target.packages = Some(packages),
                Piece::Activated(folder) => activated.push(folder),
                Piece::End => target.complete = true,
            }
        }
        let found_no_python = target.complete && target.path.is_empty();
        if found_no_python { None } else { Some(target) }
    };
    let mut activated = Vec::new();
    let mut targets: Vec<Target> = names.into_iter().filter_map(|name| read_one(name, &mut activated)).collect();
    for folder in activated {
        let is_named = |target: &Target| {
            folder == Path::new(&target.path)
                || target.python.as_ref().is_some_and(|python| folder == Path::new(&python.prefix_path))
        };
        if !targets.iter().any(is_named) {
            targets.extend(read_one(Some(folder.into()), &mut Vec::new()));
        }
    }
    worker.release();
    targets
}

fn text_of(path: &Path) -> FilePath {
    path.into()
}

fn unread(path: &Path, why: impl Display) -> Unread {
    let message = why.to_string();
    let message = message.split(" (os error").next().unwrap_or_default();
    let mut letters = message.chars();
    let message = letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect();
    Unread { path: text_of(path), message, is_needed: false, is_unknown_release: false }
}

pub fn observe(channel: &Channel, root: &Root, name: Option<&OsStr>, resolves_libraries: bool) {
    let reader = Reader::new(Files { root, channel }, resolves_libraries);
    if let Some(outcome) = name.and_then(OsStr::to_str).and_then(|name| read_pathless(&reader, name)) {
        if let Err(refusal) = outcome {
            channel.publish(&Piece::Refusal(refusal));
        }
        return channel.publish(&Piece::End);
    }
    if let Some(prefix) = keeper::parked_target(name.map(Path::new)) {
        let (path, shown) = (text_of(&prefix), crate::text::shell::quoted(&text_of(&prefix)));
        let chosen = if name.is_some() { Chosen::Named } else { Chosen::ActiveEnvironment };
        let why = format!("a repair of it was cut short; `gpucheck fix {shown}` puts it back");
        channel.publish(&Piece::Start(Box::new(Target { path, chosen, ..Target::default() })));
        channel.publish(&Piece::Refusal(unread(&prefix, why)));
        return channel.publish(&Piece::End);
    }
    let located = match name {
        Some(name) => Some(resolve::named(&reader, name).map(|path| (path, Chosen::Named))),
        None => resolve::default_python(&reader).map(Ok),
    };
    if let Some(Err(refusal)) = located.map(|it| it.and_then(|(path, chosen)| read(&reader, &path, chosen))) {
        channel.publish(&Piece::Refusal(refusal));
    }
    channel.publish(&Piece::End);
}

/// What every package in these folders declares. No worker stands between them and the caller.
pub fn declared_in(folders: &[PathBuf], python: Option<crate::cuda::PythonVersion>) -> Declarations {
    let (root, channel) = (Root::new("/".into()), Channel::nowhere());
    let reader = Reader::new(Files { root: &root, channel: &channel }, false);
    let sites = Vec::from_iter(folders.iter().filter_map(|folder| Site::folder(&reader, folder.clone(), None)));
    metadata::read(&reader, &sites, python, |_| true)
}

/// `None` unless `name` is an engine's image or a requirement.
fn read_pathless(reader: &Reader, name: &str) -> Option<Result<(), Unread>> {
    let path = Path::new(name);
    if let Some(image) = name.strip_prefix("docker://") {
        return Some(image::read_from_engine(reader, image).map_err(|error| unread(path, error)));
    }
    if !listed::is_requirement(name) || resolve::named(reader, name.as_ref()).is_ok() {
        return None;
    }
    let target = Target { path: text_of(path), ..Target::default() };
    reader.files.channel.publish(&Piece::Start(Box::new(target)));
    Some(listed::read_one(reader, name))
}

fn read(reader: &Reader, path: &Path, chosen: Chosen) -> Result<(), Unread> {
    let start = |python| {
        let target = Target { path: text_of(path), chosen, python, ..Target::default() };
        reader.files.channel.publish(&Piece::Start(Box::new(target)));
    };
    start(None);
    match resolve::classify(reader, path, chosen).map_err(|error| unread(path, error))? {
        Resolved::Python(installation) => {
            let sites = installation.sites(reader);
            start(Some(installation.describe(reader, &sites)));
            let mut inventory = packages::read_all(reader, &sites, None, installation.version());
            conda::read(reader, &installation.prefix, &mut inventory);
            reader.files.channel.publish(&Piece::Installed(inventory.installed.clone()));
            reader.files.channel.publish(&Piece::Packages(site::versions(reader, &sites, &installation.prefix)));
            let (interpreter, prefix) = (installation.interpreter.as_deref(), Some(installation.prefix.as_path()));
            reader.resolve_libraries(&Loadable::Python {
                interpreter,
                prefix,
                inventory: &inventory,
                sites: &sites,
                builds: &reader.builds.take(),
            });
            reader.files.channel.publish(&Piece::OtherPythons(installation.others(reader)));
        }
        Resolved::Packages { folder, only } => {
            let sites = Vec::from_iter(Site::folder(reader, folder, None));
            let inventory = packages::read_all(reader, &sites, only.as_deref(), None);
            reader.resolve_libraries(&Loadable::Python {
                interpreter: None,
                prefix: None,
                inventory: &inventory,
                sites: &sites,
                builds: &reader.builds.take(),
            });
        }
        Resolved::Wheel => {
            let site = Site::wheel(path).map_err(|error| unread(path, error))?;
            packages::read_all(reader, &[site], None, None);
        }
        Resolved::List(kind) => listed::read(reader, path, kind)?,
        Resolved::Image => image::read_file(reader, path).map_err(|error| unread(path, error))?,
        Resolved::JobScript { script, brought_in } => {
            brought_in.into_iter().for_each(|folder| reader.files.channel.publish(&Piece::Activated(folder)));
            if script.is_at_limit() {
                reader.could_not_read(path, "it has 50 or more lines of one kind to judge, and the rest were left out");
            }
            let target = Target { path: text_of(path), chosen, script: Some(*script), ..Target::default() };
            reader.files.channel.publish(&Piece::Start(Box::new(target)));
        }
        Resolved::Folder => {
            listed::read_project(reader, path);
            files::read_folder(reader, path);
        }
        Resolved::File(file) => files::read_with_libraries(reader, &file).map_err(|error| unread(&file, error))?,
        Resolved::Opaque(why) => reader.could_not_read(path, why),
    }
    Ok(())
}
