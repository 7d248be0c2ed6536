//! Real frameworks.

use std::process::Command;

use crate::part;
use crate::support::builds::Site;
use crate::support::{Outcome, Sandbox, run};

fn compat(target: &str, options: &str) -> Outcome {
    Sandbox::new("no-gpu", "").json(&format!("compat '{}' {options}", part(target).display()))
}

#[test]
fn torchs_declared_list_is_what_torch_says() {
    for environment in ["torch-2.2", "torch-2.16"] {
        let ask = "import torch; print(torch._C._cuda_getArchFlags(), end='')";
        let flags = run(Command::new(part(environment).join("bin/python")).args(["-c", ask]));
        let ours = |outcome: Outcome| {
            let torch = outcome.build("torch");
            ["sass", "ptx"]
                .iter()
                .flat_map(|kind| torch[kind].as_array().unwrap().clone())
                .map(|it| it.as_str().unwrap().to_owned())
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(ours(compat(environment, "")), flags);

        // The same from the library's own string, where the headers have been removed.
        let sandbox = Sandbox::new("no-gpu", "");
        std::fs::create_dir(sandbox.path("torch")).unwrap();
        for kept in ["torch/version.py", "torch/lib"] {
            std::os::unix::fs::symlink(part(environment).join(crate::SITE_PACKAGES).join(kept), sandbox.path(kept))
                .unwrap();
        }
        assert_eq!(ours(sandbox.json("compat torch")), flags);
    }
}

#[test]
fn clean_environments_give_no_finding() {
    for (target, hardware) in [
        ("torch-2.2", "v100 --assume-driver 535"),
        ("torch-2.16", "4090 --assume-driver 580"),
        ("frameworks-13", "h100 --assume-driver 580"),
    ] {
        assert_eq!(compat(target, &format!("--assume-gpu {hardware}")).findings(), [""; 0], "{target}");
    }
}

#[test]
fn each_real_framework_and_package_is_judged_on_its_own() {
    let outcome = compat("frameworks-12", "--assume-gpu 5.2 --assume-gpu 8.9 --assume-gpu 12.0");
    let expected = [
        "jax native native native",
        "tensorflow none native jit",
        "cupy native native native",
        "onnxruntime none native jit",
        "bitsandbytes none native jit",
        "xformers native native jit",
    ];
    assert_eq!(outcome.fits(), expected);
    assert_eq!(compat("frameworks-13", "--assume-gpu 10.0").fits(), ["jax native", "cupy native", "onnxruntime none"]);
    assert_eq!(
        compat("llama/unpacked/lib/libggml-cuda.so", "--assume-gpu 6.1 --assume-gpu 12.0").fits(),
        ["libggml-cuda.so native jit"]
    );
}

/// Whatever is recommended in place of a CPU build, the real wheel of that name must pass.
#[test]
fn the_recommended_wheels_of_other_frameworks_pass() {
    let real_wheels = [
        ("'jax[cuda12]==0.10.2'", "frameworks-12"),
        ("'jax[cuda13]==0.10.2'", "frameworks-13"),
        ("'tensorflow[and-cuda]==2.22.", "frameworks-12"),
        ("'cupy-cuda12x[ctk]==14.3.0'", "frameworks-12"),
        ("'cupy-cuda13x[ctk]==14.3.0'", "frameworks-13"),
        ("'onnxruntime-gpu[cuda,cudnn]==1.26.0'", "frameworks-12"),
        // It has the same code.
        ("'onnxruntime-gpu[cuda,cudnn]==1.28.0'", "onnxruntime-1.27"),
        ("'onnxruntime-gpu[cuda,cudnn]==1.32.0'", "frameworks-13"),
    ];
    let sandbox = Sandbox::new("no-gpu", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    site.file("jaxlib/version.py", "").record("jaxlib", "0.4.1", &[]);
    site.file("tensorflow/python/platform/build_info.py", "").record("tensorflow_cpu", "2.12.0", &[]);
    site.file("cupy/__init__.py", "").record("cupy_rocm_5_0", "13.0.0", &[]);
    site.file("onnxruntime/capi/x.so", "").record("onnxruntime", "1.20.0", &[]);
    let mut recommended = std::collections::BTreeSet::new();
    for gpu in ["6.1", "7.0", "7.5", "8.6", "9.0", "10.0", "12.0", "12.1"] {
        for driver in ["470", "535", "570", "580", "620"] {
            let hardware = format!("--assume-gpu {gpu} --assume-driver {driver}");
            for finding in sandbox.json(&format!("compat {hardware}")).report()["findings"].as_array().unwrap() {
                let commands = finding["fix"]["commands"].as_array().unwrap();
                let Some(install) = commands.iter().find(|it| it.as_str().unwrap().contains(" install ")) else {
                    continue;
                };
                let (requirement, folder) = real_wheels
                    .iter()
                    .find(|(it, _)| install.as_str().unwrap().contains(it))
                    .unwrap_or_else(|| panic!("{install}"));
                let name = requirement.split(|c: char| !c.is_alphabetic()).nth(1).unwrap();
                let real = compat(folder, &hardware);
                let about_it =
                    |it: &&serde_json::Value| it["build"] == real.build(name)["path"] && it["severity"] != "note";
                assert_eq!(
                    real.report()["findings"].as_array().unwrap().iter().find(about_it),
                    None,
                    "{requirement} {hardware}"
                );
                recommended.insert(requirement);
            }
        }
    }
    assert_eq!(recommended.len(), real_wheels.len());
}

#[test]
fn a_real_torch_imports() {
    let outcome = compat("torch-2.2", "--import --assume-gpu a100");
    assert_eq!((outcome.findings(), &outcome.build("torch")["computed_on_gpus"]), (vec![], &0.into()));
}
