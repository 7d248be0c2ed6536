//! What was not read or is not known, and whether it could change the answer.
//!
//! A doubt makes the verdict incomplete. Where it could as well undo an error, the build is not judged at all.

mod installing;

use std::collections::HashSet;

use super::builds::{self, Judgeable};
use super::entry::{Contents, Entry};
use super::environment::{Environment, need_of};
use super::{Answer, Machine, conda, indexes, outgrown, unavailable};
use crate::collections::{distinct, unique};
use crate::cuda::{Capability, releases};
use crate::facts::project::{Form, Import, NotRead, Part, Serves, Source, Wanted};
use crate::facts::{Reply, Unread};
use crate::packaging::known::{Known, from_conda_name, is_of_torch};
use crate::packaging::published::{self, GpuCode, Knowledge};
use crate::packaging::resolve::Candidate;
use crate::packaging::{Origin, add_ons, flaws, older, version};
use crate::question::Question;
use crate::text::{english, within};

const NAMED: usize = 6;

pub fn some_of(names: &[String]) -> String {
    english::list(names.iter().take(NAMED).cloned().chain(english::more(names.len(), NAMED)))
}

/// `by_table` is the environment as it was worked out before the installer was asked, if it was.
pub(super) fn weigh(answer: &mut Answer, question: &Question, by_table: Option<&Environment>) {
    let mut doubts: Vec<(String, String)> =
        answer.environment.undecided.iter().map(|(place, why)| ((*place).to_owned(), why.clone())).collect();
    let file = if answer.project.path.is_empty() { &answer.recorded.path } else { &answer.project.path };
    for part in question.parts.iter().filter(|part| !answer.parts.contains(part)) {
        let kind = if matches!(part, Part::Extra(_)) { "extra" } else { "group" };
        doubts.push((
            file.to_string(),
            format!("no {kind} `{}` was found that can be installed with the others", part.name()),
        ));
    }
    for reply in answer.resolved.iter().flat_map(|it| &it.answers).map(|it| &it.reply) {
        if let Reply::Failed(why) = reply {
            doubts.push((file.to_string(), format!("the installer could not tell what it would install: {why}")));
        }
    }
    if let Some(place) = answer.environment.may_replace_torch {
        withhold(&mut answer.environment, |entry| is_of_torch(&entry.name));
        let why = "it may keep or replace the installed torch, depending on the installer; pin that torch there too";
        doubts.push((place.to_owned(), why.to_owned()));
    }
    let missing = unavailable::missing_lines(&answer.environment, answer.project);
    let unread = of_unread(answer, &missing);
    let is_refused =
        answer.environment.clash.is_some() || answer.refusal().is_some() || !missing.is_empty() || unread.is_refused;
    doubts.extend(unread.doubts);
    doubts.extend(of_sources(&mut answer.environment, &answer.machine, &answer.recorded.path));
    if answer.environment.clash.is_none() && missing.is_empty() {
        doubts.extend(of_frameworks(&answer.environment, &answer.machine));
        doubts.extend(installing::doubts(&answer.environment, answer.project, &mut answer.remarks));
        for it in outgrown::all(&answer.environment, answer.project) {
            if it.is_sure {
                answer.unavailable.push(it.as_error());
            } else {
                doubts.push((it.line.place.to_string(), it.as_doubt()));
            }
        }
        doubts.extend(of_untried_ptx(&answer.environment, &answer.machine));
    }

    let environment = &answer.environment;
    // Whatever a lock's packages bring or pin is in the lock.
    let unlocked = environment.strangers().filter(|(it, install)| !install.is_closed && may_bring_a_framework(it));
    let mut strangers = unread.strangers;
    strangers.extend(unlocked.map(|(it, _)| it.name.to_string()));
    let cappers = environment.entries.iter().filter(|it| environment.is_unread_capper(it));
    strangers.extend(cappers.map(|it| it.name.clone()));
    let strangers = unique(strangers);
    let frameworks = builds::frameworks(environment);
    let is_held = |it: &Judgeable| match by_table {
        // The installer's choice is no pin, and what it could not be asked about may overturn it.
        Some(by_table) => builds::frameworks(by_table)
            .iter()
            .any(|own| own.family == it.family && is_settled(own, by_table, &answer.machine)),
        None => is_settled(it, environment, &answer.machine),
    };
    let has_no_list = answer.project.form == Form::Import;
    let is_open = |it: &&Judgeable| (has_no_list || !strangers.is_empty()) && !is_held(it);
    let open: Vec<&str> = frameworks.iter().filter(is_open).map(|it| it.family.name()).collect();
    let has_own_code = answer.target.builds.iter().any(|build| build.listing.is_none());
    let (these, is) = (some_of(&strangers), english::agree(&strangers, "is", "are"));
    let way_out = match answer.resolved {
        None => "; `--resolve` asks your installer",
        Some(_) => "; only building would tell",
    };
    if is_refused {
        // Nothing gets installed, whatever the rest would bring.
    } else if !open.is_empty() {
        let open = english::list(distinct(open));
        let why = if has_no_list {
            format!("no install file says what else it needs, which could pin another {open}")
        } else {
            format!("{these} {is} not known, and could pin another {open}{way_out}")
        };
        doubts.push((file.to_string(), why));
    } else if !strangers.is_empty()
        && (!builds::has_cuda_framework(environment) || expects_torch(environment))
        && !has_own_code
    {
        doubts.push((file.to_string(), format!("{these} {is} not known, and could bring a framework{way_out}")));
    } else if frameworks.is_empty() && doubts.is_empty() && !has_own_code && !is_only_a_base(answer) {
        let why = match answer.project.imports.first() {
            Some(Import { name, place }) => format!(
                "{} imports {name}, and no install file says which release; name a requirement or an environment",
                answer.short(place)
            ),
            None => "it names no CUDA build of torch, JAX, TensorFlow, CuPy, onnxruntime or vLLM, and other packages are judged only once installed".to_owned(),
        };
        doubts.push((file.to_string(), why));
    }
    let is_judged = |entry: &Entry| {
        environment.add_ons().any(|(own, build)| own.name == entry.name && !add_ons::source_targets(build).is_empty())
    };
    let with_code = environment.entries.iter().filter(|it| has_code_of_its_own(it) && !is_judged(it));
    let with_code = with_code.map(|entry| entry.name.clone());
    answer.not_judged =
        unique(with_code.chain(strangers).chain(environment.strangers().map(|(it, _)| it.name.to_string())).collect());
    answer.target.unread.extend(doubts.into_iter().map(|(place, why)| Unread {
        path: place.into(),
        message: why.into(),
        is_needed: false,
        is_unknown_release: true,
    }));
}

