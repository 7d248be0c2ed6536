//! A project's plan in the words of its own tool: what to edit, and the commands that then make its environment.

use super::{Install, compiled, readme};
use crate::checks::view::project::Answer;
use crate::checks::view::project::environment::is_bounded;
use crate::checks::view::project::plan::Plan;
use crate::checks::{Fix, Syntax};
use crate::collections::distinct;
use crate::facts::project::{self, Form, Manager, Part, Source, Wanted};
use crate::packaging::known::Known;
use crate::packaging::version::name_in;
use crate::packaging::{Origin, older};
use crate::text::shell::{joined, quoted};
use crate::text::{english, file_name, folder};

/// The first line that the plan replaces, or else one of the file that it adds to.
fn line<'a>(answer: &Answer<'a>, plan: &Plan) -> Option<&'a Wanted> {
    let mut lines: Vec<&Wanted> = match &answer.project.manifest {
        Some(manifest) => manifest.wanted.iter().filter(|it| it.is_in(&answer.parts)).collect(),
        None => answer.environment.asked.iter().map(|(wanted, _)| *wanted).collect(),
    };
    // Of several for one package, a pin is the one that must go.
    lines.sort_by_key(|line| match plan.replaced.iter().position(|name| *name == line.name.as_str()) {
        Some(position) => (position, !is_bounded(line)),
        None => (usize::MAX, true),
    });
    lines.first().copied()
}

/// A pin that lies in another file than the `first` line, or among constraints, is named with its place.
fn with_place(answer: &Answer, name: &str, first: Option<&Wanted>) -> String {
    let file = |line: &Wanted| line.place.rsplit_once(':').map(|(file, _)| file.to_owned());
    let is_apart = |line: &&Wanted| {
        first.is_some_and(|first| file(line) != file(first) || line.role != first.role) && line.form != Form::Lock
    };
    let lines = answer.environment.asked.iter().map(|(line, _)| *line);
    match lines.filter(|line| line.name == name && is_bounded(line)).find(is_apart) {
        Some(line) if first.is_some_and(|first| first.name == name) => {
            format!("{name} (also at {})", answer.short(&line.place))
        }
        Some(line) => format!("{name} (at {})", answer.short(&line.place)),
        None => name.to_owned(),
    }
}

/// Whether all that it replaces is in the `pip` section of an `environment.yml`.
fn replaces_only_pips(answer: &Answer, plan: &Plan) -> bool {
    let mut replaced = answer.environment.asked.iter().filter(|(it, _)| plan.replaced.contains(&it.name.to_string()));
    !plan.replaced.is_empty() && replaced.all(|(it, _)| !matches!(it.source, Source::Conda { .. }))
}

fn is_of_torch(requirement: &str) -> bool {
    Known::named(&name_in(requirement)).is_some_and(|it| it == Known::Torch || it.is_torch_companion())
}

/// What has to be said before the lines themselves.
fn preface(plan: &Plan) -> String {
    let mut text = plan.python.map(|python| format!("Use Python {python}. ")).unwrap_or_default();
    let names = distinct(
        plan.unpinned
            .iter()
            .map(|it| if it.starts_with("nvidia-") && plan.unpinned.len() > 1 { "nvidia-*" } else { it }),
    );
    if !names.is_empty() {
        text += &format!(
            "Remove any pin of {}; in a compiled file, change its source and compile again. ",
            english::list(names)
        );
    }
    if !plan.unchecked.is_empty() {
        let names = english::list(&plan.unchecked);
        text += &format!("A newer {names} may need other pins to move, which `--resolve` would show. ");
    }
    text
}

