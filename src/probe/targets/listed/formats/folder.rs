//! Which of a folder's install files a user would install.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use super::files::{not_read, tidied};
use super::readme::Readme;
use super::{Files, Filling, Kind, conda, imports, requirement};
use crate::facts::Project;
use crate::facts::project::{Form, Import, Manager, NotRead, OtherFile, PythonAsked, PythonOrigin};
use crate::packaging::{published, version};

const DEEPEST: usize = 2;
const MOST_ENTRIES: usize = 50_000;
const MOST_TRIED: usize = 30;
const MOST_OTHERS: usize = 50;

/// What these hold is not the project's own environment.
#[rustfmt::skip]
const ASIDE: &[&str] = &[
    "doc", "docs", "test", "tests", "testing", "example", "examples", "demo", "demos", "samples", "benchmark", "benchmarks",
    "notebooks", "tutorials", "third_party", "third-party", "thirdparty", "3rdparty", "vendor", "external", "submodules",
    "baseline", "baselines",
];
const NEVER: &[&str] = &[".git", "node_modules", "site-packages", "__pycache__"];
/// Words in the name of a file that is not the one to install for a GPU.
const SECONDARY: &[&str] = &[
    "dev", "doc", "docs", "test", "tests", "lint", "ci", "docker", "build", "optional", "cpu", "rocm", "amd", "xpu",
    "npu", "tpu", "mac", "macos", "osx", "mps", "win", "windows",
];

/// The fields are in the order in which they decide.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Found {
    is_aside: bool,
    depth: usize,
    is_secondary: bool,
    /// `requirements-gpu.txt` comes after `pyproject.toml`, and `requirements.txt` before.
    is_late: bool,
    kind: Kind,
    name_length: usize,
    path: PathBuf,
    /// Its place among the files that the README installs.
    rank_in_readme: Option<usize>,
}

impl Found {
    fn new(path: PathBuf, name: &str, kind: Kind, depth: usize, is_aside: bool) -> Self {
        Self {
            is_aside,
            depth,
            is_secondary: name.split(['.', '-', '_']).any(|word| SECONDARY.contains(&word)),
            is_late: kind >= Kind::Dockerfile
                || (kind == Kind::Requirements && name != "requirements.txt" && name != "requirements.lock"),
            kind,
            name_length: name.len(),
            path,
            rank_in_readme: None,
        }
    }

    /// Whether it is the one to install even if it names no framework and `later` does.
    fn shuts_out(&self, later: &Self) -> bool {
        if later.is_aside && !self.is_aside {
            return true;
        }
        self.kind != Kind::Dockerfile && !self.is_secondary && (later.depth > self.depth || later.is_secondary)
    }

    /// Whether it is the file of a folder further down, in which the project's use of a framework begins.
    fn is_for(&self, imports: &[Import]) -> bool {
        let holds = |import: &Import| self.path.parent().is_some_and(|it| Path::new(&*import.place).starts_with(it));
        self.depth > 0 && !self.is_aside && !self.is_secondary && imports.first().is_some_and(holds)
    }
}

