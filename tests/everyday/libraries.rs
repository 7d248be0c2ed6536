//! Which copy of each library loads, and fixes that are tried on the real loader.

use std::fs;
use std::process::Command;

use insta::assert_snapshot;

use crate::NONE;
use crate::support::builds::{MAIN, Site, TORCH_2_2, compile, library, zip};
use crate::support::{Outcome, Sandbox, run, write};

const NEW_RUNTIME: &str = "int cudaMalloc(void) { return 0; } int cudaGraphLaunch(void) { return 0; }";
const OLD_RUNTIME: &str = "int cudaMalloc(void) { return 1; }";
const NEEDS_BOTH: &str =
    "int cudaMalloc(void), cudaGraphLaunch(void); int main(void) { return cudaMalloc() + cudaGraphLaunch(); }";
const NEEDS_ONE: &str = "int cudaMalloc(void); int main(void) { return cudaMalloc(); }";

fn shared(sandbox: &Sandbox, path: &str, source: &str, options: &[&str]) {
    let soname = format!("-Wl,-soname,{}", path.rsplit('/').next().unwrap());
    compile(&sandbox.path(path), source, &[], &[&["-shared", "-fPIC", &soname], options].concat());
}

/// A program with its own runtime beside it, and an older one in `toolkit`.
fn with_program(source: &str, options: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new("rtx-4090", "");
    shared(&sandbox, "app/libcudart.so.4", NEW_RUNTIME, &[]);
    shared(&sandbox, "toolkit/lib64/libcudart.so.4", OLD_RUNTIME, &[]);
    compile(
        &sandbox.path("app/namd2"),
        source,
        &[],
        &[&[sandbox.text_path("app/libcudart.so.4").as_str()], options].concat(),
    );
    sandbox
}

fn assert_fix_works(sandbox: &Sandbox, check: &str) {
    assert_ne!(sandbox.shell("app/namd2").status, 0);
    let fix = sandbox.json("libs app/namd2").fix_script(check);
    let after = sandbox.shell(&format!("{fix}app/namd2 && gpucheck libs app/namd2 --json"));
    assert_eq!((after.status, after.findings()), (0, vec![]), "{fix}");
}

#[test]
fn founding_case_3_shows_both_files_the_winner_and_the_fix() {
    let sandbox = with_program(NEEDS_ONE, &[]).library_path("toolkit/lib64");
    assert_snapshot!(sandbox.run("libs app/namd2").screen());
    assert_eq!(sandbox.json("doctor app/namd2").findings(), ["warning library-shadowed"]);
    assert_fix_works(&sandbox, "library-shadowed");
}

#[test]
fn a_missing_symbol_is_quoted_as_the_loader_says_it() {
    let sandbox = with_program(NEEDS_BOTH, &["-Wl,-rpath,$ORIGIN"]).library_path("toolkit/lib64");
    let outcome = sandbox.json("libs app/namd2");
    assert_eq!(outcome.findings(), ["error library-shadowed"]);
    assert!(
        sandbox.shell("app/namd2").stderr.contains(outcome.finding("library-shadowed")["symptom"].as_str().unwrap())
    );
    assert_eq!(outcome.commands("library-shadowed"), "export LD_LIBRARY_PATH=/driver");
    assert_fix_works(&sandbox, "library-shadowed");
}

#[test]
fn a_symbol_with_no_version_is_missed_beside_one_that_has_a_version() {
    let sandbox = Sandbox::new("rtx-4090", "");
    write(&sandbox.path("map"), "libcudart.so.12 { global: *; };");
    let versioned = format!("-Wl,--version-script={}", sandbox.text_path("map"));
    let source = "void cudaMalloc(void), cudaNewer_v2(void); void f(void) { cudaMalloc(); cudaNewer_v2(); }";
    // Each kind of hash table is searched in its own way.
    for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        shared(&sandbox, "libcudart.so.12", "void cudaMalloc(void) {}", &[&versioned, style]);
        shared(&sandbox, "libext.so", source, &[&sandbox.text_path("libcudart.so.12"), "-Wl,-rpath,$ORIGIN", style]);
        let symptom = &sandbox.json("libs ./libext.so").finding("library-missing")["symptom"];
        assert!(symptom.as_str().unwrap().contains("undefined symbol: cudaNewer_v2"), "{symptom}");
    }
}

#[test]
fn a_missing_symbol_version_is_an_error_and_no_versions_at_all_is_not() {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("toolkit");
    for (folder, version) in [("app", "V2"), ("toolkit", "V1")] {
        write(&sandbox.path("map"), format!("{version} {{ global: *; }};"));
        shared(
            &sandbox,
            &format!("{folder}/libcudart.so.4"),
            NEW_RUNTIME,
            &[&format!("-Wl,--version-script={}", sandbox.text_path("map"))],
        );
    }
    compile(
        &sandbox.path("app/namd2"),
        NEEDS_ONE,
        &[],
        &[&sandbox.text_path("app/libcudart.so.4"), "-Wl,-rpath,$ORIGIN"],
    );
    assert_eq!(
        sandbox.json("libs app/namd2").finding("library-shadowed")["symptom"],
        "libcudart.so.4: version `V2' not found (required by namd2)"
    );
    assert_fix_works(&sandbox, "library-shadowed");
    shared(&sandbox, "toolkit/libcudart.so.4", NEW_RUNTIME, &[]);
    assert_eq!(sandbox.json("libs app/namd2").findings(), ["warning library-shadowed"]);
}

