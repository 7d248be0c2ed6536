//! `uv pip compile`, or a dry run of pip.

use std::io;
use std::process::Command;

use super::{Asking, is_plain_name, shortened};
use crate::facts::project::{Resolution, Role, Wanted};
use crate::facts::{Inquiry, Installer, Reply, Taken};
use crate::packaging::known::Known;
use crate::packaging::version::{name_in, normalised, with_extras};
use crate::packaging::{Origin, Platform, add_ons, published};
use crate::text::pattern;

/// Each takes one more run of the installer.
const MOST_LEFT_OUT: usize = 25;
/// Ubuntu 22.04's, for a machine whose own is not known.
const USUAL_GLIBC_MINOR: u32 = 35;

pub(super) fn ask(asking: &Asking, installer: Installer, inquiry: &Inquiry) -> io::Result<Reply> {
    let is_elsewhere = Some(inquiry.platform) != Platform::linux(std::env::consts::ARCH);
    if installer == Installer::Pip && (is_elsewhere || inquiry.wanted.iter().any(|it| it.role == Role::Override)) {
        return Ok(Reply::Failed("it takes uv to resolve for another platform, or with overrides".into()));
    }
    let names = inquiry.wanted.iter().filter(|it| it.role == Role::Requirement).map(|it| it.name.as_str());
    let mut left_out: Vec<String> =
        names.clone().filter(|name| add_ons::is_source_only(name) || !is_plain_name(name)).map(str::to_owned).collect();
    let without_wheel = pattern(concat!(
        r"([\w.-]+)(?:\[[\w,-]+\])?(?:[=<>!~][^ ]*)? (?:has|have) no (?:usable )?wheels",
        r"|Wheels are required for `([\w.-]+)`|No matching distribution found for ([\w.-]+)"
    ));
    let mut kept = &inquiry.kept[..];
    loop {
        write_lists(asking, inquiry, kept, &left_out)?;
        let mut command = if installer == Installer::Uv { uv(asking, inquiry) } else { pip(asking, inquiry) };
        let (output, complaint) = asking.run(&mut command)?;
        let taken = if installer == Installer::Uv { from_uv(&output) } else { from_pip(&output) };
        if !taken.is_empty() || names.clone().all(|name| left_out.iter().any(|it| it == name)) {
            return Ok(Reply::Packages { taken, left_out: left_out.into_iter().map(Into::into).collect() });
        }
        let named = without_wheel.captures_iter(&complaint).filter_map(|it| it.iter().skip(1).flatten().next());
        let mut named = named.map(|it| normalised(it.as_str())).peekable();
        let lacks_wheels = named.peek().is_some();
        // Without its framework the rest of the answer would be of no use.
        match named.find(|name| !left_out.contains(name) && !is_vital(name)) {
            Some(name) if left_out.len() < MOST_LEFT_OUT => left_out.push(name),
            // pip replaces what is installed sooner than give up.
            _ if !kept.is_empty() && is_conflict(&complaint) => kept = &[],
            _ if !lacks_wheels && is_conflict(&complaint) => return Ok(Reply::Unsatisfiable(shortened(&complaint))),
            _ => return Ok(Reply::Failed(shortened(&complaint))),
        }
    }
}

fn is_vital(name: &str) -> bool {
    Known::named(name).is_some_and(Known::is_of_framework)
}

/// As opposed to a package that is on none of the indexes that were asked, or has no wheel.
fn is_conflict(complaint: &str) -> bool {
    let is_missing = ["not found in", "no version of", "no versions of", "is available", "are available", "wheels"];
    (complaint.contains("No solution found") || complaint.contains("ResolutionImpossible"))
        && !is_missing.iter().any(|words| complaint.contains(words))
        && !complaint.contains("no matching distributions")
}

