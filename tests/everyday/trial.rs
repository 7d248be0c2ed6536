//! `doctor` trying the user's own Python, with a real interpreter and made-up packages.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::NONE;
use crate::importing::WORKING_TORCH;
use crate::support::builds::{Site, TORCH_2_2, library, library_of, script};
use crate::support::{GPUCHECK, Outcome, Sandbox};

/// Leaves a line in `imports` for each import.
const MARK: &str = "print('torch', file=open('imports', 'a'), flush=True)";

/// With an empty environment in `env`, which is activated.
fn activated(machine: &str, changes: &str) -> (Sandbox, Site) {
    let sandbox = Sandbox::new(machine, changes);
    let site = Site::runnable(&sandbox, "env");
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let (prefix, temporary) = (sandbox.text_path("env"), sandbox.text_path("tmp"));
    (sandbox.env("VIRTUAL_ENV", &prefix).env("TMPDIR", &temporary), site)
}

fn add_torch(site: &Site, change: &str) {
    site.torch("2.2.1+cu121", TORCH_2_2).file("torch/__init__.py", &format!("{WORKING_TORCH}\n{MARK}\n{change}"));
}

fn with_torch(change: &str) -> (Sandbox, Site) {
    let (sandbox, site) = activated("rtx-4090", "");
    add_torch(&site, change);
    (sandbox, site)
}

/// How often torch has been imported since this was last asked.
fn imports(sandbox: &Sandbox) -> usize {
    let count = fs::read_to_string(sandbox.path("imports")).unwrap_or_default().lines().count();
    fs::write(sandbox.path("imports"), "").unwrap();
    count
}

fn summary(outcome: &Outcome) -> String {
    outcome.report()["summary"].as_str().unwrap().to_owned()
}

fn work_done(outcome: &Outcome) -> Value {
    outcome.report()["facts"]["imports"][0]["computed"][0]["done"].clone()
}

#[test]
fn the_active_environment_computes() {
    let (sandbox, _) = with_torch("");
    assert_snapshot!(sandbox.run("").screen());
    assert_eq!(work_done(&sandbox.json("doctor")), json!(["product", "convolution"]));
}

#[test]
fn whatever_is_not_the_users_own_python_is_only_read() {
    let (sandbox, _) = with_torch("");
    for arguments in ["doctor --no-import", "doctor --passive", "doctor env", "compat", "libs", "explain 100"] {
        sandbox.run(arguments);
        assert_eq!(imports(&sandbox), 0, "{arguments}");
    }
    assert_eq!(
        summary(&sandbox.json("doctor --no-import")),
        "1 GPU works, and torch 2.2.1 has code for it and finds its libraries (read, not run)."
    );
    assert_eq!(summary(&sandbox.json("doctor --import env")), "1 GPU works, and torch 2.2.1 computed on it.");
    assert_eq!(sandbox.run("doctor --import --no-import").status, 2);
}

#[test]
fn a_venv_in_the_folder_is_run_only_when_it_is_first_on_the_path() {
    let sandbox = Sandbox::new("rtx-4090", "");
    add_torch(&Site::runnable(&sandbox, ".venv"), "");
    assert!(summary(&sandbox.json("doctor")).ends_with("(read, not run)."));
    assert_eq!(imports(&sandbox), 0);
    let path = sandbox.text_path(".venv/bin");
    assert_eq!(summary(&sandbox.env("PATH", &path).json("doctor")), "1 GPU works, and torch 2.2.1 computed on it.");
}

#[test]
fn nothing_is_imported_after_an_error_or_without_a_gpu_to_use() {
    let full = "gpu.0.processes = [[9, 'python', 24000]]";
    for (machine, changes, targets) in
        [("rtx-4090", "", "sm_70"), ("no-gpu", "", TORCH_2_2), ("rtx-4090", full, TORCH_2_2)]
    {
        let (sandbox, site) = activated(machine, changes);
        add_torch(&site, "");
        site.torch("2.2.1+cu121", targets);
        assert_eq!(sandbox.json("doctor").build("torch")["computed_on_gpus"], Value::Null);
        assert_eq!(imports(&sandbox), 0, "{machine} {changes} {targets}");
    }
}

