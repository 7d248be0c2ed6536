//! `stress` on simulated GPUs, which interpret its real kernels.

use std::time::Duration;

use insta::assert_snapshot;
use regex::Regex;
use serde_json::Value;

use crate::NONE;
use crate::situations::*;
use crate::support::{Outcome, Sandbox, write};

const HOT: &str = "all.load.hot = { temperature = 71, watts = 688, clock_mhz = 1755 }";
const ONE: &str = "buses = [0x19]";
const TWO: &str = "buses = [0x19, 0x3b]";
const THREE: &str = "buses = [0x19, 0x3b, 0x4c]";

pub fn hgx(pieces: &[&str]) -> Sandbox {
    machine("hgx-h100", pieces)
}

pub fn stress(sandbox: &Sandbox, options: &str) -> Outcome {
    sandbox.json(&format!("stress --seconds 1 {options}"))
}

/// Each error and warning as `severity check devices`.
pub fn problems(outcome: &Outcome) -> Vec<String> {
    let report = outcome.report();
    let line = |finding: &Value| {
        let devices = finding["devices"].as_array().unwrap().iter().map(|id| format!(" {}", id.as_str().unwrap()));
        format!(
            "{} {}{}",
            finding["severity"].as_str().unwrap(),
            finding["check"].as_str().unwrap(),
            devices.collect::<String>()
        )
    };
    report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note").map(line).collect()
}

pub fn results(outcome: &Outcome) -> String {
    let gpus = outcome.report()["stress"]["gpus"].as_array().unwrap().clone();
    gpus.iter().map(|gpu| gpu["result"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

pub fn evidence(outcome: &Outcome, check: &str) -> String {
    let all = outcome.finding(check)["evidence"].as_array().unwrap().clone();
    all.iter().map(|it| format!("{}\n", it["value"].as_str().unwrap())).collect()
}

pub fn figure(outcome: &Outcome, gpu: usize, measure: &str) -> Value {
    let figures = outcome.report()["stress"]["gpus"][gpu]["figures"].as_array().unwrap().clone();
    figures.into_iter().find(|figure| figure["measure"] == measure).unwrap_or_default()
}

/// The saved report as text, less what depends on timing or on a random pattern.
pub fn screen(sandbox: &Sandbox, outcome: &Outcome, options: &str) -> String {
    write(&sandbox.path("saved.json"), &outcome.stdout);
    let mut text = sandbox.run(&format!("stress --from saved.json {options}")).screen();
    let masks = [
        (r"\d+ s\b", "N s"),
        (r"- (System|Variables): .*\n", ""),
        (r"[▁-█]{8} (\d+)", "~~~~~~~~ $1"),
        (r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME"),
        (r"(duration_seconds|timestamp_seconds) [\d.]+", "$1 N"),
    ];
    for (pattern, replacement) in masks {
        text = Regex::new(pattern).unwrap().replace_all(&text, replacement).into_owned();
    }
    text
}

/// Each simulated run mostly sleeps, so several fit side by side.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let cases = std::sync::Mutex::new(Vec::from_iter(cases));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let Some(case) = { cases.lock().unwrap().pop() } {
                    test(case);
                }
            });
        }
    });
}

#[test]
fn a_healthy_node_passes_on_one_screen() {
    let sandbox = hgx(&[HOT]);
    let outcome = stress(&sandbox, "--memory 64K --timeout 900");
    assert_eq!((outcome.status, problems(&outcome)), (0, vec![]));
    for check in ["memory-corrupt", "wrong-result", "peer-copy-failed", "gpu-slow", "link-slow", "stress-incomplete"] {
        assert_eq!(outcome.check_status(check), "passed", "{check}");
    }
    assert_eq!(outcome.report()["stress"]["peers"].as_array().unwrap().len(), 56);
    let text = screen(&sandbox, &outcome, "");
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.chars().count() <= 80), "{text}");
    assert_snapshot!(text);
}

