//! The install script that a README has its reader run.

use crate::projects_answered::{H100, RTX5090, V100, check, compat};

const NEWEST: &str = "ok: torch 2.16.0 13.2 []";
const TOO_OLD: &str = "error: torch 2.4.1 12.1 [arch-unsupported]";
const RUNS: &str = "ok: torch 2.4.1 12.1 []";

fn script(text: &str) -> [(&str, &str); 2] {
    [("README.md", "Run `bash install.sh`."), ("install.sh", text)]
}

#[test]
fn an_install_script_that_the_readme_runs_is_its_recipe() {
    let script = format!(
        "# optional: a faster mirror\npip install torch==2.4.1\n{}pip install -r requirements.txt",
        "\n".repeat(20)
    );
    let with = |readme| [("README.md", readme), ("scripts/install.sh", script.as_str()), ("requirements.txt", "torch")];
    check(&[
        (&with("Run `bash scripts/install.sh`."), RTX5090, TOO_OLD),
        (&with("```\ncd app && ./scripts/install.sh\n```"), RTX5090, TOO_OLD),
        (&with("pip install -r requirements.txt\n\nOn our cluster, run `bash scripts/install.sh`."), RTX5090, NEWEST),
        (&with("Run `bash ../app/scripts/install.sh`."), RTX5090, NEWEST),
    ]);
}

#[test]
fn a_script_that_pins_only_pip_leaves_the_python_to_the_readme_and_the_fix_to_the_list() {
    let files = [
        ("README.md", "conda create -n app python=3.10\nbash environment.sh"),
        ("environment.sh", "pip install pip==24.0\npip install -r requirements.txt"),
        ("requirements.txt", "torch==2.4.1"),
    ];
    let outcome = compat(&files, RTX5090);
    assert_eq!(outcome.report()["targets"][0]["project"]["python_version"], "3.10");
    assert!(outcome.advice("arch-unsupported").starts_with("At requirements.txt:1"), "{}", outcome.stdout);
}

#[test]
fn a_script_that_installs_only_the_project_still_gives_its_python() {
    let manifest = ("pyproject.toml", "[project]\nname = 'app'\ndependencies = ['torch']");
    let files = [&script("conda create -n app python=3.8\npip install -e .")[..], &[manifest]].concat();
    check(&[(&files, RTX5090, TOO_OLD)]);
}

#[test]
fn of_commands_that_all_run_the_last_decides_and_of_branches_the_one_that_suits() {
    let branches = "if [ $1 = old ]; then\n  pip install torch==2.4.1\nelse\n  pip install torch==2.8.0\nfi";
    check(&[
        (&script("pip install torch==2.8.0\npip install torch==2.4.1"), RTX5090, TOO_OLD),
        (&script(branches), RTX5090, "ok: torch 2.8.0 12.8 []"),
    ]);
}

#[test]
fn what_depends_on_a_condition_is_at_most_a_doubt() {
    let after = |rest: &str| format!("pip install torch==2.4.1 torchvision==0.19.1\n{rest}");
    let arms =
        after("case $V in\n  2.0) pip install xformers==0.0.22 ;;\n  2.4) pip install xformers==0.0.28.post1 ;;\nesac");
    let doubt = "incomplete: torch 2.4.1 12.1 [release-unknown]";
    let variable = "CUDA=cu128\nif [ $1 ]; then\n  CUDA=cu118\nfi\npip install torch==2.7.1 --index-url WHL/$CUDA";
    check(&[
        (&script(&arms), H100, RUNS),
        (&script(&after("if [ $FLASH ]; then\n  pip install flash-attn\nfi")), V100, doubt),
        (&script(&after("[ $FLASH ] && pip install flash-attn")), V100, doubt),
        (&script(&after("fast() {\n  pip install flash-attn\n}")), V100, doubt),
        (&script(&after("fast() {\n  :\n}\npip install flash-attn")), V100, TOO_OLD),
        (&script(&after("if [ $1 ]; then pip install torch==1.13.1; fi")), H100, "incomplete:  [release-unknown]"),
        (&script(variable), RTX5090, "incomplete:  [release-unknown]"),
    ]);
}

#[test]
fn what_a_script_prints_is_not_run() {
    check(&[
        (&script("echo \"On a 5090; run: pip install torch==2.8.0\"\npip install torch==2.4.1"), RTX5090, TOO_OLD),
        (&script("pip install torch==2.4.1\ncat <<END\npip install flash-attn\nEND"), V100, RUNS),
        (&script("echo starting && pip install torch==2.4.1"), V100, RUNS),
    ]);
}

#[test]
fn a_variable_of_pips_may_name_the_index() {
    let (variable, command) = ("PIP_EXTRA_INDEX_URL=WHL/cu128", "pip install torch==2.7.1+cu128");
    let runs = "ok: torch 2.7.1 12.8 []";
    check(&[
        (&script(&format!("export {variable}\n{command}")), RTX5090, runs),
        (&[("README.md", &format!("{variable} {command}")), ("train.py", "import torch")], RTX5090, runs),
        (&script(command), RTX5090, "error: torch 2.7.1 12.8 [requirements-conflict]"),
    ]);
}

#[test]
fn uv_in_a_script_keeps_the_jax_that_is_there() {
    let commands = "uv pip install 'jax[cuda12]==0.4.38'\nuv pip install -r requirements.txt";
    let files = [&script(commands)[..], &[("requirements.txt", "jax\nflax")]].concat();
    check(&[(&files, H100, "ok: jax 0.4.38 12.3 []")]);
}
