//! Xids, the errors that the driver writes to the kernel log. The events and the immediate action for
//! each follow NVIDIA's Xid catalogue of October 2025.

use super::PciAddress;

/// What to do at once. Ordered from gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Reboot,
    Reset,
    CheckCables,
    UpdateSoftware,
    /// The catalogue gives a procedure or nothing, and the GPU carries on.
    Investigate,
    RestartProgram,
    Ignore,
}

pub const OFF_THE_BUS: u32 = 79;
const RECOVERY_ACTION_CHANGED: u32 = 154;

/// What happened, or `None` for a number that the catalogue lacks or calls unused.
pub fn event(number: u32) -> Option<(&'static str, Action)> {
    use Action::*;
    Some(match number {
        8 => ("a kernel ran for too long", RestartProgram),
        11 | 25 | 32 | 80 => ("a bad command stream", RestartProgram),
        13 => ("an exception in a kernel", RestartProgram),
        31 => ("a bad memory access", RestartProgram),
        37 | 38 => ("an error in the driver's firmware", Ignore),
        39..=41 | 70..=72 | 75..=77 | 85 | 126..=135 => ("an exception in a copy engine", RestartProgram),
        43 => ("a program's work was stopped", Ignore),
        44 => ("a fault during a context switch", Ignore),
        45 => ("clean-up after another error or a killed program", Ignore),
        46 | 158 => ("the GPU timed out", Reset),
        48 | 171 | 172 => ("a double-bit memory error", Reset),
        54 => ("a power cable is not connected", CheckCables),
        60 | 68 | 83 | 84 | 88 | 89 | 96..=98 => ("an exception in the video decoder", RestartProgram),
        62 => ("a microcontroller halted", Reset),
        63 => ("a memory row was marked for remapping", Ignore),
        64 => ("remapping a memory row failed", Reset),
        66 | 67 => ("an illegal access by the driver", Ignore),
        69 => ("a graphics class error", RestartProgram),
        74 => ("an NVLink error", Investigate),
        78 => ("a virtual GPU did not start", UpdateSoftware),
        OFF_THE_BUS => ("the GPU fell off the bus", Reboot),
        82 | 99..=105 => ("an exception in the JPEG decoder", RestartProgram),
        86 | 139 => ("an exception in the optical flow engine", RestartProgram),
        92 => ("frequent single-bit memory errors", Ignore),
        93 => ("the InfoROM was written too often", Ignore),
        94 => ("a contained memory error", RestartProgram),
        95 => ("an uncontained memory error", Reset),
        106 | 107 => ("a test message", Ignore),
        109 => ("a context switch timed out", Reset),
        110 => ("a security fault", Reset),
        119 => ("the GPU's firmware (GSP) timed out", Reset),
        120 => ("an error in the GPU's firmware (GSP)", Reset),
        121 => ("a corrected error on the link to the processor", Ignore),
        136 => ("an NVLink failed to train", Reset),
        137 => ("a forbidden access over NVLink", Ignore),
        140 => ("an unrecovered memory error", Reset),
        141 => ("an error on CUDA's fast path", Ignore),
        142 => ("an error in the video encoder", Investigate),
        143 => ("the GPU failed to initialise", Reset),
        144..=150 => ("an NVLink error", Investigate),
        151 => ("a key rotation failed", Reboot),
        152 | 153 => ("an error in the deep-learning accelerator", Ignore),
        RECOVERY_ACTION_CHANGED => ("the GPU's recovery action changed", Investigate),
        155 => ("an NVLink was taken down", Reset),
        156 => ("a part of the GPU was retired", Reset),
        157 => ("retiring a part of the GPU failed", Ignore),
        159 => ("an error on the link to the processor", Investigate),
        160 | 161 => ("a memory channel was to be retired", Ignore),
        162 | 163 => ("power smoothing was turned on or off", Ignore),
        164 | 165 => ("the power-smoothing circuit is wearing out", Investigate),
        166 | 170 => ("a fault under confidential computing", Investigate),
        167 => ("a fatal PCIe time-out", Investigate),
        168 => ("an error in write-protected memory", Investigate),
        169 => ("a microcontroller halted", Investigate),
        _ => return None,
    })
}

/// Some Xids say in their text how grave they are.
pub fn action(number: u32, text: &str) -> Action {
    let has_word = |word| text.split(|c: char| c.is_whitespace() || c == ',').any(|it| it == word);
    match (number, text.rsplit(" to ").next().unwrap_or_default()) {
        (RECOVERY_ACTION_CHANGED, new) if new.contains("Reboot") => Action::Reboot,
        (RECOVERY_ACTION_CHANGED, new) if new.contains("Reset") => Action::Reset,
        (RECOVERY_ACTION_CHANGED, new) if new.contains("None") => Action::Ignore,
        (74 | 144..=150, _) if has_word("Fatal") => Action::Reset,
        (144..=150, _) if has_word("Nonfatal") => Action::Ignore,
        _ => event(number).map_or(Action::Investigate, |(_, action)| action),
    }
}

/// Whether a line still holds after a later one of its number. A harmless fault does not mend a grave one.
pub fn outlasts(number: u32, earlier: &str, later: &str) -> bool {
    number != RECOVERY_ACTION_CHANGED && action(number, earlier) < action(number, later)
}

/// Whether it tells of a fault in the GPU's own memory.
pub fn is_of_memory(number: u32) -> bool {
    matches!(number, 48 | 64 | 92 | 94 | 95 | 140 | 171 | 172)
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
    fn the_text_can_decide_the_action() {
        for (number, text, expected) in [
            (145, "RLW Nonfatal XC0", Action::Ignore),
            (145, "RLW Fatal XC0", Action::Reset),
            (154, "changed from 0x0 (None) to 0x1 (GPU Reset Required)", Action::Reset),
            (154, "changed from 0x0 (None) to 0x2 (Node Reboot Required)", Action::Reboot),
            (154, "changed from 0x0 (None) to 0x3 (Drain P2P)", Action::Investigate),
            (154, "changed from 0x1 (GPU Reset Required) to 0x0 (None)", Action::Ignore),
        ] {
            assert_eq!(action(number, text), expected, "{text}");
        }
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
