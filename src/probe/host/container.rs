//! Which container this is. Files decide where they can, since ssh and sudo drop the variables.

use std::env;

use super::Files;
use crate::facts::Container;

pub fn detect(files: &Files) -> Option<Container> {
    let mounts = files.text("/proc/self/mounts").unwrap_or_default();
    let mounted = |point: &str| {
        let mut entries = mounts.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        entries.rfind(|fields| fields.get(1) == Some(&point)).and_then(|fields| fields.get(2).copied())
    };
    if let Some(container) = by_own_marks(files).or_else(|| by_declaration(files)) {
        return Some(container);
    }
    if mounted("/proc/meminfo") == Some("fuse.lxcfs") || files.exists("/dev/.lxc-boot-id") {
        return Some(Container::Lxc);
    }
    // A live image or a diskless node has an overlay root too, but its own init and the kernel's threads.
    let is_whole_machine = || {
        files.exists("/run/systemd/system") || files.text("/proc/2/comm").is_ok_and(|name| name.trim() == "kthreadd")
    };
    let has_layered_root = matches!(mounted("/"), Some("overlay" | "fuse.fuse-overlayfs")) && !is_whole_machine();
    // libnvidia-container hides the other GPUs' entries this way (mount_procfs in src/nvc_mount.c).
    let hides_gpus = mounted("/proc/driver/nvidia") == Some("tmpfs");
    if has_layered_root || hides_gpus || is_gvisor(files) { Some(Container::Other) } else { None }
}

/// Docker's mark comes last, since images that were exported from it keep the file.
fn by_own_marks(files: &Files) -> Option<Container> {
    let is_set = |name| env::var_os(name).is_some();
    if is_set("APPTAINER_CONTAINER") || is_set("SINGULARITY_CONTAINER") || files.exists("/.singularity.d") {
        return Some(Container::Apptainer);
    }
    let mountinfo = files.text("/proc/self/mountinfo").unwrap_or_default();
    // The fourth field is the folder that a bind mount came from, and the fifth where it is (proc_pid_mountinfo(5)).
    let origin_of = |point: &str| {
        let mut entries = mountinfo.lines().map(|line| line.split(' ').collect::<Vec<_>>());
        entries.rfind(|fields| fields.get(4) == Some(&point)).map_or("", |fields| fields[3])
    };
    // Enroot exports ENROOT_PID only to its hooks (src/runtime.sh), and Pyxis names each root after itself.
    if is_set("ENROOT_PID") || ["enroot", "/pyxis_"].iter().any(|word| origin_of("/").contains(word)) {
        return Some(Container::Enroot);
    }
    let is_pod = is_set("KUBERNETES_SERVICE_HOST")
        || ["/var/run", "/run"].iter().any(|run| files.exists(&format!("{run}/secrets/kubernetes.io")))
        || (origin_of("/etc/hosts").contains("/pods/") && origin_of("/etc/hosts").ends_with("/etc-hosts"))
        || files.text("/proc/self/cgroup").is_ok_and(|groups| groups.contains("kubepods"));
    if is_pod {
        Some(Container::Kubernetes)
    } else if files.exists("/run/.containerenv") {
        Some(Container::Podman)
    } else if files.exists("/.dockerenv") {
        Some(Container::Docker)
    } else {
        None
    }
}

/// By systemd's Container Interface, the manager names itself in `container`, which init copies to a file.
fn by_declaration(files: &Files) -> Option<Container> {
    let written =
        ["/run/systemd/container", "/run/host/container-manager"].iter().find_map(|path| files.text(path).ok());
    match written.or_else(|| env::var("container").ok())?.trim() {
        // systemd counts WSL as a container, though it has a kernel and a driver of its own.
        // A Flatpak is its user's own desktop.
        "" | "wsl" | "flatpak" => None,
        "docker" => Some(Container::Docker),
        "podman" => Some(Container::Podman),
        "enroot" => Some(Container::Enroot),
        "lxc" | "lxc-libvirt" => Some(Container::Lxc),
        "systemd-nspawn" => Some(Container::Nspawn),
        _ => Some(Container::Other),
    }
}

/// Its kernel always gives this build date (pkg/sentry/syscalls/linux/linux64.go), and its proxy of the
/// driver offers no file but `params` (pkg/sentry/devices/nvproxy/procfs.go).
pub fn is_gvisor(files: &Files) -> bool {
    files.text("/proc/version").is_ok_and(|banner| banner.contains("#1 SMP Sun Jan 10 15:06:54 PST 2016"))
        || (files.list("/proc/driver/nvidia").is_ok_and(|names| names == ["params"])
            && files.list("/sys/bus/pci/devices").unwrap_or_default().is_empty())
}
