//! The names and words that say nothing about anyone. Whatever is not listed is private.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::cuda::{PciAddress, libraries};
use crate::packaging::add_ons;
use crate::symptoms;
use crate::text::pattern;

/// Of folders and programs.
#[rustfmt::skip]
const PUBLIC_NAMES: &[&str] = &[
    ".", "..", ".conda", ".local", ".pyenv", ".singularity.d", ".venv", "ATen", "CUDAConfig.h", "Xorg", "anaconda", "app", "apps",
    "bin", "bitsandbytes", "build", "capi", "class", "compat", "conda", "conda-meta", "cuda", "cuda_runtime", "cupy", "current",
    "data", "dev", "devices", "dist-packages", "dkms", "driver", "drivers", "env", "envs", "etc", "extra", "gcc", "g++", "gnome-shell",
    "gpus", "home", "include", "information", "jax_plugins", "jaxlib", "kernel", "lib", "libs", "linux", "llama_cpp", "local",
    "miniconda", "miniforge", "mnt", "module", "modules", "nvcc", "nvidia", "nvidia-cuda-mps", "ollama", "onnxruntime", "opt",
    "pci", "proc", "python", "root", "render", "vglusers", "nvidiactl", "nvidia-uvm",  "run", "sbin", "scontrol", "scratch", "share", "shims", "site-packages", "software", "stubs", "sys",
    "targets", "tegra", "tensorflow", "tmp", "torch", "torchaudio", "torchvision", "updates", "usr", "var", "venv", "version",
    "version.py", "versions", "video", "wsl", "x86_64-linux", "x86_64-linux-gnu", "aarch64-linux-gnu", "xformers", "$ORIGIN", "$LIB",
    "cublas", "cuda_cupti", "cuda_nvrtc", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse", "cusparselt", "nccl",
    "nvjitlink", "nvshmem", "nvtx", "CUDA", "cuDNN", "NCCL", "nouveau", "nova_core", "NovaCore", "vfio-pci", "pci-stub",
    "pciback", "amdgpu", "radeon", "i915", "xe", "ast", "mgag200", "~", "nccl.conf", ".nccl.conf", "cdi", "nvidia.yaml", "nvidia.json",
    "make.log", "akmods", "cache", "lib64-nvidia", "opengl-driver", "requirements.txt", "requirements.in", "pyproject.toml", "uv.lock",
    "pylock.toml", "Dockerfile", "nvidia/cuda", "poetry.lock", "pdm.lock", "pixi.toml", "pixi.lock", "Pipfile", "Pipfile.lock",
    "environment.yml", "environment.yaml", "setup.py", "setup.cfg", "uv.toml", ".python-version",
];

/// Packages that anyone may have. The name of any other could be a private project's.
const PUBLIC_PACKAGES: &str = "\
    accelerate apex autoawq awq-ext axolotl bitsandbytes catboost causal-conv1d-cuda ctranslate2 cucim \
    cuda-bindings cuda-core cuda-python cuda-toolkit cudf cuequivariance-ops-torch cugraph cuml cumm cupy cuvs \
    cvcuda decord deep-ep deep-gemm deepspeed detectron2 diff-gaussian-rasterization diffusers executorch \
    exllamav2 fairseq2 fairseq2n faiss faster-whisper fbgemm-gpu-genai flash-attn flashinfer flashinfer-python \
    flax gptqmodel gromacs gsplat horovod humming-kernels intel-extension-for-pytorch jax jaxlib k2 kaolin keras \
    libcudf libcuml libcuvs libkvikio libraft librmm liger-kernel lightgbm lightning llama-cpp-python llama.cpp \
    lmdeploy mamba-ssm megatron-core ml-dtypes mmdet mujoco mxnet nemo-toolkit nerfstudio numba numba-cuda numpy \
    nvdiffrast nvidia-cutlass-dsl nvidia-cutlass-dsl-libs-base nvidia-dali nvmath-python onnxruntime open3d \
    opencv-python opencv-python-headless openmm paddle paddleocr paddlepaddle pandas peft pycuda pyg-lib pylibcudf \
    pylibraft pynvvideocodec pytorch-lightning rmm sageattention scipy selective-scan-cuda sgl-kernel sglang \
    spconv taichi tensorflow tensorflow-addons tensorflow-io tensorflow-text tensorrt tensorrt-llm tilelang timm \
    tinycudann torch torch-c-dlpack-ext torch-geometric torch-harmonics torch-tensorrt torch-xla torchaudio \
    torchdata torchvision transformer-engine transformers triton ultralytics unsloth vllm vllm-flash-attn \
    warp-lang whisperx xformers xgboost xgrammar \
    cpuonly cuda-version cudatoolkit pytorch pytorch-cuda pytorch-mutex \
    datasets huggingface-hub nvidia-ml-py optimum pynvml safetensors sentence-transformers tokenizers torchao trl";

