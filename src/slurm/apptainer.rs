//! Apptainer's command line, as job scripts write it.

use super::shell::{self, Command};
use crate::collections::distinct;
use crate::text::file_name;

#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-B", "--bind", "-H", "--home", "-S", "--scratch", "-W", "--workdir", "-o", "--overlay", "--app", "--cwd", "--pwd",
    "--env", "--env-file", "--fusemount", "--hostname", "--mount", "--network", "--no-mount", "--security",
];

/// Whether a container is started with `--nv`, or with something else that passes the GPUs on.
pub enum Nv {
    Given,
    Absent,
    MayBeInVariable,
}

/// `None` unless these arguments start a container.
pub fn nv_option(arguments: &[String]) -> Option<Nv> {
    let words = arguments.iter().take(200).map(String::as_str);
    let mut words = words.skip_while(|word| word.starts_with('-') || *word == "instance");
    if !["exec", "run", "shell", "start"].contains(&words.next()?) {
        return None;
    }
    let (mut may_be_in_variable, mut follows_option) = (false, false);
    while let Some(word) = words.next() {
        let has = |parts: &[&str]| parts.iter().any(|part| word.to_lowercase().contains(part));
        let is_named_as_image = has(&["/", "sif", "img", "image", "container"]) && !has(&["arg", "opt", "flag"]);
        match word {
            "--nv" | "--nv=true" | "--nvccli" | "--nvccli=true" | "--rocm" => return Some(Nv::Given),
            // A device of CDI, since Apptainer 1.5.
            _ if word.trim_start_matches("--device=").starts_with("nvidia.com/") => return Some(Nv::Given),
            _ if word.starts_with("instance://") => return Some(Nv::Given),
            _ if WITH_VALUE.contains(&word) => drop(words.next()),
            _ if word.starts_with('$') && !is_named_as_image => may_be_in_variable = true,
            _ if word.contains("://") || word.ends_with(".sif") || word.ends_with(".simg") => break,
            // What follows the image is the program's. After an option, a word may be that option's value.
            _ if !word.starts_with('-') && !follows_option => break,
            _ => {}
        }
        follows_option = word.starts_with('-') && !word.contains('=') && !WITH_VALUE.contains(&word);
    }
    Some(if may_be_in_variable { Nv::MayBeInVariable } else { Nv::Absent })
}

/// The SIF files that a script names outright, and starts.
pub fn images(script: &str) -> Vec<String> {
    const MOST: usize = 4;
    let image_of = |command: Command| {
        let words: Vec<String> = command.into_iter().map(|(_, word)| word).collect();
        let engine = words.iter().position(|word| ["apptainer", "singularity"].contains(&file_name(word)))?;
        if words[0] == "echo" || nv_option(&words[engine + 1..]).is_none() {
            return None;
        }
        words
            .into_iter()
            .skip(engine)
            .find(|word| word.ends_with(".sif"))
            .filter(|word| !word.contains(['$', '~', '*']))
    };
    distinct(shell::outline(script).commands.into_iter().filter_map(image_of)).into_iter().take(MOST).collect()
}
