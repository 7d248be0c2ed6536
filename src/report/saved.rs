//! Reading a saved report back. Only its facts and question are used: the findings are made anew.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use super::SCHEMA_VERSION;
use super::recording::RECORDING_VERSION;
use crate::facts::{FORMAT_VERSION, Facts, Sighting};
use crate::question::{Command, Question};
use crate::text::input;

/// A report of an eight-GPU node is about 40 KiB.
pub const LARGEST: u64 = 64 << 20;

#[derive(Deserialize)]
pub struct Saved {
    pub facts: Facts,
    pub question: Question,
}

/// `-` is standard input.
pub fn load(path: &Path) -> Result<Saved> {
    load_for(path, Command::Doctor)
}

/// Of a recording, this gives the report that suits `command`.
pub fn load_for(path: &Path, command: Command) -> Result<Saved> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?)
    };
    parse_for(source, command).with_context(|| format!("cannot use {} as a report", path.display()))
}

pub fn parse(source: impl Read) -> Result<Saved> {
    parse_for(source, Command::Doctor)
}

fn report_in(mut document: Value, command: Command) -> Result<Value> {
    match document["recording_version"].as_u64() {
        None => return Ok(document),
        Some(version) if version > RECORDING_VERSION.into() => {
            bail!("a newer gpucheck recorded it; upgrade to read it")
        }
        Some(_) => {}
    }
    let wanted = match command {
        Command::Health => "health",
        Command::Stress => "stress",
        _ => "doctor",
    };
    let mut take = |part| document.get_mut("reports")?.get_mut(part).map(Value::take);
    take(wanted).or_else(|| take("health")).context("the recording was stopped before its first report")
}

fn parse_for(source: impl Read, command: Command) -> Result<Saved> {
    let text = input::read_all(source, LARGEST)?;
    let start = start_of_json(&text)?;
    let mut documents = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
    let report = documents.next().context("it is empty")?.map_err(|error| {
        let lines_before = text[..start].matches('\n').count();
        let fault = if error.is_eof() { "it is cut short" } else { "its JSON is damaged" };
        anyhow::anyhow!("{fault} at line {}", error.line() + lines_before)
    })?;
    if documents.next().is_some_and(|next| next.is_ok_and(|value| value.is_object())) {
        bail!("it holds more than one report");
    }
    let mut report = report_in(report, command)?;
    let Some(schema) = report["schema_version"].as_u64() else {
        if report["schema_version"].is_null() {
            bail!("it has no schema_version, so gpucheck did not write it")
        }
        bail!("its schema_version is not a whole number, so it was changed after gpucheck wrote it")
    };
    if schema > SCHEMA_VERSION.into() || report["facts"]["version"].as_u64() > Some(FORMAT_VERSION.into()) {
        let writer = report["gpucheck_version"].as_str().unwrap_or("unknown");
        bail!("a newer gpucheck ({writer}) wrote it, and this is {}; upgrade to read it", env!("CARGO_PKG_VERSION"));
    }
    if let Some(error) = report["error"].as_str() {
        bail!("it records only that gpucheck failed: {error}");
    }
    if let Some(log) = report.pointer_mut("/facts/log") {
        migrate_failure(log);
    }
    let targets = report.pointer_mut("/facts/targets").and_then(Value::as_array_mut).into_iter().flatten();
    targets.filter_map(|target| target.get_mut("builds")?.as_array_mut()).flatten().for_each(migrate_listing);
    let names_command = report["question"]["command"].is_string();
    let mut saved: Saved = serde_json::from_value(report).context("its facts are incomplete or damaged")?;
    if !names_command {
        saved.question.command = Command::inferred_from(&saved.question.topics);
    }
    Ok(saved)
}

/// Earlier releases recorded only that a log had an unknown failure, and the rank and line if a rank raised it.
fn migrate_failure(log: &mut Value) {
    if log["looks_like_failure"] != true {
        return;
    }
    let (rank, line) = (&log["failed_rank"][0], &log["failed_rank"][1]);
    let leads = rank.is_u64() || log["sightings"][0].is_null();
    if leads {
        let text = Sighting::UNKNOWN;
        log["failure"] = json!({ "line": line, "times": 1, "text": text, "phrase": text, "nouns": { "rank": rank } });
        log["failure_leads"] = true.into();
    }
}

/// Release 0.1 kept two lists of the packages that go with a listed build.
fn migrate_listing(build: &mut Value) {
    let lists = [&build["listed_companions"], &build["listed_followers"]];
    let names = Vec::from_iter(lists.into_iter().filter_map(Value::as_array).flatten().cloned());
    if !names.is_empty() {
        build["listed_with"] = names.into();
    }
}

/// What a terminal, a job's log or a forum's code fence put before and after the report is skipped.
pub fn start_of_json(text: &str) -> Result<usize> {
    let mut start = 0;
    for line in text.split_inclusive(['\n', '\r']) {
        let trimmed = line.trim_start();
        if trimmed.starts_with('{') {
            return Ok(start + line.len() - trimmed.len());
        }
        start += line.len();
    }
    bail!("it is not JSON; save a report with `gpucheck --json`")
}
