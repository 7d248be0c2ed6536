//! CUDA code that an install compiles, for the GPUs that its setup.py names.

use crate::projects_answered::{H100, RTX5090, V100, check, compat, listed};

const OK: &str = "ok: torch 2.8.0 12.8 []";
const NO_CODE: &str = "error: torch 2.8.0 12.8 [arch-unsupported]";

fn setup(flags: &str) -> String {
    format!("from setuptools import setup\nflags = [{flags}]\nsetup(install_requires=['torch==2.8.0'])")
}

#[test]
fn a_projects_own_extension_runs_only_on_the_gpus_that_it_names() {
    const AMPERE: &str = "'-gencode=arch=compute_70,code=sm_70', '-gencode', 'arch=compute_86,code=sm_86'";
    let with = |more: &str| setup(&format!("{AMPERE}, {more}"));
    let manifest = ("pyproject.toml", "[project]\nname = 'app'\ndependencies = ['torch==2.8.0']");
    let doubt = "incomplete: torch 2.8.0 12.8 [arch-unsupported]";
    check(&[
        (&[("setup.py", &with(""))], V100, OK),
        (&[("setup.py", &with(""))], H100, NO_CODE),
        (&[("setup.py", &with("")), manifest], H100, NO_CODE),
        (&[("setup.py", &format!("setup(flags=[{AMPERE}])"))], H100, "error:  [arch-unsupported release-unknown]"),
        (&[("requirements.txt", "-e ./ops"), ("ops/setup.py", &with(""))], H100, NO_CODE),
        (&[("requirements.txt", "torch==2.8.0"), ("ops/setup.py", &with(""))], H100, OK),
        (&[("setup.py", &with("# '-gencode=arch=compute_90,code=sm_90'\n"))], H100, NO_CODE),
        (&[("setup.py", &with("'-march=native', '--offload-arch=native'"))], H100, NO_CODE),
        (&[("requirements.txt", "-e ops"), ("ops/setup.py", &with(""))], H100, NO_CODE),
        (&[("setup.py", &format!("\"\"\"{AMPERE}\"\"\"\n{}", setup("")))], H100, OK),
        (&[("setup.py", &with("'-arch', 'sm_90'"))], H100, OK),
        (&[("setup.py", &with("sys.argv"))], H100, doubt),
        (&[("setup.py", &with("'-gencode=arch=compute_86,code=[sm_86,compute_86]'"))], H100, OK),
        (&[("setup.py", &with("'-arch=sm_86'"))], H100, OK),
        (&[("setup.py", &with("'-arch=native'"))], H100, OK),
        (&[("setup.py", &with("f'-gencode=arch=compute_{sm},code=sm_{sm}'"))], H100, OK),
        (&[("setup.py", &with("torch.cuda.get_device_capability()"))], H100, OK),
        (&[("setup.py", &with("os.getenv('FLAGS')"))], H100, doubt),
    ]);
    let outcome = compat(&[("setup.py", &with(""))], H100);
    assert!(outcome.stdout.contains("-gencode=arch=compute_90,code=sm_90"), "{}", outcome.stdout);
}

#[test]
fn the_fix_for_an_extension_names_its_folder_and_the_targets_that_cuda_has_dropped() {
    let script = setup("'-gencode=arch=compute_70,code=sm_70'").replace("==2.8.0", "");
    let outcome = compat(&[("requirements.txt", "-e ./ops"), ("ops/setup.py", &script)], RTX5090);
    assert!(outcome.advice("arch-unsupported").starts_with("At ops/setup.py:2, remove sm_70, "), "{}", outcome.stdout);
}

#[test]
fn an_extension_does_not_compile_for_a_gpu_that_its_cuda_has_dropped() {
    let script = |more: &str| {
        let flags = format!("'-gencode=arch=compute_70,code=sm_70', '-gencode=arch=compute_120,code=sm_120', {more}");
        setup(&flags).replace("2.8.0", "2.11.0")
    };
    check(&[
        (&[("setup.py", &script(""))], RTX5090, "error: torch 2.11.0 13.0 [arch-unsupported]"),
        (&[("setup.py", &script("1 if OLD else 2"))], RTX5090, "incomplete: torch 2.11.0 13.0 [arch-unsupported]"),
        (&[("setup.py", &script("").replace("2.11.0", "2.8.0"))], RTX5090, OK),
    ]);
    assert_eq!(compat(&[("setup.py", &script(""))], V100).findings(), ["error arch-unsupported"]);
}

#[test]
fn condas_build_of_an_add_on_is_not_judged_by_the_source_on_pypi() {
    let file = "channels: [conda-forge]\ndependencies: [python=3.12, mamba-ssm==2.2.4, pip: [torch==2.8.0]]";
    let outcome = compat(&[("environment.yml", file)], RTX5090);
    assert!(!outcome.stdout.contains("mamba-ssm 2.2.4 has no code"), "{}", outcome.stdout);
}

#[test]
fn a_fix_names_a_file_from_the_projects_folder() {
    let outcome = compat(&[("requirements/main.txt", "torch==2.4.1")], RTX5090);
    assert!(outcome.advice("arch-unsupported").starts_with("At requirements/main.txt:1, "), "{}", outcome.stdout);
}

#[test]
fn only_its_makers_wheels_have_the_targets_of_an_add_ons_source() {
    let with =
        |label| format!("torch==2.8.0\nhttps://example.org/mamba_ssm-2.2.4+{label}-cp312-cp312-linux_x86_64.whl");
    check(&[(&listed(&with("cu12torch2.8cxx11abiTRUE")), RTX5090, NO_CODE), (&listed(&with("sm120")), RTX5090, OK)]);
}

#[test]
fn a_fix_by_hand_installs_torch_before_what_is_compiled_against_it() {
    let readme = "```\npip install torch==2.4.1\npip install mamba-ssm==2.2.4\n```";
    let outcome = compat(&[("README.md", readme)], RTX5090);
    assert!(outcome.advice("arch-unsupported").contains("at README.md:2 and README.md:3"), "{}", outcome.stdout);
    assert!(outcome.stdout.contains("pip install --no-build-isolation mamba-ssm==2.2.6.post3"), "{}", outcome.stdout);
}

#[test]
fn an_add_on_from_source_moves_to_a_release_that_names_the_gpu() {
    for (line, gpu, cure) in [
        ("mamba-ssm==2.2.4", RTX5090, "mamba-ssm==2.2.6.post3"),
        ("causal-conv1d==1.5.2", RTX5090, "causal-conv1d==1.5.3.post1"),
        ("causal-conv1d", V100, "causal-conv1d==1.6.1"),
    ] {
        let outcome = compat(&listed(&format!("torch==2.8.0\n{line}")), gpu);
        assert_eq!(outcome.findings(), ["error arch-unsupported"], "{line}");
        assert!(outcome.stdout.contains(cure), "{line}: {}", outcome.stdout);
        check(&[(&listed(&format!("torch==2.8.0\n{cure}")), gpu, OK)]);
    }
    check(&[(&listed("torch==2.8.0\ncausal-conv1d @ git+https://example.org/causal-conv1d"), V100, OK)]);
}

#[test]
fn no_other_release_is_advised_where_none_names_the_gpu() {
    let outcome = compat(&listed("torch==2.4.1\ncausal-conv1d"), "--assume-gpu gtx1080 --assume-driver 580");
    assert!(outcome.advice("arch-unsupported").starts_with("No release of causal-conv1d"), "{}", outcome.stdout);
}
