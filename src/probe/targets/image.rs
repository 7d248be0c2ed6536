//! Container images. The user's own engine runs gpucheck inside one, with no network and no GPU, and nothing is pulled.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::{Piece, Reader, survey, text_of};
use crate::binary::source::DiskFile;
use crate::cuda::images;
use crate::facts::{Chosen, CompatibilityLibrary, Image, StepKind, Target};
use crate::probe::command::{complaint_and_output, on_path, outcome_of};
use crate::probe::host::{Root, driver_files};
use crate::probe::sweeper::Sweeper;
use crate::probe::trust;
use crate::probe::worker::Session;

/// Where gpucheck is mounted, and the hidden subcommand that it is given there.
const INSIDE: [&str; 2] = ["/.gpucheck", "inside-image"];
/// Without FUSE, Apptainer first unpacks the whole image. The diagnosis's own deadline ends it sooner.
const PATIENCE: Duration = Duration::from_secs(3600);
const COMPATIBILITY_FOLDER: &str = "/usr/local/cuda/compat";

fn engines(reader: &Reader, names: [&str; 2]) -> io::Result<Vec<PathBuf>> {
    let found: Vec<PathBuf> =
        names.iter().filter_map(|name| on_path(reader.files.channel, name.as_ref()).next()).collect();
    if found.is_empty() {
        return Err(io::Error::other(format!(
            "judging an image takes {} or {}, and neither is on PATH",
            names[0], names[1]
        )));
    }
    Ok(found)
}

fn mount() -> io::Result<String> {
    Ok(format!("{}:{}:ro", std::env::current_exe()?.display(), INSIDE[0]))
}

pub fn read_file(reader: &Reader, path: &Path) -> io::Result<()> {
    let engine = &engines(reader, ["apptainer", "singularity"])?[0];
    // The image's own scripts and loader run, so root hands it to its owner.
    let (mut command, _) = trust::program_with(engine, &[path]);
    command.args(["--silent", "exec", "--containall", "--net", "--network", "none", "--bind", &mount()?]);
    // These would give it the GPUs, or the host's folders.
    for (name, _) in std::env::vars_os() {
        if ["APPTAINER", "SINGULARITY"].iter().any(|start| {
            ["_NV", "_BIND", "_MOUNT", "ENV_"]
                .iter()
                .any(|end| name.to_string_lossy().starts_with(&format!("{start}{end}")))
        }) {
            command.env_remove(name);
        }
    }
    ask(reader, command.arg(path).args(INSIDE), &text_of(path))
}

pub fn read_from_engine(reader: &Reader, name: &str) -> io::Result<()> {
    if !name.starts_with(|letter: char| letter.is_ascii_alphanumeric()) {
        return Err(io::Error::other("that is not the name of an image"));
    }
    let has_it = |engine: &&PathBuf| {
        let mut command = trust::tool(engine);
        outcome_of(command.args(["image", "inspect", name]), PATIENCE, |mut out| out.read_to_end(&mut Vec::new()))
            .is_ok_and(|(_, has_succeeded)| has_succeeded)
    };
    let engines = engines(reader, ["podman", "docker"])?;
    reader.files.channel.calling("the container engine", StepKind::Import);
    let Some(engine) = engines.iter().find(has_it) else {
        let engine = engines[0].file_name().unwrap_or_default().display();
        return Err(io::Error::other(format!(
            "the image is not here, or the engine does not answer, and gpucheck never pulls one; `{engine} images` tells which"
        )));
    };
    let container = format!("gpucheck-{:016x}", fastrand::u64(..));
    let mut command = trust::tool(engine);
    command.args([
        "run",
        "--rm",
        &format!("--name={container}"),
        "--pull=never",
        "--network=none",
        "--cap-drop=ALL",
        "--security-opt=no-new-privileges",
        "--security-opt=label=disable",
    ]);
    // `void` keeps NVIDIA's runtime, where that is the default, from adding GPUs or refusing the image.
    command.args([
        "--env=NVIDIA_VISIBLE_DEVICES=void",
        "--volume",
        &mount()?,
        "--entrypoint",
        INSIDE[0],
        name,
        INSIDE[1],
    ]);
    let sweeper = Sweeper::start(engine, &container)?;
    ask(reader, &mut command, &format!("docker://{name}"))?;
    sweeper.dismiss();
    Ok(())
}

fn ask(reader: &Reader, command: &mut Command, name: &str) -> io::Result<()> {
    let named = |target| {
        Piece::Start(Box::new(Target {
            path: name.into(),
            chosen: Chosen::Named,
            script: None,
            complete: false,
            ..target
        }))
    };
    reader.files.channel.publish(&named(Target::default()));
    reader.files.channel.calling("the container engine", StepKind::Import);
    let (complaint, output) = complaint_and_output(command, PATIENCE)?;
    // The image's own start-up scripts may print first.
    let Some(Ok(mut target)) = output.lines().next_back().map(serde_json::from_str::<Target>) else {
        let advice =
            if complaint.contains("GLIBC_") { "; the portable build of gpucheck runs in older images" } else { "" };
        return Err(io::Error::other(format!("gpucheck could not be run inside it: {complaint}{advice}")));
    };
    // Whatever it answers, it stays marked as an image.
    target.image.get_or_insert_default();
    if !target.complete {
        reader.could_not_read(Path::new(name), "it could not be read to the end");
    }
    target.unread.drain(..).for_each(|unread| reader.files.channel.publish(&Piece::Unread(unread)));
    reader.files.channel.publish(&named(target));
    Ok(())
}

/// The image's default Python environment, and what the image declares.
pub fn from_inside(session: &Session) -> Target {
    let found = survey(session, &Root::new("/".into()), &[], false).pop();
    let image = Image { conditions: conditions(), compatibility: compatibility_library() };
    Target {
        image: Some(image),
        other_pythons: Vec::new(),
        ..found.unwrap_or(Target { complete: true, ..Target::default() })
    }
}

/// As nvidia-container-toolkit reads them (internal/config/image/cuda_image.go).
fn conditions() -> Vec<images::Condition> {
    let variable = |name| std::env::var(name).ok();
    if variable("NVIDIA_DISABLE_REQUIRE")
        .is_some_and(|value| ["1", "t", "true"].contains(&value.to_lowercase().as_str()))
    {
        return Vec::new();
    }
    let is_condition = |name: &str| name.starts_with("NVIDIA_REQUIRE_") && !name.starts_with("NVIDIA_REQUIRE_JETPACK");
    let declared = std::env::vars_os()
        .filter(|(name, _)| name.to_str().is_some_and(is_condition))
        .filter_map(|(_, value)| value.into_string().ok());
    let implied = if variable("NVIDIA_REQUIRE_CUDA").is_none() { variable("CUDA_VERSION") } else { None };
    let implied = implied.map(|version| format!("cuda>={}", version.split('.').take(2).collect::<Vec<_>>().join(".")));
    declared.chain(implied).map(|value| images::condition(&value)).collect()
}

fn compatibility_library() -> Option<CompatibilityLibrary> {
    Path::new(COMPATIBILITY_FOLDER).read_dir().ok()?.flatten().find_map(|entry| {
        let name = entry.file_name();
        let version =
            name.to_str()?.strip_prefix("libcuda.so.").filter(|version| version.contains('.'))?.parse().ok()?;
        let accepted_branches = driver_files::accepted_branches(&DiskFile::open(&entry.path()).ok()?);
        Some(CompatibilityLibrary { version, accepted_branches })
    })
}
