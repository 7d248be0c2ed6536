//! A cluster's GPU partitions, in words and as hardware to judge builds against.

use crate::facts::{Cluster, NodeGroup};
use crate::question::{Assumed, AssumedGpu};
use crate::slurm::gres::{self, Gpus};
use crate::slurm::script::Script;
use crate::text::english;
use crate::text::shell::quoted;

/// `2 × a100`, or `2 GPUs` where the site names no model.
pub fn offer(gpus: &[Gpus]) -> String {
    let one = |it: &Gpus| {
        it.label
            .as_ref()
            .map_or_else(|| english::count(it.count as usize, "GPU"), |label| format!("{} × {label}", it.count))
    };
    if gpus.is_empty() { "no GPU".to_owned() } else { gpus.iter().map(one).collect::<Vec<_>>().join(", ") }
}

/// Some sites route a job by this feature, and refuse one that lacks it.
pub fn has_gpu_feature(group: &NodeGroup) -> bool {
    group.features.iter().any(|feature| feature == "gpu")
}

/// The options that get one GPU of this group.
pub fn flags(cluster: &Cluster, group: &NodeGroup) -> String {
    let mut neighbours = cluster.gpu_groups().filter(|it| it.partition == group.partition).flat_map(|it| &it.gpus);
    let label = match group.gpus.first().and_then(|gpus| gpus.label.as_ref()) {
        Some(label) if neighbours.any(|it| it.label.as_ref() != Some(label)) => format!("{label}:"),
        _ => String::new(),
    };
    let constraint = if has_gpu_feature(group) { " -C gpu" } else { "" };
    format!("-p {}{constraint} {}", quoted(&group.partition), quoted(&format!("--gpus-per-node={label}1")))
}

/// Slurm never knows the driver, and often not the model.
pub fn find_out(cluster: &Cluster, group: &NodeGroup) -> String {
    format!("srun {} gpucheck", flags(cluster, group))
}

pub fn hardware<'a>(groups: impl Iterator<Item = &'a NodeGroup>) -> Assumed {
    let gpus = groups
        .flat_map(|group| &group.models)
        .map(|model| AssumedGpu { name: Some(model.label.to_uppercase().into()), capability: model.capability });
    Assumed { gpus: gpus.collect(), ..Assumed::default() }
}

/// The GPUs that a script's job may land on, by its partition, its type of GPU and its constraint.
pub fn hardware_for(cluster: &Cluster, script: &Script) -> Assumed {
    let wanted = script.request.iter().flat_map(|request| request.gpus.iter().flatten());
    let labels = Vec::from_iter(wanted.filter_map(|gpus| gpus.label.as_ref()));
    let goes_to_default = cluster.routes_jobs != Some(true) && cluster.gpu_groups().any(|group| group.is_default);
    let suits = |group: &&NodeGroup| {
        let is_in_partition = match &script.partition {
            Some((_, names)) => names.split(',').any(|name| group.partition == name),
            None => group.is_default || !goes_to_default || script.constraint.is_some() || !labels.is_empty(),
        };
        is_in_partition
            && labels.iter().all(|label| gres::count(&group.gpus, Some(label)) > 0)
            && script.constraint.as_ref().is_none_or(|(_, it)| gres::meets(it, &group.features) != Some(false))
    };
    let mut assumed = hardware(cluster.gpu_groups().filter(suits));
    // A node may have two kinds.
    let is_named = |gpu: &AssumedGpu| labels.iter().any(|label| gpu.name.as_deref() == Some(&label.to_uppercase()));
    if assumed.gpus.iter().any(is_named) {
        assumed.gpus.retain(is_named);
    }
    assumed
}

/// Whether a group's name or features say that it has GPUs, whatever its resources do.
pub fn hints_at_gpus(group: &NodeGroup) -> bool {
    let is_telling = |name: &str| {
        name.split(['-', '_']).any(|word| word.to_lowercase().starts_with("gpu")) && !name.starts_with("no")
    };
    group.features.iter().chain([&group.partition]).any(|name| is_telling(name))
}
