//! What is published of each package, from the table that `tools/published` writes.
//!
//! A package's rows are parsed when it is first asked for, and its code and requirements only when they are.
//! `docs/published.md` describes the format.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::known::Known;
use super::version::{self, Requirement, Version, VersionSpecifier, VersionSpecifiers};
use super::{Origin, Platform};
use crate::cuda::fit::{Fatbins, Role};
use crate::cuda::{CudaVersion, PythonVersion, Release};

const TABLE: &str = include_str!("published.txt");

/// What the table knows of a name.
#[derive(Clone, Copy, Debug)]
pub enum Knowledge {
    /// Its releases were read.
    Listed,
    /// It has no GPU code and is known to require these packages, but which releases of them was not read.
    Brings(Words),
    /// It brings no framework, and needs no GPU.
    Harmless,
    /// Without extras, its newest release brings only these of the table's packages, NumPy aside, and holds no
    /// framework back. It may have GPU code of its own.
    Surveyed(Words),
    Unknown,
}

#[derive(Debug)]
pub struct Package {
    pub name: &'static str,
    /// The table holds every final release on PyPI from this one on. Of older ones it knows nothing.
    /// For a package that merely brings a framework, this is the newest release.
    pub since: Version,
    /// Oldest first. A release has a build for each origin, platform and CUDA, and for each glibc that its Pythons need.
    pub builds: Vec<Build>,
}

#[derive(Clone, Debug)]
pub struct Build {
    pub name: &'static str,
    /// Without the local label that PyTorch's index adds. On JAX's index, only the label tells the builds apart.
    pub version: Version,
    pub origin: Origin,
    pub platform: Platform,
    pub pythons: Pythons,
    /// The oldest that it installs on.
    pub glibc: Option<Release>,
    /// There is no wheel for this platform, and its source has code to compile.
    pub is_source_only: bool,
    /// There is a source release, which an installer compiles where no wheel suits.
    pub has_source: bool,
    /// An installer takes it only where it is pinned exactly.
    pub is_yanked: bool,
    /// The row comes from its project's release matrix, and the wheel itself was not seen.
    pub is_from_matrix: bool,
    /// `None` if it is not built for CUDA, or if `code` is `NotRead` and nothing else tells.
    pub cuda: Option<CudaVersion>,
    pub extras: Words,
    code: &'static str,
    requirements: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GpuCode {
    /// It is a CPU build or pure Python, or its code is in a package that it requires.
    None,
    NotRead,
    /// It compiles its kernels as it runs, for any GPU that its `cuda` knows.
    CompiledAtRunTime,
    Read(Vec<Fatbins>),
}

/// Releases that follow each other.
pub struct Run {
    first: Version,
    /// The first release after them, if there is one.
    pub end: Option<Version>,
}

/// A list in the table.
#[derive(Clone, Copy, Debug)]
pub struct Words(&'static str);

/// Minor releases of Python 3, as one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pythons(u64);

/// `name` is in normal form.
pub fn lookup(name: &str) -> Knowledge {
    static KNOWN: LazyLock<HashMap<&str, Knowledge>> = LazyLock::new(|| {
        let surveyed = statements("surveyed").map(|(brought, names)| (names, Knowledge::Surveyed(Words(brought))));
        let harmless = statements("harmless").map(|(_, names)| (names, Knowledge::Harmless));
        let brings = statements("brings").map(|(brought, names)| (names, Knowledge::Brings(Words(brought))));
        let listed = statements("listed").map(|(_, names)| (names, Knowledge::Listed));
        let lists = Vec::from_iter(surveyed.chain(harmless).chain(brings).chain(listed));
        // Growing to so many names would take as long as filling.
        let count = lists.iter().map(|(names, _)| memchr::memchr_iter(b' ', names.0.as_bytes()).count() + 1).sum();
        let mut known = HashMap::with_capacity(count);
        for (names, knowledge) in lists {
            known.extend(names.iter().map(|name| (name, knowledge)));
        }
        known
    });
    KNOWN.get(name).copied().unwrap_or(Knowledge::Unknown)
}

/// Whether it requires torch or another framework, whatever its extras.
pub fn brings_a_framework(name: &str) -> bool {
    let is_framework =
        |line: &str| !line.contains(';') && Known::named(&version::name_in(line)).is_some_and(Known::is_framework);
    match package(name).and_then(|package| package.builds.last()) {
        Some(newest) => newest.requirement_lines().any(is_framework),
        None => lookup(name).brought().any(|it| is_framework(it) || (package(it).is_some() && brings_a_framework(it))),
    }
}

/// Whether any of its releases in the table rules out the newest of a framework, without extras.
pub fn caps_a_framework(name: &str) -> bool {
    let caps = |line: &'static str| {
        let framework =
            Known::named(&version::name_in(line)).filter(|it| it.is_framework() && !line.contains("extra =="));
        let newest = framework.and_then(|it| package(it.name())?.newest());
        newest.is_some_and(|newest| requirement(line).is_some_and(|it| !version::specifiers_of(it).contains(newest)))
    };
    !is_stated("neutral", name) && builds(name, Platform::LinuxX86_64).flat_map(Build::requirement_lines).any(caps)
}

/// An old release of such a package seldom compiles on a Python that came after it.
pub fn is_hard_to_compile(name: &str) -> bool {
    is_stated("hard-to-compile", name)
}

/// Whether a list in the table's header has this name.
pub fn is_stated(key: &'static str, name: &str) -> bool {
    static SETS: Mutex<BTreeMap<&str, BTreeSet<&str>>> = Mutex::new(BTreeMap::new());
    let names = || statements(key).flat_map(|(_, names)| names.iter()).collect();
    SETS.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert_with(names).contains(name)
}

/// The items of `NAME[ITEM,…]`, in a list in the table's header.
fn items(key: &str, name: &str) -> Option<impl Iterator<Item = &'static str> + use<>> {
    static MAPS: Mutex<BTreeMap<String, HashMap<&str, &str>>> = Mutex::new(BTreeMap::new());
    let words = || statements(key).flat_map(|(_, names)| names.iter());
    let by_name = || words().filter_map(|word| word.strip_suffix(']')?.split_once('[')).collect();
    let mut maps = MAPS.lock().unwrap_or_else(PoisonError::into_inner);
    Some(maps.entry(key.to_owned()).or_insert_with(by_name).get(name).copied()?.split(','))
}

