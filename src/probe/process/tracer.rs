//! Following a command's forks and threads with ptrace. They are stopped only where they
//! fork, get a signal or exit, and every signal goes on to them unchanged.

use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::path::Path;

use std::{io, ptr};

use super::Process;
use super::memory::{EnvironOffsets, Maps};
use super::sampler::Shared;
use crate::binary::function;
use crate::cuda::mask;
use crate::facts::Crash;

pub const FATAL: [c_int; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT, libc::SIGSYS];
const STOPPING: [c_int; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const MOST_CRASHES: usize = 64;

/// For requests that take no address, and a number as their data.
fn request(kind: libc::c_uint, thread: i32, data: c_int) -> io::Result<()> {
    // SAFETY: none of the requests that this file passes reads or writes our memory.
    let result = unsafe { libc::ptrace(kind, thread, ptr::null_mut::<c_void>(), data as usize) };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// For the command to call before `exec`, at which it then stops.
pub fn ask_to_be_traced() -> io::Result<()> {
    request(libc::PTRACE_TRACEME, 0, 0)
}

/// The thread that changed state, its status, and what it used.
pub fn wait(thread: i32, options: c_int) -> io::Result<(i32, c_int, libc::rusage)> {
    loop {
        // SAFETY: `rusage` is plain integers, and both pointers are to live values.
        let (result, status, usage) = unsafe {
            let (mut status, mut usage) = (0, std::mem::zeroed());
            (libc::wait4(thread, &raw mut status, options, &raw mut usage), status, usage)
        };
        match io::Error::last_os_error() {
            _ if result >= 0 => return Ok((result, status, usage)),
            error if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}

/// Only a seized process can be left stopped by Ctrl-Z, and only a running one can be seized.
/// So the command is parked with SIGSTOP, before its first instruction, and seized there.
pub fn seize(command: i32) -> io::Result<()> {
    let options =
        libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXIT;
    wait(command, 0)?;
    request(libc::PTRACE_DETACH, command, libc::SIGSTOP)?;
    wait(command, libc::WUNTRACED)?;
    let seized = request(libc::PTRACE_SEIZE, command, options);
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::kill(command, libc::SIGCONT) };
    seized
}

struct Fault {
    crash: Crash,
    thread: Process,
    instruction: u64,
    /// Whether its thread ended while still handling it.
    is_unrecovered: bool,
}

impl Fault {
    /// The kernel blocks a signal for as long as its handler runs.
    fn is_being_handled(&self) -> bool {
        let blocked = self.thread.status("SigBlk").and_then(|bits| u64::from_str_radix(&bits, 16).ok());
        blocked.is_some_and(|bits| bits >> (self.crash.signal - 1) & 1 == 1)
    }
}

/// Returns the command's status and use of resources. What is left of it runs on once this thread ends.
pub fn follow(command: i32, shared: &Shared) -> io::Result<(c_int, libc::rusage)> {
    let (mut faults, mut offsets) = (HashMap::<i32, Fault>::new(), EnvironOffsets::new());
    loop {
        // Other threads have children too: the workers.
        let (thread, status, usage) = wait(-1, libc::__WALL | libc::__WNOTHREAD)?;
        if !libc::WIFSTOPPED(status) {
            if let Some(fault) = faults.remove(&thread)
                && has_died_of(&fault, status)
            {
                record(shared, Crash { is_child: thread != command, ..fault.crash });
            }
            if thread == command {
                return Ok((status, usage));
            }
            continue;
        }
        let (signal, process) = (libc::WSTOPSIG(status), Process(thread.unsigned_abs()));
        if status >> 16 == libc::PTRACE_EVENT_EXIT {
            faults
                .values_mut()
                .filter(|fault| fault.thread == process)
                .for_each(|fault| fault.is_unrecovered = fault.is_being_handled());
        }
        let (next, passed_on) = match status >> 16 {
            0 => {
                if FATAL.contains(&signal) {
                    note_fault(&mut faults, process, signal);
                }
                (libc::PTRACE_CONT, signal)
            }
            libc::PTRACE_EVENT_STOP if STOPPING.contains(&signal) => (libc::PTRACE_LISTEN, 0),
            libc::PTRACE_EVENT_EXIT if leader(process) == Some(thread) => {
                let maps = Maps::of(process);
                shared.note_maps(process, &maps);
                if let Some(value) = maps.live_variable(mask::VARIABLE, &mut offsets) {
                    shared.note_mask(process, value);
                }
                (libc::PTRACE_CONT, 0)
            }
            _ => (libc::PTRACE_CONT, 0),
        };
        // This fails only if the thread has been killed meanwhile.
        let _ = request(next, thread, passed_on);
    }
}

fn leader(thread: Process) -> Option<i32> {
    thread.status("Tgid")?.parse().ok()
}

/// Runtimes such as the JVM take faults on purpose, and go on.
fn has_died_of(fault: &Fault, status: c_int) -> bool {
    if libc::WIFSIGNALED(status) {
        FATAL.contains(&libc::WTERMSIG(status))
    } else {
        libc::WEXITSTATUS(status) != 0 && fault.is_unrecovered
    }
}

fn note_fault(faults: &mut HashMap<i32, Fault>, thread: Process, signal: c_int) {
    let (Some(pid), Some((address, registers))) = (leader(thread), examine(thread.0.cast_signed())) else { return };
    let (instruction, stack, link_register) = registers;
    // A handler raises the signal again, or aborts. The place that matters is the first.
    let is_echo = |earlier: &Fault| address.is_none() && (earlier.crash.signal == signal || earlier.is_being_handled());
    if faults
        .get(&pid)
        .is_some_and(|earlier| is_echo(earlier) || (earlier.thread, earlier.instruction) == (thread, instruction))
    {
        return;
    }
    let (maps, process) = (Maps::of(thread), Process(pid.unsigned_abs()));
    let crash = Crash {
        pid: process.0,
        program: process.program().into(),
        is_child: false,
        signal,
        address: if matches!(signal, libc::SIGSEGV | libc::SIGBUS) { address } else { None },
        site: maps.site(instruction),
        caller: maps.caller(instruction, stack, link_register),
    };
    faults.insert(pid, Fault { crash, thread, instruction, is_unrecovered: false });
}

/// The instruction pointer, the stack pointer, and the return address where a register holds it.
type Registers = (u64, u64, Option<u64>);

/// The faulting address, which a signal that was merely sent lacks, and the registers.
fn examine(thread: i32) -> Option<(Option<u64>, Registers)> {
    // SAFETY: both structs are plain integers, and the kernel writes no more than their sizes.
    let (address, registers) = unsafe {
        let (mut info, mut registers): (libc::siginfo_t, libc::user_regs_struct) = std::mem::zeroed();
        let mut area = libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        if libc::ptrace(libc::PTRACE_GETSIGINFO, thread, 0_usize, &raw mut info) == -1
            || libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut area) == -1
        {
            return None;
        }
        let is_from_kernel = info.si_code > 0;
        (if is_from_kernel { Some(info.si_addr() as u64) } else { None }, registers)
    };
    #[cfg(target_arch = "x86_64")]
    return Some((address, (registers.rip, registers.rsp, None)));
    #[cfg(target_arch = "aarch64")]
    return Some((address, (registers.pc, registers.sp, Some(registers.regs[30]))));
}

fn record(shared: &Shared, mut crash: Crash) {
    if shared.lock().watch.crashes.len() >= MOST_CRASHES {
        return;
    }
    for site in crash.site.iter_mut().chain(&mut crash.caller) {
        site.symbol = function::at_offset(Path::new(&site.path), site.offset).map(Into::into);
    }
    shared.lock().watch.crashes.push(crash);
}
