//! What a project was taken to install, and on which assumptions.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::view::project::{Answer, PythonChoice};
use crate::collections::distinct;
use crate::cuda::PythonVersion;
use crate::facts::project::{Manager, Part};
use crate::facts::{Installer, Reply};
use crate::packaging::Platform;

#[derive(Serialize, JsonSchema)]
pub struct ProjectEntry {
    /// The file that was judged. Null for a bare requirement.
    pub file: Option<String>,
    pub tool: Manager,
    pub python_version: PythonVersion,
    pub python_from: PythonSource,
    pub platform: Platform,
    /// The installers that `--resolve` got an answer from. With none, the tables stood in for them.
    pub resolved_by: Vec<Installer>,
    /// Those that it was judged with.
    pub extras: Vec<String>,
    pub groups: Vec<String>,
    /// Those that it was judged without.
    pub other_extras: Vec<String>,
    pub other_groups: Vec<String>,
    /// Install files beside it that were not judged.
    pub other_files: Vec<String>,
    /// Those of its packages that the tables know.
    pub packages: Vec<PackageEntry>,
    /// Packages of which nothing is known, or whose own GPU code is not.
    pub not_judged: Vec<String>,
    /// What was inferred, and what another Python or installer would give.
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub labelled_remarks: Vec<(&'static str, String)>,
    /// `FILE:LINE` of what decided the Python.
    #[serde(skip)]
    pub python_place: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum PythonSource {
    /// `--assume-python`.
    Option,
    Project,
    /// The usual one that the project allows and that has its wheels.
    Default,
}

#[derive(Serialize, JsonSchema)]
pub struct PackageEntry {
    pub name: String,
    /// Null if it is not known.
    pub version: Option<String>,
    /// The line that asks for it, or for the package that brings it.
    pub asked_for_in: String,
}

/// The extras, and the groups.
fn names<'a>(parts: impl Iterator<Item = &'a Part>) -> (Vec<String>, Vec<String>) {
    let (mut extras, mut groups) = (Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Extra(name) => extras.push(name.to_string()),
            Part::Group(name) => groups.push(name.to_string()),
            Part::Command(_) => {}
        }
    }
    (extras, groups)
}

impl ProjectEntry {
    pub fn new(answer: &Answer) -> Self {
        let project = answer.project;
        let (extras, groups) = names(answer.parts.iter());
        let (other_extras, other_groups) =
            names(project.parts.iter().map(|it| &it.part).filter(|it| !answer.parts.contains(it)));
        let (python_from, python_place) = match answer.python {
            PythonChoice::Assumed(_) => (PythonSource::Option, None),
            PythonChoice::Stated(asked) => (PythonSource::Project, Some(asked.place.to_string())),
            PythonChoice::Usual => (PythonSource::Default, None),
        };
        let answered =
            answer.resolved.iter().flat_map(|it| &it.answers).filter(|it| !matches!(it.reply, Reply::Failed(_)));
        let packages = answer.environment.entries.iter().map(|entry| PackageEntry {
            name: entry.name.clone(),
            version: entry.version.as_ref().map(ToString::to_string),
            asked_for_in: entry.wanted.place.to_string(),
        });
        Self {
            file: if project.path.is_empty() { None } else { Some(project.path.to_string()) },
            tool: project.tool,
            python_version: answer.environment.system.python,
            python_from,
            platform: answer.platform(),
            resolved_by: distinct(answered.filter_map(|it| it.installer)),
            extras,
            groups,
            other_extras,
            other_groups,
            other_files: project.others.iter().map(|it| it.path.to_string()).collect(),
            packages: packages.collect(),
            not_judged: answer.not_judged.clone(),
            remarks: answer.remarks.iter().map(|(_, remark)| remark.clone()).collect(),
            labelled_remarks: answer.remarks.clone(),
            python_place,
        }
    }
}
