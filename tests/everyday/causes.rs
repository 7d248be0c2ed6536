//! The many reasons for which CUDA does not start, each told from its neighbours. The machines
//! follow failures in public bug reports.

use std::os::unix::fs::PermissionsExt;

use insta::assert_snapshot;

use crate::NONE;
use crate::situations::*;
use crate::support::{Sandbox, write};

const UNLOADED: &str = "module_unloaded = true";
const NO_UVM: &str = "absent = ['/dev/nvidia-uvm', '/sys/module/nvidia_uvm']";

#[test]
fn a_container_gets_one_finding_in_its_runtimes_words() {
    let no_nodes = "absent = ['/dev/nvidiactl', '/dev/nvidia0', '/dev/nvidia-uvm']";
    assert_snapshot!(machine("rtx-4090", &[DOCKER, NO_LIBRARIES, no_nodes]).run("doctor").screen());
    for (marker, words) in [
        (DOCKER, "--gpus all"),
        ("files.'/run/.containerenv' = ''", "--device nvidia.com/gpu=all"),
        ("env.KUBERNETES_SERVICE_HOST = '10.0.0.1'", "nvidia.com/gpu: 1"),
        ("env.APPTAINER_CONTAINER = 'a.sif'", "--nv"),
        ("env.ENROOT_PID = '7'", "NVIDIA_VISIBLE_DEVICES=all"),
    ] {
        let outcome = machine("rtx-4090", &[marker, NO_LIBRARIES]).json("doctor");
        assert_eq!(outcome.findings(), ["error container-without-gpu"], "{marker}");
        assert!(outcome.advice("container-without-gpu").contains(words), "{marker}");
    }
    let refused = "faults = [{ call = 'cuInit', action.error = 100 }, { call = 'nvmlInit_v2', action.error = 9 }]";
    assert_eq!(diagnosis("rtx-4090", &[DOCKER, no_nodes, refused]), "error container-without-gpu");
    assert_eq!(diagnosis("rtx-4090", &[DOCKER, NO_LIBRARIES, UNLOADED]), "error driver-not-loaded");
    assert_eq!(diagnosis("no-gpu", &[DOCKER]), "error no-gpu");
    assert_eq!(diagnosis("rtx-4090", &[NO_LIBRARIES]), "error driver-library-missing");
}

#[test]
fn a_container_with_nvml_alone_lacks_the_compute_capability() {
    assert_eq!(diagnosis("rtx-4090", &[DOCKER, "missing_libraries = ['libcuda']"]), "error container-without-compute");
    assert_eq!(diagnosis("rtx-4090", &[DOCKER, "missing_libraries = ['libnvidia-ml']"]), "note driver-library-missing");
}

#[test]
fn a_rewritten_device_cgroup_has_revoked_access() {
    let refused = "faults = [{ call = 'cuInit', action.error = 100 }, { call = 'nvmlInit_v2', action.error = 999 }]";
    let cgroup = r#"files.'/proc/self/cgroup' = '5:devices:/docker/1f'
        files.'/sys/fs/cgroup/devices/devices.list' = "c 1:3 rwm\nc 195:* m\n""#;
    for (pieces, certainty) in [(&[DOCKER, refused, cgroup][..], "certain"), (&[DOCKER, refused], "likely")] {
        let outcome = machine("rtx-4090", pieces).json("doctor");
        assert_eq!(outcome.findings(), ["error device-access-revoked"]);
        assert_eq!(outcome.finding("device-access-revoked")["certainty"], certainty);
    }
    assert_eq!(diagnosis("rtx-4090", &[refused]), "error cuda-init-failed");
}

#[test]
fn a_host_says_which_engine_cannot_pass_gpus() {
    let (docker, podman, toolkit) =
        ("files.'/usr/bin/dockerd' = ''", "files.'/usr/bin/podman' = ''", "files.'/usr/bin/nvidia-ctk' = ''");
    assert_eq!(diagnosis("rtx-4090", &[docker]), "note container-runtime-unconfigured");
    let runtime = r#"files.'/etc/docker/daemon.json' = '{"runtimes": {"nvidia": {}}}'"#;
    assert_eq!(diagnosis("rtx-4090", &[docker, toolkit, runtime]), "");
    assert_eq!(diagnosis("rtx-4090", &[podman, toolkit]), "note container-runtime-unconfigured");
    assert_eq!(diagnosis("rtx-4090", &[podman, toolkit, "files.'/etc/cdi/nvidia.yaml' = ''"]), "");
}

