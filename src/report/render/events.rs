//! What happened, as text and Markdown both show it: a log's symptoms, and a watched command's use of the machine.

use super::table::{Table, or_dash};
use crate::checks::symptoms::{Cause, CauseStatus, Symptom};
use crate::cuda::gpu_models::without_brand;
use crate::facts::Tracing;
use crate::report::Report;
use crate::report::command::UseEntry;
use crate::text::english;

const POSSIBLE_SHOWN: usize = 4;
const SYMPTOMS_SHOWN: usize = 3;

/// A heading and its labelled lines, for each symptom.
pub fn symptoms(report: &Report, verbose: bool) -> Vec<(String, Vec<(&'static str, String)>)> {
    let in_full = |cause: &&Cause| format!("{}: {}", cause.check, cause.check.check().cause);
    let in_brief = |causes: &[&Cause]| english::with_commas(causes.iter().map(|cause| Some(cause.check.to_string())));
    let describe = |symptom: &Symptom| {
        let with = |status| symptom.causes.iter().filter(|it| it.status == status).collect::<Vec<_>>();
        let (confirmed, possible) = (with(CauseStatus::Confirmed), with(CauseStatus::Possible));
        let (likely, others) =
            possible.split_at(if confirmed.is_empty() { possible.len().min(POSSIBLE_SHOWN) } else { 0 });
        let is_said_below =
            report.findings.iter().any(|finding| finding.summary == english::as_clause(&symptom.meaning));
        let mut lines = Vec::new();
        if !is_said_below {
            lines.push(("Means", symptom.meaning.clone()));
        }
        lines.extend(in_brief(&confirmed).map(|ids| ("Confirmed", ids)));
        let times = if symptom.times > 1 { format!(" and {} more", symptom.times - 1) } else { String::new() };
        let place = symptom.line.map(|line| format!("Line {line}{times}: ")).unwrap_or_default();
        let heading = format!("{place}{}", symptom.text);
        // Its own causes would only lead the reader away from the failure that began it.
        if symptom.is_secondary && !verbose {
            return (heading, lines);
        }
        let is_likeliest_below = |cause: &Cause| {
            let sentence = cause.check.check().cause;
            report.findings.iter().any(|it| {
                it.summary == english::as_clause(sentence) || it.evidence.iter().any(|it| it.value == sentence)
            })
        };
        lines.extend(
            likely
                .iter()
                .map(|it| ("Possible", if is_likeliest_below(it) { it.check.to_string() } else { in_full(it) })),
        );
        lines.extend(in_brief(others).map(|ids| ("Less likely", ids)));
        lines.extend(in_brief(&with(CauseStatus::RuledOut)).map(|ids| ("Ruled out", ids)));
        (heading, lines)
    };
    let all = report.symptoms.as_deref().unwrap_or_default();
    let (shown, later) = all.split_at(all.len().min(if verbose { usize::MAX } else { SYMPTOMS_SHOWN }));
    let mut described: Vec<_> = shown.iter().map(describe).collect();
    if !later.is_empty() {
        described.push((format!("And {}, which -v lists.", english::count(later.len(), "more message")), Vec::new()));
    }
    described
}

pub fn gpu_use(report: &Report) -> Option<Table> {
    let row = |gpu: &UseEntry| {
        let device = report.devices.iter().flatten().find(|device| device.id == gpu.device);
        [
            device.and_then(|it| it.cuda_ordinal).map(|it| it.to_string()),
            device.and_then(|it| it.nvml_index).map(|it| it.to_string()),
            device.and_then(|it| it.name).map(|it| without_brand(it).to_owned()),
            gpu.used.map(|used| if used { "yes" } else { "no" }.to_owned()),
            gpu.peak_memory_bytes.map(english::size),
            gpu.peak_utilisation_percent.map(|percent| format!("{percent}%")),
        ]
        .map(or_dash)
        .to_vec()
    };
    let rows: Vec<Vec<String>> = report.command.as_ref()?.gpus.iter().map(row).collect();
    if rows.is_empty() {
        return None;
    }
    Some(Table { header: vec!["cuda:N", "nvidia-smi", "GPU", "Used", "Peak memory", "Peak busy"], rows })
}

pub fn command(report: &Report) -> Vec<(&'static str, String)> {
    let Some(command) = &report.command else { return Vec::new() };
    let mut lines = vec![(
        "Ran",
        format!("{:.1} s; its largest process took {}", command.seconds, english::size(command.peak_host_memory_bytes)),
    )];
    if report.libraries.as_ref().is_some_and(Vec::is_empty) {
        lines.push(("Mapped", "no CUDA library that was seen".to_owned()));
    }
    if command.tracing == Tracing::Forbidden {
        lines.push(("Trace", "none: ptrace is forbidden here".to_owned()));
    }
    lines
}
