//! Standing between a command and whoever signals it, without either noticing.
//!
//! A signal to the whole process group or job reaches the command by itself, and a second one
//! could cut its clean-up short. Nothing tells such a signal from one sent to us alone, so an idle
//! copy of this program stands by as a witness: what it gets too is not passed on. It also stands in for SIGKILL,
//! which cannot be passed on, by killing the command and all that it started if we die.
//!
//! This needs blocked signals, real-time ones included, and no handler that the command could notice.
//! signal-hook installs handlers and nix has no real-time signals, so it calls the C library.

use std::ffi::c_int;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, Resource, Rlimit, getpgid, getpgrp, setrlimit};

use super::family::Family;
use crate::probe::trust;

/// The sole argument that makes this program the witness.
pub const WITNESS_ARGUMENT: &str = "--internal-witness";
const WITNESS_WAIT: Duration = Duration::from_millis(100);

static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Runs before Rust's start-up, which ignores SIGPIPE and forgets what it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        SIGPIPE_WAS_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

pub fn is_ignored(signal: c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks the signals that are passed on, in this thread and those that it starts.
/// Returns them, and the mask as it was. One that is ignored, as under nohup, is left alone.
fn block() -> (libc::sigset_t, libc::sigset_t) {
    let usual = [
        libc::SIGHUP,
        libc::SIGINT,
        libc::SIGQUIT,
        libc::SIGTERM,
        libc::SIGUSR1,
        libc::SIGUSR2,
        libc::SIGALRM,
        libc::SIGXCPU,
    ];
    // SAFETY: a zeroed set is empty, and all pointers are to live sets.
    unsafe {
        let (mut set, mut before) = std::mem::zeroed();
        for signal in usual.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(|&signal| !is_ignored(signal))
        {
            libc::sigaddset(&raw mut set, signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, &raw mut before);
        (set, before)
    }
}

fn next_signal(set: &libc::sigset_t, limit: Duration) -> Option<u8> {
    let limit = libc::timespec { tv_sec: limit.as_secs().cast_signed(), tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: both pointers are to live values, and no details are asked for.
    u8::try_from(unsafe { libc::sigtimedwait(set, std::ptr::null_mut(), &raw const limit) }).ok()
}

/// Writes the number of each signal that it gets. Its input is the command's id, and ends only if its parent dies.
pub fn witness() {
    let (set, _) = block();
    let _ = std::thread::Builder::new().spawn(move || {
        let mut parent = std::io::stdout();
        while next_signal(&set, Duration::from_secs(86_400))
            .is_none_or(|signal| parent.write_all(&[signal]).and_then(|()| parent.flush()).is_ok())
        {}
    });
    let mut input = Vec::new();
    let _ = std::io::stdin().read_to_end(&mut input);
    if let Some(&command) = input.last_chunk() {
        Family::of(u32::from_ne_bytes(command)).send(libc::SIGKILL);
    }
}

/// Signals are held for `relay` for as long as this lives.
pub struct Forwarding {
    held: libc::sigset_t,
    mask_before: libc::sigset_t,
    witness: Option<Child>,
    /// The last signal that was passed on, and who ran then.
    passed_on: Option<(i32, Family)>,
}

impl Forwarding {
    /// To be called while there is only one thread.
    pub fn begin() -> Self {
        // SAFETY: installs no handler. Were it ignored, the command's exit status would be lost.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let (held, mask_before) = block();
        // Under another name, so that `pkill gpucheck` misses it.
        let mut witness = trust::own_program();
        witness
            .arg0("signal-witness")
            .arg(WITNESS_ARGUMENT)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        // SAFETY: the closure makes only system calls.
        unsafe {
            witness.pre_exec(move || {
                libc::pthread_sigmask(libc::SIG_BLOCK, &raw const held, std::ptr::null_mut());
                Ok(())
            })
        };
        Self { held, mask_before, witness: witness.spawn().ok(), passed_on: None }
    }

    /// For the command to call before `exec`, so that it starts as it would have without us. It gives the witness its
    /// id itself, since we might be killed first.
    pub fn restorer(&self) -> impl Fn() + Copy + use<> {
        let mask = self.mask_before;
        let witness = self.witness.as_ref().and_then(|witness| witness.stdin.as_ref()).map(AsRawFd::as_raw_fd);
        // SAFETY: the set and the id are live, and ignoring a signal installs no handler.
        move || unsafe {
            if let Some(witness) = witness {
                let id = libc::getpid().to_ne_bytes();
                libc::write(witness, id.as_ptr().cast(), id.len());
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &raw const mask, std::ptr::null_mut());
            if SIGPIPE_WAS_IGNORED.load(Ordering::Relaxed) {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            }
        }
    }

    /// Passes signals on to the command until `is_over`.
    pub fn relay(&mut self, command: i32, is_over: impl Fn() -> bool) {
        let start = Instant::now();
        let mut witnessed: Vec<(u8, Instant)> = Vec::new();
        while !is_over() {
            let Some(signal) = next_signal(&self.held, (start.elapsed() / 100).clamp(WITNESS_WAIT / 100, WITNESS_WAIT))
            else {
                continue;
            };
            let is_in_our_group = getpgid(Pid::from_raw(command)) == Ok(getpgrp());
            let reports = self.witness.as_mut().and_then(|witness| witness.stdout.as_mut());
            let has_reached_it =
                reports.is_some_and(|reports| was_witnessed(signal, reports, &mut witnessed)) && is_in_our_group;
            if !has_reached_it && !is_over() {
                self.passed_on = Some((signal.into(), Family::of(command.unsigned_abs())));
                // SAFETY: sending a signal touches no memory.
                unsafe { libc::kill(command, signal.into()) };
            }
        }
    }

    /// A command that dies of a signal, as a shell does, has not passed it on to its own children.
    pub fn end(mut self, died_of: Option<i32>) {
        if let Some((signal, family)) = self.passed_on.take()
            && died_of == Some(signal)
        {
            family.send(signal);
        }
    }
}

fn was_witnessed(signal: u8, reports: &mut ChildStdout, witnessed: &mut Vec<(u8, Instant)>) -> bool {
    // A report that came too late must not swallow the next signal.
    witnessed.retain(|(_, at)| at.elapsed() < 5 * WITNESS_WAIT);
    loop {
        if let Some(position) = witnessed.iter().position(|(seen, _)| *seen == signal) {
            witnessed.remove(position);
            return true;
        }
        let is_ready =
            poll(&mut [PollFd::new(&*reports, PollFlags::IN)], WITNESS_WAIT.try_into().ok().as_ref()) == Ok(1);
        let mut number = [0];
        if !is_ready || reports.read_exact(&mut number).is_err() {
            return false;
        }
        witnessed.push((number[0], Instant::now()));
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        self.witness.iter_mut().for_each(|witness| _ = witness.kill().and_then(|()| witness.wait()));
        // What ended the command must not end its report too.
        while next_signal(&self.held, Duration::ZERO).is_some() {}
        // SAFETY: the set is live.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.mask_before, std::ptr::null_mut()) };
    }
}

/// Ends this process as the command ended, but leaves no core dump of its own.
pub fn die_of(signal: i32) {
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: restoring a default action installs no handler, and raising a signal touches no memory.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
