//! The join of the numberings, and every reason for a GPU to be absent.

use insta::assert_snapshot;

use crate::NONE;
use crate::support::Sandbox;
use crate::support::builds::script;
use simulated_driver::machine::Unit;

#[test]
fn every_numbering_is_joined_by_identity() {
    let outcome = Sandbox::new("mixed-workstation", "").mask("1,0").json("devices");
    assert_eq!(outcome.devices("pci_bus_id"), "0000:02:00.0 0000:65:00.0");
    assert_eq!(outcome.devices("nvml_index"), "0 1");
    assert_eq!(outcome.devices("minor"), "1 0");
    assert_eq!(outcome.devices("mask_index"), "1 0");
    assert_eq!(outcome.devices("cuda_ordinal"), "0 1");
    assert_eq!(outcome.findings(), ["note device-order-differs"]);
}

#[test]
fn a_number_that_picks_another_gpu_than_it_seems_to_is_a_warning() {
    let sandbox = Sandbox::new("mixed-workstation", "").mask("1");
    assert_snapshot!(sandbox.run("devices").screen());
    assert_eq!(sandbox.env("CUDA_DEVICE_ORDER", "PCI_BUS_ID").json("devices").findings(), ["note gpus-hidden"]);
}

#[test]
fn an_unknown_order_is_named_as_the_cause() {
    let outcome = Sandbox::new("four-l40s", "").env("CUDA_DEVICE_ORDER", "PCI").json("doctor");
    assert_eq!(outcome.findings(), ["error device-order-invalid"]);
    assert_eq!(outcome.commands("device-order-invalid"), "export CUDA_DEVICE_ORDER=PCI_BUS_ID");
}

#[test]
fn old_drivers_report_memory_and_processes() {
    let many: Vec<String> = (1..=300).map(|pid| format!("[{pid}, 'python', 10]")).collect();
    for driver in ["418.226.00", "470.256.02", "535.54.03", "535.104.05"] {
        let changes = format!("driver = '{driver}'\nall.processes = [{}]", many.join(","));
        let outcome = Sandbox::new("rtx-4090", &changes).json("doctor");
        let device = &outcome.report()["devices"][0];
        assert_eq!(outcome.findings(), NONE, "{driver}");
        assert_eq!(device["memory_used_bytes"], 3000_u64 << 20, "{driver}");
        assert_eq!(
            (&device["processes"][299]["pid"], &device["processes"][299]["memory_bytes"]),
            (&300.into(), &(10 << 20).into()),
            "{driver}"
        );
    }
}

#[test]
fn a_field_that_the_driver_lacks_is_not_zero() {
    let outcome = Sandbox::new("rtx-4090", "faults = [{ call = 'nvmlDeviceGetUtilizationRates', action.error = 3 }]")
        .json("doctor");
    assert_eq!((outcome.devices("utilisation_percent").as_str(), outcome.findings()), ("-", vec![]));
}

#[test]
fn each_absence_has_its_own_reason_and_severity() {
    let cases = [
        ("missing-from-cuda", "error gpu-missing-from-cuda", "CUDA does not"),
        ("lost", "error gpu-lost", "off the bus"),
        ("unknown-error", "error gpu-missing-from-driver", "cannot open"),
        ("failed-to-start", "error gpu-missing-from-driver", "cannot open"),
        ("unbound", "error gpu-missing-from-driver", "has not taken"),
        ("nouveau", "error nouveau-holds-gpu", "nouveau"),
        ("vfio", "note gpu-missing-from-driver", "virtual machine"),
        ("excluded", "note gpu-missing-from-driver", "excluded"),
        ("confined", "note gpu-missing-from-driver", "not given"),
        ("denied", "note gpu-missing-from-driver", "no permission"),
    ];
    for (state, expected, words) in cases {
        let outcome = Sandbox::new("four-l40s", &format!("gpu.1.state = '{state}'")).json("doctor");
        let (report, check) = (outcome.report(), expected.split_once(' ').unwrap().1);
        assert_eq!(outcome.findings(), [expected], "{state}");
        assert!(report["findings"][0]["summary"].as_str().unwrap().contains(words), "{state}");
        let devices = report["devices"].as_array().unwrap();
        let absent = devices.iter().find(|device| device["pci_bus_id"] == "0000:41:00.0").unwrap();
        assert_eq!(
            (&absent["hidden_by"], devices.len(), &report["usable_gpus"]),
            (&check.into(), 4, &3.into()),
            "{state}"
        );
    }
}

#[test]
fn a_fault_outside_the_mask_is_a_note() {
    let outcome = Sandbox::new("four-l40s", "gpu.3.state = 'missing-from-cuda'").mask("0,1").json("doctor");
    assert_eq!(outcome.findings(), ["note gpu-missing-from-cuda", "note gpus-hidden"]);
    assert_eq!(outcome.devices("hidden_by"), "- - gpus-hidden gpu-missing-from-cuda");
}

#[test]
fn a_lost_gpu_explains_a_mask_that_it_puts_out_of_range() {
    let outcome = Sandbox::new("four-l40s", "gpu.1.state = 'missing-from-cuda'").mask("0,1,2,3").json("doctor");
    assert_eq!(outcome.findings(), ["error gpu-missing-from-cuda"]);
    assert_eq!(outcome.finding("gpu-missing-from-cuda")["explains"][0], "visible-devices-invalid");
}

