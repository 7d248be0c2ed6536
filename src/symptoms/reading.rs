//! What a message says once its nouns are read: often a narrower cause than its kind has.

use super::kind::{MessageKind, Weight};
use super::systems;
use crate::check_id::CheckId::{self, *};
use crate::cuda::xid::{self, Action};
use crate::cuda::{Release, libraries, releases};
use crate::facts::{Log, MemoryFigures, Nouns, Place, Sighting};
use crate::packaging::framework_parts;
use crate::text::{english, file_name};

pub struct Interpretation<'a> {
    pub sighting: &'a Sighting,
    pub meaning: String,
    /// In their usual order.
    pub causes: Vec<CheckId>,
    /// The message alone shows that the first of them holds.
    pub is_proof: bool,
    /// That cause, as one sentence.
    pub answer: String,
    pub advice: String,
    pub weight: Weight,
}

/// The log's known messages, but for any kind from a newer gpucheck.
pub fn interpret(log: &Log) -> Vec<Interpretation<'_>> {
    let mut all: Vec<Interpretation> = log.sightings.iter().filter_map(of_sighting).collect();
    for it in &mut all {
        if let ("package-absent", Some(package)) = (it.sighting.kind.as_str(), &it.sighting.nouns.package) {
            it.read_absent_package(package, log);
        }
        if let Some(system) = log.system {
            systems::adapt(it, system);
        }
        if it.sighting.is_chained {
            it.weight = it.weight.max(Weight::Bystander);
        }
    }
    all
}

/// What a message says by itself.
pub fn of_sighting(sighting: &Sighting) -> Option<Interpretation<'_>> {
    let kind = MessageKind::by_id(&sighting.kind)?;
    let mut it = Interpretation {
        sighting,
        meaning: kind.meaning.to_owned(),
        causes: kind.causes.to_vec(),
        is_proof: kind.is_proof,
        answer: kind.answer().to_owned(),
        advice: kind.advice.to_owned(),
        weight: kind.weight,
    };
    match sighting.xid {
        Some(number) => it.read_xid(number),
        None => drop(it.read_nouns(kind.id, &sighting.nouns)),
    }
    Some(it)
}

/// The package, else the file, else nothing in particular.
fn who(nouns: &Nouns) -> &str {
    nouns.package.as_deref().or(nouns.file_path.as_deref().map(file_name)).unwrap_or("The program")
}

