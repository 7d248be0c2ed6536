//! What to try for each fault: the printed fix first, then what helps where no table knows.

use super::{FaultKey, Look, imports, is_fault, path_of};
use crate::checks::builds::{advice, reinstall};
use crate::checks::install::{Install, Step};
use crate::checks::view::Judged;
use crate::checks::{Case, CheckId, Fix, Reported, Severity};
use crate::collections::distinct;
use crate::cuda::{Release, libraries};
use crate::facts::{Backend, BuildKind, Framework, Installed, Keeper, Target};
use crate::packaging::known::Known;
use crate::packaging::{add_ons, published};

#[derive(Clone, Debug, PartialEq)]
pub enum Cure {
    Steps(Vec<Step>),
    Search(Search),
}

/// Other releases of one package, to be tried in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct Search {
    pub package: String,
    pub installed: String,
    /// The package and release near whose date to begin: its framework, or else itself.
    pub near: (String, String),
    pub bond: Bond,
    pub majors: Majors,
    /// Pins that keep the frameworks as they are.
    pub held: Vec<String>,
}

/// Which major releases a search takes in. A later one may import, and still break the user's code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Majors {
    All,
    UpToItsOwn,
    Later,
}

/// How the package that is searched stands to the one near whose date the search begins.
#[derive(Clone, Debug, PartialEq)]
pub enum Bond {
    /// They only have to be of about one time.
    Loose,
    /// The other uses it, and was tested with the release of its day.
    UsedBy,
    /// It is compiled against the other.
    BuiltOn,
    /// The other is compiled against it. Of each series that suits this machine, this has the last release.
    Beneath(Vec<Release>),
}

/// In the order in which to try them.
pub fn cures(look: &Look) -> Vec<(FaultKey, Cure)> {
    let Some(target) = look.target() else { return Vec::new() };
    let mut all: Vec<(FaultKey, Cure)> = Vec::new();
    // A CPU build that another package brought along is a fault only while nothing else can use the GPU.
    let is_bystander = |fault: &&Reported| {
        let name = look.key(fault).package.filter(|_| fault.check == CheckId::CpuOnlyBuild);
        name.and_then(|name| target.package(&name)).is_some_and(|it| it.is_required)
            && target.builds.iter().any(|it| matches!(it.kind, BuildKind::Framework(_)) && it.backend == Backend::Cuda)
    };
    for source in [printed, guessed] {
        for fault in look.faults.iter().filter(|fault| !is_bystander(fault)) {
            for cure in source(&look.case, target, fault) {
                if all.iter().all(|(_, known)| *known != cure) {
                    all.push((look.key(fault), cure));
                }
            }
        }
    }
    all
}

/// Whether `doctor` should point to `fix`.
pub fn is_repairable(case: &Case, findings: &[Reported]) -> bool {
    let Some([target]) = case.facts.targets.as_deref() else { return false };
    let is_users = target.python.as_ref().is_some_and(|python| python.keeper == Keeper::User);
    let has_cure = |fault| !printed(case, target, fault).is_empty() || !guessed(case, target, fault).is_empty();
    is_users && target.image.is_none() && findings.iter().filter(|it| is_fault(it)).any(has_cure)
}

pub fn pins_of_frameworks(target: &Target) -> Vec<String> {
    let builds = target.builds.iter().map(|build| Judged::new(target, build)).filter(Judged::is_framework);
    builds.filter_map(|judged| judged.installed()).map(Installed::pinned).collect()
}

/// `None` unless all of it can be rehearsed, and it installs or removes something.
fn steps_of(fix: &Fix) -> Option<Vec<Step>> {
    let steps = fix.commands.iter().map(|line| line.step.clone()).collect::<Option<Vec<Step>>>();
    // Another tool's way of installing may take several commands, of which the last has the step.
    let is_for_other_tool = fix.commands.last().is_some_and(|last| matches!(last.step, Some(Step::Install(_))))
        && fix.commands.iter().filter(|line| line.step.is_some()).count() == 1;
    let steps = match steps {
        None if is_for_other_tool => fix.commands.iter().filter_map(|line| line.step.clone()).collect(),
        steps => steps?,
    };
    let changes_files = steps.iter().any(|step| !matches!(step, Step::Export(_)));
    if changes_files && !steps.iter().any(Step::compiles) { Some(steps) } else { None }
}

fn printed(_: &Case, target: &Target, fault: &Reported) -> Vec<Cure> {
    let Some(fix) = &fault.fix else { return Vec::new() };
    // Whether a package can be done without is for its user to say.
    let only_removes_a_build = |steps: &Vec<Step>| {
        let is_build = |name: &String| target.builds.iter().any(|build| build.name == name.as_str());
        matches!(&steps[..], [Step::Uninstall(names)] if names.iter().any(is_build))
    };
    let plans = steps_of(fix).into_iter().chain(fix.fallbacks.iter().cloned());
    plans.filter(|steps| !only_removes_a_build(steps)).map(Cure::Steps).collect()
}

