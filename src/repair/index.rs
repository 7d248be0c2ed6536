//! What an index lists, for the size of a download and the order of a search. The installer alone decides what installs.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::checks::repair::{Bond, Search};
use crate::collections::distinct;
use crate::cuda::Release;
use crate::facts::Python;
use crate::packaging::version::{Version, release_of};

pub const SCRIPT: &str = include_str!("index.py");

/// So many of those nearest in time come first. Then the search spreads, in case the cure lies far off.
const NEAREST: usize = 6;
/// An add-on for a framework is mostly released after it, so a day before counts as this many after.
const EARLY_COUNTS_AS: u32 = 4;
/// A release from so long before was never used with the other, and may pass only because that has to move away.
const LONGEST_LEAD: Duration = Duration::from_secs(2 * 365 * DAY);
/// An add-on may be built against a framework's release candidate, and so come out this long before the framework.
const CANDIDACY: Duration = Duration::from_secs(60 * DAY);
/// Each series of a framework that is tried costs gigabytes.
const MOST_SERIES: usize = 2;
const DAY: u64 = 24 * 60 * 60;

#[derive(Default, Deserialize)]
pub struct Wheels(BTreeMap<String, Vec<Wheel>>);

#[derive(Deserialize)]
struct Wheel {
    filename: String,
    size: Option<u64>,
    uploaded: Option<String>,
    /// It is never offered, but an installed one still has its date.
    is_yanked: bool,
}

impl Wheel {
    /// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`. `None` if it is for another Python or system.
    fn version_for(&self, python: &Python) -> Option<Version> {
        let parts = Vec::from_iter(self.filename.strip_suffix(".whl")?.split('-'));
        let [_, version, .., pythons, abi, platform] = parts[..] else { return None };
        let suits = |tag: &str| match (tag.strip_prefix("cp3").and_then(|it| it.parse::<u32>().ok()), python.version) {
            (Some(minor), Some(own)) => minor == own.minor || (abi == "abi3" && minor < own.minor),
            _ => tag.starts_with("py3") || tag.starts_with("cp3"),
        };
        let is_for_linux = platform.contains("linux") && !platform.contains("musl");
        if pythons.split('.').any(suits)
            && (platform == "any" || (is_for_linux && platform.contains(&*python.processor)))
        {
            version.parse().ok()
        } else {
            None
        }
    }

    fn date(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(self.uploaded.as_ref()?).ok()
    }
}

impl Wheels {
    fn of(&self, name: &str, python: &Python) -> BTreeMap<Version, &Wheel> {
        self.0.get(name).into_iter().flatten().filter_map(|wheel| Some((wheel.version_for(python)?, wheel))).collect()
    }

    pub fn size(&self, name: &str, version: &str, python: &Python) -> Option<u64> {
        self.of(name, python).get(&version.parse().ok()?)?.size
    }

    fn date(&self, name: &str, version: &str, python: &Python) -> Option<SystemTime> {
        self.of(name, python).get(&version.split('+').next()?.parse().ok()?)?.date()
    }

    /// Requirements for the other releases of the package, likeliest first.
    pub fn candidates(&self, search: &Search, python: &Python) -> Vec<String> {
        let Search { package, installed, near, .. } = search;
        let mut releases = self.of(package, python);
        let (own_date, start) = (self.date(package, installed, python), self.date(&near.0, &near.1, python));
        if let Bond::Beneath(suitable) = &search.bond {
            let series = start.map(|date| series_out_by(date, &releases)).unwrap_or_default();
            let own_series = Release::leading(installed).map(Release::series);
            let others = series.into_iter().filter(|series| Some(*series) != own_series);
            let last_releases = others.filter_map(|series| suitable.iter().find(|it| it.series() == series));
            return last_releases.take(MOST_SERIES).map(|it| format!("{package}=={it}")).collect();
        }
        if releases.is_empty() {
            // The installer may know of releases that we cannot list, and takes the newest that fits the pins.
            return ["<", ">"].map(|sign| format!("{package}{sign}{installed}")).to_vec();
        }
        let installed = installed.parse::<Version>().ok();
        // One that was built before its framework came out is for an older framework, and so are all before it.
        let is_outdated =
            search.bond == Bond::BuiltOn && own_date.zip(start).is_some_and(|(own, start)| own + CANDIDACY < start);
        releases.retain(|version, wheel| !wheel.is_yanked && (!is_outdated || Some(version) > installed.as_ref()));
        let mut order = nearest_first(&releases, installed, start);
        if search.bond == Bond::UsedBy {
            let was_out = |version: &&Version| releases[version].date().is_some_and(|date| Some(date) <= start);
            let of_its_day = order.iter().filter(was_out).max().cloned();
            order.sort_by_key(|version| Some(version) != of_its_day.as_ref());
        }
        order.iter().map(|it| format!("{package}=={it}")).collect()
    }
}

/// The newest first. One that came out on the next day may have been released together with what is of `date`.
fn series_out_by(date: SystemTime, releases: &BTreeMap<Version, &Wheel>) -> Vec<Release> {
    let is_out = |wheel: &Wheel| wheel.date().is_some_and(|it| it <= date + Duration::from_secs(DAY));
    let out = releases.iter().rev().filter(|(version, wheel)| !version.any_prerelease() && is_out(wheel));
    distinct(out.map(|(version, _)| release_of(version).series()))
}

fn nearest_first(
    releases: &BTreeMap<Version, &Wheel>,
    installed: Option<Version>,
    start: Option<SystemTime>,
) -> Vec<Version> {
    let own_place = releases.keys().filter(|version| Some(*version) < installed.as_ref()).count();

    let mut ranked = Vec::new();
    for (place, (version, wheel)) in releases.iter().enumerate() {
        let in_time = start.zip(wheel.date()).map(|(start, date)| match date.duration_since(start) {
            Ok(after) => after,
            Err(before) => before.duration().saturating_mul(EARLY_COUNTS_AS),
        });
        let lead = start.zip(wheel.date()).and_then(|(start, date)| start.duration_since(date).ok());
        let is_antique = Some(version) < installed.as_ref() && lead > Some(LONGEST_LEAD);
        if Some(version) != installed.as_ref() && !version.any_prerelease() && !is_antique {
            // Without dates, nearness to the installed release is all that there is to go by.
            ranked.push((in_time.unwrap_or(Duration::MAX), place.abs_diff(own_place), version));
        }
    }
    ranked.sort();
    let mut order = Vec::from_iter(ranked.into_iter().map(|(.., version)| version.clone()));
    let rest = order.split_off(NEAREST.min(order.len()));
    // The last release of each major version, then of each series, and then the others.
    let is_last = |version: &Version, parts: usize| {
        let series = |it: &Version| Vec::from_iter(it.release().iter().copied().take(parts));
        !rest.iter().any(|other| other > version && series(other) == series(version))
    };
    let mut spread = rest.clone();
    spread.sort_by_cached_key(|version| (!is_last(version, 1), !is_last(version, 2)));
    order.extend(spread);
    order
}