const WHEEL_WORDS: &[&str] = &["cccl", "crt", "cu", "cupti", "nvrtc", "nvvm", "runtime"];

const PUBLIC_SUFFIXES: &[&str] = &["cpu", "gpu", "cuda", "rocm", "plugin", "pjrt", "x", "cu", "libs"];

/// What CUDA's settings, install commands, kernel releases and the names of well-known libraries and environment modules are made of.
const WORDS: &str = "\
    all async backend collection compat compute container cuda cudamallocasync device devices display divisions eager \
    expandable false fastest first garbage gpus graphics host lazy local localid native nodevfiles none null nvidia \
    order pinned power rank register roundup segments size slurm split threads threshold true user utility video visible void \
    aarch amzn arch azure cachyos cloud debug default generic hardened lowlatency manjaro microsoft oracle standard tegra xanmod \
    base builtins compiled deps engines global gpucomp graph heuristic infer linalg nvshmem nvvm plugin precompiled \
    ptxjitcompiler python rdma runtime tensor train \
    almalinux alpine ampere blackwell centos debian fedora hopper kepler leap maxwell opensuse pascal rhel rocky sles \
    bond cali docker flannel inet node rdmap roce rocep socket tailscale veth virbr vlan wlan \
    cpython darwin extra full implementation linux machine manylinux name platform posix pypy release system version windows \
    powerpc riscv tumbleweed turing ubuntu volta \
    apptainer binutils clang cmake cray craype cudatoolkit foss gcccore gompi hpcx intel libfabric llvm mamba mpich \
    mvapich nvhpc oneapi openblas openmpi pmix prgenv pytorch singularity stdenv zlib \
    after another binary deps export force forge index install micromamba only override reinstall releases remove uninstall";

/// Up to three small numbers, which an IP address or a job's id is not.
fn is_version(text: &str) -> bool {
    let numbers = || text.split(['.', '-', '_']).filter(|it| !it.is_empty());
    numbers().count() <= 3 && numbers().all(|it| it.len() <= 4 && it.chars().all(|c| c.is_ascii_digit()))
}

/// A public name, perhaps with a version: `python3.11`, `cuda-12.4`.
pub fn is_name(name: &str) -> bool {
    let is_in_version = |c: char| c.is_ascii_digit() || ".-_".contains(c);
    let bare = name.trim_end_matches(is_in_version);
    let hyphenated = name.replace('_', "-");
    let is_package = PUBLIC_PACKAGES
        .split(' ')
        .chain(add_ons::names())
        .filter_map(|package| hyphenated.strip_prefix(package))
        .any(|rest| rest.split(is_in_version).all(|word| word.is_empty() || PUBLIC_SUFFIXES.contains(&word)));
    // NVIDIA's wheels, such as `nvidia-cuda-runtime-cu12`.
    let is_wheel = bare
        .strip_prefix("nvidia-")
        .is_some_and(|rest| rest.split('-').all(|word| WHEEL_WORDS.contains(&word) || PUBLIC_NAMES.contains(&word)));
    let is_known = PUBLIC_NAMES.contains(&bare)
        || bare == "cu"
        || is_package
        || is_wheel
        || (bare.is_empty() && name.contains('.'));
    name.is_empty()
        || PUBLIC_NAMES.contains(&name)
        || matches!(name.strip_prefix("nvidia.ko"), Some("" | ".gz" | ".xz" | ".zst"))
        || (name.contains(':') && name.parse::<PciAddress>().is_ok())
        || (is_known && is_version(&name[bare.len()..]))
}

/// A well-known library's name as its first word and the rest, which its builder may have chosen.
pub fn split_library(name: &str) -> Option<(&str, &str)> {
    const OTHERS: &[&str] =
        &["libtorch", "libtorchaudio", "libtorchvision", "libggml", "libllama", "libc10", "libnvcuvid"];
    const SYSTEM: &str = "EGL GL GLX OpenCL avcodec avdevice avfilter avformat avutil c gomp ibverbs m mpi numa stdc++ swresample swscale vulkan";
    let (_, version) = name.rsplit_once(".so")?;
    let (first, rest) = name.split_at(name.find(['.', '-', '_'])?);
    let is_known = libraries::is_nvidias(name)
        || OTHERS.contains(&first)
        || SYSTEM.split(' ').any(|stem| first.strip_prefix("lib") == Some(stem));
    let has_plain_version = version.chars().all(|c| c.is_ascii_digit() || c == '.');
    if is_known && has_plain_version { Some((first, rest)) } else { None }
}

