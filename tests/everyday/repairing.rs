//! `fix`, with a real pip and Python, on made-up packages from an index on the loopback address.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::process::{Command, Stdio};

use insta::assert_snapshot;
use regex::Regex;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::support::builds::Site;
use crate::support::workshop::{HAS, LACKS, Workshop};
use crate::support::{Outcome, run, write};

/// Each attempt, as the first requirement of its last command and its result.
fn attempts(repair: &Value) -> Vec<String> {
    let attempt = |it: &Value| {
        let command = it["commands"].as_array().unwrap().last().unwrap().as_str().unwrap();
        let first = command.split_once(" install ").unwrap().1.split(' ').find(|word| !word.starts_with('-')).unwrap();
        format!("{} {}", first.trim_matches('\''), it["result"].as_str().unwrap())
    };
    repair["attempts"].as_array().unwrap().iter().map(attempt).collect()
}

/// Progress comes first, as on a terminal. Sizes depend on the compiler.
fn screen(mut outcome: Outcome) -> String {
    std::mem::swap(&mut outcome.stdout, &mut outcome.stderr);
    let text = outcome.screen();
    Regex::new(r"\d+ KiB").unwrap().replace_all(&text, "N KiB").into_owned()
}

/// Runs `fix`, which must leave every file as it was, and nothing beside them.
fn changing_nothing(workshop: &Workshop, options: &str) -> (i32, Value) {
    let before = workshop.state();
    let result = workshop.repair(options);
    assert!(workshop.state() == before, "{}", result.1);
    assert!(!workshop.workspace().exists());
    result
}

#[test]
fn it_searches_from_the_date_of_torch_and_can_be_undone_offline() {
    let workshop = Workshop::broken();
    let before = workshop.state();
    assert!(!workshop.imports("radium"));
    let doctor = workshop.sandbox.json("doctor --no-import").report();
    assert_eq!(doctor["repair_command"], "gpucheck fix");

    let outcome = workshop.fix("--yes");
    assert_snapshot!(screen(outcome));
    assert!(workshop.imports("radium"));
    let script = run(&mut workshop.sandbox.command(workshop.prefix().join("bin/radium").to_str().unwrap()));
    assert_eq!(script.trim(), workshop.site.0.join("radium").to_str().unwrap());
    let record = fs::read_to_string(workshop.site.0.join("radium-1.1.dist-info/RECORD")).unwrap();
    assert!(record.contains("../../../bin/radium,,\n"), "{record}");

    let (status, again) = workshop.repair("--yes");
    assert_eq!((status, &again["outcome"]), (0, &json!("nothing-to-do")));

    workshop.withdraw("");
    assert_snapshot!(screen(workshop.fix("--undo")));
    assert_eq!(workshop.state(), before);
    assert!(!workshop.workspace().exists());
    assert!(workshop.fix("--undo").stderr.contains("no repair of it is on record"));
}

#[test]
fn without_consent_or_in_a_dry_run_nothing_changes() {
    let workshop = Workshop::broken();
    let (status, repair) = changing_nothing(&workshop, "");
    assert_eq!((status, &repair["outcome"], attempts(&repair).len()), (2, &json!("needs-consent"), 0));

    let (status, repair) = changing_nothing(&workshop, "--dry-run --yes");
    assert_eq!((status, &repair["outcome"]), (1, &json!("rehearsed")));
    assert_eq!(attempts(&repair), ["radium==1.2 fault-remains", "radium==1.1 cured"]);
    assert_eq!(repair["changes"], json!([{"name": "radium", "from": "1.3", "to": "1.1"}]));
    assert!(repair["attempts"][1]["download_bytes"].as_u64().unwrap() > 1000);
}

#[test]
fn a_healthy_environment_is_left_alone() {
    let workshop = Workshop::new("env");
    workshop.install("radium==1.1");
    let (status, repair) = changing_nothing(&workshop, "--yes");
    assert_eq!((status, &repair["outcome"]), (0, &json!("nothing-to-do")));
    assert!(workshop.sandbox.json("doctor --no-import").report()["repair_command"].is_null());
}

/// Answers the question on a terminal, after doing `meanwhile`.
fn asked(workshop: &Workshop, answer: &str, meanwhile: impl FnOnce()) -> (i32, Value) {
    let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&ours).and_then(|()| unlockpt(&ours)).unwrap();
    let theirs = File::options().read(true).write(true).open(ptsname(&ours, []).unwrap().to_str().unwrap()).unwrap();
    let mut command = workshop.command("--json");
    let child = command.stdin(theirs.try_clone().unwrap()).stderr(theirs).stdout(Stdio::piped()).spawn().unwrap();
    drop(command);
    let (mut terminal, mut shown) = (File::from(ours), Vec::new());
    while !shown.ends_with(b"[y/N] ") {
        let mut byte = [0];
        terminal.read_exact(&mut byte).unwrap_or_else(|_| panic!("no question in {}", String::from_utf8_lossy(&shown)));
        shown.extend(byte);
    }
    assert!(String::from_utf8_lossy(&shown).contains("radium  1.3 -> 1.1"));
    meanwhile();
    terminal.write_all(answer.as_bytes()).unwrap();
    let outcome = Outcome::new(child.wait_with_output().unwrap(), workshop.prefix());
    (outcome.status, outcome.report()["repair"].clone())
}

