//! What a README has its reader install. Its prose is not understood, so only a few words in it are looked for.

mod prose;
mod steps;

use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::files::tidied;
use super::{File, Files, python};
use crate::facts::FilePath;
use crate::facts::project::{PythonAsked, PythonOrigin};

const MOST_COMMANDS: usize = 100;
/// The first of these that has a command is the guide.
#[rustfmt::skip]
const NAMES: &[&str] = &[
    "README.md", "readme.md", "Readme.md", "README.MD", "README.rst", "INSTALL.md", "install.md", "docs/INSTALL.md",
    "docs/install.md", "docs/installation.md",
];
#[rustfmt::skip]
const STARTS: &[&str] = &[
    "pip install ", "pip3 install ", "conda install ", "mamba install ", "conda create ", "mamba create ", "conda env ",
    "mamba env ", "uv venv ", "setup.py install", "setup.py develop",
];
/// Commands that are further apart than this are not taken for steps of one recipe.
const NEAR: usize = 12;

#[derive(Default)]
pub struct Readme {
    file: Option<File>,
    commands: Vec<Command>,
}

struct Command {
    /// Of its first line.
    number: usize,
    span: Range<usize>,
    words: Vec<String>,
    /// How many fences of code come before it.
    fences: usize,
    /// The sentence or comment before it, and its own line, in lower case.
    context: String,
}

impl Command {
    fn is_pips(&self) -> bool {
        self.words.first().is_some_and(|program| program.starts_with("pip"))
    }

    /// What it gives to pip or conda to read.
    fn files(&self) -> impl Iterator<Item = &Path> {
        let options: &[&str] = if self.is_pips() { &["-r", "--requirement"] } else { &["-f", "--file"] };
        self.words.windows(2).filter(|pair| options.contains(&pair[0].as_str())).map(|pair| Path::new(&pair[1]))
    }

    fn installs_the_folder(&self) -> bool {
        let is_itself = |word: &String| [".", "./", "setup.py"].contains(&word.as_str()) || word.starts_with(".[");
        self.words.iter().any(is_itself)
    }

    fn installs_own_files(&self) -> bool {
        self.files().next().is_some() || self.installs_the_folder()
    }

    fn makes_environment(&self) -> bool {
        self.words.iter().take(3).any(|word| word == "create" || word == "venv")
    }

    fn is_near(&self, other: &Self) -> bool {
        self.number.abs_diff(other.number) <= NEAR
    }
}

/// Where the command that begins `text` ends. A backslash carries it on to the next line.
fn length_of_command(text: &str) -> usize {
    let is_end = |&(at, found): &(usize, &str)| match found {
        "\n" => !text[..at].trim_end().ends_with('\\'),
        "&" => text[at..].starts_with("&&"),
        _ => true,
    };
    text.match_indices(['`', '\n', '&']).find(is_end).map_or(text.len(), |(at, _)| at)
}

/// Those of its first recipe that are not commented out. One that makes another environment begins another.
fn commands_in(text: &str) -> Vec<Command> {
    let (mut commands, mut offset, mut fences, mut lead) = (Vec::<Command>::new(), 0, 0, "");
    let (mut is_hidden, mut has_installed) = (false, false);
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let is_commented_out = is_hidden || line.trim_start().starts_with('#') || line.trim_start().starts_with("<!--");
        is_hidden = if is_hidden { !line.contains("-->") } else { line.rfind("<!--") > line.rfind("-->") };
        let mut column = 0;
        while let Some(found) = STARTS.iter().filter_map(|start| line.get(column..)?.find(start)).min() {
            let start = offset + column + found;
            let span = start..start + length_of_command(&text[start..]);
            column = span.end - offset;
            if is_commented_out {
                continue;
            }
            let words = text[span.clone()].split([' ', '\t', '\n', '\\', '"', '\'']).filter(|word| !word.is_empty());
            let words = words.take_while(|word| !word.starts_with('#')).map(str::to_owned).collect();
            let command = Command { number, span, words, fences, context: format!("{lead} {line}").to_lowercase() };
            if commands.len() == MOST_COMMANDS || (command.makes_environment() && has_installed) {
                return commands;
            }
            has_installed |= command.installs_own_files();
            commands.push(command);
        }
        offset += line.len();
        if column > 0 {
            // A comment in a block is about one command, and a sentence about the whole block.
            if lead.trim_start().starts_with('#') && fences % 2 == 1 {
                lead = "";
            }
        } else if line.contains("```") {
            fences += 1;
        } else if !line.trim().is_empty() {
            lead = line;
        }
    }
    commands
}

impl Readme {
    pub fn of(files: &Files, folder: &Path) -> Self {
        let mut first = None;
        for file in NAMES.iter().filter_map(|name| files.afresh().open_if_there(&folder.join(name)).ok()?) {
            // Text that was pasted from a web page has spaces that do not break.
            let file = File::new(file.path, &file.text.replace('\u{a0}', " "));
            let commands = commands_in(&file.text);
            if !commands.is_empty() {
                return Self { file: Some(file), commands };
            }
            first.get_or_insert(file);
        }
        Self { file: first, commands: Vec::new() }
    }

    /// Those in the project's `folder` that it gives to pip or conda, in its order.
    pub fn install_files(&self, files: &Files, folder: &Path) -> Vec<PathBuf> {
        let is_inside =
            |path: &&Path| path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
        let named = self.commands.iter().flat_map(Command::files).filter(is_inside).map(|it| tidied(&folder.join(it)));
        let is_of_demo = |path: &Path| path.strip_prefix(folder).is_ok_and(|it| it.to_string_lossy().contains("demo"));
        let mut paths = Vec::from_iter(named.filter(|path| !is_of_demo(path) && files.exists(path)));
        // Beside a list, the project itself is as a rule installed only so that it can be imported.
        if paths.is_empty() && self.commands.iter().any(Command::installs_the_folder) {
            let manifests = ["pyproject.toml", "setup.py"].map(|name| tidied(&folder.join(name)));
            paths.extend(manifests.into_iter().find(|path| files.exists(path)));
        }
        paths
    }

    pub fn mentions_uv(&self) -> bool {
        const USES: [&str; 7] = ["uv sync", "uv run", "uv pip", "uv venv", "uv add", "uv tool", "uvx "];
        self.file.as_ref().is_some_and(|file| USES.iter().any(|words| file.text.contains(words)))
    }

    /// That of the first environment that it has its reader make, or else the one release that its prose names.
    pub fn python(&self) -> Option<PythonAsked> {
        let file = self.file.as_ref()?;
        let of_command = |command: &Command| {
            let words = &command.words;
            let by_option = words.windows(2).find(|pair| pair[0] == "--python").map(|pair| pair[1].as_str());
            let version = by_option.or_else(|| words.iter().find_map(|word| word.strip_prefix("python=")))?;
            python::release(version.trim_start_matches('='), file.line(command.number), PythonOrigin::Environment)
        };
        self.commands.iter().find_map(of_command).or_else(|| {
            let mention = prose::python(file)?;
            python::release(mention.series, file.at(mention.offset), PythonOrigin::Environment)
        })
    }

    /// The specifier of the one torch that its prose names, and where.
    pub fn torch(&self) -> Option<(String, FilePath)> {
        let file = self.file.as_ref()?;
        prose::torch(file).map(|(specifier, offset)| (specifier, file.at(offset)))
    }
}
