//! Everything that a check may look at, with the questions that many checks ask of it.

use std::sync::LazyLock;

use super::interruptions::is_fault;
use super::project::{self, Answer};
use super::{Device, Devices, Hardware, absence, cluster};
use crate::checks::{Absence, Severity, Skip, not_applicable};
use crate::cuda::{errors, mask};
use crate::facts::{
    Change, CudaView, Fact, Facts, Gap, Host, ImportRun, Installed, Interruption, Job, JobPlace, Library, Nvml,
    Platform, Probe, Target,
};
use crate::question::{Question, Viewpoint};
use crate::text::english;

pub struct Case<'a> {
    pub facts: &'a Facts,
    pub question: &'a Question,
    pub devices: Devices<'a>,
    pub hardware: Hardware,
    /// What the model makes of the mask, if one is set.
    pub mask: Option<mask::Reading>,
    /// One for each target that is only asked for.
    pub answers: Vec<Answer<'a>>,
}

/// `health` makes no CUDA call, so every answer is missing.
static UNASKED: LazyLock<CudaView> = LazyLock::new(CudaView::default);

/// The three sources that exist whenever the driver was asked.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    pub host: &'a Host,
    pub nvml: &'a Nvml,
    pub cuda: &'a CudaView,
}

impl<'a> Case<'a> {
    pub fn new(facts: &'a Facts, question: &'a Question) -> Self {
        let devices = Devices::join(facts);
        let mask = facts.mask().map(|value| mask::read(value, &devices.candidates()));
        let mut case = Self { facts, question, devices, hardware: Hardware::default(), mask, answers: Vec::new() };
        case.hardware = Hardware::of(&case);
        case.answers = project::answers(facts, question, &case.hardware);
        case
    }

    /// As the facts have them, except that a project has the builds that it would install.
    pub fn targets(&self) -> impl Iterator<Item = &Target> + Clone {
        let recorded = self.facts.targets.iter().flatten();
        recorded.map(|target| self.answer_of(target).map_or(target, |answer| &answer.target))
    }

