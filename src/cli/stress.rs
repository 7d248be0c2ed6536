//! `stress`: its options, and what it shows while it runs.

use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

use super::arguments::{Common, MachineOptions};
use super::diagnose::{Diagnose, exit_status};
use super::{ExitStatus, output, progress};
use crate::facts::{Measure, StressTest};
use crate::probe::stress::{Glimpse, Load, MemoryShare};
use crate::probe::{self, cancel};
use crate::question::Command;
use crate::report::saved;

const USUAL_DURATION: Duration = Duration::from_secs(30);
const LONGEST_SECONDS: f64 = 86_400.0;

pub const EXAMPLES: &str = "\
These kernels have not yet been run on real hardware, so no speed is claimed.

Examples:
  gpucheck stress                       # every free GPU, for 30 seconds
  gpucheck stress --seconds 600         # long enough to find poor cooling
  gpucheck stress --only memory         # one test, for the whole time";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Only {
    /// Patterns over the GPU's memory
    Memory,
    /// Both fp32 and tensor
    Arithmetic,
    Fp32,
    Tensor,
    /// All of copy, host and peers
    Bandwidth,
    /// Copies within the GPU's memory
    Copy,
    /// Copies to and from the host
    Host,
    /// Copies between each two GPUs
    Peers,
}

impl Only {
    fn tests(self) -> &'static [StressTest] {
        use StressTest::*;
        match self {
            Self::Memory => &[Memory],
            Self::Arithmetic => &[Fp32, Tensor],
            Self::Fp32 => &[Fp32],
            Self::Tensor => &[Tensor],
            Self::Bandwidth => &[Copy, Host, Peers],
            Self::Copy => &[Copy],
            Self::Host => &[Host],
            Self::Peers => &[Peers],
        }
    }
}

#[derive(Args)]
pub struct LoadOptions {
    /// How long to load the GPUs, which are all tested at once [default: 30]
    #[arg(long, value_name = "N", value_parser = duration, allow_negative_numbers = true, conflicts_with = "from")]
    seconds: Option<Duration>,
    /// How much of each GPU's memory to test: 4M, 2G, or a share of what is free [default: 90%, or 50% of a GPU in use]
    #[arg(long, value_name = "SIZE", value_parser = memory, allow_hyphen_values = true, conflicts_with = "from")]
    memory: Option<MemoryShare>,
    /// Run only this test; may be repeated
    #[arg(long, value_enum, value_name = "TEST", value_delimiter = ',', conflicts_with = "from")]
    only: Vec<Only>,
    /// Also test a GPU of yours that seems to be in use, within its free memory
    #[arg(long, conflicts_with = "from")]
    even_if_busy: bool,
}

impl LoadOptions {
    /// Every test, on the usual share of the memory.
    pub fn whole(seconds: Option<Duration>, even_if_busy: bool) -> Self {
        Self { seconds, memory: None, only: Vec::new(), even_if_busy }
    }

    pub fn duration(&self) -> Duration {
        self.seconds.unwrap_or(USUAL_DURATION)
    }

    /// Those that were given, for another gpucheck's command line.
    pub fn words(&self) -> Vec<String> {
        let seconds = self.seconds.map(|duration| format!("--seconds={}", duration.as_secs_f64()));
        let memory = self.memory.map(|share| match share {
            MemoryShare::Bytes(bytes) => format!("--memory={}K", bytes >> 10),
            MemoryShare::Percent(percent) => format!("--memory={percent}%"),
        });
        let only =
            self.only.iter().filter_map(ValueEnum::to_possible_value).map(|it| format!("--only={}", it.get_name()));
        let mut words: Vec<String> = seconds.into_iter().chain(memory).chain(only).collect();
        if self.even_if_busy {
            words.push("--even-if-busy".to_owned());
        }
        words
    }

    pub fn load<'a>(&self, display: &'a (dyn Fn(Duration, &[Glimpse]) + Sync)) -> Load<'a> {
        let Self { memory, even_if_busy, .. } = *self;
        Load { duration: self.duration(), memory, even_if_busy, tests: self.tests(), display }
    }

    fn tests(&self) -> Vec<StressTest> {
        let is_asked =
            |test: &StressTest| self.only.is_empty() || self.only.iter().any(|only| only.tests().contains(test));
        StressTest::ALL.into_iter().filter(is_asked).collect()
    }
}

#[derive(Args)]
pub struct StressArguments {
    #[command(flatten)]
    load: LoadOptions,
    /// Fewer usable GPUs than this is an error
    #[arg(long, value_name = "N")]
    expect_gpus: Option<u32>,
    #[command(flatten)]
    common: Common,
}

