//! `recommend`, and targets that are not installed yet.

use insta::assert_snapshot;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::NONE;
use crate::situations::machine;
use crate::support::{Outcome, Sandbox, write};

const V100: &str = "--assume-gpu v100 --assume-driver 580";
const CU126: &str = "https://download.pytorch.org/whl/cu126";

fn judge(sandbox: &Sandbox, name: &str, contents: impl AsRef<[u8]>) -> Outcome {
    write(&sandbox.path(name), contents);
    sandbox.json(&format!("compat {name} {V100}"))
}

/// Each build as `name version CUDA`, and `unknown` for each that was not judged.
fn builds(outcome: &Outcome) -> String {
    let report = outcome.report();
    let line = |it: &serde_json::Value| {
        ["name", "version", "cuda_version"].map(|key| it[key].as_str().unwrap_or("-")).join(" ")
    };
    let unknown = report["targets"][0]["unread"].as_array().unwrap().iter().map(|_| "unknown".to_owned());
    report["builds"].as_array().unwrap().iter().map(line).chain(unknown).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_requirement_is_judged_by_its_name() {
    let sandbox = machine("no-gpu", &[]);
    for (name, status, expected) in [
        ("torch==2.7.1+cu118", 0, "torch 2.7.1 11.8"),
        ("Torch==2.7.1", 0, "torch 2.7.1 12.6"),
        ("torch==2.11", 1, "torch 2.11.0 13.0"),
        ("'torch<2.6'", 0, "torch 2.5.1 12.4"),
        ("torch", 1, "torch 2.16.0 13.2"),
        // It brings NumPy 2.
        ("torchvision==0.17.1", 1, "torch 2.2.1 12.1"),
        ("torchvision==0.18.1", 0, "torch 2.3.1 12.1"),
        ("torch==2.7.1+cpu", 1, "torch 2.7.1 -"),
        ("'jax[cuda12]<0.6'", 1, "jax 0.5.3 12.3"),
        ("tensorflow==2.15.0.post1", 0, "tensorflow 2.15.0.post1 12.2"),
        ("cupy-cuda11x", 0, "cupy 13.6.0 11.8"),
        ("onnxruntime-gpu==1.18.1", 0, "onnxruntime 1.18.1 11.8"),
        ("onnxruntime-gpu==1.18.2", 2, "unknown"),
        ("vllm", 1, "vllm 0.36.0 13.2, torch 2.14.0 13.0"),
        ("cupy-cuda110==12.3.0", 2, "unknown"),
        ("torch==9.1", 2, "unknown"),
        ("torch==2.7.1+cu999", 2, "unknown"),
        ("torch==2.7.0.dev20250101", 2, "unknown"),
        ("numpy==2", 2, "unknown"),
    ] {
        let outcome = sandbox.json(&format!("compat {name} {V100}"));
        assert_eq!((outcome.status, builds(&outcome).as_str()), (status, expected), "{name}");
    }
    for (name, expected) in [("'torch<2'", "torch 1.13.1 11.7"), ("torch", "torch 2.16.0 13.2")] {
        assert_eq!(builds(&sandbox.json(&format!("{name} {V100}"))), expected, "with no subcommand");
    }
    assert_snapshot!(sandbox.run(&format!("compat torch {V100}")).screen());
}

#[test]
fn a_requirements_file_is_read_as_pip_reads_it() {
    let sandbox = machine("no-gpu", &[]);
    write(&sandbox.path("more/base.txt"), "torch>=2\n-c ../pins.txt");
    write(&sandbox.path("pins.txt"), "torch==2.4.1\nvllm==0.35.0");
    for (lines, expected) in [
        (format!("torch==2.11.0\n--index-url={CU126}"), "torch 2.11.0 12.6"),
        (format!("--extra-index-url {CU126}\ntorch==2.11.0"), "torch 2.11.0 12.6"),
        (format!("--extra-index-url {CU126}\ntorch"), "torch 2.16.0 13.2"),
        (format!("-i {CU126}\ntorch"), "torch 2.14.1 12.6"),
        (format!("torch @ {CU126}/torch-2.8.0%2Bcu126-cp312-cp312-manylinux_2_28_x86_64.whl"), "torch 2.8.0 12.6"),
        ("-i https://download.pytorch.org/whl/nightly/cu126\ntorch".into(), "unknown"),
        ("torch==2.16.0; sys_platform == 'darwin'\ntorch==2.6.0; sys_platform == 'linux'".into(), "torch 2.6.0 12.4"),
        ("-r more/base.txt\ngit+https://example.org/a.git#egg=a".into(), "torch 2.4.1 12.1"),
        ("torch\nvllm==0.19.1".into(), "torch 2.10.0 12.8, vllm 0.19.1 12.9"),
        ("sentence-transformers".into(), "torch 2.16.0 13.2"),
        ("-i ${INDEX}\ntorch==2.7.1".into(), "unknown"),
        ("torch\nxformers==0.0.28.post3".into(), "torch 2.5.1 12.4"),
        ("torch==2.5.1; python_version<'3.12'\ntorch==2.8.0; python_version>='3.12'".into(), "torch 2.8.0 12.8"),
        ("pytorch-lightning>=1.5.*\nfoo-1.0.tar.gz\ntorch==2.7.1".into(), "torch 2.7.1 12.6, unknown"),
    ] {
        assert_eq!(builds(&judge(&sandbox, "requirements.txt", &lines)), expected, "{lines}");
    }
}

#[test]
fn a_file_as_people_save_it_reads_as_a_clean_one_and_its_replacement_cures() {
    let (sandbox, clean) = (machine("no-gpu", &[]), "numpy\ntorch==2.11.0\ntorchvision\n");
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let expected = judge(&sandbox, "requirements.txt", clean);
    let hashed =
        "numpy # arrays\nTORCH == 2.11.0 \\\n  --hash=sha256:ab \\\n  --hash=sha256:cd\n  # via us\nTorchVision";
    let crlf = clean.replace('\n', "\r\n");
    for file in [
        crlf.clone().into(),
        format!("\u{feff}{clean}").into(),
        utf16(&crlf),
        hashed.into(),
        clean.replace('\n', "\r").into(),
    ] {
        let outcome = judge(&sandbox, "requirements.txt", file);
        assert_eq!(outcome.report()["builds"], expected.report()["builds"]);
        assert_eq!(outcome.fix_script("arch-unsupported"), expected.fix_script("arch-unsupported"));
    }
    assert_snapshot!(sandbox.run(&format!("compat requirements.txt {V100}")).screen());
    assert!(
        sandbox.json(&format!("compat requirements.txt {V100} --redact")).build("torch")["path"]
            .as_str()
            .unwrap()
            .ends_with(":2")
    );
    assert_eq!(judge(&sandbox, "requirements.txt", expected.fix_script("arch-unsupported")).findings(), NONE);
}

#[test]
fn a_file_that_cannot_be_read_is_refused_with_its_line() {
    let sandbox = machine("no-gpu", &[]);
    write(&sandbox.path("b.txt"), "\n\n-r a.txt");
    for (name, contents, expected) in [
        ("a.txt", "-r b.txt", "b.txt:3: it includes a.txt, which leads back"),
        ("c.txt", "\n-r gone.txt", "c.txt:2: it includes gone.txt"),
        ("d.txt", "numpy\ntorch=2.1", "d.txt:2: this is no requirement"),
        ("uv.lock", "version = 1\n\n[[package]\n", "uv.lock:3: it is damaged"),
        ("uv.lock", "\nversion = 2\npackage = 5", "uv.lock:2: its format has version 2"),
        ("pylock.toml", "lock-version = '2.0'", "pylock.toml:1: its format has version"),
        ("pyproject.toml", "[project]\ndependencies = 'torch'", "pyproject.toml:2: it is damaged"),
    ] {
        let outcome = judge(&sandbox, name, contents);
        assert!(outcome.status == 2 && outcome.stderr.contains(expected), "{}", outcome.stderr);
    }
}

#[test]
fn a_project_is_judged_by_its_most_exact_list() {
    let sandbox = machine("no-gpu", &[]);
    let broken = judge(&sandbox, "app/pyproject.toml", "[project]\ndependencies = ['torch==2.11.0']");
    let cured = judge(&sandbox, "app/pyproject.toml", format!("[project]\n{}", broken.fix_script("arch-unsupported")));
    assert_eq!((builds(&cured).as_str(), cured.status), ("torch 2.11.0 12.6", 0));
    let entry = |version, marker| {
        format!(
            "[[package]]\nname = 'torch'\nversion = '{version}'\nsource = {{ registry = 'https://pypi.org/simple' }}\nresolution-markers = [\"sys_platform {marker} 'linux'\"]\n"
        )
    };
    write(&sandbox.path("app/pyproject.toml"), "[project]\ndependencies = ['torch']");
    write(&sandbox.path("app/uv.lock"), format!("version = 1\n{}{}", entry("2.16.0", "!="), entry("2.6.0", "==")));
    assert_eq!(builds(&sandbox.json(&format!("compat app {V100}"))), "torch 2.6.0 12.4");
    let forks = format!("version = 1\n{}{}", entry("2.16.0", "=="), entry("2.6.0", "=="));
    assert_eq!(builds(&judge(&sandbox, "uv.lock", forks)), "unknown");
    std::fs::remove_file(sandbox.path("uv.lock")).unwrap();
    for (file, expected) in [
        (
            "[project.optional-dependencies]\ncpu = ['torch==2.7.1+cpu']\ngpu = ['torch==2.7.1+cu128']",
            "torch 2.7.1 12.8",
        ),
        ("project.dependencies = ['torch']\ntool.uv.constraint-dependencies = ['torch==2.6.0']", "torch 2.6.0 12.4"),
        ("project = { requires-python = '==3.9.*', dependencies = ['torch'] }", "torch 2.8.0 12.8"),
        ("dependency-groups.train = ['torch==2.5.1', { include-group = 'dev' }]", "torch 2.5.1 12.4"),
    ] {
        assert_eq!(builds(&judge(&sandbox, "pyproject.toml", file)), expected, "{file}");
    }
}

#[test]
fn a_dockerfiles_last_base_is_held_against_the_driver() {
    let sandbox = machine("no-gpu", &[]);
    for (file, gpu, expected) in [
        (
            "ARG V=13.0.1\nfrom --platform=linux/amd64 nvidia/cuda:${V}-devel-ubuntu24.04 AS b\nFROM b",
            "4090",
            "error driver-too-old",
        ),
        ("FROM nvidia/cuda:13.0.1-devel-ubuntu24.04", "h100", "warning driver-too-old"),
        ("FROM nvidia/cuda:13.0.1-devel-ubuntu24.04\nFROM nvidia/cuda:12.2.0-base-ubuntu22.04", "4090", ""),
        ("FROM nvcr.io/nvidia/cuda:12.8.0-runtime-ubuntu24.04", "4090", "warning image-requirement-unmet"),
        ("FROM nvidia/cuda:12.8.0-runtime-ubuntu24.04", "h100", ""),
        ("FROM pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime", "v100", "error arch-unsupported"),
        ("FROM pytorch/pytorch:2.7.1-cuda12.8-cudnn9-runtime\nRUN pip install torch==2.6.0", "v100", ""),
        ("FROM nvidia/cuda:12.${MINOR}.0-base-ubuntu22.04", "4090", "warning release-unknown"),
        ("FROM nvidia/cuda:12.2.0-base-ubuntu22.04\nRUN sql <<END\nfrom users\nEND", "4090", ""),
        ("FROM python:3.12", "4090", "warning release-unknown"),
    ] {
        write(&sandbox.path("Dockerfile"), file);
        let outcome = sandbox.json(&format!("compat Dockerfile --assume-gpu {gpu} --assume-driver 535"));
        let mut findings = outcome.findings();
        // A base alone leaves the GPU unjudged.
        if outcome.report()["builds"][0]["name"] == "nvidia/cuda" {
            findings.remove(findings.iter().position(|it| it == "warning release-unknown").expect(file));
        }
        assert_eq!(findings.join(", "), expected, "{file}");
    }
}

#[test]
fn recommend_reads_the_machine_or_says_that_it_cannot() {
    assert_snapshot!(machine("rtx-4090", &[]).run("recommend").screen());
    let sandbox = machine("no-gpu", &[]);
    assert_snapshot!("recommend_one", sandbox.run(&format!("recommend torch {V100}")).screen());
    assert_eq!(sandbox.run("recommend").status, 2);
    let through_ptx = sandbox.run("recommend tensorflow --assume-gpu 5090 --assume-driver 580").stdout;
    assert!(through_ptx.contains("export CUDA_CACHE_MAXSIZE"), "{through_ptx}");
    let only_older = sandbox.run("recommend cupy --assume-gpu a100 --assume-driver 470").stdout;
    assert!(only_older.replace('\n', " ").contains("The older cupy-cuda11x 13.6.0"), "{only_older}");
    let unmet = sandbox.run("recommend vllm --assume-gpu a100 --assume-driver 470");
    assert!(unmet.status == 1 && unmet.stdout.contains("Upgrade the driver to 525"), "{}", unmet.stdout);
}

#[test]
fn whatever_is_recommended_passes_compat() {
    let sandbox = machine("no-gpu", &[]);
    let gpus =
        prop::collection::vec(prop::sample::select(vec![37, 52, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120]), 1..3);
    let drivers = prop::sample::select(vec![470, 510, 525, 535, 550, 570, 580, 595, 620]);
    let config = Config { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let judged = std::cell::Cell::new(0);
    let holds = |(gpus, driver): (Vec<u32>, u32)| {
        let hardware: String = gpus
            .iter()
            .map(|sm| format!("--assume-gpu sm_{sm} "))
            .chain([format!("--assume-driver {driver}")])
            .collect();
        let report = sandbox.json(&format!("recommend {hardware}")).report();
        let names: Vec<String> = report["packages"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|it| it["install"]["requirements"][0].as_str())
            .map(|name| format!("'{name}'"))
            .collect();
        judged.set(judged.get() + names.len());
        if !names.is_empty() {
            let outcome =
                sandbox.json(&format!("compat {} {hardware} --expect-fit jit --fail-on warning", names.join(" ")));
            prop_assert_eq!(outcome.status, 0, "{:?}", outcome.findings());
        }
        Ok(())
    };
    TestRunner::new(config).run(&(gpus, drivers), holds).unwrap();
    assert!(judged.get() > 50);
}

#[test]
fn an_empty_list_hides_no_other() {
    let sandbox = machine("no-gpu", &[]);
    write(&sandbox.path("app/requirements.txt"), "");
    write(&sandbox.path("app/pyproject.toml"), "[project]\ndependencies = ['torch==2.7.1']");
    assert_eq!(builds(&sandbox.json(&format!("compat app {V100}"))), "torch 2.7.1 12.6");
    assert_eq!(builds(&judge(&sandbox, "all.txt", "-r app/requirements.txt\ntorch==2.7.1")), "torch 2.7.1 12.6");
}

#[test]
fn vllm_brings_the_torch_that_it_pins() {
    let sandbox = machine("no-gpu", &[]);
    let outcome = sandbox.json("compat vllm==0.4.3 --assume-gpu b200 --assume-driver 580");
    assert_eq!((outcome.status, builds(&outcome).as_str()), (1, "vllm 0.4.3 12.1, torch 2.3.0 12.1"));
    for (list, expected) in [
        ("vllm==0.19.1\ntorchaudio", "vllm 0.19.1 12.9, torch 2.10.0 12.8"),
        ("vllm\ntorch==2.6.0", "vllm 0.8.5.post1 12.4, torch 2.6.0 12.4"),
    ] {
        assert_eq!(builds(&judge(&sandbox, "r.txt", list)), expected, "{list}");
    }
    let conflict = judge(&sandbox, "r.txt", "vllm==0.19.1\ntorch==2.7.1").finding("requirements-conflict").to_string();
    assert!(conflict.contains("torch==2.10.0, by vllm 0.19.1"), "{conflict}");
}

#[test]
fn a_replacement_names_the_pins_that_would_contradict_it() {
    let frozen = "torch==2.11.0\ntriton==3.6.0\nnvidia-cublas==13.1.0.3\nnvidia-cufft==12.0.0.61\nnvidia-ml-py==13.1\nnumpy==2.0.0";
    let advice = judge(&machine("no-gpu", &[]), "r.txt", frozen).advice("arch-unsupported");
    assert!(advice.starts_with("Remove any pin of triton and nvidia-*;"), "{advice}");
}

#[test]
fn uvs_override_takes_the_place_of_a_dependency() {
    let project =
        "[project]\ndependencies = ['torch==2.5.1']\n[tool.uv]\noverride-dependencies = ['torch==2.11.0', 'vllm']";
    assert_eq!(builds(&judge(&machine("no-gpu", &[]), "pyproject.toml", project)), "torch 2.11.0 13.0");
}