pub fn edit(answer: &Answer, plan: &Plan) -> Fix {
    let first = preface(plan);
    if plan.requirements.is_empty() {
        return Fix::by_user(if first.is_empty() { "No published build does better." } else { first.trim_end() });
    }
    let install = install_of(plan);
    let (project, line) = (answer.project, line(answer, plan));
    let place = match line {
        Some(line) if line.form != Form::Lock && !plan.replaced.is_empty() => {
            format!("At {}", answer.short(&line.place))
        }
        Some(line) if line.form != Form::Lock => {
            format!("In {}", answer.short(&line.place).split(':').next().unwrap_or_default())
        }
        _ => format!("In the file that {} is made from", answer.short(&project.path)),
    };
    let names = english::list(plan.replaced.iter().map(|name| with_place(answer, name, line)));
    let index = if plan.requirements.iter().any(|it| is_of_torch(it)) { ", and of any index of PyTorch's" } else { "" };
    let action = if names.is_empty() { "add this".to_owned() } else { format!("put this in place of {names}{index}") };
    let lock = if project.form == Form::Lock { ", and lock again" } else { "" };
    let write = |how: &str, syntax, lines: Vec<String>| {
        Fix::by_user(format!("{first}{place}, {action}{how}{lock}:")).write(syntax, lines)
    };
    match (project.tool, line.map_or(project.form, |line| line.form)) {
        (_, Form::CommandLine) => {
            let mut whole = install.clone();
            if let Some(line) = line.filter(|line| !plan.replaced.iter().any(|it| *it == line.name.as_str())) {
                whole.requirements.insert(0, format!("{}{}", line.name_with_extras(), line.specifier));
            }
            Fix::by_user(format!("{first}Install this in its place:")).run(pip_line(&whole))
        }
        _ if let Some(when) = readme::when_to_install(answer, plan) => {
            Fix::by_user(format!("{first}{when}")).run_all(compiled::torch_first(&install))
        }
        _ if project.form == Form::Dockerfile && !answer.environment.is_refused() && !plan.must_come_first => {
            Fix::by_user(format!("{first}In {}, add this after its last install:", answer.short(&project.path)))
                .write(Syntax::Plain, [format!("RUN {}", pip_line(&install))])
        }
        (_, Form::Dockerfile | Form::Readme) => write("", Syntax::Plain, vec![arguments(&install)]),
        (Manager::Conda, Form::CondaEnvironment) if replaces_only_pips(answer, plan) => {
            write("", Syntax::Plain, install.requirements_lines().iter().map(|line| format!("- {line}")).collect())
        }
        (Manager::Conda, Form::CondaEnvironment | Form::Lock) => {
            let lines = install.requirements_lines().into_iter().map(|line| format!("    - {line}"));
            let cuda = if plan.moves_a_framework() { ", and drop any `cudatoolkit` or `pytorch-cuda`" } else { "" };
            write(
                &format!(", under `dependencies` and merged with any `pip` section there{cuda}"),
                Syntax::Plain,
                ["- pip".to_owned(), "- pip:".to_owned()].into_iter().chain(lines).collect(),
            )
        }
        (_, Form::Requirements) if answer.environment.asked.iter().any(|(it, _)| it.has_hashes) => write(
            ". The file has hashes, so pip refuses a line without one: change its source, and compile that with --generate-hashes",
            Syntax::Plain,
            install.requirements_lines(),
        ),
        (_, Form::Requirements) => write("", Syntax::Plain, install.requirements_lines()),
        (_, Form::SetupPy | Form::SetupCfg) => {
            let how = plan.origin.index_url().map(|url| format!(", and install with --extra-index-url {url}"));
            write(&how.unwrap_or_default(), Syntax::Plain, plan.requirements.clone())
        }
        (Manager::Poetry, _) => Fix::by_user(format!(
            "{first}Have Poetry replace {}:",
            if names.is_empty() { "what it took" } else { &names }
        ))
        .run_all(poetry_commands(&install)),
        (Manager::Pixi, _) => {
            write(", among its PyPI dependencies", Syntax::Toml, table_lines(&install, plan.origin.index_url()))
        }
        (Manager::Pipenv, _) => {
            let name = plan.origin.index_url().map(|_| index_name(plan.origin));
            let lines = [table_lines(&install, name), source_lines("source", plan.origin)].concat();
            write(if names.is_empty() { ", under [packages]" } else { "" }, Syntax::Toml, lines)
        }
        (Manager::Pdm, _) => {
            write("", Syntax::Toml, [dependencies(&install), source_lines("tool.pdm.source", plan.origin)].concat())
        }
        (Manager::Rye, _) => {
            write("", Syntax::Toml, [dependencies(&install), source_lines("tool.rye.sources", plan.origin)].concat())
        }
        (tool, _) => {
            let mut lines = [dependencies(&install), only_torch(&install).uv_sources()].concat();
            if let (Manager::Pip, Some(url)) = (tool, plan.origin.index_url()) {
                lines.push(format!("# pip reads neither table: python -m pip install -e . --extra-index-url {url}"));
            }
            write(", merged with what is there", Syntax::Toml, lines)
        }
    }
}

