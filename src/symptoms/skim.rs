//! Choosing the passages of a long log that are worth reading line by line, in one pass and bounded memory.
//!
//! They are its end, and every place where a phrase turns up that the text just before did not have.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::thread;

use memchr::memchr_iter;

use super::catalogue::KINDS;
use super::phrases::{LONGEST_PHRASE, Phrases, Role};
use crate::cuda::xid;
use crate::threads;

const BLOCK: usize = 16 << 10;
/// A log of up to 1.5 MiB is read whole.
const MOST_BLOCKS: usize = 96;
const BLOCKS_AT_END: usize = 16;
/// So many are searched at once, half of them on a second thread.
const BATCH: usize = 32;
/// An Xid's number lies this close behind its phrase.
const XID_LENGTH: usize = 64;
/// Far more than the phrases and the Xids that exist. It bounds the memory where the numbers are nonsense.
const MOST_HITS: usize = 10_000;

/// A phrase's number and, for an Xid, the Xid's.
type Hit = (usize, Option<u32>);

/// Ordered from what is dropped first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Worth {
    Routine,
    /// In it or beside it, a phrase comes back.
    Onset,
    /// In it or beside it, a phrase is seen for the first time.
    First,
}

/// A block that has yet to be searched.
#[derive(Clone, Default)]
struct Fresh {
    /// After the end of the last block, in which a phrase may have begun.
    buffer: Vec<u8>,
    /// The length of that end.
    overlap: usize,
    /// The text before it was never fed.
    follows_gap: bool,
}

#[derive(Clone)]
struct Block {
    bytes: Vec<u8>,
    /// Of its first byte. `None` once a part of the log was skipped.
    line: Option<u64>,
    follows_gap: bool,
    worth: Worth,
    hits: BTreeMap<Hit, u64>,
}

pub struct Passage {
    pub bytes: Vec<u8>,
    pub first_line: Option<u64>,
}

pub struct Skimmed {
    pub passages: Vec<Passage>,
    /// How often each kind's phrases are in the text between the passages, by its id and any Xid's number.
    pub passed_over: HashMap<(&'static str, Option<u32>), u64>,
    pub has_dropped_news: bool,
}

#[derive(Clone)]
pub struct Skimmer {
    kept: Vec<Block>,
    waiting: Vec<Fresh>,
    filling: Fresh,
    line: Option<u64>,
    /// What the last block's own phrases make it and its neighbours worth.
    last_worth: Worth,
    seen: HashSet<Hit>,
    passed_over: HashMap<Hit, u64>,
    has_dropped_news: bool,
}

impl Skimmer {
    pub fn new() -> Self {
        Self {
            kept: Vec::new(),
            waiting: Vec::new(),
            filling: Fresh::default(),
            line: Some(1),
            last_worth: Worth::Routine,
            seen: HashSet::new(),
            passed_over: HashMap::new(),
            has_dropped_news: false,
        }
    }

    pub fn feed(&mut self, phrases: &Phrases, mut text: &[u8]) {
        while !text.is_empty() {
            let room = self.filling.overlap + BLOCK - self.filling.buffer.len();
            let (now, later) = text.split_at(room.min(text.len()));
            self.filling.buffer.extend_from_slice(now);
            if now.len() == room {
                self.close_block(phrases);
            }
            text = later;
        }
    }

    /// What is fed next comes from further on.
    pub fn skip(&mut self, phrases: &Phrases) {
        self.close_block(phrases);
        self.filling = Fresh { follows_gap: true, ..Fresh::default() };
    }

    pub fn finish(mut self, phrases: &Phrases) -> Skimmed {
        self.close_block(phrases);
        self.search_waiting(phrases);
        let mut passages: Vec<Passage> = Vec::new();
        for block in self.kept {
            match passages.last_mut() {
                Some(passage) if !block.follows_gap => passage.bytes.extend(block.bytes),
                _ => passages.push(Passage { bytes: block.bytes, first_line: block.line }),
            }
        }

        // One line may hold several of a kind's phrases, so the commonest stands for all.
        let mut passed_over = HashMap::new();
        for ((phrase, xid), times) in self.passed_over {
            if let Role::Message(index, _) = phrases.role(phrase) {
                let most: &mut u64 = passed_over.entry((KINDS[index].id, xid)).or_default();
                *most = times.max(*most);
            }
        }
        Skimmed { passages, passed_over, has_dropped_news: self.has_dropped_news }
    }

