//! The one reason why CUDA does not see a device. The checks in this folder share it,
//! so that no GPU is explained twice or left unexplained.

use super::Device;
use crate::checks::Case;
use crate::facts::{CudaView, Fact, Gap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    Masked,
    /// It is in MIG mode, and its instances stand in for it.
    SplitIntoInstances,
    NoInstances,
    /// It has instances, but none that this process may open.
    InstancesClosed,
    /// CUDA gives one process only some of the MIG instances and GPUs that it was offered.
    MigLimit,
    UnknownToDriver,
    UnknownToCuda,
    CudaDown,
    /// A probe was interrupted, so it cannot be told.
    Unanswered,
}

impl Absence {
    pub fn reason(self, case: &Case) -> &'static str {
        match self {
            Self::Masked => "left out by CUDA_VISIBLE_DEVICES",
            Self::SplitIntoInstances => "split into MIG instances",
            Self::NoInstances => "in MIG mode with no instance",
            Self::InstancesClosed => "split into MIG instances that are closed to this user",
            Self::MigLimit => "beyond what MIG lets one process see",
            Self::UnknownToDriver if case.facts.job().is_some() => "not offered to this job",
            Self::UnknownToDriver => "not offered by the driver here",
            Self::UnknownToCuda => "left out by CUDA even with no mask",
            Self::CudaDown => "CUDA does not start",
            Self::Unanswered => "no answer from the driver",
        }
    }
}

/// What came of starting CUDA, with the user's mask or with none.
#[derive(Clone, Copy, Default, PartialEq)]
enum Answer {
    /// It was not asked, or never returned.
    #[default]
    None,
    Error,
    /// It started, and counted no device.
    Empty,
    Devices,
}

impl Answer {
    fn of(view: Option<&CudaView>) -> Self {
        match view.map(|view| (view.count.get(), view.count.code())) {
            Some((Some(0), _)) => Self::Empty,
            Some((Some(_), _)) => Self::Devices,
            Some((None, Some(_))) => Self::Error,
            Some((None, None)) | None => Self::None,
        }
    }

    fn has_started(self) -> bool {
        matches!(self, Self::Empty | Self::Devices)
    }
}

/// All that bears on why CUDA does not see a device that is no GPU in MIG mode.
#[derive(Clone, Copy, Default)]
struct Signs {
    is_instance: bool,
    is_open_to_nvml: bool,
    /// NVML was interrupted before it came to the device.
    is_unreached: bool,
    is_seen_without_mask: bool,
    is_selected_by_mask: bool,
    nvml_works: bool,
    own: Answer,
    unmasked: Answer,
    /// A mask is set, and CUDA got as far as applying it.
    mask_has_effect: bool,
    own_has_instance: bool,
    unmasked_has_instance: bool,
    /// Some source lists a device that it could not identify, and which may be this one.
    has_strangers: bool,
}

pub fn of(case: &Case, device: &Device) -> Option<Absence> {
    let nvml_works = case.facts.nvml.as_ref().is_some_and(|nvml| nvml.count.known().is_some());
    let Some(own) = &case.facts.cuda else { return if nvml_works { from_nvml_alone(case, device) } else { None } };
    if device.is_visible() {
        return None;
    }
    if device.is_mig_parent() {
        return Some(of_mig_parent(device));
    }
    let instances = || case.devices.iter().filter(|other| other.instance.is_some());
    Some(decide(Signs {
        is_instance: device.instance.is_some(),
        is_open_to_nvml: device.is_open_to_nvml(),
        is_unreached: is_unreached(device),
        is_seen_without_mask: device.in_unmasked_cuda.is_some(),
        is_selected_by_mask: case.mask_selects(device),
        nvml_works,
        own: Answer::of(Some(own)),
        unmasked: Answer::of(case.facts.unmasked()),
        mask_has_effect: case.mask.is_some() && (own.count.known().is_some() || own.found_nothing()),
        own_has_instance: instances().any(Device::is_visible),
        unmasked_has_instance: instances().any(|instance| instance.in_unmasked_cuda.is_some()),
        has_strangers: has_strangers(case),
    }))
}

