//! The most that a GPU could do, worked out from what it says of itself.

use super::Stressed;
use crate::cuda::{Capability, PcieLink, gpu_models};
use crate::facts::{Measure, StressTest, Virtualisation};

/// The share of a published peak that is taken as a floor. `mma.sync` reaches about 63% of it on Hopper
/// (arXiv 2501.12084), and copies over NVLink over 80%.
pub const CAUTIOUS: f64 = 0.25;

/// `mma.sync` has none: how much of the tensor cores' peak it can reach differs by generation.
pub fn of(gpu: Stressed, measure: Measure) -> Option<f64> {
    // A MIG instance reports its parent's bus, and an integrated GPU shares the host's.
    if gpu.device.instance.is_some() {
        return None;
    }
    let traits = gpu.run.traits.as_ref()?;
    match measure {
        Measure::Tensor => None,
        Measure::Fp32 => Some(2.0 * fp32_lanes(gpu.device.capability()?)? * cycles(gpu)?),
        _ if traits.is_integrated => None,
        Measure::Patterns | Measure::Memory | Measure::DriverCopy => {
            // Two transfers in each cycle (NVIDIA, "How to Implement Performance Metrics in CUDA C/C++").
            Some(2.0 * f64::from(traits.memory_clock_khz.get()?) * 1e3 * f64::from(traits.bus_bits.get()?) / 8.0)
        }
        // On Grace these cross NVLink-C2C.
        _ if gpu.device.is_integrated() => None,
        Measure::ToGpu | Measure::FromGpu => {
            let uplink = if is_on_bare_metal(gpu) { traits.placement.uplink.and_then(PcieLink::rate) } else { None };
            Some(best_link(gpu)?.rate()?.min(uplink.unwrap_or(f64::INFINITY)))
        }
    }
}

/// The least that a sound GPU does, for a speed whose limit is not known.
pub fn floor(gpu: Stressed, measure: Measure) -> Option<f64> {
    if measure != Measure::Tensor {
        return None;
    }
    let per_cycle = gpu_models::tensor_operations_per_cycle(gpu.device.name()?, gpu.device.capability()?)?;
    Some(CAUTIOUS * per_cycle * cycles(gpu)?)
}

/// A GeForce runs above the clock that it states.
pub fn highest_clock_mhz(gpu: Stressed) -> Option<u32> {
    let seen = gpu.run.readings().iter().filter_map(|reading| reading.clock_mhz).max().unwrap_or(0);
    Some(seen.max(gpu.run.traits.as_ref()?.clock_khz.get()? / 1000))
}

/// Of all its SMs together in a second, at the highest clock.
fn cycles(gpu: Stressed) -> Option<f64> {
    Some(f64::from(gpu.run.traits.as_ref()?.sms) * f64::from(highest_clock_mhz(gpu)?) * 1e6)
}

fn fp32_lanes(capability: Capability) -> Option<f64> {
    crate::cuda::gpus::nearest(capability)?.fp32_lanes.map(f64::from)
}

pub fn is_on_bare_metal(gpu: Stressed) -> bool {
    gpu.device.condition().is_some_and(|it| it.virtualisation.get() == Some(Virtualisation::BareMetal))
}

/// What the card and its slot both allow. A virtual machine's slots are made up.
pub fn best_link(gpu: Stressed) -> Option<PcieLink> {
    let slot = gpu.device.on_bus.and_then(|pci| pci.slot_width).filter(|&lanes| lanes > 0 && is_on_bare_metal(gpu));
    let allowed = gpu.device.condition()?.widest_link.get()?.min(slot.unwrap_or(u32::MAX));
    let by_design = gpu.device.name().and_then(gpu_models::lanes_by_design);
    let lanes = match link_in_use(gpu).zip(by_design) {
        Some((used, fewest)) => allowed.min(used.lanes.max(fewest)),
        None => allowed,
    };
    Some(PcieLink { generation: gpu.run.sensors.as_ref()?.limits.best_link_generation.get()?, lanes })
}

/// The best that was read, since a link at rest slows down to save power.
pub fn link_in_use(gpu: Stressed) -> Option<PcieLink> {
    let readings = gpu.run.readings().iter().filter(|reading| reading.during.is_some());
    let readings: Vec<_> = readings.chain(gpu.readings_in(StressTest::Host)).collect();
    Some(PcieLink {
        generation: readings.iter().filter_map(|reading| reading.link_generation).max()?,
        lanes: readings.iter().filter_map(|reading| reading.link_width).max()?,
    })
}
