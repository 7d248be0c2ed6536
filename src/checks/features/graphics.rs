//! Whether EGL or Vulkan offers an NVIDIA GPU.

use super::required::undecided;
use crate::checks::driver::remedies;
use crate::checks::{
    AsCause, Case, Certainty, Check, Detector, Finding, Fix, Notes, Outcome, RuledOutBy, Severity, Source,
    not_applicable, not_checked,
};
use crate::facts::{Distribution, Gap, GraphicsApi, Host, Platform};
use crate::question::{Feature, Topic};

pub const CHECK: Check = Check {
    topic: Topic::Features,
    cause: "The driver's EGL, Vulkan or OpenGL cannot be used.",
    found_when: "Error with `--require graphics`, or where a message points to it: neither EGL nor Vulkan offers an NVIDIA GPU. Says which library or ICD file is lacking. Note if one of them does",
    advice: "In a container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES. On a host, install the driver's GL package.",
    examines: &[Source::Driver],
    restated_by: &[],
    may_cause: &[],
    also_judges: &[],
    notes: Notes::Shown,
    // Listing a device is not drawing with it.
    as_cause: AsCause { note_confirms: true, ruled_out_by: RuledOutBy::Nothing, ..AsCause::USUAL },
    detector: Detector::Facts(run),
};

/// The names of one interface's parts.
struct Parts {
    name: &'static str,
    vendor: &'static str,
    neutral: &'static str,
    debian_package: &'static str,
    variable: &'static str,
    icd: &'static str,
}

const EGL: Parts = Parts {
    name: "EGL",
    vendor: "libEGL_nvidia.so.0",
    neutral: "libEGL.so.1",
    debian_package: "libegl1",
    variable: "__EGL_VENDOR_LIBRARY_FILENAMES",
    icd: r#"{"file_format_version":"1.0.0","ICD":{"library_path":"libEGL_nvidia.so.0"}}"#,
};
const VULKAN: Parts = Parts {
    name: "Vulkan",
    vendor: "libGLX_nvidia.so.0",
    neutral: "libvulkan.so.1",
    debian_package: "libvulkan1",
    variable: "VK_ICD_FILENAMES",
    icd: r#"{"file_format_version":"1.0.0","ICD":{"library_path":"libGLX_nvidia.so.0","api_version":"1.3.0"}}"#,
};

fn run(case: &Case) -> Outcome {
    let host = case.machine()?.host;
    let is_required = case.question.features.contains(&Feature::Graphics);
    let unknown = |why: &str| if is_required { Ok(vec![undecided(Feature::Graphics, why)]) } else { not_checked(why) };
    let graphics = match &case.facts.graphics {
        None if !is_required => return not_applicable("nothing asks for graphics"),
        _ if !case.has_sign_of_gpu() && is_required => {
            return Ok(vec![Finding::error("there is no GPU to draw with").unmet_if(true)]);
        }
        _ if !case.has_sign_of_gpu() => return not_applicable("there is no GPU"),
        _ if host.platform == Platform::Wsl => {
            return unknown("WSL draws through Mesa and Direct3D, and not through NVIDIA's libraries");
        }
        None => return unknown("the libraries were not asked"),
        Some(graphics) => graphics,
    };
    let both = [(&EGL, &graphics.egl), (&VULKAN, &graphics.vulkan)];
    let failing: Vec<_> = both.into_iter().filter(|(_, api)| api.gpus.get().unwrap_or(0) == 0).collect();
    if failing.iter().any(|(_, api)| api.gpus.gap() == Some(&Gap::NotReached)) && failing.len() == 2 {
        return unknown("a library did not answer");
    }
    let Some(&(parts, api)) = failing.iter().find(|(_, api)| api.gpus.gap() != Some(&Gap::NotReached)) else {
        return Ok(Vec::new());
    };
    let finding = match failing.len() {
        // It is not known which of the two the program uses.
        1 => Finding::new(
            Severity::Note,
            format!("{} offers no NVIDIA GPU, though the other interface does", parts.name),
        )
        .certainty(Certainty::Possible),
        _ => Finding::new(Severity::Note, "neither EGL nor Vulkan offers an NVIDIA GPU").unmet_if(is_required),
    };
    let finding = failing
        .iter()
        .fold(finding, |finding, (parts, api)| finding.evidence(parts.name, obstacle(case, host, parts, api).0, ""));
    Ok(vec![finding.fix(obstacle(case, host, parts, api).1)])
}

/// The first thing that is lacking, from the driver up.
fn obstacle(case: &Case, host: &Host, parts: &Parts, api: &GraphicsApi) -> (String, Fix) {
    if api.vendor_path.is_none() {
        let fix = remedies::add_part(
            host,
            case.facts.driver_version(),
            "graphics",
            &["libnvidia-gl"],
            "nvidia-egl-icd nvidia-vulkan-icd",
        );
        return (format!("the driver's {} is missing", parts.vendor), fix);
    }
    if let Some(gap) = api.gpus.gap() {
        let has_apt = matches!(host.distribution, Some(Distribution::Ubuntu | Distribution::Debian));
        let advice = format!("Install the distribution's {}", parts.neutral);
        let fix = if has_apt {
            Fix::by_user(format!("{advice}:")).run(format!("sudo apt-get install {}", parts.debian_package))
        } else {
            Fix::by_user(format!("{advice}."))
        };
        let state = if *gap == Gap::Absent { "is missing".to_owned() } else { format!("cannot be loaded: {gap}") };
        return (format!("{} {state}", parts.neutral), fix);
    }
    if api.icd_path.is_none() {
        let file = format!("\"$HOME/nvidia-{}.json\"", parts.name.to_lowercase());
        let fix = Fix::by_user("Write one, and point to it:")
            .run(format!("echo '{}' > {file}", parts.icd))
            .run(format!("export {}={file}", parts.variable));
        return ("no ICD file names the driver's library".to_owned(), fix);
    }
    let fix = Fix::by_user(format!(
        "See whether `ldd` finds all that {} needs, such as libXext, and whether it is of the driver's version.",
        parts.vendor
    ));
    ("its parts are there, but it lists no NVIDIA device".to_owned(), fix)
}
