//! Packages that do not work with the installed NumPy.

use super::{Environment, plan, with_requirements};
use crate::checks::builds::together;
use crate::checks::view::Judged;
use crate::checks::{AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, beside};
use crate::cuda::Release;
use crate::facts::{Framework, Installed, NumpyUse, Requirement};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "A package was built for another major release of NumPy.",
    found_when: "Error: a framework or GPU package that was built for NumPy 1 meets NumPy 2, or numba-cuda's Numba meets one that it refuses. Warning if, once installed, it imports, and fails only on arrays, or if it requires NumPy 2 and meets NumPy 1, or if a project would give NumPy 2 to an old pandas, h5py or the like",
    advice: "Install `numpy<2`, or a newer release of the package.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(|case| beside(run(case), together::numpy(case))),
};

/// Worst first.
pub(super) fn built_for_1<'a>(environment: &'a Environment) -> Vec<&'a Judged<'a>> {
    let mut found: Vec<&Judged> = environment.builds.iter().filter(|it| it.build.numpy_1_use.is_some()).collect();
    found.sort_by_key(|judged| judged.build.numpy_1_use);
    found
}

/// The builds that require NumPy 2.
pub(super) fn needing_2<'a>(environment: &'a Environment) -> Vec<&'a Judged<'a>> {
    let needs_2 = |judged: &&Judged| {
        judged.parts().filter_map(|it| it.requirement_on("numpy")).any(|it| it.lowest() >= Some(Release(2, 0, 0)))
    };
    environment.builds.iter().filter(needs_2).collect()
}

/// Numba refuses, as it is imported, any NumPy that is newer than it declares (numba/__init__.py).
pub(super) fn refusing<'a>(environment: &Environment<'a>) -> Option<(&'a Installed, &'a Requirement)> {
    if !environment.builds.iter().any(|it| it.build.name == "numba-cuda") {
        return None;
    }
    let (numba, numpy) = environment.target.package("numba").zip(environment.target.package("numpy"))?;
    let need = numba.requirement_on("numpy")?;
    if need.admits(&numpy.version) { None } else { Some((numba, need)) }
}

fn run(case: &Case) -> Outcome {
    let finding = |environment: &Environment| {
        let numpy = &environment.target.package("numpy")?.version;
        if let Some((numba, need)) = refusing(environment) {
            let finding =
                Finding::error(format!("numba {} needs {}, but NumPy is {numpy}", numba.version, need.text()));
            return Some(
                finding.you_may_see("ImportError: Numba needs NumPy … or less").fix(plan::of(case, environment).fix()),
            );
        }
        let has_1 = Release::leading(numpy)?.0 < 2;
        let affected = if has_1 { needing_2(environment) } else { built_for_1(environment) };
        let (lead, others) = affected.split_first()?;
        let built_for = format!("{} was built for NumPy 1, not {numpy}", lead.name());
        let finding = match lead.build.numpy_1_use {
            None => Finding::new(Severity::Warning, format!("{} needs NumPy 2, not {numpy}", lead.name())),
            Some(NumpyUse::AtImport) => Finding::error(built_for)
                .you_may_see("A module that was compiled using NumPy 1.x cannot be run in NumPy 2"),
            Some(_) if lead.is(Framework::Torch) => {
                Finding::new(Severity::Warning, built_for).you_may_see("RuntimeError: Numpy is not available")
            }
            Some(_) => Finding::new(Severity::Warning, built_for),
        };
        let by_hand = || Fix::by_user(format!("Install NumPy {}.", if has_1 { 2 } else { 1 }));
        let finding = finding
            .about(lead)
            .evidence_list("Likewise", others.iter().map(|it| it.name()), "")
            .fix(plan::of(case, environment).fix().unwrap_or_else(by_hand));
        Some(Finding { other_builds: others.iter().map(|it| it.build.path.to_string()).collect(), ..finding })
    };
    Ok(with_requirements(case)?.iter().filter_map(finding).collect())
}
