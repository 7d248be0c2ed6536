//! Where a plan goes among the installs that a project leaves to its reader.

use super::Install;
use super::project::pip_line;
use crate::checks::view::project::Answer;
use crate::checks::view::project::environment::{is_bounded, name_of};
use crate::checks::view::project::plan::Plan;
use crate::collections::{distinct, grouped};
use crate::cuda::PythonVersion;
use crate::facts::project::{Form, Manager, Wanted};
use crate::packaging::{Origin, published};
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

/// Whether some of it is in no file that a plan could be written into.
fn is_left_to_reader(answer: &Answer) -> bool {
    let mut lines = answer.environment.asked.iter().map(|(line, _)| line);
    let may_be_in_plan = |line: &Wanted| published::package(name_of(line)).is_some();
    answer.project.passed_over.is_some()
        || answer.project.form == Form::Readme
        || lines.any(|line| is_by_hand(line) && may_be_in_plan(line))
}

pub fn follows_readme(answer: &Answer) -> bool {
    is_left_to_reader(answer) || answer.environment.by_hand().next().is_some()
}

/// What leads up to the plan's command. `None` if the project is judged without its README.
pub fn when_to_install(answer: &Answer, plan: &Plan) -> Option<String> {
    let lines = replaceable(answer, plan);
    match lines.first() {
        Some(first) if first.form == Form::Import => {
            Some("In the project's environment, install this before the rest:".to_owned())
        }
        Some(_) => {
            let names = english::list(distinct(lines.iter().map(|line| line.name.as_str())));
            let places = english::list(distinct(lines.iter().map(|line| answer.short(&line.place))));
            Some(format!("In place of {names} at {places}, install this:"))
        }
        None if is_left_to_reader(answer) && !answer.environment.is_refused() && !plan.must_come_first => {
            Some("Once the rest is installed, run:".to_owned())
        }
        None => None,
    }
}

/// Every step in its order, where `own` installs the project's file, unless conda makes the environment from that.
/// No address is kept, so a command of the README's can only be pointed to.
pub fn recipe(
    answer: &Answer,
    python: PythonVersion,
    mut plan: Option<(&Plan, String)>,
    own: &[String],
) -> Vec<String> {
    let replaced = plan.as_ref().map(|(plan, _)| replaceable(answer, plan)).unwrap_or_default();
    let is_kept = |line: &Wanted| !replaced.iter().any(|it| std::ptr::eq(*it, line));
    let (mut steps, mut needs_conda) = (Vec::new(), false);
    for (place, lines) in grouped(&answer.environment.asked, |(_, install)| &install.place) {
        let (kept, dropped): (Vec<&Wanted>, Vec<&Wanted>) = lines.iter().map(|it| it.0).partition(|it| is_kept(it));
        // Packages that are built on torch need it to be there.
        if lines[0].0.form == Form::Import {
            let by_plan = plan.take_if(|_| !dropped.is_empty()).map(|(_, command)| command);
            steps.splice(..0, by_plan.into_iter().chain(as_judged(&kept)));
            continue;
        }
        if !dropped.is_empty() {
            steps.extend(plan.take().map(|(_, command)| command));
        }
        // conda's CUDA is there only for its torch.
        if kept.iter().all(|line| !dropped.is_empty() && line.name.contains("cuda")) {
            continue;
        }
        if !lines[0].1.is_from_readme {
            steps.extend_from_slice(own);
            continue;
        }
        needs_conda |= lines[0].1.tool == Manager::Conda;
        let names = english::list(dropped.iter().map(|line| line.name.as_str()));
        let without = if dropped.is_empty() { String::new() } else { format!(", without {names}") };
        let index = answer.filled_in().filter(|(install, _)| install.place == *place && dropped.is_empty());
        let index = index.map(|(_, url)| format!(", with the index {url}")).unwrap_or_default();
        steps.push(format!("# the command at {}{without}{index}", answer.short(place)));
    }
    // A plan that was written into the files comes first, since the README's command lacks its index.
    let position = if is_left_to_reader(answer) { steps.len() } else { 0 };
    steps.splice(position..position, plan.map(|(_, command)| command));
    [opening(answer, python, needs_conda), steps].concat()
}

fn as_judged(lines: &[&Wanted]) -> Option<String> {
    if lines.is_empty() {
        return None;
    }
    let origin = lines.iter().find_map(|line| Origin::of_pin(&line.specifier)).unwrap_or_default();
    let named = Install::of(lines.iter().map(|line| format!("{}{}", line.name, line.specifier)));
    Some(pip_line(&Install { origin, ..named }))
}

/// Makes the environment and enters it.
fn opening(answer: &Answer, python: PythonVersion, needs_conda: bool) -> Vec<String> {
    let mut steps = Vec::new();
    if answer.project.form == Form::CondaEnvironment {
        let file = file_name(&answer.project.path);
        if python != answer.environment.system.python {
            steps.push(format!("# in {file}, ask for python={python}"));
        }
        steps.push(format!("conda env create -p ./env -f {}", quoted(file)));
    } else if needs_conda {
        steps.push(format!("conda create -p ./env python={python} pip"));
    } else {
        return vec![format!("python{python} -m venv .venv"), ". .venv/bin/activate".to_owned()];
    }
    steps.push("conda activate ./env".to_owned());
    steps
}