impl Interpretation<'_> {
    fn put_first(&mut self, cause: CheckId) {
        self.causes.retain(|other| *other != cause);
        self.causes.insert(0, cause);
    }

    pub(super) fn prove(&mut self, cause: CheckId, answer: String) {
        self.put_first(cause);
        (self.is_proof, self.weight, self.meaning, self.answer) = (true, Weight::Failure, answer.clone(), answer);
    }

    /// `None` where the line lacks the nouns, and so says no more than its kind.
    fn read_nouns(&mut self, kind: &str, nouns: &Nouns) -> Option<()> {
        match kind {
            "missing-file" | "framework-library" => self.read_missing_library(nouns, nouns.library.as_deref()?),
            "no-libcuda" if nouns.library.as_deref() == Some("libcuda.so") => {
                self.prove(
                    DriverLibraryMissing,
                    "The program asks for libcuda.so, a link that not every driver package makes.".to_owned(),
                );
                "If `ldconfig -p` lists libcuda.so.1, make a link to it named libcuda.so, in a folder on LD_LIBRARY_PATH.".clone_into(&mut self.advice);
            }
            "missing-symbol" => self.read_missing_symbol(nouns, nouns.symbol.as_deref()?),
            "missing-version" => self.read_missing_version(nouns, nouns.symbol.as_deref()?),
            "allocation-failed" => self.read_memory(nouns.memory?),
            "extension-unloaded" => {
                self.answer = format!(
                    "{} was probably built for another torch or CUDA, or lacks a library.",
                    nouns.package.as_ref()?
                )
            }
            "name-missing" => {
                self.answer = format!(
                    "The program was probably written for another release of {}, or that is not installed.",
                    nouns.package.as_ref()?
                )
            }
            "no-dll" => {
                self.answer = format!("{} is not on PATH, or needs a DLL that is not.", nouns.library.as_ref()?);
            }
            "damaged-library" => {
                let name = file_name(nouns.file_path.as_deref()?);
                self.prove(FileUnreadable, format!("{name} is cut short or damaged."));
            }
            "image-too-new" => {
                let cuda = nouns.cuda_wanted?;
                self.prove(DriverTooOld, format!("The image needs a driver for CUDA {cuda}, and the host's is older."));
                self.advice = format!(
                    "Upgrade the host's driver to {} or newer, or use an image for the CUDA that nvidia-smi shows.",
                    releases::paired_driver(cuda)?.branch()
                );
            }
            "old-driver" => {
                let cuda = nouns.cuda_found?;
                self.prove(DriverTooOld, format!("The driver is for CUDA {cuda}, and the build needs a newer one."));
                self.advice = format!("Upgrade the driver, or install a build for CUDA {cuda} or older.");
            }
            "nvcc-mismatch" => {
                let (found, wanted) = nouns.cuda_found.zip(nouns.cuda_wanted)?;
                self.prove(
                    ToolkitMismatch,
                    format!("nvcc is of CUDA {found}, but torch was built with CUDA {wanted}."),
                );
                self.advice = format!(
                    "Install the CUDA {wanted} toolkit and point CUDA_HOME at it, or install a torch for CUDA {}.",
                    found.major
                );
            }
            "nvcc-architecture" | "bundled-ptxas" => {
                let gpu = nouns.capability?;
                let toolkits = releases::toolkits_for(gpu)?;
                let range = match releases::last_driver_branch(gpu) {
                    Some(_) => format!("CUDA {} to {}", toolkits.start(), toolkits.end()),
                    None => format!("CUDA {} or newer", toolkits.start()),
                };
                let whose = if kind == "bundled-ptxas" { "The package's own compiler" } else { "This nvcc" };
                self.prove(self.causes[0], format!("{whose} does not know sm_{}, which takes {range}.", gpu.sm()));
            }
            "wrong-architecture" => self.prove(
                ArchUnsupported,
                format!("The build has no code for this GPU, which is sm_{}.", nouns.capability?.sm()),
            ),
            "no-bfloat16" => self.prove(
                GpuLacksFeature,
                format!("The program wants bfloat16, which a GPU of capability {} lacks.", nouns.capability?),
            ),
            "old-cudnn" => {
                // Whether that copy is the installed one or stands in its way, only the machine can tell.
                let (wanted, found) = nouns.version_wanted.as_ref().zip(nouns.version_found.as_ref())?;
                self.answer = format!("The framework needs cuDNN {wanted}, but {found} was loaded.");
                if Release::leading(found) > Release::leading(wanted) {
                    self.causes = vec![LibraryShadowed, PackagesIncompatible, LibraryMissing];
                }
            }
            "ptx-version" | "nvenc-too-old" => {
                let (wanted, found) = nouns.version_wanted.as_ref().zip(nouns.version_found.as_ref())?;
                self.prove(
                    self.causes[0],
                    match kind {
                        "ptx-version" => {
                            format!("The code is PTX {wanted}, and the driver compiles only up to {found}.")
                        }
                        _ => format!("The program needs NVENC {wanted}, and the driver has only {found}."),
                    },
                );
            }
            _ => {}
        }
        Some(())
    }

    fn read_missing_library(&mut self, nouns: &Nouns, library: &str) {
        let cause = match libraries::stem(library) {
            Some(stem) if ["nvidia-gl", "nvidia-egl"].iter().any(|start| stem.starts_with(start)) => {
                GraphicsUnavailable
            }
            _ if libraries::is_driver(library) => DriverLibraryMissing,
            _ => LibraryMissing,
        };
        self.prove(cause, format!("{} cannot find {library}.", who(nouns)));
        if let Some(cuda) = libraries::cuda_major_of(library) {
            self.advice = format!(
                "It is part of CUDA {cuda}. Install a build for the CUDA that is here, or install that library and put its folder on LD_LIBRARY_PATH."
            );
        } else if framework_parts::is_torch_library(library) {
            // A CPU build of torch lacks it too, and so does a process that has not imported torch.
            self.put_first(PackageCudaMismatch);
            self.causes.push(CpuOnlyBuild);
            self.is_proof = false;
            "It is part of torch. Import torch first; if it is still missing, install the package's build for this torch.".clone_into(&mut self.advice);
        }
    }

    fn read_absent_package(&mut self, module: &str, log: &Log) {
        self.meaning = format!("The Python that ran has no {module}.");
        let mut others = log.sightings.iter().filter_map(|sighting| MessageKind::by_id(&sighting.kind));
        if let Some(activation) = others.find(|kind| kind.is_proof && kind.causes[0] == EnvironmentNotActive) {
            self.prove(
                EnvironmentNotActive,
                format!("This Python has no {module}: its environment was not activated."),
            );
            activation.advice.clone_into(&mut self.advice);
        } else if let Some((package, _)) = module.split_once('.') {
            self.causes = vec![RequirementUnmet, PackageShadowed];
            self.answer = format!("The program was probably written for another release of {package}.");
            "Install the release that the program or its maker pins.".clone_into(&mut self.advice);
        } else if log.places.contains(&Place::PipBuild) {
            self.put_first(RequirementUnmet);
            self.answer = format!("The package needs {module} to build, and pip probably builds it without.");
            self.advice = format!("Install {module} first, and then the package with `--no-build-isolation`.");
        } else {
            self.answer = format!("This Python has no {module}, so its environment is probably not active.");
        }
    }

    fn read_missing_symbol(&mut self, nouns: &Nouns, symbol: &str) {
        let who = who(nouns);
        let framework = match symbol {
            _ if who == "torch" => None,
            _ if framework_parts::is_torch_symbol(symbol) => Some("torch"),
            _ if framework_parts::is_tensorflow_symbol(symbol) => Some("TensorFlow"),
            _ => None,
        };
        let function = framework_parts::readable(symbol);
        let function = function.split('(').next().unwrap_or_default();
        if let Some(framework) = framework {
            self.prove(
                PackageCudaMismatch,
                format!("{who} was built for another {framework} than the installed one, which lacks {function}."),
            );
            self.advice = format!(
                "Install the release of its package that goes with this {framework}, or rebuild it with --no-build-isolation --no-cache-dir."
            );
        } else if let Some(library) = libraries::named_in(symbol) {
            self.meaning = format!("{who} needs {function}, which the lib{library} that was loaded lacks.");
            self.answer = format!("An older lib{library} was probably loaded in place of the one that {who} needs.");
        } else if nouns.package.is_some() && who != "torch" {
            self.put_first(PackageCudaMismatch);
            self.answer =
                format!("{who} was probably built for other releases of its libraries, which lack {function}.");
        }
    }

    fn read_missing_version(&mut self, nouns: &Nouns, version: &str) {
        let who = who(nouns);
        if let Some(glibc) = version.strip_prefix("GLIBC_") {
            self.prove(LibraryMissing, format!("{who} was built for glibc {glibc}, and this system's is older."));
            "Use a build for an older system, build it here, or run it in a container. glibc cannot be upgraded by itself.".clone_into(&mut self.advice);
        } else if version.starts_with("GLIBCXX_") || version.starts_with("CXXABI_") {
            self.answer = format!("The libstdc++ that was loaded is too old for {who}, which needs {version}.");
            "In a conda environment, run `conda install -c conda-forge libstdcxx-ng`. Elsewhere, put a newer gcc's lib64 first on LD_LIBRARY_PATH.".clone_into(&mut self.advice);
        }
    }

    fn read_memory(&mut self, MemoryFigures { wanted, total, free, own, idle }: MemoryFigures) {
        /// A context and its libraries take up to this much, and older releases of torch do not count it as their own.
        const CONTEXT: u64 = 2 << 30;
        let (others, size) = (total.saturating_sub(free).saturating_sub(own), english::size);
        let is_within_reach = |amount: u64| amount.saturating_add(free) >= wanted;
        if others > CONTEXT.max(total / 8) && is_within_reach(others) && others > idle {
            self.prove(GpuMemoryHeld, format!("Other processes hold {} of the GPU's {}.", size(others), size(total)));
            "See who they are with `nvidia-smi`, and stop them or choose another GPU. If they are your own ranks, they all chose one GPU.".clone_into(&mut self.advice);
        } else if idle > total / 8 && idle >= wanted {
            self.prove(
                ProgramOutOfMemory,
                format!(
                    "The GPU's memory is fragmented: torch holds {} unused, but not {} in one piece.",
                    size(idle),
                    size(wanted)
                ),
            );
            "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.".clone_into(&mut self.advice);
        } else {
            self.prove(
                ProgramOutOfMemory,
                format!(
                    "The program needs more than the GPU's {}: it holds {}, and asked for {} more.",
                    size(total),
                    size(own),
                    size(wanted)
                ),
            );
            "Use a smaller batch or model, a lower precision, or gradient checkpointing.".clone_into(&mut self.advice);
        }
    }

    fn read_xid(&mut self, number: u32) {
        let Some((event, action)) = xid::event(number) else {
            self.meaning =
                format!("Xid {number} is not one that this gpucheck knows. NVIDIA's Xid catalogue lists them all.");
            return;
        };
        self.causes = match (number, action) {
            (xid::OFF_THE_BUS, _) => vec![GpuLost, XidLogged],
            (64, _) => vec![MemoryRemapFailed, EccUncorrectable, XidLogged],
            _ if xid::is_of_memory(number) => vec![EccUncorrectable, ResetRequired, XidLogged],
            (74 | 136 | 144..=150 | 155, _) => vec![NvlinkDown, XidLogged, FabricNotReady],
            (63 | 154, _) => vec![ResetRequired, XidLogged],
            (_, Action::RestartProgram) | (43 | 45, _) => vec![ProgramBug, XidLogged],
            (_, Action::Ignore) => vec![XidLogged],
            _ => vec![XidLogged, ResetRequired, DriverHangs],
        };
        let blame = match action {
            _ if xid::is_of_memory(number) || number == xid::OFF_THE_BUS => "That is a fault of the hardware.",
            Action::Reboot => "The machine needs a reboot.",
            Action::Reset => "The GPU needs a reset.",
            Action::CheckCables => "Check the card's cables.",
            Action::UpdateSoftware => "The host's and the guest's drivers may not suit each other.",
            Action::Investigate => "If it recurs, suspect the hardware.",
            Action::RestartProgram => "That is usually the program's fault.",
            Action::Ignore => "It is no fault in itself.",
        };
        self.meaning = format!("Xid {number}: {event}. {blame}");
        self.answer.clone_from(&self.meaning);
        // A number that someone typed asks what it means, and is no sign that it happened.
        self.is_proof = action <= Action::CheckCables && self.sighting.line.is_some();
        self.weight = if action == Action::Ignore { Weight::Echo } else { Weight::Failure };
    }
}
