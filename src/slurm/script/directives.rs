//! What a script's `#SBATCH` lines ask for, and which of them sbatch would pass over or refuse.

use super::{Idle, IdleDirective, OtherScheduler, Per, Request, Script, foreign, remark, takes_no_gpu};
use crate::slurm::directive::{self, Refusal};
use crate::slurm::gres::{self, Gpus};
use crate::slurm::options::{self, SlurmOption};

/// sbatch refuses each pair (validate_options_salloc_sbatch_srun in src/common/slurm_opt.c).
const EXCLUSIVE: [(&str, &str); 4] =
    [("cpus-per-gpu", "cpus-per-task"), ("mem-per-gpu", "mem"), ("mem-per-cpu", "mem"), ("mem-per-gpu", "mem-per-cpu")];

/// Each of `lines` comes with its number. `overrides` are applied last.
pub fn read<'a>(script: &mut Script, lines: impl Iterator<Item = (u32, &'a str)>, overrides: &[String]) {
    let mut requests = Requests::default();
    for (number, line) in lines {
        script.read_directive(number, line, &mut requests);
    }
    for setting in options::leading(overrides) {
        script.apply(None, &setting, &mut requests);
    }
    let tasks = script.tasks.zip(requests.tasks_per_gpu).filter(|(_, (_, each))| *each > 0);
    let by_tasks = tasks.map(|(all, (line, each))| Request {
        line,
        per: Per::Job,
        gpus: Some(vec![Gpus { label: None, count: all.div_ceil(each) }]),
    });
    script.request = requests.tightest().or(by_tasks);
}

/// Each option that asks for GPUs, by its name. A later use of one replaces the earlier, and leaves the others.
#[derive(Default)]
struct Requests {
    by_option: Vec<(String, Request)>,
    /// The last directive ended in an option with no value.
    awaits_value: bool,
    tasks_per_gpu: Option<(Option<u32>, u32)>,
    /// Every option so far.
    names: Vec<String>,
}

impl Requests {
    fn replace(&mut self, option: &str, request: Option<Request>) {
        self.by_option.retain(|(name, _)| name != option);
        self.by_option.extend(request.map(|request| (option.to_owned(), request)));
    }

    /// A total beside a share for each node or task limits less than the share does. Slurm 22.05 prefers `--gres`
    /// to `--gpus-per-node`, in either order.
    fn tightest(self) -> Option<Request> {
        let all = self.by_option.into_iter();
        all.max_by_key(|(name, request)| (request.per != Per::Job, name == "gres")).map(|(_, request)| request)
    }
}

