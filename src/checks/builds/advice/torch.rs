//! The PyTorch to install, with its companion packages.

use super::{can_upgrade_to, capabilities, driver_clause, published};
use crate::checks::builds::installer::{Commands, owned};
use crate::checks::view::Judged;
use crate::checks::{Case, Fix};
use crate::cuda::add_ons::{self, Match};
use crate::cuda::fit::Fit;
use crate::cuda::torch_wheels::{self, Needs, TABLE_DATE, TorchWheel};
use crate::cuda::{Capability, Release, releases};
use crate::facts::{Backend, BuildKind, Framework, Platform};
use crate::text::english;

/// PyTorch's own conda channel ends with this series.
const LAST_ON_CONDA: Release = Release(2, 5, 1);

fn needs<'a>(case: &'a Case, torch: &Judged, gpus: &'a [Capability]) -> Needs<'a> {
    let installed = torch.version().and_then(Release::leading);
    Needs { installed, ..published::needs(case, torch.target.python.as_ref(), gpus) }
}

pub fn replacement(case: &Case, torch: &Judged) -> Fix {
    if !case.hardware.is_assumed && case.facts.host.as_ref().is_some_and(|host| host.platform == Platform::Jetson) {
        return Fix::by_user("Install the PyTorch that NVIDIA builds for this JetPack release.");
    }
    let (all, wanted) = (capabilities(case, false), capabilities(case, true));
    if let Some(python) = torch.target.python.as_ref().filter(|python| python.processor != "x86_64") {
        return Fix::by_user(format!(
            "Install a CUDA build of torch for {} from download.pytorch.org. Only x86-64 wheels are known to gpucheck.",
            python.processor
        ));
    }
    let Some(wheel) = torch_wheels::recommend(needs(case, torch, &all))
        .or_else(|| torch_wheels::recommend(needs(case, torch, &wanted)))
    else {
        return obstacle(case, torch, needs(case, torch, &wanted));
    };
    if let Some(fix) = held_by_application(case, torch, &wheel) {
        return fix;
    }
    let what = if Some(wheel.torch) == torch.version().and_then(Release::leading) {
        format!("the CUDA {} build", wheel.cuda)
    } else {
        format!("torch {} for CUDA {}", wheel.torch, wheel.cuda)
    };
    Fix::by_user(format!("Install {what}{}:", driver_clause(case)))
        .run_all(install(torch, &wheel))
        .run_all(add_ons_for(torch, &wheel))
}

/// The last release of a series, if it has a wheel that suits this machine.
pub fn of_series(case: &Case, torch: &Judged, series: Release) -> Option<Release> {
    let gpus = capabilities(case, true);
    let found = torch_wheels::recommend(Needs { installed: Some(series), ..needs(case, torch, &gpus) })?.torch;
    ((found.0, found.1) == (series.0, series.1)).then(|| torch_wheels::last_patch(found))
}

/// Another torch would break an application that pins this one, or is built for this one's CUDA.
fn held_by_application(case: &Case, torch: &Judged, wheel: &TorchWheel) -> Option<Fix> {
    let mut packages = torch.target.builds.iter().map(|build| Judged::new(torch.target, build));
    let (application, pin) = packages.find_map(|package| {
        let pin = package.installed().filter(|it| it.is_application && !it.is_helper)?.requirement_on("torch")?;
        let is_for_other_cuda =
            package.build.links_torch && package.build.cuda.is_some_and(|it| it.major > wheel.cuda.major);
        (is_for_other_cuda || !pin.admits(&wheel.torch.to_string())).then_some((package, pin))
    })?;
    let has_code = |gpu: &Capability| [torch, &application].iter().all(|it| it.fit_within(*gpu, None) != Fit::None);
    let driver = torch.oldest_driver().max(application.oldest_driver());
    let driver = driver.filter(|driver| capabilities(case, true).iter().all(has_code) && can_upgrade_to(case, driver));
    let (name, reason) = (&application.build.name, format!("{} requires {}", application.label(), pin.text()));
    Some(match driver {
        Some(driver) => Fix::by_admin(format!(
            "Upgrade the driver to {driver} or newer. Another torch does not help, since {reason}."
        )),
        None => Fix::by_user(format!(
            "Use a release of {name} that is built on torch {} for CUDA {}. Another torch alone does not help, since {reason}.",
            wheel.torch, wheel.cuda
        )),
    })
}

