//! `record`: `health`, `doctor`, `stress` and nvidia-smi in turn, with the file written anew around each.

use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::stress::{LoadOptions, duration, panel};
use super::{ExitStatus, file, output, progress};
use crate::checks::Verdict;
use crate::facts::StressTest;
use crate::probe::stress::Glimpse;
use crate::probe::{self, Plan, cancel, smi};
use crate::question::{Command, Question, USUAL_TIMEOUT};
use crate::report::recording::{Part, PartStatus, Recording};
use crate::report::{render, saved};
use crate::text::os;
use crate::threads::{self, joined};

pub const EXAMPLES: &str = "\
It changes no setting, but loads each free GPU as `gpucheck stress` does. The file is redacted.

Examples:
  gpucheck record                       # about a minute
  gpucheck record -o h100.json          # name the file
  gpucheck health --from h100.json      # read it anywhere, or with doctor";

#[derive(Args)]
pub struct Record {
    /// Where to save it [default: gpucheck-recording-DATE-TIME.json]
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    file: Option<PathBuf>,
    /// How long to load the GPUs [default: 30]
    #[arg(long, value_name = "N", value_parser = duration, allow_negative_numbers = true)]
    seconds: Option<Duration>,
    /// Also load a GPU of yours that seems to be in use, within its free memory
    #[arg(long)]
    even_if_busy: bool,
    /// Say what was saved as JSON
    #[arg(long)]
    json: bool,
    /// Read /proc, /sys, /dev and /etc under this folder
    #[arg(long, hide = true, default_value = "/")]
    sysroot: PathBuf,
}

struct Recorder {
    path: PathBuf,
    sysroot: PathBuf,
    recording: Mutex<Recording>,
    /// The file holds something else, which may yet turn out to be an input.
    is_held_back: bool,
}

impl Record {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let path = self.file.unwrap_or_else(usual_name);
        file::check_writable(&path).with_context(|| format!("cannot write {}", path.display()))?;
        if !file::can_be_replaced(&path) {
            bail!("record saves as it goes, so -o must name an ordinary file");
        }
        let is_held_back =
            path.metadata().is_ok_and(|file| file.len() > 0) && saved::load_for(&path, Command::Health).is_err();
        let mut recorder = Recorder { path, sysroot: self.sysroot, recording: Mutex::default(), is_held_back };
        recorder.diagnose(Part::Health, Command::Health)?;
        recorder.ask_smi(Part::NvidiaSmiAtRest)?;
        recorder.diagnose(Part::Doctor, Command::Doctor)?;
        // Every input has been read by now.
        recorder.is_held_back = false;
        recorder.stress(&LoadOptions::whole(self.seconds, self.even_if_busy))?;

        let (recording, name) =
            (recorder.recording.into_inner().unwrap_or_else(PoisonError::into_inner), os::to_text(&recorder.path));
        let text =
            if self.json { render::json(&recording.outcome(&name))? } else { render::recording(&recording, &name) };
        output::print(io::stdout().lock(), &anstream::adapter::strip_str(&text).to_string())?;
        cancel::signal().into_iter().for_each(probe::die_of);
        Ok(match recording.verdict() {
            Verdict::Ok | Verdict::Warning => ExitStatus::Clean,
            Verdict::Error => ExitStatus::ProblemFound,
            Verdict::Incomplete => ExitStatus::CouldNotTell,
        })
    }
}

/// It has the time in it, so that one recording does not replace another.
fn usual_name() -> PathBuf {
    let time = humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
    format!("gpucheck-recording-{}.json", time.replace(['-', ':', 'Z'], "").replace('T', "-")).into()
}

impl Recorder {
    /// Makes a change, and saves the whole.
    fn save<T>(&self, change: impl FnOnce(&mut Recording) -> T) -> Result<T> {
        let mut recording = self.recording.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = change(&mut recording);
        if self.is_held_back {
            return Ok(outcome);
        }
        let text = render::json(&recording.document())?;
        file::write(&self.path, &text).with_context(|| format!("cannot write {}", self.path.display()))?;
        Ok(outcome)
    }

    fn start(&self, part: Part) -> Result<()> {
        self.save(|recording| recording.mark(part, PartStatus::Started, ""))
    }

    fn skip(&self, part: Part, why: &str) -> Result<()> {
        self.save(|recording| recording.mark(part, PartStatus::Skipped, why))
    }

    fn diagnose(&self, part: Part, command: Command) -> Result<()> {
        self.start(part)?;
        let question = Question::new(command);
        // No scheduler is waiting for this `health`, so it may take as long as `doctor`.
        let plan = Plan { timeout: Some(USUAL_TIMEOUT), ..Plan::new(&question, self.sysroot.clone()) };
        let facts = progress::while_running(|progress| probe::of_machine(&plan, progress))?;
        self.save(|recording| recording.add_report(part, &facts, &question))?
    }

    fn ask_smi(&self, part: Part) -> Result<()> {
        self.start(part)?;
        let printed = match part {
            Part::NvidiaSmiAtRest => progress::while_running(smi::report),
            // The load has the screen.
            _ => smi::report(&|_| {}),
        };
        self.save(|recording| recording.add_smi(part, printed))
    }

    fn stress(&self, options: &LoadOptions) -> Result<()> {
        if !self.recording.lock().is_ok_and(|recording| recording.has_usable_gpu()) {
            self.skip(Part::NvidiaSmiUnderLoad, "no GPU was loaded")?;
            return self.skip(Part::Stress, "CUDA can use no GPU");
        }
        self.start(Part::Stress)?;
        let (question, planned) = (Question::new(Command::Stress), options.duration());
        let plan = Plan::new(&question, self.sysroot.clone());
        let (loaded, is_loaded) = mpsc::channel();
        thread::scope(|scope| {
            let smi = threads::start(scope, move || match is_loaded.recv() {
                Ok(()) => self.ask_smi(Part::NvidiaSmiUnderLoad),
                Err(_) => self.skip(Part::NvidiaSmiUnderLoad, "no GPU was loaded"),
            });
            let facts = progress::while_showing(|status, show| {
                let display = &|elapsed, gpus: &[Glimpse]| {
                    if gpus.iter().any(|gpu| gpu.test >= Some(StressTest::Fp32)) {
                        let _ = loaded.send(());
                    }
                    show(&panel(elapsed, planned, gpus));
                };
                probe::stress::of_machine(&plan, &options.load(display), status)
            });
            drop(loaded);
            self.save(|recording| recording.add_report(Part::Stress, &facts, &question))??;
            joined(smi)
        })
    }
}
