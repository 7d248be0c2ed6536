//! The packages of an environment that have GPU code, as builds for the checks to judge.

use super::entry::{Contents, Entry};
use super::environment::Environment;
use super::{Answer, Machine};
use crate::cuda::fit::{self, Conditions, Fatbins, Fit};
use crate::cuda::{Arch, Capability, Code, CudaVersion, releases};
use crate::facts::project::{BaseKind, Form};
use crate::facts::{Backend, Build, BuildKind, CodeFile, Framework, ListForm, Listing};
use crate::packaging::known::Known;
use crate::packaging::published::GpuCode;
use crate::packaging::resolve::Candidate;
use crate::packaging::{flaws, older, version};

/// A framework, by the entry that stands for it and the one that holds its code.
pub struct Judgeable<'e, 'a> {
    pub family: Known,
    pub lead: &'e Entry<'a>,
    pub code: &'e Entry<'a>,
}

impl Judgeable<'_, '_> {
    pub fn is_for_cpu(&self) -> bool {
        match self.code.contents {
            Contents::Cpu | Contents::Rocm => true,
            Contents::Row(build) => !build.has_code(),
            _ => false,
        }
    }
}

pub fn frameworks<'e, 'a>(environment: &'e Environment<'a>) -> Vec<Judgeable<'e, 'a>> {
    let mut found = Vec::new();
    for lead in &environment.entries {
        let Some(known) = lead.known().filter(|it| it.is_framework()) else { continue };
        let code = match known {
            Known::Jax => environment.code_of_jax().unwrap_or(lead),
            Known::Onnxruntime if environment.get(Known::OnnxruntimeGpu).is_some() => continue,
            _ => lead,
        };
        let judgeable = Judgeable { family: known.family(), lead, code };
        // Many packages bring these two along, and run them on the CPU.
        let is_aside = matches!(known, Known::Jax | Known::Onnxruntime) && judgeable.is_for_cpu();
        if lead.is_direct || lead.is_imported || !is_aside {
            found.push(judgeable);
        }
    }
    found
}

pub fn has_cuda_framework(environment: &Environment) -> bool {
    frameworks(environment).iter().any(|it| !it.is_for_cpu())
}

pub(super) fn all_suit(environment: &Environment, machine: &Machine) -> bool {
    let suits = |it: &Judgeable| match it.code.contents {
        Contents::Row(build) => {
            machine.suits(&Candidate { build, origin: build.origin, version: build.version.clone() })
        }
        Contents::LikeOthers(cuda) if let Some(version) = &it.lead.version => {
            let code = [Fatbins::single(older::likely_code(it.family, version::release_of(version), cuda))];
            let is_native =
                |&gpu| fit::judge(&code, Conditions { gpu, toolkit: Some(cuda), newest_ptx: None }) == Fit::Native;
            machine.driver.as_ref().is_none_or(|it| it.runs(cuda) == Some(true)) && machine.gpus.iter().all(is_native)
        }
        _ => false,
    };
    has_cuda_framework(environment) && frameworks(environment).iter().filter(|it| !it.is_for_cpu()).all(suits)
}

/// Each as `torch 2.7.1 (CUDA 12.6)`.
pub fn labels(environment: &Environment) -> Vec<String> {
    let label = |it: &Judgeable| match it.code.cuda() {
        Some(cuda) => format!("{} (CUDA {cuda})", it.lead.title()),
        None if it.is_for_cpu() => format!("{} (without CUDA)", it.lead.title()),
        None => it.lead.title(),
    };
    frameworks(environment).iter().filter(|it| it.lead.version.is_some()).map(label).collect()
}

fn form_of(form: Form) -> ListForm {
    match form {
        Form::CommandLine => ListForm::CommandLine,
        Form::Import | Form::Readme | Form::Requirements | Form::CondaEnvironment | Form::SetupPy | Form::SetupCfg => {
            ListForm::Requirements
        }
        Form::Pyproject | Form::PoetryTable | Form::PixiTable | Form::Pipfile => ListForm::Pyproject,
        Form::Lock => ListForm::Lock,
        Form::Dockerfile => ListForm::Dockerfile,
    }
}

