//! `CUDA_VISIBLE_DEVICES`, and the fixes for it, pasted into a real shell.

use insta::assert_snapshot;

use crate::support::Sandbox;
use simulated_driver::machine::Unit;

const VALID: &str = "note gpus-hidden";
const EMPTY: &str = "error visible-devices-empty";
const BROKEN: &str = "error visible-devices-invalid";
const CUT: &str = "warning visible-devices-invalid";

#[test]
fn the_whole_grammar_is_explained_and_every_fix_works_when_pasted() {
    let uuid = |gpu| Unit { gpu, instance: None }.uuid_text();
    let (prefix, twice) = (uuid(2)[..8].to_owned(), format!("{},{}", uuid(2), &uuid(2)[..8]));
    let (number_first, uuid_first) = (format!("0,{}", uuid(1)), format!("{},0", uuid(1)));
    let cases: &[(&[&str], &str, &str)] = &[
        (&["", "-1", "NoDevFiles"], "- - - -", EMPTY),
        (
            &["all", ",0", "[0,1]", "\"0,1\"", "9", "0,0", "0,1,2,1", &twice, "GPU-", "GPU-ffff", "-bash"],
            "- - - -",
            BROKEN,
        ),
        (&["2,1"], "- 1 0 -", VALID),
        (&["0,2,-1,1", "0,2,x,1", "0,2,9,1"], "0 - 1 -", CUT),
        (&["0, 1", "0,1,"], "0 1 - -", VALID),
        (&["+1", "01"], "- 0 - -", VALID),
        (&["1gpu2", &uuid_first], "- 0 - -", CUT),
        (&["-0"], "0 - - -", VALID),
        (&["0-3", "0 1", "0;1", "0,,1", "0,-1,0", &number_first], "0 - - -", CUT),
        (&[&prefix], "- - 0 -", VALID),
    ];
    for (masks, ordinals, expected) in cases {
        for mask in *masks {
            let sandbox = Sandbox::new("four-l40s", "").mask(mask);
            let outcome = sandbox.json("devices");
            assert_eq!(
                (outcome.devices("cuda_ordinal").as_str(), outcome.findings()),
                (*ordinals, vec![expected.to_string()]),
                "{mask}"
            );
            let check = expected.split_once(' ').unwrap().1;
            assert!(outcome.devices("hidden_by").split(' ').all(|by| by == "-" || by == check), "{mask}");
            assert!(outcome.finding(check)["fix"]["tried"].as_str().unwrap().starts_with("CUDA then sees"), "{mask}");
            let fixed =
                sandbox.shell(&format!("{}\ngpucheck devices --json --fail-on warning", outcome.commands(check)));
            assert_eq!(fixed.status, 0, "{mask}: {:?}", fixed.findings());
        }
    }
}

#[test]
fn a_mask_of_every_gpu_is_no_finding() {
    assert_eq!(Sandbox::new("four-l40s", "").mask("3,2,1,0").json("doctor").findings(), crate::NONE);
}

#[test]
fn a_host_number_in_a_container_is_explained() {
    let changes = "all.state = 'confined'\ngpu.2.state = 'working'\nfiles.'/.dockerenv' = ''";
    assert_snapshot!(Sandbox::new("four-l40s", changes).mask("2").run("").screen());
}

#[test]
fn in_a_job_no_fix_reaches_beyond_the_grant() {
    let job = |mask| {
        Sandbox::new("four-l40s", "").env("SLURM_JOB_ID", "7").env("SLURM_JOB_GPUS", "2,3").mask(mask).json("doctor")
    };
    assert!(job("2,3").finding("gpus-hidden")["fix"].is_null());
    assert_eq!(job("all").commands("visible-devices-invalid"), "export CUDA_VISIBLE_DEVICES=2,3");
    let no_grant = Sandbox::new("four-l40s", "").env("PBS_JOBID", "7").mask("").json("doctor");
    assert_eq!(no_grant.commands("job-without-gpu"), "");
}

#[test]
fn a_mask_is_not_blamed_on_a_machine_with_no_gpu() {
    assert_eq!(Sandbox::new("no-gpu", "").mask("3").json("doctor").findings(), ["error no-gpu"]);
}

#[test]
fn an_empty_mask_and_a_broken_driver_are_two_findings() {
    let outcome =
        Sandbox::new("rtx-4090", "faults = [{ call = 'cuInit', action.error = 999 }]").mask("").json("doctor");
    assert_eq!(outcome.findings(), [EMPTY, "error cuda-init-failed"]);
}

#[test]
fn under_mps_nothing_is_tried() {
    let sandbox = Sandbox::new("four-l40s", "files.'/tmp/nvidia-mps/control' = ''").mask("0,x");
    let outcome = sandbox.json("doctor");
    assert!(outcome.finding("visible-devices-invalid")["fix"]["tried"].is_null());
    assert_eq!((sandbox.logged("cuInit").len(), sandbox.contexts().len()), (1, 0));
    assert_eq!(sandbox.json("smoke").devices("smoke"), "passed not-run not-run not-run");
}
