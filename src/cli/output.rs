//! Writing a report or a failure where it was asked for.

use std::io::{self, Write};
use std::path::Path;

use anstream::AutoStream;
use anyhow::{Context, Result, bail};
use clap::ColorChoice;

use super::arguments::{Format, Output};
use super::{ExitStatus, file};
use crate::checks::{Conclusion, Diagnosis};
use crate::facts::Facts;
use crate::question::{Command, Question};
use crate::repair::Record;
use crate::report::schema::Failure;
use crate::report::{Report, SCHEMA_VERSION, redact, render};
use crate::text::privacy::without_passwords;
use crate::text::terminal::printable;

/// Diagnoses the facts and writes the report. Returns what the exit status depends on.
pub fn write(facts: &Facts, question: &Question, layout: Command, output: &Output) -> Result<Conclusion> {
    write_with(facts, question, layout, output, Beside::default())
}

/// What a command has besides its facts.
#[derive(Default)]
pub struct Beside {
    /// Theirs, which then need not be made again.
    pub diagnosis: Option<Diagnosis>,
    /// What `fix` did.
    pub repair: Option<Record>,
}

pub fn write_with(
    facts: &Facts,
    question: &Question,
    layout: Command,
    output: &Output,
    Beside { diagnosis, mut repair }: Beside,
) -> Result<Conclusion> {
    let mut redacted = None;
    if output.redacts() {
        let mut redactor = redact::Redactor::default();
        redacted = Some(redactor.report(facts, question)?);
        repair = redactor.converted(&repair)?;
    }
    let mut report = match &redacted {
        Some(redacted) => Report::new(&redacted.facts, &redacted.question),
        None => Report::with(facts, question, diagnosis),
    };
    if let Some(record) = repair {
        report = report.with_repair(record);
    }
    let text = match output.format() {
        Format::Text => render::text(&report, layout, output.verbose),
        Format::Markdown => render::markdown(&report, output.verbose),
        Format::Json => render::json(&report)?,
        Format::Line => render::line(&report),
        Format::Prometheus => render::prometheus(&report),
    };
    deliver(text, output, layout == Command::Run)?;
    Ok(report.conclusion)
}

/// `to_stderr` is for where standard output is someone else's.
pub fn deliver(text: String, output: &Output, to_stderr: bool) -> Result<()> {
    let file = output.path();
    let wanted = if to_stderr { AutoStream::choice(&io::stderr()) } else { AutoStream::choice(&io::stdout()) };
    let keeps_styles = match output.color {
        _ if output.format() != Format::Text => true,
        ColorChoice::Auto => file.is_none() && wanted != anstream::ColorChoice::Never,
        choice => choice == ColorChoice::Always,
    };
    let text = if keeps_styles { text } else { anstream::adapter::strip_str(&text).to_string() };
    let text = without_passwords(&text);
    match file {
        Some(path) => file::write(path, &text).or_else(|error| {
            // It may have taken a day to make.
            let _ = print(io::stderr().lock(), &format!("{text}\n"));
            Err(error).with_context(|| format!("cannot write {}, so the report is printed above", path.display()))
        }),
        None if to_stderr => print(io::stderr().lock(), &format!("\n{text}")).context("cannot write the report"),
        None => print(io::stdout().lock(), &text).context("cannot write the report"),
    }
}

/// A reader that has gone does not change the verdict.
pub fn print(mut stream: impl Write, text: &str) -> io::Result<()> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// How to say that gpucheck itself could not go on.
#[derive(Clone, Copy)]
pub struct Manner {
    pub as_json: bool,
    pub redacts: bool,
}

impl Manner {
    fn shown(self, message: &str) -> String {
        let message = without_passwords(message);
        if self.redacts { redact::Redactor::default().message(&message) } else { message.into_owned() }
    }
}

pub fn failure(message: &str, manner: Manner) -> ExitStatus {
    let message = manner.shown(message);
    if manner.as_json {
        print_json_error(&message);
    }
    let _ = writeln!(io::stderr(), "gpucheck: {}", printable(&message));
    ExitStatus::CouldNotTell
}

pub fn usage_failure(error: &clap::Error, manner: Manner) -> ExitStatus {
    let text = error.to_string();
    let complaint = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let complaint = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
    // clap quotes what was typed.
    if manner.shown(&complaint) != complaint {
        return failure(&complaint, manner);
    }
    if manner.as_json {
        print_json_error(&complaint);
    }
    let _ = error.print();
    ExitStatus::CouldNotTell
}

fn print_json_error(error: &str) {
    let document = serde_json::to_string(&Failure { schema_version: SCHEMA_VERSION, error }).unwrap_or_default();
    let _ = print(io::stdout(), &format!("{document}\n"));
}

/// Refuses an output file that cannot be written, so that no work is lost to it, or that is one of the named inputs.
/// `-` is standard input. Those that only reading leads to are refused when the file is written.
pub fn protect(output: &Output, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
    let Some(path) = output.path() else { return Ok(()) };
    if inputs.into_iter().any(|input| file::would_replace(path, input.as_ref())) {
        bail!("{} {}", path.display(), file::IS_AN_INPUT);
    }
    file::check_writable(path).with_context(|| format!("cannot write {}", path.display()))
}
