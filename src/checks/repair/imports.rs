//! What may cure a failed import, by the packages that its error runs through.

use super::cures::{Bond, Cure, Majors, Search, install, pins_of_frameworks};
use crate::checks::install::{Install, Step};
use crate::cuda::Release;
use crate::facts::{ImportRun, Suspect, Target};
use crate::packaging::version::Version;

/// Modules that packages import without requiring them, and what brings each.
const OFTEN_UNDECLARED: &[(&str, &str)] = &[
    ("PIL", "pillow"),
    ("cv2", "opencv-python-headless"),
    ("distutils", "setuptools"),
    ("einops", "einops"),
    ("matplotlib", "matplotlib"),
    ("numpy", "numpy"),
    ("packaging", "packaging"),
    ("pandas", "pandas"),
    // setuptools 82 dropped it.
    ("pkg_resources", "setuptools<82"),
    ("psutil", "psutil"),
    ("pydantic", "pydantic"),
    ("requests", "requests"),
    ("scipy", "scipy"),
    ("setuptools", "setuptools"),
    ("six", "six"),
    ("sklearn", "scikit-learn"),
    ("tf_keras", "tf-keras"),
    ("tqdm", "tqdm"),
    ("typing_extensions", "typing-extensions"),
    ("yaml", "pyyaml"),
];

fn missing_module(run: &ImportRun) -> Option<&str> {
    let (_, rest) = run.stop.as_ref()?.message.split_once("No module named '")?;
    rest.split(['\'', '.']).next()
}

/// Whether the error is about no module but the package's own.
pub fn is_its_own(run: &ImportRun) -> bool {
    run.blame.suspects.len() < 2 && missing_module(run).is_none_or(|module| run.module.starts_with(module))
}

fn by_conda(specification: String) -> Cure {
    Cure::Steps(vec![Step::CondaInstall { specifications: vec![specification], as_if_cuda: None }])
}

/// A build with a local label, such as `+cu118`, is on no index that we know of.
fn again(suspect: &Suspect) -> Option<Step> {
    match &suspect.conda_name {
        Some(name) => Some(Step::CondaReinstall(name.to_string())),
        None if suspect.version.contains('+') => None,
        None => Some(Step::Install(Install::again([format!("{}=={}", suspect.name, suspect.version)]))),
    }
}

/// What is absent or damaged is installed.
pub fn by_installing(target: &Target, run: &ImportRun) -> Vec<Cure> {
    let damaged = run.blame.suspects.iter().filter(|suspect| suspect.has_lost_code);
    let mut cures = Vec::from_iter(damaged.filter_map(again).map(|step| Cure::Steps(vec![step])));
    let overlapping = &run.blame.overlapping;
    if let Some(newest) = overlapping.iter().filter_map(|it| it.version.parse::<Version>().ok()).max() {
        // Of one release, they write the same files.
        let install = Install::again(overlapping.iter().map(|it| format!("{}=={newest}", it.name)));
        cures.push(Cure::Steps(vec![Step::Install(install)]));
    }

    let name = target.importable().find(|(_, path)| **path == run.build_path).map(|(name, _)| name);
    let build = target.builds.iter().find(|build| build.path == run.build_path);
    let package = build.and_then(|build| build.distribution.as_ref()).or(name).and_then(|name| target.package(name));
    let is_condas = build.is_some_and(|build| build.from_conda)
        || run.blame.suspects.last().is_some_and(|outermost| outermost.conda_name.is_some());
    if let Some(package) = package
        && !is_condas
    {
        // Naming a package makes the installer meet its requirements again.
        cures.push(install(target, &package.pinned()));
    }

    let is_advised = |wanted| run.stop.as_ref().is_some_and(|it| it.message.contains(&format!("pip install {wanted}")));
    let usual =
        OFTEN_UNDECLARED.iter().filter(|(module, wanted)| Some(*module) == missing_module(run) || is_advised(wanted));
    for wanted in usual.map(|(_, wanted)| *wanted).chain(run.blame.wanted.iter().map(|it| it.as_str())) {
        if is_condas {
            cures.push(by_conda(wanted.to_owned()));
        }
        cures.push(install(target, wanted));
    }
    cures
}

/// Two packages that have drifted apart are brought together: each in turn is moved to the other's time. The one that
/// lacked something goes first, since the user came for the other. A later major release of either comes last.
pub fn by_other_releases(target: &Target, run: &ImportRun) -> Vec<Cure> {
    let (suspects, held) = (&run.blame.suspects, pins_of_frameworks(target));
    let is_held = |name: &str| held.iter().any(|pin| pin.split("==").next() == Some(name));
    let is_tied = |suspect: &Suspect| {
        let needs = target.package(&suspect.name).into_iter().flat_map(|package| &package.requirements);
        let mut pins = needs.filter(|need| !need.is_optional && need.specifier.starts_with("=="));
        is_held(&suspect.name) || pins.any(|need| is_held(&need.name))
    };
    // JAX and jaxlib, for one, are a single framework, and are released together.
    let mut cures = Vec::new();
    let build = target.builds.iter().find(|build| build.path == run.build_path);
    if let Some((build, name)) = build.and_then(|build| Some((build, build.distribution.as_ref()?)))
        && let Some(version) = &build.version
        && target.package(name).is_some_and(|it| Release::leading(&it.version) != Release::leading(version))
    {
        cures.push(Cure::Steps(vec![Step::Install(Install::of([format!("{name}=={version}")]))]));
    }
    let mut leaps = Vec::new();
    for (position, suspect) in suspects.iter().enumerate().filter(|(_, suspect)| !is_tied(suspect)) {
        if let Some(name) = &suspect.conda_name {
            // conda's solver takes the newest that fits the rest.
            let older =
                Release::leading(&suspect.version).map(|it| [format!("<{}.{}", it.0, it.1), format!("<{}", it.0)]);
            let bounds =
                older.into_iter().flatten().filter(|bound| bound != "<0").chain([format!(">{}", suspect.version)]);
            cures.extend(bounds.map(|bound| by_conda(format!("{name}{bound}"))));
            continue;
        }
        let other = if position == 0 { suspects.get(1).unwrap_or(suspect) } else { &suspects[0] };
        let search = Search {
            package: suspect.name.to_string(),
            installed: suspect.version.to_string(),
            near: (other.name.to_string(), other.version.to_string()),
            bond: if position == 0 && suspects.len() > 1 { Bond::UsedBy } else { Bond::Loose },
            majors: Majors::UpToItsOwn,
            held: held.clone(),
        };
        leaps.push(Cure::Search(Search { majors: Majors::Later, ..search.clone() }));
        cures.push(Cure::Search(search));
    }
    [cures, leaps].concat()
}
