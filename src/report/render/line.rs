//! One line, for a drain reason or a log.

use super::printable;
use crate::checks::{Severity, words};
use crate::report::Report;

pub fn line(report: &Report) -> String {
    let verdict = report.verdict.name();
    let problems = words::grouped(report.standing().filter(|it| it.severity < Severity::Note), |it| it.check);
    let Some((_, first)) = problems.first() else { return format!("{verdict}: {}\n", printable(&report.summary)) };
    let ids: Vec<&str> = problems.iter().map(|(id, _)| *id).collect();
    format!("{verdict}: {} [{}]\n", printable(&first[0].summary), ids.join(","))
}
