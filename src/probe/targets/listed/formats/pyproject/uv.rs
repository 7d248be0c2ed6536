//! `[tool.uv]` and `uv.toml` (uv's docs/concepts/indexes.md, projects/dependencies.md and projects/workspaces.md).

use std::path::{Path, PathBuf};

use super::super::files::{not_read, tidied};
use super::super::toml_tree::{Document, Node};
use super::super::{File, Files, Filling, addresses, conditions, local, parts, pip, requirement};
use super::Manifest;
use crate::facts::project::{Index, IndexRole, NotRead, Part, Role, Source, Wanted};

/// A workspace's members lie no deeper than this in practice.
const HIGHEST_ROOT: usize = 4;
const MOST_MEMBERS: usize = 200;

pub fn add(manifest: &mut Manifest) -> Result<(), NotRead> {
    let (files, own) = (manifest.files, manifest.root.at("tool.uv"));
    let root_file = workspace_root(files, manifest.root.file);
    let root_document = root_file.as_ref().map(Document::parse).transpose()?;
    let root = root_document.as_ref().map_or(own, |document| document.root().at("tool.uv"));
    // Settings in `uv.toml` take the place of those in `pyproject.toml`.
    let settings_file = files.open_if_there(&root.file.folder().join("uv.toml"))?;
    let settings_document = settings_file.as_ref().map(Document::parse).transpose()?;
    let settings = settings_document.as_ref().map_or(root, Document::root);

    if own.get("dev-dependencies").exists() {
        parts::offer(&mut manifest.project, &Part::group("dev"), false);
        manifest.add_list(own.get("dev-dependencies"), &[Part::group("dev")], Role::Requirement)?;
    }
    let groups = default_groups(own)?;
    for offered in &mut manifest.project.parts {
        offered.is_default =
            matches!(offered.part, Part::Group(_)) && groups.as_ref().is_none_or(|it| it.contains(&offered.part));
    }
    for set in own.get("conflicts").items()? {
        manifest.project.conflicts.push(set.items()?.into_iter().filter_map(part_in).collect());
    }
    manifest.add_list(root.get("constraint-dependencies"), &[], Role::Constraint)?;
    manifest.add_list(root.get("override-dependencies"), &[], Role::Override)?;

    let mut indexes = settings.get("index").items()?;
    if root_file.is_some() {
        indexes.splice(..0, own.get("index").items()?);
    }
    add_settings(manifest, settings, &indexes)?;
    if settings_file.is_some() {
        indexes.extend(root.get("index").items()?);
    }
    // A member's own sources come first.
    let sources = [own.get("sources").entries()?, root.get("sources").entries()?].concat();
    for wanted in std::mem::take(&mut manifest.project.install().wanted) {
        match sources.iter().find(|(name, _)| requirement::normalised(name) == *wanted.name) {
            Some((_, entry)) if wanted.source == Source::Indexes => {
                add_from_sources(manifest, &wanted, *entry, &indexes, root)?
            }
            _ => manifest.project.install().wanted.push(wanted),
        }
    }
    // A workspace with no package of its own installs all of its members.
    if !manifest.root.get("project").exists() {
        for folder in members(files, own) {
            let member = Wanted { place: own.get("workspace").place(), ..Wanted::default() };
            local::follow(files, &mut manifest.project, &member, &[folder]);
        }
    }
    Ok(())
}

/// `None` stands for all of them.
pub fn default_groups(table: Node) -> Result<Option<Vec<Part>>, NotRead> {
    let setting = table.get("default-groups");
    if setting.text() == Some("all") {
        return Ok(None);
    }
    let names = if setting.exists() { setting.strings()? } else { vec!["dev"] };
    Ok(Some(names.into_iter().map(Part::group).collect()))
}

fn part_in(entry: Node) -> Option<Part> {
    entry.get("extra").text().map(Part::extra).or(entry.get("group").text().map(Part::group))
}

