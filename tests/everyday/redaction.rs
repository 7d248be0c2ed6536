//! Redacted reports: nothing private, and the same findings.

use crate::jobs::with_slurm;
use crate::situations::{machine, xid};
use crate::support::builds::{Site, TORCH_1_12, compile};
use crate::support::{Sandbox, write};
use simulated_driver::machine::Unit;

const SECRETS: [&str; 7] = ["mcurie", "radium", "polonium", "secret", "decay", "hunter2", "tok-123"];

fn private_machine() -> Sandbox {
    let sandbox = Sandbox::new("eight-a100", "gpu.1.processes = [[70, 'decay-sim', 80000]]");
    let site = Site::venv(&sandbox, "home/mcurie/radium study/.venv", "3.10");
    site.torch("1.12.0+cu102", TORCH_1_12).extension("polonium_ops", "1.0+radium", "sm_70", &["libtorch.so"]);
    write(&sandbox.path("my secret/lib/libnvidia-ml.so.1"), "");
    let uuid = |gpu| Unit { gpu, instance: None }.uuid_text();
    let (mask, environment) =
        (format!("{},{},GPU-", uuid(1), &uuid(4)[..9]), sandbox.text_path("home/mcurie/radium study/.venv"));
    sandbox
        .mask(&mask)
        .env("VIRTUAL_ENV", &environment)
        .env("USER", "mcurie")
        .env("API_TOKEN", "tok-123")
        .env("SLURM_JOB_NAME", "hunter2")
}

#[test]
fn nothing_private_survives_in_any_format() {
    let host = private_machine().json("").report()["host"].as_str().unwrap().to_owned();
    for sandbox in [private_machine(), private_machine().library_path("my secret/lib")] {
        for options in ["--format markdown", "--redact -v", "--redact --json", "--redact --format line"] {
            let shown = sandbox.run(options).stdout;
            let uuids = (0..8).map(|gpu| Unit { gpu, instance: None }.uuid_text()[4..9].to_owned());
            for secret in SECRETS.map(str::to_owned).into_iter().chain(uuids).chain([format!("\"{host}\"")]) {
                assert!(!shown.contains(&secret), "{secret} in {shown}");
            }
        }
    }
}

#[test]
fn a_redacted_report_replays_to_the_same_findings() {
    let sandbox = private_machine();
    let (plain, redacted) = (sandbox.json(""), sandbox.json("--redact"));
    assert!(plain.stdout.contains("mcurie") && !plain.stdout.contains("tok-123"));
    write(&sandbox.path("report.json"), &redacted.stdout);
    let replayed = sandbox.json("--from report.json");
    assert_eq!(replayed.stdout, redacted.stdout);
    assert_eq!(replayed.findings(), plain.findings());
    assert_eq!(
        replayed.finding("visible-devices-invalid")["summary"],
        plain.finding("visible-devices-invalid")["summary"]
    );
    assert_eq!(replayed.devices("hidden_by"), plain.devices("hidden_by"));
}

#[test]
fn a_mistyped_uuid_is_redacted_too() {
    let uuid = Unit { gpu: 0, instance: None }.uuid_text();
    for mask in [uuid[..10].to_lowercase(), uuid[4..].replace('-', ""), uuid.to_uppercase()] {
        let shown = Sandbox::new("rtx-4090", "").mask(&mask).json("devices --redact").stdout;
        assert!(!shown.to_lowercase().contains(&uuid[4..10]), "{shown}");
    }
}

/// Runs `script`, in which `$as` stands for the output options and which leaves a report in `out`.
fn assert_route_is_safe(sandbox: &Sandbox, script: &str, formats: &[&str]) {
    let shown = |options: &str| {
        let outcome = sandbox.shell(&format!("/bin/rm -f out; as='-o out {options}'; {script}"));
        std::fs::read_to_string(sandbox.path("out"))
            .unwrap_or_else(|_| panic!("{script} {options}: {}", outcome.stderr))
    };
    let leak = |text: &str| SECRETS.into_iter().find(|secret| text.to_lowercase().contains(secret));
    let plain = shown("--json");
    assert!(leak(&plain).is_some() && !plain.contains("tok-123"), "{script}: {plain}");
    for format in formats {
        let text = shown(&format!("--redact -v --format {format}"));
        assert_eq!(leak(&text), None, "{script}: {text}");
    }
    if plain.contains("\"facts\"") {
        write(&sandbox.path("redacted.json"), shown("--redact --json"));
        write(&sandbox.path("plain.json"), plain);
        let findings = |name| sandbox.json(&format!("--from {name}.json")).all_findings();
        assert_eq!(findings("redacted"), findings("plain"), "{script}");
    }
}

