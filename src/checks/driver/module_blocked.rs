//! Why a kernel module that suits the GPU has not taken it.

use super::{not_loaded, remedies, unsupported};
use crate::checks::view::{Device, naming};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Source,
    not_checked, symptoms,
};
use crate::collections::grouped;
use crate::facts::{Distribution, Event, Gap, Name};
use crate::question::Topic;
use crate::text::english::agree;

pub const MISSING_FOR_KERNEL: Check = Check {
    topic: Topic::Driver,
    cause: "The driver has no module for the running kernel.",
    found_when: "Error: the driver's module is built only for another kernel",
    advice: "Install the running kernel's headers and run `sudo dkms autoinstall`, or boot the earlier kernel.",
    examines: &[Source::Host],
    restated_by: &[CheckId::DriverNotLoaded, CheckId::NouveauHoldsGpu],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(missing_for_kernel),
};

pub const SECURE_BOOT: Check = Check {
    topic: Topic::Driver,
    cause: "Secure Boot or kernel lockdown refuses the driver's module.",
    found_when: "Error: Secure Boot or kernel lockdown refuses the module",
    advice: "Enrol the module's signing key with `mokutil --import`, or turn Secure Boot off.",
    examines: &[Source::Host],
    restated_by: &[CheckId::DriverNotLoaded],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(secure_boot),
};

pub const NOUVEAU: Check = Check {
    topic: Topic::Driver,
    cause: "The nouveau or nova driver holds the GPU.",
    found_when: "Error: the nouveau or nova driver is bound to the GPU",
    advice: "Blacklist nouveau in /etc/modprobe.d, rebuild the initramfs and reboot.",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::DriverNotLoaded,
        CheckId::SecureBootBlocksModule,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(nouveau),
};

fn missing_for_kernel(case: &Case) -> Outcome {
    let Some(host) = not_loaded::host_without_module(case)? else { return PASSED };
    let module = &host.module;
    let kernel = host.kernel.as_deref().unwrap_or("the running one");
    let fix = match module.installed.gap() {
        None => return PASSED,
        Some(Gap::Absent) if module.other_kernels.is_empty() && !module.has_dkms => return PASSED,
        Some(Gap::Absent) => remedies::finish_installing(host).unwrap_or_else(|| remedies::build_module(host)),
        Some(_) if module.other_kernels.is_empty() => {
            return not_checked("the kernel's list of modules cannot be read");
        }
        Some(_) => {
            remedies::reboot("The running kernel's modules were removed by an upgrade, so reboot into the new one.")
        }
    };
    let finding = Finding::error(format!("CUDA cannot start: the driver has no module for kernel {kernel}"))
        .you_may_see(remedies::SMI_FAILED)
        .evidence_list("Built for", &module.other_kernels, "/lib/modules");
    Ok(vec![finding.fix(fix)])
}

fn secure_boot(case: &Case) -> Outcome {
    let Some(host) = not_loaded::host_without_module(case)? else { return PASSED };
    let is_logged = host.logged().any(|it| it.event == Event::SignatureRefused);
    // The distribution signs the modules that it builds itself, and a blacklisted one was never tried.
    let is_prebuilt =
        host.module.installed.known().is_some_and(|it| it.path.contains("/kernel/nvidia-")) && !host.module.has_dkms;
    let is_enforced = (host.module.secure_boot || host.module.demands_signatures)
        && !is_prebuilt
        && host.module.blacklist_path.is_none();
    if !is_enforced && !is_logged {
        return PASSED;
    }
    let Some(module) = host.module.installed.known() else { return PASSED };
    let guard = if host.module.secure_boot { "Secure Boot" } else { "kernel lockdown" };
    let (certainty, verb) =
        if is_logged { (Certainty::Certain, "refuses") } else { (Certainty::Likely, "probably refuses") };
    let key = match host.distribution {
        Some(Distribution::Ubuntu) => "/var/lib/shim-signed/mok/MOK.der",
        Some(Distribution::RedHat) if !host.module.has_dkms => "/etc/pki/akmods/certs/public_key.der",
        _ => "/var/lib/dkms/mok.pub",
    };
    let fix = if host.module.secure_boot {
        Fix::by_admin("Turn Secure Boot off in the firmware, or else enrol the module's key, reboot and choose \"Enroll MOK\" at the console:")
            .run(format!("sudo modprobe nvidia || sudo mokutil --import {key}"))
    } else {
        Fix::by_admin(
            "Install a signed module, or take lockdown= and module.sig_enforce off the kernel's command line and reboot.",
        )
    };
    let finding = Finding::error(format!("CUDA cannot start: {guard} {verb} the driver's module"))
        .certainty(certainty)
        .you_may_see("could not insert 'nvidia': Key was rejected by service")
        .evidence("Module", format!("{}, not loaded", module.path), "")
        .evidence_if(is_logged, "Kernel log", "a module's signature was refused", "");
    Ok(vec![finding.fix(fix)])
}

fn nouveau(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let host = machine.host;
    if host.pci.known().is_none() {
        return not_checked("the PCI bus cannot be read");
    }
    let holder = |device: &Device<'_>| {
        device.on_bus?.driver.clone().filter(|it| it == "nouveau" || it.to_lowercase().starts_with("nova"))
    };
    let finding = |(holder, devices): (Option<Name>, Vec<&Device>)| {
        let holder = holder?;
        let module = if holder == "nouveau" { "nouveau" } else { "nova_core" };
        let fix = if host.module.loaded || not_loaded::is_installed(machine) {
            // A blacklist alone does not stop another module or the initramfs from loading it.
            Fix::by_admin(format!("Keep {holder} from loading, then reboot:"))
                .run(format!("printf 'blacklist {module}\\ninstall {module} /bin/true\\n' | sudo tee /etc/modprobe.d/disable-{module}.conf"))
                .run_all(remedies::rebuild_initramfs(host))
        } else {
            remedies::install_driver(host)
        };
        let summary = format!(
            "{} {} held by the {holder} driver, which CUDA cannot use",
            naming::gpus(&devices),
            agree(&devices, "is", "are")
        );
        let finding = Finding::new(unsupported::severity(case, &devices), summary).on(&devices);
        Some(finding.evidence("Bound to", holder, "/sys/bus/pci/devices").fix(fix))
    };
    Ok(grouped(case.devices.iter(), |device| holder(device)).into_iter().filter_map(finding).collect())
}
