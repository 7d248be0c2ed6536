//! Every package of one tree, for what `doctor` does not judge: the pins and files of those that have no GPU code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use super::Original;
use super::record::Change;
use super::tree::Listing;
use crate::cuda::Release;
use crate::facts::Requirement;
use crate::packaging::version::normalised;
use crate::probe::{self, Declarations};
use crate::text::os;

pub struct Holdings {
    pub files: Listing,
    declared: Declarations,
    /// Each package's version, and the file that lists its files.
    records: BTreeMap<String, (String, String)>,
}

/// A requirement that a change has broken.
pub struct Broken<'a> {
    pub requirer: &'a str,
    pub need: &'a Requirement,
}

impl Holdings {
    pub fn of(environment: &Original, top: &Path) -> std::io::Result<Self> {
        let files = Listing::of(top)?;
        let sites = Vec::from_iter(environment.sites.iter().map(|site| top.join(site)));
        let mut records = BTreeMap::new();
        for path in files.0.keys() {
            let conda = path.strip_prefix("conda-meta/").and_then(|it| it.strip_suffix(".json"));
            let wheel = path.strip_suffix(".dist-info/RECORD").and_then(|it| it.rsplit_once('/'));
            if let Some([build, version, name]) =
                conda.and_then(|it| <[&str; 3]>::try_from(Vec::from_iter(it.rsplitn(3, '-'))).ok())
            {
                records.insert(normalised(name), (format!("{version}={build}"), path.clone()));
            } else if let Some((_, folder)) =
                wheel.filter(|(site, _)| environment.sites.iter().any(|it| it == Path::new(site)))
                && let Some((name, version)) = folder.split_once('-')
            {
                records.entry(normalised(name)).or_insert((version.to_owned(), path.clone()));
            }
        }
        Ok(Self { files, declared: probe::declared_in(&sites, environment.python.version), records })
    }

    pub fn version(&self, name: &str) -> Option<&str> {
        self.declared.get(name).map(|it| it.version.as_str())
    }

    /// Whether the package is in `earlier` too, and has not been installed again since.
    pub fn has_kept(&self, name: &str, earlier: &Self) -> bool {
        let Some((_, record)) = self.records.get(name) else { return false };
        self.files.0.get(record).is_some_and(|stamp| earlier.files.shares(record, stamp))
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<Change> {
        let names: BTreeSet<&String> = earlier.records.keys().chain(self.records.keys()).collect();
        let version =
            |holdings: &Self, name: &str| holdings.records.get(name).map(|(version, _)| version.as_str().into());
        let changed = names.into_iter().filter(|name| !self.has_kept(name, earlier));
        changed
            .map(|name| Change { name: name.as_str().into(), from: version(earlier, name), to: version(self, name) })
            .collect()
    }

    fn is_met(&self, need: &Requirement) -> bool {
        let Some(version) = self.version(&need.name) else {
            // onnxruntime-gpu serves for onnxruntime.
            return self.declared.contains_key(&format!("{}-gpu", need.name));
        };
        // NVIDIA's libraries keep their interface within a major release, and `doctor` judges whether they link.
        let major = Release::leading(version).map(|it| it.0);
        need.admits(version) || (need.name.starts_with("nvidia-") && major == need.lowest().map(|it| it.0))
    }

    pub fn broken_since(&self, earlier: &Self) -> Vec<Broken<'_>> {
        let mut broken = Vec::new();
        for (requirer, declared) in &self.declared {
            for need in declared.requirements.iter().filter(|need| !need.is_optional && !self.is_met(need)) {
                let mut needs_before = earlier.declared.get(requirer).into_iter().flat_map(|it| &it.requirements);
                if !needs_before.any(|it| it.name == need.name && !it.is_optional && !earlier.is_met(it)) {
                    broken.push(Broken { requirer, need });
                }
            }
        }
        broken
    }

    /// The wheels that were left alone and have lost a file to another all the same, each with its path.
    pub fn robbed_since(&self, earlier: &Self, top: &Path) -> Vec<(&str, String)> {
        let is_lost = |path: &str, size: u64| match self.files.0.get(path) {
            None => size > 0,
            Some(now) => now.size != size && path.contains(".so"),
        };
        let lost = earlier.files.0.iter().filter(|(path, stamp)| is_lost(path, stamp.size));
        let lost: BTreeSet<&str> = lost.map(|(path, _)| path.as_str()).collect();
        self.owners(top, |name| self.has_kept(name, earlier), &lost)
    }

    /// The wheels that have been installed since `earlier`, and list one of these paths.
    pub fn robbers_since(&self, earlier: &Self, top: &Path, paths: &BTreeSet<&str>) -> Vec<(&str, String)> {
        self.owners(top, |name| !self.has_kept(name, earlier), paths)
    }

    /// Each wheel that is asked about and lists one of `paths`, with the first of them.
    fn owners(&self, top: &Path, is_asked: impl Fn(&str) -> bool, paths: &BTreeSet<&str>) -> Vec<(&str, String)> {
        let mut owners = Vec::new();
        for (name, (_, record)) in self.records.iter().filter(|(name, _)| is_asked(name)) {
            let Some((site, _)) = record.strip_suffix("/RECORD").and_then(|it| it.rsplit_once('/')) else { continue };
            let text = fs::read_to_string(top.join(os::from_text(record))).unwrap_or_default();
            let files = text.lines().filter_map(|line| line.rsplitn(3, ',').last());
            if let Some(path) = files.map(|file| format!("{site}/{file}")).find(|path| paths.contains(path.as_str())) {
                owners.push((name.as_str(), path));
            }
        }
        owners
    }

    /// Whether another package requires it, if only for an extra.
    pub fn is_wanted(&self, name: &str) -> bool {
        self.declared.values().flat_map(|it| &it.requirements).any(|need| need.name == name)
    }
}