#[test]
fn a_copy_that_cannot_win_or_is_the_same_is_nothing() {
    let with_rpath =
        with_program(NEEDS_BOTH, &["-Wl,--disable-new-dtags,-rpath,$ORIGIN"]).library_path("toolkit/lib64");
    let outcome = with_rpath.json("libs app/namd2");
    assert_eq!(outcome.findings(), NONE);
    assert_eq!(
        outcome.report()["libraries"][0]["passed_over"][0],
        with_rpath.text_path("toolkit/lib64/libcudart.so.4")
    );
    let same = with_program(NEEDS_BOTH, &[]).library_path("toolkit/lib64");
    fs::copy(same.path("app/libcudart.so.4"), same.path("toolkit/lib64/libcudart.so.4")).unwrap();
    assert_eq!(same.json("libs app/namd2").findings(), NONE);
}

#[test]
fn a_preload_and_a_foreign_rpath_each_get_their_own_fix() {
    let preloaded = with_program(NEEDS_BOTH, &["-Wl,-rpath,$ORIGIN"]);
    let old = preloaded.text_path("toolkit/lib64/libcudart.so.4");
    let preloaded = preloaded.env("LD_PRELOAD", &old);
    assert_eq!(preloaded.json("libs app/namd2").commands("library-shadowed"), "unset LD_PRELOAD");
    assert_eq!(preloaded.json("libs app/namd2").advice("library-shadowed"), "Take the other copy off LD_PRELOAD:");
    assert_fix_works(&preloaded, "library-shadowed");
    let baked_in = with_program(NEEDS_BOTH, &["-Wl,--disable-new-dtags,-rpath,$ORIGIN/../toolkit/lib64"]);
    assert_eq!(baked_in.json("libs app/namd2").commands("library-shadowed"), "export LD_PRELOAD=/app/libcudart.so.4");
    assert_fix_works(&baked_in, "library-shadowed");
}

#[test]
fn the_module_that_added_the_path_is_named() {
    let sandbox = with_program(NEEDS_BOTH, &["-Wl,-rpath,$ORIGIN"]).library_path("toolkit/lib64");
    write(
        &sandbox.path("cuda.lua"),
        format!(
            "local root = \"{}\"\nprepend_path(\"LD_LIBRARY_PATH\", pathJoin(root, \"lib64\"))",
            sandbox.text_path("toolkit")
        ),
    );
    let files = format!("/gone.lua:{}", sandbox.text_path("cuda.lua"));
    let sandbox = sandbox.env("LOADEDMODULES", "gcc/12:cuda/4.0").env("_LMFILES_", &files);
    assert_snapshot!(sandbox.run("libs app/namd2").screen());
}

#[test]
fn what_is_nowhere_is_missing() {
    let unfound = with_program(NEEDS_BOTH, &[]);
    assert_eq!(unfound.json("libs app/namd2").findings(), ["error library-missing"]);
    assert_fix_works(&unfound, "library-missing");
    let too_old = with_program(NEEDS_BOTH, &[]).library_path("toolkit/lib64");
    fs::remove_file(too_old.path("app/libcudart.so.4")).unwrap();
    assert_eq!(
        too_old.json("doctor app/namd2").finding("library-missing")["summary"],
        "no copy of libcudart.so.4 has what namd2 needs"
    );
    let damaged = with_program(NEEDS_BOTH, &["-Wl,-rpath,$ORIGIN"]).library_path("toolkit/lib64");
    write(&damaged.path("toolkit/lib64/libcudart.so.4"), "");
    assert_fix_works(&damaged, "library-missing");
}

#[test]
fn the_cache_and_the_preload_file_are_read_and_a_damaged_cache_is_passed_over() {
    let sandbox = with_program(NEEDS_ONE, &[]);
    write(&sandbox.path("ld.so.conf"), sandbox.text_path("toolkit/lib64"));
    let cache = sandbox.path("root/etc/ld.so.cache");
    for format in ["new", "compat"] {
        // Unprivileged, it complains of its own auxiliary cache after writing this one.
        Command::new("/sbin/ldconfig")
            .args(["-X", "-i", "-c", format, "-f"])
            .arg(sandbox.path("ld.so.conf"))
            .arg("-C")
            .arg(&cache)
            .output()
            .unwrap();
        assert_eq!(
            sandbox.json("libs app/namd2").libraries()[0],
            "/toolkit/lib64/libcudart.so.4 by ld.so.cache",
            "{format}"
        );
    }
    write(&cache, &fs::read(&cache).unwrap()[..300]);
    assert_eq!(sandbox.json("libs app/namd2").findings(), ["error library-missing"]);
    write(
        &sandbox.path("root/etc/ld.so.preload"),
        format!("# site policy\n{}\n", sandbox.text_path("toolkit/lib64/libcudart.so.4")),
    );
    assert_eq!(sandbox.json("libs app/namd2").libraries()[0], "/toolkit/lib64/libcudart.so.4 by ld.so.preload");
}

