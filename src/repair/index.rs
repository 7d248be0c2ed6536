//! What an index lists, for the size of a download and the order of a search. The installer alone decides what installs.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Deserialize;

use crate::checks::repair::{Bond, Majors, Search};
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
/// The way to the release that a package's user was tested with is taken in so many steps.
const MOST_STEPS: usize = 8;
const DAY: u64 = 24 * 60 * 60;

/// How many of a search's candidates will be tried.
#[derive(Clone, Copy)]
pub enum Tries {
    One,
    Many,
}

#[derive(Default, Deserialize)]
pub struct Wheels(BTreeMap<String, Vec<File>>);

/// A wheel, or an archive of source, which only tells the date of its release.
#[derive(Deserialize)]
struct File {
    filename: String,
    size: Option<u64>,
    uploaded: Option<String>,
    /// It is never offered, but an installed one still has its date.
    is_yanked: bool,
}

impl File {
    fn version(&self) -> Option<Version> {
        match self.filename.strip_suffix(".tar.gz") {
            Some(source) => source.rsplit('-').next()?.parse().ok(),
            None => self.filename.split('-').nth(1)?.parse().ok(),
        }
    }

    /// `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`. `None` if it is for another Python or system.
    fn version_for(&self, python: &Python) -> Option<Version> {
        let parts = Vec::from_iter(self.filename.strip_suffix(".whl")?.split('-'));
        let [_, _, .., pythons, abi, platform] = parts[..] else { return None };
        let suits = |tag: &str| match (tag.strip_prefix("cp3").and_then(|it| it.parse::<u32>().ok()), python.version) {
            (Some(minor), Some(own)) => minor == own.minor || (abi == "abi3" && minor < own.minor),
            _ => tag.starts_with("py3") || tag.starts_with("cp3"),
        };
        let is_for_linux = platform.contains("linux") && !platform.contains("musl");
        if pythons.split('.').any(suits)
            && (platform == "any" || (is_for_linux && platform.contains(&*python.processor)))
        {
            self.version()
        } else {
            None
        }
    }

    fn date(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(self.uploaded.as_ref()?).ok()
    }
}

impl Wheels {
    fn of(&self, name: &str, python: &Python) -> BTreeMap<Version, &File> {
        self.0.get(name).into_iter().flatten().filter_map(|wheel| Some((wheel.version_for(python)?, wheel))).collect()
    }

    pub fn size(&self, name: &str, version: &str, python: &Python) -> Option<u64> {
        self.of(name, python).get(&version.parse().ok()?)?.size
    }

    /// Of its first file, since it may have been built from source.
    fn date(&self, name: &str, version: &str) -> Option<SystemTime> {
        let version: Version = version.split('+').next()?.parse().ok()?;
        self.0.get(name)?.iter().filter(|file| file.version().as_ref() == Some(&version)).filter_map(File::date).min()
    }

    /// Requirements for the other releases of the package, likeliest first.
    pub fn candidates(&self, search: &Search, tries: Tries, python: &Python) -> Vec<String> {
        let Search { package, installed, near, .. } = search;
        let mut releases = self.of(package, python);
        let (own_date, start) = (self.date(package, installed), self.date(&near.0, &near.1));
        if let Bond::Beneath(suitable) = &search.bond {
            let series = start.map(|date| series_out_by(date, &releases)).unwrap_or_default();
            let own_series = Release::leading(installed).map(Release::series);
            let others = series.into_iter().filter(|series| Some(*series) != own_series);
            let last_releases = others.filter_map(|series| suitable.iter().find(|it| it.series() == series));
            return last_releases.take(MOST_SERIES).map(|it| format!("{package}=={it}")).collect();
        }
        if releases.is_empty() && search.majors != Majors::Later {
            // The installer may know of releases that we cannot list, and takes the newest that fits the pins.
            return ["<", ">"].map(|sign| format!("{package}{sign}{installed}")).to_vec();
        }
        let installed = installed.parse::<Version>().ok();
        // One that was built before its framework came out is for an older framework, and so are all before it.
        let is_outdated =
            search.bond == Bond::BuiltOn && own_date.zip(start).is_some_and(|(own, start)| own + CANDIDACY < start);
        releases.retain(|version, wheel| !wheel.is_yanked && (!is_outdated || Some(version) > installed.as_ref()));
        let own_major = installed.as_ref().map(|it| release_of(it).0);
        releases.retain(|version, _| match search.majors {
            Majors::All => true,
            Majors::UpToItsOwn => Some(release_of(version).0) <= own_major,
            Majors::Later => Some(release_of(version).0) > own_major,
        });
        let mut order = nearest_first(&releases, installed.as_ref(), start);
        let was_out = |version: &&Version| releases[version].date().is_some_and(|date| Some(date) <= start);
        if search.bond == Bond::UsedBy
            && let Some((installed, of_its_day)) = installed.as_ref().zip(order.iter().filter(was_out).max())
        {
            let first = match tries {
                Tries::One => vec![of_its_day.clone()],
                Tries::Many => steps_towards(of_its_day, installed, &order),
            };
            order = distinct(first.into_iter().chain(order));
        }
        order.iter().map(|it| format!("{package}=={it}")).collect()
    }
}

/// The last releases of some of the series on the way from `installed` to `goal`, and then that. The first that works
/// changes least, and so is the likeliest to suit the user's other packages.
fn steps_towards(goal: &Version, installed: &Version, releases: &[Version]) -> Vec<Version> {
    let series = |version: &Version| release_of(version).series();
    let (low, high) = if goal < installed { (goal, installed) } else { (installed, goal) };
    let mut between = Vec::from_iter(releases.iter().filter(|version| low < *version && *version < high));
    between.sort_by(|one, other| other.cmp(one));
    between.dedup_by_key(|version| series(version));
    between.retain(|version| series(version) != series(goal));
    if installed < goal {
        between.reverse();
    }
    let stride = between.len().div_ceil(MOST_STEPS).max(1);
    between.into_iter().skip(stride - 1).step_by(stride).chain([goal]).cloned().collect()
}

/// The newest first. One that came out on the next day may have been released together with what is of `date`.
fn series_out_by(date: SystemTime, releases: &BTreeMap<Version, &File>) -> Vec<Release> {
    let is_out = |wheel: &File| wheel.date().is_some_and(|it| it <= date + Duration::from_secs(DAY));
    let out = releases.iter().rev().filter(|(version, wheel)| !version.any_prerelease() && is_out(wheel));
    distinct(out.map(|(version, _)| release_of(version).series()))
}

fn nearest_first(
    releases: &BTreeMap<Version, &File>,
    installed: Option<&Version>,
    start: Option<SystemTime>,
) -> Vec<Version> {
    let own_place = releases.keys().filter(|version| Some(*version) < installed).count();

    let mut ranked = Vec::new();
    for (place, (version, wheel)) in releases.iter().enumerate() {
        let in_time = start.zip(wheel.date()).map(|(start, date)| match date.duration_since(start) {
            Ok(after) => after,
            Err(before) => before.duration().saturating_mul(EARLY_COUNTS_AS),
        });
        let lead = start.zip(wheel.date()).and_then(|(start, date)| start.duration_since(date).ok());
        let is_antique = Some(version) < installed && lead > Some(LONGEST_LEAD);
        if Some(version) != installed && !version.any_prerelease() && !is_antique {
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
