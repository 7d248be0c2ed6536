//! Where to get a library that no change of the search path finds.

use std::path::Path;

use super::system_packages;
use crate::checks::builds::reinstall;
use crate::checks::install::{Commands, Install, Line, clash};
use crate::checks::view::Judged;
use crate::checks::{Case, CheckId, Fix};
use crate::collections::distinct;
use crate::cuda::{CudaVersion, Release, libraries};
use crate::facts::{Breakage, Build, BuildKind, Framework, Lack, Requirement, Target};
use crate::packaging::version::name_in;
use crate::packaging::{Platform, flaws, framework_parts, published, sonames};

/// The first CuPy with a `ctk` extra.
const CUPY_CTK_FROM: Release = Release(14, 0, 0);

/// How the names of the libraries that frameworks ship begin.
const FRAMEWORK_PARTS: &[&str] = &["libtorch", "libc10", "libcaffe2", "libshm.", "libtensorflow", "libonnxruntime"];

/// Whether it is a need of an extension module that was named by itself, away from its framework.
pub fn is_left_to_importer(breakage: &Breakage) -> bool {
    breakage.is_avoidable && breakage.build_path.is_none()
}

/// `group` holds one file that falls short, or the absent libraries of one build.
pub fn fix(case: &Case, target: &Target, build: Option<&Build>, group: &[&Breakage]) -> Fix {
    let first = group[0];
    if libraries::is_driver(&first.soname) && first.lack == Lack::File {
        return Fix::by_user(
            "It is part of the NVIDIA driver. Run the program where that is installed; `gpucheck doctor` says why it is not here.",
        );
    }
    let judged = build.map(|build| Judged::new(target, build));
    if let Some(fix) = judged.as_ref().and_then(|judged| for_faulty_wheel(judged, first)) {
        return fix;
    }
    if let Some(judged) = judged.as_ref().filter(|it| group.iter().any(|breakage| is_own_file(it, breakage))) {
        return reinstall(judged);
    }
    let is_of_cuda = group.iter().all(|it| libraries::is_nvidias(&it.soname));
    if is_of_cuda
        && judged.as_ref().is_some_and(|it| it.is_driver_too_old(&case.hardware) && !it.has_optional_kernels())
    {
        return Fix::by_user(format!(
            "No library helps while the driver cannot run it. See {}.",
            CheckId::DriverTooOld
        ));
    }
    match first.lack {
        Lack::File if is_left_to_importer(first) => {
            Fix::by_user("Give `gpucheck libs` the Python environment that it is imported in.")
        }
        Lack::File => judged
            .and_then(|judged| for_toolkit_here(case, &judged).or_else(|| from_wheels(&judged, group)))
            .or_else(|| system_packages::fix(case, group.iter().map(|it| it.soname.as_str())))
            .or_else(|| from_toolkit(group))
            .unwrap_or_else(|| Fix::by_user("Install it or load its module, and add its folder to LD_LIBRARY_PATH.")),
        Lack::Unloadable { .. } => Fix::by_user("Replace or remove that file."),
        _ => Fix::by_user("Install a newer release of that library, or rebuild against this one."),
    }
}

fn from_toolkit(group: &[&Breakage]) -> Option<Fix> {
    let major = group.iter().find_map(|it| libraries::cuda_major_of(&it.soname))?;
    let cudnn = group.iter().find_map(|it| it.soname.strip_prefix("libcudnn.so."));
    let cudnn = cudnn.map(|release| format!(" and cuDNN {release}")).unwrap_or_default();
    Some(Fix::by_user(format!(
        "It needs the libraries of CUDA {major}{cudnn}; no other major release will do. Install them or load their module, and add their folder to LD_LIBRARY_PATH."
    )))
}

