//! Pure functions from facts to findings. Nothing here does I/O or reads the clock,
//! so a saved report gives the same findings anywhere.

pub mod builds;
mod case;
mod compiling;
mod devices;
mod diagnosis;
mod driver;
mod finding;
mod libraries;
mod question;
mod smoke;
pub mod words;

pub use case::Case;
pub use devices::absence::Absence;
pub use diagnosis::{CheckStatus, Diagnosis, Status, diagnose};
pub use finding::{Certainty, Evidence, Finding, Fix, Severity, Who};
pub use question::{Assumed, AssumedGpu, ExpectedFit, Question, Topic};

/// Causes come before their effects: findings of equal severity are reported in this order.
pub const ALL: &[&Check] = &[
    &driver::interrupted::HANGS,
    &driver::interrupted::CRASHES,
    &driver::stub::CHECK,
    &driver::not_loaded::CHECK,
    &driver::version_mismatch::CHECK,
    &driver::library_missing::CHECK,
    &devices::no_gpu::CHECK,
    &devices::mig::NO_INSTANCES,
    &devices::missing::FROM_DRIVER,
    &devices::missing::FROM_CUDA,
    &devices::mask::EMPTY,
    &devices::mask::INVALID,
    &devices::order::INVALID,
    &driver::init_failed::CHECK,
    &smoke::occupancy::BUSY,
    &smoke::results::WRONG_RESULT,
    &smoke::results::FAILED,
    &builds::cpu_only::CHECK,
    &builds::architecture::UNSUPPORTED,
    &builds::driver_age::TOO_OLD,
    &builds::driver_age::PTX_TOO_NEW,
    &builds::packages::CUDA_MISMATCH,
    &libraries::shadowed::CHECK,
    &libraries::missing::CHECK,
    &libraries::collisions::CHECK,
    &libraries::mixed::CHECK,
    &builds::imported::CHECK,
    &builds::packages::SHADOWED,
    &builds::architecture::PARTIAL,
    &builds::architecture::JIT_ONLY,
    &builds::unreadable::FILE,
    &builds::unreadable::FOREIGN,
    &smoke::occupancy::MEMORY_HELD,
    &smoke::results::HOST_MAPPING,
    &driver::nvml_failed::CHECK,
    &devices::mask::HIDDEN,
    &devices::mig::LIMITS_VISIBILITY,
    &devices::order::DIFFERS,
    &builds::packages::OTHER_PYTHON,
    &compiling::toolkit::MISSING,
    &compiling::toolkit::MISMATCH,
    &compiling::toolkit::LACKS_ARCH,
    &compiling::host_compiler::CHECK,
    &compiling::triton::CHECK,
    &builds::expectation::CHECK,
    &devices::count::CHECK,
    &driver::interrupted::INCOMPLETE,
];

/// Checks of other topics that a target's libraries bear on, and that `libs` and `compat` therefore run too.
const OF_ANY_TARGET: &[&str] =
    &[driver::stub::CHECK.id, driver::version_mismatch::CHECK.id, builds::unreadable::FILE.id];

pub struct Check {
    /// Part of the interface: never renamed.
    pub id: &'static str,
    pub topic: Topic,
    /// When it is found, for the reference page.
    #[cfg_attr(not(test), expect(dead_code, reason = "only the test that writes the page reads it"))]
    pub about: &'static str,
    /// Checks whose findings are only symptoms of this one's, and fold beneath it.
    pub explains: &'static [&'static str],
    /// Whether the text report shows its notes without `-v`.
    pub always_shown: bool,
    pub run: fn(&Case) -> Outcome,
}

/// No finding means that the check passed.
pub type Outcome = Result<Vec<Finding>, Skip>;

pub enum Skip {
    NotApplicable(String),
    /// It applies, but the evidence could not be seen.
    NotChecked(String),
}

fn not_applicable<T>(reason: impl Into<String>) -> Result<T, Skip> {
    Err(Skip::NotApplicable(reason.into()))
}

fn not_checked<T>(reason: impl Into<String>) -> Result<T, Skip> {
    Err(Skip::NotChecked(reason.into()))
}

const PASSED: Outcome = Ok(Vec::new());

pub fn by_id(id: &str) -> Option<&'static Check> {
    ALL.iter().copied().find(|check| check.id == id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_unique_and_explained_checks_exist() {
        for check in ALL {
            assert_eq!(ALL.iter().filter(|other| other.id == check.id).count(), 1, "{}", check.id);
            assert!(check.id.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-'), "{}", check.id);
            for id in check.explains {
                assert!(by_id(id).is_some_and(|it| !it.explains.contains(&check.id)), "{} explains {id}", check.id);
            }
        }
    }

    /// `UPDATE_DOCS=1 cargo test` rewrites the table.
    #[test]
    fn the_reference_page_lists_every_check() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (introduction, _) = page.split_once("| Id |").unwrap();
        let mut checks = ALL.to_vec();
        checks.sort_by_key(|check| check.topic);
        let rows = checks.iter().map(|check| format!("| `{}` | {:?} | {} |\n", check.id, check.topic, check.about));
        let expected =
            format!("{introduction}| Id | Topic | Found when |\n|---|---|---|\n{}", rows.collect::<String>());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    }
}
