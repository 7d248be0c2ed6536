//! A recipe that installs several of the repository's own lists and folders. Any may have the pin that decides.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use super::super::files::{not_read, tidied};
use super::super::pip::{self, options};
use super::super::{File, Files, Filling, requirement};
use super::command::has_any;
use super::script::Run;
use super::{Command, MANIFESTS, Readme, is_inside};
use crate::facts::Project;
use crate::facts::project::{Form, Manager};

/// Between two commands, these make them two ways and not two steps.
const CHOICES: [&str; 3] = ["or", "alternatively", "instead"];
/// In a path, these mark what the program itself does without.
const ASIDE: [&str; 8] = ["optional", "demo", "dev", "doc", "docs", "test", "tests", "examples"];

impl Readme {
    /// Adds those that `project` was not read from.
    pub fn add_rest_of_recipe(&self, files: &Files, folder: &Path, project: &mut Project) {
        let Some((file, own)) = self.file.as_ref().zip(self.command_for(project)) else { return };
        // Otherwise the reader has changed to another folder.
        if !own.files().all(|path| files.exists(&folder.join(path))) {
            return;
        }
        let between =
            |other: &Command| &file.text[own.span.start.min(other.span.start)..own.span.start.max(other.span.start)];
        let is_step = |it: &&Command| {
            let text = between(it).to_lowercase();
            let is_elsewhere = own.is_pips() && it.span.start > own.span.start && text.contains("conda activate");
            it.shares_block_with(own) && !it.is_optional() && !has_any(&text, &CHOICES) && !is_elsewhere
        };
        let (mut has_other_half, own_installs) = (false, project.installs.len());
        for other in self.commands_for_us().filter(is_step) {
            let is_before = other.span.start < own.span.start;
            let Some(here) = reached(between(other)).filter(|it| !is_before || it.as_os_str().is_empty()) else {
                continue;
            };
            let position = project.installs.len() - if is_before { own_installs } else { 0 };
            if here.as_os_str().is_empty() && !has_other_half && is_other_half(files, folder, project, own, other) {
                has_other_half = true;
                add(project, read(files, folder, file, other), position);
            } else if !std::ptr::eq(other, own)
                && let Some(part) = part_of(files, folder, &here, other)
            {
                add(project, as_part(read(files, &folder.join(&here), file, other), &part), position);
            }
        }
    }

    fn commands_for_us(&self) -> impl Iterator<Item = &Command> {
        self.commands.iter().filter(|it| !it.is_for_others() && !it.is_sync())
    }

    fn command_for(&self, project: &Project) -> Option<&Command> {
        match (project.tool, project.form) {
            (Manager::Pip, Form::Requirements) | (Manager::Conda, Form::CondaEnvironment) => {
                self.commands_for_us().find(|it| it.is_given(&project.path))
            }
            (Manager::Pip, Form::Pyproject | Form::SetupPy | Form::SetupCfg) => {
                self.commands_for_us().find(|it| it.installs_the_folder())
            }
            _ => None,
        }
    }
}

/// Where the commands in `text` lead from the project's folder. `None` if that is outside it.
fn reached(text: &str) -> Option<PathBuf> {
    let text = text.replace('(', " ( ").replace(')', " ) ");
    let mut words = text.split(|c: char| c.is_whitespace() || ";&`\"'".contains(c)).filter(|it| !it.is_empty());
    let (mut here, mut previous, mut saved) = (Some(PathBuf::new()), None, Vec::new());
    while let Some(word) = words.next() {
        if ["(", "pushd"].contains(&word) {
            saved.push(here.clone());
        }
        match word {
            ")" | "popd" if let Some(earlier) = saved.pop() => here = earlier,
            "cd" | "pushd" => {
                let next = match words.next()? {
                    "-" => previous,
                    path => here.clone().and_then(|from| moved(from, path)),
                };
                previous = std::mem::replace(&mut here, next);
            }
            _ => {}
        }
    }
    here
}

