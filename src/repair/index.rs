//! What an index lists, for the size of a download and the order of a search. The installer alone decides what installs.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::checks::repair::Search;
use crate::facts::Python;
use crate::packaging::version::Version;

pub const SCRIPT: &str = include_str!("index.py");

/// So many of those nearest in time come first. Then the search spreads, in case the cure lies far off.
const NEAREST: usize = 6;
/// An add-on for a framework is mostly released after it, so a day before counts as this many after.
const EARLY_COUNTS_AS: u32 = 4;
/// A release from so long before was never used with the other, and may pass only because that has to move away.
const LONGEST_LEAD: Duration = Duration::from_secs(2 * 365 * 24 * 60 * 60);

#[derive(Default, Deserialize)]
pub struct Wheels(BTreeMap<String, Vec<Wheel>>);

#[derive(Deserialize)]
struct Wheel {
    filename: String,
    size: Option<u64>,
    uploaded: Option<String>,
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

    /// The other releases of the package, likeliest first.
    pub fn candidates(&self, search: &Search, python: &Python) -> Vec<Version> {
        let (releases, installed) = (self.of(&search.package, python), search.installed.parse::<Version>().ok());
        let (name, version) = &search.near;
        let version = version.split('+').next().and_then(|it| it.parse().ok());
        let start = version.and_then(|version| self.of(name, python).get(&version)?.date());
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
}
