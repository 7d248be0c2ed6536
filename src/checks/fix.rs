//! A fix: who can apply it, and its commands.

use schemars::JsonSchema;
use serde::Serialize;

use super::install::{Line, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Who {
    User,
    Admin,
    /// Whoever runs the host beneath a virtual machine or a container.
    Provider,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Fix {
    pub who: Who,
    pub summary: String,
    #[schemars(with = "Vec<String>")]
    pub commands: Vec<Line>,
    pub tried: Option<String>,
    /// Other plans, which only `gpucheck fix` tries, and only if this one fails.
    #[serde(skip)]
    pub fallbacks: Vec<Vec<Step>>,
    /// It is one plan for several findings, and is given in full only under the first.
    #[serde(skip)]
    pub is_shared: bool,
    #[serde(skip)]
    pub syntax: Syntax,
}

/// What a fix's `commands` are written in.
#[derive(Clone, Copy, Debug)]
pub enum Syntax {
    Shell,
    Toml,
    /// Lines for some other file, such as a list of requirements.
    Plain,
}

impl Fix {
    pub const REBOOT: &str = "sudo reboot";

    pub fn by_user(summary: impl Into<String>) -> Self {
        Self {
            who: Who::User,
            summary: summary.into(),
            commands: Vec::new(),
            tried: None,
            fallbacks: Vec::new(),
            is_shared: false,
            syntax: Syntax::Shell,
        }
    }

    pub fn by_admin(summary: impl Into<String>) -> Self {
        Self { who: Who::Admin, ..Self::by_user(summary) }
    }

    pub fn by_provider(summary: impl Into<String>) -> Self {
        Self { who: Who::Provider, ..Self::by_user(summary) }
    }

    pub fn run(mut self, command: impl Into<Line>) -> Self {
        self.commands.push(command.into());
        self
    }

    pub fn run_all(mut self, commands: impl IntoIterator<Item: Into<Line>>) -> Self {
        self.commands.extend(commands.into_iter().map(Into::into));
        self
    }

    /// Lines to put in a file, in place of commands to run.
    pub fn write(self, syntax: Syntax, lines: impl IntoIterator<Item: Into<Line>>) -> Self {
        Self { syntax, ..self.run_all(lines) }
    }

    pub fn or_else(mut self, lines: impl IntoIterator<Item = Line>) -> Self {
        let steps: Vec<Step> = lines.into_iter().filter_map(|line| line.step).collect();
        if !steps.is_empty() {
            self.fallbacks.push(steps);
        }
        self
    }

    pub fn tried(self, tried: Option<String>) -> Self {
        Self { tried, ..self }
    }
}
