//! The environments of zoo.txt, with each one's real import as the referee.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;

use crate::support::{GPUCHECK, ON_THE_CPU, Sandbox, run, write};
use crate::{SITE_PACKAGES, part};

const HEALTHY: &str = "healthy";
/// It imports, though a part of it does not load.
const DOUBTED: &str = "doubted";

struct Row {
    name: &'static str,
    base: &'static str,
    wheels: &'static str,
    statement: &'static str,
    expected: &'static str,
}

/// `ZOO` narrows them to the names that contain it, or one of its parts between commas.
fn rows() -> Vec<Row> {
    let row = |line: &'static str| {
        let [name, base, wheels, statement, expected] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        Row { name, base, wheels, statement, expected }
    };
    let only = std::env::var("ZOO").unwrap_or_default();
    include_str!("zoo.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
        .map(row)
        .filter(|row| only.split(',').any(|part| row.name.contains(part)))
        .collect()
}

/// Hard links make it quick. An installer replaces files and never writes into them, so the parts stay as they are.
struct Environment {
    folder: tempfile::TempDir,
    machine: Sandbox,
}

impl Environment {
    fn of(row: &Row) -> Self {
        let machine = Sandbox::new("rtx-4090", "driver = '595.45.04'\ncuda = 13020");
        let environment = Self { folder: tempfile::tempdir_in(part("")).unwrap(), machine };
        run(Command::new("cp").arg("-al").arg(part(row.base)).arg(environment.prefix()));
        for wheel in row.wheels.split_whitespace() {
            environment.remove(wheel.split("==").next().unwrap());
            run(Command::new("cp").arg("-alf").arg(part("wheels").join(wheel).join(".")).arg(environment.site()));
        }
        environment
    }

    fn prefix(&self) -> PathBuf {
        self.folder.path().join("env")
    }

    fn site(&self) -> PathBuf {
        self.prefix().join(SITE_PACKAGES)
    }

    fn python(&self) -> Command {
        let mut command = Command::new(self.prefix().join("bin/python"));
        command.current_dir(self.folder.path()).arg("-B");
        command
    }

    fn remove(&self, package: &str) {
        let start = format!("{}-", package.replace('-', "_"));
        if fs::read_dir(self.site()).unwrap().any(|it| it.unwrap().file_name().to_str().unwrap().starts_with(&start)) {
            run(self.python().args(["-m", "pip", "uninstall", "-qy", package]));
        }
    }

    /// NVIDIA's stub lets a module that needs the driver load, and touches no device.
    fn referee(&self, statement: &str) -> Output {
        self.python().args(["-c", statement]).env("LD_LIBRARY_PATH", part("stubs")).output().unwrap()
    }

    /// Errors and warnings.
    fn problems(&self) -> Vec<Value> {
        let report = self.machine.json(&format!("doctor '{}'", self.prefix().display())).report();
        report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note").cloned().collect()
    }

    fn complaints(&self) -> BTreeSet<String> {
        let output = self.python().args(["-m", "pip", "check"]).output().unwrap();
        // A complaint that was there before may name another version of the package now.
        let without_version = |line: &str| {
            line.split(' ').enumerate().filter(|(at, _)| *at != 1).map(|(_, word)| word).collect::<Vec<_>>().join(" ")
        };
        String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter(|line| !line.starts_with("No broken"))
            .map(without_version)
            .collect()
    }
}

fn last_line(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_owned()
}

/// How `explain` fails to confirm the cause from the real traceback alone, which must lead it to the environment.
fn misreading(environment: &Environment, row: &Row, import: &Output) -> Option<String> {
    write(&environment.machine.path("traceback"), &import.stderr);
    let is_silent = !String::from_utf8_lossy(&import.stderr).contains("-packages/");
    let target = if is_silent { format!("--target '{}'", environment.prefix().display()) } else { String::new() };
    let report = environment.machine.json(&format!("explain traceback {target}")).report();
    let (finding, by_doctor) = (&report["findings"][0], environment.problems().into_iter().next()?);
    let is_confirmed = finding["check"] == row.expected
        && finding["severity"] == "error"
        && finding["summary"] == by_doctor["summary"];
    (!is_confirmed).then(|| format!("explain says {} of {}", report["summary"], last_line(import)))
}

