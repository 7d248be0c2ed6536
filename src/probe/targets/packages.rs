//! Every package of an environment that holds GPU code.

use std::collections::HashMap;
use std::env;

use super::files::{self, is_library_name};
use super::frameworks::{self, assigned};
use super::inventory::{self, Inventory, Module};
use super::provenance::{described, is_from_conda, is_published_wheel};
use super::site::{DistInfo, Site, paths_with};
use super::{Reader, dependents, metadata, numpy, text_of, triton, unread, variants};
use crate::cuda::{CudaVersion, PythonVersion, Release, libraries};
use crate::facts::{Backend, Build, BuildKind, Framework, Shadowing, Unread};
use crate::text::file_name;

/// Common packages with many libraries and no GPU code. On a network file system, each
/// library that need not be opened saves several round trips.
#[rustfmt::skip]
const WITHOUT_GPU_CODE: &[&str] = &[
    "av", "cython", "h5py", "lxml", "matplotlib", "mkl", "numba", "numpy", "pandas", "pillow", "pip", "pyarrow", "pyzmq",
    "scikit-image", "scikit-learn", "scipy", "setuptools", "statsmodels", "sympy",
];

/// NVIDIA's own libraries hold kernels for single architectures and choose among them at
/// run time, so the framework that pins them is judged in their place. Triton bundles some.
pub fn is_toolkit_part(name: &str) -> bool {
    let library = name.strip_prefix("nvidia-").or_else(|| name.strip_prefix("lib")).unwrap_or(name);
    libraries::is_nvidias(&format!("lib{library}"))
        || ["cuda-", "nvjitlink", "nvtx", "triton", "pytorch-triton", "tensorrt"]
            .iter()
            .any(|it| library.starts_with(it))
}

/// Packages that compile their kernels as they run, by how their names begin. As of 2026-12-26.
const COMPILING: &[&str] = &["numba-cuda", "openmm-cuda", "tensorrt-cu", "tensorrt-libs"];

/// What decides which of its files a package loads.
#[derive(Default)]
struct Setting {
    python: Option<PythonVersion>,
    wanted: variants::Wanted,
    has_numpy_2: bool,
}

/// `only` narrows the search to one framework's folder.
pub fn read_all(reader: &Reader, sites: &[Site], only: Option<&str>, python: Option<PythonVersion>) -> Inventory {
    let numpy = sites.iter().find_map(|site| site.distribution(|name| name == "numpy"));
    let has_numpy_2 = numpy.and_then(|it| Release::leading(it.version)) >= Some(Release(2, 0, 0));
    let mut setting = Setting { python, has_numpy_2, ..Setting::default() };
    let first_build = reader.builds.borrow().len();
    read_frameworks(reader, sites, only, &mut setting);
    setting.wanted.cuda = setting.wanted.cuda.or_else(|| cuda_of_wheels(sites));
    let mut inventory = Inventory::default();
    if only.is_some() {
        return inventory;
    }
    for distribution in sites.iter().flat_map(Site::distributions) {
        let name = distribution.name.as_str();
        let is_named_wheel = distribution.site.members().is_some();
        let is_framework =
            frameworks::readers().any(|kind| kind.owns(name) && sites.iter().any(|it| it.names.contains(kind.module)));
        if is_framework
            || inventory.libraries.contains_key(name)
            || (WITHOUT_GPU_CODE.contains(&name) && !is_named_wheel)
        {
            continue;
        }
        let libraries = libraries_of(reader, &distribution, sites);
        inventory
            .libraries
            .insert(name.to_owned(), libraries.iter().map(|(site, path)| site.path.join(path)).collect());
        let is_judged = is_named_wheel || !is_toolkit_part(name);
        let libraries = if is_judged { chosen(name, libraries, &setting) } else { Vec::new() };
        if let Some(modules) = read_package(reader, &distribution, &libraries, sites, &setting) {
            inventory.modules.insert(name.to_owned(), modules);
        }
    }
    add_openmm_without_cuda(reader, sites, &inventory);
    // Requirements are read only where they could bear on something.
    if python.is_some() && reader.builds.borrow().len() > first_build {
        inventory.declarations = metadata::read(reader, sites, python, inventory::is_platform);
        inventory.relate(&reader.builds.borrow());
        triton::mark_users(reader, sites, &mut inventory);
        add_applications(reader, sites, &inventory);
        dependents::mark(reader, sites, &mut inventory, &reader.builds.borrow());
    }
    inventory
}

