//! Why a GPU or its link to the host was slow, as far as the readings show, and what mends it.

use super::Slow;
use crate::checks::driver::remedies;
use crate::checks::health::rising;
use crate::checks::stress::{Stressed, figures, limits, stressed};
use crate::checks::{Case, Fix};
use crate::cuda::PcieLink;
use crate::facts::Reading;
use crate::text::english;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Heat,
    Hardware,
    PowerLimit,
    ClocksSet,
    PowerCap,
    LowClock,
    NarrowLink,
    OldLink,
    Replays,
    Unseen,
}

impl<'a> Slow<'a> {
    fn readings(&self) -> Vec<&'a Reading> {
        self.figures.iter().flat_map(|(measure, _)| self.gpu.readings_in(measure.test())).collect()
    }
}

/// A setting or a cap must show in a third of the readings taken while the GPU was slow.
/// A slowdown is a fault whenever it shows, and `gpu-throttled` folds beneath this finding.
pub(super) fn cause_in_gpu(slow: &Slow) -> Cause {
    let readings = slow.readings();
    let highest = limits::highest_clock_mhz(slow.gpu).unwrap_or(0);
    let shows =
        |has: &dyn Fn(&Reading) -> bool| 3 * readings.iter().filter(|it| has(it)).count() >= readings.len().max(1);
    let ever =
        |has: fn(&Reading) -> bool| shows(&has) || slow.gpu.run.readings().iter().filter(|it| has(it)).count() > 1;
    let is_capped = shows(&|it| figures::is_at_power_cap(slow.gpu, it));
    if ever(Reading::is_slowed_by_heat) {
        Cause::Heat
    } else if ever(Reading::is_slowed_by_hardware) {
        Cause::Hardware
    } else if is_capped && figures::lowered_power_limit(slow.gpu).is_some() {
        Cause::PowerLimit
    } else if shows(&Reading::has_clocks_set) {
        Cause::ClocksSet
    } else if is_capped {
        Cause::PowerCap
    } else if shows(&|it| it.clock_mhz.is_some_and(|clock| clock < highest / 2)) {
        Cause::LowClock
    } else {
        Cause::Unseen
    }
}

pub(super) fn cause_in_link(case: &Case, gpu: Stressed) -> Cause {
    let twins = stressed(case).into_iter().filter(|other| other.device.name() == gpu.device.name());
    let better: Vec<PcieLink> = twins.filter_map(limits::link_in_use).chain(limits::best_link(gpu)).collect();
    match limits::link_in_use(gpu) {
        Some(own) if better.iter().any(|link| link.lanes > own.lanes) => Cause::NarrowLink,
        Some(own) if better.iter().any(|link| link.generation > own.generation) => Cause::OldLink,
        _ if rising::has_pcie_replays(case, gpu.device) => Cause::Replays,
        _ => Cause::Unseen,
    }
}

/// What the readings show of the cause, on one GPU.
pub(super) fn sign_of(cause: Cause, slow: &Slow) -> Option<String> {
    let (gpu, readings) = (slow.gpu, slow.readings());
    let highest = |of: fn(&Reading) -> Option<u32>| readings.iter().filter_map(|reading| of(reading)).max();
    let clock = readings.iter().filter_map(|reading| reading.clock_mhz).min().map(|mhz| format!("down to {mhz} MHz"));
    let parts = match cause {
        Cause::Heat => vec![
            highest(|it| it.celsius).map(|degrees| format!("up to {degrees} °C")),
            highest(|it| it.memory_celsius).map(|degrees| format!("memory {degrees} °C")),
            clock,
        ],
        Cause::PowerLimit => {
            vec![
                figures::lowered_power_limit(gpu).map(|(limit, default)| format!("limited to {limit} of {default} W")),
                clock,
            ]
        }
        Cause::PowerCap => vec![highest(|it| it.milliwatts).map(|power| format!("{} W", power / 1000)), clock],
        Cause::LowClock => vec![
            clock.zip(limits::highest_clock_mhz(gpu)).map(|(clock, highest)| format!("{clock} of {highest}")),
            gpu.power_reached().map(|share| format!("at {:.0}% of its power limit", 100.0 * share)),
        ],
        Cause::Hardware | Cause::ClocksSet => vec![clock],
        Cause::NarrowLink | Cause::OldLink => vec![
            limits::link_in_use(gpu).map(|link| format!("{link} under load")),
            limits::best_link(gpu).map(|link| format!("where its card and slot allow {link}")),
        ],
        Cause::Replays => vec![gpu.rise(|it| &it.pcie_replays).map(|count| format!("{count} PCIe replays"))],
        Cause::Unseen => Vec::new(),
    };
    english::with_commas(parts)
}

/// The end of the summary, and the fix.
pub(super) fn account_of(cause: Cause, same: &[Slow], is_link: bool) -> (&'static str, Fix) {
    let on_each = |command: &dyn Fn(u32, &Slow) -> Option<String>| -> Vec<String> {
        same.iter().filter_map(|slow| command(slow.gpu.device.nvml_index()?, slow)).collect()
    };
    match cause {
        Cause::Heat => (", because of heat", Fix::by_admin("Check the fans, the airflow and the dust.")),
        Cause::Hardware => (
            ", because the hardware holds the clock down",
            Fix::by_admin("Check the power supplies, the card's power cables and the machine's management log."),
        ),
        Cause::PowerLimit => (
            ", because of a lowered power limit",
            Fix::by_admin("If the limit is not meant to be so low, restore it:").run_all(on_each(&|index, slow| {
                Some(format!("sudo nvidia-smi -i {index} -pl {}", figures::lowered_power_limit(slow.gpu)?.1))
            })),
        ),
        Cause::ClocksSet => (
            ", because the clocks have been set low",
            Fix::by_admin("If that is not meant, let them go:").run_all(on_each(&|index, _| {
                Some(format!("sudo nvidia-smi -i {index} -rgc && sudo nvidia-smi -i {index} -rac"))
            })),
        ),
        Cause::PowerCap => (
            ", at the power cap",
            Fix::by_admin(
                "A chip that runs warm needs more power for the same work. Check its cooling, then have the card tested.",
            ),
        ),
        Cause::LowClock => (
            ", because the clock stays low",
            remedies::free_clocks(&Vec::from_iter(same.iter().map(|slow| slow.gpu.device))),
        ),
        Cause::NarrowLink => (
            ", because of a narrow link",
            Fix::by_admin("Reseat the card and its riser, and check whether the slot shares its lanes."),
        ),
        Cause::OldLink => (
            ", because the link runs at an older PCIe generation",
            Fix::by_admin("Check the slot's generation in the BIOS, and reseat the card and its riser."),
        ),
        Cause::Replays => {
            (", because the link resends packets", Fix::by_admin("Reseat the card, and replace any riser."))
        }
        Cause::Unseen if is_link => (
            "",
            Fix::by_user(
                "Run it again on an idle machine. If it stays slow, see what lies between the GPU and the processor:",
            )
            .run("nvidia-smi topo -m"),
        ),
        Cause::Unseen => (
            "",
            Fix::by_user("Run it again for longer. If it stays slow, look at its clocks, and have the card tested:")
                .run("nvidia-smi -q -d PERFORMANCE,POWER,CLOCK"),
        ),
    }
}
