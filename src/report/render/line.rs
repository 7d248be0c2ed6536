//! One line, for a drain reason or a log.

use crate::checks::Status;
use crate::collections::grouped;
use crate::question::{Topic, Viewpoint};
use crate::report::Report;
use crate::text::terminal::printable;

pub fn line(report: &Report) -> String {
    let verdict = report.verdict.name();
    let problems = grouped(report.standing().filter(|it| it.is_problem()), |it| it.check);
    if problems.is_empty() || report.repair.is_some() {
        let unseen = report.checks.iter().filter(|it| {
            report.question.viewpoint() == Viewpoint::Node
                && it.status == Status::NotChecked
                && it.id.check().topic != Topic::Host
        });
        let unseen = unseen.map(|check| check.id.as_str()).collect::<Vec<_>>().join(",");
        let unseen = if unseen.is_empty() { unseen } else { format!(" Not checked: {unseen}.") };
        return format!("{verdict}: {}{unseen}\n", printable(&report.summary));
    }
    let (_, first) = &problems[0];
    let ids: Vec<&str> = problems.iter().map(|(id, _)| id.as_str()).collect();
    format!("{verdict}: {} [{}]\n", printable(&first[0].summary), ids.join(","))
}
