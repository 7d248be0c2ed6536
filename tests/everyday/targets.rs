//! Every kind of target, and files that cannot be read.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use insta::assert_snapshot;

use crate::NONE;
use crate::support::builds::{self, MAIN, Site, TORCH_2_2, script};
use crate::support::fatbin::fatbin;
use crate::support::{Sandbox, run, write};

fn sandbox() -> Sandbox {
    Sandbox::new("rtx-4090", "")
}

#[test]
fn every_kind_of_file_is_read() {
    let sandbox = sandbox();
    builds::library(&sandbox.path("all/libk.so"), &["sm_80"], &[]);
    builds::compile(&sandbox.path("all/k.o"), "", &["sm_70"], &["-c"]);
    builds::compile(&sandbox.path("other.o"), "", &["sm_70 sm_86"], &["-c"]);
    run(Command::new("ar").current_dir(sandbox.path("")).args(["rc", "all/libk.a", "all/k.o", "other.o"]));
    write(&sandbox.path("all/k.fatbin"), fatbin("sm_89", 4096));
    write(
        &sandbox.path("all/deep/k.ptx"),
        "\u{feff}// made by hand\r\n/* x */ .version 8.0\r\n.target sm_75, debug\r\n",
    );
    write(&sandbox.path("all/README"), "no code here");
    let expected = ["k.ptx jit", "k.fatbin native", "k.o none", "libk.a partial", "libk.so native"];
    assert_eq!(sandbox.json("compat all").fits(), expected);
    assert_eq!(sandbox.json("compat all/deep/k.ptx all/k.fatbin all/k.o all/libk.a all/libk.so").fits(), expected);
}

#[test]
fn a_program_is_judged_with_the_libraries_that_it_needs() {
    let sandbox = sandbox();
    builds::library(&sandbox.path("lib/libsolver.so"), &["sm_70"], &[]);
    builds::library(&sandbox.path("lib/libcusparseLt.so.0"), &["sm_90"], &[]);
    let libraries = [sandbox.text_path("lib/libsolver.so"), sandbox.text_path("lib/libcusparseLt.so.0")];
    builds::compile(
        &sandbox.path("bin/solve"),
        MAIN,
        &["sm_80"],
        &[&libraries[0], &libraries[1], "-Wl,-rpath,$ORIGIN/../lib"],
    );
    let outcome = sandbox.json("compat solve");
    assert_eq!(outcome.fits(), ["solve native", "libsolver.so none", "libcusparseLt.so.0 none"]);
    assert_eq!(outcome.findings(), ["error arch-unsupported", "warning arch-unsupported"]);
    assert_eq!(
        outcome.advice("arch-unsupported"),
        "Get a build for this GPU, or rebuild it, giving nvcc -gencode arch=compute_89,code=sm_89"
    );
    fs::remove_file(&libraries[0]).unwrap();
    assert_eq!(
        sandbox.json("compat solve").finding("file-unreadable")["summary"],
        "solve cannot load libsolver.so, which therefore was not judged"
    );
}

#[test]
fn every_way_of_naming_an_environment_finds_it() {
    let sandbox = sandbox();
    Site::venv(&sandbox, "my env", "3.11").torch("2.2.1+cu121", TORCH_2_2);
    let python = sandbox.text_path("my env/bin/python");
    script(&sandbox.path("train.py"), "#!/usr/bin/env -S python -u\n");
    script(&sandbox.path("bin/torchrun"), &format!("#!/bin/sh\n'''exec' \"{python}\" \"$0\" \"$@\"\n' '''\n"));
    write(&sandbox.path("plain.py"), "import torch\n");
    let path = format!("{}:{}", sandbox.text_path("my env/bin"), sandbox.text_path("bin"));
    let sandbox = sandbox.env("PATH", &path);
    let site = "'my env/lib/python3.11/site-packages'";
    for target in [
        "'my env'",
        "'my env/bin/python'",
        "python",
        "train.py",
        "plain.py",
        "torchrun",
        site,
        &format!("{site}/torch"),
    ] {
        assert_eq!(sandbox.json(&format!("compat {target}")).fits(), ["torch native"], "{target}");
    }
}