/// What the lines that were not understood come to.
#[derive(Default)]
struct OfUnread {
    doubts: Vec<(String, String)>,
    /// The packages that they name, and that may bring or pin a framework.
    strangers: Vec<String>,
    /// The installer stops at one of them.
    is_refused: bool,
}

/// A framework that one of them could change is withheld.
fn of_unread(answer: &mut Answer, missing: &[&Wanted]) -> OfUnread {
    let mut found = OfUnread::default();
    let counts = |it: &&NotRead| it.only_with.is_empty() || it.only_with.iter().any(|part| answer.parts.contains(part));
    let missing = HashSet::<&str>::from_iter(missing.iter().map(|line| line.place.as_str()));
    for unread in answer.project.unread.iter().filter(counts).filter(|it| !missing.contains(it.place.as_str())) {
        let known = unread.package.as_deref().map(|name| Known::named(from_conda_name(name)));
        match (unread.package.as_deref(), known.flatten()) {
            (None, _) => withhold(&mut answer.environment, |entry| !entry.is_held()),
            (_, Some(known)) if known.family().is_framework() => {
                withhold(&mut answer.environment, |entry| {
                    entry.known().is_some_and(|it| it.family() == known.family())
                });
            }
            (_, Some(known))
                if let Some(floor) = known.oldest_gpu()
                    && unread.refused_by.is_none() =>
            {
                let is_judged = answer.environment.floors().any(|(line, _)| line.name == known.name());
                if !is_judged && answer.machine.gpus.iter().any(|&gpu| gpu < floor) {
                    let why = format!("{}, and if {known} is needed, so is compute capability {floor}", unread.message);
                    found.doubts.push((unread.place.to_string(), why));
                }
                continue;
            }
            (Some(_), _) if unread.refused_by.is_some() => {}
            (Some(name), _) => {
                if !published::is_stated("harmless", name) {
                    found.strangers.push(name.to_owned());
                }
                continue;
            }
        }
        if unavailable::is_refused(unread, &answer.environment, answer.project) {
            found.is_refused = true;
        } else {
            found.doubts.push((unread.place.to_string(), unread.message.to_string()));
        }
    }
    found
}

