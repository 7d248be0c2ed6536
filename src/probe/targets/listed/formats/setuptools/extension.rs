//! The GPUs that a `setup.py` has nvcc compile for. Given any, torch's `CUDAExtension` adds none for the machine's own.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::super::{File, Files};
use super::tokens::{self, Placed, Token};
use crate::collections::distinct;
use crate::cuda::Code;
use crate::facts::project::Extension;
use crate::text::pattern;

/// A script with one of these works its targets out, and those that it names are only a fallback.
const ASKS_THE_MACHINE: [&str; 6] =
    ["get_device_", "get_arch_list", "get_gencode_flags", "CUDA_ARCH", "nvidia-smi", "compute_cap"];
const SWITCHES: [&str; 4] = ["environ", "getenv", "argv", "platform"];

pub fn of_folder(files: &Files, folder: &Path) -> Option<Extension> {
    of_script(&files.afresh().open_if_there(&folder.join("setup.py")).ok()??)
}

pub fn of_script(file: &File) -> Option<Extension> {
    if !file.text.contains("arch=") || ASKS_THE_MACHINE.iter().any(|it| file.text.contains(it)) {
        return None;
    }
    let mut found = Vec::new();
    // A string that stands alone is a comment.
    for statement in tokens::statements(&file.text).ok()?.iter().filter(|it| !is_text(&it.tokens)) {
        add_targets(&statement.tokens, &mut found)?;
    }
    Some(Extension {
        place: file.line(found.first()?.0),
        targets: distinct(found.iter().map(|(_, code)| *code)),
        has_switches: SWITCHES.iter().any(|it| file.text.contains(it)),
        has_conditions: file.text.lines().any(|line| line.contains("if ") && !line.contains("__name__")),
    })
}

fn is_text(tokens: &[Placed]) -> bool {
    matches!(tokens, [Placed { token: Token::Text(_), .. }])
}

fn is_nvccs(option: &&str) -> bool {
    option.contains("arch=compute") || ["arch=", "-arch", "--gpu-architecture"].iter().any(|it| option.starts_with(it))
}

/// Each with its line. `None` if one is put together as the script runs.
fn add_targets(tokens: &[Placed], found: &mut Vec<(usize, Code)>) -> Option<()> {
    for Placed { line, token } in tokens {
        match token {
            Token::Group(_, inner) => add_targets(inner, found)?,
            Token::Text(text) | Token::Template(text) => {
                for option in text.split_whitespace().filter(is_nvccs) {
                    found.extend(targets_of(option)?.into_iter().map(|code| (*line, code)));
                }
            }
            Token::Word(_) | Token::Sign(_) => {}
        }
    }
    Some(())
}

/// After nvcc's manual: `-arch=sm_86` gives PTX too, and `arch=compute_86,code=sm_86` does not.
fn targets_of(option: &str) -> Option<Vec<Code>> {
    static TARGET: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)(?:sm|compute)_[0-9]+[af]?"));
    if option.contains(['{', '%']) || option.ends_with(['_', '=']) {
        return None;
    }
    let codes = |text| TARGET.find_iter(text).map(|it| it.as_str().parse().ok()).collect::<Option<Vec<Code>>>();
    let targets = match option.split_once(",code=") {
        Some((_, list)) => codes(list)?,
        None => codes(option)?.into_iter().flat_map(|it| [it, Code::Ptx(it.arch(), None)]).collect(),
    };
    if targets.is_empty() { None } else { Some(targets) }
}
