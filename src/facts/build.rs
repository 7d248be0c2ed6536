//! The programs and packages that were read, and the GPU code in them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Installed, Loading, Message, Name, Project, Resolved, Setting, Triton, VersionText};
use crate::cuda::fit::Fatbins;
use crate::cuda::images::Condition;
use crate::cuda::{CudaVersion, DriverVersion, PythonVersion};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Target {
    pub path: FilePath,
    pub chosen: Chosen,
    pub python: Option<Python>,
    pub script: Option<crate::slurm::script::Script>,
    /// If it is a container image, its paths are the image's, and nothing in it may be run or loaded here.
    pub image: Option<Image>,
    /// What its files ask for, if it is not installed.
    pub project: Option<Project>,
    /// What the user's installer made of that.
    pub resolved: Option<Resolved>,
    pub builds: Vec<Build>,
    /// The packages that bear on the GPU.
    pub installed: Vec<Installed>,
    /// Every package of a Python environment, for `diff`. `None` for any other target.
    pub packages: Option<Vec<(Name, VersionText)>>,
    /// `None` if it was not asked for, or the target loads nothing by itself.
    pub loading: Option<Loading>,
    pub other_pythons: Vec<OtherPython>,
    /// Files inside it that could not be read. Each costs only its own result.
    pub unread: Vec<Unread>,
    /// Why the target as a whole could not be read.
    pub refusal: Option<Unread>,
    /// False if the probe was interrupted.
    pub complete: bool,
}

impl Target {
    pub fn package(&self, name: &str) -> Option<&Installed> {
        self.installed.iter().find(|it| it.name == name)
    }

    /// Each package that can be imported, with the path by which findings and imports name it.
    pub fn importable(&self) -> impl Iterator<Item = (&Name, &FilePath)> {
        let dependents = self.installed.iter().filter_map(|it| Some((&it.name, &it.main_module.as_ref()?.path)));
        self.builds.iter().map(|build| (&build.name, &build.path)).chain(dependents)
    }

    /// Gives a package that is still there the main module that it had, unless it is imported anyway.
    pub fn keep_importable(&mut self, earlier: &Installed) {
        let Some((_, version)) = self.packages.iter().flatten().find(|(name, _)| *name == earlier.name) else { return };
        if self.importable().any(|(name, _)| *name == earlier.name) {
            return;
        }
        match self.installed.iter_mut().find(|it| it.name == earlier.name) {
            Some(package) => package.main_module.clone_from(&earlier.main_module),
            None => {
                self.installed.push(Installed { version: version.clone(), requirements: Vec::new(), ..earlier.clone() })
            }
        }
    }

    pub fn framework(&self, framework: Framework) -> Option<&Build> {
        self.builds.iter().find(|build| build.kind == BuildKind::Framework(framework))
    }
}

