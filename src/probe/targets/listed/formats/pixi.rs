//! `pixi.toml`, and the same tables under `[tool.pixi]` (pixi's "Manifest" reference).

use super::toml_tree::{Document, Node};
use super::{File, Files, Filling, addresses, conda, conditions, local, parts, pip, project_of, requirement};
use crate::facts::Project;
use crate::facts::project::{Form, Index, IndexRole, Manager, NotRead, Part, Source, Wanted};

pub fn read(files: &Files, file: &File) -> Result<Project, NotRead> {
    add(files, Document::parse(file)?.root(), project_of(Manager::Pixi, Form::PixiTable, file.place()))
}

/// Each environment but the default one is a part, and only one of them is installed at a time.
struct Environments<'a> {
    all: Vec<(Option<Part>, Vec<String>, Node<'a>)>,
}

impl Environments<'_> {
    /// Puts a mention into the environments that have its feature, or `None` if none has.
    fn placed(&self, feature: Option<&str>, wanted: Wanted) -> Option<Wanted> {
        let has_it = |(_, features, table): &&(Option<Part>, Vec<String>, Node)| match feature {
            Some(feature) => features.contains(&requirement::normalised(feature)),
            None => !table.get("no-default-feature").is_true(),
        };
        let (with, without): (Vec<_>, Vec<_>) = self.all.iter().partition(has_it);
        let named = |list: &[&(Option<Part>, Vec<String>, Node)]| list.iter().filter_map(|it| it.0.clone()).collect();
        if with.is_empty() {
            None
        } else if with.iter().any(|it| it.0.is_none()) {
            Some(Wanted { only_with: Vec::new(), not_with: named(&without), ..wanted })
        } else {
            Some(Wanted { only_with: named(&with), ..wanted })
        }
    }
}

/// `of_pypi` has what `[project]` asks for, whose extras and groups are features to pixi.
pub fn add(files: &Files, table: Node, mut of_pypi: Project) -> Result<Project, NotRead> {
    let mut environments = Environments { all: Vec::new() };
    for (name, entry) in table.get("environments").entries()? {
        let features = if entry.items().is_ok() { entry } else { entry.get("features") };
        let part = if name == "default" { None } else { Some(Part::group(name)) };
        environments.all.push((part, features.strings()?.into_iter().map(requirement::normalised).collect(), entry));
    }
    if environments.all.iter().all(|(part, ..)| part.is_some()) {
        environments.all.push((None, Vec::new(), table.at("environments.default")));
    }
    for wanted in std::mem::take(&mut of_pypi.install().wanted) {
        let features: Vec<_> = wanted.only_with.iter().map(|part| Some(part.name())).collect();
        let features = if features.is_empty() { vec![None] } else { features };
        of_pypi.install().wanted.extend(features.into_iter().filter_map(|it| environments.placed(it, wanted.clone())));
    }
    of_pypi.unread.iter_mut().for_each(|fault| fault.only_with.clear());

    let workspace = table.get("workspace").or(table.get("project"));
    let mut project = conda::project_at(table.file.place());
    project.install().strategy = crate::facts::project::IndexStrategy::FirstIndex;
    project.install().has_cutoff = workspace.get("exclude-newer").exists();
    of_pypi.install().has_cutoff = workspace.get("exclude-newer").exists();
    add_options(&mut of_pypi, table.get("pypi-options").or(workspace.get("pypi-options")))?;
    let named = table.get("feature").entries()?.into_iter().map(|(name, tables)| (Some(name), tables));
    for (feature, tables) in named.chain([(None, table)]) {
        let Some(like) = environments.placed(feature, Wanted::default()) else { continue };
        for entry in if feature.is_some() { tables } else { workspace }.get("channels").items()? {
            project
                .install()
                .indexes
                .push(conda::channel(entry.get("channel").or(entry).string()?, Some(entry.place())));
        }
        if feature.is_some() && tables.get("pypi-options").exists() {
            let fault = super::not_read(&tables.get("pypi-options").place(), "a feature's own indexes are not read");
            project.unread.push(NotRead { only_with: like.only_with.clone(), ..fault });
        }
        let mut targets = vec![(None, tables)];
        for (platform, target) in tables.get("target").entries()? {
            targets.extend(conditions::of_platform(platform).map(|marker| (Some(marker), target)));
        }
        for (marker, target) in &targets {
            for (key, into) in [("dependencies", &mut project), ("pypi-dependencies", &mut of_pypi)] {
                for (name, entry) in target.get(key).entries()? {
                    let mut like = Wanted { marker: marker.map(Into::into), ..like.clone() };
                    // A platform's entry takes the place of the general one.
                    for (other, _) in
                        targets.iter().filter(|(_, other)| marker.is_none() && other.get(key).get(name).exists())
                    {
                        let elsewhere = other.and_then(|other| conditions::parse(other).ok()?.negate().try_to_string());
                        like.marker = conditions::both(like.marker.as_deref(), elsewhere.as_deref());
                    }
                    if key == "dependencies" {
                        add_conda(into, name, entry, like)
                    } else {
                        add_pypi(files, into, name, entry, like)?
                    }
                }
            }
        }
    }
    let named: Vec<Part> = environments.all.into_iter().filter_map(|(part, ..)| part).collect();
    named.iter().for_each(|part| parts::offer(&mut project, part, false));
    project.conflicts.push(named);
    project.installs.extend(of_pypi.installs);
    project.unread.extend(of_pypi.unread);
    project.pythons.extend(of_pypi.pythons);
    Ok(Project { tool: Manager::Pixi, form: Form::PixiTable, ..project })
}

