//! The symbols that a package's modules take from a framework or another package, and do not get.

use std::path::{Path, PathBuf};

use super::Resolver;
use super::linker::LinkError;
use super::scenario::Scenario;
use crate::binary::loader::Object;
use crate::binary::symbols::Import;
use crate::cuda::libraries;
use crate::facts::Framework;
use crate::packaging::framework_parts::{self, TORCH_OLD_ABI_MARK};
use crate::probe::targets::inventory::framework_of_library;
use crate::text::file_name;

/// At most one for each of the objects that `scenario` adds.
pub(super) fn faults(resolver: &Resolver, scenario: &Scenario) -> Vec<LinkError> {
    if scenario.lacks_framework_files {
        return Vec::new();
    }
    let own = scenario.package.as_ref().and_then(|name| resolver.subject.inventory()?.libraries.get(name.as_str()));
    let Some(own) = own else { return Vec::new() };
    let process = &scenario.process;
    let added = process.objects.iter().enumerate().skip(scenario.first_new);
    let fault = |(requester, object): (usize, &Object)| {
        let (provider, framework) = provider_of(scenario, object, own)?;
        let is_expected = |import: &&Import| match framework {
            Some(Framework::Torch) => framework_parts::is_torch_symbol(&import.name),
            Some(_) => framework_parts::is_tensorflow_symbol(&import.name),
            // C functions may come from whatever the program has loaded for all to see.
            None => import.name.starts_with("_Z"),
        };
        // A version names its library, and is checked with that.
        let imports = resolver.linker.tables.unversioned_imports(&object.found.path)?;
        let mut missing: Vec<Import> = imports.iter().filter(is_expected).cloned().collect();
        let loaded = process.objects.iter().filter(|it| it.is_file()).map(|it| it.found.path.as_path());
        let likeliest = [process.objects[provider].found.path.as_path()].into_iter();
        let (frameworks, others): (Vec<&Path>, Vec<&Path>) =
            loaded.partition(|path| framework_of_library(file_name(&path.to_string_lossy())).is_some());
        for path in likeliest.chain(frameworks.iter().copied()).chain(others).chain(own.iter().map(PathBuf::as_path)) {
            if missing.is_empty() {
                return None;
            }
            // A loaded file that cannot be read might have them all.
            match resolver.linker.tables.definitions(path) {
                Some(definitions) => missing.retain(|import| !definitions.contains(&import.name)),
                None if own.iter().any(|it| it == path) => {}
                None => return None,
            }
        }
        let has_old_string = frameworks
            .iter()
            .any(|path| resolver.linker.tables.definitions(path).is_some_and(|it| it.contains(TORCH_OLD_ABI_MARK)));
        let other_strings =
            missing.iter().filter(|it| framework_parts::uses_old_string(&it.name) == Some(!has_old_string));
        let is_of_string_abi = framework == Some(Framework::Torch) && other_strings.count() * 2 > missing.len();
        let fault = resolver.linker.lack_of_symbols(process, requester, provider, missing)?;
        Some(LinkError { framework, is_of_string_abi, ..fault })
    };
    added.filter(|(_, object)| is_among(object, own)).filter_map(fault).collect()
}

/// By name, since `$ORIGIN` leaves its steps in a path.
fn is_among(object: &Object, files: &[PathBuf]) -> bool {
    let name = object.found.path.file_name().unwrap_or_default().as_encoded_bytes();
    files
        .iter()
        .any(|file| file.as_os_str().as_encoded_bytes().strip_suffix(name).is_some_and(|folder| folder.ends_with(b"/")))
}

/// The framework that `object` links to, or else another package's library, if all that it needs is loaded.
fn provider_of(scenario: &Scenario, object: &Object, own: &[PathBuf]) -> Option<(usize, Option<Framework>)> {
    let process = &scenario.process;
    let needed = || object.dynamic.needed.iter().filter_map(|name| Some((process.answering(name)?, name)));
    if let Some((provider, name)) = needed().find(|(_, name)| framework_of_library(name).is_some()) {
        return Some((provider, framework_of_library(name)));
    }
    let is_of_other_package = |(index, name): &(usize, &String)| {
        let library = &process.objects[*index];
        library.found.path.iter().any(|part| part == "site-packages")
            && !is_among(library, own)
            && !libraries::is_nvidias(name)
    };
    let is_complete = process.unresolved.iter().all(|it| libraries::is_driver(&it.name));
    if !is_complete {
        return None;
    }
    let (provider, _) = needed().find(is_of_other_package)?;
    Some((provider, None))
}
