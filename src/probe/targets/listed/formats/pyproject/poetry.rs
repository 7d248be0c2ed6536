//! `[tool.poetry]`, in Poetry 1 and 2 (its docs "Dependency specification" and "Repositories").

use super::super::toml_tree::Node;
use super::super::{Filling, addresses, conditions, local, parts, python, requirement};
use super::Manifest;
use crate::facts::project::{
    Form, Index, IndexRole, Manager, NotRead, Part, PythonOrigin, Role, Serves, Source, Wanted,
};

pub fn is_optional(root: Node, group: &str) -> bool {
    root.at("tool.poetry.group").get(group).get("optional").is_true()
}

pub fn add(manifest: &mut Manifest, is_top: bool) -> Result<(), NotRead> {
    let table = manifest.root.at("tool.poetry");
    let is_poetry = manifest.project.tool == Manager::Poetry;
    let extras = table.get("extras").entries()?;
    extras.iter().for_each(|(name, _)| parts::offer(&mut manifest.project, &Part::extra(name), false));
    // Beside `[project]`'s dependencies, Poetry's own only say more about those.
    let has_standard = manifest.root.at("project.dependencies").exists();
    if !has_standard && table.get("dependencies").exists() {
        manifest.project.form = Form::PoetryTable;
    }
    for (name, entry) in table.get("dependencies").entries()? {
        if name == "python" {
            // Alternatives only narrow what is supported.
            if let Some(range) = entry.text().and_then(specifier) {
                python::add_range(&mut manifest.project, &range, entry.place(), PythonOrigin::Supported);
            }
            continue;
        }
        let name = requirement::normalised(name);
        let has_it =
            |list: Node| list.strings().unwrap_or_default().iter().any(|it| requirement::normalised(it) == name);
        let in_extras: Vec<Part> =
            extras.iter().filter(|(_, list)| has_it(*list)).map(|(extra, _)| Part::extra(extra)).collect();
        for choice in entry.one_or_more() {
            let is_optional = choice.get("optional").is_true();
            if has_standard && is_poetry {
                enrich(manifest, &name, choice)?;
            } else if !has_standard && !is_optional {
                add_entry(manifest, &name, choice, &[], Role::Requirement)?;
            } else if !has_standard && !in_extras.is_empty() {
                add_entry(manifest, &name, choice, &in_extras, Role::Requirement)?;
            }
        }
    }
    if !is_poetry || !is_top {
        return Ok(());
    }
    let mut groups: Vec<_> =
        table.get("group").entries()?.into_iter().map(|(name, it)| (name, it.get("dependencies"))).collect();
    groups.push(("dev", table.get("dev-dependencies")));
    for (group, entries) in groups.into_iter().filter(|(_, entries)| entries.exists()) {
        parts::offer(&mut manifest.project, &Part::group(group), !is_optional(manifest.root, group));
        for (name, entry) in entries.entries()? {
            for choice in entry.one_or_more() {
                add_entry(manifest, name, choice, &[Part::group(group)], Role::Requirement)?;
            }
        }
        for inner in table.get("group").get(group).get("include-groups").strings()? {
            manifest.inclusions.push((Part::group(group), Part::group(inner)));
        }
    }
    manifest.project.install().indexes = indexes(table)?;
    Ok(())
}

/// A source for a package that `[project]` asks for takes the place of the indexes, wherever its marker holds.
fn enrich(manifest: &mut Manifest, name: &str, choice: Node) -> Result<(), NotRead> {
    let start = manifest.project.install().wanted.len();
    add_entry(manifest, name, choice, &[], Role::Constraint)?;
    let all = &mut manifest.project.install().wanted;
    for addition in all.split_off(start) {
        if addition.source == Source::Indexes || !all.iter().any(|it| it.name == name) {
            all.push(addition);
            continue;
        }
        let is_for_part = |it: &Wanted| {
            it.only_with.is_empty() || addition.only_with.is_empty() || it.only_with == addition.only_with
        };
        let is_open = |it: &mut Wanted| it.name == name && it.source == Source::Indexes && is_for_part(it);
        for plain in all.extract_if(.., is_open).collect::<Vec<_>>() {
            let mut sourced = Wanted { source: addition.source.clone(), ..plain.clone() };
            sourced.marker = conditions::both(plain.marker.as_deref(), addition.marker.as_deref());
            sourced.not_with.extend(addition.not_with.iter().cloned());
            if matches!(addition.source, Source::Wheel { .. }) {
                sourced.specifier = addition.specifier.clone();
            }
            if plain.only_with.is_empty() && !addition.only_with.is_empty() {
                sourced.only_with = addition.only_with.clone();
                all.push(Wanted { not_with: [&plain.not_with[..], &addition.only_with].concat(), ..plain.clone() });
            }
            if let Some(Ok(marker)) = addition.marker.as_deref().map(conditions::parse) {
                let marker = conditions::both(plain.marker.as_deref(), marker.negate().try_to_string().as_deref());
                all.push(Wanted { marker, only_with: sourced.only_with.clone(), ..plain });
            }
            all.push(sourced);
        }
        if all.len() > super::super::MOST_WANTED {
            return Err(super::super::too_many(&choice.place()));
        }
    }
    Ok(())
}

