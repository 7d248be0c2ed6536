//! What an image, or a Dockerfile's base, asks of its host.

use super::{advice, all};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable,
};
use crate::cuda::images::{self, HostTraits, Subject};
use crate::cuda::releases::{self, Driver};
use crate::cuda::{CudaVersion, Release, gpu_models};
use crate::facts::Target;
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "The image asks for a newer driver or GPU than this host has.",
    found_when: "Warning: an image's `NVIDIA_REQUIRE_*`, or that of a Dockerfile's CUDA base, does not hold here, so an engine that enforces it refuses to start",
    advice: "Use an image for an older CUDA, or upgrade the driver.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

const REFUSAL: &str = "requirement error: unsatisfied condition";

fn is_geforce(gpu: &Gpu) -> bool {
    gpu.names.iter().any(|name| gpu_models::is_geforce(name))
}

/// Whether the image's own compatibility library could stand in for the driver's. It never serves a GeForce
/// (NVIDIA's CUDA Compatibility guide), and only some engines turn it on.
pub fn may_bring_its_driver(case: &Case, judged: &Judged) -> bool {
    let Some(branch) = case.hardware.driver.as_ref().and_then(|driver| Some(driver.version.as_ref()?.branch())) else {
        return false;
    };
    let is_enough = match judged.target.image.as_ref().and_then(|image| image.compatibility.as_ref()) {
        Some(library) => {
            let brought = Driver::from_version(library.version.clone());
            let usual = brought.cuda.map_or(&[][..], images::excepted_branches);
            library.accepted_branches.as_deref().unwrap_or(usual).contains(&branch)
                && judged.build.cuda.and_then(|cuda| brought.runs(cuda)) == Some(true)
        }
        None => {
            judged.is_base_image()
                && judged.build.cuda.is_some_and(|it| images::excepted_branches(it).contains(&branch))
        }
    };
    let is_dropped =
        |gpu: &Gpu| releases::toolkits_for(gpu.capability).is_some_and(|range| Some(*range.end()) < judged.build.cuda);
    is_enough && !case.hardware.gpus.iter().any(|gpu| is_geforce(gpu) || is_dropped(gpu))
}

fn run(case: &Case) -> Outcome {
    let images: Vec<&Target> = case.facts.targets.iter().flatten().filter(|target| target.image.is_some()).collect();
    let bases: Vec<Judged> = all(case).into_iter().filter(Judged::is_base_image).collect();
    if images.is_empty() && bases.is_empty() {
        return not_applicable("no target is an image or a Dockerfile");
    }
    let driver = case.hardware.require_driver()?;
    let of_images = images.into_iter().filter_map(|target| unmet(case, driver, target));
    Ok(of_images.chain(bases.iter().filter_map(|base| newer_base(case, driver, base))).collect())
}

fn unmet(case: &Case, driver: &Driver, target: &Target) -> Option<Finding> {
    let host_with = |gpu: Option<&Gpu>| HostTraits {
        cuda: driver.cuda.map(|it| Release(it.major, it.minor, 0)),
        driver: driver.version.as_ref().and_then(|version| Release::leading(&version.to_string())),
        arch: gpu.map(|gpu| Release(gpu.capability.major, gpu.capability.minor, 0)),
        is_geforce: gpu.is_some_and(is_geforce),
    };
    let gpus = case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(Some);
    let hosts: Vec<HostTraits> = gpus.chain([None]).map(host_with).collect();
    let condition =
        target.image.as_ref()?.conditions.iter().find(|it| hosts.iter().any(|host| !images::is_met(it, host)))?;
    // The engine too names only the first alternative.
    let term = condition.first()?.first()?;
    let (major, minor) = (term.major, term.minor);
    let (asked, fix) = match term.subject {
        Subject::Cuda => {
            let newer = releases::paired_driver(CudaVersion::new(major, minor))
                .map(|version| format!(" to {version} or newer"));
            (
                format!("CUDA {major}.{minor}"),
                format!("Use an image for an older CUDA, or upgrade the driver{}.", newer.unwrap_or_default()),
            )
        }
        Subject::Arch => (
            format!("compute capability {major}.{minor}"),
            "Use another GPU, or an image that was made for this one.".to_owned(),
        ),
        Subject::Driver | Subject::ConsumerBrand | Subject::OtherBrand => {
            ("another driver or kind of GPU".to_owned(), CHECK.advice.to_owned())
        }
    };
    let finding =
        Finding::new(Severity::Warning, format!("{} asks for {asked}, so it may be refused here", target.path))
            .evidence_of("Driver has", driver.cuda.map(|level| format!("CUDA {level}")), "");
    Some(caution(finding).fix(Fix::by_user(fix)))
}

/// A base that cannot run at all is for `driver_age` to report.
fn newer_base(case: &Case, driver: &Driver, base: &Judged) -> Option<Finding> {
    let (cuda, level) = (base.build.cuda?, driver.cuda?);
    let is_excepted = driver.version.as_ref().is_some_and(|it| images::excepted_branches(cuda).contains(&it.branch()))
        && (images::excepts_geforce(cuda) || !case.hardware.gpus.iter().any(is_geforce));
    let is_at_risk = level < cuda && driver.runs(cuda) == Some(true) && !is_excepted;
    if !is_at_risk {
        return None;
    }
    let summary = format!("{} asks for CUDA {cuda}, so it may be refused here", base.name());
    let finding =
        Finding::new(Severity::Warning, summary).about(base).evidence("Driver has", format!("CUDA {level}"), "");
    Some(caution(finding).fix(advice::for_driver(case, base)))
}

fn caution(finding: Finding) -> Finding {
    finding.certainty(Certainty::Possible).you_may_see(REFUSAL).evidence(
        "Enforced by",
        "NVIDIA's hook for Docker and Podman, but not by CDI",
        "",
    )
}