/// The simulator counts the bytes and operations that the kernels really execute, and gives each a fixed share of the peak.
#[test]
fn each_figure_is_the_work_that_was_executed_over_its_time() {
    side_by_side([([6, 1], 128.0), ([7, 5], 64.0), ([9, 0], 128.0)], |([major, minor], lanes)| {
        let sandbox = hgx(&[ONE, &format!("all.capability = [{major}, {minor}]")]);
        let outcome = stress(&sandbox, "");
        assert_eq!(results(&outcome), "passed");
        let cycles = 2.0 * 1.98e9 * 0.92;
        let (memory, link) = (2.0 * 2619e6 * 5120.0 / 8.0, 64e9 * 128.0 / 130.0);
        let tensor = if major > 6 { 2560.0 * cycles } else { 0.0 };
        for (measure, rate, share) in [
            ("memory", 0.9 * memory, Some(0.9)),
            ("driver-copy", 0.88 * memory, Some(0.88)),
            ("fp32", 2.0 * lanes * cycles, Some(0.92)),
            ("tensor", tensor, None),
            ("to-gpu", 0.86 * link, Some(0.86)),
            ("from-gpu", 0.86 * link, Some(0.86)),
        ] {
            let figure = figure(&outcome, 0, measure);
            assert!(
                (figure["per_second"].as_f64().unwrap_or(0.0) - rate).abs() <= rate / 1000.0,
                "{major}.{minor} {figure}"
            );
            assert_eq!(figure["share_of_limit"].as_f64(), share, "{measure}");
        }
    });
}

#[test]
fn the_kernels_hold_on_any_fragment_layout_and_on_buffers_larger_than_their_grid() {
    let cases = [
        ("all.load.has_other_layout = true", "tensor"),
        ("all = { capability = [7, 5], load.has_other_layout = true }", "tensor"),
        ("all.load = { sms = 1, free_kib = 640, has_watchdog = true }", "copy"),
    ];
    side_by_side(cases, |(change, test)| {
        assert_eq!(results(&stress(&hgx(&[ONE, change]), &format!("--only {test}"))), "passed", "{change}");
    });
}

#[test]
fn a_reading_that_fails_is_a_gap_and_no_gpu_is_loaded_blind() {
    let outcome = stress(&hgx(&[ONE, &fails("nvmlDeviceGetClockInfo", 999)]), "--only fp32");
    let gaps = outcome.report()["gaps"].as_array().unwrap().clone();
    assert!(outcome.status == 0 && gaps.iter().any(|gap| gap["what"] == "readings under load"));
    let sandbox = hgx(&[ONE, &fails("nvmlDeviceGetTemperature", 999)]);
    assert_eq!((stress(&sandbox, "").status, sandbox.contexts()), (2, vec![]));
}

#[test]
fn healthy_machines_with_noisy_timings_stay_clean() {
    let machines = [
        ("hgx-h100", "buses = [1, 2, 3, 4]"),
        ("hgx-h100", TWO),
        ("hgx-h100", THREE),
        ("four-l40s", "peer_access = true\nall.lanes = [16, 16]\nall.virtualisation = 0"),
        ("rtx-4090", "all.lanes = [8, 16]"),
    ];
    side_by_side(0..25, |seed| {
        let (name, changes) = if seed == 0 { ("hgx-h100", "") } else { machines[seed % machines.len()] };
        let outcome =
            stress(&machine(name, &[changes, &format!("all.load.noise = {seed}")]), "--memory 64K --timeout 900");
        assert_eq!(problems(&outcome), NONE, "seed {seed}: {}", outcome.report()["findings"]);
        assert_eq!(
            (outcome.check_status("gpu-slow"), outcome.check_status("link-slow")),
            ("passed".into(), "passed".into())
        );
    });
}

