//! The trial with the real frameworks. They compute on the CPU, which `support::ON_THE_CPU` passes off as a GPU.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{ON_THE_CPU, Sandbox, run};
use crate::{part, source};

fn activated(environment: &str) -> Sandbox {
    let sandbox = Sandbox::new("rtx-4090", "driver = '595.45.04'\ncuda = 13020");
    sandbox.env("VIRTUAL_ENV", part(environment).to_str().unwrap()).env("PATH", "/usr/bin:/bin")
}

#[test]
fn doctor_sees_a_real_torch_compute() {
    for (environment, version) in [("torch-2.2", "2.2.1"), ("torch-2.16", "2.16.0")] {
        let sandbox = activated(environment).env("PYTHONPATH", ON_THE_CPU);
        let outcome = sandbox.json("doctor");
        assert_eq!(outcome.report()["summary"], format!("1 GPU works, and torch {version} computed on it."));
        assert_eq!(outcome.report()["facts"]["imports"][0]["computed"][0]["done"], json!(["product", "convolution"]));
        assert_eq!(outcome.check_status("import-failed"), "passed");
        assert!(!sandbox.path("home").exists());
    }
}

/// The simulated driver has too little of CUDA for its runtime to start.
#[test]
fn a_real_torch_that_cannot_start_cuda_is_an_error() {
    let outcome = activated("torch-2.16").json("doctor");
    assert_eq!(outcome.status, 1);
    let message = outcome.report()["facts"]["imports"][0]["stop"]["message"].to_string();
    assert!(message.contains("RuntimeError"), "{message}");
}

/// The last thing that the trial's script says of `module`. gpucheck itself never asks a CPU build to compute.
fn last_answer(environment: &str, module: &str, python_path: &str) -> Value {
    let scratch = tempfile::tempdir().unwrap();
    let subject = json!({"module": module, "entry_point": null, "after": null, "offered": 1, "uses_triton": true, "is_explored": false});
    let order = json!({"scratch": scratch.path(), "is_handed_over": false, "subjects": [subject]});
    let mut python = Command::new(part(environment).join("bin/python"));
    python.env("PYTHONPATH", python_path).env("CUDA_VISIBLE_DEVICES", "");
    let printed = run(python.arg("-B").arg(source("src/probe/import/verdict.py")).arg(order.to_string()));
    assert!(!printed.contains("hindered"), "{printed}");
    serde_json::from_str(printed.lines().nth_back(1).unwrap()).unwrap()
}

fn computes_and_notices_the_cpu(environment: &str, module: &str, work: &[&str], choice: &str) {
    assert_eq!(last_answer(environment, module, ON_THE_CPU), json!({"computed": {"done": work}}), "{module}");
    assert_eq!(last_answer(environment, module, ""), json!({"chose-other": choice}), "{module}");
}

#[test]
fn the_kernel_runs_in_tritons_interpreter() {
    let work = ["product", "convolution", "kernel"];
    assert_eq!(last_answer("torch-2.16", "torch", ON_THE_CPU), json!({"computed": {"done": work}}));
}

#[test]
fn jax_onnxruntime_ctranslate2_and_openmm() {
    computes_and_notices_the_cpu("cpu-builds", "jax", &["product", "convolution", "kernel"], "cpu");
    computes_and_notices_the_cpu("cpu-builds", "onnxruntime", &["product", "convolution"], "CPUExecutionProvider");
    computes_and_notices_the_cpu("cpu-builds", "ctranslate2", &["product", "convolution"], "cpu");
    computes_and_notices_the_cpu("cpu-builds", "openmm", &["kernel"], "CPU");
}

/// With no driver, it loads its CPU library and goes on.
#[test]
fn bitsandbytes_is_seen_to_fall_back() {
    let wheel = part("wheels/bitsandbytes==0.43.3");
    assert_eq!(last_answer("torch-2.2", "bitsandbytes", wheel.to_str().unwrap()), json!({"chose-other": "cpu"}));
}

#[test]
#[ignore = "needs 35 GB of packages"]
fn tensorflow() {
    computes_and_notices_the_cpu("full/tensorflow", "tensorflow", &["product", "convolution", "kernel"], "cpu");
}

/// vLLM asks the simulated NVML through whichever `pynvml` it finds.
#[test]
#[ignore = "needs 35 GB of packages"]
fn vllm_says_that_an_old_pynvml_hides_the_gpu() {
    let choice = |python_path: &str| {
        let outcome = activated("full/vllm-0.7").env("PYTHONPATH", python_path).json("doctor --import");
        let runs = outcome.report()["facts"]["imports"].as_array().unwrap().clone();
        runs.iter().find(|run| run["module"] == "vllm").unwrap()["choice"].clone()
    };
    assert_eq!(choice(ON_THE_CPU), "gpu");
    let with_old_pynvml = format!("{ON_THE_CPU}:{}", part("full/pynvml-11").display());
    assert_eq!(choice(&with_old_pynvml), json!({"other": "UnspecifiedPlatform"}));
}
