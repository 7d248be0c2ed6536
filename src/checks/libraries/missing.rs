use super::shadowed::is_curable;
use super::{fix_from, loadings, message, what_is_lacking};
use crate::checks::builds::Commands;
use crate::checks::words::{self, file_name};
use crate::checks::{Case, Certainty, Check, Finding, Fix, Outcome, Severity, Topic};
use crate::cuda::libraries;
use crate::facts::{Breakage, BuildKind, Framework, Lack, Loading, Target};

pub const CHECK: Check = Check {
    id: "library-missing",
    topic: Topic::Libraries,
    about: "Error: a needed library, symbol or symbol version is nowhere. Warning if the program may supply the library itself",
    explains: &["import-failed"],
    always_shown: false,
    run,
};

fn run(case: &Case) -> Outcome {
    let mut findings = Vec::new();
    for (target, loading) in loadings(case)? {
        let has_cure =
            |breakage: &&Breakage| loading.libraries.iter().any(|it| it.soname == breakage.soname && is_curable(it));
        let uncured = loading.breakages.iter().filter(|breakage| !has_cure(breakage));
        // The absent libraries of one build have one cause.
        let groups = words::grouped(uncured, |it| (&it.build_path, it.path.as_ref()));
        findings.extend(groups.iter().map(|(_, group)| finding(case, target, loading, group)));
    }
    Ok(findings)
}

fn finding(case: &Case, target: &Target, loading: &Loading, group: &[&Breakage]) -> Finding {
    let (first, soname) = (group[0], &group[0].soname);
    let build = target.builds.iter().find(|build| Some(&build.path) == first.build_path.as_ref());
    let who = build.map_or_else(|| file_name(&first.needed_by_path), |build| &build.name);
    let listed = words::list(group.iter().map(|breakage| &breakage.soname));
    let names = if group.len() > 2 { format!("{} libraries", group.len()) } else { listed.clone() };
    let finding = match (&first.lack, first.is_avoidable) {
        (Lack::File, true) => {
            Finding::new(Severity::Warning, format!("{who} probably cannot find {names}")).certainty(Certainty::Likely)
        }
        (Lack::File, false) => Finding::error(format!("{who} cannot find {names}")),
        (Lack::Unloadable { message }, _) => {
            Finding::error(format!("{who} cannot load {soname}")).evidence("Why", message, "")
        }
        _ => Finding::error(format!("no copy of {soname} has what {who} needs")).evidence_of(
            "It lacks",
            what_is_lacking(first),
            "",
        ),
    };
    let is_remedied = matches!(first.lack, Lack::File | Lack::Unloadable { .. })
        && !loading.libraries.iter().any(|it| it.displaced().is_some());
    let fix = match loading.remedy.as_ref().filter(|_| is_remedied) {
        Some(remedy) => fix_from(case, remedy),
        None => supply(
            target,
            build.map(|build| build.kind),
            build.and_then(|build| build.cuda).map(|cuda| cuda.major),
            group,
        ),
    };
    let finding = finding
        .you_may_see(message(first))
        .evidence_of("Missing", (group.len() > 2).then_some(listed), "")
        .evidence_of("Loads", &first.path, "")
        .evidence("Needed by", &first.needed_by_path, "");
    Finding { build: first.build_path.clone(), ..finding }.fix(fix)
}

fn supply(target: &Target, kind: Option<BuildKind>, cuda_major: Option<u32>, group: &[&Breakage]) -> Fix {
    let commands = Commands(target.python.as_ref());
    let build = target.builds.iter().find(|build| Some(build.kind) == kind && !build.from_conda);
    let pinned = |package: &str| Some(format!("{package}=={}", build?.version.as_deref()?.split('+').next()?));
    let with_libraries = match kind {
        _ if group[0].lack != Lack::File => None,
        Some(BuildKind::Framework(Framework::TensorFlow)) => pinned("tensorflow[and-cuda]"),
        Some(BuildKind::Framework(Framework::OnnxRuntime)) => pinned("onnxruntime-gpu[cuda,cudnn]"),
        Some(BuildKind::Framework(Framework::Jax)) => cuda_major.and_then(|major| pinned(&format!("jax[cuda{major}]"))),
        _ => None,
    };
    if let Some(requirement) = with_libraries {
        return Fix::by_user("Install the CUDA libraries that go with it:").run_all(commands.install(&[requirement]));
    }
    let wheels = group
        .iter()
        .map(|breakage| libraries::wheel_for(&breakage.soname, cuda_major?))
        .collect::<Option<Vec<String>>>();
    match (wheels.filter(|_| target.python.is_some() && build.is_some()), &group[0].lack) {
        (Some(wheels), Lack::File) if kind == Some(BuildKind::Framework(Framework::Torch)) => {
            let reinstall = [vec!["--force-reinstall".to_owned(), "--no-deps".to_owned()], wheels].concat();
            Fix::by_user("Its files are gone. Install them again; the installer says if torch pins another version:")
                .run_all(commands.install(&reinstall))
        }
        (_, Lack::File) => Fix::by_user("Install it or load its module, and add its folder to LD_LIBRARY_PATH."),
        (_, Lack::Unloadable { .. }) => Fix::by_user("Replace or remove that file."),
        _ => Fix::by_user("Install a newer release of that library, or rebuild against this one."),
    }
}
