//! Whether each build runs on the GPUs and the driver, real or assumed.

pub(super) mod advice;
pub mod architecture;
pub mod bundled_compilers;
pub mod conflict;
pub mod cpu_only;
pub mod driver_age;
pub mod expectation;
pub mod flawed;
pub mod images;
pub mod imported;
pub mod packages;
pub mod together;
pub mod unenforced;
pub mod unknown;
pub mod unreadable;
mod without_code;

pub use advice::{project, published, reinstall};

use super::view::Judged;
use super::{Case, Skip, not_applicable, not_checked};
use crate::cuda::releases::Driver;
use crate::facts::{Backend, Change, Target};

/// Every build of every target.
pub fn all<'a>(case: &'a Case) -> Vec<Judged<'a>> {
    let judge = |target, build| {
        let mut judged = Judged::new(target, build);
        judged.own_driver = own_driver(case, target);
        judged
    };
    case.targets().flat_map(|target| target.builds.iter().map(move |build| judge(target, build))).collect()
}

/// The driver library that `target` loads in place of the machine's, as its trial or else its file's name shows it.
fn own_driver(case: &Case, target: &Target) -> Option<Driver> {
    if case.hardware.is_assumed {
        return None;
    }
    let library = &case.facts.other_driver_of(target)?.winner;
    match case.facts.trial(&Change::DriverPath(library.path.clone())) {
        Some(view) => Some(Driver { version: None, cuda: Some(view.level.get()?) }),
        None => Some(Driver::from_version(library.version.as_ref()?.parse().ok()?)),
    }
}

/// As `all`, but a check cannot pass for want of builds that were never read.
pub(super) fn read<'a>(case: &'a Case, wanted: fn(&Judged) -> bool) -> Result<Vec<Judged<'a>>, Skip> {
    let builds: Vec<Judged> = all(case).into_iter().filter(wanted).collect();
    if case.facts.targets.is_none() {
        not_checked("no target was read")
    } else if !builds.is_empty() {
        Ok(builds)
    } else if case.facts.scripts().count() > 0 {
        not_checked("only running a job script could tell what it starts; name that as a target too")
    } else if case.targets().any(|target| !target.complete || !target.unread.is_empty()) {
        not_checked("the target could not be read in full")
    } else {
        not_applicable("the target holds no such build")
    }
}

fn cuda_builds<'a>(case: &'a Case) -> Result<Vec<Judged<'a>>, Skip> {
    read(case, |judged| {
        judged.build.backend == Backend::Cuda && (!judged.build.holds_no_kernels || judged.build.cuda.is_some())
    })
}
