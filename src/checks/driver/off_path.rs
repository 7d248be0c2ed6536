//! The driver's libraries, in a folder that the loader does not search.

use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Source, not_applicable,
    symptoms,
};
use crate::facts::{CudaView, Gap, NodeAccess, OffPathDriver, Platform};
use crate::question::Topic;
use crate::text::shell::{assignment, quoted};

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "The driver's libraries are here, where the loader does not look.",
    found_when: "Error: the driver's libraries are on this machine, where the loader does not look. Tries them, and gives the `export`",
    advice: "Find the folder that holds libcuda.so.1, such as /usr/local/nvidia/lib64, and put it on LD_LIBRARY_PATH.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[
        CheckId::ContainerWithoutGpu,
        CheckId::ContainerWithoutCompute,
        CheckId::DriverStubLoaded,
        CheckId::CompatLibraryUnusable,
        CheckId::DriverVersionMismatch,
        CheckId::DriverLibraryMissing,
        CheckId::NoGpu,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let Some((driver, change)) = host.off_path_driver.as_ref().zip(host.change_for_off_path_driver()) else {
        return if case.has_sign_of_gpu() { PASSED } else { not_applicable("there is no GPU to drive") };
    };
    let lacks_driver = case
        .leading_library()
        .is_some_and(|library| library.gap() == Some(&Gap::Absent) || library.known().is_some_and(|it| it.stub));
    let has_nodes = host.control_node == Some(NodeAccess::Granted) || host.platform != Platform::Linux;
    let cures = case.facts.trial(&change).is_some_and(CudaView::has_devices);
    if !(cures || lacks_driver && has_nodes && (case.has_sign_of_gpu() || host.platform == Platform::Wsl)) {
        return PASSED;
    }
    let fix = if driver.needs_links {
        link_elsewhere(driver)
    } else {
        Fix::by_user("Put their folder on the path:")
            .run(assignment("LD_LIBRARY_PATH", Some(&host.path_led_by(driver.folder()))))
    };
    let finding = Finding::error("the driver's libraries are here, but the loader does not look in their folder")
        .you_may_see("Found no NVIDIA driver on your system")
        .evidence("Found", &driver.path, "")
        .evidence_if(!driver.may_be_loaded, "Not tried", "another user can change that folder", "");
    Ok(vec![finding.fix(fix.tried(case.tried(&change)))])
}

fn link_elsewhere(driver: &OffPathDriver) -> Fix {
    let folder = quoted(driver.folder());
    Fix::by_user("That folder cannot go on the path as it is, so link them into one of their own:")
        .run(format!("links=$(mktemp -d) && find {folder}/ -maxdepth 1 \\( -name 'libcuda.so*' -o -name 'libnv*.so*' \\) -exec ln -s {{}} \"$links\" \\;"))
        .run("/sbin/ldconfig -n \"$links\"; export LD_LIBRARY_PATH=\"$links${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\"")
}
