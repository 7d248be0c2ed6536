//! Running the user's own pip, uv or conda on the copy, with their own settings, and on binaries alone.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use rustix::process::Signal;
use serde_json::Value;

use super::child::{self, Printed};
use super::index::{self, Wheels};
use super::record::Obstacle;
use super::{Original, Workspace};
use crate::checks::install::{Install, Step};
use crate::facts::Installer as Kind;
use crate::packaging::Origin;
use crate::packaging::version::normalised;
use crate::probe::{first_on_path, trust};
use crate::text::{os, pattern};

const LONGEST_COMPLAINT: usize = 400;
const PYPI: &str = "https://pypi.org/simple";

pub enum Failure {
    /// In the installer's own words, less any password.
    Refused(String),
    /// No other attempt would fare better.
    Stopped(Obstacle),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

pub struct Installer<'a> {
    environment: &'a Original,
    workspace: &'a Workspace,
    deadline: Instant,
    /// `None` for the environment's own pip.
    uv: Option<PathBuf>,
    /// Learnt from the installer, once there is a copy to run it in.
    settings: std::cell::OnceCell<Settings>,
}

#[derive(Default)]
struct Settings {
    indexes: Vec<String>,
    certificates: Option<String>,
    /// uv cannot link from its cache to here.
    needs_own_cache: bool,
}

impl<'a> Installer<'a> {
    pub fn new(environment: &'a Original, workspace: &'a Workspace, deadline: Instant) -> Self {
        let has_pip = environment.sites.iter().any(|site| environment.prefix.join(site).join("pip").is_dir());
        let wants_uv = environment.python.installer == Kind::Uv || !has_pip;
        // uv names itself in this variable to what it runs.
        let uv = if wants_uv { first_on_path("uv".as_ref()).or(env::var_os("UV").map(PathBuf::from)) } else { None };
        Self { environment, workspace, deadline, uv, settings: Default::default() }
    }

    fn copy_python(&self) -> PathBuf {
        let bin = self.workspace.copy().join("bin");
        if bin.join("python").exists() { bin.join("python") } else { bin.join("python3") }
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = trust::tool(program);
        command.envs(self.environment.variables_for(&self.workspace.copy()));
        // A cluster's /tmp is often too small for torch.
        command.env("TMPDIR", self.workspace.scratch()).env("NO_COLOR", "1");
        command
    }

    /// `-I` keeps the user's `~/.local` out of its sight, and so out of its reach.
    fn python(&self) -> Command {
        let mut command = self.command(&self.copy_python());
        command.args(["-I", "-B"]);
        command
    }

    /// The copy's `bin/pip` would start the original's Python.
    fn pip(&self, action: &str) -> Result<Command, Failure> {
        let Some(uv) = &self.uv else {
            if !self.environment.sites.iter().any(|site| self.workspace.copy().join(site).join("pip").is_dir()) {
                let program = if self.environment.python.installer == Kind::Uv { "uv" } else { "pip or uv" };
                return Err(Failure::Stopped(Obstacle::NoInstaller { program: program.into() }));
            }
            let mut command = self.python();
            command.args(["-m", "pip", "--disable-pip-version-check", "--no-input", action]).env("PIP_USER", "0");
            return Ok(command);
        };
        let mut command = self.command(uv);
        command.args(["pip", action, "--no-python-downloads", "--python"]).arg(self.copy_python());
        if self.settings.get().is_some_and(|it| it.needs_own_cache) {
            command.env("UV_CACHE_DIR", self.workspace.scratch().join("uv"));
        }
        Ok(command)
    }

    fn settings(&self) -> Result<&Settings, Failure> {
        if let Some(settings) = self.settings.get() {
            return Ok(settings);
        }
        let settings = match &self.uv {
            Some(uv) => self.settings_of_uv(uv)?,
            None => self.settings_of_pip()?,
        };
        Ok(self.settings.get_or_init(|| settings))
    }

    fn settings_of_pip(&self) -> Result<Settings, Failure> {
        let listed = self.run(self.pip("config")?.arg("list"))?.output;
        let value = |key: &str| {
            let line = |section| listed.lines().find_map(|it| it.strip_prefix(&format!("{section}.{key}=")));
            [":env:", "install", "global"]
                .into_iter()
                .find_map(line)
                .map(|it| it.trim_matches('\'').replace("\\n", " "))
        };
        if let Some(key) = ["target", "prefix", "root", "python"].into_iter().find(|key| value(key).is_some()) {
            return Err(Failure::Stopped(Obstacle::Redirected { setting: key.into() }));
        }
        let mut indexes = vec![value("index-url").unwrap_or_else(|| PYPI.to_owned())];
        indexes.extend(value("extra-index-url"));
        if value("no-index").is_some_and(|it| !["0", "false", "no", "off"].contains(&it.as_str())) {
            indexes.clear();
        }
        Ok(Settings { indexes, certificates: value("cert"), needs_own_cache: false })
    }

