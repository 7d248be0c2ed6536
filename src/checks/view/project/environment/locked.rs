//! A lock with several releases of one package and no markers, as Poetry wrote them before its format 2.1.

use std::collections::HashMap;

use super::super::plan::is_follower;
use super::need_of;
use crate::facts::project::{Role, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published;
use crate::packaging::resolve::{self, System};
use crate::packaging::version::{self, Version};

/// Leaves out all but one release of each package, unless the answer could depend on which.
pub(super) fn thin_out(lines: &mut Vec<&Wanted>, system: System) {
    let mut locked: HashMap<&str, Vec<&Wanted>> = HashMap::new();
    for line in lines.iter().filter(|line| line.role == Role::Locked) {
        locked.entry(&line.name).or_default().push(line);
    }
    let several = locked.into_iter().filter(|(_, own)| own.len() > 1);
    let taken = HashMap::<_, _>::from_iter(several.filter_map(|(name, own)| Some((name, taken(name, &own, system)?))));
    lines.retain(|line| line.role != Role::Locked || taken.get(&*line.name).is_none_or(|it| std::ptr::eq(*it, *line)));
}

/// The older ones are there for older Pythons, as a rule.
fn taken<'a>(name: &str, lines: &[&'a Wanted], system: System) -> Option<&'a Wanted> {
    let is_numpy = name == Known::Numpy.name();
    if is_follower(name) || (Known::named(name).is_some() && !is_numpy) {
        return None;
    }
    let has_wheel = |version: &Version| {
        let mut own = published::builds(name, system.platform).filter(|it| it.version == *version).peekable();
        own.peek().is_none() || own.any(|it| it.pythons.contains(system.python))
    };
    let pins = lines.iter().filter_map(|line| Some((resolve::pin_in(&need_of(line).specifiers)?.clone(), *line)));
    let possible = Vec::from_iter(pins.filter(|(version, _)| has_wheel(version)));
    let (newest, line) = possible.iter().max_by_key(|(version, _)| version)?;
    let is_of_other_major = |version| version::release_of(version).0 != version::release_of(newest).0;
    if is_numpy && possible.iter().any(|(version, _)| is_of_other_major(version)) { None } else { Some(line) }
}
