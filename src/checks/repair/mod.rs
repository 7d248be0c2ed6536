//! What `gpucheck fix` needs of the findings: which are an environment's, what to try, and whether that helped.

mod comparison;
mod cures;
mod imports;

pub use comparison::{Shortfall, shortfall, unasked_leap};
pub use cures::{Bond, Cure, Majors, Search, cures, is_repairable, pins_of_frameworks};

use super::{Case, CheckId, Reported, Severity, diagnose};
use crate::facts::{Facts, Target};
use crate::question::{Question, Topic};

/// One look at one environment.
pub struct Look<'a> {
    pub case: Case<'a>,
    /// Its errors and warnings, root causes first. The machine's are not among them.
    pub faults: Vec<Reported>,
}

/// What stays the same about a fault while versions and paths change.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultKey {
    pub check: CheckId,
    pub package: Option<String>,
}

impl<'a> Look<'a> {
    pub fn new(facts: &'a Facts, question: &'a Question) -> Self {
        let case = Case::new(facts, question);
        let faults = diagnose(&case).findings.into_iter().filter(is_fault).collect();
        Self { case, faults }
    }

    pub fn target(&self) -> Option<&'a Target> {
        self.case.facts.targets.iter().flatten().next()
    }

    pub fn key(&self, fault: &Reported) -> FaultKey {
        let mut packages = self.target().into_iter().flat_map(Target::importable);
        let package = packages.find(|(_, path)| Some(path.as_str()) == path_of(&self.case, fault));
        FaultKey { check: fault.check, package: package.map(|(name, _)| name.to_string()) }
    }

    pub fn worst(&self, key: &FaultKey) -> Option<Severity> {
        let mut packages = self.target().into_iter().flat_map(Target::importable);
        let path = packages.find(|(name, _)| Some(name.as_str()) == key.package.as_deref()).map(|(_, path)| path);
        let takes_in = |fault: &Reported| {
            fault.check == key.check && path.is_some_and(|path| fault.other_builds.iter().any(|it| it == path.as_str()))
        };
        self.faults.iter().filter(|fault| self.key(fault) == *key || takes_in(fault)).map(|fault| fault.severity).min()
    }
}

/// What it is about. A cause that only a message names is about the import that printed that.
fn path_of<'a>(case: &Case<'a>, fault: &'a Reported) -> Option<&'a str> {
    match &fault.build {
        None if fault.explains.contains(&CheckId::ImportFailed) => {
            Some(&case.facts.imports.as_ref()?.iter().find(|run| run.has_failed())?.build_path)
        }
        path => path.as_deref(),
    }
}

fn is_fault(finding: &Reported) -> bool {
    let is_of_packages = [Topic::Builds, Topic::Libraries].contains(&finding.check.check().topic);
    finding.is_problem() && !finding.ignored && (is_of_packages || finding.build.is_some())
}
