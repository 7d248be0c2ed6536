//! The same answer, or a clear refusal, however gpucheck is started.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use crate::founding::eight_a100;
use crate::situations::*;
use crate::support::{GPUCHECK, Outcome};

const EXPECTED: [&str; 2] = ["error arch-unsupported", "note gpus-hidden"];

#[test]
fn an_odd_environment_changes_nothing() {
    let sandbox = eight_a100("").mask("0,1");
    let invalid = OsStr::from_bytes(b"/caf\xe9");
    assert_eq!(sandbox.json_unprivileged("doctor").findings(), EXPECTED);
    for name in ["HOME", "PATH", "USER", "TERM", "LANG", "TMPDIR", "PYTHONPATH", "CUDA_HOME", "SLURM_CONF", "COLUMNS"] {
        let command = || sandbox.gpucheck("doctor --json");
        assert_eq!(sandbox.outcome(command().env(name, invalid).env(invalid, "1")).findings(), EXPECTED, "{name}");
        assert_eq!(sandbox.outcome(command().env_remove(name)).findings(), EXPECTED, "no {name}");
    }
    let outcome = sandbox.outcome(sandbox.gpucheck("doctor --json").env("CUDA_VISIBLE_DEVICES", invalid));
    assert!(outcome.findings().contains(&"error visible-devices-invalid".into()));
}

#[test]
fn it_needs_no_environment_at_all() {
    let sandbox = eight_a100("");
    let target = &sandbox.machine.env["VIRTUAL_ENV"];
    let outcome = sandbox.outcome(sandbox.gpucheck("compat --json --assume-gpu a100").arg(target).env_clear());
    assert_eq!(outcome.findings(), EXPECTED[..1]);
}

#[test]
fn it_needs_no_working_folder_and_no_standard_input() {
    let sandbox = eight_a100("").mask("0,1");
    let root = sandbox.text_path("root");
    let outcome =
        sandbox.shell(&format!("/bin/mkdir gone; cd gone; /bin/rmdir ../gone; \"$0\" --json --sysroot '{root}'"));
    assert_eq!(outcome.findings(), EXPECTED);
    assert_eq!(sandbox.shell("gpucheck --json <&- 2>&-").findings(), EXPECTED);
}

#[test]
fn a_full_disk_is_said() {
    let outcome = machine("rtx-4090", &[]).shell("gpucheck >/dev/full");
    assert!(outcome.status == 2 && outcome.stderr.contains("No space left"), "{}", outcome.stderr);
}

#[test]
fn few_descriptors_never_make_a_healthy_machine_look_broken_or_checked() {
    let sandbox = machine("eight-a100", &[]);
    for limit in (5..24).chain([32, 48, 64]) {
        let outcome = sandbox.shell(&format!("ulimit -n {limit}; gpucheck --json"));
        assert_ne!(outcome.status, 1, "{limit}: {}", outcome.report()["findings"]);
        assert!(outcome.status == 0 || limit < 64, "{limit}: {}", outcome.report()["findings"]);
        assert!(outcome.status == 2 || outcome.devices("smoke") == ["passed"; 8].join(" "), "{limit}");
    }
}

#[test]
fn sixty_four_copies_at_once_agree_and_share_one_file() {
    let sandbox = machine("rtx-4090", &[]);
    let start = |_| {
        sandbox.command(GPUCHECK).args(["--json", "-o", "report", "--sysroot", "root"]).stderr(Stdio::piped()).spawn()
    };
    for copy in (0..64).map(start).collect::<Vec<_>>() {
        let outcome = Outcome::new(copy.unwrap().wait_with_output().unwrap(), &sandbox.path(""));
        assert_eq!((outcome.status, outcome.stderr.as_str()), (0, ""));
    }
    assert_eq!(sandbox.json("--from report").devices("smoke"), "passed");
}