#[test]
fn a_stuck_bit_is_found_with_its_address() {
    let sandbox = hgx(&[THREE, "gpu.1.load.stuck_bit = [200260, 13]"]);
    let outcome = stress(&sandbox, "--only memory,peers");
    assert_eq!((outcome.status, problems(&outcome)), (1, vec!["error memory-corrupt gpu1".to_owned()]));
    assert_eq!(results(&outcome), "passed failed passed");
    // The tested memory begins 256 bytes in, and the word's own number has that bit clear.
    assert!(evidence(&outcome, "memory-corrupt").contains("0x30d44: 0x0000e351, not 0x0000c351"));
    assert_snapshot!(screen(&sandbox, &outcome, ""));
}

#[test]
fn a_bit_that_is_stuck_as_the_first_pattern_has_it_is_found_by_the_complement() {
    let outcome = stress(&hgx(&[ONE, "all.load.stuck_bit = [200260, 14]"]), "--only memory");
    assert!(evidence(&outcome, "memory-corrupt").contains("in bit 14\n0x30d44: 0xffff7cae, not 0xffff3cae"));
}

#[test]
fn two_addresses_that_lead_to_one_cell_are_found() {
    let outcome = stress(&hgx(&[TWO, "gpu.0.load.alias = [163840, 32768]"]), "--only memory");
    assert_eq!(problems(&outcome), ["error memory-corrupt gpu0"]);
    assert!(evidence(&outcome, "memory-corrupt").starts_with("1024 of 57344 words, in bit 15\n"));
}

#[test]
fn one_wrong_sm_is_named() {
    side_by_side([("false", "FP32"), ("true", "tensor")], |(only_tensor, test)| {
        let flaw = format!("gpu.2.load = {{ sms = 4, bad_sms = [3], only_tensor_is_bad = {only_tensor} }}");
        let outcome = stress(&hgx(&[THREE, &flaw]), "--only arithmetic");
        assert_eq!(problems(&outcome), ["error wrong-result gpu2"]);
        assert_eq!(outcome.report()["summary"], format!("GPU 2 gets {test} arithmetic wrong."));
        assert!(evidence(&outcome, "wrong-result").starts_with("SM 3, of 4, "));
    });
}

#[test]
fn corrupt_copies_are_blamed_on_their_link() {
    let corrupt = |call| format!("faults = [{{ call = '{call}', gpu = 1, action = 'corrupt' }}]");
    let cases = [
        ("cuMemcpyPeer", "peers", "error peer-copy-failed gpu0 gpu1 gpu2", "GPU 1 to GPU 0: 1 of "),
        ("cuMemcpyHtoD_v2", "host", "error wrong-result gpu1", "1 of 57344 words, in bit 28"),
    ];
    side_by_side(cases, |(call, test, problem, detail)| {
        let outcome = stress(&hgx(&[THREE, &corrupt(call)]), &format!("--only {test}"));
        assert_eq!(problems(&outcome), [problem]);
        assert!(evidence(&outcome, problem.split(' ').nth(1).unwrap()).starts_with(detail), "{}", outcome.stdout);
    });
    let outcome = stress(&hgx(&[ONE, &corrupt("cuMemcpyDtoH_v2").replace("gpu = 1, ", "")]), "--only host");
    assert_eq!(outcome.finding("wrong-result")["summary"], "copies from GPU 0 arrive corrupt, with no error");
}

#[test]
fn bad_memory_is_not_blamed_on_a_link() {
    side_by_side(["host", "peers", "copy"], |test| {
        let outcome = stress(&hgx(&[TWO, "gpu.1.load.stuck_bit = [200260, 13]"]), &format!("--only {test}"));
        assert_eq!(problems(&outcome), ["error memory-corrupt gpu1"], "{test}");
    });
}

#[test]
fn an_error_that_ecc_cannot_correct_is_said_once() {
    let outcome = stress(&hgx(&[TWO, "gpu.1.load.mishap = { kernel = 'check', launch = 2, event.error = 214 }"]), "");
    assert_eq!(problems(&outcome), ["error memory-corrupt gpu1"]);
}

