//! Which reader a file's name calls for.

use crate::facts::project::{Form, Manager};

/// In the order in which a folder's files are preferred: a lock over its manifest, an environment over a package, and
/// all of them over a Dockerfile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Lock(Lock),
    Pixi,
    CondaEnvironment,
    Requirements,
    Pyproject,
    Pipfile,
    SetupPy,
    SetupCfg,
    Dockerfile,
    /// An install file that has no reader.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lock {
    Uv,
    Poetry,
    Pdm,
    Pixi,
    /// PEP 751.
    Standard,
    Pipenv,
}

impl Lock {
    pub fn tool(self) -> Manager {
        match self {
            Self::Uv => Manager::Uv,
            Self::Poetry => Manager::Poetry,
            Self::Pdm => Manager::Pdm,
            Self::Pixi => Manager::Pixi,
            Self::Standard => Manager::Pip,
            Self::Pipenv => Manager::Pipenv,
        }
    }
}

impl Kind {
    /// Of a file that the user named.
    pub fn of(file_name: &str) -> Option<Self> {
        let name = file_name.to_lowercase();
        let is_dockers = |word: &str| word == "dockerfile" || word == "containerfile";
        Some(match name.split('.').collect::<Vec<_>>()[..] {
            ["pyproject", "toml"] => Self::Pyproject,
            ["pixi", "toml"] => Self::Pixi,
            ["pipfile"] => Self::Pipfile,
            ["setup", "py"] => Self::SetupPy,
            ["setup", "cfg"] => Self::SetupCfg,
            ["uv", "lock"] => Self::Lock(Lock::Uv),
            ["poetry", "lock"] => Self::Lock(Lock::Poetry),
            ["pdm", "lock"] => Self::Lock(Lock::Pdm),
            ["pixi", "lock"] => Self::Lock(Lock::Pixi),
            ["pipfile", "lock"] => Self::Lock(Lock::Pipenv),
            ["pylock", .., "toml"] => Self::Lock(Lock::Standard),
            ["conda-lock", "yml" | "yaml"] => Self::Unsupported,
            [_, .., "yml" | "yaml"] => Self::CondaEnvironment,
            [_, .., "txt" | "in"] | ["requirements" | "requirements-dev", .., "lock"] => Self::Requirements,
            [_, .., "dockerignore" | "md" | "py" | "sh" | "json" | "rs" | "go"] => return None,
            _ if name.split(['.', '-', '_']).any(is_dockers) => Self::Dockerfile,
            _ => return None,
        })
    }

    pub fn form(self) -> Form {
        match self {
            Self::Lock(_) | Self::Unsupported => Form::Lock,
            Self::Pixi => Form::PixiTable,
            Self::CondaEnvironment => Form::CondaEnvironment,
            Self::Requirements => Form::Requirements,
            Self::Pyproject => Form::Pyproject,
            Self::Pipfile => Form::Pipfile,
            Self::SetupPy => Form::SetupPy,
            Self::SetupCfg => Form::SetupCfg,
            Self::Dockerfile => Form::Dockerfile,
        }
    }

    /// Of a file that was only found, whose name must itself say that it is for installing.
    pub fn of_found(folder_name: &str, file_name: &str) -> Option<Self> {
        let name = file_name.to_lowercase();
        let has_word = |words: &[&str]| name.split(['.', '-', '_']).any(|word| words.contains(&word));
        let kind = Self::of(file_name)?;
        let is_telling = match kind {
            Self::Requirements => name.contains("requirement") || has_word(&["reqs"]) || folder_name == "requirements",
            Self::CondaEnvironment => {
                has_word(&["environment", "env", "conda"])
                    || ["conda", "envs", "scripts", "setup"].contains(&folder_name)
            }
            _ => true,
        };
        if is_telling { Some(kind) } else { None }
    }
}