#[test]
fn a_path_of_a_thousand_entries_is_searched_to_its_end() {
    let sandbox = with_program(NEEDS_BOTH, &["-Wl,-rpath,$ORIGIN"]);
    let mut entries: Vec<String> = (0..999).map(|number| format!("d/{number}")).collect();
    entries.iter().step_by(2).for_each(|entry| fs::create_dir_all(sandbox.path(entry)).unwrap());
    entries.push("toolkit/lib64".to_owned());
    assert_fix_works(&sandbox.env("LD_LIBRARY_PATH", &entries.join(":")), "library-shadowed");
}

/// Makes every look-up under a folder called `dead` wait for ever, as on a mount whose server is gone.
const DEAD_MOUNT: &str = r#"
#define _GNU_SOURCE
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int statx(int folder, const char *path, int flags, unsigned mask, void *out) {
    while (path && strstr(path, "/dead")) pause();
    return syscall(SYS_statx, folder, path, flags, mask, out);
}"#;

#[test]
fn a_dead_mount_on_the_path_is_named_within_the_deadline() {
    let sandbox = with_program(NEEDS_ONE, &[]).library_path("dead/lib");
    shared(&sandbox, "shim.so", DEAD_MOUNT, &["-w"]);
    let shim = sandbox.text_path("shim.so");
    let sandbox = sandbox.env("LD_PRELOAD", &shim);
    for command in ["libs", "doctor"] {
        let outcome = sandbox.json(&format!("{command} app/namd2 --timeout 3"));
        assert_eq!((outcome.status, outcome.check_status("library-missing")), (2, "not-checked".into()), "{command}");
        assert!(
            outcome.finding("probe-incomplete")["summary"].as_str().unwrap().contains("/dead/lib"),
            "{}",
            outcome.finding("probe-incomplete")
        );
    }
}

/// By then the worker has stopped announcing each file.
#[test]
fn a_dead_mount_is_named_after_hundreds_of_other_folders() {
    let folders = String::from_iter((0..200).map(|nth| format!("/absent/{nth}:")));
    let sandbox = with_program(NEEDS_ONE, &[&format!("-Wl,-rpath,{folders}/dead/lib")]);
    shared(&sandbox, "shim.so", DEAD_MOUNT, &["-w"]);
    let shim = sandbox.text_path("shim.so");
    let outcome = sandbox.env("LD_PRELOAD", &shim).json("libs app/namd2 --timeout 3");
    let finding = outcome.finding("probe-incomplete");
    assert!(finding["summary"].as_str().unwrap().contains("reading /dead/lib"), "{finding}");
}

#[test]
fn parts_from_two_releases_are_found() {
    let sandbox = Sandbox::new("rtx-4090", "");
    for (folder, name, version) in [
        ("one", "libcublas.so.12", "1.3.1"),
        ("two", "libcublasLt.so.12", "4.5.8"),
        ("three", "libcublasLt.so.12", "1.3.1"),
    ] {
        library(&sandbox.path(&format!("{folder}/{name}")), &[], &[]);
        fs::rename(sandbox.path(&format!("{folder}/{name}")), sandbox.path(&format!("{folder}/{name}.{version}")))
            .unwrap();
        run(Command::new("ln")
            .arg("-s")
            .arg(format!("{name}.{version}"))
            .arg(sandbox.path(&format!("{folder}/{name}"))));
    }
    compile(
        &sandbox.path("app/solve"),
        MAIN,
        &[],
        &[&sandbox.text_path("one/libcublas.so.12"), &sandbox.text_path("two/libcublasLt.so.12")],
    );
    let sandbox = sandbox.env("LD_LIBRARY_PATH", "one:two");
    assert_eq!(sandbox.json("libs app/solve").findings(), ["warning library-versions-mixed"]);
    assert_eq!(sandbox.env("LD_LIBRARY_PATH", "one:three").json("libs app/solve").findings(), NONE);
}

#[test]
fn wheels_that_own_one_file_collide() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    site.torch("2.2.1+cu121", TORCH_2_2);
    site.record("nvidia_cublas_cu11", "11.10.3.66", &["nvidia/__init__.py", "nvidia/cublas/lib/libcublas.so.11"]);
    site.record("nvidia_cublas_cu12", "12.1.3.1", &["nvidia/__init__.py", "nvidia/cublas/lib/libcublas.so.12"]);
    assert_eq!(sandbox.json("libs").findings(), NONE);
    site.record("nvidia_nccl_cu11", "2.14.3", &["nvidia/nccl/lib/libnccl.so.2"]);
    site.record("nvidia_nccl_cu12", "2.19.3", &["nvidia/nccl/lib/libnccl.so.2"]);
    assert_eq!(
        sandbox.json("doctor").commands("packages-collide"),
        "/.venv/bin/python -m pip uninstall -y nvidia-nccl-cu11 nvidia-nccl-cu12\n/.venv/bin/python -m pip install --no-deps nvidia-nccl-cu12==2.19.3"
    );
}

