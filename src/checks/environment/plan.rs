//! The one install command that makes an environment's packages fit each other.
//!
//! An application keeps its version and gets the torch that it pins. Otherwise the framework stays,
//! and its add-ons change. Which release of an add-on suits is left to the installer's resolver
//! wherever the add-on declares it.

use super::mismatch::{self, Mismatch};
use super::{Environment, numpy, unmet};
use crate::checks::builds::advice;
use crate::checks::install::{Commands, Install};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Fix};
use crate::collections::distinct;
use crate::cuda::Release;
use crate::cuda::fit::Fit;
use crate::facts::{FilePath, Framework, Installed, Requirement, Target};
use crate::packaging::add_ons::{self, Match};
use crate::packaging::flaws;
use crate::text::english;

const LAST_NUMPY_1: &str = "1.26.4";

pub struct Plan<'a> {
    target: &'a Target,
    /// What it does, as clauses of one sentence.
    steps: Vec<String>,
    removals: Vec<String>,
    requirements: Vec<String>,
    /// Packages that must not be compiled while the resolver searches.
    wheels_only: Vec<String>,
    cured: Vec<&'a FilePath>,
    /// The torch that it leaves, if that is known.
    torch: Option<Release>,
    moves_torch: bool,
    /// What to do if the resolver finds no release of an add-on.
    otherwise: Vec<String>,
    /// Add-ons of a framework that does not run here, and its name. Pinning it would undo its own fix.
    waiting: Vec<(&'a FilePath, String)>,
}

pub fn of<'a>(case: &Case, environment: &'a Environment) -> Plan<'a> {
    let torch = environment.framework(Framework::Torch).and_then(|torch| Release::leading(torch.version()?));
    let mut plan = Plan {
        target: environment.target,
        steps: Vec::new(),
        removals: Vec::new(),
        requirements: Vec::new(),
        wheels_only: Vec::new(),
        cured: Vec::new(),
        torch,
        moves_torch: false,
        otherwise: Vec::new(),
        waiting: Vec::new(),
    };
    if environment.target.installed.is_empty() {
        return plan;
    }
    let mismatches = mismatch::all(environment);
    plan.restore_requirements(environment);
    if !plan.moves_torch {
        plan.match_add_ons(case, environment, &mismatches);
    }
    if plan.moves_torch {
        plan.bring_add_ons_along(environment);
    }
    plan.settle_numpy(environment);
    plan
}

/// The specifier that should bring an add-on to a release for `framework`. `tabled` is the release that the table gives.
fn specifier_for(
    add_on: &Installed,
    framework: Release,
    tabled: Option<&str>,
    need: Option<&Requirement>,
) -> Option<String> {
    if let Some(version) = tabled
        && add_on.version != version
    {
        return Some(format!("=={version}"));
    }
    // Its lowest framework is the one that it was built on, or older.
    if let Some(lowest) = need.and_then(Requirement::lowest) {
        return Some(format!("{}{}", if lowest > framework { "<" } else { ">" }, add_on.version));
    }
    // Some add-ons declare nothing, and are numbered as their framework is.
    let own = Release::leading(&add_on.version)?;
    let is_named_after_it = add_on.name.contains("torch") || add_on.name.contains("tensorflow");
    if is_named_after_it && own.0 == framework.0 && own.1 != framework.1 {
        return Some(format!("=={}.{}.*", framework.0, framework.1));
    }
    None
}

impl<'a> Plan<'a> {
    pub fn fix_for(&self, package: &Judged) -> Option<Fix> {
        if let Some((_, framework)) = self.waiting.iter().find(|(path, _)| **path == package.build.path) {
            return Some(Fix::by_user(format!(
                "First apply the fix for {framework}, which decides what suits. Then check again."
            )));
        }
        if self.cured.contains(&&package.build.path) { self.fix() } else { None }
    }

    pub fn fix(&self) -> Option<Fix> {
        if self.steps.is_empty() {
            return None;
        }
        let commands = Commands(self.target.python.as_ref());
        let plan = Install { wheels_only: self.wheels_only.clone(), ..Install::of(distinct(self.requirements.iter())) };
        let install = if plan.requirements.is_empty() { Vec::new() } else { commands.install(&plan) };
        let otherwise = if self.otherwise.is_empty() {
            String::new()
        } else {
            format!(" (if there is none, {})", english::list(&self.otherwise))
        };
        let mut sentence = format!("{}{otherwise}:", english::list(&self.steps));
        sentence[..1].make_ascii_uppercase();
        let fix = Fix::by_user(sentence);
        Some(Fix { is_shared: true, ..fix.run_all(commands.uninstall(&self.removals)).run_all(install) })
    }