impl StressArguments {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let machine = MachineOptions { expect_gpus: self.expect_gpus, ..MachineOptions::default() };
        let diagnose = Diagnose { machine, ..Diagnose::new(Command::Stress, self.common) };
        let (common, duration) = (&diagnose.common, self.load.duration());
        output::protect(&common.output, &common.from)?;
        let saved = common.from.as_deref().map(|path| saved::load_for(path, Command::Stress)).transpose()?;
        match &saved {
            Some(saved) if saved.facts.stress.is_none() => {
                bail!("the saved report holds no stress test; save one with `gpucheck stress --json`")
            }
            None if common.timeout.is_some_and(|timeout| timeout <= duration) => {
                bail!("--timeout must be longer than the test's {} seconds", duration.as_secs_f64())
            }
            _ => {}
        }
        let question = diagnose.question()?.settled(saved.as_ref().map(|saved| saved.question.clone()))?;
        let facts = saved.map(|saved| saved.facts).unwrap_or_else(|| {
            progress::while_showing(|status, show| {
                let display = &|elapsed, gpus: &[Glimpse]| show(&panel(elapsed, duration, gpus));
                probe::stress::of_machine(&diagnose.plan(&question), &self.load.load(display), status)
            })
        });
        let conclusion = output::write(&facts, &question, Command::Stress, &common.output)?;
        cancel::signal().into_iter().for_each(probe::die_of);
        Ok(exit_status(conclusion, common.fail_on))
    }
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse::<f64>().ok().filter(|seconds| (1.0..=LONGEST_SECONDS).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| format!("expected a number of seconds from 1 to {LONGEST_SECONDS}"))
}

fn memory(text: &str) -> Result<MemoryShare, String> {
    const FORMS: &str = "expected a size such as 4M or 2G, or a share of the free memory such as 50%";
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or(FORMS)?);
    let number: f64 = number.parse().map_err(|_| FORMS)?;
    let power = match unit.trim_start() {
        "%" if number > 0.0 && number <= 100.0 => return Ok(MemoryShare::Percent(number)),
        "%" => return Err("a share must be above 0% and at most 100%".to_owned()),
        "K" | "KB" | "KIB" => 1,
        "M" | "MB" | "MIB" => 2,
        "G" | "GB" | "GIB" => 3,
        "T" | "TB" | "TIB" => 4,
        _ => return Err(FORMS.to_owned()),
    };
    match (number * 1024_f64.powi(power)) as u64 {
        ..MemoryShare::LEAST_BYTES => Err(format!("the least is {}K", MemoryShare::LEAST_BYTES >> 10)),
        bytes => Ok(MemoryShare::Bytes(bytes)),
    }
}

/// A bar for the time, and a line for each GPU.
pub(super) fn panel(elapsed: Duration, planned: Duration, gpus: &[Glimpse]) -> Vec<String> {
    const BAR: usize = 30;
    let done = ((elapsed.div_duration_f64(planned) * BAR as f64) as usize).min(BAR);
    let (bar, seconds) = ("#".repeat(done), elapsed.as_secs());
    let mut lines = vec![format!("[{bar:BAR$}] {seconds} of about {} s; Ctrl-C stops it", planned.as_secs())];
    let width = gpus.iter().map(|gpu| gpu.name.len()).max().unwrap_or(0);
    for gpu in gpus {
        let test = if gpu.has_wrong_data { "WRONG DATA" } else { gpu.test.map_or("", StressTest::name) };
        let unit = if matches!(gpu.test, Some(StressTest::Fp32 | StressTest::Tensor)) {
            Measure::Fp32
        } else {
            Measure::Memory
        };
        let rate = gpu.test.and(gpu.rate).map(|rate| unit.with_unit(rate as f64)).unwrap_or_default();
        let reading = gpu.reading.unwrap_or_default();
        let [heat, power, clock] =
            [(reading.celsius, "°C"), (reading.milliwatts.map(|it| it / 1000), "W"), (reading.clock_mhz, "MHz")]
                .map(|(value, unit)| value.map(|value| format!("{value} {unit}")).unwrap_or_default());
        lines.push(format!("{:width$}  {test:11} {rate:>12} {heat:>7} {power:>7} {clock:>9}", gpu.name));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in [("4M", 4 << 20), ("2g", 2 << 30), ("1.5GiB", 3 << 29), ("64 KB", 64 << 10)] {
            assert_eq!(memory(text), Ok(MemoryShare::Bytes(bytes)));
        }
        assert_eq!(memory("12.5%"), Ok(MemoryShare::Percent(12.5)));
        for text in ["", "4", "M", "-1G", "0%", "101%", "1K", "1.2.3G", "4X", "nan%", "infG", "４M"] {
            assert!(memory(text).is_err(), "{text}");
        }
    }
}
