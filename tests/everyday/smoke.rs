//! The smoke test, and the GPUs that it must leave alone.

use insta::assert_snapshot;

use crate::NONE;
use crate::support::Sandbox;

fn with_fault(call: &str, action: &str) -> Sandbox {
    Sandbox::new("four-l40s", &format!("faults = [{{ call = '{call}', gpu = 2, action = {action} }}]"))
}

#[test]
fn every_step_is_timed_and_little_memory_is_used() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let report = sandbox.json("smoke").report();
    let steps: Vec<&str> =
        report["devices"][0]["smoke_steps"].as_array().unwrap().iter().map(|it| it["step"].as_str().unwrap()).collect();
    assert_eq!(
        steps,
        ["context", "allocate", "copy-in", "compile", "kernel", "copy-out", "map-host-memory", "release"]
    );
    let allocated: u64 = sandbox.logged("allocated").iter().map(|bytes| bytes.parse::<u64>().unwrap()).sum();
    assert!((1..1 << 20).contains(&allocated));
    assert_eq!(sandbox.logged("cuInit").len(), 1);
}

#[test]
fn a_hidden_gpu_never_gets_a_context() {
    let sandbox = Sandbox::new("eight-a100", "").mask("6,1,x,2");
    sandbox.run("doctor");
    assert_eq!(sandbox.contexts(), ["1", "6"]);
    let reordered = Sandbox::new("mixed-workstation", "").mask("0");
    reordered.run("smoke");
    assert_eq!(reordered.contexts(), ["1"]);
}

#[test]
fn only_doctor_and_smoke_create_contexts_and_not_when_passive() {
    let sandbox = Sandbox::new("four-l40s", "");
    for arguments in ["devices", "compat", "doctor --passive", "smoke --passive"] {
        assert_eq!((sandbox.run(arguments).status, sandbox.contexts()), (0, vec![]), "{arguments}");
    }
    assert_eq!(sandbox.json("doctor --passive").check_status("smoke-failed"), "not-checked");
}

#[test]
fn a_job_uses_only_its_grant() {
    let contexts = |variables: &[(&str, &str)]| {
        let sandbox =
            variables.iter().fold(Sandbox::new("four-l40s", ""), |sandbox, (name, value)| sandbox.env(name, value));
        sandbox.run("doctor");
        sandbox.contexts()
    };
    let job = ("SLURM_JOB_ID", "7");
    assert_eq!(contexts(&[job]), NONE);
    assert_eq!(contexts(&[job, ("CUDA_VISIBLE_DEVICES", "0")]), NONE);
    assert_eq!(contexts(&[job, ("SLURM_STEP_GPUS", "2")]), ["2"]);
    assert_eq!(contexts(&[job, ("SLURM_JOB_GPUS", "2,3"), ("CUDA_VISIBLE_DEVICES", "1,2")]), ["2"]);
    assert_eq!(contexts(&[("LSB_JOBID", "7")]), NONE);
    assert_eq!(contexts(&[("LSB_JOBID", "7"), ("CUDA_VISIBLE_DEVICES", "3")]), ["3"]);
}

#[test]
fn a_confined_job_is_healthy() {
    let sandbox = Sandbox::new("eight-a100", "all.state = 'confined'\ngpu.5.state = 'working'");
    let sandbox = sandbox.env("SLURM_JOB_ID", "7").env("SLURM_JOB_GPUS", "5").mask("0");
    assert_snapshot!(sandbox.run("doctor --fail-on warning").screen());
    assert_eq!(sandbox.contexts(), ["5"]);
}

#[test]
fn other_peoples_gpus_are_left_alone_and_their_users_named() {
    let changes = "gpu.0 = { compute_mode = 3, processes = [[411, 'namd3', 900]] }
        gpu.1.processes = [[977, 'python', 45500]]
        gpu.2.compute_mode = 2
        gpu.3.compute_mode = 3";
    let sandbox = Sandbox::new("four-l40s", changes);
    assert_snapshot!(sandbox.run("doctor").screen());
    assert_eq!(sandbox.contexts(), ["3"]);
    assert_eq!(sandbox.json("doctor").report()["usable_gpus"], 2);
}

#[test]
fn a_half_used_gpu_is_healthy() {
    let outcome = Sandbox::new("rtx-4090", "all.processes = [[977, 'python', 13000]]").json("doctor");
    assert_eq!((outcome.findings(), outcome.devices("smoke")), (vec![], "passed".into()));
}

#[test]
fn one_wrong_bit_is_caught() {
    for (call, action, source) in [
        ("cuLaunchKernel", "'corrupt'", "a kernel"),
        ("cuLaunchKernel", "'skip'", "a kernel"),
        ("cuMemcpyHtoD_v2", "'corrupt'", "a plain copy"),
    ] {
        let outcome = with_fault(call, action).json("smoke");
        assert_eq!(outcome.findings(), ["error wrong-result"]);
        assert_eq!(outcome.finding("wrong-result")["summary"], format!("GPU 2 returns wrong data from {source}"));
        assert_eq!(outcome.devices("smoke"), "passed passed failed passed");
    }
}

#[test]
fn a_failure_names_its_step_and_error() {
    let cases = [
        ("cuDevicePrimaryCtxRetain", 46, "context", "CUDA_ERROR_DEVICE_UNAVAILABLE (46)"),
        ("cuMemAlloc_v2", 2, "allocate", "CUDA_ERROR_OUT_OF_MEMORY (2)"),
        ("cuModuleLoadDataEx", 218, "compile", "CUDA_ERROR_INVALID_PTX (218)"),
        ("cuCtxSynchronize", 1001, "kernel", "CUDA error 1001"),
    ];
    for (call, code, step, error) in cases {
        let outcome = with_fault(call, &format!("{{ error = {code} }}")).json("smoke");
        let finding = outcome.finding("smoke-failed");
        assert_eq!(finding["summary"], format!("GPU 2 fails the smoke test at the {step} step"));
        assert_eq!(finding["evidence"][0]["value"], format!("{call} returns {error}"));
        assert_eq!((outcome.status, &outcome.report()["usable_gpus"]), (1, &3.into()));
    }
}

#[test]
fn a_gpu_that_cannot_map_host_memory_still_counts() {
    for sandbox in [
        Sandbox::new("four-l40s", "gpu.2.cannot_map_host_memory = true"),
        with_fault("cuMemHostAlloc", "{ error = 801 }"),
    ] {
        let outcome = sandbox.json("smoke");
        assert_eq!(outcome.findings(), ["warning host-mapping-unavailable"]);
        assert_eq!((outcome.status, &outcome.report()["usable_gpus"]), (0, &4.into()));
    }
}

#[test]
fn forbidding_ptx_to_other_programs_does_not_fail_the_test() {
    assert_eq!(Sandbox::new("four-l40s", "").env("CUDA_DISABLE_PTX_JIT", "1").json("smoke").findings(), NONE);
}

#[test]
fn a_lost_gpu_does_not_shift_a_job_onto_its_neighbours() {
    for state in ["lost", "missing-from-cuda", "failed-to-start"] {
        let sandbox = Sandbox::new("four-l40s", &format!("gpu.0.state = '{state}'"));
        let sandbox = sandbox.env("SLURM_JOB_ID", "7").env("SLURM_JOB_GPUS", "0,1").mask("0,1");
        sandbox.run("smoke");
        assert_eq!(sandbox.contexts(), ["1"], "{state}");
    }
}
