//! A worker made by `fork` alone. Loading the program again would take a third of a short run.

use std::io::{self, PipeWriter};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use nix::unistd::{ForkResult, fork};
use rustix::process::{Pid, setpgid};

use super::{Environment, serve, sys};

/// With another thread, the copy could inherit a lock that nobody will release. With a log, it would inherit the logger.
pub fn is_safe() -> bool {
    // The folder has two links of its own, and one for each thread.
    log::max_level() == log::LevelFilter::Off
        && std::fs::metadata("/proc/self/task").is_ok_and(|task| task.nlink() == 3)
}

/// The worker gets what it would from `Command`: a process group, its three descriptors and no others.
///
/// # Safety
/// The process must have only one thread.
pub unsafe fn worker(socket: UnixStream, output: PipeWriter, environment: Environment) -> io::Result<Pid> {
    // SAFETY: with one thread, the child may call anything.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        let child = Pid::from_raw(child.as_raw()).ok_or(io::ErrorKind::NotFound)?;
        // Both sides set it, so that the group exists whichever runs first.
        let _ = setpgid(Some(child), Some(child));
        return Ok(child);
    }
    let run = || -> io::Result<()> {
        setpgid(None, None)?;
        rustix::stdio::dup2_stdin(&socket)?;
        rustix::stdio::dup2_stdout(&output)?;
        rustix::stdio::dup2_stderr(&output)?;
        // SAFETY: this function never returns to the code that owns them, so none is used or closed again.
        unsafe { sys::close_descriptors() };
        for (name, value) in environment {
            // SAFETY: no other thread exists yet that could be reading the environment.
            unsafe { value.map_or_else(|| std::env::remove_var(name), |value| std::env::set_var(name, value)) };
        }
        serve(None)
    };
    // The statuses are those that `main` and a panic give.
    let status = if std::panic::catch_unwind(run).is_ok() { 2 } else { 101 };
    // SAFETY: it ends the copy without running the destructors or flushing the buffers of the original.
    unsafe { libc::_exit(status) }
}
