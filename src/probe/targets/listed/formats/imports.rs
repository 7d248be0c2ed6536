//! The frameworks that a project's scripts import. Research code often leaves these for its reader to install.

use std::iter::repeat;
use std::path::PathBuf;

use super::readme::Readme;
use super::{Files, Filling, project_of, requirement};
use crate::facts::Project;
use crate::facts::project::{Form, Import, Manager, Wanted};
use crate::packaging::known::{Known, from_conda_name, imported_by, is_of_torch};
use crate::packaging::published;

const MOST_SCRIPTS: usize = 200;

/// The first import of each, in the order of the scripts.
pub fn of_scripts(files: &Files, scripts: &[PathBuf]) -> Vec<Import> {
    let mut imports: Vec<Import> = Vec::new();
    for file in scripts.iter().take(MOST_SCRIPTS).filter_map(|script| files.afresh().open(script).ok()) {
        for (number, known) in (1..).zip(file.text.lines()).flat_map(|(at, line)| repeat(at).zip(imported_by(line))) {
            let matters = known.is_framework() || known.is_torch_companion();
            if matters && imports.iter().all(|it| it.name != known.name()) {
                imports.push(Import { name: known.name().into(), place: file.line(number) });
            }
        }
    }
    imports
}

/// Whether its files leave no question of which framework it is for.
pub fn are_needless(project: &Project) -> bool {
    let tells = |name: &str| is_of_torch(name) || Known::named(name).map(Known::family) == Some(Known::Jax);
    project.wanted().any(|it| it.only_with.is_empty() && tells(from_conda_name(&it.name)))
}

/// Where the scripts import torch and nothing installs a framework, adds what its reader would then install.
pub fn add_torch(project: &mut Project, readme: &Readme) {
    let provides = |name: &str| requirement::is_framework(name) || published::brings_a_framework(name);
    let mut unread = project.unread.iter().filter(|it| it.only_with.is_empty());
    let may_have_one =
        project.wanted().any(|it| provides(&it.name)) || unread.any(|it| it.package.as_deref().is_none_or(provides));
    let is_for_torch = project.imports.first().is_some_and(|it| is_of_torch(&it.name))
        && project.imports.iter().all(|it| it.name != Known::Jax.name());
    if may_have_one || !is_for_torch {
        return;
    }
    let stated = readme.torch();
    let place = stated.as_ref().map_or(&project.imports[0].place, |(_, place)| place).clone();
    let line = |name: &str| Wanted { name: name.into(), place: place.clone(), form: Form::Import, ..Wanted::default() };
    let mut torch = line(Known::Torch.name());
    if let Some((specifier, _)) = &stated {
        torch.specifier = specifier.as_str().into();
    }
    let companions = project.imports.iter().filter(|it| Known::named(&it.name).is_some_and(Known::is_torch_companion));
    let mut own = project_of(Manager::Pip, Form::Import, place.clone());
    own.install().wanted = [torch].into_iter().chain(companions.map(|it| line(&it.name))).collect();
    if let Some(last) = project.installs.last().filter(|it| it.tool == Manager::Pip && !it.indexes.is_empty()) {
        own.install().indexes = last.indexes.clone();
    }
    // Coming last, it changes nothing if some unknown package turns out to bring a torch.
    let at = if stated.is_some() { 0 } else { project.installs.len() };
    project.installs.splice(at..at, own.installs);
}
