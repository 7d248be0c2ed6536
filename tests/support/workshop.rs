//! A small environment for `fix` to repair with a real installer, and an index on the loopback address.
//!
//! Its add-on `radium` needs a symbol of torch. Only release 1.1 needs the one that the made-up torch has.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};

use super::builds::{Site, library_of, zip};
use super::{Outcome, Sandbox, run};

pub const HAS: &str = "_ZN3c104Core3oldEv";
pub const LACKS: &str = "_ZN3c104Core3newEv";

const LOADS_ITS_MODULE: &str = "
import ctypes, os, torch
ctypes.CDLL(os.path.dirname(torch.__file__) + '/lib/libc10.so', os.RTLD_GLOBAL)
ctypes.CDLL(os.path.dirname(__file__) + '/_C.so', os.RTLD_NOW)
def main(): print(os.path.dirname(__file__))
";

/// Making one takes seconds, and copying its pip does not.
static WITH_PIP: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("with-pip");
    let lock = fs::File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !folder.join("bin/pip").exists() {
        run(Command::new("python3").args(["-m", "venv"]).arg(&folder));
    }
    folder.join("lib").read_dir().unwrap().next().unwrap().unwrap().path().join("site-packages")
});

#[derive(Default)]
struct Shelf {
    /// By file name: the day of its upload, and its bytes.
    wheels: BTreeMap<String, (String, Vec<u8>)>,
    /// Every request for a wheel fails with this status.
    failure: Option<u32>,
}

pub struct Workshop {
    pub sandbox: Sandbox,
    pub site: Site,
    pub address: String,
    shelf: Arc<Mutex<Shelf>>,
}

