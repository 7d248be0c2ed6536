//! What a README decides about a project: the file, the extras, the Python and the commands around them.

use crate::projects_answered::{H100, RTX5090, V100, check, compat, project};

const NEWEST: &str = "ok: torch 2.16.0 13.2 []";
const MANIFEST: &str = "[project]\nname = 'My_App'\ndependencies = ['torch']\n\
                        [project.optional-dependencies]\nfast = ['flash-attn', 'torch==2.8.0']";

#[test]
fn a_readme_that_installs_the_project_itself_means_its_manifest() {
    let manifest = ("pyproject.toml", "[project]\nname = 'app'\ndependencies = ['torch>=2.4']");
    let files = |readme| [manifest, ("requirements.txt", "torch==2.4.1"), ("README.md", readme)];
    check(&[
        (&files("pip install -e ."), RTX5090, "ok: torch 2.16.0 13.2 []"),
        (
            &files("pip install -e .\npip install -r requirements.txt"),
            RTX5090,
            "error: torch 2.4.1 12.1 [arch-unsupported]",
        ),
    ]);
}

#[test]
fn a_readme_that_knows_only_pip_gets_none_of_uvs_indexes() {
    let manifest = "[project]\nname = 'app'\ndependencies = ['torch==2.7.1']\n\
        [tool.uv.sources]\ntorch = { index = 'new' }\n\
        [[tool.uv.index]]\nname = 'new'\nurl = 'https://download.pytorch.org/whl/cu128'\nexplicit = true";
    let files = |readme| [("pyproject.toml", manifest), ("README.md", readme)];
    check(&[
        (&files("pip install -e ."), RTX5090, "error: torch 2.7.1 12.6 [arch-unsupported]"),
        (
            &files("pip install torch==2.7.1+cu128 -i https://download.pytorch.org/whl/cu128\npip install ."),
            RTX5090,
            "ok: torch 2.7.1 12.8 []",
        ),
        (&files("uv pip install -e ."), RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&files("Run `uv sync`, or `pip install -e .`"), RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&files("See the paper."), RTX5090, "ok: torch 2.7.1 12.8 []"),
    ]);
    let by_pip = compat(&files("It predicts a UV map.\npip install -e ."), RTX5090);
    let remarks = &by_pip.report()["targets"][0]["project"]["remarks"];
    assert_eq!(remarks[0], "its README installs it as pip does, so uv's indexes and lock are left out");
    assert_eq!(by_pip.advice("arch-unsupported"), "Once the rest is installed, run:");
    assert!(by_pip.commands("arch-unsupported").contains("pip install torch==2.7.1+cu128 --index-url"));
}

#[test]
fn a_recommendation_takes_its_place_among_a_readmes_commands() {
    let readme = "pip install torch==2.4.0 tqdm\npip install -r requirements.txt\npip install numpy==1.26.4";
    let steps = |list| {
        let sandbox = project(&[("README.md", readme), ("requirements.txt", list)]);
        let report = sandbox.json(&format!("recommend app {RTX5090}")).report();
        let steps = report["commands"].as_array().unwrap().iter().skip(3).map(|it| it.as_str().unwrap());
        Vec::from_iter(steps.map(|it| it.split(" --").next().unwrap().to_owned()))
    };
    let (torch, list) = ("python -m pip install torch==2.7.1+cu128", "python -m pip install -r requirements.txt");
    let last = "# the command at README.md:3";
    assert_eq!(steps("torch"), [torch, "# the command at README.md:1, without torch", list, last]);
    assert_eq!(steps("torch==2.4.0"), ["# the command at README.md:1", list, last, torch]);
}

