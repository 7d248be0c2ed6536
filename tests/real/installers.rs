//! Generated requirements files and projects, given to gpucheck and to real pip and uv on a local index of empty wheels.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use serde_json::Value;

use crate::part;
use crate::support::{Sandbox, write};

/// Releases of torch that each index really has. No generated line allows any other.
const PUBLISHED: [(&str, &[(&str, &str)]); 4] = [
    ("simple", &[("2.6.0", "12.4"), ("2.7.1", "12.6"), ("2.11.0", "13.0")]),
    ("pytorch/cu126", &[("2.6.0+cu126", "12.6"), ("2.7.1+cu126", "12.6"), ("2.11.0+cu126", "12.6")]),
    ("pytorch/cu118", &[("2.6.0+cu118", "11.8"), ("2.7.1+cu118", "11.8")]),
    ("pytorch/cpu", &[("2.6.0+cpu", "-"), ("2.7.1+cpu", "-"), ("2.11.0+cpu", "-")]),
];
const VERSIONS: [&str; 6] = ["==2.6.0", "==2.7.1", " == 2.7.1", ">=2.6,<2.8", ">=2.6,<2.7", "==2.11.0"];
const MARKERS: [&str; 4] =
    ["python_version < '3.10'", "python_version >= '3.11'", "sys_platform == 'linux'", "sys_platform == 'darwin'"];

fn empty_wheel(folder: &Path, name: &str, version: &str, requirements: &[&str]) {
    let path = folder.join(format!("{name}-{version}-py3-none-any.whl"));
    write(&path, "");
    let mut wheel = zip::ZipWriter::new(std::fs::File::create(path).unwrap());
    let requirements: String = requirements.iter().map(|it| format!("Requires-Dist: {it}\n")).collect();
    for (file, text) in [
        ("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}")),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".to_owned()),
        ("RECORD", String::new()),
    ] {
        let options = zip::write::SimpleFileOptions::default();
        wheel.start_file(format!("{name}-{version}.dist-info/{file}"), options).unwrap();
        wheel.write_all(text.as_bytes()).unwrap();
    }
    wheel.finish().unwrap();
}

struct Index {
    server: Child,
    address: String,
}

impl Index {
    fn serve(folder: &Path) -> Self {
        for (index, releases) in PUBLISHED {
            for (version, _) in releases {
                empty_wheel(&folder.join(index).join("torch"), "torch", version, &[]);
            }
        }
        let mut command = Command::new("python3");
        command.args(["-u", "-m", "http.server", "0", "--bind", "127.0.0.1"]).current_dir(folder);
        let mut server = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let line = BufReader::new(server.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = line.split(['(', ')']).nth(1).unwrap().trim_end_matches('/').to_owned();
        Self { server, address }
    }

    fn of_pytorch(&self, random: &mut Rng) -> String {
        format!("{}/{}", self.address, PUBLISHED[random.usize(1..4)].0)
    }
}

impl Drop for Index {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn torch(random: &mut Rng) -> String {
    let line = format!("{}{}", pick(random, &["torch", "Torch"]), pick(random, &VERSIONS));
    if random.u8(..4) == 0 { format!("{line} ; {}", pick(random, &MARKERS)) } else { line }
}

/// With none of this machine's own settings, so that only the local index is asked.
fn output_of(program: &Path, arguments: &str, folder: &Path) -> Option<String> {
    let mut command = Command::new(program);
    command.env_clear().envs(std::env::vars().filter(|(name, _)| name == "PATH" || name.starts_with("PYENV")));
    command.envs([
        ("PIP_CONFIG_FILE", "/dev/null"),
        ("UV_PYTHON_DOWNLOADS", "never"),
        ("UV_NO_CACHE", "1"),
        ("UV_PYTHON", "3.11"),
    ]);
    command.env("XDG_CONFIG_HOME", folder).env("UV_NO_SYSTEM_CONFIG", "1");
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    if output.status.success() { Some(String::from_utf8(output.stdout).unwrap()) } else { None }
}

/// `2.7.1 12.6`, as gpucheck would put it.
fn as_build(version: Option<&str>) -> String {
    let Some(version) = version else { return "none".to_owned() };
    let (_, cuda) = PUBLISHED.iter().flat_map(|(_, releases)| *releases).find(|(known, _)| *known == version).unwrap();
    format!("{} {cuda}", version.split('+').next().unwrap())
}

fn by_pip(folder: &Path) -> Option<String> {
    let arguments = "-m pip install --dry-run --ignore-installed --quiet --no-cache-dir --disable-pip-version-check --report - -r requirements.txt";
    let report: Value = serde_json::from_str(&output_of(Path::new("python3"), arguments, folder)?).unwrap();
    Some(as_build(report["install"][0]["metadata"]["version"].as_str()))
}

fn by_uv(folder: &Path, arguments: &str) -> Option<String> {
    let listed = output_of(&part("uv/bin/uv"), arguments, folder)?;
    Some(as_build(listed.lines().find_map(|line| line.strip_prefix("torch==")).and_then(|rest| rest.split(' ').next())))
}

#[derive(Default)]
struct Score {
    agreed: usize,
    incomplete: usize,
    refused: usize,
    wrong: Vec<String>,
}

impl Score {
    /// `truth` is `None` where the installer refuses.
    fn add(&mut self, sandbox: &Sandbox, target: &str, truth: Option<String>, input: &str) {
        let outcome =
            sandbox.json(&format!("compat {target} --assume-gpu h100 --assume-driver 580 --assume-python 3.11"));
        if outcome.status == 2 {
            self.incomplete += 1;
            return;
        }
        let report = outcome.report();
        let torch = report["builds"].as_array().unwrap().iter().find(|build| build["name"] == "torch");
        let ours = torch.map_or("none".to_owned(), |it| {
            let version = it["version"].as_str().unwrap_or("-").split('+').next().unwrap();
            format!("{version} {}", it["cuda_version"].as_str().unwrap_or("-"))
        });
        match truth {
            Some(truth) if truth == ours => self.agreed += 1,
            None if outcome.status == 1 => self.refused += 1,
            _ => self
                .wrong
                .push(format!("{input}\nthe installer: {truth:?}; gpucheck: {ours}, status {}\n", outcome.status)),
        }
    }

