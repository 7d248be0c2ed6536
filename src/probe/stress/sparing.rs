//! Which GPUs are someone's at this moment, and so are left alone.

use crate::devices::Device;
use crate::facts::{GpuProcess, Platform, Spared, StressRun};
use crate::probe::smoke::Subject;
use crate::question::SmokePolicy;

/// More than an idle GPU's driver holds, where NVML counts that as used, and than a context alone takes.
const SIGN_OF_USE_BYTES: u64 = 1 << 30;
/// More than a desktop takes.
const SIGN_OF_USE_PERCENT: u32 = 50;
/// Less than any context takes.
const NO_CONTEXT_BYTES: u64 = 64 << 20;
/// More than a compositor or a browser holds.
const MOST_DESKTOP_BYTES: u64 = 2 << 30;
/// Less than a framework's context takes.
const MOST_WINDOW_BYTES: u64 = 300 << 20;
/// Compositors, browsers and remote desktops, by the kernel's short names for them.
#[rustfmt::skip]
const DESKTOP_PROGRAMS: &[&str] = &[
    "Xorg", "Xwayland", "gnome-shell", "gnome-remote-de", "mutter", "kwin_wayland", "kwin_x11", "plasmashell",
    "cosmic-comp", "Hyprland", "sway", "nautilus", "chrome", "chromium", "chromium-browse", "firefox", "firefox-bin",
    "msedge", "brave", "code", "rustdesk", "sunshine", "nxnode.bin", "dcvagent",
];

/// The GPU's record before any test, which says whether it will get none.
pub fn run_for(subject: &Subject, device: &Device, even_if_busy: bool) -> StressRun {
    let sign = sign_of_use(subject, device);
    let withheld = subject.reason_not_to_test(device, SmokePolicy::Incidental).map(Spared::Withheld);
    let spared = if even_if_busy { withheld } else { withheld.or(sign) };
    let computing = device.processes().unwrap_or_default().iter().filter(|process| process.compute);
    StressRun {
        ordinal: device.ordinal().unwrap_or_default(),
        spared,
        was_in_use: sign.is_some(),
        others_computing: computing.count() as u32,
        ..StressRun::default()
    }
}

fn sign_of_use(subject: &Subject, device: &Device) -> Option<Spared> {
    let listed = device.processes().unwrap_or_default();
    if listed.iter().any(|process| process.compute && !is_of_desktop(process)) {
        return Some(Spared::InUse);
    }
    // On WSL2 Windows holds memory for its desktop, and an integrated GPU's is the host's, so neither is a sign.
    let is_linux = subject.facts.host.as_ref().is_none_or(|host| host.platform == Platform::Linux);
    let memory_tells = is_linux && !device.is_integrated();
    let used = if memory_tells { device.memory().map(|memory| memory.used) } else { None };
    // Some idle cards read as fully busy. Nothing can run without memory.
    let is_busy = device.in_nvml.and_then(|gpu| gpu.utilisation_percent.get()) >= Some(SIGN_OF_USE_PERCENT);
    if is_busy && used.is_none_or(|bytes| bytes >= NO_CONTEXT_BYTES) {
        return Some(Spared::SeemsBusy);
    }
    // NVML leaves out the processes of other containers, but not the memory that they hold.
    let explained = listed.iter().try_fold(0_u64, |sum, process| Some(sum.saturating_add(process.memory_bytes?)));
    if used.zip(explained).is_some_and(|(used, explained)| used.saturating_sub(explained) >= SIGN_OF_USE_BYTES) {
        return Some(Spared::SeemsInUse);
    }
    if memory_tells && used.is_none() && device.processes().is_none() {
        return Some(Spared::UseUnknown);
    }
    None
}

/// A job that trains and renders is listed as doing both too. So any other program counts only if it holds as little
/// as a window does, and one that cannot be named never does.
fn is_of_desktop(process: &GpuProcess) -> bool {
    let Some(name) = process.program.as_deref() else { return false };
    if DESKTOP_PROGRAMS.contains(&name) {
        process.memory_bytes.is_none_or(|bytes| bytes < MOST_DESKTOP_BYTES)
    } else {
        process.draws
            && !name.starts_with("python")
            && process.memory_bytes.is_some_and(|bytes| bytes < MOST_WINDOW_BYTES)
    }
}