/// A run of letters. One that is very short, or hexadecimal, names nobody.
pub fn is_word(word: &str) -> bool {
    word.chars().count() < 4
        || word.chars().all(|c| c.is_ascii_hexdigit() && c.is_alphabetic())
        || is_name(word)
        || is_listed_word(word)
}

pub fn is_listed_word(word: &str) -> bool {
    WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(word))
}

/// The `ID` of a distribution's os-release.
pub fn is_distribution(id: &str) -> bool {
    const IDS: &str = "\
        almalinux alpine amzn arch azurelinux bazzite cachyos centos cos debian elementary endeavouros fedora flatcar \
        garuda gentoo kali linuxmint manjaro mariner neon nixos nobara ol openEuler opensuse-leap opensuse-tumbleweed \
        pop rhel rocky scientific sles sle_hpc ubuntu void wolfi zorin";
    IDS.split(' ').any(|known| known == id)
}

/// Whether it is a well-known package that bears on the GPU.
pub fn is_known_package(name: &str) -> bool {
    PUBLIC_PACKAGES.split(' ').any(|known| known == name)
}

/// The words in the product names of GPUs and processors.
const MODEL_WORDS: &str = "\
    ada agx amd arm black blackwell core cpu d design device dgx edition epyc geforce gen generation gold gpu graphics \
    grid gt gtx hbm intel jetson laptop max maxwell mig mobile nano nvidia nvl nx oem orin pascal pcie pg platinum pro \
    processor q quadro r rtx rubin ryzen server sff silver spark super sxm tegra tesla th thor threadripper ti titan \
    tm turing ultra v volta with workstation x xavier xeon xp ampere hopper";

/// The words of gpucheck's own messages, Python's and the loader's, beside those of the catalogue.
const MESSAGE_WORDS: &str = include_str!("words.txt");

/// A part of a version between its dots, plus signs and hyphens.
pub fn is_version_part(part: &str) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(cu|cuda|cudnn|cpu|rocm|xpu|nv|git|g|pt|torch|cxx|abi|TRUE|FALSE|true|false|with|pypi|base|devel|runtime|ubuntu|ubi|rockylinux|[0-9_]|(a|b|rc|dev|post)\d|[0-9a-f]{7,})+$",
        )
    });
    LABEL.is_match(part)
}

/// A function of one of NVIDIA's libraries, which are named as in `cublasSgemm`, or of a framework, or a system library's symbol version.
pub fn is_symbol(symbol: &str) -> bool {
    static KNOWN: LazyLock<Regex> = LazyLock::new(|| {
        let libraries = "cu|cublas|cuda|cudnn|cufft|cupti|curand|cusolver|cusparse|nccl|nv|nvml|nvrtc|nvtx";
        pattern(&format!(
            r"^(_*({libraries})[A-Z]\w*|_ZNK?(3c10|4c10d|2at|5torch|10tensorflow|3tsl)\w+|aoti_torch_\w+|(GLIBC|GLIBCXX|CXXABI|GCC|GOMP|OMP)_[\d.]+)$"
        ))
    });
    KNOWN.is_match(symbol)
}

/// Whether all that stands between two spaces in a product's name may be shown.
pub fn is_in_models(text: &str) -> bool {
    let is_known = |letters: &str| MODEL_WORDS.split(' ').any(|known| known.eq_ignore_ascii_case(letters));
    // A part number, such as `A100`, `80GB` or `13900KF`, has a few letters beside its digits.
    let is_plain = |part: &str| {
        let is_number = part.contains(|c: char| c.is_ascii_digit());
        let mut runs = part.split(|c: char| !c.is_alphabetic()).filter(|letters| !letters.is_empty());
        runs.all(|letters| {
            is_known(letters) || (is_number && letters.len() <= 2) || ["GHz", "nvgpu"].contains(&letters)
        })
    };
    text.split(|c: char| !c.is_alphanumeric()).all(is_plain)
}

/// Whether all that stands between two spaces in a message may be shown.
pub fn is_in_messages(text: &str) -> bool {
    fn words(text: &str) -> impl Iterator<Item = String> {
        text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_lowercase)
    }
    static KNOWN: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let system_errors: String = (1..=133).map(|code| std::io::Error::from_raw_os_error(code).to_string()).collect();
        symptoms::phrases().chain([MESSAGE_WORDS]).flat_map(words).chain(words(&system_errors)).collect()
    });
    let bare = text.trim_matches(|c: char| !c.is_alphanumeric());
    let is_library = split_library(bare).is_some_and(|(_, rest)| rest.split(|c: char| !c.is_alphabetic()).all(is_word));
    is_name(bare)
        || is_version(bare)
        || is_symbol(bare)
        || is_library
        || words(bare).all(|word| KNOWN.contains(&word) && !is_version(&word))
}
