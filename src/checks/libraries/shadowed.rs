//! A copy of a library that loads in place of the right one.

use super::{fix_from, loadings, message, what_is_lacking, with_version};
use crate::checks::{AsCause, Case, Check, CheckId, Detector, Finding, Fix, Notes, Outcome, Severity, Source};
use crate::cuda::libraries::Rule;
use crate::facts::{Breakage, LoadedLibrary, Loading};
use crate::question::Topic;
use crate::text::file_name;

pub const CHECK: Check = Check {
    topic: Topic::Libraries,
    cause: "The wrong copy of a library loads in place of the right one.",
    found_when: "Error: a copy that lacks a needed symbol or version wins over one that has it. Warning if a different copy wins over the program's own, but provides everything",
    advice: "Try with LD_LIBRARY_PATH and LD_PRELOAD unset and CUDA modules unloaded. `gpucheck libs` shows which copy wins.",
    examines: &[Source::Targets],
    restated_by: &[CheckId::LibraryVersionsMixed],
    may_cause: &[CheckId::ImportFailed],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause::USUAL,
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    Ok(loadings(case)?.into_iter().filter_map(|(_, loading)| finding(case, loading)).collect())
}

/// Whether `breakage` is a lack of this library that another copy would cure.
pub(super) fn is_cause_of(library: &LoadedLibrary, breakage: &Breakage) -> bool {
    library.is_curable()
        && breakage.soname == library.soname
        && what_is_lacking(breakage).is_some()
        && !breakage.no_copy_would_do
}

/// One module or variable usually displaces several libraries, so each target gets one finding, led by the worst.
fn finding(case: &Case, loading: &Loading) -> Option<Finding> {
    let displaced: Vec<&LoadedLibrary> =
        loading.libraries.iter().filter(|library| library.displaced().is_some()).collect();
    let lead = displaced.iter().find(|library| library.is_curable()).or(displaced.first())?;
    let (soname, right) = (&lead.soname, lead.displaced()?);
    let source = match (&lead.environment_module, lead.rule) {
        (Some(module), _) => format!("from module {module}"),
        (None, Rule::LibraryPath | Rule::Preload | Rule::PreloadFile) => format!("on {}", lead.rule),
        (None, Rule::Cache | Rule::DefaultFolder) => "of the system".to_owned(),
        (None, Rule::Rpath | Rule::Runpath | Rule::Path) => "that loads first".to_owned(),
    };
    let finding = match loading.breakages.iter().find(|breakage| is_cause_of(lead, breakage)) {
        Some(breakage) => {
            Finding::error(format!("the {soname} {source} breaks {}", file_name(&breakage.needed_by_path)))
                .you_may_see(message(breakage))
                .evidence_of("It lacks", what_is_lacking(breakage), "")
        }
        None => Finding::new(Severity::Warning, format!("the {soname} {source} loads in place of the program's own")),
    };
    let why = match lead.rule {
        Rule::Cache | Rule::DefaultFolder => "nothing points the loader to the other".to_owned(),
        Rule::Preload | Rule::PreloadFile => format!("{} is loaded before anything else", lead.rule),
        Rule::Path => "it is opened by its path".to_owned(),
        rule => format!("the loader searches {rule} first"),
    };
    // An entry is worth showing only if the path above does not give it away.
    let entry = lead.entry_path.as_deref().filter(|entry| !entry.starts_with('/'));
    let entry =
        entry.map(|entry| if entry.is_empty() { "an empty one, which means the working directory" } else { entry });
    let others: Vec<&str> =
        displaced.iter().map(|library| library.soname.as_str()).filter(|other| other != soname).collect();
    let by_hand = || {
        Fix::by_user(
            "No change of LD_LIBRARY_PATH or LD_PRELOAD cures it. Reinstall, so that all parts come from one CUDA release.",
        )
    };
    let finding = finding
        .evidence("Loads", with_version(&lead.winner), "")
        .evidence("Instead of", with_version(right), "")
        .evidence("Why", why, "")
        .evidence_of("Entry", entry, "")
        .evidence_list("Likewise", others, "");
    Some(finding.fix(loading.remedy.as_ref().map_or_else(by_hand, |remedy| fix_from(case, loading, remedy))))
}
