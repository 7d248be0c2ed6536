//! The batch job that this process runs in, and which GPUs it was given.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub scheduler: Scheduler,
    /// Slurm's node-wide indices. Under device confinement they are not CUDA's.
    pub gpu_ids: Option<Vec<u32>>,
    pub gpu_count: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheduler {
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
}

impl Job {
    pub fn granted(&self) -> Option<usize> {
        self.gpu_count.map(|count| count as usize).or(self.gpu_ids.as_ref().map(Vec::len))
    }

    /// Whether the job holds all of the `reachable` GPUs, as it does under confinement.
    pub fn holds_all(&self, reachable: usize) -> bool {
        self.granted().is_some_and(|granted| granted >= reachable)
    }

    /// The mask that selects exactly the grant, where it can be told.
    pub fn granted_mask(&self, reachable: usize) -> Option<String> {
        let numbers: Vec<String> = if self.holds_all(reachable) {
            (0..reachable).map(|index| index.to_string()).collect()
        } else {
            self.gpu_ids.as_ref()?.iter().map(u32::to_string).collect()
        };
        (!numbers.is_empty()).then(|| numbers.join(","))
    }
}
