//! A GPU on the bus with no kernel module to drive it.

use super::remedies;
use crate::checks::view::Machine;
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Skip, Source,
    not_applicable, not_checked, symptoms,
};
use crate::cuda::errors::NVML_DRIVER_NOT_LOADED;
use crate::facts::{Distribution, Gap, Host};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "The NVIDIA driver is not installed, or not loaded.",
    found_when: "Error: there is an NVIDIA GPU, but the kernel module is not loaded",
    advice: "Install NVIDIA's driver if there is none. Else run `sudo modprobe nvidia`, whose message says why it does not load.",
    examines: &[Source::Host],
    restated_by: &[CheckId::DriverLibraryMissing, CheckId::CudaInitFailed, CheckId::NvmlInitFailed],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

/// The host, if a GPU there is waiting for a module that is not loaded.
pub fn host_without_module<'a>(case: &Case<'a>) -> Result<Option<&'a Host>, Skip> {
    let machine = case.ordinary_machine()?;
    let host = machine.host;
    // Any other answer from NVML comes from the kernel module.
    let nvml_reached_it = machine.nvml.count.known().is_some()
        || machine.nvml.count.code().is_some_and(|code| code != NVML_DRIVER_NOT_LOADED);
    let is_bound = host.nvidia_pci().any(|device| device.driver.as_deref() == Some("nvidia"));
    if host.module.loaded || is_bound || nvml_reached_it || case.devices.selectable().count() > 0 {
        Ok(None)
    } else if host.nvidia_pci().any(|device| !device.is_passed_through()) {
        Ok(Some(host))
    } else if host.pci.known().is_some() {
        not_applicable("no GPU is waiting for the module")
    } else {
        not_checked("the PCI bus cannot be read")
    }
}

pub fn is_installed(machine: Machine) -> bool {
    machine.host.module.installed.known().is_some() || machine.host.driver_files.iter().any(|file| !file.stub)
}

fn run(case: &Case) -> Outcome {
    let Some(host) = host_without_module(case)? else { return PASSED };
    let waiting: Vec<_> = host.nvidia_pci().filter(|device| !device.is_passed_through()).collect();
    let rival = waiting.iter().find_map(|device| device.driver.as_deref());
    // A container has none of the host's files to tell by.
    let is_installed = is_installed(case.machine()?) || host.container.is_some();
    let state = if is_installed { "is not loaded" } else { "is not installed" };
    let finding = Finding::error(format!("CUDA cannot start: the NVIDIA driver {state}"))
        .you_may_see(if is_installed { remedies::SMI_FAILED } else { "Found no NVIDIA driver on your system" })
        .evidence(
            "On the bus",
            format!(
                "{} at {}",
                english::count(waiting.len(), "NVIDIA GPU"),
                english::list(waiting.iter().map(|it| it.address))
            ),
            "",
        )
        .evidence_of("Held by", rival, "")
        .evidence_of("Forbidden in", &host.module.blacklist_path, "")
        .evidence_of("Module", host.module.installed.known().map(|module| &module.path), "");
    let finding = finding.evidence_of("Unfinished", host.module.unfinished_packages.iter().take(3), "dpkg");
    Ok(vec![finding.fix(remedies::finish_installing(host).unwrap_or_else(|| fix(host, is_installed, rival)))])
}

fn fix(host: &Host, is_installed: bool, rival: Option<&str>) -> Fix {
    let kernel = host.kernel.as_deref().unwrap_or("the running kernel");
    match rival {
        _ if !is_installed => remedies::install_driver(host),
        Some(rival) => {
            Fix::by_admin(format!("Blacklist {rival} in /etc/modprobe.d, rebuild the initramfs and reboot."))
        }
        None if host.module.installed.gap() == Some(&Gap::Absent) => Fix {
            summary: format!("There is no module for kernel {kernel}. Reinstall the driver to get one, then reboot."),
            ..remedies::install_driver(host)
        },
        None if host.module.blacklist_path.is_some()
            && host.is_laptop
            && host.distribution == Some(Distribution::Ubuntu) =>
        {
            Fix::by_admin("The laptop is set to its integrated graphics alone. Change that, then reboot:")
                .run("sudo prime-select on-demand")
        }
        None if host.module.blacklist_path.is_some() => {
            Fix::by_admin("Take nvidia out of that file, then load it:").run("sudo modprobe nvidia")
        }
        None if host.container.is_some() => {
            Fix::by_admin("Load it on the host. If that fails, the message says why:").run("sudo modprobe nvidia")
        }
        None => Fix::by_admin("Load it. If that fails, the message says why:").run("sudo modprobe nvidia"),
    }
}
