//! `job`. Hangs are those of real Python processes on a made-up torch. Shares of time would depend on this machine's
//! load, so slow jobs are saved reports.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::builds::{Site, script};
use crate::support::{GPUCHECK, Outcome, Sandbox, write};

const C10D: &str = "
import threading
def all_reduce(): print(flush=True); threading.Event().wait()
def barrier(): print(flush=True); threading.Event().wait()
def init_process_group(): print(flush=True); threading.Event().wait()
";

/// Plays NCCL's status service, after its src/ras/client_support.cc. `counts` gives each rank's at each question.
const RAS: &str = "
import json, os, socket, threading
def serve(counts, pid=os.getpid()):
    listener = socket.create_server(('127.0.0.1', int(os.environ['NCCL_RAS_ADDR'].split(':')[1])))
    def answer():
        for asked in range(100):
            with listener.accept()[0] as client, client.makefile('rw') as stream:
                while (line := stream.readline()) != 'VERBOSE STATUS\\n':
                    print('SERVER PROTOCOL 2' if line.startswith('CLIENT') else 'OK', file=stream, flush=True)
                ranks = [dict(rank=rank, host='127.0.0.1', pid=pid + rank, collective_counts=dict(Broadcast=1, AllReduce=count))
                    for rank, count in enumerate(counts(asked))]
                json.dump(dict(communicators=[dict(hash='0x1', size=2, ranks=ranks, missing_ranks=[])]), stream, indent=2)
    threading.Thread(target=answer, daemon=True).start()
def spin():
    print(flush=True)
    while True: pass
";

/// Ended when dropped.
pub struct Ranks {
    pub sandbox: Sandbox,
    pub children: Vec<Child>,
}

impl Ranks {
    fn start(world_size: usize, bodies: &[&str]) -> Self {
        Self::in_function("radium_step", world_size, bodies)
    }

    /// Each body prints a line once it is where it stays.
    pub fn in_function(name: &str, world_size: usize, bodies: &[&str]) -> Self {
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let sandbox = Sandbox::new("rtx-4090", "");
        Site::runnable(&sandbox, "env").file("torch/distributed/distributed_c10d.py", C10D).file("ras.py", RAS);
        // Ranks are known by their port, and other tests have ranks too. None is opened.
        let taken = Box::leak(Box::new(std::net::TcpListener::bind("127.0.0.1:0").unwrap()));
        let port = taken.local_addr().unwrap().port().to_string();
        let start = |(rank, body): (usize, &&str)| {
            let program = format!(
                "import os, ras\nfrom torch.distributed.distributed_c10d import *\ndef {name}():\n    {body}\n{name}()"
            );
            write(&sandbox.path(&format!("{rank}/train.py")), program);
            let mut python: Command = sandbox.command(&sandbox.text_path("env/bin/python"));
            python.envs([("RANK", rank.to_string()), ("WORLD_SIZE", world_size.to_string())]);
            python.envs([("MASTER_ADDR", "127.0.0.1"), ("MASTER_PORT", &port), ("NCCL_RAS_ADDR", &free.to_string())]);
            let mut child = python.arg(format!("{rank}/train.py")).stdout(Stdio::piped()).spawn().unwrap();
            BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
            child
        };
        let children = bodies.iter().enumerate().map(start).collect();
        Self { sandbox, children }
    }

    fn watch(&self, options: &str) -> Outcome {
        self.sandbox.json(&format!("job --pid {} {options}", self.children[0].id()))
    }
}

impl Drop for Ranks {
    fn drop(&mut self) {
        self.children.iter_mut().for_each(|child| drop(child.kill().and_then(|()| child.wait())));
    }
}

