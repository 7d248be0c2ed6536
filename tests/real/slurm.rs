//! Real slurmctld and three slurmd in private namespaces, with the simulated driver on the nodes.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use crate::support::builds::script;
use crate::support::{GPUCHECK, Outcome, Sandbox, write};
use crate::{part, source};

const NODE: &str = "buses = [1, 2]\nall = { name = 'NVIDIA A100-PCIE-40GB', memory_gib = 40, ecc = [0, 0] }";

fn names() -> BTreeSet<String> {
    let numbers = || (0..120).filter(|number| number % 7 != 3);
    let padded =
        numbers().flat_map(|number| [format!("a{number}"), format!("gpu-{number:03}"), format!("r2c{number:02}")]);
    padded.chain(["head".to_owned(), "x1-ib".to_owned()]).collect()
}

fn scripts() -> Vec<String> {
    let whole =
        |line: &str| line.strip_prefix('=').map_or_else(|| format!(r"#!/bin/sh\n{line}\ntrue\n"), str::to_owned);
    include_str!("slurm/directives.txt")
        .lines()
        .skip(2)
        .map(|line| whole(line).replace(r"\n", "\n").replace(r"\r", "\r"))
        .collect()
}

/// The login node, after tests/real/slurm/scenarios has run there.
static LOGIN: LazyLock<Sandbox> = LazyLock::new(|| {
    let login = Sandbox::new("no-gpu", "");
    let nodes = ["", "gpu.1.ecc = [3, 3]", "gpu.1.load.speed.arithmetic = 0.6"]
        .map(|change| Sandbox::new("eight-a100", &format!("{NODE}\n{change}")));
    fs::copy("/sbin/ldconfig", login.path("ldconfig")).unwrap();
    for name in names() {
        write(
            &login.path(&format!("named/{name}.json")),
            json!({"schema_version": 1, "node": name, "verdict": "error"}).to_string(),
        );
    }
    write(
        &login.path("ours"),
        login.run("cluster --from named --format line").stdout.split_once("Broken: ").unwrap().1,
    );
    for (number, text) in scripts().iter().enumerate() {
        write(&login.path(&format!("scripts/{number}.sbatch")), text);
    }
    let (python, program) = (part("torch-2.2/bin/python"), source("tests/real/jobs/faults.py"));
    let place = "RANK=$SLURM_PROCID WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500";
    script(&login.path("rank"), &format!("#!/bin/sh\n{place} exec {} -B {} skip", python.display(), program.display()));
    write(&login.path("names"), Vec::from_iter(names()).join(","));
    // Slurm changes users and groups, which takes real root.
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    let audit = login.command("").get_envs().find(|(name, _)| *name == "LD_AUDIT").unwrap().1.unwrap().to_owned();
    command.args([
        "timeout",
        "-s",
        "KILL",
        "600",
        "unshare",
        "--net",
        "--mount",
        "--uts",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]);
    command
        .args(["env", "--default-signal", "-i", "PATH=/usr/sbin:/usr/bin", &format!("LD_AUDIT={}", audit.display())])
        .arg(source("tests/real/slurm/cluster"));
    command
        .arg(part("slurm"))
        .arg(GPUCHECK)
        .args([source("docs/recipes/drain-if-sick.sh"), source("tests/real/slurm/scenarios")]);
    let output = command.arg(login.path("")).args(nodes.iter().map(|node| node.path(""))).output().unwrap();
    let logs = ["slurmctld.log", "n1.log"].map(|log| fs::read_to_string(login.path(log)).unwrap_or_default()).concat();
    assert!(output.status.success(), "{}{logs}", String::from_utf8_lossy(&output.stderr));
    login
});

fn text(name: &str) -> String {
    fs::read_to_string(LOGIN.path(name)).unwrap().trim().to_owned()
}

fn result(name: &str) -> Outcome {
    let status = fs::read_to_string(LOGIN.path(&format!("{name}.status"))).map_or(0, |it| it.trim().parse().unwrap());
    let mut outcome = LOGIN.outcome(Command::new("cat").arg(LOGIN.path(name)));
    outcome.status = status;
    outcome
}

#[test]
fn the_login_node_expects_no_gpu_even_with_the_controller_hung() {
    for name in ["login", "dead-controller"] {
        let outcome = result(name);
        assert_eq!((outcome.status, outcome.findings()), (0, vec!["note login-node".into()]), "{name}");
        assert_eq!(outcome.commands("login-node"), "srun -p gpu -C gpu --gpus-per-node=1 gpucheck");
    }
    assert_eq!(result("greedy").findings()[0], "error job-request-unmeetable");
    assert!(text("greedy-sbatch.stderr").contains("Requested node configuration is not available"));
}

#[test]
fn each_job_is_held_to_its_grant() {
    assert_eq!(result("exclusive-step").finding("job-without-gpu")["summary"], "this step was given no GPU");
    for (name, findings, smoke) in [
        ("none", "error job-without-gpu", "not-run not-run"),
        ("batch", "note gpus-hidden", "passed not-run"),
        ("two", "", "passed passed"),
        ("shared", "note gpus-hidden", "not-run passed"),
        ("overridden", "error job-mask-overridden", "not-run not-run"),
        ("salloc", "note login-node", ""),
        ("bound-1", "note gpus-hidden", "not-run passed"),
        ("bare-step", "error job-without-gpu", "not-run not-run"),
        ("bare-batch-step", "error job-without-gpu", "not-run not-run"),
    ] {
        assert_eq!(
            (result(name).findings().join(", "), result(name).devices("smoke")),
            (findings.into(), smoke.into()),
            "{name}"
        );
    }
}