/// The CUDA release of NVIDIA's wheels, if all are of one major.
fn cuda_of_wheels(sites: &[Site]) -> Option<CudaVersion> {
    let is_numbered_as_cuda = |it: &DistInfo| {
        ["nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "cuda-bindings"].iter().any(|start| it.name.starts_with(start))
    };
    let wheels = sites.iter().flat_map(Site::distributions).filter(is_numbered_as_cuda);
    let mut releases = wheels.filter_map(|it| Release::leading(it.version));
    let first = releases.next()?;
    if releases.any(|other| other.0 != first.0) {
        return None;
    }
    Some(CudaVersion::new(first.0, first.1))
}

/// OpenMM's wheel links to nothing of CUDA's, since its CUDA platform is a plug-in in another. Conda's has it built in.
fn add_openmm_without_cuda(reader: &Reader, sites: &[Site], inventory: &Inventory) {
    let Some(openmm) = sites.iter().find_map(|site| site.distribution(|name| name == "openmm")) else { return };
    let has = |file: &str| inventory.libraries.values().flatten().any(|path| path.ends_with(file));
    let has_plug_in = has("libOpenMMCUDA.so") || inventory.libraries.keys().any(|name| name.starts_with("openmm-cuda"));
    if has("libOpenMM.so") && !has_plug_in && !is_from_conda(reader, &openmm) {
        let build = Build { backend: Backend::Cpu, ..blank_build(&openmm, &[]) };
        reader.found(described(reader, &openmm, sites, build));
    }
}

/// What the user came for may be all Python, as faster-whisper is.
fn add_applications(reader: &Reader, sites: &[Site], inventory: &Inventory) {
    let applications = inventory.installed.iter().filter(|it| it.is_application && !it.is_required);
    for application in applications.filter(|it| !inventory.modules.contains_key(it.name.as_str())) {
        let distribution = sites.iter().find_map(|site| site.distribution(|name| name == application.name));
        if let Some(distribution) = distribution {
            let build = described(reader, &distribution, sites, blank_build(&distribution, &[]));
            reader.found(Build { holds_no_kernels: true, ..build });
        }
    }
}

fn read_frameworks(reader: &Reader, sites: &[Site], only: Option<&str>, setting: &mut Setting) {
    for kind in frameworks::readers().filter(|kind| only.is_none_or(|only| only == kind.module)) {
        let with_folder = sites.iter().filter(|site| site.names.contains(kind.module));
        let mut copies = with_folder.filter_map(|site| Some((site, (kind.read)(reader, site, sites)?)));
        let Some((site, mut build)) = copies.next() else { continue };
        if let Some(overlay) = site.overlay {
            let hidden = copies.find(|(site, _)| site.overlay.is_none());
            build.shadowing =
                hidden.map(|(_, it)| Shadowing { overlay, hidden_path: it.path, hidden_version: it.version });
        }
        if let Some(distribution) = site.distribution(|name| kind.owns(name)) {
            build.version = build.version.or_else(|| Some(distribution.version.into()));
            build.from_conda = is_from_conda(reader, &distribution);
            build.is_published_wheel = !build.from_conda && is_published_wheel(reader, &distribution);
            build.damage = build.damage.or_else(|| hollowed(reader, &distribution, kind.module));
            build.distribution = Some(distribution.name.into());
        }
        if build.kind == BuildKind::Framework(Framework::Torch) {
            setting.wanted.cuda = build.cuda;
            setting.wanted.torch = build.version.as_deref().and_then(Release::leading);
        }
        if let (BuildKind::Framework(framework), true) = (build.kind, setting.has_numpy_2) {
            build.numpy_1_use = numpy::of_framework(framework, &build);
        }
        reader.found(build);
    }
}

/// Removing one of two distributions that share a folder takes their common files. Python imports what is left as an
/// empty namespace, without an error.
fn hollowed(reader: &Reader, distribution: &DistInfo, module: &str) -> Option<Unread> {
    let (names, file) = (distribution.site.list(reader, module), format!("{module}/__init__.py"));
    if names.is_empty() || names.iter().any(|name| name.starts_with("__init__.")) {
        return None;
    }
    paths_with(&distribution.record(reader), "/__init__.py").find(|path| *path == file)?;
    Some(unread(&distribution.site.path.join(file), "it was installed, but is gone"))
}

/// The package's shared libraries, each with the site that it lies in.
pub fn libraries_of<'a>(reader: &Reader, distribution: &DistInfo<'a>, sites: &'a [Site]) -> Vec<(&'a Site, String)> {
    let site = distribution.site;
    let is_library = |path: &str| is_library_name(path.rsplit('/').next().unwrap_or_default());
    if let Some(members) = site.members() {
        return members.iter().filter(|path| is_library(path)).map(|path| (site, path.clone())).collect();
    }
    let record = distribution.record(reader);
    let listed = paths_with(&record, ".so").filter(|path| is_library(path)).map(|path| (site, path.to_owned()));
    let mut found: Vec<_> = listed.collect();
    if !record.is_empty() && !paths_with(&record, ".pth").any(|path| path.ends_with(".pth")) {
        return found;
    }
    // An editable or egg install lists no files, so its folders are searched.
    let declared = site.text(reader, &format!("{}/top_level.txt", distribution.folder));
    let modules = declared.unwrap_or_else(|| distribution.name.replace('-', "_"));

    for module in modules.split_whitespace() {
        let is_module = |name: &&String| name.split('.').next() == Some(module);
        let Some(home) = sites.iter().find(|site| site.names.iter().any(|name| is_module(&name))) else { continue };
        let mut pending: Vec<(String, u8)> =
            home.names.iter().filter(is_module).map(|name| (name.clone(), 0)).collect();
        while let Some((path, depth)) = pending.pop() {
            if is_library(&path) && found.iter().all(|(_, known)| *known != path) {
                found.push((home, path));
            } else if depth < 3 && !path.contains('.') && !path.ends_with("__pycache__") {
                pending.extend(home.list(reader, &path).into_iter().map(|name| (format!("{path}/{name}"), depth + 1)));
            }
        }
    }
    found
}

