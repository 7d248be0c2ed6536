//! Running another program from a worker, under a deadline.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

const LONGEST_OUTPUT: u64 = 1 << 20;

/// What `command` prints on standard output. It stays in the worker's process group,
/// so anything that it leaves running ends with the worker.
pub fn output_of(command: &mut Command, limit: Duration) -> io::Result<String> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let mut bytes = Vec::new();
        let _ = sender.send(stdout.take(LONGEST_OUTPUT).read_to_end(&mut bytes).map(|_| bytes));
    })?;
    let answer = receiver.recv_timeout(limit);
    let _ = child.kill();
    let bytes = answer.map_err(|_| io::Error::other(format!("no answer in {} s", limit.as_secs())))??;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
