//! Redacted reports: nothing private, and the same findings.

use crate::support::builds::{Site, TORCH_1_12};
use crate::support::machine::Unit;
use crate::support::{Sandbox, write};

const SECRETS: [&str; 7] = ["mcurie", "radium", "polonium", "secret", "decay", "hunter2", "tok-123"];

fn private_machine() -> Sandbox {
    let sandbox = Sandbox::new("eight-a100", "gpu.1.processes = [[70, 'decay-sim', 80000]]");
    let site = Site::venv(&sandbox, "home/mcurie/radium study/.venv", "3.10");
    site.torch("1.12.0+cu102", TORCH_1_12).extension("polonium_ops", "1.0", "sm_70", &["libtorch.so"]);
    write(&sandbox.path("my secret/lib/libnvidia-ml.so.1"), "");
    let uuid = |gpu| Unit { gpu, instance: None }.uuid_text();
    let (mask, environment) =
        (format!("{},{},GPU-", uuid(1), &uuid(4)[..9]), sandbox.text_path("home/mcurie/radium study/.venv"));
    sandbox
        .mask(&mask)
        .env("VIRTUAL_ENV", &environment)
        .env("USER", "mcurie")
        .env("API_TOKEN", "tok-123")
        .env("SLURM_JOB_NAME", "hunter2")
}

#[test]
fn nothing_private_survives_in_any_format() {
    let host = private_machine().json("").report()["host"].as_str().unwrap().to_owned();
    for sandbox in [private_machine(), private_machine().library_path("my secret/lib")] {
        for options in ["--format markdown", "--redact -v", "--redact --json", "--redact --format line"] {
            let shown = sandbox.run(options).stdout;
            let uuids = (0..8).map(|gpu| Unit { gpu, instance: None }.uuid_text()[4..9].to_owned());
            for secret in SECRETS.map(str::to_owned).into_iter().chain(uuids).chain([format!("\"{host}\"")]) {
                assert!(!shown.contains(&secret), "{secret} in {shown}");
            }
        }
    }
}

#[test]
fn a_redacted_report_replays_to_the_same_findings() {
    let sandbox = private_machine();
    let (plain, redacted) = (sandbox.json(""), sandbox.json("--redact"));
    assert!(plain.stdout.contains("mcurie") && !plain.stdout.contains("tok-123"));
    write(&sandbox.path("report.json"), &redacted.stdout);
    let replayed = sandbox.json("--from report.json");
    assert_eq!(replayed.stdout, redacted.stdout);
    assert_eq!(replayed.findings(), plain.findings());
    assert_eq!(
        replayed.finding("visible-devices-invalid")["summary"],
        plain.finding("visible-devices-invalid")["summary"]
    );
    assert_eq!(replayed.devices("hidden_by"), plain.devices("hidden_by"));
}

#[test]
fn a_mistyped_uuid_is_redacted_too() {
    let uuid = Unit { gpu: 0, instance: None }.uuid_text();
    for mask in [uuid[..10].to_lowercase(), uuid[4..].replace('-', ""), uuid.to_uppercase()] {
        let shown = Sandbox::new("rtx-4090", "").mask(&mask).json("devices --redact").stdout;
        assert!(!shown.to_lowercase().contains(&uuid[4..10]), "{shown}");
    }
}
