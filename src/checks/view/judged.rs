//! One build, with the questions that checks and reports ask of it.

use std::collections::BTreeSet;

use super::Hardware;
use crate::cuda::fit::{self, Conditions, Fatbins, Fit, Role};
use crate::cuda::{Capability, Code, DriverVersion, PtxVersion, Suffix, libraries, releases};
use crate::facts::{Backend, Breakage, Build, BuildKind, BundledCompiler, CodeFile, Framework, Installed, Target};
use crate::packaging::{add_ons, flaws};

pub struct Judged<'a> {
    pub target: &'a Target,
    pub build: &'a Build,
    /// Of all its files together: a package's optional kernels often have a file of their own.
    fatbins: Vec<Fatbins>,
    /// The driver library that its target loads, where that is not the machine's usual one.
    pub own_driver: Option<releases::Driver>,
}

impl<'a> Judged<'a> {
    pub fn new(target: &'a Target, build: &'a Build) -> Self {
        Self {
            target,
            build,
            own_driver: None,
            fatbins: build.files.iter().flat_map(|file| file.fatbins.clone()).collect(),
        }
    }

    pub fn is(&self, framework: Framework) -> bool {
        self.build.kind == BuildKind::Framework(framework)
    }

    pub fn is_framework(&self) -> bool {
        matches!(self.build.kind, BuildKind::Framework(_))
    }

    /// Released with torch, and replaced with it.
    pub fn is_torch_companion(&self) -> bool {
        self.build.kind == BuildKind::Package && matches!(self.build.name.as_str(), "torchvision" | "torchaudio")
    }

    /// Only its CUDA release is known.
    pub fn is_base_image(&self) -> bool {
        self.build.listing.is_some() && self.build.holds_no_kernels
    }

    /// A new torch brings another wheel of it.
    pub fn follows_torch(&self) -> bool {
        self.is_torch_companion()
            || (self.build.links_torch
                && self.build.is_published_wheel
                && !self.installed().is_some_and(|it| it.is_application))
    }

