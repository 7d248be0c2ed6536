//! Declared needs that are not met. Many do no harm, so the binaries have the last word.

use super::{Environment, plan, with_requirements};
use crate::checks::beside;
use crate::checks::builds::unenforced;
use crate::checks::install::{Commands, Install};
use crate::checks::view::Judged;
use crate::checks::{AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::collections::grouped;
use crate::cuda::Release;
use crate::facts::{Installed, Requirement, Target};
use crate::packaging::flaws;
use crate::packaging::known::extra_for;
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "A package's declared need of another is not met.",
    found_when: "Warning: a GPU package lacks a framework or GPU package that it requires, or has one of another series; or a package needs another torch or Triton than is there, though no installer enforces that; or a project's TensorFlow or JAX comes without CUDA's libraries, or its conda file leaves an old torch's MKL open. Error if a project would get a torch that its transformers turns off, a torch or Triton that an add-on does not load or compile with, or a jaxlib, SciPy or cuDNN that its JAX fails with. Note for NVIDIA's wheels, for patch releases, and for an add-on that links to a newer framework than it declares",
    advice: "Install the package again, by name and version, so that the installer restores what it requires.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(|case| beside(run(case), unenforced::findings(case))),
};

const MOST_SHOWN: usize = 4;

pub(super) struct Unmet<'a> {
    pub package: &'a Judged<'a>,
    pub requirer: &'a Installed,
    pub requirement: &'a Requirement,
    found: Option<&'a Installed>,
}

impl Unmet<'_> {
    /// NVIDIA's libraries may come from the system, and are judged by whether they link.
    pub fn is_serious(&self) -> bool {
        let name = self.requirement.name.as_str();
        let is_library = name.starts_with("nvidia-") || name.starts_with("cuda-") || name.contains("triton");
        let is_patch_apart = self
            .found
            .and_then(|it| Release::leading(&it.version))
            .zip(self.requirement.lowest())
            .is_some_and(|(found, wanted)| found.series() == wanted.series());
        let has_newer = self.found.is_some_and(|it| Release::leading(&it.version) > self.requirement.lowest());
        let links_all_the_same = has_newer && self.package.is_linked() && !self.requirer.is_application;
        !is_library
            && !is_patch_apart
            && !links_all_the_same
            && !self.package.is_helper()
            && self.found.is_none_or(|it| !it.is_helper)
    }

    fn what_is_there(&self) -> String {
        self.found.map_or_else(|| "it is not installed".to_owned(), |it| format!("it is {}", it.version))
    }
}

/// `cupy` for `cupy-cuda12x`, with the rest.
pub(super) fn split_variant(name: &str) -> (&str, &str) {
    let is_variant = |suffix: &str| {
        ["gpu", "cpu"].contains(&suffix) || (suffix.starts_with("cu") && suffix.contains(|c: char| c.is_ascii_digit()))
    };
    name.rsplit_once('-').filter(|(_, suffix)| is_variant(suffix)).unwrap_or((name, ""))
}

/// `onnxruntime-gpu` serves for `onnxruntime`, and a framework that conda installed for its wheel.
fn has_stand_in(target: &Target, name: &str) -> bool {
    target.builds.iter().any(|build| build.name == name)
        || target.installed.iter().any(|it| split_variant(&it.name).0 == name)
}

pub(super) fn all<'a>(environment: &'a Environment) -> Vec<Unmet<'a>> {
    let (target, mut unmet) = (environment.target, Vec::new());
    // Conda keeps its own account of what it installs.
    for package in environment.builds.iter().filter(|judged| !judged.build.from_conda) {
        for requirer in package.parts() {
            for requirement in requirer.requirements.iter().filter(|it| !it.is_optional && it.name != "numpy") {
                let found = target.package(&requirement.name);
                if !found.map_or_else(|| has_stand_in(target, &requirement.name), |it| requirement.admits(&it.version))
                {
                    unmet.push(Unmet { package, requirer, requirement, found });
                }
            }
        }
    }
    unmet
}

/// Needs that no installer enforces: of a package that is used only if it is there, and is there.
fn undeclared(target: &Target) -> Vec<Finding> {
    let install = |requirements: Vec<String>| Commands(target.python.as_ref()).install(&Install::of(requirements));
    let release_of = |name: &str| Release::leading(&target.package(name)?.version);
    let mut findings = Vec::new();
    for requirer in &target.installed {
        let name = format!("{} {}", requirer.name, requirer.version);
        for need in requirer.requirements.iter().filter(|need| need.is_named_by_extra) {
            // An upper limit there is often only out of date, and a patch release seldom matters.
            let (Some(found), Some(lowest)) = (release_of(&need.name), need.lowest()) else { continue };
            if found.series() < lowest.series() {
                let summary = format!("{name} works only with {}, but it is {found}", need.text());
                let advice =
                    format!("Upgrade {}, or install the last {} that works with it:", need.name, requirer.name);
                // Asking for the extra is what makes the installer heed that need.
                let extra = extra_for(&need.name);
                let kept = target.package(&need.name).map(Installed::pinned);
                let wanted = [format!("{}[{extra}]", requirer.name)].into_iter().chain(kept);
                let fix = Fix::by_user(advice).run_all(install(wanted.collect()));
                findings.push(Finding::new(Severity::Warning, summary).fix(fix));
            }
        }
        let releases = release_of(&requirer.name).zip(release_of("triton"));
        if let Some(mended) = releases.and_then(|(own, triton)| flaws::first_for_triton(&requirer.name, own, triton)) {
            let fix = Fix::by_user("Upgrade it:").run_all(install(vec![format!("{}>={mended}", requirer.name)]));
            findings.push(Finding::new(Severity::Warning, format!("{name} does not import with this Triton")).fix(fix));
        }
    }
    findings
}

fn run(case: &Case) -> Outcome {
    let mut findings = Vec::new();
    for environment in with_requirements(case)? {
        findings.extend(undeclared(environment.target));
        let plan = plan::of(case, &environment);
        for (_, mut needs) in grouped(all(&environment), |it| &it.package.build.path) {
            needs.sort_by_key(|it| !it.is_serious());
            let (first, others) = (&needs[0], &needs[1..]);
            let summary = format!(
                "{} requires {}, but {}",
                first.package.name(),
                first.requirement.text(),
                first.what_is_there()
            );
            let restore = || {
                let install =
                    Commands(environment.target.python.as_ref()).install(&Install::of([first.requirer.pinned()]));
                Fix::by_user("If it misbehaves, restore what it requires:").run_all(install)
            };
            let fix = plan
                .fix_for(first.package)
                .or_else(|| if first.is_serious() { plan.fix() } else { None })
                .unwrap_or_else(restore);
            let likewise = others
                .iter()
                .take(MOST_SHOWN)
                .map(|it| format!("{}, but {}", it.requirement.text(), it.what_is_there()));
            let finding = Finding::new(if first.is_serious() { Severity::Warning } else { Severity::Note }, summary)
                .evidence_of("Likewise", likewise, "")
                .evidence_of("Likewise", english::more(others.len(), MOST_SHOWN), "");
            findings.push(finding.about(first.package).fix(fix));
        }
    }
    Ok(findings)
}
