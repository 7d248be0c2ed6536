//! A test that broke down on one GPU, while GPUs like it passed. They clear our kernels, which leaves the card.

use super::{Stressed, require_passed, stress, stressed};
use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::{AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Source};
use crate::cuda::errors::CUDA_KERNEL_FAULTS;
use crate::facts::{StressTest, TestEnd, Trouble};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Stress,
    cause: "The GPU fails under a load that others like it bear.",
    found_when: "Error: under `stress`, a kernel faults or does not do its work on one GPU, and passes on at least as many others of its architecture",
    advice: "Read `sudo dmesg | grep -E 'NVRM|Xid'`, and reset the GPU. If it recurs, have the card tested.",
    examines: &[Source::Stress],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

pub struct Breakdown {
    test: StressTest,
    what: String,
    passed_on: usize,
}

/// What went wrong, if only our kernels or the card could be to blame.
fn fault(end: &TestEnd) -> Option<String> {
    let TestEnd::Trouble(trouble) = end else { return None };
    match trouble {
        Trouble::Error { gap, .. } if CUDA_KERNEL_FAULTS.contains(&gap.code()?) => Some(gap.to_string()),
        Trouble::NoWorkDone => Some("the driver reported success, but the work was not done".to_owned()),
        Trouble::FailedItsControl => Some("wrong data on a sample whose answer is known".to_owned()),
        Trouble::EverySmDisagrees => Some("every SM gave a wrong answer".to_owned()),
        Trouble::Error { .. } | Trouble::TooLittleMemory { .. } | Trouble::NeverFinished => None,
    }
}

pub fn breakdown(case: &Case, gpu: Stressed) -> Option<Breakdown> {
    // One worker runs all the copies between GPUs, so its trouble is not one GPU's.
    let mut own = gpu.ends().filter(|(result, _)| result.test != StressTest::Peers);
    let (test, what) = own.find_map(|(result, end)| Some((result.test, fault(end)?)))?;
    let capability = gpu.device.capability()?;
    let like = stressed(case).into_iter().filter(|other| other.device.capability() == Some(capability));
    let ends: Vec<&TestEnd> = like.filter_map(|other| other.run.result(test)?.end.as_ref()).collect();
    let passed_on = ends.iter().filter(|end| ***end == TestEnd::Passed).count();
    let failed_on = ends.iter().filter_map(|end| fault(end)).count();
    if passed_on < failed_on { None } else { Some(Breakdown { test, what, passed_on }) }
}

fn run(case: &Case) -> Outcome {
    stress(case)?;
    let finding = |gpu: Stressed| {
        let Breakdown { test, what, passed_on } = breakdown(case, gpu)?;
        let fix = Fix::by_admin("See what the kernel log says, and reset the GPU. If it recurs, have the card tested:");
        let finding = Finding::error(format!("{} fails the {} test", gpu.name(), test.name()))
            .certainty(Certainty::Likely)
            .evidence("Error", what, "")
            .evidence("Passed on", english::count(passed_on, "like GPU"), "");
        Some(finding.on(&[gpu.device]).locating(&[gpu.device]).fix(fix.run(KERNEL_LOG)))
    };
    let findings: Vec<Finding> = stressed(case).into_iter().filter_map(finding).collect();
    if findings.is_empty() {
        require_passed(case, &StressTest::ALL)?;
    }
    Ok(findings)
}
