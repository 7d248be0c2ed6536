//! The list of commands in `--help`, grouped by what the user is trying to do. clap has only one group.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Find out why a GPU does not work", &["doctor", "explain", "devices", "libs", "smoke", "diff"]),
    ("Install or repair", &["recommend", "compat", "fix"]),
    ("Look at a job", &["job", "run"]),
    ("Accept or watch nodes", &["health", "stress", "cluster", "record"]),
    ("Reference", &["completions", "manual", "schema"]),
];

pub fn grouped(definition: clap::Command) -> clap::Command {
    let (mut listing, styles) = (String::new(), definition.get_styles());
    let (header, literal) = (styles.get_header(), styles.get_literal());
    for (title, names) in GROUPS {
        let _ = writeln!(listing, "{header}{title}:{header:#}");
        for command in names.iter().filter_map(|name| definition.find_subcommand(name)) {
            let about = command.get_about().unwrap_or_default();
            let _ = writeln!(listing, "  {literal}{:<12}{literal:#} {about}", command.get_name());
        }
        listing.push('\n');
    }
    let options = format!("{header}Options:{header:#}\n{{options}}");
    definition.help_template(format!("{{about}}\n\n{{usage-heading}} {{usage}}\n\n{listing}{options}{{after-help}}"))
}
