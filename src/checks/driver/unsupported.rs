//! A driver that cannot run this GPU at all: the wrong branch, or the wrong flavour of module.

use super::remedies;
use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Skip, Source,
    not_checked,
};
use crate::collections::grouped;
use crate::cuda::DriverVersion;
use crate::cuda::generation::{FIRST_OPEN_ONLY_BRANCH, Generation, is_grace_hopper};
use crate::facts::{Event, Host};
use crate::question::Topic;
use crate::text::english::agree;

pub const DROPPED: Check = Check {
    topic: Topic::Driver,
    cause: "The driver is too new or too old for the GPU.",
    found_when: "Error: the driver's branch is too new or too old to support the GPU, or an assumed driver has dropped it",
    advice: "Install a branch that supports the card: 470 is the last for Kepler, and 580 for Maxwell, Pascal and Volta.",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::ModuleFlavourWrong,
        CheckId::NouveauHoldsGpu,
        CheckId::SecureBootBlocksModule,
        CheckId::DriverNotLoaded,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node, AlsoJudges::AssumedHardware],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(dropped),
};

pub const FLAVOUR: Check = Check {
    topic: Topic::Driver,
    cause: "The GPU needs the other kernel module, open or proprietary.",
    found_when: "Error: the open kernel module on a GPU older than Turing, or the proprietary one on Blackwell",
    advice: "Install the proprietary module for a card older than Turing, and the open one for Blackwell.",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::NouveauHoldsGpu,
        CheckId::SecureBootBlocksModule,
        CheckId::DriverNotLoaded,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(flavour),
};

/// The GPUs on the bus that the driver should offer and does not. One that works needs no table.
fn stranded<'a>(case: &'a Case) -> Result<(&'a Host, Vec<&'a Device<'a>>), Skip> {
    let host = case.ordinary_machine()?.host;
    if host.pci.known().is_none() {
        return not_checked("the PCI bus cannot be read");
    }
    let is_left_alone = |it: &Device| it.is_withheld || it.in_kernel.is_some_and(|gpu| gpu.excluded);
    let is_stranded =
        |it: &&Device| it.on_bus.is_some_and(|pci| !pci.is_passed_through()) && !it.has_started() && !is_left_alone(it);
    Ok((host, case.devices.iter().filter(is_stranded).collect()))
}

fn generation(device: &Device) -> Option<Generation> {
    Generation::of_device(device.on_bus?.device?)
}

fn version<'a>(case: &Case<'a>, host: &'a Host) -> Option<&'a DriverVersion> {
    let on_disk = || host.module.installed.known()?.version.as_ref();
    case.facts.driver_version().or_else(on_disk).or_else(|| host.driver_files.iter().find_map(|it| it.version.as_ref()))
}

fn events<'a>(host: &'a Host, device: &'a Device) -> impl Iterator<Item = Event> {
    host.logged()
        .filter(|it| it.address.is_none_or(|at| Some(at) == device.pci()) && !it.before_reload)
        .map(|it| it.event)
}

/// An old card beside working GPUs is usually there for a display.
pub fn severity(case: &Case, devices: &[&Device]) -> Severity {
    let is_spare = devices.iter().all(|it| generation(it).is_some_and(|it| it <= Generation::Kepler));
    if is_spare && case.devices.selectable().count() > 0 {
        Severity::Note
    } else {
        case.severity_for(devices, Severity::Error)
    }
}

fn described(case: &Case, summary: String, devices: &[&Device]) -> Finding {
    let id = |device: &&Device| {
        let generation = generation(device).map(|it| format!(", {it}")).unwrap_or_default();
        Some(format!("{}, device 10de:{:04x}{generation}", device.pci()?, device.on_bus?.device?))
    };
    Finding::new(severity(case, devices), summary)
        .on(devices)
        .you_may_see(if case.devices.selectable().count() == 0 { remedies::SMI_FAILED } else { "Invalid device id" })
        .evidence_of("On the bus", devices.iter().filter_map(id), "")
}

