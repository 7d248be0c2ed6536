//! Faults in what a project asks for that no single framework's code shows.

use super::advice;
use crate::checks::view::Gpu;
use crate::checks::view::project::{Answer, Contents, Entry, frameworks, some_of};
use crate::checks::{Case, Certainty, Finding, Fix, Severity};
use crate::collections::unique;
use crate::cuda::releases;
use crate::facts::NumpyUse;
use crate::facts::project::{Form, Wanted};
use crate::packaging::add_ons;
use crate::packaging::known::Known;
use crate::packaging::{flaws, version};
use crate::text::english;

pub(super) fn gpus<'c>(case: &'c Case, is_affected: impl Fn(&Gpu) -> bool) -> Vec<&'c Gpu> {
    case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted && is_affected(gpu)).collect()
}

pub(super) fn labels(gpus: &[&Gpu]) -> String {
    english::list(gpus.iter().map(|gpu| gpu.label()))
}

pub(super) fn about(case: &Case, answer: &Answer, path: String, line: &Wanted, finding: Finding) -> Finding {
    let finding = Finding { build: Some(path), ..finding };
    let place = if line.form == Form::CommandLine { None } else { Some(&line.place) };
    finding.evidence_of("Asked for in", place, "").fix(advice::project::fix(case, answer))
}

pub(super) fn on(case: &Case, gpus: &[&Gpu], finding: Finding) -> Finding {
    let devices = gpus.iter().flat_map(|gpu| gpu.device_ids.clone()).collect();
    Finding { devices, ..finding.unmet_if(case.question.expect_fit.is_some()) }
}

/// For `bundled-compiler-too-old`: a pin that holds JAX's ptxas below the first that knows a GPU.
pub fn old_compilers(case: &Case) -> Vec<Finding> {
    let of_answer = |answer: &Answer| {
        let (jax, _) = answer.environment.get(Known::Jax).zip(answer.environment.get(Known::JaxCuda12Plugin))?;
        answer.environment.asked.iter().find_map(|(line, _)| {
            let specifiers = line.specifier.parse().ok()?;
            let gpus = gpus(case, |gpu| flaws::is_ptxas_too_old(&line.name, &specifiers, gpu.capability));
            let first = gpus.iter().filter_map(|gpu| Some(*releases::toolkits_for(gpu.capability)?.start())).max()?;
            let summary = format!("{} is held to a ptxas that does not know {}", jax.title(), labels(&gpus));
            // All of a JAX program is compiled as it runs.
            let finding = Finding::error(summary).certainty(Certainty::Likely).evidence(
                "GPU needs",
                format!("CUDA {first} or newer"),
                "",
            );
            Some(on(case, &gpus, about(case, answer, jax.path(), line, finding)))
        })
    };
    case.answers.iter().filter_map(of_answer).collect()
}

/// An error that comes of taking the newest release of `held`, unless something unread may prevent that.
pub(super) fn unless_held_back(answer: &Answer, held: &Entry, summary: String) -> Finding {
    let holders = unique(answer.environment.may_hold_back(held).iter().map(|it| it.name.to_string()).collect());
    if holders.is_empty() || held.is_pinned {
        return Finding::error(summary).certainty(Certainty::Likely);
    }
    let unless = format!("{} is held back by {}; `--resolve` asks your installer", held.name, some_of(&holders));
    let finding = Finding::new(Severity::Warning, summary).certainty(Certainty::Likely);
    Finding { leaves_incomplete: true, ..finding.evidence("Unless", unless, "") }
}

/// For `numpy-mismatch`.
pub fn numpy(case: &Case) -> Vec<Finding> {
    let of_answer = |answer: &Answer| {
        let numpy = answer.environment.get(Known::Numpy)?;
        let version = numpy.version.as_ref().filter(|it| version::release_of(it).0 >= 2)?;
        let is_affected = |entry: &&Entry| {
            // conda-forge's builds hold NumPy back, and those on PyTorch's own channel do not.
            let admits_any = match entry.contents {
                Contents::Row(_) => !entry.is_from_conda(),
                Contents::LikeOthers(_) => true,
                _ => false,
            };
            admits_any
                && entry.version.as_ref().is_some_and(|it| flaws::is_for_numpy_1(&entry.name, version::release_of(it)))
        };
        let usage =
            |entry: &Entry| if entry.known() == Some(Known::Torch) { NumpyUse::WithArrays } else { NumpyUse::AtImport };
        let lead = frameworks(&answer.environment)
            .into_iter()
            // Such a JAX either has that for its fault, or only came with another package.
            .filter(|it| it.family != Known::Jax || !it.is_for_cpu())
            .map(|it| it.lead)
            .filter(is_affected)
            .min_by_key(|it| usage(it))?;
        let message = match usage(lead) {
            NumpyUse::WithArrays => "RuntimeError: Numpy is not available",
            NumpyUse::AtImport => "A module that was compiled using NumPy 1.x cannot be run in NumPy 2",
        };
        let needs_2 = numpy.open.iter().all(|it| it.build.release().0 >= 2);
        if numpy.is_from_conda() && !needs_2 {
            return Some(numpy_left_to_conda(lead).you_may_see(message));
        }
        let summary = format!("{} was built for NumPy 1, but would get NumPy {version}", lead.title());
        // Such a torch still computes, but a project that has NumPy passes arrays to it.
        let finding = if needs_2 { Finding::error(summary) } else { unless_held_back(answer, numpy, summary) };
        Some(about(case, answer, lead.path(), numpy.wanted, finding.you_may_see(message)))
    };
    case.answers.iter().filter_map(|answer| of_answer(answer).or_else(|| others_for_numpy_1(case, answer))).collect()
}

