//! Probes that never finished: the driver hung or crashed, or time ran out.

use super::remedies;
use crate::checks::view::interruptions::is_fault;
use crate::checks::view::{Device, Ownership, naming};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
};
use crate::collections::grouped;
use crate::facts::{Ending, Interruption, LogCut, Probe, StepKind, Withheld};
use crate::question::Topic;
use crate::text::english;

pub const HANGS: Check = Check {
    topic: Topic::Probes,
    cause: "A driver call does not return.",
    found_when: "Error: a driver call does not return. Names the call and the GPU",
    advice: "Save the kernel log, then reboot. If it recurs on one GPU, have that card tested.",
    examines: &[Source::Probes],
    restated_by: &[CheckId::NoGpu, CheckId::DriverNotLoaded, CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(hangs),
};

pub const CRASHES: Check = Check {
    topic: Topic::Probes,
    cause: "A driver library kills the process that calls it.",
    found_when: "Error: a driver library kills the process that calls it. Names the call and the GPU",
    advice: "Reinstall the driver, and reboot.",
    examines: &[Source::Probes],
    restated_by: &[CheckId::NoGpu, CheckId::DriverNotLoaded, CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(crashes),
};

pub const INCOMPLETE: Check = Check {
    topic: Topic::Probes,
    cause: "A part of the diagnosis did not finish.",
    found_when: "Warning, and verdict `incomplete`: `--timeout`, a file that does not answer or gpucheck's own failure stopped a probe. Names the call or file",
    advice: "Run gpucheck again with a longer --timeout, and check any network mount that it names.",
    examines: &[Source::Probes],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(incomplete),
};

/// The call, or what was being loaded or read.
fn activity(interruption: &Interruption) -> String {
    match interruption.step.as_ref().map(|step| (step.kind, &step.call, &step.path)) {
        Some((StepKind::File, _, Some(path))) => format!("reading {path}"),
        Some((StepKind::File, call, None)) if call.as_str() == "read" => "reading files".to_owned(),
        Some((_, _, Some(library))) => format!("loading {library}"),
        Some((_, call, None)) => call.to_string(),
        None => "starting a worker".to_owned(),
    }
}

/// Interruptions of one activity that ended alike, as one finding's worth.
struct Group<'a> {
    activity: String,
    first: &'a Interruption,
    devices: Vec<&'a Device<'a>>,
}

impl Group<'_> {
    fn place(&self) -> String {
        let on = if self.devices.is_empty() { String::new() } else { format!(" on {}", naming::gpus(&self.devices)) };
        format!("{}{on}", self.activity)
    }

    fn severity(&self, case: &Case) -> Severity {
        match self.first.probe {
            // The user's own mask avoids whatever the trial ran into.
            Probe::Trial if case.facts.cuda.as_ref().is_some_and(|view| view.has_devices()) => Severity::Note,
            _ if self.devices.is_empty() => Severity::Error,
            _ => case.severity_for(&self.devices, Severity::Error),
        }
    }

    fn finding(&self, severity: Severity, summary: String) -> Finding {
        let is_in_smoke = !self.devices.is_empty() && matches!(self.first.probe, Probe::Smoke { .. });
        Finding::new(severity, summary)
            .on(&self.devices)
            .locating(&self.devices)
            .evidence_if(is_in_smoke, "During", "the smoke test", "")
            .evidence_if(self.first.probe == Probe::Trial, "During", "a trial with a changed environment", "")
            .evidence_of("It printed", self.first.output.lines().last(), "")
    }
}

fn groups<'a>(case: &'a Case, belongs: impl Fn(&Interruption) -> bool) -> Vec<Group<'a>> {
    let chosen = case.facts.interruptions.iter().filter(|it| belongs(it));
    let group = |(activity, members): (String, Vec<&'a Interruption>)| Group {
        activity,
        first: members[0],
        devices: case.devices.iter().filter(|device| members.iter().any(|it| device.is_subject_of(it.probe))).collect(),
    };
    grouped(chosen, |interruption| activity(interruption)).into_iter().map(group).collect()
}

