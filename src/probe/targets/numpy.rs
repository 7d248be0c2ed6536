//! Whether a build was compiled against NumPy 1, whose C interface NumPy 2 refuses.
//!
//! NumPy 2 moved `numpy.core` to `numpy._core`. Its headers, and pybind11 from 2.12, try the new name
//! first, so a module that holds only the old one is for NumPy 1 (numpy/__multiarray_api.h).

use super::Reader;
use super::inventory::Module;
use crate::binary::constants;
use crate::binary::source::DiskFile;
use crate::cuda::Release;
use crate::facts::{Build, Framework, NumpyUse};
use crate::packaging::flaws;

/// Frameworks are too large to search, so their releases tell.
pub fn of_framework(framework: Framework, build: &Build) -> Option<NumpyUse> {
    if build.from_conda || !flaws::is_for_numpy_1(&build.name, Release::leading(build.version.as_deref()?)?) {
        return None;
    }
    Some(if framework == Framework::Torch { NumpyUse::WithArrays } else { NumpyUse::AtImport })
}

/// A package's modules are built together, so the first that names NumPy speaks for all.
pub fn of_modules(reader: &Reader, modules: &[Module]) -> Option<NumpyUse> {
    let is_importable =
        |module: &&Module| !module.file_name().starts_with("lib") || module.relative.contains(".cpython-");
    for module in modules.iter().filter(is_importable) {
        reader.touching(&module.path);
        let Ok(file) = DiskFile::open(&module.path) else { continue };
        let (mut names_old, mut imports_array) = (false, false);
        let names_new = constants::find(&file, "numpy.", |text| {
            names_old |= text.starts_with("numpy.core.");
            imports_array |= text.starts_with("numpy.core._multiarray_umath");
            if text.starts_with("numpy._core") { Some(()) } else { None }
        });
        if names_new.is_some() {
            return None;
        }
        if !names_old {
            continue;
        }
        // pybind11 2.12 joins the name as it runs, but has this message for what it finds.
        if constants::contains(&file, "NumPy 2") {
            return None;
        }
        return Some(if imports_array { NumpyUse::AtImport } else { NumpyUse::WithArrays });
    }
    None
}
