//! The Xids in the kernel log, judged by their kind and age.

use crate::checks::driver::remedies::{self, KERNEL_LOG};
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
    not_checked,
};
use crate::collections::grouped;
use crate::cuda::PciAddress;
use crate::cuda::xid::{self, Action, OFF_THE_BUS};
use crate::facts::{Event, Gap, Host, KernelLogCut, Logged};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "The GPU or its driver had a fault, which the kernel logged as an Xid.",
    found_when: "Error: the kernel log has an Xid from the last hour for which NVIDIA advises a reset or a reboot. Warning for a week after, or if it advises a closer look. Note if it is older, or NVIDIA advises only to restart the program or to ignore it",
    advice: "Reset the GPU or reboot. If it recurs, have the card tested. `sudo dmesg | grep Xid` lists each one.",
    examines: &[Source::KernelLog],
    restated_by: &[],
    may_cause: &[
        CheckId::DriverHangs,
        CheckId::SmokeFailed,
        CheckId::StressFailed,
        CheckId::UvmUnavailable,
        CheckId::GpuMissingFromCuda,
        CheckId::CudaInitFailed,
    ],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { spreads_from_one_gpu: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

const HOUR: u64 = 3600;
const WEEK: u64 = 7 * 24 * HOUR;

struct Xid<'a> {
    number: u32,
    action: Action,
    logged: &'a Logged,
}

/// For a fault that lasts until a reset. That leaves no line in the log, so the fault is proven only while it is fresh.
pub fn severity_by_age(logged: &Logged) -> Severity {
    match logged.age_seconds {
        Some(WEEK..) => Severity::Note,
        Some(..HOUR) if !logged.before_reload => Severity::Error,
        _ => Severity::Warning,
    }
}

/// `, 3 times, 2 hours ago`.
pub fn when(logged: &Logged) -> String {
    let times = if logged.times > 1 { format!(", {} times", logged.times) } else { String::new() };
    times + &logged.age_seconds.map(|age| format!(", {} ago", english::duration(age))).unwrap_or_default()
}

impl Xid<'_> {
    fn severity(&self) -> Severity {
        match self.action {
            Action::RestartProgram | Action::Ignore => Severity::Note,
            Action::Reboot | Action::Reset => severity_by_age(self.logged),
            _ => severity_by_age(self.logged).max(Severity::Warning),
        }
    }

    fn meaning(&self) -> &'static str {
        xid::event(self.number).map_or("an error that this gpucheck does not know", |(meaning, _)| meaning)
    }

    fn line(&self) -> String {
        format!("Xid {}: {}{}", self.number, self.meaning(), when(self.logged))
    }
}

fn run(case: &Case) -> Outcome {
    let host = case.ordinary_machine()?.host;
    match host.kernel_log.gap() {
        Some(Gap::NotReached) if !case.has_sign_of_gpu() => return not_applicable("there is no GPU"),
        Some(gap) => return not_checked(format!("the kernel log cannot be read: {gap}")),
        None => {}
    }
    let by_gpu = grouped(host.logged().filter_map(|logged| as_xid(host, logged)), |it| it.logged.address);
    let found: Vec<Finding> = by_gpu.into_iter().filter_map(|(address, xids)| finding(case, address, xids)).collect();
    match host.kernel_log_cut {
        _ if !found.is_empty() => Ok(found),
        Some(KernelLogCut::CommandFailed) => not_checked("the command that prints the kernel log failed"),
        Some(KernelLogCut::OlderThan { seconds }) if seconds < WEEK => {
            not_checked(format!("only the last {} of the kernel log were read", english::duration(seconds)))
        }
        Some(KernelLogCut::OlderThan { .. }) | None => Ok(found),
    }
}

fn as_xid<'a>(host: &Host, logged: &'a Logged) -> Option<Xid<'a>> {
    let Logged { event, message, .. } = logged;
    let number = match *event {
        Event::Xid(number) => number,
        Event::OffTheBus if host.logged().all(|it| it.event != Event::Xid(OFF_THE_BUS)) => OFF_THE_BUS,
        _ => return None,
    };
    Some(Xid { number, action: xid::action(number, message), logged })
}

pub fn has_fresh_fault(case: &Case, device: &Device) -> bool {
    let Some(host) = &case.facts.host else { return false };
    let own = host.logged().filter(|it| it.address.is_some() && it.address == device.pci());
    own.filter_map(|logged| as_xid(host, logged))
        .any(|xid| xid::is_of_memory(xid.number) && xid.severity() == Severity::Error)
}

fn finding(case: &Case, address: Option<PciAddress>, mut xids: Vec<Xid>) -> Option<Finding> {
    xids.sort_by_key(|it| (it.severity(), it.action, it.logged.age_seconds));
    let worst = xids.first()?;
    let devices: Vec<&Device> =
        case.devices.iter().filter(|it| it.instance.is_none() && address.is_some() && it.pci() == address).collect();
    let name = match address {
        _ if !devices.is_empty() => naming::gpus(&devices),
        Some(address) => format!("the GPU at {address}"),
        None => "a GPU".to_owned(),
    };
    let is_everyones =
        devices.is_empty() && case.facts.job().is_none() && case.facts.mask().is_none() && !case.is_in_container();
    // A container reads the whole host's log.
    let is_neighbours = devices.is_empty() && address.is_some() && case.is_in_container();
    let severity = match (is_everyones, is_neighbours) {
        (true, _) => worst.severity(),
        (_, true) => Severity::Note,
        _ => case.severity_for(&devices, worst.severity()),
    };
    let fix = match worst.action {
        Action::RestartProgram if xid::is_of_memory(worst.number) => {
            Some(Fix::by_user("Only the program that met it was affected, so start that again."))
        }
        Action::RestartProgram => Some(Fix::by_user(
            "This is a program's fault, not the GPU's. If the program was yours, run it under compute-sanitizer.",
        )),
        _ if severity == Severity::Note => None,
        _ if worst.number == OFF_THE_BUS => {
            Some(remedies::reboot("Reboot, and if it recurs, reseat the card and check its power and cooling."))
        }
        Action::Reboot => Some(remedies::reboot("Reboot.")),
        Action::Reset if !devices.is_empty() => Some(remedies::reset(&devices)),
        Action::CheckCables => {
            Some(Fix::by_admin("Power the machine off, and connect all of the card's power cables."))
        }
        Action::UpdateSoftware => {
            Some(Fix::by_provider("Ask which guest driver goes with the host's, and install that."))
        }
        _ => Some(Fix::by_admin("Watch whether it recurs, and if so have the card tested:").run(KERNEL_LOG)),
    };
    let finding = Finding::new(severity, format!("{name} logged Xid {}: {}", worst.number, worst.meaning()))
        .certainty(if worst.action == Action::Investigate { Certainty::Possible } else { Certainty::Certain })
        .evidence_of("Kernel log", xids.iter().take(5).map(Xid::line), "");
    Some(Finding { is_of_unknown_gpu: devices.is_empty(), ..finding.locating(&devices).on(&devices).fix(fix) })
}
