//! One step of a plan. The same step is printed under a finding, and carried out by `gpucheck fix`.

use std::ops::Deref;

use serde::Serialize;

use super::Install;
use crate::cuda::CudaVersion;
use crate::text::shell::{assignment, prepending, quoted};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Install(Install),
    Uninstall(Vec<String>),
    CondaInstall {
        specifications: Vec<String>,
        /// conda takes a CUDA build only where it sees a driver, which a login node lacks.
        as_if_cuda: Option<CudaVersion>,
    },
    /// The same release again, and nothing else.
    CondaReinstall(String),
    /// What requires them stays.
    CondaRemove(Vec<String>),
    /// A symbolic link to a file beside it.
    Link {
        path: String,
        to: String,
    },
    /// Only the user can do this, in their own shell.
    Export(Export),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Export {
    pub variable: &'static str,
    pub value: String,
    /// The value goes ahead of the search path that is there.
    pub prepends: bool,
}

impl Step {
    pub fn compiles(&self) -> bool {
        matches!(self, Self::Install(install) if install.from_source.is_some() || install.builds_in_place)
    }
}

/// A command of a fix, or a line for a file.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Line {
    pub text: String,
    /// `None` for what `gpucheck fix` never does.
    #[serde(skip)]
    pub step: Option<Step>,
}

impl Line {
    pub(super) fn of(step: Step, text: String) -> Self {
        Self { text, step: Some(step) }
    }

    pub fn link(path: String, to: String) -> Self {
        let text = format!("ln -sf {to} {}", quoted(&path));
        Self::of(Step::Link { path, to }, text)
    }

    pub fn setting(variable: &'static str, value: String) -> Self {
        Export { variable, value, prepends: false }.into()
    }

    pub fn library_path(folders: Vec<String>) -> Self {
        Export { variable: "LD_LIBRARY_PATH", value: folders.join(":"), prepends: true }.into()
    }
}

impl From<Export> for Line {
    fn from(export: Export) -> Self {
        let text = if export.prepends {
            prepending(export.variable, [export.value.clone()])
        } else {
            assignment(export.variable, Some(&export.value))
        };
        Self::of(Step::Export(export), text)
    }
}

impl<T: Into<String>> From<T> for Line {
    fn from(text: T) -> Self {
        Self { text: text.into(), step: None }
    }
}

impl Deref for Line {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
