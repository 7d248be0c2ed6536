//! Taking every GPU through the tests. Each has its own worker and pace, so one that hangs holds up no other.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::gpu::{Gpu, summed_up};
use super::job::{Job, Piece};
use super::watch::Watcher;
use super::{Load, MemoryShare, peers};
use crate::cuda::errors::{CUDA_OUT_OF_MEMORY, CUDA_TOO_MANY_PEERS};
use crate::devices::Device;
use crate::facts::{
    Gap, Halt, Peers, Probe, SmokeCause, Stress, StressRun, StressTest, TestEnd, TestResult, Trouble, milliseconds,
};
use crate::probe::host::Root;
use crate::probe::worker::{Request, Session, Worker};
use crate::probe::{cancel, cuda, smoke};
use crate::threads::{self, in_parallel, joined};

const FRAME: Duration = Duration::from_millis(200);

struct Conductor<'a> {
    session: &'a Session<'a>,
    root: &'a Root,
    load: &'a Load<'a>,
    gpus: Vec<Gpu<'a>>,
    start: Instant,
    /// GPUs may share a switch's link to the host, so they take turns on it.
    host_link: Mutex<()>,
}

pub fn all(session: &Session, root: &Root, load: &Load, devices: Vec<(&Device, StressRun)>) -> (Stress, Option<Peers>) {
    let (mut runs, mut gpus) = (Vec::new(), Vec::new());
    for (device, run) in devices {
        match run.spared {
            Some(_) => runs.push(run),
            None => gpus.push(Gpu::new(device, run)),
        }
    }
    let conductor = Conductor { session, root, load, gpus, start: Instant::now(), host_link: Mutex::default() };
    let mut stress = Stress { planned_ms: milliseconds(load.duration), tests: load.tests.clone(), ..Stress::default() };
    let peers = conductor.while_watching(|| {
        let finished = in_parallel(&conductor.gpus, |gpu| if conductor.test_alone(gpu) { Some(gpu) } else { None });
        conductor.doubt_kernels_that_never_finished();
        conductor.test_peers(&Vec::from_iter(finished.into_iter().flatten()), &mut stress)
    });
    stress.elapsed_ms = milliseconds(conductor.start.elapsed());
    stress.was_cancelled = cancel::signal().is_some();
    runs.extend(conductor.gpus.iter().map(|gpu| summed_up(std::mem::take(&mut gpu.state()))));
    runs.sort_by_key(|run| run.ordinal);
    (Stress { runs, ..stress }, peers)
}

