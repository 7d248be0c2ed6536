//! Packages that have no GPU code, and that a program uses with a framework. Only importing one shows whether it works.

use std::collections::{HashMap, HashSet};

use super::inventory::Inventory;
use super::site::{DistInfo, Site, paths_with};
use super::{Reader, frameworks, text_of};
use crate::facts::{Build, Installed, MainModule};
use crate::packaging::known::{Known, imported_by};

/// A package that uses a framework throughout imports it in one of its first few files.
const MOST_SOURCES: usize = 6;

/// Gives a main module to those that the user came for: the ones on a framework that no build and none of the others
/// needs. So too to the others that nothing needs or that lack what they require, if they use NumPy or a framework.
pub fn mark(reader: &Reader, sites: &[Site], inventory: &mut Inventory, builds: &[Build]) {
    let built: Vec<&str> = builds.iter().filter_map(|build| build.distribution.as_deref()).collect();
    let direct = inventory.installed.iter().filter(|it| is_on_framework(it)).map(|it| it.name.as_str());
    let on_framework = Vec::from_iter(direct.filter(|name| !built.contains(name)));
    let needed: HashSet<&str> =
        on_framework.iter().chain(&built).flat_map(|name| inventory.closure(name).into_iter().skip(1)).collect();
    let outermost = Vec::from_iter(on_framework.into_iter().filter(|name| !needed.contains(name)));
    let unmet = inventory.with_unmet_needs();
    let required = inventory.required();
    // Of two copies, the first is imported.
    let all = Vec::from_iter(sites.iter().flat_map(Site::distributions));
    let by_name = HashMap::<&str, &DistInfo>::from_iter(all.iter().rev().map(|it| (it.name.as_str(), it)));
    let distribution = |name: &str| by_name.get(name).copied();
    let others = inventory.declarations.keys().map(String::as_str);
    let is_bystander = |name: &&str| {
        let is_imported = outermost.contains(name) || built.contains(name) || is_framework(name);
        let is_of_interest = *name != Known::Numpy.name() && (unmet.contains(name) || !required.contains(name));
        let needs_one = || inventory.closure(name).iter().any(|it| *it == Known::Numpy.name() || is_framework(it));
        is_of_interest
            && !is_imported
            && (needs_one() || distribution(name).is_some_and(|it| imports_framework(reader, it)))
    };
    let marked = |name: &str| {
        let module = main_module(reader, distribution(name)?)?;
        let is_in_doubt = inventory.closure(name).iter().any(|it| unmet.contains(it));
        Some((name.to_owned(), MainModule { is_in_doubt, is_bystander: !outermost.contains(&name), ..module }))
    };
    for (name, module) in
        Vec::from_iter(outermost.iter().copied().chain(others.filter(is_bystander)).filter_map(marked))
    {
        inventory.include(&name).main_module = Some(module);
    }
}

fn is_framework(name: &str) -> bool {
    frameworks::readers().any(|kind| kind.owns(name))
}

/// An extra such as `diffusers[torch]` counts only for a package that was asked for, since many small ones have one too.
fn is_on_framework(package: &Installed) -> bool {
    let mut needs = package.requirements.iter().filter(|need| is_framework(&need.name));
    !is_framework(&package.name)
        && needs.any(|need| !need.is_optional || (need.is_named_by_extra && !package.is_required))
}

/// Research code often leaves the framework for its user to install, and so does not require it.
fn imports_framework(reader: &Reader, distribution: &DistInfo) -> bool {
    let (reader, is_near_top) = (reader.quiet(), |path: &&str| path.ends_with(".py") && path.matches('/').count() == 1);
    let record = distribution.record(&reader);
    let mut sources = paths_with(&record, ".py").filter(is_near_top).take(MOST_SOURCES);
    let imports_one = |text: String| text.lines().flat_map(imported_by).any(Known::is_framework);
    sources.any(|path| distribution.site.text(&reader, path).is_some_and(imports_one))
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
    let (name, path) = (folder.replace('/', ".").into(), text_of(&distribution.site.path.join(folder)));
    Some(MainModule { name, path, is_in_doubt: false, is_bystander: false })
}
