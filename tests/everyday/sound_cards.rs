//! Healthy cards that look odd, and must be neither accused nor refused.

use insta::assert_snapshot;

use crate::NONE;
use crate::sick_cards::{ONE, TWO};
use crate::situations::*;
use crate::stress::{figure, hgx, problems, results, screen, side_by_side, stress};
use crate::support::Sandbox;

fn recorded(name: &str, changes: &str) -> Sandbox {
    Sandbox::new(&format!("../recordings/healthy/{name}"), changes)
}

#[test]
fn an_idle_desktop_is_tested_and_one_that_computes_is_not() {
    let desktop = |changes: &str| machine("rtx-4090", &[changes]);
    let cases = [
        (recorded("rtx-4080-super-595-idle", ""), "passed"),
        (desktop("all.processes = [[900, 'gnome-remote-de', 390], [901, 'chrome', 200]]"), "passed"),
        (desktop("all.processes = [[900, 'zed', 200]]\nall.drawing = [[900, 'zed', 200]]"), "passed"),
        (recorded("rtx-4080-super-595-load", ""), "not-tested"),
        (desktop("all.processes = [[900, 'python3', 700]]\nall.drawing = [[900, 'python3', 700]]"), "not-tested"),
        (desktop("all.processes = [[900, 'blender', 9000]]\nall.drawing = [[900, 'blender', 9000]]"), "not-tested"),
        (
            desktop("all.processes = [[900, 'pt_main_thread', 900]]\nall.drawing = [[900, 'pt_main_thread', 900]]"),
            "not-tested",
        ),
        (desktop("all.processes = [[900, 'chroma', 200]]"), "not-tested"),
        (
            desktop(&format!("{DOCKER}\nall.processes = [[900, 'zed', 200]]\nall.drawing = [[900, 'zed', 200]]")),
            "not-tested",
        ),
        (desktop("all.drawing = [[900, 'game', 1500]]\nall.utilisation = 97"), "not-tested"),
    ];
    side_by_side(cases, |(sandbox, result)| {
        let outcome = stress(&sandbox, "--only memory,fp32");
        assert_eq!(results(&outcome), result, "{:?}", sandbox.machine.gpus[0].processes);
        assert_eq!(sandbox.contexts().is_empty(), result == "not-tested");
    });
}

#[test]
fn a_desktops_card_that_is_far_too_slow_is_still_found() {
    let slow = recorded("rtx-4080-super-595-idle", "all.load.speed.arithmetic = 0.1");
    assert_eq!(problems(&stress(&slow, "--only fp32")), ["warning gpu-slow gpu0"]);
}

#[test]
fn a_gpu_in_use_is_tested_on_request_within_half_of_its_free_memory() {
    let sandbox = hgx(&[TWO, "gpu.1.processes = [[900, 'python', 9000]]\ngpu.1.load.speed.arithmetic = 0.3"]);
    let outcome = stress(&sandbox, "--only memory,fp32 --even-if-busy");
    assert_eq!((results(&outcome), problems(&outcome)), ("passed passed".to_owned(), vec![]));
    let tested = |gpu: usize| outcome.report()["stress"]["gpus"][gpu]["memory_tested_bytes"].as_u64().unwrap() >> 10;
    assert_eq!([tested(0), tested(1)], [224, 128]);
    assert_eq!(figure(&outcome, 1, "fp32")["not_judged_because"], "it was in use");
    // The option does not reach a GPU that is someone else's, or one where a context could do harm.
    for kept in
        ["all.processes = [[900, 'python', 81000]]", "all.processes = [[900, 'python', 500]]\nall.compute_mode = 3"]
    {
        let sandbox = hgx(&[ONE, kept]);
        assert_eq!(results(&stress(&sandbox, "--even-if-busy")), "not-tested");
        assert_eq!(sandbox.contexts(), NONE);
    }
}

#[test]
fn an_idle_card_that_reads_as_fully_busy_is_tested_and_judged() {
    let outcome = stress(&recorded("l40s-595-idle", ""), "--only fp32");
    assert_eq!((results(&outcome).as_str(), outcome.status), ("passed", 0));
    assert!(figure(&outcome, 0, "fp32")["not_judged_because"].is_null());
    // A user in another container shows only by its memory.
    assert_eq!(
        results(&stress(&recorded("l40s-595-idle", "all.memory_mib = [46068, 600, 500]"), "--only fp32")),
        "not-tested"
    );
}

/// 14.2 GB/s on a link of Gen5 x16.
const BEHIND_UPLINK: &str = "all.load.speed.host = 0.2254";

#[test]
fn in_a_virtual_machine_copies_with_the_host_are_held_only_against_twins() {
    let found = |pieces: &[&str]| problems(&stress(&hgx(pieces), "--only host"));
    let guest = "all.virtualisation = 1";
    assert_eq!(found(&[guest, BEHIND_UPLINK]), NONE);
    let lone = stress(&hgx(&[ONE, guest, BEHIND_UPLINK]), "--only host");
    assert_eq!(figure(&lone, 0, "to-gpu")["not_judged_because"], "a virtual machine hides its path to the host");
    assert_eq!(found(&[TWO, guest, BEHIND_UPLINK, "gpu.1.load.speed.host = 0.05"]), ["warning link-slow gpu1"]);
    assert_eq!(found(&[ONE, BEHIND_UPLINK]), ["warning link-slow gpu0"]);
}

