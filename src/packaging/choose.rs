//! What should be installed? The one function that answers, with a choice or with what stands in the way.

use super::known::Known;
use super::offer::{Needs, Offer};
use super::published::{self, Build};
use super::version::{self, VersionSpecifiers};
use super::{Origin, flaws};
use crate::cuda::fit::Fit;
use crate::cuda::releases::{self, Driver};
use crate::cuda::{Capability, CudaVersion, DriverVersion, PythonVersion, Release};

/// Those that `recommend` answers for unless it is told which.
pub const FRAMEWORKS: [Known; 6] =
    [Known::Torch, Known::Jax, Known::Tensorflow, Known::Cupy, Known::Onnxruntime, Known::Vllm];
/// Those that it answers for when they are named.
pub const OTHERS: [Known; 2] = [Known::FlashAttn, Known::Openmm];

/// Hardly any driver in use is too old for this major release.
const OLDEST_CUDA_IN_USE: u32 = 12;

#[derive(Clone, Debug)]
pub struct Wish {
    /// By the name of its family: `Cupy`, not `CupyCuda12`.
    pub package: Known,
    /// The releases that will do.
    pub specifiers: VersionSpecifiers,
    /// The release to stay closest to.
    pub installed: Option<Release>,
    /// Those of torchvision and torchaudio that must go with a torch.
    pub companions: Vec<Known>,
    /// Whether a release will do that leaves CUDA's libraries to a toolkit.
    pub accepts_bare: bool,
    pub is_for_pypi_alone: bool,
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub offer: Offer,
    pub cuda: CudaVersion,
    /// No extra brings CUDA's libraries, so they must come from a toolkit.
    pub is_bare: bool,
    /// A source release, to compile once the torch in `offer` is there.
    pub to_compile: Option<&'static Build>,
}

/// A `Choice` in one is what would suit once that is out of the way.
#[derive(Debug)]
pub enum Obstacle {
    Python(PythonVersion, Box<Choice>),
    Glibc(Release, Box<Choice>),
    Driver(DriverVersion, Box<Choice>),
    /// Its kernels need this capability, however they are built.
    GpuTooOld(Capability),
    /// Each GPU has a build, and no build has them all.
    NoSingleBuild,
    NoCodeFor(Vec<Capability>),
    /// The release was published, but not for CUDA on this platform.
    NoCudaBuild,
    Unknown(Unknown),
}

/// What lies beyond the table. A build may well exist.
#[derive(Debug)]
pub enum Unknown {
    Gpu(Capability),
    Python(PythonVersion),
    Release,
    /// A build would install, but its code was not read.
    Code(&'static Build),
}

impl Wish {
    pub fn any(package: Known) -> Self {
        let specifiers = VersionSpecifiers::empty();
        Self {
            package,
            specifiers,
            installed: None,
            companions: Vec::new(),
            accepts_bare: false,
            is_for_pypi_alone: false,
        }
    }

    /// The distributions that have it for CUDA, each with the extras that bring CUDA's libraries.
    fn forms(&self) -> Vec<(Known, &'static [&'static str])> {
        match self.package {
            Known::Jax => vec![(Known::Jax, &["cuda12"]), (Known::Jax, &["cuda13"])],
            Known::Tensorflow => vec![(Known::Tensorflow, &["and-cuda"])],
            Known::Cupy => {
                vec![(Known::CupyCuda11, &["ctk"]), (Known::CupyCuda12, &["ctk"]), (Known::CupyCuda13, &["ctk"])]
            }
            Known::Onnxruntime => vec![(Known::OnnxruntimeGpu, &["cuda", "cudnn"])],
            Known::Openmm => vec![(Known::Openmm, &["cuda12"]), (Known::Openmm, &["cuda13"])],
            other => vec![(other, &[])],
        }
    }

    fn admits(&self, build: &Build) -> bool {
        let is_outdated = flaws::is_outdated(build.name, build.release());
        // No pin makes up for the limits that such a JAX lacks.
        if build.origin == Origin::CondaForge || (is_outdated && self.package == Known::Jax) {
            return false;
        }
        let is_withdrawn = build.is_yanked || is_outdated;
        (build.origin == Origin::PyPi || !self.is_for_pypi_alone)
            && (!is_withdrawn || version::exact(&self.specifiers).is_some())
            // A pin such as `2.7.1+cu118` names a folder of PyTorch's index.
            && self.specifiers.contains(&build.origin.labelled(&build.version))
    }
}

pub fn choose(wish: &Wish, needs: Needs) -> Result<Choice, Obstacle> {
    if let Some(floor) = wish.package.oldest_gpu() {
        return compiled_on_torch(wish, floor, needs);
    }
    best(wish, needs).ok_or_else(|| obstacle(wish, needs))
}

