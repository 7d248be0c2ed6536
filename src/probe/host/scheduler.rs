//! The batch job around this process, and Slurm's record of this node.

use std::env;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::facts::{Gap, Job, Scheduler};
use crate::probe::command::output_of;
use crate::probe::worker::Link;

const CONTROLLER_WAIT: Duration = Duration::from_secs(2);

pub fn job() -> Option<Job> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let scheduler = match () {
        () if is_set("SLURM_JOB_ID") || is_set("SLURM_JOBID") => Scheduler::Slurm,
        () if is_set("PBS_JOBID") => Scheduler::Pbs,
        () if is_set("LSB_JOBID") => Scheduler::Lsf,
        () if is_set("JOB_ID") && is_set("SGE_ROOT") => Scheduler::GridEngine,
        () => return None,
    };
    let ids = env::var("SLURM_STEP_GPUS").or_else(|_| env::var("SLURM_JOB_GPUS")).ok();
    Some(Job {
        scheduler,
        gpu_ids: ids.and_then(|ids| ids.split(',').map(|id| id.trim().parse().ok()).collect()),
        gpu_count: env::var("SLURM_GPUS_ON_NODE").ok().and_then(|count| count.trim().parse().ok()),
    })
}

/// `Absent` where there is no Slurm, or this machine is not one of its nodes.
pub fn node_gpus(link: &Link) -> Result<u32, Gap> {
    link.reading(Path::new("scontrol"));
    let host = super::host_name();
    let node = host.split('.').next().unwrap_or_default();
    let record = output_of(Command::new("scontrol").args(["--oneliner", "show", "node", node]), CONTROLLER_WAIT)?;
    let gres = record.split_whitespace().find_map(|field| field.strip_prefix("Gres=")).ok_or(Gap::Absent)?;
    Ok(count_gpus(gres))
}

/// From `gpu:a100:2(S:0,1),gpu:t4:1,shard:8`.
fn count_gpus(gres: &str) -> u32 {
    let without_sockets: String = gres.split(['(', ')']).step_by(2).collect();
    let gpus = without_sockets.split(',').filter(|resource| resource.starts_with("gpu:"));
    gpus.map(|resource| resource.rsplit(':').next().and_then(|count| count.parse().ok()).unwrap_or(1))
        .fold(0, u32::saturating_add)
}
