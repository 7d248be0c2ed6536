//! A second look at the machine, so that the health checks judge each GPU as the load has left it.

use crate::cuda::PciAddress;
use crate::devices::Devices;
use crate::facts::{Condition, Event, Facts, Gap, Host, Interruption, NvmlGpu, Probe, Reading, Stress, StressRun};
use crate::probe::host::{self, Root};
use crate::probe::worker::Session;
use crate::probe::{cancel, nvml};
use crate::question::Scope;

pub fn look_again(session: &Session, root: &Root, devices: &Devices, stress: &mut Stress, facts: &mut Facts) {
    // Whoever has pressed Ctrl-C does not want to wait, and no time left would only be blamed on the driver.
    let can_wait = || cancel::signal().is_none() && !session.time_left().is_zero();
    let later_host = if can_wait() { Some(host::survey(session, root, Scope::Node)) } else { None };
    let is_nvml_stuck = |stop: &Interruption| matches!(stop.probe, Probe::Nvml | Probe::NvmlGpu { .. });
    let can_ask_nvml = can_wait() && !session.interruptions().iter().any(is_nvml_stuck);
    let later_nvml = if can_ask_nvml { Some(nvml::survey(session, None, true).0) } else { None };

    for run in stress.runs.iter_mut().filter(|run| run.spared.is_none()) {
        let Some(device) = devices.visible().find(|device| device.ordinal() == Some(run.ordinal)) else { continue };
        if let (Some(before), Some(after), Some(address)) = (&facts.host, &later_host, device.pci()) {
            run.new_xids = new_xids(before, after, address).into();
        }
        let mut listed = facts.nvml.iter_mut().flat_map(|nvml| &mut nvml.gpus);
        let Some(gpu) = listed.find(|gpu| Some(gpu.index) == device.nvml_index()) else { continue };
        if let Some(later) = later_nvml.iter().flat_map(|nvml| &nvml.gpus).find(|later| is_same(gpu, later)) {
            (gpu.reachable, gpu.condition) = (later.reachable.clone(), later.condition.clone());
        }
        if let Some(reading) = most_telling(run) {
            show_under_load(&mut gpu.condition, reading);
        }
    }
    if let (Some(host), Some(later)) = (&mut facts.host, later_host.filter(|later| later.kernel_log.known().is_some()))
    {
        (host.kernel_log, host.kernel_log_cut) = (later.kernel_log, later.kernel_log_cut);
    }
}

/// A lost GPU keeps its place in NVML's list, but no longer says who it is.
fn is_same(earlier: &NvmlGpu, later: &NvmlGpu) -> bool {
    match later.uuid.get() {
        Some(uuid) => earlier.uuid.get() == Some(uuid),
        None => earlier.index == later.index && later.reachable.gap() != Some(&Gap::NotReached),
    }
}

fn new_xids(before: &Host, after: &Host, address: PciAddress) -> Result<Vec<u32>, Gap> {
    if let Some(gap) = before.kernel_log.gap().or(after.kernel_log.gap()) {
        return Err(gap.clone());
    }
    let times_before =
        |event| before.logged().find(|it| it.event == event && it.address == Some(address)).map(|it| it.times);
    let fresh = after.logged().filter(|it| it.address == Some(address) && Some(it.times) > times_before(it.event));
    Ok(fresh.filter_map(|logged| if let Event::Xid(number) = logged.event { Some(number) } else { None }).collect())
}

/// The hottest reading in which the GPU was slowed, else the hottest of all. A slowdown must show twice,
/// since the hardware also raises that bit while it changes its clocks (nvml.h).
fn most_telling(run: &StressRun) -> Option<&Reading> {
    let readings = run.readings();
    let was_slowed = readings.iter().filter(|it| it.is_slowed()).count() > 1
        || readings.iter().any(Reading::is_at_slowdown_temperature);
    readings.iter().filter(|it| it.is_slowed() == was_slowed).max_by_key(|it| (it.celsius, it.milliwatts))
}

/// A GPU cools within a second of the load's end, and then shows none of what was wrong.
fn show_under_load(condition: &mut Condition, reading: &Reading) {
    if let Some(celsius) = reading.celsius {
        condition.temperature_celsius = Ok(celsius).into();
    }
    if let Some(milliwatts) = reading.milliwatts {
        condition.power_milliwatts = Ok(milliwatts).into();
    }
    if let Some(reasons) = reading.clock_reasons {
        condition.clock_reasons = Ok(reasons).into();
    }
}
