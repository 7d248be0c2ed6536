//! A package that is installed from a folder, as by `-e .`: what its own files require.

use std::path::{Path, PathBuf};

use super::files::{not_read, tidied};
use super::requirement::{self, is_archive, is_in_name, name_of_repository, path_in};
use super::{File, Files, Filling, MOST_WANTED, addresses, conditions, parts, pyproject, setuptools, too_many};
use crate::facts::Project;
use crate::facts::project::{IndexRole, Manager, NotRead, Part, Role, Source, Wanted};

/// Adds what `by` brings with it. `folders` are where it may be, the likeliest first.
pub fn follow(files: &Files, project: &mut Project, by: &Wanted, folders: &[PathBuf]) {
    if by.role != Role::Requirement {
        return;
    }
    let tool = project.install().tool;
    let outcome =
        if project.wanted().count() > MOST_WANTED { Err(too_many(&by.place)) } else { read(files, by, folders, tool) };
    let mut package = match outcome {
        Ok(package) => package,
        Err(fault) => return project.unread.push(NotRead { only_with: by.only_with.clone(), ..fault }),
    };
    let mut chosen: Vec<Part> = by.extras.iter().map(|name| Part::extra(name)).collect();
    if !chosen.is_empty() {
        chosen.push(Part::extra(setuptools::UNKNOWN_EXTRAS));
    }
    parts::choose(&mut package, &chosen);
    let brought = package.wanted().filter(|wanted| wanted.role == Role::Requirement).map(|wanted| Wanted {
        marker: conditions::both(by.marker.as_deref(), wanted.marker.as_deref()),
        only_with: by.only_with.clone(),
        and_with: by.and_with.clone(),
        not_with: by.not_with.clone(),
        ..wanted.clone()
    });
    project.install().wanted.extend(brought);
    // `uv pip install .` heeds the project's indexes.
    if tool == Manager::Uv && files.depth() == 0 && project.form != crate::facts::project::Form::Pyproject {
        let named = package.install().indexes.iter().filter(|index| index.role != IndexRole::Default);
        project.install().indexes.extend(named.cloned());
    }
    if by.only_with.is_empty() && by.marker.is_none() {
        project.install().extensions.append(&mut package.install().extensions);
        project.pythons.extend(package.pythons);
    }
    project.unread.extend(package.unread.into_iter().map(|fault| NotRead { only_with: by.only_with.clone(), ..fault }));
}

/// Whether `address` is a file or folder that is not there. A folder within the project is often one to clone first.
pub fn is_missing(files: &Files, address: &str, locate: impl Fn(&str) -> Vec<PathBuf>) -> bool {
    let path = path_in(address);
    let is_plain = !addresses::is_remote(address) && !address.contains(['$', '*', '~', '{', '@']);
    if !is_plain || !(path.starts_with('/') || is_archive(path)) {
        return false;
    }
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    let places = [locate(path), locate(&decoded)].concat();
    !places.is_empty() && !places.iter().any(|it| files.exists(it))
}

/// For a table in `file` that gives a package's address or path apart from its name.
pub fn take_from(files: &Files, file: &File, wanted: &mut Wanted, address: &str) {
    requirement::take_from(wanted, address);
    wanted.is_missing = is_missing(files, address, |path| vec![file.folder().join(path)]);
}

/// A submodule that has not been checked out is an empty folder. As little is known of it as of any other repository.
pub fn as_submodule(files: &Files, by: &Wanted, folders: &[PathBuf]) -> Option<Wanted> {
    let folder = tidied(folders.iter().find(|it| files.exists(it))?);
    let is_named = |root: &Path| {
        let (Ok(path), Ok(list)) = (folder.strip_prefix(root), files.afresh().open(&root.join(".gitmodules"))) else {
            return false;
        };
        let mut settings = list.text.lines().filter_map(|line| line.split_once('='));
        settings.any(|(key, value)| key.trim() == "path" && Path::new(value.trim()) == path)
    };
    if folder.read_dir().ok()?.next().is_some() || !folder.ancestors().skip(1).any(is_named) {
        return None;
    }
    let name =
        if by.name.is_empty() { name_of_repository(folder.file_name()?.to_str()?).into() } else { by.name.clone() };
    if name.chars().all(is_in_name) { Some(Wanted { name, source: Source::Repository, ..by.clone() }) } else { None }
}

fn read(files: &Files, by: &Wanted, folders: &[PathBuf], tool: Manager) -> Result<Project, NotRead> {
    let has_package = |folder: &PathBuf| {
        ["pyproject.toml", "setup.py", "setup.cfg"].iter().any(|name| files.exists(&folder.join(name)))
    };
    let Some(folder) = folders.iter().map(|folder| tidied(folder)).find(has_package) else {
        let fault = not_read(&by.place, "it installs a folder that has no pyproject.toml or setup.py here");
        return Err(NotRead { package: if by.name.is_empty() { None } else { Some(by.name.clone()) }, ..fault });
    };
    let read = || match files.open_if_there(&folder.join("pyproject.toml"))? {
        Some(file) => pyproject::read_package(files, &file, tool),
        None => setuptools::read(files, &folder),
    };
    // Packages of one workspace may require each other.
    files.inside(&folder, &by.extras, read).unwrap_or_else(|| Ok(Project::default()))
}
