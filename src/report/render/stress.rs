//! The figures of `stress`, as text and Markdown both show them.

use super::screen::BARS;
use super::table::{Table, or_dash};
use crate::checks::stress::UNPROVEN;
use crate::checks::stress::figures::NEAR_POWER_LIMIT;
use crate::checks::stress::result::StressResult;
use crate::collections::{distinct, grouped};
use crate::cuda::gpu_models::without_brand;
use crate::facts::{Measure, StressTest};
use crate::report::Report;
use crate::report::stress::{FigureEntry, PeerEntry, StressEntry, StressedGpu};
use crate::text::english;

const SPARKLINE_WIDTH: usize = 8;
const COLUMNS: [(&str, Measure); 5] = [
    ("Memory", Measure::Memory),
    ("FP32", Measure::Fp32),
    ("Tensor", Measure::Tensor),
    ("Copy in", Measure::ToGpu),
    ("Copy out", Measure::FromGpu),
];

fn loaded<'a>(stress: &'a StressEntry) -> impl Iterator<Item = &'a StressedGpu<'a>> + Clone {
    stress.gpus.iter().filter(|gpu| gpu.result != StressResult::NotTested)
}

/// `3` for GPU 3, and `3/1` for its MIG device 1.
fn label(id: &str) -> String {
    id.trim_start_matches("gpu").replace("-mig", "/")
}

/// Each point is a time and a height from 0 to 1. The scale is fixed, so that noise looks flat and GPUs can be compared.
fn sparkline(mut points: Vec<(u64, f64)>) -> String {
    points.sort_by_key(|(time, _)| *time);
    let (Some(&(first, _)), Some(&(last, _))) = (points.first(), points.last()) else { return String::new() };
    let slot = |time: u64| ((time - first) as f64 / ((last - first) as f64 + 1.0) * SPARKLINE_WIDTH as f64) as usize;
    let mut height = 0.0;
    let bar = |place| {
        let within: Vec<f64> =
            points.iter().filter(|(time, _)| slot(*time) == place).map(|(_, height)| *height).collect();
        if !within.is_empty() {
            height = within.iter().sum::<f64>() / within.len() as f64;
        }
        BARS[((height * BARS.len() as f64) as usize).min(BARS.len() - 1)]
    };
    (0..SPARKLINE_WIDTH).map(bar).collect()
}

/// Each sample is drawn against the best of its own test on this GPU or its twins.
fn speed_over_time(gpu: &StressedGpu) -> String {
    let in_load = gpu.figures.iter().filter(|own| own.measure.test() != StressTest::Host);
    let points = in_load.flat_map(|own| {
        let best = own.trace.iter().map(|sample| sample.rate).chain(own.figure.twins_per_second).max().unwrap_or(1);
        own.trace.iter().map(move |sample| (sample.at_ms, sample.rate as f64 / best as f64))
    });
    sparkline(points.collect())
}

/// From 20 to 100 °C, while this GPU computed.
fn heat_over_time(gpu: &StressedGpu) -> String {
    let end = gpu.readings.iter().rposition(|it| it.during.is_some_and(|test| test < StressTest::Host));
    let readings = &gpu.readings[..end.map_or(gpu.readings.len(), |last| last + 1)];
    let line =
        sparkline(readings.iter().filter_map(|it| Some((it.at_ms, (f64::from(it.celsius?) - 20.0) / 80.0))).collect());
    gpu.highest_celsius.map(|degrees| format!("{line} {degrees}")).unwrap_or_default()
}

fn figure(measure: Measure, figure: &FigureEntry) -> String {
    let share = figure.share_of_limit.map(|share| format!(" {:.0}%", 100.0 * share)).unwrap_or_default();
    let mark = if figure.slow_against.is_some() { "!" } else { "" };
    format!("{}{share}{mark}", measure.number(figure.per_second as f64))
}

