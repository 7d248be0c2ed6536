//! A job's grant, held against its mask and against what CUDA sees.

use super::script;
use crate::checks::view::{Device, Ownership, naming, partitions};
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity,
    Skip, Source, either, not_applicable, not_checked,
};
use crate::cuda::mask::{self, VARIABLE};
use crate::facts::{Change, Job, JobPlace, Place, Scheduler};
use crate::question::Topic;
use crate::text::english::{self, agree};
use crate::text::shell::assignment;

pub const WITHOUT_GPU: Check = Check {
    topic: Topic::Jobs,
    cause: "The job or its step asked for no GPU.",
    found_when: "Error: the job, step or job script asks for no GPU",
    advice: "Ask for a GPU, such as with `--gpus-per-node=1`, on sbatch and on each srun.",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::NoGpu,
        CheckId::LoginNode,
        CheckId::ContainerWithoutGpu,
        CheckId::DriverLibraryMissing,
        CheckId::JobMaskOverridden,
        CheckId::GpuMissingFromDriver,
        CheckId::MigInstancesClosed,
        CheckId::VisibleDevicesEmpty,
        CheckId::VisibleDevicesInvalid,
        CheckId::GpusHidden,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Job), ..AsCause::USUAL },
    detector: Detector::Facts(|case| either(without_gpu(case), script::without_gpu(case))),
};

pub const OVERRIDDEN: Check = Check {
    topic: Topic::Jobs,
    cause: "CUDA_VISIBLE_DEVICES is not what the scheduler granted.",
    found_when: "Error: `CUDA_VISIBLE_DEVICES` is not what the scheduler granted, or a job script overwrites it. Warning if that may do no harm",
    advice: "Remove every line that sets CUDA_VISIBLE_DEVICES from the job script and from ~/.bashrc. The scheduler sets it.",
    examines: &[Source::Host],
    restated_by: &[CheckId::VisibleDevicesInvalid, CheckId::GpusHidden, CheckId::DeviceOrderDiffers],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Job), ..AsCause::USUAL },
    detector: Detector::Facts(|case| either(overridden(case), script::overridden(case))),
};

fn job<'a>(case: &Case<'a>) -> Result<&'a Job, Skip> {
    case.machine()?;
    let job = case.facts.job().filter(|job| job.place != JobPlace::Hook && case.question.covers(Topic::Devices));
    job.map_or_else(|| not_applicable("this is no job"), Ok)
}

fn without_gpu(case: &Case) -> Outcome {
    let job = job(case)?;
    let reachable = case.devices.selectable().count();
    let has_mask = case.facts.mask().is_some_and(|value| !mask::asks_for_none(value));
    // Where Slurm knows nothing of the GPUs, every job on the node has them.
    if job.granted().is_some_and(|count| count > 0)
        || (job.is_unmanaged && case.has_sign_of_gpu())
        || (job.grants_by_mask() && has_mask)
        || case.devices.is_confined_without_grant()
    {
        return PASSED;
    }
    let (whose, certainty) = match (job.scheduler, job.place, job.has_gpus_on_record) {
        (_, JobPlace::Allocation, Some(true)) => return PASSED,
        (_, JobPlace::Allocation, None) => return not_checked("the controller did not say what the job has"),
        (_, JobPlace::Step, Some(true)) => ("step", Certainty::Certain),
        (_, JobPlace::Adopted, None) if reachable > 0 => {
            return not_checked("a login by ssh does not show the job's GPUs");
        }
        (_, _, Some(true)) if reachable > 0 => return not_checked("the job has GPUs, but nothing says which"),
        (_, _, Some(true)) => ("job's first node", Certainty::Likely),
        (_, _, Some(false)) => ("job", Certainty::Certain),
        (Scheduler::Pbs | Scheduler::GridEngine, ..) if reachable > 0 && case.facts.mask().is_none() => {
            return not_checked("this scheduler need not show which GPUs it granted");
        }
        _ => ("job", Certainty::Likely),
    };
    let example = case.facts.cluster().and_then(|cluster| {
        Some(partitions::flags(cluster, cluster.gpu_groups().max_by_key(|it| (it.is_default, it.nodes))?))
    });
    let advice = match job.scheduler {
        Scheduler::Slurm if whose == "step" => {
            "The job has GPUs. Add --gpus-per-node=1, or as many as it needs, to the srun line.".to_owned()
        }
        Scheduler::Slurm => format!("Submit it again with `{}`.", example.as_deref().unwrap_or("--gpus-per-node=1")),
        Scheduler::Pbs => "Submit it again with `-l select=1:ngpus=1`.".to_owned(),
        Scheduler::Lsf => "Submit it again with `-gpu num=1`.".to_owned(),
        Scheduler::GridEngine => "Submit it again with your site's GPU resource, often `-l gpu=1`.".to_owned(),
    };
    let seen = case.devices.visible().count();
    let finding = Finding::error(format!("this {whose} was given no GPU"))
        .certainty(certainty)
        .you_may_see("no CUDA-capable device is detected")
        .evidence_if(
            seen > 0,
            "Beware",
            format!("CUDA sees {} even so, which may be other jobs'", english::count(seen, "GPU")),
            "",
        );
    Ok(vec![finding.fix(Fix::by_user(advice))])
}

