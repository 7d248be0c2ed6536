//! What remains of each type of string.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::public;
use crate::cuda::gpu_models;
use crate::text::pattern;

/// In text that someone typed, a UUID may have lost its prefix, its case or its hyphens.
static UUID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"((?:[gG][pP][uU][-_:]|[mM][iI][gG][-_:])+)([0-9a-fA-F][0-9a-fA-F-]*)|()([0-9a-fA-F]{8}[0-9a-fA-F-]*)")
});
static IP_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b\d{1,3}((\.\d{1,3}){3}|(-\d{1,3}){3})\b"));
/// systemd names a USB network card by its MAC address.
static HARDWARE_ADDRESS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(enx|wlx|ibx)[0-9a-f]{12}"));
static STAND_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(user|host|name\d+(\.(so|whl|py|a|o))?)$"));
/// Initials with a number, as in `jd1234`, are how universities name their users.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"name\d+|[a-z]{2,3}\d{4,}|[^\W\d_]+"));
static VERSION_PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^.+!~=<>,*-]+"));

const OMITTED: &str = "…";
pub const USER: &str = "user";
pub const HOST: &str = "host";

#[derive(Default)]
pub struct Redactor {
    stand_ins: HashMap<String, String>,
    /// The highest N of any `nameN`, whether it was given here or by an earlier redaction.
    last_number: u64,
    /// For each UUID prefix seen, the digits that have followed it.
    digits_after: HashMap<String, Vec<char>>,
}

impl Redactor {
    /// Gives a name a stand-in that says what it was.
    pub(super) fn call(&mut self, name: &str, stand_in: &str) {
        if !public::is_name(name) {
            self.stand_ins.entry(name.to_owned()).or_insert_with(|| stand_in.to_owned());
        }
    }

    fn stand_in(&mut self, name: &str) -> String {
        if STAND_IN.is_match(name) {
            let number = name.trim_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().unwrap_or(0);
            self.last_number = self.last_number.max(number.into());
            return name.to_owned();
        }
        let make = || {
            self.last_number += 1;
            let extension = [".so", ".whl", ".py", ".a", ".o"].into_iter().find(|extension| name.ends_with(extension));
            format!("name{}{}", self.last_number, extension.unwrap_or_default())
        };
        self.stand_ins.entry(name.to_owned()).or_insert_with(make).clone()
    }

    pub(super) fn name(&mut self, name: &str) -> String {
        if public::is_name(name) {
            return name.to_owned();
        }
        match public::split_library(name) {
            Some((first, rest)) => format!("{first}{}", self.words(&self.without_known_names(rest, |_| false))),
            None => self.stand_in(name),
        }
    }

    /// Replaces each unknown word, and keeps what stands between them.
    fn words(&mut self, text: &str) -> String {
        let replace = |found: &Captures| match &found[0] {
            word if public::is_word(word) => word.to_owned(),
            word => self.stand_in(word),
        };
        WORD.replace_all(text, replace).into_owned()
    }

    pub(super) fn paths(&mut self, list: &str) -> String {
        // A place in a file is `FILE:LINE`.
        let is_line = |part: &str| part.len() < 6 && part.parse::<u32>().is_ok() && list.ends_with(&format!(":{part}"));
        list.split(':')
            .map(|part| if is_line(part) { part.to_owned() } else { self.path(part) })
            .collect::<Vec<_>>()
            .join(":")
    }

    fn path(&mut self, path: &str) -> String {
        path.split('/').map(|part| self.name(part)).collect::<Vec<_>>().join("/")
    }

    pub(super) fn symbol(&mut self, symbol: &str) -> String {
        if public::is_symbol(symbol) { symbol.to_owned() } else { self.name(symbol) }
    }