#[test]
fn a_hung_node_costs_no_other_nodes_result() {
    let verdicts = |name| {
        let nodes = result(name).report()["nodes"].as_array().unwrap().clone();
        nodes.iter().map(|node| format!("{} {}", node["name"], node["verdict"]).replace('"', "")).collect::<Vec<_>>()
    };
    assert_eq!(
        (result("cluster").status, verdicts("cluster")),
        (1, ["n2 error", "n3 unreachable", "n1 ok"].map(String::from).to_vec())
    );
    // A second may have turned between the two.
    let ageless = |name| Vec::from_iter(text(name).lines().filter(|it| !it.contains("age_seconds")).map(str::to_owned));
    assert_eq!(ageless("replayed"), ageless("cluster"));
    for name in ["allocation", "exclusive", "uneven"] {
        assert_eq!(verdicts(name), ["n1 ok", "n3 ok"], "{}", text(name));
    }
    assert!(text("uneven").contains("1 GPU outside the job"));
    assert_eq!([verdicts("in-step"), verdicts("brief")], [["n1 ok"]; 2]);
    assert!(text("closed").contains("closed partition"));
}

#[test]
fn stress_names_the_slow_gpu_of_a_partition() {
    let findings = result("stress").report()["findings"].clone();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{}", text("stress"));
    assert_eq!(findings[0]["hostlist"], "n3");
    assert!(findings[0]["summary"].as_str().unwrap().starts_with("GPU 1 is slow: 65% of the usual speed"));
}

#[test]
fn ctrl_c_leaves_no_job_behind() {
    assert_eq!((text("jobs-left"), result("interrupted").status), ("wrap".into(), 130));
    assert_eq!(result("interrupted").report()["nodes"][0]["reason"], "still queued");
}

#[test]
fn the_documented_prolog_drains_only_the_sick_node() {
    let states = text("after-prolog");
    let (first, second) = states.split_once('\n').unwrap();
    assert!(
        first.ends_with(" none") && second.starts_with("n2 drain") && second.contains("[ecc-uncorrectable]"),
        "{states}"
    );
}

#[test]
fn host_lists_round_trip_through_scontrol() {
    assert_eq!(text("ours-expanded").split(' ').map(str::to_owned).collect::<BTreeSet<_>>(), names());
    assert_eq!(text("theirs-read"), format!("gpucheck: Slurm has no node {}", text("ours")));
}

#[test]
fn sbatch_agrees_on_which_scripts_it_takes_and_which_get_a_gpu() {
    let (mut disputes, mut answers) = (Vec::new(), BTreeSet::new());
    for (number, script) in scripts().iter().enumerate() {
        let (record, findings) = (
            text(&format!("scripts/{number}.sbatch.record")),
            result(&format!("scripts/{number}.sbatch.json")).findings(),
        );
        let has = |check: &str| findings.contains(&format!("error {check}"));
        let ours = match () {
            () if has("job-script-refused") || has("job-request-unmeetable") => "refused",
            () if findings.iter().any(|it| it.ends_with("job-without-gpu")) => "no GPU",
            () => "GPU",
        };
        let asks_for_gpus = record
            .split_whitespace()
            .any(|field| field.to_lowercase().starts_with("tres") && field.contains("gpu") && !field.ends_with(":0"));
        let theirs = match () {
            () if !record.contains("JobId=") => "refused",
            () if asks_for_gpus || record.contains("OverSubscribe=NO") => "GPU",
            // The number of GPUs is then worked out only as the job starts.
            () if record.contains("NtasksPerTRES=2") => "GPU",
            () => "no GPU",
        };
        answers.insert(theirs);
        if ours != theirs {
            disputes.push(format!(
                "{script:?}: {ours} by us, {theirs} by sbatch: {}",
                record.lines().next().unwrap_or_default()
            ));
        }
    }
    assert!(disputes.is_empty() && answers.len() == 3, "{}", disputes.join("\n"));
}

#[test]
fn a_login_with_only_the_jobs_id_is_held_to_its_record() {
    assert_eq!(
        (result("adopted").commands("job-mask-overridden"), result("adopted").devices("smoke")),
        ("export CUDA_VISIBLE_DEVICES=1".into(), "not-run passed".into())
    );
}

#[test]
fn sbatch_itself_says_what_else_it_refuses() {
    for number in 0..5 {
        let finding = result(&format!("asked-{number}")).finding("job-script-refused");
        assert_eq!((&finding["severity"], &finding["evidence"][0]["what"]), (&json!("error"), &json!("sbatch says")));
    }
}

#[test]
fn a_hang_across_two_nodes_is_traced_from_the_login_node() {
    let summary = result("job-hung").finding("program-ranks-diverge")["summary"].to_string();
    assert!(summary.contains("rank 1 on n3 is in wait_for_checkpoint"), "{summary}");
    assert_eq!(text("hung-state"), "RUNNING");
}

#[test]
fn an_ended_job_is_explained_from_its_id() {
    for (name, words) in [
        ("job-failed", "failed with status 3: "),
        ("job-cancelled", "was cancelled"),
        ("job-overdue", "reached its time limit of 60 seconds"),
    ] {
        let (outcome, summary) = (result(name), result(name).report()["summary"].to_string());
        assert!(summary.contains(words) && outcome.status == 1, "{summary}");
    }
}
