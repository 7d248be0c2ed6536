//! A depth-first search, which jumps back over the choices that had no part in a dead end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{
    Candidate, Choice, Conflict, Demand, Failure, Need, Obstacle, Order, Pick, Problem, Role, candidates, pin_in,
};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Build, Knowledge, Package};
use crate::packaging::version::{self, ExtraName, MarkerEnvironment, VersionSpecifier, VersionSpecifiers};
use crate::packaging::{Origin, flaws, unstated};

/// Real projects take a few hundred choices at most.
const MOST_CHOICES: u32 = 5_000;
/// Of the different things that the input may ask of one package.
const MOST_DEMANDS: usize = 100;

/// The packages whose choices had a part in a dead end.
type Culprits = BTreeSet<String>;

struct Decided {
    name: String,
    choice: Choice,
    /// The extras whose requirements have been added. The empty one stands for those of the package itself.
    expanded: Vec<String>,
}

struct Search<'a> {
    problem: Problem<'a>,
    may_leave_table: bool,
    markers: Option<MarkerEnvironment>,
    /// The packages that the input names.
    named: BTreeSet<&'a str>,
    demands: BTreeMap<String, Vec<Demand>>,
    /// The names that have gained a demand, in order, so that it can be taken back.
    trail: Vec<String>,
    /// The names that the table knows, in the order in which they were first met.
    queue: Vec<(String, Rank)>,
    decided: Vec<Decided>,
    offered: BTreeMap<String, Rc<[Candidate]>>,
    choices: HashMap<(String, VersionSpecifiers), Rc<[Choice]>>,
    required: BTreeMap<(*const Build, String), Rc<[Need]>>,
    /// The builds that led to a dead end in which no other choice had a part.
    hopeless: BTreeSet<(*const Build, version::Version)>,
    first_conflict: Option<Conflict>,
    choices_left: u32,
}

pub(super) fn run(problem: Problem, may_leave_table: bool) -> Result<Vec<Pick>, Failure> {
    let mut search = Search {
        problem,
        may_leave_table,
        markers: version::marker_environment(problem.system.platform, problem.system.python),
        named: problem.needs.iter().map(|need| need.name.as_str()).collect(),
        demands: BTreeMap::new(),
        trail: Vec::new(),
        queue: Vec::new(),
        decided: Vec::new(),
        offered: BTreeMap::new(),
        choices: HashMap::new(),
        required: BTreeMap::new(),
        hopeless: BTreeSet::new(),
        first_conflict: None,
        choices_left: MOST_CHOICES,
    };
    let (overrides, others): (Vec<_>, Vec<_>) =
        problem.needs.iter().enumerate().partition(|(_, need)| need.role == Role::Override);
    for (root, need) in overrides.into_iter().chain(others) {
        if search.demands.get(&need.name).is_some_and(|demands| demands.len() >= MOST_DEMANDS) {
            return Err(Failure::TooLong);
        }
        search.add(need, None, root);
    }
    let is_sound = problem.needs.iter().all(|need| search.check(&need.name).is_ok());
    if is_sound && search.solve().is_ok() {
        return Ok(search.picks());
    }
    match search.first_conflict {
        Some(conflict) if search.choices_left > 0 => Err(Failure::Conflict(Box::new(conflict))),
        _ => Err(Failure::TooLong),
    }
}

/// A package is decided before those that it pins. uv comes to the same order after a few conflicts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Leader,
    /// A plan moves torch as little as it can, and takes the add-ons that go with that one.
    PlannedTorch,
    AddOn,
    /// It has hundreds of releases, and suits any framework that is new enough.
    Library,
    Leaf,
    Companion,
    Framework,
    PinnedByFrameworks,
}

