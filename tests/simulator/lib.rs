//! A simulated `libcuda.so.1` and `libnvidia-ml.so.1`, which gpucheck loads through the
//! ordinary loader. It encodes what we believe of the real driver, so it cannot confirm it.
//!
//! Every call is logged beside the machine file, and can be made to fail, hang or crash.

#![allow(non_snake_case, clippy::not_unsafe_ptr_arg_deref)]

mod chip;
mod cuda;
pub mod machine;
mod media;
mod nvml;
mod ptx;
mod sensors;
pub mod smi;
mod visibility;

use std::ffi::c_char;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use machine::{Action, Machine, Unit};

static FILE: LazyLock<PathBuf> = LazyLock::new(|| std::env::var_os(machine::VARIABLE).unwrap().into());
static MACHINE: LazyLock<Machine> = LazyLock::new(|| serde_json::from_slice(&fs::read(&*FILE).unwrap()).unwrap());

fn has_fault(call: &str, gpu: Option<usize>, action: Action) -> bool {
    faults(call, gpu).any(|found| found == action)
}

fn faults(call: &str, gpu: Option<usize>) -> impl Iterator<Item = Action> {
    let applies = move |fault: &&machine::Fault| fault.call == call && (fault.gpu.is_none() || fault.gpu == gpu);
    MACHINE.faults.iter().filter(applies).map(|fault| fault.action)
}

fn log(line: &str) {
    let mut log = File::options().create(true).append(true).open(FILE.with_file_name("calls.log")).unwrap();
    log.write_all(format!("{line}\n").as_bytes()).unwrap();
}

/// Logs the call, applies its faults, and otherwise does `work`.
fn enter(call: &str, gpu: Option<usize>, work: impl FnOnce() -> Result<(), i32>) -> i32 {
    log(&format!("{call} {}", gpu.map_or("-".to_owned(), |gpu| gpu.to_string())));
    for action in faults(call, gpu) {
        match action {
            Action::Hang => hang(),
            Action::HangWithChild => {
                // SAFETY: the child calls only async-signal-safe functions.
                unsafe {
                    if libc::fork() == 0 {
                        libc::setsid();
                        libc::sleep(25);
                        libc::_exit(0);
                    }
                }
                hang()
            }
            // SAFETY: raising a signal touches no memory.
            Action::Crash => drop(unsafe { libc::raise(libc::SIGSEGV) }),
            Action::Exit => {
                eprintln!("fatal: giving up");
                std::process::exit(3)
            }
            Action::Chatter => println!("{}", "noise on standard output\n".repeat(20_000)),
            Action::Error(code) => return code,
            Action::Skip => return 0,
            Action::DelayMs(delay) => std::thread::sleep(Duration::from_millis(delay)),
            Action::Corrupt => {}
        }
    }
    work().err().unwrap_or(0)
}

fn hang() -> ! {
    log(&format!("hung {}", std::process::id()));
    loop {
        std::thread::park();
    }
}

fn put<T>(out: *mut T, value: T) -> Result<(), i32> {
    // SAFETY: as with the real driver, the caller passes room for one value.
    unsafe { out.write(value) };
    Ok(())
}

fn put_text(out: *mut c_char, room: usize, text: &str) -> Result<(), i32> {
    assert!(text.len() < room);
    text.bytes().chain([0]).enumerate().try_for_each(|(index, byte)| put(out.wrapping_add(index).cast(), byte))
}

impl Unit {
    fn profile(self) -> Option<&'static (String, u32, u32)> {
        Some(&MACHINE.gpus[self.gpu].mig.as_ref()?[self.instance?])
    }

    fn name(self) -> String {
        let name = &MACHINE.gpus[self.gpu].name;
        self.profile().map_or(name.clone(), |(profile, ..)| format!("{name} MIG {profile}"))
    }

    fn total_memory(self) -> u64 {
        let gpu = &MACHINE.gpus[self.gpu];
        let exact = match self.instance {
            Some(instance) => gpu.instance_mib.get(instance).map(|[total, _]| total << 20),
            None => gpu.memory_mib.map(|[total, ..]| total << 20),
        };
        let of_profile = |(profile, ..): &(String, _, _)| {
            profile.rsplit('.').next().unwrap().trim_end_matches("gb").parse().unwrap()
        };
        exact.unwrap_or_else(|| self.profile().map_or(gpu.memory_gib, of_profile) << 30)
    }
}
