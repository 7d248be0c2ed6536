//! What ended the run: which events the program survived, which followed from another, and which began it.

use std::collections::BTreeSet;

use super::events::{Event, Measure, Progress};
use super::kind::Weight;
use super::lines::{Line, Part};
use super::matching::{Unknown, is_of_kernel, mentions_gpu};
use super::patterns::is_match;
use super::phrases::Sign;
use crate::check_id::CheckId;

/// A program's standard output may be flushed after its last error. Python holds back this much, and glibc half.
const BUFFERED_BYTES: usize = 8 << 10;
/// After this many steps a program has gone on, if anything else bears that out.
const FEW_STEPS: usize = 3;
/// After this many lines from a logger, it has gone on for certain.
const MANY_LINES: usize = 20;
/// How many lines one error's text may take.
const NEAR: usize = 3;
/// How many lines of traceback may lie between two exceptions of one chain.
const LONGEST_CHAIN: usize = 200;

pub struct Story<'a> {
    /// The known messages that bear on how the run ended, each with whether it came in another's wake.
    pub standing: Vec<(&'a Event, bool)>,
    pub survived: Vec<&'a Event>,
    /// The first failure, if it is not a known message.
    pub failure: Option<&'a Event>,
    /// It says more than any of the known messages.
    pub failure_leads: bool,
    /// Ranks that reported no time-out, where most did.
    pub silent_ranks: Vec<u32>,
}

#[derive(PartialEq)]
enum Fate {
    Stands,
    Survived,
    /// A later line shows it to be no fault at all.
    Void,
}

/// What the fate of each event depends on.
struct Course<'a> {
    lines: &'a [Line<'a>],
    total: Progress,
    last_routine_begins: Option<usize>,
    /// Each of these is the place of the last such line.
    completion: Option<usize>,
    gpu_in_use: Option<usize>,
    end_of_earlier_attempt: Option<usize>,
    last_failure: Option<&'a Event>,
    /// torch goes on without a NumPy that it was not built for, and says so after NumPy's own complaint.
    numpy_given_up: Option<usize>,
    first_forced_kill: Option<usize>,
    dismissals: BTreeSet<usize>,
    /// How many steps there had been each time that the program said that it goes on without the GPU.
    fallbacks: BTreeSet<usize>,
    /// A launcher or a build tool has the last word, so the failure itself may lie far above.
    ends_in_relay: bool,
    /// The last known message or exception, if only a launcher or a build tool speaks after it.
    relayed: Option<usize>,
}

pub fn tell<'a>(lines: &'a [Line], events: &'a [Event], measure: &Measure) -> Story<'a> {
    let course = Course::of(lines, events, measure);
    let (mut standing, mut survived) = (Vec::new(), Vec::new());
    for event in events.iter().filter(|event| event.is_trouble()) {
        match course.fate(event) {
            Fate::Stands => standing.push(event),
            Fate::Survived if event.message.is_some() || event.unknown == Some(Unknown::Exception) => {
                survived.push(event)
            }
            Fate::Survived | Fate::Void => {}
        }
    }

    let known: Vec<&Event> = standing.iter().copied().filter(|event| event.message.is_some()).collect();
    let failure = unknown_failure(&standing, &known);
    let first = standing.iter().copied().find(|event| event.is_own_failure());
    let fatal: BTreeSet<usize> = known.iter().filter(|event| !event.is_warning).map(|event| event.index).collect();
    let mut handlings = events.iter().filter(|event| event.has(Sign::Handling)).map(|event| event.index);
    let chain_start = handlings.find(|&line| fatal.range(line.saturating_sub(4 * NEAR)..=line).next().is_some());
    // A job whose ranks wait for each other idles until its time is up.
    let is_hang = |it: &&&Event| it.kind().is_some_and(|kind| kind.id == "nccl-timeout") && !it.is_warning;
    let first_hang = known.iter().find(is_hang);
    let is_in_wake = |event: &Event| {
        chain_start.is_some_and(|start| (start..start + LONGEST_CHAIN).contains(&event.index))
            || first.is_some_and(|first| first.index < event.index && (ends_job(first) || ends_job(event)))
            || first_hang.is_some_and(|hang| hang.index < event.index && ends_job(event))
    };
    let leads = |failure: &Event| {
        failure.unknown == Some(Unknown::Exception)
            && known.iter().all(|&other| is_in_wake(other) || outweighs(lines, failure, other))
    };
    Story {
        standing: known.iter().map(|&event| (event, is_in_wake(event))).collect(),
        survived,
        failure,
        failure_leads: failure.is_some_and(|failure| known.is_empty() || leads(failure)),
        silent_ranks: silent_ranks(&known),
    }
}

