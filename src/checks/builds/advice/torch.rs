//! The PyTorch to install, with its companion packages.

use std::cmp::Reverse;

use super::{can_upgrade_to, capabilities, driver_clause, framework, published};
use crate::checks::install::{Commands, Install, Line};
use crate::checks::view::Judged;
use crate::checks::{Case, Fix};
use crate::cuda::fit::Fit;
use crate::cuda::{Capability, Release, releases};
use crate::facts::{Backend, BuildKind, Framework, Keeper};
use crate::packaging::Origin;
use crate::packaging::add_ons::{self, Match};
use crate::packaging::choose::{Choice, Wish, choose};
use crate::packaging::known::Known;
use crate::packaging::published::{self as table, Build};

/// Those that are installed beside it.
pub fn companions(torch: &Judged) -> Vec<Known> {
    let is_installed = |known: &Known| torch.target.builds.iter().any(|build| build.name == known.name());
    [Known::Torchvision, Known::Torchaudio].into_iter().filter(is_installed).collect()
}

pub fn replacement(case: &Case, torch: &Judged, choice: &Choice, on_pypi: Option<&Choice>) -> Fix {
    if let Some(fix) = held_by_application(case, torch, choice) {
        return fix;
    }
    let wheels = wheels_for(torch, choice, Install::replacing(choice));
    let fix = match from_conda_forge(case, torch) {
        Some(fix) => fix.or_else(wheels),
        None => {
            let is_same_release = Some(choice.offer.build.release()) == torch.version().and_then(Release::leading);
            let what =
                if is_same_release { format!("the CUDA {} build", choice.cuda) } else { published::described(choice) };
            Fix::by_user(format!("Install {what}{}:", driver_clause(case))).run_all(wheels)
        }
    };
    match on_pypi.filter(|choice| held_by_application(case, torch, choice).is_none()) {
        Some(choice) => fix.or_else(wheels_for(torch, choice, Install::chosen(choice))),
        None => fix,
    }
}

fn wheels_for(torch: &Judged, choice: &Choice, install: Install) -> Vec<Line> {
    let commands = Commands(torch.target.python.as_ref());
    let is_same_release = Some(choice.offer.build.release()) == torch.version().and_then(Release::leading);
    let mut lines = Vec::new();
    if torch.build.from_conda {
        let companions = choice.offer.companions.iter().map(|it| it.name.to_owned());
        lines.push(commands.conda_remove(&Vec::from_iter(["pytorch".to_owned()].into_iter().chain(companions))));
    }
    lines.extend(commands.uninstall(&leftovers(torch, choice)));
    lines
        .extend(commands.install(&Install { is_forced: is_same_release && install.origin == Origin::PyPi, ..install }));
    lines.extend(add_ons_for(torch, choice));
    lines
}

/// NVIDIA's wheels for the CUDA that torch leaves. No installer removes them, and their successors own the same files.
fn leftovers(torch: &Judged, choice: &Choice) -> Vec<String> {
    let Some(old) = torch.build.cuda.map(|cuda| cuda.major).filter(|major| *major != choice.cuda.major) else {
        return Vec::new();
    };
    // A lock's tool removes them by itself.
    if torch.target.python.as_ref().is_some_and(|python| matches!(python.keeper, Keeper::Lock { .. })) {
        return Vec::new();
    }
    let mut others = torch.target.builds.iter().map(|build| Judged::new(torch.target, build));
    let is_shared = others.any(|other| {
        !other.is(Framework::Torch) && !other.follows_torch() && other.build.cuda.is_some_and(|it| it.major == old)
    });
    let is_left = |name: &&str| match name.strip_suffix(&format!("-cu{old}")) {
        Some(library) if is_shared => {
            ["nvidia-cudnn", "nvidia-nccl", "nvidia-cusparselt", "nvidia-nvshmem"].contains(&library)
        }
        Some(library) => library.starts_with("nvidia-"),
        None => false,
    };
    torch.target.installed.iter().map(|it| it.name.as_str()).filter(is_left).map(str::to_owned).collect()
}

/// conda takes the CPU build wherever it sees no driver, as on a login node.
fn from_conda_forge(case: &Case, torch: &Judged) -> Option<Fix> {
    if !torch.build.from_conda || torch.build.backend != Backend::Cpu {
        return None;
    }
    let (gpus, python) = (capabilities(case, true), torch.target.python.as_ref());
    let needs = published::needs_of(case, python, &gpus);
    let (driver, installed) = (needs.driver?, Release::leading(torch.version()?)?);
    let suits = |build: &&Build| {
        let Some(cuda) = build.cuda else { return false };
        let knows = |&gpu: &Capability| releases::toolkits_for(gpu).is_some_and(|range| range.contains(&cuda));
        build.origin == Origin::CondaForge
            && build.release() >= installed
            && needs.python.is_none_or(|python| build.pythons.contains(python))
            && driver.runs(cuda) == Some(true)
            && gpus.iter().all(knows)
    };
    let builds = table::builds(Known::Torch.name(), needs.platform).filter(suits);
    let build = builds.min_by_key(|build| (build.release(), Reverse(build.cuda)))?;
    let (cuda, level) = (build.cuda?, driver.cuda?);
    let mut wanted = vec![format!("pytorch={}=cuda{}{}*", build.version, cuda.major, cuda.minor)];
    wanted.extend(companions(torch).iter().map(|it| format!("{it}=*=cuda*")));
    let summary = format!("Install conda-forge's build for CUDA {cuda}. conda passes it over where it sees no driver:");
    Some(Fix::by_user(summary).run(Commands(python).conda_install_as_if(&wanted, Some(level.max(cuda)))))
}

