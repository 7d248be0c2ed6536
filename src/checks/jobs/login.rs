//! A login node, where GPUs come only with a job.

use crate::checks::view::cluster::{is_undecided, served_cluster};
use crate::checks::view::partitions::{find_out, flags};
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
    symptoms,
};
use crate::facts::{JobPlace, Place};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Jobs,
    cause: "This is a login node, and GPUs come only with a job.",
    found_when: "Note: this is a login node, or salloc's shell, so no GPU is expected here. Says how to get one. Warning, and verdict `incomplete`, if Slurm cannot say which kind of node it is",
    advice: "Run the program in a job that asks for a GPU, such as with `srun --gpus-per-node=1`.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause {
        note_confirms: true,
        likelier_in: Some(Place::Job),
        in_paste: Some(symptoms::ruled_out_by_working_smi),
        ..AsCause::USUAL
    },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    if case.facts.scripts().count() > 0 {
        return not_applicable("a job script was asked about");
    }
    if is_undecided(case) {
        let finding = Finding::new(
            Severity::Warning,
            "there is no GPU here, and Slurm does not say whether this is a login node",
        )
        .certainty(Certainty::Possible)
        .evidence_of("Slurm", host.slurm_node_gpus.gap(), "")
        .fix(Fix::by_user("See whether the controller answers:").run("scontrol ping"));
        return Ok(vec![Finding { leaves_incomplete: true, ..finding }]);
    }
    let has_lost_gpus = !case.expects_no_gpu() && !case.has_sign_of_gpu();
    if !has_lost_gpus && host.job.as_ref().is_some_and(|job| job.place == JobPlace::Allocation) {
        let finding =
            Finding::new(Severity::Note, "salloc's shell stays where it was started, so the job's GPUs are not here")
                .gist("this shell is outside its job, so no GPU is expected here")
                .fix(Fix::by_user("Put srun before each command that needs them:").run("srun gpucheck"));
        return Ok(vec![finding]);
    }
    let Some(cluster) = served_cluster(case) else {
        return if host.cluster.is_some() { PASSED } else { not_applicable("there is no Slurm to ask") };
    };
    let unnamed = cluster.gpu_groups().find(|group| group.models.is_empty());
    let usual = cluster.gpu_groups().max_by_key(|group| (group.is_default, group.nodes));
    let kind =
        if host.slurm_node_gpus.get().is_some() { "Slurm gives this node no GPU" } else { "this is a login node" };
    let finding = Finding::new(Severity::Note, format!("{kind}, and GPUs come with a job"))
        .gist(format!("{kind}, so no GPU is expected here"))
        .evidence_of("Controller", cluster.silence.as_ref().map(|gap| format!("{gap}, so this is from slurm.conf")), "")
        .evidence(
            "Not known",
            if unnamed.is_some() {
                "the driver and some GPUs' models, which Slurm does not tell"
            } else {
                "the driver, which Slurm does not tell"
            },
            "",
        )
        .evidence_of("In a script", usual.map(|group| format!("#SBATCH {}", flags(cluster, group))), "")
        .fix(unnamed.or(usual).map(|group| Fix::by_user("Get a GPU, and find out:").run(find_out(cluster, group))));
    Ok(vec![finding])
}
