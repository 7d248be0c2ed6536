//! What NVML, the library behind nvidia-smi, says about each GPU.

mod api;
mod condition;
mod raw;
mod sensors;
mod usage;

use std::time::{Duration, Instant};

use nvml_wrapper::Device;

use super::each_gpu::ask_each;
use super::host::{Root, job_of_process, read_text};
use super::library;
use super::worker::{Channel, Patience, Request, Session, Worker};
use crate::cuda::{Capability, errors};
use crate::facts::{
    ComputeMode, Condition, Counters, EarlierCounters, FEW_ERRORS, Fabric, Fact, Gap, GpuProcess, HARDWARE_SLOWDOWN,
    MigInstance, NVML_LIBRARY, NvLinkErrors, Nvml, NvmlGpu, Probe, StepKind, milliseconds,
};

pub use api::Api;
pub use sensors::{Sensed, Sensing, sense};
pub use usage::{Meter, Usage, measure};

/// The pauses before a GPU is read again.
const SETTLING: [Duration; 3] = [Duration::from_millis(500), Duration::from_millis(1500), Duration::from_secs(3)];

/// Also returns the worker, which keeps GPUs without persistence mode initialised while it lives.
/// Process names are read from `names_from`.
pub fn survey<'a>(session: &'a Session, names_from: Option<&Root>, condition: bool) -> (Nvml, Worker<'a>) {
    let open = |patience| {
        let mut worker = Worker::start(session, &[]);
        (worker.ask::<Nvml>(Probe::Nvml, &Request::StartNvml, patience), worker)
    };
    let (mut nvml, mut worker) = open(Patience::Full);
    let reopen = || {
        let (again, worker) = open(Patience::Shared);
        if again.count.known().is_some() { Some(worker) } else { None }
    };
    let first = Instant::now();
    nvml.gpus = ask_each(nvml.count.get().unwrap_or(0), &mut worker, reopen, |worker, index, patience| {
        let request = Request::NvmlGpu { index, names_from: names_from.cloned(), condition };
        NvmlGpu { index, ..worker.ask(Probe::NvmlGpu { index }, &request, patience) }
    });
    read_again(session, &mut worker, &mut nvml.gpus, names_from, first);
    if condition && !nvml.gpus.is_empty() && worker.is_alive() && session.interruptions().is_empty() {
        nvml.is_confidential = worker.ask(Probe::Nvml, &Request::Confidential, Patience::Full);
    }
    (nvml, worker)
}

/// Starting NVML wakes a GPU that has no persistence mode. Its clocks then change, and it joins the fabric
/// anew, so a reading that looks bad counts only if it stays. Errors that it has counted may be old, or still rising.
fn read_again(session: &Session, worker: &mut Worker, gpus: &mut [NvmlGpu], names_from: Option<&Root>, first: Instant) {
    for (round, pause) in SETTLING.into_iter().enumerate() {
        let is_unsettled = |gpu: &NvmlGpu| {
            let is_joining = gpu.condition.fabric.get() == Some(Fabric::Waiting) && gpu.mig_enabled.get() != Some(true);
            is_joining || (round == 0 && (seems_slowed(gpu) || has_counted_errors(&gpu.condition)))
        };
        if !gpus.iter().any(is_unsettled) || !worker.is_alive() || session.time_left() < pause * 3 {
            return;
        }
        std::thread::sleep(pause);
        for gpu in gpus.iter_mut().filter(|gpu| is_unsettled(gpu)) {
            let request = Request::NvmlGpu { index: gpu.index, names_from: names_from.cloned(), condition: true };
            let mut again: NvmlGpu = worker.ask(Probe::NvmlGpu { index: gpu.index }, &request, Patience::Shared);
            if worker.is_alive() {
                let counters = gpu.condition.counters();
                again.condition.earlier =
                    Some(EarlierCounters { counters, milliseconds_before: milliseconds(first.elapsed()) });
                *gpu = NvmlGpu { opening_seconds: gpu.opening_seconds, ..again };
            }
        }
    }
}

