//! Real machines. Each file in `tests/recordings` is a test, and its folder names what must be found on it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::NONE;
use crate::record::{differences, playing};
use crate::stress::side_by_side;
use crate::support::{Outcome, Sandbox};
use simulated_driver::machine::Gpu;

fn files(extension: &str) -> Vec<PathBuf> {
    let within = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<_>>();
    let top = within(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings"));
    let mut all: Vec<PathBuf> = top.iter().filter(|path| path.is_dir()).flat_map(|folder| within(folder)).collect();
    let is_read = |path: &PathBuf| path.extension().is_some_and(|it| it == "toml" || it == "json");
    assert!(all.iter().all(is_read), "a file in tests/recordings is of no kind that is read");
    all.retain(|path| path.extension().is_some_and(|it| it == extension));
    assert!(!all.is_empty());
    all
}

/// The folder is `healthy`, or the ids of checks joined by `+`.
fn expected(file: &Path) -> BTreeSet<String> {
    let folder = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
    folder.split('+').filter(|&id| id != "healthy").map(str::to_owned).collect()
}

/// The checks with an error or a warning. Memory that programs hold says nothing about a card.
fn faults(outcome: &Outcome) -> BTreeSet<String> {
    let findings = outcome.findings();
    let problems = findings.iter().filter_map(|it| it.strip_prefix("error ").or(it.strip_prefix("warning ")));
    problems.filter(|&id| id != "gpu-memory-held").map(str::to_owned).collect()
}

fn assert_prints_its_values(sandbox: &Sandbox, outcome: &Outcome, file: &Path) {
    let devices = outcome.report()["devices"].as_array().unwrap().clone();
    let (gpus, instances): (Vec<Value>, Vec<Value>) = devices.into_iter().partition(|it| it["kind"] == "gpu");
    assert_eq!(gpus.len(), sandbox.machine.gpus.len(), "{file:?}");
    for (printed, gpu) in gpus.iter().zip(&sandbox.machine.gpus) {
        let values = json!({
            "name": gpu.name,
            "pci_bus_id": gpu.address(),
            "memory_total_bytes": gpu.memory_mib.map(|[total, ..]| total << 20),
            "memory_used_bytes": gpu.memory_mib.map(|[.., used]| used << 20),
            "utilisation_percent": gpu.utilisation,
            "temperature_celsius": gpu.temperature,
            "memory_temperature_celsius": gpu.memory_temperature,
            "power_watts": gpu.watts.map(|watts| watts as u32),
            "pcie_width": gpu.lanes.map(|[now, _]| now),
            "pcie_max_width": gpu.lanes.map(|[_, most]| most),
            "nvlinks_up": gpu.nvlinks.map(|[up, _]| up),
            "uncorrectable_errors": gpu.ecc.map(|[since_reset, _]| since_reset),
        });
        for (field, value) in values.as_object().unwrap() {
            assert_eq!(printed.get(field), Some(value), "{field} of {file:?}");
        }
    }
    let sizes = sandbox.machine.gpus.iter().flat_map(|gpu| &gpu.instance_mib).map(|[total, _]| json!(total << 20));
    let printed: Vec<Value> = instances.iter().map(|it| it["memory_total_bytes"].clone()).collect();
    assert_eq!(printed, sizes.collect::<Vec<_>>(), "{file:?}");
}

#[test]
fn each_recorded_machine_gets_its_verdict_and_its_own_values() {
    side_by_side(files("toml"), |file| {
        let sandbox = Sandbox::described_by(&fs::read_to_string(&file).unwrap(), "");
        for command in ["health", "doctor"] {
            let outcome = sandbox.json(command);
            assert_eq!(faults(&outcome), expected(&file), "{command} on {file:?}");
            assert_ne!(outcome.report()["verdict"], "incomplete", "{command} on {file:?}");
            assert_prints_its_values(&sandbox, &outcome, &file);
            let is_full = |gpu: &Gpu| gpu.memory_mib.is_some_and(|[total, _, used]| used >= total / 4 * 3);
            assert_eq!(
                outcome.findings().contains(&"warning gpu-memory-held".to_owned()),
                command == "doctor" && sandbox.machine.gpus.iter().any(is_full),
                "{command} on {file:?}"
            );
        }
    });
}

#[test]
fn each_recording_replays_and_its_nvidia_smi_report_plays() {
    for file in files("json") {
        let recording: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        let elsewhere = Sandbox::new("no-gpu", "");
        fs::copy(&file, elsewhere.path("recording.json")).unwrap();
        let replay = |command: &str| elsewhere.json(&format!("{command} --from recording.json"));
        let mut found = BTreeSet::new();
        // `smoke` takes the facts of `doctor`, and leaves out the owner's Python.
        for (part, command) in [("health", "health"), ("doctor", "smoke"), ("stress", "stress")] {
            if recording["reports"][part].is_object() {
                assert_eq!(replay(part).report()["time"], recording["reports"][part]["time"], "{file:?}");
                found.extend(faults(&replay(command)));
            }
        }
        assert_eq!(found, expected(&file), "{file:?}");

        let Some(xml) = recording["nvidia_smi"]["nvidia-smi-at-rest"].as_str() else { continue };
        let sandbox = playing(xml, "");
        let health = sandbox.json("health");
        assert!(faults(&health).is_subset(&found), "{file:?}: {:?}", health.findings());
        assert_prints_its_values(&sandbox, &health, &file);
        let mut unlike = differences(&sandbox.json("record --seconds 1"));
        unlike.retain(|difference| difference.starts_with("at-rest"));
        assert_eq!(unlike, NONE, "{file:?}");
    }
}