#[test]
fn errors_that_the_counters_gain_under_load_are_reported() {
    let sandbox = hgx(&[TWO, "gpu.1.load.hot = { ecc = [2, 2], replays = 7 }"]);
    let outcome = stress(&sandbox, "--only fp32");
    assert_eq!(problems(&outcome), ["error ecc-uncorrectable gpu1"]);
    assert!(screen(&sandbox, &outcome, "").contains("2 uncorrected ECC errors on GPU 1, 7 PCIe replays on GPU 1"));
}

#[test]
fn a_slow_gpu_among_eight_is_named() {
    // The noise can add a tenth to its share of its twins' speed, which must still be under four fifths.
    let sandbox = hgx(&["all.load.noise = 7", "gpu.5.load.speed = { arithmetic = 0.72, kernel_memory = 0.7 }"]);
    let outcome = stress(&sandbox, "--only arithmetic,copy --fail-on warning");
    assert_eq!((outcome.status, problems(&outcome)), (1, vec!["warning gpu-slow gpu5".to_owned()]));
    assert_eq!(results(&outcome), "passed passed passed passed passed slow passed passed");
    assert!(outcome.finding("gpu-slow")["summary"].as_str().unwrap().contains("not yet been run on real hardware"));
}

#[test]
fn the_readings_say_why_a_gpu_is_slow() {
    let cases = [
        ("hot = { temperature = 87, clock_reasons = 0x20, clock_mhz = 1200 }", "throttled_by_heat"),
        ("hot = { clock_reasons = 0x4, clock_mhz = 1200, watts = 349 }, power_limits = [350, 700]", "power_limit"),
    ];
    side_by_side(cases, |(load, name)| {
        let sandbox = hgx(&[TWO, &format!("gpu.1.load = {{ speed.arithmetic = 0.56, {load} }}")]);
        let outcome = stress(&sandbox, "--only tensor");
        assert_eq!(problems(&outcome), ["warning gpu-slow gpu1"]);
        assert_snapshot!(name, screen(&sandbox, &outcome, ""));
    });
}

#[test]
fn throttling_is_reported_even_of_a_lone_gpu_that_is_fast_enough() {
    let outcome = stress(&hgx(&[ONE, "all.load.hot = { temperature = 86, clock_reasons = 0x20 }"]), "--only fp32");
    assert_eq!(problems(&outcome), ["warning gpu-throttled gpu0"]);
}

#[test]
fn a_narrow_link_is_named() {
    let sandbox = hgx(&[THREE, "gpu.2.lanes = [4, 16]"]);
    let outcome = stress(&sandbox, "--only host");
    assert_eq!(problems(&outcome), ["warning link-slow gpu2"]);
    assert_snapshot!(screen(&sandbox, &outcome, ""));
}

#[test]
fn a_gpu_whose_peer_copies_are_slow_is_named_and_not_its_peers() {
    let sandbox = hgx(&["buses = [1, 2, 3, 4]", "gpu.2.nvlinks = [12, 18]"]);
    let outcome = stress(&sandbox, "--only peers --memory 64K");
    assert_eq!(problems(&outcome), ["warning link-slow gpu2", "warning nvlink-down gpu2"]);
    assert!(evidence(&outcome, "link-slow").contains("GPU 2 has 12 NVLinks up, and others have 18"));
}

