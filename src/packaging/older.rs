//! Builds that are published no longer, and that the table's generator cannot read. These lists will not grow.
//!
//! They are written, not generated. The projects' own lists are at https://pytorch.org/get-started/previous-versions/
//! and https://www.tensorflow.org/install/source#gpu.

use std::collections::BTreeSet;

use super::known::Known;
use super::published::{self, GpuCode};
use super::{Origin, Platform};
use crate::cuda::{Code, CudaVersion, PythonVersion, Release, releases};

/// The last release on the `pytorch` channel of conda.
pub const LAST_ON_PYTORCH_CHANNEL: Release = Release(2, 5, 1);
/// From this release on, that channel's builds take their CUDA from `pytorch-cuda`, and no longer from `cudatoolkit`.
pub const FIRST_WITH_PYTORCH_CUDA: Release = Release(1, 13, 0);

/// From each series of torch on, the CUDAs that it was built for, as wheels and on its conda channel.
#[rustfmt::skip]
const TORCH: &[((u32, u32), &[u32])] = &[
    ((1, 0), &[90, 100]), ((1, 2), &[92, 100]), ((1, 3), &[92, 100, 101]), ((1, 5), &[92, 101, 102]),
    ((1, 7), &[92, 101, 102, 110]), ((1, 8), &[101, 102, 111]), ((1, 9), &[102, 111]), ((1, 10), &[102, 111, 113]),
    ((1, 11), &[102, 111, 113, 115]), ((1, 12), &[102, 113, 116]), ((1, 13), &[116, 117]), ((2, 0), &[117, 118]),
    ((2, 1), &[118, 121]), ((2, 4), &[118, 121, 124]), ((2, 6), &[]),
];

/// The same for TensorFlow, up to the table's first release.
const TENSORFLOW: &[((u32, u32), &[u32])] = &[
    ((1, 0), &[80]),
    ((1, 5), &[90]),
    ((1, 13), &[100]),
    ((2, 1), &[101]),
    ((2, 4), &[110]),
    ((2, 5), &[112]),
    ((2, 8), &[]),
];

fn cudas(table: &[((u32, u32), &[u32])], release: Release) -> Vec<CudaVersion> {
    let row = table.iter().rfind(|(first, _)| *first <= (release.0, release.1));
    row.into_iter().flat_map(|(_, numbers)| *numbers).map(|it| CudaVersion::new(it / 10, it % 10)).collect()
}

/// Oldest first.
pub fn torch_cudas(release: Release) -> Vec<CudaVersion> {
    cudas(TORCH, release)
}

/// Whether a torch from before the table's rows of PyTorch's index may have been built for it.
pub fn is_older_torch_cuda(cuda: CudaVersion) -> bool {
    cuda < CudaVersion::new(11, 6)
}

/// Other names under which TensorFlow was published.
pub const TENSORFLOW_VARIANTS: [&str; 2] = [TENSORFLOW_FOR_CPU, TENSORFLOW_FOR_GPU];
pub const TENSORFLOW_FOR_CPU: &str = "tensorflow-cpu";
const TENSORFLOW_FOR_GPU: &str = "tensorflow-gpu";

/// Until 2.1, CUDA was only in `tensorflow-gpu`, and in 1.15.0 (`is_cuda_build` in each wheel's build_info.py).
pub fn is_tensorflow_for_cpu(name: &str, release: Release) -> bool {
    release < Release(2, 1, 0) && release != Release(1, 15, 0) && name != TENSORFLOW_FOR_GPU
}

pub fn tensorflow_cuda(release: Release) -> Option<CudaVersion> {
    cudas(TENSORFLOW, release).pop()
}

/// The last Python that a TensorFlow from before the table has wheels for.
pub fn last_python_of_tensorflow(release: Release) -> Option<PythonVersion> {
    let series = [((2, 2), 7), ((2, 5), 8), ((2, 8), 9)];
    series.into_iter().find(|(next, _)| (release.0, release.1) < *next).map(|(_, minor)| PythonVersion::new(3, minor))
}

/// From this release on, TensorFlow for a time set no limit on NumPy.
pub const FIRST_TENSORFLOW_WITH_ANY_NUMPY: Release = Release(2, 7, 0);

