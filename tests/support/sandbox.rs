//! A simulated machine laid out on disk, and the real binary run against it.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;
use toml::{Table, Value};

use super::Outcome;
use simulated_driver::machine::{self, Machine};

pub const GPUCHECK: &str = env!("CARGO_BIN_EXE_gpucheck");
const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a helper program that must succeed, and gives what it printed.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// Cargo builds it as a dependency of the tests, and so beside them.
static SIMULATOR: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap().with_file_name("libsimulated_driver.so"));

static AUDIT_MODULE: LazyLock<PathBuf> = LazyLock::new(|| shared_library("only_our_driver", &["-nostdlib"]));

/// Compiles one of the C files beside this one.
pub(super) fn shared_library(name: &str, options: &[&str]) -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.so"));
    // Several test processes may be building it at once.
    let draft = library.with_extension(std::process::id().to_string());
    let source = Path::new(PROJECT).join(format!("tests/support/{name}.c"));
    run(Command::new("cc").args(["-shared", "-fPIC"]).args(options).arg("-o").arg(&draft).arg(source));
    fs::rename(draft, &library).unwrap();
    library
}

fn merge(base: &mut Table, changes: Table) {
    for (key, value) in changes {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(changes)) => merge(inner, changes),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}

/// In a machine file there is a GPU on each of `buses`, described by `all` and then by `gpu.N`.
fn load(description: &str, changes: &str) -> Machine {
    let mut table: Table = description.parse().unwrap();
    merge(&mut table, changes.parse().unwrap());
    let as_table = |value: Option<&Value>| value.and_then(Value::as_table).cloned().unwrap_or_default();
    let (all, own) = (as_table(table.remove("all").as_ref()), as_table(table.remove("gpu").as_ref()));
    let buses = table.remove("buses").unwrap();
    let gpus = buses.as_array().unwrap().iter().enumerate().map(|(index, bus)| {
        let mut gpu = all.clone();
        merge(&mut gpu, as_table(own.get(&index.to_string())));
        gpu.insert("bus".to_owned(), bus.clone());
        Value::Table(gpu)
    });
    table.insert("gpus".to_owned(), gpus.collect::<Vec<_>>().into());
    table.try_into().unwrap()
}

pub struct Sandbox {
    folder: TempDir,
    pub machine: Machine,
    clock_speed: Option<u64>,
}

impl Sandbox {
    /// The machine in `tests/machines/<name>.toml`, with `changes` (more TOML) laid over it.
    pub fn new(name: &str, changes: &str) -> Self {
        Self::described_by(&fs::read_to_string(format!("{PROJECT}/tests/machines/{name}.toml")).unwrap(), changes)
    }