#[test]
fn a_gpu_that_the_smoke_test_spares_is_hidden_in_the_users_own_notation() {
    let (sandbox, site) = activated("four-l40s", "gpu.2.processes = [[9, 'python', 45900]]");
    add_torch(&site, "open('mask', 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])");
    let sandbox = sandbox.mask("3,2,0");
    assert_eq!(sandbox.json("doctor").build("torch")["computed_on_gpus"], 2);
    assert_eq!(fs::read_to_string(sandbox.path("mask")).unwrap(), "3,0");
}

#[test]
fn no_cache_is_left_behind() {
    let caching = "
for folder in [os.path.expanduser('~/.nv'), os.environ['TRITON_CACHE_DIR'], os.environ['CUDA_CACHE_PATH']]:
    os.makedirs(folder, exist_ok=True)
    open(folder + '/kernel', 'w').close()";
    let (sandbox, site) = with_torch(caching);
    let cache = sandbox.text_path("cache");
    let sandbox = sandbox.env("TRITON_CACHE_DIR", &cache);
    assert_eq!(sandbox.json("doctor").build("torch")["computed_on_gpus"], 1);
    assert!(!sandbox.path("home").exists() && !sandbox.path("cache").exists());
    assert!(!site.0.join("torch/__pycache__").exists());
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn an_interrupted_trial_leaves_no_folder_and_no_process() {
    let (sandbox, _) =
        with_torch("open('pid~', 'w').write(str(os.getpid())); os.rename('pid~', 'pid'); time.sleep(600)");
    let mut command = sandbox.gpucheck("doctor");
    // SAFETY: restoring a default action is async-signal-safe. A shell ignores SIGINT in a background job.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(&mut command, || Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL)))
    };
    let mut doctor = command.stdout(Stdio::null()).spawn().unwrap();
    let wait_until = |is_so: &dyn Fn() -> bool| {
        let began = Instant::now();
        while !is_so() {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    wait_until(&|| sandbox.path("pid").exists());
    rustix::process::kill_process(rustix::process::Pid::from_child(&doctor), rustix::process::Signal::INT).unwrap();
    assert_eq!(doctor.wait().unwrap().signal(), Some(libc::SIGINT));
    assert_eq!(sandbox.path("tmp").read_dir().unwrap().count(), 0);
    let python = fs::read_to_string(sandbox.path("pid")).unwrap();
    wait_until(&|| fs::read_link(format!("/proc/{python}/exe")).is_err());
}

#[test]
fn a_terminal_is_told_what_is_being_waited_for() {
    let (sandbox, _) = with_torch("time.sleep(2)");
    let terminal = "import pty, sys; pty.spawn(sys.argv[1:])";
    let mut command = sandbox.command(&sandbox.text_path("env/bin/python"));
    let outcome = sandbox.outcome(command.env("TERM", "xterm").args(["-c", terminal, GPUCHECK, "--sysroot", "root"]));
    assert!(outcome.stdout.contains("waiting for torch to import (--no-import skips this)"), "{}", outcome.stdout);
    assert_eq!(sandbox.run("doctor").stderr, "");
}

#[test]
fn a_slow_import_is_no_fault() {
    let (sandbox, _) = with_torch("time.sleep(600)");
    let outcome = sandbox.fast_clock(5).json("doctor --timeout 5");
    assert_eq!((outcome.findings(), outcome.status), (vec!["warning probe-incomplete".to_owned()], 2));
    assert!(outcome.advice("probe-incomplete").contains("--no-import"));
    assert_eq!(outcome.check_status("import-failed"), "not-checked");
}

#[test]
fn a_failure_of_the_trial_itself_is_no_fault() {
    for (change, reason) in [
        ("del nn", "this release lacks something that gpucheck's test uses"),
        ("def conv2d(*_): raise RuntimeError('CUDA out of memory.')", "memory ran out, or the GPU was taken"),
        ("def conv2d(*_): raise OSError(28, 'No space left on device')", "the temporary folder could not be used"),
        ("os.kill(os.getpid(), 9)", "Python was killed, as it is when memory runs out"),
    ] {
        let (sandbox, _) = with_torch(change);
        let outcome = sandbox.json("doctor");
        assert_eq!((outcome.findings(), outcome.status), (vec![], 0), "{change}");
        assert_eq!(outcome.build("torch")["not_tried_because"], reason);
        assert_eq!(outcome.check_status("import-failed"), "not-checked");
        assert!(summary(&outcome).ends_with("; torch was not fully tried."), "{}", summary(&outcome));
    }
}

#[test]
fn a_convolution_that_fails_is_explained_as_a_log_would_be() {
    let (sandbox, _) = with_torch("def conv2d(*_): raise RuntimeError('cuDNN error: CUDNN_STATUS_NOT_INITIALIZED')");
    let outcome = sandbox.json("doctor");
    assert_eq!((summary(&outcome).as_str(), outcome.status), ("torch 2.2.1 cannot compute on GPU 0.", 1));
    assert_eq!(outcome.finding("import-failed")["evidence"][1]["value"], "a convolution");
    assert!(outcome.causes()[0].iter().any(|cause| cause.starts_with("library-versions-mixed")));
    let log = sandbox
        .shell(&outcome.fix_script("import-failed").replace("gpucheck", "\"$0\"").replace('\n', " --sysroot root"));
    assert!(log.stderr.contains("torch printed: Traceback"), "{}", log.stderr);
}

#[test]
fn a_library_that_is_opened_at_run_time_is_named_as_the_cause() {
    let (sandbox, _) = with_torch("def conv2d(*_): ctypes.CDLL('libcudnn.so.9')");
    let outcome = sandbox.json("doctor");
    assert_eq!((outcome.findings(), outcome.status), (vec!["error library-missing".to_owned()], 1));
    assert_eq!(outcome.finding("library-missing")["explains"], json!(["import-failed"]));
    assert!(summary(&outcome).contains("libcudnn.so.9"), "{}", summary(&outcome));

    fs::write(sandbox.path("saved.json"), &outcome.stdout).unwrap();
    assert_eq!(summary(&sandbox.json("doctor --from saved.json")), summary(&outcome));
}

/// Triton, and vLLM with the given body for `vllm.platforms`.
fn add_vllm(site: &Site, platforms: &str, launch: &str) {
    let triton = format!(
        "class jit:
    def __init__(self, function): pass
    def __getitem__(self, grid): return launch
def launch(values, SIZE): {launch}"
    );
    site.file("triton/__init__.py", &triton).file("triton/language.py", "constexpr = int");
    site.extension("vllm", "0.7.2", "sm_80", &[]).wheel("vllm", "0.7.2", &["vllm/_C.so"], &["torch"]);
    site.file("vllm/__init__.py", "import torch").file("vllm/platforms.py", platforms);
}

const CUDA_PLATFORM: &str = "class current_platform: is_cuda = lambda: True";

#[test]
fn an_application_on_triton_has_a_kernel_compiled_and_says_what_it_chose() {
    let (sandbox, site) = with_torch("");
    add_vllm(&site, CUDA_PLATFORM, "values.value *= 2");
    let outcome = sandbox.json("doctor --ignore jit-prerequisite-missing");
    assert_eq!(work_done(&outcome), json!(["product", "convolution", "kernel"]));
    assert_eq!(summary(&outcome), "1 GPU works, torch 2.2.1 computed on it, and vllm 0.7.2 chose CUDA.");
    assert_eq!(imports(&sandbox), 1, "they share an interpreter");

    add_vllm(&site, CUDA_PLATFORM, "raise RuntimeError('the launcher was not built')");
    let outcome = sandbox.json("doctor --ignore jit-prerequisite-missing");
    assert_eq!(outcome.finding("import-failed")["summary"], "torch 2.2.1 cannot run a compiled kernel on GPU 0");
}

#[test]
fn an_application_that_chooses_no_gpu_is_an_error() {
    let (sandbox, site) = with_torch("");
    let platforms = "class UnspecifiedPlatform: is_cuda = lambda self: False
current_platform = UnspecifiedPlatform()
print('No platform detected, vLLM is running on UnspecifiedPlatform')";
    add_vllm(&site, platforms, "values.value *= 2");
    let outcome = sandbox.json("doctor --ignore jit-prerequisite-missing");
    assert_eq!((summary(&outcome).as_str(), outcome.status), ("vllm 0.7.2 does not use the GPU.", 1));
    assert_eq!(outcome.finding("import-failed")["evidence"][0]["value"], "UnspecifiedPlatform");
}

#[test]
fn a_cpu_library_in_place_of_a_cuda_one_is_noticed() {
    for (package, file, code, works, fails) in [
        (
            "bitsandbytes",
            "libbitsandbytes_cuda121.so",
            "cextension.py",
            "class lib: compiled_with_cuda = True",
            "print('The installed version of bitsandbytes was compiled without GPU support.')\nclass lib: compiled_with_cuda = False",
        ),
        (
            "bitsandbytes",
            "libbitsandbytes_cuda121.so",
            "cextension.py",
            "COMPILED_WITH_CUDA = True",
            "COMPILED_WITH_CUDA = False",
        ),
        (
            "llama_cpp",
            "lib/libggml-cuda.so",
            "__init__.py",
            "llama_backend_init = llama_supports_gpu_offload = lambda: True",
            "llama_backend_init = llama_supports_gpu_offload = lambda: False",
        ),
    ] {
        let (sandbox, site) = with_torch("");
        let (name, file) = (package.replace("llama_cpp", "llama_cpp_python"), format!("{package}/{file}"));
        site.module(&file, &["sm_80"], &[], &[]).wheel(&name, "0.45.0", &[&file], &[]);
        site.file(&format!("{package}/__init__.py"), "").file(&format!("{package}/{code}"), works);
        assert_eq!(sandbox.json("doctor").findings(), NONE);
        site.file(&format!("{package}/{code}"), fails);
        let outcome = sandbox.json("doctor");
        assert_eq!(summary(&outcome), format!("{} 0.45.0 does not use the GPU.", name.replace('_', "-")));
        assert_eq!((outcome.status, outcome.check_status("cpu-only-build")), (1, "passed".to_owned()));
    }
}

#[test]
fn a_package_is_not_blamed_for_its_company() {
    let (sandbox, site) = with_torch("");
    for (name, other) in [("one", "two"), ("two", "one")] {
        let file = format!("{name}/_C.so");
        site.module(&file, &["sm_80"], &[], &[]).wheel(name, "1.0", &[&file], &["torch"]);
        site.file(&format!("{name}/__init__.py"), &format!("import sys, torch; assert '{other}' not in sys.modules"));
    }
    let outcome = sandbox.json("doctor");
    assert_eq!((outcome.findings(), outcome.check_status("import-failed")), (vec![], "passed".to_owned()));
    assert_eq!(imports(&sandbox), 2);
}

#[test]
fn the_import_finds_what_reading_passes() {
    let (sandbox, site) = with_torch("");
    site.module("ops/torch_2_1.so", &["sm_80"], &[], &[]).wheel("ops", "1.0", &["ops/torch_2_1.so"], &["torch"]);
    site.file("ops/__init__.py", "raise ImportError('no library for this release of torch')");
    assert_eq!(sandbox.run("doctor --no-import").status, 0);
    let outcome = sandbox.json("doctor");
    assert_eq!((summary(&outcome).as_str(), outcome.status), ("ops 1.0 fails while being imported.", 1));
    assert_eq!(outcome.commands("import-failed"), "/env/bin/python -c 'import ops'");
}

#[test]
fn the_import_overrules_what_reading_doubts() {
    let (sandbox, site) = with_torch("");
    let files = ["ops/for_this.so", "ops/for_other.so"];
    site.module(files[0], &["sm_80"; 80], &[], &[]).module(files[1], &["sm_80"], &["libcublas.so.11"], &[]);
    site.wheel("ops", "1.0", &files, &[]);
    site.file("ops/__init__.py", "import ctypes; ctypes.CDLL(__path__[0] + '/for_this.so')");
    assert_eq!(sandbox.json("doctor --no-import").findings(), ["warning library-missing"]);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["note library-missing"]);
    assert_eq!(summary(&outcome), "1 GPU works, and torch 2.2.1 computed on it.");

    // An import that loads none of its code has shown nothing.
    site.file("ops/__init__.py", "");
    assert_eq!(sandbox.json("doctor").findings(), ["warning library-missing"]);
}

/// As the wheels up to 4.6.2 are: with cuDNN's front library, and without the parts that it opens.
#[test]
fn ctranslate2_that_aborts_for_lack_of_cudnn_exits_1() {
    let (sandbox, site) = activated("rtx-4090", "");
    let files = ["ctranslate2/libctranslate2.so", "ctranslate2/libcudnn-74a4c495.so.9.1.0", "ctranslate2/_ext.so"];
    library_of(&site.0.join(files[0]), "", &["sm_80"], &["libcudnn-74a4c495.so.9.1.0"]);
    library(&site.0.join(files[1]), &[], &[]);
    site.module(files[2], &[], &["libctranslate2.so"], &[]).wheel("ctranslate2", "4.5.0", &files, &[]);
    site.file("numpy.py", "").file(
        "ctranslate2/__init__.py",
        "import os
def get_cuda_device_count():
    print('Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9, libcudnn_ops.so}')
    print('Invalid handle. Cannot load symbol cudnnCreateTensorDescriptor')
    os.abort()",
    );
    let sandbox = sandbox.library_path(site.0.join("ctranslate2").to_str().unwrap());
    let outcome = sandbox.json("doctor");
    assert_eq!((outcome.findings(), outcome.status), (vec!["error library-missing".to_owned()], 1));
    assert!(summary(&outcome).contains("libcudnn_ops.so.9"), "{}", summary(&outcome));

    // Reading cannot tell whether its models convolve, and so does not say that it fails.
    let doubt = sandbox.json("doctor --no-import");
    assert_eq!(
        (summary(&doubt).as_str(), doubt.status),
        ("1 GPU works, but ctranslate2 probably cannot find 3 libraries.", 0)
    );
}

#[test]
fn cluster_imports_on_its_nodes_only_when_asked() {
    let (sandbox, _) = with_torch("");
    script(&sandbox.path("bin/sinfo"), "#!/bin/sh\necho 'gpu*|gpu:1|(null)|1|n1|up|idle'");
    script(&sandbox.path("bin/srun"), "#!/bin/sh\nwhile [ \"${1#-}\" != \"$1\" ]; do shift; done; exec \"$@\"");
    assert_eq!((sandbox.run("cluster --sysroot root").status, imports(&sandbox)), (0, 0));
    assert_eq!((sandbox.run("cluster --sysroot root --import").status, imports(&sandbox)), (0, 1));
}

#[test]
fn an_unknown_failure_is_quoted_once() {
    let (sandbox, site) = with_torch("");
    site.file("torch/errors.py", "class DecodeError(Exception): pass");
    for raise in [
        "raise ValueError('no such knob')",
        "raise __import__('torch.errors').errors.DecodeError('no such knob\\nat all')",
    ] {
        add_torch(&site, raise);
        let evidence = sandbox.json("doctor").finding("import-failed")["evidence"].to_string();
        assert_eq!(evidence.matches("no such knob").count(), 1, "{evidence}");
    }
}

#[test]
fn a_package_that_was_not_tried_in_full_is_not_said_to_have_failed() {
    let (sandbox, _) = with_torch("del nn");
    let screen = sandbox.run("doctor").screen().replace('\n', " ");
    assert!(screen.contains("Not every package was tried on a GPU.") && !screen.contains("import-failed"), "{screen}");
}

/// All Python, with its code in `folder`.
fn add_pure(site: &Site, name: &str, folder: &str, requirements: &[&str], code: &str) {
    let file = format!("{folder}/__init__.py");
    site.wheel(name, "1.0", &[&file], requirements).file(&file, code);
}

const OUTDATED: &str = "from torch import removed_long_ago";

#[test]
fn a_package_that_is_built_on_a_framework_is_imported() {
    for (name, folder, requirement) in [
        ("upscaler", "upscaler", "torch>=1.7"),
        ("open_speech", "speech", "torch"),
        ("voices.audio", "voices/audio", "torch"),
        ("lightning", "lightning", "torch (>=1.9.*)"),
        ("painter", "painter", "torch>=1.4; extra == 'torch'"),
    ] {
        let (sandbox, site) = with_torch("");
        let title = format!("{} 1.0", name.replace(['_', '.'], "-"));
        add_pure(&site, name, folder, &[requirement], "import torch");
        let healthy = sandbox.run("doctor");
        assert!(healthy.status == 0 && healthy.stdout.contains(&format!("{title} imports")), "{}", healthy.screen());
        assert_eq!(imports(&sandbox), 1);

        add_pure(&site, name, folder, &[requirement], OUTDATED);
        let outcome = sandbox.json("doctor");
        assert_eq!((summary(&outcome), outcome.status), (format!("{title} fails while being imported."), 1));
        let command = format!("/env/bin/python -c 'import {}'", folder.replace('/', "."));
        assert_eq!(outcome.commands("import-failed"), command);
    }
}

#[test]
fn what_the_user_did_not_come_for_is_not_imported() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "unrelated", "unrelated", &[], "import removed_long_ago");
    add_pure(&site, "metrics", "metrics", &["torch"], OUTDATED);
    add_pure(&site, "trainer", "trainer", &["torch", "metrics"], "");
    assert_eq!(sandbox.json("doctor").findings(), NONE);
    add_pure(&site, "trainer", "trainer", &["metrics"], "");
    assert_eq!(summary(&sandbox.json("doctor")), "metrics 1.0 fails while being imported.");

    for number in 1..=5 {
        add_pure(&site, &format!("other{number}"), &format!("other{number}"), &["torch"], "");
    }
    add_pure(&site, "trainer", "trainer", &["torch", "metrics"], OUTDATED);
    assert_eq!(sandbox.json("doctor").findings(), ["error import-failed"]);
    add_pure(&site, "seventh", "seventh", &["torch"], "");
    let outcome = sandbox.json("doctor");
    assert!(outcome.status == 0 && summary(&outcome).ends_with("; other1 and 6 more were not imported."));
    assert_eq!(sandbox.json("doctor --import").findings(), ["error import-failed"]);
    add_pure(&site, "metrics", "metrics", &["torch", "unrelated>=2"], OUTDATED);
    assert_eq!(summary(&sandbox.json("doctor")), "trainer 1.0 fails while being imported.");
}

