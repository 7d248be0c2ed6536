//! The promises to users: the interface only grows, and a saved report opens whole in every later release.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use regex::Regex;
use serde_json::Value;

use crate::situations::machine;
use crate::support::{GPUCHECK, Sandbox};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub fn commands_in(help: &str) -> impl Iterator<Item = &str> {
    help.split_once("Options:").unwrap().0.lines().filter_map(|line| line.strip_prefix("  ")?.split_whitespace().next())
}

/// Each command, and each of its options with every value that it lists.
fn commands_and_options(sandbox: &Sandbox) -> Vec<String> {
    let help = |words: &[&str]| {
        sandbox.outcome(sandbox.command(GPUCHECK).args(words).arg("--help").env("COLUMNS", "1000")).stdout
    };
    let overview = help(&[]);
    let item = Regex::new(r"(?m)^ +(?:(-\w), )?(--[\w-]+)|^ +- ([\w-]+)|\[possible values: ([^\]]+)\]").unwrap();
    let mut names = Vec::new();
    for command in commands_in(&overview) {
        names.push(format!("command {command}"));
        let mut option = String::new();
        for found in item.captures_iter(&help(&[command])) {
            if let Some(long) = found.get(2) {
                option = format!(" {}", long.as_str());
                names.push(format!("option {command}{option}"));
                names.extend(found.get(1).map(|short| format!("option {command} {}", short.as_str())));
            }
            let values = found.get(3).or(found.get(4)).into_iter().flat_map(|list| list.as_str().split(", "));
            names.extend(values.map(|value| format!("option {command}{option} {value}")));
        }
    }
    names
}

pub fn check_ids(sandbox: &Sandbox) -> Vec<String> {
    let refusal = sandbox.json("--ignore '?'").report();
    let list = refusal["error"].as_str().unwrap().split_once("there are: ").unwrap().1;
    list.split(", ").map(str::to_owned).collect()
}

fn metrics(sandbox: &Sandbox) -> Vec<String> {
    let label = Regex::new(r#"(\w+)=""#).unwrap();
    let mut names = Vec::new();
    for sample in sandbox.run("doctor --format prometheus").stdout.lines().filter(|line| !line.starts_with('#')) {
        let name = sample.split(['{', ' ']).next().unwrap();
        names.push(format!("metric {name}"));
        names.extend(label.captures_iter(sample).map(|found| format!("metric {name} {}", &found[1])));
    }
    names
}

/// The path of every field under `schema`, with each JSON type and each fixed value that it may have.
fn add_fields(root: &Value, schema: &Value, path: &str, names: &mut Vec<String>) {
    let list = |key: &str| match &schema[key] {
        Value::Array(items) => items.clone(),
        Value::Null => Vec::new(),
        only => vec![only.clone()],
    };
    if let Some(reference) = schema["$ref"].as_str() {
        add_fields(root, root.pointer(&reference[1..]).unwrap(), path, names);
    }
    for choice in [list("anyOf"), list("oneOf")].concat() {
        add_fields(root, &choice, path, names);
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        names.push(format!("field {path}.{name}"));
        add_fields(root, field, &format!("{path}.{name}"), names);
    }
    for items in list("items") {
        add_fields(root, &items, &format!("{path}[]"), names);
    }
    names.extend(list("type").iter().map(|kind| format!("field {path} {}", kind.as_str().unwrap())));
    names.extend([list("enum"), list("const")].concat().iter().map(|value| format!("field {path} {value}")));
}

fn json_fields(sandbox: &Sandbox) -> Vec<String> {
    let schema = sandbox.run("schema").report();
    let mut names = Vec::new();
    for document in schema["anyOf"].as_array().unwrap() {
        add_fields(&schema, document, document["$ref"].as_str().unwrap().rsplit('/').next().unwrap(), &mut names);
    }
    names
}

/// `UPDATE_DOCS=1 cargo test` records additions. Nothing ever removes a line.
#[test]
fn the_interface_only_grows() {
    let sandbox = machine("hgx-h100", &["buses = [1]"]);
    let checks = check_ids(&sandbox).iter().map(|id| format!("check {id}")).collect();
    let present: BTreeSet<String> = [commands_and_options(&sandbox), checks, metrics(&sandbox), json_fields(&sandbox)]
        .into_iter()
        .flatten()
        .collect();
    let path = format!("{FIXTURES}/interface.txt");
    let recorded: BTreeSet<String> = fs::read_to_string(&path).unwrap().lines().map(str::to_owned).collect();

    let lost: Vec<&String> = recorded.difference(&present).collect();
    assert!(lost.is_empty(), "programs may rely on these: {lost:#?}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, present.iter().map(|name| format!("{name}\n")).collect::<String>()).unwrap();
    } else {
        let new: Vec<&String> = present.difference(&recorded).collect();
        assert!(new.is_empty(), "record these with UPDATE_DOCS=1: {new:#?}");
    }
}

/// Reports that the release of format 1 wrote of simulated machines. They are never made anew.
fn reports_of_format_1() -> Vec<(PathBuf, Value)> {
    let paths: BTreeSet<PathBuf> =
        fs::read_dir(format!("{FIXTURES}/format-1")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 15);
    paths.into_iter().map(|path| (path.clone(), serde_json::from_slice(&fs::read(path).unwrap()).unwrap())).collect()
}

fn assert_contains(whole: &Value, part: &Value, path: &str) {
    match part {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, field)| assert_contains(&whole[name], field, &format!("{path}.{name}")));
        }
        Value::Array(items) => {
            assert_eq!(whole.as_array().map(Vec::len), Some(items.len()), "{path}");
            (0..items.len()).for_each(|at| assert_contains(&whole[at], &items[at], &format!("{path}[{at}]")));
        }
        _ => assert_eq!(whole, part, "{path}"),
    }
}