    fn check(&self, cases: usize) {
        println!("{} agreed, {} refused by both, {} incomplete", self.agreed, self.refused, self.incomplete);
        assert!(self.wrong.is_empty(), "{}", self.wrong.join("\n"));
        assert!(self.agreed > cases / 3);
    }
}

#[test]
fn a_requirements_file_gives_the_torch_that_pip_takes() {
    const CASES: usize = 40;
    let (sandbox, mut random, mut score) = (Sandbox::new("no-gpu", ""), Rng::with_seed(22), Score::default());
    let index = Index::serve(&sandbox.path("index"));
    for case in 0..CASES {
        let (other, mut lines) = (torch(&mut random), vec![torch(&mut random)]);
        for _ in 0..random.usize(..3) {
            let url = index.of_pytorch(&mut random);
            lines.push(match random.u8(..8) {
                0 => format!("{} {url}", pick(&mut random, &["-i", "--index", "--trusted-host 127.0.0.1 --index-url"])),
                1 | 2 => format!(
                    "{}{url}",
                    pick(&mut random, &["--extra-index-url=", "--pre --extra-index ", "--extra-index-url \\\n  "])
                ),
                3 => format!("{} --index-url {url}", torch(&mut random)),
                4 => "-c more/other.txt".to_owned(),
                5 => "-rmore/other.txt # the rest".to_owned(),
                6 => format!("# {}", torch(&mut random)),
                _ => torch(&mut random),
            });
        }
        random.shuffle(&mut lines);
        let text = format!("-i {}/simple\n{}\n", index.address, lines.join("\n"));
        write(&sandbox.path(&format!("{case}/requirements.txt")), &text);
        write(&sandbox.path(&format!("{case}/more/other.txt")), &other);
        let truth = by_pip(&sandbox.path(&case.to_string()));
        score.add(&sandbox, &format!("{case}/requirements.txt"), truth, &format!("{text}other.txt: {other}"));
    }
    score.check(CASES);
}

#[test]
fn a_project_and_its_lock_give_the_torch_that_uv_takes() {
    const CASES: usize = 60;
    let (sandbox, mut random, mut score) = (Sandbox::new("no-gpu", ""), Rng::with_seed(22), Score::default());
    let index = Index::serve(&sandbox.path("index"));
    for case in 0..CASES {
        let mut text = format!(
            "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '==3.11.*'\ndependencies = [\"{}\"]\n",
            torch(&mut random)
        );
        let (other, mut options) = (torch(&mut random), "");
        text += &match random.u8(..8) {
            0 => format!("[dependency-groups]\ndev = [\"{other}\"]\n"),
            1 => format!("[dependency-groups]\nrare = [\"{other}\"]\n"),
            2 => {
                options = pick(&mut random, &["", " --extra more"]);
                format!("[project.optional-dependencies]\nmore = [\"{other}\"]\n")
            }
            _ => String::new(),
        };
        text += "[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]\n";
        text += &match random.u8(..10) {
            0 => format!("constraint-dependencies = [\"{other}\"]\n"),
            1 => format!("override-dependencies = [\"torch{}\"]\n", pick(&mut random, &VERSIONS)),
            2 => "resolution = 'lowest-direct'\n".to_owned(),
            3 => format!("index-strategy = '{}'\n", pick(&mut random, &["unsafe-best-match", "unsafe-first-match"])),
            4 | 5 => "sources.torch = { index = 'own' }\n".to_owned(),
            6 => format!("sources.torch = [{{ index = 'own', marker = \"{}\" }}]\n", pick(&mut random, &MARKERS)),
            _ => String::new(),
        };
        let own = format!("[[tool.uv.index]]\nname = 'own'\nurl = '{}'\n", index.of_pytorch(&mut random));
        let pypi = format!("[[tool.uv.index]]\nurl = '{}/simple'\n", index.address);
        // One of the two is always the default, so that uv never turns to PyPI itself.
        let mut indexes = match random.u8(..3) {
            0 => [own + "default = true\n", pypi],
            1 => [own + "explicit = true\n", pypi + "default = true\n"],
            _ => [own, pypi + "default = true\n"],
        };
        random.shuffle(&mut indexes);
        text += &indexes.concat();
        write(&sandbox.path(&format!("locked/{case}/pyproject.toml")), &text);
        write(&sandbox.path(&format!("plain/{case}/pyproject.toml")), &text);
        let truth =
            by_uv(&sandbox.path(&format!("locked/{case}")), &format!("export --no-hashes --no-emit-project{options}"));
        // Where only an optional part has torch, gpucheck judges that part and says so.
        if truth.as_deref() == Some("none") && (text.contains("rare") || text.contains("more")) {
            continue;
        }
        if truth.is_some() {
            score.add(
                &sandbox,
                &format!("locked/{case}{options}"),
                truth.clone(),
                &format!("the lock of {text}{options}"),
            );
        }
        score.add(&sandbox, &format!("plain/{case}{options}"), truth, &format!("{text}{options}"));
    }
    score.check(CASES);
}

/// The wheels require what the real ones do of each other. The later of each pair stands for the newest release.
#[test]
fn a_second_install_replaces_what_pip_replaces() {
    let (sandbox, mut random) = (Sandbox::new("no-gpu", ""), Rng::with_seed(22));
    let folder = sandbox.path("app");
    for (name, version, requirements) in [
        ("torch", "2.5.1", &[][..]),
        ("torch", "2.16.0", &[]),
        ("torchvision", "0.20.1", &["torch==2.5.1"]),
        ("torchvision", "0.31.0", &["torch==2.16.0"]),
        ("accelerate", "1.15.0", &["torch>=2.0.0"]),
        ("accelerate", "1.16.0", &["torch>=2.6.0"]),
        ("peft", "0.20.0", &["torch>=1.13.0", "accelerate>=0.21.0"]),
        ("timm", "1.0.0", &["torch", "torchvision"]),
        ("lpips", "0.1.4", &["torch>=0.4.0", "torchvision>=0.2.1"]),
    ] {
        empty_wheel(&sandbox.path("wheels"), name, version, requirements);
    }
    output_of(Path::new("python3"), "-m venv ../venv", &sandbox.path("wheels")).unwrap();
    let pip = |arguments: &str| {
        let arguments = format!("install --quiet --no-cache-dir --no-index -f ../wheels {arguments}");
        output_of(&sandbox.path("venv/bin/pip"), &arguments, &folder).unwrap()
    };
    let first = "torch==2.5.1 torchvision==0.20.1";
    write(&folder.join("README.md"), format!("pip install {first}\npip install -r requirements.txt"));
    pip(first);
    let mut seen = BTreeSet::new();
    for _ in 0..40 {
        let torchvision = pick(&mut random, &["torchvision", "torchvision>=0.15", "torchvision==0.*"]);
        let accelerate = pick(&mut random, &["accelerate", "accelerate>=1", "accelerate==1.*"]);
        let mut names = ["torch", torchvision, accelerate, "peft", "timm", "lpips"];
        random.shuffle(&mut names);
        let list = names[..random.usize(1..=4)].join("\n");
        write(&folder.join("requirements.txt"), &list);
        let report: Value = serde_json::from_str(&pip("--dry-run --report - -r requirements.txt")).unwrap();
        let takes = |name: &str| report["install"].as_array().unwrap().iter().any(|it| it["metadata"]["name"] == name);
        let (is_replaced, is_stranded) = (takes("torch"), takes("torch") && !takes("torchvision"));
        seen.insert((is_replaced, is_stranded));

        let outcome = sandbox.json("compat app --assume-gpu h100 --assume-driver 580 --assume-python 3.11");
        assert_eq!(outcome.report()["builds"][0]["version"] != "2.5.1", is_replaced, "{list}");
        assert_eq!(outcome.findings().iter().any(|it| it == "error requirements-conflict"), is_stranded, "{list}");
    }
    assert_eq!(seen.len(), 3);
}
