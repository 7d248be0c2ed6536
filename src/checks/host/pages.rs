//! What differs in the memory of NVIDIA's Arm machines.

use super::reading;
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
};
use crate::question::Topic;
use crate::text::english;

pub const LARGE: Check = Check {
    topic: Topic::Host,
    cause: "The kernel's pages are larger than the program was built for.",
    found_when: "Note: the kernel's pages are over 4 KiB, as the 64 KiB that NVIDIA advises for Grace are",
    advice: "Use a build of the program for 64 KiB pages. For jemalloc, build with JEMALLOC_SYS_WITH_LG_PAGE=16 or --with-lg-page=16.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Commonplace,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(large),
};

pub const CACHE: Check = Check {
    topic: Topic::Host,
    cause: "CUDA counts the kernel's page cache as used GPU memory.",
    found_when: "Note: on a GPU that shares memory with the host, the page cache takes a quarter or more of it",
    advice: "If a program finds too little free memory, run `sync; echo 3 | sudo tee /proc/sys/vm/drop_caches` before it.",
    examines: &[Source::Host, Source::Nvml],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(cache),
};

fn large(case: &Case) -> Outcome {
    let (_, &bytes) = reading(case, "the size of a page", |it| &it.page_bytes)?;
    if bytes <= 4096 {
        return PASSED;
    }
    let finding = Finding::new(
        Severity::Note,
        format!("the kernel's pages are {} KiB, which some programs are not built for", bytes >> 10),
    )
    .you_may_see("Unsupported system page size");
    Ok(vec![finding.fix(Fix::by_user(LARGE.advice))])
}

/// What CUDA calls used, and no process holds.
fn cached_bytes(device: &Device) -> Option<u64> {
    match device.host_memory {
        Some(memory) => Some(memory.available_bytes.saturating_sub(memory.free_bytes)),
        None => Some(device.in_nvml?.memory.get()?.used.saturating_sub(device.memory()?.used)),
    }
}

fn cache(case: &Case) -> Outcome {
    case.machine()?;
    let sharing: Vec<&Device> =
        case.devices.visible().filter(|it| it.is_integrated() && it.instance.is_none()).collect();
    if sharing.is_empty() {
        return not_applicable("no GPU shares memory with the host");
    }
    let finding = |device: &Device| {
        let (cached, total) = (cached_bytes(device)?, device.total_memory()?);
        if cached < total / 4 {
            return None;
        }
        let summary =
            format!("the page cache takes {} of the memory of {}", english::size(cached), naming::gpus(&[device]));
        let fix = Fix::by_admin("If a program finds too little free memory, empty the cache before it starts:")
            .run("sync; echo 3 | sudo tee /proc/sys/vm/drop_caches");
        let finding = Finding::new(Severity::Note, summary).certainty(Certainty::Likely).evidence(
            "Effect",
            "CUDA counts it as used, though the kernel gives it up on demand",
            "",
        );
        Some(finding.on(&[device]).fix(fix))
    };
    Ok(sharing.into_iter().filter_map(finding).collect())
}