fn rank(name: &str, is_for_plan: bool) -> Rank {
    match Known::named(name) {
        Some(Known::Vllm | Known::Sglang | Known::Jax) => Rank::Leader,
        Some(Known::Torch) if is_for_plan => Rank::PlannedTorch,
        Some(Known::Torchvision | Known::Torchaudio) => Rank::Companion,
        Some(Known::Torch | Known::Jaxlib) => Rank::Framework,
        _ if is_pinned_by_frameworks(name) => Rank::PinnedByFrameworks,
        None if is_leaf(name) => Rank::Leaf,
        None if ["neutral", "harmless"].iter().any(|key| published::is_stated(key, name)) => Rank::Library,
        _ => Rank::AddOn,
    }
}

fn is_pinned_by_frameworks(name: &str) -> bool {
    Known::named(name).is_some_and(|it| it == Known::Numpy || it.is_cudnn()) || ["triton", "ml-dtypes"].contains(&name)
}

/// It requires nothing that is chosen here, so choosing it before those that bound it only leads to dead ends.
fn is_leaf(name: &str) -> bool {
    let newest = published::package(name).and_then(|package| package.builds.last());
    newest.is_some_and(|build| !build.requirement_lines().any(|line| is_followed(&version::name_in(line))))
}

/// Whether the table has its releases, or at least what it brings.
fn is_followed(name: &str) -> bool {
    let knowledge = published::lookup(name);
    matches!(knowledge, Knowledge::Listed) || knowledge.brought().next().is_some()
}

fn joined<'a>(demands: impl IntoIterator<Item = &'a Demand>) -> VersionSpecifiers {
    demands.into_iter().flat_map(|demand| demand.specifiers.iter().cloned()).collect()
}

fn askers<'a>(demands: impl IntoIterator<Item = &'a Demand>) -> Culprits {
    demands.into_iter().filter_map(|demand| Some(demand.by.as_ref()?.0.clone())).collect()
}

fn is_possible(specifiers: &VersionSpecifiers) -> bool {
    specifiers.len() < 2 || version::admits_any(specifiers)
}