/// How it came to be a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Chosen {
    #[default]
    Named,
    ActiveEnvironment,
    LocalVenv,
    PythonOnPath,
    /// It is what a running or watched process runs.
    Process,
    /// Pasted text describes it.
    Pasted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unread {
    pub path: FilePath,
    pub message: Message,
    /// It is a library that the target cannot start without.
    #[serde(default)]
    pub is_needed: bool,
    /// It is only asked for, and the tables cannot tell what would be installed.
    #[serde(default)]
    pub is_unknown_release: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Python {
    /// `None` for a bare folder of packages.
    pub interpreter_path: Option<FilePath>,
    pub prefix_path: FilePath,
    pub version: Option<PythonVersion>,
    pub installer: Installer,
    /// A distribution's own Python, into which pip refuses to install.
    pub externally_managed: bool,
    pub keeper: Keeper,
    /// With the processor, this decides which wheels install.
    pub glibc: Option<VersionText>,
    pub processor: Setting,
    pub triton: Option<Triton>,
    /// The folders that it imports from, less the standard library.
    pub import_path: Vec<FilePath>,
}

/// Who may change an environment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Keeper {
    #[default]
    Unknown,
    User,
    OtherUser,
    /// It is a whole installation of Python, and no environment.
    System,
    /// It holds conda itself, its cache and the other environments.
    CondaBase,
    /// This tool makes it from a lock file.
    Lock {
        tool: super::project::Manager,
        project_path: Option<FilePath>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct OtherPython {
    pub path: FilePath,
    /// A Jupyter kernel, as opposed to a command on `PATH`.
    pub is_kernel: bool,
    pub frameworks: Vec<Package>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Installer {
    #[default]
    Pip,
    Uv,
    Conda,
    Mamba,
    Micromamba,
}

/// One thing that is judged on its own: a framework, another package, or a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Build {
    pub name: Name,
    pub version: Option<VersionText>,
    pub path: FilePath,
    pub kind: BuildKind,
    pub backend: Backend,
    pub cuda: Option<CudaVersion>,
    /// Only the major release is known, as from a soname; `cuda` then has minor 0.
    pub cuda_is_major_only: bool,
    pub files: Vec<CodeFile>,
    /// It also generates code at run time, which cannot be judged from its files.
    pub compiles_at_run_time: bool,
    /// Whether conda installed it, as opposed to pip or uv.
    pub from_conda: bool,
    /// The name that an installer knows it by.
    pub distribution: Option<Name>,
    /// Where it was installed from, if not from an index: a folder, or empty for a URL, which may hold a token.
    pub source_path: Option<FilePath>,
    pub links_torch: bool,
    /// The torch release that it says it was built for: `2.2.1`, or just `2.2`.
    pub pinned_torch: Option<VersionText>,
    /// Separate packages that must be of the same version as it.
    pub plugins: Vec<Package>,
    pub shadowing: Option<Shadowing>,
    /// A file that it cannot be imported without, and that is gone or damaged.
    pub damage: Option<Unread>,
    /// It reaches the GPU only through other packages, or through code that it compiles as it runs.
    pub holds_no_kernels: bool,
    /// It came from an index as a wheel, so other releases are likely to be there too.
    pub is_published_wheel: bool,
    /// What to import, for a package that is no framework.
    pub module: Option<Name>,
    /// Looked for only where NumPy 2 is installed.
    pub numpy_1_use: Option<NumpyUse>,
    /// It is only asked for, and all that is said of it comes from tables.
    pub listing: Option<Listing>,
    /// The other packages of its list that go with this release. Only a report of 0.1, which has no project, has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub listed_with: Vec<Name>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Listing {
    pub form: ListForm,
    /// If not, it is judged as the newest release known.
    pub is_pinned: bool,
}

/// Where a build is asked for. In a file, its path is `FILE:LINE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ListForm {
    CommandLine,
    Requirements,
    Pyproject,
    Lock,
    Dockerfile,
}

/// What an image declares.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Image {
    /// One for each `NVIDIA_REQUIRE_*`.
    pub conditions: Vec<Condition>,
    pub compatibility: Option<CompatibilityLibrary>,
}

/// A newer `libcuda.so` that the image brings along.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CompatibilityLibrary {
    pub version: DriverVersion,
    /// `None` if it does not list them.
    pub accepted_branches: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Package {
    pub name: Name,
    pub version: VersionText,
}

/// When a module that was compiled against NumPy 1 first reaches for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum NumpyUse {
    AtImport,
    WithArrays,
}

/// The environment's own copy of a package, which another copy is imported in place of.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shadowing {
    pub overlay: Overlay,
    pub hidden_path: FilePath,
    pub hidden_version: Option<VersionText>,
}

/// A place that Python searches before an environment's own packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlay {
    PythonPath,
    UserSite,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BuildKind {
    Framework(Framework),
    Package,
    #[default]
    File,
    /// One of NVIDIA's libraries that a program links to, and may never call on this GPU.
    VendorLibrary,
}

/// Matches on this name every variant, so that the compiler lists what a new framework needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Framework {
    Torch,
    Jax,
    TensorFlow,
    CuPy,
    OnnxRuntime,
    LlamaCpp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    #[default]
    Cuda,
    Cpu,
    Rocm,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CodeFile {
    pub path: FilePath,
    pub fatbins: Vec<Fatbins>,
    /// The build's own statement of its targets, in place of a walk over its fatbins.
    pub declared: bool,
    /// The processor that its host code is for, if not this machine's.
    pub foreign_machine: Option<Setting>,
}
