//! Where an install would take each package from, and whether that place may have builds that the table does not know.

use super::entry::Entry;
use super::environment::{Environment, name_of};
use crate::facts::project::{Index, IndexRole, IndexStrategy, Install, Serves, Source, TorchFolder, Wanted};
use crate::packaging::known::{Known, is_of_torch};
use crate::packaging::resolve::{Conflict, Need, Obstacle, Strategy, pin_in};
use crate::packaging::version::{self, Version};
use crate::packaging::{Origin, Platform, older, published};

fn origin_of(serves: &Serves) -> Option<Origin> {
    match serves {
        Serves::Pypi => Some(Origin::PyPi),
        Serves::Torch(TorchFolder::Cuda(cuda)) => Some(Origin::TorchCuda(*cuda)),
        Serves::Torch(TorchFolder::Cpu) => Some(Origin::TorchCpu),
        Serves::Torch(_) | Serves::Only(_) | Serves::Unknown | Serves::Conda(_) => None,
    }
}

fn own_index(wanted: &Wanted) -> Option<&Serves> {
    match &wanted.source {
        Source::Index(serves) | Source::Wheel { from: serves, .. } => Some(serves),
        _ => None,
    }
}

pub fn own_origin(wanted: &Wanted) -> Option<Origin> {
    origin_of(own_index(wanted)?)
}

pub fn strategy(install: &Install) -> Strategy {
    match install.strategy {
        _ if install.torch_backend.is_some() => Strategy::FirstIndex,
        IndexStrategy::BestMatch => Strategy::BestMatch,
        // Pages of links stand beside whichever index is used.
        _ if install.indexes.iter().any(|index| index.role == IndexRole::FindLinks) => Strategy::BestMatch,
        IndexStrategy::FirstIndex => Strategy::FirstIndex,
        IndexStrategy::FirstMatch => Strategy::FirstMatch,
    }
}

/// Those that are asked for a package that PyPI has.
fn consulted(install: &Install) -> impl Iterator<Item = &Index> {
    let is_consulted = |index: &&Index| !matches!(index.role, IndexRole::Explicit | IndexRole::Supplemental);
    install.indexes.iter().filter(is_consulted)
}

/// For torch and its companions. Where no index is known, PyPI stands in, and `doubt` says so.
pub fn origins(install: &Install) -> Vec<Origin> {
    let all = install.torch_backend.iter().chain(consulted(install).map(|index| &index.serves));
    let origins: Vec<Origin> = all.filter_map(origin_of).collect();
    if origins.is_empty() { vec![Origin::PyPi] } else { origins }
}

fn may_have_its_own(serves: &Serves, name: &str) -> bool {
    match serves {
        Serves::Unknown => true,
        Serves::Only(names) => names
            .iter()
            .any(|it| name.strip_prefix(it.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))),
        Serves::Torch(_) => is_of_torch(name) && origin_of(serves).is_none(),
        Serves::Pypi | Serves::Conda(_) => false,
    }
}

/// What a package may come from, with the line that names each.
fn places<'a>(install: &'a Install, name: &str, lines: &[&'a Wanted]) -> Vec<(&'a Serves, &'a str)> {
    let mut own = lines.iter().filter(|line| name_of(line) == name);
    if let Some(found) = own.find_map(|line| Some((own_index(line)?, line.place.as_str()))) {
        return vec![found];
    }
    if let Some(backend) = &install.torch_backend
        && is_of_torch(name)
    {
        return vec![(backend, &install.place)];
    }
    let mut found = Vec::new();
    for index in consulted(install).filter(|index| !matches!(index.serves, Serves::Conda(_))) {
        found.push((&index.serves, index.place.as_deref().unwrap_or(&install.place)));
        let has_it = index.serves == Serves::Pypi || (matches!(index.serves, Serves::Torch(_)) && is_of_torch(name));
        if has_it && strategy(install) == Strategy::FirstIndex {
            break;
        }
    }
    found
}

