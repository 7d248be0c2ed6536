//! Output of nvidia-smi and of torch's collect_env, pasted beside an error, as evidence.

use super::listings;
use crate::collections::{distinct, grouped};
use crate::cuda::fit::Fatbins;
use crate::cuda::gpu_models::{self, without_brand};
use crate::cuda::{Code, CudaVersion, Release};
use crate::facts::{
    Backend, Build, BuildKind, Chosen, CodeFile, ComputeMode, Fact, Framework, Installed, ModelName, NumpyUse, Nvcc,
    Package, Pasted, PastedGpu, Python, Sighting, Target, Toolchain, VersionText,
};
use crate::packaging::known::Known;
use crate::packaging::published::{self, GpuCode};
use crate::packaging::{Origin, Platform, add_ons, flaws};
use crate::question::{Assumed, AssumedGpu};

/// The text from the first of each of these on is kept and read.
pub const OPENINGS: &[&str] = &[
    "| nvidia-smi ",
    "pytorch version",
    "driver version:",
    "driver version  ",
    "gpu 0: ",
    "with cuda capability",
    "model name:",
];

/// What follows `label` and its colon on a line.
fn after<'a>(lines: &[&'a str], label: &str) -> Option<&'a str> {
    lines.iter().find_map(|line| Some(line.split_once(label)?.1.trim_start().strip_prefix(':')?.trim()))
}

fn first_word<T: std::str::FromStr>(text: Option<&str>) -> Option<T> {
    text?.split_whitespace().next()?.parse().ok()
}

/// Enough for nvidia-smi's table of sixteen GPUs, or the whole of collect_env.
const PASTE_LENGTH: usize = 24 << 10;

/// All of a post is searched, and a longer text only after each opening. `site` is a folder of packages that it names.
pub fn read(text: &str, is_post: bool, site: Option<&str>) -> Pasted {
    // JSON's line breaks have become carriage returns.
    let text = text.replace('\r', "\n");
    let lower = text.to_ascii_lowercase();
    let paste_at = |at: usize| {
        let start =
            text[..at].rfind('\n').map_or(0, |end| end + 1).max(text.floor_char_boundary(at.saturating_sub(400)));
        &text[start..text.floor_char_boundary(start + PASTE_LENGTH)]
    };
    let pastes: Vec<&str> = OPENINGS.iter().filter_map(|opening| lower.find(opening)).map(paste_at).collect();
    let Some(mut pasted) = read_labelled(&pastes) else { return Pasted::default() };
    let whole = if is_post { text.clone() } else { pastes.join("\n") };
    listings::add(&mut pasted, &whole);
    let in_path = site.and_then(|site| site.rsplit_once("/python")?.1.split('/').next()?.parse().ok());
    pasted.python = pasted.python.or(in_path);
    pasted
}

/// `>>> torch.cuda.is_available()` and the `False` beneath it.
pub fn unavailable_at_prompt(post: &str) -> Option<Sighting> {
    const CALL: &str = "cuda.is_available()";
    let lines: Vec<&str> = post.lines().collect();
    let at = lines
        .windows(2)
        .position(|pair| pair[0].contains(CALL) && pair[1].split_whitespace().last() == Some("False"))?;
    let text = format!("{CALL}: False");
    Some(Sighting {
        kind: "cuda-unavailable".into(),
        line: Some(at as u64 + 2),
        times: 1,
        phrase: text.as_str().into(),
        text: text.into(),
        ..Sighting::default()
    })
}

