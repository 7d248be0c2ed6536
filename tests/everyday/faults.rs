//! A driver that hangs, crashes, dawdles or prints.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use insta::assert_snapshot;

use crate::NONE;
use crate::stress::side_by_side;
use crate::support::Sandbox;

const TWO_GPUS: &str = "buses = [1, 2]";

fn with_fault(call: &str, gpu: Option<usize>, action: &str) -> Sandbox {
    let gpu = gpu.map(|gpu| format!("gpu = {gpu},")).unwrap_or_default();
    Sandbox::new("four-l40s", &format!("{TWO_GPUS}\nfaults = [{{ call = '{call}', {gpu} action = {action} }}]"))
}

/// Every call that a healthy run makes, and whether it concerns one GPU.
fn every_call() -> BTreeSet<(String, bool)> {
    let sandbox = Sandbox::new("four-l40s", TWO_GPUS);
    sandbox.run("doctor");
    let log = std::fs::read_to_string(sandbox.path("calls.log")).unwrap();
    let calls = log
        .lines()
        .filter_map(|line| line.split_once(' '))
        .filter(|(call, _)| call.starts_with("cu") || call.starts_with("nvml"));
    // A worker is killed when it is done with, so whether it gets to shut NVML down is chance.
    let calls = calls.filter(|(call, _)| *call != "nvmlShutdown");
    let calls: BTreeSet<_> =
        calls.map(|(call, gpu)| (call.to_owned(), gpu != "-" && !call.ends_with("Peer"))).collect();
    assert!(calls.len() > 30);
    calls
}

fn assert_named_and_contained(call: &str, on_gpu: Option<usize>, action: &str, check: &str) {
    let outcome = with_fault(call, on_gpu, action).fast_clock(50).json("doctor");
    assert_eq!(outcome.findings(), [format!("error {check}")], "{call}");
    let summary = outcome.finding(check)["summary"].as_str().unwrap().to_owned();
    let place = on_gpu.map(|gpu| format!(" on GPU {gpu}")).unwrap_or_default();
    assert!(summary.ends_with(&format!(" in {call}{place}")), "{summary}");
    assert_eq!(outcome.devices("pci_bus_id"), "0000:01:00.0 0000:02:00.0", "{call}");
    if let Some(gpu) = on_gpu {
        assert_eq!(outcome.report()["devices"][1 - gpu]["smoke"], "passed", "{call}");
    }
}

#[test]
fn a_crash_in_any_call_is_named_and_spares_the_other_gpu() {
    for (call, is_per_gpu) in every_call() {
        for gpu in if is_per_gpu { vec![Some(0), Some(1)] } else { vec![None] } {
            assert_named_and_contained(&call, gpu, "'crash'", "driver-crashes");
        }
    }
}

#[test]
fn a_hang_in_any_call_is_named_and_spares_the_other_gpu() {
    side_by_side(every_call().into_iter().enumerate(), |(nth, (call, is_per_gpu))| {
        assert_named_and_contained(&call, is_per_gpu.then_some(nth % 2), "'hang'", "driver-hangs");
    });
}

#[test]
fn command_substitution_returns_though_the_driver_left_a_process_behind() {
    let sandbox = with_fault("cuCtxSynchronize", Some(1), "'hang-with-child'");
    // The process lives for 25 s, so a pipe that it held would make `read` time out.
    let script = "read -r -t 20 -d '' report < <(echo \"$(gpucheck --timeout 6 2>&1 7>&1)\"); echo \"$report\"";
    insta::with_settings!({filters => vec![(r"\d+\.\d s", "[time]")]}, { assert_snapshot!(sandbox.shell(script).screen()) });
}

fn assert_gone(pid: &str) {
    let is_running =
        || std::fs::read_to_string(Path::new("/proc").join(pid).join("stat")).is_ok_and(|stat| !stat.contains(") Z "));
    for _ in 0..200 {
        std::thread::sleep(Duration::from_millis(if is_running() { 50 } else { 0 }));
    }
    assert!(!is_running());
}

#[test]
fn a_hung_worker_dies_with_the_main_process() {
    let sandbox = with_fault("cuInit", None, "'hang'");
    let mut main = sandbox.command(crate::support::GPUCHECK).args(["--sysroot", "root"]).spawn().unwrap();
    while sandbox.logged("hung").is_empty() && main.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(20));
    }
    main.kill().unwrap();
    main.wait().unwrap();
    assert_gone(&sandbox.logged("hung")[0]);
}

#[test]
fn slow_is_not_hung() {
    assert_eq!(with_fault("cuInit", None, "{ delay-ms = 500 }").fast_clock(10).json("devices").findings(), NONE);
    let hurried = with_fault("cuInit", None, "'hang'").fast_clock(3).json("devices --timeout 1.5 --fail-on never");
    assert_eq!((hurried.status, &hurried.report()["verdict"]), (2, &"incomplete".into()));
    assert_eq!(
        hurried.finding("probe-incomplete")["summary"],
        "time ran out in cuInit, which may be hung or only slow"
    );
}

#[test]
fn no_trial_starts_after_a_hang() {
    let sandbox = with_fault("nvmlDeviceGetName", Some(1), "'hang'").mask("0").fast_clock(4);
    let outcome = sandbox.json("doctor --timeout 6");
    assert_eq!(outcome.findings(), ["note driver-hangs", "note gpus-hidden"]);
    assert_eq!(sandbox.logged("cuInit").len(), 1);
}

#[test]
fn what_a_library_prints_stays_out_of_the_report() {
    let outcome = with_fault("nvmlInit_v2", None, "'chatter'").json("doctor");
    assert_eq!((outcome.findings(), outcome.stderr), (vec![], String::new()));
}

#[test]
fn a_library_that_exits_is_quoted() {
    assert_snapshot!(with_fault("cuInit", None, "'exit'").run("doctor").screen());
}

#[test]
fn a_terminal_shows_what_is_being_waited_for() {
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    let on_terminal = |sandbox: Sandbox| {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let terminal =
            std::fs::File::options().write(true).open(ptsname(&controller, []).unwrap().to_str().unwrap()).unwrap();
        sandbox.outcome(
            sandbox
                .command(crate::support::GPUCHECK)
                .args(["smoke", "--sysroot", "root"])
                .env("TERM", "xterm")
                .stderr(terminal),
        );
        let mut shown = Vec::new();
        // Reading ends with an error once the terminal's last user has gone.
        let _ = std::io::Read::read_to_end(&mut std::fs::File::from(controller), &mut shown);
        String::from_utf8_lossy(&shown).into_owned()
    };
    assert!(on_terminal(with_fault("cuInit", None, "{ delay-ms = 2000 }")).contains("waiting for cuInit"));
}

#[test]
fn a_longer_timeout_allows_each_call_longer() {
    assert_eq!(
        with_fault("nvmlDeviceGetName", Some(0), "{ delay-ms = 1200 }")
            .fast_clock(10)
            .json("devices --timeout 300")
            .findings(),
        NONE
    );
}

#[test]
fn gpus_that_were_not_counted_in_time_are_not_counted_as_none() {
    let outcome = with_fault("cuInit", None, "'hang'")
        .fast_clock(4)
        .json("smoke --timeout 2 --expect-gpus 2 --ignore probe-incomplete");
    assert_eq!((outcome.status, outcome.report()["usable_gpus"].is_null()), (2, true));
}
