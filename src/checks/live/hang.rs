//! Whether nothing advances, and the narrowest cause that the window shows.

use super::crew::{Crew, Member, ranks};
use crate::checks::{Certainty, CheckId, Finding, Fix, Severity};
use crate::collections::grouped;
use crate::facts::{Doing, NcclRank, ThreadState};
use crate::text::english::agree;
use crate::text::shell::quoted;

type Cause = Option<(CheckId, Finding)>;

/// With fewer looks, a process that is only slow seems to stand still.
const FEWEST_LOOKS: usize = 4;

pub fn cause(crew: &Crew) -> Cause {
    if crew.members.iter().any(|member| member.process.states.len() < FEWEST_LOOKS) {
        return None;
    }
    let (id, finding) = stopped(crew)
        .or_else(|| build_lock(crew))
        .or_else(|| frozen_loader(crew))
        .or_else(|| on_other_ports(crew))
        .or_else(|| among_ranks(crew))
        .or_else(|| alone_on_a_lock(crew))?;
    Some((id, finding.evidence("Watched for", crew.seconds(), "")))
}

fn stopped(crew: &Crew) -> Cause {
    let is_stopped = |member: &&Member| member.is_stopped() || member.loader_workers().iter().any(Member::is_stopped);
    let member = *crew.members.iter().find(is_stopped)?;
    let (who, pid) = match member.loader_workers().into_iter().find(Member::is_stopped).filter(|_| !member.is_stopped())
    {
        Some(worker) => (format!("a loader worker of {}", crew.names(&[member])), worker.process.pid),
        None => (crew.names(&[member]), member.process.pid),
    };
    let has_peers = crew.members.iter().any(|other| !other.is_stopped()) && crew.members.len() > 1;
    let there = if crew.live.is_whole_job { format!(", on {}", member.node.name) } else { String::new() };
    let finding = Finding::error(format!("the job hangs: {who} is stopped"))
        .evidence_of("Stopped in", member.usual_stack().map(|_| member.whereabouts()), "")
        .fix(
            Fix::by_user(format!("Unless a debugger holds it, let it go on{there}:")).run(format!("kill -CONT {pid}")),
        );
    Some((if has_peers { CheckId::ProgramRanksDiverge } else { CheckId::JobStalled }, finding))
}

fn build_lock(crew: &Crew) -> Cause {
    let waits = |member: &&Member| member.stays_at().is_some_and(|stack| stack.doing == Doing::BuildLock);
    let waiting = Vec::from_iter(crew.members.iter().filter(waits).copied());
    let is_building = |member: &Member| member.node.is_compiling || member.share(|doing| *doing == Doing::Chore) > 0.0;
    if waiting.is_empty() || crew.members.iter().any(is_building) {
        return None;
    }
    let fix = match &waiting[0].node.build_locks[..] {
        [] => Fix::by_user("Unless another machine is building there, remove the file `lock` in the extension's build folder."),
        locks => Fix::by_user("Unless another machine is building there, remove the lock. The job then goes on, or fails and can be started again:")
            .run_all(locks.iter().map(|lock| format!("rm {}", quoted(lock)))),
    };
    let summary = format!(
        "the job hangs: {} {} on a build lock that no build holds",
        crew.names(&waiting),
        agree(&waiting, "waits", "wait")
    );
    let finding = Finding::error(summary).certainty(Certainty::Likely).evidence("In", waiting[0].whereabouts(), "");
    Some((CheckId::BuildLockStale, finding.fix(fix)))
}

/// A worker that was forked while another thread held a lock waits on it for ever (pytorch/pytorch#45198).
fn frozen_loader(crew: &Crew) -> Cause {
    let is_frozen = |worker: &Member| {
        worker.is_idle()
            && worker.state_share(ThreadState::Lock) == 1.0
            && worker.stays_at().is_some_and(|stack| stack.doing == Doing::LoadingBatch)
    };
    let (member, worker) = crew.members.iter().find_map(|member| {
        member.stays_at().filter(|stack| stack.doing == Doing::AwaitingBatch && member.is_idle())?;
        let workers = member.loader_workers();
        Some((*member, workers.iter().copied().find(is_frozen).filter(|_| workers.iter().all(Member::is_idle))?))
    })?;
    let finding = Finding::error(format!(
        "the job hangs: a loader worker of {} is frozen on a lock",
        crew.names(&[member])
    ))
    .certainty(Certainty::Likely)
    .evidence("Worker in", worker.whereabouts(), "")
    .fix(Fix::by_user(
        "It may have been forked while a thread held that lock. Give the DataLoader multiprocessing_context=\"spawn\".",
    ));
    Some((CheckId::JobStalled, finding))
}

