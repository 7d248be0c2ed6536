//! The little that a fleet's summary needs of one node's report. It reads the report's public
//! fields and skips its facts, which is what makes ten thousand reports quick.

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;

use crate::checks::fleet::{Node, NodeFinding, NodeNetwork, NodeProfile};
use crate::checks::stress::fleet::NodeSpeeds;
use crate::checks::{CheckId, Severity, Verdict};
use crate::collections::grouped;
use crate::cuda::gpu_models::without_brand;
use crate::report::{SCHEMA_VERSION, saved, topology};
use crate::text::input;

#[derive(Deserialize)]
struct Document {
    schema_version: u32,
    host: Option<String>,
    verdict: Option<Verdict>,
    #[serde(default)]
    findings: Vec<NodeFinding>,
    driver: Option<SavedDriver>,
    #[serde(default)]
    devices: Vec<SavedDevice>,
    #[serde(default)]
    topology: SavedTopology,
    /// Slurm's name for it.
    node: Option<String>,
    error: Option<String>,
    time: Option<String>,
    question: Option<SavedQuestion>,
    #[serde(default)]
    stress: NodeSpeeds,
}

#[derive(Deserialize)]
struct SavedQuestion {
    /// As text, since a later release may have more.
    topics: Vec<String>,
}

#[derive(Deserialize)]
struct SavedDriver {
    version: Option<String>,
}

#[derive(Default, Deserialize)]
struct SavedTopology {
    summary: Option<String>,
    rdma_ports: Option<Vec<SavedPort>>,
    nccl_interface: Option<String>,
    nccl_version: Option<String>,
}

#[derive(Deserialize)]
struct SavedPort {
    gigabits_per_second: Option<u32>,
}

#[derive(Deserialize)]
struct SavedDevice {
    kind: String,
    name: Option<String>,
    pcie_width: Option<u32>,
    hidden_by: Option<String>,
}

/// What is saved in place of an unreachable node's report.
pub fn placeholder(name: &str, why: &str) -> String {
    serde_json::json!({ "schema_version": SCHEMA_VERSION, "node": name, "error": why }).to_string() + "\n"
}

/// Each report in a text, where one follows another as in a job's log.
pub fn read_all(text: &str, ignore: &[CheckId]) -> Vec<Result<Node>> {
    let (mut results, mut rest) = (Vec::new(), text);
    loop {
        match saved::start_of_json(rest) {
            Ok(start) => rest = &rest[start..],
            Err(error) if results.is_empty() => return vec![Err(error)],
            Err(_) => return results,
        }
        let mut documents = serde_json::Deserializer::from_str(rest).into_iter::<Document>();
        let fault = match documents.next() {
            Some(Ok(document)) => {
                results.push(node_of(document, ignore));
                rest = &rest[documents.byte_offset()..];
                continue;
            }
            Some(Err(error)) if error.is_eof() => "it is cut short",
            Some(Err(error)) if error.is_syntax() => "its JSON is damaged",
            _ => NO_REPORT,
        };
        results.push(Err(anyhow!(fault)));
        // Only a brace in the first column can begin the next report.
        let Some(next) = rest.find("\n{") else { return results };
        rest = &rest[next..];
    }
}

const NO_REPORT: &str = "it is no report of one machine";

fn node_of(document: Document, ignore: &[CheckId]) -> Result<Node> {
    if document.schema_version > SCHEMA_VERSION {
        bail!("a newer gpucheck wrote it");
    }
    if let Some(SavedQuestion { topics }) = &document.question {
        let has = |topic: &str| topics.iter().any(|asked| asked == topic);
        if !(has("devices") || has("health")) || has("symptoms") || has("watched") {
            bail!("it judges a program or a log, and not the node; save one with `gpucheck doctor --json`");
        }
    }
    let name = document.node.or_else(|| Some(document.host?.split('.').next()?.to_owned())).unwrap_or_default();
    let verdict = match (document.verdict, document.error) {
        (_, Some(why)) => return Ok(Node::unreachable(&name, why)),
        (Some(verdict), None) if !name.is_empty() => verdict,
        _ => bail!(NO_REPORT),
    };
    let mut findings = document.findings;
    findings.retain(|finding| !finding.ignored && finding.severity != Severity::Note);
    let gpus = || document.devices.iter().filter(|device| device.kind == "gpu");
    let models = grouped(gpus().filter_map(|gpu| gpu.name.as_deref()), |name| *name);
    let profile = NodeProfile {
        model: models
            .iter()
            .max_by_key(|(name, same)| (same.len(), *name))
            .map(|(name, _)| without_brand(name).to_owned()),
        gpus: gpus().count(),
        driver: document.driver.and_then(|driver| driver.version),
        lanes: gpus().filter_map(|gpu| gpu.pcie_width).min(),
    };
    let sees_all = gpus().all(|gpu| gpu.hidden_by.is_none());
    let network = NodeNetwork {
        // A job that holds only some of the GPUs sees only their links.
        links: if sees_all { document.topology.summary } else { None },
        active_ports: document
            .topology
            .rdma_ports
            .map(|ports| topology::active_ports(ports.iter().filter_map(|port| port.gigabits_per_second))),
        nccl_interface: document.topology.nccl_interface,
        nccl_version: document.topology.nccl_version,
    };
    let is_left_out = |check: &String| findings.iter().all(|finding| finding.check != *check);
    let unchecked_gpus = gpus().filter(|gpu| gpu.hidden_by.as_ref().is_some_and(is_left_out)).count();
    let time = document.time.and_then(|time| humantime::parse_rfc3339(&time).ok());
    let mut node =
        Node { name, time, verdict: Ok(verdict), findings, profile, network, unchecked_gpus, speeds: document.stress };
    node.ignore(ignore);
    Ok(node)
}

/// The node as its answer shows it, and what to save of it.
pub fn of_answer(name: &str, answer: Result<Vec<u8>, String>) -> (Node, String) {
    let read = |bytes: Vec<u8>| {
        let text = input::decode(&bytes).into_owned();
        let mut results = read_all(&text, &[]);
        // A prolog may have printed something that looks like JSON.
        let first = results.iter().position(Result::is_ok).unwrap_or(0);
        let node = results.swap_remove(first).map_err(|error| format!("its report is unusable: {error}"))?;
        Ok((Node { name: name.to_owned(), ..node }, text))
    };
    answer.and_then(read).unwrap_or_else(|why| (Node::unreachable(name, why.clone()), placeholder(name, &why)))
}
