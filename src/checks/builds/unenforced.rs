//! What a project's packages need of each other or of the system, though no installer sees to it.

use super::together::{about, unless_held_back};
use crate::checks::view::project::{Answer, Contents, Entry, frameworks};
use crate::checks::{Case, Certainty, Finding, Fix, Severity};
use crate::facts::project::{Form, Wanted};
use crate::packaging::add_ons::Unstated;
use crate::packaging::known::Known;
use crate::packaging::published::Build;
use crate::packaging::{flaws, version};

/// The packages that do not work with the torch that they are installed with.
fn wrong_torch(case: &Case, answer: &Answer) -> Vec<Finding> {
    let Some(torch) = answer.environment.get(Known::Torch).map(Entry::title) else { return Vec::new() };
    let finding = |(entry, need): (&Entry, Unstated)| {
        let (fails, message, needed) = match need {
            Unstated::AtLeast(it) => (
                "does not use",
                "Disabling PyTorch because PyTorch >= … is required",
                format!("{}.{} or newer", it.0, it.1),
            ),
            Unstated::Series(it) => ("does not load with", "undefined symbol", format!("{}.{}", it.0, it.1)),
            Unstated::Before(it) => (
                "does not compile with",
                "C++20 or later compatible compiler is required",
                format!("from before {}.{}", it.0, it.1),
            ),
        };
        let summary = format!("{} {fails} {torch}", entry.title());
        let finding = match need {
            Unstated::AtLeast(_) => unless_held_back(answer, entry, summary),
            Unstated::Series(_) | Unstated::Before(_) => Finding::error(summary).certainty(Certainty::Likely),
        };
        let finding = finding.you_may_see(message).evidence("It needs", format!("torch {needed}"), "");
        about(case, answer, entry.path(), entry.wanted, finding)
    };
    answer.environment.with_wrong_torch().into_iter().map(finding).collect()
}

/// For `requirement-unmet`.
pub fn findings(case: &Case) -> Vec<Finding> {
    let of_answers = case
        .answers
        .iter()
        .flat_map(|answer| [bare_tensorflow(answer), old_bitsandbytes(answer), unbounded_mkl(answer)]);
    case.answers.iter().flat_map(|answer| wrong_torch(case, answer)).chain(of_answers.flatten()).collect()
}

fn old_bitsandbytes(answer: &Answer) -> Option<Finding> {
    let torch = answer.environment.get(Known::Torch)?;
    let entry = answer.environment.entries.iter().find(|it| it.name == "bitsandbytes" && !it.is_from_conda())?;
    let (major, release) = (torch.cuda()?.major, version::release_of(entry.version.as_ref()?));
    let first = flaws::first_bitsandbytes_for(major).filter(|first| release < *first)?;
    let finding = Finding::error(format!("{} has no library for the CUDA {major} of {}", entry.title(), torch.title()))
        .certainty(Certainty::Likely)
        .fix(Fix::by_user(format!("Ask for `bitsandbytes>={first}`, or pin a torch for an earlier CUDA.")));
    Some(Finding { build: Some(entry.path()), ..finding })
}

/// TensorFlow's wheel has none of CUDA's libraries, and without them it goes on silently on the CPU.
fn bare_tensorflow(answer: &Answer) -> Option<Finding> {
    let environment = &answer.environment;
    let [only] = &frameworks(environment)[..] else { return None };
    let (entry, cuda) = (only.lead, only.code.cuda()?);
    let is_of_cuda = |name: &str| name.starts_with("cuda") || name.contains("cudnn");
    let brings_them = |line: &Wanted| is_of_cuda(&line.name) || line.extras.iter().any(|it| it == "and-cuda");
    let has_libraries = answer.project.base.is_some()
        || entry.is_from_conda()
        || environment.entries.iter().any(|it| is_of_cuda(&it.name))
        || environment.asked.iter().any(|(line, _)| brings_them(line));
    // Whoever names a release on the command line asks about its code.
    if only.family != Known::Tensorflow || has_libraries || entry.wanted.form == Form::CommandLine {
        return None;
    }
    let has_extra =
        |build: &Build| build.extras.contains("and-cuda") && !flaws::has_broken_extra(build.name, &build.version);
    let advice = match entry.contents {
        Contents::Row(build) if has_extra(build) => "Unless it has, ask for `tensorflow[and-cuda]`, which brings them.",
        _ => "Unless it has, install them with conda or load their modules.",
    };
    let summary = format!("{} uses the GPU only if the system has CUDA {} and cuDNN", entry.title(), cuda.major);
    let finding = Finding::new(Severity::Warning, summary).you_may_see("Cannot dlopen some GPU libraries");
    Some(Finding { build: Some(entry.path()), ..finding.fix(Fix::by_user(advice)) })
}

/// Whether conda takes the newest MKL depends on the rest, NumPy's build above all.
fn unbounded_mkl(answer: &Answer) -> Option<Finding> {
    let torch = answer.environment.get(Known::Torch)?;
    let first = flaws::mkl_without(version::release_of(torch.version.as_ref()?))?;
    let too_new = format!(">={first}").parse().ok()?;
    let holds_it_back = |line: &Wanted| {
        line.name == "mkl" && line.specifier.parse().is_ok_and(|own| version::are_disjoint(&own, &too_new))
    };
    let is_of_its_channel = torch.is_from_conda() && matches!(torch.contents, Contents::LikeOthers(_));
    if !is_of_its_channel || answer.environment.asked.iter().any(|(line, _)| holds_it_back(line)) {
        return None;
    }
    let finding = Finding::new(Severity::Note, format!("{} does not import if conda takes a new MKL", torch.title()))
        .you_may_see("undefined symbol: iJIT_NotifyEvent")
        .fix(Fix::by_user(format!("If so, add `mkl<{first}` to the dependencies.")));
    Some(Finding { build: Some(torch.path()), ..finding })
}
