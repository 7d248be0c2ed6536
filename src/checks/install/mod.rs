//! The only writer of install commands: a plan, and its words for each installer and each kind of file.

mod commands;
mod compiled;
mod files;
mod locked;
pub mod project;
mod readme;
mod steps;
mod vet;

pub use commands::Commands;
pub use steps::{Line, Step};
pub use vet::{clash, vet};

use crate::packaging::choose::Choice;
use crate::packaging::published::{self, Build};
use crate::packaging::{Origin, version};

/// One run of pip or uv.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Install {
    pub requirements: Vec<String>,
    pub origin: Origin,
    /// Even what is there already is installed again.
    pub is_forced: bool,
    /// What it requires is left as it is.
    pub is_alone: bool,
    /// Packages that must not be compiled while the resolver searches.
    pub wheels_only: Vec<String>,
    /// A package to compile though it has a wheel.
    pub from_source: Option<String>,
    /// A wheel that was compiled earlier would be for other GPUs.
    pub skips_cache: bool,
    /// It is compiled against the environment's own torch.
    pub builds_in_place: bool,
    /// A folder to install into, apart from the environment.
    pub target: Option<String>,
    /// Set for this command alone.
    pub variables: Vec<(&'static str, String)>,
}

impl Install {
    pub fn of<T: Into<String>>(requirements: impl IntoIterator<Item = T>) -> Self {
        Self { requirements: requirements.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The same packages again, and nothing else.
    pub fn again<T: Into<String>>(requirements: impl IntoIterator<Item = T>) -> Self {
        Self { is_forced: true, is_alone: true, ..Self::of(requirements) }
    }

    /// Into an environment that has no other build of it. The package's own requirement comes first.
    pub fn chosen(choice: &Choice) -> Self {
        Self::from_origin(choice, choice.offer.build.origin)
    }

    /// In place of another build. PyPI's torch has no label, so an installer would take any build of its release for it.
    pub fn replacing(choice: &Choice) -> Self {
        let (build, folder) = (choice.offer.build, Origin::TorchCuda(choice.cuda));
        let mut all = published::builds(build.name, build.platform);
        let is_there_too = all.any(|it| it.origin == folder && it.version == build.version);
        Self::from_origin(choice, if is_there_too { folder } else { build.origin })
    }

    fn from_origin(choice: &Choice, origin: Origin) -> Self {
        let offer = &choice.offer;
        let label = origin.torch_folder().map(|folder| format!("+{folder}")).unwrap_or_default();
        let name = version::with_extras(offer.build.name, offer.extras.iter().map(AsRef::as_ref));
        let mut requirements = vec![format!("{name}=={}{label}", offer.build.version)];
        requirements.extend(offer.companions.iter().map(|it| format!("{}=={}{label}", it.name, it.version)));
        requirements.extend(offer.limits.iter().cloned());
        Self { requirements, origin, ..Self::default() }
    }

    /// What compiles a source release on the torch that is there. Its tools come first, since nothing else brings them.
    pub fn compiling(source: &Build) -> [Self; 2] {
        let pinned = format!("{}=={}", source.name, source.version);
        [
            Self::of(["ninja", "packaging", "psutil", "setuptools", "wheel"]),
            Self { builds_in_place: true, ..Self::of([pinned]) },
        ]
    }
}
