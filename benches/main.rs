//! Every figure in docs/performance.md, as Markdown. `cargo bench -- NAME` runs one group.
//! Needs strace, 1 GB of scratch space, and the real parts that tests/real/fetch downloads.

mod compat;
mod job;
mod measure;
mod repair;
#[path = "../tests/support/mod.rs"]
mod support;
mod trial;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use measure::{Measured, side_by_side, table};
use support::{GPUCHECK, Sandbox, write};

fn main() {
    let groups: [(&str, fn()); 10] = [
        ("doctor", doctor),
        ("trial", trial::all),
        ("vllm", vllm),
        ("compat", compat::all),
        ("projects", compat::projects),
        ("fix", repair::all),
        ("explain", explain),
        ("run", run),
        ("job", job::all),
        ("cluster", cluster),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (name, group) in groups.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name)) {
        println!("## {name}\n");
        group();
    }
}

fn part(name: &str) -> PathBuf {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let cache = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let path =
        variable("GPUCHECK_REAL_PARTS").unwrap_or_else(|| cache().unwrap().join("gpucheck-real-parts")).join(name);
    assert!(path.exists(), "{} is missing; tests/real/run fetches it", path.display());
    path
}

/// On the real machine, with no Python on `PATH`.
fn bare(program: impl AsRef<std::ffi::OsStr>, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env_clear().env("PATH", "/nowhere").current_dir("/");
    command
}

/// Settings for a kernel log of ordinary length. A machine with none would be given this one's own, by `dmesg`.
fn with_boot_log(machine: &str) -> String {
    let line = |slot| format!("[100, 'pci 0000:{slot:02x}:00.0: BAR 0 [mem 0xfe000000-0xfe003fff 64bit pref]'],");
    format!("{machine}\nkernel_log = [{}]", (0..=255).cycle().take(1000).map(line).collect::<String>())
}

fn doctor() {
    let (environment, python) = (part("torch-2.16"), part("torch-2.16/bin/python"));
    let in_environment = |mut command: Command| {
        command.env("VIRTUAL_ENV", &environment).env("PATH", format!("{}/bin:/usr/bin:/bin", environment.display()));
        command
    };
    let laptop = Sandbox::new("rtx-4090", &with_boot_log("driver = '595.45.04'\ncuda = 13020"));
    table(&side_by_side(
        7,
        [
            ("`python -m torch.utils.collect_env`", in_environment(bare(&python, &["-m", "torch.utils.collect_env"]))),
            ("`doctor` on that torch 2.16, no driver", in_environment(bare(GPUCHECK, &["--ignore", "no-gpu"]))),
            ("The same, with one simulated GPU and `--passive`", in_environment(laptop.gpucheck("--passive"))),
        ],
    ));
    table(&side_by_side(
        101,
        [
            ("`python -c pass`", bare("/usr/bin/python3", &["-c", "pass"])),
            ("`doctor`, no driver and no Python", bare(GPUCHECK, &["--ignore", "no-gpu"])),
        ],
    ));
    let slow = "faults = [{ call = 'cuDevicePrimaryCtxRetain', action.delay-ms = 300 }]";
    let [one, eight] = ["buses = [1]", ""].map(|buses| Sandbox::new("eight-a100", &format!("{buses}\n{slow}")));
    let linked = Sandbox::new("hgx-h100", slow);
    table(&side_by_side(
        9,
        [
            ("`doctor` on 1 simulated GPU whose context takes 300 ms", one.gpucheck("")),
            ("On 8", eight.gpucheck("")),
            ("On 8 with peer access, and so 56 more copies", linked.gpucheck("")),
        ],
    ));
}

