//! Which driver goes with which toolkit, and which toolkits know which GPU.
//!
//! As of 2026-12-25. Sources: the driver and PTX versions of NVIDIA's toolkit releases,
//! and NVIDIA's CUDA Compatibility guide.
//! Anything newer than these tables yields `None`, which callers must not treat as a fault.

use std::ops::RangeInclusive;

use super::generation::Generation;
use super::gpus::{self, GPUS};
use super::{Capability, CudaVersion, DriverVersion, PtxVersion};

struct Toolkit {
    cuda: CudaVersion,
    /// The first driver that knows this release in full.
    driver: &'static str,
    newest_ptx: PtxVersion,
}

const fn toolkit(cuda: (u32, u32), driver: &'static str, ptx: (u32, u32)) -> Toolkit {
    Toolkit { cuda: CudaVersion::new(cuda.0, cuda.1), driver, newest_ptx: PtxVersion::new(ptx.0, ptx.1) }
}

const TOOLKITS: &[Toolkit] = &[
    toolkit((9, 0), "384.81", (6, 0)),
    toolkit((9, 1), "390.46", (6, 1)),
    toolkit((9, 2), "396.26", (6, 2)),
    toolkit((10, 0), "410.48", (6, 3)),
    toolkit((10, 1), "418.39", (6, 4)),
    toolkit((10, 2), "440.33", (6, 5)),
    toolkit((11, 0), "450.36.06", (7, 0)),
    toolkit((11, 1), "455.23", (7, 1)),
    toolkit((11, 2), "460.27.03", (7, 2)),
    toolkit((11, 3), "465.19.01", (7, 3)),
    toolkit((11, 4), "470.42.01", (7, 4)),
    toolkit((11, 5), "495.29.05", (7, 5)),
    toolkit((11, 6), "510.39.01", (7, 6)),
    toolkit((11, 7), "515.43.04", (7, 7)),
    toolkit((11, 8), "520.61.05", (7, 8)),
    toolkit((12, 0), "525.60.13", (8, 0)),
    toolkit((12, 1), "530.30.02", (8, 1)),
    toolkit((12, 2), "535.54.03", (8, 2)),
    toolkit((12, 3), "545.23.06", (8, 3)),
    toolkit((12, 4), "550.54.14", (8, 4)),
    toolkit((12, 5), "555.42.02", (8, 5)),
    toolkit((12, 6), "560.28.03", (8, 5)),
    toolkit((12, 7), "565", (8, 6)),
    toolkit((12, 8), "570.26", (8, 7)),
    toolkit((12, 9), "575.51.03", (8, 8)),
    toolkit((13, 0), "580.65.06", (9, 0)),
    toolkit((13, 1), "590.44.01", (9, 1)),
    toolkit((13, 2), "595.45.04", (9, 2)),
    toolkit((13, 3), "610.43.02", (9, 3)),
    toolkit((13, 4), "615", (9, 4)),
    toolkit((13, 5), "620", (9, 5)),
];

/// A driver level that never had a toolkit.
const NO_TOOLKIT: CudaVersion = CudaVersion::new(12, 7);

fn find(cuda: CudaVersion) -> Option<&'static Toolkit> {
    TOOLKITS.iter().find(|toolkit| toolkit.cuda == cuda)
}

/// The first driver that knows all of `cuda`, its PTX included.
pub fn paired_driver(cuda: CudaVersion) -> Option<DriverVersion> {
    find(cuda)?.driver.parse().ok()
}

/// The oldest driver that runs machine code built with `cuda`. From CUDA 11 on, that is
/// any driver of the same major release.
pub fn oldest_driver(cuda: CudaVersion) -> Option<DriverVersion> {
    match (cuda.major, cuda.minor) {
        (..11, _) | (11, 0) => paired_driver(cuda),
        (11, _) => "450.80.02".parse().ok(),
        (major, _) => paired_driver(CudaVersion::new(major, 0)),
    }
}

pub fn newest_ptx(cuda: CudaVersion) -> Option<PtxVersion> {
    find(cuda).map(|toolkit| toolkit.newest_ptx)
}

/// The first release that writes, and whose driver reads, this PTX version.
pub fn first_with_ptx(ptx: PtxVersion) -> Option<CudaVersion> {
    TOOLKITS.iter().find(|toolkit| toolkit.newest_ptx == ptx).map(|toolkit| toolkit.cuda)
}

/// The releases whose compiler can target `gpu`. `None` for a GPU newer than the tables.
pub fn toolkits_for(gpu: Capability) -> Option<RangeInclusive<CudaVersion>> {
    let row = gpus::of(gpu)?;
    Some(row.first_toolkit..=row.last_toolkit.unwrap_or(CudaVersion::new(u32::MAX, 0)))
}

/// The oldest and newest gcc that a toolkit's nvcc accepts, after NVIDIA's installation guides.
pub fn gcc_range(cuda: CudaVersion) -> (u32, Option<u32>) {
    match (cuda.major, cuda.minor) {
        (..10, _) | (10, 0) => (4, Some(7)),
        (10, _) => (4, Some(8)),
        (11, 0) => (5, Some(9)),
        (11, 1..=3) => (5, Some(10)),
        (11, _) => (5, Some(11)),
        (12, 0..=3) => (6, Some(12)),
        (12, 4..=6) => (6, Some(13)),
        (12, _) => (6, Some(14)),
        (13, 0) => (6, Some(15)),
        _ => (6, None),
    }
}

