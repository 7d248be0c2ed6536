//! Releases of which PyPI has only the source, and whose `setup.py` fails in the isolated build that pip gives it.

use strum::VariantArray;

use super::published;
use super::version::VersionSpecifiers;
use crate::cuda::PythonVersion;

#[derive(Clone, Copy, PartialEq, VariantArray)]
pub enum Flaw {
    InvalidRequirement,
    ImportsPkgResources,
    ImportsNumpy,
    ImportsCython,
    ImportsPip,
}

impl Flaw {
    /// Of the release that an installer would take for this Python.
    pub fn of(name: &str, asked: &VersionSpecifiers, python: PythonVersion) -> Option<Self> {
        let mut possible = Self::VARIANTS.iter().copied().filter(|it| python.minor >= it.oldest_minor());
        possible.find(|it| published::run_with(it.key(), name, asked).is_some())
    }

    fn key(self) -> &'static str {
        match self {
            Self::InvalidRequirement => "gives-invalid-requirement",
            Self::ImportsPkgResources => "build-imports pkg_resources",
            Self::ImportsNumpy => "build-imports numpy",
            Self::ImportsCython => "build-imports Cython",
            Self::ImportsPip => "build-imports pip",
        }
    }

    /// On an older Python, setuptools still takes it, or pip builds in place by default.
    fn oldest_minor(self) -> u32 {
        if self == Self::InvalidRequirement { 7 } else { 9 }
    }

    /// To install before it is built in place, as arguments for pip. The table names only the first that a script lacks.
    pub fn tools(self) -> &'static [&'static str] {
        match self {
            Self::InvalidRequirement => &["'setuptools<66'", "'wheel<0.39'", "'pip<24.1'"],
            Self::ImportsPkgResources => &["'setuptools<82'", "wheel", "numpy"],
            Self::ImportsNumpy | Self::ImportsCython => &["setuptools", "wheel", "'cython<3'", "numpy"],
            Self::ImportsPip => &["setuptools", "wheel"],
        }
    }
}

pub fn imports_torch(name: &str, asked: &VersionSpecifiers) -> bool {
    published::run_with("build-imports torch", name, asked).is_some()
}
