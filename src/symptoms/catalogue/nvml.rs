//! NVML, nvidia-smi and Fabric Manager.

use crate::check_id::CheckId::*;
use crate::symptoms::kind::{MessageKind, kind};

#[rustfmt::skip]
pub const KINDS: &[MessageKind] = &[
    kind("nvml-mismatch", "NVML and the running kernel module are of different versions.")
        .without_nvml()
        .says("driver/library version mismatch|lib_rm_version_mismatch|librmversionmismatch|nvrm: api mismatch|\
            does not match dso version")
        .proves(&[DriverVersionMismatch, CompatLibraryUnusable])
        .advice("Reboot, so that the module that was just installed is loaded. If that does not help, two driver \
            versions are installed: remove one."),
    kind("nvml-no-driver", "NVML found no kernel module to talk to.")
        .without_nvml()
        .says("communicate with the nvidia driver|driver not loaded|driver_not_loaded|drivernotloaded|\
            nvidia driver is not loaded|failed to initialize the nvidia kernel module")
        .unless("jdbc|odbc|sql")
        .suggests(&[
            DriverNotLoaded, ModuleMissingForKernel, SecureBootBlocksModule, NouveauHoldsGpu, DriverDroppedGpu,
            ModuleFlavourWrong, DriverStubLoaded, ContainerWithoutGpu, NoGpu, LoginNode,
        ])
        .guess("The NVIDIA kernel module is not loaded.")
        .advice("Run `sudo modprobe nvidia`, whose error says why, or `gpucheck doctor` on that machine."),
    kind("nvml-denied", "This user may not open the driver's device nodes.")
        .without_nvml()
        .says("nvml: insufficient permissions|nvml_error_no_permission|nvmlerror_nopermission|\
            /dev/nvidiactl (permission denied|/dev/nvidiactl: permission denied")
        .proves(&[DeviceNodeDenied, DeviceAccessRevoked])
        .advice("Join the group that owns /dev/nvidia*, and log in again. In a container under SELinux, add \
            `--security-opt label=disable`."),
    kind("nvml-unknown", "NVML could not open the driver, and does not say why.")
        .without_nvml()
        .says("nvml: unknown error|nvml_error_unknown|nvmlerror_unknown|gpu access blocked by the operating system|\
            nvml_error_operating_system")
        .suggests(&[DeviceAccessRevoked, GpuLost, VgpuUnlicensed, WslDriverShadowed, NvmlInitFailed])
        .guess("The container has probably lost its access to the GPU, as happens when systemd reloads.")
        .advice("Restart the container. To keep it from recurring, pass the GPU through CDI, or name each \
            /dev/nvidia* with `--device`."),
    kind("nvml-failed", "torch could not start NVML.")
        .without_nvml()
        .says("can't initialize nvml|nvmlinit_v2() failed|nvmlinit_v2_() internal assert|nvml_success == |\
            nvmlerror_functionnotfound|nvml_error_function_not_found")
        .suggests(&[
            DriverVersionMismatch, DeviceAccessRevoked, ContainerWithoutGpu, DriverNotLoaded, DriverStubLoaded,
            NvmlInitFailed,
        ])
        .guess("NVML did not start, most often because the driver was upgraded without a reboot.")
        .advice("Run `nvidia-smi` in the same place, and give its error to `gpucheck explain`."),
    kind("no-nvml", "The driver's own tools and libraries are not there.")
        .without_nvml()
        .says("nvidia-smi: command not found|nvidia-smi: not found|command 'nvidia-smi' not found|\
            nvml shared library not found|nvml_error_library_not_found|nvmlerror_librarynotfound|\
            find libnvidia-ml.so|libnvidia-ml.so.1: cannot open|libnvidia-ml.so.1: file too short|\
            or directory: 'nvidia-smi'|\"nvidia-smi\": executable file not found")
        .suggests(&[ContainerWithoutGpu, DriverNotLoaded, LoginNode, DriverLibraryMissing, NoGpu])
        .guess("The driver is not installed here, or was not passed into the container.")
        .advice("Start the container with `--gpus all` or `--nv`. On a host, install the driver."),
    kind("mig-empty", "MIG is on, and there is no instance to compute on.")
        .says("mig mode is enabled, but no mig devices|has mig enabled but no|with mig enabled but no")
        .proves(&[MigNoInstances])
        .advice("Make an instance with `sudo nvidia-smi mig -cgi PROFILE -C`, or turn MIG off with `sudo nvidia-smi \
            -mig 0`."),
    kind("fabric-manager", "Fabric Manager did not start.")
        .says("don't match with driver version|failed to start nvidia fabric manager|\
            failed to start nvidia-fabricmanager|fabric manager nvidia gpu driver interface version|\
            failed to query nvswitch device information|nvidia-fabricmanager.service: failed")
        .proves(&[FabricNotReady])
        .advice("Install the Fabric Manager of exactly the driver's version, and start nvidia-fabricmanager."),
];