#[test]
fn the_odd_rank_is_named_and_its_stack_is_redacted() {
    let mut ranks = Ranks::start(3, &["all_reduce()", "barrier()", "all_reduce()"]);
    let outcome = ranks.watch("--redact");
    assert_eq!((outcome.status, outcome.findings()), (1, vec!["error program-ranks-diverge".to_owned()]));
    assert!(
        outcome.report()["summary"]
            .as_str()
            .unwrap()
            .starts_with("The job hangs: rank 1 is in barrier, called from name")
    );
    assert!(!outcome.stdout.contains("radium"));
    assert!(ranks.children.iter_mut().all(|child| child.try_wait().unwrap().is_none()));

    let doctor = ranks.sandbox.json(&format!("doctor --pid {}", ranks.children[0].id())).report();
    assert!(doctor["summary"].as_str().unwrap().contains(" is idle, and uses no GPU. "), "{}", doctor["summary"]);
}

#[test]
fn a_rank_that_is_not_there_is_missed() {
    let outcome = Ranks::start(3, &["all_reduce()", "all_reduce()"]).watch("");
    assert_eq!(outcome.finding("ranks-missing")["summary"], "the job hangs: rank 2 has gone");
}

#[test]
fn nccls_own_counts_tell_a_rank_that_spins_from_one_that_works() {
    let nccl_of = |service: &str| {
        let outcome =
            Ranks::start(2, &[&format!("ras.serve({service}); ras.spin()"), "all_reduce()"]).watch("--seconds 1");
        outcome.report()["facts"]["live"]["nodes"][0]["nccl"].clone()
    };
    let counts = json!([{"rank": 0, "launched": [8, 9]}, {"rank": 1, "launched": [5, 5]}]);
    assert_eq!(nccl_of("lambda asked: [7 + asked, 4]"), counts);
    // Another job may share the port.
    assert_eq!(nccl_of("lambda asked: [7, 4], pid=1 << 23"), json!([]));
}

#[test]
fn killing_gpucheck_leaves_the_job_as_it_was() {
    let mut ranks = Ranks::start(2, &["all_reduce()", "all_reduce()"]);
    // The debug log tells how far it has come.
    for lines in [1, 5, 20, 40] {
        let mut watching = ranks.sandbox.gpucheck(&format!("job --pid {}", ranks.children[0].id()));
        let mut watching = watching.env("GPUCHECK_LOG", "debug").stderr(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(watching.stderr.as_mut().unwrap()).lines().take(lines).count(), lines);
        watching.kill().and_then(|()| watching.wait()).unwrap();
        for child in &mut ranks.children {
            let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
            assert!(status.contains("TracerPid:\t0\n") && !status.contains("stop)"), "{status}");
            assert!(child.try_wait().unwrap().is_none());
        }
    }
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o755)).unwrap();
    std::fs::copy(GPUCHECK, folder.path().join("gpucheck")).unwrap();
    let mut command = Command::new(folder.path().join("gpucheck"));
    let output = command.args(["job", "--pid", &std::process::id().to_string()]).uid(65534).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("is another user's"));
}

/// A process that was always in one state, and at one place of `doing`.
fn process(pid: u32, state: &str, doing: Value, function: &str, more: Value) -> Value {
    let frames = json!([{"function": function, "path": "/work/train.py", "line": pid % 100, "is_own": true}]);
    let mut process = json!({
        "pid": pid, "parent": 1, "program": "python", "is_python": true, "has_framework": true, "allowed_processors": [0, 1, 2, 3],
        "running_ms": if state == "running" { 4900 } else { 0 }, "states": vec![state; 25],
        "stacks": [{"samples": 25, "doing": doing, "frames": frames}],
    });
    process.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    process
}

fn rank(number: u32, state: &str, doing: Value, moved_bytes: u64) -> Value {
    let place = json!({"rank": number, "world_size": 3, "port": 1, "is_all_here": true, "is_task": false});
    process(number * 100 + 140, state, doing, "step", json!({"place": place, "moved_bytes": moved_bytes}))
}

