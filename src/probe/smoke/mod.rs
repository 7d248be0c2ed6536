//! Deciding which devices may be smoke-tested, and testing them all at once.

mod steps;

pub use steps::exercise;

use super::worker::{Patience, Request, Session, Worker};
use super::{cuda, in_parallel};
use crate::cuda::mask;
use crate::facts::devices::{Device, Devices};
use crate::facts::{ComputeMode, CudaView, Facts, Interruption, Probe, SmokeRun, Withheld};

#[derive(Clone, Copy, PartialEq)]
pub enum SmokePolicy {
    /// Create no context.
    Passive,
    /// As part of a wider diagnosis.
    Incidental,
    /// The user asked for the smoke test by name.
    Requested,
}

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
        Some(match () {
            () if policy == SmokePolicy::Passive => Withheld::Passive,
            () if !self.devices.is_granted(device) => Withheld::OutsideGrant,
            () if is_unanswered => Withheld::Unresponsive,
            () if device.compute_mode() == Some(ComputeMode::Prohibited) => Withheld::Prohibited,
            () if under_mps && policy != SmokePolicy::Requested => Withheld::Mps,
            () if !under_mps && device.exclusive_owner().is_some() => Withheld::Owned,
            () if device.memory().is_some_and(|memory| memory.is_nearly_full()) => Withheld::NearlyFull,
            () => return None,
        })
    }
}

/// Each device gets a process of its own, so that a crash or a held lock affects no other.
/// `started` is the worker that enumerated them; reusing it saves a single GPU a second `cuInit`.
pub fn run(session: &Session, policy: SmokePolicy, subject: &Subject, started: Worker) -> Vec<SmokeRun> {
    let mut started = Some(started).filter(Worker::is_alive);
    let jobs = subject.devices.visible().filter_map(|device| {
        let withheld = subject.reason_to_withhold(device, policy);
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
fn worker_for<'a>(session: &'a Session, probe: Probe, device: &Device) -> Result<(Worker<'a>, u32), Box<CudaView>> {
    let uuid = device.in_cuda.and_then(|record| record.uuid.get());
    if let Some(name) = device.uuid_name().filter(|_| uuid.is_some()) {
        let (view, worker) = cuda::enumerate(session, probe, &[(mask::VARIABLE, Some(&name))]);
        if matches!(&view.devices[..], [only] if only.uuid.get() == uuid) {
            return Ok((worker, 0));
        } else if !worker.is_alive() {
            return Err(view.into());
        }
    }
    let (view, worker) = cuda::open(session, probe, &[]);
    device.ordinal().filter(|_| view.has_devices()).map(|ordinal| (worker, ordinal)).ok_or_else(|| view.into())
}
