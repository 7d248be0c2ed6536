//! What a project's packages need of each other or of the system, though no installer sees to it.

use super::together::{about, gpus, labels, unless_held_back};
use crate::checks::view::project::plan::is_follower;
use crate::checks::view::project::{Answer, Contents, Entry, frameworks};
use crate::checks::{Case, Certainty, Finding, Fix, Severity};
use crate::facts::project::{Form, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::Build;
use crate::packaging::unstated::{Range, Unstated};
use crate::packaging::{flaws, version};

/// The packages that do not work with another that they are installed with.
fn at_odds(case: &Case, answer: &Answer) -> Vec<Finding> {
    let finding = |(entry, other, need): (&Entry, &Entry, Unstated)| {
        let summary = format!("{} {} {}", entry.title(), need.fails, other.title());
        // An unknown pin is far likelier to be on the newer of the two, if that is no part of a framework.
        let newer = if matches!(need.range, Range::AtLeast(_)) { entry } else { other };
        let finding = if newer.known().is_none() && !is_follower(&newer.name) {
            unless_held_back(answer, newer, summary)
        } else {
            Finding::error(summary).certainty(Certainty::Likely)
        };
        let finding = finding.you_may_see(need.message).evidence("It needs", format!("{} {}", need.on, need.range), "");
        about(case, answer, entry.path(), entry.wanted, finding)
    };
    answer.environment.at_odds().into_iter().map(finding).collect()
}

/// For `requirement-unmet`.
pub fn findings(case: &Case) -> Vec<Finding> {
    let of_answers = case
        .answers
        .iter()
        .flat_map(|answer| [without_libraries(answer), old_bitsandbytes(case, answer), unbounded_mkl(case, answer)]);
    case.answers.iter().flat_map(|answer| at_odds(case, answer)).chain(of_answers.flatten()).collect()
}

fn old_bitsandbytes(case: &Case, answer: &Answer) -> Option<Finding> {
    let torch = answer.environment.get(Known::Torch)?;
    let entry = answer.environment.entries.iter().find(|it| it.name == flaws::BITSANDBYTES && !it.is_from_conda())?;
    let (major, release) = (torch.cuda()?.major, version::release_of(entry.version.as_ref()?));
    let first = flaws::first_bitsandbytes_for(major).filter(|first| release < *first)?;
    // One that does not even import has a finding already.
    if answer.environment.at_odds().iter().any(|(own, ..)| own.name == entry.name) {
        return None;
    }
    let finding = Finding::error(format!("{} has no library for the CUDA {major} of {}", entry.title(), torch.title()))
        .certainty(Certainty::Likely)
        .evidence("It came in", format!("{} {first}", entry.name), "");
    Some(about(case, answer, entry.path(), entry.wanted, finding))
}

/// The wheels of TensorFlow and JAX have none of CUDA's libraries, and without them they fall back to the CPU.
fn without_libraries(answer: &Answer) -> Option<Finding> {
    let environment = &answer.environment;
    let all = frameworks(environment);
    // Beside another framework, TensorFlow is seldom the one for the GPU.
    let it = match &all[..] {
        [only] => only,
        several => several.iter().find(|it| it.family == Known::Jax && !it.is_for_cpu())?,
    };
    let (entry, cuda) = (it.lead, it.code.cuda()?);
    let needs_cudnn_8 = it.family == Known::Jax
        && it.code.version.as_ref().is_some_and(|own| version::release_of(own) < flaws::FIRST_JAXLIB_FOR_CUDNN_9);
    let is_its_cudnn = |wheel: &Entry| {
        wheel.name == format!("nvidia-cudnn-cu{}", cuda.major)
            && (!needs_cudnn_8 || wheel.version.as_ref().is_none_or(|own| version::release_of(own).0 == 8))
    };
    let brings_them = |line: &Wanted| match line.source {
        Source::Conda { .. } => line.name.starts_with("cuda") || line.name.contains("cudnn"),
        _ => line.extras.iter().any(|it| it == "and-cuda"),
    };
    let has_libraries = answer.project.base.is_some()
        || entry.is_from_conda()
        || environment.entries.iter().any(is_its_cudnn)
        || environment.asked.iter().any(|(line, _)| brings_them(line));
    // Whoever names a release on the command line asks about its code.
    if has_libraries || environment.is_at_odds_with_cudnn() || entry.wanted.form == Form::CommandLine {
        return None;
    }
    let (extra, message) = match it.family {
        Known::Tensorflow => ("and-cuda".to_owned(), "Cannot dlopen some GPU libraries"),
        Known::Jax => (format!("cuda{}", cuda.major), "Unable to initialize backend 'cuda'"),
        _ => return None,
    };
    let has_extra = |build: &Build| {
        build.extras.contains(&extra)
            && !flaws::has_broken_extra(build.name, &build.version)
            && !flaws::is_outdated(build.name, build.release())
    };
    let can_bring_them = matches!(entry.contents, Contents::Row(build) if has_extra(build));
    let advice = if can_bring_them {
        format!("Unless it has, ask for `{}[{extra}]`, which brings them.", entry.name)
    } else {
        "Unless it has, install them with conda or load their modules.".to_owned()
    };
    // Before that extra, the system's CUDA went without saying. Now whoever follows such a README has none.
    let leaves_incomplete = can_bring_them && answer.project.readme.asks_for_no_cuda;
    let cudnn = if needs_cudnn_8 { "cuDNN 8" } else { "cuDNN" };
    let summary = format!("{} uses the GPU only if the system has CUDA {} and {cudnn}", entry.title(), cuda.major);
    let finding = Finding::new(Severity::Warning, summary).you_may_see(message);
    Some(Finding { build: Some(entry.path()), leaves_incomplete, ..finding.fix(Fix::by_user(advice)) })
}

/// Whether conda takes the newest MKL depends on the rest, NumPy's build above all.
fn unbounded_mkl(case: &Case, answer: &Answer) -> Option<Finding> {
    let torch = answer.environment.get(Known::Torch)?;
    let first = flaws::mkl_without(version::release_of(torch.version.as_ref()?))?;
    let too_new = format!(">={first}").parse().ok()?;
    let holds_it_back = |line: &Wanted| {
        line.name == "mkl" && line.specifier.parse().is_ok_and(|own| version::are_disjoint(&own, &too_new))
    };
    let is_of_its_channel = torch.is_from_conda() && matches!(torch.contents, Contents::LikeOthers(_));
    // The fix for a build that does not suit takes torch from elsewhere.
    let is_kept = answer.has_suitable_frameworks() && answer.unavailable.is_empty();
    if !is_of_its_channel || !is_kept || answer.environment.asked.iter().any(|(line, _)| holds_it_back(line)) {
        return None;
    }
    let on_gpus = match &gpus(case, |_| true)[..] {
        [] => String::new(),
        gpus => format!(" on {}", labels(gpus)),
    };
    let summary = format!("{} can run{on_gpus} only if conda takes an MKL from before {first}", torch.title());
    let advice = format!("Add `mkl<{first}` to what conda installs at {}.", answer.short(&torch.wanted.place));
    let finding = Finding::new(Severity::Warning, summary).you_may_see("undefined symbol: iJIT_NotifyEvent");
    Some(Finding { build: Some(torch.path()), ..finding.fix(Fix::by_user(advice)) })
}
