//! Virtual GPUs: what their profile lacks, and their licence.

use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, InPaste, Notes, Outcome, Severity,
    Skip, Source, not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::cuda::errors::{CUDA_DEVICE_UNAVAILABLE, CUDA_NOT_LICENSED};
use crate::cuda::gpu_models::{is_vgpu_profile, is_vgpu_without_cuda, without_brand};
use crate::facts::{Gap, Licence, Pasted};
use crate::question::Topic;
use crate::text::english::{self, agree};

pub const GUEST: Check = Check {
    topic: Topic::Features,
    cause: "The GPU is virtual, and lacks some features.",
    found_when: "Note: the GPU is virtual. Lists what its profile lacks",
    advice: "Ask the provider for a whole GPU passed through, or for a profile that has the feature.",
    examines: &[Source::Driver],
    restated_by: &[CheckId::ProfilingUnavailable],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause { note_confirms: true, in_paste: Some(guest_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(guest),
};

pub const WITHOUT_COMPUTE: Check = Check {
    topic: Topic::Driver,
    cause: "The virtual GPU's profile offers no CUDA.",
    found_when: "Error: the GPU is a vGPU of the A or B series, which are only for graphics",
    advice: "Have the host assign a Q or C profile. Nothing in the guest can change it.",
    examines: &[Source::Driver],
    restated_by: &[CheckId::GpuBusy, CheckId::VgpuGuest],
    may_cause: &[CheckId::CudaInitFailed, CheckId::GpuMissingFromCuda, CheckId::SmokeFailed, CheckId::StressIncomplete],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(without_compute_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(without_compute),
};

pub const UNLICENSED: Check = Check {
    topic: Topic::Features,
    cause: "The virtual GPU has no licence.",
    found_when: "Error: a virtual GPU has no licence. Warning in the first 20 minutes, while it still runs at full speed",
    advice: "See `systemctl status nvidia-gridd`, and install the provider's GRID driver and licence token.",
    examines: &[Source::Nvml],
    restated_by: &[],
    may_cause: &[CheckId::SmokeFailed, CheckId::CudaInitFailed],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(unlicensed),
};

const GRACE_SECONDS: u64 = 20 * 60;

fn guests<'a>(case: &'a Case) -> Result<Vec<&'a Device<'a>>, Skip> {
    case.machine()?;
    let guests: Vec<&Device> = case.devices.iter().filter(|it| it.instance.is_none() && it.is_virtual()).collect();
    let unanswered =
        case.devices.iter().filter_map(|gpu| gpu.condition()?.virtualisation.gap()).find(|gap| gap.is_failure());
    match unanswered {
        _ if !guests.is_empty() => Ok(guests),
        Some(gap) => not_checked(format!("a GPU does not say whether it is virtual: {gap}")),
        None => not_applicable("no GPU is virtual"),
    }
}

pub fn has_metrics(device: &Device) -> bool {
    device.in_nvml.is_some_and(|gpu| gpu.condition.has_metrics.get() == Some(true))
}

fn lacks(device: &Device) -> Vec<String> {
    let is_absent = |gap: Option<&Gap>| gap == Some(&Gap::Unsupported);
    let readings = device.in_nvml.iter().flat_map(|gpu| {
        let condition = &gpu.condition;
        [
            ("utilisation", gpu.utilisation_percent.gap()),
            ("power", condition.power_milliwatts.gap()),
            ("temperature", condition.temperature_celsius.gap()),
        ]
    });
    let readings: Vec<&str> = readings.filter(|(_, gap)| is_absent(*gap)).map(|(name, _)| name).collect();
    let mut lacks = Vec::new();
    if !readings.is_empty() {
        lacks.push(format!("{}, which nvidia-smi shows as N/A", english::list(&readings)));
    }
    if !has_metrics(device) {
        lacks.push("GPU metrics, such as Nsight Systems' --gpu-metrics-device".to_owned());
    }
    if device.in_cuda.is_some_and(|it| it.has_managed_memory.get() == Some(false)) {
        lacks.push("managed memory (cudaMallocManaged)".to_owned());
    }
    lacks
}

fn has_computed(case: &Case, device: &Device) -> bool {
    case.devices.smoke_run(device).is_some_and(|run| run.complete && run.failure.is_none())
}

fn without_compute(case: &Case) -> Outcome {
    let mut closed = guests(case)?;
    closed.retain(|device| device.name().is_some_and(is_vgpu_without_cuda) && !has_computed(case, device));
    let finding = |(name, devices): (Option<&str>, Vec<&Device>)| {
        let kind = agree(&devices, "is a virtual GPU", "are virtual GPUs");
        let summary = format!("{} {kind} whose profile offers no CUDA", naming::gpus(&devices));
        Finding::new(case.severity_for(&devices, Severity::Error), summary)
            .on(&devices)
            .you_may_see("CUDA-capable device(s) is/are busy or unavailable")
            .evidence_of("Profile", name.map(|name| format!("{}, which is only for graphics", without_brand(name))), "")
            .fix(Fix::by_provider(WITHOUT_COMPUTE.advice))
    };
    Ok(grouped(closed, |device| device.name()).into_iter().map(finding).collect())
}

fn without_compute_in_paste(pasted: &Pasted) -> Option<InPaste> {
    if !pasted.gpu_names.iter().all(|name| is_vgpu_without_cuda(name)) {
        return Some(InPaste::RuledOut);
    }
    let summary = format!("the {} is a virtual GPU whose profile offers no CUDA", pasted.gpu_names.first()?);
    let finding = Finding::error(summary).certainty(Certainty::Likely);
    Some(InPaste::Fault(finding.fix(Fix::by_provider(WITHOUT_COMPUTE.advice))))
}

fn guest(case: &Case) -> Outcome {
    let finding = |((name, lacks), devices): ((Option<&str>, Vec<String>), Vec<&Device>)| {
        let computes = devices.iter().all(|device| has_computed(case, device));
        let kind = agree(&devices, "is a virtual GPU", "are virtual GPUs");
        let fix = Fix::by_provider(
            "Only the host can change this. Ask for a machine with a whole GPU passed through, or for a profile that has these.",
        );
        Finding::new(Severity::Note, format!("{} {kind}, which a hypervisor shares out", naming::gpus(&devices)))
            .gist(agree(&devices, "it is a virtual GPU", "they are virtual GPUs"))
            .on(&devices)
            .evidence_of("Profile", name.map(without_brand), "")
            .evidence_if(computes, "Works", "computing, as the smoke test showed", "")
            .fix(if lacks.is_empty() { None } else { Some(fix) })
            .evidence_of("Lacks", lacks, "")
    };
    Ok(grouped(guests(case)?, |device| (device.name(), lacks(device))).into_iter().map(finding).collect())
}

fn unlicensed(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let error_of = |device: &Device| {
        machine.cuda.count.code().or_else(|| case.devices.smoke_run(device)?.failure.as_ref()?.code())
    };
    let is_refused = |device: &Device| error_of(device) == Some(CUDA_NOT_LICENSED);
    let suspects = if case.devices.iter().any(is_refused) {
        case.devices.iter().filter(|it| is_refused(it)).collect()
    } else {
        guests(case)?
    };
    let is_unknown =
        |gpu: &&Device| !is_refused(gpu) && gpu.condition().is_none_or(|read| read.licence.known().is_none());
    let has_unknown = suspects.iter().any(is_unknown);
    let is_early = machine.host.uptime_seconds.is_some_and(|uptime| uptime < GRACE_SECONDS);
    let severity = |device: &Device| match device.condition().and_then(|it| it.licence.get()) {
        _ if is_refused(device) => Some(Severity::Error),
        None | Some(Licence::Licensed) => None,
        _ if error_of(device) == Some(CUDA_DEVICE_UNAVAILABLE) => Some(Severity::Error),
        Some(Licence::Grace) => Some(Severity::Warning),
        Some(Licence::Unlicensed) if is_early => Some(Severity::Warning),
        Some(Licence::Restricted | Licence::Unlicensed) => Some(Severity::Error),
    };
    if has_unknown && suspects.iter().all(|gpu| severity(gpu).is_none()) {
        return not_checked("the driver does not give the licence's state");
    }
    let finding = |(severity, devices): (Option<Severity>, Vec<&Device>)| {
        let effect = if severity? == Severity::Error {
            "is slowed down or refused"
        } else {
            "will be slowed down after 20 minutes"
        };
        let summary =
            format!("{} {} no vGPU licence, so CUDA {effect}", naming::gpus(&devices), agree(&devices, "has", "have"));
        let fix = Fix::by_admin(
            "Start the licensing daemon and see what it says. If it is missing, install the provider's GRID driver:",
        )
        .run("sudo systemctl restart nvidia-gridd; systemctl status nvidia-gridd");
        let finding = Finding::new(case.severity_for(&devices, severity?), summary).on(&devices);
        Some(finding.you_may_see("CUDA-capable device(s) is/are busy or unavailable").fix(fix))
    };
    Ok(grouped(suspects, |device| severity(device)).into_iter().filter_map(finding).collect())
}

fn guest_in_paste(pasted: &Pasted) -> Option<InPaste> {
    if pasted.gpu_names.is_empty() {
        return None;
    }
    let is_virtual = pasted.gpu_names.iter().any(|name| is_vgpu_profile(name));
    Some(InPaste::confirmed_if(is_virtual, "the GPU is virtual, and lacks some features"))
}
