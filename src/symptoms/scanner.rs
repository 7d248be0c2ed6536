//! Finding the catalogue's messages in a text that arrives in pieces, in one pass and constant memory.

use aho_corasick::Input;
use memchr::{memchr_iter, memchr2, memrchr2};

use super::catalogue::KINDS;
use super::kind::MessageKind;
use super::phrases::{INTERFACE_SET, Phrases, Role, code_after};
use super::{nouns, pasted, wrapping};
use crate::cuda::xid;
use crate::facts::{Log, LogCut, Sighting};

/// How far around a phrase its line is read, which is what bounds an endless line.
const BEFORE: usize = 400;
const AFTER: usize = 900;
const LONGEST_PHRASE: usize = 80;
const SHOWN_LENGTH: usize = 300;
const MOST_SIGHTINGS: usize = 200;
/// Enough for nvidia-smi's table of sixteen GPUs, or the whole of collect_env.
const PASTE_LENGTH: usize = 24 << 10;

/// A text up to this long may be a post whose lines were wrapped.
const LONGEST_POST: usize = 256 << 10;
/// How many lines of traceback may lie between two exceptions of one chain.
const LONGEST_CHAIN: u64 = 200;
/// A line with one of these, in lower case, was printed by a program that went on.
const WARNING_WORDS: &[&str] = &["warning", "\nw ", ": w ", "[w ", "proceeding without", "falling back"];

#[derive(Clone)]
pub struct Scanner {
    phrases: Phrases,
    /// Text that is not searched yet, after some that is kept as its context.
    buffer: Vec<u8>,
    searched: usize,
    /// The number of the line in which `searched` lies.
    line: u64,
    /// The rest of the last line that was judged, and the sighting that it was.
    latest: (Vec<u8>, Option<usize>),
    last_lines: Vec<u64>,
    pastes: Vec<Option<Vec<u8>>>,
    /// All of the text, for as long as it is short enough to be a post.
    post: Option<Vec<u8>>,
    site: Vec<u8>,
    interface: Vec<u8>,
    /// Messages up to this line were raised while a recognised one was handled.
    chain_end: Option<u64>,
    log: Log,
}

impl Scanner {
    pub fn new() -> Result<Self, aho_corasick::BuildError> {
        Ok(Self::with(Phrases::new()?))
    }

    fn with(phrases: Phrases) -> Self {
        Self {
            phrases,
            // A phrase may begin with a line break, to match only at the start of a line.
            buffer: vec![b'\n'],
            searched: 0,
            line: 0,
            latest: (Vec::new(), None),
            last_lines: Vec::new(),
            pastes: vec![None; pasted::OPENINGS.len()],
            post: Some(Vec::new()),
            site: Vec::new(),
            interface: Vec::new(),
            chain_end: None,
            log: Log::default(),
        }
    }

    pub fn feed(&mut self, text: &[u8]) {
        self.post = self.post.take().filter(|post| post.len() + text.len() <= LONGEST_POST);
        self.post.iter_mut().for_each(|post| post.extend_from_slice(text));
        for paste in self.pastes.iter_mut().flatten() {
            paste.extend(&text[..text.len().min(PASTE_LENGTH.saturating_sub(paste.len()))]);
        }
        self.buffer.extend_from_slice(text);
        self.search(self.buffer.len().saturating_sub(AFTER));
        let done = self.searched.saturating_sub(BEFORE);
        self.buffer.drain(..done);
        self.searched -= done;
    }

    pub fn finish(mut self) -> Log {
        let post = self.post.take().map(|post| String::from_utf8_lossy(&post).into_owned());
        let blank = Self { post: None, ..Self::with(self.phrases.clone()) };
        let mut log = self.read_to_end(post.as_deref());
        for text in ["", " "].into_iter().filter_map(|joint| wrapping::unwrapped(post.as_ref()?, joint)) {
            let mut again = blank.clone();
            again.feed(text.as_bytes());
            wrapping::add_unwrapped(&mut log, again.read_to_end(Some(&text)));
        }
        log
    }

