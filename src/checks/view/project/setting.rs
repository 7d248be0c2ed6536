//! Which extras, groups and Python a project is judged with, where the user did not say.

use super::environment::{ClashKind, Environment, name_of, need_of, pinned_tensorflow};
use super::{Answer, Machine, builds, indexes};
use crate::collections::{distinct, grouped};
use crate::cuda::PythonVersion;
use crate::facts::Project;
use crate::facts::project::{Form, Install, Manager, Offered, Part, PythonAsked, PythonOrigin, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::resolve::{self, Obstacle, Strategy};
use crate::packaging::{Platform, older, published, version};
use crate::question::Question;
use crate::text::english;

/// Most packages have wheels for it. Old pins need an older one more often than new pins need a newer.
const USUAL_MINOR: u32 = 12;
const OLDEST_MINOR: u32 = 5;
/// Each one that is tried takes a resolution.
const MOST_PARTS_TRIED: usize = 12;

#[derive(Clone, Copy)]
pub enum PythonChoice<'a> {
    /// With the project's statement that rules it out, if any.
    Assumed(Option<&'a PythonAsked>),
    Stated(&'a PythonAsked),
    /// The first that has wheels for all of it.
    Usual,
}

pub fn admits(asked: &PythonAsked, python: PythonVersion) -> bool {
    !version::texts_are_disjoint(&asked.specifier, &format!("=={python}.*"))
}

pub fn usual_first() -> impl Iterator<Item = PythonVersion> + Clone {
    // One past the table, so that a project that needs a later Python is called unknown.
    let newer = USUAL_MINOR + 1..=published::newest_python().minor + 1;
    (8..=USUAL_MINOR).rev().chain(newer).chain((OLDEST_MINOR..8).rev()).map(|minor| PythonVersion::new(3, minor))
}

fn pythons<'a>(project: &'a Project, question: &Question) -> (Vec<PythonVersion>, PythonChoice<'a>) {
    let is_supported = |asked: &&PythonAsked| asked.origin == PythonOrigin::Supported;
    if let Some(python) = question.assumed_python {
        let refusal = project.pythons.iter().filter(is_supported).find(|asked| !admits(asked, python));
        return (vec![python], PythonChoice::Assumed(refusal));
    }
    let mut possible: Vec<PythonVersion> = usual_first().collect();
    let mut choice = PythonChoice::Usual;
    // Where two statements disagree, the one about the environment decides.
    let (supported, chosen): (Vec<_>, Vec<_>) = project.pythons.iter().partition(is_supported);
    for asked in chosen.into_iter().chain(supported) {
        let left: Vec<PythonVersion> = possible.iter().copied().filter(|&python| admits(asked, python)).collect();
        if left.len() == 1 && possible.len() > 1 {
            choice = PythonChoice::Stated(asked);
        }
        if !left.is_empty() {
            possible = left;
        }
    }
    let lines = project.installs.iter().flat_map(|install| &install.wanted).filter(|it| it.marker.is_none());
    let last = lines.filter_map(last_python).min();
    // The others stay behind those, for a project that states a later one.
    possible.sort_by_key(|&python| last.is_some_and(|last| python > last));
    (possible, choice)
}

/// For a framework that the table has no rows of, and whose Python the search therefore leaves open.
fn last_python(line: &Wanted) -> Option<PythonVersion> {
    if !matches!(line.source, Source::Conda { .. }) || name_of(line) != Known::Torch.name() {
        return older::last_python_of_tensorflow(pinned_tensorflow(line)?);
    }
    let asked = need_of(line).specifiers;
    let builds = published::builds(Known::Torch.name(), Platform::LinuxX86_64).filter(|it| asked.contains(&it.version));
    builds.filter_map(|it| it.pythons.newest()).max()
}

/// Lower is better.
fn trouble(environment: &Environment) -> (u8, usize) {
    let level = match &environment.clash {
        Some(clash) if clash.kind != ClashKind::Refusal => 0,
        None if environment.undecided.is_empty() => 0,
        None => 3,
        Some(clash) if clash.conflict.obstacle == Obstacle::Versions => 1,
        Some(_) => 2,
    };
    (level, environment.frameworks_without_wheels() + environment.without_wheels().len())
}

/// The package that keeps it from installing on its Python.
fn lacking_wheel(environment: &Environment) -> Option<String> {
    match environment.clash.as_ref().map(|clash| &clash.conflict) {
        Some(conflict) if matches!(conflict.obstacle, Obstacle::Python(_)) => {
            let pin = conflict.demands.iter().find_map(|it| resolve::pin_in(&it.specifiers));
            Some(pin.map_or(conflict.name.clone(), |pin| format!("{} {pin}", conflict.name)))
        }
        _ => environment.without_wheels().into_iter().next().map(|it| it.title),
    }
}

fn best_of<'a>(
    installs: &'a [Install],
    parts: &[Part],
    pythons: &[PythonVersion],
    machine: &Machine,
) -> Environment<'a> {
    let with = |python| Environment::of(installs, parts, machine, python, None);
    let mut best = with(pythons.first().copied().unwrap_or(PythonVersion::new(3, USUAL_MINOR)));
    for &python in pythons.iter().skip(1).filter(|&&python| python <= published::newest_python()) {
        // The installer may well succeed where the search gave up, so another Python's answer would be a guess.
        if trouble(&best) == (0, 0) || best.is_cut_short {
            break;
        }
        let other = with(python);
        if trouble(&other) < trouble(&best) {
            let passed_over = best.passed_over.take().or_else(|| Some((best.system.python, lacking_wheel(&best)?)));
            best = Environment { passed_over, ..other };
        }
    }
    best
}

