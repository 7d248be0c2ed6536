//! A Dockerfile's last stage: its base, and what it installs (Docker's "Dockerfile reference").

mod commands;
mod images;
mod installers;
mod variables;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use parse_dockerfile::{Command, Flag, Instruction, RunInstruction, Source};

use super::files::not_read;
use super::{File, Files};
use crate::facts::Project;
use crate::facts::project::{Form, Manager, NotRead, PythonAsked};
use variables::Variables;

const MOST_INSTRUCTIONS: usize = 1000;
const MOST_DOCUMENTS: usize = 50;
const MOST_INSTALLS: usize = 200;
const MOST_STAGES: usize = 100;

/// An image as it is being built.
#[derive(Clone, Default)]
struct Stage {
    project: Project,
    variables: Variables,
    folder: PathBuf,
    /// Each path in the image that was copied from the build's context, and its path there.
    copies: Vec<(PathBuf, String)>,
    /// The names of files that a command has written to, which are no longer as they are in the project.
    edited: Vec<String>,
    /// The last that anything asked for.
    python: Option<PythonAsked>,
    /// The stages whose installs it has.
    sources: Vec<usize>,
}

pub fn read(files: &Files, file: &File) -> Result<Project, NotRead> {
    let (text, documents) = without_late_documents(file)?;
    let dockerfile = parse_dockerfile::parse(&text).map_err(|error| damaged(file, &error))?;
    if dockerfile.instructions.len() > MOST_INSTRUCTIONS {
        return Err(not_read(&file.place(), "it has more than the limit of 1,000 instructions"));
    }
    let escape = dockerfile.parser_directives.escape.as_ref().map_or('\\', |it| it.value.value);
    let mut global = Variables::default();
    dockerfile.global_args().for_each(|it| global.declare(&it.arguments.value, &Variables::default()));
    let (mut stages, mut names) = (Vec::<Stage>::new(), HashMap::<String, usize>::new());
    for parsed in dockerfile.stages() {
        let image = global.expanded(parsed.from.image.value.trim_matches(['"', '\'']));
        let mut stage = match names.get(&image.to_lowercase()) {
            Some(&earlier) => stages[earlier].clone(),
            None => images::stage_on(&image, file.at(parsed.from.from.span.start)),
        };
        stage.sources.push(stages.len());
        for instruction in parsed.instructions {
            match instruction {
                Instruction::Arg(it) => stage.variables.declare(&it.arguments.value, &global),
                Instruction::Env(it) => stage.variables.set_all(&it.arguments.value),
                Instruction::Workdir(it) => {
                    stage.folder = stage.path(&stage.variables.expanded(it.arguments.value.trim_matches('"')))
                }
                Instruction::Add(it) => stage.copy(&it.src, &it.dest.value),
                Instruction::Copy(it) => match flag(&it.options, "from").map(|name| stage.variables.expanded(name)) {
                    Some(name) => {
                        let earlier = names
                            .get(&name.to_lowercase())
                            .copied()
                            .or(name.parse().ok())
                            .and_then(|at| stages.get(at));
                        stage.copy_from(earlier, &it.src, file, it.copy.span.start);
                    }
                    None => stage.copy(&it.src, &it.dest.value),
                },
                Instruction::Run(it) => stage.run(files, file, it, escape, documents.get(&it.run.span.start)),
                // These act only when the image is run, or built upon.
                _ => {}
            }
            let wanted: usize = stage.project.installs.iter().map(|install| install.wanted.len()).sum();
            if stage.project.installs.len() > MOST_INSTALLS || wanted > super::MOST_WANTED || stages.len() > MOST_STAGES
            {
                return Err(not_read(
                    &file.place(),
                    "it has more than the limit of 100 stages, 200 installs or 20,000 packages",
                ));
            }
        }
        names.extend(parsed.from.as_.as_ref().map(|(_, name)| (name.value.to_lowercase(), stages.len())));
        stages.push(stage);
    }
    let last = stages.pop().unwrap_or_default();
    Ok(Project { tool: Manager::Docker, form: Form::Dockerfile, pythons: Vec::from_iter(last.python), ..last.project })
}

