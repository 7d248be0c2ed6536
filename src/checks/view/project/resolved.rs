//! What to ask the user's installer, and its answers in place of the installs that they are about.

use super::environment::{applying, is_bounded, is_required, name_of};
use super::{Answer, Entry, indexes};
use crate::cuda::Release;
use crate::facts::project::{Index, Install, Manager, Part, Role, Serves, Source, TorchFolder, Wanted};
use crate::facts::{Inquiry, InstallerAnswer, Project, Reply, Resolved, Taken};
use crate::packaging::Origin;
use crate::packaging::known::{Known, is_of_torch};
use crate::packaging::published::{self, Knowledge};
use crate::packaging::resolve::{Strategy, System};
use crate::packaging::version::Version;

fn is_conda(wanted: &Wanted) -> bool {
    matches!(wanted.source, Source::Conda { .. })
}

/// Whether the user's installer can find it by its name.
fn can_be_asked(wanted: &Wanted) -> bool {
    match wanted.source {
        Source::Indexes | Source::Conda { .. } => true,
        Source::Index(_) | Source::Wheel { .. } => indexes::own_origin(wanted).is_some(),
        Source::Repository | Source::Folder => false,
    }
}

/// What it is known to require, where the installer may be unable to read it. That is resolved with the rest.
fn brought_by(line: &Wanted) -> Vec<Wanted> {
    let Knowledge::Brings(names) = published::lookup(&line.name) else { return Vec::new() };
    Vec::from_iter(names.iter().map(|name| Wanted { name: name.into(), ..Wanted::default() }))
}

impl Answer<'_> {
    /// A lock and a base image have been resolved already.
    pub fn inquiries(&self) -> Vec<Inquiry> {
        let system = self.environment.system;
        let mut inquiries = Vec::new();
        for (index, install) in self.project.installs.iter().enumerate() {
            if install.is_closed || install.tool == Manager::Docker {
                continue;
            }
            let lines = applying(install, &self.parts, system);
            let origins = indexes::origins(install);
            let own = lines.iter().filter(|it| is_of_torch(&it.name)).find_map(|it| indexes::own_origin(it));
            let is_first_alone = indexes::strategy(install) != Strategy::BestMatch || origins.len() == 1;
            let first = if is_first_alone { origins.first().copied() } else { None };
            let labelled = lines.iter().find_map(|it| Origin::of_pin(&it.specifier));
            for from_conda in [true, false] {
                let asked = lines.iter().filter(|it| is_conda(it) == from_conda && can_be_asked(it));
                let mut wanted: Vec<Wanted> = asked.map(|it| (*it).clone()).collect();
                if !from_conda {
                    wanted.extend(
                        lines.iter().filter(|it| is_required(it) && !is_conda(it)).flat_map(|it| brought_by(it)),
                    );
                }
                if !wanted.iter().any(is_required) {
                    continue;
                }
                let is_built =
                    |it: &&&Wanted| is_required(it) && matches!(it.source, Source::Repository | Source::Folder);
                let channel = |it: &Index| match it.serves {
                    Serves::Conda(channel) => Some(channel),
                    _ => None,
                };
                inquiries.push(Inquiry {
                    install: index,
                    is_conda: from_conda,
                    python: system.python,
                    platform: system.platform,
                    glibc_minor: system.glibc.map(|it| it.1),
                    cuda: self.machine.driver.as_ref().and_then(|driver| driver.cuda),
                    wanted,
                    kept: self.kept_before(index).collect(),
                    from_elsewhere: lines.iter().filter(is_built).map(|it| it.name.clone()).collect(),
                    resolution: install.resolution,
                    allows_prereleases: install.allows_prereleases,
                    own_torch_folder: labelled.or(own).or(first).and_then(|origin| origin.torch_folder()),
                    extra_indexes: origins.iter().filter_map(|origin| origin.index_url()).collect(),
                    channels: install.indexes.iter().filter_map(channel).collect(),
                });
            }
        }
        inquiries
    }

    /// The frameworks that an earlier install leaves in place, as the tables have them. A dry run knows nothing of those.
    fn kept_before(&self, install: usize) -> impl Iterator<Item = Wanted> {
        let earlier = &self.project.installs[..install];
        let is_kept = move |it: &&Entry| {
            it.known().is_some_and(Known::is_framework) && earlier.iter().any(|own| std::ptr::eq(own, it.install))
        };
        self.environment.entries.iter().filter(is_kept).map(|it| Wanted {
            name: it.name.as_str().into(),
            specifier: it.version.as_ref().map(|version| format!("=={version}")).unwrap_or_default().into(),
            role: Role::Constraint,
            ..Wanted::default()
        })
    }
}

