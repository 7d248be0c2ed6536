//! The options, in groups that subcommands share.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ColorChoice, Parser, ValueEnum};
use strum::VariantArray;

use super::commands::Subcommand;
use super::output::Manner;
use crate::checks::CheckId;
use crate::cuda::{DriverVersion, PythonVersion, gpu_models};
use crate::facts::project::Part;
use crate::packaging::Platform;
use crate::probe::{is_interpreter_name, is_requirement};
use crate::question::{AssumedGpu, ExpectedFit, Feature};

/// Why can't this program, as this user, use this GPU here, and what fixes it?
#[derive(Parser)]
#[command(name = "gpucheck", version, after_help = super::examples::GENERAL)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Subcommand,
}

/// Puts the subcommand first, so that options may precede it, and supplies `doctor` if there is none.
pub fn with_subcommand(definition: &clap::Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let options = || definition.get_subcommands().flat_map(clap::Command::get_arguments);
    let takes_value = |word: &str| {
        let is_named = |it: &&clap::Arg| {
            it.get_long() == word.strip_prefix("--").or(Some(""))
                || it.get_short().is_some_and(|it| word == format!("-{it}"))
        };
        options()
            .find(is_named)
            .is_some_and(|option| option.get_action().takes_values() && !option.is_require_equals_set())
    };
    let mut position = 1;
    while let Some(option) =
        arguments.get(position).and_then(|it| it.to_str()).filter(|it| it.starts_with('-') && *it != "--")
    {
        if position == 1 && ["-h", "--help", "-V", "--version"].contains(&option) {
            return arguments;
        }
        position += if takes_value(option) { 2 } else { 1 };
    }
    let word = arguments.get(position).map(|word| word.to_string_lossy());
    // Any other bare word is left for clap, which suggests the subcommand that was meant.
    let is_target = |word: &str| {
        word.contains(['/', '.']) || is_requirement(word) || is_interpreter_name(word) || Path::new(word).exists()
    };
    let is_subcommand = word
        .is_some_and(|word| definition.find_subcommand(word.as_ref()).is_some() || !(word == "--" || is_target(&word)));
    let subcommand = if is_subcommand { arguments.remove(position) } else { "doctor".into() };
    arguments.insert(arguments.len().min(1), subcommand);
    arguments
}

