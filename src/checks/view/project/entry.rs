//! One package that a project would install, and what is known of its GPU code.

use super::environment::name_of;
use super::indexes;
use crate::cuda::{CudaVersion, PythonVersion};
use crate::facts::project::{Install, Manager, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::published::{self, Build};
use crate::packaging::resolve::{self, Candidate, Choice, Pick, System};
use crate::packaging::version::{self, Version, VersionSpecifiers};
use crate::packaging::{Origin, older};

#[derive(Clone)]
pub struct Entry<'a> {
    /// As PyPI has it.
    pub name: String,
    /// Without a local label.
    pub version: Option<Version>,
    pub contents: Contents,
    /// The line that led to it.
    pub wanted: &'a Wanted,
    pub install: &'a Install,
    /// The project names it.
    pub is_direct: bool,
    /// The project's scripts are written in it, whether or not it is named.
    pub is_imported: bool,
    pub is_pinned: bool,
    /// The builds that the project's own pins leave open.
    pub open: Vec<Candidate>,
}

#[derive(Clone)]
pub enum Contents {
    Row(&'static Build),
    /// It was not read, and is taken to have the targets of its project's other builds for this CUDA.
    LikeOthers(CudaVersion),
    /// Only its CUDA is known.
    NotRead(CudaVersion),
    Cpu,
    Rocm,
    /// Why, as a clause.
    Unknown(String),
}

impl<'a> Entry<'a> {
    pub(super) fn of(pick: &Pick, lines: &[&'a Wanted], install: &'a Install) -> Self {
        let wanted = lines[pick.root];
        let pin = resolve::pin_in(&pick.specifiers).map(|pin| pin.clone().without_local());
        let candidate = pick.choice.candidate();
        Self {
            name: pick.name.clone(),
            is_pinned: if candidate.is_some() { pick.is_pinned() } else { pin.is_some() },
            version: candidate.map(|it| it.build.version.clone()).or(pin),
            contents: Contents::Unknown(format!("the tables of {} have no such build", published::date())),
            wanted,
            install,
            is_direct: name_of(wanted) == pick.name,
            is_imported: false,
            open: pick.open.clone(),
        }
    }

    /// What its release requires of a framework, without extras.
    pub fn need_of(&self, framework: Known, system: System) -> Option<VersionSpecifiers> {
        let Contents::Row(build) = self.contents else { return None };
        let markers = version::marker_environment(system.platform, system.python)?;
        let need = build.requirements_on(framework.name()).into_iter().find(|it| it.marker.evaluate(&markers, &[]))?;
        Some(version::specifiers_of(&need))
    }

    /// PyPI's build of its release, wherever it comes from itself.
    pub fn build_on_pypi(&self, system: System) -> Option<&'static Build> {
        let mut builds = published::builds(&self.name, system.platform);
        builds.find(|it| it.origin == Origin::PyPi && Some(&it.version) == self.version.as_ref())
    }

    /// It may be compiled, so long as that is from a release whose row states them.
    pub fn are_requirements_known(&self, system: System) -> bool {
        let is_published = !self.is_direct || !matches!(self.wanted.source, Source::Repository | Source::Folder);
        !matches!(self.contents, Contents::Unknown(_))
            || (is_published && self.build_on_pypi(system).is_some_and(Build::are_requirements_read))
    }

    pub fn known(&self) -> Option<Known> {
        Known::named(&self.name)
    }

    pub fn is_from_conda(&self) -> bool {
        matches!(self.wanted.source, Source::Conda { .. })
    }

    /// Whether a line pins it. conda's `=2.4`, which admits a series, is how a pin is usually written there.
    pub fn is_held(&self) -> bool {
        let series = |it: &Candidate| it.build.release().series();
        let is_one_series = self.open.windows(2).all(|pair| series(&pair[0]) == series(&pair[1]));
        self.is_pinned || (self.is_from_conda() && is_one_series && !self.open.is_empty())
    }

    pub fn cuda(&self) -> Option<CudaVersion> {
        match self.contents {
            Contents::Row(build) => build.cuda,
            Contents::LikeOthers(cuda) | Contents::NotRead(cuda) => Some(cuda),
            Contents::Cpu | Contents::Rocm | Contents::Unknown(_) => None,
        }
    }

