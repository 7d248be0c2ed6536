//! conda's specifications. The table has conda-forge's builds, and the `pytorch` channel follows PyTorch's wheels.

use std::collections::BTreeMap;

use super::entry::{Contents, Entry};
use super::environment::{Environment, name_of, need_of};
use crate::cuda::{CudaVersion, PythonVersion, Release};
use crate::facts::project::{Channel, Form, Index, Install, Serves, Source, Wanted};
use crate::packaging::known::{Known, ONLY_ON_WINDOWS, is_of_torch};
use crate::packaging::published::{self, GpuCode};
use crate::packaging::resolve::{self, Candidate, Failure, Need, Obstacle, Order, Precedence, Problem, Strategy};
use crate::packaging::version::{self, Operator, Version, VersionSpecifier, VersionSpecifiers};
use crate::packaging::{Origin, Platform, older};

/// The packages whose version stands for a CUDA, the most telling first.
const CUDA_PINS: [&str; 5] = ["pytorch-cuda", "cuda-version", "cudatoolkit", "cuda-toolkit", "cuda"];
const FOR_CPU: [&str; 3] = ["cpuonly", "pytorch-cpu", "tensorflow-cpu"];
/// Tools and libraries that are no Python packages, by their names or how those begin.
#[rustfmt::skip]
const PLUMBING: &[&str] = &[
    "python", "pytorch-mutex", "cudnn", "nccl", "git", "ffmpeg", "mkl", "blas", "openssl", "ca-certificates", "zlib", "xz", "tk",
    "sqlite", "readline", "ncurses", "bzip2", "make", "gcc", "gxx", "compilers", "cxx-compiler", "intel-openmp", "opencv",
];
const PLUMBING_STARTS: &[&str] = &["cuda", "lib", "_", "-", "mkl-", "gcc-", "gxx-", "sysroot-", "xorg-", "ld-impl"];

pub fn is_listed(name: &str) -> bool {
    [PLUMBING, &CUDA_PINS, &FOR_CPU, &ONLY_ON_WINDOWS].iter().any(|names| names.contains(&name))
}

pub fn is_plumbing(wanted: &Wanted) -> bool {
    let name = wanted.name.as_str();
    matches!(wanted.source, Source::Conda { .. })
        && (is_listed(name) || PLUMBING_STARTS.iter().any(|it| name.starts_with(it)))
}

fn build_string(wanted: &Wanted) -> &str {
    match &wanted.source {
        Source::Conda { build: Some(build), .. } => build,
        _ => "",
    }
}

/// Only the `pytorch` channel writes its Python with a dot, as in `py3.9_cuda11.3_cudnn8.3.2_0`.
fn is_pytorchs_build(build: &str) -> bool {
    build.starts_with("py3.")
}

/// Its build string is one of that channel's, and neither its line nor its install names a channel that may have it.
pub fn lacks_pytorchs_channel(torch: &Entry) -> bool {
    let may_have_it = |it: &Index| matches!(it.serves, Serves::Conda(Channel::Pytorch | Channel::Other));
    matches!(torch.wanted.source, Source::Conda { channel: None, .. })
        && is_pytorchs_build(build_string(torch.wanted))
        && !torch.install.indexes.iter().any(may_have_it)
}

/// Whichever release conda takes of this torch from the `pytorch` channel, it is built for the one CUDA that is named.
pub fn is_held_by_cuda(torch: &Entry) -> bool {
    let Contents::LikeOthers(cuda) = torch.contents else { return false };
    let names_it = |line: &Wanted| {
        CUDA_PINS.contains(&line.name.as_str()) && line.specifier.trim_end_matches(".*") == format!("=={cuda}")
    };
    torch.is_from_conda() && torch.install.wanted.iter().any(names_it)
}

