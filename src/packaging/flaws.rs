//! Where a release does worse than its metadata and its list of architectures promise.
//!
//! As of 2026-12-31.

use super::known::Known;
use super::published::{self, Build, GpuCode};
use super::version::{self, Version, VersionSpecifiers, reaches};
use super::{Origin, Platform};
use crate::cuda::fit::{self, Conditions, Fatbins, Fit};
use crate::cuda::{Arch, Capability, Code, CudaVersion, PythonVersion, Release, releases};

pub const FIRST_TORCH_FOR_NUMPY_2: Release = Release(2, 3, 0);

pub fn numpy_1() -> VersionSpecifiers {
    version::VersionSpecifier::less_than_version(Version::new([2])).into()
}

/// Whether a framework's wheel predates NumPy 2, after its release notes. Many of those do not say so.
pub fn is_for_numpy_1(name: &str, release: Release) -> bool {
    let first = match Known::named(name).map(Known::family) {
        Some(Known::Torch) => FIRST_TORCH_FOR_NUMPY_2,
        Some(Known::Jax) => Release(0, 4, 26),
        Some(Known::Tensorflow) => Release(2, 18, 0),
        Some(Known::Cupy) => Release(13, 2, 0),
        Some(Known::Onnxruntime) => Release(1, 19, 0),
        _ => return false,
    };
    release < first
}

/// It came out eight months before NumPy 2, so a release whose wheels end before it was built for NumPy 1.
pub const LAST_PYTHON_BEFORE_NUMPY_2: PythonVersion = PythonVersion::new(3, 12);

/// As `is_for_numpy_1`, for a build with GPU code or one of pandas and the like.
pub fn needs_numpy_1(build: &Build) -> bool {
    if !published::is_stated("built-on-numpy", build.name) {
        return is_for_numpy_1(build.name, build.release()) && build.has_code();
    }
    let is_old = |it: &Build| it.pythons.newest().is_some_and(|newest| newest < LAST_PYTHON_BEFORE_NUMPY_2);
    is_old(build) && published::builds(build.name, build.platform).filter(|it| it.version == build.version).all(is_old)
}

/// The builds of torch on its own conda channel admit any MKL, and fail to import with this one or a later one
/// (pytorch/pytorch#123097). That is reported up to 2.5, the channel's last series.
pub fn mkl_without(torch: Release) -> Option<&'static str> {
    if torch >= Release(1, 8, 0) { Some("2024.1") } else { None }
}

/// As `Known::oldest_gpu`, for what a line asks for. FlashAttention 1 still ran on Turing.
pub fn oldest_gpu(package: Known, specifiers: &VersionSpecifiers) -> Option<Capability> {
    let is_first = package == Known::FlashAttn && version::are_disjoint(specifiers, &">=2".parse().ok()?);
    if is_first { Some(Capability::new(7, 5)) } else { package.oldest_gpu() }
}

pub const XFORMERS: &str = "xformers";

/// As cpp_lib.json in each wheel has it. Later ones have no kernels of their own.
pub fn xformers_lacks(release: Release, gpu: Capability) -> bool {
    (Release(0, 0, 31)..=Release(0, 0, 35)).contains(&release) && gpu < Capability::new(7, 5)
}

pub const PTXAS_WHEEL: &str = "nvidia-cuda-nvcc-cu12";

/// Whether this asks for the wheel with ptxas, in releases that all predate `gpu`.
pub fn is_ptxas_too_old(name: &str, specifiers: &VersionSpecifiers, gpu: Capability) -> bool {
    let first = releases::toolkits_for(gpu).and_then(|range| format!(">={}", range.start()).parse().ok());
    name == PTXAS_WHEEL && first.is_some_and(|first| version::are_disjoint(specifiers, &first))
}

/// The error of a build that has code for `gpu`, and is known to fail on it.
pub fn error_of_bad_release(name: &str, release: Release, cuda: CudaVersion, gpu: Capability) -> Option<&'static str> {
    match Known::named(name)?.family() {
        // pytorch/pytorch#53336. 1.8.1 cures it.
        Known::Torch if (release, cuda, gpu) == (Release(1, 8, 0), CudaVersion::new(10, 2), Capability::new(7, 5)) => {
            Some("CUBLAS_STATUS_INTERNAL_ERROR when calling `cublasCreate(handle)`")
        }
        // For a GPU that it does not know, XLA wrote PTX that only Hopper takes, until openxla/xla#16950.
        Known::Jax if (Release(0, 4, 26)..=Release(0, 4, 31)).contains(&release) && gpu.major >= 10 => {
            Some("Program with .target 'sm_90a' cannot be compiled to future architecture")
        }
        _ => None,
    }
}

