//! nvcc against the framework and the GPUs.

use super::{finding, nvcc, toolchain};
use crate::checks::builds;
use crate::checks::install::Commands;
use crate::checks::view::Judged;
use crate::checks::{
    AsCause, Case, Check, CheckId, Detector, Fix, Notes, Outcome, PASSED, Source, not_applicable, not_checked,
};
use crate::cuda::arch_list::{self, Reading};
use crate::cuda::{Capability, Code, CudaVersion, releases};
use crate::facts::{Framework, Installer, Toolchain};
use crate::question::Topic;
use crate::text::english;
use crate::text::shell::{assignment, quoted};

/// What the checks below have in common.
const OF_TOOLKIT: Check = Check {
    topic: Topic::Compiling,
    cause: "",
    found_when: "",
    advice: "",
    examines: &[Source::Toolchain],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Message,
};

pub const MISSING: Check = Check {
    cause: "There is no working nvcc.",
    found_when: "There is no working nvcc, or `CUDA_HOME` names a folder without one",
    advice: "Install the CUDA toolkit that matches the framework, or load its module, and point CUDA_HOME at it.",
    restated_by: &[CheckId::ToolkitMismatch, CheckId::ToolkitLacksArch, CheckId::HostCompilerUnsupported],
    detector: Detector::Facts(missing),
    ..OF_TOOLKIT
};

pub const MISMATCH: Check = Check {
    cause: "The CUDA toolkit is of another major release than torch's CUDA.",
    found_when: "nvcc is of another major CUDA release than torch, which then refuses to build extensions",
    advice: "Use a toolkit of the same major release as the framework's CUDA.",
    detector: Detector::Facts(mismatch),
    ..OF_TOOLKIT
};

pub const LACKS_ARCH: Check = Check {
    cause: "The compiler cannot target this GPU, or is not told to.",
    found_when: "nvcc cannot target a GPU, or `TORCH_CUDA_ARCH_LIST` leaves one out, names a target that nvcc lacks or is malformed. Gives the right value",
    advice: "Use a toolkit that knows the GPU, and set TORCH_CUDA_ARCH_LIST to the GPU's capability.",
    detector: Detector::Facts(lacks_arch),
    ..OF_TOOLKIT
};

const ARCH_LIST: &str = "TORCH_CUDA_ARCH_LIST";

/// Each target's CUDA build of torch, with its release.
fn torches<'a>(case: &'a Case) -> Vec<(Judged<'a>, CudaVersion)> {
    let torches = builds::all(case).into_iter().filter(|judged| judged.is(Framework::Torch));
    torches.filter_map(|it| it.build.cuda.map(|cuda| (it, cuda))).collect()
}

fn wanted_gpus(case: &Case) -> Vec<Capability> {
    case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.capability).collect()
}

fn can_target(toolkit: CudaVersion, gpu: Capability) -> bool {
    releases::toolkits_for(gpu).is_none_or(|toolkits| toolkits.contains(&toolkit))
}

/// Points at an installed toolkit that suits torch and the GPUs, or says which to install.
fn get_toolkit(case: &Case, toolchain: &Toolchain, torch: Option<&(Judged, CudaVersion)>) -> Fix {
    let gpus = wanted_gpus(case);
    let suits = |version: CudaVersion| {
        torch.is_none_or(|(_, cuda)| cuda.major == version.major) && gpus.iter().all(|&gpu| can_target(version, gpu))
    };
    if let Some(nvcc) = toolchain.compilers.iter().find(|nvcc| nvcc.version.get().is_some_and(suits)) {
        let path = format!("export PATH={}:\"$PATH\"", quoted(&format!("{}/bin", nvcc.home_path)));
        return Fix::by_user("Use this toolkit, which is installed:")
            .run(assignment("CUDA_HOME", Some(&nvcc.home_path)))
            .run(path);
    }
    let for_gpus = gpus.iter().filter_map(|&gpu| Some(*releases::toolkits_for(gpu)?.start())).max();
    let level = case.hardware.driver.as_ref().and_then(|driver| driver.cuda);
    let candidates = match torch {
        Some((_, cuda)) => [Some(*cuda), for_gpus],
        None => [level, for_gpus],
    };
    let Some(version) = candidates.into_iter().flatten().find(|&version| suits(version)) else {
        return Fix::by_user(match (torch, for_gpus) {
            (_, Some(first)) if !gpus.iter().all(|&gpu| can_target(first, gpu)) => format!(
                "No one toolkit can target compute capabilities {}. Build for each with a toolkit of its own.",
                english::list(&gpus)
            ),
            (Some((torch, cuda)), Some(_)) => format!(
                "{} takes a CUDA {} toolkit, and none can target compute capability {}. Install a torch that suits the GPU first, then its toolkit.",
                torch.name(),
                cuda.major,
                english::list(gpus.iter().filter(|&&gpu| !can_target(*cuda, gpu)))
            ),
            _ => "Install a CUDA toolkit, or load its module, and point CUDA_HOME at it.".to_owned(),
        });
    };
    let python = torch.and_then(|(torch, _)| torch.target.python.as_ref());
    match python.filter(|python| !matches!(python.installer, Installer::Pip | Installer::Uv) && version.major >= 12) {
        Some(python) => Fix::by_user(format!("Install the CUDA {version} toolkit in this environment:"))
            .run(Commands(Some(python)).conda_install(&[format!("cuda-toolkit={version}")]))
            .run(assignment("CUDA_HOME", Some(&python.prefix_path))),
        None => {
            Fix::by_user(format!("Install the CUDA {version} toolkit, or load its module, and point CUDA_HOME at it."))
        }
    }
}