#[test]
fn a_package_on_numpy_is_imported_if_it_was_asked_for_or_lacks_what_it_requires() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "numpy", "numpy", &[], "");
    add_pure(&site, "codec", "codec", &[], "");
    add_pure(&site, "uploader", "uploader", &["codec>=2", "exporter"], "");
    add_pure(&site, "exporter", "exporter", &["numpy", "codec"], "from codec import newer");
    assert_eq!(sandbox.json("doctor").findings(), NONE);

    for (needed, own) in [("exporter", "codec>=2"), ("codec", "codec")] {
        add_pure(&site, "uploader", "uploader", &[needed], "");
        add_pure(&site, "exporter", "exporter", &["numpy", own], "from codec import newer");
        let outcome = sandbox.json("doctor");
        assert_eq!(outcome.findings(), ["warning import-failed"]);
        assert!(outcome.status == 0 && summary(&outcome).contains("exporter 1.0 fails"), "{}", summary(&outcome));
    }
}

#[test]
fn a_package_that_imports_a_framework_without_requiring_it_is_imported() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "openai_clip", "clip", &[], "import torch\nimport gone_from_setuptools");
    assert_eq!(sandbox.json("doctor").findings(), ["warning import-failed"]);
}

#[test]
fn the_parts_of_a_package_with_an_empty_top_are_imported() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "video", "video", &["torch"], "");
    site.file("video/tests/__init__.py", OUTDATED).file("video/data/__init__.py", "import an_extra");
    site.file("google/protobuf/__init__.py", "").file("video/cloud/__init__.py", "import google.cloud.storage");
    assert_eq!(sandbox.json("doctor").findings(), NONE);

    site.file("video/transforms/__init__.py", OUTDATED);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["warning import-failed"]);
    assert!(summary(&outcome).contains("part of video 1.0 fails while being loaded"), "{}", summary(&outcome));
}

