//! Who may read the GPU's performance counters.

use super::required::undecided;
use crate::checks::driver::remedies;
use crate::checks::view::Device;
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
    not_checked,
};
use crate::facts::{Container, Host, Platform};
use crate::question::{Feature, Topic};

pub const CHECK: Check = Check {
    topic: Topic::Features,
    cause: "This user may not read the GPU's performance counters.",
    found_when: "Note: this user cannot read the GPU's performance counters. Says who can lift that. Error with `--require profiling`",
    advice: "Profile as root, or have an admin set the module option NVreg_RestrictProfilingToAdminUsers=0.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Commonplace,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

pub enum Counters {
    Open,
    Closed(Fix),
    Unknown(String),
}

pub fn counters(host: &Host) -> Counters {
    let services = &host.services;
    match (host.platform, services.counters_admin_only.get()) {
        (Platform::Wsl, _) => Counters::Unknown("Windows decides it, in the NVIDIA Control Panel's developer settings".to_owned()),
        // The file is the host's, and gVisor passes the calls on only if it was told to (nvconf/caps.go).
        _ if host.is_gvisor => Counters::Unknown("gVisor blocks the counters unless it is set up to allow them".to_owned()),
        (_, Some(false)) => Counters::Open,
        _ if services.may_profile => Counters::Open,
        (_, None) => Counters::Unknown("/proc/driver/nvidia/params does not say who may profile".to_owned()),
        (_, Some(true)) => Counters::Closed(match host.container {
            Some(Container::Docker | Container::Podman) => Fix::by_user("Start the container as root with `--cap-add SYS_ADMIN`."),
            Some(Container::Kubernetes) => Fix::by_user("Add SYS_ADMIN to the container's securityContext.capabilities."),
            _ => Fix::by_admin("Profile with sudo, or open the counters to all users and reboot:")
                .run("echo 'options nvidia NVreg_RestrictProfilingToAdminUsers=0' | sudo tee /etc/modprobe.d/nvidia-profiling.conf")
                .run_all(remedies::rebuild_initramfs(host)),
        }),
    }
}

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let is_required = case.question.features.contains(&Feature::Profiling);
    if case.devices.visible().count() == 0 {
        return if is_required {
            Ok(vec![Finding::error("nothing can be profiled: CUDA sees no GPU").unmet_if(true)])
        } else {
            not_applicable("CUDA sees no GPU")
        };
    }
    let guests: Vec<&Device> = case.devices.visible().filter(|device| device.is_virtual()).collect();
    let finding = match counters(host) {
        _ if !guests.is_empty() => {
            Finding::new(Severity::Note, "a virtual GPU's performance counters are closed unless its host opens them")
                .certainty(Certainty::Likely)
                .on(&guests)
                .fix(Fix::by_provider("Ask for profiling to be enabled for this virtual machine, or for a whole GPU."))
        }
        Counters::Open => return PASSED,
        Counters::Unknown(why) if is_required => return Ok(vec![undecided(Feature::Profiling, &why)]),
        Counters::Unknown(why) => return not_checked(why),
        Counters::Closed(fix) => {
            Finding::new(Severity::Note, "only administrators may read the GPU's performance counters")
                .you_may_see("ERR_NVGPUCTRPERM")
                .evidence("Setting", "RmProfilingAdminOnly: 1", "/proc/driver/nvidia/params")
                .fix(fix)
        }
    };
    Ok(vec![finding.evidence("Still works", "tracing CUDA calls and kernels", "").unmet_if(is_required)])
}