impl Search<'_> {
    fn on(&self, name: &str) -> &[Demand] {
        self.demands.get(name).map_or(&[], Vec::as_slice)
    }

    fn is_required(&self, name: &str) -> bool {
        self.on(name).iter().any(|demand| demand.role == Role::Requirement)
    }

    fn add(&mut self, need: &Need, by: Option<(String, Option<version::Version>)>, root: usize) {
        if !self.demands.contains_key(&need.name) && is_followed(&need.name) {
            self.queue.push((need.name.clone(), rank(&need.name, matches!(self.problem.order, Order::Near(_)))));
        }
        let demands = self.demands.entry(need.name.clone()).or_default();
        let is_overridden = need.role == Role::Requirement && demands.iter().any(|it| it.role == Role::Override);
        let specifiers = if is_overridden { VersionSpecifiers::empty() } else { need.specifiers.clone() };
        let is_repeated = |it: &Demand| (&it.specifiers, &it.extras, it.role) == (&specifiers, &need.extras, need.role);
        if by.is_some() || !demands.iter().any(is_repeated) {
            demands.push(Demand { specifiers, extras: need.extras.clone(), role: need.role, by, root });
            self.trail.push(need.name.clone());
        }
    }

    fn take_back(&mut self, length: usize) {
        for name in self.trail.split_off(length) {
            self.demands.get_mut(&name).and_then(Vec::pop);
        }
    }

    fn solve(&mut self) -> Result<(), Culprits> {
        if self.choices_left == 0 {
            return Err(Culprits::new());
        }
        self.choices_left -= 1;
        if let Some((index, extra)) = self.unexpanded() {
            return self.expand(index, extra);
        }
        let is_open =
            |(name, _): &&(String, Rank)| self.is_required(name) && !self.decided.iter().any(|it| it.name == *name);
        // jaxlib waits for jax, whose extra may add a label to its pin.
        let is_loose = |name: &str| {
            name == Known::Jaxlib.name()
                || !self.on(name).iter().any(|it| it.by.is_none() && pin_in(&it.specifiers).is_some())
        };
        let order = |(name, rank): &&(String, Rank)| {
            (is_loose(name), !self.is_installed_companion(name), self.rank(name, *rank))
        };
        let Some((name, _)) = self.queue.iter().filter(is_open).min_by_key(order).cloned() else {
            return Ok(());
        };
        let mut culprits = Culprits::new();
        // A dead end does not name the package that asked for an extra, so it may not hold without that one.
        let has_extras_of_others = self.on(&name).iter().any(|it| it.by.is_some() && !it.extras.is_empty());
        for choice in self.choices(&name).iter().cloned() {
            let build = choice.candidate().map(|it| (std::ptr::from_ref(it.build), it.version.clone()));
            if build.as_ref().is_some_and(|it| self.hopeless.contains(it)) {
                continue;
            }
            self.decided.push(Decided { name: name.clone(), choice, expanded: Vec::new() });
            let Err(mut deeper) = self.solve() else { return Ok(()) };
            self.decided.pop();
            if !deeper.remove(&name) {
                return Err(deeper);
            }
            if deeper.is_empty() && !has_extras_of_others {
                self.hopeless.extend(build);
            }
            culprits.append(&mut deeper);
        }
        culprits.append(&mut self.narrowers(&name));
        Err(culprits)
    }

    /// pip takes the newest of the rest, and replaces an installed jax to please them. uv keeps one that is named.
    fn rank(&self, name: &str, usual: Rank) -> Rank {
        let is_kept =
            || self.problem.strategy != super::Strategy::BestMatch && self.on(name).iter().any(|it| it.by.is_none());
        if name == Known::Jax.name() && self.problem.present.contains_key(name) && !is_kept() {
            return Rank::Companion;
        }
        usual
    }

    fn unexpanded(&self) -> Option<(usize, String)> {
        if self.problem.is_closed {
            return None;
        }
        self.decided.iter().enumerate().find_map(|(index, decided)| {
            let extras = self.on(&decided.name).iter().flat_map(|demand| &demand.extras).map(String::as_str);
            let mut waiting = [""].into_iter().chain(extras).filter(|it| !decided.expanded.iter().any(|own| own == it));
            Some((index, waiting.next()?.to_owned()))
        })
    }

    fn expand(&mut self, index: usize, extra: String) -> Result<(), Culprits> {
        let (name, choice) = (self.decided[index].name.clone(), self.decided[index].choice.clone());
        let (length, root) = (self.trail.len(), self.root_of(&name));
        let needs = self.requirements(&name, &choice, &extra);
        for need in needs.iter() {
            self.add(need, Some((name.clone(), choice.candidate().map(|it| it.build.version.clone()))), root);
        }
        self.decided[index].expanded.push(extra);
        let outcome = needs.iter().try_for_each(|need| self.check(&need.name)).and_then(|()| self.solve());
        if outcome.is_err() {
            self.decided[index].expanded.pop();
            self.take_back(length);
        }
        outcome
    }

    fn root_of(&self, name: &str) -> usize {
        let demands = self.on(name).iter().filter(|demand| demand.role != Role::Constraint);
        let first = demands.min_by_key(|demand| (demand.by.is_some(), pin_in(&demand.specifiers).is_none()));
        first.map_or(0, |demand| demand.root)
    }

    /// The packages that make this one needed, or take a choice of it away. Dozens may ask for a torch that every
    /// choice meets, and going back over their releases too would take thousands of steps.
    fn narrowers(&mut self, name: &str) -> Culprits {
        let all = self.choices_for(name, joined(self.on(name).iter().filter(|demand| demand.by.is_none())));
        let is_given = self.on(name).iter().any(|demand| demand.by.is_none() && demand.role == Role::Requirement);
        // Of several that take a choice away, the earliest is enough. What would do beyond the table is not known.
        let mut left = Vec::from_iter(all.iter());
        let mut narrows = |demand: &Demand| {
            let before = left.len();
            left.retain(|choice| choice.candidate().is_none_or(|it| demand.specifiers.contains(&it.version)));
            left.len() < before || (!demand.specifiers.is_empty() && left.iter().any(|it| it.candidate().is_none()))
        };
        // One reason for needing it is enough, and the earliest lets the search go back furthest.
        let reason = if is_given { None } else { self.on(name).iter().find(|it| it.role == Role::Requirement) };
        let narrowing = self.on(name).iter().filter(|demand| narrows(demand) || !demand.extras.is_empty());
        askers(narrowing.chain(reason))
    }

    /// Whether what is asked of a package can still be met.
    fn check(&mut self, name: &str) -> Result<(), Culprits> {
        if !self.is_required(name) {
            return Ok(());
        }
        let specifiers = joined(self.on(name));
        let chosen = self.decided.iter().find(|it| it.name == name).map(|it| it.choice.clone());
        let holds = match &chosen {
            Some(choice) => self.meets(name, choice, &specifiers),
            None => !self.choices(name).is_empty(),
        };
        if holds {
            return Ok(());
        }
        if self.first_conflict.is_none() {
            let obstacle = if chosen.is_some() { Obstacle::Versions } else { self.obstacle(name, &specifiers) };
            self.first_conflict = Some(Conflict { name: name.to_owned(), demands: self.on(name).to_vec(), obstacle });
        }
        let mut culprits = match &chosen {
            Some(choice) => askers(self.at_odds(name, choice)),
            None => self.narrowers(name),
        };
        culprits.extend(chosen.map(|_| name.to_owned()));
        Err(culprits)
    }

    fn meets(&self, name: &str, choice: &Choice, specifiers: &VersionSpecifiers) -> bool {
        match choice {
            Choice::Wheel(it) | Choice::Compiled(it) => specifiers.contains(&it.version),
            Choice::Present => self.is_present(name, specifiers),
            Choice::Unlisted => is_possible(specifiers),
        }
    }

    /// As few of the demands on a package as still rule out the choice that was made of it.
    fn at_odds(&self, name: &str, choice: &Choice) -> Vec<&Demand> {
        let mut demands = Vec::from_iter(self.on(name));
        for place in (0..demands.len()).rev() {
            let others = demands[..place].iter().chain(&demands[place + 1..]).copied();
            if demands[place].by.is_some() && !self.meets(name, choice, &joined(others)) {
                demands.remove(place);
            }
        }
        demands
    }

    fn obstacle(&mut self, name: &str, specifiers: &VersionSpecifiers) -> Obstacle {
        let (offered, system) = (self.offered(name), self.problem.system);
        let meeting = || offered.iter().filter(|it| it.meets(specifiers));
        if meeting().any(|it| it.installs_on(system)) {
            return Obstacle::NotAdmitted;
        }
        let for_python = meeting().filter(|it| it.build.pythons.contains(system.python));
        match (for_python.filter_map(|it| it.build.glibc).min(), meeting().next()) {
            (Some(glibc), _) => Obstacle::Glibc(glibc),
            (None, Some(newest)) => Obstacle::Python(newest.build.pythons),
            (None, None) => Obstacle::Versions,
        }
    }

    fn is_present(&self, name: &str, specifiers: &VersionSpecifiers) -> bool {
        match self.problem.present.get(name) {
            Some(Some(version)) => specifiers.contains(version),
            Some(None) => pin_in(specifiers).is_none(),
            None => false,
        }
    }

    /// Where the input names one that is there, pip heeds its pin of torch, and takes older releases of the rest.
    fn is_installed_companion(&self, name: &str) -> bool {
        self.problem.present.contains_key(name)
            && Known::named(name).is_some_and(Known::is_torch_companion)
            && self.on(name).iter().any(|it| it.by.is_none() && it.role == Role::Requirement)
    }

    fn offered(&mut self, name: &str) -> Rc<[Candidate]> {
        let problem = &self.problem;
        self.offered.entry(name.to_owned()).or_insert_with(|| candidates::of(problem, name).into()).clone()
    }

    fn choices(&mut self, name: &str) -> Rc<[Choice]> {
        self.choices_for(name, joined(self.on(name)))
    }

    /// Most releases of a package ask the same of another, so the same question comes up often.
    fn choices_for(&mut self, name: &str, specifiers: VersionSpecifiers) -> Rc<[Choice]> {
        let key = (name.to_owned(), specifiers);
        if let Some(known) = self.choices.get(&key) {
            return known.clone();
        }
        let choices = self.choices_within(name, key.1.clone());
        self.choices.entry(key).or_insert(choices.into()).clone()
    }

    /// `None` where the table has no releases of it, or their caps on a framework may not be those of the one asked for.
    fn releases(&self, name: &str) -> Option<&'static Package> {
        let package = published::package(name)?;
        let is_unpublished = self.problem.needs.iter().any(|need| need.is_unpublished && need.name == name);
        if is_unpublished && Known::named(name).is_none() && published::caps_a_framework(name) {
            return None;
        }
        Some(package)
    }

    fn choices_within(&mut self, name: &str, specifiers: VersionSpecifiers) -> Vec<Choice> {
        let Some(package) = self.releases(name) else {
            return if is_possible(&specifiers) { vec![Choice::Unlisted] } else { Vec::new() };
        };
        let (offered, system) = (self.offered(name), self.problem.system);
        let mut choices = Vec::new();
        if self.is_present(name, &specifiers) {
            choices.push(Choice::Present);
        }
        let mut last_resorts = Vec::new();
        let meeting = Vec::from_iter(offered.iter().filter(|it| it.meets(&specifiers)));
        for &candidate in &meeting {
            if (candidate.build.is_yanked && pin_in(&specifiers).is_none()) || !(self.problem.admits)(candidate) {
                continue;
            }
            match (candidate.installs_on(system), candidate.build.is_source_only) {
                (true, false) => choices.push(Choice::Wheel(candidate.clone())),
                (true, true) => choices.push(Choice::Compiled(candidate.clone())),
                (false, _) if candidate.may_compile_on(system) => {
                    last_resorts.push(Choice::Compiled(candidate.clone()))
                }
                (false, _) => {}
            }
        }
        if choices.is_empty() {
            choices = last_resorts;
        }
        let older = VersionSpecifier::less_than_version(package.since.clone());
        let has_older = package.since > version::Version::new([0]);
        let admits_older = || has_older && version::admits_any(&specifiers.iter().cloned().chain([older]).collect());
        let is_unlisted = if name == Known::Jaxlib.name() && pin_in(&specifiers).is_some() {
            meeting.is_empty()
        } else if self.may_leave_table || package.is_sparse() {
            meeting.is_empty() || admits_older()
        } else if is_pinned_by_frameworks(name) {
            meeting.is_empty()
        } else {
            let given = joined(self.on(name).iter().filter(|demand| demand.by.is_none()));
            meeting.is_empty() && !offered.iter().any(|it| given.contains(&it.version))
        };
        if is_unlisted && !(self.problem.must_be_listed)(name) && is_possible(&specifiers) {
            choices.push(Choice::Unlisted);
        }
        choices
    }

    fn requirements(&mut self, name: &str, choice: &Choice, extra: &str) -> Rc<[Need]> {
        let any_release = |name: &str, extras: Vec<String>| Need { extras, ..Need::any(name) };
        match (choice, published::lookup(name)) {
            (Choice::Wheel(candidate) | Choice::Compiled(candidate), _) => self.declared(candidate.build, extra),
            (Choice::Unlisted, Knowledge::Brings(names) | Knowledge::Surveyed(names)) if extra.is_empty() => {
                names.iter().map(|name| any_release(name, Vec::new())).collect()
            }
            // Another release is taken to require the same packages, in releases that are not known.
            (Choice::Unlisted, Knowledge::Listed) if Known::named(name).is_none_or(Known::is_torch_companion) => {
                let Some(build) = self.offered(name).last().map(|it| it.build) else { return Rc::default() };
                self.declared(build, extra).iter().map(|it| any_release(&it.name, it.extras.clone())).collect()
            }
            // pip reads what an installed package requires too, and replaces it if a pin rules that out.
            (Choice::Present, _) => {
                let version = self.problem.present.get(name).cloned().flatten().map(version::Version::without_local);
                let mut builds = published::builds(name, self.problem.system.platform);
                let build = builds.find(|it| it.origin == Origin::PyPi && Some(&it.version) == version.as_ref());
                let needs = build.map(|build| self.declared(build, extra)).unwrap_or_default();
                // PyPI's row stands in for every build, and those differ in the wheels of CUDA that they pin.
                let counts = |it: &&Need| {
                    self.is_installed_companion(name)
                        || (self.named.contains(&*it.name) && !it.name.starts_with("nvidia-") && it.name != "triton")
                };
                needs.iter().filter(counts).cloned().collect()
            }
            (Choice::Unlisted, _) => Rc::default(),
        }
    }

    /// vLLM alone bounds some sixty packages beyond the table, and comparing all such bounds slows the search for a
    /// plan. So those on a package that the input does not name are compared only among the frameworks.
    fn bears_on_choice(&self, required: &str) -> bool {
        self.named.contains(required) || required.starts_with("nvidia-") || is_followed(required)
    }

    fn declared(&mut self, build: &'static Build, extra: &str) -> Rc<[Need]> {
        let key = (std::ptr::from_ref(build), extra.to_owned());
        if let Some(known) = self.required.get(&key) {
            return known.clone();
        }
        let extras: Vec<ExtraName> = extra.parse().into_iter().collect();
        let mut needs = Vec::new();
        let family = Known::named(build.name).map(Known::family);
        let is_framework = matches!(family, Some(Known::Torch | Known::Jax | Known::Tensorflow));
        // Parsing is the slow part, and most lines are for other extras.
        for line in build.requirement_lines().filter(|line| line.contains("extra ==") != extra.is_empty()) {
            if !is_framework && !self.bears_on_choice(&version::name_in(line)) {
                continue;
            }
            let Some(requirement) = published::requirement(line) else { continue };
            if self.markers.as_ref().is_some_and(|markers| requirement.marker.evaluate(markers, &extras)) {
                needs.push(Need {
                    extras: requirement.extras.iter().map(ToString::to_string).collect(),
                    specifiers: version::specifiers_of(requirement),
                    ..Need::any(requirement.name.as_ref())
                });
            }
        }
        // A JAX without CUDA is left as it is.
        let is_aside =
            build.name == Known::Jax.name() && extra.is_empty() && !self.problem.needs.iter().any(Need::is_cuda_jaxlib);
        if self.problem.heeds_unstated && !is_aside {
            needs.extend(
                unstated::needs(build, &extras).iter().map(|it| Need::constraint(it.on, it.range.specifiers())),
            );
            if flaws::is_for_numpy_1(build.name, build.release()) && build.has_code() {
                needs.push(Need::constraint(Known::Numpy.name(), flaws::numpy_1()));
            }
        }
        self.required.entry(key).or_insert(needs.into()).clone()
    }

    fn picks(mut self) -> Vec<Pick> {
        let mut picks: Vec<Pick> = Vec::new();
        for Decided { name, choice, .. } in std::mem::take(&mut self.decided) {
            // An installer may go back to a release that a sparse package's one row says nothing of.
            let is_firm = |pick: &Pick| match published::package(&pick.name) {
                Some(package) if package.is_sparse() => pin_in(&pick.specifiers).is_some(),
                _ => pick.is_pinned(),
            };
            let is_pinned = |by: &str| picks.iter().any(|pick| pick.name == by && is_firm(pick));
            let firm = joined(self.on(&name).iter().filter(|it| it.by.as_ref().is_none_or(|(by, _)| is_pinned(by))));
            let offered = if published::package(&name).is_some() { self.offered(&name) } else { Rc::default() };
            let open = offered.iter().filter(|it| it.meets(&firm) && it.installs_on(self.problem.system));
            let (root, specifiers) = (self.root_of(&name), joined(self.on(&name)));
            picks.push(Pick { name, choice, root, specifiers, open: open.cloned().collect() });
        }
        picks
    }
}

impl Pick {
    /// Whether the input leaves it one release only.
    pub fn is_pinned(&self) -> bool {
        self.open.windows(2).all(|pair| pair[0].build.version == pair[1].build.version)
    }
}
