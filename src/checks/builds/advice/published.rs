//! The published build of a package that suits the machine, or why there is none.

use super::can_upgrade_to;
use crate::checks::Case;
use crate::cuda::choice::{self, Choice};
use crate::cuda::fit::Fit;
use crate::cuda::framework_releases::{self, FrameworkRelease};
use crate::cuda::torch_wheels::{Needs, TABLE_DATE};
use crate::cuda::{Capability, DriverVersion, Release, releases};
use crate::facts::Python;
use crate::text::english;

/// What a new install must suit.
pub fn needs<'a>(case: &'a Case, python: Option<&Python>, gpus: &'a [Capability]) -> Needs<'a> {
    Needs {
        gpus,
        driver: case.hardware.driver.as_ref(),
        python: python.and_then(|python| python.version),
        glibc: python.and_then(|python| Release::leading(python.glibc.as_ref()?)),
        installed: None,
    }
}

/// The error is a sentence that says what stands in the way.
pub fn choose(case: &Case, package: &str, companions: &[&str], needs: Needs) -> Result<Choice, String> {
    if let Some((gpu, first)) = case.hardware.gpu_newer_than_driver() {
        return Err(format!("It takes driver {first} or newer to drive {}.", gpu.label()));
    }
    choice::best(package, companions, needs).ok_or_else(|| obstacle(case, package, needs))
}

/// Why no build of `package` suits, found by dropping one need after another.
fn obstacle(case: &Case, package: &str, needs: Needs) -> String {
    let best = |needs| choice::best(package, &[], needs);
    if let Some((choice, python)) = best(Needs { python: None, ..needs }).zip(needs.python) {
        let newest = choice.newest_python.map_or("or newer".to_owned(), |newest| format!("to {newest}"));
        return format!("No {package} for Python {python} suits. Use Python {} {newest}.", choice.oldest_python);
    } else if best(Needs { python: None, glibc: None, ..needs }).is_some() {
        return format!("The {package} that suits needs glibc 2.28. Use a container with a newer system.");
    }
    let any = Needs { python: None, glibc: None, driver: None, ..needs };
    let drivers = releases::paired_drivers().filter(|version| can_upgrade_to(case, version));
    let is_newer = |version: &DriverVersion| {
        needs.driver.and_then(|it| it.version.as_ref()).is_some_and(|own| own.branch() < version.branch())
    };
    let enough = drivers.filter(is_newer).find(|version| {
        choice::best(package, &[], Needs { driver: Some(&releases::Driver::from_version(version.clone())), ..any })
            .is_some()
    });
    let is_native =
        |release: &FrameworkRelease| release.torch.is_none() && release.fit(needs.gpus, needs.driver) == Fit::Native;
    let older =
        framework_releases::of(package).filter(is_native).max_by_key(|release| Release::leading(release.version));
    let older = older
        .map(|it| {
            format!(" The older {package} {} for CUDA {} does, if it is given CUDA's libraries.", it.version, it.cuda)
        })
        .unwrap_or_default();
    match enough {
        Some(version) => format!(
            "No current {package} runs on {}.{older} Upgrade the driver to {version} or newer for a current one.",
            case.hardware.driver_label()
        ),
        None => format!(
            "No {package} that was current on {TABLE_DATE} has code for {}.{older}",
            english::list(case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.label()))
        ),
    }
}
