//! A CUDA library that is older than its package requires.

use super::{fix_from, loadings, with_version};
use crate::checks::install::{Commands, Install};
use crate::checks::view::Judged;
use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
};
use crate::cuda::{Release, libraries};
use crate::facts::{Backend, LoadedLibrary, Loading, Requirement};
use crate::packaging::sonames;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Libraries,
    cause: "A CUDA library is older than the package that loads it accepts.",
    found_when: "Error: the cuDNN that would load is of an earlier minor release than a framework requires. Warning for another library or package",
    advice: "Install the release of the library that the package requires.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::RequirementUnmet],
    may_cause: &[CheckId::ImportFailed, CheckId::LibraryShadowed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let mut loadings = loadings(case)?;
    loadings.retain(|(target, _)| !target.installed.is_empty());
    if loadings.is_empty() {
        return not_applicable("only a Python package declares the releases that it accepts");
    }
    let mut findings = Vec::new();
    for (target, loading) in loadings {
        let builds = target.builds.iter().filter(|build| build.backend == Backend::Cuda && !build.from_conda);
        for judged in builds.map(|build| Judged::new(target, build)).filter(|judged| !judged.is_helper()) {
            let requirements = judged.parts().flat_map(|part| &part.requirements);
            let found =
                requirements.filter_map(|it| Some(finding(case, loading, &judged, it, falling_short(loading, it)?)));
            findings.extend(found.min_by_key(|finding| finding.severity));
        }
    }
    Ok(findings)
}

fn is_cudnn(library: &LoadedLibrary) -> bool {
    libraries::stem(&library.soname) == Some("cudnn")
}

fn falling_short<'a>(loading: &'a Loading, requirement: &Requirement) -> Option<&'a LoadedLibrary> {
    let wheel = requirement.name.strip_prefix("nvidia-")?;
    let wheel = wheel.rsplit_once("-cu1").map_or(wheel, |(name, _)| name).replace('-', "_");
    let lowest = requirement.lowest()?;
    let is_short = |library: &&LoadedLibrary| {
        let found = library.winner.version.as_deref().and_then(Release::leading);
        // An exact pin says what was tested, not what is needed. Only cuDNN is checked against it as a framework starts.
        let is_minimum = is_cudnn(library) || requirement.specifier.contains('>');
        sonames::wheel_name(&library.soname).as_ref() == Some(&wheel)
            && is_minimum
            && found.is_some_and(|found| found.0 == lowest.0 && found.1 < lowest.1)
    };
    loading.libraries.iter().find(is_short)
}

fn finding(
    case: &Case,
    loading: &Loading,
    judged: &Judged,
    requirement: &Requirement,
    library: &LoadedLibrary,
) -> Finding {
    let Release(major, minor, _) = requirement.lowest().unwrap_or(Release(0, 0, 0));
    let product = libraries::family(&library.soname).unwrap_or(&library.soname);
    let summary = format!(
        "{} needs {product} {major}.{minor} or newer, but loads {}",
        judged.name(),
        library.winner.version.as_deref().unwrap_or_default()
    );
    let finding = if is_cudnn(library) && judged.is_framework() && judged.build.name != "onnxruntime" {
        Finding::error(summary).you_may_see(match judged.build.name.as_str() {
            "torch" => "cuDNN version incompatibility",
            _ => "Loaded runtime CuDNN library: … but source was compiled with: …",
        })
    } else {
        Finding::new(Severity::Warning, summary)
    };
    let fix = match &loading.remedy {
        Some(remedy) if library.displaced().is_some() => fix_from(case, loading, remedy),
        _ => Fix::by_user("Install one that it accepts:")
            .run_all(Commands(judged.target.python.as_ref()).install(&Install::of([requirement.text()]))),
    };
    finding.about(judged).evidence("Loads", with_version(&library.winner), "").fix(Fix { is_shared: true, ..fix })
}
