//! A finding: the consequence and its cause, the deciding values, and one fix.

use std::ops::{Deref, Range};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::view::{Device, Judged, naming};
use super::{CheckId, Fix};
use crate::facts::ListForm;
use crate::text::english;

/// Ordered from worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Certainty {
    Certain,
    Likely,
    Possible,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    pub certainty: Certainty,
    pub summary: String,
    pub devices: Vec<String>,
    /// The path of the build that it is about, if any.
    pub build: Option<String>,
    /// The error that a program probably printed.
    pub symptom: Option<String>,
    pub evidence: Vec<Evidence>,
    pub fix: Option<Fix>,
    /// The cure, where `fix` only works around the fault.
    pub lasting_fix: Option<Fix>,
    /// What the user can do until `fix` is applied. It passes to the finding that this one folds beneath.
    #[serde(skip)]
    pub workaround: Option<Fix>,
    /// A short clause for the report's first line, where the summary is too long. That of a warning about a build is
    /// not used, so one that says "cannot" comes only with an error.
    #[serde(skip)]
    pub gist: Option<String>,
    /// The user asked for this to hold, so it is never ignored and never exits 0.
    #[serde(skip)]
    pub is_expectation: bool,
    /// It says that something could not be seen, which makes the verdict `incomplete`.
    #[serde(skip)]
    pub leaves_incomplete: bool,
    /// It is about one GPU that is not among the devices, and not about the whole machine.
    #[serde(skip)]
    pub is_of_unknown_gpu: bool,
    /// A log's message shows it, and no probe.
    #[serde(skip)]
    pub is_from_message: bool,
    /// It is a failure that importing the build brought about.
    #[serde(skip)]
    pub is_from_trial: bool,
    /// The paths of further builds whose findings it explains.
    #[serde(skip)]
    pub other_builds: Vec<String>,
}

/// A finding as the report has it: under its check, with what was folded beneath it.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Finding")]
pub struct Reported {
    pub check: CheckId,
    #[serde(flatten)]
    pub finding: Finding,
    pub ignored: bool,
    pub explains: Vec<CheckId>,
}

impl Reported {
    pub fn new(check: CheckId, finding: Finding, ignore: &[CheckId]) -> Self {
        Self { check, ignored: ignore.contains(&check) && !finding.is_expectation, finding, explains: Vec::new() }
    }

    /// Whether it is of this check, or has a finding of it folded beneath it.
    pub fn includes(&self, check: CheckId) -> bool {
        self.check == check || self.explains.contains(&check)
    }
}

impl Deref for Reported {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Evidence {
    pub what: &'static str,
    pub value: String,
    pub source: String,
    /// The bytes of `value` that are at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<Range<usize>>,
}

impl Finding {
    pub fn new(severity: Severity, summary: impl Into<String>) -> Self {
        Self {
            severity,
            certainty: Certainty::Certain,
            summary: summary.into(),
            devices: Vec::new(),
            build: None,
            symptom: None,
            evidence: Vec::new(),
            fix: None,
            lasting_fix: None,
            workaround: None,
            gist: None,
            is_expectation: false,
            leaves_incomplete: false,
            is_of_unknown_gpu: false,
            is_from_message: false,
            is_from_trial: false,
            other_builds: Vec::new(),
        }
    }

    pub fn error(summary: impl Into<String>) -> Self {
        Self::new(Severity::Error, summary)
    }

    /// An error or a warning.
    pub fn is_problem(&self) -> bool {
        self.severity < Severity::Note
    }

    pub fn gist(self, gist: impl Into<String>) -> Self {
        Self { gist: Some(gist.into()), ..self }
    }

    pub fn certainty(self, certainty: Certainty) -> Self {
        Self { certainty, ..self }
    }

    pub fn on(self, devices: &[&Device]) -> Self {
        Self { devices: devices.iter().map(|device| device.id.clone()).collect(), ..self }
    }

    /// Adds where the first few of `devices` are in the machine.
    pub fn locating(self, devices: &[&Device]) -> Self {
        self.evidence_of("GPU", devices.iter().take(4).map(|device| naming::whereabouts(device)), "")
    }

    pub fn about(self, judged: &Judged) -> Self {
        let is_in_file = judged.build.listing.is_some_and(|listing| listing.form != ListForm::CommandLine);
        Self { build: Some(judged.build.path.to_string()), ..self }.evidence_if(
            is_in_file,
            "Asked for in",
            &judged.build.path,
            "",
        )
    }

    /// Makes it an error if it is the failure of something that the user demanded.
    pub fn unmet_if(self, is_demanded: bool) -> Self {
        if is_demanded { Self { severity: Severity::Error, is_expectation: true, ..self } } else { self }
    }

    pub fn you_may_see(self, message: impl Into<String>) -> Self {
        Self { symptom: Some(message.into()), ..self }
    }

    pub fn evidence(mut self, what: &'static str, value: impl ToString, source: impl Into<String>) -> Self {
        self.evidence.push(Evidence { what, value: value.to_string(), source: source.into(), mark: None });
        self
    }

    pub fn evidence_if(self, applies: bool, what: &'static str, value: impl ToString, source: &str) -> Self {
        if applies { self.evidence(what, value, source) } else { self }
    }

    /// One line of evidence that lists `values`, unless there are none.
    pub fn evidence_list(self, what: &'static str, values: impl IntoIterator<Item: ToString>, source: &str) -> Self {
        let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
        self.evidence_if(!values.is_empty(), what, english::list(&values), source)
    }

    /// One line of evidence for each of `values`, so none for `None`.
    pub fn evidence_of(self, what: &'static str, values: impl IntoIterator<Item: ToString>, source: &str) -> Self {
        values.into_iter().fold(self, |finding, value| finding.evidence(what, value, source))
    }

    /// Points at part of the latest evidence.
    pub fn marking(mut self, span: Option<Range<usize>>) -> Self {
        if let Some(evidence) = self.evidence.last_mut() {
            evidence.mark = span;
        }
        self
    }

    /// The fix is the one that the reader can apply now.
    pub(super) fn put_workaround_first(&mut self) {
        if let Some(workaround) = self.workaround.take() {
            self.lasting_fix = self.fix.replace(workaround);
        }
    }

    /// In the order in which to read them.
    pub fn fixes(&self) -> impl Iterator<Item = &Fix> {
        self.fix.iter().chain(&self.lasting_fix)
    }

    pub fn fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }
}