/// For a file of one of NVIDIA's wheels that cannot be loaded, or is of another release than the one that is required.
fn for_faulty_wheel(judged: &Judged, breakage: &Breakage) -> Option<Fix> {
    let folder = sonames::folder_of(&breakage.soname, judged.build.cuda?.major)?;
    let wanted = wheel_for(judged, &breakage.soname)?;
    let owner = judged.target.package(&name_in(&wanted))?;
    if breakage.lack == Lack::File || !Path::new(breakage.path.as_ref()?).parent()?.ends_with(folder) {
        return None;
    }
    let commands = Commands(Some(judged.target.python.as_ref()?));
    if let Lack::Unloadable { .. } = breakage.lack {
        let fix = Fix::by_user(format!("It is a file of {}. Install that again:", owner.name));
        return Some(fix.run_all(commands.install(&Install::again([owner.pinned()]))));
    }
    let mut needs = judged.parts().filter_map(|part| part.requirement_on(&owner.name));
    let unmet = needs.find(|need| !need.admits(&owner.version))?;
    let fix = Fix::by_user(format!("Install the {} that {} requires:", owner.name, judged.name()));
    Some(fix.run_all(commands.install(&Install::of([unmet.text()]))))
}

fn is_own_file(judged: &Judged, breakage: &Breakage) -> bool {
    judged.is_framework()
        && match (&breakage.lack, &breakage.path) {
            (Lack::File, _) => FRAMEWORK_PARTS.iter().any(|start| breakage.soname.starts_with(start)),
            (Lack::Unloadable { .. }, Some(path)) => Path::new(path).starts_with(&judged.build.path),
            _ => false,
        }
}

/// CuPy has a package for each CUDA, and leaves the libraries to a toolkit.
fn for_toolkit_here(case: &Case, cupy: &Judged) -> Option<Fix> {
    let own = cupy.installed().filter(|it| it.name.starts_with("cupy-cuda"))?;
    let toolkits =
        Vec::from_iter(case.facts.toolchain.iter().flat_map(|it| &it.compilers).filter_map(|it| it.version.get()));
    let runs = |cuda: &&CudaVersion| case.hardware.driver.as_ref().is_none_or(|it| it.runs(**cuda) != Some(false));
    if toolkits.iter().any(|cuda| Some(cuda.major) == cupy.build.cuda.map(|it| it.major)) {
        return None;
    }
    let major = toolkits.iter().find(runs)?.major;
    let other = published::package(&format!("cupy-cuda{major}x"))?.name;
    let commands = Commands(cupy.target.python.as_ref());
    let fix = Fix::by_user(format!("The toolkit here is CUDA {major}, so install {other} in its place:"));
    Some(fix.run_all(commands.uninstall(&[own.name.to_string()])).run_all(commands.install(&Install::of([other]))))
}

/// Whether that very release has the extra, and all that the extra names can be installed.
fn offers_extra(judged: &Judged, extra: &str) -> bool {
    let name = judged.build.name.as_str();
    let Some(version) = judged.version().and_then(|it| it.parse().ok()) else { return false };
    match published::builds(name, Platform::LinuxX86_64).find(|build| build.version == version) {
        Some(build) => build.extras.contains(extra) && !flaws::has_broken_extra(name, &version),
        None => published::package(name).is_some_and(|package| package.newest() < Some(&version)),
    }
}

