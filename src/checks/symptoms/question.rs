//! What a log gives reason to look at.

use crate::facts::Log;
use crate::question::{Question, Topic};
use crate::symptoms::{Weight, interpret, pasted};

/// Narrows `explain`'s question to what the log calls for. With `is_from_elsewhere`, the log is its only evidence.
pub fn question_raised_by(log: &Log, asked: Question, is_from_elsewhere: bool) -> Question {
    let interpretations = interpret(log);
    let is_about_compiling = interpretations
        .iter()
        .any(|it| it.causes.iter().take(2).any(|id| id.check().topic == Topic::Compiling) && it.is_proof);
    let (target, hardware) = (pasted::target(&log.pasted), pasted::hardware(&log.pasted));
    // A post that describes a machine and quotes no error is about that machine.
    let is_description =
        target.is_some() && hardware.is_some() && interpretations.iter().all(|it| it.weight == Weight::Chatter);
    // No check knows what is right for another system, so there the messages are all the evidence.
    if log.system.is_some() {
        return Question { topics: vec![Topic::Symptoms], ..asked };
    }
    if is_from_elsewhere || is_description {
        let require_build = log.pasted.nvcc.is_some() && is_about_compiling;
        let mut topics = Vec::new();
        if target.is_some() {
            topics.push(Topic::Builds);
        }
        if require_build {
            topics.push(Topic::Compiling);
        }
        topics.push(Topic::Symptoms);
        return Question { require_build, topics, assumed: hardware, ..asked };
    }
    if log.sightings.is_empty() && log.failure.is_none() {
        return Question { topics: vec![Topic::Symptoms], ..asked };
    }
    Question { require_build: is_about_compiling, ..asked }
}
