//! The published build of a package that suits a machine, and how to ask an installer for it.

use super::fit::Fit;
use super::torch_wheels::{self, Needs, TorchWheel};
use super::{CudaVersion, PythonVersion, framework_wheels};

/// Those that the tables know, by the module that each provides.
pub const PACKAGES: [&str; 6] = ["torch", "jax", "tensorflow", "cupy", "onnxruntime", "vllm"];

pub struct Choice {
    /// The package's own comes first.
    pub requirements: Vec<String>,
    /// The folder of PyTorch's index, such as `cu126`. `None` if it is on PyPI.
    pub variant: Option<String>,
    pub cuda: CudaVersion,
    /// Its worst among the GPUs.
    pub fit: Fit,
    pub oldest_python: PythonVersion,
    pub newest_python: Option<PythonVersion>,
}

/// `companions` are those of torchvision and torchaudio that go with a torch.
pub fn best(package: &str, companions: &[&str], needs: Needs) -> Option<Choice> {
    if package == "torch" {
        return torch_wheels::recommend(needs).map(|wheel| of_torch(&wheel, companions));
    }
    framework_wheels::suitable(package, needs.gpus, needs.driver).into_iter().find_map(|wheel| {
        let pinned = wheel.release()?.torch;
        let torch = torch_wheels::wheels().find(|torch| Some(torch.torch) == pinned && torch.is_on_pypi);
        let installs = needs.python.is_none_or(|python| python >= wheel.oldest_python);
        (installs && torch.as_ref().is_none_or(|torch| needs.met_by(torch))).then(|| Choice {
            requirements: wheel.with_what_it_needs(wheel.requirement),
            variant: None,
            cuda: wheel.cuda,
            fit: wheel.fit(needs.gpus, needs.driver),
            oldest_python: wheel.oldest_python,
            newest_python: torch.map(|torch| torch.newest_python),
        })
    })
}

fn of_torch(wheel: &TorchWheel, companions: &[&str]) -> Choice {
    let variant = (!wheel.is_on_pypi).then(|| wheel.variant());
    let label = variant.as_ref().map(|variant| format!("+{variant}")).unwrap_or_default();
    let others = [("torchvision", wheel.torchvision), ("torchaudio", wheel.torchaudio)]
        .into_iter()
        .filter(|(name, _)| companions.contains(name));
    let others = others.map(|(name, version)| format!("{name}=={version}{label}"));
    Choice {
        requirements: [format!("torch=={}{label}", wheel.torch)].into_iter().chain(others).collect(),
        variant,
        cuda: wheel.cuda,
        // Its PTX is never relied on.
        fit: Fit::Native,
        oldest_python: wheel.oldest_python,
        newest_python: Some(wheel.newest_python),
    }
}

impl Choice {
    pub fn index(&self) -> Option<String> {
        self.variant.as_deref().map(torch_wheels::index_url)
    }

    /// For `pip install` and `uv pip install` alike.
    pub fn arguments(&self) -> Vec<String> {
        self.requirements
            .iter()
            .cloned()
            .chain(self.index().into_iter().flat_map(|url| ["--index-url".to_owned(), url]))
            .collect()
    }

    /// Other packages still come from PyPI, so the index is only an extra one.
    pub fn requirements_lines(&self) -> Vec<String> {
        self.index()
            .map(|url| format!("--extra-index-url {url}"))
            .into_iter()
            .chain(self.requirements.clone())
            .collect()
    }

    /// The tables that make uv take these packages, and no other, from PyTorch's index.
    pub fn uv_sources(&self) -> Vec<String> {
        let Some((variant, url)) = self.variant.as_ref().zip(self.index()) else { return Vec::new() };
        let names = self.requirements.iter().filter_map(|requirement| requirement.split("==").next());
        let mut lines = vec!["[tool.uv.sources]".to_owned()];
        lines.extend(names.map(|name| format!("{name} = {{ index = \"pytorch-{variant}\" }}")));
        lines.extend([
            "[[tool.uv.index]]".to_owned(),
            format!("name = \"pytorch-{variant}\""),
            format!("url = \"{url}\""),
            "explicit = true".to_owned(),
        ]);
        lines
    }

    /// The same for the project itself, from the first line of its `dependencies`.
    pub fn pyproject_lines(&self) -> Vec<String> {
        let quoted: Vec<String> = self.requirements.iter().map(|requirement| format!("\"{requirement}\"")).collect();
        [vec![format!("dependencies = [{}]", quoted.join(", "))], self.uv_sources()].concat()
    }
}