const FORMATS: [&str; 5] = ["text", "markdown", "json", "line", "prometheus"];

#[test]
fn no_route_from_a_process_or_log_lets_a_name_through() {
    let sandbox = private_machine();
    let crash = "void polonium_step(void) { *(volatile int *)0 = 1; } int main(int n, char **w) { n > 2 ? sleep(60) : polonium_step(); }";
    compile(&sandbox.path("secret/decay"), &format!("#include <unistd.h>\n{crash}"), &[], &["-rdynamic"]);
    write(
        &sandbox.path("radium.log"),
        "hunter2 mcurie@secret: /home/mcurie/radium/a.py: CUDA error: out of memory\n\
         ImportError: /radium/polonium.so: undefined symbol: polonium_step\n\
         decay: error while loading shared libraries: libpolonium.so.1: cannot open shared object file\n\
         PyTorch version: 2.2.1+secret\nGPU 0: NVIDIA A100 (UUID: secret)\nNvidia driver version: 535.104.05\n",
    );
    for script in [
        "gpucheck explain --passive $as radium.log",
        "gpucheck explain --no-probe $as <radium.log",
        "\"$0\" run --sysroot root --passive --trace $as -- secret/decay --token=tok-123",
        "secret/decay --token tok-123 & until [ /proc/$!/exe -ef secret/decay ]; do :; done; gpucheck --passive --pid $! $as; kill $!",
        "CUDA_HOME=/secret PYTHONPATH=/radium CUDA_VISIBLE_DEVICES=mcurie gpucheck --passive --require build $as",
    ] {
        assert_route_is_safe(&sandbox, script, &FORMATS);
    }
}

#[test]
fn no_route_from_slurm_or_the_kernel_lets_a_name_through() {
    let partitions = "radium*|gpu:polonium:2|secret,gpu|3|decay[1-3]";
    let login = with_slurm(machine("no-gpu", &[]), partitions, "JobName=hunter2");
    write(
        &login.path("decay.sh"),
        "#!/bin/sh\n#SBATCH -J hunter2 -p radium -C secret -G mcurie:9\nrun --token tok-123",
    );
    assert_route_is_safe(&login, "gpucheck $as", &FORMATS);
    assert_route_is_safe(&login, "gpucheck decay.sh $as", &FORMATS);
    let node = with_slurm(machine("rtx-4090", &[&xid(60, "01", 79)]), partitions, "JobName=hunter2");
    let node = node.env("SLURM_JOB_ID", "7").env("SLURMD_NODENAME", "decay1").env("USER", "mcurie");
    assert_route_is_safe(&node, "gpucheck $as", &FORMATS);
    assert_route_is_safe(&node, "gpucheck health $as", &FORMATS);
}

#[test]
fn no_route_from_saved_reports_lets_a_name_through() {
    let sandbox = private_machine();
    for (name, source) in [("radium", &sandbox), ("decay", &machine("rtx-4090", &[]))] {
        let mut report = source.json("--passive").report();
        report["host"] = format!("{name}.secret.org").into();
        report["facts"]["host_name"] = report["host"].clone();
        write(&sandbox.path(&format!("secret/{name}.json")), report.to_string());
    }
    write(&sandbox.path("secret/polonium.json"), "{");
    write(
        &sandbox.path("secret/x.json"),
        r#"{"schema_version": 1, "node": "decay2", "error": "mcurie has no account"}"#,
    );
    assert_route_is_safe(&sandbox, "gpucheck --from secret/radium.json $as", &FORMATS);
    assert_route_is_safe(&sandbox, "gpucheck compat --assume-node secret/decay.json $as", &FORMATS);
    assert_route_is_safe(&sandbox, "\"$0\" diff secret/radium.json secret/decay.json $as", &FORMATS[..4]);
    assert_route_is_safe(&sandbox, "\"$0\" cluster --from secret $as", &FORMATS[..4]);
}

