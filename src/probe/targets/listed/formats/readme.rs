//! What a README has its reader install. Prose cannot be read, so whether a step is optional is not known.

use std::path::{Component, Path, PathBuf};

use super::files::{not_read, tidied};
use super::{File, Files, python, requirement};
use crate::facts::project::{Form, NotRead, PythonAsked, PythonOrigin, Wanted};
use crate::packaging::known::{Known, from_conda_name};
use crate::packaging::version::name_in;

const MOST_NAMED: usize = 20;

pub struct Readme(Option<File>);

impl Readme {
    pub fn of(files: &Files, folder: &Path) -> Self {
        Self(files.afresh().open_if_there(&folder.join("README.md")).ok().flatten())
    }

    /// The words that follow any of these commands, with the line of each.
    fn commands(&self, starts: &[&str]) -> Vec<(&File, usize, Vec<&str>)> {
        let Some(file) = &self.0 else { return Vec::new() };
        let mut commands = Vec::new();
        for (index, line) in file.text.lines().enumerate() {
            if let Some((_, rest)) =
                starts.iter().filter_map(|start| line.split_once(start)).min_by_key(|it| it.0.len())
            {
                let words = rest.split([' ', '"', '\'', '`']).filter(|word| !word.is_empty());
                commands.push((file, index + 1, words.collect()));
            }
        }
        commands
    }

    /// Those in its own folder that it gives to pip or conda, in its order.
    pub fn install_files(&self, files: &Files) -> Vec<PathBuf> {
        let is_inside =
            |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        let mut paths = Vec::new();
        for (file, _, words) in self.commands(&["pip install ", "pip3 install ", " env create ", " env update "]) {
            let named = words.windows(2).filter(|pair| ["-r", "--requirement", "-f", "--file"].contains(&pair[0]));
            paths.extend(
                named.map(|pair| Path::new(pair[1])).filter(is_inside).map(|it| tidied(&file.folder().join(it))),
            );
        }
        let mut paths = Vec::from_iter(paths.into_iter().take(MOST_NAMED).filter(|path| files.exists(path)));
        // Beside a list, the project itself is as a rule installed only so that it can be imported.
        let is_itself = |word: &&str| *word == "." || word.starts_with(".[");
        let commands = self.commands(&["pip install ", "pip3 install "]);
        if let Some((file, ..)) = commands.iter().find(|(.., words)| paths.is_empty() && words.iter().any(is_itself)) {
            let manifests = ["pyproject.toml", "setup.py"].map(|name| tidied(&file.folder().join(name)));
            paths.extend(manifests.into_iter().find(|path| files.exists(path)));
        }
        paths
    }

    /// That of the first environment that it has its reader make.
    pub fn python(&self) -> Option<PythonAsked> {
        let commands = self.commands(&["conda create ", "mamba create ", "uv venv "]);
        commands.into_iter().find_map(|(file, line, words)| {
            let by_option = words.windows(2).find(|pair| pair[0] == "--python").map(|pair| pair[1]);
            let version = by_option.or_else(|| words.iter().find_map(|word| word.strip_prefix("python=")))?;
            python::release(version.trim_start_matches('='), file.line(line), PythonOrigin::Environment)
        })
    }

    /// Research code often leaves torch open in its list, and pins it here.
    pub fn pinned_frameworks(&self) -> Vec<Wanted> {
        let mut found = Vec::new();
        for (file, line, words) in self.commands(&["pip install ", "pip3 install ", "conda install "]) {
            // conda's `pytorch=2.4` is near enough to pip's `torch==2.4` to be shown.
            for (name, version) in words.into_iter().filter_map(|word| word.split_once('=')) {
                let pin = format!("{}=={}", from_conda_name(name), version.trim_start_matches('='));
                found.extend(
                    requirement::parse(&pin, &file.line(line), Form::CommandLine)
                        .ok()
                        .filter(|it| requirement::is_framework(&it.name)),
                );
            }
        }
        found.truncate(MOST_NAMED);
        found
    }

    /// Add-ons are built on the installed torch, so few lists name them. These are the ones that no build makes run on
    /// an older GPU.
    pub fn add_ons(&self) -> Vec<NotRead> {
        let mut found: Vec<NotRead> = Vec::new();
        for (file, line, words) in self.commands(&["pip install ", "pip3 install "]) {
            for name in words.into_iter().map(name_in) {
                let has_floor = Known::named(&name).and_then(Known::oldest_gpu).is_some();
                if has_floor && !found.iter().any(|it| it.package.as_deref() == Some(&name)) {
                    let fault = not_read(&file.line(line), format!("it says to install {name}"));
                    found.push(NotRead { package: Some(name.into()), ..fault });
                }
            }
        }
        found
    }
}
