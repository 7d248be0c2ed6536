//! Another published wheel of a package that has no code for a GPU. Many have no source release to build.

use crate::checks::install::{Commands, Install};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Fix};
use crate::cuda::fit::Fit;
use crate::cuda::releases;
use crate::facts::{BuildKind, Framework};
use crate::packaging::{Origin, add_ons, flaws};
use crate::text::english;

pub fn other_wheel(package: &Judged, gpus: &[&Gpu]) -> Option<Fix> {
    let build = package.build;
    if build.kind != BuildKind::Package || !build.is_published_wheel || package.is_torch_companion() {
        return None;
    }
    let installed = package.installed()?;
    let (name, commands) = (installed.name.as_str(), Commands(package.target.python.as_ref()));
    let torch = if build.links_torch { package.target.framework(Framework::Torch) } else { None };
    let newest = package.core_code().iter().map(|code| code.arch().capability).max()?;
    let is_slow = |gpu: &&Gpu| package.fit_within(gpu.capability, None) == Fit::Jit;
    if gpus.iter().all(|gpu| gpu.capability > newest || is_slow(gpu)) {
        // An application brings its own torch. An add-on must suit the one that is here.
        let keeps_torch = torch.is_some() && !installed.is_application;
        let kept = if keeps_torch { package.target.package("torch").map(|it| it.pinned()) } else { None };
        let newer = Install::of([format!("{name}>{}", installed.version)].into_iter().chain(kept));
        let install = Install { wheels_only: vec![name.to_owned()], ..newer };
        return Some(
            Fix::by_user("A later release may have machine code for it. Install one, then check again:")
                .run_all(commands.install(&install)),
        );
    }
    let older_cuda = torch.and_then(|torch| torch.cuda).filter(|cuda| Some(cuda.major) < build.cuda.map(|it| it.major));
    if let Some(cuda) = older_cuda
        && add_ons::is_on_torch_index(name)
    {
        let install = Install { origin: Origin::TorchCuda(cuda), ..Install::again([installed.pinned()]) };
        return Some(
            Fix::by_user(format!("Install its build for CUDA {cuda}, as torch is:"))
                .run_all(commands.install(&install)),
        );
    }
    let last = gpus.iter().filter_map(|gpu| releases::toolkits_for(gpu.capability)).map(|range| *range.end()).min();
    let dropped = last.filter(|last| Some(last.major) < build.cuda.map(|it| it.major));
    let which = dropped.map_or_else(
        || "an earlier release".to_owned(),
        |last| format!("a release that is built for CUDA {}", last.major),
    );
    Some(Fix::by_user(format!(
        "Its makers leave out {}. Use {which}, or another GPU.",
        english::list(gpus.iter().map(|gpu| gpu.label()))
    )))
}

/// The last release that was built for a CUDA that the driver runs.
pub fn for_older_cuda(case: &Case, package: &Judged) -> Option<Fix> {
    let level = case.hardware.driver.as_ref()?.cuda?;
    if !package.build.is_published_wheel {
        return None;
    }
    let name = package.installed()?.name.as_str();
    let release = flaws::last_for_cuda(name, level.major)?;
    let install = Commands(package.target.python.as_ref()).install(&Install::of([format!("{name}=={release}")]));
    Some(Fix::by_user(format!("Install its last release for CUDA {}:", level.major)).run_all(install))
}
