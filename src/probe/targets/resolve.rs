//! From a name on the command line, or none, to the kind of thing that it is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, io};

use super::python::project::Activated;
use super::python::{self, Installation, project};
use super::{Reader, listed, unread};
use crate::binary::source::{DiskFile, Source};
use crate::facts::{Chosen, Unread};
use crate::probe::command::{absolute, complaint_and_output, on_path};
use crate::probe::host::{field, read_bytes, read_text};
use crate::probe::trust::{self, Origin};
use crate::slurm::script::{self, SbatchAnswer, Script};
use crate::slurm::{apptainer, directive};
use crate::text::input;

const SBATCH_WAIT: std::time::Duration = std::time::Duration::from_secs(5);

pub enum Resolved {
    Python(Installation),
    /// A folder of installed packages, perhaps narrowed to one of them.
    Packages {
        folder: PathBuf,
        only: Option<String>,
    },
    Wheel,
    Folder,
    JobScript {
        script: Box<Script>,
        /// Its environment and its images.
        brought_in: Vec<PathBuf>,
    },
    List(listed::Kind),
    /// Apptainer's, as a file or a sandbox.
    Image,
    File(PathBuf),
    /// It exists, but what it runs cannot be told without running it.
    Opaque(String),
}

pub fn named(reader: &Reader, name: &OsStr) -> Result<PathBuf, Unread> {
    let path = Path::new(name);
    reader.touching(path);
    let is_bare = !name.as_encoded_bytes().contains(&b'/');
    match path.metadata() {
        Ok(_) => Ok(absolute(path)),
        Err(error) if is_bare && error.kind() == io::ErrorKind::NotFound => on_path(reader.files.channel, name)
            .next()
            .ok_or_else(|| unread(path, "no such file, and no such command on PATH")),
        Err(error) => Err(unread(path, error)),
    }
}

pub fn default_python(reader: &Reader) -> Option<(PathBuf, Chosen)> {
    let folder_in = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    // Conda's base environment is active in most shells without anyone having chosen it.
    let is_base = env::var_os("CONDA_DEFAULT_ENV").is_some_and(|name| name == "base");
    let conda = folder_in("CONDA_PREFIX");
    let environments = [
        (folder_in("VIRTUAL_ENV"), Chosen::ActiveEnvironment),
        (if is_base { None } else { conda.clone() }, Chosen::ActiveEnvironment),
        (Some(PathBuf::from(".venv")), Chosen::LocalVenv),
        (Some(PathBuf::from(project::PIXI)), Chosen::LocalVenv),
        (conda, Chosen::ActiveEnvironment),
    ];
    let mut environments = environments.into_iter().filter_map(|(folder, chosen)| Some((absolute(&folder?), chosen)));
    environments.find(|(folder, _)| python::is_environment(reader, folder)).or_else(|| {
        // The first folder that has either name wins, as it would for whoever set up PATH.
        let first_of = |name: &str| on_path(reader.files.channel, name.as_ref()).next();
        let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH")?).map(|folder| absolute(&folder)).collect();
        let rank = |path: &PathBuf| folders.iter().position(|folder| Some(folder.as_path()) == path.parent());
        let interpreter = ["python", "python3"].into_iter().filter_map(first_of).min_by_key(rank)?;
        Some((interpreter, Chosen::PythonOnPath))
    })
}