#[test]
fn on_a_terminal_it_asks_and_meanwhile_keeps_a_second_fix_out() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    let before = workshop.state();
    let second = || {
        let outcome = workshop.fix("--yes");
        assert!(
            outcome.status == 2 && outcome.stderr.contains("another `gpucheck fix` is at work"),
            "{}",
            outcome.stderr
        );
    };
    let (status, repair) = asked(&workshop, "\n", second);
    assert_eq!((status, &repair["outcome"], workshop.state()), (2, &json!("declined"), before));

    let (_, repair) = asked(&workshop, "y\n", || write(&workshop.prefix().join("notes.txt"), "mine"));
    assert_eq!(repair["obstacle"], json!({"changed-meanwhile": {"path": "notes.txt"}}));

    let (status, repair) = asked(&workshop, "Yes\n", || {});
    assert_eq!((status, &repair["outcome"]), (0, &json!("repaired")));
    assert!(workshop.imports("radium") && workshop.prefix().join("notes.txt").exists());
}

#[test]
fn where_no_release_works_it_says_what_it_tried() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.1");
    // A release with no code at all has no fault either.
    workshop.publish("radium", "0.1", "2023-01-01", &[], &[("radium/__init__.py", Vec::new())]);
    let (status, repair) = changing_nothing(&workshop, "--yes");
    assert_eq!((status, &repair["outcome"]), (1, &json!("no-cure")));
    assert_eq!(attempts(&repair), ["radium==1.2 fault-remains", "radium==1.0 fault-remains", "radium==0.1 harmful"]);
}

#[test]
fn a_package_that_pins_the_add_on_moves_with_it_or_stops_the_cure() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    workshop.withdraw("radium-1.0");
    workshop.publish("trainer", "2.0", "2025-01-01", &["radium>=1.3"], &[]);
    workshop.install("trainer");
    let (_, repair) = changing_nothing(&workshop, "--yes");
    assert_eq!(attempts(&repair), ["radium==1.1 installer-failed"]);

    workshop.publish("trainer", "1.0", "2024-04-01", &["radium>=1.1"], &[]);
    let (status, repair) = workshop.repair("--yes");
    assert_eq!((status, &repair["changes"][1]), (0, &json!({"name": "trainer", "from": "2.0", "to": "1.0"})));
    run(workshop.python().args(["-m", "pip", "check"]));
}

#[test]
fn a_cure_that_overwrites_another_package_stands_only_if_that_can_be_restored() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.");
    workshop.publish_add_on("polonium", "1.0", "2024-03-01", HAS, &[]);
    workshop.install("polonium");
    let mut files = workshop.add_on_files("radium", HAS);
    files.push(("polonium/__init__.py".to_owned(), b"raise RuntimeError('overwritten')".to_vec()));
    let files = Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes.clone())));
    workshop.publish("radium", "1.1", "2024-03-20", &["torch"], &files);
    workshop.withdraw("polonium");
    assert_eq!(changing_nothing(&workshop, "--yes").1["outcome"], "no-cure");

    workshop.publish_add_on("polonium", "1.0", "2024-03-01", HAS, &[]);
    assert_eq!(workshop.repair("--yes").1["changes"][0], json!({"name": "polonium", "from": "1.0", "to": "1.0"}));
    assert!(workshop.imports("radium, polonium"));
}

#[test]
fn two_faults_are_cured_in_one_repair_and_each_repair_has_its_undo() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    workshop.publish_add_on("polonium", "1.0", "2024-03-01", HAS, &[]);
    workshop.publish_add_on("polonium", "2.0", "2025-03-01", LACKS, &[]);
    workshop.install("polonium");
    let first = workshop.state();
    assert_eq!(attempts(&workshop.repair("--dry-run").1), ["polonium==1.0 cured", "radium==1.1 cured"]);

    workshop.withdraw("polonium-1.0");
    let (status, repair) = workshop.repair("--yes");
    assert_eq!((status, &repair["outcome"]), (1, &json!("repaired")));
    let second = workshop.state();
    workshop.publish_add_on("polonium", "1.0", "2024-03-01", HAS, &[]);
    assert_eq!(workshop.repair("--yes").0, 0);
    assert!(workshop.imports("radium, polonium"));
    for earlier in [second, first] {
        assert_eq!((workshop.fix("--undo").status, workshop.state()), (0, earlier));
    }
}

