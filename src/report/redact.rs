//! Replacing whatever identifies a person, machine or project with consistent stand-ins.
//!
//! The facts are redacted and then diagnosed, so no finding can hold what they do not,
//! and a redacted report replays to the same findings.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::cuda::{gpu_models, libraries};
use crate::facts::Facts;

/// Folder and program names that say nothing about anyone. Everything else in a path is private.
#[rustfmt::skip]
const PUBLIC_NAMES: &[&str] = &[
    ".", "..", ".conda", ".local", ".pyenv", ".singularity.d", ".venv", "ATen", "CUDAConfig.h", "Xorg", "anaconda", "app", "apps",
    "bin", "bitsandbytes", "build", "capi", "class", "compat", "conda", "conda-meta", "cuda", "cuda_runtime", "cupy", "current",
    "data", "dev", "devices", "dist-packages", "dkms", "driver", "drivers", "env", "envs", "etc", "extra", "gcc", "g++", "gnome-shell",
    "gpus", "home", "include", "information", "jax_plugins", "jaxlib", "kernel", "lib", "libs", "linux", "llama_cpp", "local",
    "miniconda", "miniforge", "mnt", "module", "modules", "nvcc", "nvidia", "nvidia-cuda-mps", "ollama", "onnxruntime", "opt",
    "pci", "proc", "python", "root", "render", "vglusers", "nvidiactl", "nvidia-uvm",  "run", "sbin", "scontrol", "scratch", "share", "shims", "site-packages", "software", "stubs", "sys",
    "targets", "tegra", "tensorflow", "tmp", "torch", "torchaudio", "torchvision", "updates", "usr", "var", "venv", "version",
    "version.py", "versions", "video", "wsl", "x86_64-linux", "x86_64-linux-gnu", "aarch64-linux-gnu", "xformers", "$ORIGIN", "$LIB",
    "cublas", "cuda_cupti", "cuda_nvrtc", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse", "cusparselt", "nccl",
    "nvjitlink", "nvshmem", "nvtx", "CUDA", "cuDNN", "NCCL",
];

/// Packages that anyone may have. The name of any other could be a private project's.
#[rustfmt::skip]
const PUBLIC_PACKAGES: &[&str] = &[
    "apex", "bitsandbytes", "cupy", "deepspeed", "flash-attn", "flashinfer", "gromacs", "jax", "llama-cpp-python", "llama.cpp",
    "mamba-ssm", "onnxruntime", "tensorflow", "torch", "torchaudio", "torchvision", "transformer-engine", "vllm", "xformers",
];

const PUBLIC_SUFFIXES: &[&str] = &["cpu", "gpu", "cuda", "rocm", "plugin", "pjrt", "x"];

fn pattern(source: &str) -> Regex {
    Regex::new(source).unwrap_or_else(|error| unreachable!("a fixed pattern is wrong: {error}"))
}

