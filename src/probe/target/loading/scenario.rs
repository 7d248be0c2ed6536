//! What a program or a framework loads, and in which order: its dependencies, and the
//! libraries that it is known to open by itself.

use std::path::{Path, PathBuf};

use super::Resolver;
use crate::binary::loader::{Process, System};
use crate::cuda::libraries;
use crate::facts::{Backend, Build, BuildKind, CUDA_LIBRARY, Framework};
use crate::probe::host::read_text;
use crate::probe::target::site::Site;

pub enum Subject<'a> {
    /// A program or library, with the builds found in it and in what it needs.
    File {
        path: &'a Path,
        is_program: bool,
        builds: &'a [Build],
    },
    Python {
        interpreter: Option<&'a Path>,
        prefix: Option<&'a Path>,
        sites: &'a [Site],
        builds: &'a [Build],
    },
}

impl Subject<'_> {
    pub fn is_program(&self) -> bool {
        matches!(self, Self::File { is_program: true, .. })
    }
}

/// One process. Each framework gets its own, as if it were imported alone.
#[derive(Clone)]
pub struct Scenario<'a> {
    pub process: Process<'a>,
    /// Objects before this one belong to another scenario, which this one continues.
    pub first_new: usize,
    pub first_on_demand: usize,
    /// Whether a missing library may be supplied by the program, or cost only an optional part.
    pub is_optional: bool,
    pub build_path: Option<String>,
}

/// The names that JAX's CUDA plug-in preloads from NVIDIA's wheels, in its order.
const JAX_PRELOADS: &[&str] =
    &["cudart", "nvrtc", "cublas", "cublasLt", "nccl", "cupti", "cusparse", "cusolver", "cufft", "cudnn"];

/// What TensorFlow must be able to open before it uses a GPU, and its header's name for each version.
const TENSORFLOW_OPENS: &[&str] = &["cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn"];

pub(super) fn all<'a>(resolver: &Resolver, system: &'a System<'a>) -> Vec<Scenario<'a>> {
    let scenario = |process, build: Option<&Build>, is_optional| Scenario {
        process,
        first_new: 0,
        first_on_demand: usize::MAX,
        is_optional,
        build_path: build.map(|build| build.path.clone()),
    };
    let (interpreter, builds) = match *resolver.subject {
        Subject::Python { interpreter, builds, .. } => (interpreter, builds),
        Subject::File { path, is_program, builds } => {
            let Ok(process) = Process::start(system, path) else { return Vec::new() };
            // An extension module relies on what its interpreter and framework have loaded.
            let is_extension =
                !is_program && (builds.iter().any(|it| it.links_torch) || path.to_string_lossy().contains(".cpython-"));
            let mut only = scenario(process, None, is_extension);
            only.open_on_demand(!builds.is_empty());
            return vec![only];
        }
    };
    let python =
        interpreter.and_then(|path| Process::start(system, path).ok()).unwrap_or_else(|| Process::bare(system));
    let builds: Vec<&Build> = builds.iter().filter(|build| build.backend == Backend::Cuda).collect();
    let is_alone = builds.iter().filter(|build| matches!(build.kind, BuildKind::Framework(_))).count() == 1;
    let mut with_torch: Option<Process> = None;
    let mut scenarios = Vec::new();
    for build in builds {
        let is_framework = matches!(build.kind, BuildKind::Framework(_));
        let mut it = scenario(python.clone(), Some(build), !(is_framework && is_alone));
        match (build.kind, &with_torch) {
            (BuildKind::Framework(Framework::Torch), _) => {
                it.is_optional = false;
                it.import_torch(resolver, Path::new(&build.path));
                with_torch = Some(it.process.clone());
            }
            (BuildKind::Framework(Framework::Jax), _) => it.import_jax(resolver, build),
            (BuildKind::Framework(Framework::TensorFlow), _) => it.import_tensorflow(build),
            (BuildKind::Package, Some(torch)) if build.links_torch || build.name == "bitsandbytes" => {
                it.process = torch.clone();
                it.first_new = torch.objects.len();
                it.import_package(resolver, build);
            }
            _ => it.import_package(resolver, build),
        }
        it.open_on_demand(true);
        if build.kind == BuildKind::Framework(Framework::Torch) {
            it.process.open_path(&Path::new(&build.path).join("lib/libtorch_cuda_linalg.so"));
        }
        scenarios.push(it);
    }
    scenarios
}

