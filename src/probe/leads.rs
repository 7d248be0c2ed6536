//! Following up, on this machine, the folders and libraries that a log names.

use std::path::Path;

use anyhow::Result;

use super::gather::nothing_yet;
use super::host::Root;
use super::named_library::LibraryRequest;
use super::worker::{Patience, Request, Worker};
use super::{Plan, Progress, of_machine};
use crate::check_id::CheckId;
use crate::facts::{Facts, FilePath, LibrarySearch, Log, Nouns, Probe};
use crate::question::{Feature, Topic};
use crate::symptoms::{self, pasted};

/// A log, with the machine where the question asks for that, and else with what is pasted in it.
pub fn of_log(plan: &Plan, mut log: Log, progress: Progress) -> Result<Facts> {
    if !plan.question.covers(Topic::Devices) {
        let targets = if plan.question.covers(Topic::Builds) {
            pasted::target(&log.pasted).map(|target| vec![target])
        } else {
            None
        };
        return Ok(Facts { targets, toolchain: pasted::toolchain(&log.pasted), log: Some(log), ..nothing_yet() });
    }
    // A path in a log may lie on a dead mount, so only a worker touches it.
    let session = plan.brief_session(progress);
    let mut worker = Worker::start(&session, &[]);
    let mut is_folder =
        |path: &Path| worker.ask::<bool>(Probe::Targets, &Request::Folder(path.to_owned()), Patience::Full);
    let site = log.site_path.as_ref().map(Path::new).filter(|site| is_folder(site));
    // The site is <prefix>/lib/python3.N/site-packages. A system's has no prefix of its own.
    let prefix = site.and_then(|site| site.ancestors().nth(3)).filter(|prefix| {
        is_folder(&prefix.join("bin"))
            && !["/usr/local", "/"].map(Path::new).contains(prefix)
            && !prefix.ends_with(".local")
    });
    let targets =
        if plan.targets.is_empty() { Vec::from_iter(prefix.or(site).map(Into::into)) } else { plan.targets.clone() };
    log.truncated_libraries = truncated_libraries(plan, &log);
    log.is_site_absent = log.site_path.is_some() && site.is_none();
    let causes: Vec<CheckId> = symptoms::interpret(&log).into_iter().flat_map(|it| it.causes).collect();
    let features = [(CheckId::VideoUnavailable, Feature::Video), (CheckId::GraphicsUnavailable, Feature::Graphics)];
    let suspected = features.into_iter().filter(|(id, _)| causes.contains(id)).map(|(_, feature)| feature).collect();
    let facts = of_machine(&Plan { targets, suspected, ..plan.clone() }, progress)?;
    log.searches = library_searches(plan, &facts, &log, progress);
    Ok(Facts { log: Some(log), ..facts })
}

/// Looks for each library that a log says is missing.
pub(super) fn library_searches(plan: &Plan, facts: &Facts, log: &Log, progress: Progress) -> Vec<LibrarySearch> {
    let pythons = facts.targets.iter().flatten().filter_map(|target| target.python.as_ref());
    let sites: Vec<FilePath> =
        pythons.flat_map(|python| python.import_path.clone()).chain(log.site_path.clone()).collect();
    let session = plan.brief_session(progress);
    let search = |nouns: &Nouns| {
        if nouns.symbol.is_some() {
            return None;
        }
        let name = nouns.library.clone()?;
        let request = LibraryRequest {
            root: Root::new(plan.sysroot.clone()),
            name,
            sites: sites.clone(),
            program: nouns.file_path.clone(),
        };
        Worker::start(&session, &[]).ask(Probe::Targets, &Request::Library(request), Patience::Full)
    };
    log.sightings.iter().filter_map(|sighting| search(&sighting.nouns)).collect()
}

/// Opens the libraries that were in use, if the log has an error that a truncated one would explain.
pub(super) fn truncated_libraries(plan: &Plan, log: &Log) -> Vec<FilePath> {
    if symptoms::interpret(log).iter().all(|it| !it.causes.contains(&CheckId::FileUnreadable)) {
        return Vec::new();
    }
    let session = plan.brief_session(&|_| {});
    let mut worker = Worker::start(&session, &[]);
    let is_truncated =
        |path: &&FilePath| worker.ask::<bool>(Probe::Targets, &Request::Truncated((*path).clone()), Patience::Full);
    log.library_paths.iter().filter(is_truncated).cloned().collect()
}