fn with_part(project: &Project, parts: &[Part], part: &Part) -> Vec<Part> {
    let excludes = |other: &&Part| project.conflicts.iter().any(|set| set.contains(part) && set.contains(other));
    parts.iter().filter(|other| !excludes(other)).chain([part]).cloned().collect()
}

pub(super) fn choose<'a>(
    project: &'a Project,
    question: &Question,
    machine: &Machine,
) -> (Vec<Part>, PythonChoice<'a>, Environment<'a>) {
    let (pythons, python) = pythons(project, question);
    let (mut parts, mut environment) = with_extras(project, question, &pythons, machine);
    // Of a README's commands, its reader takes the one for their GPU, or failing that one that installs.
    let shortfall = |it: &Environment| (it.clash.is_some(), !builds::all_suit(it, machine), trouble(it));
    let commands = project.parts.iter().filter(|it| matches!(it.part, Part::Command(_)) && !it.is_default);
    let mut least = shortfall(&environment);
    for command in commands.take(MOST_PARTS_TRIED) {
        if matches!(least, (false, false, _)) {
            break;
        }
        let other_parts = with_part(project, &parts, &command.part);
        let other = best_of(&project.installs, &other_parts, &pythons, machine);
        let others = shortfall(&other);
        if others < least {
            (parts, environment, least) = (other_parts, other, others);
        }
    }
    (parts, python, environment)
}

fn with_extras<'a>(
    project: &'a Project,
    question: &Question,
    pythons: &[PythonVersion],
    machine: &Machine,
) -> (Vec<Part>, Environment<'a>) {
    let is_usual = |it: &&Offered| it.is_default || (it.is_in_readme && question.parts.is_empty());
    let mut parts: Vec<Part> = project.parts.iter().filter(is_usual).map(|it| it.part.clone()).collect();
    for part in &question.parts {
        if !parts.contains(part) && project.parts.iter().any(|it| it.part == *part) {
            parts = with_part(project, &parts, part);
        }
    }
    let plain = best_of(&project.installs, &parts, pythons, machine);
    if !question.parts.is_empty() {
        return (parts, plain);
    }
    let mut first = None;
    for part in worth_adding(project, &parts, &plain).into_iter().take(MOST_PARTS_TRIED) {
        let parts = with_part(project, &parts, part);
        let environment = best_of(&project.installs, &parts, pythons, machine);
        if !part.is_for_gpu() && builds::has_cuda_framework(&environment) {
            first.get_or_insert((parts, environment));
            break;
        } else if part.is_for_gpu() && builds::all_suit(&environment, machine) {
            return (parts, environment);
        } else if part.is_for_gpu() && first.is_none() {
            first = Some((parts, environment));
        }
    }
    first.unwrap_or((parts, plain))
}

