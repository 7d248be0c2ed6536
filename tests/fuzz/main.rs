//! libFuzzer targets for gpucheck's own parsers; `FUZZ_TARGET` picks one. The product has no
//! library, so its pure modules are compiled in from their source.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../src/binary/mod.rs"]
mod binary;
#[path = "../../src/check_id.rs"]
mod check_id;
#[path = "../../src/checks/mod.rs"]
mod checks;
#[path = "../../src/collections.rs"]
mod collections;
#[path = "../../src/cuda/mod.rs"]
mod cuda;
#[path = "../../src/devices/mod.rs"]
mod devices;
#[path = "../../src/facts/mod.rs"]
mod facts;
#[path = "../../src/probe/targets/listed/formats/mod.rs"]
mod formats;
#[path = "../../src/packaging/mod.rs"]
mod packaging;
#[path = "../../src/question.rs"]
mod question;
#[path = "../../src/repair/record.rs"]
mod repair;
#[path = "../../src/report/mod.rs"]
mod report;
#[path = "../../src/slurm/mod.rs"]
mod slurm;
#[path = "../../src/symptoms/mod.rs"]
mod symptoms;
#[path = "../../src/text/mod.rs"]
mod text;
#[path = "../../src/threads.rs"]
mod threads;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};

use cuda::mask::{self, Candidate};
use facts::{Facts, Target};
use question::{Command, Question, Topic};
use report::{Report, diff, redact, render, saved};
use slurm::hostlist;
use symptoms::{Scanner, pasted};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match TARGET.as_str() {
    "fatbin" => drop(binary::gpu_code::read(&bytes.to_vec())),
    "ld-cache" => drop(binary::ld_cache::LdCache::new(bytes.to_vec()).lookup("libc.so.6", &["x86-64-v3"])),
    "mask" => of_mask(&String::from_utf8_lossy(bytes)),
    "host-list" => of_host_list(&String::from_utf8_lossy(bytes)),
    "job-script" => of_script(&String::from_utf8_lossy(bytes)),
    "log" => of_log(bytes),
    "readme" => of_guide(bytes, ""),
    "install-script" => of_guide(b"bash install.sh", &text::input::decode(bytes)),
    "report" => of_report(bytes),
    "report-values" => of_report(&edited_report(bytes)),
    other => match other.strip_prefix("project-") {
        Some(sample) => of_project(sample, bytes),
        None => panic!("no target {other}"),
    },
});

/// Opens the files of `folder`, with `bytes` in place of the one at `replaced`.
fn opener<'a>(folder: &'a Path, replaced: &'a Path, bytes: &'a [u8]) -> impl Fn(&Path) -> std::io::Result<String> + 'a {
    move |path| match path {
        _ if path == replaced => Ok(text::input::decode(bytes).into_owned()),
        _ if path.parent() == Some(folder) => std::fs::read_to_string(path),
        _ => Err(std::io::ErrorKind::NotFound.into()),
    }
}

/// The input takes the place of the chief file in one of tests/fixtures/projects.
fn of_project(sample: &str, bytes: &[u8]) {
    let folder = Path::new("tests/fixtures/projects").join(sample);
    let kind_of = |path: &Path| formats::Kind::of(path.file_name()?.to_str()?);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let rank = |path: &PathBuf| (!path.ends_with("Dockerfile"), path.ends_with("constraints.txt"), kind_of(path));
    let chief = paths.min_by_key(rank).unwrap();
    let open = opener(&folder, &chief, bytes);
    let Ok(project) = formats::read(&formats::Files::new(&open, &|_| {}), &chief, kind_of(&chief).unwrap()) else {
        return;
    };
    assert_eq!(serde_json::from_value::<facts::Project>(json!(project)).unwrap(), project);
}

/// A README and an install.sh beside one of tests/fixtures/projects, whose list they must not hide.
fn of_guide(readme: &[u8], script: &str) {
    let folder = Path::new("tests/fixtures/projects/requirements");
    let path = folder.join("README.md");
    let others = opener(folder, &path, readme);
    let open = |path: &Path| if path.ends_with("install.sh") { Ok(script.to_owned()) } else { others(path) };
    let project = formats::read_folder(&formats::Files::new(&open, &|_| {}), folder).unwrap();
    let target = Target { project: Some(project), complete: true, ..Target::default() };
    render_all(
        &Facts { targets: Some(vec![target]), ..Facts::default() },
        &Question { topics: vec![Topic::Builds], ..Question::default() },
    );
}

