//! Which devices the CUDA driver API sees.

mod bindings;
mod context;
mod queries;
mod work;

use cudarc::driver::sys::CUdevice_attribute::*;

use super::each_gpu::{MOST_GPUS, ask_each};
use super::library;
use super::trust::Identity;
use super::worker::{Channel, Environment, Patience, Request, Session, Worker};
use crate::cuda::{Capability, PciAddress};
use crate::facts::{CUDA_LIBRARY, ComputeMode, CudaDevice, CudaView, Fact, Gap, Probe};

pub use bindings::Cuda;
pub use context::{Buffer, Context, Kernel, THREADS_PER_BLOCK};
pub use queries::text_before_nul;
pub use work::Timer;

/// Starts CUDA in a fresh worker.
pub fn open<'a>(session: &'a Session, probe: Probe, changes: Environment) -> (CudaView, Worker<'a>) {
    open_as(session, probe, changes, None)
}

fn open_as<'a>(
    session: &'a Session,
    probe: Probe,
    changes: Environment,
    identity: Option<&Identity>,
) -> (CudaView, Worker<'a>) {
    // The smoke kernel has to compile even where the user has forbidden that to their own programs.
    let environment = [&[("CUDA_DISABLE_JIT", None), ("CUDA_DISABLE_PTX_JIT", None)], changes].concat();
    let mut worker = Worker::start_as(session, &environment, identity);
    (worker.ask(probe, &Request::StartCuda, Patience::Full), worker)
}

/// What CUDA sees in the user's own environment, and a worker in which it has started.
pub fn survey<'a>(session: &'a Session) -> (CudaView, Worker<'a>) {
    let (mut view, mut worker) = open(session, Probe::Cuda, &[]);
    let reopen = || {
        let (again, worker) = open(session, Probe::Cuda, &[]);
        if again.has_devices() { Some(worker) } else { None }
    };
    view.devices = ask_each(view.count.get().unwrap_or(0), &mut worker, reopen, |worker, ordinal, patience| {
        CudaDevice { ordinal, ..worker.ask(Probe::CudaDevice { ordinal }, &Request::CudaDevice { ordinal }, patience) }
    });
    (view, worker)
}

/// Enumerates in a changed environment. A view that is cut short counts as no answer.
pub fn enumerate<'a>(
    session: &'a Session,
    probe: Probe,
    changes: Environment,
    identity: Option<&Identity>,
) -> (CudaView, Worker<'a>) {
    let (mut view, mut worker) = open_as(session, probe, changes, identity);
    let describe = |ordinal| worker.ask(probe, &Request::CudaDevice { ordinal }, Patience::Full);
    view.devices = (0..view.count.get().unwrap_or(0).min(MOST_GPUS)).map(describe).collect();
    if !worker.is_alive() {
        view = CudaView { count: Fact::default(), devices: Vec::new(), ..view };
    }
    (view, worker)
}

pub fn start(channel: &Channel) -> Option<Cuda<'_>> {
    let mut view = CudaView::default();
    let loaded = library::load(channel, CUDA_LIBRARY, &["cuInit", "cuDeviceGetCount"]);
    view.library = loaded.clone().map(|(_, described)| described).into();
    channel.publish(&view);
    let cuda = Cuda { library: loaded.ok()?.0, channel };
    view.level = cuda.level().into();
    channel.publish(&view);
    view.count = cuda.initialise().into();
    channel.publish(&view);
    Some(cuda)
}

pub fn describe(cuda: &Cuda, ordinal: u32) {
    let mut record = CudaDevice { ordinal, ..CudaDevice::default() };
    let device = match cuda.device(ordinal) {
        Ok(device) => device,
        Err(gap) => return cuda.channel.publish(&CudaDevice { uuid: Err(gap).into(), ..record }),
    };
    let attribute = |attribute| cuda.attribute(device, attribute);
    let address = || {
        let byte = |id| u8::try_from(attribute(id)?).map_err(|_| Gap::Unsupported);
        let (bus, device) = (byte(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?, byte(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?);
        Ok(PciAddress { domain: attribute(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?, bus, device, function: 0 })
    };
    let capability = || {
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        Ok(Capability::new(major, attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?))
    };
    let mode = || ComputeMode::from_number(attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)?.into()).ok_or(Gap::Unsupported);
    let mut learn = |fill: &dyn Fn(&mut CudaDevice)| {
        fill(&mut record);
        cuda.channel.publish(&record);
    };
    learn(&|record| record.uuid = cuda.uuid(device).into());
    learn(&|record| record.pci = address().into());
    learn(&|record| record.capability = capability().into());
    learn(&|record| record.name = cuda.name(device).into());
    learn(&|record| record.compute_mode = mode().into());
    learn(&|record| record.total_memory = cuda.total_memory(device).into());
    learn(&|record| {
        record.has_managed_memory = attribute(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY).map(|it| it != 0).into();
        record.can_map_host_memory = attribute(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY).map(|it| it != 0).into();
    });
}
