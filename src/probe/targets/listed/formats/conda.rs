//! Conda's files: `environment.yml`, and the lists that `conda list` exports. Specs follow conda/models/match_spec.py.

use std::path::Path;

use super::files::not_read;
use super::yaml_tree::{self, Value};
use super::{File, Files, Filling, addresses, conditions, pip, python, requirement};
use crate::facts::project::{
    Channel, Form, Index, IndexRole, IndexStrategy, Install, Manager, NotRead, PythonOrigin, Role, Serves, Source,
    Wanted,
};
use crate::facts::{FilePath, Project};
use crate::packaging::known::ONLY_ON_WINDOWS;

/// With one install, which has no channel yet.
pub fn project_at(place: FilePath) -> Project {
    let install = Install { tool: Manager::Conda, place, strategy: IndexStrategy::FirstMatch, ..Install::default() };
    Project { tool: Manager::Conda, form: Form::CondaEnvironment, installs: vec![install], ..Project::default() }
}

pub fn channel(name: &str, place: Option<FilePath>) -> Index {
    let role = if place.is_some() { IndexRole::Extra } else { IndexRole::Default };
    Index { serves: Serves::Conda(addresses::channel(name)), role, place }
}

/// Much YAML has `env` in its name. One that cannot be opened may be anything.
pub fn may_be_environment(files: &Files, path: &Path) -> bool {
    files.open(path).map_or(true, |file| file.text.lines().any(|line| line.trim_start().starts_with("dependencies")))
}

pub fn is_from_windows(files: &Files, path: &Path) -> bool {
    files.open(path).is_ok_and(|file| ONLY_ON_WINDOWS.iter().any(|name| file.text.contains(name)))
}

pub fn read_environment(files: &Files, file: &File) -> Result<Project, NotRead> {
    let root = yaml_tree::parse(file)?;
    let Value::List(dependencies) = &root.get("dependencies").value else {
        return Err(not_read(&file.place(), "it is no conda environment, since it has no list of dependencies"));
    };
    let mut project = Project { has_all_indexes: true, ..project_at(file.place()) };
    let channels: Vec<_> = root.get("channels").items().iter().filter_map(|it| Some((it.text()?, it.line))).collect();
    for (name, line) in channels.iter().filter(|(name, _)| *name != "nodefaults") {
        project.install().indexes.push(channel(name, Some(file.line(*line))));
    }
    if !channels.iter().any(|(name, _)| ["nodefaults", "defaults"].contains(name)) {
        project.install().indexes.push(channel("defaults", None));
    }
    // conda writes the pip section to a file beside this one, and runs pip there.
    let locate = |path: &str| vec![file.folder().join(path)];
    let (mut run, mut has_pip) = (pip::Run::new(files, Some(Manager::Pip), file.place(), &locate), false);
    for entry in dependencies {
        let place = file.line(entry.line);
        match (&entry.value, entry.entries()) {
            (Value::Nothing, _) => {}
            (Value::Text(spec), _) => add(&mut project, parse(spec, &place, Form::CondaEnvironment)),
            (_, [(key, lines)]) if key == "pip" => {
                if has_pip {
                    // conda/conda#11113.
                    project.unread.push(not_read(&place, "conda installs only the last `pip` section; make them one"));
                }
                has_pip = true;
                for line in lines.items() {
                    let place = file.line(line.line);
                    match &line.value {
                        Value::Text(text) => run.add_line(
                            &text.replace(" file:", " "),
                            &place,
                            file.folder(),
                            Role::Requirement,
                            Form::CondaEnvironment,
                        )?,
                        Value::Nothing => {}
                        _ => project.unread.push(not_read(&place, "this is no requirement")),
                    }
                }
            }
            // mamba's selectors.
            (_, [(key, spec)]) if key.starts_with("sel(") && spec.text().is_some() => {
                let Some(marker) = conditions::of_platform(key["sel(".len()..].trim_end_matches(')')) else { continue };
                let wanted = parse(spec.text().unwrap_or_default(), &place, Form::CondaEnvironment);
                add(&mut project, wanted.map(|wanted| Wanted { marker: Some(marker.into()), ..wanted }));
            }
            _ => project.unread.push(not_read(&place, "this is no requirement")),
        }
    }
    if has_pip {
        let of_pip = run.finish();
        project.installs.extend(of_pip.installs);
        project.unread.extend(of_pip.unread);
        project.pythons.extend(of_pip.pythons);
    }
    Ok(project)
}

/// A list that was rewritten for pip may have kept conda's heading.
pub fn is_export(file: &File) -> bool {
    let is_heading = |line: &str| line.trim() == "@EXPLICIT" || line.starts_with("# $ conda create --name");
    file.text.lines().take(10).any(is_heading)
        && pip::logical_lines(&file.text).iter().any(|(_, line)| !line.contains("=="))
}

/// One spec or address on each line.
pub fn read_export(file: &File) -> Project {
    let mut project = project_at(file.place());
    project.install().indexes.push(channel("defaults", None));
    for (number, line) in pip::logical_lines(&file.text) {
        let place = file.line(number);
        if line == "@EXPLICIT" {
            project.install().is_closed = true;
        } else if line.contains("://") && !line.contains("::") {
            add(&mut project, of_address(&line, &place));
        } else if let Some(pin) = line.strip_suffix("=pypi_0") {
            // What pip had installed in the exported environment.
            project.add(requirement::parse(&pin.replace('=', "=="), &place, Form::CondaEnvironment));
        } else {
            add(&mut project, parse(&line, &place, Form::CondaEnvironment));
        }
    }
    let (of_conda, of_pip): (Vec<_>, Vec<_>) =
        project.install().wanted.drain(..).partition(|it| matches!(it.source, Source::Conda { .. }));
    project.install().wanted = of_conda;
    if !of_pip.is_empty() {
        project.installs.push(Install {
            place: file.place(),
            wanted: of_pip,
            indexes: vec![Index::default()],
            ..Install::default()
        });
    }
    project
}

