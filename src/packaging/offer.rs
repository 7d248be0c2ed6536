//! One published build, followed through what it requires: would it install here, and would all of it run?

use super::known::Known;
use super::published::{self, Build, GpuCode, Pythons};
use super::version::{self, ExtraName, MarkerEnvironment, VersionSpecifiers};
use super::{Origin, Platform, add_ons, flaws};
use crate::cuda::fit::{Conditions, Fit};
use crate::cuda::releases::{self, Driver};
use crate::cuda::{Capability, CudaVersion, PythonVersion, Release};

/// For a new environment, if the build allows it.
const USUAL_PYTHON: PythonVersion = PythonVersion::new(3, 12);

/// What a build must suit. Anything unknown rules nothing out.
#[derive(Clone, Copy)]
pub struct Needs<'a> {
    pub gpus: &'a [Capability],
    pub driver: Option<&'a Driver>,
    pub platform: Platform,
    pub python: Option<PythonVersion>,
    pub glibc: Option<Release>,
}

#[derive(Clone, Debug)]
pub struct Offer {
    pub build: &'static Build,
    pub extras: Vec<&'static str>,
    /// Those of torchvision and torchaudio that were asked for.
    pub companions: Vec<&'static Build>,
    /// Limits on what it requires, without which an installer would take a release that does not run.
    pub limits: Vec<String>,
    /// It and what it requires, as far as the table lists that.
    pub parts: Vec<&'static Build>,
    /// The newest among its parts. `None` if their code was not read.
    pub cuda: Option<CudaVersion>,
    /// The worst of any part on any of the GPUs.
    pub fit: Fit,
    /// The one that was needed, or else one to make an environment with.
    pub python: PythonVersion,
    pub pythons: Pythons,
}

impl Needs<'_> {
    fn installs(&self, build: &Build) -> bool {
        !build.is_source_only
            && self.python.is_none_or(|python| build.pythons.contains(python))
            && self.glibc.is_none_or(|glibc| build.glibc <= Some(glibc))
    }

    /// A build's worst fit among the GPUs, by its own code. `None` if it has no code to judge.
    pub fn fit(&self, build: &Build) -> Option<Fit> {
        // They are built with torch, for the same GPUs.
        if !build.has_code() || Known::named(build.name).is_some_and(Known::is_torch_companion) {
            return None;
        }
        let Some(cuda) = build.cuda else { return Some(Fit::Unknown) };
        if self.driver.is_some_and(|driver| driver.runs(cuda) != Some(true)) {
            return Some(Fit::None);
        }
        let (code, newest_ptx) = (build.code(), self.driver.and_then(Driver::newest_ptx));
        let on_gpu = |&gpu: &Capability| match &code {
            _ if flaws::error_of_bad_release(build.name, build.release(), cuda, gpu).is_some() => Fit::None,
            GpuCode::Read(fatbins) => {
                match flaws::fit_of(build.name, fatbins, Conditions { gpu, toolkit: Some(cuda), newest_ptx }) {
                    // Compiling all of torch takes the driver many minutes, so its PTX is never relied on.
                    Fit::Jit if build.name == Known::Torch.name() => Fit::None,
                    Fit::Jit if flaws::has_untried_ptx(build) => Fit::Unknown,
                    fit => fit,
                }
            }
            GpuCode::CompiledAtRunTime => match releases::toolkits_for(gpu) {
                Some(range) if (range.start().major..=range.end().major).contains(&cuda.major) => Fit::Native,
                Some(_) => Fit::None,
                None => Fit::Unknown,
            },
            GpuCode::None | GpuCode::NotRead => Fit::Unknown,
        };
        Some(self.gpus.iter().map(on_gpu).max().unwrap_or(Fit::Native))
    }
}

