//! Proof that a process would not link: a library, symbol version or symbol that is not there.

use std::cell::LazyCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::scenario::Scenario;
use super::tables::Tables;
use crate::binary::exports::Exports;
use crate::binary::loader::{LinkMap, Object};
use crate::binary::symbols::Import;
use crate::cuda::libraries;
use crate::facts::{Framework, Lack};
use crate::probe::targets::inventory::framework_of_library;
use crate::probe::targets::{Reader, text_of};

pub struct LinkError {
    pub soname: String,
    pub requester: usize,
    /// The loaded object that falls short, and the file that the loader picked.
    pub provider: Option<usize>,
    pub path: Option<String>,
    pub lack: Lack,
    /// The installed framework that falls short.
    pub framework: Option<Framework>,
    pub is_of_string_abi: bool,
    pub imports: Vec<Import>,
}

impl LinkError {
    /// The file that a package would pick for the installed torch.
    pub fn of_absent_variant(name: &str) -> Self {
        Self {
            soname: name.to_owned(),
            requester: 0,
            provider: None,
            path: None,
            lack: Lack::File,
            framework: Some(Framework::Torch),
            is_of_string_abi: false,
            imports: Vec::new(),
        }
    }

    fn in_loaded(reader: &Reader, process: &LinkMap, requester: usize, provider: usize, lack: Lack) -> Self {
        let library = &process.objects[provider];
        let path = Some(reader.tidied(&library.found.path).into());
        Self {
            soname: library.name().to_owned(),
            requester,
            provider: Some(provider),
            path,
            lack,
            framework: None,
            is_of_string_abi: false,
            imports: Vec::new(),
        }
    }
}

pub struct Linker<'a> {
    reader: &'a Reader<'a>,
    pub tables: Tables<'a>,
}

