//! The two identifiers that mean the same GPU to every part of the driver.

use std::fmt;
use std::str::FromStr;

/// A GPU's or MIG instance's UUID. Displays without the `GPU-` or `MIG-` prefix,
/// which CUDA does not report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uuid(pub u128);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hex = format!("{:032x}", self.0);
        write!(f, "{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
    }
}

impl FromStr for Uuid {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.strip_prefix("GPU-").or_else(|| text.strip_prefix("MIG-")).unwrap_or(text);
        let hex = bare.replace('-', "");
        let is_hex = hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
        match u128::from_str_radix(&hex, 16) {
            Ok(number) if is_hex => Ok(Self(number)),
            _ => Err(format!("{text:?} is not a UUID")),
        }
    }
}

serde_as_text!(Uuid);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    pub domain: u32,
    pub bus: u8,
    pub device: u8,
    pub function: u8,
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

impl FromStr for PciAddress {
    type Err = String;

    /// Reads both the kernel's `0000:e7:00.0` and NVML's `00000000:E7:00.0`.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let [domain, bus, device, function] = *text.split([':', '.']).collect::<Vec<_>>() else {
                return None;
            };
            let byte = |hex| u8::from_str_radix(hex, 16).ok();
            Some(Self {
                domain: u32::from_str_radix(domain, 16).ok()?,
                bus: byte(bus)?,
                device: byte(device)?,
                function: byte(function)?,
            })
        };
        parse().ok_or_else(|| format!("{text:?} is not a PCI address"))
    }
}

serde_as_text!(PciAddress);