/// One command of another file, read as that of a `RUN` would be.
pub fn read_command(files: &Files, file: &File, span: Range<usize>, text: &str) -> Project {
    let mut stage = Stage::default();
    commands::Shell::new(files, file, &mut stage, span).run_instruction(&joined(text, '\\'), None);
    stage.project
}

fn damaged(file: &File, error: &parse_dockerfile::Error) -> NotRead {
    let place = if error.line() > 0 { file.line(error.line()) } else { file.place() };
    not_read(&place, format!("it is damaged: {}", error.to_string().split(" at line ").next().unwrap_or_default()))
}

fn flag<'a>(flags: &'a [Flag], name: &str) -> Option<&'a str> {
    Some(&flags.iter().find(|flag| flag.name.value == name)?.value.as_ref()?.value)
}

/// parse-dockerfile 0.1 sees a here-document only where it begins a `RUN`, so the others are blanked for it. Each body
/// is returned by where its instruction starts.
fn without_late_documents(file: &File) -> Result<(String, HashMap<usize, Range<usize>>), NotRead> {
    let (mut text, mut documents) = (file.text.clone(), HashMap::new());
    while text.contains("<<") {
        let late = |instruction| {
            let Instruction::Run(RunInstruction { run, arguments: Command::Shell(command), here_docs, .. }) =
                instruction
            else {
                return None;
            };
            if !here_docs.is_empty() || documents.contains_key(&run.span.start) {
                return None;
            }
            Some((run.span.start, command.span.end, commands::document_end(command.value)?))
        };
        let instructions = parse_dockerfile::parse_iter(&text).map_err(|error| damaged(file, &error))?;
        let Some((start, end, word)) = instructions.map_while(Result::ok).find_map(late) else { break };
        let body_start = text[end..].find('\n').map_or(text.len(), |at| end + at + 1);
        let lines = text[body_start..].split_inclusive('\n');
        let body_end = body_start + lines.take_while(|line| line.trim() != word).map(str::len).sum::<usize>();
        if body_end == text.len() || documents.len() >= MOST_DOCUMENTS {
            return Err(not_read(&file.at(start), "its here-document has no end, or is one of more than 50"));
        }
        let after = text[body_end..].find('\n').map_or(text.len(), |at| body_end + at);
        let blank: String =
            text[body_start..after].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect();
        text.replace_range(body_start..after, &blank);
        documents.insert(start, body_start..body_end);
    }
    Ok((text, documents))
}

impl Stage {
    /// A path in the image, made absolute.
    fn path(&self, path: &str) -> PathBuf {
        let mut absolute = PathBuf::from("/");
        for part in self.folder.join(path).components() {
            match part {
                Component::ParentDir => drop(absolute.pop()),
                part => absolute.push(part),
            }
        }
        absolute.components().collect()
    }

    fn copy(&mut self, sources: &[Source], destination: &str) {
        let destination = self.variables.expanded(destination);
        for source in sources {
            let Source::Path(source) = source else {
                self.edited.push(destination.clone());
                continue;
            };
            let source = self.variables.expanded(&source.value);
            let name = Path::new(&source).file_name().unwrap_or_default().to_string_lossy().into_owned();
            // Whether it is a file that goes into a folder shows only when it is looked for.
            if name.contains('*') {
                let folder = Path::new(&source).parent().unwrap_or(Path::new("."));
                self.copies.push((self.path(&destination), folder.to_string_lossy().into_owned()));
            } else {
                self.copies.push((self.path(&destination).join(&name), source.clone()));
                self.copies.push((self.path(&destination), source));
            }
        }
    }

    /// What another stage installed may come along with anything that is copied from it.
    fn copy_from(&mut self, earlier: Option<&Stage>, sources: &[Source], file: &File, offset: usize) {
        let may_be_environment = |source: &Source| match source {
            Source::Path(path) => {
                ["env", "conda", "-packages", "python", "/usr/local", ".local"].iter().any(|it| path.value.contains(it))
            }
            _ => false,
        };
        let Some(earlier) = earlier else {
            if sources.iter().any(may_be_environment)
                && !sources.iter().all(|it| matches!(it, Source::Path(path) if path.value.ends_with("/uv")))
            {
                self.project.unread.push(not_read(&file.at(offset), "it copies packages from another image"));
            }
            return;
        };
        let has_own_installs = earlier.project.installs.iter().any(|install| install.tool != Manager::Docker);
        if earlier.sources.iter().all(|it| self.sources.contains(it))
            || !(has_own_installs || sources.iter().any(may_be_environment))
        {
            return;
        }
        self.sources.extend(&earlier.sources);
        let installs: Vec<_> =
            earlier.project.installs.iter().filter(|it| !self.project.installs.contains(it)).cloned().collect();
        self.project.installs.extend(installs);
        let unread: Vec<_> =
            earlier.project.unread.iter().filter(|it| !self.project.unread.contains(it)).cloned().collect();
        self.project.unread.extend(unread);
        self.python = earlier.python.clone().or(self.python.take());
    }

