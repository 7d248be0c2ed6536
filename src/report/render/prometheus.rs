//! Prometheus's text format, for node_exporter's textfile collector. The names are an interface.
//! A reading that is unknown has no sample, since zero would be a claim.

use std::fmt::Display;

use crate::checks::stress::result::StressResult;
use crate::checks::{Severity, Status, Verdict};
use crate::facts::Measure;
use crate::report::Report;
use crate::report::devices::DeviceEntry;
use crate::report::stress::{FigureEntry, StressEntry, StressedGpu};
use crate::text::terminal::printable;

type Sample<'a, V> = (Vec<(&'static str, &'a str)>, V);

fn gauge<'a, V: Display>(name: &str, help: &str, samples: impl IntoIterator<Item = Sample<'a, V>>) -> String {
    let line = |(labels, value): Sample<V>| {
        let label = |(key, text): &(&str, &str)| {
            format!("{key}=\"{}\"", printable(text).replace('\\', r"\\").replace('"', "\\\""))
        };
        let labels: Vec<String> = labels.iter().map(label).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        format!("gpucheck_{name}{labels} {value}\n")
    };
    let lines: String = samples.into_iter().map(line).collect();
    if lines.is_empty() {
        lines
    } else {
        format!("# HELP gpucheck_{name} {help}\n# TYPE gpucheck_{name} gauge\n{lines}")
    }
}

pub fn prometheus(report: &Report) -> String {
    let plain = |value: Option<u64>| value.map(|value| (Vec::new(), value));
    let time =
        humantime::parse_rfc3339(report.time).ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    let verdicts = [Verdict::Ok, Verdict::Warning, Verdict::Error, Verdict::Incomplete];
    let severities = [Severity::Error, Severity::Warning, Severity::Note];
    let level = |worst: Option<Severity>| worst.map_or(0, |severity| 3 - severity as u64);
    let mut applicable: Vec<_> = report.checks.iter().filter(|check| check.status != Status::NotApplicable).collect();
    applicable.sort_by_key(|check| check.id.as_str());
    let checks = || applicable.iter();
    let of_check = |id| level(report.standing().filter(|it| it.includes(id)).map(|it| it.severity).min());
    let gpus: Vec<&DeviceEntry> = report.devices.iter().flatten().filter(|it| !it.is_instance()).collect();
    let addresses: Vec<String> =
        gpus.iter().map(|it| it.pci_bus_id.map(|it| it.to_string()).unwrap_or_default()).collect();
    let per_gpu = |name, help, value: &dyn Fn(&DeviceEntry) -> Option<u64>| {
        let sample = |(gpu, address): (&&'_ DeviceEntry, &'_ String)| {
            value(gpu).map(|value| (gpu.id.clone(), address.clone(), value))
        };
        let samples: Vec<_> = gpus.iter().zip(&addresses).filter_map(sample).collect();
        gauge(
            name,
            help,
            samples
                .iter()
                .map(|(id, address, value)| (vec![("gpu", id.as_str()), ("pci_bus_id", address.as_str())], *value)),
        )
    };
    [
        gauge("last_run_timestamp_seconds", "When the report was made.", plain(time.map(|it| it.as_secs()))),
        gauge(
            "verdict",
            "1 for the report's verdict.",
            verdicts.map(|it| (vec![("verdict", it.name())], u8::from(it == report.verdict))),
        ),
        gauge(
            "findings",
            "Findings that are not ignored.",
            severities.map(|severity| {
                (
                    vec![("severity", severity.name())],
                    report.standing().filter(|it| it.severity == severity).count() as u64,
                )
            }),
        ),
        gauge(
            "check_severity",
            "0 passed, 1 note, 2 warning, 3 error.",
            checks()
                .filter(|it| it.status != Status::NotChecked)
                .map(|it| (vec![("check", it.id.as_str())], of_check(it.id))),
        ),
        gauge(
            "check_unseen",
            "1 if the check's evidence could not be seen.",
            checks().map(|it| (vec![("check", it.id.as_str())], u8::from(it.status == Status::NotChecked))),
        ),
        gauge("gpus", "GPUs in the machine.", plain(report.devices.as_ref().map(|_| gpus.len() as u64))),
        gauge(
            "usable_gpus",
            "Devices that CUDA sees and that work.",
            plain(report.usable_gpus.map(|count| count as u64)),
        ),
        gauge(
            "gpu_info",
            "Each GPU's identity.",
            gpus.iter().zip(&addresses).map(|(gpu, address)| {
                let identity = [("uuid", gpu.uuid.as_deref()), ("name", gpu.name)]
                    .map(|(key, text)| (key, text.unwrap_or_default()));
                ([[("gpu", gpu.id.as_str()), ("pci_bus_id", address.as_str())], identity].concat(), 1)
            }),
        ),
        per_gpu("gpu_severity", "The worst finding that names the GPU: 0 none, 1 note, 2 warning, 3 error.", &|gpu| {
            Some(level(report.standing().filter(|it| it.devices.contains(&gpu.id)).map(|it| it.severity).min()))
        }),
        per_gpu("gpu_temperature_celsius", "The GPU's temperature.", &|gpu| gpu.temperature_celsius.map(u64::from)),
        per_gpu("gpu_power_watts", "The power that the GPU draws.", &|gpu| gpu.power_watts.map(u64::from)),
        per_gpu("gpu_pcie_lanes", "PCIe lanes in use.", &|gpu| gpu.pcie_width.map(u64::from)),
        per_gpu("gpu_nvlinks_up", "NVLinks that are up.", &|gpu| gpu.nvlinks_up.map(|count| count as u64)),
        per_gpu("gpu_uncorrectable_errors", "Uncorrectable memory errors since the last reset.", &|gpu| {
            gpu.uncorrectable_errors
        }),
        report.stress.as_ref().map(of_stress).unwrap_or_default(),
    ]
    .concat()
}

