//! `cluster`: `doctor` on many nodes, or their saved reports, as one summary.

use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::{Duration, SystemTime};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::arguments::{FailOn, Format, Output, seconds};
use super::stress::LoadOptions;
use super::{ExitStatus, file, output, progress};
use crate::checks::fleet::Node;
use crate::checks::{CheckId, Verdict};
use crate::probe::{self, fleet};
use crate::question::USUAL_TIMEOUT;
use crate::report::fleet::folder::{self, Reports};
use crate::report::fleet::{Fleet, node, redact};
use crate::report::redact::Redactor;
use crate::report::render;
use crate::slurm::hostlist;

const USUAL_WAIT: Duration = Duration::from_secs(180);

#[derive(Args)]
pub struct ClusterArguments {
    /// Summarise the saved reports in this folder, and run nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["srun", "save", "target", "passive", "expect_gpus", "stress"])]
    from: Option<PathBuf>,
    /// Save each node's report in this folder
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// What to judge on each node [default: as for doctor]
    #[arg(value_name = "TARGET")]
    target: Vec<OsString>,
    /// Fewer usable GPUs than this on a node is an error
    #[arg(long, value_name = "N")]
    expect_gpus: Option<u32>,
    /// Create no CUDA context
    #[arg(long)]
    passive: bool,
    /// Import each GPU package on each node, and compute with it
    #[arg(long, conflicts_with_all = ["from", "passive", "stress"])]
    import: bool,
    /// Run `stress` on each node in place of `doctor`, and compare the speeds of all their GPUs
    #[arg(long, conflicts_with_all = ["target", "passive"])]
    stress: bool,
    #[command(flatten)]
    load: LoadOptions,
    /// Do not count this check's findings; may be repeated
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = CheckId::from_str)]
    ignore: Vec<CheckId>,
    /// The least finding that makes the exit status 1
    #[arg(long, value_enum, value_name = "LEVEL", default_value = "error")]
    fail_on: FailOn,
    /// A node that has not answered by then, time in the queue included, is unreachable [default: 180, and --seconds more]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    #[arg(long, hide = true)]
    sysroot: Option<PathBuf>,
    /// Options for srun. -p, -w, -x, -C and -N choose the nodes [default: all with GPUs, or this job's]
    #[arg(value_name = "SRUN_OPTION", last = true)]
    srun: Vec<String>,
    #[command(flatten)]
    output: Output,
}

impl ClusterArguments {
    pub(super) fn run(self) -> Result<ExitStatus> {
        if self.output.format() == Format::Prometheus {
            bail!("metrics are for one node; run `gpucheck health --format prometheus` on each");
        }
        if !self.stress && !self.load.words().is_empty() {
            bail!("--seconds, --memory and --only need --stress");
        }
        if self.timeout.is_some_and(|timeout| timeout <= self.load_time()) {
            bail!("--timeout must be longer than the test's {} seconds", self.load_time().as_secs_f64());
        }
        output::protect(&self.output, &self.target)?;
        let (reports, are_saved) = match &self.from {
            Some(path) => (folder::read(path, self.output.path(), &self.ignore)?, true),
            None => self.survey().map(|(nodes, are_saved)| (Reports { nodes, ..Reports::default() }, are_saved))?,
        };
        let reports = if self.output.redacts() { redact::summary(reports) } else { reports };
        let fleet = Fleet::new(&reports, &self.ignore, SystemTime::now());
        let text = match self.output.format() {
            Format::Json => render::json(&fleet)?,
            Format::Markdown => render::fleet::markdown(&fleet),
            Format::Line => render::fleet::line(&fleet),
            Format::Text | Format::Prometheus => render::fleet::text(&fleet, self.output.verbose),
        };
        output::deliver(text, &self.output, false)?;
        probe::cancel::signal().into_iter().for_each(probe::die_of);
        Ok(match (fleet.verdict, self.fail_on) {
            _ if !are_saved => ExitStatus::CouldNotTell,
            (Verdict::Error, FailOn::Error | FailOn::Warning) | (Verdict::Warning, FailOn::Warning) => {
                ExitStatus::ProblemFound
            }
            _ if fleet.has_unseen => ExitStatus::CouldNotTell,
            _ => ExitStatus::Clean,
        })
    }

    /// Also says whether each report that was to be saved was.
    fn survey(&self) -> Result<(Vec<Node>, bool)> {
        let chosen = fleet::chosen_nodes(&self.srun)?;
        if let Some(folder) = &self.save {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
            file::check_folder(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        }
        let command = self.command()?;
        let arguments = |node: &fleet::SlurmNode| {
            fleet::srun_options(node, &self.srun, self.load_time())
                .into_iter()
                .map(OsString::from)
                .chain(command.clone())
                .collect()
        };
        let mut names: Vec<&str> = chosen.iter().map(|node| node.name.as_str()).collect();
        names.sort_by_key(|name| hostlist::sort_key(name));
        let (mut nodes, mut redactor, mut are_saved) = (Vec::new(), Redactor::default(), true);
        progress::while_running(|status| {
            status(&format!("{0} of {0} nodes", chosen.len()));
            fleet::survey(&chosen, arguments, self.wait(), |name, answer| {
                let (node, text) = node::of_answer(name, answer);
                // Markdown is redacted for a forum, which says nothing of the reports that are kept.
                if self.output.redact && self.save.is_some() {
                    let stand_in = redact::node_name(names.iter().position(|other| *other == name).unwrap_or(0));
                    are_saved &= self.save(&stand_in, &redact::answer(&mut redactor, &stand_in, &text));
                } else {
                    are_saved &= self.save(name, &text);
                }
                nodes.push(node);
                status(&format!("{} of {} nodes", chosen.len() - nodes.len(), chosen.len()));
            });
        });
        Ok((nodes, are_saved))
    }

    fn load_time(&self) -> Duration {
        if self.stress { self.load.duration() } else { Duration::ZERO }
    }

    fn wait(&self) -> Duration {
        self.timeout.unwrap_or(USUAL_WAIT + self.load_time())
    }

    /// What each node runs.
    fn command(&self) -> Result<Vec<OsString>> {
        // Short enough that a node whose driver hangs can still say so.
        let longest = if self.import { Duration::MAX } else { USUAL_TIMEOUT };
        let timeout = self.load_time() + (self.wait() - self.load_time()).mul_f32(0.7).min(longest);
        let name = if self.stress { "stress" } else { "doctor" };
        let mut words: Vec<OsString> =
            vec![env::current_exe().context("cannot tell where gpucheck is")?.into(), name.into(), "--json".into()];
        words.push(format!("--timeout={}", timeout.as_secs_f32()).into());
        words.extend(self.load.words().into_iter().map(OsString::from));
        if !self.stress {
            words.push(if self.import { "--import" } else { "--no-import" }.into());
        }
        if self.passive {
            words.push("--passive".into());
        }
        words.extend(self.expect_gpus.map(|count| format!("--expect-gpus={count}").into()));
        words.extend(self.ignore.iter().map(|id| format!("--ignore={id}").into()));
        words.extend(self.sysroot.iter().flat_map(|folder| ["--sysroot".into(), folder.into()]));
        Ok([words, vec!["--".into()], self.target.clone()].concat())
    }

    fn save(&self, name: &str, text: &str) -> bool {
        let Some(folder) = &self.save else { return true };
        let path = folder.join(format!("{}.json", name.replace('/', "_")));
        let Err(error) = file::write(&path, text) else { return true };
        output::failure(&format!("cannot write {}: {error}", path.display()), self.output.aside());
        false
    }
}