fn moved(mut here: PathBuf, path: &str) -> Option<PathBuf> {
    for component in Path::new(path).components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if here.pop() => {}
            Component::Normal(name) => here.push(name),
            _ => return None,
        }
    }
    Some(here)
}

/// Whether one of the two commands installs a list, and the other the project itself.
fn is_other_half(files: &Files, folder: &Path, project: &Project, own: &Command, other: &Command) -> bool {
    let is_list = matches!(project.form, Form::Requirements | Form::CondaEnvironment);
    let is_of_other_kind = match (other.installs_the_folder(), other.files().next().is_some()) {
        (true, true) => std::ptr::eq(other, own),
        (true, false) => is_list,
        (false, has_list) => has_list && other.is_pips() && !is_list,
    };
    let is_here = |path: &Path| files.exists(&folder.join(path));
    is_of_other_kind && other.files().all(is_here) && MANIFESTS.iter().map(Path::new).any(is_here)
}

/// The folder further down whose package or list a command installs, when it is run in `here`.
fn part_of(files: &Files, folder: &Path, here: &Path, command: &Command) -> Option<PathBuf> {
    if command.run == Run::Maybe || !(command.is_pips() || command.installs_the_folder()) {
        return None;
    }
    // pip takes a bare name for a package on the index.
    let is_path =
        |word: &&String| word.contains(['/', '.']) || command.values_of(&["-e", "--editable"]).any(|it| it == *word);
    let arguments = command.words.iter().skip(2).filter(is_path).filter_map(|word| word.split('[').next());
    let named = if command.is_pips() { Vec::from_iter(arguments) } else { vec!["."] };
    let is_there = |path: &PathBuf| is_inside(path) && files.exists(&tidied(&folder.join(path)));
    let path = named.into_iter().map(|it| here.join(it)).find(is_there)?;
    let part = if command.files().next().is_some() { path.parent()? } else { &path };
    let part = PathBuf::from_iter(part.iter().filter(|it| *it != "."));
    let is_aside = has_any(&path.to_string_lossy().to_lowercase(), &ASIDE);
    if part.parent().is_none() || part == Path::new("requirements") || is_aside { None } else { Some(part) }
}

/// Where a part cannot be read, as little is known of it as of a package from git.
fn as_part(mut project: Project, part: &Path) -> Project {
    let name = requirement::name_of_repository(&part.file_name().unwrap_or_default().to_string_lossy());
    for fault in project.unread.iter_mut().filter(|it| it.package.is_none()) {
        fault.package = Some(name.as_str().into());
    }
    project
}

fn add(project: &mut Project, mut rest: Project, position: usize) {
    // A list may have `-e .`, and a setup.py may read the list.
    let known: HashSet<&str> = project.wanted().map(|it| it.place.as_str()).collect();
    let mut install = std::mem::take(rest.install());
    install.wanted.retain(|it| !known.contains(it.place.as_str()));
    rest.unread.retain(|it| !project.unread.contains(it));
    project.unread.extend(rest.unread);
    if install.wanted.is_empty() && install.extensions.is_empty() {
        return;
    }
    install.is_from_readme = true;
    project.installs.insert(position, install);
    project.pythons.extend(rest.pythons);
    project.files.extend(rest.files);
}

fn read(files: &Files, folder: &Path, readme: &File, command: &Command) -> Project {
    let (files, place) = (&files.afresh(), readme.line(command.number));
    let words = if command.is_pips() { command.words.get(2..).unwrap_or_default() } else { &[".".to_owned()] };
    let locate = |path: &str| vec![folder.join(path)];
    let mut run = pip::Run::new(files, Some(Manager::Pip), place.clone(), &locate);
    let arguments = options::of_pip(words).map_err(|why| not_read(&place, why));
    match arguments.and_then(|arguments| run.add_command(arguments, |_| place.clone())) {
        Ok(()) => Project { files: files.paths(), ..run.finish() },
        Err(fault) => Project { unread: vec![fault], ..Project::default() },
    }
}
