//! What a container's runtime left out, or took away.

use crate::checks::driver::remedies;
use crate::checks::view::Machine;
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, InPaste, Notes, Outcome, PASSED,
    Skip, Source, either, jobs, not_applicable,
};
use crate::cuda::errors::{NVML_OPERATING_SYSTEM, UNKNOWN};
use crate::facts::{CUDA_LIBRARY, Container, Gap, NodeAccess, Pasted, Place, Platform};
use crate::question::Topic;
use crate::text::english;

pub const WITHOUT_GPU: Check = Check {
    topic: Topic::Containers,
    cause: "The container was started without GPUs.",
    found_when: "Error: the container was started without GPUs, or a job script would start it so. The fix is in its runtime's words",
    advice: "Start the container with `--gpus all` (Docker), `--device nvidia.com/gpu=all` (Podman), `--nv` (Apptainer) or a `nvidia.com/gpu` limit (Kubernetes).",
    examines: &[Source::Host],
    restated_by: &[
        CheckId::NoGpu,
        CheckId::DriverStubLoaded,
        CheckId::DriverLibraryMissing,
        CheckId::DriverVersionMismatch,
        CheckId::CompatLibraryUnusable,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node, AlsoJudges::JobScripts],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Container), ..AsCause::USUAL },
    detector: Detector::Facts(|case| either(without_gpu(case), jobs::script::container_without_gpu(case))),
};

pub const WITHOUT_COMPUTE: Check = Check {
    topic: Topic::Containers,
    cause: "The container was given nvidia-smi, but not CUDA.",
    found_when: "Error: the container was given NVML, so nvidia-smi works, but not libcuda",
    advice: "Start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
    examines: &[Source::Host, Source::Cuda],
    restated_by: &[CheckId::DriverLibraryMissing, CheckId::DriverStubLoaded, CheckId::CudaInitFailed],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause {
        likelier_in: Some(Place::Container),
        in_paste: Some(without_compute_in_paste),
        ..AsCause::USUAL
    },
    detector: Detector::Facts(without_compute),
};

pub const REVOKED: Check = Check {
    topic: Topic::Containers,
    cause: "The container has lost access to the GPUs that it was given.",
    found_when: "Error: a device cgroup denies nodes that the container was given",
    advice: "Restart the container. On the host, `sudo nvidia-ctk system create-dev-char-symlinks --create-all` keeps it from recurring.",
    examines: &[Source::Host, Source::Driver],
    restated_by: &[
        CheckId::ContainerWithoutGpu,
        CheckId::NoGpu,
        CheckId::GpuMissingFromDriver,
        CheckId::CudaInitFailed,
        CheckId::NvmlInitFailed,
    ],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { likelier_in: Some(Place::Container), ..AsCause::USUAL },
    detector: Detector::Facts(revoked),
};

fn inside<'a>(case: &Case<'a>) -> Result<(Machine<'a>, Container), Skip> {
    let machine = case.machine()?;
    machine.host.container.map_or_else(|| not_applicable("this is no container"), |container| Ok((machine, container)))
}

fn lacks_libcuda(machine: Machine) -> bool {
    let only_stubs = machine.host.copies_of(CUDA_LIBRARY).all(|file| file.stub);
    machine.cuda.library.gap() == Some(&Gap::Absent)
        || (only_stubs && machine.cuda.library.known().is_some_and(|it| it.stub))
}

fn without_gpu(case: &Case) -> Outcome {
    let (machine, container) = inside(case)?;
    let host = machine.host;
    if case.devices.selectable().count() > 0 || case.facts.unmasked().is_some_and(|view| view.has_devices()) {
        return PASSED;
    }
    let has_driver = host.module.loaded || host.nvidia_pci().any(|gpu| gpu.driver.as_deref() == Some("nvidia"));
    if !has_driver && host.platform == Platform::Linux {
        return not_applicable("no running driver can be seen on the host");
    }
    let lacks_nvml =
        machine.nvml.library.known().map_or(machine.nvml.library.gap() == Some(&Gap::Absent), |it| it.stub);
    let lacks_libraries = lacks_nvml && (lacks_libcuda(machine) || case.facts.cuda.is_none());
    let no_gpu_node =
        machine.nvml.count.get() == Some(0) && host.kernel_gpus.iter().all(|gpu| gpu.node == Some(NodeAccess::Absent));
    let lacks_nodes =
        host.platform == Platform::Linux && (host.control_node == Some(NodeAccess::Absent) || no_gpu_node);
    let missing = match (lacks_nodes, lacks_libraries) {
        (false, false) => return PASSED,
        (true, false) => "the GPUs' device nodes",
        (false, true) => "the driver's libraries",
        (true, true) => "the GPUs' device nodes and the driver's libraries",
    };
    let on_host = match (host.nvidia_pci().count().max(host.kernel_gpus.len()), case.facts.driver_version()) {
        (0, _) => None,
        (count, Some(driver)) => Some(format!("{} and driver {driver}", english::count(count, "GPU"))),
        (count, None) => Some(english::count(count, "GPU")),
    };
    let finding = Finding::error("this container was started without GPUs")
        .certainty(if has_driver { Certainty::Certain } else { Certainty::Likely })
        .you_may_see("CUDA driver version is insufficient for CUDA runtime version")
        .evidence("Missing", missing, "")
        .evidence_of("Host has", on_host, "");
    Ok(vec![finding.fix(remedies::pass_gpus(container))])
}

