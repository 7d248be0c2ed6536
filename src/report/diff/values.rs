//! The values of one report that are worth comparing, as named text.

use super::Area;
use crate::cuda::gpu_models::without_brand;
use crate::cuda::libraries::is_driver;
use crate::facts::{Host, Limit, Measure};
use crate::report::Report;
use crate::report::devices::DeviceEntry;
use crate::report::stress::StressEntry;
use crate::report::topology::Topology;
use crate::text::english::{self, tally};
use crate::text::shell::quoted;

/// A report's comparable values in one area, by name. A value that it could not see is `UNSEEN`.
pub type Values = Vec<(String, String)>;
pub const UNSEEN: &str = "";
const NEARLY_AS_FAST: f64 = 0.9;

fn named<const N: usize>(values: [(&str, Option<String>); N]) -> Values {
    values.into_iter().map(|(name, value)| (name.to_owned(), value.unwrap_or_else(|| UNSEEN.to_owned()))).collect()
}

/// `None` if the report lacks the area.
pub fn of(area: Area, report: &Report, other: &Report) -> Option<Values> {
    let host = report.facts.host.as_ref();
    Some(match area {
        Area::Findings => {
            let ran_in_both = |id| other.checks.iter().any(|check| check.id == id);
            let problems = report.findings.iter().filter(|it| it.is_problem() && ran_in_both(it.check));
            problems.map(|it| (it.check.to_string(), format!("{}: {}", it.severity.name(), it.summary))).collect()
        }
        Area::Driver => {
            report.devices.as_ref()?;
            let driver = report.driver.as_ref();
            named([
                (
                    "version",
                    Some(driver.and_then(|it| it.version.as_ref()).map_or("none".to_owned(), ToString::to_string)),
                ),
                ("CUDA", driver.and_then(|it| it.cuda_version).map(|it| it.to_string())),
                (
                    "kernel module",
                    host?.module.is_open.map(|is_open| if is_open { "open" } else { "proprietary" }.to_owned()),
                ),
            ])
        }
        Area::Gpus => {
            let speeds =
                report.stress.as_ref().zip(other.stress.as_ref()).map(|(own, other)| speeds_unlike(own, other));
            [gpus(report, report.devices.as_ref()?), speeds.unwrap_or_default()].concat()
        }
        Area::Builds => builds(report)?,
        Area::Libraries => {
            let libraries = report.libraries.as_ref()?.iter().filter(|it| !is_driver(it.soname));
            // Without a version, its path is all that tells one copy from another.
            libraries
                .map(|it| (it.soname.to_owned(), format!("{} by {}", it.version.unwrap_or(it.path), it.found_by)))
                .collect()
        }
        Area::Packages => packages(report, other)?,
        Area::Modules => host?.modules.as_ref()?.iter().map(|module| name_and_version(module)).collect(),
        Area::PrivateNames => return None,
        Area::Environment => environment(host?),
        Area::Host => [of_host(host?), of_network(report)].concat(),
    })
}