fn on_other_ports(crew: &Crew) -> Cause {
    let ports = grouped(crew.members.iter().copied(), |member| member.process.place.and_then(|place| place.port));
    let [(Some(port), first), .., (Some(other_port), odd)] = &ports[..] else { return None };
    let summary = format!(
        "the job hangs: {} {} on port {other_port}, and {} on {port}",
        crew.names(odd),
        agree(odd, "waits", "wait"),
        crew.names(first)
    );
    let fix = Fix::by_user("Give every rank the same MASTER_PORT. Choose it once, before the ranks start.");
    Some((CheckId::RanksMissing, Finding::error(summary).fix(fix)))
}

/// Under NCCL a collective returns at once, and the rank spins at its next wait for the GPU. NCCL's own counts tell
/// that from work. Without them, only a rank that sleeps can be said to wait.
fn waits_for_peers(member: &Member, is_nccl_still: bool) -> bool {
    if !member.has_stacks() {
        return member.is_idle() && member.state_share(ThreadState::Lock) == 1.0;
    }
    match member.stays_at().map(|stack| &stack.doing) {
        // Rank 0 polls as it waits for the others to join.
        Some(Doing::Rendezvous) => true,
        Some(Doing::Collective(_) | Doing::Backward) => member.is_idle() || is_nccl_still,
        Some(Doing::Other) => member.is_busy() && is_nccl_still,
        _ => false,
    }
}

/// Neither it nor anything that it started works, reads or writes, or waits for something that takes long by nature.
fn does_nothing(member: &Member) -> bool {
    member.is_idle()
        && member.descendants().iter().all(Member::is_idle)
        && member.state_share(ThreadState::Storage) < 0.5
        && member.share(|doing| {
            matches!(doing, Doing::Chore | Doing::BuildLock | Doing::LoadingBatch | Doing::AwaitingBatch)
        }) == 0.0
}

fn among_ranks(crew: &Crew) -> Cause {
    let nccl = crew.members.iter().map(|member| member.node.nccl.as_slice()).find(|ranks| !ranks.is_empty());
    let nccl = nccl.unwrap_or_default();
    if nccl.iter().any(|rank| rank.launched.is_some_and(|(before, after)| before != after)) {
        return None;
    }
    let is_distributed =
        crew.members.len() > 1 || crew.members[0].process.place.is_some_and(|it| it.world_size > Some(1));
    // Those that NCCL has counted furthest are the ones that wait.
    let furthest = nccl.iter().filter_map(|rank| rank.launched).max();
    let is_uneven = nccl.iter().any(|rank| rank.launched != furthest);
    let is_ahead =
        |member: &Member| is_uneven && nccl.iter().any(|it| Some(it.rank) == member.rank() && it.launched == furthest);
    let (waiting, others): (Vec<Member>, Vec<Member>) =
        crew.members.iter().partition(|it| waits_for_peers(it, is_ahead(it)));
    if waiting.is_empty() || !(is_distributed || crew.is_meeting()) {
        return None;
    }
    if let Some(finding) = missing(crew, &waiting, &others, nccl) {
        return Some((CheckId::RanksMissing, finding));
    }
    if others.is_empty() {
        return Some(all_wait(crew, nccl));
    }
    if !others.iter().all(does_nothing) {
        return None;
    }
    let summary = format!(
        "the job hangs: {} {} in {}, while {} for {}",
        crew.names(&others),
        agree(&others, "is", "are"),
        others[0].whereabouts(),
        if waiting.len() == 1 { format!("{} waits", crew.names(&waiting)) } else { "the others wait".to_owned() },
        agree(&others, "it", "them"),
    );
    let finding =
        Finding::error(summary).certainty(Certainty::Likely).evidence("They wait in", waiting[0].whereabouts(), "");
    let advice = format!("See what it waits for there, such as a lock, a pipe or a file. {SAME_ORDER}");
    Some((CheckId::ProgramRanksDiverge, finding.fix(Fix::by_user(advice))))
}

const SAME_ORDER: &str = "Every rank must make the same collective calls in the same order. Look for one under `if rank == …`, or for ranks with unequal numbers of batches.";

