//! `TORCH_CUDA_ARCH_LIST`, as in `7.5;8.0;9.0a;12.0+PTX`.

use super::{Arch, Capability, Code, CudaVersion, releases};

/// The names that torch expands, each to the targets that all its releases agree on.
const NAMES: &[(&str, &str)] = &[
    ("Kepler+Tesla", "3.7"),
    ("Kepler", "3.5+PTX"),
    ("Maxwell+Tegra", "5.3"),
    ("Maxwell", "5.0;5.2+PTX"),
    ("Pascal", "6.0;6.1+PTX"),
    ("Volta+Tegra", "7.2"),
    ("Volta", "7.0+PTX"),
    ("Turing", "7.5+PTX"),
    ("Ampere+Tegra", "8.7"),
    ("Ampere", "8.0;8.6+PTX"),
    ("Ada", "8.9+PTX"),
    ("Hopper", "9.0+PTX"),
    ("Blackwell", "10.0;12.0+PTX"),
];

/// Words whose meaning depends on torch's release or on the machine that builds.
const OPEN_ENDED: &[&str] = &["native", "All", "Auto", "Common", "Blackwell+Tegra", "Rubin"];

pub enum Reading {
    Targets(Vec<Code>),
    OpenEnded,
    /// torch stops at this entry, which may be empty.
    Rejected(String),
}

/// Splits as torch does: at each semicolon and each space, and nowhere else.
pub fn read(list: &str) -> Reading {
    let entries = || list.split([';', ' ']);
    let mut code = Vec::new();
    for entry in entries().filter(|entry| !OPEN_ENDED.contains(entry)).flat_map(|entry| expanded(entry).split(';')) {
        let number = entry.strip_suffix("+PTX");
        let Some(arch) = arch_of(number.unwrap_or(entry)) else { return Reading::Rejected(entry.to_owned()) };
        code.push(Code::Sass(arch));
        code.extend(number.map(|_| Code::Ptx(arch, None)));
    }
    if entries().any(|entry| OPEN_ENDED.contains(&entry)) { Reading::OpenEnded } else { Reading::Targets(code) }
}

fn expanded(entry: &str) -> &str {
    NAMES.iter().find(|(name, _)| *name == entry).map_or(entry, |(_, targets)| targets)
}

fn arch_of(number: &str) -> Option<Arch> {
    let (major, minor) = number.split_once('.')?;
    if minor.bytes().filter(u8::is_ascii_digit).count() != 1 {
        return None;
    }
    format!("{major}{minor}").parse().ok()
}

/// A list that serves all of `gpus` and that `toolkit` can build, if there is one.
pub fn value_for(gpus: &[Capability], toolkit: Option<CudaVersion>) -> Option<String> {
    let can_build = |target: &Capability| {
        toolkit.zip(releases::toolkits_for(*target)).is_none_or(|(it, range)| range.contains(&it))
    };
    let entry = |&gpu: &Capability| {
        let older = || releases::known_capabilities().filter(|target| *target < gpu).filter(can_build);
        let same_family =
            older().filter(|target| Code::Sass(Arch::plain(target.sm() as u32)).suits(gpu, toolkit)).last();
        let native = Some(gpu).filter(can_build).or(same_family).map(|target| target.to_string());
        native.or_else(|| Some(format!("{}+PTX", older().last()?)))
    };
    let mut entries = gpus.iter().map(entry).collect::<Option<Vec<String>>>()?;
    entries.dedup();
    Some(entries.join(";"))
}