/// The parts that a user with a GPU is meant to choose: those named for it, and where the project itself names no
/// framework, those that do. None is meant for a CUDA build that its README has installed by hand.
fn worth_adding<'a>(project: &'a Project, parts: &[Part], plain: &Environment) -> Vec<&'a Part> {
    let is_framework = |name: &str| Known::named(name).is_some_and(Known::is_framework);
    let is_by_hand = |name: &str| {
        plain.entries.iter().any(|it| it.name == name && it.wanted.form == Form::Readme && it.cuda().is_some())
    };
    let names_framework = |part: &&Part| {
        let mut wanted = project.installs.iter().flat_map(|install| &install.wanted);
        let is_left_open = |name: &str| is_framework(name) && !is_by_hand(name);
        wanted.any(|it| (it.only_with.contains(part) || it.and_with.contains(part)) && is_left_open(name_of(it)))
    };
    let is_open = |part: &&Part| !parts.contains(part) && !matches!(part, Part::Command(_));
    let offered = || project.parts.iter().map(|it| &it.part).filter(is_open).filter(names_framework);
    let mut found: Vec<&Part> = offered().filter(|part| part.is_for_gpu()).collect();
    if parts.iter().any(Part::is_for_gpu) {
        return Vec::new();
    }
    let has_own = plain.entries.iter().any(|entry| entry.is_direct && is_framework(&entry.name));
    if found.is_empty() && !has_own && plain.clash.is_none() {
        // Beside a framework that comes anyway, only the part that is named after it is meant.
        let is_meant =
            |part: &&Part| !builds::has_cuda_framework(plain) || plain.entries.iter().any(|it| it.name == part.name());
        found = offered().filter(is_meant).collect();
        found.sort_by_key(|part| {
            (part.name() != Known::Torch.name(), !is_framework(part.name()), matches!(part, Part::Group(_)))
        });
    }
    found
}

impl Answer<'_> {
    /// The Python that it is judged with, if nobody named that one and its pins or its range rule the usual one out.
    pub fn unusual_python(&self) -> Option<PythonVersion> {
        let python = self.environment.system.python;
        if matches!(self.python, PythonChoice::Usual) && python.minor != USUAL_MINOR { Some(python) } else { None }
    }

    /// A README's command that leaves its CUDA blank has an install for each. This is the chosen one, with its address.
    pub fn filled_in(&self) -> Option<(&Install, String)> {
        let own = self.environment.get(Known::Torch).map(|it| it.install).filter(|it| it.is_from_readme)?;
        self.project.installs.iter().find(|it| it.place == own.place && it.indexes != own.indexes)?;
        Some((own, indexes::origins(own).iter().find_map(|origin| origin.index_url())?))
    }
}

/// The installs that are judged though they are not the file's.
pub(super) fn by_hand(answer: &Answer) -> Vec<(&'static str, String)> {
    let (project, mut remarks) = (answer.project, Vec::new());
    let commands = distinct(answer.environment.by_hand().map(|install| answer.short(&install.place)));
    if !commands.is_empty() {
        let noun = english::agree(&commands, "command", "commands");
        let is_passed_over = |part: &Part| matches!(part, Part::Command(_)) && !answer.parts.contains(part);
        let usual = project.parts.iter().find(|it| it.is_default && is_passed_over(&it.part));
        let mut lines = project.installs.iter().flat_map(|install| &install.wanted);
        let why = match usual.and_then(|usual| lines.find(|it| it.only_with.contains(&usual.part))) {
            _ if let Some((_, index)) = answer.filled_in() => format!(", given the index {index}"),
            Some(line) => format!(", since the one at {} does not suit", answer.short(&line.place)),
            None => String::new(),
        };
        remarks.push(("By hand", format!("it is judged with the {noun} at {}{why}", english::list(commands))));
    }
    let implied = project.installs.iter().flat_map(|install| &install.wanted).find(|it| it.form == Form::Import);
    if let Some((line, import)) = implied.zip(project.imports.first()) {
        let place = answer.short(&import.place);
        let taken = if line.place == import.place {
            "the one that pip would take".to_owned()
        } else {
            format!("the one named at {}", answer.short(&line.place))
        };
        remarks
            .push(("Assumed", format!("no install file names the torch that {place} imports, so {taken} is judged")));
    }
    remarks
}