#[test]
fn a_module_that_the_top_does_not_load_has_its_imports_tried_and_is_not_run() {
    let (sandbox, site) = with_torch("");
    add_pure(
        &site,
        "learn",
        "learn",
        &[],
        "def __getattr__(name):\n if name == 'lazy': return 1\n raise AttributeError",
    );
    site.file("learn/utils.py", "def kept(): pass");
    add_pure(&site, "wrapper", "wrapper", &["torch", "learn"], "");
    let ran = sandbox.text_path("ran");
    let findings_with = |file: &str, source: &str| {
        site.file(file, &format!("{source}\nopen('{ran}', 'w')"));
        let findings = sandbox.json("doctor").findings();
        site.file(file, "");
        findings
    };
    for sound in [
        "from learn.utils import (\n    kept as gone,  # and nothing else\n)",
        "from learn import lazy, utils",
        "import an_extra\nfrom learn.utils import gone",
        "try:\n    from learn.utils import gone\nexcept ImportError:\n    pass",
        "\"\"\"For example:\nfrom learn.utils import gone\n\"\"\"",
    ] {
        assert_eq!(findings_with("wrapper/helper.py", sound), NONE, "{sound}");
    }
    assert_eq!(findings_with("wrapper/_private.py", "from learn.utils import gone"), NONE);
    for stale in ["from learn.utils import kept, gone", "from learn.moved import kept", "from os import gone"] {
        assert_eq!(findings_with("wrapper/helper.py", stale), ["warning import-failed"], "{stale}");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_warning_does_not_hide_that_its_package_computed() {
    let (sandbox, site) = with_torch("");
    site.wheel("numpy", "2.2.6", &[], &[]);
    let line = "1 GPU works, and torch 2.2.1 computed on it, but torch 2.2.1 was built for NumPy 1, not 2.2.6.";
    assert_eq!(summary(&sandbox.json("doctor")), line);
}

#[test]
fn packages_that_raise_one_error_get_one_finding() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "tuner", "tuner", &["torch"], OUTDATED);
    add_pure(&site, "upscaler", "upscaler", &["torch"], OUTDATED);
    assert_eq!(sandbox.json("doctor").findings(), ["error import-failed"]);
    let screen = sandbox.run("doctor").stdout;
    assert!(screen.contains("tuner 1.0 fails") && screen.contains("Likewise     upscaler"), "{screen}");
    for (one, other) in [(OUTDATED, "import never_installed"), ("assert 1 > 2", "assert 3 > 4")] {
        add_pure(&site, "tuner", "tuner", &["torch"], one);
        add_pure(&site, "upscaler", "upscaler", &["torch"], other);
        assert_eq!(sandbox.json("doctor").findings(), ["error import-failed", "error import-failed"]);
    }
}