#[test]
fn a_readme_that_installs_the_project_by_name_means_its_manifest_before_a_fallback() {
    let with = |readme| {
        [
            ("pyproject.toml", MANIFEST),
            ("environment.yml", "dependencies: [pip: [torch==2.8.0]]"),
            ("README.md", readme),
        ]
    };
    let of_conda = "ok: torch 2.8.0 12.8 []";
    check(&[
        (
            &with(
                "Run `pip install my-app`.\n```\n```\nIf you have trouble, try `conda env create -f environment.yml`.",
            ),
            RTX5090,
            NEWEST,
        ),
        (
            &with("Run `pip install my-app`.\n```\n```\nIn a clone, run `conda env create -f environment.yml`."),
            RTX5090,
            of_conda,
        ),
        (&with("Run `pip install other-app`."), RTX5090, of_conda),
    ]);
}

#[test]
fn a_lock_is_passed_over_where_the_project_is_installed_with_pip_alone() {
    let lock = "version = 1\n[[package]]\nname = 'torch'\nversion = '2.8.0'\nsource = { registry = 'https://pypi.org/simple' }\n\
                [[package]]\nname = 'app'\nsource = { editable = '.' }\ndependencies = [{ name = 'torch' }]";
    let with = |readme| {
        [
            ("pyproject.toml", "[project]\nname = 'app'\ndependencies = ['torch']"),
            ("uv.lock", lock),
            ("README.md", readme),
        ]
    };
    let locked = "ok: torch 2.8.0 12.8 []";
    check(&[
        (&with("pip install -e ."), RTX5090, NEWEST),
        (&with("pip install -e .\n\nOr use `uv sync`."), RTX5090, locked),
        (&with("pip install app"), RTX5090, NEWEST),
        (&with("uv venv .venv\nuv pip install -e ."), RTX5090, NEWEST),
        (&with("uv pip install -e .\nuv run app"), RTX5090, locked),
        (&with("pip install app\nuv run --no-project --with app python"), RTX5090, NEWEST),
    ]);
    let for_developers = [&with("pip install app")[..], &[(".python-version", "3.9")]].concat();
    check(&[(&for_developers, RTX5090, NEWEST)]);
}

#[test]
fn the_extras_of_a_readmes_first_command_are_installed() {
    let with = |readme| [("pyproject.toml", MANIFEST), ("README.md", readme)];
    let with_extra = "ok: torch 2.8.0 12.8 []";
    check(&[
        (&with("pip install -e \".[fast]\""), RTX5090, with_extra),
        (&with("uv sync --all-extras"), RTX5090, with_extra),
        (&with("uv sync --extra fast"), RTX5090, with_extra),
        (&with("pip install -e .\npip install -e .[fast]"), RTX5090, NEWEST),
        (&with("pip install my-app\nuv sync --all-extras"), RTX5090, NEWEST),
        (&with("Optional:\npip install -e .[fast]"), RTX5090, NEWEST),
    ]);
}

#[test]
fn the_words_around_a_command_say_whether_it_is_a_step() {
    let with = |readme| [("requirements.txt", "torch"), ("README.md", readme)];
    check(&[
        (
            &with(
                "pip install -r requirements.txt\nOn Windows add:\n~~~\npip install -U torch --index-url WHL/cu118\n~~~",
            ),
            RTX5090,
            NEWEST,
        ),
        (&with("On Linux or Windows:\npip install torch --index-url WHL/cu118"), V100, "ok: torch 2.7.1 11.8 []"),
        (&with("export INDEX=WHL/cu118\n\npip install torch --index-url $INDEX"), V100, "ok: torch 2.7.1 11.8 []"),
        (
            &with("CUDA=cu128\nCUDA=cu118 # ours\nCUDA=cpu\npip install torch -i WHL/${CUDA}"),
            V100,
            "ok: torch 2.7.1 11.8 []",
        ),
        (
            &with("Windows users need Git Bash:\n```\npip install torch==2.6.0\npip install -r requirements.txt\n```"),
            V100,
            "ok: torch 2.6.0 12.4 []",
        ),
        (&with("pip install torch --index-url $INDEX"), V100, "incomplete:  [release-unknown]"),
    ]);
    let on_v100 = |sentence: &str| {
        let readme = format!(
            "```\npip install -r requirements.txt\n```\n{sentence}\n```\npip install flash-attn --no-build-isolation\n```"
        );
        compat(&[("requirements.txt", "torch==2.6.0"), ("README.md", &readme)], V100).report()["verdict"].clone()
    };
    assert_eq!(on_v100("You will also need FlashAttention:"), "error");
    assert_eq!(on_v100("For the web demo you need this:"), "incomplete");
    assert_eq!(on_v100("You may need FlashAttention:"), "incomplete");
}

