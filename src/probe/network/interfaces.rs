//! The network interfaces that NCCL chooses among (ncclOsFindInterfaces in src/os/linux.cc).

use std::collections::HashSet;

use nix::net::if_::InterfaceFlags;

use super::pci_tree;
use crate::cuda::nccl::{self, Preference};
use crate::facts::{Gap, Interface, StepKind};
use crate::probe::host::Files;

const FOLDER: &str = "/sys/class/net";
/// A bridge on a VLAN on a bond on a card.
const DEEPEST_STACK: u32 = 3;

pub fn list(files: &Files, selection: Option<&str>, family: Option<&str>) -> Result<Vec<Interface>, Gap> {
    let mut found = if files.root.is_this_machines() { with_addresses(files, family)? } else { from_files(files)? };
    let mut seen = HashSet::new();
    found.retain(|(name, _)| seen.insert(name.clone()));
    // NCCL takes a value of one letter for none.
    let selection = selection.filter(|list| list.len() > 1);
    let describe = |(name, is_running): (String, bool)| {
        // An address's label, such as eth0:1, is no device.
        let folder = format!("{FOLDER}/{}", name.split(':').next().unwrap_or_default());
        let has_card = has_card(files, &folder, DEEPEST_STACK);
        Interface {
            is_running,
            is_selected: selection.map(|list| nccl::selects(list, &name, None)),
            preference: Preference::of(&name),
            has_card,
            place: if has_card { pci_tree::place(files, &format!("{folder}/device")) } else { None },
            name: name.into(),
        }
    };
    Ok(found.into_iter().map(describe).collect())
}

/// Each name, and whether it is running.
fn with_addresses(files: &Files, family: Option<&str>) -> Result<Vec<(String, bool)>, Gap> {
    files.channel.calling("getifaddrs", StepKind::File);
    let is_usable = |entry: &nix::ifaddrs::InterfaceAddress| {
        entry.address.is_some_and(|address| match address.as_sockaddr_in6() {
            Some(address) => family != Some("AF_INET") && !address.ip().is_loopback(),
            None => family != Some("AF_INET6") && address.as_sockaddr_in().is_some(),
        })
    };
    let entries = nix::ifaddrs::getifaddrs().map_err(std::io::Error::from)?.filter(is_usable);
    Ok(entries.map(|entry| (entry.interface_name, entry.flags.contains(InterfaceFlags::IFF_RUNNING))).collect())
}

/// Another machine's files do not show its addresses, so each interface that is up and no bridge's or bond's member counts.
fn from_files(files: &Files) -> Result<Vec<(String, bool)>, Gap> {
    let mut names = files.list(FOLDER)?;
    names.retain(|name| {
        let state = files.text(&format!("{FOLDER}/{name}/operstate")).unwrap_or_default();
        ["up", "unknown"].contains(&state.trim()) && !files.exists(&format!("{FOLDER}/{name}/master"))
    });
    names.sort_by_cached_key(|name| files.number::<u32>(&format!("{FOLDER}/{name}/ifindex")));
    Ok(names.into_iter().map(|name| (name, true)).collect())
}

fn has_card(files: &Files, folder: &str, depth: u32) -> bool {
    let names = files.list(folder).unwrap_or_default();
    let is_on_card = |name: &String| {
        depth > 0 && name.starts_with("lower_") && has_card(files, &format!("{folder}/{name}"), depth - 1)
    };
    names.iter().any(|name| name == "device") || names.iter().any(is_on_card)
}