fn of_stress(stress: &StressEntry) -> String {
    let per_gpu = |name, help, value: fn(&StressedGpu) -> Option<u64>| {
        gauge(name, help, stress.gpus.iter().filter_map(|gpu| Some((vec![("gpu", gpu.device.as_str())], value(gpu)?))))
    };
    let per_figure = |name, help, value: fn(Measure, &FigureEntry) -> Option<f64>| {
        let samples = stress.gpus.iter().flat_map(|gpu| {
            gpu.figures.iter().filter_map(move |own| {
                let labels = vec![("gpu", gpu.device.as_str()), ("measure", own.measure.into())];
                Some((labels, value(own.measure, &own.figure)?))
            })
        });
        gauge(name, help, samples)
    };
    let peers = stress
        .peers
        .iter()
        .map(|pair| (vec![("gpu", pair.from.as_str()), ("peer", pair.to.as_str())], pair.figure.per_second));
    [
        gauge("stress_duration_seconds", "How long the tests ran.", [(Vec::new(), stress.seconds)]),
        per_gpu("stress_passed", "1 if the GPU passed, and 0 if it failed or was slow.", |gpu| match gpu.result {
            StressResult::Passed => Some(1),
            StressResult::Slow | StressResult::Degraded | StressResult::Failed => Some(0),
            StressResult::Incomplete | StressResult::NotTested => None,
        }),
        per_gpu("stress_memory_tested_bytes", "The memory that the patterns covered.", |gpu| gpu.memory_tested_bytes),
        per_figure("stress_bytes_per_second", "The speed of each kind of copy.", |measure, figure| {
            if measure.is_arithmetic() { None } else { Some(figure.per_second as f64) }
        }),
        per_figure("stress_operations_per_second", "The speed of each kind of arithmetic.", |measure, figure| {
            if measure.is_arithmetic() { Some(figure.per_second as f64) } else { None }
        }),
        per_figure("stress_limit_ratio", "Each speed over the GPU's own limit.", |_, figure| figure.share_of_limit),
        gauge("stress_peer_bytes_per_second", "The speed of copies from the GPU to the peer.", peers),
        per_gpu("stress_highest_temperature_celsius", "The highest that was read.", |gpu| {
            gpu.highest_celsius.map(u64::from)
        }),
        per_gpu("stress_highest_power_watts", "The highest that was read.", |gpu| gpu.highest_watts.map(u64::from)),
        per_gpu("stress_corrected_errors", "Memory errors that ECC corrected meanwhile.", |gpu| gpu.corrected_errors),
        per_gpu("stress_pcie_replays", "Packets that the PCIe link sent again meanwhile.", |gpu| gpu.pcie_replays),
    ]
    .concat()
}
