//! Which CUDA libraries a target would load, worked out without running it.

mod collisions;
mod compilers;
mod copies;
mod folder;
mod frameworks;
mod impact;
mod linker;
mod modules;
mod opened;
mod packages;
mod preloads;
mod remedy;
mod scenario;
mod source;
mod statements;
mod tables;
mod undefined;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::Reader;
use crate::binary::loader::{Object, System};
use crate::binary::source::FileId;
use crate::cuda::libraries::{self, Rule};
use crate::facts::{Breakage, CUDA_LIBRARY, Lack, LoadedLibrary, Loading, Name};
use crate::probe::host::driver_files;
use crate::text::os;
use copies::Copies;
use linker::Linker;
use modules::Modules;
use scenario::Scenario;

pub use scenario::Loadable;

/// Everything that stays the same when the search is repeated in another environment.
struct Resolver<'a> {
    reader: &'a Reader<'a>,
    subject: &'a Loadable<'a>,
    linker: Linker<'a>,
    copies: Copies<'a>,
    modules: Modules,
    /// By package and library name. Each variant of a module asks for the same ones.
    installed_copies: RefCell<HashMap<(Name, String), Option<PathBuf>>>,
}

/// The outcome of the search in one environment.
#[derive(Default)]
struct Search {
    loading: Loading,
    /// Every name that did not load, whether or not that counts as a breakage.
    unresolved: BTreeSet<String>,
    /// The interpreter's own library. The system may have one of the same name, which is another Python.
    libpython: Option<FileId>,
}

pub fn resolve(reader: &Reader, subject: &Loadable) -> Loading {
    let announce = |path: &Path| reader.touching(path);
    let system = driver_files::loader(&reader.files, &announce);
    let resolver = Resolver::new(reader, subject);
    let search = resolver.under(&system);
    let cure = remedy::find(&resolver, &system, &search);
    let mut loading = search.loading;
    if let Some((remedy, remaining)) = cure {
        for breakage in &mut loading.breakages {
            breakage.outlasts_remedy =
                remaining.iter().any(|it| it.soname == breakage.soname && it.build_path == breakage.build_path);
        }
        loading.remedy = Some(remedy);
    }
    if let Loadable::Python { sites, inventory, .. } = subject {
        loading.collisions = collisions::find(reader, sites, inventory);
        loading.compilers = compilers::find(&resolver, &loading.libraries);
    }
    loading
}

/// Only the `libcuda.so.1` that would load, which decides what a build may ask of the driver.
pub fn driver_alone(reader: &Reader, subject: &Loadable) -> Loading {
    let announce = |path: &Path| reader.touching(path);
    let (system, resolver) = (driver_files::loader(&reader.files, &announce), Resolver::new(reader, subject));
    let scenarios = scenario::all(&resolver, &system);
    let drivers =
        scenarios.iter().filter_map(|it| Some(resolver.describe(it, it.process.answering(CUDA_LIBRARY)?, &[])));
    Loading { libraries: drivers.collect(), ..Loading::default() }
}

impl<'a> Resolver<'a> {
    fn new(reader: &'a Reader, subject: &'a Loadable) -> Self {
        Self {
            reader,
            subject,
            linker: Linker::new(reader),
            copies: Copies::new(reader, subject),
            modules: Modules::loaded(reader),
            installed_copies: RefCell::default(),
        }
    }

    fn faults(&self, scenario: &Scenario) -> Vec<linker::LinkError> {
        if let Some(absent) = &scenario.absent_file {
            return vec![linker::LinkError::of_absent_variant(&absent.name)];
        }
        let mut faults = self.linker.faults(scenario, &|name| self.copies.own(name, scenario.cuda_major));
        faults.extend(undefined::faults(self, scenario));
        faults
    }

    /// The installed file that would fill the gap, were it loaded first or on the path.
    fn overlooked(&self, scenario: &Scenario, fault: &linker::LinkError) -> Option<PathBuf> {
        if fault.lack != Lack::File || fault.framework.is_some() {
            return None;
        }
        preloads::installed_copy(self, scenario.package.as_ref()?, &fault.soname, scenario.cuda_major)
    }

    fn under(&self, system: &System) -> Search {
        let mut search = Search::default();
        for scenario in scenario::all(self, system) {
            self.reader.check_limit(&scenario.process);
            let faults = self.faults(&scenario);
            if scenario.is_linked {
                search.loading.linked_paths.extend(scenario.build_path.clone());
            }
            self.add_libraries(&scenario, &faults, &mut search.loading.libraries);
            for fault in faults {
                let breakage = self.breakage(&scenario, fault);
                // What stops torch stops its extensions too, and is said once.
                let is_repeat = |it: &Breakage| {
                    (&it.soname, &it.path) == (&breakage.soname, &breakage.path)
                        && (it.build_path == breakage.build_path || it.build_path == scenario.earlier_build_path)
                };
                if !search.loading.breakages.iter().any(is_repeat) {
                    search.loading.breakages.push(breakage);
                }
            }
            let libpython = scenario.process.objects.iter().find(|it| it.name().starts_with("libpython"));
            search.libpython = search.libpython.or(libpython.map(|it| it.id));
            search.unresolved.extend(scenario.process.unresolved.iter().map(|it| it.name.clone()));
        }
        search
    }

