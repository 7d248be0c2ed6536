//! The code in each published release of the frameworks other than PyTorch.

use super::fit::{self, Conditions, Fatbins, Fit, Role};
use super::releases::Driver;
use super::{Capability, CudaVersion, Release};

const TABLE: &str = include_str!("framework_releases.txt");

pub struct FrameworkRelease {
    pub version: &'static str,
    pub cuda: CudaVersion,
    /// The release that it pins.
    pub torch: Option<Release>,
    code: &'static str,
}

/// A release that is built for two CUDAs comes twice.
pub fn of(module: &str) -> impl Iterator<Item = FrameworkRelease> {
    TABLE.lines().filter(move |line| line.split(' ').next() == Some(module)).filter_map(row).flatten()
}

fn row(line: &'static str) -> Option<impl Iterator<Item = FrameworkRelease>> {
    let [_, versions, cuda, torch, code] = line.split(" | ").collect::<Vec<_>>()[..] else { return None };
    let (cuda, torch) = (cuda.parse().ok()?, Release::leading(torch));
    Some(versions.split(' ').map(move |version| FrameworkRelease { version, cuda, torch, code }))
}

impl FrameworkRelease {
    /// Its worst fit among `gpus`.
    pub fn fit(&self, gpus: &[Capability], driver: Option<&Driver>) -> Fit {
        let file = self.fatbins();
        let conditions =
            |gpu| Conditions { gpu, toolkit: Some(self.cuda), newest_ptx: driver.and_then(Driver::newest_ptx) };
        let runs = driver.is_none_or(|driver| driver.runs(self.cuda) == Some(true));
        let fits = gpus.iter().map(|&gpu| fit::judge(&file, conditions(gpu)));
        fits.chain((!runs).then_some(Fit::None)).max().unwrap_or(Fit::Native)
    }

    /// Each group reads `[COUNTx] [relocatable] TARGET…`.
    pub fn fatbins(&self) -> Vec<Fatbins> {
        let group = |text: &str| {
            let words = || text.split_whitespace();
            Fatbins {
                code: words().filter_map(|word| word.parse().ok()).collect(),
                role: if text.contains("relocatable") { Role::Relocatable } else { Role::Kernels },
                count: words().find_map(|word| word.strip_suffix('x')?.parse().ok()).unwrap_or(1),
            }
        };
        self.code.split(';').map(group).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::framework_wheels::WHEELS;

    #[test]
    fn every_word_of_the_table_is_understood() {
        for line in TABLE.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let release = row(line).and_then(|mut releases| releases.next()).expect(line);
            let targets: usize = release.fatbins().iter().map(|group| group.code.len()).sum();
            assert_eq!(targets, release.code.matches('_').count(), "{line}");
        }
    }

    #[test]
    fn every_recommended_wheel_is_in_the_table() {
        assert!(WHEELS.iter().all(|wheel| wheel.release().is_some()));
    }
}
