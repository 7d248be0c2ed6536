//! A depth-first search, which jumps back over the choices that had no part in a dead end.

mod choices;
mod order;
mod requirements;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::{Candidate, Choice, Conflict, Demand, Failure, Need, Obstacle, Order, Pick, Problem, Role, pin_in};
use crate::packaging::published::{self, Build, Knowledge};
use crate::packaging::version::{self, MarkerEnvironment, VersionSpecifiers};
use order::Rank;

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
            self.queue.push((need.name.clone(), Rank::of(&need.name, matches!(self.problem.order, Order::Near(_)))));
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
        let Some(name) = self.next_to_decide() else { return Ok(()) };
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