    /// Another package pins it, or it is what the user came for.
    fn is_held(&self, package: &Installed) -> bool {
        let pins_it = |other: &Installed| {
            other.requirement_on(&package.name).is_some_and(|it| it.has_upper_bound() && it.admits(&package.version))
        };
        package.is_application || self.target.installed.iter().any(|other| other.name != "torch" && pins_it(other))
    }

    /// Naming a package makes the installer meet its requirements again.
    fn restore_requirements(&mut self, environment: &'a Environment) {
        let mut restored = Vec::new();
        for need in unmet::all(environment).iter().filter(|it| it.is_serious()) {
            let name = need.requirement.name.as_str();
            let is_framework =
                environment.builds.iter().any(|it| it.is_framework() && it.build.distribution.as_deref() == Some(name));
            if is_framework && !self.is_held(need.requirer) {
                continue;
            }
            if name == "torch" {
                self.moves_torch = true;
                self.torch = if need.requirement.has_upper_bound() { need.requirement.lowest() } else { None };
            }
            // Two variants of a package own the same files.
            let rivals = self
                .target
                .installed
                .iter()
                .filter(|it| it.name != name && unmet::split_variant(&it.name).0 == unmet::split_variant(name).0);
            self.removals.extend(rivals.filter(|it| !it.is_required).map(|it| it.name.to_string()));
            self.requirements.push(need.requirer.pinned());
            self.cured.push(&need.package.build.path);
            restored.push(need.package.name());
        }
        let restored = distinct(restored);
        if !restored.is_empty() {
            self.steps.push(format!(
                "install what {} {}",
                english::list(&restored),
                english::agree(&restored, "requires", "require")
            ));
        }
    }