#[test]
fn a_launcher_is_seen_through() {
    let sandbox = sandbox();
    Site::prefix(&sandbox, "pyenv/versions/3.11.7", "3.11").torch("2.2.1+cu121", TORCH_2_2);
    script(&sandbox.path("pyenv/shims/python"), "#!/bin/sh\nexit 1");
    write(&sandbox.path("pyenv/version"), "3.11.7\n");
    assert_eq!(sandbox.json("compat pyenv/shims/python").fits(), ["torch native"]);
    let answer = format!(
        "#!/bin/sh\n[ \"$1 $2\" = '-I -S' ] && echo '{}'",
        sandbox.text_path("pyenv/versions/3.11.7/bin/python")
    );
    script(&sandbox.path("wrappers/bin/python"), &answer);
    assert_eq!(sandbox.json("compat wrappers/bin/python").fits(), ["torch native"]);
}

#[test]
fn a_wheel_is_read_in_place() {
    let sandbox = sandbox();
    builds::library(&sandbox.path("_C.so"), &["sm_70 sm_80"], &["libcudart.so.12"]);
    let members = [("ops/_C.so", fs::read(sandbox.path("_C.so")).unwrap()), ("my_ops-1.0.dist-info/METADATA", vec![])];
    builds::zip(&sandbox.path("my_ops-1.0-py3-none-any.whl"), &members);
    let outcome = sandbox.json("compat my_ops-1.0-py3-none-any.whl");
    assert_eq!(
        (outcome.fits(), &outcome.build("my-ops")["cuda_version"]),
        (vec!["my-ops native".into()], &"12".into())
    );
}

fn lay_out_damage(sandbox: &Sandbox) -> [(&'static str, &'static str); 8] {
    let path = |name: &str| sandbox.path("bad").join(name);
    builds::library(&path("libgood.so"), &["sm_80"], &[]);
    let good = fs::read(path("libgood.so")).unwrap();
    write(&path("libcut.so"), &good[..good.len() / 2]);
    write(&path("libempty.so"), "");
    write(&path("lib32.so"), [&good[..4], &[1], &good[5..]].concat());
    symlink("libloop.so", path("libloop.so")).unwrap();
    run(Command::new("mkfifo").arg(path("libpipe.so")));
    write(&path("cut.fatbin"), &fatbin("sm_80 sm_86", 4096)[..5000]);
    write(&path("cut.whl"), "PK\x03\x04");
    builds::zip(&path("bomb.whl"), &[("a/libbomb.so", vec![0; 20 << 20]), ("a-1.dist-info/METADATA", vec![])]);
    [
        ("libcut.so", "truncated"),
        ("libempty.so", "empty"),
        ("lib32.so", "32-bit"),
        ("libloop.so", "symbolic links"),
        ("libpipe.so", "a pipe"),
        ("cut.fatbin", "truncated"),
        ("cut.whl", "not a wheel"),
        ("bomb.whl", "inflate"),
    ]
}

#[test]
fn data_in_a_folder_is_not_looked_at_but_a_folder_with_such_a_name_is() {
    let sandbox = sandbox().env("GPUCHECK_LOG", "debug");
    lay_out_damage(&sandbox);
    write(&sandbox.path("work/cat.JPEG"), "");
    fs::create_dir(sandbox.path("work/llama.cpp")).unwrap();
    fs::copy(sandbox.path("bad/libgood.so"), sandbox.path("work/llama.cpp/libgood.so")).unwrap();
    let outcome = sandbox.json("compat work");
    assert_eq!(outcome.fits(), ["libgood.so native"]);
    assert!(outcome.stderr.contains("libgood.so") && !outcome.stderr.contains("cat.JPEG"), "{}", outcome.stderr);
}

