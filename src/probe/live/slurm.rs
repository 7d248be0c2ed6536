//! A Slurm job by its id: each of its nodes while it runs, and its record once it has ended.

use std::collections::HashMap;
use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nix::unistd::{User, geteuid};

use crate::facts::{EndedJob, Facts, JobEnding, Live, LiveNode};
use crate::probe::fleet::{self, SlurmNode};
use crate::probe::gather::nothing_yet;
use crate::probe::host::ask_slurm;
use crate::probe::{Plan, Progress, log, of_log};
use crate::slurm::{accounting, hostlist};

const CONTROLLER_WAIT: Duration = Duration::from_secs(10);
/// For a step to start on a node, and to answer after its window.
const STEP_WAIT: Duration = Duration::from_secs(30);
const FIELDS: &str = "JobIDRaw,User,State,ExitCode,Elapsed,Timelimit,MaxRSS,AllocTRES,TRESUsageInAve,NNodes,WorkDir";

pub enum SlurmJob {
    Running { id: u64, nodes: Vec<String> },
    Ended(EndedJob),
}

/// `name` is an id, or an array's task such as `123_4`.
pub fn look_up(name: &str) -> Result<SlurmJob> {
    let shown =
        ask_slurm("scontrol", &["show", "job", name], CONTROLLER_WAIT).context("cannot ask Slurm with scontrol")?;
    if shown.lines().filter(|line| line.starts_with("JobId=")).count() > 1 {
        bail!("job {name} has several parts; name one, as in {name}_0");
    }
    let record = accounting::record(&shown);
    let ask_sacct =
        || ask_slurm("sacct", &["--jobs", name, "--parsable2", "--noheader", "--format", FIELDS], CONTROLLER_WAIT);
    let Some(state) = record.get("JobState") else {
        // The controller forgets a job some minutes after its end.
        return from_accounting(name, &ask_sacct().unwrap_or_default()).map(SlurmJob::Ended);
    };
    require_own(name, record.get("UserId").and_then(|it| it.split('(').next()).unwrap_or_default())?;
    let id = record.get("JobId").and_then(|it| it.parse().ok()).context("scontrol gave no id for it")?;
    let Some(ending) = ending_of(state) else {
        if !["RUNNING", "COMPLETING"].contains(state) {
            let reason = record.get("Reason").filter(|it| **it != "None").map(|it| format!(", for the reason {it}"));
            bail!("job {name} is {}{}, so there is nothing to watch", state.to_lowercase(), reason.unwrap_or_default());
        }
        let nodes = hostlist::expand(record.get("NodeList").unwrap_or(&"")).ok().filter(|nodes| !nodes.is_empty());
        return Ok(SlurmJob::Running { id, nodes: nodes.context("scontrol names no node for it")? });
    };
    let log_path = ["StdErr", "StdOut"].iter().find_map(|key| record.get(key)).map(|path| (*path).into());
    let counted = from_accounting(name, &ask_sacct().unwrap_or_default());
    let job = counted.unwrap_or_else(|_| from_controller(id, ending, &record));
    Ok(SlurmJob::Ended(EndedJob { log_path: log_path.or(job.log_path.clone()), ..job }))
}

fn require_own(name: &str, user: &str) -> Result<()> {
    let ourselves = User::from_uid(geteuid()).ok().flatten().map(|it| it.name);
    if ourselves.as_deref() != Some(user) && geteuid().to_string() != user {
        bail!("job {name} is another user's");
    }
    Ok(())
}

/// `None` for a job that has not ended. sacct writes `CANCELLED by 1000`.
fn ending_of(state: &str) -> Option<JobEnding> {
    Some(match state.split(' ').next()? {
        "COMPLETED" => JobEnding::Completed,
        "FAILED" => JobEnding::Failed,
        "TIMEOUT" | "DEADLINE" => JobEnding::TimedOut,
        "CANCELLED" => JobEnding::Cancelled,
        "PREEMPTED" => JobEnding::Preempted,
        "NODE_FAIL" | "BOOT_FAIL" => JobEnding::NodeFailed,
        "OUT_OF_MEMORY" => JobEnding::OutOfMemory,
        _ => return None,
    })
}

fn described(id: u64, ending: JobEnding, [exit, elapsed, limit, resources, nodes]: [&str; 5]) -> EndedJob {
    let (status, signal) = exit.split_once(':').unwrap_or_default();
    let memory = accounting::resource(resources, "mem").and_then(accounting::bytes);
    EndedJob {
        id,
        ending,
        exit_status: status.parse().unwrap_or(0),
        signal: signal.parse().unwrap_or(0),
        seconds: accounting::seconds(elapsed),
        limit_seconds: accounting::seconds(limit),
        peak_bytes: None,
        limit_bytes: memory.and_then(|all| all.checked_div(nodes.parse().ok()?)),
        gpus: accounting::resource(resources, "gres/gpu").and_then(|it| it.parse().ok()),
        gpu_percent: None,
        log_path: None,
        log_failure: None,
    }
}

