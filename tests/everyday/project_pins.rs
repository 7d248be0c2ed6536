//! A pin of a package without GPU code, which holds a framework back or rules it out.

use crate::projects_answered::{H100, RTX5090, V100, check, compat, listed};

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
    for pin in ["huggingface-hub==0.25.2", "tokenizers==0.19.1", "datasets==2.14.0", "safetensors==0.4.1"] {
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
