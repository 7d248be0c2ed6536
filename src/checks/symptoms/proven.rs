//! The finding for a cause that a message proves, with what this machine adds about the things that it names.

use crate::checks::engine::is_of_this_machine;
use crate::checks::install::{Commands, Install};
use crate::checks::libraries::system_packages;
use crate::checks::{Case, CheckId, CheckStatus, Finding, Fix, Status};
use crate::collections::distinct;
use crate::cuda::libraries;
use crate::facts::{FilePath, LibrarySearch, Nouns, Place};
use crate::packaging::{framework_parts, sonames};
use crate::symptoms::{Interpretation, MessageKind};
use crate::text::shell::prepending;
use crate::text::{english, file_name, folder};

/// What reading a build settles as well as any message from it.
const READ_FROM_BUILD: &[CheckId] = &[CheckId::CpuOnlyBuild, CheckId::ArchUnsupported, CheckId::DriverTooOld];

/// The check that the message proves, here. What was found of the things that it names may prove more, or less.
pub fn cause(case: &Case, interpretation: &Interpretation, checks: &[CheckStatus]) -> Option<CheckId> {
    let nouns = &interpretation.sighting.nouns;
    let is_off_path = |search: &LibrarySearch| {
        libraries::is_driver(&search.name) && search.found_path.is_none() && !search.off_path.is_empty()
    };
    if search_for(case, nouns).is_some_and(is_off_path) {
        return Some(CheckId::DriverOffPath);
    }
    if truncated_library(case, interpretation).is_some() {
        return Some(CheckId::FileUnreadable);
    }
    let id = *interpretation.causes.first()?;
    let has_passed = checks.iter().any(|check| check.id == id && check.status == Status::Passed);
    let is_overruled = has_passed && READ_FROM_BUILD.contains(&id) && is_of_builds_read(case, nouns);
    if !interpretation.is_proof || is_overruled {
        return None;
    }
    Some(id)
}

/// Whether the message may be from a build that was read here or is described beside it, and from no other.
fn is_of_builds_read(case: &Case, nouns: &Nouns) -> bool {
    let is_elsewhere = case.facts.log.as_ref().is_some_and(|log| !is_of_this_machine(case, log));
    // It describes its own GPU, driver or image, and is right about those.
    let has_own_figures = nouns.capability.is_some() || nouns.cuda_found.is_some() || nouns.cuda_wanted.is_some();
    let mut builds = case.facts.targets.iter().flatten().flat_map(|target| &target.builds);
    let is_read =
        builds.any(|build| nouns.package.as_ref().is_none_or(|package| build.name.starts_with(package.as_str())));
    // The import itself outweighs any reading.
    is_read && !is_elsewhere && !has_own_figures && case.facts.imports.is_none()
}

/// A library that was in use and is cut short, if the message can come of that.
fn truncated_library<'a>(case: &'a Case, interpretation: &Interpretation) -> Option<&'a FilePath> {
    if !interpretation.causes.contains(&CheckId::FileUnreadable) {
        return None;
    }
    case.facts.log.as_ref()?.truncated_libraries.first()
}

/// Whether a check's own finding is about what the message names.
pub fn is_about(finding: &Finding, nouns: &Nouns) -> bool {
    let texts = || {
        [&finding.summary]
            .into_iter()
            .chain(&finding.symptom)
            .chain(&finding.build)
            .chain(finding.evidence.iter().map(|it| &it.value))
    };
    let mut names =
        [nouns.library.as_deref(), nouns.symbol.as_deref(), nouns.package.as_deref()].into_iter().flatten().peekable();
    names.peek().is_none() || names.any(|name| texts().any(|text| text.contains(name)))
}

fn search_for<'a>(case: &'a Case, nouns: &Nouns) -> Option<&'a LibrarySearch> {
    case.facts.log.as_ref()?.searches.iter().find(|search| Some(&search.name) == nouns.library.as_ref())
}

