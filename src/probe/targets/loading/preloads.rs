//! The libraries that a package loads by itself, so that its modules find what is on no search path.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::source::{Seen, Source};
use crate::binary::loader::LinkMap;
use crate::cuda::libraries;
use crate::facts::Build;
use crate::probe::targets::frameworks;
use crate::probe::targets::inventory::Inventory;
use crate::text::file_name;

/// How deep one preloaded library may need another.
const MOST_PRELOADS: usize = 8;

/// Code that looks into other wheels may keep the names of their libraries in a file of data, as faiss does.
const WHEEL_FINDERS: [&str; 2] = ["importlib.metadata", "getsitepackages"];

/// `before` with `module` opened in it, after whatever `supply` gives for the libraries that it would not find.
pub(super) fn open_with<'a>(
    before: &LinkMap<'a>,
    module: &Path,
    mut supply: impl FnMut(&str) -> Option<PathBuf>,
) -> LinkMap<'a> {
    let mut preloads: Vec<PathBuf> = Vec::new();
    let mut rounds = 0;
    loop {
        let mut process = before.clone();
        for path in preloads.iter().rev().map(PathBuf::as_path).chain([module]) {
            process.open_path(path);
        }
        let missing = process.unresolved[before.unresolved.len()..].iter().filter(|it| it.obstacle.is_none());
        let found: Vec<PathBuf> =
            missing.filter(|it| !libraries::is_driver(&it.name)).filter_map(|it| supply(&it.name)).collect();
        if found.is_empty() || rounds == MOST_PRELOADS {
            return process;
        }
        rounds += 1;
        preloads.retain(|path| !found.contains(path));
        preloads.extend(found);
    }
}

/// A wheel cannot hold links, so `libx.so.1` may be there as `libx.so.1.2` or `libx.so`.
pub(super) fn may_be(path: &Path, name: &str) -> bool {
    let file = file_name(path.to_str().unwrap_or_default());
    let extends =
        |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    (extends(file, name) || extends(name, file)) && !path.iter().any(|part| part == "stubs")
}

/// A copy in NVIDIA's wheels, the package, what it requires, any other package, or the environment's `lib`.
pub(super) fn installed_copy(resolver: &Resolver, package: &str, name: &str, cuda: Option<u32>) -> Option<PathBuf> {
    if libraries::is_driver(name) {
        return None;
    }
    let inventory = resolver.subject.inventory()?;
    let is_it = |path: &&PathBuf| may_be(path, name);
    let in_packages = || {
        let packages = inventory.closure(package).into_iter();
        packages.filter_map(|package| inventory.libraries.get(package)).flatten().find(is_it).cloned()
    };
    let in_any = || inventory.libraries.values().flatten().filter(is_it).min().cloned();
    let in_prefix =
        || resolver.subject.prefix().map(|prefix| prefix.join("lib").join(name)).filter(|path| path.exists());
    let search =
        || resolver.copies.own(name, cuda).into_iter().next().or_else(in_packages).or_else(in_any).or_else(in_prefix);
    resolver.installed_copies.borrow_mut().entry((package.into(), name.to_owned())).or_insert_with(search).clone()
}

pub(super) struct Preloader<'a, 'p> {
    pub resolver: &'p Resolver<'a>,
    pub build: &'p Build,
    /// A process that has imported torch.
    pub torch: Option<&'p LinkMap<'p>>,
    pub source: Source<'a>,
}

impl Preloader<'_, '_> {
    /// The copy of `name` that the package shows some sign of loading.
    pub fn supply(&mut self, name: &str) -> Option<PathBuf> {
        let inventory = self.resolver.subject.inventory()?;
        if let Some(torch) = self.torch
            && let Some(index) = torch.answering(name)
            && self.source.shows(|seen| seen.imported.contains("torch"))
        {
            return Some(torch.objects[index].found.path.clone());
        }
        let copy = installed_copy(self.resolver, &self.build.name, name, self.build.cuda.map(|cuda| cuda.major))?;
        let owner = inventory.libraries.iter().find(|(_, files)| files.contains(&copy)).map(|(name, _)| name.as_str());
        let home = copy.strip_prefix(self.source.site()).ok().and_then(|inside| inside.iter().next()?.to_str());
        let home = home.filter(|top| *top != "..");
        // Its own files, and those of a package whose folder it is a plug-in in, load in more ways than can be listed.
        let is_plug_in = home.is_some_and(|top| top != "nvidia" && self.source.is_own(top));
        if owner == Some(&self.build.name) || is_plug_in {
            return Some(copy);
        }
        let is_loaded = |seen: &Seen| {
            libraries::stem(name).into_iter().chain(home).chain(WHEEL_FINDERS).any(|word| seen.opens_by_naming(word))
                || seen.imported.iter().any(|it| Some(it.as_str()) == home || brings(inventory, self.build, it, owner))
        };
        if self.source.shows(is_loaded) { Some(copy) } else { None }
    }
}

/// Whether importing `module` may load the libraries of `owner`. What torch loads is known exactly.
fn brings(inventory: &Inventory, importer: &Build, module: &str, owner: Option<&str>) -> bool {
    let Some(owner) = owner else { return false };
    let name = module.replace('_', "-");
    if name == "torch" {
        return false;
    }
    let is_its_package = |package: &&String| {
        **package != *importer.name
            && package.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    };
    let is_framework = frameworks::readers().any(|kind| kind.module == module);
    (is_framework && owner.starts_with("nvidia-"))
        || inventory.libraries.keys().filter(is_its_package).any(|package| inventory.closure(package).contains(&owner))
}
