//! What is true of Python and conda packages anywhere. Nothing here looks at a machine.

pub mod add_ons;
pub mod choose;
pub mod flaws;
pub mod framework_parts;
pub mod known;
pub mod offer;
pub mod older;
pub mod published;
pub mod resolve;
pub mod sonames;
pub mod source_builds;
pub mod unstated;
pub mod version;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::cuda::CudaVersion;
use version::Version;

/// A system and processor that wheels are built for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Display,
    EnumString,
    VariantArray,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[schemars(rename = "WheelPlatform")]
pub enum Platform {
    #[strum(serialize = "linux-x86_64")]
    #[serde(rename = "linux-x86_64")]
    LinuxX86_64,
    #[strum(serialize = "linux-aarch64")]
    #[serde(rename = "linux-aarch64")]
    LinuxAarch64,
    #[strum(serialize = "windows-x86_64")]
    #[serde(rename = "windows-x86_64")]
    WindowsX86_64,
}

impl Platform {
    pub fn label(self) -> &'static str {
        match self {
            Self::LinuxX86_64 => "Linux on x86-64",
            Self::LinuxAarch64 => "Linux on aarch64",
            Self::WindowsX86_64 => "Windows on x86-64",
        }
    }

    /// `processor` is as `uname -m` prints it.
    pub fn linux(processor: &str) -> Option<Self> {
        match processor {
            "x86_64" => Some(Self::LinuxX86_64),
            "aarch64" => Some(Self::LinuxAarch64),
            _ => None,
        }
    }
}

/// Where a build is published.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    #[default]
    PyPi,
    /// The folder of PyTorch's index for this CUDA, such as `cu126`.
    TorchCuda(CudaVersion),
    /// The folder `cpu` of PyTorch's index.
    TorchCpu,
    /// JAX's own page of links, whose versions of jaxlib have labels such as `cuda12.cudnn89`.
    JaxIndex,
    CondaForge,
}

impl Origin {
    /// From `pypi`, `jax`, `conda-forge`, or a folder of PyTorch's index.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "pypi" => Some(Self::PyPi),
            "cpu" => Some(Self::TorchCpu),
            "jax" => Some(Self::JaxIndex),
            "conda-forge" => Some(Self::CondaForge),
            _ => {
                let number: u32 = name.strip_prefix("cu")?.parse().ok()?;
                Some(Self::TorchCuda(CudaVersion::new(number / 10, number % 10)))
            }
        }
    }

    /// From the label of a pin, as in `==2.7.1+cu128`.
    pub fn of_pin(specifier: &str) -> Option<Self> {
        Self::named(specifier.split_once('+')?.1)
    }

    /// The folder of PyTorch's index, which is also the local label of the versions in it.
    pub fn torch_folder(self) -> Option<String> {
        match self {
            Self::TorchCuda(_) | Self::TorchCpu => Some(self.to_string()),
            Self::PyPi | Self::JaxIndex | Self::CondaForge => None,
        }
    }

    /// A version as it is published here.
    pub fn labelled(self, version: &Version) -> Version {
        let labelled = self.torch_folder().and_then(|folder| format!("{version}+{folder}").parse().ok());
        labelled.unwrap_or_else(|| version.clone())
    }

    /// What an installer must be told, where that is not its default.
    pub fn index_url(self) -> Option<String> {
        Some(format!("https://download.pytorch.org/whl/{}", self.torch_folder()?))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::PyPi => f.write_str("PyPI"),
            Self::TorchCuda(cuda) => f.write_str(&cuda.label()),
            Self::TorchCpu => f.write_str("cpu"),
            Self::JaxIndex => f.write_str("JAX's index"),
            Self::CondaForge => f.write_str("conda-forge"),
        }
    }
}
