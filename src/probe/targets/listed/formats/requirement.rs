//! One requirement: PEP 508, or the address or path that pip takes in its place.

use std::sync::LazyLock;

use regex::Regex;

use super::files::not_read;
use super::{addresses, conditions};
use crate::facts::FilePath;
use crate::facts::Project;
use crate::facts::project::{Form, NotRead, RefusedBy, Source, Wanted};
use crate::packaging::known::{self, Known};
pub use crate::packaging::version::normalised;
use crate::packaging::version::{self, LONGEST_LINE, VersionSpecifiers};
use crate::text::pattern;

/// Enough to tell which of a folder's files is about the GPU.
pub fn is_framework(name: &str) -> bool {
    use Known::{Cupy, Jax, Sglang, Tensorflow, Torch, Vllm};
    Known::named(known::from_conda_name(name)).is_some_and(|it| {
        matches!(it.family(), Torch | Jax | Tensorflow | Cupy | Vllm | Sglang)
            || it.is_torch_companion()
            || it == Known::OnnxruntimeGpu
    })
}

/// The crates that compare versions overflow on the number after the largest.
pub fn has_huge_number(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_digit()).any(|number| number.len() > 18)
}

pub fn is_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "-_.".contains(letter)
}

/// A fault in a requirement, which is about one package if the text begins as a requirement does.
pub fn fault(text: &str, place: &FilePath, why: &str) -> NotRead {
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    let mut fault = not_read(place, why);
    if name.starts_with(char::is_alphanumeric)
        && rest.trim_start().starts_with(['=', '<', '>', '~', '!', '[', '@', ';'])
    {
        fault.package = Some(normalised(name).into());
    }
    fault
}

/// `NAME[EXTRAS] @ ADDRESS ; MARKER` as what stands before the `@`, the address, and the marker.
pub fn split_address(text: &str) -> Option<(&str, &str, Option<&str>)> {
    let (head, rest) = text.split_once('@')?;
    if head.trim().is_empty() || !head.chars().all(|c| is_in_name(c) || "[], \t".contains(c)) {
        return None;
    }
    let (address, marker) = split_marker(rest);
    Some((head.trim(), address, marker))
}

pub fn split_marker(text: &str) -> (&str, Option<&str>) {
    match text.split_once(';') {
        Some((before, marker)) => (before.trim(), Some(marker.trim())),
        None => (text.trim(), None),
    }
}

/// Which installers stop at a requirement that could not be parsed.
fn refusers(text: &str) -> Option<RefusedBy> {
    // pip/_vendor/packaging/specifiers.py of pip 24.0 takes any word after an operator for a version.
    static LEGACY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?-u)^[\w.-]+ *(\[[\w., -]*\])? *\(?( *(==|!=|<=|>=|~=|<|>) *[!-+\--:<-~]*,?)+ *\)?$")
    });
    let name = version::name_in(text);
    let has_build_string = text.split('=').filter(|it| !it.is_empty()).count() > 2 && !text.contains([',', ' ']);
    let has_only_a_last_comma = text.strip_suffix(',').is_some_and(|rest| version::requirement(rest).is_ok());
    if text.contains("===") || has_only_a_last_comma {
        None
    } else if has_build_string || known::from_conda_name(&name) != name {
        Some(RefusedBy::Perhaps)
    } else if LEGACY.is_match(text) {
        Some(RefusedBy::NewPip)
    } else {
        Some(RefusedBy::All)
    }
}