fn seems_slowed(gpu: &NvmlGpu) -> bool {
    let (condition, utilisation) = (&gpu.condition, gpu.utilisation_percent.get());
    condition.clock_reasons.get().is_some_and(|reasons| reasons & HARDWARE_SLOWDOWN != 0)
        || condition.slow_link(utilisation).is_some()
        || condition.stuck_clock(utilisation).is_some()
}

fn has_counted_errors(condition: &Condition) -> bool {
    let Counters { corrected_errors, pcie_replays, nvlink_errors, .. } = condition.counters();
    corrected_errors.get() > Some(FEW_ERRORS)
        || pcie_replays.get() > Some(FEW_ERRORS)
        || nvlink_errors.get().is_some_and(|errors| errors != NvLinkErrors::default())
}

pub fn start(channel: &Channel) -> Option<Api<'_>> {
    let mut nvml = Nvml::default();
    let loaded = library::load(channel, NVML_LIBRARY, &["nvmlInit_v2", "nvmlDeviceGetCount_v2"]);
    nvml.library = loaded.clone().map(|(_, described)| described).into();
    channel.publish(&nvml);
    let api = Api::initialise(loaded.ok()?.0, channel);
    nvml.count = api.as_ref().map_err(Gap::clone).and_then(Api::count).into();
    nvml.driver_version = api.as_ref().map_err(Gap::clone).and_then(|api| api.driver_version.clone()).into();
    channel.publish(&nvml);
    api.ok()
}

pub fn tell_if_confidential(api: &Api) {
    api.channel.publish(&Fact::from(api.is_confidential()));
}

/// Identity comes first and is published as it comes, so that a GPU that hangs can be named.
pub fn describe(api: &Api, index: u32, names_from: Option<&Root>, with_condition: bool) {
    let (mut gpu, start) = (NvmlGpu { index, ..NvmlGpu::default() }, Instant::now());
    let device = match api.call("nvmlDeviceGetHandleByIndex_v2", StepKind::Device, || api.nvml.device_by_index(index)) {
        Ok(device) => device,
        Err(gap) => return api.channel.publish(&NvmlGpu { reachable: Err(gap).into(), ..gpu }),
    };
    let mut learn = |fill: &dyn Fn(&mut NvmlGpu)| {
        fill(&mut gpu);
        api.channel.publish(&gpu);
    };
    learn(&|gpu| (gpu.reachable, gpu.opening_seconds) = (Ok(true).into(), start.elapsed().as_secs()));
    learn(&|gpu| {
        let pci = api.query("nvmlDeviceGetPciInfo_v3", || device.pci_info());
        gpu.pci = pci.and_then(|pci| parsed(&pci.bus_id)).into();
    });
    learn(&|gpu| gpu.uuid = uuid(api, &device).into());
    learn(&|gpu| gpu.name = api.query("nvmlDeviceGetName", || device.name()).map(Into::into).into());
    learn(&|gpu| gpu.minor = api.query("nvmlDeviceGetMinorNumber", || device.minor_number()).into());
    learn(&|gpu| {
        let found = api.query("nvmlDeviceGetCudaComputeCapability", || device.cuda_compute_capability());
        gpu.capability = found.map(|it| Capability::new(it.major.unsigned_abs(), it.minor.unsigned_abs())).into();
    });
    learn(&|gpu| {
        let mode = api.query("nvmlDeviceGetComputeMode", || device.compute_mode());
        gpu.compute_mode =
            mode.and_then(|it| ComputeMode::from_number(it.as_c().into()).ok_or(Gap::Unsupported)).into();
    });
    learn(&|gpu| gpu.memory = api.memory(&device).into());
    learn(&|gpu| {
        gpu.mig_enabled = api.query("nvmlDeviceGetMigMode", || device.mig_mode()).map(|it| it.current == 1).into()
    });
    learn(&|gpu| {
        let enabled = gpu.mig_enabled.get() == Some(true);
        gpu.instances = if enabled { instances(api, &device, names_from) } else { Ok(Vec::new()) }.into();
    });
    learn(&|gpu| gpu.processes = computing(api, &device, names_from).into());
    learn(&|gpu| {
        let Fact::Known(listed) = &mut gpu.processes else { return };
        gpu.lists_graphics = add_drawing(api, &device, names_from, listed).map(|()| true).into();
    });
    learn(&|gpu| {
        let rates = api.query("nvmlDeviceGetUtilizationRates", || device.utilization_rates());
        gpu.utilisation_percent = rates.map(|rates| rates.gpu).into();
    });
    if with_condition {
        learn(&|gpu| condition::read_attachment(api, &device, &mut gpu.condition));
        learn(&|gpu| condition::read_fabric(api, &device, &mut gpu.condition));
        learn(&|gpu| condition::read_sensors(api, &device, &mut gpu.condition));
        learn(&|gpu| condition::read_memory_errors(api, &device, &mut gpu.condition));
    }
}

