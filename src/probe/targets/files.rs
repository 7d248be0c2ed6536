//! Targets that are plain files: one file with the libraries that it needs, or a folder of them.

use std::collections::HashSet;
use std::fs::DirEntry;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::loading::Loadable;
use super::site::Site;
use super::{Reader, extension, packages, plugins, text_of};
use crate::binary::gpu_code::{self, GpuCode};
use crate::binary::loader::LinkMap;
use crate::binary::source::DiskFile;
use crate::cuda::{CudaVersion, libraries, releases};
use crate::facts::{Backend, Build, BuildKind, CodeFile, Framework};
use crate::packaging::framework_parts;
use crate::probe::host::driver_files;

const MOST_ENTRIES: usize = 200_000;
/// Source, settings and data, of which a project may have millions. They are passed over without a look-up.
#[rustfmt::skip]
const NEVER_CODE: &[&str] = &[
    "c", "cc", "cpp", "csv", "cu", "cuh", "flac", "gif", "h", "hpp", "html", "ipynb", "jpeg", "jpg", "json", "jsonl", "md",
    "mp3", "mp4", "npy", "npz", "parquet", "pdf", "png", "py", "pyc", "rst", "svg", "toml", "tsv", "txt", "wav", "xml",
    "yaml", "yml",
];

/// Adds a file's code to `build`, with what the file says about the CUDA release behind it.
pub fn add_code(build: &mut Build, path: &Path, code: GpuCode) {
    let runtime = code.dynamic.needed.iter().find_map(|name| libraries::runtime_release(name));
    let ptx = code.fatbins.iter().flat_map(|fatbins| &fatbins.code).filter_map(|code| code.ptx_version()).max();
    // PTX that is loaded by itself needs no runtime, only a driver that knows its version.
    let is_linked = code.dynamic.is_program || code.dynamic.soname.is_some() || !code.dynamic.needed.is_empty();
    let from_code = match code.toolkit {
        None if is_linked => ptx.and_then(releases::first_with_ptx),
        toolkit => toolkit,
    };
    let exact = match runtime {
        Some(runtime) if runtime.major < 11 => Some(runtime),
        Some(runtime) => from_code.filter(|release| release.major == runtime.major),
        None => from_code,
    };
    let refines = |known: CudaVersion| build.cuda_is_major_only && exact.is_some_and(|it| it.major == known.major);
    if build.cuda.is_none_or(refines) {
        build.cuda = exact.or(runtime);
        build.cuda_is_major_only = exact.is_none() && runtime.is_some();
    }
    build.links_torch |= code.dynamic.needed.iter().any(|name| framework_parts::is_torch_library(name));
    if !code.fatbins.is_empty() || code.foreign_machine.is_some() {
        let GpuCode { fatbins, foreign_machine, .. } = code;
        build.files.push(CodeFile {
            path: text_of(path),
            fatbins,
            declared: false,
            foreign_machine: foreign_machine.map(Into::into),
        });
    }
}

