//! The published build to put in place of an installed framework.

use super::{capabilities, driver_clause, is_only_slow, published, torch};
use crate::checks::install::{Commands, Install, Line};
use crate::checks::view::Judged;
use crate::checks::{Case, Fix};
use crate::collections::distinct;
use crate::cuda::Release;
use crate::cuda::fit::{Fit, KEEP_COMPILED_CODE};
use crate::facts::{Backend, Framework};
use crate::packaging::choose::{Choice, Wish};
use crate::packaging::known::Known;
use crate::packaging::{Platform, sonames};

/// Those that onnxruntime opens.
const ONNXRUNTIME_LIBRARIES: [&str; 6] = ["libcublas", "libnvrtc", "libcudart", "libcudnn", "libcufft", "libcurand"];

pub fn replacement(case: &Case, judged: &Judged, package: Known) -> Fix {
    let python = judged.target.python.as_ref();
    if published::is_jetson(case) {
        let name = if package == Known::Torch { "PyTorch" } else { package.name() };
        return Fix::by_user(format!("Install the {name} that NVIDIA builds for this JetPack release."));
    }
    if let Some(python) = python.filter(|python| Platform::linux(&python.processor).is_none()) {
        return Fix::by_user(format!(
            "Install a CUDA build of {package} for {}. gpucheck knows of none.",
            python.processor
        ));
    }
    let wish = Wish {
        installed: judged.version().and_then(Release::leading),
        companions: if package == Known::Torch { torch::companions(judged) } else { Vec::new() },
        ..Wish::any(package)
    };
    let fix = match published::for_environment(case, &wish, python) {
        Ok(choice) if package == Known::Torch => {
            // Many clusters reach a mirror of PyPI, and not PyTorch's own index.
            let on_pypi = published::for_environment(case, &Wish { is_for_pypi_alone: true, ..wish.clone() }, python);
            torch::replacement(case, judged, &choice, on_pypi.ok().as_ref())
        }
        Ok(choice) => install(case, judged, &choice),
        Err(obstacle) => {
            let gpus = capabilities(case, true);
            published::way_around(case, &wish, published::needs_of(case, python, &gpus), &obstacle)
        }
    };
    published::dated(case, fix)
}

/// `None` unless the build runs through PTX, and so would its replacement.
pub fn no_better(case: &Case, judged: &Judged, choice: &Choice) -> Option<Fix> {
    if choice.offer.fit != Fit::Jit || !is_only_slow(case, judged) {
        return None;
    }
    let summary =
        "No published build does better. Keep what the driver compiles, so that only the first start is slow:";
    Some(Fix::by_user(summary).run(KEEP_COMPILED_CODE))
}

fn install(case: &Case, judged: &Judged, choice: &Choice) -> Fix {
    if let Some(fix) = no_better(case, judged, choice) {
        return fix;
    }
    Fix::by_user(format!("Install a CUDA {} build{}:", choice.cuda.major, driver_clause(case)))
        .run_all(removal(judged, choice))
        .run_all(Commands(judged.target.python.as_ref()).install(&Install::replacing(choice)))
        .run_all(library_path(judged, choice))
}

/// onnxruntime does not look in the wheels that its own extras install, unless the program calls `preload_dlls()`.
fn library_path(judged: &Judged, choice: &Choice) -> Option<Line> {
    if !judged.is(Framework::OnnxRuntime) || judged.target.python.is_none() {
        return None;
    }
    let (site, _) = judged.build.path.rsplit_once('/')?;
    let folders = ONNXRUNTIME_LIBRARIES.iter().filter_map(|library| sonames::folder_of(library, choice.cuda.major));
    Some(Line::library_path(distinct(folders.map(|it| format!("{site}/{it}")))))
}

/// Variants of one framework own the same files, so the old one must go first.
fn removal(judged: &Judged, choice: &Choice) -> Option<Line> {
    let (build, commands) = (judged.build, Commands(judged.target.python.as_ref()));
    let plugins = build.plugins.iter().map(|plugin| &plugin.name);
    let mut names: Vec<String> = build.distribution.iter().chain(plugins).map(ToString::to_string).collect();
    if build.from_conda && judged.is(Framework::Jax) {
        names.push(Known::Jaxlib.to_string());
    }
    names.sort();
    names.dedup();
    if build.from_conda {
        return Some(commands.conda_remove(&names));
    }
    if judged.is(Framework::OnnxRuntime) && build.backend == Backend::Cpu {
        // If both were installed, removing one leaves the other without its files.
        return commands.uninstall(&[Known::Onnxruntime.to_string(), Known::OnnxruntimeGpu.to_string()]);
    }
    names.retain(|name| choice.offer.parts.iter().all(|part| part.name != name));
    commands.uninstall(&names)
}
