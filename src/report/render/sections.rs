//! The tables and lists that text and Markdown both show, as rows of plain strings.

use crate::checks::view::Smoke;
use crate::checks::view::gaps::Unseen;
use crate::checks::{self, Absence, Notes, Reported, Status, Verdict, Who};
use crate::collections::grouped;
use crate::cuda::fit::Fit;
use crate::cuda::gpu_models::without_brand;
use crate::cuda::torch_wheels::TABLE_DATE;
use crate::facts::{Backend, Chosen, LibraryCopy};
use crate::question::{Command, Topic};
use crate::report::Report;
use crate::report::builds::{BuildEntry, FitEntry};
use crate::report::devices::DeviceEntry;
use crate::report::libraries::LibraryEntry;
use crate::report::partitions::PartitionEntry;
use crate::text::english::{self, agree};
use crate::text::{file_name, folder};

pub struct Table {
    pub header: Vec<&'static str>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Leaves out the columns in which no row has anything.
    fn new(header: &[&'static str], rows: Vec<Vec<String>>) -> Option<Self> {
        let used: Vec<usize> =
            (0..header.len()).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
        let rows: Vec<Vec<String>> =
            rows.iter().map(|row| used.iter().map(|&column| row[column].clone()).collect()).collect();
        (!rows.is_empty()).then(|| Self { header: used.iter().map(|&column| header[column]).collect(), rows })
    }
}

/// Unknown is never shown as zero.
fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

fn cuda_name(device: &DeviceEntry) -> String {
    match (device.cuda_ordinal, device.absence) {
        (Some(ordinal), _) => ordinal.to_string(),
        (None, Some(Absence::SplitIntoInstances)) => "split".to_owned(),
        (None, Some(Absence::CudaDown | Absence::Unanswered)) => "-".to_owned(),
        (None, _) => "hidden".to_owned(),
    }
}

fn smi_name(device: &DeviceEntry) -> String {
    let instance = if device.is_instance() { format!(" MIG {}", or_dash(device.mig_index)) } else { String::new() };
    or_dash(device.nvml_index.map(|index| format!("{index}{instance}")))
}

fn model(device: &DeviceEntry) -> String {
    let name = device.name.map(without_brand);
    // An instance's name repeats its parent's: "A100-SXM4-40GB MIG 3g.20gb".
    or_dash(name.map(|name| name.find("MIG ").filter(|_| device.is_instance()).map_or(name, |at| &name[at..])))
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

fn all_devices<'a>(report: &'a Report) -> &'a [DeviceEntry<'a>] {
    report.devices.as_deref().unwrap_or_default()
}

/// Identical GPUs share a row.
pub fn overview(report: &Report) -> Option<Table> {
    let details = |it: &DeviceEntry| vec![model(it), or_dash(it.compute_capability), memory(it), smoke(report, it)];
    let key = |it: &&DeviceEntry| {
        let alone = (it.is_split() || it.is_instance()).then(|| it.id.clone());
        (alone, it.cuda_ordinal.is_some(), it.nvml_index.is_some(), details(it))
    };
    let row = |((.., details), group): ((_, _, _, Vec<String>), Vec<&DeviceEntry>)| {
        let numbers = |of: fn(&DeviceEntry) -> Option<u32>| {
            Some(english::ranges(group.iter().filter_map(|it| of(it)))).filter(|it| !it.is_empty())
        };
        let cuda = numbers(|it| it.cuda_ordinal).unwrap_or_else(|| cuda_name(group[0]));
        let smi = match numbers(|it| it.nvml_index) {
            _ if group.len() == 1 => smi_name(group[0]),
            Some(indices) => indices,
            None => format!("- ({} GPUs)", group.len()),
        };
        [vec![cuda, smi], details].concat()
    };
    let rows = grouped(all_devices(report), key).into_iter().map(row).collect();
    let is_informative =
        all_devices(report).iter().any(|device| device.name.is_some() || device.cuda_ordinal.is_some());
    Table::new(&["cuda:N", "nvidia-smi", "GPU", "Capability", "Memory", "Smoke"], rows).filter(|_| is_informative)
}

