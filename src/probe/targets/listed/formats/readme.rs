//! What a README has its reader install. Its prose is not understood, so only a few words in it are looked for.

mod command;
mod pages;
mod prose;
mod recipe;
mod script;
mod sections;
mod steps;

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};

use super::files::{not_read, tidied};
use super::{File, Files, Filling, addresses, pip, python, requirement};
use crate::facts::project::{
    Form, Index, IndexRole, IndexStrategy, Manager, NotRead, Part, PythonAsked, PythonOrigin, ReadmeSays, Serves,
    Source,
};
use crate::facts::{FilePath, Name, Project};
use crate::packaging::known::Known;
use crate::packaging::published;
use crate::packaging::version::{name_in, normalised};
use command::Command;
use pages::Page;

const MANIFESTS: [&str; 3] = ["pyproject.toml", "setup.py", "setup.cfg"];
/// With one of these, a README may have its reader do without the newest pip, or without its isolated builds.
#[rustfmt::skip]
const OLD_TOOLS: &[&str] = &[
    "pip<", "pip==", "setuptools<", "setuptools==", "build-constraint", "_CONSTRAINT", "BUILD_ISOLATION", "mim install",
];

#[derive(Default)]
pub struct Readme {
    file: Option<File>,
    /// The README itself, where `file` is another page or a script.
    front_page: Option<Page>,
    commands: Vec<Command>,
    /// The install scripts that `file` runs beside its own commands, each with the line that does.
    other_scripts: Vec<(Command, Page)>,
    /// Under which the project is published, in normal form.
    own_name: Option<String>,
    has_uv_settings: bool,
}

fn is_inside(path: &Path) -> bool {
    path.components().all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
}

/// The name under which the project is published: the first `name = …` in the metadata of its manifests.
fn own_name(files: &Files, folder: &Path) -> Option<String> {
    let in_line = |line: &str| {
        let (key, value) = line.split_once('=')?;
        let is_name = key.trim().trim_start_matches("setup(").eq_ignore_ascii_case("name");
        let name = value.split(['"', '\'']).nth(1).unwrap_or(value.trim());
        if is_name { Some(normalised(name)) } else { None }
    };
    let mut manifests = MANIFESTS.iter().filter_map(|name| files.afresh().open_if_there(&folder.join(name)).ok()?);
    let begins =
        |line: &str| ["[project]", "[tool.poetry]", "[metadata]", "setup(", "NAME"].iter().any(|it| line.contains(it));
    manifests.find_map(|file| file.text.lines().skip_while(|line| !begins(line)).find_map(in_line))
}

fn has_uv_settings(files: &Files, folder: &Path) -> bool {
    let manifest = files.afresh().open_if_there(&folder.join(MANIFESTS[0]));
    files.exists(&folder.join("uv.toml")) || matches!(manifest, Ok(Some(file)) if file.text.contains("[tool.uv"))
}

fn python_of(file: &File, commands: &[Command]) -> Option<PythonAsked> {
    let of_command = |command: &Command| {
        let by_option = command.values_of(&["--python"]).next();
        let version = by_option.or_else(|| command.words.iter().find_map(|word| word.strip_prefix("python=")))?;
        python::release(version.trim_start_matches('='), file.line(command.number), PythonOrigin::Environment)
    };
    commands.iter().find_map(of_command).or_else(|| {
        let mention = prose::python(file)?;
        python::release(mention.series, file.at(mention.offset), PythonOrigin::Environment)
    })
}

/// Those of the project's file that these lines name.
fn packages_in<'t>(lines: impl Iterator<Item = &'t str>, project: &Project) -> Vec<Name> {
    let words = lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c)));
    let words: HashSet<String> = words.map(normalised).collect();
    let listed = project.wanted().filter(|it| it.form != Form::Readme && words.contains(it.name.as_str()));
    Vec::from_iter(BTreeSet::from_iter(listed.map(|it| it.name.as_str())).into_iter().map(Name::from))
}

