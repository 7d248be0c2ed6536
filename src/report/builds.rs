//! The report's lists of targets and builds.

use schemars::JsonSchema;
use serde::Serialize;

use super::project::ProjectEntry;
use crate::checks::view::{Judged, code_names, holds_no_cuda_code};
use crate::checks::{Case, builds};
use crate::cuda::fit::Fit;
use crate::cuda::{Capability, DriverVersion, PythonVersion, releases};
use crate::facts::{Backend, BuildKind, Chosen, DeviceChoice, ImportRun, Listing, Obstacle, Target, Unread, Work};

#[derive(Serialize, JsonSchema)]
pub struct TargetEntry {
    pub path: String,
    pub chosen: Chosen,
    pub python_version: Option<PythonVersion>,
    pub unread: Vec<Unread>,
    /// For what is only asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<ProjectEntry>,
    #[serde(skip)]
    pub holds_no_cuda_code: bool,
}

impl TargetEntry {
    pub fn new(case: &Case, target: &Target) -> Self {
        Self {
            path: target.path.to_string(),
            chosen: target.chosen,
            python_version: target.python.as_ref().and_then(|python| python.version),
            unread: target.unread.clone(),
            project: case.answer_of(target).map(ProjectEntry::new),
            holds_no_cuda_code: holds_no_cuda_code(target) && case.answer_of(target).is_none(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct BuildEntry {
    pub name: String,
    pub version: Option<String>,
    pub path: String,
    pub backend: Backend,
    pub cuda_version: Option<String>,
    pub sass: Vec<String>,
    pub ptx: Vec<String>,
    pub min_driver: Option<DriverVersion>,
    /// For each GPU judged against; with none, for every known capability that it runs on.
    pub fits: Vec<FitEntry>,
    pub compiles_at_run_time: bool,
    /// On how many GPUs it computed correctly. Null if it was not imported.
    pub computed_on_gpus: Option<usize>,
    /// Why nothing is said of whether it can use a GPU.
    pub not_judged_because: Option<&'static str>,
    /// It is not installed, and is judged by the tables.
    pub listing: Option<Listing>,
    /// Why its import, or a part of the computation, could not be tried.
    pub not_tried_because: Option<&'static str>,
    #[serde(skip)]
    pub shown: Shown,
    /// What it got right on each GPU that it computed on.
    #[serde(skip)]
    pub work: Vec<Work>,
    #[serde(skip)]
    pub holds_no_kernels: bool,
    /// The compiler that it uses at run time was found, and judged.
    #[serde(skip)]
    pub has_compiler: bool,
    /// It is what the user came for.
    #[serde(skip)]
    pub is_application: bool,
    #[serde(skip)]
    pub is_helper: bool,
    #[serde(skip)]
    pub title: String,
    #[serde(skip)]
    pub code_summary: Option<String>,
    #[serde(skip)]
    pub is_main: bool,
    #[serde(skip)]
    pub driver_is_too_old: bool,
}

/// The most that a build was seen to do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Shown {
    Nothing,
    Imported,
    ChoseGpu,
    Computed,
}

impl Shown {
    fn by(run: Option<&ImportRun>) -> Self {
        match run {
            Some(run) if !run.imported || run.has_failed() => Self::Nothing,
            Some(run) if run.computed_on() > 0 => Self::Computed,
            Some(run) if run.choice == Some(DeviceChoice::Gpu) => Self::ChoseGpu,
            Some(_) => Self::Imported,
            None => Self::Nothing,
        }
    }
}

fn why_not_tried(run: &ImportRun) -> Option<&'static str> {
    if run.is_closed_to_owner {
        return Some(Obstacle::Rights.reason());
    }
    Some(run.hindrance.as_ref()?.obstacle.reason())
}

#[derive(Serialize, JsonSchema)]
pub struct FitEntry {
    pub compute_capability: Capability,
    pub fit: Fit,
}

pub fn imported_dependents(case: &Case) -> Vec<String> {
    let imported = case.imported_dependents().into_iter().filter(|(.., run)| run.imported);
    imported.map(|(_, package, _)| format!("{} {}", package.name, package.version)).collect()
}

pub fn entries(case: &Case) -> Vec<BuildEntry> {
    let entry = |judged: &Judged| {
        let build = judged.build;
        let code = judged.all_code();
        let run = case.import_of(&build.path);
        let shown = Shown::by(run);
        BuildEntry {
            name: build.name.to_string(),
            version: judged.version().map(str::to_owned),
            path: build.path.to_string(),
            backend: build.backend,
            cuda_version: judged.cuda(),
            sass: code_names(&code, false),
            ptx: code_names(&code, true),
            min_driver: judged.oldest_driver(),
            fits: fits(case, judged),
            compiles_at_run_time: build.compiles_at_run_time,
            computed_on_gpus: match run {
                Some(run) if run.imported => Some(run.computed_on()),
                _ => None,
            },
            not_judged_because: if shown >= Shown::ChoseGpu { None } else { judged.why_not_judged() },
            shown,
            work: run.map(ImportRun::work_done).unwrap_or_default(),
            not_tried_because: run.and_then(why_not_tried),
            listing: build.listing,
            holds_no_kernels: build.holds_no_kernels,
            has_compiler: judged.compilers().next().is_some(),
            is_helper: judged.is_helper(),
            is_application: judged.installed().is_some_and(|it| it.is_application && !it.is_required),
            title: judged.name(),
            code_summary: if judged.core_code().is_empty() { None } else { Some(judged.code_summary()) },
            is_main: judged.is_framework() || build.kind == BuildKind::File,
            driver_is_too_old: judged.is_driver_too_old(&case.hardware),
        }
    };
    builds::all(case).iter().map(entry).collect()
}

fn fits(case: &Case, judged: &Judged) -> Vec<FitEntry> {
    let entry = |gpu| FitEntry { compute_capability: gpu, fit: judged.fit(gpu, &case.hardware) };
    if !case.hardware.gpus.is_empty() {
        return case.hardware.gpus.iter().map(|gpu| entry(gpu.capability)).collect();
    }
    let mut all: Vec<Capability> =
        releases::known_capabilities().chain(judged.core_code().iter().map(|it| it.arch().capability)).collect();
    all.sort_unstable();
    all.dedup();
    all.into_iter().map(entry).filter(|entry| matches!(entry.fit, Fit::Native | Fit::Jit | Fit::Partial)).collect()
}
