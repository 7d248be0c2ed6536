//! A job script's request, held against the nodes that Slurm has.

use super::script::for_each;
use crate::checks::view::partitions::{flags, has_gpu_feature, offer};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source,
};
use crate::collections::grouped;
use crate::facts::{Cluster, NodeGroup};
use crate::question::Topic;
use crate::slurm::gres::{self, Gpus};
use crate::slurm::script::{Per, Request, SbatchAnswer, Script};
use crate::text::english;
use crate::text::shell::quoted;

pub const CHECK: Check = Check {
    topic: Topic::Jobs,
    cause: "No node of the partition has what the job asks for.",
    found_when: "Error: no node of a job script's partition has the GPUs and features that it asks for. Note if it lacks a `-C gpu` that the site may want, or names no partition where the site may choose one",
    advice: "Compare the request with `sinfo -o '%P %G %f'`.",
    examines: &[Source::Host, Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let cluster = case.facts.cluster().filter(|cluster| !cluster.groups.is_empty());
    let unseen = |script: &Script| match (cluster, &script.constraint) {
        _ if script.sbatch == Some(SbatchAnswer::Accepted) => None,
        _ if script.scheduler.is_some() => Some("only Slurm's nodes can be looked up".to_owned()),
        (None, _) => Some("Slurm's records cannot be had here".to_owned()),
        _ if script.is_beyond_records => Some("it is for another cluster, or has several components".to_owned()),
        (_, Some((line, constraint))) if gres::meets(constraint, &[]).is_none() => {
            Some(format!("the constraint on line {line} is not worked out"))
        }
        _ => None,
    };
    for_each(case, |script| judge(case, script), unseen)
}

/// Whether this check says more than sbatch's own words do.
pub fn explains_refusal(case: &Case, script: &Script) -> bool {
    judge(case, script).iter().any(|finding| finding.severity == Severity::Error)
}

fn judge(case: &Case, script: &Script) -> Vec<Finding> {
    if script.scheduler.is_some() || script.sbatch == Some(SbatchAnswer::Accepted) {
        return Vec::new();
    }
    let cluster = case.facts.cluster().filter(|cluster| !cluster.groups.is_empty() && !script.is_beyond_records);
    if let Some(finding) = cluster.and_then(|cluster| unknown_partition(cluster, script)) {
        return vec![finding];
    }
    let Some(request) = &script.request else { return Vec::new() };
    Vec::from_iter(match &request.gpus {
        None => Some(
            Finding::error(format!("has a GPU request that sbatch cannot read{}", on(request.line)))
                .fix(Fix::by_user("Write the number out. Variables are not expanded in #SBATCH lines.")),
        ),
        Some(wanted) => cluster.and_then(|cluster| against(cluster, script, request, wanted)),
    })
}

fn on(line: Option<u32>) -> String {
    line.filter(|&line| line > 0).map_or(" in an SBATCH variable".to_owned(), |line| format!(" on line {line}"))
}

fn can_meet(groups: &[&NodeGroup], script: &Script, request: &Request, wanted: &[Gpus]) -> bool {
    let allows = |group: &&&NodeGroup| {
        script.constraint.as_ref().is_none_or(|(_, it)| gres::meets(it, &group.features) != Some(false))
    };
    let allowed = || groups.iter().filter(allows);
    let has = |group: &NodeGroup, gpus: &Gpus| u64::from(gres::count(&group.gpus, gpus.label.as_deref()));
    let fewest = u64::from(script.fewest_nodes.unwrap_or(1).max(1));
    // Each node needs a task.
    let most = match script.fewest_nodes {
        Some(_) => script.most_nodes,
        None => script.most_nodes.into_iter().chain(script.tasks).min(),
    };
    let enough = |suits: &dyn Fn(&NodeGroup) -> bool| {
        allowed().filter(|group| suits(group)).map(|group| u64::from(group.nodes)).sum::<u64>() >= fewest
    };
    if request.per != Per::Job {
        let spread = script.tasks.zip(most).map(|(tasks, nodes)| tasks.div_ceil(nodes.max(1)));
        let times = if request.per == Per::Task { spread.or(script.tasks_per_node).unwrap_or(1) } else { 1 };
        return enough(&|group| wanted.iter().all(|gpus| has(group, gpus) >= u64::from(gpus.count) * u64::from(times)));
    }
    let covers_each_node = wanted.is_empty() || u64::from(gres::count(wanted, None)) >= fewest;
    covers_each_node
        && enough(&|group| !group.gpus.is_empty())
        && wanted.iter().all(|gpus| {
            let in_all = allowed().map(|group| has(group, gpus) * u64::from(group.nodes)).fold(0, u64::saturating_add);
            let largest = allowed().map(|group| has(group, gpus)).max().unwrap_or(0);
            most.map_or(in_all, |nodes| in_all.min(largest * u64::from(nodes))) >= u64::from(gpus.count)
        })
}

fn unknown_partition(cluster: &Cluster, script: &Script) -> Option<Finding> {
    let (line, names) = script.partition.as_ref()?;
    let name = names.split(',').find(|name| cluster.groups.iter().all(|group| group.partition != *name))?;
    let usual = cluster.gpu_groups().max_by_key(|group| (group.is_default, group.nodes));
    let finding = Finding::error(format!("names partition {name}{}, which does not exist", on(Some(*line))))
        .you_may_see("Invalid partition name specified");
    Some(finding.fix(usual.map(|group| use_partition(script, group, "has GPUs"))))
}

fn use_partition(script: &Script, group: &NodeGroup, merit: &str) -> Fix {
    let place = script.partition.as_ref().map(|(line, _)| format!(", in place of the one{}", on(Some(*line))));
    Fix::by_user(format!("Name a partition that {merit}{}:", place.unwrap_or_default()))
        .run(format!("#SBATCH -p {}", quoted(&group.partition)))
}

fn against(cluster: &Cluster, script: &Script, request: &Request, wanted: &[Gpus]) -> Option<Finding> {
    let partitions = grouped(&cluster.groups, |group| group.partition.as_str());
    let able = partitions.iter().filter(|(_, groups)| can_meet(groups, script, request, wanted));
    let is_chosen = |name: &str, groups: &[&NodeGroup]| match &script.partition {
        Some((_, names)) => names.split(',').any(|it| it == name),
        // A site that wants a constraint usually picks the partition from it.
        None => groups[0].is_default || script.constraint.is_some(),
    };
    if let Some((_, groups)) = able.clone().find(|(name, groups)| is_chosen(name, groups)) {
        let may_need_feature =
            script.constraint.is_none() && groups.iter().filter(|it| !it.gpus.is_empty()).all(|it| has_gpu_feature(it));
        if !may_need_feature || wanted.is_empty() {
            return None;
        }
        let summary = "has no `-C gpu`, which sites that give their GPU nodes that feature often demand";
        let note = Finding::new(Severity::Note, summary).certainty(Certainty::Possible);
        return Some(note.fix(Fix::by_user("If sbatch refuses it, add:").run("#SBATCH -C gpu")));
    }
    let chosen: Vec<_> = partitions.iter().filter(|(name, groups)| is_chosen(name, groups)).collect();
    let fix = match able.clone().find_map(|(_, groups)| groups.iter().find(|group| !group.gpus.is_empty())) {
        Some(group) => use_partition(script, group, "can meet it"),
        None => Fix::by_user(format!(
            "Replace the request{}{} with what a node has, for example:",
            on(request.line),
            if script.constraint.is_some() { ", and the constraint," } else { "" }
        ))
        .run_all(cluster.gpu_groups().next().map(|group| format!("#SBATCH {}", flags(cluster, group)))),
    };
    let per = request.per.words();
    let place = match chosen[..] {
        [] => return None,
        [(name, _)] => format!("partition {name}"),
        _ => "the cluster".to_owned(),
    };
    // A site's plug-in often sends a job that asks for GPUs to the partition that has them.
    let severity = match cluster.routes_jobs {
        _ if script.partition.is_some() || able.clone().count() == 0 => Severity::Error,
        Some(false) => Severity::Error,
        Some(true) | None => Severity::Note,
    };
    let finding = Finding::new(
        severity,
        format!("asks{} for {}{per}, which {place} cannot give", on(request.line), offer(wanted)),
    )
    .evidence_if(
        severity == Severity::Note,
        "Unless",
        "the site chooses the partition itself, which `sbatch --test-only` shows",
        "",
    );
    let sizes = [(script.fewest_nodes, "node"), (script.tasks, "task")];
    let sizes: Vec<String> =
        sizes.iter().filter_map(|(count, what)| Some(english::count((*count)? as usize, what))).collect();
    let describe = |group: &&NodeGroup| {
        format!(
            "{} with {}{}",
            english::count(group.nodes as usize, "node"),
            offer(&group.gpus),
            if group.features.is_empty() { String::new() } else { format!(" ({})", group.features.join(",")) }
        )
    };
    let finding = finding
        .certainty(if script.partition.is_some() { Certainty::Certain } else { Certainty::Likely })
        .you_may_see("Requested node configuration is not available")
        .evidence_of(
            "Constraint",
            script.constraint.as_ref().map(|(line, constraint)| format!("{constraint}{}", on(Some(*line)))),
            "",
        )
        .evidence_list("Job's size", sizes, "")
        .evidence_of("It has", chosen.iter().flat_map(|(_, groups)| groups).take(4).map(describe), "");
    Some(finding.fix(fix))
}