/// To conda, Python is a package like any other.
pub fn add(project: &mut Project, outcome: Result<Wanted, NotRead>) {
    if let Ok(wanted) = &outcome
        && wanted.name == "python"
        && wanted.only_with.is_empty()
        && wanted.not_with.is_empty()
    {
        python::add_range(project, &wanted.specifier, wanted.place.clone(), PythonOrigin::Environment);
    }
    project.add(outcome);
}

/// `…/CHANNEL/PLATFORM/NAME-VERSION-BUILD.conda`.
pub fn of_address(address: &str, place: &FilePath) -> Result<Wanted, NotRead> {
    let read = || {
        let (folder, file) = address.split('#').next()?.rsplit_once('/')?;
        let stem = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"))?;
        let mut pieces = stem.rsplitn(3, '-');
        let (build, version, name) = (pieces.next()?, pieces.next()?, pieces.next()?);
        let wanted = of_pieces(name, version, Some(build), Some(addresses::channel(folder)), place, Form::Lock).ok()?;
        Some(Wanted { role: Role::Locked, ..wanted })
    };
    read().ok_or_else(|| not_read(place, "its address does not tell which package it is"))
}

/// `pytorch::pytorch=1.12.1=*cuda*`, `pytorch 1.12.* *cuda*` or `pytorch[version='>=2',build=cuda*]`.
pub fn parse(spec: &str, place: &FilePath, form: Form) -> Result<Wanted, NotRead> {
    let (channel, rest) = match spec.trim().rsplit_once("::") {
        Some((channel, rest)) => (Some(addresses::channel(channel)), rest),
        None => (None, spec.trim()),
    };
    let (name, rest) = rest.split_at(rest.find(|c| !requirement::is_in_name(c)).unwrap_or(rest.len()));
    if name.is_empty() || !(rest.is_empty() || rest.starts_with(['=', '<', '>', '!', '~', ' ', '['])) {
        return Err(not_read(place, "this is no requirement"));
    }
    let (rest, brackets) = rest.split_once('[').unwrap_or((rest, ""));
    let in_brackets = |key: &str| {
        let value = brackets.split_once(&format!("{key}="))?.1;
        match value.strip_prefix(['\'', '"']) {
            Some(quoted) => quoted.split(['\'', '"']).next(),
            None => value.split([',', ']']).next(),
        }
    };
    // A build follows a space or `=` that ends a version.
    let ends_version = |at: usize| rest[..at].ends_with(|c: char| c.is_alphanumeric() || c == '*');
    let starts_build = |at: usize| rest[at + 1..].starts_with(|c: char| c.is_alphanumeric() || c == '*');
    let (version, build) = match rest.match_indices([' ', '=']).find(|(at, _)| ends_version(*at) && starts_build(*at)) {
        Some((at, _)) => (&rest[..at], Some(rest[at + 1..].trim())),
        None => (rest, None),
    };
    let mut version = in_brackets("version").unwrap_or(version).replace(' ', "");
    // `=1.12` is any 1.12, unless a build follows.
    if let Some(bare) = version.strip_prefix('=')
        && !bare.starts_with('=')
        && build.is_some()
    {
        version = bare.to_owned();
    }
    let channel = in_brackets("channel").map(addresses::channel).or(channel);
    of_pieces(name, &version, in_brackets("build").or(build), channel, place, form)
}

pub fn of_pieces(
    name: &str,
    version: &str,
    build: Option<&str>,
    channel: Option<Channel>,
    place: &FilePath,
    form: Form,
) -> Result<Wanted, NotRead> {
    let clause = |clause: &str| {
        let (operator, version) = clause.split_at(clause.find(|c| !"<>=!~".contains(c)).unwrap_or(0));
        let bare = version.trim_end_matches(['*', '.']);
        match operator {
            "=" => format!("=={bare}.*"),
            "" | "==" | "!=" if bare != version => format!("{}{bare}.*", if operator == "!=" { "!=" } else { "==" }),
            "" => format!("=={bare}"),
            _ => format!("{operator}{bare}"),
        }
    };
    let version = version.replace(' ', "");
    let clauses: Vec<String> =
        version.split(',').filter(|it| !it.trim_matches(['=', '*']).is_empty()).map(clause).collect();
    let name = name.to_lowercase();
    let specifier = match requirement::specifier(&clauses.join(",")) {
        Some(specifier) => specifier,
        None if version.contains('|') || requirement::is_framework(&name) => {
            return Err(requirement::about(&name, place, "its versions are not understood"));
        }
        // Such as OpenSSL's `1.1.1w`. No package of Python's or NVIDIA's is numbered so.
        None => String::new(),
    };
    let source = Source::Conda { channel, build: build.filter(|build| *build != "*").map(Into::into) };
    Ok(Wanted {
        name: name.into(),
        specifier: specifier.into(),
        place: place.clone(),
        form,
        source,
        ..Wanted::default()
    })
}
