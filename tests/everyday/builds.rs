//! Builds against GPUs and drivers.

use insta::assert_snapshot;

use crate::NONE;
use crate::support::Sandbox;
use crate::support::builds::{self, MAIN, Site, TORCH_1_12, TORCH_2_2, TORCH_2_16};

fn with_torch(machine: &str, version: &str, targets: &str) -> Sandbox {
    let sandbox = Sandbox::new(machine, "");
    Site::venv(&sandbox, ".venv", "3.11").torch(version, targets);
    sandbox
}

#[test]
fn sm_86_code_runs_on_an_rtx_4090() {
    let outcome = with_torch("rtx-4090", "2.2.1+cu121", TORCH_2_2).json("doctor");
    assert_eq!((outcome.findings(), outcome.fits()), (vec![], vec!["torch native".into()]));
    assert_eq!(outcome.build("torch")["min_driver"], "525.60.13");
}

#[test]
fn each_kind_of_code_is_judged_by_its_own_rule() {
    let cases = [
        ("sm_80", "8.9", "550", "native", None),
        ("sm_86", "8.0", "550", "none", Some("error arch-unsupported")),
        ("sm_100", "12.0", "580", "none", Some("error arch-unsupported")),
        ("sm_90a compute_90a@8.4", "9.0", "550", "native", None),
        ("sm_90a compute_90a@8.4", "10.0", "580", "none", Some("error arch-unsupported")),
        ("sm_100f", "10.3", "580", "native", None),
        ("compute_100f@8.8", "12.0", "580", "none", Some("error arch-unsupported")),
        ("sm_70 compute_70@8.4", "9.0", "550", "jit", Some("note arch-jit-only")),
        ("sm_70 compute_70@8.4", "9.0", "535", "none", Some("error ptx-too-new")),
        ("sm_70 compute_70@8.4", "7.5", "535", "native", None),
        ("sm_70 compute_70@8.4", "7.5", "470", "native", Some("error driver-too-old")),
        ("sm_70 compute_70@8.4", "9.0", "470", "none", Some("error driver-too-old")),
    ];
    let sandbox = Sandbox::new("no-gpu", "");
    for (code, gpu, driver, fit, finding) in cases {
        builds::compile(&sandbox.path("program"), MAIN, &[code], &[]);
        let outcome = sandbox.json(&format!("compat program --assume-gpu {gpu} --assume-driver {driver}"));
        assert_eq!(outcome.fits(), [format!("program {fit}")], "{code} on {gpu}, {driver}");
        assert_eq!(outcome.findings(), Vec::from_iter(finding), "{code} on {gpu}, {driver}");
    }
}

#[test]
fn a_build_with_machine_code_for_the_gpu_is_not_said_to_have_only_ptx() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let summary = |fatbins: &[&str]| {
        builds::compile(&sandbox.path("program"), MAIN, fatbins, &[]);
        sandbox.json("compat program").finding("arch-jit-only")["summary"].as_str().unwrap().to_owned()
    };
    assert!(summary(&["sm_70 compute_70@8.0"]).starts_with("program "));
    assert!(summary(&["sm_70 sm_86", "sm_70 compute_70@8.0"]).starts_with("part of program "));
}

#[test]
fn ptx_is_an_error_where_compiling_it_is_forbidden() {
    let sandbox = Sandbox::new("rtx-4090", "").env("CUDA_DISABLE_PTX_JIT", "1");
    builds::compile(&sandbox.path("program"), MAIN, &["compute_70@8.0"], &[]);
    assert_eq!(sandbox.json("doctor program").findings(), ["error arch-jit-only"]);
}

#[test]
fn a_newer_minor_release_runs_and_a_newer_major_does_not() {
    assert_eq!(with_torch("rtx-4090", "2.8.0+cu128", TORCH_2_2).json("doctor").findings(), NONE);
    assert_snapshot!(with_torch("rtx-4090", "2.16.0+cu132", TORCH_2_16).run("compat").screen());
}

#[test]
fn a_forward_compatibility_library_raises_what_the_driver_runs() {
    let sandbox = Sandbox::new("rtx-4090", "cuda = 13020");
    Site::venv(&sandbox, ".venv", "3.11").torch("2.16.0+cu132", TORCH_2_16);
    assert_eq!(sandbox.json("doctor").findings(), NONE);
}

