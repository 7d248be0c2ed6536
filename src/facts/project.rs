//! What a project's files ask to have installed. Nothing here was looked up in a table, and no marker was evaluated.
//!
//! No address is kept, since one may hold a token: each index and image is sorted into a kind while it is read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Message, Name, Setting, VersionText};
use crate::cuda::{Code, CudaVersion, Release};
use crate::packaging::version::{self, normalised};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Project {
    /// The file that is judged: the one that was named, or the one chosen in a folder. Empty for a bare requirement.
    pub path: FilePath,
    pub tool: Manager,
    /// How that file is written.
    pub form: Form,
    /// In order. Each is resolved by itself, and replaces what an earlier one installed only if that does not satisfy it.
    /// A conda environment has two, conda's and then pip's, and a Dockerfile has one for each command.
    pub installs: Vec<Install>,
    /// For a lock, what the manifest beside it asks for. That is where a fix is written.
    pub manifest: Option<Install>,
    /// The extras and groups that `--extra` and `--group` can choose.
    pub parts: Vec<Offered>,
    /// Sets of parts of which at most one can be installed.
    pub conflicts: Vec<Vec<Part>>,
    /// Every statement about Python's version. All of them hold at once.
    pub pythons: Vec<PythonAsked>,
    /// What a Dockerfile's last stage comes down to.
    pub base: Option<Base>,
    /// Every file that was read.
    pub files: Vec<FilePath>,
    /// Install files in the folder that were seen and not judged.
    pub others: Vec<OtherFile>,
    /// The frameworks that its scripts import, nearest first. They are looked for only if it names neither torch nor JAX.
    pub imports: Vec<Import>,
    /// The tool that it is set up for, where its README installs it with pip alone.
    pub passed_over: Option<Manager>,
    /// The command that installs it adds no index or channel to those that it names.
    pub has_all_indexes: bool,
    pub readme: ReadmeSays,
    /// Whatever was neither understood nor known to be harmless.
    pub unread: Vec<NotRead>,
}

/// What a project's README tells beyond the installs that come from it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ReadmeSays {
    /// It gives a command that installs the project, so an image is not the only way.
    pub installs_it: bool,
    /// It tells how to install the project, and has no word of CUDA or cuDNN.
    pub asks_for_no_cuda: bool,
    /// It has uv or the newest pip install the project, and not the pip that came with its Python.
    pub has_new_pip: bool,
    /// One of its commands is uv's.
    pub uses_uv: bool,
    /// The packages of the project's file that it names too, and so may say how to get.
    pub names: Vec<Name>,
    /// Those of them that it names in a line about installing.
    pub installs: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Import {
    pub name: Name,
    /// `FILE:LINE`.
    pub place: FilePath,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OtherFile {
    pub path: FilePath,
    /// As its name tells.
    pub form: Form,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum Manager {
    /// Also where the files name no tool, so that `uv pip` may be used as well.
    #[default]
    Pip,
    Uv,
    Poetry,
    Pdm,
    Rye,
    Pixi,
    Pipenv,
    Conda,
    /// As the tool of an `Install`, it stands for what the base image already holds.
    Docker,
}

/// The syntax that a requirement is written in, and so its replacement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Form {
    CommandLine,
    #[default]
    Requirements,
    /// A PEP 508 string in `pyproject.toml`.
    Pyproject,
    /// An entry of `[tool.poetry.dependencies]`, or of a group's.
    PoetryTable,
    /// An entry of pixi's `dependencies` or `pypi-dependencies`.
    PixiTable,
    Pipfile,
    /// `environment.yml`, or a list that conda exported.
    CondaEnvironment,
    SetupPy,
    SetupCfg,
    /// It is not edited by hand.
    Lock,
    /// A `FROM` line, or an argument of a `RUN`.
    Dockerfile,
    /// An argument of a command in a README.
    Readme,
    /// No file or command installs it, but a script imports it.
    Import,
}

/// One run of an installer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Install {
    pub tool: Manager,
    /// `FILE`, or `FILE:LINE` of a command.
    pub place: FilePath,
    pub wanted: Vec<Wanted>,
    /// Indexes or channels, in the order that the tool consults them. PyPI is listed wherever it is in use, named or not,
    /// so a list of none means `--no-index`. In a lock it is empty, and each package has its own.
    pub indexes: Vec<Index>,
    pub strategy: IndexStrategy,
    pub resolution: Resolution,
    /// `--pre`.
    pub allows_prereleases: bool,
    /// Nothing comes with what is listed: it is a lock, or has `--no-deps`.
    pub is_closed: bool,
    /// `--upgrade` or `--force-reinstall`: what it names is replaced even if it is satisfied.
    pub upgrades: bool,
    /// uv's `--torch-backend`, which takes PyTorch's packages from this index. `auto` is `Unknown`.
    pub torch_backend: Option<Serves>,
    /// Releases after some date are left out, as by uv's `exclude-newer`, so the newest known may not be taken.
    pub has_cutoff: bool,
    /// `--no-build-isolation`.
    pub builds_in_place: bool,
    /// A README gives it beside the command that installs the project's file.
    pub is_from_readme: bool,
    /// What it compiles for a fixed list of GPUs.
    pub extensions: Vec<Extension>,
}