#[test]
fn an_unknown_error_is_put_down_to_uvm_only_with_evidence() {
    let unknown = fails("cuInit", 999);
    assert_eq!(diagnosis("rtx-4090", &[&unknown, NO_UVM, "env.ENROOT_PID = '7'"]), "error uvm-unavailable");
    assert_eq!(diagnosis("four-l40s", &[&unknown, SUSPENDED]), "error uvm-unavailable");
    assert_eq!(diagnosis("rtx-4090", &[&unknown]), "error cuda-init-failed");
    assert_eq!(machine("rtx-4090", &[NO_UVM]).mask("").json("doctor").findings(), ["error visible-devices-empty"]);
}

#[test]
fn a_module_that_is_not_loaded_says_why() {
    let other_kernel = "files.'/lib/modules/6.8.0-45-generic/modules.dep' = 'kernel/fs/ext4.ko:'
        files.'/lib/modules/6.8.0-40-generic/modules.dep' = 'updates/dkms/nvidia.ko:'
        files.'/var/lib/dkms/nvidia/550.67/source' = ''";
    let outcome = machine("rtx-4090", &[UNLOADED, other_kernel, SECURE_BOOT]).json("doctor");
    assert_eq!(outcome.findings(), ["error module-missing-for-kernel"]);
    assert!(outcome.commands("module-missing-for-kernel").contains("sudo dkms autoinstall"));
    assert_eq!(diagnosis("rtx-4090", &[UNLOADED, MODULE_ON_DISK, SECURE_BOOT]), "error secure-boot-blocks-module");
    assert_eq!(diagnosis("rtx-4090", &[UNLOADED, MODULE_ON_DISK]), "error driver-not-loaded");
    assert_eq!(diagnosis("rtx-4090", &[UNLOADED, NO_LIBRARIES, SECURE_BOOT]), "error driver-not-loaded");
    assert_snapshot!(
        machine("rtx-4090", &[UNLOADED, MODULE_ON_DISK, SECURE_BOOT, "all.state = 'nouveau'"]).run("doctor").screen()
    );
}

#[test]
fn a_driver_that_cannot_run_the_gpu_is_told_from_its_id_or_the_log() {
    let open = "files.'/lib/modules/6.8.0-45-generic/modules.dep' = 'kernel/nvidia-560-open/nvidia.ko:'";
    let logged = "kernel_log = [[90, 'NVRM: The NVIDIA GPU 0000:01:00.0 (PCI ID: 10de:1d01)'], [90, 'NVRM: installed in this system is not supported by open']]";
    let (pascal, blackwell) = ("all.device_id = 0x1d01", "all.device_id = 0x2b85");
    for (pieces, expected) in [
        (&["driver = '560.31'", UNLOADED, pascal, open][..], "error module-flavour-wrong"),
        (&["driver = '560.31'", UNLOADED, logged], "error module-flavour-wrong"),
        (&["driver = '560.31'", UNLOADED, "all.device_id = 0x2684", open], "error driver-not-loaded"),
        (&["driver = '570.86.16'", blackwell, "all.state = 'failed-to-start'"], "error module-flavour-wrong"),
        (&["driver = '535.183.01'", blackwell, "all.state = 'failed-to-start'"], "error driver-dropped-gpu"),
        (&["driver = '590.48.01'", UNLOADED, pascal, open], "error driver-dropped-gpu"),
        (&["driver = '580.65.06'", UNLOADED, pascal], "error driver-not-loaded"),
        (&["driver = '590.48.01'", pascal], ""),
    ] {
        assert_eq!(diagnosis("rtx-4090", pieces), expected, "{pieces:?}");
    }
    let dropped = machine("rtx-4090", &["driver = '590.48.01'", UNLOADED, pascal]).json("doctor");
    assert_eq!(dropped.commands("driver-dropped-gpu"), "sudo apt-get install nvidia-driver-580");
    let mixed = machine(
        "mixed-workstation",
        &["driver = '590.48.01'\ngpu.0 = { device_id = 0x1b06, state = 'unbound' }\ngpu.1.device_id = 0x2b85"],
    );
    assert!(mixed.json("doctor").advice("driver-dropped-gpu").starts_with("No driver runs both"));
}