    pub fn installed(&self) -> Option<&'a Installed> {
        self.target.package(self.build.distribution.as_ref()?)
    }

    /// Another package brought it along, and may never call it.
    pub fn is_helper(&self) -> bool {
        self.installed().is_some_and(|it| it.is_helper)
    }

    /// Programs run whether or not its kernels do.
    pub fn has_optional_kernels(&self) -> bool {
        self.is_helper() || add_ons::has_optional_kernels(&self.build.name)
    }

    /// It and its plug-ins.
    pub fn parts(&self) -> impl Iterator<Item = &'a Installed> {
        self.installed()
            .into_iter()
            .chain(self.build.plugins.iter().filter_map(|plugin| self.target.package(&plugin.name)))
    }

    /// Whether all its modules were followed down to their symbols.
    pub fn is_linked(&self) -> bool {
        self.target.loading.as_ref().is_some_and(|loading| loading.linked_paths.contains(&self.build.path))
    }

    pub fn breakages(&self) -> impl Iterator<Item = &'a Breakage> {
        let all = self.target.loading.iter().flat_map(|loading| &loading.breakages);
        all.filter(|breakage| breakage.build_path.as_ref() == Some(&self.build.path))
    }

    pub fn compilers(&self) -> impl Iterator<Item = &'a BundledCompiler> {
        self.target.loading.iter().flat_map(|loading| &loading.compilers).filter(|it| it.build_path == self.build.path)
    }

    /// Why nothing can be said of whether it uses a GPU, if so.
    pub fn why_not_judged(&self) -> Option<&'static str> {
        match self.build {
            Build { holds_no_kernels: false, .. } => None,
            _ if self.is_base_image() && self.target.builds.len() > 1 => None,
            _ if self.is_base_image() => Some("what is built on it decides which GPUs it suits"),
            // It was found to lack its compiler.
            _ if self.breakages().any(|it| libraries::stem(&it.soname) == Some("nvvm")) => None,
            Build { compiles_at_run_time: true, .. } if self.compilers().next().is_none() => {
                Some("it compiles its kernels as it runs")
            }
            _ if self.is_linked()
                || self.compilers().next().is_some()
                || self.installed().is_some_and(|it| it.is_application) =>
            {
                None
            }
            _ => Some("its modules were not linked"),
        }
    }

    pub fn shares_target_with(&self, other: &Judged) -> bool {
        std::ptr::eq(self.target, other.target)
    }

    /// Without the local part: `1.12.0` for `1.12.0+cu102`.
    pub fn version(&self) -> Option<&'a str> {
        self.build.version.as_deref()?.split('+').next()
    }

    /// `torch 1.12.0`.
    pub fn name(&self) -> String {
        match self.version() {
            Some(version) => format!("{} {version}", self.build.name),
            None => self.build.name.to_string(),
        }
    }

    /// `12.1`, or `12` if no more is known.
    pub fn cuda(&self) -> Option<String> {
        self.build
            .cuda
            .map(|cuda| if self.build.cuda_is_major_only { cuda.major.to_string() } else { cuda.to_string() })
    }

    /// `torch 1.12.0 (CUDA 10.2)`.
    pub fn label(&self) -> String {
        match self.cuda() {
            Some(cuda) if !self.is_base_image() => format!("{} (CUDA {cuda})", self.name()),
            _ => self.name(),
        }
    }

    /// All the code in it, that of link stubs included, as cuobjdump lists it.
    pub fn all_code(&self) -> BTreeSet<Code> {
        self.fatbins.iter().flat_map(|fatbins| &fatbins.code).copied().collect()
    }

    /// The code that its general kernels come in.
    pub fn core_code(&self) -> BTreeSet<Code> {
        fit::core(&self.fatbins).into_iter().flat_map(|fatbins| &fatbins.code).copied().collect()
    }

    /// `sm_37 sm_50 sm_60 sm_70, no PTX`.
    pub fn code_summary(&self) -> String {
        let code = self.core_code();
        let names = |is_ptx| Some(code_names(&code, is_ptx).join(" ")).filter(|names| !names.is_empty());
        let sass = names(false).unwrap_or_else(|| "no machine code".to_owned());
        format!("{sass}, {}", names(true).map_or_else(|| "no PTX".to_owned(), |ptx| format!("PTX {ptx}")))
    }

    pub fn conditions(&self, gpu: Capability, newest_ptx: Option<PtxVersion>) -> Conditions {
        Conditions { gpu, toolkit: self.build.cuda, newest_ptx }
    }

    /// `newest_ptx` is the driver's limit, if it has one.
    pub fn fit_within(&self, gpu: Capability, newest_ptx: Option<PtxVersion>) -> Fit {
        if self.build.backend != Backend::Cuda {
            return Fit::None;
        }
        let toolkit_knows_gpu = || {
            let range = releases::toolkits_for(gpu);
            range
                .zip(self.build.cuda)
                .is_none_or(|(range, cuda)| (range.start().major..=range.end().major).contains(&cuda.major))
        };
        match flaws::fit_of(&self.build.name, &self.fatbins, self.conditions(gpu, newest_ptx)) {
            // CuPy ships few kernels, and compiles the rest for whatever GPU its toolkit knows.
            Fit::None if self.is(Framework::CuPy) && toolkit_knows_gpu() => Fit::Partial,
            Fit::Jit if self.has_file_for_other_gpus_alone(gpu) => Fit::Partial,
            fit => fit,
        }
    }

    /// A build that predates a GPU chooses kernels by "9.0 or newer", and so reaches for those that only 9.0 runs.
    fn has_file_for_other_gpus_alone(&self, gpu: Capability) -> bool {
        let is_closed = |file: &CodeFile| {
            let code = Vec::from_iter(fit::core(&file.fatbins).into_iter().flat_map(|fatbins| &fatbins.code));
            let is_left_behind = |code: &&Code| !code.suits(gpu, self.build.cuda) && code.arch().capability < gpu;
            code.iter().any(|code| code.arch().suffix == Suffix::Specific) && code.iter().all(is_left_behind)
        };
        self.build.files.iter().any(is_closed)
    }

    pub fn fit(&self, gpu: Capability, hardware: &Hardware) -> Fit {
        self.fit_within(gpu, self.driver(hardware).and_then(releases::Driver::newest_ptx))
    }

    pub fn driver<'s>(&'s self, hardware: &'s Hardware) -> Option<&'s releases::Driver> {
        self.own_driver.as_ref().or(hardware.driver.as_ref())
    }

    pub fn is_driver_too_old(&self, hardware: &Hardware) -> bool {
        self.driver(hardware).zip(self.build.cuda).is_some_and(|(driver, cuda)| driver.runs(cuda) == Some(false))
    }

    /// How many of its fatbins with kernels load on `gpu`, and how many there are.
    pub fn coverage(&self, gpu: Capability) -> (u64, u64) {
        let kernels = self.fatbins.iter().filter(|fatbins| fatbins.role == Role::Kernels);
        (fit::total(kernels.clone().filter(|it| it.loads(self.conditions(gpu, None)))), fit::total(kernels))
    }

    /// The version of the PTX that `gpu` would have to compile.
    pub fn ptx_needed(&self, gpu: Capability) -> Option<PtxVersion> {
        let oldest_usable = |fatbins: &Fatbins| {
            let usable = fatbins.code.iter().filter(|code| code.suits(gpu, self.build.cuda));
            usable.map(|code| code.ptx_version()).min().flatten()
        };
        self.fatbins.iter().filter_map(oldest_usable).max()
    }

    pub fn oldest_driver(&self) -> Option<DriverVersion> {
        let core = self.core_code();
        let ptx_alone = core.iter().map(|code| code.ptx_version()).min().flatten();
        let for_ptx = ptx_alone.and_then(releases::first_with_ptx).and_then(releases::paired_driver);
        self.build.cuda.and_then(releases::oldest_driver).max(for_ptx)
    }
}

/// The names of the PTX among `code`, or else of the machine code, each once.
pub fn code_names(code: &BTreeSet<Code>, is_ptx: bool) -> Vec<String> {
    let mut names: Vec<String> = code.iter().filter(|code| code.is_ptx() == is_ptx).map(|code| code.name()).collect();
    names.dedup();
    names
}

/// That can be said only of a target that was read in full.
pub fn holds_no_cuda_code(target: &Target) -> bool {
    let is_fully_read =
        target.complete && target.unread.is_empty() && target.refusal.is_none() && target.script.is_none();
    let has_none = |build: &Build| build.cuda.is_none() && build.files.iter().all(|file| file.fatbins.is_empty());
    is_fully_read && target.builds.iter().all(has_none)
}
