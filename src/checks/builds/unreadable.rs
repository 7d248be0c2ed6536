//! Files in a target that cannot be judged, or cannot run on this processor.

use super::read;
use crate::checks::{Case, Check, Finding, Outcome, Severity, Topic, not_applicable, words};
use crate::facts::{Chosen, Target, Unread};

pub const FILE: Check = Check {
    id: "file-unreadable",
    topic: Topic::Builds,
    about: "Warning: a file in a named target is damaged or unreadable, and so was not judged. Note if the target was not named",
    explains: &[],
    always_shown: true,
    run: file,
};

pub const FOREIGN: Check = Check {
    id: "foreign-processor",
    topic: Topic::Builds,
    about: "Error: a build is for another kind of CPU than this machine's. Note where the hardware is assumed, or a whole folder is read",
    explains: &[],
    always_shown: true,
    run: foreign,
};

const SHOWN: usize = 20;

fn file(case: &Case) -> Outcome {
    let Some(targets) = case.facts.targets.as_ref().filter(|targets| !targets.is_empty()) else {
        return not_applicable("there is no target");
    };
    let finding = |target: &Target| {
        let all = words::grouped(target.refusal.iter().chain(&target.unread), |unread| &unread.path);
        let unread: Vec<&Unread> = all.into_iter().map(|(_, same)| same[0]).collect();
        let severity = if target.chosen == Chosen::Named { Severity::Warning } else { Severity::Note };
        let finding = match unread[..] {
            [] => return None,
            [only] => Finding::new(severity, format!("{} was not judged", only.path))
                .gist("one file was not judged")
                .evidence("Why", &only.message, ""),
            _ => Finding::new(severity, format!("{} files were not judged", unread.len()))
                .evidence_of("File", unread.iter().take(SHOWN).map(|it| format!("{}: {}", it.path, it.message)), "")
                .evidence_of(
                    "File",
                    (unread.len() > SHOWN).then(|| format!("{} more, which --json lists", unread.len() - SHOWN)),
                    "",
                ),
        };
        // With nothing else to go by, the question has not been answered.
        Some(Finding { leaves_incomplete: target.chosen == Chosen::Named && target.builds.is_empty(), ..finding })
    };
    Ok(targets.iter().filter_map(finding).collect())
}

fn foreign(case: &Case) -> Outcome {
    let builds = read(case, |_| true)?;
    let findings = builds.iter().filter_map(|judged| {
        let (file, machine) =
            judged.build.files.iter().find_map(|file| Some((file, file.foreign_machine.as_ref()?)))?;
        // Folders and packages may carry files for several processors.
        let is_one_of_many =
            judged.target.builds.len() > 1 || judged.build.files.iter().any(|it| it.foreign_machine.is_none());
        let severity = if case.hardware.is_assumed || is_one_of_many { Severity::Note } else { Severity::Error };
        let summary = format!("{} is built for {machine}, and does not run on this machine's processor", judged.name());
        Some(Finding::new(severity, summary).you_may_see("Exec format error").evidence("File", &file.path, ""))
    });
    Ok(findings.collect())
}
