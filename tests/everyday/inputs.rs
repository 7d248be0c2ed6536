//! Input that is packed, not text or beyond a limit, and output that must not destroy anything.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use insta::assert_snapshot;

use crate::situations::*;
use crate::support::builds::{MAIN, compile, library, script};
use crate::support::{GPUCHECK, write};

const ERROR: &str = "RuntimeError: CUDA error: device-side assert triggered\n";

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

#[test]
fn a_log_is_unpacked_and_what_is_no_log_is_refused() {
    let sandbox = machine("no-gpu", &[]);
    let explain = |contents: &[u8]| {
        write(&sandbox.path("train.log.gz"), contents);
        sandbox.json("explain --no-probe train.log.gz")
    };
    let rotated = [&[0; 9000][..], ERROR.as_bytes()].concat();
    for contents in [gzip(ERROR), [gzip("start\n"), gzip(ERROR)].concat(), rotated] {
        assert_eq!(explain(&contents).findings(), ["error program-bug"]);
    }
    let long = gzip((0..9000).map(|step| format!("step {step}\n")).collect::<String>());
    assert_eq!(explain(&long[..long.len() / 2]).findings(), ["warning probe-incomplete"]);
    let unmarked: Vec<u8> = ERROR.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let program = fs::read("/bin/sh").unwrap();
    for (contents, words) in
        [(&b""[..], "it is empty"), (b" \n", "it is empty"), (&program, "not text"), (&unmarked, "not text")]
    {
        let outcome = explain(contents);
        assert!(outcome.status == 2 && outcome.stderr.contains(words), "{}", outcome.screen());
    }
}

