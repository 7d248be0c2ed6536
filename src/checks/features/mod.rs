//! What a GPU can do beyond computing, and what a virtual one lacks.

pub mod profiling;
pub mod required;
pub mod virtual_gpu;