#[test]
fn a_requirement_that_was_never_installed_is_found_by_the_import() {
    let workshop = Workshop::new("my env");
    workshop.publish("six", "1.0", "2020-01-01", &[], &[("six.py", b"def main(): print('six')".to_vec())]);
    workshop.install("radium==1.1");
    workshop.site.file("radium/__init__.py", "import six");
    assert_eq!(workshop.repair("--yes").1["changes"], json!([{"name": "six", "from": null, "to": "1.0"}]));
    assert_eq!(run(&mut workshop.sandbox.command(workshop.prefix().join("bin/six").to_str().unwrap())), "six\n");
}

#[test]
fn a_cure_that_another_fault_spoilt_is_tried_again_once_that_is_gone() {
    let workshop = Workshop::new("env");
    let needs_tqdm = b"import importlib.util\nassert importlib.util.find_spec('tqdm')".to_vec();
    workshop.publish("six", "1.0", "2020-01-01", &[], &[("six.py", needs_tqdm)]);
    workshop.publish("tqdm", "1.0", "2020-01-01", &[], &[("tqdm.py", Vec::new())]);
    for (name, source) in [("first", "import six"), ("second", "import tqdm")] {
        workshop.publish(name, "1.0", "2023-01-01", &["torch"], &[(&format!("{name}/__init__.py"), source.into())]);
    }
    workshop.install("first second");
    assert_eq!(workshop.repair("--yes").0, 0);
    assert!(workshop.imports("first") && workshop.imports("second"));
}

#[test]
fn a_requirement_that_is_too_old_is_met_again() {
    let workshop = Workshop::new("env");
    workshop.publish("lead", "1.0", "2020-01-01", &[], &[("lead.py", Vec::new())]);
    workshop.publish("lead", "2.0", "2021-01-01", &[], &[("lead.py", b"shield = 1".to_vec())]);
    workshop.publish_add_on("polonium", "1.0", "2024-03-01", HAS, &["lead>=2"]);
    workshop.install("polonium");
    workshop.install("lead==1.0");
    workshop.site.file("polonium/__init__.py", "from lead import shield");
    assert_eq!(workshop.repair("--yes").1["changes"], json!([{"name": "lead", "from": "1.0", "to": "2.0"}]));
}

#[test]
fn a_package_that_was_imported_only_for_a_doubt_is_imported_once_that_is_lifted() {
    let workshop = Workshop::new("env");
    workshop.publish("numpy", "1.26.4", "2020-01-01", &[], &[("numpy/__init__.py", Vec::new())]);
    workshop.publish("lead", "1.0", "2020-01-01", &[], &[("lead.py", Vec::new())]);
    workshop.publish("lead", "2.0", "2021-01-01", &[], &[("lead.py", b"shield = 1".to_vec())]);
    let files = [("board/__init__.py", b"from lead import shield".to_vec())];
    workshop.publish("board", "1.0", "2021-01-01", &["numpy", "lead>=2"], &files);
    workshop.install("board numpy");
    workshop.install("lead==1.0");
    assert_eq!(workshop.repair("--yes").1["changes"], json!([{"name": "lead", "from": "1.0", "to": "2.0"}]));
    assert!(workshop.imports("board"));
}

/// `painter` is all Python, and is built on torch and on `hub`, whose release 2.0 has dropped what it uses.
fn with_painter(source: &str) -> Workshop {
    let workshop = Workshop::new("env");
    workshop.publish(
        "hub",
        "1.0",
        "2023-01-01",
        &[],
        &[("hub/__init__.py", b"from hub.old import fetch".to_vec()), ("hub/old.py", b"fetch = 1".to_vec())],
    );
    workshop.publish("hub", "2.0", "2025-01-01", &[], &[("hub/__init__.py", Vec::new())]);
    workshop.publish(
        "painter",
        "1.0",
        "2023-02-01",
        &["torch", "hub", "paint-brush; extra == 'all'"],
        &[("painter/__init__.py", source.into())],
    );
    workshop
}

#[test]
fn a_package_that_has_outgrown_its_user_is_taken_back_and_the_next_error_is_followed() {
    let asks = "try: import brush\nexcept ImportError: raise ValueError('Run pip install from the top, or `pip install -U paint-brush`.')";
    let workshop = with_painter(&format!("from hub import fetch\n{asks}"));
    workshop.publish("from", "1.0", "2023-01-01", &[], &[("brush.py", Vec::new())]);
    workshop.publish("paint-brush", "1.0", "2023-01-01", &[], &[("brush.py", Vec::new())]);
    workshop.install("painter hub");
    let changes =
        json!([{"name": "hub", "from": "2.0", "to": "1.0"}, {"name": "paint-brush", "from": null, "to": "1.0"}]);
    assert_eq!(workshop.repair("--yes").1["changes"], changes);
    assert!(workshop.imports("painter"));
}