fn add_entry(manifest: &mut Manifest, name: &str, entry: Node, only_with: &[Part], role: Role) -> Result<(), NotRead> {
    let place = entry.place();
    let text = |key| entry.get(key).text();
    let not_understood = || requirement::about(name, &place, "its versions are not understood");
    let mut marker =
        conditions::both(text("markers"), text("platform").map(|it| format!("sys_platform == '{it}'")).as_deref());
    let (python, versions) =
        (text("python").map(python_marker), specifier(entry.text().or(text("version")).unwrap_or("*")));
    let (Some(versions), None | Some(Some(_))) = (versions, &python) else {
        manifest.project.add(parts::within(Err(not_understood()), only_with));
        return Ok(());
    };
    marker = conditions::both(marker.as_deref(), python.flatten().as_deref());
    let named = requirement::named(name, &entry.get("extras").strings()?, marker.as_deref(), &place, Form::PoetryTable);
    let mut wanted = match parts::within(named, only_with) {
        Ok(wanted) => Wanted { specifier: versions.into(), role, ..wanted },
        fault => {
            manifest.project.add(fault);
            return Ok(());
        }
    };
    if text("git").is_some() {
        wanted.source = Source::Repository;
    } else if let Some(address) = text("url").or(text("path")).or(text("file")) {
        local::take_from(manifest.files, entry.file, &mut wanted, address);
        if wanted.source == Source::Folder {
            manifest.add_folder(Wanted { role: Role::Requirement, ..wanted }, address);
            return Ok(());
        }
    } else if let (Some(source), Manager::Poetry) = (text("source"), manifest.project.tool) {
        let sources = manifest.root.at("tool.poetry.source").items()?;
        let declared =
            sources.into_iter().find(|it| it.get("name").text().is_some_and(|it| it.eq_ignore_ascii_case(source)));
        let otherwise = if source.eq_ignore_ascii_case("pypi") { Serves::Pypi } else { Serves::Unknown };
        wanted.source = Source::Index(declared.map_or(otherwise, serves));
    }
    manifest.project.add(Ok(wanted));
    Ok(())
}

/// Only PyPI's entry has no address.
fn serves(source: Node) -> Serves {
    source.get("url").text().map_or(Serves::Pypi, addresses::index)
}

fn indexes(table: Node) -> Result<Vec<Index>, NotRead> {
    let (mut indexes, mut names_pypi) = (Vec::new(), false);
    for source in table.get("source").items()? {
        let role = match source.get("priority").text() {
            Some("explicit") => IndexRole::Explicit,
            Some("supplemental") => IndexRole::Supplemental,
            Some("secondary") => IndexRole::Extra,
            None if source.get("secondary").is_true() => IndexRole::Extra,
            _ => IndexRole::Primary,
        };
        names_pypi |= !source.get("url").exists();
        indexes.push(Index { serves: serves(source), role, place: Some(source.place()) });
    }
    if !names_pypi && indexes.iter().all(|index| index.role != IndexRole::Primary) {
        indexes.insert(0, Index::default());
    }
    indexes.sort_by_key(|index| !matches!(index.role, IndexRole::Default | IndexRole::Primary));
    Ok(indexes)
}

fn python_marker(range: &str) -> Option<String> {
    let clause = |clause: &str| {
        let (operator, version) = clause.split_at(clause.find(|c: char| c.is_ascii_digit())?);
        // To Poetry, `3.9` here is any 3.9.
        let key = if version.split('.').count() < 3 { "python_version" } else { "python_full_version" };
        Some(format!("{key} {operator} '{version}'"))
    };
    let alternative = |range: &str| -> Option<String> {
        let clauses: Option<Vec<String>> =
            specifier(range)?.split(',').filter(|it| !it.is_empty()).map(clause).collect();
        let clauses = clauses?;
        Some(if clauses.is_empty() { "python_version >= '0'".to_owned() } else { clauses.join(" and ") })
    };
    Some(range.split("||").map(alternative).collect::<Option<Vec<_>>>()?.join(" or "))
}

/// In PEP 440's terms, which have no way to say `||`.
pub fn specifier(range: &str) -> Option<String> {
    let (mut clauses, mut operator) = (Vec::new(), String::new());
    for word in range.split([',', ' ']).filter(|word| !word.is_empty() && *word != "*") {
        let (signs, version) = word.split_at(word.find(|c| !"<>=!~^".contains(c)).unwrap_or(word.len()));
        operator.push_str(signs);
        if version.is_empty() {
            continue;
        }
        let numbers: Vec<u32> = version
            .split('.')
            .map_while(|part| part.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
            .collect();
        let below_next = |place: usize| -> Option<String> {
            let mut upper: Vec<u64> = numbers.get(..=place)?.iter().map(|&number| number.into()).collect();
            upper[place] += 1;
            let upper: Vec<String> = upper.iter().map(u64::to_string).collect();
            Some(format!(">={},<{}", version.split('+').next()?.trim_end_matches(".*"), upper.join(".")))
        };
        let last = numbers.len().checked_sub(1)?;
        clauses.push(match std::mem::take(&mut operator).as_str() {
            "^" => below_next(numbers.iter().position(|&number| number != 0).unwrap_or(last))?,
            "~" => below_next(last.min(1))?,
            "" | "=" => format!("=={version}"),
            operator => format!("{operator}{version}"),
        });
    }
    requirement::specifier(&clauses.join(","))
}
