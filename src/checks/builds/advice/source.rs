//! Rebuilding from source, where no published build is known.

use super::capabilities;
use crate::checks::install::{Commands, Install};
use crate::checks::view::{Gpu, Judged};
use crate::checks::{Case, Fix};
use crate::cuda::{Capability, Release, releases};
use crate::facts::{BuildKind, Framework};
use crate::packaging::flaws;
use crate::packaging::known::Known;
use crate::text::english;
use crate::text::shell::quoted;

pub fn rebuild(case: &Case, judged: &Judged, gpus: &[&Gpu]) -> Fix {
    let build = judged.build;
    let commands = Commands(judged.target.python.as_ref());
    let all = capabilities(case, false);
    let joined = |each: fn(&Capability) -> String| all.iter().map(each).collect::<Vec<_>>().join(";");
    let toolkit = toolkit_clause(judged, gpus);
    let pinned =
        judged.version().map_or_else(|| build.name.clone(), |version| format!("{}=={version}", build.name).into());
    let from_source =
        Install { skips_cache: true, from_source: Some(build.name.to_string()), ..Install::again([pinned]) };
    let (name, floor) = (&build.name, Known::named(&build.name).and_then(Known::oldest_gpu));
    if let Some(floor) = floor.filter(|floor| gpus.iter().any(|gpu| gpu.capability < *floor)) {
        let fix = Fix::by_user(format!(
            "No build of {name} runs below compute capability {floor}. Remove it, so that programs fall back on other kernels:"
        ));
        return fix.run_all(commands.uninstall(&[name.to_string()]));
    }
    match build.kind {
        BuildKind::Framework(Framework::LlamaCpp) | BuildKind::Package if build.from_conda => {
            let level = case.hardware.driver.as_ref().and_then(|driver| driver.cuda);
            let limit = level.map(|level| format!("cuda-version<={level}"));
            let wanted = Vec::from_iter([format!("{name}=*=*cuda*")].into_iter().chain(limit));
            Fix::by_user("Install a CUDA build from conda-forge, then check it again:")
                .run(commands.conda_install_as_if(&wanted, level))
        }
        BuildKind::Framework(Framework::LlamaCpp) => {
            let targets = if all.is_empty() { "native".to_owned() } else { joined(|gpu| gpu.sm().to_string()) };
            let release = build.distribution.as_ref().and(judged.version()).and_then(Release::leading);
            let switch = flaws::llama_cuda_switch(release);
            let options = [format!("-D{switch}=ON"), format!("-DCMAKE_CUDA_ARCHITECTURES={targets}")];
            if build.distribution.is_some() {
                let install = Install { variables: vec![("CMAKE_ARGS", options.join(" "))], ..from_source };
                Fix::by_user(format!("Build it with CUDA{toolkit}:")).run_all(commands.install(&install))
            } else {
                let configure = format!("cmake -B build {} {}", options[0], quoted(&options[1]));
                Fix::by_user(format!("Build it with CUDA{toolkit}, in its source folder:"))
                    .run(configure)
                    .run("cmake --build build --config Release")
            }
        }
        BuildKind::Package if judged.is_torch_companion() => super::torch::companion(case, judged)
            .unwrap_or_else(|| Fix::by_user(format!("Install the {} that was released with your torch.", build.name))),
        BuildKind::Package if build.links_torch => {
            let variables =
                if all.is_empty() { Vec::new() } else { vec![("TORCH_CUDA_ARCH_LIST", joined(Capability::to_string))] };
            let mut install = Install { variables, builds_in_place: true, ..from_source };
            // A package of the same name on the index may be somebody else's.
            match build.source_path.as_deref() {
                None => {}
                Some("") => {
                    let variables = install.variables_text();
                    return Fix::by_user(format!(
                        "Rebuild it from its source{toolkit}, with {variables}--no-build-isolation."
                    ));
                }
                Some(folder) => (install.from_source, install.requirements) = (None, vec![folder.to_owned()]),
            }
            Fix::by_user(format!("Rebuild it from source{toolkit}{}:", tools_needed(case, judged)))
                .run_all(commands.install(&install))
        }
        BuildKind::VendorLibrary => Fix::by_user(format!(
            "It matters only if the program calls it. If so, use a release of it{toolkit} for this GPU."
        )),
        _ => {
            let options = gpus.iter().map(|gpu| format!("-gencode arch=compute_{0},code=sm_{0}", gpu.capability.sm()));
            let ending =
                if gpus.is_empty() { ".".to_owned() } else { format!(", giving nvcc {}", english::list(options)) };
            Fix::by_user(format!("Get a build for this GPU, or rebuild it{toolkit}{ending}"))
        }
    }
}

/// Empty where the nvcc that torch's extensions need is known to be here.
fn tools_needed(case: &Case, judged: &Judged) -> String {
    let Some(major) = judged.target.framework(Framework::Torch).and_then(|torch| torch.cuda).map(|cuda| cuda.major)
    else {
        return String::new();
    };
    let mut compilers = case.facts.toolchain.iter().flat_map(|toolchain| &toolchain.compilers);
    if compilers.any(|nvcc| nvcc.is_selected && nvcc.version.get().is_some_and(|it| it.major == major)) {
        return String::new();
    }
    format!(", once g++ and the nvcc of CUDA {major} are on PATH")
}

/// ` with CUDA 12.8 or newer`, if the toolkit that built it cannot target these GPUs.
fn toolkit_clause(judged: &Judged, gpus: &[&Gpu]) -> String {
    let ranges = gpus.iter().filter_map(|gpu| releases::toolkits_for(gpu.capability));
    let (first, last) = (ranges.clone().map(|range| *range.start()).max(), ranges.map(|range| *range.end()).min());
    match (first, last, judged.build.cuda) {
        (Some(first), _, Some(cuda)) if cuda < first => format!(" with CUDA {first} or newer"),
        (_, Some(last), Some(cuda)) if cuda > last => format!(" with CUDA {last} or older"),
        _ => String::new(),
    }
}
