//! How many ranks a command starts, each of which wants a GPU.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::options;
use crate::text::file_name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub line: u32,
    /// `None` if it runs once, on the job's first node.
    pub step: Option<Step>,
    pub ranks: Ranks,
    #[serde(default)]
    pub meeting: Option<Meeting>,
}

/// How torchrun's nodes are to find each other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Meeting {
    /// The fewest that it waits for.
    pub nodes: Option<u32>,
    /// It is given Slurm's own count of the job's nodes.
    pub is_for_all_nodes: bool,
    pub is_at_localhost: bool,
    /// They are numbered by an option whose value is the same on all.
    pub has_one_node_rank: bool,
}

/// What an `srun` says of its own size. What it leaves out is the job's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub nodes: Option<u32>,
    /// It asks for GPUs of its own, or gives a size that only running could tell.
    pub is_beyond_reading: bool,
}

/// What each task starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Ranks {
    /// The task is a Python program itself, which may or may not use a GPU.
    Itself,
    Count(u32),
    OneForEachGpu,
    Computed,
}

/// `value_of` gives the number that a variable was plainly set to.
pub fn read(line: u32, words: &[String], value_of: impl Fn(&str) -> Option<u32>) -> Option<Launch> {
    let number = |text: &str| text.parse().ok().or_else(|| value_of(variable_in(text)?));
    let step = words.iter().position(|word| file_name(word) == "srun").map(|at| step(&words[at + 1..], number));
    let count = |text: &str| match (number(text), variable_in(text).unwrap_or(text)) {
        (Some(count), _) => Ranks::Count(count),
        (None, "gpu" | "auto" | "SLURM_GPUS_ON_NODE" | "SLURM_GPUS_PER_NODE") => Ranks::OneForEachGpu,
        (None, _) => Ranks::Computed,
    };
    // What follows the user's program is its own, such as `--strategy deepspeed`.
    let before_program = || words.iter().take_while(|word| !word.ends_with(".py"));
    let has = |names: &[&str]| before_program().any(|word| names.contains(&file_name(word)));
    let option = |names: &[&str]| option_in(words, names);
    let is_torchrun = has(&["torchrun", "torch.distributed.run", "torch.distributed.launch"]);
    // These start it on other nodes in ways of their own.
    let is_spread = has(&["ssh", "pdsh", "mpirun", "mpiexec", "pbsdsh", "blaunch", "ibrun"]);
    let meeting = if is_torchrun && !is_spread { Some(meeting(words, number)) } else { None };
    let ranks = if is_torchrun {
        option(&["--nproc-per-node"]).map_or(Ranks::Count(1), count)
    } else if has(&["deepspeed"]) && !has(&["install"]) {
        count(option(&["--num-gpus"])?)
    } else if has(&["accelerate"]) && has(&["launch"]) && !has(&["--cpu"]) {
        // It counts the processes of all machines together.
        let unless_given = if option(&["--config-file"]).is_some() { None } else { Some(1) };
        match (count(option(&["--num-processes"])?), option(&["--num-machines"]).map_or(unless_given, number)) {
            (Ranks::Count(all), Some(machines @ 1..)) => Ranks::Count(all.div_ceil(machines)),
            _ => Ranks::Computed,
        }
    } else if has(&["vllm"]) && has(&["serve"]) && option(&["--distributed-executor-backend", "--nnodes"]).is_none() {
        count(option(&["--tensor-parallel-size", "-tp"])?)
    } else if step.is_some() && words.iter().any(|word| file_name(word).starts_with("python")) {
        Ranks::Itself
    } else {
        return None;
    };
    Some(Launch { line, step, ranks, meeting })
}

fn meeting(words: &[String], number: impl Fn(&str) -> Option<u32>) -> Meeting {
    let words = &words[..words.iter().position(|word| word.ends_with(".py")).unwrap_or(words.len())];
    let option = |name: &str| option_in(words, &[name]);
    let (nodes, address) = (option("--nnodes"), option("--rdzv-endpoint").or(option("--master-addr")));
    let is_the_same = |rank: &str| {
        number(rank).is_some() || variable_in(rank).is_some_and(|name| ["SLURM_NODEID", "SLURM_PROCID"].contains(&name))
    };
    Meeting {
        nodes: nodes.and_then(|range| number(range.split(':').next()?)),
        is_for_all_nodes: nodes
            .and_then(variable_in)
            .is_some_and(|it| ["SLURM_NNODES", "SLURM_JOB_NUM_NODES"].contains(&it)),
        is_at_localhost: address.is_some_and(|it| it.starts_with("localhost") || it.starts_with("127."))
            || words.iter().any(|word| word == "--standalone"),
        has_one_node_rank: option("--rdzv-backend").is_none_or(|it| it == "static")
            && option("--node-rank").is_some_and(is_the_same),
    }
}

/// The name in `$NAME` or `${NAME}`.
fn variable_in(text: &str) -> Option<&str> {
    let name = text.strip_prefix('$')?;
    Some(name.strip_prefix('{').and_then(|name| name.strip_suffix('}')).unwrap_or(name))
}

/// Python's launchers take `_` for `-`.
fn option_in<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(at, word)| {
        let (name, attached) = word.split_once('=').map_or((word.as_str(), None), |(name, value)| (name, Some(value)));
        if !names.contains(&name.replace('_', "-").as_str()) {
            return None;
        }
        attached.or(words.get(at + 1).map(String::as_str))
    })
}

fn step(arguments: &[String], number: impl Fn(&str) -> Option<u32>) -> Step {
    let given = options::leading(arguments);
    let next = arguments.get(given.iter().map(|option| option.words.len()).sum::<usize>());
    let mut step = Step { is_beyond_reading: next.is_some_and(|word| word.starts_with('$')), ..Step::default() };
    for option in given {
        let size = match option.name {
            "ntasks" => &mut step.tasks,
            "ntasks-per-node" => &mut step.tasks_per_node,
            "nodes" => &mut step.nodes,
            _ => {
                step.is_beyond_reading |= option.is_about_gpus() || option.name.contains("gpu");
                continue;
            }
        };
        *size = number(option.value);
        step.is_beyond_reading |= size.is_none();
    }
    step
}
