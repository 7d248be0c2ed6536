//! Why a job that advances is slow.

use std::collections::BTreeSet;

use super::crew::{Crew, Member, own_frames, place};
use crate::checks::{Certainty, Finding, Fix, Severity};
use crate::collections::grouped;
use crate::facts::{Doing, LiveNode, ThreadState};
use crate::text::english::{self, agree};

/// A healthy loader takes about a seventh of the time, and one that starves its job over three quarters.
const STARVED_SHARE: f64 = 0.5;
/// Of the time in which the job's threads could have run, the part that they spent in the queue.
const QUEUED_SHARE: f64 = 0.4;
const THROTTLED_PERCENT: u32 = 25;
/// A straggler's peers wait for over the first share of the time, and it does for less than the second.
const WAITING_SHARES: (f64, f64) = (0.7, 0.25);

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

fn warning(summary: String) -> Finding {
    Finding::new(Severity::Warning, summary).certainty(Certainty::Likely)
}

/// The function of the user's own in which `members` were most often found, among the stacks that `counts`.
fn hottest(members: &[Member], counts: impl Fn(&Doing) -> bool) -> Option<String> {
    let stacks = members.iter().flat_map(|it| &it.process.stacks).filter(|stack| counts(&stack.doing));
    let frames = stacks.filter_map(|stack| Some((own_frames(stack).next().or(stack.frames.first())?, stack.samples)));
    let by_function = grouped(frames, |(frame, _)| (&frame.function, &frame.path));
    let total = |same: &[(_, u32)]| same.iter().map(|(_, samples)| u64::from(*samples)).sum::<u64>();
    by_function.into_iter().max_by_key(|(_, same)| total(same)).map(|(_, same)| place(same[0].0))
}

pub fn input_starved(crew: &Crew) -> Option<Finding> {
    let share = |member: &Member| member.share(|doing| matches!(doing, Doing::AwaitingBatch | Doing::LoadingBatch));
    let starved = Vec::from_iter(crew.members.iter().copied().filter(|member| share(member) > STARVED_SHARE));
    let first = *starved.first()?;
    let workers = first.loader_workers();
    let loaders = if workers.is_empty() { vec![first] } else { workers.clone() };
    let mean = |state| loaders.iter().map(|it| it.state_share(state)).sum::<f64>() / loaders.len() as f64;
    let function = hottest(&loaders, |doing| *doing == Doing::LoadingBatch);
    let (cause, advice) = if workers.is_empty() && first.share(|doing| *doing == Doing::LoadingBatch) > 0.0 {
        ("it loads each batch itself", "Give the DataLoader workers, with num_workers=4 or more.".to_owned())
    } else if mean(ThreadState::Running) >= 0.5 {
        let processors = BTreeSet::from_iter(workers.iter().flat_map(|it| &it.process.allowed_processors)).len();
        let more = if workers.len() < processors {
            "Raise num_workers"
        } else {
            "Ask for more processors and raise num_workers"
        };
        ("its workers are busy computing", format!("{more}, or make that function cheaper."))
    } else if function.is_some() && mean(ThreadState::Timer) >= 0.5 {
        ("its workers sleep", "Look for a sleep or a retry in that function, or raise num_workers.".to_owned())
    } else if function.is_some() || mean(ThreadState::Storage) >= 0.3 {
        (
            "its workers wait for storage or the network",
            "Copy the data to a local disk or into fewer files, or raise num_workers.".to_owned(),
        )
    } else {
        (
            "its workers deliver too slowly",
            "Raise num_workers, and set persistent_workers=True if epochs are short.".to_owned(),
        )
    };
    let summary = format!(
        "{} {} {} of the time on data: {cause}",
        crew.names(&starved),
        agree(&starved, "spends", "spend"),
        percent(share(&first))
    );
    let finding = warning(summary).evidence_of("Mostly in", function, "").evidence("Workers", workers.len(), "");
    Some(finding.evidence("Watched for", crew.seconds(), "").fix(Fix::by_user(advice)))
}

pub fn cpu_starved(crew: &Crew) -> Option<Finding> {
    let by_node = grouped(crew.members.iter().copied(), |member| &member.node.name);
    by_node.into_iter().find_map(|(_, members)| starved_on(crew, members[0].node, &members))
}