#[test]
fn a_name_that_only_looks_public_is_redacted() {
    let path = "/mnt/10.20.30.40/4815162.1/tmp4815162/libtorch-radium.solver/nvidia.ko-decay/libllama_secret.so";
    let sandbox = machine("rtx-4090", &[]).env("PYTHONPATH", &format!("{path}:/usr/local/cuda-12.4/libcudnn_ops.so.9"));
    let sandbox = sandbox.env("CUDA_DEVICE_ORDER", "polonium2").env("NVIDIA_DRIVER_CAPABILITIES", "compute,hunter2");
    write(&sandbox.path("root/proc/sys/kernel/osrelease"), "5.15.0-91-mcurie1-generic\n");
    assert_route_is_safe(&sandbox, "gpucheck --passive $as", &FORMATS);
    let host = &sandbox.json("--passive --redact").report()["facts"]["host"];
    let numberless = |value: &serde_json::Value| {
        regex::Regex::new(r"name\d+").unwrap().replace_all(value.as_str().unwrap(), "X").into_owned()
    };
    assert_eq!(
        numberless(&host["environment"]["search_paths"]["PYTHONPATH"]),
        "/mnt/X/X/X/X/X/libllama_X.so:/usr/local/cuda-12.4/libcudnn_ops.so.9"
    );
    assert!(
        numberless(&host["kernel"]).starts_with("5.15.0-91-X") && numberless(&host["kernel"]).ends_with("-generic")
    );
}

#[test]
fn only_the_gpus_name_is_taken_from_behind_a_loggers_prefix() {
    let sandbox = machine("no-gpu", &[]);
    for prefix in [
        "(radium pid=7, ip=10.20.30.40) ",
        "radium-worker-1  | ",
        "Jan  1 10:00:00 radium decay[7]: ",
        "2026-01-01 10:00:00,123 - radium 10.20.30.40 - WARNING - ",
    ] {
        for name in ["NVIDIA GeForce RTX 3090", "A100-SXM4-40GB"] {
            let warning = format!(
                "{prefix}{name} with CUDA capability sm_86 is not compatible with the current PyTorch installation.\n\
                 {prefix}The current PyTorch install supports CUDA capabilities sm_37 sm_50 sm_60 sm_70.\n"
            );
            write(&sandbox.path("log"), warning);
            assert_eq!(sandbox.json("explain --no-probe log").report()["question"]["assumed"]["gpus"][0]["name"], name);
            let shown = sandbox.json("explain --no-probe --redact log").stdout;
            assert!(shown.contains(name) && !shown.contains("radium") && !shown.contains("10.20"), "{shown}");
        }
    }
}

#[test]
fn no_name_survives_in_packages_symbols_settings_or_the_question() {
    let sandbox = machine("rtx-4090", &[]).env("TORCH_CUDA_ARCH_LIST", "8.0;radium");
    let site = Site::venv(&sandbox, ".venv", "3.11");
    site.torch("2.1.0-secret+cu121", "sm_89");
    for variant in ["polonium_cu11", "polonium_cu12"] {
        site.record(variant, "1.0.radium", &["polonium/libdecay.so"]);
    }
    write(&sandbox.path("log"), "Segmentation fault\nModel name: Intel(R) Core(TM) i9-13900K mcurie\n");
    let crash = "void customer_secret(void) { *(volatile int *)0 = 1; } int main(void) { customer_secret(); }";
    compile(&sandbox.path("crash"), crash, &[], &["-rdynamic"]);
    for (folder, version) in [("new", "RADIUM_2"), ("old", "RADIUM_1")] {
        write(&sandbox.path("map"), format!("{version} {{ global: *; }};"));
        let map = format!("-Wl,--version-script={}", sandbox.text_path("map"));
        let options = ["-shared", "-fPIC", "-Wl,-soname,libcudart.so.12", &map];
        compile(&sandbox.path(&format!("{folder}/libcudart.so.12")), "void step(void) {}", &[], &options);
    }
    let calls = "void step(void); int main(void) { step(); }";
    compile(&sandbox.path("solve"), calls, &["sm_89"], &[&sandbox.text_path("new/libcudart.so.12")]);
    for script in [
        "gpucheck --passive --require build $as",
        "gpucheck explain --no-probe $as log",
        "\"$0\" run --sysroot root --passive --trace $as -- ./crash",
        "LD_LIBRARY_PATH=old gpucheck libs solve $as",
        "gpucheck compat --assume-gpu 'mcurie A100' $as",
    ] {
        assert_route_is_safe(&sandbox, script, &FORMATS);
    }
}

