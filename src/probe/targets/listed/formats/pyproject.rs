//! `pyproject.toml`: PEP 621's dependencies, PEP 735's groups, and the tables of whichever tool it is for.

mod other_tools;
pub mod poetry;
mod uv;

use std::collections::BTreeMap;

use super::files::not_read;
use super::toml_tree::{Document, Node};
use super::{File, Files, Filling, conditions, local, parts, pixi, project_of, python, requirement, setuptools};
use crate::facts::Project;
use crate::facts::project::{Form, Manager, NotRead, Part, PythonOrigin, Role, Source, Wanted};
use crate::packaging::version;
pub use uv::{default_groups, workspace_root};

/// As its own tool installs it.
pub fn read(files: &Files, file: &File) -> Result<Project, NotRead> {
    let document = Document::parse(file)?;
    let tool = tool_of(files, document.root());
    files
        .inside(file.folder(), &[], || read_for(files, document.root(), tool, true))
        .unwrap_or_else(|| Ok(Project::default()))
}

/// As `tool` sees it when it builds the folder as a package.
pub fn read_package(files: &Files, file: &File, tool: Manager) -> Result<Project, NotRead> {
    read_for(files, Document::parse(file)?.root(), tool, false)
}

pub fn has_project(file: &File) -> bool {
    Document::parse(file).is_ok_and(|document| document.root().get("project").exists())
}

fn tool_of(files: &Files, root: Node) -> Manager {
    let has_file = |name: &str| files.exists(&root.file.folder().join(name));
    let has = |keys: &str| root.at(keys).exists();
    if has_file("uv.lock") {
        Manager::Uv
    } else if has("tool.pixi.workspace") || has("tool.pixi.project") {
        Manager::Pixi
    } else if has_file("poetry.lock")
        || ["dependencies", "source", "group"].iter().any(|key| root.at("tool.poetry").get(key).exists())
    {
        Manager::Poetry
    } else if has_file("pdm.lock")
        || has("tool.pdm.source")
        || has("tool.pdm.dev-dependencies")
        || has("tool.pdm.resolution")
    {
        Manager::Pdm
    } else if has("tool.rye") && !has("tool.uv") {
        Manager::Rye
    } else if has("tool.uv") || has_file("uv.toml") {
        Manager::Uv
    } else if has("tool.poetry") {
        Manager::Poetry
    } else if has("dependency-groups") || workspace_root(files, root.file).is_some() {
        Manager::Uv
    } else {
        Manager::Pip
    }
}

/// A project as it is being read from one file.
pub struct Manifest<'a> {
    pub files: &'a Files<'a>,
    pub root: Node<'a>,
    pub project: Project,
    /// Choosing the first of each chooses the second.
    inclusions: Vec<(Part, Part)>,
}

fn read_for(files: &Files, root: Node, tool: Manager, is_top: bool) -> Result<Project, NotRead> {
    let project = project_of(tool, Form::Pyproject, root.file.place());
    let mut manifest = Manifest { files, root, project, inclusions: Vec::new() };
    manifest.add_dependencies()?;
    if is_top {
        manifest.add_groups()?;
    }
    if root.at("tool.poetry").exists() {
        poetry::add(&mut manifest, is_top)?;
    }
    match tool {
        Manager::Uv => uv::add(&mut manifest)?,
        Manager::Pdm if is_top => other_tools::add_pdm(&mut manifest)?,
        Manager::Rye if is_top => other_tools::add_rye(&mut manifest)?,
        _ => {}
    }
    let Manifest { mut project, inclusions, .. } = manifest;
    parts::include(&mut project, &inclusions);
    if root.at("build-system.build-backend").text().is_none_or(|it| it.starts_with("setuptools")) {
        project.install().extensions = Vec::from_iter(setuptools::extension::of_folder(files, root.file.folder()));
    }
    if is_top && tool == Manager::Pixi {
        return pixi::add(files, root.at("tool.pixi"), project);
    }
    if is_top && matches!(tool, Manager::Uv | Manager::Poetry | Manager::Pdm) {
        constrain_by_every_part(&mut project);
    }
    Ok(project)
}

