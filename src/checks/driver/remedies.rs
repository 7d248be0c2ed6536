//! Fixes for the driver, in the words of this distribution or container runtime.

use crate::checks::Fix;
use crate::checks::view::Device;
use crate::cuda::DriverVersion;
use crate::cuda::generation::Generation;
use crate::facts::{Container, Distribution, Host, Platform};

pub const KERNEL_LOG: &str = "sudo dmesg | grep -E 'NVRM|Xid'";

pub const SMI_FAILED: &str = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver";

pub fn reboot(why: &str) -> Fix {
    Fix::by_admin(format!("{why} It stops every job on this machine:")).run(Fix::REBOOT)
}

/// A container gets the driver's libraries from its runtime, never from its own packages.
pub fn pass_gpus(container: Container) -> Fix {
    Fix::by_user(match container {
        Container::Docker => "Start it with `docker run --gpus all`. In Compose, give the service `gpus: all`.",
        Container::Podman => "Start it with `podman run --device nvidia.com/gpu=all`.",
        Container::Kubernetes => {
            "Give the container `nvidia.com/gpu: 1` under resources.limits, and the pod `runtimeClassName: nvidia` if the cluster has that class."
        }
        Container::Apptainer => "Start it with `apptainer exec --nv`.",
        Container::Enroot => {
            "Start it with NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=compute,utility in its environment."
        }
        Container::Lxc => {
            "On the host, run `lxc config device add NAME gpu gpu` and `lxc config set NAME nvidia.runtime=true`. In plain LXC or Proxmox, pass /dev/nvidia* and install the host's driver version without its kernel module."
        }
        Container::Nspawn => {
            "Start it with `--bind` and `DeviceAllow=` for each /dev/nvidia* node, and bind the host's driver libraries."
        }
        Container::Other => {
            "Start it with its GPUs: `--gpus all` for nerdctl or Docker, or a GPU in the service that runs it."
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

/// The branch in Debian's non-free, unstable included, in December 2026.
const NEWEST_IN_DEBIAN: u32 = 550;

/// Whose packages hold the driver. A container's distribution says nothing of its host's.
fn hosts_distribution(host: &Host) -> Option<Distribution> {
    if host.container.is_some() { None } else { host.distribution }
}

pub fn install_driver(host: &Host) -> Fix {
    // Ubuntu's tool chooses by the card; elsewhere the usual package has dropped the older ones.
    let newest = host.nvidia_pci().filter_map(|gpu| Generation::of_device(gpu.device?)).max();
    let last_branch = newest.and_then(Generation::last_branch);
    if hosts_distribution(host) == Some(Distribution::Debian)
        && newest.is_some_and(|it| it.first_branch() > NEWEST_IN_DEBIAN)
    {
        return Fix::by_admin(format!(
            "Debian's own driver, {NEWEST_IN_DEBIAN} at best, is older than this GPU. Install nvidia-open from NVIDIA's CUDA repository for Debian, then reboot."
        ));
    }
    if last_branch.is_some_and(|last| {
        last < 580 || !matches!(host.distribution, Some(Distribution::Ubuntu | Distribution::Debian))
    }) {
        return switch_driver(host, last_branch, false);
    }
    let command = match hosts_distribution(host) {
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

/// Moves to another branch, or with `None` the newest, in the open or the proprietary flavour.
pub fn switch_driver(host: &Host, branch: Option<u32>, open: bool) -> Fix {
    let suffix = if open { "-open" } else { "" };
    let command = match (hosts_distribution(host), branch) {
        (Some(Distribution::Ubuntu), Some(branch)) => {
            Some(format!("sudo apt-get install nvidia-driver-{branch}{suffix}"))
        }
        (Some(Distribution::Ubuntu), None) => Some("sudo ubuntu-drivers install".to_owned()),
        (Some(Distribution::Debian), Some(470)) => Some("sudo apt-get install nvidia-tesla-470-driver".to_owned()),
        (Some(Distribution::Debian), Some(_))
            if branch == host.module.running_version.known().map(DriverVersion::branch) && open =>
        {
            Some("sudo apt-get install nvidia-open-kernel-dkms".to_owned())
        }
        (Some(Distribution::Arch), _) if open => Some("sudo pacman -S nvidia-open".to_owned()),
        _ => None,
    };
    let which = branch.map_or_else(|| "a current driver".to_owned(), |branch| format!("driver {branch}"));
    let flavour = if open { "open" } else { "proprietary" };
    let end = if command.is_some() { ":" } else { "." };
    Fix::by_admin(format!("Install {which} with the {flavour} module, then reboot{end}")).run_all(command)
}

/// Has dpkg finish what it began, if it left any of the driver's packages half-installed.
pub fn finish_installing(host: &Host) -> Option<Fix> {
    if host.module.unfinished_packages.is_empty() {
        return None;
    }
    let fix = Fix::by_admin(
        "A reboot alone will not cure it. Finish the installation, mend any error that it prints, and then reboot:",
    );
    Some(fix.run("sudo dpkg --configure -a; sudo apt-get install --fix-broken"))
}

pub fn install_headers(host: &Host) -> Option<&'static str> {
    match host.distribution {
        Some(Distribution::Ubuntu | Distribution::Debian) => Some("sudo apt-get install \"linux-headers-$(uname -r)\""),
        Some(Distribution::RedHat) => Some("sudo dnf install \"kernel-devel-$(uname -r)\""),
        Some(Distribution::Suse) => Some("sudo zypper install kernel-default-devel"),
        Some(Distribution::Arch) => Some("sudo pacman -S linux-headers"),
        None => None,
    }
}

/// Gets the installed driver a module for the running kernel.
pub fn build_module(host: &Host) -> Fix {
    let fix = match host.distribution {
        _ if host.module.has_dkms => Fix::by_admin("Build it against this kernel's headers, and load it:")
            .run_all(install_headers(host))
            .run("sudo dkms autoinstall"),
        Some(Distribution::Ubuntu) => {
            Fix::by_admin("Install the module for this kernel, and load it:").run("sudo ubuntu-drivers install")
        }
        _ => return Fix::by_admin("Reinstall the driver under this kernel, or boot one that has the module."),
    };
    fix.run("sudo modprobe nvidia")
}

pub fn rebuild_initramfs(host: &Host) -> Option<&'static str> {
    Some(match host.distribution? {
        Distribution::Ubuntu | Distribution::Debian => "sudo update-initramfs -u",
        Distribution::RedHat | Distribution::Suse => "sudo dracut --force",
        Distribution::Arch => "sudo mkinitcpio -P",
    })
}

/// A virtual GPU's hardware is its provider's.
pub fn reset(devices: &[&Device]) -> Fix {
    if devices.iter().any(|device| device.is_virtual()) {
        return Fix::by_provider("Restart the virtual machine, and report the fault to whoever runs its host.");
    }
    let choice = choice_of(devices);
    Fix::by_admin("Stop what runs on it and reset it, or reboot:").run(format!("sudo nvidia-smi --gpu-reset{choice}"))
}

pub fn free_clocks(devices: &[&Device]) -> Fix {
    Fix::by_admin("Unlock the clock. If it stays low, power the machine off and on, and check the card's power cables:")
        .run(format!("sudo nvidia-smi{} --reset-gpu-clocks", choice_of(devices)))
}

/// nvidia-smi's ` -i` for these GPUs, or nothing if no address is known.
fn choice_of(devices: &[&Device]) -> String {
    let addresses: Vec<String> = devices.iter().filter_map(|device| Some(device.pci()?.to_string())).collect();
    if addresses.is_empty() { String::new() } else { format!(" -i {}", addresses.join(",")) }
}

/// Brings the part of the driver that a container gets for `capability`, and a host from these packages.
pub fn add_part(
    host: &Host,
    running: Option<&DriverVersion>,
    capability: &str,
    of_ubuntu: &[&str],
    of_debian: &str,
) -> Fix {
    const VARIABLE: &str = "NVIDIA_DRIVER_CAPABILITIES";
    let given = host.environment.get(VARIABLE).unwrap_or("compute,utility");
    let is_given = given.split(',').any(|it| it == capability || it == "all");
    let command = match (host.container, host.distribution) {
        (Some(Container::Apptainer), _) => {
            return Fix::by_user("Start it with `--nv`. If it has that, the host's driver lacks this part.");
        }
        (Some(_), _) if is_given => {
            return Fix::by_provider("The container asks for this part of the driver, so the host must install it.");
        }
        (Some(_), _) => {
            return Fix::by_user(format!(
                "Start the container with {VARIABLE}={given},{capability} in its environment."
            ));
        }
        _ if host.platform != Platform::Linux => None,
        (None, Some(Distribution::Ubuntu)) => running
            .map(|it| of_ubuntu.iter().map(|name| format!("{name}-{}", it.branch())).collect::<Vec<_>>().join(" ")),
        (None, Some(Distribution::Debian)) => Some(of_debian.to_owned()),
        (None, _) => None,
    };
    let advice = format!(
        "Install the driver's {capability} libraries, at the driver's own version{}",
        if command.is_some() { ":" } else { "." }
    );
    Fix::by_admin(advice).run_all(command.map(|packages| format!("sudo apt-get install {packages}")))
}

/// Resets every GPU and NVSwitch, which Fabric Manager must let go of first.
pub fn reset_board(why: &str) -> Fix {
    Fix::by_admin(why)
        .run("sudo systemctl stop nvidia-fabricmanager && sudo nvidia-smi --gpu-reset; sudo systemctl start nvidia-fabricmanager")
}
