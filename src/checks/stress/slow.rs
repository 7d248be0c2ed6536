//! GPUs and links that are far slower than their twins, or than their own limit.

use super::figures::{self, Figure, SlowAgainst};
use super::peer_figures::{self, PeerFigure};
use super::{Stressed, UNPROVEN, devices_of, limits, require_passed, stress, stressed};
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Skip, Source,
    not_applicable,
};
use crate::collections::grouped;
use crate::facts::{Measure, Reading, StressTest};
use crate::question::Topic;
use crate::text::english::{self, agree};

pub const GPU: Check = Check {
    id: "gpu-slow",
    topic: Topic::Stress,
    cause: "The GPU is far slower than it should be.",
    found_when: "Warning: under `stress`, a GPU's memory or arithmetic is over 10% slower than like GPUs', or below half of its own limit. Never on a shared, virtual or laptop GPU",
    advice: "Check its cooling, its power limit and its clocks with `nvidia-smi -q -d PERFORMANCE,POWER,CLOCK`.",
    examines: &[Source::Stress],
    restated_by: &[],
    may_cause: &[CheckId::GpuThrottled, CheckId::PowerLimitLow],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(slow_gpus),
};

pub const LINK: Check = Check {
    id: "link-slow",
    topic: Topic::Stress,
    cause: "A GPU's link to the host or to another GPU is far slower than it should be.",
    found_when: "Warning: under `stress`, copies to or from the host, or between two GPUs, are over 10% slower than over like links, or those with the host are below half of the link's limit",
    advice: "Reseat the card, its riser and any NVLink bridge, and check the slot's setting in the BIOS.",
    examines: &[Source::Stress],
    restated_by: &[],
    may_cause: &[CheckId::PcieLinkDegraded],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(slow_links),
};

const LINES_SHOWN: usize = 4;
/// Sound links replay a packet now and then. DCGM allows 80 in a test of this kind.
const MANY_REPLAYS: u64 = 100;

/// One GPU's slow figures, the worst first.
struct Slow<'a> {
    gpu: Stressed<'a>,
    figures: Vec<(Measure, Figure)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Heat,
    Hardware,
    PowerLimit,
    ClocksSet,
    PowerCap,
    NarrowLink,
    OldLink,
    Replays,
    Unseen,
}

/// In whole percent, so that figures which read alike keep their order.
fn share(figure: &Figure) -> u32 {
    let against_twins = figure.slow_against == Some(SlowAgainst::Twins);
    let share = if against_twins { figure.share_of_twins() } else { figure.share_of_limit() };
    (100.0 * share.unwrap_or_default()).round() as u32
}

fn percent(figure: &Figure) -> String {
    format!("{}%", share(figure))
}

fn comparison(measure: Measure, figure: &Figure) -> String {
    let (whose, rate) = match figure.slow_against {
        Some(SlowAgainst::Twins) => ("its twins'", figure.twins),
        _ => ("its limit of", figure.limit),
    };
    let other = measure.with_unit(rate.unwrap_or_default());
    format!("{}, {} of {whose} {other}", measure.with_unit(figure.rate), percent(figure))
}

fn figures_of(case: &Case, gpu: Stressed, measures: &[Measure]) -> Vec<(Measure, Figure)> {
    let figure = |&measure: &Measure| Some((measure, figures::of(case, gpu, gpu.run.speed(measure)?)));
    measures.iter().filter_map(figure).collect()
}

fn slow_in<'a>(case: &'a Case, measures: &[Measure]) -> Vec<Slow<'a>> {
    let of_gpu = |gpu| {
        let mut figures = figures_of(case, gpu, measures);
        figures.retain(|(_, figure)| figure.slow_against.is_some());
        figures.sort_by_key(|(_, figure)| share(figure));
        (!figures.is_empty()).then_some(Slow { gpu, figures })
    };
    stressed(case).into_iter().filter_map(of_gpu).collect()
}

/// For a check that found nothing, which has passed only if some speed was held against something.
fn require_compared(case: &Case, measures: &[Measure], more: &[PeerFigure]) -> Result<(), Skip> {
    let own = stressed(case).into_iter().flat_map(|gpu| figures_of(case, gpu, measures)).map(|(_, figure)| figure);
    let all: Vec<Figure> = own.chain(more.iter().map(|pair| pair.figure)).collect();
    if all.iter().any(Figure::is_compared) {
        return Ok(());
    }
    let why = all.iter().find_map(|figure| figure.not_judged_because).unwrap_or("there is no twin, and no known limit");
    not_applicable(format!("no speed was judged: {why}"))
}