#[test]
fn where_a_speed_is_judged_and_where_not() {
    const SLOW_MEMORY: &str = "all.load.speed = { kernel_memory = 0.4, driver_copy = 0.4 }";
    const SLOW_FP32: &str = "all.load.speed.arithmetic = 0.4";
    const NEAR: &str = "files.'/sys/bus/pci/devices/0000:3b:00.0/local_cpulist' = '0-4095'";
    const LESSER_LINK: &str = "gpu.1.load.speed.host = 0.6";
    const CAPPED: &str = "all.load.hot = { clock_reasons = 4, watts = 700, clock_mhz = 900 }";
    let cases: [(&str, &[&str], &str, &str); 21] = [
        ("below half of its limit", &[ONE, SLOW_MEMORY], "copy", "warning gpu-slow gpu0"),
        ("just above half", &[ONE, "all.load.speed = { kernel_memory = 0.55, driver_copy = 0.4 }"], "copy", ""),
        ("only our kernel is slow", &[ONE, "all.load.speed.kernel_memory = 0.2"], "copy", ""),
        ("twins that are all below half", &[TWO, SLOW_FP32], "fp32", "warning gpu-slow gpu0 gpu1"),
        ("at the cap that it was built with", &[ONE, SLOW_FP32, CAPPED], "fp32", ""),
        ("8% behind its twin", &[TWO, "gpu.1.load.speed.arithmetic = 0.845"], "tensor", ""),
        ("another model", &[TWO, "gpu.1 = { name = 'NVIDIA H100 PCIe', load.speed.arithmetic = 0.6 }"], "tensor", ""),
        ("a virtual GPU", &[ONE, SLOW_FP32, "all.virtualisation = 2", "all.licensed = true"], "fp32", ""),
        ("a laptop", &[ONE, SLOW_FP32, "files.'/sys/class/dmi/id/chassis_type' = '10'"], "fp32", ""),
        ("a GPU that someone joins", &[ONE, SLOW_FP32, "all.load.hot.has_intruder = true"], "fp32", ""),
        ("a busy desktop", &[ONE, SLOW_FP32, "all.utilisation = 40", "all.drawing = [[7, 'Xorg', 300]]"], "fp32", ""),
        ("buffers that fit in L2", &[ONE, SLOW_MEMORY, "all.load.l2_kib = 64"], "copy", ""),
        ("a link that is slow by itself", &[ONE, "all.load.link_generation = 3"], "host", "warning link-slow gpu0"),
        ("a lesser link from near memory", &[TWO, LESSER_LINK, NEAR], "host", "warning link-slow gpu1"),
        ("the same, perhaps from the other socket", &[TWO, LESSER_LINK], "host", ""),
        ("a link that is no PCIe", &[ONE, "all.load.speed.host = 6"], "host", ""),
        ("behind an older switch", &[ONE, "all.load.speed.host = 0.45"], "host", ""),
        ("a twin in a narrower slot", &[TWO, "gpu.1 = { lanes = [8, 16], slot_width = 8 }"], "host", ""),
        ("a board that is rated lower", &[TWO, "gpu.1.load.clock_mhz = 1600"], "fp32", ""),
        (
            "a warm laptop",
            &[ONE, "all.name = 'RTX 4070 Laptop GPU'", "all.load.hot = { temperature = 86, clock_reasons = 0x20 }"],
            "fp32",
            "",
        ),
        ("MIG", &[ONE, SLOW_FP32, "all.mig = [['3g.40gb', 2, 0]]"], "fp32", ""),
    ];
    side_by_side(cases, |(case, pieces, test, expected)| {
        let outcome = stress(&hgx(pieces), &format!("--only {test}"));
        assert_eq!(problems(&outcome).join(", "), expected, "{case}");
        assert!(!results(&outcome).contains("incomplete"), "{case}");
    });
}

#[test]
fn a_hang_is_named_and_the_other_gpus_finish() {
    // Only the first launch is of one size on every GPU, however busy this machine is.
    let sandbox = hgx(&[THREE, "gpu.1.load.mishap = { kernel = 'burn', launch = 0, event = 'hang' }"]);
    let outcome = stress(&sandbox.fast_clock(6), "--only fp32");
    assert_eq!(problems(&outcome), ["error driver-hangs gpu1"]);
    assert_eq!(results(&outcome), "passed failed passed");
}