    /// NVIDIA's libraries, and any other that wins over a copy that has what it lacks.
    fn add_libraries(&self, scenario: &Scenario, faults: &[linker::LinkError], listed: &mut Vec<LoadedLibrary>) {
        for (index, object) in scenario.process.objects.iter().enumerate().skip(1) {
            let lacks: Vec<&linker::LinkError> = faults
                .iter()
                .filter(|fault| fault.provider == Some(index) && self.has_better_copy(scenario, fault))
                .collect();
            let is_winner = scenario.process.answering(object.name()) == Some(index);
            if !is_winner || (!libraries::is_nvidias(object.name()) && lacks.is_empty()) {
                continue;
            }
            let path = self.reader.tidied(&object.found.path);
            match listed.iter_mut().find(|it| it.winner.path == path) {
                None => listed.push(self.describe(scenario, index, &lacks)),
                Some(known) if !lacks.is_empty() && !known.is_curable() => {
                    *known = self.describe(scenario, index, &lacks)
                }
                Some(_) => {}
            }
        }
    }

    fn breakage(&self, scenario: &Scenario, fault: linker::LinkError) -> Breakage {
        let needed = &scenario.process.objects[fault.requester].dynamic.needed;
        let stops_interpreter = fault.requester < scenario.first_imported && needed.contains(&fault.soname);
        Breakage {
            is_avoidable: scenario.is_optional && fault.lack == Lack::File && !stops_interpreter,
            needed_by_path: requester_path(self.reader, scenario, fault.requester, &fault.soname).into(),
            build_path: if stops_interpreter { None } else { scenario.build_path.clone() },
            no_copy_would_do: !self.has_better_copy(scenario, &fault),
            outlasts_remedy: false,
            overlooked_path: self.overlooked(scenario, &fault).map(|path| self.reader.tidied(&path)),
            newest_torch: scenario.absent_file.as_ref().map(|absent| absent.newest_torch.as_str().into()),
            impact: scenario.impact,
            framework: fault.framework,
            is_of_string_abi: fault.is_of_string_abi,
            soname: fault.soname.into(),
            path: fault.path.map(|path| self.reader.tidied(os::from_text(&path).as_ref())),
            lack: fault.lack,
        }
    }

    fn other_copies(&self, scenario: &Scenario, index: usize) -> impl Iterator<Item = PathBuf> {
        let own = self.copies.own(scenario.process.objects[index].name(), scenario.cuda_major);
        scenario.process.rivals(index).into_iter().chain(own)
    }

    fn has_better_copy(&self, scenario: &Scenario, fault: &linker::LinkError) -> bool {
        let Some(provider) = fault.provider else { return false };
        fault.framework.is_none()
            && self.other_copies(scenario, provider).any(|path| self.linker.provides(&path, fault))
    }

    fn describe(&self, scenario: &Scenario, index: usize, lacks: &[&linker::LinkError]) -> LoadedLibrary {
        let (process, object) = (&scenario.process, &scenario.process.objects[index]);
        let needs_it = |other: &Object| other.dynamic.needed.iter().any(|name| name == object.name());
        let requester = process.objects.iter().position(needs_it).unwrap_or(object.requester);
        let (winner, mut passed_over) =
            self.copies.describe(object, self.other_copies(scenario, index), scenario.cuda_major);
        for copy in &mut passed_over {
            copy.would_do =
                !lacks.is_empty() && lacks.iter().all(|fault| self.linker.provides(Path::new(&copy.path), fault));
        }
        let source = match object.found.rule {
            Rule::LibraryPath => object.found.entry.clone(),
            Rule::Preload => Some(winner.path.to_string()),
            _ => None,
        };
        LoadedLibrary {
            soname: object.name().into(),
            winner,
            needed_by_path: requester_path(self.reader, scenario, requester, object.name()).into(),
            rule: object.found.rule,
            entry_path: object.found.entry.clone().map(Into::into),
            environment_module: source.and_then(|entry| self.modules.that_added(&entry)).map(Into::into),
            on_demand: index >= scenario.first_on_demand,
            passed_over,
        }
    }
}

/// An interpreter opens a library only on behalf of the package that it imports.
fn requester_path(reader: &Reader, scenario: &Scenario, requester: usize, name: &str) -> String {
    let object = &scenario.process.objects[requester];
    let is_on_behalf = requester == 0 && object.dynamic.needed.iter().all(|needed| needed != name);
    match &scenario.build_path {
        Some(path) if is_on_behalf => path.clone().into(),
        _ => reader.tidied(&object.found.path).into(),
    }
}
