//! Packages that were built for another release of their framework, or of CUDA.

use super::{Environment, environments, plan};
use crate::checks::builds::{advice, together};
use crate::checks::install::{Commands, Install};
use crate::checks::libraries::{WHETHER_REACHED, in_doubt, supply};
use crate::checks::view::Judged;
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source,
    beside,
};
use crate::cuda::{Release, libraries};
use crate::facts::{Backend, Breakage, Framework, Impact, Lack};
use crate::packaging::framework_parts;
use crate::question::Topic;
use crate::text::file_name;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "A package was built for another release of its framework or of CUDA.",
    found_when: "Error: a package needs a symbol or library that its framework lacks, or torchvision, torchaudio or a JAX plug-in is for another CUDA or release. Warning where the program may never reach the module that fails. Note for an optional part",
    advice: "Reinstall or rebuild the package for the installed framework and its CUDA.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::RequirementUnmet],
    may_cause: &[CheckId::ImportFailed, CheckId::LibraryMissing, CheckId::NumpyMismatch],
    also_judges: &[AlsoJudges::AnyTarget],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(|case| beside(run(case), together::companions(case))),
};

pub(super) struct Mismatch<'a> {
    pub package: &'a Judged<'a>,
    pub framework: &'a Judged<'a>,
    /// It has all that it needs of the framework, and lacks only these parts of its own CUDA.
    pub lacks_of_cuda: Vec<&'a Breakage>,
    finding: Finding,
}

fn run(case: &Case) -> Outcome {
    let mut findings = Vec::new();
    for environment in environments(case)? {
        let plan = plan::of(case, &environment);
        for Mismatch { package, finding, lacks_of_cuda, .. } in all(&environment) {
            let fix = plan
                .fix_for(package)
                .or_else(|| supply::install_and_point(package, &lacks_of_cuda))
                .unwrap_or_else(|| advice::for_mismatch(case, package));
            findings.push(finding.about(package).fix(fix));
        }
        findings.extend(environment.builds.iter().filter_map(stale_plugin));
        findings.extend(environment.builds.iter().filter_map(|package| optional_part(&environment, package)));
    }
    Ok(findings)
}

pub(super) fn all<'a>(environment: &'a Environment) -> Vec<Mismatch<'a>> {
    let of_package = |package: &'a Judged| {
        let breakage = package
            .breakages()
            .filter(|it| it.framework.is_some() && it.impact != Impact::Optional)
            .min_by_key(|it| it.impact);
        let framework = environment.framework(breakage.and_then(|it| it.framework).unwrap_or(Framework::Torch))?;
        let unlinked = breakage.map(|breakage| unlinked(package, framework, breakage));
        let finding =
            unlinked.or_else(|| other_cuda(package, framework)).or_else(|| other_torch(package, framework))?;
        let is_of_cuda_alone = breakage.is_none()
            && other_pin(package, framework).is_none()
            && package.build.links_torch
            && !package.is_torch_companion();
        let lacks_of_cuda =
            if is_of_cuda_alone && package.is_linked() { toolkit_lacks(package).collect() } else { Vec::new() };
        Some(Mismatch { package, framework, lacks_of_cuda, finding })
    };
    environment.builds.iter().filter(|judged| !judged.is_framework()).filter_map(of_package).collect()
}

fn optional_part(environment: &Environment, package: &Judged) -> Option<Finding> {
    let breakage = package.breakages().filter(|it| it.framework.is_some()).min_by_key(|it| it.impact)?;
    if breakage.impact != Impact::Optional {
        return None;
    }
    let framework = environment.framework(breakage.framework?)?;
    let summary = format!("an optional part of {} does not load with {}", package.name(), framework.name());
    let finding = Finding::new(Severity::Note, summary).evidence("File", &breakage.needed_by_path, "");
    Some(finding.about(package).fix(Fix::by_user("Leave it, unless a program needs that part.")))
}

/// An error if the failure is certain.
fn of_breakage(is_certain: bool, summary: String) -> Finding {
    if is_certain {
        Finding::error(summary)
    } else {
        in_doubt(Finding::new(Severity::Warning, summary), WHETHER_REACHED)
    }
}

/// The torch that it pins, if that is of another series. Patch releases keep their binary interface.
fn other_pin<'a>(package: &Judged<'a>, torch: &Judged) -> Option<&'a str> {
    if !torch.is(Framework::Torch) {
        return None;
    }
    let pin = package.build.pinned_torch.as_deref()?;
    let (wanted, installed) = (Release::leading(pin)?, Release::leading(torch.version()?)?);
    if wanted.series() == installed.series() { None } else { Some(pin) }
}