fn compiled_on_torch(wish: &Wish, floor: Capability, needs: Needs) -> Result<Choice, Obstacle> {
    if needs.gpus.iter().any(|&gpu| gpu < floor) {
        return Err(Obstacle::GpuTooOld(floor));
    }
    let Some(source) = published::builds(wish.package.name(), needs.platform).rfind(|it| wish.admits(it)) else {
        return Err(Obstacle::Unknown(Unknown::Release));
    };
    Ok(Choice { to_compile: Some(source), ..choose(&Wish::any(Known::Torch), needs)? })
}

/// The builds that would install and are not known to fail, and whether each is bare. Those that could not be chosen
/// over a later one are left out, since judging a build takes far longer than listing it.
fn offers(wish: &Wish, needs: Needs) -> Vec<(Offer, bool)> {
    let mut found = Vec::new();
    for (distribution, extras) in wish.forms() {
        let (mut own, mut unbeatable) = (Vec::new(), None);
        let newest_first = published::builds(distribution.name(), needs.platform).rev();
        for build in newest_first.filter(|it| wish.admits(it)) {
            if Some(build.release()) < unbeatable {
                break;
            }
            let is_bare = !extras.iter().all(|extra| build.extras.contains(extra))
                || flaws::has_broken_extra(build.name, &build.version);
            if is_bare && !wish.accepts_bare {
                continue;
            }
            let Some(offer) = Offer::of(build, if is_bare { &[] } else { extras }, &wish.companions, needs) else {
                continue;
            };
            // Without a driver to go by, an older CUDA may still be preferred.
            let is_ideal = !is_bare && offer.fit == Fit::Native && offer.cuda.is_some() && needs.driver.is_some();
            if is_ideal && wish.installed.is_none_or(|installed| build.release() <= installed) {
                unbeatable = Some(build.release());
            }
            own.push((offer, is_bare));
        }
        found.extend(own.into_iter().rev());
    }
    found
}

fn best(wish: &Wish, needs: Needs) -> Option<Choice> {
    let mut suitable = Vec::new();
    for (offer, is_bare) in offers(wish, needs) {
        if let (Fit::Native | Fit::Jit, Some(cuda)) = (offer.fit, offer.cuda) {
            suitable.push(Choice { offer, cuda, is_bare, to_compile: None });
        }
    }
    let rank = |choice: &Choice| (choice.is_bare, choice.offer.fit);
    let best_rank = suitable.iter().map(rank).min()?;
    suitable.retain(|choice| rank(choice) == best_rank);
    // Machine code can serve a GPU that its toolkit predates, but run-time compilation cannot.
    let knows_gpus = |choice: &&Choice| {
        needs.gpus.iter().all(|&gpu| releases::toolkits_for(gpu).is_none_or(|range| *range.start() <= choice.cuda))
    };
    // With the driver unknown, the oldest major release of CUDA that knows the GPUs is likeliest to run.
    if needs.driver.is_none() {
        let newer = suitable.iter().filter(|it| Some(it.offer.build.release()) >= wish.installed);
        if let Some(oldest) = newer.filter(knows_gpus).map(|it| it.cuda.major).min() {
            suitable.retain(|it| it.cuda.major <= oldest.max(OLDEST_CUDA_IN_USE));
        }
    }
    let release = least_change(wish, &suitable)?;
    let version =
        suitable.iter().map(|it| it.offer.build).filter(|it| it.release() == release).map(|it| &it.version).max()?;
    suitable.retain(|it| it.offer.build.version == *version);
    // Prefer a CUDA that the driver knows in full, since only then does it compile its PTX.
    // Failing that, the oldest CUDA asks least of the driver. Of two that are alike, PyPI's is the simpler.
    let level = needs.driver.and_then(|driver| driver.cuda);
    let cudas = || suitable.iter().map(|it| it.cuda);
    let cuda = cudas()
        .filter(|&cuda| Some(cuda) <= level)
        .max()
        .or_else(|| suitable.iter().filter(knows_gpus).map(|it| it.cuda).min())
        .or_else(|| cudas().max())?;
    suitable.into_iter().filter(|it| it.cuda == cuda).min_by_key(|it| it.offer.build.origin)
}

/// The installed release if it suits, or else the newest. Add-ons are built for one series of torch, so that moves
/// only as far as it must.
fn least_change(wish: &Wish, suitable: &[Choice]) -> Option<Release> {
    let available = || suitable.iter().map(|it| it.offer.build.release());
    let Some(installed) = wish.installed else { return available().max() };
    match available().filter(|&release| release >= installed).min() {
        Some(same) if same == installed => Some(same),
        Some(next) if wish.package == Known::Torch => available().filter(|it| it.series() == next.series()).max(),
        _ => available().max(),
    }
}

