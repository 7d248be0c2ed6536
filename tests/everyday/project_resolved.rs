//! `--resolve`, with scripts in place of the installers.

use std::os::unix::fs::PermissionsExt;

use crate::projects_answered::{H100, RTX5090, V100, brief, compat, listed, project};
use crate::support::{Sandbox, write};

fn add_program(sandbox: &Sandbox, name: &str, script: &str) {
    let path = sandbox.path(&format!("bin/{name}"));
    write(&path, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A `uv` that runs this script, after saving its arguments and the list that it was given.
fn with_uv(list: &str, script: &str) -> Sandbox {
    let sandbox = project(&listed(list));
    let asked = sandbox.text_path("asked");
    add_program(&sandbox, "uv", &format!("{{ echo \"$@\"; /bin/cat wanted.txt; }} > {asked}\n{script}"));
    sandbox
}

#[test]
fn resolve_judges_what_the_installer_says_and_gives_it_nothing_to_build() {
    let list = "torch\nour-own-tools\ndeepspeed\nother @ git+https://example.org/other.git";
    let sandbox = with_uv(list, "echo torch==2.4.1; echo our-own-tools==1.0");
    assert_eq!(
        brief(&sandbox.json(&format!("compat app {RTX5090}"))),
        "incomplete: torch 2.16.0 13.2 [release-unknown]"
    );
    assert!(!sandbox.path("asked").exists());
    let outcome = sandbox.json(&format!("compat app {RTX5090} --resolve"));
    assert_eq!(brief(&outcome), "error: torch 2.4.1 12.1 [arch-unsupported release-unknown]");
    let asked = std::fs::read_to_string(sandbox.path("asked")).unwrap();
    assert!(asked.contains("--no-build") && asked.ends_with("\ntorch\nour-own-tools\n"), "{asked}");
    write(&sandbox.path("saved.json"), &outcome.stdout);
    assert_eq!(brief(&sandbox.json("compat --from saved.json")), brief(&outcome));
}

#[test]
fn the_installers_answer_does_not_clear_a_pin_in_the_readme() {
    let sandbox = with_uv("torch", "echo torch==2.4.0");
    write(&sandbox.path("app/README.md"), "pip install torch==2.4.0");
    let outcome = sandbox.json(&format!("compat app {RTX5090} --resolve"));
    assert_eq!(brief(&outcome), "error: torch 2.4.0 12.1 [arch-unsupported]");
}

#[test]
fn what_the_installer_could_not_be_asked_about_stays_in_doubt() {
    let resolved = |list| brief(&with_uv(list, "echo torch==2.8.0").json(&format!("compat app {RTX5090} --resolve")));
    let for_cpu = with_uv("jax[cuda12_pip]", "echo jax==0.12.2").json(&format!("compat app {H100} --resolve"));
    assert!(for_cpu.stdout.contains("the extra cuda12-pip, which this release lacks"), "{}", for_cpu.stdout);
    assert_eq!(resolved("torch\nour-own-tools"), "ok: torch 2.8.0 12.8 []");
    assert_eq!(resolved("torch\ngit+https://example.org/other.git"), "incomplete: torch 2.8.0 12.8 [release-unknown]");
    assert_eq!(resolved("torch==2.8.0\ngit+https://example.org/other.git"), "ok: torch 2.8.0 12.8 []");
}

#[test]
fn the_installers_answer_shows_a_torch_that_a_later_install_replaces() {
    let script = "read first < wanted.txt; case $first in torch*) echo torch==2.1.2;; *) echo torch==2.11.0;; esac";
    let sandbox = with_uv("accelerate", script);
    write(&sandbox.path("app/README.md"), "pip install torch==2.1.2\npip install -r requirements.txt");
    let outcome = sandbox.json(&format!("compat app {V100} --resolve"));
    assert_eq!(brief(&outcome), "error: torch 2.11.0 13.0 [arch-unsupported]");
}

#[test]
fn a_torch_that_a_later_install_cannot_keep_is_replaced_and_no_conflict() {
    let script = "if [ -s constraints.txt ]; then echo 'No solution found when resolving' >&2; \
                  else read first < wanted.txt; case $first in torch*) echo torch==2.16.0;; *) echo torch==2.6.0;; esac; fi";
    let sandbox = with_uv("our-own-tools", script);
    write(&sandbox.path("app/README.md"), "pip install torch\npip install -r requirements.txt");
    assert_eq!(brief(&sandbox.json(&format!("compat app {V100} --resolve"))), "ok: torch 2.6.0 12.4 []");
}

#[test]
fn the_index_is_not_asked_for_a_package_that_comes_from_a_repository() {
    let script = "read first < overrides.txt; case $first in other*never*) echo torch==2.8.0;; \
                  *) echo 'No solution found when resolving' >&2;; esac";
    let sandbox = with_uv("torch==2.8.0\nneeds-other\nother @ git+https://example.org/other.git", script);
    assert_eq!(brief(&sandbox.json(&format!("compat app {V100} --resolve"))), "ok: torch 2.8.0 12.8 []");
}

#[test]
fn what_a_package_from_git_brings_is_resolved_within_the_projects_pins() {
    let sandbox = with_uv("torch==2.4.1\ngit+https://github.com/openai/CLIP.git", "echo torch==2.4.1");
    let outcome = sandbox.json(&format!("compat app {RTX5090} --resolve"));
    assert_eq!(brief(&outcome), "error: torch 2.4.1 12.1 [arch-unsupported]");
    assert!(std::fs::read_to_string(sandbox.path("asked")).unwrap().ends_with("\ntorchvision\n"));
}

#[test]
fn an_installer_that_refuses_fails_or_hangs_gives_no_pass() {
    for (script, expected) in [
        ("echo 'No solution found when resolving dependencies' >&2", "error requirements-conflict"),
        ("echo 'Failed to fetch https://me:secret@example.org/simple' >&2", "warning release-unknown"),
        ("exit 1", "warning release-unknown"),
        ("/bin/sleep 60", "warning release-unknown"),
    ] {
        let sandbox = with_uv("torch==2.6.0", script).fast_clock(10);
        let outcome = sandbox.json(&format!("compat app {V100} --resolve --timeout 8"));
        assert_eq!(outcome.findings(), [expected], "{script}");
        assert!(outcome.status != 0 && !outcome.stdout.contains("secret"), "{script}");
    }
    assert_eq!(compat(&listed("torch==2.6.0"), &format!("{V100} --resolve")).status, 2);
}

#[test]
fn pip_keeps_the_torch_that_conda_says_it_would_install() {
    let script = "if [ -s constraints.txt ]; then /bin/cat constraints.txt; else echo torch==2.16.0; fi";
    let sandbox = with_uv("torch", script);
    let package = r#"{"name": "pytorch", "version": "2.4.1", "build": "py3.11_cuda12.1_0", "channel": "pytorch"}"#;
    add_program(&sandbox, "micromamba", &format!(r#"echo '{{"actions": {{"LINK": [{package}]}}}}'"#));
    let readme = "conda install pytorch pytorch-cuda=12.1 -c pytorch -c nvidia\npip install -r requirements.txt";
    write(&sandbox.path("app/README.md"), readme);
    assert_eq!(
        brief(&sandbox.json(&format!("compat app {H100} --resolve"))),
        "warning: torch 2.4.1 12.1 [requirement-unmet]"
    );
}

#[test]
fn what_a_package_without_a_wheel_brings_is_resolved_with_the_rest() {
    let script = "case $(/bin/cat wanted.txt) in *muq*) echo 'muq has no usable wheels' >&2;; \
                  *torchvision*) echo torch==2.6.0; echo torchvision==0.21.0; echo torchaudio==2.6.0;; \
                  *) echo torch==2.6.0;; esac";
    let outcome = with_uv("torch\nmuq", script).json(&format!("compat app {H100} --resolve"));
    assert_eq!(brief(&outcome), "ok: torch 2.6.0 12.4 []");
}
