//! Builds without CUDA, beside an NVIDIA GPU.

use super::{advice, read};
use crate::checks::view::Judged;
use crate::checks::view::project::Contents;
use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source, not_applicable,
};
use crate::facts::project::Form;
use crate::facts::{Backend, Chosen, Framework};
use crate::packaging::known::Known;
use crate::packaging::version::normalised;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "The package was built without CUDA.",
    found_when: "Error: a CPU or ROCm build beside a real or assumed NVIDIA GPU. Warning if something else in the target can use the GPU without it, or it is only pasted, or is a project's JAX beside a Dockerfile that may add CUDA, with no other way to install it in the README, or is onnxruntime in the Python on `PATH`. Note for onnxruntime beside a package that can, and for the TensorFlow that reads the data of a project for JAX",
    advice: "Install the package's CUDA build. `gpucheck compat` gives the command.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::PackagesCollide],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { ruled_out_by: RuledOutBy::PassOnAnyHardware, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let builds = read(case, |judged| !judged.is_torch_companion())?;
    if !case.hardware.has_gpu {
        return not_applicable("there is no NVIDIA GPU for it to use");
    }
    let finding = |judged: &Judged| {
        let kind =
            if judged.build.backend == Backend::Rocm { "is built for AMD's ROCm" } else { "is built without CUDA" };
        let ignored = ignored_extra(case, judged);
        let recipe = if ignored.is_some() { None } else { may_get_plug_in(case, judged) };
        let as_it_stands = severity(case, judged, &builds);
        let is_undecided =
            recipe.is_some() && case.answer_of(judged.target).is_some_and(|it| !it.project.readme.installs_it);
        let severity = if is_undecided { Severity::Warning } else { as_it_stands };
        let is_aside = severity == Severity::Note;
        // A project's plan leaves such a JAX alone.
        let is_jax_beside_another =
            judged.is(Framework::Jax) && case.answer_of(judged.target).is_some() && as_it_stands == Severity::Warning;
        let finding = Finding::new(severity, format!("{} {kind}", judged.name()))
            .gist(format!("{} cannot use an NVIDIA GPU", judged.name()))
            .about(judged)
            .unmet_if(case.question.expect_fit.is_some() && !is_aside)
            .evidence_if(judged.build.listing.is_none(), "Found in", &judged.build.path, "")
            .evidence_of("Ignored", ignored.map(|extra| format!("the extra {extra}, which this release lacks")), "")
            .evidence_of("Unless", recipe.map(|path| format!("{path} adds it; name that file to find out")), "")
            .fix(if is_aside && judged.is(Framework::TensorFlow) {
                Fix::by_user("Leave it, if it only reads data for JAX. Its CUDA build would take the GPU's memory.")
            } else if is_aside {
                Fix::by_user(
                    "Leave it, unless its own models should run on the GPU. For that, replace it with onnxruntime-gpu.",
                )
            } else if is_jax_beside_another {
                Fix::by_user("If its JAX should use the GPU too, ask for the one that `gpucheck recommend jax` gives.")
            } else {
                advice::for_cpu_build(case, judged)
            });
        let finding = Finding { leaves_incomplete: is_undecided, ..finding };
        match judged.build.backend {
            Backend::Cpu if judged.is(Framework::Torch) => finding.you_may_see("Torch not compiled with CUDA enabled"),
            _ => finding,
        }
    };
    Ok(builds.iter().filter(|judged| judged.build.backend != Backend::Cuda).map(finding).collect())
}

/// An installer only warns of an extra that a release does not have, and JAX has renamed those for CUDA.
fn ignored_extra<'a>(case: &'a Case, judged: &Judged) -> Option<&'a str> {
    let environment = &case.answer_of(judged.target)?.environment;
    let Contents::Row(build) = environment.get(Known::named(&judged.build.name)?)?.contents else { return None };
    environment.extras_of(build.name).find(|it| it.contains("cuda") && !build.extras.contains(&normalised(it)))
}

/// JAX's CUDA is a plug-in, which projects often add in a step after their list. This gives a file that may do so.
fn may_get_plug_in<'a>(case: &'a Case, judged: &Judged) -> Option<&'a str> {
    if !judged.is(Framework::Jax) {
        return None;
    }
    let project = case.answer_of(judged.target)?.project;
    project.others.iter().find(|it| it.form == Form::Dockerfile).map(|it| it.path.as_str())
}

/// An error where the user's program cannot use the GPU, whatever that program is.
fn severity(case: &Case, cpu_build: &Judged, builds: &[Judged]) -> Severity {
    let has_gpu_code = |other: &&Judged| {
        other.shares_target_with(cpu_build)
            && other.build.backend == Backend::Cuda
            && (other.is_framework() || !other.build.files.is_empty())
    };
    let others: Vec<&Judged> = builds.iter().filter(has_gpu_code).collect();
    // Many programs run a small model on the CPU with it, and many tools bring it along.
    let is_often_aside = cpu_build.is(Framework::OnnxRuntime) && cpu_build.target.package("onnxruntime-gpu").is_none();
    // A project for JAX only reads its data with TensorFlow.
    let is_for_jax = case.answer_of(cpu_build.target).is_some_and(|it| it.environment.is_for_jax());
    let is_fed = |other: &Judged| match (Known::named(&cpu_build.build.name), Known::named(&other.build.name)) {
        (Some(own), Some(theirs)) => own.only_feeds(theirs) && other.shares_target_with(cpu_build),
        _ => false,
    };
    if (is_often_aside && !others.is_empty()) || (is_for_jax && builds.iter().any(is_fed)) {
        return Severity::Note;
    }
    // Whoever installed the GPU's build wants it, and the CPU's has been written over it.
    if cpu_build.is(Framework::OnnxRuntime) && !is_often_aside {
        return Severity::Error;
    }
    let needs_it = |other: &&Judged| {
        (other.build.links_torch && cpu_build.is(Framework::Torch))
            || other.installed().is_some_and(|package| package.requirement_on(&cpu_build.build.name).is_some())
    };
    let can_stand_in = |other: &&Judged| {
        (other.is_framework() || !other.is_helper())
            && !(is_for_jax && cpu_build.is(Framework::Jax) && other.is(Framework::TensorFlow))
    };
    let has_alternative = builds.iter().any(is_fed) || others.iter().any(can_stand_in);
    match cpu_build.target.chosen {
        // The text may describe another environment than the one that failed.
        Chosen::Pasted => Severity::Warning,
        Chosen::PythonOnPath if is_often_aside => Severity::Warning,
        _ if has_alternative && !others.iter().any(needs_it) => Severity::Warning,
        _ => Severity::Error,
    }
}