/// Where its code did not tell the CUDA release, a name may tell the major one.
pub fn settle_cuda(build: &mut Build, major: Option<u32>) {
    if let (None, Some(major)) = (build.cuda, major) {
        build.cuda = Some(CudaVersion::new(major, 0));
        build.cuda_is_major_only = true;
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn read_file(reader: &Reader, path: &Path) -> io::Result<Option<GpuCode>> {
    reader.touching(path);
    gpu_code::read(&DiskFile::open(path)?)
}

fn build_of(path: &Path, code: GpuCode) -> Build {
    let mut build = Build { name: file_name(path).into(), path: text_of(path), ..Build::default() };
    if code.has_amd_code && code.fatbins.is_empty() {
        build.backend = Backend::Rocm;
    }
    add_code(&mut build, path, code);
    build
}

fn is_worth_reporting(build: &Build) -> bool {
    !build.files.is_empty() || build.cuda.is_some() || build.backend == Backend::Rocm
}

pub fn read_with_libraries(reader: &Reader, path: &Path) -> io::Result<()> {
    let code = read_file(reader, path)?.ok_or_else(|| {
        io::Error::other("it is not a program, library, object, archive, fatbin, cubin, PTX file, wheel or script, nor a requirements file, pyproject.toml, uv.lock, pylock.toml or Dockerfile")
    })?;
    // What a library loads depends on the program that loads it, so only programs are followed.
    let follow = code.dynamic.is_program && code.foreign_machine.is_none();
    let is_loadable = (follow || !code.dynamic.needed.is_empty()) && code.foreign_machine.is_none();
    let named = build_of(path, code);
    let mut builds = vec![named.clone()];
    let mut libraries = if follow { needed_libraries(reader, path)? } else { Vec::new() };
    let mut opened = if follow { plugins::named_by_variables(reader, path, &libraries) } else { Vec::new() };
    libraries.extend(opened.iter().cloned());
    let uses_ggml = plugins::uses_ggml(&libraries);
    let for_amd = plugins::ggml_backend(path, &libraries, "libggml-hip");
    let mut backends = Vec::from_iter(plugins::ggml_backend(path, &libraries, "libggml-cuda"));
    if is_loadable {
        backends.extend(plugins::onnxruntime_providers(path, &libraries));
    }
    backends.retain(|backend| backend != path);
    opened.extend(backends.iter().cloned());
    libraries.extend(backends.into_iter().chain(for_amd).chain(plugins::ollama_backend(path)));
    for library in &libraries {
        match read_file(reader, library) {
            Ok(Some(code)) if !libraries::is_driver(&file_name(library)) => {
                let mut build = build_of(library, code);
                if libraries::is_nvidias(&build.name) {
                    build.kind = BuildKind::VendorLibrary;
                }
                builds.push(build);
            }
            Ok(_) => {}
            Err(error) => reader.could_not_read(library, error),
        }
    }
    builds.retain(is_worth_reporting);
    if uses_ggml && builds.iter().all(|build| build.files.is_empty()) {
        let backend = builds.first().map_or(Backend::Cpu, |build| build.backend);
        let kind = BuildKind::Framework(Framework::LlamaCpp);
        builds = vec![Build { name: "llama.cpp".into(), path: text_of(path), kind, backend, ..Build::default() }];
    }
    builds.iter().for_each(|build| reader.found(build.clone()));
    let may_follow_torch = reader.resolves_libraries && !follow && named.links_torch;
    if is_loadable && !(may_follow_torch && extension::resolve_after_torch(reader, path, &named)) {
        reader.resolve_libraries(&Loadable::File { path, is_program: follow, plugins: &opened, builds: &builds });
    }
    Ok(())
}

fn needed_libraries(reader: &Reader, program: &Path) -> io::Result<Vec<PathBuf>> {
    let announce = |path: &Path| reader.touching(path);
    let system = driver_files::loader(&reader.files, &announce);
    let process = LinkMap::start(&system, program)?;
    reader.check_limit(&process);
    // Where the libraries are resolved too, that tells of these.
    for missing in process.unresolved.iter().filter(|it| !libraries::is_driver(&it.name) && !reader.resolves_libraries)
    {
        match &missing.obstacle {
            Some((candidate, why)) => reader.could_not_load(&candidate.path, why),
            None => reader.could_not_load(Path::new(&missing.name), "it is needed, but the loader does not find it"),
        }
    }
    Ok(process.objects.into_iter().skip(1).map(|object| object.found.path).collect())
}

pub fn is_library_name(name: &str) -> bool {
    name.ends_with(".so")
        || name.split_once(".so.").is_some_and(|(_, rest)| rest.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

#[derive(Default)]
struct Walk {
    seen: HashSet<(u64, u64)>,
    pending: Vec<PathBuf>,
    /// Under each of their names.
    libraries: Vec<PathBuf>,
    /// The programs and libraries that use CUDA, other than NVIDIA's own.
    loadable: Vec<Build>,
}

/// Follows links, but reads each file and folder once.
pub fn read_folder(reader: &Reader, folder: &Path) {
    let mut walk = Walk { pending: vec![folder.to_owned()], ..Walk::default() };
    let mut visited = 0;
    while let Some(path) = walk.pending.pop() {
        visited += 1;
        if visited > MOST_ENTRIES {
            reader.could_not_read(folder, "it holds more than 200,000 entries, and the rest were left out");
            break;
        }
        if let Err(error) = visit(reader, &path, &mut walk) {
            reader.could_not_read(&path, error);
        }
    }
    if !walk.loadable.is_empty() {
        reader.resolve_libraries(&Loadable::Folder { builds: &walk.loadable, libraries: &walk.libraries });
    }
}

fn may_lead_to_code(entry: &DirEntry) -> bool {
    let name = entry.file_name();
    let is_data =
        Path::new(&name).extension().is_some_and(|own| NEVER_CODE.iter().any(|it| own.eq_ignore_ascii_case(it)));
    name != ".git" && !(is_data && entry.file_type().is_ok_and(|kind| kind.is_file()))
}

fn visit(reader: &Reader, path: &Path, walk: &mut Walk) -> io::Result<()> {
    reader.touching(path);
    let name = file_name(path);
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let should_hold_code = is_library_name(&name) || ["o", "a", "cubin", "fatbin", "ptx", "whl"].contains(&extension);
    let metadata = match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !should_hold_code => return Ok(()),
        other => other?,
    };
    if is_library_name(&name) {
        walk.libraries.push(path.to_owned());
    }
    if !walk.seen.insert((metadata.dev(), metadata.ino())) {
        return Ok(());
    }
    if metadata.is_dir() {
        let entries = path.read_dir()?.flatten().filter(may_lead_to_code);
        let mut names = Vec::from_iter(entries.map(|entry| entry.file_name()));
        names.sort();
        walk.pending.extend(names.into_iter().rev().map(|name| path.join(name)));
    } else if extension == "whl" {
        packages::read_all(reader, &[Site::wheel(path)?], None, None);
    } else if should_hold_code
        || (metadata.is_file() && metadata.len() > 0 && (metadata.mode() & 0o111 != 0 || extension.is_empty()))
    {
        let code = read_file(reader, path)?;
        let is_loadable = code.as_ref().is_some_and(|it| !it.dynamic.needed.is_empty() && it.foreign_machine.is_none());
        match code.map(|code| build_of(path, code)) {
            Some(build) if is_worth_reporting(&build) => {
                if is_loadable && build.backend == Backend::Cuda && !libraries::is_nvidias(&name) {
                    walk.loadable.push(build.clone());
                }
                reader.found(build);
            }
            // A `.so` may be a linker script, but these are only ever GPU code.
            None if ["cubin", "fatbin", "ptx"].contains(&extension) => {
                return Err(io::Error::other(format!("it does not begin as a {extension} file does")));
            }
            // It may be an earlier report, which the next may replace.
            None if !should_hold_code && metadata.mode() & 0o111 == 0 => crate::binary::opened::forget_latest(),
            _ => {}
        }
    }
    Ok(())
}
