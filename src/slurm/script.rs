//! What a job script asks for, and what it does that bears on its GPUs. No line of it is kept.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::file_name;
use super::apptainer;
use super::directive::{self, Refusal};
use super::gres::{self, Gpus};
use super::launch::{self, Launch, Ranks};
use super::options::{self, SlurmOption};
use super::shell::{self, Command, Outline};
use crate::cuda::mask::VARIABLE;
use crate::text::privacy::SlurmName;

/// Of each kind of remark, so that a generated script cannot swell a report.
const MOST_REMARKS: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Script {
    /// The last one counts, as for sbatch.
    pub request: Option<Request>,
    /// The line and its value.
    pub partition: Option<(u32, SlurmName)>,
    pub constraint: Option<(u32, SlurmName)>,
    pub fewest_nodes: Option<u32>,
    pub most_nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    /// It takes whole nodes, and so their GPUs.
    pub is_exclusive: bool,
    /// It is for another cluster, or has several components.
    pub is_beyond_records: bool,
    pub first_command_line: Option<u32>,
    pub idle_directives: Vec<IdleDirective>,
    pub masks: Vec<(u32, MaskValue)>,
    /// Each start of Apptainer, and whether it has `--nv`, if that can be told.
    pub containers: Vec<(u32, Option<bool>)>,
    /// Lines at which srun is told to take no GPU.
    pub steps_without_gpus: Vec<u32>,
    /// Lines that run other shell code, which is not read.
    pub sourcing_lines: Vec<u32>,
    pub refusal: Option<Refusal>,
    pub launches: Vec<Launch>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// `None` if it comes from an `SBATCH_…` variable.
    pub line: Option<u32>,
    pub per: Per,
    /// Empty for shards and MPS, whose amounts are not checked; `None` if sbatch could not read it.
    pub gpus: Option<Vec<Gpus>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Per {
    Job,
    Node,
    Task,
    Socket,
}

/// A line that looks like a directive, and that sbatch passes over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct IdleDirective {
    pub line: u32,
    pub why: Idle,
    pub asks_for_gpus: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Idle {
    AfterCommand,
    Indented,
    /// `# SBATCH`, which may be a slip. `##SBATCH` is how people turn one off, and is not recorded.
    CommentedOut,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MaskValue {
    Numbers(Vec<u32>),
    /// For one command, as when each of the job's GPUs gets a program of its own.
    Share(Vec<u32>),
    Unset,
    /// `$SLURM_JOB_GPUS` or `$SLURM_STEP_GPUS`.
    NodeWideIds,
    OtherText,
    /// Only running it could tell.
    Computed,
}

pub fn is_job_script(name: &str, text: &str) -> bool {
    let has_directive = text.lines().any(|line| {
        line.trim_start().trim_start_matches(['#', ' ']).starts_with("SBATCH") && line.trim_start().starts_with('#')
    });
    has_directive || name.ends_with(".sbatch") || name.ends_with(".slurm")
}

/// `overrides` are the options that the `SBATCH_…` variables give, which win over the script's.
pub fn read(text: &str, overrides: &[String]) -> Script {
    // sbatch runs any interpreter, but only a shell's commands can be read.
    let is_for_shell = |first: &str| !first.starts_with("#!") || first.split_whitespace().any(|it| it.ends_with("sh"));
    let outline = if text.lines().next().is_none_or(is_for_shell) { shell::outline(text) } else { Outline::default() };
    let (mut script, mut requests) = (Script::default(), Requests::default());
    for (number, line) in (1..).zip(text.lines()).filter(|(at, _)| outline.text_lines.binary_search(at).is_err()) {
        script.read_directive(number, line, &mut requests);
    }
    options::leading(overrides).iter().for_each(|setting| script.apply(None, setting, &mut requests));
    script.request = requests.tightest();
    let mut shell = ShellState::default();
    outline.commands.iter().for_each(|command| script.read_command(command, &mut shell));
    script
}

/// Each option that asks for GPUs, by its name. A later use of one replaces the earlier, and leaves the others.
#[derive(Default)]
struct Requests {
    by_option: Vec<(String, Request)>,
    /// The last directive ended in an option with no value.
    awaits_value: bool,
}

impl Requests {
    fn replace(&mut self, option: &str, request: Option<Request>) {
        self.by_option.retain(|(name, _)| name != option);
        self.by_option.extend(request.map(|request| (option.to_owned(), request)));
    }

    /// A total beside a share for each node or task limits less than the share does.
    fn tightest(self) -> Option<Request> {
        self.by_option.into_iter().map(|(_, request)| request).max_by_key(|request| request.per != Per::Job)
    }
}

/// What earlier commands have set.
#[derive(Default)]
struct ShellState {
    passes_gpus: bool,
    /// How many `if` and `case` are open.
    branches: u32,
    /// `None` for a variable that was set to anything but one number throughout.
    numbers: HashMap<String, Option<u32>>,
}

fn remark<T>(list: &mut Vec<T>, item: T) {
    if list.len() < MOST_REMARKS {
        list.push(item);
    }
}

impl Script {
    /// Whether remarks may have been left out.
    pub fn is_at_limit(&self) -> bool {
        let Self { idle_directives, masks, containers, steps_without_gpus, launches, .. } = self;
        [idle_directives.len(), masks.len(), containers.len(), steps_without_gpus.len(), launches.len()]
            .contains(&MOST_REMARKS)
    }

    fn read_directive(&mut self, number: u32, line: &str, requests: &mut Requests) {
        let trimmed = line.trim_start();
        if !trimmed.is_empty() && !trimmed.starts_with('#') {
            self.first_command_line.get_or_insert(number);
        }
        let Some(rest) = trimmed.strip_prefix('#').and_then(|it| it.trim_start_matches(' ').strip_prefix("SBATCH"))
        else {
            return;
        };
        let split = directive::words(rest);
        let has_open_quote = split.is_none();
        let words = split.unwrap_or_else(|| rest.split_whitespace().map(str::to_owned).collect());
        let settings = options::leading(&words);
        let why = match () {
            () if !trimmed.starts_with("#SBATCH") => Idle::CommentedOut,
            () if self.first_command_line.is_some() => Idle::AfterCommand,
            () if trimmed.len() < line.len() => Idle::Indented,
            () => {
                let begins_component = words.first().is_some_and(|word| word == "hetjob" || word == "packjob");
                self.is_beyond_records |= begins_component;
                // All directives make one command line, so a line may hold the value of the option above it.
                let may_be_value = settings.is_empty() && (requests.awaits_value || begins_component);
                requests.awaits_value = settings.last().is_some_and(|it| it.value.is_empty());
                let has_stray_word =
                    !may_be_value && settings.iter().map(|it| it.words.len()).sum::<usize>() < words.len();
                let refusal = if has_open_quote {
                    Some(Refusal::OpenQuote(number))
                } else {
                    has_stray_word.then_some(Refusal::StrayWord(number))
                };
                self.refusal = self.refusal.or(refusal);
                return settings.iter().for_each(|setting| self.apply(Some(number), setting, requests));
            }
        };
        let asks_for_gpus = settings.iter().any(SlurmOption::is_about_gpus);
        if asks_for_gpus || why != Idle::CommentedOut {
            remark(&mut self.idle_directives, IdleDirective { line: number, why, asks_for_gpus });
        }
    }

    fn apply(&mut self, line: Option<u32>, setting: &SlurmOption, requests: &mut Requests) {
        let value = setting.value;
        match setting.name {
            "partition" => self.partition = Some((line.unwrap_or(0), value.into())),
            "constraint" => self.constraint = Some((line.unwrap_or(0), value.into())),
            "nodes" => {
                let (fewest, most) = value.split_once('-').unwrap_or((value, value));
                (self.fewest_nodes, self.most_nodes) = (fewest.parse().ok(), most.parse().ok());
            }
            "ntasks" => self.tasks = value.parse().ok(),
            // Another component of the job may have GPUs.
            _ if takes_no_gpu(setting) && self.is_beyond_records => {}
            "gres" if !setting.is_about_gpus() && !self.is_beyond_records => requests.replace("gres", None),
            "ntasks-per-node" => self.tasks_per_node = value.parse().ok(),
            "exclusive" => self.is_exclusive = true,
            "clusters" => self.is_beyond_records = true,
            name if setting.is_about_gpus() => {
                let entries = if name.starts_with("gpus") {
                    value.split(',').map(str::to_owned).collect()
                } else {
                    gres::gpu_entries(value)
                };
                let gpus: Option<Vec<Gpus>> = entries.iter().map(|entry| gres::amount(entry)).collect();
                let per = match name {
                    "gpus" => Per::Job,
                    "gpus-per-task" | "tres-per-task" => Per::Task,
                    "gpus-per-socket" => Per::Socket,
                    _ => Per::Node,
                };
                let is_for_none =
                    gpus.as_ref().is_some_and(|all| !all.is_empty() && all.iter().all(|it| it.count == 0));
                requests.replace(name, (!is_for_none).then_some(Request { line, per, gpus }));
            }
            _ => {}
        }
    }

    fn read_command(&mut self, command: &Command, shell: &mut ShellState) {
        let words: Vec<String> = command.iter().map(|(_, word)| word.clone()).collect();
        match words
            .iter()
            .map(String::as_str)
            .skip_while(|word| ["then", "else", "do"].contains(word))
            .collect::<Vec<_>>()[..]
        {
            ["if" | "case", ..] => shell.branches += 1,
            ["fi" | "esac", ..] => shell.branches = shell.branches.saturating_sub(1),
            ["for", name, ..] | ["read", .., name] => _ = shell.numbers.insert(name.to_owned(), None),
            _ => {}
        }
        let leading =
            words.iter().find(|word| !["if", "then", "else", "do", "{", "!", "time"].contains(&word.as_str()));
        match leading.map_or("", String::as_str) {
            "echo" | "printf" | "grep" | "[" | "[[" | "test" | "which" | "module" | "ml" => return,
            "source" | "." => remark(&mut self.sourcing_lines, command[0].0),
            _ => {}
        }
        for (name, value) in words.iter().skip_while(|word| *word == "export").map_while(|word| word.split_once('=')) {
            let number = value.parse().ok();
            shell
                .numbers
                .entry(name.to_owned())
                .and_modify(|known| *known = known.filter(|_| *known == number))
                .or_insert(number);
        }
        if let Some(launch) = launch::read(command[0].0, &words, |name| *shell.numbers.get(name)?) {
            // A branch may be for a job of another size.
            let ranks = if shell.branches > 0 { Ranks::Computed } else { launch.ranks };
            remark(&mut self.launches, Launch { ranks, ..launch });
        }
        for (position, (line, word)) in command.iter().enumerate() {
            let assigned = |name: &str| {
                word.trim_start_matches("APPTAINERENV_")
                    .trim_start_matches("SINGULARITYENV_")
                    .strip_prefix(name)?
                    .strip_prefix('=')
            };
            shell.passes_gpus |= ["APPTAINER_NV", "SINGULARITY_NV"]
                .into_iter()
                .any(|name| assigned(name).is_some_and(|it| !["0", "false", ""].contains(&it)));
            let unset = (word == VARIABLE && leading.is_some_and(|it| it == "unset")).then_some(MaskValue::Unset);
            let is_for_one_command = position + 1 < words.len() && leading.is_some_and(|it| it != "export");
            // An empty mask is how one command is kept off the GPUs.
            match assigned(VARIABLE)
                .filter(|it| !(is_for_one_command && ["", "-1"].contains(it)))
                .and_then(mask_value)
                .or(unset)
            {
                Some(MaskValue::Numbers(numbers)) if is_for_one_command => {
                    remark(&mut self.masks, (*line, MaskValue::Share(numbers)))
                }
                Some(value) => remark(&mut self.masks, (*line, value)),
                None => {}
            }
            let rest = &words[position + 1..];
            match file_name(word) {
                "apptainer" | "singularity" => {
                    apptainer::has_nv(rest).into_iter().for_each(|has| {
                        remark(&mut self.containers, (*line, if shell.passes_gpus { Some(true) } else { has }))
                    });
                }
                "srun" if options::leading(&rest[..rest.len().min(64)]).iter().any(takes_no_gpu) => {
                    remark(&mut self.steps_without_gpus, *line)
                }
                _ => {}
            }
        }
    }
}

fn takes_no_gpu(setting: &SlurmOption) -> bool {
    matches!((setting.name, setting.value), ("gres", "none" | "gpu:0") | ("gpus" | "gpus-per-node", "0"))
}

/// `None` where the scheduler's own mask is only handed on.
fn mask_value(value: &str) -> Option<MaskValue> {
    let variable = value
        .strip_prefix('$')
        .map(|name| name.trim_start_matches('{').split([':', '-', '}']).next().unwrap_or_default());
    Some(match variable {
        Some(VARIABLE) => return None,
        Some("SLURM_JOB_GPUS" | "SLURM_STEP_GPUS") => MaskValue::NodeWideIds,
        _ if value.contains('$') => MaskValue::Computed,
        _ => value
            .split(',')
            .map(|entry| entry.trim().parse().ok())
            .collect::<Option<_>>()
            .map_or(MaskValue::OtherText, MaskValue::Numbers),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_leading_request_is_read_whatever_follows(body in "(srun|apptainer exec|<<E|E|CUDA_VISIBLE_DEVICES=|[-\"'\\\\$(;# é0\n]){0,60}") {
            let script = read(&format!("#!/bin/bash\n#SBATCH -G2\n{body}"), &[]);
            prop_assert_eq!(script.request.and_then(|it| it.line), Some(2));
            let lines = body.lines().count() as u32 + 2;
            prop_assert!(script.masks.iter().all(|(line, _)| (3..=lines).contains(line)));
        }
    }
}
