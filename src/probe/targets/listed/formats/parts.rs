//! Extras and groups: offering them, choosing among them, and one that includes another.

use crate::facts::Project;
use crate::facts::project::{NotRead, Offered, Part, Wanted};

pub fn offer(project: &mut Project, part: &Part, is_default: bool) {
    match project.parts.iter_mut().find(|offered| offered.part == *part) {
        Some(offered) => offered.is_default |= is_default,
        None => project.parts.push(Offered { part: part.clone(), is_default, is_in_readme: false }),
    }
}

pub fn defaults(project: &Project) -> Vec<Part> {
    project.parts.iter().filter(|offered| offered.is_default).map(|offered| offered.part.clone()).collect()
}

/// Puts a requirement, or the fault in one, into a part.
pub fn within(outcome: Result<Wanted, NotRead>, only_with: &[Part]) -> Result<Wanted, NotRead> {
    match outcome {
        Ok(wanted) => Ok(Wanted { only_with: only_with.to_vec(), ..wanted }),
        Err(fault) => Err(NotRead { only_with: only_with.to_vec(), ..fault }),
    }
}

/// What is left once these are chosen, and nothing else can be.
pub fn choose(project: &mut Project, chosen: &[Part]) {
    for install in &mut project.installs {
        install.wanted.retain(|wanted| wanted.is_in(chosen));
        for wanted in &mut install.wanted {
            (wanted.only_with, wanted.and_with, wanted.not_with) = Default::default();
        }
    }
    project.unread.retain(|it| it.only_with.is_empty() || it.only_with.iter().any(|part| chosen.contains(part)));
    project.unread.iter_mut().for_each(|it| it.only_with.clear());
    project.parts.clear();
    project.conflicts.clear();
}

/// In each pair, choosing the first chooses the second.
pub fn include(project: &mut Project, inclusions: &[(Part, Part)]) {
    let widen = |parts: &mut Vec<Part>| {
        let mut next = 0;
        while let Some(inner) = parts.get(next).cloned() {
            for (outer, _) in inclusions.iter().filter(|(_, included)| *included == inner) {
                if !parts.contains(outer) {
                    parts.push(outer.clone());
                }
            }
            next += 1;
        }
    };
    for wanted in project.installs.iter_mut().flat_map(|install| &mut install.wanted) {
        widen(&mut wanted.only_with);
        widen(&mut wanted.not_with);
    }
    project.unread.iter_mut().for_each(|fault| widen(&mut fault.only_with));
}
