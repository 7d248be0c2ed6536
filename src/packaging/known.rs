//! The packages that the code treats specially. What is published of each is in the table.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::cuda::Capability;

/// Each is spelt as PyPI's normal form has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Known {
    Torch,
    Torchvision,
    Torchaudio,
    Torchao,
    Jax,
    Jaxlib,
    #[strum(serialize = "jax-cuda12-plugin")]
    JaxCuda12Plugin,
    #[strum(serialize = "jax-cuda13-plugin")]
    JaxCuda13Plugin,
    Tensorflow,
    Cupy,
    #[strum(serialize = "cupy-cuda11x")]
    CupyCuda11,
    #[strum(serialize = "cupy-cuda12x")]
    CupyCuda12,
    #[strum(serialize = "cupy-cuda13x")]
    CupyCuda13,
    Onnxruntime,
    OnnxruntimeGpu,
    Vllm,
    Sglang,
    Openmm,
    #[strum(serialize = "openmm-cuda-12")]
    OpenmmCuda12,
    #[strum(serialize = "openmm-cuda-13")]
    OpenmmCuda13,
    Numpy,
    FlashAttn,
    #[strum(serialize = "flash-attn-3")]
    FlashAttn3,
    #[strum(serialize = "nvidia-cudnn-cu11")]
    CudnnCuda11,
    #[strum(serialize = "nvidia-cudnn-cu12")]
    CudnnCuda12,
    #[strum(serialize = "nvidia-cudnn-cu13")]
    CudnnCuda13,
}

impl Known {
    /// `name` is in normal form.
    pub fn named(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The package whose name people use for the framework that this is a part or a variant of.
    pub fn family(self) -> Self {
        match self {
            Self::Jaxlib | Self::JaxCuda12Plugin | Self::JaxCuda13Plugin => Self::Jax,
            Self::CupyCuda11 | Self::CupyCuda12 | Self::CupyCuda13 => Self::Cupy,
            Self::OnnxruntimeGpu => Self::Onnxruntime,
            Self::OpenmmCuda12 | Self::OpenmmCuda13 => Self::Openmm,
            other => other,
        }
    }

    /// A program's GPU work goes through it, so the answer for a project is first of all about these.
    pub fn is_framework(self) -> bool {
        let has_own_line = !matches!(self, Self::Jaxlib | Self::JaxCuda12Plugin | Self::JaxCuda13Plugin);
        has_own_line
            && matches!(
                self.family(),
                Self::Torch | Self::Jax | Self::Tensorflow | Self::Cupy | Self::Onnxruntime | Self::Vllm
            )
    }

    /// Whether its build for the CPU only reads the data for `other`, which does the GPU's work.
    pub fn only_feeds(self, other: Self) -> bool {
        (self, other) == (Self::Tensorflow, Self::Jax)
    }

    /// It is released with torch, for each of torch's CUDAs.
    pub fn is_torch_companion(self) -> bool {
        matches!(self, Self::Torchvision | Self::Torchaudio)
    }

    /// A framework, a part or a variant of one, or a companion of torch.
    pub fn is_of_framework(self) -> bool {
        self.family().is_framework() || self.is_torch_companion()
    }

    pub fn is_cudnn(self) -> bool {
        matches!(self, Self::CudnnCuda11 | Self::CudnnCuda12 | Self::CudnnCuda13)
    }

    /// Its kernels use instructions that older GPUs lack, so no build helps those. After its own documentation.
    pub fn oldest_gpu(self) -> Option<Capability> {
        match self {
            Self::FlashAttn => Some(Capability::new(8, 0)),
            Self::FlashAttn3 => Some(Capability::new(9, 0)),
            _ => None,
        }
    }
}

/// conda's names for Microsoft's C runtime, which every environment on Windows has.
pub const ONLY_ON_WINDOWS: [&str; 2] = ["vs2015_runtime", "vc14_runtime"];

/// Whether PyTorch's index has a build of it for each CUDA.
pub fn is_of_torch(name: &str) -> bool {
    Known::named(name).is_some_and(|it| it == Known::Torch || it.is_torch_companion())
}

/// What a line of Python imports, if it does so outside any function or condition.
pub fn imported_by(line: &str) -> impl Iterator<Item = Known> {
    let modules = match line.split_once(' ') {
        Some(("import", rest)) => rest.split(['#', ';']).next(),
        Some(("from", rest)) => rest.split_whitespace().next(),
        _ => None,
    };
    let modules = modules.into_iter().flat_map(|list| list.split(','));
    modules.filter_map(|module| Known::named(module.trim().split([' ', '.']).next()?))
}

/// PyPI's name for one of conda's packages.
pub fn from_conda_name(name: &str) -> &str {
    match name {
        "pytorch" | "pytorch-gpu" | "pytorch-cpu" => Known::Torch.name(),
        "tensorflow-gpu" | "tensorflow-cpu" => Known::Tensorflow.name(),
        other => other,
    }
}

/// The extra by which a package commonly asks for this one: `spacy[cuda12x]` stands for `cupy-cuda12x`.
pub fn extra_for(package: &str) -> &str {
    package.strip_prefix("cupy-").unwrap_or(package)
}
