//! One run of pip or `uv pip`: its requirements files (pip's "Requirements File Format") and its arguments.

pub mod options;

use std::path::{Path, PathBuf};

use super::files::{File, Files, not_read};
use super::{Filling, MOST_WANTED, addresses, conditions, local, python, requirement, too_many};
use crate::facts::project::{
    Form, Index, IndexRole, IndexStrategy, Install, Manager, NotRead, PythonOrigin, Resolution, Role, Serves, Source,
    Wanted,
};
use crate::facts::{FilePath, Project};
use options::Argument;

/// From a path as the installer is given it, to where that may be on this machine.
pub type Locate<'a> = &'a dyn Fn(&str) -> Vec<PathBuf>;

pub fn read_file(files: &Files, file: &File) -> Result<Project, NotRead> {
    // A path is taken from where pip runs, which for `requirements/dev.txt` is the folder above.
    let locate = |path: &str| file.folder().ancestors().take(2).map(|folder| folder.join(path)).collect();
    let mut run = Run::new(files, None, file.place(), &locate);
    run.add_file(file, Role::Requirement)?;
    Ok(run.finish())
}

/// Each logical line without its comment, and the number of its first physical one.
pub fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let (mut lines, mut is_continued) = (Vec::<(usize, String)>::new(), false);
    for (number, line) in (1..).zip(text.lines()) {
        let comment = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
        let code = line[..comment.map_or(line.len(), |(at, _)| at)].trim_end();
        let part = code.strip_suffix('\\').unwrap_or(code);
        match lines.last_mut() {
            Some((_, earlier)) if is_continued => earlier.push_str(part),
            _ => lines.push((number, part.trim_start().to_owned())),
        }
        is_continued = part.len() < code.len();
    }
    lines.retain(|(_, line)| !line.trim().is_empty());
    lines
}

pub fn strategy(name: &str) -> IndexStrategy {
    match name {
        "unsafe-best-match" => IndexStrategy::BestMatch,
        "unsafe-first-match" | "unsafe-any-match" => IndexStrategy::FirstMatch,
        _ => IndexStrategy::FirstIndex,
    }
}

pub fn resolution(name: &str) -> Resolution {
    match name {
        "lowest" => Resolution::Lowest,
        "lowest-direct" => Resolution::LowestDirect,
        _ => Resolution::Highest,
    }
}

pub fn torch_backend(name: &str) -> Serves {
    addresses::variant(name).map_or(Serves::Unknown, Serves::Torch)
}

pub struct Run<'a> {
    files: &'a Files<'a>,
    /// `None` if it may be either pip or uv.
    tool: Option<Manager>,
    locate: Locate<'a>,
    project: Project,
    default_index: Index,
    has_no_index: bool,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    done: Vec<(PathBuf, Role)>,
}

impl<'a> Run<'a> {
    pub fn new(files: &'a Files<'a>, tool: Option<Manager>, place: FilePath, locate: Locate<'a>) -> Self {
        let strategy = if tool == Some(Manager::Uv) { IndexStrategy::FirstIndex } else { IndexStrategy::BestMatch };
        let install = Install { tool: tool.unwrap_or_default(), place, strategy, ..Install::default() };
        let project = Project { installs: vec![install], ..Project::default() };
        let (open, done) = (Vec::new(), Vec::new());
        Self { files, tool, locate, project, default_index: Index::default(), has_no_index: false, open, done }
    }

    pub fn finish(mut self) -> Project {
        let indexes = &mut self.project.install().indexes;
        indexes.insert(if self.tool == Some(Manager::Uv) { indexes.len() } else { 0 }, self.default_index);
        if self.has_no_index {
            indexes.retain(|index| index.role == IndexRole::FindLinks);
        }
        self.project
    }

    pub fn add_file(&mut self, file: &File, role: Role) -> Result<(), NotRead> {
        self.open.push(file.path.clone());
        for (number, line) in logical_lines(&file.text) {
            self.add_line(&line, &file.line(number), file.folder(), role, Form::Requirements)?;
            if self.project.install().wanted.len() > MOST_WANTED {
                return Err(too_many(&file.place()));
            }
        }
        self.open.pop();
        Ok(())
    }