fn answer(stream: TcpStream, shelf: &Mutex<Shelf>) {
    let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request = lines.next().unwrap_or_default();
    lines.take_while(|line| !line.is_empty()).for_each(drop);
    let (path, shelf) = (request.split(' ').nth(1).unwrap_or_default(), shelf.lock().unwrap());
    let (status, body) = match path.trim_matches('/').rsplit_once('/') {
        Some(("files", name)) => match (shelf.failure, shelf.wheels.get(name)) {
            (None, Some((_, bytes))) => (200, bytes.clone()),
            (failure, _) => (failure.unwrap_or(404), Vec::new()),
        },
        Some((_, name)) => {
            let own = shelf.wheels.iter().filter(|(file, _)| file.starts_with(&format!("{}-", name.replace('-', "_"))));
            let files = Vec::from_iter(own.map(|(file, (day, bytes))| {
                json!({"filename": file, "url": format!("/files/{file}"), "hashes": {}, "size": bytes.len(), "upload-time": format!("{day}T00:00:00Z")})
            }));
            (200, json!({"meta": {"api-version": "1.1"}, "name": name, "files": files}).to_string().into_bytes())
        }
        None => (404, Vec::new()),
    };
    let kind = "Content-Type: application/vnd.pypi.simple.v1+json";
    let head = format!("HTTP/1.1 {status} X\r\n{kind}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    let body = if request.starts_with("HEAD") { &[][..] } else { &body };
    let _ = (&stream).write_all(&[head.as_bytes(), body].concat());
}

impl Workshop {
    /// With torch and pip, and no add-on. Its index has the four releases of `radium`.
    pub fn new(name: &str) -> Self {
        let (listener, shelf) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Shelf>>::default());
        let (address, served) = (listener.local_addr().unwrap().to_string(), Arc::clone(&shelf));
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| answer(stream, &served)));

        let url = format!("http://{address}/simple");
        let sandbox = Sandbox::new("rtx-4090", "").env("PIP_INDEX_URL", &url).env("UV_DEFAULT_INDEX", &url);
        let prefix = sandbox.text_path(name);
        let sandbox = sandbox.env("VIRTUAL_ENV", &prefix).env("PIP_CONFIG_FILE", "/dev/null").env("PIP_RETRIES", "1");
        let site = Site::runnable(&sandbox, name);
        run(Command::new("cp").arg("-a").arg(WITH_PIP.join("pip")).arg(&site.0));
        site.linkable_torch("2.2.1", &[HAS], &[]).file("torch/__init__.py", "");
        site.file("torch-2.2.1.dist-info/METADATA", "Metadata-Version: 2.1\nName: torch\nVersion: 2.2.1\n");

        let workshop = Self { sandbox, site, address, shelf };
        workshop.publish("torch", "2.2.1", "2024-02-22", &[], &[]);
        for (version, day, symbol) in [
            ("1.0", "2023-06-01", LACKS),
            ("1.1", "2024-03-20", HAS),
            ("1.2", "2024-03-01", LACKS),
            ("1.3", "2025-01-01", LACKS),
        ] {
            workshop.publish_add_on("radium", version, day, symbol, &[]);
        }
        workshop
    }

    /// With the release of `radium` that is for a later torch.
    pub fn broken() -> Self {
        let workshop = Self::new("env");
        workshop.install("radium==1.3");
        workshop
    }

    pub fn publish(&self, name: &str, version: &str, day: &str, requirements: &[&str], files: &[(&str, Vec<u8>)]) {
        let (stem, path) = (format!("{}-{version}", name.replace('-', "_")), self.sandbox.path("draft.whl"));
        let needs: String = requirements.iter().map(|it| format!("Requires-Dist: {it}\n")).collect();
        let extras = requirements.iter().filter_map(|it| Some(it.split_once("extra == ")?.1.trim_matches('\'')));
        let needs = extras.map(|it| format!("Provides-Extra: {it}\n")).collect::<String>() + &needs;
        let about = [
            ("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}")),
            ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n".to_owned()),
            ("entry_points.txt", format!("[console_scripts]\n{name} = {}:main\n", name.replace('-', "_"))),
            ("RECORD", String::new()),
        ];
        let mut members = Vec::from_iter(files.iter().map(|(name, bytes)| (name.to_string(), bytes.clone())));
        members.extend(about.map(|(name, text)| (format!("{stem}.dist-info/{name}"), text.into_bytes())));
        let record: String = members.iter().map(|(name, bytes)| format!("{name},,{}\n", bytes.len())).collect();
        members.last_mut().unwrap().1 = record.into_bytes();
        zip(&path, &Vec::from_iter(members.iter().map(|(name, bytes)| (name.as_str(), bytes.clone()))));
        let wheel = (day.to_owned(), fs::read(path).unwrap());
        self.shelf.lock().unwrap().wheels.insert(format!("{stem}-py3-none-any.whl"), wheel);
    }

    /// Only its name and date can be read.
    pub fn publish_source(&self, file: &str, day: &str) {
        self.shelf.lock().unwrap().wheels.insert(file.to_owned(), (day.to_owned(), Vec::new()));
    }

    pub fn add_on_files(&self, name: &str, symbol: &str) -> Vec<(String, Vec<u8>)> {
        let module = self.sandbox.path("draft/_C.so");
        library_of(
            &module,
            &format!("void {symbol}(void); void call(void) {{ {symbol}(); }}"),
            &["sm_80"],
            &["libc10.so"],
        );
        vec![
            (format!("{name}/__init__.py"), LOADS_ITS_MODULE.into()),
            (format!("{name}/_C.so"), fs::read(module).unwrap()),
        ]
    }

    pub fn publish_add_on(&self, name: &str, version: &str, day: &str, symbol: &str, requirements: &[&str]) {
        let files = self.add_on_files(name, symbol);
        let files = Vec::from_iter(files.iter().map(|(name, bytes)| (name.as_str(), bytes.clone())));
        self.publish(name, version, day, &[&["torch"], requirements].concat(), &files);
    }

    pub fn withdraw(&self, start: &str) {
        self.shelf.lock().unwrap().wheels.retain(|name, _| !name.starts_with(start));
    }

    pub fn fail_downloads_with(&self, status: u32) {
        self.shelf.lock().unwrap().failure = Some(status);
    }

    pub fn prefix(&self) -> &Path {
        self.site.0.ancestors().nth(3).unwrap()
    }

    /// Where `fix` keeps its copies.
    pub fn workspace(&self) -> PathBuf {
        self.prefix().with_file_name(format!(".gpucheck-{}", self.prefix().file_name().unwrap().display()))
    }

    pub fn python(&self) -> Command {
        let mut command = self.sandbox.command(self.prefix().join("bin/python").to_str().unwrap());
        command.arg("-B");
        command
    }

    pub fn install(&self, requirements: &str) {
        let pip = ["-m", "pip", "install", "--no-compile", "--no-deps", "--disable-pip-version-check"];
        run(self.python().args(pip).args(requirements.split(' ')));
    }

    /// The referee.
    pub fn imports(&self, module: &str) -> bool {
        self.python().args(["-c", &format!("import {module}")]).output().unwrap().status.success()
    }

    /// The made-up torch cannot compute, so the GPU is only assumed.
    pub fn command(&self, options: &str) -> Command {
        self.sandbox.gpucheck(&format!("fix --assume-gpu a100 --assume-driver 550.54.15 {options}"))
    }

    pub fn fix(&self, options: &str) -> Outcome {
        self.sandbox.outcome(&mut self.command(options))
    }

    /// The exit status, and the JSON's `repair`.
    pub fn repair(&self, options: &str) -> (i32, Value) {
        let outcome = self.fix(&format!("--json {options}"));
        (outcome.status, outcome.report()["repair"].clone())
    }

    /// Every file, link and folder, with all that could tell it from another.
    pub fn state(&self) -> BTreeMap<PathBuf, String> {
        let describe = |entry: walkdir::DirEntry| {
            let file = entry.path().symlink_metadata().unwrap();
            let contents = if file.is_dir() { (0, 0, 0) } else { (file.size(), file.mtime(), file.mtime_nsec()) };
            (entry.into_path(), format!("{} {:o} {contents:?}", file.ino(), file.mode()))
        };
        walkdir::WalkDir::new(self.prefix()).into_iter().flatten().map(describe).collect()
    }
}