/// Whether some other card here would lose its driver by the change.
fn conflict(case: &Case, suits: impl Fn(Generation) -> bool) -> Option<Fix> {
    let of = |device: &Device| generation(device).or_else(|| Generation::of_capability(device.capability()?));
    let others: Vec<&Device> =
        case.devices.iter().filter(|it| it.instance.is_none() && of(it).is_some_and(|it| !suits(it))).collect();
    if others.is_empty() {
        return None;
    }
    let advice =
        format!("No driver runs both this card and {}. Move one of them to another machine.", naming::gpus(&others));
    Some(Fix::by_admin(advice))
}

#[derive(PartialEq)]
enum Branch {
    AtMost(u32),
    AtLeast(u32),
}

fn dropped(case: &Case) -> Outcome {
    if let Some((gpu, last)) = case.hardware.gpu_dropped_by_driver() {
        let finding = Finding::error(format!("{} no longer supports {}", case.hardware.driver_label(), gpu.label()))
            .unmet_if(case.question.expect_fit.is_some())
            .evidence("Last branch", last, "")
            .fix(Fix::by_admin(format!("No build helps. Keep that machine on branch {last}.")));
        return Ok(vec![finding]);
    }
    let (host, stranded) = stranded(case)?;
    let version = version(case, host);
    let needs = |device: &Device| {
        let logged =
            events(host, device).find_map(|it| if let Event::NeedsLegacyDriver(last) = it { Some(last) } else { None });
        if let Some(last) = logged {
            return Some(Branch::AtMost(last));
        }
        let (generation, branch) = (generation(device)?, version?.branch());
        match generation.last_branch() {
            Some(last) if branch > last => Some(Branch::AtMost(last)),
            _ if branch < generation.first_branch() => Some(Branch::AtLeast(generation.first_branch())),
            _ => None,
        }
    };
    let driver = version.map_or_else(|| "the driver".to_owned(), |version| format!("driver {version}"));
    let finding = |(branch, devices): (Option<Branch>, Vec<&Device>)| {
        let names = naming::gpus(&devices);
        Some(match branch? {
            Branch::AtMost(last) => described(case, format!("{driver} no longer supports {names}"), &devices)
                .evidence("Last branch", last, "")
                .fix(
                    conflict(case, |it| it.first_branch() <= last && it.works_with_module(false))
                        .unwrap_or_else(|| remedies::switch_driver(host, Some(last), false)),
                ),
            Branch::AtLeast(_) => described(case, format!("{driver} is older than {names}"), &devices)
                .fix(remedies::switch_driver(host, None, true)),
        })
    };
    Ok(grouped(stranded, |device| needs(device)).into_iter().filter_map(finding).collect())
}

fn flavour(case: &Case) -> Outcome {
    let (host, stranded) = stranded(case)?;
    let branch = version(case, host).map(DriverVersion::branch);
    let mut is_open = host.module.is_open.or_else(|| host.module.installed.known()?.is_open);
    if is_open.is_none() && branch.is_some_and(|branch| branch >= FIRST_OPEN_ONLY_BRANCH) {
        is_open = Some(true);
    }
    let needs_open = |device: &Device| {
        let logged = events(host, device).find_map(|event| match event {
            Event::NeedsOpenModule => Some(true),
            Event::NeedsProprietaryModule => Some(false),
            _ => None,
        });
        logged.or_else(|| {
            let is_open = is_open?;
            let is_grace = device.on_bus?.device.is_some_and(is_grace_hopper);
            let works = generation(device)?.works_with_module(is_open) && (is_open || !is_grace);
            if works { None } else { Some(!is_open) }
        })
    };
    let finding = |(needs_open, devices): (Option<bool>, Vec<&Device>)| {
        let needs_open = needs_open?;
        let (wanted, present) = if needs_open { ("open", "proprietary") } else { ("proprietary", "open") };
        let summary = format!(
            "{} {} the {wanted} kernel module, and the {present} one is installed",
            naming::gpus(&devices),
            agree(&devices, "needs", "need")
        );
        let fix = conflict(case, |it| it.works_with_module(needs_open))
            .unwrap_or_else(|| remedies::switch_driver(host, branch, needs_open));
        Some(described(case, summary, &devices).fix(fix))
    };
    Ok(grouped(stranded, |device| needs_open(device)).into_iter().filter_map(finding).collect())
}
