//! The installers' commands in a README, and what the words around each say of it.

use std::ops::Range;
use std::path::Path;

use super::super::requirement;
use super::script::{Run, Script, is_printed};
use super::sections::Sections;
use crate::facts::project::Part;
use crate::packaging::version::name_in;

const MOST_COMMANDS: usize = 100;
#[rustfmt::skip]
const STARTS: &[&str] = &[
    "pip install ", "pip3 install ", "conda install ", "mamba install ", "conda create ", "mamba create ", "conda env ",
    "mamba env ", "uv venv ", "uv sync", "setup.py install", "setup.py develop",
    "setup.py build install", "setup.py build develop",
];
/// Commands that are further apart than this are not taken for steps of one recipe.
const NEAR: usize = 12;

/// Beside one of these words, a command is for another system, unless one of the next is there too.
const OTHER_SYSTEMS: [&str; 5] = ["mac", "macos", "osx", "windows", "jetson"];
const OUR_SYSTEM: [&str; 4] = ["linux", "ubuntu", "wsl", "wsl2"];
/// The same for another processor.
const OTHER_DEVICES: [&str; 5] = ["cpu", "cpuonly", "amd", "tpu", "intel"];
const OUR_DEVICE: [&str; 5] = ["linux", "ubuntu", "cuda", "gpu", "nvidia"];
/// A section whose title has one of these is for that maker, whatever it says of Linux or GPUs, unless it names NVIDIA too.
const OTHER_MAKERS: [&str; 5] = ["amd", "rocm", "intel", "npu", "ascend"];
/// Within a command, these choose a build that is not for CUDA.
const OTHER_BUILDS: [&str; 8] = ["/cpu", "+cpu", "[cpu]", "cpuonly", "rocm", "xpu", "[tpu]", "directml"];
const OPTIONAL: [&str; 8] =
    ["optional", "if you", "for training", "to train", "speed", "faster", "performance", "even without"];

pub struct Command {
    /// Of its first line.
    pub number: usize,
    pub span: Range<usize>,
    pub words: Vec<String>,
    /// What sets the shell's variables before it, if it or pip uses any.
    pub assignments: String,
    /// How many fences of code come before it.
    fences: usize,
    /// The sentence or comment before it, and its own line, in lower case.
    context: String,
    /// The sentence before its block of code, in lower case. A comment in the block takes its place in `context`.
    introduction: String,
    /// The titles of the sections that it lies in, in lower case.
    sections: Vec<String>,
    /// `uv pip install` asks its indexes in another way than pip.
    pub is_run_by_uv: bool,
    pub run: Run,
}

pub fn has_any(text: &str, words: &[&str]) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|it| words.contains(&it))
}

impl Command {
    pub fn is_pips(&self) -> bool {
        self.words.first().is_some_and(|program| program.starts_with("pip"))
    }

    pub fn is_sync(&self) -> bool {
        self.words.get(1).is_some_and(|word| word == "sync")
    }

    pub fn values_of(&self, options: &'static [&str]) -> impl Iterator<Item = &str> {
        self.words.windows(2).filter(|pair| options.contains(&pair[0].as_str())).map(|pair| pair[1].as_str())
    }