/// Every numbering of every device.
pub fn numberings(report: &Report) -> Option<Table> {
    let row = |it: &DeviceEntry| {
        let busy = or_dash(it.utilisation_percent.map(|percent| format!("{percent}%")));
        vec![
            cuda_name(it),
            or_dash(it.mask_index),
            smi_name(it),
            or_dash(it.minor),
            or_dash(it.pci_bus_id),
            model(it),
            memory(it),
            busy,
        ]
    };
    let header = ["cuda:N", "Mask", "nvidia-smi", "Minor", "PCI address", "GPU", "Memory", "Busy"];
    Table::new(&header, all_devices(report).iter().map(row).collect())
}

pub fn identities(report: &Report) -> Option<Table> {
    let row = |it: &DeviceEntry| vec![smi_name(it), or_dash(it.compute_capability), or_dash(it.uuid.as_ref())];
    Table::new(
        &["nvidia-smi", "Capability", "UUID"],
        all_devices(report).iter().filter(|it| it.uuid.is_some()).map(row).collect(),
    )
}

pub fn processes(report: &Report) -> Option<Table> {
    // A split GPU lists its instances' processes again.
    let rows = all_devices(report).iter().filter(|device| !device.is_split()).flat_map(|device| {
        device.processes.unwrap_or_default().iter().map(|it| {
            vec![
                smi_name(device),
                it.pid.to_string(),
                or_dash(it.program.as_ref()),
                or_dash(it.memory_bytes.map(english::size)),
                it.job_id.map(|id| id.to_string()).unwrap_or_default(),
            ]
        })
    });
    Table::new(&["nvidia-smi", "Process", "Program", "Memory", "Job"], rows.collect())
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
    let started = all_devices(report).iter().filter(|it| it.smoke != Smoke::NotRun || !it.smoke_steps.is_empty());
    Table::new(&header, started.map(row).collect())
}

fn fit_name(fit: Fit) -> &'static str {
    match fit {
        Fit::Native => "native",
        Fit::Jit => "through PTX",
        Fit::Partial => "partial",
        Fit::None => "NONE",
        Fit::Unknown => "unknown",
    }
}

fn fits(entries: &[FitEntry]) -> Vec<String> {
    let describe = |(fit, same): (Fit, Vec<&FitEntry>)| {
        let capabilities: Vec<String> = same.iter().map(|entry| entry.compute_capability.to_string()).collect();
        format!("{} on {}", fit_name(fit), capabilities.join(" "))
    };
    let mut groups = grouped(entries, |entry| entry.fit);
    groups.sort_by_key(|(fit, _)| *fit);
    groups.into_iter().map(describe).collect()
}

