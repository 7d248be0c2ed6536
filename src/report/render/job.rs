//! Where a job's processes are, how its GPUs were used, and what Slurm has on record of it.

use super::screen::BARS;
use super::table::Table;
use crate::report::Report;
use crate::text::english;

pub fn processes(report: &Report) -> Option<Table> {
    let groups = report.job.iter().flat_map(|job| &job.groups);
    let rows = groups.map(|group| vec![group.who.clone(), format!("{}%", group.cpu_percent), group.place.clone()]);
    Table::new(&["Who", "CPU", "Mostly in"], rows.collect())
}

/// Those of the job, or all where it has none.
pub fn gpus(report: &Report) -> Option<Table> {
    let job = report.job.as_ref()?;
    let has_own = job.gpus.iter().any(|gpu| gpu.is_used_by_job == Some(true));
    let has_nodes = job.gpus.iter().any(|gpu| gpu.node != job.gpus[0].node);
    let mut rows = Vec::new();
    for gpu in job.gpus.iter().filter(|gpu| !has_own || gpu.is_used_by_job == Some(true)) {
        let readings = gpu.utilisation_percent;
        let mean = readings.iter().map(|it| u64::from(*it)).sum::<u64>().checked_div(readings.len() as u64);
        rows.push(vec![
            if has_nodes { format!("{} {}", gpu.node, gpu.index) } else { gpu.index.to_string() },
            gpu.is_used_by_job.map_or("unknown", |is_used| if is_used { "yes" } else { "no" }).to_owned(),
            mean.map_or("unmeasured".to_owned(), |mean| format!("{mean}%")),
            readings.iter().map(|percent| BARS[(*percent).min(99) as usize * BARS.len() / 100]).collect(),
        ]);
    }
    Table::new(&["GPU", "The job's", "Busy", "Over the window"], rows)
}

/// Each group's stack, under its name.
pub fn stacks(report: &Report) -> Vec<(String, Vec<String>)> {
    let groups = report.job.iter().flat_map(|job| &job.groups).filter(|group| !group.stack.is_empty());
    groups.map(|group| (format!("The stack of {}:", group.who), group.stack.clone())).collect()
}

pub fn lines(report: &Report) -> Vec<(&'static str, String)> {
    let mut lines =
        Vec::from_iter(report.job.iter().flat_map(|job| &job.unseen).map(|line| ("Not seen", line.clone())));
    let Some(job) = report.job.as_ref().and_then(|job| job.ended) else { return lines };
    let against = |used: Option<String>, limit: Option<String>| match (used, limit) {
        (Some(used), Some(limit)) => format!("{used} of {limit}"),
        (Some(used), None) => used,
        (None, Some(limit)) => format!("{limit} allowed; its use is not on record"),
        (None, None) => "not on record".to_owned(),
    };
    lines.push(("Time", against(job.seconds.map(english::duration), job.limit_seconds.map(english::duration))));
    lines.push((
        "Memory",
        against(job.peak_bytes.map(english::size), job.limit_bytes.map(|it| english::size(it) + " a node")),
    ));
    let usage = job.gpu_percent.map_or("their use is not on record".to_owned(), |it| format!("busy {it}% of the time"));
    lines.push(("GPUs", job.gpus.map_or_else(|| "not on record".to_owned(), |count| format!("{count}; {usage}"))));
    lines.extend(job.log_path.as_ref().map(|path| match &job.log_failure {
        Some(why) => ("Log", format!("{path} was not read: {why}")),
        None => ("Log", path.to_string()),
    }));
    lines
}
