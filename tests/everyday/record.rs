//! `record`, with a simulated driver and an nvidia-smi that prints a file.

use std::fs;
use std::time::Duration;

use insta::assert_snapshot;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::NONE;
use crate::support::builds::script;
use crate::support::{Outcome, Sandbox, write};
use simulated_driver::machine::Unit;
use simulated_driver::smi;

pub const REPORT: &str = include_str!("../fixtures/nvidia-smi.xml");

/// The machine of nvidia-smi's report `xml` with `changes`, and an nvidia-smi that prints the report unchanged.
pub fn playing(xml: &str, changes: &str) -> Sandbox {
    let sandbox = Sandbox::described_by(&smi::machine_file(xml), changes);
    let mut gpus = 0..;
    let own_uuid = |_: &Captures| format!("<uuid>{}<", Unit { gpu: gpus.next().unwrap(), instance: None }.uuid_text());
    write(&sandbox.path("smi.xml"), &*Regex::new("<uuid>[^<]*<").unwrap().replace_all(xml, own_uuid));
    script(&sandbox.path("bin/nvidia-smi"), &format!("#!/bin/sh\nexec /bin/cat '{}'", sandbox.text_path("smi.xml")));
    sandbox
}

pub fn differences(outcome: &Outcome) -> Vec<String> {
    let line = |it: &Value| ["moment", "reading", "ours", "nvidia_smi"].map(|key| it[key].as_str().unwrap()).join(" ");
    outcome.report()["differences"].as_array().unwrap().iter().map(line).collect()
}

fn saved(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.path("r.json")).unwrap_or_default()).unwrap_or_default()
}

fn statuses(recording: &Value) -> String {
    let parts = ["health", "nvidia-smi-at-rest", "doctor", "nvidia-smi-under-load", "stress"];
    parts.map(|part| recording["parts"][part]["status"].as_str().unwrap_or("-")).join(" ")
}

fn screen(outcome: &Outcome) -> String {
    Regex::new(r"\d+ s\b").unwrap().replace_all(&outcome.screen(), "N s").into_owned()
}

const RECORD: &str = "record --seconds 1 -o r.json";

#[test]
fn a_healthy_machine_is_saved_whole_and_each_command_reads_its_own_report() {
    let sandbox = playing(REPORT, "");
    assert_snapshot!(screen(&sandbox.run(RECORD)));
    assert_eq!(statuses(&saved(&sandbox)), "saved saved saved saved saved");
    for command in ["health", "doctor", "stress"] {
        let replayed = sandbox.json(&format!("{command} --from r.json")).report();
        assert_eq!(replayed, saved(&sandbox)["reports"][command]);
    }
    let calls = fs::read_to_string(sandbox.path("calls.log")).unwrap();
    assert!(!calls.contains("nvmlDeviceSet") && calls.contains("cuLaunchKernel"));
}

#[test]
fn nothing_that_tells_one_machine_from_another_is_saved() {
    let sandbox = playing(REPORT, "").env("USER", "alice");
    // nvidia-smi escapes nothing in a command line, and prints warnings around its XML.
    let xml = fs::read_to_string(sandbox.path("smi.xml")).unwrap().replace("--title=acme", "--title=a&b <acme>");
    write(&sandbox.path("smi.xml"), format!("WARNING: ask alice\n{xml}\nWARNING: acme"));
    assert_eq!(differences(&sandbox.json(RECORD)), NONE);
    let text = fs::read_to_string(sandbox.path("r.json")).unwrap();
    let uuid = Unit { gpu: 0, instance: None }.uuid_text();
    for secret in
        ["alice", "acme", "secret", "1654923008871", "1822725100345", "7be40c9a", "3c8e1f66", "48213", &uuid[4..17]]
    {
        assert!(!text.contains(secret), "{secret}");
    }
    let recording = saved(&sandbox);
    let kept = recording["nvidia_smi"]["nvidia-smi-at-rest"].as_str().unwrap();
    assert_eq!(kept.matches("</").count(), REPORT.matches("</").count());
    assert!(kept.contains(recording["reports"]["stress"]["devices"][0]["uuid"].as_str().unwrap()));
    assert!(kept.contains("<vbios_version>96.00.A5.00.01<") && kept.contains("<average_power_draw>71.40 W<"));
}

#[test]
fn readings_that_differ_from_nvidia_smis_are_named() {
    let changes =
        "all.watts = 71400\nall.lanes = [4, 16]\nall.temperature = 35\nall.lacks = ['nvmlDeviceGetRemappedRows']";
    let outcome = playing(REPORT, changes).run(RECORD);
    assert_snapshot!(screen(&outcome));
}

#[test]
fn what_was_saved_before_a_hang_is_kept() {
    let sandbox = playing(REPORT, "faults = [{ call = 'cuInit', action = 'hang' }]");
    let mut child = sandbox.gpucheck(RECORD).spawn().unwrap();
    while sandbox.logged("hung").is_empty() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(statuses(&saved(&sandbox)), "saved saved started not-started not-started");
    assert_eq!(sandbox.json("--from r.json").report()["summary"], "No fault was found on 1 GPU.");
    assert!(sandbox.run("stress --from r.json").stderr.contains("holds no stress test"));
}

#[test]
fn a_part_that_cannot_be_made_is_said_and_the_rest_is_saved() {
    let attempt = |sandbox: &Sandbox| (sandbox.run(RECORD).status, statuses(&saved(sandbox)));
    assert_eq!(attempt(&Sandbox::new("no-gpu", "")), (1, "saved skipped saved skipped skipped".to_owned()));
    assert_eq!(attempt(&Sandbox::new("rtx-4090", "")), (0, "saved skipped saved skipped saved".to_owned()));
    let busy = playing(REPORT, "all.processes = [[77, 'python', 900]]");
    assert_eq!(attempt(&busy), (2, "saved saved saved skipped saved".to_owned()));
    for printed in ["Failed to initialize NVML: Unknown Error", &REPORT[..900], &REPORT.replace("</serial>", ""), ""] {
        let sandbox = playing(REPORT, "");
        write(&sandbox.path("smi.xml"), printed);
        assert_eq!(attempt(&sandbox), (2, "saved failed saved failed saved".to_owned()), "{printed}");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_any_gpu_is_touched() {
    let sandbox = playing(REPORT, "");
    for (file, why) in [("missing/r.json", "cannot write"), ("bin", "cannot write"), ("-", "ordinary file")] {
        let outcome = sandbox.run(&format!("record -o {file}"));
        assert!(outcome.status == 2 && outcome.stderr.contains(why), "{}", outcome.screen());
    }
    assert!(!sandbox.path("calls.log").exists());
}
