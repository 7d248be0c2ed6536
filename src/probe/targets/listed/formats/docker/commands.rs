//! The commands of a `RUN`: each installs packages, is known not to, or is unread.

use std::ops::Range;

use super::super::files::not_read;
use super::super::{File, Files, python};
use super::Stage;
use super::variables::name_length;
use crate::facts::FilePath;
use crate::facts::project::PythonOrigin;
use crate::slurm::shell;

const MOST_COMMANDS: usize = 500;
/// Of `sh -c` and `conda run` inside each other.
const DEEPEST: usize = 8;

/// Programs that put no Python or conda package into the image.
const HARMLESS: &str = "\
    : add-apt-repository addgroup adduser alias apk apt apt-get apt-key apt-mark aria2c autoreconf awk basename bunzip2 c++ cargo \
    cat cc chgrp chmod chown chsh cmake configure cp curl cut date debconf-set-selections df dirname dnf dos2unix dpkg \
    dpkg-reconfigure du echo exit export false find g++ gcc gdown git git-lfs gpg grep groupadd groupmod gunzip gzip head hf \
    huggingface-cli id install jupyter ldconfig ln locale-gen localedef ls lsb_release md5sum microdnf mkdir mktemp mv ninja node npm \
    nproc nvcc nvidia-smi passwd chpasswd patch pre-commit printenv printf pwd readlink rm rmdir rpm rsync rustup sed set sha256sum \
    sha512sum shopt sleep sort ssh-keygen ssh-keyscan sync tail tar tee touch tr true ulimit umask uname unset unzip \
    update-alternatives update-ca-certificates update-locale useradd userdel usermod wc wget which xz yarn yes yum zip zypper \
    activate deactivate popd pipx uvx virtualenv";
/// Words in the name or address of a script that installs only a tool.
const TOOL_INSTALLERS: [&str; 11] = [
    "conda",
    "forge",
    "mamba",
    "astral.sh",
    "rustup",
    "get-pip",
    "python-poetry.org",
    "pixi.sh",
    "nodesource",
    "/activate",
    "bashrc",
];

pub struct Shell<'a> {
    pub files: &'a Files<'a>,
    pub file: &'a File,
    pub stage: &'a mut Stage,
    /// Of the instruction in the file.
    pub span: Range<usize>,
    /// The command is inside an `if` or a loop, or follows a test.
    pub is_conditional: bool,
    /// The command before, whose output a bare `sh` runs.
    previous: String,
    depth: usize,
}

/// The word that ends a here-document, if the command opens one outside quotation marks.
pub fn document_end(command: &str) -> Option<String> {
    let mut quote = None;
    for (at, letter) in command.char_indices() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            // To BuildKit it is a word of its own, with no space in it.
            (None, '<') if command[..at].ends_with([' ', '\t']) && command[at..].starts_with("<<") => {
                let word = command[at + 2..].trim_start_matches(['-', '"', '\'']);
                if word.starts_with(char::is_alphabetic) {
                    return Some(word[..name_length(word)].to_owned());
                }
            }
            _ => {}
        }
    }
    None
}

impl<'a> Shell<'a> {
    pub fn new(files: &'a Files<'a>, file: &'a File, stage: &'a mut Stage, span: Range<usize>) -> Self {
        Self { files, file, stage, span, is_conditional: false, previous: String::new(), depth: 0 }
    }

    /// The line of the instruction that has this word, or else its first.
    pub fn place_of(&self, word: &str) -> FilePath {
        let text = self.file.text.get(self.span.clone()).unwrap_or_default();
        let is_apart = |letter: Option<char>| letter.is_none_or(|c| c.is_whitespace() || "\"';&\\".contains(c));
        let is_whole =
            |at: &usize| is_apart(text[..*at].chars().next_back()) && is_apart(text[at + word.len()..].chars().next());
        self.file.at(self.span.start + text.match_indices(word).map(|(at, _)| at).find(is_whole).unwrap_or(0))
    }

