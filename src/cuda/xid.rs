//! Xids, the errors that the driver writes to the kernel log. The events follow NVIDIA's Xid
//! catalogue of October 2025; the classes are our own judgement.

use super::PciAddress;

/// Ordered from worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// The GPU is at fault, and needs a reset or a repair.
    Hardware,
    /// The GPU or its firmware stopped answering.
    Stall,
    /// It may be the hardware, but the GPU carries on.
    Suspect,
    /// A program did something wrong.
    Application,
    /// It records or follows another event.
    Secondary,
}

pub const OFF_THE_BUS: u32 = 79;

/// What happened, or `None` for a number that the catalogue lacks.
pub fn event(number: u32) -> Option<(&'static str, Class)> {
    use Class::{Application, Hardware, Secondary, Stall, Suspect};
    Some(match number {
        8 => ("a kernel ran for too long", Application),
        13 => ("an exception in a kernel", Application),
        31 => ("a bad memory access", Application),
        32 => ("a bad command stream", Application),
        43 => ("a program's work was stopped", Application),
        45 => ("clean-up after another error or a killed program", Secondary),
        46 | 158 => ("the GPU timed out", Stall),
        48 | 171 | 172 => ("a double-bit memory error", Hardware),
        62 => ("a microcontroller halted", Stall),
        63 => ("a memory row was marked for remapping", Secondary),
        64 => ("remapping a memory row failed", Hardware),
        68 => ("an exception in the video decoder", Application),
        69 => ("a graphics class error", Application),
        74 | 144..=150 => ("an NVLink error", Suspect),
        OFF_THE_BUS => ("the GPU fell off the bus", Hardware),
        92 => ("frequent single-bit memory errors", Suspect),
        94 => ("a contained memory error", Suspect),
        95 => ("an uncontained memory error", Hardware),
        109 => ("a context switch timed out", Application),
        119 => ("the GPU's firmware (GSP) timed out", Stall),
        120 => ("an error in the GPU's firmware (GSP)", Stall),
        140 => ("an unrecovered memory error", Hardware),
        143 => ("the GPU failed to initialise", Stall),
        154 => ("the GPU's recovery action changed", Secondary),
        _ => return None,
    })
}

/// Some Xids say in their text how grave they are.
pub fn class(number: u32, text: &str) -> Class {
    match event(number) {
        _ if number == 154 && text.rsplit(" to ").next().is_some_and(|it| it.contains("Re")) => Class::Stall,
        Some((_, Class::Suspect)) if text.split(|c: char| c.is_whitespace() || c == ',').any(|it| it == "Fatal") => {
            Class::Hardware
        }
        Some((_, class)) => class,
        None => Class::Suspect,
    }
}

#[derive(Debug, PartialEq)]
pub struct Line<'a> {
    pub address: Option<PciAddress>,
    pub number: u32,
    /// What follows the number and the process, which is left out because its name may be private.
    pub text: &'a str,
}

/// Reads `NVRM: Xid (PCI:0000:9b:00): 119, pid=7, name=python, Timeout…` and its older forms.
pub fn parse(line: &str) -> Option<Line<'_>> {
    let (place, rest) = line.split_once("NVRM: Xid (")?.1.split_once("):")?;
    let (number, mut text) = rest.split_once(',').unwrap_or((rest, ""));
    for label in ["pid=", "name="] {
        if text.trim_start().starts_with(label) {
            text = text.split_once(',').map_or("", |(_, after)| after);
        }
    }
    let slot = place.trim_start_matches("PCI:").split(' ').next().unwrap_or_default();
    let address = slot.parse().or_else(|_| format!("{slot}.0").parse()).ok();
    Some(Line { address, number: number.trim().parse().ok()?, text: text.trim() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_form_of_the_line_is_read() {
        for line in [
            "[ 5.1] NVRM: Xid (PCI:0000:9b:00): 31, pid=7, name=my job, Ch 08",
            "NVRM: Xid (PCI:0000:9b:00 GPU-I:2 GPU-CI:0): 31, pid='<unknown>', name=<unknown>, Ch 08",
            "node1 kernel: NVRM: Xid (0000:9B:00): 31, Ch 08",
            "NVRM: Xid (PCI:0000:9b:00): 31, pid=7, Ch 08",
        ] {
            assert_eq!(parse(line), Some(Line { address: "0000:9b:00.0".parse().ok(), number: 31, text: "Ch 08" }));
        }
        assert_eq!(parse("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 12028, Non-fatal"), None);
    }

    #[test]
    fn the_text_can_raise_the_class() {
        assert_eq!(class(145, "RLW Nonfatal XC0"), Class::Suspect);
        assert_eq!(class(145, "RLW Fatal XC0"), Class::Hardware);
        assert_eq!(class(154, "changed from 0x0 (None) to 0x1 (GPU Reset Required)"), Class::Stall);
        assert_eq!(class(154, "changed from 0x1 (GPU Reset Required) to 0x0 (None)"), Class::Secondary);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_number_survives_any_surroundings(place in "[^)]{0,20}", number: u32, text in ".{0,40}") {
            let line = format!("NVRM: Xid ({place}): {number}, {text}");
            prop_assert_eq!(parse(&line).map(|it| it.number), Some(number));
        }
    }
}
