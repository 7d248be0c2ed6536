//! Packages that have no GPU code, and use the GPU through a framework. Only importing one shows whether it suits that.

use std::collections::HashSet;

use super::inventory::Inventory;
use super::site::{DistInfo, Site, paths_with};
use super::{Reader, frameworks, text_of};
use crate::facts::{Build, Installed, MainModule};

/// Gives a main module to those that the user came for: the ones that no build and none of the others needs.
pub fn mark(reader: &Reader, sites: &[Site], inventory: &mut Inventory, builds: &[Build]) {
    let built: Vec<&str> = builds.iter().filter_map(|build| build.distribution.as_deref()).collect();
    let candidates = inventory.installed.iter().filter(|it| is_on_framework(it) && !built.contains(&it.name.as_str()));
    let names: Vec<&str> = candidates.map(|it| it.name.as_str()).collect();
    let needed: HashSet<&str> =
        names.iter().chain(&built).flat_map(|name| inventory.closure(name).into_iter().skip(1)).collect();
    let outermost: Vec<String> = names.into_iter().filter(|name| !needed.contains(name)).map(str::to_owned).collect();
    for package in inventory.installed.iter_mut().filter(|it| outermost.iter().any(|name| it.name == name.as_str())) {
        let distribution = sites.iter().find_map(|site| site.distribution(|name| name == package.name));
        package.main_module = distribution.and_then(|it| main_module(reader, &it));
    }
}

/// An extra such as `diffusers[torch]` counts only for a package that was asked for, since many small ones have one too.
fn is_on_framework(package: &Installed) -> bool {
    let is_framework = |name: &str| frameworks::readers().any(|kind| kind.owns(name));
    let mut needs = package.requirements.iter().filter(|need| is_framework(&need.name));
    !is_framework(&package.name)
        && needs.any(|need| !need.is_optional || (need.is_named_by_extra && !package.is_required))
}

/// The one that is named as the distribution is, or else its only one. An editable install lists none.
fn main_module(reader: &Reader, distribution: &DistInfo) -> Option<MainModule> {
    let record = distribution.record(&reader.quiet());
    let folders: Vec<&str> =
        paths_with(&record, "/__init__.py").filter_map(|path| path.strip_suffix("/__init__.py")).collect();
    let is_namesake = |folder: &&str| folder.to_lowercase().replace(['_', '/'], "-") == distribution.name;
    let tops: Vec<&str> = folders.iter().copied().filter(|folder| !folder.contains('/')).collect();
    let folder = match (folders.iter().copied().find(is_namesake), &tops[..]) {
        (Some(folder), _) | (None, &[folder]) => folder,
        _ => return None,
    };
    Some(MainModule { name: folder.replace('/', ".").into(), path: text_of(&distribution.site.path.join(folder)) })
}
