//! `fix` with real uv and micromamba, and with strace to kill it at each step and to stand in for NFS.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::part;
use crate::support::workshop::Workshop;
use crate::support::{GPUCHECK, Outcome, run};

/// As uv makes it: with no pip.
fn made_by_uv() -> Workshop {
    let mut workshop = Workshop::broken();
    workshop.withdraw("radium-1.2");
    fs::remove_dir_all(workshop.site.0.join("pip")).unwrap();
    let settings = workshop.prefix().join("pyvenv.cfg");
    fs::write(&settings, fs::read_to_string(&settings).unwrap() + "uv = 0.13.15\n").unwrap();
    workshop.sandbox.machine.env.insert("PATH".to_owned(), part("uv/bin").to_str().unwrap().to_owned());
    workshop
}

#[test]
fn uv_repairs_its_own_environment_wherever_its_cache_is() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    for is_elsewhere in [false, true] {
        let mut workshop = made_by_uv();
        if is_elsewhere {
            workshop
                .sandbox
                .machine
                .env
                .insert("UV_CACHE_DIR".to_owned(), elsewhere.path().to_str().unwrap().to_owned());
        }
        let before = workshop.state();
        let (status, repair) = workshop.repair("--yes");
        assert_eq!(
            (status, &repair["changes"]),
            (0, &json!([{"name": "radium", "from": "1.3", "to": "1.1"}])),
            "{repair}"
        );
        assert!(repair["plan"][0].as_str().unwrap().starts_with("uv pip install"));
        assert!(repair["attempts"][0]["download_bytes"].as_u64().unwrap() > 1000);
        let script = run(&mut workshop.sandbox.command(workshop.prefix().join("bin/radium").to_str().unwrap()));
        assert_eq!(script.trim(), workshop.site.0.join("radium").to_str().unwrap());
        assert_eq!((workshop.fix("--undo").status, workshop.state()), (0, before));
    }
}

#[test]
fn uv_that_is_set_to_install_elsewhere_is_not_run() {
    let mut workshop = made_by_uv();
    fs::write(workshop.sandbox.path("uv.toml"), "[pip]\ntarget = 'other'\n").unwrap();
    // uv would otherwise look for its settings beside this repository's pyproject.toml.
    workshop.sandbox.machine.env.insert("UV_CONFIG_FILE".to_owned(), workshop.sandbox.text_path("uv.toml"));
    let (_, repair) = workshop.repair("--yes");
    assert_eq!(repair["obstacle"]["redirected"]["setting"], "target or prefix", "{repair}");
    assert!(!workshop.sandbox.path("other").exists());
}

/// Runs `fix` under strace, which does each of `injections` to its system calls.
fn injected(workshop: &Workshop, options: &str, injections: &[String]) -> Outcome {
    let (fix, mut strace) = (workshop.command(options), workshop.sandbox.command("/usr/bin/strace"));
    strace.args(["-o", "/dev/null"]).args(injections.iter().map(|it| format!("--inject={it}")));
    workshop.sandbox.outcome(strace.arg(fix.get_program()).args(fix.get_args()))
}

