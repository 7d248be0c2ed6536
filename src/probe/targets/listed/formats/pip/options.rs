//! The options of pip and `uv pip` (pip's cli/cmdoptions.py and req/req_file.py; `uv help pip install`).

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// No option: a requirement, an address or a path.
    Plain(String),
    Requirements(String),
    Constraints(String),
    Overrides(String),
    Editable(String),
    Index(String),
    ExtraIndex(String),
    Links(String),
    NoBinary(String),
    Python(String),
    Strategy(String),
    Resolution(String),
    TorchBackend(String),
    /// A choice of extras or groups.
    Parts,
    Cutoff,
    Hash,
    NoDependencies,
    BuildsInPlace,
    NoIndex,
    Pre,
    Upgrade,
    /// It has no bearing on which builds are taken.
    Harmless,
}

#[derive(Clone)]
enum Takes {
    Nothing(Argument),
    Value(fn(String) -> Argument),
}

use Takes::{Nothing, Value};

const HARMLESS: Takes = Nothing(Argument::Harmless);
const HARMLESS_VALUE: Takes = Value(|_| Argument::Harmless);

/// Each row has its options' names, with spaces between them.
type Table = [(&'static str, Takes)];

const IN_FILES: &Table = &[
    ("-r --requirement", Value(Argument::Requirements)),
    ("-c --constraint", Value(Argument::Constraints)),
    ("-e --editable", Value(Argument::Editable)),
    ("-i --index-url --pypi-url", Value(Argument::Index)),
    ("--extra-index-url", Value(Argument::ExtraIndex)),
    ("-f --find-links", Value(Argument::Links)),
    ("--no-binary", Value(Argument::NoBinary)),
    ("--hash", Value(|_| Argument::Hash)),
    ("--no-index", Nothing(Argument::NoIndex)),
    ("--pre", Nothing(Argument::Pre)),
    ("--prefer-binary --require-hashes", HARMLESS),
    (
        "--only-binary --trusted-host --use-feature -C --config-settings --global-option --install-option",
        HARMLESS_VALUE,
    ),
];

const IN_COMMANDS: &Table = &[
    ("-U --upgrade --force-reinstall -I --ignore-installed --reinstall", Nothing(Argument::Upgrade)),
    ("--no-build-isolation", Nothing(Argument::BuildsInPlace)),
    ("--no-deps --no-dependencies", Nothing(Argument::NoDependencies)),
    (
        "-q --quiet -v --verbose --no-cache-dir --user --no-user --break-system-packages --compile \
         --no-compile --no-warn-script-location --no-warn-conflicts --disable-pip-version-check --no-input --no-color \
         --isolated --use-pep517 --no-use-pep517 --no-clean --ignore-requires-python --require-virtualenv",
        HARMLESS,
    ),
    (
        "--timeout --default-timeout --retries --resume-retries --proxy --cert --client-cert --cache-dir --progress-bar \
         --root-user-action --upgrade-strategy --exists-action --log --src --prefix --root -t --target --use-deprecated \
         --build-option --keyring-provider",
        HARMLESS_VALUE,
    ),
    ("--group", Value(|_| Argument::Parts)),
];

const OF_UV: &Table = &[
    ("--requirements", Value(Argument::Requirements)),
    ("--constraints", Value(Argument::Constraints)),
    ("--override --overrides", Value(Argument::Overrides)),
    ("--default-index", Value(Argument::Index)),
    ("--index", Value(Argument::ExtraIndex)),
    ("--index-strategy", Value(Argument::Strategy)),
    ("--resolution", Value(Argument::Resolution)),
    ("--torch-backend", Value(Argument::TorchBackend)),
    ("--extra", Value(|_| Argument::Parts)),
    ("--all-extras", Nothing(Argument::Parts)),
    ("--exclude-newer", Value(|_| Argument::Cutoff)),
    ("-p --python", Value(Argument::Python)),
    ("--prerelease", Value(|mode| if mode == "allow" { Argument::Pre } else { Argument::Harmless })),
    ("--system -n --no-cache --compile-bytecode --no-progress --native-tls --strict --refresh --no-config", HARMLESS),
    ("--link-mode --no-build-isolation-package --allow-insecure-host --config-setting", HARMLESS_VALUE),
];

pub fn in_file(options: &str) -> Result<Vec<Argument>, String> {
    parse(&shlex::split(options).ok_or("a quotation is not closed")?, &[IN_FILES])
}

pub fn of_pip(words: &[String]) -> Result<Vec<Argument>, String> {
    parse(words, &[IN_FILES, IN_COMMANDS])
}

pub fn of_uv(words: &[String]) -> Result<Vec<Argument>, String> {
    parse(words, &[OF_UV, IN_FILES, IN_COMMANDS])
}

/// As Python's optparse does, it takes any beginning of a long name that only one option has.
fn find(name: &str, tables: &[&Table]) -> Result<Takes, String> {
    let rows = || tables.iter().copied().flatten();
    let all = || rows().flat_map(|(names, takes)| names.split_whitespace().map(move |known| (known, takes)));
    if let Some((_, takes)) = all().find(|(known, _)| *known == name) {
        return Ok(takes.clone());
    }
    match all().filter(|(known, _)| name.len() > 2 && known.starts_with(name)).collect::<Vec<_>>()[..] {
        [(_, takes)] => Ok(takes.clone()),
        _ => Err(format!("its option {name} is not known")),
    }
}

fn parse(words: &[String], tables: &[&Table]) -> Result<Vec<Argument>, String> {
    let (mut arguments, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let mut next_word = || words.next().cloned().ok_or_else(|| format!("its option {word} has no value"));
        if word.starts_with("--") {
            let (name, value) = word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
            arguments.push(match (find(name, tables)?, value) {
                (Nothing(argument), _) => argument,
                (Value(make), Some(value)) => make(value.to_owned()),
                (Value(make), None) => make(next_word()?),
            });
        } else if let Some(letters) = word.strip_prefix('-') {
            // `-Uqr FILE` and `-rFILE`.
            for (at, letter) in letters.char_indices() {
                match find(&format!("-{letter}"), tables)? {
                    Nothing(argument) => arguments.push(argument),
                    Value(make) => {
                        let rest = &letters[at + letter.len_utf8()..];
                        arguments.push(make(if rest.is_empty() { next_word()? } else { rest.to_owned() }));
                        break;
                    }
                }
            }
        } else {
            arguments.push(Argument::Plain(word.clone()));
        }
    }
    Ok(arguments)
}
