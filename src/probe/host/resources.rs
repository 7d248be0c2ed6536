//! Shared memory, limits, the memory cgroup, and the state of the host's own hardware.

use std::path::Path;

use super::Files;
use super::root::field;
use crate::facts::{Gap, HostMemory, Limit, MemoryErrors, MemoryGroup, Processor, Resources, SharedMemory};

/// Version 1 cgroups write "no limit" as a number near 2^63.
const NO_LIMIT: u64 = 1 << 60;
const FIRST_ORDINARY_USER: u32 = 1000;

pub fn of_hardware(files: &Files) -> Resources {
    Resources {
        memory_errors: memory_errors(files).into(),
        processor: processor(files).into(),
        memory: host_memory(files).into(),
        ..Resources::default()
    }
}

/// `process` is a folder such as `/proc/self`.
pub fn of_process(files: &Files, process: &str) -> Resources {
    Resources {
        shared_memory: shared_memory(files, process).into(),
        memory_group: memory_group(files, process).into(),
        open_files: limit(files, process, "Max open files").into(),
        locked_memory: limit(files, process, "Max locked memory").into(),
        has_rdma: files.list("/sys/class/infiniband").is_ok_and(|devices| !devices.is_empty()),
        removes_ipc: removes_ipc(files).into(),
        page_bytes: page_bytes(files).into(),
        ..of_hardware(files)
    }
}

fn not_understood(path: &str) -> Gap {
    Gap::failed(format!("{path} is not understood"))
}

/// From a line such as `MemFree:  3141592 kB`.
fn bytes_of(text: &str, key: &str) -> Result<u64, Gap> {
    let kibibytes = field(text, key, ':').and_then(|value| value.split(' ').next()?.parse::<u64>().ok());
    kibibytes.map(|amount| amount.saturating_mul(1024)).ok_or(Gap::Unsupported)
}

pub fn host_memory(files: &Files) -> Result<HostMemory, Gap> {
    let summary = files.text("/proc/meminfo")?;
    let available_bytes = bytes_of(&summary, "MemAvailable")?;
    Ok(HostMemory {
        total_bytes: bytes_of(&summary, "MemTotal")?,
        free_bytes: bytes_of(&summary, "MemFree").unwrap_or(available_bytes),
        available_bytes,
    })
}

fn page_bytes(files: &Files) -> Result<u64, Gap> {
    bytes_of(&files.beginning("/proc/self/smaps", 1024)?, "KernelPageSize")
}

fn shared_memory(files: &Files, process: &str) -> Result<SharedMemory, Gap> {
    let usage = rustix::fs::statvfs(files.locate("/dev/shm")).map_err(std::io::Error::from)?;
    // Sandboxes report the size only among the mount's options, and 0 blocks means no limit.
    let mounts = files.text(&format!("{process}/mounts")).unwrap_or_default();
    let mount = mounts.lines().rfind(|line| line.split(' ').nth(1) == Some("/dev/shm")).unwrap_or_default();
    let size = mount.split([' ', ',']).find_map(|it| it.strip_prefix("size=")?.strip_suffix('k')?.parse::<u64>().ok());
    let measured = (usage.f_blocks > 0).then(|| usage.f_blocks.saturating_mul(usage.f_frsize));
    let stated = size.filter(|&size| size > 0).map(|size| size.saturating_mul(1024));
    let total_bytes = stated.or(measured).ok_or(Gap::Unsupported)?;
    let free_bytes = measured.map_or(total_bytes, |_| usage.f_bavail.saturating_mul(usage.f_frsize).min(total_bytes));
    Ok(SharedMemory { total_bytes, free_bytes })
}

/// The folders of the cgroup that `controller` puts the process in, and of its ancestors. In a
/// container the first may not exist, since the container's own group is mounted as the root.
pub fn cgroup_folders(files: &Files, process: &str, controller: &str) -> Result<Vec<String>, Gap> {
    let membership = files.text(&format!("{process}/cgroup"))?;
    let groups = || membership.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (mount, group) = match groups().find(|(names, _)| names.split(',').any(|name| name == controller)) {
        Some((names, group)) => (format!("/sys/fs/cgroup/{names}"), group),
        None => ("/sys/fs/cgroup".to_owned(), groups().find(|(names, _)| names.is_empty()).ok_or(Gap::Absent)?.1),
    };
    Ok(Path::new(group).ancestors().take(64).map(|group| format!("{mount}{}", group.display())).collect())
}