impl Script {
    fn read_directive(&mut self, number: u32, line: &str, requests: &mut Requests) {
        let trimmed = line.trim_start();
        if !trimmed.is_empty() && !trimmed.starts_with('#') {
            self.first_command_line.get_or_insert(number);
        }
        // sbatch reads PBS's directives too.
        if let Some((scheduler, rest)) = OtherScheduler::of_line(line)
            && self.scheduler.unwrap_or(OtherScheduler::Pbs) == scheduler
            && (self.first_command_line.is_none() || scheduler == OtherScheduler::GridEngine)
            && let Some(request) = foreign::read(self, number, scheduler, rest)
        {
            requests.replace("gres", Some(request));
        }
        let Some(comment) = trimmed.strip_prefix('#') else { return };
        // Its old mark is still read.
        let old =
            line.strip_prefix("#SLURM ").filter(|rest| self.scheduler.is_none() && rest.trim_start().starts_with('-'));
        let Some(rest) = comment.trim_start_matches(' ').strip_prefix("SBATCH").or(old) else { return };
        let split = directive::words(rest);
        let has_open_quote = split.is_none();
        let words = split.unwrap_or_else(|| rest.split_whitespace().map(str::to_owned).collect());
        let settings = options::leading(&words);
        if let Some(why) = self.why_idle(line) {
            let asks_for_gpus = settings.iter().any(SlurmOption::is_about_gpus);
            if asks_for_gpus || why != Idle::CommentedOut {
                let (about_gpus, others): (Vec<_>, Vec<_>) = settings.iter().partition(|it| it.is_about_gpus());
                let request = about_gpus.last().map(|setting| request_of(Some(number), setting));
                let options = others.iter().filter_map(|it| it.known_name()).map(Into::into).collect();
                remark(&mut self.idle_directives, IdleDirective { line: number, why, asks_for_gpus, request, options });
            }
            return;
        }

        let begins_component = words.first().is_some_and(|word| word == "hetjob" || word == "packjob");
        self.is_beyond_records |= begins_component;
        // All directives make one command line, so a line may hold the value of the option above it.
        let may_be_value = settings.is_empty() && (requests.awaits_value || begins_component);
        requests.awaits_value = settings.last().is_some_and(|setting| setting.value.is_empty());
        let words_used: usize = settings.iter().map(|setting| setting.words.len()).sum();
        if has_open_quote {
            self.refusal.get_or_insert(Refusal::OpenQuote(number));
        } else if !may_be_value && words_used < words.len() {
            self.refusal.get_or_insert(Refusal::StrayWord(number));
        }
        for setting in &settings {
            if let Some(meant) = setting.misspelling() {
                remark(&mut self.unknown_options, (number, meant.map(Into::into)));
            }
            let excludes =
                |(one, other): &(&str, &str)| setting.name == *one && requests.names.iter().any(|it| it == other);
            if EXCLUSIVE.iter().any(|&(one, other)| excludes(&(one, other)) || excludes(&(other, one))) {
                self.refusal.get_or_insert(Refusal::ExclusiveOptions(number));
            }
            if setting.is_malformed_request() {
                self.refusal.get_or_insert(Refusal::MalformedRequest(number));
            }
            remark(&mut requests.names, setting.name.to_owned());
            self.apply(Some(number), setting, requests);
        }
    }

    /// Why sbatch passes over a line that looks like a directive, if it does.
    fn why_idle(&self, line: &str) -> Option<Idle> {
        let trimmed = line.trim_start();
        if !trimmed.starts_with("#SBATCH") && !trimmed.starts_with("#SLURM") {
            Some(Idle::CommentedOut)
        } else if self.first_command_line.is_some() {
            Some(Idle::AfterCommand)
        } else if trimmed.len() < line.len() {
            Some(Idle::Indented)
        } else {
            None
        }
    }

    fn apply(&mut self, line: Option<u32>, setting: &SlurmOption, requests: &mut Requests) {
        let value = setting.value;
        self.declines_gpus |= takes_no_gpu(setting);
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
            "ntasks-per-gpu" => requests.tasks_per_gpu = value.parse().ok().map(|each| (line, each)),
            // With `=user` or `=mcs`, it only keeps others off the node.
            "exclusive" => self.is_exclusive = value.is_empty() || value == "topo",
            "clusters" => self.is_beyond_records = true,
            name if setting.is_about_gpus() => {
                let request = request_of(line, setting);
                let is_for_none =
                    request.gpus.as_ref().is_some_and(|all| !all.is_empty() && all.iter().all(|it| it.count == 0));
                requests.replace(name, if is_for_none { None } else { Some(request) });
            }
            _ => {}
        }
    }
}

fn request_of(line: Option<u32>, setting: &SlurmOption) -> Request {
    let entries = if setting.name.starts_with("gpus") {
        setting.value.split(',').map(str::to_owned).collect()
    } else {
        gres::gpu_entries(setting.value)
    };
    let gpus: Option<Vec<Gpus>> = entries.iter().map(|entry| gres::amount(entry)).collect();
    let per = match setting.name {
        "gpus" => Per::Job,
        "gpus-per-task" | "tres-per-task" => Per::Task,
        "gpus-per-socket" => Per::Socket,
        _ => Per::Node,
    };
    Request { line, per, gpus }
}