/// How we differ from the import, if we do.
fn disagreement(row: &Row) -> Option<String> {
    let environment = Environment::of(row);
    let (import, problems) = (environment.referee(row.statement), environment.problems());
    let said = last_line(&import);
    let is_sound = [HEALTHY, DOUBTED].contains(&row.expected);
    if import.status.success() != is_sound {
        return Some(format!("the table is wrong, since the import says: {said}"));
    }
    if let Some(error) = problems.iter().find(|it| is_sound && it["severity"] == "error") {
        return Some(format!("a false error: {}", error["summary"]));
    }
    if is_sound {
        let doubt =
            problems.iter().find(|it| it["check"] == "library-missing" || it["check"] == "package-cuda-mismatch");
        let is_expected = doubt.is_some() == (row.expected == DOUBTED);
        return if is_expected { None } else { Some(format!("we doubt {:?}", doubt.map(|it| &it["summary"]))) };
    }
    let Some(first) = problems.first().filter(|it| it["check"] == row.expected) else {
        return Some(format!("the import says {said}, and we say {:?}", problems.first().map(|it| &it["summary"])));
    };
    if let Some(fault) = misreading(&environment, row, &import) {
        return Some(fault);
    }
    // Where the loader stops at the same file as we do, it must name the same symbol.
    let (file, symbol) = first["symptom"].as_str()?.split_once(": undefined symbol: ")?;
    let theirs = said.split_once(&format!("/{file}: undefined symbol: "))?.1;
    (theirs != symbol).then(|| format!("the loader names {theirs}, and we name {symbol}"))
}

