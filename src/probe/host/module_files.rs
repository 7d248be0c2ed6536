//! The kernel module on disk, and what could keep it from loading.

use std::io;
use std::time::Duration;

use super::root::field;
use super::{Files, kernel};
use crate::binary::elf::Elf;
use crate::binary::source::{DiskFile, Source};
use crate::cuda::DriverVersion;
use crate::facts::{Gap, InstalledModule, KernelModule};
use crate::probe::command::output_of;
use crate::probe::trust;

const FLAVOUR_WORDS: &[&str] = &["current", "open", "tesla"];

/// The module that the running kernel would load. `Absent` means that it has none.
pub fn installed(files: &Files) -> Result<InstalledModule, Gap> {
    let release = kernel::release(files).ok_or(Gap::Unsupported)?;
    let path = path_for(files, &release)?;
    let fields = read_fields(files, &path).ok().or_else(|| ask_modinfo(files, &path)).unwrap_or_default();
    let value = |key| field(&fields, key, '=').or_else(|| field(&fields, key, ':'));
    Ok(InstalledModule {
        version: value("version").and_then(|it| it.parse().ok()).or_else(|| dkms_version(files, &release)),
        is_open: match value("license") {
            Some(licence) => Some(licence.contains("GPL")),
            None if path.contains("-open") => Some(true),
            None => None,
        },
        path: path.into(),
        predates_boot: predates_boot(files, &release) == Some(true),
    })
}

/// A package keeps its files' dates, but depmod writes this index anew whenever a module is installed.
fn predates_boot(files: &Files, release: &str) -> Option<bool> {
    let written = files.locate(&format!("/lib/modules/{release}/modules.dep")).metadata().ok()?.modified().ok()?;
    Some(written.elapsed().ok()?.as_secs() > kernel::uptime(files)?)
}

pub fn with_obstacles(files: &Files, module: KernelModule) -> KernelModule {
    const SECURE_BOOT: &str = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";
    let running = kernel::release(files);
    let has_module = |release: &String| Some(release) != running.as_ref() && path_for(files, release).is_ok();
    let is_locked_down =
        files.text("/sys/kernel/security/lockdown").is_ok_and(|it| it.contains("[int") || it.contains("[conf"));
    KernelModule {
        other_kernels: files
            .list("/lib/modules")
            .unwrap_or_default()
            .into_iter()
            .filter(has_module)
            .map(Into::into)
            .collect(),
        has_dkms: files.list("/var/lib/dkms").is_ok_and(|names| names.iter().any(|it| it.starts_with("nvidia"))),
        blacklist_path: blacklist(files).map(Into::into),
        // Four bytes of attributes come before the value.
        secure_boot: files.bytes(SECURE_BOOT).is_ok_and(|variable| variable.get(4) == Some(&1)),
        demands_signatures: is_locked_down
            || files.text("/sys/module/module/parameters/sig_enforce").is_ok_and(|it| it.trim() == "Y"),
        ..module
    }
}

fn blacklist(files: &Files) -> Option<String> {
    let forbids = |line: &str| {
        matches!(line.split_whitespace().collect::<Vec<_>>()[..], ["blacklist", "nvidia"] | ["alias", "nvidia", "off"])
    };
    let mut paths = ["/etc/modprobe.d", "/lib/modprobe.d"].into_iter().flat_map(|folder| {
        files.list(folder).unwrap_or_default().into_iter().map(move |name| format!("{folder}/{name}"))
    });
    paths.find(|path| path.ends_with(".conf") && files.text(path).is_ok_and(|text| text.lines().any(forbids)))
}

fn path_for(files: &Files, release: &str) -> Result<String, Gap> {
    let folder = format!("/lib/modules/{release}");
    let index = files.text(&format!("{folder}/modules.dep")).map_err(|_| Gap::Unsupported)?;
    let is_main_module = |path: &&str| {
        let stem = path.rsplit('/').next().and_then(|name| name.split_once(".ko")).map_or("", |(stem, _)| stem);
        // Debian adds the flavour to each module's name.
        let flavour =
            |rest: &str| rest.split('-').all(|part| FLAVOUR_WORDS.contains(&part) || part.parse::<u32>().is_ok());
        stem == "nvidia" || stem.strip_prefix("nvidia-").is_some_and(flavour)
    };
    let relative = index.lines().filter_map(|line| line.split(':').next()).find(is_main_module).ok_or(Gap::Absent)?;
    Ok(if relative.starts_with('/') { relative.to_owned() } else { format!("{folder}/{relative}") })
}

/// The module's `key=value` fields, one on each line.
fn read_fields(files: &Files, path: &str) -> io::Result<String> {
    let file = DiskFile::open(&files.locate(path))?;
    let span = Elf::parse(&file)?.sections()?.named(".modinfo").next().ok_or(io::ErrorKind::NotFound)?;
    Ok(String::from_utf8_lossy(&file.bytes(span.offset, span.size)?).replace('\0', "\n"))
}

/// For a compressed module.
fn ask_modinfo(files: &Files, path: &str) -> Option<String> {
    output_of(trust::tool(files.locate("/sbin/modinfo")).arg(files.locate(path)), Duration::from_secs(3)).ok()
}

/// DKMS links `kernel-<release>-<arch>` to `<version>/<release>/<arch>`.
fn dkms_version(files: &Files, release: &str) -> Option<DriverVersion> {
    files.list("/var/lib/dkms").ok()?.iter().filter(|name| name.starts_with("nvidia")).find_map(|name| {
        let link = format!("/var/lib/dkms/{name}/kernel-{release}-{}", std::env::consts::ARCH);
        files.locate(&link).read_link().ok()?.iter().next()?.to_str()?.parse().ok()
    })
}