pub fn classify(reader: &Reader, path: &Path, chosen: Chosen) -> io::Result<Resolved> {
    reader.touching(path);
    if path.is_dir() {
        return classify_folder(reader, path);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if python::is_interpreter_name(&name) {
        let origin = if chosen == Chosen::Named { Origin::CommandLine } else { Origin::SearchPath };
        return Ok(interpreter(reader, path, origin));
    }
    let start = DiskFile::open(path)?.up_to(0, 1024)?;
    // The magic follows a line that lets the file be run (apptainer/sif, pkg/sif/sif.go).
    if start.get(32..41) == Some(b"SIF_MAGIC") {
        return Ok(Resolved::Image);
    } else if name.ends_with(".sif") {
        return Err(io::Error::other("it does not begin as a SIF image does"));
    } else if let Some(kind) = listed::Kind::of(&name) {
        return Ok(Resolved::List(kind));
    }
    let start = input::decode(&start);
    if start.starts_with("#!") && start.contains('\r') && !start.contains('\n') {
        return Err(io::Error::other(
            "its lines end in carriage returns alone, so nothing can run it; convert it with mac2unix",
        ));
    }
    if name.ends_with(".whl") {
        return Ok(Resolved::Wheel);
    }
    if let Some(mut script) = job_script(path, &name, &start)? {
        let text = read_text(path)?;
        let images = apptainer::images(&text).into_iter().map(|image| absolute(Path::new(&image)));
        let images = images.inspect(|image| reader.touching(image)).filter(|image| image.is_file());
        let mut brought_in = Vec::from_iter(images);
        match project::activated_by(reader, path, &text) {
            Some(Activated::Here(folder)) => brought_in.insert(0, folder),
            Some(Activated::Missing(line, folder)) => {
                script.missing_environment = Some((line, folder.as_path().into()))
            }
            None => {}
        }
        if !script.containers.is_empty() && always_passes_gpus(reader) {
            script.containers.iter_mut().for_each(|(_, has_nv)| *has_nv = Some(true));
        }
        if script.scheduler.is_none() {
            script.sbatch = ask_sbatch(reader, path);
        }
        return Ok(Resolved::JobScript { script: Box::new(script), brought_in });
    }
    let (program, origin) = match start.strip_prefix("#!") {
        Some(script) => script_interpreter(reader, script)?,
        None if name.ends_with(".py") => {
            let (python, _) =
                default_python(reader).ok_or_else(|| io::Error::other("no Python is on PATH to run it"))?;
            (python, Origin::SearchPath)
        }
        None => return Ok(Resolved::File(path.to_owned())),
    };
    let program_name = program.file_name().unwrap_or_default().to_string_lossy();
    Ok(if program.is_dir() {
        classify_folder(reader, &program)?
    } else if python::is_interpreter_name(&program_name) {
        interpreter(reader, &program, origin)
    } else if program_name.ends_with("sh")
        && let Some(prefix) = project::conda_prefix_of(path)
    {
        Resolved::Python(Installation::at(reader, &prefix, None))
    } else if program_name.ends_with("sh") {
        Resolved::Opaque("it is a shell script, so name the program or Python environment that it runs".to_owned())
    } else {
        Resolved::File(program)
    })
}

/// A site may set that for Apptainer (pkg/util/apptainerconf/config.go).
fn always_passes_gpus(reader: &Reader) -> bool {
    let files = ["/etc/apptainer/apptainer.conf", "/etc/singularity/singularity.conf"];
    files
        .iter()
        .filter_map(|file| reader.files.text(file).ok())
        .any(|text| field(&text, "always use nv", '=') == Some("yes"))
}

/// It submits nothing, and runs none of the script. `None` if there is no sbatch, or it has no answer.
fn ask_sbatch(reader: &Reader, script: &Path) -> Option<SbatchAnswer> {
    let program = on_path(reader.files.channel, "sbatch".as_ref()).next()?;
    reader.touching(&program);
    let mut command = trust::tool(program);
    let (complaint, _) = complaint_and_output(command.arg("--test-only").arg(script), SBATCH_WAIT).ok()?;
    if complaint.contains(" to start at ") {
        return Some(SbatchAnswer::Accepted);
    }
    let is_of_script = ["allocation failure", "error", "sbatch --help"].iter().any(|words| complaint.contains(words));
    let is_of_slurm =
        ["Unable to contact", "onfiguration source", "onfiguration file", "uthentication", "timed out", "try again"];
    if !is_of_script || is_of_slurm.iter().any(|words| complaint.contains(words)) {
        return None;
    }
    // That is all that its last line says of a bad option.
    let words = if complaint.contains("sbatch --help") { "an option is not recognised" } else { &complaint };
    Some(SbatchAnswer::Refused(words.trim_start_matches("sbatch: ").trim_start_matches("error: ").into()))
}

fn job_script(path: &Path, name: &str, start: &str) -> io::Result<Option<Script>> {
    let is_text = start.trim_start().starts_with('#')
        || [".sh", ".sbatch", ".slurm", ".job", ".pbs", ".lsf", ".sge"].iter().any(|it| name.ends_with(it));
    let bytes = if is_text { read_bytes(path)? } else { Vec::new() };
    let text = input::decode(&bytes);
    if !is_text || !script::is_job_script(name, &text) {
        return Ok(None);
    }
    let names = ["gres", "gpus", "gpus-per-node", "gpus-per-task", "partition", "constraint"];
    let from_variable = |name: &&str| {
        Some(format!("--{name}={}", env::var(format!("SBATCH_{}", name.to_uppercase().replace('-', "_"))).ok()?))
    };
    let script = script::read(&text, &names.iter().filter_map(from_variable).collect::<Vec<_>>());
    let refusal = if script.scheduler.is_none() { directive::refusal_of(&bytes).or(script.refusal) } else { None };
    Ok(Some(Script { refusal, ..script }))
}

fn interpreter(reader: &Reader, path: &Path, origin: Origin) -> Resolved {
    Installation::of_interpreter(reader, path, origin).map_or_else(Resolved::Opaque, Resolved::Python)
}

/// The program after `#!`, looking through `env`.
fn script_interpreter(reader: &Reader, script: &str) -> io::Result<(PathBuf, Origin)> {
    let mut lines = script.lines();
    let mut words = lines.next().unwrap_or_default().split_whitespace();
    let mut program = words.next().unwrap_or_default().to_owned();
    if program.ends_with("/env") {
        program = words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or_default().to_owned();
    }
    // Where the path is long or has spaces, pip and uv go through the shell: '''exec' "/path/python" "$0" "$@"
    if let Some(exec) = lines.next().and_then(|line| line.strip_prefix("'''exec' ")).and_then(shlex::split) {
        program = exec.into_iter().next().unwrap_or_default();
    }
    if !program.contains('/')
        && let Some(path) = on_path(reader.files.channel, program.as_ref()).next()
    {
        return Ok((path, Origin::SearchPath));
    }
    let unusable = |why: Unread| io::Error::other(format!("its interpreter {program}: {}", why.message));
    Ok((named(reader, program.as_ref()).map_err(unusable)?, Origin::Target))
}

fn classify_folder(reader: &Reader, folder: &Path) -> io::Result<Resolved> {
    let names: Vec<String> =
        folder.read_dir()?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let has = |name: &str| names.iter().any(|found| found == name);
    Ok(if has(".singularity.d") {
        Resolved::Image
    } else if python::is_environment(reader, folder) {
        Resolved::Python(Installation::at(reader, folder, None))
    } else if names.iter().any(|name| name.ends_with(".dist-info")) || folder.join("torch/version.py").exists() {
        Resolved::Packages { folder: folder.to_owned(), only: None }
    } else if folder.ends_with("torch")
        && has("version.py")
        && let Some(parent) = folder.parent()
    {
        Resolved::Packages { folder: parent.to_owned(), only: Some("torch".to_owned()) }
    } else if let Some(environment) = project::environment_in(reader, folder) {
        Resolved::Python(Installation::at(reader, &environment, None))
    } else {
        Resolved::Folder
    })
}