fn gpus(report: &Report, devices: &[DeviceEntry]) -> Values {
    let whole = || devices.iter().filter(|it| !it.is_instance());
    let model = |it: &DeviceEntry| it.name.map_or("unnamed GPU", without_brand).to_owned();
    let or_none = |text: Option<String>| text.or(Some("none".to_owned()));
    let kinds = |of: &dyn Fn(&DeviceEntry) -> Option<String>| {
        let kinds: std::collections::BTreeSet<String> = whole().filter_map(of).collect();
        (!kinds.is_empty()).then(|| english::list(kinds))
    };
    let in_nvml = |it: &DeviceEntry| {
        report.facts.nvml.iter().flat_map(|nvml| &nvml.gpus).find(|gpu| Some(gpu.index) == it.nvml_index)
    };
    named([
        ("models", or_none(tally(whole().map(model)))),
        ("usable", report.usable_gpus.map(|count| count.to_string())),
        ("compute capability", kinds(&|it| Some(it.compute_capability?.to_string()))),
        ("memory", kinds(&|it| Some(format!("{} GiB", it.memory_total_bytes?.saturating_add(1 << 29) >> 30)))),
        ("MIG instances", or_none(tally(devices.iter().filter(|it| it.is_instance()).map(model)))),
        ("compute mode", kinds(&|it| Some(format!("{:?}", in_nvml(it)?.compute_mode.get()?).to_lowercase()))),
        ("virtual", kinds(&|it| Some(if it.is_virtual { "yes" } else { "no" }.to_owned()))),
        ("widest PCIe link", kinds(&|it| Some(format!("x{}", it.pcie_max_width?)))),
        ("NVLinks up", kinds(&|it| Some(it.nvlinks_up?.to_string()))),
        ("power limit", kinds(&|it| Some(format!("{} W", it.power_limit_watts?)))),
        ("pairs joined by", report.topology.as_ref().and_then(|it| it.summary.clone())),
    ])
}

/// What is typical of each measure here, the median over the GPUs or pairs.
fn typical_rates(stress: &StressEntry) -> Vec<(&'static str, Measure, f64)> {
    let median = |mut rates: Vec<u64>| {
        rates.sort_unstable();
        rates.get(rates.len() / 2).map(|&rate| rate as f64)
    };
    let of_measure = |measure: Measure| {
        let finished = stress.gpus.iter().filter(|gpu| gpu.passed.contains(&measure.test()));
        let rates = finished.filter_map(|gpu| Some(gpu.figure(measure)?.figure.per_second));
        Some((measure.name(), measure, median(rates.collect())?))
    };
    let peers = median(stress.peers.iter().map(|pair| pair.figure.per_second).collect());
    let own = [Measure::Memory, Measure::Fp32, Measure::Tensor, Measure::ToGpu, Measure::FromGpu];
    own.into_iter().filter_map(of_measure).chain(peers.map(|rate| ("peer copy", Measure::Memory, rate))).collect()
}

/// Each speed by name. Two runs never agree exactly, so one within a tenth of `other`'s is left out.
fn speeds_unlike(stress: &StressEntry, other: &StressEntry) -> Values {
    let theirs = typical_rates(other);
    let is_unlike = |(name, _, rate): &(&str, Measure, f64)| {
        theirs
            .iter()
            .any(|(their_name, _, their)| their_name == name && rate.min(*their) < NEARLY_AS_FAST * rate.max(*their))
    };
    let unlike = typical_rates(stress).into_iter().filter(is_unlike);
    unlike.map(|(name, measure, rate)| (format!("{name} speed"), measure.with_unit(rate))).collect()
}

fn builds(report: &Report) -> Option<Values> {
    let mut values = Values::new();
    for build in report.builds.as_ref()? {
        let cuda = build.cuda_version.as_ref().map(|cuda| format!("CUDA {cuda}"));
        let backend = cuda.unwrap_or_else(|| format!("{:?}", build.backend).to_uppercase());
        values.push((
            build.name.to_owned(),
            [build.version.as_deref(), Some(backend.as_str())].into_iter().flatten().collect::<Vec<_>>().join(" for "),
        ));
        values
            .push((format!("{}'s code", build.name), build.code_summary.clone().unwrap_or_else(|| "none".to_owned())));
    }
    values.extend(
        report.targets.iter().flatten().filter_map(|it| Some(("Python".to_owned(), it.python_version?.to_string()))),
    );
    let toolchain = report.facts.toolchain.as_ref();
    let nvcc = toolchain.map(|it| it.compilers.iter().find(|it| it.is_selected).and_then(|it| it.version.get()));
    values.extend(named([
        ("nvcc", nvcc.map(|version| version.map_or("none".to_owned(), |it| it.to_string()))),
        ("gcc", toolchain.and_then(|it| Some(it.gcc.known()?.major.to_string()))),
    ]));
    Some(values)
}

