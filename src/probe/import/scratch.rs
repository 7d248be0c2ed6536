//! The folder that takes the trial's scripts and whatever it caches, and is removed afterwards.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::probe::trust::Identity;

const MAIN_SCRIPT: &str = "verdict.py";
const SCRIPTS: [(&str, &str); 5] = [
    (MAIN_SCRIPT, include_str!("verdict.py")),
    ("gpucheck_exercises.py", include_str!("gpucheck_exercises.py")),
    ("gpucheck_parts.py", include_str!("gpucheck_parts.py")),
    ("gpucheck_suspects.py", include_str!("gpucheck_suspects.py")),
    ("gpucheck_kernel.py", include_str!("gpucheck_kernel.py")),
];

/// Each can lead a cache out of the home folder, which the script moves here too.
#[rustfmt::skip]
const CACHE_VARIABLES: &[&str] = &[
    "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "FLASHINFER_WORKSPACE_BASE", "KERAS_HOME", "MPLCONFIGDIR", "NUMBA_CACHE_DIR",
    "OPENMM_CACHE_DIR", "PYTORCH_KERNEL_CACHE_PATH", "TMPDIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR",
    "TRITON_CACHE_DIR", "TRITON_HOME", "VLLM_CACHE_ROOT", "VLLM_CONFIG_ROOT", "WARP_CACHE_PATH", "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
];

pub struct Scratch(PathBuf);

impl Scratch {
    /// `owner` is whom the workers run as, if not as ourselves.
    pub fn new(owner: Option<&Identity>) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("gpucheck-").permissions(Permissions::from_mode(0o700));
        // A job's TMPDIR is often one that only some nodes have.
        let scratch = Self(builder.tempdir().or_else(|_| builder.tempdir_in("/tmp"))?.keep());
        for (name, text) in SCRIPTS {
            fs::write(scratch.0.join(name), text)?;
            fs::set_permissions(scratch.0.join(name), Permissions::from_mode(0o644))?;
        }
        if let Some(owner) = owner {
            lchown(&scratch.0, Some(owner.user), None)?;
        }
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A compiler that has just been killed may still add a file.
        for _ in 0..10 {
            if fs::remove_dir_all(&self.0).is_ok() {
                return;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

/// Has a Python interpreter run the script in `folder`, and write nowhere else.
pub fn confine(python: &mut Command, folder: &Path) {
    // As a script's folder takes the place of the working directory on Python's path, nothing is imported from that.
    python.arg(folder.join(MAIN_SCRIPT)).env_remove("PYTHONSAFEPATH").env("PYTHONDONTWRITEBYTECODE", "1");
    for name in CACHE_VARIABLES {
        python.env(name, folder);
    }
    python.env("JAX_ENABLE_COMPILATION_CACHE", "false");
}
