//! Errors that are known only by a number: a result code, an Xid, an exit status or a signal.

use std::sync::LazyLock;

use regex::Regex;

use super::MessageKind;
use crate::cuda::{errors, xid};
use crate::facts::Sighting;
use crate::text::english;

/// A shell reports death by a signal as this plus the signal's number.
pub const SHELL_SIGNAL_BASE: i32 = 128;

/// What a number that the user typed stands for.
pub enum TypedCode {
    /// `None` if no error has that number.
    Sighting(Box<Option<Sighting>>),
    /// NVML's codes are known by their names, which are read as any message is.
    Message(String),
}

/// Reads `803`, `error 803`, `xid 79` or `nvml 18`. `None` if the text is no such code.
pub fn typed(text: &str) -> Option<TypedCode> {
    // "Xid 13, Graphics Exception" goes on after its number. The others end with theirs, and are not negative.
    static FORMS: LazyLock<Regex> = LazyLock::new(|| crate::text::pattern(r"^(xid\D*)(\d+)|^(\D*[^\d-]|)(\d+)\)*$"));
    let lower = text.to_lowercase();
    let (_, [label, number]) = FORMS.captures(&lower)?.extract();
    let number = number.parse::<u16>().ok()?;
    let words = label.split(|c: char| !c.is_alphabetic());
    let label: Vec<&str> = words.filter(|word| !["", "error", "code", "status"].contains(word)).collect();
    let sighting = match label[..] {
        ["xid"] => Some(of_xid(number.into())),
        ["nvml"] => return Some(TypedCode::Message(errors::nvml_name(number.into()).unwrap_or_default())),
        ["cuda"] => of_cuda(number.into()),
        ["exit"] => of_exit_status(number.into()),
        [] => of_bare_number(number),
        _ => return None,
    };
    Some(TypedCode::Sighting(Box::new(sighting)))
}

/// It is CUDA's if CUDA has it, and else an Xid or an exit status.
fn of_bare_number(number: u16) -> Option<Sighting> {
    if let Some(sighting) = of_cuda(number.into()) {
        return Some(sighting);
    }
    // Far more people meet these as a death by a signal, such as 137 and 139.
    if (129..=139).contains(&number)
        && let Some(sighting) = of_exit_status(number.into())
    {
        return Some(sighting);
    }
    if xid::event(number.into()).is_some() {
        return Some(of_xid(number.into()));
    }
    of_exit_status(number.into())
}

pub(super) fn sighting(kind: &str, text: String) -> Sighting {
    Sighting { kind: kind.into(), times: 1, phrase: text.clone().into(), text: text.into(), ..Sighting::default() }
}

fn of_xid(number: u32) -> Sighting {
    Sighting { xid: Some(number), ..sighting("xid", format!("Xid {number}")) }
}

fn of_cuda(code: i32) -> Option<Sighting> {
    let kind = MessageKind::of_code(code)?;
    let name = errors::describe("cu", code);
    Some(sighting(kind.id, if name.contains('_') { name } else { format!("CUDA error {code}") }))
}

fn of_exit_status(status: i32) -> Option<Sighting> {
    let kind = match status - SHELL_SIGNAL_BASE {
        libc::SIGBUS => "bus-error",
        libc::SIGKILL => "killed",
        libc::SIGSEGV => "segfault",
        _ => return None,
    };
    Some(sighting(kind, format!("exit status {status}")))
}

/// For a command that `run` saw die.
pub fn of_signal(signal: i32) -> Option<Sighting> {
    let kind = match signal {
        libc::SIGBUS => "bus-error",
        libc::SIGKILL => "killed",
        libc::SIGSEGV => "crashed",
        _ => return None,
    };
    Some(sighting(kind, english::signal(signal)))
}
