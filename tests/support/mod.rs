//! What the everyday and the real-parts tests share. Each uses only part of it.

#![allow(dead_code)]

pub mod builds;
mod clock;
pub mod fatbin;
mod host_files;
mod outcome;
mod sandbox;
pub mod workshop;

/// On `PYTHONPATH`, it makes the real frameworks take the CPU for a CUDA device.
pub const ON_THE_CPU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/on_the_cpu");

pub use outcome::Outcome;
pub use sandbox::{GPUCHECK, Sandbox, run, write};