#[test]
fn what_has_outgrown_its_user_goes_back_no_further_than_it_must() {
    let workshop = with_painter("from hub import fetch");
    workshop.publish("hub", "1.5", "2024-06-01", &[], &[("hub/__init__.py", b"fetch = 1".to_vec())]);
    workshop.publish("hub", "1.6", "2024-07-01", &[], &[("hub/__init__.py", Vec::new())]);
    workshop.install("painter hub");
    let tried = attempts(&workshop.repair("--yes").1);
    assert_eq!(
        Vec::from_iter(tried.iter().filter(|it| it.starts_with("hub=="))),
        ["hub==1.6 fault-remains", "hub==1.5 cured"]
    );
}

#[test]
fn a_later_major_release_is_tried_last() {
    let workshop = Workshop::new("env");
    workshop.publish("hub", "1.0", "2023-01-01", &[], &[("hub/__init__.py", Vec::new())]);
    workshop.publish("hub", "2.0", "2025-01-01", &[], &[("hub/__init__.py", b"fetch = 1".to_vec())]);
    for (version, day, source) in [("1.1", "2023-02-01", ""), ("1.2", "2025-02-01", "from hub import fetch")] {
        workshop.publish("painter", version, day, &["torch", "hub"], &[("painter/__init__.py", source.into())]);
    }
    workshop.install("painter hub==1.0");
    let changes = || workshop.repair("--dry-run --yes").1["changes"].clone();
    assert_eq!(changes(), json!([{"name": "painter", "from": "1.2", "to": "1.1"}]));
    workshop.withdraw("painter-1.1");
    assert_eq!(changes(), json!([{"name": "hub", "from": "1.0", "to": "2.0"}]));
}

#[test]
fn the_users_package_is_not_swept_along_to_a_later_major_release() {
    let workshop = Workshop::broken();
    let publish = |version, day, need| {
        workshop.publish("painter", version, day, &["torch", need], &[("painter/__init__.py", Vec::new())]);
    };
    publish("1.0", "2025-01-01", "radium>=1.3");
    workshop.install("painter");
    publish("3.0", "2026-01-01", "radium");
    let attempts = changing_nothing(&workshop, "--yes").1["attempts"].to_string();
    assert!(attempts.contains("painter would go from 1.0 to 3.0"), "{attempts}");
}

#[test]
fn the_users_package_is_not_taken_back_to_a_release_of_long_ago() {
    for version in ["8.3", "0.31"] {
        let workshop = Workshop::new("env");
        workshop.publish("painter", version, "2024-01-01", &["torch"], &[("painter/__init__.py", b"1 / 0".to_vec())]);
        workshop.publish("painter", "0.1", "2023-01-01", &["torch"], &[("painter/__init__.py", Vec::new())]);
        workshop.install("painter");
        let attempts = changing_nothing(&workshop, "--yes").1["attempts"].to_string();
        assert!(attempts.contains(&format!("painter would go back from {version} to 0.1")), "{attempts}");
    }
}

#[test]
fn the_search_passes_over_a_release_from_years_before() {
    let workshop = with_painter("from hub import fetch");
    workshop.withdraw("hub-1.0");
    workshop.publish("hub", "0.1", "2017-01-01", &[], &[("hub/__init__.py", b"fetch = 1".to_vec())]);
    workshop.publish("hub", "1.5", "2024-01-01", &[], &[("hub/__init__.py", Vec::new())]);
    workshop.install("painter hub");
    let attempts = changing_nothing(&workshop, "--yes").1["attempts"].to_string();
    assert!(attempts.contains("hub==1.5") && !attempts.contains("hub==0.1"), "{attempts}");

    // A release that has only source has a date all the same.
    workshop.withdraw("painter");
    workshop.publish_source("painter-1.0.tar.gz", "2023-02-01");
    let attempts = changing_nothing(&workshop, "--yes").1["attempts"].to_string();
    assert!(attempts.contains("hub==1.5") && !attempts.contains("hub==0.1"), "{attempts}");
}

#[test]
fn a_package_that_refuses_an_older_torch_is_taken_back() {
    let workshop = Workshop::new("env");
    let publish = |version, day, torch: &str, code: &[u8]| {
        let need = format!("torch>={torch}; extra == 'torch'");
        workshop.publish("painter", version, day, &[&need], &[("painter/__init__.py", code.to_vec())]);
    };
    publish("1.0", "2024-01-01", "2.0", b"");
    publish("2.0", "2025-01-01", "2.4", b"raise ImportError('Disabling PyTorch because PyTorch >= 2.4 is required')");
    workshop.install("painter");
    let repair = workshop.repair("--yes").1;
    assert_eq!(repair["changes"], json!([{"name": "painter", "from": "2.0", "to": "1.0"}]));
    assert_eq!(attempts(&repair), ["painter[torch] cured"]);
}