fn slow_gpus(case: &Case) -> Outcome {
    const MEASURES: &[Measure] = &[Measure::Memory, Measure::Fp32, Measure::Tensor];
    stress(case)?;
    let slow = slow_in(case, MEASURES);
    if slow.is_empty() {
        require_passed(case, &[StressTest::Copy, StressTest::Fp32, StressTest::Tensor])?;
        require_compared(case, MEASURES, &[])?;
    }
    Ok(grouped(slow, cause_in_gpu).into_iter().map(|(cause, same)| finding(cause, &same, false)).collect())
}

fn slow_links(case: &Case) -> Outcome {
    const MEASURES: &[Measure] = &[Measure::ToGpu, Measure::FromGpu];
    stress(case)?;
    let (slow, pairs) = (slow_in(case, MEASURES), peer_figures::all(case));
    let cause = |slow: &Slow| cause_in_link(case, slow.gpu);
    let mut findings: Vec<Finding> =
        grouped(slow, cause).into_iter().map(|(cause, same)| finding(cause, &same, true)).collect();
    findings.extend(slow_pairs(&pairs));
    if findings.is_empty() {
        require_passed(case, &[StressTest::Host, StressTest::Peers])?;
        require_compared(case, MEASURES, &pairs)?;
    }
    Ok(findings)
}

impl<'a> Slow<'a> {
    fn readings(&self) -> Vec<&'a Reading> {
        self.figures.iter().flat_map(|(measure, _)| self.gpu.readings_in(measure.test())).collect()
    }
}

/// A setting or a cap must show in a third of the readings taken while the GPU was slow.
/// A slowdown is a fault whenever it shows, and `gpu-throttled` folds beneath this finding.
fn cause_in_gpu(slow: &Slow) -> Cause {
    let readings = slow.readings();
    let shows = |has: fn(&Reading) -> bool| 3 * readings.iter().filter(|it| has(it)).count() >= readings.len().max(1);
    let ever =
        |has: fn(&Reading) -> bool| shows(has) || slow.gpu.run.readings().iter().filter(|it| has(it)).count() > 1;
    let causes = [
        (ever(Reading::is_slowed_by_heat), Cause::Heat),
        (ever(Reading::is_slowed_by_hardware), Cause::Hardware),
        (shows(Reading::is_power_capped) && figures::lowered_power_limit(slow.gpu).is_some(), Cause::PowerLimit),
        (shows(Reading::has_clocks_set), Cause::ClocksSet),
        (shows(Reading::is_power_capped), Cause::PowerCap),
    ];
    causes.into_iter().find_map(|(applies, cause)| applies.then_some(cause)).unwrap_or(Cause::Unseen)
}

fn cause_in_link(case: &Case, gpu: Stressed) -> Cause {
    let twins = stressed(case).into_iter().filter(|other| other.device.name() == gpu.device.name());
    let better: Vec<limits::PcieLink> = twins.filter_map(limits::link_in_use).chain(limits::best_link(gpu)).collect();
    match limits::link_in_use(gpu) {
        Some(own) if better.iter().any(|link| link.lanes > own.lanes) => Cause::NarrowLink,
        Some(own) if better.iter().any(|link| link.generation > own.generation) => Cause::OldLink,
        _ if gpu.rise(|counters| &counters.pcie_replays) >= Some(MANY_REPLAYS) => Cause::Replays,
        _ => Cause::Unseen,
    }
}

