//! An InfoROM that fails its checksum.

use super::per_gpu;
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::cuda::errors::NVML_CORRUPTED_INFOROM;
use crate::facts::Condition;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Health,
    cause: "The GPU's InfoROM is corrupt.",
    found_when: "Warning: the InfoROM fails its checksum",
    advice: "Power the machine off and on. If it stays corrupt, have the vendor rewrite it or replace the card.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

/// A warning, as in DCGM's health watch, since the GPU still computes.
fn run(case: &Case) -> Outcome {
    let judge = |device: &Device, condition: &Condition| {
        let is_corrupt =
            condition.inforom_is_corrupt.get() == Some(true) || device.nvml_refused_with(NVML_CORRUPTED_INFOROM);
        is_corrupt.then_some((Severity::Warning, ()))
    };
    per_gpu(
        case,
        |gpu| [gpu.inforom_is_corrupt.gap()],
        judge,
        |severity, (), devices| {
            Finding::new(severity, format!("the InfoROM of {} is corrupt", naming::gpus(devices)))
                .you_may_see("infoROM is corrupted")
                .evidence("Effect", "its record of bad memory may be lost", "")
                .locating(devices)
                .fix(Fix::by_admin(CHECK.advice))
        },
    )
}
