//! CDI files that a driver upgrade has left behind.

use crate::checks::{
    AlsoJudges, AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable,
};
use crate::facts::StaleSpec;
use crate::question::Topic;
use crate::text::shell::quoted;

pub const STALE: Check = Check {
    topic: Topic::Containers,
    cause: "A CDI file names driver files that are gone.",
    found_when: "Warning: one of NVIDIA's CDI files names files that are gone, as it does after a driver upgrade",
    advice: "Run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`.",
    examines: &[Source::Host],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[AlsoJudges::Node],
    notes: Notes::Listed,
    // An engine may be set to read other folders.
    as_cause: AsCause { ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let engines = &case.machine()?.host.services.engines;
    if !engines.cdi_spec {
        return not_applicable("there is no CDI file");
    }
    let finding = |spec: &StaleSpec| {
        let fix = Fix::by_admin("Write it anew, as is needed after each driver upgrade:")
            .run(format!("sudo nvidia-ctk cdi generate --output={}", quoted(&spec.path)));
        Finding::new(Severity::Warning, "containers that get a GPU through CDI cannot start: its file is out of date")
            .gist("a CDI file is out of date")
            .you_may_see("cannot stat: No such file or directory")
            .evidence("File", &spec.path, "")
            .evidence_of("Gone", &spec.missing_paths, "")
            .fix(fix)
    };
    Ok(engines.stale_specs.iter().map(finding).collect())
}
