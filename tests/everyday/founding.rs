//! Whole reports, as their readers see them.

use insta::assert_snapshot;

use crate::support::Sandbox;
use crate::support::builds::{Site, TORCH_1_12, TORCH_2_2};

/// Eight A100s, and a torch with no code for them.
pub fn eight_a100(changes: &str) -> Sandbox {
    let sandbox = Sandbox::new("eight-a100", changes);
    let site = Site::venv(&sandbox, "opt/env", "3.10");
    site.torch("1.12.0+cu102", TORCH_1_12).extension(
        "torchvision",
        "0.13.0+cu102",
        "sm_35 sm_50 sm_60 sm_70 sm_75 compute_50@6.5",
        &[],
    );
    let environment = sandbox.text_path("opt/env");
    sandbox.env("VIRTUAL_ENV", &environment)
}

#[test]
fn a_mask_of_seven() {
    assert_snapshot!(eight_a100("").mask("0,1,2,3,4,5,6").run("").screen());
}

#[test]
fn a_mask_cut_short() {
    assert_snapshot!(eight_a100("").mask("0,1,2,4,5,6,7,8,3").run("").screen());
}

#[test]
fn a_gpu_that_cuda_lacks() {
    assert_snapshot!(eight_a100("gpu.3.state = 'missing-from-cuda'").run("").screen());
}

#[test]
fn as_markdown() {
    let screen = eight_a100("").mask("0,1,2,3,4,5,6").run("--format markdown --no-redact --passive").screen();
    insta::with_settings!({filters => vec![(r"\d{4}-\d\d-\d\dT[\d:]+Z", "[time]")]}, { assert_snapshot!(screen) });
}

#[test]
fn a_healthy_node_fits_one_screen() {
    let sandbox = Sandbox::new("eight-a100", "driver = '550.54.15'\ncuda = 12040");
    Site::venv(&sandbox, ".venv", "3.11").torch("2.2.1+cu121", TORCH_2_2);
    let screen = sandbox.run("doctor").screen();
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.len() <= 80));
    assert_snapshot!(screen);
}

#[test]
fn no_gpu_takes_a_few_lines() {
    let amd = "[files]\n'/sys/bus/pci/devices/0000:03:00.0/class' = '0x030000'\n'/sys/bus/pci/devices/0000:03:00.0/vendor' = '0x1002'";
    assert_snapshot!(Sandbox::new("no-gpu", amd).run("").screen());
}
