//! Another published wheel of a package that has no code for a GPU. Many have no source release to build.

use crate::checks::Fix;
use crate::checks::builds::installer::{Commands, owned};
use crate::checks::view::{Gpu, Judged};
use crate::cuda::fit::Fit;
use crate::cuda::{add_ons, releases, torch_wheels};
use crate::facts::{BuildKind, Framework};
use crate::text::english;

pub fn other_wheel(package: &Judged, gpus: &[&Gpu]) -> Option<Fix> {
    let build = package.build;
    let installed = package
        .installed()
        .filter(|_| build.kind == BuildKind::Package && build.is_published_wheel && !package.is_torch_companion())?;
    let (name, commands) = (installed.name.as_str(), Commands(package.target.python.as_ref()));
    let torch = package.target.framework(Framework::Torch).filter(|_| build.links_torch);
    let newest = package.core_code().iter().map(|code| code.arch().capability).max()?;
    let is_slow = |gpu: &&Gpu| package.fit_within(gpu.capability, None) == Fit::Jit;
    if gpus.iter().all(|gpu| gpu.capability > newest || is_slow(gpu)) {
        // An application brings its own torch. An add-on must suit the one that is here.
        let kept = package
            .target
            .package("torch")
            .filter(|_| torch.is_some() && !installed.is_application)
            .map(|it| it.pinned());
        let arguments =
            [owned(["--only-binary", name, &format!("{name}>{}", installed.version)]), Vec::from_iter(kept)].concat();
        return Some(
            Fix::by_user("A later release may have machine code for it. Install one, then check again:")
                .run_all(commands.install(&arguments)),
        );
    }
    let older_cuda = torch.and_then(|torch| torch.cuda).filter(|cuda| Some(cuda.major) < build.cuda.map(|it| it.major));
    if let Some(cuda) = older_cuda.filter(|_| add_ons::is_on_torch_index(name)) {
        let index = torch_wheels::index_url(&cuda.label());
        let arguments = owned(["--force-reinstall", "--no-deps", &installed.pinned(), "--index-url", &index]);
        return Some(
            Fix::by_user(format!("Install its build for CUDA {cuda}, as torch is:"))
                .run_all(commands.install(&arguments)),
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