/// The last release of a series that has a wheel that suits this machine.
pub fn of_series(case: &Case, torch: &Judged, series: Release) -> Option<Release> {
    let gpus = capabilities(case, true);
    let wish = Wish { specifiers: format!("=={}.{}.*", series.0, series.1).parse().ok()?, ..Wish::any(Known::Torch) };
    let choice = choose(&wish, published::needs_of(case, torch.target.python.as_ref(), &gpus)).ok()?;
    Some(choice.offer.build.release())
}

/// Another torch would break an application that pins this one, or is built for this one's CUDA.
fn held_by_application(case: &Case, torch: &Judged, choice: &Choice) -> Option<Fix> {
    let release = choice.offer.build.release();
    let mut packages = torch.target.builds.iter().map(|build| Judged::new(torch.target, build));
    let (application, pin) = packages.find_map(|package| {
        let pin = package.installed().filter(|it| it.is_application && !it.is_helper)?.requirement_on("torch")?;
        let is_for_other_cuda =
            package.build.links_torch && package.build.cuda.is_some_and(|it| it.major > choice.cuda.major);
        (is_for_other_cuda || !pin.admits(&release.to_string())).then_some((package, pin))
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
            release, choice.cuda
        )),
    })
}

/// Add-ons that were built for the old torch must follow it.
fn add_ons_for(torch: &Judged, choice: &Choice) -> Vec<Line> {
    let release = choice.offer.build.release();
    let (commands, pin) = (Commands(torch.target.python.as_ref()), format!("torch=={}", release));
    let keeps_series = torch.version().and_then(Release::leading).is_some_and(|it| it.series() == release.series());
    let keeps_cuda = torch.build.cuda.is_some_and(|cuda| cuda.major == choice.cuda.major);
    let (mut from_torch_index, mut from_pypi) = (Vec::new(), Vec::new());
    for package in torch.target.builds.iter().map(|build| Judged::new(torch.target, build)) {
        if !package.follows_torch() || package.is_torch_companion() {
            continue;
        }
        let Some(installed) = package.installed() else { continue };
        match add_ons::release_for(&installed.name, release) {
            _ if add_ons::is_on_torch_index(&installed.name) && !keeps_cuda && keeps_series => {
                from_torch_index.push(format!("{}+{}", installed.pinned(), choice.cuda.label()))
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
    let mut lines = Vec::new();
    for (packages, origin) in [(from_torch_index, Origin::TorchCuda(choice.cuda)), (from_pypi, Origin::PyPi)] {
        if !packages.is_empty() {
            lines.extend(commands.install(&Install { origin, ..Install::of([vec![pin.clone()], packages].concat()) }));
        }
    }
    lines
}

/// The torchvision or torchaudio that was released with the installed torch.
pub fn companion(case: &Case, package: &Judged) -> Option<Fix> {
    let torch = package.target.builds.iter().find(|build| build.kind == BuildKind::Framework(Framework::Torch))?;
    let torch = Judged::new(package.target, torch);
    let (release, cuda) = (Release::leading(torch.version()?)?, torch.build.cuda?);
    let name = &package.build.name;
    let version = add_ons::companion_version(release, name)?;
    let runs_here = case.hardware.driver.as_ref().is_none_or(|driver| driver.runs(cuda) != Some(false));
    // A wheel does not link to conda's torch, so both become wheels.
    if !runs_here || (package.build.from_conda && torch.build.from_conda) {
        return Some(framework::replacement(case, &torch, Known::Torch));
    }
    let commands = Commands(package.target.python.as_ref());
    let mut fix = Fix::by_user(format!("Install the {name} that goes with {}:", torch.label()));
    if package.build.from_conda {
        fix = fix.run(commands.conda_remove(&[name.to_string()]));
    }
    let install = Install::of([format!("{name}=={version}+{}", cuda.label())]);
    // Otherwise the installer might replace torch instead.
    let on_pypi = commands.install(&Install::again([format!("{name}=={version}")]));
    let on_pypi = [fix.commands.clone(), on_pypi].concat();
    let install = Install { origin: Origin::TorchCuda(cuda), is_alone: true, ..install };
    Some(fix.run_all(commands.install(&install)).or_else(on_pypi))
}