/// Add-ons that were built for the old torch must follow it.
fn add_ons_for(torch: &Judged, wheel: &TorchWheel) -> Vec<String> {
    let (commands, pin) = (Commands(torch.target.python.as_ref()), format!("torch=={}", wheel.torch));
    let keeps_series =
        torch.version().and_then(Release::leading).is_some_and(|it| (it.0, it.1) == (wheel.torch.0, wheel.torch.1));
    let keeps_cuda = torch.build.cuda.is_some_and(|cuda| cuda.major == wheel.cuda.major);
    let (mut from_torch_index, mut from_pypi) = (Vec::new(), Vec::new());
    for package in torch.target.builds.iter().map(|build| Judged::new(torch.target, build)) {
        let Some(installed) = package.installed().filter(|_| package.follows_torch() && !package.is_torch_companion())
        else {
            continue;
        };
        match add_ons::release_for(&installed.name, wheel.torch) {
            _ if add_ons::is_on_torch_index(&installed.name) && !keeps_cuda && keeps_series => {
                from_torch_index.push(format!("{}+{}", installed.pinned(), wheel.variant()))
            }
            _ if keeps_series => {}
            _ if add_ons::is_on_torch_index(&installed.name) && !keeps_cuda => {
                from_torch_index.push(format!("{}!={}", installed.name, installed.version))
            }
            Match::Release(version) => from_pypi.push(format!("{}=={version}", installed.name)),
            Match::Unknown => from_pypi.push(format!("{}!={}", installed.name, installed.version)),
            Match::OnlyFor(..) => {}
        }
    }
    let with_options = [(from_torch_index, from_index(&[], &wheel.variant())), (from_pypi, Vec::new())];
    let wanted = with_options.into_iter().filter(|(packages, _)| !packages.is_empty());
    wanted.flat_map(|(packages, options)| commands.install(&[vec![pin.clone()], packages, options].concat())).collect()
}

/// Each package to install, by its name for pip and its version.
fn packages(torch: &Judged, wheel: &TorchWheel) -> Vec<(&'static str, String)> {
    let is_installed = |name: &str| torch.target.builds.iter().any(|build| build.name == name);
    let all = [
        ("torch", wheel.torch.to_string()),
        ("torchvision", wheel.torchvision.to_owned()),
        ("torchaudio", wheel.torchaudio.to_owned()),
    ];
    all.into_iter().filter(|(name, _)| is_installed(name)).collect()
}

fn from_index(packages: &[(&str, String)], variant: &str) -> Vec<String> {
    let pinned = packages.iter().map(|(name, version)| format!("{name}=={version}+{variant}"));
    pinned.chain(["--index-url".to_owned(), torch_wheels::index_url(variant)]).collect()
}

fn install(torch: &Judged, wheel: &TorchWheel) -> Vec<String> {
    let commands = Commands(torch.target.python.as_ref());
    let packages = packages(torch, wheel);
    let with_pip = commands.install(&from_index(&packages, &wheel.variant()));
    if !torch.build.from_conda {
        return with_pip;
    }
    let conda_name = |name: &'static str| if name == "torch" { "pytorch" } else { name };
    if wheel.torch > LAST_ON_CONDA || torch.build.backend != Backend::Cuda {
        // A CPU build comes with packages that would pin it in place, so it is replaced with wheels too.
        let names = packages.iter().map(|(name, _)| conda_name(name).to_owned());
        let remove = commands.conda("remove", &[owned(["--force"]), names.collect()].concat());
        return [vec![remove], with_pip].concat();
    }
    let (runtime, channel) =
        if wheel.torch < Release(1, 13, 0) { ("cudatoolkit", "conda-forge") } else { ("pytorch-cuda", "nvidia") };
    let pinned = packages.iter().map(|(name, version)| format!("{}={version}", conda_name(name)));
    let mut arguments: Vec<String> = pinned.chain([format!("{runtime}={}", wheel.cuda)]).collect();
    arguments.extend(owned(["-c", "pytorch", "-c", channel]));
    vec![commands.conda("install", &arguments)]
}

