//! The CUDA driver API. Kernels are interpreted, and each call has done its work when it returns.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::{Mutex, OnceLock};

use crate::ptx::{Kernel, Module};

use crate::chip::{PINNED, chip};
use crate::machine::{Action, Unit};
use crate::{FILE, MACHINE, enter, has_fault, log, put, put_text, visibility};

static VISIBLE: OnceLock<Vec<Unit>> = OnceLock::new();
thread_local!(static CURRENT: Cell<Option<Unit>> = const { Cell::new(None) });
/// Which GPU has enabled access to which.
static REACHES: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());

/// vLLM links to these two, and so cannot be imported without them.
#[unsafe(no_mangle)]
pub extern "C" fn cuTensorMapEncodeTiled() -> i32 {
    enter("cuTensorMapEncodeTiled", None, || Err(801))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuPointerGetAttribute() -> i32 {
    enter("cuPointerGetAttribute", None, || Err(801))
}

fn on_device(call: &str, device: i32, work: impl FnOnce(Unit) -> Result<(), i32>) -> i32 {
    let unit = VISIBLE.get().ok_or(3).and_then(|visible| visible.get(device as usize).copied().ok_or(101));
    enter(call, unit.ok().map(|unit| unit.gpu), || work(unit?))
}

fn in_context(call: &str, work: impl FnOnce(Unit) -> Result<(), i32>) -> i32 {
    let unit = CURRENT.get();
    enter(call, unit.map(|unit| unit.gpu), || {
        let unit = unit.ok_or(201)?;
        chip(unit.gpu).sticky_error()?;
        work(unit)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(version: *mut i32) -> i32 {
    enter("cuDriverGetVersion", None, || put(version, MACHINE.cuda))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> i32 {
    enter("cuInit", None, || {
        let own_file = String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap()).into_owned();
        if MACHINE.module_unloaded {
            return Err(100);
        } else if !own_file.contains(&format!("libcuda.so.{}", MACHINE.driver))
            && !own_file.contains("/.singularity.d/libs/libcuda")
        {
            return Err(803);
        }
        let visible = visibility::visible()?;
        visible.iter().find_map(|unit| MACHINE.gpus[unit.gpu].breaks_init).map_or(Ok(()), Err)?;
        let _ = VISIBLE.set(visible);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetCount(count: *mut i32) -> i32 {
    enter("cuDeviceGetCount", None, || put(count, VISIBLE.get().ok_or(3)?.len() as i32))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(device: *mut i32, ordinal: i32) -> i32 {
    on_device("cuDeviceGet", ordinal, |_| put(device, ordinal))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetName(name: *mut c_char, room: i32, device: i32) -> i32 {
    on_device("cuDeviceGetName", device, |unit| put_text(name, room as usize, &unit.name()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetUuid(uuid: *mut [u8; 16], device: i32) -> i32 {
    on_device("cuDeviceGetUuid", device, |unit| put(uuid, Unit { instance: None, ..unit }.uuid().to_be_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetUuid_v2(uuid: *mut [u8; 16], device: i32) -> i32 {
    on_device("cuDeviceGetUuid_v2", device, |unit| put(uuid, unit.uuid().to_be_bytes()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) -> i32 {
    on_device("cuDeviceGetAttribute", device, |unit| {
        let gpu = &MACHINE.gpus[unit.gpu];
        let answer = match attribute {
            13 => gpu.load.clock_mhz as i32 * 1000,
            16 => gpu.load.sms as i32,
            17 => gpu.load.has_watchdog.into(),
            18 => gpu.load.is_integrated.into(),
            19 => i32::from(!gpu.cannot_map_host_memory),
            20 => gpu.compute_mode as i32,
            32 => gpu.ecc.is_some().into(),
            33 => gpu.bus as i32,
            34 => gpu.slot as i32,
            50 => gpu.domain as i32,
            36 => gpu.load.memory_clock_mhz as i32 * 1000,
            37 => gpu.load.bus_bits as i32,
            38 => gpu.load.l2_kib as i32 * 1024,
            // An eighth of a real SM's, so that even a small buffer takes a kernel's loop round more than once.
            39 => 256,
            75 => gpu.capability.0,
            76 => gpu.capability.1,
            83 => i32::from(!gpu.lacks_managed_memory),
            _ => return Err(1),
        };
        put(value, answer)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceTotalMem_v2(bytes: *mut u64, device: i32) -> i32 {
    on_device("cuDeviceTotalMem_v2", device, |unit| put(bytes, unit.total_memory()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) -> i32 {
    on_device("cuDevicePrimaryCtxRetain", device, |unit| {
        let gpu = &MACHINE.gpus[unit.gpu];
        let is_closed = gpu.compute_mode == 2 || (gpu.compute_mode == 3 && !gpu.processes.is_empty());
        if is_closed { Err(46) } else { put(context, device as usize + 1) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> i32 {
    on_device("cuDevicePrimaryCtxRelease_v2", device, |_| Ok(()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: usize) -> i32 {
    on_device("cuCtxSetCurrent", context as i32 - 1, |unit| {
        CURRENT.set(Some(unit));
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSynchronize() -> i32 {
    in_context("cuCtxSynchronize", |unit| chip(unit.gpu).wait())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemGetInfo_v2(free: *mut usize, total: *mut u64) -> i32 {
    in_context("cuMemGetInfo_v2", |unit| put(free, chip(unit.gpu).free_bytes()).and(put(total, unit.total_memory())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: *mut u64, size: usize) -> i32 {
    in_context("cuMemAlloc_v2", |unit| {
        let start = chip(unit.gpu).allocate(size)?;
        log(&format!("allocated {size}"));
        put(address, start)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(address: *mut u64, size: usize, _flags: u32) -> i32 {
    in_context("cuMemHostAlloc", |_| {
        log(&format!("allocated {size}"));
        let start = vec![0_u32; size.div_ceil(4)].leak().as_mut_ptr() as u64;
        PINNED.lock().unwrap().insert(start, size);
        put(address, start)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostGetDevicePointer_v2(mapped: *mut u64, host: u64, _flags: u32) -> i32 {
    in_context("cuMemHostGetDevicePointer_v2", |_| put(mapped, host))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> i32 {
    in_context("cuMemFree_v2", |unit| chip(unit.gpu).free(address))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(address: u64) -> i32 {
    in_context("cuMemFreeHost", |_| PINNED.lock().unwrap().remove(&address).map(drop).ok_or(1))
}

/// One flipped bit in the very last value, which only a check of every value finds.
fn corrupt_if_asked(call: &str, unit: Unit, words: &mut [u32]) {
    if has_fault(call, Some(unit.gpu), Action::Corrupt) {
        *words.last_mut().unwrap() ^= 0x1000_0000;
    }
}

/// A copy of memory that is not pinned goes through the driver's own buffer, at a third of the speed.
fn cross_host_link(unit: Unit, host: u64, size: usize) {
    let share = if PINNED.lock().unwrap().contains_key(&host) { 1.0 } else { 0.3 };
    let mut chip = chip(unit.gpu);
    let rate = chip.pcie_rate() * MACHINE.gpus[unit.gpu].load.speed.host * share;
    chip.spend(size, rate);
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u32, size: usize) -> i32 {
    in_context("cuMemcpyHtoD_v2", |unit| {
        // SAFETY: the caller passes `size` readable bytes, which gpucheck holds as words.
        let mut words = unsafe { slice::from_raw_parts(from, size / 4) }.to_vec();
        corrupt_if_asked("cuMemcpyHtoD_v2", unit, &mut words);
        cross_host_link(unit, from as u64, size);
        chip(unit.gpu).write(to, &words)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoH_v2(to: *mut u32, from: u64, size: usize) -> i32 {
    in_context("cuMemcpyDtoH_v2", |unit| {
        chip(unit.gpu).wait()?;
        let mut words = chip(unit.gpu).read(from, size)?;
        corrupt_if_asked("cuMemcpyDtoH_v2", unit, &mut words);
        cross_host_link(unit, to as u64, size);
        // SAFETY: the caller passes `size` writable bytes, which gpucheck holds as words.
        unsafe { slice::from_raw_parts_mut(to, size / 4) }.copy_from_slice(&words);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoD_v2(to: u64, from: u64, size: usize) -> i32 {
    in_context("cuMemcpyDtoD_v2", |unit| {
        let mut chip = chip(unit.gpu);
        let (words, rate) =
            (chip.read(from, size)?, chip.memory_rate() * MACHINE.gpus[unit.gpu].load.speed.driver_copy);
        chip.spend(2 * size, rate);
        chip.write(to, &words)
    })
}

/// An event is the address of the time at which it was last recorded.
#[unsafe(no_mangle)]
pub extern "C" fn cuEventCreate(event: *mut *mut f64, _flags: u32) -> i32 {
    in_context("cuEventCreate", |unit| {
        chip(unit.gpu).is_timed = true;
        put(event, Box::into_raw(Box::new(f64::NAN)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventRecord(event: *mut f64, _stream: usize) -> i32 {
    in_context("cuEventRecord", |unit| put(event, chip(unit.gpu).seconds))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventSynchronize(_event: *mut f64) -> i32 {
    in_context("cuEventSynchronize", |unit| chip(unit.gpu).wait())
}

#[unsafe(no_mangle)]
pub extern "C" fn cuEventElapsedTime(milliseconds: *mut f32, start: Option<&f64>, end: Option<&f64>) -> i32 {
    in_context("cuEventElapsedTime", |unit| {
        put(milliseconds, ((end.ok_or(400)? - start.ok_or(400)?) * 1000.0 * chip(unit.gpu).jitter()) as f32)
    })
}

/// The link's rank, or whether it has atomics, as NVLink does.
#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetP2PAttribute(value: *mut i32, attribute: u32, from: i32, _to: i32) -> i32 {
    on_device("cuDeviceGetP2PAttribute", from, |unit| {
        put(value, (attribute == 3 && MACHINE.gpus[unit.gpu].nvlinks.is_some()).into())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceCanAccessPeer(answer: *mut i32, device: i32, _peer: i32) -> i32 {
    on_device("cuDeviceCanAccessPeer", device, |_| put(answer, MACHINE.peer_access.into()))
}

fn gpu_of(context: usize) -> usize {
    VISIBLE.get().unwrap()[context - 1].gpu
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxEnablePeerAccess(peer: usize, _flags: u32) -> i32 {
    in_context("cuCtxEnablePeerAccess", |unit| {
        MACHINE.peer_access.then(|| REACHES.lock().unwrap().push((unit.gpu, gpu_of(peer)))).ok_or(217)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxDisablePeerAccess(peer: usize) -> i32 {
    in_context("cuCtxDisablePeerAccess", |unit| {
        REACHES.lock().unwrap().retain(|&pair| pair != (unit.gpu, gpu_of(peer)));
        Ok(())
    })
}

/// Without peer access the copy goes through the host, where nothing corrupts it.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyPeer(to: u64, receiver: usize, from: u64, sender: usize, size: usize) -> i32 {
    in_context("cuMemcpyPeer", |unit| {
        let (sender, receiver) = (gpu_of(sender), gpu_of(receiver));
        let mut words = chip(sender).read(from, size)?;
        let mut rate = [sender, receiver].map(|gpu| chip(gpu).peer_rate()).into_iter().fold(f64::INFINITY, f64::min);
        if REACHES.lock().unwrap().contains(&(sender, receiver)) {
            corrupt_if_asked("cuMemcpyPeer", unit, &mut words);
        } else {
            rate /= 20.0;
        }
        chip(sender).spend(size, rate);
        chip(receiver).write(to, &words)
    })
}

fn text_at(pointer: *const c_char) -> String {
    // SAFETY: the caller passes a NUL-terminated string.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().to_owned()
}

type Function = (&'static String, &'static Kernel);

/// Each module is left beside the machine's file, where the real-parts tests give it to ptxas.
#[unsafe(no_mangle)]
pub extern "C" fn cuModuleLoadDataEx(
    module: *mut &'static Module,
    image: *const c_char,
    _: u32,
    _: *mut u32,
    _: *mut *mut c_void,
) -> i32 {
    in_context("cuModuleLoadDataEx", |unit| {
        if std::env::var_os("CUDA_DISABLE_PTX_JIT").is_some() {
            return Err(223);
        }
        let text = text_at(image);
        let parsed = Module::parse(&text).inspect_err(|why| eprintln!("{why}")).map_err(|_| 218)?;
        let (major, minor) = MACHINE.gpus[unit.gpu].capability;
        // CUDA 11.0 brought PTX 7.0, and each release before it a minor version less.
        if parsed.target > (major * 10 + minor) as u32 || (parsed.version >= 70 && MACHINE.cuda < 11_000) {
            return Err(218);
        }
        let first = parsed.kernels.keys().min().unwrap();
        std::fs::write(FILE.with_file_name(format!("{first}-sm_{}.ptx", parsed.target)), text).unwrap();
        put(module, &*Box::leak(Box::new(parsed)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleGetFunction(
    function: *mut &'static Function,
    module: Option<&'static Module>,
    name: *const c_char,
) -> i32 {
    in_context("cuModuleGetFunction", |_| {
        let found = module.ok_or(400)?.kernels.get_key_value(&text_at(name)).ok_or(500)?;
        put(function, &*Box::leak(Box::new(found)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuLaunchKernel(
    function: Option<&Function>,
    grid: u32,
    _: u32,
    _: u32,
    block: u32,
    _: u32,
    _: u32,
    _shared: u32,
    _stream: usize,
    arguments: *const *const c_void,
    _extra: usize,
) -> i32 {
    in_context("cuLaunchKernel", |unit| {
        let (name, kernel) = function.ok_or(400)?;
        if grid == 0 {
            return Err(1);
        }
        // SAFETY: the caller passes a pointer to each of the kernel's parameters.
        let argument = |(position, &bytes): (usize, &usize)| unsafe {
            let pointer = *arguments.add(position);
            if bytes == 8 { *pointer.cast::<u64>() } else { (*pointer.cast::<u32>()).into() }
        };
        let arguments: Vec<u64> = kernel.parameter_bytes.iter().enumerate().map(argument).collect();
        let mut chip = chip(unit.gpu);
        chip.launch(name, kernel, grid, block, &arguments);
        if let ("smoke", &[_, output, count]) = (name.as_str(), &arguments[..]) {
            let mut last = chip.read(output + 4 * (count - 1), 4)?;
            corrupt_if_asked("cuLaunchKernel", unit, &mut last);
            chip.write(output + 4 * (count - 1), &last)?;
        }
        Ok(())
    })
}