/// `None` if nothing is known beside the first column.
fn table(header: &[&'static str], rows: Vec<Vec<String>>) -> Option<Table> {
    let table = Table::without_blank_columns(header, &rows, &["", "-"]);
    (table.header.len() > 1).then_some(table)
}

fn figures(stress: &StressEntry) -> Option<Table> {
    let row = |gpu: &StressedGpu| {
        let cell = |(_, measure): (_, Measure)| {
            let is_wrong = |test: &StressTest| {
                *test == measure.test() || (*test, measure) == (StressTest::Memory, Measure::Memory)
            };
            // Without the copy, the patterns are all that shows the memory's speed.
            let lacks_copy = measure == Measure::Memory && !stress.tests.contains(&StressTest::Copy);
            let stand_in = if lacks_copy { gpu.figure(Measure::Patterns) } else { None };
            match gpu.figure(measure).or(stand_in) {
                _ if gpu.failed.iter().any(is_wrong) => "WRONG".to_owned(),
                own => or_dash(own.map(|own| figure(measure, &own.figure))),
            }
        };
        [&[label(&gpu.device)][..], &COLUMNS.map(cell), &[speed_over_time(gpu), heat_over_time(gpu)]].concat()
    };
    let header = [&["GPU"][..], &COLUMNS.map(|(title, _)| title), &["Speed", "Heat, °C"]].concat();
    table(&header, loaded(stress).map(row).collect())
}

fn details(stress: &StressEntry) -> Option<Table> {
    let row = |gpu: &StressedGpu| {
        let reference = |measure| or_dash(gpu.figure(measure).map(|own| figure(measure, &own.figure)));
        vec![
            label(&gpu.device),
            or_dash(gpu.memory_tested_bytes.map(english::fine_size)),
            reference(Measure::Patterns),
            reference(Measure::DriverCopy),
            or_dash(gpu.highest_watts.map(|watts| format!("{watts} W"))),
            or_dash(gpu.lowest_clock_mhz.map(|clock| format!("{clock} MHz"))),
            or_dash(gpu.highest_memory_celsius.map(|degrees| format!("{degrees} °C"))),
        ]
    };
    table(
        &["GPU", "Tested", "Patterns", "Driver's copy", "Power", "Lowest clock", "Memory heat"],
        loaded(stress).map(row).collect(),
    )
}

fn pairs(stress: &StressEntry) -> Option<Table> {
    let row = |(from, same): (&String, Vec<&PeerEntry>)| {
        let to = same.iter().map(|pair| format!("{}: {}", label(&pair.to), figure(Measure::Memory, &pair.figure)));
        vec![label(from), to.collect::<Vec<_>>().join("  ")]
    };
    let mut by_source = grouped(&stress.peers, |pair| &pair.from);
    by_source.sort_by_key(|(from, _)| stress.gpus.iter().position(|gpu| gpu.device == **from));
    table(&["From", "To each peer, in GB/s"], by_source.into_iter().map(row).collect())
}

pub fn tables(report: &Report, verbose: bool) -> Vec<Table> {
    let Some(stress) = &report.stress else { return Vec::new() };
    let mut tables = Vec::from_iter(figures(stress));
    if verbose {
        tables.extend(details(stress));
        tables.extend(pairs(stress));
    }
    tables
}

/// `a`, or `a to b`.
fn span(values: impl Iterator<Item = u64> + Clone, show: impl Fn(u64) -> String) -> Option<String> {
    let (least, most) = (show(values.clone().min()?), show(values.max()?));
    Some(if least == most { least } else { format!("{least} to {most}") })
}

fn counters(stress: &StressEntry) -> Option<String> {
    type Counter = (&'static str, fn(&StressedGpu) -> Option<u64>);
    let counters: [Counter; 4] = [
        ("corrected ECC error", |gpu| gpu.corrected_errors),
        ("uncorrected ECC error", |gpu| gpu.uncorrected_errors),
        ("PCIe replay", |gpu| gpu.pcie_replays),
        ("Xid", |gpu| gpu.xids.map(|xids| xids.len() as u64)),
    ];
    let (mut risen, mut steady) = (Vec::new(), Vec::new());
    for (noun, of) in counters {
        let before = risen.len();
        for (gpu, count) in loaded(stress).filter_map(|gpu| Some((gpu, of(gpu).filter(|&count| count > 0)?))) {
            risen.push(format!(
                "{} on {}",
                english::count(usize::try_from(count).unwrap_or(usize::MAX), noun),
                gpu.name
            ));
        }
        if risen.len() == before && loaded(stress).count() > 0 && loaded(stress).all(|gpu| of(gpu).is_some()) {
            steady.push(noun.trim_start_matches("un").trim_start_matches("corrected "));
        }
    }
    let none = distinct(steady).into_iter().map(|noun| format!("no {noun}")).collect();
    let all: Vec<String> = if risen.is_empty() { none } else { risen };
    if all.is_empty() { None } else { Some(all.join(", ")) }
}

fn power(stress: &StressEntry) -> Option<String> {
    let shares = loaded(stress).filter_map(|gpu| gpu.share_of_power_limit);
    let reached = span(shares.clone().map(|share| (100.0 * share).round() as u64), |percent| format!("{percent}%"))?;
    let caution = match (shares.clone().filter(|&share| share < NEAR_POWER_LIMIT).count(), shares.count()) {
        (0, _) => "",
        (light, all) if light == all => ", too little to test cooling or power supply",
        _ => ", on some too little to test cooling or power supply",
    };
    Some(format!("{reached} of the limit{caution}"))
}

/// The labelled lines beneath the table.
pub fn lines(report: &Report) -> Vec<(&'static str, String)> {
    let Some(stress) = report.stress.as_ref().filter(|stress| loaded(stress).count() > 0) else { return Vec::new() };
    let model =
        |gpu: &StressedGpu| report.devices.iter().flatten().find(|it| it.id == gpu.device)?.name.map(without_brand);
    let models = grouped(loaded(stress).filter_map(model), |model| *model);
    let models = english::list(models.iter().map(|(model, same)| format!("{} × {model}", same.len())));
    let memory = span(loaded(stress).filter_map(|gpu| gpu.memory_tested_bytes), english::fine_size);
    let memory = memory.map(|size| format!(", with patterns over {size}")).unwrap_or_default();
    let peers =
        span(stress.peers.iter().map(|pair| pair.figure.per_second), |rate| Measure::Memory.number(rate as f64));
    let mut lines = vec![("Tested", format!("{models} for {:.0} s{memory}", stress.seconds))];
    lines.extend(peers.map(|span| {
        (
            "Peers",
            format!("{span} GB/s over {} {}", stress.peers.len(), english::agree(&stress.peers, "copy", "copies")),
        )
    }));
    lines.extend(counters(stress).map(|counters| ("Counted", counters)));

    lines.extend(power(stress).map(|power| ("Power", power)));
    let why_not = |gpu: &&StressedGpu| {
        let finished = COLUMNS.iter().filter(|(_, measure)| gpu.passed.contains(&measure.test()));
        let mut figures = finished.filter_map(|(_, measure)| gpu.figure(*measure));
        let first = figures.find(|own| own.figure.not_judged_because.is_some())?;
        let what = if first.measure.test() == StressTest::Host { "the copies" } else { "the speed" };
        Some((what, first.figure.not_judged_because?))
    };
    for (why, gpus) in grouped(loaded(stress), why_not) {
        let labels = Vec::from_iter(gpus.iter().map(|gpu| label(&gpu.device)));
        let whose = format!("{} {}", english::agree(&labels, "GPU", "GPUs"), labels.join(","));
        lines.extend(why.map(|(what, why)| ("Not judged", format!("{what} of {whose}: {why}"))));
    }
    let shown = || loaded(stress).flat_map(|gpu| COLUMNS.iter().filter_map(|(_, measure)| gpu.figure(*measure)));
    if loaded(stress).any(|gpu| !gpu.figures.is_empty()) {
        let slow = if shown().any(|own| own.figure.slow_against.is_some()) { "; ! is slow" } else { "" };
        lines.push(("Units", format!("GB/s or TFLOPS, and the share of the GPU's own limit{slow}")));
    }
    lines.push(("Caution", UNPROVEN.to_owned()));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_follows_time_and_not_the_number_of_samples() {
        assert_eq!(sparkline(vec![]), "");
        assert_eq!(sparkline(vec![(5, 1.0)]), "████████");
        assert_eq!(sparkline(vec![(0, 1.0), (1, 1.0), (2, 1.0), (400, 0.5), (799, -3.0)]), "████▅▅▅▁");
    }
}
