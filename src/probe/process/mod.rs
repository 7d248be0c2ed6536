//! Other processes, through `/proc`: one that is running, and a command that is watched.

mod context;
pub mod family;
mod inspect;
mod launch;
mod memory;
mod sampler;
mod signals;
mod tracer;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::targets::is_interpreter_name;

pub use context::ProcessContext;
pub use inspect::inspect;
pub use launch::{Watched, watch};
pub(super) use memory::{EnvironOffsets, Maps};
pub use signals::{WITNESS_ARGUMENT, die_of, is_ignored, witness};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Process(pub u32);

impl Process {
    pub fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn text(self, name: &str) -> Option<String> {
        super::host::read_text(&self.path(name)).ok()
    }

    pub fn status(self, key: &str) -> Option<String> {
        super::host::field(&self.text("status")?, key, ':').map(str::to_owned)
    }

    pub fn program(self) -> String {
        self.text("comm").unwrap_or_default().trim_end().to_owned()
    }

    /// As it was at the process's start.
    pub fn environment(self) -> io::Result<Vec<(OsString, OsString)>> {
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(memchr::memchr(b'=', entry).filter(|&at| at > 0)?);
            Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(&value[1..]).to_owned()))
        };
        Ok(fs::read(self.path("environ"))?.split(|&byte| byte == 0).filter_map(variable).collect())
    }

    pub fn variable(self, name: &str) -> Option<OsString> {
        self.environment().ok()?.into_iter().find(|(found, _)| found == name).map(|(_, value)| value)
    }

    /// What to judge as its target. A virtual environment is known only by the link that started its interpreter.
    fn executable(self) -> Option<PathBuf> {
        let real = self.path("exe").read_link().ok()?;
        let real = real.to_str().and_then(|it| it.strip_suffix(" (deleted)")).map_or(real.clone(), PathBuf::from);
        if !is_python(&real) {
            return Some(real);
        }
        self.link_to_python(&real).or(Some(real))
    }

    fn link_to_python(self, real: &Path) -> Option<PathBuf> {
        let command_line = fs::read(self.path("cmdline")).ok()?;
        let first = Path::new(OsStr::from_bytes(command_line.split(|&byte| byte == 0).next()?));
        let mut folders = Vec::new();
        if first.components().count() > 1 {
            // It may have changed folder since a relative path started it.
            folders.extend(self.variable("PWD").map(PathBuf::from));
            folders.extend(self.path("cwd").read_link());
        }
        folders.extend(env::split_paths(&self.variable("PATH").unwrap_or_default()));
        let environment = self.variable("VIRTUAL_ENV").map(|folder| Path::new(&folder).join("bin/python"));
        let mut candidates = folders.iter().map(|folder| folder.join(first)).chain(environment);
        candidates.find(|path| is_python(path) && path.canonicalize().is_ok_and(|it| it == real))
    }
}

pub(super) fn is_python(path: &Path) -> bool {
    path.file_name().and_then(OsStr::to_str).is_some_and(is_interpreter_name)
}
