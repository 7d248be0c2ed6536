//! The one place that decides what is run or loaded, and as whom. docs/security.md has it as a table.
//!
//! Nothing that another user or a target supplied runs with more rights than its owner has. What the
//! user's own environment leads to runs as it would from their shell, unless the user is root.

use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::unistd::{self, Gid, Uid, User};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

const ROOT: u32 = 0;
/// It stands in for the owner of what several users can change.
const NOBODY: u32 = 65_534;
/// The kernel's own limit (MAXSYMLINKS in linux/namei.h).
const MOST_LINKS: u32 = 40;

/// The variables that decide what a program finds and which GPUs it gets, by how their names begin.
#[rustfmt::skip]
const DECISIVE: &[&str] = &[
    "CUDA", "NVIDIA_", "LD_LIBRARY_PATH", "LD_PRELOAD", "PATH", "PYTHON", "VIRTUAL_ENV", "CONDA_", "TORCH_", "PYTORCH_",
    "NCCL_", "SLURM_", "PBS_", "LSB_", "SGE_", "LOADEDMODULES", "_LMFILES_",
];

pub fn is_decisive(variable: &OsStr) -> bool {
    DECISIVE.iter().any(|start| variable.as_bytes().starts_with(start.as_bytes()))
}

fn is_root() -> bool {
    unistd::geteuid().is_root()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub user: u32,
    pub group: u32,
    pub groups: Vec<u32>,
}

impl Identity {
    /// A user whom the system does not know gets no group of anyone's.
    fn of_user(user: u32) -> Self {
        let account = User::from_uid(Uid::from_raw(user)).ok().flatten();
        let groups =
            |account: &User| unistd::getgrouplist(&CString::new(account.name.as_str()).ok()?, account.gid).ok();
        Self {
            user,
            group: account.as_ref().map_or(NOBODY, |account| account.gid.as_raw()),
            groups: account.as_ref().and_then(groups).unwrap_or_default().into_iter().map(Gid::as_raw).collect(),
        }
    }

    /// If the change fails, the command does not start.
    pub fn impose_on(&self, command: &mut Command) {
        log::debug!("{} runs as user {}", command.get_program().display(), self.user);
        // Its user can read its environment, so it gets none of our secrets.
        let set_for_it: Vec<_> = command.get_envs().map(|(name, _)| name.to_owned()).collect();
        let is_secret = |name: &OsStr| !is_decisive(name) || name == "SLURM_JWT";
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_secret(name) && !set_for_it.contains(name)) {
            command.env_remove(name);
        }
        let (user, group) = (Uid::from_raw(self.user), Gid::from_raw(self.group));
        let groups: Vec<Gid> = self.groups.iter().copied().map(Gid::from_raw).collect();
        // SAFETY: the closure makes only system calls, on a list that it owns.
        unsafe {
            command.pre_exec(move || {
                unistd::setgroups(&groups)?;
                unistd::setgid(group)?;
                Ok(unistd::setuid(user)?)
            })
        };
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Permission {
    #[default]
    Refused,
    AsOurselves,
    As(Identity),
}

/// gpucheck itself, as a worker, a sweeper or the signal witness. The link still works if the file has been
/// replaced, but `/proc` may not be mounted.
pub fn own_program() -> Command {
    let link = Path::new("/proc/self/exe");
    Command::new(if link.exists() { link.into() } else { std::env::args_os().next().unwrap_or_default() })
}

/// The command after `run`, or the srun and scancel that `cluster` stands for. It runs as if it had been typed.
pub fn as_typed(program: impl AsRef<OsStr>) -> Command {
    Command::new(program)
}

/// A program that gpucheck asks something: dmesg, sinfo, nvcc and the like. A bare name is looked up on `PATH`.
pub fn tool(program: impl AsRef<Path>) -> Command {
    program_with(program.as_ref(), &[]).0
}

/// A program that may run any file below `folders` too, and the user that root hands it to, if any.
pub fn program_with(program: &Path, folders: &[&Path]) -> (Command, Option<u32>) {
    let is_bare = !program.as_os_str().as_bytes().contains(&b'/');
    let found = if is_bare { super::command::first_on_path(program.as_os_str()) } else { None };
    let program = found.as_deref().unwrap_or(program);
    let mut command = Command::new(program);
    let owner = if is_root() { owner_of_trees(program, folders) } else { ROOT };
    if owner == ROOT {
        log::debug!("running {}", program.display());
        return (command, None);
    }
    Identity::of_user(owner).impose_on(&mut command);
    // What the owner cannot read must not be mistaken for something broken.
    let folders: Vec<CString> =
        folders.iter().filter_map(|path| CString::new(path.as_os_str().as_bytes()).ok()).collect();
    let check_access = move || -> io::Result<()> {
        Ok(folders.iter().try_for_each(|folder| rustix::fs::access(folder.as_c_str(), rustix::fs::Access::READ_OK))?)
    };
    // SAFETY: the closure makes only system calls, on strings that it owns.
    unsafe { command.pre_exec(check_access) };
    (command, Some(owner))
}

/// What led to a `python` that is only a launcher, and has to be run to learn where its packages are.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    CommandLine,
    SearchPath,
    /// A script's `#!` line.
    Target,
}

