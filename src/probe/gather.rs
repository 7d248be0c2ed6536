//! The order in which a machine is looked at.

use std::ffi::OsString;
use std::thread;
use std::time::SystemTime;

use super::host::{self, Root};
use super::worker::{Patience, Request, Session, Worker};
use super::{Import, Plan, cuda, media, network, nvml, smoke, stress, targets, trials};
use crate::devices::Devices;
use crate::facts::{FORMAT_VERSION, Facts, Inspected, Interruption, Probe, Target, Toolchain};
use crate::packaging::known::Known;
use crate::packaging::published;
use crate::question::{Feature, Scope, SmokePolicy, Topic};
use crate::threads::{self, Task, joined};

/// If the session has a process's context, workers see what that process sees, and its program is the target.
pub fn gather(plan: &Plan, session: Session, inspected: Option<Inspected>) -> Facts {
    (session.status)("the probes");
    let question = plan.question;
    let named =
        session.context.as_ref().map_or_else(|| plan.targets.clone(), |context| vec![context.executable.clone()]);

    let root = Root::new(plan.sysroot.clone());
    let mut facts = Facts { inspected, ..nothing_yet() };
    thread::scope(|scope| {
        let has_targets = question.covers(Topic::Builds) || question.covers(Topic::Libraries);
        let targets = has_targets.then(|| threads::start(scope, || read_targets(&session, &root, plan, &named)));
        // Host files come first, since loading an NVIDIA library can create device nodes.
        let host = host::survey(&session, &root, plan.scope());
        facts.host = Some(host.clone());
        let asks_driver = !matches!(plan.scope(), Scope::NoDriver | Scope::Records);
        let (session, root) = (&session, &root);
        let (mut network, mut _keeps_gpus_up) = (None, None);
        if asks_driver {
            network = Some(threads::start(scope, move || network::survey(session, root, plan.scope(), &host)));
            _keeps_gpus_up = Some(probe_driver(session, root, plan, &mut facts));
        }
        facts.network = network.and_then(joined);
        if let Some(load) = plan.load {
            stress::run(session, root, load, &mut facts);
        }
        // Most fixes choose among these builds, and nothing else can be done before the targets have been read.
        for package in [Known::Torch, Known::Torchvision] {
            if targets.as_ref().is_some_and(Task::is_running) {
                published::package(package.name());
            }
        }
        if let Some((targets, toolchain)) = targets.map(joined) {
            (facts.targets, facts.toolchain) = (Some(targets), toolchain);
        }
        let trials = trials::with_targets_drivers(session, &facts, plan.import == Import::Asked);
        facts.trials.extend(trials);
    });
    facts.interruptions = session.into_interruptions();
    facts
}

fn read_targets(session: &Session, root: &Root, plan: &Plan, named: &[OsString]) -> (Vec<Target>, Option<Toolchain>) {
    let targets = targets::survey(session, root, named, plan.question.covers(Topic::Libraries));
    let could_be_extended =
        targets.iter().any(|target| target.python.is_some() && target.image.is_none() && !target.builds.is_empty());
    let is_wanted = plan.question.require_build || (plan.question.covers(Topic::Compiling) && could_be_extended);
    if !is_wanted {
        return (targets, None);
    }
    let request = Request::Toolchain(root.clone());
    let toolchain = Worker::start(session, &[]).ask_all(Probe::Toolchain, &request, Patience::Full).pop();
    (targets, toolchain)
}

/// Returns the NVML worker.
fn probe_driver<'a>(session: &'a Session, root: &Root, plan: &Plan, facts: &mut Facts) -> Worker<'a> {
    // A container's process numbers are not the ones that NVML reports.
    let is_on_host = facts.host.as_ref().is_some_and(|host| host.container.is_none());
    let names_from = if is_on_host { Some(root) } else { None };
    let ask_nvml = || nvml::survey(session, names_from, plan.scope() != Scope::Enumeration);
    if plan.scope() == Scope::Node {
        let (nvml, worker) = ask_nvml();
        facts.nvml = Some(nvml);
        return worker;
    }
    let ((nvml, nvml_worker), (view, cuda_worker)) = thread::scope(|scope| {
        let nvml = threads::start(scope, ask_nvml);
        let cuda = cuda::survey(session);
        (joined(nvml), cuda)
    });
    facts.nvml = Some(nvml);
    facts.cuda = Some(view);
    let interruptions = session.interruptions();
    let observed = facts.clone();
    let devices = Devices::join(&observed);
    thread::scope(|scope| {
        let trials = if plan.scope() == Scope::Diagnosis && trials::are_called_for(&observed) {
            Some(threads::start(scope, || trials::run(session, observed.clone())))
        } else {
            None
        };
        let subject = smoke::Subject { facts: &observed, devices: &devices, interruptions: &interruptions };
        if let Some(policy) = plan.smoke_policy() {
            let (runs, peers) = smoke::run_with_peers(session, policy, &subject, cuda_worker);
            (facts.smoke, facts.peers) = (Some(runs), peers);
        }
        if plan.question.features.contains(&Feature::PeerAccess) && facts.peers.is_none() {
            facts.peers = smoke::peer_claims(session, &subject);
        }
        let has_hung = session.interruptions().iter().any(Interruption::is_driver_hang);
        if plan.asks_about(Feature::Video) && !has_hung {
            let policy = if plan.passive { SmokePolicy::Passive } else { SmokePolicy::Incidental };
            facts.video = Some(media::of_video(session, &subject, policy));
        }
        if plan.asks_about(Feature::Graphics) && !has_hung {
            facts.graphics = Some(media::of_graphics(session, root));
        }
        facts.trials = trials.map(joined).unwrap_or_default();
    });
    nvml_worker
}

/// Only who is asking, and when.
pub fn nothing_yet() -> Facts {
    Facts {
        version: FORMAT_VERSION,
        host_name: host::host_name().into(),
        user_name: ["USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok()).map(Into::into),
        time: humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string().into(),
        ..Facts::default()
    }
}
