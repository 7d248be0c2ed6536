//! A `libcuda.so.1` that belongs to another kind of machine, loaded in place of the right one.

use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
};
use crate::cuda::errors::{CUDA_COMPAT_NOT_SUPPORTED, CUDA_DRIVER_MISMATCH, NVML_VERSION_MISMATCH};
use crate::facts::{CUDA_LIBRARY, Change, Distribution, DriverFile, Host, Place, Platform};
use crate::question::Topic;
use crate::text::english;
use crate::text::shell::assignment;

pub const COMPAT: Check = Check {
    topic: Topic::Driver,
    cause: "A forward-compatibility libcuda loads, and this driver or GPU refuses it.",
    found_when: "Error: a forward-compatibility libcuda is refused by this driver or GPU",
    advice: "Put the host driver's folder first on LD_LIBRARY_PATH, or remove cuda-compat from the image.",
    examines: &[Source::Host, Source::Cuda],
    restated_by: &[CheckId::DriverVersionMismatch, CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Container), ..AsCause::USUAL },
    detector: Detector::Facts(compat),
};

pub const WSL: Check = Check {
    topic: Topic::Driver,
    cause: "A Linux driver package hides the library that Windows gives WSL.",
    found_when: "Error: a Linux driver package hides the library that Windows gives WSL. Warning if only for programs that open `libcuda.so`",
    advice: "Remove the Linux driver packages from WSL, and keep /usr/lib/wsl/lib first on the library path.",
    examines: &[Source::Host, Source::Cuda],
    restated_by: &[CheckId::NoGpu, CheckId::CudaInitFailed, CheckId::NvmlInitFailed],
    may_cause: &[CheckId::DriverCrashes],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Wsl), ..AsCause::USUAL },
    detector: Detector::Facts(wsl),
};

pub(super) fn put_first(case: &Case, advice: &str, path: String) -> Fix {
    Fix::by_user(advice)
        .run(assignment("LD_LIBRARY_PATH", Some(&path)))
        .tried(case.tried(&Change::LibraryPath(path.into())))
}

fn compat(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let host = machine.host;
    let Some(library) = machine.cuda.library.known() else { return not_applicable("no libcuda was loaded") };
    let branches = host.copies_of(CUDA_LIBRARY).next().and_then(|file| file.accepted_branches.as_ref());
    let is_compat = branches.is_some() || library.path.as_ref().is_some_and(|path| path.contains("compat"));
    let running = case.facts.driver_version();
    let is_listed = branches.zip(running).is_some_and(|(branches, running)| branches.contains(&running.branch()));
    let is_older = library.version.as_ref().zip(running).is_some_and(|(library, running)| library < running);
    let why = match machine.cuda.count.code() {
        // With NVML refused too, it is the host's own libraries that have changed.
        _ if !is_compat && machine.nvml.count.code() == Some(NVML_VERSION_MISMATCH) => return PASSED,
        Some(CUDA_COMPAT_NOT_SUPPORTED) => "such libraries work only on data-centre GPUs",
        Some(CUDA_DRIVER_MISMATCH) if is_compat && is_older => "it is older than the driver, which does not need it",
        Some(CUDA_DRIVER_MISMATCH) if is_listed => "it lists this driver's branch, but refuses this release of it",
        Some(CUDA_DRIVER_MISMATCH) if is_compat => "it does not accept this driver's branch",
        _ => return PASSED,
    };
    let fix = match host.path_to_matching_driver() {
        Some(path) => put_first(case, "Put the host's own library first:", path),
        None if host.container.is_some() => Fix::by_user(
            "Remove the cuda-compat package from the image, or use an image for a CUDA that the driver supports.",
        ),
        None => Fix::by_user("Take its folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d."),
    };
    let finding = Finding::error("CUDA cannot start: a forward-compatibility library loads, and is refused")
        .evidence_of("Error", machine.cuda.count.gap(), "")
        .evidence_of("Library", &library.path, "")
        .evidence_of("Running", case.facts.driver_version(), "kernel module")
        .evidence_of(
            "Accepts",
            branches.map(|branches| format!("branches {}", english::list(branches))),
            "its own list",
        )
        .evidence("Why", why, "");
    Ok(vec![finding.fix(fix)])
}

/// WSL's library has no driver version in its name, wherever a container runtime has mounted it.
fn linux_copy<'a>(host: &'a Host, soname: &'a str) -> Option<&'a DriverFile> {
    host.copies_of(soname).next().filter(|file| file.version.is_some() && !file.stub && !file.path.contains("/wsl/"))
}

fn wsl(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let host = machine.host;
    let (Platform::Wsl, Some(folder)) = (host.platform, &host.wsl_library_path) else {
        return not_applicable("there is no library of WSL's to hide");
    };
    let (finding, file) = match (linux_copy(host, CUDA_LIBRARY), linux_copy(host, "libcuda.so")) {
        (Some(file), _) if !machine.cuda.has_devices() => {
            (Finding::error("CUDA cannot start: a Linux driver's library hides the one from Windows"), file)
        }
        (_, Some(file)) => {
            let summary =
                "programs that open libcuda.so, as Numba does, get a Linux driver's library, which cannot work in WSL";
            (Finding::new(Severity::Warning, summary), file)
        }
        _ => return PASSED,
    };
    let packages = matches!(host.distribution, Some(Distribution::Ubuntu | Distribution::Debian));
    let removal =
        if packages { " with `sudo apt-get purge 'nvidia-driver*' 'libnvidia-compute*' libcuda1`" } else { "" };
    let advice = format!("WSL needs no Linux driver, so remove it{removal}. Until then, put WSL's library first:");
    let finding = finding.you_may_see("CUDA_ERROR_NO_DEVICE").evidence("Loads", &file.path, "").evidence(
        "Should load",
        format!("{folder}/{}", file.soname),
        "",
    );
    Ok(vec![finding.fix(put_first(case, &advice, host.path_led_by(folder)))])
}