#[test]
fn an_extension_that_needs_a_newer_runtime_than_torchs_is_found() {
    let sandbox = Sandbox::new("rtx-4090", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    let packages = ".venv/lib/python3.11/site-packages";
    shared(&sandbox, &format!("{packages}/nvidia/cuda_runtime/lib/libcudart.so.12"), OLD_RUNTIME, &[]);
    shared(&sandbox, "toolkit/libcudart.so.12", NEW_RUNTIME, &[]);
    let runtime = sandbox.text_path("toolkit/libcudart.so.12");
    shared(
        &sandbox,
        &format!("{packages}/torch/lib/libtorch_global_deps.so"),
        "",
        &[&runtime, "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia/cuda_runtime/lib"],
    );
    site.torch("2.2.1+cu121", TORCH_2_2).record("deep_gemm", "2.0", &["deep_gemm/_C.so"]);
    let links = [
        &runtime,
        &sandbox.text_path(&format!("{packages}/torch/lib/libtorch_global_deps.so")),
        &format!("-Wl,-rpath,{}", sandbox.text_path("toolkit")),
    ];
    compile(
        &site.0.join("deep_gemm/_C.so"),
        NEEDS_BOTH,
        &["sm_80"],
        &["-shared", "-fPIC", links[0], links[1], links[2]],
    );
    let outcome = sandbox.json("libs");
    assert_eq!(outcome.findings(), ["error library-shadowed"]);
    assert_eq!(outcome.commands("library-shadowed"), "export LD_PRELOAD=/toolkit/libcudart.so.12");
}

fn with_driver_on_rpath(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new("rtx-4090", "");
    compile(
        &sandbox.path("app/solve"),
        MAIN,
        &["sm_80"],
        &[&format!("-Wl,--disable-new-dtags,-rpath,$ORIGIN/../{folder}")],
    );
    sandbox
}

#[test]
fn a_program_is_judged_with_the_driver_that_it_would_load() {
    let with_stub = with_driver_on_rpath("stubs");
    assert_eq!(with_stub.json("doctor app/solve").findings(), NONE);
    shared(&with_stub, "stubs/libcuda.so.1", "int cuInit(int flags) { return 34; }", &[]);
    for command in ["doctor", "libs", "compat"] {
        let outcome = with_stub.json(&format!("{command} app/solve"));
        assert_eq!(outcome.findings(), ["error driver-stub-loaded"], "{command}");
        assert_eq!(outcome.commands("driver-stub-loaded"), "export LD_PRELOAD=/driver/libcuda.so.1");
    }
    let with_compat = with_driver_on_rpath("compat");
    with_compat.install_library("compat", "libcuda", "580.65.06");
    assert_eq!(with_compat.json("doctor --import app/solve").findings(), ["error driver-version-mismatch"]);
}

#[test]
fn a_working_compatibility_library_raises_what_its_program_may_use() {
    let sandbox = Sandbox::new("rtx-4090", "");
    compile(&sandbox.path("app/solve"), MAIN, &["sm_80 compute_80@9.0"], &["-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);
    assert_eq!(sandbox.json("compat app/solve").findings(), ["error driver-too-old"]);
    let newer = "int cuInit(int f) { return 0; } int cuDeviceGetCount(int *n) { return *n = 0; } int cuDriverGetVersion(int *v) { *v = 13000; return 0; }";
    shared(&sandbox, "app/libcuda.so.1", newer, &[]);
    assert_eq!(sandbox.json("compat --import app/solve").findings(), NONE);
}

const PACKAGES: &str = ".venv/lib/python3.11/site-packages";
const BESIDE: &str = "-Wl,-rpath,$ORIGIN";

fn with_environment() -> (Sandbox, Site) {
    let sandbox = Sandbox::new("rtx-4090", "");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    (sandbox, site)
}

/// One field of each finding, by its JSON pointer.
fn of_each(outcome: &Outcome, pointer: &str) -> Vec<String> {
    let text = |it: &serde_json::Value| it.pointer(pointer).and_then(|it| it.as_str()).unwrap_or("-").to_owned();
    outcome.report()["findings"].as_array().unwrap().iter().map(text).collect()
}

/// A torch whose core module needs `libtorch_cuda.so`, which needs the runtime in NVIDIA's wheel.
fn linked_torch(sandbox: &Sandbox, site: &Site) {
    let [runtime, kernels] =
        ["nvidia/cuda_runtime/lib/libcudart.so.12", "torch/lib/libtorch_cuda.so"].map(|it| format!("{PACKAGES}/{it}"));
    shared(sandbox, &runtime, NEW_RUNTIME, &[]);
    shared(sandbox, &kernels, "", &[&sandbox.text_path(&runtime), "-Wl,-rpath,$ORIGIN/../../nvidia/cuda_runtime/lib"]);
    shared(
        sandbox,
        &format!("{PACKAGES}/torch/_C.abi3.so"),
        "",
        &[&sandbox.text_path(&kernels), "-Wl,-rpath,$ORIGIN/lib"],
    );
    site.torch("2.2.1+cu121", TORCH_2_2).record("torch", "2.2.1", &["torch/lib/libtorch_cuda.so"]);
}

pub fn tensorflow(site: &Site, needs: &[&str]) {
    site.file("tensorflow/python/platform/build_info.py", "[('cuda_version', '12.5'), ('is_cuda_build', True)]");
    library(&site.0.join("tensorflow/libtensorflow_framework.so.2"), &["sm_80"], needs);
    site.record("tensorflow", "2.19.0", &[]);
}

#[test]
fn a_torch_whose_own_library_is_cut_or_gone_is_broken() {
    let (sandbox, site) = with_environment();
    linked_torch(&sandbox, &site);
    site.extension("ops", "1.0", "sm_80", &["libtorch_cuda.so"]);
    assert_eq!(sandbox.json("doctor").findings(), NONE);
    let assert_broken = || {
        for (command, check) in
            [("libs", "library-missing"), ("doctor", "library-missing"), ("compat", "file-unreadable")]
        {
            let outcome = sandbox.json(command);
            assert_eq!((outcome.status, outcome.findings()), (1, vec![format!("error {check}")]), "{command}");
            assert_eq!(
                outcome.commands(check),
                "/.venv/bin/python -m pip install --force-reinstall --no-deps torch==2.2.1+cu121 --index-url https://download.pytorch.org/whl/cu121"
            );
        }
    };
    let kernels = site.0.join("torch/lib/libtorch_cuda.so");
    write(&kernels, &fs::read(&kernels).unwrap()[..5000]);
    assert_broken();
    fs::remove_file(&kernels).unwrap();
    assert_broken();
}

#[test]
fn a_damaged_library_that_is_reached_by_two_paths_is_one_fault_of_its_own_wheel() {
    let (sandbox, site) = with_environment();
    linked_torch(&sandbox, &site);
    let (runtime, blas) = ("nvidia/cuda_runtime/lib/libcudart.so.12", "nvidia/cublas/lib/libcublas.so.12");
    let [runtime_path, blas_path] = [runtime, blas].map(|it| sandbox.text_path(&format!("{PACKAGES}/{it}")));
    shared(&sandbox, &format!("{PACKAGES}/{blas}"), "", &[&runtime_path, "-Wl,-rpath,$ORIGIN/../../cuda_runtime/lib"]);
    let folders = "-Wl,-rpath,$ORIGIN/../../nvidia/cuda_runtime/lib:$ORIGIN/../../nvidia/cublas/lib";
    shared(&sandbox, &format!("{PACKAGES}/torch/lib/libtorch_cuda.so"), "", &[&runtime_path, &blas_path, folders]);
    site.wheel("nvidia_cuda_runtime_cu12", "12.1.105", &[runtime], &[]);
    site.wheel("torch", "2.2.1", &["torch/lib/libtorch_cuda.so"], &["nvidia-cuda-runtime-cu12==12.1.105"]);
    std::fs::File::options().write(true).open(runtime_path).unwrap().set_len(2000).unwrap();
    let doctor = sandbox.json("doctor");
    assert_eq!(doctor.findings(), ["error library-missing"]);
    assert!(doctor.commands("library-missing").ends_with("--no-deps nvidia-cuda-runtime-cu12==12.1.105"));
}

#[test]
fn a_wheel_of_nvidias_that_is_older_than_its_pin_is_put_back() {
    let (sandbox, site) = with_environment();
    linked_torch(&sandbox, &site);
    let (runtime, kernels) =
        ("nvidia/cuda_runtime/lib/libcudart.so.12", format!("{PACKAGES}/torch/lib/libtorch_cuda.so"));
    let options =
        [&sandbox.text_path(&format!("{PACKAGES}/{runtime}")), "-Wl,-rpath,$ORIGIN/../../nvidia/cuda_runtime/lib"];
    shared(&sandbox, &kernels, &NEEDS_BOTH.replace("main", "call"), &options);
    shared(&sandbox, &format!("{PACKAGES}/{runtime}"), OLD_RUNTIME, &[]);
    site.wheel("nvidia_cuda_runtime_cu12", "12.0.146", &[runtime], &[]);
    site.wheel("torch", "2.2.1", &["torch/lib/libtorch_cuda.so"], &["nvidia-cuda-runtime-cu12==12.1.105"]);
    let command = sandbox.json("doctor").commands("library-missing");
    assert_eq!(command, "/.venv/bin/python -m pip install nvidia-cuda-runtime-cu12==12.1.105");

    // What another package can do without is not the cause of that error too.
    site.module("sound/_C.so", &["sm_80"], &[], &[]).module("sound/_video.so", &[], &["libavutil.so.99"], &[]);
    site.wheel("sound", "1.0", &["sound/_C.so", "sound/_video.so"], &["torch"]);
    let doctor = sandbox.json("doctor");
    assert!(doctor.findings().contains(&"note library-missing".to_owned()), "{:?}", doctor.findings());
    let error = doctor.finding("library-missing")["symptom"].as_str().unwrap().to_owned();
    let explained = sandbox.json(&format!("explain --target .venv 'ImportError: {error}'")).findings();
    assert_eq!(explained.iter().filter(|it| it.starts_with("error")).count(), 1, "{explained:?}");
}

#[test]
fn a_fix_keeps_a_folder_that_something_else_needs() {
    // The system may have a libpython of the first name, but has none of the second.
    for (holder, needed) in [
        ("bin/python3.11", "module/libpython3.11.so.1.0"),
        ("bin/python3.11", "module/libpython3.99.so"),
        ("lib/python3.11/site-packages/ops/_C.so", "module/libmpi.so.99"),
    ] {
        let (sandbox, site) = with_environment();
        linked_torch(&sandbox, &site);
        shared(&sandbox, "module/libcudart.so.12", OLD_RUNTIME, &[]);
        let sandbox = sandbox.library_path("module");
        assert_eq!(sandbox.json("libs").commands("library-shadowed"), "export LD_LIBRARY_PATH=/driver");
        shared(&sandbox, needed, "", &[]);
        site.extension("ops", "1.0", "sm_80", &[]);
        let mut options = vec![sandbox.text_path(needed)];
        options.extend(holder.ends_with(".so").then(|| "-shared".to_owned()));
        let options: Vec<&str> = options.iter().map(String::as_str).collect();
        compile(&sandbox.path(".venv").join(holder), MAIN, &["sm_80"], &options);
        let outcome = sandbox.json("libs");
        assert!(outcome.commands("library-shadowed").ends_with("cuda_runtime/lib:/module:/driver"), "{needed}");
        let fix = outcome.fix_script("library-shadowed");
        assert_eq!(sandbox.shell(&format!("{fix}.venv/bin/python; gpucheck libs --json")).findings(), NONE);
    }
}

#[test]
fn a_remedy_goes_only_with_what_it_cures() {
    let install = "/.venv/bin/python -m pip install 'tensorflow[and-cuda]==2.19.0'";
    let with_wheel = |folder: &str, opened: &str| {
        let (sandbox, site) = with_environment();
        tensorflow(&site, &[]);
        site.file("tensorflow/include/third_party/gpus/cuda/cuda_config.h", opened);
        library(&site.0.join(format!("nvidia/{folder}/lib/libcusparse.so.12")), &[], &[]);
        sandbox.json("libs")
    };
    let one = "#define TF_CUSPARSE_VERSION \"12\"\n";
    assert!(with_wheel("cusparse", one).commands("library-missing").starts_with("export LD_LIBRARY_PATH="));
    for uncured in [with_wheel("cu13", one), with_wheel("cusparse", &format!("{one}#define TF_CUDNN_VERSION \"9\""))] {
        assert_eq!(uncured.commands("library-missing"), install);
        assert_eq!(of_each(&uncured, "/fix/tried"), ["-"]);
    }
}

#[test]
fn a_remedy_is_given_once_and_says_what_it_leaves() {
    let sandbox = Sandbox::new("rtx-4090", "").library_path("toolkit");
    shared(&sandbox, "app/libcudart.so.4", NEW_RUNTIME, &[]);
    shared(&sandbox, "toolkit/libcudart.so.4", OLD_RUNTIME, &[]);
    shared(&sandbox, "app/libcufft.so.4", "", &[]);
    let needed = ["app/libcudart.so.4", "app/libcufft.so.4"].map(|it| sandbox.text_path(it));
    compile(&sandbox.path("app/namd2"), NEEDS_ONE, &[], &[&needed[0], &needed[1]]);
    let outcome = sandbox.json("libs app/namd2");
    assert_eq!(outcome.advice("library-missing"), "The fix under library-shadowed cures this too.");
    assert_fix_works(&sandbox, "library-shadowed");
    fs::remove_file(&needed[1]).unwrap();
    assert_eq!(
        of_each(&sandbox.json("libs app/namd2"), "/fix/tried"),
        ["-", "searching again then finds the right copies, but other faults remain"]
    );
}

#[test]
fn the_back_end_that_llama_opens_needs_its_libraries() {
    let sandbox = Sandbox::new("rtx-4090", "");
    library(&sandbox.path("app/libggml.so"), &[], &[]);
    compile(&sandbox.path("app/llama-cli"), MAIN, &[], &[&sandbox.text_path("app/libggml.so"), BESIDE]);
    library(&sandbox.path("app/libggml-cuda.so"), &["sm_86"], &["libcublas.so.12"]);
    assert_eq!(
        of_each(&sandbox.json("doctor app/llama-cli"), "/summary"),
        ["libggml-cuda.so cannot find libcublas.so.12"]
    );
    assert_eq!(sandbox.json("libs app/llama-cli").findings(), ["error library-missing"]);
    library(&sandbox.path("toolkit/libcublas.so.12"), &[], &[]);
    assert_eq!(sandbox.library_path("toolkit").json("doctor app/llama-cli").findings(), NONE);
}

#[test]
fn jax_needs_the_libraries_that_it_opens_by_name() {
    let (sandbox, site) = with_environment();
    site.file("jaxlib/version.py", "").file("jax_plugins/xla_cuda12/__init__.py", "").record("jaxlib", "0.6.2", &[]);
    library(&site.0.join("jax_cuda12_plugin/_prng.so"), &["sm_80"], &[]);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["error library-missing"]);
    assert_eq!(outcome.commands("library-missing"), "/.venv/bin/python -m pip install 'jax[cuda12]==0.6.2'");
    for name in ["cudart.so.12", "cublas.so.12", "cufft.so.11", "cusolver.so.11", "cusparse.so.12"] {
        library(&sandbox.path(&format!("toolkit/lib{name}")), &[], &[]);
    }
    let sandbox = sandbox.library_path("toolkit");
    library(&site.0.join("nvidia/cudnn/lib/libcudnn.so.8"), &[], &[]);
    assert_eq!(of_each(&sandbox.json("libs"), "/summary"), ["jax cannot find libcudnn.so.9"]);
    library(&site.0.join("nvidia/cudnn/lib/libcudnn.so.9"), &[], &[]);
    assert_eq!(sandbox.json("doctor").findings(), NONE);
}

#[test]
fn cupy_needs_its_run_time_compiler() {
    let (sandbox, site) = with_environment();
    library(&site.0.join("cupy/cuda/cub.so"), &["sm_80"], &[]);
    site.file("cupy/.data/_wheel.json", r#"{"cuda": "12.x"}"#).record("cupy_cuda12x", "14.3.0", &["cupy/cuda/cub.so"]);
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), ["error library-missing"]);
    assert_eq!(outcome.commands("library-missing"), "/.venv/bin/python -m pip install 'cupy-cuda12x[ctk]==14.3.0'");
    let wheel = site.0.join("nvidia/cuda_nvrtc/lib/libnvrtc.so.12");
    library(&wheel, &[], &[]);
    assert_eq!(sandbox.json("doctor").findings(), NONE);
    library(&sandbox.path("toolkit/lib64/libnvrtc.so.12"), &[], &[]);
    let on_path = sandbox.shell("LD_LIBRARY_PATH=$LD_LIBRARY_PATH:$PWD/toolkit/lib64 gpucheck libs --json").libraries();
    assert!(on_path.iter().any(|it| it.contains("cuda_nvrtc/lib/libnvrtc.so.12")), "{on_path:?}");
    fs::remove_file(wheel).unwrap();
    let toolkit = sandbox.text_path("toolkit");
    assert_eq!(sandbox.env("CUDA_PATH", &toolkit).json("libs").findings(), NONE);
}

#[test]
fn any_library_that_wins_over_a_copy_with_the_needed_version_is_shadowed() {
    let sandbox = Sandbox::new("rtx-4090", "");
    for (folder, version) in [("app", "V2"), ("old", "V1")] {
        write(&sandbox.path("map"), format!("{version} {{ global: *; }};"));
        let script = format!("-Wl,--version-script={}", sandbox.text_path("map"));
        shared(&sandbox, &format!("{folder}/libsupport.so.6"), NEW_RUNTIME, &[&script]);
    }
    compile(&sandbox.path("app/namd2"), NEEDS_ONE, &[], &[&sandbox.text_path("app/libsupport.so.6"), BESIDE]);
    assert_eq!(sandbox.json("libs app/namd2").libraries(), NONE);
    let sandbox = sandbox.library_path("old");
    assert_eq!(sandbox.json("libs app/namd2").findings(), ["error library-shadowed"]);
    assert_fix_works(&sandbox, "library-shadowed");
    fs::remove_file(sandbox.path("app/libsupport.so.6")).unwrap();
    assert_eq!(sandbox.json("libs app/namd2").findings(), ["error library-missing"]);
}

#[test]
fn each_framework_is_told_of_a_library_that_both_lack() {
    let (sandbox, site) = with_environment();
    linked_torch(&sandbox, &site);
    tensorflow(&site, &["libcudart.so.12"]);
    site.extension("ops", "1.0", "sm_80", &["libtorch_cuda.so", "libcudart.so.12"]);
    fs::remove_dir_all(site.0.join("nvidia")).unwrap();
    assert_eq!(
        of_each(&sandbox.json("libs"), "/summary"),
        ["torch cannot find libcudart.so.12", "tensorflow probably cannot find libcudart.so.12"]
    );
}

#[test]
fn a_program_that_is_linked_to_an_absent_driver_cannot_start() {
    let with_driver_needed = |machine: &str| {
        let sandbox = Sandbox::new(machine, "");
        library(&sandbox.path("elsewhere/libcuda.so.1"), &[], &[]);
        compile(&sandbox.path("app/solve"), MAIN, &["sm_80"], &[&sandbox.text_path("elsewhere/libcuda.so.1")]);
        compile(&sandbox.path("app/lazy"), MAIN, &["sm_80"], &[]);
        sandbox
    };
    let login = with_driver_needed("no-gpu");
    let outcome = login.json("libs app/solve");
    assert_eq!((outcome.status, of_each(&outcome, "/summary")), (1, vec!["solve cannot find libcuda.so.1".into()]));
    assert_eq!(login.json("libs app/lazy").findings(), NONE);
    assert_eq!(login.json("doctor app/solve").findings(), ["error no-gpu"]);
    assert_eq!(login.json("doctor app/solve --assume-gpu a100").findings(), NONE);
    assert_eq!(with_driver_needed("rtx-4090").json("libs app/solve").findings(), NONE);
}

#[test]
fn a_wheel_or_a_folder_without_libraries_is_not_resolved_and_says_so() {
    let sandbox = Sandbox::new("rtx-4090", "");
    library(&sandbox.path("folder/_C.so"), &["sm_80"], &["libcudart.so.12"]);
    let members =
        [("ops/_C.so", fs::read(sandbox.path("folder/_C.so")).unwrap()), ("ops-1.dist-info/METADATA", vec![])];
    zip(&sandbox.path("ops.whl"), &members);
    fs::remove_file(sandbox.path("folder/_C.so")).unwrap();
    for target in ["ops.whl", "folder"] {
        let outcome = sandbox.json(&format!("libs {target}"));
        assert_eq!((outcome.status, outcome.check_status("library-missing")), (2, "not-checked".into()));
        assert_eq!(outcome.report()["summary"], format!("Incomplete: no library was resolved for {target}."));
        assert_eq!(sandbox.json(&format!("doctor {target}")).findings(), NONE);
    }
}

#[test]
fn a_torch_extension_is_resolved_after_the_torch_beside_it() {
    let (sandbox, site) = with_environment();
    linked_torch(&sandbox, &site);
    site.extension("ops", "1.0", "sm_80", &["libtorch_cuda.so", "libcudart.so.12"]);
    let installed = format!("libs {PACKAGES}/ops/_C.so");
    let outcome = sandbox.json(&installed);
    assert_eq!(outcome.findings(), NONE);
    assert_eq!(outcome.libraries()[0], format!("/{PACKAGES}/nvidia/cuda_runtime/lib/libcudart.so.12 by RUNPATH"));
    fs::copy(site.0.join("ops/_C.so"), sandbox.path("_C.so")).unwrap();
    let alone = sandbox.json("libs _C.so");
    assert_eq!(alone.findings(), ["note library-missing"]);
    assert_eq!(
        alone.report()["summary"],
        "_C.so leaves libcudart.so.12 to the program that imports it, so name that Python environment."
    );
    site.extension("ops", "1.0", "sm_80", &["libtorch_cuda.so", "libcudart.so.11.0"]);
    assert_eq!(sandbox.json(&installed).findings(), ["error library-missing"]);
}

#[test]
fn each_missing_library_is_put_down_to_the_file_that_needs_it() {
    let sandbox = Sandbox::new("rtx-4090", "");
    library(&sandbox.path("app/libsolver.so"), &["sm_80"], &["libcublas.so.12"]);
    library(&sandbox.path("app/libwaves.so"), &[], &["libcufft.so.11"]);
    let needed = ["app/libsolver.so", "app/libwaves.so"].map(|it| sandbox.text_path(it));
    compile(&sandbox.path("app/solve"), MAIN, &[], &[&needed[0], &needed[1], BESIDE, "-Wl,--allow-shlib-undefined"]);
    assert_snapshot!(sandbox.run("libs app/solve").screen());
    let outcome = sandbox.json("compat app/solve");
    assert_eq!(of_each(&outcome, "/summary"), ["solve cannot load 2 libraries, which therefore were not judged"]);
    assert_eq!(outcome.commands("file-unreadable"), "gpucheck libs /app/solve");
}

#[test]
fn the_table_names_the_package_that_opens_a_library_and_marks_what_loads_later() {
    let (sandbox, site) = with_environment();
    library(&site.0.join("onnxruntime/capi/libonnxruntime_providers_cuda.so"), &["sm_80"], &["libcudnn.so.9"]);
    for name in ["libcudnn.so.9", "libcudnn_engines_runtime_compiled.so.9"] {
        shared(&sandbox, &format!("{PACKAGES}/nvidia/cudnn/lib/{name}"), "", &[BESIDE]);
    }
    site.record("nvidia_cudnn_cu12", "9.10.2.21", &[]);
    // With a torch of its CUDA, onnxruntime is taken to have that one's libraries.
    site.torch("2.2.1+cu121", "sm_80").file("onnxruntime/capi/build_and_package_info.py", "cuda_version = '12.2'\n");
    assert_snapshot!(sandbox.run("libs").screen());
}
