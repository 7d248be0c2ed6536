//! What a release needs of another package and does not say, so that no installer sees to it.

use std::fmt;

use super::known::Known;
use super::published::{self, Build};
use super::version::{self, ExtraName, Version, VersionSpecifiers};
use super::{add_ons, flaws, older};
use crate::cuda::Release;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unstated {
    /// The other package.
    pub on: &'static str,
    pub range: Range,
    /// What the release does beside any other, as a verb that has the other package for its object.
    pub fails: &'static str,
    pub message: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    AtLeast(Release),
    AtMost(Release),
    Before(Release),
    /// It has ended, and so will never have a release for a later series.
    Series(Release),
}

const LAST_FOR_CXX_17: [(&str, Release); 2] = [("flash-attn", Release(2, 8, 3)), ("mamba-ssm", Release(2, 3, 2))];
const DOES_NOT_IMPORT: &str = "does not import with";

/// For a build from PyPI that is installed with these extras.
pub fn needs(build: &Build, extras: &[ExtraName]) -> Vec<Unstated> {
    match Known::named(build.name) {
        Some(Known::Jax) => of_jax(build, extras),
        _ => Vec::from_iter(of_add_on(build)),
    }
}

fn of_add_on(build: &Build) -> Option<Unstated> {
    let (torch, release) = (Known::Torch.name(), build.release());
    let (on, range, fails, message) = match build.name {
        // From 4.52 on, it turns off a torch that is older than its extra `torch` asks for, or fails on it.
        "transformers" if release >= Release(4, 52, 0) => {
            let needs = build.requirements_on(torch);
            let stated = needs.iter().filter_map(|it| version::lower_bound(&version::specifiers_of(it))).min()?;
            // 5.0 states 2.2, but gives `torch.is_autocast_enabled` an argument that came in 2.4.
            let oldest = if release.0 >= 5 { stated.max(Release(2, 4, 0)) } else { stated };
            (torch, Range::AtLeast(oldest), "does not use", "Disabling PyTorch because PyTorch >= … is required")
        }
        // Their setup.py passes -std=c++17, and ATen.h demands C++20 from torch 2.14 on.
        name if LAST_FOR_CXX_17.iter().any(|&(own, last)| own == name && release <= last) => {
            let message = "C++20 or later compatible compiler is required";
            (torch, Range::Before(Release(2, 14, 0)), "does not compile with", message)
        }
        // As its real wheels do with each series of torch from 2.4 to 2.10.
        "torchao" => {
            let (oldest, message) = match release.series() {
                Release(0, ..12, _) => return None,
                Release(0, 12, _) => (Release(2, 5, 0), "operator torchao::quantize_affine_float8 does not exist"),
                Release(0, 13..17, _) => (Release(2, 6, 0), "module 'torch' has no attribute 'int1'"),
                Release(0, 17, _) => (Release(2, 7, 0), "has no attribute 'register_constant'"),
                _ => (Release(2, 10, 0), "cannot import name 'ScalingType' from 'torch.nn.functional'"),
            };
            (torch, Range::AtLeast(oldest), DOES_NOT_IMPORT, message)
        }
        "torchtext" => (torch, Range::Series(add_ons::series_for(build)?), "does not load with", "undefined symbol"),
        _ if flaws::first_for_triton(build.name, release, flaws::FIRST_TRITON_WITHOUT_OPS).is_some() => {
            ("triton", Range::Before(flaws::FIRST_TRITON_WITHOUT_OPS), DOES_NOT_IMPORT, "No module named 'triton.ops'")
        }
        _ => return None,
    };
    Some(Unstated { on, range, fails, message })
}

fn of_jax(build: &Build, extras: &[ExtraName]) -> Vec<Unstated> {
    let (release, mut needs) = (build.release(), Vec::new());
    let on_import = |on, range, message| Unstated { on, range, fails: DOES_NOT_IMPORT, message };
    // It wraps `scipy.linalg.tril` as it is imported.
    if (Release(0, 3, 24)..Release(0, 4, 24)).contains(&release) {
        let message = "module 'scipy.linalg' has no attribute 'tril'";
        needs.push(on_import("scipy", Range::Before(Release(1, 13, 0)), message));
    }
    // jax-ml/jax#17693.
    if (Release(0, 4, 9)..Release(0, 4, 12)).contains(&release) {
        let message = "module 'ml_dtypes' has no attribute 'float8_e4m3b11'";
        needs.push(on_import("ml-dtypes", Range::Before(Release(0, 3, 0)), message));
    }
    // It takes the folder of ptxas from that package's `__init__.py`, which 12.9 no longer has.
    if release == Release(0, 4, 35) {
        let message = "expected str, bytes or os.PathLike object, not NoneType";
        needs.push(on_import(flaws::PTXAS_WHEEL, Range::Before(Release(12, 9, 0)), message));
    }
    // Before it required jaxlib, it checked that one's version in jax/_src/lib/__init__.py.
    let jaxlib = Known::Jaxlib.name();
    if release < older::FIRST_JAX_WITH_ONLY_PLUG_INS
        && let Some(oldest) = oldest_jaxlib(build)
    {
        needs.push(on_import(jaxlib, Range::AtLeast(oldest), "but this version of jax requires version >="));
        needs.push(on_import(jaxlib, Range::AtMost(release), "is newer than and incompatible with jax version"));
    }
    // Its jaxlib opens libcudnn.so.8, and its extras set no upper bound.
    if release < flaws::FIRST_JAX_THAT_BOUNDS_CUDNN {
        let is_brought =
            |cudnn: &Known| build.requirements_on(cudnn.name()).iter().any(|it| it.marker.evaluate_extras(extras));
        needs.extend([Known::CudnnCuda11, Known::CudnnCuda12].into_iter().filter(is_brought).map(|cudnn| Unstated {
            on: cudnn.name(),
            range: Range::Before(Release(9, 0, 0)),
            fails: "cannot use",
            message: "Unable to load cuDNN. Is it installed?",
        }));
    }
    needs
}

/// From the extra with which its own tests install that one.
fn oldest_jaxlib(jax: &Build) -> Option<Release> {
    let line = jax.requirement_lines().find(|line| line.contains("minimum-jaxlib"))?;
    version::lower_bound(&version::specifiers_of(published::requirement(line)?))
}

/// `2.14` for 2.14.0.
fn short(Release(major, minor, patch): Release) -> String {
    match (minor, patch) {
        (0, 0) => major.to_string(),
        (_, 0) => format!("{major}.{minor}"),
        _ => format!("{major}.{minor}.{patch}"),
    }
}

impl Range {
    pub fn admits(self, version: &Version) -> bool {
        self.specifiers().contains(version)
    }

    pub fn specifiers(self) -> VersionSpecifiers {
        let text = match self {
            Self::AtLeast(oldest) => format!(">={}", short(oldest)),
            Self::AtMost(last) => format!("<={}", short(last)),
            Self::Before(first) => format!("<{}", short(first)),
            Self::Series(Release(major, minor, _)) => format!("=={major}.{minor}.*"),
        };
        text.parse().unwrap_or_else(|_| VersionSpecifiers::empty())
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::AtLeast(oldest) => write!(f, "{} or newer", short(oldest)),
            Self::AtMost(last) => write!(f, "{} or older", short(last)),
            Self::Before(first) => write!(f, "from before {}", short(first)),
            Self::Series(Release(major, minor, _)) => write!(f, "{major}.{minor}"),
        }
    }
}
