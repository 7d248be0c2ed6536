//! Small pieces of English and of shell that findings and reports share.

use std::fmt::{Display, Write};

use crate::facts::devices::Device;

/// `0-3,5`, keeping the order given.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let mut runs: Vec<(u32, u32)> = Vec::new();
    for number in numbers {
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(number) => *last = number,
            _ => runs.push((number, number)),
        }
    }
    let run = |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}-{last}") };
    runs.iter().map(run).collect::<Vec<_>>().join(",")
}

/// `a`, `a and b`, `a, b and c`.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        only => only.unwrap_or_default(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The form that goes with one thing, or with several.
pub fn agree<T>(things: &[T], one: &'static str, several: &'static str) -> &'static str {
    if things.len() == 1 { one } else { several }
}

/// Names devices by nvidia-smi's numbers, which are the ones that people know.
pub fn gpus(devices: &[&Device]) -> String {
    let (instances, whole): (Vec<&Device>, Vec<&Device>) = devices.iter().partition(|device| device.instance.is_some());
    let (numbered, others): (Vec<&Device>, Vec<&Device>) =
        whole.iter().partition(|device| device.nvml_index().is_some());
    let mut parts = Vec::new();
    if !numbered.is_empty() {
        let indices = ranges(numbered.iter().filter_map(|device| device.nvml_index()));
        parts.push(format!("{} {indices}", agree(&numbered, "GPU", "GPUs")));
    }
    match instances[..] {
        [] => {}
        [only] => parts.extend(
            only.instance.zip(only.nvml_index()).map(|(it, gpu)| format!("MIG device {} of GPU {gpu}", it.index)),
        ),
        _ => parts.push(format!("{} MIG devices", instances.len())),
    }
    match others[..] {
        [] => {}
        [only] => parts.push(match (only.ordinal(), only.pci()) {
            (Some(ordinal), _) => format!("cuda:{ordinal}"),
            (None, Some(address)) => format!("the GPU at {address}"),
            (None, None) => "one GPU".to_owned(),
        }),
        _ => parts.push(count(others.len(), "GPU")),
    }
    list(parts)
}

/// Enough to find the card in the machine: `GPU 3 at 0000:33:00.0, GPU-5f0c…`.
pub fn whereabouts(device: &Device) -> String {
    let number = device.nvml_index().map(|_| gpus(&[device]));
    let name = number.or_else(|| device.name().map(|name| model(name).to_owned())).unwrap_or_else(|| "GPU".to_owned());
    let address = device.pci().map(|address| format!(" at {address}")).unwrap_or_default();
    let uuid = device.uuid_name().map(|uuid| format!(", {}", &uuid[..12])).unwrap_or_default();
    format!("{name}{address}{uuid}")
}

/// A product name without its brand.
pub fn model(name: &str) -> &str {
    name.trim_start_matches("NVIDIA ").trim_start_matches("GeForce ")
}

pub fn gibibytes(bytes: u64) -> String {
    let amount = bytes as f64 / f64::from(1 << 30);
    let text = if amount < 9.95 { format!("{amount:.1}") } else { format!("{amount:.0}") };
    text.trim_end_matches(".0").to_owned()
}

pub fn size(bytes: u64) -> String {
    if bytes < 1 << 30 { format!("{} MiB", bytes >> 20) } else { format!("{} GiB", gibibytes(bytes)) }
}

pub fn signal(number: i32) -> String {
    const NAMES: [&str; 15] = [
        "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
        "TERM",
    ];
    (1..)
        .zip(NAMES)
        .find(|(known, _)| *known == number)
        .map_or_else(|| format!("signal {number}"), |(_, name)| format!("SIG{name}"))
}

pub fn duration(seconds: u64) -> String {
    let (unit, length) = [("day", 86_400), ("hour", 3600), ("minute", 60)]
        .into_iter()
        .find(|(_, length)| seconds >= 2 * length)
        .unwrap_or(("second", 1));
    count(usize::try_from(seconds / length).unwrap_or(usize::MAX), unit)
}

/// Whether it could move a terminal's cursor or reorder its text.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One word for a POSIX shell. Hidden characters use `$'…'`, so that a command stays one line of plain text.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:,=+@%".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else if word.chars().any(is_hidden) {
        let escaped = word.bytes().fold(String::new(), |mut text, byte| {
            let _ = if is_plain(byte.into()) { write!(text, "{}", byte as char) } else { write!(text, "\\{byte:03o}") };
            text
        });
        format!("$'{escaped}'")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The command that gives a variable this value, or removes it.
pub fn assignment(name: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("unset {name}"), |value| format!("export {name}={}", quoted(value)))
}

/// Groups items by a key, in order of first appearance.
pub fn grouped<T, K: PartialEq>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let its_key = key(&item);
        match groups.iter_mut().find(|(known, _)| *known == its_key) {
            Some((_, members)) => members.push(item),
            None => groups.push((its_key, vec![item])),
        }
    }
    groups
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