fn assert_cured(sandbox: &Sandbox, check: &str, left: &[&str]) {
    let outcome = sandbox.json("doctor");
    assert_eq!(outcome.findings(), [format!("error {check}")]);
    assert!(outcome.finding(check)["fix"]["tried"].as_str().unwrap().starts_with("CUDA then sees"));
    assert_eq!(sandbox.shell(&(outcome.fix_script(check) + "gpucheck --json")).findings(), left);
}

#[test]
fn a_refused_compatibility_library_is_stepped_over() {
    let sandbox = machine("rtx-4090", &[DOCKER]).library_path("cuda/compat");
    sandbox.install_library("cuda/compat", "libcuda", "530.30.02");
    assert_cured(&sandbox, "compat-library-unusable", &[]);
    assert_eq!(diagnosis("rtx-4090", &[&fails("cuInit", 804)]), "error compat-library-unusable");
    assert_eq!(diagnosis("rtx-4090", &["libraries = '550.90.07'"]), "error driver-version-mismatch");
}

#[test]
fn a_linux_driver_in_wsl_is_stepped_over() {
    let sandbox = machine("rtx-4090", &[WSL, "libraries = '535.183.01'"]);
    sandbox.install_library("root/usr/lib/wsl/lib", "libcuda", "550.67");
    assert_cured(&sandbox, "wsl-driver-shadowed", &["note nvml-init-failed"]);
    let unversioned = machine("rtx-4090", &[WSL]).library_path("root/usr/lib/wsl/lib");
    unversioned.install_library("root/usr/lib/wsl/lib", "libcuda", "550.67");
    assert_eq!(unversioned.json("doctor").findings(), NONE);
    std::os::unix::fs::symlink("libcuda.so.1", unversioned.path("driver/libcuda.so")).unwrap();
    assert_eq!(unversioned.json("doctor").findings(), ["warning wsl-driver-shadowed"]);
}

#[test]
fn closed_device_nodes_are_named() {
    let close = |sandbox: &Sandbox, node: &str| {
        std::fs::set_permissions(sandbox.path("root/dev").join(node), PermissionsExt::from_mode(0o060)).unwrap()
    };
    let all = machine(
        "rtx-4090",
        &["faults = [{ call = 'cuInit', action.error = 100 }, { call = 'nvmlInit_v2', action.error = 4 }]"],
    );
    close(&all, "nvidiactl");
    let outcome = all.json_unprivileged("doctor");
    assert_eq!(outcome.findings(), ["error device-node-denied"]);
    assert!(outcome.stdout.contains("/dev/nvidiactl has mode 060"));
    let one = machine("four-l40s", &["gpu.2.state = 'denied'"]);
    close(&one, "nvidia2");
    assert_eq!(
        one.json_unprivileged("doctor").finding("device-node-denied")["summary"],
        "this user may not open the device node of GPU 2"
    );
    assert_eq!(one.env("PBS_JOBID", "7").json_unprivileged("doctor").findings(), ["note gpu-missing-from-driver"]);
}

#[test]
fn fabric_manager_is_absent_stopped_or_mismatched() {
    let summary = |version: Option<&str>| {
        let sandbox = machine("hgx-h100", &[&fails("cuInit", 802), "all.fabric = [2, 0]\nabsent = ['/proc/2210']"]);
        if let Some(version) = version {
            let program = sandbox.path("root/usr/bin/nv-fabricmanager");
            write(&program, format!("#!/bin/sh\necho 'Fabric Manager version is : {version}'"));
            std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
        }
        let outcome = sandbox.json("doctor");
        assert_eq!(outcome.findings(), ["error fabric-not-ready"]);
        outcome.finding("fabric-not-ready")["summary"].as_str().unwrap().to_owned()
    };
    let cases = [
        (None, "is not installed"),
        (Some("535.161.08"), "is not running"),
        (Some("535.183.01"), "is of another version than the driver"),
    ];
    crate::stress::side_by_side(cases, |(version, state)| {
        assert_eq!(summary(version), format!("CUDA cannot start: Fabric Manager {state}"));
    });
}

