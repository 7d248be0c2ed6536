//! Which lines of an install script run whenever the script does.

use std::collections::HashSet;

use crate::slurm::shell;

const LONGEST_ECHO: usize = 500;

/// How a command comes to be run.
#[derive(Clone, Copy, PartialEq)]
pub enum Run {
    /// It stands in a README, whose reader chooses among its commands.
    ByReader,
    Always,
    /// In a branch, a loop or a function, or after a test.
    Maybe,
    /// It is only text, in quotes or a here-document.
    Never,
}

pub struct Script {
    conditional: HashSet<usize>,
    text: HashSet<usize>,
}

impl Script {
    pub fn of(text: &str) -> Self {
        let outline = shell::outline(text);
        let (mut conditional, mut blocks) = (HashSet::new(), shell::Blocks::default());
        for command in &outline.commands {
            if blocks.holds(command) || shell::is_test(command) {
                conditional.extend(command.iter().map(|&(number, _)| number as usize));
            }
        }
        Self { conditional, text: outline.text_lines.iter().map(|&number| number as usize).collect() }
    }

    pub fn run_of(&self, line: usize) -> Run {
        if self.text.contains(&line) {
            Run::Never
        } else if self.conditional.contains(&line) {
            Run::Maybe
        } else {
            Run::Always
        }
    }
}

/// Whether what follows `before` on its line is an argument of `echo`.
pub fn is_printed(before: &str) -> bool {
    // It is asked for each command of a line, which may have thousands.
    if before.len() > LONGEST_ECHO {
        return false;
    }
    let is_ended =
        before.trim_end().ends_with([';', '&', '|']) && before.matches(['"', '\'']).count().is_multiple_of(2);
    let last = shell::outline(before).commands.pop().unwrap_or_default();
    !is_ended && last.iter().take(2).any(|(_, word)| word == "echo" || word == "printf")
}
