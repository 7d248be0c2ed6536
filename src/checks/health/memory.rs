//! Errors in a GPU's memory, and the resets that they call for.

use super::{for_each, per_gpu};
use crate::checks::driver::remedies;
use crate::checks::view::{Device, naming};
use crate::checks::{AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::cuda::errors::NVML_RESET_REQUIRED;
use crate::facts::Condition;
use crate::question::Topic;
use crate::text::english::agree;

/// What the checks below have in common.
const OF_MEMORY: Check = Check {
    topic: Topic::Health,
    cause: "",
    found_when: "",
    advice: "",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Message,
};

pub const REMAP_FAILED: Check = Check {
    cause: "The GPU has bad memory that it could not take out of use.",
    found_when: "Error: the GPU could not take a bad row of memory out of use",
    advice: "Take the GPU out of service and have it replaced.",
    may_cause: &[
        CheckId::EccUncorrectable,
        CheckId::ResetRequired,
        CheckId::XidLogged,
        CheckId::SmokeFailed,
        CheckId::WrongResult,
        CheckId::CudaInitFailed,
    ],
    detector: Detector::Facts(remap_failed),
    ..OF_MEMORY
};

pub const SERVICE_REQUIRED: Check = Check {
    cause: "The GPU's memory has had too many errors.",
    found_when: "Error: the GPU says that its SRAM errors exceed NVIDIA's threshold or that its memory cannot be repaired, or it has remapped 512 rows or retired 63 pages",
    advice: "Take the GPU out of service and have it replaced.",
    may_cause: &[CheckId::EccUncorrectable, CheckId::ResetRequired, CheckId::XidLogged, CheckId::WrongResult],
    detector: Detector::Facts(service_required),
    ..OF_MEMORY
};

pub const ECC: Check = Check {
    cause: "The GPU's memory has had uncorrectable errors.",
    found_when: "Error: uncorrectable memory errors since the GPU's last reset. Note if they are all from before it",
    advice: "Reset the GPU with `sudo nvidia-smi --gpu-reset`. If errors return, have it replaced.",
    may_cause: &[
        CheckId::ResetRequired,
        CheckId::XidLogged,
        CheckId::SmokeFailed,
        CheckId::StressFailed,
        CheckId::WrongResult,
        CheckId::GpuMissingFromCuda,
        CheckId::CudaInitFailed,
    ],
    detector: Detector::Facts(ecc),
    ..OF_MEMORY
};

pub const RESET: Check = Check {
    cause: "The GPU needs a reset.",
    found_when: "Error: the driver asks for a reset or a reboot. Warning if only a row remap, page retirement or repair is waiting for one",
    advice: "Stop what runs on the GPU, then run `sudo nvidia-smi --gpu-reset` or reboot.",
    may_cause: &[
        CheckId::XidLogged,
        CheckId::SmokeFailed,
        CheckId::WrongResult,
        CheckId::GpuMissingFromDriver,
        CheckId::GpuMissingFromCuda,
        CheckId::CudaInitFailed,
    ],
    detector: Detector::Facts(reset),
    ..OF_MEMORY
};

fn remap_failed(case: &Case) -> Outcome {
    let judge =
        |_: &Device, it: &Condition| if it.remapping.get()?.failed { Some((Severity::Error, ())) } else { None };
    per_gpu(
        case,
        |gpu| [gpu.remapping.gap()],
        judge,
        |severity, (), devices| {
            let summary = format!(
                "{} {} bad memory that could not be taken out of use",
                naming::gpus(devices),
                agree(devices, "has", "have")
            );
            Finding::new(severity, summary).locating(devices).fix(replace())
        },
    )
}

fn replace() -> Fix {
    Fix::by_admin("Take it out of service and have it replaced. The vendor will ask for this log:")
        .run("sudo nvidia-bug-report.sh")
}

/// DCGM's limits (DcgmGPUHardwareLimits.h).
const MOST_REMAPPED_ROWS: u32 = 512;
const MOST_RETIRED_PAGES: u32 = 63;

#[derive(PartialEq)]
enum Wear {
    Sram,
    Unrepairable,
    Rows,
    Pages,
}

fn wear(gpu: &Condition) -> Option<Wear> {
    if gpu.sram_threshold_exceeded.get() == Some(true) {
        Some(Wear::Sram)
    } else if gpu.has_unrepairable_memory.get() == Some(true) {
        Some(Wear::Unrepairable)
    } else if gpu.remapping.get().is_some_and(|it| it.uncorrectable_rows >= MOST_REMAPPED_ROWS) {
        Some(Wear::Rows)
    } else if gpu.retired_pages.get()? >= MOST_RETIRED_PAGES {
        Some(Wear::Pages)
    } else {
        None
    }
}

fn service_required(case: &Case) -> Outcome {
    let describe = |severity, wear, devices: &[&Device]| {
        let (names, has) = (naming::gpus(devices), agree(devices, "has", "have"));
        let worn_out = || Finding::new(severity, format!("{names} {has} more bad memory than NVIDIA allows"));
        let count = |limit: u32, of: fn(&Condition) -> Option<u32>| {
            for_each(devices, |it| Some(format!("{}, against a limit of {limit}", of(it)?)))
        };
        let finding = match wear {
            Wear::Sram => {
                Finding::new(severity, format!("the on-chip memory of {names} has had more errors than NVIDIA allows"))
                    .evidence("SRAM", "threshold exceeded", "")
            }
            Wear::Unrepairable => Finding::new(severity, format!("{names} {has} memory that cannot be repaired")),
            Wear::Rows => worn_out().evidence_of(
                "Bad rows",
                count(MOST_REMAPPED_ROWS, |it| Some(it.remapping.get()?.uncorrectable_rows)),
                "",
            ),
            Wear::Pages => {
                worn_out().evidence_of("Bad pages", count(MOST_RETIRED_PAGES, |it| it.retired_pages.get()), "")
            }
        };
        finding.locating(devices).fix(replace())
    };
    per_gpu(
        case,
        |gpu| {
            [
                gpu.sram_threshold_exceeded.gap(),
                gpu.has_unrepairable_memory.gap(),
                gpu.remapping.gap(),
                gpu.retired_pages.gap(),
            ]
        },
        |_, gpu| Some((Severity::Error, wear(gpu)?)),
        describe,
    )
}

fn ecc(case: &Case) -> Outcome {
    let judge = |_: &Device, it: &Condition| match (it.uncorrected_since_reset.get(), it.uncorrected_lifetime.get()) {
        (Some(1..), _) => Some((Severity::Error, true)),
        (_, Some(1..)) => Some((Severity::Note, false)),
        _ => None,
    };
    per_gpu(
        case,
        |gpu| [gpu.uncorrected_since_reset.gap()],
        judge,
        |severity, is_recent, devices| {
            let (names, has) = (naming::gpus(devices), agree(devices, "has", "have"));
            let lifetime = for_each(devices, |it| Some(it.uncorrected_lifetime.get()?.to_string()));
            if !is_recent {
                let summary = format!("{names} {has} had uncorrectable memory errors, but none since the last reset");
                return Finding::new(severity, summary).evidence_of("In its life", lifetime, "");
            }
            Finding::new(severity, format!("{names} {has} uncorrectable memory errors"))
                .locating(devices)
                .you_may_see("uncorrectable ECC error encountered")
                .evidence_of(
                    "Since reset",
                    for_each(devices, |it| Some(it.uncorrected_since_reset.get()?.to_string())),
                    "",
                )
                .evidence_of("In its life", lifetime, "")
                .fix(remedies::reset(devices))
        },
    )
}

#[derive(PartialEq)]
enum Need {
    Remap,
    Repair,
    Reset,
    Reboot,
    Drain,
}

fn reset(case: &Case) -> Outcome {
    let judge = |device: &Device, it: &Condition| match it.recovery_action.get() {
        Some(2 | 7) => Some((Severity::Error, Need::Reboot)),
        Some(1 | 6) => Some((Severity::Error, Need::Reset)),
        _ if device.nvml_refused_with(NVML_RESET_REQUIRED) => Some((Severity::Error, Need::Reset)),
        _ if it.remapping.get().is_some_and(|it| it.pending) || it.retirement_pending.get() == Some(true) => Some((
            if super::xids::has_fresh_fault(case, device) { Severity::Error } else { Severity::Warning },
            Need::Remap,
        )),
        _ if it.repair_pending.get() == Some(true) => Some((Severity::Warning, Need::Repair)),
        Some(3..) => Some((Severity::Warning, Need::Drain)),
        _ => None,
    };
    let describe = |severity, need, devices: &[&Device]| {
        let (purpose, fix) = match need {
            Need::Remap => ("a reset to take bad memory out of use", remedies::reset(devices)),
            Need::Repair => ("a reset to put a spare part of the chip in use", remedies::reset(devices)),
            Need::Reset => ("a reset, the driver says", remedies::reset(devices)),
            Need::Drain => ("a reset once the present work is done, the driver says", remedies::reset(devices)),
            Need::Reboot => ("a reboot of the machine, the driver says", remedies::reboot("Reboot.")),
        };
        let rows = for_each(devices, |it| {
            it.remapping.get().filter(|it| it.pending).map(|it| it.uncorrectable_rows.to_string())
        });
        Finding::new(severity, format!("{} {} {purpose}", naming::gpus(devices), agree(devices, "needs", "need")))
            .locating(devices)
            .evidence_of("Bad rows", rows, "")
            .fix(fix)
    };
    // Such a GPU may not even give a handle.
    let closed: Vec<&Device> =
        case.devices.iter().filter(|it| !it.is_open_to_nvml() && it.nvml_refused_with(NVML_RESET_REQUIRED)).collect();
    let of_open = per_gpu(
        case,
        |gpu| [gpu.remapping.gap(), gpu.retirement_pending.gap(), gpu.recovery_action.gap()],
        judge,
        describe,
    );
    if closed.is_empty() {
        return of_open;
    }
    let of_closed = describe(case.severity_for(&closed, Severity::Error), Need::Reset, &closed).on(&closed);
    Ok([vec![of_closed], of_open.unwrap_or_default()].concat())
}
