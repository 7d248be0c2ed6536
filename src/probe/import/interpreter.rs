//! The worker's half of the trial: one interpreter, and what it answers.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::lchown;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::lineup::Entry;
use super::{activity, scratch};
use crate::facts::{
    Blame, Computation, DeviceChoice, FilePath, Hindrance, ImportRun, Message, Obstacle, StepKind, Stop, Target, Work,
};
use crate::probe::trust;
use crate::probe::worker::Channel;
use crate::text::file_name;

/// How often to look for signs of life, and for a death that a child's open pipes would hide.
const TICK: Duration = Duration::from_millis(250);
const PRINTED_KEPT: usize = 64 << 10;
const MOST_ANSWER_BYTES: u64 = 32 << 20;
/// A step's name is never redacted, so it holds a module's name only if that is one of these.
const WELL_KNOWN: [&str; 6] = ["cupy", "jax", "onnxruntime", "tensorflow", "torch", "vllm"];

#[derive(Serialize, Deserialize)]
pub struct ImportRequest {
    interpreter: FilePath,
    import_path: Vec<FilePath>,
    scratch: FilePath,
    entries: Vec<Entry>,
}

impl ImportRequest {
    /// `None` for a bare folder of packages.
    pub(super) fn new(target: &Target, entries: &[Entry], scratch: &Path) -> Option<Self> {
        let python = target.python.as_ref()?;
        Some(Self {
            interpreter: python.interpreter_path.clone()?,
            import_path: python.import_path.clone(),
            scratch: scratch.into(),
            entries: entries.to_vec(),
        })
    }
}

/// All that is known so far.
#[derive(Default, Serialize, Deserialize)]
pub struct Update {
    /// The last is under way, unless it has finished or failed.
    pub runs: Vec<ImportRun>,
    pub doing: Option<Work>,
    /// The end of the interpreter's output, once a package has failed.
    pub printed: String,
}

/// A line from verdict.py.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Answer {
    /// With the libraries that are loaded.
    Imported(Vec<String>),
    Counted(u32),
    ChoseGpu(bool),
    ChoseOther(Message),
    Doing(Work),
    Computed(Computation),
    Hindered(Hindrance),
    Raised(Message),
    Blamed(Blame),
    Finished(bool),
}

enum Piece {
    Answer(Answer),
    Printed(Vec<u8>),
}

struct Observer<'a> {
    channel: &'a Channel,
    entries: &'a [Entry],
    ran_as: Option<u32>,
    update: Update,
    printed: Vec<u8>,
}

pub fn observe(channel: &Channel, request: ImportRequest) {
    let mut observer =
        Observer { channel, entries: &request.entries, ran_as: None, update: Update::default(), printed: Vec::new() };
    observer.begin_next();
    channel.publish(&observer.update);
    let ending = observer.start(&request).and_then(|child| observer.follow(child));
    observer.end(ending);
    channel.publish(&observer.update);
}