#[test]
fn every_gpu_is_judged_but_a_hidden_one_gets_only_a_note() {
    let sandbox = with_torch("mixed-workstation", "2.8.0+cu128", "sm_70 sm_75 sm_80 sm_86 sm_90");
    let outcome = sandbox.json("compat");
    assert_eq!(outcome.fits(), ["torch none native"]);
    assert_eq!(outcome.finding("arch-unsupported")["devices"], serde_json::json!(["gpu0"]));
    assert!(outcome.commands("arch-unsupported").contains("torch==2.8.0+cu126"));
    assert_eq!(sandbox.mask("0").json("compat").findings(), ["note arch-unsupported"]);
}

#[test]
fn a_cpu_build_is_an_error_beside_an_nvidia_gpu() {
    for version in ["2.2.1+cpu", "2.2.1+rocm5.7"] {
        let sandbox = with_torch("rtx-4090", version, "");
        let named = sandbox.json("doctor .venv");
        assert_eq!(named.findings(), ["error cpu-only-build"]);
        assert_eq!(
            named.commands("cpu-only-build"),
            "/.venv/bin/python -m pip install torch==2.2.1+cu121 --index-url https://download.pytorch.org/whl/cu121"
        );
    }
    assert_eq!(with_torch("no-gpu", "2.2.1+cpu", "").json("compat .venv").findings(), NONE);
}

#[test]
fn assumed_hardware_leaves_this_machine_out() {
    let sandbox = Sandbox::new("rtx-4090", "");
    Site::venv(&sandbox, ".venv", "3.10").torch("1.12.0+cu102", TORCH_1_12);
    assert_snapshot!(sandbox.run("doctor --assume-gpu a100 --assume-gpu 7.0 --assume-driver 470").screen());
    assert_eq!(sandbox.json("compat --assume-gpu v100").check_status("driver-too-old"), "not-checked");
    assert!(!sandbox.path("calls.log").exists());
}

#[test]
fn with_no_gpu_compat_lists_what_a_build_supports() {
    assert_snapshot!(with_torch("no-gpu", "2.7.0+cu128", "sm_75 sm_80 sm_86 sm_90 compute_90").run("compat").screen());
}

#[test]
fn a_target_with_no_cuda_code_says_so() {
    let sandbox = Sandbox::new("rtx-4090", "");
    builds::compile(&sandbox.path("program"), MAIN, &[], &[]);
    assert_snapshot!(sandbox.run("compat program").screen());
}

#[test]
fn the_active_environment_comes_before_venv_and_path() {
    let sandbox = with_torch("rtx-4090", "2.2.1+cu121", TORCH_2_2);
    Site::prefix(&sandbox, "system", "3.12").torch("2.3.0+cu121", TORCH_2_2);
    Site::venv(&sandbox, "active", "3.12").torch("2.4.0+cu121", TORCH_2_2);
    let (path, active) = (sandbox.text_path("system/bin"), sandbox.text_path("active"));
    let version = |sandbox: &Sandbox| sandbox.json("compat").build("torch")["version"].clone();
    let sandbox = sandbox.env("PATH", &path);
    assert_eq!(version(&sandbox), "2.2.1");
    std::fs::remove_dir_all(sandbox.path(".venv")).unwrap();
    assert_eq!(version(&sandbox), "2.3.0");
    assert_eq!(version(&sandbox.env("VIRTUAL_ENV", &active)), "2.4.0");
}

#[test]
fn a_torch_without_headers_is_read_from_its_libraries() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    site.torch("2.2.1+cu121", "");
    builds::library(&site.0.join("torch/lib/libtorch_cuda.so"), &["sm_70 sm_80"], &[]);
    assert_eq!(sandbox.json("compat").build("torch")["sass"], serde_json::json!(["sm_70", "sm_80"]));
    builds::compile(
        &site.0.join("torch/lib/libtorch_python.so"),
        r#"const char text[] = "x\0sm_1 is\0sm_60 sm_86 compute_86";"#,
        &[],
        &["-shared"],
    );
    assert_eq!(sandbox.json("compat").build("torch")["sass"], serde_json::json!(["sm_60", "sm_86"]));
}