#[test]
fn every_report_of_format_1_opens_whole() {
    let sandbox = machine("no-gpu", &[]);
    let problems = |report: &Value| -> Vec<(Value, Value)> {
        let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
        findings.map(|finding| (finding["check"].clone(), finding["severity"].clone())).collect()
    };
    for (path, saved) in reports_of_format_1() {
        let name = path.file_stem().unwrap().to_str().unwrap();
        // `run` has no --from, and `doctor` opens any report.
        for command in ["doctor", &name.split('-').next().unwrap().replace("run", "doctor")] {
            let opened = sandbox.json(&format!("{command} --from '{}'", path.display())).report();
            for section in ["facts", "question", "verdict", "usable_gpus", "driver", "devices", "libraries", "command"]
            {
                assert_contains(&opened[section], &saved[section], &format!("{name}: {section}"));
            }
            assert_eq!(problems(&opened), problems(&saved), "{name}");
        }
    }
}

/// These hold what release 0.1 added to the format.
#[test]
fn every_report_of_release_0_1_opens_whole_or_is_migrated() {
    let sandbox = machine("no-gpu", &[]);
    let open = |name: &str| {
        let path = format!("{FIXTURES}/release-0.1/{name}.json");
        let migrated = Regex::new(r#","(listed_\w+|looks_like_failure)":(\[[^\]]*\]|true|false)"#).unwrap();
        let saved: Value =
            serde_json::from_str(&migrated.replace_all(&fs::read_to_string(&path).unwrap(), "")).unwrap();
        let opened = sandbox.json(&format!("{} --from '{path}'", name.split('-').next().unwrap()));
        for section in ["facts", "question", "verdict", "devices", "stress"] {
            assert_contains(&opened.report()[section], &saved[section], &format!("{name}: {section}"));
        }
        opened
    };
    assert_eq!(open("stress").findings(), crate::NONE);
    assert_eq!(open("doctor-script").findings(), ["error job-ranks-exceed-gpus"]);
    assert_eq!(open("compat-dockerfile").findings(), ["warning driver-too-old"]);
    assert_eq!(open("explain-unknown").findings(), ["warning symptom-unexplained"]);
    let advice = open("compat-requirements").advice("arch-unsupported");
    assert!(advice.starts_with("Its lines for torchvision and nvidia-"), "{advice}");
}

#[test]
fn reports_of_format_1_can_be_compared_summarised_and_redacted() {
    let sandbox = machine("no-gpu", &[]);
    for (path, saved) in reports_of_format_1() {
        let redacted = sandbox.json(&format!("--redact --from '{}'", path.display()));
        assert_eq!(redacted.report()["verdict"], saved["verdict"], "{}", path.display());
        assert!(!redacted.stdout.contains("/example"), "{}", redacted.stdout);
    }
    let diff = sandbox.json(&format!("diff '{FIXTURES}/format-1/doctor.json' '{FIXTURES}/format-1/health.json'"));
    assert_eq!(diff.status, 1, "{}", diff.stdout);
    let fleet = sandbox.json(&format!("cluster --from '{FIXTURES}/format-1'")).report();
    let nodes = fleet["nodes"].as_array().unwrap();
    assert!(nodes.iter().any(|node| node["name"] == "health" && node["verdict"] == "error"), "{fleet}");
}
