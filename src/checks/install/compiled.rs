//! The steps that come before a project's own install, where that would compile a package against torch.

use super::Install;
use super::project::pip_line;
use crate::checks::view::project::plan::Plan;
use crate::checks::view::project::{Answer, Contents};
use crate::collections::distinct;
use crate::facts::project::Source;
use crate::packaging::known::Known;
use crate::packaging::version::{self, name_in};
use crate::packaging::{Origin, add_ons};
use crate::text::shell::joined;

/// What the setup.py of flash-attn and the others import, torch aside.
const TOOLS: [&str; 5] = ["setuptools", "wheel", "ninja", "packaging", "psutil"];

/// The commands that end in `pip install ARGUMENTS`.
pub fn with_own(answer: &Answer, plan: Option<&Plan>, arguments: &str) -> Vec<String> {
    let environment = &answer.environment;
    let compiled = Vec::from_iter(environment.compiled_on_torch().filter(|(_, install)| !install.is_from_readme));
    let Some((_, install)) = compiled.first() else { return vec![format!("python -m pip install {arguments}")] };
    let planned = |name: &str| plan?.requirements.iter().find(|it| name_in(it) == name).cloned();

    let mut first = Install::of(TOOLS);
    if let Some(torch) = environment.get(Known::Torch).filter(|it| std::ptr::eq(it.install, *install)) {
        let (requirement, origin) = match (planned(&torch.name).zip(plan), &torch.contents) {
            (Some((requirement, plan)), _) => (requirement, plan.origin),
            (None, Contents::Row(build)) if let Some(version) = torch.labelled() => {
                (format!("{}=={version}", torch.name), build.origin)
            }
            (None, _) => {
                let specifier = if torch.is_direct { torch.wanted.specifier.as_str() } else { "" };
                (format!("{}{specifier}", torch.name), Origin::of_pin(specifier).unwrap_or_default())
            }
        };
        first.requirements.insert(0, requirement);
        first.origin = origin;
    }
    // The address of a repository is not kept, so that can only be built in the course of the project's own install.
    if compiled.iter().any(|(line, _)| line.source == Source::Repository) {
        return vec![pip_line(&first), format!("python -m pip install --no-build-isolation {arguments}")];
    }
    let with_every_pin = |name: &str| {
        let lines =
            environment.asked.iter().map(|(line, _)| line).filter(|it| it.name == name && !it.specifier.is_empty());
        format!("{name}{}", distinct(lines.map(|it| it.specifier.as_str())).join(","))
    };
    let asked = compiled.iter().map(|(line, _)| planned(&line.name).unwrap_or_else(|| with_every_pin(&line.name)));
    vec![
        pip_line(&first),
        format!("python -m pip install --no-build-isolation --no-deps {}", joined(&Vec::from_iter(asked))),
        format!("python -m pip install {arguments}"),
    ]
}

/// The commands for one install, which has what is compiled against torch wait for the rest.
pub fn torch_first(install: &Install) -> Vec<String> {
    let is_compiled = |it: &&String| {
        version::requirement(it)
            .is_ok_and(|it| add_ons::is_built_on_torch(it.name.as_ref(), &version::specifiers_of(&it), false))
    };
    let (compiled, rest): (Vec<&String>, Vec<&String>) = install.requirements.iter().partition(is_compiled);
    if compiled.is_empty() {
        return vec![pip_line(install)];
    }
    let first = Install { origin: install.origin, ..Install::of(rest.into_iter().map(String::as_str).chain(TOOLS)) };
    vec![
        pip_line(&first),
        format!("python -m pip install --no-build-isolation {}", joined(&Install::of(compiled).requirements)),
    ]
}
