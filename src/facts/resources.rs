//! The host's memory, processor and limits, which break GPU programs without involving a GPU.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, ModelName};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Resources {
    pub shared_memory: Fact<SharedMemory>,
    pub memory_group: Fact<MemoryGroup>,
    pub open_files: Fact<Limit>,
    pub locked_memory: Fact<Limit>,
    pub has_rdma: bool,
    /// Whether logind deletes this user's shared memory at logout.
    pub removes_ipc: Fact<bool>,
    pub memory_errors: Fact<MemoryErrors>,
    pub processor: Fact<Processor>,
    pub memory: Fact<HostMemory>,
    pub page_bytes: Fact<u64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HostMemory {
    pub total_bytes: u64,
    pub free_bytes: u64,
    /// What is free, and the caches that the kernel would give up.
    pub available_bytes: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SharedMemory {
    pub total_bytes: u64,
    pub free_bytes: u64,
}

/// The memory cgroup around the process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemoryGroup {
    /// The lowest limit of the group and its ancestors.
    pub limit_bytes: Option<u64>,
    pub kills: u64,
}

/// `None` is unlimited.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Limit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

/// Since boot, over all memory controllers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemoryErrors {
    pub corrected: u64,
    pub uncorrected: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Processor {
    pub model: ModelName,
    /// `None` where a hypervisor hides it.
    pub microcode: Option<u32>,
}