/// Says which requirement rules every wheel out, by dropping one after another.
fn obstacle(case: &Case, torch: &Judged, needs: Needs) -> Fix {
    let describe = |wheel: &TorchWheel| format!("torch {} for CUDA {}", wheel.torch, wheel.cuda);
    if let Some((wheel, python)) = torch_wheels::recommend(Needs { python: None, ..needs }).zip(needs.python) {
        return Fix::by_user(format!(
            "No suitable torch exists for Python {python}. Make an environment with Python {} to {}, and install {} in it:",
            wheel.oldest_python, wheel.newest_python, describe(&wheel)
        ))
        .run_all(Commands(None).install(&from_index(&packages(torch, &wheel), &wheel.variant())));
    }
    if let Some(wheel) = torch_wheels::recommend(Needs { python: None, glibc: None, ..needs }) {
        return Fix::by_user(format!(
            "It takes {}, which needs glibc 2.28. Use a container with a newer system.",
            describe(&wheel)
        ));
    }
    let any = Needs { python: None, glibc: None, driver: None, ..needs };
    let with_any_driver =
        torch_wheels::recommend(any).and_then(|wheel| Some((releases::oldest_driver(wheel.cuda)?, wheel)));
    if let Some((driver, wheel)) = with_any_driver.filter(|(driver, _)| can_upgrade_to(case, driver)) {
        let label = case.hardware.driver_label();
        return Fix::by_admin(format!(
            "No torch for this GPU runs on {label}. Upgrade the driver to {driver} or newer, which runs {}.",
            describe(&wheel)
        ));
    }
    let unserved: Vec<_> =
        needs.gpus.iter().filter(|&&gpu| torch_wheels::recommend(Needs { gpus: &[gpu], ..any }).is_none()).collect();
    if unserved.is_empty() {
        return Fix::by_user(format!(
            "No single torch has code for compute capabilities {}. Keep an environment for each, and choose the GPU with CUDA_VISIBLE_DEVICES.",
            english::list(needs.gpus)
        ));
    }
    if unserved.iter().all(|&&gpu| releases::toolkits_for(gpu).is_none()) {
        let fix = Fix::by_user(format!("This GPU is newer than any torch known on {TABLE_DATE}. Try the latest:"));
        return fix.run_all(Commands(torch.target.python.as_ref()).install(&owned(["--upgrade", "torch"])));
    }
    let list = unserved.iter().map(ToString::to_string).collect::<Vec<_>>().join(";");
    Fix::by_user(format!(
        "No published torch from 1.12 on has code for this GPU. Build one from source with TORCH_CUDA_ARCH_LIST=\"{list}\", or use another GPU."
    ))
}

/// The torchvision or torchaudio that was released with the installed torch.
pub fn companion(case: &Case, package: &Judged) -> Option<Fix> {
    let torch = package.target.builds.iter().find(|build| build.kind == BuildKind::Framework(Framework::Torch))?;
    let torch = Judged::new(package.target, torch);
    let (release, cuda) = (Release::leading(torch.version()?)?, torch.build.cuda?);
    let version = torch_wheels::companion_version(release, &package.build.name)?;
    let commands = Commands(package.target.python.as_ref());
    let fix = Fix::by_user(format!("Install the {} that goes with {}:", package.build.name, torch.label()));
    let runs_here = case.hardware.driver.as_ref().is_none_or(|driver| driver.runs(cuda) != Some(false));
    if !runs_here {
        return Some(replacement(case, &torch));
    }
    Some(if package.build.from_conda {
        fix.run(commands.conda(
            "install",
            &[
                format!("{}={version}=*cu*", package.build.name),
                "-c".to_owned(),
                "pytorch".to_owned(),
                "-c".to_owned(),
                "conda-forge".to_owned(),
            ],
        ))
    } else {
        let variant = cuda.label();
        // Without --no-deps, the installer might replace torch instead.
        fix.run_all(commands.install(
            &[owned(["--no-deps"]), from_index(&[(&package.build.name, version.to_owned())], &variant)].concat(),
        ))
    })
}
