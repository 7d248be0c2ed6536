//! A README's own commands, as installs around those of the project's file.
//!
//! Research code often leaves torch open in its list, and has its reader install one by hand. pip then keeps that one.

use std::sync::LazyLock;

use regex::Regex;

use super::super::files::not_read;
use super::super::{Files, Filling, docker};
use super::script::Run;
use super::{Command, Readme};
use crate::collections::distinct;
use crate::facts::Project;
use crate::facts::project::{Form, NotRead, Offered, Part, Source, Wanted};
use crate::packaging::known::{Known, from_conda_name};
use crate::packaging::published::{self, Knowledge};
use crate::packaging::source_builds::Flaw;
use crate::packaging::version::name_in;
use crate::packaging::{Origin, Platform};
use crate::text::pattern;

struct Step<'a> {
    command: &'a Command,
    read: Project,
}

fn known(name: &str) -> Option<Known> {
    Known::named(from_conda_name(name)).map(Known::family)
}

impl Step<'_> {
    fn names(&self) -> impl Iterator<Item = Known> {
        let unread = self.read.unread.iter().filter_map(|it| it.package.as_deref());
        self.read.wanted().map(|it| it.name.as_str()).chain(unread).filter_map(known)
    }

    /// Whether it installs anything that may have GPU code, fail to build, or have a say in which framework is left.
    fn may_matter(&self) -> bool {
        let is_inert = |name: &str| match published::lookup(name) {
            Knowledge::Harmless => true,
            Knowledge::Surveyed(brought) => brought.iter().next().is_none(),
            Knowledge::Listed | Knowledge::Brings(_) | Knowledge::Unknown => false,
        };
        let may_not_build = |it: &Wanted| {
            let (Ok(asked), python) = (it.specifier.parse(), published::newest_python()) else { return false };
            Flaw::of(&it.name, &asked, python).is_some()
                || published::left_behind_by(python, &it.name, &asked).is_some()
        };
        self.names().next().is_some()
            || (self.command.is_pips()
                && !self.command.names_a_purpose()
                && !self.read.wanted().all(|it| is_inert(&it.name) && !may_not_build(it)))
    }

    /// Whether the file would put another release in its place, so that the step changes nothing.
    fn is_undone_by(&self, project: &Project, framework: Known) -> bool {
        // With a dot at its end, so that 2.1 does not begin 2.10.
        let pin = |it: &Wanted| {
            if known(&it.name) != Some(framework) || !it.specifier.starts_with("==") {
                return None;
            }
            Some(format!("{}.", it.specifier.split(['+', '*']).next()?.trim_end_matches('.')))
        };
        let Some(theirs) = project.wanted().filter(|it| it.only_with.is_empty()).find_map(pin) else { return false };
        self.read.wanted().find_map(pin).is_none_or(|own| !theirs.starts_with(&own) && !own.starts_with(&theirs))
    }
}

/// Whichever extras are chosen.
fn is_unread(unread: &[NotRead], package: &str) -> bool {
    unread.iter().any(|it| it.only_with.is_empty() && it.package.as_deref() == Some(package))
}

fn is_main_framework(package: &Known) -> bool {
    matches!(package, Known::Torch | Known::Jax | Known::Tensorflow)
}

/// Where a README leaves a blank for the CUDA in PyTorch's address, one command for each that its reader could put there.
fn filled_in(command: &Command, text: String) -> Vec<String> {
    static BLANK: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"pytorch\.org/whl/((?:cu)?(?:[xX*?]{2,}|1[0-9]?[xX*]+|<.*?>|\[.*?\]|\$?\{.*?\}))"));
    let is_for_torch = command.words.iter().any(|word| name_in(word) == Known::Torch.name());
    if !is_for_torch || command.run != Run::ByReader || !command.assignments.is_empty() || !text.contains("/whl/") {
        return vec![text];
    }
    let Some(blank) = BLANK.captures(&text).and_then(|it| it.get(1)) else { return vec![text] };
    let builds = published::builds(Known::Torch.name(), Platform::LinuxX86_64);
    let newest_first = builds.rev().filter(|it| matches!(it.origin, Origin::TorchCuda(_))).filter_map(|it| it.cuda);
    let mut folders = Vec::from_iter(distinct(newest_first).iter().map(|it| format!("{}{}", it.major, it.minor)));
    // As in `cu12x` or `<cu118|cu121>`.
    let hints = Vec::from_iter(blank.as_str().split(|c: char| !c.is_ascii_digit()).filter(|it| it.len() > 1));
    let is_hinted = |folder: &String| hints.iter().any(|hint| folder.starts_with(hint));
    if folders.iter().any(is_hinted) {
        folders.retain(is_hinted);
    }
    folders.iter().map(|folder| format!("{}cu{folder}{}", &text[..blank.start()], &text[blank.end()..])).collect()
}

