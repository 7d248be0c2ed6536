//! GPUs that other processes, or the compute mode, keep from this one.

use crate::checks::view::access::{Access, access};
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Finding, Fix, InPaste, Notes, Outcome, RuledOutBy, Severity, Source,
    not_checked,
};
use crate::collections::grouped;
use crate::cuda::gpu_models::is_vgpu_without_cuda;
use crate::facts::{ComputeMode, GpuProcess, Memory, Pasted, PastedGpu};
use crate::question::Topic;
use crate::text::english::{self, agree};
use crate::text::shell::assignment;

pub const BUSY: Check = Check {
    topic: Topic::Smoke,
    cause: "The GPU's compute mode keeps this process out.",
    found_when: "Error: the compute mode is prohibited, or exclusive with an owner. Note if it is exclusive and free",
    advice: "Give each process a GPU of its own before it first uses CUDA, or have an admin run `nvidia-smi -c DEFAULT`.",
    examines: &[Source::Cuda],
    restated_by: &[CheckId::GpuMemoryHeld],
    may_cause: &[CheckId::SmokeFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, in_paste: Some(busy_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(busy),
};

pub const MEMORY_HELD: Check = Check {
    topic: Topic::Smoke,
    cause: "Other processes hold most of the GPU's memory.",
    found_when: "Warning: other processes hold three quarters or more of a GPU's memory. Names them where it can",
    advice: "See who holds it with `gpucheck devices`. Wait, stop the process if it is yours, or use another GPU.",
    examines: &[Source::Nvml, Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    // Whoever held it may have gone since.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, in_paste: Some(memory_held_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(memory_held),
};

fn describe(process: &GpuProcess) -> String {
    let program = process.program.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let memory = process.memory_bytes.map(|bytes| format!(", {}", english::size(bytes))).unwrap_or_default();
    format!("process {}{program}{memory}", process.pid)
}

/// The largest holders first, each with its GPU if there are several.
fn with_holders(finding: Finding, devices: &[&Device]) -> Finding {
    const SHOWN: usize = 4;
    let mut holders: Vec<(&Device, &GpuProcess)> = devices
        .iter()
        .flat_map(|device| device.processes().unwrap_or_default().iter().map(move |it| (*device, it)))
        .collect();
    holders.sort_by_key(|(_, process)| std::cmp::Reverse(process.memory_bytes));
    let line = |(device, process): &(&Device, &GpuProcess)| match devices {
        [_] => describe(process),
        _ => format!("{} on {}", describe(process), naming::gpus(&[device])),
    };
    let rest = match holders.len() {
        0 => Some("a process that cannot be seen from here".to_owned()),
        1..=SHOWN => None,
        count => Some(format!("{} more, which `gpucheck devices` lists", count - SHOWN)),
    };
    finding.evidence_of("Held by", holders.iter().take(SHOWN).map(line).chain(rest), "")
}

/// Outside a job, the other visible GPUs are a way out.
fn wait_or_move(case: &Case) -> Fix {
    let is_free = |it: &&Device| case.is_usable(it) && !it.memory().is_some_and(|memory| memory.is_mostly_used());
    let free = case.devices.visible().filter(is_free).filter_map(|device| case.devices.mask_index(device));
    let free: Vec<String> = free.map(|index| index.to_string()).collect();
    if free.is_empty() || case.facts.job().is_some() {
        return Fix::by_user("Wait for it to finish, or stop it if it is yours.");
    }
    Fix::by_user("Wait, stop it if it is yours, or use the free GPUs:")
        .run(assignment(crate::cuda::mask::VARIABLE, Some(&free.join(","))))
}

fn busy(case: &Case) -> Outcome {
    let restricted = case.devices.visible().filter_map(|device| Some((access(case, device)?, device)));
    let groups = grouped(restricted, |(access, device)| (*access, case.severity_for(&[device], Severity::Error)));
    let finding = |((access, severity), members): ((Access, Severity), Vec<(Access, &Device)>)| {
        let devices: Vec<&Device> = members.into_iter().map(|(_, device)| device).collect();
        let (names, is) = (naming::gpus(&devices), agree(&devices, "is", "are"));
        let finding = match access {
            Access::Prohibited => {
                let fix = if devices.iter().any(|device| device.is_virtual()) {
                    Fix::by_provider("A guest cannot change the mode. Ask for a Q or C profile with computing allowed.")
                } else {
                    Fix::by_admin("Allow computing:")
                        .run(format!("sudo nvidia-smi -i {} -c DEFAULT", naming::for_nvidia_smi(&devices)))
                };
                Finding::new(severity, format!("{names} {is} closed to CUDA: the compute mode is Prohibited")).fix(fix)
            }
            Access::Owned => {
                with_holders(Finding::new(severity, format!("{names} {is} in exclusive mode and taken")), &devices)
                    .fix(wait_or_move(case))
            }
            Access::ExclusiveAndFree => Finding::new(
                Severity::Note,
                format!("{names} {is} in exclusive mode: free, but for one process at a time"),
            )
            .fix(Fix::by_user("Have each process choose a GPU of its own before it first uses CUDA.")),
        };
        finding.on(&devices).you_may_see("CUDA-capable device(s) is/are busy or unavailable")
    };
    let found = groups.into_iter().map(finding).collect();
    unless_unseen(case, found, "compute mode", |device| device.compute_mode().is_some())
}

fn memory_held(case: &Case) -> Outcome {
    let held = case.devices.visible().filter(|device| device.memory().is_some_and(|memory| memory.is_mostly_used()));
    let finding = |(severity, devices): (Severity, Vec<&Device>)| {
        let least = devices.iter().filter_map(|device| device.memory()).min_by_key(|memory| memory.free);
        let free = least.map(|it| {
            format!("{}{} of {}", agree(&devices, "", "as little as "), english::size(it.free), english::size(it.total))
        });
        let finding =
            Finding::new(severity, format!("other processes hold most of the memory of {}", naming::gpus(&devices)))
                .on(&devices)
                .you_may_see("CUDA out of memory")
                .evidence_of("Free", free, "");
        with_holders(finding, &devices).fix(wait_or_move(case))
    };
    let found =
        grouped(held, |device| case.severity_for(&[device], Severity::Warning)).into_iter().map(finding).collect();
    unless_unseen(case, found, "memory use", |device| device.memory().is_some())
}

/// With nothing found, it passes only if every visible device gave the reading.
fn unless_unseen(case: &Case, found: Vec<Finding>, reading: &str, has_it: fn(&Device) -> bool) -> Outcome {
    let without: Vec<&Device> = case.devices.visible().filter(|device| !has_it(device)).collect();
    if case.devices.visible().count() == 0 {
        not_checked("CUDA sees no GPU")
    } else if found.is_empty() && !without.is_empty() {
        not_checked(format!("the {reading} of {} is unknown", naming::gpus(&without)))
    } else {
        Ok(found)
    }
}

fn busy_in_paste(pasted: &Pasted) -> Option<InPaste> {
    // That is how such a profile shows, and no setting of the guest's changes it.
    if pasted.gpu_names.iter().any(|name| is_vgpu_without_cuda(name)) {
        return Some(InPaste::RuledOut);
    }
    if !pasted.has_smi_table() {
        return None;
    }
    if pasted.gpus.iter().all(|gpu| gpu.compute_mode == Some(ComputeMode::Prohibited)) {
        return Some(InPaste::fault_if(
            !pasted.gpus.is_empty(),
            "the GPU is closed to CUDA: its compute mode is Prohibited",
        ));
    }
    let is_restricted = pasted.gpus.iter().any(|gpu| gpu.compute_mode.is_some_and(|mode| mode != ComputeMode::Shared));
    Some(InPaste::confirmed_if(is_restricted, "the GPU's compute mode is exclusive or prohibited"))
}

/// nvidia-smi may have run while the program did, so a full GPU proves nothing.
fn memory_held_in_paste(pasted: &Pasted) -> Option<InPaste> {
    let is_full =
        |gpu: &PastedGpu| Memory { total: gpu.total_mebibytes, used: gpu.used_mebibytes, free: 0 }.is_mostly_used();
    if pasted.has_smi_table() && !pasted.gpus.iter().any(is_full) { Some(InPaste::RuledOut) } else { None }
}