fn vllm() {
    if std::env::var_os("GPUCHECK_FULL_INSTALLS").is_none() {
        return println!("Skipped, since GPUCHECK_FULL_INSTALLS is not set.\n");
    }
    let (environment, machine) = (part("full/vllm"), Sandbox::new("rtx-4090", "driver = '595.45.04'\ncuda = 13020"));
    let doctor = machine.gpucheck(&format!("doctor '{}'", environment.display()));
    table(&side_by_side(
        9,
        [
            ("`from vllm import LLM`", bare(environment.join("bin/python"), &["-c", "from vllm import LLM"])),
            (
                "`import vllm`, which puts most of that off",
                bare(environment.join("bin/python"), &["-c", "import vllm"]),
            ),
            ("`doctor` on that environment, with one simulated GPU", doctor),
        ],
    ));
    compat::header();
    compat::row("That environment", &environment, &environment);
    println!();
}

fn explain() {
    const SIZE: usize = 1_000_000_000;
    let sandbox = Sandbox::new("no-gpu", "");
    let step =
        |step| format!("[rank0] 2026-01-31 12:00:00 INFO step {step} loss 0.{step} lr 3e-4 device cuda:0 memory 71%\n");
    let steps: String = (0..10_000).map(step).collect();
    let logs = [
        ("A training log", steps.clone()),
        ("One endless line", steps.replace('\n', " ")),
        ("Coloured progress bars", "\x1b[32m 42%|████▏     | 420/1000 [00:42<00:58, 10.0it/s]\x1b[0m\r".repeat(10_000)),
        (
            "The same error on every line",
            "[rank3]: RuntimeError: CUDA error: an illegal memory access was encountered\n".repeat(10_000),
        ),
    ];
    println!("| 1 GB of | MB/s | Memory |\n|---|---|---|");
    for (name, piece) in logs {
        let mut log = File::create(sandbox.path("log")).unwrap();
        (0..SIZE.div_ceil(piece.len())).for_each(|_| log.write_all(piece.as_bytes()).unwrap());
        log.write_all(b"CUDA error: out of memory\n").unwrap();
        log.sync_all().unwrap();
        let command = || sandbox.gpucheck("explain --no-probe --fail-on never log");
        assert!(sandbox.outcome(&mut command()).stdout.contains("out of memory"));
        let [Measured { milliseconds, largest_mib, .. }] = side_by_side(3, [(name, command())]);
        println!("| {name} | {:.0} | {largest_mib:.1} MiB |", SIZE as f64 / 1000.0 / milliseconds);
    }
    println!();
}

fn run() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let source =
        "int main(void) { volatile unsigned long x = 1; for (long i = 0; i < 2000000000; i++) x = x * x + i; }";
    support::builds::compile(&sandbox.path("spin"), source, &[], &[]);
    table(&side_by_side(
        15,
        [
            ("A CPU-bound command", sandbox.command("./spin")),
            ("Under `run`, with one simulated GPU", sandbox.gpucheck("run -- ./spin")),
            ("Under `run --trace`", sandbox.gpucheck("run --trace -- ./spin")),
        ],
    ));
}

fn cluster() {
    let sandbox = Sandbox::new("hgx-h100", "");
    let sick = Sandbox::new("hgx-h100", "gpu.1.ecc = [2, 2]");
    let [mut healthy, mut sick] =
        [&sandbox, &sick].map(|it| it.json(&format!("doctor {}", part("torch-2.2").display())).report());
    for size in [1000, 10_000] {
        for number in 0..size {
            let report = if number % 500 == 7 { &mut sick } else { &mut healthy };
            report["host"] = format!("gpu{number:05}").into();
            write(&sandbox.path(&format!("{size}/{number}.json")), serde_json::to_vec_pretty(report).unwrap());
        }
    }
    let command = |size| sandbox.gpucheck(&format!("cluster --from {size} --fail-on never"));
    table(&side_by_side(5, [("`cluster --from`, 1,000 reports", command(1000)), ("10,000 reports", command(10_000))]));
    let kib = fs::metadata(sandbox.path("1000/0.json")).unwrap().len() / 1024;
    let lines = sandbox.outcome(&mut command(10_000)).stdout.lines().count();
    println!("Each is of eight GPUs and {kib} KiB. With one node in 500 broken, the summary has {lines} lines.\n");
}