/// The index that alone has a pin such as `torch==2.7.1+cu128`, where the install consults no place that may have it.
pub fn needed_and_unnamed(entry: &Entry) -> Option<String> {
    let origin = Origin::of_pin(&entry.wanted.specifier)?;
    let places = places(entry.install, &entry.name, &[entry.wanted]);
    let lacks_it =
        |(serves, _): &(&Serves, &str)| origin_of(serves) != Some(origin) && !may_have_its_own(serves, &entry.name);
    let is_published = entry.is_direct && is_of_torch(&entry.name) && entry.cuda().is_some();
    if is_published && !places.is_empty() && places.iter().all(lacks_it) { origin.index_url() } else { None }
}

/// Where JAX's page of CUDA builds is consulted, a pin of jaxlib gets the build whose label sorts last.
pub fn labelled_jaxlib(install: &Install, need: &Need, platform: Platform) -> Option<Version> {
    let is_it =
        |it: &Index| matches!(&it.serves, Serves::Only(names) if names.iter().any(|it| it == older::ON_JAX_INDEX));
    if need.name != Known::Jaxlib.name() || pin_in(&need.specifiers).is_none() || !consulted(install).any(is_it) {
        return None;
    }
    let last = published::builds(&need.name, platform).rfind(|it| need.specifiers.contains(&it.version))?;
    if last.origin == Origin::JaxIndex { Some(last.version.clone()) } else { None }
}

pub fn is_rocm(entry: &Entry) -> bool {
    let places = places(entry.install, &entry.name, &[entry.wanted]);
    is_of_torch(&entry.name) && matches!(places[..], [(Serves::Torch(TorchFolder::Rocm), _)])
}

/// The line that names an index that may have its own build of this package.
pub fn doubt<'a>(install: &'a Install, name: &str, lines: &[&'a Wanted]) -> Option<&'a str> {
    let has_label =
        |line: &&Wanted| name_of(line) == name && (line.specifier.contains("+cu") || line.specifier.contains("+cpu"));
    if is_of_torch(name) && lines.iter().any(has_label) {
        return None;
    }
    let places = places(install, name, lines);
    if places.is_empty() && !install.is_closed {
        return Some(&install.place);
    }
    places.into_iter().find(|(serves, _)| may_have_its_own(serves, name)).map(|(_, place)| place)
}

/// The same for a framework, once its release is known.
pub fn doubt_of<'a>(entry: &Entry<'a>, environment: &Environment<'a>) -> Option<&'a str> {
    let family = entry.known().map(Known::family).filter(|it| it.is_framework() && !entry.is_from_conda())?;
    // JAX's index has nothing else for a later release, and an earlier one with CUDA has been told which build to take.
    let is_settled_jax = family == Known::Jax
        && !entry.install.allows_prereleases
        && (entry.version.as_ref().map(version::release_of) >= Some(older::FIRST_JAX_WITH_ONLY_PLUG_INS)
            || environment.code_of_jax().is_some_and(|it| it.cuda().is_some()));
    let lines = environment.lines_of(entry.install);
    let places = places(entry.install, &entry.name, &lines);
    if is_settled_jax && !places.is_empty() && places.iter().all(|(serves, _)| **serves != Serves::Unknown) {
        return None;
    }
    doubt(entry.install, &entry.name, &lines)
}

/// Whether the conflict holds whatever the install's indexes have.
pub fn are_known(install: &Install, lines: &[&Wanted], conflict: &Conflict) -> bool {
    let askers = conflict.demands.iter().filter_map(|demand| Some(demand.by.as_ref()?.0.as_str()));
    let subject = if conflict.obstacle == Obstacle::Versions { None } else { Some(conflict.name.as_str()) };
    let is_from_source = |name: &str| {
        lines.iter().any(|it| name_of(it) == name && matches!(it.source, Source::Repository | Source::Folder))
    };
    let is_conda = lines.iter().all(|line| matches!(line.source, Source::Conda { .. }));
    is_conda || !askers.chain(subject).any(|name| is_from_source(name) || doubt(install, name, lines).is_some())
}
