//! The builds of one package that an installer is offered, in the order in which it tries them.

use std::cmp::Reverse;

use super::{Candidate, Order, Problem, Role, Strategy, System, label_of, pin_in, pins_a_label};
use crate::cuda::Release;
use crate::packaging::known::{Known, is_of_torch};
use crate::packaging::version::{self, Version, VersionSpecifiers};
use crate::packaging::{Origin, older, published};

impl Candidate {
    pub fn installs_on(&self, system: System) -> bool {
        let is_glibc_too_old = self.build.glibc.zip(system.glibc).is_some_and(|(needed, own)| own < needed);
        self.build.pythons.contains(system.python) && !is_glibc_too_old
    }

    /// JAX's index is consulted only for a label, since whether an install names it is judged afterwards.
    pub(super) fn meets(&self, specifiers: &VersionSpecifiers) -> bool {
        specifiers.contains(&self.version) && (self.origin != Origin::JaxIndex || pins_a_label(specifiers))
    }

    /// A source release declares no newest Python, as a rule.
    pub(super) fn may_compile_on(&self, system: System) -> bool {
        self.build.has_source && self.build.pythons.oldest() <= system.python
    }
}

pub(super) fn of(problem: &Problem, name: &str) -> Vec<Candidate> {
    let origins = origins(problem, name);
    let mut all: Vec<Candidate> = origins.iter().flat_map(|&origin| at(name, origin, problem.system)).collect();
    let is_direct = problem.needs.iter().any(|need| need.name == name && need.role == Role::Requirement);
    all.sort_by(|one, other| (&other.version, other.build.cuda).cmp(&(&one.version, one.build.cuda)));
    match problem.order {
        Order::Lowest => all.reverse(),
        Order::LowestDirect if is_direct => all.reverse(),
        Order::Near(versions) => {
            if let Some(near) = versions.get(name) {
                all.sort_by_cached_key(|candidate| distance(&candidate.build.version, near));
            }
        }
        Order::Highest | Order::LowestDirect => {}
    }
    if problem.strategy == Strategy::FirstMatch {
        all.sort_by_key(|candidate| origins.iter().position(|origin| *origin == candidate.origin));
    }
    all
}

/// The same release, then the nearest series, and within a series its last release.
pub fn distance(version: &Version, near: &Version) -> impl Ord + use<> {
    // xformers counts its series in the third number.
    let series = |version| match version::release_of(version) {
        Release(0, 0, third) => Release(0, third, 0),
        release => release,
    };
    let (own, other) = (series(version), series(near));
    let minors = match own.0.cmp(&other.0) {
        std::cmp::Ordering::Less => u32::MAX - own.1,
        std::cmp::Ordering::Equal => own.1.abs_diff(other.1),
        std::cmp::Ordering::Greater => own.1,
    };
    (own != other, version != near, own.0.abs_diff(other.0), minors, Reverse(own))
}

fn origins(problem: &Problem, name: &str) -> Vec<Origin> {
    if problem.origins == [Origin::CondaForge] {
        return vec![Origin::CondaForge];
    }
    if name == Known::Jaxlib.name() {
        return vec![Origin::PyPi, Origin::JaxIndex];
    }
    // PyTorch's index has PyPI's own files of whatever else it lists.
    if !is_of_torch(name) {
        return vec![Origin::PyPi];
    }
    let needs = || problem.needs.iter().filter(|need| need.name == name);
    // Only one folder has a version with this label, whether the file or the user's command names that folder.
    let of_label = needs().find_map(|need| Origin::named(&label_of(pin_in(&need.specifiers)?)?));
    if let Some(origin) = of_label.or_else(|| needs().find_map(|need| need.origin)) {
        return vec![origin];
    }
    let consulted = if problem.strategy == Strategy::FirstIndex { 1 } else { usize::MAX };
    problem.origins.iter().copied().take(consulted).collect()
}

fn at(name: &str, origin: Origin, system: System) -> Vec<Candidate> {
    let builds = published::builds(name, system.platform);
    let first_in_matrix = builds.clone().find(|build| build.origin == Origin::TorchCpu).map(|build| &build.version);
    let stands_in = |build: &published::Build| {
        let is_offered = match origin {
            Origin::TorchCuda(cuda) if name == Known::Torch.name() => {
                older::torch_cudas(build.release()).contains(&cuda)
            }
            Origin::TorchCuda(cuda) => older::is_older_torch_cuda(cuda),
            Origin::TorchCpu => true,
            Origin::PyPi | Origin::JaxIndex | Origin::CondaForge => false,
        };
        is_offered && build.origin == Origin::PyPi && Some(&build.version) < first_in_matrix
    };
    let offered = builds.clone().filter(|build| build.origin == origin || stands_in(build));
    offered.map(|build| Candidate { build, origin, version: origin.labelled(&build.version) }).collect()
}