fn add_options(project: &mut Project, options: Node) -> Result<(), NotRead> {
    let index = |serves, role, node: Node| Index { serves, role, place: Some(node.place()) };
    let install = project.install();
    install.indexes.clear();
    for url in options.get("extra-index-urls").items()? {
        install.indexes.push(index(addresses::index(url.string()?), IndexRole::Extra, url));
    }
    let url = options.get("index-url");
    install
        .indexes
        .push(url.text().map_or_else(Index::default, |it| index(addresses::index(it), IndexRole::Default, url)));
    for entry in options.get("find-links").items()? {
        install.indexes.push(index(
            addresses::links(entry.get("url").or(entry.get("path")).string()?),
            IndexRole::FindLinks,
            entry,
        ));
    }
    install.strategy = pip::strategy(options.get("index-strategy").text().unwrap_or_default());
    for (name, entry) in options.get("dependency-overrides").entries()? {
        project.unread.push(requirement::about(name, &entry.place(), "its override is not read"));
    }
    Ok(())
}

fn with_conditions(wanted: Wanted, like: &Wanted) -> Wanted {
    let marker = conditions::both(like.marker.as_deref(), wanted.marker.as_deref());
    Wanted { marker, only_with: like.only_with.clone(), not_with: like.not_with.clone(), ..wanted }
}

fn add_conda(project: &mut Project, name: &str, entry: Node, like: Wanted) {
    let text = |key| entry.get(key).text();
    let outcome = if let Some(version) = entry.text() {
        conda::parse(&format!("{name} {version}"), &entry.place(), Form::PixiTable)
    } else if text("path").or(text("git")).or(text("url")).is_some() {
        Err(requirement::about(name, &entry.place(), "its source is not understood"))
    } else {
        conda::of_pieces(
            name,
            text("version").unwrap_or("*"),
            text("build"),
            text("channel").map(addresses::channel),
            &entry.place(),
            Form::PixiTable,
        )
    };
    conda::add(project, parts::within(outcome, &like.only_with).map(|wanted| with_conditions(wanted, &like)));
}

fn add_pypi(files: &Files, project: &mut Project, name: &str, entry: Node, like: Wanted) -> Result<(), NotRead> {
    let text = |key| entry.get(key).text();
    let named =
        requirement::named(name, &entry.get("extras").strings()?, text("env-markers"), &entry.place(), Form::PixiTable);
    let outcome = named.and_then(|wanted| requirement::with_versions(wanted, entry.text().or(text("version"))));
    let mut wanted = match parts::within(outcome, &like.only_with) {
        Ok(wanted) => with_conditions(wanted, &like),
        fault => {
            project.add(fault);
            return Ok(());
        }
    };
    if let Some(url) = text("index") {
        wanted.source = Source::Index(addresses::index(url));
    } else if text("git").is_some() {
        wanted.source = Source::Repository;
    } else if let Some(address) = text("url").or(text("path")) {
        local::take_from(files, entry.file, &mut wanted, address);
        if wanted.source == Source::Folder {
            local::follow(files, project, &wanted, &[entry.file.folder().join(address)]);
        }
    }
    project.add(Ok(wanted));
    Ok(())
}