/// Goes up from the driver through CUDA to the mask, and blames the first layer that lacks the device.
fn decide(signs: Signs) -> Absence {
    if !signs.is_seen_without_mask && !signs.is_open_to_nvml {
        return of_unoffered(signs);
    }
    if signs.unmasked == Answer::Error && signs.own != Answer::Devices {
        return Absence::CudaDown;
    }
    if signs.is_selected_by_mask && signs.own_has_instance {
        return Absence::MigLimit;
    }
    if signs.is_seen_without_mask {
        return if signs.mask_has_effect { Absence::Masked } else { Absence::CudaDown };
    }
    if signs.has_strangers {
        return Absence::Unanswered;
    }
    // Beside an instance, even CUDA with no mask may leave a sound device out.
    if signs.unmasked.has_started() && !signs.is_instance && !signs.unmasked_has_instance {
        return Absence::UnknownToCuda;
    }
    if signs.mask_has_effect && !signs.is_selected_by_mask {
        return Absence::Masked;
    }
    if signs.own.has_started() { Absence::UnknownToCuda } else { Absence::CudaDown }
}

/// For a device that only the bus or the kernel module lists.
fn of_unoffered(signs: Signs) -> Absence {
    if signs.is_unreached || signs.has_strangers {
        Absence::Unanswered
    } else if signs.nvml_works || signs.unmasked == Answer::Devices {
        Absence::UnknownToDriver
    } else if signs.own == Answer::Devices {
        Absence::Masked
    } else {
        Absence::CudaDown
    }
}

fn of_mig_parent(device: &Device) -> Absence {
    match device.in_nvml.map(|gpu| &gpu.instances) {
        _ if device.has_unlisted_instances => Absence::SplitIntoInstances,
        Some(Fact::Known(instances)) if instances.is_empty() => Absence::NoInstances,
        Some(Fact::Known(_)) => Absence::SplitIntoInstances,
        Some(Fact::Missing { missing: Gap::Denied }) => Absence::InstancesClosed,
        Some(Fact::Missing { .. }) | None => Absence::Unanswered,
    }
}

/// For `health`, which does not ask CUDA.
fn from_nvml_alone(case: &Case, device: &Device) -> Option<Absence> {
    if device.is_mig_parent() {
        Some(of_mig_parent(device)).filter(|why| matches!(why, Absence::NoInstances | Absence::InstancesClosed))
    } else if device.is_open_to_nvml() {
        None
    } else if is_unreached(device) || has_strangers(case) {
        Some(Absence::Unanswered)
    } else {
        Some(Absence::UnknownToDriver)
    }
}

fn is_unreached(device: &Device) -> bool {
    device.in_nvml.is_some_and(|gpu| gpu.reachable.gap() == Some(&Gap::NotReached))
}

fn has_strangers(case: &Case) -> bool {
    let is_closed = |device: &Device| device.in_nvml.is_some() && !device.is_open_to_nvml() && !is_unreached(device);
    case.devices.iter().any(|device| device.uuid().is_none() && device.pci().is_none() && !is_closed(device))
}

#[cfg(test)]
mod tests {
    use super::Absence::*;
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn the_first_layer_that_lacks_the_device_is_blamed() {
        let on_bus = Signs::default();
        let listed = Signs { is_open_to_nvml: true, nvml_works: true, is_selected_by_mask: true, ..on_bus };
        let beside_others = Signs { own: Answer::Devices, unmasked: Answer::Devices, ..listed };
        let left_out = Signs { mask_has_effect: true, is_selected_by_mask: false, ..beside_others };
        for (case, signs, expected) in [
            ("nothing answers", on_bus, CudaDown),
            ("NVML lists only others", Signs { nvml_works: true, ..on_bus }, UnknownToDriver),
            ("NVML did not get to it", Signs { nvml_works: true, is_unreached: true, ..on_bus }, Unanswered),
            ("no NVML, and no mask", Signs { unmasked: Answer::Devices, ..on_bus }, UnknownToDriver),
            ("no NVML, and no trial", Signs { own: Answer::Devices, ..on_bus }, Masked),
            ("CUDA fails with any mask", Signs { own: Answer::Error, unmasked: Answer::Error, ..left_out }, CudaDown),
            ("CUDA fails only with no mask", Signs { unmasked: Answer::Error, ..left_out }, Masked),
            ("it is there with no mask", Signs { is_seen_without_mask: true, ..left_out }, Masked),
            ("CUDA fails before the mask", Signs { is_seen_without_mask: true, own: Answer::Error, ..beside_others }, CudaDown),
            ("it is missing with no mask too", left_out, UnknownToCuda),
            ("it may be a nameless one", Signs { has_strangers: true, ..beside_others }, Unanswered),
            ("an instance was chosen instead", Signs { own_has_instance: true, ..beside_others }, MigLimit),
            ("the mask leaves an instance out", Signs { is_instance: true, ..left_out }, Masked),
            ("selected, and not seen", Signs { unmasked: Answer::None, ..beside_others }, UnknownToCuda),
            ("CUDA never answered", listed, CudaDown),
        ] {
            assert_eq!(decide(signs), expected, "{case}");
        }
    }
}