fn install_of(plan: &Plan) -> Install {
    Install { origin: plan.origin, ..Install::of(&plan.requirements) }
}

/// PyTorch's index lacks most other packages.
pub(super) fn pip_line(install: &Install) -> String {
    if install.requirements.iter().all(|it| is_of_torch(it)) {
        return install.pip();
    }
    format!("python -m pip install {}", arguments(install))
}

/// To go among those of a `pip install`.
fn arguments(install: &Install) -> String {
    let index = install.origin.index_url().into_iter().flat_map(|url| ["--extra-index-url".to_owned(), url]);
    joined(&Vec::from_iter(install.requirements.iter().cloned().chain(index)))
}

fn only_torch(install: &Install) -> Install {
    Install { origin: install.origin, ..Install::of(install.requirements.iter().filter(|it| is_of_torch(it))) }
}

fn dependencies(install: &Install) -> Vec<String> {
    install.pyproject_lines().into_iter().take(1).collect()
}

pub(super) fn index_name(origin: Origin) -> String {
    format!("pytorch-{origin}")
}

fn source_lines(table: &str, origin: Origin) -> Vec<String> {
    let Some(url) = origin.index_url() else { return Vec::new() };
    vec![format!("[[{table}]]"), format!("name = \"{}\"", index_name(origin)), format!("url = \"{url}\"")]
}

/// As pixi and Pipenv write a requirement.
fn table_lines(install: &Install, index: Option<String>) -> Vec<String> {
    let line = |requirement: &String| {
        let (head, version) =
            requirement.split_at(requirement.find(['=', '<', '>', '~', '!']).unwrap_or(requirement.len()));
        let mut fields = vec![format!("version = \"{version}\"")];
        if let Some((_, extras)) = head.trim_end_matches(']').split_once('[') {
            fields.push(format!("extras = [\"{}\"]", extras.replace(',', "\", \"")));
        }
        if let (Some(index), true) = (&index, is_of_torch(requirement)) {
            fields.push(format!("index = \"{index}\""));
        }
        format!("{} = {{ {} }}", name_in(requirement), fields.join(", "))
    };
    install.requirements.iter().map(line).collect()
}

pub(super) fn poetry_commands(install: &Install) -> Vec<String> {
    let Some(url) = install.origin.index_url() else {
        return vec![format!("poetry add {}", joined(&install.requirements))];
    };
    let (of_torch, others): (Vec<String>, Vec<String>) =
        install.requirements.iter().cloned().partition(|it| is_of_torch(it));
    let name = index_name(install.origin);
    let mut commands = vec![
        format!("poetry source add --priority=explicit {name} {url}"),
        format!("poetry add --source {name} {}", joined(&of_torch)),
    ];
    if !others.is_empty() {
        commands.push(format!("poetry add {}", joined(&others)));
    }
    commands
}