/// The CUDA code of a folder whose `setup.py` names the GPUs to compile for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Extension {
    /// `FILE:LINE` of the first target.
    pub place: FilePath,
    /// Those of all its branches together.
    pub targets: Vec<Code>,
    /// It reads its arguments or surroundings, and so may leave the list unused.
    pub has_switches: bool,
    /// It has an `if`, and so may give each CUDA only the targets that it knows.
    pub has_conditions: bool,
}

impl Install {
    /// uv and some others ask the extra indexes before the default one.
    pub fn put_default_index_last(&mut self) {
        self.indexes.sort_by_key(|index| index.role == IndexRole::Default);
    }

    pub fn is_of_requirements_file(&self) -> bool {
        self.wanted.iter().any(|it| it.form == Form::Requirements)
    }
}

/// One mention of a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Wanted {
    /// In PEP 503's normal form. A conda package keeps conda's name, such as `pytorch`.
    pub name: Name,
    pub extras: Vec<Setting>,
    /// PEP 440, without spaces, and empty for any release. Poetry's `^2.2` and conda's `=2.2` have been translated.
    pub specifier: VersionText,
    /// PEP 508. It never mentions `extra`: that has become `only_with` and `not_with`.
    pub marker: Option<Setting>,
    /// `FILE:LINE`, or the requirement itself on the command line.
    pub place: FilePath,
    pub form: Form,
    pub role: Role,
    /// It is installed if any of these is chosen. With none, it always is.
    pub only_with: Vec<Part>,
    /// And only if all of these are chosen too.
    pub and_with: Vec<Part>,
    /// It is left out if any of these is chosen, since that part has its own source for the package.
    pub not_with: Vec<Part>,
    pub has_hashes: bool,
    pub source: Source,
    /// It comes from a path on this machine, at which there is nothing.
    pub is_missing: bool,
}

impl Wanted {
    pub fn name_with_extras(&self) -> String {
        version::with_extras(&self.name, self.extras.iter().map(|it| it.as_str()))
    }

