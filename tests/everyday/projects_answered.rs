//! The answer for a project: what its tool would install, what that leaves in doubt, and the plan that cures it.

use serde_json::json;

use crate::NONE;
use crate::situations::machine;
use crate::support::{Outcome, Sandbox, write};

const WHL: &str = "https://download.pytorch.org/whl";
pub const V100: &str = "--assume-gpu v100 --assume-driver 580";
pub const RTX5090: &str = "--assume-gpu rtx5090 --assume-driver 580";
pub const H100: &str = "--assume-gpu h100 --assume-driver 535";

pub type Files<'a> = &'a [(&'a str, &'a str)];

/// In a folder named `app`. `WHL` in a file stands for PyTorch's index.
pub fn project(files: Files) -> Sandbox {
    let sandbox = machine("no-gpu", &[]);
    for (name, text) in files {
        write(&sandbox.path(&format!("app/{name}")), text.replace("WHL", WHL));
    }
    sandbox
}

pub fn compat(files: Files, options: &str) -> Outcome {
    project(files).json(&format!("compat app {options}"))
}

/// The verdict, the builds, and the errors and warnings.
pub fn brief(outcome: &Outcome) -> String {
    let report = outcome.report();
    let build = |it: &serde_json::Value| {
        ["name", "version", "cuda_version"].map(|key| it[key].as_str().unwrap_or("-")).join(" ")
    };
    let builds: Vec<String> = report["builds"].as_array().unwrap().iter().map(build).collect();
    let problems = report["findings"].as_array().unwrap().iter().filter(|it| it["severity"] != "note");
    let mut checks: Vec<&str> = problems.map(|it| it["check"].as_str().unwrap()).collect();
    checks.dedup();
    format!("{}: {} [{}]", report["verdict"].as_str().unwrap(), builds.join(", "), checks.join(" "))
}