#[test]
fn the_python_comes_from_a_linked_guide_and_not_from_a_sentence_that_leaves_it_open() {
    let (list, old) = (("requirements.txt", "torch"), "ok: torch 2.8.0 12.8 []");
    let guide = ("docs/USAGE.md", "conda create -n app python=3.9");
    check(&[
        (&[list, guide, ("README.md", "See [here](docs/USAGE.md#linux).")], RTX5090, old),
        (&[list, guide, ("README.md", "See [here](../app/docs/USAGE.md).")], RTX5090, NEWEST),
        (&[list, ("README.md", "We used Python 3.9.9.")], RTX5090, old),
        (&[list, ("README.md", "We used Python 3.9.9, but it works with Python 3.8-3.11.")], RTX5090, NEWEST),
    ]);
}

#[test]
fn a_readmes_extras_are_read_however_they_are_written_and_give_way_to_the_users() {
    let manifest = "[project]\nname = 'app'\ndependencies = ['torch']\n[project.optional-dependencies]\n\
                    dev = ['tqdm']\nold = ['torch==2.4.1']\nnew = ['torch==2.8.0']";
    let with = |readme| [("pyproject.toml", manifest), ("README.md", readme)];
    let old = "error: torch 2.4.1 12.1 [arch-unsupported]";
    check(&[
        (&with("pip install 'app[old]'"), RTX5090, old),
        (&with("pip install other[old] app"), RTX5090, NEWEST),
        (&with("uv sync --extra=old"), RTX5090, old),
        (&with("pip install -e '.[dev, old]'"), RTX5090, old),
        (&with("uv sync --all-extras --no-extra old"), RTX5090, "ok: torch 2.8.0 12.8 []"),
        (&with("pip install -e .[old]"), &format!("{RTX5090} --extra new"), "ok: torch 2.8.0 12.8 []"),
    ]);
    let sandbox = project(&with("pip install -e .[old]"));
    let commands = sandbox.json(&format!("recommend app {V100}")).report()["commands"].to_string();
    assert!(commands.contains("-e '.[old]'"), "{commands}");
    let fix = sandbox.json(&format!("compat app {RTX5090}")).report()["findings"][0]["fix"]["summary"].to_string();
    assert!(fix.contains("At pyproject.toml:6,"), "{fix}");
}

#[test]
fn a_linked_page_speaks_neither_for_the_readme_nor_for_another_folder() {
    let manifest =
        "[project]\nname = 'app'\ndependencies = ['torch']\n[tool.uv]\nconstraint-dependencies = ['torch==2.8.0']";
    let guide = ("docs/setup.md", "pip install -e .");
    let of_data = ("data/setup.md", "pip install torch==1.7.1");
    check(&[
        (&[("pyproject.toml", manifest), guide, ("README.md", "[Setup](docs/setup.md)")], RTX5090, NEWEST),
        (
            &[("pyproject.toml", manifest), guide, ("README.md", "`uv run a.py`, or [setup](docs/setup.md)")],
            RTX5090,
            "ok: torch 2.8.0 12.8 []",
        ),
        (&[("requirements.txt", "torch"), of_data, ("README.md", "[Data](data/setup.md)")], RTX5090, NEWEST),
    ]);
}