/// The capabilities of real GPUs, from Kepler on.
pub fn known_capabilities() -> impl Iterator<Item = Capability> {
    let products = GPUS.iter().filter(|gpu| !gpu.names.is_empty() && gpu.generation >= Generation::Kepler);
    products.map(|gpu| gpu.capability)
}

/// The capabilities that a release's compiler can target.
pub fn capabilities_of(toolkit: CudaVersion) -> impl Iterator<Item = Capability> {
    known_capabilities().filter(move |&gpu| toolkits_for(gpu).is_some_and(|range| range.contains(&toolkit)))
}

/// The driver that came with the first toolkit for `gpu`. No older branch knows that GPU.
pub fn first_driver_for(gpu: Capability) -> Option<DriverVersion> {
    // Branch 565, which had no toolkit, already drove the first Blackwell systems.
    paired_driver(if gpu.sm() == 100 { NO_TOOLKIT } else { *toolkits_for(gpu)?.start() })
}

/// The last driver branch that supports `gpu`, if it has been dropped.
pub fn last_driver_branch(gpu: Capability) -> Option<u32> {
    Generation::of_capability(gpu)?.last_branch()
}

/// A driver, as far as builds are concerned.
#[derive(Clone, Debug)]
pub struct Driver {
    pub version: Option<DriverVersion>,
    /// The newest CUDA release that it knows. With a forward-compatibility library
    /// this is higher than `version` suggests, and it is what counts.
    pub cuda: Option<CudaVersion>,
}

impl Driver {
    pub fn from_version(version: DriverVersion) -> Self {
        let branch_of = |toolkit: &Toolkit| paired_driver(toolkit.cuda).map(|d| d.branch());
        let branch = Some(version.branch());
        let cuda = if TOOLKITS.last().and_then(branch_of) < branch {
            None
        } else {
            // A branch older than the table knows CUDA 8 at best.
            let known = TOOLKITS.iter().rfind(|toolkit| branch_of(toolkit) <= branch);
            Some(known.map_or(CudaVersion::new(8, 0), |toolkit| toolkit.cuda))
        };
        Self { version: Some(version), cuda }
    }

    /// Whether machine code built with `build` runs. `None` when the tables cannot tell.
    pub fn runs(&self, build: CudaVersion) -> Option<bool> {
        let Some(level) = self.cuda else {
            return if build.major <= TOOLKITS.last()?.cuda.major { Some(true) } else { None };
        };
        if level >= build {
            return Some(true);
        }
        let same_major = build.major >= 11 && level.major == build.major;
        // The first 450 releases predate minor-version compatibility.
        let too_early = level == CudaVersion::new(11, 0)
            && self
                .version
                .as_ref()
                .zip(oldest_driver(build))
                .is_some_and(|(version, floor)| version.branch() == floor.branch() && !version.is_at_least(&floor));
        Some(same_major && !too_early)
    }

    /// `None` for a driver newer than the tables, which sets no limit that we know.
    pub fn newest_ptx(&self) -> Option<PtxVersion> {
        newest_ptx(self.cuda?)
    }
}

/// The newest toolkit that can target all of `gpus`, and whose PTX a driver of this `level` compiles.
pub fn newest_toolkit(gpus: &[Capability], level: Option<CudaVersion>) -> Option<CudaVersion> {
    let suits = |cuda: &CudaVersion| {
        *cuda != NO_TOOLKIT
            && level.is_none_or(|level| *cuda <= level)
            && gpus.iter().all(|&gpu| toolkits_for(gpu).is_some_and(|range| range.contains(cuda)))
    };
    TOOLKITS.iter().map(|toolkit| toolkit.cuda).rfind(suits)
}

/// Oldest first.
pub fn paired_drivers() -> impl Iterator<Item = DriverVersion> {
    TOOLKITS.iter().filter_map(|toolkit| paired_driver(toolkit.cuda))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(driver: &str, cuda: &str) -> Option<bool> {
        Driver::from_version(driver.parse().unwrap()).runs(cuda.parse().unwrap())
    }

    #[test]
    fn minor_version_compatibility_starts_with_cuda_11() {
        assert_eq!(runs("418.39", "10.2"), Some(false));
        assert_eq!(runs("450.51.06", "11.8"), Some(false));
        assert_eq!(runs("450.80.02", "11.8"), Some(true));
        assert_eq!(runs("525", "12.9"), Some(true));
        assert_eq!(runs("575.57.08", "13.0"), Some(false));
        assert_eq!(runs("595.45.04", "10.2"), Some(true));
    }

    #[test]
    fn a_driver_newer_than_the_tables_is_never_too_old() {
        assert_eq!(runs("700", "13.9"), Some(true));
        assert_eq!(runs("700", "14.0"), None);
        assert_eq!(runs("535", "14.0"), Some(false));
    }

    #[test]
    fn every_row_names_a_driver_that_maps_back_to_it() {
        for toolkit in TOOLKITS {
            let driver = Driver::from_version(paired_driver(toolkit.cuda).unwrap());
            assert_eq!(driver.cuda, Some(toolkit.cuda));
        }
    }
}
