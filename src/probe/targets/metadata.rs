//! What each installed package declares that it needs, after markers and extras (PEP 508).

use std::collections::{BTreeMap, BTreeSet};

use super::Reader;
use super::site::{DistInfo, Site};
use crate::cuda::PythonVersion;
use crate::facts::Requirement;
use crate::packaging::Platform;
use crate::packaging::known::extra_for;
use crate::packaging::version::{self, ExtraName, MarkerEnvironment};
pub use crate::packaging::version::{Requirement as Parsed, name_in, normalised};

pub struct Declared {
    pub version: String,
    pub requirements: Vec<Requirement>,
    /// How many packages it needs without any extra, whether or not they are installed.
    pub need_count: usize,
}

/// By name. Of two copies, the one that Python would import.
pub type Declarations = BTreeMap<String, Declared>;

/// Requirements on what is absent are kept only if `matters` says so of the name. Most are never parsed.
pub fn read(reader: &Reader, sites: &[Site], python: Option<PythonVersion>, matters: fn(&str) -> bool) -> Declarations {
    let mut distributions: BTreeMap<String, DistInfo> = BTreeMap::new();
    for distribution in sites.iter().flat_map(Site::distributions) {
        distributions.entry(distribution.name.clone()).or_insert(distribution);
    }
    let is_wanted = |line: &&str| {
        let name = name_in(line);
        distributions.contains_key(&name) || matters(&name)
    };
    let mut need_counts = BTreeMap::new();
    let mut parse = |distribution: &DistInfo| -> Vec<Parsed> {
        let metadata =
            distribution.site.header(reader, &format!("{}/METADATA", distribution.folder)).unwrap_or_default();
        let fields = metadata.lines().take_while(|line| !line.is_empty()).filter_map(|line| line.split_once(':'));
        let lines = fields.filter(|(key, _)| key.eq_ignore_ascii_case("Requires-Dist")).map(|(_, value)| value.trim());
        let lines = Vec::from_iter(lines);
        need_counts.insert(distribution.name.clone(), lines.iter().filter(|line| !line.contains("extra")).count());
        // Older packages write `torch>=1.9.*`, which uv and the pip of their day take without the `.*`.
        let parsed = |line: &str| version::requirement(line).or_else(|_| version::requirement(&line.replace(".*", "")));
        lines.into_iter().filter(is_wanted).filter_map(|line| parsed(line).ok()).collect()
    };
    let parsed: BTreeMap<&str, Vec<Parsed>> =
        distributions.iter().map(|(name, it)| (name.as_str(), parse(it))).collect();
    let Some(environment) = marker_environment(python) else { return Declarations::new() };
    let extras = extras_in_use(&parsed, &environment);
    let declare = |(name, distribution): (&String, &DistInfo)| {
        let in_use = Vec::from_iter(extras.get(name.as_str()).into_iter().flatten().cloned());
        let requirements = parsed[name.as_str()].iter().filter_map(|it| applied(it, &environment, &in_use));
        // A package may group its extras by requiring itself.
        let requirements = requirements.filter(|it| it.name != name.as_str()).collect();
        (
            name.clone(),
            Declared { version: distribution.version.to_owned(), requirements, need_count: need_counts[name] },
        )
    };
    distributions.iter().map(declare).collect()
}

pub fn marker_environment(python: Option<PythonVersion>) -> Option<MarkerEnvironment> {
    let platform = Platform::linux(std::env::consts::ARCH).unwrap_or(Platform::LinuxX86_64);
    version::marker_environment(platform, python.unwrap_or(PythonVersion::new(3, 12)))
}

/// The extras that installed packages ask of each other, as torch does with `cuda-toolkit[cublas]`.
fn extras_in_use<'a>(
    parsed: &'a BTreeMap<&str, Vec<Parsed>>,
    environment: &MarkerEnvironment,
) -> BTreeMap<&'a str, BTreeSet<ExtraName>> {
    let mut in_use: BTreeMap<&str, BTreeSet<ExtraName>> = BTreeMap::new();
    let mut pending: Vec<(&str, Option<ExtraName>)> = parsed.keys().map(|name| (*name, None)).collect();
    while let Some((name, extra)) = pending.pop() {
        let with_extras = parsed.get(name).into_iter().flatten().filter(|it| !it.extras.is_empty());
        for requirement in with_extras.filter(|it| it.marker.evaluate(environment, extra.as_slice())) {
            let name = requirement.name.as_ref();
            for extra in &requirement.extras {
                if in_use.entry(name).or_default().insert(extra.clone()) {
                    pending.push((name, Some(extra.clone())));
                }
            }
        }
    }
    in_use
}

/// `None` if it is for another platform or Python.
fn applied(parsed: &Parsed, environment: &MarkerEnvironment, extras: &[ExtraName]) -> Option<Requirement> {
    let is_optional = !parsed.marker.evaluate(environment, extras);
    if is_optional && !parsed.marker.clone().simplify_extras_with(|_| true).evaluate(environment, &[]) {
        return None;
    }
    let specifier = version::specifiers_of(parsed).to_string().replace(' ', "");
    let own_extra = Vec::from_iter(extra_for(parsed.name.as_ref()).parse::<ExtraName>().ok());
    let is_named_by_extra = is_optional && parsed.marker.evaluate(environment, &own_extra);
    Some(Requirement { name: parsed.name.as_ref().into(), specifier: specifier.into(), is_optional, is_named_by_extra })
}