#[test]
fn a_build_that_no_named_index_or_channel_has_is_an_error() {
    let with = |readme| [("requirements.txt", "torch==2.6.0+cu118"), ("README.md", readme)];
    let (found, lost) = ("ok: torch 2.6.0 11.8 []", "error: torch 2.6.0 11.8 [requirements-conflict]");
    let exported = |readme| {
        [
            (
                "requirements.txt",
                "# $ conda create --name <env> --file <this file>\npytorch=1.10.1=py3.8_cuda10.2_cudnn7.6.5_0",
            ),
            ("README.md", readme),
        ]
    };
    check(&[
        (&with("pip install -r requirements.txt"), V100, lost),
        (&with("pip install -r requirements.txt --extra-index-url WHL/cu118"), V100, found),
        (&with("pip install torch==2.6.0 --index-url WHL/cu118\npip install -r requirements.txt"), V100, found),
        (&with("How it is installed is not said."), V100, found),
        (&[("environment.yml", "dependencies: [pip: [torch==2.6.0+cu118]]")], V100, lost),
        (
            &[("environment.yml", "dependencies: [pip: ['--extra-index-url WHL/cu118', torch==2.6.0+cu118]]")],
            V100,
            found,
        ),
        (
            &exported("conda create -n app --file requirements.txt"),
            V100,
            "error: torch 1.10.1 10.2 [requirements-conflict]",
        ),
        (
            &exported("conda create -n app --file requirements.txt -c pytorch"),
            V100,
            "warning: torch 1.10.1 10.2 [requirement-unmet]",
        ),
    ]);
}

#[test]
fn an_index_beside_the_projects_file_is_not_dropped() {
    let with = |readme| [("requirements.txt", "torch==2.7.1"), ("README.md", readme)];
    let doubt = "incomplete:  [release-unknown]";
    check(&[
        (&with("pip install -r requirements.txt --extra-index-url WHL/cu128"), RTX5090, "ok: torch 2.7.1 12.8 []"),
        (&with("uv pip install -r requirements.txt --extra-index-url WHL/cu128"), RTX5090, "ok: torch 2.7.1 12.8 []"),
        (
            &with("pip install -r requirements.txt --extra-index-url WHL/cu118\npip install -r requirements.txt"),
            RTX5090,
            doubt,
        ),
        (&with("pip install -r requirements.txt --index-url WHL/cu128"), RTX5090, doubt),
        (
            &with("pip install -r requirements.txt -i https://mirror.example/simple"),
            RTX5090,
            "error: torch 2.7.1 12.6 [arch-unsupported]",
        ),
    ]);
}

#[test]
fn without_a_readmes_word_the_environment_among_the_scripts_comes_before_a_baselines_list() {
    let environment = ("scripts/app.yml", "channels: [pytorch]\ndependencies: [pytorch=1.10.2, cudatoolkit=11.3]");
    let files = [environment, ("scripts/a.yml", "epochs: 3"), ("baselines/requirements.txt", "torch")];
    check(&[(&files, V100, "warning: torch 1.10.2 11.3 [requirement-unmet]")]);
}

#[test]
fn a_section_for_another_system_is_left_out() {
    const OLD: &str = "```\npip install torch==2.6.0\n```";
    let readme = |before: &str, after: &str| {
        format!("# App\n{before}\nRun:\n{OLD}\n{after}\n```\npip install -r requirements.txt\n```")
    };
    let files = |readme| [("requirements.txt", "torch"), ("README.md", readme)];
    let is_heeded = "error: torch 2.6.0 12.4 [arch-unsupported]";
    check(&[
        (&files(&readme("## Setup\n### Windows", "### The rest")), RTX5090, NEWEST),
        (&files(&readme("## On AMD\n### PyTorch", "## Then")), RTX5090, NEWEST),
        (&files(&readme("<details><summary>For Windows users</summary>\n\n## PyTorch", "</details>")), RTX5090, NEWEST),
        (&files(&readme("## Intel GPU (Linux)", "## Then")), RTX5090, NEWEST),
        (&files(&readme("## Installation (tested on Windows 11)", "")), RTX5090, is_heeded),
        (&files(&readme("## Windows and Linux", "## Then")), RTX5090, is_heeded),
        (&files(&readme("## Windows\n## Setup", "")), RTX5090, is_heeded),
        (&files(&readme("```\n## Windows\n```", "")), RTX5090, is_heeded),
    ]);
    let only_recipe = "## Windows\nRun:\n```\npip install torch==2.6.0\npip install -r requirements.txt\n```\n\
                       ## Upgrade\n```\npip install -r requirements.txt\n```";
    check(&[(&[("requirements.txt", "torch"), ("README.md", only_recipe)], RTX5090, is_heeded)]);
}