fn starved_on(crew: &Crew, node: &LiveNode, members: &[Member]) -> Option<Finding> {
    // A compiler is meant to take every processor that it can get.
    let is_at_work = |member: &&Member| member.share(|doing| *doing == Doing::Chore) < 0.5 && !node.is_compiling;
    let all =
        Vec::from_iter(members.iter().filter(is_at_work).flat_map(|it| [vec![*it], it.loader_workers()].concat()));
    let (running, queued) = all.iter().fold((0.0, 0.0), |(running, queued), it| {
        (running + it.process.running_ms as f64, queued + it.process.queued_ms as f64)
    });
    let throttled =
        node.throttled_percent.filter(|percent| *percent >= THROTTLED_PERCENT && all.iter().any(Member::is_busy));
    let share = queued / (running + queued).max(1.0);
    if throttled.is_none() && (share < QUEUED_SHARE || queued < node.window_ms as f64 / 2.0) {
        return None;
    }
    let queuing = || all.iter().filter(|it| it.process.queued_ms.saturating_mul(5) >= node.window_ms);
    let allowed = BTreeSet::from_iter(queuing().flat_map(|it| it.process.allowed_processors.iter().copied()));
    let threads = queuing().fold(0_usize, |sum, it| sum.saturating_add(it.process.busy_threads as usize));
    let processors = english::count(allowed.len(), "processor");
    let (cause, advice) = if let Some(percent) = throttled {
        (
            format!("a CPU quota stops it in {percent}% of its periods"),
            "Raise the CPU limit of its container or job, or use fewer threads and workers.".to_owned(),
        )
    } else if threads <= allowed.len() {
        (
            "other programs take its processors".to_owned(),
            "See what else runs there with `top`, or ask for processors of its own.".to_owned(),
        )
    } else if threads >= 2 * queuing().count() {
        let each = (allowed.len() / queuing().count().max(1)).max(1);
        (
            format!("{threads} busy threads share {processors}"),
            format!("Limit the threads of each process, as with OMP_NUM_THREADS={each}."),
        )
    } else if (allowed.len() as u32) < node.processors {
        (
            format!("{} are confined to {processors} of {}", english::count(threads, "busy thread"), node.processors),
            "Ask for more, as with --cpus-per-task, or remove what pins it: taskset, OMP_PROC_BIND or KMP_AFFINITY."
                .to_owned(),
        )
    } else {
        (
            format!("{threads} busy threads share {processors}"),
            "Use fewer workers or ranks on this machine, or a machine with more processors.".to_owned(),
        )
    };
    let there = if crew.live.is_whole_job { format!(" on {}", node.name) } else { String::new() };
    let finding = warning(format!("the job waits for a processor{there}: {cause}"))
        .evidence("In the queue", format!("{} of the time in which it could have run", percent(share)), "")
        .evidence_of("Allowed", (!allowed.is_empty()).then(|| format!("processor {}", english::ranges(allowed))), "");
    Some(finding.fix(Fix::by_user(advice)))
}

/// Under DDP the wait is at the end of `backward`, where only the thread's state tells it from work.
fn waiting_share(member: &Member) -> f64 {
    let on_lock = member.state_share(ThreadState::Lock);
    if !member.has_stacks() {
        return on_lock;
    }
    let in_backward =
        if member.process.has_cuda { 0.0 } else { member.share(|doing| *doing == Doing::Backward).min(on_lock) };
    member.share(|doing| matches!(doing, Doing::Collective(_))) + in_backward
}

pub fn rank_slow(crew: &Crew) -> Option<Finding> {
    let (high, low) = WAITING_SHARES;
    let (waiting, slow): (Vec<Member>, Vec<Member>) = crew.members.iter().partition(|it| waiting_share(it) >= high);
    if waiting.is_empty()
        || slow.is_empty()
        || slow.len() > waiting.len()
        || slow.iter().any(|it| waiting_share(it) > low)
    {
        return None;
    }
    let first = slow[0];
    let is_at_chore = first.share(|doing| matches!(doing, Doing::Chore | Doing::BuildLock)) >= 0.5
        || first.descendants().iter().any(|it| !it.process.is_loader_worker && (it.is_busy() || it.process.has_ended));
    // Nothing passed between them, so this is one long step, such as an evaluation, and no pace.
    let is_one_step = waiting.iter().all(Member::is_idle);
    let function = hottest(&slow, |_| true).unwrap_or_else(|| first.whereabouts());
    let finding = if is_at_chore || is_one_step {
        let summary =
            format!("{} {} at work in {function}, while the others wait", crew.names(&slow), agree(&slow, "is", "are"));
        Finding::new(Severity::Note, summary).fix(Fix::by_user("Look again later, if that should not take so long."))
    } else {
        let least = waiting.iter().map(waiting_share).fold(1.0, f64::min);
        warning(format!("the other ranks wait for {} for {} of the time", crew.names(&slow), percent(least)))
            .evidence("Mostly in", function, "")
            .fix(Fix::by_user("Share that work out evenly. If it is the same on every rank, test that rank's GPU with `gpucheck stress`."))
    };
    Some(finding.evidence("They wait in", waiting[0].whereabouts(), "").evidence("Watched for", crew.seconds(), ""))
}