fn missing(crew: &Crew, waiting: &[Member], others: &[Member], nccl: &[NcclRank]) -> Option<Finding> {
    let place = waiting[0].process.place?;
    let sees_all = place.is_all_here || (crew.live.is_whole_job && crew.live.silent_nodes.is_empty());
    let is_there = |rank: &u32| crew.members.iter().any(|member| member.rank() == Some(*rank));
    let mut absent =
        Vec::from_iter(nccl.iter().filter(|it| it.launched.is_none() && !is_there(&it.rank)).map(|it| it.rank));
    if sees_all && crew.members.iter().all(|member| member.node.left_out == 0) {
        absent = (0..place.world_size?.min(1 << 20)).filter(|rank| !is_there(rank)).collect();
    }
    if absent.is_empty() || !others.iter().all(does_nothing) {
        return None;
    }
    let names = ranks(&absent);
    let (what, advice) = match waiting[0].usual_stack().map(|stack| &stack.doing) {
        Some(Doing::Rendezvous) => (
            "never started",
            "Start as many ranks as WORLD_SIZE says, on every node, or lower it. Under Slurm, the launcher must run through srun. If it is running, it may have another MASTER_PORT, which `gpucheck job` without --pid shows.",
        ),
        Some(_) => (
            agree(&absent, "has gone", "have gone"),
            "Look at the end of its output for why, then start the job again.",
        ),
        None => (
            agree(&absent, "is not running", "are not running"),
            "Look at its output, if it has any, then start the job again.",
        ),
    };
    let finding = Finding::error(format!("the job hangs: {names} {what}"))
        .evidence_of("World size", place.world_size, "")
        .evidence("Running", crew.names(&crew.members), "")
        .evidence("They wait in", waiting[0].whereabouts(), "");
    Some(finding.fix(Fix::by_user(advice)))
}

fn all_wait(crew: &Crew, nccl: &[NcclRank]) -> (CheckId, Finding) {
    let call = |member: &Member| member.usual_stack().map(|stack| stack.doing.clone());
    let mut places = grouped(crew.members.iter().copied().filter(Member::has_stacks), call);
    places.sort_by_key(|(_, members)| members.len());
    if let [(_, odd), .., (_, most)] = &places[..] {
        let is = |members: &[Member]| {
            format!("{} {} in {}", crew.names(members), agree(members, "is", "are"), members[0].whereabouts())
        };
        let finding = Finding::error(format!("the job hangs: {}, but {}", is(odd), is(most)));
        return (CheckId::ProgramRanksDiverge, finding.fix(Fix::by_user(SAME_ORDER)));
    }
    let first = crew.members[0];
    let furthest = nccl.iter().filter_map(|rank| rank.launched).max();
    let behind = Vec::from_iter(nccl.iter().filter(|it| it.launched != furthest).map(|it| it.rank));
    if !behind.is_empty() {
        let names = ranks(&behind);
        let finding = Finding::new(Severity::Warning, format!("the ranks here wait for {names}, on another node"));
        let fix = Fix::by_user("Give `gpucheck job` the job's id, to see where that is.");
        return (CheckId::RankSlow, finding.evidence("They wait in", first.whereabouts(), "").fix(fix));
    }
    let world_size = first.process.place.and_then(|place| place.world_size);
    let sees_all = world_size.is_none_or(|size| crew.members.len() >= size as usize) && !first.process.is_launcher;
    let advice = match call(&first) {
        Some(Doing::Rendezvous) => {
            "Check that the launcher runs on every node, and that each can reach the same address and port."
        }
        _ if !sees_all => "The cause may be on another node. Give `gpucheck job` the job's id, or run it there.",
        None => "Their stacks would tell which rank is odd. See below for how to get them.",
        _ => {
            "If this is their first collective, try NCCL_P2P_DISABLE=1, and run `gpucheck doctor` on the node. Otherwise TORCH_DISTRIBUTED_DEBUG=DETAIL shows whether their tensors differ."
        }
    };
    // Without their peers or their stacks, a long wait cannot be told from an endless one.
    let finding = if sees_all && first.has_stacks() {
        Finding::error(format!("the job hangs: every rank waits in {}", first.whereabouts()))
    } else {
        let verb = agree(&crew.members, "waits", "wait");
        Finding::new(
            Severity::Warning,
            format!("nothing advances: {} {verb} in {}", crew.names(&crew.members), first.whereabouts()),
        )
    };
    (CheckId::JobStalled, finding.certainty(Certainty::Likely).fix(Fix::by_user(advice)))
}

/// A server waits like this between requests, and an event loop or a prompt waits on no lock.
fn alone_on_a_lock(crew: &Crew) -> Cause {
    let [member] = crew.members[..] else { return None };
    let is_server = member.process.is_listening || member.descendants().iter().any(|it| it.process.is_listening);
    if is_server
        || !member.process.has_framework
        || !does_nothing(&member)
        || member.state_share(ThreadState::Lock) < 1.0
    {
        return None;
    }
    let summary = format!("nothing advances: {} waits on a lock, and none of its threads works", crew.names(&[member]));
    let finding = Finding::new(Severity::Warning, summary).certainty(Certainty::Possible).evidence_of(
        "In",
        member.usual_stack().map(|_| member.whereabouts()),
        "",
    );
    Some((
        CheckId::JobStalled,
        finding.fix(Fix::by_user(
            "Unless it is meant to wait there, look for what should release that lock or fill that queue.",
        )),
    ))
}
