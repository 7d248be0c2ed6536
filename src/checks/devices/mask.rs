//! `CUDA_VISIBLE_DEVICES`. The driver says how many GPUs are left; the model says why.

use crate::checks::view::{Device, naming};
use crate::checks::{
    Absence, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Skip, Source,
    not_applicable, not_checked,
};
use crate::cuda::mask::{self, Flaw, Problem, VARIABLE};
use crate::facts::Change;
use crate::question::Topic;
use crate::text::english::{self, agree};
use crate::text::shell::assignment;

pub const HIDDEN: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA_VISIBLE_DEVICES hides some of the GPUs.",
    found_when: "Note: a valid `CUDA_VISIBLE_DEVICES` hides some GPUs",
    advice: "Number the GPUs from 0 in the program, since CUDA renumbers those that are left. Outside a job, `unset CUDA_VISIBLE_DEVICES` shows all.",
    examines: &[Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    as_cause: AsCause { note_confirms: true, accounts_for: Some(Absence::Masked), ..AsCause::USUAL },
    detector: Detector::Facts(hidden),
};

pub const EMPTY: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA_VISIBLE_DEVICES hides every GPU.",
    found_when: "Error: `CUDA_VISIBLE_DEVICES` is empty, `-1` or `NoDevFiles`, which hides every GPU",
    advice: "Run `unset CUDA_VISIBLE_DEVICES`, and find what sets it. In a job, ask the scheduler for a GPU.",
    examines: &[Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { accounts_for: Some(Absence::Masked), ..AsCause::USUAL },
    detector: Detector::Facts(empty),
};

pub const INVALID: Check = Check {
    topic: Topic::Devices,
    cause: "CUDA_VISIBLE_DEVICES has a bad entry.",
    found_when: "Error: `CUDA_VISIBLE_DEVICES` has a bad, repeated, quoted or out-of-range entry. Warning if a GPU is left",
    advice: "Print CUDA_VISIBLE_DEVICES where the program runs. It must list distinct numbers from 0, or UUIDs, with commas and no quotes.",
    examines: &[Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { accounts_for: Some(Absence::Masked), ..AsCause::USUAL },
    detector: Detector::Facts(invalid),
};

#[derive(Clone, Copy)]
enum Judgement<'a> {
    Valid,
    Empty,
    /// With no flaw, the driver refused a mask that the model accepts.
    Invalid(Option<&'a Flaw>),
}

fn judge<'a>(case: &'a Case) -> Result<(&'a str, Judgement<'a>), Skip> {
    let cuda = case.machine()?.cuda;
    let (Some(value), Some(reading)) = (case.facts.mask(), &case.mask) else {
        return not_applicable(format!("{VARIABLE} is not set"));
    };
    if case.devices.selectable().count() == 0 {
        return not_checked("there is no GPU for it to select");
    }
    let visible = case.devices.visible().count();
    let entries = value.trim_end_matches(',').split(',').count();
    let ends_list = |flaw: &&Flaw| flaw.problem != Problem::TrailingText;
    let flaw = match reading.flaws.iter().find(ends_list) {
        Some(flaw) if visible < entries => Some(flaw),
        _ => reading.flaws.first().filter(|flaw| flaw.problem == Problem::TrailingText && visible <= entries),
    };
    let is_refused = cuda.found_nothing() && case.facts.unmasked().is_some_and(|view| view.has_devices());
    let names_unusable =
        |it: &Device| case.mask_selects(it) && case.absence(it).is_some_and(|why| why != Absence::Masked);
    let judgement = match flaw {
        _ if visible == 0 && mask::asks_for_none(value) => Judgement::Empty,
        Some(flaw) => Judgement::Invalid(Some(flaw)),
        None if is_refused && !case.devices.iter().any(|it| names_unusable(it) && !it.is_mig_parent()) => {
            Judgement::Invalid(None)
        }
        None => Judgement::Valid,
    };
    Ok((value, judgement))
}

