//! The checks themselves, as `explain` describes them.

use schemars::JsonSchema;
use serde::Serialize;

use super::screen::{labelled, table};
use super::table::Table;
use crate::checks::{Check, CheckId};
use crate::question::Topic;
use crate::report::SCHEMA_VERSION;
use crate::symptoms;

fn messages(id: CheckId) -> Vec<&'static str> {
    symptoms::pointing_to(id).filter_map(|kind| kind.phrases().next()).take(3).collect()
}

/// What `explain` prints about checks.
#[derive(Serialize, JsonSchema)]
pub struct Manual {
    schema_version: u32,
    checks: Vec<ManualEntry>,
}

#[derive(Serialize, JsonSchema)]
struct ManualEntry {
    id: CheckId,
    topic: Topic,
    /// The fault, as one sentence.
    cause: &'static str,
    about: &'static str,
    advice: &'static str,
    messages: Vec<&'static str>,
    explains: Vec<CheckId>,
}

pub fn document(checks: &[CheckId]) -> Manual {
    let entry = |&id: &CheckId| {
        let Check { topic, cause, found_when, advice, .. } = *id.check();
        ManualEntry {
            id,
            topic,
            cause,
            about: found_when,
            advice,
            messages: messages(id),
            explains: id.check().effects().collect(),
        }
    };
    Manual { schema_version: SCHEMA_VERSION, checks: checks.iter().map(entry).collect() }
}

pub fn one(id: CheckId) -> String {
    let check = id.check();
    let effects: Vec<&str> = check.effects().map(CheckId::as_str).collect();
    let mut entries = vec![("Found when", format!("{}.", check.found_when)), ("What to do", check.advice.to_owned())];
    entries.extend(messages(id).into_iter().map(|message| ("You may see", format!("… {message} …"))));
    if !effects.is_empty() {
        entries.push(("Explains", effects.join(", ")));
    }
    format!("{id}\n{}\n\n`gpucheck doctor -v` shows whether it holds here.\n", labelled(&entries, "  ", 13).join("\n"))
}

pub fn list() -> String {
    let mut all = CheckId::ALL.to_vec();
    all.sort_by_key(|id| id.check().topic);
    let rows = all.iter().map(|id| vec![id.to_string(), id.check().cause.to_owned()]).collect();
    let lines = table(&Table { header: vec!["Check", "Found when"], rows }, true).join("\n");
    format!("{lines}\n\nGive `gpucheck explain` a check, an error code, a message or a log file.\n")
}
