//! The things that an error's line names: a library, a file, a symbol, versions and amounts of memory.

use std::sync::LazyLock;

use regex::Regex;

use super::patterns::capture;
use crate::cuda::{Capability, CudaVersion};
use crate::facts::{MemoryFigures, Nouns};
use crate::text::pattern;

pub fn rank(line: &str) -> Option<u32> {
    capture!(line, r"\[[Rr]ank ?([0-9]{1,6})\]|[( ]rank=([0-9]{1,6})")?.parse().ok()
}

/// Only the nouns that a kind of message is known to have are looked for.
pub fn of(kind: &str, line: &str) -> Nouns {
    match kind {
        "missing-file" | "no-libcuda" | "no-video-library" | "framework-library" => of_missing_library(line),
        "missing-symbol" => of_file(
            line,
            Nouns {
                symbol: capture!(line, r"undefined symbol: ([\w.@]+)|symbol (\w+),? version").map(Into::into),
                ..Nouns::default()
            },
        ),
        "missing-version" => Nouns {
            library: capture!(line, r"([\w.+-]+): version [`']").map(Into::into),
            symbol: capture!(line, r"version [`']([\w.]+)'").map(Into::into),
            ..of_file(line, Nouns::default())
        },
        "extension-unloaded" => of_file(line, Nouns::default()),
        "name-missing" => Nouns {
            package: capture!(line, r"(?:from|module|named) '(\w+)|(\w+)_fwd\(\)").map(Into::into),
            ..Nouns::default()
        },
        "package-absent" => Nouns { package: capture!(line, r"named '([\w.]+)'").map(Into::into), ..Nouns::default() },
        "cpu-build" => Nouns { package: builder(line).map(Into::into), ..Nouns::default() },
        "no-dll" => Nouns { library: capture!(line, r"([\w.+-]+\.dll)").map(Into::into), ..Nouns::default() },
        "damaged-library" => Nouns {
            file_path: capture!(line, r"(/[^\s:'\x22]+): (?:file too short|cannot read file data|invalid ELF header)")
                .map(Into::into),
            ..Nouns::default()
        },
        "image-too-new" => Nouns {
            cuda_wanted: capture!(line, r"cuda>=(\d+\.\d+)").and_then(|it| it.parse().ok()),
            ..Nouns::default()
        },
        "old-driver" => Nouns {
            cuda_found: capture!(line, r"found version (\d{4,5})")
                .and_then(|it| CudaVersion::from_encoded(it.parse().ok()?)),
            ..Nouns::default()
        },
        "nvcc-mismatch" => Nouns {
            cuda_found: capture!(line, r"CUDA version \(?(\d+\.\d+)").and_then(|it| it.parse().ok()),
            cuda_wanted: capture!(line, r"(?:PyTorch \(|compiled with )(\d+\.\d+)").and_then(|it| it.parse().ok()),
            ..Nouns::default()
        },
        "old-cudnn" => versions(
            capture!(line, r"compiled with:? ([\d.]*\d)|built against version (\d+)"),
            capture!(line, r"CuDNN library: ([\d.]*\d)|cuDNN version (\d+)"),
        ),
        "ptx-version" => {
            versions(capture!(line, r"\.version (\d+\.\d+)"), capture!(line, r"current version is '(\d+\.\d+)"))
        }
        "nvenc-too-old" => {
            versions(capture!(line, r"[Rr]equired:? (\d+\.\d+)"), capture!(line, r"[Ff]ound:? (\d+\.\d+)"))
        }
        "nvcc-architecture" | "bundled-ptxas" | "wrong-architecture" | "no-bfloat16" => {
            Nouns { capability: capability(line), ..Nouns::default() }
        }
        "allocation-failed" => {
            let memory = memory(line);
            Nouns { holder: memory.and_then(|figures| holder(line, figures)), memory, ..Nouns::default() }
        }
        _ => Nouns::default(),
    }
}

/// The package that says of itself that it has no CUDA.
fn builder(line: &str) -> Option<&'static str> {
    const PACKAGES: &[(&str, &str)] = &[
        ("ctranslate2", "ctranslate2"),
        ("paddle", "paddlepaddle"),
        ("xgboost", "xgboost"),
        ("opencv", "opencv"),
        ("vllm", "vllm"),
        ("torch not compiled", "torch"),
        ("pytorch is not linked", "torch"),
        ("torch._c", "torch"),
    ];
    let lower = line.to_ascii_lowercase();
    PACKAGES.iter().find(|(words, _)| lower.contains(words)).map(|&(_, package)| package)
}

fn versions(wanted: Option<&str>, found: Option<&str>) -> Nouns {
    Nouns { version_wanted: wanted.map(Into::into), version_found: found.map(Into::into), ..Nouns::default() }
}

fn capability(line: &str) -> Option<Capability> {
    let dotted = capture!(line, r"has compute capability (\d+\.\d)|\(CC\) (\d+\.\d)").and_then(|it| it.parse().ok());
    dotted.or_else(|| {
        Some(Capability::from_sm(
            capture!(line, r"(?:'compute_|'sm_|capability sm_|Runtime compute cap )(\d{2,3})")?.parse().ok()?,
        ))
    })
}

