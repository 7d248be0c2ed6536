//! Finding the least change to the environment that puts things right, by searching again.

use std::path::{Path, PathBuf};

use super::{Resolver, Search};
use crate::binary::loader::System;
use crate::collections::distinct;
use crate::cuda::libraries::{self, Rule};
use crate::facts::{Breakage, FilePath, Impact, Lack, LoadedLibrary, Loading, Remedy};
use crate::probe::targets::text_of;

/// The change, and the breakages that remain after it.
pub(super) fn find(resolver: &Resolver, system: &System, search: &Search) -> Option<(Remedy, Vec<Breakage>)> {
    let before = &search.loading;
    let displaced: Vec<&LoadedLibrary> = before.libraries.iter().filter(|it| it.displaced().is_some()).collect();
    // A library that the search misses, or gives up on, may be among the program's own.
    let unfound = before
        .breakages
        .iter()
        .filter(|it| matches!(it.lack, Lack::File | Lack::Unloadable { .. }) && it.impact != Impact::Optional);
    let own_copy = |breakage: &Breakage| {
        let cuda_major = resolver.subject.cuda_major_of(breakage.build_path.as_deref());
        let overlooked = breakage.overlooked_path.iter().map(|path| PathBuf::from(path.as_str()));
        let mut copies = resolver.copies.own(&breakage.soname, cuda_major).into_iter().chain(overlooked);
        // A damaged file is no cure for itself.
        copies.find(|copy| {
            breakage.path.as_ref().is_none_or(|path| Path::new(path).canonicalize().ok() != copy.canonicalize().ok())
        })
    };
    let overlooked = distinct(unfound.clone().filter_map(own_copy).map(|path| text_of(&path)));
    let wanted: Vec<&str> = displaced
        .iter()
        .filter_map(|it| Some(it.displaced()?.path.as_str()))
        .chain(overlooked.iter().map(FilePath::as_str))
        .collect();
    let obstacles: Vec<&str> = unfound.filter_map(|it| it.path.as_deref()).collect();
    if wanted.is_empty() && obstacles.is_empty() {
        return None;
    }

    let entries: Vec<&str> =
        if system.library_path.is_empty() { Vec::new() } else { system.library_path.split([':', ';']).collect() };
    let holds_rival = |entry: &str| {
        let folder = Path::new(if entry.is_empty() { "." } else { entry });
        let is_wanted = |name: &str| {
            wanted.iter().any(|path| Path::new(path).canonicalize().ok() == folder.join(name).canonicalize().ok())
        };
        displaced.iter().any(|it| {
            it.entry_path.as_deref() == Some(entry) && it.rule == Rule::LibraryPath
                || (folder.join(&*it.soname).exists() && !is_wanted(&it.soname))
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
    let modules = match modules {
        Some(modules) if kept_preloads == preloads => distinct(modules),
        _ => Vec::new(),
    };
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
        if path == entries && preload == preloads {
            return None;
        }
        let (new_path, new_preload) = (path.join(":"), preload.join(":"));
        let after = resolver.under(&system.with(&new_path, &new_preload));
        // A folder that was taken off may also have held what the interpreter or a package needs.
        let loses_nothing = after.unresolved.is_subset(&search.unresolved)
            && (search.libpython.is_none() || after.libpython == search.libpython);
        if !loses_nothing || !is_cured(before, &after.loading, &wanted) {
            return None;
        }
        let remedy = Remedy {
            library_path: if path == entries { None } else { Some(new_path.into()) },
            preload_path: if preload == preloads { None } else { Some(new_preload.into()) },
            environment_module: environment_module.into_iter().map(Into::into).collect(),
        };
        Some((remedy, after.loading.breakages))
    })
}

/// Nothing is displaced any more, nothing new is broken, and the driver is still there.
fn is_cured(before: &Loading, after: &Loading, wanted: &[&str]) -> bool {
    let is_beyond_help = |remaining: &Breakage| {
        let is_same = |it: &Breakage| {
            (&it.soname, &it.build_path) == (&remaining.soname, &remaining.build_path)
                && !matches!(it.lack, Lack::Unloadable { .. })
                && (it.lack == Lack::File) == (remaining.lack == Lack::File)
        };
        before.breakages.iter().any(is_same)
            && wanted.iter().all(|path| !path.ends_with(&format!("/{}", remaining.soname)))
    };
    let drivers = |loading: &Loading| {
        loading.libraries.iter().filter(|it| libraries::is_driver(&it.soname) && !it.winner.is_stub).count()
    };
    after.libraries.iter().all(|it| it.displaced().is_none() || wanted.contains(&it.winner.path.as_str()))
        && after.breakages.iter().all(is_beyond_help)
        && drivers(after) >= drivers(before)
}
