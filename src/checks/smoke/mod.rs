//! Whether each visible GPU can be had, and computes correctly.

pub mod occupancy;
pub mod peers;
pub mod results;
