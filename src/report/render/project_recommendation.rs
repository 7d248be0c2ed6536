//! How to make a project's environment, for people.

use super::project;
use super::recommendation::{Block, Page};
use crate::report::project_recommendation::ProjectRecommendation;
use crate::text::{english, within};

fn headline(it: &ProjectRecommendation) -> String {
    let (name, hardware) = (within(&it.target, it.project.file.as_deref().unwrap_or(&it.target)), &it.hardware);
    if it.obstacle.is_some() {
        format!("No environment for {name} suits {hardware}.")
    } else if !it.edits.is_empty() {
        format!("{name} needs a change to suit {hardware}.")
    } else if !it.unread.is_empty() {
        format!("Whether {name} suits {hardware} is not known.")
    } else {
        format!("{name} suits {hardware} as it stands.")
    }
}

pub fn page(it: &ProjectRecommendation) -> Page {
    let sentence = |text: String| -> Block { (text, Vec::new()) };
    let problems = it.findings.iter().map(|finding| sentence(format!("{}.", english::capitalised(&finding.summary))));
    let mut groups: Vec<Vec<Block>> = vec![problems.collect()];
    groups.push(it.obstacle.iter().cloned().map(sentence).collect());
    groups.extend(
        it.edits.iter().map(|fix| vec![(fix.summary.clone(), fix.commands.iter().map(|it| it.text.clone()).collect())]),
    );
    if !it.commands.is_empty() {
        let lead = if it.edits.is_empty() { "Make the environment:" } else { "Then make the environment:" };
        groups.push(vec![(lead.to_owned(), it.commands.clone())]);
    }
    groups.push(
        it.unread
            .iter()
            .map(|unread| sentence(format!("Not known, at {}: {}.", within(&it.target, &unread.path), unread.message)))
            .collect(),
    );
    let assumptions = project::lines(&it.project, &it.target).into_iter();
    groups.push(assumptions.map(|(label, text)| sentence(format!("{label}: {text}"))).collect());
    groups.retain(|group| !group.is_empty());
    Page { headline: headline(it), groups }
}
