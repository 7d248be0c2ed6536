//! Faults in what a project asks for that no single framework's code shows.

use super::advice;
use crate::checks::view::project::{Answer, Contents, Entry, frameworks, some_of};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Certainty, Finding, Fix, Severity};
use crate::cuda::releases;
use crate::facts::NumpyUse;
use crate::facts::project::{Form, Wanted};
use crate::packaging::add_ons::{self, Unstated};
use crate::packaging::known::Known;
use crate::packaging::published::Build;
use crate::packaging::{flaws, version};
use crate::text::english;

fn gpus<'c>(case: &'c Case, is_affected: impl Fn(&Gpu) -> bool) -> Vec<&'c Gpu> {
    case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted && is_affected(gpu)).collect()
}

fn labels(gpus: &[&Gpu]) -> String {
    english::list(gpus.iter().map(|gpu| gpu.label()))
}

fn about(case: &Case, answer: &Answer, path: String, line: &Wanted, finding: Finding) -> Finding {
    let finding = Finding { build: Some(path), ..finding };
    let place = if line.form == Form::CommandLine { None } else { Some(&line.place) };
    finding.evidence_of("Asked for in", place, "").fix(advice::project::fix(case, answer))
}

fn on(case: &Case, gpus: &[&Gpu], finding: Finding) -> Finding {
    let devices = gpus.iter().flat_map(|gpu| gpu.device_ids.clone()).collect();
    Finding { devices, ..finding.unmet_if(case.question.expect_fit.is_some()) }
}

/// For `arch-unsupported`: add-ons whose kernels need a newer GPU, and a cuDNN that has dropped one.
pub fn without_code(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for answer in &case.answers {
        for (line, floor) in answer.environment.floors() {
            let gpus = gpus(case, |gpu| gpu.capability < floor);
            if !gpus.is_empty() {
                let finding = Finding::error(format!("{} cannot run on {}", line.name, labels(&gpus)))
                    .you_may_see("FlashAttention only supports Ampere GPUs or newer")
                    .evidence("It needs", format!("compute capability {floor} or newer, however it is built"), "");
                findings.push(on(case, &gpus, about(case, answer, line.place.to_string(), line, finding)));
            }
        }
        findings.extend(cudnn(case, answer));
    }
    findings
}

fn cudnn(case: &Case, answer: &Answer) -> Option<Finding> {
    let cudnn = answer.environment.get(Known::CudnnCuda12)?;
    let version = cudnn.version.as_ref()?;
    let uses_it = |it: &Judged| {
        it.is_framework() && it.build.name != Known::Cupy.name() && it.build.cuda.is_some_and(|it| it.major == 12)
    };
    let user = answer.target.builds.iter().map(|build| Judged::new(&answer.target, build)).find(uses_it)?;
    let dropped_in = |gpu: &Gpu| flaws::cudnn_without(&cudnn.name, answer.platform(), gpu.capability);
    let is_served = |gpu: &Gpu| user.fit_within(gpu.capability, None) <= crate::cuda::fit::Fit::Jit;
    let gpus = gpus(case, |gpu| is_served(gpu) && dropped_in(gpu).is_some_and(|first| first <= *version));
    let first = gpus.iter().filter_map(|gpu| dropped_in(gpu)).min()?;
    let finding =
        Finding::error(format!("the cuDNN {version} that {} gets has no code for {}", user.name(), labels(&gpus)))
            .gist(format!("{} cannot run convolutions on {}", user.name(), labels(&gpus)))
            .you_may_see("CUDNN_STATUS_EXECUTION_FAILED")
            .evidence("Dropped in", format!("cuDNN {first}"), "");
    Some(on(case, &gpus, about(case, answer, user.build.path.to_string(), cudnn.wanted, finding)))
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
fn unless_held_back(answer: &Answer, held: &Entry, summary: String) -> Finding {
    let holders = Vec::from_iter(answer.environment.may_hold_back(held).iter().map(|it| it.name.to_string()));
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
            let is_wheel =
                matches!(entry.contents, Contents::Row(_) | Contents::LikeOthers(_)) && !entry.is_from_conda();
            is_wheel
                && entry.version.as_ref().is_some_and(|it| flaws::is_for_numpy_1(&entry.name, version::release_of(it)))
        };
        let usage =
            |entry: &Entry| if entry.known() == Some(Known::Torch) { NumpyUse::WithArrays } else { NumpyUse::AtImport };
        let lead = frameworks(&answer.environment)
            .into_iter()
            .map(|it| it.lead)
            .filter(is_affected)
            .min_by_key(|it| usage(it))?;
        let message = match usage(lead) {
            NumpyUse::WithArrays => "RuntimeError: Numpy is not available",
            NumpyUse::AtImport => "A module that was compiled using NumPy 1.x cannot be run in NumPy 2",
        };
        let summary = format!("{} was built for NumPy 1, but would get NumPy {version}", lead.title());
        let needs_2 = numpy.open.iter().all(|it| it.build.release().0 >= 2);
        // Such a torch still computes, but a project that has NumPy passes arrays to it.
        let finding = if needs_2 { Finding::error(summary) } else { unless_held_back(answer, numpy, summary) };
        Some(about(case, answer, lead.path(), numpy.wanted, finding.you_may_see(message)))
    };
    case.answers.iter().filter_map(of_answer).collect()
}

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

/// For `requirement-unmet`: what a package needs, though no installer sees to it.
pub fn unenforced(case: &Case) -> Vec<Finding> {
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
