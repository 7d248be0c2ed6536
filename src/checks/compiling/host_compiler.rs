//! gcc against the releases that nvcc accepts.

use super::{finding, nvcc, toolchain};
use crate::checks::{AsCause, Case, Check, Detector, Fix, Notes, Outcome, PASSED, Source, not_checked};
use crate::cuda::releases;
use crate::facts::Gap;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Compiling,
    cause: "The installed gcc is one that nvcc does not accept.",
    found_when: "gcc is absent, or too new or too old for that nvcc",
    advice: "Install a gcc that this nvcc accepts, and name it with `-ccbin` or NVCC_CCBIN.",
    examines: &[Source::Toolchain],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let (toolchain, (nvcc, version)) = (toolchain(case)?, nvcc(case)?);
    let (oldest, from_table) = releases::gcc_range(version);
    let newest = if toolchain.allows_any_compiler { None } else { nvcc.newest_gcc.or(from_table) };
    let is_supported = |major: u32| major >= oldest && newest.is_none_or(|newest| major <= newest);
    let finding = match (toolchain.gcc.known(), toolchain.gcc.gap()) {
        (Some(gcc), _) if is_supported(gcc.major) => return PASSED,
        (Some(gcc), _) if gcc.major < oldest => {
            finding(case, format!("gcc {} is too old for nvcc {version}", gcc.major))
                .evidence("Compiler", &gcc.path, "")
        }
        (Some(gcc), _) => finding(case, format!("gcc {} is too new for nvcc {version}", gcc.major))
            .you_may_see("unsupported GNU version!")
            .evidence("Compiler", &gcc.path, ""),
        (_, Some(Gap::Absent)) => finding(case, "nvcc has no gcc to run".to_owned())
            .you_may_see("Failed to preprocess host compiler properties"),
        _ => return not_checked("the host compiler is not gcc, or does not say its version"),
    };
    let range = newest.map_or_else(|| format!("{oldest} or newer"), |newest| format!("{oldest} to {newest}"));
    let fix = match toolchain.other_gcc_majors.iter().rfind(|&&major| is_supported(major)) {
        Some(major) => Fix::by_user("Use this one, which is installed:")
            .run(format!("export CC=gcc-{major} CXX=g++-{major} NVCC_CCBIN=g++-{major} CUDAHOSTCXX=g++-{major}")),
        None => Fix::by_user(format!("Install g++ {range}, or load its module, and name it in CC and CXX.")),
    };
    Ok(vec![finding.evidence("nvcc takes", format!("gcc {range}"), "").fix(fix)])
}
