//! The libraries and symbols by which a module shows that it is built on a framework.

/// How the names of torch's libraries begin. `libtorchaudio.so` and its like are other packages'.
const TORCH_LIBRARIES: &[&str] = &[
    "libtorch.",
    "libtorch_cpu.",
    "libtorch_cuda",
    "libtorch_python.",
    "libtorch_global_deps.",
    "libtorch_nvshmem.",
    "libc10.",
    "libc10_cuda.",
    "libcaffe2",
    "libshm.",
];
const TENSORFLOW_LIBRARIES: &[&str] =
    &["libtensorflow_framework.", "libtensorflow_cc.", "_pywrap_tensorflow_internal."];

/// Namespaces as the Itanium C++ ABI writes them, with their lengths, and prefixes of C functions.
const TORCH_SYMBOLS: &[&str] = &["3c10", "4c10d", "N2at", "K2at", "5torch", "6caffe2", "aoti_torch_", "THP"];
const TENSORFLOW_SYMBOLS: &[&str] = &["10tensorflow", "3tsl", "4absl", "3xla", "15stream_executor"];

/// `c10::detail::torchCheckFail(char const*, char const*, unsigned, std::string const&)`, which every torch
/// from 1.8 on defines, as it is named when built with `_GLIBCXX_USE_CXX11_ABI=0`.
pub const TORCH_OLD_ABI_MARK: &str = "_ZN3c106detail14torchCheckFailEPKcS2_jRKSs";

pub fn is_torch_library(name: &str) -> bool {
    TORCH_LIBRARIES.iter().any(|start| name.starts_with(start))
}

pub fn is_tensorflow_library(name: &str) -> bool {
    TENSORFLOW_LIBRARIES.iter().any(|start| name.starts_with(start))
}

pub fn is_torch_symbol(name: &str) -> bool {
    name.starts_with("torch_") || TORCH_SYMBOLS.iter().any(|mark| name.contains(mark))
}

pub fn is_tensorflow_symbol(name: &str) -> bool {
    name.starts_with("TF_") || TENSORFLOW_SYMBOLS.iter().any(|mark| name.contains(mark))
}

/// Whether a symbol names the `std::string` of libstdc++'s old ABI, that of its new one, or neither.
pub fn uses_old_string(symbol: &str) -> Option<bool> {
    if symbol.contains("cxx11") {
        Some(false)
    } else if demangled(symbol).contains("std::string") {
        Some(true)
    } else {
        None
    }
}

pub fn demangled(symbol: &str) -> String {
    if symbol.starts_with("_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol)
        && let Ok(text) = parsed.demangle()
    {
        return text;
    }
    symbol.to_owned()
}

/// The same for a report. A template's signature can fill a screen.
pub fn readable(symbol: &str) -> String {
    const LONGEST: usize = 160;
    let whole = demangled(symbol);
    if whole.len() > LONGEST { format!("{}…", &whole[..whole.floor_char_boundary(LONGEST)]) } else { whole }
}
