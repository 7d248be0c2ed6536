//! The ranks that a job script starts, against the GPUs that it asks for.

use super::script::{for_each, only_running_tells};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
};
use crate::question::Topic;
use crate::slurm::gres;
use crate::slurm::launch::{Launch, Ranks, Step};
use crate::slurm::script::{Per, Script};
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Jobs,
    cause: "More ranks were started on a node than it has GPUs.",
    found_when: "Error: a job script's torchrun, accelerate, deepspeed or vLLM starts more ranks on a node than it has GPUs. Warning if srun starts more Python programs than that",
    advice: "Start one rank for each GPU, and give each its own by its local rank.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Listed,
    // Ranks that are few enough may still all choose one GPU.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let unseen = |script: &Script| {
        let is_open = |launch: &&Launch| script.request.is_some() && on_one_node(script, launch).is_none();
        only_running_tells(script.launches.iter().find(is_open).map(|launch| launch.line))
    };
    for_each(case, |script| script.launches.iter().filter_map(|launch| finding(script, launch)).collect(), unseen)
}

struct Load {
    tasks: u32,
    ranks_each: u32,
    gpus: u32,
}

/// The fewest tasks that the fullest node can have (srun(1), on --ntasks and --ntasks-per-node).
fn tasks_on_node(script: &Script, step: &Step) -> Option<u32> {
    let nodes = step.nodes.or(script.most_nodes);
    match (step.tasks_per_node, step.tasks, script.tasks_per_node, script.tasks) {
        (Some(each), None, ..) | (None, None, Some(each), None)
            if step.nodes.is_none() || step.tasks_per_node.is_some() =>
        {
            Some(each)
        }
        (_, Some(1), ..) | (None, None, None, None | Some(1)) => Some(1),
        (_, Some(all), ..) | (None, None, _, Some(all)) => Some(all.div_ceil(nodes?.max(1))),
        _ => None,
    }
}

/// `None` where the script does not settle it.
fn on_one_node(script: &Script, launch: &Launch) -> Option<Load> {
    if script.is_exclusive || script.is_beyond_records {
        return None;
    }
    let request = script.request.as_ref()?;
    let asked = gres::count(request.gpus.as_ref()?, None);
    if asked == 0 {
        return None;
    }
    let tasks = match &launch.step {
        None => 1,
        Some(step) if step.is_beyond_reading => return None,
        Some(step) => tasks_on_node(script, step)?,
    };
    let (gpus, seen_by_each) = match (request.per, &launch.step) {
        // A total is the most that any node can have.
        (Per::Node | Per::Job, _) => (asked, asked),
        (Per::Task, Some(_)) => (asked.saturating_mul(tasks), asked),
        (Per::Task, None) => {
            // With no number of tasks, Slurm may work it out from --gpus.
            let all = asked.saturating_mul(script.tasks_per_node.or(script.tasks)?);
            (all, all)
        }
        (Per::Socket, _) => return None,
    };
    let ranks_each = match launch.ranks {
        Ranks::Itself => 1,
        Ranks::Count(count) => count,
        Ranks::OneForEachGpu => seen_by_each,
        Ranks::Computed => return None,
    };
    Some(Load { tasks, ranks_each, gpus })
}

/// A launcher that is told to start fewer ranks than the job has GPUs.
pub fn idle_gpus(case: &Case) -> Outcome {
    let judge = |script: &Script| {
        let [launch @ Launch { ranks: Ranks::Count(_), .. }] = &script.launches[..] else { return None };
        let Load { tasks, ranks_each, gpus } = on_one_node(script, launch)?;
        // A total may be spread over nodes.
        let is_for_node = script.request.as_ref()?.per != Per::Job || script.most_nodes == Some(1);
        let ranks = tasks.saturating_mul(ranks_each) as usize;
        if ranks >= gpus as usize || !is_for_node || launch.meeting.is_none() {
            return None;
        }
        let summary =
            format!("starts {} on line {} for a node's {gpus} GPUs", english::count(ranks, "rank"), launch.line);
        let fix = Fix::by_user("Unless a rank uses several, give torchrun --nproc_per_node=gpu, or ask for fewer.");
        Some(Finding::new(Severity::Warning, summary).certainty(Certainty::Possible).fix(fix))
    };
    for_each(case, |script| Vec::from_iter(judge(script)), |_| None)
}

fn finding(script: &Script, launch: &Launch) -> Option<Finding> {
    let Load { tasks, ranks_each, gpus } = on_one_node(script, launch)?;
    let ranks = tasks.saturating_mul(ranks_each);
    if ranks <= gpus {
        return None;
    }
    let (severity, certainty, advice) = match launch.ranks {
        Ranks::Itself => (Severity::Warning, Certainty::Possible, "Unless they are meant to share, start one task for each GPU. For more processor cores, use --cpus-per-task.".to_owned()),
        _ if tasks > 1 && ranks_each <= gpus => (Severity::Error, Certainty::Likely, "The launcher starts the ranks, so run it once on each node: ask for --ntasks-per-node=1.".to_owned()),
        _ => (Severity::Error, Certainty::Likely, format!("Start {} on each node, or ask for more GPUs.", english::count(gpus as usize, "rank"))),
    };
    let summary =
        format!("starts {ranks} ranks on line {} for a node's {}", launch.line, english::count(gpus as usize, "GPU"));
    let finding = Finding::new(severity, summary)
        .certainty(certainty)
        .you_may_see(if ranks_each > gpus { "CUDA error: invalid device ordinal" } else { "Duplicate GPU detected" })
        .evidence_if(
            tasks > 1 && launch.ranks != Ranks::Itself,
            "Why",
            format!("each of {tasks} tasks starts {ranks_each}"),
            "",
        );
    Some(finding.fix(Fix::by_user(advice)))
}
