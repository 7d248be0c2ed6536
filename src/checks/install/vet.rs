//! Holding a plan against the rest of the environment, before it is printed.

use super::{Commands, Install, Line, Step};
use crate::checks::{Case, Fix, Reported};
use crate::collections::distinct;
use crate::cuda::Release;
use crate::facts::{Installed, Requirement, Target};
use crate::packaging::Origin;
use crate::packaging::version::{self, name_in};

fn parsed(text: &str) -> Option<Requirement> {
    let specifier = version::specifiers_of(&version::requirement(text).ok()?).to_string().replace(' ', "");
    Some(Requirement {
        name: name_in(text).into(),
        specifier: specifier.into(),
        is_optional: false,
        is_named_by_extra: false,
    })
}

/// `nvidia-cudnn` for `nvidia-cudnn-cu12`. The wheels of one library for each CUDA own the same files.
fn library_of(name: &str) -> Option<&str> {
    name.rsplit_once("-cu1").map(|(library, _)| library).filter(|library| library.starts_with("nvidia-"))
}

/// Why installing this wheel of NVIDIA's would take a library from another package, if it would.
pub fn clash(target: &Target, requirement: &str, leaving: &[String]) -> Option<String> {
    let wanted = parsed(requirement)?;
    let library = library_of(&wanted.name)?;
    let staying = || target.installed.iter().filter(|it| !leaving.contains(&it.name.to_string()));
    for wheel in staying().filter(|it| library_of(&it.name) == Some(library)) {
        // A library keeps its interface within a major release.
        let majors = Release::leading(&wheel.version).zip(wanted.lowest()).map(|(own, other)| (own.0, other.0));
        let is_other_major = !wanted.admits(&wheel.version) && majors.is_some_and(|(own, other)| own != other);
        let is_relied_on =
            staying().any(|it| it.requirement_on(&wheel.name).is_some_and(|need| need.admits(&wheel.version)));
        // Of a wheel for another CUDA, nothing need say that it uses it: an extra or a search path may.
        let is_rival = wheel.name != wanted.name && target.package(&wanted.name).is_none();
        if is_rival || (wheel.name == wanted.name && is_other_major && is_relied_on) {
            return Some(format!("{requirement} would overwrite {} {}", wheel.name, wheel.version));
        }
    }
    None
}

/// The packages whose pins `requirement` would break. NVIDIA's wheels are left to `clash`.
fn holders<'a>(target: &'a Target, requirement: &str, named: &[String]) -> Vec<&'a Installed> {
    let Some(wanted) = parsed(requirement).filter(|it| !it.name.starts_with("nvidia-")) else { return Vec::new() };
    let Some(present) = target.package(&wanted.name) else { return Vec::new() };
    let holds = |other: &&Installed| {
        let need = other.requirement_on(&wanted.name);
        !named.contains(&other.name.to_string())
            && need.is_some_and(|need| need.admits(&present.version) && need.excludes_all_of(&wanted))
    };
    target.installed.iter().filter(holds).collect()
}

fn vetted(target: &Target, fix: &Fix) -> Fix {
    let mut named = Vec::new();
    for step in fix.commands.iter().filter_map(|line| line.step.as_ref()) {
        match step {
            Step::Install(install) => named.extend(install.requirements.iter().map(|it| name_in(it))),
            Step::Uninstall(names) | Step::CondaRemove(names) => named.extend(names.iter().cloned()),
            Step::CondaInstall { .. } | Step::CondaReinstall(_) | Step::Link { .. } | Step::Export(_) => {}
        }
    }
    let (commands, mut lines) = (Commands(target.python.as_ref()), Vec::<Line>::new());
    for line in &fix.commands {
        let Some(Step::Install(install @ Install { target: None, .. })) = &line.step else {
            lines.push(line.clone());
            continue;
        };
        let mut held = Vec::new();
        let mut pins = Vec::new();
        for requirement in &install.requirements {
            let others = Vec::from_iter(named.iter().filter(|name| **name != name_in(requirement)).cloned());
            if let Some(clash) = clash(target, requirement, &others) {
                return Fix::by_user(format!("Give it an environment of its own, since {clash}."));
            }
            let holders = holders(target, requirement, &named);
            if !holders.is_empty() {
                pins.push(requirement.split('+').next().unwrap_or_default().to_owned());
            }
            held.extend(holders.iter().map(|it| it.name.to_string()));
        }
        // An installer heeds only the pins of packages that it is given. Given them, it moves them too, or refuses.
        let held = distinct(held);
        let is_plain = install.origin == Origin::PyPi && !install.is_alone && !install.is_forced;
        if held.is_empty() {
            lines.push(line.clone());
        } else if is_plain {
            let requirements = [install.requirements.clone(), held].concat();
            lines.extend(commands.install(&Install { requirements, ..install.clone() }).pop());
        } else {
            lines.push(line.clone());
            lines.extend(commands.install(&Install::of([pins, held].concat())).pop());
        }
    }
    Fix { commands: lines, ..fix.clone() }
}

pub fn vet(case: &Case, findings: &mut [Reported]) {
    let environments = Vec::from_iter(case.targets().filter(|target| !target.installed.is_empty()));
    for reported in findings {
        let has_it = |target: &&&Target| match &reported.build {
            Some(path) => target.builds.iter().any(|build| build.path == path.as_str()),
            None => environments.len() == 1,
        };
        if let (Some(target), Some(fix)) = (environments.iter().find(has_it), &reported.fix) {
            reported.finding.fix = Some(vetted(target, fix));
        }
    }
}
