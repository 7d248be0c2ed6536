//! What a GPU's sensors read while `stress` ran.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::condition::{CLOCKS_SET, HARDWARE_SLOWDOWN, HARDWARE_THERMAL, POWER_BRAKE, POWER_CAP, SOFTWARE_THERMAL};
use super::{Counters, Fact, StressTest};

/// What NVML said while the tests ran.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Sensors {
    pub limits: SensorLimits,
    pub before: Counters,
    pub after: Counters,
    /// Of a long run, the worst of each stretch.
    pub readings: Vec<Reading>,
    /// Missing with the first query that failed in any of them.
    pub readings_under_load: Fact<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SensorLimits {
    pub slowdown_celsius: Fact<u32>,
    pub power_limit_milliwatts: Fact<u32>,
    pub default_power_limit_milliwatts: Fact<u32>,
    /// The newest PCIe generation that both the card and the machine have.
    pub best_link_generation: Fact<u32>,
}

/// A value is `None` if the GPU did not give it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Reading {
    pub at_ms: u64,
    pub during: Option<StressTest>,
    pub celsius: Option<u32>,
    pub memory_celsius: Option<u32>,
    pub milliwatts: Option<u32>,
    pub clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    /// NVML's bits for why the clocks are held down.
    pub clock_reasons: Option<u64>,
    pub link_generation: Option<u32>,
    pub link_width: Option<u32>,
    /// How many compute on it, ours included.
    pub processes: Option<u32>,
}

impl Reading {
    fn has_reason(&self, bits: u64) -> bool {
        self.clock_reasons.is_some_and(|reasons| reasons & bits != 0)
    }

    pub fn is_power_capped(&self) -> bool {
        self.has_reason(POWER_CAP)
    }

    /// The software's slowdown is also for hot memory, so a cool core does not rule it out.
    pub fn is_slowed_by_heat(&self) -> bool {
        self.has_reason(SOFTWARE_THERMAL | HARDWARE_THERMAL)
    }

    pub fn is_at_slowdown_temperature(&self) -> bool {
        self.has_reason(HARDWARE_THERMAL)
    }

    /// A power brake, or a slowdown that the hardware gives no reason for.
    pub fn is_slowed_by_hardware(&self) -> bool {
        self.has_reason(HARDWARE_SLOWDOWN | POWER_BRAKE)
    }

    pub fn is_slowed(&self) -> bool {
        self.is_slowed_by_heat() || self.is_slowed_by_hardware()
    }

    pub fn has_clocks_set(&self) -> bool {
        self.has_reason(CLOCKS_SET)
    }
}