fn write_lists(asking: &Asking, inquiry: &Inquiry, kept: &[Wanted], left_out: &[String]) -> io::Result<()> {
    let lines = |role: Role| -> String {
        let counts =
            |it: &&Wanted| it.role == role && is_plain_name(&it.name) && !left_out.contains(&it.name.to_string());
        let line = |it: &Wanted| {
            let extras =
                it.extras.iter().map(|it| it.as_str()).filter(|it| is_plain_name(it) && role != Role::Constraint);
            format!("{}{}\n", with_extras(&it.name, extras), it.specifier)
        };
        inquiry.wanted.iter().chain(kept).filter(counts).map(line).collect()
    };
    // A marker that never holds takes a package out, whoever requires it.
    let absent = left_out.iter().map(String::as_str).chain(inquiry.from_elsewhere.iter().map(|it| it.as_str()));
    let absent = absent.filter(|name| is_plain_name(name) && !is_vital(name));
    let never = absent.map(|name| format!("{name}; sys_platform == 'never'\n"));
    // What one that is left out is known to require has a say in which releases go together.
    let brought = left_out.iter().flat_map(|name| published::lookup(name).brought());
    let brought = brought.filter(|name| !left_out.iter().any(|it| it == name)).map(|name| format!("{name}\n"));
    std::fs::write(asking.folder.join("wanted.txt"), lines(Role::Requirement) + &brought.collect::<String>())?;
    std::fs::write(asking.folder.join("constraints.txt"), lines(Role::Constraint))?;
    std::fs::write(asking.folder.join("overrides.txt"), lines(Role::Override) + &never.collect::<String>())
}

/// The installers take `3.9` for 3.9.0, which many packages rule out and nobody would install now.
fn last_patch(inquiry: &Inquiry) -> String {
    format!("{}.99", inquiry.python)
}

fn uv(asking: &Asking, inquiry: &Inquiry) -> Command {
    // uv names every glibc from 2.31 to 2.40, and only two before those.
    let glibc = match inquiry.glibc_minor.unwrap_or(USUAL_GLIBC_MINOR) {
        ..28 => 17,
        28..31 => 28,
        minor => minor.min(40),
    };
    let platform = match inquiry.platform {
        Platform::LinuxX86_64 => format!("x86_64-manylinux_2_{glibc}"),
        Platform::LinuxAarch64 => format!("aarch64-manylinux_2_{glibc}"),
        Platform::WindowsX86_64 => "x86_64-pc-windows-msvc".to_owned(),
    };
    let resolution = match inquiry.resolution {
        Resolution::Highest => "highest",
        Resolution::Lowest => "lowest",
        Resolution::LowestDirect => "lowest-direct",
    };
    let mut command = asking.command();
    command.args(["pip", "compile", "wanted.txt", "--constraints", "constraints.txt", "--overrides", "overrides.txt"]);
    command.args(["--no-build", "--no-python-downloads", "--no-header", "--no-annotate", "--resolution", resolution]);
    command.args(["--python-version", &last_patch(inquiry), "--python-platform", &platform]);
    if inquiry.allows_prereleases {
        command.args(["--prerelease", "allow"]);
    }
    if let Some(folder) = &inquiry.own_torch_folder {
        command.args(["--torch-backend", folder]);
    } else if !inquiry.extra_indexes.is_empty() {
        command.args(["--index-strategy", "unsafe-best-match"]);
        command.args(inquiry.extra_indexes.iter().flat_map(|url| ["--extra-index-url", url]));
    }
    command
}

fn pip(asking: &Asking, inquiry: &Inquiry) -> Command {
    let mut command = asking.command();
    command.args(["install", "--dry-run", "--ignore-installed", "--only-binary", ":all:", "--quiet", "--report", "-"]);
    command.args([
        "--disable-pip-version-check",
        "--no-input",
        "--target",
        "unused",
        "-r",
        "wanted.txt",
        "-c",
        "constraints.txt",
    ]);
    command.args(["--python-version", &last_patch(inquiry)]);
    if inquiry.allows_prereleases {
        command.arg("--pre");
    }
    let own = inquiry.own_torch_folder.as_deref().and_then(Origin::named).and_then(Origin::index_url);
    command.args(inquiry.extra_indexes.iter().chain(&own).flat_map(|url| ["--extra-index-url", url]));
    command
}

fn taken(name: &str, version: &str) -> Taken {
    Taken { name: name_in(name).into(), version: version.into(), build: None, channel: None }
}

/// Lines such as `torch==2.7.1`.
fn from_uv(output: &str) -> Vec<Taken> {
    let pins = output.lines().filter_map(|line| line.split_whitespace().next()?.split_once("=="));
    pins.map(|(name, version)| taken(name, version)).collect()
}

/// https://pip.pypa.io/en/stable/reference/installation-report/
fn from_pip(output: &str) -> Vec<Taken> {
    let report: serde_json::Value = serde_json::from_str(output).unwrap_or_default();
    let packages = report["install"].as_array().into_iter().flatten().map(|it| &it["metadata"]);
    packages.filter_map(|it| Some(taken(it["name"].as_str()?, it["version"].as_str()?))).collect()
}
