//! One kind of error message. Its phrases are in lower case, separated by `|`.

use super::catalogue::KINDS;
use crate::check_id::CheckId;
use crate::cuda::Capability;

pub struct MessageKind {
    pub id: &'static str,
    pub meaning: &'static str,
    phrases: &'static str,
    companions: &'static str,
    exceptions: &'static str,
    cuda_codes: &'static [i32],
    pub causes: &'static [CheckId],
    /// The message alone shows that its first cause holds.
    pub is_proof: bool,
    /// What to tell someone who has only the message, where that is no proof.
    guess: Option<&'static str>,
    pub advice: &'static str,
    pub weight: Weight,
    /// It is told by the line of source that a traceback quotes, since the exception itself says nothing.
    pub is_in_source: bool,
    /// NVML did not start, so nvidia-smi printed no table either.
    pub is_without_nvml: bool,
    /// The first GPUs that have what the message says is lacking.
    pub had_from: Option<Capability>,
}

/// How much a message says of why a program stopped. Ordered from most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    Failure,
    /// It is printed after another failure, or wraps one.
    Echo,
    /// A process says that another has gone, or it came in the wake of another failure.
    Bystander,
    /// The program goes on after it, the worse for it.
    Chatter,
}

pub const fn kind(id: &'static str, meaning: &'static str) -> MessageKind {
    MessageKind {
        id,
        meaning,
        phrases: "",
        companions: "",
        exceptions: "",
        cuda_codes: &[],
        causes: &[],
        is_proof: false,
        guess: None,
        advice: "",
        weight: Weight::Failure,
        is_in_source: false,
        is_without_nvml: false,
        had_from: None,
    }
}

impl MessageKind {
    pub const fn says(self, phrases: &'static str) -> Self {
        Self { phrases, ..self }
    }

    /// The line must hold one of these too.
    pub const fn beside(self, companions: &'static str) -> Self {
        Self { companions, ..self }
    }

    /// A line with one of these is harmless chatter.
    pub const fn unless(self, exceptions: &'static str) -> Self {
        Self { exceptions, ..self }
    }

    /// The CUDA result codes that mean the same.
    pub const fn codes(self, cuda_codes: &'static [i32]) -> Self {
        Self { cuda_codes, ..self }
    }

    /// It proves the first of these, which may in turn come of the others.
    pub const fn proves(self, causes: &'static [CheckId]) -> Self {
        Self { causes, is_proof: true, ..self }
    }

    /// Likeliest first.
    pub const fn suggests(self, causes: &'static [CheckId]) -> Self {
        Self { causes, ..self }
    }

    pub const fn guess(self, guess: &'static str) -> Self {
        Self { guess: Some(guess), ..self }
    }

    pub const fn advice(self, advice: &'static str) -> Self {
        Self { advice, ..self }
    }

    pub const fn had_from(self, major: u32, minor: u32) -> Self {
        Self { had_from: Some(Capability::new(major, minor)), ..self }
    }

    pub const fn echo(self) -> Self {
        Self { weight: Weight::Echo, ..self }
    }

    pub const fn bystander(self) -> Self {
        Self { weight: Weight::Bystander, ..self }
    }

    pub const fn in_source(self) -> Self {
        Self { is_in_source: true, ..self }
    }

    pub const fn without_nvml(self) -> Self {
        Self { is_without_nvml: true, ..self }
    }

    pub const fn chatter(self) -> Self {
        Self { weight: Weight::Chatter, ..self }
    }

    /// Its cause, as one sentence.
    pub fn answer(&self) -> &'static str {
        self.guess.unwrap_or(self.meaning)
    }

    pub fn phrases(&self) -> impl Iterator<Item = &'static str> {
        self.phrases.split_terminator('|')
    }

    /// Whether a line in lower case, which has one of the phrases, is of this kind.
    pub fn accepts(&self, line: &str) -> bool {
        self.has_companion(line) && !self.exceptions.split_terminator('|').any(|phrase| line.contains(phrase))
    }

    pub fn has_companion(&self, line: &str) -> bool {
        self.companions.is_empty() || self.companions.split('|').any(|phrase| line.contains(phrase))
    }

    #[cfg(test)]
    pub fn a_companion(&self) -> &'static str {
        self.companions.split('|').next().unwrap_or_default()
    }

    pub fn by_id(id: &str) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.id == id)
    }

    pub fn of_code(code: i32) -> Option<&'static Self> {
        KINDS.iter().copied().find(|kind| kind.cuda_codes.contains(&code))
    }
}
