//! What gpucheck prints about itself, all made from the definitions that it runs on.

use std::io::{self, Write};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, CommandFactory, Subcommand};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::arguments::Arguments;
use super::{ExitStatus, examples, output};
use crate::checks::CheckId;
use crate::report::{render, schema};

#[derive(Subcommand)]
pub enum Reference {
    /// Print the script that completes gpucheck's options in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// Which shell
        shell: Shell,
    },
    /// Print the man page
    #[command(after_help = examples::MANUAL)]
    Manual,
    /// Print the JSON Schema of --json
    Schema,
}

impl Reference {
    pub(super) fn run(self) -> Result<ExitStatus> {
        let mut text = Vec::new();
        match self {
            Self::Completions { shell } => clap_complete::generate(shell, &mut for_completion(), "gpucheck", &mut text),
            Self::Manual => man_page(&mut text)?,
            Self::Schema => text.extend(render::json(&schema::of_every_document())?.bytes()),
        }
        output::print(io::stdout().lock(), &String::from_utf8_lossy(&text))
            .context("cannot write to standard output")?;
        Ok(ExitStatus::Clean)
    }
}

fn shown(definition: &clap::Command) -> impl Iterator<Item = &clap::Command> {
    definition.get_subcommands().filter(|command| !command.is_hide_set())
}

/// The definition as it is typed: `doctor` may be left out, and the tests' own option is not offered.
fn for_completion() -> clap::Command {
    fn offered(command: &clap::Command) -> impl Iterator<Item = Arg> {
        command.get_arguments().filter(|it| it.get_id() != "sysroot").cloned().map(|it| match it.get_long() {
            Some("ignore") => it.value_parser(PossibleValuesParser::new(CheckId::ALL.iter().map(|id| id.as_str()))),
            _ => it,
        })
    }
    let definition = Arguments::command();
    let copy = |command: &clap::Command| {
        clap::Command::new(command.get_name().to_owned())
            .about(command.get_about().cloned().unwrap_or_default())
            .args(offered(command))
    };
    let of_doctor = definition.find_subcommand("doctor").into_iter().flat_map(offered).filter(|it| !it.is_positional());
    copy(&definition).version(env!("CARGO_PKG_VERSION")).args(of_doctor).subcommands(shown(&definition).map(copy))
}

/// One page for all commands, where clap_mangen would make a page of each.
fn man_page(page: &mut Vec<u8>) -> io::Result<()> {
    let mut definition = Arguments::command().disable_help_subcommand(true);
    definition.build();
    let whole = Man::new(definition.clone());
    whole.render_title(page)?;
    whole.render_name_section(page)?;
    whole.render_synopsis_section(page)?;
    Roff::new().control("SH", ["DESCRIPTION"]).to_writer(page)?;
    write_examples(&definition, page)?;
    for command in shown(&definition) {
        let (part, mut sections) = (Man::new(command.clone()), Vec::new());
        let about = command.get_about().map(ToString::to_string).unwrap_or_default();
        let title = format!("GPUCHECK {}", command.get_name().to_uppercase());
        Roff::new().control("SH", [title.as_str()]).text([roman(about)]).control("PP", []).to_writer(page)?;
        let usage = command.clone().render_usage().to_string();
        Roff::new().text([roman(usage)]).control("PP", []).to_writer(page)?;
        write_examples(command, page)?;
        part.render_options_section(&mut sections)?;
        page.write_all(String::from_utf8_lossy(&sections).replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    Ok(())
}

fn write_examples(command: &clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    Roff::new().control("nf", []).text([roman(text)]).control("fi", []).to_writer(page)
}

#[cfg(test)]
mod tests {
    use crate::checks::CheckId;

    /// `UPDATE_DOCS=1 cargo test` rewrites the table.
    #[test]
    fn the_reference_page_lists_every_check() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/checks.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (introduction, _) = page.split_once("| Id |").unwrap();
        let mut ids = CheckId::ALL.to_vec();
        ids.sort_by_key(|id| id.check().topic);
        let rows = ids.iter().map(|id| format!("| `{id}` | {:?} | {} |\n", id.check().topic, id.check().found_when));
        let expected =
            format!("{introduction}| Id | Topic | Found when |\n|---|---|---|\n{}", rows.collect::<String>());
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected);
    }
}
