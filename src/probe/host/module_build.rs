//! What an installation of the driver that went wrong has left behind.

use super::root::field;
use super::{Files, kernel};
use crate::facts::{BuildObstacle, FailedBuild, Name};

const LONGEST_QUOTE: usize = 200;

pub fn failed(files: &Files) -> Option<FailedBuild> {
    let release = kernel::release(files)?;
    let below = |folder: String| {
        files.list(&folder).unwrap_or_default().into_iter().map(move |name| format!("{folder}/{name}"))
    };
    // GPUDirect's modules are built in the same way, and CUDA works without them.
    let is_driver =
        |path: &String| path.contains("/nvidia") && !path.contains("/nvidia-fs") && !path.contains("/nvidia-peer");
    let nvidias = |folder: &str| below(folder.to_owned()).filter(is_driver).flat_map(below);
    // After a build that succeeds, DKMS moves the log out of `build` (do_build in dkms.in).
    let of_dkms = nvidias("/var/lib/dkms").map(|version| format!("{version}/build/make.log"));
    let of_akmods = nvidias("/var/cache/akmods").filter(|path| path.ends_with(&format!("-for-{release}.failed.log")));
    let read = |path: String| {
        let log = files.text(&path).ok()?;
        let is_for_this_kernel = path.contains(&release) || log.lines().next()?.split(' ').any(|word| word == release);
        let first_error = log.lines().find(|line| is_error(line));
        let has_failed = first_error.is_some() || path.ends_with(".failed.log");
        if !is_for_this_kernel || !has_failed {
            return None;
        }
        Some(FailedBuild {
            obstacle: first_error.map_or(BuildObstacle::Unknown, |line| obstacle(line, &log)),
            first_error: first_error.map(|line| line.trim().chars().take(LONGEST_QUOTE).collect()),
            log_path: path.into(),
        })
    };
    of_dkms.chain(of_akmods).rev().find_map(read)
}

fn is_error(line: &str) -> bool {
    let marks =
        ["error: ", "ERROR: ", ": not found", ": command not found", "No space left", "*** ", "version check failed"];
    // The kernel's Makefile prints the commands of its own checks, which hold such words.
    marks.iter().any(|mark| line.contains(mark)) && !line.contains("echo ")
}

fn obstacle(line: &str, log: &str) -> BuildObstacle {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| line.contains(phrase));
    if log.contains("No space left") {
        BuildObstacle::DiskFull
    } else if says(&["unrecognized command", "version check failed"]) || (says(&["cc"]) && says(&["not found"])) {
        // The kernel was built by: x86_64-linux-gnu-gcc-12 (Ubuntu 12.3.0-1ubuntu1~22.04) 12.3.0
        let naming = log.lines().find(|line| line.contains("The kernel was built by")).unwrap_or(line);
        let version = naming.split_once("gcc-").and_then(|(_, rest)| rest.split([' ', ':']).next()?.parse().ok());
        BuildObstacle::Compiler(version)
    } else if says(&[
        "/build: No such file",
        "kernel source tree",
        "kernel headers",
        "No rule to make target 'modules'",
    ]) {
        BuildObstacle::Headers
    } else if says(&[".c:", ".h:", "modpost"]) {
        BuildObstacle::Source
    } else {
        BuildObstacle::Unknown
    }
}

/// The states are those of dpkg(1).
pub fn unfinished_packages(files: &Files) -> Vec<Name> {
    let database = files.text("/var/lib/dpkg/status").unwrap_or_default();
    let if_unfinished = |entry: &str| {
        let name =
            field(entry, "Package", ':').filter(|name| name.contains("nvidia") || name.starts_with("cuda-drivers"))?;
        let state = field(entry, "Status", ':')?.rsplit(' ').next()?;
        match state {
            "half-installed" | "unpacked" | "half-configured" => Some(name.into()),
            _ => None,
        }
    };
    database.split("\n\n").filter_map(if_unfinished).collect()
}
