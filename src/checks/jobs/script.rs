//! Mistakes in a job script's own lines.

use crate::checks::view::partitions;
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source,
    not_applicable, not_checked,
};
use crate::collections::grouped;
use crate::cuda::mask::VARIABLE;
use crate::facts::{FilePath, NodeGroup};
use crate::question::Topic;
use crate::slurm::gres;
use crate::slurm::launch::Ranks;
use crate::slurm::script::{Idle, IdleDirective, MaskValue, Per, Script};
use crate::text::english::{self, agree};
use crate::text::file_name;

pub const IGNORED: Check = Check {
    topic: Topic::Jobs,
    cause: "An #SBATCH line stands where sbatch does not read it.",
    found_when: "Error: sbatch passes over a `#SBATCH` line, because it is indented or follows the first command",
    advice: "Put every #SBATCH line at the very start of its line, above the first command.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(ignored),
};

/// Runs `judge` on each script. `unseen` gives the first line, if any, of which only running could tell.
pub fn for_each(
    case: &Case,
    judge: impl Fn(&Script) -> Vec<Finding>,
    unseen: impl Fn(&Script) -> Option<String>,
) -> Outcome {
    for_each_file(case, |_, script| judge(script), unseen)
}

/// The same, for a `judge` that needs the script's path.
pub fn for_each_file(
    case: &Case,
    judge: impl Fn(&str, &Script) -> Vec<Finding>,
    unseen: impl Fn(&Script) -> Option<String>,
) -> Outcome {
    let of_script = |(target, script): (&crate::facts::Target, &Script)| {
        let name = file_name(&target.path).to_owned();
        let path = target.path.clone();
        judge(&path, script).into_iter().map(move |it| Finding {
            summary: format!("{name} {}", it.summary),
            build: Some(path.to_string()),
            ..it
        })
    };
    let found: Vec<Finding> = case.facts.scripts().flat_map(of_script).collect();
    match case.facts.scripts().find_map(|(_, script)| unseen(script)) {
        _ if case.facts.scripts().count() == 0 => not_applicable("no target is a job script"),
        Some(why) if found.is_empty() => not_checked(why),
        _ => Ok(found),
    }
}

fn lines(numbers: &[u32]) -> String {
    format!("{} {}", agree(numbers, "line", "lines"), english::ranges(numbers.iter().copied()))
}

pub fn only_running_tells(line: Option<u32>) -> Option<String> {
    line.map(|line| format!("only running it could tell what line {line} does"))
}

fn why_idle(script: &Script, directive: &IdleDirective) -> String {
    match directive.why {
        Idle::AfterCommand => {
            format!("the command on line {} comes first", script.first_command_line.unwrap_or_default())
        }
        Idle::Indented => "it is indented".to_owned(),
        Idle::CommentedOut => "it does not begin with exactly #SBATCH".to_owned(),
    }
}

/// It chooses to have no GPU, and does nothing that needs one.
fn is_for_cpu(case: &Case, script: &Script) -> bool {
    let has_no_gpu = |name: &str| match case.facts.cluster().filter(|cluster| !cluster.groups.is_empty()) {
        Some(cluster) => cluster.gpu_groups().all(|group| group.partition != name),
        None => name.to_lowercase().contains("cpu"),
    };
    let is_in_cpu_partition = script.partition.as_ref().is_some_and(|(_, names)| names.split(',').all(has_no_gpu));
    let wants_one = !script.masks.is_empty()
        || script.containers.iter().any(|(_, has_nv)| *has_nv == Some(true))
        || script.launches.iter().any(|launch| launch.ranks == Ranks::OneForEachGpu)
        || script.idle_directives.iter().any(|it| it.asks_for_gpus && it.why != Idle::CommentedOut);
    script.request.is_none() && (script.declines_gpus || is_in_cpu_partition) && !wants_one
}

pub fn missing_environment(case: &Case) -> Outcome {
    let judge = |script: &Script| {
        let finding = |(line, path): &(u32, FilePath)| {
            Finding::error(format!("activates {path} on line {line}, which does not exist"))
                .certainty(Certainty::Likely)
                .you_may_see("bin/activate: No such file or directory")
                .fix(Fix::by_user(
                    "Unless only the compute nodes have it, correct the path. The job would go on with another Python.",
                ))
        };
        script.missing_environment.iter().map(finding).collect()
    };
    for_each(case, judge, |_| None)
}