/// Publishes a torch that has the symbol that the installed one lacks.
fn publish_later_torch(workshop: &Workshop, version: &str, day: &str, requirements: &[&str]) {
    let later = Site::venv(&workshop.sandbox, version, "3.11");
    later.linkable_torch(version, &[LACKS], &[]).file("torch/__init__.py", "");
    let files =
        ["__init__.py", "version.py", "include/ATen/cuda/CUDAConfig.h", "lib/libc10.so", "lib/libtorch_cuda.so"];
    let files = files.map(|name| format!("torch/{name}"));
    let files = Vec::from_iter(files.iter().map(|name| (name.as_str(), fs::read(later.0.join(name)).unwrap())));
    workshop.publish("torch", version, day, requirements, &files);
    // So that pip can remove the one that is there.
    let listed = ["METADATA", "RECORD", "WHEEL"].map(|name| format!("torch-2.2.1.dist-info/{name},,\n")).concat();
    workshop.site.file("torch-2.2.1.dist-info/RECORD", &format!("torch/version.py,,\n{listed}"));
}

#[test]
fn an_add_on_that_pins_no_torch_gets_the_one_of_its_day() {
    let workshop = Workshop::new("env");
    publish_later_torch(&workshop, "2.3.1", "2024-06-05", &[]);
    publish_later_torch(&workshop, "2.4.1", "2024-09-04", &[]);
    workshop.publish_add_on("thorium", "1.0", "2024-07-01", LACKS, &[]);
    workshop.install("thorium");
    assert_eq!(attempts(&workshop.repair("--yes").1), ["torch==2.3.1 cured"]);
    assert!(workshop.imports("thorium"));
}

#[test]
fn an_add_on_from_before_its_torch_is_not_taken_further_back() {
    let workshop = Workshop::new("env");
    for (version, day) in [("0.8", "2023-08-01"), ("0.9", "2023-09-01"), ("1.0", "2023-10-01")] {
        workshop.publish_add_on("thorium", version, day, LACKS, &[]);
    }
    workshop.install("thorium==0.9");
    assert_eq!(attempts(&changing_nothing(&workshop, "--yes").1), ["thorium==1.0 fault-remains"]);
}

#[test]
fn the_libraries_that_the_old_torch_leaves_behind_give_way_to_the_new_ones() {
    let workshop = Workshop::new("env");
    for (name, code) in [("nvidia-nccl-cu11", "old"), ("nvidia-nccl-cu12", "newer")] {
        workshop.publish(name, "2.20.5", "2024-01-01", &[], &[("nvidia/nccl/lib/libother.so", code.into())]);
    }
    publish_later_torch(&workshop, "2.3.0", "2024-04-24", &["nvidia-nccl-cu12"]);
    let metadata = "Metadata-Version: 2.1\nName: torch\nVersion: 2.2.1\nRequires-Dist: nvidia-nccl-cu11\n";
    workshop.site.file("torch-2.2.1.dist-info/METADATA", metadata);
    workshop.publish_add_on("thorium", "1.0", "2024-05-01", LACKS, &["torch==2.3.0"]);
    workshop.install("thorium nvidia-nccl-cu11");
    let repair = workshop.repair("--yes").1;
    assert_eq!(repair["changes"][0], json!({"name": "nvidia-nccl-cu11", "from": "2.20.5", "to": null}), "{repair}");
    assert!(!repair["plan"].to_string().contains("nvidia-nccl-cu11=="), "{repair}");
    assert_eq!(fs::read(workshop.site.0.join("nvidia/nccl/lib/libother.so")).unwrap(), b"newer");
}

#[test]
fn what_a_cure_brings_along_is_taken_back_to_the_time_of_its_user() {
    let workshop = with_painter("");
    workshop.withdraw("radium-1.");
    let mut files = workshop.add_on_files("radium", HAS);
    files[0].1.extend(b"from hub import fetch");
    let files = Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes.clone())));
    workshop.publish("radium", "1.1", "2023-03-20", &["torch", "hub"], &files);
    workshop.publish_add_on("radium", "1.3", "2025-01-01", LACKS, &[]);
    workshop.install("radium");
    let changes = json!([{"name": "hub", "from": null, "to": "1.0"}, {"name": "radium", "from": "1.3", "to": "1.1"}]);
    let repair = workshop.repair("--yes").1;
    assert_eq!(repair["changes"], changes, "{repair}");
    assert!(workshop.imports("radium"));
}

#[test]
fn torch_moves_only_once_no_release_of_an_add_on_suits_it() {
    let workshop = Workshop::new("env");
    publish_later_torch(&workshop, "2.3.0", "2024-04-24", &[]);
    workshop.publish_add_on("thorium", "1.0", "2024-05-01", LACKS, &["torch==2.3.0"]);
    workshop.publish_add_on("thorium", "0.9", "2024-03-01", HAS, &["torch==2.2.1"]);
    workshop.install("thorium==1.0");
    assert_eq!(
        workshop.repair("--dry-run --yes").1["changes"],
        json!([{"name": "thorium", "from": "1.0", "to": "0.9"}])
    );

    workshop.withdraw("thorium-0.9");
    let repair = workshop.repair("--yes").1;
    assert_eq!(repair["changes"], json!([{"name": "torch", "from": "2.2.1", "to": "2.3.0"}]), "{repair}");
    assert!(workshop.imports("thorium"));
}

