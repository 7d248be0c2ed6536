//! Lines at which an installer stops before it resolves anything.

use crate::projects_answered::{H100, V100, check, compat, listed};

const OK: &str = "ok: torch 2.4.1 12.1 []";
const REFUSED: &str = "error: torch 2.4.1 12.1 [requirements-conflict]";
const DOUBT: &str = "incomplete: torch 2.4.1 12.1 [release-unknown]";

#[test]
fn an_invalid_line_stops_the_install_whichever_package_it_is_for() {
    let setup = "from setuptools import setup\nsetup(install_requires=['torch==2.4.1', 'tqdm=4'])";
    check(&[
        (&listed("torch==2.4.1\nnumpy=1.26"), H100, REFUSED),
        (&listed("torch==2.4.1\ntqdm=4.66"), H100, REFUSED),
        (&listed("torch==2.4.1\npip install tqdm"), H100, REFUSED),
        (&listed("torch=2.6.0"), H100, "error:  [requirements-conflict]"),
        (&[("environment.yml", "dependencies:\n- pip:\n  - torch==2.4.1\n  - tqdm=4.66")], H100, REFUSED),
        (&[("setup.py", setup)], H100, REFUSED),
        (&listed("torch==2.4.1\ntqdm>=4,"), H100, OK),
        (&listed("torch==2.4.1\ntqdm=4,"), H100, REFUSED),
    ]);
    let outcome = compat(&listed("torch==2.4.1\n\nnumpy=1.26"), H100);
    assert!(outcome.advice("requirements-conflict").starts_with("Correct or remove it. At requirements.txt:3, "));
}

#[test]
fn an_invalid_line_is_only_a_doubt_where_another_installer_may_read_it() {
    let list = ("requirements.txt", "torch==2.4.1\ntqdm>=4.*");
    let old = [("requirements.txt", "torch==1.13.1\ntqdm>=4.*"), ("README.md", "conda create -n app python=3.7")];
    let setup = "from setuptools import setup\nsetup(install_requires=open('needs.txt').read().splitlines())";
    check(&[
        (&[list], H100, DOUBT),
        (&[list, ("README.md", "conda create -n app python=3.10")], H100, REFUSED),
        (&[list, ("README.md", "pip install --upgrade pip")], H100, REFUSED),
        (&[list, ("README.md", "uv pip install -r requirements.txt")], H100, REFUSED),
        (
            &[list, ("README.md", "conda create -n app\npip install pip==24.0\npip install -r requirements.txt")],
            H100,
            DOUBT,
        ),
        (&old, V100, "incomplete: torch 1.13.1 11.7 [release-unknown]"),
        (&[("setup.py", setup), ("needs.txt", "torch==2.4.1\nsix#c")], H100, DOUBT),
        (&listed("torch==2.4.1\nsix==1.16.0=py_0"), H100, DOUBT),
        (&listed("torch==2.4.1\nsix;python_version>3"), H100, DOUBT),
        (&listed("pytorch=2.4.1\nnumpy=1.26.4=py311_0"), H100, "incomplete:  [release-unknown]"),
    ]);
}

#[test]
fn a_path_that_is_not_there_stops_the_install() {
    const WHEEL: &str = "tqdm-4.66.0-py3-none-any.whl";
    let text = format!("torch==2.4.1\n{WHEEL}");
    let list = ("requirements.txt", text.as_str());
    let frozen = "torch==2.4.1\ncertifi @ file:///croot/certifi_1671487769961/work/certifi";
    let manifest =
        format!("[project]\nname = 'app'\ndependencies = ['torch==2.4.1', 'tqdm @ file:///home/me/{WHEEL}']");
    check(&[
        (&listed(frozen), H100, REFUSED),
        (&[("pyproject.toml", &manifest)], H100, REFUSED),
        (&listed(&format!("{frozen} ; sys_platform == 'win32'")), H100, OK),
        (&listed("torch @ file:///croot/pytorch_1/work"), H100, "error:  [requirements-conflict]"),
        (&[list], H100, REFUSED),
        (&[list, ("README.md", "pip install -U pip wheel")], H100, REFUSED),
        (&[list, (WHEEL, "")], H100, "incomplete: torch 2.4.1 12.1 [file-unreadable]"),
        (&[list, ("README.md", &format!("wget https://example.org/{WHEEL}"))], H100, OK),
    ]);
}