/// The indexes with which the project's `own` commands get their torch. `None` if it is not clear what those do.
fn added_indexes(file: &File, own: &[&Command], project: &Project) -> Option<Vec<Index>> {
    let first = own.first()?;
    let is_open = project.wanted().all(|it| it.name != Known::Torch.name() || !it.specifier.contains('+'));
    let is_torchs = |source: &str| matches!(addresses::index(source), Serves::Torch(_));
    // One with pins of its own is judged as a step.
    if !is_open || !first.is_pips() || first.mentions("==") || !first.sources().any(is_torchs) {
        return Some(Vec::new());
    }
    let extra = || first.values_of(&["--extra-index-url"]);
    let index =
        |url| Index { serves: addresses::index(url), role: IndexRole::Extra, place: Some(file.line(first.number)) };
    if own.iter().all(|it| it.sources().eq(extra())) { Some(extra().map(index).collect()) } else { None }
}

impl Readme {
    pub fn of(files: &Files, folder: &Path) -> Self {
        let Some((Page { file, commands }, front_page)) = pages::guide(files, folder) else { return Self::default() };
        if commands.is_empty() {
            return Self { file: Some(file), ..Self::default() };
        }
        let (own_name, has_uv_settings) = (own_name(files, folder), has_uv_settings(files, folder));
        let other_scripts = pages::scripts_with_commands(files, folder, &file);
        Self { file: Some(file), front_page, commands, other_scripts, own_name, has_uv_settings }
    }

    fn pages(&self) -> impl Iterator<Item = &File> {
        self.file.iter().chain(self.front_page.iter().map(|page| &page.file))
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.pages().map(|file| file.text.as_str())
    }

    fn installs_the_package(&self, command: &Command) -> bool {
        command.installs_the_folder() || self.own_name.as_ref().is_some_and(|name| command.installs_from_index(name))
    }

    /// Those in the project's `folder` that it gives to pip or conda, in its order. `seen` are the ones that it has.
    pub fn install_files(&self, files: &Files, folder: &Path, seen: &[&Path]) -> Vec<PathBuf> {
        let is_of_demo = |path: &Path| path.strip_prefix(folder).is_ok_and(|it| it.to_string_lossy().contains("demo"));
        let files_of = |command: &Command| {
            let named = command.files().filter(|it| is_inside(it)).map(|it| tidied(&folder.join(it)));
            Vec::from_iter(named.filter(|path| !is_of_demo(path) && files.exists(path)))
        };
        let lists = Vec::from_iter(self.commands.iter().filter(|it| !files_of(it).is_empty()));
        // Beside a list, the project itself is as a rule installed only so that it can be imported.
        let is_of_a_part = |list: &Command| list.files().all(|path| path.iter().filter(|it| *it != ".").count() > 2);
        let comes_first = |own: &Command| {
            let is_aside = |list: &Command| list.is_optional() || (is_of_a_part(list) && !own.shares_block_with(list));
            lists.iter().all(|list| own.number < list.number && is_aside(list))
        };
        if self.commands.iter().find(|it| self.installs_the_package(it)).is_some_and(comes_first) {
            let manifests = MANIFESTS.map(|name| tidied(&folder.join(name)));
            return Vec::from_iter(manifests.into_iter().find(|path| files.exists(path)));
        }
        if lists.is_empty() && self.own_name.is_none() {
            return Vec::from_iter(self.first_package_below(files, seen));
        }
        lists.into_iter().flat_map(files_of).collect()
    }

    /// The manifest of the first package that it installs by name, where a repository keeps each in a folder of that name.
    fn first_package_below(&self, files: &Files, seen: &[&Path]) -> Option<PathBuf> {
        let commands = self.commands.iter().filter(|it| it.is_pips() && !it.is_for_others());
        let mut names = commands.flat_map(|it| it.words.iter().skip(2)).map(|word| name_in(word));
        names.find_map(|name| {
            let has_name =
                |folder: &&Path| folder.file_name().is_some_and(|it| normalised(&it.to_string_lossy()) == name);
            let below = tidied(seen.iter().filter_map(|path| path.parent()).find(has_name)?);
            let manifest = MANIFESTS.iter().map(|it| below.join(it)).find(|path| files.exists(path))?;
            if own_name(files, &below) == Some(name) { Some(manifest) } else { None }
        })
    }

