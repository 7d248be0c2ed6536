//! The report for a terminal of 80 columns. Commands are never wrapped, and colour adds nothing
//! that the words do not say.

use anstyle::AnsiColor;

use super::screen::{BOLD, WIDTH, draw, heading, labelled, page, table, wrapped};
use super::table::Table;
use super::{builds, condition, context, devices, events, findings, job, libraries, repair, stress, topology};
use crate::checks::view::gaps::Unseen;
use crate::checks::{CheckId, Evidence, Notes, Reported, Severity, Status};
use crate::collections::{distinct, grouped};
use crate::question::{Command, Topic, Viewpoint};
use crate::repair::{Outcome, Record};
use crate::report::Report;
use crate::text::terminal::printable;

const LABEL_WIDTH: usize = 13;

/// `layout` is the command that was typed. It chooses what is shown in detail, and nothing else.
pub fn text(report: &Report, layout: Command, verbose: bool) -> String {
    if let Some(record) = &report.repair {
        return of_repair(report, record, verbose);
    }
    let mut blocks = vec![heading(&printable(&report.summary))];

    let in_detail = |wanted| layout == wanted || (verbose && layout == Command::Doctor);
    let is_of_events = report.question.command == Command::Explain
        || report.command.is_some()
        || report.question.command == Command::Job;
    let is_brief = !verbose && (is_of_events || report.stress.is_some());
    let viewpoint = report.question.viewpoint();

    let mut tables = Vec::new();
    if layout != Command::Devices && viewpoint == Viewpoint::User && !is_brief {
        tables.extend(devices::overview(report));
    }
    tables.extend(events::gpu_use(report));
    tables.extend(job::gpus(report));
    if !is_of_events && report.facts.scripts().count() == 0 {
        tables.extend(devices::partitions(report));
    }
    if in_detail(Command::Health) || viewpoint == Viewpoint::Node {
        tables.extend(condition::readings(report));
    }
    if in_detail(Command::Devices) {
        tables.extend(devices::numberings(report));
        if verbose || report.devices.iter().flatten().any(|device| device.is_instance()) {
            tables.extend(devices::identities(report));
        }
        tables.extend(devices::processes(report));
    }
    if in_detail(Command::Smoke) {
        tables.extend(devices::timings(report));
    }
    blocks.extend(tables.iter().map(|it| table(it, false)));
    if verbose || layout != Command::Run {
        blocks.extend(job::processes(report).map(|it| table(&it, true)));
    }
    if verbose {
        for (title, frames) in job::stacks(report) {
            let frames = frames.iter().map(|it| format!("  {}", printable(it)));
            blocks.push([printable(&title)].into_iter().chain(frames).collect());
        }
        if in_detail(Command::Devices) {
            blocks.push(topology::lines(report));
        }
    }
    blocks.extend(stress::tables(report, verbose).iter().map(|it| table(it, false)));
    let builds_follow = in_detail(Command::Compat) || !(report.question.covers(Topic::Devices) || is_of_events);
    let is_explained = |id: CheckId| report.findings.iter().any(|it| it.check == id && findings::is_prominent(it));
    let has_quiet_absence =
        report.devices.iter().flatten().any(|device| device.hidden_by.is_some_and(|id| !is_explained(id)));
    let mut context = context::lines(report, builds_follow, layout == Command::Devices || has_quiet_absence);
    if !is_brief {
        context.extend(condition::ruled_out(report));
    }
    context.extend(stress::lines(report));
    context.extend(events::command(report));
    context.extend(job::lines(report));
    let mapped = if verbose { None } else { libraries::in_brief(report) };
    context.extend(mapped.clone());
    let indent = context.iter().map(|(label, _)| label.len() + 2).max().unwrap_or(0).max(8);
    blocks.push(labelled(&context, "", indent));
    if builds_follow {
        for (title, lines) in builds::described(report) {
            blocks.push([vec![printable(&title)], labelled(&lines, "  ", LABEL_WIDTH)].concat());
        }
    }
    for (title, lines) in events::symptoms(report, verbose) {
        blocks.push([wrapped(&printable(&title), WIDTH), labelled(&lines, "  ", LABEL_WIDTH)].concat());
    }
    let (shown, quiet): (Vec<&Reported>, Vec<&Reported>) =
        report.findings.iter().partition(|it| verbose || findings::is_prominent(it));
    blocks.extend(shown.iter().map(|it| finding(it)));
    if in_detail(Command::Libs) || (report.command.is_some() && mapped.is_none()) {
        blocks.push(libraries(&libraries::by_folder(report)));
        blocks.push(labelled(&libraries::passed_over(report), "", LABEL_WIDTH));
    }
    if verbose {
        blocks
            .extend([findings::gaps(report), findings::checks(report)].iter().flatten().map(|rows| table(rows, true)));
    }
    blocks.push(footer(report, &quiet, verbose));
    // After a command's own output, the end is what stays on the screen.
    if report.command.is_some() {
        blocks.rotate_left(1);
    }
    page(&blocks)
}

