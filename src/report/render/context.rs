//! What was judged against what, and what was left out, as labelled lines for text and Markdown.

use super::devices::{all_devices, cuda_name, smi_name};
use super::project;
use super::table::or_dash;
use crate::checks::Verdict;
use crate::collections::{distinct, grouped};
use crate::facts::Chosen;
use crate::question::Command;
use crate::report::Report;
use crate::report::builds::{BuildEntry, Shown};
use crate::report::devices::DeviceEntry;
use crate::text::english::{self, agree};

const BUILDS_NAMED: usize = 6;

type Line = (&'static str, String);

pub fn lines(report: &Report, builds_follow: bool, explain_hidden: bool) -> Vec<Line> {
    let builds = report.builds.as_deref().unwrap_or_default();
    let mut lines = of_machine(report);
    lines.extend(of_targets(report));
    if !builds_follow && !builds.is_empty() {
        lines.push(list_of_builds(builds));
    }
    lines.extend(how_builds_were_judged(builds));
    lines.extend(of_trial(builds, &report.imported_dependents));
    lines.extend(untested_devices(report));
    if explain_hidden {
        lines.extend(hidden_devices(report));
    }
    lines
}

fn of_machine(report: &Report) -> Vec<Line> {
    let mut lines = Vec::new();
    let origin = if report.question.command == Command::Explain { "as pasted" } else { "assumed" };
    if let Some(assumed) = report.question.assumed.as_ref().filter(|assumed| !assumed.gpus.is_empty()) {
        let gpus = assumed.gpus.iter().map(|gpu| {
            gpu.name.as_ref().map_or_else(|| gpu.capability.to_string(), |name| format!("{name} ({})", gpu.capability))
        });
        lines.push(("GPU", format!("{}, {origin}", english::list(distinct(gpus)))));
    }
    if let Some(process) = &report.facts.inspected {
        lines.push(("Process", format!("{} ({})", process.pid, process.program)));
    }
    if let Some(driver) = &report.driver {
        let parts = [
            driver.version.as_ref().map(ToString::to_string),
            driver.cuda_version.map(|it| format!("CUDA {it}")),
            driver.assumed.then(|| origin.to_owned()),
        ];
        lines.push(("Driver", english::with_commas(parts).unwrap_or_default()));
    } else if report.facts.cluster().is_some() && report.question.assumed.is_some() {
        let why = "not judged, as Slurm does not tell it; `srun -p PARTITION --gpus-per-node=1 gpucheck` does";
        lines.push(("Driver", why.to_owned()));
    }
    lines
}

fn of_targets(report: &Report) -> Vec<Line> {
    let mut lines = Vec::new();
    let has_use_for_advice = report.usable_gpus.is_some_and(|count| count > 0);
    for target in report.targets.iter().flatten().filter(|target| !target.path.is_empty()) {
        let chosen = match target.chosen {
            Chosen::Named | Chosen::LocalVenv | Chosen::Process | Chosen::Pasted => None,
            Chosen::ActiveEnvironment => Some("active".to_owned()),
            Chosen::PythonOnPath => Some("from PATH".to_owned()),
        };
        let notes: Vec<String> =
            target.python_version.map(|it| format!("Python {it}")).into_iter().chain(chosen).collect();
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        let contents = if target.holds_no_cuda_code { ": no CUDA code" } else { "" };
        lines.push(("Target", format!("{}{notes}{contents}", target.path)));
        lines.extend(target.project.iter().flat_map(|it| project::lines(it, &target.path)));
        // A build without CUDA has a fix of its own.
        let has_builds = report.builds.as_ref().is_some_and(|builds| !builds.is_empty());
        if target.holds_no_cuda_code && target.python_version.is_some() && has_use_for_advice && !has_builds {
            lines.push(("Target", "`gpucheck recommend` says what to install.".to_owned()));
        }
    }
    if report.targets.as_ref().is_some_and(Vec::is_empty) && report.verdict != Verdict::Error {
        let rest = if has_use_for_advice { "; see `gpucheck recommend`" } else { ", and no program was named" };
        lines.push(("Target", format!("none: no Python was found{rest}")));
    }
    lines
}

pub fn named_builds(builds: &[BuildEntry]) -> Vec<&BuildEntry> {
    let mut sorted = Vec::from_iter(builds);
    sorted.sort_by_key(|build| (!build.is_application, build.is_helper));
    sorted.truncate(BUILDS_NAMED);
    sorted
}

fn list_of_builds(builds: &[BuildEntry]) -> Line {
    let title = |build: &BuildEntry| match &build.cuda_version {
        Some(cuda) => format!("{} (CUDA {cuda})", build.title),
        None => build.title.clone(),
    };
    let titles = named_builds(builds).into_iter().map(title);
    (agree(builds, "Build", "Builds"), english::list(titles.chain(english::more(builds.len(), BUILDS_NAMED))))
}

fn how_builds_were_judged(builds: &[BuildEntry]) -> Vec<Line> {
    let mut lines = Vec::new();
    let is_chosen = |it: &&BuildEntry| it.version.is_some() && it.listing.is_some_and(|listing| !listing.is_pinned);
    for build in builds.iter().filter(is_chosen) {
        lines.push(("Not pinned", format!("judged as {}, as the installer would take it", build.title)));
    }
    for (reason, same) in grouped(builds.iter().filter(|build| !build.is_helper), |build| build.not_judged_because) {
        let Some(reason) = reason else { continue };
        lines.push(("Not judged", format!("{}: {reason}", english::list(same.iter().map(|build| &build.title)))));
    }
    lines
}

fn of_trial(builds: &[BuildEntry], dependents: &[String]) -> Vec<Line> {
    let mut lines = Vec::new();
    for build in builds.iter().filter(|build| build.shown == Shown::Computed) {
        let gpus = english::count(build.computed_on_gpus.unwrap_or_default(), "GPU");
        let work = english::list(build.work.iter().map(|work| work.noun()));
        let work = if work.is_empty() { work } else { format!(": {work}") };
        lines.push(("Import", format!("{} computed on {gpus}{work}", build.title)));
    }
    for (shown, one, several) in [(Shown::ChoseGpu, "chose CUDA", "chose CUDA"), (Shown::Imported, "imports", "import")]
    {
        let mut titles: Vec<&String> = builds.iter().filter(|it| it.shown == shown).map(|it| &it.title).collect();
        if shown == Shown::Imported {
            titles.extend(dependents);
        }
        if !titles.is_empty() {
            lines.push(("Import", format!("{} {}", english::list(&titles), agree(&titles, one, several))));
        }
    }
    for build in builds {
        let Some(reason) = build.not_tried_because else { continue };
        let part = if build.shown == Shown::Nothing { "" } else { "a part of " };
        lines.push(("Not tried", format!("{part}{}: {reason}", build.title)));
    }
    lines
}

fn untested_devices(report: &Report) -> Vec<Line> {
    let name = |device: &DeviceEntry| format!("cuda:{}", cuda_name(device));
    by_reason(report, "Untested", |device| device.smoke_not_run_because, name)
}

fn hidden_devices(report: &Report) -> Vec<Line> {
    let name = |device: &DeviceEntry| match device.nvml_index {
        Some(_) => format!("GPU {}", smi_name(device)),
        None => or_dash(device.pci_bus_id),
    };
    by_reason(report, "Hidden", |device| if device.is_split() { None } else { device.hidden_because }, name)
}

/// One line for each reason, which names the devices that have it.
fn by_reason(
    report: &Report,
    label: &'static str,
    reason_of: fn(&DeviceEntry) -> Option<&'static str>,
    name: fn(&DeviceEntry) -> String,
) -> Vec<Line> {
    let mut lines = Vec::new();
    for (reason, devices) in grouped(all_devices(report), |device| reason_of(device)) {
        let Some(reason) = reason else { continue };
        let who = if devices.len() > 3 {
            format!("{} devices", devices.len())
        } else {
            english::list(devices.into_iter().map(name))
        };
        lines.push((label, format!("{who}: {reason}")));
    }
    lines
}