    pub fn not_read(&mut self, why: &str) {
        let fault = not_read(&self.file.at(self.span.start), why);
        if self.stage.project.unread.last() != Some(&fault) {
            self.stage.project.unread.push(fault);
        }
    }

    pub fn run_instruction(&mut self, line: &str, document: Option<&str>) {
        let Some(body) = document else { return self.script(line) };
        let reader = line.split_whitespace().find(|word| !word.starts_with("<<") && !word.starts_with('-'));
        let is_for_shell = reader.is_none_or(|name| name.ends_with("sh"))
            && !body.lines().next().is_some_and(|it| it.starts_with("#!") && !it.contains("sh"));
        if is_for_shell {
            self.script(body);
        } else if body.contains("install") && (body.contains("pip") || body.contains("conda")) {
            self.not_read("it has a here-document that may install packages");
        } else if !reader.is_none_or(|name| name.starts_with("python")) {
            self.script(line);
        }
    }

    fn script(&mut self, text: &str) {
        let commands = shell::outline(text).commands;
        if commands.len() > MOST_COMMANDS {
            return self.not_read("it has more than the limit of 500 commands");
        }
        // Which side of `A || B` holds is not known.
        let is_installing = |after: &str| {
            after.split([';', '&', '\n']).next().is_some_and(|it| it.contains(" install ") && !it.contains("apt"))
        };
        self.is_conditional |= text.split("||").skip(1).any(is_installing);
        let (mut is_rest_conditional, mut blocks) = (self.is_conditional, shell::Blocks::default());
        for command in commands {
            is_rest_conditional |= shell::is_test(&command);
            self.is_conditional = blocks.holds(&command) || is_rest_conditional;
            let mut words = Vec::new();
            for (_, word) in command {
                let expanded = self.stage.variables.expanded(&word);
                if word.starts_with('$') && !word.contains(' ') && !expanded.contains('$') {
                    words.extend(expanded.split_whitespace().map(str::to_owned));
                } else {
                    words.push(expanded);
                }
            }
            let words = self.without_redirections(words);
            self.command(&words);
            self.previous = words.join(" ");
        }
    }

    fn without_redirections(&mut self, words: Vec<String>) -> Vec<String> {
        let (mut kept, mut words) = (Vec::new(), words.into_iter());
        while let Some(word) = words.next() {
            let rest = word.trim_start_matches(['1', '2']);
            if !rest.starts_with(['>', '<']) {
                kept.push(word);
                continue;
            }
            let name = rest.trim_start_matches(['>', '<']);
            let name = if name.is_empty() { words.next().unwrap_or_default() } else { name.to_owned() };
            if rest.starts_with('>') {
                self.note_edit(name);
            }
        }
        kept
    }

    fn note_edit(&mut self, name: String) {
        if ["pip.conf", "uv.toml", "pyproject.toml", "setup.py", ".lock"].iter().any(|it| name.ends_with(it)) {
            self.not_read("it changes a file that says what is installed");
        }
        self.stage.edited.push(name);
    }

    pub fn command(&mut self, words: &[String]) {
        if self.depth >= DEEPEST {
            return self.not_read("it is not understood");
        }
        self.depth += 1;
        self.dispatch(words);
        self.depth -= 1;
    }

