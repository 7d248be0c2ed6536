//! Eight simulated A100s, and the real torch 1.12.0 wheel.

use std::os::unix::fs::symlink;

use crate::part;
use crate::support::Sandbox;
use crate::support::builds::Site;

#[test]
fn one_run_gives_both_faults_in_each_variant() {
    let variants = [
        ("env.CUDA_VISIBLE_DEVICES = '0,1,2,4,5,6,7'", "gpus-hidden"),
        ("env.CUDA_VISIBLE_DEVICES = '0,1,2,4,5,6,7,x,3'", "visible-devices-invalid"),
        ("gpu.3.state = 'missing-from-cuda'", "gpu-missing-from-cuda"),
    ];
    for (changes, second_fault) in variants {
        let sandbox = Sandbox::new("eight-a100", changes);
        let site = Site::venv(&sandbox, ".venv", "3.10");
        std::fs::remove_dir(&site.0).and_then(|()| symlink(part("torch-1.12"), &site.0)).unwrap();
        let outcome = sandbox.json("doctor");
        assert_eq!((outcome.status, outcome.findings().len()), (1, 2), "{:?}", outcome.findings());
        assert_eq!(outcome.build("torch")["sass"], serde_json::json!(["sm_37", "sm_50", "sm_60", "sm_70"]));
        assert_eq!(
            outcome.commands("arch-unsupported"),
            "/.venv/bin/python -m pip install torch==1.12.0+cu116 torchvision==0.13.0+cu116 --index-url https://download.pytorch.org/whl/cu116"
        );
        assert_eq!(outcome.finding(second_fault)["devices"], serde_json::json!(["gpu3"]));
        assert_eq!(outcome.devices("hidden_by"), format!("- - - {second_fault} - - - -"));
    }
}
