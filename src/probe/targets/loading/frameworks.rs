//! The libraries that each framework opens by itself, in its own order.

use std::env;
use std::path::{Path, PathBuf};

use super::Resolver;
use super::copies::major_in_name;
use super::scenario::Scenario;
use crate::binary::loader::LinkMap;
use crate::cuda::{Release, libraries};
use crate::facts::{Build, Framework};
use crate::probe::host::read_text;

/// The names that JAX's CUDA plug-in preloads from NVIDIA's wheels, in its order.
const JAX_PRELOADS: &[&str] =
    &["cudart", "nvrtc", "cublas", "cublasLt", "nccl", "cupti", "cusparse", "cusolver", "cufft", "cudnn"];

/// What it asks the version of, and gives up the GPU without.
const JAX_OPENS: &[&str] = &["cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn"];
const JAX_CUDNN_9_FROM: Release = Release(0, 4, 30);

/// What TensorFlow must be able to open before it uses a GPU, and its header's name for each version.
const TENSORFLOW_OPENS: &[&str] = &["cudart", "cublas", "cublasLt", "cufft", "cusolver", "cusparse", "cudnn"];

impl<'a> Scenario<'a> {
    /// Opens a file that the import fails on if it is damaged. Not every release has it.
    fn require_if_present(&mut self, path: &Path) {
        if path.exists() {
            self.process.require(&crate::text::os::to_text(path), 0);
        }
    }

    fn sonames_of(&self, stem: &str) -> Vec<String> {
        self.cuda_major.map(|major| libraries::sonames_in(major, stem)).unwrap_or_default()
    }

    /// A library that the object `opener` opens by one of `sonames`, and that the framework also
    /// looks for in its environment and in `folders`.
    fn require_toolkit_part(&mut self, resolver: &Resolver, sonames: &[String], opener: usize, folders: &[PathBuf]) {
        for soname in sonames {
            self.process.open_name(soname, opener);
            let in_folders = folders.iter().map(|folder| folder.join(soname));
            let mut elsewhere = resolver.copies.own(soname, self.cuda_major).into_iter().chain(in_folders);
            if self.process.answering(soname).is_some() || elsewhere.any(|path| self.process.open_path(&path).is_some())
            {
                return;
            }
        }
        if let Some(soname) = sonames.first() {
            self.process.require(soname, opener);
        }
    }

    /// torch tries a library's own folder before the shared one, and so may take the wheel of an older CUDA.
    fn preload_as_torch(&mut self, resolver: &Resolver, stems: &[String], cuda_major: Option<u32>) {
        for stem in stems {
            let copies = resolver.copies.in_wheels(stem, cuda_major);
            if let Some(path) = copies.iter().min_by_key(|path| path.parent().and_then(major_in_name)) {
                self.process.open_path(path);
            }
        }
    }

