//! The ids of the checks. They are part of the interface, and are never renamed.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::{IntoStaticStr, VariantArray};

/// Causes come before their effects: findings of equal severity are reported in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum CheckId {
    ProcessCrashed,
    GpuLost,
    MpsUnavailable,
    WslDriverShadowed,
    DriverHangs,
    DriverCrashes,
    JobScriptRefused,
    JobWithoutGpu,
    JobRequestUnmeetable,
    JobDirectiveIgnored,
    JobRanksExceedGpus,
    JobLaunchCannotMeet,
    JobMaskOverridden,
    LoginNode,
    DriverOffPath,
    DeviceAccessRevoked,
    ContainerWithoutGpu,
    ContainerWithoutCompute,
    DriverStubLoaded,
    DriverDroppedGpu,
    ModuleFlavourWrong,
    ModuleBuildFailed,
    ModuleMissingForKernel,
    NouveauHoldsGpu,
    SecureBootBlocksModule,
    DriverNotLoaded,
    CompatLibraryUnusable,
    DriverVersionMismatch,
    DriverLibraryMissing,
    DeviceNodeStale,
    DeviceNodeDenied,
    FabricNotReady,
    FabricDegraded,
    VgpuWithoutCompute,
    VgpuUnlicensed,
    MemoryRemapFailed,
    ServiceRequired,
    EccUncorrectable,
    ResetRequired,
    XidLogged,
    LinkErrors,
    EccCorrectable,
    UvmUnavailable,
    NoGpu,
    MigNoInstances,
    MigInstancesClosed,
    GpuMissingFromDriver,
    GpuMissingFromCuda,
    VisibleDevicesEmpty,
    VisibleDevicesInvalid,
    DeviceOrderInvalid,
    CudaInitFailed,
    GpuBusy,
    MemoryCorrupt,
    WrongResult,
    StressFailed,
    SmokeFailed,
    PeerCopyFailed,
    CpuOnlyBuild,
    ArchUnsupported,
    ReleaseBroken,
    DriverTooOld,
    PtxTooNew,
    RequirementsConflict,
    PackagesIncompatible,
    PackageCudaMismatch,
    NumpyMismatch,
    LibraryShadowed,
    LibraryMissing,
    LibraryTooOld,
    BundledCompilerTooOld,
    PackagesCollide,
    LibraryVersionsMixed,
    RequirementUnmet,
    ImportFailed,
    MaskChangedByProgram,
    BuildLockStale,
    RanksMissing,
    JobStalled,
    CpuStarved,
    InputStarved,
    RankSlow,
    GpuUnused,
    GpuLacksFeature,
    EngineIncompatible,
    ProgramRanksDiverge,
    VideoUnavailable,
    GraphicsUnavailable,
    JobEndedByScheduler,
    DiskFull,
    PortInUse,
    EnvironmentNotActive,
    ProgramBadIndex,
    ProgramOutOfMemory,
    ProgramForkUnsafe,
    ProgramBug,
    SymptomUnexplained,
    ErrorSurvived,
    PackageShadowed,
    ArchPartial,
    ArchJitOnly,
    FileUnreadable,
    ReleaseUnknown,
    ForeignProcessor,
    GpuMemoryHeld,
    HostMappingUnavailable,
    StressIncomplete,
    GpuSlow,
    LinkSlow,
    HealthUnreadable,
    GpuThrottled,
    PcieLinkDegraded,
    NvlinkDown,
    PowerLimitLow,
    InforomCorrupt,
    RdmaPortDown,
    NcclInterfaceInvalid,
    SlowSetting,
    HostMemorySuspect,
    CpuInstabilityRisk,
    FeatureUnavailable,
    ConfidentialComputing,
    VgpuGuest,
    ProfilingUnavailable,
    NvmlInitFailed,
    GpusHidden,
    MigLimitsVisibility,
    DeviceOrderDiffers,
    PageSizeLarge,
    PageCacheInGpuMemory,
    ShmSmall,
    MemoryLimitHit,
    OpenFilesLow,
    MemlockLow,
    ShmRemovedOnLogout,
    ImageRequirementUnmet,
    CdiSpecStale,
    ContainerRuntimeUnconfigured,
    OtherPythonDiffers,
    ToolkitMissing,
    ToolkitMismatch,
    ToolkitLacksArch,
    HostCompilerUnsupported,
    JitPrerequisiteMissing,
    NodeDiffers,
    FitUnknown,
    GpuCountShort,
    ProbeIncomplete,
}

impl CheckId {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for CheckId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|id| id.as_str() == text).ok_or_else(|| {
            let all: Vec<&str> = Self::ALL.iter().map(|id| id.as_str()).collect();
            format!("no such check; there are: {}", all.join(", "))
        })
    }
}

impl Serialize for CheckId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_unit_variant("CheckId", *self as u32, self.as_str())
    }
}

impl<'de> Deserialize<'de> for CheckId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(|_| serde::de::Error::custom(format!("this gpucheck has no check {text}")))
    }
}

impl schemars::JsonSchema for CheckId {
    fn schema_name() -> Cow<'static, str> {
        "CheckId".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "description": "A check's id. Later releases add more." })
    }
}
