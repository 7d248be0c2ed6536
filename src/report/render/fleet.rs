//! A fleet's summary, for people. Without `verbose` it stays short, however many nodes there are.

use std::collections::BTreeMap;

use super::markdown::{self, escaped};
use super::screen::{self, BOLD, WIDTH, heading, page, wrapped};
use super::table::{Table, or_dash};
use crate::checks::CheckId;
use crate::checks::fleet::NodeProfile;
use crate::collections::grouped;
use crate::report::fleet::{Fleet, FleetFinding, NodeEntry, STALE_SECONDS};
use crate::slurm::hostlist;
use crate::text::english;
use crate::text::terminal::printable;

/// With the summary and the footer, these make one screen.
const PROBLEM_LINES: usize = 13;
const ROWS_SHOWN: usize = 3;

/// As many of the names as fit in `width`, and a count of the rest.
fn hosts(names: &[&str], width: usize) -> String {
    let whole = hostlist::compress(names.iter().copied());
    let shortened =
        |count: usize| format!("{} +{}", hostlist::compress(names[..count].iter().copied()), names.len() - count);
    if whole.len() <= width {
        return whole;
    }
    (1..names.len().min(64)).rev().map(shortened).find(|text| text.len() <= width).unwrap_or(whole)
}

/// What is wrong, as a label, the nodes, and a sentence. One check's findings share an entry unless `verbose`.
fn problems<'a>(fleet: &'a Fleet, verbose: bool) -> Vec<(String, Vec<&'a str>, String)> {
    let is_together = |one: &FleetFinding, other: &FleetFinding| {
        !verbose
            && one.finding.id() != Some(CheckId::NodeDiffers)
            && (&one.finding.check, &one.finding.severity) == (&other.finding.check, &other.finding.severity)
    };
    let entry = |same: &'a [FleetFinding]| {
        let mut names: Vec<&str> = same.iter().flat_map(|it| it.nodes.iter().copied()).collect();
        names.sort_by_key(|name| hostlist::sort_key(name));
        names.dedup();
        let first = &same[0].finding;
        let is_varied = same.iter().any(|it| it.finding.summary != first.summary);
        let example = if is_varied { format!("on {}, for example, ", same[0].nodes[0]) } else { String::new() };
        (first.severity.name().to_owned(), names, format!("{example}{} [{}]", first.summary, first.check))
    };
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for node in &fleet.nodes {
        if let Some(reason) = node.reason {
            by_reason.entry(reason).or_default().push(node.name);
        }
    }
    let mut all: Vec<_> = fleet.findings.chunk_by(is_together).map(entry).collect();
    let errors = all.iter().take_while(|(label, ..)| label == "error").count();
    let stale =
        fleet.nodes.iter().filter_map(|node| Some((node.age_seconds.filter(|&age| age > STALE_SECONDS)?, node.name)));
    for (age, nodes) in grouped(stale, |(age, _)| english::duration(*age)) {
        all.push(("old".to_owned(), nodes.into_iter().map(|(_, name)| name).collect(), format!("checked {age} ago")));
    }
    all.splice(
        errors..errors,
        by_reason.into_iter().map(|(reason, names)| ("unreachable".to_owned(), names, reason.to_owned())),
    );
    all
}

fn unread<'a>(fleet: &'a Fleet) -> Vec<(&'a str, &'a str)> {
    let damaged = fleet.damaged.iter().map(|report| (report.path.as_str(), report.message.as_str()));
    damaged.chain(fleet.other_files.iter().map(|path| (path.as_str(), "it is no report"))).collect()
}