/// From `py3.9_cuda11.3_cudnn8.3.2_0`, `cuda118_py310h…` or `py39_cu113`.
fn cuda_in(build: &str) -> Option<CudaVersion> {
    let rest = build.split_once("cuda").or_else(|| build.split_once("_cu"))?.1;
    let Release(first, second, _) = Release::leading(rest)?;
    Some(if first >= 80 { CudaVersion::new(first / 10, first % 10) } else { CudaVersion::new(first, second) })
}

struct Specs<'s, 'a> {
    install: &'a Install,
    lines: &'s [&'a Wanted],
}

impl Specs<'_, '_> {
    fn named(&self, name: &str) -> Option<&Wanted> {
        self.lines.iter().copied().find(|line| line.name == name)
    }

    fn channels(&self) -> impl Iterator<Item = Channel> {
        self.install.indexes.iter().filter_map(|index| match index.serves {
            Serves::Conda(channel) => Some(channel),
            _ => None,
        })
    }

    fn torch_channel(&self) -> Option<Channel> {
        let torch = self.lines.iter().find(|line| name_of(line) == Known::Torch.name());
        match torch.map(|line| (&line.source, build_string(line))) {
            Some((Source::Conda { channel: Some(channel), .. }, _)) => Some(*channel),
            Some((_, build)) if is_pytorchs_build(build) => Some(Channel::Pytorch),
            // As in `cuda111py39hb4a4491_3`, whichever channel comes first.
            Some((_, build)) if build.starts_with("cuda") && self.channels().any(|it| it == Channel::CondaForge) => {
                Some(Channel::CondaForge)
            }
            _ if self.named(CUDA_PINS[0]).is_some() => Some(Channel::Pytorch),
            _ => {
                // Anaconda's own torch lags behind, so the solver goes on past it where a channel was added for torch.
                let has_own = self.channels().any(|it| it == Channel::Pytorch);
                self.channels().find(|it| match it {
                    Channel::Pytorch | Channel::CondaForge => true,
                    Channel::Defaults => !has_own,
                    Channel::Nvidia | Channel::Other => false,
                })
            }
        }
    }

    /// Whether the pins of CUDA admit this one. `None` if there are none.
    fn admits(&self, cuda: CudaVersion) -> Option<bool> {
        Some(!version::texts_are_disjoint(&self.cuda_pin()?.specifier, &format!("=={cuda}.*")))
    }

    /// A build string decides by itself. Otherwise conda takes no CUDA of a later major release than the driver's.
    fn admits_for(&self, name: &str, cuda: CudaVersion, driver: Option<CudaVersion>) -> bool {
        let mut own = self.lines.iter().filter(|line| name_of(line) == name);
        match own.find_map(|line| cuda_in(build_string(line))) {
            Some(asked) => asked == cuda,
            // A build goes with any later CUDA of the same major release.
            None => match self.cuda_pin() {
                Some(pin) => !version::texts_are_disjoint(&pin.specifier, &format!(">={cuda},<{}", cuda.major + 1)),
                None => driver.is_none_or(|driver| cuda.major <= driver.major),
            },
        }
    }

