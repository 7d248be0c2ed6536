//! A worker's process, and the lines that come from it. Nothing here waits without a deadline.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};

use super::{Environment, LOG_VARIABLE, Request, Session, WORKER_ARGUMENT, fork};
use crate::facts::Ending;
use crate::probe::trust::{self, Identity};
use crate::text::os;

/// How often to look for a death that closed no descriptor, because a child of the worker holds them.
const TICK: Duration = Duration::from_millis(20);
const OUTPUT_KEPT: usize = 1000;
const LONGEST_LINE: usize = 16 << 20;
/// More than a socket holds (net.core.wmem_default is 208 KiB). What was sent in time is still read
/// after a deadline, in case it is the main process that was held up.
const MOST_LATE_BYTES: usize = 1 << 20;

/// So that the driver leaves no files behind.
const NO_FILES: Environment = &[("CUDA_CACHE_DISABLE", Some("1")), ("CUDA_ENABLE_COREDUMP_ON_EXCEPTION", None)];

pub fn broken(message: impl ToString) -> Ending {
    Ending::Broken { message: message.to_string().into() }
}

pub struct Connection {
    pid: Pid,
    socket: UnixStream,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line's end.
    searched: usize,
    /// What has been read after the diagnosis, or a step, ran out of time.
    late_bytes: usize,
    /// Its standard output and error, until they close.
    output: Option<PipeReader>,
    printed: Vec<u8>,
}

impl Connection {
    pub fn spawn(session: &Session, environment: Environment, identity: Option<&Identity>) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (output, writer) = io::pipe()?;
        let mut command = trust::own_program();
        command.arg0("gpucheck").arg(WORKER_ARGUMENT).process_group(0);
        command.stdin(OwnedFd::from(theirs)).stdout(writer.try_clone()?).stderr(writer);
        if let Some(context) = &session.context {
            context.apply_to(&mut command);
        }
        command.env(LOG_VARIABLE, log::max_level().as_str());
        for (name, value) in NO_FILES.iter().chain(environment) {
            match value {
                Some(value) => command.env(name, os::from_text(value)),
                None => command.env_remove(name),
            };
        }
        if let Some(identity) = identity.or(session.context.as_ref().and_then(|context| context.identity.as_ref())) {
            identity.impose_on(&mut command);
        }
        let child = command.spawn()?;
        log::debug!("worker {}: started, with the changes {environment:?}", child.id());
        Ok(Self::to(Pid::from_child(&child), socket, output))
    }

    /// A quicker start, with our own environment and identity. `None` where it cannot be had.
    pub fn forked() -> Option<Self> {
        if !fork::is_safe() {
            return None;
        }
        let ((socket, theirs), (output, writer)) = (UnixStream::pair().ok()?, io::pipe().ok()?);
        // SAFETY: there was one thread a moment ago, and it has started no other.
        let pid = unsafe { fork::worker(theirs, writer, NO_FILES) }.ok()?;
        Some(Self::to(pid, socket, output))
    }

    fn to(pid: Pid, socket: UnixStream, output: PipeReader) -> Self {
        let (received, printed) = (Vec::new(), Vec::new());
        Self { pid, socket, received, searched: 0, late_bytes: 0, output: Some(output), printed }
    }

    pub fn id(&self) -> Pid {
        self.pid
    }

    /// The end of its standard output and error.
    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&self.printed).trim().to_owned()
    }

    /// So that it is not taken for the last words of a later request.
    pub fn with_output_forgotten(mut self) -> Self {
        self.printed.clear();
        self
    }

    pub fn send(&mut self, request: &Request) -> Result<(), Ending> {
        let line = serde_json::to_string(request).map_err(broken)? + "\n";
        // If the worker is dead, the wait for its answer says how it died.
        let _ = self.socket.write_all(line.as_bytes());
        Ok(())
    }

    /// `None` if `deadline` passes first. A worker cannot put that off by writing.
    pub fn next_line(&mut self, deadline: Instant) -> Result<Option<Vec<u8>>, Ending> {
        let mut exit = None;
        if Instant::now() < deadline {
            self.late_bytes = 0;
        }
        loop {
            if let Some(distance) = memchr::memchr(b'\n', &self.received[self.searched..]) {
                let end = std::mem::take(&mut self.searched) + distance;
                return Ok(Some(self.received.drain(..=end).collect()));
            }
            self.searched = self.received.len();
            if self.searched > LONGEST_LINE {
                return Err(broken("a worker's answer is larger than the limit of 16 MiB"));
            }
            let wait = deadline.saturating_duration_since(Instant::now());
            if wait.is_zero() && self.late_bytes > MOST_LATE_BYTES {
                return Ok(None);
            }
            if self.receive(if exit.is_some() { Duration::ZERO } else { wait.min(TICK) }).map_err(broken)? {
                if wait.is_zero() {
                    self.late_bytes += self.received.len() - self.searched;
                }
                continue;
            }
            // It is reported only now that everything it said before dying has been read.
            if let Some(ending) = exit {
                return Err(ending);
            }
            exit = waitpid(Some(self.pid), WaitOptions::NOHANG).map_err(broken)?.map(|(_, status)| {
                match status.terminating_signal() {
                    Some(signal) => Ending::Signal(signal),
                    None => Ending::Exit(status.exit_status().unwrap_or_default()),
                }
            });
            if exit.is_none() && wait.is_zero() {
                return Ok(None);
            }
        }
    }

    /// Whether the socket gave anything within `wait`.
    fn receive(&mut self, wait: Duration) -> io::Result<bool> {
        let mut watched = vec![PollFd::new(&self.socket, PollFlags::IN)];
        watched.extend(self.output.iter().map(|output| PollFd::new(output, PollFlags::IN)));
        match poll(&mut watched, wait.try_into().ok().as_ref()) {
            Err(rustix::io::Errno::INTR) => return Ok(false),
            other => other?,
        };
        let ready: Vec<bool> = watched.iter().map(|descriptor| !descriptor.revents().is_empty()).collect();
        let mut buffer = [0; 16 << 10];
        if let (Some(output), Some(true)) = (&mut self.output, ready.get(1)) {
            match output.read(&mut buffer) {
                Ok(length @ 1..) => self.printed.extend(&buffer[..length]),
                _ => self.output = None,
            }
            self.printed.drain(..self.printed.len().saturating_sub(OUTPUT_KEPT));
        }
        let length = if ready[0] { self.socket.read(&mut buffer).unwrap_or(0) } else { 0 };
        if ready[0] && length == 0 {
            // End of file comes just before the exit status does.
            std::thread::sleep(wait.min(Duration::from_millis(1)));
        }
        self.received.extend(&buffer[..length]);
        Ok(length > 0)
    }
}

impl Drop for Connection {
    /// Does not wait: a process stuck in the kernel may never exit.
    fn drop(&mut self) {
        let _ = kill_process_group(self.pid, Signal::KILL);
    }
}