/// What was taken for granted, and where another Python, or uv in place of pip, would give another build.
pub(super) fn alternatives(answer: &Answer) -> Vec<(&'static str, String)> {
    let (project, own) = (answer.project, &answer.environment);
    let labels = |environment: &Environment| builds::labels(environment).join(" and ");
    let mut remarks = Vec::new();
    if let Some(tool) = project.passed_over {
        remarks.push((
            "Installer",
            format!("its README installs it as pip does, so {tool}'s indexes and lock are left out"),
        ));
    }
    if let Some(index) = own.entries.iter().find_map(indexes::needed_and_unnamed) {
        remarks.push(("Index", format!("it names none that has its torch, so give the installer {index} too")));
    }
    if let Some((python, package)) = &own.passed_over {
        let has_gap = python.minor.abs_diff(own.system.python.minor) > 1;
        let between = if has_gap { ", and any Python in between falls short too" } else { "" };
        remarks.push(("Otherwise", format!("with Python {python} there is no wheel for its {package}{between}")));
    }
    let depends_on_python = project.installs.iter().flat_map(|install| &install.wanted).any(|it| {
        Known::named(name_of(it)).is_some_and(Known::is_framework)
            && it.marker.as_ref().is_some_and(|it| it.contains("python"))
    });
    if depends_on_python {
        let supported = project.pythons.iter().filter(|it| it.origin == PythonOrigin::Supported);
        let mut others: Vec<PythonVersion> = usual_first()
            .filter(|&python| python.minor >= 8 && python <= published::newest_python())
            .filter(|&python| supported.clone().all(|asked| admits(asked, python)))
            .collect();
        others.sort();
        let with = |python| labels(&Environment::of(&project.installs, &answer.parts, &answer.machine, python, None));
        for (label, same) in
            grouped(others.into_iter().map(|python| (python, with(python))), |(_, label)| label.clone())
        {
            if !label.is_empty() && label != labels(own) {
                let pythons = english::list(same.iter().map(|(python, _)| python));
                remarks.push(("Otherwise", format!("with Python {pythons} it has {label}")));
            }
        }
    }
    let has_extra_index = project.installs.iter().any(|install| install.indexes.len() > 1);
    if project.tool == Manager::Pip && project.form == Form::Requirements && has_extra_index {
        // uv asks the extra indexes before the default one, and stops at the first that has a package.
        let mut installs = project.installs.clone();
        installs.iter_mut().for_each(Install::put_default_index_last);
        let with_uv = labels(&Environment::of(
            &installs,
            &answer.parts,
            &answer.machine,
            own.system.python,
            Some(Strategy::FirstIndex),
        ));
        if !with_uv.is_empty() && with_uv != labels(own) {
            remarks.push(("Otherwise", format!("this is what pip takes; uv would take {with_uv}")));
        }
    }
    remarks
}

/// A remark on the packages that pip would fail to compile, as the project has them installed.
pub(super) fn order_of_builds(answer: &Answer) -> Option<(&'static str, String)> {
    let brings_torch =
        |install: &Install| answer.environment.get(Known::Torch).is_some_and(|it| std::ptr::eq(it.install, install));
    // An image has a pip of its own, and an old one builds in place unasked.
    let fails =
        |install: &Install| brings_torch(install) || (!install.builds_in_place && answer.project.base.is_none());
    let compiled = answer.environment.compiled_on_torch().filter(|(_, install)| fails(install));
    let names = Vec::from_iter(compiled.map(|(line, _)| line.name.as_str()));
    if names.is_empty() {
        return None;
    }
    let names = english::list(names);
    Some(("To build", format!("pip can compile {names} only once torch is installed, and with --no-build-isolation")))
}