/// In a job the mask is the scheduler's, and is never widened beyond the grant.
fn fix(case: &Case) -> Fix {
    let Some(better) = case.devices.better_mask() else {
        return Fix::by_user(format!(
            "Ask the scheduler for a GPU, and remove any line that sets {VARIABLE}: the scheduler sets it."
        ));
    };
    let summary = match (&better, case.facts.job()) {
        (_, Some(_)) => "Go back to what this job was granted, and remove the line that changes it:",
        (Some(_), None) => "This is probably what was meant:",
        (None, None) => "Remove it, here and wherever it is set:",
    };
    Fix::by_user(summary)
        .run(assignment(VARIABLE, better.as_deref()))
        .tried(case.tried(&Change::Mask(better.map(Into::into))))
}

/// Lists a few hidden GPUs one by one, since the question is often which card is missing.
fn with_hidden(finding: Finding, hidden: &[&Device]) -> Finding {
    let finding = finding.on(hidden);
    if hidden.len() > 2 {
        return finding.evidence("Hidden", naming::gpus(hidden), "");
    }
    finding.evidence_of("Hidden", hidden.iter().map(|device| naming::whereabouts(device)), "")
}

fn share(case: &Case, hidden: &[&Device]) -> String {
    format!("{} of {}", hidden.len(), case.devices.selectable().count())
}

fn hidden(case: &Case) -> Outcome {
    let (value, judgement) = judge(case)?;
    let hidden = case.absent(Absence::Masked);
    if hidden.is_empty() || !matches!(judgement, Judgement::Valid) {
        return PASSED;
    }
    let is_numbered_otherwise = |it: &&Device| {
        it.instance.is_none() && it.nvml_index().is_some() && it.nvml_index() != case.devices.mask_index(it)
    };
    let whose = if hidden.iter().any(is_numbered_otherwise) { "nvidia-smi's " } else { "" };
    let fits_in_summary = value.len() <= 20;
    let summary = if fits_in_summary {
        format!("{VARIABLE}={value} hides {whose}{}", naming::gpus(&hidden))
    } else {
        format!("{VARIABLE} hides {}", naming::gpus(&hidden))
    };
    let finding = Finding::new(Severity::Note, summary)
        .gist(format!("{VARIABLE} hides {}", share(case, &hidden)))
        .you_may_see("Invalid device id")
        .evidence_if(!fits_in_summary, "Set to", value, "");
    let finding = with_hidden(finding, &hidden);
    Ok(vec![match case.facts.job() {
        Some(_) => finding.evidence("In a job", "the scheduler decides which GPUs are yours", ""),
        None => finding.fix(
            Fix::by_user("If that is not what you want:")
                .run(assignment(VARIABLE, None))
                .tried(case.tried(&Change::Mask(None))),
        ),
    }])
}

fn empty(case: &Case) -> Outcome {
    let (value, Judgement::Empty) = judge(case)? else { return PASSED };
    let state = if value.trim().is_empty() { "set but empty".to_owned() } else { format!("set to {value}") };
    let finding = Finding::error(format!("CUDA sees no GPU: {VARIABLE} is {state}"))
        .you_may_see("No CUDA GPUs are available")
        .evidence("Hidden", english::count(case.devices.selectable().count(), "GPU"), "")
        .on(&case.absent(Absence::Masked));
    Ok(vec![finding.fix(fix(case))])
}

