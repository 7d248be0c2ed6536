//! The report's list of CUDA libraries.

use serde::Serialize;

use crate::facts::{Facts, LoadedLibrary};

#[derive(Serialize)]
pub struct LibraryEntry<'a> {
    pub soname: &'a str,
    pub path: &'a str,
    pub version: Option<&'a str>,
    pub needed_by: &'a str,
    pub found_by: String,
    pub module: Option<&'a str>,
    pub on_demand: bool,
    pub passed_over: Vec<&'a str>,
    #[serde(skip)]
    pub details: &'a LoadedLibrary,
}

pub fn entries(facts: &Facts) -> Vec<LibraryEntry<'_>> {
    let libraries = facts
        .targets
        .iter()
        .flatten()
        .filter_map(|target| target.loading.as_ref())
        .flat_map(|loading| &loading.libraries);
    libraries
        .map(|library| LibraryEntry {
            soname: &library.soname,
            path: &library.winner.path,
            version: library.winner.version.as_deref(),
            needed_by: &library.needed_by_path,
            found_by: library.rule.to_string(),
            module: library.environment_module.as_deref(),
            on_demand: library.on_demand,
            passed_over: library.passed_over.iter().map(|copy| copy.path.as_str()).collect(),
            details: library,
        })
        .collect()
}
