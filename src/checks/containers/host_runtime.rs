//! Whether this host's container engines can pass a GPU on.

use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
};
use crate::facts::{Distribution, Engines, Host, NvidiaRuntime, Platform};
use crate::question::Topic;
use crate::text::english;

pub const CHECK: Check = Check {
    topic: Topic::Containers,
    cause: "Docker or Podman is not set up to pass GPUs to a container.",
    found_when: "Note: Docker, Podman or containerd on this host cannot pass GPUs to a container: the toolkit is absent, too old for WSL's driver, not among its runtimes, or has the wrong `no-cgroups`",
    advice: "Install nvidia-container-toolkit, then run `sudo nvidia-ctk runtime configure` for Docker or `sudo nvidia-ctk cdi generate` for Podman.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Commonplace,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let engines = &host.services.engines;
    let has_engine = engines.docker || engines.podman || engines.containerd_runtime.is_some();
    // Docker Desktop brings its own runtime.
    if !has_engine || case.devices.selectable().count() == 0 || (host.platform == Platform::Wsl && !engines.toolkit) {
        return not_applicable("there is no container engine beside a GPU");
    }
    let findings = [without_toolkit(host), too_old_for_wsl(engines), cgroups(engines), default_runtime(engines)];
    // Each is worth mending only once the ones before it are.
    Ok(Vec::from_iter(findings.into_iter().flatten().next()))
}

/// nvidia-container-toolkit issue 520.
fn too_old_for_wsl(engines: &Engines) -> Option<Finding> {
    if !engines.wsl_needs_dma_library {
        return None;
    }
    let version = engines.toolkit_version.as_ref()?;
    let numbers: Vec<u32> = version.split('.').map_while(|number| number.parse().ok()).collect();
    if numbers.len() != 3 || numbers[..] >= [1, 14, 4][..] {
        return None;
    }
    let finding = Finding::new(
        Severity::Note,
        "CUDA cannot start in a container: the toolkit is too old for this Windows driver",
    )
    .you_may_see("Error 500: named symbol not found")
    .evidence("Toolkit", version, "")
    .fix(Fix::by_admin("Upgrade nvidia-container-toolkit to 1.14.4 or newer."));
    Some(finding)
}

/// Only the toolkit's hook changes the device cgroup, which takes root. CDI leaves that to the engine.
fn cgroups(engines: &Engines) -> Option<Finding> {
    let (summary, symptom, value) = match (engines.no_cgroups, engines.is_rootless) {
        _ if !engines.docker || !engines.toolkit => return None,
        (true, false) => {
            ("Docker's containers get GPUs that they may not open", "Failed to initialize NVML: Unknown Error", false)
        }
        (false, true) => {
            ("rootless Docker cannot pass GPUs to a container", "bpf_prog_query(BPF_CGROUP_DEVICE) failed", true)
        }
        _ => return None,
    };
    let fix = Fix::by_admin("Change the setting:")
        .run(format!("sudo nvidia-ctk config --in-place --set nvidia-container-cli.no-cgroups={value}"));
    let finding = Finding::new(Severity::Note, summary).certainty(Certainty::Likely).you_may_see(symptom);
    Some(
        finding
            .evidence(
                "Setting",
                format!("no-cgroups = {}", engines.no_cgroups),
                "/etc/nvidia-container-runtime/config.toml",
            )
            .fix(fix),
    )
}

fn default_runtime(engines: &Engines) -> Option<Finding> {
    let (engine, summary, certainty) = match (engines.containerd_runtime, engines.docker_runtime) {
        (Some(NvidiaRuntime::Unknown), _) => (
            "containerd",
            "containerd has no nvidia runtime, so pods get no GPU unless CDI passes it",
            Certainty::Likely,
        ),
        (Some(NvidiaRuntime::Registered), _) => (
            "containerd",
            "only pods with `runtimeClassName: nvidia` get GPUs, since that is not the default runtime",
            Certainty::Possible,
        ),
        (None, Some(NvidiaRuntime::Unknown)) if engines.docker => (
            "docker",
            "Docker has no nvidia runtime, so `--gpus` works but `--runtime=nvidia` does not",
            Certainty::Possible,
        ),
        _ => return None,
    };
    let default = if engine == "containerd" { " --set-as-default" } else { "" };
    let fix = Fix::by_admin(format!("If that is needed, set it up and restart {engine}:")).run(format!(
        "sudo nvidia-ctk runtime configure --runtime={engine}{default} && sudo systemctl restart {engine}"
    ));
    Some(Finding::new(Severity::Note, summary).certainty(certainty).fix(fix))
}

fn without_toolkit(host: &Host) -> Option<Finding> {
    let engines = &host.services.engines;
    let docker_fails = engines.docker && !engines.toolkit && !engines.cdi_spec;
    let podman_fails = engines.podman && !engines.cdi_spec && !engines.podman_hook;
    if !docker_fails && !podman_fails {
        return None;
    }
    let mut fix = if engines.toolkit {
        Fix::by_admin("Describe the GPUs to it:")
    } else {
        let install = host.distribution.map(|distribution| match distribution {
            Distribution::Ubuntu | Distribution::Debian => "sudo apt-get install nvidia-container-toolkit",
            Distribution::RedHat => "sudo dnf install nvidia-container-toolkit",
            Distribution::Suse => "sudo zypper install nvidia-container-toolkit",
            Distribution::Arch => "sudo pacman -S nvidia-container-toolkit",
        });
        let advice = "Add NVIDIA's container toolkit repository, then install and set up the toolkit. Restarting Docker stops its containers:";
        Fix::by_admin(advice).run_all(install)
    };
    let mut names = Vec::new();
    if docker_fails {
        names.push("Docker");
        fix = fix.run("sudo nvidia-ctk runtime configure --runtime=docker && sudo systemctl restart docker");
    }
    if podman_fails {
        names.push("Podman");
        fix = fix.run("sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml");
    }
    let names = english::list(names);
    let finding = Finding::new(Severity::Note, format!("{names} cannot pass GPUs to a container"))
        .you_may_see(if docker_fails {
            "could not select device driver \"\" with capabilities: [[gpu]]"
        } else {
            "unresolvable CDI devices nvidia.com/gpu=all"
        })
        .evidence("Missing", if engines.toolkit { "a CDI spec in /etc/cdi" } else { "nvidia-container-toolkit" }, "");
    Some(finding.fix(fix))
}
