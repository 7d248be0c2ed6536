//! What `recommend` answers.

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA_VERSION;
use crate::checks::Case;
use crate::checks::builds::published;
use crate::cuda::choice::Choice;
use crate::cuda::fit::Fit;
use crate::cuda::torch_wheels::TABLE_DATE;
use crate::cuda::{Capability, CudaVersion, DriverVersion, PythonVersion, arch_list, images, releases};
use crate::text::english;
use crate::text::shell::joined;

/// For a new environment, if the build allows it.
const USUAL_PYTHON: PythonVersion = PythonVersion::new(3, 12);

#[derive(Serialize, JsonSchema)]
pub struct Recommendation<'a> {
    pub schema_version: u32,
    pub tables_date: &'static str,
    pub compute_capabilities: Vec<Capability>,
    /// `None` if it is not known, and each package's `min_driver` then matters.
    pub driver_version: Option<DriverVersion>,
    /// That of the active environment, which the packages were chosen to suit.
    pub python_version: Option<PythonVersion>,
    pub packages: Vec<PackageAdvice<'a>>,
    pub toolkit: Option<CudaVersion>,
    pub base_image: Option<String>,
    pub torch_cuda_arch_list: Option<String>,
    #[serde(skip)]
    pub hardware: String,
    #[serde(skip)]
    pub knows_driver: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct PackageAdvice<'a> {
    pub name: &'a str,
    pub install: Option<Install>,
    /// Why there is no `install`.
    pub obstacle: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Install {
    pub requirements: Vec<String>,
    pub index_url: Option<String>,
    pub cuda_version: CudaVersion,
    pub min_driver: Option<DriverVersion>,
    /// `jit` if the driver must first compile its kernels for one of the GPUs.
    pub fit: Fit,
    pub pip: String,
    pub uv: String,
    /// Lines for uv's `pyproject.toml`, from `dependencies` on.
    pub pyproject: Vec<String>,
    /// These put the same wheels in a new environment, since conda's own builds hold other code.
    pub conda: Vec<String>,
}

impl Install {
    fn new(package: &str, choice: &Choice, own_python: Option<PythonVersion>) -> Self {
        let arguments = joined(&choice.arguments());
        let usual = USUAL_PYTHON.min(choice.newest_python.unwrap_or(USUAL_PYTHON)).max(choice.oldest_python);
        let python = own_python.unwrap_or(usual);
        Self {
            requirements: choice.requirements.clone(),
            index_url: choice.index(),
            cuda_version: choice.cuda,
            min_driver: releases::oldest_driver(choice.cuda),
            fit: choice.fit,
            pip: format!("python -m pip install {arguments}"),
            uv: format!("uv pip install {arguments}"),
            pyproject: choice.pyproject_lines(),
            conda: vec![
                format!("conda create -y -n {package} -c conda-forge python={python} pip"),
                format!("conda run -n {package} python -m pip install {arguments}"),
            ],
        }
    }
}

impl<'a> Recommendation<'a> {
    pub fn new(case: &Case, packages: &[&'a str]) -> Self {
        let wanted = || case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted);
        let gpus: Vec<Capability> = wanted().map(|gpu| gpu.capability).collect();
        let driver = case.hardware.driver.as_ref();
        let python = case.facts.targets.iter().flatten().find_map(|target| target.python.as_ref());
        let needs = published::needs(case, python, &gpus);
        let advice = |&name: &&'a str| match published::choose(case, name, &["torchvision"], needs) {
            Ok(choice) => {
                PackageAdvice { name, install: Some(Install::new(name, &choice, needs.python)), obstacle: None }
            }
            Err(obstacle) => PackageAdvice { name, install: None, obstacle: Some(obstacle) },
        };
        let toolkit = releases::newest_toolkit(&gpus, driver.and_then(|driver| driver.cuda));
        let labels = wanted().map(|gpu| gpu.label()).chain(driver.map(|_| case.hardware.driver_label()));
        Self {
            schema_version: SCHEMA_VERSION,
            tables_date: TABLE_DATE,
            driver_version: driver.and_then(|driver| driver.version.clone()),
            python_version: needs.python,
            packages: packages.iter().map(advice).collect(),
            toolkit,
            base_image: toolkit.and_then(|cuda| images::base(cuda, "devel")),
            torch_cuda_arch_list: arch_list::value_for(&gpus, toolkit),
            hardware: english::list(labels.chain(needs.python.map(|version| format!("Python {version}")))),
            knows_driver: driver.is_some(),
            compute_capabilities: gpus.clone(),
        }
    }
}
