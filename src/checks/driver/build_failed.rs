//! A kernel module that DKMS or akmods failed to build.

use super::{not_loaded, remedies};
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, PASSED, RuledOutBy, Source,
};
use crate::cuda::errors::NVML_VERSION_MISMATCH;
use crate::facts::{BuildObstacle, Distribution, Host};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Driver,
    cause: "The driver's kernel module did not compile.",
    found_when: "Error: DKMS or akmods failed to build the module for the running kernel. Quotes the first error",
    advice: "Install the kernel's headers, or a newer driver. /var/lib/dkms/nvidia/*/build/make.log has the first error.",
    examines: &[Source::Host],
    restated_by: &[CheckId::ModuleMissingForKernel, CheckId::DriverNotLoaded, CheckId::DriverVersionMismatch],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    // The build may have been for a kernel that is not running yet.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let machine = case.ordinary_machine()?;
    let host = machine.host;
    let on_disk = host.module.installed.known();
    // After a failed upgrade the old module runs on, under the new libraries.
    let is_outdated = machine.nvml.count.code() == Some(NVML_VERSION_MISMATCH)
        && on_disk.is_none_or(|module| module.version.as_ref() == host.module.running_version.known());
    let is_lacking = is_outdated || (not_loaded::host_without_module(case)?.is_some() && on_disk.is_none());
    if !is_lacking {
        return PASSED;
    }
    let Some(build) = &host.module.failed_build else { return PASSED };
    let kernel = host.kernel.as_deref().unwrap_or("in use");
    let finding = Finding::error(format!("CUDA cannot start: the driver's module did not compile for kernel {kernel}"))
        .you_may_see(remedies::SMI_FAILED)
        .evidence_of("First error", &build.first_error, "")
        .evidence("Log", &build.log_path, "");
    Ok(vec![finding.fix(fix(host, build.obstacle, build.log_path.contains("akmods")))])
}

fn fix(host: &Host, obstacle: BuildObstacle, is_akmods: bool) -> Fix {
    let has_apt = matches!(host.distribution, Some(Distribution::Ubuntu | Distribution::Debian));
    let build = if is_akmods { "sudo akmods --force" } else { "sudo dkms autoinstall" };
    let earlier = host
        .module
        .other_kernels
        .last()
        .map(|kernel| format!(" Until then, kernel {kernel} has the module, so boot that."));
    let earlier = earlier.unwrap_or_default();
    match obstacle {
        BuildObstacle::Compiler(Some(major)) if has_apt => {
            Fix::by_admin("Build it with the compiler that built the kernel, then reboot:")
                .run(format!("sudo apt-get install gcc-{major}"))
                .run(format!("sudo env CC=gcc-{major} dkms autoinstall"))
        }
        BuildObstacle::Compiler(_) => {
            Fix::by_admin("Install the compiler that /proc/version names, build again, then reboot:").run(build)
        }
        BuildObstacle::Headers => Fix::by_admin("Install this kernel's headers, build again, then reboot:")
            .run_all(remedies::install_headers(host))
            .run(build),
        BuildObstacle::DiskFull => {
            Fix::by_admin("Free some space in /var and /tmp, build again, then reboot:").run(build)
        }
        BuildObstacle::Source => Fix::by_admin(format!(
            "The driver's source does not suit this kernel, so the same build would fail again. Install a newer release of the driver.{earlier}"
        )),
        BuildObstacle::Unknown => {
            Fix::by_admin(format!("Mend what that log shows, since the same build would fail again.{earlier}"))
        }
    }
}
