//! What a product's name tells: its capability, for a GPU that is not at hand, and what is particular to the model.

use super::gpus::GPUS;
use super::{Arch, Capability};

/// These fit a GeForce's pattern, but name workstation cards of several generations.
const AMBIGUOUS: &[&str] = &["rtx 2000", "rtx 3000", "rtx 4000", "rtx 5000"];

/// Reads `8.0`, `80`, `sm_80`, or a name such as `a100`, `RTX4090` or `NVIDIA A100-SXM4-80GB`.
pub fn capability_of(text: &str) -> Option<Capability> {
    let name = text.to_ascii_lowercase();
    written_out(text).or_else(|| by_name(&name)).or_else(|| by_name(&format!("rtx {name}")))
}

/// The series of the vGPU profile that a name ends in: the Q of `A10-24Q`, or the B of `T4-2B4`.
fn vgpu_series(name: &str) -> Option<char> {
    let (_, profile) = name.rsplit_once('-')?;
    let profile = if profile.ends_with("B4") { profile.strip_suffix('4')? } else { profile };
    profile.strip_suffix(['Q', 'C', 'B', 'A'])?.parse::<u8>().ok()?;
    profile.chars().last()
}

pub fn is_vgpu_profile(name: &str) -> bool {
    vgpu_series(name).is_some()
}

/// The A series is for streaming applications and the B series for office desktops. NVIDIA's vGPU user guide
/// lists only Q and C profiles as supporting CUDA.
pub fn is_vgpu_without_cuda(name: &str) -> bool {
    matches!(vgpu_series(name), Some('A' | 'B'))
}

/// A capability given as a number and not by a product's name.
pub fn written_out(text: &str) -> Option<Capability> {
    let text = text.trim().to_ascii_lowercase();
    let number = ["sm_", "sm", "compute_"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let as_target = || number.unwrap_or(&text).parse::<Arch>().ok().map(|arch| arch.capability);
    text.parse().ok().or_else(as_target).filter(|gpu| (2..30).contains(&gpu.major) && gpu.minor < 10)
}

fn by_name(name: &str) -> Option<Capability> {
    let words = words(name);
    let mentions = |pattern: &&str| {
        let pattern: Vec<&str> = pattern.split(' ').collect();
        words.windows(pattern.len()).any(|run| run.iter().zip(&pattern).all(|(w, p)| fits(w, p)))
    };
    // The longest name that matches wins.
    let (capability, pattern) = GPUS
        .iter()
        .flat_map(|gpu| gpu.names.iter().map(|pattern| (gpu.capability, *pattern)))
        .filter(|(_, pattern)| mentions(pattern))
        .max_by_key(|(_, pattern)| (pattern.len(), !pattern.contains('#')))?;
    let ambiguous = pattern.ends_with("0#0") && AMBIGUOUS.iter().any(mentions);
    if ambiguous { None } else { Some(capability) }
}

/// Splits at punctuation, and where people leave the space out: `rtx2080ti`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = name.replace("rtx", " rtx ").replace("gtx", " gtx ");
    for suffix in ["ti", "super", "d"] {
        spaced = spaced.replace(&format!("0{suffix}"), &format!("0 {suffix}"));
    }
    let words = spaced.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn fits(word: &str, pattern: &str) -> bool {
    word.len() == pattern.len()
        && word.bytes().zip(pattern.bytes()).all(|(w, p)| w == p || (p == b'#' && w.is_ascii_digit()))
}

/// A product name without its brand.
pub fn without_brand(name: &str) -> &str {
    name.trim_start_matches("NVIDIA ").trim_start_matches("GeForce ")
}

/// Grace superchips, DGX Spark and Jetson.
pub fn is_integrated(name: &str) -> bool {
    name.split([' ', '-'])
        .any(|word| ["GB10", "GH200", "GB200", "GB300", "Orin", "Thor", "Xavier", "Tegra"].contains(&word))
}

/// It shares a package with an Arm processor, so no x86-64 machine has one.
pub fn is_arm_only(name: Option<&str>, capability: Capability) -> bool {
    matches!(capability.sm(), 32 | 53 | 62 | 72 | 87 | 101 | 110 | 121)
        || name.is_some_and(|name| is_grace_superchip(&name.to_uppercase()))
}

fn is_grace_superchip(name: &str) -> bool {
    name.split([' ', '-']).any(|word| ["GH200", "GB200", "GB300"].contains(&word))
}

/// How many NVLinks a model has up on a board with NVSwitches, from NVIDIA's data sheets.
pub fn switched_nvlinks(name: &str) -> Option<usize> {
    name.split([' ', '-']).find_map(|word| match word {
        "A800" | "H800" => Some(8),
        "A100" => Some(12),
        "H20" | "H100" | "H200" | "B200" | "B300" | "GB200" | "GB300" => Some(18),
        _ => None,
    })
}

/// Grace superchips have memory of their own. The rest have only the host's.
pub fn shares_host_memory(name: &str) -> bool {
    is_integrated(name) && !is_grace_superchip(name)
}

/// The fewest PCIe lanes that a model is built to run on, where it reports 16 as its most (the A16's and A10G's are
/// in DCGM's diag-skus.yaml). The A16 and M10 are four GPUs behind one slot.
pub fn lanes_by_design(name: &str) -> Option<u32> {
    name.split([' ', '-']).find_map(|word| match word {
        "A16" => Some(4),
        "A2" | "A10G" | "T4" | "T4G" | "L4" | "M10" => Some(8),
        _ => None,
    })
}

/// Dense 16-bit operations in each cycle of one SM's tensor cores, from NVIDIA's architecture papers. Any other model
/// from Ampere on has at least a GeForce's. Of Turing's cards some have no tensor cores, and mining cards are held back.
pub fn tensor_operations_per_cycle(name: &str, capability: Capability) -> Option<f64> {
    if capability.major < 8 || name.contains("CMP") {
        return None;
    }
    let of_model = name.split([' ', '-']).find_map(|word| match word {
        "A30" | "A100" | "A800" => Some(2048.0),
        "H100" | "H200" | "H800" | "GH200" => Some(4096.0),
        _ => None,
    });
    Some(of_model.unwrap_or(512.0))
}

/// With or without the brand: the numbers of no other line end in 50 to 90.
pub fn is_geforce(name: &str) -> bool {
    let is_model = |word: &String| word.parse::<u32>().is_ok_and(|number| number > 600 && number % 100 >= 50);
    name.contains("GeForce") || words(&name.to_ascii_lowercase()).iter().any(is_model)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_numbers_are_read_as_people_write_them() {
        let known = [
            ("8.0", 80),
            ("80", 80),
            ("sm_90a", 90),
            ("SM_120", 120),
            ("14.0", 140),
            ("NVIDIA A100-SXM4-80GB", 80),
            ("NVIDIA A10-24Q", 86),
            ("RTX A4000", 86),
            ("4090", 89),
            ("rtx2080ti", 75),
            ("NVIDIA GeForce RTX 5090", 120),
            ("Quadro RTX 5000", 75),
            ("NVIDIA RTX 4000 SFF Ada Generation", 89),
            ("RTX 5000 Ada", 89),
            ("RTX PRO 6000 Blackwell", 120),
            ("GeForce GTX TITAN X", 52),
            ("Jetson Orin Nano", 87),
        ];
        for (name, sm) in known {
            assert_eq!(capability_of(name), Some(Capability::from_sm(sm)), "{name}");
        }
        for name in ["", "8", "mi300", "RTX 5000", "8.10"] {
            assert_eq!(capability_of(name), None, "{name}");
        }
    }
}
