//! What the kernel counts for each process over the window. Any user may read all of it for their own.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{nccl, throughout};
use crate::facts::{LiveNode, ThreadState, milliseconds};
use crate::probe::family::stat;
use crate::probe::host::field;
use crate::probe::process::Process;
use crate::probe::worker::Channel;

#[derive(Default)]
struct Counts {
    /// By thread: nanoseconds on a processor, and in the queue for one (sched-stats.rst).
    threads: HashMap<String, (u64, u64)>,
    moved_bytes: u64,
}

fn counts(process: Process) -> Counts {
    let thread = |entry: fs::DirEntry| {
        let text = fs::read_to_string(entry.path().join("schedstat")).ok()?;
        let mut numbers = text.split(' ').map(|it| it.parse().ok());
        Some((entry.file_name().into_string().ok()?, (numbers.next()??, numbers.next()??)))
    };
    let io = process.text("io").unwrap_or_default();
    Counts {
        threads: process.path("task").read_dir().into_iter().flatten().flatten().filter_map(thread).collect(),
        moved_bytes: ["rchar", "wchar"].iter().filter_map(|key| field(&io, key, ':')?.parse::<u64>().ok()).sum(),
    }
}

/// `None` once it has ended.
fn state(process: Process) -> Option<ThreadState> {
    let text = process.text("stat")?;
    Some(match *stat(&text).first()? {
        "Z" | "X" => return None,
        "R" => ThreadState::Running,
        "T" | "t" => ThreadState::Stopped,
        "D" => ThreadState::Storage,
        // Its names vary with the kernel, and some kernels give none.
        _ => match process.text("wchan").unwrap_or_default() {
            place if place.contains("futex") => ThreadState::Lock,
            place if place.contains("nanosleep") => ThreadState::Timer,
            _ => ThreadState::Other,
        },
    })
}

/// The periods of each CPU quota over the process, and those in which it was used up.
fn quota_periods(process: Process) -> Vec<(u64, u64)> {
    let membership = process.text("cgroup").unwrap_or_default();
    let mut periods = Vec::new();
    for (controllers, group) in membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')) {
        if !controllers.is_empty() && !controllers.split(',').any(|name| name == "cpu") {
            continue;
        }
        for level in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(Path::new("/sys/fs/cgroup").join(controllers).join(level).join("cpu.stat"));
            let number = |key| field(text.as_ref().ok()?, key, ' ')?.parse().ok();
            periods.push(number("nr_periods").zip(number("nr_throttled")).unwrap_or_default());
        }
    }
    periods
}

pub fn over(channel: &Channel, mut node: LiveNode, window: Duration) -> LiveNode {
    let leader = node.processes.iter().find(|it| it.has_framework).or(node.processes.first()).map(|it| Process(it.pid));
    let periods = || leader.map(quota_periods).unwrap_or_default();
    let service = nccl::Service::of(&node.processes);
    let (start, periods_before) = (Instant::now(), periods());
    let before = Vec::from_iter(node.processes.iter().map(|it| counts(Process(it.pid))));
    let launched_before = service.as_ref().and_then(nccl::Service::ask);
    throughout(window.saturating_sub(start.elapsed()), || {
        channel.reading(Path::new("/proc"));
        for process in node.processes.iter_mut().filter(|it| !it.has_ended) {
            match state(Process(process.pid)) {
                Some(state) => process.states.push(state),
                None => process.has_ended = true,
            }
        }
    });

    node.window_ms = milliseconds(start.elapsed()).max(1);
    for (process, before) in node.processes.iter_mut().zip(before) {
        let after = counts(Process(process.pid));
        process.moved_bytes = after.moved_bytes.saturating_sub(before.moved_bytes);
        for (thread, (running, queued)) in after.threads {
            let (was_running, was_queued) = before.threads.get(&thread).copied().unwrap_or_default();
            let [running, queued] =
                [(running, was_running), (queued, was_queued)].map(|(now, was)| now.saturating_sub(was) / 1_000_000);
            process.running_ms += running;
            process.queued_ms += queued;
            process.busy_threads += u32::from((running + queued) * 10 >= node.window_ms);
        }
    }
    let share = |((all, throttled), (all_before, throttled_before)): ((u64, u64), (u64, u64))| {
        u32::try_from((throttled.saturating_sub(throttled_before) * 100).checked_div(all.saturating_sub(all_before))?)
            .ok()
    };
    node.throttled_percent = periods().into_iter().zip(periods_before).filter_map(share).max();
    if let Some((service, before)) = service.zip(launched_before) {
        node.nccl = service.ask().map(|after| nccl::ranks(&before, &after)).unwrap_or_default();
    }
    node
}
