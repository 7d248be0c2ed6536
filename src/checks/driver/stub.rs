//! The toolkit's link-time stub, loaded in place of the driver.

use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source,
    beside, not_applicable,
};
use crate::cuda::errors::CUDA_STUB_LIBRARY;
use crate::facts::{CUDA_LIBRARY, Change, Fact, Host, Library, NVML_LIBRARY};
use crate::question::{Topic, Viewpoint};
use crate::text::shell::assignment;

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "The toolkit's link-time stub loads in place of the driver.",
    found_when: "Error: the toolkit's link-time stub loads in place of the driver. Warning if it only replaces NVML, or only for programs that open `libcuda.so`",
    advice: "Take the toolkit's stubs folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[CheckId::NoGpu, CheckId::DriverLibraryMissing, CheckId::CudaInitFailed, CheckId::NvmlInitFailed],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node, AlsoJudges::AnyTarget],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    beside(of_this_process(case), super::targets_own::stubs(case))
}

fn of_this_process(case: &Case) -> Outcome {
    let machine = case.machine()?;
    let (host, cuda) = (machine.host, machine.cuda);
    if case.expects_no_gpu() {
        return not_applicable("no GPU is expected here, and a stub serves for linking");
    }
    let is_stub = |library: &Fact<Library>| library.known().is_some_and(|library| library.stub);
    let path_of = |library: &Fact<Library>| library.known().and_then(|library| library.path.clone());
    let unversioned = host.copies_of("libcuda.so").next().filter(|file| file.stub && cuda.has_devices());
    let (finding, soname, path) = if cuda.count.code() == Some(CUDA_STUB_LIBRARY) {
        let finding = Finding::error("CUDA cannot start: a stub library loads in place of the driver");
        (finding.you_may_see("CUDA driver is a stub library"), CUDA_LIBRARY, path_of(&cuda.library))
    } else if is_stub(&machine.nvml.library) && machine.nvml.count.known().is_none() {
        // In `health` the caller's library path is at fault, and the node has not been seen.
        let judges_node = case.question.viewpoint() == Viewpoint::Node;
        let severity = if cuda.has_devices() || judges_node { Severity::Warning } else { Severity::Error };
        let finding = Finding::new(severity, "nvidia-smi and NCCL cannot start: a stub library loads in place of NVML");
        (
            Finding { leaves_incomplete: judges_node, ..finding.you_may_see("NVML: Driver Not Loaded") },
            NVML_LIBRARY,
            path_of(&machine.nvml.library),
        )
    } else if let Some(file) = unversioned {
        let finding = Finding::new(
            Severity::Warning,
            "programs that open libcuda.so, as Numba does, get a stub in place of the driver",
        );
        (finding.you_may_see("Call to cuInit results in UNKNOWN_CUDA_ERROR"), "libcuda.so", Some(file.path.clone()))
    } else {
        return PASSED;
    };
    let has_no_gpu = !case.has_sign_of_gpu() && host.pci.known().is_some();
    let finding = finding
        .evidence_of("Stub", &path, "")
        .evidence_of("Driver", host.copies_of(soname).find(|file| !file.stub).map(|file| &file.path), "passed over")
        .evidence_if(has_no_gpu, "Besides", "this machine has no NVIDIA GPU", "PCI bus");
    Ok(vec![finding.fix(fix(case, host, soname))])
}

fn fix(case: &Case, host: &Host, soname: &str) -> Fix {
    if host
        .environment
        .get("LD_PRELOAD")
        .is_some_and(|list| list.contains("libcuda.so") || list.contains("libnvidia-ml.so"))
    {
        return Fix::by_user("Take the stub off LD_PRELOAD.");
    }
    match (host.path_without_stubs(), host.copies_of(soname).next()) {
        (Some(path), _) => Fix::by_user("Stubs are only for linking. Take their folder off LD_LIBRARY_PATH:")
            .run(assignment("LD_LIBRARY_PATH", Some(path.as_str()).filter(|path| !path.is_empty())))
            .tried(case.tried(&Change::LibraryPath(path.into()))),
        (None, Some(file)) if file.stub => Fix::by_admin(format!(
            "Stubs are only for linking. Remove {}, or the line in /etc/ld.so.conf.d that leads to it, then run:",
            file.path
        ))
        .run("sudo ldconfig"),
        (None, _) => Fix::by_user("Stubs are only for linking. Take this one off the library path."),
    }
}