#[test]
fn a_recipe_with_a_list_and_the_project_is_judged_by_both() {
    const PINNED: &str = "error: torch 2.6.0 12.4 [arch-unsupported]";
    const BOTH: &str = "```\npip install -r requirements.txt\npip install -e .\n```";
    let setup = |needs: &str| format!("from setuptools import setup\nsetup(name='app', install_requires=['{needs}'])");
    let (pinned, open) = (setup("torch==2.6.0"), setup("torch"));
    let files = |list, setup, readme| [("requirements.txt", list), ("setup.py", setup), ("README.md", readme)];
    check(&[
        (&files("torch", &pinned, BOTH), RTX5090, PINNED),
        (
            &files("torch", &pinned, "With conda or venv:\n```\npip install -r requirements.txt -e .\n```"),
            RTX5090,
            PINNED,
        ),
        (
            &files("sympy==1.13.1", &open, "```\npip install -r requirements.txt\npython setup.py develop\n```"),
            RTX5090,
            NEWEST,
        ),
        (
            &files("vllm==0.8.5", &open, "```\npip install -e .\npip install -r requirements.txt\n```"),
            V100,
            "ok: torch 2.6.0 12.4, vllm 0.8.5 12.4 []",
        ),
        (
            &files("torch", &pinned, "```\npip install -r requirements.txt\ncd other\npip install -e .\n```"),
            RTX5090,
            NEWEST,
        ),
        (
            &files("torch", &pinned, "```\npip install -r requirements.txt\n# or\npip install -e .\n```"),
            RTX5090,
            NEWEST,
        ),
        (
            &files("torch", &pinned, "```\npip install -r requirements.txt\npip install --no-deps .\n```"),
            RTX5090,
            NEWEST,
        ),
        (
            &files("torch", "from setuptools import setup\nsetup(install_requires=x())", BOTH),
            RTX5090,
            "incomplete:  [release-unknown]",
        ),
    ]);
    let advice = project(&files("torch", &open, BOTH)).run(&format!("recommend app {RTX5090}")).stdout;
    assert!(
        advice.contains("pip install -r requirements.txt\n") && advice.contains("# the command at README.md:3"),
        "{advice}"
    );
}

#[test]
fn the_jax_of_a_readme_counts_beside_the_tensorflow_that_feeds_it() {
    let readme = "```\npip install 'jax[cuda13]==0.10.2'\n```\nThen:\n```\npip install -r requirements.txt\n```";
    let outcome = compat(&[("requirements.txt", "tensorflow-cpu==2.20.0"), ("README.md", readme)], V100);
    assert!(outcome.finding("arch-unsupported")["summary"].as_str().unwrap().starts_with("jax 0.10.2"));
}

const TOO_OLD: &str = "error: torch 2.4.1 12.1 [arch-unsupported]";

#[test]
fn a_second_environment_in_the_same_block_does_not_end_the_recipe() {
    let readme = "```\nconda env create -f environment.yml\n# or\nconda create -n app python=3.10\n```\n\
                  ```\npip install torch==2.4.1\npip install -e .\n```";
    let files = [("README.md", readme), ("environment.yml", "dependencies: [python=3.10, pip]")];
    check(&[(&files, RTX5090, TOO_OLD)]);
}

#[test]
fn the_sentence_before_a_block_says_whom_it_is_for_despite_a_comment_inside() {
    let readme =
        "On a Mac:\n```\n# first\npip install torch==2.4.1\n```\nThen:\n```\npip install -r requirements.txt\n```";
    check(&[(&[("README.md", readme), ("requirements.txt", "torch")], RTX5090, NEWEST)]);
}

