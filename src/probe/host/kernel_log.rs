//! The kernel log, from whichever source this user may read.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::Files;
use crate::cuda::{PciAddress, xid};
use crate::facts::{Event, Gap, KernelLogCut, Logged};
use crate::probe::command::outcome_of;
use crate::probe::trust;

/// Of a longer log, the newest half of this is kept.
const LONGEST_LOG: usize = 64 << 20;
/// journalctl takes about a second for this many.
const MOST_JOURNAL_LINES: usize = 20_000;
const MOST_EVENTS: usize = 200;
const COMMAND_WAIT: Duration = Duration::from_secs(2);
/// Firmware leaves harmless machine checks behind, which the kernel logs as it starts.
const BOOT_SECONDS: u64 = 60;

/// The newest part of a log.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    has_lost_older_lines: bool,
    may_lack_newer_lines: bool,
}

impl Tail {
    fn of(mut source: impl Read) -> io::Result<Self> {
        // /dev/kmsg gives one record for each read, and refuses a buffer that is too small for it.
        let (mut tail, mut piece) = (Self::default(), [0; 64 << 10]);
        loop {
            match source.read(&mut piece) {
                Ok(0) => return Ok(tail),
                Ok(length) => tail.bytes.extend(&piece[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(tail),
                // The next record was overwritten, and reading resumes after it (Documentation/ABI/testing/dev-kmsg).
                Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error),
            }
            if tail.bytes.len() > LONGEST_LOG {
                tail.bytes.drain(..LONGEST_LOG / 2);
                tail.has_lost_older_lines = true;
            }
        }
    }
}

/// Also says which part of the log went unread, if any.
pub fn events(files: &Files) -> Result<(Vec<Logged>, Option<KernelLogCut>), Gap> {
    let tail = from_device(files).or_else(|gap| from_commands(files, gap))?;
    let (log, now) = (String::from_utf8_lossy(&tail.bytes), clock_now(files));
    let cut = if tail.may_lack_newer_lines {
        Some(KernelLogCut::CommandFailed)
    } else if tail.has_lost_older_lines {
        let oldest = log.lines().skip(1).find_map(|line| seconds_and_text(line).0);
        Some(KernelLogCut::OlderThan { seconds: now.zip(oldest).map_or(0, |(now, then)| now.saturating_sub(then)) })
    } else {
        None
    };
    Ok((digest(&log, now), cut))
}

fn from_device(files: &Files) -> Result<Tail, Gap> {
    let device = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(files.locate("/dev/kmsg"))?;
    let tail = Tail::of(device)?;
    // Container runtimes put /dev/null here.
    if tail.bytes.is_empty() { Err(Gap::Absent) } else { Ok(tail) }
}

/// `gap` is why the device could not be read. It stands unless a command fails in a more telling way.
fn from_commands(files: &Files, mut gap: Gap) -> Result<Tail, Gap> {
    // The journal is open to the adm group even where the kernel's own buffer is not.
    let lines = format!("--lines={MOST_JOURNAL_LINES}");
    let journal = ["--dmesg", "--quiet", "--no-pager", "--output=short-monotonic", &lines];
    let mut partial = None;
    for (program, arguments) in [("dmesg", &[][..]), ("journalctl", &journal)] {
        files.channel.reading(Path::new(program));
        let (mut tail, has_succeeded) = match outcome_of(trust::tool(program).args(arguments), COMMAND_WAIT, Tail::of) {
            Ok(outcome) => outcome,
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(error) => {
                gap = Gap::failed(format!("{program}: {error}"));
                continue;
            }
        };
        // A log without one dated line is a refusal or a notice, and must not pass for a clean one.
        let dated_lines = tail.bytes.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"[")).count();
        tail.has_lost_older_lines |= program == "journalctl" && dated_lines == MOST_JOURNAL_LINES;
        tail.may_lack_newer_lines = !has_succeeded;
        match (dated_lines, has_succeeded) {
            (0, _) => {}
            (_, true) => return Ok(tail),
            (_, false) => partial = Some(tail),
        }
    }
    partial.ok_or(gap)
}

/// The log's clock stops during a suspend, and the uptime does not.
fn clock_now(files: &Files) -> Option<u64> {
    let uptime = super::kernel::uptime(files)?;
    let asleep = clock_gettime(ClockId::Boottime).tv_sec - clock_gettime(ClockId::Monotonic).tv_sec;
    Some(uptime.saturating_sub(asleep.max(0).unsigned_abs()))
}

/// From `4,812,5100000,-;text` or `[    5.100000] text`.
fn seconds_and_text(line: &str) -> (Option<u64>, &str) {
    if let Some((stamp, text)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        return (stamp.trim().split_once('.').and_then(|(seconds, _)| seconds.parse().ok()), text);
    }
    let record =
        line.split_once(';').and_then(|(head, text)| Some((head.split(',').nth(2)?.parse::<u64>().ok()?, text)));
    record.map_or((None, line), |(microseconds, text)| (Some(microseconds / 1_000_000), text))
}

