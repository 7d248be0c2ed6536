//! What a program or a framework loads, and in which order: its dependencies, and the
//! libraries that it is known to open by itself.

use std::path::{Path, PathBuf};

use super::{Resolver, compilers, folder, packages};
use crate::binary::loader::{LinkMap, System, Unresolved};
use crate::cuda::libraries;
use crate::facts::{Backend, Build, BuildKind, CUDA_LIBRARY, FilePath, Framework, Impact, Name};
use crate::probe::targets::inventory::{Inventory, Module, framework_of_library};
use crate::probe::targets::site::Site;
use crate::probe::targets::variants::Absent;

pub enum Loadable<'a> {
    /// A program or library, with the builds found in it and in what it needs.
    File {
        path: &'a Path,
        is_program: bool,
        /// Libraries that it opens by their paths when it starts.
        plugins: &'a [PathBuf],
        builds: &'a [Build],
    },
    /// The programs and libraries of a plain folder that use CUDA, and all of its libraries.
    Folder { builds: &'a [Build], libraries: &'a [PathBuf] },
    Python {
        interpreter: Option<&'a Path>,
        prefix: Option<&'a Path>,
        sites: &'a [Site],
        inventory: &'a Inventory,
        builds: &'a [Build],
    },
}

impl Loadable<'_> {
    pub fn is_program(&self) -> bool {
        matches!(self, Self::File { is_program: true, .. })
    }
}

/// Which libraries' faults stop a scenario.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    /// All that it loads is known.
    Everything,
    /// A package may load an absent library in a way of its own, unless that is NVIDIA's.
    WhatIsFound,
    /// The program that loads a library may bring any other along.
    Nvidias,
}

/// One process. Each framework gets its own, as if it were imported alone.
#[derive(Clone)]
pub struct Scenario<'a> {
    pub process: LinkMap<'a>,
    /// Objects before this one belong to another scenario, which this one continues.
    pub first_new: usize,
    /// Objects before this one are the interpreter's, whatever it imports.
    pub first_imported: usize,
    pub first_on_demand: usize,
    pub(super) strictness: Strictness,
    /// Whether a missing library may be supplied by the program, or cost only an optional part.
    pub is_optional: bool,
    pub build_path: Option<FilePath>,
    /// The build whose scenario this one continues.
    pub earlier_build_path: Option<FilePath>,
    pub cuda_major: Option<u32>,
    /// The package whose every symbol is looked up.
    pub package: Option<Name>,
    pub impact: Impact,
    pub absent_file: Option<Absent>,
    /// Its framework is installed, but not whole enough to link against, so nothing is said of what that would give.
    pub lacks_framework_files: bool,
    /// Every module of its package was followed.
    pub is_linked: bool,
}