fn without_compute(case: &Case) -> Outcome {
    const VARIABLE: &str = "NVIDIA_DRIVER_CAPABILITIES";
    let (machine, container) = inside(case)?;
    if !lacks_libcuda(machine) || case.devices.selectable().count() == 0 {
        return PASSED;
    }
    let fix = Fix::by_user(match container {
        Container::Docker | Container::Podman => {
            format!(
                "Start it with `-e {VARIABLE}=compute,utility`. In Compose, use `capabilities: [gpu, compute, utility]`."
            )
        }
        Container::Kubernetes => format!("Set {VARIABLE} to compute,utility under the container's env."),
        Container::Lxc => {
            "On the host, run `lxc config set NAME nvidia.driver.capabilities=compute,utility`.".to_owned()
        }
        Container::Apptainer | Container::Enroot | Container::Nspawn | Container::Other => {
            format!("Start it with {VARIABLE}=compute,utility in its environment.")
        }
    });
    let finding = Finding::error("this container was given nvidia-smi, but not CUDA")
        .you_may_see("Found no NVIDIA driver on your system")
        .evidence("Missing", CUDA_LIBRARY, "")
        .evidence_of("Given", case.facts.variable(VARIABLE), VARIABLE);
    Ok(vec![finding.fix(fix)])
}

fn revoked(case: &Case) -> Outcome {
    let (machine, container) = inside(case)?;
    let host = machine.host;
    let has_node = matches!(host.control_node, Some(NodeAccess::Granted | NodeAccess::Confined));
    if machine.cuda.has_devices() || case.devices.selectable().count() > 0 || !has_node {
        return PASSED;
    }
    // Apptainer and Enroot show all of the host's nodes, and a job's cgroup rightly denies some.
    let chooses_nodes = !matches!(container, Container::Apptainer | Container::Enroot) && host.job.is_none();
    let is_gpu_denied =
        chooses_nodes && host.kernel_gpus.iter().any(|gpu| !gpu.excluded && gpu.node == Some(NodeAccess::Confined));
    let is_seen = host.control_node == Some(NodeAccess::Confined) || host.services.cgroup_omits_gpus || is_gpu_denied;
    let nvml_error = machine.nvml.count.gap().filter(|gap| matches!(gap.code(), Some(UNKNOWN | NVML_OPERATING_SYSTEM)));
    let (certainty, verb) = match nvml_error {
        _ if is_seen => (Certainty::Certain, "has lost"),
        Some(_) if chooses_nodes => (Certainty::Likely, "has probably lost"),
        _ => return PASSED,
    };
    let restart = if container == Container::Kubernetes {
        "Delete the pod so that it is recreated"
    } else {
        "Restart the container"
    };
    let finding = Finding::error(format!("this container {verb} access to its GPUs"))
        .certainty(certainty)
        .you_may_see("Failed to initialize NVML: Unknown Error")
        .evidence_if(is_seen, "Device nodes", "present, but the device cgroup denies them", "")
        .evidence_of("NVML", nvml_error, "")
        .evidence("Usual cause", "`systemctl daemon-reload` on the host rewrote the cgroup; if it never worked, `no-cgroups = true` in the toolkit's config.toml", "");
    let advice = format!("{restart}. To keep it from recurring, an admin can run this on the host at each boot:");
    Ok(vec![finding.fix(Fix::by_user(advice).run("sudo nvidia-ctk system create-dev-char-symlinks --create-all"))])
}

fn without_compute_in_paste(pasted: &Pasted) -> Option<InPaste> {
    let summary = "nvidia-smi works but finds no CUDA, so libcuda is missing";
    pasted.has_smi_table().then(|| InPaste::confirmed_if(pasted.lacks_libcuda, summary))
}
