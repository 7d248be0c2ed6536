//! The installed packages that bear on the GPU, and what each declares that it needs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Name, VersionText};
use crate::cuda::Release;
use crate::packaging::version::{self, Version, VersionSpecifiers};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Installed {
    pub name: Name,
    pub version: VersionText,
    /// Only those on frameworks, NVIDIA's wheels, NumPy and other packages with GPU code.
    pub requirements: Vec<Requirement>,
    /// Another package needs it, so it may not be what the user came for.
    pub is_required: bool,
    /// It needs a package with GPU code that is no framework and is not released with one, or has such code and needs many.
    pub is_application: bool,
    /// A larger package with GPU code brought it along, and may never call it.
    pub is_helper: bool,
    /// It has Triton kernels of its own, which are compiled as it runs.
    pub runs_triton: bool,
    /// Given where it has no GPU code, and is either probably what the user came for or in doubt.
    pub main_module: Option<MainModule>,
}

/// What a program imports to use a package.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MainModule {
    pub name: Name,
    pub path: FilePath,
    /// It, or a package that it needs, requires another release of something than is installed.
    #[serde(default)]
    pub is_in_doubt: bool,
    /// A program may use the GPU without it.
    #[serde(default)]
    pub is_bystander: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub name: Name,
    /// As PEP 440 has it: `>=9.8,<10.0`. Empty admits every version.
    pub specifier: VersionText,
    /// It belongs to an extra that no installed package asks for. The user may have.
    pub is_optional: bool,
    /// That extra is named for the package, as in `transformers[torch]`, so it says which releases will do.
    #[serde(default)]
    pub is_named_by_extra: bool,
}

impl Installed {
    pub fn requirement_on(&self, name: &str) -> Option<&Requirement> {
        self.requirements.iter().find(|it| it.name == name && !it.is_optional)
    }

    /// `torch==2.2.1`, which a build with a local label such as `+cu118` also meets.
    pub fn pinned(&self) -> String {
        format!("{}=={}", self.name, self.version.split('+').next().unwrap_or_default())
    }
}

/// What cannot be parsed rules nothing out.
impl Requirement {
    fn specifiers(&self) -> VersionSpecifiers {
        self.specifier.parse().unwrap_or_else(|_| VersionSpecifiers::empty())
    }

    pub fn admits(&self, version: &str) -> bool {
        version.parse::<Version>().ok().is_none_or(|version| self.specifiers().contains(&version))
    }

    pub fn excludes_all_of(&self, other: &Self) -> bool {
        version::are_disjoint(&self.specifiers(), &other.specifiers())
    }

    pub fn lowest(&self) -> Option<Release> {
        version::lower_bound(&self.specifiers())
    }

    pub fn has_upper_bound(&self) -> bool {
        version::has_upper_bound(&self.specifiers())
    }

    /// As an installer takes it: `nvidia-cudnn-cu12>=9.8,<10.0`.
    pub fn text(&self) -> String {
        format!("{}{}", self.name, self.specifier)
    }
}
