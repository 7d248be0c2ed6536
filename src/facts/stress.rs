//! What `stress` did on each device. A rate is bytes, or floating-point operations, a second.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fact, Gap, Message, Reading, Sensors, Withheld};
use crate::cuda::{PciAddress, PcieLink};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Stress {
    /// How long the user asked for.
    pub planned_ms: u64,
    pub elapsed_ms: u64,
    pub tests: Vec<StressTest>,
    pub runs: Vec<StressRun>,
    /// The copies between GPUs that arrived whole. `Facts::peers` has how each one ended.
    pub peer_speeds: Vec<PeerSpeed>,
    /// A signal ended it early.
    pub was_cancelled: bool,
}

/// In the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StressTest {
    Memory,
    Copy,
    Fp32,
    Tensor,
    Host,
    Peers,
}

impl StressTest {
    pub const ALL: [Self; 6] = [Self::Memory, Self::Copy, Self::Fp32, Self::Tensor, Self::Host, Self::Peers];

    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Copy => "memory copy",
            Self::Fp32 => "FP32",
            Self::Tensor => "tensor",
            Self::Host => "host copy",
            Self::Peers => "peer copy",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StressRun {
    pub ordinal: u32,
    pub spared: Option<Spared>,
    /// It seemed to be in use, and was tested because the user said so.
    pub was_in_use: bool,
    /// How many processes NVML listed as computing on it beforehand, as it does some of a desktop's.
    pub others_computing: u32,
    pub traits: Option<GpuTraits>,
    /// The tests that began.
    pub results: Vec<TestResult>,
    pub speeds: Vec<Speed>,
    /// What kept the remaining tests from running.
    pub halt: Option<Halt>,
    pub sensors: Option<Sensors>,
    /// The Xids that the kernel logged for it meanwhile.
    pub new_xids: Fact<Vec<u32>>,
}

impl StressRun {
    pub fn result(&self, test: StressTest) -> Option<&TestResult> {
        self.results.iter().find(|result| result.test == test)
    }

    pub fn speed(&self, measure: Measure) -> Option<&Speed> {
        self.speeds.iter().find(|speed| speed.measure == measure)
    }

    pub fn readings(&self) -> &[Reading] {
        self.sensors.as_ref().map_or(&[], |sensors| &sensors.readings)
    }

    /// Whether NVML listed more processes at this reading than were there before, and ours.
    pub fn has_newcomer(&self, reading: &Reading) -> bool {
        reading.processes > Some(self.others_computing.saturating_add(1))
    }

    pub fn has_wrong_data(&self) -> bool {
        self.results.iter().any(TestResult::has_wrong_data)
    }
}

/// Why no context was created.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Spared {
    Withheld(Withheld),
    InUse,
    SeemsInUse,
    SeemsBusy,
    UseUnknown,
}

impl Spared {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Withheld(Withheld::Mps) => "MPS is running, and shares the GPU out",
            Self::Withheld(withheld) => withheld.reason(),
            Self::InUse => "another process computes on the GPU",
            Self::SeemsInUse => "a process that cannot be seen from here holds the GPU's memory",
            Self::SeemsBusy => "something else keeps the GPU busy",
            Self::UseUnknown => "NVML cannot tell whether the GPU is in use",
        }
    }
}

/// CUDA's attributes of the device, and its place in the machine.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GpuTraits {
    pub sms: u32,
    pub threads_per_sm: u32,
    pub l2_bytes: u64,
    pub clock_khz: Fact<u32>,
    pub memory_clock_khz: Fact<u32>,
    pub bus_bits: Fact<u32>,
    pub has_ecc: bool,
    /// A display's watchdog ends a long launch.
    pub has_watchdog: bool,
    /// Its memory is the host's.
    pub is_integrated: bool,
    pub free_bytes: u64,
    pub placement: Placement,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Placement {
    pub numa_node: Option<u32>,
    /// Whether the test ran on that node's processors. A job may have been given none of them.
    pub is_near: bool,
    /// From the root port down.
    pub bridges: Vec<PciAddress>,
    /// The slowest link between those bridges, such as a switch's uplink.
    pub uplink: Option<PcieLink>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub test: StressTest,
    /// Of the memory that it covered, or of one buffer that it copied.
    pub bytes: u64,
    /// `None` if it was stopped.
    pub end: Option<TestEnd>,
}

