//! A power limit far below the default.

use super::{alike, per_gpu};
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable};
use crate::facts::Condition;
use crate::question::Topic;
use crate::text::english::agree;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "The GPU's power limit is far below its default.",
    found_when: "Note: a GPU's power limit is under two thirds of its default. Warning if the others of its model have more",
    advice: "Unless that is deliberate, restore the default with `sudo nvidia-smi -pl WATTS`.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn watts(condition: &Condition) -> Option<(u32, u32)> {
    Some((condition.power_limit_milliwatts.get()? / 1000, condition.default_power_limit_milliwatts.get()? / 1000))
}

fn run(case: &Case) -> Outcome {
    if case.machine()?.host.is_laptop {
        return not_applicable("a laptop changes the limit by itself");
    }
    let is_low = |&(limit, default): &(u32, u32)| limit * 3 < default * 2;
    let judge = |device: &Device, condition: &Condition| {
        let own = watts(condition).filter(is_low)?;
        let is_odd = alike(case, device).filter_map(|(_, other)| watts(other)).any(|other| !is_low(&other));
        Some((if is_odd { Severity::Warning } else { Severity::Note }, own))
    };
    per_gpu(
        case,
        |gpu| [gpu.power_limit_milliwatts.gap().or(gpu.default_power_limit_milliwatts.gap())],
        judge,
        |severity, (limit, default), devices| {
            let summary = format!(
                "{} {} limited to {limit} W of the usual {default} W",
                naming::gpus(devices),
                agree(devices, "is", "are")
            );
            let fix = Fix::by_admin("Unless that is deliberate, raise it. If it does not rise, the machine's management controller holds it down:")
                .run(format!("sudo nvidia-smi -i {} -pl {default}", naming::for_nvidia_smi(devices)));
            Finding::new(severity, summary).evidence("Effect", "lower clocks under load", "").fix(fix)
        },
    )
}