pub(super) fn all<'a>(resolver: &Resolver, system: &'a System<'a>) -> Vec<Scenario<'a>> {
    let scenario = |process, build: Option<&Build>, is_optional, strictness| Scenario {
        process,
        strictness,
        first_imported: 0,
        earlier_build_path: None,
        cuda_major: build.and_then(|build| build.cuda).map(|cuda| cuda.major),
        first_new: 0,
        package: None,
        impact: Impact::Whole,
        absent_file: None,
        lacks_framework_files: false,
        is_linked: false,
        first_on_demand: usize::MAX,
        is_optional,
        build_path: build.map(|build| build.path.clone()),
    };
    let (interpreter, builds) = match *resolver.subject {
        Loadable::Python { interpreter, builds, .. } => (interpreter, builds),
        Loadable::Folder { builds, libraries } => {
            let start = scenario(LinkMap::bare(system), None, false, Strictness::Nvidias);
            return folder::load(resolver, &start, builds, libraries);
        }
        Loadable::File { path, is_program, plugins, builds } => {
            let Ok(process) = LinkMap::start(system, path) else { return Vec::new() };
            // An extension module relies on what its interpreter and framework have loaded.
            let is_extension =
                !is_program && (builds.iter().any(|it| it.links_torch) || path.to_string_lossy().contains(".cpython-"));
            let mut only = scenario(
                process,
                None,
                is_extension,
                if is_program { Strictness::Everything } else { Strictness::Nvidias },
            );
            for plugin in plugins {
                only.process.open_path(plugin);
            }
            only.open_on_demand(!builds.is_empty());
            return vec![only];
        }
    };
    let python =
        interpreter.and_then(|path| LinkMap::start(system, path).ok()).unwrap_or_else(|| LinkMap::bare(system));
    let is_installed = |framework| builds.iter().any(|build| build.kind == BuildKind::Framework(framework));
    let (has_torch, has_tensorflow) = (is_installed(Framework::Torch), is_installed(Framework::TensorFlow));
    let builds: Vec<&Build> = builds.iter().filter(|build| build.backend == Backend::Cuda).collect();
    let is_alone = builds.iter().filter(|build| matches!(build.kind, BuildKind::Framework(_))).count() == 1;
    let mut imported: Vec<(Framework, LinkMap, &FilePath)> = Vec::new();
    let mut scenarios = Vec::new();
    for build in builds {
        let is_framework = matches!(build.kind, BuildKind::Framework(_));
        let strictness = if is_framework { Strictness::Everything } else { Strictness::WhatIsFound };
        let mut it = scenario(python.clone(), Some(build), !(is_framework && is_alone), strictness);
        it.first_imported = python.objects.len();
        scenarios.extend(compilers::without_nvvm(resolver, &it, build));
        let modules = resolver.subject.modules_of(build);
        match build.kind {
            BuildKind::Framework(Framework::Torch) => {
                it.is_optional = false;
                it.import_torch(resolver, Path::new(&build.path));
                imported.push((Framework::Torch, it.process.clone(), &build.path));
            }
            BuildKind::Framework(Framework::Jax) => it.import_jax(resolver, build),
            BuildKind::Framework(Framework::TensorFlow) => {
                it.import_tensorflow(build);
                imported.push((Framework::TensorFlow, it.with_all_of_tensorflow(build, resolver), &build.path));
            }
            BuildKind::Framework(Framework::CuPy) => it.import_cupy(resolver, build),
            BuildKind::Framework(Framework::OnnxRuntime) => {
                // A program that imports torch first has its libraries, and onnxruntime's guide says to rely on that.
                let torch = imported.iter().find(|(framework, ..)| *framework == Framework::Torch);
                if torch.is_some() && resolver.subject.torch_cuda_major() == it.cuda_major {
                    it.open_files(resolver, build);
                } else {
                    it.import_onnxruntime(resolver, build);
                }
            }
            BuildKind::Package if !modules.is_empty() => {
                // These do not link to torch, but import it first, and so have its libraries.
                let imports_torch = build.name == "bitsandbytes"
                    || (build.name == "ctranslate2" && imported.iter().any(|it| it.0 == Framework::Torch));
                let wanted = match modules.iter().find_map(Module::framework) {
                    None if imports_torch => Some(Framework::Torch),
                    linked => linked,
                };
                if let Some((_, process, path)) = imported.iter().find(|(framework, ..)| Some(*framework) == wanted) {
                    (it.process, it.first_new) = (process.clone(), process.objects.len());
                    it.earlier_build_path = Some((*path).clone());
                }
                it.lacks_framework_files = match wanted {
                    Some(Framework::Torch) => {
                        has_torch && build.links_torch && it.process.answering("libc10.so").is_none()
                    }
                    Some(_) => has_tensorflow && it.earlier_build_path.is_none(),
                    None => false,
                };
                let torch = imported.iter().find(|it| it.0 == Framework::Torch).map(|it| &it.1);
                scenarios.extend(packages::import(resolver, it, build, torch));
                continue;
            }
            BuildKind::Package if build.holds_no_kernels => continue,
            BuildKind::Framework(Framework::LlamaCpp)
            | BuildKind::Package
            | BuildKind::File
            | BuildKind::VendorLibrary => it.open_files(resolver, build),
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
    /// Whether a copy of `name` that is found, but falls short, is a fault.
    pub fn counts_flaws_of(&self, name: &str) -> bool {
        self.strictness != Strictness::Nvidias || libraries::is_nvidias(name)
    }

    /// Whether a library that does not load is a fault.
    pub fn counts(&self, unresolved: &Unresolved) -> bool {
        let (name, is_at_start) = (&unresolved.name, unresolved.requester < self.first_on_demand);
        if libraries::is_driver(name) {
            is_at_start
        } else if self.lacks_framework_files && framework_of_library(name).is_some() {
            false
        } else if unresolved.obstacle.is_some() {
            self.counts_flaws_of(name)
        } else {
            libraries::is_nvidias(name)
                || unresolved.requester < self.first_imported
                || (self.strictness == Strictness::Everything && is_at_start)
        }
    }

    /// The driver, which the runtime opens, and the parts that cuDNN opens.
    pub(super) fn open_on_demand(&mut self, uses_cuda: bool) {
        self.first_on_demand = self.first_on_demand.min(self.process.objects.len());
        let named =
            |process: &LinkMap, stem| process.objects.iter().position(|it| libraries::stem(it.name()) == Some(stem));
        if let Some(cudnn) = named(&self.process, "cudnn") {
            let major = self.process.objects[cudnn].name().rsplit('.').next().unwrap_or_default().to_owned();
            for part in libraries::cudnn_parts(&major) {
                self.process.open_name(&format!("libcudnn_{part}.so.{major}"), cudnn);
            }
        }
        // With no shared runtime, it is linked into the program.
        let runtime = named(&self.process, "cudart");
        if runtime.is_some() || uses_cuda {
            self.process.open_name(CUDA_LIBRARY, runtime.unwrap_or(0));
        }
    }

    /// Many packages preload NVIDIA's wheels in ways of their own, and the libraries beside their
    /// modules too, so a file that would fill a gap is taken to be preloaded.
    pub(super) fn open_files(&mut self, resolver: &Resolver, build: &Build) {
        for file in build.files.iter().take(16) {
            let mut direct = self.process.clone();
            direct.open_path(Path::new(&file.path));
            for missing in direct.unresolved.iter().skip(self.process.unresolved.len()) {
                let own = resolver.copies.own(&missing.name, self.cuda_major).into_iter().next();
                self.process.open_path(&own.unwrap_or_else(|| Path::new(&file.path).with_file_name(&missing.name)));
            }
            self.process.open_path(Path::new(&file.path));
        }
    }
}

impl<'a> Loadable<'a> {
    pub(super) fn inventory(&self) -> Option<&'a Inventory> {
        match self {
            Self::Python { inventory, .. } => Some(inventory),
            Self::File { .. } | Self::Folder { .. } => None,
        }
    }

    pub(super) fn prefix(&self) -> Option<&'a Path> {
        match self {
            Self::Python { prefix, .. } => *prefix,
            Self::File { .. } | Self::Folder { .. } => None,
        }
    }

    pub(super) fn modules_of(&self, build: &Build) -> &'a [Module] {
        self.inventory().and_then(|inventory| inventory.modules.get(build.name.as_str())).map_or(&[], Vec::as_slice)
    }

    fn builds(&self) -> &'a [Build] {
        let (Self::Python { builds, .. } | Self::File { builds, .. } | Self::Folder { builds, .. }) = self;
        builds
    }

    pub(super) fn framework(&self, framework: Framework) -> Option<&'a Build> {
        self.builds().iter().find(|build| build.kind == BuildKind::Framework(framework))
    }

    pub(super) fn cuda_major_of(&self, build_path: Option<&str>) -> Option<u32> {
        Some(self.builds().iter().find(|build| Some(build.path.as_str()) == build_path)?.cuda?.major)
    }

    pub(super) fn torch_cuda_major(&self) -> Option<u32> {
        Some(self.framework(Framework::Torch)?.cuda?.major)
    }
}
