//! Two saved reports, compared.

use insta::assert_snapshot;

use crate::situations::*;
use crate::support::builds::Site;
use crate::support::{Sandbox, write};

fn diff(a: &Sandbox, b: &Sandbox, options: &str) -> crate::support::Outcome {
    let report = |sandbox: &Sandbox| sandbox.json("doctor").stdout.replace(&sandbox.text_path(""), "/work/");
    write(&a.path("old.json"), report(a));
    let as_powershell = format!("\u{feff}{}", report(b).replace('\n', "\r\n"));
    write(&a.path("new.json"), as_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>());
    a.run(&format!("diff old.json new.json {options}"))
}

#[test]
fn noise_is_no_difference() {
    let quiet = machine("hgx-h100", &[]);
    let busy = machine(
        "hgx-h100",
        &[
            "buses = [1, 2, 3, 4, 5, 6, 7, 8]\nall = { temperature = 60, watts = 400, utilisation = 99, pstate = 2, processes = [[9, 'python', 30000]] }",
        ],
    );
    let outcome = diff(&quiet, &busy, "--json");
    assert_eq!((outcome.status, outcome.report()["differences"].to_string()), (0, "[]".into()));
}

#[test]
fn an_upgrade_shows_what_changed_with_the_likeliest_first() {
    let system = |release: &str, driver: &str, torch: &str| {
        let sandbox = machine(
            "rtx-4090",
            &[
                &format!("{driver}\nfiles.'/etc/os-release' = \"ID=ubuntu\\nVERSION_ID={release}\""),
                &processor("i9-14900K", "0x12f"),
            ],
        );
        Site::venv(&sandbox, ".venv", "3.11").torch(torch, "sm_80 sm_86");
        sandbox
    };
    let old = system("18.04", "driver = '525.60.13'\ncuda = 12000", "1.13.1+cu117");
    let new = system("22.04", "", "2.11.0+cu130").env("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    assert_snapshot!(diff(&old, &new, "").screen());
    assert!(diff(&old, &new, "--format markdown").stdout.contains("| Host | system | ubuntu 18.04 | ubuntu 22.04 |"));
}

#[test]
fn what_only_one_report_gathered_is_not_a_difference() {
    let sandbox = machine("rtx-4090", &[]);
    let outcome = sandbox.shell("gpucheck doctor --json > a; gpucheck devices --json > b; \"$0\" diff a b");
    assert!(outcome.status == 0 && outcome.stdout.contains("Not compared"), "{}", outcome.stdout);
    assert_eq!(sandbox.run("diff a missing").status, 2);
}
