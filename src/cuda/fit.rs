//! From the fatbins of one file to a verdict for one GPU.
//!
//! The driver picks code per fatbin, and libraries mix general kernels with optional
//! ones for a single architecture. So neither the union nor the intersection of a file's
//! architectures says where it runs: its *core*, the fatbins built for its whole range, does.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capability, Code, CudaVersion, PtxVersion};

/// Fatbins of one file that hold the same list of code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Fatbins {
    pub code: BTreeSet<Code>,
    pub role: Role,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Kernels,
    /// Inputs of separate compilation, which the driver can link at run time.
    Relocatable,
    /// Holds no kernel, and often carries the compiler's default architecture.
    LinkStub,
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Fit {
    Native,
    Jit,
    Unknown,
    Partial,
    None,
}

/// What the verdict depends on besides the code.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub gpu: Capability,
    /// What built the code.
    pub toolkit: Option<CudaVersion>,
    /// The newest PTX that the driver compiles; `None` sets no limit.
    pub newest_ptx: Option<PtxVersion>,
}

/// The largest cache that the driver allows for what it compiles from PTX.
pub const KEEP_COMPILED_CODE: &str = "export CUDA_CACHE_MAXSIZE=4294967296";

/// A large library keeps a few core fatbins for paths that some GPUs never take.
const CORE_PERCENT: u64 = 90;
/// General kernels span at least this many generations where a library has any that do.
const GENERAL_SPAN: usize = 3;
/// Up to this many fatbins, a file is a program in which every kernel is taken to matter.
const SMALL_PROGRAM: u64 = 8;

impl Fatbins {
    pub fn single(code: impl IntoIterator<Item = Code>) -> Self {
        Self { code: code.into_iter().collect(), role: Role::Kernels, count: 1 }
    }

    fn majors(&self) -> BTreeSet<u32> {
        self.code.iter().map(|code| code.arch().capability.major).collect()
    }

    fn is_native(&self, conditions: Conditions) -> bool {
        self.code.iter().any(|code| !code.is_ptx() && code.suits(conditions.gpu, conditions.toolkit))
    }

    pub fn loads(&self, conditions: Conditions) -> bool {
        self.code.iter().any(|code| {
            let too_new = code.ptx_version().zip(conditions.newest_ptx).is_some_and(|(v, n)| v > n);
            code.suits(conditions.gpu, conditions.toolkit) && !too_new
        })
    }
}

fn with_role(file: &[Fatbins], role: Role) -> Vec<&Fatbins> {
    file.iter().filter(|fatbins| fatbins.role == role && !fatbins.code.is_empty()).collect()
}

pub fn total<'a>(groups: impl IntoIterator<Item = &'a Fatbins>) -> u64 {
    groups.into_iter().map(|fatbins| u64::from(fatbins.count)).sum()
}

/// The fatbins that decide where a file runs. Empty when it holds no kernels.
pub fn core(file: &[Fatbins]) -> Vec<&Fatbins> {
    let mut core = with_role(file, Role::Kernels);
    if core.is_empty() {
        core = with_role(file, Role::Relocatable);
    }
    if total(core.iter().copied()) > SMALL_PROGRAM {
        let widest = core.iter().map(|fatbins| fatbins.majors().len()).max().unwrap_or(0);
        core.retain(|fatbins| fatbins.majors().len() >= widest.min(GENERAL_SPAN));
    }
    let oldest = core.iter().filter_map(|fatbins| fatbins.majors().first().copied()).min();
    core.retain(|fatbins| fatbins.majors().first().copied() == oldest);
    core
}

pub fn judge(file: &[Fatbins], conditions: Conditions) -> Fit {
    let core = core(file);
    if core.is_empty() {
        return Fit::Unknown;
    }
    let holds_for_core = |test: fn(&Fatbins, Conditions) -> bool| {
        let passing = total(core.iter().copied().filter(|fatbins| test(fatbins, conditions)));
        passing * 100 >= total(core.iter().copied()) * CORE_PERCENT
    };
    let relocatable = with_role(file, Role::Relocatable);
    let can_be_linked = !relocatable.is_empty() && relocatable.iter().all(|f| f.loads(conditions));
    if holds_for_core(Fatbins::is_native) {
        Fit::Native
    } else if holds_for_core(Fatbins::loads) || can_be_linked {
        Fit::Jit
    } else if with_role(file, Role::Kernels).iter().any(|fatbins| fatbins.loads(conditions)) {
        Fit::Partial
    } else {
        Fit::None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fatbins(count: u32, role: Role, code: &str) -> Fatbins {
        Fatbins { code: code.split(' ').map(|name| name.parse().unwrap()).collect(), role, count }
    }

    fn fit(file: &[Fatbins], sm: u32) -> Fit {
        let newest_ptx = Some(PtxVersion::new(8, 4));
        judge(file, Conditions { gpu: Capability::from_sm(sm), toolkit: None, newest_ptx })
    }

    #[test]
    fn optional_kernels_neither_widen_nor_narrow_a_library() {
        let file = [
            fatbins(100, Role::Kernels, "sm_70 sm_80 sm_90"),
            fatbins(300, Role::Kernels, "sm_90a"),
            fatbins(2, Role::Kernels, "sm_100a"),
            fatbins(1, Role::LinkStub, "sm_52"),
        ];
        assert_eq!(fit(&file, 86), Fit::Native);
        assert_eq!(fit(&file, 100), Fit::Partial);
        assert_eq!(fit(&file, 52), Fit::None);
    }

    #[test]
    fn one_stale_object_makes_a_small_program_partial() {
        let file = [fatbins(1, Role::Kernels, "sm_70 sm_80"), fatbins(1, Role::Kernels, "sm_70")];
        assert_eq!(fit(&file, 70), Fit::Native);
        assert_eq!(fit(&file, 80), Fit::Partial);
    }

    #[test]
    fn ptx_counts_only_if_the_driver_knows_its_version() {
        assert_eq!(fit(&[fatbins(1, Role::Kernels, "sm_70 compute_70@8.4")], 90), Fit::Jit);
        assert_eq!(fit(&[fatbins(1, Role::Kernels, "sm_70 compute_70@8.5")], 90), Fit::None);
    }

    #[test]
    fn relocatable_ptx_is_linked_at_run_time_and_stubs_say_nothing() {
        let linked = [fatbins(1, Role::Kernels, "sm_80"), fatbins(4, Role::Relocatable, "compute_80")];
        assert_eq!(fit(&linked, 90), Fit::Jit);
        assert_eq!(fit(&[fatbins(1, Role::LinkStub, "sm_75")], 75), Fit::Unknown);
    }
}