impl Conductor<'_> {
    fn while_watching<T>(&self, work: impl FnOnce() -> T) -> T {
        // The first readings come before any load, so that a GPU that is too hot already gets none.
        let watchers = in_parallel(&self.gpus, |gpu| Watcher::start(self.session, gpu, self.start));
        let is_over = &AtomicBool::new(false);
        thread::scope(|scope| {
            let mut tasks = vec![threads::start(scope, || {
                while !is_over.load(Ordering::SeqCst) {
                    (self.load.display)(self.start.elapsed(), &Vec::from_iter(self.gpus.iter().map(Gpu::glimpse)));
                    thread::sleep(FRAME);
                }
            })];
            tasks
                .extend(watchers.into_iter().flatten().map(|watcher| threads::start(scope, || watcher.watch(is_over))));
            let outcome = work();
            is_over.store(true, Ordering::SeqCst);
            tasks.into_iter().for_each(joined);
            outcome
        })
    }

    /// Each test's part of the whole time. The tensor cores get most, since heat takes time to build.
    fn time_for(&self, test: StressTest) -> Duration {
        let weight = |test: &StressTest| match test {
            StressTest::Memory => 25,
            StressTest::Copy => 5,
            StressTest::Fp32 => 15,
            StressTest::Tensor
                if self.gpus.iter().all(|gpu| gpu.device.capability().is_some_and(|it| it.sm() < 75)) =>
            {
                0
            }
            StressTest::Tensor => 40,
            StressTest::Host => 8,
            StressTest::Peers if self.gpus.len() < 2 => 0,
            StressTest::Peers => 7,
        };
        let part = self.load.duration * weight(&test) / self.load.tests.iter().map(weight).sum::<u32>().max(1);
        if test == StressTest::Host { part / self.gpus.len().max(1) as u32 } else { part }
    }

    /// Whatever is using a GPU may be about to want more of its memory.
    fn memory_for(&self, gpus: &[&Gpu]) -> MemoryShare {
        let is_shared = gpus.iter().any(|gpu| gpu.state().run.was_in_use);
        self.load.memory.unwrap_or(MemoryShare::Percent(if is_shared { 50.0 } else { 90.0 }))
    }

    /// Whether the GPU came through with nothing wrong.
    fn test_alone(&self, gpu: &Gpu) -> bool {
        let Some((mut worker, ordinal)) = self.open(gpu) else { return false };
        for &test in self.load.tests.iter().filter(|&&test| test != StressTest::Peers) {
            let _turn = if test == StressTest::Host { Some(self.host_link.lock()) } else { None };
            if gpu.is_halted() || !worker.is_alive() || gpu.state().run.has_wrong_data() {
                return false;
            }
            let (duration, memory, root) = (self.time_for(test), self.memory_for(&[gpu]), self.root.clone());
            let request = Request::Stress(Job::Test { ordinal, test, duration, memory, root });
            gpu.state().begin(test);
            worker.follow(gpu.probe(), &request, &|| gpu.is_halted(), |piece| gpu.state().take(piece, self.start));
            gpu.state().current = None;
        }
        worker.follow(gpu.probe(), &Request::Stress(Job::Close { ordinal }), &|| gpu.is_halted(), |_: Piece| {});
        let has_error = |result: &TestResult| matches!(result.end, Some(TestEnd::Trouble(Trouble::Error { .. })));
        let state = gpu.state();
        worker.is_alive() && !state.run.has_wrong_data() && !state.run.results.iter().any(has_error)
    }

    /// A worker with a context on the GPU, and the GPU's ordinal in it.
    fn open(&self, gpu: &Gpu) -> Option<(Worker<'_>, u32)> {
        if gpu.is_halted() {
            return None;
        }
        let (mut worker, ordinal) = match smoke::worker_for(self.session, gpu.probe(), gpu.device) {
            Ok(opened) => opened,
            Err(view) => {
                let gap = view.count.gap().cloned().unwrap_or(Gap::NotReached);
                gpu.state().run.halt.get_or_insert(Halt::Unstarted(gap.into()));
                return None;
            }
        };
        let request = Request::Stress(Job::Open { ordinal, address: gpu.device.pci(), root: self.root.clone() });
        worker.follow(gpu.probe(), &request, &|| gpu.is_halted(), |piece| match piece {
            Piece::Traits(traits) => gpu.state().run.traits = Some(traits),
            Piece::End(TestEnd::Trouble(trouble)) => gpu.state().run.halt = Some(Halt::Unstarted(trouble)),
            _ => {}
        });
        Some((worker, ordinal))
    }

    /// A kernel of ours that never ends looks like a GPU that hangs. Only its having ended somewhere tells them apart.
    fn doubt_kernels_that_never_finished(&self) {
        let proven: BTreeSet<(StressTest, u32)> =
            self.gpus.iter().flat_map(|gpu| gpu.state().kernels_finished.clone()).collect();
        for gpu in &self.gpus {
            let probe = gpu.probe();
            let size = gpu.state().launch_size;
            if let Some(result) = gpu.state().run.results.last_mut()
                && !proven.iter().any(|&(test, finished)| test == result.test && finished >= size)
                && self.hung_waiting(probe)
            {
                self.session.withdraw(probe);
                result.end = Some(TestEnd::Trouble(Trouble::NeverFinished));
            }
        }
    }

    fn hung_waiting(&self, probe: Probe) -> bool {
        self.session.interruptions().iter().any(|stop| {
            stop.probe == probe
                && stop.is_driver_hang()
                && stop.step.as_ref().is_some_and(|step| step.call == "cuEventSynchronize")
        })
    }

    fn test_peers(&self, sound: &[&Gpu], stress: &mut Stress) -> Option<Peers> {
        let gpus: Vec<&Gpu> = sound
            .iter()
            .copied()
            .filter(|gpu| gpu.device.instance.is_none() && !gpu.is_halted() && !gpu.was_joined())
            .collect();
        if gpus.len() < 2 || !self.load.tests.contains(&StressTest::Peers) {
            return None;
        }
        let mut ordinals: Vec<u32> = gpus.iter().filter_map(|gpu| gpu.device.ordinal()).collect();
        ordinals.sort_unstable();
        gpus.iter().for_each(|gpu| gpu.state().begin(StressTest::Peers));
        let (view, mut worker) = cuda::open(self.session, Probe::Peers, &[]);
        let (duration, memory) = (self.time_for(StressTest::Peers), self.memory_for(&gpus));
        let request = Request::Stress(Job::Peers { ordinals: ordinals.clone(), duration, memory });
        let (mut copies, mut end) = (Vec::new(), None);
        let mut are_kernels_proven = gpus.iter().any(|gpu| gpu.state().has_run_memory_kernels());
        let take = |piece| match piece {
            Piece::KernelFinished => are_kernels_proven = true,
            Piece::Peer(peers::Piece::Copy(piece)) => copies.push(piece),
            Piece::Peer(peers::Piece::Speed(speed)) => stress.peer_speeds.push(speed),
            Piece::Peer(peers::Piece::BadMemory { ordinal, end }) => {
                if let Some(gpu) = gpus.iter().find(|gpu| gpu.device.ordinal() == Some(ordinal)) {
                    gpu.state().take(Piece::End(end), self.start);
                }
            }
            Piece::End(ending) => end = Some(ending),
            _ => {}
        };
        if view.has_devices() {
            worker.follow(Probe::Peers, &request, &|| gpus.iter().any(|gpu| gpu.is_halted()), take);
        } else {
            end = view.count.gap().map(|gap| TestEnd::Trouble(gap.clone().into()));
        }
        if !are_kernels_proven && self.hung_waiting(Probe::Peers) {
            self.session.withdraw(Probe::Peers);
            end = Some(TestEnd::Trouble(Trouble::NeverFinished));
        }
        let peers = smoke::assemble_peers(ordinals, copies);
        for gpu in gpus {
            let mut state = gpu.state();
            let is_unfinished = state.run.results.last().is_some_and(|it| it.end.is_none());
            if is_unfinished && let Some(end) = end.clone() {
                let own = if end == TestEnd::Passed { end_of_copies(&peers, state.run.ordinal) } else { end };
                state.take(Piece::End(own), self.start);
            }
            state.current = None;
        }
        Some(peers)
    }
}

/// What the copies to and from one GPU come to, once all have been tried.
fn end_of_copies(peers: &Peers, ordinal: u32) -> TestEnd {
    let mut own = peers.copies.iter().filter(|copy| copy.from == ordinal || copy.to == ordinal).peekable();
    if own.peek().is_none() {
        return TestEnd::NotApplicable;
    }
    match own.find_map(|copy| copy.failure.as_ref()) {
        None => TestEnd::Passed,
        // These say only that the test could not be set up.
        Some(SmokeCause::Error { gap, .. })
            if matches!(gap.code(), None | Some(CUDA_OUT_OF_MEMORY | CUDA_TOO_MANY_PEERS)) =>
        {
            TestEnd::Trouble(gap.clone().into())
        }
        Some(_) => TestEnd::CopyFailed,
    }
}