impl Observer<'_> {
    fn begin_next(&mut self) {
        if let Some(entry) = self.entries.get(self.update.runs.len()) {
            self.update.runs.push(entry.run.clone());
            self.announce();
        }
    }

    /// Each announcement starts the step's allowance afresh.
    fn announce(&self) {
        match self.update.runs.last().map(|run| run.module.as_str()) {
            Some(module) if WELL_KNOWN.contains(&module) => {
                self.channel.calling(&format!("import {module}"), StepKind::Import);
            }
            _ => self.channel.calling("the import of a GPU package", StepKind::Import),
        }
    }

    fn start(&mut self, request: &ImportRequest) -> io::Result<Child> {
        let scratch = Path::new(&request.scratch);
        let mut folders: Vec<&Path> = request.import_path.iter().map(Path::new).collect();
        for entry in self.entries {
            let path = Path::new(&entry.run.build_path);
            if !folders.iter().any(|folder| path.starts_with(folder)) {
                folders.push(path);
            }
        }
        folders.push(scratch);
        let (mut command, ran_as) = trust::program_with(Path::new(&request.interpreter), &folders);
        self.ran_as = ran_as;
        if ran_as.is_some() {
            lchown(scratch, ran_as, None)?;
        }
        let subject = |entry: &Entry| {
            json!({
                "module": entry.run.module,
                "entry_point": entry.run.entry_point,
                "after": if entry.follows_torch { Some("torch") } else { None },
                "offered": entry.run.offered.len(),
                "uses_triton": entry.uses_triton, "is_explored": entry.is_explored,
            })
        };
        let order = json!({
            "scratch": request.scratch,
            "is_handed_over": ran_as.is_some(),
            "subjects": self.entries.iter().map(subject).collect::<Vec<_>>(),
        });
        scratch::confine(&mut command, scratch);
        // By default these two take most of each GPU's memory at once.
        command.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false").env("TF_FORCE_GPU_ALLOW_GROWTH", "true");
        // What is printed just before a crash must not be left in a buffer.
        command.env("PYTHONUNBUFFERED", "1");
        command.arg(order.to_string()).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
    }

    fn follow(&mut self, mut child: Child) -> io::Result<ExitStatus> {
        let pieces = pieces_of(&mut child)?;
        let (mut looked, mut activity, mut has_ended) = (Instant::now(), 0, false);
        loop {
            match pieces.recv_timeout(TICK) {
                Ok(Piece::Answer(answer)) => self.take(answer),
                Ok(Piece::Printed(bytes)) => {
                    self.printed.extend(bytes);
                    self.printed.drain(..self.printed.len().saturating_sub(PRINTED_KEPT));
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return child.wait(),
            }
            if looked.elapsed() < TICK {
                continue;
            }
            // Its last words have had a tick in which to arrive.
            if has_ended {
                pieces.try_iter().take(64).for_each(|piece| match piece {
                    Piece::Answer(answer) => self.take(answer),
                    Piece::Printed(bytes) => self.printed.extend(bytes),
                });
                return child.wait();
            }
            has_ended = child.try_wait()?.is_some();
            let before = std::mem::replace(&mut activity, activity::of(child.id()));
            if activity != before {
                self.announce();
            }
            looked = Instant::now();
        }
    }

    fn take(&mut self, answer: Answer) {
        let Some((run, entry)) = self.update.runs.iter_mut().zip(self.entries).next_back() else { return };
        run.ran_as = self.ran_as;
        match answer {
            Answer::Imported(libraries) => {
                run.imported = true;
                run.has_loaded_its_code = has_loaded_its_code(entry, &libraries);
            }
            Answer::Counted(count) => run.device_count = Some(count),
            Answer::ChoseGpu(true) => run.choice = Some(DeviceChoice::Gpu),
            Answer::ChoseOther(device) => run.choice = Some(DeviceChoice::Other(device)),
            Answer::Doing(work) => self.update.doing = Some(work),
            Answer::Computed(computation) => {
                run.computed.push(computation);
                self.update.doing = None;
            }
            Answer::Hindered(hindrance) => drop(run.hindrance.get_or_insert(hindrance)),
            Answer::Raised(message) => run.stop = Some(Stop { message, during: self.update.doing }),
            Answer::Blamed(blame) => run.blame = blame,
            Answer::Finished(true) => {
                run.finished = true;
                self.update.doing = None;
                if !run.has_failed() {
                    self.begin_next();
                }
            }
            Answer::ChoseGpu(false) | Answer::Finished(false) => {}
        }
        self.announce();
        self.channel.publish(&self.update);
    }

    fn end(&mut self, ending: io::Result<ExitStatus>) {
        let Some(run) = self.update.runs.last_mut() else { return };
        run.ran_as = self.ran_as;
        let stop = |message: String| Some(Stop { message: message.into(), during: self.update.doing });
        match ending {
            _ if run.finished || run.stop.is_some() => {}
            Err(error) if self.ran_as.is_some() && error.kind() == ErrorKind::PermissionDenied => {
                run.is_closed_to_owner = true;
            }
            Err(error) if matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::WouldBlock) => {
                run.hindrance = Some(Hindrance { obstacle: Obstacle::Crowded, message: error.to_string().into() });
            }
            Err(error) => run.stop = stop(format!("its interpreter cannot be run: {error}")),
            Ok(status) if status.signal() == Some(libc::SIGKILL) => {
                run.hindrance = Some(Hindrance { obstacle: Obstacle::Killed, message: status.to_string().into() });
            }
            Ok(status) => run.stop = stop(format!("Python died with {status}")),
        }
        if run.has_failed() {
            let printed = String::from_utf8_lossy(&self.printed).into_owned();
            let last_line = printed.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
            run.output = last_line.trim().chars().take(400).collect();
            self.update.printed = printed;
        }
    }
}

/// Its answers and its output, as they come.
fn pieces_of(child: &mut Child) -> io::Result<Receiver<Piece>> {
    let (Some(answers), Some(mut output)) = (child.stdout.take(), child.stderr.take()) else {
        return Err(ErrorKind::BrokenPipe.into());
    };
    let (answer_sender, pieces) = mpsc::sync_channel(16);
    let output_sender = answer_sender.clone();
    thread::Builder::new().spawn(move || {
        let lines = BufReader::new(answers.take(MOST_ANSWER_BYTES)).split(b'\n').map_while(Result::ok);
        // A .pth file may print before the script has begun.
        let mut answers = lines.filter_map(|line| serde_json::from_slice(&line).ok());
        answers.try_for_each(|answer| answer_sender.send(Piece::Answer(answer))).ok()
    })?;
    thread::Builder::new().spawn(move || {
        let mut buffer = [0; 8 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            if output_sender.send(Piece::Printed(buffer[..length].to_vec())).is_err() {
                return;
            }
        }
    })?;
    Ok(pieces)
}

/// If a loaded file's need is still not loaded, the file opens it later, and the import has shown nothing of it.
fn has_loaded_its_code(entry: &Entry, libraries: &[String]) -> bool {
    // The kernel names the file that a soname's link leads to.
    let is_loaded = |name: &str| libraries.iter().any(|path| file_name(path).starts_with(name));
    let folder =
        Path::new(&entry.run.build_path).canonicalize().unwrap_or_else(|_| PathBuf::from(&entry.run.build_path));
    let has_own = if entry.code_files.is_empty() {
        libraries.iter().any(|path| Path::new(path).starts_with(&folder))
    } else {
        // Many packages have a `_C`, so a name alone could be another's.
        let is_own = |path: &&String| Path::new(path).starts_with(&folder) || path.contains(entry.run.module.as_str());
        libraries.iter().filter(is_own).any(|path| entry.code_files.iter().any(|name| name == file_name(path)))
    };
    has_own && entry.open_needs.iter().all(|(file, library)| !is_loaded(file) || is_loaded(library))
}