impl TestResult {
    pub fn has_wrong_data(&self) -> bool {
        matches!(self.end, Some(TestEnd::WrongWords(_) | TestEnd::WrongSums(_) | TestEnd::CopyFailed))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TestEnd {
    Passed,
    /// The GPU has nothing of the kind.
    NotApplicable,
    WrongWords(WrongWords),
    WrongSums(WrongSums),
    /// A copy to or from a peer, of which `Facts::peers` has the details.
    CopyFailed,
    Trouble(Trouble),
}

/// Of 32 bits each.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrongWords {
    pub seen_in: Measure,
    pub wrong: u64,
    pub total: u64,
    /// Every bit that was wrong in some word.
    pub bits: u32,
    pub first: Vec<WrongWord>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrongWord {
    /// In bytes from the start of the memory under test.
    pub address: u64,
    pub expected: u32,
    pub found: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WrongSums {
    pub wrong_sms: Vec<u32>,
    pub sms_seen: u32,
    /// The launches before it, which were all right.
    pub right_launches: u64,
}

/// Why a test shows nothing either way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Trouble {
    /// `output` is the JIT compiler's log, if it wrote one.
    Error {
        gap: Gap,
        output: Option<Message>,
    },
    TooLittleMemory {
        wanted_bytes: u64,
        free_bytes: u64,
    },
    NoWorkDone,
    /// A kernel failed on a small sample whose answer the CPU knows, in a way that no flaw of hardware would.
    FailedItsControl,
    /// No SM gave the expected answer to work of a size that none had yet got right.
    EverySmDisagrees,
    /// No GPU ever got to the end of this kernel.
    NeverFinished,
}

impl From<Gap> for Trouble {
    fn from(gap: Gap) -> Self {
        Self::Error { gap, output: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Halt {
    TooHot {
        celsius: Option<u32>,
    },
    /// NVML stopped answering, so the temperature was no longer known.
    Unwatched,
    Unstarted(Trouble),
}

/// What a rate is the rate of.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Measure {
    /// Writing and checking the patterns.
    Patterns,
    /// Our kernel's copy within the GPU's memory, reads and writes together.
    Memory,
    /// The driver's own copy of the same buffers.
    DriverCopy,
    Fp32,
    Tensor,
    ToGpu,
    FromGpu,
}

impl Measure {
    pub fn test(self) -> StressTest {
        match self {
            Self::Patterns => StressTest::Memory,
            Self::Memory | Self::DriverCopy => StressTest::Copy,
            Self::Fp32 => StressTest::Fp32,
            Self::Tensor => StressTest::Tensor,
            Self::ToGpu | Self::FromGpu => StressTest::Host,
        }
    }

    pub fn is_arithmetic(self) -> bool {
        matches!(self, Self::Fp32 | Self::Tensor)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Patterns => "memory patterns",
            Self::Memory => "memory",
            Self::DriverCopy => "the driver's copy",
            Self::Fp32 => "FP32",
            Self::Tensor => "tensor",
            Self::ToGpu => "copy in",
            Self::FromGpu => "copy out",
        }
    }

    /// `2980 GB/s` or `61.2 TFLOPS`.
    pub fn with_unit(self, rate: f64) -> String {
        format!("{} {}", self.number(rate), if self.is_arithmetic() { "TFLOPS" } else { "GB/s" })
    }

    pub fn number(self, rate: f64) -> String {
        let amount = rate / if self.is_arithmetic() { 1e12 } else { 1e9 };
        let decimals = if amount >= 99.95 {
            0
        } else if amount >= 0.995 {
            1
        } else {
            2
        };
        format!("{amount:.decimals$}")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Speed {
    pub measure: Measure,
    /// The median of the samples. Of a link it is the best, since other traffic can only slow one.
    pub rate: u64,
    pub samples: u64,
    /// Some of them, evenly spread.
    pub trace: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub at_ms: u64,
    pub rate: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PeerSpeed {
    pub from: u32,
    pub to: u32,
    pub bytes: u64,
    pub rate: u64,
    /// CUDA's number for the link. Like links have the same.
    pub rank: Fact<u32>,
    /// NVLink has them, and PCIe does not.
    pub has_atomics: Fact<bool>,
}
