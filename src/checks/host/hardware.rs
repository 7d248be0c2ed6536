//! Faults of the host that show up as random crashes in GPU programs.

use super::reading;
use crate::checks::{
    AlsoJudges, AsCause, Case, Certainty, Check, Detector, Finding, Fix, InPaste, Notes, Outcome, PASSED, RuledOutBy,
    Severity, Source, not_checked,
};
use crate::facts::{Event, Pasted};
use crate::question::Topic;

pub const MEMORY: Check = Check {
    topic: Topic::Host,
    cause: "The host's memory or processor makes errors.",
    found_when: "Warning: the host has logged a machine check in the last week, an uncorrected memory error or ten corrected ones a day. Note for fewer",
    advice: "Turn off any memory overclock (XMP, EXPO) and run memtest86+. Suspect this if unrelated programs crash too.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(memory),
};

pub const PROCESSOR: Check = Check {
    topic: Topic::Host,
    cause: "The processor is of a kind that can degrade and crash programs at random.",
    found_when: "Note: an Intel desktop processor of the 13th or 14th generation that can degrade. Warning with microcode before 0x12f. A lead, never a verdict",
    advice: "Update the BIOS and use Intel's default power settings. Suspect this if crashes move about and stop at lower clocks.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, in_paste: Some(processor_in_paste), ..AsCause::USUAL },
    detector: Detector::Facts(processor),
};

const MANY_CORRECTED_A_DAY: u64 = 10;
const WEEK: u64 = 7 * 86_400;
/// The first microcode with all of Intel's mitigations for Vmin shift.
const MITIGATED_MICROCODE: u32 = 0x12f;

fn memory(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let errors = host.resources.memory_errors.get();
    let machine_checks = host.logged().find(|it| it.event == Event::MachineCheck);
    let days = (host.uptime_seconds.unwrap_or(0) / 86_400).max(1);
    let severity = match errors.map(|it| (it.uncorrected, it.corrected)) {
        Some((uncorrected, corrected)) if uncorrected > 0 || corrected / days >= MANY_CORRECTED_A_DAY => {
            Severity::Warning
        }
        // A corrected error is logged too, and a few are normal in a server's life.
        Some((_, 1..)) => Severity::Note,
        _ if machine_checks.is_some_and(|it| it.age_seconds.is_none_or(|age| age < WEEK)) => Severity::Warning,
        _ if machine_checks.is_some() => Severity::Note,
        Some(_) => return PASSED,
        None => return not_checked("this machine's memory does not report errors"),
    };
    let counted = errors.filter(|it| it.corrected > 0 || it.uncorrected > 0);
    let finding = Finding::new(severity, "the host's memory or processor has reported errors")
        .certainty(Certainty::Possible)
        .evidence_of(
            "Since boot",
            counted.map(|it| format!("{} corrected, {} uncorrected", it.corrected, it.uncorrected)),
            "EDAC",
        )
        .evidence_of("Kernel log", machine_checks.map(|it| format!("lines about machine checks: {}", it.times)), "")
        .fix(Fix::by_admin(
            "Turn off any memory overclock (XMP, EXPO), run memtest86+, and replace a module that fails.",
        ));
    Ok(vec![finding])
}

/// The desktop parts of 65 W or more. Laptop and Xeon parts share their CPUID, so only the name tells.
fn can_degrade(model: &str) -> bool {
    if !model.contains("Intel") {
        return false;
    }
    let part = model.split_whitespace().find_map(|word| word.split_once('-'));
    match part.and_then(|(tier, number)| Some((tier, number.split_at_checked(5)?))) {
        Some(("i9" | "i7", ("13900" | "14900" | "13700" | "14700" | "13790" | "14790", suffix))) => {
            ["", "K", "KF", "KS", "F"].contains(&suffix)
        }
        Some(("i5", ("13600" | "14600", suffix))) => ["K", "KF"].contains(&suffix),
        _ => false,
    }
}

fn processor(case: &Case) -> Outcome {
    let (_, processor) = reading(case, "/proc/cpuinfo", |it| &it.processor)?;
    if !can_degrade(&processor.model) {
        return PASSED;
    }
    let is_old = processor.microcode.is_some_and(|revision| revision < MITIGATED_MICROCODE);
    let microcode = match processor.microcode {
        Some(revision) if is_old => format!("{revision:#x}; Intel's mitigations need {MITIGATED_MICROCODE:#x}"),
        Some(revision) => format!("{revision:#x}, which prevents further damage but repairs none"),
        None => "not shown here".to_owned(),
    };
    let test = "If programs crash at random, see whether lower clocks stop it, and claim on Intel's extended warranty.";
    let name = processor.model.split_whitespace().find(|word| word.contains('-')).unwrap_or_default();
    let finding = Finding::new(
        if is_old { Severity::Warning } else { Severity::Note },
        format!("the {name} is of a kind that can degrade and crash programs at random"),
    )
    .gist(format!("the {name} may be unstable"))
    .certainty(Certainty::Possible)
    .evidence("Microcode", microcode, "")
    .evidence("Caution", "this is a lead; nothing shows that this one is faulty", "")
    .fix(Fix::by_admin(if is_old {
        format!("Update the BIOS, and use Intel's default power settings. {test}")
    } else {
        test.to_owned()
    }));
    Ok(vec![finding])
}

fn processor_in_paste(pasted: &Pasted) -> Option<InPaste> {
    let model = pasted.processor.as_ref()?;
    if !can_degrade(model) {
        return Some(InPaste::RuledOut);
    }
    let lead =
        Finding::new(Severity::Warning, "the processor is of a kind that can degrade and crash programs at random");
    Some(InPaste::Lead(lead.certainty(Certainty::Possible).evidence("Processor", model, "pasted")))
}
