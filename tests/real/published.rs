//! The table of published builds, with uv, micromamba and cuobjdump as referees.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

use crate::before_installing::uv;
use crate::code::listed_by_cuobjdump;
use crate::support::builds::Site;
use crate::support::{Sandbox, run, write};
use crate::{SITE_PACKAGES, part};

/// Every pin that uv arrives at, from wheels alone.
fn resolved(sandbox: &Sandbox, requirements: &[String], python: &str, platform: &str) -> String {
    write(&sandbox.path("wanted.in"), requirements.join("\n"));
    let options = ["--no-header", "--no-annotate", "--only-binary", ":all:", "--python-version", python];
    run(uv(&sandbox.path("")).args(["pip", "compile", "wanted.in", "--python-platform", platform]).args(options))
}

fn strings(list: &Value) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_pin_of_a_dependency_gives_the_framework_that_uv_takes() {
    let sandbox = Sandbox::new("no-gpu", "");
    for (name, list) in [
        ("torch", ["torch", "sympy==1.13.1"]),
        ("torch", ["torch", "networkx==2.5"]),
        ("tensorflow", ["tensorflow", "protobuf==3.20.3"]),
    ] {
        write(&sandbox.path("requirements.txt"), list.join("\n"));
        let outcome = sandbox.json("compat requirements.txt --assume-gpu h100 --assume-python 3.11");
        let ours = format!("{name}=={}", outcome.build(name)["version"].as_str().unwrap());
        let pins = resolved(&sandbox, &list.map(String::from), "3.11", "x86_64-manylinux_2_28");
        assert!(pins.lines().any(|line| line == ours), "{ours} is not among\n{pins}");
    }
}

#[test]
fn uv_finds_no_wheel_for_a_release_that_is_left_behind_and_one_for_its_fix() {
    let sandbox = Sandbox::new("no-gpu", "");
    let has_wheel = |pin: &str| {
        write(&sandbox.path("wanted.in"), pin);
        let options = "--no-deps --only-binary :all: --python-version 3.12 --python-platform x86_64-manylinux_2_35";
        let output = uv(&sandbox.path("")).args(["pip", "compile", "wanted.in"]).args(options.split(' ')).output();
        output.unwrap().status.success()
    };
    for pin in ["open3d==0.16.0", "ray==2.3.0", "opencv-python==4.2.0.34", "sentencepiece==0.1.99", "scipy==1.10.1"] {
        let manifest =
            format!("[project]\nname = 'a'\nrequires-python = '==3.12.*'\ndependencies = ['torch==2.6.0', '{pin}']");
        write(&sandbox.path("pyproject.toml"), manifest);
        let edit = sandbox.json("compat pyproject.toml --assume-gpu h100").commands("requirements-conflict");
        assert!(!has_wheel(pin), "{pin}");
        assert!(has_wheel(&edit.split('"').nth(1).expect(&edit).replace(">=", "==")), "{edit}");
    }
}

/// Lines that name PyTorch's own index are left out, so that the tier needs only PyPI.
#[test]
fn each_recommended_line_from_pypi_resolves_to_what_passes_compat() {
    let (sandbox, mut lines) = (Sandbox::new("no-gpu", ""), BTreeMap::new());
    for (gpu, driver, platform, uv_platform) in [
        ("v100", 535, "linux-x86_64", "x86_64-manylinux_2_35"),
        ("5090", 570, "linux-x86_64", "x86_64-manylinux_2_35"),
        ("b200", 595, "linux-x86_64", "x86_64-manylinux_2_35"),
        ("gh200", 580, "linux-aarch64", "aarch64-manylinux_2_35"),
        ("4090", 580, "windows-x86_64", "x86_64-pc-windows-msvc"),
    ] {
        for python in ["3.10", "3.14"] {
            let machine = format!(
                "--assume-gpu {gpu} --assume-driver {driver} --assume-platform {platform} --assume-python {python}"
            );
            let report =
                sandbox.json(&format!("recommend torch jax tensorflow cupy onnxruntime vllm openmm {machine}"));
            for package in report.report()["packages"].as_array().unwrap() {
                let install = &package["install"];
                if install.is_object() && install["index_url"].is_null() {
                    let name = package["name"].as_str().unwrap().to_owned();
                    lines.entry((strings(&install["requirements"]), uv_platform)).or_insert((
                        name,
                        python,
                        machine.clone(),
                    ));
                }
            }
        }
    }
    assert!(lines.len() >= 25, "{lines:?}");
    for ((requirements, platform), (name, python, machine)) in lines {
        let pins = resolved(&sandbox, &requirements, python, platform);
        if machine.contains("v100") && pins.contains("nvidia-cudnn") {
            assert!(pins.contains("nvidia-cudnn-cu12==9.10."), "{requirements:?}: {pins}");
        }
        // OpenMM has no kernels to judge.
        if name != "openmm" && machine.contains("linux-x86_64") {
            write(&sandbox.path("requirements.txt"), pins);
            let outcome = sandbox.json(&format!("compat requirements.txt {machine}"));
            let fit = &outcome.build(&name)["fits"][0]["fit"];
            assert!(fit == "native" || fit == "jit", "{requirements:?} {machine}: {fit}");
            assert!(!outcome.findings().iter().any(|it| it.starts_with("error")), "{:?}", outcome.findings());
        }
    }
}

