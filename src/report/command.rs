//! The report's account of a watched command.

use schemars::JsonSchema;
use serde::Serialize;

use crate::checks::Case;
use crate::checks::view::Device;
use crate::facts::{Crash, Tracing, Watch};
use crate::text::english;

#[derive(Serialize, JsonSchema)]
pub struct CommandEntry<'a> {
    pub program: &'a str,
    pub exit_status: Option<i32>,
    pub signal: Option<i32>,
    pub seconds: f64,
    pub tracing: Tracing,
    pub peak_host_memory_bytes: u64,
    pub memory_kills: u64,
    pub crashes: &'a [Crash],
    pub gpus: Vec<UseEntry>,
}

#[derive(Serialize, JsonSchema)]
pub struct UseEntry {
    pub device: String,
    pub used: Option<bool>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_utilisation_percent: Option<u32>,
}

impl<'a> CommandEntry<'a> {
    pub fn new(case: &Case, watch: &'a Watch) -> Self {
        let entry = |device: &Device| {
            let seen = watch.gpus.iter().find(|gpu| gpu.uuid.is_some() && gpu.uuid == device.uuid());
            let used = seen.and_then(|gpu| gpu.was_used());
            let is_given = case.devices.visible().any(|it| it.pci() == device.pci());
            let was_used = used == Some(true);
            if !is_given && !was_used {
                return None;
            }
            let peak_bytes = seen.and_then(|gpu| gpu.peak_own_bytes.or(gpu.rise_bytes));
            Some(UseEntry {
                device: device.id.clone(),
                used,
                peak_memory_bytes: if was_used { peak_bytes } else { None },
                peak_utilisation_percent: seen.and_then(|gpu| gpu.peak_utilisation_percent),
            })
        };
        Self {
            program: &watch.program,
            exit_status: watch.exit_status,
            signal: watch.signal,
            seconds: watch.milliseconds as f64 / 1000.0,
            tracing: watch.tracing,
            peak_host_memory_bytes: watch.peak_host_bytes,
            memory_kills: watch.memory_kills,
            crashes: &watch.crashes,
            gpus: case.devices.iter().filter(|device| device.instance.is_none()).filter_map(entry).collect(),
        }
    }

    /// `python exited with status 1`.
    pub fn ending(&self) -> String {
        match (self.exit_status, self.signal) {
            (Some(0), _) => format!("{} succeeded", self.program),
            (Some(status), _) => format!("{} exited with status {status}", self.program),
            (None, signal) => format!("{} was ended by {}", self.program, english::signal(signal.unwrap_or_default())),
        }
    }
}