/// The earlier ones were taken off PyPI for want of room, and are now only at `JAX_INDEX` and beside it.
pub const FIRST_JAXLIB_ON_PYPI: Release = Release(0, 4, 13);

pub const JAX_INDEX: &str = "https://storage.googleapis.com/jax-releases/jax_cuda_releases.html";
/// How the names begin that this page has and JAX's other pages lack.
pub const ON_JAX_INDEX: &str = "jax-cuda";

/// From this release on jaxlib has one build, and `JAX_INDEX` has nothing that PyPI lacks (JAX's changelog).
pub const FIRST_JAX_WITH_ONLY_PLUG_INS: Release = Release(0, 4, 30);

/// From each of NVIDIA's monthly images of PyTorch on, as `YYMM`: the series of its torch, and its CUDA.
/// They are published at https://docs.nvidia.com/deeplearning/frameworks/pytorch-release-notes/.
#[rustfmt::skip]
const NGC: &[(u32, (u32, u32), u32)] = &[
    (2006, (1, 6), 110), (2008, (1, 7), 110), (2010, (1, 7), 111), (2011, (1, 8), 111), (2102, (1, 8), 112), (2103, (1, 9), 112),
    (2104, (1, 9), 113), (2107, (1, 10), 114), (2111, (1, 11), 115), (2201, (1, 11), 116), (2203, (1, 12), 116),
    (2205, (1, 12), 117), (2206, (1, 13), 117), (2209, (1, 13), 118), (2301, (1, 13), 120), (2303, (2, 0), 121),
    (2304, (2, 1), 121), (2308, (2, 1), 122), (2311, (2, 2), 123), (2402, (2, 3), 123), (2403, (2, 3), 124), (2405, (2, 4), 124),
    (2406, (2, 4), 125), (2408, (2, 5), 126), (2411, (2, 6), 126),
];
/// Later images drop GPUs that PyTorch's own wheels for their CUDA keep.
const LAST_NGC: u32 = 2412;

/// For a tag of nvcr.io/nvidia/pytorch such as `23.10-py3`.
pub fn ngc_torch(tag: &str) -> Option<(Release, CudaVersion)> {
    let (year, month) = tag.strip_suffix("-py3")?.split_once('.')?;
    let month = u32::from(year.parse::<u8>().ok()?) * 100 + u32::from(month.parse::<u8>().ok()?);
    let &(_, (major, minor), cuda) = NGC.iter().rfind(|(first, ..)| (*first..=LAST_NGC).contains(&month))?;
    Some((Release(major, minor, 0), CudaVersion::new(cuda / 10, cuda % 10)))
}

/// The code of a build that was not read. Each project keeps one list of targets for each CUDA, so it is that of the
/// nearest build that was read, less what this CUDA cannot target.
pub fn likely_code(package: Known, release: Release, cuda: CudaVersion) -> BTreeSet<Code> {
    let mut read = Vec::new();
    for build in published::builds(package.name(), Platform::LinuxX86_64).filter(|it| it.origin != Origin::CondaForge) {
        if let Some(own) = build.cuda
            && own >= cuda
        {
            read.push(((own, build.release().0.abs_diff(release.0), build.release().1.abs_diff(release.1)), build));
        }
    }
    read.sort_by_key(|(distance, _)| *distance);
    let fatbins = read.into_iter().find_map(|(_, build)| match build.code() {
        GpuCode::Read(fatbins) => Some(fatbins),
        _ => None,
    });
    let is_possible = |code: &Code| releases::toolkits_for(code.arch().capability).is_none_or(|it| *it.start() <= cuda);
    // TensorFlow 2.6.2 lists compute_80 in its build_info.py, as the later builds for CUDA 11 do. Otherwise PTX is left
    // out: the cuBLAS and cuDNN that go with such a build do not serve a later generation.
    let keeps_ptx = package == Known::Tensorflow && cuda.major >= 11;
    let code = fatbins.into_iter().flatten().flat_map(|it| it.code);
    code.filter(|code| (keeps_ptx || !code.is_ptx()) && is_possible(code)).collect()
}
