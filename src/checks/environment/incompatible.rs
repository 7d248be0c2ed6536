//! Two packages that the user came for, and that cannot both have what they need.

use super::{Environment, numpy, with_requirements};
use crate::checks::install::{Commands, Install};
use crate::checks::view::Judged;
use crate::checks::{AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Source};
use crate::collections::distinct;
use crate::cuda::Release;
use crate::facts::{Backend, Framework, Installed, Requirement};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "Two packages cannot share one environment.",
    found_when: "Error: two frameworks or applications need releases of torch, cuDNN or NumPy that exclude each other, and the installed one fails one of them",
    advice: "Give each of the two an environment of its own.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::RequirementUnmet, CheckId::LibraryTooOld, CheckId::NumpyMismatch],
    may_cause: &[
        CheckId::ImportFailed,
        CheckId::LibraryMissing,
        CheckId::PackageCudaMismatch,
        CheckId::PackagesCollide,
    ],
    also_judges: &[AlsoJudges::AnyTarget],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

type Need<'a> = (&'a Judged<'a>, Requirement);

fn numpy_1() -> Requirement {
    Requirement { name: "numpy".into(), specifier: "<2".into(), is_optional: false, is_named_by_extra: false }
}

fn run(case: &Case) -> Outcome {
    let of_environment = |environment: &Environment| {
        let mut shared = environment
            .target
            .installed
            .iter()
            .filter(|it| ["torch", "numpy"].contains(&it.name.as_str()) || it.name.starts_with("nvidia-cudnn-cu"));
        shared.find_map(|shared| conflict(environment, shared))
    };
    Ok(with_requirements(case)?.iter().filter_map(of_environment).collect())
}

/// An add-on can be had for another torch. These the user chose.
fn needs_of<'a>(environment: &'a Environment, shared: &Installed) -> Vec<Need<'a>> {
    let is_chosen = |judged: &&Judged| {
        let is_application = judged.installed().is_some_and(|it| it.is_application && !it.is_helper);
        (judged.is_framework() || is_application) && judged.build.backend == Backend::Cuda && !judged.build.from_conda
    };
    let need = |judged: &'a Judged<'a>| {
        // A framework that wants NumPy 2 has an earlier release that does not.
        if shared.name == "numpy" && judged.is_framework() && judged.build.numpy_1_use.is_none() {
            return None;
        }
        let mut declared =
            judged.parts().flat_map(|part| &part.requirements).filter(|it| it.name == shared.name).cloned();
        let is_for_numpy_1 = shared.name == "numpy"
            && judged.is_framework()
            && numpy::built_for_1(environment).iter().any(|it| std::ptr::eq(*it, judged));
        Some((judged, if is_for_numpy_1 { numpy_1() } else { declared.next()? }))
    };
    environment.builds.iter().filter(is_chosen).filter_map(need).collect()
}

/// cuDNN keeps its interface within a major release, so a newer one than a pin asks for does no harm.
fn is_harmed(requirement: &Requirement, shared: &Installed) -> bool {
    let (Some(found), false) = (Release::leading(&shared.version), requirement.admits(&shared.version)) else {
        return false;
    };
    match requirement.lowest() {
        Some(lowest) if shared.name.starts_with("nvidia-") => found.0 != lowest.0 || found.1 < lowest.1,
        Some(lowest) => found.series() != lowest.series(),
        None => true,
    }
}

fn conflict(environment: &Environment, shared: &Installed) -> Option<Finding> {
    let needs = needs_of(environment, shared);
    // Were the higher of two minor releases of cuDNN installed, both would work.
    let can_share = |one: &Requirement, other: &Requirement| {
        shared.name.starts_with("nvidia-")
            && one.lowest().zip(other.lowest()).is_some_and(|(one, other)| one.0 == other.0)
    };
    let (harmed, other) = needs.iter().filter(|(_, need)| is_harmed(need, shared)).find_map(|harmed| {
        Some((harmed, needs.iter().find(|(_, need)| need.excludes_all_of(&harmed.1) && !can_share(need, &harmed.1))?))
    })?;
    // Most else in an environment is built on torch.
    let (stays, leaves) = if harmed.0.is(Framework::Torch) { (harmed.0, other.0) } else { (other.0, harmed.0) };
    let commands = Commands(environment.target.python.as_ref());
    let mut names: Vec<String> = leaves.parts().map(|part| part.name.to_string()).collect();
    if leaves.is(Framework::Jax) {
        names.push("jaxlib".to_owned());
    }
    let mut restored = vec![stays.installed()?.pinned()];
    if stays.build.numpy_1_use.is_some() {
        let numpy_1 = numpy_1();
        // What came with the one that leaves stays behind, and must suit the older NumPy.
        let left_behind = environment.target.installed.iter().filter(|it| {
            !names.contains(&it.name.to_string())
                && it.requirement_on("numpy").is_some_and(|need| need.excludes_all_of(&numpy_1))
        });
        restored.extend([numpy_1.text()].into_iter().chain(left_behind.map(|it| it.name.to_string())));
    }
    let fix = Fix::by_user(format!(
        "Move {} to an environment of its own, and restore {} here:",
        leaves.build.name, stays.build.name
    ))
    .run_all(commands.install_apart(&leaves.build.name, &Install::of([with_its_libraries(leaves)?])))
    .run_all(commands.uninstall(&distinct(names)))
    .run_all(commands.install(&Install::of(restored)));
    let described = |(judged, need): &Need| format!("{} needs {}", judged.build.name, need.text());
    let finding = Finding::error(format!("{} and {} cannot share one environment", stays.name(), leaves.name()))
        .evidence_of("Because", [described(harmed), described(other)], "")
        .evidence("Installed", format!("{} {}", shared.name, shared.version), "");
    Some(Finding { other_builds: vec![leaves.build.path.to_string()], ..finding.about(stays).fix(fix) })
}

fn with_its_libraries(judged: &Judged) -> Option<String> {
    let extra = match judged.build.name.as_str() {
        // Its distribution may be one of the plug-ins.
        "jax" => return Some(format!("jax[cuda{}]=={}", judged.build.cuda?.major, judged.version()?)),
        "tensorflow" => "[and-cuda]".to_owned(),
        "cupy" => "[ctk]".to_owned(),
        "onnxruntime" => "[cuda,cudnn]".to_owned(),
        _ => String::new(),
    };
    Some(judged.installed()?.pinned().replacen("==", &format!("{extra}=="), 1))
}