#[test]
fn a_later_list_for_one_part_does_not_displace_the_project() {
    let readme =
        "```\npip install -e .\n```\nFor the benchmark:\n```\npip install -r experiments/robot/requirements.txt\n```";
    let files =
        [("README.md", readme), ("pyproject.toml", MANIFEST), ("experiments/robot/requirements.txt", "torch==2.4.1")];
    check(&[(&files, RTX5090, NEWEST)]);
}

#[test]
fn a_torch_from_conda_gets_a_python_of_its_time() {
    let python = |prose: &str| {
        let readme = format!(
            "{prose}\n```\nconda install pytorch==1.7.0 torchvision==0.8.0 cudatoolkit=10.2 -c pytorch\npip install -r requirements.txt\n```"
        );
        let outcome = compat(&[("README.md", &readme), ("requirements.txt", "numpy>=1.18.5\nmatplotlib>=3.2.2")], V100);
        outcome.report()["targets"][0]["project"]["python_version"].clone()
    };
    assert_eq!(python(""), "3.8");
    assert_eq!(python("We used python version 3.7."), "3.7");
}

#[test]
fn a_blank_for_the_cuda_in_pytorchs_address_is_filled_with_one_that_suits() {
    for blank in ["{your-cuda-version}", "cuXXX", "<your cuda>", "${CUDA}", "cu1xx"] {
        let readme = format!("pip install torch --index-url WHL/{blank}\npip install -r requirements.txt");
        let files = [("README.md", readme.as_str()), ("requirements.txt", "tqdm")];
        check(&[(&files, RTX5090, "ok: torch 2.16.0 13.2 []"), (&files, V100, "ok: torch 2.14.1 12.6 []")]);
        assert!(compat(&files, V100).stdout.contains("whl/cu126"));
    }
    let hinted = [("README.md", "pip install torch --index-url WHL/cu11x")];
    check(&[(&hinted, V100, "ok: torch 2.7.1 11.8 []")]);
}

#[test]
fn every_command_of_the_recipe_counts_that_could_change_the_framework() {
    let judged = |list, more: &str, gpu, expected| {
        let readme = format!("```\npip install -r requirements.txt\n{more}\n```");
        check(&[(&[("README.md", readme.as_str()), ("requirements.txt", list)], gpu, expected)]);
    };
    let (old, newest) = ("ok: torch 2.4.1 12.1 []", "ok: torch 2.16.0 13.2 []");
    judged("torch==2.4.1", "pip install xformers==0.0.33", V100, "error: torch 2.9.0 12.8 [arch-unsupported]");
    judged("torch==2.4.1", "pip install transformers", V100, "error: torch 2.4.1 12.1 [requirement-unmet]");
    judged("torch==2.4.1", "pip install nobody-published-this", V100, old);
    judged("torch", "pip install nobody-published-this", RTX5090, "incomplete: torch 2.16.0 13.2 [release-unknown]");
    judged("torch==2.4.1", "# or\npip install xformers==0.0.33", V100, old);
    judged("torch", "pip install nobody-published-this # for the viewer", RTX5090, newest);
    judged("torch", "pip install tqdm", RTX5090, newest);
    judged("torch", "```\nThe server:\n```\npip install -e '.[serve]'\npip install vllm==0.8.4", RTX5090, newest);
}

#[test]
fn a_command_of_uvs_has_uvs_options() {
    for readme in [
        "uv pip install torch==2.7.1 --torch-backend=cu128\nuv pip install -r requirements.txt",
        "UV_TORCH_BACKEND=cu128 uv pip install torch==2.7.1\nuv pip install -r requirements.txt",
        "uv pip install -r requirements.txt --torch-backend=cu128",
        "export UV_TORCH_BACKEND=cu128\nuv pip install -r requirements.txt",
    ] {
        check(&[(&[("README.md", readme), ("requirements.txt", "torch==2.7.1")], RTX5090, "ok: torch 2.7.1 12.8 []")]);
    }
}

