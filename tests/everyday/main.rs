//! The real binary against simulated machines. Needs no GPU, root or network.

mod builds;
mod devices;
mod driver;
mod faults;
mod founding;
mod hardware_script;
mod interface;
mod mask;
mod redaction;
mod smoke;
#[path = "../support/mod.rs"]
mod support;

const NONE: [&str; 0] = [];