impl<'a> Course<'a> {
    fn of(lines: &'a [Line<'a>], events: &'a [Event], measure: &Measure) -> Self {
        let total = measure.total;
        let with = |sign| events.iter().filter(move |event| event.has(sign));
        let last_failure =
            events.iter().rfind(|event| event.is_own_failure() || event.kind().is_some_and(|it| it.id == "killed"));
        let was_restarted = |ending: &&Event| {
            total.since(ending.progress).steps >= FEW_STEPS
                || events
                    .iter()
                    .rfind(|it| it.is_own_failure())
                    .is_some_and(|it| it.index > ending.index && !ends_job(it))
        };
        let last_word = events.iter().rfind(|event| event.is_trouble() && !event.is_warning);
        let is_relay = |event: &Event| {
            if event.unknown.is_some() {
                return false;
            }
            event.has(Sign::Relay)
                || event.kind().is_some_and(|it| matches!(it.weight, Weight::Echo | Weight::Bystander))
        };
        let last_cause = events.iter().rfind(|it| !it.is_warning && (it.message.is_some() || it.is_own_failure()));
        let is_relayed =
            |cause: &&Event| last_word.is_some_and(|last| last.has(Sign::Relay) && cause.index < last.index);
        let relayed = last_cause.filter(is_relayed).map(|cause| cause.index);
        Self {
            lines,
            total,
            last_routine_begins: measure.last_routine_begins,
            completion: with(Sign::Completion).next_back().map(|event| event.index),
            gpu_in_use: with(Sign::GpuInUse).rfind(|event| !event.is_trouble()).map(|event| event.index),
            end_of_earlier_attempt: with(Sign::Restart).rev().take(2).find(was_restarted).map(|event| event.index),
            last_failure,
            numpy_given_up: events
                .iter()
                .map(|it| it.index)
                .rfind(|&at| lines[at].text.contains("Failed to initialize NumPy")),
            first_forced_kill: with(Sign::ForcedKill).next().map(|event| event.index),
            dismissals: with(Sign::Dismissal).map(|event| event.index).collect(),
            fallbacks: events.iter().filter(|it| tells_of_fallback(it)).map(|it| it.progress.steps).collect(),
            ends_in_relay: last_word.is_some_and(is_relay),
            relayed,
        }
    }

    fn fate(&self, event: &Event) -> Fate {
        let text = self.lines[event.index].text;
        let is_before = |place: Option<usize>| place.is_some_and(|place| event.index <= place);
        let is_launchers_kill = event.kind().is_some_and(|kind| kind.id == "killed")
            && self.first_forced_kill.is_some_and(|kill| kill <= event.index);
        if is_launchers_kill || (tells_of_fallback(event) && is_before(self.gpu_in_use)) {
            return Fate::Void;
        }
        if is_before(self.end_of_earlier_attempt) {
            return Fate::Survived;
        }
        let has_failed_since = self.last_failure.is_some_and(|it| self.numpy_given_up < Some(it.index));
        if event.kind().is_some_and(|kind| kind.id == "numpy-abi") && is_before(self.numpy_given_up) && has_failed_since
        {
            return Fate::Survived;
        }
        // The kernel outlives whatever it reports.
        if event.message.is_some() && is_of_kernel(text) {
            return Fate::Stands;
        }
        // A program that goes on without the GPU has not got over what kept it from the GPU.
        let is_of_fallback = self.fallbacks.contains(&event.progress.steps) && mentions_gpu(text);
        if event.message.is_some() && (tells_of_fallback(event) || is_of_fallback) && !is_before(self.gpu_in_use) {
            return Fate::Stands;
        }
        let is_dismissed = self.dismissals.range(event.index..=event.index + NEAR).next().is_some();
        if is_dismissed || self.went_on_after(event) { Fate::Survived } else { Fate::Stands }
    }

    fn went_on_after(&self, event: &Event) -> bool {
        let after = self.total.since(event.progress);
        let has_completed = self.completion.is_some_and(|completion| event.index < completion);
        let later_failure = self.last_failure.filter(|failure| event.index < failure.index);
        let took_steps = after.steps >= FEW_STEPS;
        // Other output may be a monitor's, another container's, or a server's that now fails every request.
        let has_resumed = self.last_routine_begins.is_some_and(|first| first < event.index) && !self.ends_in_relay;

        if event.kind().is_some_and(|kind| kind.is_proof && kind.causes[0] == CheckId::EnvironmentNotActive) {
            // A shell goes on after that, and the program may well find all that it needs.
            return took_steps
                || has_completed
                || later_failure.is_some_and(|it| !is_of_import(self.lines[it.index].text));
        }
        if event.is_warning {
            let is_followed = later_failure.is_some() || event.index + NEAR < self.lines.len();
            let is_beside_the_point = is_followed && !mentions_gpu(self.lines[event.index].text);
            let is_in_routine = (has_resumed && after.logged >= FEW_STEPS)
                || (later_failure.is_none() && !self.ends_in_relay && self.total.logged >= MANY_LINES);
            return took_steps || has_completed || is_beside_the_point || is_in_routine;
        }
        if event.unknown == Some(Unknown::ErrorLine) && !self.ends_in_relay && (took_steps || has_completed) {
            return true;
        }
        // The other ranks may have gone on for long, but the launcher names no other failure.
        if self.relayed == Some(event.index) {
            return false;
        }

        let failed_afresh = later_failure.is_some_and(|failure| {
            failure.progress.since(event.progress).steps >= FEW_STEPS && !are_other_ranks(event, failure)
        });
        if after.step_bytes > BUFFERED_BYTES || (took_steps && (has_completed || failed_afresh)) {
            return true;
        }
        if event.progress.steps >= FEW_STEPS && !took_steps {
            return false;
        }
        let may_be_fatal = self.ends_in_relay || self.lines[event.index].part == Part::Exception;
        (has_resumed && after.logged >= MANY_LINES)
            || (after.routine_bytes > BUFFERED_BYTES && (has_resumed || !may_be_fatal))
    }
}