/// The findings are those that are left for the user.
fn of_repair(report: &Report, record: &Record, verbose: bool) -> String {
    let mut blocks = vec![heading(&printable(&report.summary))];
    for section in repair::sections(record, verbose) {
        let lines = section.lines.iter().map(|line| format!("    {}", printable(line)));
        blocks.push(wrapped(&printable(&section.title), WIDTH).into_iter().chain(lines).collect());
    }
    // Otherwise the plan above is the answer to them, or the user has just asked to have them back.
    if verbose || !matches!(record.outcome, Outcome::Undone | Outcome::Rehearsed | Outcome::Declined) {
        blocks.extend(report.standing().filter(|it| it.is_problem()).map(finding));
    }
    page(&blocks)
}

/// One table, so that the columns line up, with each folder's name above its rows.
/// A name that would push the table off the screen stands on a line of its own.
fn libraries(folders: &[(String, Table)]) -> Vec<String> {
    const COMMON_NAME: usize = "libcusparseLt.so.0".len();
    if folders.is_empty() {
        return Vec::new();
    }
    let header = libraries::COLUMNS;
    let rows = || folders.iter().flat_map(|(_, table)| &table.rows);
    let width_of = |column: usize| rows().map(|row| row[column].chars().count()).fold(header[column].len(), usize::max);
    let room = WIDTH.saturating_sub(2 + (1..header.len()).map(|column| 2 + width_of(column)).sum::<usize>());
    let stands_alone = |row: &Vec<String>| row[0].chars().count() > room.max(COMMON_NAME);
    let shortened =
        |row: &Vec<String>| if stands_alone(row) { [&[String::new()], &row[1..]].concat() } else { row.clone() };
    let whole = Table { header: header.to_vec(), rows: rows().map(shortened).collect() };
    let mut drawn = draw(&whole, false, 2).into_iter().map(|line| format!("  {line}"));
    let mut lines = Vec::from_iter(drawn.next());
    for (folder, table) in folders {
        lines.push(printable(folder));
        for row in &table.rows {
            if stands_alone(row) {
                lines.push(format!("  {}", printable(&row[0])));
            }
            lines.extend(drawn.next());
        }
    }
    lines
}

fn finding(finding: &Reported) -> Vec<String> {
    let mut lines = title(finding);
    let mut entries: Vec<(&str, String)> = finding.symptom.iter().map(|it| ("You may see", it.clone())).collect();
    for evidence in &finding.evidence {
        if let Some(marked) = marked(evidence) {
            lines.extend(labelled(&std::mem::take(&mut entries), "  ", LABEL_WIDTH));
            lines.extend(marked);
        } else if evidence.source.is_empty() {
            entries.push((evidence.what, evidence.value.clone()));
        } else {
            entries.push((evidence.what, format!("{} ({})", evidence.value, evidence.source)));
        }
    }
    lines.extend(labelled(&entries, "  ", LABEL_WIDTH));
    for fix in finding.fixes() {
        lines.extend(labelled(&[(findings::fix_label(fix.who), fix.summary.clone())], "  ", LABEL_WIDTH));
        lines.extend(fix.commands.iter().map(|command| format!("    {BOLD}{}{BOLD:#}", printable(command))));
        lines.extend(labelled(&Vec::from_iter(fix.tried.clone().map(|result| ("Tried", result))), "  ", LABEL_WIDTH));
    }
    lines
}

/// The value on one line, with carets under the part at fault.
fn marked(evidence: &Evidence) -> Option<[String; 2]> {
    let span = evidence.mark.clone()?;
    let width = |text: &str| printable(text).chars().count();
    let (before, carets) =
        (width(evidence.value.get(..span.start)?), "^".repeat(width(evidence.value.get(span)?).max(1)));
    let value = format!("  {:LABEL_WIDTH$}{}", evidence.what, printable(&evidence.value));
    Some([value, format!("{}{carets}", " ".repeat(2 + LABEL_WIDTH + before))])
}

