//! What to install or rebuild so that a build suits every GPU present, and the driver.

mod add_on;
mod framework;
mod plug_in;
pub mod project;
pub mod published;
mod reinstall;
mod source;
mod torch;

pub use reinstall::reinstall;
pub use torch::of_series as torch_of_series;

use super::flawed;
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Fix};
use crate::cuda::fit::Fit;
use crate::cuda::{Capability, DriverVersion, releases};
use crate::facts::Requirement;
use crate::packaging::choose::FRAMEWORKS;
use crate::packaging::known::Known;

/// A published build to install in place of `judged`, or what stands in the way of one.
fn replacement(case: &Case, judged: &Judged) -> Option<Fix> {
    if judged.build.listing.is_some() {
        return Some(project::replacement(case, judged));
    }
    let package = Known::named(&judged.build.name).filter(|known| FRAMEWORKS.contains(known))?;
    // A vLLM that its user compiled is theirs to compile again.
    if !judged.is_framework() && !judged.build.is_published_wheel {
        return None;
    }
    Some(framework::replacement(case, judged, package))
}

/// The one thing to do where the driver cannot drive a GPU.
pub fn other_driver(case: &Case) -> Option<Fix> {
    let Some((gpu, needed)) = case.hardware.gpu_newer_than_driver() else {
        let (gpu, last) = case.hardware.gpu_dropped_by_driver()?;
        return Some(Fix::by_admin(format!(
            "No build helps, since {} has dropped {}. Use driver {last}, then check again.",
            case.hardware.driver_label(),
            gpu.label()
        )));
    };
    let lead = format!("No build helps, since {} cannot drive {}", case.hardware.driver_label(), gpu.label());
    Some(if can_upgrade_to(case, &needed) {
        Fix::by_admin(format!("{lead}. Upgrade the driver to {needed} or newer, then check again."))
    } else {
        Fix::by_admin(format!("{lead}. It takes driver {needed} or newer, which has dropped another of these GPUs."))
    })
}

pub fn for_architecture(case: &Case, judged: &Judged, gpus: &[&Gpu]) -> Fix {
    let other_wheel = || add_on::other_wheel(judged, gpus);
    other_driver(case)
        .or_else(|| replacement(case, judged))
        .or_else(other_wheel)
        .unwrap_or_else(|| source::rebuild(case, judged, gpus))
}

/// For a package that was built for another torch or CUDA than the one installed.
pub fn for_mismatch(case: &Case, package: &Judged) -> Fix {
    if let Some(newest) = package.breakages().find_map(|it| it.newest_torch.as_ref()) {
        return Fix::by_user(format!(
            "The newest torch that it has a file for is {newest}. Install that torch, or a release of {} for yours.",
            package.build.name
        ));
    }
    let is_pinned =
        package.installed().is_some_and(|it| it.requirement_on("torch").is_some_and(Requirement::has_upper_bound));
    if package.build.is_published_wheel && !package.is_torch_companion() && !is_pinned {
        let name = &package.build.name;
        return Fix::by_user(format!(
            "{name} does not declare which releases it suits. `gpucheck fix` tries them, starting with those published soon after your framework. Or uninstall it, if nothing uses it."
        ));
    }
    source::rebuild(case, package, &[])
}

pub fn for_cpu_build(case: &Case, judged: &Judged) -> Fix {
    other_driver(case)
        .or_else(|| replacement(case, judged))
        .or_else(|| plug_in::install(case, judged))
        .unwrap_or_else(|| source::rebuild(case, judged, &case.hardware.gpus.iter().collect::<Vec<_>>()))
}

pub fn for_driver(case: &Case, judged: &Judged) -> Fix {
    let for_companion = || if judged.is_torch_companion() { torch::companion(case, judged) } else { None };
    let published = other_driver(case).or_else(|| replacement(case, judged)).or_else(for_companion);
    published.or_else(|| add_on::for_older_cuda(case, judged)).unwrap_or_else(|| {
        let level = case.hardware.driver.as_ref().and_then(|driver| driver.cuda);
        let older =
            level.map(|it| if it.major < 11 { it.to_string() } else { it.major.to_string() }).unwrap_or_default();
        match judged.oldest_driver() {
            Some(needed) if !can_upgrade_to(case, &needed) => Fix::by_user(format!(
                "Use a build for CUDA {older}: driver {} has dropped a GPU that is here.",
                needed.branch()
            )),
            Some(needed) => {
                Fix::by_admin(format!("Upgrade the driver to {needed} or newer, or use a build for CUDA {older}."))
            }
            None => Fix::by_admin(format!("Upgrade the driver, or use a build for CUDA {older}.")),
        }
    })
}

/// It works on these GPUs, though only once the driver has compiled its PTX.
fn is_only_slow(case: &Case, judged: &Judged) -> bool {
    let wanted = || case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted);
    wanted().map(|gpu| judged.fit(gpu.capability, &case.hardware)).max() == Some(Fit::Jit)
        && !judged.is_driver_too_old(&case.hardware)
        && wanted().all(|gpu| flawed::known_error(judged, gpu).is_none())
}

fn can_upgrade_to(case: &Case, driver: &DriverVersion) -> bool {
    case.hardware
        .gpus
        .iter()
        .all(|gpu| releases::last_driver_branch(gpu.capability).is_none_or(|last| driver.branch() <= last))
}

fn capabilities(case: &Case, only_wanted: bool) -> Vec<Capability> {
    case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted || !only_wanted).map(|gpu| gpu.capability).collect()
}

/// `, which driver 510.47.03 can run`, where there is a driver.
fn driver_clause(case: &Case) -> String {
    match case.hardware.driver {
        Some(_) => format!(", which {} can run", case.hardware.driver_label()),
        None => String::new(),
    }
}
