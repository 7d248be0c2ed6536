//! Markers (PEP 508): joining them, and taking what they say of extras and groups out of them.

use std::collections::BTreeMap;

use crate::facts::Setting;
use crate::facts::project::{Part, Wanted};
use crate::packaging::version::{ExtraOperator, MarkerExpression, MarkerTree};

/// uv writes long markers, but flat ones.
const LONGEST: usize = 50_000;
const DEEPEST: usize = 20;
/// Spelling a marker out takes time that may double with each part that it names.
const MOST_VARIABLES: usize = 16;

pub fn parse(marker: &str) -> Result<MarkerTree, String> {
    // pep508_rs 0.9 panics when it reports a fault after such a character.
    if !marker.is_ascii() {
        return Err("its marker has a character outside ASCII".to_owned());
    }
    let mut depth = 0_usize;
    for letter in marker.chars() {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > DEEPEST || marker.len() > LONGEST {
            return Err("its marker is too long".to_owned());
        }
    }
    let pieces: Vec<&str> = marker.split(['\'', '"']).collect();
    let mut variables: Vec<&str> = pieces
        .chunks_exact(2)
        .filter(|pair| pair[0].contains("extra") || pair[0].contains(" in"))
        .map(|pair| pair[1])
        .collect();
    variables.sort_unstable();
    variables.dedup();
    if variables.len() > MOST_VARIABLES {
        return Err("its marker is too long".to_owned());
    }
    if super::requirement::has_huge_number(marker) {
        return Err("its marker has a number that is too large".to_owned());
    }
    marker.parse::<MarkerTree>().map_err(|error| error.message.to_string())
}

pub fn both(one: Option<&str>, other: Option<&str>) -> Option<Setting> {
    match (one, other) {
        (Some(one), Some(other)) => Some(format!("({one}) and ({other})").into()),
        _ => one.or(other).map(Into::into),
    }
}

/// One of the ways in which a marker can hold.
#[derive(Clone, Debug, PartialEq)]
pub struct Way {
    pub with: Vec<Part>,
    pub without: Vec<Part>,
    pub marker: Option<Setting>,
}

/// `part_of` tells what a name that is compared with `extra` stands for.
pub fn ways(tree: &MarkerTree, part_of: &dyn Fn(&str) -> Part) -> Vec<Way> {
    if tree.is_true() {
        return vec![Way { with: Vec::new(), without: Vec::new(), marker: None }];
    }
    let mut by_parts: BTreeMap<(Vec<Part>, Vec<Part>), MarkerTree> = BTreeMap::new();
    for clause in tree.to_dnf() {
        let (mut with, mut without, mut rest) = (Vec::new(), Vec::new(), MarkerTree::TRUE);
        for term in clause {
            match term {
                MarkerExpression::Extra { operator: ExtraOperator::Equal, name } => {
                    with.push(part_of(&name.to_string()))
                }
                MarkerExpression::Extra { name, .. } => without.push(part_of(&name.to_string())),
                term => rest.and(MarkerTree::expression(term)),
            }
        }
        by_parts.entry((with, without)).or_insert(MarkerTree::FALSE).or(rest);
    }
    let way =
        |((with, without), rest): (_, MarkerTree)| Way { with, without, marker: rest.try_to_string().map(Into::into) };
    by_parts.into_iter().map(way).collect()
}

impl Way {
    pub fn applied_to(&self, wanted: &Wanted) -> Wanted {
        let mut wanted = Wanted { marker: self.marker.clone(), ..wanted.clone() };
        for part in &self.with {
            if wanted.only_with.is_empty() {
                wanted.only_with.push(part.clone());
            } else if wanted.only_with != [part.clone()] {
                wanted.and_with.push(part.clone());
            }
        }
        wanted.not_with.extend(self.without.iter().cloned());
        wanted
    }
}

/// As mentions whose markers say nothing of `extra`.
pub fn separated(wanted: Wanted) -> Vec<Wanted> {
    match wanted.marker.as_deref().filter(|marker| marker.contains("extra")).map(parse) {
        Some(Ok(tree)) => ways(&tree, &Part::extra).iter().map(|way| way.applied_to(&wanted)).collect(),
        _ => vec![wanted],
    }
}

/// Of one of conda's platforms. `None` for a platform that has no CUDA.
pub fn of_platform(platform: &str) -> Option<&'static str> {
    Some(match platform {
        "linux-64" => "sys_platform == 'linux' and platform_machine == 'x86_64'",
        "linux-aarch64" => "sys_platform == 'linux' and platform_machine == 'aarch64'",
        "linux" | "unix" => "sys_platform == 'linux'",
        "win-64" | "win" => "sys_platform == 'win32'",
        _ => return None,
    })
}

/// A marker that holds where this part is chosen.
pub fn of_part(part: &Part) -> String {
    match part {
        Part::Extra(name) => format!("extra == 'extra-{name}'"),
        Part::Group(name) | Part::Command(name) => format!("extra == 'group-{name}'"),
    }
}

/// The reverse of `of_part`.
pub fn part_named(name: &str) -> Part {
    match name.strip_prefix("group-") {
        Some(name) => Part::group(name),
        None => Part::extra(name.strip_prefix("extra-").unwrap_or(name)),
    }
}