    /// Why conda may take another of conda-forge's builds than the newest one whose code is known.
    fn doubt_on_forge(&self, entry: &Entry, taken: &Candidate, python: PythonVersion) -> Option<&'static str> {
        let has_own_cuda = entry.is_direct && cuda_in(build_string(entry.wanted)).is_some();
        if entry.wanted.form != Form::CondaEnvironment && !has_own_cuda {
            return Some("conda takes a CUDA build only where it sees a driver, or is told of one");
        }
        let asked = if entry.is_direct { need_of(entry.wanted).specifiers } else { VersionSpecifiers::empty() };
        let builds = || published::builds(&entry.name, taken.build.platform);
        let has_python = |version| builds().any(|it| it.version == version && it.pythons.contains(python));
        let newest_known = builds().rfind(|it| it.origin == Origin::CondaForge && it.is_from_matrix)?;
        let mut later = builds().filter(|it| it.origin == Origin::CondaForge && it.version > newest_known.version);
        let is_held = taken.build.version < newest_known.version && entry.is_pinned;
        if !is_held && later.any(|it| asked.contains(&it.version) && has_python(it.version.clone())) {
            return Some("conda-forge has a later release, whose code the tables do not have");
        }
        None
    }

    fn cuda_pin(&self) -> Option<&Wanted> {
        CUDA_PINS.iter().filter_map(|name| self.named(name)).find(|line| !line.specifier.is_empty())
    }

    /// Before CUDA 11, a build from any channel needed the very `cudatoolkit` that it was made with.
    fn exact_cuda(&self, torch: Release) -> Option<CudaVersion> {
        let admitted = older::torch_cudas(torch).into_iter().rfind(|&cuda| self.admits(cuda) == Some(true));
        admitted.filter(|cuda| cuda.major < 11)
    }

    fn on_pytorch_channel(&self, release: Release) -> Contents {
        let all = older::torch_cudas(release);
        let has_pin = self.named(CUDA_PINS[0]).is_some();
        if release >= older::FIRST_WITH_PYTORCH_CUDA && !has_pin {
            if self.channels().any(|it| it == Channel::Nvidia) {
                return Contents::Unknown(
                    "without `pytorch-cuda`, conda may take either its CPU or its CUDA build".to_owned(),
                );
            } else if self.channels().all(|it| matches!(it, Channel::Pytorch | Channel::Defaults)) {
                // Its CUDA builds need packages that only NVIDIA's channel has.
                return Contents::Cpu;
            }
            return Contents::Unknown("without `pytorch-cuda`, which build conda takes is not known".to_owned());
        }
        // Where no CUDA build meets the pin, conda keeps the release and takes its CPU build.
        match all.into_iter().rfind(|&cuda| self.admits(cuda) != Some(false)) {
            Some(cuda) => Contents::LikeOthers(cuda),
            None => Contents::Cpu,
        }
    }

    fn contents(
        &self,
        entry: &Entry,
        candidate: Option<&Candidate>,
        is_pytorchs: bool,
        python: PythonVersion,
    ) -> Contents {
        let build = if entry.is_direct { build_string(entry.wanted) } else { "" };
        let is_torch = entry.known() == Some(Known::Torch);
        let is_for_cpu = |line: &&Wanted| {
            FOR_CPU.contains(&line.name.as_str())
                && (name_of(line) == entry.name || (is_torch && line.name == FOR_CPU[0]))
        };
        if build.contains("cpu") || self.lines.iter().any(is_for_cpu) {
            return Contents::Cpu;
        }
        match (cuda_in(build), &entry.version, candidate) {
            (Some(cuda), ..) if is_pytorchs => Contents::LikeOthers(cuda),
            (None, Some(version), _) if is_pytorchs && is_torch => {
                self.on_pytorch_channel(version::release_of(version))
            }
            (own, _, Some(it))
                if it.origin == Origin::CondaForge && own.is_none_or(|own| it.build.cuda == Some(own)) =>
            {
                match (it.build.cuda, it.build.code()) {
                    (Some(cuda), GpuCode::NotRead) => Contents::NotRead(cuda),
                    (Some(_), _) => match self.doubt_on_forge(entry, it, python) {
                        Some(why) => Contents::Unknown(why.to_owned()),
                        None => Contents::Row(it.build),
                    },
                    (None, _) if !entry.known().is_some_and(Known::is_framework) => Contents::Row(it.build),
                    (None, _) => Contents::Unknown("the tables have no CUDA build of it from conda-forge".to_owned()),
                }
            }
            (Some(cuda), ..) => Contents::NotRead(cuda),
            (None, Some(version), _)
                if is_torch
                    && entry.is_pinned
                    && let Some(cuda) = self.exact_cuda(version::release_of(version)) =>
            {
                Contents::NotRead(cuda)
            }
            (None, ..) => Contents::Unknown("the tables do not have this build of conda's".to_owned()),
        }
    }
}

