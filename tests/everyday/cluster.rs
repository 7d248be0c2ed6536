//! Many nodes' saved reports as one summary. Real Slurm gathers them in the real-parts tier.

use insta::assert_snapshot;

use crate::situations::*;
use crate::support::{Sandbox, write};

pub fn fleet(size: u32, unusual: &[(u32, &str)]) -> Sandbox {
    let sandbox = machine("no-gpu", &[]);
    let report = |change: &str| machine("hgx-h100", &[change]).json("doctor --passive").report();
    let healthy = report("");
    for number in 1..=size {
        let mut own =
            unusual.iter().find(|(it, _)| *it == number).map_or_else(|| healthy.clone(), |(_, change)| report(change));
        own["host"] = format!("gpu{number:03}.example.org").into();
        write(&sandbox.path(&format!("reports/{}.json", number * 7)), own.to_string());
    }
    sandbox
}

#[test]
fn broken_nodes_come_first_and_odd_ones_are_pointed_out() {
    let seven = "buses = [1, 2, 3, 4, 5, 6, 7]";
    let sandbox = fleet(
        40,
        &[
            (3, "gpu.1.ecc = [2, 2]"),
            (4, "gpu.5.ecc = [1, 1]"),
            (9, "driver = '535.183.01'"),
            (17, seven),
            (30, "gpu.2.lanes = [8, 16]"),
        ],
    );
    write(&sandbox.path("reports/gpu041.json"), r#"{"schema_version": 1, "node": "gpu041", "error": "still queued"}"#);
    let screen = sandbox.run("cluster --from reports").screen();
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.chars().count() <= 80));
    assert_snapshot!(screen);
    let report = sandbox.json("cluster --from reports").report();
    assert_eq!(
        (&report["nodes"][0]["name"], &report["nodes"][2]["verdict"]),
        (&"gpu003".into(), &"unreachable".into())
    );
    assert_eq!(report["findings"][0]["nodes"][0], "gpu003");
    assert_eq!(sandbox.run("cluster --from reports --ignore ecc-uncorrectable").status, 2);
    assert!(!sandbox.run("cluster --from reports --format markdown").stdout.contains("gpu0"));
}

#[test]
fn a_damaged_report_is_named_and_skipped_and_never_exits_0() {
    let sandbox = fleet(3, &[]);
    assert_eq!(sandbox.run("cluster --from reports").status, 0);
    let whole = std::fs::read_to_string(sandbox.path("reports/7.json")).unwrap();
    write(
        &sandbox.path("reports/7.json"),
        format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    for contents in [&whole[..whole.len() / 2], "", "{\"a\": 1}"] {
        write(&sandbox.path("reports/bad.json"), contents);
        let outcome = sandbox.run("cluster --from reports --fail-on never");
        assert!(
            outcome.status == 2
                && outcome.stdout.contains("reports/bad.json")
                && outcome.stdout.contains("gpu[001-003]"),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
fn gpus_that_a_report_left_out_are_not_called_sound() {
    let sandbox = fleet(3, &[(2, "env.CUDA_VISIBLE_DEVICES = '0'")]);
    std::fs::rename(sandbox.path("reports/14.json"), sandbox.path("reports/slurm-14.out")).unwrap();
    write(&sandbox.path("reports/notes.txt"), "no report");
    let outcome = sandbox.json("cluster --from reports");
    assert_eq!(
        outcome.report()["summary"],
        "3 nodes: 3 sound; 1 other file without a report; 7 GPUs outside the job or mask, so not checked."
    );
}
