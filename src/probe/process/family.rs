//! Which processes there are, and which started which.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::Process;

/// PF_FORKNOEXEC in linux/sched.h.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

#[derive(Clone, Copy)]
pub struct Kin {
    pub parent: u32,
    pub user: u32,
    pub is_fork: bool,
    /// With the id, it tells a process from a later one that is given the same.
    started_tick: u64,
}

/// The fields of `stat` from its third on (proc_pid_stat(5)).
pub fn stat(text: &str) -> Vec<&str> {
    text.rsplit_once(") ").map(|(_, rest)| rest.split(' ').collect()).unwrap_or_default()
}

/// `None` once it has ended.
fn kin_of(process: Process) -> Option<Kin> {
    let text = process.text("stat")?;
    let fields = stat(&text);
    if fields.first() == Some(&"Z") {
        return None;
    }
    let number = |position: usize| fields.get(position)?.parse::<u64>().ok();
    Some(Kin {
        parent: fields.get(1)?.parse().ok()?,
        user: process.path("").metadata().ok()?.uid(),
        is_fork: number(6)? & FORKED_WITHOUT_EXEC != 0,
        started_tick: number(19)?,
    })
}

fn all() -> BTreeMap<u32, Kin> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, kin_of(Process(pid))?))).collect()
}

/// Every process but gpucheck's own, by id.
pub fn others() -> BTreeMap<u32, Kin> {
    let program_of = |pid: u32| Process(pid).path("exe").metadata().ok().map(|file| (file.dev(), file.ino()));
    let (ours, mut processes) = (program_of(std::process::id()), all());
    processes.retain(|&pid, _| program_of(pid) != ours);
    processes
}

pub fn add_descendants(all: &BTreeMap<u32, Kin>, chosen: &mut BTreeSet<u32>) {
    loop {
        let children = all.iter().filter(|(pid, kin)| chosen.contains(&kin.parent) && !chosen.contains(pid));
        let children = Vec::from_iter(children.map(|(pid, _)| *pid));
        if children.is_empty() {
            return;
        }
        chosen.extend(children);
    }
}

/// A process and all that it had started at one moment. They cannot be traced to it once it has died.
pub struct Family(BTreeMap<u32, Kin>);

impl Family {
    pub fn of(head: u32) -> Self {
        let (mut all, mut chosen) = (all(), BTreeSet::from([head]));
        add_descendants(&all, &mut chosen);
        all.retain(|pid, _| chosen.contains(pid));
        Self(all)
    }

    /// Signals those that still run.
    pub fn send(&self, signal: i32) {
        for (&pid, kin) in &self.0 {
            if kin_of(Process(pid)).is_some_and(|now| now.started_tick == kin.started_tick) {
                // SAFETY: sending a signal touches no memory.
                unsafe { libc::kill(pid.cast_signed(), signal) };
            }
        }
    }
}
