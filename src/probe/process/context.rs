//! Another process's environment, folder and user, which workers take on to see what it sees.

use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::Process;
use crate::probe::trust::{self, Identity, Permission};

#[derive(Clone, Serialize, Deserialize)]
pub struct ProcessContext {
    /// `None` once it has ended.
    pub pid: Option<u32>,
    pub executable: OsString,
    pub(super) environment: Vec<(OsString, OsString)>,
    folder: Option<OsString>,
    /// `None` if it is our own.
    pub identity: Option<Identity>,
}

impl ProcessContext {
    pub(super) fn of(process: Process) -> Result<Self> {
        let pid = process.0;
        let before = identity(process);
        let environment = match process.environment() {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!("there is no process {pid}"),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("process {pid} is closed to this user; run gpucheck as its user or as root")
            }
            result => result.with_context(|| format!("cannot read process {pid}"))?,
        };
        let executable =
            process.executable().with_context(|| format!("process {pid} has ended, or is a thread of the kernel"))?;
        let inode_of = |path: PathBuf| path.metadata().ok().map(|root| (root.dev(), root.ino()));
        if inode_of(process.path("root")).is_some_and(|root| Some(root) != inode_of("/".into())) {
            bail!("process {pid} runs in another container, whose files differ; run gpucheck inside it");
        }
        let is_privileged = was_started_with_more_rights(process);
        // If it changed its user meanwhile, there is no telling whose environment was read.
        let owner = identity(process).filter(|after| Some(after) == before.as_ref());
        let owner = owner.with_context(|| format!("cannot tell whose process {pid} is"))?;
        let identity = match trust::environment_of(owner, is_privileged) {
            Permission::Refused => {
                bail!("process {pid} is setuid or has file capabilities, so its environment cannot be trusted")
            }
            Permission::AsOurselves => None,
            Permission::As(identity) => Some(identity),
        };
        let folder = process.path("cwd").read_link().ok().map(Into::into);
        Ok(Self { pid: Some(pid), executable: executable.into(), environment, folder, identity })
    }

    /// Of one of a watched command's processes, for use after it has gone.
    pub(super) fn remembered(process: Process) -> Option<Self> {
        let context = Self::of(process).ok()?;
        // A program that sets its title overwrites its first environment, which then lacks even PATH.
        let is_intact = context.environment.iter().any(|(name, _)| name == "PATH");
        if is_intact { Some(Self { pid: None, ..context }) } else { None }
    }

    /// All but its user, which the worker is given last.
    pub fn apply_to(&self, worker: &mut Command) {
        // Ours would be mistaken for the process's.
        for (name, _) in std::env::vars_os().filter(|(name, _)| trust::is_decisive(name)) {
            worker.env_remove(name);
        }
        worker.envs(self.environment.iter().cloned()).args(&self.folder);
    }
}

/// The user who started it, and so chose its environment. The real id comes first (proc_pid_status(5)).
fn identity(process: Process) -> Option<Identity> {
    let status = process.text("status")?;
    let numbers = |key| -> Option<Vec<u32>> {
        crate::probe::host::field(&status, key, ':')?.split_whitespace().map(|id| id.parse().ok()).collect()
    };
    Some(Identity { user: *numbers("Uid")?.first()?, group: *numbers("Gid")?.first()?, groups: numbers("Groups")? })
}

/// The kernel sets `AT_SECURE` for a setuid or setgid program, or one with file capabilities (getauxval(3)).
fn was_started_with_more_rights(process: Process) -> bool {
    let Ok(vector) = fs::read(process.path("auxv")) else { return true };
    let (words, _) = vector.as_chunks::<8>();
    let mut entries = words.chunks_exact(2).map(|entry| (u64::from_ne_bytes(entry[0]), u64::from_ne_bytes(entry[1])));
    !entries.any(|entry| entry == (libc::AT_SECURE, 0))
}
