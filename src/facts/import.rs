//! What a package said when it was imported and asked to compute.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, Message, Name, VersionText};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ImportRun {
    pub build_path: FilePath,
    pub module: Name,
    /// What was asked of a module that puts off its import until it is used.
    pub entry_point: Option<Name>,
    /// `doctor` tried it without being given `--import`.
    pub is_unasked: bool,
    /// The ordinals of the devices that it was allowed to see, in its own order.
    pub offered: Vec<u32>,
    pub imported: bool,
    /// The import loaded compiled code of its own, and none of that waits for a library that reading missed.
    pub has_loaded_its_code: bool,
    pub device_count: Option<u32>,
    pub choice: Option<DeviceChoice>,
    /// One for each of its devices that it got through.
    pub computed: Vec<Computation>,
    /// The exception or crash that ended it early.
    pub stop: Option<Stop>,
    /// What that exception runs through.
    pub blame: Blame,
    /// The first thing that kept a part of the trial from being made.
    pub hindrance: Option<Hindrance>,
    /// The last line that it printed, if it failed.
    pub output: Message,
    pub finished: bool,
    /// The user that root handed it to, because its files are that user's.
    pub ran_as: Option<u32>,
    /// That user cannot reach it, so it was not run.
    pub is_closed_to_owner: bool,
}

impl ImportRun {
    pub fn has_failed(&self) -> bool {
        self.stop.is_some()
            || matches!(self.choice, Some(DeviceChoice::Other(_)))
            || self.computed.iter().any(|computation| computation.message.is_some())
            || self.device_count.is_some_and(|count| count as usize != self.offered.len())
    }

    /// The number of devices on which it got a right result, and no wrong one.
    pub fn computed_on(&self) -> usize {
        let did_something = |computation: &Computation| computation.done.as_ref().is_none_or(|done| !done.is_empty());
        self.computed.iter().filter(|computation| computation.message.is_none() && did_something(computation)).count()
    }

    /// What it got right on every device that it came to.
    pub fn work_done(&self) -> Vec<Work> {
        let mut done = self.computed.first().and_then(|first| first.done.clone()).unwrap_or_default();
        done.retain(|work| {
            self.computed.iter().all(|computation| computation.done.iter().flatten().any(|it| it == work))
        });
        done
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Product,
    Convolution,
    /// A kernel that is compiled at run time.
    Kernel,
}

impl Work {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Product => "a matrix product",
            Self::Convolution => "a convolution",
            Self::Kernel => "a newly compiled kernel",
        }
    }
}

/// What a package says that it would run on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum DeviceChoice {
    Gpu,
    /// In its own words.
    Other(Message),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Computation {
    /// `None` if no result was wrong.
    pub message: Option<Message>,
    /// What `message` is about.
    pub failed: Option<Work>,
    /// `None` in a report that does not tell kinds of work apart.
    pub done: Option<Vec<Work>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stop {
    pub message: Message,
    pub during: Option<Work>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Blame {
    /// From the package that lacked something, through those that asked for it.
    pub suspects: Vec<Suspect>,
    /// The first suspect and those that own the same files, as OpenCV's variants do. Empty if there are none.
    pub overlapping: Vec<Suspect>,
    /// Requirements of theirs, often of an extra, that the error names.
    pub wanted: Vec<Message>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Suspect {
    pub name: Name,
    pub version: VersionText,
    /// `None` unless conda installed it.
    pub conda_name: Option<Name>,
    /// A module that it was installed with is gone.
    pub has_lost_code: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hindrance {
    pub obstacle: Obstacle,
    pub message: Message,
}

/// A failure of the trial, for which the package is not to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    Crowded,
    Scratch,
    Rights,
    Interface,
    Killed,
}

impl Obstacle {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Crowded => "memory ran out, or the GPU was taken",
            Self::Scratch => "the temporary folder could not be used",
            Self::Rights => "the user that root ran it as lacks the rights",
            Self::Interface => "this release lacks something that gpucheck's test uses",
            Self::Killed => "Python was killed, as it is when memory runs out",
        }
    }
}