fn may_bring_a_framework(line: &Wanted) -> bool {
    let are_plain = line.extras.iter().all(|extra| published::is_plain_extra(&line.name, extra));
    let is_as_published = are_plain && line.source != Source::Repository;
    let may_be_older = published::once_held_back(&line.name, &need_of(line).specifiers);
    !is_as_published || may_be_older || !matches!(published::lookup(&line.name), Knowledge::Surveyed(_))
}

/// It names PyTorch's index, and nothing that is known brings torch.
fn expects_torch(environment: &Environment) -> bool {
    let mut indexes = environment.asked.iter().flat_map(|(_, install)| &install.indexes);
    environment.get(Known::Torch).is_none() && indexes.any(|index| matches!(index.serves, Serves::Torch(_)))
}

/// With no GPU to go by, a base's CUDA against the driver is the whole question.
fn is_only_a_base(answer: &Answer) -> bool {
    answer.machine.gpus.is_empty() && answer.project.base.as_ref().is_some_and(|base| base.cuda.is_some())
}

/// Its reason is empty, since the doubt that it is withheld for says it.
fn withhold(environment: &mut Environment, is_it: impl Fn(&Entry) -> bool) {
    for entry in &mut environment.entries {
        if entry.known().is_some_and(|it| it.family().is_framework()) && is_it(entry) {
            entry.contents = Contents::Unknown(String::new());
        }
    }
}

fn has_code_of_its_own(entry: &Entry) -> bool {
    let is_judged = |it: Known| it.is_of_framework() || it.is_cudnn();
    let newest = published::package(&entry.name).and_then(|package| package.builds.last());
    !entry.known().is_some_and(is_judged)
        && !entry.name.starts_with("jax-cuda")
        && newest.is_some_and(|it| it.has_code())
}

/// Whether every build that the project leaves open gets the same verdict.
fn is_settled(framework: &Judgeable, environment: &Environment, machine: &Machine) -> bool {
    let lead = framework.lead;
    let are_alike = || {
        let open = left_open(framework.code, environment);
        let has_own = open.iter().any(|it| Some(&it.build.version) == framework.code.version.as_ref());
        has_own && open.windows(2).all(|pair| machine.suits(pair[0]) == machine.suits(pair[1]))
    };
    lead.is_held()
        || conda::is_held_by_cuda(lead)
        || matches!(lead.contents, Contents::Unknown(_))
        || (framework.is_for_cpu() && framework.family != Known::Torch)
        || (!lead.is_from_conda() && !machine.gpus.is_empty() && are_alike())
}

/// Of the builds that its own pins admit, those that go with some release of each package that the project names.
fn left_open<'e>(framework: &'e Entry, environment: &Environment) -> Vec<&'e Candidate> {
    let mut open: Vec<&Candidate> = framework.open.iter().collect();
    let is_beside = |it: &&Entry| it.is_direct && std::ptr::eq(it.install, framework.install) && !it.is_from_conda();
    for other in environment.entries.iter().filter(is_beside) {
        // A requirement with a marker may not hold here.
        let demand_of = |release: &Candidate| {
            let requirements = release.build.requirements_on(&framework.name);
            requirements.iter().find(|it| it.marker.is_true()).map(version::specifiers_of)
        };
        let Some(demands) = other.open.iter().map(demand_of).collect::<Option<Vec<_>>>() else { continue };
        // A release from before the table goes with a framework from before those.
        let Some(oldest) = demands.iter().map(version::lower_bound).min() else { continue };
        let Some(package) = published::package(&other.name) else { continue };
        let has_older = package.admits_older(&need_of(other.wanted).specifiers);
        open.retain(|it| {
            demands.iter().any(|demand| demand.contains(&it.version))
                || (has_older && Some(it.build.release()) < oldest)
        });
    }
    open
}

