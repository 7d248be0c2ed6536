//! Names of result codes. We carry our own because a stub or a broken driver cannot be asked.

pub const CUDA_OUT_OF_MEMORY: i32 = 2;
pub const CUDA_STUB_LIBRARY: i32 = 34;
pub const CUDA_DEVICE_UNAVAILABLE: i32 = 46;
pub const CUDA_NO_DEVICE: i32 = 100;
pub const CUDA_INVALID_DEVICE: i32 = 101;
pub const CUDA_NOT_LICENSED: i32 = 102;
pub const CUDA_JIT_COMPILER_NOT_FOUND: i32 = 221;
pub const CUDA_TOO_MANY_PEERS: i32 = 711;
/// A kernel faulted: an NVLink error, a bad address, stack, instruction or jump, or no reason given.
pub const CUDA_KERNEL_FAULTS: [i32; 9] = [220, 700, 714, 715, 716, 717, 718, 719, UNKNOWN];
pub const CUDA_DRIVER_MISMATCH: i32 = 803;
pub const CUDA_COMPAT_NOT_SUPPORTED: i32 = 804;
pub const CUDA_FABRIC_NOT_READY: [i32; 2] = [802, 919];
pub const CUDA_MPS_FAILURES: std::ops::RangeInclusive<i32> = 805..=810;
/// The same number in CUDA and NVML.
pub const UNKNOWN: i32 = 999;

pub const NVML_INVALID_ARGUMENT: i32 = 2;
pub const NVML_NOT_SUPPORTED: i32 = 3;
pub const NVML_NO_PERMISSION: i32 = 4;
pub const NVML_NOT_FOUND: i32 = 6;
pub const NVML_INSUFFICIENT_SIZE: i32 = 7;
pub const NVML_DRIVER_NOT_LOADED: i32 = 9;
pub const NVML_FUNCTION_NOT_FOUND: i32 = 13;
pub const NVML_CORRUPTED_INFOROM: i32 = 14;
pub const NVML_GPU_IS_LOST: i32 = 15;
pub const NVML_RESET_REQUIRED: i32 = 16;
pub const NVML_OPERATING_SYSTEM: i32 = 17;
pub const NVML_VERSION_MISMATCH: i32 = 18;
pub const NVML_ARGUMENT_VERSION_MISMATCH: i32 = 25;
pub const NVML_DEPRECATED: i32 = 26;

const CUDA: &[(i32, &str)] = &[
    (1, "INVALID_VALUE"),
    (2, "OUT_OF_MEMORY"),
    (3, "NOT_INITIALIZED"),
    (4, "DEINITIALIZED"),
    (34, "STUB_LIBRARY"),
    (36, "CALL_REQUIRES_NEWER_DRIVER"),
    (46, "DEVICE_UNAVAILABLE"),
    (100, "NO_DEVICE"),
    (101, "INVALID_DEVICE"),
    (102, "DEVICE_NOT_LICENSED"),
    (200, "INVALID_IMAGE"),
    (201, "INVALID_CONTEXT"),
    (205, "MAP_FAILED"),
    (209, "NO_BINARY_FOR_GPU"),
    (214, "ECC_UNCORRECTABLE"),
    (217, "PEER_ACCESS_UNSUPPORTED"),
    (218, "INVALID_PTX"),
    (220, "NVLINK_UNCORRECTABLE"),
    (221, "JIT_COMPILER_NOT_FOUND"),
    (222, "UNSUPPORTED_PTX_VERSION"),
    (223, "JIT_COMPILATION_DISABLED"),
    (303, "SHARED_OBJECT_INIT_FAILED"),
    (304, "OPERATING_SYSTEM"),
    (400, "INVALID_HANDLE"),
    (500, "NOT_FOUND"),
    (600, "NOT_READY"),
    (700, "ILLEGAL_ADDRESS"),
    (701, "LAUNCH_OUT_OF_RESOURCES"),
    (702, "LAUNCH_TIMEOUT"),
    (709, "CONTEXT_IS_DESTROYED"),
    (710, "ASSERT"),
    (711, "TOO_MANY_PEERS"),
    (714, "HARDWARE_STACK_ERROR"),
    (715, "ILLEGAL_INSTRUCTION"),
    (716, "MISALIGNED_ADDRESS"),
    (717, "INVALID_ADDRESS_SPACE"),
    (718, "INVALID_PC"),
    (719, "LAUNCH_FAILED"),
    (800, "NOT_PERMITTED"),
    (801, "NOT_SUPPORTED"),
    (802, "SYSTEM_NOT_READY"),
    (803, "SYSTEM_DRIVER_MISMATCH"),
    (804, "COMPAT_NOT_SUPPORTED_ON_DEVICE"),
    (805, "MPS_CONNECTION_FAILED"),
    (806, "MPS_RPC_FAILURE"),
    (807, "MPS_SERVER_NOT_READY"),
    (808, "MPS_MAX_CLIENTS_REACHED"),
    (809, "MPS_MAX_CONNECTIONS_REACHED"),
    (810, "MPS_CLIENT_TERMINATED"),
    (909, "TIMEOUT"),
    (919, "FABRIC_NOT_READY"),
    (999, "UNKNOWN"),
];

const NVML: &[(i32, &str)] = &[
    (1, "UNINITIALIZED"),
    (2, "INVALID_ARGUMENT"),
    (3, "NOT_SUPPORTED"),
    (4, "NO_PERMISSION"),
    (6, "NOT_FOUND"),
    (7, "INSUFFICIENT_SIZE"),
    (8, "INSUFFICIENT_POWER"),
    (9, "DRIVER_NOT_LOADED"),
    (10, "TIMEOUT"),
    (11, "IRQ_ISSUE"),
    (12, "LIBRARY_NOT_FOUND"),
    (13, "FUNCTION_NOT_FOUND"),
    (14, "CORRUPTED_INFOROM"),
    (15, "GPU_IS_LOST"),
    (16, "RESET_REQUIRED"),
    (17, "OPERATING_SYSTEM"),
    (18, "LIB_RM_VERSION_MISMATCH"),
    (20, "MEMORY"),
    (25, "ARGUMENT_VERSION_MISMATCH"),
    (26, "DEPRECATED"),
    (27, "NOT_READY"),
    (28, "GPU_NOT_FOUND"),
    (999, "UNKNOWN"),
];

/// `CUDA_ERROR_NO_DEVICE (100)` for a CUDA call, and likewise for an NVML one.
pub fn describe(call: &str, code: i32) -> String {
    if call.to_lowercase().starts_with("nvenc") {
        return format!("NVENC error {code}");
    }
    let (prefix, names) = if call.starts_with("nvml") { ("NVML", NVML) } else { ("CUDA", CUDA) };
    match names.iter().find(|(known, _)| *known == code) {
        Some((_, name)) => format!("{prefix}_ERROR_{name} ({code})"),
        None => format!("{prefix} error {code}"),
    }
}

pub fn nvml_name(code: i32) -> Option<String> {
    NVML.iter().find(|(known, _)| *known == code).map(|(_, name)| format!("NVML_ERROR_{name}"))
}