/// Reports every row that fails, not just the first.
pub fn check(rows: &[(Files, &str, &str)]) {
    let mut wrong = String::new();
    for (files, options, expected) in rows {
        let outcome = compat(files, options);
        let got = if outcome.stderr.is_empty() { brief(&outcome) } else { outcome.stderr };
        if got != *expected {
            wrong += &format!("{files:?} {options}\n  expected {expected}\n  got      {got}\n");
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_package_outside_the_table_is_known_by_the_survey() {
    check(&[
        (&listed("torch\ngemmi\nmashumaro"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch\nnobody-published-this"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&listed("pytorch-tabnet"), V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
    ]);
}

#[test]
fn whether_an_old_torch_gets_numpy_2_depends_on_the_rest() {
    check(&[
        (&listed("torch==2.1.2\nnumpy\ntqdm==4.64.0"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\nopencv-python"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\npandas==2.2.2"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\nnumpy\nscipy==1.11.4"), H100, "ok: torch 2.1.2 12.1 []"),
        (&listed("torch==2.1.2\nnumpy\ngradio==4.19.2"), H100, "ok: torch 2.1.2 12.1 []"),
        (&listed("torch==2.1.2\nnumpy\nstreamlit==1.30.0"), H100, "incomplete: torch 2.1.2 12.1 [numpy-mismatch]"),
    ]);
}

#[test]
fn an_add_on_may_need_a_torch_that_it_does_not_name() {
    check(&[
        (&listed("torch\nflash-attn==2.8.3"), RTX5090, "error: torch 2.16.0 13.2 [requirement-unmet]"),
        (&listed("torch==2.1.2\nnumpy<2\noptimum==1.21.2"), H100, "incomplete: torch 2.1.2 12.1 [requirement-unmet]"),
        (&listed("torch\nbitsandbytes==0.40.0"), RTX5090, "error: torch 2.16.0 13.2 [requirement-unmet]"),
        (&listed("torch\nbitsandbytes"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch==2.13.0\nflash-attn==2.8.3"), RTX5090, "ok: torch 2.13.0 13.0 []"),
        (&listed("torch\ntorchtext"), RTX5090, "error: torch 2.16.0 13.2 [requirement-unmet]"),
        (&listed("torch\ntorchtext==0.6.0"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch==2.3.1\ntorchtext"), H100, "ok: torch 2.3.1 12.1 []"),
    ]);
    let plan = compat(&listed("torch\ntorchtext"), H100).stdout;
    assert!(plan.contains("torch==2.3.1"), "{plan}");
}

#[test]
fn a_tensorflow_without_cudas_libraries_gets_a_warning() {
    check(&[
        (&listed("tensorflow==2.18.0"), H100, "warning: tensorflow 2.18.0 12.5 [requirement-unmet]"),
        (&listed("tensorflow[and-cuda]==2.18.0"), H100, "ok: tensorflow 2.18.0 12.5 []"),
    ]);
}

#[test]
fn a_labelled_torch_without_its_index_is_said_to_need_that() {
    let remarks = |text: &str| compat(&listed(text), RTX5090).report()["targets"][0]["project"]["remarks"].to_string();
    let index = |cuda| format!("--extra-index-url https://download.pytorch.org/whl/{cuda}\n");
    for named in [String::new(), index("cu121")] {
        assert!(
            remarks(&(named + "torch==2.7.1+cu128"))
                .contains("give the installer https://download.pytorch.org/whl/cu128")
        );
    }
    for text in [&(index("cu128") + "torch==2.7.1+cu128"), "torch==2.8.0", "torch==2.7.1+cpu", "torch==2.7.1+cu124"] {
        assert!(!remarks(text).contains("give the installer"), "{text}");
    }
}

#[test]
fn an_old_torch_from_its_conda_channel_should_hold_mkl_back() {
    let file = "channels: [pytorch, nvidia]\ndependencies:\n- pytorch=2.0.1\n- pytorch-cuda=11.8\n";
    let findings = |text: &str| compat(&[("environment.yml", text)], H100).findings();
    assert_eq!(findings(file), ["warning requirement-unmet"]);
    assert_eq!(findings(&file.replace("2.0.1", "2.5.1")), ["warning requirement-unmet"]);
    assert_eq!(compat(&[("environment.yml", file)], RTX5090).findings(), ["error arch-unsupported"]);
    assert_eq!(findings(&format!("{file}- mkl=2024.0")), NONE);
    let beside_a_plan = format!("{file}- pip:\n  - numpy==2.0.2");
    let edits = project(&[("environment.yml", &beside_a_plan)]).json(&format!("recommend app {H100}")).stdout;
    assert!(edits.contains("numpy==1.") && edits.contains("Add `mkl<2024.1`"), "{edits}");
}

#[test]
fn a_pin_of_condas_cuda_settles_torch_as_a_pin_of_its_release_does() {
    let file = |cuda| {
        let pip = "- pip:\n  - nobody-published-this";
        format!("channels: [pytorch, nvidia]\ndependencies:\n- pytorch\n- torchaudio\n- mkl=2024.0\n- {cuda}\n{pip}")
    };
    check(&[
        (&[("environment.yml", &file("pytorch-cuda=12.1"))], H100, "ok: torch 2.5.1 12.1 []"),
        (&[("environment.yml", &file("pytorch-cuda>=11.7"))], H100, "incomplete: torch 2.5.1 12.4 [release-unknown]"),
    ]);
}

pub fn listed(text: &str) -> [(&str, &str); 1] {
    [("requirements.txt", text)]
}

fn uv_lock(entries: &[(&str, &str, &str)]) -> String {
    let entry = |(name, version, marker): &(&str, &str, &str)| {
        format!(
            "[[package]]\nname = '{name}'\nversion = '{version}'\nsource = {{ registry = 'https://pypi.org/simple' }}\nresolution-markers = [\"{marker}\"]\n"
        )
    };
    format!("version = 1\n{}", entries.iter().map(entry).collect::<String>())
}

#[test]
#[rustfmt::skip]
fn every_kind_of_project_is_judged() {
    let poetry = "[project]\nname = 'a'\ndependencies = ['torch (>=2.2,<3)']\n[tool.poetry]\npackage-mode = false";
    let lock = "[[package]]\nname = 'torch'\nversion = '2.2.1'\ngroups = ['main']\n[metadata]\nlock-version = '2.1'";
    let conda = "channels: [pytorch]\ndependencies:\n- pytorch=1.12.1\n- cudatoolkit=11.3";
    check(&[
        (&[("pyproject.toml", poetry), ("poetry.lock", lock)], RTX5090, "error: torch 2.2.1 12.1 [arch-unsupported]"),
        (&[("environment.yml", conda)], RTX5090, "error: torch 1.12.1 11.3 [arch-unsupported]"),
        (&[("environment.yml", conda)], V100, "warning: torch 1.12.1 11.3 [requirement-unmet]"),
        (&[("environment.yml", "dependencies:\n- pytorch=1.12.1\n- cudatoolkit=11.3")], RTX5090, "incomplete:  [release-unknown]"),
        (&[("setup.py", "from setuptools import setup\nsetup(name='demo', install_requires=['torch==2.6.0'])")], RTX5090, "error: torch 2.6.0 12.4 [arch-unsupported]"),
        (&[("inference/requirements.txt", "torch==2.4.1")], RTX5090, "error: torch 2.4.1 12.1 [arch-unsupported]"),
        (&[("Dockerfile", "FROM nvcr.io/nvidia/pytorch:23.10-py3")], RTX5090, "error: torch 2.1.0 12.2 [arch-unsupported]"),
        (&[("Dockerfile", "FROM nvcr.io/nvidia/pytorch:26.01-py3")], RTX5090, "incomplete:  [release-unknown]"),
        (&[("Dockerfile", "FROM tensorflow/tensorflow:1.14.0-gpu-py3")], H100, "error: tensorflow 1.14.0 10.0 [arch-unsupported]"),
        (&listed("accelerate"), V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&[("requirements-app.txt", "timm"), ("Dockerfile", "FROM pytorch/pytorch:2.4.0-cuda12.1-cudnn9-runtime")], V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&listed("requests"), V100, "incomplete:  [release-unknown]"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_dockerfile_is_judged_by_what_it_installs_over_its_base() {
    let on_cuda = "FROM nvidia/cuda:11.6.2-runtime-ubuntu20.04\nRUN pip install torch==1.12.1+cu116 --extra-index-url WHL/cu116";
    let on_torch = |run: &str| format!("FROM pytorch/pytorch:2.4.0-cuda12.1-cudnn9-runtime\nCOPY . .\nRUN pip install {run}");
    check(&[
        (&[("Dockerfile", on_cuda)], H100, "error: nvidia/cuda 11.6.2-runtime-ubuntu20.04 11.6, torch 1.12.1 11.6 [arch-unsupported]"),
        (&[("Dockerfile", "FROM nvidia/cuda:12.2.0-base-ubuntu22.04")], H100, "incomplete: nvidia/cuda 12.2.0-base-ubuntu22.04 12.2 [release-unknown]"),
        (&[("Dockerfile", &on_torch("-r pins.txt")), ("pins.txt", "torch==2.11.0")], V100, "error: torch 2.11.0 13.0 [arch-unsupported]"),
        (&[("Dockerfile", &on_torch("torch torchvision numpy"))], V100, "ok: torch 2.4.0 12.1 []"),
        (&[("Dockerfile", &on_torch("--upgrade torch"))], V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_torch_that_is_judged_is_the_one_that_would_be_installed() {
    let uv = |rest: &str| format!("[project]\nname = 'a'\n{rest}\n[tool.uv]\n");
    let index = |url: &str, more: &str| format!("[[tool.uv.index]]\nname = '{}'\nurl = '{url}'\n{more}\n", url.len());
    let cu126 = format!("{WHL}/cu126");
    let only_vision = format!("{}sources.torchvision.index = '{}'\n{}", uv("dependencies = ['torchvision']"), cu126.len(), index(&cu126, "explicit = true"));
    let torch = uv("dependencies = ['torch']");
    check(&[
        (&[("pyproject.toml", &uv("dependencies = ['torch']\n[dependency-groups]\ndev = ['torch==2.4.0']"))], RTX5090, "error: torch 2.4.0 12.1 [arch-unsupported]"),
        (&[("requirements.txt", "-e .\ncupy-cuda12x==13.3.0"), ("pyproject.toml", "[project]\nname = 'a'\ndependencies = ['torch==2.11.0']")], V100, "error: torch 2.11.0 13.0, cupy 13.3.0 12.5 [arch-unsupported]"),
        (&[("pyproject.toml", &only_vision)], V100, "error: torch 2.16.0 13.2 [arch-unsupported package-cuda-mismatch]"),
        (&[("pyproject.toml", &format!("{torch}{}{}", index("https://pypi.org/simple", ""), index(&cu126, "")))], V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&[("pyproject.toml", &format!("{torch}{}", index(&cu126, "")))], V100, "ok: torch 2.14.1 12.6 []"),
        (&[("pyproject.toml", &(uv("dependencies = ['torch>=2.4']") + "resolution = 'lowest-direct'"))], V100, "ok: torch 2.4.0 12.1 []"),
        (&listed("torch<2.5; python_version<'3.10'\ntorch; python_version>='3.10'"), V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&listed("torch<2.5; python_version<'3.10'\ntorch; python_version>='3.10'"), &format!("{V100} --assume-python 3.9"), "ok: torch 2.4.1 12.1 []"),
        (&listed("--trusted-host download.pytorch.org --index-url WHL/cpu\ntorch==2.7.1"), V100, "error: torch 2.7.1 - [cpu-only-build]"),
        (&listed("--pre --extra-index-url WHL/cu126\ntorch==2.11.0"), V100, "ok: torch 2.11.0 12.6 []"),
        (&listed("--extra-index-url WHL/cu113\ntorch==1.11.0\nnumpy<2"), "--assume-gpu a100", "ok: torch 1.11.0 11.3 []"),
        (&listed("torch\nxformers==0.0.28.post3"), V100, "ok: torch 2.5.1 12.4 []"),
        (&listed("torchtext==0.17.1\nnumpy<2"), V100, "ok: torch 2.2.1 12.1 []"),
        (&listed("tensorflow==2.13.0\ntorch"), V100, "ok: tensorflow 2.13.0 11.8, torch 2.1.2 12.1 []"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_set_is_judged_together() {
    let replaced = "channels: [pytorch, nvidia]\ndependencies:\n- pytorch=2.1\n- torchvision\n- pytorch-cuda=11.8\n- python=3.11\n- pip:\n  - torch==2.6.0";
    check(&[
        (&listed("torch==2.6.0\nflash-attn==2.7.4.post1"), V100, "error: torch 2.6.0 12.4 [arch-unsupported]"),
        (&listed("torch==2.6.0\nflash-attn==2.7.4.post1"), H100, "ok: torch 2.6.0 12.4 []"),
        (&listed("torch==2.1.2\nnumpy==2.2.0"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\nnumpy"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("onnxruntime-gpu==1.17.1\nnumpy==2.2.0"), V100, "error: onnxruntime 1.17.1 11.8 [numpy-mismatch]"),
        (&listed("torch==2.7.1\ntorchvision==0.16.2"), H100, "error:  [requirements-conflict]"),
        (&[("requirements.txt", "torch==1.13.1"), (".python-version", "3.13")], V100, "error:  [requirements-conflict]"),
        (&listed("torch==2.6.0\ntorchaudio==2.11.0"), V100, "warning: torch 2.6.0 12.4 [package-cuda-mismatch]"),
        (&listed("-i WHL/cu128\ntorch==2.7.1\ntorchaudio==2.11.0"), RTX5090, "warning: torch 2.7.1 12.8 [package-cuda-mismatch]"),
        (&listed("torch==1.4.0"), H100, "error: torch 1.4.0 10.1 [arch-partial]"),
        (&listed("torch==1.4.0"), V100, "ok: torch 1.4.0 10.1 []"),
        (&listed("torch==1.1.0\ntorchvision==0.3.0"), V100, "ok: torch 1.1.0 9.0 []"),
        (&listed("jax==0.4.13"), H100, "error: jax 0.4.13 - [cpu-only-build]"),
        (&listed("jax[cuda12]==0.4.20"), H100, "error: jax 0.4.20 - [cpu-only-build]"),
        (&[("requirements.txt", "jax==0.6.2"), ("Containerfile", "FROM python:3.11")], H100, "incomplete: jax 0.6.2 - [cpu-only-build]"),
        (&[("requirements.txt", "jax==0.6.2"), ("docker/Dockerfile", "FROM python:3.11")], H100, "incomplete: jax 0.6.2 - [cpu-only-build]"),
        (&listed("jax[cuda12]==0.6.2"), V100, "error: jax 0.6.2 12.8 [arch-unsupported]"),
        (&listed("jax[cuda12]==0.6.2\nnvidia-cudnn-cu12<9.11"), V100, "ok: jax 0.6.2 12.8 []"),
        (&listed("jax[cuda12]==0.4.33\nnvidia-cuda-nvcc-cu12<=12.2"), RTX5090, "error: jax 0.4.33 12.3 [bundled-compiler-too-old]"),
        (&listed("jax==0.6.2"), H100, "error: jax 0.6.2 - [cpu-only-build]"),
        (&listed("jax==0.4.3\njaxlib==0.4.3"), H100, "error: jax 0.4.3 - [cpu-only-build requirements-conflict]"),
        (&[("environment.yml", replaced)], H100, "error: torch 2.6.0 12.4 [requirements-conflict]"),
        (&[("environment.yml", "channels: [pytorch, nvidia]\ndependencies: [pytorch, pytorch-cuda=11.7]")], H100, "error: torch 2.5.1 - [cpu-only-build]"),
    ]);
}

#[test]
fn a_wheel_is_held_against_this_machines_glibc_or_an_assumed_python() {
    let sandbox = machine("rtx-4090", &[]);
    let mut report = sandbox.json("compat torch==2.7.1").report();
    assert_eq!(report["verdict"], "ok");
    report["facts"]["host"]["glibc"] = json!("2.17");
    write(&sandbox.path("old.json"), report.to_string());
    let finding = sandbox.json("compat --from old.json").finding("requirements-conflict").to_string();
    assert!(finding.contains("glibc 2.28 or newer"), "{finding}");
    let files = [("pyproject.toml", "[project]\nrequires-python = '>=3.11'\ndependencies = ['torch==2.6.0']")];
    assert_eq!(compat(&files, &format!("{V100} --assume-python 3.10")).findings(), ["error requirements-conflict"]);
}

#[test]
#[rustfmt::skip]
fn doubt_reaches_as_far_as_what_it_could_change() {
    let ort = "--extra-index-url https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/onnxruntime-cuda-12/pypi/simple/";
    let by_hand = [("requirements.txt", "torch==2.6.0"), ("README.md", "Then run `pip install flash-attn --no-build-isolation`.")];
    let nexus = |pin: &str| format!("--index-url https://nexus.corp.example/repository/cu128/simple\n{pin}");
    let poetry = "[project]\nname = 'a'\ndependencies = ['torch==2.7.1']\n[[tool.poetry.source]]\nname = 't'\nurl = 'WHL/cu128'\npriority = 'primary'";
    check(&[
        (&listed(&format!("{ort}\ntorch==2.11.0\ncupy-cuda12x==13.3.0")), V100, "error: torch 2.11.0 13.0, cupy 13.3.0 12.5 [arch-unsupported]"),
        (&listed(&format!("{ort}\ntorch==2.6.0\nonnxruntime-gpu")), V100, "incomplete: torch 2.6.0 12.4 [release-unknown]"),
        (&listed("-f WHL/torch_stable.html\ntensorflow[and-cuda]==2.18.0"), V100, "ok: tensorflow 2.18.0 12.5 []"),
        (&listed(&nexus("torch==2.7.1")), RTX5090, "incomplete:  [release-unknown]"),
        (&listed(&nexus("torch==2.4.1")), RTX5090, "error: torch 2.4.1 12.1 [arch-unsupported release-unknown]"),
        (&[("pyproject.toml", poetry)], RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&listed("torch==2.6.0\nour-own-tools"), V100, "ok: torch 2.6.0 12.4 []"),
        (&listed("torch\nour-own-tools"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&listed("torch>=2.8\nour-own-tools"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch\nnh3"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch\nnh3[more]"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&listed("torch\nnh3 @ git+https://example.org/fork.git"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&listed("torchvision>=0.23\nour-own-tools"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torchvision>=0.22\nour-own-tools"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&listed("vllm<=0.8.4\nour-own-tools"), H100, "ok: vllm 0.8.4 12.4, torch 2.6.0 12.4 []"),
        (&listed("torch\ntorchdata==0.6.1\nnumpy<2\nour-own-tools"), V100, "ok: torch 2.0.1 11.7 []"),
        (&listed("our-own-tools"), V100, "incomplete:  [release-unknown]"),
        (&listed("torch==2.6.0\n-r https://example.org/more.txt"), V100, "incomplete: torch 2.6.0 12.4 [release-unknown]"),
        (&listed("torch\n-r https://example.org/more.txt"), V100, "incomplete:  [release-unknown]"),
        (&listed("torch\ntorchaudio==0.3.0"), V100, "incomplete:  [release-unknown]"),
        (&by_hand, V100, "incomplete: torch 2.6.0 12.4 [release-unknown]"),
        (&by_hand, H100, "ok: torch 2.6.0 12.4 []"),
        (&listed("torch"), "--assume-gpu sm_130", "incomplete:  [release-unknown]"),
        (&listed("torch==9.1"), V100, "incomplete:  [release-unknown]"),
        (&listed("torch>=2.6"), &format!("{V100} --assume-python 3.20"), "incomplete:  [release-unknown]"),
        (&listed("torch==2.6.0"), &format!("{V100} --extra nothing"), "incomplete: torch 2.6.0 12.4 [release-unknown]"),
    ]);
    let report = compat(&listed("torch==2.6.0\nrequests\nour-own-tools"), V100).report();
    assert_eq!(report["targets"][0]["project"]["not_judged"], json!(["our-own-tools"]));
    let text = project(&listed("torch\nnh3\nour-own-tools")).run(&format!("compat app {RTX5090}")).stdout;
    assert!(text.starts_with("Incomplete: torch 2.16.0 has code for the RTX5090, but requirements.txt was not"), "{text}");
    assert!(text.contains("nh3") && text.contains("our-own-tools is not known"), "{text}");
}

#[test]
#[rustfmt::skip]
fn conda_takes_the_build_that_its_channels_and_the_driver_allow() {
    let forge = |lines: &str| format!("channels: [conda-forge]\ndependencies: [python=3.12, {lines}]");
    let yanked = "channels: [pytorch, nvidia]\ndependencies: [python=3.8, pytorch=2.0.0, torchvision=0.15.0, pytorch-cuda=11.7]";
    let windows = "channels: [pytorch]\ndependencies: [pytorch=1.12.1, cudatoolkit=11.3, vs2015_runtime=14.3]";
    let image = |spec: &str| format!("FROM condaforge/miniforge3\nRUN conda install -c conda-forge python=3.12 {spec}");
    check(&[
        (&[("environment.yml", &forge("pytorch=2.10"))], V100, "error: torch 2.10.0 13.0 [arch-unsupported]"),
        (&[("environment.yml", &forge("pytorch=2.10"))], H100, "ok: torch 2.10.0 12.9 []"),
        (&[("environment.yml", &forge("pytorch=2.10, cuda-version=12.9"))], V100, "ok: torch 2.10.0 12.9 []"),
        (&[("environment.yml", &forge("pytorch=2.5, cuda-version=12.4"))], H100, "ok: torch 2.5.1 12.0 []"),
        (&[("environment.yml", &forge("pytorch=2.10=cuda130*"))], H100, "error: torch 2.10.0 13.0 [driver-too-old]"),
        (&[("environment.yml", &forge("pytorch=2.6"))], RTX5090, "incomplete: torch 2.6.0 12.6 [release-unknown]"),
        (&[("environment.yml", &forge("pytorch"))], RTX5090, "incomplete:  [release-unknown]"),
        (&[("Dockerfile", &image("pytorch=2.10"))], H100, "incomplete:  [release-unknown]"),
        (&[("Dockerfile", &image("pytorch=2.10=cuda129*"))], H100, "ok: torch 2.10.0 12.9 []"),
        (&[("environment.yml", yanked)], V100, "warning: torch 2.0.0 11.7 [requirement-unmet]"),
        (&[("environment.yml", windows)], V100, "incomplete:  [release-unknown]"),
        (&[("environment.yml", windows), ("requirements.txt", "torch==2.6.0")], V100, "ok: torch 2.6.0 12.4 []"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_folder_is_judged_by_the_file_that_its_readme_installs_and_never_passes_unread() {
    let setup = ("setup.py", "from setuptools import setup\nsetup(install_requires=['torch'])");
    let conda = ("setups/model.yml", "channels: [pytorch]\ndependencies: [pytorch=1.12.1, cudatoolkit=11.3]");
    let lock = uv_lock(&[("torch", "2.4.0", "python_version >= '3'")]);
    let readme = ("README.md", "Run `conda env create -f setups/model.yml`, or `pip install -r ../other.txt`.");
    let lists = ("README.md", "pip install -r gone.txt\npip install -r needs-cpu.txt\npip install -r needs.txt");
    check(&[
        (&[setup, conda], V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&[setup, conda, readme], V100, "warning: torch 1.12.1 11.3 [requirement-unmet]"),
        (&[conda, readme, ("uv.lock", &lock)], V100, "ok: torch 2.4.0 12.1 []"),
        (&[lists, ("needs-cpu.txt", "torch==2.7.1+cpu"), ("needs.txt", "torch==2.6.0")], V100, "ok: torch 2.6.0 12.4 []"),
        (&[("README.md", "pip install -r ../outside.txt"), ("../outside.txt", "torch==2.6.0")], V100, "ok:  []"),
        (&[("README.md", "conda create -n x python=3.9 -y"), ("requirements.txt", "torch")], RTX5090, "ok: torch 2.8.0 12.8 []"),
        (&[("requirements.txt", "torch==2.4.1\ntransformers")], H100, "error: torch 2.4.1 12.1 [requirement-unmet]"),
        (&[("requirements.txt", "jax==0.6.2\ntensorflow==2.19.0")], H100, "error: jax 0.6.2 -, tensorflow 2.19.0 12.5 [cpu-only-build]"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_framework_that_only_the_scripts_tell_of_is_judged() {
    let (script, list) = (("model/train.py", "import os\nfrom torch.nn import Linear"), ("requirements.txt", "tqdm"));
    let conda = ("environment.yml", "dependencies:\n  - python=3.11\n  - tqdm");
    let says = |text| ("README.md", text);
    let (on_5090, on_v100) = ("ok: torch 2.16.0 13.2 []", "error: torch 2.16.0 13.2 [arch-unsupported]");
    check(&[
        (&[script, list], RTX5090, on_5090),
        (&[script, list], V100, on_v100),
        (&[script, conda], V100, on_v100),
        (&[script, ("requirements.txt", "our-own-tools")], RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&[script, ("requirements.txt", "--extra-index-url WHL/cu132\ntqdm")], RTX5090, on_5090),
        // With no list, nothing says what else it needs.
        (&[script], RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        (&[script, list, says("Tested with **PyTorch 2.4** on Ubuntu.")], V100, "ok: torch 2.4.1 12.1 []"),
        (&[script, list, says("- torch 2.4.0+cu121")], RTX5090, "error: torch 2.4.1 12.1 [arch-unsupported]"),
        (&[script, list, says("PyTorch 2.4+, or PyTorch 2.1 with a patch")], RTX5090, on_5090),
        (&[script, list, says("Tested with torch 2.7.1+cu128.")], RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&[script, list, says("- CUDA 12.8\n- PyTorch 2.7")], RTX5090, "ok: torch 2.7.0 12.8 []"),
        (&[script, list, says("PyTorch 2.4.0 with CUDA 11.2")], V100, "ok: torch 2.4.1 12.1 []"),
        (&[script, list, says("Do not use torch 2.0.")], RTX5090, on_5090),
        (&[("train.py", "import torch\nimport jax"), list], RTX5090, "incomplete:  [release-unknown]"),
        (&[script, list, says("News: it supports PyTorch 2.4.")], RTX5090, on_5090),
        (&[script, conda, says("conda env create -f environment.yml\npip install torch==2.4.0")], V100, "ok: torch 2.4.0 12.1 []"),
        // A script that converts weights does not make it a project for torch.
        (&[script, ("requirements.txt", "jax[cuda12]==0.6.2")], H100, "ok: jax 0.6.2 12.8 []"),
        (&[script, list, ("model/requirements.txt", "torch==2.6.0")], V100, "ok: torch 2.6.0 12.4 []"),
        (&[("demo.py", "import torch"), script, list, ("model/requirements.txt", "torch==2.6.0")], V100, on_v100),
        (&[("train.py", "import os, torch.nn as nn  # not numpy, jax"), list], V100, on_v100),
        (&[("train.py", "from tools import numpy, torch")], V100, "ok:  []"),
        (&[("train.py", "import cupy"), list], V100, "incomplete:  [release-unknown]"),
        (&[("tool.py", "import os\n# import torch")], V100, "ok:  []"),
    ]);
}

#[test]
fn the_jax_that_a_project_is_written_in_needs_cuda_and_the_tensorflow_beside_it_does_not() {
    let files = [("requirements.txt", "flax\ntensorflow-cpu"), ("train.py", "import tensorflow\nimport jax.numpy")];
    let outcome = compat(&files, H100);
    assert_eq!(outcome.findings(), ["error cpu-only-build", "note cpu-only-build"]);
    assert!(outcome.finding("cpu-only-build")["summary"].to_string().starts_with("\"jax "), "{}", outcome.stdout);
    let with_cuda = compat(&listed("jax[cuda12]==0.6.2\ntensorflow-cpu==2.19.0"), H100);
    assert_eq!(brief(&with_cuda), "ok: jax 0.6.2 12.8, tensorflow 2.19.0 - []");
}

#[test]
fn a_jax_that_writes_hoppers_ptx_for_later_gpus_fails_on_them() {
    let list = listed("jax[cuda12]==0.4.30");
    assert_eq!(compat(&list, RTX5090).findings(), ["error release-broken"]);
    assert_eq!(compat(&list, H100).report()["verdict"], "ok");
    let cure = compat(&list, RTX5090).finding("release-broken")["fix"]["commands"][0].clone();
    assert_eq!(compat(&listed(cure.as_str().unwrap()), RTX5090).report()["verdict"], "ok");
}

#[test]
fn recommend_installs_a_torch_that_no_file_names_before_the_rest() {
    let sandbox = project(&[("requirements.txt", "tqdm"), ("train.py", "import torch\nimport torchvision.io")]);
    let commands = |machine| sandbox.json(&format!("recommend app {machine}")).report()["commands"].clone();
    let around = |torch: &str| {
        let enter = format!("cd {}", sandbox.path("app").display());
        let venv = [&enter, "python3.12 -m venv .venv", ". .venv/bin/activate"];
        json!([&venv[..], &[torch, "python -m pip install -r requirements.txt"]].concat())
    };
    assert_eq!(commands(RTX5090), around("python -m pip install torch torchvision"));
    let older = format!("python -m pip install torch==2.14.1+cu126 torchvision==0.29.1+cu126 --index-url {WHL}/cu126");
    assert_eq!(commands(V100), around(&older));
}

#[test]
fn the_order_of_a_later_install_decides_whether_torch_and_torchvision_stay() {
    const KEPT: &str = "error: torch 2.5.1 12.4 [arch-unsupported]";
    const REPLACED: &str = "ok: torch 2.16.0 13.2 []";
    const STRANDED: &str = "error: torch 2.16.0 13.2 [requirements-conflict package-cuda-mismatch]";
    const OPEN: &str = "incomplete:  [release-unknown]";
    const CONDAS_STRANDED: &str = "error: torch 2.16.0 13.2 [requirements-conflict]";
    let pip = "pip install torch==2.5.1 torchvision\npip install -r requirements.txt";
    let uv = pip.replace("pip ", "uv pip ");
    let conda = "conda install pytorch=2.5.1 torchvision pytorch-cuda=12.4 -c pytorch\npip install -r requirements.txt";
    for (readme, list, expected) in [
        (pip, "torchvision\naccelerate", KEPT),
        (pip, "accelerate\ntorchvision", REPLACED),
        (pip, "timm\naccelerate", REPLACED),
        (pip, "torch\naccelerate", STRANDED),
        (pip, "accelerate\ntorchvision==0.*", KEPT),
        (pip, "torchvision\naccelerate==1.*", REPLACED),
        (pip, "accelerate\ntorchvision<1", OPEN),
        (pip, "torchvision\naccelerate<2", OPEN),
        (&uv, "accelerate\ntorchvision", REPLACED),
        (&uv, "torch\nxformers", OPEN),
        (&uv, "timm\npeft", OPEN),
        (conda, "torchvision\naccelerate", CONDAS_STRANDED),
        (conda, "timm\naccelerate", CONDAS_STRANDED),
    ] {
        check(&[(&[("README.md", readme), ("requirements.txt", list)], RTX5090, expected)]);
    }
}

#[test]
fn a_later_install_that_replaces_only_torch_is_named_and_cured() {
    let readme = ("README.md", "pip install torch==2.1.2 torchvision 'numpy<2'\npip install -r requirements.txt");
    let outcome = compat(&[readme, ("requirements.txt", "accelerate")], H100);
    let finding = outcome.finding("requirements-conflict");
    assert!(finding["evidence"].to_string().contains(", by accelerate "), "{finding}");
    let command = outcome.finding("driver-too-old")["fix"]["commands"][0].as_str().unwrap().replace("python -m ", "");
    assert!(command.contains(" accelerate=="), "{command}");
    let readme = format!("{command} 'numpy<2'\npip install -r requirements.txt");
    let mended = [("README.md", readme.as_str()), ("requirements.txt", "accelerate")];
    assert_eq!(compat(&mended, H100).report()["verdict"], "ok", "{command}");
}

#[test]
fn jaxs_own_index_is_a_doubt_only_for_the_releases_that_it_has_builds_of() {
    let with_index = |line| format!("-f https://storage.googleapis.com/jax-releases/jax_cuda_releases.html\n{line}");
    check(&[
        (&listed(&with_index("jax[cuda12]==0.6.2")), H100, "ok: jax 0.6.2 12.8 []"),
        (&listed(&with_index("jax==0.6.2")), H100, "error: jax 0.6.2 - [cpu-only-build]"),
        (&listed(&with_index("jax==0.4.28\njaxlib")), H100, "incomplete:  [release-unknown]"),
    ]);
}

#[test]
fn a_pattern_in_a_setup_script_is_not_taken_for_a_missing_file() {
    let script =
        "for name in glob('requirements*.txt'):\n    needs = open(name).readlines()\nsetup(install_requires=needs)";
    let finding = compat(&[("setup.py", script)], H100).finding("release-unknown");
    assert!(finding["evidence"].to_string().contains("worked out when it is run"), "{finding}");
}

#[test]
#[rustfmt::skip]
fn a_readmes_commands_are_judged_with_the_file_that_they_surround() {
    const CONDA: &str = "conda install -c pytorch -c nvidia pytorch=2.0.1 pytorch-cuda=";
    const NEWEST: &str = "ok: torch 2.16.0 13.2 []";
    const OLD: &str = "error: torch 2.4.0 12.1 [arch-unsupported]";
    let far = format!("pip install -r requirements.txt{}pip install torch==2.4.0", "\nwords\n".repeat(10));
    for (readme, list, hardware, expected) in [
        ("pip install torch==2.4.0", "torch", RTX5090, OLD),
        ("Run `pip3 install torch==2.4.0` first.\n```\npip install -r requirements.txt\n```", "torch", RTX5090, OLD),
        ("pip install -r requirements.txt\npip install torch==2.4.0", "torch==2.8.0", RTX5090, OLD),
        ("conda install pytorch=2.4.0 pytorch-cuda=12.1 -c pytorch -c nvidia", "torch", RTX5090, OLD),
        ("pip install torch \\\n  --index-url https://download.pytorch.org/whl/cu124", "torch", V100, "ok: torch 2.6.0 12.4 []"),
        ("pip install torch==2.4.0\npip install torch==2.8.0", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("pip install torch==2.4.0\npip install torch==2.5.1", "torch", RTX5090, OLD),
        (&format!("{CONDA}11.7\n{CONDA}11.8"), "torch\nnumpy<2", H100, "warning: torch 2.0.1 11.8 [requirement-unmet]"),
        ("pip install torch==2.4.0 && pip install -r requirements.txt", "torch", RTX5090, OLD),
        ("Run `pip install -r requirements.txt` and `pip install torch==2.4.0`.", "torch", RTX5090, OLD),
        ("pip install -r requirements.txt torch==2.4.0", "torch", RTX5090, OLD),
        ("On Ubuntu and Windows we recommend:\npip install torch==2.4.0 tensorboard-cpu", "torch==2.4.0", RTX5090, OLD),
        ("pip install torch==2.8.0\npip install -r requirements.txt\npip install torch==2.4.0", "torch", RTX5090, OLD),
        ("pip install torch==2.4.0\npip install -r requirements.txt\nconda create -n b\npip install torch==2.8.0", "torch", RTX5090, OLD),
        ("pip install torch==2.4.0\n<!--\npip install torch==2.8.0\n-->", "torch", RTX5090, OLD),
        ("pip install torch==2.4.0\npip install -r requirements.txt", "tqdm", RTX5090, OLD),
        ("conda create -n a python=3.12\npip install torch==1.13.1\npip install torch==2.4.0", "torch", RTX5090, OLD),
        ("Python 3.13 is not supported. Use Python 3.9.", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("pip install torch==2.4.0", "torch>=2.6", RTX5090, NEWEST),
        ("pip install torch torchvision", "torch==2.6.0", V100, "ok: torch 2.6.0 12.4 []"),
        ("pip install torch --index-url https://download.pytorch.org/whl/cpu", "torch", RTX5090, NEWEST),
        ("On a Mac:\n```\npip install torch==2.4.0\n```", "torch", RTX5090, NEWEST),
        ("# pip install torch==2.4.0", "torch", RTX5090, NEWEST),
        ("# conda create -n a python=3.8\nconda create -n a python=3.9", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("pip install tensorflow==2.10.0", "torch", RTX5090, NEWEST),
        (&far, "torch", RTX5090, NEWEST),
        ("pip install torch==2.4.0+${CUDA}", "torch", RTX5090, "incomplete:  [release-unknown]"),
        ("pip install -r requirements.txt\npip install 'jax[cuda12]==0.6.2'", "jax==0.6.2", H100, "ok: jax 0.6.2 12.8 []"),
        ("pip install -r requirements.txt\npip install flash-attn", "torch==2.6.0", V100, "error: torch 2.6.0 12.4 [arch-unsupported]"),
        ("pip install -r requirements.txt\n# optional\npip install flash-attn", "torch==2.6.0", V100, "ok: torch 2.6.0 12.4 []"),
        ("Tested with Python 3.9.", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("Tested with Python\u{a0}3.9.", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("python3.9 -m venv .venv", "torch", RTX5090, "ok: torch 2.8.0 12.8 []"),
        ("It needs Python 3.9+.", "torch", RTX5090, NEWEST),
        ("It needs **Python 3.9** or later.", "torch", RTX5090, NEWEST),
        ("File \"/usr/lib/python3.9/os.py\"", "torch", RTX5090, NEWEST),
    ] {
        assert_eq!(brief(&compat(&[("README.md", readme), ("requirements.txt", list)], hardware)), expected, "{readme}");
    }
    let guide = ("docs/INSTALL.md", "```\npip install torch==2.4.0\npip install tqdm\n```");
    let alone = compat(&[("README.md", "See the guide."), guide], RTX5090);
    assert_eq!(brief(&alone), OLD);
    let remarks = &alone.report()["targets"][0]["project"]["remarks"];
    assert_eq!(remarks[0], "it is judged with the commands at docs/INSTALL.md:2 and docs/INSTALL.md:3");
    assert_eq!(alone.advice("arch-unsupported"), "In place of torch at docs/INSTALL.md:2, install this:");
}

#[test]
fn a_tensorflow_from_before_the_table_gets_a_python_and_a_numpy_of_its_time() {
    let outcome = compat(&[("requirements.txt", "tensorflow==2.6.2\nscikit-image")], V100);
    assert_eq!(outcome.findings(), ["warning requirement-unmet"]);
    assert_eq!(outcome.report()["targets"][0]["project"]["python_version"], "3.9");
}

#[test]
fn a_jax_that_only_came_along_in_a_lock_is_not_judged() {
    let lock = "[[package]]\nname = 'tensorflow'\nversion = '2.12.1'\nfiles = [\n    {file = \"a.whl\", hash = \"b\"},\n]\n\
        [[package]]\nname = 'jax'\nversion = '0.4.13'\n[metadata]\nlock-version = '2.0'";
    let with = |lines: &str| {
        let manifest = format!("[tool.poetry.dependencies]\ntensorflow = '2.12.1'\n{lines}");
        compat(&[("pyproject.toml", &manifest), ("poetry.lock", lock)], V100)
    };
    assert_eq!(brief(&with("")), "warning: tensorflow 2.12.1 11.8 [requirement-unmet]");
    let asked = with("jax = '*'");
    assert_eq!(brief(&asked), "warning: tensorflow 2.12.1 11.8, jax 0.4.13 - [cpu-only-build]");
    assert!(asked.report()["builds"][1]["path"].as_str().unwrap().ends_with("poetry.lock:8"), "{}", asked.stdout);
}

#[test]
fn a_saved_report_is_judged_for_the_processor_that_it_was_made_on() {
    let sandbox = machine("rtx-4090", &[]);
    let mut report = sandbox.json("compat torch==2.7.1").report();
    for platform in ["linux-aarch64", "linux-x86_64"] {
        report["facts"]["host"]["wheel_platform"] = json!(platform);
        write(&sandbox.path("saved.json"), report.to_string());
        assert_eq!(sandbox.json("compat --from saved.json").report()["targets"][0]["project"]["platform"], platform);
    }
}

#[test]
fn the_report_says_what_it_assumed_in_every_format() {
    let manifest = "[project]\nname = 'a'\ndependencies = ['tqdm']\n[project.optional-dependencies]\ncpu = ['torch']\ngpu = ['torch']\n\
        [dependency-groups]\nold = ['tensorflow==2.15.0']\n\
        [tool.uv]\nconflicts = [[{ extra = 'cpu' }, { extra = 'gpu' }]]\n\
        sources.torch = [{ index = 'c', extra = 'cpu' }, { index = 'g', extra = 'gpu' }]\n\
        index = [{ name = 'c', url = 'WHL/cpu', explicit = true }, { name = 'g', url = 'WHL/cu126', explicit = true }]";
    let sandbox = project(&[("pyproject.toml", manifest), (".python-version", "3.11")]);
    let outcome = sandbox.json(&format!("compat app {H100} --expect-fit native"));
    assert_eq!((outcome.status, brief(&outcome).as_str()), (0, "ok: torch 2.14.1 12.6 []"));
    let assumed = &outcome.report()["targets"][0]["project"];
    assert_eq!(
        ["extras", "other_groups", "python_version", "python_from"].map(|key| &assumed[key]),
        [&json!(["gpu"]), &json!(["old"]), &json!("3.11"), &json!("project")]
    );
    for format in ["text", "markdown"] {
        let text = sandbox.run(&format!("compat app {H100} --format {format}")).stdout;
        for words in ["torch 2.14.1 can run", "pyproject.toml", "the extra gpu", "3.11, from"] {
            assert!(text.contains(words), "{words} is not in {text}");
        }
    }
    assert_eq!(
        brief(&sandbox.json(&format!("compat app {H100} --extra cpu"))),
        "error: torch 2.16.0 - [cpu-only-build]"
    );
}

#[test]
fn a_lock_says_when_another_python_gets_another_build() {
    let lock = uv_lock(&[
        ("torch", "2.4.0", "python_full_version < '3.12'"),
        ("torch", "2.11.0", "python_full_version >= '3.12'"),
    ]);
    let outcome = compat(&[("uv.lock", &lock)], RTX5090);
    assert_eq!(brief(&outcome), "ok: torch 2.11.0 13.0 []");
    let remarks = outcome.report()["targets"][0]["project"]["remarks"].to_string();
    assert!(remarks.contains("3.11 it has torch 2.4.0"), "{remarks}");
    let remarks =
        compat(&listed("--extra-index-url WHL/cu118\ntorch"), V100).report()["targets"][0]["project"]["remarks"]
            .to_string();
    assert!(remarks.contains("uv would take torch 2.7.1 (CUDA 11.8)"), "{remarks}");
}

#[test]
fn a_redacted_report_has_the_same_answer() {
    let conda = "channels: [pytorch, nvidia]\ndependencies: [pytorch=2.4, pytorch-cuda=11.8, pip: [acme-secret]]";
    for (files, options) in [(listed("torchsde\ntqdm\npillow"), RTX5090), ([("environment.yml", conda)], H100)] {
        let redacted = compat(&files, &format!("{options} --redact"));
        assert_eq!(brief(&redacted), brief(&compat(&files, options)));
        assert!(redacted.status == 0 && !redacted.stdout.contains("acme"), "{files:?}");
    }
}

#[test]
fn a_report_that_holds_listed_builds_and_no_project_still_opens() {
    let sandbox = machine("no-gpu", &[]);
    let mut report = sandbox.json(&format!("compat torch==2.11.0 {V100}")).report();
    let target = report["facts"]["targets"][0].as_object_mut().unwrap();
    target.retain(|key, _| !["project", "resolved"].contains(&key.as_str()));
    target["builds"] = json!([{
        "name": "torch", "version": "2.11.0", "path": "torch==2.11.0", "kind": { "framework": "torch" }, "cuda": "13.0",
        "files": [{ "fatbins": [{ "code": ["sm_75", "sm_80"], "role": "kernels", "count": 1 }], "declared": true }],
        "listing": { "form": "command-line", "is_pinned": true }, "listed_companions": ["torchvision"], "listed_followers": [],
    }]);
    write(&sandbox.path("old.json"), report.to_string());
    assert_eq!(brief(&sandbox.json("compat --from old.json")), "error: torch 2.11.0 13.0 [arch-unsupported]");
}

#[test]
fn the_plan_changes_few_pins_and_cures() {
    for (list, options, expected) in [
        (
            "torch==2.11.0\ntorchvision==0.26.0",
            V100,
            "--extra-index-url WHL/cu126\ntorch==2.11.0+cu126\ntorchvision==0.26.0+cu126",
        ),
        ("torch==2.1.2\nnumpy==1.26.4", RTX5090, "--extra-index-url WHL/cu128\ntorch==2.7.1+cu128"),
        ("torch==2.7.1\ntorchvision==0.16.2", H100, "torch==2.7.1\ntorchvision==0.22.1"),
        ("torch==2.6.0\nsympy==1.12", H100, "sympy==1.13.1"),
        ("torch==2.6.0\nsympy==1.13.1", RTX5090, "--extra-index-url WHL/cu128\ntorch==2.7.1+cu128\nsympy>=1.13.3"),
        ("torch==2.6.0\ntransformers==4.44.2\ntokenizers==0.15.2", H100, "tokenizers==0.19.1"),
        ("--extra-index-url WHL/cu124\ntorch==2.5.1\ntransformers", H100, "transformers==5.19.0"),
        ("jax[cuda13]==0.10.2", V100, "jax[cuda12]==0.10.2\nnvidia-cudnn-cu12<9.11"),
        ("jax==0.6.2", H100, "jax[cuda12]==0.6.2"),
        (
            "torch==2.6.0\ntorchaudio",
            RTX5090,
            "--extra-index-url WHL/cu128\ntorch==2.7.1+cu128\ntorchaudio==2.7.1+cu128",
        ),
        ("cupy-cuda13x==13.6.0", H100, "cupy-cuda12x==13.6.0"),
        ("torch==2.1.2\nnumpy", H100, "numpy<2"),
        ("torch\nflash-attn==2.8.3", RTX5090, "torch==2.13.0"),
        ("torch==2.2.2\nnumpy==2.1.0", H100, "numpy==1.26.4"),
        ("torch==2.2.2\nnumpy<2\nbert-score", H100, "transformers==4.57.6"),
        ("torch==2.4.1\ntransformers", H100, "transformers==5.14.1"),
        ("torch==1.1.0\nnumpy==1.17.1", H100, "--extra-index-url WHL/cu118\ntorch==2.0.1+cu118\nnumpy==1.17.5"),
    ] {
        let sandbox = project(&listed(list));
        let plan = sandbox.json(&format!("recommend app {options}")).report();
        let lines: Vec<&str> =
            plan["edits"][0]["commands"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
        assert_eq!(lines.join("\n"), expected.replace("WHL", WHL), "{list}");
        assert_eq!(sandbox.json(&format!("compat app {options}")).report()["findings"][0]["fix"], plan["edits"][0]);
        let stem = |line: &str| line.split(['=', '[', '<', '>', '-']).next().unwrap().to_owned();
        let kept = list.lines().filter(|line| !lines.iter().any(|new| stem(new) == stem(line)));
        let cured = Vec::from_iter(kept.chain(lines.iter().copied())).join("\n");
        assert_eq!(compat(&listed(&cured), options).findings(), NONE, "{cured}");
    }
}

#[test]
fn a_plan_keeps_the_tensorflow_that_feeds_jax_and_the_ubuntu_of_a_base() {
    let fix = |files: Files, options| compat(files, options).report()["findings"][0]["fix"]["commands"].clone();
    assert_eq!(fix(&listed("jax==0.6.2\ntensorflow-cpu==2.19.0"), H100), json!(["jax[cuda12]==0.6.2"]));
    let base = [("Dockerfile", "FROM nvidia/cuda:13.0.1-devel-ubuntu22.04")];
    assert_eq!(fix(&base, "--assume-gpu 4090 --assume-driver 570"), json!(["nvidia/cuda:12.8.0-devel-ubuntu22.04"]));
}

#[test]
#[rustfmt::skip]
fn recommend_speaks_the_projects_own_tool() {
    let pep621 = |tool: &str| format!("[project]\nname = 'a'\ndependencies = ['torch==2.11.0']\n{tool}");
    for (name, text, expected) in [
        ("requirements.txt", "torch==2.6.0".to_owned(), &["as it stands", "pip install -r requirements.txt"][..]),
        ("requirements.txt", "torch==2.11.0 --hash=sha256:ab".to_owned(), &["torch==2.11.0+cu126", "--generate-hashes"]),
        ("pyproject.toml", pep621("[tool.uv]"), &["[tool.uv.sources]", "uv sync --python 3.12"]),
        ("pyproject.toml", pep621(""), &["torch==2.11.0+cu126", "pip install -e . --extra-index-url WHL/cu126"]),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '2.11.0'".to_owned(), &["poetry add --source pytorch-cu126 torch==2.11.0+cu126", "poetry install"]),
        ("Pipfile", "[packages]\ntorch = '==2.11.0'".to_owned(), &["index = \"pytorch-cu126\"", "pipenv install"]),
        ("Pipfile", "[packages]\ntqdm = '*'\n[gpu]\ntorch = '==2.6.0'".to_owned(), &["--categories 'packages gpu'"]),
        ("setup.cfg", "[options]\ninstall_requires = torch==2.11.0".to_owned(), &["pip install -e . --extra-index-url WHL/cu126"]),
        ("environment.yml", "dependencies: [pip: [torch==2.11.0]]".to_owned(), &["- torch==2.11.0+cu126", "conda env create -f environment.yml"]),
        ("Dockerfile", "FROM python:3.12\nRUN pip install torch==2.11.0".to_owned(), &["RUN python -m pip install torch==2.11.0+cu126", "docker build"]),
    ] {
        let outcome = project(&[(name, &text)]).run(&format!("recommend app/{name} {V100}"));
        let has = |words: &&str| outcome.stdout.contains(&words.replace("WHL", WHL));
        assert!(outcome.status == 0 && expected.iter().all(has), "{text}\n{}{}", outcome.stdout, outcome.stderr);
    }
}

#[test]
fn the_fix_for_a_bare_requirement_is_a_whole_command() {
    let outcome = machine("no-gpu", &[]).json(&format!("compat 'jax[cuda12]==0.6.2' {V100}"));
    assert_eq!(
        outcome.commands("arch-unsupported"),
        "python -m pip install 'jax[cuda12]==0.6.2' 'nvidia-cudnn-cu12<9.11'"
    );
}

#[test]
fn recommend_names_the_line_that_no_change_cures() {
    let outcome = project(&listed("torch>=2.4\nflash_attn")).json(&format!("recommend app {V100}"));
    let report = outcome.report();
    assert_eq!((outcome.status, &report["commands"]), (1, &json!([])));
    assert!(report["obstacle"].as_str().unwrap().contains("Remove it at requirements.txt:2"), "{report}");
    assert_eq!(project(&listed("our-own-tools")).json(&format!("recommend app {V100}")).status, 2);
}

#[test]
fn a_pin_of_a_surveyed_package_is_in_doubt_only_among_the_releases_that_held_torch_back() {
    check(&[
        (&listed("torch\nwavmark==0.0.3"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch\nwavmark<0.0.3"), RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]"),
        // One holds only timm back, and the other has only a source release.
        (&listed("torch\ndynamic-network-architectures\nencodec"), RTX5090, "ok: torch 2.16.0 13.2 []"),
    ]);
}

#[test]
fn old_releases_are_judged_by_what_their_own_files_say() {
    check(&[
        (&listed("sentence-transformers==2.2.2"), V100, "error: torch 2.16.0 13.2 [arch-unsupported]"),
        (&listed("tensorflow==1.15.4"), V100, "error: tensorflow 1.15.4 - [cpu-only-build]"),
        (&listed("vllm==0.3.0\nnumpy<2\ntransformers==4.37.2"), H100, "ok: vllm 0.3.0 12.1, torch 2.1.2 12.1 []"),
    ]);
    assert_eq!(compat(&listed("tensorflow==1.15.0"), V100).report()["builds"][0]["cuda_version"], "10.0");
}

#[test]
fn a_conda_torch_for_cuda_10_fails_from_ampere_on_whichever_channel_it_comes_from() {
    let file =
        [("environment.yml", "channels: [conda-forge, pytorch]\ndependencies: [pytorch=1.7.0, cudatoolkit=10.1]")];
    assert_eq!(compat(&file, H100).findings(), ["error arch-partial"]);
    assert_eq!(compat(&file, V100).report()["verdict"], "incomplete");
}

#[test]
fn a_vllm_whose_dependency_has_left_pypi_is_not_passed_unless_that_comes_from_elsewhere() {
    let verdict = |list| compat(&listed(&format!("{list}\ntransformers==4.45.2")), H100).report()["verdict"].clone();
    assert_eq!(verdict("vllm==0.5.4"), "incomplete");
    assert_eq!(verdict("vllm==0.6.4.post1"), "ok");
    assert!(compat(&listed("vllm==0.6.4.post1"), H100).stdout.contains("needs pyairports for guided decoding"));
    assert_eq!(verdict("vllm==0.5.4\npyairports @ git+https://example.org/pyairports"), "ok");
    assert_eq!(verdict("vllm==0.6.5"), "ok");
}

#[test]
fn a_recipe_has_the_index_and_the_python_that_its_torch_needs() {
    let script = ("train.py", "import torch");
    let recipe =
        |files: Files| project(files).json(&format!("recommend app {RTX5090}")).report()["commands"].to_string();
    let stated = recipe(&[script, ("requirements.txt", "tqdm"), ("README.md", "Tested with torch 2.7.1+cu128.")]);
    assert!(stated.contains("torch==2.7.1+cu128 ") && stated.contains("/whl/cu128"), "{stated}");
    let conda = recipe(&[script, ("environment.yml", "dependencies: [python=3.8, tqdm]")]);
    assert!(conda.contains("# in environment.yml, ask for python=3.9\",\"conda env create"), "{conda}");
}