fn replayed(processes: Vec<Value>, more: Value, options: &str) -> Outcome {
    let mut node = json!({"name": "n1", "window_ms": 5000, "processors": 8, "processes": processes});
    node.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let facts = json!({"version": 1, "host_name": "n1", "time": "2027-01-01T00:00:00Z", "live": {"nodes": [node]}});
    let sandbox = Sandbox::new("no-gpu", "");
    let report = json!({"schema_version": 1, "question": {"command": "job", "topics": ["live"]}, "facts": facts});
    write(&sandbox.path("job.json"), report.to_string());
    sandbox.run(&format!("job --from job.json {options}"))
}

#[test]
#[rustfmt::skip]
fn each_window_gets_only_what_it_shows() {
    let waiting = |number, bytes| rank(number, "lock", json!({"collective": "all_reduce"}), bytes);
    let with = |odd: Value, bytes| vec![waiting(0, bytes), odd, waiting(2, bytes)];
    let spinning = || Vec::from_iter((0..3).map(|number| rank(number, "running", json!("other"), 0)));
    let counts = |all: [(u64, u64); 3]| json!({"nccl": Vec::from_iter((0..).zip(all).map(|(rank, it): (u32, _)| json!({"rank": rank, "launched": it})))});
    let alone = |state, doing: &str, more| vec![process(7, state, json!(doing), "main", more)];
    let gpu = |index: u32, percent: u32, users: &[u32]| json!({"index": index, "utilisation_percent": [percent], "users": users});
    let none = || json!({});
    for (case, processes, node, expected) in [
        ("all in one collective", with(waiting(1, 0), 0), none(), "error job-stalled"),
        ("the same, with data moving", with(waiting(1, 9000), 9000), none(), ""),
        ("a straggler", with(rank(1, "running", json!("other"), 9000), 9000), none(), "warning rank-slow"),
        ("one long evaluation", with(rank(1, "running", json!("other"), 0), 0), none(), "note rank-slow"),
        ("a download that only waits", with(rank(1, "other", json!("chore"), 0), 0), none(), "note rank-slow"),
        ("spinning on the GPU", spinning(), none(), ""),
        ("spinning while NCCL counts on", spinning(), counts([(5, 9), (4, 8), (5, 9)]), ""),
        ("spinning behind a sleeper", vec![spinning()[0].clone(), rank(1, "timer", json!("other"), 0), spinning()[2].clone()], counts([(5, 5), (4, 4), (5, 5)]), "error program-ranks-diverge"),
        ("a stale lock", alone("timer", "build-lock", none()), none(), "error build-lock-stale"),
        ("another build's lock", alone("timer", "build-lock", none()), json!({"is_compiling": true}), ""),
        ("a deadlock", alone("lock", "other", none()), none(), "warning job-stalled"),
        ("an idle server", alone("lock", "other", json!({"is_listening": true})), none(), ""),
        ("no workers", alone("running", "loading-batch", none()), none(), "warning input-starved"),
        ("a quota", alone("running", "other", none()), json!({"throttled_percent": 90}), "warning cpu-starved"),
        ("on the CPU", alone("running", "other", none()), json!({"gpus": [gpu(0, 0, &[])]}), "warning gpu-unused"),
        ("importing", alone("running", "chore", none()), json!({"gpus": [gpu(0, 0, &[])]}), ""),
        ("one of four", alone("running", "other", none()), json!({"granted_gpus": 4, "gpus": [gpu(0, 3, &[7]), gpu(1, 0, &[]), gpu(2, 0, &[]), gpu(3, 0, &[])]}), "warning gpu-unused"),
        ("its one GPU busy", alone("running", "other", none()), json!({"gpus": [gpu(0, 97, &[7]), gpu(1, 0, &[])]}), ""),
    ] {
        assert_eq!(replayed(processes, node, "--json").findings().join(", "), expected, "{case}");
    }
    let unseen = replayed(alone("other", "other", json!({"stacks": []})), json!({"stacks_refused": "forbidden"}), "--json");
    assert_eq!((unseen.findings(), unseen.check_status("input-starved").as_str()), (vec![], "not-checked"));
    assert!(unseen.report()["summary"].to_string().contains("seen only in part"));
}