    /// Follows `_load_global_deps`, whose lists are read from this torch's own source.
    pub(super) fn import_torch(&mut self, resolver: &Resolver, folder: &Path) {
        let source = read_text(&folder.join("__init__.py")).unwrap_or_default();
        let stems_in = |text: &'_ str| -> Vec<String> {
            let patterns = text.match_indices(".so.*[0-9]").map(|(end, _)| &text[..end]);
            patterns.filter_map(|it| it.rsplit(['"', '\'']).next()?.strip_prefix("lib")).map(str::to_owned).collect()
        };
        let (listed, global) = (stems_in(&source), folder.join("lib/libtorch_global_deps.so"));
        let major = resolver.subject.torch_cuda_major();
        let mut direct = self.clone();
        direct.require_if_present(&global);
        let lacks_toolkit = || {
            let faults = resolver.linker.faults(&direct, &|name| resolver.copies.own(name, major));
            faults.iter().any(|it| libraries::is_nvidias(&it.soname) && !libraries::is_driver(&it.soname))
        };
        if listed.is_empty() || !lacks_toolkit() {
            *self = direct;
            // Newer releases go on to preload some or all of their wheels, if these are in use.
            let afterwards = source.split_once("/proc/self/maps").and_then(|(_, rest)| rest.split("except").next());
            if let Some(some) = afterwards.map(stems_in) {
                self.preload_as_torch(resolver, if some.is_empty() { &listed } else { &some }, major);
            }
        } else {
            self.preload_as_torch(resolver, &listed, major);
            self.require_if_present(&global);
        }
        let modules = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let is_core = |path: &PathBuf| {
            path.file_name().and_then(|it| it.to_str()).is_some_and(|it| it.starts_with("_C.") && it.ends_with(".so"))
        };
        let core = modules.into_iter().find(is_core).unwrap_or_else(|| folder.join("lib/libtorch_cuda.so"));
        self.require_if_present(&core);
    }

    pub(super) fn import_jax(&mut self, resolver: &Resolver, build: &Build) {
        for stem in JAX_PRELOADS {
            if let Some(path) = resolver.copies.in_wheels(stem, self.cuda_major).first() {
                self.process.open_path(path);
            }
        }
        self.open_files(resolver, build);
        let Some(kernels) = build.files.first().map(|file| Path::new(&file.path)) else { return };
        let version_check = kernels.with_file_name("_versions.so");
        let opener = self.process.open_path(&version_check).or_else(|| self.process.open_path(kernels)).unwrap_or(0);
        let release = build.version.as_deref().and_then(Release::leading);
        let takes_cudnn_8 = build.from_conda || release.is_none_or(|release| release < JAX_CUDNN_9_FROM);
        for stem in JAX_OPENS {
            let mut sonames = self.sonames_of(stem);
            sonames.retain(|soname| takes_cudnn_8 || soname != "libcudnn.so.8");
            self.require_toolkit_part(resolver, &sonames, opener, &[]);
        }
    }

    /// CuPy compiles nearly every kernel with NVRTC. Each other library serves only some of its functions.
    pub(super) fn import_cupy(&mut self, resolver: &Resolver, build: &Build) {
        self.open_files(resolver, build);
        let opener = build.files.first().and_then(|file| self.process.open_path(Path::new(&file.path))).unwrap_or(0);
        let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(env::var_os).map(PathBuf::from);
        let folders: Vec<PathBuf> = toolkits.flat_map(|home| ["lib64", "lib"].map(|lib| home.join(lib))).collect();
        self.first_on_demand = self.process.objects.len();
        let sonames = self.sonames_of("nvrtc");
        // From 14 on it asks cuda-pathfinder, which takes the environment's own copy before any on the loader's path.
        if build.version.as_deref().and_then(Release::leading).is_some_and(|release| release.0 >= 14) {
            let mut own = sonames.iter().flat_map(|soname| resolver.copies.own(soname, self.cuda_major));
            if let Some(path) = own.next() {
                self.process.open_path(&path);
            }
        }
        self.require_toolkit_part(resolver, &sonames, opener, &folders);
    }

    pub(super) fn import_tensorflow(&mut self, build: &Build) {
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

    /// All that an op library may take symbols from. It is followed only if some package links to it.
    pub(super) fn with_all_of_tensorflow(&self, build: &Build, resolver: &Resolver) -> LinkMap<'a> {
        let mut process = self.process.clone();
        let mut modules = resolver.subject.inventory().into_iter().flat_map(|it| it.modules.values()).flatten();
        if modules.any(|module| module.framework() == Some(Framework::TensorFlow)) {
            for library in ["libtensorflow_cc.so.2", "python/_pywrap_tensorflow_internal.so"] {
                process.open_path(&Path::new(&build.path).join(library));
            }
        }
        process
    }

    /// It looks in NVIDIA's wheels only if the program calls `preload_dlls()`, and else falls back on the CPU.
    pub(super) fn import_onnxruntime(&mut self, resolver: &Resolver, build: &Build) {
        let Some(provider) = build.files.first().map(|file| Path::new(&file.path)) else { return };
        self.process.open_path(&provider.with_file_name("libonnxruntime_providers_shared.so"));
        let known = self.process.unresolved.len();
        self.process.open_path(provider);
        let is_in_wheel = |name: &str| !resolver.copies.own(name, self.cuda_major).is_empty();
        let mut missing = self.process.unresolved[known..].iter().filter(|it| !libraries::is_driver(&it.name));
        self.is_optional |= missing.all(|it| is_in_wheel(&it.name));
    }
}