fn is_of_import(text: &str) -> bool {
    is_match!(text, r"ImportError|NotFoundError: No mod|\.so[.:]")
}

fn tells_of_fallback(event: &Event) -> bool {
    event.has(Sign::Fallback) || event.kind().is_some_and(|kind| kind.weight == Weight::Chatter)
}

fn ends_job(event: &Event) -> bool {
    event.kind().is_some_and(|kind| kind.weight == Weight::Failure && kind.causes[0] == CheckId::JobEndedByScheduler)
}

fn are_other_ranks(one: &Event, other: &Event) -> bool {
    one.rank.zip(other.rank).is_some_and(|(one, other)| one != other)
}

/// The surest of the failures that are not known, unless a known one came first or is a part of its text.
fn unknown_failure<'a>(standing: &[&'a Event], known: &[&Event]) -> Option<&'a Event> {
    let unknown = standing.iter().copied().filter(|event| event.message.is_none());
    let surest = unknown.min_by_key(|event| (event.unknown.is_none(), event.is_warning, event.unknown))?;
    if known.is_empty() {
        return Some(surest);
    }
    let accounts_for_it = |other: &&Event| {
        let is_its_text = (surest.index..=surest.index + NEAR).contains(&other.index)
            && other.kind().is_some_and(|kind| kind.weight != Weight::Bystander && kind.id != "nccl-timeout")
            && !ends_job(other)
            && !are_other_ranks(surest, other);
        is_its_text || (other.index < surest.index && other.is_own_failure())
    };
    if surest.unknown != Some(Unknown::Exception) || known.iter().any(accounts_for_it) {
        return None;
    }
    Some(surest)
}

/// Whether an exception that is not known says more of the run's end than a message that is.
fn outweighs(lines: &[Line], exception: &Event, message: &Event) -> bool {
    if exception.index < message.index {
        return !message.is_own_failure() || are_other_ranks(exception, message);
    }
    // An earlier warning may well be the reason for an exception about the GPU, or for a failed import.
    let text = lines[exception.index].text;
    exception.progress.since(message.progress).steps >= FEW_STEPS
        || message.kind().is_some_and(|kind| kind.weight == Weight::Bystander)
        || !(mentions_gpu(text) || is_of_import(text) || is_match!(text, r"AssertionError|AttributeError"))
}

fn silent_ranks(known: &[&Event]) -> Vec<u32> {
    let timed_out = known.iter().filter(|event| event.kind().is_some_and(|kind| kind.id == "nccl-timeout"));
    let waiting: BTreeSet<u32> = timed_out.filter_map(|event| event.rank).collect();
    let last = waiting.last().copied().unwrap_or(0);
    // Where half or more are missing, this is more likely one node's part of the log.
    if 2 * waiting.len() <= last as usize + 1 {
        return Vec::new();
    }
    (0..last).filter(|rank| !waiting.contains(rank)).collect()
}
