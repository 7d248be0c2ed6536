//! The dynamic loader, and frameworks that open CUDA's libraries by themselves.

use crate::check_id::CheckId::*;
use crate::symptoms::kind::{MessageKind, kind};

#[rustfmt::skip]
pub const KINDS: &[MessageKind] = &[
    kind("stub", "The toolkit's link-time stub was loaded in place of the driver.")
        .says("driver is a stub library|stub_library|stublibrary|cuinit results in unknown_cuda_error|\
            libnvidia-ml.so in gdk package is a stub")
        .codes(&[34])
        .proves(&[DriverStubLoaded, ContainerWithoutGpu])
        .advice("Take the toolkit's `stubs` folder off LD_LIBRARY_PATH, and remove any link to its libcuda.so."),
    kind("no-libcuda", "The driver's CUDA library was not found.")
        .says("found no nvidia driver|libcuda.so.1: cannot open|libcuda.so: cannot open|\
            libcuda.so.1: file too short|cuda driver library cannot be found|unable to find libcuda.so|\
            libcuda.so.1 => not found|cannot load libcuda.so.1|could not dynamically load cuda|unknown error (303)|\
            couldn't find libcuda.so|dlopen libcuda.so|libcuda.so not found|libcuda.so.1, needed by|\
            cuda_error_shared_object_init_failed")
        .suggests(&[
            ContainerWithoutGpu, ContainerWithoutCompute, DriverLibraryMissing, DriverNotLoaded, DriverOffPath,
            DriverStubLoaded, LoginNode, NoGpu,
        ])
        .guess("The driver is not installed here, or was not passed into the container.")
        .advice("Start the container with `--gpus all` or `--nv`. On a host, install the driver, or put its folder \
            on LD_LIBRARY_PATH."),
    kind("damaged-library", "A library's file is cut short or damaged.")
        .says(": file too short|: cannot read file data|: invalid elf header")
        .beside(".so")
        .proves(&[FileUnreadable])
        .advice("Delete it, and install or download it again."),
    kind("dll-start-failed", "A DLL was found, and failed to start.")
        .says("winerror 1114|initialization routine failed")
        .suggests(&[LibraryShadowed, LibraryMissing])
        .guess("An older copy of a DLL, often of the Visual C++ runtime, was probably loaded first.")
        .advice("Install the newest Visual C++ Redistributable, and import torch before any other package."),
    kind("dll-lacks-function", "A DLL was found, but it is of a release that lacks something.")
        .says("winerror 127|specified procedure could not be found|procedure entry point")
        .suggests(&[PackageCudaMismatch, LibraryShadowed, LibraryVersionsMixed])
        .guess("The package was probably built for another torch, or another copy of a DLL was loaded first.")
        .advice("Install the release of the package that goes with this torch."),
    kind("no-dll", "Windows did not find a DLL, or one that it needs.")
        .says("winerror 126|specified module could not be found|.dll not found|.dll was not found|\
            .dll is not found|.dll is missing|loadlibrary failed with error 126|.dll. error code 126|\
            could not locate zlibwapi|.dll' (or one of its dependencies)")
        .suggests(&[LibraryMissing, PackageCudaMismatch])
        .guess("A DLL that the program needs is not installed, or its folder is not on PATH.")
        .advice("Install it, and put its folder on PATH."),
    // pytorch/pytorch#123097
    kind("mkl-too-new", "This torch calls a function that MKL dropped in 2024.1.")
        .says("undefined symbol: ijit_")
        .beside("libtorch")
        .proves(&[RequirementUnmet])
        .advice("Run `conda install 'mkl<2024.1'`, or install torch with pip."),
    kind("missing-symbol", "A library was loaded, but it is of a release that lacks something.")
        .says("undefined symbol|: symbol lookup error|not defined in file lib")
        .beside("libcu|libnv|nccl|torch|symbol: cu|symbol: __cu|symbol: nv|symbol: __nv|cuda|cudnn|cublas|\
            -packages/|symbol: _z")
        .unless("nccl info")
        .suggests(&[LibraryShadowed, PackagesCollide, LibraryVersionsMixed, LibraryMissing, PackageCudaMismatch])
        .guess("A library of another release was probably loaded in place of the right one.")
        .advice("Try with LD_LIBRARY_PATH unset. `gpucheck libs` shows which copy wins."),
    kind("missing-version", "A library was loaded, but it is of an older release.")
        .says("' not found")
        .beside("version `|version '")
        .suggests(&[LibraryShadowed, LibraryMissing])
        .guess("An older copy of a library was probably loaded in place of the right one.")
        .advice("Try with LD_LIBRARY_PATH unset. `gpucheck libs` shows which copy wins."),
    kind("missing-file", "The loader did not find a library.")
        .says("cannot open shared object file|.so.11 => not found|.so.12 => not found|.so.13 => not found|\
            not found in the system path|.so.0 => not found|.so.1 => not found|.so.2 => not found|.so.8 => not found|\
            .so.9 => not found|.01 => not found")
        .beside(".so")
        .unless("nccl info|libnccl-net|libnccl-tuner|libnccl-profiler|'libnvinfer|libtpu|ucx  debug|libamdhip|\
            librocm|(ignored)|from ld_preload|level=debug")
        .proves(&[LibraryMissing, PackageCudaMismatch, LibraryShadowed])
        .advice("Install it, and put its folder on LD_LIBRARY_PATH."),
    kind("framework-library", "The framework could not load one of its CUDA libraries.")
        .says("cannot dlopen some gpu libraries|unable to load cu|unable to load any of {libcudnn|\
            could not load library libcu|is not found or cannot be loaded|library was not found|\
            failed to create cudaexecutionprovider|sublibrary_loading_failed|failed to open libnvrtc|\
            cannot load cudnn shared library|that paddle depends on is not configured|error loading cuda libraries|\
            failed to load library libonnxruntime_providers|failure finding \"libnv|failure finding \"libcu|\
            could not locate cudnn|failed to load the nvrtc|cudnn cannot be found")
        .beside("gpu libraries|cudnn|cublas|cusparse|cusolver|cufft|cupti|cuda|nvrtc|paddle|libnv|tensorrt")
        .suggests(&[LibraryMissing, LibraryShadowed, PackagesCollide])
        .guess("One of the framework's CUDA libraries is probably missing, or off its path.")
        .advice("Run `gpucheck libs` in that environment. It names the library and gives the command."),
    kind("library-version", "The cuDNN or NCCL that was loaded is not the one that the build wants.")
        .says("status_version_mismatch|sublibrary_version_mismatch|serialization_version_mismatch|\
            dnn library initialization failed|cannot load symbol cu|dnn library is not found")
        .suggests(&[LibraryShadowed, LibraryTooOld, LibraryVersionsMixed, PackagesCollide, GpuMemoryHeld])
        .guess("Another release of cuDNN or NCCL was probably loaded in place of the right one.")
        .advice("Try with LD_LIBRARY_PATH unset. `gpucheck libs` shows which copy wins."),
    kind("loader-trace", "The loader's trace shows it searching for a CUDA library.")
        .says("trying file=")
        .beside("/libcu|/libnv|/libnccl")
        .suggests(&[LibraryShadowed, LibraryMissing])
        .guess("The loader is probably finding another copy of a CUDA library first.")
        .advice("Run `gpucheck libs`, which shows the copy that wins and why."),
    kind("host-mapping", "Host memory could not be mapped for the GPU.")
        .says("cannot map host memory|mapping of buffer object failed|cuda_error_map_failed|mapbufferobjectfailed")
        .codes(&[205])
        .suggests(&[LibraryShadowed, HostMappingUnavailable, DeviceNodeDenied, GpuBusy])
        .guess("Another CUDA runtime than the program's own was probably loaded.")
        .advice("Run `gpucheck doctor PROGRAM`, which tries host mapping and shows which runtime wins."),
];