/// The first file that names a framework, or else the first that asks for anything. `None` if there is none.
pub fn read(files: &Files, folder: &Path) -> Option<Project> {
    let Search { mut found, scripts, is_whole } = search(files, folder);
    let readme = Readme::of(files, folder);
    found.sort();
    let seen = Vec::from_iter(found.iter().map(|it| it.path.as_path()));
    for (rank, path) in readme.install_files(files, folder, &seen).into_iter().enumerate() {
        mark_as_named(&mut found, path, rank);
    }
    found.sort();
    let imports = LazyCell::new(|| imports::of_scripts(files, &scripts));
    let has_own_recipe = LazyCell::new(|| readme.installs_a_framework(files));
    let mut fallback: Option<(Project, &Found)> = None;
    let mut chosen = as_the_readme_says(files, folder, &readme, &found);
    for candidate in found.iter().take(MOST_TRIED) {
        if chosen.is_some() {
            break;
        }
        if let Some((project, best)) = &fallback
            && best.shuts_out(candidate)
            && (brings_a_framework(project) || !candidate.is_for(&imports))
        {
            continue;
        }
        // The README's own recipe is the usual way. An image is one more, and a file further down is for its own folder.
        let is_apart = || {
            candidate.depth > 0
                && readme.is_whole_recipe()
                && !readme.points_to(folder, &candidate.path)
                && !candidate.is_for(&imports)
        };
        if (candidate.kind == Kind::Dockerfile || is_apart()) && *has_own_recipe {
            continue;
        }
        // A list that brings its framework through another package is still the project's own.
        if (candidate.is_secondary || candidate.kind == Kind::Dockerfile)
            && fallback.as_ref().is_some_and(|(project, best)| !best.is_secondary && brings_a_framework(project))
        {
            break;
        }
        let mut project = super::read(&files.afresh(), &candidate.path, candidate.kind).unwrap_or_else(|fault| {
            Project { path: candidate.path.as_path().into(), unread: vec![fault], ..Project::default() }
        });
        if may_name_a_framework(&project) {
            project.unread.extend(rival(files, &project, candidate, &found));
            chosen = Some(project);
            break;
        }
        let compiles = project.installs.iter().any(|install| !install.extensions.is_empty());
        let asks_for_something =
            compiles || project.wanted().count() > 0 || project.base.is_some() || !project.unread.is_empty();
        let is_better = |(best, _): &(Project, &Found)| {
            !candidate.is_secondary && !brings_a_framework(best) && brings_a_framework(&project)
        };
        if asks_for_something && fallback.as_ref().is_none_or(is_better) {
            fallback = Some((project, candidate));
        }
    }
    let is_cut_short = chosen.is_none() && (!is_whole || found.len() > MOST_TRIED) && fallback.is_none();
    let mut project = match chosen.or(fallback.map(|(project, _)| project)) {
        Some(project) => project,
        None if is_cut_short && !found.is_empty() => {
            let fault = not_read(&folder.into(), "it has too many files to search; name the one to install");
            Project { path: folder.into(), unread: vec![fault], ..Project::default() }
        }
        None if let Some(project) = readme.as_project(files) => project,
        None if imports.is_empty() => return None,
        None => Project { path: folder.into(), form: Form::Import, ..Project::default() },
    };
    readme.choose_parts(&mut project);
    readme.add_rest_of_recipe(files, folder, &mut project);
    if !imports::are_needless(&project) {
        project.imports = imports.clone();
    }
    if project.form == Form::Readme || project.installs.iter().all(|it| it.tool == Manager::Pip) {
        if project.pythons.iter().all(|it| it.origin == PythonOrigin::Supported) {
            // pip refuses a Python that the project rules out, whatever its README says.
            let is_supported = |asked: &PythonAsked| {
                project.pythons.iter().all(|it| !version::texts_are_disjoint(&it.specifier, &asked.specifier))
            };
            let stated = readme.python().filter(is_supported);
            project.pythons.extend(stated);
        }
        add_by_hand(files, &readme, &mut project);
    } else if project.form == Form::CondaEnvironment && !may_name_a_framework(&project) {
        // Otherwise it makes the whole environment, as a lock or an image does.
        add_by_hand(files, &readme, &mut project);
    }
    readme.weigh_sources(&mut project);
    readme.excuse(&mut project);
    project.readme = readme.says(files, folder, &project);
    readme.texts().for_each(|text| requirement::heed_sklearns_switch(&mut project, text));
    let add_ons = readme.add_ons(&project);
    let script = readme.unread_script(&project);
    project.unread.extend(add_ons.into_iter().chain(script));
    let has_own = found.iter().any(|it| !it.is_aside);
    let seen = found.iter().filter(|it| !(it.is_aside && has_own));
    let seen = seen.map(|it| OtherFile { path: tidied(&it.path).as_path().into(), form: it.kind.form() });
    project.others =
        seen.filter(|it| !project.files.contains(&it.path) && it.path != project.path).take(MOST_OTHERS).collect();
    Some(project)
}

/// Where each folder is a project of its own, the first does not speak for one that asks for another framework.
fn rival(files: &Files, project: &Project, own: &Found, found: &[Found]) -> Option<NotRead> {
    let frameworks = |project: &Project| {
        let lines = project.wanted().filter(|it| requirement::is_framework(&it.name) && it.only_with.is_empty());
        BTreeSet::from_iter(lines.map(|it| format!("{}{}", it.name, it.specifier)))
    };
    let is_peer = |it: &&Found| {
        (it.is_aside, it.depth, it.is_secondary, it.is_late) == (own.is_aside, own.depth, own.is_secondary, own.is_late)
            && own.depth > 0
            && it.path.parent() != own.path.parent()
    };
    let ours = frameworks(project);
    let objection = |other: &Found| {
        let what = match super::read(&files.afresh(), &other.path, other.kind) {
            Ok(theirs) if !frameworks(&theirs).is_subset(&ours) => "asks for another framework or release",
            Ok(theirs) if !may_hide_a_framework(&theirs) => return None,
            _ => "could not be read in full",
        };
        let why = format!("it is another project's, and {what}; name the folder that you mean");
        Some(not_read(&tidied(&other.path).as_path().into(), why))
    };
    found.iter().filter(is_peer).take(MOST_TRIED).find_map(objection)
}

fn add_by_hand(files: &Files, readme: &Readme, project: &mut Project) {
    if !project.installs.is_empty() && project.form != Form::Readme {
        readme.add_steps(files, project);
    }
    imports::add_torch(project, readme);
}