pub const BITSANDBYTES: &str = "bitsandbytes";
pub const FIRST_TRITON_WITHOUT_OPS: Release = Release(3, 2, 0);

/// The release of `name` that mends its import beside this Triton, which its metadata does not rule out.
pub fn first_for_triton(name: &str, release: Release, triton: Release) -> Option<Release> {
    // It imports `triton.ops`, which Triton dropped (bitsandbytes-foundation/bitsandbytes#1492).
    let mended = Release(0, 45, 1);
    if name == BITSANDBYTES && (Release(0, 38, 0)..mended).contains(&release) && triton >= FIRST_TRITON_WITHOUT_OPS {
        return Some(mended);
    }
    None
}

/// bitsandbytes loads the library for torch's CUDA, of which its wheel has one for each that was out by then.
pub fn first_bitsandbytes_for(cuda_major: u32) -> Option<Release> {
    if cuda_major == 13 { Some(Release(0, 48, 0)) } else { None }
}

/// CTranslate2 went to CUDA 12 in 4.0.0 (its CHANGELOG.md).
pub fn last_for_cuda(name: &str, cuda_major: u32) -> Option<Release> {
    match (name, cuda_major) {
        ("ctranslate2", 11) => Some(Release(3, 24, 0)),
        _ => None,
    }
}

/// The first release of a package for CUDA 12 that uses cuDNN 9, after its release notes.
pub fn first_for_cudnn_9(name: &str) -> Option<Release> {
    match name {
        "ctranslate2" => Some(Release(4, 5, 0)),
        "onnxruntime-gpu" => Some(Release(1, 19, 0)),
        _ => None,
    }
}

/// Such a bitsandbytes looks in a few folders for a file named exactly `libcudart.so`, which no wheel has, and takes its
/// CPU library where it finds none (bitsandbytes/cuda_setup).
pub fn needs_bare_cudart(name: &str, release: Release) -> bool {
    name == BITSANDBYTES && release < Release(0, 38, 0)
}

/// It asks torch which CUDA is there, still runs on torch 1, and declares the SciPy that it imports.
pub const BITSANDBYTES_FOR_WHEELS: &str = "bitsandbytes==0.42.0";

/// CMake ignores a switch that it does not know, and builds for the CPU (abetlen/llama-cpp-python#1616).
pub fn llama_cuda_switch(python_package: Option<Release>) -> &'static str {
    if python_package.is_some_and(|release| release < Release(0, 2, 80)) { "LLAMA_CUBLAS" } else { "GGML_CUDA" }
}

/// Its extra for CUDA's libraries names a package that has no wheel on PyPI, or none for most Pythons.
pub fn has_broken_extra(name: &str, version: &Version) -> bool {
    match Known::named(name) {
        Some(Known::OnnxruntimeGpu) => version.release() == [1, 27, 0],
        Some(Known::Tensorflow) => version.release() <= [2, 15, 0].as_slice() && !version.is_post(),
        _ => false,
    }
}

const FIRST_VLLM_WITHOUT_PYAIRPORTS: Release = Release(0, 6, 5);

/// It is also the first for NumPy 2.
pub const FIRST_JAX_THAT_BOUNDS_CUDNN: Release = Release(0, 4, 26);

pub const FIRST_JAXLIB_FOR_CUDNN_9: Release = Release(0, 4, 29);

/// It is never advised, since what it requires is gone (`lost_dependency`) or must be held back by hand.
pub fn is_outdated(name: &str, release: Release) -> bool {
    match Known::named(name).map(Known::family) {
        Some(Known::Vllm) => release < FIRST_VLLM_WITHOUT_PYAIRPORTS,
        Some(Known::Jax) => release < FIRST_JAX_THAT_BOUNDS_CUDNN,
        _ => false,
    }
}

/// It reaches a later GPU through PTX, and calls a cuBLAS and a cuDNN of its own age that may not.
pub fn has_untried_ptx(build: &Build) -> bool {
    match Known::named(build.name).map(Known::family) {
        Some(Known::Torch) => build.origin == Origin::CondaForge,
        Some(Known::Jax) => is_outdated(build.name, build.release()),
        _ => false,
    }
}

