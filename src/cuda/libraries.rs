//! NVIDIA's shared libraries, known by name.

use super::CudaVersion;

/// The parts of the driver, which are installed with the kernel module and not with a program.
const DRIVER: &[&str] = &["cuda", "cudadebugger", "nvcuvid", "nvoptix"];

/// The toolkit and the libraries built on it. Each stands for every name that begins with it.
#[rustfmt::skip]
const TOOLKIT: &[&str] = &[
    "cudart", "cublas", "cudnn", "cudss", "cufft", "cufile", "cupti", "curand", "cusolver", "cusparse", "cutensor",
    "nccl", "npp", "nvJitLink", "nvToolsExt", "nvblas", "nvfatbin", "nvinfer", "nvjpeg", "nvonnxparser", "nvperf",
    "nvrtc", "nvshmem", "nvvm",
];

/// `cudart` for `libcudart.so.12`, and for a wheel's renamed `libcudart.7ec1eba6.so.12`.
pub fn stem(file_name: &str) -> Option<&str> {
    file_name.strip_prefix("lib")?.split('.').next()
}

pub fn is_driver(file_name: &str) -> bool {
    stem(file_name).is_some_and(|stem| DRIVER.contains(&stem) || stem.starts_with("nvidia-"))
}

pub fn is_nvidias(file_name: &str) -> bool {
    is_driver(file_name) || stem(file_name).is_some_and(|stem| TOOLKIT.iter().any(|name| stem.starts_with(name)))
}

/// The release in a CUDA runtime's soname. From CUDA 11 on, only its major means anything.
pub fn runtime_release(soname: &str) -> Option<CudaVersion> {
    let (_, numbers) = soname.strip_prefix("libcudart")?.split_once(".so.")?;
    numbers.parse().ok().or_else(|| Some(CudaVersion::new(numbers.parse().ok()?, 0)))
}
