//! The options of sbatch and srun, in any of their spellings.

const SHORT: &[(char, &str)] = &[
    ('p', "partition"),
    ('G', "gpus"),
    ('N', "nodes"),
    ('n', "ntasks"),
    ('C', "constraint"),
    ('w', "nodelist"),
    ('x', "exclude"),
    ('A', "account"),
    ('J', "job-name"),
    ('t', "time"),
    ('o', "output"),
    ('e', "error"),
    ('c', "cpus-per-task"),
    ('q', "qos"),
    ('a', "array"),
    ('D', "chdir"),
    ('M', "clusters"),
    ('b', "begin"),
    ('d', "dependency"),
    ('i', "input"),
    ('m', "distribution"),
    ('B', "extra-node-info"),
    ('F', "nodefile"),
    ('L', "licenses"),
    ('S', "core-spec"),
];
/// Options whose value, if any, must be attached. For any other, the next word is its value.
#[rustfmt::skip]
const FLAGS: &[&str] = &[
    "H", "I", "K", "O", "Q", "X", "Z", "k", "l", "s", "u", "v", "vv", "bcast", "contiguous", "exact", "exclusive", "hold",
    "immediate", "kill-on-bad-exit", "label", "multi-prog", "nice", "no-kill", "no-requeue", "overcommit", "overlap",
    "oversubscribe", "parsable", "preserve-env", "pty", "quiet", "requeue", "spread-job", "unbuffered", "verbose", "x11",
    "W", "get-user-env", "ignore-pbs", "propagate", "reboot", "test-only", "use-min-nodes",
];
/// The options that are read here, each with its shortest form that no other of sbatch's begins with.
#[rustfmt::skip]
const SHORTEST: &[(&str, &str)] = &[
    ("parti", "partition"), ("constr", "constraint"), ("exclus", "exclusive"), ("gpus-per-n", "gpus-per-node"),
    ("gpus-per-t", "gpus-per-task"), ("gpus-per-s", "gpus-per-socket"), ("ntasks-per-n", "ntasks-per-node"),
    ("tres-p", "tres-per-task"), ("ntasks-per-g", "ntasks-per-gpu"),
];

/// Every long option of sbatch, from 22.05 to 26.05.
const LONG: &str = "account acctg-freq array batch bb bbf begin chdir cluster-constraint clusters comment consolidate-segments \
    constraint container container-id contiguous context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task deadline \
    delay-boot dependency distribution error exclude exclusive export export-file external extra extra-node-info get-user-env gid \
    gpu-bind gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags help hint hold ignore-pbs input job-name \
    kill-on-invalid-dep licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus network nice no-kill \
    no-requeue nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket ntasks-per-tres \
    oom-kill-step open-mode output overcommit oversubscribe parsable partition power prefer priority profile propagate qos quiet \
    reboot requeue reservation resources resv-ports segment signal sockets-per-node spread-job spread-segments stepmgr switches \
    tasks-per-node test-only thread-spec threads-per-core time time-min tmp tres-bind tres-per-task uid usage use-min-nodes \
    verbose version wait wait-all-nodes wckey wrap";

/// getopt_long takes any beginning of a name that is not ambiguous.
fn in_full(name: &str) -> &str {
    let fits = |(shortest, full): &&(&str, &str)| name.starts_with(shortest) && full.starts_with(name);
    if name.starts_with("ta") && "tasks-per-node".starts_with(name) {
        return "ntasks-per-node";
    }
    SHORTEST.iter().find(fits).map_or(name, |(_, full)| full)
}

pub struct SlurmOption<'a> {
    /// The long name, without its dashes.
    pub name: &'a str,
    pub value: &'a str,
    /// The words that spell it.
    pub words: &'a [String],
}

/// The options that `words` begins with.
pub fn leading(mut words: &[String]) -> Vec<SlurmOption<'_>> {
    let mut settings = Vec::new();
    while let Some(word) = words.first().and_then(|word| word.strip_prefix('-')) {
        let (name, attached) = match word.strip_prefix('-') {
            Some(long) => {
                long.split_once('=').map_or((in_full(long), None), |(name, value)| (in_full(name), Some(value)))
            }
            None => match SHORT.iter().find(|(letter, _)| word.starts_with(*letter)) {
                Some((_, name)) => (*name, Some(&word[1..]).filter(|value| !value.is_empty())),
                None => (word, None),
            },
        };
        let next = words.get(1).filter(|next| attached.is_none() && !FLAGS.contains(&name) && !next.starts_with('-'));
        let (own, rest) = words.split_at(1 + usize::from(next.is_some()));
        settings.push(SlurmOption {
            name,
            value: attached.or(next.map(String::as_str)).unwrap_or_default(),
            words: own,
        });
        words = rest;
    }
    settings
}

impl SlurmOption<'_> {
    /// `Some` for a long option that sbatch itself does not have, with the one that is like it, if any is.
    pub fn misspelling(&self) -> Option<Option<&'static str>> {
        let (name, all) = (self.name, || LONG.split_whitespace());
        let is_long = self.words.first().is_some_and(|word| word.starts_with("--") && word.len() > 2);
        if !is_long || all().any(|known| known == name) || all().filter(|known| known.starts_with(name)).count() == 1 {
            return None;
        }
        let of_others =
            [("memory", "mem"), ("walltime", "time"), ("queue", "partition"), ("gpu", "gpus"), ("ngpus", "gpus")];
        let distance = |known: &&str| strsim::damerau_levenshtein(known, &name.replace('_', "-"));
        let nearest = all().min_by_key(distance).filter(|known| distance(known) <= name.len().min(10) / 5);
        Some(of_others.into_iter().find(|(typed, _)| *typed == name).map(|(_, meant)| meant).or(nearest))
    }

    /// `--gres=gpu=2`, `--gres=gpu:a100:` or `-G=1`.
    pub fn is_malformed_request(&self) -> bool {
        let is_bad_entry =
            |entry: &str| entry.starts_with("gpu=") || (entry.starts_with("gpu:") && entry.ends_with(':'));
        (self.name == "gres" && self.value.split(',').any(is_bad_entry))
            || (self.name == "gpus" && self.value.starts_with('='))
    }

    /// `None` for a name that is not known to be Slurm's, and so could be anything.
    pub fn known_name(&self) -> Option<&'static str> {
        let others = ["gres", "mail-type", "mail-user", "mem", "mem-per-cpu", "ntasks-per-node"];
        SHORT.iter().map(|(_, name)| *name).chain(others).find(|name| *name == self.name)
    }

    pub fn is_about_gpus(&self) -> bool {
        let names_one = || self.value.split([',', ':', '/', '=']).any(|word| ["gpu", "shard", "mps"].contains(&word));
        ["gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"].contains(&self.name)
            || (["gres", "tres-per-task"].contains(&self.name) && names_one())
    }
}
