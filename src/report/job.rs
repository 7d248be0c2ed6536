//! A watched or finished job, as the report has it.

use schemars::JsonSchema;
use serde::Serialize;

use super::Report;
use crate::checks::live::crew::{self, Crew, Member};
use crate::checks::live::usage;
use crate::checks::{Severity, Verdict};
use crate::collections::grouped;
use crate::facts::{EndedJob, Facts, JobEnding, Live, StackRefusal};
use crate::text::english;

const FRAMES_SHOWN: usize = 8;

#[derive(Serialize, JsonSchema)]
pub struct JobEntry<'a> {
    /// Processes that were in the same place are one group, so that the odd one stands out.
    pub groups: Vec<Group>,
    pub gpus: Vec<GpuEntry<'a>>,
    /// What was not seen, each with how to see it.
    pub unseen: Vec<String>,
    pub ended: Option<&'a EndedJob>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ProcessGroup")]
pub struct Group {
    pub who: String,
    pub pids: Vec<u32>,
    /// The mean for one process. 100 is one processor.
    pub cpu_percent: u32,
    /// Where they were most often.
    pub place: String,
    /// That stack, innermost first.
    pub stack: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "WatchedGpu")]
pub struct GpuEntry<'a> {
    pub node: &'a str,
    /// As nvidia-smi numbers it.
    pub index: u32,
    pub utilisation_percent: &'a [u32],
    /// Null where NVML's process numbers cannot be matched.
    pub is_used_by_job: Option<bool>,
}

fn groups(members: Vec<Member>, who: impl Fn(&[Member]) -> String) -> Vec<Group> {
    let group = |(place, same): (String, Vec<Member>)| Group {
        who: who(&same),
        pids: same.iter().map(|it| it.process.pid).collect(),
        cpu_percent: (same.iter().map(Member::load).sum::<f64>() * 100.0 / same.len() as f64).round() as u32,
        place,
        stack: same[0].usual_stack().iter().flat_map(|it| &it.frames).take(FRAMES_SHOWN).map(crew::place).collect(),
    };
    grouped(members, Member::whereabouts).into_iter().map(group).collect()
}

fn groups_of(crew: &Crew) -> Vec<Group> {
    let workers = crew.members.iter().flat_map(Member::loader_workers).collect();
    let mut all = groups(crew.members.clone(), |same| crew.names(same));
    all.extend(groups(workers, |same| english::count(same.len(), "worker")));
    all
}

fn unseen(live: &Live) -> Vec<String> {
    let mut lines =
        Vec::from_iter(live.silent_nodes.iter().map(|(name, why)| format!("Node {name} was not seen: {why}.")));
    lines.extend(live.nodes.iter().find_map(|node| node.stacks_refused).map(|refusal| match refusal {
        StackRefusal::Forbidden => "Reading Python's stacks is forbidden here, so causes that need them were not looked for. Start the job under `gpucheck run`, or run gpucheck with sudo. In Docker, add --cap-add SYS_PTRACE.",
        StackRefusal::Unreadable => "The stacks of this Python cannot be read, so causes that need them were not looked for.",
    }.to_owned()));
    let left_out: usize = live.nodes.iter().map(|node| node.left_out).sum();
    if left_out > 0 {
        lines.push(format!("{left_out} more processes were not watched."));
    }
    lines
}

pub fn entry(facts: &Facts) -> Option<JobEntry<'_>> {
    if facts.live.is_none() && facts.ended.is_none() {
        return None;
    }
    let mut gpus = Vec::new();
    for node in facts.live.iter().flat_map(|live| &live.nodes) {
        gpus.extend(node.gpus.iter().flatten().map(|gpu| GpuEntry {
            node: &node.name,
            index: gpu.index,
            utilisation_percent: &gpu.utilisation_percent,
            is_used_by_job: if gpu.users.is_empty() && gpu.has_unknown_users {
                None
            } else {
                Some(!gpu.users.is_empty())
            },
        }));
    }
    Some(JobEntry {
        groups: facts.live.iter().flat_map(crew::all).flat_map(|crew| groups_of(&crew)).collect(),
        gpus,
        unseen: facts.live.as_ref().map(unseen).unwrap_or_default(),
        ended: facts.ended.as_ref(),
    })
}

/// Whether it is idle and whether it uses a GPU: `is idle, and uses no GPU`.
pub fn activity(live: &Live) -> String {
    let members = Vec::from_iter(crew::all(live).into_iter().flat_map(|crew| crew.members));
    let is_idle = members.iter().all(|member| member.is_idle() && member.descendants().iter().all(Member::is_idle));
    let gpus = || live.nodes.iter().flat_map(|node| node.gpus.iter().flatten());
    let used = Vec::from_iter(gpus().filter(|gpu| !gpu.users.is_empty()));
    let has_cuda = members.iter().any(|member| member.process.has_cuda);
    let usage = match used.iter().filter_map(|gpu| usage::peak(gpu)).max() {
        Some(peak) => format!("holds {}, busy at most {peak}% of the time", english::count(used.len(), "GPU")),
        None if !used.is_empty() => format!("holds {}", english::count(used.len(), "GPU")),
        None if has_cuda && gpus().all(|gpu| gpu.has_unknown_users) => {
            "may use a GPU, which NVML does not show".to_owned()
        }
        None => "uses no GPU".to_owned(),
    };
    format!("{}, and {usage}", if is_idle { "is idle" } else { "is active" })
}

/// The first line of `job`, less its full stop. `None` leaves it to the findings.
pub fn headline(report: &Report) -> Option<String> {
    let first = report.standing().find(|finding| finding.is_problem());
    if let Some(job) = &report.facts.ended {
        let ending = match (job.ending, job.signal) {
            (JobEnding::Completed, _) => "completed".to_owned(),
            (JobEnding::Failed, 0) => format!("failed with status {}", job.exit_status),
            (JobEnding::Failed, signal) => format!("was killed by {}", english::signal(signal.cast_signed())),
            _ => return None,
        };
        return Some(match first {
            Some(first) if !first.summary.starts_with("job ") => format!("Job {} {ending}: {}", job.id, first.summary),
            Some(_) => return None,
            None if job.ending == JobEnding::Completed => format!("Job {} {ending}", job.id),
            None if report.facts.log.is_some() => {
                format!("Job {} {ending}, and its log has no error that gpucheck knows", job.id)
            }
            None => format!("Job {} {ending}, and its log was not read", job.id),
        });
    }
    if first.is_some() {
        return None;
    }
    if let Some(dumps) = &report.facts.flight {
        return Some(match dumps.len() {
            1 => "One rank's dump tells nothing alone; name those of all ranks".to_owned(),
            count => format!("The {count} ranks entered the same collectives, so the cause is not in their order"),
        });
    }
    if report.command.is_some() {
        return None;
    }
    let live = report.facts.live.as_ref()?;
    let crews = crew::all(live);
    let Some(seconds) = crews.first().map(Crew::seconds) else {
        return Some("The job has no process to watch".to_owned());
    };
    let is_whole = report.verdict != Verdict::Incomplete && report.job.iter().all(|job| job.unseen.is_empty());
    let note = report.standing().find(|finding| finding.severity == Severity::Note && finding.build.is_none());
    Some(match note {
        Some(note) => format!("No fault showed in {seconds}: {}", note.summary),
        None if is_whole => format!("No fault showed in {seconds}: the job {}", activity(live)),
        None => format!("The job {}, but was seen only in part", activity(live)),
    })
}
