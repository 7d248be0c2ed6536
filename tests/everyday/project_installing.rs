//! Projects whose install may fail, or give another build, for a reason that their versions do not show.

use crate::projects_answered::{H100, RTX5090, V100, check, compat, listed, project};

const OK: &str = "ok: torch 2.6.0 12.4 []";
const DOUBT: &str = "incomplete: torch 2.6.0 12.4 [release-unknown]";
const REFUSED: &str = "error: torch 2.6.0 12.4 [requirements-conflict]";

#[test]
fn a_placeholder_is_an_error_unless_a_release_from_before_it_is_asked_for() {
    check(&[
        (&listed("torch==2.6.0\nsklearn"), H100, REFUSED),
        (&listed("torch==2.6.0\nsklearn==0.0.post5"), H100, REFUSED),
        (&listed("torch==2.6.0\nsklearn==0.0"), H100, OK),
        (&listed("torch==2.6.0\npytorch"), H100, REFUSED),
        (&[("environment.yml", "dependencies: [python=3.11, sklearn, pip: [torch==2.6.0]]")], H100, OK),
    ]);
    let meant = |line: &str| compat(&listed(line), V100).stdout.contains("ask for tensorflow[and-cuda]");
    assert!(meant("tensorflow-gpu>=1.13") && !meant("tensorflow-gpu==2.10.0") && !meant("tensorflow-gpu<2.11"));
}

#[test]
fn what_pypi_lacks_is_an_error_unless_another_place_may_have_it() {
    let installed = |list| [("README.md", "pip install -r requirements.txt"), ("requirements.txt", list)];
    check(&[
        (&installed("torch==2.6.0\ndetectron2==0.6"), H100, REFUSED),
        (&listed("torch==2.6.0\npywin32==306"), H100, REFUSED),
        (&installed("--extra-index-url WHL/cu124\ntorch==2.6.0\ntorch-scatter==2.1.2+pt26cu124"), H100, REFUSED),
        (
            &[
                ("README.md", "python -m spacy download en_core_web_sm\npip install -r requirements.txt"),
                ("requirements.txt", "torch==2.6.0\nen-core-web-sm"),
            ],
            H100,
            OK,
        ),
        (&installed("torch==2.6.0\ntorch-scatter==2.1.2+pt26cu124"), H100, REFUSED),
        (&installed("torch==2.6.0\npywin32==306; sys_platform == 'win32'"), H100, OK),
        (&installed("torch==2.6.0\ndetectron2 @ git+https://example.org/detectron2"), H100, OK),
        (&installed("-f https://data.pyg.org/whl/torch.html\ntorch==2.6.0\npyg-lib==0.4.0+pt26cu124"), H100, OK),
        (&installed("-i https://mirror.example/simple\ntorch==2.6.0\ndetectron2==0.6"), H100, OK),
    ]);
}

#[test]
fn fairseq_needs_an_old_pip() {
    check(&[(&listed("torch==2.6.0\nfairseq"), H100, DOUBT), (&listed("torch==2.6.0\nfairseq==0.10.2"), H100, OK)]);
    let readme = ("README.md", "```\npip install 'pip<24.1'\n```\nThen:\n```\npip install -r requirements.txt\n```");
    check(&[(&[readme, ("requirements.txt", "torch==2.6.0\nfairseq")], H100, OK)]);
}

#[test]
fn an_old_torch_from_its_own_channel_does_not_hold_condas_numpy_back() {
    let conda = |rest: &str| {
        format!("channels: [pytorch, nvidia]\ndependencies: [pytorch=2.1.0, torchvision, pytorch-cuda=11.8, {rest}]")
    };
    check(&[
        (
            &[("environment.yml", &conda("python=3.10"))],
            H100,
            "incomplete: torch 2.1.0 11.8 [numpy-mismatch requirement-unmet]",
        ),
        (
            &[("environment.yml", &conda("python=3.10, numpy=2.0"))],
            H100,
            "error: torch 2.1.0 11.8 [numpy-mismatch requirement-unmet]",
        ),
        (&[("environment.yml", &conda("python=3.10, numpy<2"))], H100, "warning: torch 2.1.0 11.8 [requirement-unmet]"),
        (&[("environment.yml", &conda("python=3.8"))], H100, "warning: torch 2.1.0 11.8 [requirement-unmet]"),
    ]);
    let advice = project(&[("environment.yml", &conda("python=3.10"))]).run(&format!("recommend app {H100}"));
    assert!(advice.status == 2 && advice.stdout.contains("NumPy"), "{}", advice.stdout);
}

#[test]
fn a_jax_for_the_cpu_beside_torch_has_a_fix_of_its_own() {
    for command in ["compat", "recommend"] {
        let text = project(&listed("jax\ntorch")).run(&format!("{command} app {RTX5090}")).stdout;
        assert!(text.contains("If its JAX should use the GPU too"), "{text}");
    }
}