fn assert_none(failures: Vec<String>) {
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn the_real_import_agrees_on_every_environment() {
    assert_none(rows().iter().filter_map(|row| Some(format!("{}: {}", row.name, disagreement(row)?))).collect());
}

/// Broken rows are left out, since reading finds each, and `doctor` then imports nothing.
#[test]
fn the_trial_blames_only_what_fails_by_hand_too() {
    let blame = |row: &Row| {
        let Environment { folder, machine } = Environment::of(row);
        let machine = machine.env("VIRTUAL_ENV", folder.path().join("env").to_str().unwrap());
        let machine = machine.env("PYTHONPATH", ON_THE_CPU).env("PYTHONDONTWRITEBYTECODE", "1");
        let outcome = machine.json("doctor");
        if outcome.status == 0 {
            return None;
        }
        // Some rows lack what their package's Python code needs, since their referee loads only its library.
        let finding = &outcome.report()["findings"][0];
        let error = finding["evidence"][0]["value"].as_str().unwrap_or_default();
        if let Some(module) = error.strip_prefix("ModuleNotFoundError: No module named ") {
            // Where reading saw that it is missing, the fix installs it and does not repeat the import.
            let by_hand = if finding["check"] == "requirement-unmet" {
                format!("\"$VIRTUAL_ENV/bin/python\" -c 'import {}'", module.trim_matches('\''))
            } else {
                outcome.fix_script("import-failed")
            };
            if machine.shell(&by_hand).stderr.contains(error) {
                return None;
            }
        }
        Some(format!("{}: {finding}", row.name))
    };
    assert_none(rows().iter().filter(|row| row.expected == HEALTHY).filter_map(blame).collect());
}

/// What is wrong after the printed fixes, if anything.
fn shortfall(row: &Row) -> Option<String> {
    let environment = Environment::of(row);
    let before = environment.complaints();
    let problems = environment.problems();
    let commands =
        problems.iter().flat_map(|it| it["fix"]["commands"].as_array().unwrap()).map(|it| it.as_str().unwrap());
    let script = commands.collect::<Vec<_>>().join("\n");
    // Compiling every module of each package would take longer than the import does.
    let fix = Command::new("bash")
        .args(["-ec", &script])
        .env("PIP_COMPILE", "0")
        .current_dir(Path::new("/"))
        .output()
        .unwrap();
    let import = environment.referee(row.statement);
    let new_complaints = Vec::from_iter(environment.complaints().difference(&before).cloned());
    let why = if !fix.status.success() {
        last_line(&fix)
    } else if !import.status.success() {
        format!("the import says {}", last_line(&import))
    } else if !new_complaints.is_empty() {
        format!("pip check says {new_complaints:?}")
    } else {
        format!("doctor says {}", environment.problems().first()?["summary"])
    };
    Some(format!("after `{script}`, {why}"))
}

#[test]
fn the_printed_fix_cures_the_import_and_breaks_nothing() {
    let cured = rows().into_iter().filter(|row| row.name.ends_with('+'));
    assert_none(cured.filter_map(|row| Some(format!("{}: {}", row.name, shortfall(&row)?))).collect());
}

/// What `fix --yes` got wrong, if anything. The row may be beyond any install, and must then be left as it was.
fn fault_of_repair(row: &Row, with_uv: bool) -> Option<String> {
    let environment = Environment::of(row);
    if with_uv {
        let settings = environment.prefix().join("pyvenv.cfg");
        let text = fs::read_to_string(&settings).unwrap() + "uv = 0.13.15\n";
        // It is a link to the base's.
        fs::remove_file(&settings).and_then(|()| fs::write(&settings, text)).unwrap();
    }
    let before = environment.complaints();
    let mut fix = Command::new(GPUCHECK);
    fix.env("UV", part("uv/bin/uv")).env("UV_CACHE_DIR", environment.folder.path().join("cache"));
    fix.args(["fix", "--yes", "--json", "--assume-gpu", "RTX 4090", "--assume-driver", "595.45.04"]);
    let output = fix.arg(environment.prefix()).env("LD_LIBRARY_PATH", part("stubs")).output().unwrap();
    let repair = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["repair"];
    let exports = repair["left_to_run"].as_array().unwrap().iter().map(|it| format!("{}\n", it.as_str().unwrap()));
    let mut referee = Command::new("bash");
    referee.args(["-c", &format!("{}\"$0\" -Bc \"$1\"", exports.collect::<String>())]);
    referee.arg(environment.prefix().join("bin/python")).arg(row.statement).env("LD_LIBRARY_PATH", part("stubs"));
    let (import, said) = (referee.output().unwrap(), String::from_utf8_lossy(&output.stderr));
    eprintln!(
        "{}: {}, and the import {}\n{said}",
        row.name,
        repair["outcome"],
        if import.status.success() { "works" } else { "fails" }
    );

    let new_complaints = Vec::from_iter(environment.complaints().difference(&before).cloned());
    if !new_complaints.is_empty() {
        Some(format!("pip check says {new_complaints:?}"))
    } else if !import.status.success() && (repair["outcome"] == "repaired" || row.name.ends_with('+')) {
        Some(format!("it is {}, and the import says {}", repair["outcome"], last_line(&import)))
    } else {
        None
    }
}

#[test]
fn fix_cures_a_real_add_on() {
    assert_none(
        rows().iter().filter(|row| row.name == "awq-newer+").filter_map(|row| fault_of_repair(row, false)).collect(),
    );
}

/// `GPUCHECK_ROWS` may name the only rows to try, with commas between.
fn repair_all(has_printed_fix: bool) {
    let named = std::env::var("GPUCHECK_ROWS").ok();
    let is_named = |row: &Row| named.as_ref().is_none_or(|names| names.split(',').any(|name| name == row.name));
    let is_chosen =
        |row: &Row| ![HEALTHY, DOUBTED].contains(&row.expected) && row.name.ends_with('+') == has_printed_fix;
    let broken = Vec::from_iter(rows().into_iter().filter(is_chosen).filter(is_named));
    assert!(!broken.is_empty(), "GPUCHECK_ROWS names none of this test's rows");
    assert_none(
        broken.into_iter().filter_map(|row| Some(format!("{}: {}", row.name, fault_of_repair(&row, true)?))).collect(),
    );
}

#[test]
#[ignore = "takes half an hour, and downloads gigabytes"]
fn fix_cures_whatever_has_a_printed_fix() {
    repair_all(true);
}

#[test]
#[ignore = "takes half an hour, and downloads tens of gigabytes"]
fn fix_cures_the_rest_or_changes_nothing() {
    repair_all(false);
}