    fn dispatch(&mut self, words: &[String]) {
        const LEADS: [&str; 14] =
            ["if", "then", "else", "elif", "do", "while", "until", "!", "{", "sudo", "env", "exec", "time", "command"];
        let mut words = words;
        while let [first, rest @ ..] = words {
            match first.split_once('=') {
                Some((name, value)) if !name.is_empty() && name_length(name) == name.len() => self.set(name, value),
                _ if LEADS.contains(&first.as_str()) || (first.starts_with('-') && !rest.is_empty()) => {}
                _ => break,
            }
            words = rest;
        }
        let [path, arguments @ ..] = words else { return };
        let program = path.rsplit('/').next().unwrap_or_default();
        let first = arguments.first().map_or("", String::as_str);
        match program {
            "fi" | "esac" | "done" | "for" | "case" | "[" | "[[" | "]]" | "test" | "}" | "1" | "2" => {}
            "cd" | "pushd" => self.stage.folder = self.stage.path(first),
            "export" => {
                arguments.iter().filter_map(|word| word.split_once('=')).for_each(|(name, value)| self.set(name, value))
            }
            "sed" | "tee" if program == "tee" || arguments.iter().any(|it| it.starts_with("-i")) => {
                arguments.iter().for_each(|name| self.note_edit(name.clone()));
            }
            "cp" | "mv" => self.stage.edited.extend(arguments.last().cloned()),
            "sh" | "bash" | "zsh" | "source" | "." => {
                match arguments.iter().position(|it| it.starts_with('-') && !it.starts_with("--") && it.ends_with('c'))
                {
                    Some(at) => self.script(arguments.get(at + 1).map_or("", String::as_str)),
                    None => self.other_script(&format!("{} {}", self.previous_if_piped(first), arguments.join(" "))),
                }
            }
            "uv" => self.uv(arguments),
            "conda" | "mamba" | "micromamba" => self.conda(program, arguments),
            "poetry" | "pdm" | "pixi" | "pipenv" | "rye" => self.project_tool(program, arguments),
            _ if program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "pip" => self.pip(arguments),
            _ if program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') == "python" => {
                self.python(program, arguments)
            }
            // A project's own Makefile may well call pip.
            "make" if !self.stage.locate(self.file, "Makefile").iter().any(|path| self.files.exists(path)) => {}
            "apt" | "apt-get" => {
                for package in arguments.iter().filter(|it| it.starts_with("python3.")) {
                    self.use_python(package);
                }
            }
            _ if HARMLESS.split_whitespace().any(|known| known == program) => {}
            _ => self.other_script(path),
        }
    }

    fn previous_if_piped(&self, first: &str) -> &str {
        if first.is_empty() || first.starts_with('-') { &self.previous } else { "" }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.stage.variables.set(name, if self.is_conditional { "$" } else { value });
    }

    fn other_script(&mut self, description: &str) {
        let description = description.to_lowercase();
        if description.contains("conda") || description.contains("forge") {
            // Conda's own Python then comes before the distribution's.
            self.stage.python.take_if(|python| python.origin == PythonOrigin::Image);
        }
        let is_projects = |word: &str| self.stage.locate(self.file, word).iter().any(|path| path.is_file());
        if !TOOL_INSTALLERS.iter().any(|word| description.contains(word))
            || description.split_whitespace().take(20).any(is_projects)
        {
            self.not_read("it runs a program that may install packages");
        }
    }

    pub fn use_python(&mut self, name: &str) {
        let asked = python::release(name, self.place_of(name), PythonOrigin::Environment);
        self.stage.python = asked.or(self.stage.python.take());
    }

    fn python(&mut self, program: &str, arguments: &[String]) {
        self.use_python(program);
        let arguments =
            &arguments[arguments.iter().take_while(|it| ["-u", "-I", "-s", "-B"].contains(&it.as_str())).count()..];
        let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
        match words[..] {
            ["-m", "pip" | "uv" | "poetry" | "pipenv" | "pdm", ..] => self.command(&arguments[1..]),
            [
                "-m",
                "venv" | "virtualenv" | "ensurepip" | "compileall" | "ipykernel" | "spacy" | "nltk.downloader"
                | "build",
                ..,
            ] => {}
            ["--version" | "-V"] => {}
            ["-c", code, ..] if !code.contains("pip") => {}
            ["setup.py", ref rest @ ..] if rest.contains(&"install") || rest.contains(&"develop") => {
                self.pip(&["install".to_owned(), ".".to_owned()])
            }
            _ => self.other_script(&format!(
                "{} {}",
                self.previous_if_piped(words.first().unwrap_or(&"")),
                words.join(" ")
            )),
        }
    }
}