/// The project's installs, with each that the installer answered for as a lock.
pub fn installs(project: &Project, resolved: &Resolved) -> Vec<Install> {
    let system = System { platform: resolved.platform, python: resolved.python, glibc: None };
    let mut installs: Vec<Install> = Vec::new();
    for (index, install) in project.installs.iter().enumerate() {
        let mut rest = install.clone();
        for answer in resolved.answers.iter().filter(|it| it.install == index) {
            let Reply::Packages { taken, left_out } = &answer.reply else { continue };
            let lock = as_lock(install, answer, taken, (&resolved.parts, system), &installs);
            installs.push(lock);
            // What the installer was not asked, or could not tell, is still worked out from the tables, within the same pins.
            let is_answered =
                |it: &Wanted| is_conda(it) == answer.is_conda && can_be_asked(it) && !left_out.contains(&it.name);
            rest.wanted.retain(|it| !is_answered(it) || (!answer.is_conda && is_bounded(it)));
            for line in rest.wanted.iter_mut().filter(|it| is_answered(it) && is_required(it)) {
                line.role = Role::Constraint;
            }
            let unasked = left_out.iter().filter(|name| !install.wanted.iter().any(|it| it.name == **name));
            rest.wanted.extend(unasked.map(|name| Wanted {
                name: name.clone(),
                place: install.place.clone(),
                ..Wanted::default()
            }));
        }
        installs.push(rest);
    }
    installs
}

/// The installer is held to each framework that can stay, so another release of one means that it could not.
fn is_replaced_by(earlier: &Wanted, package: &Taken) -> bool {
    Known::named(&package.name).is_some_and(Known::is_framework)
        && earlier.role == Role::Locked
        && Release::leading(earlier.specifier.trim_start_matches('=')) != Release::leading(&package.version)
}

fn as_lock(
    install: &Install,
    answer: &InstallerAnswer,
    taken: &[Taken],
    setting: (&[Part], System),
    earlier: &[Install],
) -> Install {
    let lines = applying(install, setting.0, setting.1);
    let form = lines.first().map(|it| it.form).unwrap_or_default();
    let mut wanted = Vec::new();
    for package in taken.iter().filter(|it| it.version.parse::<Version>().is_ok()) {
        let line = lines.iter().find(|it| it.name == package.name && is_required(it));
        // pip leaves alone what is there already, unless a line asks for another release.
        let mut before = earlier.iter().flat_map(|it| &it.wanted).filter(|it| is_required(it));
        let stays = |it: &Wanted| name_of(it) == package.name.as_str() && !is_replaced_by(it, package);
        if line.is_none_or(|it| it.specifier.is_empty()) && !install.upgrades && before.any(stays) {
            continue;
        }
        wanted.push(Wanted {
            name: package.name.clone(),
            specifier: format!("=={}", package.version).into(),
            place: line.map_or_else(|| format!("{} ({})", install.place, package.name).into(), |it| it.place.clone()),
            form: line.map_or(form, |it| it.form),
            extras: line.map(|it| it.extras.clone()).unwrap_or_default(),
            has_hashes: line.is_some_and(|it| it.has_hashes),
            role: Role::Locked,
            source: if answer.is_conda {
                Source::Conda { channel: package.channel, build: package.build.clone() }
            } else {
                Source::Indexes
            },
            ..Wanted::default()
        });
    }
    // A version from PyTorch's index has its label, so one without is PyPI's. Indexes that were not asked stay in doubt.
    let mut indexes = install.indexes.clone();
    indexes.retain(|it| !matches!(it.serves, Serves::Torch(TorchFolder::Cuda(_) | TorchFolder::Cpu)));
    let torch_backend = install.torch_backend.clone().filter(|it| *it == Serves::Unknown);
    Install { wanted, indexes, torch_backend, is_closed: true, ..install.clone() }
}
