//! The PCI tree, the network and NCCL's files. A worker of its own reads them, since a home folder
//! or an adapter's firmware may not answer.

mod interfaces;
mod pci_tree;
mod rdma;

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::host::{Files, Root, SETTINGS, read_text};
use super::worker::{Channel, Patience, Request, Session, Worker};
use crate::cuda::{PciAddress, nccl};
use crate::facts::{Gap, Host, NcclFile, Network, NodeAccess, Platform, Probe};
use crate::question::Scope;

#[derive(Serialize, Deserialize)]
pub struct NetworkRequest {
    root: Root,
    gpus: Vec<PciAddress>,
    /// Whether one user's settings count.
    is_for_user: bool,
}

/// `None` on a machine that shows no GPU.
pub fn survey(session: &Session, root: &Root, scope: Scope, host: &Host) -> Option<Network> {
    let gpus: Vec<PciAddress> = host.nvidia_pci().map(|gpu| gpu.address).collect();
    let has_gpu =
        !gpus.is_empty() || host.control_node == Some(NodeAccess::Granted) || host.platform != Platform::Linux;
    if !has_gpu || scope == Scope::Enumeration {
        return None;
    }
    let request = Request::Network(NetworkRequest { root: root.clone(), gpus, is_for_user: scope != Scope::Node });
    Some(Worker::start(session, &[]).ask(Probe::Network, &request, Patience::Shared))
}

pub fn observe(channel: &Channel, request: &NetworkRequest) {
    let files = Files { root: &request.root, channel };
    let place = |address| pci_tree::place(&files, &format!("/sys/bus/pci/devices/{address}"));
    let mut network = Network { gpus: request.gpus.iter().filter_map(place).collect(), ..Network::default() };
    channel.publish(&network);
    if request.is_for_user {
        network.nccl_files = nccl_files(&files).into();
    }
    let setting = |name: &str| {
        if !request.is_for_user {
            return None;
        }
        let in_file = || network.nccl_files.known()?.iter().find_map(|file| Some(file.settings.get(name)?.to_string()));
        env::var(name).ok().or_else(in_file)
    };
    let [interface, family, adapter, gid] =
        [nccl::INTERFACE_VARIABLE, "NCCL_SOCKET_FAMILY", nccl::ADAPTER_VARIABLE, nccl::GID_VARIABLE].map(setting);
    network.interfaces = interfaces::list(&files, interface.as_deref(), family.as_deref()).into();
    channel.publish(&network);
    network.rdma_ports = rdma::ports(&files, adapter.as_deref(), gid.and_then(|index| index.parse().ok())).into();
    channel.publish(&network);
    if request.is_for_user && network.gpus.len() > 1 {
        network.redirecting_bridges = pci_tree::redirecting_bridges(&files, &network.gpus);
        channel.publish(&network);
    }
}

/// As initEnv in NCCL's src/misc/param.cc chooses them.
fn nccl_files(files: &Files) -> Result<Vec<NcclFile>, Gap> {
    let named = env::var_os("NCCL_CONF_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let own = named.or_else(|| Some(env::home_dir()?.join(".nccl.conf")));
    let mut found = Vec::new();
    for path in own.into_iter().chain([files.root.join("/etc/nccl.conf")]) {
        files.channel.reading(&path);
        let text = match read_text(&path) {
            Ok(text) => text,
            // NCCL passes over these too.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied
                ) =>
            {
                continue;
            }
            Err(error) => return Err(error.into()),
        };
        let mut settings = BTreeMap::new();
        for (name, value) in
            nccl::settings_in(&text).filter(|(name, _)| name.starts_with("NCCL_") && SETTINGS.contains(name))
        {
            settings.entry(name.into()).or_insert_with(|| value.into());
        }
        found.push(NcclFile { path: path.as_path().into(), settings });
    }
    Ok(found)
}
