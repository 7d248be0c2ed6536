//! Each speed of a GPU, beside its limit and its twins', and whether it is slow.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Stressed, limits, stressed};
use crate::checks::Case;
use crate::facts::{Measure, Platform, Speed, StressTest};

/// Of its twins' speed, below which a GPU is slow.
pub const NEAR_TWINS: f64 = 0.9;
/// Of its own limit, below which it is slow with no twin to show it.
const HALF: f64 = 0.5;
/// A smaller buffer is served in part by L2, which is several times as fast as the memory.
const TIMES_L2: u64 = 4;
/// An X server holds a few MiB on every GPU, and more on one that it draws with.
const DRAWING_BYTES: u64 = 64 << 20;
const BUSY_PERCENT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SlowAgainst {
    Twins,
    Limit,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub rate: f64,
    pub limit: Option<f64>,
    /// What like GPUs reached in this run.
    pub twins: Option<f64>,
    pub not_judged_because: Option<&'static str>,
    pub slow_against: Option<SlowAgainst>,
}

impl Figure {
    /// A rate above the limit shows that our formula does not hold for this model.
    pub fn new(rate: u64, limit: Option<f64>, not_judged_because: Option<&'static str>) -> Self {
        let rate = rate as f64;
        let limit = limit.filter(|&limit| limit >= rate && limit > 0.0);
        Self { rate, limit, twins: None, not_judged_because, slow_against: None }
    }

    pub fn share_of_limit(&self) -> Option<f64> {
        Some(self.rate / self.limit?)
    }

    pub fn share_of_twins(&self) -> Option<f64> {
        Some(self.rate / self.twins?)
    }

    /// Whether there was anything to hold it against.
    pub fn is_compared(&self) -> bool {
        self.not_judged_because.is_none() && (self.limit.is_some() || self.twins.is_some())
    }
}

/// What a group of like things should reach: the best of up to four, the second of up to eight, and so on.
/// So one lucky sample does not accuse the rest, and the slow are found even where they are most.
pub fn usual_rate(mut rates: Vec<f64>) -> Option<f64> {
    rates.sort_by(|one, other| other.total_cmp(one));
    rates.get(rates.len().saturating_sub(1) / 4).copied().filter(|&rate| rates.len() > 1 && rate > 0.0)
}

/// Why a sound GPU of this kind, or in this use, may run at any speed.
pub fn why_speed_varies(case: &Case, gpu: Stressed) -> Option<&'static str> {
    let (device, traits) = (gpu.device, gpu.run.traits.as_ref());
    let drawing: u64 = device
        .processes()
        .unwrap_or_default()
        .iter()
        .fold(0, |sum, it| sum.saturating_add(it.memory_bytes.unwrap_or(DRAWING_BYTES)));
    let was_busy =
        device.in_nvml.and_then(|it| it.utilisation_percent.get()).is_some_and(|percent| percent >= BUSY_PERCENT);
    // The copies between GPUs have a process of their own, which may overlap the first one's end.
    let mut alone =
        gpu.run.readings().iter().filter(|reading| reading.during.is_some_and(|test| test != StressTest::Peers));
    let reasons = [
        (device.instance.is_some(), "it is a MIG instance"),
        (device.is_virtual(), "it is a virtual GPU"),
        (case.facts.host.as_ref().is_some_and(|host| host.platform == Platform::Wsl), "Windows shares it out"),
        (case.is_in_laptop(device), "it is in a laptop"),
        (traits.is_some_and(|traits| traits.is_integrated), "it shares the host's memory and power"),
        (alone.any(|reading| reading.processes > Some(1)), "another process began to use it"),
        (drawing >= DRAWING_BYTES, "other programs draw with it"),
        (was_busy, "it was busy before the test"),
        (gpu.run.sensors.is_none(), "NVML could not tell whether it is shared"),
    ];
    reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

pub fn fits_in_cache(gpu: Stressed, bytes: u64) -> Option<&'static str> {
    let l2_bytes = gpu.run.traits.as_ref().map_or(u64::MAX, |traits| traits.l2_bytes);
    (bytes < l2_bytes.saturating_mul(TIMES_L2)).then_some("the buffer was too small beside its cache")
}

fn why_not_judged(case: &Case, gpu: Stressed, measure: Measure) -> Option<&'static str> {
    let bytes = gpu.run.result(measure.test()).map_or(0, |result| result.bytes);
    if !gpu.has_passed(measure.test()) {
        Some("its test did not finish")
    } else if matches!(measure, Measure::Patterns | Measure::DriverCopy) {
        Some("it is only for reference")
    } else {
        why_speed_varies(case, gpu).or(if measure.is_arithmetic() { None } else { fits_in_cache(gpu, bytes) })
    }
}

