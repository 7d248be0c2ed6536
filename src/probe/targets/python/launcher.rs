//! A `python` that is only a script which picks and starts the real one.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::probe::command::{on_path, output_of};
use crate::probe::host::read_text;
use crate::probe::targets::Reader;
use crate::probe::trust::{self, Origin};

const ANSWER_WAIT: Duration = Duration::from_secs(10);

pub fn real_interpreter(reader: &Reader, launcher: &Path, origin: Origin) -> Result<PathBuf, String> {
    if let Some(chosen) = pyenv_choice(reader, launcher) {
        return Ok(chosen);
    }

    reader.touching(launcher);
    let asked = output_of(
        trust::launcher(launcher, origin)?.args(["-I", "-S", "-c", "import sys; print(sys.executable)"]),
        ANSWER_WAIT,
    );
    let answer = asked.map_err(|error| format!("it could not be asked where its packages are: {error}"))?;
    let path = answer.lines().last().map(PathBuf::from).filter(|path| path.is_absolute());
    path.ok_or_else(|| "it does not answer as a Python interpreter does".to_owned())
}

/// Running a pyenv shim takes longer than a whole diagnosis, and its rules are simple.
fn pyenv_choice(reader: &Reader, shim: &Path) -> Option<PathBuf> {
    let root = shim.parent().filter(|folder| folder.ends_with("shims"))?.parent()?;
    let name = shim.file_name()?;
    let here = env::current_dir().unwrap_or_default();
    let mut files = here.ancestors().map(|folder| folder.join(".python-version")).chain([root.join("version")]);
    let from_variable = env::var("PYENV_VERSION").ok().filter(|versions| !versions.is_empty());
    let versions = match from_variable.or_else(|| files.find_map(|file| read_text(&file).ok())) {
        Some(versions) => versions,
        None if root.join("versions").exists() => "system".to_owned(),
        None => return None,
    };
    versions.split([':', '\n', '\r', ' ']).find_map(|version| match version {
        "system" => on_path(reader.files.channel, name).find(|path| path.parent() != shim.parent()),
        _ => Some(root.join("versions").join(version).join("bin").join(name)).filter(|path| path.exists()),
    })
}
