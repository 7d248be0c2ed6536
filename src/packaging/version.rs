//! Versions (PEP 440) and requirements (PEP 508). No other file names the crates that parse them.

use std::ops::Bound;

use pep508_rs::pep440_rs::release_specifiers_to_ranges;
pub use pep508_rs::pep440_rs::{Operator, Version, VersionSpecifier, VersionSpecifiers};
pub use pep508_rs::{ExtraName, ExtraOperator, MarkerEnvironment, MarkerExpression, MarkerTree, VersionOrUrl};
use pep508_rs::{MarkerEnvironmentBuilder, Pep508Error, VerbatimUrl};

use super::Platform;
use crate::cuda::{PythonVersion, Release};

/// Make one with `requirement`, never with `parse`, which can panic.
pub type Requirement = pep508_rs::Requirement<VerbatimUrl>;

/// Markers nest, and the parser recurses. No real requirement comes near this.
pub const LONGEST_LINE: usize = 1000;

/// The error says what is wrong with the text.
pub fn requirement(text: &str) -> Result<Requirement, String> {
    if text.len() > LONGEST_LINE {
        return Err(format!("it is longer than {LONGEST_LINE} bytes"));
    }
    // pep508_rs 0.9 panics when it reports a fault after such a character.
    if !text.is_ascii() {
        return Err("it has a character outside ASCII".to_owned());
    }
    if has_broken_name(text) {
        return Err("a name ends in punctuation".to_owned());
    }
    text.parse().map_err(|error: Pep508Error| error.message.to_string())
}

/// pep508_rs 0.9 panics on a package's or an extra's name that ends in punctuation.
pub fn has_broken_name(requirement: &str) -> bool {
    let names = requirement.split(['=', '<', '>', '~', '!', '@', ';', '(']).next().unwrap_or_default();
    names.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).any(|name| name.ends_with(['-', '_', '.']))
}

/// PEP 503's normal form.
pub fn normalised(name: &str) -> String {
    let lower = name.to_lowercase();
    if lower.contains(['_', '.']) { lower.replace(['_', '.'], "-") } else { lower }
}

/// The name that a requirement begins with, found without parsing it.
pub fn name_in(requirement: &str) -> String {
    normalised(requirement.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default())
}

/// Empty, which admits every version, for a bare name or an address.
pub fn specifiers_of(requirement: &Requirement) -> VersionSpecifiers {
    match &requirement.version_or_url {
        Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers.clone(),
        _ => VersionSpecifiers::empty(),
    }
}

/// The version that they pin, if they do.
pub fn exact(specifiers: &[VersionSpecifier]) -> Option<&Version> {
    let pin = specifiers.iter().find(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
    pin.map(VersionSpecifier::version)
}

/// Whether no release meets both.
pub fn are_disjoint(one: &VersionSpecifiers, other: &VersionSpecifiers) -> bool {
    release_specifiers_to_ranges(one.clone()).is_disjoint(&release_specifiers_to_ranges(other.clone()))
}

/// The same for specifiers as they are written. One that cannot be parsed rules nothing out.
pub fn texts_are_disjoint(one: &str, other: &str) -> bool {
    match (one.parse(), other.parse()) {
        (Ok(one), Ok(other)) => are_disjoint(&one, &other),
        _ => false,
    }
}

/// Whether they shut out newer releases.
pub fn has_upper_bound(specifiers: &VersionSpecifiers) -> bool {
    !specifiers.contains(&Version::new([u64::from(u32::MAX)]))
}

pub fn lower_bound(specifiers: &VersionSpecifiers) -> Option<Release> {
    match release_specifiers_to_ranges(specifiers.clone()).bounding_range()? {
        (Bound::Included(version) | Bound::Excluded(version), _) => Some(release_of(version)),
        (Bound::Unbounded, _) => None,
    }
}

/// The same range, without the bounds that another of them implies.
pub fn tightest(all: &[VersionSpecifier]) -> VersionSpecifiers {
    let range = |specifiers: &[VersionSpecifier]| release_specifiers_to_ranges(specifiers.iter().cloned().collect());
    let (whole, mut kept) = (range(all), all.to_vec());
    for place in (0..kept.len()).rev() {
        let others = [&kept[..place], &kept[place + 1..]].concat();
        if range(&others) == whole {
            kept = others;
        }
    }
    kept.into_iter().collect()
}

/// Its first three numbers.
pub fn release_of(version: &Version) -> Release {
    let part = |index: usize| version.release().get(index).map_or(0, |&it| u32::try_from(it).unwrap_or(u32::MAX));
    Release(part(0), part(1), part(2))
}

/// `None` if it is no marker.
pub fn marker(text: &str) -> Option<MarkerTree> {
    if text.len() > LONGEST_LINE { None } else { text.parse().ok() }
}

/// What markers are evaluated against, for CPython.
pub fn marker_environment(platform: Platform, python: PythonVersion) -> Option<MarkerEnvironment> {
    let version = python.to_string();
    // The patch number is not known. Markers that name one ask for a fix that is long past.
    let full_version = format!("{version}.99");
    let (os_name, platform_system, sys_platform, platform_machine) = match platform {
        Platform::LinuxX86_64 => ("posix", "Linux", "linux", "x86_64"),
        Platform::LinuxAarch64 => ("posix", "Linux", "linux", "aarch64"),
        Platform::WindowsX86_64 => ("nt", "Windows", "win32", "AMD64"),
    };
    let values = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: &full_version,
        os_name,
        platform_machine,
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system,
        platform_version: "",
        python_full_version: &full_version,
        python_version: &version,
        sys_platform,
    };
    values.try_into().ok()
}

/// Whether any release meets them all.
pub fn admits_any(specifiers: &VersionSpecifiers) -> bool {
    // The ranges go by release numbers alone, and so would make nothing of `>1.0,<1.0.post2`.
    let has_suffix = specifiers.iter().any(|it| it.version().is_post() || it.version().any_prerelease());
    let pin = specifiers.iter().filter(|it| *it.operator() == Operator::Equal).max_by_key(|it| it.version().is_local());
    match pin {
        Some(pin) => specifiers.contains(pin.version()),
        None => has_suffix || !are_disjoint(specifiers, &VersionSpecifiers::empty()),
    }
}

/// Whether an installer would take `first` or a later release.
pub fn reaches(asked: &VersionSpecifiers, first: Version) -> bool {
    match exact(asked) {
        Some(pin) => *pin >= first,
        None => !are_disjoint(asked, &VersionSpecifier::greater_than_equal_version(first).into()),
    }
}

/// `name[one,other]`, or the name alone.
pub fn with_extras<'a>(name: &str, extras: impl IntoIterator<Item = &'a str>) -> String {
    let extras = Vec::from_iter(extras);
    if extras.is_empty() { name.to_owned() } else { format!("{name}[{}]", extras.join(",")) }
}
