//! The fewest changes to a project's requirements that make all of it run on these GPUs.

mod changes;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::entry::{Contents, Entry};
use super::environment::{self, LeftBehind, is_nvidias, need_in, need_of};
use super::{Answer, PythonChoice, builds, setting};
use crate::collections::{distinct, grouped};
use crate::cuda::{Capability, CudaVersion, PythonVersion};
use crate::facts::project::{PythonOrigin, Source};
use crate::packaging::known::{Known, is_of_torch};
use crate::packaging::published::{self, Build};
use crate::packaging::resolve::{
    self, Candidate, Choice, Need, Order, Pick, Precedence, Problem, Role, Strategy, System,
};
use crate::packaging::unstated::{Range, Unstated};
use crate::packaging::version::{self, ExtraName, Version, VersionSpecifier, VersionSpecifiers};
use crate::packaging::{Origin, add_ons, flaws};

/// A frozen list pins about this many of the table's packages.
const MOST_PINS: usize = 30;

#[derive(Debug, Default)]
pub struct Plan {
    /// To write in place of what is there. Empty if nothing published does better.
    pub requirements: Vec<String>,
    /// Where torch and its companions come from.
    pub origin: Origin,
    /// The packages whose lines those replace.
    pub replaced: Vec<String>,
    /// Packages whose pins go with the old build.
    pub unpinned: Vec<String>,
    /// If another one is needed.
    pub python: Option<PythonVersion>,
    /// Packages beyond the table that it moves, and whose new requirements are therefore not known.
    pub unchecked: Vec<String>,
    /// The project's own install may stop at one of the lines that it replaces, so it is no use after that.
    pub must_come_first: bool,
}

impl Plan {
    pub fn moves_a_framework(&self) -> bool {
        self.requirements.iter().filter_map(|it| Known::named(&version::name_in(it))).any(Known::is_framework)
    }
}

#[derive(Debug)]
pub enum Impossible {
    /// Its kernels need this capability, however they are built.
    GpuTooOld { package: String, place: String, floor: Capability },
    /// None of its releases has code for one of the GPUs.
    NoCode { package: String, place: String },
    /// None of its releases is known to have a wheel for the Python that the rest needs, or a source to compile.
    NoWheel { package: String, place: String, python: PythonVersion },
    /// No releases of these frameworks both suit and install together.
    NoBuild(Vec<Known>),
}

struct Search<'s> {
    answer: &'s Answer<'s>,
    near: BTreeMap<String, Version>,
    /// The packages that do not work with another, with what they need of it.
    at_odds: BTreeMap<&'s str, Unstated>,
}

struct Solution {
    system: System,
    needs: Vec<Need>,
    /// The needs whose versions had to go.
    relaxed: Vec<usize>,
    picks: Vec<Pick>,
    origin: Origin,
}