static UUID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"((?:GPU-|MIG-)+)([0-9a-fA-F][0-9a-fA-F-]*)|()([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})")
});
/// In text that someone typed, a UUID may have lost its prefix, its case or its hyphens.
static MISTYPED_UUID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"((?:[gG][pP][uU][-_:]|[mM][iI][gG][-_:])+)([0-9a-fA-F][0-9a-fA-F-]*)|()([0-9a-fA-F]{8}[0-9a-fA-F-]*)")
});
static PUBLIC_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(cu|cuda|cudnn|cpu|rocm|xpu|nv|git|g|pt|torch|cxx|abi|TRUE|FALSE|true|false|with|pypi|[0-9a-f_])*$")
});
static PATH_IN_TEXT: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(^|[\s'"(=:,])(~?/[^\s'"):,]+)"#));

pub fn redact(facts: &Facts) -> serde_json::Result<Facts> {
    with(&mut Redactor::default(), facts)
}

/// A name gets the same stand-in in both, and different names get different ones.
pub fn redact_together([a, b]: [&Facts; 2]) -> serde_json::Result<[Facts; 2]> {
    let mut redactor = Redactor::default();
    Ok([with(&mut redactor, a)?, with(&mut redactor, b)?])
}

fn with(redactor: &mut Redactor, facts: &Facts) -> serde_json::Result<Facts> {
    if facts.redacted {
        return Ok(facts.clone());
    }
    let short_host = facts.host_name.split('.').next().unwrap_or_default();
    for (name, stand_in) in
        [(facts.user_name.as_deref().unwrap_or_default(), "user"), (&facts.host_name, "host"), (short_host, "host")]
    {
        if !name.is_empty() && !is_public(name) {
            redactor.names.insert(name.to_owned(), stand_in.to_owned());
        }
    }
    let mut facts = facts.clone();
    // A line of a log could hold anything, so only the words that it was recognised by are kept.
    facts.log.iter_mut().flat_map(|log| &mut log.sightings).for_each(|it| it.text.clone_from(&it.phrase));
    let mut value = serde_json::to_value(&facts)?;
    // Paths first, so that their parts are known when they turn up in free text.
    visit(&mut value, Kind::Other, &mut |kind, text| match kind {
        Kind::Paths => *text = text.split(':').map(|path| redactor.path(path)).collect::<Vec<_>>().join(":"),
        Kind::Name => *text = redactor.name(text),
        Kind::SlurmNames => *text = redactor.slurm_names(text),
        Kind::Symbol if ["cu", "nccl", "nv"].iter().any(|it| text.trim_start_matches('_').starts_with(it)) => {}
        Kind::Symbol => *text = redactor.name(text),
        Kind::Version => *text = redactor.version(text),
        Kind::Text | Kind::Other => {}
    });
    visit(&mut value, Kind::Other, &mut |kind, text| match kind {
        Kind::Text => *text = redactor.text(text),
        Kind::Other => *text = redactor.uuids(&UUID, text),
        Kind::Paths | Kind::Name | Kind::SlurmNames | Kind::Symbol | Kind::Version => {}
    });
    let facts: Facts = serde_json::from_value(value)?;
    Ok(Facts { host_name: "host".to_owned(), user_name: Some("user".to_owned()), redacted: true, ..facts })
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Paths,
    /// Of a program, file or package.
    Name,
    /// Of partitions, features and GPU types, alone or in a list or a constraint.
    SlurmNames,
    /// Of a function. Only those of NVIDIA's libraries are public.
    Symbol,
    /// Whoever builds a package may put any name after its `+`.
    Version,
    Text,
    Other,
}

fn visit(value: &mut Value, kind: Kind, change: &mut impl FnMut(Kind, &mut String)) {
    match value {
        Value::String(text) => change(kind, text),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, kind, change)),
        Value::Object(fields) => {
            let is_build = fields.contains_key("backend");
            for (key, field) in fields {
                let own = match key.as_str() {
                    key if key == "path" || key.ends_with("_path") || key.ends_with("_paths") => Kind::Paths,
                    "message" | "output" | "settings" => Kind::Text,
                    "environment_module" => Kind::Paths,
                    "program" | "soname" | "group" | "slurm_node" => Kind::Name,
                    "partition" | "constraint" | "features" | "label" => Kind::SlurmNames,
                    "symbol" => Kind::Symbol,
                    "version" | "hidden_version" | "pinned_torch" | "torch" if field.is_string() => Kind::Version,
                    "name" | "distribution" if is_build => Kind::Name,
                    _ => kind,
                };
                visit(field, own, change);
            }
        }
        _ => {}
    }
}

/// A public name, perhaps with a version: `python3.11`, `cuda-12.4`, `libcudart.so.12`.
fn is_public(name: &str) -> bool {
    let is_version = |c: char| c.is_ascii_digit() || ".-_".contains(c);
    let bare = name.trim_end_matches(is_version);
    let is_known_library = name.contains(".so")
        && (libraries::is_nvidias(name)
            || ["libtorch", "libggml", "libllama", "libc10"].iter().any(|it| name.starts_with(it)));
    let is_address_or_version =
        name.parse::<crate::cuda::PciAddress>().is_ok() || (bare.is_empty() && name.contains('.'));
    let hyphenated = name.replace('_', "-");
    let is_known_package = PUBLIC_PACKAGES
        .iter()
        .filter_map(|package| hyphenated.strip_prefix(package))
        .any(|rest| rest.split(is_version).all(|word| word.is_empty() || PUBLIC_SUFFIXES.contains(&word)));
    name.is_empty()
        || PUBLIC_NAMES.contains(&name)
        || PUBLIC_NAMES.contains(&bare)
        || bare == "cu"
        || name.starts_with("nvidia.ko")
        || is_known_library
        || is_address_or_version
        || is_known_package
}

