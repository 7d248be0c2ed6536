//! What a choice requires in its turn.

use std::rc::Rc;

use super::{Search, is_followed};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Build, Knowledge};
use crate::packaging::resolve::{Choice, Need};
use crate::packaging::version::{self, ExtraName};
use crate::packaging::{Origin, flaws, unstated};

impl Search<'_> {
    pub(super) fn requirements(&mut self, name: &str, choice: &Choice, extra: &str) -> Rc<[Need]> {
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
                let is_companion = Known::named(name).is_some_and(Known::is_torch_companion);
                let counts = |it: &&Need| {
                    if is_companion && it.name == Known::Torch.name() {
                        return !self.problem.from_conda.contains(&name);
                    }
                    self.named.contains(&*it.name) && !it.name.starts_with("nvidia-") && it.name != "triton"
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
            if flaws::needs_numpy_1(build) {
                needs.push(Need::constraint(Known::Numpy.name(), flaws::numpy_1()));
            }
        }
        self.required.entry(key).or_insert(needs.into()).clone()
    }
}