#[test]
fn a_repository_is_known_by_the_package_that_it_holds() {
    let address = "torch==2.6.0\ngit+https://github.com/Dao-AILab/flash-attention.git";
    check(&[
        (&listed(address), V100, "error: torch 2.6.0 12.4 [arch-unsupported]"),
        (&listed(&format!("{address}#subdirectory=csrc/rotary")), V100, OK),
    ]);
}

#[test]
fn no_extra_is_chosen_for_a_torch_that_the_readme_installs_by_hand() {
    let manifest =
        "[project]\nname = 'app'\ndependencies = []\n[project.optional-dependencies]\ncu128 = ['torch>=2.7.1']";
    let readme = "pip install torch --index-url WHL/cu124\npip install -e .";
    let files = [("pyproject.toml", manifest), ("README.md", readme)];
    check(&[(&files, RTX5090, "error: torch 2.6.0 12.4 [arch-unsupported]")]);
}

#[test]
fn a_readmes_python_gives_way_to_what_the_project_requires() {
    let manifest = "[project]\nname = 'app'\nrequires-python = '>=3.10'\ndependencies = ['torch']";
    let readme = |python: &str| format!("conda create -n app python={python}\npip install -e .");
    check(&[
        (&[("pyproject.toml", manifest), ("README.md", &readme("3.9"))], RTX5090, "ok: torch 2.16.0 13.2 []"),
        (&[("pyproject.toml", manifest), ("README.md", &readme("3.10"))], RTX5090, "ok: torch 2.14.1 13.0 []"),
    ]);
}

#[test]
fn a_package_that_the_readme_installs_by_name_is_found_in_its_folder() {
    let with = |readme| {
        [
            ("README.md", readme),
            ("speech/pyproject.toml", "[project]\nname = 'speech'\ndependencies = ['torch==2.6.0']"),
            ("speech/requirements.txt", "torch==2.4.1"),
        ]
    };
    check(&[(&with("pip install -U speech"), H100, OK), (&with("pip install tqdm"), H100, "ok: torch 2.4.1 12.1 []")]);
    let deeper = [
        ("README.md", "pip install my-speech"),
        ("package/my_speech/pyproject.toml", "[project]\nname = 'my-speech'\ndependencies = ['torch==2.6.0']"),
        ("package/my_speech/requirements.txt", "torch==2.4.1"),
    ];
    check(&[(&deeper, H100, OK)]);
}

#[test]
fn an_old_jax_without_an_extra_is_for_the_cpu_whichever_release_it_is() {
    let findings = |list| compat(&listed(list), H100).findings();
    assert_eq!(findings("jax<=0.2.21"), ["error cpu-only-build"]);
    assert_eq!(findings("jax>=99"), ["warning release-unknown"]);
}

#[test]
fn a_list_that_repeats_what_pypi_lacks_thousands_of_times_is_answered() {
    check(&[(&listed(&format!("torch==2.6.0\n{}", "pywin32==306\n".repeat(15_000))), H100, REFUSED)]);
}

#[test]
fn an_old_bitsandbytes_needs_an_old_triton_and_its_own_cuda() {
    check(&[
        (&listed("torch==2.6.0\nbitsandbytes==0.43.1"), H100, "error: torch 2.6.0 12.4 [requirement-unmet]"),
        (&listed("torch==2.5.1\nbitsandbytes==0.43.1"), H100, "ok: torch 2.5.1 12.4 []"),
        (&listed("torch==2.6.0\nbitsandbytes==0.45.1"), H100, OK),
    ]);
    let fix = |list| compat(&listed(list), RTX5090).commands("requirement-unmet");
    assert_eq!(fix("torch==2.8.0\nbitsandbytes==0.43.1"), "bitsandbytes==0.45.5");
    assert_eq!(fix("torch==2.16.0\nbitsandbytes==0.43.1"), "bitsandbytes==0.48.2");
}

#[test]
fn a_setup_script_is_followed_into_its_plain_functions_and_past_its_own_options() {
    let script = |body: &str| format!("from setuptools import setup\n{body}\nsetup(install_requires=needs())");
    let by_default = script("def needs(name='pins.txt'):\n    return open(name).readlines()");
    let returned =
        script("def needs(name='pins.txt'):\n    '''All.'''\n    return ['torch==2.5.1']\n    return open(name)");
    let option = |condition: &str| {
        format!("import sys\nneeds = ['torch==2.6.0']\nif {condition}:\n    needs.pop()\nsetup(install_requires=needs)")
    };
    let twice = script("if x:\n    def needs():\n        return ['torch']\nelse:\n    def needs():\n        return []");
    let in_folder = script("def needs(name='pins.txt'):\n    return open('deps/' + name).readlines()");
    let files = |script| [("setup.py", script), ("pins.txt", "torch==2.6.0")];
    check(&[
        (&files(&by_default), H100, OK),
        (&files(&twice), H100, "incomplete:  [release-unknown]"),
        (&files(&in_folder), H100, "incomplete:  [release-unknown]"),
        (&files(&returned), H100, "ok: torch 2.5.1 12.4 []"),
        (&files(&option("'--cpu' in sys.argv")), H100, OK),
        (&files(&option("'--gpu' not in sys.argv")), H100, "incomplete:  [release-unknown]"),
    ]);
}

