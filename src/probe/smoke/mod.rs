//! Deciding which devices may be smoke-tested, and testing them all at once.

mod peers;
mod steps;

pub use peers::{Piece as PeerPiece, assemble as assemble_peers, claims as pairs_with_access, exercise_peers};
pub use steps::exercise;

use super::cuda;
use super::worker::{Patience, Request, Session, Worker};
use crate::cuda::mask;
use crate::devices::{Device, Devices, Ownership};
use crate::facts::{ComputeMode, CudaView, Facts, Interruption, Peers, Probe, SmokeRun, Withheld};
use crate::question::SmokePolicy;
use crate::threads::{in_parallel, joined};

/// The `.target` of our kernels.
const OLDEST_SM: u64 = 35;

/// What is known before any context exists.
pub struct Subject<'a> {
    pub facts: &'a Facts,
    pub devices: &'a Devices<'a>,
    pub interruptions: &'a [Interruption],
}

impl Subject<'_> {
    pub fn reason_to_withhold(&self, device: &Device, policy: SmokePolicy) -> Option<Withheld> {
        let under_mps = self.facts.host.as_ref().is_some_and(|host| host.mps);
        // Without NVML's answer, nothing says whether the GPU is someone else's.
        let is_unanswered = self.interruptions.iter().any(|interruption| {
            device.is_subject_of(interruption.probe)
                || (interruption.probe == Probe::Nvml && interruption.is_driver_hang())
        });
        Some(if policy == SmokePolicy::Passive {
            Withheld::Passive
        } else if device.ownership == Ownership::Others {
            Withheld::OutsideGrant
        } else if device.ownership == Ownership::Unknown {
            Withheld::OwnerUnknown
        } else if is_unanswered {
            Withheld::Unresponsive
        } else if device.compute_mode() == Some(ComputeMode::Prohibited) {
            Withheld::Prohibited
        } else if under_mps && policy != SmokePolicy::Requested {
            Withheld::Mps
        } else if !under_mps && device.exclusive_owner().is_some() {
            Withheld::Owned
        } else if device.memory().is_some_and(|memory| memory.is_nearly_full()) {
            Withheld::NearlyFull
        } else {
            return None;
        })
    }

    /// For what runs our own kernels on it.
    pub fn reason_not_to_test(&self, device: &Device, policy: SmokePolicy) -> Option<Withheld> {
        let is_too_old = device.capability().is_some_and(|capability| capability.sm() < OLDEST_SM);
        match self.reason_to_withhold(device, policy) {
            None if is_too_old => Some(Withheld::TooOld),
            reason => reason,
        }
    }
}

/// The copies between GPUs run beside the single tests, so that they add no time. They run after
/// them where a GPU takes one context at a time, and again without any GPU that fails by itself.
pub fn run_with_peers(
    session: &Session,
    policy: SmokePolicy,
    subject: &Subject,
    started: Worker,
) -> (Vec<SmokeRun>, Option<Peers>) {
    let is_eligible = |it: &&Device| it.instance.is_none() && subject.reason_not_to_test(it, policy).is_none();
    let eligible = || subject.devices.visible().filter(is_eligible);
    let ordinals: Vec<u32> = eligible().filter_map(Device::ordinal).collect();
    let is_shared = eligible().all(|device| device.compute_mode() == Some(ComputeMode::Shared));
    let (runs, early) = std::thread::scope(|scope| {
        let early = if is_shared && ordinals.len() > 1 {
            Some(crate::threads::start(scope, || ask_peers(session, ordinals.clone(), true)))
        } else {
            None
        };
        (run(session, policy, subject, started), early.map(joined))
    });
    let sound: Vec<u32> = runs
        .iter()
        .filter(|run| ordinals.contains(&run.ordinal) && run.complete && !run.shows_unusable())
        .map(|run| run.ordinal)
        .collect();
    if let Some(peers) = early
        && sound.len() == ordinals.len()
    {
        return (runs, peers);
    }
    session.withdraw(Probe::Peers);
    let has_hung = session.interruptions().iter().any(Interruption::is_driver_hang);
    (runs, if has_hung { None } else { ask_peers(session, sound, true) })
}

/// Creates no context.
pub fn peer_claims(session: &Session, subject: &Subject) -> Option<Peers> {
    ask_peers(session, subject.devices.visible().filter_map(Device::ordinal).collect(), false)
}

fn ask_peers(session: &Session, mut ordinals: Vec<u32>, copy: bool) -> Option<Peers> {
    if ordinals.len() < 2 {
        return None;
    }
    ordinals.sort_unstable();
    let (view, mut worker) = cuda::open(session, Probe::Peers, &[]);
    let request = Request::Peers { ordinals: ordinals.clone(), copy };
    let pieces = if view.has_devices() { worker.ask_all(Probe::Peers, &request, Patience::Full) } else { Vec::new() };
    Some(peers::assemble(ordinals, pieces))
}

/// Each device gets a process of its own, so that a crash or a held lock affects no other.
/// `started` is the worker that enumerated them; reusing it saves a single GPU a second `cuInit`.
fn run(session: &Session, policy: SmokePolicy, subject: &Subject, started: Worker) -> Vec<SmokeRun> {
    let mut started = Some(started).filter(Worker::is_alive);
    let jobs = subject.devices.visible().filter_map(|device| {
        let withheld = subject.reason_not_to_test(device, policy);
        Some((device, device.ordinal()?, withheld, started.take_if(|_| withheld.is_none())))
    });
    let mut runs = in_parallel(jobs, |(device, ordinal, withheld, worker)| {
        if withheld.is_some() {
            return SmokeRun { ordinal, withheld, ..SmokeRun::default() };
        }
        let probe = Probe::Smoke { ordinal };
        let run = match worker.map_or_else(|| worker_for(session, probe, device), |worker| Ok((worker, ordinal))) {
            Ok((mut worker, its_ordinal)) => {
                worker.ask(probe, &Request::Smoke { ordinal: its_ordinal }, Patience::Full)
            }
            Err(view) => SmokeRun::unstarted(view.count.gap().cloned()),
        };
        SmokeRun { ordinal, ..run }
    });
    runs.sort_by_key(|run| run.ordinal);
    runs
}

/// A fresh worker, and the device's ordinal in it. Naming the device alone spares `cuInit`
/// the other GPUs; if the driver does not take that name, the user's own mask is used.
pub fn worker_for<'a>(session: &'a Session, probe: Probe, device: &Device) -> Result<(Worker<'a>, u32), Box<CudaView>> {
    let uuid = device.in_cuda.and_then(|record| record.uuid.get());
    if uuid.is_some()
        && let Some(name) = device.uuid_name()
    {
        let (view, worker) = cuda::enumerate(session, probe, &[(mask::VARIABLE, Some(&name))], None);
        if matches!(&view.devices[..], [only] if only.uuid.get() == uuid) {
            return Ok((worker, 0));
        } else if !worker.is_alive() {
            return Err(view.into());
        }
    }
    let (view, worker) = cuda::open(session, probe, &[]);
    match device.ordinal() {
        Some(ordinal) if view.has_devices() => Ok((worker, ordinal)),
        _ => Err(view.into()),
    }
}
