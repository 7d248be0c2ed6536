//! A job script that sbatch does not take.

use super::request;
use super::script::for_each_file;
use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
};
use crate::question::Topic;
use crate::slurm::directive::Refusal;
use crate::slurm::script::{SbatchAnswer, Script};
use crate::text::shell::quoted;

pub const CHECK: Check = Check {
    topic: Topic::Jobs,
    cause: "The job script is not a file that sbatch takes.",
    found_when: "Error: `sbatch --test-only` refuses the script; or, where there is no sbatch, it has DOS line breaks, no `#!` at its very start, or a malformed or misspelt directive. Warning for an option that only a plug-in could have",
    advice: "Run `dos2unix` on it, and begin it with `#!/bin/bash`.",
    examines: &[Source::Targets],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::JobScripts],
    notes: Notes::Listed,
    // The message is seldom about the script that was named as a target.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let judge = |path: &str, script: &Script| match &script.sbatch {
        Some(SbatchAnswer::Accepted) => Vec::new(),
        _ if script.scheduler.is_some() => Vec::new(),
        answer => {
            let (own, said) = (finding(path, script).or_else(|| unknown_option(script)), answer.as_ref());
            let Some(SbatchAnswer::Refused(words)) = said else { return Vec::from_iter(own) };
            if own.is_none() && request::explains_refusal(case, script) {
                return Vec::new();
            }
            let fix = || {
                Fix::by_user("Mend that, unless you give sbatch more options yourself. To ask it again:")
                    .run(format!("sbatch --test-only {}", quoted(path)))
            };
            let finding = own.unwrap_or_else(|| Finding::error("is refused by sbatch").fix(fix()));
            vec![Finding { severity: Severity::Error, symptom: None, ..finding }.evidence("sbatch says", words, "")]
        }
    };
    for_each_file(case, judge, |_| None)
}

fn unknown_option(script: &Script) -> Option<Finding> {
    let (line, meant) = script.unknown_options.iter().min_by_key(|(_, meant)| meant.is_none())?;
    let finding = match meant {
        Some(meant) => Finding::error(format!("misspells an option on line {line}, so sbatch refuses it"))
            .fix(Fix::by_user(format!("Write --{meant}."))),
        None => Finding::new(Severity::Warning, format!("has an option on line {line} that is not sbatch's own"))
            .fix(Fix::by_user("Unless a plug-in of the site's adds it, take it out.")),
    };
    Some(finding.you_may_see("sbatch: unrecognized option"))
}

fn finding(path: &str, script: &Script) -> Option<Finding> {
    const NO_SCRIPT: &str = "This does not look like a batch script";
    let path = quoted(path);
    let plain =
        || Fix::by_user("Save it as plain Unix text:").run(format!(r"sed -i '1s/^\xEF\xBB\xBF//; s/\r$//' {path}"));
    let (fault, symptom, fix) = match script.refusal? {
        Refusal::DosLineBreaks => ("has DOS line breaks".to_owned(), "Batch script contains DOS line breaks", plain()),
        Refusal::ByteOrderMark => ("begins with a byte-order mark".to_owned(), NO_SCRIPT, plain()),
        Refusal::Utf16 => (
            "is saved as UTF-16".to_owned(),
            NO_SCRIPT,
            Fix::by_user("Save it as UTF-8, with no byte-order mark and with Unix line breaks."),
        ),
        Refusal::NoInterpreter => (
            "does not begin with #!".to_owned(),
            NO_SCRIPT,
            Fix::by_user("Name its interpreter on the first line:")
                .run(format!(r"sed -i '1i #!/bin/bash' {path} && sed -i 's/\r$//' {path}")),
        ),
        Refusal::OpenQuote(line) => {
            (format!("leaves a quote open on line {line}"), "Unmatched `\"`", Fix::by_user("Close it, or take it out."))
        }
        Refusal::ExclusiveOptions(line) => (
            format!("has an option on line {line} that excludes an earlier one"),
            "are mutually exclusive",
            Fix::by_user("Ask for processors in one way, and for memory in one way."),
        ),
        Refusal::MalformedRequest(line) => (
            format!("has a malformed GPU request on line {line}"),
            "Invalid generic resource (gres) specification",
            Fix::by_user("Write it as --gres=gpu:2, --gres=gpu:a100:2 or -G 2."),
        ),
        Refusal::StrayWord(line) => (
            format!("has a word on line {line} that is no option"),
            "Invalid directive found in batch script",
            Fix::by_user("Write no space around `=`, quote a value that has spaces, and begin a comment with `#`."),
        ),
    };
    Some(Finding::error(format!("{fault}, so sbatch refuses it")).you_may_see(symptom).fix(fix))
}
