//! The worker's way of telling the main process what it is doing.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use serde::Serialize;

use super::Message;
use crate::binary::opened;
use crate::facts::{Step, StepKind};
use crate::text::os;

/// A request that has read this many files is likely to go on to hundreds, and announcing each would cost as much as
/// reading it.
const MANY_FILES: usize = 50;
/// From then on, a file is named only once it has taken this long.
const SLOW_FILE: Duration = Duration::from_millis(20);

pub struct Channel {
    socket: Option<UnixStream>,
    /// `Some` within `with_many_files`.
    files: Mutex<Option<Files>>,
}

/// The main process is told either the very file that is being read or of no file, and never of an earlier one.
#[derive(Default)]
struct Files {
    count: usize,
    /// The one that is being read, unless the main process has been told of it.
    unnamed: Option<PathBuf>,
}

impl Channel {
    pub(super) fn over(socket: UnixStream) -> Self {
        Self { socket: Some(socket), files: Mutex::new(None) }
    }

    /// For the few files that the main process reads itself, since they cannot hang.
    pub fn nowhere() -> Self {
        Self { socket: None, files: Mutex::new(None) }
    }

    pub fn calling(&self, call: &str, kind: StepKind) {
        self.announce(call, None, kind);
    }

    pub fn loading(&self, soname: &str) {
        self.announce("dlopen", Some(soname.to_owned()), StepKind::Startup);
    }

    pub fn reading(&self, path: &Path) {
        let mut files = self.files();
        let Some(files) = files.as_mut() else { return self.read_step(Some(path)) };
        files.count += 1;
        if files.count <= MANY_FILES {
            self.read_step(Some(path));
        } else if files.unnamed.replace(path.to_owned()).is_none() {
            self.read_step(None);
        }
    }

    /// While `work` runs, a thread tells the main process that it is getting on, or at which file it is held up.
    pub(super) fn with_many_files(&self, work: impl FnOnce()) {
        if log::log_enabled!(log::Level::Debug) {
            return work();
        }
        thread::scope(|scope| {
            let (_working, finished) = mpsc::channel::<()>();
            let watch = move || {
                let mut seen = 0;
                while finished.recv_timeout(SLOW_FILE) == Err(RecvTimeoutError::Timeout) {
                    if let Some(files) = self.files().as_mut().filter(|files| files.unnamed.is_some()) {
                        let is_held_up = std::mem::replace(&mut seen, files.count) == files.count;
                        self.read_step(files.unnamed.take_if(|_| is_held_up).as_deref());
                    }
                }
            };
            if thread::Builder::new().spawn_scoped(scope, watch).is_ok() {
                *self.files() = Some(Files::default());
            }
            work();
            *self.files() = None;
        });
    }

    /// Whatever has been published survives a hang or crash.
    pub fn publish(&self, result: &impl Serialize) {
        // A long line takes several writes, and the watching thread's must not come between them.
        let _files = self.files();
        self.send(&Message::Result(result));
    }

    pub(super) fn done(&self) {
        self.send(&Message::<()>::Done);
    }

    fn files(&self) -> MutexGuard<'_, Option<Files>> {
        self.files.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn announce(&self, call: &str, path: Option<String>, kind: StepKind) {
        let mut files = self.files();
        files.iter_mut().for_each(|files| files.unnamed = None);
        self.step(call, path, kind);
    }

    fn read_step(&self, path: Option<&Path>) {
        self.step("read", path.map(os::to_text), StepKind::File);
    }

    fn step(&self, call: &str, path: Option<String>, kind: StepKind) {
        self.send(&Message::<()>::Step(Step { call: call.into(), path: path.map(Into::into), kind }));
    }

    fn send(&self, message: &Message<impl Serialize>) {
        let Some(mut socket) = self.socket.as_ref() else { return };
        let files = opened::take();
        let mut lines = if files.is_empty() { String::new() } else { line(&Message::<()>::Opened(files)) };
        lines.push_str(&line(message));
        // If the main process has gone, the watching thread is about to end this one.
        let _ = socket.write_all(lines.as_bytes());
    }
}

fn line(message: &Message<impl Serialize>) -> String {
    serde_json::to_string(message).unwrap_or_else(|error| error.to_string()) + "\n"
}