/// The error says why it is not run.
pub fn launcher(path: &Path, origin: Origin) -> Result<Command, &'static str> {
    match origin {
        Origin::CommandLine => Ok(tool(path)),
        Origin::SearchPath if !is_root() => Ok(tool(path)),
        Origin::SearchPath => Err("it is a launcher, which root runs only when it is named as the target"),
        Origin::Target => Err("it is a launcher, which is run only when it is named as the target"),
    }
}

/// Whether to load a `libcuda.so.1` that a target's own search path leads to. `is_asked` stands for `--import`.
pub fn targets_driver(library: &Path, is_asked: bool) -> Permission {
    let owner = owner_of_library(library);
    let permission = match (owner, is_asked) {
        (ROOT, _) => Permission::AsOurselves,
        (_, false) => Permission::Refused,
        (_, true) if is_root() => Permission::As(Identity::of_user(owner)),
        (_, true) => Permission::AsOurselves,
    };
    log::debug!("{} is in the hands of user {owner}: {permission:?}", library.display());
    permission
}

/// Whether to try a driver that was found in a platform's usual folder: only if no other user can change it.
pub fn may_load_off_path(library: &Path) -> bool {
    [ROOT, unistd::geteuid().as_raw()].contains(&owner_of_library(library))
}

/// Its folder goes on the library path, so any library there may be loaded with it.
fn owner_of_library(library: &Path) -> u32 {
    let folder = library.parent().unwrap_or(library);
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let neighbours: Vec<PathBuf> =
        entries.filter(|entry| entry.file_name().as_bytes().starts_with(b"lib")).map(|entry| entry.path()).collect();
    let is_open_to_all = folder.metadata().is_ok_and(|folder| folder.mode() & libc::S_IWOTH != 0);
    if is_open_to_all { NOBODY } else { owner_of(neighbours.iter().map(PathBuf::as_path).chain([library])) }
}

/// Whether workers may take on a process's environment. It can name any library or program.
pub fn environment_of(process: Identity, is_privileged: bool) -> Permission {
    // Whoever started a setuid program chose its environment, which the loader therefore ignored (ld.so(8)).
    if is_privileged {
        return Permission::Refused;
    }
    if process.user == unistd::geteuid().as_raw() { Permission::AsOurselves } else { Permission::As(process) }
}

/// The one user besides root who can change what these paths lead to, or else root.
fn owner_of<'a>(paths: impl Iterator<Item = &'a Path>) -> u32 {
    let mut owners = BTreeSet::new();
    for path in paths {
        let mut links_left = MOST_LINKS;
        add_owners(&super::command::absolute(path), &mut links_left, &mut owners);
    }
    sole_owner(owners)
}

/// The same for a program and everything below `folders`. An import may reach any file there.
fn owner_of_trees(program: &Path, folders: &[&Path]) -> u32 {
    let mut owners = BTreeSet::from([ROOT, owner_of(folders.iter().copied().chain([program]))]);
    for entry in folders.iter().flat_map(|folder| WalkDir::new(folder).follow_links(true)).flatten() {
        if entry.path_is_symlink() {
            owners.insert(owner_of([entry.path()].into_iter()));
        } else if let Ok(file) = entry.path().metadata() {
            owners.insert(file.uid());
            // Anyone can add a module to a folder that is open to all, sticky or not.
            if is_shared_by_root(&file) {
                owners.insert(NOBODY);
            }
        }
        if owners.len() > 2 {
            break;
        }
    }
    sole_owner(owners)
}

fn is_shared_by_root(file: &Metadata) -> bool {
    let is_shared = file.mode() & libc::S_IWOTH != 0 || (file.mode() & libc::S_IWGRP != 0 && file.gid() != ROOT);
    file.uid() == ROOT && is_shared
}

fn sole_owner(mut owners: BTreeSet<u32>) -> u32 {
    owners.remove(&ROOT);
    if owners.len() > 1 { NOBODY } else { owners.pop_first().unwrap_or(ROOT) }
}

fn add_owners(path: &Path, links_left: &mut u32, owners: &mut BTreeSet<u32>) {
    for part in path.ancestors() {
        let Ok(file) = part.symlink_metadata() else { continue };
        owners.insert(file.uid());
        if file.is_symlink() {
            let target = part.parent().zip(part.read_link().ok()).map(|(folder, target)| folder.join(target));
            if let Some((target, left)) = target.zip(links_left.checked_sub(1)) {
                *links_left = left;
                add_owners(&target, links_left, owners);
            }
            continue;
        }
        // In a sticky folder such as /tmp, only an entry's owner can replace it.
        let is_sticky = file.is_dir() && file.mode() & libc::S_ISVTX != 0;
        if is_shared_by_root(&file) && !is_sticky {
            owners.insert(NOBODY);
        }
    }
}
