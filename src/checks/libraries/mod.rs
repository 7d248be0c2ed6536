//! Whether the right copy of each CUDA library loads.

pub mod collisions;
pub mod missing;
pub mod mixed;
pub mod shadowed;
pub(super) mod supply;
pub(super) mod system_packages;
pub mod too_old;

use super::{Case, Certainty, Finding, Fix, Skip, not_applicable, not_checked};
use crate::facts::{Breakage, FilePath, Lack, LibraryCopy, Loading, Remedy, Target};
use crate::text::shell::{assignment, quoted};
use crate::text::{english, file_name};

pub(super) const WHETHER_REACHED: &str = "whether the program needs that file";

/// Says what reading could not tell.
pub(super) fn in_doubt(finding: Finding, doubt: &str) -> Finding {
    finding.certainty(Certainty::Likely).evidence("In doubt", doubt, "")
}

fn loadings<'a>(case: &Case<'a>) -> Result<Vec<(&'a Target, &'a Loading)>, Skip> {
    let targets = case.facts.targets.as_deref().unwrap_or_default();
    let found: Vec<_> = targets.iter().filter_map(|target| Some((target, target.loading.as_ref()?))).collect();
    let is_empty =
        |(_, it): &(_, &Loading)| it.libraries.is_empty() && it.breakages.is_empty() && it.collisions.is_empty();
    if !found.iter().all(is_empty) {
        Ok(found)
    } else if targets.iter().any(|target| !target.complete) {
        not_checked("the search did not finish")
    } else if targets.iter().any(|target| target.loading.is_none()) {
        not_checked("only a program, a library or a Python environment can be resolved")
    } else {
        not_applicable("no target loads a CUDA library")
    }
}

/// The loader's own words.
fn message(breakage: &Breakage) -> String {
    let (soname, requester) = (&breakage.soname, file_name(&breakage.needed_by_path));
    match &breakage.lack {
        Lack::File => format!("{soname}: cannot open shared object file: No such file or directory"),
        Lack::Unloadable { .. } => format!("error while loading shared libraries: {soname}"),
        Lack::Version(version) => format!("{soname}: version `{version}' not found (required by {requester})"),
        Lack::Symbol { symbol, version: None, .. } => format!("{requester}: undefined symbol: {symbol}"),
        Lack::Symbol { symbol, version: Some(version), .. } => {
            format!("{requester}: undefined symbol: {symbol}, version {version}")
        }
    }
}

fn what_is_lacking(breakage: &Breakage) -> Option<String> {
    match &breakage.lack {
        Lack::Version(version) => Some(format!("symbol version {version}")),
        Lack::Symbol { symbol, others: 0, .. } => Some(symbol.to_string()),
        Lack::Symbol { symbol, others, .. } => Some(format!("{symbol} and {others} more")),
        Lack::File | Lack::Unloadable { .. } => None,
    }
}

fn with_version(copy: &LibraryCopy) -> String {
    match &copy.version {
        Some(version) => format!("{} ({version})", copy.path),
        None => copy.path.to_string(),
    }
}

fn fix_from(case: &Case, loading: &Loading, remedy: &Remedy) -> Fix {
    let tried = Some(if loading.breakages.iter().any(|breakage| breakage.outlasts_remedy) {
        "searching again then finds the right copies, but other faults remain".to_owned()
    } else {
        "searching again then finds the right copies, with nothing missing".to_owned()
    });
    if !remedy.environment_module.is_empty() {
        let names: Vec<String> = remedy.environment_module.iter().map(|name| quoted(name)).collect();
        return Fix::by_user("Unload what brings in the other copy:")
            .run(format!("module unload {}", names.join(" ")))
            .tried(tried);
    }
    let changes = [("LD_LIBRARY_PATH", &remedy.library_path), ("LD_PRELOAD", &remedy.preload_path)];
    let changes: Vec<(&str, &FilePath)> =
        changes.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
    let only_removes = changes.iter().all(|(name, value)| {
        let before: Vec<&str> = case.facts.variable(name).unwrap_or_default().split([':', ';', ' ']).collect();
        let is_kept = |entry: &str| before.contains(&entry);
        value.is_empty() || (value.split(':').count() < before.len() && value.split(':').all(is_kept))
    });
    let summary = match remedy.library_path {
        _ if only_removes => {
            format!("Take the other copy off {}:", english::list(changes.iter().map(|(name, _)| name)))
        }
        Some(_) => "Put the right copy first:".to_owned(),
        None => "Preload the right copy:".to_owned(),
    };
    let commands =
        changes.iter().map(|(name, value)| assignment(name, Some(value.as_str()).filter(|value| !value.is_empty())));
    Fix::by_user(summary).run_all(commands).tried(tried)
}