#[test]
fn a_bystander_is_reported_beside_an_error_only_if_its_cause_is_another() {
    let (sandbox, site) = with_torch("");
    add_pure(&site, "numpy", "numpy", &[], "");
    add_pure(&site, "trainer", "trainer", &["torch"], "from numpy import gone");
    add_pure(&site, "plotter", "plotter", &["numpy"], "from numpy import gone");
    assert_eq!(sandbox.json("doctor").findings(), ["error import-failed"]);
    add_pure(&site, "plotter", "plotter", &["numpy"], "import never_installed");
    assert_eq!(sandbox.json("doctor").findings(), ["error import-failed", "warning import-failed"]);
}

#[test]
fn a_package_that_puts_off_its_import_is_made_to_do_it() {
    let (sandbox, site) = with_torch("");
    let lazy = "__all__ = ['PreTrainedModel']\ndef __getattr__(name): from torch.utils import gone";
    add_pure(&site, "transformers", "transformers", &["torch"], lazy);
    let outcome = sandbox.json("doctor");
    assert_eq!(summary(&outcome), "transformers 1.0 fails while being imported.");
    let statement = "'import transformers; transformers.PreTrainedModel.from_pretrained'";
    assert_eq!(outcome.commands("import-failed"), format!("/env/bin/python -c {statement}"));
}

