//! What may be taken for one package, given all that is asked of it.

use std::rc::Rc;

use super::order::is_pinned_by_frameworks;
use super::{Search, is_possible, joined};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Package};
use crate::packaging::resolve::{Candidate, Choice, candidates, pin_in};
use crate::packaging::version::{self, VersionSpecifier, VersionSpecifiers};

impl Search<'_> {
    pub(super) fn offered(&mut self, name: &str) -> Rc<[Candidate]> {
        let problem = &self.problem;
        self.offered.entry(name.to_owned()).or_insert_with(|| candidates::of(problem, name).into()).clone()
    }

    pub(super) fn choices(&mut self, name: &str) -> Rc<[Choice]> {
        self.choices_for(name, joined(self.on(name)))
    }

    /// Most releases of a package ask the same of another, so the same question comes up often.
    pub(super) fn choices_for(&mut self, name: &str, specifiers: VersionSpecifiers) -> Rc<[Choice]> {
        let key = (name.to_owned(), specifiers);
        if let Some(known) = self.choices.get(&key) {
            return known.clone();
        }
        let choices = self.choices_within(name, key.1.clone());
        self.choices.entry(key).or_insert(choices.into()).clone()
    }

    /// `None` where the table has no releases of it, or their caps on a framework may not be those of the one asked for.
    fn releases(&self, name: &str) -> Option<&'static Package> {
        let package = published::package(name)?;
        let is_unpublished = self.problem.needs.iter().any(|need| need.is_unpublished && need.name == name);
        if is_unpublished && Known::named(name).is_none() && published::caps_a_framework(name) {
            return None;
        }
        Some(package)
    }

    fn choices_within(&mut self, name: &str, specifiers: VersionSpecifiers) -> Vec<Choice> {
        let Some(package) = self.releases(name) else {
            return if is_possible(&specifiers) { vec![Choice::Unlisted] } else { Vec::new() };
        };
        let (offered, system) = (self.offered(name), self.problem.system);
        let mut choices = Vec::new();
        if self.is_present(name, &specifiers) {
            choices.push(Choice::Present);
        }
        let mut last_resorts = Vec::new();
        let meeting = Vec::from_iter(offered.iter().filter(|it| it.meets(&specifiers)));
        for &candidate in &meeting {
            if (candidate.build.is_yanked && pin_in(&specifiers).is_none()) || !(self.problem.admits)(candidate) {
                continue;
            }
            match (candidate.installs_on(system), candidate.build.is_source_only) {
                (true, false) => choices.push(Choice::Wheel(candidate.clone())),
                (true, true) if !published::is_hard_to_compile(name) => {
                    choices.push(Choice::Compiled(candidate.clone()))
                }
                _ if candidate.may_compile_on(system) => last_resorts.push(Choice::Compiled(candidate.clone())),
                _ => {}
            }
        }
        if choices.is_empty() {
            choices = last_resorts;
        }
        let older = VersionSpecifier::less_than_version(package.since.clone());
        let has_older = package.since > version::Version::new([0]);
        let admits_older = || has_older && version::admits_any(&specifiers.iter().cloned().chain([older]).collect());
        let is_unlisted = if name == Known::Jaxlib.name() && pin_in(&specifiers).is_some() {
            meeting.is_empty()
        } else if self.may_leave_table || package.is_sparse() {
            meeting.is_empty() || admits_older()
        } else if is_pinned_by_frameworks(name) {
            meeting.is_empty()
        } else {
            let given = joined(self.on(name).iter().filter(|demand| demand.by.is_none()));
            meeting.is_empty() && !offered.iter().any(|it| given.contains(&it.version))
        };
        if is_unlisted && !(self.problem.must_be_listed)(name) && is_possible(&specifiers) {
            choices.push(Choice::Unlisted);
        }
        choices
    }
}