    fn settings_of_uv(&self, uv: &Path) -> Result<Settings, Failure> {
        let nothing = self.workspace.scratch().join("nothing.txt");
        fs::write(&nothing, "")?;
        // Even a dry run would make the folder.
        let shown = self.run(self.pip("install")?.args(["--show-settings", "-r"]).arg(&nothing));
        if shown.is_ok_and(|it| it.output.contains(" target: Some(") || it.output.contains(" prefix: Some(")) {
            return Err(Failure::Stopped(Obstacle::Redirected { setting: "target or prefix".into() }));
        }
        let listed = self.run(self.pip("compile")?.args(["--emit-index-url", "--no-header"]).arg(&nothing));
        let listed = listed.map(|it| it.output).unwrap_or_default();
        let indexes = listed.lines().filter_map(|line| Some(line.split_once("index-url ")?.1.to_owned())).collect();
        // Where it cannot link it copies, and some releases then write into a file that is already there.
        let cache = PathBuf::from(self.run(self.command(uv).args(["cache", "dir"]))?.output.trim());
        let needs_own_cache = fs::hard_link(cache.join("CACHEDIR.TAG"), self.workspace.scratch().join("link")).is_err();
        Ok(Settings { indexes, certificates: None, needs_own_cache })
    }

    fn install(&self, install: &Install) -> Result<Command, Failure> {
        self.settings()?;
        let mut command = self.pip("install")?;
        command.args(if self.uv.is_some() {
            ["--link-mode", "hardlink"]
        } else {
            ["--no-compile", "--no-warn-script-location"]
        });
        let target = install.target.as_ref().map(|it| self.environment.redirected(it, &self.workspace.copy()));
        let words = Install { target, wheels_only: vec![":all:".to_owned()], ..install.clone() }.words();
        command.args(words.iter().map(|word| os::from_text(word)));
        Ok(command)
    }

    fn conda(&self, action: &str) -> Result<Command, Failure> {
        let own = match self.environment.python.installer {
            Kind::Micromamba => "micromamba",
            Kind::Mamba => "mamba",
            _ => "conda",
        };
        // They are shell functions once set up, and then these variables name the programs.
        let variables = if own == "conda" { ["CONDA_EXE", "MAMBA_EXE"] } else { ["MAMBA_EXE", "CONDA_EXE"] };
        let named = variables.into_iter().filter_map(env::var_os).map(PathBuf::from).filter(|path| path.is_file());
        let others = ["micromamba", "mamba", "conda"].into_iter().filter_map(|name| first_on_path(name.as_ref()));
        let Some(program) = first_on_path(own.as_ref()).into_iter().chain(named).chain(others).next() else {
            return Err(Failure::Stopped(Obstacle::NoInstaller { program: own.into() }));
        };
        let mut command = self.command(&program);
        command.args([action, "-y", "-p"]).arg(self.workspace.copy());
        // Otherwise the copy would be listed in ~/.conda/environments.txt.
        command.env("CONDA_REGISTER_ENVS", "false").env("MAMBA_REGISTER_ENVS", "false");
        Ok(command)
    }

    /// `None` for a step that runs no installer.
    fn command_for(&self, step: &Step) -> Result<Option<Command>, Failure> {
        let mut command;
        match step {
            Step::Install(install) => command = self.install(install)?,
            Step::Uninstall(names) => {
                self.settings()?;
                command = self.pip("uninstall")?;
                command.args(if self.uv.is_none() { Some("-y") } else { None }).args(names);
            }
            Step::CondaInstall { specifications, as_if_cuda } => {
                command = self.conda("install")?;
                command.args(["-c", "conda-forge"]).args(specifications);
                command.envs(as_if_cuda.map(|cuda| ("CONDA_OVERRIDE_CUDA", cuda.to_string())));
            }
            Step::CondaReinstall(name) => {
                command = self.conda("install")?;
                command.args(["-c", "conda-forge", "--force-reinstall", name]);
            }
            Step::CondaRemove(names) => {
                command = self.conda("remove")?;
                command.arg("--force").args(names);
            }
            Step::Link { .. } | Step::Export(_) => return Ok(None),
        }
        Ok(Some(command))
    }

    pub fn take(&self, step: &Step) -> Result<(), Failure> {
        if let Step::Link { path, to } = step {
            let link = PathBuf::from(os::from_text(&self.environment.redirected(path, &self.workspace.copy())));
            if !link.starts_with(self.workspace.copy()) {
                return Err(Failure::Refused(format!("{path} is outside the environment")));
            }
            let _ = fs::remove_file(&link);
            std::os::unix::fs::symlink(to, link)?;
        }
        match self.command_for(step)? {
            Some(mut command) => self.run(&mut command).map(drop),
            None => Ok(()),
        }
    }

