//! The report's list of a cluster's GPU partitions.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::Case;
use crate::checks::view::{cluster, partitions};
use crate::cuda::Capability;
use crate::facts::{NodeGroup, SlurmName};

/// The nodes of one partition that are alike.
#[derive(Serialize, JsonSchema)]
pub struct PartitionEntry<'a> {
    pub name: &'a str,
    pub is_default: bool,
    pub nodes: u32,
    /// Of each node.
    pub gpus: String,
    pub compute_capabilities: Vec<Capability>,
    pub features: &'a [SlurmName],
    pub flags: String,
}

pub fn entries<'a>(case: &Case<'a>) -> Option<Vec<PartitionEntry<'a>>> {
    let cluster = cluster::served_cluster(case)?;
    let entry = |group: &'a NodeGroup| PartitionEntry {
        name: &group.partition,
        is_default: group.is_default,
        nodes: group.nodes,
        gpus: partitions::offer(&group.gpus),
        compute_capabilities: group.models.iter().map(|model| model.capability).collect(),
        features: &group.features,
        flags: partitions::flags(cluster, group),
    };
    Some(cluster.gpu_groups().map(entry).collect())
}