/// Told from the raw arguments, because even bad usage must be reported in that way.
pub fn manner(arguments: &[OsString]) -> Manner {
    let arguments = arguments.split(|it| it == "--").next().unwrap_or_default();
    let has_format = |format: &str| {
        arguments.iter().any(|it| *it == *format!("--format={format}"))
            || arguments.windows(2).any(|it| it[0] == "--format" && it[1] == format)
    };
    let chosen = arguments.iter().rfind(|it| *it == "--redact" || *it == "--no-redact");
    Manner {
        as_json: has_format("json") || arguments.iter().any(|it| it == "--json"),
        redacts: chosen.map_or_else(|| has_format("markdown"), |option| option == "--redact"),
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Markdown,
    Json,
    Line,
    Prometheus,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FailOn {
    Error,
    Warning,
    Never,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Ability {
    /// Compiling CUDA extensions
    Build,
    /// Reading the performance counters, as Nsight Compute does
    Profiling,
    /// Sampling GPU metrics, as Nsight Systems does
    GpuMetrics,
    /// Direct copies between every two visible GPUs
    PeerAccess,
    /// cudaMallocManaged
    ManagedMemory,
    /// Mapping host memory for the GPU
    HostMapping,
    /// NVENC and NVDEC
    Video,
    /// EGL or Vulkan, with no display
    Graphics,
}

impl Ability {
    pub fn feature(self) -> Option<Feature> {
        match self {
            Self::Build => None,
            Self::Profiling => Some(Feature::Profiling),
            Self::GpuMetrics => Some(Feature::GpuMetrics),
            Self::PeerAccess => Some(Feature::PeerAccess),
            Self::ManagedMemory => Some(Feature::ManagedMemory),
            Self::HostMapping => Some(Feature::HostMapping),
            Self::Video => Some(Feature::Video),
            Self::Graphics => Some(Feature::Graphics),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The form of the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write the report to FILE, atomically
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// Replace names, private path parts and UUIDs with stand-ins [default for Markdown]
    #[arg(long, overrides_with = "no_redact")]
    pub redact: bool,
    /// Keep them, even in Markdown
    #[arg(long)]
    no_redact: bool,
    /// Show every note, every check and more about each GPU
    #[arg(short, long)]
    pub verbose: bool,
    /// When to use colour; NO_COLOR is honoured
    #[arg(long, value_enum, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

impl Output {
    /// `None` for standard output.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn format(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }

    /// For a failure that is not the whole answer, and so is no JSON document.
    pub fn aside(&self) -> Manner {
        Manner { as_json: false, redacts: self.redacts() }
    }

    pub fn redacts(&self) -> bool {
        self.redact || (self.format() == Format::Markdown && !self.no_redact)
    }
}

/// Options of every command that diagnoses one machine.
#[derive(Args)]
pub struct Common {
    /// Diagnose a saved JSON report in place of this machine; - is standard input
    #[arg(long, value_name = "FILE")]
    pub from: Option<PathBuf>,
    /// Do not count this check's findings; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = CheckId::from_str)]
    pub ignore: Vec<CheckId>,
    /// The least finding that makes the exit status 1
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "error")]
    pub fail_on: FailOn,
    /// Limit on the whole diagnosis; a report is still printed [default: 90; 300 where packages are imported; 24 for health; 90 beyond --seconds for stress]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// Read /proc, /sys, /dev and /etc under this folder
    #[arg(long, hide = true, default_value = "/")]
    pub sysroot: PathBuf,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args, Default)]
pub struct MachineOptions {
    /// Fewer usable GPUs than this is an error
    #[arg(long, value_name = "N")]
    pub expect_gpus: Option<u32>,
    /// Lacking this is an error
    #[arg(long, value_enum, value_name = "ABILITY", value_delimiter = ',')]
    pub require: Vec<Ability>,
    /// Create no CUDA context, and import nothing
    #[arg(long)]
    pub passive: bool,
}

#[derive(Args, Default)]
pub struct ProcessOptions {
    /// Judge this running process: its program, environment and loaded libraries
    #[arg(long, value_name = "PID", conflicts_with = "from")]
    pub pid: Option<u32>,
}

#[derive(Args, Default)]
pub struct BuildOptions {
    /// A Python interpreter or environment, wheel, program, library, other CUDA binary, folder, Slurm job script,
    /// command on PATH, requirement, requirements or lock file, pyproject.toml, environment.yml, setup.py, Dockerfile,
    /// .sif or docker://NAME
    /// [default: the active environment, ./.venv or the Python on PATH]
    #[arg(value_name = "TARGET", conflicts_with = "from")]
    pub targets: Vec<OsString>,
    #[command(flatten)]
    pub assume: AssumeOptions,
    #[command(flatten)]
    pub parts: PartOptions,
    /// Ask your own uv, pip or conda what a project would install. It uses the network, and installs and builds nothing
    #[arg(long, conflicts_with = "from")]
    pub resolve: bool,
    /// A worse fit, or one that cannot be told, is an error
    #[arg(long, value_enum, value_name = "FIT")]
    pub expect_fit: Option<ExpectedFit>,
    /// Import each GPU package and compute with it, even in a named target or after an error [default: only in
    /// doctor, for the active Python]
    #[arg(long, conflicts_with_all = ["from", "passive"])]
    pub import: bool,
    /// Only read the active Python, and run none of its packages
    #[arg(long, conflicts_with = "import")]
    pub no_import: bool,
}

#[derive(Args, Default)]
pub struct PartOptions {
    /// Judge a project with this extra installed; may be repeated
    #[arg(long, value_name = "NAME")]
    pub extra: Vec<String>,
    /// Judge a project with this dependency group or pixi environment installed; may be repeated
    #[arg(long, value_name = "NAME")]
    pub group: Vec<String>,
}

impl PartOptions {
    pub fn chosen(&self) -> Vec<Part> {
        self.extra.iter().map(|name| Part::extra(name)).chain(self.group.iter().map(|name| Part::group(name))).collect()
    }
}

#[derive(Args, Default)]
pub struct AssumeOptions {
    /// Judge against this GPU and not this machine's: a100, "RTX 4090", 8.0 or sm_80; may be repeated
    #[arg(long, value_name = "NAME|CAPABILITY", value_parser = assumed_gpu)]
    pub assume_gpu: Vec<AssumedGpu>,
    /// Judge against this driver and not this machine's: 535.104.05 or 535
    #[arg(long, value_name = "VERSION", value_parser = driver_version)]
    pub assume_driver: Option<DriverVersion>,
    /// Judge against the GPUs and driver in this saved report
    #[arg(long, value_name = "REPORT")]
    pub assume_node: Option<PathBuf>,
    /// Judge against the GPUs that Slurm has on record for this partition
    #[arg(long, value_name = "NAME")]
    pub assume_partition: Option<String>,
    /// Choose wheels for this Python: 3.12
    #[arg(long, value_name = "X.Y")]
    pub assume_python: Option<PythonVersion>,
    /// Choose wheels for this system and processor
    #[arg(long, value_name = "PLATFORM", value_parser = platform())]
    pub assume_platform: Option<Platform>,
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    const LONGEST: f64 = 86_400.0;
    let seconds = text.parse::<f64>().ok().filter(|&seconds| seconds > 0.0);
    seconds
        .map(|seconds| Duration::from_secs_f64(seconds.min(LONGEST)))
        .ok_or_else(|| "expected a number of seconds above 0".to_owned())
}

fn assumed_gpu(text: &str) -> Result<AssumedGpu, String> {
    let unknown = "this GPU is unknown or ambiguous; give its compute capability, such as 8.0, which `nvidia-smi --query-gpu=compute_cap --format=csv` prints";
    let capability = gpu_models::capability_of(text).ok_or(unknown)?;
    let is_number = gpu_models::written_out(text).is_some();
    let name = if text.chars().any(char::is_uppercase) { text.trim().to_owned() } else { text.trim().to_uppercase() };
    Ok(AssumedGpu { name: if is_number { None } else { Some(name.into()) }, capability })
}

fn platform() -> impl TypedValueParser<Value = Platform> {
    PossibleValuesParser::new(Platform::VARIANTS.iter().map(Platform::to_string)).try_map(|name| name.parse())
}

fn driver_version(text: &str) -> Result<DriverVersion, String> {
    text.trim().trim_start_matches(['r', 'R']).parse()
}