fn unlinked(package: &Judged, framework: &Judged, breakage: &Breakage) -> Finding {
    let (name, file) = (package.name(), file_name(&breakage.needed_by_path));
    let summary = match other_pin(package, framework) {
        Some(pin) => format!("{name} was built for torch {pin}, not {}", framework.version().unwrap_or_default()),
        None if breakage.is_of_string_abi && is_for_this_release(package, framework) => {
            format!("{name} was built for the other C++ ABI than {}", framework.name())
        }
        None => format!(
            "{name} was built for another {} than {}",
            framework.build.name,
            framework.version().unwrap_or("this")
        ),
    };
    // Where it pins another torch, its maker says the same of the whole package.
    let is_certain = breakage.impact == Impact::Whole || other_pin(package, framework).is_some();
    let finding = of_breakage(is_certain, summary).evidence("File", &breakage.needed_by_path, "");
    let Lack::Symbol { symbol, others, .. } = &breakage.lack else {
        let symptom = format!("{}: cannot open shared object file", breakage.soname);
        return finding.you_may_see(symptom).evidence("It lacks", &breakage.soname, "");
    };
    let more = if *others > 0 { format!(" and {others} more") } else { String::new() };
    let is_old = framework_parts::uses_old_string(symbol) != Some(false);
    let abi = format!("it has _GLIBCXX_USE_CXX11_ABI={}, and torch has {}", u8::from(!is_old), u8::from(is_old));
    // It hides the loader's error, and fails later.
    let symptom = match package.build.name.as_str() {
        "torchvision" => "operator torchvision::nms does not exist".to_owned(),
        _ => format!("{file}: undefined symbol: {symbol}"),
    };
    finding
        .you_may_see(symptom)
        .evidence("It lacks", format!("{}{more}", framework_parts::readable(symbol)), "")
        .evidence_if(breakage.is_of_string_abi, "C++ ABI", abi, "")
}

/// A published wheel has the ABI of the published torch that it is for, so there the release is to blame.
fn is_for_this_release(package: &Judged, torch: &Judged) -> bool {
    package.build.pinned_torch.is_some() || !(package.build.is_published_wheel && torch.build.is_published_wheel)
}

fn toolkit_lacks<'a>(package: &Judged<'a>) -> impl Iterator<Item = &'a Breakage> {
    package.breakages().filter(|it| {
        libraries::is_nvidias(&it.soname) && !libraries::is_driver(&it.soname) && it.impact != Impact::Optional
    })
}

fn other_cuda(package: &Judged, torch: &Judged) -> Option<Finding> {
    let theirs = torch.build.cuda?;
    // It opens only a library of torch's own major release of CUDA (bitsandbytes/cextension.py).
    if package.build.name == "bitsandbytes" && package.build.cuda.is_some_and(|own| own.major != theirs.major) {
        let summary = format!("{} has no library for the CUDA of {}", package.name(), torch.label());
        return Some(Finding::error(summary).you_may_see("Configured CUDA binary not found"));
    }
    if !package.build.links_torch && !package.is_torch_companion() {
        return None;
    }
    if package.build.backend == Backend::Cpu {
        let summary = format!("{} is built without CUDA, beside {}", package.name(), torch.label());
        let symptom = "Could not run 'torchvision::nms' with arguments from the 'CUDA' backend";
        return Some(Finding::new(Severity::Warning, summary).you_may_see(symptom));
    }
    let own = package.build.cuda?;
    // These releases compare the minor version too when they are imported.
    let is_strict = match (package.build.name.as_str(), package.version().and_then(Release::leading)) {
        ("torchvision", Some(release)) => release < Release(0, 14, 0),
        ("torchaudio", Some(release)) => (Release(0, 13, 0)..Release(2, 11, 1)).contains(&release),
        _ => false,
    };
    if own.major == theirs.major && (own == theirs || !is_strict || package.build.cuda_is_major_only) {
        return None;
    }
    let summary = format!("{} does not match {}", package.label(), torch.label());
    if package.is_torch_companion() {
        let symptom = "Detected that PyTorch and this package were compiled with different CUDA versions";
        return Some(Finding::error(summary).you_may_see(symptom));
    }
    match toolkit_lacks(package).next() {
        Some(lack) if package.is_linked() => Some(
            of_breakage(lack.impact == Impact::Whole, summary)
                .you_may_see(format!("{}: cannot open shared object file", lack.soname))
                .evidence("File", &lack.needed_by_path, ""),
        ),
        // Two CUDA runtimes can live in one process.
        _ if package.is_linked() => None,
        _ => Some(
            Finding::new(Severity::Warning, summary)
                .certainty(Certainty::Likely)
                .you_may_see("libcudart.so: cannot open shared object file"),
        ),
    }
}

/// Where the symbols could not be looked up, a pin is the best evidence.
fn other_torch(package: &Judged, torch: &Judged) -> Option<Finding> {
    let is_bound = package.is_torch_companion() || (package.build.links_torch && !package.is_linked());
    if !is_bound {
        return None;
    }
    let pin = other_pin(package, torch)?;
    let summary = format!("{} was built for torch {pin}, not {}", package.name(), torch.version()?);
    let symptom = if package.build.name == "torchvision" {
        "operator torchvision::nms does not exist"
    } else {
        "ImportError: undefined symbol"
    };
    Some(Finding::error(summary).certainty(Certainty::Likely).you_may_see(symptom))
}

fn stale_plugin(jax: &Judged) -> Option<Finding> {
    let (version, major) = (jax.version()?, jax.build.cuda?.major);
    let plugin =
        jax.build.plugins.iter().find(|plugin| Release::leading(&plugin.version) != Release::leading(version))?;
    let install = Commands(jax.target.python.as_ref()).install(&Install::of([format!("jax[cuda{major}]=={version}")]));
    let finding = Finding::error(format!("{} {} does not match jaxlib {version}", plugin.name, plugin.version))
        .you_may_see("JAX plugin is installed, but it is not compatible with the installed jaxlib version")
        .fix(Fix::by_user("Install the plug-in that goes with it:").run_all(install));
    Some(finding.about(jax))
}
