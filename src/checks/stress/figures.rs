//! Each speed of a GPU, beside its limit and its twins', and whether it is slow.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Stressed, limits, stressed};
use crate::checks::Case;
use crate::cuda::PcieLink;
use crate::facts::{Measure, Platform, Reading, Speed, StressTest};

/// Of its twins' speed, below which a GPU is slow. Sound GPUs of one model differ by 10 to 15% under load
/// (arXiv 2208.11035).
pub const NEAR_TWINS: f64 = 0.8;
/// Of the best twins' speed, below which a GPU is slow whatever the median. It is twice the spread of sound ones.
const FAR_BELOW_TOP: f64 = 0.7;
/// Of its power limit, from which a GPU counts as fully loaded. DCGM's targeted_power test asks for as much.
pub const NEAR_POWER_LIMIT: f64 = 0.75;
/// A T4 at its cap falls to about a third of its highest clock. Far lower is a fault, such as a bad power sensor.
const MOST_COST_OF_CAP: f64 = 4.0;
/// Of its own limit, below which it is slow with no twin to show it.
const HALF: f64 = 0.5;
/// A smaller buffer is served in part by L2, which is several times as fast as the memory.
const TIMES_L2: u64 = 4;
/// An X server holds a few MiB on every GPU, and more on one that it draws with.
const DRAWING_BYTES: u64 = 64 << 20;
const IDLE_PERCENT: u32 = 10;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SlowAgainst {
    Twins,
    Limit,
    Floor,
}

#[derive(Clone, Copy)]
pub struct Figure {
    pub rate: f64,
    pub limit: Option<f64>,
    /// What like GPUs reached in this run.
    pub twins: Option<f64>,
    /// The least that a sound one does, where no limit is known.
    pub floor: Option<f64>,
    pub not_judged_because: Option<&'static str>,
    pub slow_against: Option<SlowAgainst>,
}

impl Figure {
    /// A rate above the limit shows that our formula does not hold for this model.
    pub fn new(rate: u64, limit: Option<f64>, not_judged_because: Option<&'static str>) -> Self {
        let rate = rate as f64;
        let limit = limit.filter(|&limit| limit >= rate && limit > 0.0);
        Self { rate, limit, twins: None, floor: None, not_judged_because, slow_against: None }
    }

    pub fn share_of_limit(&self) -> Option<f64> {
        Some(self.rate / self.limit?)
    }

    pub fn share_of_twins(&self) -> Option<f64> {
        Some(self.rate / self.twins?)
    }

    /// Whether there was anything to hold it against.
    pub fn is_compared(&self) -> bool {
        self.not_judged_because.is_none() && self.limit.or(self.twins).or(self.floor).is_some()
    }
}

/// What a group of like things reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Usual {
    /// Of two, the better.
    median: f64,
    /// The best of up to four, the second of up to eight, and so on, so that one lucky sample does not set it.
    near_top: f64,
}

impl Usual {
    pub fn of(mut rates: Vec<f64>) -> Option<Self> {
        rates.sort_by(|one, other| other.total_cmp(one));
        let last = rates.len().checked_sub(1)?;
        if last == 0 || rates[last / 2] <= 0.0 {
            return None;
        }
        Some(Self { median: rates[last / 2], near_top: rates[last / 4] })
    }

    /// What to hold `rate` against. Where a failed fan has slowed most of a node, the median is slow too.
    pub fn for_rate(self, rate: f64) -> f64 {
        let is_hidden_by_median = rate >= NEAR_TWINS * self.median && rate < FAR_BELOW_TOP * self.near_top;
        if is_hidden_by_median { self.near_top } else { self.median }
    }
}

fn is_drawn_with(gpu: Stressed) -> bool {
    let held = gpu.device.processes().unwrap_or_default().iter().map(|it| it.memory_bytes.unwrap_or(DRAWING_BYTES));
    held.fold(0, u64::saturating_add) >= DRAWING_BYTES
}

/// Why a sound GPU of this kind, or in this use, may run at any speed.
pub fn why_speed_varies(case: &Case, gpu: Stressed) -> Option<&'static str> {
    let (device, traits) = (gpu.device, gpu.run.traits.as_ref());
    let was_idle = device.in_nvml.and_then(|it| it.utilisation_percent.get()).is_some_and(|it| it < IDLE_PERCENT);
    // The copies between GPUs have a process of their own, which may overlap the first one's end.
    let mut alone =
        gpu.run.readings().iter().filter(|reading| reading.during.is_some_and(|test| test != StressTest::Peers));
    let reasons = [
        (device.instance.is_some(), "it is a MIG instance"),
        (device.is_virtual(), "it is a virtual GPU"),
        (case.facts.host.as_ref().is_some_and(|host| host.platform == Platform::Wsl), "Windows shares it out"),
        (case.is_in_laptop(device), "it is in a laptop"),
        (traits.is_some_and(|traits| traits.is_integrated), "it shares the host's memory and power"),
        (gpu.run.was_in_use, "it was in use"),
        (alone.any(|reading| gpu.run.has_newcomer(reading)), "another process began to use it"),
        (is_drawn_with(gpu) && !was_idle, "other programs draw with it"),
        (gpu.run.sensors.is_none(), "NVML could not tell whether it is shared"),
    ];
    reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason)
}

