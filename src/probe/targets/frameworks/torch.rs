//! PyTorch. It declares its architectures, which is both cheaper and truer than walking
//! its library: statically linked code there adds architectures that torch itself lacks.

use std::collections::BTreeSet;
use std::io::ErrorKind;

use memchr::memmem;

use super::{assigned, framework_build};
use crate::binary::elf::Elf;
use crate::cuda::fit::Fatbins;
use crate::cuda::{Code, releases};
use crate::facts::{Backend, Build, CodeFile, Framework, Unread};
use crate::probe::targets::provenance::is_from_conda;
use crate::probe::targets::site::Site;
use crate::probe::targets::{Reader, text_of, unread};

const CONFIG_HEADER: &str = "torch/include/ATen/cuda/CUDAConfig.h";
const BINDINGS: &str = "torch/lib/libtorch_python.so";
/// No CUDA build can be imported without these.
const ESSENTIAL: &[&str] =
    &["torch/lib/libtorch_cuda.so", "torch/lib/libtorch_cpu.so", "torch/lib/libtorch_global_deps.so", BINDINGS];

pub fn read(reader: &Reader, site: &Site, _: &[Site]) -> Option<Build> {
    let source = site.text(reader, "torch/version.py")?;
    let mut build = framework_build(Framework::Torch, "torch", site, "torch");
    let Some(version) = assigned(&source, "__version__") else {
        reader.could_not_read(&site.path.join("torch/version.py"), "it does not say which version this is");
        return None;
    };
    build.version = Some(version.into());
    build.cuda = assigned(&source, "cuda").and_then(|cuda| cuda.parse().ok());
    if build.cuda.is_none() {
        build.backend = if assigned(&source, "hip").is_some() { Backend::Rocm } else { Backend::Cpu };
        return Some(build);
    }
    // What it declares is true only of a library that is still there.
    build.damage = damage(reader, site);
    if build.damage.is_some() {
        return Some(build);
    }
    let from_header = site.text(reader, CONFIG_HEADER).and_then(|header| targets_in_header(&header));
    let declared =
        from_header.map(|code| (CONFIG_HEADER, code)).or_else(|| Some((BINDINGS, targets_in_bindings(reader, site)?)));
    match declared {
        Some((file, code)) => {
            let ptx_version = build.cuda.and_then(releases::newest_ptx);
            let code = code.into_iter().map(|code| code.with_ptx_version(ptx_version));
            let path = text_of(&site.path.join(file));
            build.files.push(CodeFile {
                path,
                fatbins: vec![Fatbins::single(code)],
                declared: true,
                foreign_machine: None,
            });
        }
        // Releases 1.8 to 1.13 may split the library, with the kernels in the `_cu` part.
        None => {
            if !site.add_code(reader, "torch/lib/libtorch_cuda_cu.so", &mut build) {
                site.add_code(reader, "torch/lib/libtorch_cuda.so", &mut build);
            }
        }
    }
    Some(build)
}

fn damage(reader: &Reader, site: &Site) -> Option<Unread> {
    // Conda and distributions move the libraries elsewhere, so one is gone only if pip or uv put it here.
    let was_installed = |library: &str| {
        let Some(torch) = site.distribution(|name| name == "torch") else { return false };
        let record = site.text(reader, &format!("{}/RECORD", torch.folder)).unwrap_or_default();
        record.lines().any(|line| line.split(',').next() == Some(library)) && !is_from_conda(reader, &torch)
    };
    // A wheel's members would have to be inflated.
    if site.members().is_some() {
        return None;
    }
    ESSENTIAL.iter().find_map(|library| {
        let error = site.open(reader, library).and_then(|file| Elf::parse(file.as_ref())?.dynamic()).err()?;
        let path = site.path.join(library);
        match error.kind() {
            ErrorKind::NotFound if was_installed(library) => Some(unread(&path, "it was installed, but is gone")),
            ErrorKind::NotFound => None,
            _ => Some(unread(&path, error)),
        }
    })
}

/// From `#define NVCC_FLAGS_EXTRA "-gencode;arch=compute_75,code=sm_75;…"`.
fn targets_in_header(header: &str) -> Option<BTreeSet<Code>> {
    let flags = header.lines().find(|line| line.contains("NVCC_FLAGS_EXTRA"))?;
    let lists = flags.split("code=").skip(1).filter_map(|rest| rest.split([';', ' ']).next());
    let names = lists.flat_map(|list| list.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    Some(names.filter_map(|name| name.parse().ok()).collect()).filter(|code: &BTreeSet<Code>| !code.is_empty())
}

/// The string that `_cuda_getArchFlags` returns, for installs whose headers have been removed.
fn targets_in_bindings(reader: &Reader, site: &Site) -> Option<BTreeSet<Code>> {
    let library = site.open(reader, BINDINGS).ok()?;
    let span = Elf::parse(library.as_ref()).ok()?.sections().ok()?.named(".rodata").next()?;
    let constants = library.bytes(span.offset, span.size).ok()?;
    let lists = memmem::find_iter(&constants, b"\0sm_").filter_map(|start| {
        let text = constants[start + 1..].split(|&byte| byte == 0).next()?;
        str::from_utf8(text).ok()?.split_whitespace().map(|name| name.parse().ok()).collect::<Option<BTreeSet<Code>>>()
    });
    lists.max_by_key(BTreeSet::len)
}
