//! GPUs and links that are far slower than their twins, or than their own limit.

mod cause;
mod pairs;

use super::figures::{self, Figure, SlowAgainst};
use super::peer_figures::{self, PeerFigure};
use super::{Stressed, UNPROVEN, devices_of, require_passed, stress, stressed};
use crate::checks::view::naming;
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Notes, Outcome, Severity, Skip, Source, not_applicable,
};
use crate::collections::grouped;
use crate::facts::{Measure, StressTest};
use crate::question::Topic;
use crate::text::english::agree;
use cause::{Cause, account_of, cause_in_gpu, cause_in_link, sign_of};
use pairs::slow_pairs;

pub const GPU: Check = Check {
    topic: Topic::Stress,
    cause: "The GPU is far slower than it should be.",
    found_when: "Warning: under `stress`, a GPU's memory or arithmetic is over 20% slower than like GPUs', below half of its own limit, or below a cautious floor. Never on a shared, virtual or laptop GPU",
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
    topic: Topic::Stress,
    cause: "A GPU's link to the host or to another GPU is far slower than it should be.",
    found_when: "Warning: under `stress`, copies to or from the host, or between two GPUs, are over 20% slower than over like links, or far below what the link can carry",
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

/// One GPU's slow figures, the worst first.
struct Slow<'a> {
    gpu: Stressed<'a>,
    figures: Vec<(Measure, Figure)>,
}

/// What a slow figure is held against, in the words of the summary and of the evidence, and its rate.
fn standard(figure: &Figure) -> (&'static str, &'static str, f64) {
    let (in_summary, in_evidence, rate) = match figure.slow_against {
        Some(SlowAgainst::Twins) => ("the usual speed", "its twins'", figure.twins),
        Some(SlowAgainst::Floor) => ("the least expected", "the least expected,", figure.floor),
        Some(SlowAgainst::Limit) | None => ("the limit", "its limit of", figure.limit),
    };
    (in_summary, in_evidence, rate.unwrap_or(f64::INFINITY))
}

/// In whole percent, so that figures which read alike keep their order.
fn share(figure: &Figure) -> u32 {
    let (.., rate) = standard(figure);
    (100.0 * figure.rate / rate).round() as u32
}

fn comparison(measure: Measure, figure: &Figure) -> String {
    let (_, whose, rate) = standard(figure);
    format!("{}, {}% of {whose} {}", measure.with_unit(figure.rate), share(figure), measure.with_unit(rate))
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
        if figures.is_empty() { None } else { Some(Slow { gpu, figures }) }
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

/// The summary is all that `cluster` and `--format line` show, so it has the worst figure and the caution.
fn warning(claim: String, worst: Option<&Figure>) -> Finding {
    let shortfall = worst.map(|figure| format!(": {}% of {}", share(figure), standard(figure).0)).unwrap_or_default();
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
        .evidence_if(cause == Cause::Unseen, "Readings", "show no cause", "");
    finding.on(&devices).locating(&devices).fix(fix)
}
