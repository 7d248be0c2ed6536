//! A project's installs, one after another, and the packages that they leave.

mod jax;
mod locked;
mod stranded;
mod unstated;
mod wheels;

use std::collections::{BTreeMap, HashMap};

use super::entry::{Contents, Entry, contents};
use super::{Machine, conda, indexes};
use crate::cuda::{CudaVersion, PythonVersion, Release};
use crate::facts::project::{self, Install, Manager, Part, Resolution, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Knowledge};
use crate::packaging::resolve::{
    self, Choice, Conflict, Failure, Need, Obstacle, Order, Pick, Precedence, Problem, Role, Strategy, System,
};
use crate::packaging::version::{self, MarkerTree, VersionSpecifiers};
use crate::packaging::{Platform, flaws, older};
pub use wheels::{LeftBehind, Shortfall};

pub struct Environment<'a> {
    pub system: System,
    /// The driver's, which conda takes into account and pip does not.
    pub driver_cuda: Option<CudaVersion>,
    /// The packages that the table knows, in the order in which they were asked for.
    pub entries: Vec<Entry<'a>>,
    /// Every mention that counts, with its install.
    pub asked: Vec<(&'a Wanted, &'a Install)>,
    /// Why an install would fail. Those after it were not tried.
    pub clash: Option<Clash<'a>>,
    /// An install of which it is not known what it would do, and why.
    pub undecided: Vec<(&'a str, String)>,
    /// One of those is undecided only because the search gave up.
    pub is_cut_short: bool,
    /// An install that keeps or replaces an earlier torch, depending on the order in which its installer decides.
    pub may_replace_torch: Option<&'a str>,
    /// The Python that would have been assumed, and the release that has no wheel for it.
    pub passed_over: Option<(PythonVersion, String)>,
}

pub struct Clash<'a> {
    pub conflict: Conflict,
    /// The lines that its demands' roots stand for.
    pub lines: Vec<&'a Wanted>,
    pub kind: ClashKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ClashKind {
    Refusal,
    /// The installer goes through with it, and this earlier package then fails.
    Replacement(Known),
    /// An old jaxlib is needed, and the one index that has it is not named.
    OwnIndexMissing,
}

/// The mentions that count for these parts and this system.
pub fn applying<'a>(install: &'a Install, parts: &[Part], system: System) -> Vec<&'a Wanted> {
    let markers = version::marker_environment(system.platform, system.python);
    let holds = |marker: &str| match (version::marker(marker), &markers) {
        (Some(marker), Some(markers)) => MarkerTree::evaluate(&marker, markers, &[]),
        _ => true,
    };
    // A lock repeats a few long markers many times.
    let mut evaluated = HashMap::new();
    let mut holds = |marker: &'a str| *evaluated.entry(marker).or_insert_with(|| holds(marker));
    install.wanted.iter().filter(|it| it.is_in(parts) && it.marker.as_deref().is_none_or(&mut holds)).collect()
}

/// PyPI's name for it, under which the table has it.
pub fn name_of(wanted: &Wanted) -> &str {
    match &wanted.source {
        Source::Conda { .. } => crate::packaging::known::from_conda_name(&wanted.name),
        _ if older::TENSORFLOW_VARIANTS.contains(&wanted.name.as_str()) => Known::Tensorflow.name(),
        _ => &wanted.name,
    }
}

pub fn need_of(wanted: &Wanted) -> Need {
    Need {
        name: name_of(wanted).to_owned(),
        extras: wanted.extras.iter().map(ToString::to_string).collect(),
        specifiers: wanted.specifier.parse().unwrap_or_else(|_| VersionSpecifiers::empty()),
        role: match wanted.role {
            project::Role::Requirement | project::Role::Locked => Role::Requirement,
            project::Role::Constraint => Role::Constraint,
            project::Role::Override => Role::Override,
        },
        origin: indexes::own_origin(wanted),
        is_unpublished: matches!(wanted.source, Source::Repository | Source::Folder),
    }
}

/// The same, as the indexes of its install answer it.
pub fn need_in(install: &Install, wanted: &Wanted, platform: Platform) -> Need {
    let need = need_of(wanted);
    match indexes::labelled_jaxlib(install, &need, platform) {
        Some(version) => Need { specifiers: version::VersionSpecifier::equals_version(version).into(), ..need },
        None => need,
    }
}

/// Whether it may keep the installer from the newest release.
pub fn is_bounded(wanted: &Wanted) -> bool {
    wanted.specifier.parse().is_ok_and(|it| version::has_upper_bound(&it))
}