fn add_settings(manifest: &mut Manifest, settings: Node, named: &[Node]) -> Result<(), NotRead> {
    let index = |url: Node, role| -> Result<Index, NotRead> {
        let serves = if role == IndexRole::FindLinks {
            addresses::links(url.string()?)
        } else {
            addresses::index(url.string()?)
        };
        Ok(Index { serves, role, place: Some(url.place()) })
    };
    let (mut indexes, mut default) = (Vec::new(), Some(Index::default()));
    if settings.get("index-url").exists() {
        default = Some(index(settings.get("index-url"), IndexRole::Default)?);
    }
    // The default index comes last wherever it is written, and the first that claims to be the default is.
    for entry in named.iter().rev() {
        match (entry.get("explicit").is_true(), entry.get("default").is_true()) {
            (true, is_default) => {
                indexes.insert(0, index(entry.get("url"), IndexRole::Explicit)?);
                if is_default {
                    default = None;
                }
            }
            (false, true) => default = Some(index(entry.get("url"), IndexRole::Default)?),
            (false, false) => indexes.insert(0, index(entry.get("url"), IndexRole::Extra)?),
        }
    }
    for url in settings.get("extra-index-url").items()? {
        indexes.push(index(url, IndexRole::Extra)?);
    }
    indexes.extend(default);
    if settings.get("no-index").is_true() {
        indexes.clear();
    }
    for url in settings.get("find-links").items()? {
        indexes.push(index(url, IndexRole::FindLinks)?);
    }
    let text = |key| settings.get(key).text().unwrap_or_default();
    let install = manifest.project.install();
    install.indexes = indexes;
    install.strategy = pip::strategy(text("index-strategy"));
    install.resolution = pip::resolution(text("resolution"));
    install.allows_prereleases = text("prerelease") == "allow";
    install.has_cutoff = settings.get("exclude-newer").exists() || settings.get("exclude-newer-package").exists();
    for entry in settings.get("dependency-metadata").items()? {
        let name = entry.get("name").string()?;
        manifest.project.unread.push(requirement::about(name, &entry.place(), "it replaces what the package requires"));
    }
    for (key, why) in [
        ("no-binary-package", "it has packages built from source"),
        ("exclude-dependencies", "it leaves the package out"),
    ] {
        for name in settings.get(key).strings()? {
            manifest.project.unread.push(requirement::about(name, &settings.get(key).place(), why));
        }
    }
    if settings.get("no-binary").is_true() {
        manifest.project.unread.push(not_read(&settings.get("no-binary").place(), "it has packages built from source"));
    }
    Ok(())
}

