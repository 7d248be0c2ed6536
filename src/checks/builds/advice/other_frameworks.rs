//! The JAX, TensorFlow, CuPy or onnxruntime to install.

use super::{can_upgrade_to, capabilities, driver_clause};
use crate::checks::builds::installer::{Commands, owned};
use crate::checks::view::Judged;
use crate::checks::{Case, Fix};
use crate::cuda::fit::{Fit, KEEP_COMPILED_CODE};
use crate::cuda::framework_wheels::{self, FrameworkWheel};
use crate::cuda::torch_wheels::TABLE_DATE;
use crate::cuda::{Release, releases};
use crate::facts::{Backend, Framework};
use crate::text::shell;

/// The first JAX whose `cuda12` and `cuda13` extras name plug-ins on PyPI.
const JAX_PLUGINS_FROM: [(u32, Release); 2] = [(12, Release(0, 4, 30)), (13, Release(0, 7, 2))];
/// The first TensorFlow for CUDA 12.
const TENSORFLOW_CUDA_12_FROM: Release = Release(2, 15, 0);

pub fn replacement(case: &Case, judged: &Judged) -> Option<Fix> {
    let python = judged.target.python.as_ref();
    if python.is_some_and(|python| python.processor != "x86_64") {
        return None;
    }
    let (name, driver) = (judged.build.name.as_str(), case.hardware.driver.as_ref());
    let (all, wanted) = (capabilities(case, false), capabilities(case, true));
    let mut wheels = framework_wheels::suitable(name, &all, driver);
    if wheels.is_empty() {
        wheels = framework_wheels::suitable(name, &wanted, driver);
    }
    let Some(best) = wheels.first() else { return Some(obstacle(case, name)) };
    let worst_now = wanted.iter().map(|&gpu| judged.fit(gpu, &case.hardware)).max();
    let runs_now = driver.zip(judged.build.cuda).is_none_or(|(driver, cuda)| driver.runs(cuda) != Some(false));
    if worst_now == Some(Fit::Jit) && runs_now && best.fit(&wanted, driver) == Fit::Jit {
        return Some(
            Fix::by_user(
                "No published build does better. Keep what the driver compiles, so that only the first start is slow:",
            )
            .run(KEEP_COMPILED_CODE),
        );
    }
    let installs = |wheel: &&&FrameworkWheel| {
        python.and_then(|python| python.version).is_none_or(|version| version >= wheel.oldest_python)
    };
    let same_release = wheels.iter().find_map(|wheel| Some((wheel, in_same_release(judged, wheel)?)));
    let Some((wheel, requirement)) =
        same_release.or_else(|| wheels.iter().find(installs).map(|it| (it, it.requirement.to_owned())))
    else {
        let summary =
            format!("It takes Python {} or newer. Make an environment with that, and in it run:", best.oldest_python);
        return Some(Fix::by_user(summary).run_all(Commands(None).install(&best.with_what_it_needs(best.requirement))));
    };
    let fix = Fix::by_user(format!("Install a CUDA {} build{}:", wheel.cuda.major, driver_clause(case)));
    Some(
        fix.run_all(removal(judged, wheel))
            .run_all(Commands(python).install(&wheel.with_what_it_needs(&requirement)))
            .run_all(library_path(judged, wheel)),
    )
}

/// onnxruntime does not look in the wheels that its own extras install, unless the program calls `preload_dlls()`.
fn library_path(judged: &Judged, wheel: &FrameworkWheel) -> Option<String> {
    let site = judged
        .build
        .path
        .rsplit_once('/')
        .filter(|_| judged.is(Framework::OnnxRuntime) && judged.target.python.is_some())?
        .0;
    let folders: &[&str] = if wheel.cuda.major >= 13 {
        &["cu13", "cudnn"]
    } else {
        &["cublas", "cuda_nvrtc", "cuda_runtime", "cudnn", "cufft", "curand"]
    };
    Some(shell::prepending("LD_LIBRARY_PATH", folders.iter().map(|folder| format!("{site}/nvidia/{folder}/lib"))))
}

/// Where only CUDA is lacking, the installed release can usually be kept. Releases for one
/// major CUDA cover the same GPUs, except those newer than the release.
fn in_same_release(judged: &Judged, wheel: &FrameworkWheel) -> Option<String> {
    let version = judged.version().filter(|_| {
        judged.build.backend != Backend::Cuda || judged.build.cuda.map(|it| it.major) != Some(wheel.cuda.major)
    })?;
    let first = match wheel.module {
        "jax" => JAX_PLUGINS_FROM.iter().find(|(major, _)| *major == wheel.cuda.major)?.1,
        "tensorflow" => TENSORFLOW_CUDA_12_FROM,
        _ => return None,
    };
    let (package, _) = wheel.requirement.split_once("==")?;
    (Release::leading(version)? >= first).then(|| format!("{package}=={version}"))
}

/// Variants of one framework own the same files, so the old one must go first.
fn removal(judged: &Judged, wheel: &FrameworkWheel) -> Option<String> {
    let (build, commands) = (judged.build, Commands(judged.target.python.as_ref()));
    let mut names: Vec<String> = build
        .distribution
        .iter()
        .chain(build.plugins.iter().map(|plugin| &plugin.name))
        .map(ToString::to_string)
        .collect();
    names.extend((build.from_conda && judged.is(Framework::Jax)).then(|| "jaxlib".to_owned()));
    names.sort();
    names.dedup();
    if build.from_conda {
        return Some(commands.conda("remove", &[owned(["--force"]), names].concat()));
    }
    if judged.is(Framework::OnnxRuntime) && build.backend == Backend::Cpu {
        // If both were installed, removing one leaves the other without its files.
        return commands.uninstall(&owned(["onnxruntime", "onnxruntime-gpu"]));
    }
    names.retain(|name| !wheel.distributions.contains(&name.as_str()));
    commands.uninstall(&names)
}

fn obstacle(case: &Case, name: &str) -> Fix {
    let gpus = capabilities(case, true);
    let driver_for = |wheel: &FrameworkWheel| match wheel.fit(&gpus, None) {
        Fit::Native => releases::oldest_driver(wheel.cuda),
        _ => releases::paired_driver(wheel.cuda),
    };
    let needed = framework_wheels::suitable(name, &gpus, None).into_iter().filter_map(driver_for).min();
    match needed.filter(|driver| can_upgrade_to(case, driver)) {
        Some(driver) => Fix::by_admin(format!(
            "No current {name} for this GPU runs on {}. Upgrade the driver to {driver} or newer.",
            case.hardware.driver_label()
        )),
        None => Fix::by_user(format!(
            "No {name} that was current on {TABLE_DATE} suits these GPUs. Try another release, build it from source, or use another GPU."
        )),
    }
}
