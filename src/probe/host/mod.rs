//! The host's files and this process's environment.

pub(super) mod container;
pub(super) mod driver_files;
mod engines;
mod environment;
mod kernel;
mod kernel_log;
mod module_build;
mod module_files;
pub mod off_path;
mod pci;
mod resources;
mod root;
mod scheduler;
mod services;
mod slurm_records;

use serde::{Deserialize, Serialize};

use super::worker::{Channel, Patience, Request, Session, Worker, sys};
use crate::facts::{Host, JobPlace, NodeAccess, Platform, Probe, Scheduler};
use crate::question::Scope;

pub use environment::SETTINGS;
pub use resources::{host_memory, memory_group};
pub use root::{Files, Root, field, read_bytes, read_text};
pub use scheduler::{job_of_process, node_name, slurm_job_id, variable};
pub use slurm_records::ask_slurm;

#[derive(Serialize, Deserialize)]
pub struct HostRequest {
    root: Root,
    scope: Scope,
    /// Whose limits count: `/proc/self`, or another process's folder.
    process: String,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn survey(session: &Session, root: &Root, scope: Scope) -> Host {
    let process = session
        .context
        .as_ref()
        .and_then(|context| context.pid)
        .map_or("/proc/self".to_owned(), |pid| format!("/proc/{pid}"));
    let request = Request::Host(HostRequest { root: root.clone(), scope, process });
    let mut worker = Worker::start(session, &[]);
    let host = worker.ask_all(Probe::Host, &request, Patience::Shared).pop();
    worker.release();
    host.unwrap_or_else(from_variables)
}

/// These need no file, so they are known even if the worker never starts.
fn from_variables() -> Host {
    Host {
        environment: environment::recorded(),
        modules: Some(environment::modules()),
        job: scheduler::job(),
        slurm_node: scheduler::variable("SLURMD_NODENAME").map(Into::into),
        glibc: Some(sys::glibc_version().into()),
        wheel_platform: crate::packaging::Platform::linux(std::env::consts::ARCH),
        ..Host::default()
    }
}

/// What is likeliest to hang comes last.
pub fn observe(channel: &Channel, request: &HostRequest) {
    let files = Files { root: &request.root, channel };
    channel.publish(&from_variables());
    let mut host = Host {
        system: environment::system(&files).map(Into::into),
        platform: environment::platform(&files),
        distribution: environment::distribution(&files),
        kernel: kernel::release(&files).map(Into::into),
        container: container::detect(&files),
        is_gvisor: container::is_gvisor(&files),
        ..from_variables()
    };
    scheduler::add_adoption(&files, &mut host.job);
    channel.publish(&host);
    if request.scope == Scope::Records {
        slurm_records::add(&files, &mut host);
        channel.publish(&host);
    }
    if matches!(request.scope, Scope::NoDriver | Scope::Records) {
        return;
    }
    host.pci = pci::display_devices(&files).into();
    host.is_laptop = resources::is_laptop(&files);
    host.uptime_seconds = kernel::uptime(&files);
    host.wsl_library_path = environment::wsl_library_folder(&files).map(Into::into);
    host.mps = request.scope != Scope::Node && environment::mps_control(&files).exists();
    host.control_node = Some(kernel::node_access(&files, "/dev/nvidiactl"));
    channel.publish(&host);
    host.has_gpu_node = host.pci.known().is_none() && kernel::has_gpu_node(&files);
    host.module = kernel::module(&files);
    host.driver_files = driver_files::on_search_path(&files, host.module.running_version.known());
    host.off_path_driver = off_path::driver(&files, &host);
    channel.publish(&host);
    let running = host.module.running_version.known();
    let versions_differ =
        host.driver_files.iter().any(|file| file.version.is_some() && file.version.as_ref() != running);
    let is_unclaimed = host.nvidia_pci().any(|gpu| gpu.driver.as_deref() != Some("nvidia") && !gpu.is_passed_through());
    if versions_differ || is_unclaimed {
        host.module.installed = module_files::installed(&files).into();
        host.module.failed_build = module_build::failed(&files);
        host.module.unfinished_packages = module_build::unfinished_packages(&files);
    }
    if is_unclaimed && !host.module.loaded {
        host.module = module_files::with_obstacles(&files, host.module);
    }
    // A job that shows its grant needs no record, and a thousand of them starting must not ask for one.
    let is_in_doubt = host
        .job
        .as_ref()
        .is_none_or(|job| job.scheduler == Scheduler::Slurm && job.granted().is_none() && job.place != JobPlace::Hook);
    if is_in_doubt
        && (request.scope == Scope::Diagnosis
            || (request.scope == Scope::Enumeration && host.nvidia_pci().count() == 0))
    {
        slurm_records::add(&files, &mut host);
    }
    if request.scope != Scope::Enumeration {
        let is_node = request.scope == Scope::Node;
        host.resources =
            if is_node { resources::of_hardware(&files) } else { resources::of_process(&files, &request.process) };
        // A GPU that has left the bus shows only in the log.
        if host.module.loaded || host.nvidia_pci().count() > 0 || pci::expects_gpu(&files, &host) {
            let log = kernel_log::events(&files);
            host.kernel_log_cut = log.as_ref().ok().and_then(|(_, cut)| *cut);
            host.kernel_log = log.map(|(events, _)| events).into();
        }
    }
    channel.publish(&host);
    host.kernel_gpus = kernel::gpus(&files);
    channel.publish(&host);
    if host.module.loaded
        || host.control_node != Some(NodeAccess::Absent)
        || host.nvidia_pci().count() > 0
        || host.platform == Platform::Wsl
    {
        host.services = services::observe(&files, &host);
        channel.publish(&host);
    }
}
