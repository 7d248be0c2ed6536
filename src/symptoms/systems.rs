//! What a message means, and what helps, in a log from Windows or macOS.

use super::reading::Interpretation;
use crate::check_id::CheckId::{self, *};
use crate::facts::System;

/// The causes that Windows has too, with any advice that differs there.
#[rustfmt::skip]
const ON_WINDOWS: &[(CheckId, Option<&str>)] = &[
    (LibraryMissing, Some("Install the CUDA toolkit or cuDNN that the program was built for, put its bin folder on PATH, and install Microsoft's Visual C++ Redistributable.")),
    (LibraryShadowed, Some("See which copy of the DLL wins with `where NAME.dll`, and take the other's folder off PATH.")),
    (DriverNotLoaded, Some("Install NVIDIA's driver, and check it with `nvidia-smi`.")),
    (DriverLibraryMissing, Some("Install NVIDIA's driver, and check it with `nvidia-smi`.")),
    (ToolkitMissing, Some("Install the CUDA toolkit of the framework's release after Visual Studio, and check CUDA_PATH.")),
    (HostCompilerUnsupported, Some("Install a Visual Studio that this CUDA toolkit supports, or a newer toolkit.")),
    (CpuOnlyBuild, Some("Install the package's CUDA build. On Windows, PyPI's torch has no CUDA: take it from pytorch.org's index.")),
    (ArchUnsupported, None), (ArchPartial, None), (ArchJitOnly, None), (DriverTooOld, None), (PtxTooNew, None),
    (BundledCompilerTooOld, None), (LibraryTooOld, None), (LibraryVersionsMixed, None), (PackagesCollide, None),
    (ToolkitMismatch, None), (ToolkitLacksArch, None), (GpuLacksFeature, None), (EngineIncompatible, None),
    (GpuMemoryHeld, None), (GpuBusy, None), (NoGpu, None), (VisibleDevicesEmpty, None), (VisibleDevicesInvalid, None),
    (ProgramBadIndex, None), (ProgramOutOfMemory, None), (VideoUnavailable, None), (GpuUnused, None),
    (FeatureUnavailable, None), (ReleaseBroken, None),
];

/// The causes that need no GPU, and that every system has.
#[rustfmt::skip]
const ANYWHERE: &[CheckId] = &[
    PackageCudaMismatch, PackagesIncompatible, RequirementUnmet, NumpyMismatch, PackageShadowed, OtherPythonDiffers,
    EnvironmentNotActive, DiskFull, PortInUse, ProgramBug, ProgramRanksDiverge,
];

/// A sentence of advice with one of these is for Linux.
#[rustfmt::skip]
const LINUX_WORDS: &[&str] = &[
    "gpucheck", "sudo", "LD_LIBRARY_PATH", "LIBRARY_PATH", "/dev", "/usr", "/etc", "ulimit", "container", "Container",
    "export ", "gcc", "g++", "`which", "`df", "`ss ", "NCCL", "module", "dmesg",
];

pub fn adapt(it: &mut Interpretation, system: System) {
    let needs_gpu = |cause: &CheckId| !ANYWHERE.contains(cause);
    match system {
        System::Windows if it.sighting.kind == "no-nccl" => {
            it.prove(FeatureUnavailable, "Windows has no NCCL.".to_owned());
            it.causes.truncate(1);
            "Start the process group with backend=\"gloo\", or run the program under WSL2.".clone_into(&mut it.advice);
        }
        System::MacOs if it.causes.contains(&CpuOnlyBuild) || it.causes.contains(&NoGpu) => {
            it.prove(NoGpu, "The program wants CUDA, and a Mac has no NVIDIA GPU.".to_owned());
            it.causes.truncate(1);
            "Choose the CPU, or `mps` where the program has it, or use a machine with an NVIDIA GPU."
                .clone_into(&mut it.advice);
        }
        System::Windows => keep(it, |cause| !needs_gpu(cause) || ON_WINDOWS.iter().any(|(id, _)| id == cause)),
        System::MacOs => keep(it, |cause| !needs_gpu(cause) || *cause == ProgramOutOfMemory),
    }
    let own = ON_WINDOWS.iter().find(|(id, _)| *id == it.causes[0]).and_then(|(_, advice)| *advice);
    if let (System::Windows, Some(advice)) = (system, own) {
        advice.clone_into(&mut it.advice);
    }
}

fn keep(it: &mut Interpretation, is_possible: impl Fn(&CheckId) -> bool) {
    if !is_possible(&it.causes[0]) {
        (it.is_proof, it.answer, it.advice) = (false, it.meaning.clone(), String::new());
    }
    it.causes.retain(is_possible);
    if it.causes.is_empty() {
        it.causes.push(SymptomUnexplained);
    }
    let sentences = it.advice.split_inclusive(". ");
    let advice: String = sentences.filter(|it| !LINUX_WORDS.iter().any(|word| it.contains(word))).collect();
    advice.trim().clone_into(&mut it.advice);
}