/// A file that the README installs is one to install, whatever it is called.
fn mark_as_named(found: &mut Vec<Found>, path: PathBuf, rank: usize) {
    if let Some(known) = found.iter_mut().find(|it| tidied(&it.path) == path) {
        known.rank_in_readme.get_or_insert(rank);
        return;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let Some(kind) = Kind::of(&name) else { return };
    found.push(Found { rank_in_readme: Some(rank), ..Found::new(path, &name, kind, DEEPEST, false) });
}

/// The first file that it installs, if either leads to a framework, and unless the folder has a lock that it may mean.
fn as_the_readme_says(files: &Files, folder: &Path, readme: &Readme, found: &[Found]) -> Option<Project> {
    let may_be_meant = |it: &Found| matches!(it.kind, Kind::Lock(lock) if !readme.passes_over(lock.tool()));
    if found.iter().any(|it| it.depth == 0 && may_be_meant(it)) {
        return None;
    }
    let mut named =
        Vec::from_iter(found.iter().filter(|it| it.rank_in_readme.is_some() && !it.is_aside && !it.is_secondary));
    named.sort_by_key(|it| it.rank_in_readme);
    // A later one is for some optional part, as a rule.
    let first = named.first()?;
    let mut project = super::read(&files.afresh(), &first.path, first.kind).ok()?;
    // Then that tool is for its developers, and its readers get neither its lock nor its indexes.
    if first.kind == Kind::Pyproject && readme.passes_over(project.tool) {
        project = super::read_as_pip_does(&files.afresh(), &first.path, project.tool).ok()?;
    }
    let is_brought_by_recipe = || {
        let mut whole = project.clone();
        readme.add_steps(files, &mut whole);
        brings_a_framework(&whole)
            && found.iter().all(|it| it.path == first.path || !readme.points_to(folder, &it.path))
    };
    let has_framework = may_name_a_framework(&project) || brings_a_framework(&project);
    if has_framework || readme.installs_a_framework(files) || is_brought_by_recipe() { Some(project) } else { None }
}

fn may_name_a_framework(project: &Project) -> bool {
    project.wanted().any(|wanted| requirement::is_framework(&wanted.name)) || may_hide_a_framework(project)
}

fn may_hide_a_framework(project: &Project) -> bool {
    let may_hide_one =
        |it: &NotRead| it.only_with.is_empty() && it.package.as_deref().is_none_or(requirement::is_framework);
    // Most Dockerfiles have something that is not understood, which is no reason to prefer them.
    project.base.is_none() && project.unread.iter().any(may_hide_one)
}

fn brings_a_framework(project: &Project) -> bool {
    project.wanted().any(|wanted| published::brings_a_framework(&wanted.name))
}

fn name_of(entry: &DirEntry) -> String {
    entry.file_name().to_string_lossy().to_lowercase()
}

struct Search {
    found: Vec<Found>,
    /// Nearest first.
    scripts: Vec<PathBuf>,
    /// It came to its end.
    is_whole: bool,
}

fn search(files: &Files, folder: &Path) -> Search {
    let (mut found, mut scripts, mut entries) = (Vec::new(), Vec::new(), 0);
    // Level by level, so that a large folder of data cannot hide what is nearer the top.
    let mut level = vec![(folder.to_owned(), false)];
    for depth in 0..=DEEPEST {
        let mut next = Vec::new();
        for (folder, is_aside) in level {
            files.touch(&folder);
            let folder_name = folder.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            for entry in WalkDir::new(&folder).min_depth(1).max_depth(1).into_iter().flatten() {
                entries += 1;
                if entries > MOST_ENTRIES {
                    return Search { found, scripts, is_whole: false };
                }
                let name = name_of(&entry);
                if entry.file_type().is_dir() {
                    if !NEVER.contains(&name.as_str()) {
                        next.push((
                            entry.into_path(),
                            is_aside || name.starts_with('.') || ASIDE.contains(&name.as_str()),
                        ));
                    }
                    continue;
                }
                let Some(kind) = Kind::of_found(&folder_name, &name) else {
                    if name.ends_with(".py") && !is_aside {
                        scripts.push(entry.into_path());
                    }
                    continue;
                };
                if kind == Kind::CondaEnvironment && !conda::may_be_environment(&files.afresh(), entry.path()) {
                    continue;
                }
                // A folder of requirements files stands for the one above it.
                let depth = if folder_name == "requirements" { depth.saturating_sub(1) } else { depth };
                let mut file = Found::new(entry.into_path(), &name, kind, depth, is_aside);
                file.is_secondary |=
                    kind == Kind::CondaEnvironment && conda::is_from_windows(&files.afresh(), &file.path);
                found.push(file);
            }
        }
        next.sort();
        level = next;
    }
    scripts.sort_by(|one, other| (one.components().count(), one).cmp(&(other.components().count(), other)));
    Search { found, scripts, is_whole: true }
}