pub fn finding(case: &Case, interpretation: &Interpretation) -> Finding {
    if let Some(finding) = of_feature_that_is_here(case, interpretation) {
        return finding;
    }
    if let Some(path) = truncated_library(case, interpretation) {
        return Finding::error(format!("{} is truncated, and crashes any program that loads it", file_name(path)))
            .evidence("File", path, "")
            .fix(Fix::by_user("Delete it, and install or download it again."));
    }
    let nouns = &interpretation.sighting.nouns;
    let driver_cuda = case.hardware.driver.as_ref().and_then(|driver| driver.cuda);
    // A message that gives the driver's CUDA too needs nothing from this machine.
    let (wanted, own) = match (nouns.cuda_wanted, nouns.cuda_found) {
        (Some(wanted), None) => (Some(wanted), driver_cuda),
        _ => (None, None),
    };
    let is_about_target =
        nouns.capability.is_some() && interpretation.causes.first() == Some(&CheckId::ToolkitLacksArch);
    let finding = Finding::error(english::as_clause(&interpretation.answer))
        .evidence_of("File", &nouns.file_path, "")
        .evidence_of(
            "Symbol",
            nouns.symbol.as_deref().filter(|it| it.starts_with("_Z")).map(framework_parts::readable),
            "",
        )
        .evidence_of("Set to", nouns.interface.as_ref().map(|name| format!("NCCL_SOCKET_IFNAME={name}")), "")
        .evidence_of("Rank", nouns.rank, "")
        .evidence_of("Held by", nouns.holder.map(|pid| holder(case, pid)), "")
        .evidence_of("Driver", own.map(|cuda| format!("{} has CUDA {cuda}", case.hardware.driver_label())), "")
        .evidence_of("nvcc here", if is_about_target { nvcc(case) } else { None }, "");
    let advice = match &nouns.library {
        Some(library) if nouns.symbol.is_none() => supply(case, library),
        _ => None,
    };
    let is_outdated = wanted.zip(own).is_some_and(|(wanted, own)| own >= wanted);
    let finding = match advice {
        Some(advice) => finding.fix(advice),
        None if is_outdated => finding.fix(Fix::by_user(
            "This driver is new enough, so the message is of another machine, or from before an upgrade.",
        )),
        None if interpretation.advice.is_empty() => finding,
        None => finding.fix(Fix::by_user(&interpretation.advice)),
    };
    match search_for(case, nouns) {
        Some(search) => with_search(finding, search),
        None => finding,
    }
}

/// The message says that the GPU lacks what every GPU here has.
fn of_feature_that_is_here(case: &Case, interpretation: &Interpretation) -> Option<Finding> {
    let (first, gpus) = (MessageKind::by_id(&interpretation.sighting.kind)?.had_from?, &case.hardware.gpus);
    if gpus.is_empty() || gpus.iter().any(|gpu| gpu.capability < first) {
        return None;
    }
    let advice = format!(
        "If the message is of this machine, the kernels are compiled for an older GPU: check TORCH_CUDA_ARCH_LIST or nvcc's -arch. If not, then there: {}",
        interpretation.advice
    );
    let finding =
        Finding::error(format!("the message is of a GPU or a compile target older than {first}, and no GPU here is"));
    Some(
        finding
            .evidence("Here", english::list(distinct(gpus.iter().map(|gpu| gpu.label()))), "")
            .fix(Fix::by_user(advice)),
    )
}

fn holder(case: &Case, pid: u32) -> String {
    let mut processes = case.devices.all.iter().flat_map(|device| device.processes().unwrap_or_default());
    match processes.find(|process| process.pid == pid) {
        Some(process) => {
            let program = process.program.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            format!("process {pid}{program}, which is still on the GPU")
        }
        None => format!("process {pid}"),
    }
}

fn nvcc(case: &Case) -> Option<String> {
    let nvcc = case.facts.toolchain.as_ref()?.compilers.iter().find(|nvcc| nvcc.is_selected)?;
    Some(format!("CUDA {}", nvcc.version.get()?))
}

/// Where to get a library that is nowhere.
fn supply(case: &Case, library: &str) -> Option<Fix> {
    let log = case.facts.log.as_ref()?;
    if log.system.is_some() {
        return None;
    }
    if let Some(fix) = system_packages::fix(case, [library].into_iter()) {
        return Some(fix);
    }
    let major = libraries::cuda_major_of(library);
    let is_known = major.is_some() || library.starts_with("libcudnn") || library.starts_with("libnccl");
    let has_wheel = is_known && libraries::is_nvidias(library) && !libraries::is_driver(library);
    if !has_wheel || log.places.contains(&Place::NodeJs) {
        return None;
    }
    let wheel = sonames::wheel_for(library, major.unwrap_or(12))?;
    let python = case.facts.targets.iter().flatten().find_map(|target| target.python.as_ref());
    let fix = Fix::by_user(
        "Install a build for the CUDA that is here. Or install the library, and run `gpucheck explain` again for its path:",
    );
    Some(fix.run_all(Commands(python).install(&Install::of([wheel]))))
}

fn with_search(finding: Finding, search: &LibrarySearch) -> Finding {
    let name = &search.name;
    if let Some(path) = &search.found_path {
        let fix = Fix::by_user(
            "This shell finds it. Start the program from here, or give its service, job or container the same path.",
        );
        return finding.evidence("Here", path, "").fix(fix);
    }
    let Some(path) = search.off_path.first() else {
        return finding
            .evidence("Here", "not on the loader's path, nor in the usual places beside it", "")
            .evidence_list("There is", &search.other_releases, "");
    };
    Finding { summary: format!("{name} is on this machine, where the loader does not look"), ..finding }
        .evidence("Here", path, "")
        .fix(Fix::by_user("Put its folder on the path:").run(prepending("LD_LIBRARY_PATH", [folder(path).to_owned()])))
}