/// Indexes with builds of their own, cut-off dates, and packages that pin a torch that is not known.
fn of_sources(environment: &mut Environment, machine: &Machine, target: &str) -> Vec<(String, String)> {
    let mut doubts = Vec::new();
    let pins_torch = |entry: &&Entry| {
        let newest = published::builds(&entry.name, machine.platform).find(|it| it.origin == Origin::PyPi);
        let needs = newest.map(|build| build.requirements_on(Known::Torch.name())).unwrap_or_default();
        let pins = needs.iter().any(|it| version::exact(&version::specifiers_of(it)).is_some());
        pins && matches!(&entry.contents, Contents::Unknown(why) if !why.is_empty()) && !entry.is_from_conda()
    };
    let decider = environment.entries.iter().find(pins_torch).map(Entry::title);
    let in_doubt = Vec::from_iter(environment.entries.iter().map(|entry| indexes::doubt_of(entry, environment)));
    for (entry, index) in environment.entries.iter_mut().zip(in_doubt) {
        let is_published = matches!(entry.contents, Contents::Row(_) | Contents::LikeOthers(_));
        if !is_published || !entry.known().is_some_and(|it| it.family().is_framework()) {
            continue;
        }
        let why = if let Some(place) = index {
            if entry.is_pinned && entry.cuda().is_some() && !has_suitable_build(entry, machine) {
                let why =
                    format!("no published build of {} suits, so only one of this index's own could", entry.title());
                doubts.push((place.to_owned(), why));
                continue;
            }
            format!("the index at {} may have its own build of it", within(target, place))
        } else if entry.is_pinned {
            continue;
        } else if let Some(gpu) = machine.gpus.iter().find(|&&gpu| releases::toolkits_for(gpu).is_none())
            && !has_suitable_build(entry, machine)
        {
            format!(
                "compute capability {gpu} is newer than the tables of {}, so a later release may be taken",
                published::date()
            )
        } else if entry.install.has_cutoff {
            "releases after some date are left out".to_owned()
        } else if let (Some(decider), Some(Known::Torch)) = (&decider, entry.known()) {
            format!("{decider} decides which release it is")
        } else {
            continue;
        };
        entry.contents = Contents::Unknown(why);
        if !entry.is_pinned {
            entry.version = None;
        }
    }
    doubts
}

fn has_suitable_build(entry: &Entry, machine: &Machine) -> bool {
    let mut same = published::builds(&entry.name, machine.platform).filter(|it| {
        Some(&it.version) == entry.version.as_ref() && (it.origin == Origin::CondaForge) == entry.is_from_conda()
    });
    let is_before_matrix = !same.clone().any(|it| it.origin == Origin::TorchCpu) && entry.known() == Some(Known::Torch);
    let older_may_suit = || {
        let cudas = entry.version.iter().flat_map(|it| older::torch_cudas(version::release_of(it)));
        let newest = cudas.max();
        let knows = |gpu: &Capability| {
            releases::toolkits_for(Capability::new(gpu.major, 0)).is_none_or(|it| Some(*it.start()) <= newest)
        };
        machine.gpus.iter().all(knows)
    };
    (is_before_matrix && older_may_suit())
        || same.any(|build| machine.suits(&Candidate { build, origin: build.origin, version: build.version.clone() }))
}

fn of_untried_ptx(environment: &Environment, machine: &Machine) -> Vec<(String, String)> {
    let doubt = |it: &Judgeable| {
        let Contents::Row(build) = it.code.contents else { return None };
        let (GpuCode::Read(fatbins), true) = (build.code(), flaws::has_untried_ptx(build)) else { return None };
        let newest = fatbins.iter().flat_map(|it| &it.code).map(|code| code.arch().capability.major).max()?;
        let cuda = build.cuda?;
        let gpu = machine.gpus.iter().find(|&&gpu| gpu.major > newest && !builds::is_beyond(it.family, cuda, gpu))?;
        let why = format!(
            "{} has only PTX for compute capability {gpu}, and whether its cuBLAS and cuDNN serve that is not known",
            it.lead.title()
        );
        Some((it.lead.path(), why))
    };
    builds::frameworks(environment).iter().filter_map(doubt).collect()
}

/// Those whose build or code is not known.
fn of_frameworks(environment: &Environment, machine: &Machine) -> Vec<(String, String)> {
    let mut doubts = Vec::new();
    for it in builds::frameworks(environment) {
        let serves_none =
            |cuda| !machine.gpus.is_empty() && machine.gpus.iter().all(|&gpu| builds::is_beyond(it.family, cuda, gpu));
        let why = match (&it.lead.contents, &it.code.contents) {
            (Contents::Unknown(why), _) | (_, Contents::Unknown(why)) if why.is_empty() => continue,
            (Contents::Unknown(why), _) | (_, Contents::Unknown(why)) => why.as_str(),
            (_, Contents::NotRead(cuda)) if serves_none(*cuda) => continue,
            (_, Contents::NotRead(_)) => "its GPU code was not read",
            (_, Contents::Row(build)) if build.code() == GpuCode::NotRead => "its GPU code was not read",
            _ => continue,
        };
        let message = format!("{} is not known, since {why}; install it, and name its environment", it.lead.title());
        doubts.push((it.lead.path(), message));
    }
    doubts
}
