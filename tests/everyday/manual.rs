//! The manual against the binary. `UPDATE_DOCS=1 cargo test manual::` rewrites what is generated.
//!
//! Above each `console` block stands `<!-- example: SCENE -->`. Numbers after the scene's name choose the paragraphs to show.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

use crate::importing::WORKING_TORCH;
use crate::live_jobs::Ranks;
use crate::situations::machine;
use crate::stress::{hgx, side_by_side};
use crate::support::builds::{Site, TORCH_2_2, TORCH_2_16};
use crate::support::workshop::Workshop;
use crate::support::{GPUCHECK, Sandbox, write};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<PathBuf> {
    let files = [PROJECT.to_owned(), format!("{PROJECT}/docs")].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
    files.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "md")).collect()
}

fn assert_current(path: &Path, fresh: &str) {
    // Times, sizes of files and what is drawn of samples differ from run to run.
    let unsteady = Regex::new(r"[\d.]+ (s|KiB|MiB)\b|[▁-█]+| +\d+%  ").unwrap();
    let saved = fs::read_to_string(path).unwrap_or_default();
    if unsteady.replace_all(&saved, "") == unsteady.replace_all(fresh, "") {
        return;
    }
    assert!(std::env::var_os("UPDATE_DOCS").is_some(), "{} is stale. It should be:\n{fresh}", path.display());
    fs::write(path, fresh).unwrap();
}

fn with_torch(sandbox: Sandbox, version: &str, targets: &str) -> Sandbox {
    let site = Site::runnable(&sandbox, "venv");
    site.torch(version, targets).file("torch/__init__.py", WORKING_TORCH);
    let prefix = sandbox.text_path("venv");
    sandbox.env("VIRTUAL_ENV", &prefix)
}

fn machine_of(scene: &str) -> Sandbox {
    let sandbox = match scene {
        "healthy" => with_torch(machine("rtx-4090", &[]), "2.2.1+cu121", TORCH_2_2),
        "old-driver" => with_torch(machine("rtx-4090", &[]), "2.16.0+cu132", TORCH_2_16),
        "desktop" => machine("mixed-workstation", &[]),
        "project" => machine("no-gpu", &[]),
        "login-node" => {
            let partitions = "a100*|gpu:a100:4|(null)|30|g[01-30]\nv100|gpu:v100:4|(null)|4|v[1-4]";
            with_torch(crate::jobs::with_slurm(machine("no-gpu", &[]), partitions, ""), "2.2.1+cu121", TORCH_2_2)
        }
        "sick-node" => hgx(&["buses = [0x19, 0x3b, 0x4c, 0x5d]", "gpu.2.ecc = [2, 2]"]),
        "two-gpus" => hgx(&["buses = [0x19, 0x3b]", "all.load.hot = { temperature = 71, watts = 688 }"]),
        "fleet" => crate::cluster::fleet(6, &[(3, "gpu.1.ecc = [2, 2]"), (5, "driver = '535.104.05'")]),
        _ => panic!("there is no scene {scene}"),
    };
    write(&sandbox.path("requirements.txt"), "torch==2.6.0\ntorchvision==0.21.0\n");
    write(&sandbox.path("job.sh"), "#!/bin/bash\n#SBATCH -p a100 --gres=gpu:2\ntorchrun --nproc_per_node=4 train.py\n");
    sandbox
}

fn printed(sandbox: &Sandbox, command: &str) -> String {
    if let Some(file) = command.strip_prefix("cat ") {
        return fs::read_to_string(sandbox.path(file)).unwrap();
    }
    let outcome = sandbox.run(command.strip_prefix("gpucheck").unwrap().trim());
    let text = (outcome.stderr + &outcome.stdout).replace(sandbox.text_path("").trim_end_matches('/'), "/home/ada");
    // The environments have whichever Python runs the tests.
    Regex::new(r"\(Python 3\.\d+").unwrap().replace_all(&text, "(Python 3.11").into_owned()
}

fn printed_in(scene: &str, command: &str) -> String {
    match scene {
        "broken-add-on" => printed(&Workshop::broken().sandbox, command),
        "stuck-ranks" => {
            let ranks = Ranks::in_function("train", 3, &["all_reduce()", "barrier()", "all_reduce()"]);
            printed(&ranks.sandbox, &command.replace("4242", &ranks.children[0].id().to_string()))
        }
        _ => printed(&machine_of(scene), command),
    }
}

