//! Standing between a command and whoever signals it, without either noticing.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::{Resource, Rlimit, setrlimit};

const FORWARDED: [c_int; 7] =
    [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static COMMAND: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the command had started.
static EARLY: AtomicI32 = AtomicI32::new(0);

extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and `kill` is async-signal-safe.
    unsafe {
        // The terminal sends Ctrl-C to the command too, and a second one could cut its clean-up short.
        let is_from_keyboard = (*info).si_code == libc::SI_KERNEL && signal != libc::SIGHUP;
        match COMMAND.load(Ordering::SeqCst) {
            0 => EARLY.store(signal, Ordering::SeqCst),
            command if !is_from_keyboard => drop(libc::kill(command, signal)),
            _ => {}
        }
    }
}

/// Signals are passed on for as long as this lives.
pub struct Forwarding(Vec<c_int>);

impl Forwarding {
    /// A signal that is ignored, as under nohup, stays so, and the command inherits that.
    pub fn begin() -> Self {
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = forward;
        // SAFETY: a zeroed `sigaction` is valid, and the handler is async-signal-safe.
        let install = |&signal: &c_int| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut action);
            let is_ignored = action.sa_sigaction == libc::SIG_IGN;
            (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            !is_ignored && libc::sigaction(signal, &raw const action, std::ptr::null_mut()) == 0
        };
        // SAFETY: installs no handler. Were it ignored, the command's exit status would be lost.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        Self(FORWARDED.into_iter().filter(install).collect())
    }

    pub fn aim_at(&self, command: i32) {
        COMMAND.store(command, Ordering::SeqCst);
        if let signal @ 1.. = EARLY.swap(0, Ordering::SeqCst) {
            // SAFETY: sending a signal touches no memory.
            unsafe { libc::kill(command, signal) };
        }
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        for &signal in &self.0 {
            // SAFETY: restoring a default action installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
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