    /// Where a path in the image may have come from, the likeliest first. The context is usually the Dockerfile's own
    /// folder, or for `docker/Dockerfile` one above it.
    fn locate(&self, file: &File, path: &str) -> Vec<PathBuf> {
        let path = self.path(path);
        if self.edited.iter().any(|name| Path::new(name).file_name() == path.file_name()) {
            return Vec::new();
        }
        let mut found = Vec::new();
        for (destination, source) in self.copies.iter().rev() {
            let Ok(rest) = path.strip_prefix(destination) else {
                // A folder into which only its manifest was copied.
                if destination.parent() == Some(&path)
                    && ["pyproject.toml", "setup.py"].iter().any(|it| destination.ends_with(it))
                {
                    found.extend(
                        contexts(file)
                            .filter_map(|it| Some(it.join(source.trim_start_matches('/')).parent()?.to_owned())),
                    );
                }
                continue;
            };
            found.extend(contexts(file).map(|context| {
                context.join(source.trim_start_matches('/')).join(rest).components().collect::<PathBuf>()
            }));
        }
        found
    }

    fn run(
        &mut self,
        files: &Files,
        file: &File,
        instruction: &RunInstruction,
        escape: char,
        late: Option<&Range<usize>>,
    ) {
        // What a command does to its shell and its mounts ends with it.
        let (variables, folder, copies) = (self.variables.clone(), self.folder.clone(), self.copies.len());
        for mount in instruction.options.iter().filter(|it| it.name.value == "mount").filter_map(|it| it.value.as_ref())
        {
            let setting = |keys: &[&str]| {
                mount
                    .value
                    .split(',')
                    .filter_map(|it| it.split_once('='))
                    .find(|(key, _)| keys.contains(key))
                    .map(|it| it.1)
            };
            if let (None | Some("bind"), None, Some(target)) =
                (setting(&["type"]), setting(&["from"]), setting(&["target", "dst", "destination"]))
            {
                self.copies.push((self.path(target), setting(&["source", "src"]).unwrap_or(".").to_owned()));
            }
        }
        let start = instruction.run.span.start;
        let mut shell = commands::Shell::new(files, file, self, start..start);
        match &instruction.arguments {
            Command::Shell(command) => {
                let document = instruction.here_docs.first().map(|it| it.span.clone()).or(late.cloned());
                shell.span.end = document.as_ref().map_or(command.span.end, |it| it.end);
                let body = document.and_then(|span| file.text.get(span));
                shell.run_instruction(&joined(command.value, escape), body);
            }
            Command::Exec(words) => {
                shell.span.end = words.span.end;
                shell.command(&words.value.iter().map(|word| word.value.to_string()).collect::<Vec<_>>());
            }
            _ => shell.not_read("it is not understood"),
        }
        let settings = self.variables.settings();
        (self.variables, self.folder) = (variables, folder);
        self.variables.keep(settings);
        self.copies.truncate(copies);
    }
}

fn contexts(file: &File) -> impl Iterator<Item = &Path> {
    file.folder().ancestors().take(3)
}

/// BuildKit drops comments and empty lines inside a continuation (its frontend/dockerfile/parser/parser.go).
fn joined(command: &str, escape: char) -> String {
    let is_dropped = |line: &str| line.trim_start().starts_with('#') || line.trim().is_empty();
    let kept = command.lines().enumerate().filter(|(at, line)| *at == 0 || !is_dropped(line));
    kept.map(|(_, line)| line.trim_end().strip_suffix(escape).unwrap_or(line)).collect()
}