fn excerpt(text: &str, paragraphs: &[usize]) -> String {
    let mut shown = String::new();
    for (number, paragraph) in text.split_inclusive("\n\n").enumerate() {
        if paragraphs.is_empty() || paragraphs.contains(&number) {
            shown += paragraph;
        } else if !shown.ends_with("…\n") {
            shown = format!("{}\n…\n", shown.trim_end());
        }
    }
    shown
}

#[test]
fn each_example_is_what_the_binary_prints() {
    let block = Regex::new(r"(?s)(<!-- example: ([\w-]+)([ \d]*) -->\n)?```console\n(.*?)```").unwrap();
    side_by_side(pages(), |page| {
        let rerun = |found: &Captures| {
            let comment = found.get(1).unwrap_or_else(|| panic!("{} has an example with no scene", page.display()));
            let paragraphs = Vec::from_iter(found[3].split_whitespace().map(|number| number.parse().unwrap()));
            let commands = found[4].lines().filter_map(|line| line.strip_prefix("$ "));
            let runs = commands.map(|it| format!("$ {it}\n{}", excerpt(&printed_in(&found[2], it), &paragraphs)));
            format!("{}```console\n{}```", comment.as_str(), runs.collect::<String>())
        };
        assert_current(&page, &block.replace_all(&fs::read_to_string(&page).unwrap(), rerun));
    });
}

#[test]
fn each_other_command_is_accepted_and_each_link_and_path_leads_somewhere() {
    let sandbox = machine("no-gpu", &[]);
    let command = Regex::new(r"(?m)(?:^|`|run: |root )gpucheck( [^`#|&\n]*)").unwrap();
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let path = Regex::new(r"`((?:[\w.]+/)+(?:\w+\.(?:rs|py|toml|txt))?)`").unwrap();
    let anchor =
        |title: &str| title.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "");
    for page in pages().iter().filter(|page| !page.ends_with("commands.md")) {
        let text = fs::read_to_string(page).unwrap();
        for found in command.captures_iter(&text).filter(|found| found[1].contains(" --")) {
            let words = shlex::split(found[1].split(" -- ").next().unwrap()).unwrap();
            let outcome = sandbox.outcome(sandbox.command(GPUCHECK).args(words).arg("--help"));
            assert_eq!(outcome.status, 0, "{}: {}", page.display(), outcome.stderr);
        }
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let linked = fs::read_to_string(target).unwrap_or_else(|_| panic!("{}: {}", page.display(), &found[0]));
            let mut titles = linked.lines().filter_map(|line| line.strip_prefix('#')?.split_once(' '));
            let is_there = found.get(2).is_none_or(|wanted| titles.any(|(_, title)| anchor(title) == wanted.as_str()));
            assert!(is_there, "{}: {}", page.display(), &found[0]);
        }
        for found in path.captures_iter(&text) {
            let exists = |folder: &&str| Path::new(PROJECT).join(folder).join(&found[1]).exists();
            let is_of_source = page.ends_with("architecture.md")
                || ["src/", "tests/", "tools/"].iter().any(|it| found[1].starts_with(it));
            assert!(!is_of_source || ["", "src", "src/checks"].iter().any(exists), "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn the_page_of_commands_is_their_help() {
    let sandbox = machine("no-gpu", &[]);
    let help = |words: &[&str]| sandbox.outcome(sandbox.command(GPUCHECK).args(words).env("COLUMNS", "110")).stdout;
    let overview = help(&["-h"]);
    let mut page = format!(
        "# Commands\n\nThis page is generated from `-h`, and `gpucheck manual` has the same.\n\n```text\n{overview}```\n"
    );
    for command in crate::released::commands_in(&overview) {
        page += &format!("\n## {command}\n\n```text\n{}```\n", help(&[command, "-h"]));
    }
    assert_current(&Path::new(PROJECT).join("docs/commands.md"), &page);
}

/// The saved report is in the first released format, so it must not be made anew.
#[test]
fn the_picture_is_of_a_run() {
    let outcome = machine("no-gpu", &[]).run(&format!("--color always --from '{PROJECT}/docs/simulated-report.json'"));
    let picture = anstyle_svg::Term::new().render_svg(&format!("$ gpucheck\n{}", outcome.stdout));
    assert_current(&Path::new(PROJECT).join("docs/doctor.svg"), &picture);
}
