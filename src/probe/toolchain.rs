//! nvcc and the host compiler, found as PyTorch's extension builder finds them.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::{on_path, output_of};
use super::host::{Files, Root, read_text, variable};
use super::worker::Channel;
use crate::cuda::CudaVersion;
use crate::facts::{CudaHome, Gap, Gcc, Nvcc, Toolchain};
use crate::probe::trust;

const VERSION_WAIT: Duration = Duration::from_secs(5);

pub fn observe(channel: &Channel, root: &Root) {
    let files = Files { root, channel };
    let has_nvcc = |home: &PathBuf| {
        channel.reading(home);
        home.join("bin/nvcc").is_file()
    };
    let named = ["CUDA_HOME", "CUDA_PATH"].into_iter().find_map(|name| Some((name, variable(name)?)));
    let cuda_home = named.map(|(name, path)| CudaHome {
        variable: name.into(),
        has_nvcc: has_nvcc(&PathBuf::from(&path)),
        path: path.into(),
    });
    let from_path = on_path(channel, "nvcc".as_ref()).next().and_then(|nvcc| Some(nvcc.parent()?.parent()?.to_owned()));
    let usual =
        cuda_home.iter().map(|home| PathBuf::from(&home.path)).chain(from_path).chain([root.join("/usr/local/cuda")]);
    let selected = usual.into_iter().find(has_nvcc);
    let beside = files.list("/usr/local").unwrap_or_default().into_iter().filter(|name| name.starts_with("cuda-"));
    let others = beside.map(|name| root.join("/usr/local").join(name)).filter(has_nvcc);
    let compilers: Vec<Nvcc> = selected
        .iter()
        .map(|home| describe(channel, home, true))
        .chain(others.map(|home| describe(channel, &home, false)))
        .collect();
    let is_found = |name: &str| on_path(channel, name.as_ref()).next().is_some();
    let flags = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(|name| variable(name).unwrap_or_default()).join(" ");
    let mut toolchain = Toolchain {
        cuda_home,
        allows_any_compiler: flags.contains("allow-unsupported-compiler"),
        has_c_compiler: variable("CC").is_some() || is_found("gcc") || is_found("clang"),
        torch_arch_list: variable("TORCH_CUDA_ARCH_LIST").map(Into::into),
        ..Toolchain::default()
    };
    if selected.is_some() {
        toolchain.gcc = host_compiler(channel, &flags).into();
        toolchain.other_gcc_majors = (5..=20).filter(|major| is_found(&format!("g++-{major}"))).collect();
    }
    channel.publish(&Toolchain { compilers, ..toolchain });
}

/// Only the nvcc that a build would use is run. The others are known by their folder's name.
fn describe(channel: &Channel, home: &Path, is_selected: bool) -> Nvcc {
    channel.reading(home);
    let asked = || -> Result<CudaVersion, Gap> {
        // "Cuda compilation tools, release 12.4, V12.4.131"
        let banner = output_of(trust::tool(home.join("bin/nvcc")).arg("--version"), VERSION_WAIT)?;
        let release = banner.split_once("release ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        release.ok_or_else(|| Gap::failed("nvcc does not say its version"))
    };
    let from_name = || home.file_name()?.to_str()?.strip_prefix("cuda-")?.parse().ok();
    let version = if is_selected { asked() } else { from_name().ok_or(Gap::Unsupported) };
    let includes = ["include".to_owned(), format!("targets/{}-linux/include", env::consts::ARCH)];
    let header = includes.iter().find_map(|folder| read_text(&home.join(folder).join("crt/host_config.h")).ok());
    let newest_gcc =
        header.and_then(|text| text.split_once("#if __GNUC__ > ")?.1.split_whitespace().next()?.parse().ok());
    Nvcc { home_path: home.into(), version: version.into(), newest_gcc, is_selected }
}

fn host_compiler(channel: &Channel, nvcc_flags: &str) -> Result<Gcc, Gap> {
    let from_flags =
        nvcc_flags.split_once("-ccbin").and_then(|(_, rest)| rest.split(['=', ' ']).find(|word| !word.is_empty()));
    let chosen =
        from_flags.map(str::to_owned).or_else(|| ["NVCC_CCBIN", "CUDAHOSTCXX", "CC"].into_iter().find_map(variable));
    let name = chosen.as_deref().and_then(compiler_in).unwrap_or("gcc");
    let path = if name.contains('/') {
        PathBuf::from(name)
    } else {
        on_path(channel, name.as_ref()).next().ok_or(Gap::Absent)?
    };
    let path = if path.is_dir() { path.join("gcc") } else { path };
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    if ["clang", "icx", "icpx", "nvc"].iter().any(|other| file_name.starts_with(other)) {
        return Err(Gap::Unsupported);
    }
    channel.reading(&path);
    let version = output_of(trust::tool(&path).arg("-dumpversion"), VERSION_WAIT)?;
    let major = version.trim().split('.').next().and_then(|major| major.parse().ok()).ok_or(Gap::Unsupported)?;
    Ok(Gcc { path: path.as_path().into(), major })
}

/// The compiler in a value such as `gcc -pthread` or `ccache gcc -B /opt/compat`: the last word before any option.
fn compiler_in(command: &str) -> Option<&str> {
    command.split_whitespace().take_while(|word| !word.starts_with('-')).last()
}
