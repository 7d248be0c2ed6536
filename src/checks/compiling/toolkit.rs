//! nvcc against the framework and the GPUs.

use super::{finding, nvcc, toolchain};
use crate::checks::builds::{self, Commands, Judged};
use crate::checks::words::{self, assignment, quoted};
use crate::checks::{Case, Check, Fix, Outcome, PASSED, Topic, not_applicable, not_checked};
use crate::cuda::{Capability, Code, CudaVersion, arch_list, releases};
use crate::facts::{Framework, Installer, Toolchain};

pub const MISSING: Check = Check {
    id: "toolkit-missing",
    topic: Topic::Compiling,
    about: "There is no working nvcc, or `CUDA_HOME` names a folder without one",
    explains: &["toolkit-mismatch", "toolkit-lacks-arch", "host-compiler-unsupported"],
    always_shown: false,
    run: missing,
};

pub const MISMATCH: Check = Check {
    id: "toolkit-mismatch",
    topic: Topic::Compiling,
    about: "nvcc is of another major CUDA release than torch, which then refuses to build extensions",
    explains: &[],
    always_shown: false,
    run: mismatch,
};

pub const LACKS_ARCH: Check = Check {
    id: "toolkit-lacks-arch",
    topic: Topic::Compiling,
    about: "nvcc cannot target a GPU, or `TORCH_CUDA_ARCH_LIST` leaves one out or names a target that nvcc lacks. Gives the right value",
    explains: &[],
    always_shown: false,
    run: lacks_arch,
};

const ARCH_LIST: &str = "TORCH_CUDA_ARCH_LIST";

fn torch<'a>(case: &Case<'a>) -> Option<(Judged<'a>, CudaVersion)> {
    builds::all(case)
        .into_iter()
        .filter(|judged| judged.is(Framework::Torch))
        .find_map(|it| it.build.cuda.map(|cuda| (it, cuda)))
}

fn can_target(toolkit: CudaVersion, gpu: Capability) -> bool {
    releases::toolkits_for(gpu).is_none_or(|toolkits| toolkits.contains(&toolkit))
}

/// Points at an installed toolkit that suits torch and the GPUs, or says which to install.
fn get_toolkit(case: &Case, toolchain: &Toolchain) -> Fix {
    let torch = torch(case);
    let suits = |version: CudaVersion| {
        torch.as_ref().is_none_or(|(_, cuda)| cuda.major == version.major)
            && case.hardware.gpus.iter().all(|gpu| can_target(version, gpu.capability))
    };
    if let Some(nvcc) = toolchain.compilers.iter().find(|nvcc| nvcc.version.get().is_some_and(suits)) {
        let path = format!("export PATH={}:\"$PATH\"", quoted(&format!("{}/bin", nvcc.home_path)));
        return Fix::by_user("Use this toolkit, which is installed:")
            .run(assignment("CUDA_HOME", Some(&nvcc.home_path)))
            .run(path);
    }
    let for_gpus =
        case.hardware.gpus.iter().filter_map(|gpu| Some(*releases::toolkits_for(gpu.capability)?.start())).max();
    let level = case.hardware.driver.as_ref().and_then(|driver| driver.cuda).filter(|&level| suits(level));
    let Some(version) = torch.as_ref().map(|(_, cuda)| *cuda).or(level).or(for_gpus) else {
        return Fix::by_user("Install a CUDA toolkit, or load its module, and point CUDA_HOME at it.");
    };
    let python = torch.as_ref().and_then(|(torch, _)| torch.target.python.as_ref());
    match python.filter(|python| !matches!(python.installer, Installer::Pip | Installer::Uv) && version.major >= 12) {
        Some(python) => Fix::by_user(format!("Install the CUDA {version} toolkit in this environment:"))
            .run(
                Commands(Some(python))
                    .conda("install", &["-c".to_owned(), "conda-forge".to_owned(), format!("cuda-toolkit={version}")]),
            )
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
    Ok(vec![finding.fix(get_toolkit(case, toolchain))])
}

fn mismatch(case: &Case) -> Outcome {
    let (nvcc, version) = nvcc(case)?;
    let Some((torch, cuda)) = torch(case) else { return not_applicable("there is no CUDA build of torch") };
    if cuda.major == version.major {
        return PASSED;
    }
    let finding = finding(case, format!("nvcc {version} cannot build extensions for {}", torch.label()))
        .you_may_see("The detected CUDA version mismatches the version that was used to compile PyTorch")
        .evidence("Toolkit", &nvcc.home_path, "");
    Ok(vec![finding.fix(get_toolkit(case, toolchain(case)?))])
}

fn lacks_arch(case: &Case) -> Outcome {
    let toolchain = toolchain(case)?;
    let toolkit = nvcc(case).map(|(_, version)| version);
    let listed = toolchain.torch_arch_list.as_deref().map(|text| (text, arch_list::parse(text)));
    let toolkit = if listed.is_some() { toolkit.ok() } else { Some(toolkit?) };
    let gpus: Vec<Capability> =
        case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).map(|gpu| gpu.capability).collect();
    if gpus.is_empty() {
        return not_checked("no GPU to judge against; name one with --assume-gpu");
    }
    let unknown_to_nvcc = |gpu: &Capability| toolkit.is_some_and(|toolkit| !can_target(toolkit, *gpu));
    let nvcc_name = toolkit.map(|version| format!("nvcc {version}")).unwrap_or_default();
    let finding = match &listed {
        Some((_, None)) => return not_checked(format!("{ARCH_LIST} has an entry that is not a number")),
        Some((text, Some(code))) => {
            let refused = code.iter().map(|code| code.arch().capability).find(unknown_to_nvcc);
            let uncovered: Vec<&Capability> =
                gpus.iter().filter(|&&gpu| !code.iter().any(|code: &Code| code.suits(gpu, toolkit))).collect();
            match refused {
                Some(target) => finding(case, format!("{ARCH_LIST} names {target}, which {nvcc_name} cannot target"))
                    .you_may_see("Unsupported gpu architecture"),
                None if uncovered.is_empty() => return PASSED,
                None => finding(case, format!("{ARCH_LIST} leaves out compute capability {}", words::list(uncovered)))
                    .you_may_see("no kernel image is available for execution on the device"),
            }
            .evidence("Set to", text, "")
        }
        None if !gpus.iter().any(unknown_to_nvcc) => return PASSED,
        None => finding(
            case,
            format!(
                "{nvcc_name} cannot target compute capability {}",
                words::list(gpus.iter().filter(|it| unknown_to_nvcc(it)))
            ),
        )
        .you_may_see("Unsupported gpu architecture"),
    };
    let fix = match arch_list::value_for(&gpus, toolkit) {
        Some(value) => Fix::by_user("Build for these targets, which serve every GPU here:")
            .run(assignment(ARCH_LIST, Some(&value))),
        None => get_toolkit(case, toolchain),
    };
    Ok(vec![finding.fix(fix)])
}