#[test]
fn timeout_bounds_the_reading_of_a_log() {
    let sandbox = machine("no-gpu", &[]);
    let mut command = sandbox.gpucheck("explain --no-probe --timeout 1 --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut never_closed = child.stdin.take().unwrap();
    never_closed.write_all(ERROR.as_bytes()).unwrap();
    let outcome = crate::support::Outcome::new(child.wait_with_output().unwrap(), &sandbox.path(""));
    assert_eq!(outcome.findings(), ["error program-bug", "warning probe-incomplete"]);

    // A sparse file, far too long to read in the time.
    let mut log = fs::File::options().create(true).append(true).open(sandbox.path("endless.log")).unwrap();
    log.set_len(64 << 30).unwrap();
    log.write_all(ERROR.as_bytes()).unwrap();
    let outcome = sandbox.json("explain --no-probe --timeout 4 endless.log");
    assert_eq!(outcome.findings(), ["error program-bug", "warning probe-incomplete"]);
    rustix::fs::mkfifoat(rustix::fs::CWD, sandbox.path("pipe"), rustix::fs::Mode::RWXU).unwrap();
    assert_eq!(sandbox.json("explain --timeout 0.5 pipe").report()["verdict"], "incomplete");
}

#[test]
fn a_log_with_too_many_kinds_of_error_keeps_the_newest() {
    let sandbox = machine("no-gpu", &[]);
    let xids: String = (1000..1300).map(|number| format!("NVRM: Xid (PCI:0000:01:00): {number}, x\n")).collect();
    write(&sandbox.path("log"), xids + ERROR);
    let report = sandbox.json("explain --no-probe log").report();
    assert!(report["symptoms"].as_array().unwrap().iter().any(|symptom| symptom["line"] == 301));
    assert_eq!(report["gaps"][0]["source"], "log");
}

#[test]
fn a_script_beyond_its_limits_is_not_called_sound() {
    let sandbox = machine("no-gpu", &[]);
    let start = "#!/bin/bash\n#SBATCH --gpus=1\n";
    let fine = "apptainer exec --nv image.sif true\n".repeat(60);
    for body in ["# padding\n".repeat(2 << 20), fine] {
        script(&sandbox.path("job.sh"), &format!("{start}{body}apptainer exec image.sif train\n"));
        let outcome = sandbox.run("doctor job.sh");
        assert!(outcome.status == 2 && outcome.screen().contains("job.sh"), "{}", outcome.screen());
    }
}

#[test]
fn a_chain_of_libraries_beyond_the_limit_is_not_called_sound() {
    let sandbox = machine("rtx-4090", &[]);
    library(&sandbox.path("lib/libAAAA.so"), &[], &["libBBBB.so"]);
    let template = fs::read(sandbox.path("lib/libAAAA.so")).unwrap();
    let place = |name: &[u8]| template.windows(4).position(|bytes| bytes == name).unwrap();
    for number in 0..4200 {
        let mut bytes = template.clone();
        bytes[place(b"AAAA")..][..4].copy_from_slice(format!("{number:04}").as_bytes());
        bytes[place(b"BBBB")..][..4].copy_from_slice(format!("{:04}", number + 1).as_bytes());
        write(&sandbox.path(&format!("lib/lib{number:04}.so")), bytes);
    }
    let options = [&sandbox.text_path("lib/lib0000.so"), "-Wl,--allow-shlib-undefined"];
    compile(&sandbox.path("solve"), MAIN, &["sm_80"], &options);
    let report = sandbox.library_path("lib").json("libs solve --timeout 300").report();
    assert!(report["verdict"] != "ok" && report["gaps"].to_string().contains("4,096"), "{}", report["summary"]);
}

#[test]
fn output_to_an_open_file_is_appended() {
    let sandbox = machine("rtx-4090", &[]);
    for command in [
        "(gpucheck $as -o /dev/stdout; echo later) >> job.out",
        "(gpucheck $as -o /dev/stderr; echo later >&2) 2>> job.out",
        "(gpucheck $as -o /dev/fd/3; echo later >&3) 3>> job.out",
        "/bin/ln -s /dev/fd/3 link; (gpucheck $as -o link; echo later >&3) 3>> job.out",
        "(gpucheck $as -o job.out; echo later) >> job.out",
        "(echo before; gpucheck $as -o /dev/stdout; echo later) > job.out",
    ] {
        sandbox.shell(&format!("echo before > job.out; as='devices --format line'; {command}"));
        let log = fs::read_to_string(sandbox.path("job.out")).unwrap();
        assert_eq!(log, "before\nok: CUDA sees 1 GPU.\nlater\n", "{command}");
    }
}

#[test]
#[ignore = "needs root"]
fn output_to_a_bind_mounted_file_is_written_in_place() {
    let sandbox = machine("rtx-4090", &[]);
    ["host-side", "termination-log"].iter().for_each(|name| write(&sandbox.path(name), ""));
    let script =
        "/bin/mount --bind host-side termination-log && \"$0\" devices --sysroot root --format line -o termination-log";
    let outcome =
        sandbox.outcome(sandbox.command("/usr/bin/unshare").args(["--mount", "/bin/sh", "-c", script, GPUCHECK]));
    assert_eq!(fs::read_to_string(sandbox.path("host-side")).unwrap(), "ok: CUDA sees 1 GPU.\n", "{}", outcome.stderr);
}

#[test]
fn an_input_is_never_overwritten() {
    let sandbox = machine("rtx-4090", &[]);
    let report = sandbox.json("doctor").stdout;
    write(&sandbox.path("reports/a.json"), &report);
    std::os::unix::fs::symlink("reports/a.json", sandbox.path("link")).unwrap();
    for command in [
        "gpucheck --from reports/a.json -o link",
        "gpucheck --from - -o link < reports/a.json",
        "gpucheck compat --assume-node reports/a.json -o link",
        "gpucheck compat link -o reports/a.json",
        "gpucheck explain reports/a.json -o link",
        "gpucheck explain -o link < link",
        "\"$0\" diff link link -o link",
        "\"$0\" cluster --from reports -o link",
        "\"$0\" run -o link -- /bin/cat reports/a.json",
    ] {
        assert!(sandbox.shell(command).stderr.contains("is an input"), "{command}");
        assert!(fs::read_to_string(sandbox.path("reports/a.json")).unwrap() == report, "{command}");
    }
}

#[test]
fn a_fleets_every_file_is_read_or_named() {
    let sandbox = machine("rtx-4090", &[]);
    let of = |host: &str, source: &crate::support::Sandbox, command: &str| {
        let mut report = source.json(command).report();
        report["host"] = host.into();
        report
    };
    let (sound, broken) = (|host| of(host, &sandbox, "health"), machine("rtx-4090", &["all.ecc = [1, 1]"]));
    let three = format!("{:#}\nsrun: done\n{}\n{:#}", sound("a1"), sound("a2"), of("a3", &broken, "health"));
    write(&sandbox.path("reports/three.json"), three);
    write(&sandbox.path("reports/rack/b1.json"), sound("b1").to_string());
    write(&sandbox.path("reports/c1.json.gz"), gzip(sound("c1").to_string()));
    write(&sandbox.path("reports/libs.json"), of("d1", &sandbox, "libs").to_string());
    write(&sandbox.path("reports/explain.json"), of("d2", &sandbox, "explain 803").to_string());
    write(&sandbox.path("reports/notes.txt"), "no report");
    let mut old = sound("e1");
    old["time"] = "2020-01-01T00:00:00Z".into();
    write(&sandbox.path("reports/old.json"), old.to_string());
    insta::with_settings!({filters => vec![(r"\d+ years", "N years")]}, {
        assert_snapshot!(sandbox.run("cluster --from reports").screen());
    });
}

#[test]
fn a_program_in_a_target_folder_is_not_overwritten_but_an_earlier_report_is() {
    let sandbox = machine("rtx-4090", &[]);
    crate::support::builds::library(&sandbox.path("build/libapp.so"), &["sm_89"], &[]);
    assert_eq!(sandbox.run("compat build -o build/libapp.so").status, 2);
    for _ in 0..2 {
        assert_eq!(sandbox.run("compat build -o build/report.txt").status, 0);
    }
}

#[test]
fn a_fleets_first_line_tells_of_what_is_no_sound_node() {
    let (sandbox, login) = (machine("rtx-4090", &[]), include_str!("../fixtures/format-1/doctor-login-node.json"));
    write(&sandbox.path("fleet/.login.json"), login);
    write(&sandbox.path("fleet/node3.out"), "srun: error: node3: task 0: Killed\n");
    let line = || sandbox.run("cluster --from fleet --format line").stdout;
    assert!(line().starts_with("ok: 1 node: 1 without a GPU; 1 other file without a report"), "{}", line());
    write(&sandbox.path("fleet/node4.json.xz"), "\u{1}\u{2}\u{3}7zXZ");
    assert!(line().starts_with("incomplete: "), "{}", line());
}
