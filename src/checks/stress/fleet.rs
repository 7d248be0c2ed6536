//! Speeds across nodes, which show a GPU that has no twin in its own node, and a node that is slow throughout.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::figures::{NEAR_TWINS, Usual};
use crate::checks::CheckId;
use crate::checks::fleet::{Node, OddNodes};
use crate::cuda::gpu_models;
use crate::facts::Measure;
use crate::text::english::{agree, ranges};

/// The part of a report's `stress` that is needed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpeeds {
    gpus: Vec<GpuSpeeds>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GpuSpeeds {
    nvml_index: Option<u32>,
    sms: Option<u32>,
    has_ecc: Option<bool>,
    figures: Vec<SavedFigure>,
}

#[derive(Deserialize)]
struct SavedFigure {
    /// As text, since a later release may have more.
    measure: serde_json::Value,
    per_second: f64,
    not_judged_because: Option<serde::de::IgnoredAny>,
}

impl GpuSpeeds {
    fn rate(&self, measure: Measure) -> Option<f64> {
        let is_it = |figure: &&SavedFigure| Measure::deserialize(&figure.measure).is_ok_and(|it| it == measure);
        self.figures
            .iter()
            .find(is_it)
            .filter(|figure| figure.not_judged_because.is_none())
            .map(|figure| figure.per_second)
    }
}

/// A node that has named a slow GPU itself is not named again.
pub fn slow_nodes<'a>(nodes: &[&'a Node]) -> Vec<OddNodes<'a>> {
    let mut kinds: BTreeMap<_, Vec<(&Node, &GpuSpeeds)>> = BTreeMap::new();
    for &node in nodes {
        for gpu in &node.speeds.gpus {
            // Makers of one GeForce model rate their boards differently.
            if let (Some(model), Some(sms)) = (node.profile.model.as_deref(), gpu.sms)
                && !gpu_models::is_geforce(model)
            {
                kinds.entry((model, sms, gpu.has_ecc)).or_default().push((node, gpu));
            }
        }
    }
    let mut found = Vec::new();
    for ((model, ..), gpus) in kinds {
        let usual = [Measure::Memory, Measure::Fp32, Measure::Tensor]
            .map(|measure| (measure, Usual::of(gpus.iter().filter_map(|(_, gpu)| gpu.rate(measure)).collect())));
        let shortfall = |gpu: &GpuSpeeds| {
            let shares = usual.iter().filter_map(|&(measure, usual)| {
                let rate = gpu.rate(measure)?;
                Some((rate / usual?.for_rate(rate), measure))
            });
            shares.filter(|(share, _)| *share < NEAR_TWINS).min_by(|one, other| one.0.total_cmp(&other.0))
        };
        for of_node in gpus.chunk_by(|one, other| one.0.name == other.0.name) {
            let node = of_node[0].0;
            let slow: Vec<_> = of_node.iter().filter_map(|(_, gpu)| Some((gpu.nvml_index?, shortfall(gpu)?))).collect();
            let worst = slow.iter().map(|(_, shortfall)| *shortfall).min_by(|one, other| one.0.total_cmp(&other.0));
            if let Some((share, measure)) = worst
                && !node.has_finding(CheckId::GpuSlow)
            {
                let summary = format!(
                    "{} {} {} {:.0}% of the {} speed of other nodes' {model} ({})",
                    agree(&slow, "GPU", "GPUs"),
                    ranges(slow.iter().map(|(index, _)| *index)),
                    agree(&slow, "has", "have down to"),
                    100.0 * share,
                    measure.name(),
                    super::UNPROVEN,
                );
                found.push(OddNodes { summary, names: vec![&node.name], are_faulty: true });
            }
        }
    }
    found
}
