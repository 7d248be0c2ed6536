//! Which devices CUDA shows. Written apart from gpucheck's own model of the mask.

use std::env;

use crate::MACHINE;
use crate::machine::{State, Unit};

const NO_DEVICE: i32 = 100;
const INVALID_DEVICE: i32 = 101;

pub fn visible() -> Result<Vec<Unit>, i32> {
    let mut gpus: Vec<usize> =
        (0..MACHINE.gpus.len()).filter(|&gpu| MACHINE.gpus[gpu].state == State::Working).collect();
    match env::var("CUDA_DEVICE_ORDER").as_deref() {
        Ok("PCI_BUS_ID") => {}
        Ok("FASTEST_FIRST") | Err(_) => gpus.sort_by_key(|&gpu| std::cmp::Reverse(MACHINE.gpus[gpu].capability)),
        Ok(_) => return Err(INVALID_DEVICE),
    }
    let units: Vec<Unit> = gpus.into_iter().flat_map(units_of).collect();
    let offered = match env::var_os("CUDA_VISIBLE_DEVICES").map(|it| it.to_string_lossy().into_owned()).ok_or(()) {
        Ok(mask) => masked(&mask, &units)?,
        Err(_) => units,
    };
    Some(within_mig_limits(offered)).filter(|units| !units.is_empty()).ok_or(NO_DEVICE)
}

fn units_of(gpu: usize) -> Vec<Unit> {
    match &MACHINE.gpus[gpu].mig {
        Some(instances) => (0..instances.len()).map(|instance| Unit { gpu, instance: Some(instance) }).collect(),
        None => vec![Unit { gpu, instance: None }],
    }
}

fn within_mig_limits(offered: Vec<Unit>) -> Vec<Unit> {
    if let Some(first) = offered.iter().find(|unit| unit.instance.is_some()).filter(|_| MACHINE.branch() < 570) {
        return vec![*first];
    }
    let gpu_instance = |unit: &Unit| (unit.gpu, unit.profile().map(|(_, gi, _)| gi));
    let is_first = |unit: &&Unit| offered.iter().find(|other| gpu_instance(other) == gpu_instance(unit)) == Some(unit);
    offered.iter().filter(is_first).copied().collect()
}

fn masked(mask: &str, units: &[Unit]) -> Result<Vec<Unit>, i32> {
    let numbered = within_mig_limits(units.to_vec());
    let by_uuid = mask.starts_with("GPU-") || mask.starts_with("MIG-");
    let mut chosen = Vec::new();
    for entry in mask.split(',') {
        let named = if by_uuid {
            with_prefix(entry, units)
        } else {
            strtol(entry).and_then(|index| numbered.get(index).copied())
        };
        match named {
            None => break,
            Some(unit) if chosen.contains(&unit) => return Err(INVALID_DEVICE),
            Some(unit) => chosen.push(unit),
        }
    }
    Ok(chosen)
}

fn with_prefix(entry: &str, units: &[Unit]) -> Option<Unit> {
    let old_form = |unit: &Unit| {
        unit.profile().map(|(_, gi, ci)| format!("MIG-{}/{gi}/{ci}", Unit { instance: None, ..*unit }.uuid_text()))
    };
    let mut found = units.iter().filter(|unit| {
        (entry.len() >= 4 && unit.uuid_text().starts_with(entry)) || old_form(unit).as_deref() == Some(entry)
    });
    found.next().copied().filter(|_| found.next().is_none())
}

fn strtol(entry: &str) -> Option<usize> {
    let text = std::ffi::CString::new(entry).unwrap();
    let mut end = std::ptr::null_mut();
    // SAFETY: `text` ends in NUL and outlives the call.
    let number = unsafe { libc::strtol(text.as_ptr(), &raw mut end, 10) };
    usize::try_from(number).ok().filter(|_| end.cast_const() != text.as_ptr())
}