    /// As pip's req/req_file.py does it.
    pub fn add_line(
        &mut self,
        line: &str,
        place: &FilePath,
        folder: &Path,
        role: Role,
        form: Form,
    ) -> Result<(), NotRead> {
        let start = line.match_indices('-').find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
        let (text, rest) = line.split_at(start.map_or(line.len(), |(at, _)| at));
        let mut arguments = match options::in_file(rest) {
            Ok(arguments) => arguments,
            Err(why) => {
                self.project.unread.push(requirement::fault(text, place, &why));
                return Ok(());
            }
        };
        let like = Wanted {
            place: place.clone(),
            form,
            role,
            has_hashes: arguments.contains(&Argument::Hash),
            ..Wanted::default()
        };
        // Beside a requirement or an included file, pip passes over every other option.
        if !text.trim().is_empty() {
            return self.add_requirement(text.trim(), like);
        }
        for argument in &arguments {
            match argument {
                Argument::Editable(text) => return self.add_requirement(&self.as_folder(text), like),
                Argument::Requirements(name) if role == Role::Constraint && self.tool != Some(Manager::Uv) => {
                    self.tools_differ(place, "pip installs what this includes, and uv only takes it as constraints");
                    return self.include(&[folder.join(name)], name, place, Role::Requirement);
                }
                Argument::Requirements(name) => return self.include(&[folder.join(name)], name, place, role),
                Argument::Constraints(name) => {
                    return self.include(&[folder.join(name)], name, place, Role::Constraint);
                }
                _ => {}
            }
        }
        if self.tool != Some(Manager::Uv) && arguments.iter().any(|it| matches!(it, Argument::Index(_))) {
            self.forget_extra_indexes(place);
        }
        arguments.retain(|argument| !matches!(argument, Argument::Plain(_)));
        arguments.into_iter().try_for_each(|argument| self.add_argument(argument, place))
    }

    fn forget_extra_indexes(&mut self, place: &FilePath) {
        let is_lost = |index: &Index| index.role == IndexRole::Extra && index.serves != Serves::Pypi;
        if self.project.install().indexes.iter().any(is_lost) {
            self.tools_differ(place, "pip forgets here the extra indexes that were named before, and uv does not");
        }
        self.project.install().indexes.retain(|index| index.role != IndexRole::Extra);
    }

    fn tools_differ(&mut self, place: &FilePath, how: &str) {
        if self.tool.is_none() {
            self.project.unread.push(not_read(place, how));
        }
    }

    pub fn add_command(
        &mut self,
        mut arguments: Vec<Argument>,
        place_of: impl Fn(&Argument) -> FilePath,
    ) -> Result<(), NotRead> {
        // A file's own index options come after those of the command.
        arguments
            .sort_by_key(|it| matches!(it, Argument::Requirements(_) | Argument::Plain(_) | Argument::Editable(_)));
        for argument in arguments {
            let place = place_of(&argument);
            self.add_argument(argument, &place)?;
        }
        Ok(())
    }

