//! Help, completions, the man page and the JSON Schema.

use std::fs;

use crate::founding::eight_a100;
use crate::situations::*;
use crate::support::{GPUCHECK, Sandbox, write};

const COMMANDS: [&str; 15] = [
    "fix",
    "job",
    "record",
    "doctor",
    "devices",
    "compat",
    "libs",
    "smoke",
    "health",
    "stress",
    "explain",
    "run",
    "diff",
    "cluster",
    "recommend",
];

fn help(sandbox: &Sandbox, command: &str) -> String {
    sandbox.outcome(sandbox.command(GPUCHECK).args([command, "--help"]).env("COLUMNS", "80")).stdout
}

#[test]
fn each_commands_examples_fit_a_screen_and_are_accepted() {
    let sandbox = machine("no-gpu", &[]);
    for command in COMMANDS {
        let help = help(&sandbox, command);
        let examples = help.split_once("Examples:\n").unwrap().1;
        for example in examples.lines().take_while(|line| !line.is_empty()) {
            let words = shlex::split(example).unwrap();
            assert_eq!(words[0], "gpucheck", "a line of {command}'s examples is wrapped");
            let outcome = sandbox.run(&words[1..].join(" "));
            assert!(!outcome.stderr.contains("--help"), "{example}: {}", outcome.stderr);
        }
    }
}

#[test]
fn the_help_groups_every_command_that_the_man_page_has() {
    let sandbox = machine("no-gpu", &[]);
    let help = sandbox.outcome(sandbox.command(GPUCHECK).arg("--help").env("COLUMNS", "80")).stdout;
    let page = sandbox.run("manual").stdout;
    for title in page.lines().filter_map(|line| line.strip_prefix(".SH \"GPUCHECK ")) {
        assert!(help.contains(&format!("\n  {} ", title.trim_end_matches('"').to_lowercase())), "{title}");
    }
    insta::assert_snapshot!(help);
}

#[test]
fn the_man_page_has_every_option_of_every_command() {
    let sandbox = machine("no-gpu", &[]);
    let page = sandbox.run("manual").stdout.replace("\\-", "-");
    for command in COMMANDS {
        let title = format!("GPUCHECK {}", command.to_uppercase());
        let section = page.split("\n.SH ").find(|section| section.contains(&title)).unwrap();
        assert!(section.contains(&format!("Usage: gpucheck {command} [OPTIONS]")), "{section}");
        for option in help(&sandbox, command).split([' ', '\n']).filter(|word| word.starts_with("--")) {
            assert!(section.contains(option), "{command} {option}");
        }
    }
}

#[test]
fn bash_completes_commands_options_and_values() {
    let sandbox = machine("no-gpu", &[]);
    write(&sandbox.path("completions"), sandbox.run("completions bash").stdout);
    let complete = |line: &str| {
        let call = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _gpucheck gpucheck "${COMP_WORDS[@]: -1}" "${COMP_WORDS[@]: -2:1}""#;
        sandbox.shell(&format!(". ./completions; COMP_WORDS=(gpucheck {line}); {call}; echo ${{COMPREPLY[@]}}")).stdout
    };
    assert_eq!(
        ["doc", "compat --expect", "smoke --format m", "--fo", "--format m", "--ignore no-g", "doctor --s"]
            .map(complete),
        ["doctor\n", "--expect-fit\n", "markdown\n", "--format\n", "markdown\n", "no-gpu\n", "\n"]
    );
}

/// `UPDATE_DOCS=1 cargo test` rewrites the file.
#[test]
fn the_published_schema_is_current_and_each_document_meets_it() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/schema.json");
    let sandbox = eight_a100("").mask("0,1,x");
    let schema = sandbox.run("schema").stdout;
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &schema).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == schema, "docs/schema.json is stale");
    let mut schemas = boon::Schemas::new();
    let schema = boon::Compiler::new().compile(path, &mut schemas).unwrap();
    write(&sandbox.path("reports/a.json"), sandbox.json("doctor").stdout);
    write(&sandbox.path("reports/b.json"), machine("hgx-h100", &[]).json("doctor").stdout);
    sandbox.run("run --json -o run.json -- /bin/false");
    let commands = "doctor, health, libs, explain 803, explain no-gpu, cluster --from reports, --bad, \
        diff reports/a.json reports/b.json";
    let mut documents: Vec<_> = commands.split(", ").map(|command| sandbox.json(command).report()).collect();
    documents.push(serde_json::from_slice(&fs::read(sandbox.path("run.json")).unwrap()).unwrap());
    documents.iter().for_each(|document| schemas.validate(document, schema).unwrap());
    documents[0]["findings"][0]["severity"] = 1.into();
    assert!(schemas.validate(&documents[0], schema).is_err());
}
