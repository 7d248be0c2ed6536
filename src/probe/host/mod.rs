//! The host's files and this process's environment.

pub mod driver_files;
mod environment;
mod kernel;
mod pci;
mod root;
mod scheduler;

use serde::{Deserialize, Serialize};

pub use root::{Files, Root, read_text};

use super::Plan;
use super::worker::{Link, Patience, Request, Session, Worker};
use crate::facts::{Host, Probe};

#[derive(Serialize, Deserialize)]
pub struct HostRequest {
    root: Root,
    driver: bool,
    slurm_record: bool,
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub fn survey(session: &Session, root: &Root, plan: &Plan) -> Host {
    let request = HostRequest { root: root.clone(), driver: plan.driver, slurm_record: plan.diagnose_driver };
    let host = Worker::start(session, &[]).ask(Probe::Host, &Request::Host(request), Patience::Shared);
    // These need no file, so they are known even if the worker was interrupted.
    Host { environment: environment::recorded(), job: scheduler::job(), ..host }
}

/// What is likeliest to hang comes last.
pub fn observe(link: &Link, request: &HostRequest) {
    let files = Files { root: &request.root, link };
    let mut host = Host {
        platform: environment::platform(&files),
        distribution: environment::distribution(&files),
        kernel: kernel::release(&files),
        container: environment::container(&files),
        ..Host::default()
    };
    link.publish(&host);
    if !request.driver {
        return;
    }
    host.pci = pci::display_devices(&files).into();
    host.mps = environment::has_mps_server(&files);
    host.control_node = Some(kernel::node_access(&files, "/dev/nvidiactl"));
    link.publish(&host);
    host.module = kernel::module(&files);
    host.driver_files = driver_files::on_search_path(&files);
    link.publish(&host);
    let running = host.module.running_version.known();
    let versions_differ =
        host.driver_files.iter().any(|file| file.version.is_some() && file.version.as_ref() != running);
    if versions_differ || (!host.module.loaded && host.nvidia_pci().count() > 0) {
        host.module.installed = kernel::installed_module(&files).into();
    }
    if request.slurm_record && scheduler::job().is_none() && host.container.is_none() {
        host.slurm_node_gpus = scheduler::node_gpus(link).into();
    }
    link.publish(&host);
    host.kernel_gpus = kernel::gpus(&files);
    link.publish(&host);
}
