//! Asks the user's own installer what it would install. It gets names and versions alone, in a folder of its own,
//! and is told to build nothing, so none of a project's code runs.

mod conda;
mod pypi;

use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::worker::{Channel, Patience, Request, Session, Worker};
use super::{command, trust};
use crate::facts::project::Part;
use crate::facts::{Inquiry, Installer, InstallerAnswer, Probe, Reply, Resolved, StepKind};
use crate::packaging::known::from_conda_name;

const LONGEST_COMPLAINT: usize = 600;
/// Left for the worker to say that the installer gave no answer.
const MARGIN: Duration = Duration::from_secs(1);

pub fn ask(session: &Session, inquiries: Vec<Inquiry>, parts: Vec<Part>) -> Option<Resolved> {
    let first = inquiries.first()?;
    let mut resolved = Resolved {
        python: first.python,
        platform: first.platform,
        parts,
        answers: Vec::new(),
        as_installs: Default::default(),
    };
    for mut inquiry in inquiries {
        for pin in &mut inquiry.kept {
            if let Some(version) = last_taken(&resolved.answers, &pin.name) {
                pin.specifier = format!("=={version}").into();
            }
        }
        let (install, is_conda) = (inquiry.install, inquiry.is_conda);
        let limit = session.wait_for(StepKind::Import, Patience::Full).saturating_sub(MARGIN);
        let request = Request::Installer { inquiry: Box::new(inquiry), limit };
        let answer: Option<InstallerAnswer> =
            Worker::start(session, &[]).ask(Probe::Installer, &request, Patience::Full);
        let reply = Reply::Failed("it did not finish".into());
        resolved.answers.push(answer.unwrap_or(InstallerAnswer { install, is_conda, installer: None, reply }));
    }
    Some(resolved)
}

/// Without its label, since the next install may not ask the index that has that build.
fn last_taken<'a>(answers: &'a [InstallerAnswer], name: &str) -> Option<&'a str> {
    answers.iter().rev().find_map(|answer| {
        let Reply::Packages { taken, .. } = &answer.reply else { return None };
        taken.iter().find(|it| from_conda_name(&it.name) == name)?.version.split('+').next()
    })
}

/// One installer, and how long it may take in all.
struct Asking<'a> {
    program: &'a Path,
    folder: &'a Path,
    deadline: Instant,
}

impl Asking<'_> {
    fn command(&self) -> Command {
        let mut command = trust::tool(self.program);
        command.current_dir(self.folder).env("NO_COLOR", "1");
        command
    }

    /// Its standard output, and its standard error on one line.
    fn run(&self, command: &mut Command) -> io::Result<(String, String)> {
        let mut errors = tempfile::tempfile()?;
        let limit = self.deadline.saturating_duration_since(Instant::now());
        let output = command::text_from(command.stderr(errors.try_clone()?), limit)?;
        errors.rewind()?;
        let mut bytes = Vec::new();
        errors.take(1 << 20).read_to_end(&mut bytes)?;
        Ok((output, one_line(&String::from_utf8_lossy(&bytes))))
    }
}

fn one_line(text: &str) -> String {
    // uv and micromamba draw trees around their words.
    let lines = text.lines().filter(|line| !line.to_lowercase().starts_with("warning"));
    let words = lines.flat_map(str::split_whitespace).filter(|word| word.chars().any(|c| c.is_ascii()));
    // An index's address may hold a token.
    Vec::from_iter(words.map(|word| if word.contains("://") { "(an address)" } else { word })).join(" ")
}

fn shortened(complaint: &str) -> crate::facts::Message {
    let text = if complaint.is_empty() { "it gave no answer" } else { complaint };
    text.chars().take(LONGEST_COMPLAINT).collect::<String>().into()
}

pub fn observe(channel: &Channel, inquiry: &Inquiry, limit: Duration) {
    let deadline = Instant::now() + limit;
    let programs: &[(&str, Installer)] = if inquiry.is_conda {
        &[("micromamba", Installer::Micromamba), ("mamba", Installer::Mamba), ("conda", Installer::Conda)]
    } else {
        &[("uv", Installer::Uv), ("pip", Installer::Pip), ("pip3", Installer::Pip)]
    };
    let found = programs.iter().find_map(|&(name, it)| Some((command::on_path(channel, name.as_ref()).next()?, it)));
    let ask = |(program, installer): &(std::path::PathBuf, Installer)| {
        channel.calling("resolve", StepKind::Import);
        let folder = tempfile::tempdir()?;
        // Root runs another user's installer as that user, who must be able to read the list.
        std::fs::set_permissions(folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        let asking = Asking { program, folder: folder.path(), deadline };
        if inquiry.is_conda { conda::ask(&asking, inquiry) } else { pypi::ask(&asking, *installer, inquiry) }
    };
    let reply = match found.as_ref().map(ask) {
        Some(Ok(reply)) => reply,
        Some(Err(error)) => Reply::Failed(io::Error::to_string(&error).into()),
        None if inquiry.is_conda => Reply::Failed("none of micromamba, mamba and conda is on PATH".into()),
        None => Reply::Failed("neither uv nor pip is on PATH".into()),
    };
    let installer = found.map(|(_, installer)| installer);
    channel.publish(&InstallerAnswer { install: inquiry.install, is_conda: inquiry.is_conda, installer, reply });
}

/// Anything else could be read as an option or a path.
fn is_plain_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
