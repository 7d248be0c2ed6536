//! The report's account of `stress`.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::stress::figures::{self, Figure, SlowAgainst};
use crate::checks::stress::result::{StressResult, result_of};
use crate::checks::stress::{Stressed, peer_figures, stressed};
use crate::checks::{Case, Reported};
use crate::facts::{Measure, Reading, Sample, Speed, StressTest};
use crate::question::Topic;

#[derive(Serialize, JsonSchema)]
pub struct StressEntry<'a> {
    pub planned_seconds: f64,
    pub seconds: f64,
    pub tests: &'a [StressTest],
    pub gpus: Vec<StressedGpu<'a>>,
    /// Each direction of each pair.
    pub peers: Vec<PeerEntry>,
}

#[derive(Serialize, JsonSchema)]
pub struct StressedGpu<'a> {
    /// Its id among `devices`.
    pub device: String,
    pub nvml_index: Option<u32>,
    #[serde(skip)]
    pub name: String,
    pub result: StressResult,
    pub not_tested_because: Option<&'static str>,
    pub passed: Vec<StressTest>,
    pub failed: Vec<StressTest>,
    pub memory_tested_bytes: Option<u64>,
    pub sms: Option<u32>,
    pub has_ecc: Option<bool>,
    pub figures: Vec<OwnFigure<'a>>,
    pub highest_celsius: Option<u32>,
    pub highest_memory_celsius: Option<u32>,
    pub highest_watts: Option<u32>,
    /// The most that it drew, as a share of the limit in force.
    pub share_of_power_limit: Option<f64>,
    /// Under the arithmetic tests.
    pub lowest_clock_mhz: Option<u32>,
    /// These four are what was added while the tests ran.
    pub corrected_errors: Option<u64>,
    pub uncorrected_errors: Option<u64>,
    pub pcie_replays: Option<u64>,
    pub xids: Option<&'a [u32]>,
    pub readings: &'a [Reading],
}

#[derive(Serialize, JsonSchema)]
pub struct FigureEntry {
    /// Bytes, or floating-point operations.
    pub per_second: u64,
    /// Worked out from the device's own attributes.
    pub limit_per_second: Option<u64>,
    pub share_of_limit: Option<f64>,
    /// What like GPUs or pairs reached in this run.
    pub twins_per_second: Option<u64>,
    /// The least that a sound one does, where no limit is known.
    pub floor_per_second: Option<u64>,
    pub slow_against: Option<SlowAgainst>,
    pub not_judged_because: Option<&'static str>,
    #[serde(skip)]
    pub is_compared: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct OwnFigure<'a> {
    pub measure: Measure,
    #[serde(flatten)]
    pub figure: FigureEntry,
    pub trace: &'a [Sample],
}

#[derive(Serialize, JsonSchema)]
pub struct PeerEntry {
    pub from: String,
    pub to: String,
    #[serde(flatten)]
    pub figure: FigureEntry,
}

impl From<Figure> for FigureEntry {
    fn from(figure: Figure) -> Self {
        Self {
            per_second: figure.rate as u64,
            limit_per_second: figure.limit.map(|limit| limit as u64),
            share_of_limit: figure.share_of_limit().map(|share| (share * 1000.0).round() / 1000.0),
            twins_per_second: figure.twins.map(|rate| rate as u64),
            floor_per_second: figure.floor.map(|rate| rate as u64),
            slow_against: figure.slow_against,
            not_judged_because: figure.not_judged_because,
            is_compared: figure.is_compared(),
        }
    }
}

impl<'a> StressedGpu<'a> {
    pub fn figure(&self, measure: Measure) -> Option<&OwnFigure<'a>> {
        self.figures.iter().find(|figure| figure.measure == measure)
    }
}

pub fn entry<'a>(case: &Case<'a>, findings: &[Reported]) -> Option<StressEntry<'a>> {
    if !case.question.covers(Topic::Stress) {
        return None;
    }
    let stress = case.facts.stress.as_ref()?;
    let of_pair = |pair: peer_figures::PeerFigure| PeerEntry {
        from: pair.from.device.id.clone(),
        to: pair.to.device.id.clone(),
        figure: pair.figure.into(),
    };
    let of_gpu = |gpu: Stressed| {
        // The same run, borrowed for as long as the facts live and not only the case.
        let run = stress.runs.iter().find(|run| run.ordinal == gpu.run.ordinal)?;
        let own = |speed: &'a Speed| OwnFigure {
            measure: speed.measure,
            figure: figures::of(case, gpu, speed).into(),
            trace: &speed.trace,
        };
        let highest = |of: fn(&Reading) -> Option<u32>| run.readings().iter().filter_map(of).max();
        let in_burn =
            run.readings().iter().filter(|it| matches!(it.during, Some(StressTest::Fp32 | StressTest::Tensor)));
        let result = result_of(gpu, stress.was_cancelled, findings);
        let failed = run.results.iter().filter(|it| it.has_wrong_data() && result == StressResult::Failed);
        let memory_test = if run.speed(Measure::Patterns).is_some() { run.result(StressTest::Memory) } else { None };
        Some(StressedGpu {
            device: gpu.device.id.clone(),
            nvml_index: gpu.device.nvml_index(),
            name: gpu.name(),
            result,
            not_tested_because: run.spared.map(|spared| spared.reason()),
            passed: stress.tests.iter().copied().filter(|&test| gpu.has_passed(test)).collect(),
            failed: failed.map(|result| result.test).collect(),
            memory_tested_bytes: memory_test.map(|it| it.bytes),
            sms: run.traits.as_ref().map(|traits| traits.sms),
            has_ecc: run.traits.as_ref().map(|traits| traits.has_ecc),
            figures: run.speeds.iter().map(own).collect(),
            highest_celsius: highest(|it| it.celsius),
            highest_memory_celsius: highest(|it| it.memory_celsius),
            highest_watts: highest(|it| it.milliwatts).map(|milliwatts| milliwatts / 1000),
            share_of_power_limit: gpu.power_reached().map(|share| (share * 1000.0).round() / 1000.0),
            lowest_clock_mhz: in_burn.filter_map(|reading| reading.clock_mhz).min(),
            corrected_errors: gpu.rise(|counters| &counters.corrected_errors),
            uncorrected_errors: gpu.rise(|counters| &counters.uncorrected_errors),
            pcie_replays: gpu.rise(|counters| &counters.pcie_replays),
            xids: run.new_xids.known().map(Vec::as_slice),
            readings: run.readings(),
        })
    };
    Some(StressEntry {
        planned_seconds: stress.planned_ms as f64 / 1000.0,
        seconds: stress.elapsed_ms as f64 / 1000.0,
        tests: &stress.tests,
        gpus: stressed(case).into_iter().filter_map(of_gpu).collect(),
        peers: peer_figures::all(case).into_iter().map(of_pair).collect(),
    })
}
