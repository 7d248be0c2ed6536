//! Whether this machine runs jobs or only submits them.

use super::Case;
use crate::facts::{Cluster, Gap, JobPlace};

/// The cluster, if this machine only submits jobs to it. A node that Slurm has down for GPUs never does.
pub fn served_cluster<'a>(case: &Case<'a>) -> Option<&'a Cluster> {
    let host = case.facts.host.as_ref()?;
    let is_outside = host.job.as_ref().is_none_or(|job| job.place == JobPlace::Allocation);
    let owes_none = host.slurm_node_gpus.get() == Some(0) || host.slurm_node_gpus.gap() == Some(&Gap::Absent);
    host.cluster
        .as_ref()
        .filter(|cluster| is_outside && owes_none && cluster.gpu_groups().count() > 0 && !case.has_sign_of_gpu())
}

/// Slurm is installed and there is no GPU, but nothing says whether there should be.
pub fn is_undecided(case: &Case) -> bool {
    let Some(host) = &case.facts.host else { return false };
    let has_failed = matches!(host.slurm_node_gpus.gap(), Some(Gap::Failed { .. }));
    has_failed && host.job.is_none() && !host.module.loaded && !case.has_sign_of_gpu()
}