/// ECC costs some cards a tenth of their bandwidth, and makers of one GeForce model rate their boards differently.
fn are_twins(one: Stressed, other: Stressed) -> bool {
    let build = |gpu: Stressed| gpu.run.traits.as_ref().map(|it| (it.sms, it.bus_bits.get(), it.has_ecc));
    let rating = |gpu: Stressed| {
        let power = gpu.run.sensors.as_ref().and_then(|it| it.limits.default_power_limit_milliwatts.get());
        (gpu.run.traits.as_ref().map(|it| (it.clock_khz.get(), it.memory_clock_khz.get())), power)
    };
    one.device.name().is_some()
        && one.device.name() == other.device.name()
        && build(one) == build(other)
        && rating(one) == rating(other)
}

pub fn of(case: &Case, gpu: Stressed, speed: &Speed) -> Figure {
    let measure = speed.measure;
    let mut figure = Figure::new(speed.rate, limits::of(gpu, measure), why_not_judged(case, gpu, measure));
    if figure.not_judged_because.is_some() {
        return figure;
    }
    let like: Vec<Stressed> = stressed(case)
        .into_iter()
        .filter(|&other| measure.test() != StressTest::Host || limits::best_link(other) == limits::best_link(gpu))
        .filter(|&other| are_twins(gpu, other) && why_not_judged(case, other, measure).is_none())
        .collect();
    figure.twins = usual_rate(like.iter().filter_map(|other| Some(other.run.speed(measure)?.rate as f64)).collect());
    let least = if measure.test() == StressTest::Host && !has_fair_link(gpu, &like) { HALF } else { NEAR_TWINS };
    if figure.share_of_twins().is_some_and(|share| share < least) {
        figure.slow_against = Some(SlowAgainst::Twins);
    } else if figure.limit.is_some_and(|limit| best_excuse(gpu, speed) < HALF * limit) {
        figure.slow_against = Some(SlowAgainst::Limit);
    }
    figure
}

/// Copies through another socket are slower on a sound machine. So a small shortfall counts only
/// where the buffer is known to have been near the GPU, or the link itself is seen to be the lesser.
fn has_fair_link(gpu: Stressed, like: &[Stressed]) -> bool {
    let is_near = gpu.run.traits.as_ref().is_some_and(|traits| {
        traits.placement.is_near && (traits.placement.numa_node.is_some() || limits::is_on_bare_metal(gpu))
    });
    let rate = |gpu| limits::link_in_use(gpu).and_then(limits::PcieLink::rate);
    is_near || rate(gpu).is_some_and(|own| like.iter().any(|&other| rate(other) > Some(own)))
}

/// The rate, with whatever is no fault of the GPU's made up for.
fn best_excuse(gpu: Stressed, speed: &Speed) -> f64 {
    let rate = speed.rate as f64;
    match speed.measure {
        // Our kernel may suit this model badly.
        Measure::Memory => rate.max(gpu.run.speed(Measure::DriverCopy).map_or(0.0, |copy| copy.rate as f64)),
        // A card of 70 W is built to run at half of its highest clock under load.
        Measure::Fp32 if is_held_by_its_own_cap(gpu) => f64::INFINITY,
        // Many sound machines give a card half of its lanes, or put it behind a switch whose uplink is a generation older.
        Measure::ToGpu | Measure::FromGpu => match limits::link_in_use(gpu).zip(limits::best_link(gpu)) {
            Some((used, best)) if used == best || used.lanes == best.lanes / 2 => 2.0 * rate,
            _ => rate,
        },
        _ => rate,
    }
}

fn is_held_by_its_own_cap(gpu: Stressed) -> bool {
    let readings = gpu.readings_in(StressTest::Fp32);
    readings.iter().any(|reading| reading.is_power_capped())
        && !readings.iter().any(|reading| reading.is_slowed())
        && lowered_power_limit(gpu).is_none()
}

/// The limit in force and the default, in watts, if it has been set lower.
pub fn lowered_power_limit(gpu: Stressed) -> Option<(u32, u32)> {
    let limits = &gpu.run.sensors.as_ref()?.limits;
    let (limit, default) =
        (limits.power_limit_milliwatts.get()? / 1000, limits.default_power_limit_milliwatts.get()? / 1000);
    (limit < default).then_some((limit, default))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_rate_is_near_the_top_of_the_group() {
        assert_eq!(usual_rate(vec![]), None);
        assert_eq!(usual_rate(vec![5.0]), None);
        assert_eq!(usual_rate(vec![5.0, 9.0]), Some(9.0));
        assert_eq!(usual_rate(vec![12.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0]), Some(10.0));
        assert_eq!(usual_rate(vec![5.0, 5.0, 5.0, 10.0, 5.0, 5.0, 5.0, 10.0]), Some(10.0));
    }
}