#[test]
fn a_cure_counts_though_a_package_that_failed_alike_then_fails_otherwise() {
    let workshop = with_painter("from hub import fetch");
    let source = b"from hub import fetch\nimport never_published".to_vec();
    workshop.publish("sculptor", "1.0", "2024-01-01", &["torch", "hub"], &[("sculptor/__init__.py", source)]);
    workshop.install("painter sculptor hub");
    assert_eq!(workshop.sandbox.json("compat --import").findings(), ["error import-failed"]);
    let repair = workshop.repair("--yes").1;
    assert!(workshop.imports("painter") && !workshop.imports("sculptor"), "{repair}");
}

#[test]
fn packages_that_share_their_files_are_brought_to_one_release() {
    let workshop = with_painter("from hub import fetch");
    let module = |code: &str| [("hub/__init__.py", format!("{code}\n#{}", "-".repeat(1000)).into_bytes())];
    workshop.publish("hub", "3.0", "2025-01-01", &[], &module("fetch = 1"));
    workshop.publish("hub-headless", "3.0", "2025-01-01", &[], &module("fetch = 1"));
    workshop.publish("hub-headless", "2.0", "2024-01-01", &[], &module(""));
    workshop.install("painter hub");
    workshop.install("hub-headless==2.0");
    assert_eq!(workshop.repair("--yes").1["changes"][1], json!({"name": "hub-headless", "from": "2.0", "to": "3.0"}));
}

#[test]
fn a_release_that_has_dropped_what_failed_is_no_cure() {
    let workshop = Workshop::new("env");
    for folder in ["torch", "torch-2.2.1.dist-info"] {
        fs::remove_dir_all(workshop.site.0.join(folder)).unwrap();
    }
    let lazy = "import importlib.util\n__all__ = ['TFPreTrainedModel']\nclass Model: from_pretrained = 1
def __getattr__(name):
    if name not in __all__: raise AttributeError
    if not importlib.util.find_spec('tf_keras'): raise ValueError('Run `pip install tf-keras`.')
    return Model";
    let publish = |name: &str, version, day, needs: &[&str], source: &str| {
        let file = format!("{}/__init__.py", name.replace('-', "_"));
        workshop.publish(name, version, day, needs, &[(&file, source.into())]);
    };
    publish("tensorflow", "2.19.0", "2025-03-01", &[], "");
    publish("transformers", "4.46.3", "2024-11-01", &["tensorflow"], lazy);
    publish("transformers", "5.0.0", "2026-01-01", &["tensorflow"], "");
    workshop.install("transformers==4.46.3");
    crate::libraries::tensorflow(&workshop.site, &[]);
    let metadata = "Metadata-Version: 2.1\nName: tensorflow\nVersion: 2.19.0\n";
    workshop.site.file("tensorflow-2.19.0.dist-info/METADATA", metadata);
    let (_, repair) = changing_nothing(&workshop, "--yes");
    assert!(repair.to_string().contains("would no longer have TFPreTrainedModel"), "{repair}");

    publish("tf-keras", "2.19.0", "2025-03-01", &[], "");
    assert_eq!(workshop.repair("--yes").1["changes"], json!([{"name": "tf-keras", "from": null, "to": "2.19.0"}]));
}

#[test]
fn a_framework_whose_parts_refuse_each_other_is_brought_to_one_release() {
    let workshop = Workshop::new("env");
    let refusal = "raise RuntimeError('jaxlib version 0.4.33 is newer than and incompatible with jax version 0.4.28.')";
    workshop.publish("jax", "0.4.28", "2024-05-09", &[], &[("jax/__init__.py", refusal.into())]);
    workshop.publish("jax", "0.4.33", "2024-09-16", &[], &[("jax/__init__.py", Vec::new())]);
    workshop.install("jax==0.4.28");
    workshop.site.file("jaxlib/version.py", "").record("jaxlib", "0.4.33", &[]);
    let changes = workshop.repair("--yes --ignore cpu-only-build").1["changes"].clone();
    assert_eq!(changes, json!([{"name": "jax", "from": "0.4.28", "to": "0.4.33"}]));
}

#[test]
fn a_package_that_has_lost_a_file_is_installed_again_whoever_imports_it() {
    let workshop = with_painter("import hub");
    workshop.install("painter hub==1.0");
    fs::remove_file(workshop.site.0.join("hub/old.py")).unwrap();
    assert_eq!(workshop.repair("--yes").1["changes"], json!([{"name": "hub", "from": "1.0", "to": "1.0"}]));
    assert!(workshop.imports("painter"));
}

#[test]
fn dropping_the_old_files_during_a_later_fix_leaves_the_environment_in_place() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    assert_eq!(workshop.repair("--yes").0, 0);
    // The import is when `fix` holds the folder, and has not yet used it.
    let dropping =
        format!("import shutil; shutil.rmtree({:?}, True) if 'gpucheck-' not in __file__ else 0", workshop.workspace());
    workshop.site.file("radium/__init__.py", &format!("{dropping}\nimport six"));
    workshop.publish("six", "1.0", "2020-01-01", &[], &[("six.py", Vec::new())]);
    assert_eq!(workshop.repair("--yes").1["outcome"], "repaired");
    assert!(workshop.imports("six"));
}

