//! Findings, checks and gaps, as text and Markdown both show them.

use super::table::Table;
use crate::checks::view::gaps::Unseen;
use crate::checks::{CheckStatus, Notes, Reported, Status, Who};
use crate::collections::grouped;
use crate::report::Report;

pub fn severity_name(finding: &Reported) -> &'static str {
    if finding.ignored { "ignored" } else { finding.severity.name() }
}

pub fn is_prominent(finding: &Reported) -> bool {
    !finding.ignored && (finding.is_problem() || finding.check.check().notes == Notes::Shown)
}

pub fn fix_label(who: Who) -> &'static str {
    match who {
        Who::User => "Fix (you)",
        Who::Admin => "Fix (admin)",
        Who::Provider => "Fix (provider)",
    }
}

pub fn checks(report: &Report) -> Option<Table> {
    let row = |check: &CheckStatus| {
        let status = match check.status {
            Status::Passed => "passed",
            Status::Found => "FOUND",
            Status::NotApplicable => "not applicable",
            Status::NotChecked => "not checked",
        };
        vec![
            check.id.to_string(),
            status.to_owned(),
            check.reason.clone().or(check.examined.clone()).unwrap_or_default(),
        ]
    };
    Table::new(&["Check", "Result", "Why, or on what"], report.checks.iter().map(row).collect())
}

/// The same gap on several devices is one row.
pub fn gaps(report: &Report) -> Option<Table> {
    let row = |((source, what, why), same): ((&str, &String, &String), Vec<&Unseen>)| {
        let devices: Vec<&str> = same.iter().filter_map(|gap| gap.device.as_deref()).collect();
        let on = if devices.len() > 2 { format!("{} devices", devices.len()) } else { devices.join(" ") };
        vec![format!("{source}: {what}"), on, why.clone()]
    };
    let rows = grouped(&report.gaps, |gap| (gap.source, &gap.what, &gap.why)).into_iter().map(row).collect();
    Table::new(&["Not seen", "On", "Why"], rows)
}
