//! A project that its installer would refuse.

use super::advice;
use super::together::about;
use crate::checks::view::project::plan::Impossible;
use crate::checks::view::project::{Answer, Clash, ClashKind, PythonChoice, Shortfall, Unavailable, some_of};
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, Severity, Source, not_applicable,
};
use crate::facts::project::Form;
use crate::packaging::known::Known;
use crate::packaging::resolve::{Demand, Obstacle};
use crate::packaging::{older, published, version};
use crate::question::Topic;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "What the project asks for cannot be installed together, or on this Python.",
    found_when: "Error: a project's pins rule each other out, or a release that it needs has no wheel for its Python or glibc, or a line is invalid or names a file that is not there, or its indexes lack a package or hold only a placeholder, or a later install replaces the framework that its torchvision or JAX's plug-in is built on. Warning: a release without a wheel for its Python would be compiled, and is hard to compile",
    advice: "Change one of the pins, or the Python. `gpucheck recommend FOLDER` says which.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

const DEMANDS_SHOWN: usize = 6;

fn run(case: &Case) -> Outcome {
    if case.answers.is_empty() {
        return not_applicable("no requirement was given");
    }
    let conflicts = case.answers.iter().filter_map(|answer| of_answer(case, answer));
    let unavailable = case.answers.iter().flat_map(|answer| &answer.unavailable).map(of_unavailable);
    let refusals = conflicts.chain(unavailable).map(|it| it.unmet_if(case.question.expect_fit.is_some()));
    Ok(refusals.chain(case.answers.iter().filter_map(|answer| without_wheels(case, answer))).collect())
}

/// All have one cause and one fix, so the surest stands for the rest.
fn without_wheels(case: &Case, answer: &Answer) -> Option<Finding> {
    let mut all = answer.environment.without_wheels();
    all.sort_by_key(|it| it.shortfall != Shortfall::Refused);
    let (first, others) = all.split_first()?;
    let summary = format!("{} has no wheel for Python {}", first.title, answer.environment.system.python);
    let doubt = |summary| Finding { leaves_incomplete: true, ..Finding::new(Severity::Warning, summary) };
    let finding = match first.shortfall {
        Shortfall::Refused => {
            Finding::error(summary).certainty(Certainty::Likely).you_may_see("No matching distribution found")
        }
        Shortfall::Compiled => doubt(format!("{summary}, and may not compile")),
        Shortfall::NotKnown => doubt(format!("{summary} in the tables of {}", published::date())),
    };
    let others = Vec::from_iter(others.iter().map(|it| it.title.clone()));
    let finding = if others.is_empty() { finding } else { finding.evidence("Nor has", some_of(&others), "") };
    Some(about(case, answer, first.path.clone(), first.line, finding))
}

/// It is only likely, since the user's own settings may name another index.
fn of_unavailable(Unavailable { place, summary, advice }: &Unavailable) -> Finding {
    Finding::error(summary)
        .certainty(Certainty::Likely)
        .evidence_of("Asked for in", *place, "")
        .fix(Fix::by_user(advice))
}

fn of_answer(case: &Case, answer: &Answer) -> Option<Finding> {
    let python = answer.environment.system.python;
    let finding = if let PythonChoice::Assumed(Some(asked)) = answer.python {
        Finding::error(format!("the project does not install on Python {python}"))
            .evidence("It requires", format!("Python {}", asked.specifier), asked.place.as_str())
            .fix(Fix::by_user("Use a Python that it allows."))
    } else if let (Some(words), None) = (answer.refusal(), &answer.environment.clash) {
        Finding::error("the requirements cannot be installed together")
            .evidence("Installer", words, "")
            .fix(Fix::by_user("Change one of the lines that it names."))
    } else {
        let finding = of_clash(answer, answer.environment.clash.as_ref()?);
        finding.fix(match answer.plan() {
            // Removing that package, as its own finding says, would leave this one.
            Err(Impossible::GpuTooOld { .. } | Impossible::NoCode { .. } | Impossible::NoWheel { .. }) => {
                Fix::by_user("Change one of the lines that disagree.")
            }
            _ => advice::project::fix(case, answer),
        })
    };
    Some(finding)
}

fn of_clash(answer: &Answer, clash: &Clash) -> Finding {
    let (name, system) = (&clash.conflict.name, answer.environment.system);
    let demands = || clash.conflict.demands.iter().filter(|demand| !demand.specifiers.is_empty());
    let asked = demands().next().map_or_else(|| name.clone(), |demand| format!("{name}{}", demand.specifiers));
    let finding = match clash.conflict.obstacle {
        _ if clash.kind == ClashKind::OwnIndexMissing => {
            let lack =
                if name == Known::Jaxlib.name() { "is not on PyPI" } else { "needs a jaxlib that is not on PyPI" };
            let extras = clash.conflict.demands.iter().flat_map(|it| &it.extras);
            let with = extras.map(|extra| format!(" with the extra {extra}")).next().unwrap_or_default();
            Finding::error(format!("{asked}{with} {lack}"))
                .you_may_see("No matching distribution found for jaxlib")
                .evidence("Unless", format!("a line of its own, or the command, has `-f {}`", older::JAX_INDEX), "")
        }
        _ if let ClashKind::Replacement(part) = clash.kind => {
            let message = match part {
                Known::Torchvision => "operator torchvision::nms does not exist",
                _ => "it is not compatible with the installed jaxlib version",
            };
            Finding::error(format!("a later install replaces the {name} that {part} is built on")).you_may_see(message)
        }
        Obstacle::Python(pythons) => Finding::error(format!("{asked} has no wheel for Python {}", system.python))
            .you_may_see("No matching distribution found")
            .evidence("Wheels for", format!("Python {pythons}"), ""),
        Obstacle::Glibc(needed) => Finding::error(format!("{asked} has no wheel for this system's glibc"))
            .you_may_see("No matching distribution found")
            .evidence("It needs", format!("glibc {}.{} or newer", needed.0, needed.1), ""),
        Obstacle::Versions | Obstacle::NotAdmitted => {
            Finding::error(format!("the requirements cannot be installed together, since they disagree on {name}"))
                .you_may_see("ResolutionImpossible")
        }
    };
    let add = |finding: Finding, demand: &Demand| {
        let line = clash.lines.get(demand.root).filter(|line| line.form != Form::CommandLine);
        let place = line.map_or("", |line| answer.short(&line.place));
        let need = format!("{name}{}", demand.specifiers).replace(' ', "");
        match &demand.by {
            Some((by, Some(version))) => finding.evidence("Needed", format!("{need}, by {by} {version}"), place),
            Some((by, None)) => finding.evidence("Needed", format!("{need}, by {by}"), place),
            None => finding.evidence("Asked for", need, place),
        }
    };
    // A dozen packages may ask for it, of which two disagree.
    let is_at_odds = |one: &&Demand| demands().any(|other| version::are_disjoint(&one.specifiers, &other.specifiers));
    let at_odds = Vec::from_iter(demands().filter(is_at_odds));
    let shown = if at_odds.is_empty() { demands().collect() } else { at_odds };
    shown.into_iter().take(DEMANDS_SHOWN).fold(finding, add)
}