fn from_controller(id: u64, ending: JobEnding, record: &HashMap<&str, &str>) -> EndedJob {
    let resources = if record.contains_key("AllocTRES") { "AllocTRES" } else { "TRES" };
    let values = ["ExitCode", "RunTime", "TimeLimit", resources, "NumNodes"];
    described(id, ending, values.map(|key| record.get(key).copied().unwrap_or_default()))
}

/// The first row is the job's, and the others are its steps', which alone have figures of use.
fn from_accounting(name: &str, listing: &str) -> Result<EndedJob> {
    let rows = Vec::from_iter(
        listing.lines().filter_map(|line| <[&str; 11]>::try_from(Vec::from_iter(line.splitn(11, '|'))).ok()),
    );
    let Some(&[id, user, state, exit, elapsed, limit, _, resources, _, nodes, folder]) = rows.first() else {
        bail!("Slurm has no record of job {name}; give its log to `gpucheck explain`");
    };
    if rows.iter().filter(|row| !row[0].contains('.')).count() > 1 {
        bail!("job {name} has several parts; name one, as in {name}_0");
    }
    require_own(name, user)?;
    let ending = ending_of(state)
        .with_context(|| format!("sacct has job {name} as {state}, and the controller does not know it"))?;
    let job =
        described(id.parse().context("sacct gave no id for it")?, ending, [exit, elapsed, limit, resources, nodes]);
    // The figure is a task's, summed over its GPUs. A zero may only mean that nothing was measured.
    let of_step = |row: &[&str; 11]| {
        let percent: u32 = accounting::resource(row[8], "gres/gpuutil")?.parse().ok()?;
        let gpus = accounting::resource(row[7], "gres/gpu")?.parse::<u32>().ok()?.checked_div(row[9].parse().ok()?)?;
        let was_measured =
            percent > 0 || accounting::resource(row[8], "gres/gpumem").and_then(accounting::bytes) > Some(0);
        if was_measured { percent.checked_div(gpus) } else { None }
    };
    Ok(EndedJob {
        peak_bytes: rows.iter().filter_map(|row| accounting::bytes(row[6])).max(),
        gpu_percent: rows.iter().filter_map(of_step).max(),
        log_path: Some(format!("{folder}/slurm-{name}.out").into()),
        ..job
    })
}

/// The record, with what the log holds if that can be read.
pub fn of_ended(plan: &Plan, job: EndedJob, progress: Progress) -> Result<Facts> {
    let read = job.log_path.as_ref().map(|path| log::of_file(path.as_ref(), plan.time_limit()));
    let (facts, log_failure) = match read {
        Some(Ok(log)) => (of_log(plan, log, progress)?, None),
        Some(Err(error)) => (nothing_yet(), Some(error.to_string().into())),
        None => (nothing_yet(), None),
    };
    Ok(Facts { ended: Some(EndedJob { log_failure, ..job }), ..facts })
}

/// `command` is the line that makes gpucheck print its own node's part. It runs as a step beside the job's others.
pub fn of_running(id: u64, names: Vec<String>, command: &[OsString], window: Duration, progress: Progress) -> Facts {
    progress("the job's nodes");
    let node =
        |name| SlurmNode { name, partition: String::new(), gpus: 0, features: Vec::new(), state: "alloc".to_owned() };
    let options = [format!("--jobid={id}"), "--cpu-bind=none".to_owned(), "--mpi=none".to_owned()];
    let arguments = |_: &SlurmNode| options.iter().map(OsString::from).chain(command.iter().cloned()).collect();
    let mut live = Live { is_whole_job: true, ..Live::default() };
    fleet::survey(&Vec::from_iter(names.into_iter().map(node)), arguments, window + STEP_WAIT, |name, answer| {
        let parse = |bytes: Vec<u8>| {
            let line = bytes.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"{")).unwrap_or_default();
            serde_json::from_slice::<LiveNode>(line).map_err(|error| format!("its answer is garbled: {error}"))
        };
        match answer.and_then(parse) {
            Ok(node) => live.nodes.push(LiveNode { name: name.into(), ..node }),
            Err(why) => live.silent_nodes.push((name.into(), why.into())),
        }
    });
    live.nodes.sort_by(|one, other| one.name.cmp(&other.name));
    Facts { live: Some(live), ..nothing_yet() }
}
