//! What one environment holds, and which of its packages serve which.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use super::metadata::Declarations;
use super::{frameworks, variants};
use crate::cuda::libraries;
use crate::facts::{Build, BuildKind, Framework, Installed, Requirement};
use crate::packaging::framework_parts;

/// The last NumPy 1, and the first NumPy 2. A requirement that admits both says nothing of either.
const NUMPY_RELEASES: [&str; 2] = ["1.26.4", "2.0.0"];

/// An add-on of a framework needs a few packages. A server or a trainer needs dozens.
const MANY_NEEDS: usize = 15;

/// A shared library of a package.
#[derive(Clone, Default)]
pub struct Module {
    pub path: PathBuf,
    /// The same, from the site's folder on.
    pub relative: String,
    pub size: u64,
    pub soname: Option<String>,
    pub needed: Vec<String>,
    pub has_kernels: bool,
}

impl Module {
    pub fn file_name(&self) -> &str {
        crate::text::file_name(&self.relative)
    }

    /// auditwheel copied it in, since another module needs it.
    pub fn is_vendored(&self) -> bool {
        self.relative.rsplit_once('/').is_some_and(|(folder, _)| folder.ends_with(".libs"))
    }

    pub fn needs_cuda(&self) -> bool {
        self.needed.iter().any(|name| libraries::is_nvidias(name))
    }

    /// The CUDA release whose libraries it links to, or that its path names.
    pub fn cuda_major(&self) -> Option<u32> {
        self.needed
            .iter()
            .find_map(|name| libraries::cuda_major_of(name))
            .or_else(|| variants::cuda_major(&self.relative))
    }

    pub fn framework(&self) -> Option<Framework> {
        self.needed.iter().find_map(|name| framework_of_library(name))
    }
}

pub fn framework_of_library(name: &str) -> Option<Framework> {
    if framework_parts::is_torch_library(name) {
        Some(Framework::Torch)
    } else if framework_parts::is_tensorflow_library(name) {
        Some(Framework::TensorFlow)
    } else {
        None
    }
}

#[derive(Default)]
pub struct Inventory {
    pub declarations: Declarations,
    /// Every shared library, by the name of its package.
    pub libraries: HashMap<String, Vec<PathBuf>>,
    /// The modules of each package that is judged, less those that it would not choose here.
    pub modules: HashMap<String, Vec<Module>>,
    /// Sorted by name.
    pub installed: Vec<Installed>,
}

/// Whether a requirement on it bears on the GPU, whether or not it is installed.
pub fn is_platform(name: &str) -> bool {
    frameworks::readers().any(|kind| kind.owns(name))
        || ["triton", "torchvision", "torchaudio", "cuda-toolkit"].contains(&name)
        || (name.starts_with("nvidia-") && !name.starts_with("nvidia-ml-"))
}

impl Inventory {
    fn needs_of(&self, name: &str) -> impl Iterator<Item = &str> {
        let requirements = self.declarations.get(name).into_iter().flat_map(|it| &it.requirements);
        requirements.filter(|it| !it.is_optional).map(|it| it.name.as_str())
    }

    /// The package and all that it needs, nearest first.
    pub fn closure<'a>(&'a self, name: &'a str) -> Vec<&'a str> {
        let (mut found, mut seen, mut next) = (vec![name], HashSet::from([name]), 0);
        while let Some(&name) = found.get(next) {
            found.extend(self.needs_of(name).filter(|needed| seen.insert(needed)));
            next += 1;
        }
        found
    }

    pub fn package(&self, name: &str) -> Option<&Installed> {
        self.installed.get(self.installed.binary_search_by(|it| it.name.as_str().cmp(name)).ok()?)
    }

    /// The packages that another needs.
    pub fn required(&self) -> HashSet<&str> {
        self.declarations.keys().flat_map(|name| self.needs_of(name)).collect()
    }

    /// The package in `installed`, to which it is added if it bears on nothing else.
    pub fn include(&mut self, name: &str) -> &mut Installed {
        let place = self.installed.binary_search_by(|it| it.name.as_str().cmp(name)).unwrap_or_else(|place| {
            let version = self.declarations.get(name).map_or("", |it| &it.version).into();
            self.installed.insert(place, Installed { name: name.into(), version, ..Installed::default() });
            place
        });
        &mut self.installed[place]
    }

    /// The packages that require another release of something than is installed.
    pub fn with_unmet_needs(&self) -> BTreeSet<&str> {
        let is_unmet = |need: &Requirement| {
            let found = self.declarations.get(need.name.as_str());
            !need.is_optional && !need.specifier.is_empty() && found.is_some_and(|it| !need.admits(&it.version))
        };
        let all = self.declarations.iter().filter(|(_, declared)| declared.requirements.iter().any(is_unmet));
        all.map(|(name, _)| name.as_str()).collect()
    }

    fn size_of(&self, name: &str) -> u64 {
        self.modules.get(name).into_iter().flatten().map(|module| module.size).sum()
    }

    /// Fills `installed` with the packages that bear on `builds`.
    pub fn relate(&mut self, builds: &[Build]) {
        let packages = builds.iter().filter(|build| build.kind == BuildKind::Package);
        let judged: HashSet<&str> = packages.clone().map(|build| build.name.as_str()).collect();
        let engines: BTreeSet<&str> = packages
            .filter(|build| (!build.holds_no_kernels || build.compiles_at_run_time) && !is_platform(&build.name))
            .map(|build| build.name.as_str())
            .collect();
        let required = self.required();
        let mut helpers = HashSet::new();
        for &engine in &engines {
            let is_lesser = |name: &&str| judged.contains(name) && self.size_of(name) < self.size_of(engine);
            helpers.extend(self.closure(engine).into_iter().filter(is_lesser));
        }
        let bears_on_gpu = |name: &str| is_platform(name) || judged.contains(name);
        let numpy = self.declarations.get("numpy").map(|it| it.version.as_str());
        let matters = |it: &&Requirement| match it.name.as_str() {
            "numpy" => !it.is_optional && !NUMPY_RELEASES.into_iter().chain(numpy).all(|release| it.admits(release)),
            name => bears_on_gpu(name) && (!it.is_optional || it.is_named_by_extra || name.starts_with("nvidia-")),
        };
        let installed = self.declarations.iter().filter_map(|(name, declared)| {
            let name = name.as_str();
            let mut requirements: Vec<Requirement> = declared.requirements.iter().filter(matters).cloned().collect();
            requirements.dedup();
            // A utility that was brought along and needs nothing itself has such an extra only for an adapter.
            if required.contains(name) && declared.need_count == 0 {
                requirements.retain(|it| !it.is_named_by_extra);
            }
            if name != "numpy" && !bears_on_gpu(name) && requirements.is_empty() {
                return None;
            }
            Some(Installed {
                name: name.into(),
                version: declared.version.as_str().into(),
                requirements,
                is_required: required.contains(name),
                is_application: !is_platform(name)
                    && (self.needs_of(name).any(|needed| engines.contains(needed))
                        || (engines.contains(name) && declared.need_count >= MANY_NEEDS)),
                is_helper: helpers.contains(name) && !["torchvision", "torchaudio"].contains(&name),
                runs_triton: false,
                main_module: None,
            })
        });
        self.installed = installed.collect();
    }
}
