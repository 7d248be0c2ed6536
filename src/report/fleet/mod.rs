//! The summary of many nodes' reports.

pub mod folder;
pub mod node;
pub mod redact;

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use schemars::JsonSchema;
use serde::Serialize;

use super::SCHEMA_VERSION;
use crate::checks::fleet::{self, FleetDiagnosis, Node, NodeFinding, NodeProfile};
use crate::checks::{CheckId, Verdict};
use crate::slurm::hostlist;
use crate::text::english;
use folder::Reports;

/// Its JSON form is a public interface: fields and values may be added, never changed.
#[derive(Serialize, JsonSchema)]
pub struct Fleet<'a> {
    pub schema_version: u32,
    pub verdict: Verdict,
    #[serde(skip)]
    pub has_unseen: bool,
    pub summary: String,
    /// Broken ones first.
    pub nodes: Vec<NodeEntry<'a>>,
    pub findings: Vec<FleetFinding<'a>>,
    pub damaged: &'a [Damaged],
    /// Files beside the reports that are none, and were not read further.
    pub other_files: &'a [String],
}

#[derive(Serialize, JsonSchema)]
pub struct NodeEntry<'a> {
    pub name: &'a str,
    pub verdict: &'static str,
    /// Why it is unreachable.
    pub reason: Option<&'a str>,
    /// GPUs that its job or mask left out.
    pub unchecked_gpus: usize,
    /// How long ago its report was made.
    pub age_seconds: Option<u64>,
    #[serde(skip)]
    pub profile: &'a NodeProfile,
    /// It is unlike the other nodes with its GPU model.
    #[serde(skip)]
    pub is_odd: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct FleetFinding<'a> {
    #[serde(flatten)]
    pub finding: NodeFinding,
    pub nodes: Vec<&'a str>,
    pub hostlist: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Damaged {
    pub path: String,
    pub message: String,
}

impl Damaged {
    fn new(path: &Path, error: impl ToString) -> Self {
        Self { path: path.to_string_lossy().into_owned(), message: error.to_string() }
    }
}

/// A report older than this may no longer be true, so its age is shown.
pub const STALE_SECONDS: u64 = 86_400;

const VERDICTS: [&str; 5] = ["error", "unreachable", "incomplete", "warning", "ok"];

impl<'a> Fleet<'a> {
    pub fn new(reports: &'a Reports, ignore: &[CheckId], now: SystemTime) -> Self {
        let Reports { nodes, damaged, other_files } = reports;
        let mut sorted: Vec<&Node> = nodes.iter().collect();
        sorted.sort_by_key(|node| hostlist::sort_key(&node.name));
        let FleetDiagnosis { verdict, has_unseen, findings, faulty } =
            fleet::diagnose(&sorted, !damaged.is_empty(), ignore);
        let with_hostlist = |(finding, nodes): (NodeFinding, Vec<&'a str>)| FleetFinding {
            finding,
            hostlist: hostlist::compress(nodes.iter().copied()),
            nodes,
        };
        let findings: Vec<FleetFinding> = findings.into_iter().map(with_hostlist).collect();
        let differences = findings.iter().filter(|it| it.finding.id() == Some(CheckId::NodeDiffers));
        let odd: HashSet<&str> = differences.flat_map(|it| it.nodes.iter().copied()).collect();
        let entry = |node: &'a Node| NodeEntry {
            name: &node.name,
            verdict: match node.verdict {
                Ok(Verdict::Ok) if faulty.contains(node.name.as_str()) => Verdict::Warning.name(),
                Ok(own) => own.name(),
                Err(_) => "unreachable",
            },
            reason: node.verdict.as_ref().err().map(String::as_str),
            unchecked_gpus: node.unchecked_gpus,
            age_seconds: node.time.map(|time| now.duration_since(time).unwrap_or_default().as_secs()),
            profile: &node.profile,
            is_odd: odd.contains(node.name.as_str()),
        };
        let mut nodes: Vec<NodeEntry> = sorted.into_iter().map(entry).collect();
        nodes.sort_by_key(|node| VERDICTS.iter().position(|it| *it == node.verdict));
        Self {
            schema_version: SCHEMA_VERSION,
            verdict,
            has_unseen,
            summary: summary(&nodes, damaged, other_files.len()),
            nodes,
            findings,
            damaged,
            other_files,
        }
    }
}

/// Each node is counted once, so that the parts add up to the whole.
fn summary(nodes: &[NodeEntry], damaged: &[Damaged], others: usize) -> String {
    let with = |verdict| nodes.iter().filter(|node| node.verdict == verdict).count();
    let odd = nodes.iter().filter(|node| node.verdict == "ok" && node.is_odd).count();
    let without_gpu =
        nodes.iter().filter(|node| node.verdict == "ok" && !node.is_odd && node.profile.gpus == 0).count();
    let counts = [
        (with("error"), "broken"),
        (with("unreachable"), "unreachable"),
        (with("incomplete"), "not fully checked"),
        (with("warning"), "with a warning"),
        (odd, "unlike the rest"),
        (with("ok") - odd - without_gpu, "sound"),
        (without_gpu, "without a GPU"),
    ];
    let parts =
        english::list(counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")));
    let mut text = english::count(nodes.len(), "node");
    if !nodes.is_empty() {
        text += &format!(": {parts}");
    }
    if !damaged.is_empty() {
        text += &format!("; {} not read", english::count(damaged.len(), "report"));
    }
    if others > 0 {
        text += &format!("; {} without a report", english::count(others, "other file"));
    }
    let unchecked: usize = nodes.iter().map(|node| node.unchecked_gpus).sum();
    if unchecked > 0 {
        text += &format!("; {} outside the job or mask, so not checked", english::count(unchecked, "GPU"));
    }
    let ages: Vec<u64> = nodes.iter().filter_map(|node| node.age_seconds).filter(|&age| age > STALE_SECONDS).collect();
    if let Some(&oldest) = ages.iter().max() {
        let are = english::agree(&ages, "is", "are up to");
        text += &format!("; {} {are} {} old", english::count(ages.len(), "report"), english::duration(oldest));
    }
    text + "."
}
