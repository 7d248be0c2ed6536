//! GPUs that one layer has and the next one lacks.

use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::driver::unsupported;
use crate::checks::view::{Device, naming};
use crate::checks::{
    Absence, AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, InPaste, Notes, Outcome,
    Severity, Source, not_checked,
};
use crate::collections::grouped;
use crate::cuda::mask::VARIABLE;
use crate::facts::{Event, Gap, Host, NodeAccess, Pasted};
use crate::question::{Topic, Viewpoint};
use crate::text::english::agree;

pub const FROM_CUDA: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA leaves out a GPU that nvidia-smi lists.",
    found_when: "Error: NVML lists a GPU, CUDA with no mask does not, and nothing else explains it",
    advice: "Look for errors in `sudo dmesg`, then reset the GPU or reboot.",
    examines: &[Source::Nvml, Source::Cuda],
    restated_by: &[],
    may_cause: &[CheckId::VisibleDevicesInvalid],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { accounts_for: Some(Absence::UnknownToCuda), in_paste: Some(fewer_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(from_cuda),
};

pub const FROM_DRIVER: Check = Check {
    topic: Topic::Devices,
    cause: "A GPU is on the PCI bus, but the driver does not offer it.",
    found_when: "Error: a GPU is on the PCI bus but the driver does not offer it. Note if that is deliberate: passed to a virtual machine, excluded, or kept from this job or container",
    advice: "Look for the GPU's address in `sudo dmesg`, which says why the driver did not take it.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[CheckId::VisibleDevicesInvalid, CheckId::HealthUnreadable],
    may_cause: &[CheckId::CudaInitFailed],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { accounts_for: Some(Absence::UnknownToDriver), ..AsCause::USUAL },
    detector: Detector::Facts(from_driver),
};

fn from_cuda(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let missing = case.absent(Absence::UnknownToCuda);
    if missing.is_empty() {
        let is_seen =
            machine.nvml.count.known().is_some() && case.facts.unmasked().is_some_and(|it| it.count.known().is_some());
        return if is_seen { Ok(Vec::new()) } else { not_checked("it needs both NVML and CUDA with no mask") };
    }
    let names = naming::gpus(&missing);
    let mask = if case.facts.mask().is_some() {
        format!("it is missing without {VARIABLE} too")
    } else {
        format!("{VARIABLE} is not set")
    };
    let seen = case.facts.unmasked().and_then(|view| view.count.get()).unwrap_or(0);
    let addresses = grouped(missing.iter().filter_map(|device| device.pci()), |address| *address);
    let resets = addresses.iter().map(|(address, _)| format!("sudo nvidia-smi --gpu-reset -i {address}"));
    let finding = Finding::new(
        case.severity_for(&missing, Severity::Error),
        format!("nvidia-smi lists {names}, but CUDA does not"),
    )
    .gist(format!("CUDA does not see {names}"))
    .on(&missing)
    .you_may_see("Invalid device id")
    .evidence_of("Missing", missing.iter().map(|device| naming::whereabouts(device)), "")
    .evidence("Counted", format!("{} by nvidia-smi, {seen} by CUDA", case.devices.selectable().count()), "")
    .evidence("Ruled out", format!("the mask ({mask}) and MIG"), "")
    .fix(
        Fix::by_admin(
            "It probably failed to start. See why in the kernel log, then reset it while it is idle, or reboot:",
        )
        .run(KERNEL_LOG)
        .run_all(resets),
    );
    Ok(vec![finding])
}

#[derive(Clone, PartialEq)]
enum Reason {
    PassedThrough,
    Excluded,
    Confined,
    Denied,
    OtherDriver(String),
    Unbound,
    NoAddressSpace,
    /// With the code that the kernel logged.
    DidNotStart(String),
    Failed(Option<String>),
}

fn reason(host: &Host, device: &Device) -> Reason {
    let refusal = device.in_nvml.and_then(|gpu| gpu.reachable.gap());
    let node = device.in_kernel.and_then(|gpu| gpu.node);
    let is_fenced = host.job.is_some() || host.container.is_some();
    let logged = |event| host.logged().find(|it| it.event == event && it.address == device.pci() && !it.before_reload);
    // A sandbox that is not recognised leaves nodes out too.
    let is_withheld = matches!(node, Some(NodeAccess::Confined | NodeAccess::Denied))
        || (node == Some(NodeAccess::Absent) && device.uuid().is_some());
    match device.on_bus.map(|pci| (pci, pci.driver.as_deref())) {
        Some((pci, _)) if pci.is_passed_through() => Reason::PassedThrough,
        _ if device.in_kernel.is_some_and(|gpu| gpu.excluded) => Reason::Excluded,
        Some((_, Some(other))) if other != "nvidia" => Reason::OtherDriver(other.to_owned()),
        _ if device.is_withheld => Reason::Confined,
        _ if logged(Event::NoAddressSpace).is_some() => Reason::NoAddressSpace,
        _ if let Some(line) = logged(Event::StartFailed) => Reason::DidNotStart(line.message.to_string()),
        Some((_, None)) if device.in_kernel.is_none() && device.in_nvml.is_none() && !is_fenced => Reason::Unbound,
        _ if refusal.is_some_and(|gap| *gap != Gap::Denied) => Reason::Failed(refusal.map(Gap::to_string)),
        _ if node == Some(NodeAccess::Granted) && refusal.is_none() => Reason::Failed(None),
        _ if !is_fenced && (node == Some(NodeAccess::Denied) || (refusal.is_some() && !is_withheld)) => Reason::Denied,
        _ if refusal.is_some() || is_withheld || is_fenced => Reason::Confined,
        _ => Reason::Failed(None),
    }
}

fn from_driver(case: &Case) -> Outcome {
    let host = case.ordinary_machine()?.host;
    let is_passed_through = |device: &Device| device.on_bus.is_some_and(|pci| pci.is_passed_through());
    let missing =
        case.devices.iter().filter(|it| case.absence(it) == Some(Absence::UnknownToDriver) || is_passed_through(it));
    let groups = grouped(missing, |device| reason(host, device));
    if groups.is_empty() && (host.pci.known().is_none() || !case.absent(Absence::CudaDown).is_empty()) {
        return not_checked("it needs the PCI bus and a working driver");
    }
    // Even a deliberate absence is an error when it leaves no GPU at all.
    let none_left = case.question.viewpoint() == Viewpoint::User
        && groups.iter().map(|(_, devices)| devices.len()).sum::<usize>() == case.devices.all.len();
    let finding = |(reason, devices): &(Reason, Vec<&Device>)| {
        let (names, is) = (naming::gpus(devices), agree(devices, "is", "are"));
        // Beside the user's own GPU that failed, the neighbours' are no part of the trouble.
        let none_left = none_left
            && (*reason != Reason::Confined
                || case.devices.iter().all(|it| !it.is_own() || devices.iter().any(|own| own.id == it.id)));
        let deliberate = if none_left { Severity::Error } else { Severity::Note };
        let faulty = unsupported::severity(case, devices);
        let read_log = |advice: &str| Some(Fix::by_admin(advice).run(KERNEL_LOG));
        let if_none_left = |fix: Fix| if none_left { Some(fix) } else { None };
        let (severity, summary, fix) = match reason {
            Reason::PassedThrough => (
                deliberate,
                format!("{names} {is} reserved for a virtual machine"),
                if_none_left(Fix::by_admin("Use the virtual machine, or unbind the GPU from vfio-pci and reboot.")),
            ),
            Reason::Excluded => (
                deliberate,
                format!("{names} {is} excluded by the driver's NVreg_ExcludedGpus option"),
                if_none_left(Fix::by_admin("Remove that option from /etc/modprobe.d and reboot.")),
            ),
            Reason::Confined => (
                deliberate,
                format!("{names} {is} in the machine, but not given to this {}", place(host)),
                if_none_left(Fix::by_user(format!("Ask for a GPU when you start the {}.", place(host)))),
            ),
            Reason::Denied => (
                deliberate,
                format!("this user has no permission to open {names}"),
                Some(
                    Fix::by_admin("Add the user to the group that owns the device nodes, which this shows:")
                        .run("ls -l /dev/nvidia*"),
                ),
            ),
            Reason::OtherDriver(other) => (
                faulty,
                format!("{names} {is} held by the {other} driver, which CUDA cannot use"),
                Some(Fix::by_admin(format!("Blacklist {other} in /etc/modprobe.d, rebuild the initramfs and reboot."))),
            ),
            Reason::Unbound => (
                faulty,
                format!("{names} {is} on the PCI bus, but the driver has not taken {}", agree(devices, "it", "them")),
                read_log("This driver may not support the model. The kernel log says why:"),
            ),
            Reason::NoAddressSpace => (
                faulty,
                format!("the firmware left no address space for {names}"),
                Some(Fix::by_admin(
                    "Turn on Above 4G Decoding in the firmware, or boot with pci=realloc. A virtual machine needs a larger 64-bit PCI window.",
                )),
            ),
            Reason::DidNotStart(_) => (
                faulty,
                format!("the driver failed to start {names}"),
                read_log(
                    "Power the machine off and on. If that does not help, try another driver release before suspecting the card. The lines before this one in the kernel log may say more:",
                ),
            ),
            Reason::Failed(_) => (
                faulty,
                format!("{names} {is} on the PCI bus, but the driver cannot open {}", agree(devices, "it", "them")),
                read_log("See why in the kernel log, then reboot. If it stays away, reseat or replace the card:"),
            ),
        };
        let refusal = if let Reason::Failed(refusal) = reason { refusal.as_ref() } else { None };
        let logged =
            if let Reason::DidNotStart(code) = reason { Some(format!("RmInitAdapter failed {code}")) } else { None };
        Finding::new(severity, summary)
            .on(devices)
            .evidence_of("Missing", devices.iter().map(|device| naming::whereabouts(device)), "")
            .evidence_of("NVML", refusal, "")
            .evidence_of("Kernel log", logged, "")
            .fix(fix)
    };
    Ok(groups.iter().map(finding).collect())
}

fn place(host: &Host) -> &'static str {
    match (&host.job, host.container) {
        (Some(_), _) => "job",
        (None, Some(_)) => "container",
        (None, None) => "session",
    }
}

fn fewer_in_paste(pasted: &Pasted) -> Option<InPaste> {
    let (listed, counted) = (pasted.gpus.len(), pasted.torch_device_count.filter(|&count| count > 0)?);
    let summary = format!("torch counts {counted} of the {listed} GPUs that nvidia-smi lists");
    let fix = Fix::by_user(
        "Run `gpucheck devices` there. It names the missing GPU, and tells CUDA_VISIBLE_DEVICES from a fault.",
    );
    if counted as usize >= listed {
        return None;
    }
    // A mask hides a GPU from torch and not from nvidia-smi, just as a fault does.
    Some(InPaste::Lead(Finding::new(Severity::Warning, summary).certainty(Certainty::Possible).fix(fix)))
}
