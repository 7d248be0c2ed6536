//! Copies between two GPUs that are slower than between like pairs.

use super::{LINES_SHOWN, comparison, share, warning};
use crate::checks::stress::peer_figures::PeerFigure;
use crate::checks::stress::{Stressed, devices_of};
use crate::checks::view::{Device, naming};
use crate::checks::{Certainty, Finding, Fix};
use crate::facts::Measure;
use crate::text::english;

pub fn slow_pairs(pairs: &[PeerFigure]) -> Option<Finding> {
    let mut slow: Vec<&PeerFigure> = pairs.iter().filter(|pair| pair.figure.slow_against.is_some()).collect();
    slow.sort_by_key(|pair| share(&pair.figure));
    let ends = |pair: &PeerFigure| [pair.from.run.ordinal, pair.to.run.ordinal];
    let worst = slow.first()?;
    // One GPU with a bad link is an end of every slow pair.
    let common: Vec<Stressed> = [worst.from, worst.to]
        .into_iter()
        .filter(|gpu| slow.iter().all(|pair| ends(pair).contains(&gpu.run.ordinal)))
        .collect();
    let mut devices = devices_of(if common.len() == 1 {
        common.clone()
    } else {
        slow.iter().flat_map(|pair| [pair.from, pair.to]).collect()
    });
    devices.sort_by_key(|device| (device.nvml_index(), device.ordinal()));
    devices.dedup_by_key(|device| device.ordinal());
    let others = if common.len() == 1 { " and its peers" } else { "" };
    let line = |pair: &&PeerFigure| {
        format!("{} to {}: {}", pair.from.name(), pair.to.name(), comparison(Measure::Memory, &pair.figure))
    };
    let more = english::more(slow.len(), LINES_SHOWN);
    let links_up = |gpu: &Device| gpu.condition()?.nvlinks_up();
    let most_up = pairs.iter().filter_map(|pair| links_up(pair.from.device)).max();
    let lacking = devices.iter().filter_map(|device| {
        let (up, most) = links_up(device).zip(most_up).filter(|(up, most)| up < most)?;
        Some(format!("{} has {} up, and others have {most}", naming::gpus(&[device]), english::count(up, "NVLink")))
    });
    let finding = warning(format!("copies between {}{others} are slow", naming::gpus(&devices)), Some(&worst.figure))
        .certainty(Certainty::Likely)
        .evidence_of("Speed", slow.iter().take(LINES_SHOWN).map(line).chain(more), "")
        .evidence_of("Readings", lacking, "");
    let fix = Fix::by_admin("See how they are joined and whether a link is down, and reseat any bridge:")
        .run_all(["nvidia-smi topo -m", "nvidia-smi nvlink --status"]);
    Some(finding.on(&devices).locating(&devices).fix(fix))
}