/// A requirement whose releases were taken off PyPI, and an empty one left in their place.
#[derive(Clone, Copy)]
pub struct Lost {
    pub name: &'static str,
    /// The one feature that imports it. `None` if the package itself does.
    pub only_for: Option<&'static str>,
}

/// vLLM needs it through `outlines` (vllm-project/vllm#23983), which from 0.6.0 on it imports only when that is used.
pub fn lost_dependency(name: &str, release: Release) -> Option<Lost> {
    let is_hit = name == Known::Vllm.name() && (Release(0, 5, 0)..FIRST_VLLM_WITHOUT_PYAIRPORTS).contains(&release);
    let only_for = if release >= Release(0, 6, 0) { Some("guided decoding") } else { None };
    if is_hit { Some(Lost { name: "pyairports", only_for }) } else { None }
}

/// The package to ask for, if this leads to a release whose `setup.py` only says so and fails.
pub fn meant_by_placeholder(name: &str, asked: &VersionSpecifiers) -> Option<&'static str> {
    let (first, meant) = match name {
        "sklearn" => (Version::new([0, 0]).with_post(Some(1)), "scikit-learn"),
        "tensorflow-gpu" => (Version::new([2, 12]), "tensorflow[and-cuda]"),
        "pytorch" => (Version::new([0]), "torch"),
        _ => return None,
    };
    if reaches(asked, first) { Some(meant) } else { None }
}

/// With the Hydra that it pins, it leaves only omegaconf 2.0.5 and 2.0.6.
pub fn needs_invalid_omegaconf(name: &str, asked: &VersionSpecifiers) -> bool {
    name == "fairseq" && reaches(asked, Version::new([0, 12]))
}

/// A part that every run on this GPU calls, and that has no machine code for it.
pub fn part_left_to_ptx(name: &str, gpu: Capability) -> Option<&'static str> {
    // On these GPUs vLLM's default attention is FlashAttention 2 (vllm/platforms/cuda.py, and vllm-project/vllm#31700).
    if name == Known::Vllm.name() && gpu.major == 12 {
        return Some("its attention kernels, which have only sm_80 and PTX");
    }
    None
}

/// A part that a framework's own PTX does not carry over to this GPU.
pub fn part_left_behind(name: &str, conditions: Conditions) -> Option<&'static str> {
    // Their PTX compiles for Ampere and later, and then fails or gives NaN (Esri/deep-learning-frameworks#17).
    let is_framework = Known::named(name).is_some_and(|it| it.family().is_framework());
    if is_framework && conditions.gpu.major >= 8 && conditions.toolkit.is_some_and(|cuda| cuda.major < 11) {
        return Some("its cuBLAS and cuDNN, which fail or give wrong results on GPUs from Ampere on");
    }
    None
}

/// The fit of a package's code, all its libraries together.
pub fn fit_of(name: &str, fatbins: &[Fatbins], conditions: Conditions) -> Fit {
    let fit = fit::judge(fatbins, conditions);
    if fit == Fit::Jit && part_left_behind(name, conditions).is_some() {
        return Fit::Partial;
    }
    if part_left_to_ptx(name, conditions.gpu).is_none() {
        return fit;
    }
    match fatbins.iter().flat_map(|group| &group.code).filter_map(|code| code.ptx_version()).max() {
        Some(ptx) => fit.max(fit::judge(&[Fatbins::single([Code::Ptx(Arch::plain(80), Some(ptx))])], conditions)),
        None => fit,
    }
}

/// The first series of a cuDNN wheel that has dropped `gpu`, as `9.11`. No later one has brought a GPU back.
///
/// Only torch pins its cuDNN. Every other framework gets the newest, whatever the GPU.
pub fn cudnn_without(name: &str, platform: Platform, gpu: Capability) -> Option<Version> {
    let mut has_had_it = false;
    for build in published::builds(name, platform).filter(|build| build.origin == Origin::PyPi) {
        let GpuCode::Read(fatbins) = build.code() else { continue };
        let mut code = fatbins.iter().flat_map(|group| &group.code);
        if code.any(|code| code.arch().capability <= gpu) {
            has_had_it = true;
        } else if has_had_it {
            return Some(Version::new(build.version.release().iter().take(2)));
        }
    }
    None
}