pub(super) fn make(answer: &Answer) -> Result<Plan, Impossible> {
    let environment = &answer.environment;
    for (wanted, floor) in environment.floors() {
        if answer.machine.gpus.iter().any(|&gpu| gpu < floor) {
            return Err(Impossible::GpuTooOld {
                package: wanted.name.to_string(),
                place: wanted.place.to_string(),
                floor,
            });
        }
    }
    for (entry, _) in environment.add_ons() {
        if published::builds(&entry.name, environment.system.platform).all(|it| answer.machine.is_left_out_by(it)) {
            return Err(Impossible::NoCode { package: entry.name.clone(), place: entry.wanted.place.to_string() });
        }
    }
    let asked = environment.asked.iter().map(|(wanted, _)| need_of(wanted));
    let pins = asked.filter_map(|need| Some((need.name, resolve::pin_in(&need.specifiers)?.clone().without_local())));
    let taken = environment.entries.iter().filter_map(|entry| Some((entry.name.clone(), entry.version.clone()?)));
    let at_odds = environment.at_odds().into_iter().map(|(it, _, need)| (it.name.as_str(), need)).collect();
    let mut near = BTreeMap::from_iter(taken);
    // Where a later install replaces a pinned release, the project's code is still written for the pin.
    near.extend(pins);
    let search = Search { answer, near, at_odds };
    let own = environment.system.python;
    let supported = answer.project.pythons.iter().filter(|it| it.origin == PythonOrigin::Supported);
    let mut others: Vec<PythonVersion> = setting::usual_first().filter(|&it| it != own && it.minor >= 8).collect();
    let is_supported = |python| supported.clone().all(|it| setting::admits(it, python));
    others.sort_by_key(|&python| (!is_supported(python), python.minor.abs_diff(own.minor)));
    if !matches!(answer.python, PythonChoice::Assumed(Some(_))) {
        others.insert(0, own);
    }
    let abandoned = |python| environment.left_behind_by(python).into_iter().find(|it| it.run.end.is_none());
    others.sort_by_cached_key(|&python| abandoned(python).is_some());
    let on = |python| search.best(System { python, ..environment.system });
    if let Some(mut solution) = others.iter().find_map(|&python| on(python)) {
        let python = solution.system.python;
        if let Some(LeftBehind { line, .. }) = abandoned(python) {
            return Err(Impossible::NoWheel { package: line.name.to_string(), place: line.place.to_string(), python });
        }
        // Pins that only lack wheels go together, so a Python of their day is a smaller change than moving them.
        if python == own && !environment.without_wheels().is_empty() {
            let moved = |it: &Solution| it.relaxed.len() + environment.left_behind_by(it.system.python).len();
            let has_wheels =
                |&it: &PythonVersion| it < own && is_supported(it) && environment.left_behind_by(it).is_empty();
            let older =
                others.iter().copied().filter(has_wheels).filter_map(on).find(|it| moved(it) < moved(&solution));
            solution = older.unwrap_or(solution);
        }
        return Ok(search.changes(&solution));
    }
    let families = distinct(
        search.needs(environment.system, None).iter().filter_map(|need| Known::named(&need.name)).map(Known::family),
    );
    let mut families: Vec<Known> = families.into_iter().filter(|it| it.is_framework()).collect();
    families.extend(builds::frameworks(environment).iter().map(|it| it.family));
    Err(Impossible::NoBuild(distinct(families)))
}

fn without_labels(specifiers: &VersionSpecifiers) -> VersionSpecifiers {
    let plain = |it: &VersionSpecifier| it.to_string().split('+').next()?.parse().ok();
    specifiers.iter().filter_map(plain).collect()
}

/// Its pin is that of one build of a framework, as `pip freeze` writes it.
pub fn is_follower(name: &str) -> bool {
    is_nvidias(name) || name == "triton" || name == Known::Jaxlib.name() || name.starts_with("jax-cuda")
}

/// A plan is of no use without a wheel of it.
fn is_vital(name: &str) -> bool {
    Known::named(name).is_some_and(Known::is_of_framework) || add_ons::has_ended(name)
}

/// SciPy and the like have some release for every plan, and so matter only if they are pinned.
fn is_of_table(need: &Need) -> bool {
    let is_free = need.specifiers.is_empty() && published::is_stated("harmless", &need.name);
    is_nvidias(&need.name) || (!is_free && published::package(&need.name).is_some())
}

fn is_met(need: &Need, picks: &[Pick]) -> bool {
    let pick = picks.iter().find(|pick| pick.name == need.name);
    pick.is_none_or(|it| it.choice.candidate().is_some_and(|it| need.specifiers.contains(&it.version)))
}

fn picked<'p>(picks: &'p [Pick], name: &str) -> Option<&'p Candidate> {
    picks.iter().find(|it| it.name == name)?.choice.candidate()
}

fn extras_of_jax(needs: &[Need]) -> Vec<ExtraName> {
    let extras = needs.iter().filter(|it| it.name == Known::Jax.name()).flat_map(|it| &it.extras);
    extras.filter_map(|extra| extra.parse().ok()).collect()
}

fn has_cuda_jax(picks: &[Pick]) -> bool {
    let mut builds = picks.iter().filter_map(|pick| pick.choice.candidate()).map(|it| it.build);
    builds.any(|it| it.has_code() && Known::named(it.name).map(Known::family) == Some(Known::Jax))
}

/// What keeps it to a release that has a library for the CUDA of the picked torch.
fn limit_on_bitsandbytes(picks: &[Pick]) -> Option<Need> {
    let first = flaws::first_bitsandbytes_for(picked(picks, Known::Torch.name())?.build.cuda?.major)?;
    let own = picked(picks, flaws::BITSANDBYTES)?.build;
    if own.release() < first { Some(Need::constraint(own.name, Range::AtLeast(first).specifiers())) } else { None }
}

