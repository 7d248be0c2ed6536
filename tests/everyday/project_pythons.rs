//! Pins that have wheels only for older Pythons: which Python is judged, and what a fix does about them.

use crate::project_pins::fix;
use crate::projects_answered::{RTX5090, V100, check, compat, listed, project};

const ON_3_12: &str = "--assume-gpu v100 --assume-driver 580 --assume-python 3.12";
const OK: &str = "ok: torch 2.6.0 12.4 []";
const DOUBT: &str = "incomplete: torch 2.6.0 12.4 [requirements-conflict]";

#[test]
fn a_release_without_a_wheel_for_the_named_python_is_not_passed() {
    let elsewhere = "--extra-index-url https://wheels.example/simple\ntorch==2.6.0+cu126\nopen3d==0.16.0";
    check(&[
        (&listed("torch==2.6.0\nopen3d==0.16.0"), ON_3_12, "error: torch 2.6.0 12.4 [requirements-conflict]"),
        (&listed("torch==2.6.0\nopen3d<0.17"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\nopen3d-python"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\nsentencepiece==0.1.99"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\nnumpy==1.23.5"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\ntransformers==4.15.0"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\nopen3d==0.19.0\nsentencepiece\nnumpy==1.26.4"), ON_3_12, OK),
        (&listed("torch==2.6.0\nopen3d==0.16.0; python_version<'3.11'"), ON_3_12, OK),
        (&listed("torch==2.6.0\nray==2.31.0rc1"), ON_3_12, OK),
        (&listed("torch==2.6.0\npsutil==5.8.0"), ON_3_12, OK),
        (&listed(elsewhere), ON_3_12, "incomplete: torch 2.6.0 12.6 [requirements-conflict]"),
        (&listed("-f ./wheels\ntorch==2.6.0+cu126\nopen3d==0.16.0"), ON_3_12, "ok: torch 2.6.0 12.6 []"),
    ]);
}

#[test]
fn where_nobody_names_a_python_such_a_pin_chooses_it_and_the_first_line_says_so() {
    let files = listed("torch\nray==1.0.0");
    check(&[(&files, RTX5090, "error: torch 2.4.1 12.1 [arch-unsupported]")]);
    let text = project(&files).run(&format!("compat app {V100}")).stdout;
    assert!(text.starts_with("torch 2.4.1 can run on the V100 with Python 3.8.\n"), "{text}");
    assert!(text.contains("with Python 3.12 there is no wheel for its ray 1.0.0"), "{text}");
    let text = project(&listed("torch==2.6.0")).run(&format!("compat app {V100}")).stdout;
    assert!(text.starts_with("torch 2.6.0 can run on the V100.\n"), "{text}");
}

#[test]
fn such_a_pin_counts_wherever_the_install_finds_it() {
    let error = "error: torch 2.6.0 12.4 [requirements-conflict]";
    let lock =
        "[[package]]\nname = 'torch'\nversion = '2.6.0'\n[[package]]\nname = 'open3d'\nversion = '0.16.0'\n[metadata]";
    let readme = "```\npip install -r requirements.txt\npip install open3d==0.16.0\n```";
    let constrained = ("requirements.txt", "-c pins.txt\ntorch==2.6.0\nopen3d");
    check(&[
        (&[("poetry.lock", lock)], ON_3_12, error),
        (&[("poetry.lock", lock)], V100, OK),
        (&[constrained, ("pins.txt", "open3d==0.16.0")], ON_3_12, error),
        (&[constrained, ("pins.txt", "ray==1.0.0")], ON_3_12, OK),
        (&[("requirements.txt", "torch==2.6.0"), ("README.md", readme)], ON_3_12, error),
        (&listed("torch==2.6.0\npandas==0.24.2"), ON_3_12, DOUBT),
        (&listed("torch==2.6.0\npandas<2"), ON_3_12, DOUBT),
    ]);
}

#[test]
fn a_python_of_the_pins_day_is_the_smallest_fix() {
    let outcome = project(&listed("torch==2.6.0\nnumpy==1.23.5\nray==2.3.0")).run(&format!("recommend app {ON_3_12}"));
    assert_eq!(outcome.status, 0);
    assert!(outcome.stdout.contains("\nUse Python 3.11.\n"), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("python3.11 -m venv"), "{}", outcome.stdout);
}

#[test]
fn where_the_project_rules_that_python_out_the_pins_move() {
    let manifest = "[project]\nname = 'a'\nrequires-python = '>=3.12'\n\
        dependencies = ['torch==2.6.0', 'ray[tune]==2.3.0', 'numpy==1.23.5']";
    let (sentence, lines) = fix(&[("pyproject.toml", manifest)], ON_3_12);
    assert!(sentence.starts_with("A newer ray may need other pins to move"), "{sentence}");
    assert!(lines.contains("numpy==1.26.4") && lines.contains("ray[tune]>=2.31.0"), "{lines}");
}

#[test]
fn a_fix_that_needs_a_newer_python_moves_the_pins_that_lack_wheels_for_it() {
    let old = listed("torch==1.4.0\npandas==0.24.2\nopencv-python==4.2.0.34");
    let (sentence, lines) = fix(&old, RTX5090);
    assert!(sentence.starts_with("Use Python 3.9."), "{sentence}");
    // That pandas is built for NumPy 1, and does not say so.
    assert!(lines.ends_with("torch==2.7.1+cu128 pandas==1.1.5 numpy<2 opencv-python>=4.4.0.46"), "{lines}");
    assert_eq!(compat(&listed(&lines.replace(" ", "\n").replace("-url\n", "-url ")), RTX5090).status, 0);
}

#[test]
fn a_fix_that_raises_the_python_keeps_numpy_back_for_an_old_torch() {
    let (sentence, lines) =
        fix(&listed("torch==1.5.1\nnumpy"), "--assume-gpu h100 --assume-driver 535 --assume-python 3.7");
    assert!(sentence.starts_with("Use Python 3.8.") && lines.ends_with("numpy<2"), "{sentence} {lines}");
}

#[test]
fn a_wheel_from_before_numpy_2_is_a_warning_beside_it() {
    let (on_3_11, warning) = (&format!("{V100} --assume-python 3.11"), "warning: torch 2.6.0 12.4 [numpy-mismatch]");
    check(&[
        (&listed("torch==2.6.0\npandas==1.5.3"), on_3_11, warning),
        (&listed("torch==2.6.0\nh5py==3.8.0"), on_3_11, warning),
        (&listed("torch==2.6.0\npandas==1.5.3\nh5py==3.8.0\nnumpy<2"), on_3_11, OK),
        (&listed("torch==2.6.0\npandas==2.2.3\nh5py\npillow==9.5.0"), on_3_11, OK),
    ]);
    for pin in ["pandas==1.5.3", "h5py==3.8.0"] {
        assert_eq!(fix(&listed(&format!("torch==2.6.0\n{pin}")), on_3_11).1, "numpy<2");
    }
    let (sentence, _) = fix(&listed("torch==2.6.0\nh5py==3.8.0\nnumpy==2.1.0"), on_3_11);
    assert_eq!(sentence, "Ask for a newer release than h5py 3.8.0.");
}

#[test]
fn the_fix_edits_the_line_at_which_an_install_would_stop() {
    let image = "FROM python:3.8\nRUN pip install torch==2.4.1\nRUN pip install open3d==0.13.0";
    let (sentence, _) = fix(&[("Dockerfile", image)], RTX5090);
    assert!(sentence.contains("At Dockerfile:2, put this in place of torch and open3d"), "{sentence}");
}

#[test]
fn a_companion_from_a_page_of_many_builds_is_not_taken_for_pypis() {
    let list = listed("-f WHL/torch_stable.html\ntorch==1.12.1+cu113\ntorchvision==0.13.1\nnumpy<2");
    let summary = &compat(&list, V100).report()["findings"][0]["summary"];
    assert_eq!(summary, "torchvision 0.13.1 may come in a build for another CUDA than the 11.3 of torch 1.12.1");
}

#[test]
fn an_old_torchaudio_decides_which_torch_is_taken() {
    check(&[(&listed("torch\ntorchaudio==0.9.0\nnumpy<2"), V100, "ok: torch 1.9.0 10.2 []")]);
}

#[test]
fn a_package_that_ended_before_every_suitable_python_is_named() {
    let (sentence, lines) = fix(&listed("torch\nopen3d-python"), RTX5090);
    assert!(sentence.contains("no later release of open3d-python") && lines.is_empty(), "{sentence}");
}

#[test]
fn of_several_releases_in_an_old_poetry_lock_only_a_choice_that_matters_is_a_doubt() {
    let lock = |others: &[(&str, &str)]| {
        let entry = |(name, version): &(&str, &str)| format!("[[package]]\nname = '{name}'\nversion = '{version}'\n");
        let entries = String::from_iter([("torch", "2.2.2")].iter().chain(others).map(entry));
        format!("{entries}[metadata]\nlock-version = '2.0'\n")
    };
    let (ok, doubt) = ("ok: torch 2.2.2 12.1 []", "incomplete:  [release-unknown]");
    let on = |python: &str| format!("{V100} --assume-python {python}");
    let across = lock(&[("numpy", "1.24.4"), ("numpy", "2.0.2")]);
    check(&[
        (&[("poetry.lock", &lock(&[("numpy", "1.23.5"), ("numpy", "1.26.2")]))], &on("3.10"), ok),
        (&[("poetry.lock", &lock(&[("tqdm", "4.60.0"), ("tqdm", "4.66.1")]))], &on("3.10"), ok),
        (&[("poetry.lock", &across)], &on("3.8"), ok),
        (&[("poetry.lock", &across)], &on("3.10"), doubt),
        (&[("poetry.lock", &across)], &on("3.12"), "error: torch 2.2.2 12.1 [numpy-mismatch]"),
        (&[("poetry.lock", &lock(&[("torch", "2.1.2")]))], &on("3.10"), doubt),
    ]);
}