#[test]
fn a_trainer_is_made_apart_from_the_users_job_and_only_a_stale_call_counts() {
    let (sandbox, site) = with_torch("class nn:\n Linear = max");
    let sandbox = sandbox.env("WORLD_SIZE", "8");
    add_pure(&site, "accelerate", "accelerate", &[], "def Accelerator(): pass");
    for (body, expected) in [
        ("assert 'WORLD_SIZE' not in os.environ; accelerate.Accelerator(gone=1)", &["warning import-failed"][..]),
        ("accelerate.Accelerator()", &[]),
        ("model.config", &[]),
    ] {
        let source = format!(
            "import os, accelerate, torch\ndef TrainingArguments(folder, **options): pass\ndef Trainer(model, arguments): {body}"
        );
        add_pure(&site, "transformers", "transformers", &["torch"], &source);
        assert_eq!(sandbox.json("doctor").findings(), expected, "{body}");
    }
}

#[test]
fn a_model_of_transformers_is_run_for_whichever_package_loads_it() {
    let (sandbox, site) =
        with_torch("Tensor.long = Tensor.sum\nones = lambda shape, device=None: Tensor(shape, device, 1)");
    add_pure(&site, "tuner", "tuner", &["torch", "transformers"], "import transformers");
    for (making, expected) in [
        ("return lambda ids: max(gone=1)", &["warning import-failed"][..]),
        ("return lambda ids: ids", &[]),
        ("raise TypeError('it is made in another way')", &[]),
    ] {
        let source = format!("import torch\nLlamaConfig = dict\ndef LlamaForCausalLM(config): {making}");
        add_pure(&site, "transformers", "transformers", &["torch"], &source);
        assert_eq!(sandbox.json("doctor").findings(), expected, "{making}");
    }
}