/// The commands that make the environment, once any `plan` has been written into the project's files.
pub fn commands(answer: &Answer, plan: Option<&Plan>) -> Vec<String> {
    let (project, file) = (answer.project, quoted(file_name(&answer.project.path)));
    let python = plan.and_then(|plan| plan.python).unwrap_or(answer.environment.system.python);
    let chosen = answer.parts.iter().filter(|part| !project.parts.iter().any(|it| it.is_default && it.part == **part));
    let options = |extra: &str, group: &str| -> String {
        let option = |part: &Part| match part {
            Part::Extra(name) => format!(" {extra} {}", quoted(name)),
            Part::Group(name) => format!(" {group} {}", quoted(name)),
            Part::Command(_) => String::new(),
        };
        chosen.clone().map(option).collect()
    };
    let by_plan = plan.filter(|it| !it.requirements.is_empty()).map(|it| (it, pip_line(&install_of(it))));
    let in_venv = |arguments: String| {
        let links = answer.environment.needing_jax_index().map(|_| format!(" -f {}", older::JAX_INDEX));
        let own = compiled::with_own(answer, plan, &(arguments + &links.unwrap_or_default()));
        if readme::follows_readme(answer) {
            return readme::recipe(answer, python, by_plan.clone(), &own);
        }
        [format!("python{python} -m venv .venv")]
            .into_iter()
            .chain(own.iter().map(|it| format!(".venv/bin/{it}")))
            .collect()
    };
    let steps = match (project.tool, project.form) {
        (_, Form::CommandLine) => return Vec::new(),
        (_, Form::Readme | Form::Import | Form::CondaEnvironment) if readme::follows_readme(answer) => {
            readme::recipe(answer, python, by_plan.clone(), &[])
        }
        (_, Form::Dockerfile) | (Manager::Docker, _) => {
            return vec![format!("docker build -f {} .", quoted(&project.path))];
        }
        (Manager::Uv, Form::Requirements) => {
            vec![format!("uv venv --python {python}"), format!("uv pip install -r {file}")]
        }
        (Manager::Uv, _) => vec![format!("uv sync --python {python}{}", options("--extra", "--group"))],
        (Manager::Poetry, _) => {
            vec![format!("poetry env use {python}"), format!("poetry install{}", options("--extras", "--with"))]
        }
        (Manager::Pdm, _) => vec![format!("pdm use -f {python}"), format!("pdm install{}", options("-G", "-G"))],
        (Manager::Rye, _) => vec![format!("rye sync{}", options("--features", "--features"))],
        (Manager::Pixi, _) => vec![format!("pixi install{}", options("-e", "-e"))],
        (Manager::Pipenv, _) => {
            // It takes one list, and then installs no category but those.
            let categories = Vec::from_iter(
                answer.parts.iter().map(|it| if it.name() == "dev" { "dev-packages" } else { it.name() }),
            );
            let option = match categories.join(" ") {
                names if names.is_empty() => names,
                names => format!(" --categories {}", quoted(&format!("packages {names}"))),
            };
            vec![format!("pipenv install --python {python}{option}")]
        }
        (Manager::Conda, _) if file.ends_with(".txt") => vec![format!("conda create -p ./env --file {file}")],
        (Manager::Conda, Form::Lock) => vec![format!("conda-lock install {file}")],
        (Manager::Conda, _) => vec![format!("conda env create -f {file}")],
        (Manager::Pip, Form::Requirements | Form::Lock) => {
            let is_alone = |it: &project::Install| it.is_closed && it.is_of_requirements_file();
            in_venv(format!("{}-r {file}", if project.installs.iter().any(is_alone) { "--no-deps " } else { "" }))
        }
        (Manager::Pip, _) => {
            let (mut extras, mut words) = (Vec::new(), Vec::new());
            for part in chosen.clone() {
                match part {
                    Part::Extra(name) => extras.push(name.as_str()),
                    Part::Group(name) => words.extend(["--group".to_owned(), name.to_string()]),
                    Part::Command(_) => {}
                }
            }
            let own = if extras.is_empty() { ".".to_owned() } else { format!(".[{}]", extras.join(",")) };
            words.splice(..0, ["-e".to_owned(), own]);
            in_venv(arguments(&Install { origin: plan.map(|it| it.origin).unwrap_or_default(), ..Install::of(words) }))
        }
    };
    let place = if project.form == Form::Import { &project.path } else { folder(&project.path) };
    let enter = if place.is_empty() || place == "." { None } else { Some(format!("cd {}", quoted(place))) };
    enter.into_iter().chain(steps).collect()
}