pub fn without_gpu(case: &Case) -> Outcome {
    let judge = |script: &Script| {
        let groups = || {
            case.facts.cluster().into_iter().flat_map(|cluster| cluster.gpu_groups().map(move |group| (cluster, group)))
        };
        let is_named =
            |name: &str| script.partition.as_ref().is_some_and(|(_, names)| names.split(',').any(|it| it == name));
        let is_unmanaged =
            case.facts.cluster().is_some_and(|cluster| !cluster.groups.is_empty()) && groups().count() == 0;
        // Whole nodes come with their GPUs, if they have any.
        let is_chosen =
            |group: &NodeGroup| if script.partition.is_some() { is_named(&group.partition) } else { group.is_default };
        let has_whole_node = script.is_exclusive
            && (groups().count() == 0 || script.constraint.is_some() || groups().any(|(_, group)| is_chosen(group)));
        // A site that does not count its GPUs picks such nodes by partition or feature, and gives them whole.
        let all_groups = || case.facts.cluster().into_iter().flat_map(|cluster| &cluster.groups);
        let is_wanted = |group: &&NodeGroup| match &script.constraint {
            Some((_, constraint)) if script.partition.is_none() => {
                gres::meets(constraint, &group.features) != Some(false)
            }
            _ => is_chosen(group),
        };
        let comes_with_gpus = |group: &NodeGroup| {
            if group.gpus.is_empty() { partitions::hints_at_gpus(group) } else { group.gives_whole_nodes }
        };
        let is_given_unasked = all_groups().filter(is_wanted).any(comes_with_gpus);
        if script.request.is_some() || has_whole_node || is_unmanaged || is_given_unasked {
            if script.steps_without_gpus.is_empty() {
                return Vec::new();
            }
            let summary = format!("starts a step with no GPU on {}", lines(&script.steps_without_gpus));
            return vec![Finding::new(Severity::Note, summary)];
        }
        // sbatch's refusal comes first, and a misspelt request is no absent one.
        if script.unknown_options.iter().any(|(_, meant)| meant.as_ref().is_some_and(|it| it.starts_with('g'))) {
            return Vec::new();
        }
        if let Some(scheduler) = script.scheduler {
            let summary = format!("asks {} for no GPU in a way that gpucheck knows", scheduler.name());
            return vec![
                Finding::new(Severity::Note, summary).fix(Fix::by_user("See that its queue or resources bring one.")),
            ];
        }
        if is_for_cpu(case, script) {
            return vec![Finding::new(Severity::Note, "is a job without a GPU")];
        }
        let finding = match script.idle_directives.iter().find(|it| it.asks_for_gpus) {
            Some(idle) => Finding::error(format!("gets no GPU, since sbatch ignores line {}", idle.line))
                .evidence("Why", why_idle(script, idle), "")
                .fix(Fix::by_user(IGNORED.advice)),
            None => {
                let example =
                    groups().max_by_key(|(_, group)| (is_named(&group.partition), group.is_default, group.nodes));
                let flags = example
                    .map_or("--gpus-per-node=1".to_owned(), |(cluster, group)| partitions::flags(cluster, group));
                let place = script.first_command_line.map(|line| format!(" above line {line}")).unwrap_or_default();
                Finding::error("asks for no GPU").fix(
                    Fix::by_user(format!("Add this{place}, unless you give it to sbatch yourself:"))
                        .run(format!("#SBATCH {flags}")),
                )
            }
        };
        vec![finding.certainty(Certainty::Likely).you_may_see("no CUDA-capable device is detected")]
    };
    for_each(case, judge, |_| None)
}

