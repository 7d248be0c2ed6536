//! Whether a changed copy of an environment is better in one way, and worse in none.

use super::{FaultKey, Look};
use crate::checks::{CheckId, Reported};
use crate::cuda::Release;
use crate::facts::{Backend, Facts, ImportRun, Installed};

pub enum Shortfall {
    /// With what is said of it now.
    FaultRemains(String),
    /// The import fails with another error, which the first one may have hidden.
    FailsLater(String),
    /// What reading found is gone, and the package's import still fails.
    Uncovered(FaultKey, String),
    NewFault(FaultKey, String),
    /// Something that was there, or that worked, no longer does.
    Harm(String),
    Unseen(String),
}

fn run_of<'a>(look: &Look<'a>, package: &str) -> Option<&'a ImportRun> {
    look.case.import_of(look.target()?.importable().find(|(name, _)| *name == package)?.1)
}

fn error_of(run: &ImportRun) -> Option<&str> {
    let while_computing = run.computed.iter().find_map(|it| it.message.as_deref());
    run.stop.as_ref().map(|stop| stop.message.as_str()).or(while_computing)
}

fn described(look: &Look, fault: &Reported) -> String {
    let run = look.key(fault).package.and_then(|package| run_of(look, &package));
    match run.and_then(error_of).filter(|_| fault.is_from_trial) {
        Some(error) => format!("{}: {error}", fault.summary),
        None => fault.summary.clone(),
    }
}

/// A failure of the trial that was folded beneath its supposed cause is no new one when it comes to stand alone.
fn failed_alike(before: &Look, after: &Look, key: &FaultKey) -> bool {
    let error = |look| run_of(look, key.package.as_deref()?).and_then(error_of);
    key.check == CheckId::ImportFailed && error(before).is_some() && error(before) == error(after)
}

/// More than a major release back, or over half of the way in a package that has stayed at 0. A build is excused the
/// latter, since its framework or the driver may dictate its release.
fn is_long_before(now: &Installed, was: &Installed) -> bool {
    let (Some(new), Some(old)) = (Release::leading(&now.version), Release::leading(&was.version)) else { return false };
    old.0.saturating_sub(new.0) > 1 || (was.main_module.is_some() && old.0 == 0 && new.0 == 0 && new.1 < old.1 / 2)
}

/// A package that the user came for goes to a later major release only where a cure `is_for` that very package.
pub fn unasked_leap(before: &Facts, after: &Facts, is_for: impl Fn(&str) -> bool) -> Option<String> {
    let (old, new) = (before.targets.as_ref()?.first()?, after.targets.as_ref()?.first()?);
    let major = |package: &Installed| Release::leading(&package.version).map(|it| it.0);
    old.installed
        .iter()
        .filter(|was| (was.main_module.is_some() || was.is_application) && !was.is_required && !is_for(&was.name))
        .find_map(|was| {
            let now = new.package(&was.name).filter(|now| major(now) > major(was))?;
            Some(format!("{} would go from {} to {}", was.name, was.version, now.version))
        })
}

/// `None` if the fault `aim` is gone and none is new.
pub fn shortfall(before: &Look, after: &Look, aim: &FaultKey) -> Option<Shortfall> {
    let (Some(old), Some(new)) = (before.target(), after.target().filter(|it| it.complete && it.refusal.is_none()))
    else {
        return Some(Shortfall::Unseen("the copy could not be read".to_owned()));
    };
    for build in &old.builds {
        let is_helper = old.package(&build.name).is_some_and(|it| it.is_helper);
        match new.builds.iter().find(|it| it.name == build.name) {
            None if !is_helper => {
                return Some(Shortfall::Harm(format!("{} would be gone, or have no compiled code", build.name)));
            }
            Some(now) if build.backend == Backend::Cuda && now.backend != Backend::Cuda => {
                return Some(Shortfall::Harm(format!("{} would be built without CUDA", build.name)));
            }
            _ => {}
        }
    }
    // An installer goes back as far as it must, and a release of long ago may import and be another program.
    for (name, _) in old.importable() {
        if let (Some(was), Some(now)) = (old.package(name), new.package(name))
            && is_long_before(now, was)
        {
            return Some(Shortfall::Harm(format!("{name} would go back from {} to {}", was.version, now.version)));
        }
    }
    if let Some(fault) = after.faults.iter().find(|fault| after.key(fault) == *aim) {
        let has_moved_on = aim.check == CheckId::ImportFailed && !failed_alike(before, after, aim);
        let detail = described(after, fault);
        return Some(if has_moved_on { Shortfall::FailsLater(detail) } else { Shortfall::FaultRemains(detail) });
    }
    for fault in &after.faults {
        let key = after.key(fault);
        if before.worst(&key).is_none_or(|worst| fault.severity < worst) && !failed_alike(before, after, &key) {
            return Some(Shortfall::NewFault(key, described(after, fault)));
        }
    }
    // A failure may be folded beneath a fault that remains, so the imports are compared for themselves.
    if let Some(name) = aim.package.as_deref()
        && old.package(name).is_some_and(|it| it.main_module.is_some())
        && run_of(after, name).is_none()
    {
        return Some(Shortfall::Unseen(format!("{name} was not imported")));
    }
    for (name, _) in new.importable() {
        let earlier = run_of(before, name);
        let Some(now) = run_of(after, name) else {
            if earlier.is_some_and(|run| run.imported) && !new.package(name).is_some_and(|it| it.is_helper) {
                return Some(Shortfall::Unseen(format!("{name} was not imported")));
            }
            continue;
        };
        let (is_aim, error) = (aim.package.as_deref() == Some(name), error_of(now).unwrap_or("it gave no error"));
        if let Some(lost) = earlier.and_then(|run| run.entry_point.as_ref())
            && now.entry_point.is_none()
            && new.package(name).is_some_and(|it| it.main_module.is_some())
        {
            return Some(Shortfall::Harm(format!("{name} would no longer have {lost}")));
        }
        let did_import = earlier.is_some_and(|run| run.imported);
        if !now.imported && !now.has_failed() && (is_aim || did_import) {
            return Some(Shortfall::Unseen(format!("the import of {name} did not finish")));
        } else if !now.imported && is_aim {
            let key = FaultKey { check: CheckId::ImportFailed, ..aim.clone() };
            return Some(Shortfall::Uncovered(key, format!("{name} fails while being imported: {error}")));
        } else if (!now.imported && did_import) || (now.has_failed() && earlier.is_some_and(|run| !run.has_failed())) {
            return Some(Shortfall::Harm(format!("{name} would fail: {error}")));
        }
    }
    None
}
