//! What there is for compiling CUDA code, ahead of time or at run time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, FilePath, Public, Setting};
use crate::cuda::CudaVersion;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Toolchain {
    pub cuda_home: Option<CudaHome>,
    /// The one that a build would use comes first, unless `cuda_home` lacks it.
    pub compilers: Vec<Nvcc>,
    /// The host compiler that nvcc would run. `Unsupported` if it is not gcc.
    pub gcc: Fact<Gcc>,
    /// The N of each `g++-N` on `PATH`.
    pub other_gcc_majors: Vec<u32>,
    pub allows_any_compiler: bool,
    pub has_c_compiler: bool,
    pub torch_arch_list: Option<Setting>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CudaHome {
    pub variable: Public,
    pub path: FilePath,
    pub has_nvcc: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Nvcc {
    /// The toolkit's folder, above `bin/nvcc`.
    pub home_path: FilePath,
    pub version: Fact<CudaVersion>,
    /// From the toolkit's own header.
    pub newest_gcc: Option<u32>,
    /// False for one that is installed, but that nothing points to.
    pub is_selected: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Gcc {
    pub path: FilePath,
    pub major: u32,
}

/// Triton compiles a small C module the first time that it runs a kernel.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Triton {
    pub has_python_header: bool,
    /// Older releases link with `-lcuda`, which needs the unversioned `libcuda.so`.
    pub needs_unversioned_libcuda: bool,
}
