//! Finding another program, and reading what it prints under a deadline and a bound.

use std::env;
use std::ffi::OsStr;
use std::io::Seek;
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::worker::Channel;

/// sinfo prints about 100 bytes for each kind of node.
const LONGEST_OUTPUT: u64 = 16 << 20;

/// All that `command` prints on standard output, whatever its exit status.
pub fn output_of(command: &mut Command, limit: Duration) -> io::Result<String> {
    text_from(command.stderr(Stdio::null()), limit)
}

pub fn text_from(command: &mut Command, limit: Duration) -> io::Result<String> {
    let (mut child, answer) = read_from(command, limit, |stdout| {
        let mut bytes = Vec::new();
        if stdout.take(LONGEST_OUTPUT + 1).read_to_end(&mut bytes)? as u64 > LONGEST_OUTPUT {
            return Err(io::Error::other("it prints more than the limit of 16 MiB"));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    })?;
    let _ = child.kill();
    answer
}

/// The last line of standard error, and all of standard output.
pub fn complaint_and_output(command: &mut Command, limit: Duration) -> io::Result<(String, String)> {
    let mut errors = tempfile::tempfile()?;
    let output = text_from(command.stderr(errors.try_clone()?), limit)?;
    errors.rewind()?;
    let mut bytes = Vec::new();
    errors.take(LONGEST_OUTPUT).read_to_end(&mut bytes)?;
    let last = String::from_utf8_lossy(&bytes)
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or("it gave no answer")
        .chars()
        .take(300)
        .collect();
    Ok((last, output))
}

/// What `read` makes of the output, and whether the command then succeeded.
pub fn outcome_of<T: Send + 'static>(
    command: &mut Command,
    limit: Duration,
    read: fn(ChildStdout) -> io::Result<T>,
) -> io::Result<(T, bool)> {
    let deadline = Instant::now() + limit;
    let (mut child, answer) = read_from(command.stderr(Stdio::null()), limit, read)?;
    while answer.is_ok() && child.try_wait()?.is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_micros(200));
    }
    let has_succeeded = child.try_wait()?.is_some_and(|status| status.success());
    let _ = child.kill();
    Ok((answer?, has_succeeded))
}

/// The command stays in the worker's process group, so anything that it leaves running ends with the worker.
fn read_from<T: Send + 'static>(
    command: &mut Command,
    limit: Duration,
    read: fn(ChildStdout) -> io::Result<T>,
) -> io::Result<(Child, io::Result<T>)> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(read(stdout)).ok())?;
    let silence = |_| Err(io::Error::other(format!("no answer in {} s", limit.as_secs())));
    Ok((child, receiver.recv_timeout(limit).unwrap_or_else(silence)))
}

/// Every executable of this name on `PATH`, in order.
pub fn on_path<'a>(channel: &'a Channel, name: &'a OsStr) -> impl Iterator<Item = PathBuf> + 'a {
    let folders: Vec<PathBuf> = env::var_os("PATH").map(|path| env::split_paths(&path).collect()).unwrap_or_default();
    folders.into_iter().map(move |folder| absolute(&folder.join(name))).filter(|path| {
        channel.reading(path);
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
}

pub fn first_on_path(name: &OsStr) -> Option<PathBuf> {
    on_path(&Channel::nowhere(), name).next()
}

/// Links stay as they are: a virtual environment's interpreter is known only by its link.
pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).map_or_else(|_| path.to_owned(), |full| full.components().collect())
}