/// `--no-deps` suits only a wheel that is recorded as installed. What an absent one needs cannot be read.
fn for_torch(torch: &Judged, group: &[&Breakage]) -> Option<Fix> {
    let commands = Commands(Some(torch.target.python.as_ref()?));
    let wheels = distinct(group.iter().map(|breakage| wheel_for(torch, &breakage.soname)).collect::<Option<Vec<_>>>()?);
    let is_recorded = |wheel: &String| torch.target.package(&name_in(wheel)).is_some();
    let (gone, absent): (Vec<String>, Vec<String>) = wheels.into_iter().partition(is_recorded);
    let again = if gone.is_empty() { Vec::new() } else { commands.install(&Install::again(gone)) };
    if absent.is_empty() {
        return Some(Fix::by_user("Its files are gone. Install them again:").run_all(again));
    }
    let declares = |wheel: &String| {
        let requirers = ["torch", "cuda-toolkit"].into_iter().filter_map(|name| torch.target.package(name));
        requirers
            .flat_map(|it| &it.requirements)
            .any(|it| it.name == name_in(wheel).as_str() || it.name == "cuda-toolkit")
    };
    let wanted = if absent.iter().any(declares) { vec![torch.installed()?.pinned()] } else { absent };
    let fix = Fix::by_user("Their wheels were never installed. Install all that it requires:");
    Some(fix.run_all(again).run_all(commands.install(&Install::of(wanted))))
}

/// A release of the package itself that needs no library beside those that are here, or that finds them.
fn other_release(judged: &Judged, group: &[&Breakage]) -> Option<Fix> {
    let package = judged.installed()?;
    let commands = Commands(judged.target.python.as_ref());
    let has_cudnn_9 = judged.target.package("nvidia-cudnn-cu12").is_some_and(|it| it.version.starts_with("9."));
    let lacks_cudnn_8 = group.iter().any(|it| it.soname.starts_with("libcudnn") && it.soname.ends_with(".so.8"));
    if !(judged.build.is_published_wheel && has_cudnn_9 && lacks_cudnn_8) {
        return None;
    }
    let first = flaws::first_for_cudnn_9(&package.name)?;
    let mut needs = judged.target.installed.iter().filter_map(|it| it.requirement_on(&package.name));
    if needs.any(|need| !need.admits(&first.to_string()) && need.has_upper_bound()) {
        return None;
    }
    let fix = Fix::by_user("Move it to a release that uses the cuDNN 9 that is here:")
        .run_all(commands.install(&Install::of([format!("{}>={first}", package.name)])));
    Some(fix.or_else(install_and_point(judged, group).into_iter().flat_map(|fix| fix.commands)))
}

fn from_wheels(judged: &Judged, group: &[&Breakage]) -> Option<Fix> {
    let build = judged.build;
    if group.iter().any(|it| framework_parts::is_torch_library(&it.soname)) {
        let pin = judged
            .installed()
            .and_then(|it| it.requirement_on("torch"))
            .map_or_else(|| "torch".to_owned(), Requirement::text);
        return Some(
            Fix::by_user("Install the torch that it is built on:")
                .run_all(Commands(judged.target.python.as_ref()).install(&Install::of([pin]))),
        );
    }
    if build.from_conda || !group.iter().all(|breakage| libraries::is_nvidias(&breakage.soname)) {
        return None;
    }
    let commands = Commands(judged.target.python.as_ref());
    let cuda_major = build.cuda.map(|cuda| cuda.major);
    let with_libraries = match build.kind {
        BuildKind::Framework(Framework::TensorFlow) if offers_extra(judged, "and-cuda") => {
            "tensorflow[and-cuda]".to_owned()
        }
        BuildKind::Framework(Framework::Jax) => format!("jax[cuda{}]", cuda_major?),
        BuildKind::Framework(Framework::CuPy) if Release::leading(judged.version()?)? >= CUPY_CTK_FROM => {
            format!("{}[ctk]", build.distribution.as_ref().filter(|name| name.starts_with("cupy-cuda"))?)
        }
        BuildKind::Package
            if build.name == "numba-cuda" && Release::leading(judged.version()?)? >= Release(0, 18, 0) =>
        {
            format!("numba-cuda[cu{}]", cuda_major.unwrap_or(12))
        }
        BuildKind::Framework(Framework::Torch) => return for_torch(judged, group),
        BuildKind::Framework(Framework::LlamaCpp) => return None,
        BuildKind::Framework(Framework::TensorFlow | Framework::CuPy | Framework::OnnxRuntime) | BuildKind::Package => {
            return other_release(judged, group).or_else(|| install_and_point(judged, group));
        }
        BuildKind::File | BuildKind::VendorLibrary => return None,
    };
    let requirement = format!("{with_libraries}=={}", judged.version()?);
    Some(
        Fix::by_user("Install the CUDA libraries that go with it:")
            .run_all(commands.install(&Install::of([requirement]))),
    )
}

