//! What differs between two reports. Only what could change how a program behaves is compared:
//! names, addresses, times, temperatures and the memory in use are not.

mod values;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Report, redact};
use crate::checks::CheckId;
use crate::collections::grouped;
use crate::question::Topic;
use values::{UNSEEN, Values, has_python};

/// In the order of how often each is the cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Area {
    Findings,
    Driver,
    Gpus,
    Builds,
    Libraries,
    Packages,
    Modules,
    Environment,
    Host,
    /// Only in `not_compared`: the packages and modules whose names redaction has replaced.
    PrivateNames,
}

#[derive(Serialize, JsonSchema)]
pub struct Difference {
    pub area: Area,
    pub what: String,
    /// `None` where that report has no such thing.
    pub a: Option<String>,
    pub b: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Diff {
    pub schema_version: u32,
    /// Likeliest causes first.
    pub differences: Vec<Difference>,
    /// One of the reports, or both, lacks these.
    pub not_compared: Vec<Area>,
}

/// `share_stand_ins` is false for reports that were redacted apart, in which `name1` need not be one thing.
pub fn compare(a: &Report, b: &Report, share_stand_ins: bool) -> Diff {
    use Area::*;
    let (mut differences, mut not_compared) = (Vec::new(), Vec::new());
    for area in [Findings, Driver, Gpus, Builds, Libraries, Packages, Modules, Environment, Host] {
        match (values::of(area, a, b), values::of(area, b, a)) {
            (Some(mut a), Some(mut b)) => {
                let is_private = |(name, _): &(String, String)| redact::has_stand_in(name);
                if matches!(area, Packages | Modules) && !share_stand_ins && a.iter().chain(&b).any(is_private) {
                    a.retain(|value| !is_private(value));
                    b.retain(|value| !is_private(value));
                    not_compared.push(PrivateNames);
                }
                differences.extend(between(area, &a, &b));
            }
            (None, None) if area == Modules || (area == Packages && [a, b].into_iter().any(has_python)) => {
                not_compared.push(area)
            }
            (None, None) => {}
            _ => not_compared.push(area),
        }
    }
    not_compared.sort();
    not_compared.dedup();
    let found: Vec<CheckId> =
        differences.iter().filter(|it| it.area == Area::Findings).filter_map(|it| it.what.parse().ok()).collect();
    let is_blamed = |area| found.iter().any(|id| area_of(id.check().topic) == area);
    let is_error =
        |it: &Difference| [&it.a, &it.b].iter().any(|side| side.as_ref().is_some_and(|it| it.starts_with("error")));
    differences.sort_by_key(|it| (it.area != Area::Findings, !is_blamed(it.area), it.area, !is_error(it)));
    Diff { schema_version: super::SCHEMA_VERSION, differences, not_compared }
}

fn area_of(topic: Topic) -> Area {
    match topic {
        Topic::Driver | Topic::Probes => Area::Driver,
        Topic::Smoke | Topic::Features | Topic::Health | Topic::Stress => Area::Gpus,
        Topic::Builds | Topic::Compiling => Area::Builds,
        Topic::Libraries => Area::Libraries,
        Topic::Devices | Topic::Containers | Topic::Jobs | Topic::Watched | Topic::Live | Topic::Symptoms => {
            Area::Environment
        }
        Topic::Host | Topic::Fleet => Area::Host,
    }
}

fn between(area: Area, a: &Values, b: &Values) -> Vec<Difference> {
    let value = |side: &Values, what: &str| {
        let mut all: Vec<&str> =
            side.iter().filter(|(name, _)| name == what).map(|(_, value)| value.as_str()).collect();
        all.sort_unstable();
        all.dedup();
        (!all.is_empty()).then(|| all.join("; "))
    };
    let names = grouped(a.iter().chain(b), |(name, _)| name.clone());
    let differences =
        names.into_iter().map(|(what, _)| Difference { area, a: value(a, &what), b: value(b, &what), what });
    let is_seen = |it: &Difference| ![&it.a, &it.b].contains(&&Some(UNSEEN.to_owned()));
    // One fault is worded by where it lies, so a finding differs only by being there or not.
    let severity = |side: &Option<String>| side.as_ref().and_then(|it| Some(it.split_once(':')?.0.to_owned()));
    differences
        .filter(|it| it.a != it.b && is_seen(it) && (area != Area::Findings || severity(&it.a) != severity(&it.b)))
        .collect()
}
