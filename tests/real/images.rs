//! An image with a real torch in it, through real Apptainer and real Podman.

use std::process::Command;

use crate::before_installing::verdict;
use crate::part;
use crate::support::{GPUCHECK, Outcome, Sandbox, run, write};

const HARDWARE: &str = "--assume-gpu v100 --assume-gpu a100 --assume-driver 535";
const NAMESPACES: [&str; 8] = ["--net", "--mount", "--pid", "--ipc", "--uts", "--cgroup", "--fork", "--mount-proc"];
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Fills the working folder with torch, and the libraries that gpucheck and a shell need.
fn image_contents() -> String {
    format!(
        "site=opt/env/lib/python3.10/site-packages; mkdir -p $site opt/env/bin bin; \
         cp -rl {0}/torch* $site || cp -r {0}/torch* $site; echo 'version = 3.10.0' >opt/env/pyvenv.cfg; \
         cp /bin/sh bin/sh; cp /bin/sh opt/env/bin/python; \
         cp -L --parents $(ldd {GPUCHECK} /usr/bin/g++ | grep -o '/lib[^ ]*') /lib/x86_64-linux-gnu/lib[mz].so.[16] .",
        part("torch-1.12").display()
    )
}

fn assert_judged_as_outside(sandbox: &Sandbox, inside: &Outcome) {
    assert_eq!(inside.status, 1, "{}", inside.stderr);
    let outside = sandbox.json(&format!("compat {} {HARDWARE}", part("torch-1.12").display()));
    assert_eq!((inside.fits(), verdict(inside, "torch")), (outside.fits(), verdict(&outside, "torch")));
    assert!(inside.findings().contains(&"warning image-requirement-unmet".to_owned()), "{:?}", inside.findings());
}

#[test]
fn a_sif_is_judged_as_its_environment_is_outside() {
    let sandbox = Sandbox::new("no-gpu", "");
    let definition = format!(
        "Bootstrap: scratch\n%setup\n cd $APPTAINER_ROOTFS; {}\n\
         %environment\n export VIRTUAL_ENV=/opt/env NVIDIA_REQUIRE_CUDA='cuda>=12.4'",
        image_contents()
    );
    write(&sandbox.path("image.def"), definition);
    let script = format!(
        "apptainer --silent build --mksquashfs-args '-noI -noD -noF' image.sif image.def >&2 && \
         exec \"$0\" compat --json --timeout 300 image.sif {HARDWARE}"
    );
    let mut command = sandbox.command("unshare");
    command.env("PATH", format!("{}:{SYSTEM_PATH}", part("apptainer/unpacked/bin").display()));
    command.env_remove("LD_LIBRARY_PATH").env_remove("LD_AUDIT");
    command.arg("--map-root-user").args(NAMESPACES).args(["sh", "-c", &script, GPUCHECK]);
    assert_judged_as_outside(&sandbox, &sandbox.outcome(&mut command));
}

/// Podman keeps all its state in folders that vanish with the namespace, and is shown no cgroup.
const PODMAN_SET_UP: &str = r#"
set -e
for folder in /run /var/lib /var/tmp /var/cache /dev/shm /sys/fs/cgroup; do mount -t tmpfs private $folder; done
export HOME=/run CONTAINERS_CONF=/run/containers.conf CONTAINERS_STORAGE_CONF=/run/storage.conf
cat >$CONTAINERS_CONF <<END
containers = { cgroups = "disabled", default_ulimits = [] }
network = { network_config_dir = "/run/networks" }
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
runtime = "crun"
END
echo 'storage = { driver = "overlay", graphroot = "/var/lib/images", runroot = "/run/images" }' >$CONTAINERS_STORAGE_CONF
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/run/policy.json
tar -C tree -c . | podman import --quiet --signature-policy /run/policy.json \
    --change 'ENV VIRTUAL_ENV=/opt/env' --change 'ENV NVIDIA_REQUIRE_CUDA=cuda>=12.4' - here >&2
"#;

#[test]
fn podmans_image_is_judged_as_its_environment_is_outside() {
    let sandbox = Sandbox::new("no-gpu", "");
    run(Command::new("sh")
        .args(["-c", &format!("mkdir tree; cd tree; {}", image_contents())])
        .current_dir(sandbox.path("")));
    let script = format!(
        "{PODMAN_SET_UP}set +e
        \"$0\" compat docker://absent {HARDWARE} 2>absent.txt
        \"$0\" compat --json --timeout 300 docker://here {HARDWARE}; status=$?
        podman ps --all --quiet >left.txt; exit $status"
    );
    // Without subordinate ids, Podman takes real root.
    let mut command = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    command.args(["env", "-i", &format!("PATH={}:{SYSTEM_PATH}", part("podman/usr/bin").display()), "unshare"]);
    command.args(NAMESPACES).args(["sh", "-c", &script, GPUCHECK]).current_dir(sandbox.path(""));
    assert_judged_as_outside(&sandbox, &sandbox.outcome(&mut command));
    let read = |name| std::fs::read_to_string(sandbox.path(name)).unwrap();
    assert!(read("absent.txt").contains("never pulls"), "{}", read("absent.txt"));
    assert_eq!(read("left.txt"), "", "a container was left behind");
}
