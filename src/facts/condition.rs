//! What NVML says of a GPU's health and of how it is attached.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, Gap};
use crate::cuda::PciAddress;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Condition {
    pub virtualisation: Fact<Virtualisation>,
    /// Asked only of a virtual GPU.
    pub licence: Fact<Licence>,
    /// Whether a profiler can sample it. Asked only of a virtual GPU.
    pub has_metrics: Fact<bool>,
    pub temperature_celsius: Fact<u32>,
    pub power_milliwatts: Fact<u32>,
    /// NVML's bits for why the clocks are held down.
    pub clock_reasons: Fact<u64>,
    /// The N of P-state N: 0 is fastest.
    pub performance_state: Fact<u32>,
    pub uncorrected_since_reset: Fact<u64>,
    pub uncorrected_lifetime: Fact<u64>,
    pub remapping: Fact<Remapping>,
    /// What GPUs before Ampere have in place of remapping.
    pub retirement_pending: Fact<bool>,
    /// NVML's number for it; 0 is none.
    pub recovery_action: Fact<u32>,
    pub link_width: Fact<u32>,
    pub widest_link: Fact<u32>,
    /// Whether each NVLink is up.
    pub nvlinks: Fact<Vec<bool>>,
    pub fabric: Fact<Fabric>,
    /// NVML's mask. Asked only of a GPU that has joined a fabric.
    pub fabric_health: Fact<u32>,
    /// How many of its NVLinks lead to an NVSwitch.
    pub switch_links: Fact<u32>,
    /// What each of its NVLinks leads to, where none leads to a switch.
    pub nvlink_peers: Fact<Vec<PciAddress>>,
    pub link_generation: Fact<u32>,
    /// The highest that both the GPU and its slot have.
    pub best_link_generation: Fact<u32>,
    /// Since the GPU's last reset.
    pub pcie_replays: Fact<u32>,
    /// Whether NVLink-C2C joins it to the processor, as on Grace.
    pub has_c2c: Fact<bool>,
    pub memory_celsius: Fact<u32>,
    /// The memory slows down above this.
    pub memory_limit_celsius: Fact<u32>,
    pub power_limit_milliwatts: Fact<u32>,
    pub default_power_limit_milliwatts: Fact<u32>,
    pub sram_threshold_exceeded: Fact<bool>,
    pub corrected_since_reset: Fact<u64>,
    /// What GPUs before Ampere have taken out of use, for either kind of error.
    pub retired_pages: Fact<u32>,
    pub has_unrepairable_memory: Fact<bool>,
    /// A memory channel or a group of SMs will be replaced by a spare at the next reset.
    pub repair_pending: Fact<bool>,
    pub inforom_is_corrupt: Fact<bool>,
    pub nvlink_errors: Fact<NvLinkErrors>,
    /// Of the SMs.
    pub clock_mhz: Fact<u32>,
    pub highest_clock_mhz: Fact<u32>,
    /// Where the GPU was read twice, what it had counted the first time.
    pub earlier: Option<EarlierCounters>,
}

/// The errors that a GPU has counted since its last reset.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Counters {
    pub corrected_errors: Fact<u64>,
    pub uncorrected_errors: Fact<u64>,
    pub pcie_replays: Fact<u64>,
    pub nvlink_errors: Fact<NvLinkErrors>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct EarlierCounters {
    pub counters: Counters,
    pub milliseconds_before: u64,
}

/// Over all of a GPU's links.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NvLinkErrors {
    pub bad_checksums: u64,
    pub replays: u64,
    /// A link went down, and had to be trained again.
    pub recoveries: u64,
}

/// A count that says nothing. Healthy cards count some hundred PCIe replays as their links change speed.
pub const FEW_ERRORS: u64 = 1000;

// NVML's bits for why the clocks are held down (`nvmlClocksEventReason…` in nvml.h).
pub const IDLE: u64 = 0x1;
pub const CLOCKS_SET: u64 = 0x2;
pub const POWER_CAP: u64 = 0x4;
/// Any slowdown by the hardware. It is also raised for a moment as the clocks change.
pub const HARDWARE_SLOWDOWN: u64 = 0x8;
pub const SOFTWARE_THERMAL: u64 = 0x20;
pub const HARDWARE_THERMAL: u64 = 0x40;
pub const POWER_BRAKE: u64 = 0x80;

