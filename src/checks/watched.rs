//! What became of a command that `run` watched.

use super::view::{Device, naming};
use super::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, RuledOutBy, Severity,
    Skip, Source, live, not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::cuda::mask::VARIABLE;
use crate::facts::{Crash, CrashSite, Tracing, Watch};
use crate::question::Topic;
use crate::text::english::{self, agree};
use crate::text::file_name;
use crate::text::shell::quoted;

pub const CRASHED: Check = Check {
    topic: Topic::Watched,
    cause: "A process of the command crashed.",
    found_when: "Error: a process of the command crashed. With `--trace`, names the library and function. Warning if the command succeeded even so",
    advice: "Run the command under `gpucheck run --trace`, then upgrade or report the library that it names.",
    examines: &[Source::Command],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(crashed),
};

pub const MASK_CHANGED: Check = Check {
    topic: Topic::Watched,
    cause: "The program changes CUDA_VISIBLE_DEVICES for itself.",
    found_when: "Warning: the program sets `CUDA_VISIBLE_DEVICES` for itself. Note if it only narrows the mask, as launchers do",
    advice: "Remove the assignment to CUDA_VISIBLE_DEVICES from the program, and set the variable before starting it.",
    examines: &[Source::Command],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(mask_changed),
};

pub const UNUSED: Check = Check {
    topic: Topic::Watched,
    cause: "The command did not use a GPU that it was given.",
    found_when: "Warning: a command or job never used a GPU that it was given, works on the CPU, or leaves a GPU idle; or a job script starts fewer ranks than it has GPUs",
    advice: "Check that the program selects CUDA, and that its framework is a CUDA build.",
    examines: &[Source::Command],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Job, AlsoJudges::JobScripts],
    notes: Notes::Listed,
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(unused),
};

/// Creating a context takes longer than this.
const SHORTEST_USE_MS: u64 = 100;
/// In a shorter run, a brief use could fall between the samples.
const WELL_SAMPLED_MS: u64 = 2000;

fn watch<'a>(case: &Case<'a>) -> Result<&'a Watch, Skip> {
    case.facts.watch.as_ref().map_or_else(|| not_applicable("no command was watched"), Ok)
}

fn place(site: &CrashSite) -> String {
    match &site.symbol {
        Some(symbol) => format!("{symbol} of {}", file_name(&site.path)),
        None => format!("{} at offset {:#x}", file_name(&site.path), site.offset),
    }
}

fn crashed(case: &Case) -> Outcome {
    let watch = watch(case)?;
    if watch.crashes.is_empty() && watch.has_failed() && watch.tracing != Tracing::On {
        return not_checked("a child's crash is seen only with --trace");
    }
    let finding = |(_, same): (_, Vec<&Crash>)| {
        let crash = same[0];
        let who = format!("{}{}", if crash.is_child { "a child process, " } else { "" }, crash.program);
        let comma = if crash.is_child { "," } else { "" };
        let blamed = crash.caller.as_ref().or(crash.site.as_ref());
        let within = crash.site.as_ref().map(|site| format!(" in {}", place(site))).unwrap_or_default();
        let advice = match (blamed, watch.tracing) {
            (Some(site), _) => format!(
                "If it is always this place, upgrade or report {}. If the place changes from run to run, suspect the host's memory or processor.",
                file_name(&site.path)
            ),
            (None, Tracing::Off) => {
                "Run it again with `gpucheck run --trace` to see the library and function.".to_owned()
            }
            (None, _) => "Run it under a debugger, or with PYTHONFAULTHANDLER=1.".to_owned(),
        };
        let severity = if watch.has_failed() { Severity::Error } else { Severity::Warning };
        Finding::new(severity, format!("{who}{comma} crashed with {}{within}", english::signal(crash.signal)))
            .gist(if crash.is_child {
                format!("a child process crashed{within}")
            } else {
                format!("it crashed{within}")
            })
            .evidence(agree(&same, "Process", "Processes"), english::list(same.iter().take(8).map(|it| it.pid)), "")
            .evidence_of("Library", crash.site.as_ref().map(|site| &site.path), "")
            .evidence_of("Bad address", crash.address.map(|address| format!("{address:#x}")), "")
            .evidence_of("Called from", crash.caller.as_ref().map(|site| format!("probably {}", place(site))), "")
            .fix(Fix::by_user(advice))
    };
    let key = |it: &&Crash| (it.signal, it.site.as_ref().map(|site| (site.path.clone(), site.offset)));
    Ok(grouped(&watch.crashes, key).into_iter().take(4).map(finding).collect())
}

