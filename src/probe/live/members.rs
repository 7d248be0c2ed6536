//! Which processes are the job, and what each is in it.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Selection;
use crate::cuda::mask;
use crate::facts::{LiveNode, LiveProcess, RankPlace};
use crate::probe::process::family::{self, Kin, add_descendants};
use crate::probe::process::{EnvironOffsets, Maps, Process, is_python};
use crate::probe::worker::Channel;

const MOST_PROCESSES: usize = 512;
const FRAMEWORKS: [&str; 6] =
    ["/libcuda.so", "/libtorch", "/jaxlib/", "/libtensorflow", "/onnxruntime_pybind", "/libggml"];
const LAUNCHERS: [&str; 5] = ["torchrun", "pt_elastic", "accelerate", "deepspeed", "srun"];
const COMPILERS: [&str; 8] = ["ninja", "nvcc", "cicc", "ptxas", "cc1plus", "cc1", "cudafe++", "ld"];

fn text_variable(process: Process, name: &str) -> Option<String> {
    process.variable(name)?.into_string().ok()
}

pub fn find(channel: &Channel, selection: &Selection) -> Result<LiveNode> {
    let (all, ourselves) = (family::others(), rustix::process::geteuid().as_raw());
    let user = match selection {
        Selection::Process(pid) => match all.get(pid) {
            Some(entry) if entry.user != ourselves && ourselves != 0 => bail!("process {pid} is another user's"),
            Some(entry) => entry.user,
            // gpucheck itself is left out of the list, but a command under `run` is not.
            None if Process(*pid).path("exe").exists() => ourselves,
            None => bail!("there is no process {pid}"),
        },
        Selection::SlurmJob(_) | Selection::Mine => ourselves,
    };
    let own = || all.iter().filter(|(_, entry)| entry.user == user).map(|(pid, _)| Process(*pid));
    // Reading these waits for the process's memory lock, which it may hold while stuck in the driver.
    let own = || own().inspect(|process| channel.reading(&process.path("environ")));
    let mut chosen: BTreeSet<u32> = match selection {
        Selection::Process(pid) => BTreeSet::from([*pid]),
        Selection::SlurmJob(id) => {
            // A test cluster may have several nodes on one machine.
            let node = std::env::var("SLURMD_NODENAME").ok();
            let is_of_job = |process: &Process| {
                text_variable(*process, "SLURM_JOB_ID") == Some(id.to_string())
                    && text_variable(*process, "SLURMD_NODENAME") == node
            };
            own().filter(is_of_job).map(|process| process.0).collect()
        }
        Selection::Mine => own().filter(|process| has_framework(&maps_of(*process))).map(|process| process.0).collect(),
    };
    if !matches!(selection, Selection::SlurmJob(_)) {
        add_descendants(&all, &mut chosen);
        let meeting =
            |process: Process| text_variable(process, "MASTER_PORT").zip(text_variable(process, "WORLD_SIZE"));
        let meetings = BTreeSet::from_iter(chosen.iter().filter_map(|&pid| meeting(Process(pid))));
        if !meetings.is_empty() {
            let is_peer = |process: &Process| {
                process.variable("RANK").is_some() && meeting(*process).is_some_and(|it| meetings.contains(&it))
            };
            chosen.extend(own().filter(is_peer).map(|process| process.0));
            add_descendants(&all, &mut chosen);
        }
    }

    let (mut offsets, mut processes) = (EnvironOffsets::new(), Vec::new());
    for (&pid, entry) in all.iter().filter(|(pid, _)| chosen.contains(pid)).take(MOST_PROCESSES) {
        channel.reading(&Process(pid).path("maps"));
        processes.push(describe(Process(pid), entry, &mut offsets));
    }
    let first = processes.iter().find(|it| it.has_framework).or(processes.first()).map(|it| Process(it.pid));
    Ok(LiveNode {
        processors: processors_online(),
        left_out: chosen.len().saturating_sub(MOST_PROCESSES),
        granted_gpus: granted_gpus(&processes),
        build_locks: first.map(|process| build_locks(channel, process)).unwrap_or_default(),
        is_compiling: own().any(|process| COMPILERS.contains(&process.program().as_str())),
        processes,
        ..LiveNode::default()
    })
}

fn maps_of(process: Process) -> String {
    String::from_utf8_lossy(&fs::read(process.path("maps")).unwrap_or_default()).into_owned()
}

fn has_framework(maps: &str) -> bool {
    FRAMEWORKS.iter().any(|name| maps.contains(name))
}