#[test]
fn a_rank_on_another_port_is_named() {
    let meeting = |pid: u32, rank: u32, port: u32| {
        let place = json!({"rank": rank, "world_size": 3, "port": port, "is_all_here": true, "is_task": false});
        process(pid, "timer", json!("rendezvous"), "main", json!({"place": place}))
    };
    let outcome =
        replayed(vec![meeting(10, 0, 29500), meeting(11, 1, 29501), meeting(12, 2, 29500)], json!({}), "--json");
    assert_eq!(outcome.findings(), ["error ranks-missing"]);
    assert_eq!(outcome.report()["summary"], "The job hangs: rank 1 waits on port 29501, and ranks 0,2 on 29500.");
    let two_jobs = replayed(vec![meeting(10, 0, 29500), meeting(11, 0, 29501)], json!({}), "--json");
    assert!(!two_jobs.stdout.contains("waits on port"));
}

#[test]
fn a_starved_job_shows_its_gpu_and_its_slow_function() {
    let worker = |pid| {
        process(pid, "running", json!("loading-batch"), "augment", json!({"parent": 52, "is_loader_worker": true}))
    };
    let processes = vec![process(52, "other", json!("awaiting-batch"), "train", json!({})), worker(131), worker(231)];
    let gpus =
        json!({"gpus": [{"index": 0, "utilisation_percent": [0, 0, 95, 0, 0, 0, 60, 0, 0, 0, 99, 20], "users": [52]}]});
    assert_snapshot!(replayed(processes.clone(), gpus, "").screen());
    let sleeper =
        process(131, "timer", json!("loading-batch"), "retry", json!({"parent": 52, "is_loader_worker": true}));
    assert!(replayed(vec![processes[0].clone(), sleeper], json!({}), "").stdout.contains("its workers sleep"));
}

#[test]
fn a_finished_job_is_read_from_sacct_and_unmeasured_is_not_zero() {
    let sandbox = Sandbox::new("no-gpu", "");
    let ended = |user: &str, state: &str, usage: &str| {
        let rows = format!(
            "7|{user}|{state}|0:0|01:00:07|01:00:00||gres/gpu=4,mem=64G||1|/nowhere\n7.0||{state}|0:0|||9G|gres/gpu=4|{usage}|1|"
        );
        script(&sandbox.path("bin/scontrol"), "#!/bin/sh");
        script(&sandbox.path("bin/sacct"), &format!("#!/bin/sh\necho '{rows}'"));
        sandbox.run("job 7").screen()
    };
    let ourselves = rustix::process::geteuid().as_raw().to_string();
    assert_snapshot!(ended(&ourselves, "TIMEOUT", "gres/gpuutil=12,gres/gpumem=1G"));
    let unmeasured = ended(&ourselves, "COMPLETED", "gres/gpuutil=0,gres/gpumem=0");
    assert!(unmeasured.contains("their use is not on record") && unmeasured.ends_with("status 0"), "{unmeasured}");
    assert!(ended("mcurie", "FAILED", "").contains("job 7 is another user's"));
}

#[test]
fn run_says_once_that_its_command_hangs_and_leaves_it_running() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let mut run = sandbox.gpucheck("run --look-every 1 -- /bin/sh -c 'echo $$; kill -STOP $$; exit 7'");
    let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut pid, mut said) = (String::new(), String::new());
    BufReader::new(run.stdout.as_mut().unwrap()).read_line(&mut pid).unwrap();
    BufReader::new(run.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    sandbox.shell(&format!("kill -CONT {pid}"));
    assert!(said.starts_with(&format!("gpucheck: the job hangs: process {} is stopped.", pid.trim())), "{said}");
    assert_eq!(run.wait_with_output().unwrap().status.code(), Some(7));
}