fn digest(log: &str, now: Option<u64>) -> Vec<Logged> {
    let mut events: Vec<Logged> = Vec::new();
    // The driver names the GPU on one line, and says what is wrong with it on the next.
    let mut last_named = None;
    for line in log.lines() {
        let (seconds, text) = seconds_and_text(line);
        // /dev/kmsg escapes the line breaks within one record (Documentation/ABI/testing/dev-kmsg).
        let text = &text.replace("\\x0aNVRM:", "").replace("\\x0a", " ");
        if text.contains("NVRM: loading NVIDIA") {
            events.iter_mut().for_each(|it| it.before_reload = true);
        } else if text.contains("NVRM") {
            last_named = address_in(text).or(last_named);
        }
        let (event, address, message) = match (xid::parse(text), recognise(text)) {
            (_, Some(event @ Event::FatalSxid(_))) => {
                (event, address_in(text), text.split_once("Fatal, ").map_or("", |(_, what)| what))
            }
            (Some(line), _) => (Event::Xid(line.number), line.address, line.text),
            (None, Some(Event::MachineCheck)) if seconds.is_some_and(|it| it < BOOT_SECONDS) => continue,
            (None, Some(event @ (Event::MachineCheck | Event::SignatureRefused))) => (event, None, ""),
            (None, Some(event @ (Event::StuckAsleep | Event::IommuFault))) => (event, address_in(text), ""),
            (None, Some(event @ Event::StartFailed)) => {
                (event, last_named, text.rsplit(' ').next().unwrap_or_default())
            }
            (None, Some(event)) => (event, last_named, ""),
            (None, None) => continue,
        };
        if let Some(graver) = events.iter_mut().find(|it| it.address == address && outlasts(it, event, message)) {
            graver.times = graver.times.saturating_add(1);
            continue;
        }
        let earlier =
            events.iter().position(|it| (it.event, it.address) == (event, address)).map(|at| events.remove(at));
        if events.len() >= MOST_EVENTS {
            events.remove(0);
        }
        events.push(Logged {
            event,
            address,
            age_seconds: now.zip(seconds).map(|(now, then)| now.saturating_sub(then)),
            times: earlier.map_or(1, |it| it.times.saturating_add(1)),
            before_reload: false,
            message: message.chars().take(120).collect(),
        });
    }
    events
}

fn outlasts(earlier: &Logged, event: Event, message: &str) -> bool {
    let Event::Xid(number) = event else { return false };
    earlier.event == event && !earlier.before_reload && xid::outlasts(number, &earlier.message, message)
}

fn address_in(text: &str) -> Option<PciAddress> {
    let read = |word: &str| {
        let word = word.trim_matches([':', '(', ')', ',', '[', ']']).trim_start_matches("PCI:");
        // Intel's IOMMU leaves the domain out.
        word.parse().or_else(|_| format!("0000:{word}").parse()).ok()
    };
    text.split_whitespace().find_map(read)
}

fn recognise(text: &str) -> Option<Event> {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    // nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 62 LTSSM Fault Up
    if let Some((_, report)) = text.split_once("SXid (") {
        let (number, severity) = report.split_once("): ")?.1.split_once(", ")?;
        return if severity.starts_with("Fatal") { number.parse().ok().map(Event::FatalSxid) } else { None };
    }
    if !text.contains("NVRM") {
        let is_refusal = says(&[
            "unsigned module loading is restricted",
            "unsigned module is rejected",
            "unavailable key is rejected",
        ]);
        let is_machine_check =
            says(&["mce: [Hardware Error]"]) || (text.contains("EDAC MC") && says(&[" CE ", " UE "]));
        // The line begins with the device's driver (pci_power_up in drivers/pci/pci.c).
        let is_stuck = says(&["nvidia ", "vfio-pci "]) && says(&["change power state from D3cold to D0"]);
        return if is_refusal {
            Some(Event::SignatureRefused)
        } else if is_machine_check {
            Some(Event::MachineCheck)
        } else if is_stuck {
            Some(Event::StuckAsleep)
        } else if says(&["IO_PAGE_FAULT", "] Request device ["]) {
            Some(Event::IommuFault)
        } else {
            None
        };
    }
    match text.split_once(".xx Legacy drivers") {
        Some((before, _)) => before.rsplit(' ').next()?.parse().ok().map(Event::NeedsLegacyDriver),
        None if says(&["fallen off the bus"]) => Some(Event::OffTheBus),
        None if says(&["RmInitAdapter failed"]) => Some(Event::StartFailed),
        None if says(&["region assigned to your NVIDIA device is invalid"]) => Some(Event::NoAddressSpace),
        None if says(&["not supported by open"]) => Some(Event::NeedsProprietaryModule),
        None if says(&["requires use of the NVIDIA open kernel modules"]) => Some(Event::NeedsOpenModule),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_xid_is_found_among_any_other_lines(before in "[\\[\\]0-9;,. a-z\n]{0,80}", seconds in 0..1000_u64) {
            for stamp in [format!("[{seconds:5}.123456] "), format!("4,9,{seconds}123456,-;")] {
                let events = digest(&format!("{before}\n{stamp}NVRM: Xid (PCI:0000:01:00): 79, gone\n{before}"), Some(1000));
                let found: Vec<_> = events.iter().map(|it| (it.event, it.age_seconds)).collect();
                prop_assert_eq!(found, [(Event::Xid(79), Some(1000 - seconds))]);
            }
        }
    }
}