    pub fn described_by(description: &str, changes: &str) -> Self {
        let folder = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap()).unwrap();
        let sandbox = Self { folder, machine: load(description, changes), clock_speed: None };
        write(&sandbox.path("machine.json"), serde_json::to_vec(&sandbox.machine).unwrap());
        fs::create_dir(sandbox.path("driver")).unwrap();
        let version = sandbox.machine.libraries.as_ref().unwrap_or(&sandbox.machine.driver);
        for library in ["libcuda", "libnvidia-ml"] {
            if !sandbox.machine.missing_libraries.iter().any(|missing| missing == library) {
                sandbox.install_library("driver", library, version);
            }
        }
        super::host_files::lay_out(&sandbox.machine, &sandbox.path("root"));
        sandbox
    }

    /// Gives the driver other faults, which is quicker than laying out another machine.
    pub fn set_faults(&mut self, faults: &str) {
        self.machine.faults = faults.parse::<Value>().unwrap().try_into().unwrap();
        write(&self.path("machine.json"), serde_json::to_vec(&self.machine).unwrap());
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn text_path(&self, relative: &str) -> String {
        self.path(relative).to_str().unwrap().to_owned()
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.machine.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// For a test in which a deadline passes. See `clock`.
    pub fn fast_clock(self, speed: u64) -> Self {
        Self { clock_speed: Some(speed), ..self }
    }

    pub fn mask(self, value: &str) -> Self {
        self.env("CUDA_VISIBLE_DEVICES", value)
    }

    /// Puts a folder of the sandbox ahead of the driver on `LD_LIBRARY_PATH`.
    pub fn library_path(self, folder: &str) -> Self {
        let path = format!("{}:{}", self.text_path(folder), self.text_path("driver"));
        self.env("LD_LIBRARY_PATH", &path)
    }

    pub fn install_library(&self, folder: &str, library: &str, version: &str) {
        fs::create_dir_all(self.path(folder)).unwrap();
        let file = format!("{library}.so.{version}");
        fs::hard_link(&*SIMULATOR, self.path(folder).join(&file)).unwrap();
        symlink(file, self.path(folder).join(format!("{library}.so.1"))).unwrap();
    }

    /// `program`, with nothing of the real environment.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.folder.path()).stdin(Stdio::null());
        command.env(machine::VARIABLE, self.path("machine.json")).env("LD_AUDIT", &*AUDIT_MODULE);
        command
            .env("LD_LIBRARY_PATH", self.path("driver"))
            .env("PATH", self.path("bin"))
            .env("HOME", self.path("home"));
        command.envs(&self.machine.env);
        command
    }

    /// `arguments` is split as a shell would.
    pub fn run(&self, arguments: &str) -> Outcome {
        self.outcome(&mut self.gpucheck(arguments))
    }

    pub fn gpucheck(&self, arguments: &str) -> Command {
        let mut words = shlex::split(arguments).unwrap();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        if !["diff", "cluster", "completions", "manual", "schema"].iter().any(|it| arguments.starts_with(it)) {
            words.splice(end..end, ["--sysroot".to_owned(), self.text_path("root")]);
        }
        let mut command = self.command(GPUCHECK);
        command.args(words);
        command
    }

    /// As `json`, but bound by file modes even when the tests run as root.
    pub fn json_unprivileged(&self, arguments: &str) -> Outcome {
        const OVERRIDES_OF_FILE_MODES: [libc::c_ulong; 2] = [1, 2];
        let mut command = self.command(GPUCHECK);
        // SAFETY: prctl is async-signal-safe. It fails harmlessly for a user who has no capability to drop.
        unsafe {
            command.pre_exec(|| {
                for capability in OVERRIDES_OF_FILE_MODES {
                    libc::prctl(libc::PR_CAPBSET_DROP, capability);
                }
                Ok(())
            })
        };
        self.outcome(command.args(arguments.split(' ')).args(["--json", "--sysroot"]).arg(self.path("root")))
    }

    pub fn json(&self, arguments: &str) -> Outcome {
        self.run(&format!("{arguments} --json"))
    }

    /// A shell script, in which `gpucheck` runs against this machine.
    pub fn shell(&self, script: &str) -> Outcome {
        let script = format!("gpucheck() {{ \"$0\" \"$@\" --sysroot root; }}\n{script}");
        self.outcome(self.command("/bin/bash").args(["-c", &script, GPUCHECK]))
    }

    pub fn outcome(&self, command: &mut Command) -> Outcome {
        let output = match self.clock_speed {
            Some(speed) => super::clock::output(command, speed, &self.path("clock")),
            None => command.output().unwrap(),
        };
        Outcome::new(output, self.folder.path())
    }

    /// What follows `name` in each line of the simulated driver's log that begins with it.
    pub fn logged(&self, name: &str) -> Vec<String> {
        let log = fs::read_to_string(self.path("calls.log")).unwrap_or_default();
        let mut found: Vec<String> =
            log.lines().filter_map(|line| Some(line.strip_prefix(name)?.strip_prefix(' ')?.to_owned())).collect();
        found.sort();
        found
    }

    /// The GPUs on which a context was ever asked for.
    pub fn contexts(&self) -> Vec<String> {
        let mut gpus = self.logged("cuDevicePrimaryCtxRetain");
        gpus.dedup();
        gpus
    }
}
