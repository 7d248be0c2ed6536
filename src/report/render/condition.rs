//! The readings of the GPUs and the host, as text and Markdown both show them.

use super::table::{Table, or_dash};
use crate::checks::CheckId;
use crate::collections::grouped;
use crate::cuda::gpu_models::without_brand;
use crate::question::{Topic, Viewpoint};
use crate::report::Report;
use crate::report::devices::DeviceEntry;
use crate::text::english;

/// A dash is a reading that the GPU does not give.
pub fn readings(report: &Report) -> Option<Table> {
    if !report.question.covers(Topic::Health) {
        return None;
    }
    let row = |it: &DeviceEntry| {
        [
            it.nvml_index.map(|index| index.to_string()),
            it.name.map(|name| without_brand(name).to_owned()),
            it.temperature_celsius.map(|degrees| format!("{degrees} °C")),
            it.power_watts.map(|watts| format!("{watts} W")),
            it.pcie_width.zip(it.pcie_max_width).map(|(width, most)| format!("x{width}/x{most}")),
            it.nvlinks_up.map(|count| count.to_string()),
            it.uncorrectable_errors.map(|count| count.to_string()),
        ]
        .map(or_dash)
        .to_vec()
    };
    let gpus = report.devices.iter().flatten().filter(|it| !it.is_instance() && it.nvml_index.is_some());
    let rows: Vec<Vec<String>> = gpus.map(row).collect();
    let header = vec!["nvidia-smi", "GPU", "Temp", "Power", "PCIe", "NVLinks", "ECC errors"];
    let has_reading = rows
        .iter()
        .any(|row| report.question.viewpoint() == Viewpoint::Node || row[2..].iter().any(|cell| cell != "-"));
    has_reading.then_some(Table { header, rows })
}

/// What people suspect first, so that they need not.
pub fn ruled_out(report: &Report) -> Vec<(&'static str, String)> {
    let devices: Vec<&DeviceEntry> = report.devices.iter().flatten().filter(|it| !it.cleared.is_empty()).collect();
    if devices.is_empty() {
        return Vec::new();
    }
    let line = |(cleared, devices): (Vec<&str>, Vec<&DeviceEntry>)| {
        (
            "Passed",
            format!(
                "{} on cuda:{}",
                english::list(&cleared),
                english::ranges(devices.iter().filter_map(|it| it.cuda_ordinal))
            ),
        )
    };
    let host = host(report).map(|it| ("Host", it));
    grouped(devices, |it| it.cleared.clone()).into_iter().map(line).chain(host).collect()
}

fn host(report: &Report) -> Option<String> {
    if !report.question.covers(Topic::Host) {
        return None;
    }
    let resources = &report.facts.host.as_ref()?.resources;
    let is_lead = report.findings.iter().any(|it| it.check == CheckId::CpuInstabilityRisk);
    let processor = resources.processor.known().map(|it| {
        let name = it.model.split_whitespace().find(|word| word.contains('-')).unwrap_or(&it.model);
        it.microcode.map_or_else(|| name.to_owned(), |revision| format!("{name} with microcode {revision:#x}"))
    });
    let parts = [
        resources.shared_memory.get().map(|it| format!("/dev/shm {}", english::size(it.total_bytes))),
        resources.memory_group.get().map(|it| {
            it.limit_bytes.map_or("no memory limit".to_owned(), |it| format!("memory limit {}", english::size(it)))
        }),
        resources.open_files.get().and_then(|it| it.soft).map(|count| format!("up to {count} open files")),
        if is_lead { processor } else { None },
    ];
    english::with_commas(parts)
}