    fn match_add_ons(&mut self, case: &Case, environment: &'a Environment, mismatches: &[Mismatch<'a>]) {
        let needs = unmet::all(environment);
        let for_other_framework = needs.iter().filter(|it| it.is_serious()).filter_map(|need| {
            let is_it =
                |it: &&Judged| it.is_framework() && it.build.distribution.as_ref() == Some(&need.requirement.name);
            Some((need.package, environment.builds.iter().find(is_it)?))
        });
        let (mut matched, mut kept) = (Vec::new(), Vec::new());
        for (package, framework) in mismatches
            .iter()
            .filter(|it| it.lacks_of_cuda.is_empty())
            .map(|it| (it.package, it.framework))
            .chain(for_other_framework)
        {
            let (Some(installed), Some(release)) =
                (package.installed(), framework.version().and_then(Release::leading))
            else {
                continue;
            };
            // PyPI's companions are for the CUDA of PyPI's torch.
            let is_on_pypi = package.build.is_published_wheel
                && (framework.build.is_published_wheel || !package.is_torch_companion());
            // The same torch with the other ABI has no wheel of it.
            let is_pin_met = installed.requirement_on("torch").is_some_and(|it| {
                it.has_upper_bound() && framework.version().is_some_and(|version| it.admits(version))
            });
            if !is_on_pypi || is_pin_met || self.cured.contains(&&package.build.path) {
                continue;
            }
            let lacks_code = |gpu: &Gpu| gpu.is_wanted && framework.fit(gpu.capability, &case.hardware) == Fit::None;
            if framework.is_driver_too_old(&case.hardware) || case.hardware.gpus.iter().any(lacks_code) {
                self.waiting.push((&package.build.path, framework.name()));
                continue;
            }
            let name = installed.name.as_str();
            let version = match add_ons::release_for(name, release) {
                _ if package.is_torch_companion() => add_ons::companion_version(release, name),
                Match::Release(version) => Some(version.to_owned()),
                Match::OnlyFor(torch, version) => {
                    self.cured.push(&package.build.path);
                    let own =
                        add_ons::torch_of(name, &installed.version).map(|torch| (torch, installed.version.as_str()));
                    self.go_back_or_part(case, environment, package, framework, own.unwrap_or((torch, version)));
                    continue;
                }
                Match::Unknown => None,
            };
            let need = framework.build.distribution.as_ref().and_then(|framework| installed.requirement_on(framework));
            // With nothing to go by, the resolver would only pick another release that fails.
            let Some(wanted) = specifier_for(installed, release, version.as_deref(), need) else { continue };
            self.cured.push(&package.build.path);
            self.requirements.extend(framework.installed().map(Installed::pinned));
            self.requirements.push(format!("{name}{wanted}"));

            if let Some(need) = need
                && version.is_none()
                && framework.version().is_some_and(|version| !need.admits(version))
            {
                self.otherwise.push(format!("{} needs an environment with {}", package.name(), need.text()));
            }
            self.wheels_only.push(name.to_owned());
            matched.push(name);
            kept.push(framework.name());
        }
        if !matched.is_empty() {
            let goes = english::agree(&matched, "goes", "go");
            self.steps.push(format!(
                "install the {} that {goes} with {}",
                english::list(&matched),
                english::list(distinct(kept))
            ));
        }
    }

    /// For an add-on that has no release for this torch.
    fn go_back_or_part(
        &mut self,
        case: &Case,
        environment: &Environment,
        package: &Judged,
        torch: &Judged,
        (series, version): (Release, &str),
    ) {
        let name = &package.build.name;
        let is_bound =
            |other: &Judged| other.build.links_torch && !other.is_torch_companion() && other.build.name != *name;
        let is_free = !environment.builds.iter().any(is_bound)
            && !torch.installed().is_some_and(|it| {
                self.target.installed.iter().any(|other| {
                    other.is_application
                        && other.requirement_on(&it.name).is_some_and(|need| !need.admits(&series.to_string()))
                })
            });
        match advice::torch_of_series(case, torch, series) {
            Some(last_patch) if is_free && torch.build.is_published_wheel => {
                let newest = package.breakages().find_map(|it| it.newest_torch.as_deref());
                let release = match newest.and_then(Release::leading) {
                    Some(own) if own.series() == series.series() => own,
                    _ => last_patch,
                };
                self.steps.push(format!("change to torch {release}, since {name} has no release for {}", torch.name()));
                self.requirements.extend([format!("torch=={release}"), format!("{name}=={version}")]);
                (self.torch, self.moves_torch) = (Some(release), true);
            }
            _ => {
                self.steps.push(format!(
                    "remove {name}, which has no release for {} and needs an environment with torch {}.{}",
                    torch.name(),
                    series.0,
                    series.1
                ));
                self.removals.push(name.to_string());
            }
        }
    }

    /// An installer heeds only the pins of packages that it is given.
    fn bring_add_ons_along(&mut self, environment: &'a Environment) {
        for package in environment.builds.iter().filter(|it| it.follows_torch() && it.build.is_published_wheel) {
            self.cured.push(&package.build.path);
            let name = package.build.name.as_str();
            let is_pinned = |other: &Installed| {
                other.is_application && other.requirement_on(name).is_some_and(|it| it.has_upper_bound())
            };
            if package.is_helper()
                || self.target.installed.iter().any(is_pinned)
                || self.requirements.iter().any(|it| it.starts_with(&format!("{name}==")))
            {
                continue;
            }
            let version = self.torch.and_then(|torch| match add_ons::release_for(name, torch) {
                _ if package.is_torch_companion() => add_ons::companion_version(torch, name),
                Match::Release(version) => Some(version.to_owned()),
                _ => None,
            });
            self.requirements.push(version.map_or_else(|| name.to_owned(), |version| format!("{name}=={version}")));
        }
    }

    fn settle_numpy(&mut self, environment: &Environment) {
        let has_1 =
            self.target.package("numpy").and_then(|it| Release::leading(&it.version)).is_some_and(|it| it.0 < 2);
        let needs_2 = !numpy::needing_2(environment).is_empty();
        let mut for_1 = numpy::built_for_1(environment);
        for_1.retain(|it| !(self.cured.contains(&&it.build.path) || it.is(Framework::Torch) && self.moves_torch));
        let has_old_torch = self.torch.is_some_and(|torch| torch < flaws::FIRST_TORCH_FOR_NUMPY_2);
        if for_1.iter().any(|it| it.build.from_conda) {
            return;
        }
        if needs_2 && has_1 {
            self.steps.push("install NumPy 2".to_owned());
            self.requirements.push("numpy>=2".to_owned());
        } else if let Some((package, need)) = numpy::refusing(environment) {
            self.steps.push(format!("install a NumPy that {} accepts", package.name));
            self.requirements.push(need.text());
        } else if needs_2 && !for_1.is_empty() && !for_1.iter().any(|it| it.is(Framework::Torch)) {
            self.steps.push(format!("upgrade {}", english::list(for_1.iter().map(|it| &it.build.name))));
            self.requirements
                .extend(for_1.iter().filter_map(|it| it.installed()).map(|it| format!("{}>{}", it.name, it.version)));
        } else if !for_1.is_empty() || (has_old_torch && !self.requirements.is_empty()) {
            if !for_1.is_empty() {
                self.steps.push("go back to NumPy 1".to_owned());
            }
            // Whatever else is installed would otherwise bring NumPy 2 along.
            self.requirements.push("numpy<2".to_owned());
            let needing_2 = self.target.installed.iter().filter(|it| {
                it.requirement_on("numpy").is_some_and(|need| need.lowest() > Release::leading(LAST_NUMPY_1))
            });
            self.requirements.extend(needing_2.map(|it| it.name.to_string()));
        }
    }
}