fn describe(process: Process, entry: &Kin, offsets: &mut EnvironOffsets) -> LiveProcess {
    let (maps, program) = (maps_of(process), process.program());
    let is_python = process.path("exe").read_link().is_ok_and(|path| is_python(&path)) || maps.contains("/libpython3");
    LiveProcess {
        pid: process.0,
        parent: entry.parent,
        is_python,
        is_fork: entry.is_fork,
        is_launcher: LAUNCHERS.contains(&program.as_str()),
        is_loader_worker: program == "pt_data_worker",
        has_framework: has_framework(&maps),
        has_cuda: maps.contains("/libcuda.so"),
        is_listening: !listening_ports(process).is_empty(),
        place: place_of(process, is_python, offsets),
        allowed_processors: numbers_in(&process.status("Cpus_allowed_list").unwrap_or_default()),
        program: program.into(),
        ..LiveProcess::default()
    }
}

fn place_of(process: Process, is_python: bool, offsets: &mut EnvironOffsets) -> Option<RankPlace> {
    let at_start = process.environment().unwrap_or_default();
    // What `torch.multiprocessing.spawn` starts sets these for itself. Reading that needs leave to trace it.
    let memory =
        if is_python && at_start.iter().all(|(name, _)| name != "RANK") { Some(Maps::of(process)) } else { None };
    let mut value = |name: &str| match at_start.iter().find(|(own, _)| own == name) {
        Some((_, value)) => value.to_str().map(str::to_owned),
        None if ["RANK", "WORLD_SIZE", "MASTER_PORT"].contains(&name) => {
            memory.as_ref()?.live_variable(name, offsets)?
        }
        None => None,
    };
    let names = [
        ("RANK", "WORLD_SIZE"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ];
    let (name, rank, size) =
        names.into_iter().find_map(|(name, size)| Some((name, value(name)?.parse().ok()?, size)))?;
    let (world_size, is_task) = (value(size).and_then(|it| it.parse().ok()), name == "SLURM_PROCID");
    if is_task && world_size < Some(2) {
        return None;
    }
    let local_size = value("LOCAL_WORLD_SIZE").and_then(|it| it.parse().ok());
    let meets_here = value("MASTER_ADDR").is_some_and(|it| it == "localhost" || it.starts_with("127."));
    Some(RankPlace {
        rank,
        world_size,
        port: value("MASTER_PORT").and_then(|it| it.parse().ok()),
        is_all_here: if local_size.is_some() {
            local_size == world_size
        } else {
            meets_here && value("SLURM_JOB_ID").is_none()
        },
        is_task,
    })
}

/// From `0-3,8`.
fn numbers_in(list: &str) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().take(4096).collect()
}

fn processors_online() -> u32 {
    numbers_in(&fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default()).len() as u32
}

/// A launcher often gives each rank a mask of one, so the masks are counted together.
fn granted_gpus(processes: &[LiveProcess]) -> Option<u32> {
    let values = |name: &'static str| processes.iter().filter_map(move |it| text_variable(Process(it.pid), name));
    let by_slurm = values("SLURM_GPUS_ON_NODE").filter_map(|it| it.parse().ok()).max();
    let masks = Vec::from_iter(values(mask::VARIABLE));
    let entries = masks.iter().flat_map(|mask| mask.split(',')).filter(|it| !it.is_empty() && !it.starts_with('-'));
    by_slurm.or(if masks.is_empty() { None } else { Some(BTreeSet::from_iter(entries).len() as u32) })
}

/// `~/.cache/torch_extensions/PYTHON/NAME/lock`, or `NAME/lock` in the folder that the variable names.
fn build_locks(channel: &Channel, process: Process) -> Vec<crate::facts::FilePath> {
    let folder = |name: &str| process.variable(name).map(PathBuf::from);
    let cache = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    let Some(top) = folder("TORCH_EXTENSIONS_DIR").or(cache.map(|it| it.join("torch_extensions"))) else {
        return Vec::new();
    };
    channel.reading(&top);
    let files = walkdir::WalkDir::new(top).max_depth(3).into_iter().flatten().take(10_000);
    files.filter(|file| file.file_name() == "lock").take(8).map(|file| file.path().into()).collect()
}

/// The TCP ports on which it listens.
pub(super) fn listening_ports(process: Process) -> Vec<u16> {
    let socket = |entry: fs::DirEntry| {
        Some(entry.path().read_link().ok()?.to_str()?.strip_prefix("socket:[")?.trim_end_matches(']').to_owned())
    };
    let inodes = BTreeSet::from_iter(process.path("fd").read_dir().into_iter().flatten().flatten().filter_map(socket));
    if inodes.is_empty() {
        return Vec::new();
    }
    // sl local_address rem_address st … inode, where state 0A is LISTEN (proc_net_tcp.rst).
    let port = |line: &str| {
        let fields = Vec::from_iter(line.split_whitespace());
        let is_ours = fields.get(3) == Some(&"0A") && inodes.contains(*fields.get(9)?);
        if is_ours { u16::from_str_radix(fields[1].rsplit(':').next()?, 16).ok() } else { None }
    };
    let tables = ["net/tcp", "net/tcp6"].map(|name| fs::read_to_string(process.path(name)).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(port).collect()
}