type Library<'a> = (&'a Site, String);

/// The libraries that could be loaded here, and are the package's own work.
fn chosen<'a>(name: &str, mut libraries: Vec<Library<'a>>, setting: &Setting) -> Vec<Library<'a>> {
    if name == "bitsandbytes" {
        return Vec::from_iter(bitsandbytes_choice(libraries, setting.wanted.cuda));
    }
    libraries.retain(|(_, path)| {
        !variants::is_never_loaded(path, setting.python)
            && (is_toolkit_part(name) || !libraries::is_nvidias(file_name(path)))
    });
    // A file that only the other CUDA's folder has is no more loaded than the rest of that folder.
    let major_of = |(_, path): &Library| variants::cuda_major(path);
    if let Some(cuda) = setting.wanted.cuda
        && libraries.iter().any(|it| major_of(it) == Some(cuda.major))
    {
        libraries.retain(|it| major_of(it).is_none_or(|major| major == cuda.major));
    }
    // The first file tells the package's CUDA, and the oldest asks least of the driver.
    libraries.sort_by_key(|it| major_of(it).unwrap_or(u32::MAX));
    let mut families: HashMap<String, Vec<&str>> = HashMap::new();
    libraries.iter().for_each(|(_, path)| families.entry(variants::family(path)).or_default().push(path));
    let is_chosen =
        |(_, path): &&Library| !variants::is_passed_over(path, &families[&variants::family(path)], setting.wanted);
    libraries.iter().filter(is_chosen).cloned().collect()
}

fn blank_build(distribution: &DistInfo, libraries: &[Library]) -> Build {
    let (name, site) = (distribution.name.as_str(), distribution.site);
    let tops = libraries.iter().filter_map(|(site, path)| Some((*site, path.split('/').next()?)));
    let tops = tops.filter(|(_, top)| !top.ends_with(".libs") && *top != "..");
    let own = name.replace('-', "_");
    // A library that lies loose beside a package's folder is a part of it, or a stub that makes the wheel a binary one.
    let home = if site.names.contains(&own) {
        Some((site, own.as_str()))
    } else {
        tops.min_by_key(|(_, top)| is_library_name(top))
    };
    let module = home.and_then(|(_, top)| top.split('.').next()).filter(|module| *module != "lib");
    Build {
        name: name.into(),
        version: Some(distribution.version).filter(|version| !version.is_empty()).map(Into::into),
        // Namespaces are shared, and a path must tell one build from another.
        path: text_of(&match home.filter(|(_, top)| !["nvidia", "cuda", "lib"].contains(top)) {
            Some((site, top)) => site.path.join(top),
            None => site.path.join(distribution.folder),
        }),
        kind: BuildKind::Package,
        distribution: Some(name.into()),
        // It takes the place of Numba's own module.
        module: if name == "numba-cuda" { Some("numba.cuda".into()) } else { module.map(Into::into) },
        ..Build::default()
    }
}

