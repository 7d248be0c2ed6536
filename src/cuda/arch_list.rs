//! `TORCH_CUDA_ARCH_LIST`, as in `7.5;8.0;9.0a;12.0+PTX`.

use super::{Arch, Capability, Code, CudaVersion, releases};

/// `None` if an entry is not a number, such as `Ampere`, whose meaning varies with torch's release.
pub fn parse(list: &str) -> Option<Vec<Code>> {
    let mut code = Vec::new();
    for entry in list.split([';', ' ']).filter(|entry| !entry.is_empty()) {
        let (major, minor) = entry.trim_end_matches("+PTX").split_once('.')?;
        let arch: Arch = format!("{major}{minor}").parse().ok()?;
        code.push(Code::Sass(arch));
        code.extend(entry.ends_with("+PTX").then_some(Code::Ptx(arch, None)));
    }
    Some(code)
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
