//! The host's memory, processor and limits.

use insta::assert_snapshot;

use crate::situations::*;

#[test]
fn each_condition_is_found_and_its_near_miss_is_not() {
    let cgroup = |kills| {
        format!(
            "files.'/proc/self/cgroup' = '0::/job/step'
            files.'/sys/fs/cgroup/memory.events' = 'oom_kill 40'
            files.'/sys/fs/cgroup/job/memory.max' = '17179869184'
            files.'/sys/fs/cgroup/job/memory.events' = 'oom_kill {kills}'
            files.'/sys/fs/cgroup/job/step/memory.events' = 'oom_kill 0'"
        )
    };
    let old_cgroup = "files.'/proc/self/cgroup' = '4:memory:/docker/1f'\nfiles.'/sys/fs/cgroup/memory/memory.oom_control' = 'oom_kill 2'";
    let edac = |corrected, uncorrected| {
        format!(
            "files.'/sys/devices/system/edac/mc/mc0/ce_count' = '{corrected}'\nfiles.'/sys/devices/system/edac/mc/mc0/ue_count' = '{uncorrected}'"
        )
    };
    let logind = |setting| {
        format!(
            "files.'/run/systemd/seats/seat0' = ''\nfiles.'/proc/self/status' = 'Uid: 1000 1000'\nfiles.'/etc/systemd/logind.conf' = '{setting}'"
        )
    };
    let rdma = "\nfiles.'/sys/class/infiniband/mlx5_0/node_type' = ''";
    for (change, expected) in [
        (format!("{DOCKER}\n{SMALL_SHM}"), "note shm-small"),
        (SMALL_SHM.replace("65536k", "2097152k"), ""),
        (cgroup(1), "note memory-limit-hit"),
        (cgroup(0), ""),
        (old_cgroup.to_owned(), "note memory-limit-hit"),
        (limits("1024 524288", "65536 65536"), "note open-files-low"),
        (limits("65536 524288", "65536 65536"), ""),
        (limits("65536 524288", "65536 65536") + rdma, "note memlock-low"),
        (limits("65536 524288", "unlimited unlimited") + rdma, ""),
        (logind("#RemoveIPC=yes"), "note shm-removed-on-logout"),
        (logind("RemoveIPC=no"), ""),
        (edac(0, 1), "warning host-memory-suspect"),
        (edac(2, 0), "note host-memory-suspect"),
        (edac(0, 0), ""),
        (
            "kernel_log = [[600, 'mce: [Hardware Error]: Machine check events logged']]".to_owned(),
            "warning host-memory-suspect",
        ),
        ("kernel_log = [[8639999, 'mce: [Hardware Error]: Machine check events logged']]".to_owned(), ""),
        (processor("i9-14900K", "0x123"), "warning cpu-instability-risk"),
        (processor("i7-13700", "0x12f"), "note cpu-instability-risk"),
        (processor("i9-13900KF", "0xffffffff"), "note cpu-instability-risk"),
        (processor("i9-14900HX", "0x123"), ""),
        (processor("i5-13600", "0x123"), ""),
    ] {
        assert_eq!(diagnosis("rtx-4090", &[&change]), expected, "{change}");
    }
}

/// A worker that segfaults on an i9-14900K: the GPUs and limits are cleared, and the processor is a lead.
#[test]
fn a_crashing_workstation_gets_a_lead_and_no_verdict() {
    let gpus = "driver = '550.67'\ncuda = 12040\nall = { lanes = [8, 16], slot_width = 8 }
        gpu.0 = { name = 'NVIDIA GeForce RTX 3090 Ti', capability = [8, 6], memory_gib = 24 }
        gpu.1 = { name = 'NVIDIA GeForce RTX 3080', memory_gib = 10, processes = [] }";
    let shm = SMALL_SHM.replace("65536k", "33554432k");
    let sandbox = machine(
        "mixed-workstation",
        &[gpus, &shm, &processor("i9-14900K", "0x11d"), &limits("1024 1048576", "8388608 8388608")],
    );
    assert_snapshot!(sandbox.run("doctor").screen());
}
