//! What Triton needs to compile its launcher as a program runs.

use super::{finding, toolchain};
use crate::checks::{
    AsCause, Case, Check, Detector, Finding, Fix, Notes, Outcome, PASSED, Severity, Source, not_applicable,
};
use crate::facts::{CUDA_LIBRARY, Distribution};
use crate::question::Topic;
use crate::text::english::{self, agree};
use crate::text::shell::quoted;

pub const CHECK: Check = Check {
    topic: Topic::Compiling,
    cause: "Triton lacks a C compiler, Python.h or a libcuda to link to.",
    found_when: "Triton, and so `torch.compile`, lacks a C compiler, `Python.h` or a libcuda to link to. Warning where an installed package runs Triton kernels itself",
    advice: "Install gcc and Python's development headers, and make sure that libcuda.so can be linked.",
    examines: &[Source::Toolchain],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Listed,
    as_cause: AsCause { note_confirms: true, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

fn run(case: &Case) -> Outcome {
    let toolchain = toolchain(case)?;
    let mut with_triton = case.facts.targets.iter().flatten().filter_map(|target| {
        let python = target.python.as_ref()?;
        Some((target, python, python.triton.as_ref()?))
    });
    let Some((target, python, triton)) = with_triton.next() else {
        return not_applicable("Triton is not installed");
    };
    let host = case.facts.host.as_ref();
    let unlinked_driver =
        host.filter(|host| triton.needs_unversioned_libcuda && host.copies_of("libcuda.so").count() == 0);
    let unlinked_driver = unlinked_driver.and_then(|host| host.copies_of(CUDA_LIBRARY).next());
    let lacks = [
        (!toolchain.has_c_compiler, "a C compiler"),
        (!triton.has_python_header, "Python.h"),
        (unlinked_driver.is_some(), "libcuda.so"),
    ];
    let lacking: Vec<&str> = lacks.iter().filter(|(is_lacking, _)| *is_lacking).map(|(_, what)| *what).collect();
    let symptom = match lacking.first() {
        None => return PASSED,
        Some(&"a C compiler") => "Failed to find C compiler",
        Some(&"Python.h") => "Python.h: No such file or directory",
        Some(_) => "cannot find -lcuda",
    };
    let version = python.version.map_or_else(|| "3".to_owned(), |version| version.to_string());
    let packages = |suffix: &str| {
        let mut names = Vec::new();
        if !toolchain.has_c_compiler {
            names.push("gcc".to_owned());
        }
        if !triton.has_python_header {
            names.push(format!("python{version}-{suffix}"));
        }
        names.join(" ")
    };
    let install = match host.and_then(|host| host.distribution) {
        _ if toolchain.has_c_compiler && triton.has_python_header => None,
        Some(Distribution::Ubuntu | Distribution::Debian) => Some(format!("sudo apt-get install {}", packages("dev"))),
        Some(Distribution::RedHat) => Some(format!("sudo dnf install {}", packages("devel"))),
        _ => None,
    };
    let link = unlinked_driver
        .map(|driver| format!("sudo ln -s {CUDA_LIBRARY} {}", quoted(driver.path.trim_end_matches(".1"))));
    let commands: Vec<String> = install.into_iter().chain(link).collect();
    let fix = Fix::by_admin(format!(
        "Provide {}{}",
        agree(&lacking, "it", "them"),
        if commands.is_empty() { " from the distribution's packages." } else { ":" }
    ));
    let lacking = english::list(&lacking);
    let user =
        target.installed.iter().filter(|it| it.runs_triton).min_by_key(|it| (it.is_required, !it.is_application));
    let finding = match user {
        Some(user) => {
            let summary = format!("{} {} runs Triton kernels, and Triton lacks {lacking}", user.name, user.version);
            Finding::new(Severity::Warning, summary).unmet_if(case.question.require_build)
        }
        None => finding(case, format!("Triton, and so torch.compile, lacks {lacking}")),
    };
    Ok(vec![finding.you_may_see(symptom).fix(fix.run_all(commands))])
}
