//! The container engines of a host, and how nvidia-container-toolkit is set up for them.

use std::path::Path;

use serde_json::Value;

use super::Files;
use crate::facts::{Engines, NvidiaRuntime, StaleSpec};

const MOST_MISSING: usize = 3;

pub fn observe(files: &Files) -> Engines {
    let has = |program: &str| {
        ["/usr/bin", "/usr/local/bin"].iter().any(|folder| files.exists(&format!("{folder}/{program}")))
    };
    let nvidias = |folder: &'static str| {
        let names = files.list(folder).unwrap_or_default().into_iter().filter(|name| name.contains("nvidia"));
        names.map(move |name| format!("{folder}/{name}"))
    };
    // /var/run is a link to /run on most systems.
    let mut transient: Vec<String> = nvidias("/run/cdi").collect();
    if transient.is_empty() {
        transient.extend(nvidias("/var/run/cdi"));
    }
    let specs = nvidias("/etc/cdi").chain(transient);
    let mut specs: Vec<String> = specs.filter(|path| path.ends_with(".yaml") || path.ends_with(".json")).collect();
    // Of two files that define one device, the one in the later folder wins (CDI's pkg/cdi/spec-dirs.go).
    let stem = |path: &str| Path::new(path).file_stem().map(ToOwned::to_owned);
    let winners: Vec<_> = specs.iter().filter(|path| !path.starts_with("/etc")).map(|path| stem(path)).collect();
    specs.retain(|path| !path.starts_with("/etc") || !winners.contains(&stem(path)));
    let mut engines = Engines {
        docker: has("dockerd") || (has("docker") && !has("podman")),
        podman: has("podman"),
        toolkit: has("nvidia-container-runtime-hook") || has("nvidia-ctk"),
        cdi_spec: !specs.is_empty(),
        podman_hook: nvidias("/usr/share/containers/oci/hooks.d").count() > 0,
        stale_specs: specs.into_iter().filter_map(|path| if_stale(files, path)).collect(),
        containerd_runtime: containerd_runtime(files),
        ..Engines::default()
    };
    if engines.toolkit {
        let settings = settings_in(files, "/etc/nvidia-container-runtime/config.toml").unwrap_or_default();
        engines.no_cgroups = settings["nvidia-container-cli"]["no-cgroups"] == true;
        engines.is_rootless =
            std::env::var("XDG_RUNTIME_DIR").is_ok_and(|run| files.exists(&format!("{run}/docker.sock")));
        engines.docker_runtime = docker_runtime(files);
        engines.toolkit_version = toolkit_version(files).map(Into::into);
        let mut drivers =
            files.list("/usr/lib/wsl/drivers").unwrap_or_default().into_iter().filter(|name| name.starts_with("nv"));
        engines.wsl_needs_dma_library =
            drivers.any(|name| files.exists(&format!("/usr/lib/wsl/drivers/{name}/libnvdxgdmal.so.1")));
    }
    engines
}

/// An engine fails to start a container if any `hostPath` is missing, and those of libraries hold the driver's
/// version. The key has a plain path after it in YAML and in JSON alike (CDI's SPEC.md).
fn if_stale(files: &Files, path: String) -> Option<StaleSpec> {
    let spec = files.text(&path).ok()?;
    let lines =
        spec.lines().filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| line.split(" #").next());
    let named = lines
        .flat_map(|line| line.split("hostPath").skip(1))
        .filter_map(|rest| rest.trim_start_matches(['"', '\'', ':', ' ']).split(['"', '\'']).next().map(str::trim_end));
    // Device nodes are made when the driver is first used, and a socket when its daemon starts.
    let is_gone = |named: &&str| {
        named.starts_with('/')
            && !named.starts_with("/dev/")
            && !named.ends_with("/socket")
            && files.locate(named).try_exists().is_ok_and(|is_there| !is_there)
    };
    let missing_paths: Vec<_> = named.filter(is_gone).take(MOST_MISSING).map(Into::into).collect();
    if missing_paths.is_empty() {
        return None;
    }
    Some(StaleSpec { path: path.into(), missing_paths })
}

fn docker_runtime(files: &Files) -> Option<NvidiaRuntime> {
    let settings: Value = match files.text("/etc/docker/daemon.json") {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Value::Null,
        text => serde_json::from_str(&text.ok()?).ok()?,
    };
    Some(runtime(settings["default-runtime"] == "nvidia", settings["runtimes"].get("nvidia").is_some()))
}

/// `nvidia-ctk runtime configure` writes to the main file, and from 1.18 to a drop-in.
fn containerd_runtime(files: &Files) -> Option<NvidiaRuntime> {
    if !files.exists("/var/lib/kubelet") {
        return None;
    }
    let drop_ins = files.list("/etc/containerd/conf.d").unwrap_or_default().into_iter();
    let mut paths: Vec<String> = drop_ins.map(|name| format!("/etc/containerd/conf.d/{name}")).collect();
    paths.sort();
    let mut all = vec![settings_in(files, "/etc/containerd/config.toml")?];
    for path in paths.iter().filter(|path| path.ends_with(".toml")) {
        all.push(settings_in(files, path)?);
    }
    // The plugin's name differs between versions of the file, and a later file overrides an earlier one.
    let plugins =
        all.iter().filter_map(|settings| settings["plugins"].as_object()).flat_map(|plugins| plugins.values());
    let tables: Vec<&Value> = plugins.map(|plugin| &plugin["containerd"]).collect();
    let default = tables.iter().rev().find_map(|table| table["default_runtime_name"].as_str());
    let mut names =
        tables.iter().filter_map(|table| table["runtimes"].as_object()).flat_map(|runtimes| runtimes.keys());
    Some(runtime(default.is_some_and(|name| name.contains("nvidia")), names.any(|name| name.starts_with("nvidia"))))
}

/// A TOML file. JSON's values can be indexed by keys that they lack.
fn settings_in(files: &Files, path: &str) -> Option<Value> {
    toml::from_str(&files.text(path).ok()?).ok()
}

fn runtime(is_default: bool, is_registered: bool) -> NvidiaRuntime {
    match (is_default, is_registered) {
        (true, _) => NvidiaRuntime::Default,
        (false, true) => NvidiaRuntime::Registered,
        (false, false) => NvidiaRuntime::Unknown,
    }
}

fn toolkit_version(files: &Files) -> Option<String> {
    let folders = ["/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];
    let target = folders
        .iter()
        .find_map(|folder| files.locate(&format!("{folder}/libnvidia-container.so.1")).read_link().ok())?;
    Some(Path::new(&target).file_name()?.to_str()?.strip_prefix("libnvidia-container.so.")?.to_owned())
}
