//! The GPUs and driver that builds are judged against.

use super::{Device, cluster, partitions};
use crate::checks::{Case, Skip, not_checked};
use crate::collections::{distinct, grouped};
use crate::cuda::gpu_models::{self, without_brand};
use crate::cuda::releases::{self, Driver};
use crate::cuda::{Capability, DriverVersion};
use crate::facts::Platform;
use crate::packaging;
use crate::question::{Assumed, AssumedGpu, Question};
use crate::text::english;

#[derive(Default)]
pub struct Hardware {
    /// One for each compute capability.
    pub gpus: Vec<Gpu>,
    pub driver: Option<Driver>,
    pub is_assumed: bool,
    /// The GPUs are a cluster's, of which a job needs only one kind.
    pub is_choice: bool,
    /// True even where no capability is known, as when the driver is down.
    pub has_gpu: bool,
    /// That of the machine that was looked at. `None` where the GPUs are elsewhere.
    wheel_platform: Option<packaging::Platform>,
}

pub struct Gpu {
    pub capability: Capability,
    pub names: Vec<String>,
    pub device_ids: Vec<String>,
    /// False if all GPUs of this capability lie outside the mask or the job's grant.
    pub is_wanted: bool,
}

impl Gpu {
    /// `the A100-SXM4-80GB`, or `compute capability 8.0` if it has no name.
    pub fn label(&self) -> String {
        if self.names.is_empty() {
            format!("compute capability {}", self.capability)
        } else {
            format!("the {}", english::list(&self.names))
        }
    }
}

fn model_names<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    distinct(names.map(|name| without_brand(name).to_owned()))
}

impl Hardware {
    pub fn of(case: &Case) -> Self {
        let of_cluster = cluster::served_cluster(case).map(|cluster| match Vec::from_iter(case.facts.scripts())[..] {
            [(_, script)] => partitions::hardware_for(cluster, script),
            _ => partitions::hardware(cluster.gpu_groups()),
        });
        if let Some(assumed) = case.question.assumed.as_ref().or(of_cluster.as_ref()) {
            let gpus = grouped(&assumed.gpus, |gpu| gpu.capability).into_iter().map(|(capability, same)| Gpu {
                capability,
                names: model_names(same.iter().filter_map(|gpu| gpu.name.as_deref())),
                device_ids: Vec::new(),
                is_wanted: true,
            });
            let driver = match assumed.driver_cuda {
                Some(cuda) => Some(Driver { version: assumed.driver.clone(), cuda: Some(cuda) }),
                None => assumed.driver.clone().map(Driver::from_version),
            };
            return Self {
                gpus: gpus.collect(),
                driver,
                is_assumed: true,
                has_gpu: true,
                is_choice: case.question.assumed.is_none(),
                wheel_platform: None,
            };
        }
        let known = case.devices.iter().filter_map(|device| Some((device.capability()?, device)));
        let gpus = grouped(known, |(capability, _)| *capability).into_iter().map(|(capability, same)| {
            let devices: Vec<&Device> = same.into_iter().map(|(_, device)| device).collect();
            Gpu {
                capability,
                names: model_names(devices.iter().filter(|it| it.instance.is_none()).filter_map(|it| it.name())),
                device_ids: devices.iter().map(|device| device.id.clone()).collect(),
                is_wanted: devices.iter().any(|device| case.is_wanted(device)),
            }
        });
        let has_gpu = case.has_sign_of_gpu();
        Self {
            gpus: gpus.collect(),
            driver: if has_gpu { observed_driver(case) } else { None },
            is_assumed: false,
            has_gpu,
            is_choice: false,
            wheel_platform: case.facts.host.as_ref().and_then(|host| host.wheel_platform),
        }
    }

    /// The same hardware, to judge other builds against. Another job's mask says nothing about the node.
    pub fn as_assumed(&self) -> Assumed {
        let gpus = self
            .gpus
            .iter()
            .map(|gpu| AssumedGpu { name: gpu.names.first().cloned().map(Into::into), capability: gpu.capability });
        let driver = self.driver.as_ref();
        Assumed {
            gpus: gpus.collect(),
            driver: driver.and_then(|it| it.version.clone()),
            driver_cuda: driver.and_then(|it| it.cuda),
        }
    }

    /// The platform that a new environment would be for.
    pub fn platform(&self, question: &Question) -> packaging::Platform {
        let is_arm = |gpu: &Gpu| gpu_models::is_arm_only(gpu.names.first().map(String::as_str), gpu.capability);
        let own =
            if self.gpus.iter().any(is_arm) { Some(packaging::Platform::LinuxAarch64) } else { self.wheel_platform };
        question.assumed_platform.or(own).unwrap_or(packaging::Platform::LinuxX86_64)
    }

    pub fn require_gpus(&self) -> Result<&[Gpu], Skip> {
        if self.gpus.is_empty() {
            not_checked("no GPU to judge against; name one with --assume-gpu")
        } else {
            Ok(&self.gpus)
        }
    }

    pub fn require_driver(&self) -> Result<&Driver, Skip> {
        self.driver
            .as_ref()
            .map_or_else(|| not_checked("no driver to judge against; name one with --assume-driver"), Ok)
    }

    /// The newest GPU that an assumed driver cannot drive, and the first driver that can. A real driver
    /// has shown that it drives the GPUs that it lists.
    pub fn gpu_newer_than_driver(&self) -> Option<(&Gpu, DriverVersion)> {
        if !self.is_assumed {
            return None;
        }
        let branch = self.driver.as_ref()?.version.as_ref()?.branch();
        let needs = self.gpus.iter().filter_map(|gpu| Some((gpu, releases::first_driver_for(gpu.capability)?)));
        needs.filter(|(_, first)| branch < first.branch()).max_by_key(|(_, first)| first.branch())
    }

    /// A GPU that an assumed driver has dropped, and the last branch that drives it.
    pub fn gpu_dropped_by_driver(&self) -> Option<(&Gpu, u32)> {
        if !self.is_assumed {
            return None;
        }
        let branch = self.driver.as_ref()?.version.as_ref()?.branch();
        let mut limits = self.gpus.iter().filter_map(|gpu| Some((gpu, releases::last_driver_branch(gpu.capability)?)));
        limits.find(|&(_, last)| branch > last)
    }

    /// `driver 535.104.05`, or `this driver` if only its CUDA level is known.
    pub fn driver_label(&self) -> String {
        let version = self.driver.as_ref().and_then(|driver| driver.version.as_ref());
        version.map_or_else(|| "this driver".to_owned(), |version| format!("driver {version}"))
    }
}

fn observed_driver(case: &Case) -> Option<Driver> {
    let is_desktop_driver = case.facts.host.as_ref()?.platform != Platform::Jetson;
    let version = if is_desktop_driver { case.facts.driver_version().cloned() } else { None };
    match case.facts.cuda.as_ref()?.level.get() {
        Some(cuda) => Some(Driver { version, cuda: Some(cuda) }),
        None => version.map(Driver::from_version),
    }
}