    /// Whether it counts when these parts are chosen, its marker aside.
    pub fn is_in(&self, chosen: &[Part]) -> bool {
        let any_chosen = |parts: &[Part]| parts.iter().any(|part| chosen.contains(part));
        (self.only_with.is_empty() || any_chosen(&self.only_with))
            && self.and_with.iter().all(|part| chosen.contains(part))
            && !any_chosen(&self.not_with)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[default]
    Requirement,
    /// It narrows the version or names the source, if something else asks for the package.
    Constraint,
    /// It takes the place of every requirement on its package, and asks for nothing itself.
    Override,
    /// An installer has chosen it already.
    Locked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// The install's indexes.
    #[default]
    Indexes,
    /// This index alone. It does not reach the package's own dependencies.
    Index(Serves),
    /// A wheel's address or path. The specifier holds the version in its name.
    Wheel {
        /// The index that the address belongs to. Any host but PyPI's and PyTorch's is `Unknown`.
        from: Serves,
        /// Its tags, as in `cp310-cp310-linux_x86_64`.
        tags: Setting,
    },
    /// A repository, or an archive of source. What it requires is not known, and without `NAME @` or `#egg=` its name
    /// is the repository's.
    Repository,
    /// A folder that is built from source. What its files require is listed beside it, or is in `unread`.
    Folder,
    Conda {
        /// As in `pytorch::pytorch`, or a lock's. With `None`, the install's channels.
        channel: Option<Channel>,
        /// A build string, which may have `*` in it: `py3.9_cuda11.3_cudnn8.3.2_0`.
        build: Option<Setting>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Extra(Name),
    /// A dependency group, Pipenv's category, or one of pixi's environments.
    Group(Name),
    /// One of a README's commands for installing a framework, by its place among them.
    Command(Name),
}

impl Part {
    pub fn extra(name: &str) -> Self {
        Self::Extra(normalised(name).into())
    }

    pub fn group(name: &str) -> Self {
        Self::Group(normalised(name).into())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Extra(name) | Self::Group(name) | Self::Command(name) => name,
        }
    }

    /// `gpu`, `cuda12`, `cu128` or `torch-gpu`.
    pub fn is_for_gpu(&self) -> bool {
        let is_numbered = |word: &str| word.strip_prefix("cu").is_some_and(|rest| Release::leading(rest).is_some());
        self.name()
            .split('-')
            .any(|word| ["gpu", "nvidia"].contains(&word) || word.starts_with("cuda") || is_numbered(word))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Offered {
    pub part: Part,
    /// The tool installs it unless told not to.
    pub is_default: bool,
    /// The README's first command for the project asks for it. It is installed unless the user names others.
    #[serde(default)]
    pub is_in_readme: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Index {
    pub serves: Serves,
    pub role: IndexRole,
    /// `FILE:LINE`. `None` for the tool's own default.
    pub place: Option<FilePath>,
}

/// What an address shows of an index's contents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Serves {
    /// PyPI, or an index that shows no sign of builds of its own and is taken for a mirror.
    #[default]
    Pypi,
    /// A folder of download.pytorch.org, or of a mirror of it.
    Torch(TorchFolder),
    /// Builds of its own, of these packages only. A name stands also for those that begin with it and a hyphen.
    Only(Vec<Name>),
    /// It may have its own build of anything.
    Unknown,
    Conda(Channel),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TorchFolder {
    Cuda(CudaVersion),
    Cpu,
    Rocm,
    /// `torch_stable.html` or `/whl`, which list every variant.
    All,
    /// Nightly and test builds, and those for other accelerators.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    CondaForge,
    Defaults,
    Pytorch,
    Nvidia,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IndexRole {
    /// PyPI, or what takes its place: `--index-url`, or uv's `default = true`.
    #[default]
    Default,
    /// One of Poetry's primary sources, which together take PyPI's place.
    Primary,
    /// `--extra-index-url`, one of uv's indexes, or a channel.
    Extra,
    /// Poetry asks it only for what no other source has.
    Supplemental,
    /// Only for the packages that name it, which have it as their `Source`.
    Explicit,
    /// Its files stand beside those of whichever index is used.
    FindLinks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IndexStrategy {
    /// The best version on any index, as pip, Poetry and PDM take it, and uv with `unsafe-best-match`.
    #[default]
    BestMatch,
    /// Only the first index that has the package at all, as uv does.
    FirstIndex,
    /// The first index that has a version that suits: uv's `unsafe-first-match`.
    FirstMatch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Resolution {
    #[default]
    Highest,
    Lowest,
    LowestDirect,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PythonAsked {
    /// PEP 440: `>=3.10`, or `==3.11.*` for one release.
    pub specifier: VersionText,
    pub place: FilePath,
    pub origin: PythonOrigin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PythonOrigin {
    /// `requires-python` and its like: what the project supports.
    Supported,
    /// `.python-version`.
    VersionFile,
    /// What the environment is made with: conda's `python=3.10`, a Pipfile's, or `uv venv --python`.
    Environment,
    Image,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Base {
    pub kind: BaseKind,
    /// As in `12.4.1-cudnn-devel-ubuntu22.04`.
    pub tag: Option<VersionText>,
    /// If the tag tells it.
    pub cuda: Option<CudaVersion>,
    pub place: FilePath,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum BaseKind {
    /// `nvidia/cuda`.
    Cuda,
    /// Such as `pytorch/pytorch`. The release that its tag names is the first of the installs.
    Framework,
    /// A distribution, Python or conda, with nothing for the GPU.
    Plain,
    /// It may hold anything, and `unread` says so.
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NotRead {
    /// `FILE` or `FILE:LINE`.
    pub place: FilePath,
    /// Begins in lower case, as in "it includes a file from the network".
    pub message: Message,
    /// The one package that it is about. With `None` it could change anything.
    pub package: Option<Name>,
    /// It matters only if one of these is chosen. With none, it always does. An extra with an empty name stands for
    /// extras whose names could not be read.
    pub only_with: Vec<Part>,
    /// For a requirement that breaks PEP 508.
    pub refused_by: Option<RefusedBy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RefusedBy {
    /// uv and every pip.
    All,
    /// uv, and pip from 24.1 on.
    NewPip,
    /// It may be meant for conda, or be changed before an installer sees it.
    Perhaps,
}
