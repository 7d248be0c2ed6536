//! One piece of GPU code, and the rules for which GPUs can run it.

use std::fmt;
use std::str::FromStr;

use super::{Capability, CudaVersion, PtxVersion};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    None,
    /// `sm_90a`: this capability alone.
    Specific,
    /// `sm_100f`: this capability and the later ones of its family.
    Family,
}

/// What a compiler was told to target: the `90a` of `sm_90a` and `compute_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub capability: Capability,
    pub suffix: Suffix,
}

impl Arch {
    pub const fn plain(sm: u32) -> Self {
        Self { capability: Capability::from_sm(sm), suffix: Suffix::None }
    }

    /// Whether code compiled for this target is binary-compatible with `gpu`.
    fn serves(self, gpu: Capability, toolkit: Option<CudaVersion>) -> bool {
        let (built, gpu) = (under_current_name(self.capability), under_current_name(gpu));
        if built == gpu {
            return true;
        }
        if self.suffix == Suffix::Specific || is_jetson(built) {
            return false;
        }
        // CUDA 13.2 made server code run on the Jetsons from Xavier on.
        let unified = gpu.major >= 7 && toolkit >= Some(CudaVersion::new(13, 2));
        built.major == gpu.major && built.minor < gpu.minor && (unified || !is_jetson(gpu))
    }
}

fn is_jetson(capability: Capability) -> bool {
    matches!(capability.sm(), 32 | 53 | 62 | 72 | 87)
}

/// Thor was 10.1 until CUDA 13 renamed it 11.0.
fn under_current_name(capability: Capability) -> Capability {
    if capability == Capability::new(10, 1) { Capability::new(11, 0) } else { capability }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Specific => "a",
            Suffix::Family => "f",
        };
        write!(f, "{}{suffix}", self.capability.sm())
    }
}

impl FromStr for Arch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, suffix) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(number), _) => (number, Suffix::Specific),
            (_, Some(number)) => (number, Suffix::Family),
            _ => (text, Suffix::None),
        };
        let sm = number.parse().map_err(|_| format!("{text:?} is not a GPU architecture"))?;
        Ok(Self { capability: Capability::from_sm(sm), suffix })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Code {
    /// Machine code, which loads as it is.
    Sass(Arch),
    /// Portable code, which the driver compiles if it knows that PTX version.
    Ptx(Arch, Option<PtxVersion>),
}

impl Code {
    pub fn arch(self) -> Arch {
        match self {
            Self::Sass(arch) | Self::Ptx(arch, _) => arch,
        }
    }

    pub fn is_ptx(self) -> bool {
        matches!(self, Self::Ptx(..))
    }

    pub fn ptx_version(self) -> Option<PtxVersion> {
        match self {
            Self::Sass(_) => None,
            Self::Ptx(_, version) => version,
        }
    }

    /// A declared list names no PTX version, which follows from the toolkit instead.
    pub fn with_ptx_version(self, version: Option<PtxVersion>) -> Self {
        if self.is_ptx() { Self::Ptx(self.arch(), version) } else { self }
    }

    /// Whether `gpu` can run this, given a new enough driver. `toolkit` is what built it.
    pub fn suits(self, gpu: Capability, toolkit: Option<CudaVersion>) -> bool {
        match self {
            Self::Ptx(arch, _) if arch.suffix == Suffix::None => arch.capability <= gpu,
            Self::Ptx(arch, _) | Self::Sass(arch) => arch.serves(gpu, toolkit),
        }
    }

    /// `sm_86` or `compute_86`.
    pub fn name(self) -> String {
        format!("{}_{}", if self.is_ptx() { "compute" } else { "sm" }, self.arch())
    }
}

/// The name, and for PTX its version where known: `compute_86@8.4`.
impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name())?;
        self.ptx_version().map_or(Ok(()), |version| write!(f, "@{version}"))
    }
}

impl FromStr for Code {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('_') {
            Some(("sm", arch)) => Ok(Self::Sass(arch.parse()?)),
            Some(("compute", rest)) => match rest.split_once('@') {
                Some((arch, version)) => Ok(Self::Ptx(arch.parse()?, Some(version.parse()?))),
                None => Ok(Self::Ptx(rest.parse()?, None)),
            },
            _ => Err(format!("{text:?} is not a target such as sm_86 or compute_86")),
        }
    }
}

serde_as_text!(Code);

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus_that_run(code: &str, toolkit: &str) -> Vec<u32> {
        let code: Code = code.parse().unwrap();
        [50, 53, 75, 80, 86, 87, 89, 90, 100, 103, 107, 110, 120, 121]
            .into_iter()
            .filter(|&sm| code.suits(Capability::from_sm(sm), toolkit.parse().ok()))
            .collect()
    }

    #[test]
    fn each_kind_of_code_runs_where_nvidia_says() {
        assert_eq!(gpus_that_run("sm_86", "12.4"), [86, 89]);
        assert_eq!(gpus_that_run("sm_100", "12.8"), [100, 103, 107]);
        assert_eq!(gpus_that_run("sm_90a", "12.4"), [90]);
        assert_eq!(gpus_that_run("compute_100a", "12.8"), [100]);
        assert_eq!(gpus_that_run("sm_103f", "13.0"), [103, 107]);
        assert_eq!(gpus_that_run("compute_100f", "13.0"), [100, 103, 107]);
        assert_eq!(gpus_that_run("compute_103", "13.0"), [103, 107, 110, 120, 121]);
    }

    #[test]
    fn jetson_code_stays_apart_until_cuda_13_2() {
        assert_eq!(gpus_that_run("sm_80", "13.1"), [80, 86, 89]);
        assert_eq!(gpus_that_run("sm_80", "13.2"), [80, 86, 87, 89]);
        assert_eq!(gpus_that_run("sm_87", "13.2"), [87]);
        assert_eq!(gpus_that_run("sm_50", "13.2"), [50]);
        assert_eq!(gpus_that_run("sm_101", "12.9"), [110]);
    }
}