/// Of the runs in `NAME[FIRST-END,…]`, the one with the newest release that is `asked` for.
pub fn run_with(key: &str, name: &str, asked: &VersionSpecifiers) -> Option<Run> {
    let run = |item: &str| {
        let (first, end) = item.split_once('-')?;
        Some(Run { first: first.parse().ok()?, end: end.parse().ok() })
    };
    let reaches = |release: &Version| version::reaches(asked, release.clone());
    items(key, name)?.filter_map(run).find(|it| reaches(&it.first) && !it.end.as_ref().is_some_and(reaches))
}

/// The run with that release, if it has wheels only for older Pythons, and no source or one that is hard to compile.
pub fn left_behind_by(python: PythonVersion, name: &str, asked: &VersionSpecifiers) -> Option<Run> {
    run_with(&no_wheel_for(python), name, asked)
}

/// Whether any of its releases is in such a run.
pub fn has_left_behind(python: PythonVersion, name: &str) -> bool {
    items(&no_wheel_for(python), name).is_some()
}

fn no_wheel_for(python: PythonVersion) -> String {
    format!("no-wheel-for {python}")
}

/// Whether a surveyed package brings no more with this extra than without it.
pub fn is_plain_extra(name: &str, extra: &str) -> bool {
    items("plain-extras", name).is_some_and(|mut extras| extras.any(|own| own == version::normalised(extra)))
}

/// Whether this may lead to an older release of a package, and that to NumPy 1.
pub fn once_needed_numpy_1(name: &str, asked: &VersionSpecifiers) -> bool {
    let is_asked = |release: &str| release.parse().is_ok_and(|it| asked.contains(&it));
    version::has_upper_bound(asked) && items("numpy-1-only-in", name).is_none_or(|mut releases| releases.any(is_asked))
}

/// Whether this leaves only releases of a surveyed package that may hold one of the table's back.
pub fn once_held_back(name: &str, asked: &VersionSpecifiers) -> bool {
    let mut words = statements("once-held-back").flat_map(|(_, names)| names.iter());
    match words.find_map(|word| word.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('<'))) {
        Some(limit) if let Ok(first) = limit.trim_start_matches('<').parse() => {
            version::are_disjoint(asked, &VersionSpecifier::greater_than_equal_version(first).into())
        }
        Some(_) => version::has_upper_bound(asked),
        None => false,
    }
}

