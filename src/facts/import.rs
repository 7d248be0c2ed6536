//! What a framework said when it was imported and asked to compute.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportRun {
    pub build_path: String,
    pub module: String,
    /// The ordinals of the devices that it was allowed to see, in its own order.
    pub offered: Vec<u32>,
    pub imported: bool,
    pub device_count: Option<u32>,
    /// One for each of its devices that it got through.
    pub computed: Vec<Computation>,
    /// The exception, crash or hang that ended it early.
    pub stop: Option<Stop>,
    /// The last warning that it gave.
    pub output: String,
    pub finished: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Computation {
    /// `None` if the result was right.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stop {
    pub message: String,
}
