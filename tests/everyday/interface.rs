//! Options, formats, exit statuses and saved reports.

use std::fs;

use crate::founding::eight_a100;
use crate::support::{GPUCHECK, Sandbox, write};

fn with_warning() -> Sandbox {
    Sandbox::new("four-l40s", "").mask("0,x")
}

#[test]
fn what_counts_against_the_exit_status_can_be_chosen() {
    let (warning, error) = (with_warning(), Sandbox::new("no-gpu", ""));
    assert_eq!(warning.run("").status, 0);
    assert_eq!(warning.run("--fail-on warning").status, 1);
    assert_eq!(error.run("").status, 1);
    assert_eq!(error.run("--fail-on never").status, 0);
    let ignored = error.json("--ignore no-gpu");
    assert_eq!(
        (ignored.status, &ignored.report()["verdict"], &ignored.finding("no-gpu")["ignored"]),
        (0, &"ok".into(), &true.into())
    );
}

#[test]
fn bad_usage_and_bad_input_exit_2_with_one_json_document() {
    let sandbox = Sandbox::new("no-gpu", "");
    let cases = [
        ("--frobnicate", "--frobnicate"),
        ("devises", "devises"),
        ("--ignore no-such-check", "no such check"),
        ("--timeout nan", "number of seconds"),
        ("--assume-gpu mi300", "compute capability"),
        ("--assume-driver 12.4", "driver version"),
        ("--assume-gpu a100 --expect-gpus 1", "--expect-gpus"),
        ("compat nothing", "no such file"),
        ("doctor --from machine.json program", "cannot be used with"),
        ("--from nothing.json", "cannot read nothing.json"),
        ("--from machine.json", "gpucheck did not write it"),
        ("-o nowhere/report.json", "cannot write nowhere/report.json"),
    ];
    for (arguments, words) in cases {
        let outcome = sandbox.json(arguments);
        assert_eq!((outcome.status, &outcome.report()["schema_version"]), (2, &1.into()), "{arguments}");
        assert!(outcome.report()["error"].as_str().unwrap().contains(words), "{}", outcome.stdout);
        let as_text = sandbox.run(arguments);
        assert!(as_text.stdout.is_empty() && as_text.stderr.contains(words), "{}", as_text.stderr);
    }
}

#[test]
fn options_may_come_before_the_subcommand() {
    let outcome = with_warning().run("--timeout 30 --json devices");
    assert!(outcome.report()["builds"].is_null() && outcome.report()["devices"].is_array());
}

#[test]
fn a_saved_report_replays_whole_on_another_machine() {
    let saved = eight_a100("").mask("0,1,x").json("doctor --expect-gpus 8");
    let elsewhere = Sandbox::new("rtx-4090", "");
    write(&elsewhere.path("report.json"), &saved.stdout);
    let replayed = elsewhere.json("--from report.json");
    assert_eq!((replayed.status, replayed.stdout), (saved.status, saved.stdout));
    assert!(!elsewhere.path("calls.log").exists());
    assert_eq!(
        elsewhere.json("compat --from report.json --assume-gpu v100").fits(),
        ["torch native", "torchvision native"]
    );
}

#[test]
fn a_saved_report_survives_editors_and_redirects() {
    let sandbox = with_warning();
    let saved = sandbox.json("doctor").stdout;
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let forms = [
        format!("\u{feff}{}", saved.replace('\n', "\r\n")).into_bytes(),
        utf16(&format!("\u{feff}{saved}")),
        format!("$ gpucheck --json\n```json\n{saved}```\n").into_bytes(),
    ];
    for form in forms {
        write(&sandbox.path("report.json"), form);
        assert_eq!(sandbox.json("--from report.json").stdout, saved);
    }
}

#[test]
fn an_unusable_report_says_why() {
    let sandbox = with_warning();
    let saved = sandbox.json("devices").stdout;
    let cases = [
        ("doctor", String::new(), "it is empty"),
        ("doctor", saved[..900].to_owned(), "it is cut short at line"),
        ("doctor", saved.repeat(2), "more than one report"),
        ("doctor", saved.replace("\"version\": 1,", "\"version\": 2,"), "a newer gpucheck"),
        ("compat", saved.clone(), "does not hold what this command needs"),
    ];
    for (command, contents, words) in cases {
        write(&sandbox.path("report.json"), contents);
        let outcome = sandbox.run(&format!("{command} --from report.json"));
        assert!(outcome.status == 2 && outcome.stderr.contains(words), "{}", outcome.stderr);
    }
}

#[test]
fn the_largest_numbers_in_a_report_overflow_nothing() {
    let sandbox = Sandbox::new("hgx-h100", "");
    let saved = sandbox.json("doctor").report();
    write(&sandbox.path("real.json"), saved.to_string());
    let mut edited = saved.clone();
    let gpu = &mut edited["facts"]["nvml"]["gpus"][0];
    *gpu.pointer_mut("/memory/total").unwrap() = u64::MAX.into();
    *gpu.pointer_mut("/condition/link_width").unwrap() = (u32::MAX / 2).into();
    *gpu.pointer_mut("/condition/widest_link").unwrap() = u32::MAX.into();
    write(&sandbox.path("edited.json"), edited.to_string());
    let outcome = sandbox.run("diff real.json edited.json");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (1, ""));
    assert!(outcome.stdout.contains("17179869183 GiB"), "{}", outcome.stdout);
}

#[test]
fn output_replaces_a_file_whole_or_not_at_all() {
    let sandbox = with_warning();
    write(&sandbox.path("out/report.txt"), "old");
    let too_small =
        sandbox.shell("trap '' XFSZ; ulimit -f 1; gpucheck compat --assume-gpu 8.0 --json -o out/report.txt");
    assert_eq!((too_small.status, fs::read_to_string(sandbox.path("out/report.txt")).unwrap()), (2, "old".to_owned()));
    assert_eq!(sandbox.run("devices -o out/report.txt").stdout, "");
    assert_eq!(fs::read_to_string(sandbox.path("out/report.txt")).unwrap(), sandbox.run("devices").stdout);
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), 1);
}

#[test]
fn a_closed_pipe_does_not_change_the_status() {
    let sandbox = Sandbox::new("no-gpu", "");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = sandbox.outcome(sandbox.command(GPUCHECK).args(["--sysroot", "root"]).stdout(writer));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (1, ""));
}

#[test]
fn colour_is_only_decoration() {
    let sandbox = with_warning();
    let (plain, coloured) = (sandbox.run("devices").stdout, sandbox.run("devices --color always").stdout);
    assert!(!plain.contains('\x1b') && coloured.contains('\x1b'));
    assert_eq!(anstream::adapter::strip_str(&coloured).to_string(), plain);
}

#[test]
fn the_line_format_is_one_line() {
    let line = with_warning().run("--format line").stdout;
    assert_eq!(
        line,
        "warning: CUDA sees 1 of 4 GPUs: CUDA_VISIBLE_DEVICES has an entry that is no GPU [visible-devices-invalid]\n"
    );
}

#[test]
fn verbose_shows_every_check_within_80_columns() {
    let sandbox = with_warning();
    let screen = sandbox.run("-v").screen();
    for check in sandbox.json("").report()["checks"].as_array().unwrap() {
        assert!(screen.contains(check["id"].as_str().unwrap()));
    }
    assert!(screen.lines().all(|line| line.len() <= 80), "{screen}");
}
