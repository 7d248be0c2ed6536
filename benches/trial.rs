//! What trying the user's Python adds to `doctor`: nothing where reading finds the fault, and little otherwise.

use std::process::Command;

use crate::measure::{side_by_side, table};
use crate::support::{ON_THE_CPU, Sandbox};
use crate::{part, with_boot_log};

/// What the trial does in this environment, and nothing else. Like the trial, it does not wait for torch to shut down.
const BARE: &str = "
import os, torch
torch.cuda.init()
ones = lambda *shape: torch.ones(shape, device='cuda:0')
assert (ones(64, 64) @ ones(64, 64)).sum().item() == 64 ** 3
assert torch.nn.functional.conv2d(ones(1, 4, 16, 16), ones(4, 4, 3, 3)).sum().item() == 28224
import torchvision
os._exit(0)";

fn activated(machine: &str) -> Sandbox {
    let environment = part("torch-2.16");
    let path = format!("{}/bin:/usr/bin:/bin", environment.display());
    Sandbox::new("rtx-4090", &with_boot_log(machine))
        .env("VIRTUAL_ENV", environment.to_str().unwrap())
        .env("PATH", &path)
}

fn python(sandbox: &Sandbox, arguments: [&str; 2]) -> Command {
    let mut command = sandbox.command("python");
    command.args(arguments);
    command
}

pub fn all() {
    let old_driver = activated("");
    assert_eq!(old_driver.json("doctor").findings(), ["error driver-too-old"]);
    // Over seven rounds this ratio varies by a quarter from run to run.
    table(&side_by_side(
        41,
        [
            ("`python -m torch.utils.collect_env`", python(&old_driver, ["-m", "torch.utils.collect_env"])),
            ("`doctor` finding the driver too old for that torch 2.16", old_driver.gpucheck("--fail-on never")),
            ("The same with `--passive`, and so no smoke test", old_driver.gpucheck("--passive --fail-on never")),
        ],
    ));

    let sound = activated("driver = '595.45.04'\ncuda = 13020").env("PYTHONPATH", ON_THE_CPU);
    assert_eq!(sound.json("doctor").build("torch")["computed_on_gpus"], 1);
    table(&side_by_side(
        7,
        [
            ("Importing torch 2.16 and torchvision, and computing on the CPU", python(&sound, ["-c", BARE])),
            ("`doctor` doing that, with one simulated GPU", sound.gpucheck("")),
            ("`doctor --no-import`", sound.gpucheck("--no-import")),
        ],
    ));
}
