//! Running a command as it would run without us, and watching it until it ends.

use std::ffi::{OsString, c_int};
use std::fs::File;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::ExitStatus;
use std::sync::mpsc;
use std::time::Instant;

use super::sampler::{self, Shared};
use super::signals::Forwarding;
use super::{ProcessContext, tracer};
use crate::facts::{Crash, OwnMask, Tracing, Watch, milliseconds};
use crate::probe::host::{Files, Root, memory_group};
use crate::probe::worker::Channel;
use crate::probe::{log, trust};

/// Stands for a refusal to be traced, since no `exec` gives this error.
const NOT_TRACEABLE: i32 = libc::ENOTRECOVERABLE;

pub struct Watched {
    pub watch: Watch,
    /// The program that it came down to, and its environment, which a wrapper script hides.
    pub target: Option<ProcessContext>,
    /// The files that its output went to, each at the place where that begins.
    pub output: Vec<File>,
}

/// The error is the command's failure to start. `on_forbidden` is called before it runs untraced, and `on_start`
/// with its process id.
pub fn watch(
    words: &[OsString],
    trace: bool,
    sysroot: &Path,
    on_forbidden: impl Fn() + Send,
    on_start: impl FnOnce(u32),
) -> io::Result<Watched> {
    let root = Root::new(sysroot.to_owned());
    let output = log::redirected_output();
    let kills = || {
        memory_group(&Files { root: &root, channel: &Channel::nowhere() }, "/proc/self").map_or(0, |group| group.kills)
    };
    let (kills_before, start, shared) = (kills(), Instant::now(), Shared::default());
    let mut forwarding = Forwarding::begin();
    let (restore_signals, (announce, started)) = (forwarding.restorer(), mpsc::channel());
    // When the tracing thread ends, the kernel lets go of whatever the command left running.
    let (pid, tracing, (status, usage), duration) = std::thread::scope(|scope| {
        let shared = &shared;
        let waiter = std::thread::Builder::new().spawn_scoped(scope, move || {
            let (pid, tracing) = spawn(words, trace, restore_signals)?;
            let _ = announce.send(pid);
            if tracing == Tracing::Forbidden {
                on_forbidden();
            }
            sampler::start(pid.unsigned_abs(), shared);
            io::Result::Ok((pid, tracing, wait(pid, tracing, shared)?, start.elapsed()))
        })?;
        if let Ok(pid) = started.recv() {
            on_start(pid.unsigned_abs());
            forwarding.relay(pid, || waiter.is_finished());
        }
        waiter.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    let status = ExitStatus::from_raw(status);
    forwarding.end(status.signal());
    let mut seen = shared.lock();
    seen.is_over = true;
    let program =
        words.first().and_then(|word| Path::new(word).file_name()).unwrap_or_default().to_string_lossy().into_owned();
    let mut watch = Watch {
        program: program.into(),
        exit_status: status.code(),
        signal: status.signal(),
        milliseconds: milliseconds(duration),
        tracing,
        given_mask: OwnMask { program: Default::default(), output: sampler::given_mask().map(Into::into) },
        peak_host_bytes: usage.ru_maxrss.unsigned_abs() << 10,
        memory_kills: kills().saturating_sub(kills_before),
        ..seen.watch.clone()
    };
    if let Some(signal) =
        watch.signal.filter(|it| tracer::FATAL.contains(it) && watch.crashes.iter().all(|it| it.is_child))
    {
        watch.crashes.push(Crash {
            pid: pid.unsigned_abs(),
            program: watch.program.clone(),
            signal,
            ..Crash::default()
        });
    }
    Ok(Watched { watch, target: seen.target.take().map(|(_, context)| context), output })
}

fn spawn(
    words: &[OsString],
    trace: bool,
    restore_signals: impl Fn() + Copy + Send + Sync + 'static,
) -> io::Result<(i32, Tracing)> {
    let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = trust::as_typed(program);
    // SAFETY: the closure makes only system calls.
    unsafe {
        command.args(arguments).pre_exec(move || {
            restore_signals();
            if trace {
                tracer::ask_to_be_traced().map_err(|_| io::Error::from_raw_os_error(NOT_TRACEABLE))
            } else {
                Ok(())
            }
        })
    };
    match command.spawn().map(|child| child.id().cast_signed()) {
        Err(error) if error.raw_os_error() == Some(NOT_TRACEABLE) => {
            Ok((spawn(words, false, restore_signals)?.0, Tracing::Forbidden))
        }
        Ok(pid) if trace => Ok((pid, if tracer::seize(pid).is_ok() { Tracing::On } else { Tracing::Forbidden })),
        started => started.map(|pid| (pid, Tracing::Off)),
    }
}

fn wait(pid: i32, tracing: Tracing, shared: &Shared) -> io::Result<(c_int, libc::rusage)> {
    if tracing == Tracing::On {
        tracer::follow(pid, shared)
    } else {
        tracer::wait(pid, 0).map(|(_, status, usage)| (status, usage))
    }
}
