//! Which copy of each CUDA library a target would load, and what that breaks.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Framework, Message, Name, Symbol, VersionText};
use crate::cuda::CudaVersion;
use crate::cuda::libraries::Rule;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Loading {
    pub libraries: Vec<LoadedLibrary>,
    pub breakages: Vec<Breakage>,
    /// A change to the environment under which the search was repeated, and came out right.
    pub remedy: Option<Remedy>,
    pub collisions: Vec<Collision>,
    /// The packages whose modules were all followed down to their symbols.
    pub linked_paths: Vec<FilePath>,
    pub compilers: Vec<BundledCompiler>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LoadedLibrary {
    pub soname: Name,
    pub winner: LibraryCopy,
    pub needed_by_path: FilePath,
    pub rule: Rule,
    /// The search-path entry that led to it, as written.
    pub entry_path: Option<FilePath>,
    pub environment_module: Option<FilePath>,
    /// Opened on first use, not at start-up or import.
    pub on_demand: bool,
    /// Other files of this name, those that the search comes to first.
    pub passed_over: Vec<LibraryCopy>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct LibraryCopy {
    pub path: FilePath,
    /// Where the file really is, if `path` is a link from another folder.
    pub real_folder_path: FilePath,
    pub version: Option<VersionText>,
    /// The program ships it, or its environment pins it.
    pub is_own: bool,
    pub is_stub: bool,
    /// It has the same contents as the winner.
    pub equals_winner: bool,
    /// It has everything that the winner was found to lack.
    pub would_do: bool,
}

impl LoadedLibrary {
    /// The copy that ought to have won, if a different one did.
    pub fn displaced(&self) -> Option<&LibraryCopy> {
        if let Some(cure) = self.passed_over.iter().filter(|copy| copy.would_do).max_by_key(|copy| copy.is_own) {
            return Some(cure);
        }
        if self.winner.is_own || self.passed_over.iter().any(|copy| copy.is_own && copy.equals_winner) {
            return None;
        }
        self.passed_over.iter().find(|copy| copy.is_own)
    }

    /// Whether another copy would cure what this one lacks.
    pub fn is_curable(&self) -> bool {
        self.passed_over.iter().any(|copy| copy.would_do)
    }
}

/// Something that the loader would refuse.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Breakage {
    pub soname: Name,
    pub needed_by_path: FilePath,
    /// The file that the loader picked, if it found one.
    pub path: Option<FilePath>,
    pub lack: Lack,
    /// The program may provide the library itself, or may never load the part that needs it.
    pub is_avoidable: bool,
    /// The build that it stops.
    pub build_path: Option<FilePath>,
    /// Every copy that was passed over falls short in the same way.
    #[serde(default)]
    pub no_copy_would_do: bool,
    /// It is still there when the search is repeated with the remedy.
    #[serde(default)]
    pub outlasts_remedy: bool,
    /// Another package has the library, but nothing was seen to load it from there.
    #[serde(default)]
    pub overlooked_path: Option<FilePath>,
    #[serde(default)]
    pub impact: Impact,
    /// The installed framework lacks it, so the package was built for another.
    #[serde(default)]
    pub framework: Option<Framework>,
    /// The package has a file for each of several releases of torch, of which this is the newest.
    #[serde(default)]
    pub newest_torch: Option<VersionText>,
    /// What is lacking differs from what the framework has in its kind of `std::string`.
    #[serde(default)]
    pub is_of_string_abi: bool,
}

/// What a breakage means for its package. Ordered from worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Impact {
    // It cannot be imported, or none of its GPU code loads.
    #[default]
    Whole,
    // It fails if the program reaches that module.
    Module,
    // Its GPU code loads without that module, or the program may never call it.
    Optional,
}

/// A compiler that a package calls as it runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BundledCompiler {
    pub build_path: FilePath,
    pub tool: Tool,
    pub path: FilePath,
    pub release: CudaVersion,
    /// The package gives the driver its PTX, and not machine code.
    pub emits_ptx: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Ptxas,
    TritonPtxas,
    /// Triton takes it in place of the other from compute capability 10.0 on.
    TritonBlackwellPtxas,
    Nvrtc,
    Nvvm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Lack {
    File,
    Unloadable { message: Message },
    Version(Symbol),
    Symbol { symbol: Symbol, version: Option<Symbol>, others: usize },
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Remedy {
    /// New values, where they change. Empty unsets the variable.
    pub library_path: Option<FilePath>,
    pub preload_path: Option<FilePath>,
    /// Unloading these has the same effect as the new values.
    pub environment_module: Vec<FilePath>,
}

/// Installed packages that claim the same file or the same import.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Collision {
    pub packages: Vec<super::Package>,
    pub path: FilePath,
    /// Their files differ, but importing this name gives the first package's and never the second's.
    #[serde(default)]
    pub hidden_import: Option<Name>,
}