impl Scenario<'_> {
    /// The driver, which the runtime opens, and the parts that cuDNN opens.
    fn open_on_demand(&mut self, uses_cuda: bool) {
        self.first_on_demand = self.first_on_demand.min(self.process.objects.len());
        let named =
            |process: &Process, stem| process.objects.iter().position(|it| libraries::stem(it.name()) == Some(stem));
        if let Some(cudnn) = named(&self.process, "cudnn") {
            let major = self.process.objects[cudnn].name().rsplit('.').next().unwrap_or_default().to_owned();
            for part in libraries::cudnn_parts(&major) {
                self.process.open_name(&format!("libcudnn_{part}.so.{major}"), cudnn);
            }
        }
        // With no shared runtime, it is linked into the program.
        if let Some(opener) = named(&self.process, "cudart").or(uses_cuda.then_some(0)) {
            self.process.open_name(CUDA_LIBRARY, opener);
        }
    }

    fn preload_wheels<'s>(
        &mut self,
        resolver: &Resolver,
        stems: impl IntoIterator<Item = &'s str>,
        cuda_major: Option<u32>,
    ) {
        for path in stems.into_iter().filter_map(|stem| resolver.copies.in_wheels(stem, cuda_major)) {
            self.process.open_path(&path);
        }
    }

    /// Follows `_load_global_deps`, whose lists are read from this torch's own source.
    fn import_torch(&mut self, resolver: &Resolver, folder: &Path) {
        let source = read_text(&folder.join("__init__.py")).unwrap_or_default();
        let stems_in = |text: &'_ str| -> Vec<String> {
            let patterns =
                text.split(['"', '\'']).filter_map(|word| word.strip_suffix(".so.*[0-9]")?.strip_prefix("lib"));
            patterns.map(str::to_owned).collect()
        };
        let (listed, global) = (stems_in(&source), folder.join("lib/libtorch_global_deps.so"));
        let major = resolver.subject.torch_cuda_major();
        let mut direct = self.clone();
        direct.process.open_path(&global);
        if listed.is_empty()
            || resolver.links.faults(&direct.process, 0, false, &|name| resolver.copies.own(name)).is_empty()
        {
            *self = direct;
            // Newer releases go on to preload some or all of their wheels, if these are in use.
            let afterwards = source.split_once("/proc/self/maps").and_then(|(_, rest)| rest.split("except").next());
            if let Some(some) = afterwards.map(stems_in) {
                self.preload_wheels(
                    resolver,
                    if some.is_empty() { &listed } else { &some }.iter().map(String::as_str),
                    major,
                );
            }
        } else {
            self.preload_wheels(resolver, listed.iter().map(String::as_str), major);
            self.process.open_path(&global);
        }
        let modules = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_core = |path: &PathBuf| {
            path.file_name().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with("_C.") && it.ends_with(".so"))
        };
        let core = modules.into_iter().find(is_core).unwrap_or_else(|| folder.join("lib/libtorch_cuda.so"));
        self.process.open_path(&core);
    }

    fn import_jax(&mut self, resolver: &Resolver, build: &Build) {
        let major = build.cuda.map(|cuda| cuda.major);
        self.preload_wheels(resolver, JAX_PRELOADS.iter().copied(), major);
        self.import_package(resolver, build);
    }

    fn import_tensorflow(&mut self, build: &Build) {
        let Some(opener) = build.files.first().and_then(|file| self.process.open_path(Path::new(&file.path))) else {
            return;
        };
        let header =
            read_text(&Path::new(&build.path).join("include/third_party/gpus/cuda/cuda_config.h")).unwrap_or_default();
        self.first_on_demand = self.process.objects.len();
        for stem in TENSORFLOW_OPENS {
            let definition = format!("TF_{}_VERSION \"", stem.trim_end_matches("Lt").to_uppercase());
            if let Some(version) = header.split_once(&definition).and_then(|(_, rest)| rest.split('"').next()) {
                self.process.require(&format!("lib{stem}.so.{version}"), opener);
            }
        }
    }

    /// Many packages preload NVIDIA's wheels in ways of their own, so a wheel that would fill a gap is taken to.
    fn import_package(&mut self, resolver: &Resolver, build: &Build) {
        for file in build.files.iter().take(16) {
            let mut direct = self.process.clone();
            direct.open_path(Path::new(&file.path));
            for missing in direct.unresolved.iter().skip(self.process.unresolved.len()) {
                resolver.copies.own(&missing.name).first().and_then(|wheel| self.process.open_path(wheel));
            }
            self.process.open_path(Path::new(&file.path));
        }
    }
}

impl Subject<'_> {
    fn torch_cuda_major(&self) -> Option<u32> {
        let (Self::Python { builds, .. } | Self::File { builds, .. }) = self;
        Some(builds.iter().find(|build| build.kind == BuildKind::Framework(Framework::Torch))?.cuda?.major)
    }
}
