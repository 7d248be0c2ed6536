//! `recommend`: what to install.

use std::ffi::OsStr;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use clap::builder::{PossibleValue, StringValueParser, TypedValueParser};
use clap::{Arg, Args};
use serde::Serialize;

use super::arguments::{AssumeOptions, Format, Output, PartOptions};
use super::{ExitStatus, assume, output, progress};
use crate::checks::Case;
use crate::packaging::choose::{FRAMEWORKS, OTHERS, Wish};
use crate::packaging::known::Known;
use crate::packaging::version;
use crate::probe::{self, Plan};
use crate::question::{Command, Question, Topic};
use crate::report::project_recommendation::ProjectRecommendation;
use crate::report::recommendation::Recommendation;
use crate::report::render::recommendation::Page;
use crate::report::{redact, render};
use crate::text::english;

pub const EXAMPLES: &str = "\
Examples:
  gpucheck recommend                    # every framework, for this machine
  gpucheck recommend torch              # one, with the lines for uv and conda
  gpucheck recommend .                  # this project, in its own tool
  gpucheck recommend --assume-gpu v100 --assume-driver 580";

#[derive(Args)]
pub struct Recommend {
    /// Which to recommend, perhaps with a release: torch==2.7.1. Or one project, by its folder or file [default: every framework]
    #[arg(value_name = "PACKAGE", value_parser = AnyPackage)]
    packages: Vec<String>,
    #[command(flatten)]
    assume: AssumeOptions,
    #[command(flatten)]
    parts: PartOptions,
    /// Read /proc, /sys, /dev and /etc under this folder
    #[arg(long, hide = true, default_value = "/")]
    sysroot: PathBuf,
    #[command(flatten)]
    output: Output,
}

impl Recommend {
    pub(super) fn run(self) -> Result<ExitStatus> {
        output::protect(&self.output, &self.assume.assume_node)?;
        let wishes = if self.packages.is_empty() {
            Ok(FRAMEWORKS.map(wish_for).to_vec())
        } else {
            self.packages.iter().map(|text| wish(text)).collect::<Result<_>>()
        };
        // One name that is no package's is a project's.
        let (wishes, targets) = match (wishes, &self.packages[..]) {
            (Ok(wishes), _) => (wishes, Vec::new()),
            (Err(_), [name]) if !probe::is_requirement(name) => (Vec::new(), vec![name.into()]),
            (Err(error), _) => return Err(error),
        };
        let assumed = assume::hardware(&self.assume, &self.sysroot)?;
        let question = Question {
            assumed,
            assumed_python: self.assume.assume_python,
            assumed_platform: self.assume.assume_platform,
            parts: self.parts.chosen(),
            topics: vec![Topic::Builds],
            ..Question::new(Command::Compat)
        };
        output::protect(&self.output, &targets)?;
        let plan = Plan { targets, ..Plan::new(&question, self.sysroot.clone()) };
        let facts = progress::while_running(|progress| probe::of_machine(&plan, progress)).map_err(|error| {
            if wishes.is_empty() {
                anyhow!("{error}; name a project, or one of {}", english::list(packages()))
            } else {
                error
            }
        })?;
        let redacted = if self.output.redacts() { Some(redact::redact(&facts, &question)?) } else { None };
        let case =
            redacted.as_ref().map_or_else(|| Case::new(&facts, &question), |it| Case::new(&it.facts, &it.question));
        if case.hardware.gpus.is_empty() {
            bail!("there is no GPU to recommend for; `gpucheck doctor` says why, or name one with --assume-gpu");
        }
        if wishes.is_empty() {
            return self.for_project(&case);
        }
        let recommendation = Recommendation::new(&case, &wishes);
        let is_full = self.output.verbose || !self.packages.is_empty();
        self.deliver(&recommendation, render::recommendation::page(&recommendation, is_full))?;
        let lacking: Vec<_> = recommendation.packages.iter().filter(|package| package.install.is_none()).collect();
        Ok(if self.packages.is_empty() || lacking.is_empty() {
            ExitStatus::Clean
        } else if lacking.iter().all(|package| package.is_unknown) {
            ExitStatus::CouldNotTell
        } else {
            ExitStatus::ProblemFound
        })
    }

    fn for_project(&self, case: &Case) -> Result<ExitStatus> {
        let Some(answer) = case.answers.first() else {
            bail!(
                "that is no project that has yet to be installed; name its requirements file, pyproject.toml or the like"
            );
        };
        let recommendation = ProjectRecommendation::new(case, answer);
        self.deliver(&recommendation, render::project_recommendation::page(&recommendation))?;
        Ok(if recommendation.obstacle.is_some() {
            ExitStatus::ProblemFound
        } else if recommendation.unread.is_empty() {
            ExitStatus::Clean
        } else {
            ExitStatus::CouldNotTell
        })
    }

    fn deliver(&self, recommendation: &impl Serialize, page: Page) -> Result<()> {
        let text = match self.output.format() {
            Format::Text => render::recommendation::text(page),
            Format::Markdown => render::recommendation::markdown(page),
            Format::Json => render::json(recommendation)?,
            Format::Line => render::recommendation::line(&page) + "\n",
            Format::Prometheus => bail!("a recommendation has no metrics; choose another --format"),
        };
        output::deliver(text, &self.output, false)
    }
}

fn wish_for(package: Known) -> Wish {
    let companions = if package == Known::Torch { vec![Known::Torchvision] } else { Vec::new() };
    Wish { companions, ..Wish::any(package) }
}

/// From `torch` or `torch==2.7.1`.
fn wish(text: &str) -> Result<Wish> {
    let requirement = version::requirement(text).map_err(|why| anyhow!("{text:?} is not a requirement: {why}"))?;
    let package = Known::named(requirement.name.as_ref()).map(Known::family);
    let Some(package) = package.filter(|known| packages().any(|it| it == *known)) else {
        bail!("there is no recommendation for {text:?}; name one of {}", english::list(packages()));
    };
    let specifiers = version::specifiers_of(&requirement);
    // Whoever names a release wants that one, even if it leaves CUDA's libraries to them.
    Ok(Wish { accepts_bare: !specifiers.is_empty(), specifiers, ..wish_for(package) })
}

fn packages() -> impl Iterator<Item = Known> {
    FRAMEWORKS.into_iter().chain(OTHERS)
}

/// Offers the packages' names to help and completion, and admits any text.
#[derive(Clone)]
struct AnyPackage;

impl TypedValueParser for AnyPackage {
    type Value = String;

    fn parse_ref(&self, command: &clap::Command, argument: Option<&Arg>, value: &OsStr) -> Result<String, clap::Error> {
        StringValueParser::new().parse_ref(command, argument, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue>>> {
        Some(Box::new(packages().map(|package| PossibleValue::new(package.name()))))
    }
}
