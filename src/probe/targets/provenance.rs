//! Where an installed package came from, as its `.dist-info` folder tells.

use percent_encoding::percent_decode_str;

use super::site::{DistInfo, Site};
use super::{Reader, text_of};
use crate::facts::{Build, Shadowing};
use crate::packaging::add_ons;

/// With where it came from, and what it hides.
pub fn described(reader: &Reader, distribution: &DistInfo, sites: &[Site], build: Build) -> Build {
    let name = distribution.name.as_str();
    let shadowing = distribution.site.overlay.and_then(|overlay| {
        let hidden =
            sites.iter().filter(|it| it.overlay.is_none()).find_map(|it| it.distribution(|other| other == name))?;
        let hidden_path = text_of(&hidden.site.path.join(name.replace('-', "_")));
        Some(Shadowing { overlay, hidden_path, hidden_version: Some(hidden.version.into()) })
    });
    let (from_conda, source) = (is_from_conda(reader, distribution), source_of(reader, distribution));
    Build {
        is_published_wheel: !from_conda && source.is_none() && is_published_wheel(reader, distribution),
        from_conda,
        source_path: source.map(Into::into),
        pinned_torch: pinned_torch(reader, distribution).map(Into::into),
        shadowing,
        ..build
    }
}

pub fn is_from_conda(reader: &Reader, distribution: &DistInfo) -> bool {
    let installer = distribution.site.text(reader, &format!("{}/INSTALLER", distribution.folder));
    let in_conda_environment =
        || distribution.site.path.ancestors().nth(3).is_some_and(|it| it.join("conda-meta").exists());
    installer.map_or_else(in_conda_environment, |name| name.trim() == "conda")
}

/// PyPI takes no local version. A wheel's own tag is no guide, since many are renamed to `manylinux` afterwards.
pub fn is_published_wheel(reader: &Reader, distribution: &DistInfo) -> bool {
    let was_wheel = || distribution.site.text(reader, &format!("{}/WHEEL", distribution.folder)).is_some();
    !distribution.version.contains('+') && !add_ons::is_source_only(&distribution.name) && was_wheel()
}

/// The folder that it was built from. Empty if it came from any other address (PEP 610).
fn source_of(reader: &Reader, distribution: &DistInfo) -> Option<String> {
    let origin = distribution.site.text(reader, &format!("{}/direct_url.json", distribution.folder))?;
    let origin: serde_json::Value = serde_json::from_str(&origin).ok()?;
    match origin["url"].as_str()?.strip_prefix("file://") {
        Some(folder) if origin["dir_info"].is_object() => {
            Some(percent_decode_str(folder).decode_utf8_lossy().into_owned())
        }
        _ => Some(String::new()),
    }
}

/// The torch release in `Requires-Dist: torch (==2.2.1)`, or in a version such as `2.6.3+cu123torch2.4cxx11abiFALSE`.
fn pinned_torch(reader: &Reader, distribution: &DistInfo) -> Option<String> {
    let number_at = |text: &str| {
        Some(text.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.trim_end_matches('.').to_owned())
    };
    if let Some((_, rest)) = distribution.version.split_once("torch") {
        return number_at(rest).filter(|number| number.contains('.'));
    }
    let metadata = distribution.site.header(reader, &format!("{}/METADATA", distribution.folder))?;
    let unconditional = metadata.lines().filter(|line| !line.contains("extra"));
    let mut requirements = unconditional.filter_map(|line| line.strip_prefix("Requires-Dist: torch"));
    requirements.find_map(|rest| number_at(rest.trim_start_matches([' ', '(']).strip_prefix("==")?.trim_start()))
}
