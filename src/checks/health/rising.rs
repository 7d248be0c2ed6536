//! Errors that a GPU corrects, and counts. A few are normal, so what matters is how fast they come.

use super::xids;
use crate::checks::driver::remedies;
use crate::checks::stress::stressed;
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, either};
use crate::cuda::PcieLink;
use crate::facts::{Condition, Counters, Event, Fact, Gap, NvLinkErrors};
use crate::question::{Topic, Viewpoint};
use crate::text::english::{self, agree};

pub const LINK: Check = Check {
    topic: Topic::Health,
    cause: "A GPU's PCIe link or its NVLinks, or an NVSwitch, has errors.",
    found_when: "Warning: PCIe replays or NVLink replays rise while gpucheck watches. Error if they rise fast, if an NVLink has to recover, or if an NVSwitch logged a fatal SXid in the last hour",
    advice: "Reset the GPUs or reboot. If it recurs, reseat the card and its riser or bridge, and have the board tested.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[CheckId::PcieLinkDegraded, CheckId::LinkSlow, CheckId::NvlinkDown, CheckId::PeerCopyFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(links),
};

pub const MEMORY: Check = Check {
    topic: Topic::Health,
    cause: "The GPU's memory keeps having errors, which ECC corrects.",
    found_when: "Warning: while gpucheck watches, ECC corrects over 100 errors, and over 100 a minute. Error at a hundred times that",
    advice: "Reset the GPU, so that it can take bad memory out of use. If the errors return, have it replaced.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(memory),
};

/// What DCGM's PCIe test allows (max_pcie_replays). A link replays some packets each time that it changes speed.
const FEW_REPLAYS: f64 = 80.0;
/// A guess, since NVIDIA publishes no limit: a sound GPU corrects none or a few in its life.
const CORRECTED_PER_MINUTE: f64 = 100.0;
/// Below this DCGM takes NVLink's bad checksums not to matter (DCGM_LIMIT_MAX_NVLINK_CRC_ERROR).
const NVLINK_ERRORS_PER_SECOND: f64 = 100.0;
/// How many times the allowed count makes a warning an error.
const FAR_BEYOND: f64 = 100.0;

/// One GPU's counters at two moments.
struct Watched {
    before: Counters,
    after: Counters,
    seconds: f64,
}

/// A count that rose too far.
struct Rise {
    severity: Severity,
    count: u64,
    noun: &'static str,
}

impl Watched {
    /// Through `stress` if that loaded it, and else between two readings.
    fn of(case: &Case, device: &Device) -> Option<Self> {
        let is_on_it = |loaded: &Device| loaded.nvml_index().is_some() && loaded.nvml_index() == device.nvml_index();
        let under_load =
            stressed(case).into_iter().filter(|gpu| is_on_it(gpu.device)).find_map(|gpu| gpu.run.sensors.as_ref());
        let condition = device.condition()?;
        let (before, after, milliseconds) = match under_load.zip(case.facts.stress.as_ref()) {
            Some((sensors, stress)) => (sensors.before.clone(), sensors.after.clone(), stress.elapsed_ms),
            None => {
                let earlier = condition.earlier.as_ref()?;
                (earlier.counters.clone(), condition.counters(), earlier.milliseconds_before)
            }
        };
        Some(Self { before, after, seconds: milliseconds as f64 / 1000.0 })
    }

    fn beyond(&self, allowed: f64, noun: &'static str, counter: fn(&Counters) -> &Fact<u64>) -> Option<Rise> {
        let count = counter(&self.after).get()?.checked_sub(counter(&self.before).get()?)?;
        let severity = if count as f64 > FAR_BEYOND * allowed { Severity::Error } else { Severity::Warning };
        (count as f64 > allowed).then_some(Rise { severity, count, noun })
    }

    fn pcie_replays(&self, device: &Device) -> Option<Rise> {
        let condition = device.condition()?;
        let link = condition.best_link_generation.get().zip(condition.link_width.get());
        let in_time = link.and_then(|(generation, lanes)| PcieLink { generation, lanes }.allowed_replays(self.seconds));
        self.beyond(in_time.unwrap_or(0.0).max(FEW_REPLAYS), "PCIe replay", |it| &it.pcie_replays)
    }

    fn corrected_errors(&self) -> Option<Rise> {
        let allowed = CORRECTED_PER_MINUTE * (self.seconds / 60.0).max(1.0);
        self.beyond(allowed, "corrected error", |it| &it.corrected_errors)
    }

