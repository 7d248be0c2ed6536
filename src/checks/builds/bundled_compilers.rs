//! The ptxas, NVRTC or NVVM that a package calls as it runs, against the GPUs and the driver.

use std::path::Path;

use super::{read, together};
use crate::checks::install::{Commands, Install, Line};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{
    AsCause, Case, Certainty, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source, beside,
    not_applicable,
};
use crate::cuda::{Arch, Capability, Code, CudaVersion, Suffix, releases};
use crate::facts::{BundledCompiler, Tool};
use crate::question::Topic;

pub const TOO_OLD: Check = Check {
    topic: Topic::Builds,
    cause: "A compiler that the package calls as it runs does not know this GPU.",
    found_when: "Error: the NVRTC or NVVM that CuPy, Numba or OpenMM would use has dropped a GPU, or CuPy's NVRTC makes machine code that a newer GPU cannot load. Warning where the ptxas of Triton, JAX or TensorFlow does not know one",
    advice: "Install the compiler from a CUDA release that knows the GPU. For Triton, set TRITON_PTXAS_PATH to it.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(|case| beside(too_old(case), together::old_compilers(case))),
};

fn label(judged: &Judged, compiler: &BundledCompiler) -> String {
    let release = compiler.release;
    match compiler.tool {
        Tool::TritonPtxas | Tool::TritonBlackwellPtxas => format!("Triton's ptxas {release}"),
        Tool::Ptxas => format!("{}'s ptxas {release}", judged.build.name),
        Tool::Nvrtc => format!("{}'s NVRTC {release}", judged.build.name),
        Tool::Nvvm => format!("{}'s NVVM {release}", judged.build.name),
    }
}

fn is_ptxas(compiler: &BundledCompiler) -> bool {
    !matches!(compiler.tool, Tool::Nvrtc | Tool::Nvvm)
}

/// Each wanted GPU, with the compiler that the package would call for it.
fn in_use<'a>(case: &'a Case, judged: &'a Judged) -> impl Iterator<Item = (&'a Gpu, &'a BundledCompiler)> {
    case.hardware.gpus.iter().filter(|gpu| gpu.is_wanted).filter_map(|gpu| {
        let for_blackwell =
            judged.compilers().find(|it| it.tool == Tool::TritonBlackwellPtxas && gpu.capability.major >= 10);
        Some((gpu, for_blackwell.or_else(|| judged.compilers().find(|it| it.tool != Tool::TritonBlackwellPtxas))?))
    })
}

fn too_old(case: &Case) -> Outcome {
    let builds = read(case, |_| true)?;
    if builds.iter().all(|judged| judged.compilers().next().is_none()) {
        return not_applicable("no package was found to call a compiler of its own");
    }
    case.hardware.require_gpus()?;
    Ok(builds
        .iter()
        .filter_map(|judged| in_use(case, judged).find_map(|(gpu, compiler)| unknown_gpu(judged, compiler, gpu)))
        .collect())
}

fn unknown_gpu(judged: &Judged, compiler: &BundledCompiler, gpu: &Gpu) -> Option<Finding> {
    let toolkits = releases::toolkits_for(gpu.capability)?;
    let (who, sm) = (label(judged, compiler), gpu.capability.sm());
    let (finding, wanted) =
        if compiler.release.major > toolkits.end().major && releases::last_driver_branch(gpu.capability).is_some() {
            let severity = if is_ptxas(compiler) || judged.is_helper() { Severity::Warning } else { Severity::Error };
            let finding = Finding::new(severity, format!("{who} no longer compiles for {}", gpu.label()));
            (finding.evidence("GPU needs", format!("CUDA {} or older", toolkits.end()), ""), *toolkits.end())
        } else if compiler.release < *toolkits.start() && is_ptxas(compiler) {
            let finding = Finding::new(Severity::Warning, format!("{who} does not know {}", gpu.label()))
                .you_may_see(format!("ptxas fatal: Value 'sm_{sm}a' is not defined for option 'gpu-name'"));
            (finding.evidence("GPU needs", format!("CUDA {} or newer", toolkits.start()), ""), *toolkits.start())
        } else if compiler.release < *toolkits.start() && !has_output_for(compiler, gpu.capability) {
            let finding = Finding::error(format!("{who} makes no code that runs on {}", gpu.label()))
                .you_may_see("CUDA_ERROR_NO_BINARY_FOR_GPU: no kernel image is available for execution on the device");
            (finding.evidence("GPU needs", format!("CUDA {} or newer", toolkits.start()), ""), *toolkits.start())
        } else {
            return None;
        };
    let finding = Finding { devices: gpu.device_ids.clone(), ..finding.about(judged) };
    Some(finding.evidence("Compiler", &compiler.path, "").fix(replacement(judged, compiler, wanted)))
}