/// It is only a warning, since the framework still works and the program may never import these.
fn others_for_numpy_1(case: &Case, answer: &Answer) -> Option<Finding> {
    let environment = &answer.environment;
    let numpy = environment.get(Known::Numpy).filter(|it| !it.is_from_conda())?;
    let version = numpy.version.as_ref().filter(|it| version::release_of(it).0 >= 2)?;
    let is_sure = numpy.is_pinned || environment.may_hold_back(numpy).is_empty();
    if !is_sure || environment.clash.is_some() || !environment.without_wheels().is_empty() {
        return None;
    }
    let (lines, titles): (Vec<&Wanted>, Vec<String>) = environment.built_for_numpy_1().into_iter().unzip();
    let (line, was) = (lines.first()?, english::agree(&titles, "was", "were"));
    let summary = format!("{} {was} built for NumPy 1, but would get NumPy {version}", some_of(&titles));
    let finding = Finding::new(Severity::Warning, summary).certainty(Certainty::Likely);
    let finding = about(case, answer, line.place.to_string(), line, finding.you_may_see("numpy.dtype size changed"));
    // Where the rest needs NumPy 2, the plan leaves a package beyond the table as it is.
    if answer.plan().as_ref().is_ok_and(|plan| plan.requirements.is_empty()) {
        return Some(finding.fix(Fix::by_user(format!("Ask for a newer release than {}.", some_of(&titles)))));
    }
    Some(finding)
}

/// The table lacks conda's other builds, any of which may hold NumPy back.
fn numpy_left_to_conda(lead: &Entry) -> Finding {
    let summary = format!("{} was built for NumPy 1, but conda may give it NumPy 2", lead.title());
    let finding = Finding::new(Severity::Warning, summary)
        .certainty(Certainty::Likely)
        .evidence_of("Asked for in", Some(&lead.wanted.place), "")
        .fix(Fix::by_user("Add `numpy<2` to what conda installs there."));
    Finding { build: Some(lead.path()), leaves_incomplete: true, ..finding }
}

/// For `package-cuda-mismatch`: torchvision and torchaudio refuse to load beside a torch for another major CUDA,
/// or an older one.
pub fn companions(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for answer in &case.answers {
        let Some(torch) = answer.environment.get(Known::Torch) else { continue };
        for entry in answer.environment.entries.iter().filter(|it| it.known().is_some_and(Known::is_torch_companion)) {
            let release = |it: &Entry| it.version.as_ref().map(version::release_of);
            let is_ahead = entry.known() == Some(Known::Torchaudio)
                && release(entry)
                    .zip(release(torch))
                    .is_some_and(|(own, torchs)| add_ons::is_torchaudio_ahead(own, torchs));
            let summary = match (entry.cuda(), torch.cuda()) {
                _ if entry.is_from_conda() => continue,
                (Some(own), Some(torchs))
                    if own.major != torchs.major && answer.environment.has_other_builds(entry) =>
                {
                    format!(
                        "{} may come in a build for another CUDA than the {torchs} of {}",
                        entry.title(),
                        torch.title()
                    )
                }
                (Some(own), Some(torchs)) if own.major != torchs.major => {
                    format!("{} is built for CUDA {own}, and {} for CUDA {torchs}", entry.title(), torch.title())
                }
                _ if is_ahead => format!("{} is built on a newer torch than {}", entry.title(), torch.title()),
                _ => continue,
            };
            let finding = Finding::new(Severity::Warning, summary).certainty(Certainty::Likely);
            findings.push(about(case, answer, entry.path(), entry.wanted, finding));
        }
    }
    findings
}
