//! Every driver call fails in turn, in each way. The calls are learnt from the simulator's log, so a new one joins by itself.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::situations::machine;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Unsupported,
    Denied,
    Lost,
    Unknown,
    Segfault,
}

impl Fault {
    /// The codes are those of nvml.h and cuda.h. CUDA has none for a lost GPU, and says "unavailable".
    fn action(self, call: &str) -> String {
        let (of_nvml, of_cuda) = match self {
            Self::Unsupported => (3, 801),
            Self::Denied => (4, 800),
            Self::Lost => (15, 46),
            Self::Unknown => (999, 999),
            Self::Segfault => return "'crash'".to_owned(),
        };
        format!("{{ error = {} }}", if call.starts_with("nvml") { of_nvml } else { of_cuda })
    }
}

/// Without these nothing else can be asked. Every other call of a passive run is a reading.
const STARTING: [&str; 5] =
    ["nvmlInit_v2", "nvmlDeviceGetHandleByIndex_v2", "cuInit", "cuDeviceGetCount", "cuDeviceGet"];
/// Parts of the names of the NVML readings that say nothing of a GPU's health. A new reading counts until it is listed.
const BESIDE_HEALTH: [&str; 10] = [
    "Name",
    "UUID",
    "PciInfo",
    "MinorNumber",
    "Compute",
    "MemoryInfo",
    "Processes",
    "Utilization",
    "InstanceId",
    "Version",
];

/// Each call that `command` makes, and whether it is about the first GPU.
fn calls_of(name: &str, changes: &str, command: &str) -> BTreeSet<(String, bool)> {
    let sandbox = machine(name, &[changes]);
    sandbox.run(command);
    let log = std::fs::read_to_string(sandbox.path("calls.log")).unwrap();
    let calls = log.lines().filter_map(|line| line.split_once(' ')).filter(|(_, gpu)| ["-", "0"].contains(gpu));
    // Both are clean-ups whose answer cannot change anything, and whether NVML is shut down at all is chance.
    let calls = calls.filter(|(call, _)| !["nvmlShutdown", "cuCtxDisablePeerAccess", "allocated"].contains(call));
    calls.map(|(call, gpu)| (call.to_owned(), gpu == "0")).collect()
}

fn whole_gpus(report: &Value) -> usize {
    report["devices"].as_array().unwrap().iter().filter(|device| device["kind"] == "gpu").count()
}

/// What is wrong with one report, if anything.
fn objection(healthy: &Value, report: &Value, call: &str, fault: Fault, is_reading: bool) -> Option<&'static str> {
    let is_health = report["question"]["command"] == "health";
    // Another form of the same call gave the answer.
    let has_seen_all = ["/nvml/gpus", "/nvml/driver_version", "/cuda/devices", "/cuda/level", "/peers"]
        .iter()
        .all(|part| report["facts"].pointer(part) == healthy["facts"].pointer(part));
    let is_beside_health = BESIDE_HEALTH.iter().any(|part| call.contains(part));
    let matters = match fault {
        Fault::Segfault => true,
        _ if !is_reading => is_health || (call.starts_with("cu") && call != "cuDeviceCanAccessPeer"),
        _ if has_seen_all => false,
        Fault::Unsupported => call == "nvmlDeviceGetCount_v2" && is_health,
        Fault::Lost => call.starts_with("nvmlDevice") && (is_health || call != "nvmlDeviceGetCount_v2"),
        // At worst these would have shown a warning.
        _ if ["nvmlDeviceValidateInforom", "nvmlDeviceGetRepairStatus"].contains(&call) => false,
        Fault::Denied => is_health && !is_beside_health,
        Fault::Unknown => is_health && call.starts_with("nvmlDevice"),
    };
    if whole_gpus(report) != whole_gpus(healthy) {
        Some("the count of GPUs changed")
    } else if report["verdict"] == "ok" && matters {
        Some("ok, though something that matters went unseen")
    } else if report["verdict"] == "error" && fault == Fault::Unsupported && is_reading {
        Some("an error for a reading that is merely unsupported")
    } else if report["verdict"] == "ok"
        && fault != Fault::Unsupported
        && !has_seen_all
        && report["gaps"] == healthy["gaps"]
    {
        Some("a gap left no trace")
    } else {
        None
    }
}

fn sweep(name: &str, changes: &str) {
    let passive = calls_of(name, changes, "doctor --passive");
    let active: BTreeSet<_> = calls_of(name, changes, "doctor").difference(&passive).cloned().collect();
    assert!(passive.len() > 25 && active.len() > 10);
    let mut objections = Vec::new();
    for (command, calls) in
        [("health", calls_of(name, changes, "health")), ("doctor --passive", passive), ("doctor", active)]
    {
        let mut sandbox = machine(name, &[changes]);
        let healthy = sandbox.json(command).report();
        assert_eq!(healthy["verdict"], "ok");
        for (call, is_of_gpu) in &calls {
            let is_reading = command != "doctor" && !STARTING.contains(&call.as_str());
            for fault in [Fault::Unsupported, Fault::Denied, Fault::Lost, Fault::Unknown, Fault::Segfault] {
                let gpu = if *is_of_gpu { "gpu = 0," } else { "" };
                sandbox.set_faults(&format!("[{{ call = '{call}', {gpu} action = {} }}]", fault.action(call)));
                let report = sandbox.json(command).report();
                if let Some(objection) = objection(&healthy, &report, call, fault, is_reading) {
                    objections.push(format!("{command}, {call} {fault:?}: {objection}: {}", report["summary"]));
                }
            }
        }
    }
    assert!(objections.is_empty(), "{}", objections.join("\n"));
}

#[test]
fn on_plain_gpus() {
    sweep("hgx-h100", "buses = [1, 2]");
}

#[test]
fn with_mig() {
    sweep("mig-h100", "gpu.0.mig = [['3g.40gb', 2, 0], ['2g.20gb', 3, 0]]");
}

#[test]
fn on_a_virtual_gpu() {
    sweep("a10-vgpu", "");
}

#[test]
fn with_driver_470() {
    sweep("eight-a100", "buses = [1, 2]\ndriver = '470.256.02'\ncuda = 11040");
}