impl<'a> Linker<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        Self { reader, tables: Tables::new(reader) }
    }

    /// `None` if nothing is `missing`.
    pub fn lack_of_symbols(
        &self,
        process: &LinkMap,
        requester: usize,
        provider: usize,
        mut missing: Vec<Import>,
    ) -> Option<LinkError> {
        if missing.len() > 1 {
            // The loader names only the first that it comes to, and that is the one that the user has seen.
            let path = &process.objects[requester].found.path;
            let order = self.tables.binding_order(path).unwrap_or_default();
            missing.sort_by_cached_key(|import| {
                order.iter().position(|&index| index == import.index).unwrap_or(usize::MAX)
            });
        }
        let Import { name, version, .. } = missing.first()?.clone();
        let lack = Lack::Symbol {
            symbol: name.into(),
            version: version.map(|it| it.name.as_str().into()),
            others: missing.len() - 1,
        };
        Some(LinkError { imports: missing, ..LinkError::in_loaded(self.reader, process, requester, provider, lack) })
    }

    /// A library with no versions at all gets only a warning from the loader.
    fn lacks_version(&self, path: &Path, version: &str) -> bool {
        self.tables
            .versions(path)
            .is_some_and(|it| !it.defined.is_empty() && it.defined.values().all(|name| name != version))
    }

    /// Whether the file at `path` has what `fault` found missing.
    pub fn provides(&self, path: &Path, fault: &LinkError) -> bool {
        let has_version = !matches!(&fault.lack, Lack::Version(version) if self.lacks_version(path, version));
        has_version
            && self.tables.exports(path).is_some_and(|exports| fault.imports.iter().all(|import| exports.has(import)))
    }

    /// The faults of the objects that `scenario` adds. `own_copies` gives the program's own files of a name.
    pub fn faults(&self, scenario: &Scenario, own_copies: &dyn Fn(&str) -> Vec<PathBuf>) -> Vec<LinkError> {
        let (process, first) = (&scenario.process, scenario.first_new);
        let unresolved = process.unresolved.iter().filter(|it| it.requester >= first && scenario.counts(it));
        let mut faults: Vec<LinkError> = unresolved
            .map(|missing| LinkError {
                soname: missing.name.rsplit('/').next().unwrap_or_default().to_owned(),
                requester: missing.requester,
                provider: None,
                path: missing.obstacle.as_ref().map(|(candidate, _)| text_of(&candidate.path)).map(String::from),
                lack: missing
                    .obstacle
                    .as_ref()
                    .map_or(Lack::File, |(_, why)| Lack::Unloadable { message: why.clone().into() }),
                imports: Vec::new(),
                // The framework is there, and is built from other parts.
                framework: if scenario.earlier_build_path.is_some() {
                    framework_of_library(&missing.name)
                } else {
                    None
                },
                is_of_string_abi: false,
            })
            .collect();
        let is_complete = faults.iter().all(|fault| libraries::is_driver(&fault.soname));
        if is_complete {
            self.tables.read_ahead(process.objects.get(first..).unwrap_or_default());
        }
        let mut rivals = HashMap::new();
        for (requester, object) in process.objects.iter().enumerate().skip(first) {
            for name in object
                .dynamic
                .needed
                .iter()
                .filter(|name| scenario.counts_flaws_of(name) && !libraries::is_driver(name))
            {
                let Some(provider) = process.answering(name) else { continue };
                let path = &process.objects[provider].found.path;
                let versions = self.tables.versions(&object.found.path);
                let mut needed = versions.iter().flat_map(|it| &it.needed).filter(|it| it.library == *name);
                let fault = if let Some(version) = needed.find(|it| !it.is_weak && self.lacks_version(path, &it.name)) {
                    Some(LinkError::in_loaded(
                        self.reader,
                        process,
                        requester,
                        provider,
                        Lack::Version(version.name.clone().into()),
                    ))
                } else if is_complete && libraries::is_nvidias(name) {
                    let rivals =
                        rivals.entry(provider).or_insert_with(|| self.exports_of_rivals(process, provider, own_copies));
                    // A symbol that the linker did not find has no version, even beside others that have.
                    let mut expected = self.expected_by_name(object, process.objects[provider].name(), rivals);
                    expected.extend(self.expected_by_version(object, name));
                    self.lack_of_symbols(process, requester, provider, self.undefined(process, provider, expected))
                } else {
                    None
                };
                faults.extend(fault.map(|fault| LinkError { soname: name.clone(), ..fault }));
            }
        }
        faults
    }

    fn exports_of_rivals(
        &self,
        process: &LinkMap,
        provider: usize,
        own_copies: &dyn Fn(&str) -> Vec<PathBuf>,
    ) -> Vec<Rc<Exports>> {
        let library = &process.objects[provider];
        let copies = process.rivals(provider).into_iter().chain(own_copies(library.name()));
        copies.filter(|path| !library.is_at(path)).take(4).filter_map(|path| self.tables.exports(&path)).collect()
    }

    fn expected_by_version(&self, requester: &Object, soname: &str) -> Vec<Import> {
        let imports = self.tables.likely_imports(&requester.found.path);
        let is_its = |import: &&Import| import.version.as_ref().is_some_and(|it| it.library == soname);
        imports.unwrap_or_default().iter().filter(is_its).cloned().collect()
    }

    /// An unversioned symbol does not say where it comes from. Its name does, or another copy that has it.
    fn expected_by_name(&self, requester: &Object, soname: &str, rivals: &[Rc<Exports>]) -> Vec<Import> {
        let path = &requester.found.path;
        let imports =
            if rivals.is_empty() { self.tables.likely_imports(path) } else { self.tables.unversioned_imports(path) };
        let is_its = |import: &&Import| {
            import.version.is_none()
                && (libraries::is_named_for(&import.name, soname) || rivals.iter().any(|rival| rival.has(import)))
        };
        imports.unwrap_or_default().iter().filter(is_its).cloned().collect()
    }

    /// What is `expected` of `provider`, and comes from no loaded object.
    fn undefined(&self, process: &LinkMap, provider: usize, mut expected: Vec<Import>) -> Vec<Import> {
        let exports = LazyCell::new(|| self.tables.exports(&process.objects[provider].found.path));
        let others = LazyCell::new(|| {
            // A second copy that was opened by its path is in nobody's scope.
            let is_in_scope = |(index, object): &(usize, &Object)| {
                object.is_file() && process.answering(object.name()).is_none_or(|it| it == *index)
            };
            let mut others: Vec<&Object> =
                process.objects.iter().enumerate().filter(is_in_scope).map(|(_, object)| object).collect();
            // NVIDIA's libraries first: they are small, and the likeliest to have it.
            others.sort_by_cached_key(|object| !libraries::is_nvidias(object.name()));
            others
        });
        // The hash table says no for little, but knows nothing of versions.
        let may_define = |path: &Path, import: &Import| {
            self.tables.definitions(path).is_none_or(|it| it.contains(&import.name))
                && self.tables.exports(path).is_none_or(|it| it.has(import))
        };
        let is_elsewhere = |import: &Import| others.iter().any(|it| may_define(&it.found.path, import));
        expected.retain(|it| exports.as_ref().is_some_and(|exports| !exports.has(it)) && !is_elsewhere(it));
        expected
    }
}