/// One mention for each source, and one for wherever none of them holds.
fn add_from_sources(
    manifest: &mut Manifest,
    wanted: &Wanted,
    entry: Node,
    indexes: &[Node],
    root: Node,
) -> Result<(), NotRead> {
    let mut elsewhere = wanted
        .marker
        .as_deref()
        .map_or(Ok(Default::default()), conditions::parse)
        .map_err(|why| not_read(&wanted.place, why))?;
    for source in entry.one_or_more() {
        let part = part_in(source);
        // A part's source is for that part's own mention, and for those that every part shares.
        if let Some(part) = &part
            && !wanted.only_with.is_empty()
            && !wanted.only_with.contains(part)
        {
            continue;
        }
        let marker = source.get("marker").text();
        let mut holds =
            marker.map_or(Ok(Default::default()), conditions::parse).map_err(|why| not_read(&source.place(), why))?;
        let mut sourced = Wanted { marker: conditions::both(wanted.marker.as_deref(), marker), ..wanted.clone() };
        if let Some(part) = part
            && wanted.only_with.is_empty()
        {
            holds.and(conditions::parse(&conditions::of_part(&part)).map_err(|why| not_read(&source.place(), why))?);
            sourced.only_with = vec![part];
        }
        elsewhere.and(holds.negate());

        let text = |key| source.get(key).text();
        let mut folder = None;
        if let Some(name) = text("index") {
            let index = indexes.iter().find(|index| index.get("name").text() == Some(name));
            let index = index.ok_or_else(|| {
                not_read(&source.place(), format!("it names the index {name}, which is not declared"))
            })?;
            sourced.source = Source::Index(addresses::index(index.get("url").string()?));
        } else if text("git").is_some() {
            sourced.source = Source::Repository;
        } else if let Some(address) = text("url").or(text("path")) {
            local::take_from(manifest.files, source.file, &mut sourced, address);
            folder = Some(source.file.folder().join(address));
        } else if source.get("workspace").is_true() {
            sourced.source = Source::Folder;
            folder = member_named(manifest.files, root, &wanted.name);
        } else {
            let fault = requirement::about(&wanted.name, &source.place(), "its source is not understood");
            manifest.project.add(parts::within(Err(fault), &sourced.only_with));
            continue;
        }
        if sourced.source == Source::Folder {
            local::follow(manifest.files, &mut manifest.project, &sourced, folder.as_slice());
        }
        manifest.project.add(Ok(sourced));
    }
    let rest = conditions::ways(&elsewhere, &conditions::part_named);
    manifest.project.install().wanted.extend(rest.iter().map(|way| way.applied_to(wanted)));
    Ok(())
}

/// The `pyproject.toml` above this one whose workspace has it as a member.
pub fn workspace_root(files: &Files, file: &File) -> Option<File> {
    let above = file.folder().ancestors().skip(1).take(HIGHEST_ROOT).map(|folder| folder.join("pyproject.toml"));
    let path = above.into_iter().find(|path| files.exists(path))?;
    // One that turns out to be no root is not counted among the files that were read.
    let root = files.afresh().open(&path).ok()?;
    let is_member =
        members(files, Document::parse(&root).ok()?.root().at("tool.uv")).iter().any(|it| it == file.folder());
    if is_member { files.open(&path).ok() } else { None }
}

fn member_named(files: &Files, table: Node, name: &str) -> Option<PathBuf> {
    let name_in = |folder: &Path| {
        let file = files.afresh().open(&folder.join("pyproject.toml")).ok()?;
        Document::parse(&file).ok()?.root().at("project.name").text().map(requirement::normalised)
    };
    members(files, table)
        .into_iter()
        .chain([table.file.folder().to_owned()])
        .find(|folder| name_in(folder).as_deref() == Some(name))
}

fn members(files: &Files, table: Node) -> Vec<PathBuf> {
    let folders = |key| -> Vec<PathBuf> {
        let patterns = table.get("workspace").get(key).strings().unwrap_or_default();
        patterns
            .into_iter()
            .take(MOST_MEMBERS)
            .flat_map(|pattern| matching(files, table.file.folder(), pattern))
            .collect()
    };
    let excluded = folders("exclude");
    let is_member = |folder: &PathBuf| !excluded.contains(folder) && files.exists(&folder.join("pyproject.toml"));
    folders("members").into_iter().filter(is_member).take(MOST_MEMBERS).collect()
}

/// Each step of the pattern may have one `*`.
fn matching(files: &Files, folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut found = vec![folder.to_owned()];
    for step in pattern.split('/') {
        let Some((start, end)) = step.split_once('*') else {
            found = found.iter().map(|folder| tidied(&folder.join(step))).collect();
            continue;
        };
        let entries = found
            .iter()
            .inspect(|folder| files.touch(folder))
            .flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let suits = |name: &str| name.starts_with(start) && name.ends_with(end.trim_start_matches('*'));
        let mut inside: Vec<PathBuf> = entries
            .filter(|entry| suits(&entry.file_name().to_string_lossy()))
            .map(|entry| entry.path())
            .take(MOST_MEMBERS)
            .collect();
        inside.sort();
        found = inside;
    }
    found
}