/// A heading and its labelled lines, for each build.
pub fn builds(report: &Report) -> Vec<(String, Vec<(&'static str, String)>)> {
    let describe = |build: &BuildEntry| {
        let kind = match (build.backend, &build.cuda_version) {
            (Backend::Cuda, Some(cuda)) => format!(", CUDA {cuda}"),
            (Backend::Cuda, None) => String::new(),
            (Backend::Cpu, _) => ", without CUDA".to_owned(),
            (Backend::Rocm, _) => ", for ROCm".to_owned(),
        };
        let mut lines = Vec::new();
        if build.holds_no_kernels {
            let source = if build.compiles_at_run_time { "compiled as it runs" } else { "none of its own" };
            lines.push(("Code", source.to_owned()));
        } else if build.backend == Backend::Cuda {
            lines.push((
                "Code",
                build.code_summary.clone().unwrap_or_else(|| "no kernels of its own were found".to_owned()),
            ));
            lines.extend(fits(&build.fits).into_iter().map(|fit| ("Fit", fit)));
            let verdict = if build.driver_is_too_old { ": this one is TOO OLD" } else { "" };
            lines.extend(build.min_driver.as_ref().map(|driver| ("Driver", format!("{driver} or newer{verdict}"))));
            lines.extend(
                build.compiles_at_run_time.then(|| ("Not judged", "the code that it compiles at run time".to_owned())),
            );
        }
        (format!("{}{kind}", build.title), lines)
    };
    let mut shown = Vec::from_iter(report.builds.iter().flatten().filter(|it| !(it.is_helper && it.holds_no_kernels)));
    shown.sort_by_key(|it| (!it.is_application, it.is_helper));
    shown.into_iter().map(describe).collect()
}

/// The libraries of each folder, each folder in the order in which it is first used.
pub fn libraries(report: &Report) -> Vec<(String, Table)> {
    let folders =
        grouped(report.libraries.iter().flatten(), |library| folder(library.path));
    let describe = |(folder, members): (&str, Vec<&LibraryEntry>)| {
        let row = |it: &&LibraryEntry| {
            let rule = it.module.map_or_else(|| it.found_by.clone(), |module| format!("module {module}"));
            let state = match it.mapped {
                _ if it.replaced => ", file since replaced",
                Some(false) => ", not loaded yet",
                _ if it.on_demand => ", on demand",
                _ => "",
            };
            let needed_by = format!("{}{state}", file_name(it.needed_by));
            vec![it.soname.to_owned(), or_dash(it.version), rule, needed_by]
        };
        (folder.to_owned(), Table { header: LIBRARY_COLUMNS.to_vec(), rows: members.iter().map(row).collect() })
    };
    folders.into_iter().map(describe).collect()
}

pub const LIBRARY_COLUMNS: [&str; 4] = ["Library", "Version", "Found by", "Needed by"];

pub fn passed_over(report: &Report) -> Vec<(&'static str, String)> {
    let copies = report.libraries.iter().flatten().flat_map(|library| library.other_copies);
    let describe = |copy: &LibraryCopy| {
        let remarks = [
            copy.version.as_deref(),
            copy.is_own.then_some("the program's own"),
            copy.equals_winner.then_some("identical"),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join(", ");
        ("Passed over", if remarks.is_empty() { copy.path.to_string() } else { format!("{} ({remarks})", copy.path) })
    };
    copies.map(describe).collect()
}

/// What was judged against what, and what was left out.
pub fn context(report: &Report, builds_follow: bool, explain_hidden: bool) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let origin = if report.question.command == Command::Explain { "as pasted" } else { "assumed" };
    if let Some(assumed) = report.question.assumed.as_ref().filter(|assumed| !assumed.gpus.is_empty()) {
        let gpus = assumed.gpus.iter().map(|gpu| {
            gpu.name.as_ref().map_or_else(|| gpu.capability.to_string(), |name| format!("{name} ({})", gpu.capability))
        });
        lines.push((
            "GPU",
            format!("{}, {origin}", english::list(grouped(gpus, String::clone).iter().map(|(gpu, _)| gpu))),
        ));
    }
    if let Some(process) = &report.facts.inspected {
        lines.push(("Process", format!("{} ({})", process.pid, process.program)));
    }
    if let Some(driver) = &report.driver {
        let parts = [
            driver.version.as_ref().map(ToString::to_string),
            driver.cuda_version.map(|it| format!("CUDA {it}")),
            driver.assumed.then(|| origin.to_owned()),
        ];
        lines.push(("Driver", english::with_commas(parts).unwrap_or_default()));
    }
    let of_partition = report.facts.cluster().filter(|_| report.driver.is_none() && report.question.assumed.is_some());
    lines.extend(of_partition.map(|_| {
        (
            "Driver",
            "not judged, as Slurm does not tell it; `srun -p PARTITION --gpus-per-node=1 gpucheck` does".to_owned(),
        )
    }));
    let has_use_for_advice = report.usable_gpus.is_some_and(|count| count > 0);
    for target in report.targets.iter().flatten().filter(|target| !target.path.is_empty()) {
        let chosen = match target.chosen {
            Chosen::Named | Chosen::LocalVenv | Chosen::Process | Chosen::Pasted => None,
            Chosen::ActiveEnvironment => Some("active".to_owned()),
            Chosen::PythonOnPath => Some("from PATH".to_owned()),
        };
        let notes: Vec<String> =
            target.python_version.map(|it| format!("Python {it}")).into_iter().chain(chosen).collect();
        let notes = if notes.is_empty() { String::new() } else { format!(" ({})", notes.join(", ")) };
        let contents = match (target.holds_no_cuda_code, target.python_version.is_some() && has_use_for_advice) {
            (true, true) => ": no CUDA code; see `gpucheck recommend`",
            (true, false) => ": no CUDA code",
            (false, _) => "",
        };
        lines.push(("Target", format!("{}{notes}{contents}", target.path)));
    }
    if report.targets.as_ref().is_some_and(Vec::is_empty) && report.verdict != Verdict::Error {
        let rest = if has_use_for_advice { "; see `gpucheck recommend`" } else { ", and no program was named" };
        lines.push(("Target", format!("none: no Python was found{rest}")));
    }
    let builds = report.builds.as_deref().unwrap_or_default();
    if !builds_follow && !builds.is_empty() {
        let title = |it: &BuildEntry| {
            it.cuda_version.as_ref().map_or_else(|| it.title.clone(), |cuda| format!("{} (CUDA {cuda})", it.title))
        };
        let mut shown = Vec::from_iter(builds);
        shown.sort_by_key(|it| (!it.is_application, it.is_helper));
        let rest = english::more(builds.len(), 6);
        lines.push((
            agree(&shown, "Build", "Builds"),
            english::list(shown.iter().copied().take(6).map(title).chain(rest)),
        ));
    }
    if builds.iter().any(|build| build.listing.is_some()) {
        lines.push(("Judged by", format!("the tables of {TABLE_DATE}, for Linux on x86-64")));
    }
    for build in builds.iter().filter(|build| build.listing.is_some_and(|listing| !listing.is_pinned)) {
        lines.push(("Not pinned", format!("judged as {}, the newest known that it allows", build.title)));
    }
    for (reason, same) in grouped(builds.iter().filter(|it| !it.is_helper), |it| it.not_judged_because) {
        lines.extend(
            reason
                .map(|reason| ("Not judged", format!("{}: {reason}", english::list(same.iter().map(|it| &it.title))))),
        );
    }
    for (build, count) in builds.iter().filter_map(|build| Some((build, build.computed_on_gpus?))) {
        lines.push((
            "Import",
            if build.is_main {
                format!("{} imports, and computed on {}", build.title, english::count(count, "GPU"))
            } else {
                format!("{} imports", build.title)
            },
        ));
    }
    let mut by_reason =
        |label, of: for<'a> fn(&'a DeviceEntry) -> Option<&'a str>, name: fn(&DeviceEntry) -> String| {
            for (reason, devices) in grouped(all_devices(report).iter().filter(|it| of(it).is_some()), |it| of(it)) {
                let who = if devices.len() > 3 {
                    format!("{} devices", devices.len())
                } else {
                    english::list(devices.iter().map(|it| name(it)))
                };
                lines.push((label, format!("{who}: {}", reason.unwrap_or_default())));
            }
        };
    by_reason("Untested", |it| it.smoke_not_run_because, |it| format!("cuda:{}", cuda_name(it)));
    if explain_hidden {
        by_reason(
            "Hidden",
            |it| it.hidden_because.filter(|_| !it.is_split()),
            |it| match it.nvml_index {
                Some(_) => format!("GPU {}", smi_name(it)),
                None => or_dash(it.pci_bus_id),
            },
        );
    }
    lines
}

