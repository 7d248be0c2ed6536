//! A clock for tests of deadlines. It runs fast while gpucheck and all its children sleep, and stands nearly still
//! while any of them works or waits for a processor. So a hang is soon over, and a busy machine never looks like one.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::sandbox::shared_library;

const TICK_MS: u64 = 20;

fn is_working(pid: &str) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    threads.any(|thread| {
        let read = |name| fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let is_awake = read("stat").rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with(['R', 'D']));
        is_awake || read("children").split_whitespace().any(is_working)
    })
}

/// While all sleep, the command's time passes `speed` times as fast as ours.
pub fn output(command: &mut Command, speed: u64, path: &Path) -> Output {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| shared_library("own_clock", &[]));
    let clock = File::create(path).unwrap();
    command.env("LD_PRELOAD", &*LIBRARY).env("OWN_CLOCK", path);
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (pid, has_ended) = (child.id().to_string(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut now_ms = 0;
            while !has_ended.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(TICK_MS));
                now_ms += if is_working(&pid) { 1 } else { TICK_MS * speed };
                clock.set_len(now_ms).unwrap();
            }
        });
        let output = child.wait_with_output().unwrap();
        has_ended.store(true, Ordering::Relaxed);
        output
    })
}