/// The wheel that holds a library, in the release that the package or the environment's torch requires.
fn wheel_for(judged: &Judged, soname: &str) -> Option<String> {
    let usual = sonames::wheel_for(soname, judged.build.cuda?.major)?;
    let name = usual.split("==").next()?;
    let is_of_soname = |it: &&Requirement| {
        usual
            .split_once("==")
            .is_none_or(|(_, major)| it.lowest().is_some_and(|lowest| format!("{}.*", lowest.0) == major))
    };
    let requirers =
        judged.parts().chain(["torch", "cuda-toolkit"].iter().filter_map(|name| judged.target.package(name)));
    let pin = requirers.filter_map(|it| it.requirement_on(name)).find(is_of_soname);
    Some(pin.map_or(usual.clone(), Requirement::text))
}

/// For a package that does not look in NVIDIA's wheels by itself.
pub fn install_and_point(judged: &Judged, group: &[&Breakage]) -> Option<Fix> {
    if group.is_empty() || judged.build.from_conda {
        return None;
    }
    let (python, major) = (judged.target.python.as_ref()?, judged.build.cuda?.major);
    let site = python.import_path.iter().find(|site| Path::new(&judged.build.path).parent() == Some(site.as_ref()))?;
    let (mut wheels, mut apart, mut folders, mut links) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let own_folder = format!("{}/cuda-for-{}", python.prefix_path, judged.build.name);
    for breakage in group {
        let is_bare = breakage.soname.ends_with(".so");
        let soname = if is_bare {
            libraries::sonames_in(major, libraries::stem(&breakage.soname)?).into_iter().next()?
        } else {
            breakage.soname.to_string()
        };
        let wheel = wheel_for(judged, &soname)?;
        let clashes = clash(judged.target, &wheel, &[]).is_some();
        let top = if clashes { own_folder.as_str() } else { site.as_str() };
        let folder = format!("{top}/{}", sonames::folder_of(&soname, major)?);
        if is_bare {
            links.push(Line::link(format!("{folder}/{}", breakage.soname), soname));
        }
        let is_declared = judged.installed().is_some_and(|it| {
            it.requirements.iter().any(|need| !need.is_optional && wheel.starts_with(need.name.as_str()))
        });
        if clashes || !is_declared {
            folders.push(folder);
        }
        if clashes { apart.push(wheel) } else { wheels.push(wheel) }
    }

    let release = judged.version().and_then(Release::leading);
    let summary = if release.is_some_and(|release| flaws::needs_bare_cudart(&judged.build.name, release)) {
        wheels.insert(0, flaws::BITSANDBYTES_FOR_WHEELS.to_owned());
        "This release takes its CPU library unless it finds a file named libcudart.so. Upgrade it, install NVIDIA's wheels, and put them on its path:"
    } else if !apart.is_empty() {
        "Install NVIDIA's wheels apart from those that other packages use, and put them on its path:"
    } else if !folders.is_empty() {
        "Install NVIDIA's wheels, and put them on its path:"
    } else {
        "Install the wheels that it requires:"
    };
    let mut fix = Fix::by_user(summary);
    let beside = Install { is_alone: true, target: Some(own_folder), ..Install::of(distinct(apart)) };
    for install in [Install::of(distinct(wheels)), beside].iter().filter(|it| !it.requirements.is_empty()) {
        fix = fix.run_all(Commands(Some(python)).install(install));
    }
    let export = if folders.is_empty() { None } else { Some(Line::library_path(distinct(folders))) };
    Some(fix.run_all(links).run_all(export))
}
