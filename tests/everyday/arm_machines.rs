//! NVIDIA's Arm machines, whose GPUs share a chip or a coherent link with the processor.

use insta::assert_snapshot;

use crate::NONE;
use crate::situations::*;
use crate::stress::{problems, results, side_by_side, stress};
use crate::support::Sandbox;

#[test]
fn a_healthy_gh200_gb10_and_orin_get_no_warning() {
    side_by_side(["gh200", "gb10", "orin"], |name| {
        let sandbox = Sandbox::new(name, "");
        for command in ["doctor", "devices", "smoke", "health", "stress --seconds 1"] {
            let outcome = sandbox.json(command);
            assert_eq!((problems(&outcome), outcome.status), (vec![], 0), "{command} on {name}");
            assert_eq!(outcome.devices("id"), "gpu0", "{command} on {name}");
        }
        assert_eq!(sandbox.json("doctor").devices("smoke"), "passed", "{name}");
        assert_eq!(results(&stress(&sandbox, "--timeout 900")), "passed", "{name}");
    });
}

#[test]
fn each_is_shown_with_the_memory_that_a_program_can_have() {
    let screens = ["gh200", "gb10", "orin"].map(|name| {
        let sandbox = Sandbox::new(name, "");
        format!("{}\n{}", sandbox.run("doctor").screen(), sandbox.run("health").screen())
    });
    assert_snapshot!(screens.join("\n\n"));
}

#[test]
fn the_page_cache_is_a_note_and_memory_that_programs_hold_is_a_warning() {
    assert_eq!(diagnosis("gb10", &[]), "note page-cache-in-gpu-memory");
    assert_eq!(diagnosis("gh200", &[]), "note page-size-large, note page-cache-in-gpu-memory");
    assert_eq!(diagnosis("gh200", &["all.cached_gib = 2"]), "note page-size-large");
    let full = "files.'/proc/meminfo' = \"MemTotal: 125513944 kB\\nMemFree: 900000 kB\\nMemAvailable: 2000000 kB\\n\"";
    let sandbox = machine("gb10", &[full]);
    assert_eq!(sandbox.json("doctor").findings(), ["warning gpu-memory-held"]);
    assert_eq!(sandbox.contexts(), NONE);
}

#[test]
fn large_pages_explain_a_program_that_was_built_for_small_ones() {
    let explain = "explain '<jemalloc>: Unsupported system page size'";
    assert_eq!(Sandbox::new("gh200", "").json(explain).findings(), ["error page-size-large"]);
}

#[test]
fn a_gh200_needs_the_open_module_and_an_h100_does_not() {
    let closed = "files.'/proc/driver/nvidia/version' = 'NVRM version: NVIDIA UNIX aarch64 Kernel Module  570.148.08'";
    let stranded = |device_id: &str| diagnosis("gh200", &[closed, "all.state = 'failed-to-start'", device_id]);
    assert!(stranded("").starts_with("error module-flavour-wrong"));
    assert!(!stranded("all.device_id = 0x2330").contains("module-flavour-wrong"));
}

#[test]
fn cuda_that_does_not_start_on_a_spark_points_to_its_kernel() {
    let outcome = machine("gb10", &[&fails("cuInit", 3)]).json("doctor");
    assert!(crate::stress::evidence(&outcome, "cuda-init-failed").contains("CONFIG_ARM_SMMU_V3_SVA"));
}
