//! Finding a Python installation from its layout on disk.

mod import_path;
pub mod keeper;
mod launcher;
mod others;
pub mod project;

use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

use super::site::Site;
use super::{Reader, text_of};
use crate::binary::source::{DiskFile, Source};
use crate::cuda::PythonVersion;
use crate::facts::{Installer, Python, Triton};
use crate::probe::command::on_path;
use crate::probe::host::read_text;
use crate::probe::trust::Origin;
use crate::probe::worker::sys;

pub struct Installation {
    pub prefix: PathBuf,
    pub interpreter: Option<PathBuf>,
    /// The folder under `lib`: `python3.11`, or `python3.13t` without the GIL.
    lib_name: Option<String>,
    /// The settings of `pyvenv.cfg`, for a virtual environment.
    venv: Option<HashMap<String, String>>,
}

/// `python`, `python3`, `python3.11` or `python3.13t`.
pub fn is_interpreter_name(name: &str) -> bool {
    let version = name.strip_prefix("python").map(|rest| rest.trim_end_matches(['t', 'm', 'd']));
    version.is_some_and(|version| version.chars().all(|c| c.is_ascii_digit() || c == '.'))
}

fn version_in(lib_name: &str) -> Option<PythonVersion> {
    lib_name.strip_prefix("python")?.trim_end_matches('t').parse().ok()
}

pub fn is_environment(reader: &Reader, folder: &Path) -> bool {
    reader.touching(folder);
    let has = |name: &&str| folder.join(name).exists();
    ["pyvenv.cfg", "conda-meta"].iter().any(has)
        || (["bin/python", "bin/python3"].iter().any(has) && !lib_names(folder).is_empty())
}

/// The `python3.N` folders under `lib` that are not links, oldest first.
fn lib_names(prefix: &Path) -> Vec<String> {
    let entries =
        ["lib", "lib64"].into_iter().flat_map(|lib| prefix.join(lib).read_dir().into_iter().flatten().flatten());
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    let mut names: Vec<String> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.retain(|name| version_in(name).is_some());
    names.sort_by_key(|name| version_in(name));
    names
}

fn venv_settings(prefix: &Path) -> Option<HashMap<String, String>> {
    let text = read_text(&prefix.join("pyvenv.cfg")).ok()?;
    let pairs = text.lines().filter_map(|line| line.split_once('='));
    Some(pairs.map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned())).collect())
}

impl Installation {
    pub fn at(reader: &Reader, prefix: &Path, interpreter: Option<PathBuf>) -> Self {
        reader.touching(prefix);
        let own = || ["bin/python", "bin/python3"].into_iter().map(|name| prefix.join(name)).find(|path| path.exists());
        let interpreter = interpreter.or_else(own);
        let real = interpreter.as_ref().and_then(|path| path.canonicalize().ok());
        let from_name = real.and_then(|real| real.file_name()?.to_str().map(str::to_owned));
        let from_name =
            from_name.filter(|name| ["lib", "lib64"].iter().any(|lib| prefix.join(lib).join(name).is_dir()));
        let lib_name = from_name.filter(|name| version_in(name).is_some()).or_else(|| lib_names(prefix).pop());
        Self { prefix: prefix.to_owned(), interpreter, lib_name, venv: venv_settings(prefix) }
    }

    /// The error says why it cannot be told.
    pub fn of_interpreter(reader: &Reader, path: &Path, origin: Origin) -> Result<Self, String> {
        if let Some(installation) = Self::from_layout(reader, path) {
            return Ok(installation);
        }
        let real = launcher::real_interpreter(reader, path, origin)?;
        Self::from_layout(reader, &real).ok_or_else(|| format!("the packages of {} cannot be found", real.display()))
    }

    /// As Python does: `pyvenv.cfg` above the link, else the tree around the real file.
    fn from_layout(reader: &Reader, path: &Path) -> Option<Self> {
        reader.touching(path);
        let prefix_of = |interpreter: &Path| Some(interpreter.parent()?.parent()?.to_owned());
        let at = |prefix: PathBuf| Self::at(reader, &prefix, Some(path.to_owned()));
        if let Some(prefix) = prefix_of(path).filter(|prefix| prefix.join("pyvenv.cfg").exists()) {
            return Some(at(prefix));
        }
        let real = path.canonicalize().ok()?;
        let is_script = DiskFile::open(&real).and_then(|file| file.up_to(0, 2)).is_ok_and(|start| start == b"#!");
        let installation = at(prefix_of(&real)?);
        let is_conda = installation.prefix.join("conda-meta").exists();
        if installation.lib_name.is_none() || (is_script && !is_conda) {
            return None;
        }
        Some(installation)
    }

    pub fn version(&self) -> Option<PythonVersion> {
        version_in(self.lib_name.as_ref()?)
    }

    pub fn describe(&self, reader: &Reader, sites: &[Site]) -> Python {
        let marker = |name: &String| {
            ["lib", "lib64"].iter().any(|lib| self.prefix.join(lib).join(name).join("EXTERNALLY-MANAGED").exists())
        };
        Python {
            interpreter_path: self.interpreter.as_deref().map(text_of),
            prefix_path: text_of(&self.prefix),
            version: self.version(),
            installer: self.installer(reader),
            externally_managed: self.venv.is_none() && self.lib_name.as_ref().is_some_and(marker),
            keeper: keeper::of(&self.prefix),
            glibc: Some(sys::glibc_version().into()),
            processor: env::consts::ARCH.into(),
            triton: self.triton(reader, sites),
            import_path: sites.iter().map(|site| text_of(&site.path)).collect(),
        }
    }

    fn triton(&self, reader: &Reader, sites: &[Site]) -> Option<Triton> {
        let site = sites.iter().find(|site| site.names.contains("triton"))?;
        let builder = site.text(reader, "triton/backends/nvidia/driver.py").unwrap_or_default();
        // A virtual environment uses the headers of the installation that it was made from.
        let home = self.venv.as_ref().and_then(|settings| Path::new(settings.get("home")?).parent());
        let real = self.interpreter.as_ref().and_then(|path| path.canonicalize().ok());
        let prefixes = [Some(self.prefix.as_path()), home, real.as_deref().and_then(|path| path.ancestors().nth(2))];
        let name = self.lib_name.as_ref()?;
        let has_header =
            |prefix: &Path| ["", "m"].iter().any(|abi| prefix.join(format!("include/{name}{abi}/Python.h")).exists());
        Some(Triton {
            has_python_header: prefixes.into_iter().flatten().any(has_header),
            needs_unversioned_libcuda: !builder.replace('"', "'").contains("libraries = ['libcuda.so.1']"),
        })
    }

    fn installer(&self, reader: &Reader) -> Installer {
        if self.venv.as_ref().is_some_and(|settings| settings.contains_key("uv")) {
            return Installer::Uv;
        }
        if !self.prefix.join("conda-meta").exists() {
            return Installer::Pip;
        }
        // The history's first command, such as "# cmd: /opt/bin/micromamba create -n x", made the environment.
        let history = read_text(&self.prefix.join("conda-meta/history")).unwrap_or_default();
        let program = history.lines().find_map(|line| line.strip_prefix("# cmd:")?.split_whitespace().next());
        let is_on_path = |name: &str| on_path(reader.files.channel, name.as_ref()).next().is_some();
        match program.and_then(|program| program.rsplit('/').next()) {
            Some("micromamba") => Installer::Micromamba,
            Some("mamba") if is_on_path("mamba") => Installer::Mamba,
            _ => Installer::Conda,
        }
    }
}
