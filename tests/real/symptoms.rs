//! `explain` against the libraries' own error strings, and `run --trace` against a real DataLoader.

use std::process::Command;

use crate::part;
use crate::support::builds::compile;
use crate::support::{Sandbox, run, write};

const PRINT_ERRORS: &str = "
import ctypes, sys
runtime = ctypes.CDLL(sys.argv[1])
runtime.cudaGetErrorString.restype = runtime.cudaGetErrorName.restype = ctypes.c_char_p
for code in map(int, sys.argv[2:]):
    print(code, runtime.cudaGetErrorName(code).decode(), runtime.cudaGetErrorString(code).decode(), sep='|')
";

#[test]
fn a_code_its_name_and_its_message_mean_the_same() {
    let codes = "1 2 3 9 13 34 35 36 46 98 100 101 102 200 205 209 214 217 218 220 221 222 223 226 304 500 700 701 702 709 710 711 714 715 716 719 \
        801 802 803 804 805 806 807 808 809 810 919 999";
    let private_dev = ["--map-root-user", "--mount", "sh", "-c", "mount -t tmpfs private /dev; exec \"$@\"", "sh"];
    let runtime = part("cuda-13/nvidia/cu13/lib/libcudart.so.13");
    let table = run(Command::new("unshare")
        .args(private_dev)
        .arg(part("torch-2.2/bin/python"))
        .args(["-c", PRINT_ERRORS])
        .arg(runtime)
        .args(codes.split(' ')));
    let sandbox = Sandbox::new("no-gpu", "");
    let causes = |what: &str| sandbox.outcome(sandbox.gpucheck("explain --no-probe --json").arg(what)).causes();
    assert_eq!(table.lines().count(), codes.split(' ').count());
    for line in table.lines() {
        let [code, name, message] = line.split('|').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let expected = causes(code);
        assert_eq!(
            (expected.len(), causes(name), causes(&format!("CUDA error: {message}"))),
            (1, expected.clone(), expected),
            "{line}"
        );
    }
}

const TRAINING: &str = "
import ctypes, os, torch
os.environ['CUDA_VISIBLE_DEVICES'] = '2'
class Frames(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, index): return ctypes.CDLL('./libframes.so').decode_frame(None)
list(torch.utils.data.DataLoader(Frames(), num_workers=2))
";

#[test]
fn a_dataloader_workers_segfault_is_traced_to_its_function() {
    let sandbox = Sandbox::new("no-gpu", "");
    compile(
        &sandbox.path("libframes.so"),
        "int decode_frame(volatile int *pixels) { return *pixels; }",
        &[],
        &["-shared", "-fPIC"],
    );
    write(&sandbox.path("train.py"), TRAINING);
    let ran = sandbox.outcome(
        sandbox.gpucheck("run --trace --json -o report.json --").arg(part("torch-2.2/bin/python")).arg("train.py"),
    );
    assert!(ran.status == 1 && ran.stderr.contains("DataLoader worker"), "{}", ran.stderr);
    let outcome = sandbox.json("--from report.json");
    let summary = outcome.finding("process-crashed")["summary"].as_str().unwrap().to_owned();
    assert!(
        summary.starts_with("a child process") && summary.ends_with("SIGSEGV in decode_frame of libframes.so"),
        "{summary}"
    );
    assert_eq!(outcome.finding("mask-changed-by-program")["summary"], "python set CUDA_VISIBLE_DEVICES=2 for itself");
    assert_eq!(outcome.build("torch")["version"], "2.2.1");
    assert!(outcome.libraries().iter().any(|library| library.contains("nvidia/cublas/lib/libcublas.so.12")));
}
