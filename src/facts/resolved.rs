//! What the user's own installer said that it would install. Only `--resolve` asks.

use std::sync::OnceLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::project::{Channel, Install, Part, Resolution, Wanted};
use super::{Installer, Message, Name, Setting, VersionText};
use crate::cuda::{CudaVersion, PythonVersion};
use crate::packaging::Platform;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Resolved {
    /// The answers hold only for these three.
    pub python: PythonVersion,
    pub platform: Platform,
    pub parts: Vec<Part>,
    pub answers: Vec<InstallerAnswer>,
    /// The same as a project's installs, for whoever judges them. It is filled on first use, and never saved.
    #[serde(skip)]
    #[schemars(skip)]
    pub as_installs: OnceLock<Vec<Install>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct InstallerAnswer {
    /// Which of the project's installs.
    pub install: usize,
    /// It is about those of that install's packages that come from conda.
    pub is_conda: bool,
    /// `None` if there is none on `PATH`.
    pub installer: Option<Installer>,
    pub reply: Reply,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Packages {
        taken: Vec<Taken>,
        /// They have no wheel, and only building them would tell what they require.
        left_out: Vec<Name>,
    },
    /// The requirements have no solution, in the installer's words.
    Unsatisfiable(Message),
    Failed(Message),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Taken {
    pub name: Name,
    pub version: VersionText,
    /// conda's build string.
    pub build: Option<Setting>,
    pub channel: Option<Channel>,
}

/// One install, as it is put to an installer. It is made from what was read, so the installer opens none of the
/// project's files, and has nothing to build.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub install: usize,
    pub is_conda: bool,
    pub python: PythonVersion,
    pub platform: Platform,
    pub glibc_minor: Option<u32>,
    /// The newest that the driver knows.
    pub cuda: Option<CudaVersion>,
    /// Their markers hold.
    pub wanted: Vec<Wanted>,
    /// Pins of the frameworks that an earlier install leaves in place, which stay if they can.
    pub kept: Vec<Wanted>,
    /// They come from a repository or a folder, so an index's package of the same name does not count.
    pub from_elsewhere: Vec<Name>,
    pub resolution: Resolution,
    pub allows_prereleases: bool,
    /// The folder of PyTorch's index that torch comes from, whatever else has one.
    pub own_torch_folder: Option<String>,
    /// Addresses of indexes that stand beside the user's own.
    pub extra_indexes: Vec<String>,
    pub channels: Vec<Channel>,
}
