//! `stress`: loading every free GPU at once, while NVML watches each.
//!
//! This file, `conduct`, `gpu`, `watch` and `afterwards` run in the main process. The rest runs in workers.

mod afterwards;
mod bench;
mod burn;
mod conduct;
mod copies;
mod gpu;
mod job;
mod memory;
mod patterns;
mod peers;
mod placement;
mod watch;

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::host::Root;
use super::smoke::Subject;
use super::worker::Session;
use super::{Plan, Progress, cancel, gather};
use crate::checks::view::{Device, Devices};
use crate::facts::{Facts, Platform, Reading, Spared, StressTest};
use crate::question::{SmokePolicy, USUAL_TIMEOUT};

pub use job::{Job, serve};

/// More than an idle GPU's driver holds, where NVML counts that as used, and than a context alone takes.
const SIGN_OF_USE_BYTES: u64 = 1 << 30;

/// More than a desktop takes.
const SIGN_OF_USE_PERCENT: u32 = 50;

/// How much of each GPU's memory to test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MemoryShare {
    Bytes(u64),
    /// Of what is free.
    Percent(f64),
}

impl MemoryShare {
    pub const LEAST_BYTES: u64 = 64 << 10;
}

/// What the user asked for.
pub struct Load<'a> {
    pub duration: Duration,
    pub memory: MemoryShare,
    /// In order.
    pub tests: Vec<StressTest>,
    /// Is shown how things stand, a few times a second.
    pub display: &'a (dyn Fn(Duration, &[Glimpse]) + Sync),
}

/// One GPU at this moment.
pub struct Glimpse {
    pub name: String,
    pub test: Option<StressTest>,
    pub rate: Option<u64>,
    pub reading: Option<Reading>,
    pub has_wrong_data: bool,
}

/// A `--timeout` is longer than the load. What it leaves beyond that is for starting and for whatever hangs.
pub fn of_machine(plan: &Plan, load: &Load, progress: Progress) -> Facts {
    let beyond = plan.timeout.map_or(USUAL_TIMEOUT, |timeout| timeout.saturating_sub(load.duration));
    gather(&Plan { load: Some(load), ..plan.clone() }, Session::new(beyond, progress).extended_by(load.duration), None)
}

/// `facts` holds the machine as it was before.
pub(super) fn run(session: &Session, root: &Root, load: &Load, facts: &mut Facts) {
    cancel::catch_signals();
    cancel::die_of_second_interrupt();
    let before = facts.clone();
    let devices = Devices::join(&before);
    let subject = Subject { facts: &before, devices: &devices, interruptions: &session.interruptions() };
    let gpus: Vec<(&Device, Option<Spared>)> =
        devices.visible().map(|device| (device, reason_to_spare(&subject, device))).collect();
    let (mut stress, peers) = conduct::all(session, root, load, &gpus);
    if gpus.iter().any(|(_, spared)| spared.is_none()) {
        afterwards::look_again(session, root, &devices, &mut stress, facts);
    }
    (facts.stress, facts.peers) = (Some(stress), peers);
}

fn reason_to_spare(subject: &Subject, device: &Device) -> Option<Spared> {
    let processes = device.processes();
    if processes.is_some_and(|all| all.iter().any(|process| process.compute)) {
        return Some(Spared::InUse);
    }
    if let Some(withheld) = subject.reason_to_withhold(device, SmokePolicy::Incidental) {
        return Some(Spared::Withheld(withheld));
    }
    let is_busy = device.in_nvml.and_then(|gpu| gpu.utilisation_percent.get()) >= Some(SIGN_OF_USE_PERCENT);
    if is_busy && processes.is_none_or(<[_]>::is_empty) {
        return Some(Spared::SeemsBusy);
    }
    // On WSL2 Windows holds memory for its desktop, and a Jetson's is the host's, so neither is a sign.
    if subject.facts.host.as_ref().is_some_and(|host| host.platform != Platform::Linux) {
        return None;
    }
    // NVML leaves out the processes of other containers, but not the memory that they hold.
    let drawing = processes.unwrap_or_default().iter().map(|process| process.memory_bytes).sum::<Option<u64>>();
    let unexplained = device.memory().zip(drawing).map(|(memory, drawing)| memory.used.saturating_sub(drawing));
    match (processes, unexplained) {
        (_, Some(SIGN_OF_USE_BYTES..)) => Some(Spared::SeemsInUse),
        (None, None) => Some(Spared::UseUnknown),
        _ => None,
    }
}