pub fn parse(text: &str, place: &FilePath, form: Form) -> Result<Wanted, NotRead> {
    let text = text.trim();
    let refuse = |why: &str| fault(text, place, &format!("this is no requirement: {why}"));
    // Markers nest, and the parser recurses.
    if text.len() > LONGEST_LINE {
        return Err(refuse("it is longer than the limit of 1,000 bytes"));
    }
    // The parser would fill an address's variables from gpucheck's own environment.
    let (head, address, marker) = match split_address(text) {
        Some((head, address, marker)) => (head, Some(address), marker),
        None => (split_marker(text).0, None, split_marker(text).1),
    };
    if head.contains('$') {
        return Err(fault(text, place, "it depends on a variable"));
    }
    if head.contains('@') {
        return Err(refuse("an address must follow the name alone"));
    }
    if has_huge_number(head) {
        return Err(refuse("a number is too large"));
    }
    // A command's words may have been split otherwise than a shell does.
    let is_in_file = !matches!(form, Form::Dockerfile | Form::CommandLine);
    let invalid = |why: &str, by: Option<RefusedBy>| {
        if is_in_file { NotRead { refused_by: by, ..refuse(why) } } else { refuse(why) }
    };
    let parsed = version::requirement(head).map_err(|why| invalid(&why, refusers(head)))?;
    if let Some(Err(error)) = marker.map(conditions::parse) {
        return Err(invalid(&error, Some(RefusedBy::Perhaps)));
    }
    let mut wanted = Wanted {
        name: parsed.name.to_string().into(),
        extras: parsed.extras.iter().map(|extra| extra.to_string().into()).collect(),
        specifier: version::specifiers_of(&parsed).to_string().replace(' ', "").into(),
        marker: marker.map(Into::into),
        place: place.clone(),
        form,
        ..Wanted::default()
    };
    if let Some(address) = address {
        take_from(&mut wanted, address);
    }
    Ok(wanted)
}

/// pip also takes a bare address or path, with extras and a marker after it. The second value is the address, if any.
/// A folder's package has no name yet.
pub fn parse_for_pip(text: &str, place: &FilePath, form: Form) -> Result<(Wanted, String), NotRead> {
    if let Some((_, address, _)) = split_address(text)
        && !text.starts_with("git@")
    {
        return Ok((parse(text, place, form)?, address.to_owned()));
    }
    let (address, marker) = split_marker(text);
    let (address, extras) = address.strip_suffix(']').and_then(|it| it.rsplit_once('[')).unwrap_or((address, ""));
    // An address after a version does not make the line an address.
    let has_version = address.split_whitespace().next().is_some_and(|it| it.contains("==") && !it.contains('/'));
    if has_version || (!address.contains('/') && !address.starts_with('.') && !is_archive(address)) {
        return Ok((parse(text, place, form)?, String::new()));
    }
    let mut wanted = match of_wheel(address) {
        Some(wheel) => wheel,
        None if address.ends_with(".whl") => return Err(not_read(place, "its wheel's name does not tell what it is")),
        None if addresses::is_remote(address) || address.contains("git@") || is_archive(address) => {
            Wanted { name: name_of_repository(address).into(), source: Source::Repository, ..Wanted::default() }
        }
        None => Wanted { source: Source::Folder, ..Wanted::default() },
    };
    if wanted.source != Source::Folder && (wanted.name.is_empty() || !wanted.name.chars().all(is_in_name)) {
        return Err(not_read(place, "its address does not tell which package it is"));
    }
    if let Some(Err(why)) = marker.map(conditions::parse) {
        return Err(not_read(place, format!("this is no requirement: {why}")));
    }
    wanted.extras =
        extras.split(',').map(str::trim).filter(|name| !name.is_empty()).map(|name| normalised(name).into()).collect();
    Ok((Wanted { marker: marker.map(Into::into), place: place.clone(), form, ..wanted }, address.to_owned()))
}

/// The path in a `file:` address. PDM and Hatch have their own words for the project's folder.
pub fn path_in(address: &str) -> &str {
    let path = address.split('#').next().unwrap_or_default();
    let roots = ["file:///${PROJECT_ROOT}/", "{root:uri}/", "file://localhost", "file://", "file:"];
    roots.iter().find_map(|root| path.strip_prefix(root)).unwrap_or(path)
}

/// For the tables of Poetry, pixi and Pipenv, which give a requirement's pieces apart.
pub fn named(
    name: &str,
    extras: &[&str],
    marker: Option<&str>,
    place: &FilePath,
    form: Form,
) -> Result<Wanted, NotRead> {
    let marker = marker.map(|marker| format!("; {marker}")).unwrap_or_default();
    parse(&format!("{name}[{}]{marker}", extras.join(",")), place, form)
}

pub fn about(name: &str, place: &FilePath, why: &str) -> NotRead {
    NotRead { package: Some(normalised(name).into()), ..not_read(place, why) }
}

/// Whether a specifier admits a version. What cannot be parsed rules nothing out.
pub fn admits(specifier: &str, version: &str) -> bool {
    match (specifier.parse::<VersionSpecifiers>(), version.parse()) {
        (Ok(specifiers), Ok(version)) => specifiers.contains(&version),
        _ => true,
    }
}

