//! A simulated machine's `/proc`, `/sys` and `/dev`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::write;
use simulated_driver::machine::{Machine, State, Unit};

const UPTIME: u64 = 100 * 86_400;

pub fn lay_out(machine: &Machine, root: &Path) {
    let put = |path: &str, contents: &str| write(&root.join(&path[1..]), contents);
    put("/proc/sys/kernel/osrelease", "6.8.0-45-generic\n");
    put("/proc/uptime", &format!("{UPTIME}.25 9.5\n"));
    put("/sys/bus/pci/devices/0000:00:00.0/class", "0x060000\n");
    put("/sys/bus/pci/devices/0000:00:00.0/vendor", "0x8086\n");
    if !machine.module_unloaded {
        let banner = format!("NVRM version: NVIDIA UNIX x86_64 Kernel Module  {}  Mon Jan 24 2022\n", machine.driver);
        put("/proc/driver/nvidia/version", &banner);
        ["/dev/nvidiactl", "/dev/nvidia-uvm", "/sys/module/nvidia_uvm/refcnt"].iter().for_each(|path| put(path, ""));
    }
    if !machine.kernel_log.is_empty() {
        let record = |(age, text): &(u64, String)| format!("4,1,{},-;{text}\n", (UPTIME - age) * 1_000_000);
        put("/dev/kmsg", &machine.kernel_log.iter().map(record).collect::<String>());
    }
    let on_bus =
        (0..machine.gpus.len()).filter(|&gpu| !machine.gpus[gpu].lacks.iter().any(|it| it == "nvmlDeviceGetPciInfo"));
    on_bus.for_each(|index| lay_out_gpu(machine, index, root));
    machine.files.iter().for_each(|(path, contents)| put(path, contents));
    for (link, target) in &machine.links {
        let (link, target) = (root.join(&link[1..]), root.join(&target[1..]));
        fs::create_dir_all(link.parent().unwrap()).and(fs::create_dir_all(&target)).and(symlink(target, link)).unwrap();
    }
    machine
        .absent
        .iter()
        .map(|path| root.join(&path[1..]))
        .for_each(|it| fs::remove_file(&it).or_else(|_| fs::remove_dir_all(&it)).unwrap());
}

fn lay_out_gpu(machine: &Machine, index: usize, root: &Path) {
    let put = |path: &str, contents: &str| write(&root.join(&path[1..]), contents);
    let gpu = &machine.gpus[index];
    let address = gpu.address();
    let port = match gpu.bridges.first() {
        Some(top) => format!("/sys/devices/pci{}/{}", &top[..7], gpu.bridges.join("/")),
        None => format!("/sys/devices/port{index}"),
    };
    for (function, class) in [(address.clone(), "0x030200\n"), (address.replace(".0", ".1"), "0x040300\n")] {
        put(&format!("{port}/{function}/class"), class);
        put(&format!("{port}/{function}/vendor"), "0x10de\n");
        symlink(format!("../../../..{port}/{function}"), root.join("sys/bus/pci/devices").join(function)).unwrap();
    }
    gpu.device_id.iter().for_each(|id| put(&format!("{port}/{address}/device"), &format!("{id:#06x}\n")));
    gpu.numa_node.iter().for_each(|node| put(&format!("{port}/{address}/numa_node"), &format!("{node}\n")));
    gpu.slot_width.iter().for_each(|lanes| put(&format!("{port}/max_link_width"), &format!("{lanes}\n")));
    let driver = match gpu.state {
        State::Vfio => "vfio-pci",
        State::Nouveau => "nouveau",
        _ if gpu.state == State::Unbound || machine.module_unloaded => return,
        _ => "nvidia",
    };
    symlink(format!("../../drivers/{driver}"), root.join(format!("{}/{address}/driver", &port[1..]))).unwrap();
    if driver != "nvidia" {
        return;
    }
    // The open module shows the UUID before the GPU has started, and older ones only after.
    let uuid = if gpu.state == State::FailedToStart && machine.branch() < 560 {
        "GPU-????????".to_owned()
    } else {
        Unit { gpu: index, instance: None }.uuid_text()
    };
    let (minor, excluded) = (machine.minor(index), if gpu.state == State::Excluded { "Yes" } else { "No" });
    let information = format!(
        "Model: \t\t {}\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\nGPU Excluded:\t {excluded}\n",
        gpu.name
    );
    put(&format!("/proc/driver/nvidia/gpus/{address}/information"), &information);
    if gpu.state != State::Confined {
        put(&format!("/dev/nvidia{minor}"), "");
    }
    for (pid, name, _) in gpu.processes.iter().chain(&gpu.drawing) {
        put(&format!("/proc/{pid}/comm"), &format!("{name}\n"));
    }
}
