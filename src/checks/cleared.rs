//! The usual suspects that were looked at on a GPU and found in order.

use super::view::Device;
use super::{Case, CheckId, Diagnosis};
use crate::facts::{ComputeMode, NodeAccess, SmokeStep};
use crate::question::Topic;

pub fn cleared(case: &Case, diagnosis: &Diagnosis, device: &Device) -> Vec<&'static str> {
    let is_blamed = |id| diagnosis.findings.iter().any(|it| it.check == id && it.devices.contains(&device.id));
    let has_link = !device.is_integrated() && device.condition().is_some_and(|it| it.link_width.known().is_some());
    let steps = case.devices.smoke_run(device).map_or(&[][..], |run| &run.steps);
    let suspects = [
        ("permissions", device.in_kernel.is_some_and(|gpu| gpu.node == Some(NodeAccess::Granted))),
        ("compute mode", device.compute_mode() == Some(ComputeMode::Shared)),
        ("PCIe link", has_link && !is_blamed(CheckId::PcieLinkDegraded)),
        ("host mapping", steps.iter().any(|it| it.step == SmokeStep::MapHostMemory)),
    ];
    let is_judged = case.question.covers(Topic::Health) && device.is_visible();
    suspects.into_iter().filter(|(_, is_clear)| *is_clear && is_judged).map(|(name, _)| name).collect()
}