/// Several calls that fail with no GPU to blame are one broken driver.
fn faults<'a>(case: &'a Case, is_hang: bool) -> Result<Vec<(Group<'a>, Vec<String>)>, crate::checks::Skip> {
    // A copy between GPUs that never ends has a check of its own.
    let is_in_copy = |it: &Interruption| {
        it.probe == Probe::Peers && case.facts.peers.iter().flat_map(|peers| &peers.copies).any(|copy| !copy.finished)
    };
    let all = groups(case, |it| is_fault(case, it) && it.is_driver_hang() == is_hang && !is_in_copy(it));
    if all.is_empty() && case.facts.nvml.is_none() {
        return not_applicable("the driver was not asked");
    }
    let by_subject = grouped(all, |group| group.devices.iter().map(|device| device.id.clone()).collect::<Vec<_>>());
    let merged = by_subject.into_iter().filter_map(|(_, mut same)| {
        same.sort_by_key(|group| (group.severity(case), group.first.probe != Probe::Cuda));
        let mut same = same.into_iter();
        Some((same.next()?, same.map(|group| group.activity).collect()))
    });
    Ok(merged.collect())
}

fn seconds(ending: &Ending) -> Option<String> {
    let Ending::Silent { waited_ms, .. } = ending else { return None };
    Some(format!("{:.1} s", *waited_ms as f64 / 1000.0))
}

fn hangs(case: &Case) -> Outcome {
    let finding = |(group, others): (Group, Vec<String>)| {
        let is_cut_short = matches!(group.first.ending, Ending::Silent { cut_short: true, .. });
        // Without persistence mode, starting many GPUs can take most of a minute.
        let is_startup = group.first.step.as_ref().is_some_and(|step| step.kind == StepKind::Startup);
        let (certainty, verb) = if is_cut_short || is_startup {
            (Certainty::Likely, "probably hangs")
        } else {
            (Certainty::Certain, "hangs")
        };
        group
            .finding(group.severity(case), format!("the driver {verb} in {}", group.place()))
            .certainty(certainty)
            .evidence_of("Waited", seconds(&group.first.ending), "")
            .evidence_of("Also in", others, "")
            .fix(if is_cut_short {
                Fix::by_user("Run it again with a longer --timeout. If it still hangs, the machine needs a reboot.")
            } else if is_startup {
                Fix::by_user("Give it longer. If it then starts, turn on persistence mode with `sudo nvidia-smi -pm 1`; if not, the machine needs a reboot.")
                    .run("gpucheck --timeout 400")
            } else {
                remedies::reboot("Save the kernel log (`sudo dmesg`), which names the fault, then reboot.")
            })
    };
    Ok(faults(case, true)?.into_iter().map(finding).collect())
}

fn death(ending: &Ending) -> String {
    match *ending {
        Ending::Signal(number) => english::signal(number),
        Ending::Exit(status) => format!("exit status {status}"),
        Ending::Broken { ref message } => message.to_string(),
        Ending::Silent { .. } => "no answer".to_owned(),
    }
}

fn crashes(case: &Case) -> Outcome {
    let finding = |(group, others): (Group, Vec<String>)| {
        let host = case.machine().ok().map(|machine| machine.host);
        let loading = group.first.step.as_ref().and_then(|step| step.path.as_deref());
        let truncated =
            host.zip(loading).and_then(|(host, soname)| host.copies_of(soname).next().filter(|file| file.truncated));
        let restore = host.map(|host| remedies::restore_library(host, case.facts.driver_version()));
        let (summary, fix) = match truncated {
            Some(file) => (
                format!("{} is truncated, and crashes any program that loads it", file.soname),
                match &file.entry_path {
                    Some(entry) => {
                        Some(Fix::by_user(format!("Replace that file, or take {entry} off LD_LIBRARY_PATH.")))
                    }
                    None => restore,
                },
            ),
            None if loading.is_some() => (format!("the driver crashes in {}", group.place()), restore),
            None => (
                format!("the driver crashes in {}", group.place()),
                Some(remedies::reboot("Reboot, and if the crash comes back, reinstall the driver.")),
            ),
        };
        group
            .finding(group.severity(case), summary)
            .evidence_of("File", truncated.map(|file| &file.path), "")
            .evidence("Died of", format!("{} in {}", death(&group.first.ending), group.activity), "")
            .evidence_of("Also in", others, "")
            .fix(fix)
    };
    Ok(faults(case, false)?.into_iter().map(finding).collect())
}

