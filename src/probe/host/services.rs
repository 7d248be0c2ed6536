//! The driver's device nodes and daemons, and the container engines that rely on it.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;

use super::kernel::node_access;
use super::root::field;
use super::{Files, engines, environment, pci, resources};
use crate::facts::{ClosedNode, Engines, FabricManager, Gap, Host, NodeAccess, Services, StaleNode};
use crate::probe::command::output_of;
use crate::probe::trust;

const UVM_NODE: &str = "/dev/nvidia-uvm";

pub fn observe(files: &Files, host: &Host) -> Services {
    let is_listed = |list: String| list.lines().any(|line| line.starts_with("nvidia_uvm "));
    let mps_owner = if host.mps { environment::mps_control(files).metadata().ok().map(|it| it.uid()) } else { None };
    Services {
        uvm_node: Some(node_access(files, UVM_NODE)),
        uvm_loaded: files.exists("/sys/module/nvidia_uvm") || files.text("/proc/modules").is_ok_and(is_listed),
        has_suspended: files.number::<u64>("/sys/power/suspend_stats/success").is_some_and(|count| count > 0),
        closed_node: closed_node(files, host),
        stale_node: stale_node(files, host).into(),
        cgroup_omits_gpus: host.container.is_some() && cgroup_omits_gpus(files),
        mps_is_anothers: mps_owner.is_some_and(|owner| owner != 0 && user_id(files).is_some_and(|user| user != owner)),
        fabric_manager: fabric_manager(files, host),
        counters_admin_only: counters_admin_only(files).into(),
        may_profile: may_profile(files),
        engines: if host.container.is_some() { Engines::default() } else { engines::observe(files) },
    }
}

pub fn user_id(files: &Files) -> Option<u32> {
    field(&files.text("/proc/self/status").ok()?, "Uid", ':')?.split_whitespace().nth(1)?.parse().ok()
}

/// Those that CUDA opens.
fn nodes(host: &Host) -> impl Iterator<Item = String> {
    let of_gpus = host.kernel_gpus.iter().filter_map(|gpu| Some(format!("/dev/nvidia{}", gpu.minor?)));
    ["/dev/nvidiactl", UVM_NODE].map(str::to_owned).into_iter().chain(of_gpus)
}

/// nvidia-uvm gets whichever major number is free when it loads, so a node made before that may have another.
fn stale_node(files: &Files, host: &Host) -> Result<Option<StaleNode>, Gap> {
    // gVisor numbers its own nodes.
    if host.is_gvisor {
        return Err(Gap::Unsupported);
    }
    let list = files.text("/proc/devices")?;
    let major_of = |names: &[&str]| {
        let mut drivers = list.lines().filter_map(|line| line.trim().split_once(' '));
        drivers.find(|(_, name)| names.contains(name))?.0.parse::<u32>().ok()
    };
    Ok(nodes(host).find_map(|path| {
        let node = files.locate(&path).metadata().ok().filter(|node| node.file_type().is_char_device())?;
        // Before driver 550, the one name stood for the control node and the GPUs.
        let names: &[&str] = if path == UVM_NODE { &["nvidia-uvm"] } else { &["nvidia", "nvidia-frontend"] };
        let (major, drivers_major) = (rustix::fs::major(node.rdev()), major_of(names)?);
        if major == drivers_major {
            return None;
        }
        Some(StaleNode { path: path.into(), major, drivers_major })
    }))
}

fn closed_node(files: &Files, host: &Host) -> Option<ClosedNode> {
    let path = nodes(host).find(|path| node_access(files, path) == NodeAccess::Denied)?;
    let node = files.locate(&path).metadata().ok()?;
    let groups = files.text("/etc/group").unwrap_or_default();
    let entry = groups.lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, members] if id.parse() == Ok(node.gid()) => Some((name, members)),
        _ => None,
    });
    let user = std::env::var("USER").unwrap_or_default();
    Some(ClosedNode {
        path: path.into(),
        mode: node.mode() & 0o777,
        group_id: node.gid(),
        group: entry.map(|(name, _)| name.to_owned()).map(Into::into),
        is_member: !user.is_empty() && entry.is_some_and(|(_, members)| members.split(',').any(|it| it == user)),
    })
}

fn cgroup_omits_gpus(files: &Files) -> bool {
    let folders = resources::cgroup_folders(files, "/proc/self", "devices").unwrap_or_default();
    let list = folders.iter().find_map(|folder| files.text(&format!("{folder}/devices.list")).ok()).unwrap_or_default();
    let allows_gpus =
        |rule: &str| ["a ", "c *:", "c 195:"].iter().any(|it| rule.starts_with(it)) && rule.contains(" rw");
    list.lines().any(|rule| rule.starts_with("c ")) && !list.lines().any(allows_gpus)
}

fn fabric_manager(files: &Files, host: &Host) -> Option<FabricManager> {
    const PROGRAM: &str = "/usr/bin/nv-fabricmanager";
    let listed = files.list("/proc/driver/nvidia-nvswitch/devices").map_or(0, |devices| devices.len());
    let switches = u32::try_from(if listed > 0 { listed } else { pci::nvswitches(files) }).ok().filter(|&it| it > 0)?;
    let is_it = |id: &String| files.text(&format!("/proc/{id}/comm")).is_ok_and(|it| it.starts_with("nv-fabricmanage"));
    let sees_everyone = host.container.is_none() && files.text("/proc/1/comm").is_ok();
    let processes = files.list("/proc");
    let running = match processes {
        Ok(ids) if sees_everyone => Some(ids.iter().filter(|id| id.parse::<u32>().is_ok()).any(is_it)),
        _ => None,
    };
    let version = || {
        let said = output_of(trust::tool(files.locate(PROGRAM)).arg("--version"), Duration::from_secs(2)).ok()?;
        said.split_whitespace().find_map(|word| word.parse().ok())
    };
    let installed = running == Some(true) || files.exists(PROGRAM);
    Some(FabricManager { switches, installed, running, version: if running == Some(true) { None } else { version() } })
}

fn counters_admin_only(files: &Files) -> Result<bool, Gap> {
    let parameters = files.text("/proc/driver/nvidia/params")?;
    let value = field(&parameters, "RmProfilingAdminOnly", ':').and_then(|it| it.parse::<u32>().ok());
    value.map(|it| it != 0).ok_or(Gap::Unsupported)
}

fn may_profile(files: &Files) -> bool {
    const SYS_ADMIN_OR_PERFMON: u64 = 1 << 21 | 1 << 38;
    let status = files.text("/proc/self/status").unwrap_or_default();
    let capabilities = field(&status, "CapEff", ':').and_then(|it| u64::from_str_radix(it, 16).ok()).unwrap_or(0);
    // Capabilities held inside a user namespace mean nothing to the driver.
    let is_namespaced = files.text("/proc/self/uid_map").is_ok_and(|map| !map.contains("4294967295"));
    // From driver 610, access to this node grants it too.
    let grant = files.text("/proc/driver/nvidia/capabilities/profiler-device").unwrap_or_default();
    let is_granted = field(&grant, "DeviceFileMinor", ':').is_some_and(|minor| {
        rustix::fs::access(files.locate(&format!("/dev/nvidia-caps/nvidia-cap{minor}")), rustix::fs::Access::READ_OK)
            .is_ok()
    });
    is_granted || (capabilities & SYS_ADMIN_OR_PERFMON != 0 && !is_namespaced)
}