fn missing(case: &Case) -> Outcome {
    let toolchain = toolchain(case)?;
    let selected = toolchain.compilers.iter().find(|nvcc| nvcc.is_selected);
    let finding = match (&toolchain.cuda_home, selected) {
        (Some(home), _) if !home.has_nvcc => {
            finding(case, format!("CUDA code cannot be compiled: {} names a folder with no bin/nvcc", home.variable))
                .you_may_see("No such file or directory: '…/bin/nvcc'")
                .evidence("Set to", &home.path, "")
        }
        (_, None) => finding(case, "CUDA code cannot be compiled: there is no nvcc".to_owned())
            .you_may_see("CUDA_HOME environment variable is not set")
            .evidence("Looked in", "CUDA_HOME, PATH and /usr/local/cuda", ""),
        (_, Some(nvcc)) => match nvcc.version.gap() {
            Some(gap) => finding(case, "CUDA code cannot be compiled: nvcc does not run".to_owned())
                .evidence("Toolkit", &nvcc.home_path, "")
                .evidence("Why", gap, ""),
            None => return PASSED,
        },
    };
    Ok(vec![finding.fix(get_toolkit(case, toolchain, torches(case).first()))])
}

fn mismatch(case: &Case) -> Outcome {
    let (nvcc, version) = nvcc(case)?;
    let (toolchain, torches) = (toolchain(case)?, torches(case));
    if torches.is_empty() {
        return not_applicable("there is no CUDA build of torch");
    }
    let of_torch = |torch: &(Judged, CudaVersion)| {
        finding(case, format!("nvcc {version} cannot build extensions for {}", torch.0.label()))
            .about(&torch.0)
            .you_may_see("The detected CUDA version mismatches the version that was used to compile PyTorch")
            .evidence("Toolkit", &nvcc.home_path, "")
            .evidence_if(torches.len() > 1, "Found in", &torch.0.build.path, "")
            .fix(get_toolkit(case, toolchain, Some(torch)))
    };
    Ok(torches.iter().filter(|(_, cuda)| cuda.major != version.major).map(of_torch).collect())
}

fn lacks_arch(case: &Case) -> Outcome {
    let toolchain = toolchain(case)?;
    let toolkit = nvcc(case).map(|(_, version)| version);
    let listed = toolchain.torch_arch_list.as_deref().map(|text| (text, arch_list::read(text)));
    let toolkit = if listed.is_some() { toolkit.ok() } else { Some(toolkit?) };
    let gpus = wanted_gpus(case);
    if gpus.is_empty() && !matches!(listed, Some((_, Reading::Rejected(_)))) {
        return not_checked("no GPU to judge against; name one with --assume-gpu");
    }
    let unknown_to_nvcc = |gpu: &Capability| toolkit.is_some_and(|toolkit| !can_target(toolkit, *gpu));
    let nvcc_name = toolkit.map(|version| format!("nvcc {version}")).unwrap_or_default();
    let finding = match &listed {
        Some((_, Reading::OpenEnded)) => return not_checked(format!("{ARCH_LIST} leaves the choice to torch")),
        Some((text, Reading::Rejected(entry))) => {
            let what = if entry.is_empty() { "an empty entry".to_owned() } else { format!("the entry {entry}") };
            finding(case, format!("torch rejects {what} in {ARCH_LIST}"))
                .you_may_see(format!("Unknown CUDA arch ({entry}) or GPU not supported"))
                .evidence("Set to", text, "")
        }
        Some((text, Reading::Targets(code))) => {
            let refused = code.iter().map(|code| code.arch().capability).find(unknown_to_nvcc);
            let uncovered: Vec<&Capability> =
                gpus.iter().filter(|&&gpu| !code.iter().any(|code: &Code| code.suits(gpu, toolkit))).collect();
            match refused {
                Some(target) => finding(case, format!("{ARCH_LIST} names {target}, which {nvcc_name} cannot target"))
                    .you_may_see("Unsupported gpu architecture"),
                None if uncovered.is_empty() => return PASSED,
                None => {
                    finding(case, format!("{ARCH_LIST} leaves out compute capability {}", english::list(uncovered)))
                        .you_may_see("no kernel image is available for execution on the device")
                }
            }
            .evidence("Set to", text, "")
        }
        None if !gpus.iter().any(unknown_to_nvcc) => return PASSED,
        None => finding(
            case,
            format!(
                "{nvcc_name} cannot target compute capability {}",
                english::list(gpus.iter().filter(|it| unknown_to_nvcc(it)))
            ),
        )
        .you_may_see("Unsupported gpu architecture"),
    };
    let fix = match arch_list::value_for(&gpus, toolkit) {
        _ if gpus.is_empty() => Fix::by_user("Write capabilities such as 8.0, with one semicolon between each two."),
        Some(value) => Fix::by_user("Build for these targets, which serve every GPU here:")
            .run(assignment(ARCH_LIST, Some(&value))),
        None => get_toolkit(case, toolchain, torches(case).first()),
    };
    Ok(vec![finding.fix(fix)])
}