#[test]
fn what_is_compiled_against_torch_is_installed_after_it() {
    let commands = |files, gpu| {
        let report = project(files).json(&format!("recommend app {gpu}")).report();
        let steps =
            report["commands"].as_array().unwrap().iter().filter_map(|it| it.as_str()?.split_once("pip install "));
        Vec::from_iter(
            steps.map(|(_, arguments)| arguments.replace(" setuptools wheel ninja packaging psutil", " TOOLS")),
        )
    };
    let (named, from_git) = (
        listed("torch==2.6.0\nflash-attn==2.7.4.post1"),
        listed("torch==2.6.0\ndetectron2 @ git+https://example.org/d"),
    );
    let (built, own) = ("--no-build-isolation --no-deps flash-attn==2.7.4.post1", "-r requirements.txt");
    assert_eq!(commands(&named, H100), ["torch==2.6.0 TOOLS", built, own]);
    let constrained =
        [("requirements.txt", "-c c.txt\ntorch==2.6.0\nflash-attn"), ("c.txt", "flash-attn==2.7.4.post1")];
    assert_eq!(commands(&constrained, H100)[1], built);
    let not_source = listed("torch==2.6.0\napex\ntorch-scatter==2.1.2+pt26cu124");
    assert_eq!(commands(&not_source, H100), [own]);
    assert_eq!(
        commands(&named, RTX5090)[0],
        "torch==2.7.1+cu128 TOOLS --extra-index-url https://download.pytorch.org/whl/cu128"
    );
    assert_eq!(commands(&from_git, H100), ["torch==2.6.0 TOOLS", "--no-build-isolation -r requirements.txt"]);

    let says_so = |files| project(files).run(&format!("compat app {H100}")).stdout.contains("To build");
    let with_wheels = listed("-f https://data.pyg.org/whl/torch-2.6.0+cu124.html\ntorch==2.6.0\ntorch-scatter");
    let in_order = [
        ("README.md", "pip install torch==2.6.0\npip install --no-build-isolation -r requirements.txt"),
        ("requirements.txt", "flash-attn"),
    ];
    assert!(says_so(&named) && !says_so(&with_wheels) && !says_so(&in_order));
}

#[test]
fn a_recommendation_deals_with_what_the_index_lacks() {
    let text = project(&listed("torch==2.6.0\nsklearn\npywin32==306")).run(&format!("recommend app {H100}")).stdout;
    assert!(text.contains("scikit-learn") && text.contains("Remove pywin32==306"), "{text}");
}

#[test]
fn no_pip_for_python_3_7_refuses_invalid_metadata() {
    let list = listed("torch==1.12.1\nnumpy<2\npytorch-lightning==1.7.7");
    check(&[
        (&list, &format!("{V100} --assume-python 3.7"), "ok: torch 1.12.1 10.2 []"),
        (&list, &format!("{V100} --assume-python 3.8"), "incomplete: torch 1.12.1 10.2 [release-unknown]"),
    ]);
}

#[test]
fn some_releases_of_an_add_on_lack_a_gpu_that_others_have() {
    let (attention, xformers) = (listed("torch==2.8.0\nflash-attn==2.6.3"), listed("xformers==0.0.32.post2"));
    let (runs, fails) = ("ok: torch 2.8.0 12.8 []", "error: torch 2.8.0 12.8 [arch-unsupported]");
    check(&[
        (&attention, RTX5090, fails),
        (&attention, H100, runs),
        (&listed("torch==2.8.0\nflash-attn==2.7.4.post1"), RTX5090, runs),
        (&xformers, V100, fails),
        (&xformers, H100, runs),
        (&listed("xformers==0.0.30"), V100, "ok: torch 2.7.0 12.6 []"),
    ]);
    assert_eq!(compat(&attention, RTX5090).commands("arch-unsupported"), "flash-attn==2.7.4.post1");
    assert_eq!(compat(&xformers, V100).commands("arch-unsupported"), "xformers==0.0.30");
}

