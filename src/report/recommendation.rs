//! What `recommend` answers.

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA_VERSION;
use crate::checks::builds::published;
use crate::checks::{Case, install};
use crate::cuda::fit::Fit;
use crate::cuda::{Capability, CudaVersion, DriverVersion, PythonVersion, arch_list, images, releases};
use crate::packaging::choose::{Choice, Obstacle, Wish, choose};
use crate::packaging::known::Known;
use crate::packaging::offer::Needs;
use crate::packaging::{self, Platform};
use crate::text::english;

#[derive(Serialize, JsonSchema)]
pub struct Recommendation {
    pub schema_version: u32,
    pub tables_date: &'static str,
    pub compute_capabilities: Vec<Capability>,
    /// `None` if it is not known, and each package's `min_driver` then matters.
    pub driver_version: Option<DriverVersion>,
    /// The one that was assumed, or else that of the active environment. The packages were chosen to suit it.
    pub python_version: Option<PythonVersion>,
    pub platform: Platform,
    pub packages: Vec<PackageAdvice>,
    pub toolkit: Option<CudaVersion>,
    pub base_image: Option<String>,
    pub torch_cuda_arch_list: Option<String>,
    #[serde(skip)]
    pub hardware: String,
    #[serde(skip)]
    pub knows_driver: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct PackageAdvice {
    pub name: &'static str,
    pub install: Option<Install>,
    /// Why there is no `install`.
    pub obstacle: Option<String>,
    /// The obstacle is only that the tables end here. A build may well exist.
    pub is_unknown: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Install {
    pub requirements: Vec<String>,
    pub index_url: Option<String>,
    pub cuda_version: CudaVersion,
    pub min_driver: Option<DriverVersion>,
    /// `jit` if the driver must first compile its kernels for one of the GPUs.
    pub fit: Fit,
    /// No extra brings CUDA's libraries for this release, so they must come from a toolkit.
    pub needs_toolkit: bool,
    /// It has no wheel, and is compiled with the nvcc of its CUDA. `requirements` are what comes first.
    pub is_compiled: bool,
    /// It is known from PyTorch's release matrix, and the wheel itself was not seen.
    pub is_from_matrix: bool,
    /// The Pythons that it has wheels for, as `3.10 to 3.14`.
    pub pythons: String,
    pub pip: String,
    pub uv: String,
    /// Lines for uv's `pyproject.toml`, from `dependencies` on. None for what is compiled.
    pub pyproject: Vec<String>,
    /// These put the same wheels in a new environment, since conda's own builds hold other code.
    pub conda: Vec<String>,
}

impl Install {
    fn new(package: Known, choice: &Choice) -> Self {
        let first = install::Install::chosen(choice);
        let mut steps = vec![first.clone()];
        steps.extend(choice.to_compile.into_iter().flat_map(install::Install::compiling));
        let in_turn = |words: fn(&install::Install) -> String| Vec::from_iter(steps.iter().map(words)).join(" && ");
        let is_compiled = choice.to_compile.is_some();
        Self {
            index_url: first.origin.index_url(),
            cuda_version: choice.cuda,
            min_driver: min_driver(choice),
            fit: if is_compiled { Fit::Unknown } else { choice.offer.fit },
            needs_toolkit: choice.is_bare,
            is_compiled,
            is_from_matrix: choice.offer.build.is_from_matrix,
            pythons: choice.offer.pythons.to_string(),
            pip: in_turn(install::Install::pip),
            uv: in_turn(install::Install::uv),
            pyproject: if is_compiled { Vec::new() } else { first.pyproject_lines() },
            conda: install::Install::in_new_conda(package.name(), choice.offer.python, &steps),
            requirements: first.requirements,
        }
    }
}

/// Machine code runs on any driver of its major release. PTX needs one that knows it.
fn min_driver(choice: &Choice) -> Option<DriverVersion> {
    if choice.offer.fit == Fit::Jit {
        releases::paired_driver(choice.cuda)
    } else {
        releases::oldest_driver(choice.cuda)
    }
}

/// Why an assumed driver and the GPUs do not go together, whatever is installed.
pub(super) fn driver_misfit(case: &Case) -> Option<String> {
    if let Some((gpu, first)) = case.hardware.gpu_newer_than_driver() {
        return Some(format!("It takes driver {first} or newer to drive {}.", gpu.label()));
    }
    let (gpu, last) = case.hardware.gpu_dropped_by_driver()?;
    Some(format!("The last driver that can drive {} is {last}.", gpu.label()))
}

/// With the CUDA of the torch in it.
fn advice(case: &Case, wish: &Wish, needs: Needs) -> (PackageAdvice, Option<CudaVersion>) {
    let refusal = |obstacle, is_unknown| PackageAdvice {
        name: wish.package.name(),
        install: None,
        obstacle: Some(obstacle),
        is_unknown,
    };
    if let Some(misfit) = driver_misfit(case) {
        return (refusal(misfit, false), None);
    }
    match choose(wish, needs) {
        Ok(choice) => {
            let install = Some(Install::new(wish.package, &choice));
            let advice = PackageAdvice { name: wish.package.name(), install, obstacle: None, is_unknown: false };
            (advice, choice.offer.torch().and_then(|torch| torch.cuda))
        }
        Err(_) if published::is_jetson(case) => (
            refusal("Install what NVIDIA builds for this JetPack release, which the tables lack.".to_owned(), true),
            None,
        ),
        Err(obstacle) => {
            let sentence = published::explained(case, wish, needs, &obstacle).summary;
            (refusal(sentence, matches!(obstacle, Obstacle::Unknown(_))), None)
        }
    }
}

impl Recommendation {
    pub fn new(case: &Case, wishes: &[Wish]) -> Self {
        let wanted = || case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted);
        let gpus: Vec<Capability> = wanted().map(|gpu| gpu.capability).collect();
        let driver = case.hardware.driver.as_ref();
        let python = case.facts.targets.iter().flatten().find_map(|target| target.python.as_ref());
        let needs = published::needs(case, python, &gpus);
        let (packages, torch_cudas): (_, Vec<_>) = wishes.iter().map(|wish| advice(case, wish, needs)).unzip();
        // torch refuses to compile an extension with an nvcc of another major release (utils/cpp_extension.py).
        let of_torch = torch_cudas.into_iter().flatten().next().map(|cuda| CudaVersion::new(cuda.major, u32::MAX));
        let newest = [driver.and_then(|driver| driver.cuda), of_torch].into_iter().flatten().min();
        let toolkit = releases::newest_toolkit(&gpus, newest);
        let labels = wanted().map(|gpu| gpu.label()).chain(driver.map(|_| case.hardware.driver_label()));
        Self {
            schema_version: SCHEMA_VERSION,
            tables_date: packaging::published::date(),
            driver_version: driver.and_then(|driver| driver.version.clone()),
            python_version: needs.python,
            platform: needs.platform,
            packages,
            toolkit,
            base_image: toolkit.and_then(|cuda| images::base(cuda, "devel", None)),
            torch_cuda_arch_list: arch_list::value_for(&gpus, toolkit),
            hardware: english::list(labels.chain(needs.python.map(|version| format!("Python {version}")))),
            knows_driver: driver.is_some(),
            compute_capabilities: gpus,
        }
    }
}