    /// A whole `post` is searched for pasted output, and a longer text only after each opening.
    fn read_to_end(mut self, post: Option<&str>) -> Log {
        self.buffer.push(b'\n');
        self.search(self.buffer.len());
        let pastes: Vec<String> =
            self.pastes.iter().flatten().map(|it| String::from_utf8_lossy(it).into_owned()).collect();
        let text = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).into_owned()).filter(|text| !text.is_empty());
        for sighting in self.log.sightings.iter_mut().filter(|sighting| sighting.kind.starts_with("nccl-")) {
            sighting.nouns.interface = text(&self.interface).map(Into::into);
        }
        self.log.sightings.extend(post.and_then(pasted::unavailable_at_prompt));
        let site_path = text(&self.site).map(Into::into);
        Log { pasted: pasted::read(&pastes, post, site_path.as_ref()), site_path, ..self.log }
    }

    fn advance(&mut self, to: usize) {
        let to = to.max(self.searched);
        self.line += memchr_iter(b'\n', &self.buffer[self.searched..to]).count() as u64;
        self.searched = to;
    }

    /// Judges every phrase that ends before `limit`.
    fn search(&mut self, limit: usize) {
        while self.searched < limit {
            // A short phrase that only gets noted may lie inside a message's, so matches must overlap.
            let (mut noted, mut message) = (Vec::new(), None);
            for found in
                self.phrases.automaton.find_overlapping_iter(Input::new(&self.buffer).range(self.searched..limit))
            {
                let start = found.start() + usize::from(self.buffer[found.start()] == b'\n');
                match self.phrases.roles[found.pattern()] {
                    Role::Message(..) | Role::Code(_) => {
                        message = Some(start);
                        break;
                    }
                    role => noted.push((role, start)),
                }
            }
            noted.into_iter().for_each(|(role, start)| self.note(role, start));
            let Some(start) = message else { return self.advance(limit.saturating_sub(LONGEST_PHRASE)) };
            self.advance(start);
            let resume = self.judge_line(start);
            self.advance(resume.max(start + 1));
        }
    }

    /// The line up to the byte at `start`.
    fn before(&self, start: usize) -> &[u8] {
        let nearest = start.saturating_sub(BEFORE);
        &self.buffer[memrchr2(b'\n', b'\r', &self.buffer[nearest..start]).map_or(nearest, |at| nearest + at + 1)..start]
    }

    fn line_at(&self, start: usize) -> u64 {
        self.line + memchr_iter(b'\n', &self.buffer[self.searched.min(start)..start]).count() as u64
    }

    fn note(&mut self, role: Role, start: usize) {
        match role {
            Role::Place(place) if !self.log.places.contains(&place) => self.log.places.push(place),
            Role::Chained => {
                let line = self.line_at(start);
                let is_just_above =
                    |(sighting, last): (&Sighting, &u64)| !sighting.is_warning && line.saturating_sub(*last) < 12;
                if self.log.sightings.iter().zip(&self.last_lines).any(is_just_above) {
                    self.chain_end = Some(line + LONGEST_CHAIN);
                }
            }
            Role::Failure
                if self.log.failed_rank.is_none()
                    && self.log.sightings.is_empty()
                    && self.before(start).starts_with(b"[rank") =>
            {
                let before = String::from_utf8_lossy(self.before(start)).into_owned();
                let rank = nouns::capture!(&before, r"^\[rank(\d{1,6})\]: [\w.]+$").and_then(|rank| rank.parse().ok());
                self.log.failed_rank = rank.map(|rank| (rank, self.line_at(start)));
                self.log.looks_like_failure |= rank.is_some();
            }
            Role::Failure if !self.log.looks_like_failure => {
                let before = String::from_utf8_lossy(self.before(start)).to_lowercase();
                // "Mean error: 0.1" is a measurement, where "KeyError: " and "ld: error: " are not.
                let is_prose = before.strip_suffix(' ').is_some_and(|it| it.ends_with(char::is_alphabetic))
                    && self.buffer[start..].get(..5).is_some_and(|it| it.eq_ignore_ascii_case(b"error"));
                // A logger's level says that the program went on.
                self.log.looks_like_failure =
                    !["info", "warn", "debug", " w "].iter().any(|level| before.contains(level))
                        && !before.ends_with("dl")
                        && !is_prose;
            }
            Role::Site => {
                let before = &self.buffer[start.saturating_sub(BEFORE)..start];
                let word = before.rsplit(|byte| b" \t\r\n\"'`(=:[".contains(byte)).next().unwrap_or_default();
                // pip's build environments are gone by now.
                if word.starts_with(b"/") && !word.starts_with(b"/tmp/pip-") {
                    self.site = [word, b"-packages"].concat();
                }
            }
            Role::Interface => {
                let after = self.buffer.iter().skip(start + INTERFACE_SET.len()).take(64);
                self.interface = after.copied().take_while(|byte| !byte.is_ascii_whitespace()).collect();
            }
            Role::Paste(index) if self.pastes[index].is_none() => {
                let from = memrchr2(b'\n', b'\r', &self.buffer[..start])
                    .map_or(start, |at| at + 1)
                    .max(start.saturating_sub(BEFORE));
                self.pastes[index] = Some(self.buffer[from..].iter().take(PASTE_LENGTH).copied().collect());
            }
            _ => {}
        }
    }

    /// Returns where to go on. A carriage return ends a line too, as a progress bar uses it.
    fn judge_line(&mut self, start: usize) -> usize {
        let farthest = self.buffer.len().min(start + AFTER);
        let line_end = memchr2(b'\n', b'\r', &self.buffer[start..farthest]).map(|at| start + at);
        let end = line_end.unwrap_or(farthest);
        // Every rank and every retry prints the same error behind another prefix.
        // After a warning the prefix counts, since the same words may now be fatal.
        let is_repeat = self.latest.1.is_some_and(|index| {
            self.latest.0 == self.buffer[start..end]
                && (!self.log.sightings[index].is_warning
                    || is_warning(&format!("\n{}", String::from_utf8_lossy(self.before(start)).to_ascii_lowercase())))
        });
        if !is_repeat {
            let begin = start - self.before(start).len();
            self.latest = (self.buffer[start..end].to_vec(), self.classify(begin, start, end));
        }
        if let Some(index) = self.latest.1.filter(|&index| self.last_lines[index] != self.line) {
            self.last_lines[index] = self.line;
            self.log.sightings[index].times += 1;
        }
        line_end.unwrap_or(end.saturating_sub(LONGEST_PHRASE))
    }

    /// The index of the sighting that the line is.
    fn classify(&mut self, begin: usize, start: usize, end: usize) -> Option<usize> {
        let line = String::from_utf8_lossy(&self.buffer[begin..end]).into_owned();
        let lower = format!("\n{}\n", line.to_ascii_lowercase());
        let mut best: Option<(usize, String)> = None;
        let found: Vec<_> = self.phrases.automaton.find_overlapping_iter(&lower).collect();
        for found in found {
            let candidate = match self.phrases.roles[found.pattern()] {
                Role::Message(index, phrase) => KINDS[index].accepts(&lower).then(|| (index, phrase.trim().to_owned())),
                Role::Code(phrase) => code_after(&lower[found.end()..]).and_then(|code| {
                    let id = MessageKind::of_code(code)?.id;
                    // A number counts only where no words do.
                    Some((KINDS.len() + KINDS.iter().position(|it| it.id == id)?, format!("{phrase} {code}")))
                }),
                role => {
                    self.note(role, (begin + found.start()).saturating_sub(1).min(end));
                    None
                }
            };
            best = best.into_iter().chain(candidate).min_by_key(|(rank, _)| *rank);
        }
        // gpucheck's own report quotes the errors that its reader may have seen.
        let (rank, phrase) = best.filter(|_| !lower.contains("you may see"))?;
        let kind = KINDS[rank % KINDS.len()].id;
        let xid = xid::parse(&line).map(|it| it.number);
        // A harmless line must not hide a fatal one of its kind.
        let is_warning = is_warning(&lower);
        let known =
            self.log.sightings.iter().position(|it| it.kind == kind && (it.xid, it.is_warning) == (xid, is_warning));
        if known.is_some() {
            return known;
        }
        if self.log.sightings.len() == MOST_SIGHTINGS {
            // Only Xids come in so many kinds, so the earliest of those makes room.
            let earliest = self.log.sightings.iter().position(|sighting| sighting.xid.is_some()).unwrap_or(0);
            self.log.sightings.remove(earliest);
            self.last_lines.remove(earliest);
            self.log.cuts = vec![LogCut::TooManyErrors];
        }
        let phrase = xid.map_or(phrase, |number| format!("Xid {number}"));
        let text = excerpt(&line, start - begin);
        self.log.sightings.push(Sighting {
            kind: kind.into(),
            xid,
            line: Some(self.line),
            times: 0,
            text: text.into(),
            phrase: phrase.into(),
            nouns: nouns::of(kind, &line),
            is_warning,
            is_chained: self.chain_end.is_some_and(|end| self.line <= end),
        });
        self.last_lines.push(u64::MAX);
        Some(self.last_lines.len() - 1)
    }
}

