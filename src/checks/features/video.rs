//! Whether NVENC and NVDEC can be used.

use super::required::undecided;
use crate::checks::driver::remedies;
use crate::checks::view::{Device, naming};
use crate::checks::{
    AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, RuledOutBy, Severity, Source, not_applicable,
    not_checked,
};
use crate::collections::grouped;
use crate::facts::{Fact, Gap, Video};
use crate::question::{Feature, Topic};
use crate::text::english::{self, agree};

pub const CHECK: Check = Check {
    topic: Topic::Features,
    cause: "The GPU's video encoder or decoder cannot be used.",
    found_when: "Error with `--require video`, or where a message points to it: NVENC's or NVDEC's library is lacking, or no encoder session opens. Not looked at otherwise",
    advice: "In a container, add `video` to NVIDIA_DRIVER_CAPABILITIES. Otherwise upgrade the driver, and check that the model has the codec.",
    examines: &[Source::Cuda],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    // The program may want a codec or an interface that was not tried.
    as_cause: AsCause { note_confirms: true, ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

#[derive(PartialEq)]
enum Refusal {
    NoEncoder,
    NoSession,
}

fn run(case: &Case) -> Outcome {
    let is_required = case.question.features.contains(&Feature::Video);
    let unknown = |why: String| if is_required { Ok(vec![undecided(Feature::Video, &why)]) } else { not_checked(why) };
    let video = match &case.facts.video {
        None if !is_required => return not_applicable("nothing asks for video"),
        _ if case.devices.visible().count() == 0 && is_required => {
            return Ok(vec![Finding::error("there is no video encoding: CUDA sees no GPU").unmet_if(true)]);
        }
        _ if case.devices.visible().count() == 0 => return not_checked("CUDA sees no GPU"),
        None => return unknown("the libraries were not asked".to_owned()),
        Some(video) => video,
    };
    let found = lacking_library(case, video).map_or_else(|| refusals(case, video), |finding| vec![finding]);
    if !found.is_empty() {
        return Ok(found.into_iter().map(|finding| finding.unmet_if(is_required)).collect());
    }
    let has_no_session = |device: &&Device| session(video, device).and_then(Fact::known).is_none();
    let untried: Vec<&Device> = case.devices.visible().filter(has_no_session).collect();
    let Some(first) = untried.first() else { return PASSED };
    match session(video, first).and_then(Fact::gap).or(video.interface.gap()) {
        Some(gap) => unknown(gap.to_string()),
        None => unknown(format!("no context was made on {}", naming::gpus(&untried))),
    }
}

/// Whether an encoder session opened on `device`. `None` if none was tried.
fn session<'a>(video: &'a Video, device: &Device) -> Option<&'a Fact<bool>> {
    video.sessions.iter().find(|(ordinal, _)| Some(*ordinal) == device.ordinal()).map(|(_, opened)| opened)
}

fn lacking_library(case: &Case, video: &Video) -> Option<Finding> {
    let libraries = [("libnvidia-encode.so.1", &video.encoder), ("libnvcuvid.so.1", &video.decoder)];
    let lacking: Vec<_> = libraries
        .iter()
        .filter_map(|(name, library)| Some((name, library.gap().filter(|gap| **gap != Gap::NotReached)?)))
        .collect();
    let (_, gap) = lacking.first()?;
    let host = case.facts.host.as_ref()?;
    let fix = remedies::add_part(
        host,
        case.facts.driver_version(),
        "video",
        &["libnvidia-encode", "libnvidia-decode"],
        "libnvidia-encode1 libnvcuvid1",
    );
    let finding = Finding::new(Severity::Note, "the driver's video libraries cannot be loaded")
        .you_may_see(format!("Cannot load {}", lacking[0].0))
        .evidence("Missing", english::list(lacking.iter().map(|(name, _)| name)), "")
        .evidence_if(**gap != Gap::Absent, "The loader", gap, "");
    Some(finding.fix(fix))
}

/// The codes are those of NVENCSTATUS in nvEncodeAPI.h. A GeForce past its limit of sessions gives either of the last two.
fn refusals(case: &Case, video: &Video) -> Vec<Finding> {
    let refusal = |device: &&Device| match session(video, device)?.gap()? {
        Gap::Refused { call, code: 1 | 2 } if call.starts_with("nvEnc") => Some(Refusal::NoEncoder),
        Gap::Refused { call, code: 10 | 21 } if call.starts_with("nvEnc") => Some(Refusal::NoSession),
        _ => None,
    };
    let finding = |(refusal, devices): (Option<Refusal>, Vec<&Device>)| {
        let (names, has) = (naming::gpus(&devices), agree(&devices, "has", "have"));
        let (summary, fix) = match refusal? {
            Refusal::NoEncoder
                if devices.iter().all(|it| {
                    it.capability().is_some_and(|it| matches!((it.major, it.minor), (8 | 9, 0) | (10, _)))
                }) =>
            {
                (
                    format!("{names} {has} no video encoder"),
                    "This model is made without one, so encode on the processor, or use a model such as the L4.",
                )
            }
            Refusal::NoEncoder => (
                format!("the driver offers no video encoder on {names}"),
                "Look the model up in NVIDIA's support matrix for video. If it has NVENC, try another release of the driver.",
            ),
            Refusal::NoSession => (
                format!("{names} {has} no encoder session to spare"),
                "A GeForce allows only a few at once, so stop one that `nvidia-smi encodersessions` lists. A full GPU memory has the same effect.",
            ),
        };
        let finding = Finding::new(Severity::Note, summary).on(&devices).you_may_see("OpenEncodeSessionEx failed");
        Some(finding.evidence_of("NVENC", video.interface.get(), "").fix(Fix::by_user(fix)))
    };
    grouped(case.devices.visible(), refusal).into_iter().filter_map(finding).collect()
}