fn title(finding: &Reported) -> Vec<String> {
    let colour = match finding.severity {
        _ if finding.ignored => AnsiColor::White,
        Severity::Error => AnsiColor::Red,
        Severity::Warning => AnsiColor::Yellow,
        Severity::Note => AnsiColor::Cyan,
    };
    let (style, severity, id) =
        (colour.on_default().bold(), findings::severity_name(finding), format!("[{}]", finding.check));
    let mut lines = wrapped(&format!("{severity}: {}", printable(&finding.summary)), WIDTH - 2);
    lines.iter_mut().skip(1).for_each(|line| line.insert_str(0, "  "));
    match lines.last_mut().filter(|last| last.chars().count() + id.len() < WIDTH) {
        Some(last) => *last = format!("{last}{id:>room$}", room = WIDTH - last.chars().count()),
        None => lines.push(format!("{id:>WIDTH$}")),
    }
    lines[0] = lines[0].replacen(severity, &format!("{style}{severity}{style:#}"), 1);
    lines
}

fn footer(report: &Report, quiet: &[&Reported], verbose: bool) -> Vec<String> {
    // Most people compile nothing, and should not be left wondering about nvcc.
    let is_in = |id: CheckId, topic| id.check().topic == topic;
    let is_optional = |id: CheckId| {
        (!report.question.require_build && is_in(id, Topic::Compiling)) || id.check().notes == Notes::Commonplace
    };
    let has_problem = report.standing().any(|finding| finding.is_problem());
    let ids = |ignored| {
        grouped(quiet.iter().filter(|it| it.ignored == ignored && (ignored || !is_optional(it.check))), |it| it.check)
            .into_iter()
            .map(|(id, _)| id)
            .collect::<Vec<_>>()
    };
    // After a problem, most of what went unchecked did so because of it.
    let lists_unchecked = !verbose && !has_problem && report.question.command != Command::Explain;
    let is_worth_listing = |id: CheckId| {
        let applies_here = report.partitions.is_none() || is_in(id, Topic::Jobs) || is_in(id, Topic::Containers);
        lists_unchecked && applies_here && !is_optional(id) && !is_in(id, Topic::Host)
    };
    let unchecked =
        report.checks.iter().filter(|it| it.status == Status::NotChecked && is_worth_listing(it.id)).map(|it| it.id);
    // "Not checked: import-failed" would read as if an import had failed.
    let (untried, unchecked): (Vec<CheckId>, _) = unchecked.partition(|&id| id == CheckId::ImportFailed);
    let lists = [("Notes", ids(false)), ("Ignored", ids(true)), ("Not checked", unchecked)];
    let mut sentences: Vec<String> = lists
        .iter()
        .filter(|(_, ids)| !ids.is_empty())
        .map(|(what, ids)| format!("{what}: {}.", ids.iter().map(|id| id.as_str()).collect::<Vec<_>>().join(", ")))
        .collect();
    if !untried.is_empty() {
        sentences.push("Not every package was tried on a GPU.".to_owned());
    }
    // A user is always denied some readings of a GPU in MIG mode.
    let is_split = |id: &String| report.devices.iter().flatten().any(|device| device.id == *id && device.is_split());
    let is_notable = |gap: &&Unseen| {
        gap.source == "process" || (gap.source != "probe" && gap.device.as_ref().is_some_and(|id| !is_split(id)))
    };
    let unseen =
        distinct(report.gaps.iter().filter(is_notable).filter(|gap| gap.what != "reachable").map(
            |gap| match gap.source {
                "process" => format!("the process's {}", gap.what),
                library => format!("{}'s {}", library.to_uppercase(), gap.what),
            },
        ));
    if !unseen.is_empty() && !verbose && !has_problem {
        sentences.push(format!("Not seen: {}.", unseen.join(", ")));
    }
    if !sentences.is_empty() {
        sentences.push("Add -v for details.".to_owned());
    }
    let mut lines = if sentences.is_empty() { Vec::new() } else { wrapped(&sentences.join(" "), WIDTH) };
    if report.question.command == Command::Explain && report.symptoms.as_ref().is_some_and(|it| !it.is_empty()) {
        lines.push("`gpucheck explain CAUSE` says more about each cause.".to_owned());
        if report.devices.is_some() {
            lines.push("If the error comes from another machine, add --no-probe.".to_owned());
        }
    }
    if let Some(command) = &report.repair_command {
        lines.extend(wrapped(&format!("To try a repair in a copy first, run `{}`.", printable(command)), WIDTH));
    }
    if report.findings.iter().any(findings::is_prominent) && report.command.is_none() {
        lines.push("To ask for help, add --format markdown: it is redacted and ready to paste.".to_owned());
    }
    lines
}