#[test]
fn a_gpu_that_falls_off_the_bus_is_named_and_the_others_finish() {
    let sandbox = hgx(&[THREE, "gpu.2.load.mishap = { kernel = 'burn', launch = 2, event = 'fall-off-bus' }"]);
    let outcome = stress(&sandbox, "");
    assert_eq!(problems(&outcome), ["error gpu-lost gpu2"]);
    assert_eq!(results(&outcome), "passed passed failed");
    assert_eq!(outcome.report()["stress"]["gpus"][2]["xids"][0], 79);
    assert_eq!(outcome.report()["stress"]["peers"].as_array().unwrap().len(), 2);
}

#[test]
fn what_may_be_our_own_mistake_never_condemns_a_card_and_never_passes() {
    let mishap = |kernel, launch, event| {
        format!("all.load.mishap = {{ kernel = '{kernel}', launch = {launch}, event = {event} }}")
    };
    let cases = [
        (ONE, "all.load.bad_sms = [0, 1]".to_owned(), "fp32", "every SM gave an unexpected answer"),
        (TWO, "all.load.bad_sms = [1]".to_owned(), "fp32", "gave the very same wrong answer"),
        (TWO, "all.load.stuck_bit = [200260, 13]".to_owned(), "memory", "gave the very same wrong answer"),
        (ONE, mishap("burn", 0, "'skip'"), "fp32", "the work was not done"),
        (ONE, mishap("fill", 0, "'skip'"), "memory", "failed on a sample"),
        (ONE, mishap("fill", 3, "'skip'"), "memory", "the work was not done"),
        (ONE, mishap("check", 0, "'skip'"), "memory", "the work was not done"),
        (ONE, mishap("copy", 0, "'skip'"), "copy", "failed on a sample"),
        (ONE, mishap("copy", 2, "'skip'"), "copy", "the work was not done"),
        (TWO, mishap("copy", 0, "'hang'"), "copy --timeout 6", "never ended"),
        (TWO, mishap("fill", 0, "'hang'"), "peers --timeout 6", "never ended"),
        (TWO, mishap("burn", 2, "'hang'"), "fp32 --timeout 6", "never ended"),
        (ONE, mishap("burn", 0, "{ error = 700 }"), "arithmetic", "cuEventRecord returns"),
        (ONE, mishap("burn", 0, "'hang'"), "fp32 --timeout 6", "never ended"),
        (ONE, fails("cuModuleLoadDataEx", 222), "arithmetic", "the FP32 and tensor tests could not run"),
        (ONE, fails("cuDevicePrimaryCtxRetain", 2), "memory", "could not run"),
        (
            ONE,
            "faults = [{ call = 'cuEventElapsedTime', action = 'skip' }]".to_owned(),
            "fp32",
            "the work was not done",
        ),
        (ONE, String::new(), "peers", "nothing was tested"),
        (ONE, "all.capability = [6, 1]".to_owned(), "tensor", "nothing was tested"),
        (ONE, String::new(), "memory --memory 2G", "2 GiB was wanted, and 256 KiB can be had"),
    ];
    side_by_side(cases, |(gpus, change, options, reason)| {
        let outcome = stress(&hgx(&[gpus, &change]).fast_clock(3), &format!("--only {options}"));
        assert_eq!((outcome.status, outcome.findings()), (2, vec!["warning stress-incomplete".to_owned()]), "{change}");
        assert!(
            outcome.finding("stress-incomplete").to_string().contains(reason),
            "{change}: {}",
            outcome.report()["findings"]
        );
        assert!(results(&outcome).split(' ').all(|result| result == "incomplete"), "{change}");
    });
}

