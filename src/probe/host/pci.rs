//! The GPUs on the PCI bus, whether or not a driver knows them.

use super::Files;
use crate::facts::{Gap, Host, NVIDIA_VENDOR, PciDevice};

const DEVICES: &str = "/sys/bus/pci/devices";
const DISPLAY_CLASS: u32 = 0x03;
/// AMD's Instinct cards have this class.
const ACCELERATOR_CLASS: u32 = 0x12;
const OTHER_BRIDGE_CLASS: u32 = 0x0680;
/// Old nForce chipsets have bridges of that class too, with lower device ids.
const FIRST_NVSWITCH_ID: u32 = 0x1ac0;

pub fn display_devices(files: &Files) -> Result<Vec<PciDevice>, Gap> {
    let names = files.list(DEVICES)?;
    if names.is_empty() {
        // Sandboxes such as gVisor show an empty bus, which says nothing about the machine.
        return Err(Gap::Absent);
    }
    let device = |name: &String| {
        let folder = format!("{DEVICES}/{name}");
        let class = hex(files, name, "class")
            .map(|class| class >> 16)
            .filter(|it| [DISPLAY_CLASS, ACCELERATOR_CLASS].contains(it))?;
        let vendor = u16::try_from(hex(files, name, "vendor")?)
            .ok()
            .filter(|&it| class == DISPLAY_CLASS || it != NVIDIA_VENDOR)?;
        // An SR-IOV function is a slice of a card that is listed already.
        if files.exists(&format!("{folder}/physfn")) {
            return None;
        }
        let driver = files.locate(&format!("{folder}/driver")).read_link().ok();
        let all_ones = |header: String| header.chars().filter(|&byte| byte == '\u{ff}').count() == 16;
        Some(PciDevice {
            address: name.parse().ok()?,
            vendor,
            device: hex(files, name, "device").and_then(|id| u16::try_from(id).ok()),
            driver: driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned())).map(Into::into),
            is_silent: vendor == NVIDIA_VENDOR && files.beginning(&format!("{folder}/config"), 16).is_ok_and(all_ones),
            // The entry is a link into the tree of bridges, so its parent is the port.
            slot_width: files.number(&format!("{folder}/../max_link_width")).filter(|width| (1..=32).contains(width)),
            is_translated: files.text(&format!("{folder}/iommu_group/type")).is_ok_and(|kind| kind.starts_with("DMA")),
        })
    };
    Ok(names.iter().filter_map(device).collect())
}

pub fn nvswitches(files: &Files) -> usize {
    let is_switch = |name: &&String| {
        hex(files, name, "vendor") == Some(NVIDIA_VENDOR.into())
            && hex(files, name, "class").is_some_and(|class| class >> 8 == OTHER_BRIDGE_CLASS)
            && hex(files, name, "device").is_some_and(|id| id >= FIRST_NVSWITCH_ID)
    };
    files.list(DEVICES).unwrap_or_default().iter().filter(is_switch).count()
}

fn hex(files: &Files, device: &str, file: &str) -> Option<u32> {
    let text = files.text(&format!("{DEVICES}/{device}/{file}")).ok()?;
    u32::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
}

/// Whether the machine is set up to drive a GPU, or to pass one on.
pub fn expects_gpu(files: &Files, host: &Host) -> bool {
    host.driver_files.iter().any(|file| !file.stub) || files.exists("/sys/module/vfio_pci")
}
