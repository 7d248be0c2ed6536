//! What `gpucheck fix` needs of the findings: which are an environment's, what to try, and whether that helped.

mod comparison;
mod cures;
mod imports;

pub use comparison::{Shortfall, shortfall};
pub use cures::{Cure, Search, cures, is_repairable, pins_of_frameworks};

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
        let package = packages.find(|(_, path)| Some(path.as_str()) == fault.build.as_deref());
        FaultKey { check: fault.check, package: package.map(|(name, _)| name.to_string()) }
    }

    pub fn worst(&self, key: &FaultKey) -> Option<Severity> {
        self.faults.iter().filter(|fault| self.key(fault) == *key).map(|fault| fault.severity).min()
    }
}

fn is_fault(finding: &Reported) -> bool {
    let is_of_packages = [Topic::Builds, Topic::Libraries].contains(&finding.check.check().topic);
    finding.is_problem() && !finding.ignored && (is_of_packages || finding.build.is_some())
}