    pub fn answer_of(&self, target: &Target) -> Option<&Answer<'a>> {
        self.answers.iter().find(|it| std::ptr::eq(it.recorded, target) || std::ptr::eq(&it.target, target))
    }

    pub fn machine(&self) -> Result<Machine<'a>, Skip> {
        match (&self.facts.host, &self.facts.nvml, &self.facts.cuda) {
            (Some(host), Some(nvml), cuda) => Ok(Machine { host, nvml, cuda: cuda.as_ref().unwrap_or(&UNASKED) }),
            _ => not_applicable("the driver was not asked"),
        }
    }

    /// For the checks of the PCI bus, the kernel module and the driver's version.
    pub fn ordinary_machine(&self) -> Result<Machine<'a>, Skip> {
        let machine = self.machine()?;
        match machine.host.platform {
            Platform::Linux => Ok(machine),
            Platform::Wsl => not_applicable("on WSL2 the driver belongs to Windows"),
            Platform::Jetson => not_applicable("Jetson has a driver of its own kind"),
        }
    }

    /// libcuda, or NVML where CUDA was not asked.
    pub fn leading_library(&self) -> Option<&'a Fact<Library>> {
        self.facts.cuda.as_ref().map(|view| &view.library).or(self.facts.nvml.as_ref().map(|nvml| &nvml.library))
    }

    /// Whether anything at all points to an NVIDIA GPU here.
    pub fn has_sign_of_gpu(&self) -> bool {
        let Ok(Machine { host, nvml, cuda }) = self.machine() else { return false };
        let without_gpu = [errors::CUDA_NO_DEVICE, errors::CUDA_STUB_LIBRARY];
        !self.devices.all.is_empty()
            || host.platform == Platform::Jetson
            || host.has_gpu_node
            || host
                .change_for_off_path_driver()
                .and_then(|change| self.facts.trial(&change))
                .is_some_and(CudaView::has_devices)
            || cuda.count.code().is_some_and(|code| !without_gpu.contains(&code))
            || nvml.count.gap() == Some(&Gap::Denied)
            || nvml.count.code().is_some_and(|code| code != errors::NVML_DRIVER_NOT_LOADED)
    }

    /// Whether this machine only submits jobs, or may do so.
    pub fn expects_no_gpu(&self) -> bool {
        let is_in_allocation = self.facts.job().is_some_and(|job| job.place == JobPlace::Allocation)
            && self.facts.host.as_ref().is_none_or(|host| host.slurm_node_gpus.get().unwrap_or(0) == 0);
        cluster::served_cluster(self).is_some()
            || cluster::is_undecided(self)
            || (is_in_allocation && !self.has_sign_of_gpu())
    }

    pub fn is_in_container(&self) -> bool {
        self.facts.host.as_ref().is_some_and(|host| host.container.is_some())
    }

    pub fn is_in_laptop(&self, device: &Device) -> bool {
        device.name().is_some_and(|name| ["Laptop", "Mobile", "Max-Q Design"].iter().any(|word| name.contains(word)))
            || self.facts.host.as_ref().is_some_and(|host| host.is_laptop)
    }

    pub fn absence(&self, device: &Device) -> Option<Absence> {
        absence::of(self, device)
    }

    pub fn absent(&self, why: Absence) -> Vec<&Device<'a>> {
        self.devices.iter().filter(|device| self.absence(device) == Some(why)).collect()
    }

    /// Whether the model has the mask select `device`. With no mask, it selects all.
    pub fn mask_selects(&self, device: &Device) -> bool {
        let is_it = |&position: &usize| self.devices.all[position].id == device.id;
        self.mask.as_ref().is_none_or(|reading| reading.selected.iter().any(is_it))
    }

    /// Whether the user has, or is trying to have, the use of `device`.
    pub fn is_wanted(&self, device: &Device) -> bool {
        let by_number = |value| device.nvml_index().is_some_and(|index| mask::indices(value).contains(&index));
        let reaches_too_far = self
            .mask
            .iter()
            .flat_map(|reading| &reading.flaws)
            .any(|flaw| matches!(flaw.problem, mask::Problem::OutOfRange | mask::Problem::UnknownUuid));
        if device.is_visible() || self.devices.visible().count() == 0 {
            return true;
        }
        let is_unselectable =
            self.facts.unmasked().is_some() && device.in_unmasked_cuda.is_none() && device.instance.is_none();
        let is_asked_for = self.mask_selects(device)
            || (is_unselectable && (reaches_too_far || self.facts.mask().is_some_and(by_number)));
        is_asked_for && (self.facts.mask().is_some() || device.is_own())
    }

    /// A fault of GPUs that the user has not asked for is only a note.
    pub fn severity_for(&self, devices: &[&Device], usual: Severity) -> Severity {
        // Where nothing shows a grant, a program would use whichever GPUs it sees, as on any other machine.
        let has_no_grant = self.facts.job().is_some_and(Job::is_unrecorded_login);
        let matters = |device: &&Device| {
            (self.is_wanted(device) && (!device.is_visible() || device.is_own() || has_no_grant))
                || (has_no_grant && self.mask.is_none())
        };
        // A GPU in MIG mode matters through its instances.
        let through_instance = |parent: &&Device| {
            parent.is_mig_parent()
                && self.devices.visible().any(|instance| instance.pci() == parent.pci() && matters(&instance))
        };
        let judges_node = self.question.viewpoint() == Viewpoint::Node;
        // A node's health counts other jobs' GPUs, but a container's tenant can do nothing about the neighbours'.
        if !devices.is_empty() && devices.iter().all(|it| it.is_withheld) && (!judges_node || self.is_in_container()) {
            Severity::Note
        } else if judges_node || devices.iter().any(|it| matters(it) || through_instance(it)) {
            usual
        } else {
            Severity::Note
        }
    }

    /// Whether CUDA sees `device` and no probe found it unable to work.
    pub fn is_usable(&self, device: &Device) -> bool {
        let failed_smoke = self.devices.smoke_run(device).is_some_and(|run| run.shows_unusable());
        let mut faults = self.facts.interruptions.iter().filter(|it| is_fault(self, it));
        let broke_cuda = faults.any(|it| device.is_subject_of(it.probe) && !matches!(it.probe, Probe::NvmlGpu { .. }));
        device.is_visible()
            && device.handle_refusal().is_none()
            && !failed_smoke
            && !broke_cuda
            && !super::access::is_closed(self, device)
    }

    /// `None` if CUDA was not asked, or was not given the time to answer.
    pub fn usable_gpus(&self) -> Option<usize> {
        let is_unfinished = |it: &Interruption| it.probe == Probe::Cuda && !is_fault(self, it);
        if self.facts.cuda.is_none() || self.facts.interruptions.iter().any(is_unfinished) {
            return None;
        }
        Some(self.devices.iter().filter(|device| self.is_usable(device)).count())
    }

    /// What came of importing the build at this path, if that was tried.
    pub fn import_of(&self, build_path: &str) -> Option<&'a ImportRun> {
        self.facts.imports.iter().flatten().find(|run| run.build_path == build_path)
    }

    /// The packages without GPU code that were imported after their framework.
    pub fn imported_dependents(&self) -> Vec<(&'a Target, &'a Installed, &'a ImportRun)> {
        let targets = self.facts.targets.iter().flatten();
        let packages = targets.flat_map(|target| target.installed.iter().map(move |package| (target, package)));
        packages
            .filter_map(|(target, package)| {
                Some((target, package, self.import_of(&package.main_module.as_ref()?.path)?))
            })
            .collect()
    }

    pub fn has_tried(&self, dependent: &Installed) -> bool {
        dependent.main_module.as_ref().is_some_and(|module| self.import_of(&module.path).is_some())
    }

    /// What came of the trial of `change`, if there was one.
    pub fn tried(&self, change: &Change) -> Option<String> {
        let view = self.facts.trial(change)?;
        let all = self.devices.selectable().count();
        Some(match (view.count.get().map(|count| count as usize), view.library.gap(), view.count.gap()) {
            (Some(1), ..) if all <= 1 => "CUDA then sees the GPU".to_owned(),
            (Some(2), ..) if all == 2 => "CUDA then sees both GPUs".to_owned(),
            (Some(count), ..) if count == all => format!("CUDA then sees all {count} GPUs"),
            (Some(count), ..) => format!("CUDA then sees {}", english::count(count, "GPU")),
            (None, Some(Gap::Absent), _) => {
                "no libcuda.so.1 is found then, so the driver is missing as well".to_owned()
            }
            (None, _, Some(Gap::NotReached)) if view.library.gap().is_none_or(|gap| *gap == Gap::NotReached) => {
                "the driver then hangs or crashes".to_owned()
            }
            (None, Some(gap), _) | (None, None, Some(gap)) => format!("CUDA still does not start then: {gap}"),
            (None, None, None) => return None,
        })
    }
}