/// Gives it the source that an address or a path stands for, and a wheel's version.
pub fn take_from(wanted: &mut Wanted, address: &str) {
    match of_wheel(address) {
        Some(wheel) => (wanted.specifier, wanted.source) = (wheel.specifier, wheel.source),
        None if addresses::is_remote(address) || is_archive(address) => wanted.source = Source::Repository,
        None => wanted.source = Source::Folder,
    }
}

pub fn is_archive(address: &str) -> bool {
    [".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2"].iter().any(|ending| address.ends_with(ending))
}

/// By its file's name: `NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl` (PEP 427).
pub fn of_wheel(address: &str) -> Option<Wanted> {
    let path = address.split(['#', '?']).next()?.strip_suffix(".whl")?;
    let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
    let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
    let mut parts = file.splitn(3, '-');
    let (name, version, tags) = (parts.next()?, parts.next()?, parts.next()?);
    let source = Source::Wheel { from: addresses::wheel_folder(folder), tags: tags.into() };
    let specifier = specifier(&format!("=={version}"))?.into();
    Some(Wanted { name: normalised(name).into(), specifier, source, ..Wanted::default() })
}

/// In PEP 440's normal form, if it is valid.
pub fn specifier(text: &str) -> Option<String> {
    if text.len() > LONGEST_LINE || has_huge_number(text) {
        return None;
    }
    Some(text.parse::<VersionSpecifiers>().ok()?.to_string().replace(' ', ""))
}

/// The table's packages whose repositories have other names.
const NAMED_OTHERWISE: [(&str, &str); 4] = [
    ("/flash-attention", "flash-attn"),
    ("/pytorch/pytorch", "torch"),
    ("/pytorch/vision", "torchvision"),
    ("/pytorch/audio", "torchaudio"),
];

/// A repository's package is named by `#egg=`, or else is taken to have the repository's name.
pub fn name_of_repository(address: &str) -> String {
    if let Some((_, egg)) = address.split_once("egg=") {
        return normalised(egg.split(|c| !is_in_name(c)).next().unwrap_or_default());
    }
    let path = address.split(['#', '?']).next().unwrap_or_default();
    let path = path.split_once("://").map_or(path, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    let path = path.split('@').next().unwrap_or_default().split("/archive/").next().unwrap_or_default();
    let whole = format!("/{}", path.trim_end_matches('/').trim_end_matches(".git")).to_lowercase();
    if let Some((_, name)) = NAMED_OTHERWISE.iter().find(|(ending, _)| whole.ends_with(ending))
        && !address.contains("subdirectory=")
    {
        return (*name).to_owned();
    }
    let last = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    // A source archive is `NAME-VERSION.tar.gz`.
    let version = last.match_indices('-').find(|(at, _)| last[at + 1..].starts_with(|c: char| c.is_ascii_digit()));
    match version {
        Some((at, _)) if is_archive(last) => normalised(&last[..at]),
        _ => normalised(last.trim_end_matches(".git")),
    }
}

/// `versions` is PEP 440, or `*`.
pub fn with_versions(wanted: Wanted, versions: Option<&str>) -> Result<Wanted, NotRead> {
    let Some(versions) = versions.filter(|versions| versions.trim() != "*") else { return Ok(wanted) };
    match specifier(versions) {
        Some(specifier) => Ok(Wanted { specifier: specifier.into(), ..wanted }),
        None => Err(about(&wanted.name, &wanted.place, "its versions are not understood")),
    }
}

/// With this variable set, the placeholder installs, and brings the package that was meant.
pub fn heed_sklearns_switch(project: &mut Project, text: &str) {
    if text.contains("SKLEARN_ALLOW_DEPRECATED_SKLEARN_PACKAGE_INSTALL") {
        let lines = project.installs.iter_mut().flat_map(|install| &mut install.wanted);
        for line in lines.filter(|it| it.name == "sklearn") {
            (line.name, line.specifier) = ("scikit-learn".into(), "".into());
        }
    }
}

/// For a list that something else reads before pip does, or in its place.
pub fn doubt_refusals(unread: &mut [NotRead]) {
    for fault in unread.iter_mut().filter(|it| it.refused_by.is_some()) {
        fault.refused_by = Some(RefusedBy::Perhaps);
    }
}
