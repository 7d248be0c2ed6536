//! The lines that turn a project's requirements into those of a solution.

use std::collections::BTreeMap;

use super::super::Entry;
use super::super::environment::{self, ClashKind, LeftBehind};
use super::{Plan, Search, Solution, extras_of_jax, has_cuda_jax, is_follower, is_of_table, picked};
use crate::collections::distinct;
use crate::facts::project::{Form, Install, Role, Wanted};
use crate::packaging::known::{Known, is_of_torch};
use crate::packaging::published::{self, Build};
use crate::packaging::resolve::{self, Candidate, Need, Pick};
use crate::packaging::unstated::{self, Range, Unstated};
use crate::packaging::version::{self, Version, VersionSpecifier, VersionSpecifiers};
use crate::packaging::{Origin, flaws};

impl Search<'_> {
    /// A later command takes the newest release of a package, and then whichever framework that one requires.
    fn would_replace(&self, entry: &Entry, framework: Known, picks: &[Pick]) -> bool {
        let is_apart = |(line, install): &(&Wanted, &Install)| {
            environment::name_of(line) == framework.name() && !std::ptr::eq(*install, entry.install)
        };
        let environment = &self.answer.environment;
        let is_ruled_out =
            |own: &Candidate| entry.need_of(framework, environment.system).is_some_and(|it| !it.contains(&own.version));
        picked(picks, framework.name()).is_some_and(is_ruled_out) && environment.asked.iter().any(is_apart)
    }

    pub(super) fn changes(&self, solution: &Solution) -> Plan {
        let environment = &self.answer.environment;
        let moves = |family: Known| {
            let mut own =
                solution.picks.iter().filter(|pick| Known::named(&pick.name).is_some_and(|it| it.family() == family));
            own.any(|pick| pick.choice.candidate().is_some_and(|it| !self.is_unchanged(it)))
        };
        let picked = |name: &str| picked(&solution.picks, name);
        let refuses_the_rest = |name: &str| {
            let Some(entry) = environment.named(name) else { return false };
            let is_unmet = |need: &Unstated| picked(need.on).is_some_and(|it| !need.range.admits(&it.version));
            environment.unstated_needs(entry).iter().any(is_unmet)
                || entry.build_on_pypi(environment.system).is_some_and(|it| self.is_add_on_without_code(it))
                || [Known::Torch, Known::Jax].into_iter().any(|it| self.would_replace(entry, it, &solution.picks))
        };
        let is_asked = |name: &str| environment.asked.iter().any(|(wanted, _)| environment::name_of(wanted) == name);
        let python = solution.system.python;
        let mut plan = Plan { python: Some(python).filter(|&it| it != environment.system.python), ..Plan::default() };
        let mut picks: Vec<&Pick> = solution.picks.iter().collect();
        picks.sort_by_key(|pick| Known::named(&pick.name).map_or((true, None), |it| (!it.is_framework(), Some(it))));
        for pick in picks.iter().filter(|pick| !is_follower(&pick.name)) {
            let Some(candidate) = pick.choice.candidate() else { continue };
            let known = Known::named(&pick.name);
            let is_relaxed = solution.relaxed.iter().any(|&index| solution.needs[index].name == pick.name);
            let has_own_pin = solution.needs.iter().any(|it| it.name == pick.name && !it.specifiers.is_empty());
            let is_pinned_by_another =
                !is_asked(&pick.name) && !has_own_pin && resolve::pin_in(&pick.specifiers).is_some();
            let is_changed = match known {
                _ if is_of_torch(&pick.name) && candidate.origin != Origin::PyPi && moves(Known::Torch) => true,
                _ if is_pinned_by_another => false,
                Some(known) if known.is_torch_companion() => {
                    let is_stranded =
                        environment.clash.as_ref().is_some_and(|it| it.kind == ClashKind::Replacement(known));
                    let major = |known: Known| Some(environment.get(known)?.cuda()?.major);
                    let is_for_other_cuda = major(known).is_some_and(|own| Some(own) != major(Known::Torch));
                    moves(Known::Torch)
                        || ((is_asked(&pick.name) || is_stranded || is_for_other_cuda) && !self.is_unchanged(candidate))
                }
                Some(known) if known.is_framework() => moves(known.family()),
                _ => refuses_the_rest(&pick.name),
            };
            if !is_changed && !is_relaxed {
                continue;
            }
            let needs = solution.needs.iter().filter(|need| need.name == pick.name);
            let extras = distinct(needs.flat_map(|need| &need.extras).map(String::as_str));
            plan.requirements.push(format!("{}=={}", version::with_extras(&pick.name, extras), candidate.version));
            if is_of_torch(&pick.name) {
                plan.origin = solution.origin;
            }
            let is_kin = |name: &str| {
                name == pick.name
                    || (known.is_some() && Known::named(name).map(Known::family) == known.map(Known::family))
            };
            let lines =
                environment.asked.iter().map(|(wanted, _)| wanted).filter(|it| is_kin(environment::name_of(it)));
            plan.replaced.extend(lines.filter(|it| !is_follower(&it.name)).map(|it| it.name.to_string()));
        }
        let has_moved = plan.moves_a_framework();
        let is_disputed = environment.clash.as_ref().is_some_and(|it| is_follower(&it.conflict.name));
        plan.requirements.extend(self.limits(solution));
        for (name, specifiers) in self.in_the_way(solution) {
            // A bound that names a pre-release would let pip take those.
            plan.requirements.push(format!("{name}{specifiers}").replace(' ', "").replace(".dev0", ""));
            plan.replaced.push(name);
        }
        // The first release with a wheel may be built for NumPy 1, or refuse another pin, so the installer is left to choose.
        for LeftBehind { line, run, .. } in environment.left_behind_by(python) {
            if let Some(first) = run.end.filter(|_| !plan.replaced.iter().any(|it| *it == *line.name)) {
                plan.requirements.push(format!("{}>={first}", line.name_with_extras()));
                plan.replaced.push(line.name.to_string());
                plan.unchecked.push(line.name.to_string());
            }
        }
        let lacks_wheel = |name: &String| {
            let build = environment.named(name).and_then(|it| it.build_on_pypi(environment.system));
            published::is_hard_to_compile(name) && build.is_some_and(|it| !it.pythons.contains(python))
        };
        plan.must_come_first = !plan.unchecked.is_empty()
            || !environment.without_wheels().is_empty()
            || plan.replaced.iter().any(lacks_wheel);
        for need in solution.relaxed.iter().map(|&index| &solution.needs[index]).filter(|it| is_follower(&it.name)) {
            let is_limited = plan.requirements.iter().any(|it| version::name_in(it) == need.name);
            let is_too_old =
                self.answer.machine.gpus.iter().any(|&gpu| flaws::is_ptxas_too_old(&need.name, &need.specifiers, gpu));
            if has_moved || is_limited || is_too_old || is_disputed {
                plan.unpinned.push(need.name.clone());
            }
        }
        Plan { replaced: distinct(plan.replaced), unpinned: distinct(plan.unpinned), ..plan }
    }

    /// The packages beyond the table whose pins the picked releases refuse, such as SymPy, and what they need of each.
    fn in_the_way(&self, solution: &Solution) -> Vec<(String, VersionSpecifiers)> {
        let Some(markers) = version::marker_environment(solution.system.platform, solution.system.python) else {
            return Vec::new();
        };
        let builds = solution.picks.iter().filter_map(|pick| Some(pick.choice.candidate()?.build));
        let mut needed: BTreeMap<&str, Vec<VersionSpecifier>> = BTreeMap::new();
        for requirement in builds.flat_map(Build::requirements).filter(|it| it.marker.evaluate(&markers, &[])) {
            needed.entry(requirement.name.as_ref()).or_default().extend(version::specifiers_of(requirement));
        }
        // No installer holds these against what the rest requires.
        for install in self.answer.project.installs.iter().chain(&self.answer.project.manifest) {
            let is_forced = |it: &&Wanted| it.role == Role::Override || (install.is_closed && it.form != Form::Lock);
            for line in install.wanted.iter().filter(is_forced) {
                needed.remove(line.name.as_str());
            }
        }
        let refused = |need: Need| {
            let needed = needed.get(need.name.as_str())?;
            let both = needed.iter().chain(need.specifiers.iter()).cloned().collect();
            if version::admits_any(&both) { None } else { Some((need.name, version::tightest(needed))) }
        };
        distinct(self.asked(solution.system).into_iter().filter(|need| !is_of_table(need)).filter_map(refused))
    }

    /// What an old JAX with CUDA needs of the packages that nothing pins.
    fn limits_for_jax(&self, solution: &Solution) -> Vec<String> {
        let picks = &solution.picks;
        if !has_cuda_jax(picks) {
            return Vec::new();
        }
        let Some(jax) = picked(picks, Known::Jax.name()) else { return Vec::new() };
        let is_open = |name: &str| {
            picks.iter().any(|pick| pick.name == name && resolve::pin_in(&pick.specifiers).is_none())
                && !solution.relaxed.iter().any(|&index| solution.needs[index].name == name && !is_follower(name))
        };
        let is_met = |need: &Unstated| {
            let now = self.answer.environment.named(need.on);
            now.and_then(|it| it.version.as_ref()).is_some_and(|it| need.range.admits(it))
        };
        let needs = unstated::needs(jax.build, &extras_of_jax(&solution.needs));
        let unmet = needs.iter().filter(|it| matches!(it.range, Range::Before(_)) && is_open(it.on) && !is_met(it));
        unmet.map(|it| format!("{}{}", it.on, it.range.specifiers())).collect()
    }

    /// The search does not know of the packages beyond the table, so the rest may rule NumPy 1 out.
    fn holds_numpy_back_for_others(&self, solution: &Solution) -> bool {
        let numpy = solution.picks.iter().find(|pick| pick.name == Known::Numpy.name());
        let is_unlisted = |(line, _): &(&Wanted, String)| published::package(&line.name).is_none();
        solution.system.python <= flaws::LAST_PYTHON_BEFORE_NUMPY_2
            && numpy.is_none_or(|it| !version::are_disjoint(&it.specifiers, &flaws::numpy_1()))
            && self.answer.environment.built_for_numpy_1().iter().any(is_unlisted)
    }

    /// Without these an installer would take a cuDNN, a SciPy or a NumPy that does not run.
    fn limits(&self, solution: &Solution) -> Vec<String> {
        let mut limits = self.limits_for_jax(solution);
        let cudnn = solution.picks.iter().find(|pick| pick.name == Known::CudnnCuda12.name());
        if let Some((cudnn, limit)) = cudnn.zip(self.cudnn_limit())
            && resolve::pin_in(&cudnn.specifiers).is_none()
            && cudnn.specifiers.contains(&limit)
        {
            limits.push(format!("{}<{limit}", cudnn.name));
        }
        let mut builds = solution.picks.iter().filter_map(|pick| pick.choice.candidate()).map(|it| it.build);
        let needs_1 = builds.any(flaws::needs_numpy_1) || self.holds_numpy_back_for_others(solution);
        let numpy = self.answer.environment.get(Known::Numpy).and_then(|it| it.version.as_ref());
        let is_replaced = solution.relaxed.iter().any(|&index| solution.needs[index].name == Known::Numpy.name());
        // On an old Python, only that may have kept NumPy back.
        let is_bounded =
            |need: &Need| need.name == Known::Numpy.name() && !version::reaches(&need.specifiers, Version::new([2]));
        let is_set_free = solution.system != self.answer.environment.system && !solution.needs.iter().any(is_bounded);
        if needs_1 && !is_replaced && (is_set_free || numpy.is_none_or(|it| version::release_of(it).0 >= 2)) {
            limits.push(format!("{}{}", Known::Numpy, flaws::numpy_1()));
        }
        limits
    }
}
