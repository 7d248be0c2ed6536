//! What to ask for in place of builds that are not installed yet.

use super::{capabilities, is_only_slow, published};
use crate::checks::install::project::edit;
use crate::checks::view::Judged;
use crate::checks::view::project::Answer;
use crate::checks::view::project::plan::Impossible;
use crate::checks::{Case, Fix, Syntax};
use crate::cuda::fit::KEEP_COMPILED_CODE;
use crate::cuda::{images, releases};
use crate::packaging::choose::{Wish, choose};
use crate::packaging::offer::Needs;
use crate::text::shell::quoted;
use crate::text::{english, within};

pub fn replacement(case: &Case, judged: &Judged) -> Fix {
    if judged.is_base_image() {
        return other_base(case, judged);
    }
    let Some(answer) = case.answer_of(judged.target) else {
        let others = match &judged.build.listed_with[..] {
            [] => String::new(),
            names => format!("Its lines for {} must change too. ", english::list(names)),
        };
        return Fix::by_user(format!(
            "{others}This report does not hold the project's requirements. Where its files are, ask what to install:"
        ))
        .run(format!("gpucheck recommend {}", quoted(&judged.target.path)));
    };
    if is_only_slow(case, judged) {
        return Fix::by_user("Keep what the driver compiles, so that only the first start is slow:")
            .run(KEEP_COMPILED_CODE);
    }
    fix(case, answer)
}

/// One plan for all of a project's findings.
pub fn fix(case: &Case, answer: &Answer) -> Fix {
    let fix = match answer.plan() {
        Ok(plan) => edit(answer, plan),
        Err(impossible) => obstacle(case, answer, impossible),
    };
    published::dated(case, Fix { is_shared: !fix.commands.is_empty(), ..fix })
}

fn obstacle(case: &Case, answer: &Answer, impossible: &Impossible) -> Fix {
    match impossible {
        Impossible::GpuTooOld { package, place, floor } => Fix::by_user(format!(
            "No build of {package} runs below compute capability {floor}. Remove it at {} if the program can do without it, or use a newer GPU.",
            answer.short(place)
        )),
        Impossible::NoCode { package, place } => Fix::by_user(format!(
            "No release of {package} has code for it. Remove it at {} if the program can do without it, or compile it with this GPU added to its setup.py.",
            answer.short(place)
        )),
        Impossible::NoWheel { package, place, python } => Fix::by_user(format!(
            "The rest would suit with Python {python}, but no later release of {package} is known to have a wheel for that. Remove it at {} if the program can do without it, and ask again.",
            answer.short(place)
        )),
        Impossible::NoBuild(families) => {
            let gpus = capabilities(case, true);
            let needs = Needs { platform: answer.platform(), ..published::needs(case, None, &gpus) };
            for wish in families.iter().map(|&family| Wish { accepts_bare: true, ..Wish::any(family) }) {
                if let Err(obstacle) = choose(&wish, needs) {
                    return published::explained(case, &wish, needs, &obstacle);
                }
            }
            match families[..] {
                [] => Fix::by_user("Change one of the lines that disagree."),
                [only] => Fix::by_user(format!(
                    "No {only} that suits is known to install beside the rest. `gpucheck recommend {only}` gives one for an environment of its own."
                )),
                _ => Fix::by_user(format!(
                    "No releases of {} that suit are known to install together. Keep an environment for each.",
                    english::list(families)
                )),
            }
        }
    }
}

fn other_base(case: &Case, base: &Judged) -> Fix {
    let (tag, place) = (base.version().unwrap_or_default(), within(&base.target.path, &base.build.path));
    let flavour = ["base", "runtime"].into_iter().find(|flavour| tag.contains(flavour)).unwrap_or("devel");
    let level = case.hardware.driver.as_ref().and_then(|driver| driver.cuda);
    let cuda = releases::newest_toolkit(&capabilities(case, true), level);
    match cuda.and_then(|cuda| images::base(cuda, flavour, Some(tag))) {
        Some(image) if tag.contains("ubuntu") && !tag.contains("cudnn") => {
            let system = image.rsplit('-').next().unwrap_or_default();
            let change =
                if tag.ends_with(system) { String::new() } else { format!(", which also changes it to {system}") };
            Fix::by_user(format!("Upgrade the driver, or name this base at {place}{change}:"))
                .write(Syntax::Plain, [image])
        }
        _ => Fix::by_user(format!(
            "Upgrade the driver, or name a base for {} at {place}.",
            cuda.map_or("an older CUDA".to_owned(), |cuda| format!("CUDA {cuda}"))
        )),
    }
}