/// `=0.15.0` names one release of torchvision, which conda has even where PyPI's has been yanked.
fn exact_where_whole(need: Need) -> Need {
    match &need.specifiers[..] {
        [only]
            if *only.operator() == Operator::EqualStar
                && only.version().release().len() == 3
                && is_of_torch(&need.name) =>
        {
            Need { specifiers: VersionSpecifier::equals_version(only.version().clone()).into(), ..need }
        }
        _ => need,
    }
}

pub fn install<'a>(environment: &mut Environment<'a>, install: &'a Install, lines: &[&'a Wanted]) {
    let specs = Specs { install, lines };
    if environment.system.platform != Platform::WindowsX86_64
        && let Some(line) = ONLY_ON_WINDOWS.iter().find_map(|name| specs.named(name))
    {
        let why = format!(
            "it was exported on Windows, since it has {}, and installs only there; name another file",
            line.name
        );
        return environment.undecided.push((&install.place, why));
    }
    let is_pytorchs = specs.torch_channel() == Some(Channel::Pytorch);
    let has_forge = install.is_closed || specs.channels().any(|it| it == Channel::CondaForge);
    let needs: Vec<Need> = lines.iter().map(|line| exact_where_whole(need_of(line))).collect();
    let (present, driver_cuda) = (BTreeMap::new(), environment.driver_cuda);
    let admits = |candidate: &Candidate| match (candidate.origin, candidate.build.cuda) {
        (Origin::CondaForge, Some(cuda)) => specs.admits_for(candidate.build.name, cuda, driver_cuda),
        _ if is_pytorchs && [Known::Torch.name(), Known::Torchaudio.name()].contains(&candidate.build.name) => {
            candidate.build.release() <= older::LAST_ON_PYTORCH_CHANNEL
        }
        _ => true,
    };
    // Elsewhere than on conda-forge, PyPI's rows stand in for the releases and what they pin.
    let is_forge = has_forge && !is_pytorchs && specs.torch_channel() != Some(Channel::Defaults);
    let problem = Problem {
        system: resolve::System { glibc: None, ..environment.system },
        needs: &needs,
        origins: &[if is_forge { Origin::CondaForge } else { Origin::PyPi }],
        strategy: Strategy::BestMatch,
        order: Order::Highest,
        is_closed: install.is_closed,
        heeds_unstated: false,
        present: &present,
        from_conda: &[],
        precedence: Precedence::Lines,
        admits: &admits,
        must_be_listed: |_| false,
    };
    let mut picks = match resolve::resolve(problem) {
        Ok(picks) => picks,
        // conda's builds have other Pythons and looser pins than the wheels, so only the file's own lines can be held to conflict.
        Err(Failure::Conflict(it))
            if it.obstacle != Obstacle::Versions || it.demands.iter().any(|it| it.by.is_some()) =>
        {
            let pins =
                needs.iter().filter_map(|it| Some((it.name.clone(), Some(resolve::pin_in(&it.specifiers)?.clone()))));
            let present: BTreeMap<String, Option<Version>> = pins.collect();
            match resolve::resolve(Problem { is_closed: true, present: &present, ..problem }) {
                Ok(picks) => picks,
                Err(_) => {
                    let why =
                        format!("the tables of {} have no {} from conda that meets it", published::date(), it.name);
                    return environment.undecided.push((&install.place, why));
                }
            }
        }
        Err(failure) => return environment.fail(install, lines.to_vec(), failure),
    };
    picks.sort_by_key(|pick| pick.root);
    // conda's builds get CUDA's libraries from conda's own packages.
    for pick in picks.iter().filter(|pick| !pick.name.starts_with("nvidia-")) {
        let mut entry = Entry::of(pick, lines, install);
        entry.contents = specs.contents(
            &entry,
            pick.choice.candidate(),
            is_pytorchs && is_of_torch(&pick.name),
            environment.system.python,
        );
        environment.put(entry);
    }
}