    /// Marks the extras and groups of its first command for the project.
    pub fn choose_parts(&self, project: &mut Project) {
        let is_own = |it: &&Command| (it.installs_own_files() || self.installs_the_package(it)) && !it.is_for_others();
        let Some(first) = self.commands.iter().find(is_own).filter(|it| !it.is_optional()) else { return };
        // A list may be installed just before the project.
        let is_list = first.files().next().is_some();
        let is_beside =
            |it: &&Command| is_list && it.installs_the_folder() && it.shares_block_with(first) && !it.is_optional();
        let command = self.commands.iter().filter(is_own).find(is_beside).unwrap_or(first);
        // Among several for GPUs, or any others that exclude each other, the GPU decides.
        let for_gpus = project.parts.iter().filter(|it| it.part.is_for_gpu()).count();
        let is_free = |part: &Part| {
            (for_gpus == 1 || !part.is_for_gpu()) && project.conflicts.iter().all(|set| !set.contains(part))
        };
        for offered in project.parts.iter_mut().filter(|it| is_free(&it.part) && it.part.name() != "cpu") {
            offered.is_in_readme = command.chooses(&offered.part, self.own_name.as_deref());
        }
    }

    fn installs_own_files(&self) -> bool {
        self.commands.iter().any(|it| it.installs_own_files() && !it.is_for_others())
    }

    /// Its commands are all there is to the install, with no file or script of the project's.
    pub fn is_whole_recipe(&self) -> bool {
        !self.installs_own_files() && self.other_scripts.is_empty()
    }

    /// Whether it names this file of the project's `folder`, or the folder in which the way to it begins.
    pub fn points_to(&self, folder: &Path, path: &Path) -> bool {
        let (Some(file), Ok(path)) = (&self.file, path.strip_prefix(folder)) else { return true };
        let first = path.iter().next().unwrap_or_default().to_string_lossy();
        let mut words = file.text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
        words.any(|word| word.trim_end_matches('.') == first)
    }

    /// The first line of a script that it runs beside its own commands, and that may change which framework is left.
    pub fn unread_script(&self, project: &Project) -> Option<NotRead> {
        let own = Vec::from_iter(self.commands.iter().filter(|it| it.installs_own_files()));
        // Beside another recipe for the project's files, it is one more way to do the same.
        let is_step = |run: &Command| {
            !run.is_for_others()
                && !run.is_optional()
                && (own.is_empty() || (run.is_in_block() && own.iter().any(|it| it.shares_block_with(run))))
        };
        let matters = |it: &&Command| {
            let brings_one = it.words.iter().any(|word| published::brings_a_framework(&name_in(word)));
            let has_other_list = it.files().next().is_some() && !it.is_given(&project.path);
            (it.names_a_framework() || brings_one || has_other_list)
                && self.commands.iter().all(|own| own.words != it.words)
        };
        self.other_scripts.iter().filter(|(run, _)| is_step(run)).find_map(|(_, script)| {
            let place = script.file.line(script.commands.iter().find(matters)?.number);
            Some(not_read(&place, "the README runs this script beside commands of its own, and only those were read"))
        })
    }

    fn asks_for_no_cuda(&self) -> bool {
        let names_it = |text: &str| ["cuda", "cudnn"].iter().any(|it| text.contains(it));
        !self.commands.is_empty() && !self.texts().any(|text| names_it(&text.to_lowercase()))
    }

    /// conda puts the newest pip into an environment.
    fn has_new_pip(&self) -> bool {
        let upgrades_pip = |it: &Command| {
            it.words.iter().skip(2).any(|word| word == "pip") && (it.mentions("-U") || it.mentions("--upgrade"))
        };
        let is_condas = |it: &Command| it.words.iter().take(3).any(|word| word == "create");
        self.commands.iter().any(|it| it.is_run_by_uv || is_condas(it) || upgrades_pip(it))
            && !self.texts().any(|text| OLD_TOOLS.iter().any(|sign| text.contains(sign)))
    }

    pub fn says(&self, files: &Files, folder: &Path, project: &Project) -> ReadmeSays {
        let others = pages::others(files, folder, &Vec::from_iter(self.pages()));
        let lines = || self.pages().chain(&others).flat_map(|file| file.text.lines());
        ReadmeSays {
            installs_it: self.installs_own_files(),
            asks_for_no_cuda: self.asks_for_no_cuda(),
            has_new_pip: self.has_new_pip(),
            uses_uv: self.commands.iter().any(|it| it.is_run_by_uv),
            names: packages_in(lines(), project),
            installs: packages_in(lines().filter(|line| line.contains("nstall ")), project),
        }
    }

