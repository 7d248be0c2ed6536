//! The tables against real wheels and real uv.

use std::path::Path;
use std::process::Command;

use crate::part;
use crate::support::{Outcome, Sandbox, run, write};

const GPUS: [u32; 11] = [37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 120];

/// A build's CUDA, its fit on each GPU, and the findings about it.
pub fn verdict(outcome: &Outcome, name: &str) -> String {
    let (build, report) = (outcome.build(name), outcome.report());
    let own = report["findings"].as_array().unwrap().iter().filter(|it| it["build"] == build["path"]);
    let of_fit = own
        // A name brings its cuDNN along, and a wheel that was only unpacked does not.
        .filter(|it| !it["summary"].as_str().unwrap().starts_with("the cuDNN"))
        .filter_map(|it| it["check"].as_str())
        .filter(|id| id.starts_with("arch-") || ["driver-too-old", "ptx-too-new"].contains(id));
    format!("{} {} {:?}", build["min_driver"], build["fits"], of_fit.collect::<Vec<_>>())
}

fn on_grid(sandbox: &Sandbox, target: &str, driver: u32) -> Outcome {
    let gpus: String = GPUS.map(|sm| format!(" --assume-gpu sm_{sm}")).concat();
    sandbox.json(&format!("compat {target} --assume-driver {driver}{gpus}"))
}

#[test]
fn the_verdict_on_a_name_is_the_verdict_on_its_wheel() {
    let sandbox = Sandbox::new("no-gpu", "");
    let parts: [(&str, &[&str]); 7] = [
        ("torch-1.12", &["torch==1.12.0"]),
        ("torch-2.2", &["torch==2.2.1"]),
        ("torch-2.7", &["torch==2.7.1"]),
        ("torch-2.16", &["torch==2.16.0"]),
        (
            "frameworks-12",
            &["jax[cuda12]==0.10.2", "tensorflow==2.22.0", "cupy-cuda12x==14.3.0", "onnxruntime-gpu==1.26.0"],
        ),
        ("frameworks-13", &["jax[cuda13]==0.10.2", "cupy-cuda13x==14.3.0", "onnxruntime-gpu==1.32.0"]),
        ("onnxruntime-1.27", &["onnxruntime-gpu==1.27.0"]),
    ];
    let mut differences = Vec::new();
    for (folder, requirements) in parts {
        write(&sandbox.path("wheels.json"), sandbox.json(&format!("compat {}", part(folder).display())).stdout);
        for driver in [470, 535, 570, 580, 620] {
            let installed = on_grid(&sandbox, "--from wheels.json", driver);
            for requirement in requirements {
                let name = requirement.split(['[', '=', '-']).next().unwrap();
                let (by_name, by_wheel) =
                    (verdict(&on_grid(&sandbox, &format!("'{requirement}'"), driver), name), verdict(&installed, name));
                differences.extend(
                    (by_name != by_wheel).then(|| format!("{requirement} on {driver}:\n{by_name}\n{by_wheel}\n")),
                );
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.concat());
}

pub fn uv(folder: &Path) -> Command {
    let mut command = Command::new(part("uv/bin/uv"));
    command
        .current_dir(folder)
        .env("UV_CACHE_DIR", part("uv-cache"))
        .env("UV_PYTHON_DOWNLOADS", "never")
        .arg("--quiet");
    command
}

#[test]
fn the_locks_that_uv_writes_are_read() {
    let sandbox = Sandbox::new("no-gpu", "");
    write(
        &sandbox.path("app/pyproject.toml"),
        "[project]\nname = 'app'\nversion = '1'\nrequires-python = '==3.11.*'\ndependencies = ['torch==2.7.1']\n[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]",
    );
    run(uv(&sandbox.path("app")).arg("lock"));
    run(uv(&sandbox.path("app")).args(["export", "--no-emit-project", "-o", "pylock.toml"]));
    run(uv(&sandbox.path("app")).args(["export", "--no-emit-project", "-o", "requirements.txt"]));
    for target in ["app", "app/uv.lock", "app/pylock.toml", "app/requirements.txt"] {
        let outcome = sandbox.json(&format!("compat {target} --assume-gpu v100 --assume-gpu 5090"));
        assert_eq!(outcome.fits(), ["torch native none"], "{target}");
    }
}

#[test]
fn resolve_asks_real_uv_and_builds_nothing() {
    let sandbox = Sandbox::new("no-gpu", "");
    // This fastai caps torch, which no table says. docopt has only a source release.
    write(&sandbox.path("app/requirements.txt"), "torch\nfastai==2.7.15\ndocopt\n-e .");
    let marker = sandbox.text_path("ran");
    write(
        &sandbox.path("app/setup.py"),
        format!("from setuptools import setup\nopen('{marker}', 'w')\nsetup(name='app')"),
    );
    let compat = |more: &[&str]| {
        // With the real environment, which says where uv's index is.
        let mut command = Command::new(crate::support::GPUCHECK);
        let path = format!("{}:{}", part("uv/bin").display(), std::env::var("PATH").unwrap());
        command.current_dir(sandbox.path("")).env("PATH", path).env("UV_CACHE_DIR", part("uv-cache"));
        sandbox.outcome(command.args(["compat", "app", "--json", "--assume-gpu", "rtx5090"]).args(more))
    };
    assert_eq!(compat(&[]).report()["verdict"], "incomplete");
    let outcome = compat(&["--resolve"]);
    assert_eq!(outcome.findings(), ["error arch-unsupported"]);
    assert_eq!(outcome.build("torch")["version"], "2.3.1");
    assert_eq!(outcome.report()["targets"][0]["project"]["resolved_by"][0], "uv");
    assert!(!Path::new(&marker).exists());
}
