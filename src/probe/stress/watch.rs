//! Reading one GPU's sensors while it is loaded, and halting the load when it is too hot.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::gpu::Gpu;
use crate::facts::{Gap, Halt, Nvml, Probe, Reading, SensorLimits, Sensors, milliseconds};
use crate::probe::cancel;
use crate::probe::nvml::{Sensed, Sensing};
use crate::probe::worker::{Patience, Request, Session, Worker};

const MOST_READINGS: usize = 120;
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How long a reading may hold up the report once the user has pressed Ctrl-C.
const GRACE: Duration = Duration::from_millis(500);

/// Each GPU has its own, since NVML may hang on one and answer for the rest.
pub struct Watcher<'a> {
    session: &'a Session<'a>,
    gpu: &'a Gpu<'a>,
    index: u32,
    worker: Worker<'a>,
    start: Instant,
    limits: SensorLimits,
    /// How many readings each kept one stands for, and how many the last one does so far.
    stride: usize,
    in_last: usize,
}

impl<'a> Watcher<'a> {
    /// `None` where NVML does not know the GPU.
    pub fn start(session: &'a Session, gpu: &'a Gpu, start: Instant) -> Option<Self> {
        let index = gpu.device.nvml_index()?;
        let mut worker = Worker::start(session, &[]);
        worker.ask::<Nvml>(Probe::NvmlGpu { index }, &Request::StartNvml, Patience::Full);
        let mut watcher =
            Self { session, gpu, index, worker, start, limits: SensorLimits::default(), stride: 1, in_last: 1 };
        let first = watcher.ask(Sensing::Everything)?;
        watcher.limits = first.limits.clone();
        gpu.state().run.sensors = Some(Sensors {
            limits: first.limits,
            before: first.counters,
            readings_under_load: Ok(true).into(),
            ..Sensors::default()
        });
        watcher.note(first.reading, first.failure);
        Some(watcher)
    }

    pub fn watch(mut self, is_over: &AtomicBool) {
        while !is_over.load(Ordering::SeqCst) {
            // Often at first, so that each test of a short run has its readings.
            std::thread::sleep((self.start.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            let Some(sensed) = self.ask(Sensing::Reading) else { return };
            self.note(sensed.reading, sensed.failure);
        }
        if let Some(last) = self.ask(Sensing::Everything)
            && let Some(sensors) = &mut self.gpu.state().run.sensors
        {
            sensors.after = last.counters;
        }
    }

    /// No answer halts the load, which must not go on blind.
    fn ask(&mut self, what: Sensing) -> Option<Sensed> {
        let (index, asked, mut answer) = (self.index, Instant::now(), None);
        // When time runs out the load ends too, and NVML is not to blame.
        let is_unwanted =
            || self.session.time_left() < GRACE || (cancel::signal().is_some() && asked.elapsed() > GRACE);
        self.worker.follow(Probe::NvmlGpu { index }, &Request::Sense { index, what }, &is_unwanted, |it| answer = it);
        if answer.is_none() && !is_unwanted() {
            self.gpu.state().run.halt.get_or_insert(Halt::Unwatched);
        }
        answer
    }

    fn note(&mut self, reading: Reading, failure: Option<Gap>) {
        let mut state = self.gpu.state();
        let reading = Reading { at_ms: milliseconds(self.start.elapsed()), during: state.current, ..reading };
        let is_past_limit =
            reading.celsius.zip(self.limits.slowdown_celsius.get()).is_some_and(|(now, limit)| now >= limit);
        if is_past_limit || reading.is_at_slowdown_temperature() {
            state.run.halt.get_or_insert(Halt::TooHot { celsius: reading.celsius });
        }
        let Some(Sensors { readings, readings_under_load, .. }) = &mut state.run.sensors else { return };
        if let Some(gap) = failure
            && readings_under_load.known().is_some()
        {
            *readings_under_load = Err(gap).into();
        }
        match readings.last_mut() {
            Some(last) if self.in_last < self.stride => {
                *last = worse(*last, reading);
                self.in_last += 1;
                return;
            }
            _ => self.in_last = 1,
        }
        if readings.len() == MOST_READINGS {
            *readings = readings.as_chunks().0.iter().map(|&[one, other]| worse(one, other)).collect();
            self.stride *= 2;
        }
        readings.push(reading);
    }
}

/// The one that says more against the GPU, or against trusting its speed.
fn worse(earlier: Reading, later: Reading) -> Reading {
    let gravity = |it: &Reading| (it.is_slowed(), it.celsius);
    let processes = earlier.processes.max(later.processes);
    Reading { processes, ..std::cmp::max_by_key(earlier, later, gravity) }
}