/// Adds a library's code to `build`. `None` if it is no library for this processor.
pub fn add_module(reader: &Reader, site: &Site, relative: &str, build: &mut Build) -> Option<Module> {
    let (code, size) = site.code(reader, relative)?;
    let module = Module {
        path: site.path.join(relative),
        relative: relative.to_owned(),
        size,
        soname: code.dynamic.soname.clone(),
        needed: code.dynamic.needed.clone(),
        has_kernels: !code.fatbins.is_empty(),
    };
    let is_loadable = code.foreign_machine.is_none();
    files::add_code(build, &module.path, code);
    is_loadable.then_some(module)
}

/// Reports the package and returns its modules, unless it has nothing to do with a GPU or a framework.
fn read_package(
    reader: &Reader,
    distribution: &DistInfo,
    libraries: &[Library],
    sites: &[Site],
    setting: &Setting,
) -> Option<Vec<Module>> {
    let name = distribution.name.as_str();
    let mut build = blank_build(distribution, libraries);
    let is_companion = matches!(name, "torchvision" | "torchaudio");
    if is_companion {
        let declared = distribution.site.text(reader, &format!("{name}/version.py")).unwrap_or_default();
        build.version = assigned(&declared, "__version__").map(Into::into).or(build.version);
        build.cuda = build.version.as_deref().and_then(CudaVersion::in_label);
    }
    let modules: Vec<Module> =
        libraries.iter().filter_map(|(site, path)| add_module(reader, site, path, &mut build)).collect();
    if !modules.is_empty() {
        // A package may carry files for other processors beside its own.
        build.files.retain(|file| file.foreign_machine.is_none());
    }
    // TensorRT is three packages, of which one has the libraries.
    build.compiles_at_run_time = COMPILING.iter().any(|start| name.starts_with(start))
        && (!name.starts_with("tensorrt") || name.ends_with("libs"))
        && !name.ends_with("mlir");
    if build.files.is_empty() && is_companion {
        build.backend = if build.cuda.is_none() { Backend::Cpu } else { Backend::Cuda };
    } else if build.files.is_empty() {
        build.holds_no_kernels = true;
        if !build.compiles_at_run_time && !modules.iter().any(|it| it.framework().is_some() || it.needs_cuda()) {
            return None;
        }
    }
    files::settle_cuda(&mut build, variants::cuda_major(name).or_else(|| modules.iter().find_map(Module::cuda_major)));
    if setting.has_numpy_2 && distribution.site.members().is_none() {
        build.numpy_1_use = numpy::of_modules(reader, &modules);
    }
    reader.found(described(reader, distribution, sites, build));
    Some(modules)
}

/// bitsandbytes ships one library for each CUDA release and loads the one nearest torch's.
fn bitsandbytes_choice(libraries: Vec<(&Site, String)>, torch_cuda: Option<CudaVersion>) -> Option<(&Site, String)> {
    let release = |digits: &str| CudaVersion::in_label(&format!("+cu{digits}"));
    let wanted = env::var("BNB_CUDA_VERSION").ok().and_then(|digits| release(&digits)).or(torch_cuda);
    let builds = libraries.into_iter().filter_map(|(site, path)| {
        let cuda = release(path.split_once("libbitsandbytes_cuda")?.1.strip_suffix(".so")?)?;
        Some((cuda, site, path))
    });
    let nearness = |cuda: CudaVersion| match wanted {
        Some(wanted) => (cuda.major.abs_diff(wanted.major), cuda > wanted, cuda.minor.abs_diff(wanted.minor)),
        None => (cuda.major, false, cuda.minor),
    };
    builds.min_by_key(|(cuda, ..)| nearness(*cuda)).map(|(_, site, path)| (site, path))
}