fn of_mask(value: &str) {
    let candidate =
        |index: u32| Candidate { index: Some(index), name: Some(format!("GPU-a{index}0-1")), instance_of: None };
    let candidates: Vec<Candidate> = (0..4).map(candidate).collect();
    let reading = mask::read(value, &candidates);
    assert!(reading.flaws.iter().all(|flaw| value.get(flaw.span.clone()).is_some()));
    if let Some(repaired) = mask::repair(value, &candidates) {
        assert!(mask::read(&repaired, &candidates).flaws.is_empty());
    }
    mask::indices(value);
}

fn of_host_list(list: &str) {
    let Ok(names) = hostlist::expand(list) else { return };
    let again = hostlist::expand(&hostlist::compress(names.iter().map(String::as_str))).unwrap();
    assert!(BTreeSet::from_iter(names) == BTreeSet::from_iter(again));
}

/// Every format, in none of which a control character may survive.
fn render_all(facts: &Facts, question: &Question) {
    let report = Report::new(facts, question);
    let styled = render::text(&report, Command::Doctor, true);
    let plain =
        ["0", "1", "31", "33", "36", "37"].iter().fold(styled, |text, code| text.replace(&format!("\x1b[{code}m"), ""));
    for text in [plain, render::markdown(&report, true), render::line(&report), render::prometheus(&report)] {
        assert!(text.chars().all(|c| c == '\n' || !c.is_control()), "{text:?}");
    }
    assert!(diff::compare(&report, &report, false).differences.is_empty());
}

fn of_script(text: &str) {
    let target = Target { script: Some(slurm::script::read(text, &[])), complete: true, ..Target::default() };
    let group = json!({"partition": "gpu", "is_default": true, "gpus": [{"label": "a100", "count": 2}], "features": ["gpu"], "nodes": 3});
    let host = serde_json::from_value(json!({"cluster": {"groups": [group]}})).ok();
    render_all(
        &Facts { host, targets: Some(vec![target]), ..Facts::default() },
        &Question { topics: vec![Topic::Builds], ..Question::default() },
    );
}

fn of_log(bytes: &[u8]) {
    static FRESH: LazyLock<Scanner> = LazyLock::new(|| Scanner::new().unwrap());
    let mut scanner = FRESH.clone();
    text::input::decode(bytes).as_bytes().chunks(700).for_each(|piece| scanner.feed(piece));
    let log = scanner.finish();
    let question = Question {
        topics: vec![Topic::Builds, Topic::Symptoms],
        assumed: pasted::hardware(&log.pasted),
        ..Question::default()
    };
    render_all(
        &Facts { targets: pasted::target(&log.pasted).map(|it| vec![it]), log: Some(log), ..Facts::default() },
        &question,
    );
}

fn of_report(bytes: &[u8]) {
    let _ = report::fleet::node::read_all(&text::input::decode(bytes), &[]);
    let Ok(saved) = saved::parse(bytes) else { return };
    render_all(&saved.facts, &saved.question);
    let redacted = redact::redact(&saved.facts, &saved.question).unwrap();
    render_all(&redacted.facts, &redacted.question);
}

fn leaves<'a>(value: &'a mut Value, found: &mut Vec<&'a mut Value>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values_mut().for_each(|field| leaves(field, found)),
        leaf => found.push(leaf),
    }
}

/// Changed bytes rarely leave a report valid, so here the input picks a report and changes its values.
fn edited_report(bytes: &[u8]) -> Vec<u8> {
    static REPORTS: LazyLock<Vec<Value>> = LazyLock::new(|| {
        let files =
            std::fs::read_dir(std::env::var("GPUCHECK_KEEP_REPORTS").unwrap()).unwrap().map(|it| it.unwrap().path());
        let reports = BTreeSet::from_iter(files)
            .into_iter()
            .filter_map(|path| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).ok());
        reports.map(|it| json!({"schema_version": 1, "facts": it["facts"], "question": it["question"]})).collect()
    });
    let mut edits =
        bytes.chunks_exact(3).map(|edit| (usize::from(u16::from_le_bytes([edit[0], edit[1]])), usize::from(edit[2])));
    let mut report = REPORTS[edits.next().map_or(0, |(choice, _)| choice) % REPORTS.len()].clone();
    let mut values = Vec::new();
    leaves(&mut report, &mut values);
    for (place, kind) in edits.take(8) {
        let place = place % values.len();
        *values[place] = match &*values[place] {
            Value::Number(_) => {
                json!([0, 1, 2, 15, 999, u64::from(i32::MAX.unsigned_abs()), u32::MAX.into(), u64::MAX][kind % 8])
            }
            Value::Bool(was) => json!(!was),
            Value::String(_) if kind < 128 => {
                json!(["", "é", "\x1b[2J\n", "/", "4294967295.4294967295", "GPU-", ",", "a b"][kind % 8])
            }
            _ => values[(place + kind) % values.len()].clone(),
        };
    }
    report.to_string().into_bytes()
}