pub fn why_copies_are_slow(case: &Case) -> Option<&'static str> {
    let is_confidential = case.facts.nvml.as_ref()?.is_confidential.get()?;
    is_confidential.then_some("confidential computing encrypts each copy")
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
        why_speed_varies(case, gpu).or(match measure.test() {
            StressTest::Fp32 | StressTest::Tensor => None,
            StressTest::Host => why_copies_are_slow(case).or(fits_in_cache(gpu, bytes)),
            _ => fits_in_cache(gpu, bytes),
        })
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
    let rates = like.iter().filter_map(|other| Some(other.run.speed(measure)?.rate as f64));
    figure.twins = Usual::of(rates.collect()).map(|usual| usual.for_rate(figure.rate));
    figure.floor = limits::floor(gpu, measure);
    let is_link = measure.test() == StressTest::Host;
    // Each H100 of an AWS p5 shows a Gen5 x16 link, and lies behind an uplink of a quarter of that.
    let has_hidden_path = is_link && gpu.device.is_passed_through();
    let least = if is_drawn_with(gpu) || (is_link && !has_fair_link(gpu, &like)) { HALF } else { NEAR_TWINS };
    let excused = best_excuse(gpu, speed);
    if figure.share_of_twins().is_some_and(|share| share < least) {
        figure.slow_against = Some(SlowAgainst::Twins);
    } else if has_hidden_path {
        if figure.twins.is_none() {
            figure.not_judged_because = Some("a virtual machine hides its path to the host");
        }
    } else if figure.limit.is_some_and(|limit| excused < HALF * limit) {
        figure.slow_against = Some(SlowAgainst::Limit);
    } else if figure.floor.is_some_and(|floor| excused < floor) {
        figure.slow_against = Some(SlowAgainst::Floor);
    }
    figure
}

/// Copies through another socket are slower on a sound machine. So a small shortfall counts only
/// where the buffer is known to have been near the GPU, or the link itself is seen to be the lesser.
fn has_fair_link(gpu: Stressed, like: &[Stressed]) -> bool {
    let is_near = gpu.run.traits.as_ref().is_some_and(|traits| {
        traits.placement.is_near && (traits.placement.numa_node.is_some() || limits::is_on_bare_metal(gpu))
    });
    let rate = |gpu| limits::link_in_use(gpu).and_then(PcieLink::rate);
    is_near || rate(gpu).is_some_and(|own| like.iter().any(|&other| rate(other) > Some(own)))
}

/// The rate, with whatever is no fault of the GPU's made up for.
fn best_excuse(gpu: Stressed, speed: &Speed) -> f64 {
    let rate = speed.rate as f64;
    match speed.measure {
        // Our kernel may suit this model badly.
        Measure::Memory => rate.max(gpu.run.speed(Measure::DriverCopy).map_or(0.0, |copy| copy.rate as f64)),
        // A card of 70 W is built to run at half of its highest clock under load.
        Measure::Fp32 | Measure::Tensor => rate * cost_of_its_own_cap(gpu, speed.measure.test()).unwrap_or(1.0),
        // Many sound machines give a card half of its lanes, or put it behind a switch whose uplink is a generation older.
        Measure::ToGpu | Measure::FromGpu => match limits::link_in_use(gpu).zip(limits::best_link(gpu)) {
            Some((used, best)) if used == best || used.lanes == best.lanes / 2 => 2.0 * rate,
            _ => rate,
        },
        _ => rate,
    }
}

/// How many times as fast it would be if its default power cap did not lower its clock.
fn cost_of_its_own_cap(gpu: Stressed, test: StressTest) -> Option<f64> {
    let readings = gpu.readings_in(test);
    if lowered_power_limit(gpu).is_some() || readings.iter().any(|reading| reading.is_slowed()) {
        return None;
    }
    let capped = readings.into_iter().filter(|reading| is_at_power_cap(gpu, reading));
    let mut clocks: Vec<u32> = capped.filter_map(|reading| reading.clock_mhz).collect();
    clocks.sort_unstable();
    let cost = f64::from(limits::highest_clock_mhz(gpu)?) / f64::from(*clocks.get(clocks.len() / 2)?);
    (cost < MOST_COST_OF_CAP).then_some(cost)
}

/// A card whose clock is stuck raises the same bit, while it draws a fraction of its limit.
pub fn is_at_power_cap(gpu: Stressed, reading: &Reading) -> bool {
    reading.is_power_capped() && gpu.share_of_power_limit(reading).is_none_or(|share| share >= NEAR_POWER_LIMIT)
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
    fn a_rate_is_held_against_the_median_unless_most_are_far_below_the_top() {
        let against = |rates: &[f64], rate| Usual::of(rates.to_vec()).map(|usual| usual.for_rate(rate));
        assert_eq!(against(&[], 5.0), None);
        assert_eq!(against(&[5.0], 5.0), None);
        assert_eq!(against(&[5.0, 9.0], 5.0), Some(9.0));
        assert_eq!(against(&[13.0, 13.0, 13.0, 10.0, 10.0, 10.0, 10.0, 10.0], 10.0), Some(10.0));
        assert_eq!(against(&[20.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0, 10.0], 10.0), Some(10.0));
        assert_eq!(against(&[6.0, 6.0, 6.0, 10.0, 6.0, 6.0, 10.0, 10.0], 6.0), Some(10.0));
    }
}