/// What keeps it to a release that the picked torch can load, where its metadata does not.
fn limit_on_torchaudio(picks: &[Pick]) -> Option<Need> {
    let release = |known: Known| Some(picked(picks, known.name())?.build.release());
    let torch = release(Known::Torch)?;
    if !add_ons::is_torchaudio_ahead(release(Known::Torchaudio)?, torch) {
        return None;
    }
    Some(Need::constraint(Known::Torchaudio.name(), format!("<{}.{}", torch.0, torch.1 + 1).parse().ok()?))
}

impl Search<'_> {
    /// What the project asks for, whatever the index.
    fn asked(&self, system: System) -> Vec<Need> {
        let project = self.answer.project;
        let installs = project.manifest.as_ref().map_or(&project.installs[..], std::slice::from_ref);
        let mut needs: Vec<Need> = Vec::new();
        for install in installs {
            let lines = environment::applying(install, &self.answer.parts, system);
            let lines = lines.into_iter().filter(|it| it.source != Source::Folder);
            let own = Vec::from_iter(lines.map(|it| need_in(install, it, system.platform)));
            // A later install leaves what satisfies it, and otherwise has the last word.
            let overrules = |later: &Need, earlier: &Need| {
                let is_reinstalled = install.upgrades && !later.specifiers.is_empty();
                later.name == earlier.name
                    && (is_reinstalled || version::are_disjoint(&later.specifiers, &earlier.specifiers))
            };
            needs.retain(|earlier| !own.iter().any(|later| overrules(later, earlier)));
            needs.extend(own);
        }
        needs
    }

    /// What of that the search chooses releases for. With a `major`, JAX and CuPy are asked for in that CUDA.
    fn needs(&self, system: System, major: Option<u32>) -> Vec<Need> {
        let mut needs = Vec::from_iter(self.asked(system).into_iter().filter(is_of_table));
        let frameworks = builds::frameworks(&self.answer.environment);
        // These may have come through a package that the table does not list.
        let leads = frameworks.iter().map(|it| it.lead).chain(self.answer.environment.replacers());
        for name in leads.map(|it| it.name.as_str()).chain(self.at_odds.keys().copied()) {
            if !needs.iter().any(|need| need.name == name && need.role == Role::Requirement) {
                needs.push(Need::any(name));
            }
        }
        let is_for_jax = self.is_for_jax_without_cuda();
        let is_aside = |family: Known| {
            if is_for_jax {
                return family == Known::Tensorflow;
            }
            frameworks.iter().any(|it| it.family == family && it.is_for_cpu())
                && frameworks.iter().any(|it| it.family != family && (!it.is_for_cpu() || family.only_feeds(it.family)))
        };
        needs.retain(|need| need.name != Known::Tensorflow.name() || !is_aside(Known::Tensorflow));
        for need in &mut needs {
            need.origin = None;
            if major.is_some() || !need.is_cuda_jaxlib() {
                need.specifiers = without_labels(&need.specifiers);
            }
            match (Known::named(&need.name), major) {
                (Some(Known::Onnxruntime), _) if frameworks.len() == 1 => {
                    need.name = Known::OnnxruntimeGpu.name().to_owned()
                }
                (Some(Known::Jax), Some(major)) if !is_aside(Known::Jax) => need.extras = vec![format!("cuda{major}")],
                (Some(known), Some(major)) if known.family() == Known::Cupy => {
                    need.name = format!("{}-cuda{major}x", Known::Cupy)
                }
                _ => {}
            }
        }
        needs
    }

    /// The project names JAX, which has no CUDA, and any other framework only reads its data.
    fn is_for_jax_without_cuda(&self) -> bool {
        let frameworks = builds::frameworks(&self.answer.environment);
        frameworks.iter().any(|it| it.family == Known::Jax && it.is_for_cpu())
            && self.answer.environment.is_for_jax()
            && frameworks.iter().all(|it| it.family == Known::Jax || it.family.only_feeds(Known::Jax))
    }

    fn admits(&self, candidate: &Candidate) -> bool {
        let (machine, build) = (&self.answer.machine, candidate.build);
        match Known::named(build.name) {
            // A plan adds no index for it, and moves to no release that needs limits by hand.
            Some(Known::Jaxlib) if build.origin == Origin::JaxIndex => {
                self.is_unchanged(candidate) && self.answer.environment.clash.is_none() && machine.suits(candidate)
            }
            Some(Known::Jax) if flaws::is_outdated(build.name, build.release()) => self.is_unchanged(candidate),
            Some(Known::Jax | Known::Jaxlib | Known::Onnxruntime) => true,
            Some(known) if known.family().is_framework() => machine.suits(candidate),
            _ if self.is_add_on_without_code(build) => false,
            // Its releases from before it had compiled code suit any torch, and are another program.
            _ if matches!(self.at_odds.get(build.name), Some(Unstated { range: Range::Series(_), .. })) => {
                add_ons::series_for(build).is_some()
            }
            _ => true,
        }
    }

    /// One that only comes with another package may never be called.
    fn is_add_on_without_code(&self, build: &Build) -> bool {
        self.answer.machine.is_left_out_by(build)
            && self.answer.environment.add_ons().any(|(entry, _)| entry.name == build.name)
    }

    /// No other CUDA has both a cuDNN that serves a GPU and one that has dropped it.
    fn cudnn_limit(&self) -> Option<Version> {
        let (name, machine) = (Known::CudnnCuda12.name(), &self.answer.machine);
        machine.gpus.iter().filter_map(|&gpu| flaws::cudnn_without(name, machine.platform, gpu)).min()
    }

    fn solve(&self, system: System, needs: &[Need], relaxed: &[usize], origin: Origin) -> Option<Vec<Pick>> {
        let extras = extras_of_jax(needs);
        let wants_cuda_jax = !extras.is_empty() || needs.iter().any(Need::is_cuda_jaxlib);
        let lacks_extra = |it: &Candidate| {
            it.build.name == Known::Jax.name() && !extras.iter().all(|extra| it.build.extras.contains(extra.as_ref()))
        };
        let mut needs = needs.to_vec();
        for &index in relaxed {
            needs[index].specifiers = VersionSpecifiers::empty();
            if is_follower(&needs[index].name) {
                needs[index].role = Role::Constraint;
            }
        }
        let limit = self.cudnn_limit();
        let is_too_new = |it: &Candidate| {
            it.build.name == Known::CudnnCuda12.name() && limit.as_ref().is_some_and(|limit| it.version >= *limit)
        };
        let is_compiled = |it: &Candidate| {
            (it.build.is_source_only || !it.installs_on(system)) && published::is_hard_to_compile(it.build.name)
        };
        let admits = |it: &Candidate| self.admits(it) && !is_too_new(it) && !lacks_extra(it) && !is_compiled(it);
        let resolved = |needs: &[Need]| {
            let problem = Problem {
                system,
                needs,
                origins: &[origin],
                strategy: Strategy::BestMatch,
                order: Order::Near(&self.near),
                is_closed: false,
                heeds_unstated: true,
                present: &BTreeMap::new(),
                from_conda: &[],
                precedence: Precedence::Lines,
                admits: &admits,
                must_be_listed: is_vital,
            };
            resolve::resolve_within_table(problem).ok()
        };
        let mut picks = resolved(&needs)?;
        let limits = Vec::from_iter(limit_on_torchaudio(&picks).into_iter().chain(limit_on_bitsandbytes(&picks)));
        if !limits.is_empty() {
            needs.extend(limits);
            picks = resolved(&needs)?;
        }
        let lacks_plugin = wants_cuda_jax && !has_cuda_jax(&picks);
        let is_sound =
            picks.iter().filter(|pick| is_vital(&pick.name)).all(|pick| matches!(pick.choice, Choice::Wheel(_)))
                && !lacks_plugin;
        if is_sound { Some(picks) } else { None }
    }

    fn best(&self, system: System) -> Option<Solution> {
        let own = self.needs(system, None);
        let is_by_major =
            |need: &Need| Known::named(&need.name).is_some_and(|it| matches!(it.family(), Known::Jax | Known::Cupy));
        let frameworks = builds::frameworks(&self.answer.environment);
        let is_bare_jax =
            frameworks.iter().all(|it| matches!(it.family, Known::Jax | Known::Tensorflow) && it.is_for_cpu());
        let mut variants = Vec::new();
        if !own.iter().any(is_by_major) || !(is_bare_jax || self.is_for_jax_without_cuda()) {
            variants.push(own.clone());
        }
        if own.iter().any(is_by_major) {
            variants.extend([12, 13, 11].map(|major| self.needs(system, Some(major))));
        }
        let mut origins = vec![Origin::PyPi];
        if own.iter().any(|need| is_of_torch(&need.name)) || self.answer.environment.clash.is_some() {
            origins = distinct(origins.into_iter().chain(self.torch_origins(system)));
        }
        for may_relax in [false, true] {
            for needs in &variants {
                let found = origins.iter().filter_map(|&origin| self.least_change(system, needs, origin, may_relax));
                if let Some(best) = found.min_by_key(|solution| self.cost(solution)) {
                    return Some(best);
                }
            }
        }
        None
    }

    /// Those that have the preferred build of some release. Builds for one major CUDA get on with the same packages, so
    /// searching the others would find nothing better.
    fn torch_origins(&self, system: System) -> Vec<Origin> {
        let builds =
            published::builds(Known::Torch.name(), system.platform).filter(|it| it.origin != Origin::CondaForge);
        let candidates = builds.map(|build| Candidate { build, origin: build.origin, version: build.version.clone() });
        let usable = candidates.filter(|it| it.installs_on(system) && self.admits(it));
        let alike = grouped(usable, |it| (&it.build.version, it.build.cuda.map(|cuda| cuda.major)));
        let preferred = alike.iter().filter_map(|(_, builds)| {
            builds.iter().min_by_key(|it| (!self.is_unchanged(it), self.drawbacks(it.origin, it.build.cuda)))
        });
        preferred.map(|it| it.origin).collect()
    }

    /// Lets go of every pin, and then takes back as many as it can, first the frameworks' and then those that cost nothing.
    fn least_change(&self, system: System, needs: &[Need], origin: Origin, may_relax: bool) -> Option<Solution> {
        let pinned = || (0..needs.len()).filter(|&index| !needs[index].specifiers.is_empty());
        let (mut relaxed, mut pins): (Vec<usize>, Vec<usize>) =
            pinned().partition(|&index| is_follower(&needs[index].name) && !needs[index].is_cuda_jaxlib());
        if !may_relax {
            pins.clear();
        }
        relaxed.extend(&pins);
        let mut picks = self.solve(system, needs, &relaxed, origin)?;
        let is_framework = |need: &Need| Known::named(&need.name).is_some_and(Known::is_framework);
        pins.sort_by_key(|&index| (!is_framework(&needs[index]), !is_met(&needs[index], &picks)));
        for index in pins.into_iter().take(MOST_PINS) {
            let fewer: Vec<usize> = relaxed.iter().copied().filter(|&it| it != index).collect();
            if is_met(&needs[index], &picks) {
                relaxed = fewer;
            } else if let Some(better) = self.solve(system, needs, &fewer, origin) {
                (relaxed, picks) = (fewer, better);
            }
        }
        // A pin that could not stay beside a loosened one may do so once that one is back.
        relaxed.retain(|&index| is_follower(&needs[index].name) || !is_met(&needs[index], &picks));
        Some(Solution { system, needs: needs.to_vec(), relaxed, picks, origin })
    }

    /// Whether the project gets this build as it stands, or one beyond the table that does as well.
    fn is_unchanged(&self, candidate: &Candidate) -> bool {
        let (environment, build) = (&self.answer.environment, candidate.build);
        let Some(now) = environment.named(build.name) else { return false };
        let of_torch = || environment.entries.iter().filter(|it| is_of_torch(&it.name));
        let are_condas = of_torch().all(Entry::is_from_conda);
        let is_inferred = of_torch().all(|it| matches!(it.contents, Contents::LikeOthers(_)));
        if (are_condas || is_inferred) && is_of_torch(build.name) && builds::all_suit(environment, &self.answer.machine)
        {
            return now.version.as_ref().is_none_or(|version| *version == build.version);
        }
        matches!(now.contents, Contents::Row(it) if (&it.version, it.cuda) == (&build.version, build.cuda))
    }

    fn cost(&self, solution: &Solution) -> impl Ord + use<> {
        let torch = picked(&solution.picks, Known::Torch.name());
        let distance = torch.map(|torch| match self.near.get(torch.build.name) {
            Some(near) => resolve::distance(&torch.build.version, near),
            None => resolve::distance(&torch.build.version, &Version::new([u64::from(u16::MAX)])),
        });
        let is_moved = torch.is_some_and(|it| !self.is_unchanged(it));
        let drawbacks = self.drawbacks(solution.origin, torch.and_then(|it| it.build.cuda));
        (solution.relaxed.len(), is_moved, distance, drawbacks)
    }

    /// Of a build of torch, against the others of its release.
    fn drawbacks(&self, origin: Origin, cuda: Option<CudaVersion>) -> impl Ord + use<> {
        // Only a driver that knows a CUDA in full compiles its PTX.
        let level = self.answer.machine.driver.as_ref().and_then(|it| it.cuda);
        (origin != Origin::PyPi, level.is_some() && cuda > level, Reverse(cuda))
    }
}
