//! What would an installer take? It is worked out over the table's packages, and of any other only the pins are compared.

mod candidates;
mod search;

use std::collections::BTreeMap;

use super::known::Known;
use super::published::{Build, Pythons};
use super::version::{Operator, Version, VersionSpecifiers};
use super::{Origin, Platform};
use crate::cuda::{PythonVersion, Release};

pub use candidates::distance;

/// What decides which wheels install.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct System {
    pub platform: Platform,
    pub python: PythonVersion,
    /// `None` sets no limit.
    pub glibc: Option<Release>,
}

/// One line of the input, whose marker holds.
#[derive(Clone, Debug)]
pub struct Need {
    pub name: String,
    pub extras: Vec<String>,
    pub specifiers: VersionSpecifiers,
    pub role: Role,
    /// The one index that this package comes from. It does not reach the package's dependencies.
    pub origin: Option<Origin>,
    /// It comes from a repository or a folder, and may ask for other releases than any that was published.
    pub is_unpublished: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Requirement,
    Constraint,
    Override,
}

/// How several indexes are combined (https://docs.astral.sh/uv/concepts/indexes/).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Strategy {
    BestMatch,
    FirstIndex,
    FirstMatch,
}

/// Whether an installer comes to an installed torch before a package whose newest release would replace it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precedence {
    /// As pip up to 25.0: the lines with `==`, and then the others in their order.
    Lines,
    /// As later pip, which takes the lines with an upper bound between those (`get_preference` in its provider.py).
    BoundsFirst,
    /// As uv, which keeps a torch that it has come to, unless too many releases of another package refuse that one.
    TorchWhenMet,
}

/// Which release is tried first.
#[derive(Clone, Copy, Debug)]
pub enum Order<'a> {
    Highest,
    Lowest,
    LowestDirect,
    /// The nearest to these, and the highest of any other package.
    Near(&'a BTreeMap<String, Version>),
}

#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub system: System,
    pub needs: &'a [Need],
    /// In the order in which they are consulted.
    pub origins: &'a [Origin],
    pub strategy: Strategy,
    pub order: Order<'a>,
    /// Nothing comes with what is listed.
    pub is_closed: bool,
    /// What a package needs of another counts even where it does not say so. No installer does this.
    pub heeds_unstated: bool,
    /// Installed already, and kept wherever they satisfy. The version is `None` if it is not known.
    pub present: &'a BTreeMap<String, Option<Version>>,
    /// Those of them that conda installed. Its torchvision and torchaudio ask pip for any torch, since their recipes do
    /// not pass on `PYTORCH_VERSION` (packaging/*/meta.yaml in each project).
    pub from_conda: &'a [&'a str],
    pub precedence: Precedence,
    /// Builds that fail this are passed over.
    pub admits: &'a dyn Fn(&Candidate) -> bool,
    /// Of these packages, no release that the table lacks will do.
    pub must_be_listed: fn(&str) -> bool,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    /// For a variant that is older than the table's rows of PyTorch's index, this is PyPI's build of the same release.
    pub build: &'static Build,
    pub origin: Origin,
    /// With its local label.
    pub version: Version,
}

#[derive(Clone, Debug)]
pub enum Choice {
    Wheel(Candidate),
    /// No wheel suits, so its source would be compiled.
    Compiled(Candidate),
    /// What is installed stays.
    Present,
    /// A release that the table does not hold.
    Unlisted,
}

#[derive(Clone, Debug)]
pub struct Pick {
    pub name: String,
    pub choice: Choice,
    /// The need that led to it, directly or not.
    pub root: usize,
    /// All that is asked of it.
    pub specifiers: VersionSpecifiers,
    /// Every wheel that the input's own pins leave open, and so that one more requirement could lead to.
    pub open: Vec<Candidate>,
}

/// What is asked of a package, and by whom.
#[derive(Clone, Debug)]
pub struct Demand {
    pub specifiers: VersionSpecifiers,
    pub extras: Vec<String>,
    pub role: Role,
    /// The package that requires it, and that one's release. `None` for the need itself.
    pub by: Option<(String, Option<Version>)>,
    pub root: usize,
}

#[derive(Clone, Debug)]
pub enum Failure {
    Conflict(Box<Conflict>),
    /// The search was cut at its limit.
    TooLong,
}

/// The first dead end, which is that of the releases that an installer would prefer.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub name: String,
    pub demands: Vec<Demand>,
    pub obstacle: Obstacle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// No release meets every demand.
    Versions,
    /// The newest release that does has wheels only for these.
    Python(Pythons),
    Glibc(Release),
    NotAdmitted,
}

impl Need {
    pub fn any(name: &str) -> Self {
        let specifiers = VersionSpecifiers::empty();
        Self {
            name: name.to_owned(),
            extras: Vec::new(),
            specifiers,
            role: Role::Requirement,
            origin: None,
            is_unpublished: false,
        }
    }

    pub fn constraint(name: &str, specifiers: VersionSpecifiers) -> Self {
        Self { specifiers, role: Role::Constraint, ..Self::any(name) }
    }

    /// Such a pin is what gives an old JAX its CUDA.
    pub fn is_cuda_jaxlib(&self) -> bool {
        self.name == Known::Jaxlib.name() && pins_a_label(&self.specifiers)
    }
}

impl Choice {
    pub fn candidate(&self) -> Option<&Candidate> {
        match self {
            Self::Wheel(candidate) | Self::Compiled(candidate) => Some(candidate),
            Self::Present | Self::Unlisted => None,
        }
    }
}

/// The one version that they name with `==`, if any.
pub fn pin_in(specifiers: &VersionSpecifiers) -> Option<&Version> {
    let pins = specifiers.iter().filter(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
    pins.map(|it| it.version()).max_by_key(|version| version.is_local())
}

/// Whether they name a version such as `2.7.1+cu126`.
pub fn pins_a_label(specifiers: &VersionSpecifiers) -> bool {
    pin_in(specifiers).is_some_and(Version::is_local)
}

/// `cu126` for `2.7.1+cu126`.
pub fn label_of(version: &Version) -> Option<String> {
    Some(version.to_string().split_once('+')?.1.to_owned())
}

pub fn resolve(problem: Problem) -> Result<Vec<Pick>, Failure> {
    match search::run(problem, false) {
        // An installer would go on to releases that are older than the table.
        Err(failure @ Failure::Conflict(_)) => search::run(problem, true).or(Err(failure)),
        outcome => outcome,
    }
}

/// The same, where a release that the table lacks is taken only if a need leaves no other.
pub fn resolve_within_table(problem: Problem) -> Result<Vec<Pick>, Failure> {
    search::run(problem, false)
}