#[test]
fn a_machine_whose_only_gpu_is_passed_through_is_not_told_to_install_a_driver() {
    let changes = "all.state = 'vfio'\nmodule_unloaded = true\nmissing_libraries = ['libcuda', 'libnvidia-ml']";
    assert_eq!(Sandbox::new("rtx-4090", changes).json("doctor").findings(), ["error gpu-missing-from-driver"]);
}

#[test]
fn mig_instances_are_devices_of_their_own() {
    let sandbox = Sandbox::new("mig-h100", "");
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), NONE);
    assert_eq!(outcome.devices("parent"), "- gpu0 gpu0 gpu0 -");
    assert_eq!(outcome.devices("smoke"), "not-run passed passed passed passed");
    assert_snapshot!(sandbox.run("devices").screen());
}

#[test]
fn before_driver_570_a_process_sees_one_instance() {
    let sandbox = Sandbox::new("mig-h100", "driver = '535.183.01'");
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["note mig-limits-visibility"]);
    assert_eq!(outcome.devices("hidden_by"), "- - mig-limits-visibility mig-limits-visibility mig-limits-visibility");

    let old_form = format!("MIG-{}/3/0", Unit { gpu: 0, instance: None }.uuid_text());
    let outcome = sandbox.mask(&old_form).json("doctor");
    assert_eq!(
        (outcome.devices("cuda_ordinal").as_str(), outcome.findings()),
        ("- - 0 - -", vec!["note gpus-hidden".into()])
    );
}

#[test]
fn mig_with_no_instance_is_the_one_finding() {
    let all = Sandbox::new("mig-h100", "gpu.0.mig = []\ngpu.1.mig = []").json("doctor");
    assert_eq!(all.findings(), ["error mig-no-instances"]);
    assert_eq!(all.commands("mig-no-instances"), "sudo nvidia-smi -i 0000:09:00.0,0000:0a:00.0 -mig 0");
    let one = Sandbox::new("mig-h100", "gpu.0.mig = []").json("doctor");
    assert_eq!(
        (one.findings(), one.devices("smoke")),
        (vec!["error mig-no-instances".into()], "not-run passed".into())
    );
}

#[test]
fn wsl_and_jetson_have_no_bus_or_module_to_miss() {
    for marker in ["/dev/dxg", "/etc/nv_tegra_release"] {
        let sandbox = Sandbox::new("rtx-4090", &format!("files.'{marker}' = ''"));
        std::fs::remove_dir_all(sandbox.path("root/proc/driver")).unwrap();
        let outcome = sandbox.json("doctor");
        assert_eq!((outcome.findings(), outcome.check_status("driver-not-loaded")), (vec![], "not-applicable".into()));
    }
}

#[test]
fn a_machine_with_no_host_files_is_judged_by_its_driver() {
    let sandbox = Sandbox::new("four-l40s", "");
    std::fs::remove_dir_all(sandbox.path("root")).unwrap();
    let outcome = sandbox.json("doctor");
    assert_eq!((outcome.findings(), outcome.check_status("gpu-missing-from-driver")), (vec![], "not-checked".into()));
}

#[test]
fn too_few_gpus_never_exits_0() {
    let sandbox = Sandbox::new("four-l40s", "");
    assert_eq!(sandbox.run("devices --expect-gpus 4").status, 0);
    let short = sandbox.json("devices --expect-gpus 5 --fail-on never --ignore gpu-count-short");
    assert_eq!((short.status, short.findings()), (1, vec!["error gpu-count-short".into()]));
}

#[test]
fn a_job_is_held_against_its_grant() {
    let job = |granted| {
        Sandbox::new("rtx-4090", "").env("SLURM_JOB_ID", "7").env("SLURM_GPUS_ON_NODE", granted).json("doctor")
    };
    assert_eq!(job("1").findings(), NONE);
    assert_eq!(job("2").findings(), ["error gpu-count-short"]);
}

#[test]
fn a_node_is_held_against_slurms_record() {
    let node = |gres: &str| {
        let sandbox = Sandbox::new("four-l40s", "");
        script(&sandbox.path("bin/scontrol"), &format!("#!/bin/sh\necho 'NodeName=n1 Gres={gres} State=IDLE'"));
        sandbox.json("devices").findings()
    };
    assert_eq!(node("gpu:l40s:4(S:0,1),shard:16"), NONE);
    assert_eq!(node("gpu:l40s:4(S:0,1),gpu:t4:1"), ["error gpu-count-short"]);
}

#[test]
fn a_gpu_that_drops_out_shifts_a_numeric_mask() {
    for state in ["missing-from-cuda", "lost"] {
        let sandbox = Sandbox::new("four-l40s", &format!("gpu.1.state = '{state}'")).mask("2");
        let outcome = sandbox.json("devices");
        assert_eq!(
            outcome.finding("device-order-differs")["summary"],
            "CUDA_VISIBLE_DEVICES=2 picks nvidia-smi's GPU 3"
        );
        let fixed = sandbox.shell(&format!("{}\ngpucheck devices --json", outcome.commands("device-order-differs")));
        assert_eq!(fixed.devices("cuda_ordinal"), "- - 0 -");
    }
}

#[test]
fn a_gpu_that_never_started_is_a_fault_in_a_container_too() {
    let outcome =
        Sandbox::new("four-l40s", "gpu.1.state = 'failed-to-start'\nfiles.'/.dockerenv' = ''").json("devices");
    assert_eq!(outcome.findings(), ["error gpu-missing-from-driver"]);
}
