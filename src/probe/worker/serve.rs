//! The worker's main loop.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc;

use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process_group, setrlimit};

use super::{Channel, LOG_VARIABLE, Message, Request, sys};
use crate::binary::opened;
use crate::probe::{
    cuda, host, import, installer, live, media, named_library, network, nvml, process, smi, smoke, stress, targets,
    toolchain, trust,
};

pub fn serve(folder: Option<&OsString>) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // Fails unless standard input is a socket, as it is only when gpucheck started this.
    socket.local_addr()?;
    // Programs that the driver starts must not inherit the socket.
    if let Ok(null) = File::open("/dev/null") {
        rustix::stdio::dup2_stdin(null)?;
    }
    forbid_core_dumps();
    opened::keep_record();
    sys::die_of_faults();
    let requests = watch(socket.try_clone()?)?;
    relay_log(socket.try_clone()?);
    let channel = Channel::over(socket);
    // Here and not in the main process, since the folder may lie on a dead mount.
    if let Some(folder) = folder {
        channel.reading(Path::new(folder));
        let _ = std::env::set_current_dir(folder);
    }
    let (mut nvml, mut cuda) = (None, None);
    for line in requests {
        match (serde_json::from_str(&line)?, &nvml, &cuda) {
            (Request::Host(request), ..) => host::observe(&channel, &request),
            (Request::Target { root, name, libraries }, ..) => {
                channel.with_many_files(|| targets::observe(&channel, &root, name.as_deref(), libraries))
            }
            (Request::Network(request), ..) => network::observe(&channel, &request),
            (Request::Video { ordinals }, _, cuda) => media::video::observe(&channel, cuda.as_ref(), &ordinals),
            (Request::Graphics(root, api), ..) => media::graphics::observe(&channel, &root, api),
            (Request::Toolchain(root), ..) => toolchain::observe(&channel, &root),
            (Request::Library(request), ..) => named_library::observe(&channel, &request),
            (Request::Truncated(path), ..) => channel.publish(&named_library::is_truncated(&channel, path.as_ref())),
            (Request::Folder(path), ..) => {
                channel.reading(&path);
                channel.publish(&path.is_dir());
            }
            (Request::Import(request), ..) => import::observe(&channel, request),
            (Request::Installer { inquiry, limit }, ..) => installer::observe(&channel, &inquiry, limit),
            (Request::FirstPython, ..) => channel.publish(&import::first_python_folder(&channel)),
            (Request::Live(job), ..) => live::serve(&channel, job),
            (Request::Inspect(pid), ..) => {
                channel.publish(&process::inspect(&channel, pid).map_err(|error| format!("{error:#}")))
            }
            (Request::Permission { library, is_asked }, ..) => {
                channel.reading(&library);
                channel.publish(&trust::targets_driver(&library, is_asked));
            }
            (Request::StartNvml, ..) => nvml = nvml::start(&channel),
            (Request::NvmlGpu { index, names_from, condition }, Some(nvml), _) => {
                nvml::describe(nvml, index, names_from.as_ref(), condition)
            }
            (Request::Usage, Some(nvml), _) => nvml::measure(nvml),
            (Request::Confidential, Some(nvml), _) => nvml::tell_if_confidential(nvml),
            (Request::Smi, ..) => smi::observe(&channel),
            (Request::StartCuda, ..) => cuda = cuda::start(&channel),
            (Request::CudaDevice { ordinal }, _, Some(cuda)) => cuda::describe(cuda, ordinal),
            (Request::Smoke { ordinal }, _, Some(cuda)) => smoke::exercise(cuda, ordinal),
            (Request::Peers { ordinals, copy }, _, Some(cuda)) => smoke::exercise_peers(cuda, &ordinals, copy),
            (Request::Stress(job), _, Some(cuda)) => stress::serve(cuda, job),
            (Request::Sense { index, what }, Some(nvml), _) => nvml::sense(nvml, index, what),
            _ => return Err(io::Error::other("asked about a library that has not started")),
        }
        channel.done();
    }
    Ok(())
}

/// Reads requests on a thread of its own, which ends the worker and its children as soon
/// as the main process is gone, even if a driver call never returns.
fn watch(socket: UnixStream) -> io::Result<mpsc::Receiver<String>> {
    let (sender, requests) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        for line in BufReader::new(socket).lines().map_while(Result::ok) {
            let _ = sender.send(line);
        }
        let _ = kill_process_group(getpid(), Signal::KILL);
    })?;
    Ok(requests)
}

/// A limit of 1 stops dumps to a pipe as well, which 0 does not.
fn forbid_core_dumps() {
    let limit = Some(getrlimit(Resource::Core).maximum.map_or(1, |hard| hard.min(1)));
    let _ = setrlimit(Resource::Core, Rlimit { current: limit, maximum: limit });
}

/// The worker's own standard error is kept for what a driver prints.
fn relay_log(socket: UnixStream) {
    let mut logger = env_logger::Builder::new();
    logger
        .filter_level(log::LevelFilter::Off)
        .parse_env(LOG_VARIABLE)
        .target(env_logger::Target::Pipe(Box::new(socket)));
    logger.format(|line, record| {
        serde_json::to_writer(&mut *line, &Message::<()>::Log(record.args().to_string()))?;
        writeln!(line)
    });
    let _ = logger.try_init();
}
