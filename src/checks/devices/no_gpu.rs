//! A machine with no sign of an NVIDIA GPU.

use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, Source,
    not_applicable, not_checked, symptoms,
};
use crate::collections::grouped;
use crate::facts::{Fact, Gap, Host, Library, Platform};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Devices,
    cause: "The machine has no NVIDIA GPU.",
    found_when: "Error: no NVIDIA GPU, and no other check explains it. Names another vendor's GPU if there is one",
    advice: "Use a machine that has an NVIDIA GPU. `lspci -d 10de:` lists them.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[CheckId::CudaInitFailed, CheckId::NvmlInitFailed, CheckId::GpuCountShort],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { in_paste: Some(symptoms::ruled_out_by_working_smi), ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let machine = case.machine()?;
    if case.has_sign_of_gpu() {
        return PASSED;
    }
    if case.expects_no_gpu() || case.facts.has_only_scripts() {
        return not_applicable("jobs are submitted here, not run");
    }
    let count = if case.facts.cuda.is_some() { &machine.cuda.count } else { &machine.nvml.count };
    let is_unanswered = |library: &Fact<Library>| library.gap().or(count.gap()) == Some(&Gap::NotReached);
    if case.leading_library().is_none_or(is_unanswered) {
        return not_checked("the driver did not answer");
    }
    let host = machine.host;
    let finding = match (host.platform, host.pci.gap()) {
        (Platform::Wsl, _) => Finding::error("Windows offers no NVIDIA GPU to WSL").certainty(Certainty::Likely).fix(
            Fix::by_user("Install NVIDIA's driver in Windows, not in Linux, then run this in Windows:")
                .run("wsl --shutdown"),
        ),
        _ if host.slurm_node_gpus.get().is_some_and(|count| count > 0) => {
            Finding::error("this compute node has lost all of its GPUs")
                .evidence_of("On record", host.slurm_node_gpus.get(), "Slurm")
                .fix(Fix::by_admin("Drain the node, power-cycle it, and look for the GPUs in its management log."))
        }
        (_, Some(gap)) => Finding::error("there is probably no NVIDIA GPU here: the driver offers none")
            .gist("No NVIDIA GPU was found here")
            .certainty(Certainty::Likely)
            .evidence("PCI bus", format!("cannot be read ({gap})"), "/sys/bus/pci/devices")
            .fix(elsewhere(host)),
        (_, None) => Finding::error("CUDA programs cannot run without an NVIDIA GPU")
            .gist("this machine has no NVIDIA GPU")
            .evidence("PCI bus", other_vendors(host), "/sys/bus/pci/devices")
            .fix(elsewhere(host)),
    };
    Ok(vec![finding])
}

fn other_vendors(host: &Host) -> String {
    let vendor = |id| match id {
        0x1002 => Some("AMD"),
        0x8086 => Some("Intel"),
        _ => None,
    };
    let found = grouped(host.pci.known().into_iter().flatten().filter_map(|it| vendor(it.vendor)), |name| *name);
    if found.is_empty() {
        return "no NVIDIA GPU".to_owned();
    }
    format!("only a GPU from {}, which CUDA cannot use", english::list(found.iter().map(|(name, _)| name)))
}

fn elsewhere(host: &Host) -> Fix {
    if host.container.is_some() && host.pci.known().is_none() {
        return crate::checks::driver::remedies::restore_library(host, None);
    }
    Fix::by_user("Use a machine that has one. To check your build for a GPU elsewhere, name that GPU:")
        .run("gpucheck compat --assume-gpu a100")
}