fn invalid(case: &Case) -> Outcome {
    let (value, Judgement::Invalid(flaw)) = judge(case)? else { return PASSED };
    let hidden = case.absent(Absence::Masked);
    let visible = case.devices.visible().count();
    let total = case.devices.selectable().count();
    let (severity, effect, symptom) = match visible {
        0 => (Severity::Error, "CUDA sees no GPU".to_owned(), "No CUDA GPUs are available"),
        _ if hidden.is_empty() => {
            (Severity::Warning, format!("CUDA sees only {}", english::count(visible, "GPU")), "Invalid device id")
        }
        _ => (Severity::Warning, format!("CUDA sees {visible} of {total} GPUs"), "Invalid device id"),
    };
    let (fault, rule) = describe(case, value, flaw);
    let gist = if visible == 0 {
        format!("a bad {VARIABLE} hides every GPU")
    } else if hidden.is_empty() {
        format!("{VARIABLE} has a bad entry")
    } else {
        format!("a bad {VARIABLE} hides {}", share(case, &hidden))
    };
    let finding = Finding::new(severity, format!("{effect}: {VARIABLE} {fault}"))
        .gist(gist)
        .you_may_see(symptom)
        .evidence("Set to", value, "")
        .marking(flaw.map(|flaw| flaw.span.clone()))
        .evidence("Why", rule, "");
    // An entry may be out of range only because a GPU has dropped out, which is then the cause.
    let dropped_out =
        [Absence::UnknownToCuda, Absence::UnknownToDriver, Absence::NoInstances].map(|why| case.absent(why));
    let finding = match dropped_out.iter().find(|devices| !devices.is_empty()) {
        Some(devices) if hidden.is_empty() => finding.on(devices),
        _ if visible == 0 || hidden.is_empty() => finding.on(&hidden),
        _ => with_hidden(finding, &hidden),
    };
    Ok(vec![finding.fix(fix(case))])
}

/// What is wrong, as the end of a sentence about the variable, and the rule that it breaks.
fn describe(case: &Case, value: &str, flaw: Option<&Flaw>) -> (&'static str, String) {
    let Some(flaw) = flaw else {
        return if case.devices.iter().any(|device| device.is_mig_parent() && case.mask_selects(device)) {
            (
                "names a GPU that is in MIG mode",
                "only its instances can be named; `gpucheck devices` lists them".to_owned(),
            )
        } else {
            ("is refused by the driver", "CUDA works without it".to_owned())
        };
    };
    let entry = &value[flaw.span.clone()];
    let rest = if flaw.span.end < value.len() { ", and CUDA ignores everything after a bad entry" } else { "" };
    let (fault, rule) = match flaw.problem {
        Problem::Repeated => return ("names one GPU twice", "CUDA then rejects the whole list".to_owned()),
        Problem::TrailingText => {
            return (
                "has an entry that is more than a number",
                "only the leading number counts; write each GPU out, with commas".to_owned(),
            );
        }
        Problem::OutOfRange => ("names a GPU that does not exist", numbering(case)),
        Problem::Negative => ("has a negative entry", "numbers start at 0".to_owned()),
        Problem::UnknownUuid => ("names a UUID that is not here", "no GPU or MIG instance here has it".to_owned()),
        Problem::AmbiguousUuid => ("has a UUID that is too short", "it fits more than one GPU".to_owned()),
        Problem::MixedKinds => ("mixes numbers and UUIDs", "the first entry decides which kind counts".to_owned()),
        Problem::NotAnId if entry.trim().is_empty() => {
            ("has an empty entry", "two commas have nothing between them".to_owned())
        }
        Problem::NotAnId if entry.contains(['"', '\'', '“', '”', '‘', '’', '[', '(']) => {
            ("has quotes or brackets in its value", "they are not part of the syntax".to_owned())
        }
        Problem::NotAnId if entry.eq_ignore_ascii_case("all") => {
            ("does not take \"all\"", "unset, it shows every GPU".to_owned())
        }
        Problem::NotAnId => {
            ("has an entry that is no GPU", "each must be a number or begin with GPU- or MIG-".to_owned())
        }
    };
    (fault, format!("{rule}{rest}"))
}

fn numbering(case: &Case) -> String {
    let mut indices: Vec<u32> = case.devices.candidates().iter().filter_map(|candidate| candidate.index).collect();
    indices.sort_unstable();
    let is_confined = case.devices.iter().any(|device| case.absence(device) == Some(Absence::UnknownToDriver));
    let host = case.facts.host.as_ref();
    let place = match (host.and_then(|host| host.container), case.facts.job()) {
        (Some(_), _) => "a container numbers its own GPUs from 0, so here ",
        (None, Some(_)) if is_confined => "this job's GPUs are numbered from 0, so here ",
        _ => "",
    };
    format!("{place}the {} {}", agree(&indices, "only GPU is", "GPUs are"), english::ranges(indices.iter().copied()))
}