#[test]
fn torchao_needs_a_torch_that_it_does_not_name() {
    let open = listed("torch==2.6.0\ntorchao");
    check(&[
        (&open, H100, "error: torch 2.6.0 12.4 [requirement-unmet]"),
        (&listed("torch==2.6.0\ntorchao==0.16.0"), H100, OK),
    ]);
    assert_eq!(compat(&open, H100).commands("requirement-unmet"), "torchao==0.16.0");
}

#[test]
fn the_top_of_an_index_is_no_page_of_links() {
    check(&[
        (&listed("-f WHL/cu128\ntorch==2.7.1"), RTX5090, "error: torch 2.7.1 12.6 [arch-unsupported]"),
        (&listed("-f WHL/cu128/torch/\ntorch==2.7.1"), RTX5090, "ok: torch 2.7.1 12.8 []"),
    ]);
}

#[test]
fn a_jax_for_the_cpu_is_an_error_beside_a_dockerfile_if_the_readme_installs_it_with_pip() {
    let findings = |readme| {
        let image = ("Dockerfile", "FROM nvcr.io/nvidia/jax:24.10-py3\nCOPY . .\nRUN pip install -r requirements.txt");
        compat(&[("README.md", readme), ("requirements.txt", "jax"), image], H100).findings()
    };
    assert_eq!(findings("pip install -r requirements.txt"), ["error cpu-only-build"]);
    assert_eq!(findings("Use our image."), ["warning cpu-only-build"]);
}

#[test]
fn a_submodule_that_is_not_checked_out_is_as_unknown_as_any_repository() {
    let verdict = |list, modules| {
        let sandbox = project(&[("requirements.txt", list), (".gitmodules", modules)]);
        std::fs::create_dir_all(sandbox.path("app/parts/kernel")).unwrap();
        sandbox.json(&format!("compat app {RTX5090}")).report()["verdict"].clone()
    };
    let (listing, pinned) = ("[submodule \"k\"]\n\tpath = parts/kernel", "torch==2.8.0\n./parts/kernel");
    assert_eq!(verdict(pinned, listing), "ok");
    assert_eq!(verdict("torch\n./parts/kernel", listing), "incomplete");
    assert_eq!(verdict(pinned, ""), "incomplete");
}

#[test]
fn a_list_for_pip_may_have_kept_condas_heading() {
    check(&[(&listed("# $ conda create --name <env> --file <this file>\ntorch==2.6.0\ntqdm==4.66.1"), H100, OK)]);
}

#[test]
fn one_folder_among_several_projects_does_not_pass_for_all() {
    let with = |other| [("one/requirements.txt", "torch==2.6.0"), ("two/requirements.txt", other)];
    check(&[
        (&with("torch==1.10.1"), H100, DOUBT),
        (&with("torch==2.6.0\ntqdm"), H100, OK),
        (&with("tqdm"), H100, OK),
        (&with("-r gone.txt"), H100, DOUBT),
        (&[("one/requirements.txt", "torch==2.6.0"), ("two/pyproject.toml", "[project")], H100, DOUBT),
        (&[&with("torch==1.10.1")[..], &[("README.md", "pip install -r one/requirements.txt")]].concat(), H100, OK),
    ]);
}

#[test]
fn a_conflict_is_not_cured_by_removing_what_the_gpu_is_too_old_for() {
    let outcome = compat(&listed("torch==2.6.0\ntorchvision==0.15.2\nflash-attn"), V100);
    assert_eq!(outcome.advice("requirements-conflict"), "Change one of the lines that disagree.");
}

#[test]
fn sklearn_installs_where_the_project_sets_its_switch() {
    let switch = "SKLEARN_ALLOW_DEPRECATED_SKLEARN_PACKAGE_INSTALL=True";
    let readme = format!("export {switch}\npip install -r requirements.txt");
    let image = format!("FROM python:3.11\nENV {switch}\nRUN pip install torch==2.6.0 sklearn");
    check(&[
        (&[("README.md", &readme), ("requirements.txt", "torch==2.6.0\nsklearn")], H100, OK),
        (&[("Dockerfile", &image)], H100, OK),
    ]);
}

#[test]
fn another_page_may_say_how_to_get_what_pypi_lacks() {
    let files = [
        ("README.md", "See [the guide](docs/setup.md), then run `pip install -r requirements.txt`."),
        ("docs/setup.md", "Build detectron2 first."),
        ("requirements.txt", "torch==2.6.0\ndetectron2"),
    ];
    check(&[(&files, H100, OK)]);
}

#[test]
fn a_torchvision_that_only_came_with_another_package_is_moved_to_the_torch_that_is_pinned_later() {
    let image = [("Dockerfile", "FROM python:3.12\nRUN pip install timm\nRUN pip install torch==2.4.0")];
    let fix = compat(&image, H100).commands("requirements-conflict");
    assert!(fix.contains("torchvision==0.19.0"), "{fix}");
}
