//! A driver library of another version than the kernel module.

use super::{remedies, targets_own, wrong_library};
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Source, beside,
    not_checked,
};
use crate::cuda::DriverVersion;
use crate::cuda::errors::{CUDA_COMPAT_NOT_SUPPORTED, CUDA_DRIVER_MISMATCH, NVML_VERSION_MISMATCH};
use crate::facts::{Change, Host};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "The kernel module and the driver's libraries are of different versions.",
    found_when: "Error: the kernel module and the driver's libraries are of different versions. Says whether a reboot will cure it",
    advice: "Reboot after a driver upgrade. If that does not cure it, remove the packages of the other driver version.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[CheckId::CudaInitFailed, CheckId::NvmlInitFailed],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node, AlsoJudges::AnyTarget],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    beside(of_this_process(case), [targets_own::refused(case), targets_own::untried(case)].concat())
}

fn of_this_process(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let (nvml, cuda, running) = (machine.nvml, machine.cuda, case.facts.driver_version());
    // A newer libcuda over an older module is forward compatibility, so it is to blame only if the matching one does better.
    let cuda_version = cuda.library.known().and_then(|library| library.version.as_ref());
    let fails_whatever_the_mask = case.facts.unmasked().unwrap_or(cuda).count.code().is_some();
    let matching_works = machine
        .host
        .path_to_matching_driver()
        .and_then(|path| case.facts.trial(&Change::LibraryPath(path.into())))
        .is_some_and(|view| view.has_devices());
    let cuda_differs = fails_whatever_the_mask
        && running
            .zip(cuda_version)
            .is_some_and(|(running, library)| library < running || (library > running && matching_works));
    let cuda_refused =
        cuda_differs || matches!(cuda.count.code(), Some(CUDA_DRIVER_MISMATCH | CUDA_COMPAT_NOT_SUPPORTED));
    let nvml_refused = nvml.count.code() == Some(NVML_VERSION_MISMATCH);
    if !cuda_refused && !nvml_refused {
        let started = cuda.count.known().is_some() || nvml.count.known().is_some();
        return if started { PASSED } else { not_checked("neither library reached the kernel module") };
    }
    let library = if cuda_refused { &cuda.library } else { &nvml.library }.known();
    let version = library.and_then(|library| library.version.as_ref());
    let on_disk = machine.host.module.installed.known().and_then(|module| module.version.as_ref());
    let effect = if cuda.has_devices() { "nvidia-smi and NCCL cannot start" } else { "CUDA cannot start" };
    let unfinished = &machine.host.module.unfinished_packages;
    let cause = if !unfinished.is_empty() {
        "an upgrade of the driver stopped half-way"
    } else if on_disk.is_some() && on_disk == version && !has_rebooted(machine.host) {
        "the driver was changed but not reloaded"
    } else {
        "the driver's library does not match its kernel module"
    };
    let finding = Finding::error(format!("{effect}: {cause}"))
        .you_may_see(if nvml_refused {
            "Driver/library version mismatch"
        } else {
            "system has unsupported display driver / cuda driver combination"
        })
        .evidence_of("Running", running, "kernel module")
        .evidence_of("Library", library.and_then(|library| library.path.as_ref()), "")
        .evidence_of("On disk", on_disk, "the module that a reboot loads")
        .evidence_of("Unfinished", unfinished.iter().take(3), "dpkg")
        .evidence_of("Error", if cuda_refused { cuda.count.gap() } else { nvml.count.gap() }, "");
    Ok(vec![finding.fix(fix(case, machine.host, version, on_disk, nvml.count.known().is_some()))])
}

fn has_rebooted(host: &Host) -> bool {
    host.module.installed.known().is_some_and(|module| module.predates_boot)
}

fn fix(
    case: &Case,
    host: &Host,
    library: Option<&DriverVersion>,
    on_disk: Option<&DriverVersion>,
    nvml_works: bool,
) -> Fix {
    if let Some(path) = host.path_to_matching_driver() {
        return wrong_library::put_first(case, "No reboot is needed. Put the matching library first:", path);
    }
    if let Some(fix) = remedies::finish_installing(host) {
        return fix;
    }
    match (library, on_disk) {
        // The machine has started since, and loaded another module than the one on disk.
        (Some(library), Some(on_disk)) if library == on_disk && has_rebooted(host) => Fix::by_admin(
            "The last start still loaded the old module, probably from the initramfs. Rebuild that, then reboot:",
        )
        .run_all(remedies::rebuild_initramfs(host)),
        (Some(library), Some(on_disk)) if library == on_disk => remedies::reboot("A reboot will cure it."),
        _ if host.container.is_some() && nvml_works => Fix::by_user(
            "A reboot will not cure it. Remove the image's own libcuda (often a cuda-compat package), so that the host's is used.",
        ),
        _ if host.container.is_some() => Fix::by_admin(
            "If nvidia-smi fails on the host too, reboot it. If not, remove the driver packages from the image.",
        ),
        (Some(_), Some(on_disk)) => {
            let restore = remedies::restore_library(host, Some(on_disk));
            Fix { summary: format!("A reboot alone will not cure it. {}", restore.summary), ..restore }
        }
        _ if nvml_works => {
            let restore = remedies::restore_library(host, case.facts.driver_version());
            Fix {
                summary: format!("A reboot will probably not cure it, since NVML does match. {}", restore.summary),
                ..restore
            }
        }
        _ => remedies::reboot("This usually follows an upgrade, so a reboot will probably cure it."),
    }
}