/// The calls are learnt from the simulator's log, so a new one joins by itself.
#[test]
fn no_cuda_call_that_fails_gives_a_pass_or_wrong_data() {
    let calls_of = |sandbox: &Sandbox| -> std::collections::BTreeSet<String> {
        let log = std::fs::read_to_string(sandbox.path("calls.log")).unwrap();
        log.split_whitespace().filter(|word| word.starts_with("cu")).map(str::to_owned).collect()
    };
    let (loaded, idle) = (hgx(&[ONE]), hgx(&[ONE]));
    stress(&loaded, "--only copy,host --memory 64K");
    idle.run("devices");
    let clean_ups = ["cuMemFree_v2", "cuMemFreeHost", "cuDevicePrimaryCtxRelease_v2"];
    let calls = &calls_of(&loaded) - &calls_of(&idle);
    assert!(calls.len() > 12, "{calls:?}");
    side_by_side(calls.iter().filter(|call| !clean_ups.contains(&call.as_str())), |call| {
        let outcome = stress(&hgx(&[ONE, &fails(call, 999)]), "--only copy,host --memory 64K");
        assert_eq!(
            (outcome.status, problems(&outcome)),
            (2, vec!["warning stress-incomplete gpu0".to_owned()]),
            "{call}"
        );
    });
}

#[test]
fn a_gpu_that_another_process_computes_on_gets_no_context() {
    let sandbox = hgx(&[THREE, "gpu.1.processes = [[52114, 'python', 900]]"]);
    let outcome = stress(&sandbox, "--only copy,peers");
    assert_eq!((outcome.status, sandbox.contexts()), (0, vec!["0".to_owned(), "2".to_owned()]));
    assert_snapshot!(screen(&sandbox, &outcome, ""));
}

#[test]
fn with_no_gpu_free_the_verdict_is_incomplete() {
    let hidden = "faults = [{ call = 'nvmlDeviceGetComputeRunningProcesses_v3', action.error = 4 }]";
    for (pieces, reason) in [
        (&["all.processes = [[7, 'python', 900]]"][..], "another process computes on the GPU"),
        (&["all.processes = [[7, 'python', 9000]]", hidden], "a process that cannot be seen from here"),
        (&["all.utilisation = 100", "all.memory_mib = [81559, 480, 600]"], "keeps the GPU busy"),
        (&["missing_libraries = ['libnvidia-ml']"], "NVML cannot tell whether the GPU is in use"),
    ] {
        let sandbox = hgx(&[&[TWO], pieces].concat());
        let outcome = stress(&sandbox, "");
        assert_eq!((outcome.status, sandbox.contexts()), (2, vec![]), "{reason}");
        assert!(outcome.finding("stress-incomplete")["summary"].as_str().unwrap().contains(reason));
    }
    assert_eq!(stress(&machine("no-gpu", &[]), "").findings(), ["error no-gpu", "warning stress-incomplete"]);
}

#[test]
fn only_the_gpus_in_the_mask_are_loaded() {
    let sandbox = hgx(&[THREE, "all.compute_mode = 3"]).mask("2,0");
    let outcome = stress(&sandbox, "--only peers");
    assert_eq!(
        (results(&outcome), sandbox.contexts()),
        ("passed passed".to_owned(), vec!["0".to_owned(), "2".to_owned()])
    );
}

#[test]
fn the_memory_taken_is_what_was_asked_and_leaves_the_host_enough() {
    const HOST: &str = "files.'/proc/meminfo' = \"MemTotal: 900 kB\\nMemAvailable: 200 kB\\n\"";
    let cases: [(&[&str], &str, u64); 5] = [
        (&[], "", 224),
        (&[], "--memory 50%", 128),
        (&[], "--memory 100%", 240),
        (&[HOST], "--memory 160K", 160),
        (&[HOST, "all.load.is_integrated = true"], "", 96),
    ];
    side_by_side(cases, |(pieces, option, kibibytes)| {
        let outcome = stress(&hgx(&[&[ONE], pieces].concat()), &format!("--only memory {option}"));
        assert_eq!(outcome.report()["stress"]["gpus"][0]["memory_tested_bytes"], kibibytes << 10, "{option}");
        assert_eq!(outcome.status, 0);
    });
}