#[test]
fn a_bad_file_is_named_and_in_a_folder_costs_only_itself() {
    let sandbox = sandbox();
    let damage = lay_out_damage(&sandbox);
    symlink(".", sandbox.path("bad/itself")).unwrap();
    let folder = sandbox.json("compat bad");
    assert_eq!(
        (folder.status, folder.fits(), folder.findings()),
        (0, vec!["libgood.so native".into()], vec!["warning file-unreadable".into()])
    );
    let unread = folder.report()["targets"][0]["unread"].as_array().unwrap().clone();
    assert_eq!(unread.len(), damage.len());
    for (name, words) in damage {
        let alone = sandbox.run(&format!("compat bad/{name}"));
        assert!(
            alone.status == 2 && alone.screen().contains(name) && alone.screen().contains(words),
            "{}",
            alone.screen()
        );
        assert!(
            unread.iter().any(
                |it| it["path"].as_str().unwrap().contains(name) && it["message"].as_str().unwrap().contains(words)
            ),
            "{name}"
        );
    }
}

#[test]
fn a_file_for_another_processor_is_named() {
    let sandbox = sandbox();
    builds::library(&sandbox.path("libk.so"), &["sm_80"], &[]);
    let mut bytes = fs::read(sandbox.path("libk.so")).unwrap();
    bytes[18..20].copy_from_slice(&[21, 0]);
    write(&sandbox.path("libk.so"), bytes);
    assert_eq!(sandbox.json("compat libk.so").findings(), ["error foreign-processor"]);
    assert_eq!(sandbox.json("compat libk.so --assume-gpu a100").findings(), ["note foreign-processor"]);
}

#[test]
fn a_shell_script_is_not_called_fine() {
    let sandbox = sandbox();
    script(&sandbox.path("bin/gmx"), "#!/bin/sh\nexec gmx_real");
    let outcome = sandbox.json("compat gmx");
    assert_eq!((outcome.status, &outcome.report()["verdict"]), (2, &"incomplete".into()));
}

#[test]
fn a_ci_job_can_demand_a_fit() {
    let sandbox = Sandbox::new("no-gpu", "");
    builds::library(&sandbox.path("libk.so"), &["sm_80 compute_80@8.0"], &[]);
    builds::library(&sandbox.path("libplain.so"), &[], &[]);
    let status = |arguments: &str| sandbox.run(&format!("compat --fail-on never {arguments}")).status;
    assert_eq!(status("libk.so --assume-gpu 8.6 --expect-fit native"), 0);
    assert_eq!(status("libk.so --assume-gpu 9.0 --expect-fit jit"), 0);
    for unmet in [
        "libk.so --assume-gpu 9.0 --expect-fit native",
        "libk.so --assume-gpu 7.5 --expect-fit jit",
        "libk.so --assume-gpu 8.0 --assume-driver 470 --expect-fit jit",
        "libk.so --expect-fit jit",
        "libplain.so --assume-gpu 8.0 --expect-fit jit",
    ] {
        assert_eq!(status(unmet), 1, "{unmet}");
    }
}

#[test]
fn another_nodes_report_stands_for_its_hardware() {
    let login = Sandbox::new("no-gpu", "");
    write(&login.path("node.json"), Sandbox::new("mixed-workstation", "").mask("0").json("devices --redact").stdout);
    write(&login.path("login.json"), login.json("devices").stdout);
    builds::library(&login.path("libk.so"), &["sm_60 compute_60@8.5"], &[]);
    assert_snapshot!(login.run("compat libk.so --assume-node node.json").screen());
    assert_eq!(
        login.json("compat libk.so --assume-node node.json --assume-driver 560").findings(),
        ["note arch-jit-only"]
    );
    assert!(login.run("compat libk.so --assume-node login.json").stderr.contains("names no GPU"));
}

#[test]
fn what_is_newer_than_the_tables_is_judged_from_its_own_bytes() {
    let sandbox = Sandbox::new("rtx-4090", "driver = '700.10'\ncuda = 14020\nall.capability = [14, 1]");
    Site::venv(&sandbox, ".venv", "3.16").torch("3.1.0+cu142", "sm_120 sm_140");
    builds::library(&sandbox.path("libk.so"), &["compute_140@10.3"], &[]);
    assert_eq!(sandbox.json("doctor").findings(), NONE);
    assert_eq!(sandbox.json("compat --assume-gpu 14.0 --assume-driver 700").findings(), NONE);
    assert_eq!(sandbox.json("compat libk.so").fits(), ["libk.so jit"]);
}