fn kind_of(family: Known) -> BuildKind {
    BuildKind::Framework(match family {
        Known::Torch => Framework::Torch,
        Known::Jax => Framework::Jax,
        Known::Tensorflow => Framework::TensorFlow,
        Known::Cupy => Framework::CuPy,
        Known::Onnxruntime => Framework::OnnxRuntime,
        _ => return BuildKind::Package,
    })
}

/// The most that a build for this CUDA can hold.
fn every_target(cuda: CudaVersion) -> Fatbins {
    let arches: Vec<Arch> =
        releases::capabilities_of(cuda).map(|gpu| Arch::plain(gpu.major * 10 + gpu.minor)).collect();
    let ptx = arches.last().map(|&arch| Code::Ptx(arch, releases::newest_ptx(cuda)));
    Fatbins::single(arches.iter().map(|&arch| Code::Sass(arch)).chain(ptx))
}

/// No build for this CUDA serves the GPU, whatever its code.
pub(super) fn is_beyond(family: Known, cuda: CudaVersion, gpu: Capability) -> bool {
    let conditions = Conditions { gpu, toolkit: Some(cuda), newest_ptx: None };
    releases::toolkits_for(gpu).is_some_and(|it| *it.end() < cuda)
        || flaws::part_left_behind(family.name(), conditions).is_some()
}

pub(super) fn add(answer: &mut Answer) {
    if let Some(base) = answer.project.base.as_ref().filter(|base| base.kind == BaseKind::Cuda) {
        answer.target.builds.push(Build {
            name: "nvidia/cuda".into(),
            version: base.tag.clone(),
            path: base.place.clone(),
            cuda: base.cuda,
            holds_no_kernels: true,
            listing: Some(Listing { form: ListForm::Dockerfile, is_pinned: true }),
            ..Build::default()
        });
    }
    for it in frameworks(&answer.environment) {
        let (lead, title) = (it.lead, it.lead.title());
        let fatbins = match it.code.contents {
            Contents::Unknown(_) => continue,
            _ if matches!(lead.contents, Contents::Unknown(_)) => continue,
            Contents::Row(build) if let GpuCode::Read(fatbins) = build.code() => fatbins,
            Contents::LikeOthers(cuda) if let Some(version) = &lead.version => {
                let why =
                    format!("{title} was not read, and is taken to have the code of its other builds for CUDA {cuda}");
                answer.remarks.push(("Inferred", why));
                vec![Fatbins::single(older::likely_code(it.family, version::release_of(version), cuda))]
            }
            _ => match it.code.cuda() {
                Some(cuda) if answer.machine.gpus.iter().any(|&gpu| is_beyond(it.family, cuda, gpu)) => {
                    answer
                        .remarks
                        .push(("Inferred", format!("{title} was not read, and has at most what CUDA {cuda} can make")));
                    vec![every_target(cuda)]
                }
                _ => Vec::new(),
            },
        };
        let is_taken = answer.target.builds.iter().any(|build| build.path.as_str() == lead.path());
        let backend = match it.code.contents {
            Contents::Rocm => Backend::Rocm,
            _ if it.is_for_cpu() => Backend::Cpu,
            _ => Backend::Cuda,
        };
        let file = CodeFile { fatbins, declared: true, ..CodeFile::default() };
        answer.target.builds.push(Build {
            name: it.family.name().into(),
            version: lead.version.as_ref().map(|version| version.to_string().into()),
            path: if is_taken { format!("{} ({})", lead.wanted.place, lead.name) } else { lead.path() }.into(),
            kind: kind_of(it.family),
            backend,
            cuda: it.code.cuda(),
            files: if file.fatbins.is_empty() { Vec::new() } else { vec![file] },
            from_conda: lead.is_from_conda(),
            listing: Some(Listing { form: form_of(lead.wanted.form), is_pinned: lead.is_pinned }),
            ..Build::default()
        });
    }
}
