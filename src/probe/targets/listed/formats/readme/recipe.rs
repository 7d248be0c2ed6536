//! A recipe that installs both a list and the project itself. Either may have the pin that decides.

use std::collections::HashSet;
use std::path::Path;

use super::super::files::not_read;
use super::super::pip::{self, options};
use super::super::{File, Files, Filling};
use super::command::has_any;
use super::{Command, MANIFESTS, Readme};
use crate::facts::Project;
use crate::facts::project::{Form, Manager, NotRead};

impl Readme {
    /// Adds the one of the two that `project` was not read from.
    pub fn add_rest_of_recipe(&self, files: &Files, folder: &Path, project: &mut Project) {
        let Some((file, (own, other))) = self.file.as_ref().zip(self.pair(project)) else { return };
        // Otherwise the reader has changed to another folder.
        let is_here = |path: &Path| files.exists(&folder.join(path));
        if !own.files().chain(other.files()).all(is_here) || !MANIFESTS.iter().map(Path::new).any(is_here) {
            return;
        }
        let files = files.afresh();
        let mut rest = match read(&files, folder, file, other) {
            Ok(rest) => rest,
            Err(fault) => return project.unread.push(fault),
        };
        // A list may have `-e .`, and a setup.py may read the list.
        let known: HashSet<&str> = project.wanted().map(|it| it.place.as_str()).collect();
        let mut install = std::mem::take(rest.install());
        install.wanted.retain(|it| !known.contains(it.place.as_str()));
        rest.unread.retain(|it| !project.unread.contains(it));
        project.unread.extend(rest.unread);
        if install.wanted.is_empty() {
            return;
        }
        install.is_from_readme = true;
        let position = if other.span.start < own.span.start { 0 } else { project.installs.len() };
        project.installs.insert(position, install);
        project.pythons.extend(rest.pythons);
        project.files.extend(files.paths());
    }

    /// The command that installs `project`, and the one beside it.
    fn pair(&self, project: &Project) -> Option<(&Command, &Command)> {
        let is_list = match (project.tool, project.form) {
            (Manager::Pip, Form::Requirements) | (Manager::Conda, Form::CondaEnvironment) => true,
            (Manager::Pip, Form::Pyproject | Form::SetupPy | Form::SetupCfg) => false,
            _ => return None,
        };
        let mut commands = self.commands.iter().filter(|it| !it.is_for_others() && !it.is_sync());
        let own =
            commands.clone().find(|it| if is_list { it.is_given(&project.path) } else { it.installs_the_folder() })?;
        let text = &self.file.as_ref()?.text;
        let is_its_other_half = |other: &&Command| {
            let between = own.span.start.min(other.span.start)..own.span.start.max(other.span.start);
            let is_of_other_kind = match (other.installs_the_folder(), other.files().next().is_some()) {
                (true, true) => std::ptr::eq(*other, own),
                (true, false) => is_list,
                (false, has_list) => has_list && other.is_pips() && !is_list,
            };
            is_of_other_kind
                && other.shares_block_with(own)
                && !other.is_optional()
                && !has_any(&text[between].to_lowercase(), &["cd", "or", "alternatively", "instead"])
        };
        Some((own, commands.find(is_its_other_half)?))
    }
}

fn read(files: &Files, folder: &Path, readme: &File, command: &Command) -> Result<Project, NotRead> {
    let place = readme.line(command.number);
    let words = if command.is_pips() { command.words.get(2..).unwrap_or_default() } else { &[".".to_owned()] };
    let locate = |path: &str| vec![folder.join(path)];
    let mut run = pip::Run::new(files, Some(Manager::Pip), place.clone(), &locate);
    run.add_command(options::of_pip(words).map_err(|why| not_read(&place, why))?, |_| place.clone())?;
    Ok(run.finish())
}
