//! Pure functions from facts to findings. Nothing here does I/O or reads the clock,
//! so a saved report gives the same findings anywhere.

pub mod builds;
mod cleared;
mod compiling;
mod containers;
mod definition;
mod devices;
mod driver;
mod engine;
mod environment;
mod features;
mod finding;
mod fix;
pub mod fleet;
mod health;
mod host;
pub mod install;
pub mod jobs;
mod libraries;
pub mod live;
mod network;
mod registry;
pub mod repair;
mod smoke;
pub mod stress;
pub mod symptoms;
pub mod view;
mod watched;

pub use crate::check_id::CheckId;
pub use cleared::cleared;
pub use definition::{AlsoJudges, AsCause, Check, Detector, InPaste, Notes, RuledOutBy, Source};
pub use engine::{CheckStatus, Conclusion, Diagnosis, Status, Verdict, diagnose, verdict};
pub use finding::{Certainty, Evidence, Finding, Reported, Severity};
pub use fix::{Fix, Syntax, Who};
pub use view::{Absence, Case};

/// No finding means that the check passed.
pub type Outcome = Result<Vec<Finding>, Skip>;

pub enum Skip {
    NotApplicable(String),
    /// It applies, but the evidence could not be seen.
    NotChecked(String),
}

fn not_applicable<T>(reason: impl Into<String>) -> Result<T, Skip> {
    Err(Skip::NotApplicable(reason.into()))
}

fn not_checked<T>(reason: impl Into<String>) -> Result<T, Skip> {
    Err(Skip::NotChecked(reason.into()))
}

const PASSED: Outcome = Ok(Vec::new());

/// A check's outcome, followed by what it finds elsewhere. Any such finding outweighs a skip.
fn beside(outcome: Outcome, findings: Vec<Finding>) -> Outcome {
    if findings.is_empty() { outcome } else { Ok([outcome.unwrap_or_default(), findings].concat()) }
}

/// A check of two things. Where neither finds anything, what went unseen counts most.
fn either(one: Outcome, other: Outcome) -> Outcome {
    let found: Vec<Finding> = [&one, &other].into_iter().flatten().flatten().cloned().collect();
    match (one, other) {
        _ if !found.is_empty() => Ok(found),
        (Err(skip @ Skip::NotChecked(_)), _) | (_, Err(skip @ Skip::NotChecked(_))) | (Err(skip), Err(_)) => Err(skip),
        _ => PASSED,
    }
}