fn read_labelled(pastes: &[&str]) -> Option<Pasted> {
    // A post that sets two machines side by side is evidence of neither.
    let differs = |paste: &str, label| {
        let values = paste.lines().filter_map(|line| after(&[line], label)?.split_whitespace().next());
        grouped(values, |value| *value).len() > 1
    };
    if pastes.iter().any(|paste| differs(paste, "PyTorch version") || differs(paste, "Driver Version")) {
        return None;
    }
    let lines: Vec<&str> = pastes.iter().flat_map(|paste| paste.lines()).collect();
    let either = |labels: &[&str]| {
        labels.iter().find_map(|label| after(&lines, label).filter(|it| !it.starts_with("Deprecated")))
    };
    let table: Vec<&str> = pastes
        .iter()
        .find(|it| it.lines().next().is_some_and(|it| it.contains("NVIDIA-SMI")))
        .iter()
        .flat_map(|it| it.lines())
        .collect();
    let driver_cuda = after(&table, "CUDA UMD Version").or_else(|| after(&table, "CUDA Version"));
    let torch = either(&["PyTorch version", "PyTorch Version"]).and_then(|it| it.split_whitespace().next());
    let targets = lines.iter().find_map(|line| Some(line.split_once("supports CUDA capabilities")?.1));
    let names =
        lines.iter().filter_map(|line| name_elsewhere(line)).chain(table.iter().filter_map(|line| name_in_table(line)));
    let mut names = distinct(names);
    // nvidia-smi cuts a long name short, which must not pass for a second model.
    let whole = names.clone();
    names.retain(|name| {
        !whole
            .iter()
            .any(|other| without_brand(other).strip_prefix(without_brand(name)).is_some_and(|rest| !rest.is_empty()))
    });
    names.dedup_by_key(|name| without_brand(name));
    Some(Pasted {
        driver: first_word(either(&["KMD Version", "Driver Version", "Nvidia driver version"])),
        driver_cuda: first_word(driver_cuda),
        lacks_libcuda: driver_cuda.is_some_and(|it| it.starts_with("N/A")),
        gpus: table
            .iter()
            .take_while(|line| !line.contains("MIG devices:"))
            .filter_map(|line| usage_in_table(line))
            .collect(),
        gpu_names: names.into_iter().map(Into::into).take(16).collect(),
        has_no_mig_instance: table.iter().any(|line| line.contains("No MIG devices found")),
        processor: after(&lines, "Model name").map(Into::into),
        python: first_word(after(&lines, "Python version")),
        torch: torch.filter(|it| Release::leading(it).is_some()).map(|it| it.chars().take(40).collect()),
        torch_cuda: first_word(after(&lines, "CUDA used to build PyTorch")).or_else(|| CudaVersion::in_label(torch?)),
        torch_lacks_cuda: after(&lines, "CUDA used to build PyTorch") == Some("None"),
        torch_targets: targets
            .iter()
            .flat_map(|it| it.split_whitespace())
            .filter_map(|it| it.trim_end_matches('.').parse().ok())
            .collect(),
        ..Pasted::default()
    })
}

/// The GPU's name, without whatever a logger put before it. It starts at its brand, if it has one.
fn name_at_end(text: &str) -> Option<&str> {
    const MOST_WORDS: usize = 10;
    let text = text.rsplit([':', '>', ']', '|']).next()?;
    let starts = text.rmatch_indices(' ').map(|(space, _)| space + 1).chain([0]).take(MOST_WORDS);
    let ends: Vec<&str> = starts.map(|start| &text[start..]).collect();
    let by_brand = ["NVIDIA ", "GeForce ", "Tesla ", "Quadro ", "GRID "]
        .into_iter()
        .find_map(|brand| ends.iter().find(|end| end.starts_with(brand)));
    by_brand.or_else(|| ends.iter().find(|end| gpu_models::capability_of(end).is_some())).copied()
}

/// From `|   0  NVIDIA A100-SXM...  On   | 00000000:10:00.0 Off |`.
fn name_in_table(line: &str) -> Option<&str> {
    let mut cells = line.split('|').skip(1);
    let (first, address) = (cells.next()?.trim(), cells.next()?.split_whitespace().next()?);
    address.parse::<crate::cuda::PciAddress>().ok()?;
    Some(first.split_once(' ')?.1.rsplit_once(' ')?.0.trim().trim_end_matches('.').trim())
}

/// From `GPU 0: NVIDIA A10 (UUID: …)`, or torch's `NVIDIA A10 with CUDA capability sm_86`.
fn name_elsewhere(line: &str) -> Option<&str> {
    let listed = || {
        line.rsplit_once("GPU ")
            .and_then(|(_, rest)| rest.split_once(": "))
            .filter(|(index, _)| index.parse::<u8>().is_ok())
    };
    let name = match line.split_once(" with CUDA capability") {
        Some((before, _)) => name_at_end(before)?,
        None => listed()?.1.split(" (").next()?,
    };
    Some(name.trim()).filter(|name| name.len() < 64 && gpu_models::capability_of(name).is_some())
}

/// From `| N/A 34C P0 61W / 400W |  7MiB / 81920MiB |  0%  Default |`.
fn usage_in_table(line: &str) -> Option<PastedGpu> {
    let (used, total) = line.split('|').find_map(|cell| cell.trim().strip_suffix("MiB")?.split_once("MiB /"))?;
    let modes = [
        ("Default", ComputeMode::Shared),
        ("E. Process", ComputeMode::Exclusive),
        ("Prohibited", ComputeMode::Prohibited),
    ];
    Some(PastedGpu {
        used_mebibytes: used.trim().parse().ok()?,
        total_mebibytes: total.trim().parse().ok()?,
        compute_mode: modes.into_iter().find(|(name, _)| line.contains(name)).map(|(_, mode)| mode),
    })
}

