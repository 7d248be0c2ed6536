//! `pixi.lock` (rattler's crates/rattler_lock), which lists each environment's files for each platform.

use super::super::files::not_read;
use super::super::{File, Filling, addresses, conda, conditions, parts, project_of, requirement, yaml_tree};
use crate::facts::Project;
use crate::facts::project::{Form, Manager, NotRead, Part, Role, Source, Wanted};

pub fn read(file: &File) -> Result<Project, NotRead> {
    let root = yaml_tree::parse(&without_descriptions(file))?;
    let version = root.get("version");
    if !matches!(version.text(), Some("4" | "5" | "6" | "7")) {
        return Err(not_read(
            &file.line(version.line),
            "its format's version is not one of 4 to 7, which this gpucheck reads",
        ));
    }
    let (mut project, mut of_pypi) =
        (conda::project_at(file.place()), project_of(Manager::Pixi, Form::Lock, file.place()));
    let environments = root.get("environments").entries();
    let named: Vec<Part> =
        environments.iter().filter(|(name, _)| name != "default").map(|(name, _)| Part::group(name)).collect();
    for (name, environment) in environments {
        let (only_with, not_with) =
            if name == "default" { (Vec::new(), named.clone()) } else { (vec![Part::group(name)], Vec::new()) };
        for (platform, packages) in environment.get("packages").entries() {
            // From version 7 a platform may have a name of its own.
            let described = root.get("platforms").items().iter().find(|it| it.get("name").text() == Some(platform));
            let platform = described.and_then(|it| it.get("subdir").text()).unwrap_or(platform);
            let Some(marker) = conditions::of_platform(platform) else { continue };
            let placed = |wanted| Wanted {
                marker: Some(marker.into()),
                not_with: not_with.clone(),
                form: Form::Lock,
                role: Role::Locked,
                ..wanted
            };
            for package in packages.items() {
                let place = file.line(package.line);
                if let Some(address) = package.get("pypi").text() {
                    of_pypi.add(parts::within(Ok(placed(Wanted { place, ..of_address(address) })), &only_with));
                } else {
                    let wanted = conda::of_address(package.get("conda").text().unwrap_or_default(), &place);
                    project.add(parts::within(wanted.map(placed), &only_with));
                }
            }
        }
    }
    let is_usual_python = |it: &&Wanted| it.name == "python" && it.only_with.is_empty();
    let python = project.wanted().find(is_usual_python).and_then(|it| {
        super::super::python::release(
            it.specifier.trim_start_matches('='),
            it.place.clone(),
            crate::facts::project::PythonOrigin::Environment,
        )
    });
    project.pythons.extend(python);
    named.iter().for_each(|part| parts::offer(&mut project, part, false));
    project.conflicts.push(named);
    project.installs.extend(of_pypi.installs);
    Ok(Project { tool: Manager::Pixi, ..project })
}

/// pixi ends the file with each package's hashes and requirements. They are nine tenths of it, and are not asked for.
fn without_descriptions(file: &File) -> File {
    let is_last = |rest: &str| rest.lines().all(|line| line.is_empty() || line.starts_with([' ', '-']));
    match file.text.split_once("\npackages:\n") {
        Some((start, rest)) if is_last(rest) => File::new(file.path.clone(), start),
        _ => File::new(file.path.clone(), &file.text),
    }
}

fn of_address(address: &str) -> Wanted {
    let address = address.trim_start_matches("direct+");
    requirement::of_wheel(address).unwrap_or_else(|| {
        let source = if addresses::is_remote(address) { Source::Repository } else { Source::Folder };
        Wanted { name: requirement::name_of_repository(address).into(), source, ..Wanted::default() }
    })
}