#[test]
#[ignore = "needs a file system with access lists"]
fn a_shared_folder_keeps_its_access_list() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    // Version 2, then tag, rights and id: the owner, user 4242, the group, the mask and others (linux/posix_acl_xattr.h).
    let entries =
        [(0x01u16, 7u16, u32::MAX), (0x02, 7, 4242), (0x04, 0, u32::MAX), (0x10, 7, u32::MAX), (0x20, 0, u32::MAX)];
    let mut list = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        list.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    let (name, mut after) = ("system.posix_acl_access", [0; 100]);
    rustix::fs::setxattr(&workshop.site.0, name, &list, rustix::fs::XattrFlags::empty()).unwrap();
    assert_eq!(workshop.repair("--yes").1["outcome"], "repaired");
    let length = rustix::fs::getxattr(&workshop.site.0, name, &mut after[..]).unwrap();
    assert_eq!(after[..length], list);
}

#[test]
fn an_undo_that_would_lose_later_work_is_refused() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    assert_eq!(workshop.repair("--yes").0, 0);
    // Bytecode is no one's work.
    run(workshop.sandbox.command(workshop.prefix().join("bin/python").to_str().unwrap()).args(["-c", "import radium"]));
    workshop.site.file("mine.py", "");
    let (before, refused) = (workshop.state(), workshop.fix("--undo"));
    assert!(
        refused.status == 2 && refused.stderr.contains("mine.py has changed since the repair"),
        "{}",
        refused.stderr
    );
    assert_eq!(workshop.state(), before);
    fs::remove_file(workshop.site.0.join("mine.py")).unwrap();
    assert_eq!(workshop.fix("--undo").status, 0);
}

#[test]
fn a_failing_or_dead_index_changes_nothing_and_its_password_is_never_shown() {
    let mut workshop = Workshop::broken();
    workshop.withdraw("radium-1.0");
    workshop.withdraw("radium-1.2");
    let mut with_index = |host: &str| {
        let url = format!("http://mcurie:tok-123@{host}/tok-456/simple");
        workshop.sandbox.machine.env.insert("PIP_INDEX_URL".to_owned(), url);
        workshop.sandbox.machine.env.insert("GPUCHECK_LOG".to_owned(), "debug".to_owned());
        workshop.fail_downloads_with(403);
        let before = workshop.state();
        let outcome = workshop.fix("--yes --json");
        assert_eq!((outcome.status, workshop.state()), (1, before));
        assert!(!outcome.screen().contains("tok-") && !outcome.screen().contains("mcurie"), "{}", outcome.screen());
        outcome.report()["repair"]["attempts"][0]["detail"].as_str().unwrap().to_owned()
    };
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    assert_eq!(with_index(&closed), "the index cannot be reached");
    let address = workshop.address.clone();
    workshop.sandbox.machine.env.insert("PIP_INDEX_URL".to_owned(), format!("http://mcurie:tok-123@{address}/simple"));
    let outcome = workshop.fix("--yes");
    assert!(outcome.stdout.contains("403") && !outcome.screen().contains("tok-"), "{}", outcome.screen());
}

#[test]
fn a_redacted_repair_names_no_private_package_or_path() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    for options in ["--dry-run --redact --json", "--yes --format markdown"] {
        let outcome = workshop.fix(options);
        let all = outcome.stdout + &outcome.stderr;
        assert!(!all.contains("radium") && !all.contains(workshop.prefix().to_str().unwrap()), "{all}");
        assert!(all.contains("-m pip install name"), "{all}");
    }
}

#[test]
fn it_knows_when_not_to() {
    let mut workshop = Workshop::broken();
    let obstacle = |workshop: &Workshop| {
        let (status, repair) = changing_nothing(workshop, "--yes");
        assert_eq!((status, &repair["outcome"]), (1, &json!("refused")));
        repair["obstacle"].clone()
    };

    let waits = ["-c", "print(flush=True); input()"];
    let mut user = workshop.python().args(waits).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    user.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    assert_eq!(obstacle(&workshop), json!({"in-use": {"pids": [user.id()]}}));
    user.kill().and_then(|()| user.wait()).unwrap();

    let mut shell = Command::new("cat").current_dir(&workshop.site.0).stdin(Stdio::piped()).spawn().unwrap();
    assert_eq!(obstacle(&workshop), json!({"in-use": {"pids": [shell.id()]}}));
    shell.kill().and_then(|()| shell.wait()).unwrap();

    fs::set_permissions(&workshop.site.0, Permissions::from_mode(0o555)).unwrap();
    assert_eq!(obstacle(&workshop), json!({"read-only": {"path": workshop.site.0}}));
    fs::set_permissions(&workshop.site.0, Permissions::from_mode(0o755)).unwrap();

    let link = workshop.site.0.join("elsewhere");
    symlink(workshop.sandbox.path("driver"), &link).unwrap();
    assert_eq!(obstacle(&workshop), json!({"linked-out": {"path": link}}));
    fs::remove_file(link).unwrap();

    workshop.sandbox.machine.env.insert("PIP_TARGET".to_owned(), workshop.sandbox.text_path("other"));
    assert_eq!(obstacle(&workshop), json!({"redirected": {"setting": "target"}}));
    assert!(!workshop.sandbox.path("other").exists());

    fs::remove_dir_all(workshop.site.0.join("pip")).unwrap();
    assert_eq!(obstacle(&workshop), json!({"no-installer": {"program": "pip or uv"}}));
}