fn parsed<T: std::str::FromStr<Err = String>>(text: &str) -> Result<T, Gap> {
    text.parse().map_err(Gap::failed)
}

fn uuid(api: &Api, device: &Device) -> Result<crate::cuda::Uuid, Gap> {
    parsed(&api.query("nvmlDeviceGetUUID", || device.uuid())?)
}

fn instances(api: &Api, parent: &Device, names_from: Option<&Root>) -> Result<Vec<MigInstance>, Gap> {
    let (mut found, mut has_closed) = (Vec::new(), false);
    // This is the most that the GPU can hold, and any of the slots may be empty.
    for index in 0..api.query("nvmlDeviceGetMaxMigDeviceCount", || parent.mig_device_count())?.min(64) {
        let device = match api.query("nvmlDeviceGetMigDeviceHandleByIndex", || parent.mig_device_by_index(index)) {
            Ok(device) => device,
            // An instance that belongs to another job is closed to us.
            Err(Gap::Denied) => {
                has_closed = true;
                continue;
            }
            Err(gap) if gap.code() == Some(errors::NVML_NOT_FOUND) => continue,
            Err(gap) => return Err(gap),
        };
        let [gpu_instance, compute_instance] = api.instance_ids(&device).map(Into::into);
        found.push(MigInstance {
            index,
            uuid: uuid(api, &device).into(),
            name: api.query("nvmlDeviceGetName", || device.name()).map(Into::into).into(),
            gpu_instance,
            compute_instance,
            memory: api.memory(&device).into(),
            processes: computing(api, &device, names_from).into(),
        });
    }
    if found.is_empty() && has_closed { Err(Gap::Denied) } else { Ok(found) }
}

fn computing(api: &Api, device: &Device, names_from: Option<&Root>) -> Result<Vec<GpuProcess>, Gap> {
    let listed = api.processes("nvmlDeviceGetComputeRunningProcesses", device)?;
    Ok(listed.into_iter().map(|entry| process(entry, names_from)).collect())
}

fn add_drawing(api: &Api, device: &Device, names_from: Option<&Root>, known: &mut Vec<GpuProcess>) -> Result<(), Gap> {
    for entry @ (pid, _) in api.processes("nvmlDeviceGetGraphicsRunningProcesses", device)? {
        match known.iter_mut().find(|other| other.pid == pid) {
            Some(computing) => computing.draws = true,
            None => known.push(GpuProcess { compute: false, draws: true, ..process(entry, names_from) }),
        }
    }
    Ok(())
}

fn process((pid, memory_bytes): (u32, Option<u64>), names_from: Option<&Root>) -> GpuProcess {
    let folder = names_from.map(|root| root.join(&format!("/proc/{pid}")));
    let name = folder.as_ref().and_then(|folder| read_text(&folder.join("comm")).ok());
    GpuProcess {
        pid,
        program: name.map(|name| name.trim_end().into()),
        memory_bytes,
        compute: true,
        draws: false,
        job_id: folder.and_then(|folder| job_of_process(&folder)),
    }
}
