//! NVENC and NVDEC. The real-parts tests compile these layouts against nvEncodeAPI.h.

use std::ffi::c_void;
use std::ptr;

use libloading::Library;

use crate::cuda::NvencVersion;
use crate::facts::{Gap, StepKind, Video};
use crate::probe::cuda::{Context, Cuda};
use crate::probe::library::{self, function};
use crate::probe::worker::Channel;

const DEVICE_TYPE_CUDA: u32 = 1;

/// NV_ENC_OPEN_ENCODE_SESSION_EX_PARAMS.
#[repr(C)]
struct SessionParameters {
    version: u32,
    device_type: u32,
    device: *mut c_void,
    reserved: *mut c_void,
    api_version: u32,
    reserved_words: [u32; 253],
    reserved_pointers: [usize; 64],
}

/// NV_ENCODE_API_FUNCTION_LIST, which keeps its size as reserved entries become functions.
#[repr(C)]
struct Functions {
    version: u32,
    reserved: u32,
    earlier: [usize; 27],
    destroy_encoder: Option<unsafe extern "C" fn(*mut c_void) -> i32>,
    invalidate_frames: usize,
    open_session: Option<unsafe extern "C" fn(*mut SessionParameters, *mut *mut c_void) -> i32>,
    later: [usize; 288],
}

pub fn observe(channel: &Channel, cuda: Option<&Cuda>, ordinals: &[u32]) {
    let decoder = library::load(channel, "libnvcuvid.so.1", &["cuvidCreateDecoder"]);
    let mut video = Video { decoder: decoder.map(|(_, described)| described).into(), ..Video::default() };
    channel.publish(&video);
    let encoder = library::load(channel, "libnvidia-encode.so.1", &["NvEncodeAPICreateInstance"]);
    video.encoder = encoder.clone().map(|(_, described)| described).into();
    channel.publish(&video);
    let Ok((encoder, _)) = encoder else { return };
    video.interface = interface(channel, encoder).into();
    channel.publish(&video);
    let Some((cuda, interface)) = cuda.zip(video.interface.get()) else { return };
    for &ordinal in ordinals {
        video.sessions.push((ordinal, open_session(channel, encoder, interface, cuda, ordinal).map(|()| true).into()));
        channel.publish(&video);
    }
}

fn checked(call: &str, code: i32) -> Result<(), Gap> {
    if code == 0 { Ok(()) } else { Err(Gap::Refused { call: call.into(), code }) }
}

fn interface(channel: &Channel, encoder: &Library) -> Result<NvencVersion, Gap> {
    const CALL: &str = "NvEncodeAPIGetMaxSupportedVersion";
    let mut version = 0_u32;
    // SAFETY: this is its type, and it fills in one integer.
    checked(CALL, unsafe {
        function::<unsafe extern "C" fn(*mut u32) -> i32>(channel, encoder, CALL)?(&raw mut version)
    })?;
    Ok(NvencVersion::new(version >> 4, version & 0xf))
}

/// The driver itself decides whether the GPU has an encoder, and a session to spare.
fn open_session(
    channel: &Channel,
    encoder: &Library,
    interface: NvencVersion,
    cuda: &Cuda,
    ordinal: u32,
) -> Result<(), Gap> {
    const CREATE: &str = "NvEncodeAPICreateInstance";
    const OPEN: &str = "nvEncOpenEncodeSessionEx";
    let api_version = interface.major | interface.minor << 24;
    let struct_version = |number: u32| api_version | number << 16 | 0x7 << 28;
    let gpu = cuda.device(ordinal)?;
    // SAFETY: it fills in one handle, which is retained until it is released below.
    let device = unsafe {
        let mut context = ptr::null_mut();
        cuda.cuDevicePrimaryCtxRetain(&raw mut context, gpu).map(|()| context.cast())
    }?;
    // SAFETY: both structs are integers and nullable pointers, so zero is valid. Each function has the type that
    // the header gives it, and gets a struct of the version that it names. The context outlives the session.
    unsafe {
        let mut functions = Functions { version: struct_version(2), ..std::mem::zeroed() };
        checked(
            CREATE,
            function::<unsafe extern "C" fn(*mut Functions) -> i32>(channel, encoder, CREATE)?(&raw mut functions),
        )?;
        let (open, destroy) = functions.open_session.zip(functions.destroy_encoder).ok_or(Gap::Unsupported)?;
        let mut parameters = SessionParameters {
            version: struct_version(1),
            device_type: DEVICE_TYPE_CUDA,
            device,
            api_version,
            ..std::mem::zeroed()
        };
        let mut session = ptr::null_mut();
        channel.calling(OPEN, StepKind::Device);
        checked(OPEN, open(&raw mut parameters, &raw mut session))?;
        destroy(session);
    }
    Context::undo_retain(cuda, gpu)
}
