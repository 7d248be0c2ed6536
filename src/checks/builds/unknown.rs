//! What is asked for, and cannot be judged before it is installed.

use super::unreadable::not_judged;
use crate::checks::{AlsoJudges, AsCause, Case, Check, Detector, Finding, Notes, Outcome, Source, not_applicable};
use crate::facts::{Chosen, Target};
use crate::question::Topic;
use crate::text::within;

pub const CHECK: Check = Check {
    topic: Topic::Builds,
    cause: "What a requirement would install is not known.",
    found_when: "Warning, and the verdict is `incomplete`: a file, line, package or index of a project was not read or is not known, and could change the answer. Note if the target was not named",
    advice: "Add `--resolve`; or install it, and give gpucheck its environment or its image.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::AnyTarget],
    notes: Notes::Shown,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let targets = || case.targets();
    let findings: Vec<Finding> = targets().flat_map(of_target).collect();
    if findings.is_empty() && targets().flat_map(|target| &target.builds).all(|build| build.listing.is_none()) {
        return not_applicable("no requirement was given");
    }
    Ok(findings)
}

fn of_target(target: &Target) -> impl Iterator<Item = Finding> {
    target.unread.iter().filter(|unread| unread.is_unknown_release).map(move |unknown| {
        let finding = not_judged(target, format!("{} was not judged in full", unknown.path))
            .gist(format!("{} was not judged in full", within(&target.path, &unknown.path)))
            .evidence("Why", &unknown.message, "");
        // Whatever else was judged, this could change the answer.
        Finding { leaves_incomplete: target.chosen == Chosen::Named, ..finding }
    })
}