    /// Its version as pip sees it once it is installed.
    pub fn labelled(&self) -> Option<Version> {
        let version = self.version.as_ref()?;
        match self.contents {
            Contents::Row(build) => Some(build.origin.labelled(version)),
            _ => Some(version.clone()),
        }
    }

    /// `torch 2.7.1`, or as it was asked for where its release is not known.
    pub fn title(&self) -> String {
        match &self.version {
            Some(version) => format!("{} {version}", self.name),
            None if self.is_direct => format!("{}{}", self.name, self.wanted.specifier),
            None => self.name.clone(),
        }
    }

    /// Each build needs a path of its own.
    pub fn path(&self) -> String {
        if self.is_direct { self.wanted.place.to_string() } else { format!("{} ({})", self.wanted.place, self.name) }
    }
}

/// Before the table's first release too, JAX had CUDA only through an extra, a labelled jaxlib or its own index.
fn is_old_jax_for_cpu(pick: &Pick, entry: &Entry, lines: &[&Wanted]) -> bool {
    let is_jax = |name: &str| matches!(Known::named(name), Some(Known::Jax | Known::Jaxlib));
    let is_plain = |line: &&Wanted| line.extras.iter().all(|it| it.as_str() == "cpu") && !line.specifier.contains('+');
    is_jax(&entry.name)
        && published::package(&entry.name).is_some_and(|package| package.admits_older(&pick.specifiers))
        && !resolve::pins_a_label(&pick.specifiers)
        && lines.iter().copied().filter(|line| is_jax(&line.name)).all(|line| is_plain(&line))
        && indexes::doubt(entry.install, Known::Jaxlib.name(), lines).is_none()
}

pub(super) fn contents(pick: &Pick, entry: &Entry, lines: &[&Wanted], python: PythonVersion) -> Contents {
    let label = resolve::pin_in(&pick.specifiers).and_then(resolve::label_of).unwrap_or_default();
    let own_name = if entry.is_direct { entry.wanted.name.as_str() } else { "" };
    if entry.is_direct && matches!(entry.wanted.source, Source::Repository | Source::Folder) {
        return Contents::Unknown("it is built from source".to_owned());
    } else if label.starts_with("rocm") || indexes::is_rocm(entry) {
        return Contents::Rocm;
    } else if label.starts_with("cpu") || own_name == older::TENSORFLOW_FOR_CPU {
        return Contents::Cpu;
    }
    match &pick.choice {
        Choice::Wheel(Candidate { build, origin, .. }) => match *origin {
            _ if *origin == build.origin => Contents::Row(build),
            Origin::TorchCuda(cuda) => Contents::LikeOthers(cuda),
            _ => Contents::Cpu,
        },
        Choice::Compiled(Candidate { build, .. }) if build.is_source_only => {
            Contents::Unknown("it would be compiled".to_owned())
        }
        Choice::Compiled(Candidate { build, .. }) => Contents::Unknown(match build.glibc {
            Some(glibc) if build.pythons.contains(python) => {
                format!("its wheel needs glibc {}.{}, so it would be compiled", glibc.0, glibc.1)
            }
            _ => format!("it has no wheel for Python {python}, so it would be compiled"),
        }),
        Choice::Unlisted if entry.known() == Some(Known::Tensorflow) && entry.install.tool != Manager::Conda => {
            match entry.version.as_ref().map(version::release_of) {
                Some(release) if older::is_tensorflow_for_cpu(own_name, release) => Contents::Cpu,
                Some(release) if let Some(cuda) = older::tensorflow_cuda(release) => Contents::LikeOthers(cuda),
                _ => entry.contents.clone(),
            }
        }
        Choice::Unlisted
            if entry.install.tool == Manager::Docker
                && let Some(Origin::TorchCuda(cuda)) = indexes::own_origin(entry.wanted) =>
        {
            Contents::LikeOthers(cuda)
        }
        Choice::Unlisted if entry.known() == Some(Known::Onnxruntime) && !entry.is_from_conda() => Contents::Cpu,
        Choice::Unlisted if is_old_jax_for_cpu(pick, entry, lines) => Contents::Cpu,
        Choice::Unlisted | Choice::Present => entry.contents.clone(),
    }
}