fn is_warning(lower: &str) -> bool {
    WARNING_WORDS.iter().any(|word| lower.contains(word))
}

/// The line, or as much of it around the phrase at byte `at` as is worth showing.
fn excerpt(line: &str, at: usize) -> String {
    let from = if line.len() > SHOWN_LENGTH { line.floor_char_boundary(at.saturating_sub(60)) } else { 0 };
    let to = line.floor_char_boundary(from + SHOWN_LENGTH);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(from > 0), line[from..to].trim().replace('\t', " "), mark(to < line.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kinds_in(text: &[u8], piece: usize) -> Vec<(String, Option<u64>, u64)> {
        static FRESH: std::sync::LazyLock<Scanner> = std::sync::LazyLock::new(|| Scanner::new().unwrap());
        let mut scanner = FRESH.clone();
        text.chunks(piece).for_each(|piece| scanner.feed(piece));
        scanner.finish().sightings.into_iter().map(|it| (it.kind.into(), it.line, it.times)).collect()
    }

    #[test]
    fn every_phrase_can_be_found_and_has_a_cause() {
        let mut lost = Vec::new();
        for kind in KINDS.iter() {
            assert!(
                !kind.causes.is_empty() && kind.advice.ends_with(['.', '`']) && kind.answer().ends_with('.'),
                "{}",
                kind.id
            );
            assert!(
                kind.phrases().all(|it| it.len() < LONGEST_PHRASE && it == it.to_lowercase() && it.len() > 5),
                "{}",
                kind.id
            );
            assert_eq!(KINDS.iter().filter(|other| other.id == kind.id).count(), 1, "{}", kind.id);
            for phrase in kind.phrases() {
                let found = kinds_in(format!("{} {phrase}", kind.a_companion()).as_bytes(), 4096);
                if found.first().map(|(id, ..)| id.as_str()) != Some(kind.id) {
                    lost.push((phrase, found));
                }
            }
        }
        assert_eq!(lost, []);
    }

    proptest! {
        #![proptest_config(proptest::test_runner::Config { cases: 300, ..crate::seeded() })]
        #[test]
        fn the_answer_does_not_depend_on_where_the_pieces_end(noise in "[0-9 é\r\n]{0,1500}", piece in 1..2000_usize) {
            let text = format!("{noise}\nCUDA error: invalid device function\n{noise}\nKilled\nx: invalid device function");
            let line = noise.matches('\n').count() as u64 + 2;
            let expected = [("wrong-architecture".to_owned(), Some(line), 2), ("killed".to_owned(), Some(2 * line), 1)];
            prop_assert_eq!(kinds_in(text.as_bytes(), piece), expected);
        }
    }
}
