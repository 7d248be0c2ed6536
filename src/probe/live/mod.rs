//! Watching a running job without touching it: `/proc`, the cgroup and NVML over a window, and Python's stacks.

pub mod flight;
mod frames;
mod members;
mod nccl;
mod sampling;
pub mod slurm;
mod stacks;

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::process::Process;
use super::worker::{Channel, Patience, Request, Session, Worker};
use super::{Progress, gather, host, nvml};
use crate::facts::{Facts, Interruption, Live, LiveGpu, LiveNode, LiveProcess, Probe};
use crate::question::USUAL_TIMEOUT;
use crate::threads::{self, joined};
use stacks::Stacks;

/// Enough to tell a third of the time from two thirds, and few enough to cost the job nothing.
const LOOKS: u32 = 25;

/// Which processes are the job.
#[derive(Clone, Serialize, Deserialize)]
pub enum Selection {
    /// It and its descendants, and the other ranks that they meet here.
    Process(u32),
    SlurmJob(u64),
    /// Whatever of this user's has CUDA or a framework loaded.
    Mine,
}

#[derive(Serialize, Deserialize)]
pub enum Job {
    Find(Selection),
    Sample { node: LiveNode, window: Duration },
    Stacks { pids: Vec<u32>, window: Duration },
}

pub fn serve(channel: &Channel, job: Job) {
    match job {
        Job::Find(selection) => channel.publish(&members::find(channel, &selection).map_err(|error| error.to_string())),
        Job::Sample { node, window } => channel.publish(&sampling::over(channel, node, window)),
        Job::Stacks { pids, window } => channel.publish(&stacks::over(channel, &pids, window)),
    }
}

/// Calls `look` at even steps through the window, and leaves out those for which it is too slow.
fn throughout(window: Duration, mut look: impl FnMut()) {
    let start = Instant::now();
    for step in 1..=LOOKS {
        look();
        // A little off the beat, or a job with a steady one would always be caught at the same place.
        let due = (window / LOOKS).mul_f64(f64::from(step) + if step < LOOKS { fastrand::f64() - 0.5 } else { 0.0 });
        thread::sleep(due.saturating_sub(start.elapsed()));
        if start.elapsed() >= window {
            return;
        }
    }
}

fn pythons(node: &LiveNode) -> Vec<u32> {
    let mut pythons = Vec::from_iter(node.processes.iter().filter(|it| it.is_python));
    // Where time is short, the workers' stacks matter least.
    pythons.sort_by_key(|it| it.is_fork);
    pythons.iter().map(|it| it.pid).collect()
}

fn with_stacks(mut node: LiveNode, stacks: Stacks) -> LiveNode {
    for (pid, own) in stacks.by_process {
        if let Some(process) = node.processes.iter_mut().find(|it| it.pid == pid) {
            process.is_launcher |= own.first().is_some_and(frames::is_of_launcher);
            process.is_loader_worker |= own.first().is_some_and(frames::is_of_loader_worker);
            process.stacks = own;
        }
    }
    LiveNode { stacks_refused: stacks.refusal, ..node }
}

fn gpus_over(session: &Session, processes: &[LiveProcess], window: Duration) -> Option<Vec<LiveGpu>> {
    let start = Instant::now();
    let (mut meter, mut gpus) = (nvml::Meter::start(session)?, Vec::<LiveGpu>::new());
    throughout(window.saturating_sub(start.elapsed()), || {
        for (index, usage) in (0..).zip(meter.read().unwrap_or_default()) {
            if gpus.len() <= index as usize {
                gpus.push(LiveGpu { index, ..LiveGpu::default() });
            }
            let gpu = &mut gpus[index as usize];
            gpu.utilisation_percent.extend(usage.utilisation_percent);
            gpu.has_unknown_users |= usage.processes.is_none();
            for &(pid, _) in usage.processes.iter().flatten() {
                gpu.has_unknown_users |= !Process(pid).path("").exists();
                if processes.iter().any(|it| it.pid == pid) && !gpu.users.contains(&pid) {
                    gpu.users.push(pid);
                }
            }
        }
    });
    if gpus.is_empty() { None } else { Some(gpus) }
}

/// Each source has a worker of its own, so one that hangs or crashes costs only what it would have added.
pub fn of_node(selection: Selection, window: Duration, progress: Progress) -> Result<(LiveNode, Vec<Interruption>)> {
    progress("the job to be watched");
    let session = Session::new(USUAL_TIMEOUT, &|_| {}).extended_by(window);
    let mut worker = Worker::start(&session, &[]);
    let found: Option<Result<LiveNode, String>> =
        worker.ask(Probe::Process, &Request::Live(Job::Find(selection)), Patience::Full);
    let Some(found) = found else { bail!("there was no answer to reading the job's processes") };
    let node = LiveNode { name: host::node_name().into(), ..found.map_err(|error| anyhow!(error))? };
    if node.processes.is_empty() {
        return Ok((node, Vec::new()));
    }
    let (sampled, stacks, gpus) = thread::scope(|scope| {
        let gpus = threads::start(scope, || gpus_over(&session, &node.processes, window));
        let stacks = threads::start(scope, || {
            // Its own session, since a Python that it cannot read is no fault of the machine's.
            let (session, request) = (Session::endless(), Request::Live(Job::Stacks { pids: pythons(&node), window }));
            Worker::start(&session, &[]).ask::<Option<Stacks>>(Probe::Process, &request, Patience::Full)
        });
        let request = Request::Live(Job::Sample { node: node.clone(), window });
        (worker.ask::<Option<LiveNode>>(Probe::Process, &request, Patience::Full), joined(stacks), joined(gpus))
    });
    let Some(sampled) = sampled else { bail!("there was no answer to reading the job's processes") };
    let node = LiveNode { gpus, ..with_stacks(sampled, stacks.unwrap_or_else(Stacks::unreadable)) };
    drop(worker);
    Ok((node, session.into_interruptions()))
}

pub fn of_processes(selection: Selection, window: Duration, progress: Progress) -> Result<Facts> {
    let (node, interruptions) = of_node(selection, window, progress)?;
    Ok(Facts { live: Some(Live { nodes: vec![node], ..Live::default() }), interruptions, ..gather::nothing_yet() })
}

/// From this very process, since Yama may let only an ancestor read stacks. The caller's thread may hang.
pub fn of_own_command(pid: u32, window: Duration) -> Option<Facts> {
    let node = members::find(&Channel::nowhere(), &Selection::Process(pid)).ok()?;
    let (pids, node) = (pythons(&node), LiveNode { name: host::node_name().into(), ..node });
    let node = thread::scope(|scope| {
        let stacks = threads::start(scope, || stacks::over(&Channel::nowhere(), &pids, window));
        let sampled = sampling::over(&Channel::nowhere(), node, window);
        with_stacks(sampled, joined(stacks))
    });
    Some(Facts { live: Some(Live { nodes: vec![node], ..Live::default() }), ..gather::nothing_yet() })
}
