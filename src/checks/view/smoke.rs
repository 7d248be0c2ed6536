//! What the smoke test comes to on one device.

use schemars::JsonSchema;
use serde::Serialize;

use super::{Case, Device};
use crate::facts::SmokeRun;

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Smoke {
    Passed,
    Failed,
    NotRun,
}

impl Smoke {
    pub fn of(case: &Case, device: &Device, run: Option<&SmokeRun>) -> Self {
        let Some(run) = run.filter(|run| run.withheld.is_none()) else { return Self::NotRun };
        let has_failed = run.failure.as_ref().is_some_and(|failure| !failure.is_mapping_refused());
        if has_failed || !case.is_usable(device) {
            Self::Failed
        } else if run.complete {
            Self::Passed
        } else {
            Self::NotRun
        }
    }
}
