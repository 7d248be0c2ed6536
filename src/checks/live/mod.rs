//! Why a running job is stuck, slow or off its GPUs. Each claim is about the window that was watched, and no more.

pub mod crew;
pub mod ended;
pub mod flight;
mod hang;
mod pace;
pub mod usage;

use super::{AsCause, Case, Check, CheckId, Detector, Finding, Notes, Outcome, RuledOutBy, Source};
use super::{not_applicable, not_checked};
use crate::facts::{Live, StackRefusal};
use crate::question::Topic;
use crew::Crew;

const OF_LIVE_JOB: Check = Check {
    topic: Topic::Live,
    cause: "",
    found_when: "",
    advice: "Run `gpucheck job` while it is happening.",
    examines: &[Source::Live],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Message,
};

pub const STALLED: Check = Check {
    cause: "The job has stopped advancing.",
    found_when: "Error: every rank waits in the same collective and nothing moves, a process is stopped, or a loader's workers are frozen. Warning if one process only waits on a lock",
    may_cause: &[CheckId::GpuUnused],
    detector: Detector::Facts(|case| of_hang(case, CheckId::JobStalled)),
    ..OF_LIVE_JOB
};

pub const RANKS_MISSING: Check = Check {
    cause: "Fewer ranks are running than the job waits for.",
    found_when: "Error: the ranks wait, and one below `WORLD_SIZE` has gone, never started or waits on another port",
    may_cause: &[CheckId::GpuUnused],
    detector: Detector::Facts(|case| of_hang(case, CheckId::RanksMissing)),
    ..OF_LIVE_JOB
};

pub const BUILD_LOCK: Check = Check {
    cause: "The job waits on a lock file that no build holds.",
    found_when: "Error: it waits for another build of a torch extension, and no compiler of the user's is running",
    may_cause: &[CheckId::GpuUnused],
    detector: Detector::Facts(|case| of_hang(case, CheckId::BuildLockStale)),
    ..OF_LIVE_JOB
};

pub const CPU_STARVED: Check = Check {
    cause: "The job is kept waiting for a processor.",
    found_when: "Warning: a quota, an affinity mask, too many threads or other programs keep its threads queued for much of the time",
    may_cause: &[CheckId::InputStarved, CheckId::RankSlow],
    detector: Detector::Facts(|case| of_each_crew(case, pace::cpu_starved)),
    ..OF_LIVE_JOB
};

pub const INPUT_STARVED: Check = Check {
    cause: "The job mostly waits for its data loader.",
    found_when: "Warning: it spends over half its time waiting for a batch, or loading one itself",
    may_cause: &[CheckId::RankSlow, CheckId::GpuUnused],
    detector: Detector::Facts(|case| of_each_crew(case, pace::input_starved)),
    ..OF_LIVE_JOB
};

pub const RANK_SLOW: Check = Check {
    cause: "The other ranks mostly wait for one.",
    found_when: "Warning: the other ranks wait for most of the time, and this one hardly does. Note while it compiles, downloads or saves",
    detector: Detector::Facts(|case| of_each_crew(case, pace::rank_slow)),
    ..OF_LIVE_JOB
};

/// A rank that has parted from the others, in a live job or in the flight recorder's dumps.
pub fn ranks_diverge(case: &Case) -> Outcome {
    match &case.facts.flight {
        Some(dumps) => flight::judge(dumps),
        None if case.question.covers(Topic::Live) && case.facts.live.is_some() => {
            of_hang(case, CheckId::ProgramRanksDiverge)
        }
        None => not_applicable("no symptom points to it"),
    }
}

fn watched<'a>(case: &Case<'a>) -> Result<&'a Live, super::Skip> {
    case.facts.live.as_ref().map_or_else(|| not_applicable("no running job was watched"), Ok)
}

/// Why a check that found nothing has not passed, if so.
fn blind_spot(live: &Live) -> Option<&'static str> {
    match live.nodes.iter().find_map(|node| node.stacks_refused) {
        Some(StackRefusal::Forbidden) => Some("reading Python's stacks is forbidden here"),
        Some(StackRefusal::Unreadable) => Some("the stacks of this Python cannot be read"),
        None => None,
    }
}

fn of_crews(case: &Case, judge: impl Fn(&Crew) -> Option<Finding>) -> Outcome {
    let live = watched(case)?;
    let findings = Vec::from_iter(crew::all(live).iter().filter_map(judge));
    match blind_spot(live) {
        Some(why) if findings.is_empty() => not_checked(why),
        _ => Ok(findings),
    }
}

/// A job has one reason to hang, so one function decides, and each check takes what is its own.
fn of_hang(case: &Case, id: CheckId) -> Outcome {
    // A command that went on to succeed was not hung.
    if case.facts.watch.as_ref().is_some_and(|watch| !watch.has_failed()) {
        return not_applicable("the command ended well");
    }
    of_crews(case, |crew| hang::cause(crew).filter(|(own, _)| *own == id).map(|(_, finding)| finding))
}

/// What is hung is not slow.
fn of_each_crew(case: &Case, judge: fn(&Crew) -> Option<Finding>) -> Outcome {
    of_crews(case, |crew| if hang::cause(crew).is_some() { None } else { judge(crew) })
}
