//! What the facts mean, worked out once for all checks. Nothing here imports a check.

mod absence;
pub mod access;
mod case;
pub mod cluster;
mod device;
mod devices;
pub mod gaps;
mod hardware;
pub mod interruptions;
mod join;
mod judged;
pub mod naming;
mod ownership;
pub mod partitions;
mod smoke;
pub mod topology;

pub use absence::Absence;
pub use case::{Case, Machine};
pub use device::{Device, Instance};
pub use devices::Devices;
pub use hardware::{Gpu, Hardware};
pub use judged::{Judged, code_names, holds_no_cuda_code};
pub use ownership::Ownership;
pub use smoke::Smoke;
