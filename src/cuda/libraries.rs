//! NVIDIA's shared libraries, known by name, and the rules by which the loader finds one.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CudaVersion;

/// The parts of the driver, which are installed with the kernel module and not with a program.
const DRIVER: &[&str] = &["cuda", "cudadebugger", "nvcuvid", "nvoptix"];

/// The toolkit and the libraries built on it. Each stands for every name that begins with it.
#[rustfmt::skip]
const TOOLKIT: &[&str] = &[
    "cudart", "cublas", "cudnn", "cudss", "cufft", "cufile", "cupti", "curand", "cusolver", "cusparse", "cutensor",
    "nccl", "npp", "nvJitLink", "nvToolsExt", "nvblas", "nvfatbin", "nvinfer", "nvjpeg", "nvonnxparser", "nvperf",
    "nvrtc", "nvshmem", "nvvm",
];

/// `cudart` for `libcudart.so.12`, and for a wheel's renamed `libcudart.7ec1eba6.so.12`.
pub fn stem(file_name: &str) -> Option<&str> {
    file_name.strip_prefix("lib")?.split('.').next()
}

pub fn is_driver(file_name: &str) -> bool {
    stem(file_name).is_some_and(|stem| DRIVER.contains(&stem) || stem.starts_with("nvidia-"))
}

pub fn is_nvidias(file_name: &str) -> bool {
    is_driver(file_name) || stem(file_name).is_some_and(|stem| TOOLKIT.iter().any(|name| stem.starts_with(name)))
}

/// The release in a CUDA runtime's soname. From CUDA 11 on, only its major means anything.
pub fn runtime_release(soname: &str) -> Option<CudaVersion> {
    let (_, numbers) = soname.strip_prefix("libcudart")?.split_once(".so.")?;
    numbers.parse().ok().or_else(|| Some(CudaVersion::new(numbers.parse().ok()?, 0)))
}

/// Whether a symbol's name marks it as this library's: `ncclCommInit`, `__cudaRegisterFunction`.
pub fn is_named_for(symbol: &str, soname: &str) -> bool {
    let prefix = stem(soname).map(|stem| if stem == "cudart" { "cuda" } else { stem });
    let rest = prefix.and_then(|prefix| symbol.trim_start_matches('_').strip_prefix(prefix));
    rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
}

/// The stem of the library that a symbol's name marks it as being of.
pub fn named_in(symbol: &str) -> Option<&'static str> {
    ["cublasLt"].iter().chain(TOOLKIT).copied().find(|stem| is_named_for(symbol, &format!("lib{stem}.so")))
}

/// The major CUDA release that a soname belongs to, if it belongs to one alone.
pub fn cuda_major_of(soname: &str) -> Option<u32> {
    let (stem, numbers) = (stem(soname)?, soname.split_once(".so.")?.1);
    let follows_cuda =
        ["cudart", "nvrtc", "cublas", "nvJitLink", "cupti", "npp"].iter().any(|start| stem.starts_with(start));
    if follows_cuda { numbers.split('.').next()?.parse().ok() } else { None }
}

/// The product whose parts must all come from one release.
pub fn family(soname: &str) -> Option<&'static str> {
    let stem = stem(soname)?;
    [("cublas", "cuBLAS"), ("cudnn", "cuDNN")]
        .into_iter()
        .find(|(start, _)| stem.starts_with(start))
        .map(|(_, name)| name)
}

/// The libraries that `libcudnn.so.<major>` opens when they are first needed.
pub fn cudnn_parts(major: &str) -> &'static [&'static str] {
    match major {
        "8" => &["ops_infer", "cnn_infer", "adv_infer", "ops_train", "cnn_train", "adv_train"],
        _ => &["graph", "ops", "cnn", "adv", "heuristic", "engines_precompiled", "engines_runtime_compiled"],
    }
}

/// The sonames that a library may have in a major CUDA release, likeliest first. None for a release that is not known.
pub fn sonames_in(cuda_major: u32, stem: &str) -> Vec<String> {
    let numbers: &[&str] = match (stem, cuda_major) {
        ("cudart", 11) => &["11.0"],
        ("nvrtc", 11) => &["11.2", "11.1", "11.0"],
        ("cufft", 11) => &["10"],
        ("cublas" | "cusparse" | "cusolver", 11) | ("cufft" | "cusolver", 12) => &["11"],
        ("cudart" | "nvrtc" | "cublas" | "cusparse", 12) | ("cufft" | "cusolver" | "cusparse", 13) => &["12"],
        ("cudart" | "nvrtc" | "cublas", 13) => &["13"],
        ("cudnn", 11) => &["8", "9"],
        ("cudnn", 12) => &["9", "8"],
        ("cudnn", 13) => &["9"],
        _ => &[],
    };
    numbers.iter().map(|number| format!("lib{stem}.so.{number}")).collect()
}

/// Why the loader tries a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// It was asked for by path.
    Path,
    Preload,
    PreloadFile,
    Rpath,
    LibraryPath,
    Runpath,
    Cache,
    DefaultFolder,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Path => "path",
            Self::Preload => "LD_PRELOAD",
            Self::PreloadFile => "ld.so.preload",
            Self::Rpath => "RPATH",
            Self::LibraryPath => "LD_LIBRARY_PATH",
            Self::Runpath => "RUNPATH",
            Self::Cache => "ld.so.cache",
            Self::DefaultFolder => "default folder",
        })
    }
}