pub fn memory_group(files: &Files, process: &str) -> Result<MemoryGroup, Gap> {
    let level = |folder: &String| {
        let read = |names: [&str; 2]| names.iter().find_map(|name| files.text(&format!("{folder}/{name}")).ok());
        let kills: u64 = field(&read(["memory.events", "memory.oom_control"])?, "oom_kill", ' ')?.parse().ok()?;
        let limit = read(["memory.max", "memory.limit_in_bytes"]).and_then(|it| it.trim().parse::<u64>().ok());
        Some((kills, limit.filter(|&limit| limit < NO_LIMIT)))
    };
    let levels: Vec<_> = cgroup_folders(files, process, "memory")?.iter().filter_map(level).collect();
    let (own_kills, _) = *levels.first().ok_or(Gap::Absent)?;
    // Above the tightest limit, the counts are mostly other people's.
    let tightest = levels.iter().filter_map(|(kills, limit)| Some(((*limit)?, *kills))).min_by_key(|(limit, _)| *limit);
    Ok(MemoryGroup {
        limit_bytes: tightest.map(|(limit, _)| limit),
        kills: tightest.map_or(own_kills, |(_, kills)| kills.max(own_kills)),
    })
}

fn limit(files: &Files, process: &str, name: &str) -> Result<Limit, Gap> {
    let table = files.text(&format!("{process}/limits"))?;
    let row = table.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut values =
        row.split_whitespace().map(|it| if it == "unlimited" { Some(None) } else { it.parse().ok().map(Some) });
    let (soft, hard) =
        values.next().flatten().zip(values.next().flatten()).ok_or_else(|| not_understood("the process's limits"))?;
    Ok(Limit { soft, hard })
}

fn removes_ipc(files: &Files) -> Result<bool, Gap> {
    if !files.exists("/run/systemd/seats") {
        return Ok(false);
    }
    let drop_ins = ["/usr/lib/systemd/logind.conf.d", "/etc/systemd/logind.conf.d"].into_iter().flat_map(|folder| {
        let names = files.list(folder).unwrap_or_default().into_iter().filter(|name| name.ends_with(".conf"));
        names.map(move |name| format!("{folder}/{name}"))
    });
    let main = ["/usr/lib/systemd/logind.conf", "/etc/systemd/logind.conf"].map(str::to_owned);
    let settings =
        main.into_iter().chain(drop_ins).filter_map(|path| files.text(&path).ok()).collect::<Vec<_>>().join("\n");
    let last = |key| settings.lines().rev().find_map(|line| field(line, key, '='));
    // The commented line shows the default that the distribution compiled in.
    let setting = last("RemoveIPC").or_else(|| last("#RemoveIPC")).unwrap_or("yes");
    let lingers = std::env::var("USER").is_ok_and(|user| files.exists(&format!("/var/lib/systemd/linger/{user}")));
    let is_ordinary = super::services::user_id(files).ok_or(Gap::Absent)? >= FIRST_ORDINARY_USER;
    Ok(is_ordinary && !lingers && ["yes", "true", "on", "1"].contains(&setting))
}

fn memory_errors(files: &Files) -> Result<MemoryErrors, Gap> {
    const CONTROLLERS: &str = "/sys/devices/system/edac/mc";
    let names = files.list(CONTROLLERS)?;
    let total = |counter: &str| {
        let counts = names.iter().filter_map(|name| files.number::<u64>(&format!("{CONTROLLERS}/{name}/{counter}")));
        counts.reduce(u64::saturating_add).ok_or(Gap::Absent)
    };
    Ok(MemoryErrors { corrected: total("ce_count")?, uncorrected: total("ue_count")? })
}

fn processor(files: &Files) -> Result<Processor, Gap> {
    // The kernel asks each core in turn, so only the first one's entry is read.
    let entry = files.beginning("/proc/cpuinfo", 1024)?;
    // Arm processors give only a part number.
    let model = field(&entry, "model name", ':').or_else(|| field(&entry, "CPU part", ':'));
    let microcode =
        field(&entry, "microcode", ':').and_then(|it| u32::from_str_radix(it.trim_start_matches("0x"), 16).ok());
    Ok(Processor {
        model: model.ok_or_else(|| not_understood("/proc/cpuinfo"))?.into(),
        microcode: microcode.filter(|revision| (2..u32::MAX).contains(revision)),
    })
}

pub fn is_laptop(files: &Files) -> bool {
    // SMBIOS: portable, laptop, notebook, sub-notebook, tablet, convertible and detachable.
    matches!(files.number("/sys/class/dmi/id/chassis_type"), Some(8..=10 | 14 | 30..=32_u32))
        || files.list("/sys/class/power_supply").is_ok_and(|names| names.iter().any(|it| it.starts_with("BAT")))
}
