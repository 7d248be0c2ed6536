//! The wheels on PyPI to recommend for the frameworks other than PyTorch, for x86-64.
//!
//! As of 2026-12-25. The real-parts tests resolve these requirements with uv.

use super::fit::Fit;
use super::framework_releases::{self, FrameworkRelease};
use super::releases::Driver;
use super::{Capability, CudaVersion, PythonVersion};

pub struct FrameworkWheel {
    /// The module that it provides.
    pub module: &'static str,
    /// What to give the installer. The extras bring the CUDA libraries that it needs.
    pub requirement: &'static str,
    /// What it needs, and no extra brings.
    pub beside: &'static [&'static str],
    /// The distributions that it consists of, and which therefore need not be removed first.
    pub distributions: &'static [&'static str],
    pub cuda: CudaVersion,
    pub oldest_python: PythonVersion,
}

/// Newest CUDA first.
pub const WHEELS: &[FrameworkWheel] = &[
    FrameworkWheel {
        module: "jax",
        requirement: "jax[cuda13]==0.10.2",
        beside: &[],
        distributions: &["jax", "jaxlib", "jax-cuda13-plugin", "jax-cuda13-pjrt"],
        cuda: CudaVersion::new(13, 0),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "jax",
        requirement: "jax[cuda12]==0.10.2",
        beside: &[],
        distributions: &["jax", "jaxlib", "jax-cuda12-plugin", "jax-cuda12-pjrt"],
        cuda: CudaVersion::new(12, 9),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "tensorflow",
        requirement: "tensorflow[and-cuda]==2.22.0",
        beside: &[],
        distributions: &["tensorflow"],
        cuda: CudaVersion::new(12, 5),
        oldest_python: PythonVersion::new(3, 10),
    },
    FrameworkWheel {
        module: "cupy",
        requirement: "cupy-cuda13x[ctk]==14.2.0",
        beside: &[],
        distributions: &["cupy-cuda13x"],
        cuda: CudaVersion::new(13, 2),
        oldest_python: PythonVersion::new(3, 10),
    },
    FrameworkWheel {
        module: "cupy",
        requirement: "cupy-cuda12x[ctk]==14.3.0",
        beside: &[],
        distributions: &["cupy-cuda12x"],
        cuda: CudaVersion::new(12, 9),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "onnxruntime",
        requirement: "onnxruntime-gpu[cuda,cudnn]==1.32.0",
        beside: &[],
        distributions: &["onnxruntime-gpu"],
        cuda: CudaVersion::new(13, 0),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "onnxruntime",
        requirement: "onnxruntime-gpu[cudnn]==1.27.0",
        // Its `cuda` extra names packages that were never published.
        beside: &["nvidia-cuda-nvrtc~=13.0", "nvidia-cuda-runtime~=13.0", "nvidia-cufft~=12.0", "nvidia-curand~=10.0"],
        distributions: &["onnxruntime-gpu"],
        cuda: CudaVersion::new(13, 0),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "onnxruntime",
        requirement: "onnxruntime-gpu[cuda,cudnn]==1.26.0",
        beside: &[],
        distributions: &["onnxruntime-gpu"],
        cuda: CudaVersion::new(12, 8),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "vllm",
        requirement: "vllm==0.35.0",
        beside: &[],
        distributions: &["vllm"],
        cuda: CudaVersion::new(13, 2),
        oldest_python: PythonVersion::new(3, 11),
    },
    FrameworkWheel {
        module: "vllm",
        requirement: "vllm==0.19.1",
        beside: &[],
        distributions: &["vllm"],
        cuda: CudaVersion::new(12, 9),
        oldest_python: PythonVersion::new(3, 10),
    },
];

impl FrameworkWheel {
    pub fn with_what_it_needs(&self, requirement: &str) -> Vec<String> {
        [requirement].iter().chain(self.beside).map(ToString::to_string).collect()
    }

    pub fn version(&self) -> &'static str {
        self.requirement.rsplit("==").next().unwrap_or_default()
    }

    pub fn release(&self) -> Option<FrameworkRelease> {
        framework_releases::of(self.module)
            .find(|release| release.version == self.version() && release.cuda == self.cuda)
    }

    /// Its worst fit among `gpus`.
    pub fn fit(&self, gpus: &[Capability], driver: Option<&Driver>) -> Fit {
        self.release().map_or(Fit::Unknown, |release| release.fit(gpus, driver))
    }
}

/// The wheels of `module` that run on all of `gpus`, best first. With no driver to go by,
/// an older CUDA is the safer choice.
pub fn suitable(module: &str, gpus: &[Capability], driver: Option<&Driver>) -> Vec<&'static FrameworkWheel> {
    let mut wheels: Vec<&FrameworkWheel> =
        WHEELS.iter().filter(|wheel| wheel.module == module && wheel.fit(gpus, driver) <= Fit::Jit).collect();
    wheels.sort_by_key(|wheel| (wheel.fit(gpus, driver), driver.is_none().then_some(wheel.cuda.major)));
    wheels
}
