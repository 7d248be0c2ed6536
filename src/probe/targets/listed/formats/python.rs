//! Which Python a project asks for.

use std::path::Path;

use super::files::not_read;
use super::{Files, requirement};
use crate::facts::project::{Manager, NotRead, PythonAsked, PythonOrigin};
use crate::facts::{FilePath, Project};

/// Python's own name for a range: `>=3.10`.
pub fn add_range(project: &mut Project, range: &str, place: FilePath, origin: PythonOrigin) {
    match requirement::specifier(range) {
        Some(specifier) if specifier.is_empty() => {}
        // Wheels are the same for every patch release.
        Some(specifier) if specifier.starts_with("==") && !specifier.contains(',') => {
            project.pythons.extend(release(specifier.trim_start_matches('='), place, origin));
        }
        Some(specifier) => project.pythons.push(PythonAsked { specifier: specifier.into(), place, origin }),
        None => project.unread.push(not_understood(&place)),
    }
}

pub fn not_understood(place: &FilePath) -> NotRead {
    NotRead { package: Some("python".into()), ..not_read(place, "its version of Python is not understood") }
}

/// From `3.11`, `3.11.9`, `python3.11`, `cpython@3.11` or `cpython-3.11.9-linux-x86_64-gnu`.
pub fn release(text: &str, place: FilePath, origin: PythonOrigin) -> Option<PythonAsked> {
    let text = text.trim().trim_start_matches("cpython").trim_start_matches("python").trim_start_matches(['@', '-']);
    let (major, rest) = text.split_once('.')?;
    let minor: u8 = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    let major: u8 = major.parse().ok()?;
    Some(PythonAsked { specifier: format!("=={major}.{minor}.*").into(), place, origin })
}

/// pyenv and uv read it. Conda and pixi bring their own Python.
pub fn add_version_file(files: &Files, beside: &Path, project: &mut Project) {
    if matches!(project.tool, Manager::Conda | Manager::Pixi) {
        return;
    }
    let file = match files.open_if_there(&beside.with_file_name(".python-version")) {
        Ok(Some(file)) => file,
        Ok(None) => return,
        Err(fault) => return project.unread.push(NotRead { package: Some("python".into()), ..fault }),
    };
    let mut lines = (1..).zip(file.text.lines().map(str::trim));
    // Anything but a version is the name of one of pyenv's environments, which says nothing.
    if let Some((number, line)) = lines.find(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
        project.pythons.extend(release(line, file.line(number), PythonOrigin::VersionFile));
    }
}
