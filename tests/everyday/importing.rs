//! `--import`, with a real Python and a made-up torch.

use regex::Regex;

use crate::NONE;
use crate::support::builds::{Site, TORCH_2_2};
use crate::support::{Outcome, Sandbox};

/// Counts its devices as the real one does, by asking the driver.
pub const WORKING_TORCH: &str = "
import contextlib, ctypes, math, os, sys, time, types
print('chatter')
def count():
    driver, found = ctypes.CDLL('libcuda.so.1'), ctypes.c_int(0)
    driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(found))
    return found.value
cuda = types.SimpleNamespace(init=lambda: None, device_count=count, device=contextlib.nullcontext)
class Tensor:
    def __init__(self, shape, device, value): self.shape, self.device, self.value = shape, device, value
    def __matmul__(self, other): return Tensor(self.shape, self.device, self.shape[1])
    def sum(self): return self
    def item(self):
        total = float(self.value * math.prod(self.shape))
        return on_second_gpu(total) if self.device == 'cuda:1' else total
def on_second_gpu(total): return total
def ones(shape, device): return Tensor(shape, device, 1)
def conv2d(image, filters):
    side = image.shape[2] - filters.shape[2] + 1
    return Tensor((filters.shape[0], side, side), image.device, math.prod(filters.shape[1:]))
nn = types.SimpleNamespace(functional=sys.modules[__name__])
";

fn imported(machine: &str, targets: &str, change: &str, options: &str) -> Outcome {
    let sandbox = Sandbox::new("four-l40s", machine).fast_clock(4);
    let site = Site::runnable(&sandbox, ".venv");
    site.torch("2.2.1+cu121", targets).file("torch/__init__.py", &format!("{WORKING_TORCH}\n{change}"));
    let outcome = sandbox.json(&format!("compat --import {options}"));
    assert!(!site.0.join("torch/__pycache__").exists());
    outcome
}

#[test]
fn a_working_framework_computes_on_every_gpu() {
    let outcome = imported("", TORCH_2_2, "", "");
    assert_eq!((outcome.findings(), &outcome.build("torch")["computed_on_gpus"]), (vec![], &4.into()));
    assert_eq!(outcome.check_status("import-failed"), "passed");
}

#[test]
fn a_gpu_that_is_someone_elses_is_hidden_from_it() {
    let outcome = imported("gpu.2.processes = [[9, 'python', 45900]]", TORCH_2_2, "", "");
    assert_eq!(outcome.findings(), NONE);
    assert_eq!(outcome.report()["facts"]["imports"][0]["device_count"], 3);
}

#[test]
fn each_way_of_failing_is_told() {
    let cases = [
        ("raise ImportError('undefined symbol: f')", "fails while being imported", "ImportError: undefined symbol: f"),
        ("cuda.device_count = lambda: 3", "counts 3 GPUs, but the driver offers it 4", ""),
        (
            "def on_second_gpu(total): raise RuntimeError('no kernel image')",
            "cannot compute on GPU 1",
            "RuntimeError: no kernel image",
        ),
        ("def on_second_gpu(total): return 0.0", "cannot compute on GPU 1", "came back wrong, as 0.0"),
        ("def on_second_gpu(total): os.kill(os.getpid(), 11)", "fails while computing on GPU 1", "SIGSEGV"),
    ];
    for (change, summary, error) in cases {
        let finding = imported("", TORCH_2_2, change, "").finding("import-failed");
        assert_eq!(finding["summary"], format!("torch 2.2.1 {summary}"));
        assert!(finding["evidence"].to_string().contains(error), "{finding}");
    }
}

#[test]
fn an_import_that_never_ends_is_bounded() {
    let outcome = imported("", TORCH_2_2, "time.sleep(600)", "--timeout 3");
    assert_eq!(
        outcome.finding("probe-incomplete")["summary"],
        "time ran out in import torch, which may be hung or only slow"
    );
}

#[test]
fn a_failure_that_the_build_explains_is_folded() {
    let outcome = imported("", "sm_70", "def ones(shape, device): raise RuntimeError('no kernel image')", "");
    assert_eq!(outcome.findings(), ["error arch-unsupported"]);
    assert_eq!(outcome.finding("arch-unsupported")["explains"][0], "import-failed");
}

#[test]
fn redaction_keeps_only_the_known_words_of_an_exception() {
    let numbered = Regex::new(r"name\d+").unwrap();
    for (change, shown) in [
        ("raise RuntimeError('401 for https://mcurie:tok-123@10.1.2.3/radium')", "RuntimeError: 401 for …"),
        ("import radium_ops", "ModuleNotFoundError: No module named 'name'"),
        ("raise OSError('libcudnn.so.9: invalid argument')", "OSError: libcudnn.so.9: invalid argument"),
        ("def ones(shape, device): raise KeyError('radium 10.1.2.3 tok-123')", "KeyError: …"),
    ] {
        let outcome = imported("", TORCH_2_2, change, "--redact");
        // A stand-in's number depends on how many folders lead to the checkout.
        let error = outcome.finding("import-failed")["evidence"][0]["value"].to_string();
        assert_eq!(numbered.replace(&error, "name"), format!("\"{shown}\""));
        assert!(!outcome.stdout.contains("radium") && !outcome.stdout.contains("tok-123"));
    }
}

#[test]
fn redaction_keeps_our_own_account_of_an_import() {
    for change in ["os.abort()", "os._exit(3)", "def on_second_gpu(total): return 7.0"] {
        let error = |options| imported("", TORCH_2_2, change, options).finding("import-failed")["evidence"][0].clone();
        assert_eq!(error("--redact"), error(""));
    }
}

#[test]
fn each_gpu_package_is_imported_too_after_its_torch() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let site = Site::runnable(&sandbox, ".venv");
    site.torch("2.2.1+cu121", TORCH_2_2).file("torch/__init__.py", WORKING_TORCH);
    site.extension("good", "1.0", "sm_80", &["libtorch.so"])
        .file("good/__init__.py", "import sys; sys.modules['torch']");
    site.extension("bad", "1.0", "sm_80", &[]).file("bad/__init__.py", "import os; os.abort()");
    let outcome = sandbox.json("compat --import");
    assert_eq!(outcome.findings(), ["error import-failed"]);
    assert_eq!(outcome.report()["summary"], "bad 1.0 fails while being imported.");
}
