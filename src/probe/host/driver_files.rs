//! The driver's libraries as files: where the loader finds them, and what they are.

use std::env;
use std::io::ErrorKind;
use std::path::Path;

use memchr::memmem;

use super::Files;
use crate::binary::elf::Elf;
use crate::binary::loader::{Inputs, Rule, System};
use crate::binary::source::{DiskFile, Source};
use crate::cuda::{DriverVersion, Release};
use crate::facts::{CUDA_LIBRARY, DriverFile, Library, NVML_LIBRARY};
use crate::probe::worker::sys;
use crate::text::os;

/// The real libraries are over a megabyte.
const LARGEST_STUB: u64 = 256 << 10;
/// A stub has hundreds of functions that only return an error, so this many are no accident.
const MANY_STUB_FUNCTIONS: usize = 50;

/// The loader as this process's environment sets it up.
pub fn loader<'a>(files: &Files, announce: &'a dyn Fn(&Path)) -> System<'a> {
    let variable = |name| os::to_text(env::var_os(name).unwrap_or_default());
    let inputs = Inputs {
        library_path: &variable("LD_LIBRARY_PATH"),
        preload: &variable("LD_PRELOAD"),
        preload_file: &files.text("/etc/ld.so.preload").unwrap_or_default(),
        cache: files.bytes("/etc/ld.so.cache").unwrap_or_default(),
        glibc: Release::leading(&sys::glibc_version()),
    };
    System::new(inputs, announce)
}

pub fn on_search_path(files: &Files, running: Option<&DriverVersion>) -> Vec<DriverFile> {
    let announce = |path: &Path| files.channel.reading(path);
    let system = loader(files, &announce);
    let mut found = Vec::new();
    // Numba and others ask for the unversioned name first.
    for soname in [CUDA_LIBRARY, NVML_LIBRARY, "libcuda.so"] {
        let mut seen = Vec::new();
        for candidate in system.all_copies(soname) {
            let Ok(file) = DiskFile::open(&candidate.path) else { continue };
            if seen.contains(&file.id) && candidate.rule != Rule::LibraryPath {
                continue;
            }
            seen.push(file.id);
            let Library { version, stub, .. } = describe(&candidate.path);
            let damage = Elf::parse(&file).and_then(|elf| elf.dynamic()).err();
            let is_other_cuda = soname == CUDA_LIBRARY && version.as_ref() != running;
            found.push(DriverFile {
                soname: soname.into(),
                path: candidate.path.as_path().into(),
                entry_path: if candidate.rule == Rule::LibraryPath { candidate.entry.map(Into::into) } else { None },
                accepted_branches: if is_other_cuda { accepted_branches(&file) } else { None },
                version,
                stub,
                truncated: damage.is_some_and(|error| error.kind() == ErrorKind::UnexpectedEof),
            });
        }
    }
    found
}

/// A forward-compatibility library lists them as JSON in an ELF note, which nvidia-container-toolkit reads too
/// (cmd/nvidia-cdi-hook/cudacompat).
pub fn accepted_branches(file: &DiskFile) -> Option<Vec<u32>> {
    #[derive(serde::Deserialize)]
    struct Note {
        #[serde(alias = "Driver")]
        driver: Vec<u32>,
    }
    let span = Elf::parse(file).ok()?.sections().ok()?.named(".note.cuda.fwd_compatibility").next()?;
    let note = file.bytes(span.offset, span.size.min(4096)).ok()?;
    let json = &note[memmem::find(&note, b"{\"")?..];
    Some(serde_json::Deserializer::from_slice(json).into_iter::<Note>().next()?.ok()?.driver)
}

pub fn describe(path: &Path) -> Library {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    Library {
        version: name.split_once(".so.").and_then(|(_, version)| version.parse().ok()),
        stub: is_stub(&real).unwrap_or(false),
        path: Some(real.as_path().into()),
    }
}

fn is_stub(path: &Path) -> Option<bool> {
    let file = DiskFile::open(path).ok().filter(|file| file.size() <= LARGEST_STUB)?;
    let bytes = file.bytes(0, file.size()).ok()?;
    // Every function of the CUDA stub is "return 34": these are its x86-64 and Arm bytes.
    let returns_34 = [&b"\xb8\x22\0\0\0\xc3"[..], b"\x40\x04\x80\x52\xc0\x03\x5f\xd6"];
    let is_cuda_stub = returns_34.iter().any(|code| memmem::find_iter(&bytes, code).count() > MANY_STUB_FUNCTIONS);
    let in_stubs_folder = path.parent().is_some_and(|folder| folder.ends_with("stubs"));
    Some(is_cuda_stub || in_stubs_folder || memmem::find(&bytes, b"is a stub library").is_some())
}
