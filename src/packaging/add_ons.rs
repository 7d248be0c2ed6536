//! Which release of a package goes with which torch.

use super::known::Known;
use super::published::{self, Build, GpuCode, is_stated, statements};
use super::version::{self, Version, VersionSpecifiers};
use super::{Origin, Platform, flaws, source_builds};
use crate::cuda::{Capability, Code, Release};

/// It is mostly Python and Triton, and goes on without its compiled kernels (torchao/__init__.py).
pub fn has_optional_kernels(name: &str) -> bool {
    name == Known::Torchao.name()
}

/// PyPI has only its source, so an installed one was compiled here or came from the project's own page.
pub fn is_source_only(name: &str) -> bool {
    is_stated("source-only", name)
}

/// Its build imports torch, which an isolated one does not have.
pub fn is_built_on_torch(name: &str, asked: &VersionSpecifiers, is_from_git: bool) -> bool {
    is_stated("built-on-torch", name)
        || source_builds::imports_torch(name, asked)
        || (is_from_git && is_stated("built-from-git", name))
}

/// Whether an add-on's release has no code for `gpu`, however it is installed.
pub fn lacks(build: &Build, gpu: Capability) -> bool {
    if build.name == flaws::XFORMERS {
        return flaws::xformers_lacks(build.release(), gpu);
    }
    let targets = source_targets(build);
    !targets.is_empty() && !targets.iter().any(|code| code.suits(gpu, None))
}

/// All that its setup.py compiles for. Empty if it has a wheel, or compiles for the machine's own GPUs.
pub fn source_targets(build: &Build) -> Vec<Code> {
    if build.is_source_only
        && let GpuCode::Read(groups) = build.code()
    {
        return groups.into_iter().flat_map(|group| group.code).collect();
    }
    Vec::new()
}

/// PyTorch's own index has it for each CUDA that it has torch for.
pub fn is_on_torch_index(name: &str) -> bool {
    is_stated("on-torch-index", name)
}

/// No release has followed those that `torch_of` knows.
pub fn has_ended(name: &str) -> bool {
    is_stated("ended", name)
}

/// Every package that the table states something of. Anyone may have one.
pub fn names() -> impl Iterator<Item = &'static str> {
    let lists = statements("source-only").chain(statements("on-torch-index")).flat_map(|(_, names)| names.iter());
    lists.chain(statements("for-torch").map(|(name, _)| name))
}

#[derive(Debug, PartialEq)]
pub enum Match {
    Release(&'static str),
    /// There is none for this torch. This is the nearest torch that there is one for, and that release.
    OnlyFor(Release, &'static str),
    Unknown,
}

/// For a package that links to one torch and does not pin it: each series of torch, and the last release for it.
fn releases(name: &str) -> impl Iterator<Item = (Release, &'static str)> {
    let pairs = statements("for-torch").filter(move |(own, _)| *own == name).flat_map(|(_, pairs)| pairs.iter());
    pairs.filter_map(|pair| {
        let (torch, release) = pair.split_once('=')?;
        Some((Release::leading(torch)?, release))
    })
}

/// The series of torch that a build of such a package is for.
pub fn series_for(build: &Build) -> Option<Release> {
    let is_it =
        |release: &str| format!("=={release}").parse::<VersionSpecifiers>().is_ok_and(|it| it.contains(&build.version));
    releases(build.name).find(|(_, release)| is_it(release)).map(|(torch, _)| torch)
}

/// The series of torch that a release of a package that does not pin it is for.
pub fn torch_of(name: &str, version: &str) -> Option<Release> {
    releases(name).find(|(_, release)| *release == version).map(|(torch, _)| torch)
}

pub fn release_for(name: &str, torch: Release) -> Match {
    let series = torch.series();
    let nearest = releases(name).find(|(known, _)| *known >= series).or_else(|| releases(name).last());
    match nearest {
        Some((known, release)) if known == series => Match::Release(release),
        Some((known, release)) if known > series || has_ended(name) => Match::OnlyFor(known, release),
        _ => Match::Unknown,
    }
}

/// The torchvision or torchaudio from the same place as `torch`: the one that pins it, or else the newest that admits it.
pub fn companion(name: &str, torch: &Build) -> Option<&'static Build> {
    // The first releases on PyPI do not state their CUDA, which is that of the torch that they pin.
    let is_pinning = |it: &Build| {
        it.requirements_on(torch.name).iter().any(|it| version::exact(&version::specifiers_of(it)).is_some())
    };
    let has_its_cuda =
        |it: &Build| it.cuda == torch.cuda || (it.cuda.is_none() && it.origin == Origin::PyPi && is_pinning(it));
    let beside = published::builds(name, torch.platform)
        .filter(|it| it.origin == torch.origin && !it.is_yanked && has_its_cuda(it));
    let mut newest = None;
    for build in beside.rev() {
        let needs: Vec<_> = build.requirements_on(torch.name).iter().map(version::specifiers_of).collect();
        if needs.iter().all(|it| it.contains(&torch.version)) {
            if needs.iter().any(|it| version::exact(it).is_some()) {
                return Some(build);
            }
            newest = newest.or(Some(build));
        }
    }
    newest
}

/// torchaudio is numbered as the torch that it was built on. From 2.11 on it no longer requires that torch.
pub fn is_torchaudio_ahead(torchaudio: Release, torch: Release) -> bool {
    torchaudio.series() > torch.series()
}

fn on_pypi(name: &str) -> impl DoubleEndedIterator<Item = &'static Build> + use<> {
    published::builds(name, Platform::LinuxX86_64).filter(|build| build.origin == Origin::PyPi)
}

/// The version of torchvision or torchaudio that was released for this torch.
pub fn companion_version(torch: Release, name: &str) -> Option<String> {
    let torch = on_pypi(Known::Torch.name()).find(|build| build.release() == torch)?;
    Some(companion(name, torch)?.version.to_string())
}

/// The torch that a release of a package pins.
pub fn pinned_torch(name: &str, version: &str) -> Option<Release> {
    let version: Version = version.parse().ok()?;
    let needs = on_pypi(name).find(|build| build.version == version)?.requirements_on(Known::Torch.name());
    needs.iter().find_map(|need| version::exact(&version::specifiers_of(need)).map(version::release_of))
}