pub fn pinned_tensorflow(wanted: &Wanted) -> Option<Release> {
    if name_of(wanted) != Known::Tensorflow.name() || wanted.source != Source::Indexes {
        return None;
    }
    resolve::pin_in(&need_of(wanted).specifiers).map(version::release_of)
}

pub fn is_required(wanted: &Wanted) -> bool {
    matches!(wanted.role, project::Role::Requirement | project::Role::Locked)
}

impl<'a> Environment<'a> {
    /// The README's command behind each line that comes from one.
    pub fn by_hand(&self) -> impl Iterator<Item = &'a Install> {
        self.asked.iter().map(|(_, install)| *install).filter(|install| install.is_from_readme)
    }

    /// `strategy` takes the place of each install's own.
    pub(super) fn of(
        installs: &'a [Install],
        parts: &[Part],
        machine: &Machine,
        python: PythonVersion,
        strategy: Option<Strategy>,
    ) -> Self {
        let system = System { platform: machine.platform, python, glibc: machine.glibc };
        let driver_cuda = machine.driver.as_ref().and_then(|driver| driver.cuda);
        let mut environment = Self {
            system,
            driver_cuda,
            entries: Vec::new(),
            asked: Vec::new(),
            clash: None,
            undecided: Vec::new(),
            is_cut_short: false,
            may_replace_torch: None,
            passed_over: None,
        };
        for install in installs {
            let wanted = applying(install, parts, system);
            environment.asked.extend(wanted.iter().map(|wanted| (*wanted, install)));
            let (from_conda, from_pypi): (Vec<&Wanted>, Vec<&Wanted>) =
                wanted.into_iter().partition(|it| matches!(it.source, Source::Conda { .. }));
            if environment.clash.is_none() && !from_conda.is_empty() {
                conda::install(&mut environment, install, &from_conda);
            }
            if environment.clash.is_none() && !from_pypi.is_empty() {
                environment.install(install, from_pypi, strategy.unwrap_or(indexes::strategy(install)));
            }
        }
        environment
    }

    pub(super) fn lines_of(&self, install: &Install) -> Vec<&'a Wanted> {
        self.asked.iter().filter(|(_, own)| std::ptr::eq(*own, install)).map(|(line, _)| *line).collect()
    }

    /// Whether one of its indexes may have builds of it that the table does not know.
    pub fn has_other_builds(&self, entry: &Entry) -> bool {
        indexes::doubt(entry.install, &entry.name, &self.lines_of(entry.install)).is_some()
    }

    pub fn get(&self, package: Known) -> Option<&Entry<'a>> {
        self.named(package.name())
    }

    pub fn named(&self, name: &str) -> Option<&Entry<'a>> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    pub(super) fn put(&mut self, entry: Entry<'a>) {
        match self.entries.iter_mut().find(|it| it.name == entry.name) {
            Some(earlier) => *earlier = entry,
            None => self.entries.push(entry),
        }
    }

    fn install(&mut self, install: &'a Install, mut wanted: Vec<&'a Wanted>, strategy: Strategy) {
        locked::thin_out(&mut wanted, self.system);
        let mut needs: Vec<Need> = wanted.iter().map(|it| need_in(install, it, self.system.platform)).collect();
        let reread = self.add_implied(install, &mut wanted, &mut needs);
        let is_replaced = |entry: &&Entry| install.upgrades && needs.iter().any(|need| need.name == entry.name);
        let kept = self.entries.iter().filter(|entry| !is_replaced(entry) && !reread.contains(&entry.name));
        let present: BTreeMap<_, _> = kept.map(|entry| (entry.name.clone(), entry.labelled())).collect();
        let is_condas = |name: &&str| self.named(name).is_some_and(Entry::is_from_conda);
        let from_conda = Vec::from_iter(present.keys().map(String::as_str).filter(is_condas));
        let problem = Problem {
            system: self.system,
            needs: &needs,
            origins: &indexes::origins(install),
            strategy,
            order: match install.resolution {
                Resolution::Highest => Order::Highest,
                Resolution::Lowest => Order::Lowest,
                Resolution::LowestDirect => Order::LowestDirect,
            },
            is_closed: install.is_closed,
            heeds_unstated: false,
            present: &present,
            from_conda: &from_conda,
            precedence: Precedence::Lines,
            admits: &|_| true,
            must_be_listed: |_| false,
        };
        let outcome = resolve::resolve(problem);
        let has_failed = outcome.is_err();
        let mut picks = match outcome {
            Ok(picks) => picks,
            Err(failure) => {
                self.fail(install, wanted.clone(), failure);
                self.but_for_conflict(problem)
            }
        };
        let is_torch_open = !has_failed && stranded::depends_on_order(problem, &picks, install);
        picks.sort_by_key(|pick| pick.root);
        for pick in picks.into_iter().filter(|pick| !matches!(pick.choice, Choice::Present)) {
            let mut entry = Entry::of(&pick, &wanted, install);
            entry.contents = contents(&pick, &entry, &wanted, self.system.python);
            self.put(entry);
        }
        if has_failed {
            return;
        }
        if is_torch_open {
            self.may_replace_torch = Some(&install.place);
            return;
        }
        if install.tool == Manager::Docker {
            self.add_rest_of_base(install);
        }
        self.clash = self.stranded(install).or_else(|| self.jax_without_its_index());
    }

    /// What it would take without its pins of the plain libraries that conflict. The rest can then be judged, so that
    /// one plan cures it all and changes no more than it must.
    fn but_for_conflict(&self, problem: Problem) -> Vec<Pick> {
        let mut needs = problem.needs.to_vec();
        let mut disputed = self.clash.as_ref().map(|clash| clash.conflict.name.clone());
        while let Some(name) = disputed.take().filter(|it| Known::named(it).is_none()) {
            let pins = Vec::from_iter(needs.iter_mut().filter(|it| it.name == name && !it.specifiers.is_empty()));
            if pins.is_empty() {
                break;
            }
            pins.into_iter().for_each(|pin| pin.specifiers = VersionSpecifiers::empty());
            match resolve::resolve(Problem { needs: &needs, ..problem }) {
                Ok(picks) => return picks,
                Err(Failure::Conflict(next)) => disputed = Some(next.name),
                Err(Failure::TooLong) => break,
            }
        }
        Vec::new()
    }

    /// Whether one of its installers would stop, so that nothing can be put right afterwards.
    pub fn is_refused(&self) -> bool {
        self.clash.as_ref().is_some_and(|clash| clash.kind == ClashKind::Refusal)
    }

    /// Adds what the lines imply, each beside the line that does. Returns the packages whose requirements are read again.
    fn add_implied(&self, install: &Install, wanted: &mut Vec<&'a Wanted>, needs: &mut Vec<Need>) -> Vec<String> {
        let brings_numpy = |line: &&Wanted| is_required(line) && published::is_stated("on-numpy", &line.name);
        if let Some(line) = wanted.iter().copied().find(brings_numpy)
            && !install.is_closed
            && needs.iter().all(|need| need.name != Known::Numpy.name() || need.role != Role::Requirement)
        {
            wanted.push(line);
            needs.push(Need::any(Known::Numpy.name()));
        }
        let holds_numpy = |line: &&Wanted| {
            pinned_tensorflow(line).is_some_and(|release| release < older::FIRST_TENSORFLOW_WITH_ANY_NUMPY)
        };
        if let Some(line) = wanted.iter().copied().find(holds_numpy) {
            wanted.push(line);
            needs.push(Need::constraint(Known::Numpy.name(), flaws::numpy_1()));
        }
        // For an extra of a package that is there, the installer keeps its release and reads its requirements again.
        let mut reread = Vec::new();
        for (line, need) in wanted.clone().into_iter().zip(needs.clone()).filter(|(_, need)| !need.extras.is_empty()) {
            let there = self.entries.iter().find(|it| it.name == need.name && !it.is_from_conda());
            if let Some(version) = there.and_then(|it| it.version.clone())
                && need.specifiers.contains(&version)
                && !install.upgrades
            {
                wanted.push(line);
                needs.push(Need::constraint(&need.name, version::VersionSpecifier::equals_version(version).into()));
                reread.push(need.name);
            }
        }
        reread
    }

    /// An image with a framework has these too, in releases that its name does not tell.
    fn add_rest_of_base(&mut self, install: &'a Install) {
        let Some(first) = self.entries.first().cloned() else { return };
        let beside_torch =
            if first.known() == Some(Known::Torch) { vec![Known::Torchvision, Known::Torchaudio] } else { Vec::new() };
        self.entries.retain(|entry| entry.known() != Some(Known::Numpy));
        for name in beside_torch.into_iter().chain([Known::Numpy]).map(|it| it.name().to_owned()) {
            let contents = Contents::Unknown(String::new());
            self.put(Entry {
                name,
                version: None,
                contents,
                install,
                is_direct: false,
                open: Vec::new(),
                ..first.clone()
            });
        }
    }

    pub(super) fn fail(&mut self, install: &'a Install, lines: Vec<&'a Wanted>, failure: Failure) {
        let why = match failure {
            Failure::TooLong => {
                self.is_cut_short = true;
                "its requirements are too many or too tangled to work out".to_owned()
            }
            Failure::Conflict(_) if self.system.python > published::newest_python() => {
                format!("Python {} is newer than the tables of {}", self.system.python, published::date())
            }
            Failure::Conflict(conflict) if conflict.obstacle == Obstacle::Versions && is_lock(&lines) => {
                format!("it locks several releases of {}, and does not tell which is for this machine", conflict.name)
            }
            Failure::Conflict(conflict) if !indexes::are_known(install, &lines, &conflict) => {
                format!("no published {} meets it, but one of its indexes may have another", conflict.name)
            }
            Failure::Conflict(conflict) => {
                self.clash = Some(Clash { conflict: *conflict, lines, kind: ClashKind::Refusal });
                return;
            }
        };
        self.undecided.push((&install.place, why));
    }

    /// Those that the project's own lines ask for.
    pub fn extras_of(&self, name: &str) -> impl Iterator<Item = &'a str> {
        let lines = self.asked.iter().map(|(line, _)| *line).filter(move |line| line.name == name);
        lines.flat_map(|line| &line.extras).map(|extra| extra.as_str())
    }

    /// The lines that may keep the installer from the release of NumPy or of another package that the table gives.
    pub fn may_hold_back(&self, held: &Entry) -> Vec<&'a Wanted> {
        let may_hold = |line: &&Wanted| {
            let name = name_of(line);
            let is_stated = |key| published::is_stated(key, name);
            let once_needed_1 = || published::once_needed_numpy_1(name, &need_of(line).specifiers);
            match published::lookup(name) {
                Knowledge::Unknown => could_be_anything(line),
                Knowledge::Listed if held.known() != Some(Known::Numpy) => {
                    self.named(name).is_some_and(|it| self.is_unread_capper(it))
                        && published::builds(name, self.system.platform)
                            .any(|it| !it.requirements_on(&held.name).is_empty())
                }
                Knowledge::Listed => {
                    let entry = self.named(name);
                    let is_unlisted = |it: &Entry| it.known().is_none() && !it.are_requirements_known(self.system);
                    entry.is_some_and(is_unlisted) && once_needed_1()
                }
                _ if held.known() == Some(Known::Numpy) => {
                    is_stated("needs-numpy-1") || (is_stated("on-numpy") && once_needed_1())
                }
                _ => is_stated("holds-back") || published::once_held_back(name, &need_of(line).specifiers),
            }
        };
        let lines = self.asked.iter().filter(|(line, install)| is_required(line) && !install.is_closed);
        lines.map(|(line, _)| *line).filter(may_hold).collect()
    }

    /// Whether its releases cap a framework, and it is asked for in a form that the table lacks.
    pub fn is_unread_capper(&self, entry: &Entry) -> bool {
        if entry.known().is_some() || !entry.is_direct || entry.is_from_conda() || entry.install.is_closed {
            return false;
        }
        let has_extras = self.extras_of(&entry.name).next().is_some();
        (has_extras || !entry.are_requirements_known(self.system)) && published::caps_a_framework(&entry.name)
    }

    /// The packages that may have GPU code, and of which the table has no release, with the line of each.
    pub fn strangers(&self) -> impl Iterator<Item = (&'a Wanted, &'a Install)> {
        self.asked.iter().copied().filter(|(wanted, _)| {
            is_required(wanted)
                && could_be_anything(wanted)
                && matches!(published::lookup(name_of(wanted)), Knowledge::Unknown | Knowledge::Surveyed(_))
        })
    }
}

/// A folder's requirements are listed beside it, and the others bring nothing that matters.
fn could_be_anything(line: &Wanted) -> bool {
    line.source != Source::Folder && !conda::is_plumbing(line) && !is_nvidias(&line.name)
}

/// One of the libraries and tools that a framework brings.
pub fn is_nvidias(name: &str) -> bool {
    let is_cuda = ["nvidia-cu", "nvidia-nv", "nvidia-nccl", "nvidia-npp"].iter().any(|start| name.starts_with(start));
    is_cuda || ["cuda-toolkit", "cuda-bindings", "cuda-pathfinder"].contains(&name)
}

fn is_lock(lines: &[&Wanted]) -> bool {
    lines.iter().any(|line| line.role == project::Role::Locked)
}
