//! The report's list of CUDA libraries.

use schemars::JsonSchema;
use serde::Serialize;

use crate::cuda::libraries::{is_driver, stem};
use crate::facts::{CUDA_LIBRARY, Facts, LibraryCopy, LoadedLibrary, MappedLibrary, NVML_LIBRARY};
use crate::text::file_name;

#[derive(Serialize, JsonSchema)]
pub struct LibraryEntry<'a> {
    pub soname: &'a str,
    pub path: &'a str,
    pub version: Option<&'a str>,
    pub needed_by: &'a str,
    pub found_by: String,
    pub module: Option<&'a str>,
    pub on_demand: bool,
    /// Whether a process really had it in memory. `None` where no process was looked at.
    pub mapped: Option<bool>,
    /// Its file has been replaced since it was loaded.
    pub replaced: bool,
    pub passed_over: Vec<&'a str>,
    #[serde(skip)]
    pub other_copies: &'a [LibraryCopy],
}

/// Where a process was looked at, what it has mapped overrules what was worked out.
pub fn entries(facts: &Facts) -> Vec<LibraryEntry<'_>> {
    let loadings = facts.targets.iter().flatten().filter_map(|target| target.loading.as_ref());
    let predicted: Vec<&LoadedLibrary> = loadings.flat_map(|loading| &loading.libraries).collect();
    let seen = facts.watch.as_ref().map(|it| &it.libraries).or(facts.inspected.as_ref().map(|it| &it.libraries));
    let Some(seen) = seen else { return predicted.into_iter().map(worked_out).collect() };
    let is_namesake =
        |mapped: &MappedLibrary, library: &LoadedLibrary| stem(file_name(&mapped.path)) == stem(&library.soname);
    let mapped = seen.iter().map(|mapped| {
        let folder = mapped.path.rsplit_once('/').map(|(folder, _)| folder);
        let known = predicted
            .iter()
            .find(|it| is_namesake(mapped, it) && folder == Some(&it.winner.real_folder_path) && !mapped.is_deleted);
        LibraryEntry {
            mapped: Some(true),
            on_demand: false,
            ..known.map_or_else(|| only_mapped(mapped), |it| worked_out(it))
        }
    });
    // A running process may yet load the others.
    let others =
        predicted.iter().filter(|it| facts.watch.is_none() && !seen.iter().any(|mapped| is_namesake(mapped, it)));
    mapped.chain(others.map(|it| LibraryEntry { mapped: Some(false), ..worked_out(it) })).collect()
}

fn worked_out(library: &LoadedLibrary) -> LibraryEntry<'_> {
    LibraryEntry {
        soname: &library.soname,
        path: &library.winner.path,
        version: library.winner.version.as_deref(),
        needed_by: &library.needed_by_path,
        found_by: library.rule.to_string(),
        module: library.environment_module.as_deref(),
        on_demand: library.on_demand,
        mapped: None,
        replaced: false,
        passed_over: library.passed_over.iter().map(|copy| copy.path.as_str()).collect(),
        other_copies: &library.passed_over,
    }
}

fn only_mapped(library: &MappedLibrary) -> LibraryEntry<'_> {
    let name = file_name(&library.path);
    let numbers = name.split_once(".so.").map(|(_, numbers)| numbers).filter(|numbers| numbers.contains('.'));
    let soname = match (stem(name), numbers.and_then(|it| it.split_once('.'))) {
        (Some("cuda"), Some(_)) => CUDA_LIBRARY,
        (Some("nvidia-ml"), Some(_)) => NVML_LIBRARY,
        (_, Some((_, minor))) if !is_driver(name) => &name[..name.len() - minor.len() - 1],
        _ => name,
    };
    LibraryEntry {
        soname,
        path: &library.path,
        version: numbers,
        needed_by: &library.program,
        found_by: "mapped".to_owned(),
        module: None,
        on_demand: false,
        mapped: Some(true),
        replaced: library.is_deleted,
        passed_over: Vec::new(),
        other_copies: &[],
    }
}