fn of_missing_library(line: &str) -> Nouns {
    // The loader's own words name the one that is missing, which need not be the one that the program asked for.
    let library = capture!(line, r"([\w.+-]+\.so[\d.]*)(?:: cannot open| => not found| not found)")
        .or_else(|| capture!(line, r"(?:oad |any of \{|library '?)(lib[\w+-]+\.so(?:\.\d+)*)"));
    let program = capture!(line, r"(/[^\s:]+): error while loading");
    Nouns { library: library.map(Into::into), file_path: program.map(Into::into), ..Nouns::default() }
}

fn of_file(line: &str, nouns: Nouns) -> Nouns {
    let file = capture!(line, r"(/[^\s:']+): undefined symbol|required by (/[^\s)]+)\)|this library: (/\S+)");
    let top = file.and_then(|file| file.rsplit_once("-packages/")?.1.split(['/', '.']).next());
    // NVIDIA's wheels share one folder, so there the file says more.
    let top = top.filter(|top| *top != "nvidia");
    Nouns { file_path: file.map(Into::into), package: top.map(Into::into), ..nouns }
}

/// torch has worded it in two ways (c10/cuda/CUDACachingAllocator.cpp).
fn memory(line: &str) -> Option<MemoryFigures> {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\d+(?:\.\d+)?) ([KMG]iB|bytes)"));
    let amounts: Vec<(&str, u64, &str)> = AMOUNT
        .captures_iter(line)
        .filter_map(|found| {
            let (start, end) = (found.get(1)?.start(), found.get(2)?.end());
            Some((&line[..start], bytes(&found[1], &found[2])?, &line[end..]))
        })
        .collect();
    let after = |words: &str| amounts.iter().find(|(before, ..)| before.ends_with(words)).map(|it| it.1);
    let before = |words: &str| amounts.iter().find(|(.., after)| after.starts_with(words)).map(|it| it.1);
    let allocated = before(" already allocated").or(before(" is allocated by"))?;
    let idle = before(" is reserved by")
        .or_else(|| before(" reserved in total").map(|reserved| reserved.saturating_sub(allocated)))
        .or(before(" cached"))?;
    // In a container torch does not recognise its own process id, and lists itself among the others.
    let listed = amounts.iter().filter(|(.., after)| after.starts_with(" memory in use")).map(|it| it.1);
    let by_process_id = listed.filter(|&amount| amount >= allocated).min();
    let figures = MemoryFigures {
        wanted: after("allocate ")?,
        // Some releases spell it so.
        total: before(" total capacity").or(after("capacity of ")).or(after("capacty of "))?,
        free: before(" free").or(before(" is free"))?,
        own: after("this process has ").or(by_process_id).unwrap_or(0).max(allocated.saturating_add(idle)),
        idle,
    };
    // A number that a line break cut in two does not add up.
    let adds_up = figures.own.saturating_add(figures.free) <= figures.total.saturating_add(figures.total / 50);
    adds_up.then_some(figures)
}

/// The process that holds most, of those that torch lists beside its own.
fn holder(line: &str, figures: MemoryFigures) -> Option<u32> {
    static LISTED: LazyLock<Regex> = LazyLock::new(|| pattern(r"Process (\d+) has (\d+(?:\.\d+)?) ([KMG]iB|bytes)"));
    let listed = LISTED.captures_iter(line).filter_map(|it| Some((bytes(&it[2], &it[3])?, it[1].parse().ok()?)));
    listed.filter(|&(held, _)| held != figures.own).max().map(|(_, pid)| pid)
}

fn bytes(number: &str, unit: &str) -> Option<u64> {
    let shift = match unit {
        "GiB" => 30,
        "MiB" => 20,
        "KiB" => 10,
        _ => 0,
    };
    Some((number.parse::<f64>().ok()? * (1_u64 << shift) as f64) as u64)
}

impl Nouns {
    fn count(&self) -> usize {
        let names = [&self.library, &self.package, &self.interface].map(Option::is_some);
        let versions = [&self.version_wanted, &self.version_found].map(Option::is_some);
        let cudas = [self.cuda_wanted, self.cuda_found].map(|it| it.is_some());
        let places = [self.file_path.is_some(), self.symbol.is_some(), self.capability.is_some()];
        let figures = [self.rank.is_some(), self.memory.is_some(), self.holder.is_some()];
        [&names[..], &versions, &cudas, &places, &figures].concat().into_iter().filter(|is_named| *is_named).count()
    }
}

/// Of two readings of one message, the one that names more.
pub fn fuller(one: Nouns, other: Nouns) -> Nouns {
    // A name that a wrapped line has cut is the shorter.
    let fullness = |it: &Nouns| {
        let names = [it.symbol.as_deref(), it.library.as_deref(), it.file_path.as_deref(), it.package.as_deref()];
        (it.count(), names.into_iter().flatten().map(str::len).sum::<usize>())
    };
    if one.memory.is_none() && fullness(&other) > fullness(&one) { other } else { one }
}
