//! The `--assume-…` options, as hardware to judge builds against.

use std::path::Path;

use anyhow::{Result, bail};

use super::arguments::AssumeOptions;
use crate::checks::Case;
use crate::checks::view::partitions;
use crate::collections::distinct;
use crate::probe;
use crate::question::Assumed;
use crate::report::saved;
use crate::text::english;

pub fn hardware(options: &AssumeOptions, sysroot: &Path) -> Result<Option<Assumed>> {
    let mut assumed = match &options.assume_node {
        Some(path) => of_report(path)?,
        None => Assumed::default(),
    };
    if let Some(name) = &options.assume_partition {
        assumed.gpus.extend(of_partition(name, !options.assume_gpu.is_empty(), sysroot)?.gpus);
    }
    assumed.gpus.extend(options.assume_gpu.iter().cloned());
    if options.assume_driver.is_some() {
        (assumed.driver, assumed.driver_cuda) = (options.assume_driver.clone(), None);
    }
    if assumed.gpus.is_empty() && assumed.driver.is_none() {
        return Ok(None);
    }
    Ok(Some(assumed))
}

fn of_report(path: &Path) -> Result<Assumed> {
    let node = saved::load(path)?;
    let assumed = Case::new(&node.facts, &node.question).hardware.as_assumed();
    if assumed.gpus.is_empty() {
        bail!("{} names no GPU's compute capability; save a report on a node where the driver works", path.display());
    }
    Ok(assumed)
}

/// Where the user names a GPU too, Slurm need not know the model.
fn of_partition(name: &str, names_gpu: bool, sysroot: &Path) -> Result<Assumed> {
    let Some(cluster) = probe::slurm_records(sysroot.to_owned()) else {
        bail!("--assume-partition needs Slurm's records, and there is no sinfo here");
    };
    if cluster.groups.is_empty() {
        bail!("--assume-partition needs Slurm's records, and sinfo gives none");
    }
    let groups: Vec<_> = cluster.gpu_groups().filter(|group| group.partition == name).collect();
    if groups.is_empty() {
        let names = distinct(cluster.gpu_groups().map(|group| &group.partition));
        bail!("{name} is no partition with GPUs; those are: {}", english::list(names));
    }
    if let Some(unnamed) = groups.iter().find(|group| group.models.is_empty())
        && !names_gpu
    {
        let command = partitions::find_out(&cluster, unnamed);
        bail!("Slurm does not tell which GPUs {name} has; to find out, run: {command}");
    }
    Ok(partitions::hardware(groups.into_iter()))
}