pub fn package(name: &str) -> Option<&'static Package> {
    static PARSED: Mutex<BTreeMap<&str, &Package>> = Mutex::new(BTreeMap::new());
    let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(package) = parsed.get(name) {
        return Some(package);
    }
    // The header names them all, which spares a search of the whole table for any other name.
    static LISTED: LazyLock<BTreeSet<&str>> = LazyLock::new(|| names().collect());
    let name = *LISTED.get(name)?;
    let heading = format!("\n[{name}] since ");
    let start = memchr::memmem::find(TABLE.as_bytes(), heading.as_bytes())? + heading.len();
    let mut lines = TABLE[start..].lines().take_while(|line| !line.is_empty());
    let since = lines.next()?.parse().ok()?;
    let mut builds: Vec<Build> = lines.filter_map(|line| row(name, line)).flatten().collect();
    builds.sort_by(|one, other| (&one.version, one.origin).cmp(&(&other.version, other.origin)));
    let package = Box::leak(Box::new(Package { name, since, builds }));
    parsed.insert(name, package);
    Some(package)
}

/// A line of the table, parsed once. Hundreds of builds share each, and one choice looks at them all.
pub(super) fn requirement(line: &'static str) -> Option<&'static Requirement> {
    static PARSED: Mutex<BTreeMap<&str, Option<&Requirement>>> = Mutex::new(BTreeMap::new());
    let parse = || Some(&*Box::leak(Box::new(version::requirement(line).ok()?)));
    *PARSED.lock().unwrap_or_else(PoisonError::into_inner).entry(line).or_insert_with(parse)
}

/// The builds of a package for one platform, oldest first. There are none for a package that is not listed.
pub fn builds(name: &str, platform: Platform) -> impl DoubleEndedIterator<Item = &'static Build> + Clone + use<> {
    let all = package(name).map_or(&[][..], |package| &package.builds);
    all.iter().filter(move |build| build.platform == platform)
}

/// The packages whose releases were read.
pub fn names() -> impl Iterator<Item = &'static str> {
    statements("listed").flat_map(|(_, names)| names.iter())
}

/// The day on which the indexes were read, as `2026-12-31`.
pub fn date() -> &'static str {
    statements("date").next().map_or("", |(_, date)| date.0)
}

/// The newest Python that any torch in the table is built for. What suits a later one is unknown.
pub fn newest_python() -> PythonVersion {
    let stated = statements("newest-python").next().and_then(|(_, version)| version.0.parse().ok());
    stated.unwrap_or(PythonVersion::new(3, 0))
}

/// The header's lines that read `KEY [SUBJECT]: WORD…`.
pub(super) fn statements(key: &str) -> impl Iterator<Item = (&'static str, Words)> {
    static HEADER: LazyLock<Vec<(&str, &str)>> = LazyLock::new(|| {
        TABLE.lines().take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once(": ")).collect()
    });
    HEADER.iter().filter_map(move |(head, words)| Some((head.strip_prefix(key)?.trim(), Words(words))))
}

fn row(name: &'static str, line: &'static str) -> Option<Vec<Build>> {
    let fields = Vec::from_iter(line.splitn(10, '|').map(str::trim_ascii));
    let [versions, origin, platforms, pythons, glibc, marks, cuda, code, extras, requirements] = fields[..] else {
        return None;
    };
    let marks = Vec::from_iter(Words(marks).iter());
    let versions: Vec<Version> = versions.split(' ').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let platforms: Vec<Platform> = platforms.split(' ').map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let first = Build {
        name,
        version: versions.first()?.clone(),
        origin: Origin::named(origin)?,
        platform: *platforms.first()?,
        pythons: Pythons::parse(pythons)?,
        glibc: Release::leading(glibc),
        is_source_only: !marks.contains(&"binary") && !marks.contains(&"pure"),
        has_source: marks.contains(&"source"),
        is_yanked: marks.contains(&"yanked"),
        is_from_matrix: marks.contains(&"matrix"),
        cuda: cuda.parse().ok(),
        extras: Words(extras),
        code,
        requirements,
    };
    let mut builds = Vec::new();
    for version in versions {
        builds.extend(platforms.iter().map(|&platform| Build { version: version.clone(), platform, ..first }));
    }
    Some(builds)
}

impl Knowledge {
    /// What a package whose releases are not listed is known to require of the table's.
    pub fn brought(self) -> impl Iterator<Item = &'static str> {
        match self {
            Self::Brings(names) | Self::Surveyed(names) => names.iter(),
            Self::Listed | Self::Harmless | Self::Unknown => Words("").iter(),
        }
    }
}

impl Package {
    pub fn newest(&self) -> Option<&Version> {
        self.builds.last().map(|build| &build.version)
    }

    /// Whether a release from before the table may meet this.
    pub fn admits_older(&self, asked: &VersionSpecifiers) -> bool {
        !version::are_disjoint(asked, &VersionSpecifier::less_than_version(self.since.clone()).into())
    }

    /// Of a package that merely brings a framework, the table has only the newest release.
    pub fn is_sparse(&self) -> bool {
        self.newest() == Some(&self.since)
    }
}

