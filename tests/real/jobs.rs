//! `job` on real torch jobs, with gloo on the CPU, each in private network and process namespaces.

use std::process::Command;

use crate::support::{GPUCHECK, Outcome, Sandbox};
use crate::{part, source};

/// Starts the ranks, waits until each has said `ready` often enough, and runs `command`, in which `$first` is rank 0.
const LAUNCH: &str = r#"
ip link set lo up
trap 'jobs -l >&2; tail errors >&2' EXIT
export MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 TORCH_EXTENSIONS_DIR=$PWD/extensions TORCH_FR_BUFFER_SIZE=100
for ((rank = RANKS - 1; rank >= 0; rank--)); do
    place=(); ((WORLD > 1)) && place=(RANK=$rank WORLD_SIZE=$WORLD)
    env "${place[@]}" "$PYTHON" -B "$PROGRAM" "$FAULT" >>said 2>>errors &
    first=$!
done
until (($(grep -c ready said) >= READY)); do ((SECONDS < 240)) || exit 99; sleep 0.2; done
sleep 1
eval "$COMMAND""#;

fn run(machine: &str, fault: &str, ranks: u32, command: &str) -> Outcome {
    let sandbox = Sandbox::new(machine, "");
    let mut unshare: Command = sandbox.command("/usr/bin/unshare");
    unshare.args(["--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-c", LAUNCH]);
    let torch = if fault == "flight" { "torch-2.16" } else { "torch-2.2" };
    unshare.env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin").env("PYTHON", part(torch).join("bin/python"));
    unshare.env("PROGRAM", source("tests/real/jobs/faults.py")).env("FAULT", fault).env("GPUCHECK", GPUCHECK);
    unshare.env("RANKS", ranks.to_string()).env("WORLD", (ranks + u32::from(fault == "world")).to_string());
    unshare.env("READY", (ranks * if fault == "flight" { 2 } else { 1 }).to_string()).env("COMMAND", command);
    sandbox.outcome(&mut unshare)
}

const WATCH: &str = "$GPUCHECK job --pid $first --json --sysroot root";

/// Other tests keep the processors busy, which `job` would rightly say. Each case prints its first line.
fn assert_first(cases: &[(&str, u32, &str, &str)]) {
    let mut wrong = Vec::new();
    for &(fault, ranks, check, words) in cases {
        let options = if check == "warning cpu-starved" { "" } else { "--ignore cpu-starved" };
        let outcome = run("no-gpu", fault, ranks, &format!("{WATCH} {options}"));
        let report = outcome.report();
        let mut standing = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["ignored"] == false && it["severity"] != "note");
        let first = standing.next().cloned().unwrap_or_default();
        let found =
            format!("{} {}", first["severity"].as_str().unwrap_or("no"), first["check"].as_str().unwrap_or("alarm"));
        eprintln!("{fault}: {}", report["summary"]);
        if found != check || !(first.to_string() + &report["summary"].to_string()).contains(words) {
            wrong.push(format!("{fault}: {found}: {} {}\n{}", report["summary"], report["job"], outcome.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_hang_is_traced_to_its_cause() {
    assert_first(&[
        ("skip", 3, "error program-ranks-diverge", "rank 1 is in wait_for_checkpoint"),
        ("mismatch", 3, "error program-ranks-diverge", "rank 1 is in recv"),
        ("stopped", 2, "error program-ranks-diverge", "rank 1 is stopped"),
        ("died", 2, "error ranks-missing", "rank 1 has gone"),
        ("world", 2, "error ranks-missing", "rank 2 never started"),
        ("loader-frozen", 1, "error job-stalled", "frozen on a lock"),
        ("lock", 1, "error build-lock-stale", "extensions/op/lock"),
    ]);
}

#[test]
#[ignore = "measures shares of time, so it needs a quiet machine"]
fn each_slow_job_is_traced_to_its_cause() {
    assert_first(&[
        ("straggler", 3, "warning rank-slow", "preprocess"),
        ("loader-none", 1, "warning input-starved", "num_workers=4"),
        ("loader-cpu", 1, "warning input-starved", "spin (faults.py"),
        ("loader-io", 1, "warning input-starved", "storage"),
        ("loader-pinned", 1, "warning cpu-starved", "confined to 1 processor"),
        ("threads", 1, "warning cpu-starved", "OMP_NUM_THREADS"),
    ]);
}

#[test]
#[ignore = "measures shares of time, so it needs a quiet machine"]
fn healthy_jobs_get_no_alarm_in_twenty_runs() {
    for (job, ranks) in [("healthy", 2), ("loader", 1), ("checkpoint", 2), ("compile", 2), ("server", 1)] {
        let outcome = run(
            "no-gpu",
            job,
            ranks,
            "for _ in 1 2 3 4; do $GPUCHECK job --pid $first --ignore cpu-starved --format line; done",
        );
        eprint!("{job}:\n{}", outcome.stdout);
        assert_eq!(outcome.stdout.lines().filter(|line| line.starts_with("ok: No fault showed")).count(), 4, "{job}");
    }
}

#[test]
fn work_on_the_cpu_is_found_without_naming_a_process() {
    let outcome = run("rtx-4090", "cpu", 1, "$GPUCHECK job --json --ignore cpu-starved --sysroot root");
    assert!(outcome.finding("gpu-unused")["summary"].as_str().unwrap().contains("works on the CPU"));
    assert_eq!(outcome.build("torch")["version"], "2.2.1");
}

#[test]
fn real_dumps_of_the_flight_recorder_name_the_rank_that_stayed_out() {
    let outcome = run("no-gpu", "flight", 3, "$GPUCHECK explain --json trace_rank_*");
    let summary = outcome.finding("program-ranks-diverge")["summary"].clone();
    assert_eq!(summary, "rank 1 never entered collective 2, in which the others wait");
}
