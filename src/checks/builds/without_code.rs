//! For `arch-unsupported`: what a project has beside its framework, and that has no code for a GPU.

use super::architecture::NO_KERNEL_IMAGE;
use super::together::{about, gpus, labels, on};
use crate::checks::view::project::{Answer, Entry};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Certainty, Finding, Fix, Severity, Syntax};
use crate::collections::{distinct, distinct_by};
use crate::cuda::{Capability, Code, releases};
use crate::facts::project::{Extension, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::Build;
use crate::packaging::{add_ons, flaws};

pub fn findings(case: &Case) -> Vec<Finding> {
    let mut findings = Vec::new();
    for answer in &case.answers {
        let environment = &answer.environment;
        findings.extend(environment.floors().filter_map(|(line, floor)| below_floor(case, answer, line, floor)));
        findings.extend(environment.add_ons().filter_map(|(entry, build)| add_on(case, answer, entry, build)));
        let extensions = answer.project.installs.iter().flat_map(|install| &install.extensions);
        findings
            .extend(distinct_by(extensions, |it| &it.place).into_iter().filter_map(|it| extension(case, answer, it)));
        findings.extend(cudnn(case, answer));
    }
    findings
}

fn names(targets: &[Code]) -> String {
    Vec::from_iter(targets.iter().map(|code| code.name())).join(" ")
}

fn message_of(add_on: &str) -> &'static str {
    match Known::named(add_on) {
        _ if add_on == flaws::XFORMERS => "No operator found for `memory_efficient_attention_forward`",
        Some(known) if known.oldest_gpu().is_some() => "FlashAttention only supports Ampere GPUs or newer",
        _ => NO_KERNEL_IMAGE,
    }
}

fn below_floor(case: &Case, answer: &Answer, line: &Wanted, floor: Capability) -> Option<Finding> {
    let gpus = gpus(case, |gpu| gpu.capability < floor);
    if gpus.is_empty() {
        return None;
    }
    let finding = Finding::error(format!("{} cannot run on {}", line.name, labels(&gpus)))
        .you_may_see(message_of(&line.name))
        .evidence("It needs", format!("compute capability {floor} or newer, however it is built"), "");
    Some(on(case, &gpus, about(case, answer, line.place.to_string(), line, finding)))
}

fn add_on(case: &Case, answer: &Answer, entry: &Entry, build: &Build) -> Option<Finding> {
    let floor = answer.environment.floors().find(|(line, _)| line.name == build.name).map(|(_, floor)| floor);
    // For a GPU that is newer than the table, a later release may be taken.
    let is_settled = |gpu: &Gpu| entry.is_pinned || releases::toolkits_for(gpu.capability).is_some();
    let gpus =
        gpus(case, |gpu| Some(gpu.capability) >= floor && add_ons::lacks(build, gpu.capability) && is_settled(gpu));
    if gpus.is_empty() {
        return None;
    }
    let targets = add_ons::source_targets(build);
    let finding = Finding::error(format!("{} has no code for {}", entry.title(), labels(&gpus)))
        .you_may_see(message_of(&entry.name))
        .evidence_if(!targets.is_empty(), "Built for", names(&targets), "");
    Some(on(case, &gpus, about(case, answer, entry.path(), entry.wanted, finding)))
}

fn extension(case: &Case, answer: &Answer, extension: &Extension) -> Option<Finding> {
    let unnamed = gpus(case, |gpu| !extension.targets.iter().any(|code| code.suits(gpu.capability, None)));
    let dropped = dropped_targets(answer, extension);
    let place = answer.short(&extension.place);
    let option = |sm| format!("-gencode=arch=compute_{sm},code=sm_{sm}");
    let options = distinct(unnamed.iter().map(|gpu| gpu.capability.sm())).into_iter().map(option);
    let removal = format!("remove {}, which torch's CUDA has dropped", names(&dropped));
    let (summary, message, fix) = if !unnamed.is_empty() {
        let removal = if dropped.is_empty() { String::new() } else { format!("{removal}, and ") };
        (
            format!("the CUDA code that {place} compiles would not run on {}", labels(&unnamed)),
            NO_KERNEL_IMAGE,
            Fix::by_user(format!("At {place}, {removal}add this to nvcc's options:")).write(Syntax::Plain, options),
        )
    } else if !dropped.is_empty() && answer.has_suitable_frameworks() {
        (
            format!("{place} compiles for GPUs that torch's CUDA has dropped"),
            "nvcc fatal   : Unsupported gpu architecture",
            Fix::by_user(format!("At {place}, {removal}.")),
        )
    } else {
        return None;
    };
    // A target that only some CUDAs get may never reach this one's nvcc.
    let is_open = extension.has_switches || (unnamed.is_empty() && extension.has_conditions);
    let finding = if is_open {
        let finding = Finding::new(Severity::Warning, summary);
        Finding {
            leaves_incomplete: true,
            ..finding.evidence("Unless", "a switch in that script leaves the list unused", "")
        }
    } else {
        Finding::error(summary)
    };
    let finding = Finding { build: Some(extension.place.to_string()), ..finding }
        .certainty(Certainty::Likely)
        .you_may_see(message)
        .evidence("Asked for in", &extension.place, "")
        .evidence("Built for", names(&extension.targets), "")
        .fix(fix);
    Some(on(case, &unnamed, finding))
}

/// An extension is compiled with the major CUDA of its torch.
fn dropped_targets(answer: &Answer, extension: &Extension) -> Vec<Code> {
    let cuda = answer.environment.get(Known::Torch).and_then(Entry::cuda);
    let is_dropped =
        |code: &Code| releases::toolkits_for(code.arch().capability).is_some_and(|it| Some(*it.end()) < cuda);
    extension.targets.iter().copied().filter(is_dropped).collect()
}

fn cudnn(case: &Case, answer: &Answer) -> Option<Finding> {
    let cudnn = answer.environment.get(Known::CudnnCuda12)?;
    // One that fails on any GPU has a finding already.
    if answer.environment.is_at_odds_with_cudnn() {
        return None;
    }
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
