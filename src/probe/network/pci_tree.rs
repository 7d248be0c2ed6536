//! Where devices hang in the PCI tree, and what its bridges do with traffic between them.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::binary::source::open_regular;
use crate::collections::distinct;
use crate::cuda::PciAddress;
use crate::facts::PciPlace;
use crate::probe::host::Files;

/// `link` leads into /sys/devices, where each bridge above the device is a folder.
pub fn place(files: &Files, link: &str) -> Option<PciPlace> {
    let folder = files.locate(link).canonicalize().ok()?;
    let below_root = folder
        .iter()
        .filter_map(|part| part.to_str())
        .skip_while(|part| !(part.starts_with("pci") && part.contains(':')));
    let mut bridges: Vec<PciAddress> = below_root.filter_map(|part| part.parse().ok()).collect();
    let address = bridges.pop()?;
    // It reads -1 on a machine with one node.
    Some(PciPlace { address, bridges, numa_node: files.number(&format!("/sys/bus/pci/devices/{address}/numa_node")) })
}

/// `None` unless every bridge could be read.
pub fn redirecting_bridges(files: &Files, gpus: &[PciPlace]) -> Option<Vec<PciAddress>> {
    let mut redirecting = Vec::new();
    for bridge in distinct(gpus.iter().flat_map(|gpu| gpu.bridges.iter().copied())) {
        let configuration = open_regular(&files.locate(&format!("/sys/bus/pci/devices/{bridge}/config"))).ok()?;
        if redirects(&configuration)? {
            redirecting.push(bridge);
        }
    }
    Some(redirecting)
}

/// Walks the extended capabilities, which the kernel shows only to root. The numbers are those of linux/pci_regs.h.
fn redirects(configuration: &File) -> Option<bool> {
    const FIRST_CAPABILITY: u64 = 0x100;
    const ACS: u32 = 0x0d;
    const REQUEST_OR_COMPLETION_REDIRECT: u32 = 0x4 | 0x8;
    const MOST_CAPABILITIES: usize = 64;
    let word_at = |offset| {
        let mut bytes = [0; 4];
        configuration.read_exact_at(&mut bytes, offset).ok().map(|()| u32::from_le_bytes(bytes))
    };
    let mut offset = FIRST_CAPABILITY;
    for _ in 0..MOST_CAPABILITIES {
        let header = word_at(offset)?;
        if header & 0xffff == ACS {
            return Some(word_at(offset + 4)? >> 16 & REQUEST_OR_COMPLETION_REDIRECT != 0);
        }
        offset = u64::from(header >> 20 & 0xffc);
        if offset < FIRST_CAPABILITY {
            return Some(false);
        }
    }
    None
}