    pub(super) fn version(&mut self, version: &str) -> String {
        let replace = |found: &Captures| match &found[0] {
            part if public::is_version_part(part) => part.to_owned(),
            part => {
                let (number, word) = part.split_at(part.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
                format!("{number}{}", self.stand_in(word))
            }
        };
        VERSION_PART.replace_all(version, replace).into_owned()
    }

    pub(super) fn slurm_names(&mut self, list: &str) -> String {
        let is_operator = |c: char| ",|&[]()*".contains(c);
        let is_common = |name: &str| {
            let is_model = public::is_in_models(name) && gpu_models::capability_of(name).is_some();
            is_model || ["gpu", "cpu", "batch", "normal", "debug", "short", "long", "ib", "nvlink"].contains(&name)
        };
        let part = |part: &str| {
            let name = part.trim_end_matches(is_operator);
            format!("{}{}", if is_common(name) { name.to_owned() } else { self.name(name) }, &part[name.len()..])
        };
        list.split_inclusive(is_operator).map(part).collect()
    }

    pub fn setting(&mut self, value: &str) -> String {
        let value = self.without_known_names(value, public::is_listed_word);
        let value = IP_ADDRESS.replace_all(&value, |found: &Captures| self.stand_in(&found[0])).into_owned();
        let value = HARDWARE_ADDRESS.replace_all(&value, |found: &Captures| self.stand_in(&found[0])).into_owned();
        let value = self.uuid(&value);
        self.words(&value)
    }

    /// Cloud images name their host and user after the distribution, which makes it no secret.
    pub(super) fn system(&mut self, text: &str) -> String {
        let (id, release) = text.split_at(text.find(' ').unwrap_or(text.len()));
        if public::is_distribution(id) { format!("{id}{}", self.setting(release)) } else { self.setting(text) }
    }

    pub fn model(name: &str) -> String {
        let name = IP_ADDRESS.replace_all(name, OMITTED);
        joined(name.split_whitespace().map(|word| if public::is_in_models(word) { word } else { OMITTED }.to_owned()))
    }

    /// Only paths, with stand-ins in them, and well-known words remain.
    pub fn message(&mut self, message: &str) -> String {
        let message = self.without_known_names(message, |_| false);
        let word = |word: &str| {
            let bare = word.trim_matches(|c: char| "'\"`():,;".contains(c));
            if bare.starts_with('/') || bare.starts_with("~/") || bare.starts_with("./") {
                word.replacen(bare, &self.path(bare), 1)
            } else if STAND_IN.is_match(bare) || public::is_in_messages(word) {
                word.to_owned()
            } else {
                OMITTED.to_owned()
            }
        };
        joined(message.split_whitespace().map(word))
    }

    /// This goes first, since a name with a space in it would not be recognised as part of a path.
    /// A word that `is_usual` in such a text keeps its meaning there, though some folder is named so too.
    pub(super) fn without_known_names(&self, text: &str, is_usual: fn(&str) -> bool) -> String {
        let mut known: Vec<(&String, &String)> =
            self.stand_ins.iter().filter(|(name, _)| text.contains(name.as_str())).collect();
        known.sort_by_key(|(name, _)| (Reverse(name.len()), *name));
        let (mut replaced, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let starts_word = !replaced.ends_with(char::is_alphanumeric);
            let is_here =
                |name: &str| rest.strip_prefix(name).is_some_and(|after| !after.starts_with(char::is_alphanumeric));
            // A short folder name such as `a` or `1` is only itself inside a path.
            let is_telling = |name: &str| name.len() > 2 && name.contains(char::is_alphabetic);
            let counts = |name: &str, stand_in: &str| {
                replaced.ends_with('/') || (is_telling(name) && (!is_usual(name) || [USER, HOST].contains(&stand_in)))
            };
            match known.iter().find(|(name, stand_in)| starts_word && is_here(name) && counts(name, stand_in)) {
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
        replaced
    }

    /// Two UUIDs share as long a prefix as before, so a shortened one in a mask keeps its meaning.
    pub(super) fn uuid(&mut self, text: &str) -> String {
        let replace = |found: &Captures| {
            let (_, [label, digits]) = found.extract();
            let (mut prefix, mut stand_in) = (String::new(), label.to_owned());
            for digit in digits.to_lowercase().chars() {
                if digit == '-' {
                    stand_in.push(digit);
                    continue;
                }
                let followers = self.digits_after.entry(prefix.clone()).or_default();
                if !followers.contains(&digit) {
                    followers.push(digit);
                }
                let place = followers.iter().position(|&follower| follower == digit).unwrap_or(0);
                stand_in.extend("abcdef0123456789".chars().nth(place));
                prefix.push(digit);
            }
            stand_in
        };
        UUID.replace_all(text, replace).into_owned()
    }
}

pub fn has_stand_in(text: &str) -> bool {
    WORD.find_iter(text).any(|word| STAND_IN.is_match(word.as_str()))
}

/// One mark stands for each run of words that are left out.
fn joined(words: impl Iterator<Item = String>) -> String {
    let mut words: Vec<String> = words.collect();
    words.dedup_by(|one, other| one == OMITTED && one == other);
    words.join(" ")
}
