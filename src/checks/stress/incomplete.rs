//! Tests that did no work, were stopped, or cannot be trusted. None of these is held against the card.

use super::failed::breakdown;
use super::wrong::{alike_in_fault, uncorrectable};
use super::{Stressed, UNPROVEN, devices_of, stress, stressed};
use crate::checks::driver::remedies::KERNEL_LOG;
use crate::checks::view::naming;
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::collections::{distinct, grouped};
use crate::cuda::errors::CUDA_OUT_OF_MEMORY;
use crate::facts::{Halt, Probe, Spared, Stress, StressTest, TestEnd, Trouble};
use crate::question::Topic;
use crate::text::english::{self, agree, fine_size};

pub const CHECK: Check = Check {
    topic: Topic::Stress,
    cause: "A stress test did no work, or cannot be trusted.",
    found_when: "Warning, and verdict `incomplete`: under `stress` no GPU was free, or a test failed to run, did no work, was stopped or gave an answer that points to gpucheck itself. Note for a GPU that was left alone while others were tested",
    advice: "Run `gpucheck stress` again when the GPUs are idle. This says nothing against the card.",
    examines: &[Source::Stress],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn warning(summary: String, gpus: &[Stressed]) -> Finding {
    Finding {
        leaves_incomplete: true,
        ..Finding::new(Severity::Warning, summary).on(&devices_of(gpus.iter().copied()))
    }
}

fn names(gpus: &[Stressed]) -> String {
    naming::gpus(&devices_of(gpus.iter().copied()))
}

fn run(case: &Case) -> Outcome {
    let stress = stress(case)?;
    let (spared, loaded): (Vec<Stressed>, Vec<Stressed>) =
        stressed(case).into_iter().partition(|gpu| gpu.run.spared.is_some());
    let are_all_spared = loaded.is_empty();
    // `stress-failed` accounts for these.
    let loaded: Vec<Stressed> = loaded.into_iter().filter(|&gpu| breakdown(case, gpu).is_none()).collect();
    let mut findings = Vec::new();
    if stress.was_cancelled {
        let summary = format!("the test was interrupted after {:.0} s", stress.elapsed_ms as f64 / 1000.0);
        findings.push(warning(summary, &[]));
    }
    findings.extend(halted(&loaded));
    findings.extend(troubled(&loaded));
    for alike in alike_in_fault(case) {
        let finding =
            warning(format!("{} gave the very same wrong answer, so the test is in doubt", names(&alike)), &alike);
        findings.push(finding.evidence("Caution", UNPROVEN, "").fix(report_it()));
    }
    if !stress.was_cancelled {
        let is_unexplained = |gpu: &Stressed| findings.iter().all(|finding| !finding.devices.contains(&gpu.device.id));
        let rest: Vec<Stressed> = loaded.iter().copied().filter(is_unexplained).collect();
        findings.extend(unfinished(case, stress, &rest, loaded.iter().any(Stressed::has_answer)));
    }
    findings.extend(left_alone(&spared, are_all_spared));
    if spared.is_empty() && are_all_spared {
        findings.push(warning("no GPU was tested".to_owned(), &[]).evidence("Why", "CUDA sees none", ""));
    }
    Ok(findings)
}

fn report_it() -> Fix {
    Fix::by_user("This says nothing against the card. Please report it as a fault of gpucheck, with this file:")
        .run("gpucheck stress --json --redact -o stress.json")
}

fn left_alone(spared: &[Stressed], are_all: bool) -> Vec<Finding> {
    let finding = |(reason, gpus): (Option<Spared>, Vec<Stressed>)| {
        let gist = format!("{} {} not tested", names(&gpus), agree(&gpus, "was", "were"));
        let users = gpus.iter().flat_map(|gpu| gpu.device.processes().unwrap_or_default()).filter(|it| it.compute);
        let users = distinct(users.map(|process| match &process.program {
            Some(program) => format!("{program} ({})", process.pid),
            None => format!("process {}", process.pid),
        }));
        let finding = warning(format!("{gist}: {}", reason.map_or("", Spared::reason)), &gpus).evidence_of(
            "In use by",
            users.into_iter().take(4),
            "",
        );
        let is_taken =
            matches!(reason, Some(Spared::InUse | Spared::SeemsInUse | Spared::SeemsBusy | Spared::UseUnknown));
        if !are_all {
            return Finding { severity: Severity::Note, leaves_incomplete: false, ..finding.gist(gist) };
        }
        if !is_taken {
            return finding;
        }
        let fix = Fix::by_user("Run it again once that has ended, or test it now within its free memory:");
        finding.fix(fix.run("gpucheck stress --even-if-busy"))
    };
    grouped(spared.iter().copied(), |gpu| gpu.run.spared).into_iter().map(finding).collect()
}

fn halted(loaded: &[Stressed]) -> Vec<Finding> {
    let with = |is_it: fn(&Halt) -> bool| {
        Vec::from_iter(loaded.iter().copied().filter(|gpu| gpu.run.halt.as_ref().is_some_and(is_it)))
    };
    let (hot, unwatched) = (with(|halt| matches!(halt, Halt::TooHot { .. })), with(|halt| *halt == Halt::Unwatched));
    let temperature = |gpu: &Stressed| {
        let Some(Halt::TooHot { celsius: Some(celsius) }) = gpu.run.halt else { return None };
        let limit = gpu.run.sensors.as_ref().and_then(|sensors| sensors.limits.slowdown_celsius.get());
        let limit = limit.map(|limit| format!(", which slows down at {limit} °C")).unwrap_or_default();
        Some(format!("{celsius} °C on {}{limit}", gpu.name()))
    };
    let mut findings = Vec::new();
    if !hot.is_empty() {
        let finding = warning(format!("the test was stopped on {}, which got too hot", names(&hot)), &hot).evidence_of(
            "Temperature",
            hot.iter().filter_map(temperature).take(4),
            "",
        );
        findings.push(finding.fix(Fix::by_admin("Check the fans, the airflow and the dust.")));
    }
    if !unwatched.is_empty() {
        let finding = warning(
            format!("the test was stopped on {}, whose temperature NVML did not give", names(&unwatched)),
            &unwatched,
        );
        findings.push(finding.fix(Fix::by_admin("See what the kernel log says:").run(KERNEL_LOG)));
    }
    findings
}

fn troubled(loaded: &[Stressed]) -> Vec<Finding> {
    let mut all: Vec<(Stressed, Option<StressTest>, &Trouble)> = Vec::new();
    for &gpu in loaded {
        if let Some(Halt::Unstarted(trouble)) = &gpu.run.halt {
            all.push((gpu, None, trouble));
        }
        let mut by_code: Vec<(i32, &Trouble)> = Vec::new();
        for (result, end) in gpu.ends().filter(|(_, end)| uncorrectable(end).is_none()) {
            let TestEnd::Trouble(trouble) = end else { continue };
            // A fault in a kernel spoils the context, and each later test fails with the same code in its first call.
            let code = if let Trouble::Error { gap, .. } = trouble { gap.code() } else { None };
            let first = by_code.iter().find(|(own, _)| Some(*own) == code).map_or(trouble, |(_, first)| *first);
            all.push((gpu, Some(result.test), first));
            by_code.extend(code.map(|code| (code, first)));
        }
    }
    let finding = |(trouble, same): (&Trouble, Vec<(Stressed, Option<StressTest>, _)>)| {
        let mut gpus: Vec<Stressed> = same.iter().map(|(gpu, ..)| *gpu).collect();
        gpus.dedup_by_key(|gpu| gpu.run.ordinal);
        let tests = distinct(same.iter().filter_map(|(_, test, _)| test.map(StressTest::name)));
        let subject = match tests.len() {
            0 => "the tests".to_owned(),
            3.. if !gpus.iter().any(Stressed::has_answer) => "the tests".to_owned(),
            _ => format!("the {} {}", english::list(&tests), agree(&tests, "test", "tests")),
        };
        describe(trouble, &subject, &gpus)
    };
    grouped(all, |(.., trouble)| *trouble).into_iter().map(finding).collect()
}

fn describe(trouble: &Trouble, tests: &str, gpus: &[Stressed]) -> Finding {
    let could_not_run = || warning(format!("{tests} could not run on {}", names(gpus)), gpus);
    let in_doubt = |why: &str| {
        warning(format!("{tests} cannot be trusted on {}", names(gpus)), gpus)
            .evidence("Why", why, "")
            .evidence("Caution", UNPROVEN, "")
    };
    let ask_for_less = || Fix::by_user("Ask for less memory:").run("gpucheck stress --memory 50%");
    match trouble {
        Trouble::Error { gap, output } => could_not_run()
            .evidence("Error", gap, "")
            .evidence_of("Compiler", output.as_ref().and_then(|log| log.lines().next()), "")
            .fix(if gap.code() == Some(CUDA_OUT_OF_MEMORY) {
                ask_for_less()
            } else {
                Fix::by_user("The fault may be the GPU's or gpucheck's. See whether the small test passes, and what the kernel log says:")
                    .run_all(["gpucheck smoke", KERNEL_LOG])
            }),
        Trouble::TooLittleMemory { wanted_bytes, free_bytes } => could_not_run()
            .evidence("Memory", format!("{} was wanted, and {} can be had", fine_size(*wanted_bytes), fine_size(*free_bytes)), "")
            .fix(ask_for_less()),
        Trouble::NoWorkDone => in_doubt("the driver reported success, but the work was not done").fix(report_it()),
        Trouble::FailedItsControl => in_doubt("the kernels failed on a sample whose answer is known").fix(report_it()),
        Trouble::EverySmDisagrees => in_doubt("every SM gave an unexpected answer, and SMs do not all break at once").fix(report_it()),
        Trouble::NeverFinished => in_doubt("a launch never ended, and no GPU has shown that one of its size can")
            .fix(Fix::by_user("See whether the small test hangs too. If it does not, please report this as a fault of gpucheck:").run("gpucheck smoke")),
    }
}

/// Whatever else left a GPU short of what was asked. A hang or a crash has a finding of its own.
fn unfinished(case: &Case, stress: &Stress, gpus: &[Stressed], has_any_answer: bool) -> Option<Finding> {
    let was_interrupted = |gpu: &Stressed| {
        case.facts.interruptions.iter().any(|stop| stop.probe == Probe::Peers || gpu.device.is_subject_of(stop.probe))
    };
    let has_fault =
        |gpu: &Stressed| gpu.run.has_wrong_data() || gpu.ends().any(|(_, end)| uncorrectable(end).is_some());
    let gpus: Vec<Stressed> = gpus.iter().copied().filter(|gpu| !was_interrupted(gpu) && !has_fault(gpu)).collect();
    let is_short = |gpu: &Stressed| {
        let lacks =
            |&test: &StressTest| gpu.run.result(test).map_or(test != StressTest::Peers, |result| result.end.is_none());
        stress.tests.iter().any(lacks)
    };
    let short: Vec<Stressed> = gpus.iter().copied().filter(is_short).collect();
    if !short.is_empty() {
        return Some(warning(format!("the tests did not finish on {}", names(&short)), &short));
    }
    if gpus.is_empty() || has_any_answer {
        return None;
    }
    let tests = english::list(stress.tests.iter().map(|test| test.name()));
    let summary = format!("nothing was tested, as the {tests} test does not apply to {}", names(&gpus));
    Some(warning(summary, &gpus).fix(Fix::by_user("Leave out --only.")))
}