    /// How many packages the step would bring, and their size if the index gives it.
    pub fn preview(&self, step: &Step) -> Result<Option<(usize, Option<u64>)>, Failure> {
        let Some(mut command) = self.command_for(step)? else { return Ok(None) };
        let json = |printed: Printed| serde_json::from_str::<Value>(&printed.output).unwrap_or_default();
        let (origin, pins): (Origin, Vec<(String, String)>) = match step {
            Step::CondaInstall { .. } => {
                let plan = self.run(command.args(["--dry-run", "--json"])).map(json).unwrap_or_default();
                let Some(linked) = plan["actions"]["LINK"].as_array() else { return Ok(None) };
                let fetched = plan["actions"]["FETCH"].as_array().into_iter().flatten();
                return Ok(Some((linked.len(), fetched.map(|it| it["size"].as_u64()).sum())));
            }
            Step::Install(install) if self.uv.is_some() => {
                let printed = self.run(command.arg("--dry-run"))?.errors;
                let added = printed.lines().filter_map(|line| line.strip_prefix(" + ")?.split_once("=="));
                (install.origin, added.map(|(name, version)| (name.to_owned(), version.to_owned())).collect())
            }
            Step::Install(install) => {
                let report = match self.run(command.args(["--dry-run", "--quiet", "--report", "-"])) {
                    // It came in pip 22.2.
                    Err(Failure::Refused(complaint)) if complaint.contains("no such option") => return Ok(None),
                    printed => json(printed?),
                };
                let added = report["install"].as_array().into_iter().flatten().map(|it| &it["metadata"]);
                let pin = |it: &Value| Some((normalised(it["name"].as_str()?), it["version"].as_str()?.to_owned()));
                (install.origin, added.filter_map(pin).collect())
            }
            _ => return Ok(None),
        };
        let wheels = self.wheels(&Vec::from_iter(pins.iter().map(|(name, _)| name.as_str())), origin)?;
        let sizes = pins.iter().map(|(name, version)| wheels.size(name, version, &self.environment.python));
        Ok(Some((pins.len(), sizes.sum())))
    }

    /// Empty where the index cannot be read.
    pub fn wheels(&self, names: &[&str], origin: Origin) -> Result<Wheels, Failure> {
        let settings = self.settings()?;
        let mut command = self.python();
        command.args(["-S", "-c", index::SCRIPT]).args(names);
        command.env("GPUCHECK_INDEXES", origin.index_url().unwrap_or_else(|| settings.indexes.join(" ")));
        command.envs(settings.certificates.as_ref().map(|path| ("SSL_CERT_FILE", path)));
        Ok(self.run(&mut command).ok().and_then(|it| serde_json::from_str(&it.output).ok()).unwrap_or_default())
    }

    /// The changes to the variables under which the copy is judged. `steps` may ask for some.
    pub fn variables_after(&self, steps: &[Step]) -> Vec<(OsString, OsString)> {
        let copy = self.workspace.copy();
        let mut variables = self.environment.variables_for(&copy);
        for step in steps {
            let Step::Export(export) = step else { continue };
            let so_far = variables.iter().rfind(|(name, _)| name == export.variable).map(|(_, value)| value.clone());
            let mut value = os::from_text(&self.environment.redirected(&export.value, &copy));
            if let Some(rest) =
                so_far.or_else(|| env::var_os(export.variable)).filter(|it| export.prepends && !it.is_empty())
            {
                value.push(":");
                value.push(rest);
            }
            variables.push((export.variable.into(), value));
        }
        variables
    }

    fn run(&self, command: &mut Command) -> Result<Printed, Failure> {
        let printed = child::run(command, &self.workspace.scratch(), Some(self.deadline), Signal::KILL)?;
        // Its whole output may hold an address, or a piece of one, with a token in it.
        log::debug!("it ended with {}", printed.status);
        if printed.status.success() {
            return Ok(printed);
        }
        Err(Failure::Refused(
            complaint(&printed).unwrap_or_else(|| format!("the installer ended with {}", printed.status)),
        ))
    }
}

/// A token may be anywhere in an address, so only its host is kept.
fn with_hosts_only(text: &str) -> String {
    let text = pattern(r"with url: \S+ ?").replace_all(text, "");
    pattern(r"\w+://(?:\S*@)?([^\s/?)]*)\S*?(\)?(?:\s|$))").replace_all(&text, "$1$2").into_owned()
}

/// What went wrong, on one line.
fn complaint(printed: &Printed) -> Option<String> {
    let text = if printed.errors.trim().is_empty() { &printed.output } else { &printed.errors };
    // pip takes an index that it cannot reach for one that has nothing.
    if text.contains("Retrying (Retry(total=0") {
        return Some("the index cannot be reached".to_owned());
    }
    let is_chatter =
        |line: &&str| ["warning", "using ", "[notice]"].iter().any(|it| line.to_lowercase().starts_with(it));
    let lines = Vec::from_iter(text.lines().filter(|line| !is_chatter(line)));
    // A traceback ends in what matters.
    let lines = if text.contains("Traceback (most") { &lines[lines.len().saturating_sub(1)..] } else { &lines[..] };
    let words = lines.iter().flat_map(|line| line.split_whitespace()).filter(|word| word.chars().any(|c| c.is_ascii()));
    let line = Vec::from_iter(words).join(" ");
    let line = pattern(r"\(from versions:[^)]*\) ?|ERROR: ").replace_all(&line, "");
    let line = with_hosts_only(&line);
    if line.is_empty() { None } else { Some(line.chars().take(LONGEST_COMPLAINT).collect()) }
}
