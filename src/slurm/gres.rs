//! Generic resources, as nodes offer them and jobs ask for them: `gpu:a100:2(S:0,1),shard:8`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::privacy::SlurmName;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Gpus {
    /// The site's own name for the model.
    pub label: Option<SlurmName>,
    pub count: u32,
}

/// From `a100:2`, `2`, `a100` or nothing. `None` if it is neither, as with a shell variable.
pub fn amount(text: &str) -> Option<Gpus> {
    let words: Vec<&str> = text.split([':', '=']).filter(|word| !word.is_empty() && *word != "no_consume").collect();
    let labelled =
        |label: &str, count| if label.contains('$') { None } else { Some(Gpus { label: Some(label.into()), count }) };
    match words[..] {
        [] => Some(Gpus { label: None, count: 1 }),
        [only] => only.parse().map_or_else(|_| labelled(only, 1), |count| Some(Gpus { label: None, count })),
        [label, count] => labelled(label, count.parse().ok()?),
        _ => None,
    }
}

/// What follows `gpu` in each entry that is about GPUs.
pub fn gpu_entries(list: &str) -> Vec<String> {
    let without_sockets: String = list.split(['(', ')']).step_by(2).collect();
    let rest_of = |entry: &str| {
        let rest = entry.trim().trim_start_matches("gres/").trim_start_matches("gres:").strip_prefix("gpu")?;
        if rest.is_empty() || rest.starts_with([':', '=']) { Some(rest.to_owned()) } else { None }
    };
    without_sockets.split(',').filter_map(rest_of).collect()
}

pub fn gpus(list: &str) -> Vec<Gpus> {
    gpu_entries(list).iter().filter_map(|entry| amount(entry)).filter(|gpus| gpus.count > 0).collect()
}

/// How many are of the model `label`, or of any.
pub fn count(offered: &[Gpus], label: Option<&str>) -> u32 {
    let suits = |gpus: &&Gpus| label.is_none_or(|label| gpus.label.as_ref().is_some_and(|it| it == label));
    offered.iter().filter(suits).fold(0, |sum, gpus| sum.saturating_add(gpus.count))
}

/// Whether a node's features meet a `--constraint`. `None` for brackets, parentheses and counts, which are not worked out.
pub fn meets(constraint: &str, features: &[SlurmName]) -> Option<bool> {
    let has = |name: &str| features.iter().any(|feature| feature == name.trim());
    let is_mixed = constraint.contains('|') && constraint.contains(['&', ',']);
    if is_mixed || constraint.contains(['[', '(', '*', '$', '!']) {
        return None;
    }
    Some(constraint.split('|').any(|choice| choice.split(['&', ',']).all(has)))
}
