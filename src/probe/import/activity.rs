//! Telling a slow import from a hung one.

use std::fs;

use crate::probe::process::family;

/// What a process and those below it have computed, faulted in and read. Only a change in it means anything.
pub fn of(pid: u32) -> u64 {
    const MOST_PROCESSES: usize = 256;
    let mut tree = vec![pid.to_string()];
    let (mut next, mut total) = (0, 0u64);
    while let Some(pid) = tree.get(next) {
        let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}")).unwrap_or_default();
        let (stat, io, children) = (read("stat"), read("io"), read(&format!("task/{pid}/children")));
        // After the name come the state and six more, then four counts of page faults and four of time (proc_pid_stat(5)).
        let fields = family::stat(&stat).into_iter().skip(7).take(8);
        let counts = fields.chain(io.split_whitespace()).filter_map(|word| word.parse().ok());
        total = counts.fold(total, u64::wrapping_add);
        tree.extend(children.split_whitespace().map(str::to_owned));
        tree.truncate(MOST_PROCESSES);
        next += 1;
    }
    total
}
