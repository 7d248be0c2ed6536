//! `CUDA_DEVICE_ORDER`. By default CUDA puts the fastest GPU first, and nvidia-smi does not.

use crate::checks::view::{Device, naming};
use crate::checks::{
    Absence, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source,
    not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::cuda::gpu_models::without_brand;
use crate::cuda::mask::{self, ORDER_VARIABLE, PCI_ORDER, VARIABLE};
use crate::facts::{Change, Gap};
use crate::question::Topic;
use crate::text::english;
use crate::text::shell::assignment;

pub const DIFFERS: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA numbers the GPUs differently from nvidia-smi.",
    found_when: "Note: CUDA's order is not nvidia-smi's. Warning if a numeric mask therefore picks other GPUs than it seems to",
    advice: "Run `export CUDA_DEVICE_ORDER=PCI_BUS_ID`.",
    examines: &[Source::Nvml, Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(differs),
};

pub const INVALID: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA_DEVICE_ORDER has a value that CUDA does not know.",
    found_when: "Error: CUDA does not start because `CUDA_DEVICE_ORDER` is neither `FASTEST_FIRST` nor `PCI_BUS_ID`. Note if it starts anyway",
    advice: "Set CUDA_DEVICE_ORDER to PCI_BUS_ID, or unset it.",
    examines: &[Source::Cuda],
    restated_by: &[CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(invalid),
};

fn use_pci_order(case: &Case) -> Fix {
    Fix::by_user("Number the GPUs as nvidia-smi does:").run(assignment(ORDER_VARIABLE, Some(PCI_ORDER))).tried(
        match case.facts.trial(&Change::PciOrder) {
            Some(view)
                if view.has_devices()
                    && view.devices.iter().filter_map(|it| it.pci.get()).is_sorted()
                    && case.facts.mask().is_none() =>
            {
                Some("the two orders then agree".to_owned())
            }
            Some(view) if view.has_devices() && case.devices.visible().count() > 0 => {
                let selected = case.devices.iter().filter(|device| {
                    device.uuid().is_some() && view.devices.iter().any(|it| it.uuid.get() == device.uuid())
                });
                Some(format!("CUDA then uses {}", naming::gpus(&selected.collect::<Vec<_>>())))
            }
            _ => case.tried(&Change::PciOrder),
        },
    )
}

fn differs(case: &Case) -> Outcome {
    let machine = case.machine()?;
    if !machine.cuda.has_devices() || machine.nvml.count.known().is_none() {
        return not_checked("it needs both CUDA and NVML");
    }
    // With MIG, the mask's numbers count instances and never were nvidia-smi's.
    let has_mig = case.devices.iter().any(|device| device.instance.is_some());
    let seeming = match case.facts.mask() {
        Some(value) if !has_mig => mask::indices(value),
        _ => Vec::new(),
    };
    // nvidia-smi does not number the GPUs that are closed to this user.
    let is_closed = |device: &Device| device.in_nvml.is_none_or(|gpu| gpu.reachable.gap() == Some(&Gap::Denied));
    let listed: Vec<&Device> = case.devices.iter().filter(|it| it.instance.is_none() && !is_closed(it)).collect();
    let named: Vec<&Device> = seeming.iter().filter_map(|&index| listed.get(index as usize).copied()).collect();
    let picked: Vec<&Device> = case.devices.visible().filter(|device| !is_closed(device)).collect();
    let is_misleading = !seeming.is_empty() && picked.iter().any(|device| named.iter().all(|it| it.id != device.id));
    let finding = if is_misleading {
        let names = grouped(picked.iter().filter_map(|device| device.name()), |name| without_brand(name));
        let mask = case.facts.mask().unwrap_or_default();
        Finding::new(Severity::Warning, format!("{VARIABLE}={mask} picks nvidia-smi's {}", naming::gpus(&picked)))
            .evidence("Picked", english::list(names.iter().map(|(name, _)| name)), "")
            .on(&picked)
    } else if case.devices.orders_differ() {
        Finding::new(Severity::Note, "CUDA numbers the GPUs differently from nvidia-smi")
    } else {
        return PASSED;
    };
    let is_skipped = |it: &&Device| !matches!(case.absence(it), None | Some(Absence::Masked));
    let skipped: Vec<&Device> = listed.iter().copied().filter(is_skipped).collect();
    if is_misleading && !skipped.is_empty() && !case.devices.orders_differ() {
        let uuids: Vec<String> =
            named.iter().filter(|it| !is_skipped(it) && it.is_own()).filter_map(|it| it.uuid_name()).collect();
        let why = format!("CUDA skips {}, so the later numbers shift down", naming::gpus(&skipped));
        let finding = finding.evidence("Why", why, "");
        if uuids.is_empty() {
            return Ok(vec![finding]);
        }
        let fix =
            Fix::by_user("Name GPUs by UUID, which does not shift:").run(assignment(VARIABLE, Some(&uuids.join(","))));
        return Ok(vec![finding.fix(fix)]);
    }
    Ok(vec![
        finding
            .evidence("Why", "CUDA puts the fastest GPU first, and nvidia-smi the lowest address", "")
            .fix(use_pci_order(case)),
    ])
}

fn invalid(case: &Case) -> Outcome {
    let cuda = case.machine()?.cuda;
    let Some(order) = case.facts.variable(ORDER_VARIABLE) else {
        return not_applicable(format!("{ORDER_VARIABLE} is not set"));
    };
    if mask::is_valid_order(order) {
        return PASSED;
    }
    let is_cause = !cuda.has_devices() && case.facts.trial(&Change::PciOrder).is_some_and(|view| view.has_devices());
    let finding = if is_cause {
        Finding::error(format!("CUDA does not start: {ORDER_VARIABLE} has a value that it does not know"))
    } else {
        Finding::new(Severity::Note, format!("{ORDER_VARIABLE} has a value that CUDA does not know"))
    };
    Ok(vec![
        finding
            .evidence("Set to", order, "")
            .evidence("Known", "FASTEST_FIRST and PCI_BUS_ID", "")
            .fix(use_pci_order(case)),
    ])
}