#[test]
fn a_fleet_that_is_redacted_is_saved_redacted() {
    let sandbox = with_slurm(private_machine(), "radium*|gpu:8|(null)|2|decay[1-2]|up|idle", "");
    let srun = "#!/bin/sh\ncase \"$*\" in *decay2*) echo 'srun: error: mcurie has no account' >&2; exit 1;; esac\n\
                while [ \"${1#-}\" != \"$1\" ]; do shift; done; SLURM_JOB_ID=7 SLURMD_NODENAME=decay1 exec \"$@\"";
    crate::support::builds::script(&sandbox.path("bin/srun"), srun);
    let summary = sandbox.run("cluster --passive --sysroot root --redact --save saved").stdout;
    for (name, has_report) in [("node1", true), ("node2", false)] {
        let saved = std::fs::read_to_string(sandbox.path(&format!("saved/{name}.json"))).unwrap();
        assert_eq!(saved.contains("\"facts\""), has_report);
        assert_eq!(SECRETS.into_iter().find(|secret| saved.contains(secret) || summary.contains(secret)), None);
    }
    assert_eq!(sandbox.json("cluster --from saved").report()["nodes"].as_array().unwrap().len(), 2);
}

#[test]
fn a_user_id_and_a_host_named_by_its_address_are_redacted() {
    let sandbox = machine("rtx-4090", &[])
        .env("CUDA_HOME", "/opt/libcudnn_jd1234.so")
        .env("CUDA_DEVICE_ORDER", "ip-10-12-34-56 ab1234");
    let report = sandbox.run("doctor --redact --json").stdout;
    assert!(report.contains("CUDA_DEVICE_ORDER"));
    for private in ["jd1234", "ab1234", "10-12-34-56"] {
        assert!(!report.contains(private), "{private}");
    }
}

#[test]
fn a_common_word_stays_itself_where_something_private_has_that_name() {
    let on = |distribution: &str, user: &str| {
        let sandbox = machine("eight-a100", &[])
            .env("USER", user)
            .env("PYTHONPATH", "/srv/debian/compute/all/A100")
            .env("NVIDIA_VISIBLE_DEVICES", "all")
            .env("NVIDIA_DRIVER_CAPABILITIES", "compute,utility")
            .env("CUDA_DEVICE_ORDER", user);
        write(&sandbox.path("root/etc/os-release"), format!("ID={distribution}\nVERSION_ID=\"12\"\n"));
        sandbox.run("--passive --format markdown").stdout
    };
    for (distribution, user) in [("debian", "mcurie"), ("rocky", "rocky"), ("linuxmint", "pascal")] {
        let shown = on(distribution, user);
        let system = format!("System: {distribution} 12,");
        for kept in [&system, "VISIBLE_DEVICES=all", "CAPABILITIES=compute,utility", "| A100-SXM4-80GB |", "ORDER=user"]
        {
            assert!(shown.contains(kept), "no {kept} in {shown}");
        }
    }
    assert!(!on("radium", "mcurie").contains("radium"));
}

#[test]
fn nvidias_base_image_keeps_its_name_and_so_its_fix() {
    let sandbox = machine("no-gpu", &[]);
    write(&sandbox.path("Dockerfile"), "FROM nvidia/cuda:13.0.0-devel-ubuntu22.04\n");
    let outcome = sandbox.json("compat Dockerfile --assume-gpu a100 --assume-driver 535.104.05 --redact");
    assert_eq!(outcome.build("nvidia/cuda")["version"], "13.0.0-devel-ubuntu22.04");
    assert_eq!(outcome.commands("driver-too-old"), "nvidia/cuda:12.2.0-devel-ubuntu22.04");
}