fn mask_changed(case: &Case) -> Outcome {
    let watch = watch(case)?;
    let Some(first) = watch.masks.first() else {
        return if watch.tracing == Tracing::On {
            PASSED
        } else {
            not_checked("a change inside a process is seen only with --trace")
        };
    };
    let given = watch.given_mask.output.as_deref();
    let narrows =
        |own: &str| given.is_some_and(|given| own.split(',').all(|entry| given.split(',').any(|it| it == entry)));
    let stray = watch.masks.iter().find(|it| !it.output.as_deref().is_some_and(narrows));
    let own = stray.unwrap_or(first);
    let change = own
        .output
        .as_ref()
        .map_or_else(|| format!("removed {VARIABLE}"), |value| format!("set {VARIABLE}={}", quoted(value)));
    let finding = Finding::new(
        if stray.is_some() { Severity::Warning } else { Severity::Note },
        format!("{} {change} for itself", own.program),
    )
    .evidence("Started with", given.map_or("no mask".to_owned(), quoted), "")
    .evidence_of("In a job", case.facts.job().and(stray).map(|_| "this can take GPUs that belong to other jobs"), "")
    .fix(stray.map(|_| Fix::by_user(MASK_CHANGED.advice)));
    Ok(vec![finding])
}

fn unused(case: &Case) -> Outcome {
    if case.facts.watch.is_none() && case.facts.scripts().count() > 0 {
        return super::jobs::ranks::idle_gpus(case);
    }
    if case.facts.watch.is_none() && case.question.covers(Topic::Live) {
        if let Some(job) = &case.facts.ended {
            return live::ended::unused(job);
        } else if let Some(job) = &case.facts.live {
            return live::usage::unused(job);
        }
    }
    let watch = watch(case)?;
    if !case.has_sign_of_gpu() {
        return not_applicable("there is no GPU");
    }
    let was_used = |device: &Device| {
        watch
            .gpus
            .iter()
            .find(|it| it.uuid.is_some() && it.uuid == device.in_nvml.and_then(|gpu| gpu.uuid.get()))?
            .was_used()
    };
    let any_was_used = watch.gpus.iter().any(|gpu| gpu.was_used() == Some(true));
    let never_tried = !watch.has_loaded_cuda()
        && (watch.milliseconds < SHORTEST_USE_MS
            || watch.milliseconds >= WELL_SAMPLED_MS
            || watch.tracing == Tracing::On);
    let given: Vec<&Device> = case.devices.visible().filter(|device| device.is_own()).collect();
    if watch.has_failed() && !any_was_used {
        return not_applicable("the command failed, perhaps before it came to a GPU");
    }
    if !never_tried
        && !given.is_empty()
        && (watch.samples == 0 || given.iter().any(|device| was_used(device).is_none()))
    {
        return not_checked("NVML did not show who used the GPUs");
    }
    let idle: Vec<&Device> = given.iter().copied().filter(|device| was_used(device) != Some(true)).collect();
    let is_sure = watch.milliseconds >= WELL_SAMPLED_MS || never_tried;
    let verb = if is_sure { "never used" } else { "was not seen to use" };
    let finding = if !any_was_used {
        let cuda =
            if watch.has_loaded_cuda() { "was loaded, but no context was seen" } else { "was not seen to be loaded" };
        Finding::new(Severity::Warning, format!("{} {verb} a GPU", watch.program))
            .gist(format!("it {verb} a GPU"))
            .evidence("CUDA", cuda, "")
            .fix(Fix::by_user(UNUSED.advice))
    } else if idle.is_empty() {
        return PASSED;
    } else {
        // Without a mask or a job, nobody asked for the other GPUs.
        let was_asked_for = case.facts.mask().is_some() || case.facts.job().is_some();
        let severity = if was_asked_for { Severity::Warning } else { Severity::Note };
        Finding::new(severity, format!("{} {verb} {}", watch.program, naming::gpus(&idle)))
            .gist(format!("it {verb} {}", naming::gpus(&idle)))
            .fix(Fix::by_user("Ask for fewer GPUs, or start one process for each."))
    };
    Ok(vec![finding.on(&idle).certainty(if is_sure { Certainty::Certain } else { Certainty::Likely })])
}