fn overridden(case: &Case) -> Outcome {
    let job = job(case)?;
    let Some(granted) = job.granted().filter(|&count| count > 0) else {
        return not_checked("the scheduler does not show its grant");
    };
    if case.devices.visible().any(|device| device.ownership == Ownership::Unknown) {
        return not_checked("it cannot be told which GPUs are this job's");
    }
    let (value, reachable) = (case.facts.mask(), case.devices.selectable().count());
    let numbers = value.map(mask::indices).unwrap_or_default();
    let is_slurms_list = job.gpu_ids.as_ref() == Some(&numbers);
    let strays: Vec<&Device> = case.devices.visible().filter(|device| !device.is_own()).collect();
    // In a container, it is the runtime that renumbered the GPUs under Slurm's own mask.
    let is_copied = is_slurms_list
        && numbers.len() >= reachable
        && reachable > 0
        && case.devices.visible().count() < reachable
        && case.machine()?.host.container.is_none();
    let finding = match value {
        _ if is_copied => {
            let severity = if case.devices.visible().count() == 0 { Severity::Error } else { Severity::Warning };
            Finding::new(
                severity,
                format!("{VARIABLE} holds the node's numbers for this job's GPUs, which here count from 0"),
            )
        }
        _ if strays.is_empty() || is_slurms_list => return PASSED,
        None if job.scheduler == Scheduler::GridEngine => {
            Finding::new(Severity::Warning, format!("{VARIABLE} is not set, so CUDA sees other jobs' GPUs"))
        }
        None => Finding::error(format!("{VARIABLE} is not set, so CUDA sees other jobs' GPUs")),
        Some(_) if job.gpu_ids.is_none() => {
            Finding::error(format!("{VARIABLE} selects more GPUs than this job was granted"))
        }
        Some(_) => {
            Finding::error(format!("{VARIABLE} selects {}, which this job was not granted", naming::gpus(&strays)))
        }
    };
    let better = case.devices.better_mask().flatten();
    let fix = Fix::by_user(match (job.place, &better) {
        (JobPlace::Adopted, Some(_)) if value.is_none() => "A login by ssh does not get the job's mask, so set it:",
        (_, Some(_)) => "Remove the line that changes it, in the job script or ~/.bashrc. For now:",
        (_, None) => "Remove the line that changes it, in the job script or ~/.bashrc.",
    })
    .run_all(better.as_ref().map(|mask| assignment(VARIABLE, Some(mask))))
    .tried(better.and_then(|mask| case.tried(&Change::Mask(Some(mask.into())))));
    let grant = job.gpu_ids.as_ref().map_or_else(
        || english::count(granted, "GPU"),
        |ids| format!("the node's {} {}", agree(ids, "GPU", "GPUs"), english::ranges(ids.iter().copied())),
    );
    Ok(vec![finding.evidence_of("Set to", value, "").evidence("Granted", grant, "").fix(fix)])
}
