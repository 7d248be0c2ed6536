//! A driver that is absent, damaged, mismatched or replaced by a stub.

use std::fs;

use insta::assert_snapshot;

use crate::situations::NO_LIBRARIES;
use crate::support::builds::compile;
use crate::support::{Sandbox, write};

#[test]
fn an_unloaded_module_is_the_one_finding() {
    let unloaded = Sandbox::new("rtx-4090", "module_unloaded = true").json("doctor");
    assert_eq!(unloaded.findings(), ["error driver-not-loaded"]);
    assert_eq!(unloaded.commands("driver-not-loaded"), "sudo modprobe nvidia");
    assert_eq!(unloaded.devices("hidden_by"), "driver-not-loaded");
    assert_snapshot!(Sandbox::new("rtx-4090", &format!("module_unloaded = true\n{NO_LIBRARIES}")).run("").screen());
}

#[test]
fn libraries_without_a_gpu_are_not_an_unloaded_driver() {
    assert_eq!(Sandbox::new("no-gpu", "missing_libraries = []").json("doctor").findings(), ["error no-gpu"]);
}

#[test]
fn a_missing_libcuda_is_an_error_and_a_missing_nvml_a_note() {
    let no_cuda = Sandbox::new("rtx-4090", "missing_libraries = ['libcuda']").json("doctor");
    assert_eq!(no_cuda.findings(), ["error driver-library-missing"]);
    assert_eq!(no_cuda.commands("driver-library-missing"), "sudo apt-get install --reinstall libnvidia-compute-550");
    let no_nvml = Sandbox::new("four-l40s", "missing_libraries = ['libnvidia-ml']").mask("1,2").json("doctor");
    assert_eq!(no_nvml.findings(), ["note driver-library-missing", "note gpus-hidden"]);
    assert_eq!(no_nvml.devices("smoke"), "not-run passed passed not-run");
}

#[test]
fn an_empty_library_is_quoted_from_the_loader() {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("first");
    write(&sandbox.path("first/libcuda.so.1"), "");
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["error driver-library-missing"]);
    assert!(
        outcome.finding("driver-library-missing")["evidence"][0]["value"]
            .as_str()
            .unwrap()
            .ends_with("first/libcuda.so.1: file too short")
    );
}

#[test]
fn a_truncated_library_is_named() {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("first");
    write(&sandbox.path("first/libcuda.so.1"), &fs::read(sandbox.path("driver/libcuda.so.1")).unwrap()[..100_000]);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["error driver-crashes"]);
    assert_eq!(
        outcome.finding("driver-crashes")["summary"],
        "libcuda.so.1 is truncated, and crashes any program that loads it"
    );
}

#[test]
fn a_missing_ptx_compiler_explains_the_failed_smoke_test() {
    let outcome =
        Sandbox::new("rtx-4090", "faults = [{ call = 'cuModuleLoadDataEx', action.error = 221 }]").json("doctor");
    assert_eq!(outcome.findings(), ["error driver-library-missing"]);
}

fn with_stub(name: &str) -> Sandbox {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("my cuda/stubs");
    compile(&sandbox.path("my cuda/stubs").join(name), "int cuInit(int flags) { return 34; }", &[], &["-shared"]);
    sandbox
}

#[test]
fn a_stub_is_taken_off_the_path() {
    let sandbox = with_stub("libcuda.so.1");
    let outcome = sandbox.json("doctor");
    let fix = &outcome.finding("driver-stub-loaded")["fix"];
    assert_eq!(
        (outcome.findings(), &fix["tried"]),
        (vec!["error driver-stub-loaded".into()], &"CUDA then sees the GPU".into())
    );
    assert_eq!(
        sandbox.shell(&format!("{}\ngpucheck --json", fix["commands"][0].as_str().unwrap())).findings(),
        crate::NONE
    );
}

#[test]
fn a_stub_that_only_some_programs_open_is_a_warning() {
    assert_eq!(with_stub("libcuda.so").json("doctor").findings(), ["warning driver-stub-loaded"]);
}

fn upgraded(module_on_disk: Option<&str>) -> Sandbox {
    let sandbox = Sandbox::new("rtx-4090", "libraries = '550.90.07'");
    if let Some(version) = module_on_disk {
        let modules = sandbox.path("root/lib/modules/6.8.0-45-generic");
        write(&modules.join("modules.dep"), "updates/nvidia-uvm.ko: updates/nvidia.ko\nupdates/nvidia.ko:\n");
        let source =
            format!(r#"const char info[] __attribute__((section(".modinfo"))) = "srcversion=1\0version={version}";"#);
        compile(&modules.join("updates/nvidia.ko"), &source, &[], &["-c"]);
    }
    sandbox
}

#[test]
fn a_mismatch_says_whether_a_reboot_cures_it() {
    let advice = |module| {
        let outcome = upgraded(module).json("doctor");
        assert_eq!(outcome.findings(), ["error driver-version-mismatch"]);
        outcome.advice("driver-version-mismatch")
    };
    assert!(advice(Some("550.90.07")).starts_with("A reboot will cure it"));
    assert!(advice(Some("550.67")).starts_with("A reboot alone will not cure it"));
    assert!(advice(None).contains("will probably cure it"));
}

#[test]
fn a_matching_library_further_down_the_path_is_tried() {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("old");
    sandbox.install_library("old", "libcuda", "570.26");
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.commands("driver-version-mismatch"), "export LD_LIBRARY_PATH=/driver:/old:/driver");
    assert_eq!(outcome.finding("driver-version-mismatch")["fix"]["tried"], "CUDA then sees the GPU");
}

#[test]
fn any_other_failure_gives_the_code_and_the_suspects() {
    assert_snapshot!(Sandbox::new("four-l40s", "faults = [{ call = 'cuInit', action.error = 3 }]").run("").screen());
    for code in [3, 100, 101, 999, 4242] {
        let outcome = Sandbox::new("rtx-4090", &format!("faults = [{{ call = 'cuInit', action.error = {code} }}]"))
            .json("doctor");
        assert_eq!(outcome.findings(), ["error cuda-init-failed"], "{code}");
    }
}

#[test]
fn a_compatibility_library_is_not_blamed_for_what_the_matching_one_does_too() {
    let sandbox = Sandbox::new("rtx-4090", "faults = [{ call = 'cuInit', action.error = 3 }]").library_path("compat");
    sandbox.install_library("compat", "libcuda", "570.26");
    assert_eq!(sandbox.json("doctor").findings(), ["error cuda-init-failed"]);
}

#[test]
fn nvml_failing_alone_is_a_note() {
    let outcome = Sandbox::new("rtx-4090", "faults = [{ call = 'nvmlInit_v2', action.error = 999 }]").json("doctor");
    assert_eq!(outcome.findings(), ["note nvml-init-failed"]);
}