/// What the readings show of the cause, on one GPU.
fn sign_of(cause: Cause, slow: &Slow) -> Option<String> {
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
fn account_of(cause: Cause, same: &[Slow], is_link: bool) -> (&'static str, Fix) {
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

/// The summary is all that `cluster` and `--format line` show, so it has the worst figure and the caution.
fn warning(claim: String, worst: Option<&Figure>) -> Finding {
    let whose =
        |figure: &Figure| if figure.slow_against == Some(SlowAgainst::Twins) { "the usual speed" } else { "the limit" };
    let shortfall = worst.map(|figure| format!(": {} of {}", percent(figure), whose(figure))).unwrap_or_default();
    Finding::new(Severity::Warning, format!("{claim}{shortfall} ({UNPROVEN})")).gist(claim)
}

fn finding(cause: Cause, same: &[Slow], is_link: bool) -> Finding {
    let devices = devices_of(same.iter().map(|slow| slow.gpu));
    let (names, (because, fix)) = (naming::gpus(&devices), account_of(cause, same, is_link));
    let worst = same
        .iter()
        .filter_map(|slow| slow.figures.first())
        .map(|(_, figure)| figure)
        .min_by_key(|figure| share(figure));
    let claim = if is_link {
        format!("copies between the host and {names} are slow{because}")
    } else {
        format!("{names} {} slow{because}", agree(&devices, "is", "are"))
    };
    let on = |slow: &Slow| if same.len() > 1 { format!("{}: ", slow.gpu.name()) } else { String::new() };
    // Of several GPUs, only each one's worst figure is given.
    let shown = if same.len() > 1 { 1 } else { LINES_SHOWN };
    let speeds = same.iter().flat_map(|slow| {
        let line = move |(measure, figure): &(Measure, Figure)| {
            format!("{}{} {}", on(slow), measure.name(), comparison(*measure, figure))
        };
        slow.figures.iter().take(shown).map(line)
    });
    let signs = same.iter().filter_map(|slow| Some(format!("{}{}", on(slow), sign_of(cause, slow)?)));
    let finding = warning(claim, worst)
        .certainty(if cause == Cause::Unseen { Certainty::Possible } else { Certainty::Likely })
        .evidence_of("Speed", speeds.take(LINES_SHOWN), "")
        .evidence_of("Readings", signs.take(LINES_SHOWN), "")
        .evidence_of("Readings", (cause == Cause::Unseen).then_some("show no cause"), "");
    finding.on(&devices).locating(&devices).fix(fix)
}

fn slow_pairs(pairs: &[PeerFigure]) -> Option<Finding> {
    let mut slow: Vec<&PeerFigure> = pairs.iter().filter(|pair| pair.figure.slow_against.is_some()).collect();
    slow.sort_by_key(|pair| share(&pair.figure));
    let ends = |pair: &PeerFigure| [pair.from.run.ordinal, pair.to.run.ordinal];
    let worst = slow.first()?;
    // One GPU with a bad link is an end of every slow pair.
    let common: Vec<Stressed> = [worst.from, worst.to]
        .into_iter()
        .filter(|gpu| slow.iter().all(|pair| ends(pair).contains(&gpu.run.ordinal)))
        .collect();
    let mut devices = devices_of(if common.len() == 1 {
        common.clone()
    } else {
        slow.iter().flat_map(|pair| [pair.from, pair.to]).collect()
    });
    devices.sort_by_key(|device| (device.nvml_index(), device.ordinal()));
    devices.dedup_by_key(|device| device.ordinal());
    let others = if common.len() == 1 { " and its peers" } else { "" };
    let line = |pair: &&PeerFigure| {
        format!("{} to {}: {}", pair.from.name(), pair.to.name(), comparison(Measure::Memory, &pair.figure))
    };
    let more = english::more(slow.len(), LINES_SHOWN);
    let links_up = |gpu: &Device| gpu.condition()?.nvlinks_up();
    let most_up = pairs.iter().filter_map(|pair| links_up(pair.from.device)).max();
    let lacking = devices.iter().filter_map(|device| {
        let (up, most) = links_up(device).zip(most_up).filter(|(up, most)| up < most)?;
        Some(format!("{} has {} up, and others have {most}", naming::gpus(&[device]), english::count(up, "NVLink")))
    });
    let finding = warning(format!("copies between {}{others} are slow", naming::gpus(&devices)), Some(&worst.figure))
        .certainty(Certainty::Likely)
        .evidence_of("Speed", slow.iter().take(LINES_SHOWN).map(line).chain(more), "")
        .evidence_of("Readings", lacking, "");
    let fix = Fix::by_admin("See how they are joined and whether a link is down, and reseat any bridge:")
        .run_all(["nvidia-smi topo -m", "nvidia-smi nvlink --status"]);
    Some(finding.on(&devices).locating(&devices).fix(fix))
}