fn ignored(case: &Case) -> Outcome {
    let judge = |script: &Script| {
        // Where that costs the job its GPUs, `without_gpu` says so.
        let is_said = |it: &IdleDirective| it.asks_for_gpus && script.request.is_none() && !script.is_exclusive;
        let idle = script.idle_directives.iter().filter(|it| it.why != Idle::CommentedOut && !is_said(it));
        let finding = |(_, same): (Idle, Vec<&IdleDirective>)| {
            let numbers: Vec<u32> = same.iter().map(|it| it.line).collect();
            Finding::error(format!("has #SBATCH on {}, where sbatch ignores it", lines(&numbers)))
                .evidence("Why", why_idle(script, same[0]), "")
                .fix(Fix::by_user(IGNORED.advice))
        };
        grouped(idle, |it| it.why).into_iter().map(finding).collect()
    };
    for_each(case, judge, |_| None)
}

pub fn overridden(case: &Case) -> Outcome {
    let judge = |script: &Script| {
        // Many sites of other schedulers leave the mask to the script.
        if script.scheduler.is_some() {
            return Vec::new();
        }
        let on_node = match &script.request {
            Some(request) if matches!(request.per, Per::Node | Per::Job) && !script.is_exclusive => {
                request.gpus.as_ref().map(|gpus| gres::count(gpus, None))
            }
            _ => None,
        };
        let is_one_of_several = |value: &MaskValue| match value {
            MaskValue::Share(_) => script.masks.len() > 1,
            _ => script.masks.iter().any(|(_, other)| matches!(other, MaskValue::Numbers(_)) && other != value),
        };
        let verdict = |value: &MaskValue| match value {
            MaskValue::Computed => None,
            // The job's GPUs are being dealt out among its programs.
            MaskValue::Share(numbers) | MaskValue::Numbers(numbers)
                if on_node.is_none_or(|count| numbers.iter().all(|&it| it < count)) && is_one_of_several(value) =>
            {
                None
            }
            MaskValue::Numbers(numbers) | MaskValue::Share(numbers)
                if on_node.is_none_or(|count| numbers.iter().all(|&it| it < count)) =>
            {
                Some((
                    Severity::Warning,
                    "overwrites",
                    "unless the cluster confines jobs, these may be another job's GPUs",
                ))
            }
            MaskValue::Numbers(_) | MaskValue::Share(_) | MaskValue::OtherText => {
                Some((Severity::Error, "overwrites", "it names GPUs that the job will not have"))
            }
            MaskValue::NodeWideIds => {
                Some((Severity::Warning, "overwrites", "where jobs are confined, Slurm's numbers are not CUDA's"))
            }
            MaskValue::Unset => {
                Some((Severity::Warning, "unsets", "unless the cluster confines jobs, CUDA then sees other jobs' GPUs"))
            }
        };
        let finding = |(verdict, same): (Option<_>, Vec<&(u32, MaskValue)>)| {
            let ((severity, verb, why), numbers) = (verdict?, same.iter().map(|(line, _)| *line).collect::<Vec<_>>());
            Some(
                Finding::new(severity, format!("{verb} {VARIABLE} on {}", lines(&numbers)))
                    .evidence("Why not", why, "")
                    .fix(Fix::by_user("Remove that. Slurm sets it to the job's own GPUs.")),
            )
        };
        grouped(&script.masks, |(_, value)| verdict(value)).into_iter().filter_map(finding).collect()
    };
    let computed =
        |script: &Script| script.masks.iter().find(|(_, value)| *value == MaskValue::Computed).map(|(line, _)| *line);
    for_each(case, judge, |script| only_running_tells(computed(script).or(script.sourcing_lines.first().copied())))
}

pub fn container_without_gpu(case: &Case) -> Outcome {
    let with = |script: &Script, has_nv| {
        script.containers.iter().filter(|(_, it)| *it == has_nv).map(|(line, _)| *line).collect::<Vec<_>>()
    };
    let judge = |script: &Script| {
        let without = if is_for_cpu(case, script) { Vec::new() } else { with(script, Some(false)) };
        if without.is_empty() {
            return Vec::new();
        }
        // Beside one that has the option, it may be a step that needs no GPU.
        let severity = if without.len() == script.containers.len() { Severity::Error } else { Severity::Warning };
        let finding = Finding::new(severity, format!("starts Apptainer without --nv on {}", lines(&without)))
            .you_may_see("Found no NVIDIA driver on your system")
            .fix(Fix::by_user("Put --nv before the image's name."));
        vec![finding]
    };
    for_each(case, judge, |script| only_running_tells(with(script, None).first().copied()))
}
