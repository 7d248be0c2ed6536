//! Pieces of machines that several tests share, as TOML to lay over a machine file.

pub const DOCKER: &str = "files.'/.dockerenv' = ''";
pub const NO_LIBRARIES: &str = "missing_libraries = ['libcuda', 'libnvidia-ml']";
pub const WSL: &str = "files.'/proc/sys/kernel/osrelease' = '5.15.167.4-microsoft-standard-WSL2'
    files.'/dev/dxg' = ''
    absent = ['/proc/driver', '/dev/nvidiactl', '/dev/nvidia-uvm', '/dev/nvidia0', '/sys/bus/pci']";
pub const MODULE_ON_DISK: &str = "files.'/lib/modules/6.8.0-45-generic/modules.dep' = 'updates/dkms/nvidia.ko.zst:'";
pub const SECURE_BOOT: &str = r#"files.'/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c' = "\u0006\u0000\u0000\u0000\u0001""#;
pub const SUSPENDED: &str = "files.'/sys/power/suspend_stats/success' = '3'";
pub const SMALL_SHM: &str = "files.'/dev/shm/.keep' = ''
    files.'/proc/self/mounts' = 'shm /dev/shm tmpfs rw,nosuid,size=65536k 0 0'";
pub const ADMIN_ONLY: &str = "files.'/proc/driver/nvidia/params' = 'RmProfilingAdminOnly: 1'";
pub const IOMMU: &str = "files.'/sys/bus/pci/devices/0000:01:00.0/iommu_group/type' = 'DMA-FQ'";

pub fn fails(call: &str, code: i32) -> String {
    format!("faults = [{{ call = '{call}', action.error = {code} }}]")
}

pub fn processor(model: &str, microcode: &str) -> String {
    format!(
        "files.'/proc/cpuinfo' = \"model\\t\\t: 183\\nmodel name\\t: Intel(R) Core(TM) {model}\\nmicrocode\\t: {microcode}\\n\""
    )
}

pub fn limits(open_files: &str, locked_memory: &str) -> String {
    format!(
        "files.'/proc/self/limits' = \"Max open files  {open_files}  files\\nMax locked memory  {locked_memory}  bytes\\n\""
    )
}

pub fn xid(age_seconds: u64, bus: &str, number: u32) -> String {
    format!(
        "kernel_log = [[{age_seconds}, 'NVRM: Xid (PCI:0000:{bus}:00): {number}, pid=2024380, name=secretjob, Ch 08']]"
    )
}

pub fn machine(name: &str, pieces: &[&str]) -> crate::support::Sandbox {
    crate::support::Sandbox::new(name, &pieces.join("\n"))
}

/// The findings of `doctor`, as one string.
pub fn diagnosis(name: &str, pieces: &[&str]) -> String {
    machine(name, pieces).json("doctor").findings().join(", ")
}