#[test]
fn on_bare_metal_a_switchs_uplink_is_the_limit() {
    let bridges = ["0000:10:01.0", "0000:11:00.0", "0000:12:00.0"];
    let mut pieces = vec![format!("all.bridges = {bridges:?}")];
    for (bridge, (speed, lanes)) in bridges.into_iter().zip([(16, 8), (32, 8), (32, 16)]) {
        let folder = format!("files.'/sys/bus/pci/devices/{bridge}");
        pieces.push(format!(
            "{folder}/max_link_speed' = '{speed}.0 GT/s PCIe'\n{folder}/current_link_width' = '{lanes}'"
        ));
    }
    let outcome = stress(&hgx(&[ONE, BEHIND_UPLINK, &pieces.join("\n")]), "--only host");
    assert_eq!(problems(&outcome), NONE);
    assert_eq!(figure(&outcome, 0, "to-gpu")["limit_per_second"], 15_752_000_000_u64);
}

#[test]
fn cards_that_are_built_with_few_lanes_are_not_narrow() {
    let cases = [("NVIDIA A16", 4, true), ("NVIDIA A2", 8, true), ("NVIDIA A16", 1, false), ("NVIDIA A10", 4, false)];
    side_by_side(cases, |(name, lanes, is_sound)| {
        let card =
            format!("all.name = '{name}'\nall.lanes = [{lanes}, 16]\nall.slot_width = 16\nall.virtualisation = 0");
        let sandbox = machine("four-l40s", &[ONE, &card]);
        assert_eq!(sandbox.json("health").findings().is_empty(), is_sound, "{name} x{lanes}");
        assert_eq!(problems(&stress(&sandbox, "--only host")).is_empty(), is_sound, "{name} x{lanes}");
    });
}

#[test]
fn twins_may_differ_by_a_fifth_from_their_median() {
    let found = |speeds: [f64; 4]| {
        let speeds = (0..).zip(speeds).map(|(gpu, speed)| format!("gpu.{gpu}.load.speed.arithmetic = {speed}\n"));
        problems(&stress(&hgx(&["buses = [1, 2, 3, 4]", &speeds.collect::<String>()]), "--only arithmetic"))
    };
    assert_eq!(found([0.99, 0.88, 0.86, 0.75]), NONE);
    assert_eq!(found([0.92, 0.92, 0.92, 0.70]), ["warning gpu-slow gpu3"]);
    assert_eq!(found([0.92, 0.55, 0.55, 0.55]), ["warning gpu-slow gpu1 gpu2 gpu3"]);
}

#[test]
fn confidential_computing_is_said_and_its_copies_are_not_judged() {
    let slow = "is_confidential = true\nall.load.speed.host = 0.06";
    let sandbox = hgx(&[ONE, slow]);
    assert_snapshot!(screen(&sandbox, &stress(&sandbox, "--only host,fp32"), ""));
    assert_eq!(diagnosis("hgx-h100", &[ONE, slow, "driver = '570.124.06'"]), "note confidential-computing");
}

#[test]
fn a_load_that_stays_far_below_the_power_limit_clears_no_cooling() {
    let at = |watts: u32| stress(&hgx(&[ONE, &format!("all.load.hot.watts = {watts}")]), "--only fp32");
    let (light, full) = (at(280), at(686));
    assert_eq!(light.report()["stress"]["gpus"][0]["share_of_power_limit"], 0.4);
    assert_eq!([light.check_status("gpu-throttled"), full.check_status("gpu-throttled")], ["not-checked", "passed"]);
    assert_eq!([light.status, full.status], [0, 0]);
}

#[test]
fn a_gpu_older_than_our_kernels_is_too_old_for_the_test_and_not_broken() {
    let sandbox = machine(
        "rtx-4090",
        &["driver = '470.256.02'\ncuda = 11040\nall.name = 'GeForce GTX 770'\nall.capability = [3, 0]"],
    );
    assert_snapshot!(sandbox.run("doctor").screen());
    let outcome = stress(&sandbox, "");
    assert!(outcome.finding("stress-incomplete")["summary"].as_str().unwrap().contains("too old for the test"));
    assert_eq!(sandbox.contexts(), NONE);
}

#[test]
fn a_large_node_that_is_slow_to_wake_is_not_sick() {
    let slow =
        |call: &str, milliseconds: u32| format!("faults = [{{ call = '{call}', action.delay-ms = {milliseconds} }}]");
    let cases = [(slow("nvmlInit_v2", 60_000), 12), (slow("nvmlDeviceGetHandleByIndex_v2", 750), 12)];
    side_by_side(cases, |(fault, seconds)| {
        let outcome = hgx(&[&fault]).fast_clock(4).json(&format!("health --timeout {seconds}"));
        assert_eq!(outcome.status, 2, "{fault}: {:?}", outcome.findings());
    });
}

#[test]
fn a_gpu_in_mig_mode_is_not_waited_for_to_join_the_fabric() {
    let sandbox = machine("mig-h100", &[ONE, "all.fabric = [2, 0]"]);
    sandbox.json("health");
    assert_eq!(sandbox.logged("nvmlDeviceGetHandleByIndex_v2"), ["0"]);
}