#[derive(Default)]
struct Redactor {
    names: HashMap<String, String>,
    /// For each UUID prefix seen, the digits that have followed it.
    digits_after: HashMap<String, Vec<char>>,
}

impl Redactor {
    fn name(&mut self, name: &str) -> String {
        if is_public(name) {
            return name.to_owned();
        }
        let extension = [".so", ".whl", ".py", ".a", ".o"].into_iter().find(|extension| name.ends_with(extension));
        let stand_in = format!(
            "name{}{}",
            self.names.values().filter(|it| it.starts_with("name")).count() + 1,
            extension.unwrap_or_default()
        );
        self.names.entry(name.to_owned()).or_insert(stand_in).clone()
    }

    fn version(&mut self, version: &str) -> String {
        let Some((release, label)) = version.split_once('+') else { return version.to_owned() };
        let part = |part: &str| if PUBLIC_LABEL.is_match(part) { part.to_owned() } else { self.name(part) };
        format!("{release}+{}", label.split('.').map(part).collect::<Vec<_>>().join("."))
    }

    fn slurm_names(&mut self, list: &str) -> String {
        let is_operator = |c: char| ",|&[]()*".contains(c);
        let is_common = |name: &str| {
            let is_model =
                name.len() <= 9 && name.chars().all(char::is_alphanumeric) && gpu_models::capability_of(name).is_some();
            is_model || ["gpu", "cpu", "batch", "normal", "debug", "short", "long", "ib", "nvlink"].contains(&name)
        };
        let part = |part: &str| {
            let name = part.trim_end_matches(is_operator);
            format!("{}{}", if is_common(name) { name.to_owned() } else { self.name(name) }, &part[name.len()..])
        };
        list.split_inclusive(is_operator).map(part).collect()
    }

    fn path(&mut self, path: &str) -> String {
        path.split('/').map(|part| self.name(part)).collect::<Vec<_>>().join("/")
    }

    /// Known names go first, since one with a space in it would not be recognised as part of a path.
    fn text(&mut self, text: &str) -> String {
        let mut known: Vec<(&String, &String)> = self.names.iter().collect();
        known.sort_by_key(|(name, _)| (std::cmp::Reverse(name.len()), *name));
        let (mut replaced, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let starts_word = !replaced.ends_with(char::is_alphanumeric);
            let is_here =
                |name: &str| rest.strip_prefix(name).is_some_and(|after| !after.starts_with(char::is_alphanumeric));
            // A short folder name such as `a` or `1` is only itself inside a path.
            let counts = |name: &str| replaced.ends_with('/') || (name.len() > 2 && name.contains(char::is_alphabetic));
            match known.iter().find(|(name, _)| starts_word && is_here(name) && counts(name)) {
                Some((name, stand_in)) => {
                    replaced.push_str(stand_in);
                    rest = &rest[name.len()..];
                }
                None => {
                    replaced.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        let stand_ins: Vec<String> = self.names.values().cloned().collect();
        let with_paths = PATH_IN_TEXT.replace_all(&replaced, |found: &Captures| {
            let parts = found[2]
                .split('/')
                .map(|part| if stand_ins.iter().any(|it| it == part) { part.to_owned() } else { self.name(part) });
            format!("{}{}", &found[1], parts.collect::<Vec<_>>().join("/"))
        });
        self.uuids(&MISTYPED_UUID, &with_paths)
    }

    /// Two UUIDs share as long a prefix as before, so a shortened one in a mask keeps its meaning.
    fn uuids(&mut self, pattern: &Regex, text: &str) -> String {
        let replace = |found: &Captures| {
            let (_, [label, digits]) = found.extract();
            let mut prefix = String::new();
            let stand_in = digits
                .to_lowercase()
                .chars()
                .map(|digit| {
                    if digit == '-' {
                        return digit;
                    }
                    let followers = self.digits_after.entry(prefix.clone()).or_default();
                    if !followers.contains(&digit) {
                        followers.push(digit);
                    }
                    prefix.push(digit);
                    "abcdef0123456789"
                        .chars()
                        .zip(followers.iter())
                        .find(|(_, seen)| **seen == digit)
                        .map_or('a', |(it, _)| it)
                })
                .collect::<String>();
            format!("{label}{stand_in}")
        };
        pattern.replace_all(text, replace).into_owned()
    }
}