#[test]
fn the_fixes_for_an_old_glibc_resolve_on_it() {
    let sandbox = Sandbox::new("no-gpu", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    site.file("jaxlib/version.py", "").record("jaxlib", "0.4.1", &[]);
    site.file("tensorflow/python/platform/build_info.py", "").record("tensorflow_cpu", "2.12.0", &[]);
    site.file("cupy/__init__.py", "").record("cupy_rocm_5_0", "13.0.0", &[]);
    site.module("vllm/_C.so", &["sm_52"], &[], &[]).wheel("vllm", "0.3.0", &["vllm/_C.so"], &[]);
    let mut report = sandbox.json("compat --assume-gpu a100 --assume-driver 580").report();
    let mut count = 0;
    for glibc in ["2.17", "2.28"] {
        report["facts"]["targets"][0]["python"]["glibc"] = glibc.into();
        write(&sandbox.path("saved.json"), report.to_string());
        for finding in sandbox.json("compat --from saved.json").report()["findings"].as_array().unwrap() {
            for command in strings(&finding["fix"]["commands"]) {
                let Some((_, wanted)) = command.split_once(" pip install ") else { continue };
                let platform = format!("x86_64-manylinux_{}", glibc.replace('.', "_"));
                resolved(&Sandbox::new("no-gpu", ""), &shlex::split(wanted).unwrap(), "3.11", &platform);
                count += 1;
            }
        }
    }
    assert!(count >= 5, "{count}");
}

#[test]
fn the_conda_environment_of_a_recommendation_can_be_made() {
    let sandbox = Sandbox::new("no-gpu", "");
    let report = sandbox.json("recommend torch --assume-gpu h100").report();
    let words = shlex::split(report["packages"][0]["install"]["conda"][0].as_str().unwrap()).unwrap();
    let plan = run(Command::new("micromamba").args(&words[1..]).args(["--dry-run", "--json"]));
    let plan: Value = serde_json::from_str(&plan).unwrap();
    assert!(plan["actions"]["LINK"].as_array().unwrap().iter().any(|package| package["name"] == "pip"));
}

/// The code of the table's one row for a release on PyPI, for x86-64.
fn in_table(package: &str, version: &str) -> BTreeSet<String> {
    let table = include_str!("../../src/packaging/published.txt");
    let lines = table.lines().skip_while(|line| !line.starts_with(&format!("[{package}] "))).skip(1);
    let mut rows = lines.take_while(|line| !line.is_empty()).map(|line| Vec::from_iter(line.split(" | ")));
    let is_it = |row: &Vec<&str>| {
        row[0].split(' ').any(|it| it == version) && row[1] == "pypi" && row[2].contains("linux-x86_64")
    };
    let words = rows.find(is_it).unwrap()[7].split([' ', ';']).filter(|word| word.contains('_'));
    words.map(|word| word.split('@').next().unwrap().to_owned()).collect()
}

#[test]
fn samples_of_the_table_agree_with_cuobjdump() {
    let (old, new) = (format!("torch-2.2/{SITE_PACKAGES}"), format!("torch-2.16/{SITE_PACKAGES}"));
    for (package, version, file, is_cuda_13) in [
        ("torch", "2.2.1", &*format!("{old}/torch/lib/libtorch_cuda.so"), false),
        ("torch", "2.16.0", &format!("{new}/torch/lib/libtorch_cuda_linalg.so"), true),
        ("jax-cuda12-plugin", "0.10.2", "frameworks-12/jax_cuda12_plugin/_linalg.so", false),
        ("jax-cuda13-plugin", "0.10.2", "frameworks-13/jax_cuda13_plugin/_linalg.so", true),
        ("tensorflow", "2.22.0", "frameworks-12/tensorflow/libtensorflow_framework.so.2", false),
        ("nvidia-cudnn-cu12", "8.9.2.26", &format!("{old}/nvidia/cudnn/lib/libcudnn_ops_infer.so.8"), false),
        ("vllm", "0.4.2", "wheels/vllm==0.4.2/vllm/_moe_C.cpython-311-x86_64-linux-gnu.so", false),
    ] {
        assert_eq!(in_table(package, version), listed_by_cuobjdump(&part(file), is_cuda_13), "{package} {version}");
    }
}
