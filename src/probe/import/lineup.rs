//! Which packages are imported, and which of them share an interpreter.

use serde::{Deserialize, Serialize};

use crate::collections::grouped;
use crate::cuda::Release;
use crate::facts::{Backend, Build, BuildKind, Framework, ImportRun, Installed, MainModule, Name, Target};
use crate::text::file_name;

/// They do not work without compiling Triton kernels. Others that need Triton, such as openai-whisper, go on without it.
const BUILT_ON_TRITON: &[&str] =
    &["fla-core", "liger-kernel", "lmdeploy", "mamba-ssm", "sageattention", "sglang", "unsloth", "vllm"];

/// These put off nearly all of their import until a name is used. Any program on torch uses this one, or one like it.
const ENTRY_POINTS: &[(&str, &str)] = &[
    ("diffusers", "DiffusionPipeline.from_pretrained"),
    ("tensorboard", "summary.Writer"),
    ("transformers", "PreTrainedModel.from_pretrained"),
    ("trl", "SFTTrainer"),
    ("vllm", "LLM"),
];

/// From this release on, making any optimiser imports `torch._dynamo`, and with it SymPy, NetworkX and Triton.
const FIRST_TORCH_ON_DYNAMO: Release = Release(2, 1, 0);

/// An environment that was made for one program has a few packages that are built on its framework. One with more
/// serves many programs, of which the user's is not known, and importing them all could take minutes. Then only
/// those in doubt are.
const MOST_DEPENDENTS_UNASKED: usize = 6;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// With nothing observed yet.
    pub run: ImportRun,
    /// It expects to find torch's libraries loaded.
    pub follows_torch: bool,
    pub uses_triton: bool,
    /// The parts that its top does not load are tried too.
    pub is_explored: bool,
    /// The names of its files with GPU code.
    pub code_files: Vec<String>,
    /// The name of each file in which reading found a need unmet, and the library in question.
    pub open_needs: Vec<(String, String)>,
}

/// Each begins with a package that needs no other here, which the rest need.
pub fn families(target: &Target, offered: &[u32], is_unasked: bool) -> Vec<Vec<Entry>> {
    if target.image.is_some() {
        return Vec::new();
    }
    let mut members: Vec<(&Build, &str)> = Vec::new();
    for build in &target.builds {
        let Some(module) = module_of(target, build) else { continue };
        let is_of_no_interest = is_unasked && build.backend != Backend::Cuda;
        if !is_of_no_interest && members.iter().all(|(_, taken)| *taken != module) {
            members.push((build, module));
        }
    }
    // What a framework brings along is imported with it. Such a part may itself import the framework, and must not
    // be blamed for that.
    let is_part = |build: &Build| {
        !is_framework(build) && target.builds.iter().any(|other| is_framework(other) && needs(target, other, build))
    };
    members.retain(|(build, _)| !is_part(build));
    let builds: Vec<&Build> = members.iter().map(|(build, _)| *build).collect();
    let is_head = |build: &Build| !builds.iter().any(|other| other.path != build.path && needs(target, build, other));
    let heads: Vec<&Build> = builds.iter().copied().filter(|build| is_head(build)).collect();
    let head_of = |build: &Build| {
        let head = heads.iter().find(|head| needs(target, build, head));
        head.map_or(&build.path, |head| &head.path).clone()
    };
    let mut dependents = without_gpu_code(target, false, is_unasked);
    dependents.extend(without_gpu_code(target, true, is_unasked));
    let family = |(head, mut members): (_, Vec<(&Build, &str)>)| {
        members.sort_by_key(|(build, _)| build.path != head);
        let mut entries: Vec<Entry> =
            members.iter().map(|(build, module)| entry(target, build, module, offered, is_unasked)).collect();
        let own = dependents.extract_if(.., |it| members.iter().any(|(build, _)| is_built_on(target, it, build)));
        entries.extend(own.filter_map(|package| entry_of_dependent(target, package, is_unasked)));
        entries
    };
    grouped(members, |(build, _)| head_of(build)).into_iter().map(family).collect()
}

/// The bystanders, or else those that are built on a framework.
fn without_gpu_code(target: &Target, are_bystanders: bool, is_unasked: bool) -> Vec<&Installed> {
    let all = target.installed.iter().filter_map(|it| Some((it, it.main_module.as_ref()?)));
    let mut chosen = Vec::from_iter(all.filter(|(_, module)| module.is_bystander == are_bystanders));
    if is_unasked && chosen.len() > MOST_DEPENDENTS_UNASKED {
        chosen.retain(|(_, module)| module.is_in_doubt);
        chosen.truncate(MOST_DEPENDENTS_UNASKED);
    }
    chosen.into_iter().map(|(package, _)| package).collect()
}

fn is_framework(build: &Build) -> bool {
    matches!(build.kind, BuildKind::Framework(_))
}

