//! Version numbers, each kind with a type of its own so that they cannot be mixed up.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

/// Reads `12.4` or `535.104.05`. Signs, spaces and empty parts are refused.
fn dotted_numbers(text: &str) -> Option<Vec<u32>> {
    if !text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return None;
    }
    text.split('.').map(|part| part.parse().ok()).collect()
}

macro_rules! major_minor {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name {
            pub major: u32,
            pub minor: u32,
        }

        impl $name {
            pub const fn new(major: u32, minor: u32) -> Self {
                Self { major, minor }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, "{}.{}", self.major, self.minor)
            }
        }

        impl FromStr for $name {
            type Err = String;

            /// A patch number is accepted and dropped.
            fn from_str(text: &str) -> Result<Self, String> {
                match dotted_numbers(text).as_deref() {
                    Some(&[major, minor, ..]) => Ok(Self { major, minor }),
                    _ => Err(format!("{text:?} is not {}", $what)),
                }
            }
        }

        serde_as_text!($name);
    };
}

major_minor!(
    /// A GPU's compute capability.
    Capability,
    "a compute capability such as 8.0"
);
major_minor!(
    /// A toolkit release, or the newest release that a driver knows.
    CudaVersion,
    "a CUDA version such as 12.4"
);
major_minor!(
    /// A version of the PTX instruction set.
    PtxVersion,
    "a PTX version such as 8.4"
);
major_minor!(NvencVersion, "an NVENC version such as 12.2");
major_minor!(PythonVersion, "a Python version such as 3.11");

impl Capability {
    /// From the number in `sm_86` or `sm_120`, whose last digit is the minor.
    pub const fn from_sm(sm: u32) -> Self {
        Self::new(sm / 10, sm % 10)
    }

    pub fn sm(self) -> u64 {
        u64::from(self.major) * 10 + u64::from(self.minor)
    }
}

impl CudaVersion {
    /// 12.1 for a package's version such as `2.1.0+cu121` or `2.1.0+cu121.post1`.
    pub fn in_label(version: &str) -> Option<Self> {
        let digits = version.split_once("+cu")?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        let number = digits.parse::<u32>().ok().filter(|&number| number >= 80)?;
        Some(Self::new(number / 10, number % 10))
    }

    /// `cu121` for 12.1: both a wheel's local version and a folder of PyTorch's index.
    pub fn label(self) -> String {
        format!("cu{}{}", self.major, self.minor)
    }

    /// From the API's encoding, in which 12040 is 12.4.
    pub fn from_encoded(encoded: i32) -> Option<Self> {
        let encoded = u32::try_from(encoded).ok().filter(|&number| number >= 1000)?;
        Some(Self::new(encoded / 1000, encoded % 1000 / 10))
    }
}

/// A package's release number without its suffixes: 2.2.1 for `2.2.1+cu121`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32, pub u32);

impl Release {
    /// The first release with the same major and minor numbers.
    pub fn series(self) -> Self {
        Self(self.0, self.1, 0)
    }

    pub fn leading(version: &str) -> Option<Self> {
        let end = version.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(version.len());
        let numbers = dotted_numbers(version[..end].trim_end_matches('.'))?;
        let part = |index: usize| numbers.get(index).copied().unwrap_or(0);
        Some(Self(part(0), part(1), part(2)))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// A driver release such as `535.104.05`, or a whole branch such as `535`.
#[derive(Clone, Debug)]
pub struct DriverVersion {
    numbers: [u32; 3],
    /// Kept because leading zeros are part of package and file names.
    text: String,
}

impl DriverVersion {
    pub fn branch(&self) -> u32 {
        self.numbers[0]
    }

    /// A bare branch stands for its last release, so it meets any floor within that branch.
    pub fn is_at_least(&self, floor: &Self) -> bool {
        if self.text.contains('.') { self >= floor } else { self.branch() >= floor.branch() }
    }
}

impl PartialEq for DriverVersion {
    fn eq(&self, other: &Self) -> bool {
        self.numbers == other.numbers
    }
}

impl Eq for DriverVersion {}

impl PartialOrd for DriverVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for DriverVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers.cmp(&other.numbers)
    }
}

impl fmt::Display for DriverVersion {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for DriverVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = dotted_numbers(text).unwrap_or_default();
        // Every CUDA-capable branch has three digits; a smaller number is a CUDA version or a soname.
        if parts.first().is_none_or(|&branch| branch < 100) || parts.len() > 4 {
            return Err(format!("{text:?} is not a driver version such as 535.104.05 or 535"));
        }
        let numbers = std::array::from_fn(|index| parts.get(index).copied().unwrap_or(0));
        Ok(Self { numbers, text: text.to_owned() })
    }
}

serde_as_text!(DriverVersion);

#[cfg(test)]
mod tests {
    use super::*;

    fn driver(text: &str) -> DriverVersion {
        text.parse().unwrap()
    }

    #[test]
    fn driver_versions_compare_by_number_and_print_as_written() {
        assert!(driver("535.104.05") > driver("535.54.03"));
        assert_eq!(driver("535.104.05").to_string(), "535.104.05");
        assert!(driver("525").is_at_least(&driver("525.60.13")));
        assert!(!driver("525.53").is_at_least(&driver("525.60.13")));
        assert!("12.4".parse::<DriverVersion>().is_err());
    }

    #[test]
    fn a_release_ignores_its_suffixes() {
        assert_eq!(Release::leading("2.2.1+cu121"), Some(Release(2, 2, 1)));
        assert_eq!(Release::leading("2.17.0.dev20261201"), Some(Release(2, 17, 0)));
        assert_eq!(Release::leading("2.5.0a0+git"), Some(Release(2, 5, 0)));
        assert_eq!(Release::leading("main"), None);
    }
}