impl Build {
    pub fn release(&self) -> Release {
        version::release_of(&self.version)
    }

    /// Whether `code` is other than `None`, which this tells without parsing it.
    pub fn has_code(&self) -> bool {
        self.code != "-"
    }

    pub fn code(&self) -> GpuCode {
        match self.code {
            "-" => GpuCode::None,
            "?" => GpuCode::NotRead,
            "run-time" => GpuCode::CompiledAtRunTime,
            groups => GpuCode::Read(groups.split(';').map(fatbins).collect()),
        }
    }

    /// Those on packages that the table lists and on NVIDIA's wheels, and any other that has a bound and no extra.
    /// There are none for a source release that states them only when it is built.
    pub fn requirements(&self) -> impl Iterator<Item = &'static Requirement> + use<> {
        self.requirement_lines().filter_map(requirement)
    }

    /// Its requirements on one package, found without parsing the others.
    pub fn requirements_on(&self, name: &str) -> Vec<Requirement> {
        let lines = self.requirement_lines().filter(|line| version::name_in(line) == name);
        lines.filter_map(requirement).cloned().collect()
    }

    pub(super) fn requirement_lines(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.requirements.split(" & ").filter(|line| !["-", "?", "!"].contains(line))
    }

    pub fn are_requirements_read(&self) -> bool {
        !self.requirements.ends_with('?')
    }

    /// One of its requirements breaks PEP 508, as `torch>=1.9.*` does.
    pub fn has_invalid_metadata(&self) -> bool {
        self.requirements.starts_with('!')
    }
}

/// A group reads `[COUNTx] [relocatable] TARGET…`.
fn fatbins(group: &str) -> Fatbins {
    let words = || group.split_whitespace();
    Fatbins {
        code: words().filter_map(|word| word.parse().ok()).collect(),
        role: if group.contains("relocatable") { Role::Relocatable } else { Role::Kernels },
        count: words().find_map(|word| word.strip_suffix('x')?.parse().ok()).unwrap_or(1),
    }
}

impl Words {
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split(' ').filter(|word| !["", "-", "?"].contains(word))
    }

    pub fn contains(self, word: &str) -> bool {
        self.iter().any(|own| own == word)
    }
}

impl Pythons {
    /// From `3.7 3.9-3.12`, or `3.9-` for that and every later one.
    fn parse(text: &str) -> Option<Self> {
        let minor = |text: &str| text.strip_prefix("3.")?.parse::<u32>().ok();
        let mut bits = 0;
        for range in text.split(' ') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let last = if last.is_empty() { u64::BITS - 1 } else { minor(last)? };
            for minor in minor(first)?..=last {
                bits |= 1u64.checked_shl(minor)?;
            }
        }
        Some(Self(bits))
    }

    pub fn contains(self, python: PythonVersion) -> bool {
        python.major == 3 && (self.0 >> python.minor.min(u64::BITS - 1)) & 1 == 1
    }

    pub fn oldest(self) -> PythonVersion {
        PythonVersion::new(3, self.0.trailing_zeros())
    }

    /// `None` if there is no limit.
    pub fn newest(self) -> Option<PythonVersion> {
        match self.0.leading_zeros() {
            0 => None,
            zeros => Some(PythonVersion::new(3, (u64::BITS - 1).saturating_sub(zeros))),
        }
    }

    /// `None` if they have none in common.
    pub fn shared_with(self, other: Self) -> Option<Self> {
        match self.0 & other.0 {
            0 => None,
            bits => Some(Self(bits)),
        }
    }
}

/// `3.9 to 3.13`, or `3.9 or newer`.
impl fmt::Display for Pythons {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.newest() {
            None => write!(f, "{} or newer", self.oldest()),
            Some(newest) if newest == self.oldest() => write!(f, "{newest}"),
            Some(newest) => write!(f, "{} to {newest}", self.oldest()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_word_of_the_table_is_understood() {
        let rows = TABLE.lines().skip_while(|line| !line.starts_with('['));
        for line in rows.filter(|line| !line.is_empty() && !line.starts_with('[')) {
            let build = row("any", line).and_then(|mut builds| builds.pop()).expect(line);
            if let GpuCode::Read(groups) = build.code() {
                let targets: usize = groups.iter().map(|group| group.code.len()).sum();
                assert_eq!(targets, build.code.matches('_').count(), "{line}");
            }
            assert_eq!(build.requirements().count(), build.requirement_lines().count(), "{line}");
        }
        for name in names() {
            assert!(package(name).is_some_and(|it| !it.builds.is_empty()), "{name}");
        }
    }
}
