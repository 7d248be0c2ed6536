//! The tables of devices and of a cluster's partitions, as text and Markdown both show them.

use super::table::{Table, or_dash};
use crate::checks::Absence;
use crate::checks::view::Smoke;
use crate::collections::grouped;
use crate::cuda::gpu_models::without_brand;
use crate::question::Topic;
use crate::report::Report;
use crate::report::devices::DeviceEntry;
use crate::report::partitions::PartitionEntry;
use crate::text::english;

pub fn cuda_name(device: &DeviceEntry) -> String {
    match (device.cuda_ordinal, device.absence) {
        (Some(ordinal), _) => ordinal.to_string(),
        (None, Some(Absence::SplitIntoInstances)) => "split".to_owned(),
        (None, Some(Absence::CudaDown | Absence::Unanswered)) => "-".to_owned(),
        (None, _) => "hidden".to_owned(),
    }
}

pub fn smi_name(device: &DeviceEntry) -> String {
    let instance = if device.is_instance() { format!(" MIG {}", or_dash(device.mig_index)) } else { String::new() };
    or_dash(device.nvml_index.map(|index| format!("{index}{instance}")))
}

fn model(device: &DeviceEntry) -> String {
    let Some(name) = device.name.map(without_brand) else { return "-".to_owned() };
    // An instance's name repeats its parent's: "A100-SXM4-40GB MIG 3g.20gb".
    match name.find("MIG ") {
        Some(at) if device.is_instance() => name[at..].to_owned(),
        _ => name.to_owned(),
    }
}

fn memory(device: &DeviceEntry) -> String {
    // A few MiB are always in use, and would keep idle GPUs from being grouped.
    let used =
        or_dash(device.memory_used_bytes.map(|bytes| english::gibibytes(if bytes < 100 << 20 { 0 } else { bytes })));
    or_dash(device.memory_total_bytes.map(|total| format!("{used}/{} GiB", english::gibibytes(total))))
}

fn smoke(report: &Report, device: &DeviceEntry) -> String {
    match (device.smoke, device.smoke_stopped_at) {
        _ if device.cuda_ordinal.is_none() || !report.question.covers(Topic::Smoke) => "",
        (Smoke::Passed, None) => "passed",
        (Smoke::Passed, Some(_)) => "no host mapping",
        (Smoke::Failed, _) => "FAILED",
        (Smoke::NotRun, _) => "not run",
    }
    .to_owned()
}

pub fn all_devices<'a>(report: &'a Report) -> &'a [DeviceEntry<'a>] {
    report.devices.as_deref().unwrap_or_default()
}

/// Identical GPUs share a row.
pub fn overview(report: &Report) -> Option<Table> {
    if all_devices(report).iter().all(|device| device.name.is_none() && device.cuda_ordinal.is_none()) {
        return None;
    }
    let details = |device: &DeviceEntry| {
        vec![model(device), or_dash(device.compute_capability), memory(device), smoke(report, device)]
    };
    let key = |device: &&DeviceEntry| {
        let alone = if device.is_split() || device.is_instance() { Some(device.id.clone()) } else { None };
        (alone, device.cuda_ordinal.is_some(), device.nvml_index.is_some(), details(device))
    };
    let row = |((.., details), group): ((_, _, _, Vec<String>), Vec<&DeviceEntry>)| {
        let numbers = |of: fn(&DeviceEntry) -> Option<u32>| {
            Some(english::ranges(group.iter().filter_map(|device| of(device)))).filter(|text| !text.is_empty())
        };
        let cuda = numbers(|device| device.cuda_ordinal).unwrap_or_else(|| cuda_name(group[0]));
        let smi = match numbers(|device| device.nvml_index) {
            _ if group.len() == 1 => smi_name(group[0]),
            Some(indices) => indices,
            None => format!("- ({} GPUs)", group.len()),
        };
        [vec![cuda, smi], details].concat()
    };
    let rows = grouped(all_devices(report), key).into_iter().map(row).collect();
    Table::new(&["cuda:N", "nvidia-smi", "GPU", "Capability", "Memory", "Smoke"], rows)
}

/// Every numbering of every device.
pub fn numberings(report: &Report) -> Option<Table> {
    let row = |device: &DeviceEntry| {
        let busy = or_dash(device.utilisation_percent.map(|percent| format!("{percent}%")));
        vec![
            cuda_name(device),
            or_dash(device.mask_index),
            smi_name(device),
            or_dash(device.minor),
            or_dash(device.pci_bus_id),
            model(device),
            memory(device),
            busy,
        ]
    };
    let header = ["cuda:N", "Mask", "nvidia-smi", "Minor", "PCI address", "GPU", "Memory", "Busy"];
    Table::new(&header, all_devices(report).iter().map(row).collect())
}

pub fn identities(report: &Report) -> Option<Table> {
    let row = |device: &DeviceEntry| {
        vec![smi_name(device), or_dash(device.compute_capability), or_dash(device.uuid.as_ref())]
    };
    Table::new(
        &["nvidia-smi", "Capability", "UUID"],
        all_devices(report).iter().filter(|device| device.uuid.is_some()).map(row).collect(),
    )
}

pub fn processes(report: &Report) -> Option<Table> {
    // A split GPU lists its instances' processes again.
    let rows = all_devices(report).iter().filter(|device| !device.is_split()).flat_map(|device| {
        device.processes.unwrap_or_default().iter().map(|process| {
            vec![
                smi_name(device),
                process.pid.to_string(),
                or_dash(process.program.as_ref()),
                or_dash(process.memory_bytes.map(english::size)),
                process.job_id.map(|id| id.to_string()).unwrap_or_default(),
            ]
        })
    });
    Table::new(&["nvidia-smi", "Process", "Program", "Memory", "Job"], rows.collect())
}

pub fn timings(report: &Report) -> Option<Table> {
    let header = ["cuda:N", "Context", "Allocate", "Copy in", "Compile", "Kernel", "Copy out", "Map host"];
    let row = |device: &DeviceEntry| {
        let time = |step: usize| match device.smoke_steps.get(step) {
            Some(done) if done.microseconds < 10_000 => format!("{:.1} ms", done.microseconds as f64 / 1000.0),
            Some(done) => format!("{} ms", done.microseconds / 1000),
            None if step == device.smoke_steps.len() && device.smoke != Smoke::NotRun => "FAILED".to_owned(),
            None => "-".to_owned(),
        };
        [cuda_name(device)].into_iter().chain((0..header.len() - 1).map(time)).collect()
    };
    let started =
        all_devices(report).iter().filter(|device| device.smoke != Smoke::NotRun || !device.smoke_steps.is_empty());
    Table::new(&header, started.map(row).collect())
}

/// Nodes that differ only in their features share a row, which gives the features that they all have.
pub fn partitions(report: &Report) -> Option<Table> {
    let row = |((flags, gpus), same): ((&String, &String), Vec<&PartitionEntry>)| {
        let shared = same[0].features.iter().filter(|feature| same.iter().all(|it| it.features.contains(feature)));
        let nodes = same.iter().map(|it| u64::from(it.nodes)).sum::<u64>();
        vec![
            flags.clone(),
            nodes.to_string(),
            gpus.clone(),
            shared.map(|feature| feature.as_str()).collect::<Vec<_>>().join(","),
        ]
    };
    let rows = grouped(report.partitions.as_ref()?, |it| (&it.flags, &it.gpus)).into_iter().map(row).collect();
    Table::new(&["To get one GPU", "Nodes", "Each has", "Features"], rows)
}