#[test]
fn an_mps_server_that_refuses_is_named() {
    assert_eq!(
        diagnosis("rtx-4090", &["files.'/tmp/nvidia-mps/control' = ''", &fails("cuInit", 805)]),
        "error mps-unavailable"
    );
    assert_eq!(diagnosis("rtx-4090", &["files.'/tmp/nvidia-mps/control' = ''"]), "");
}

#[test]
fn one_bad_gpu_is_found_and_masked_out_except_in_a_job() {
    let sandbox = machine("four-l40s", &["gpu.2.breaks_init = 101"]);
    assert_snapshot!(sandbox.run("doctor").screen());
    assert_cured(&sandbox, "cuda-init-failed", &["note gpus-hidden"]);
    let in_job =
        machine("four-l40s", &["gpu.2.breaks_init = 101"]).env("SLURM_JOB_ID", "7").env("SLURM_JOB_GPUS", "0,1,2,3");
    assert!(!in_job.json("doctor").commands("cuda-init-failed").contains("export"));
    assert_eq!(in_job.logged("cuInit").len(), 1);
    let sick = machine("four-l40s", &["gpu.2 = { breaks_init = 214, ecc = [5, 5] }"]);
    assert_cured(&sick, "ecc-uncorrectable", &["note ecc-uncorrectable", "note gpus-hidden"]);
}

#[test]
fn a_card_that_reads_as_all_ones_is_off_the_bus() {
    let sandbox = machine("four-l40s", &["gpu.1.state = 'unknown-error'"]);
    write(&sandbox.path("root/sys/bus/pci/devices/0000:41:00.0/config"), [0xff; 64]);
    assert_eq!(sandbox.json("doctor").findings(), ["error gpu-lost"]);
}

#[test]
fn no_fix_takes_the_driver_from_a_card() {
    let display_card = machine("four-l40s", &["gpu.0 = { device_id = 0x128b, state = 'nouveau' }"]).json("doctor");
    assert_eq!(display_card.findings(), ["note driver-dropped-gpu"]);
    assert!(display_card.advice("driver-dropped-gpu").starts_with("No driver runs both"));
    let pascal =
        machine("rtx-4090", &[UNLOADED, NO_LIBRARIES, "all.device_id = 0x1b06\nfiles.'/etc/os-release' = 'ID=arch'"]);
    assert!(pascal.json("doctor").advice("driver-not-loaded").starts_with("Install driver 580 with the proprietary"));
}

#[test]
fn a_blacklisted_module_is_not_put_down_to_secure_boot() {
    let blacklist = "files.'/lib/modprobe.d/blacklist-nvidia.conf' = 'blacklist nvidia'";
    assert_eq!(diagnosis("rtx-4090", &[UNLOADED, MODULE_ON_DISK, SECURE_BOOT, blacklist]), "error driver-not-loaded");
}

#[test]
fn the_rarer_checks_each_have_a_case() {
    use crate::support::builds::{MAIN, compile, script};
    let login = crate::jobs::with_slurm(machine("no-gpu", &[]), "gpu*|gpu:2|(null)|1|g1", "");
    script(&login.path("much.sh"), "#!/bin/sh\n#SBATCH --gpus-per-node=9\ntrue\n");
    script(&login.path("late.sh"), "#!/bin/sh\n#SBATCH --gpus=1\ntrue\n#SBATCH --time=5\n");
    compile(&login.path("half"), MAIN, &["sm_70 sm_80", "sm_70", "sm_70 sm_80"], &[]);
    compile(&login.path("plain"), MAIN, &[], &[]);
    for (command, expected) in [
        ("doctor much.sh", "error job-request-unmeetable"),
        ("doctor late.sh", "error job-directive-ignored"),
        ("compat half --assume-gpu a100", "warning arch-partial"),
        ("compat plain --assume-gpu a100 --expect-fit jit", "error fit-unknown"),
    ] {
        assert_eq!(login.json(command).findings(), [expected], "{command}");
    }
    for (message, expected) in [
        ("invalid device ordinal", "warning program-bad-index"),
        ("Cannot re-initialize CUDA in forked subprocess", "error program-fork-unsafe"),
        ("device-side assert triggered", "error program-bug"),
    ] {
        assert_eq!(machine("rtx-4090", &[]).json(&format!("explain '{message}'")).findings(), [expected]);
    }
}