fn incomplete(case: &Case) -> Outcome {
    let stopped = groups(case, |interruption| !is_fault(case, interruption));
    let (out_of_time, others): (Vec<Group>, Vec<Group>) =
        stopped.into_iter().partition(|group| matches!(group.first.ending, Ending::Silent { cut_short: true, .. }));
    let mut findings = Vec::new();
    if let Some((first, later)) = out_of_time.split_first() {
        let finding = first
            .finding(Severity::Warning, format!("time ran out in {}, which may be hung or only slow", first.place()));
        let finding = finding.gist(format!("time ran out in {}", first.place())).certainty(Certainty::Possible);
        let finding = finding.evidence_of("Waited", seconds(&first.first.ending), "").evidence_of(
            "Also in",
            later.iter().map(Group::place),
            "",
        );
        let or_else = if first.first.probe == Probe::Import { ", or with --no-import to only read" } else { "" };
        findings.push(finding.fix(Fix::by_user(format!("Run it again with a longer --timeout{or_else}."))));
    }
    findings.extend(others.iter().map(|group| {
        match seconds(&group.first.ending) {
            Some(waited) if group.first.probe == Probe::Import => group
                .finding(Severity::Warning, format!("{} came to a standstill", group.place()))
                .evidence("Idle for", waited, "")
                .fix(Fix::by_user("It may wait for a network mount, a lock or a download. --no-import only reads.")),
            Some(waited) => group
                .finding(Severity::Warning, format!("there was no answer to {}", group.place()))
                .evidence("Waited", waited, "")
                .fix(Fix::by_admin("Check the file system that it lies on: a network mount may be down.")),
            None => group
                .finding(Severity::Warning, format!("gpucheck itself failed while {}", group.place()))
                .evidence("Cause", death(&group.first.ending), "")
                .fix(Fix::by_user("Run it again with GPUCHECK_LOG=debug, which names each step and file.")),
        }
    }));
    findings.extend(unread_log(case));
    findings.extend(of_unknown_owner(case));
    Ok(findings.into_iter().map(|finding| Finding { leaves_incomplete: true, ..finding }).collect())
}

fn unread_log(case: &Case) -> Option<Finding> {
    // A command's last error is at the end of its output.
    let cut = *case.facts.log.as_ref()?.cuts.iter().find(|&&cut| cut != LogCut::Beginning)?;
    let finding = Finding::new(Severity::Warning, "part of the log was not read").evidence("Why", cut.reason(), "");
    Some(match cut {
        LogCut::OutOfTime | LogCut::Middle => finding.fix(Fix::by_user("Run it again with a longer --timeout.")),
        _ => finding,
    })
}

fn of_unknown_owner(case: &Case) -> Option<Finding> {
    if case.facts.inspected.as_ref().is_some_and(|process| process.has_other_device_rules)
        && case.facts.job().is_some()
        && case.facts.cuda.is_some()
    {
        let summary = "the process's job may see other GPUs than gpucheck does from outside it";
        let fix = Fix::by_user("Run gpucheck inside the job. In Slurm, that is `srun --overlap --jobid ID gpucheck`.");
        return Some(Finding::new(Severity::Warning, summary).certainty(Certainty::Possible).fix(fix));
    }
    let was_left = |device: &&Device| {
        let withheld = case.devices.smoke_run(device).and_then(|run| run.withheld);
        withheld == Some(Withheld::OwnerUnknown) && device.ownership != Ownership::Others
    };
    let left: Vec<&Device> = case.devices.iter().filter(was_left).collect();
    if left.is_empty() {
        return None;
    }
    let summary = format!("{} {} not tested", naming::gpus(&left), english::agree(&left, "was", "were"));
    Some(Finding::new(Severity::Warning, summary).on(&left).evidence("Why", Withheld::OwnerUnknown.reason(), ""))
}
