//! Fixes for the driver, in the words of this distribution or container runtime.

use crate::checks::Fix;
use crate::cuda::DriverVersion;
use crate::facts::{Container, Distribution, Host, Platform};

pub const KERNEL_LOG: &str = "sudo dmesg | grep -E 'NVRM|Xid'";

pub fn reboot(why: &str) -> Fix {
    Fix::by_admin(format!("{why} It stops every job on this machine:")).run("sudo reboot")
}

/// A container gets the driver's libraries from its runtime, never from its own packages.
fn pass_gpus(container: Container) -> Fix {
    Fix::by_user(match container {
        Container::Docker => {
            "Start the container with `docker run --gpus all`, and leave NVIDIA_DRIVER_CAPABILITIES unset or with `compute,utility` in it."
        }
        Container::Podman => "Start the container with `podman run --device nvidia.com/gpu=all`.",
        Container::Kubernetes => "Give the container `nvidia.com/gpu: 1` under resources.limits.",
        Container::Apptainer => "Start the container with `apptainer exec --nv`.",
        Container::Enroot => {
            "Start the container with NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=compute,utility."
        }
    })
}

/// Brings back a library of the driver whose kernel module is `running`.
pub fn restore_library(host: &Host, running: Option<&DriverVersion>) -> Fix {
    if let Some(container) = host.container {
        return pass_gpus(container);
    }
    let command = match (host.platform, host.distribution) {
        (Platform::Wsl, _) => {
            return Fix::by_user("Reinstall NVIDIA's driver in Windows, then run this in Windows:")
                .run("wsl --shutdown");
        }
        (Platform::Jetson, _) => Some("sudo apt-get install --reinstall nvidia-l4t-cuda".to_owned()),
        (_, Some(Distribution::Ubuntu)) => {
            running.map(|it| format!("sudo apt-get install --reinstall libnvidia-compute-{}", it.branch()))
        }
        (_, Some(Distribution::Debian)) => {
            Some("sudo apt-get install --reinstall libcuda1 libnvidia-ml1 libnvidia-ptxjitcompiler1".to_owned())
        }
        (_, Some(Distribution::Arch)) => Some("sudo pacman -S nvidia-utils".to_owned()),
        _ => None,
    };
    let which = running.map_or_else(|| "the NVIDIA driver".to_owned(), |version| format!("driver {version}"));
    Fix::by_admin(format!("Reinstall the libraries of {which}{}", if command.is_some() { ":" } else { "." }))
        .run_all(command)
}

pub fn install_driver(host: &Host) -> Fix {
    let command = match host.distribution.filter(|_| host.container.is_none()) {
        Some(Distribution::Ubuntu) => "sudo ubuntu-drivers install",
        Some(Distribution::Debian) => "sudo apt-get install \"linux-headers-$(uname -r)\" nvidia-driver",
        Some(Distribution::Arch) => "sudo pacman -S nvidia-open",
        _ => {
            return Fix::by_admin("Install NVIDIA's driver on the host from its distribution's packages, then reboot.");
        }
    };
    let source = if host.distribution == Some(Distribution::Debian) { " from non-free" } else { "" };
    Fix::by_admin(format!("Install the driver{source}, then reboot:")).run(command)
}
