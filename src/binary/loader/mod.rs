//! glibc's search for shared libraries, computed without running anything.

mod process;
mod system;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use process::Process;
pub use system::{Inputs, System};

/// Why the loader tries a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// It was asked for by path.
    Path,
    Preload,
    PreloadFile,
    Rpath,
    LibraryPath,
    Runpath,
    Cache,
    DefaultFolder,
}

/// An existing file that the search for one name comes to.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub path: PathBuf,
    pub rule: Rule,
    /// The search-path entry that leads here, as written.
    pub entry: Option<String>,
}