pub fn hardware(pasted: &Pasted) -> Option<Assumed> {
    let gpu =
        |name: &ModelName| Some(AssumedGpu { name: Some(name.clone()), capability: gpu_models::capability_of(name)? });
    let gpus: Vec<AssumedGpu> = pasted.gpu_names.iter().filter_map(gpu).collect();
    if gpus.is_empty() && pasted.driver.is_none() {
        return None;
    }
    Some(Assumed { gpus, driver: pasted.driver.clone(), driver_cuda: pasted.driver_cuda })
}

/// The torch that the text describes. Where it does not list its targets, they are the published wheel's.
pub fn target(pasted: &Pasted) -> Option<Target> {
    if pasted.torch.is_none() && pasted.torch_targets.is_empty() {
        return None;
    }
    let is_release = |version: &&VersionText| {
        version.split("+cu").next().is_some_and(|it| it.chars().all(|c| c.is_ascii_digit() || c == '.'))
    };
    let published = || published_code(Release::leading(pasted.torch.as_ref().filter(is_release)?)?, pasted.torch_cuda?);
    let code = if pasted.torch_targets.is_empty() { published() } else { Some(pasted.torch_targets.clone()) };
    let is_marked = |mark: &str| pasted.torch.as_ref().is_some_and(|version| version.contains(mark));
    let mut torch = Build {
        name: "torch".into(),
        version: pasted.torch.clone(),
        path: "torch".into(),
        kind: BuildKind::Framework(Framework::Torch),
        backend: if is_marked("+rocm") {
            Backend::Rocm
        } else if is_marked("+cpu") || pasted.torch_lacks_cuda {
            Backend::Cpu
        } else {
            Backend::Cuda
        },
        cuda: pasted.torch_cuda,
        files: Vec::from_iter(code.map(|code| CodeFile {
            fatbins: vec![Fatbins::single(code)],
            declared: true,
            ..CodeFile::default()
        })),
        ..Build::default()
    };
    let is_for_arm = |gpu: &AssumedGpu| gpu_models::is_arm_only(gpu.name.as_deref(), gpu.capability);
    let is_arm = hardware(pasted).is_some_and(|machine| machine.gpus.iter().any(is_for_arm));
    let python = Python {
        version: pasted.python,
        processor: if is_arm { "aarch64" } else { "x86_64" }.into(),
        ..Python::default()
    };
    let has_numpy_2 =
        pasted.packages.iter().any(|it| it.name == "numpy" && Release::leading(&it.version) >= Some(Release(2, 0, 0)));
    let is_for_numpy_1 =
        torch.version.as_deref().and_then(Release::leading).is_some_and(|it| it < flaws::FIRST_TORCH_FOR_NUMPY_2);
    if has_numpy_2 && is_for_numpy_1 {
        torch.numpy_1_use = Some(NumpyUse::WithArrays);
    }
    let numpy = pasted.packages.iter().find(|it| it.name == "numpy");
    let installed = Vec::from_iter(numpy.map(|it| Installed {
        name: it.name.clone(),
        version: it.version.clone(),
        ..Installed::default()
    }));
    Some(Target {
        chosen: Chosen::Pasted,
        python: Some(python),
        installed,
        builds: [torch].into_iter().chain(pasted.packages.iter().filter_map(companion)).collect(),
        complete: true,
        ..Target::default()
    })
}

fn published_code(release: Release, cuda: CudaVersion) -> Option<Vec<Code>> {
    let mut builds = published::builds(Known::Torch.name(), Platform::LinuxX86_64);
    match builds.find(|it| (it.release(), it.cuda) == (release, Some(cuda)) && it.origin != Origin::CondaForge)?.code()
    {
        GpuCode::Read(fatbins) => Some(fatbins.into_iter().flat_map(|group| group.code).collect()),
        _ => None,
    }
}

/// torchvision or torchaudio, held to the torch that it was released with, where there is only one.
fn companion(package: &Package) -> Option<Build> {
    if !Known::named(&package.name)?.is_torch_companion() {
        return None;
    }
    let torch = add_ons::pinned_torch(&package.name, package.version.split('+').next()?)?;
    Some(Build {
        name: package.name.clone(),
        version: Some(package.version.clone()),
        path: package.name.as_str().into(),
        kind: BuildKind::Package,
        backend: if package.version.contains("+cpu") { Backend::Cpu } else { Backend::Cuda },
        cuda: CudaVersion::in_label(&package.version),
        pinned_torch: Some(torch.to_string().into()),
        holds_no_kernels: true,
        ..Build::default()
    })
}

/// The nvcc that `nvcc -V` describes.
pub fn toolchain(pasted: &Pasted) -> Option<Toolchain> {
    let nvcc = Nvcc {
        home_path: "the pasted toolkit".into(),
        version: Fact::Known(pasted.nvcc?),
        newest_gcc: None,
        is_selected: true,
    };
    Some(Toolchain { compilers: vec![nvcc], has_c_compiler: true, ..Toolchain::default() })
}