pub fn has_python(report: &Report) -> bool {
    report.facts.targets.iter().flatten().any(|target| target.python.is_some())
}

/// Less those that either report has among its builds, where they are compared already.
fn packages(report: &Report, other: &Report) -> Option<Values> {
    let is_build =
        |name: &str| [report, other].iter().flat_map(|it| &it.builds).flatten().any(|build| build.name == name);
    let mut lists = report.facts.targets.iter().flatten().filter_map(|target| target.packages.as_ref()).peekable();
    lists.peek()?;
    let rest = lists.flatten().filter(|(name, _)| !is_build(name));
    Some(rest.map(|(name, version)| (name.to_string(), version.to_string())).collect())
}

fn name_and_version(module: &str) -> (String, String) {
    let (name, version) = module.split_once('/').unwrap_or((module, "loaded"));
    (name.to_owned(), version.to_owned())
}

fn environment(host: &Host) -> Values {
    // Each machine's and each job's UUIDs and numbers are its own, so only how many there are counts.
    let shown = |(name, value): (&str, &str)| {
        let is_own = name.ends_with("VISIBLE_DEVICES")
            && !value.is_empty()
            && (value.contains("GPU-") || value.contains("MIG-") || host.job.is_some());
        (name.to_owned(), if is_own { english::count(value.split(',').count(), "device") } else { quoted(value) })
    };
    let mut values: Values = host.environment.iter().map(shown).collect();
    values.extend(host.container.map(|it| ("container".to_owned(), it.name().to_owned())));
    values.extend(host.job.as_ref().map(|it| ("job".to_owned(), format!("{:?}", it.scheduler))));
    if host.mps {
        values.push(("MPS".to_owned(), "running".to_owned()));
    }
    values
}

fn of_network(report: &Report) -> Values {
    let topology = report.topology.as_ref();
    let acs = report.facts.network.as_ref().and_then(|network| network.redirecting_bridges.as_ref());
    let mut values = named([
        ("active RDMA ports", topology.and_then(Topology::active_ports)),
        ("NCCL's interface", topology.and_then(|it| it.nccl_interface).map(str::to_owned)),
        ("NCCL", topology.and_then(|it| it.nccl_version).map(str::to_owned)),
        ("ACS", acs.map(|bridges| if bridges.is_empty() { "off" } else { "on" }.to_owned())),
    ]);
    let files = report.facts.network.iter().filter_map(|network| network.nccl_files.known()).flatten();
    values.extend(
        files.flat_map(|file| &file.settings).map(|(name, value)| (format!("{name} in nccl.conf"), quoted(value))),
    );
    values
}

fn of_host(host: &Host) -> Values {
    let resources = &host.resources;
    let soft =
        |limit: Option<Limit>, show: fn(u64) -> String| limit.map(|it| it.soft.map_or("unlimited".to_owned(), show));
    let yes_or_no = |is_so: bool| if is_so { "yes" } else { "no" }.to_owned();
    named([
        ("processor", resources.processor.known().map(|it| it.model.clone()).map(String::from)),
        ("microcode", resources.processor.known().and_then(|it| Some(format!("{:#x}", it.microcode?)))),
        ("system", host.system.clone().map(String::from)),
        ("kernel", host.kernel.clone().map(String::from)),
        ("glibc", host.glibc.clone().map(String::from)),
        ("/dev/shm", resources.shared_memory.get().map(|it| english::size(it.total_bytes))),
        (
            "memory limit",
            resources.memory_group.get().map(|it| it.limit_bytes.map_or("none".to_owned(), english::size)),
        ),
        ("open files", soft(resources.open_files.get(), |count| count.to_string())),
        ("locked memory", soft(resources.locked_memory.get(), english::size)),
        ("IOMMU translates", host.nvidia_pci().next().map(|_| yes_or_no(host.nvidia_pci().any(|it| it.is_translated)))),
        ("counters admin-only", host.services.counters_admin_only.get().map(yes_or_no)),
    ])
}