impl Manifest<'_> {
    fn add_dependencies(&mut self) -> Result<(), NotRead> {
        let table = self.root.get("project");
        self.add_list(table.get("dependencies"), &[], Role::Requirement)?;
        for (name, list) in table.get("optional-dependencies").entries()? {
            parts::offer(&mut self.project, &Part::extra(name), false);
            self.add_list(list, &[Part::extra(name)], Role::Requirement)?;
        }
        if let Some(range) = table.get("requires-python").text() {
            python::add_range(&mut self.project, range, table.get("requires-python").place(), PythonOrigin::Supported);
        }
        let dynamic = table.get("dynamic").strings()?;
        let is_poetrys = self.root.at("tool.poetry.dependencies").exists();
        if is_poetrys || (table.exists() && !dynamic.iter().any(|key| key.ends_with("dependencies"))) {
            return Ok(());
        }
        self.add_dynamic(
            !table.exists() || dynamic.contains(&"dependencies"),
            !table.exists() || dynamic.contains(&"optional-dependencies"),
        )
    }

    /// What the build backend fills in (setuptools' "Dynamic Metadata", and the hatch-requirements-txt plugin).
    fn add_dynamic(&mut self, mut needs_main: bool, mut needs_extras: bool) -> Result<(), NotRead> {
        let (of_setuptools, of_hatch) =
            (self.root.at("tool.setuptools.dynamic"), self.root.at("tool.hatch.metadata.hooks.requirements_txt"));
        let main = of_setuptools.at("dependencies.file").or(of_hatch.get("files")).or(of_hatch.get("filename"));
        if needs_main && main.exists() {
            self.add_files(main, &[])?;
            needs_main = false;
        }
        let extras = of_setuptools.get("optional-dependencies").or(of_hatch.get("optional-dependencies"));
        if needs_extras && extras.exists() {
            for (name, entry) in extras.entries()? {
                parts::offer(&mut self.project, &Part::extra(name), false);
                self.add_files(entry.get("file").or(entry), &[Part::extra(name)])?;
            }
            needs_extras = false;
        }
        let folder = self.root.file.folder();
        let has_setup = ["setup.py", "setup.cfg"].iter().any(|name| self.files.exists(&folder.join(name)));
        if has_setup && (needs_main || needs_extras) {
            let mut setup = setuptools::read(self.files, folder)?;
            let is_needed = |only_with: &[Part]| if only_with.is_empty() { needs_main } else { needs_extras };
            self.project
                .install()
                .wanted
                .extend(setup.install().wanted.drain(..).filter(|it| is_needed(&it.only_with)));
            self.project.unread.extend(setup.unread.into_iter().filter(|it| is_needed(&it.only_with)));
            self.project.pythons.extend(setup.pythons);
            setup.parts.iter().for_each(|offered| parts::offer(&mut self.project, &offered.part, false));
        } else if needs_main && self.root.get("project").exists() {
            let place = self.root.at("project.dynamic").place();
            self.project.unread.push(not_read(&place, "its dependencies are worked out when it is built"));
        }
        Ok(())
    }

    fn add_files(&mut self, names: Node, only_with: &[Part]) -> Result<(), NotRead> {
        for name in names.strings()? {
            setuptools::add_listed(self.files, &mut self.project, &self.root.file.folder().join(name), only_with);
        }
        Ok(())
    }

    fn add_groups(&mut self) -> Result<(), NotRead> {
        let tool = self.project.tool;
        for (name, list) in self.root.get("dependency-groups").entries()? {
            let is_default = tool == Manager::Pdm || (tool == Manager::Poetry && !poetry::is_optional(self.root, name));
            parts::offer(&mut self.project, &Part::group(name), is_default);
            self.add_list(list, &[Part::group(name)], Role::Requirement)?;
        }
        Ok(())
    }

    /// Of PEP 508 strings.
    fn add_list(&mut self, list: Node, only_with: &[Part], role: Role) -> Result<(), NotRead> {
        let own_name = self.root.at("project.name").text().map(requirement::normalised);
        for item in list.items()? {
            if let (Some(inner), [outer]) = (item.get("include-group").text(), only_with) {
                self.inclusions.push((outer.clone(), Part::group(inner)));
                continue;
            }
            // PDM writes an editable package as pip does.
            let text = item.string()?.trim_start_matches("-e ");
            let (wanted, address) = match requirement::parse_for_pip(text, &item.place(), Form::Pyproject) {
                Ok((wanted, address)) => (Wanted { role, only_with: only_with.to_vec(), ..wanted }, address),
                Err(fault) => {
                    self.project.add(parts::within(Err(fault), only_with));
                    continue;
                }
            };
            let is_missing = local::is_missing(self.files, &address, |path| vec![self.root.file.folder().join(path)]);
            let wanted = Wanted { is_missing, ..wanted };
            match only_with {
                [outer] if own_name.as_deref() == Some(&wanted.name) => {
                    self.inclusions.extend(wanted.extras.iter().map(|inner| (outer.clone(), Part::extra(inner))));
                }
                _ if wanted.source == Source::Folder => self.add_folder(wanted, requirement::path_in(&address)),
                _ => self.project.add(Ok(wanted)),
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, wanted: Wanted, path: &str) {
        for wanted in conditions::separated(Wanted { source: Source::Folder, ..wanted }) {
            local::follow(self.files, &mut self.project, &wanted, &[self.root.file.folder().join(path)]);
            if !wanted.name.is_empty() {
                self.project.install().wanted.push(wanted);
            }
        }
    }
}

/// These tools lock one version for all extras and groups, so a pin in any of them holds even where it is not installed
/// (uv's docs/concepts/resolution.md, on conflicting dependencies).
fn constrain_by_every_part(project: &mut Project) {
    const MOST_MENTIONS: usize = 50;
    let is_in_conflicts = |part: &Part| project.conflicts.iter().flatten().any(|other| other == part);
    let overridden: Vec<&Wanted> = project.wanted().filter(|wanted| wanted.role == Role::Override).collect();
    let mut by_name = BTreeMap::<&str, Vec<&Wanted>>::new();
    for wanted in project.wanted().filter(|wanted| wanted.role == Role::Requirement && !wanted.specifier.is_empty()) {
        if !wanted.only_with.iter().any(is_in_conflicts) && overridden.iter().all(|it| it.name != wanted.name) {
            by_name.entry(&wanted.name).or_default().push(wanted);
        }
    }
    let (mut constraints, mut faults) = (Vec::new(), Vec::new());
    for mentions in by_name.into_values().filter(|mentions| mentions.len() <= MOST_MENTIONS) {
        let optional = || mentions.iter().filter(|wanted| !wanted.only_with.is_empty());
        if let Some(odd) = optional().find(|one| mentions.iter().any(|other| contradict(one, other))) {
            faults.push(requirement::about(
                &odd.name,
                &odd.place,
                "another line rules this out, so the project cannot be locked",
            ));
            continue;
        }
        // Builds such as `+cpu` and `+cu128` are alternatives.
        for wanted in optional().filter(|wanted| !wanted.specifier.contains('+')) {
            let (only_with, extras, source) = Default::default();
            constraints.push(Wanted { role: Role::Constraint, only_with, extras, source, ..(*wanted).clone() });
        }
    }
    project.install().wanted.extend(constraints);
    project.unread.extend(faults);
}

/// Whether there is a machine on which both hold, and no release that meets both.
fn contradict(one: &Wanted, other: &Wanted) -> bool {
    let (Ok(versions), Ok(other_versions)) = (one.specifier.parse(), other.specifier.parse()) else { return false };
    let together = conditions::both(one.marker.as_deref(), other.marker.as_deref());
    version::are_disjoint(&versions, &other_versions)
        && !together.is_some_and(|it| conditions::parse(&it).is_ok_and(|it| it.is_false()))
}
