//! Whether each visible GPU can be had, and computes correctly.

pub mod occupancy;
pub mod results;
