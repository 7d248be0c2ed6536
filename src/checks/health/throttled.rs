//! GPUs that heat or a power fault slows down.

use super::{for_each, per_gpu};
use crate::checks::driver::remedies;
use crate::checks::stress::figures::NEAR_POWER_LIMIT;
use crate::checks::stress::stressed;
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_checked};
use crate::facts::{Condition, HARDWARE_SLOWDOWN, HARDWARE_THERMAL, POWER_BRAKE, SOFTWARE_THERMAL};
use crate::question::Topic;
use crate::text::english::agree;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "Heat or a power fault slows the GPU down.",
    found_when: "Warning: a GPU is slowed by the heat of its core or memory, a power brake or another hardware slowdown, or works at its lowest clock with power to spare. Note for a laptop's usual limit on heat. Never for idling or its power cap",
    advice: "Check the machine's cooling and power supplies.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

/// Laptops and idle cards raise the software thermal bit when they are not hot.
const HOT_CELSIUS: u32 = 65;
/// What the A100 and H100 give as their limit, for drivers that no longer say.
const USUAL_MEMORY_LIMIT_CELSIUS: u32 = 95;

#[derive(PartialEq)]
enum Cause {
    PowerBrake,
    Heat,
    HotMemory,
    Unnamed,
    StuckClock,
}

fn judge(case: &Case, device: &Device, condition: &Condition) -> Option<(Severity, Cause)> {
    let has = |bit| condition.clock_reasons.get().is_some_and(|reasons| reasons & bit != 0);
    let is_cool = condition.temperature_celsius.get().is_some_and(|it| it < HOT_CELSIUS);
    // GDDR6X runs hotter, and its cards give neither reading.
    let memory_limit = condition.memory_limit_celsius.get().unwrap_or(USUAL_MEMORY_LIMIT_CELSIUS);
    let cause = if has(POWER_BRAKE) {
        Cause::PowerBrake
    } else if condition.memory_celsius.get().is_some_and(|celsius| celsius >= memory_limit) {
        Cause::HotMemory
    } else if has(HARDWARE_THERMAL) || (has(SOFTWARE_THERMAL) && !is_cool) {
        Cause::Heat
    } else if has(HARDWARE_SLOWDOWN) {
        Cause::Unnamed
    } else if is_clock_stuck(case, device, condition) {
        Cause::StuckClock
    } else {
        return None;
    };
    // A laptop is built to trade speed for heat in software.
    let is_by_design = cause == Cause::Heat && !has(HARDWARE_THERMAL) && case.is_in_laptop(device);
    Some((if is_by_design { Severity::Note } else { Severity::Warning }, cause))
}

/// A laptop or a Jetson saves power that way, and a virtual GPU shows its host's clock. Where `stress` has
/// judged the speed, that tells.
fn is_clock_stuck(case: &Case, device: &Device, condition: &Condition) -> bool {
    let is_excused = case.is_in_laptop(device) || device.host_memory.is_some() || device.is_virtual();
    let utilisation = device.in_nvml.and_then(|gpu| gpu.utilisation_percent.get());
    // One reading may have caught the clock as work began.
    let was_read_twice = condition.earlier.is_some();
    let was_judged =
        stressed(case).iter().any(|gpu| gpu.device.id == device.id && gpu.run.spared.is_none() && !gpu.run.was_in_use);
    !is_excused && was_read_twice && !was_judged && condition.stuck_clock(utilisation).is_some()
}

fn run(case: &Case) -> Outcome {
    let found = slowed(case)?;
    let mut shares = stressed(case).into_iter().filter_map(|gpu| gpu.power_reached());
    if found.is_empty() && shares.any(|share| share < NEAR_POWER_LIMIT) {
        return not_checked("the load was too light to test the cooling and the power supply");
    }
    Ok(found)
}

fn slowed(case: &Case) -> Outcome {
    per_gpu(
        case,
        |gpu| [gpu.clock_reasons.gap(), gpu.memory_celsius.gap()],
        |device, condition| judge(case, device, condition),
        |severity, cause, devices| {
            let (by, advice) = match cause {
                Cause::StuckClock => return stuck(severity, devices),
                Cause::PowerBrake => (
                    "a power brake",
                    "The machine itself signals this. Check its power supplies, cables and management log.",
                ),
                Cause::Heat => ("heat", "Check the fans, the airflow and the dust."),
                Cause::HotMemory => {
                    ("hot memory", "Check the airflow. If the core stays cool, have the heat sink looked at.")
                }
                Cause::Unnamed => ("the hardware", "Check the card's cooling and its power cables."),
            };
            let summary = format!("{} {} slowed down by {by}", naming::gpus(devices), agree(devices, "is", "are"));
            let mut finding = Finding::new(severity, summary);
            if cause != Cause::PowerBrake {
                let temperatures = for_each(devices, |it| Some(format!("{} °C", it.temperature_celsius.get()?)));
                finding = finding.evidence_of("Temperature", temperatures, "");
            }
            if cause == Cause::HotMemory {
                let temperatures = for_each(devices, |it| Some(format!("{} °C", it.memory_celsius.get()?)));
                finding = finding.evidence_of("Memory", temperatures, "");
            }
            finding.fix(Fix::by_admin(advice))
        },
    )
}

fn stuck(severity: Severity, devices: &[&Device]) -> Finding {
    let readings = for_each(devices, |it| {
        let (watts, limit) = (it.power_milliwatts.get()? / 1000, it.power_limit_milliwatts.get()? / 1000);
        Some(format!("{} of {} MHz at {watts} of {limit} W", it.clock_mhz.get()?, it.highest_clock_mhz.get()?))
    });
    let summary =
        format!("{} {} at a very low clock under load", naming::gpus(devices), agree(devices, "stays", "stay"));
    Finding::new(severity, summary).evidence_of("Readings", readings, "").fix(remedies::free_clocks(devices))
}
