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
];
/// Long options whose value may be the next word, besides those in `SHORT`.
const WITH_VALUE: &[&str] = &[
    "gres",
    "gpus-per-node",
    "gpus-per-task",
    "gpus-per-socket",
    "tres-per-task",
    "ntasks-per-node",
    "mem",
    "mem-per-cpu",
    "mem-per-gpu",
    "reservation",
    "mpi",
    "export",
];

pub struct Setting<'a> {
    /// The long name, without its dashes.
    pub name: &'a str,
    pub value: &'a str,
    /// The words that spell it.
    pub words: &'a [String],
}

/// The options that `words` begins with.
pub fn leading(mut words: &[String]) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    while let Some(word) = words.first().and_then(|word| word.strip_prefix('-')) {
        let (name, attached, takes_value) = match word.strip_prefix('-') {
            Some(long) => {
                let (name, value) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                (name, value, WITH_VALUE.contains(&name) || SHORT.iter().any(|(_, long)| *long == name))
            }
            None => match SHORT.iter().find(|(letter, _)| word.starts_with(*letter)) {
                Some((_, name)) => (*name, Some(&word[1..]).filter(|value| !value.is_empty()), true),
                None => (word, None, false),
            },
        };
        let next = words.get(1).filter(|_| takes_value && attached.is_none());
        let (own, rest) = words.split_at(1 + usize::from(next.is_some()));
        settings.push(Setting { name, value: attached.or(next.map(String::as_str)).unwrap_or_default(), words: own });
        words = rest;
    }
    settings
}

impl Setting<'_> {
    pub fn is_about_gpus(&self) -> bool {
        let names_one = || ["gpu", "shard", "mps"].iter().any(|it| self.value.contains(it));
        ["gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket"].contains(&self.name)
            || (["gres", "tres-per-task"].contains(&self.name) && names_one())
    }
}