#[test]
fn what_torch_imports_only_for_an_optimiser_is_imported_too() {
    let lazy = "_lazy_modules = {'_dynamo'}\ndef __getattr__(name):\n if name == '_dynamo': import sympy\n raise AttributeError";
    let outcome = with_torch(lazy).0.json("doctor");
    assert_eq!(summary(&outcome), "torch 2.2.1 fails while being imported.");
    assert_eq!(outcome.commands("import-failed"), "/env/bin/python -c 'import torch; torch._dynamo'");
}

#[test]
fn a_frameworks_failure_is_not_blamed_on_a_part_of_it() {
    let (sandbox, site) = with_torch("raise TypeError('its protobuf is too new')");
    site.wheel("torch", "2.2.1", &["torch/version.py"], &["part"]);
    site.module("part/_C.so", &["sm_80"], &[], &[]).wheel("part", "1.0", &["part/_C.so"], &[]);
    site.file("part/__init__.py", "import torch");
    let outcome = sandbox.json("doctor");
    assert_eq!(summary(&outcome), "torch 2.2.1 fails while being imported.");
    assert_eq!(imports(&sandbox), 1);
}

#[test]
fn a_loose_library_is_not_taken_for_the_package() {
    let (sandbox, site) = activated("rtx-4090", "");
    site.module("_stub.so", &[], &[], &[]).module("oar/core.so", &["sm_80"], &[], &[]).file("oar/__init__.py", "");
    site.wheel("oaroar_gpu", "1.0", &["_stub.so", "oar/core.so"], &[]);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), NONE);
    assert_eq!(outcome.report()["facts"]["imports"][0]["module"], "oar");
}
