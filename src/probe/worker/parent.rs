//! The main process's end of a worker: asking it something, and recording how it failed to answer.

use std::io;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::connection::{Connection, broken};
use super::{Message, Patience, Request, Session, inputs};
use crate::facts::{Ending, Interruption, Probe, Step, StepKind, milliseconds};
use crate::probe::trust::Identity;

/// A step that takes this long is named in the progress display.
const NOTICEABLE: Duration = Duration::from_millis(100);
/// Of the results of one request. Those of the largest real environments come to under 1 MiB.
const MOST_RESULT_BYTES: usize = 64 << 20;

/// Variables to set, or with `None` to remove.
pub type Environment<'a> = &'a [(&'a str, Option<&'a str>)];

pub struct Worker<'a> {
    session: &'a Session<'a>,
    /// `None` once it has been interrupted.
    connection: Option<io::Result<Connection>>,
}

impl<'a> Worker<'a> {
    pub fn start(session: &'a Session, environment: Environment) -> Self {
        Self::start_as(session, environment, None)
    }

    pub fn start_as(session: &'a Session, environment: Environment, identity: Option<&Identity>) -> Self {
        let changes_nothing = |(name, value): &(&str, Option<&str>)| value.is_none() && !session.has_variable(name);
        let is_plain = identity.is_none() && environment.iter().all(changes_nothing);
        let idle = if is_plain { session.idle().pop() } else { None };
        Self { session, connection: Some(idle.map_or_else(|| Connection::spawn(session, environment, identity), Ok)) }
    }

    /// Leaves it for the next request. It must have been started with no changes, and have loaded no library.
    pub fn release(self) {
        self.session.idle().extend(self.connection.and_then(Result::ok).map(Connection::with_output_forgotten));
    }

    pub fn is_alive(&self) -> bool {
        self.connection.is_some()
    }

    /// The last result that the worker sent, which is partial if it was interrupted.
    pub fn ask<T: DeserializeOwned + Default>(&mut self, probe: Probe, request: &Request, patience: Patience) -> T {
        self.ask_all(probe, request, patience).pop().unwrap_or_default()
    }

    /// Every result that the worker sent. An interruption is recorded and ends the worker.
    pub fn ask_all<T: DeserializeOwned>(&mut self, probe: Probe, request: &Request, patience: Patience) -> Vec<T> {
        let mut results = Vec::new();
        let take = &mut |result| results.push(result);
        self.exchange(
            probe,
            request,
            Exchange { session: self.session, patience, take, is_unwanted: None, step: None },
        );
        results
    }

    /// Hands over each result as it comes, however many there are. As soon as `is_unwanted`,
    /// the worker is ended, even in a call that hangs, and that counts as no interruption.
    pub fn follow<T: DeserializeOwned>(
        &mut self,
        probe: Probe,
        request: &Request,
        is_unwanted: &dyn Fn() -> bool,
        mut take: impl FnMut(T),
    ) {
        let (patience, take, is_unwanted) = (Patience::Full, &mut take, Some(is_unwanted));
        self.exchange(probe, request, Exchange { session: self.session, patience, take, is_unwanted, step: None });
    }

    fn exchange<T: DeserializeOwned>(&mut self, probe: Probe, request: &Request, mut exchange: Exchange<T>) {
        let failure = match &mut self.connection {
            None => return,
            Some(Err(error)) => Some((broken(format!("a worker could not be started: {error}")), String::new())),
            Some(Ok(connection)) => {
                log::debug!("worker {}: asked for {probe:?}", connection.id());
                match exchange.run(connection, request) {
                    Ok(Finish::Done) => return,
                    Ok(Finish::Abandoned) => None,
                    Err(ending) => Some((ending, connection.printed())),
                }
            }
        };
        if let Some((ending, output)) = failure {
            log::debug!("{probe:?} ended with {ending:?}, having printed {output:?}");
            self.session.record(Interruption { probe, step: exchange.step, ending, output: output.into() });
        }
        self.connection = None;
    }
}

enum Finish {
    Done,
    Abandoned,
}

/// One request, and how far it has got.
struct Exchange<'a, T> {
    session: &'a Session<'a>,
    patience: Patience,
    take: &'a mut dyn FnMut(T),
    /// Given where the results are followed, and not kept.
    is_unwanted: Option<&'a dyn Fn() -> bool>,
    step: Option<Step>,
}

impl<T: DeserializeOwned> Exchange<'_, T> {
    fn run(&mut self, connection: &mut Connection, request: &Request) -> Result<Finish, Ending> {
        connection.send(request)?;
        let (mut kind, mut since) = (StepKind::File, Instant::now());
        let mut allowed = self.session.wait_for(kind, self.patience);
        let mut result_bytes = 0;
        loop {
            if self.is_unwanted.is_some_and(|is_unwanted| is_unwanted()) {
                return Ok(Finish::Abandoned);
            }
            let Some(line) = connection.next_line((since + allowed).min(Instant::now() + NOTICEABLE))? else {
                if let Some(step) = &self.step {
                    (self.session.status)(step.path.as_deref().unwrap_or(&step.call));
                }
                if since.elapsed() < allowed {
                    continue;
                }
                let waited_ms = milliseconds(since.elapsed());
                return Err(Ending::Silent { waited_ms, cut_short: allowed < kind.allowance() });
            };
            let garbled = |error| broken(format!("a worker's answer is garbled: {error}"));
            match serde_json::from_slice(&line).map_err(garbled)? {
                Message::Done => return Ok(Finish::Done),
                Message::Log(text) => log::debug!("worker {}: {text}", connection.id()),
                Message::Opened(files) => inputs::add(files),
                Message::Result(result) => {
                    log::trace!("worker {}: {}", connection.id(), String::from_utf8_lossy(line.trim_ascii_end()));
                    result_bytes += line.len();
                    if result_bytes > MOST_RESULT_BYTES && self.is_unwanted.is_none() {
                        return Err(broken("a worker's answer is larger than the limit of 64 MiB"));
                    }
                    (self.take)(result);
                }
                Message::Step(step) => {
                    log::debug!("worker {}: {} {}", connection.id(), step.call, step.path.as_deref().unwrap_or(""));
                    (kind, since) = (step.kind, Instant::now());
                    allowed = self.session.wait_for(kind, self.patience);
                    self.step = Some(step);
                }
            }
        }
    }
}