    fn close_block(&mut self, phrases: &Phrases) {
        let end = &self.filling.buffer[self.filling.buffer.len().saturating_sub(LONGEST_PHRASE)..];
        let mut next = Fresh { buffer: Vec::with_capacity(end.len() + BLOCK), overlap: end.len(), follows_gap: false };
        next.buffer.extend_from_slice(end);
        self.waiting.push(std::mem::replace(&mut self.filling, next));
        if self.waiting.len() == BATCH {
            self.search_waiting(phrases);
        }
    }

    fn search_waiting(&mut self, phrases: &Phrases) {
        let waiting = std::mem::take(&mut self.waiting);
        let search = |blocks: &[Fresh]| Vec::from_iter(blocks.iter().map(|block| block.hits(phrases)));
        let hits = match waiting.split_at_checked(BATCH / 2) {
            Some((early, late)) => thread::scope(|scope| {
                let late = threads::start(scope, || search(late));
                search(early).into_iter().chain(threads::joined(late)).collect()
            }),
            None => search(&waiting),
        };
        for (fresh, hits) in waiting.into_iter().zip(hits) {
            self.keep(fresh, hits);
        }
    }

    fn keep(&mut self, Fresh { buffer: mut bytes, overlap, follows_gap }: Fresh, hits: BTreeMap<Hit, u64>) {
        let mut worth = Worth::Routine;
        for hit in hits.keys() {
            if self.seen.len() < MOST_HITS && self.seen.insert(*hit) {
                worth = Worth::First;
            } else if self.kept.last().is_none_or(|last| !last.hits.contains_key(hit)) {
                worth = worth.max(Worth::Onset);
            }
        }
        if let Some(last) = self.kept.last_mut() {
            last.worth = last.worth.max(worth);
        }

        bytes.drain(..overlap);
        if follows_gap {
            self.line = None;
        }
        let next_line = self.line.map(|line| line + memchr_iter(b'\n', &bytes).count() as u64);
        self.kept.push(Block {
            bytes,
            line: std::mem::replace(&mut self.line, next_line),
            follows_gap,
            worth: worth.max(std::mem::replace(&mut self.last_worth, worth)),
            hits,
        });
        if self.kept.len() > MOST_BLOCKS {
            self.drop_block();
        }
    }

    /// Drops the earliest of those that are worth least.
    fn drop_block(&mut self) {
        let candidates = &self.kept[..self.kept.len() - BLOCKS_AT_END];
        let index = (0..candidates.len()).min_by_key(|&index| candidates[index].worth).unwrap_or(0);
        let block = self.kept.remove(index);
        self.kept[index].follows_gap = true;
        self.has_dropped_news |= block.worth == Worth::First;
        for (hit, times) in block.hits.into_iter().filter(|(hit, _)| self.seen.contains(hit)) {
            *self.passed_over.entry(hit).or_default() += times;
        }
    }
}

impl Fresh {
    fn hits(&self, phrases: &Phrases) -> BTreeMap<Hit, u64> {
        // A log may have several phrases on every line, and a map would take a tenth of the time.
        let (mut hits, mut counts) = (BTreeMap::new(), vec![0; phrases.count()]);
        for found in phrases.find(&self.buffer) {
            if found.end <= self.overlap {
                continue;
            }
            match phrases.role(found.phrase) {
                Role::Message(index, _) if KINDS[index].id == "xid" => {
                    let end = self.buffer.len().min(found.end + XID_LENGTH);
                    let line = String::from_utf8_lossy(&self.buffer[found.start..end]);
                    *hits.entry((found.phrase, xid::parse(&line).map(|line| line.number))).or_default() += 1;
                }
                _ => counts[found.phrase] += 1,
            }
        }
        let counted = counts.into_iter().enumerate().filter(|&(_, times)| times > 0);
        hits.extend(counted.map(|(phrase, times)| ((phrase, None), times)));
        hits
    }
}