/// Found by dropping one need after another.
fn obstacle(wish: &Wish, needs: Needs) -> Obstacle {
    if let Some(python) = needs.python.filter(|&python| python > published::newest_python()) {
        return Obstacle::Unknown(Unknown::Python(python));
    }
    let packages = wish.forms().into_iter().filter_map(|(distribution, _)| published::package(distribution.name()));
    if !packages.flat_map(|package| &package.builds).any(|build| wish.admits(build)) {
        return Obstacle::Unknown(Unknown::Release);
    }
    if let Some(&gpu) = needs.gpus.iter().find(|&&gpu| releases::toolkits_for(gpu).is_none()) {
        return Obstacle::Unknown(Unknown::Gpu(gpu));
    }
    let any_python = Needs { python: None, ..needs };
    if let Some(python) = needs.python
        && let Some(choice) = best(wish, any_python)
    {
        return Obstacle::Python(python, Box::new(choice));
    }
    let any_system = Needs { glibc: None, ..any_python };
    if needs.glibc.is_some()
        && let Some(choice) = best(wish, any_system)
        && let Some(glibc) = choice.offer.glibc()
    {
        return Obstacle::Glibc(glibc, Box::new(choice));
    }
    if let Some((offer, _)) = offers(wish, needs).pop() {
        return Obstacle::Unknown(Unknown::Code(offer.build));
    }
    let any_driver = Needs { driver: None, ..any_system };
    if best(wish, any_driver).is_some() {
        return newer_driver(wish, any_system).unwrap_or(Obstacle::NoSingleBuild);
    }
    if offers(wish, Needs { gpus: &[], ..any_driver }).is_empty() {
        return Obstacle::NoCudaBuild;
    }
    let is_unserved = |gpu: &Capability| best(wish, Needs { gpus: &[*gpu], ..any_driver }).is_none();
    let unserved: Vec<Capability> = needs.gpus.iter().copied().filter(is_unserved).collect();
    if unserved.is_empty() { Obstacle::NoSingleBuild } else { Obstacle::NoCodeFor(unserved) }
}

/// The oldest driver that runs a build and still drives every GPU.
fn newer_driver(wish: &Wish, needs: Needs) -> Option<Obstacle> {
    let last = needs.gpus.iter().filter_map(|&gpu| releases::last_driver_branch(gpu)).min();
    let first = needs.gpus.iter().filter_map(|&gpu| releases::first_driver_for(gpu)).max();
    let own = needs.driver.and_then(|driver| driver.cuda);
    for version in releases::paired_drivers() {
        let driver = Driver::from_version(version.clone());
        if driver.cuda <= own || Some(&version) < first.as_ref() || last.is_some_and(|last| version.branch() > last) {
            continue;
        }
        if let Some(choice) = best(wish, Needs { driver: Some(&driver), ..needs }) {
            return Some(Obstacle::Driver(version, Box::new(choice)));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packaging::Platform;

    fn advice(installed: &str, gpus: &[u32], driver: &str, python: u32) -> Option<String> {
        let gpus: Vec<_> = gpus.iter().map(|&sm| Capability::from_sm(sm)).collect();
        let needs = Needs {
            gpus: &gpus,
            driver: Some(&Driver::from_version(driver.parse().unwrap())),
            platform: Platform::LinuxX86_64,
            python: Some(PythonVersion::new(3, python)),
            glibc: None,
        };
        let choice = choose(&Wish { installed: Release::leading(installed), ..Wish::any(Known::Torch) }, needs).ok()?;
        Some(format!("{}+{}", choice.offer.build.version, choice.cuda.label()))
    }

    #[test]
    fn the_advice_changes_as_little_as_it_can() {
        assert_eq!(advice("1.12.0", &[80], "510.47.03", 10).unwrap(), "1.12.0+cu116");
        assert_eq!(advice("1.12.0", &[80], "470", 10).unwrap(), "1.12.0+cu113");
        assert_eq!(advice("2.2.1", &[120], "570", 11).unwrap(), "2.7.1+cu128");
        assert_eq!(advice("2.16.0", &[70], "580", 11).unwrap(), "2.14.1+cu126");
        assert_eq!(advice("2.11.0", &[70, 120], "580", 11).unwrap(), "2.10.0+cu128");
        assert_eq!(advice("2.2.1", &[61, 120], "580", 11), None);
        assert_eq!(advice("2.2.1", &[120], "570", 8), None);
    }
}