pub fn severity_name(finding: &Reported) -> &'static str {
    if finding.ignored { "ignored" } else { finding.severity.name() }
}

pub fn is_prominent(finding: &Reported) -> bool {
    !finding.ignored && (finding.is_problem() || finding.check.check().notes == Notes::Shown)
}

pub fn fix_label(who: Who) -> &'static str {
    match who {
        Who::User => "Fix (you)",
        Who::Admin => "Fix (admin)",
        Who::Provider => "Fix (provider)",
    }
}

pub fn checks(report: &Report) -> Option<Table> {
    let row = |check: &checks::CheckStatus| {
        let status = match check.status {
            Status::Passed => "passed",
            Status::Found => "FOUND",
            Status::NotApplicable => "not applicable",
            Status::NotChecked => "not checked",
        };
        vec![
            check.id.to_string(),
            status.to_owned(),
            check.reason.clone().or(check.examined.clone()).unwrap_or_default(),
        ]
    };
    Table::new(&["Check", "Result", "Why, or on what"], report.checks.iter().map(row).collect())
}

/// The same gap on several devices is one row.
pub fn gaps(report: &Report) -> Option<Table> {
    let row = |((source, what, why), same): ((&str, &String, &String), Vec<&Unseen>)| {
        let devices: Vec<&str> = same.iter().filter_map(|gap| gap.device.as_deref()).collect();
        let on = if devices.len() > 2 { format!("{} devices", devices.len()) } else { devices.join(" ") };
        vec![format!("{source}: {what}"), on, why.clone()]
    };
    let rows = grouped(&report.gaps, |gap| (gap.source, &gap.what, &gap.why)).into_iter().map(row).collect();
    Table::new(&["Not seen", "On", "Why"], rows)
}