#[test]
fn a_recipe_may_install_lists_and_packages_further_down() {
    let judged = |more: &str, expected| {
        let readme = format!("```\npip install -r requirements.txt\n{more}\n```");
        let files = [
            ("README.md", readme.as_str()),
            ("requirements.txt", "torch"),
            ("lib/ops/setup.py", "from setuptools import setup\nsetup(install_requires=['torch<2.5'])"),
            ("lib/odd/setup.py", "from setuptools import setup\nsetup(install_requires=work_it_out())"),
            ("lib/requirements.txt", "torch<2.5"),
            ("demo/requirements.txt", "torch<2.5"),
        ];
        check(&[(&files, RTX5090, expected)]);
    };
    let (old, newest) = ("error: torch 2.4.1 12.1 [arch-unsupported]", "ok: torch 2.16.0 13.2 []");
    judged("pip install -e lib/ops", old);
    judged("pip install -r lib/requirements.txt", old);
    judged("cd lib/ops && pip install .", old);
    judged("pip install -r lib/requirements.txt -i https://pypi.org/simple", old);
    judged("(cd lib && pip install -r requirements.txt)", old);
    judged("pushd lib/odd\npopd\ncd \"lib\"\npip install -e ops", old);
    judged("cd /tmp\ncd -\ncd lib/ops\npython setup.py build install", old);
    judged("conda activate other\npip install -r lib/requirements.txt", newest);
    judged("cd lib/odd\ncd ../ops\npython setup.py install", old);
    judged("pip install ./lib/odd", "incomplete: torch 2.16.0 13.2 [release-unknown]");
    judged("pip install -r demo/requirements.txt", newest);
    judged("# or\npip install -r lib/requirements.txt", newest);
    judged("cd ../lib/ops\npip install .", newest);
}

#[test]
fn a_numbered_step_belongs_to_the_recipe_unless_it_names_a_purpose() {
    let judged = |step: &str, expected| {
        let first = "1. Install it.\n```\npip install -r requirements.txt\n```";
        let readme = format!("{first}{}{step}\n```\npip install flash-attn\n```", "\n".repeat(20));
        check(&[(&[("README.md", readme.as_str()), ("requirements.txt", "torch==2.4.1")], V100, expected)]);
    };
    let doubt = "incomplete: torch 2.4.1 12.1 [release-unknown]";
    judged("2. Install `flash-attention`.", "error: torch 2.4.1 12.1 [arch-unsupported]");
    judged("2. Install this for long inputs.", doubt);
    judged("# Serving\n2. Install `flash-attention`.", doubt);
}

#[test]
fn a_recipe_by_hand_comes_before_a_dockerfile() {
    let files = [("README.md", "pip install torch==2.4.1"), ("Dockerfile", "FROM python:3.12\nRUN pip install torch")];
    check(&[(&files, V100, "ok: torch 2.4.1 12.1 []")]);
}

#[test]
fn a_quoted_note_for_windows_is_left_out() {
    let readme = "pip install -r requirements.txt\n\n> On Windows, run:\n>\n> ```\n> pip install torch==2.8.0\n> ```";
    check(&[(&[("README.md", readme), ("requirements.txt", "torch")], RTX5090, "ok: torch 2.16.0 13.2 []")]);
}

#[test]
fn a_tensorflow_without_its_libraries_does_not_pass_where_the_readme_asks_for_no_cuda() {
    let with = |readme| [("README.md", readme), ("requirements.txt", "tensorflow==2.18.0")];
    assert_eq!(compat(&with("pip install -r requirements.txt"), V100).report()["verdict"], "incomplete");
    assert_eq!(
        compat(&with("You need CUDA 12.\npip install -r requirements.txt"), V100).report()["verdict"],
        "warning"
    );
}

#[test]
fn an_onnxruntime_from_before_the_table_is_still_for_the_cpu() {
    let files = [("requirements.txt", "torch==1.10.1\nnumpy<2\nonnxruntime==1.10.0")];
    assert_eq!(compat(&files, V100).report()["verdict"], "ok");
}

