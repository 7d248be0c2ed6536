//! Which CUDA libraries a target would load, worked out without running it.

mod collisions;
mod copies;
mod links;
mod modules;
mod remedy;
mod scenario;

use std::path::Path;

pub use scenario::Subject;

use super::{Reader, text_of};
use crate::binary::loader::{Object, System};
use crate::cuda::libraries::{self, Rule};
use crate::facts::{Breakage, CUDA_LIBRARY, Lack, LoadedLibrary, Loading};
use crate::probe::host::driver_files;
use copies::{Copies, tidied};
use links::Links;
use modules::Modules;
use scenario::Scenario;

/// Everything that stays the same when the search is repeated in another environment.
struct Resolver<'a> {
    subject: &'a Subject<'a>,
    links: Links<'a>,
    copies: Copies<'a>,
    modules: Modules,
}

pub fn resolve(reader: &Reader, subject: &Subject) -> Loading {
    let announce = |path: &Path| reader.touching(path);
    let system = driver_files::loader(&reader.files, &announce);
    let resolver = Resolver::new(reader, subject);
    let mut loading = resolver.under(&system);
    loading.remedy = remedy::find(&resolver, &system, &loading);
    if let Subject::Python { sites, .. } = subject {
        loading.collisions = collisions::find(reader, sites);
    }
    loading
}

/// Only the `libcuda.so.1` that would load, which decides what a build may ask of the driver.
pub fn driver_alone(reader: &Reader, subject: &Subject) -> Loading {
    let announce = |path: &Path| reader.touching(path);
    let (system, resolver) = (driver_files::loader(&reader.files, &announce), Resolver::new(reader, subject));
    let scenarios = scenario::all(&resolver, &system);
    let drivers =
        scenarios.iter().filter_map(|it| Some(resolver.describe(it, it.process.answering(CUDA_LIBRARY)?, &[])));
    Loading { libraries: drivers.collect(), ..Loading::default() }
}

impl<'a> Resolver<'a> {
    fn new(reader: &'a Reader, subject: &'a Subject) -> Self {
        Self {
            subject,
            links: Links::new(reader),
            copies: Copies::new(reader, subject),
            modules: Modules::loaded(reader),
        }
    }

    fn under(&self, system: &System) -> Loading {
        let mut loading = Loading::default();
        for scenario in scenario::all(self, system) {
            let faults = self.links.faults(&scenario.process, scenario.first_new, self.subject.is_program(), &|name| {
                self.copies.own(name)
            });
            for (index, object) in scenario.process.objects.iter().enumerate().skip(1) {
                let lacks: Vec<&links::Fault> = faults.iter().filter(|fault| fault.provider == Some(index)).collect();
                let is_winner = scenario.process.answering(object.name()) == Some(index);
                if !is_winner || !libraries::is_nvidias(object.name()) {
                    continue;
                }
                let known =
                    loading.libraries.iter().position(|it| it.winner.path == text_of(&tidied(&object.found.path)));
                match known {
                    None => loading.libraries.push(self.describe(&scenario, index, &lacks)),
                    Some(known) if !lacks.is_empty() => {
                        loading.libraries[known] = self.describe(&scenario, index, &lacks)
                    }
                    Some(_) => {}
                }
            }
            for fault in faults {
                let is_repeat = |it: &Breakage| it.soname == fault.soname && it.path == fault.path;
                if !loading.breakages.iter().any(is_repeat) {
                    loading.breakages.push(Breakage {
                        is_avoidable: scenario.is_optional && fault.lack == Lack::File,
                        soname: fault.soname,
                        needed_by_path: text_of(&tidied(&scenario.process.objects[fault.requester].found.path)),
                        path: fault.path,
                        lack: fault.lack,
                        build_path: scenario.build_path.clone(),
                    });
                }
            }
        }
        loading
    }

    fn describe(&self, scenario: &Scenario, index: usize, lacks: &[&links::Fault]) -> LoadedLibrary {
        let (process, object) = (&scenario.process, &scenario.process.objects[index]);
        let needs_it = |other: &&Object| other.dynamic.needed.iter().any(|name| name == object.name());
        let requester = process.objects.iter().find(needs_it).unwrap_or(&process.objects[object.requester]);
        let others = process.rivals(index).into_iter().chain(self.copies.own(object.name()));
        let (winner, mut passed_over) = self.copies.describe(object, others);
        for copy in &mut passed_over {
            copy.would_do =
                !lacks.is_empty() && lacks.iter().all(|fault| self.links.provides(Path::new(&copy.path), fault));
        }
        let source = match object.found.rule {
            Rule::LibraryPath => object.found.entry.clone(),
            Rule::Preload => Some(winner.path.clone()),
            _ => None,
        };
        LoadedLibrary {
            soname: object.name().to_owned(),
            winner,
            needed_by_path: text_of(&tidied(&requester.found.path)),
            rule: object.found.rule,
            entry_path: object.found.entry.clone(),
            environment_module: source.and_then(|entry| self.modules.that_added(&entry)),
            on_demand: index >= scenario.first_on_demand,
            passed_over,
        }
    }
}