    fn add_argument(&mut self, argument: Argument, place: &FilePath) -> Result<(), NotRead> {
        let index = |serves, role| Index { serves, role, place: Some(place.clone()) };
        let install = self.project.install();
        match argument {
            Argument::Editable(text) => self.add_argument(Argument::Plain(self.as_folder(&text)), place)?,
            Argument::Plain(text) => {
                let like = Wanted { place: place.clone(), form: Form::Dockerfile, ..Wanted::default() };
                self.add_requirement(&text, like)?;
            }
            Argument::Requirements(name) if name.ends_with("pyproject.toml") || name.ends_with("setup.py") => {
                let folder = name.trim_end_matches("pyproject.toml").trim_end_matches("setup.py");
                self.add_argument(Argument::Plain(format!("{folder}.")), place)?;
            }
            Argument::Requirements(name) => self.include(&(self.locate)(&name), &name, place, Role::Requirement)?,
            Argument::Constraints(name) => self.include(&(self.locate)(&name), &name, place, Role::Constraint)?,
            Argument::Overrides(name) => self.include(&(self.locate)(&name), &name, place, Role::Override)?,
            Argument::Index(url) => self.default_index = index(addresses::index(&url), IndexRole::Default),
            Argument::ExtraIndex(url) => install.indexes.push(index(addresses::index(&url), IndexRole::Extra)),
            Argument::Links(url) => install.indexes.push(index(addresses::links(&url), IndexRole::FindLinks)),
            Argument::NoIndex => self.has_no_index = true,
            Argument::Pre => install.allows_prereleases = true,
            Argument::NoDependencies => install.is_closed = true,
            Argument::BuildsInPlace => install.builds_in_place = true,
            Argument::Upgrade => install.upgrades = true,
            Argument::Cutoff => install.has_cutoff = true,
            Argument::Strategy(name) => install.strategy = strategy(&name),
            Argument::Resolution(name) => install.resolution = resolution(&name),
            Argument::TorchBackend(name) => install.torch_backend = Some(torch_backend(&name)),
            Argument::Python(name) => {
                self.project.pythons.extend(python::release(&name, place.clone(), PythonOrigin::Environment));
            }
            Argument::NoBinary(names) => {
                for name in names.split(',').filter(|name| *name != ":none:") {
                    let package = if name == ":all:" { None } else { Some(requirement::normalised(name).into()) };
                    self.project
                        .unread
                        .push(NotRead { package, ..not_read(place, "it has packages built from source") });
                }
            }
            Argument::Parts => self.project.unread.push(not_read(place, "its choice of extras or groups is not read")),
            Argument::Hash | Argument::Harmless => {}
        }
        Ok(())
    }

    fn include(&mut self, paths: &[PathBuf], name: &str, place: &FilePath, role: Role) -> Result<(), NotRead> {
        if addresses::is_remote(name) || name.contains('$') {
            let why = if name.contains('$') {
                "it depends on a variable"
            } else {
                "it includes a file from the network, which gpucheck does not use"
            };
            self.project.unread.push(not_read(place, why));
            return Ok(());
        }
        let Some(path) = paths.iter().find(|path| self.files.exists(path)).or(paths.first()) else {
            return Err(not_read(place, format!("it includes {name}, which is not copied from this project")));
        };
        if self.done.contains(&(super::files::tidied(path), role)) {
            return Ok(());
        }
        let file =
            self.files.open(path).map_err(|fault| not_read(place, format!("it includes {name}: {}", fault.message)))?;
        if self.open.contains(&file.path) {
            return Err(not_read(place, format!("it includes {name}, which leads back to this line")));
        }
        self.add_file(&file, role)?;
        self.done.push((file.path, role));
        Ok(())
    }

    /// After `-e`, a bare name is a folder's.
    fn as_folder(&self, text: &str) -> String {
        let name = text.split('[').next().unwrap_or_default();
        let is_bare = name.starts_with(char::is_alphanumeric) && name.chars().all(requirement::is_in_name);
        if is_bare && (self.locate)(name).iter().any(|it| self.files.exists(it)) {
            format!("./{text}")
        } else {
            text.to_owned()
        }
    }

    /// `like` has all that the text itself does not say.
    fn add_requirement(&mut self, text: &str, like: Wanted) -> Result<(), NotRead> {
        let (wanted, address) = match requirement::parse_for_pip(text, &like.place, like.form) {
            Ok((wanted, address)) => (Wanted { role: like.role, has_hashes: like.has_hashes, ..wanted }, address),
            // pip accepts more than the standard does, so only a line that matters is sure to be at fault.
            Err(fault) if fault.package.as_deref().is_some_and(requirement::is_framework) && !text.contains('$') => {
                return Err(fault);
            }
            Err(fault) => {
                self.project.unread.push(fault);
                return Ok(());
            }
        };
        let is_missing = wanted.form != Form::Dockerfile && local::is_missing(self.files, &address, self.locate);
        for mut wanted in conditions::separated(Wanted { is_missing, ..wanted }) {
            if wanted.source == Source::Folder && !self.project.install().is_closed {
                let folders = (self.locate)(requirement::path_in(&address));
                match local::as_submodule(self.files, &wanted, &folders) {
                    Some(repository) => wanted = repository,
                    None => local::follow(self.files, &mut self.project, &wanted, &folders),
                }
            }
            if !wanted.name.is_empty() {
                self.project.install().wanted.push(wanted);
            }
        }
        Ok(())
    }
}
