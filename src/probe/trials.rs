//! Trying fixes: CUDA enumerated again with one thing changed. No trial creates a context.

use super::cuda;
use super::trust::{Identity, Permission};
use super::worker::{Patience, Request, Session, Worker};
use crate::collections::distinct;
use crate::cuda::mask;
use crate::devices::Devices;
use crate::facts::{Change, CudaView, Facts, FilePath, Interruption, Probe, Trial};
use crate::text;
use crate::threads::in_parallel;

const MOST_TRIED_ALONE: usize = 32;

/// Each round tries the fixes that the earlier ones' results suggest.
const ROUNDS: [fn(&Facts) -> Vec<Change>; 4] = [first_round, second_round, each_gpu_alone, without_the_bad_gpus];

pub fn are_called_for(facts: &Facts) -> bool {
    ROUNDS.iter().any(|round| !round(facts).is_empty())
}

pub fn run(session: &Session, mut facts: Facts) -> Vec<Trial> {
    for round in ROUNDS {
        if !may_run(session, &facts) {
            break;
        }
        let mut changes = round(&facts);
        changes.retain(|change| facts.trial(change).is_none());
        let trials = in_parallel(changes, |change| attempt(session, &facts, change, None));
        facts.trials.extend(trials);
    }
    facts.trials
}

/// Tries each driver library that a target would load in place of ours, if it may be loaded.
pub fn with_targets_drivers(session: &Session, facts: &Facts, is_asked: bool) -> Vec<Trial> {
    if !may_run(session, facts) {
        return Vec::new();
    }
    let drivers = facts.targets.iter().flatten().filter_map(|target| facts.other_driver_of(target));
    let paths = distinct(drivers.filter(|driver| !driver.winner.is_stub).map(|driver| &driver.winner.path));
    let try_one = |path: &FilePath| {
        let request = Request::Permission { library: path.into(), is_asked };
        let identity = match Worker::start(session, &[]).ask(Probe::Targets, &request, Patience::Shared) {
            Permission::Refused => return None,
            Permission::AsOurselves => None,
            Permission::As(identity) => Some(identity),
        };
        Some(attempt(session, facts, Change::DriverPath(path.clone()), identity.as_ref()))
    };
    paths.into_iter().filter_map(try_one).collect()
}

/// Under MPS even enumerating involves the server, and after a hang more would only hang too.
fn may_run(session: &Session, facts: &Facts) -> bool {
    facts.cuda.is_some()
        && !facts.host.as_ref().is_some_and(|host| host.mps)
        && !session.interruptions().iter().any(Interruption::is_driver_hang)
}

fn first_round(facts: &Facts) -> Vec<Change> {
    let (Some(host), Some(view)) = (&facts.host, &facts.cuda) else { return Vec::new() };
    let mut changes = Vec::new();
    if facts.mask().is_some() && (view.count.known().is_some() || view.count.code().is_some()) {
        changes.push(Change::Mask(None));
    }
    if facts.variable(mask::ORDER_VARIABLE).is_some_and(|order| !mask::is_valid_order(order)) {
        changes.push(Change::PciOrder);
    }
    changes.extend(host.path_without_stubs().map(|path| Change::LibraryPath(path.into())));
    if !view.has_devices() {
        changes.extend(host.path_to_matching_driver().map(|path| Change::LibraryPath(path.into())));
        changes
            .extend(host.wsl_library_path.as_ref().map(|folder| Change::LibraryPath(host.path_led_by(folder).into())));
        let may_load = host.off_path_driver.as_ref().is_some_and(|driver| driver.may_be_loaded);
        if may_load {
            changes.extend(host.change_for_off_path_driver());
        }
    }
    distinct(changes)
}

fn second_round(facts: &Facts) -> Vec<Change> {
    if !facts.unmasked().is_some_and(|view| view.has_devices()) {
        return Vec::new();
    }
    let devices = Devices::join(facts);
    let mut changes = Vec::new();
    if let Some(value) = facts.mask()
        && (devices.visible().count() == 0 || !mask::read(value, &devices.candidates()).flaws.is_empty())
    {
        changes.extend(devices.better_mask().map(|mask| Change::Mask(mask.map(Into::into))));
    }
    if devices.orders_differ() {
        changes.push(Change::PciOrder);
    }
    changes
}

/// One GPU that fails to start can make `cuInit` fail for all. In a job the mask is not ours to change.
fn each_gpu_alone(facts: &Facts) -> Vec<Change> {
    let blames_no_gpu = |code: i32| matches!(code, 2 | 34 | 304 | 802..=810 | 919);
    let fails =
        |view: Option<&CudaView>| view.and_then(|view| view.count.code()).is_some_and(|code| !blames_no_gpu(code));
    let devices = Devices::join(facts);
    if facts.job().is_some() || !fails(facts.cuda.as_ref()) || !fails(facts.unmasked()) || devices.all.len() < 2 {
        return Vec::new();
    }
    let selected = facts.mask().map(|value| mask::read(value, &devices.candidates()).selected);
    let is_wanted = |position: &usize| selected.as_ref().is_none_or(|it| it.is_empty() || it.contains(position));
    let wanted = devices
        .iter()
        .enumerate()
        .filter(|(position, it)| is_wanted(position) && it.is_open_to_nvml() && !it.is_mig_parent());
    wanted
        .filter_map(|(_, device)| Some(Change::Mask(Some(device.uuid_name()?.into()))))
        .take(MOST_TRIED_ALONE)
        .collect()
}

fn without_the_bad_gpus(facts: &Facts) -> Vec<Change> {
    Vec::from_iter(Devices::join(facts).mask_of_survivors().map(|mask| Change::Mask(Some(mask.into()))))
}

fn attempt(session: &Session, facts: &Facts, change: Change, identity: Option<&Identity>) -> Trial {
    let leading;
    let variable = match &change {
        Change::Mask(value) => (mask::VARIABLE, value.as_deref()),
        Change::DriverPath(path) => {
            let folder = text::folder(path);
            leading = facts.host.as_ref().map_or(folder.to_owned(), |host| host.path_led_by(folder));
            ("LD_LIBRARY_PATH", Some(leading.as_str()))
        }
        Change::Preload(path) => ("LD_PRELOAD", Some(path.as_str())),
        Change::PciOrder => (mask::ORDER_VARIABLE, Some(mask::PCI_ORDER)),
        Change::LibraryPath(path) => ("LD_LIBRARY_PATH", Some(path.as_str()).filter(|path| !path.is_empty())),
    };
    let (cuda, _) = cuda::enumerate(session, Probe::Trial, &[variable], identity);
    Trial { change, cuda }
}