    /// What it gives to pip or conda to read.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.values_of(if self.is_pips() { &["-r", "--requirement"] } else { &["-f", "--file"] }).map(Path::new)
    }

    /// Whether `path` is among its `files`.
    pub fn is_given(&self, path: &str) -> bool {
        self.files().any(|own| Path::new(path).ends_with(own.strip_prefix(".").unwrap_or(own)))
    }

    pub fn installs_the_folder(&self) -> bool {
        let is_itself = |word: &String| [".", "./", "setup.py"].contains(&word.as_str()) || word.starts_with(".[");
        self.is_sync() || self.words.iter().any(is_itself)
    }

    /// `name` is in normal form.
    pub fn installs_from_index(&self, name: &str) -> bool {
        self.is_pips() && self.words.iter().skip(2).any(|word| name_in(word) == name)
    }

    pub fn names_a_framework(&self) -> bool {
        self.words.iter().any(|word| requirement::is_framework(&name_in(word)))
    }

    pub fn installs_own_files(&self) -> bool {
        self.files().next().is_some() || self.installs_the_folder()
    }

    /// Whether it installs the project, as a folder or by its `own_name`, with this extra or group.
    pub fn chooses(&self, part: &Part, own_name: Option<&str>) -> bool {
        let text = self.words.join(" ");
        let of_own = |piece: &'_ str| {
            let (before, list) = piece.split_once('[')?;
            let package = before.rsplit(' ').next()?;
            let is_own = package == "." || Some(name_in(package).as_str()) == own_name;
            if is_own { Some(Vec::from_iter(list.split(',').map(|name| Part::extra(name.trim())))) } else { None }
        };
        let has = |option, kind: fn(&str) -> Part| self.values_of(option).any(|name| kind(name) == *part);
        text.split(']').filter_map(of_own).any(|extras| extras.contains(part))
            || has(&["--extra"], Part::extra)
            || has(&["--group"], Part::group)
            || (matches!(part, Part::Extra(_)) && self.mentions("--all-extras") && !has(&["--no-extra"], Part::extra))
    }

    /// The indexes, pages of links and channels that it adds.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        const OF_PIP: &[&str] = &["-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--torch-backend"];
        self.values_of(if self.is_pips() { OF_PIP } else { &["-c", "--channel"] })
    }

    pub fn torch_backend(&self) -> Option<&str> {
        let by_variable = || self.assignments.rsplit("; ").find_map(|it| it.strip_prefix("UV_TORCH_BACKEND="));
        self.values_of(&["--torch-backend"]).next().or_else(by_variable)
    }

    fn makes_environment(&self) -> bool {
        self.words.iter().take(3).any(|word| word == "create" || word == "venv")
    }

    pub fn is_near(&self, other: &Self) -> bool {
        self.run != Run::ByReader || self.number.abs_diff(other.number) <= NEAR
    }

    pub fn is_in_block(&self) -> bool {
        self.fences % 2 == 1
    }

    pub fn shares_block_with(&self, other: &Self) -> bool {
        self.fences == other.fences && self.is_near(other)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.words.iter().any(|word| word.contains(text))
    }

    /// The nearest text that names one of either list decides.
    fn is_for(&self, theirs: &[&str], ours: &[&str]) -> bool {
        let mut texts = [&self.context, &self.introduction].into_iter().chain(self.sections.iter().rev());
        texts.find(|it| has_any(it, theirs) || has_any(it, ours)).is_some_and(|it| !has_any(it, ours))
    }

    pub fn is_for_others(&self) -> bool {
        self.is_for_another_system() || self.is_for_another_device()
    }

    pub fn is_for_another_system(&self) -> bool {
        self.is_for(&OTHER_SYSTEMS, &OUR_SYSTEM)
    }

    pub fn is_for_another_device(&self) -> bool {
        let is_of_maker = |title: &String| has_any(title, &OTHER_MAKERS) && !has_any(title, &["nvidia", "cuda"]);
        OTHER_BUILDS.iter().any(|it| self.mentions(it))
            || self.sections.iter().any(is_of_maker)
            || (self.is_for(&OTHER_DEVICES, &OUR_DEVICE) && !self.mentions("cu1"))
    }

    pub fn is_optional(&self) -> bool {
        OPTIONAL.iter().any(|words| self.context.contains(words))
    }

    /// A comment offers it in place of the one before.
    pub fn is_alternative(&self) -> bool {
        ["# or ", "# or,", "# or:", "# or\n", "# alternatively"]
            .iter()
            .any(|it| self.context.trim_start().starts_with(it))
    }

    /// As in `pip install gsplat  # for the renderer`.
    pub fn names_a_purpose(&self) -> bool {
        self.context.contains("# for ")
    }

    /// It repeats a step of the recipe, for those who have followed that.
    fn is_for_upgrading(&self) -> bool {
        self.sections.iter().any(|title| has_any(title, &["upgrade", "upgrading", "update", "updating"]))
    }

    /// As in "4. Install flash-attn", in the same section as `other`.
    pub fn is_step_beside(&self, other: &Self) -> bool {
        let Some((number, rest)) = self.introduction.split_once(". ") else { return false };
        number.trim().parse::<u8>().is_ok()
            && rest.trim_start_matches(['*', ' ']).starts_with("install")
            && !has_any(rest, &["for", "only", "if", "to", "optional", "optionally"])
            && self.sections == other.sections
    }

    /// As in "You will also need", but not "To run the demo you need" or "You may need".
    pub fn is_called_needed(&self) -> bool {
        let Some((before, _)) = self.context.split_once(" need ") else { return false };
        let mut lead = before.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        lead.all(|word| ["you", "will", "ll", "also", "then", "next", "finally"].contains(&word))
            && !has_any(&self.context, &["for", "only", "if"])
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

/// From a line that sets one of the shell's variables. A value that is not plain becomes `$`, which is not known.
fn assignment(line: &str, run: Run) -> Option<String> {
    let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
    let value = value.split(" #").next()?.trim_end();
    // A value for the CPU is an alternative to the one before it.
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || value.contains("cpu") {
        return None;
    }
    Some(format!("{name}={}", if run == Run::Maybe || value.contains([' ', '(', '`', ';']) { "$" } else { value }))
}

/// `before` leads up to the command on its line.
fn assignments_for(command: &str, earlier: &[String], before: &str) -> String {
    let is_pips = |it: &&str| (it.starts_with("PIP_") || it.starts_with("UV_")) && it.contains('=');
    let earlier = earlier.iter().map(String::as_str).filter(|it| command.contains('$') || is_pips(it));
    Vec::from_iter(earlier.chain(before.split([' ', '`']).filter(is_pips))).join("; ")
}

/// Those of its first recipe that are not commented out.
pub fn all_in(text: &str) -> Vec<Command> {
    let mut commands = first_recipe(text, STARTS, |_| Run::ByReader);
    // A section that holds every way to install the project is no choice between systems, whatever its title.
    let mut ways = Vec::from_iter(commands.iter().filter(|it| it.installs_own_files() && !it.is_for_upgrading()));
    if ways.is_empty() {
        ways.extend(&commands);
    }
    let mut shared = ways.first().map(|it| it.sections.clone()).unwrap_or_default();
    shared.retain(|title| ways.iter().all(|it| it.sections.contains(title)));
    for command in &mut commands {
        command.sections.retain(|title| !shared.contains(title));
    }
    commands
}

/// Those of a shell script, whose comments are no headings and make no command optional.
pub fn all_in_script(text: &str) -> Vec<Command> {
    let in_script = |command: Command| {
        let context = text[command.span.clone()].to_lowercase();
        Command { context, sections: Vec::new(), ..command }
    };
    let script = Script::of(text);
    first_recipe(text, STARTS, |line| script.run_of(line)).into_iter().map(in_script).collect()
}

/// The first line in a block of code that runs this script, or else its first mention.
pub fn running(text: &str, script: &str) -> Option<Command> {
    first_recipe(text, &[script], |_| Run::ByReader).into_iter().min_by_key(|it| !it.is_in_block())
}

/// A command that makes another environment begins another recipe.
fn first_recipe(text: &str, starts: &[&str], run_of: impl Fn(usize) -> Run) -> Vec<Command> {
    let (mut commands, mut offset, mut fences, mut lead) = (Vec::<Command>::new(), 0, 0, "");
    let (mut is_hidden, mut has_installed, mut assignments) = (false, false, Vec::new());
    let (mut sections, mut passed_over, mut introduction) = (Sections::default(), None, "");
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let run = run_of(number);
        let is_commented_out =
            is_hidden || run == Run::Never || ["#", "<!--"].iter().any(|it| line.trim_start().starts_with(it));
        is_hidden = if is_hidden { !line.contains("-->") } else { line.rfind("<!--") > line.rfind("-->") };
        if fences % 2 == 0 {
            sections.follow(line);
        }
        let mut column = 0;
        while let Some(found) = starts.iter().filter_map(|start| line.get(column..)?.find(start)).min() {
            let (start, before) = (offset + column + found, &line[column..column + found]);
            let span = start..start + length_of_command(&text[start..]);
            column = span.end - offset;
            if is_commented_out || is_printed(&line[..start - offset]) {
                continue;
            }
            let whole = text[span.clone()].trim_end();
            // It may end a subshell.
            let whole = if whole.contains('(') { whole } else { whole.trim_end_matches(')') };
            let words = whole.split([' ', '\t', '\n', '\\', '"', '\'']).filter(|word| !word.is_empty());
            // `--name=value` is two words.
            let words = words.flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
            let command = Command {
                number,
                words: words.take_while(|word| !word.starts_with('#')).map(str::to_owned).collect(),
                assignments: assignments_for(&text[span.clone()], &assignments, before),
                span,
                fences,
                context: format!("{lead} {line}").to_lowercase(),
                introduction: introduction.to_lowercase(),
                sections: sections.titles(),
                is_run_by_uv: before.trim_end().ends_with("uv"),
                run,
            };
            if command.makes_environment() && has_installed {
                // Where one block has both, what follows that block is for either.
                if fences % 2 == 0 || commands.last().is_some_and(|last| last.fences != fences) {
                    return commands;
                }
                passed_over = Some(fences);
            }
            if commands.len() == MOST_COMMANDS {
                return commands;
            } else if passed_over == Some(fences) {
                continue;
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
        } else if line.contains("```") || line.trim() == "~~~" {
            fences += 1;
            introduction = if fences % 2 == 1 { lead } else { "" };
        } else if !is_commented_out
            && assignments.len() < MOST_COMMANDS
            && let Some(assignment) = assignment(line, run)
        {
            assignments.push(assignment);
        } else if !line.trim_start_matches(['>', ' ']).trim().is_empty() {
            lead = line;
        }
    }
    commands
}