#[test]
fn a_missing_wheel_stops_the_install_in_each_tools_table() {
    let path = "tqdm = { path = 'wheels/tqdm-4.66.0-py3-none-any.whl' }";
    let uv = "[project]\nname = 'app'\ndependencies = ['torch==2.4.1', 'tqdm']\n[tool.uv.sources]";
    let pixi =
        "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n[pypi-dependencies]\ntorch = '==2.4.1'";
    for (name, head) in [
        ("pyproject.toml", uv),
        ("pyproject.toml", "[tool.poetry.dependencies]\ntorch = '2.4.1'"),
        ("pixi.toml", pixi),
        ("Pipfile", "[packages]\ntorch = '==2.4.1'"),
    ] {
        check(&[(&[(name, &format!("{head}\n{path}"))], H100, REFUSED)]);
    }
    let lock = "version = 1\n\
                [[package]]\nname = 'torch'\nversion = '2.4.1'\nsource = { registry = 'https://pypi.org/simple' }\n\
                [[package]]\nname = 'tqdm'\nversion = '4.66.0'\nsource = { path = 'wheels/tqdm-4.66.0-py3-none-any.whl' }";
    let outcome = compat(&[("pyproject.toml", &format!("{uv}\n{path}")), ("uv.lock", lock)], H100);
    assert!(outcome.finding("requirements-conflict").to_string().contains("uv.lock"));
}

#[test]
fn a_module_of_pythons_own_is_not_on_pypi() {
    check(&[(&listed("torch==2.4.1\nos\npickle"), H100, REFUSED)]);
}

#[test]
fn a_setup_script_that_needs_an_old_setuptools_is_a_doubt_where_its_build_is_isolated() {
    let list = ("requirements.txt", "torch==2.4.1\nmmcv");
    let page = "torch==2.4.1\nmmcv\n-f https://download.openmmlab.com/mmcv/dist/cu121/torch2.4/index.html";
    check(&[
        (&[list], H100, DOUBT),
        (&listed("torch==2.4.1\nopenai-whisper==20231117"), H100, DOUBT),
        (&listed("torch==2.4.1\nopenai-whisper"), H100, OK),
        (&listed("torch==2.4.1\ngym==0.21.0"), H100, DOUBT),
        (&listed("torch==2.4.1\ngym>=0.21"), H100, OK),
        (&listed(page), H100, OK),
        (&[list, (".python-version", "3.8")], H100, OK),
        (&[list, ("README.md", "mim install mmcv")], H100, OK),
        (&[list, ("README.md", "We use mmcv for settings.")], H100, DOUBT),
        (&listed("torch==2.4.1\nparallel_wavegan"), H100, DOUBT),
        (&listed("torch==2.4.1\ncython_bbox==0.1.3"), H100, DOUBT),
        (&listed("torch==2.4.1\ncython_bbox"), H100, OK),
        (&[list, ("README.md", "pip install --no-build-isolation -r requirements.txt")], H100, OK),
    ]);
}

#[test]
fn what_a_new_pip_refuses_is_an_error_where_the_recipe_leads_to_one() {
    let fresh = |python| format!("conda create -n app python={python}\npip install -r requirements.txt");
    for (line, readme, expected) in [
        ("mmcv", fresh("3.10"), REFUSED),
        ("mmcv", fresh("3.9"), DOUBT),
        ("gym==0.21.0", fresh("3.9"), REFUSED),
        ("gym==0.21.0", fresh("3.9").replace("\n", "\npip install pip==21\n"), DOUBT),
        ("mmcv", fresh("3.10") + " --build-constraint old.txt", DOUBT),
        ("tqdm", fresh("3.10") + "\npip install visdom==0.2.4", REFUSED),
        ("omegaconf==2.0.6", fresh("3.10") + "\n\nIf it fails, get \"pip<24.1\".", DOUBT),
        ("omegaconf==2.0.6", fresh("3.10"), REFUSED),
        ("omegaconf==2.0.6", fresh("3.10").replace("\n", "\nuv "), DOUBT),
        ("fairseq==0.12.2", fresh("3.10"), REFUSED),
        ("fairseq", fresh("3.10"), DOUBT),
    ] {
        let list = format!("torch==2.4.1\n{line}");
        check(&[(&[("requirements.txt", &list), ("README.md", &readme)], H100, expected)]);
    }
}

#[test]
fn conda_drops_every_pip_section_but_the_last() {
    let file = "dependencies:\n- pip:\n  - torch==2.4.1\n- pip:\n  - tqdm";
    check(&[(&[("environment.yml", file)], H100, DOUBT)]);
}
