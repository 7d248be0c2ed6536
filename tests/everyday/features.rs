//! Copies between GPUs, virtual GPUs, profiling and `--require`.

use insta::assert_snapshot;

use crate::NONE;
use crate::situations::*;

fn peer_fault(action: &str) -> String {
    format!("peer_access = true\nfaults = [{{ call = 'cuMemcpyPeer', gpu = 1, action = {action} }}]")
}

#[test]
fn every_pair_is_copied_both_ways_but_only_if_visible_and_claimed() {
    let sandbox = machine("hgx-h100", &[]).mask("1,2,5");
    assert_eq!(sandbox.json("smoke").check_status("peer-copy-failed"), "passed");
    assert_eq!(sandbox.logged("cuMemcpyPeer"), ["1", "1", "2", "2", "5", "5"]);
    assert_eq!(sandbox.contexts(), ["1", "2", "5"]);
    let apart = machine("four-l40s", &[]);
    assert_eq!(apart.json("smoke").check_status("peer-copy-failed"), "not-applicable");
    assert_eq!(apart.logged("cuDevicePrimaryCtxRetain").len(), 4);
}

#[test]
fn a_copy_that_is_corrupt_dropped_or_hung_is_found() {
    assert_snapshot!(machine("four-l40s", &[&peer_fault("'corrupt'"), IOMMU]).run("doctor").screen());
    for action in ["'skip'", "'hang'", "'crash'", "{ error = 719 }"] {
        let outcome = machine("four-l40s", &[&peer_fault(action)]).fast_clock(30).json("smoke");
        assert_eq!(outcome.findings(), ["error peer-copy-failed"], "{action}");
        assert_eq!(outcome.devices("smoke"), "passed passed passed passed");
    }
}

#[test]
fn a_gpu_that_fails_alone_is_left_out_of_the_copies() {
    let outcome = machine(
        "four-l40s",
        &["peer_access = true\nfaults = [{ call = 'cuMemcpyHtoD_v2', gpu = 1, action = 'corrupt' }]"],
    )
    .json("smoke");
    assert_eq!(
        (outcome.findings(), outcome.check_status("peer-copy-failed")),
        (vec!["error wrong-result".into()], "not-checked".into())
    );
}

#[test]
fn a_virtual_gpu_computes_and_says_what_it_lacks() {
    let sandbox = machine("a10-vgpu", &[]);
    assert_snapshot!(sandbox.run("doctor").screen() + "\n" + &sandbox.run("health").screen());
    assert_eq!(sandbox.json("doctor").finding("vgpu-guest")["fix"]["who"], "provider");
    assert_eq!(diagnosis("rtx-4090", &["all = { name = 'NVIDIA A10', virtualisation = 1 }"]), "");
}

#[test]
fn a_missing_licence_is_a_warning_only_at_first() {
    let unavailable = fails("cuDevicePrimaryCtxRetain", 46);
    assert_eq!(
        diagnosis("a10-vgpu", &["all.licensed = false", &unavailable]),
        "error vgpu-unlicensed, note vgpu-guest"
    );
    assert_eq!(
        diagnosis("a10-vgpu", &["all.licensed = false\nfiles.'/proc/uptime' = '300.1 9'"]),
        "warning vgpu-unlicensed, note vgpu-guest"
    );
    assert_eq!(diagnosis("a10-vgpu", &[&unavailable]), "error smoke-failed, note vgpu-guest");
}

#[test]
fn counters_are_closed_only_to_the_unprivileged() {
    let root = "files.'/proc/self/status' = 'CapEff: 000001ffffffffff'";
    assert_eq!(diagnosis("rtx-4090", &[ADMIN_ONLY]), "note profiling-unavailable");
    assert_eq!(diagnosis("rtx-4090", &[ADMIN_ONLY, root]), "");
    assert_eq!(
        diagnosis("rtx-4090", &[ADMIN_ONLY, root, "files.'/proc/self/uid_map' = '0 1000 1'"]),
        "note profiling-unavailable"
    );
}

#[test]
fn what_is_required_must_be_seen_to_be_there() {
    let open = "files.'/proc/driver/nvidia/params' = 'RmProfilingAdminOnly: 0'";
    let all = machine("hgx-h100", &[open]);
    let outcome = all.json("doctor --passive --require profiling,gpu-metrics,peer-access,managed-memory,host-mapping");
    assert_eq!((outcome.status, outcome.findings(), all.contexts()), (0, vec![], vec![]));
    assert_eq!(all.json("devices --require peer-access").findings(), NONE);
    for (name, change, ability, status, first) in [
        ("rtx-4090", ADMIN_ONLY, "profiling", 1, "error profiling-unavailable"),
        ("rtx-4090", "", "profiling", 2, "warning profiling-unavailable"),
        ("rtx-4090", ADMIN_ONLY, "gpu-metrics", 1, "error feature-unavailable"),
        ("a10-vgpu", open, "gpu-metrics", 1, "error feature-unavailable"),
        ("a10-vgpu", "", "managed-memory", 1, "error feature-unavailable"),
        ("four-l40s", "", "peer-access", 1, "error feature-unavailable"),
        ("rtx-4090", "", "peer-access", 1, "error feature-unavailable"),
        ("four-l40s", "gpu.1.cannot_map_host_memory = true", "host-mapping", 1, "error feature-unavailable"),
    ] {
        let outcome = machine(name, &[change]).json(&format!("doctor --fail-on never --require {ability}"));
        assert_eq!((outcome.status, outcome.findings()[0].as_str()), (status, first), "{ability} on {name}");
    }
}
