//! The few C library calls that have no safe wrapper.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// All but the standard three. Some may not be open.
fn open_descriptors() -> impl Iterator<Item = i32> {
    let listed: Vec<i32> = match std::fs::read_dir("/proc/self/fd") {
        Ok(entries) => entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect(),
        Err(_) => (0..1024).collect(),
    };
    listed.into_iter().filter(|&descriptor| descriptor > 2)
}

/// Closes all but the standard three.
///
/// # Safety
/// Whatever owns one of them must never use or close it again.
pub(super) unsafe fn close_descriptors() {
    // SAFETY: the caller gives them up. close_range(2) came with Linux 5.9, and an older kernel only refuses it.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) != 0 {
            open_descriptors().for_each(|descriptor| _ = libc::close(descriptor));
        }
    }
}

/// Marks every inherited descriptor close-on-exec. A hung worker that held the caller's
/// pipe would keep the caller waiting after gpucheck has exited.
pub fn keep_descriptors_from_children() {
    for descriptor in open_descriptors() {
        // SAFETY: F_SETFD touches no memory, and merely fails on a closed descriptor.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: restoring a default action installs no handler. If the caller ignores SIGCHLD,
    // the kernel would otherwise reap workers before we learn how they died.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

/// Removes Rust's stack-overflow handlers, which would swallow a signal that a library raises itself.
pub fn die_of_faults() {
    for signal in [libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: restoring a default action installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// The file from which the code at `address` was loaded.
pub fn file_holding(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain pointers, so zero is valid. `dladdr` does not dereference
    // `address`, and the name that it gives stays valid while the library is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(address, &raw mut info) != 0 && !info.dli_fname.is_null();
        found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

pub fn glibc_version() -> String {
    // SAFETY: glibc returns a static, NUL-terminated string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy().into_owned()
}