fn kinds(fleet: &Fleet, width: usize) -> Table {
    let mut groups: BTreeMap<&NodeProfile, Vec<&NodeEntry>> = BTreeMap::new();
    for node in fleet.nodes.iter().filter(|node| node.verdict == "ok" && !node.is_odd) {
        groups.entry(node.profile).or_default().push(node);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let row = |(profile, nodes): (&NodeProfile, Vec<&NodeEntry>)| {
        let gpus = profile.model.as_ref().map_or("none".to_owned(), |model| format!("{} × {model}", profile.gpus));
        let names: Vec<&str> = nodes.iter().map(|node| node.name).collect();
        vec![nodes.len().to_string(), gpus, or_dash(profile.driver.as_ref()), hosts(&names, width)]
    };
    Table { header: vec!["Sound", "GPUs", "Driver", "Nodes"], rows: groups.into_iter().map(row).collect() }
}

pub fn line(fleet: &Fleet) -> String {
    let broken: Vec<&str> = fleet.nodes.iter().filter(|node| node.verdict == "error").map(|node| node.name).collect();
    let broken = if broken.is_empty() { String::new() } else { format!(" Broken: {}", hostlist::compress(broken)) };
    printable(&format!("{}: {}{broken}", fleet.verdict.name(), fleet.summary)) + "\n"
}

/// How many of the entries, from the first, fit in the lines that problems may take.
fn count_on_screen(entries: &[Vec<String>]) -> usize {
    let mut lines = 0;
    for (count, entry) in entries.iter().enumerate() {
        lines += entry.len();
        if lines > PROBLEM_LINES {
            return count;
        }
    }
    entries.len()
}

pub fn text(fleet: &Fleet, verbose: bool) -> String {
    let (limit, width) = if verbose { (usize::MAX, usize::MAX) } else { (ROWS_SHOWN, 40) };
    let (problems, mut kinds) = (problems(fleet, verbose), kinds(fleet, width.saturating_sub(6)));
    let describe = |(label, names, sentence): &(String, Vec<&str>, String)| {
        let (sentence, id) = sentence
            .rsplit_once(" [")
            .map_or((sentence.as_str(), String::new()), |(before, id)| (before, format!("[{id}")));
        let names = printable(&hosts(names, width));
        let room = WIDTH.saturating_sub(label.len() + 3 + names.chars().count());
        let title = format!("{BOLD}{}{BOLD:#}: {names} {:>room$}", printable(label), printable(&id));
        let sentence = wrapped(&printable(sentence), WIDTH - 2).into_iter().map(|line| format!("  {line}"));
        [title.trim_end().to_owned()].into_iter().chain(sentence).collect::<Vec<_>>()
    };
    let mut described: Vec<Vec<String>> = problems.iter().map(describe).collect();
    if !verbose {
        described.truncate(count_on_screen(&described).max(1));
    }
    let unread = unread(fleet);
    let left_out = problems.len().saturating_sub(described.len())
        + kinds.rows.len().saturating_sub(limit)
        + unread.len().saturating_sub(limit);
    kinds.rows.truncate(limit);
    let has_footer = (!problems.is_empty() && !verbose) || left_out > 0;
    let more = if left_out > 0 { format!("{left_out} more are not shown. ") } else { String::new() };
    let blocks = [
        heading(&fleet.summary),
        described.concat(),
        unread.iter().take(limit).map(|(path, why)| printable(&format!("not read: {path}: {why}"))).collect(),
        if kinds.rows.is_empty() { Vec::new() } else { screen::table(&kinds, false) },
        if has_footer { vec![format!("{more}-v lists all, and --json gives the fixes.")] } else { Vec::new() },
    ];
    page(&blocks)
}

pub fn markdown(fleet: &Fleet) -> String {
    let found = problems(fleet, true)
        .into_iter()
        .map(|(label, names, sentence)| vec![label, hosts(&names, usize::MAX), sentence]);
    let skipped = unread(fleet).into_iter().map(|(path, why)| ["not read", path, why].map(str::to_owned).to_vec());
    let tables = [
        Table { header: vec!["State", "Nodes", "What"], rows: found.chain(skipped).collect() },
        kinds(fleet, usize::MAX),
    ];
    let tables: String =
        tables.iter().filter(|it| !it.rows.is_empty()).map(|it| format!("\n{}\n", markdown::table(it))).collect();
    format!("**{}**\n{tables}", escaped(&fleet.summary))
}