#[test]
fn a_project_that_is_added_to_another_brings_no_index_of_its_own() {
    let manifest = "[project]\nname = 'app'\ndependencies = ['torch']\n\
                    [[tool.uv.index]]\nurl = 'https://download.pytorch.org/whl/cu126'";
    let readme = |last: &str| format!("pip install -e .\n\nOr:\n\n{last}");
    let with = |last| compat(&[("pyproject.toml", manifest), ("README.md", &readme(last))], V100).status;
    assert_eq!((with("uv add app@git+https://example.org/app"), with("uv sync")), (1, 0));
}

#[test]
fn an_optional_list_in_the_same_block_does_not_take_the_place_of_the_project() {
    let readme = "```\npip install -e .\n# optional: for the app\npip install -r app/requirements.txt\n```";
    let manifest = ("pyproject.toml", "[project]\nname = 'app'\ndependencies = ['torch==2.4.1']");
    check(&[(&[manifest, ("app/requirements.txt", "torch"), ("README.md", readme)], V100, "ok: torch 2.4.1 12.1 []")]);
}

#[test]
fn a_whole_recipe_comes_before_a_file_that_it_never_installs() {
    let (recipe, vendored) = ("pip install torch==2.7.1 tqdm", ("tracker/requirements.txt", "torch==2.4.1"));
    let setup = ("setup.py", "from setuptools import setup\nsetup(name='app', install_requires=['tqdm'])");
    let environment = ("environment-paper.yml", "dependencies:\n- pip:\n  - torch==2.4.1");
    check(&[
        (&[("README.md", recipe), vendored], H100, "ok: torch 2.7.1 12.6 []"),
        (&[("README.md", recipe), vendored, ("tracker/main.py", "import torch")], H100, "ok: torch 2.4.1 12.1 []"),
        (&[("README.md", &format!("{recipe}\npip install -e ./tracker")), vendored], H100, "ok: torch 2.4.1 12.1 []"),
        (&[("README.md", &format!("{recipe}\ncd tracker\nmake")), vendored], H100, "ok: torch 2.4.1 12.1 []"),
        (&[("README.md", "pip install peft\npip install -e ."), setup, environment], RTX5090, NEWEST),
        (&[("README.md", "```\nuv sync\n```\nIf you prefer pip:\n```\npip install torch\n```")], RTX5090, NEWEST),
    ]);
}

#[test]
fn a_script_beside_a_readmes_own_commands_is_unread_if_it_may_change_the_framework() {
    let readme = ("README.md", "pip install torch==2.7.1\nbash env/setup.sh");
    let list = ("env/requirements.txt", "torch==2.4.1");
    check(&[
        (&[readme, ("env/setup.sh", "pip install tqdm")], H100, "ok: torch 2.7.1 12.6 []"),
        (&[readme, ("env/setup.sh", "pip install -U torch")], H100, "incomplete: torch 2.7.1 12.6 [release-unknown]"),
        (&[readme, list, ("env/setup.sh", "pip install -r env/requirements.txt")], H100, "ok: torch 2.4.1 12.1 []"),
    ]);
    let (doubt, fine) = ("incomplete: torch 2.7.1 12.6 [release-unknown]", "ok: torch 2.7.1 12.6 []");
    for (rest, script, expected) in [
        ("```\npip install -r requirements.txt\nbash setup.sh\n```", "pip install torch==2.4.1", doubt),
        ("bash setup.sh", "pip install xformers==0.0.28.post1", doubt),
        ("bash setup.sh", "pip install torch==2.7.1", fine),
        ("## macOS\nbash setup.sh", "pip install torch==2.4.1", fine),
        ("Optionally, for evaluation:\nbash setup.sh", "pip install torch==2.4.1", fine),
    ] {
        let readme = format!("pip install torch==2.7.1\n{rest}");
        check(&[(&[("README.md", &readme), ("requirements.txt", "tqdm"), ("setup.sh", script)], H100, expected)]);
    }
}
