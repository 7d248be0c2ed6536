//! The batch job around this process, from its variables.

use std::env;

use super::{Files, read_text};
use crate::facts::{Job, JobPlace, Scheduler};
use crate::slurm::hostlist;

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn slurm_job_id() -> Option<String> {
    variable("SLURM_JOB_ID").or_else(|| variable("SLURM_JOBID"))
}

/// The name that Slurm would know this machine by.
pub fn node_name() -> String {
    variable("SLURMD_NODENAME").unwrap_or_else(|| super::host_name().split('.').next().unwrap_or_default().to_owned())
}

fn numbers(list: &str) -> Option<Vec<u32>> {
    list.split(',').map(|id| id.trim().parse().ok()).collect()
}

fn of(scheduler: Scheduler, gpu_ids: Option<Vec<u32>>, gpu_count: Option<u32>) -> Job {
    Job { scheduler, gpu_ids, gpu_count, place: JobPlace::Script, has_gpus_on_record: None, is_unmanaged: false }
}

/// pam_slurm_adopt moves a login into the job's extern step, and sets only `SLURM_JOB_ID`, which sudo then drops.
pub fn add_adoption(files: &Files, job: &mut Option<Job>) {
    let has_only_id = variable("SLURMD_NODENAME").is_none() && variable("SLURM_JOB_NODELIST").is_none();
    if !has_only_id || job.as_ref().is_some_and(|job| job.scheduler != Scheduler::Slurm || job.granted().is_some()) {
        return;
    }
    let is_in_step = files.text("/proc/self/cgroup").is_ok_and(|groups| groups.contains("/step_extern"));
    if is_in_step || (job.is_some() && variable("SSH_CONNECTION").is_some()) {
        *job = Some(Job { place: JobPlace::Adopted, ..of(Scheduler::Slurm, None, None) });
    }
}

pub fn job() -> Option<Job> {
    let count = |items: usize| u32::try_from(items).ok();
    Some(if slurm_job_id().is_some() {
        slurm_job()
    } else if variable("PBS_JOBID").is_some() {
        of(Scheduler::Pbs, None, None)
    } else if variable("LSB_JOBID").is_some() {
        // These are minors, which need not be CUDA's numbers, so only their count is used.
        of(Scheduler::Lsf, None, variable("CUDA_VISIBLE_DEVICES_ORIG").and_then(|ids| count(ids.split(',').count())))
    } else {
        variable("JOB_ID").and(variable("SGE_ROOT"))?;
        let granted = ["SGE_HGR_gpu", "SGE_HGR_GPU", "SGE_HGR_gpus", "SGE_HGR_cuda"].into_iter().find_map(variable);
        of(Scheduler::GridEngine, None, granted.and_then(|ids| count(ids.split_whitespace().count())))
    })
}

fn slurm_job() -> Job {
    let place = slurm_place();
    // A step inherits its batch script's variable, whatever it was given itself.
    let is_own = place != JobPlace::Step
        || variable("SLURM_GPUS_ON_NODE").is_some() && variable("CUDA_VISIBLE_DEVICES").is_some();
    let ids = match variable("SLURM_STEP_GPUS") {
        None if is_own => variable("SLURM_JOB_GPUS"),
        ids => ids,
    };
    let on_node = if is_own || ids.is_some() { variable("SLURM_GPUS_ON_NODE") } else { None };
    let count = on_node.and_then(|count| count.trim().parse().ok());
    Job { place, ..of(Scheduler::Slurm, ids.and_then(|ids| numbers(&ids)), count) }
}

fn slurm_place() -> JobPlace {
    let is_elsewhere = || {
        let nodes = variable("SLURM_JOB_NODELIST").and_then(|list| hostlist::expand(&list).ok());
        variable("SLURMD_NODENAME").is_none() && nodes.is_some_and(|nodes| !nodes.contains(&node_name()))
    };
    // The steps that Slurm makes itself, such as salloc's interactive one, have numbers near 2^32.
    let is_step = variable("SLURM_STEP_ID").and_then(|id| id.parse::<u32>().ok()).is_some_and(|id| id < 1 << 31);
    if variable("SLURM_SCRIPT_CONTEXT").is_some_and(|context| context.contains("slurmd")) {
        JobPlace::Hook
    } else if is_step {
        JobPlace::Step
    } else if is_elsewhere() {
        JobPlace::Allocation
    } else {
        JobPlace::Script
    }
}

/// Any user may read a process's cgroup, and only its own user its environment. From Slurm 26.05 the cgroup
/// is not named by the job's number (cgroup_v2.html).
pub fn job_of_process(folder: &std::path::Path) -> Option<u64> {
    let number_after = |file: &str, label: &str| {
        let text = read_text(&folder.join(file)).ok()?;
        text.split_once(label)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    };
    number_after("cgroup", "/job_").or_else(|| number_after("environ", "SLURM_JOB_ID="))
}