impl Readme {
    fn steps<'a>(&'a self, files: &Files) -> Vec<Step<'a>> {
        let Some(file) = &self.file else { return Vec::new() };
        let steps_of = |command: &'a Command| {
            let uv = if command.is_run_by_uv && command.is_pips() { "uv" } else { "" };
            let mut text = format!("{}; {uv} {}", command.assignments, &file.text[command.span.clone()]);
            // Its files are the project's own install.
            for path in command.files() {
                text = text.replace(&format!("-r {}", path.display()), "");
            }
            let read = move |text: String| docker::read_command(&files.afresh(), file, command.span.clone(), &text);
            filled_in(command, text).into_iter().map(move |text| Step { command, read: read(text) })
        };
        // Where every recipe mentions another system, that is no choice between systems.
        let recipes = Vec::from_iter(self.commands.iter().filter(|it| it.installs_own_files()));
        let is_in_only_recipe = |command: &Command| {
            recipes.iter().all(|it| it.is_for_another_system())
                && recipes.iter().any(|it| it.shares_block_with(command))
        };
        let is_for_us =
            |it: &Command| !it.is_for_another_device() && (!it.is_for_another_system() || is_in_only_recipe(it));
        let is_of_folder = |it: &Command| it.values_of(&["-e", "--editable"]).any(|target| !target.contains(':'));
        let is_step =
            |it: &&Command| is_for_us(it) && !is_of_folder(it) && (!it.installs_own_files() || it.mentions("=="));
        let mut steps = Vec::from_iter(self.commands.iter().filter(is_step).flat_map(steps_of));
        steps.retain(|step| {
            !step.command.installs_the_folder() && step.read.wanted().all(|it| it.source != Source::Folder)
        });
        for install in steps.iter_mut().flat_map(|step| &mut step.read.installs) {
            install.is_from_readme = true;
            install.wanted.iter_mut().for_each(|wanted| wanted.form = Form::Readme);
        }
        steps
    }

    pub fn installs_a_framework(&self, files: &Files) -> bool {
        self.steps(files).iter().flat_map(Step::names).any(|it| is_main_framework(&it))
    }

    /// For a folder without an install file.
    pub fn as_project(&self, files: &Files) -> Option<Project> {
        let path = self.file.as_ref()?.place();
        let mut project = Project { files: vec![path.clone()], path, form: Form::Readme, ..Project::default() };
        self.add_steps(files, &mut project);
        if project.installs.is_empty() { None } else { Some(project) }
    }

    /// Several commands for one framework are alternatives, as a rule one for each CUDA.
    pub fn add_steps(&self, files: &Files, project: &mut Project) {
        // Without an install file, `uv sync` only makes an empty environment.
        let is_anchor = |it: &&Command| it.installs_own_files() && !(it.is_sync() && project.form == Form::Readme);
        let anchors = Vec::from_iter(self.commands.iter().filter(is_anchor));
        let follows_file = |command: &Command| {
            anchors.iter().any(|it| it.span.end < command.span.start && it.shares_block_with(command))
        };
        let is_before_file = |command: &Command| {
            !follows_file(command) && anchors.last().is_none_or(|last| command.span.start <= last.span.start)
        };
        let mut steps = self.steps(files);
        let is_beside = |command: &Command| anchors.iter().any(|it| it.is_near(command) || command.is_step_beside(it));
        steps.retain(|step| is_before_file(step.command) || is_beside(step.command));

        let named = Vec::from_iter(project.wanted().filter_map(|it| known(&it.name)).filter(is_main_framework));
        let is_its_framework =
            |it: &Known| is_main_framework(it) && (named.contains(it) || named.iter().all(|own| own.only_feeds(*it)));
        let framework = steps.iter().flat_map(Step::names).find(is_its_framework);
        let names_it = |step: &Step| step.names().any(|it| Some(it) == framework);
        // A script that always installs one leaves no choice.
        let has_choice = steps.iter().all(|step| step.command.run != Run::Always || !names_it(step));
        let (mut ways, mut others): (Vec<Step>, Vec<Step>) =
            steps.into_iter().partition(|it| has_choice && names_it(it));
        ways.retain(|way| match framework {
            Some(framework) if is_before_file(way.command) => !way.is_undone_by(project, framework),
            Some(Known::Jax) => true,
            _ => !way.command.is_optional() && !way.command.mentions("nightly"),
        });
        // The last word of a recipe is no alternative to its first.
        if ways.iter().any(|way| follows_file(way.command)) {
            ways.retain(|way| !is_before_file(way.command));
        }
        ways.sort_by_key(|way| way.command.mentions("nightly"));
        if ways.iter().any(|way| way.read.unread.is_empty()) {
            ways.retain(|way| way.read.unread.is_empty());
        }
        // A later block that installs the folder is for another extra, or for another clone.
        let first = anchors.iter().find(|it| !it.is_for_others()).or(anchors.first());
        let chosen = Vec::from_iter(first.into_iter().chain(anchors.iter().filter(|it| it.is_given(&project.path))));
        let is_own = |it: &Wanted| Some(it.name.as_str()) == self.own_name.as_deref();
        others.retain(|step| step.names().next().is_some() || !step.read.wanted().any(is_own));
        others.retain(|step| {
            let (own, mut recipe) =
                (step.command, chosen.iter().map(|it| **it).chain(ways.iter().map(|way| way.command)));
            let matters = project.form == Form::Readme || step.may_matter();
            let belongs = |it: &Command| {
                it.shares_block_with(own) || own.is_step_beside(it) || (own.is_called_needed() && it.is_near(own))
            };
            let pins_pip = step.read.wanted().any(|it| it.name == "pip" && !it.specifier.is_empty());
            let is_in_recipe =
                own.run != Run::ByReader || (!own.is_optional() && !own.is_alternative() && recipe.any(belongs));
            (pins_pip && is_before_file(own)) || (matters && is_in_recipe)
        });
        for step in others.iter_mut().filter(|it| it.command.run == Run::Maybe) {
            step.read.put_under_condition();
        }
        offer(project, &mut ways);

        ways.extend(others);
        ways.sort_by_key(|step| step.command.span.start);
        let mut after_file = Vec::new();
        let own = std::mem::take(&mut project.installs);
        for Step { command, read } in ways {
            // A script may have a branch for each release of one package.
            let is_new = |it: &NotRead| it.package.as_deref().is_none_or(|name| !is_unread(&project.unread, name));
            let unread = Vec::from_iter(read.unread.into_iter().filter(is_new));
            project.unread.extend(unread);
            if is_before_file(command) { &mut project.installs } else { &mut after_file }.extend(read.installs);
        }
        project.installs.extend(own.into_iter().chain(after_file));
    }

    /// Add-ons are built on the installed torch, so few lists name them. These are the ones that no build makes run on
    /// an older GPU, and of which it is not known whether the program needs them.
    pub fn add_ons(&self, project: &Project) -> Vec<NotRead> {
        let (Some(file), mut found) = (&self.file, Vec::<NotRead>::new()) else { return Vec::new() };
        for command in self.commands.iter().filter(|it| !it.is_optional()) {
            for name in command.words.iter().map(|word| name_in(word)) {
                let has_floor = Known::named(&name).and_then(Known::oldest_gpu).is_some();
                let is_new = project.wanted().all(|it| it.name != name.as_str() || !it.only_with.is_empty())
                    && !is_unread(&found, &name)
                    && !is_unread(&project.unread, &name);
                if has_floor && is_new {
                    let fault = not_read(&file.line(command.number), format!("it says to install {name}"));
                    found.push(NotRead { package: Some(name.into()), ..fault });
                }
            }
        }
        found
    }
}

/// Makes each a part of the project, of which one is chosen.
fn offer(project: &mut Project, ways: &mut [Step]) {
    let mut parts = Vec::new();
    for Step { read, .. } in ways {
        let part = Part::Command(parts.len().to_string().into());
        let lines = read.installs.iter_mut().flat_map(|install| &mut install.wanted);
        lines.for_each(|wanted| wanted.only_with = vec![part.clone()]);
        project.parts.push(Offered { part: part.clone(), is_default: parts.is_empty(), is_in_readme: false });
        parts.push(part);
    }
    if parts.len() > 1 {
        project.conflicts.push(parts);
    }
}
