//! The GPUs on the PCI bus, whether or not a driver knows them.

use super::Files;
use crate::facts::{Gap, NVIDIA_VENDOR, PciDevice};

const DEVICES: &str = "/sys/bus/pci/devices";
const DISPLAY_CLASS: u32 = 0x03;
/// AMD's Instinct cards have this class.
const ACCELERATOR_CLASS: u32 = 0x12;

pub fn display_devices(files: &Files) -> Result<Vec<PciDevice>, Gap> {
    let names = files.list(DEVICES)?;
    if names.is_empty() {
        // Sandboxes such as gVisor show an empty bus, which says nothing about the machine.
        return Err(Gap::Absent);
    }
    let device = |name: &String| {
        let hex = |file: &str| {
            let text = files.text(&format!("{DEVICES}/{name}/{file}")).ok()?;
            u32::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
        };
        let class =
            hex("class").map(|class| class >> 16).filter(|it| [DISPLAY_CLASS, ACCELERATOR_CLASS].contains(it))?;
        let vendor = u16::try_from(hex("vendor")?).ok().filter(|&it| class == DISPLAY_CLASS || it != NVIDIA_VENDOR)?;
        // An SR-IOV function is a slice of a card that is listed already.
        if files.exists(&format!("{DEVICES}/{name}/physfn")) {
            return None;
        }
        let driver = files.locate(&format!("{DEVICES}/{name}/driver")).read_link().ok();
        Some(PciDevice {
            address: name.parse().ok()?,
            vendor,
            device: hex("device").and_then(|id| u16::try_from(id).ok()),
            driver: driver.and_then(|link| Some(link.file_name()?.to_string_lossy().into_owned())),
        })
    };
    Ok(names.iter().filter_map(device).collect())
}
