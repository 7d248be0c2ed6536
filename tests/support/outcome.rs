//! What one run of the binary printed.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Output;

use serde_json::Value;

pub struct Outcome {
    /// Negative for a signal.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    sandbox: String,
}

impl Outcome {
    pub fn new(output: Output, sandbox: &Path) -> Self {
        let (stdout, stderr) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        assert!(!stdout.contains("panicked") && !stderr.contains("panicked"), "{stdout}{stderr}");
        Self {
            status: output.status.code().or(output.status.signal().map(|signal| -signal)).unwrap(),
            stdout,
            stderr,
            sandbox: sandbox.to_str().unwrap().to_owned(),
        }
    }

    pub fn report(&self) -> Value {
        // tests/fuzz/run starts from these.
        if let Some(folder) = std::env::var_os("GPUCHECK_KEEP_REPORTS") {
            std::fs::write(Path::new(&folder).join(self.stdout.len().to_string()), &self.stdout).unwrap();
        }
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in: {}{}", self.stdout, self.stderr))
    }

    fn list(&self, name: &str) -> Vec<Value> {
        self.report()[name].as_array().unwrap_or_else(|| panic!("no {name} in {}", self.stdout)).clone()
    }

    /// Each finding as `severity check`, less the notes that a machine without compilers gets.
    pub fn findings(&self) -> Vec<String> {
        self.all_findings()
            .into_iter()
            .filter(|finding| !["note toolkit-missing", "note jit-prerequisite-missing"].contains(&finding.as_str()))
            .collect()
    }

    pub fn all_findings(&self) -> Vec<String> {
        let findings = self.list("findings");
        // Shown only if the test fails, and the one trace of what stopped a probe.
        findings.iter().filter(|it| it["check"] == "probe-incomplete").for_each(|it| eprintln!("{it}"));
        findings.iter().map(|it| format!("{} {}", plain(&it["severity"]), plain(&it["check"]))).collect()
    }

    pub fn finding(&self, check: &str) -> Value {
        let found = self.list("findings").into_iter().find(|finding| finding["check"] == check);
        found.unwrap_or_else(|| panic!("no {check} in {:?}", self.findings()))
    }

    /// The commands of a finding's fix, one on each line.
    pub fn commands(&self, check: &str) -> String {
        let commands = self.finding(check)["fix"]["commands"].as_array().unwrap().iter().map(plain).collect::<Vec<_>>();
        self.portable(&commands.join("\n"))
    }

    pub fn advice(&self, check: &str) -> String {
        self.portable(&plain(&self.finding(check)["fix"]["summary"]))
    }

    /// The causes of each symptom, as `check status`.
    pub fn causes(&self) -> Vec<Vec<String>> {
        let of = |symptom: &Value| {
            symptom["causes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| format!("{} {}", plain(&it["check"]), plain(&it["status"])))
                .collect()
        };
        self.list("symptoms").iter().map(of).collect()
    }

    pub fn check_status(&self, id: &str) -> String {
        plain(&self.list("checks").into_iter().find(|check| check["id"] == id).unwrap()["status"])
    }

    /// One field of every device, separated by spaces, with `-` for null.
    pub fn devices(&self, field: &str) -> String {
        self.list("devices").iter().map(|device| plain(&device[field])).collect::<Vec<_>>().join(" ")
    }

    pub fn build(&self, name: &str) -> Value {
        self.list("builds")
            .into_iter()
            .find(|build| build["name"] == name)
            .unwrap_or_else(|| panic!("no {name} in {:?}", self.fits()))
    }

    /// Each library as `path by rule`.
    pub fn libraries(&self) -> Vec<String> {
        self.list("libraries")
            .iter()
            .map(|it| self.portable(&format!("{} by {}", plain(&it["path"]), plain(&it["found_by"]))))
            .collect()
    }

    /// A finding's fix as a script, to paste into `Sandbox::shell`.
    pub fn fix_script(&self, check: &str) -> String {
        self.finding(check)["fix"]["commands"].as_array().unwrap().iter().map(|command| plain(command) + "\n").collect()
    }

    /// Each build as `name fit…`.
    pub fn fits(&self) -> Vec<String> {
        let fits = |build: &Value| {
            build["fits"].as_array().unwrap().iter().map(|it| format!(" {}", plain(&it["fit"]))).collect::<String>()
        };
        self.list("builds").iter().map(|build| format!("{}{}", plain(&build["name"]), fits(build))).collect()
    }

    fn portable(&self, text: &str) -> String {
        text.replace(&self.sandbox, "")
    }

    /// Everything that the user sees, with the sandbox's own path left out.
    pub fn screen(&self) -> String {
        self.portable(&format!("{}{}--- exit status {}", self.stdout, self.stderr, self.status))
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "-".to_owned(),
        other => other.to_string(),
    }
}
