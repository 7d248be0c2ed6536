//! Install commands, in the words of whatever made the environment.

use super::locked::Locked;
use super::{Install, Line, Step};
use crate::cuda::{CudaVersion, PythonVersion};
use crate::facts::project::Manager;
use crate::facts::{Installer, Keeper, Python};
use crate::text::shell::{joined, quoted};

pub struct Commands<'a>(pub Option<&'a Python>);

impl Commands<'_> {
    fn interpreter(&self) -> String {
        quoted(self.0.and_then(|python| python.interpreter_path.as_deref()).unwrap_or("python"))
    }

    fn is_managed(&self) -> bool {
        self.0.is_some_and(|python| python.externally_managed)
    }

    fn uses_uv(&self) -> bool {
        self.0.is_some_and(|python| python.installer == Installer::Uv)
    }

    fn lock(&self) -> Option<Locked<'_>> {
        match &self.0?.keeper {
            Keeper::Lock { tool, project_path } => Some(Locked { tool: *tool, folder: project_path.as_deref() }),
            _ => None,
        }
    }

    /// The last line is the install itself.
    pub fn install(&self, install: &Install) -> Vec<Line> {
        let (python, variables, arguments) = (self.interpreter(), install.variables_text(), install.arguments());
        let texts = if self.is_managed() {
            // pip refuses to change the distribution's own Python.
            vec![format!("{python} -m venv .venv && . .venv/bin/activate"), install.pip()]
        } else if let Some(texts) = self.lock().and_then(|lock| lock.install(install)) {
            texts
        } else if self.uses_uv() {
            vec![format!("{variables}uv pip install --python {python} {arguments}")]
        } else {
            vec![format!("{variables}{python} -m pip install {arguments}")]
        };
        let mut lines: Vec<Line> = texts.into_iter().map(Line::from).collect();
        if let Some(last) = lines.last_mut() {
            last.step = Some(Step::Install(install.clone()));
        }
        lines
    }

    /// Makes an environment beside this one, named after it and `suffix`, and installs there.
    pub fn install_apart(&self, suffix: &str, install: &Install) -> Vec<String> {
        let folder = format!("{}-{suffix}", self.0.map_or("env", |python| python.prefix_path.as_str()));
        let (python, other, arguments) =
            (self.interpreter(), quoted(&format!("{folder}/bin/python")), install.arguments());
        if self.uses_uv() {
            vec![
                format!("uv venv --python {python} {}", quoted(&folder)),
                format!("uv pip install --python {other} {arguments}"),
            ]
        } else {
            vec![format!("{python} -m venv {}", quoted(&folder)), format!("{other} -m pip install {arguments}")]
        }
    }

    pub fn uninstall(&self, names: &[String]) -> Option<Line> {
        if names.is_empty() || self.is_managed() {
            return None;
        }
        let (python, listed) = (self.interpreter(), joined(names));
        let text = match self.lock() {
            Some(lock) => lock.remove(names),
            None if self.uses_uv() => format!("uv pip uninstall --python {python} {listed}"),
            None => format!("{python} -m pip uninstall -y {listed}"),
        };
        Some(Line::of(Step::Uninstall(names.to_vec()), text))
    }

    pub fn conda_install(&self, specifications: &[String]) -> Line {
        self.conda_install_as_if(specifications, None)
    }

    /// As if the driver here ran that CUDA.
    pub fn conda_install_as_if(&self, specifications: &[String], cuda: Option<CudaVersion>) -> Line {
        let text = match self.lock().filter(|lock| lock.tool == Manager::Pixi) {
            Some(lock) => lock.conda("add", specifications),
            None => {
                let variable = cuda.map(|cuda| format!("CONDA_OVERRIDE_CUDA={cuda} ")).unwrap_or_default();
                variable + &self.conda("install -y", "-c conda-forge", specifications)
            }
        };
        Line::of(Step::CondaInstall { specifications: specifications.to_vec(), as_if_cuda: cuda }, text)
    }

    /// What requires them stays.
    pub fn conda_remove(&self, names: &[String]) -> Line {
        let text = match self.lock().filter(|lock| lock.tool == Manager::Pixi) {
            Some(lock) => lock.conda("remove", names),
            None => self.conda("remove -y", "--force", names),
        };
        Line::of(Step::CondaRemove(names.to_vec()), text)
    }

    /// Any step, as it would be typed.
    pub fn lines(&self, step: &Step) -> Vec<Line> {
        match step {
            Step::Install(install) => self.install(install),
            Step::Uninstall(names) => Vec::from_iter(self.uninstall(names)),
            Step::CondaInstall { specifications, as_if_cuda } => {
                vec![self.conda_install_as_if(specifications, *as_if_cuda)]
            }
            Step::CondaReinstall(name) => {
                let text = self.conda("install -y", "-c conda-forge --force-reinstall", std::slice::from_ref(name));
                vec![Line::of(step.clone(), text)]
            }
            Step::CondaRemove(names) => vec![self.conda_remove(names)],
            Step::Link { path, to } => vec![Line::link(path.clone(), to.clone())],
            Step::Export(export) => vec![export.clone().into()],
        }
    }

    fn conda(&self, action: &str, options: &str, arguments: &[String]) -> String {
        let program = match self.0.map(|python| python.installer) {
            Some(Installer::Mamba) => "mamba",
            Some(Installer::Micromamba) => "micromamba",
            _ => "conda",
        };
        let prefix = self.0.map(|python| format!(" -p {}", quoted(&python.prefix_path))).unwrap_or_default();
        format!("{program} {action}{prefix} {options} {}", joined(arguments))
    }
}

impl Install {
    fn arguments(&self) -> String {
        joined(&self.words())
    }

    /// For pip and uv alike.
    pub fn words(&self) -> Vec<String> {
        let flags = [
            (self.builds_in_place, "--no-build-isolation"),
            (self.is_forced, "--force-reinstall"),
            (self.is_alone, "--no-deps"),
            (self.skips_cache, "--no-cache-dir"),
        ];
        let mut words: Vec<String> = flags.iter().filter(|(is_set, _)| *is_set).map(|(_, it)| it.to_string()).collect();
        let option = |name: &str, value: &String| [name.to_owned(), value.clone()];
        words.extend(self.from_source.iter().flat_map(|name| option("--no-binary", name)));
        words.extend(self.wheels_only.iter().flat_map(|name| option("--only-binary", name)));
        words.extend(self.target.iter().flat_map(|folder| option("--target", folder)));
        words.extend(self.requirements.iter().cloned());
        words.extend(self.origin.index_url().iter().flat_map(|url| option("--index-url", url)));
        words
    }

    pub fn variables_text(&self) -> String {
        self.variables.iter().map(|(name, value)| format!("{name}={} ", quoted(value))).collect()
    }

    /// For whichever environment is active.
    pub fn pip(&self) -> String {
        format!("{}python -m pip install {}", self.variables_text(), self.arguments())
    }

    pub fn uv(&self) -> String {
        format!("{}uv pip install {}", self.variables_text(), self.arguments())
    }

    /// Makes a conda environment, and runs pip in it for each of `steps`.
    pub fn in_new_conda(name: &str, python: PythonVersion, steps: &[Self]) -> Vec<String> {
        let create = format!("conda create -y -n {name} -c conda-forge python={python} pip");
        let install = |step: &Self| {
            format!("{}conda run -n {name} python -m pip install {}", step.variables_text(), step.arguments())
        };
        [create].into_iter().chain(steps.iter().map(install)).collect()
    }
}