fn guessed(case: &Case, target: &Target, fault: &Reported) -> Vec<Cure> {
    let Some(path) = path_of(case, fault) else { return Vec::new() };
    // Where reading has named the cause, the failed import only restates it.
    let is_of_needs = fault.check == CheckId::RequirementUnmet || fault.explains.contains(&CheckId::RequirementUnmet);
    let is_open = fault.is_from_trial || fault.is_from_message || is_of_needs;
    let failed = if is_open { case.import_of(path).filter(|run| run.stop.is_some()) } else { None };
    let mut cures = failed.map(|run| imports::by_installing(target, run)).unwrap_or_default();
    if let Some(build) = target.builds.iter().find(|build| build.path == path) {
        cures.extend(for_build(case, &Judged::new(target, build), fault));
    }
    cures.extend(failed.into_iter().flat_map(|run| imports::by_other_releases(target, run)));
    cures
}

/// It keeps the frameworks as they are.
pub(super) fn install(target: &Target, wanted: &str) -> Cure {
    let requirements = distinct([wanted.to_owned()].into_iter().chain(pins_of_frameworks(target)));
    Cure::Steps(vec![Step::Install(Install::of(requirements))])
}

fn for_build(case: &Case, judged: &Judged, fault: &Reported) -> Vec<Cure> {
    let (target, build) = (judged.target, judged.build);
    let (Some(installed), mut cures) = (judged.installed(), Vec::new()) else { return Vec::new() };
    let failed = case.import_of(&build.path).filter(|run| !run.imported && run.stop.is_some());
    // An error that leads to no other package may come of a file that has been overwritten.
    if (fault.is_from_trial || fault.is_from_message) && failed.is_some_and(imports::is_its_own) {
        cures.extend(steps_of(&reinstall(judged)).map(Cure::Steps));
    }
    if fault.check == CheckId::NumpyMismatch && build.numpy_1_use.is_some() && build.from_conda {
        cures.push(install(target, "numpy<2"));
    }
    if is_worth_a_search(case, judged, fault) {
        let framework = judged.breakages().find_map(|it| it.framework).unwrap_or(Framework::Torch);
        let framework = target.framework(framework).and_then(|build| Judged::new(target, build).installed());
        let near = framework.filter(|_| build.links_torch || fault.check == CheckId::PackageCudaMismatch);
        let is_mismatch = fault.check == CheckId::PackageCudaMismatch;
        let bond = if near.is_some() && is_mismatch { Bond::BuiltOn } else { Bond::Loose };
        let near = near.unwrap_or(installed);
        cures.push(Cure::Search(Search {
            package: installed.name.to_string(),
            installed: installed.version.to_string(),
            near: (near.name.to_string(), near.version.to_string()),
            bond,
            majors: Majors::All,
            held: pins_of_frameworks(target).into_iter().filter(|pin| *pin != installed.pinned()).collect(),
        }));
        // Only where no release suits the installed torch does torch itself move. It costs gigabytes.
        if is_mismatch {
            cures.extend(to_its_own_torch(case, judged, installed));
        }
    }
    cures
}

/// The torch that an add-on pins, or else one of those that were out when it was published.
fn to_its_own_torch(case: &Case, add_on: &Judged, installed: &Installed) -> Option<Cure> {
    let torch = add_on.target.framework(Framework::Torch).filter(|torch| torch.is_published_wheel)?;
    if let Some(pin) = &add_on.build.pinned_torch {
        return Some(Cure::Steps(vec![Step::Install(Install::of([format!("torch=={pin}"), installed.pinned()]))]));
    }
    // Where the table knows its torch, the printed fix has tried that.
    if !add_on.build.links_torch || add_ons::torch_of(&installed.name, &installed.version).is_some() {
        return None;
    }
    let (torch, name) = (Judged::new(add_on.target, torch), Known::Torch.name());
    let series = distinct(published::package(name)?.builds.iter().map(|it| it.release().series()));
    let suitable = series.into_iter().filter_map(|series| advice::torch_of_series(case, &torch, series));
    Some(Cure::Search(Search {
        package: name.to_owned(),
        installed: torch.installed()?.version.to_string(),
        near: (installed.name.to_string(), installed.version.to_string()),
        bond: Bond::Beneath(suitable.collect()),
        majors: Majors::All,
        held: vec![installed.pinned()],
    }))
}

fn is_worth_a_search(case: &Case, package: &Judged, fault: &Reported) -> bool {
    // The table chooses these, and a wrong guess at one costs gigabytes.
    let is_in_table = [Framework::Torch, Framework::Jax, Framework::TensorFlow].into_iter().any(|it| package.is(it));
    let has_sound_torch = package.target.framework(Framework::Torch).is_none_or(|torch| {
        !package.build.links_torch || !Judged::new(package.target, torch).is_driver_too_old(&case.hardware)
    });
    if is_in_table || !package.build.is_published_wheel || !has_sound_torch {
        return false;
    }
    match fault.check {
        CheckId::PackageCudaMismatch => true,
        // No release brings FFmpeg or libGL.
        CheckId::LibraryMissing => {
            let is_of_toolkit = |soname: &str| libraries::is_nvidias(soname) && !libraries::is_driver(soname);
            fault.severity == Severity::Error && package.breakages().any(|it| is_of_toolkit(&it.soname))
        }
        CheckId::ImportFailed
        | CheckId::NumpyMismatch
        | CheckId::DriverTooOld
        | CheckId::ArchUnsupported
        | CheckId::PtxTooNew => fault.severity == Severity::Error,
        _ => false,
    }
}
