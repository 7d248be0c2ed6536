//! Pins that hold a framework back or rule it out, and the fixes for them.

use crate::projects_answered::{Files, H100, RTX5090, V100, check, compat, listed, project};

#[test]
fn such_a_pin_decides_which_framework_is_taken() {
    check(&[
        (&listed("torch\nsympy==1.13.1"), RTX5090, "error: torch 2.6.0 12.4 [arch-unsupported]"),
        (&listed("torch\nsympy==1.13.1"), V100, "ok: torch 2.6.0 12.4 []"),
        (&listed("torch\nsympy>=1.13.1"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("tensorflow[and-cuda]\nprotobuf==3.20.3"), H100, "ok: tensorflow 2.19.1 12.5 []"),
    ]);
}

#[test]
fn a_transformers_that_is_held_back_is_not_said_to_refuse_an_old_torch() {
    for pin in [
        "huggingface-hub==0.25.2",
        "tokenizers==0.19.1",
        "datasets==2.14.0",
        "datasets==1.18.3",
        "safetensors==0.4.1",
        "fsspec==2022.1.0",
    ] {
        check(&[(&listed(&format!("torch==2.4.1\ntransformers\n{pin}")), H100, "ok: torch 2.4.1 12.1 []")]);
    }
}

#[test]
fn a_pin_that_a_pinned_release_refuses_is_a_conflict() {
    for (list, name) in [
        ("torch==2.6.0\nsympy==1.12", "sympy"),
        ("torch==2.6.0\ntransformers==4.44.2\ntokenizers==0.15.2", "tokenizers"),
        ("tensorflow[and-cuda]==2.17.0\nprotobuf==5.27.0", "protobuf"),
    ] {
        let outcome = compat(&listed(list), H100);
        assert_eq!(outcome.findings(), ["error requirements-conflict"], "{list}");
        assert!(outcome.stdout.contains(&format!("disagree on {name}")), "{}", outcome.stdout);
    }
}

#[test]
fn a_pin_whose_marker_does_not_hold_decides_nothing() {
    check(&[(&listed("torch==2.6.0\nsympy==1.12; sys_platform == 'darwin'"), H100, "ok: torch 2.6.0 12.4 []")]);
}

#[test]
fn an_old_torchaudio_gets_a_python_that_it_has_wheels_for() {
    check(&[(&listed("torch\ntorchaudio<2.1\nnumpy<2"), V100, "ok: torch 2.0.1 11.7 []")]);
}

#[test]
fn a_release_that_a_recent_pip_refuses_is_not_passed_unless_another_installer_is_used() {
    let (ok, doubt) = ("ok: torch 2.6.0 12.4 []", "incomplete: torch 2.6.0 12.4 [release-unknown]");
    let conda = |pip: &str| format!("dependencies: [python=3.10, {pip}, pip: [torch==2.6.0, omegaconf==2.0.6]]");
    let image =
        |first: &str, second: &str| format!("FROM python:3.10\nRUN pip install {first}\nRUN pip install {second}");
    let uv = "[project]\nname = 'a'\ndependencies = ['torch==2.6.0', 'pytorch-lightning==1.7.7']\n[tool.uv]";
    check(&[
        (&listed("torch==2.6.0\npytorch-lightning==1.7.7"), H100, doubt),
        (&listed("torch==2.6.0\npytorch-lightning==1.7.7\npip==24.0"), H100, doubt),
        (&listed("torch==2.6.0\npytorch-lightning==1.8.4"), H100, ok),
        (&listed("torch==2.6.0\npytorch-lightning<1.8"), H100, ok),
        (&[("environment.yml", &conda("pip"))], H100, "error: torch 2.6.0 12.4 [requirements-conflict]"),
        (&[("environment.yml", &conda("pip=20.3"))], H100, ok),
        (&[("pyproject.toml", uv)], H100, ok),
        (&[("Dockerfile", &image("pip==24.0", "torch==2.6.0 pytorch-lightning==1.7.7"))], H100, ok),
        (&[("Dockerfile", &image("torch==2.6.0 pytorch-lightning==1.7.7", "pip==24.0"))], H100, doubt),
    ]);
}

/// The first finding's fix, as its sentence and its lines.
pub fn fix(files: Files, options: &str) -> (String, String) {
    let fix = &compat(files, options).report()["findings"][0]["fix"];
    let lines = Vec::from_iter(fix["commands"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    (fix["summary"].as_str().unwrap().to_owned(), lines.join(" "))
}

#[test]
fn a_pin_in_a_later_install_replaces_the_torch_that_refuses_it() {
    let readme = ("README.md", "pip install torch==2.7.1 --index-url WHL/cu128\npip install -r requirements.txt");
    check(&[
        (
            &[readme, ("requirements.txt", "torch\nsympy==1.13.1")],
            RTX5090,
            "error: torch 2.6.0 12.4 [arch-unsupported]",
        ),
        (&[readme, ("requirements.txt", "torch\nsympy==1.14.0")], RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&[readme, ("requirements.txt", "tqdm\nsympy==1.13.1")], RTX5090, "ok: torch 2.7.1 12.8 []"),
    ]);
}

#[test]
fn a_list_that_its_readme_installs_without_dependencies_has_no_conflict() {
    let files = [
        ("README.md", "pip install --no-deps -r ./requirements.txt"),
        ("requirements.txt", "torch==2.6.0\nsympy==1.12"),
    ];
    check(&[(&files, H100, "ok: torch 2.6.0 12.4 []")]);
    let recipe = project(&files).run(&format!("recommend app {H100}")).stdout;
    assert!(recipe.contains("pip install --no-deps -r requirements.txt"), "{recipe}");
}

#[test]
fn the_fix_for_a_conflict_changes_what_is_in_the_way_and_nothing_else() {
    for (list, expected) in [
        ("torch\nsympy==1.13.1\ngradio==4.44.0\npillow==11.0.0", "pillow>=9,<11.0"),
        ("--extra-index-url WHL/cu118\ntorch==2.6.0\nsympy==1.12", "sympy==1.13.1"),
        ("torch==2.2.2\nnumpy==1.26.4\ntriton==2.2.0\ntransformers==4.44.2\ntokenizers==0.15.2", "tokenizers==0.19.1"),
        ("torch==2.4.1\ntransformers\nnumba==0.58.1\nllvmlite==0.43.0", "transformers==5.14.1 llvmlite>=0.41.0,<0.42"),
    ] {
        let (sentence, lines) = fix(&listed(list), H100);
        assert_eq!(lines, expected, "{list}");
        assert!(sentence.starts_with("At requirements.txt"), "{sentence}");
    }
    let conda = "channels: [pytorch, nvidia]\ndependencies: [python=3.11, pytorch=2.4.1, pytorch-cuda=12.1, pip: [transformers==4.44.2, tokenizers==0.15.2]]";
    let (sentence, lines) = fix(&[("environment.yml", conda)], H100);
    assert_eq!(sentence, "At environment.yml:2, put this in place of tokenizers:");
    assert_eq!(lines, "- tokenizers==0.19.1");
}

#[test]
fn a_fix_is_made_where_the_pin_is() {
    let (sentence, lines) = fix(&[("Dockerfile", "FROM python:3.12\nRUN pip install torch==2.6.0 sympy==1.12")], H100);
    assert_eq!((&*sentence, &*lines), ("At Dockerfile:2, put this in place of sympy:", "sympy==1.13.1"));
    let files = [("requirements.txt", "-c constraints.txt\ntorch"), ("constraints.txt", "sympy==1.13.1")];
    let (sentence, _) = fix(&files, RTX5090);
    assert!(sentence.contains("sympy (at constraints.txt:1)"), "{sentence}");
}

#[test]
fn a_plan_leaves_an_override_alone() {
    let text = "[project]\nname = 'a'\ndependencies = ['torch==2.6.0', 'transformers==4.44.2', 'tokenizers==0.20.3']\n\
                [tool.uv]\noverride-dependencies = ['tokenizers==0.20.3']";
    let (_, lines) = fix(&[("pyproject.toml", text)], RTX5090);
    assert!(lines.contains("torch==2.7.1+cu128") && !lines.contains("tokenizers"), "{lines}");
}

#[test]
fn a_conflict_shows_only_the_requirements_that_disagree() {
    let list = "torch==2.6.0\ndatasets==2.18.0\ntransformers==4.44.2\nhuggingface-hub==0.22.2";
    let text = project(&listed(list)).run(&format!("compat app {H100}")).stdout;
    assert!(text.contains("by transformers 4.44.2") && !text.contains("by datasets"), "{text}");
}

#[test]
fn a_torchaudio_that_is_ahead_is_changed_even_where_torch_stays() {
    let list = listed("numpy==2.1\ntorchaudio>=2.0.2\ntorchdata==0.6.1\ntriton==2.0.0");
    let (sentence, lines) = fix(&list, &format!("{V100} --assume-python 3.10"));
    assert!(lines.contains("torchaudio==2.0.2") && !sentence.contains("triton"), "{sentence} {lines}");
}

#[test]
fn a_bound_that_holds_only_in_the_wheel_for_another_python_is_no_conflict() {
    let list = listed("tensorflow[and-cuda]==2.22.1\nh5py==3.14.0");
    assert_eq!(compat(&list, &format!("{H100} --assume-python 3.10")).status, 0);
}

#[test]
fn a_plan_keeps_an_installed_torch_that_satisfies_the_list() {
    let files = [
        ("README.md", "pip install torch==2.5.1 --index-url WHL/cu124\npip install -r requirements.txt"),
        ("requirements.txt", "torch>=2.5.1\ntransformers"),
    ];
    let (_, lines) = fix(&files, "--assume-gpu h100 --assume-driver 535");
    assert!(lines.contains("transformers==") && !lines.contains("torch"), "{lines}");
}

#[test]
fn an_extra_leaves_a_doubt_only_if_it_was_not_surveyed_or_brings_more() {
    let doubt = "incomplete: torch 2.16.0 13.2 [release-unknown]";
    check(&[
        (&listed("torch\nfugashi[unidic_lite]"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("torch\nfugashi[unidic-lite,unheard-of]"), RTX5090, doubt),
        (&listed("torch\nrembg[gpu]"), RTX5090, doubt),
    ]);
}

#[test]
fn only_the_releases_that_kept_numpy_below_2_leave_that_in_doubt() {
    check(&[
        (&listed("torch==2.1.2\nopencv-python==4.6.0.66"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\nstreamlit==1.30.0"), H100, "incomplete: torch 2.1.2 12.1 [numpy-mismatch]"),
        (&listed("torch==2.1.2\nh5py==3.9.0"), H100, "error: torch 2.1.2 12.1 [numpy-mismatch]"),
    ]);
}

#[test]
fn a_plan_that_moves_torch_back_takes_transformers_along() {
    let files = [
        ("README.md", "pip install torch==2.0.1\npip install -r requirements.txt"),
        ("requirements.txt", "torch>=2.4.0\ntransformers"),
    ];
    let (_, lines) = fix(&files, V100);
    assert!(lines.contains("torch==2.4.1") && lines.contains("transformers==5.14.1"), "{lines}");
}

#[test]
fn a_plan_keeps_a_lightning_that_needs_an_early_torchmetrics() {
    assert_eq!(fix(&listed("torch==1.8.0\npytorch-lightning==1.2.9"), V100).1, "numpy<2");
}

#[test]
fn a_search_that_gives_up_does_not_pass_on_another_python() {
    let bounds: String = (0..120).map(|patch| format!("tqdm!=4.0.{patch}; python_version >= '3.10'\n")).collect();
    check(&[(&listed(&format!("torch\n{bounds}")), V100, "incomplete:  [release-unknown]")]);
}

#[test]
fn from_python_3_11_faiss_needs_newer_libraries_than_an_old_torch_pins() {
    let with = |python| [("requirements.txt", "torch==2.4.1\nfaiss-gpu"), (".python-version", python)];
    let conda = "channels: [pytorch, nvidia]\ndependencies: [python=3.11, pytorch=2.4.1, pytorch-cuda=12.1, faiss-gpu]";
    check(&[
        (&with("3.10"), H100, "ok: torch 2.4.1 12.1 []"),
        (&with("3.11"), H100, "error:  [requirements-conflict]"),
        (&[("environment.yml", conda)], H100, "warning: torch 2.4.1 12.1 [requirement-unmet]"),
    ]);
}

#[test]
fn a_package_that_caps_torch_decides_its_release_where_the_table_has_what_it_asks() {
    let doubt = "incomplete: torch 2.16.0 13.2 [release-unknown]";
    check(&[
        (&listed("facenet-pytorch"), RTX5090, "error: torch 2.2.2 12.1 [arch-unsupported]"),
        (&listed("facenet-pytorch==2.5.3"), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&listed("whisperx==3.8.6"), H100, "ok: torch 2.8.0 12.8 []"),
        (&listed("lmdeploy==0.2.0"), RTX5090, doubt),
        (&listed("whisperx @ git+https://example.org/whisperx"), RTX5090, doubt),
        (&listed("torch==2.11.0\nwhisperx @ git+https://example.org/whisperx"), RTX5090, "ok: torch 2.11.0 13.0 []"),
        (&listed("torch==2.4.1\nlmdeploy==0.2.0"), H100, "incomplete: torch 2.4.1 12.1 [requirement-unmet]"),
    ]);
}

#[test]
fn an_old_pin_of_what_is_hard_to_compile_gets_a_python_that_it_has_wheels_for() {
    check(&[
        (&listed("torch\ntransformers==4.15.0"), V100, "ok: torch 2.8.0 12.8 []"),
        (&listed("torch\nscikit-learn==1.0.1\nnumpy<2"), V100, "ok: torch 2.8.0 12.8 []"),
        (&listed("torch\npandas==1.1.5\nnumpy<2"), V100, "ok: torch 2.8.0 12.8 []"),
    ]);
}

#[test]
fn a_plan_is_found_where_a_package_pins_both_torch_and_transformers() {
    let list = listed("torch==2.0.1\ntransformers==4.33.0\nllm-foundry==0.3.0\ncomposer==0.16.3");
    let (_, lines) = fix(&list, RTX5090);
    assert!(lines.contains("torch==2.7.0+cu128") && lines.contains("llm-foundry==0.2"), "{lines}");
}

#[test]
fn a_torchaudio_that_only_comes_with_another_package_is_moved_to_torchs_cuda() {
    assert_eq!(fix(&listed("torch==2.6.0\nwhisperx"), V100).1, "torchaudio==2.6.0");
}

#[test]
fn a_bound_beyond_the_newest_torch_is_no_cap() {
    check(&[(
        &listed("torch\nbitsandbytes @ git+https://example.org/bnb"),
        V100,
        "error: torch 2.16.0 13.2 [arch-unsupported]",
    )]);
}

#[test]
fn a_build_string_of_conda_forges_tells_the_channel() {
    let file = "channels: [defaults, conda-forge]\ndependencies: [python=3.9, pytorch=1.9.1=cuda111py39hb4a4491_3]";
    check(&[(&[("environment.yml", file)], V100, "ok: torch 1.9.1 11.1 []")]);
}