/// One that names no framework goes with the first.
fn is_built_on(target: &Target, package: &Installed, build: &Build) -> bool {
    let is_named = |build: &Build| {
        let names_it = |name: &Name| *name == build.name || Some(name) == build.distribution.as_ref();
        is_framework(build) && package.requirements.iter().any(|need| names_it(&need.name))
    };
    is_named(build) || (is_framework(build) && !target.builds.iter().any(is_named))
}

/// It is only imported.
fn entry_of_dependent(target: &Target, package: &Installed, is_unasked: bool) -> Option<Entry> {
    let MainModule { name, path, .. } = package.main_module.clone()?;
    let entry_point = entry_point(target, &name);
    let run = ImportRun { build_path: path, module: name, entry_point, is_unasked, ..Default::default() };
    Some(Entry { name: package.name.to_string(), run, is_explored: true, ..Entry::default() })
}

fn entry_point(target: &Target, module: &str) -> Option<Name> {
    let Some(torch) = target.framework(Framework::Torch) else {
        target.framework(Framework::TensorFlow)?;
        // Release 5 dropped TensorFlow.
        let has_models = module == "transformers" && Release::leading(&target.package(module)?.version)?.0 < 5;
        return if has_models { Some("TFPreTrainedModel.from_pretrained".into()) } else { None };
    };
    if module == torch.name.as_str() {
        let release = Release::leading(torch.version.as_deref()?)?;
        return if release >= FIRST_TORCH_ON_DYNAMO { Some("_dynamo".into()) } else { None };
    }
    ENTRY_POINTS.iter().find(|(own, _)| *own == module).map(|(_, name)| (*name).into())
}

/// gpucheck_exercises.py knows each package by this name.
fn module_of<'a>(target: &Target, build: &'a Build) -> Option<&'a str> {
    match build.kind {
        BuildKind::Framework(Framework::LlamaCpp) if build.name == "llama-cpp-python" => Some("llama_cpp"),
        BuildKind::Framework(Framework::LlamaCpp) => None,
        BuildKind::Framework(
            Framework::Torch | Framework::Jax | Framework::TensorFlow | Framework::CuPy | Framework::OnnxRuntime,
        ) => Some(&build.name),
        // It holds only OpenMM's plug-ins.
        _ if build.name.starts_with("openmm-cuda") => Some("openmm"),
        // A helper is imported with what it helps, if at all.
        _ if target.package(&build.name).is_some_and(|package| package.is_helper) => None,
        _ => build.module.as_deref(),
    }
}

/// onnxruntime's guide says to import torch first for its libraries, and reading takes that for granted too.
fn follows_torch(target: &Target, build: &Build) -> bool {
    let major = |build: &Build| build.cuda.map(|cuda| cuda.major);
    let has_its_libraries = |other: &Build| {
        other.kind == BuildKind::Framework(Framework::Torch) && major(other).is_some() && major(other) == major(build)
    };
    build.links_torch
        || (build.kind == BuildKind::Framework(Framework::OnnxRuntime) && target.builds.iter().any(has_its_libraries))
}

/// Whether `build` needs `other`, itself or through other packages.
fn needs(target: &Target, build: &Build, other: &Build) -> bool {
    if follows_torch(target, build) && other.kind == BuildKind::Framework(Framework::Torch) {
        return true;
    }
    let mut reached: Vec<&str> = Vec::from_iter(build.distribution.as_deref());
    let mut next = 0;
    while let Some(&name) = reached.get(next) {
        for requirement in target.package(name).iter().flat_map(|package| &package.requirements) {
            if !requirement.is_optional && !reached.contains(&requirement.name.as_str()) {
                reached.push(&requirement.name);
            }
        }
        next += 1;
    }
    other.distribution.as_deref().is_some_and(|name| reached.contains(&name))
}

fn entry(target: &Target, build: &Build, module: &str, offered: &[u32], is_unasked: bool) -> Entry {
    let offered = if build.backend == Backend::Cuda { offered.to_vec() } else { Vec::new() };
    let is_installed = |name: &&str| {
        target.package(name).is_some_and(|package| !package.is_helper)
            || target.builds.iter().any(|it| it.name == *name)
    };
    let breakages = target.loading.iter().flat_map(|loading| &loading.breakages);
    let own_breakages = breakages.filter(|breakage| breakage.build_path.as_ref() == Some(&build.path));
    Entry {
        name: build.name.to_string(),
        run: ImportRun {
            build_path: build.path.clone(),
            module: module.into(),
            entry_point: entry_point(target, module),
            offered,
            is_unasked,
            ..Default::default()
        },
        follows_torch: follows_torch(target, build),
        uses_triton: build.kind == BuildKind::Framework(Framework::Torch) && BUILT_ON_TRITON.iter().any(is_installed),
        is_explored: false,
        code_files: build.files.iter().map(|file| file_name(&file.path).to_owned()).collect(),
        open_needs: own_breakages.map(|it| (file_name(&it.needed_by_path).to_owned(), it.soname.to_string())).collect(),
    }
}