/// For a GPU that is newer than all that it knows, a compiler is asked for its newest architecture.
/// The result is judged as shipped code is. NVVM makes only PTX, which any later GPU takes.
fn has_output_for(compiler: &BundledCompiler, gpu: Capability) -> bool {
    if compiler.tool != Tool::Nvrtc || compiler.emits_ptx {
        return true;
    }
    let known = || releases::capabilities_of(compiler.release);
    let machine_code = |capability| Code::Sass(Arch { capability, suffix: Suffix::None });
    known().all(|it| it < gpu) && known().any(|it| machine_code(it).suits(gpu, Some(compiler.release)))
}

/// For `ptx-too-new`: what the compiler makes, the driver cannot load.
pub(super) fn beyond_driver(case: &Case, judged: &Judged) -> Option<Finding> {
    let driver = judged.driver(&case.hardware)?;
    let level = driver.cuda?;
    let is_beyond = |compiler: &BundledCompiler| {
        let needs_newer_ptx =
            releases::newest_ptx(compiler.release).zip(driver.newest_ptx()).is_some_and(|(its, known)| its > known);
        driver.runs(compiler.release) == Some(false) || (compiler.emits_ptx && needs_newer_ptx)
    };
    let (_, compiler) = in_use(case, judged).find(|(_, compiler)| is_beyond(compiler))?;
    let summary = format!("{} makes code that {} cannot load", label(judged, compiler), case.hardware.driver_label());
    let finding = Finding::new(if is_ptxas(compiler) { Severity::Warning } else { Severity::Error }, summary)
        .certainty(if compiler.emits_ptx { Certainty::Certain } else { Certainty::Likely })
        .you_may_see(if compiler.emits_ptx {
            "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
        } else {
            "device kernel image is invalid"
        })
        .evidence("Compiler", &compiler.path, "")
        .evidence("Driver has", format!("CUDA {level}"), "");
    Some(finding.about(judged).fix(replacement(judged, compiler, level)))
}

fn replacement(judged: &Judged, compiler: &BundledCompiler, release: CudaVersion) -> Fix {
    let commands = Commands(judged.target.python.as_ref());
    let wheel = |name: &str| match (name, release.major) {
        (name, ..=12) => format!("nvidia-cuda-{name}-cu{}=={release}.*", release.major),
        _ if compiler.tool == Tool::Nvvm => format!("nvidia-nvvm=={release}.*"),
        (name, _) => format!("nvidia-cuda-{name}=={release}.*"),
    };
    let fix = Fix::by_user(format!("Give it the compiler of CUDA {release}:"));
    match compiler.tool {
        Tool::TritonPtxas | Tool::TritonBlackwellPtxas => {
            // Beside the environment's own packages, whose pins it must not disturb.
            let prefix = judged.target.python.as_ref().map_or(".", |python| python.prefix_path.as_str());
            let folder = format!("{prefix}/ptxas-{release}");
            let inside = if release.major <= 12 { "cuda_nvcc".to_owned() } else { format!("cu{}", release.major) };
            let variable =
                if compiler.tool == Tool::TritonPtxas { "TRITON_PTXAS_PATH" } else { "TRITON_PTXAS_BLACKWELL_PATH" };
            let install = Install { is_alone: true, target: Some(folder.clone()), ..Install::of([wheel("nvcc")]) };
            fix.run_all(commands.install(&install))
                .run(Line::setting(variable, format!("{folder}/nvidia/{inside}/bin/ptxas")))
        }
        _ if judged.build.from_conda => {
            // Conda has the toolkit as one package up to CUDA 11, and in parts since.
            let pin = format!("{}={release}", if release.major <= 11 { "cudatoolkit" } else { "cuda-version" });
            fix.run(commands.conda_install(&[pin]))
        }
        _ if compiler.release.major != release.major => Fix::by_user(format!(
            "Install the CUDA {} build of {}, with that CUDA's compiler.",
            release.major, judged.build.name
        )),
        Tool::Nvrtc => {
            fix.run_all(commands.install(&Install::of([wheel("nvrtc")]))).run_all(path_to_wheel(judged, compiler))
        }
        Tool::Nvvm | Tool::Ptxas => fix.run_all(commands.install(&Install::of([wheel("nvcc")]))),
    }
}

/// The command that puts NVRTC's wheel ahead of a toolkit's copy, if that is the one that loads now.
fn path_to_wheel(judged: &Judged, compiler: &BundledCompiler) -> Option<Line> {
    let sites = &judged.target.python.as_ref()?.import_path;
    let site = sites.iter().find(|site| Path::new(&judged.build.path).starts_with(site))?;
    if Path::new(&compiler.path).starts_with(site) {
        return None;
    }
    let major = compiler.release.major;
    let folder = if major <= 12 { "cuda_nvrtc".to_owned() } else { format!("cu{major}") };
    Some(Line::library_path(vec![format!("{site}/nvidia/{folder}/lib")]))
}
