//! The frameworks, each of which records its build in a way of its own.

mod others;
pub mod torch;

use strum::VariantArray;

use super::site::Site;
use super::{Reader, text_of};
use crate::facts::{Build, BuildKind, Framework};

pub struct FrameworkReader {
    /// The folder that `import` finds.
    pub module: &'static str,
    /// Names of the distributions that make it up. One that ends in `*` is a prefix.
    distributions: &'static [&'static str],
    /// Reads the copy in one site; the others may hold its plug-ins. `None` if the folder is not this framework.
    pub read: fn(&Reader, &Site, &[Site]) -> Option<Build>,
}

pub fn readers() -> impl Iterator<Item = FrameworkReader> {
    Framework::VARIANTS.iter().map(|framework| match framework {
        Framework::Torch => FrameworkReader { module: "torch", distributions: &["torch"], read: torch::read },
        Framework::Jax => FrameworkReader {
            module: "jaxlib",
            distributions: &["jax", "jaxlib", "jax-cuda*", "jax-rocm*"],
            read: others::jax,
        },
        Framework::TensorFlow => FrameworkReader {
            module: "tensorflow",
            distributions: &["tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-rocm", "tf-nightly*"],
            read: others::tensorflow,
        },
        Framework::CuPy => {
            FrameworkReader { module: "cupy", distributions: &["cupy", "cupy-cuda*", "cupy-rocm*"], read: others::cupy }
        }
        Framework::OnnxRuntime => FrameworkReader {
            module: "onnxruntime",
            distributions: &[
                "onnxruntime",
                "onnxruntime-gpu",
                "onnxruntime-rocm",
                "onnxruntime-openvino",
                "onnxruntime-training",
            ],
            read: others::onnxruntime,
        },
        Framework::LlamaCpp => {
            FrameworkReader { module: "llama_cpp", distributions: &["llama-cpp-python"], read: others::llama_cpp }
        }
    })
}

impl FrameworkReader {
    pub fn owns(&self, distribution: &str) -> bool {
        let is_it =
            |name: &&str| name.strip_suffix('*').map_or(*name == distribution, |it| distribution.starts_with(it));
        self.distributions.iter().any(is_it)
    }
}

fn framework_build(framework: Framework, name: &str, site: &Site, module: &str) -> Build {
    Build {
        name: name.into(),
        path: text_of(&site.path.join(module)),
        kind: BuildKind::Framework(framework),
        ..Build::default()
    }
}

/// The string that Python source assigns to `name`, as in `cuda: Optional[str] = '13.2'`.
pub fn assigned<'a>(source: &'a str, name: &str) -> Option<&'a str> {
    source.lines().find_map(|line| {
        let (left, right) = line.split_once('=')?;
        if left.split(':').next()?.trim() != name {
            return None;
        }
        right.trim_start().strip_prefix(['\'', '"'])?.split(['\'', '"']).next()
    })
}