/// Every call by which it changes a name or waits for a child. Of those that it makes for each file, some.
fn kill_at_each_step(on_nfs: bool) {
    let workshop = made_by_uv();
    let (original, mut kills, mut times_away) = (workshop.state(), 0, 0);
    let nfs = Vec::from_iter(on_nfs.then(|| "renameat2:error=EINVAL".to_owned()));
    let calls =
        ["rename", "renameat", "renameat2", "syncfs", "rmdir", "unlink", "mkdir", "linkat", "unlinkat", "wait4"];
    for options in ["--yes", "--undo"] {
        for call in calls.into_iter().filter(|call| !(on_nfs && *call == "renameat2")) {
            let growth = if call.starts_with("rename") { 1 } else { 4 };
            for nth in std::iter::successors(Some(1), |nth| Some(nth * growth + 1)) {
                if options == "--undo" {
                    assert_eq!(injected(&workshop, "--yes", &nfs).status, 0);
                }
                let kill = [&nfs[..], &[format!("{call}:signal=KILL:when={nth}")]].concat();
                let (was_killed, place) =
                    (injected(&workshop, options, &kill).status < 0, format!("{options} {kill:?}"));
                if !workshop.prefix().exists() {
                    let advice = format!("`gpucheck fix {}` puts it back", workshop.prefix().display());
                    assert!(workshop.sandbox.json("doctor").stdout.contains(&advice), "{place}");
                    assert!(workshop.fix("").stderr.contains("had been cut short"), "{place}");
                    times_away += 1;
                }
                if workshop.state() != original {
                    assert!(workshop.imports("radium"), "neither old nor new after {place}");
                    assert_eq!(injected(&workshop, "--undo", &nfs).status, 0, "{place}");
                }
                assert_eq!(workshop.fix("").status, 2, "{place}");
                assert!(workshop.state() == original && !workshop.workspace().exists(), "{place}");
                if !was_killed {
                    break;
                }
                kills += 1;
            }
        }
    }
    assert!(kills > 20 && times_away == if on_nfs { 2 } else { 0 }, "{kills} kills, and {times_away} left it away");
}

#[test]
fn killed_at_any_step_it_leaves_the_old_or_the_new() {
    kill_at_each_step(false);
}

#[test]
fn killed_between_the_renames_of_nfs_the_next_run_says_how_to_finish() {
    kill_at_each_step(true);
}

#[test]
fn interrupted_at_any_step_it_leaves_the_old_or_reports_the_new() {
    let workshop = made_by_uv();
    let (original, mut outcomes) = (workshop.state(), Vec::new());
    // The last of these is the swap. Until then it is not too late to stop.
    for call in ["mkdir", "linkat", "wait4", "rename", "syncfs", "renameat2"] {
        let outcome = injected(&workshop, "--yes", &[format!("{call}:signal=INT:when=1")]);
        if outcome.status == 0 {
            assert!(workshop.imports("radium") && workshop.fix("--undo").status == 0, "{call}");
        }
        assert!(workshop.state() == original && !workshop.workspace().exists(), "{call}");
        outcomes.push(outcome.status);
    }
    assert_eq!(outcomes, [[-libc::SIGINT; 5].as_slice(), &[0]].concat());
}

#[test]
#[ignore = "needs micromamba, and downloads 3 GB"]
fn condas_cpu_torch_becomes_its_cuda_build() {
    let folder = tempfile::tempdir_in(part("")).unwrap();
    let (prefix, home) = (folder.path().join("env"), folder.path().join("home"));
    let command = |program: &str| {
        let mut command = Command::new(program);
        command.env("HOME", &home).env("MAMBA_ROOT_PREFIX", folder.path().join("root"));
        command
    };
    run(command("micromamba")
        .args(["create", "-qy", "-c", "conda-forge", "python=3.11", "pytorch=2.5.1", "-p"])
        .arg(&prefix));
    let python = prefix.join("bin/python");
    let cuda = || run(command(python.to_str().unwrap()).args(["-Bc", "import torch; print(torch.version.cuda)"]));
    assert_eq!(cuda(), "None\n");

    let fix = ["fix", "--yes", "--json", "--assume-gpu", "a100", "--assume-driver", "560.35.03"];
    let report: Value = serde_json::from_str(&run(command(GPUCHECK).args(fix).arg(&prefix))).unwrap();
    assert!(report["repair"]["plan"][0].as_str().unwrap().starts_with("CONDA_OVERRIDE_CUDA=12.6 micromamba install"));
    assert_eq!(cuda(), "12.6\n");
    run(command(prefix.join("bin/torchrun").to_str().unwrap()).arg("--help"));
    let naming_copy =
        Command::new("grep").args(["-rlF", "--exclude=*.pyc", ".gpucheck-env"]).args([&prefix, &home]).output();
    assert_eq!(String::from_utf8_lossy(&naming_copy.unwrap().stdout), "");

    run(command(GPUCHECK).args(["fix", "--undo"]).arg(&prefix));
    assert_eq!(cuda(), "None\n");
}