    /// DCGM's health watch fails a GPU for one replay or recovery. A replay loses nothing, so a few are a warning.
    fn nvlink_errors(&self) -> Option<Rise> {
        let (before, after) = (self.before.nvlink_errors.get()?, self.after.nvlink_errors.get()?);
        let rise = |counter: fn(NvLinkErrors) -> u64| counter(after).saturating_sub(counter(before));
        let is_fast = |count: u64| count as f64 >= NVLINK_ERRORS_PER_SECOND * self.seconds.max(1.0);
        let (checksums, replays) = (rise(|it| it.bad_checksums), rise(|it| it.replays));
        let (severity, count, noun) = match rise(|it| it.recoveries) {
            recoveries @ 1.. => (Severity::Error, recoveries, "NVLink outage"),
            _ if is_fast(checksums) => (Severity::Error, checksums, "NVLink checksum error"),
            _ if is_fast(replays) => (Severity::Error, replays, "NVLink replay"),
            _ => (Severity::Warning, replays, "NVLink replay"),
        };
        (count > 0).then_some(Rise { severity, count, noun })
    }
}

pub fn has_pcie_replays(case: &Case, device: &Device) -> bool {
    Watched::of(case, device).is_some_and(|watched| watched.pcie_replays(device).is_some())
}

/// The GPUs on which `judge` finds a rise. `counter` says why a GPU did not give the count, if it did not.
fn rising(
    case: &Case,
    judge: impl Fn(&Watched, &Device) -> Option<Rise>,
    counter: impl Fn(&Condition) -> Option<&Gap>,
    describe: impl Fn(Severity, &[&Device]) -> Finding,
) -> Outcome {
    let line = |device: &&Device| {
        let watched = Watched::of(case, device)?;
        let Rise { count, noun, .. } = judge(&watched, device)?;
        let count = english::count(usize::try_from(count).unwrap_or(usize::MAX), noun);
        Some(format!("{count} in {:.1} s on {}", watched.seconds, naming::gpus(&[device])))
    };
    super::per_gpu(
        case,
        |gpu| [counter(gpu)],
        |device, _| Some((judge(&Watched::of(case, device)?, device)?.severity, ())),
        |severity, (), devices| {
            describe(severity, devices)
                .evidence_of("Counted", devices.iter().filter_map(line).take(4), "")
                .locating(devices)
        },
    )
}

fn memory(case: &Case) -> Outcome {
    let describe = |severity, devices: &[&Device]| {
        let summary = format!("the memory of {} keeps having errors, which ECC corrects", naming::gpus(devices));
        Finding::new(severity, summary).fix(remedies::reset(devices))
    };
    rising(case, |watched, _| watched.corrected_errors(), |gpu| gpu.corrected_since_reset.gap(), describe)
}

fn links(case: &Case) -> Outcome {
    let of_pcie = rising(
        case,
        Watched::pcie_replays,
        |gpu| gpu.pcie_replays.gap(),
        |severity, devices| {
            let (link, has) = (agree(devices, "link", "links"), agree(devices, "has", "have"));
            Finding::new(
                severity,
                format!("the PCIe {link} of {} {has} to repeat many transfers", naming::gpus(devices)),
            )
            .fix(Fix::by_admin("Reseat the card, and replace its riser or cable."))
        },
    );
    let of_nvlink = rising(
        case,
        |watched, _| watched.nvlink_errors(),
        |gpu| gpu.nvlink_errors.gap(),
        |severity, devices| {
            let fix = Fix::by_admin(
                "See which link it is, then reset the GPU. If it recurs, have the board or bridge tested:",
            );
            Finding::new(severity, format!("the NVLinks of {} keep having errors", naming::gpus(devices)))
                .fix(fix.run("nvidia-smi nvlink --errorcounters"))
        },
    );
    let of_gpus = either(of_pcie, of_nvlink);
    match of_switches(case) {
        Some(finding) => Ok([vec![finding], of_gpus.unwrap_or_default()].concat()),
        None => of_gpus,
    }
}

/// A fatal SXid stops the traffic through that port until the switch and the GPUs are reset (Fabric Manager's guide).
fn of_switches(case: &Case) -> Option<Finding> {
    let logged = case.facts.host.as_ref()?.logged();
    let mut faults: Vec<_> = logged
        .filter_map(|it| {
            if let Event::FatalSxid(number) = it.event { Some((xids::severity_by_age(it), number, it)) } else { None }
        })
        .collect();
    faults.sort_by_key(|(severity, _, logged)| (*severity, logged.age_seconds));
    let &(severity, number, _) = faults.first()?;
    // A program on one GPU sends nothing through a switch.
    let is_unaffected = case.question.viewpoint() == Viewpoint::User && case.devices.visible().count() == 1;
    let lines = faults.iter().take(4).map(|(_, number, logged)| {
        let switch = logged.address.map(|address| format!(" on {address}")).unwrap_or_default();
        format!("SXid {number}{switch}: {}{}", logged.message, xids::when(logged))
    });
    let severity = if is_unaffected { Severity::Note } else { severity };
    let finding = Finding::new(severity, format!("an NVSwitch logged the fatal SXid {number}"))
        .evidence_of("Kernel log", lines, "")
        .evidence("Effect", "transfers between GPUs fail or hang", "");
    Some(finding.fix(remedies::reset_board("Reset the board while it is idle. If it recurs, have it tested:")))
}
