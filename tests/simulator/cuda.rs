//! The CUDA driver API. Device memory is host memory, and kernels are interpreted.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::slice;
use std::sync::{Mutex, OnceLock};

use ptoxide::{Argument, Context, LaunchParams};

use crate::machine::{Action, Unit};
use crate::{MACHINE, enter, has_fault, log, put, put_text, visibility};

static VISIBLE: OnceLock<Vec<Unit>> = OnceLock::new();
thread_local!(static CURRENT: Cell<Option<Unit>> = const { Cell::new(None) });
/// Which GPU has enabled access to which.
static REACHES: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
/// Address and size.
static ALLOCATIONS: Mutex<Vec<(u64, usize)>> = Mutex::new(Vec::new());
/// The loaded PTX, and the name of the function asked for.
static KERNEL: Mutex<(String, String)> = Mutex::new((String::new(), String::new()));

fn on_device(call: &str, device: i32, work: impl FnOnce(Unit) -> Result<(), i32>) -> i32 {
    let unit = VISIBLE.get().ok_or(3).and_then(|visible| visible.get(device as usize).copied().ok_or(101));
    enter(call, unit.ok().map(|unit| unit.gpu), || work(unit?))
}

fn in_context(call: &str, work: impl FnOnce(Unit) -> Result<(), i32>) -> i32 {
    let unit = CURRENT.get();
    enter(call, unit.map(|unit| unit.gpu), || work(unit.ok_or(201)?))
}

/// The whole of the allocation that starts at `address`.
fn allocation(address: u64) -> Result<&'static mut [u8], i32> {
    let size = ALLOCATIONS.lock().unwrap().iter().find(|(start, _)| *start == address).ok_or(1)?.1;
    // SAFETY: `allocate` leaked exactly this, and calls never overlap.
    Ok(unsafe { slice::from_raw_parts_mut(address as *mut u8, size) })
}

fn allocate(size: usize) -> u64 {
    log(&format!("allocated {size}"));
    let address = vec![0_u8; size].leak().as_mut_ptr() as u64;
    ALLOCATIONS.lock().unwrap().push((address, size));
    address
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(version: *mut i32) -> i32 {
    enter("cuDriverGetVersion", None, || put(version, MACHINE.cuda))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(_flags: u32) -> i32 {
    enter("cuInit", None, || {
        let own_file = std::fs::read_to_string("/proc/self/maps").unwrap();
        if MACHINE.module_unloaded {
            return Err(100);
        } else if !own_file.contains(&format!("libcuda.so.{}", MACHINE.driver)) {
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
            19 => i32::from(!gpu.cannot_map_host_memory),
            20 => gpu.compute_mode as i32,
            33 => gpu.bus as i32,
            34 | 50 => 0,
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
    in_context("cuCtxSynchronize", |_| Ok(()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: *mut u64, size: usize) -> i32 {
    in_context("cuMemAlloc_v2", |_| put(address, allocate(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(address: *mut u64, size: usize, _flags: u32) -> i32 {
    in_context("cuMemHostAlloc", |_| put(address, allocate(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostGetDevicePointer_v2(mapped: *mut u64, host: u64, _flags: u32) -> i32 {
    in_context("cuMemHostGetDevicePointer_v2", |_| put(mapped, host))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> i32 {
    in_context("cuMemFree_v2", |_| allocation(address).map(drop))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(address: u64) -> i32 {
    in_context("cuMemFreeHost", |_| allocation(address).map(drop))
}

/// One flipped bit in the very last value, which only a check of every value finds.
fn corrupt_if_asked(call: &str, unit: Unit, bytes: &mut [u8]) {
    if has_fault(call, Some(unit.gpu), Action::Corrupt) {
        *bytes.last_mut().unwrap() ^= 0x10;
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyHtoD_v2(to: u64, from: *const u8, size: usize) -> i32 {
    in_context("cuMemcpyHtoD_v2", |unit| {
        let to = &mut allocation(to)?[..size];
        // SAFETY: the caller passes `size` readable bytes.
        to.copy_from_slice(unsafe { slice::from_raw_parts(from, size) });
        corrupt_if_asked("cuMemcpyHtoD_v2", unit, to);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, size: usize) -> i32 {
    in_context("cuMemcpyDtoH_v2", |_| {
        // SAFETY: the caller passes `size` writable bytes.
        unsafe { slice::from_raw_parts_mut(to, size) }.copy_from_slice(&allocation(from)?[..size]);
        Ok(())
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
        let to = &mut allocation(to)?[..size];
        to.copy_from_slice(&allocation(from)?[..size]);
        if REACHES.lock().unwrap().contains(&(gpu_of(sender), gpu_of(receiver))) {
            corrupt_if_asked("cuMemcpyPeer", unit, to);
        }
        Ok(())
    })
}

fn text_at(pointer: *const c_char) -> String {
    // SAFETY: the caller passes a NUL-terminated string.
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().to_owned()
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleLoadDataEx(
    module: *mut usize,
    image: *const c_char,
    _: u32,
    _: *mut u32,
    _: *mut *mut c_void,
) -> i32 {
    in_context("cuModuleLoadDataEx", |_| {
        if std::env::var_os("CUDA_DISABLE_PTX_JIT").is_some() {
            return Err(223);
        }
        Context::new_with_module(&text_at(image)).map_err(|_| 218)?;
        KERNEL.lock().unwrap().0 = text_at(image);
        put(module, 1)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleGetFunction(function: *mut usize, _module: usize, name: *const c_char) -> i32 {
    in_context("cuModuleGetFunction", |_| {
        KERNEL.lock().unwrap().1 = text_at(name);
        put(function, 1)
    })
}

/// Takes kernels whose parameters are two addresses and a 32-bit count.
#[unsafe(no_mangle)]
pub extern "C" fn cuLaunchKernel(
    _function: usize,
    grid: u32,
    _: u32,
    _: u32,
    block: u32,
    _: u32,
    _: u32,
    _shared: u32,
    _stream: usize,
    arguments: *const [*const c_void; 3],
    _extra: usize,
) -> i32 {
    in_context("cuLaunchKernel", |unit| {
        // SAFETY: the caller passes a pointer to each of the kernel's parameters.
        let (from, to, count) = unsafe {
            let [from, to, count] = *arguments;
            (*from.cast::<u64>(), *to.cast::<u64>(), *count.cast::<u32>())
        };
        let (input, output) = (allocation(from)?, allocation(to)?);
        let (ptx, name) = &*KERNEL.lock().unwrap();
        let mut machine = Context::new_with_module(ptx).unwrap();
        let buffers = [&*input, &*output].map(|bytes| {
            let buffer = machine.alloc_raw(bytes.len(), 8);
            machine.write_raw(buffer, 0, bytes);
            buffer
        });
        let arguments = [Argument::Ptr(buffers[0]), Argument::Ptr(buffers[1]), Argument::U32(count)];
        machine.run(LaunchParams::func(name).grid1d(grid).block1d(block), &arguments).map_err(|_| 719)?;
        machine.read_raw(buffers[1], 0, output);
        corrupt_if_asked("cuLaunchKernel", unit, output);
        Ok(())
    })
}
