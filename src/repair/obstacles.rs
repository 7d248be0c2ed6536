//! When an environment is not ours to change, or cannot be changed safely.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use memchr::memmem;
use rustix::fs::Access;
use rustix::io::Errno;

use super::record::Obstacle;
use super::{Original, Workspace, tree};
use crate::facts::Keeper;
use crate::probe::{Process, family, is_interpreter_name};

/// For the copy's folders, the journal, and a small download.
pub(super) const LEAST_FREE_BYTES: u64 = 64 << 20;
/// NFS, Lustre, GPFS, BeeGFS, CephFS and SMB, as `statfs` gives them.
const NETWORK_FILE_SYSTEMS: [u32; 6] = [0x6969, 0x0bd0_0bd0, 0x4750_4653, 0x1983_0326, 0x00c3_6400, 0xfe53_4d42];

/// What can be told without making anything.
pub fn obstacle(environment: &Original) -> Option<Obstacle> {
    let (prefix, parent) = (&environment.prefix, environment.prefix.parent().unwrap_or(Path::new("/")));
    match &environment.python.keeper {
        Keeper::User => {}
        Keeper::System | Keeper::Unknown => return Some(Obstacle::SystemPython),
        Keeper::OtherUser => return Some(Obstacle::OtherUser),
        Keeper::CondaBase => return Some(Obstacle::CondaBase),
        Keeper::Lock { tool, .. } => return Some(Obstacle::Locked { tool: *tool }),
    }
    // Root could write all the same, but the owner has said not to.
    let is_protected = |path: &PathBuf| path.metadata().is_ok_and(|folder| folder.permissions().readonly());
    let mut folders = environment.sites.iter().map(|site| prefix.join(site)).chain([prefix.clone()]);
    if let Some(path) = folders.find(is_protected) {
        return Some(Obstacle::ReadOnly { path: path.as_path().into() });
    }
    if let Some(path) = [parent, prefix].into_iter().find(|path| rustix::fs::access(*path, Access::WRITE_OK).is_err()) {
        return Some(Obstacle::ReadOnly { path: path.into() });
    }
    if let Some(link) = tree::link_leading_out(prefix, &environment.sites) {
        return Some(Obstacle::LinkedOut { path: link.as_path().into() });
    }
    lack_of_room(parent, LEAST_FREE_BYTES)
}

pub(super) fn lack_of_room(folder: &Path, needed_bytes: u64) -> Option<Obstacle> {
    // Some file systems give no figures at all.
    let disk = rustix::fs::statvfs(folder).ok().filter(|disk| disk.f_blocks > 0)?;
    let free_bytes = disk.f_bavail.saturating_mul(disk.f_frsize);
    if free_bytes < needed_bytes { Some(Obstacle::DiskFull { free_bytes, needed_bytes }) } else { None }
}

/// Renaming a folder over one that is not empty always fails, and the error tells whether it could be moved at all.
/// An overlay moves what was made in the container, and nothing of the image (`ovl_can_move` in fs/overlayfs/dir.c).
pub(super) fn immovable(environment: &Original, workspace: &Workspace) -> io::Result<Option<Obstacle>> {
    // It lies inside the workspace, so that there is nowhere to move to if the user has just removed that.
    let occupied = workspace.scratch().join("occupied");
    fs::create_dir(&occupied)?;
    fs::write(occupied.join("file"), "")?;
    match rustix::fs::rename(&environment.prefix, &occupied) {
        Err(Errno::XDEV) => Ok(Some(Obstacle::ImageLayer)),
        Err(Errno::BUSY) => Ok(Some(Obstacle::MountPoint)),
        Err(_) => Ok(None),
        Ok(()) => fs::rename(&occupied, &environment.prefix).and(Err(io::Error::other("its folder is being removed"))),
    }
}

/// Where programs on other machines may be using it, unseen.
pub fn is_on_network(environment: &Original) -> bool {
    rustix::fs::statfs(&environment.prefix).is_ok_and(|disk| NETWORK_FILE_SYSTEMS.contains(&(disk.f_type as u32)))
}

/// The processes that run its Python or have one of its libraries loaded. They would go on to import from the new one.
pub fn users_of(environment: &Original) -> Vec<u32> {
    family::others().into_keys().filter(|&pid| uses(Process(pid), environment)).collect()
}

fn uses(process: Process, environment: &Original) -> bool {
    let read = |name: &str| fs::read(process.path(name)).unwrap_or_default();
    let inside = [environment.prefix.as_os_str().as_bytes(), b"/"].concat();
    // A shell would be left in the old tree, and what was written there would be dropped with that.
    let works_there = process.path("cwd").read_link().is_ok_and(|folder| folder.starts_with(&environment.prefix));
    if works_there || memmem::find(&read("maps"), &[b" ", &inside[..]].concat()).is_some() {
        return true;
    }
    // A virtual environment's Python is a link to another, so only the name that it was started by tells.
    let words = read("cmdline");
    let program = Path::new(std::ffi::OsStr::from_bytes(words.split(|&byte| byte == 0).next().unwrap_or_default()));
    if !program.file_name().and_then(|name| name.to_str()).is_some_and(is_interpreter_name) {
        return false;
    }
    let is_its_bin = |folder: &Path| {
        process.path("cwd").join(folder).canonicalize().is_ok_and(|folder| folder == environment.prefix.join("bin"))
    };
    match program.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        Some(folder) => is_its_bin(folder),
        None => {
            let path = process.variable("PATH").unwrap_or_default();
            let mut folders = std::env::split_paths(&path);
            folders.find(|folder| folder.join(program).exists()).is_some_and(|folder| is_its_bin(&folder))
        }
    }
}
