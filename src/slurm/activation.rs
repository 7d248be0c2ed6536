//! The Python environment that a job script runs in, however it names it.

use std::collections::HashMap;

use super::shell;
use crate::text::file_name;

#[derive(Debug, PartialEq)]
pub enum Activation {
    /// Its activation script is sourced on this line, and nothing in the script makes it.
    Sourced(u32, String),
    Folder(String),
    CondaName(String),
}

impl Activation {
    pub fn folder(&self) -> Option<&str> {
        match self {
            Self::Sourced(_, folder) | Self::Folder(folder) => Some(folder),
            Self::CondaName(_) => None,
        }
    }
}

/// With the variables that were set to plain text. What begins with `$HOME` is left for the caller.
fn expanded(word: &str, variables: &HashMap<String, String>) -> String {
    const LONGEST_EXPANDED: usize = 4096;
    let mut parts = word.split('$');
    let mut text = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let bare = part.trim_start_matches('{');
        let (name, rest) = bare.split_at(bare.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(bare.len()));
        let rest = if part.starts_with('{') { rest.strip_prefix('}') } else { Some(rest) };
        match variables.get(name).zip(rest) {
            Some((value, rest)) if text.len() < LONGEST_EXPANDED => text += &format!("{value}{rest}"),
            _ => text += &format!("${part}"),
        }
    }
    text
}

/// `None` where there is none, or there are several.
pub fn of(script: &str) -> Option<Activation> {
    let mut variables = HashMap::from(
        [("SLURM_SUBMIT_DIR", "."), ("PBS_O_WORKDIR", ".")].map(|(name, value)| (name.into(), value.into())),
    );
    let (mut found, mut here, mut may_make_one) = (Vec::<Activation>::new(), String::new(), false);
    for command in shell::outline(script).commands {
        let words = Vec::from_iter(command.iter().map(|(_, word)| expanded(word, &variables)));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let located =
            |path: &str| if path.starts_with(['/', '~', '$']) { path.to_owned() } else { format!("{here}{path}") };
        let by_name_or_path = |it: &str| {
            if it.contains('/') { Activation::Folder(located(it)) } else { Activation::CondaName(it.to_owned()) }
        };
        may_make_one |= words
            .iter()
            .any(|word| ["venv", "virtualenv", "if", "[", "[[", "tar", "unzip", "cp", "rsync"].contains(word));
        let activation = match words[..] {
            ["cd", folder] => {
                here = located(folder) + "/";
                continue;
            }
            ["export", assignment] | [assignment] if assignment.contains('=') => {
                variables.extend(assignment.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())));
                continue;
            }
            ["echo" | "which" | "ls", ..] => continue,
            ["conda" | "mamba" | "micromamba" | "source", "activate", name] => by_name_or_path(name),
            ["source" | ".", file] => match file.strip_suffix("/bin/activate") {
                Some(folder) if may_make_one => Activation::Folder(located(folder)),
                Some(folder) => Activation::Sourced(command[0].0, located(folder)),
                None => continue,
            },
            _ => match started_by(&words) {
                Some(Activation::Folder(folder)) => Activation::Folder(located(&folder)),
                Some(other) => other,
                None => continue,
            },
        };
        if found
            .iter()
            .all(|known| *known != activation && (known.folder().is_none() || known.folder() != activation.folder()))
        {
            found.push(activation);
        }
    }
    if found.len() == 1 { found.pop() } else { None }
}

/// The environment of a program that is named by its path, or started by `uv run` and its like.
fn started_by(words: &[&str]) -> Option<Activation> {
    for (at, word) in words.iter().enumerate() {
        let folder = |name: &str| Some(Activation::Folder(name.to_owned()));
        match (file_name(word), &words[at + 1..]) {
            // The paths that follow are an image's.
            ("apptainer" | "singularity" | "docker" | "podman" | "shifter", _) => return None,
            ("uv" | "poetry" | "pdm", ["run", option, ..])
                if !option.starts_with("--project") && !option.starts_with("--dir") =>
            {
                return folder(".venv");
            }
            ("pixi", ["run", next, ..]) if !next.starts_with('-') => return folder(".pixi/envs/default"),
            ("conda" | "mamba" | "micromamba", ["run", "-n" | "--name", name, ..]) => {
                return Some(Activation::CondaName((*name).to_owned()));
            }
            ("conda" | "mamba" | "micromamba", ["run", "-p" | "--prefix", prefix, ..]) => return folder(prefix),
            (name, _)
                if name.starts_with("python") || ["torchrun", "accelerate", "deepspeed", "vllm"].contains(&name) =>
            {
                let prefix = word.strip_suffix(&format!("/bin/{name}"))?;
                return if prefix.is_empty() || prefix.starts_with("/usr") { None } else { folder(prefix) };
            }
            _ if word.starts_with("--container") => return None,
            _ => {}
        }
    }
    None
}