    /// Takes back the faults of a list that it has its reader prepare for, or give to conda.
    pub fn excuse(&self, project: &mut Project) {
        let signs = [".whl", ".tar.gz", ".zip", "the wheel", "wheels", "wheel file"];
        if self.texts().any(|text| signs.iter().any(|it| text.contains(it))) {
            let lines = project.installs.iter_mut().flat_map(|install| &mut install.wanted);
            lines.filter(|it| it.source != Source::Folder).for_each(|it| it.is_missing = false);
        }
        let is_given_to_conda = |it: &Command| !it.is_pips() && it.is_given(&project.path);
        if project.form == Form::Requirements && self.commands.iter().any(is_given_to_conda) {
            requirement::doubt_refusals(&mut project.unread);
        }
    }

    /// Accounts for the options that its commands give beside the project's own file, or for their absence.
    pub fn weigh_sources(&self, project: &mut Project) {
        let own = Vec::from_iter(self.commands.iter().filter(|it| it.installs_own_files() && !it.is_for_others()));
        let (Some(file), Some(first), Manager::Pip | Manager::Conda) = (&self.file, own.first(), project.tool) else {
            return;
        };
        // A variable or a setting can name an index too.
        let may_set_one = ["INDEX_URL", "FIND_LINKS", "config "].iter().any(|it| file.text.contains(it));
        project.has_all_indexes |= !may_set_one && own.iter().all(|it| it.sources().next().is_none());
        let added = added_indexes(file, &own, project).unwrap_or_else(|| {
            let why = "it installs the project with an index of PyTorch's; put that in the file, and name the file";
            project.unread.push(requirement::about(Known::Torch.name(), &file.line(first.number), why));
            Vec::new()
        });
        let is_closed = own.iter().find(|it| it.is_given(&project.path)).is_some_and(|it| it.mentions("--no-deps"));
        let builds_in_place = own.iter().any(|it| it.mentions("--no-build-isolation"));
        let is_uvs = own.iter().all(|it| it.is_run_by_uv);
        let backend = first.torch_backend().map(|name| {
            let is_only_one = own.iter().filter_map(|it| it.torch_backend()).all(|other| other == name);
            if is_only_one { pip::torch_backend(name) } else { Serves::Unknown }
        });
        for install in project.installs.iter_mut().filter(|it| !it.is_from_readme) {
            install.is_closed |= is_closed && install.is_of_requirements_file();
            install.builds_in_place |= builds_in_place;
            install.indexes.extend_from_slice(&added);
            // uv asks the extra indexes before the default one, and stops at the first that has a package.
            if is_uvs && install.tool == Manager::Pip {
                install.strategy = IndexStrategy::FirstIndex;
                install.put_default_index_last();
                install.torch_backend.clone_from(&backend);
            }
        }
    }

    /// Whether it installs the project with pip, and has no word of the tool that the project is set up for.
    pub fn passes_over(&self, tool: Manager) -> bool {
        let uses: &[&str] = match tool {
            Manager::Uv if self.has_uv_settings => {
                &["uv sync", "uv run", "uv add", "uv pip", "uv venv", "uv tool", "uvx "]
            }
            // The others read no lock, and without settings they take what pip does.
            Manager::Uv => &["uv sync", "uv run", "uv add"],
            Manager::Poetry => &["poetry", "Poetry"],
            Manager::Pdm => &["pdm", "PDM"],
            _ => return false,
        };
        // Whoever adds it to a project of their own gets neither its lock nor its indexes.
        let adds_it = |line: &str| {
            let mut words = line.split_whitespace().skip_while(|word| *word != "add");
            words.any(|word| Some(name_in(word.trim_matches(['"', '\'']))) == self.own_name)
        };
        let is_use = |line: &str| {
            uses.iter().any(|words| line.contains(words)) && !line.contains("--no-project") && !adds_it(line)
        };
        self.commands.iter().any(|it| self.installs_the_package(it) || (it.is_pips() && it.files().any(is_inside)))
            && !self.texts().flat_map(str::lines).any(is_use)
    }

    /// That of the first environment that it has its reader make, or else the one release that its prose names.
    pub fn python(&self) -> Option<PythonAsked> {
        let front = || self.front_page.as_ref().and_then(|page| python_of(&page.file, &page.commands));
        python_of(self.file.as_ref()?, &self.commands).or_else(front)
    }

    /// The specifier of the one torch that its prose names, and where.
    pub fn torch(&self) -> Option<(String, FilePath)> {
        let file = self.file.as_ref()?;
        prose::torch(file).map(|(specifier, offset)| (specifier, file.at(offset)))
    }
}
