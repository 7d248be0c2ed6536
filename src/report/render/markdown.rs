//! The report for GitHub and Discourse, with its detail folded away.

use super::table::Table;
use super::{builds, condition, context, devices, events, findings, libraries, script, stress, system};
use crate::checks::{Reported, Syntax};
use crate::question::{Command, Topic, Viewpoint};
use crate::report::Report;
use crate::slurm::script::Script;
use crate::text::file_name;
use crate::text::terminal::printable;

const BUILDS_SHOWN: usize = 4;

pub fn markdown(report: &Report, verbose: bool) -> String {
    let mut blocks = vec![format!("**{}**", escaped(&report.summary))];
    for section in report.repair.iter().flat_map(|record| super::repair::sections(record, verbose)) {
        let lines: Vec<String> = section.lines.iter().map(|line| printable(line)).collect();
        blocks.extend([escaped(&section.title), code_block("text", &lines.join("\n"))]);
    }
    let overview = if report.question.viewpoint() == Viewpoint::Node {
        condition::readings(report)
    } else {
        devices::overview(report)
    };
    blocks.extend(overview.as_ref().map(table));
    blocks.extend([events::gpu_use(report), devices::partitions(report)].iter().flatten().map(table));
    blocks.extend([super::job::gpus(report), super::job::processes(report)].iter().flatten().map(table));
    blocks.push(bullets(&super::job::lines(report)));
    let stack = |(title, frames): (String, Vec<String>)| {
        format!(
            "{}\n\n{}",
            escaped(&title),
            code_block("text", &Vec::from_iter(frames.iter().map(|it| printable(it))).join("\n"))
        )
    };
    blocks.extend(folded("Stacks", super::job::stacks(report).into_iter().map(stack)));
    blocks.extend(stress::tables(report, verbose).iter().map(table));
    let context =
        [context::lines(report, false, true), system::lines(report), events::command(report), stress::lines(report)];
    blocks.push(bullets(&context.concat()));
    blocks.extend(report.facts.scripts().map(|(target, script)| job_script(file_name(&target.path), script)));
    let symptom = |(title, lines): &(String, Vec<_>)| {
        format!("**{}**\n\n{}", escaped(title), bullets(lines)).trim_end().to_owned()
    };
    blocks.extend(events::symptoms(report, verbose).iter().map(symptom));
    let (shown, quiet): (Vec<&Reported>, Vec<&Reported>) =
        report.findings.iter().partition(|it| findings::is_prominent(it));
    blocks.extend(shown.iter().copied().map(finding));
    // Without `verbose`, a detail is given only where a finding is about it, or the command is.
    let bears = |topic: Topic, command: Command| {
        verbose || report.question.command == command || shown.iter().any(|it| it.check.check().topic == topic)
    };
    if verbose {
        blocks.extend(folded("Other notes", quiet.into_iter().map(finding)));
    }
    let mut device_tables = Vec::new();
    if bears(Topic::Devices, Command::Devices) {
        device_tables.extend(devices::numberings(report));
    }
    if verbose || report.question.command == Command::Devices {
        device_tables.extend(devices::identities(report));
    }
    if bears(Topic::Smoke, Command::Devices) {
        device_tables.extend(devices::processes(report));
    }
    if bears(Topic::Smoke, Command::Smoke) {
        device_tables.extend(devices::timings(report));
    }
    if report.question.viewpoint() == Viewpoint::User && bears(Topic::Health, Command::Health) {
        device_tables.extend(condition::readings(report));
    }
    blocks.extend(folded("Devices", device_tables.iter().map(table)));
    if bears(Topic::Builds, Command::Compat) {
        let builds = builds::described(report)
            .into_iter()
            .take(if verbose { usize::MAX } else { BUILDS_SHOWN })
            .map(|(title, lines)| format!("**{}**\n\n{}", escaped(&title), bullets(&lines)));
        blocks.extend(folded("Builds", builds));
    }
    if bears(Topic::Libraries, Command::Libs) {
        blocks.extend(folded("Libraries", library_blocks(report).into_iter()));
    }
    if verbose {
        let passed = Some(bullets(&condition::ruled_out(report))).filter(|it| !it.is_empty());
        blocks.extend(folded(
            "Checks",
            passed.into_iter().chain([findings::gaps(report), findings::checks(report)].iter().flatten().map(table)),
        ));
    }
    let redaction =
        if report.facts.redacted { " Names, private path parts and UUIDs are stand-ins, in commands too." } else { "" };
    blocks.push(format!("*gpucheck {}, {}.{redaction}*", report.gpucheck_version, escaped(report.time)));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

fn library_blocks(report: &Report) -> Vec<String> {
    let mut rows = Vec::new();
    for (folder, table) in libraries::by_folder(report) {
        for mut row in table.rows {
            row.push(folder.clone());
            rows.push(row);
        }
    }
    let mut blocks = Vec::new();
    if !rows.is_empty() {
        blocks.push(table(&Table { header: [&libraries::COLUMNS[..], &["Folder"]].concat(), rows }));
    }
    let passed_over = libraries::passed_over(report);
    if !passed_over.is_empty() {
        blocks.push(bullets(&passed_over));
    }
    blocks
}

/// Leaves nothing that Markdown, HTML, a mention, an emoji code or a formula could begin with.
pub(super) fn escaped(text: &str) -> String {
    let letters: Vec<char> = printable(text).chars().collect();
    let is_word =
        |index: Option<usize>| index.and_then(|index| letters.get(index)).is_some_and(|c| c.is_alphanumeric());
    let escape = |(index, &c): (usize, &char)| match c {
        '<' => "&lt;".to_owned(),
        '>' => "&gt;".to_owned(),
        '&' => "&amp;".to_owned(),
        '@' => "@\u{2060}".to_owned(),
        // Inside a word an underscore is plain, and people search posts for `sm_80`.
        '_' if is_word(index.checked_sub(1)) && is_word(Some(index + 1)) => c.to_string(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    letters.iter().enumerate().map(escape).collect()
}

/// Advice, in which a command stands between backticks.
fn with_code(text: &str) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    if parts.len().is_multiple_of(2) || text.contains("``") {
        return escaped(text);
    }
    let part =
        |(index, part): (usize, &&str)| if index % 2 == 1 { format!("`{}`", printable(part)) } else { escaped(part) };
    parts.iter().enumerate().map(part).collect()
}

/// Fenced with more backticks than the text holds.
fn code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

fn bullets(entries: &[(&str, String)]) -> String {
    entries.iter().map(|(label, value)| format!("- {label}: {}", escaped(value))).collect::<Vec<_>>().join("\n")
}

pub(super) fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let header = [
        row(table.header.iter().map(ToString::to_string).collect()),
        format!("|{}", "---|".repeat(table.header.len())),
    ];
    let rows = table.rows.iter().map(|cells| row(cells.iter().map(|cell| escaped(cell)).collect()));
    header.into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn folded(title: &str, blocks: impl Iterator<Item = String>) -> Option<String> {
    let body = blocks.collect::<Vec<_>>().join("\n\n");
    if body.is_empty() {
        return None;
    }
    Some(format!("<details><summary>{title}</summary>\n\n{body}\n\n</details>"))
}

fn job_script(name: &str, script: &Script) -> String {
    let request = format!("**{}** asks for {}.", escaped(name), escaped(&script::request(script)));
    let outline = script::outline(script);
    if outline.is_empty() {
        return request;
    }
    format!("{request} In outline:\n\n{}", code_block("text", &outline))
}

fn finding(finding: &Reported) -> String {
    let mut entries: Vec<(&str, String)> = finding.symptom.iter().map(|it| ("You may see", it.clone())).collect();
    for evidence in &finding.evidence {
        let source = if evidence.source.is_empty() { String::new() } else { format!(" ({})", evidence.source) };
        entries.push((evidence.what, format!("{}{source}", evidence.value)));
        let at_fault = evidence.mark.clone().and_then(|span| evidence.value.get(span));
        entries.extend(at_fault.map(|entry| ("Bad entry", format!("\"{entry}\""))));
    }

    let title =
        format!("#### {}: {} (`{}`)", findings::severity_name(finding), escaped(&finding.summary), finding.check);
    let mut blocks = vec![title, bullets(&entries)];
    for fix in finding.fixes() {
        blocks.push(format!("**{}:** {}", findings::fix_label(fix.who), with_code(&fix.summary)));
        let commands: Vec<String> = fix.commands.iter().map(|command| printable(command)).collect();
        let language = match fix.syntax {
            Syntax::Shell => "sh",
            Syntax::Toml => "toml",
            Syntax::Plain => "text",
        };
        if !commands.is_empty() {
            blocks.push(code_block(language, &commands.join("\n")));
        }
        blocks.extend(fix.tried.as_ref().map(|result| format!("Tried: {}", escaped(result))));
    }
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}
