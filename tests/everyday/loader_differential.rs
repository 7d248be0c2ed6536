//! Random layouts of tiny libraries, with the real `ld.so` as the referee.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::{Rng, RngExt};
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::support::builds::{MAIN, compile, library};
use crate::support::{Sandbox, run, write};

const LAYOUTS: usize = 250;
const NAMES: [&str; 4] = ["libcudart.so.12", "libcublas.so.12", "libcublasLt.so.12", "libnccl.so.2"];
const FOLDERS: [&str; 5] = ["a", "b", "c", "app", "."];
const SUBFOLDERS: [&str; 7] =
    ["glibc-hwcaps/x86-64-v2", "glibc-hwcaps/x86-64-v9", "tls", "x86_64", "haswell", "lib/x86_64-linux-gnu", "lib64"];

struct Layout<'a> {
    random: &'a mut TestRng,
    sandbox: &'a Sandbox,
    root: PathBuf,
}

impl Layout<'_> {
    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.next_u32() as usize % items.len()]
    }

    fn search_path(&mut self) -> String {
        let mut entry = |_| {
            let (folder, root) = (self.pick(&FOLDERS), self.root.display().to_string());
            let forms = [
                format!("{root}/{folder}"),
                format!("{root}/{folder}/"),
                format!("{root}/{folder}/$LIB"),
                format!("{root}/{folder}/$PLATFORM"),
                format!("$ORIGIN/../{folder}"),
                format!("${{ORIGIN}}/../{folder}"),
                "$ORIGIN".to_owned(),
                folder.to_owned(),
                String::new(),
                format!("{root}/absent"),
            ];
            self.pick(&forms.each_ref()).clone()
        };
        (0..3).map(&mut entry).collect::<Vec<_>>().join(":")
    }

    /// Any of the names may be needed, so cycles arise. Half of the files get an RPATH, a quarter a RUNPATH.
    fn link_options(&mut self, own_name: &str, chance_of_need: f64) -> Vec<String> {
        let needed = NAMES.iter().filter(|name| **name != own_name && self.random.random_bool(chance_of_need));
        let mut options: Vec<String> = needed.map(|name| self.sandbox.text_path(&format!("link/{name}"))).collect();
        if let Some(tags) = self.pick(&[None, Some("disable"), Some("disable"), Some("enable")]) {
            options.extend([format!("--{tags}-new-dtags"), format!("-rpath={}", self.search_path())]);
        }
        options
    }

    fn add_library(&mut self, name: &str, folder: &str) -> PathBuf {
        let subfolder = if self.random.random_bool(0.3) { self.pick(&SUBFOLDERS) } else { "" };
        let path = self.root.join(folder).join(subfolder).join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let options = self.link_options(name, 0.35);
        run(Command::new("ld")
            .args(["-shared", "-soname", name, "-o"])
            .arg(&path)
            .arg(self.sandbox.path("empty.o"))
            .args(options));
        // Some are made 32-bit, or for another processor.
        if let Some((offset, byte)) =
            self.pick(&[Some((4, 1)), Some((18, 21)), None, None, None, None, None, None, None, None])
        {
            let mut bytes = fs::read(&path).unwrap();
            bytes[offset] = byte;
            write(&path, bytes);
        }
        path
    }

    /// Lays out the files, and gives the variables to run the program with.
    fn build(&mut self) -> Vec<(&'static str, String)> {
        let mut files = Vec::new();
        for name in NAMES {
            for folder in FOLDERS {
                if self.random.random_bool(0.7) {
                    files.push(self.add_library(name, folder).display().to_string());
                }
            }
        }
        let mut options = self.link_options("", 0.6);
        options.iter_mut().for_each(|option| option.insert_str(0, "-Wl,"));
        fs::create_dir_all(self.root.join("app")).unwrap();
        let program = self.root.join("app/program");
        run(Command::new("cc")
            .arg(self.sandbox.path("main.o"))
            .arg("-Wl,--no-as-needed")
            .args(options)
            .arg("-o")
            .arg(&program));
        std::os::unix::fs::symlink(program, self.root.join("program")).unwrap();
        let mut variables =
            vec![("LD_LIBRARY_PATH", if self.random.random_bool(0.85) { self.search_path() } else { String::new() })];
        if self.random.random_bool(0.2) {
            variables.push(("LD_PRELOAD", self.pick(&files.iter().map(String::as_str).collect::<Vec<_>>()).to_owned()));
        }
        variables
    }
}

/// The files that load, and the names that are not found.
type Answer = (BTreeSet<PathBuf>, BTreeSet<String>);

fn ask_the_loader(command: &mut Command, root: &Path) -> Answer {
    let mut answer = Answer::default();
    for line in run(command.env("LD_TRACE_LOADED_OBJECTS", "1"))
        .lines()
        .filter(|line| NAMES.iter().any(|name| line.contains(name)))
    {
        match line.trim().split_once(" => not found") {
            Some((name, _)) => answer.1.insert(name.to_owned()),
            None => answer.0.insert(
                root.join(line.trim().rsplit(" => ").next().unwrap().split(" (0x").next().unwrap())
                    .canonicalize()
                    .unwrap(),
            ),
        };
    }
    answer
}

#[test]
fn our_answer_is_the_real_loaders() {
    let sandbox = Sandbox::new("no-gpu", "");
    NAMES.iter().for_each(|name| library(&sandbox.path(&format!("link/{name}")), &[], &[]));
    compile(&sandbox.path("empty.o"), "", &[], &["-c"]);
    compile(&sandbox.path("main.o"), MAIN, &[], &["-c"]);
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[4; 32]);
    let (mut rules, mut complete) = (BTreeSet::new(), 0);
    for number in 0..LAYOUTS {
        let root = sandbox.path(&number.to_string());
        let variables = Layout { random: &mut random, sandbox: &sandbox, root: root.clone() }.build();
        let command = |program: &str| {
            let mut command = Command::new(program);
            command.env_clear().envs(variables.clone()).current_dir(&root);
            command
        };
        let (loaded, missing) = ask_the_loader(&mut command(root.join("program").to_str().unwrap()), &root);
        // A preloaded file whose own needs are not met would stop gpucheck itself from starting.
        if !command("/bin/true").output().unwrap().status.success()
            || !command(crate::support::GPUCHECK).arg("-V").output().unwrap().status.success()
        {
            continue;
        }
        let report = sandbox.outcome(command(crate::support::GPUCHECK).args(["libs", "--json", "./program"])).report();
        let libraries = report["libraries"].as_array().unwrap().iter().filter(|it| it["on_demand"] == false);
        let ours: BTreeSet<PathBuf> =
            libraries.clone().map(|it| root.join(it["path"].as_str().unwrap()).canonicalize().unwrap()).collect();
        let breakages = report["facts"]["targets"][0]["loading"]["breakages"].as_array().unwrap();
        let our_missing: BTreeSet<String> =
            breakages.iter().map(|it| it["soname"].as_str().unwrap().to_owned()).collect();
        assert_eq!((&ours, &our_missing), (&loaded, &missing), "layout {number}, with {variables:?}");
        rules.extend(libraries.map(|it| it["found_by"].as_str().unwrap().to_owned()));
        complete += 1;
    }
    assert!(complete >= 200, "only {complete} layouts were compared");
    assert_eq!(rules, ["LD_LIBRARY_PATH", "LD_PRELOAD", "RPATH", "RUNPATH"].map(str::to_owned).into());
}
