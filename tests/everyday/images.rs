//! Images, through a stand-in engine that runs gpucheck in an environment. Real Apptainer is in the real-parts tier.

use std::time::{Duration, Instant};

use crate::NONE;
use crate::situations::machine;
use crate::support::builds::{Site, script};
use crate::support::{GPUCHECK, Sandbox, write};

fn with_engine(engine: &str, variables: &str) -> Sandbox {
    let sandbox = machine("rtx-4090", &["driver = '550.54.14'"]);
    Site::venv(&sandbox, "inside", "3.11").torch("2.2.1+cu121", "sm_80 sm_86");
    let (calls, inside) = (sandbox.text_path("engine.log"), sandbox.text_path("inside"));
    let text = format!(
        "#!/bin/sh\necho \"$*\" >>{calls}\n[ $1 = image ] && {{ [ $3 = here ]; exit; }}\nVIRTUAL_ENV={inside} {variables} {GPUCHECK} inside-image"
    );
    script(&sandbox.path(&format!("bin/{engine}")), &text);
    sandbox
}

#[test]
fn an_image_is_judged_with_no_network_and_is_never_pulled() {
    let sandbox = with_engine("podman", "");
    assert_eq!(sandbox.json("compat docker://here").fits(), ["torch native"]);
    let outcome = sandbox.json("compat docker://here --assume-gpu h100");
    assert!(outcome.advice("arch-unsupported").contains("in the recipe of docker://here"));
    let missing = sandbox.run("compat docker://elsewhere");
    assert!(missing.status == 2 && missing.stderr.contains("never pulls"), "{}", missing.stderr);
    let calls = std::fs::read_to_string(sandbox.path("engine.log")).unwrap();
    let runs: Vec<&str> = calls.lines().filter(|call| !call.starts_with("image inspect")).collect();
    assert!(runs.len() == 2 && runs.iter().all(|call| call.contains("--pull=never --network=none")), "{calls}");
    assert_eq!(sandbox.json("doctor docker://here --import").report()["facts"]["imports"], serde_json::json!([]));
}

#[test]
fn what_an_image_declares_is_held_against_the_host() {
    for (variables, expected) in [
        ("NVIDIA_REQUIRE_CUDA='cuda>=12.4'", ""),
        ("NVIDIA_REQUIRE_CUDA='cuda>=12.8 brand=tesla,driver>=550,driver<551'", "warning image-requirement-unmet"),
        ("NVIDIA_REQUIRE_CUDA='cuda>=12.8 brand=geforce,driver>=550,driver<551'", ""),
        ("NVIDIA_REQUIRE_CUDA='cuda>=12.9 brand=unknown,driver>=550,driver<551'", "warning image-requirement-unmet"),
        ("NVIDIA_REQUIRE_ARCH='arch>=9.0'", "warning image-requirement-unmet"),
        ("CUDA_VERSION=12.8.1", "warning image-requirement-unmet"),
        ("CUDA_VERSION=12.8.1 NVIDIA_DISABLE_REQUIRE=true", ""),
    ] {
        let outcome =
            with_engine("docker", variables).json("compat docker://here --assume-gpu 4090 --assume-driver 550.54.14");
        assert_eq!(outcome.findings().join(", "), expected, "{variables}");
    }
}

#[test]
fn each_base_excepts_its_own_drivers_and_brands() {
    let sandbox = machine("no-gpu", &[]);
    for (cuda, gpu, driver, expected) in [
        ("12.9", "a100", "470", "error driver-too-old"),
        ("12.9", "a100", "560", ""),
        ("12.4", "a100", "525", ""),
        ("12.4", "rtx4090", "535", ""),
        ("12.9", "rtx4090", "550", "warning image-requirement-unmet"),
        ("13.0", "a100", "550", "warning driver-too-old"),
        ("13.0", "rtx4090", "550", "error driver-too-old"),
    ] {
        write(&sandbox.path("Dockerfile"), format!("FROM nvidia/cuda:{cuda}.0-runtime-ubuntu24.04\n"));
        let outcome = sandbox.json(&format!("compat Dockerfile --assume-gpu {gpu} --assume-driver {driver}"));
        let mut findings = outcome.findings();
        // A base alone leaves the GPU unjudged.
        findings.remove(findings.iter().position(|it| it == "warning release-unknown").unwrap());
        assert_eq!(findings.join(", "), expected, "{cuda} {gpu} {driver}");
    }
}

#[test]
fn a_job_scripts_image_is_judged_too_and_a_missing_engine_is_named() {
    let (sandbox, image) =
        (with_engine("apptainer", ""), format!("{:32}SIF_MAGIC\0", "#!/usr/bin/env run-singularity\n"));
    write(&sandbox.path("a.sif"), &image);
    write(&sandbox.path("job.sh"), "#!/bin/sh\n#SBATCH -G 1\napptainer exec --nv a.sif python a.py\n");
    assert_eq!(sandbox.json("compat job.sh --assume-gpu h100").findings(), ["error arch-unsupported"]);
    assert_eq!(sandbox.json("compat a.sif").findings(), NONE);
    script(&sandbox.path("bin/apptainer"), "#!/bin/sh\necho 'FATAL: no namespaces' >&2");
    assert!(sandbox.run("compat a.sif").stderr.contains("could not be run inside it: FATAL: no namespaces"));
    std::fs::remove_file(sandbox.path("bin/apptainer")).unwrap();
    assert!(sandbox.run("compat a.sif").stderr.contains("takes apptainer or singularity"));
}

/// What the engine has been asked, once that includes `call`.
fn calls_up_to(sandbox: &Sandbox, call: &str) -> String {
    let calls = || std::fs::read_to_string(sandbox.path("engine.log")).unwrap_or_default();
    let deadline = Instant::now() + Duration::from_secs(300);
    while !calls().contains(call) {
        assert!(Instant::now() < deadline, "no {call} in {}", calls());
        std::thread::sleep(Duration::from_millis(10));
    }
    calls()
}

#[test]
fn a_container_is_removed_after_a_time_out_and_when_gpucheck_is_killed() {
    for is_killed in [false, true] {
        let sandbox = machine("no-gpu", &[]).fast_clock(4);
        script(&sandbox.path("bin/docker"), "#!/bin/sh\necho \"$*\" >>engine.log\n[ $1 != run ] || exec /bin/sleep 60");
        if is_killed {
            let mut child = sandbox.gpucheck("compat docker://here").spawn().unwrap();
            calls_up_to(&sandbox, "\nrun ");
            child.kill().unwrap();
            child.wait().unwrap();
        } else {
            assert_eq!(sandbox.run("compat docker://here --timeout 3").status, 2);
        }
        let calls = calls_up_to(&sandbox, "\nrm ");
        let name = calls.split(' ').find_map(|word| word.strip_prefix("--name=")).unwrap();
        assert!(calls.ends_with(&format!("\nrm --force {name}\n")), "{calls}");
    }
}