impl Condition {
    pub fn nvlinks_up(&self) -> Option<usize> {
        Some(self.nvlinks.known()?.iter().filter(|&&up| up).count())
    }

    fn is_at_work(&self, utilisation_percent: Option<u32>) -> bool {
        utilisation_percent >= Some(50) && self.performance_state.get().is_some_and(|state| state <= 2)
    }

    /// The clock and the highest, if it is at its lowest although the GPU has work and power to spare.
    /// A card of 70 W falls to a third of its highest clock under load, but then it draws its limit.
    pub fn stuck_clock(&self, utilisation_percent: Option<u32>) -> Option<(u32, u32)> {
        let (now, highest) = (self.clock_mhz.get()?, self.highest_clock_mhz.get()?);
        let has_power_to_spare = self.power_milliwatts.get()? < self.power_limit_milliwatts.get()? / 2;
        let is_at_work = self.is_at_work(utilisation_percent) && self.clock_reasons.get()? & IDLE == 0;
        if is_at_work && has_power_to_spare && now <= highest / 4 { Some((now, highest)) } else { None }
    }

    pub fn counters(&self) -> Counters {
        Counters {
            corrected_errors: self.corrected_since_reset.clone(),
            uncorrected_errors: self.uncorrected_since_reset.clone(),
            pcie_replays: self.pcie_replays.clone().map(u64::from),
            nvlink_errors: self.nvlink_errors.clone(),
        }
    }

    /// The generation in use and the best, if it is far lower although the GPU is at work. At rest it drops to save power.
    pub fn slow_link(&self, utilisation_percent: Option<u32>) -> Option<(u32, u32)> {
        let (now, best) = (self.link_generation.get()?, self.best_link_generation.get()?);
        let is_far_lower = now < best && (now == 1 || best - now >= 2);
        if is_far_lower && self.is_at_work(utilisation_percent) { Some((now, best)) } else { None }
    }

    /// Why each reading is missing. Every field is named, so that a new one cannot be forgotten.
    #[rustfmt::skip]
    pub fn gaps(&self) -> impl Iterator<Item = &Gap> {
        let Self {
            virtualisation, licence, has_metrics, temperature_celsius, power_milliwatts, clock_reasons,
            performance_state, uncorrected_since_reset, uncorrected_lifetime, remapping, retirement_pending,
            recovery_action, link_width, widest_link, nvlinks, fabric, fabric_health, switch_links, nvlink_peers,
            link_generation, best_link_generation, pcie_replays, has_c2c, memory_celsius, memory_limit_celsius,
            power_limit_milliwatts, default_power_limit_milliwatts, sram_threshold_exceeded, corrected_since_reset,
            retired_pages, has_unrepairable_memory, repair_pending, inforom_is_corrupt, nvlink_errors, clock_mhz,
            highest_clock_mhz, earlier: _,
        } = self;
        [
            virtualisation.gap(), licence.gap(), has_metrics.gap(), temperature_celsius.gap(), power_milliwatts.gap(),
            clock_reasons.gap(), performance_state.gap(), uncorrected_since_reset.gap(), uncorrected_lifetime.gap(),
            remapping.gap(), retirement_pending.gap(), recovery_action.gap(), link_width.gap(), widest_link.gap(),
            nvlinks.gap(), fabric.gap(), fabric_health.gap(), switch_links.gap(), nvlink_peers.gap(),
            link_generation.gap(), best_link_generation.gap(), pcie_replays.gap(), has_c2c.gap(), memory_celsius.gap(),
            memory_limit_celsius.gap(), power_limit_milliwatts.gap(), default_power_limit_milliwatts.gap(),
            sram_threshold_exceeded.gap(), corrected_since_reset.gap(), retired_pages.gap(),
            has_unrepairable_memory.gap(), repair_pending.gap(), inforom_is_corrupt.gap(), nvlink_errors.gap(),
            clock_mhz.gap(), highest_clock_mhz.gap(),
        ].into_iter().flatten()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Virtualisation {
    BareMetal,
    PassedThrough,
    Guest,
    Host,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Licence {
    Licensed,
    /// Unlicensed, and still at full speed.
    Grace,
    Restricted,
    /// The driver does not say which of the two.
    Unlicensed,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Remapping {
    pub uncorrectable_rows: u32,
    pub pending: bool,
    pub failed: bool,
}

/// How far the GPU has got in joining the NVSwitch fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fabric {
    Waiting,
    Joined,
    /// With NVML's result code.
    Failed(i32),
}