#[test]
fn a_gpu_at_its_slowdown_temperature_is_stopped_with_its_results_so_far() {
    let sandbox = hgx(&[TWO, "gpu.0.load.hot.temperature = 90"]);
    let outcome = sandbox.json("stress --seconds 1 --only memory,arithmetic --memory 64K");
    assert_eq!((outcome.status, problems(&outcome)), (2, vec!["warning stress-incomplete gpu0".to_owned()]));
    assert_eq!(evidence(&outcome, "stress-incomplete"), "90 °C on GPU 0, which slows down at 89 °C\n");
    assert_eq!(results(&outcome), "incomplete passed");
    assert_eq!(outcome.report()["stress"]["gpus"][0]["passed"][0], "memory");

    let outcome = hgx(&[ONE, "all.load.hot.temperature = 90"]).json("stress --seconds 300 --only arithmetic");
    assert_eq!((outcome.status, &outcome.report()["stress"]["gpus"][0]["passed"]), (2, &serde_json::json!([])));

    let sandbox = hgx(&[ONE, "all.temperature = 95"]);
    assert_eq!((stress(&sandbox, "").status, sandbox.contexts()), (2, vec![]));
}

#[test]
fn ctrl_c_ends_a_day_long_test_with_the_results_so_far() {
    let sandbox = hgx(&[TWO, "gpu.1.load.mishap = { kernel = 'fill', launch = 4, event = 'hang' }"]);
    let mut command = sandbox.gpucheck("stress --seconds 86400 --json");
    // SAFETY: restoring a default action is async-signal-safe. A shell ignores SIGINT in a background job.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL)))
    };
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let launches = || sandbox.logged("cuLaunchKernel").iter().filter(|gpu| *gpu == "0").count();
    for _ in (0..3000).take_while(|_| sandbox.logged("hung").is_empty() || launches() < 12) {
        std::thread::sleep(Duration::from_millis(20));
    }
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    let outcome = Outcome::new(child.wait_with_output().unwrap(), &sandbox.path(""));
    assert_eq!((outcome.status, problems(&outcome)), (-libc::SIGINT, vec!["warning stress-incomplete".to_owned()]));
    assert_eq!(results(&outcome), "incomplete incomplete");
    assert!(figure(&outcome, 0, "patterns")["per_second"].as_u64() > Some(0));
}

#[test]
fn bad_options_get_a_clear_error_and_touch_no_gpu() {
    let sandbox = hgx(&[ONE]);
    write(&sandbox.path("doctor.json"), sandbox.json("doctor --passive").stdout);
    let commands = [
        "stress --seconds 0",
        "stress --seconds -5",
        "stress --seconds 5m",
        "stress --memory 4",
        "stress --memory -1G",
        "stress --memory 1K",
        "stress --memory 120%",
        "stress --only disk",
        "stress --timeout 30",
        "stress --from doctor.json",
        "stress --from doctor.json --seconds 5",
        "cluster --seconds 5",
        "cluster --stress --passive",
        "cluster --stress --seconds 200 --timeout 180",
    ];
    let complaint = |command| {
        let outcome = sandbox.run(command);
        assert_eq!((outcome.status, outcome.stdout.as_str()), (2, ""));
        format!("{command}\n  {}\n", outcome.stderr.lines().next().unwrap())
    };
    assert_snapshot!(commands.map(complaint).concat());
    assert_eq!(sandbox.contexts(), NONE);
}

#[test]
fn a_gpu_of_another_architecture_does_not_lift_the_doubt() {
    let flaw = |gpu| format!("gpu.{gpu}.load.stuck_bit = [200260, 13]");
    let outcome = stress(&hgx(&[THREE, &flaw(0), &flaw(1), "gpu.2.capability = [8, 9]"]), "--only memory");
    assert_eq!(problems(&outcome), ["warning stress-incomplete gpu0 gpu1"]);
}

#[test]
fn all_of_the_free_memory_can_be_asked_for() {
    assert_eq!(results(&stress(&hgx(&[ONE]), "--only copy,host --memory 100%")), "passed");
}