#[test]
fn a_lock_file_gets_the_change_in_its_own_tools_words() {
    let workshop = Workshop::new(".venv");
    workshop.site.wheel("numpy", "2.2.6", &[], &[]).file("numpy/__init__.py", "");
    for (file, tool, command) in
        [("poetry.lock", "poetry", "poetry add 'numpy<2'"), ("uv.lock", "uv", "uv add 'numpy<2'")]
    {
        write(&workshop.sandbox.path(file), "");
        let outcome = workshop.fix("--yes --json");
        assert_eq!(outcome.report()["repair"]["obstacle"], json!({"locked": {"tool": tool}}));
        assert_eq!(outcome.commands("numpy-mismatch"), format!("(cd  && {command})"));
        assert!(workshop.sandbox.json("doctor --no-import").report()["repair_command"].is_null());
    }
}

#[test]
fn a_link_to_the_environment_stays_a_link_and_one_inside_it_stays_inside() {
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    let (link, inner) = (workshop.sandbox.path("link"), workshop.prefix().join("packages"));
    symlink(workshop.prefix(), &link).unwrap();
    symlink(&workshop.site.0, &inner).unwrap();
    assert_eq!(workshop.repair("--yes ./link").0, 0);
    assert!(link.is_symlink() && workshop.imports("radium"));
    assert_eq!(inner.read_link().unwrap(), workshop.site.0);
}

#[test]
#[ignore = "needs root"]
fn another_users_environment_is_neither_run_nor_changed() {
    let workshop = Workshop::broken();
    chown(workshop.prefix(), Some(4242), None).unwrap();
    let outcome = workshop.fix("--yes --json");
    assert_eq!(outcome.report()["repair"]["obstacle"], "other-user");
    assert!(outcome.report()["facts"]["imports"].is_null() && !workshop.workspace().exists());
}

/// Runs `setting_up` and then `fix --yes` in a mount namespace, and gives its `repair` and the files' sums around it.
fn after_mounting(workshop: &Workshop, setting_up: &str) -> Value {
    let sums = "find m/env -type f -exec cksum {} + | sort";
    let script = format!(
        "export PATH=/usr/bin:/bin; mkdir m; {setting_up} && {sums} >before && {{ \"$@\"; {sums} >after; ls -A m >beside; }}"
    );
    let fix = workshop.command("--yes --json m/env");
    let mut command: Command = workshop.sandbox.command("/usr/bin/unshare");
    command.args(["--mount", "/bin/sh", "-c", &script, "sh"]).arg(fix.get_program()).args(fix.get_args());
    let repair = workshop.sandbox.outcome(&mut command).report()["repair"].clone();
    let read = |name| fs::read_to_string(workshop.sandbox.path(name)).unwrap();
    if repair["outcome"] != "repaired" {
        assert_eq!((read("before"), read("beside").as_str()), (read("after"), "env\n"));
    }
    repair
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_changes_nothing() {
    let workshop = Workshop::broken();
    let repair = after_mounting(&workshop, "mount -t tmpfs -o size=40m none m && cp -a env m");
    assert!(repair["obstacle"]["disk-full"]["free_bytes"].is_u64(), "{repair}");

    // It has room to begin with, and the wheel unpacks to more than its size lets anyone expect.
    let workshop = Workshop::broken();
    workshop.withdraw("radium-1.");
    workshop.publish("radium", "1.1", "2024-03-20", &[], &[("radium/zeros", vec![0; 100 << 20])]);
    let repair = after_mounting(&workshop, "mount -t tmpfs -o size=100m none m && cp -a env m");
    assert!(repair["attempts"][0]["detail"].as_str().unwrap().contains("No space left"), "{repair}");
}

#[test]
#[ignore = "needs root"]
fn an_images_layer_is_refused_and_what_was_made_in_the_container_is_not() {
    let overlay = "mkdir l u w && mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,redirect_dir=off none m";
    let in_image = overlay.replace("&& mount", "&& cp -a env l && mount");
    assert_eq!(after_mounting(&Workshop::broken(), &in_image)["obstacle"], "image-layer");
    assert_eq!(after_mounting(&Workshop::broken(), &format!("{overlay} && cp -a env m"))["outcome"], "repaired");
}
