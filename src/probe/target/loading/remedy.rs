//! Finding the least change to the environment that puts things right, by searching again.

use std::path::Path;

use super::Resolver;
use crate::binary::loader::System;
use crate::cuda::libraries::{self, Rule};
use crate::facts::{Lack, LoadedLibrary, Loading, Remedy};
use crate::probe::target::text_of;

pub(super) fn find(resolver: &Resolver, system: &System, before: &Loading) -> Option<Remedy> {
    let displaced: Vec<&LoadedLibrary> = before.libraries.iter().filter(|it| it.displaced().is_some()).collect();
    // A library that the search misses, or gives up on, may be among the program's own.
    let unfound = before.breakages.iter().filter(|it| matches!(it.lack, Lack::File | Lack::Unloadable { .. }));
    let overlooked: Vec<String> =
        unfound.clone().filter_map(|it| Some(text_of(resolver.copies.own(&it.soname).first()?))).collect();
    let wanted: Vec<&str> = displaced
        .iter()
        .filter_map(|it| Some(it.displaced()?.path.as_str()))
        .chain(overlooked.iter().map(String::as_str))
        .collect();
    let obstacles: Vec<&str> = unfound.filter_map(|it| it.path.as_deref()).collect();
    if wanted.is_empty() && obstacles.is_empty() {
        return None;
    }

    let entries: Vec<&str> =
        system.library_path.split([':', ';']).filter(|_| !system.library_path.is_empty()).collect();
    let holds_rival = |entry: &str| {
        let folder = Path::new(if entry.is_empty() { "." } else { entry });
        let is_wanted = |name: &str| {
            wanted.iter().any(|path| Path::new(path).canonicalize().ok() == folder.join(name).canonicalize().ok())
        };
        displaced.iter().any(|it| {
            it.entry_path.as_deref() == Some(entry) && it.rule == Rule::LibraryPath
                || (folder.join(&it.soname).exists() && !is_wanted(&it.soname))
        }) || obstacles.iter().any(|path| Path::new(path).parent() == Some(folder))
    };
    let is_rival_preload = |name: &str| {
        displaced.iter().any(|it| {
            it.rule == Rule::Preload
                && (name == it.soname
                    || Path::new(name).canonicalize().ok() == Path::new(&it.winner.path).canonicalize().ok())
        })
    };
    let preloads: Vec<&str> =
        system.preload.iter().filter(|(_, rule)| *rule == Rule::Preload).map(|(name, _)| name.as_str()).collect();
    let kept_preloads: Vec<&str> = preloads.iter().copied().filter(|name| !is_rival_preload(name)).collect();
    let rivals: Vec<&str> = entries.iter().copied().filter(|entry| holds_rival(entry)).collect();
    let without = |is_dropped: &dyn Fn(&str) -> bool| {
        entries.iter().copied().filter(|entry| !is_dropped(entry)).collect::<Vec<_>>()
    };
    let folders = distinct(wanted.iter().filter_map(|path| Some(path.rsplit_once('/')?.0)));

    let modules = rivals.iter().map(|entry| resolver.modules.that_added(entry)).collect::<Option<Vec<String>>>();
    let modules = distinct(modules.filter(|_| kept_preloads == preloads).unwrap_or_default());
    let is_from_those =
        |entry: &str| resolver.modules.that_added(entry).is_some_and(|module| modules.contains(&module));
    let attempts = [
        (without(&is_from_those), kept_preloads.clone(), modules.clone()),
        (without(&|entry| rivals.contains(&entry)), kept_preloads.clone(), Vec::new()),
        ([folders.clone(), without(&|entry| folders.contains(&entry))].concat(), kept_preloads.clone(), Vec::new()),
        // Nothing else outranks an RPATH, or a copy that is loaded already.
        (entries.clone(), [wanted.clone(), kept_preloads].concat(), Vec::new()),
    ];
    attempts.into_iter().find_map(|(path, preload, environment_module)| {
        let remedy = Remedy {
            library_path: (path != entries).then(|| path.join(":")),
            preload_path: (preload != preloads).then(|| preload.join(":")),
            environment_module,
        };
        let is_change = remedy.library_path.is_some() || remedy.preload_path.is_some();
        (is_change && is_cured(before, &resolver.under(&system.with(&path.join(":"), &preload.join(":"))), &wanted))
            .then_some(remedy)
    })
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut kept, item| {
        if !kept.contains(&item) {
            kept.push(item);
        }
        kept
    })
}

/// Nothing is displaced any more, nothing new is broken, and the driver is still there.
fn is_cured(before: &Loading, after: &Loading, wanted: &[&str]) -> bool {
    let is_beyond_help = |soname: &str| {
        let was_missing =
            |it: &&crate::facts::Breakage| it.soname == soname && !matches!(it.lack, Lack::Unloadable { .. });
        before.breakages.iter().any(|it| was_missing(&it))
            && wanted.iter().all(|path| !path.ends_with(&format!("/{soname}")))
    };
    let drivers = |loading: &Loading| {
        loading.libraries.iter().filter(|it| libraries::is_driver(&it.soname) && !it.winner.is_stub).count()
    };
    after.libraries.iter().all(|it| it.displaced().is_none() || wanted.contains(&it.winner.path.as_str()))
        && after.breakages.iter().all(|it| is_beyond_help(&it.soname))
        && drivers(after) >= drivers(before)
}