impl Offer {
    /// `None` if it would not install, if a part of it would not run, or if no part has GPU code.
    pub fn of(build: &'static Build, extras: &[&'static str], companions: &[Known], needs: Needs) -> Option<Self> {
        if !needs.installs(build) || needs.fit(build) > Some(Fit::Unknown) {
            return None;
        }
        let companions: Vec<&Build> =
            companions.iter().map(|it| add_ons::companion(it.name(), build)).collect::<Option<_>>()?;
        let pythons = companions.iter().try_fold(build.pythons, |shared, it| shared.shared_with(it.pythons))?;
        let candidates = match needs.python {
            Some(python) => vec![python],
            None => usual_first(pythons),
        };
        candidates.into_iter().find_map(|python| {
            let needs = Needs { python: Some(python), ..needs };
            if !companions.iter().all(|it| needs.installs(it)) {
                return None;
            }
            let mut offer = Self {
                build,
                extras: extras.to_vec(),
                companions: companions.clone(),
                limits: Vec::new(),
                parts: Vec::new(),
                cuda: None,
                fit: Fit::Native,
                python,
                pythons,
            };
            let extras: Vec<ExtraName> = extras.iter().filter_map(|extra| extra.parse().ok()).collect();
            offer.add(build, &extras, needs, &version::marker_environment(needs.platform, python)?)?;
            if offer.cuda.is_none() && offer.fit == Fit::Native { None } else { Some(offer) }
        })
    }

    /// Takes the newest release of each requirement that installs, as an installer would. `None` where there is none.
    fn add(
        &mut self,
        build: &'static Build,
        extras: &[ExtraName],
        needs: Needs,
        markers: &MarkerEnvironment,
    ) -> Option<()> {
        self.parts.push(build);
        if is_judged(build.name)
            && let Some(fit) = needs.fit(build)
        {
            if fit > Fit::Unknown {
                return None;
            }
            self.fit = self.fit.max(fit);
            self.cuda = self.cuda.max(build.cuda);
            self.pythons = self.pythons.shared_with(build.pythons)?;
        }
        for line in build.requirement_lines() {
            // Most lines are for some other extra, and parsing is the costly part.
            if let Some((_, extra)) = line.split_once("; extra == \"")
                && let Some(extra) = extra.strip_suffix('"').filter(|extra| !extra.contains('"'))
                && extras.iter().all(|wanted| wanted.as_ref() != extra)
            {
                continue;
            }
            let name = version::name_in(line);
            if name.starts_with("nvidia-cuda-nvrtc") && build.code() == GpuCode::CompiledAtRunTime {
                self.limit_compiler(&name, build, needs);
            }
            let Some(package) = published::package(&name) else { continue };
            let need = published::requirement(line)?;
            let is_same = |part: &&Build| part.name == package.name;
            if !need.marker.evaluate(markers, extras) || (self.parts.iter().any(is_same) && need.extras.is_empty()) {
                continue;
            }
            let specifiers = version::specifiers_of(need);
            if Known::named(package.name).is_some_and(Known::is_cudnn) {
                self.limit_cudnn(package.name, &specifiers, needs)?;
                continue;
            }
            let is_pinned = version::exact(&specifiers).is_some();
            let is_admitted = |it: &&Build| it.origin == Origin::PyPi && specifiers.contains(&it.version);
            let mut admitted = published::builds(package.name, needs.platform).filter(is_admitted);
            match admitted.rfind(|it| needs.installs(it) && (is_pinned || !it.is_yanked)) {
                Some(found) if found.name != build.name => self.add(found, &need.extras, needs, markers)?,
                Some(_) => {}
                // An older release than the table holds may do.
                None if version::lower_bound(&specifiers) < Some(version::release_of(&package.since)) => {}
                None => return None,
            }
        }
        Some(())
    }

    /// The driver must know the PTX that the compiler makes.
    fn limit_compiler(&mut self, name: &str, build: &Build, needs: Needs) {
        if let Some(level) = needs.driver.and_then(|driver| driver.cuda)
            && build.cuda.is_some_and(|cuda| cuda.major == level.major)
        {
            self.limits.push(format!("{name}<{}.{}", level.major, level.minor.saturating_add(1)));
        }
    }

    fn limit_cudnn(&mut self, name: &str, specifiers: &VersionSpecifiers, needs: Needs) -> Option<()> {
        let dropped = needs.gpus.iter().filter_map(|&gpu| flaws::cudnn_without(name, needs.platform, gpu)).min();
        let mut admitted =
            published::builds(name, needs.platform).filter(|it| specifiers.contains(&it.version) && needs.installs(it));
        let newest = admitted.clone().next_back()?;
        let Some(dropped) = dropped.filter(|dropped| newest.version >= *dropped) else { return Some(()) };
        admitted.find(|it| it.version < dropped)?;
        let limit = format!("{name}<{dropped}");
        if !self.limits.contains(&limit) {
            self.limits.push(limit);
        }
        Some(())
    }

    /// The oldest that all of it installs on.
    pub fn glibc(&self) -> Option<Release> {
        self.parts.iter().filter_map(|part| part.glibc).max()
    }

    /// The torch among its parts.
    pub fn torch(&self) -> Option<&'static Build> {
        self.parts.iter().copied().find(|part| part.name == Known::Torch.name())
    }
}

/// An add-on that a framework brings along may never be called.
fn is_judged(name: &str) -> bool {
    Known::named(name).is_some_and(|known| known.oldest_gpu().is_none())
}

fn usual_first(pythons: Pythons) -> Vec<PythonVersion> {
    let all = (0..=published::newest_python().minor).map(|minor| PythonVersion::new(3, minor));
    let mut possible: Vec<PythonVersion> = all.filter(|&python| pythons.contains(python)).collect();
    possible.sort_by_key(|python| python.minor.abs_diff(USUAL_PYTHON.minor));
    possible
}
