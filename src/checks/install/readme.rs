//! Where a plan goes among the installs that a project leaves to its reader.

use super::Install;
use super::project::pip_line;
use crate::checks::view::project::Answer;
use crate::checks::view::project::environment::is_bounded;
use crate::checks::view::project::plan::Plan;
use crate::collections::{distinct, grouped};
use crate::cuda::PythonVersion;
use crate::facts::project::{Form, Manager, Wanted};
use crate::packaging::Origin;
use crate::text::shell::quoted;
use crate::text::{english, file_name};

fn is_replaced(line: &Wanted, plan: &Plan) -> bool {
    plan.replaced.iter().any(|name| *name == line.name.as_str())
}

fn is_by_hand(line: &Wanted) -> bool {
    matches!(line.form, Form::Readme | Form::Import)
}

/// The reader's lines that the plan can stand in for. There are none if the project's file would undo that.
fn replaceable<'a>(answer: &Answer<'a>, plan: &Plan) -> Vec<&'a Wanted> {
    let replaced = answer.environment.asked.iter().map(|(line, _)| *line).filter(|line| is_replaced(line, plan));
    let (by_hand, in_file): (Vec<&Wanted>, Vec<&Wanted>) = replaced.partition(|line| is_by_hand(line));
    let is_pinned = in_file.into_iter().any(is_bounded);
    if is_pinned || !plan.unpinned.is_empty() { Vec::new() } else { by_hand }
}

pub fn follows_readme(answer: &Answer) -> bool {
    answer.project.skips_uv_tables || answer.environment.asked.iter().any(|(line, _)| is_by_hand(line))
}

/// What leads up to the plan's command. `None` if the project is judged without its README.
pub fn when_to_install(answer: &Answer, plan: &Plan) -> Option<String> {
    let lines = replaceable(answer, plan);
    match lines.first() {
        Some(first) if first.form == Form::Import => {
            Some("In the project's environment, install this before the rest:".to_owned())
        }
        Some(first) => {
            let names = english::list(distinct(lines.iter().map(|line| line.name.as_str())));
            Some(format!("In place of {names} at {}, install this:", file_name(&first.place)))
        }
        None if follows_readme(answer) => Some("Once the rest is installed, run:".to_owned()),
        None => None,
    }
}

/// Every step in its order, where `own` installs the project's file, unless conda makes the environment from that.
/// No address is kept, so a command of the README's can only be pointed to.
pub fn recipe(
    answer: &Answer,
    python: PythonVersion,
    mut plan: Option<(&Plan, String)>,
    own: Option<&str>,
) -> Vec<String> {
    let replaced = plan.as_ref().map(|(plan, _)| replaceable(answer, plan)).unwrap_or_default();
    let is_kept = |line: &Wanted| !replaced.iter().any(|it| std::ptr::eq(*it, line));
    let (mut steps, mut needs_conda) = (Vec::new(), false);
    for (place, lines) in grouped(&answer.environment.asked, |(_, install)| &install.place) {
        let (kept, dropped): (Vec<&Wanted>, Vec<&Wanted>) = lines.iter().map(|it| it.0).partition(|it| is_kept(it));
        // Packages that are built on torch need it to be there.
        if lines[0].0.form == Form::Import {
            let origin = kept.iter().find_map(|line| Origin::named(line.specifier.split_once('+')?.1));
            let named = Install::of(kept.iter().map(|line| format!("{}{}", line.name, line.specifier)));
            let as_judged = pip_line(&Install { origin: origin.unwrap_or_default(), ..named });
            let by_plan = plan.take_if(|_| !dropped.is_empty()).map(|(_, command)| command);
            steps.splice(..0, by_plan.into_iter().chain(if kept.is_empty() { None } else { Some(as_judged) }));
            continue;
        }
        if !dropped.is_empty() {
            steps.extend(plan.take().map(|(_, command)| command));
        }
        // conda's CUDA is there only for its torch.
        if kept.iter().all(|line| !dropped.is_empty() && line.name.contains("cuda")) {
            continue;
        }
        if kept[0].form != Form::Readme {
            steps.extend(own.map(|arguments| format!("python -m pip install {arguments}")));
            continue;
        }
        needs_conda |= lines[0].1.tool == Manager::Conda;
        let names = english::list(dropped.iter().map(|line| line.name.as_str()));
        let without = if dropped.is_empty() { String::new() } else { format!(", without {names}") };
        steps.push(format!("# the command at {}{without}", file_name(place)));
    }
    steps.extend(plan.map(|(_, command)| command));
    let mut opening = Vec::new();
    if answer.project.form == Form::CondaEnvironment && python != answer.environment.system.python {
        opening.push(format!("# in {}, ask for python={python}", file_name(&answer.project.path)));
    }
    opening.extend(if answer.project.form == Form::CondaEnvironment {
        let file = quoted(file_name(&answer.project.path));
        [format!("conda env create -p ./env -f {file}"), "conda activate ./env".to_owned()]
    } else if needs_conda {
        [format!("conda create -p ./env python={python} pip"), "conda activate ./env".to_owned()]
    } else {
        [format!("python{python} -m venv .venv"), ". .venv/bin/activate".to_owned()]
    });
    [opening, steps].concat()
}
